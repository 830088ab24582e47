"""Running a search on a chosen engine, whatever cknn would choose."""

from contextlib import contextmanager
from unittest import mock

import numpy as np
import scipy.sparse

from cknn._search import SPARSE_METRICS, TREE_METRICS, Index, choice, engine, job, threads

ENGINES = ["direct", "tree", "scan", "sparse"]


def work_of(index, queries, request):
    """Nodes visited, rows filtered and exact distances, for each query."""
    searches = []
    prepare = index._engine.prepare if index._engine else None

    def noting(*arguments):
        wave = prepare(*arguments)
        return engine.Wave(
            lambda *span: searches.append(wave.start(*span)) or searches[-1], wave.order
        )

    with mock.patch.object(index._engine, "prepare", noting):
        index.collect(queries, request, n_threads=1)
    counts = [(s.nodes_visited, s.rows_filtered, s.exact_distances) for s in searches]
    return np.sum(counts, axis=0) / queries.shape[0]


def engines_for(metric):
    limited = {"tree": TREE_METRICS, "sparse": SPARSE_METRICS}
    return [name for name in ENGINES if name not in limited or metric.name in limited[name]]


class NeverIndexed(Index):
    def _repays(self, *_):
        return False


def index_on(engine, rows, metric, n_threads=1):
    if engine == "sparse":
        return Index(scipy.sparse.csr_matrix(rows.astype(float)), metric, n_threads=n_threads)
    if engine == "direct":
        return NeverIndexed(rows, metric, copy=False, n_threads=n_threads, lazy=True)
    algorithm = "kd_tree" if engine == "tree" else "brute"
    index = Index(rows, metric, algorithm, copy=False, n_threads=n_threads)
    may_lack_index = metric.name == "mahalanobis" or metric.options.get("p", 2) < 1
    assert index.engine == engine or may_lack_index
    return index


@contextmanager
def in_miniature(cell_rows):
    """Let a few rows make several cells, and let any job use every thread that it is given."""
    sizes = cell_rows, 4 * cell_rows
    with (
        mock.patch.multiple(choice, cell_rows=lambda *_: sizes),
        mock.patch.object(threads, "CYCLES_PER_THREAD", 1),
        mock.patch.object(job, "CYCLES_PER_THREAD", 1),
    ):
        yield

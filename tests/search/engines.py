"""Running a search on a chosen engine, whatever cknn would choose."""

import math
from contextlib import contextmanager
from typing import NamedTuple
from unittest import mock

import numpy as np
import scipy.sparse

from cknn import _threads
from cknn._engines import quantized_scan, sparse
from cknn._index import scheduling
from cknn._index.results import join
from cknn._index.segment import Segment
from cknn._metrics.registry import make_metric
from cknn._types import SearchOptions

ENGINES = ["brute", "kd_tree", "scan", "inverted"]  # those that serve many metrics


class Metric(NamedTuple):
    """A function of the oracle, and its keywords."""

    name: str
    options: dict


def engines_for(metric, rows):
    checked = make_metric(metric.name, None, metric.options, rows)
    own = checked.own_engine(rows)
    is_able = {"kd_tree": checked.supports_tree, "inverted": checked.supports_sparse}
    if checked.reads_integers:
        return [own]
    return [name for name in ENGINES if is_able.get(name, not own)] + [own] * bool(own)


def index_on(engine, rows, metric, n_threads=1):
    """A segment that searches on this engine, or on brute force if the metric has no proxy."""
    if engine == "inverted":
        rows = scipy.sparse.csr_matrix(rows.astype(float))
    checked = make_metric(metric.name, None, metric.options, rows)
    algorithm = {"kd_tree": "kd_tree", "scan": "brute"}.get(engine, "auto")
    with mock.patch.object(sparse, "is_dense_enough", return_value=False):
        segment = Segment(
            rows, checked, algorithm, copy=False, lazy=engine == "brute", n_jobs=n_threads
        )
    if engine == "brute":
        segment._cycles_spent = -math.inf  # so that no index ever pays
    has_proxy = engine not in ("kd_tree", "scan") or checked.kernel(rows).has_proxy
    assert segment.engine == (engine if has_proxy else "brute")
    return segment


def collect(segment, queries, request, n_threads=1, work=None):
    blocks = []
    segment.search(queries, request, blocks.append, SearchOptions(n_threads, work=work))
    return join(blocks, (segment.rows if queries is None else queries).shape[0])


def work_of(segment, queries, request):
    """Nodes visited, rows filtered and exact distances, for each query."""
    work = []
    collect(segment, queries, request, work=work)
    return np.sum(work, axis=0) / queries.shape[0]


@contextmanager
def in_miniature(cell_rows):
    """Let a few rows make several cells, and let any job use every thread that it is given."""
    sizes = cell_rows, 4 * cell_rows
    with (
        mock.patch.multiple(quantized_scan, cell_rows=lambda *_: sizes),
        mock.patch.object(_threads, "CYCLES_PER_THREAD", 1),
        mock.patch.object(scheduling, "CYCLES_PER_THREAD", 1),
    ):
        yield

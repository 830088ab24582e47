"""Running a search on a chosen engine, whatever cknn would choose."""

from contextlib import contextmanager
from typing import NamedTuple
from unittest import mock

import numpy as np
import scipy.sparse

from cknn import _threads
from cknn._engines import partition, projected_scan, projection, quantized_scan, sparse
from cknn._index import scheduling
from cknn._index.results import join
from cknn._index.segment import Segment
from cknn._metrics.registry import make_metric
from cknn._types import SearchOptions

ENGINES = ["brute", "kd_tree", "scan", "projected", "inverted"]  # those that serve many metrics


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
    is_able["projected"] = not own and checked.kernel(rows).has_l2_codes
    return [name for name in ENGINES if is_able.get(name, not own)] + [own] * bool(own)


def index_on(engine, rows, metric, n_threads=1):
    """A segment that searches on this engine, or on brute force if the metric has no proxy."""
    if engine == "inverted":
        rows = scipy.sparse.csr_matrix(rows.astype(float))
    checked = make_metric(metric.name, None, metric.options, rows)
    algorithm = {"kd_tree": "kd_tree", "scan": "brute"}.get(engine, "auto")
    with mock.patch.object(sparse, "is_dense_enough", return_value=False):
        segment = Segment(
            rows,
            checked,
            algorithm,
            copy=False,
            lazy=engine in ("brute", "projected"),
            n_jobs=n_threads,
        )
    if engine in ("brute", "projected"):
        segment._open(copy=False, lazy=True, n_jobs=1)
        if engine == "projected" and segment._choice:
            segment._engine = projected_engine(segment._choice.rows, n_threads)
        segment._choice = None  # so that no other index is ever built
    has_proxy = engine not in ("kd_tree", "scan", "projected") or checked.kernel(rows).has_proxy
    assert segment.engine == (engine if has_proxy else "brute")
    return segment


def projected_engine(rows, n_threads):
    """cknn would not project so few rows. The bound is at its tightest with every principal axis,
    and that is what half of the tables get."""
    rows.validate(n_threads)
    points = projection.sample_of(rows.matrix, len(rows.array), 64, rows.kernel).clip(-1e99, 1e99)
    mean = np.median(points, axis=0)
    scale = 1 / max(np.median(np.abs(points - mean).max(axis=1)), 1e-99)
    axes = np.linalg.svd(np.clip((points - mean) * scale, -1e3, 1e3))[2]
    axes = axes[: len(axes) // (1 + len(rows.array) % 2)]
    found = projection.projection_on(axes, mean, scale, rows.kernel)
    return projected_scan.ProjectedEngine(rows, found, n_threads)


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
        mock.patch.object(projected_scan, "CELL_ROWS", (4 * cell_rows,) * 2),
        mock.patch.multiple(partition, SUBTREE_ROWS=4 * cell_rows, SPAN_ROWS=50),
        mock.patch.object(_threads, "CYCLES_PER_THREAD", 1),
        mock.patch.object(scheduling, "CYCLES_PER_THREAD", 1),
    ):
        yield

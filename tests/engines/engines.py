"""Running a search on a chosen engine, whatever the planner would choose."""

from contextlib import contextmanager
from typing import NamedTuple
from unittest import mock

import numpy as np
import scipy.sparse

from cknn import _threads
from cknn._core import kernels
from cknn._data.row_filter import EVERY_ROW
from cknn._engines import (
    base,
    bit_parts,
    kd_tree,
    partition,
    projected_scan,
    projection,
    quantized_scan,
)
from cknn._engines.base import Space
from cknn._engines.brute import BruteEngine
from cknn._engines.few_rows import FewRowsEngine
from cknn._engines.inverted import InvertedEngine
from cknn._engines.kd_tree import KdTreeEngine
from cknn._index.planner import first_engine
from cknn._input.tables import PLAINLY, read
from cknn._metrics import nan_euclidean
from cknn._metrics.periodic import Periodic
from cknn._metrics.registry import MetricChoice, make_metric
from cknn._types import SearchOptions

# These serve many metrics.
ENGINES = {
    "brute": BruteEngine,
    "few_rows": FewRowsEngine,
    "kd_tree": KdTreeEngine,
    "scan": quantized_scan.ScanEngine,
    "projected": projected_scan.ProjectedEngine,
    "inverted": InvertedEngine,
}


class Metric(NamedTuple):
    """A function of the oracle, and its keywords."""

    name: str
    options: dict


def space_of(values, metric):
    rows = read(values, "X", MetricChoice(metric.name, metric.options).manner).rows
    if metric.name == "periodic":
        return Space(rows, Periodic(rows, **metric.options))
    return Space(rows, make_metric(metric.name, None, metric.options, rows))


def engines_for(metric, rows):
    space = space_of(rows, metric)
    first, checked = first_engine(space), space.metric
    if metric.name == "periodic":
        return ["kd_tree"]
    is_always_bits = rows.dtype == bool or checked.reads_integers
    is_general = not first.is_specialist or (first.name == "bits" and not is_always_bits)
    is_able = dict.fromkeys(ENGINES, is_general) | {
        "few_rows": is_general and FewRowsEngine.serves(space, "nearest"),
        "kd_tree": checked.supports_tree,
        "projected": is_general and space.kernel.has_l2_codes,
        "inverted": checked.supports_sparse and not checked.reads_integers,
    }
    own = ["bits", "parts"] if first.name == "bits" else [first.name] * first.is_specialist
    return [name for name in ENGINES if is_able[name]] + own


def index_on(name, rows, metric, n_threads=1):
    """This engine, built. Brute force stands in for a filter if the metric has no proxy."""
    if name == "inverted":
        rows = scipy.sparse.csr_matrix(rows.astype(float))
    space = space_of(rows, metric)
    if name in ("kd_tree", "scan", "projected") and not space.kernel.has_proxy:
        name = "brute"
    kind = bit_parts.PartsEngine if name == "parts" else ENGINES.get(name) or first_engine(space)
    engine = kind(space)
    assert engine.name == name
    if name == "projected":
        project(engine, n_threads)
    else:
        engine.build(space.rows, 0, n_threads)
    return engine


def project(engine, n_threads):
    """cknn would not project so few rows. The bound is at its tightest with every principal axis,
    and that is what half of the tables get. Some get the scale that one huge row would give them,
    at which float32 keeps only a few bits of the others."""
    engine.take_in(space := engine.space, False, n_threads)
    points = projection.sample_of(space.rows, 64, space.kernel).clip(-1e99, 1e99)
    mean = np.median(points, axis=0)
    scale = 1 / max(np.median(np.abs(points - mean).max(axis=1)), 1e-99)
    axes = np.linalg.svd(np.clip((points - mean) * scale, -1e3, 1e3))[2]
    axes = axes[: len(axes) // (1 + space.n_rows % 2)]
    scale *= 1e-44 if space.n_rows % 16 == 15 else 1
    engine.build_on(projection.projection_on(axes, mean, scale, space.kernel), n_threads)


def blocks_of(engine, queries, request, n_threads=1):
    """If `queries` is None, the rows are their own queries."""
    if queries is None:
        request = request._replace(filter=(request.filter or EVERY_ROW).for_own_rows())
    blocks, metric = [], engine.space.metric
    manner = metric.manner(metric.effective_params) if metric.manner else PLAINLY
    queries = engine.space.rows if queries is None else read(queries, "X", manner).rows
    engine.search(queries, request, blocks.append, SearchOptions(n_threads))
    return blocks


def collect(engine, queries, request, n_threads=1):
    blocks = blocks_of(engine, queries, request, n_threads)
    return kernels.join(blocks, sum(len(block.numbers()) for block in blocks))


def work_of(engine, queries, request):
    """Nodes visited, rows filtered and exact distances, for each query."""
    blocks = blocks_of(engine, queries, request)
    n_queries = sum(len(block.numbers()) for block in blocks)
    return np.sum([block.work for block in blocks], axis=0) / n_queries


@contextmanager
def in_miniature(cell_rows):
    """Let a few rows make several cells, and let any job use every thread that it is given."""
    sizes = cell_rows, 4 * cell_rows
    with (
        mock.patch.multiple(quantized_scan, cell_rows=lambda *_: sizes),
        mock.patch.object(nan_euclidean, "FEWEST_SURVEYED", 0),
        mock.patch.object(projected_scan, "CELL_ROWS", (4 * cell_rows,) * 2),
        mock.patch.multiple(partition, SUBTREE_ROWS=4 * cell_rows, SPAN_ROWS=50),
        # Most queries then use the buckets, and some are left to the slices.
        mock.patch.object(bit_parts, "SCAN_SHARE", 25.0 * cell_rows),
        mock.patch.multiple(
            kd_tree, CYCLES_PER_THREAD=1, FEWEST_CAPPED=0, MOSTLY_EMPTY=0, QUERIES_PER_ROW=0
        ),
        mock.patch.object(_threads, "CYCLES_PER_THREAD", 1),
        mock.patch.object(base, "CYCLES_PER_THREAD", 1),
    ):
        yield

"""Answers that are not ranked lists: counts, pairs, and groups of near-duplicates.

Each consumes the blocks of a search as they come, and keeps no more than its result needs.
"""

import threading
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cknn._core import kernels
from cknn._index.index import NeighborIndex
from cknn._metrics.base import CompiledMetric
from cknn._threads import Check, run_range
from cknn._types import Block, Floats, Form, Integers, Request, Rows, SearchOptions
from cknn._validation.tables import is_sparse

BALL_COLUMNS = 8  # up to so many, taking whole nodes at once makes the k-d tree beat the scan
PAIR_CYCLES = 16  # to write one pair to fresh memory
# With more pairs than this for each row, groups are found without visiting them all.
PAIRS_PER_ROW = 256
LINKS_PER_ROUND = 8  # that each row then makes to other groups

Weights: TypeAlias = tuple[Floats | None, ...]  # the queries', and the rows'


def ball_algorithm(rows: Rows) -> str:
    """The algorithm for an index that serves only searches within a radius."""
    return "kd_tree" if not is_sparse(rows) and rows.shape[1] <= BALL_COLUMNS else "auto"


def count_within(
    index: NeighborIndex, queries: Rows | None, request: Request, options: SearchOptions
) -> Integers:
    """How many rows each query has within its radius."""
    counts = np.empty(index.count(queries), np.int64)

    def add(block: Block) -> None:
        assert block.counts is not None
        counts[block.queries] = block.counts[:, 0]

    index.search(queries, request._replace(form="counts"), add, options)
    return counts


def count_in_shells(
    index: NeighborIndex | None,
    queries: Rows,
    radii: Floats,
    options: SearchOptions,
    weights: Weights = (None, None),
) -> NDArray[Any]:
    """For each of some ascending radii, the (query, row) pairs that are within it and not within
    the one before. A pair counts for the product of the query's weight and the row's. No index
    stands for no rows."""
    query_weights, row_weights = weights
    dtype = np.int64 if query_weights is None and row_weights is None else np.float64
    totals: dict[int, NDArray[Any]] = {-1: np.zeros(len(radii), dtype)}

    def add(block: Block) -> None:
        counts = block.counts
        assert counts is not None
        if query_weights is not None:
            counts *= query_weights[block.queries, None]
        totals[int(block.numbers()[0])] = counts.sum(axis=0).astype(dtype)

    if index is not None and len(radii):
        radius = np.broadcast_to(radii[-1], queries.shape[0])
        request = Request(radius=radius, form="counts", shells=radii, weights=row_weights)
        index.search(queries, request, add, options)
    # In a fixed order, so that rounding does not depend on which thread was quicker.
    total: NDArray[Any] = np.sum([totals[first] for first in sorted(totals)], axis=0)
    return total


def count_up_to(
    index: NeighborIndex | None,
    queries: Rows,
    radii: Floats,
    options: SearchOptions,
    weights: Weights = (None, None),
) -> NDArray[Any]:
    """The same, but all the pairs within each radius, and the radii may be in any order."""
    ascending, places = np.unique(radii, return_inverse=True)
    return np.cumsum(count_in_shells(index, queries, ascending, options, weights))[places]


def pairs_within(index: NeighborIndex, radius: float, options: SearchOptions) -> Integers:
    """Every pair of rows i < j within the radius, in ascending order."""
    if _is_graph(index):
        request = _each_pair_once(index, radius, False)
        offsets, _, columns = index.collect(None, request, options)[0]
        rows = np.repeat(np.arange(index.n_rows), np.diff(offsets))
        keys = np.unique(np.minimum(rows, columns) * index.n_rows + np.maximum(rows, columns))
        return np.column_stack(np.divmod(keys, index.n_rows))
    blocks: list[Block] = []
    index.search(None, _each_pair_once(index, radius, True), blocks.append, options)
    ends = np.zeros(index.n_rows + 1, np.int64)
    for block in blocks:
        ends[1:][block.queries] = np.diff(block.found.offsets)
    starts = np.cumsum(ends, out=ends)
    pairs = np.empty((starts[-1], 2), np.int64)

    def write(first: int, last: int, check: Check) -> None:
        for block in blocks[first:last]:
            kernels.scatter_pairs(block.numbers(), block.found, starts, pairs)

    run_range(write, len(blocks), 1 + PAIR_CYCLES * len(pairs) / len(blocks), options.n_jobs)
    return pairs


def _is_graph(index: NeighborIndex) -> bool:
    """A sparse graph may store a pair under either of its rows, so both must be read."""
    return index.metric.is_precomputed and is_sparse(index.rows)


def _each_pair_once(index: NeighborIndex, radius: float, is_sorted: bool) -> Request:
    radii = np.broadcast_to(radius, index.n_rows)
    form: Form = "sorted_rows" if is_sorted else "rows"
    return Request(radius=radii, later_rows_only=not _is_graph(index), form=form)


class TooManyPairsError(Exception):
    """Ends a search whose pairs are not worth visiting."""


class Components:
    """Groups of rows, which any thread may join together."""

    def __init__(self, n_rows: int) -> None:
        self.parents = np.arange(n_rows, dtype=np.int64)
        self.pairs_allowed = np.inf
        self.lock = threading.Lock()

    def join(self, block: Block) -> None:
        with self.lock:
            kernels.unite(self.parents, block.numbers(), block.found.offsets, block.found.indices)
            self.pairs_allowed -= len(block.found.indices)
            if self.pairs_allowed < 0:
                raise TooManyPairsError

    def lowest_rows(self) -> Integers:
        kernels.point_to_roots(self.parents)
        return self.parents.copy()


def connected_groups(index: NeighborIndex, radius: float, options: SearchOptions) -> Integers:
    """For each row, the lowest row that a chain of pairs within the radius joins it to."""
    if not isinstance(index.metric, CompiledMetric):  # all distances are read in any case
        return _join_pairs(index, radius, options, np.inf)
    if is_sparse(index.rows):  # a dense index deals with copies itself
        return _join_without_copies(index, radius, options)
    return _join_pairs(index, radius, options, PAIRS_PER_ROW * index.n_rows)


def _join_pairs(
    index: NeighborIndex, radius: float, options: SearchOptions, pairs_allowed: float
) -> Integers:
    components = Components(index.n_rows)
    components.pairs_allowed = pairs_allowed
    try:
        index.search(None, _each_pair_once(index, radius, False), components.join, options)
    except TooManyPairsError:
        components.pairs_allowed = np.inf
        _join_in_rounds(index, radius, options, components)
    return components.lowest_rows()


def _join_in_rounds(
    index: NeighborIndex, radius: float, options: SearchOptions, components: Components
) -> None:
    """Borůvka's method, for a symmetric metric. In each round a row links to its few nearest rows
    outside its group, which at least halves the groups that are unfinished. A row that finds fewer
    than it asked for has no other link to make, and takes no further part."""
    is_open = np.ones(index.n_rows, dtype=bool)

    def link(block: Block) -> None:
        components.join(block)
        is_open[block.queries] &= np.diff(block.found.offsets) == LINKS_PER_ROUND

    groups = components.lowest_rows()
    while is_open.any() and np.ptp(groups[is_open]):
        radii = np.where(is_open, radius, min(radius, 0.0))
        request = Request(LINKS_PER_ROUND, radii, mask=is_open.copy(), groups=groups)
        index.search(None, request, link, options)
        groups = components.lowest_rows()


def _join_without_copies(index: NeighborIndex, radius: float, options: SearchOptions) -> Integers:
    """Search only the first two copies of each sparse row. Either something joins those, and so
    joins every later copy too, or each copy stays alone, as rows of zeros do under cosine."""
    rows, numbers = index.rows, np.arange(index.n_rows)
    fingerprints = rows @ np.random.default_rng(0).random(rows.shape[1])
    order = np.argsort(fingerprints, kind="stable")
    is_copy = np.zeros(index.n_rows, dtype=bool)  # of the row before it in the order
    suspects = np.flatnonzero(fingerprints[order[1:]] == fingerprints[order[:-1]]) + 1
    is_copy[suspects] = np.diff((rows[order[suspects]] != rows[order[suspects - 1]]).indptr) == 0
    originals = np.maximum.accumulate(np.where(is_copy, 0, numbers))
    is_spare = numbers - originals >= 2
    kept = np.sort(order[~is_spare])
    if is_spare.any():
        index = NeighborIndex(rows[kept], index.schema, index.metric, copy=False, lazy=True)
    groups = numbers.astype(np.int64)
    groups[kept] = kept[_join_pairs(index, radius, options, PAIRS_PER_ROW * index.n_rows)]
    first, second = groups[order[originals[is_spare]]], groups[order[originals[is_spare] + 1]]
    groups[order[is_spare]] = np.where(first == second, first, order[is_spare])
    return groups

"""How many pairs of a query and a row are within each of several radii, from one search."""

import threading
from typing import TypeAlias

import numpy as np

from cknn._data.rows import Rows
from cknn._index.index import NeighborIndex
from cknn._index.search import Search
from cknn._types import Array, Block, Floats, Output, Request, SearchOptions

PairWeights: TypeAlias = tuple[Floats | None, ...]  # the queries', and the rows'

# The core gives each query a count for each radius. With many radii nearly all of those are 0, and
# it is quicker to list the distances. A sample of the queries shows whether that is so.
MANY_RADII = 256
RADII_PER_PAIR = 8  # So many counts cost as much as listing one distance.
SAMPLED_QUERIES = 64


def count_in_shells(
    index: NeighborIndex,
    queries: Rows,
    radii: Floats,
    options: SearchOptions,
    weights: PairWeights = (None, None),
) -> Array:
    """For each of some ascending radii, the (query, row) pairs that are within it and not within
    the one before. A pair counts for the product of the query's weight and the row's."""
    query_weights, row_weights = weights
    is_weighted = query_weights is not None or row_weights is not None
    dtype, lock = np.float64 if is_weighted else np.int64, threading.Lock()
    totals: dict[int, Array] = {-1: np.zeros(len(radii), dtype)}
    if not len(radii):
        return totals[-1]
    request = Request(radius=float(radii[-1]), output=Output("counts", radii, row_weights))
    if is_many := len(radii) > MANY_RADII:
        options = options._replace(n_jobs=1) if is_weighted else options
        sample = queries.take(slice(None, None, queries.shape[0] // SAMPLED_QUERIES + 1))
        counts = Search(index, sample, Request(radius=request.radius), options).counts()
        if len(radii) * len(counts) > RADII_PER_PAIR * counts.sum():
            request = request._replace(output=Output("unordered"))

    def add(block: Block) -> None:
        if block.counts is None:
            counts = _count_listed(block, radii, weights)
        elif query_weights is None:
            counts = block.counts.sum(axis=0)
        else:
            counts = (block.counts * query_weights[block.queries, None]).sum(axis=0)
        # Rounding must not depend on which thread was quicker, so the blocks' weighted totals are
        # kept and added in order. For many radii that would take much memory: they get one thread.
        key = int(block.numbers()[0]) if is_weighted and not is_many else -1
        with lock:
            totals[key] = totals.get(key, 0) + counts.astype(dtype)

    index.search(queries, request, add, options)
    total: Array = np.sum([totals[first] for first in sorted(totals)], axis=0)
    return total


def _count_listed(block: Block, radii: Floats, weights: PairWeights) -> Array:
    """Count a block of distances into shells. Sorted ones are several times quicker to place."""
    (offsets, distances, rows), (query_weights, row_weights) = block.found, weights
    if query_weights is None and row_weights is None:
        return np.bincount(radii.searchsorted(np.sort(distances)), minlength=len(radii))
    products = np.ones(len(rows)) if row_weights is None else row_weights[rows]
    if query_weights is not None:
        products *= query_weights[block.queries].repeat(np.diff(offsets))
    return np.bincount(radii.searchsorted(distances), products, len(radii))


def count_up_to(
    index: NeighborIndex,
    queries: Rows,
    radii: Floats,
    options: SearchOptions,
    weights: PairWeights = (None, None),
) -> Array:
    """Count all the pairs within each radius. The radii may be in any order."""
    ascending, places = np.unique(radii, return_inverse=True)
    return np.cumsum(count_in_shells(index, queries, ascending, options, weights))[places]

"""How many pairs of a query and a row are within each of several radii, from one search."""

from typing import TypeAlias

import numpy as np

from cknn._data.rows import Rows
from cknn._index.index import NeighborIndex
from cknn._types import Array, Block, Floats, Output, Request, SearchOptions

PairWeights: TypeAlias = tuple[Floats | None, ...]  # the queries', and the rows'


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
    dtype = np.int64 if query_weights is None and row_weights is None else np.float64
    totals: dict[int, Array] = {-1: np.zeros(len(radii), dtype)}

    def add(block: Block) -> None:
        counts = block.counts
        assert counts is not None
        if query_weights is not None:
            counts *= query_weights[block.queries, None]
        totals[int(block.numbers()[0])] = counts.sum(axis=0).astype(dtype)

    if len(radii):
        request = Request(radius=float(radii[-1]), output=Output("counts", radii, row_weights))
        index.search(queries, request, add, options)
    # In a fixed order, so that rounding does not depend on which thread was quicker.
    total: Array = np.sum([totals[first] for first in sorted(totals)], axis=0)
    return total


def count_up_to(
    index: NeighborIndex,
    queries: Rows,
    radii: Floats,
    options: SearchOptions,
    weights: PairWeights = (None, None),
) -> Array:
    """The same, but all the pairs within each radius, and the radii may be in any order."""
    ascending, places = np.unique(radii, return_inverse=True)
    return np.cumsum(count_in_shells(index, queries, ascending, options, weights))[places]

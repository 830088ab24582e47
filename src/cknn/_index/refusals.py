"""Errors that come to light only in the answers of a search."""

import math

import numpy as np

from cknn._data.values import CHECKED_VALUES
from cknn._errors import InvalidDataError
from cknn._metrics.base import CompiledMetric
from cknn._types import Block, Rows


def check_overflow(block: Block, metric: CompiledMetric, queries: Rows, rows: Rows) -> None:
    """An infinite distance is an error, unless the two rows have nothing to compare."""
    offsets, distances, indices = block.found
    entries = np.flatnonzero(distances == math.inf)
    owners = block.numbers()[np.searchsorted(offsets, entries, side="right") - 1]
    step = CHECKED_VALUES // min(rows.shape[1], 2**10)
    for first in range(0, len(entries), step):
        query, row = owners[first : first + step], indices[entries[first : first + step]]
        for at in np.flatnonzero(metric.are_comparable(queries[query], rows[row])):
            raise InvalidDataError(
                "The distance from query {query} to row {row} of X overflows: it is outside the "
                "range of float64. Rescale the data.",
                query=int(query[at]),
                row=int(row[at]),
            )


def check_enough_stored(block: Block, k: int) -> None:
    """A sparse graph of distances is the one input that can run short of rows."""
    counts = np.diff(block.found.offsets)
    for short in np.flatnonzero(counts < k):
        raise InvalidDataError(
            f"{k} neighbors per samples are required, but precomputed row {{query}} stores only "
            f"{counts[short]} that can be used. Lower n_neighbors, or compute the graph with more.",
            query=int(block.numbers()[short]),
        )

"""The error that comes to light only in the answers of a search."""

import math

import numpy as np

from cknn._data.rows import Rows
from cknn._data.values import CHECKED_VALUES
from cknn._errors import InvalidDataError
from cknn._metrics.base import Metric
from cknn._types import Block


def check_overflow(block: Block, metric: Metric, queries: Rows, rows: Rows) -> None:
    """An infinite distance is an error, unless the metric may mean it."""
    offsets, distances, indices = block.found
    entries = np.flatnonzero(distances == math.inf)
    owners = block.numbers()[np.searchsorted(offsets, entries, side="right") - 1]
    step = CHECKED_VALUES // min(rows.shape[1], 2**10)
    for first in range(0, len(entries), step):
        query, row = owners[first : first + step], indices[entries[first : first + step]]
        if (at := metric.first_overflow(queries, query, rows, row)) is not None:
            raise InvalidDataError(
                "The distance from query {query} to row {row} of X overflows: it is outside the "
                "range of float64. Rescale the data.",
                query=int(query[at]),
                row=int(row[at]),
            )

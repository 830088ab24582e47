"""The oracle's distances between a query and chosen rows, however those are stored."""

from collections.abc import Sequence

import numpy as np

from cknn import oracle
from cknn._data.rows import Rows
from cknn._metrics.base import Metric

# Python floats are large, so rows become lists only this many values at a time.
VALUES_PER_BLOCK = 1 << 16


def reference_ranking(
    metric: Metric, queries: Rows, query: int, rows: Rows, numbers: Sequence[int]
) -> list[oracle.Neighbor]:
    """The rows of these numbers by (distance, row number), less those that a graph lacks."""
    one, ranked = queries.take(slice(query, query + 1)), []
    step = max(VALUES_PER_BLOCK * rows.shape[0] // max(rows.size, 1), 1)
    for start in range(0, len(numbers), step):
        ranked += metric.oracle_neighbors(
            one, rows, np.array(numbers[start : start + step], np.int64)
        )
    return sorted(ranked)


def values_per_distance(metric: Metric, rows: Rows) -> int:
    """About how many values the oracle handles for one distance."""
    n_rows, n_columns = rows.shape
    # The oracle is shown only the stored entries.
    if metric.supports_sparse and rows.size < n_rows * n_columns:
        return 2 * rows.size // n_rows + 1
    return metric.oracle_steps(n_columns)

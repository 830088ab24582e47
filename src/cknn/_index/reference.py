"""The oracle's distances between a query and chosen rows, however those are stored."""

from collections.abc import Iterator, Sequence

import numpy as np

from cknn import oracle
from cknn._index.segment_list import StackedRows
from cknn._metrics.base import CompiledMetric, Metric
from cknn._metrics.external import PairwiseMetric
from cknn._types import Rows
from cknn._validation.tables import is_sparse

# Python floats are large, so rows become lists only this many values at a time.
VALUES_PER_BLOCK = 1 << 16


def reference_ranking(
    metric: Metric, queries: Rows, query: int, rows: Rows, numbers: Sequence[int]
) -> list[oracle.Neighbor]:
    """The rows of these numbers by (distance, row number), less those that a graph lacks."""
    if isinstance(rows, StackedRows):
        picked = rows[np.array(numbers, np.int64)]
        ranked = reference_ranking(metric, queries, query, picked, range(len(numbers)))
        return sorted((distance, numbers[place]) for distance, place in ranked)
    if metric.is_precomputed:
        if is_sparse(queries):
            stored = _entries(queries, query)
            return sorted(
                (max(stored[number], 0.0), number) for number in numbers if number in stored
            )
        distances = queries[query][numbers].astype(np.float64).tolist()
    elif isinstance(metric, PairwiseMetric):
        one = queries[query : query + 1]
        distances = [d for b in _blocks(rows, numbers) for d in metric.pairwise(one, b)[0].tolist()]
    elif is_sparse(rows):
        assert isinstance(metric, CompiledMetric)
        entries = _entries(queries, query)
        distances = [
            _sparse_distance(metric, entries, _entries(rows, number)) for number in numbers
        ]
    else:
        assert isinstance(metric, CompiledMetric)
        distance = metric.oracle_distance()
        one = queries[[query]].toarray() if is_sparse(queries) else queries[query : query + 1]
        (point,) = metric.oracle_rows(one)
        distances = [
            distance(point, row)
            for block in _blocks(rows, numbers)
            for row in metric.oracle_rows(block)
        ]
    if not isinstance(metric, CompiledMetric):  # rounding may have left one just below 0
        distances = [max(distance, 0.0) for distance in distances]
    return sorted(zip(distances, numbers, strict=True))


def values_per_distance(metric: Metric, rows: Rows) -> int:
    """About how many values the oracle handles for one distance."""
    if isinstance(rows, StackedRows):
        rows = rows.parts[0].segment.rows
    n_rows, n_columns = rows.shape
    if is_sparse(rows):
        return int(2 * rows.nnz // n_rows + 1)
    return metric.oracle_steps(int(n_columns))


def _blocks(rows: Rows, numbers: Sequence[int]) -> Iterator[Rows]:
    step = max(VALUES_PER_BLOCK // rows.shape[1], 1)
    return (rows[numbers[start : start + step]] for start in range(0, len(numbers), step))


def _entries(matrix: Rows, number: int) -> dict[int, float]:
    """The stored or non-zero values of a row, by column."""
    if is_sparse(matrix):
        span = slice(*matrix.indptr[number : number + 2])
        columns, values = matrix.indices[span], matrix.data[span]
    else:
        columns = np.flatnonzero(matrix[number])
        values = matrix[number][columns]
    return dict(zip(columns.tolist(), values.astype(np.float64).tolist(), strict=True))


def _sparse_distance(metric: CompiledMetric, a: dict[int, float], b: dict[int, float]) -> float:
    """Columns where both rows are zero add nothing, so the oracle is shown only the others."""
    columns = sorted(a.keys() | b.keys()) or [0]
    first, second = ([row.get(column, 0.0) for column in columns] for row in (a, b))
    return metric.oracle_distance_over(columns, first, second)

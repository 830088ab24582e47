"""The oracle's distances between a query and chosen rows, however those are stored."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from cknn import oracle
from cknn._checks.rows import is_sparse
from cknn._search import Metric, Rows

# Python floats are large, so rows become lists only this many values at a time.
VALUES_PER_BLOCK = 1 << 16


def reference_ranking(
    metric: Metric, queries: Rows, query: int, rows: Rows, numbers: Sequence[int]
) -> list[oracle.Neighbor]:
    """The rows of these numbers by (distance, row number), less those that a graph lacks."""
    if metric.name == "precomputed":
        if is_sparse(queries):
            stored = _entries(queries, query)
            return sorted((stored[number], number) for number in numbers if number in stored)
        distances = queries[query][numbers].astype(np.float64).tolist()
    elif metric.pairwise is not None:
        one = queries[query : query + 1]
        distances = [d for b in _blocks(rows, numbers) for d in metric.pairwise(one, b)[0].tolist()]
    elif is_sparse(rows):
        entries = _entries(queries, query)
        distances = [
            _sparse_distance(metric, entries, _entries(rows, number), rows.shape[1])
            for number in numbers
        ]
    else:
        options = {key: np.asarray(value).tolist() for key, value in metric.options.items()}
        distance = partial(getattr(oracle, metric.name), **options)
        point = queries[[query]].toarray()[0] if is_sparse(queries) else queries[query]
        point = point.astype(np.float64).tolist()
        distances = [
            distance(point, row)
            for block in _blocks(rows, numbers)
            for row in block.astype(np.float64).tolist()
        ]
    return sorted(zip(distances, numbers, strict=True))


def values_per_distance(metric: Metric, rows: Rows) -> int:
    """About how many values the oracle handles for one distance."""
    n_rows, n_columns = rows.shape
    if is_sparse(rows):
        return int(2 * rows.nnz // n_rows + 1)
    return int(n_columns**2 if metric.name == "mahalanobis" else n_columns)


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


def _sparse_distance(
    metric: Metric, a: dict[int, float], b: dict[int, float], n_columns: int
) -> float:
    """Columns where both rows are zero add nothing, so the oracle is shown only the others."""
    columns = sorted(a.keys() | b.keys()) or [0]
    options: dict[str, Any] = {
        key: value[columns].tolist() if np.ndim(value) else value
        for key, value in metric.options.items()
    }
    pair = ([row.get(column, 0.0) for column in columns] for row in (a, b))
    distance: float = getattr(oracle, metric.name)(*pair, **options)
    if metric.name == "hamming":  # a share of all columns, not of those shown
        return round(distance * len(columns)) / n_columns
    return distance

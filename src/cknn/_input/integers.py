"""Integers too large for float64, such as timestamps in nanoseconds.

Distances are computed in float64, which past 2^53 holds only some of the integers. Rounding is
accepted like any other, until it makes unequal values equal: then they would be at distance 0.
"""

from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from cknn._data.rows import DenseRows, Rows, SparseRows
from cknn._data.series import SeriesRows
from cknn._input.containers import (
    Names,
    columns_of,
    headers_of,
    is_pandas,
    is_sparse,
    unmasked,
)
from cknn._input.tables import as_block
from cknn._types import Array, Data

EXACT = 2**53  # float64 holds every integer up to this.
VALUES_PER_BLOCK = 1 << 16  # So many stay in the cache between the minimum and the maximum.
# For each column that has any, its distinct integers of at least 2^53 in size, in ascending order.
LargeIntegers: TypeAlias = dict[int, Array]


def has_large(values: Array) -> bool:
    step = max(VALUES_PER_BLOCK * len(values) // max(values.size, 1), 1)
    blocks = (values[start : start + step] for start in range(0, len(values), step))
    return values.itemsize > 2 and any(  # half precision could not even hold the limit
        np.fmax.reduce(block, None) >= EXACT or np.fmin.reduce(block, None) <= -EXACT
        for block in blocks
    )


def check_large_integers(data: Data, rows: Rows) -> LargeIntegers:
    """The large integers of training rows. `rows` is what a reader made of `data`."""
    large = _large_integers(data, rows)
    for column, values in large.items():
        _check_apart(values[:-1], values[1:], _label(data, rows, column), "X")
    return large


def join_large_integers(parts: Sequence[LargeIntegers], names: Names | None) -> LargeIntegers:
    """The large integers of a whole table, from those of its blocks of rows."""
    large = {}
    for column in sorted({column for part in parts for column in part}):
        values = np.unique(np.concatenate([part[column] for part in parts if column in part]))
        _check_apart(
            values[:-1], values[1:], column if names is None else names.tolist()[column], "X"
        )
        large[column] = values
    return large


def remaining_large_integers(large: LargeIntegers, rows: Rows) -> LargeIntegers:
    """The large integers that are still in these rows. No two round to the same float."""
    remaining = {}
    for column, values in large.items():
        held = rows.values_in(column)
        if len(kept := values[np.isin(values.astype(np.float64), held.astype(np.float64))]):
            remaining[column] = kept
    return remaining


def check_large_queries(data: Data, rows: Rows, fitted: LargeIntegers, name: str) -> None:
    """Refuse a query's integer that is rounded onto an unequal one of the training rows."""
    for column, values in _large_integers(data, rows).items():
        if (known := fitted.get(column)) is not None:
            if known.dtype != values.dtype:  # NumPy would compare signed and unsigned as floats
                known, values = known.astype(object), values.astype(object)
            above = np.searchsorted(known, values)
            for nearest in (above - 1, above):
                others = known.take(nearest, mode="clip")
                _check_apart(
                    values, others, _label(data, rows, column), f"{name} and the training rows"
                )


def _label(data: Data, rows: Rows, column: int) -> object:
    headers = headers_of(data) or []
    return headers[column] if len(headers) == rows.shape[1] else column


def _check_apart(a: Array, b: Array, label: object, name: str) -> None:
    merged = (a != b) & (a.astype(np.float64) == b.astype(np.float64))
    if merged.any():
        at = merged.argmax()
        raise ValueError(
            f"Column {label!r} of {name} holds the integers {a[at]} and {b[at]}, which float64 "
            "cannot tell apart, as they are past 2**53. Subtract one offset from both rows and "
            "queries, such as the least value of them all, or convert them to float to accept the "
            "rounding."
        )


def _large_integers(data: Data, rows: Rows) -> LargeIntegers:
    if rows.dtype.itemsize < 8 or _holds_only_floats(data):
        return {}
    if isinstance(rows, SeriesRows):  # Each channel counts as a column.
        return _large_integers(rows.steps, DenseRows(rows.steps))
    plain, is_csr = rows.plain(), isinstance(rows, SparseRows)
    values = np.asarray(plain.data if is_csr else plain)
    if not has_large(values):
        return {}
    is_large = (values >= EXACT) | (values <= -EXACT)
    suspects = np.unique(plain.indices[is_large]) if is_csr else np.flatnonzero(is_large.any(0))
    given = _as_given(plain if rows.dtype.kind in "iu" else data, rows.shape[1], suspects.tolist())
    found = {column: _distinct_large(values) for column, values in given}
    return {column: values for column, values in found.items() if len(values)}


def _holds_only_floats(data: Data) -> bool:
    is_frame = is_pandas(data) and data.ndim == 2
    dtypes = data.dtypes.tolist() if is_frame else [getattr(data, "dtype", None)]
    return all(getattr(dtype, "kind", None) == "f" for dtype in dtypes)


def _as_given(data: Data, n_columns: int, wanted: list[int]) -> Iterator[tuple[int, Any]]:
    """These columns, as they were before they shared a type with the others."""
    if is_sparse(data):
        csc = data.tocsc()
        yield from ((j, csc.data[csc.indptr[j] : csc.indptr[j + 1]]) for j in wanted)
    elif headers_of(data) is not None:
        columns = [*map(unmasked, columns_of(data))]
        if len(columns) != n_columns:  # some hold vectors
            columns = [part for column in columns for part in _parts(column)]
        yield from ((j, columns[j]) for j in wanted)
    elif isinstance(data, np.ndarray) and data.ndim == 2:
        yield from ((j, data[:, j]) for j in wanted)
    elif isinstance(data, list | tuple) or np.ndim(data) == 1:
        listed = [row if isinstance(row, list | tuple) else _listed(row) for row in _listed(data)]
        yield from ((j, [row[j] for row in listed if row]) for j in wanted)
    else:
        yield from _as_given(np.asarray(unmasked(data)), n_columns, wanted)


def _parts(column: Data) -> list[Any]:
    """A table's column, or if it holds vectors, a column for each of their places."""
    block = as_block(column, "X")
    if block.ndim == 1:
        return [column]
    if block.dtype.kind in "iu" or not has_large(block):
        return list(block.T)
    places = list(range(block.shape[1]))
    return [part for _, part in _as_given(_listed(column), len(places), places)]


def _listed(values: Data) -> list[Any]:
    """Unlike an array, a list keeps integers exact beside missing values."""
    if hasattr(values, "to_pylist"):
        return list(values.to_pylist())
    return list(values) if np.iterable(values) else []


def _distinct_large(column: Data) -> Array:
    if _holds_only_floats(column):
        return np.empty(0)
    values = np.asarray(column)
    if values.dtype.kind not in "iu" or hasattr(column, "filled"):
        integers = [int(value) for value in _listed(column) if isinstance(value, Integral)]
        fits = all(abs(value) < 2**63 for value in integers)
        values = np.array(integers, np.int64 if fits else object)
    values = np.sort(values[(values >= EXACT) | (values <= -EXACT)])
    return np.concatenate([values[:1], values[1:][values[1:] != values[:-1]]])

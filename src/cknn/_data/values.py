"""Errors for tables that are empty or too large, and for values that have no distances."""

from typing import Literal, TypeAlias

import numpy as np

from cknn._errors import InvalidDataError
from cknn._types import Floats, Rows

MOST_ROWS = 2**30 - 1  # indexes number rows with 32 bits, and need room to add two such numbers
MOST_DENSE_COLUMNS = 2**22  # the scan's sums of bytes have 32 bits
CHECKED_VALUES = 1 << 18  # at a time, so that checks need little memory

Side: TypeAlias = Literal["row", "query"]  # a training row, or a query
PLACES = {"row": "row {row} of X", "query": "row {query} of the queries"}


def check_size(rows: Rows) -> None:
    n_rows, n_columns = rows.shape
    if n_rows == 0:
        raise ValueError(f"X has no rows. Found array with 0 sample(s) (shape={rows.shape}).")
    if n_rows > MOST_ROWS:
        raise ValueError(
            f"X has {n_rows:,} rows, and one model holds at most {MOST_ROWS:,}. "
            "cknn.dask can spread more over shards."
        )
    if isinstance(rows, np.ndarray) and n_columns > MOST_DENSE_COLUMNS:
        raise ValueError(
            f"X has {n_columns:,} columns, and dense rows may have at most {MOST_DENSE_COLUMNS:,}. "
            "Sparse rows may have more."
        )


def check_finite(rows: Rows, side: Side, first_number: int = 0) -> None:
    """For rows that the core does not validate itself."""
    if rows.dtype.kind != "f":
        return
    if not isinstance(rows, np.ndarray):
        for entry in np.flatnonzero(~np.isfinite(rows.data)).tolist():
            number = first_number + int(np.searchsorted(rows.indptr, entry, "right")) - 1
            raise not_finite(rows.data[entry], side, number, int(rows.indices[entry]))
        return
    step = max(CHECKED_VALUES // rows.shape[1], 1)
    for first in range(0, len(rows), step):
        for number in np.flatnonzero(~np.isfinite(rows[first : first + step]).all(axis=1)).tolist():
            raise unusable_row(rows[first + number], side, first_number + first + number)


def check_no_infinity(rows: Rows, side: Side) -> None:
    """For dense rows that may have gaps."""
    for number in np.flatnonzero(np.isinf(rows).any(axis=1)).tolist():
        raise unusable_row(rows[number], side, number)


def unusable_row(row: Floats, side: Side, number: int, reason: str = "") -> InvalidDataError:
    """`reason` is the metric's, for a row whose values are all finite."""
    for is_bad in (np.isinf(row), np.isnan(row)):
        if is_bad.any():
            return not_finite(row[is_bad.argmax()], side, number, int(is_bad.argmax()))
    return InvalidDataError(
        f"Input out of range: {PLACES[side]} {{reason}}", reason=reason, **{side: number}
    )


def not_finite(value: float, side: Side, number: int, column: int) -> InvalidDataError:
    template = f"Input contains infinity: {PLACES[side]}, column {{column!r}}."
    if np.isnan(value):
        template = (
            f"Input contains NaN: {PLACES[side]}, column {{column!r}}. "
            "Fill in or drop missing values, or use metric='nan_euclidean' or 'gower'."
        )
    return InvalidDataError(template, column=column, **{side: number})

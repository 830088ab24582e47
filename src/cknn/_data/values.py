"""Errors for tables that are empty or too large, and for values that have no distances."""

from typing import Literal, NoReturn, TypeAlias

import numpy as np

from cknn._errors import InvalidDataError
from cknn._types import Array, Floats

MOST_ROWS = 2**30 - 1  # Indexes number rows with 32 bits, and need room to add two such numbers.
MOST_DENSE_COLUMNS = 2**22  # The scan's sums of bytes have 32 bits.
CHECKED_VALUES = 1 << 18  # Checks read so many at a time, so that they need little memory.
SHORT_ROW = 64  # NumPy reduces a table row by row, which is slow if the rows have fewer values.

Side: TypeAlias = Literal["row", "query"]  # a training row, or a query
PLACES = {"row": "row {row} of X", "query": "row {query} of the queries"}


def check_size(shape: tuple[int, int], is_dense: bool) -> None:
    n_rows, n_columns = shape
    if n_rows == 0:
        raise ValueError(f"X has no rows. Found array with 0 sample(s) (shape={shape}).")
    if n_rows > MOST_ROWS:
        refuse_size(n_rows)
    if is_dense and n_columns > MOST_DENSE_COLUMNS:
        raise ValueError(
            f"X has {n_columns:,} columns, and dense rows may have at most {MOST_DENSE_COLUMNS:,}. "
            "Sparse rows may have more."
        )


def refuse_size(n_rows: int) -> NoReturn:
    raise ValueError(
        f"X has {n_rows:,} rows, and one model holds at most {MOST_ROWS:,}. "
        "cknn.dask can spread more over shards."
    )


def check_finite(rows: Array, side: Side, first_number: int = 0) -> None:
    step = max(CHECKED_VALUES // rows.shape[1], 1)
    for first in range(0, len(rows), step):
        if not (is_finite := np.isfinite(rows[first : first + step]).all(axis=1)).all():
            number = first + int(is_finite.argmin())
            raise unusable_row(rows[number], side, first_number + number)


def check_no_infinity(rows: Array, side: Side) -> None:
    """For dense rows that may have gaps."""
    if (is_infinite := np.isinf(rows).any(axis=1)).any():
        raise unusable_row(rows[is_infinite.argmax()], side, int(is_infinite.argmax()))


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
            "Fill in or drop missing values, or use metric='nan_euclidean' or 'mixed'."
        )
    return InvalidDataError(template, column=column, **{side: number})


def column_extremes(rows: Array) -> tuple[Floats, Floats]:
    """Each column's least and greatest value, passing over missing ones."""
    if rows.shape[1] < SHORT_ROW:  # so reduce blocks that are laid out by columns
        blocks = map(np.asfortranarray, np.array_split(rows, rows.size // CHECKED_VALUES + 1))
        rows = np.array([end.reduce(block) for block in blocks for end in (np.fmin, np.fmax)])
    return np.fmin.reduce(rows).astype(np.float64), np.fmax.reduce(rows).astype(np.float64)

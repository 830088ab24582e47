"""One column of a mixed table as numbers.

It becomes one float64 column, with NaN for a gap:

    number              itself
    date, duration      seconds, for a date from the column's earliest whole second
    ordered             the rank of its level
    category            the code of its level among the training rows'; -1 if it is unseen
    code                itself: these are categories in an array of numbers

Levels are matched by value, so a query's own codes, and its container, do not matter.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cknn._input.columns import (
    Reading,
    declared_levels,
    factorize,
    first_non_time,
    read,
)
from cknn._input.levels import UNSEEN, Levels, refuse_misread
from cknn._input.runs import with_run
from cknn._input.tables import as_numbers
from cknn._input.times import DATES, time_of
from cknn._types import Array, Data, Floats

KIND_NAMES = {
    "number": "numbers",
    "code": "numbers",
    "date": "dates without a time zone",
    "zoned date": "dates with a time zone",
    "duration": "durations",
    "category": "text or categories",
}
DECLARE = "list the column in metric_params={'categorical': [...]}"


class ColumnEncoding(NamedTuple):
    """How one training column is encoded. The kind "empty" is that of a column of gaps."""

    kind: str
    levels: Levels  # of codes, only those that float32 might round: the ones that are not whole
    origin: int = 0  # of dates, in seconds since 1970
    is_declared: bool = False  # as categories, by its type or by the user
    # Each training row's fraction of a second, in runs, if any has one. The rows hold them rounded,
    # by an amount that depends on the origin, so moving the origin needs them as they were.
    fractions: tuple[Floats, ...] = ()
    has_bare_times: bool = False  # whether its levels may lack their zone or unit, as in format 2


# Learning a column


def learn_column(data: Data, label: str, is_declared: bool) -> tuple[ColumnEncoding, Array]:
    order = declared_levels(data)
    if order and not is_declared:
        column = ColumnEncoding("ordered", Levels(order), is_declared=True)
        return column, encode_column(data, label, column)
    is_declared |= order is not None
    if not is_declared and (reading := read(data, label)).kind != "category":
        if reading.kind in DATES:
            return learn_dates(reading)
        return ColumnEncoding(reading.kind, Levels()), _as_floats(reading, 0, label)
    distinct, places = factorize(data, label)
    levels = Levels.of(value for value in distinct if value is not None)
    column = ColumnEncoding("category", levels, is_declared=is_declared)
    _check_is_not_misread(column, distinct, places, label)
    return column, _recode(distinct, places, column, label)


def learn_numbers(rows: Array, j: int, is_declared: bool) -> ColumnEncoding:
    if rows.dtype.kind != "f":
        return ColumnEncoding("code" if is_declared else "number", Levels())
    values = rows[:, j]
    if is_declared:
        return ColumnEncoding("code", Levels(_fractional(values)), is_declared=True)
    # The first value usually settles it.
    is_empty = np.isnan(values[:1]).all() and np.isnan(values).all()
    return ColumnEncoding("empty" if is_empty else "number", Levels())


def _fractional(values: Array) -> list[float]:
    return list(np.unique(values[np.floor(values) < values]).tolist())


def learn_dates(reading: Reading) -> tuple[ColumnEncoding, Floats]:
    kind, seconds, fractions = reading
    origin = int(np.nanmin(seconds))
    runs = (fractions,) if fractions is not None and fractions.any() else ()
    column = ColumnEncoding(kind, Levels(), origin, fractions=runs)
    return column, _as_floats(reading, origin, "")


def extend_column(
    data: Data, label: str, column: ColumnEncoding, n_held: int
) -> tuple[ColumnEncoding, bool]:
    """The column with further training rows, and whether it is then outdated."""
    if column.kind == "empty":
        column = learn_column(data, label, False)[0]
        if column.fractions:
            column = column._replace(fractions=(np.zeros(n_held), *column.fractions))
        return column, column.kind != "empty"
    if column.kind == "code":
        values = encode_column(data, label, column._replace(levels=Levels()))
        return column._replace(levels=column.levels.extended(_fractional(values))), False
    if column.kind == "category":
        distinct, places = factorize(data, label)
        # Any other value is matched or refused as a query's would be.
        spelt = (column.levels.as_spelt(value) for value in distinct if value is not None)
        fitting = filter(column.levels.has_kind_of, spelt)
        if (levels := column.levels.extended(fitting)) is not column.levels:
            column = column._replace(levels=levels)
            _check_is_not_misread(column, distinct, places, label)
    elif column.kind in DATES:
        _, seconds, more = read(data, label)
        held, more = column.fractions, np.zeros(len(seconds)) if more is None else more
        if held or more.any():  # whole seconds are exact from any origin
            runs = with_run(held or [np.zeros(n_held)], more, len, np.concatenate)
            is_outdated = not held or bool((seconds < column.origin).any())
            return column._replace(fractions=runs), is_outdated
    return column, False


def holds_quantities(column: ColumnEncoding, codes: Floats) -> bool:
    """Whether a column of only these categories would be taken as numbers, dates or gaps."""
    given = codes[codes == codes].astype(np.int64)
    # The first usually settles it.
    return not column.is_declared and all(
        read([column.levels[code] for code in some.tolist()], "A column").kind != "category"
        for some in (given[:1], given)
    )


def _check_is_not_misread(
    column: ColumnEncoding, distinct: list[Any], places: NDArray[np.int32], label: str
) -> None:
    if not column.is_declared and column.levels.seem_misread():
        refuse_misread(distinct, places, label, DECLARE)


# Encoding a column


def encode_plain(data: Data, column: ColumnEncoding) -> list[Any] | None:
    """A few values that need no reading: plain numbers, or categories as they were in training.
    Most small queries are of these, and would otherwise take longer to encode than to search."""
    if type(data) is not list:
        return None
    if column.kind == "number":
        is_plain = (type(v) is float or (type(v) is int and abs(v) < 2**63) for v in data)
        return data if all(is_plain) else None
    if column.kind in ("category", "ordered"):
        codes = [column.levels.exactly(v) if type(v) in (str, int, bool) else UNSEEN for v in data]
        return None if UNSEEN in codes else codes
    return None


def encode_column(data: Data, label: str, column: ColumnEncoding) -> Array:
    if column.kind in ("category", "ordered"):
        return _recode(*factorize(data, label), column, label)
    reading = read(data, label)
    kind, values, _ = reading
    if column.kind == "empty" and kind != "number":  # only its gaps can matter
        distinct, places = factorize(data, label)
        return np.array([*(np.nan if v is None else 0 for v in distinct), np.nan])[places]
    if column.kind in ("number", "code", "empty") and kind in ("number", "category"):
        values = as_numbers(values, label)  # This takes booleans, and its error cites any text.
        return _as_known_codes(values, column.levels) if column.levels else values
    if kind not in (column.kind, "empty"):
        held, row = KIND_NAMES[kind], first_non_time(values) if kind == "category" else None
        if row is not None:
            held = f"{values[row : row + 1].tolist()[0]!r} in row {row}"
        spelling = ", or spell dates as in 2024-01-31" if column.kind in DATES else ""
        declaring = f" If they are categories, {DECLARE}, and fit again." if row is not None else ""
        raise ValueError(
            f"{label} holds {held}, but in training it held {KIND_NAMES[column.kind]}. Give the "
            f"column the same type in both{spelling}.{declaring}"
        )
    return _as_floats(reading, column.origin, label)


def _as_floats(reading: Reading, origin: int, label: str) -> Array:
    _, values, fractions = reading
    return as_numbers(values, label) if fractions is None else (values - origin) + fractions


def _as_known_codes(values: Array, levels: Levels) -> Floats:
    """Each code in the precision that the training rows have it in."""
    distinct, places = np.unique(values, return_inverse=True)
    known = [v if (c := levels.code_of(v)) == UNSEEN else levels[c] for v in distinct.tolist()]
    return np.array(known, np.float64)[places]


def _recode(
    distinct: list[Any], places: NDArray[np.int32], column: ColumnEncoding, label: str
) -> Floats:
    codes = [np.nan if value is None else _code_of(value, column, label) for value in distinct]
    return np.array([*codes, np.nan])[places]


def _code_of(value: Any, column: ColumnEncoding, label: str) -> int:
    if (code := column.levels.code_of(value)) != UNSEEN:
        return code
    if column.has_bare_times and (time := time_of(value)):
        kind, seconds, nanoseconds = time
        bare = seconds * 10**9 + nanoseconds if kind == "duration" else ("date", *time[1:])
        return column.levels.code_of(bare)
    if not column.levels.has_kind_of(column.levels.as_spelt(value)):
        raise ValueError(
            f"{label} holds {value!r}, but in training it held values like {column.levels[0]!r}. "
            "Give the column the same type in both."
        )
    if column.kind == "ordered":
        raise ValueError(
            f"{label} holds {value!r}, which has no place in the order of the training rows' "
            "categories. Add it to those, and fit again."
        )
    return UNSEEN

"""Reading the columns of a mixed table, whatever its container."""

import datetime
import sys
from collections.abc import Sequence
from contextlib import suppress
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cknn._core import vote
from cknn._input.containers import (
    columns_of,
    has_time_zone,
    headers_of,
    is_pandas,
    is_sparse,
    may_be_rounded,
    type_of,
    unmasked,
    without_views,
)
from cknn._input.tables import as_array, as_numbers, check_shape, is_missing
from cknn._input.times import SECOND, Time, parse_time, spell_times, time_of
from cknn._types import Array, Data

# Up to this many rows, pandas turns a whole frame into objects faster than it hands out columns.
FEW_ROWS = 32


class Reading(NamedTuple):
    """What a column holds. The kind "empty" is that of a column of gaps."""

    kind: str
    values: Array  # of dates and durations, the whole seconds. A gap among those is NaN
    fractions: Array | None = None  # of a second, for dates and durations


def split(X: Data, name: str, needs_types: bool = True) -> list[tuple[Data, str]]:
    """Each column, with what errors call it. Unless it `needs_types`, it may come as a list."""
    if (headers := headers_of(X)) is not None:
        check_shape(shape := X.shape, name)
        columns: list[Any] = []
        # Of a single column, pandas would round large integers that lie beside a gap.
        if not needs_types and is_pandas(X) and shape[0] <= FEW_ROWS and shape[1] > 1:
            with suppress(NotImplementedError):  # pandas raises this for Arrow's string_view.
                columns = X.to_numpy(object).T.tolist()
        if not columns:
            columns = [*map(without_views, columns_of(X))]
    else:
        X = X.toarray() if is_sparse(X) else unmasked(X)
        array = np.asarray(X, object if isinstance(X, list | tuple) else None)
        # Text is no fault here, so a single row that starts with some only has the wrong shape.
        if array.ndim != 2 and not (array.size and isinstance(array.flat[0], str)):
            # This raises an error that names the cause, unless the rows are vectors.
            array = as_array(X, name)
        check_shape(array.shape, name)
        columns, headers = list(array.T), list(range(array.shape[1]))
    return [(c, f"Column {h!r} of {name}") for c, h in zip(columns, headers, strict=True)]


def declared_levels(data: Data) -> list[Any] | None:
    """The levels of an ordered type of categories, [] for an unordered one, and else None."""
    dtype, arrow = type_of(data), sys.modules.get("pyarrow")
    if arrow is not None and isinstance(dtype, arrow.DictionaryType):
        if not dtype.ordered:
            return []
        array = arrow.array(data) if is_pandas(data) else data
        whole = array.combine_chunks() if isinstance(array, arrow.ChunkedArray) else array
        return list(whole.dictionary.to_pylist())
    name = type(dtype).__name__
    if name == "Enum" or (name == "CategoricalDtype" and dtype.ordered):
        return list(dtype.categories.to_list())
    return [] if name in ("Categorical", "CategoricalDtype") else None


def read(data: Data, label: str) -> Reading:
    if isinstance(data, list):
        return _read_objects(data, label)
    is_zoned = has_time_zone(data := unmasked(data))
    values = np.asarray(data.dt.tz_convert(None) if is_zoned and is_pandas(data) else data)
    if values.ndim != 1:
        raise ValueError(f"{label} holds several values in each row. Give each its own column.")
    if values.dtype.kind in "OUT":
        return _read_objects(values.tolist(), label)
    if (values != values).all():
        return Reading("empty", np.full(len(values), np.nan))
    if values.dtype.kind not in "Mm":
        return Reading("category" if values.dtype.kind in "bS" else "number", values)
    # Whole seconds and the rest are converted apart, so that the array's unit has no effect.
    whole = values.astype(f"{values.dtype.kind}8[s]")
    kind = "duration" if values.dtype.kind == "m" else "zoned date" if is_zoned else "date"
    seconds = np.where(np.isnat(whole), np.nan, whole.astype(np.int64))
    return Reading(kind, seconds, np.nan_to_num((values - whole) / SECOND))


def _read_objects(listed: list[Any], label: str) -> Reading:
    first = next((value for value in listed if not _is_blank(value)), None)
    if first is None:
        return Reading("empty", np.full(len(listed), np.nan))
    is_time = _as_time(first) is not None
    is_number = isinstance(first, Number) and not (is_time or isinstance(first, bool))
    if is_time or is_number:
        listed = [None if _is_blank(value) else value for value in listed]
    if is_time and (times := _read_times(listed, label)):
        return times
    objects = np.fromiter(listed, object, len(listed))
    if is_number and all(issubclass(kind, Number | None) for kind in {*map(type, listed)}):
        return Reading("number", as_numbers(objects, label))
    return Reading("category", objects)


def _as_time(value: Any) -> Time | None:
    return parse_time(value) if isinstance(value, str) else time_of(value)


def _read_times(listed: Sequence[Any], label: str) -> Reading | None:
    """None unless all values but the gaps, which are None, are dates or all are durations."""
    parsed = {text: parse_time(text) for text in {v for v in listed if isinstance(v, str)}}
    kinds, seconds, fractions = set(), [], []
    for value in listed:
        if value is None:
            whole, nanoseconds = np.nan, 0
        elif time := parsed[value] if isinstance(value, str) else time_of(value):
            kind, whole, nanoseconds = time
            kinds.add(kind)
        else:
            return None
        seconds.append(whole)
        fractions.append(nanoseconds / 1e9)
    if kinds == {"date", "zoned date"}:
        raise ValueError(f"{label} holds dates both with and without a time zone.")
    if len(kinds) > 1:
        return None
    return Reading(kinds.pop(), np.array(seconds, np.float64), np.array(fractions))


def as_text_of(data: Data, values: Array) -> Array:
    """Values for the gaps of a column. Dates and durations become text if its own are."""
    if values.dtype.kind not in "Mm" or not len(values):
        return values
    first = next((value for value in np.asarray(unmasked(data)) if not _is_blank(value)), None)
    return np.array(spell_times(values, first), object) if isinstance(first, str) else values


def first_non_time(objects: Array) -> int | None:
    """The first row whose value is no gap, date or duration."""
    rows = (i for i, v in enumerate(objects.tolist()) if not (_is_blank(v) or _as_time(v)))
    return next(rows, None)


def _is_blank(value: Any) -> bool:
    """Some readers of CSV files give an empty field as empty text."""
    if isinstance(value, str):
        return not value.strip()
    if isinstance(value, float):
        return value != value
    return not isinstance(value, np.ndarray) and is_missing(value)


def factorize(data: Data, label: str) -> tuple[list[Any], NDArray[np.int32]]:
    """A column's distinct values, with None for any gap, and each row's place among them. The place
    -1 is a gap too."""
    if is_pandas(data) and not isinstance(data.dtype, np.dtype):
        places, distinct = data.factorize()
        distinct = distinct.tolist()
    else:
        listed = data if isinstance(data, list) else _as_list(unmasked(data))
        places, firsts = np.empty(len(listed), np.int32), np.empty(len(listed), np.int64)
        try:
            count = vote.number_objects(listed, places, firsts)
        except TypeError as error:
            raise TypeError(f"{label} holds values that cannot be categories: {error}.") from None
        distinct = [listed[row] for row in firsts[:count].tolist()]
    return [None if _is_blank(value) else value for value in distinct], places


def _as_list(data: Data) -> list[Any]:
    """The values as Python's own, with nothing lost to NumPy's types."""
    values = np.asarray(data)
    if may_be_rounded(data, values):
        return list(data.to_pylist() if hasattr(data, "to_pylist") else data.to_list())
    if values.dtype.kind not in "Mm":
        return list(values.tolist())
    rounded, is_zoned = values.astype(f"{values.dtype.kind}8[us]"), has_time_zone(data)
    listed: list[Any] = rounded.tolist()
    if is_zoned:
        listed = [date and date.replace(tzinfo=datetime.timezone.utc) for date in listed]
    # Python's types have no nanoseconds, and NumPy's have no zone. A `Time` has both.
    for row in np.flatnonzero(values > rounded).tolist():
        time = time_of(values[row])
        listed[row] = ("zoned date", *time[1:]) if time and is_zoned else values[row]
    return listed

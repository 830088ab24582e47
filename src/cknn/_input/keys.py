"""A column of numbers, text or dates as *keys*, which compare exactly, whatever held the values."""

import sys
from contextlib import suppress
from decimal import Decimal
from itertools import pairwise, takewhile
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from cknn._errors import ShapeError
from cknn._input.columns import factorize
from cknn._input.containers import (
    columns_of,
    has_time_zone,
    headers_of,
    is_pandas,
    may_be_rounded,
    type_of,
    unmasked,
)
from cknn._input.integers import EXACT
from cknn._input.tables import is_missing
from cknn._input.times import TIMES, Time, parse_time, time_of
from cknn._types import Array, Data, Mask

NANOSECOND = np.timedelta64(1, "ns")
# Keys of each kind take the first of these types that holds them exactly.
NARROW_TYPES: dict[str | None, list[type[np.float64 | np.int64]]] = {
    "number": [np.float64, np.int64],
    **{kind: [np.int64] for kind in TIMES},
}


class Keys(NamedTuple):
    """Dates and durations count in nanoseconds. The values are float64 or int64 if that holds them
    exactly, and otherwise Python's own objects."""

    kind: str | None  # None if there are only gaps
    values: Array  # with no gap
    which: Array | None = None  # of the values each entry has, with -1 for a gap; None if in turn
    has_floats: bool = False  # whether any was given as one

    def spread(self, results: Array) -> Array:
        """Give each entry its value's result. `results` has one more at the end, for a gap."""
        return results[:-1] if self.which is None else results.take(self.which, axis=0)

    def with_gaps(self, is_present: Mask) -> "Keys":
        which = np.full(len(is_present), -1)
        which[is_present] = self.spread(np.append(np.arange(len(self.values)), -1))
        return self._replace(which=which)

    def rounded(self) -> "Keys":
        """Numbers as they compare with floats: a decimal counts as the float that is nearest."""
        return _from_pairs([("number", _rounded(v)) for v in self.values.tolist()], self.which, "")

    @property
    def may_have_decimals(self) -> bool:
        return self.kind == "number" and self.values.dtype == object

    def have_order(self) -> bool:
        """Whether `<` sorts them, as it does not the members of an Enum, or sets."""
        if self.kind in ("number", "text", *TIMES):
            return True
        with suppress(TypeError):
            in_turn = sorted([*self.values, *self.values[:1]])  # One value alone is compared too.
            return all(a < b or a == b for a, b in pairwise(in_turn))
        return False

    def as_times(self, name: str) -> "Keys":
        """Text in ISO 8601 as the dates or durations that it spells, if all of it does."""
        times = takewhile(bool, map(parse_time, self.values)) if self.kind == "text" else ()
        pairs = [_time_key(time) for time in times if time]
        return _from_pairs(pairs, self.which, name) if len(pairs) == len(self.values) else self


def one_column(data: Data, name: str) -> Data:
    """A table of one column stands for that column. pandas' indexes and arrays become Series."""
    if (headers := headers_of(data)) is not None and len(headers) == 1:
        return columns_of(data)[0]
    if isinstance(data, list | tuple):
        return list(data)
    if len(shape := getattr(data, "shape", None) or np.shape(data)) != 1:
        if shape[1:] != (1,):
            raise ShapeError(f"{name} must be one column, but has shape {tuple(shape)}.")
        return np.ravel(unmasked(data))
    if getattr(data, "nlevels", 0):  # An index of several levels gives tuples.
        data = data.to_flat_index()
    is_bare = type(data).__module__.startswith("pandas") and not is_pandas(data)
    return sys.modules["pandas"].Series(data) if is_bare else data


def read_keys(data: Data, name: str) -> Keys:
    """`data` is from `one_column`."""
    if hasattr(data, "compressed"):  # a masked array, whose large integers NaN would round
        return read_keys(data.compressed(), name).with_gaps(~np.ma.getmaskarray(data))
    if isinstance(data := unmasked(data), list | range):
        return _read_objects(list(data), name)
    dtype, is_zoned = type_of(data), has_time_zone(data)
    if is_pandas(data) and is_zoned:
        data = data.dt.tz_convert(None).astype(f"M8[{dtype.unit}]")
    elif is_pandas(data) and not isinstance(dtype, np.dtype) and data.dtype.kind not in "Mm":
        return _read_objects(data, name)
    values = np.asarray(data)
    if values.dtype.kind not in "fiubMm" or values.dtype.itemsize > 8:
        return _read_objects(values, name)
    is_present = values == values
    if is_present.all():
        return _read_array(values, is_zoned)
    if may_be_rounded(data, values):
        return _read_objects(data, name)
    return _read_array(values[is_present], is_zoned).with_gaps(is_present)


def _read_array(values: Array, is_zoned: bool) -> Keys:
    if not len(values):
        return Keys(None, np.empty(0))
    if values.dtype.kind == "f":
        return Keys("number", values.astype(np.float64), has_floats=True)
    kind, scale = "number", 1
    if values.dtype.kind in "Mm":
        kind = "duration" if values.dtype.kind == "m" else "zoned date" if is_zoned else "date"
        unit = np.datetime_data(values.dtype)[0]
        if unit in ("Y", "M"):  # These have no fixed length.
            unit = "D"
        elif unit not in ("W", "D", "h", "m", "s", "ms", "us"):
            unit = "ns"
        values = values.astype(f"{values.dtype.kind}8[{unit}]").view(np.int64)
        scale = int(np.timedelta64(1, unit) // NANOSECOND)  # type: ignore[call-overload]
    greatest = max(-int(values.min()), int(values.max())) * scale
    if kind == "number" and greatest <= EXACT:
        return Keys(kind, values.astype(np.float64))
    return Keys(kind, values.astype(np.int64 if greatest < 2**63 else object) * scale)


def _read_objects(data: Data, name: str) -> Keys:
    distinct, which = factorize(data, name)
    # A key of several parts is a gap if any part is.
    distinct = [None if isinstance(v, tuple) and any(map(is_missing, v)) else v for v in distinct]
    is_present = np.array([value is not None for value in distinct] + [False])
    renumbered = np.where(is_present, is_present.cumsum() - 1, -1)
    pairs = [_key(value) for value in distinct if value is not None]
    return _from_pairs(pairs, renumbered[which], name)


def _key(value: Any) -> tuple[str, Any]:
    if isinstance(value, str):
        return "text", value
    if type(value) not in (int, float) and (time := time_of(value)):
        return _time_key(time)
    value = value.item() if isinstance(value, np.generic) else value
    is_real = isinstance(value, Number) and not isinstance(value, complex)
    return "number" if is_real else type(value).__name__, value


def _rounded(number: Any) -> Any:
    return float(number) if isinstance(number, Decimal) else number


def _time_key(time: Time) -> tuple[str, int]:
    return time[0], time[1] * 10**9 + time[2]


def _from_pairs(pairs: list[tuple[str, Any]], which: Array | None, name: str) -> Keys:
    kinds, values = sorted({kind for kind, _ in pairs}), [value for _, value in pairs]
    if len(kinds) > 1:
        raise TypeError(
            f"{name} must hold values of one kind, but has both {kinds[0]} and {kinds[1]} values. "
            "Convert them all to one type, with None for any gap."
        )
    kind = kinds[0] if kinds else None
    if has_floats := kind == "number" and any(isinstance(value, float) for value in values):
        values = [*map(_rounded, values)]
    for dtype in NARROW_TYPES.get(kind, []):
        with suppress(OverflowError):
            if (narrow := np.array(values, dtype)).tolist() == values:
                return Keys(kind, narrow, which, has_floats)
    return Keys(kind, np.fromiter(values, object, len(values)), which, has_floats)

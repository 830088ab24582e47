"""Giving results back as pandas, Polars and Arrow tables, in the types of the user's columns."""

import datetime
import re
import sys
from collections.abc import Iterable
from decimal import Decimal
from importlib import import_module
from typing import Any

import numpy as np

from cknn._input.containers import cast_by_arrow, container_for, take_rows, type_of, without_views
from cknn._input.tables import is_missing
from cknn._types import Array, Data


def library_of(table: Data) -> str:
    """The package that a table or a column comes from."""
    return container_for(type(table)).library


def holds_numbers(column: Data) -> bool:
    """By the name of its type, as any of the three libraries spells it."""
    return re.match(r"u?int\d|float|double|halffloat", str(type_of(column)).lower()) is not None


def with_values(column: Data, rows: Array, values: Array, name: Any) -> Any:
    """A copy of a column, with these values in these rows. Integers and dates are rounded to the
    nearest that it can hold. A column of nothing but gaps may have any type, and then takes the
    values' own."""
    if not len(rows):
        return column
    _check_fit(column, values, name)
    if values.dtype.kind in "Mm":
        values = _rounded(values, _time_unit(type_of(column)))
    library, plain = library_of(column), without_views(column)
    join = {"pandas": _join_pandas, "polars": _join_polars, "pyarrow": _join_arrow}[library]
    places = np.arange(len(column))
    places[rows] = len(column) + np.arange(len(rows))
    filled = take_rows(join(plain, values, len(rows) == len(column)), places)
    return filled if plain is column else cast_by_arrow(filled, type_of(column))


def _time_unit(dtype: Any) -> str:
    if re.match(r"date(32|64|$)", str(dtype).lower()):
        return "D"
    if isinstance(dtype, np.dtype) and dtype.kind in "Mm":
        return np.datetime_data(dtype)[0]
    return getattr(dtype, "unit", None) or getattr(dtype, "time_unit", None) or "us"


def _rounded(times: Array, unit: str) -> Array:
    """Dates or durations at the nearest whole unit. Casting them would round down."""
    half = np.timedelta64(1, unit).astype("m8[us]") // 2  # type: ignore[call-overload]
    if not half:
        return times
    rounded: Array = (times + half).astype(f"{times.dtype.kind}8[{unit}]")
    return rounded.astype(times.dtype)


def _check_fit(column: Data, values: Array, name: Any) -> None:
    """A query's integers may be narrower than the training rows', and Arrow would wrap them."""
    dtype = type_of(column)
    integer = re.match(r"u?int\d\d?\b", str(dtype).lower())  # as all three libraries spell it
    if integer and values.dtype.kind == "f":
        limits, whole = np.iinfo(integer[0]), np.rint(values)
        if len(outside := whole[(whole < limits.min) | (whole > limits.max)]):
            raise ValueError(
                f"A gap in column {name!r} of X gets {outside[0]:.0f}, which its type, {dtype}, "
                "cannot hold. Give the column the type that it had in training."
            )


def _join_pandas(column: Data, values: Array, is_all_gaps: bool) -> Data:
    pandas, dtype = sys.modules["pandas"], column.dtype
    if isinstance(dtype, pandas.ArrowDtype):
        joined = _join_arrow(sys.modules["pyarrow"].array(column), values, is_all_gaps)
        return pandas.Series(pandas.arrays.ArrowExtensionArray(joined))
    if dtype == np.dtype(object):
        return pandas.concat([column, pandas.Series(as_objects(values, column), dtype=object)])
    more = pandas.Series(_whole(values) if dtype.kind in "iu" else values)
    if isinstance(dtype, pandas.CategoricalDtype):
        column = column.cat.add_categories(more[~more.isin(dtype.categories)].unique().tolist())
    elif getattr(dtype, "tz", None) is not None:
        more = more.dt.tz_localize("UTC")
    elif isinstance(dtype, pandas.PeriodDtype):
        periods = more.dt.to_period(dtype.freq)  # A period stands for its start.
        is_late = more - periods.dt.start_time >= (periods + 1).dt.start_time - more
        more = periods.where(~is_late, periods + 1)
    elif is_all_gaps and dtype.kind == "f" and values.dtype.kind != "f":
        return pandas.concat([more, more]).infer_objects()
    return pandas.concat([column, more.astype(column.dtype)])


def _join_polars(column: Data, values: Array, is_all_gaps: bool) -> Data:
    polars, dtype = sys.modules["polars"], column.dtype
    values = _whole(values) if dtype.is_integer() else values
    more = polars.Series(values.tolist() if values.dtype == object else values)
    if getattr(dtype, "time_zone", None) is not None:
        more = more.dt.replace_time_zone("UTC").dt.convert_time_zone(dtype.time_zone)
    elif dtype == polars.Time:
        more = more.dt.total_nanoseconds()
    elif isinstance(dtype, polars.Enum):
        known = dtype.categories.to_list()
        dtype = polars.Enum([*dict.fromkeys([*known, *more.to_list()])])
    elif is_all_gaps and dtype in (polars.Null, polars.String, polars.Float64):
        dtype = more.dtype
    return polars.concat([column.cast(dtype), more.cast(dtype)])


def _join_arrow(column: Data, values: Array, is_all_gaps: bool) -> Data:
    arrow, dtype = sys.modules["pyarrow"], column.type
    values = _whole(values) if arrow.types.is_integer(dtype) else values
    more = arrow.array(values)
    if arrow.types.is_null(dtype) or (is_all_gaps and arrow.types.is_floating(dtype)):
        return arrow.chunked_array([more, more])
    if arrow.types.is_time(dtype):
        more = more.cast(arrow.int64()).cast(arrow.time64("us"))
    elif arrow.types.is_dictionary(dtype):
        more = more.cast(dtype.value_type).dictionary_encode()
    chunks = column.chunks if isinstance(column, arrow.ChunkedArray) else [column]
    return arrow.chunked_array([*chunks, more.cast(dtype, safe=False)])


def as_objects(values: Array, column: Iterable[Any]) -> list[Any]:
    """The values, in the Python type that a column of objects has. Dates are given in UTC."""
    like, listed = next((each for each in column if not is_missing(each)), None), values.tolist()
    if values.dtype.kind == "M" and type(like) is datetime.date:
        return [value.date() for value in _rounded(values, "D").tolist()]
    if values.dtype.kind == "M" and getattr(like, "tzinfo", None):
        return [value.replace(tzinfo=datetime.timezone.utc) for value in listed]
    if values.dtype.kind == "m" and isinstance(like, datetime.time):
        return [(datetime.datetime.min + value).time() for value in listed]
    if values.dtype.kind == "f" and isinstance(like, Decimal):
        return [Decimal(str(value)) for value in listed]
    return list(listed)


def _whole(values: Array) -> Array:
    return np.rint(values) if values.dtype.kind == "f" else values


def as_frame(library: str, columns: list[Any], names: list[Any], index: Any = None) -> Any:
    """A table of arrays, or of columns of any of the three libraries. `index` is for pandas."""
    module = import_module(library)
    if library == "pyarrow":
        return module.table(columns, names=names)
    if library == "polars":
        return module.DataFrame(
            [module.Series(c).alias(n) for c, n in zip(columns, names, strict=True)]
        )
    own = [c.to_pandas() if hasattr(type(c), "to_pandas") else c for c in columns]
    frame = module.DataFrame(
        {j: module.Series(c).reset_index(drop=True) for j, c in enumerate(own)}
    )
    frame.columns = names
    return frame if index is None else frame.set_axis(index)

"""Tables of mixed columns as rows of numbers, for Gower's distance and for imputing.

Each column becomes one float64 column, with NaN for a gap:

    number              itself
    date, duration      seconds, for a date from the column's first
    ordered             the rank of its level
    category            the place of its level among the training rows' levels; -1 if it is unseen

Levels are matched by value, so a query's own codes, and its container, do not matter.
"""

import datetime
import re
import sys
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cknn._core import vote
from cknn._errors import InvalidDataError, ParameterError
from cknn._types import Floats, Rows
from cknn._validation.parameters import is_integer, refuse
from cknn._validation.tables import (
    Names,
    as_numbers,
    as_rows,
    check_shape,
    headers_of,
    interleave,
    is_missing,
    is_pandas,
    is_sparse,
    raw_columns,
    unmasked,
)

UNSEEN = -1
SECOND = np.timedelta64(1, "s")
DATES = ("date", "zoned date")
KIND_NAMES = {
    "number": "numbers",
    "date": "dates without a time zone",
    "zoned date": "dates with a time zone",
    "duration": "durations",
    "ordered": "categories",
    "category": "text or categories",
}
# Numbers, dates and times as files spell them: 1,234.5, (12), $3, 45 %, 1e-3, 2024-01-31 12:00,
# 31 Jan 2024.
MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
SPELT_QUANTITY = re.compile(
    r"[\s'(+\-\u2212$€£¥]*[.,]?\d[\d\s.,'\u2019]*(e[+-]?\d+)?[\s%$€£¥)\-]*"
    r"|\s*\d{1,4}([-/.])\d\d?\2\d{1,4}([ t,].*)?\s*|\s*\d\d?:\d\d[\d:.\sapm]*"
    rf"|\s*(\d\d?[ \-.]+{MONTH}|{MONTH}\.? \d\d?)[ \-,.]+\d{{2,4}}.*",
    re.IGNORECASE,
)
SAMPLED_LEVELS = 1000
LONGEST_CODE = 2  # in text this short, such as "m" and "M", case may well have a meaning


class Column(NamedTuple):
    """How one training column is encoded. The kind "empty" is that of a column of gaps."""

    kind: str
    levels: Sequence[Any] = ()
    origin: int = 0  # of dates, in seconds since 1970
    is_declared: bool = False  # as categories, by its type or by the user


class Encoding:
    def __init__(self, columns: Iterable[Column]) -> None:
        self.columns = list(columns)
        self._codes = [{level: i for i, level in enumerate(c.levels)} for c in self.columns]
        self.is_numeric = all(column.kind in ("number", "empty") for column in self.columns)

    @classmethod
    def learn(cls, X: Any, categorical: Any = None) -> tuple["Encoding", Rows, bool]:
        """The encoding of training rows, those rows, and whether nobody else holds them."""
        if _is_array_of_numbers(X):  # in which codes can be compared as they are
            rows, is_private = as_rows(X, "X")
            return cls([Column("number")] * rows.shape[1]), rows, is_private
        table = _split(X, "X")
        declared = categorical_columns(categorical, len(table), headers_of(X))
        _check_was_split(X)
        learnt = [_learn(*each, j in declared) for j, each in enumerate(table)]
        rows = interleave([values for _, values in learnt], np.float64)
        return cls(column for column, _ in learnt), rows, True

    def encode(self, X: Any, name: str) -> Rows:
        """Queries as rows. The caller checks their width."""
        if self.is_numeric and _is_array_of_numbers(X):
            return as_rows(X.toarray() if is_sparse(X) else X, name)[0]
        table = _split(X, name)
        if len(table) != len(self.columns):
            return np.empty((0, len(table)))
        each = zip(table, self.columns, self._codes, strict=True)
        return interleave(
            [_encode(*given, column, codes) for given, column, codes in each], np.float64
        )

    def extended(self, X: Any) -> "Encoding":
        """The encoding that further training rows need. Known levels keep their codes."""
        columns = list(self.columns)
        for j, (data, label) in enumerate(_split(X, "X")):
            if columns[j].kind == "category":
                levels = _factorize(data, label)[0]
                levels = [*columns[j].levels, *(v for v in levels if v not in self._codes[j])]
                columns[j] = columns[j]._replace(levels=levels)
        return Encoding(columns)

    def among(self, rows: Rows) -> tuple["Encoding", Rows]:
        """The encoding with only the categories that these rows have, and the rows in its codes."""
        columns, rows = list(self.columns), rows.copy()
        for j, column in enumerate(columns):
            if column.kind == "category":
                is_given = ~np.isnan(rows[:, j])
                used, rows[is_given, j] = np.unique(rows[is_given, j], return_inverse=True)
                columns[j] = column._replace(levels=[column.levels[int(code)] for code in used])
        return Encoding(columns), rows

    def decode(self, j: int, values: Floats) -> NDArray[Any]:
        """What these numbers, of which none is a gap, stand for in column j."""
        kind, levels, origin, _ = self.columns[j]
        if levels:
            chosen = (levels[code] for code in values.astype(np.int64).tolist())
            return np.fromiter(chosen, object, len(values))
        if kind in (*DATES, "duration"):
            durations = np.rint(values * 1e6).astype("m8[us]")
            return durations if kind == "duration" else np.datetime64(origin, "s") + durations
        return values

    def metric_params(self, given: Any, names: Names | None) -> Any:
        """`metric_params`, with `categorical` as the numbers of all the columns of categories."""
        if not isinstance(given, Mapping | None):
            return given
        params = dict(given or {})
        chosen = {*categorical_columns(params.get("categorical"), len(self.columns), names)}
        chosen |= {j for j, column in enumerate(self.columns) if column.kind == "category"}
        return params | {"categorical": sorted(chosen)}

    def pack(self) -> list[dict[str, Any]]:
        return [column._asdict() for column in self.columns]

    @classmethod
    def unpack(cls, stored: list[dict[str, Any]]) -> "Encoding":
        return cls(Column(**column) for column in stored)


def categorical_columns(chosen: Any, n_columns: int, names: Any = None) -> list[int]:
    """The numbers of the columns that the user has chosen by number, by name or with a mask."""
    if chosen is None:
        return []
    if isinstance(chosen, str) or not np.iterable(chosen):
        refuse("categorical", "a list of columns' numbers or names, or a mask", chosen)
    listed, names = list(chosen), [] if names is None else list(names)
    if len(listed) == n_columns and all(isinstance(each, bool | np.bool_) for each in listed):
        return [j for j in range(n_columns) if listed[j]]
    for each in listed:
        if not (-n_columns <= each < n_columns if is_integer(each) else each in names):
            raise ParameterError(f"categorical has {each!r}, which is not a column of X.")
    return [int(each) % n_columns if is_integer(each) else names.index(each) for each in listed]


# Reading columns, whatever their container


def _is_array_of_numbers(X: Any) -> bool:
    return is_sparse(X) or (isinstance(X, np.ndarray) and X.dtype.kind in "fiubc")


def _split(X: Any, name: str) -> list[tuple[Any, str]]:
    """Each column, with what errors call it."""
    if (headers := headers_of(X)) is not None:
        check_shape(X.shape, name)
        columns = raw_columns(X, headers)
    else:
        X = X.toarray() if is_sparse(X) else unmasked(X)
        array = np.asarray(X, object if isinstance(X, list | tuple) else None)
        # Text is no fault here, so a single row that starts with some only has the wrong shape.
        if array.ndim != 2 and not (array.size and isinstance(array.flat[0], str)):
            array = as_rows(X, name)[0]  # which names the cause, unless the rows are vectors
        check_shape(array.shape, name)
        columns, headers = list(array.T), list(range(array.shape[1]))
    return [(c, f"Column {h!r} of {name}") for c, h in zip(columns, headers, strict=True)]


def _declared_levels(data: Any) -> list[Any] | None:
    """None unless the column has a type for categories. Then its levels, if they are ordered."""
    dtype, arrow = _type_of(data), sys.modules.get("pyarrow")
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


def _type_of(data: Any) -> Any:
    """The container's own type for a column."""
    dtype = data.dtype if hasattr(data, "dtype") else data.type
    return getattr(dtype, "pyarrow_dtype", dtype)


def _values(data: Any, label: str) -> tuple[str, NDArray[Any]]:
    """The kind of a column's values, and an array of them. Dates are in UTC if they have a zone."""
    dtype = _type_of(data)
    is_zoned = (getattr(dtype, "tz", None) or getattr(dtype, "time_zone", None)) is not None
    if is_zoned and is_pandas(data):
        data = data.dt.tz_convert(None)
    values = np.asarray(unmasked(data))
    if values.ndim != 1:
        raise ValueError(f"{label} holds several values in each row. Give each its own column.")
    if values.dtype == object:
        kind, values = _from_objects(values, label)
    else:
        kinds = {"M": "date", "m": "duration"} | dict.fromkeys("bUST", "category")
        kind = kinds.get(values.dtype.kind, "number")
    if kind != "category" and (values != values).all():
        return "empty", np.full(len(values), np.nan)
    return "zoned date" if is_zoned else kind, values


def _from_objects(values: NDArray[np.object_], label: str) -> tuple[str, NDArray[Any]]:
    listed = values.tolist()
    first = next((value for value in listed if not _is_blank(value)), None)
    if isinstance(first, str | bytes | bool | np.bool_):
        return "category", values
    listed = [None if _is_blank(value) else value for value in listed]
    kinds = {*map(type, listed)} - {type(None)}

    def are_all(kind: Any) -> bool:
        return all(issubclass(each, kind) for each in kinds)

    if are_all(Number) and not any(issubclass(each, np.timedelta64) for each in kinds):
        return "number", as_numbers(np.fromiter(listed, object, len(listed)), label)
    if are_all(datetime.timedelta | np.timedelta64):
        return "duration", np.array(listed, "m8[us]")
    if are_all(datetime.time):
        since_midnight = [t and f"1970-01-01T{t.replace(tzinfo=None)}" for t in listed]
        return "duration", np.array(since_midnight, "M8[us]") - np.datetime64(0, "us")
    if all(hasattr(each, "start_time") for each in kinds):  # pandas' periods
        return "date", np.array([period and period.start_time for period in listed], "M8[us]")
    if not are_all(datetime.date | np.datetime64):
        return "category", values
    zones = {getattr(date, "tzinfo", None) is not None for date in listed if date is not None}
    if len(zones) > 1:
        raise ValueError(f"{label} holds dates both with and without a time zone.")
    if is_zoned := zones.pop():
        listed = [date and date.replace(tzinfo=None) - date.utcoffset() for date in listed]
    return "zoned date" if is_zoned else "date", np.array(listed, "M8[us]")


def _is_blank(value: Any) -> bool:
    """Some readers of CSV files give an empty field as empty text."""
    if isinstance(value, str):
        return not value.strip()
    return not isinstance(value, np.ndarray) and is_missing(value)


def _factorize(data: Any, label: str) -> tuple[list[Any], NDArray[np.int32]]:
    """A column's distinct values, and each row's place among them, which is -1 for a gap."""
    if is_pandas(data) and not isinstance(data.dtype, np.dtype):
        codes, distinct = data.factorize()
        distinct = distinct.tolist()
    else:
        values = np.asarray(data := unmasked(data))
        if values.dtype.kind == "f" and hasattr(data, "null_count"):  # integers, rounded by a gap
            listed = data.to_pylist() if hasattr(data, "to_pylist") else data.to_list()
        else:
            listed = (values.astype("M8[us]") if values.dtype.kind == "M" else values).tolist()
        codes, firsts = np.empty(len(listed), np.int32), np.empty(len(listed), np.int64)
        try:
            count = vote.number_objects(listed, codes, firsts)
        except TypeError as error:
            raise TypeError(f"{label} holds values that cannot be categories: {error}.") from None
        distinct = [listed[row] for row in firsts[:count].tolist()]
    is_level = np.array([*(not _is_blank(value) for value in distinct), False])
    places = np.where(is_level, np.cumsum(is_level) - 1, -1).astype(np.int32)
    return [value for value, kept in zip(distinct, is_level, strict=False) if kept], places[codes]


# Encoding columns


def _learn(data: Any, label: str, is_declared: bool) -> tuple[Column, NDArray[Any]]:
    order = _declared_levels(data)
    if order and not is_declared:
        column = Column("ordered", order, is_declared=True)
        return column, _encode(data, label, column, {v: i for i, v in enumerate(order)})
    is_declared |= order is not None
    kind, values = ("category", data) if is_declared else _values(data, label)
    if kind != "category":
        origin = int(np.nanmin(values).astype("M8[s]").astype(np.int64)) if kind in DATES else 0
        return Column(kind, origin=origin), _as_floats(values, origin, label)
    levels, places = _factorize(data, label)
    if not is_declared:
        _check_is_not_misread(levels, places, label)
    ordered = levels
    with suppress(TypeError):  # so that a drawn vote goes to the smallest, whatever the rows' order
        ordered = sorted(levels)
    codes = {level: code for code, level in enumerate(ordered)}
    return Column(kind, ordered, is_declared=is_declared), _recode(levels, places, codes)


def _encode(data: Any, label: str, column: Column, codes: dict[Any, int]) -> NDArray[Any]:
    if column.kind in ("category", "ordered"):
        levels, places = _factorize(data, label)
        _check_unseen(levels, label, column, codes)
        return _recode(levels, places, codes)
    kind, values = _values(data, label)
    if column.kind == "empty" and kind != "number":  # only its gaps can matter
        return np.where(_factorize(data, label)[1] < 0, np.nan, 0)
    if kind == "category" and column.kind == "number":
        return as_numbers(values, label)  # which takes booleans, and points to any text
    if kind not in (column.kind, "empty") and column.kind != "empty":
        raise ValueError(
            f"{label} holds {KIND_NAMES[kind]}, but in training it held {KIND_NAMES[column.kind]}."
        )
    return _as_floats(values, column.origin, label)


def _as_floats(values: NDArray[Any], origin: int, label: str) -> NDArray[Any]:
    if values.dtype.kind not in "Mm":
        return as_numbers(values, label)
    # Whole seconds and the rest are converted apart, so that the array's unit has no effect.
    seconds = values.astype(f"{values.dtype.kind}8[s]")
    rest = (values - seconds) / SECOND
    return np.asarray((seconds.astype(np.int64) - origin) + rest)  # NaN where `rest` is


def _recode(levels: list[Any], places: NDArray[np.int32], codes: dict[Any, int]) -> Floats:
    return np.array([*(codes.get(level, UNSEEN) for level in levels), np.nan])[places]


# Text that is not what it seems

DECLARE = "If they are categories, list the column in metric_params={{'categorical': [...]}}."


def _check_was_split(X: Any) -> None:
    headers = headers_of(X) or []
    if headers and str(headers[0]).startswith("sep="):
        raise ValueError("X's header is a spreadsheet's 'sep=' line. Skip that line of its file.")
    # Under a first line of one field, pandas takes all the columns but the last as an index.
    has_lost_columns = (
        len(headers) == 1 and is_pandas(X) and list(X.index.names[:2]) == [None, None]
    )
    is_fenced = headers and str(headers[0]).startswith(("```", "~~~"))
    if is_fenced or (has_lost_columns and _values(*_split(X, "X")[0])[0] == "category"):
        raise ValueError(
            f"X's header, {headers[0]!r}, looks like a Markdown fence or a title above the real "
            "one. Remove such lines from its file. If X is as meant, rename the column or the "
            "index's levels."
        )
    separator = len(headers) == 1 and re.search(r"[;\t|]", str(headers[0]))
    if separator and _values(*_split(X, "X")[0])[0] == "category":
        raise ValueError(
            f"X has a single column, of text, named {headers[0]!r}. Read its file with the "
            f"separator {separator[0]!r}, or rename the column."
        )


def _check_is_not_misread(levels: list[Any], places: NDArray[np.int32], label: str) -> None:
    """One stray "?" makes a file's reader take a whole column of numbers as text, and most readers
    leave dates as text. As categories, near values would be as far apart as any others."""

    def is_quantity(value: Any) -> bool:
        if isinstance(value, str):
            return SPELT_QUANTITY.fullmatch(value) is not None
        is_typed = isinstance(value, Number | datetime.date | datetime.timedelta)
        return is_typed and not isinstance(value, bool)

    sample = levels[:: len(levels) // SAMPLED_LEVELS + 1]
    if 0 < len(sample) <= 2 * sum(map(is_quantity, sample)):
        stray = next((i for i, level in enumerate(levels) if not is_quantity(level)), None)
        what = "numbers or dates as text, such as {text!r} in row {row}. Convert them."
        if stray is not None:
            what = (
                "numbers or dates, but also {text!r} in row {row}. Correct that, or have the "
                "file's reader take it as a gap, as pandas does with na_values."
            )
        row = int((places == (stray or 0)).argmax())
        raise InvalidDataError(
            f"{{label}} holds {what} {DECLARE}", label=label, text=levels[stray or 0], row=row
        )
    _check_spellings(levels, (), label)


def _check_spellings(levels: list[Any], known: Iterable[Any], label: str) -> None:
    """Refuse a level that is another spelling of a `known` or an earlier one."""

    def plain(text: str) -> str:
        text = unicodedata.normalize("NFKC", text).strip()
        return text.casefold().rstrip(".") if len(text) > LONGEST_CODE else text

    texts = [level for level in levels if isinstance(level, str)]
    spellings = {plain(k): k for k in known if isinstance(k, str)} if texts else {}
    for text in texts:
        if (other := spellings.setdefault(plain(text), text)) != text:
            raise InvalidDataError(
                "{label} has the values {pair}, which differ only in spaces, case, a full stop or "
                f"Unicode form. Spell them alike. {DECLARE}",
                label=label,
                pair=ascii(sorted([text, other])),
            )


def _check_unseen(levels: list[Any], label: str, column: Column, codes: dict[Any, int]) -> None:
    """An unseen level differs from all, unless it may be a known one that was read otherwise."""
    unseen = [level for level in levels if level not in codes]
    if not unseen or not codes:
        return
    if column.kind == "ordered":
        raise ValueError(
            f"{label} holds {unseen[0]!r}, which has no place in the order of the training "
            "rows' categories. Add it to those, and fit again."
        )
    are_text = {isinstance(level, str) for level in (column.levels[0], column.levels[-1])}
    for level in unseen:
        if isinstance(level, str) not in are_text and all(
            isinstance(known, str) in are_text for known in codes
        ):
            raise ValueError(
                f"{label} holds {level!r}, but in training it held values like "
                f"{column.levels[0]!r}. Give the column the same type in both."
            )
    if not column.is_declared:
        _check_spellings(unseen, codes, label)

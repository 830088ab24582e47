"""Tables of mixed columns as rows of numbers, for the metrics `mixed` and `gower`.

Each column becomes one float64 column, with NaN for a gap:

    number              itself
    date, duration      seconds, for a date from the column's earliest whole second
    ordered             the rank of its level
    category            the code of its level among the training rows'; -1 if it is unseen
    code                itself: these are categories in an array of numbers

Levels are matched by value, so a query's own codes, and its container, do not matter.
"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cknn._errors import ParameterError, warn
from cknn._input.columns import (
    Reading,
    declared_levels,
    factorize,
    first_non_time,
    read,
    split,
)
from cknn._input.containers import Names, headers_of, is_sparse
from cknn._input.levels import UNSEEN, Levels, refuse_misread
from cknn._input.parameters import is_integer, refuse
from cknn._input.runs import with_run
from cknn._input.tables import as_array, as_numbers, interleave
from cknn._input.times import DATES, time_of
from cknn._types import Array, Data, Floats, Integers, Params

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


class Encoding:
    """It `is_outdated` if the training rows have changed so that a fresh fit might give other
    distances. `relearnt` then brings it up to date."""

    def __init__(self, columns: Iterable[ColumnEncoding], is_outdated: bool = False) -> None:
        self.columns, self.is_outdated = list(columns), is_outdated
        self.is_numeric = all(c.kind in ("number", "code", "empty") for c in self.columns)
        self._is_plain = self.is_numeric and not any(c.levels for c in self.columns)

    @classmethod
    def learn(cls, X: Data, categorical: Any = None) -> tuple["Encoding", Array, bool]:
        """The encoding of training rows, those rows, and whether nobody else holds them."""
        if _is_array_of_numbers(X):  # in which codes can be compared as they are
            if is_sparse(X):
                raise ValueError(
                    "A metric for mixed columns is not valid for sparse input. Pass X.toarray()."
                )
            rows = as_array(X, "X")
            declared = categorical_columns(categorical, rows.shape[1])
            columns = (_of_numbers(rows, j, j in declared) for j in range(rows.shape[1]))
            return cls(columns), rows, False
        table = split(X, "X")
        declared = categorical_columns(categorical, len(table), headers_of(X))
        learnt = [_learn(*each, j in declared) for j, each in enumerate(table)]
        encoding = cls(column for column, _ in learnt)
        encoding._warn_of_twins([0] * len(table), table)
        return encoding, interleave([values for _, values in learnt], np.float64), True

    def encode(self, X: Data, name: str) -> Array:
        """Queries as rows. The caller checks their width."""
        if self._is_plain and _is_array_of_numbers(X):
            return as_array(X, name)
        table = split(X, name, needs_types=False)
        if len(table) != len(self.columns):
            return np.empty((0, len(table)))
        columns: list[Any] = [
            _encode_plain(data, column) or _encode(data, label, column)
            for (data, label), column in zip(table, self.columns, strict=True)
        ]
        return interleave(columns, np.float64)

    def decode(self, j: int, values: Floats) -> Array:
        """What these numbers, of which none is a gap, stand for in column j."""
        kind, levels, origin, *_ = self.columns[j]
        if levels and kind != "code":
            chosen = (levels[code] for code in values.astype(np.int64).tolist())
            return np.fromiter(chosen, object, len(values))
        if kind in (*DATES, "duration"):
            durations = np.rint(values * 1e6).astype("m8[us]")
            return durations if kind == "duration" else np.datetime64(origin, "s") + durations
        return values

    def metric_params(self, given: Params, names: Names | None) -> Params:
        """`metric_params`, with `categorical` as the numbers of all the columns of categories."""
        if not isinstance(given, Mapping | None):
            return given
        params = dict(given or {})
        chosen = {*categorical_columns(params.get("categorical"), len(self.columns), names)}
        chosen |= {j for j, column in enumerate(self.columns) if column.kind == "category"}
        return params | {"categorical": sorted(chosen)}

    # Updates

    def adding(self, X: Data, n_held: int) -> "Encoding":
        """The encoding for the `n_held` training rows followed by X. Their codes stay the same."""
        if _is_array_of_numbers(X) and all(column.kind == "number" for column in self.columns):
            return self
        if _is_array_of_numbers(X) and X.dtype == bool:  # which `learn` takes as numbers too
            X = X.astype(np.uint8) if any(column.kind == "empty" for column in self.columns) else X
        table = split(X, "X", needs_types=any(column.kind == "empty" for column in self.columns))
        if len(table) != len(self.columns):  # which the caller refuses
            return self
        each = zip(table, self.columns, strict=True)
        extended = [_extend(*given, column, n_held) for given, column in each]
        is_outdated = self.is_outdated or any(is_outdated for _, is_outdated in extended)
        encoding = Encoding((column for column, _ in extended), is_outdated)
        encoding._warn_of_twins([len(column.levels) for column in self.columns], table)
        return encoding

    def removing(self, rows: Array) -> "Encoding":
        """The encoding once these training rows are masked out."""
        for column, values in zip(self.columns, rows.T, strict=True):
            moves_origin = column.fractions and (values < 1).any()
            # Once a level has lost its twin, further spellings match it.
            codes = {*map(column.levels.code_of, _given(values))} if column.kind == "code" else ()
            codes = {*map(int, _given(values))} if column.kind == "category" else codes
            if moves_origin or any(c != UNSEEN and column.levels.twin_of(c) for c in codes):
                return Encoding(self.columns, is_outdated=True)
        return self

    def relearnt(self, rows: Array, positions: Integers) -> tuple["Encoding", Array]:
        """What `learn` would give for the remaining training rows, which had these positions."""
        columns = []
        rows = rows if self.is_numeric else rows.copy()
        for j, column in enumerate(self.columns):
            values, is_given = rows[:, j], ~np.isnan(rows[:, j])
            if column.kind in ("number", "code", "empty"):
                column = _of_numbers(rows, j, column.kind == "code")
            elif not (is_given.any() or column.is_declared):
                column = ColumnEncoding("empty", Levels())
            elif column.kind == "category":
                used, places = np.unique(values[is_given].astype(np.int64), return_inverse=True)
                levels = column.levels.take(used.tolist())
                codes = [levels.code_of(column.levels[code]) for code in used.tolist()]
                values[is_given], column = np.array(codes)[places], column._replace(levels=levels)
            elif column.kind in DATES:
                held = column.fractions
                fractions = np.concatenate(held)[positions] if held else np.zeros(len(rows))
                seconds = np.rint(values - fractions) + column.origin
                column, values[:] = _of_dates(Reading(column.kind, seconds, fractions))
            columns.append(column)
        return Encoding(columns), rows

    def _warn_of_twins(self, n_known: list[int], table: list[tuple[Data, str]]) -> None:
        """Warn once, of the first new level that is spelt much like another."""
        for column, first, (_, label) in zip(self.columns, n_known, table, strict=True):
            if column.is_declared or not column.levels.has_twins:
                continue
            for code in range(first, len(column.levels)):
                if isinstance(twin := column.levels.twin_of(code), str):
                    return warn(
                        f"{label} holds {column.levels[code]!r} and {twin!r}, which count as "
                        "different categories. If they are one, spell them alike. If they are "
                        f"two, {DECLARE}."
                    )

    # Storing

    def pack(self) -> list[dict[str, Any]]:
        """Of rows that are compact, and so have their fractions in one run."""
        return [
            column._asdict()
            | {"levels": column.levels.tolist(), "fractions": next(iter(column.fractions), None)}
            for column in self.columns
        ]

    @classmethod
    def unpack(cls, stored: list[dict[str, Any]]) -> "Encoding":
        columns = []
        for column in stored:
            kind, levels, origin, is_declared = (column[key] for key in ColumnEncoding._fields[:4])
            runs = () if column.get("fractions") is None else (column["fractions"],)
            is_bare = bool(column.get("has_bare_times"))
            columns.append(ColumnEncoding(kind, Levels(levels), origin, is_declared, runs, is_bare))
        return cls(columns)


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


def _is_array_of_numbers(X: Data) -> bool:
    return is_sparse(X) or (isinstance(X, np.ndarray) and X.dtype.kind in "fiubc")


def _given(values: Array) -> list[Any]:
    return [value for value in values.tolist() if value == value]


# Learning a column


def _learn(data: Data, label: str, is_declared: bool) -> tuple[ColumnEncoding, Array]:
    order = declared_levels(data)
    if order and not is_declared:
        column = ColumnEncoding("ordered", Levels(order), is_declared=True)
        return column, _encode(data, label, column)
    is_declared |= order is not None
    if not is_declared and (reading := read(data, label)).kind != "category":
        if reading.kind in DATES:
            return _of_dates(reading)
        return ColumnEncoding(reading.kind, Levels()), _as_floats(reading, 0, label)
    distinct, places = factorize(data, label)
    levels = Levels.of(value for value in distinct if value is not None)
    column = ColumnEncoding("category", levels, is_declared=is_declared)
    _check_is_not_misread(column, distinct, places, label)
    return column, _recode(distinct, places, column, label)


def _of_numbers(rows: Array, j: int, is_declared: bool) -> ColumnEncoding:
    if rows.dtype.kind != "f":
        return ColumnEncoding("code" if is_declared else "number", Levels())
    values = rows[:, j]
    if is_declared:
        return ColumnEncoding("code", Levels(_fractional(values)), is_declared=True)
    is_empty = np.isnan(values[:1]).all() and np.isnan(values).all()  # the first mostly settles it
    return ColumnEncoding("empty" if is_empty else "number", Levels())


def _fractional(values: Array) -> list[float]:
    return list(np.unique(values[np.floor(values) < values]).tolist())


def _of_dates(reading: Reading) -> tuple[ColumnEncoding, Floats]:
    kind, seconds, fractions = reading
    origin = int(np.nanmin(seconds))
    runs = (fractions,) if fractions is not None and fractions.any() else ()
    column = ColumnEncoding(kind, Levels(), origin, fractions=runs)
    return column, _as_floats(reading, origin, "")


def _extend(
    data: Data, label: str, column: ColumnEncoding, n_held: int
) -> tuple[ColumnEncoding, bool]:
    """The column with further training rows, and whether it is then outdated."""
    if column.kind == "empty":
        column = _learn(data, label, False)[0]
        if column.fractions:
            column = column._replace(fractions=(np.zeros(n_held), *column.fractions))
        return column, column.kind != "empty"
    if column.kind == "code":
        values = _encode(data, label, column._replace(levels=Levels()))
        return column._replace(levels=column.levels.extended(_fractional(values))), False
    if column.kind == "category":
        distinct, places = factorize(data, label)
        # Any other value is matched or refused as a query's would be.
        fitting = [v for v in distinct if v is not None and column.levels.has_kind_of(v)]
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


def _check_is_not_misread(
    column: ColumnEncoding, distinct: list[Any], places: NDArray[np.int32], label: str
) -> None:
    if not column.is_declared and column.levels.seem_misread():
        refuse_misread(distinct, places, label, DECLARE)


# Encoding a column


def _encode_plain(data: Data, column: ColumnEncoding) -> list[Any] | None:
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


def _encode(data: Data, label: str, column: ColumnEncoding) -> Array:
    if column.kind in ("category", "ordered"):
        return _recode(*factorize(data, label), column, label)
    reading = read(data, label)
    kind, values, _ = reading
    if column.kind == "empty" and kind != "number":  # only its gaps can matter
        distinct, places = factorize(data, label)
        return np.array([*(np.nan if v is None else 0 for v in distinct), np.nan])[places]
    if column.kind in ("number", "code", "empty") and kind in ("number", "category"):
        values = as_numbers(values, label)  # which takes booleans, and points to any text
        return _as_known_codes(values, column.levels) if column.levels else values
    if kind not in (column.kind, "empty"):
        held, row = KIND_NAMES[kind], first_non_time(values) if kind == "category" else None
        if row is not None:
            held = f"{values[row : row + 1].tolist()[0]!r} in row {row}"
        spelling = ", or spell dates as in 2024-01-31" if column.kind in DATES else ""
        raise ValueError(
            f"{label} holds {held}, but in training it held {KIND_NAMES[column.kind]}. Give the "
            f"column the same type in both{spelling}."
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
    if not column.levels.has_kind_of(value):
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

"""What users write as a `mask`: comparisons with a `Column`, booleans, and `&` between them."""

from bisect import bisect_left
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np

from cknn._core import kernels
from cknn._data.query_rules import Numbers
from cknn._errors import ParameterError
from cknn._input.columns import declared_levels
from cknn._input.containers import RowLabels, is_pandas, unmasked
from cknn._input.keys import Keys, one_column, read_keys
from cknn._input.levels import are_quantities, refuse_misread
from cknn._input.times import TIMES
from cknn._lazy import lazy
from cknn._types import Array, Data, Integers, Mask

PARENTHESES = "Put each comparison in parentheses, as in (shop == a) & (day < b)."
GIVE_ORDER = "give them an order, as with pandas.Categorical(values, levels, ordered=True)"
OWN, OTHER = "Column's argument", "What a Column is compared with"
# Ordered categories, from the least. Unordered ones have (), and plain values have None.
Levels: TypeAlias = tuple[Any, ...] | None
ADVICE = {
    "date": "Give both a time zone, or neither.",
    "text": "If the text spells dates or numbers, convert it to those.",
}


class Operand:
    """NumPy and pandas leave an operator to this, even if their own object is on the left."""

    __array_ufunc__ = None
    __pandas_priority__ = 5000

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError(
            f"A cknn {type(self).__name__} is no array. Pass a filter as mask, and write a Column "
            "or a filter on the left of its operator."
        )

    __len__ = __array__

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "A filter has a verdict for each query and row, so it cannot be used with 'and', 'or', "
            "'not' or 'if', nor in a chain such as a < day < b. Write (day > a) & (day < b)."
        )


# Polars never leaves an operator to the other side, and would compare text with a Column's repr.
# But it asks a sequence for its length, which gives the error above.
Sequence.register(Operand)


class Column(Operand):
    """A value for each training row. Comparing it makes a filter, for any method's `mask`.

    It compares by ``==``, ``!=``, ``<``, ``<=``, ``>`` and ``>=``, with a value for each query or
    one for all. With ``X=None`` it also compares with a Column, which then gives the queries'
    values. A gap, on either side, matches nothing. Making one sorts the values, so keep it.

    Parameters
    ----------
    values : array, list or column of a data frame
        Numbers, text or dates, one for each row number. Text in ISO 8601 is dates.

    Examples
    --------
    >>> model = cknn.NearestNeighbors(n_neighbors=1).fit([[0], [1], [2]])
    >>> shop = cknn.Column(["a", "b", "a"])
    >>> model.kneighbors([[1.1], [0]], mask=shop == ["a", "b"])[1]
    array([[2],
           [1]])
    """

    _ordered_like: RowLabels = None  # the rows' index that its own was last held against
    _reordered: "Column | None" = None  # by the ordered categories that it last met

    def __init__(self, values: Data) -> None:
        if is_lazy(values):  # Only a model of cknn.dask can pair it with its rows.
            self._source, self._is_lazy = values, True
            return
        self._source, self._is_lazy = _labelled(values), False
        values = one_column(values, OWN)
        self._dtype = getattr(values, "dtype", None)
        self._sort(read_keys(values, OWN), _order_of(values))

    def _sort(self, given: Keys, levels: Levels) -> None:
        self._given, self._levels = given, levels
        if not (levels or given.have_order()):  # For == and !=, any order will do.
            self._levels, levels = (), tuple(given.values)
        self._ranks = {level: rank for rank, level in enumerate(levels)} if levels else None
        self._keys = keys = given if levels else given.as_times(OWN)
        self._distinct, inverse = np.unique(self._ranked(keys, "<"), return_inverse=True)
        codes = keys.spread(np.append(inverse, -1))
        counts = np.bincount(codes + 1, minlength=len(self._distinct) + 1)
        self._order = codes.argsort(kind="stable")[counts[0] :].astype(np.int32)
        self._starts = (counts.cumsum() - counts[0]).astype(np.int32)  # of each value, and the end
        self._places = np.where(codes < 0, np.int32(-1), self._starts[codes])

    def __eq__(self, other: Data) -> "Filter":  # type: ignore[override]
        return self._compare("==", other)

    def __ne__(self, other: Data) -> "Filter":  # type: ignore[override]
        return self._compare("!=", other)

    def __lt__(self, other: Data) -> "Filter":
        return self._compare("<", other)

    def __le__(self, other: Data) -> "Filter":
        return self._compare("<=", other)

    def __gt__(self, other: Data) -> "Filter":
        return self._compare(">", other)

    def __ge__(self, other: Data) -> "Filter":
        return self._compare(">=", other)

    def __hash__(self) -> int:
        return id(self)

    def __and__(self, other: object) -> NoReturn:
        raise TypeError(f"A Column must be compared before & can take it. {PARENTHESES}")

    __rand__ = __and__

    def __repr__(self) -> str:
        return "Column(<lazy>)" if self._is_lazy else f"Column(<{len(self._places)} values>)"

    def _compare(self, sign: str, other: Data) -> "Filter":
        if isinstance(other, Filter):
            raise TypeError(f"A Column cannot be compared with a filter. {PARENTHESES}")
        if self._is_lazy or is_lazy(other) or (isinstance(other, Column) and other._is_lazy):
            return Filter([Postponed(self, sign, other)])
        is_one, levels = is_one_value(other), None
        if isinstance(other, Column):
            keys = other._keys if other._keys.kind == self._keys.kind else other._given
            levels = other._levels
        elif is_one:
            keys = read_keys([self._as_value(other)], "The value")
        else:
            keys = read_keys(values := one_column(other, OTHER), OTHER)
            levels = _order_of(values)
        column = self if sign in ("==", "!=") else self._ordered_beside(keys, levels)
        if column._ranks is None:
            column = column._rounded if keys.has_floats and self._keys.may_have_decimals else column
            keys = keys.rounded() if column._keys.has_floats and keys.may_have_decimals else keys
        other = other if isinstance(other, Column) else _labelled(other)
        return Filter([Comparison(column, sign, column._bounds(sign, keys), other, is_one)])

    def _ordered_beside(self, keys: Keys, levels: Levels) -> "Column":
        """The same rows, in the order that either side declares."""
        if () in (self._levels, levels):
            raise TypeError(
                "Unordered categories can be compared only by == and !=. Convert them to plain "
                f"numbers, text or dates, as with astype(object), or {GIVE_ORDER}."
            )
        if levels and self._ranks:
            shared = [self._ranks[level] for level in levels if level in self._ranks]
            if shared != sorted(shared):
                raise ValueError(
                    "The Column and what it is compared with order their categories differently. "
                    "Give both the same type."
                )
        elif levels and keys.kind == self._given.kind:
            other = self._reordered
            if other is None or other._levels != levels:
                other = self._reordered = self._with(self._given, levels)
            return other
        return self

    @lazy
    def _rounded(self) -> "Column":
        return self._with(self._keys.rounded(), self._levels)

    def _with(self, given: Keys, levels: Levels) -> "Column":
        column = object.__new__(Column)
        column._source, column._is_lazy = self._source, False
        column._sort(given, levels)
        return column

    def _as_value(self, value: Data) -> Any:
        """As in NumPy, Python's 0.1 beside a column of float32 means that type's 0.1."""
        if type(value) in (float, Decimal) and str(self._dtype).lower() in ("float32", "float16"):
            with np.errstate(over="ignore"):
                return np.array(value, str(self._dtype).lower())[()]
        value = value.as_py() if hasattr(value, "as_py") else unmasked(value)
        return value[()] if isinstance(value, np.ndarray) else value

    def _bounds(self, sign: str, keys: Keys) -> Numbers:
        """An `Interval`'s, for queries that have these values."""
        kind = self._keys.kind
        keys = keys.as_times(OTHER) if kind in TIMES else keys
        if kind and keys.kind and kind != keys.kind:
            kinds = {kind, keys.kind}
            cause = "date" if kinds == {"date", "zoned date"} else "text" * ("text" in kinds)
            raise TypeError(
                f"The Column holds {kind} values, which cannot be compared with {keys.kind} "
                f"values. {ADVICE.get(cause, 'Convert one side.')}"
            )
        if kind == "text" and sign not in ("==", "!=") and self._ranks is None:
            self._check_is_alphabetical(keys)
        bounds = np.zeros((len(keys.values) + 1, 3), np.int32)
        bounds[:, 2] = -1
        if kind and keys.kind:
            below, is_equal = self._find(self._ranked(keys, sign))
            first, after, end = (
                self._starts[below],
                self._starts[below + is_equal],
                self._starts[-1],
            )
            bounds[:-1, 0] = after if sign == ">" else first if sign in ("==", ">=") else 0
            bounds[:-1, 1] = first if sign == "<" else after if sign in ("==", "<=") else end
            if sign == "!=":
                bounds[:-1, 2] = np.where(is_equal, first, -1)
        return keys.spread(bounds)

    def _check_is_alphabetical(self, keys: Keys) -> None:
        """Of the text that spells numbers or dates, only digits of one width sort as they count."""
        widths = self._widths_of_quantities
        if widths and (0 in widths or widths | _widths(keys.values) != {max(widths)}):
            own = self._keys
            refuse_misread(own.values.tolist(), own.which, "The Column", GIVE_ORDER)

    @lazy
    def _widths_of_quantities(self) -> set[int]:
        """Empty for ordinary text."""
        own = self._as_objects
        return _widths(self._distinct) if are_quantities(own, len(own)) else set()

    def _ranked(self, keys: Keys, sign: str) -> Array:
        """The values, or for ordered categories their ranks."""
        if self._ranks is None:
            return keys.values
        ranks = np.array([self._ranks.get(value, -1) for value in keys.values.tolist()], float)
        if sign not in ("==", "!=") and (ranks < 0).any():
            raise ValueError(
                f"{keys.values[ranks.argmin()]!r} is not among the ordered categories, so "
                "it is neither less nor more than they are."
            )
        return ranks

    def _find(self, values: Array) -> tuple[Integers, Mask]:
        """How many of the distinct values are less than each of these, and whether one is equal."""
        distinct = self._distinct
        if values.dtype == distinct.dtype != object:
            below = kernels.counts_below(distinct, values)
            return below, distinct.take(below, mode="clip") == values
        own, wanted = self._as_objects, values.tolist()  # Python compares them without rounding
        places = [_count_below(own, value) for value in wanted]
        is_equal = [own[at : at + 1] == [value] for at, value in zip(places, wanted, strict=True)]
        return np.array(places, np.int64), np.array(is_equal, bool)

    @lazy
    def _as_objects(self) -> list[Any]:
        return list(self._distinct.tolist())


class Comparison(NamedTuple):
    column: Column
    sign: str
    bounds: Numbers
    other: Data  # a Column, a pandas object that has the values' index, or None
    is_for_all: bool = False


class Postponed(NamedTuple):
    """A comparison with a Dask collection on either side."""

    column: Column
    sign: str
    other: Data


class Marks(NamedTuple):
    """Booleans for each row, or for each query and row."""

    data: Data
    is_excluded: bool = False


class Filter(Operand):
    """The rows that each query may have: those that pass all its terms. `&` gives it more."""

    def __init__(self, terms: list[Comparison | Postponed | Marks]) -> None:
        self.terms = terms

    def __and__(self, other: Data) -> "Filter":
        if isinstance(other, Column) or is_one_value(other):
            raise TypeError(
                f"& joins a filter to another, or to booleans, but not to {other!r}. {PARENTHESES}"
            )
        return Filter(self.terms + terms_of(other))

    __rand__ = __and__

    def __or__(self, other: object = None) -> NoReturn:
        raise TypeError(
            "Filters combine only with &. Use the opposite comparison, or pass booleans of shape "
            f"(queries, rows). {PARENTHESES}"
        )

    __ror__ = __invert__ = __or__

    def __eq__(self, other: object) -> NoReturn:
        raise TypeError(f"A filter cannot be compared. {PARENTHESES}")

    __lt__ = __le__ = __gt__ = __ge__ = __eq__

    def __hash__(self) -> int:
        return id(self)

    def __repr__(self) -> str:
        names = (
            "booleans" if isinstance(t, Marks) else f"{t.column} {t.sign} ..." for t in self.terms
        )
        return f"Filter({' & '.join(names)})"


def excluding(rows: Data) -> Filter:
    """A filter that leaves out the rows marked True, for any method's `mask`.

    Parameters
    ----------
    rows : booleans of shape (n_queries, n_rows), dense or sparse, or of shape (n_rows,)

    Examples
    --------
    >>> model = cknn.NearestNeighbors(n_neighbors=1).fit([[0], [1], [5]])
    >>> model.kneighbors([[0]], mask=cknn.excluding([[True, False, False]]))[1]
    array([[1]])
    """
    if isinstance(rows, Operand):
        raise TypeError("excluding takes booleans. For a Column, write the opposite comparison.")
    return Filter([Marks(rows, is_excluded=True)])


def terms_of(mask: Data) -> list[Comparison | Postponed | Marks]:
    if isinstance(mask, Column):
        raise ParameterError("A Column is no mask until it is compared, as in mask=(shop == a).")
    return mask.terms if isinstance(mask, Filter) else [Marks(mask)]


def is_one_value(data: Data) -> bool:
    if isinstance(data, Operand):
        return False
    has_entries = hasattr(data, "__len__") or is_lazy(data)
    return isinstance(data, str | bytes) or not has_entries or getattr(data, "ndim", 1) == 0


def is_lazy(data: Data) -> bool:
    return hasattr(type(data), "__dask_graph__")


def _order_of(values: Data) -> Levels:
    """Only pandas' categories can be unordered. Polars and Arrow use theirs to store any text."""
    if (hasattr(values, "dtype") or hasattr(values, "type")) and (
        levels := declared_levels(values)
    ):
        named = read_keys(levels, OWN)
        return tuple(named.spread(np.fromiter([*named.values.tolist(), None], object)))
    return () if is_pandas(values) and values.dtype.name == "category" else None


def _count_below(ascending: list[Any], value: Any) -> int:
    try:
        return bisect_left(ascending, value)
    except TypeError:  # Keys of several parts are of one kind, whatever their parts are.
        raise TypeError(
            f"The Column holds values like {ascending[0]!r}, which cannot be compared with "
            f"{value!r}. Give both sides the same parts, in the same order and types."
        ) from None


def _widths(texts: Array) -> set[int]:
    """The numbers of digits, with 0 for text that holds anything else."""
    return {len(text) * text.isdecimal() for text in texts}


def _labelled(data: Data) -> Data:
    """A pandas object that keeps the index as it is now, or None."""
    return data.copy(deep=False) if is_pandas(data) else None

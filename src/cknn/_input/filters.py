"""What users write as a `mask`: comparisons with a `Column`, booleans, and `&` between them."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np

from cknn._data.query_rules import Numbers
from cknn._errors import ParameterError
from cknn._input.containers import RowLabels, is_pandas, take_rows, unmasked
from cknn._input.keys import one_column, read_keys
from cknn._input.sorted_column import OTHER, OWN, SortedColumn, ranking_of
from cknn._types import Data

PARENTHESES = "Put each comparison in parentheses, as in (shop == a) & (day < b)."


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
    _sorted: SortedColumn | None = None  # unless the values are a Dask collection
    _float_type: np.dtype[Any] = np.dtype(float)

    def __init__(self, values: Data) -> None:
        if is_lazy(values):  # Only a model of cknn.dask can pair it with its rows.
            self._source = values
            return
        self._source = _labelled(values)
        values = one_column(values, OWN)
        keys = read_keys(values, OWN)
        self._sorted = SortedColumn(keys, ranking_of(values))
        if keys.has_floats:  # Only the rows without a gap are sure to keep their type in NumPy.
            self._float_type = np.asarray(take_rows(unmasked(values), self._sorted.order)).dtype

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
        size = "lazy" if self._sorted is None else f"{len(self._sorted.places)} values"
        return f"Column(<{size}>)"

    def _compare(self, sign: str, other: Data) -> "Filter":
        if isinstance(other, Filter):
            raise TypeError(f"A Column cannot be compared with a filter. {PARENTHESES}")
        if self._sorted is None or is_lazy(other._source if isinstance(other, Column) else other):
            return Filter([Postponed(self, sign, other)])
        if is_one := is_one_value(other):
            keys, levels = read_keys([self._as_value(other)], "The value"), None
        elif isinstance(other, Column):
            assert other._sorted is not None
            keys, levels = other._sorted.as_queries_of(self._sorted)
        else:
            values = one_column(other, OTHER)
            keys, levels = read_keys(values, OTHER), ranking_of(values)
        rows, bounds = self._sorted.compared(sign, keys, levels)
        other = other if isinstance(other, Column) else _labelled(other)
        return Filter([Comparison(self, sign, rows, bounds, other, is_one)])

    def _as_value(self, value: Data) -> Any:
        """As in NumPy, Python's 0.1 beside a column of float32 means that type's 0.1."""
        if type(value) in (float, Decimal) and self._float_type.char in "ef":
            with np.errstate(over="ignore"):
                return np.array(value, self._float_type)[()]
        value = value.as_py() if hasattr(value, "as_py") else unmasked(value)
        return value[()] if isinstance(value, np.ndarray) else value


class Comparison(NamedTuple):
    column: Column
    sign: str
    rows: SortedColumn
    bounds: Numbers  # of each query, in the order of those rows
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


Term: TypeAlias = Comparison | Postponed | Marks


class Filter(Operand):
    """The rows that each query may have: those that pass all its terms. `&` gives it more."""

    def __init__(self, terms: list[Term]) -> None:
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


def terms_of(mask: Data) -> list[Term]:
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


def _labelled(data: Data) -> Data:
    """A pandas object that keeps the index as it is now, or None."""
    return data.copy(deep=False) if is_pandas(data) else None

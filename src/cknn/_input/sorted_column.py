"""How the values of a `Column` are ordered, and which run of that order a comparison admits.

The rows are sorted once. Every comparison is then a bisection, which gives an `Interval`'s bounds.
"""

import re
from bisect import bisect_left
from typing import Any, NoReturn, TypeAlias

import numpy as np

from cknn._core import kernels
from cknn._data.query_rules import Numbers
from cknn._input.columns import declared_levels
from cknn._input.containers import is_pandas
from cknn._input.keys import Keys, read_keys
from cknn._input.levels import MONTH, SAMPLED_LEVELS, are_quantities, refuse_misread
from cknn._input.times import DATES, TIMES, parse_time
from cknn._lazy import lazy
from cknn._types import Array, Data, Floats, Integers, Mask

# These are what errors call the two sides of a comparison.
OWN, OTHER = "Column's argument", "What a Column is compared with"
GIVE_ORDER = "give them an order, as with pandas.Categorical(values, levels, ordered=True)"
EQUALITIES = ("==", "!=")
AS_ZEROS = str.maketrans("123456789", "0" * 9)
# Months, quarters and weeks as files spell them: 12/2023, Jan-24, Q4 2023, 2024-9, 2024-W9.
SPELT_PERIOD = re.compile(
    rf"(\d\d?[-/]|[qwh]\d\d?[-/ ])\d{{4}}|{MONTH}[-/ ,.']+\d{{2,4}}"
    rf"|\d{{4}}([-/]\d\d?|[-/ ]?[qwh]\d\d?|[-/ ]{MONTH})",
    re.IGNORECASE,
)

# Ordered categories, from the least. Unordered ones have (), and plain values have None.
Ranking: TypeAlias = tuple[Any, ...] | None


class SortedColumn:
    """`order` lists the rows that have no gap, by their values. `places` has, for each row, where
    the first row with its value is in that list, or -1 for a gap."""

    _reordered: "SortedColumn | None" = None  # by the ordered categories that it last met
    _envelope: "tuple[SortedColumn, Floats, Floats] | None" = None  # see `narrowed`

    def __init__(self, given: Keys, levels: Ranking) -> None:
        self._given, self._levels = given, levels
        if not (levels or given.have_order()):  # For == and !=, any order will do.
            self._levels, levels = (), tuple(given.values)
        self._ranks = {level: rank for rank, level in enumerate(levels)} if levels else None
        self._keys = keys = given if levels else given.as_times(OWN)
        self._distinct, inverse = np.unique(self._ranked(keys, "<"), return_inverse=True)
        codes = keys.spread(np.append(inverse, -1))
        counts = np.bincount(codes + 1, minlength=len(self._distinct) + 1)
        self.order = codes.argsort(kind="stable")[counts[0] :].astype(np.int32)
        # This has where each value's rows start, and then where the last one's end.
        self._starts = (counts.cumsum() - counts[0]).astype(np.int32)
        self.places = np.where(codes < 0, np.int32(-1), self._starts[codes])

    def compared(self, sign: str, keys: Keys, levels: Ranking) -> tuple["SortedColumn", Numbers]:
        """The rows in the order that suits these queries' values, and each query's bounds in it."""
        column = self if sign in EQUALITIES else self._ordered_beside(keys, levels)
        if column._ranks is None:
            column = column._rounded if keys.has_floats and self._keys.may_have_decimals else column
            keys = keys.rounded() if column._keys.has_floats and keys.may_have_decimals else keys
        return column, column._bounds(sign, keys)

    def narrowed(self, bounds: Numbers, other: "SortedColumn", others: Numbers) -> Numbers:
        """The bounds, less the rows at either end that fail the other column's. `start <= t` and
        `end > t` each admit half the rows, but together they leave a short run of this order."""
        envelope = self._envelope
        if envelope is None or envelope[0] is not other:
            # The other column's greatest place up to each row, and its least from each row on.
            places = other.places[self.order].astype(np.float64)
            least = np.minimum.accumulate(np.where(places < 0, np.inf, places)[::-1])[::-1]
            envelope = self._envelope = other, np.maximum.accumulate(places), least.copy()
        first = kernels.counts_below(envelope[1], others[:, 0].astype(np.float64))
        end = kernels.counts_below(envelope[2], others[:, 1].astype(np.float64))
        # A row's place is that of the first row with its value, which must stay within the bounds.
        low = np.maximum(bounds[:, 0], self.places[self.order.take(first, mode="clip")])
        high = np.maximum(np.minimum(bounds[:, 1], end), low)
        return np.column_stack([low, high, np.full_like(low, -1)]).astype(np.int32)

    def as_queries_of(self, rows: "SortedColumn") -> tuple[Keys, Ranking]:
        """Its values, where they are the queries'. Text that spells dates stays text beside other
        text."""
        return self._keys if self._keys.kind == rows._keys.kind else self._given, self._levels

    def _ordered_beside(self, keys: Keys, levels: Ranking) -> "SortedColumn":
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
                other = self._reordered = SortedColumn(self._given, levels)
            return other
        return self

    @lazy
    def _rounded(self) -> "SortedColumn":
        return SortedColumn(self._keys.rounded(), self._levels)

    def _bounds(self, sign: str, keys: Keys) -> Numbers:
        """The (low, high, hole) of each query, where a query with a gap admits no row."""
        kind = self._keys.kind
        keys = keys.as_times(OTHER) if kind in TIMES else keys
        if kind and keys.kind and kind != keys.kind:
            _refuse_kinds(kind, keys)
        if kind == "text" and sign not in EQUALITIES and self._ranks is None:
            self._check_is_alphabetical(keys)
        bounds = np.zeros((len(keys.values) + 1, 3), np.int32)
        bounds[:, 2] = -1
        if kind and keys.kind:
            below, is_equal = self._find(self._ranked(keys, sign))
            first, after = self._starts[below], self._starts[below + is_equal]
            end = self._starts[-1]
            bounds[:-1, 0] = after if sign == ">" else first if sign in ("==", ">=") else 0
            bounds[:-1, 1] = first if sign == "<" else after if sign in ("==", "<=") else end
            if sign == "!=":
                bounds[:-1, 2] = np.where(is_equal, first, -1)
        return keys.spread(bounds)

    def _check_is_alphabetical(self, keys: Keys) -> None:
        """Text that spells numbers or dates sorts as it counts only if it all has one pattern, of
        digits alone or with the year first."""
        if not (own := self._patterns_of_quantities):
            return
        pattern, *others = own | _patterns(keys.values)
        if not others and re.fullmatch("0+|0000[-/. :0qwh]*", pattern, re.IGNORECASE):
            return
        if period := next(filter(SPELT_PERIOD.fullmatch, self._as_objects), None):
            raise ValueError(
                f"The Column holds periods as text, such as {period!r}, whose alphabetical order "
                f"is not that of time. Convert it, as with pandas.to_datetime, or {GIVE_ORDER}."
            )
        refuse_misread(self._keys.values.tolist(), self._keys.which, "The Column", GIVE_ORDER)

    @lazy
    def _patterns_of_quantities(self) -> set[str]:
        """Ordinary text has none."""
        own = self._as_objects
        sample = own[:: len(own) // SAMPLED_LEVELS + 1]
        are_periods = 2 * len([*filter(SPELT_PERIOD.fullmatch, sample)]) >= len(sample)
        return _patterns(self._distinct) if are_periods or are_quantities(own, len(own)) else set()

    def _ranked(self, keys: Keys, sign: str) -> Array:
        """The values, or for ordered categories their ranks."""
        if self._ranks is None:
            return keys.values
        ranks = np.array([self._ranks.get(value, -1) for value in keys.values.tolist()], float)
        if sign not in EQUALITIES and (ranks < 0).any():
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


def ranking_of(values: Data) -> Ranking:
    """Only pandas' categories can be unordered. Polars and Arrow use theirs to store any text."""
    if levels := declared_levels(values):
        named = read_keys(levels, OWN)
        return tuple(named.spread(np.fromiter([*named.values.tolist(), None], object)))
    return () if is_pandas(values) and values.dtype.name == "category" else None


def _refuse_kinds(own: str, keys: Keys) -> NoReturn:
    other, advice = keys.kind, "Convert one side."
    if {own, other} == {*DATES}:
        advice = "Give both a time zone, or neither."
    elif own in TIMES and other == "text":
        stray = next(text for text in keys.values if not parse_time(text))
        advice = f"{stray!r} is not in ISO 8601. Convert the text to dates, with None for any gap."
    elif "text" in (own, other):
        advice = "If the text spells dates or numbers, convert it to those."
    raise TypeError(
        f"The Column holds {own} values, which cannot be compared with {other} values. {advice}"
    )


def _count_below(ascending: list[Any], value: Any) -> int:
    try:
        return bisect_left(ascending, value)
    except TypeError:  # Keys of several parts are of one kind, whatever their parts are.
        raise TypeError(
            f"The Column holds values like {ascending[0]!r}, which cannot be compared with "
            f"{value!r}. Give both sides the same parts, in the same order and types."
        ) from None


def _patterns(texts: Array) -> set[str]:
    """The texts, with 0 for every digit."""
    return {text.translate(AS_ZEROS) for text in texts}

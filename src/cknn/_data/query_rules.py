"""The part of a row filter that differs from query to query.

Rules keep the numbers that the user's call gave to the rows and the queries. A search of only some
of either translates its own numbers, so no rule is ever copied or cut.
"""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cknn._core import kernels
from cknn._types import Integers, Mask

Numbers: TypeAlias = NDArray[np.int32]
Spans: TypeAlias = tuple[Integers, Integers]  # where each query's list starts, and its length


class Interval(NamedTuple):
    """Any comparison with a column. Once the rows are sorted by their values, those that a query
    admits lie together, but for the one value that `!=` leaves out."""

    places: Numbers  # of each row: where the first row with its value is in the order. -1 is a gap
    order: Numbers  # the rows that have no gap
    bounds: Numbers  # (low, high, hole), for each query or for all. A hole of -1 is none

    def admits(self, query: int, number: int) -> bool:
        low, high, hole = self.bounds[query % len(self.bounds)]
        return bool(low <= self.places[number] < high and self.places[number] != hole)


class Listing(NamedTuple):
    """Query i admits, or leaves out, the ascending rows `numbers[starts[i]:starts[i + 1]]`."""

    starts: Integers
    numbers: Numbers
    is_excluded: bool

    def admits(self, query: int, number: int) -> bool:
        listed = self.numbers[self.starts[query] : self.starts[query + 1]]
        return (number in listed) != self.is_excluded


class Table(NamedTuple):
    """Each query has a line that marks the rows that it admits, or leaves out."""

    table: Mask
    is_excluded: bool

    def admits(self, query: int, number: int) -> bool:
        return bool(self.table[query, number]) != self.is_excluded


Rule: TypeAlias = Interval | Listing | Table


class QueryRules:
    """A row must pass every rule. `numbers` are those of the rows at hand, unless they count up
    from `first_number`, and `queries` are those of the queries, unless they count up from 0."""

    def __init__(
        self,
        rules: list[Rule],
        numbers: Integers | None = None,
        first_number: int = 0,
        queries: Integers | None = None,
    ) -> None:
        self.rules, self.numbers, self.first_number = rules, numbers, first_number
        self.queries = queries
        self.core = kernels.CoreRules(self)

    @property
    def is_slow(self) -> bool:
        """Whether testing a row means bisecting a list of the admitted rows."""
        return any(isinstance(rule, Listing) and not rule.is_excluded for rule in self.rules)

    def admits(self, query: int, row: int) -> bool:
        query = query if self.queries is None else int(self.queries[query])
        number = self.first_number + row if self.numbers is None else int(self.numbers[row])
        return all(rule.admits(query, number) for rule in self.rules)

    def for_queries(self, chosen: Integers) -> "QueryRules":
        queries = chosen if self.queries is None else self.queries[chosen]
        return QueryRules(self.rules, self.numbers, self.first_number, queries)

    def for_rows(self, chosen: slice | Integers) -> "QueryRules":
        if self.numbers is not None:
            return QueryRules(self.rules, self.numbers[chosen], 0, self.queries)
        if isinstance(chosen, slice):
            return QueryRules(self.rules, None, self.first_number + chosen.start, self.queries)
        return QueryRules(self.rules, self.first_number + chosen, 0, self.queries)

    def spans(self, first: int, count: int) -> Spans | None:
        """For some queries, the shortest list that holds all the rows that each admits, if the
        rules have lists. They count as laid end to end, so equal spans hold the same rows."""
        chosen: slice | Integers = slice(first, first + count)
        chosen = chosen if self.queries is None else self.queries[chosen]
        shortest, before = None, 0
        starts: Integers | Numbers
        ends: Integers | Numbers
        for rule, numbers in self._lists():
            if isinstance(rule, Listing):
                starts, ends = rule.starts[:-1][chosen], rule.starts[1:][chosen]
            elif len(rule.bounds) == 1:
                starts, ends = rule.bounds.repeat(count, axis=0).T[:2]
            else:
                starts, ends = rule.bounds[:, 0][chosen], rule.bounds[:, 1][chosen]
            own = np.add(starts, before, dtype=np.int64), np.subtract(ends, starts, dtype=np.int64)
            if shortest is not None:
                is_shorter = own[1] < shortest[1]
                own = np.where(is_shorter, own[0], shortest[0]), np.minimum(own[1], shortest[1])
            shortest, before = own, before + len(numbers)
        return shortest

    def listed(self, start: int, size: int, n_rows: int) -> Integers:
        """The ascending positions of a span's rows, less any that are not among those at hand."""
        for _, numbers in self._lists():
            if start < len(numbers):
                break
            start -= len(numbers)
        wanted = np.sort(numbers[start : start + size]).astype(np.int64)
        if self.numbers is None:
            positions = wanted - self.first_number
            return positions[(positions >= 0) & (positions < n_rows)]
        positions = kernels.counts_below(self.numbers, wanted)
        return positions.compress(self.numbers.take(positions, mode="clip") == wanted)

    def _lists(self) -> list[tuple[Interval | Listing, Numbers]]:
        return [
            (rule, rule.order if isinstance(rule, Interval) else rule.numbers)
            for rule in self.rules
            if isinstance(rule, Interval) or (isinstance(rule, Listing) and not rule.is_excluded)
        ]

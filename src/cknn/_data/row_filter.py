"""Which rows may answer a query. `_core/select/row_filter.pxi` applies the same rule in the core.

All other code passes a filter on, or asks it one of the questions below.
"""

import numpy as np

from cknn._data.query_rules import QueryRules, Spans
from cknn._lazy import lazy
from cknn._types import Integers, Mask


class RowFilter:
    """A row is admitted if it passes every test that is given. A filter is never changed.

    `mask` marks the rows that take part, and `rules` say which of them each query may have. The
    other tests are for searches whose queries are the rows themselves. Under `skips_own` each
    leaves out itself, or its whole group if there are `groups`. Under `later_only` it also leaves
    out the rows before it, so a pair is found once. With `parts`, the rows are then in the order
    of their parts, and only within one in that of their numbers. If only some rows are queries,
    `own_groups` says which group each leaves out.
    """

    def __init__(
        self,
        mask: Mask | None = None,
        groups: Integers | None = None,
        skips_own: bool = False,
        later_only: bool = False,
        rules: QueryRules | None = None,
        own_groups: Integers | None = None,
        parts: Integers | None = None,
    ) -> None:
        self.rules, self.own_groups, self.parts = rules, own_groups, parts
        self.mask, self.groups, self.later_only = mask, groups, later_only
        self.skips_own = skips_own or later_only or groups is not None
        # Whether a row's number is not enough to tell if it is admitted.
        self.needs_lookup = mask is not None or groups is not None or rules is not None
        # Engines keep here what they derive from the filter, in case it is used again.
        self.derived: dict[object, Integers] = {}

    def admits(self, query: int, row: int) -> bool:
        if self.mask is not None and not self.mask[row]:
            return False
        parts = (0, 0) if self.parts is None else self.parts[[row, query]]
        if self.later_only and (parts[0], row) < (parts[1], query):
            return False
        if self.rules is not None and not self.rules.admits(query, row):
            return False
        group = row if self.groups is None else self.groups[row]
        return not (self.skips_own and group == self._own_group(query))

    def available(self, n_rows: int) -> int:
        """So many rows are sure to be left to every query."""
        mask, groups = self.mask, self.groups
        n_kept = n_rows if mask is None else self._n_marked
        if groups is not None:
            n_kept -= int(np.bincount(groups if mask is None else groups[mask]).max(initial=0))
        elif self.skips_own:
            n_kept -= 1
        return 0 if self.later_only or self.rules is not None else max(n_kept, 0)

    def few_rows(self, most: float) -> Integers | None:
        """The rows that any query may have, if they are fewer than `most`."""
        if self.mask is None or self.skips_own:
            return None
        # The first rows usually settle it, which spares a single query a pass over them all.
        if np.count_nonzero(self.mask[: int(2 * most)]) >= most or not 0 < self._n_marked < most:
            return None
        return np.flatnonzero(self.mask).astype(np.int64, copy=False)

    def spans(self, first: int, count: int) -> Spans | None:
        """For some queries, lists that hold all the rows that each admits, if there are any."""
        return None if self.rules is None or self.later_only else self.rules.spans(first, count)

    def listed(self, start: int, size: int, n_rows: int) -> Integers:
        """The rows of one span that the mask keeps, in ascending order. If there are none, another
        stands in, since only an engine that has rows checks its queries."""
        assert self.rules is not None
        rows = self.rules.listed(start, size, n_rows)
        rows = rows if self.mask is None else rows[self.mask[rows]]
        return rows if len(rows) else np.zeros(1, np.int64)

    def for_own_rows(self) -> "RowFilter":
        """The filter for a search whose queries are the rows."""
        return self if self.skips_own else RowFilter(self.mask, None, True, rules=self.rules)

    def for_other_queries(self) -> "RowFilter":
        """What is left of the filter for queries that are not the rows, in their order."""
        return RowFilter(self.mask, rules=self.rules) if self.skips_own else self

    def for_queries(self, chosen: slice | Integers) -> "RowFilter":
        """The filter for a search by only these queries. It cannot keep `later_only`."""
        if self.rules is None and not self.skips_own:
            return self
        if isinstance(chosen, slice):
            chosen = np.arange(chosen.start, chosen.stop, dtype=np.int64)
        own_groups = np.asarray(self._own_group(chosen)) if self.skips_own else None
        rules = self.rules and self.rules.for_queries(chosen)
        return RowFilter(self.mask, self.groups, self.skips_own, False, rules, own_groups)

    def for_rows(self, chosen: slice | Integers) -> "RowFilter":
        """The filter for a search of only these rows, by queries that are not the rows."""
        mask = None if self.mask is None else self.mask[chosen]
        return RowFilter(mask, rules=self.rules and self.rules.for_rows(chosen))

    def for_admitted(self, rows: Integers) -> "RowFilter | None":
        """The same for rows from `few_rows` or `listed`. Queries that are rows must have been
        chosen by `for_queries`."""
        if self.rules is None:
            return None
        groups = None if not self.skips_own else rows if self.groups is None else self.groups[rows]
        own = self.for_rows(rows)
        return RowFilter(own.mask, groups, rules=own.rules, own_groups=self.own_groups)

    def masked_by(self, mask: Mask) -> "RowFilter":
        """The filter that also leaves out the rows that are not marked."""
        both = mask if self.mask is None else mask & self.mask
        others = self.later_only, self.rules, self.own_groups, self.parts
        return RowFilter(both, self.groups, self.skips_own, *others)

    def _own_group(self, queries: int | Integers) -> int | Integers:
        if self.own_groups is not None:
            return self.own_groups[queries]
        return queries if self.groups is None else self.groups[queries]

    @lazy
    def _n_marked(self) -> int:
        return int(np.count_nonzero(np.asarray(self.mask)))


EVERY_ROW = RowFilter()

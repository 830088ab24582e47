"""Which rows may answer a query. `_core/select/row_filter.pxi` applies the same rule in the core.

All other code passes a filter on, or asks it one of the questions below.
"""

from functools import cached_property

import numpy as np

from cknn._types import Integers, Mask


class RowFilter:
    """A row is admitted if it passes every test that is given. A filter is never changed.

    `mask` marks the rows that take part. The other tests are for searches whose queries are the
    rows themselves. Under `skips_own` each leaves out itself, or its whole group if there are
    `groups`. Under `later_only` it also leaves out the rows before it, so a pair is found once.
    """

    def __init__(
        self,
        mask: Mask | None = None,
        groups: Integers | None = None,
        skips_own: bool = False,
        later_only: bool = False,
    ) -> None:
        self.mask, self.groups, self.later_only = mask, groups, later_only
        self.skips_own = skips_own or later_only or groups is not None
        # Engines keep here what they derive from the filter, in case it is used again.
        self.derived: dict[object, Integers] = {}

    def admits(self, query: int, row: int) -> bool:
        if (self.mask is not None and not self.mask[row]) or (self.later_only and row < query):
            return False
        if self.groups is not None:
            return bool(self.groups[row] != self.groups[query])
        return not (self.skips_own and row == query)

    def available(self, n_rows: int) -> int:
        """The fewest rows that any query is left with."""
        mask, groups = self.mask, self.groups
        n_kept = n_rows if mask is None else self._n_marked
        if groups is not None:
            n_kept -= int(np.bincount(groups if mask is None else groups[mask]).max(initial=0))
        elif self.skips_own:
            n_kept -= 1
        return 0 if self.later_only else max(n_kept, 0)

    @property
    def needs_lookup(self) -> bool:
        """Whether a row's number is not enough to tell if it is admitted."""
        return self.mask is not None or self.groups is not None

    def few_rows(self, most: float) -> Integers | None:
        """The admitted rows, if they are the same for all queries and fewer than `most`."""
        if self.mask is None or self.skips_own or not 0 < self._n_marked < most:
            return None
        return np.flatnonzero(self.mask).astype(np.int64, copy=False)

    def for_own_rows(self) -> "RowFilter":
        """The filter for a search whose queries are the rows."""
        return self if self.skips_own else RowFilter(self.mask, skips_own=True)

    def for_other_queries(self) -> "RowFilter":
        """What is left of the filter for queries that are not the rows, in their order."""
        return RowFilter(self.mask) if self.skips_own else self

    def for_rows(self, chosen: slice | Integers) -> "RowFilter":
        """The filter for a search of only these rows, by queries that are not the rows."""
        return RowFilter(None if self.mask is None else self.mask[chosen])

    def among(self, mask: Mask) -> "RowFilter":
        """The filter that also leaves out the rows that are not marked."""
        both = mask if self.mask is None else mask & self.mask
        return RowFilter(both, self.groups, self.skips_own, self.later_only)

    @cached_property
    def _n_marked(self) -> int:
        return int(np.count_nonzero(np.asarray(self.mask)))


EVERY_ROW = RowFilter()

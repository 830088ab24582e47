"""The engines for distances that come from outside the core. It only selects among them."""

from collections.abc import Callable
from time import perf_counter

import numpy as np

from cknn._core import kernels
from cknn._search.engine import WAVE_QUERIES, Engine, Wave
from cknn._search.terms import Floats, Integers, Request, Rows
from cknn._search.threads import Check
from cknn._search.values import check_finite

TABLE_ENTRIES = 1 << 18  # in one block of distances
CALL_SECONDS = 0.02  # that a call of an outside function should last, since Ctrl-C waits for it
FIRST_CALL_PAIRS = 16


def check_distances(distances: Floats, starts: Integers, source: str, first_number: int) -> None:
    if distances.size and not (distances.min() >= 0 and distances.max() < np.inf):
        at = np.flatnonzero(~((distances >= 0) & (distances < np.inf)))[0]
        value = distances[at]
        problem = "NaN" if np.isnan(value) else "infinity" if value > 0 else "Negative values"
        number = first_number + np.searchsorted(starts, at, "right") - 1
        raise ValueError(
            f"{problem} in data passed as distances: {source} {number} has {value}. "
            "A distance must be finite and at least 0."
        )


def entries_of(table: Rows) -> tuple[Integers, Floats, Integers | None]:
    """Where each row starts, the distances, and their columns if not all are stored."""
    if isinstance(table, np.ndarray):
        starts = np.arange(len(table) + 1, dtype=np.int64) * table.shape[1]
        return starts, np.require(table, np.float64, ["C", "A"]).ravel(), None
    return (
        table.indptr.astype(np.int64),
        table.data.astype(np.float64),
        table.indices.astype(np.int64),
    )


class TableEngine(Engine):
    name = "table"
    source: str

    def __init__(self, n_rows: int, entries_each: float) -> None:
        self.n_rows = n_rows
        self.largest_block = max(int(TABLE_ENTRIES / entries_each), 1)

    def wave_size(self, queries: Rows) -> int:
        return WAVE_QUERIES

    def table(self, queries: Rows, check: Check) -> Rows:
        return queries

    def prepare(self, queries: Rows, first_query: int, request: Request, n_threads: int) -> Wave:
        def start(first: int, last: int, check: Check) -> kernels.Search:
            starts, distances, columns = entries_of(self.table(queries[first:last], check))
            check_distances(distances, starts, self.source, first_query + first)
            return kernels.PrecomputedSearch(starts, distances, columns, first)

        return Wave(start)


class PrecomputedEngine(TableEngine):
    """Each query is its own row of distances."""

    source = "precomputed row"

    def __init__(self, rows: Rows) -> None:
        self.entries_each = max(rows.size / rows.shape[0], 1)  # a sparse size counts stored entries
        super().__init__(rows.shape[0], self.entries_each)
        for first in range(0, rows.shape[0], self.largest_block):
            starts, distances, _ = entries_of(rows[first : first + self.largest_block])
            check_distances(distances, starts, "X's precomputed row", first)

    def cycles(self, k: int, n_queries: int) -> float:
        return float(4 * self.entries_each + 100 * k)


class ExternalEngine(TableEngine):
    """Distances come from a function of two blocks of rows."""

    source = "the metric's answer for query"

    def __init__(self, rows: Rows, pairwise: Callable[[Rows, Rows], Floats]) -> None:
        super().__init__(rows.shape[0], rows.shape[0])
        self.rows, self.pairwise, self.pairs_per_call = rows, pairwise, FIRST_CALL_PAIRS
        check_finite(rows, "X", 0)

    def cycles(self, k: int, n_queries: int) -> float:
        return float(2 * self.rows.size + 100 * k)

    def table(self, queries: Rows, check: Check) -> Rows:
        """The function may be slow, so calls start small and grow while they are quick."""
        table = np.empty((queries.shape[0], self.n_rows))
        top = 0
        while top < len(table):
            band = slice(top, top + max(self.pairs_per_call // self.n_rows, 1))
            left = 0
            while left < self.n_rows:
                check()
                part = slice(left, left + self.pairs_per_call)
                start = perf_counter()
                table[band, part] = self.pairwise(queries[band], self.rows[part])
                if perf_counter() - start < CALL_SECONDS / 2:
                    self.pairs_per_call = max(self.pairs_per_call, 2 * table[band, part].size)
                left = part.stop
            top = band.stop
        return table

    def prepare(self, queries: Rows, first_query: int, request: Request, n_threads: int) -> Wave:
        check_finite(queries, "the queries", first_query)
        return super().prepare(queries, first_query, request, n_threads)

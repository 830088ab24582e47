"""The engines for distances that come from outside the core. It only selects among them."""

from collections.abc import Callable

import numpy as np

from cknn._core import kernels
from cknn._search.engine import WAVE_QUERIES, Engine, Wave
from cknn._search.terms import Floats, Integers, Rows
from cknn._search.values import check_finite

TABLE_ENTRIES = 1 << 18  # in one block of distances
PAIRS_PER_CALL = 1 << 24  # values that an outside function reads between checks for Ctrl-C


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
        return starts, np.ascontiguousarray(table, np.float64).ravel(), None
    return table.indptr.astype(np.int64), table.data.astype(np.float64), table.indices.astype(np.int64)


class TableEngine(Engine):
    name = "table"
    source: str

    def __init__(self, n_rows: int, entries_each: float) -> None:
        self.n_rows = n_rows
        self.largest_block = max(int(TABLE_ENTRIES / entries_each), 1)

    def wave_size(self, queries: Rows) -> int:
        return WAVE_QUERIES

    def table(self, queries: Rows) -> Rows:
        return queries

    def prepare(self, queries: Rows, first_query: int, n_threads: int) -> Wave:
        def start(first: int, last: int) -> kernels.Search:
            starts, distances, columns = entries_of(self.table(queries[first:last]))
            check_distances(distances, starts, self.source, first_query + first)
            return kernels.TableSearch(starts, distances, columns, first)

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

    def cycles(self, k: int) -> float:
        return float(4 * self.entries_each + 100 * k)


class ExternalEngine(TableEngine):
    """Distances come from a function of two blocks of rows."""

    source = "the metric's answer for query"

    def __init__(self, rows: Rows, pairwise: Callable[[Rows, Rows], Floats]) -> None:
        super().__init__(rows.shape[0], rows.shape[0])
        self.rows, self.pairwise = rows, pairwise
        check_finite(rows, "X", 0)

    def cycles(self, k: int) -> float:
        return float(2 * self.rows.size + 100 * k)

    def table(self, queries: Rows) -> Rows:
        step = max(PAIRS_PER_CALL // (queries.shape[0] * queries.shape[1]), 1)
        parts = [self.rows[first : first + step] for first in range(0, self.n_rows, step)]
        return np.hstack([self.pairwise(queries, part) for part in parts])

    def prepare(self, queries: Rows, first_query: int, n_threads: int) -> Wave:
        check_finite(queries, "the queries", first_query)
        return super().prepare(queries, first_query, n_threads)

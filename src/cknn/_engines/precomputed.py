"""The engines for distances that come from outside the core. It only selects among them."""

from time import perf_counter

import numpy as np

from cknn._core import kernels
from cknn._data.values import Side, check_finite
from cknn._engines.base import CHUNK_QUERIES, Chunk, Engine
from cknn._errors import InvalidDataError
from cknn._metrics.external import PairwiseMetric
from cknn._threads import Check
from cknn._types import Floats, Integers, Request, Rows

TABLE_ENTRIES = 1 << 18  # in one block of distances
CALL_SECONDS = 0.02  # that a call of an outside function should last, since Ctrl-C waits for it
FIRST_CALL_PAIRS = 16
FLOAT64_NOISE, FLOAT32_NOISE = 2.0**-40, 2.0**-19  # the relative error of a long sum


def check_distances(table: Rows, source: str, side: Side, first_number: int) -> None:
    """Refuse NaN and negative distances, but for those that rounding has left just below 0.

    Such a distance is a difference of two terms that are about 1, as in cosine's formula, or about
    as large as the query's other distances. The core takes it as 0.
    """
    if not table.size or (table if isinstance(table, np.ndarray) else table.data).min() >= 0:
        return
    starts, distances, _ = entries_of(table)
    noise = FLOAT32_NOISE if table.dtype.itemsize < 8 else FLOAT64_NOISE
    for number in np.unique(
        np.searchsorted(starts, np.flatnonzero(~(distances >= 0)), "right") - 1
    ):
        own = distances[starts[number] : starts[number + 1]]
        if not own.min() >= -noise * own.max(initial=1, where=own < np.inf):
            problem = "NaN" if np.isnan(own.min()) else "Negative values"
            raise InvalidDataError(
                f"{problem} in data passed as distances: {source} {{{side}}} has {own.min()}. "
                "A distance must be at least 0.",
                **{side: first_number + int(number)},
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
    name = "precomputed"
    source: str

    def __init__(self, n_rows: int, entries_each: float) -> None:
        self.n_rows = n_rows
        self.largest_block = max(int(TABLE_ENTRIES / entries_each), 1)

    def chunk_size(self, queries: Rows) -> int:
        return CHUNK_QUERIES

    def table(self, queries: Rows, check: Check) -> Rows:
        return queries

    def prepare(
        self, queries: Rows, first_query: int, request: Request, n_jobs: int | None
    ) -> Chunk:
        def start(first: int, last: int, check: Check) -> kernels.Search:
            table = self.table(queries[first:last], check)
            check_distances(table, self.source, "query", first_query + first)
            return kernels.PrecomputedSearch(*entries_of(table), first, least=0.0)

        return Chunk(start)


class PrecomputedEngine(TableEngine):
    """Each query is its own row of distances."""

    source = "precomputed row"

    def __init__(self, rows: Rows) -> None:
        self.entries_each = max(rows.size / rows.shape[0], 1)  # a sparse size counts stored entries
        super().__init__(rows.shape[0], self.entries_each)
        for first in range(0, rows.shape[0], self.largest_block):
            block = rows[first : first + self.largest_block]
            check_distances(block, "X's precomputed row", "row", first)

    def cycles(self, k: int, n_queries: int) -> float:
        return float(4 * self.entries_each + 100 * k)


class PairwiseEngine(TableEngine):
    """Distances come from a function of two blocks of rows."""

    source = "the metric's answer for query"

    def __init__(self, rows: Rows, metric: PairwiseMetric) -> None:
        super().__init__(rows.shape[0], rows.shape[0])
        self.rows, self.pairwise, self.pairs_per_call = rows, metric.pairwise, FIRST_CALL_PAIRS
        self.allows_nan = metric.allows_nan
        if not self.allows_nan:
            check_finite(rows, "row")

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

    def prepare(
        self, queries: Rows, first_query: int, request: Request, n_jobs: int | None
    ) -> Chunk:
        if not self.allows_nan:
            check_finite(queries, "query", first_query)
        return super().prepare(queries, first_query, request, n_jobs)

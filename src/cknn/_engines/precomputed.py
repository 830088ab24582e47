"""The engines for distances that come from outside the core. It only selects among them."""

from time import perf_counter
from typing import TypeAlias

import numpy as np

from cknn._core import kernels
from cknn._data.rows import DenseRows, Rows, SparseRows
from cknn._data.values import Side
from cknn._engines.base import CHUNK_QUERIES, Engine, Space
from cknn._errors import InvalidDataError
from cknn._metrics.external import PairwiseMetric, Precomputed
from cknn._threads import Check
from cknn._types import Block, Consumer, Floats, Integers, Request, SearchOptions

Entries: TypeAlias = tuple[Integers, Floats, Integers | None]

TABLE_ENTRIES = 1 << 18  # One block of distances has no more than this.
CALL_SECONDS = 0.02  # Ctrl-C waits for a call of an outside function, so it should last no longer.
FIRST_CALL_PAIRS = 16
CALL_GROWTH = 8  # After a quick call, the next gets so many times as many pairs.
CALL_VALUES = 1 << 17  # A call gets at most so many of the rows' values, which fit the cache.
FLOAT64_NOISE, FLOAT32_NOISE = 2.0**-40, 2.0**-19  # A long sum has this relative error.


def check_distances(table: Rows, source: str, side: Side, first_number: int) -> None:
    """Refuse NaN and negative distances, but for those that rounding has left just below 0.

    Such a distance is a difference of two terms that are about 1, as in cosine's formula, or about
    as large as the query's other distances. The core takes it as 0.
    """
    if not table.size or table.plain().min() >= 0:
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


def entries_of(table: Rows) -> Entries:
    """Where each row starts, the distances, and their columns if not all are stored."""
    if isinstance(table, SparseRows):
        csr = table.csr
        return csr.indptr.astype(np.int64), csr.data.astype(float), csr.indices.astype(np.int64)
    starts = np.arange(table.shape[0] + 1, dtype=np.int64) * table.shape[1]
    return starts, np.require(table.to_dense(), np.float64, ["C", "A"]).ravel(), None


class TableEngine(Engine):
    name = "precomputed"
    source: str

    def build(self, queries: Rows, n_queries: float, n_jobs: int | None) -> bool:
        self.take_in(self.space, False, n_jobs)
        self.prepared = kernels.PreparedSearch(kernels.PrecomputedSearch)
        return True

    def chunk_size(self, queries: Rows) -> int:
        return CHUNK_QUERIES

    def table(self, queries: Rows, check: Check) -> Rows:
        return queries

    def prepare(
        self, queries: Rows, first_query: int, request: Request, n_jobs: int | None
    ) -> "kernels.Chunk":
        def entries(first: int, last: int, check: Check) -> Entries:
            table = self.table(queries.take(slice(first, last)), check)
            check_distances(table, self.source, "query", first_query + first)
            return entries_of(table)

        return self.prepared.chunk(entries)


class PrecomputedEngine(TableEngine):
    """Each query is its own row of distances."""

    metric_type = Precomputed
    source = "precomputed row"

    def __init__(self, space: Space) -> None:
        self.space, self.entries_each = space, max(space.rows.size / space.n_rows, 1)
        self.largest_block = max(int(TABLE_ENTRIES / self.entries_each), 1)

    @staticmethod
    def take_in(space: Space, copy: bool, n_jobs: int | None) -> None:
        step = PrecomputedEngine(space).largest_block
        for first in range(0, 0 if space.is_validated else space.n_rows, step):
            block = space.rows.take(slice(first, first + step))
            check_distances(block, "X's precomputed row", "row", first)
        Engine.take_in(space, copy, n_jobs)

    def cycles(self, k: int, n_queries: int) -> float:
        return float(4 * self.entries_each + 100 * k)

    def search(
        self, queries: Rows, request: Request, consume: Consumer, options: SearchOptions
    ) -> None:
        """A sparse graph of distances is the one input that can run short of rows."""
        k = request.k if request.radius is None else None

        def check_and_consume(block: Block) -> None:
            counts = np.diff(block.found.offsets)
            if k and counts.min() < k:
                short = (counts < k).argmax()
                raise InvalidDataError(
                    f"{k} neighbors per samples are required, but precomputed row {{query}} stores "
                    f"only {counts[short]} that can be used. Lower n_neighbors, or compute the "
                    "graph with more.",
                    query=int(block.numbers()[short]),
                )
            consume(block)

        super().search(queries, request, check_and_consume, options)


class PairwiseEngine(TableEngine):
    """Distances come from a function of two blocks of rows."""

    metric_type = PairwiseMetric
    source = "the metric's answer for query"
    pairs_per_call = FIRST_CALL_PAIRS

    def __init__(self, space: Space) -> None:
        """Several queries share each copy of the rows, if their table is smaller than the rows."""
        sharing = min(space.rows.size // space.n_rows // 4, 16)
        self.space, self.largest_block = space, max(TABLE_ENTRIES // space.n_rows, sharing, 1)

    @staticmethod
    def take_in(space: Space, copy: bool, n_jobs: int | None) -> None:
        if not (space.is_validated or space.metric.allows_nan):
            space.rows.check_finite("row")
        Engine.take_in(space, copy, n_jobs)

    def cycles(self, k: int, n_queries: int) -> float:
        return 2 * max(self.space.rows.size, 2 * self.space.n_rows) + 100 * k

    def table(self, queries: Rows, check: Check) -> Rows:
        """The function may be slow, so calls start small and grow while they are quick."""
        rows, metric, n_rows = self.space.rows, self.space.metric, self.space.n_rows
        assert isinstance(metric, PairwiseMetric)
        table, top = np.empty((queries.shape[0], n_rows)), 0
        most_rows = CALL_VALUES * n_rows // (rows.size + 1) + 1
        while top < len(table):
            chosen, left = slice(top, min(top + self.pairs_per_call, len(table))), 0
            while left < n_rows:
                check()
                count = min(self.pairs_per_call // (chosen.stop - top) or 1, most_rows)
                part, start = slice(left, left + count), perf_counter()
                table[chosen, part] = metric.pairwise(queries.take(chosen), rows.take(part))
                if perf_counter() - start < CALL_SECONDS / CALL_GROWTH:
                    n_pairs = CALL_GROWTH * table[chosen, part].size
                    self.pairs_per_call = max(self.pairs_per_call, n_pairs)
                left = part.stop
            top = chosen.stop
        return DenseRows(table)

    def prepare(
        self, queries: Rows, first_query: int, request: Request, n_jobs: int | None
    ) -> "kernels.Chunk":
        if not self.space.metric.allows_nan:
            queries.check_finite("query", first_query)
        return super().prepare(queries, first_query, request, n_jobs)

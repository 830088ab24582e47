"""Brute force over only the rows that a filter lists for each query. These engines are no offers:
the planner gives them the queries whose lists are short."""

import numpy as np

from cknn._core import kernels
from cknn._data.query_rules import Spans
from cknn._data.rows import DenseRows, Rows
from cknn._engines.base import TYPICAL_COUNT, Engine
from cknn._engines.dense import DenseEngine
from cknn._types import Integers, Request

MOST_SHARING = 32  # So many queries can share the gathering of a row.


class Lister(Engine):
    """A query costs `cycles`, plus `row_cycles` for each row in its list."""

    name = "listed"

    def cycles(self, k: int, n_queries: int) -> float:
        return float(k * self.space.refining_cycles / 4)

    def row_cycles(self, sharing: float) -> float:
        """`sharing` is how many queries have the same row in their lists."""
        raise NotImplementedError

    def estimate(self, sizes: Integers, request: Request) -> tuple[int, float]:
        """A query's neighbours and cycles, if the lists have these sizes."""
        size = int(sizes.sum()) // len(sizes) + 1
        k = min(request.k or TYPICAL_COUNT, size)
        return k, self.cycles(k, len(sizes)) + size * self.row_cycles(1)


class ListedEngine(Lister, DenseEngine):
    """For dense rows. Queries with like lists share the gathering of their rows."""

    smallest_block = MOST_SHARING

    def build(self, queries: Rows, n_queries: float, n_jobs: int | None) -> bool:
        space = self.space
        self.take_in(space, False, n_jobs)
        self.prepared = kernels.PreparedSearch(
            kernels.ListedSearch, space.rows.matrix, space.kernel
        )
        return True

    def row_cycles(self, sharing: float) -> float:
        kernel = self.space.kernel
        measuring = kernel.n_columns / 6 + 0.3 if kernel.sums_squares else kernel.cycles
        return float(measuring + (8 + kernel.n_columns) / min(max(sharing, 1), MOST_SHARING))

    def prepare(
        self, queries: Rows, first_query: int, request: Request, n_jobs: int | None
    ) -> "kernels.Chunk":
        """The queries go in the order of their lists, so that those which share rows meet."""
        count, order = queries.shape[0], None
        starts, sizes = _spans(request, first_query, count)
        if count > 1:
            middles = 2 * starts + sizes
            shift = (int(middles.max()) // (4 * count)).bit_length()
            order = kernels.counting_order((middles >> shift).astype(np.int32), 0, 4 * count)
        return self.prepared.chunk(queries.matrix, order, self.estimate(sizes, request))


class PairByPairEngine(Lister):
    """For rows in any other form. It borrows the search of the engine that holds them."""

    def __init__(self, holder: Engine, pair_cycles: int) -> None:
        self.space, self.holder, self.cycles_each = holder.space, holder, pair_cycles

    def row_cycles(self, sharing: float) -> float:
        return self.cycles_each

    def chunk_size(self, queries: Rows) -> int:
        return self.holder.chunk_size(queries)

    def prepare(
        self, queries: Rows, first_query: int, request: Request, n_jobs: int | None
    ) -> "kernels.Chunk":
        chunk = self.holder.prepare(queries, first_query, request, n_jobs)
        _, sizes = _spans(request, first_query, queries.shape[0])
        chunk.follow_lists(self.space.n_rows, self.cycles_each, self.estimate(sizes, request))
        return chunk


def lister_for(engine: Engine) -> Lister | None:
    """The lister for the rows that this built engine holds, or None if they have none."""
    if pair_cycles := engine.pair_cycles:
        return PairByPairEngine(engine, pair_cycles)
    is_dense = isinstance(engine, DenseEngine) and isinstance(engine.space.rows, DenseRows)
    return ListedEngine(engine.space) if is_dense else None


def _spans(request: Request, first_query: int, count: int) -> Spans:
    spans = None if request.filter is None else request.filter.spans(first_query, count)
    assert spans is not None
    return spans

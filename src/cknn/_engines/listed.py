"""Brute force over only the rows that a filter lists for each query. It is no offer: the planner
gives it the queries whose lists are short."""

import numpy as np

from cknn._core import kernels
from cknn._data.rows import Rows
from cknn._engines.base import TYPICAL_COUNT
from cknn._engines.dense import DenseEngine
from cknn._types import Request

MOST_SHARING = 32  # So many queries can share the gathering of a row.


class ListedEngine(DenseEngine):
    name = "listed"
    smallest_block = MOST_SHARING

    def build(self, queries: Rows, n_queries: float, n_jobs: int | None) -> bool:
        space = self.space
        self.hold(space, False, n_jobs)
        self.prepared = kernels.PreparedSearch(
            kernels.ListedSearch, space.rows.matrix, space.kernel
        )
        return True

    def cycles(self, k: int, n_queries: int) -> float:
        """But for the rows in the list."""
        return float(k * self.space.refining_cycles / 4)

    def row_cycles(self, sharing: float) -> float:
        """For each row in a list, if so many queries have it in theirs."""
        kernel = self.space.kernel
        measuring = kernel.n_columns / 6 + 0.3 if kernel.sums_squares else kernel.cycles
        return float(measuring + (8 + kernel.n_columns) / min(max(sharing, 1), MOST_SHARING))

    def prepare(
        self, queries: Rows, first_query: int, request: Request, n_jobs: int | None
    ) -> "kernels.Chunk":
        """The queries go in the order of their lists, so that those which share rows meet."""
        count, k, order = queries.shape[0], request.k or TYPICAL_COUNT, None
        assert request.filter is not None
        spans = request.filter.spans(first_query, count)
        assert spans is not None
        starts, sizes = spans
        if count > 1:
            middles = 2 * starts + sizes
            shift = (int(middles.max()) // (4 * count)).bit_length()
            order = kernels.counting_order((middles >> shift).astype(np.int32), 0, 4 * count)
        size = int(sizes.sum()) // count + 1
        cycles = self.cycles(min(k, size), count) + size * self.row_cycles(1)
        return self.prepared.chunk(queries.matrix, order, (min(k, size), cycles))

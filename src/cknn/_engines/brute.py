"""Brute force: the engine for dense rows that needs no index."""

from cknn._core import kernels
from cknn._engines.base import Chunk
from cknn._engines.dense import DenseEngine, DenseRows, as_matrix
from cknn._types import Request, Rows


class BruteEngine(DenseEngine):
    """Goes through every row from `first_row` to `last_row`."""

    name = "brute"
    smallest_block = 16

    def __init__(self, rows: DenseRows, first_row: int, last_row: int) -> None:
        self.rows, self.first_row, self.last_row = rows, first_row, last_row
        kernel, n_rows = rows.kernel, last_row - first_row
        has_estimate = kernel.sums_squares
        self.reading_cycles = n_rows * (kernel.n_columns / 2 + 1)  # which all queries share
        self.query_cycles = n_rows * (kernel.n_columns / 10 + 1 if has_estimate else kernel.cycles)

    def cycles(self, k: int, n_queries: int) -> float:
        return self.reading_cycles / n_queries + self.query_cycles + 100 * k

    def prepare(
        self, queries: Rows, first_query: int, request: Request, n_jobs: int | None
    ) -> Chunk:
        rows, matrix = self.rows, as_matrix(queries)
        return Chunk(
            lambda first, last, check: kernels.BruteSearch(
                rows.matrix, rows.kernel, rows.is_validated, matrix, self.first_row, self.last_row
            )
        )

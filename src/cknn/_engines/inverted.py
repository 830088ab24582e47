"""The inverted index: the engine for sparse rows. It costs by the entry, not by the column."""

import numpy as np

from cknn._core import kernels
from cknn._engines.base import Chunk, Engine
from cknn._metrics.base import CompiledMetric
from cknn._threads import check_signals
from cknn._types import Request, Rows
from cknn._validation.values import Side, check_finite

SPARSE_CHUNK = 1 << 15  # queries whose entries are converted at a time


class InvertedEngine(Engine):
    name = "inverted"

    def __init__(self, rows: Rows, metric: CompiledMetric) -> None:
        self.metric, self.kernel, self.matrix_type = metric, metric.kernel(rows), type(rows)
        self.rows, self.longest = self.view_of(rows, "row", 0), longest_row(rows)
        self.norms = self.rows.norms(self.kernel.norm)
        self.index = kernels.InvertedIndex(self.rows, rows.shape[1], check_signals)

    def view_of(self, matrix: Rows, side: Side, first_number: int) -> "kernels.SparseMatrix":
        check_finite(matrix, side, first_number)
        return kernels.SparseMatrix(
            np.require(matrix.indptr, np.int64, ["C", "A"]),
            np.require(matrix.indices, np.int64, ["C", "A"]),
            np.require(self.metric.sparse_values(matrix), np.float64, ["C", "A"]),
        )

    def cycles(self, k: int, n_queries: int) -> float:
        return 2 * (len(self.norms) + self.index.postings_per_query) + 1000 * k

    def chunk_size(self, queries: Rows) -> int:
        return super().chunk_size(queries) if isinstance(queries, np.ndarray) else SPARSE_CHUNK

    def prepare(
        self, queries: Rows, first_query: int, request: Request, n_jobs: int | None
    ) -> Chunk:
        if isinstance(queries, np.ndarray):
            queries = self.matrix_type(queries.astype(np.float64))
        view = self.view_of(queries, "query", first_query)
        longest_pair = self.longest + longest_row(queries)
        return Chunk(
            lambda first, last, check: kernels.InvertedSearch(
                self.rows, self.index, self.norms, longest_pair, self.kernel, view
            )
        )


def longest_row(matrix: Rows) -> int:
    return int(np.diff(matrix.indptr).max(initial=0))

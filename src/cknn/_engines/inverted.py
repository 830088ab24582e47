"""The inverted index: the engine for sparse rows. It costs by the entry, not by the column."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cknn._core import kernels
from cknn._data.values import Side, check_finite
from cknn._engines.base import Chunk, Engine
from cknn._metrics.base import CompiledMetric
from cknn._threads import run_spans, threads_for
from cknn._types import Request, Rows

SPARSE_CHUNK = 1 << 15  # queries whose entries are converted at a time
COLUMNS_PER_ENTRY = 4  # with more, as with hashed features, only the columns in use are indexed
ENTRY_CYCLES = 16  # to index one


class InvertedEngine(Engine):
    name = "inverted"

    def __init__(self, rows: Rows, metric: CompiledMetric, n_jobs: int | None) -> None:
        self.metric, self.kernel, self.matrix_type = metric, metric.kernel(rows), type(rows)
        self.n_rows, self.longest = int(rows.shape[0]), longest_row(rows)
        self.used_columns: NDArray[Any] | None = None
        columns, n_columns = rows.indices, rows.shape[1]
        has_weights = self.kernel.importance is not None  # which are looked up by column
        if n_columns > COLUMNS_PER_ENTRY * rows.nnz and not has_weights:
            self.used_columns, ranks = np.unique(columns, return_inverse=True)
            columns, n_columns = 2 * ranks + 1, 2 * len(self.used_columns) + 1
        # Each part counts every column, so there are no more parts than the entries justify.
        n_parts = min(threads_for(ENTRY_CYCLES * rows.nnz, n_jobs), rows.nnz // n_columns + 1)
        parts = [(part, part + 1) for part in range(n_parts)]
        view = self.view_of(rows, columns, "row", 0)
        self.index = index = kernels.InvertedIndex(view, n_columns, self.kernel, n_parts)
        run_spans(lambda part, _, check: index.count(part, check), parts, n_parts)
        index.allot()
        run_spans(lambda part, _, check: index.fill(part, check), parts, n_parts)
        index.finish()

    def view_of(
        self, matrix: Rows, columns: NDArray[Any], side: Side, first_number: int
    ) -> "kernels.SparseMatrix":
        check_finite(matrix, side, first_number)
        return kernels.SparseMatrix(
            np.require(matrix.indptr, np.int64, ["C", "A"]),
            np.require(columns, np.promote_types(columns.dtype, np.int32), ["C", "A"]),
            np.require(self.metric.sparse_values(matrix), np.float64, ["C", "A"]),
        )

    def renumbered(self, columns: NDArray[Any]) -> NDArray[Any]:
        """The columns in use are the odd numbers. Any other keeps its place in their order, by
        taking the even number between its neighbours, which has no postings."""
        used = self.used_columns
        if used is None:
            return columns
        return np.asarray(used.searchsorted(columns, "left") + used.searchsorted(columns, "right"))

    def cycles(self, k: int, n_queries: int) -> float:
        return 8 * self.index.postings_per_query + self.n_rows / 16 + 1000 * k

    def chunk_size(self, queries: Rows) -> int:
        return super().chunk_size(queries) if isinstance(queries, np.ndarray) else SPARSE_CHUNK

    def prepare(
        self, queries: Rows, first_query: int, request: Request, n_jobs: int | None
    ) -> Chunk:
        if isinstance(queries, np.ndarray):
            queries = self.matrix_type(queries.astype(np.float64))
        view = self.view_of(queries, self.renumbered(queries.indices), "query", first_query)
        longest_pair = self.longest + longest_row(queries)
        return Chunk(
            lambda first, last, check: kernels.InvertedSearch(self.index, view, longest_pair)
        )


def longest_row(matrix: Rows) -> int:
    return int(np.diff(matrix.indptr).max(initial=0))

"""The engines for sparse rows: the inverted index, which costs by the entry and not by the column,
and the scan of a dense copy."""

import numpy as np

from cknn._core import kernels
from cknn._data.rows import DenseRows, Rows, SparseRows
from cknn._data.values import MOST_DENSE_COLUMNS
from cknn._engines.base import Engine, Kind, Space
from cknn._engines.quantized_scan import ScanEngine
from cknn._metrics.base import CompiledMetric
from cknn._sparse_types import Csr
from cknn._threads import run_spans, threads_for
from cknn._types import Array, Request

SPARSE_CHUNK = 1 << 15  # The entries of so many queries are converted at a time.
COLUMNS_PER_ENTRY = 4  # With more, as with hashed features, only the columns in use are indexed.
ENTRY_CYCLES, ENTRY_BYTES = 16, 24  # Indexing one entry takes this long, and this much room.
SAMPLED_ROWS = 512  # So many are likely to hold two copies of any row that makes up 1% of all.
SCATTERING_PRIME = 2_654_435_761  # Its multiples, modulo any count of rows, are distinct.

# Where a few columns are often used, as in one-hot tables, a query's postings can cost more than a
# dense scan of the zeros too. The rows then get a dense copy, if it is not too large.
VALUES_PER_POSTING = 128  # The scan gets through so many in the time of one posting.
VALUES_PER_ENTRY = 32  # The copy has at most so many values for each entry.
FEWEST_ENTRIES = 1 << 13  # With fewer, a dense index does not repay building it.


class InvertedEngine(Engine):
    name = "inverted"
    rows_type = SparseRows
    metric_type = CompiledMetric
    used_columns: Array | None = None

    @staticmethod
    def take_in(space: Space, copy: bool, n_jobs: int | None) -> None:
        if not space.is_validated:
            space.rows.check_finite("row")
            space.metric.check_sparse(space.rows.plain())
            Engine.take_in(space, copy, n_jobs)

    def build(self, queries: Rows, n_queries: float, n_jobs: int | None) -> bool:
        self.take_in(self.space, False, n_jobs)
        rows, kernel = self.space.rows.plain(), self.space.kernel
        columns, n_columns = rows.indices, rows.shape[1]
        has_weights = kernel.importance is not None  # which are looked up by column
        if n_columns > COLUMNS_PER_ENTRY * rows.nnz and not has_weights:
            self.used_columns, ranks = np.unique(columns, return_inverse=True)
            columns, n_columns = 2 * ranks + 1, 2 * len(self.used_columns) + 1
        # Each part counts every column, so there are no more parts than the entries justify.
        n_parts = min(threads_for(ENTRY_CYCLES * rows.nnz, n_jobs), rows.nnz // n_columns + 1)
        parts = [(part, part + 1) for part in range(n_parts)]
        view = self.view_of(rows, columns)
        copies = common_copies(view, self.space.n_rows)
        index = kernels.InvertedIndex(view, n_columns, kernel, n_parts, copies)
        run_spans(lambda part, _, check: index.count(part, check), parts, n_parts)
        index.allot()
        run_spans(lambda part, _, check: index.fill(part, check), parts, n_parts)
        index.finish()
        self.postings_per_query, self.longest = index.postings_per_query, longest_row(rows)
        self.prepared = kernels.PreparedSearch(kernels.InvertedSearch, index)
        return True

    def view_of(self, matrix: Csr, columns: Array) -> "kernels.SparseMatrix":
        return kernels.SparseMatrix(
            np.require(matrix.indptr, np.int64, ["C", "A"]),
            np.require(columns, np.promote_types(columns.dtype, np.int32), ["C", "A"]),
            np.require(self.space.metric.sparse_values(matrix), np.float64, ["C", "A"]),
        )

    def renumbered(self, columns: Array) -> Array:
        """The columns in use are the odd numbers. Any other keeps its place in their order, by
        taking the even number between its neighbours, which has no postings."""
        used = self.used_columns
        if used is None:
            return columns
        return np.asarray(used.searchsorted(columns, "left") + used.searchsorted(columns, "right"))

    def cycles(self, k: int, n_queries: int) -> float:
        return 8 * self.postings_per_query + self.space.n_rows / 16 + 1000 * k

    @property
    def pair_cycles(self) -> int:
        return 150 + 48 * self.space.rows.size // self.space.n_rows

    @property
    def nbytes(self) -> int:
        return ENTRY_BYTES * (self.space.rows.size + self.space.n_rows)

    def chunk_size(self, queries: Rows) -> int:
        return SPARSE_CHUNK if isinstance(queries, SparseRows) else super().chunk_size(queries)

    def prepare(
        self, queries: Rows, first_query: int, request: Request, n_jobs: int | None
    ) -> "kernels.Chunk":
        queries.check_finite("query", first_query)
        matrix = (
            queries if isinstance(queries, SparseRows) else self.space.rows.alike(queries)
        ).plain()
        self.space.metric.check_sparse(matrix)
        view = self.view_of(matrix, self.renumbered(matrix.indices))
        return self.prepared.chunk((view, self.longest + longest_row(matrix)))


def common_copies(rows: "kernels.SparseMatrix", n_rows: int) -> Array | None:
    """Each row's next copy, unless a sample shows that copies are too rare to be worth finding."""
    sample = np.arange(min(n_rows, SAMPLED_ROWS), dtype=np.int64) * SCATTERING_PRIME % n_rows
    is_common = rows.next_copies(sample).any()
    return rows.next_copies(np.arange(n_rows, dtype=np.int64)) if is_common else None


def longest_row(matrix: Csr) -> int:
    return int(np.diff(matrix.indptr).max(initial=0))


class DenseCopyEngine(ScanEngine):
    rows_type = SparseRows
    is_specialist = True

    @staticmethod
    def serves(space: Space, kind: Kind) -> bool:
        n_rows, n_columns = map(int, space.rows.shape)
        fewest = max(n_rows * n_columns / VALUES_PER_ENTRY, FEWEST_ENTRIES)
        if space.rows.size < fewest or n_columns > MOST_DENSE_COLUMNS:
            return False
        lengths = np.bincount(space.rows.plain().indices).astype(np.float64)
        postings_per_query = (lengths * lengths).sum() / n_rows
        is_full = VALUES_PER_POSTING * postings_per_query >= n_rows * n_columns
        return bool(is_full and space.kernel.has_proxy)

    take_in = staticmethod(InvertedEngine.take_in)

    def build(self, queries: Rows, n_queries: float, n_jobs: int | None) -> bool:
        self.space = Space(DenseRows(self.space.rows.to_dense()), self.space.metric)
        return super().build(queries, n_queries, n_jobs)

    @property
    def nbytes(self) -> int:
        return self.space.rows.nbytes + super().nbytes

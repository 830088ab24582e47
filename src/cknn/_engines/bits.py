"""The engine for rows of bits, which counts them in a bit-sliced index."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cknn._core import kernels
from cknn._engines.base import Chunk, Engine
from cknn._engines.brute import BruteEngine
from cknn._engines.dense import DenseRows
from cknn._metrics.bits import BitMetric
from cknn._threads import run_range
from cknn._types import Request, Rows
from cknn._validation.tables import is_sparse


class BitRows:
    """Boolean rows, held as bits. To a reader they are a boolean array, unpacked as it is read."""

    dtype, ndim = np.dtype(bool), 2

    def __init__(self, packed: NDArray[np.uint8], n_columns: int) -> None:
        self.packed, self.shape = packed, (len(packed), n_columns)
        self.size, self.nbytes = len(packed) * n_columns, packed.nbytes

    def __len__(self) -> int:
        return len(self.packed)

    def __getitem__(self, rows: Any) -> NDArray[np.bool_]:
        return np.unpackbits(self.packed[rows], axis=-1, count=self.shape[1]).view(bool)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[:], dtype)


class BitEngine(Engine):
    name = "bits"
    smallest_block = 32

    def __init__(self, rows: Rows, metric: BitMetric, copy: bool, n_jobs: int | None) -> None:
        self.metric, self.kernel = metric, metric.kernel(rows)
        packed = rows.packed if isinstance(rows, BitRows) else metric.packed(rows, "row", 0)
        assert packed is not None
        self.rows: Rows = packed.copy() if copy and packed is rows else packed
        if rows.dtype == bool:
            self.rows = BitRows(packed, rows.shape[1])
        words = as_words(packed)
        sizes = sizes_of(words, n_jobs)
        self.index = index = kernels.BitSlices(sizes, words.shape[1])
        slab_cycles = 4 * (words.shape[1] + 2) * len(words) / index.n_slabs
        run_range(lambda a, b, _: index.pack(words, a, b), index.n_slabs, slab_cycles, n_jobs)
        self.slab_cycles = 32 + float(sizes[len(sizes) // 2])

    def cycles(self, k: int, n_queries: int) -> float:
        return self.index.n_slabs * self.slab_cycles + 1000 + 500 * k

    def prepare(
        self, queries: Rows, first_query: int, request: Request, n_jobs: int | None
    ) -> Chunk:
        queries = queries.toarray() if is_sparse(queries) else np.asarray(queries)
        packed = self.metric.packed(queries, "query", first_query)
        if packed is None:  # the queries are not all zeros and ones
            rows = DenseRows(np.asarray(self.rows), self.metric, False, False, n_jobs)
            brute = BruteEngine(rows, 0, len(rows.array))
            return brute.prepare(queries, first_query, request, n_jobs)
        words, order = as_words(packed), None
        if len(words) > 1:
            order = kernels.counting_order(sizes_of(words, n_jobs), 0, 32 * words.shape[1])
        return Chunk(
            lambda first, last, check: kernels.BitSearch(self.index, self.kernel, words), order
        )


def as_words(packed: NDArray[Any]) -> NDArray[np.uint32]:
    """The same bits in words of 32, padded with zeros. Their order is no matter to a count."""
    values = np.ascontiguousarray(packed).view(np.uint8)
    n_rows, n_bytes = values.shape
    if n_bytes % 4:
        values = np.hstack([values, np.zeros((n_rows, -n_bytes % 4), np.uint8)])
    words = values.view(np.uint32)
    return words if words.flags.aligned else words.copy()


def sizes_of(words: NDArray[np.uint32], n_jobs: int | None) -> NDArray[np.int32]:
    sizes = np.empty(len(words), np.int32)
    run_range(
        lambda first, last, _: kernels.count_sizes(words[first:last], sizes[first:last]),
        len(words),
        words.shape[1] + 2,
        n_jobs,
    )
    return sizes

"""The engine for rows of bits, which counts them in a bit-sliced index."""

import numpy as np
from numpy.typing import NDArray

from cknn._core import kernels
from cknn._data.rows import BitRows, DenseRows, Rows
from cknn._engines.base import Engine, Kind, Space
from cknn._engines.brute import BruteEngine
from cknn._metrics.bits import BitMetric
from cknn._threads import run_range
from cknn._types import Array, Request


class BitEngine(Engine):
    name = "bits"
    metric_type = BitMetric
    smallest_block = 32

    @staticmethod
    def serves(space: Space, kind: Kind) -> bool:
        return space.rows.dtype == bool or space.metric.reads_integers

    @staticmethod
    def hold(space: Space, copy: bool, n_jobs: int | None) -> None:
        rows, packed = space.rows, packed_rows(space)
        if rows.dtype == bool:
            space.rows = BitRows(packed, rows.shape[1])
        else:
            space.rows = DenseRows(packed.copy() if copy and packed is rows.to_dense() else packed)
        space.is_validated = True

    def build(self, queries: Rows, n_queries: float, n_jobs: int | None) -> bool:
        self.hold(self.space, False, n_jobs)
        words = as_words(packed_rows(self.space))
        sizes = sizes_of(words, n_jobs)
        index = kernels.BitSlices(sizes, words.shape[1])
        slab_cycles = 4 * (words.shape[1] + 2) * len(words) / index.n_slabs
        run_range(lambda a, b, _: index.pack(words, a, b), index.n_slabs, slab_cycles, n_jobs)
        self.counting_cycles = index.n_slabs * (32 + float(sizes[len(sizes) // 2]))
        self.prepared = kernels.PreparedSearch(kernels.BitSearch, index, self.space.kernel)
        return True

    def cycles(self, k: int, n_queries: int) -> float:
        return self.counting_cycles + 1000 + 500 * k

    @property
    def nbytes(self) -> int:
        return self.space.rows.nbytes + 8 * self.space.n_rows

    def prepare(
        self, queries: Rows, first_query: int, request: Request, n_jobs: int | None
    ) -> "kernels.Chunk":
        metric = self.space.metric
        assert isinstance(metric, BitMetric)
        packed = metric.packed(queries.to_dense(), "query", first_query)
        if packed is None:  # the queries are not all zeros and ones
            brute = BruteEngine(Space(DenseRows(self.space.rows.to_dense()), metric))
            brute.build(queries, 0, n_jobs)
            return brute.prepare(queries.readable(), first_query, request, n_jobs)
        words, order = as_words(packed), None
        if len(words) > 1:
            order = kernels.counting_order(sizes_of(words, n_jobs), 0, 32 * words.shape[1])
        return self.prepared.chunk(words, order)


def packed_rows(space: Space) -> Array:
    rows, metric = space.rows, space.metric
    assert isinstance(metric, BitMetric)
    packed = rows.packed if isinstance(rows, BitRows) else metric.packed(rows.to_dense(), "row", 0)
    assert packed is not None
    return packed


def as_words(packed: Array) -> NDArray[np.uint32]:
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

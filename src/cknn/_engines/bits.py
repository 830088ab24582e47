"""The engine for rows of bits, which counts them in a bit-sliced index."""

import math

import numpy as np
from numpy.typing import NDArray

from cknn._core import kernels
from cknn._data.rows import BitRows, DenseRows, Rows
from cknn._engines.base import Engine, Kind, Space
from cknn._engines.brute import BruteEngine
from cknn._metrics.bits import BitMetric
from cknn._threads import run_range
from cknn._types import Array, Request

FEWEST_COLUMNS = 20  # Numbers in fewer columns are quicker in the scan, even if all are 0 or 1.
SAMPLED_ROWS = 32  # So many give the typical size of a query.


class BitEngine(Engine):
    name = "bits"
    metric_type = BitMetric
    smallest_block = 32

    @staticmethod
    def serves(space: Space, kind: Kind) -> bool:
        rows = space.rows
        if rows.dtype == bool or space.metric.reads_integers:
            return True
        return rows.shape[1] >= FEWEST_COLUMNS and rows.as_bits() is not None

    @staticmethod
    def take_in(space: Space, copy: bool, n_jobs: int | None) -> None:
        rows, packed = space.rows, packed_rows(space, space.rows)
        if space.metric.reads_integers:
            space.rows = DenseRows(packed.copy() if copy and packed is rows.to_dense() else packed)
        else:
            space.rows = BitRows(packed, rows.shape[1], rows.dtype)
        space.is_validated = True

    def build(self, queries: Rows, n_queries: float, n_jobs: int | None) -> bool:
        words = self.held_words(n_jobs)
        index, self.counting_cycles = self.sliced(words, n_jobs), counting_cycles(self.space)
        self.prepared = kernels.PreparedSearch(kernels.BitSearch, index, self.space.kernel, words)
        return True

    def held_words(self, n_jobs: int | None) -> NDArray[np.uint32]:
        self.take_in(self.space, False, n_jobs)
        return as_words(packed_rows(self.space, self.space.rows))

    @staticmethod
    def sliced(words: NDArray[np.uint32], n_jobs: int | None) -> "kernels.BitSlices":
        index = kernels.BitSlices(sizes_of(words, n_jobs), words.shape[1])
        slab_cycles = 4 * (words.shape[1] + 2) * len(words) / index.n_slabs
        run_range(lambda a, b, _: index.pack(words, a, b), index.n_slabs, slab_cycles, n_jobs)
        return index

    def cycles(self, k: int, n_queries: int) -> float:
        return self.counting_cycles + 1000 + 500 * k

    @property
    def pair_cycles(self) -> int:
        return 20 + self.space.kernel.n_columns // 24

    @property
    def nbytes(self) -> int:
        return self.space.rows.nbytes + 8 * self.space.n_rows

    def prepare(
        self, queries: Rows, first_query: int, request: Request, n_jobs: int | None
    ) -> "kernels.Chunk":
        metric = self.space.metric
        assert isinstance(metric, BitMetric)
        packed = metric.packed(queries, "query", first_query)
        if packed is None:  # the queries are not all zeros and ones
            brute = BruteEngine(Space(DenseRows(self.space.rows.to_dense()), metric))
            brute.build(queries, 0, n_jobs)
            return brute.prepare(queries.readable(), first_query, request, n_jobs)
        words, order = as_words(packed), None
        if len(words) > 1:
            order = kernels.counting_order(sizes_of(words, n_jobs), 0, 32 * words.shape[1])
        return self.prepared.chunk(words, order)


def packed_rows(space: Space, rows: Rows) -> Array:
    """The space's rows, or some of them."""
    assert isinstance(space.metric, BitMetric)
    packed = space.metric.packed(rows, "row", 0)
    assert packed is not None
    return packed


def counting_cycles(space: Space) -> float:
    """What it costs a query like the rows to count its overlap with them all."""
    sample = space.rows.take(slice(None, None, space.n_rows // SAMPLED_ROWS + 1))
    sizes = sizes_of(as_words(packed_rows(space, sample)), 1)
    return math.ceil(space.n_rows / kernels.SLAB_ROWS) * (32 + int(sizes.sum()) / len(sizes))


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

"""The engine for hashes within a few bits of a query: see _core/engines/bit_parts.pxi."""

import math
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from cknn._core import kernels
from cknn._data.rows import Rows
from cknn._engines.base import Kind, Space
from cknn._engines.bits import BitEngine, counting_cycles
from cknn._threads import Check, run_range
from cknn._types import Request

N_BUCKETS = 1 << kernels.PART_BITS
# A part with an allowance of so many bits has this many buckets to look in.
BUCKETS = [*accumulate(math.comb(kernels.PART_BITS, n) for n in range(kernels.MOST_ALLOWANCE + 1))]
FEWEST_ROWS = 1 << 12  # Counting fewer rows is about as quick as looking in a few buckets.
MOST_PARTS = 16  # Each takes four bytes a row.
MOST_TRIED = 64  # The parts are the least crowded of so many words.
SORTING_CYCLES = 40  # Putting a row into one part's bucket takes this long.
SCAN_SHARE = 1.0  # A query's buckets may cost this share of counting every row.


class PartsEngine(BitEngine):
    """It has the bit slices too, for the queries that the parts would not help."""

    name = "parts"
    needs_queries = True  # since only their radii make it worth building

    def __init__(self, space: Space) -> None:
        self.space, n_bits = space, space.kernel.n_columns
        self.counting_cycles = counting_cycles(space)
        self.row_cycles = kernels.BUCKET_ROW_CYCLES + n_bits / 32
        # Until the buckets have been measured, they are taken to be even.
        self.n_parts = min(math.ceil(n_bits / kernels.PART_BITS), MOST_PARTS)
        self.bucket_rows = space.n_rows / N_BUCKETS
        self.part_cycles = SORTING_CYCLES * space.n_rows + 16 * N_BUCKETS
        self.build_cycles = self.n_parts * self.part_cycles + space.n_rows * (20 + n_bits / 4)

    @staticmethod
    def serves(space: Space, kind: Kind) -> bool:
        return space.n_rows >= FEWEST_ROWS and BitEngine.serves(space, kind)

    def build(self, queries: Rows, n_queries: float, n_jobs: int | None) -> bool:
        words = self.held_words(n_jobs)
        values = words.view(np.uint16)
        crowds = np.array([typical_bucket(column) for column in values.T[:MOST_TRIED]])
        # A word that most rows share would send every query to the slices.
        most_cycles = SCAN_SHARE * self.counting_cycles
        n_useful = int(np.count_nonzero(4 * self.row_cycles * crowds < most_cycles))
        if not (n_parts := min(n_useful, MOST_PARTS)):
            return False
        places = crowds.argsort(kind="stable")[:n_parts].astype(np.int32)
        orders = np.empty((n_parts, len(words)), np.int32)
        starts = np.zeros((n_parts, N_BUCKETS + 1), np.int32)

        def sort(first: int, last: int, check: Check) -> None:
            for part in range(first, last):
                check()
                keys = values[:, places[part]].astype(np.int32)
                orders[part] = kernels.counting_order(keys, 0, N_BUCKETS - 1)
                starts[part, 1:] = np.bincount(keys, minlength=N_BUCKETS).cumsum()

        run_range(sort, n_parts, self.part_cycles, n_jobs)
        self.n_parts, self.bucket_rows = n_parts, float(crowds[places].mean())
        slices = self.sliced(words, n_jobs), self.space.kernel
        self.prepared = kernels.PreparedSearch(
            kernels.PartSearch, *slices, words, places, orders, starts, most_cycles
        )
        return True

    def cycles_for(self, request: Request, k: int, n_queries: int) -> float:
        """Jaccard's reach is taken to be Hamming's, which it seldom exceeds."""
        cycles = self.cycles(k, n_queries)
        if (radius := request.radius) is None:
            return cycles
        radius = radius if isinstance(radius, float) else float(radius.clip(0, 1).mean())
        reach = int(min(max(radius, 0), 1) * self.space.kernel.n_columns)
        if reach >= len(BUCKETS) * self.n_parts:
            return cycles
        parts = range(min(reach + 1, self.n_parts))
        n_buckets = sum(BUCKETS[(reach - part) // self.n_parts] for part in parts)
        looking = n_buckets * (kernels.BUCKET_CYCLES + self.row_cycles * self.bucket_rows)
        return cycles - max(self.counting_cycles - looking, 0)

    @property
    def nbytes(self) -> int:
        return super().nbytes + 4 * self.n_parts * (self.space.n_rows + N_BUCKETS)


def typical_bucket(values: NDArray[np.uint16]) -> float:
    """How many other rows have a row's value, from a sample. It is the median, so that a few
    crowded buckets do not cost all the other rows their part."""
    step = len(values) // N_BUCKETS + 1
    sample = values[::step]
    return step * float(np.median(np.bincount(sample)[sample[:: len(sample) // 256 + 1]]) - 1)

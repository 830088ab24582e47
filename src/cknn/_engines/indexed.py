"""What the k-d tree and the quantised scan share: queries are searched in the order of their home
leaves, so that consecutive ones meet the same rows while those are still in the cache."""

from functools import partial
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from cknn._core import kernels
from cknn._data.row_filter import RowFilter
from cknn._data.rows import Rows
from cknn._engines.base import Space
from cknn._engines.dense import DenseEngine
from cknn._threads import run_range
from cknn._types import Integers, Request

Numbers: TypeAlias = NDArray[np.int32]

FEWEST_TO_ORDER = 64  # Planning the search of fewer queries would cost more than it saves.
LEAST_BUILD_CYCLES = 80_000  # The calls alone take this long, however few the rows are.
INDEX_BYTES_PER_ROW = 14  # This covers the order and the boxes, and the scan's scales.


class IndexedEngine(DenseEngine):
    tree: "kernels.BoxTree"
    prepared: "kernels.PreparedSearch"

    def __init__(self, space: Space) -> None:
        self.space, kernel = space, space.kernel
        row_cycles = 100 + kernel.n_axes + 2 * kernel.cycles
        self.build_cycles = LEAST_BUILD_CYCLES + space.n_rows * row_cycles

    @property
    def nbytes(self) -> int:
        return self.space.n_rows * (INDEX_BYTES_PER_ROW + self.space.kernel.n_axes)

    def prepare(
        self, queries: Rows, first_query: int, request: Request, n_jobs: int | None
    ) -> "kernels.Chunk":
        matrix, count = queries.matrix, queries.shape[0]
        if count < FEWEST_TO_ORDER or self.tree.largest_leaf == self.tree.n_rows:
            return self.prepared.chunk((matrix, None, None))
        homes, order = self.locate(matrix, count, n_jobs)
        return self.prepared.chunk((matrix, homes, self.summaries(request.filter)), order)

    def locate(
        self, queries: "kernels.Matrix", count: int, n_jobs: int | None
    ) -> tuple[Numbers, Numbers]:
        """Each query's home leaf, and the order to search them in."""
        tree, kernel = self.tree, self.space.kernel
        if queries.is_view_of(self.space.rows.to_dense()):
            return tree.own_homes()
        homes, places = np.empty((2, count), np.int32)
        cycles = tree.depth * (16 + 2 * kernel.n_axes) + 2 * kernel.cycles
        run_range(partial(tree.locate, queries, homes, places), count, cycles, n_jobs)
        return homes, tree.order_by_place(places)

    def summaries(self, row_filter: RowFilter | None) -> Integers | None:
        """What lets a search skip the subtrees whose rows the filter leaves out."""
        if row_filter is None or not row_filter.needs_lookup:
            return None
        if self not in row_filter.derived:
            row_filter.derived[self] = self.tree.summarise(row_filter)
        return row_filter.derived[self]

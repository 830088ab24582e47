"""What the k-d tree and the quantised scan share: queries are searched in the order of their home
leaves, so that consecutive ones meet the same rows while those are still in the cache."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from cknn._core import kernels
from cknn._engines.base import Chunk
from cknn._engines.dense import DenseEngine, DenseRows, as_matrix
from cknn._threads import run_range
from cknn._types import Integers, Request, Rows

FEWEST_TO_ORDER = 64  # queries, below which planning their search is not worth it


class IndexedEngine(DenseEngine):
    search_type: "type[kernels.IndexedSearch]"

    def __init__(self, rows: DenseRows, tree: "kernels.BoxTree", n_jobs: int | None) -> None:
        kernel, n_slots = rows.kernel, 8 * tree.n_nodes
        packing_cycles = len(rows.array) * (10 + 3 * kernel.n_axes + kernel.cycles)
        run_range(tree.pack, n_slots, packing_cycles / n_slots, n_jobs)
        tree.enclose_branches()
        self.rows, self.tree = rows, tree
        self.locate_cycles = tree.depth * (16 + 2 * kernel.n_axes) + 2 * kernel.cycles

    def prepare(
        self, queries: Rows, first_query: int, request: Request, n_jobs: int | None
    ) -> Chunk:
        matrix, count = as_matrix(queries), queries.shape[0]
        homes = order = groups = None
        if count >= FEWEST_TO_ORDER and self.tree.largest_leaf < self.tree.n_rows:
            homes, order, groups = self.locate(matrix, count, request, n_jobs)
        return Chunk(
            lambda first, last, check: self.search_type(self.tree, matrix, homes, groups), order
        )

    def locate(
        self, queries: "kernels.Matrix", count: int, request: Request, n_jobs: int | None
    ) -> tuple[NDArray[np.int32], NDArray[np.int32], Integers | None]:
        """Each query's home leaf, the order to search them in, and which subtrees are left out."""
        if queries.is_view_of(self.rows.array):
            homes, order = self.tree.own_homes()
        else:
            homes, places = np.empty((2, count), np.int32)
            locate = partial(self.tree.locate, queries, homes, places)
            run_range(locate, count, self.locate_cycles, n_jobs)
            order = self.tree.order_by_place(places)
        groups = None
        if request.mask is not None or request.groups is not None:
            cache = {} if request.mask_cache is None else request.mask_cache
            if self not in cache:
                cache[self] = self.tree.subtree_groups(request.mask, request.groups)
            groups = cache[self]
        return homes, order, groups

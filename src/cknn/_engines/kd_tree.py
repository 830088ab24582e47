"""The k-d tree: the engine for few columns."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from cknn._core import kernels
from cknn._engines.dense import DenseRows
from cknn._engines.indexed import IndexedEngine
from cknn._engines.partition import Points, partition
from cknn._types import Request


class KdTreeEngine(IndexedEngine):
    name = "kd_tree"
    search_type = kernels.KdTreeSearch
    counts_quickly = True

    def __init__(self, rows: DenseRows, n_jobs: int | None) -> None:
        kernel = rows.kernel
        nodes = partition(Points.of(rows), (kernels.LEAF_ROWS, kernels.LEAF_ROWS), n_jobs)
        tree = kernels.KdTree(rows.matrix, kernel, nodes, point_type(rows))
        super().__init__(rows, tree, n_jobs)
        # The leaves visited double with every two axes, until they are all of them.
        every_leaf = len(rows.array) * kernel.n_axes / 4
        self.walk_cycles = min(150 * 2 ** min(kernel.n_axes / 2, 30), every_leaf)
        self.neighbor_cycles = 40 + 2 * kernel.cycles
        self.periods = rows.metric.periods

    def cycles(self, k: int, n_queries: int) -> float:
        return self.walk_cycles + k * self.neighbor_cycles

    def search_for(self, request: Request) -> "Callable[..., kernels.IndexedSearch]":
        if request.k is not None and self.periods is None:
            return self.search_type
        weights = request.weights
        totals = None if weights is None else kernels.subtree_weights(self.tree, weights)
        return partial(kernels.BallSearch, periods=self.periods, subtree_weights=totals)


def point_type(rows: DenseRows) -> "np.dtype[Any]":
    """The narrowest type that leaves can hold points in: exactly, if the points are the rows."""
    choices = (np.float32,) if rows.kernel.needs_embedding else (np.uint8, np.int16, np.float32)
    return np.dtype(next((t for t in choices if np.can_cast(rows.array.dtype, t)), np.float64))

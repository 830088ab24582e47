"""The k-d tree: the engine for few columns."""

from typing import Any

import numpy as np

from cknn._core import kernels
from cknn._engines.ball import typical_ball
from cknn._engines.base import Chunk
from cknn._engines.dense import DenseRows, as_matrix
from cknn._engines.indexed import FEWEST_TO_ORDER, IndexedEngine
from cknn._engines.partition import Points, partition
from cknn._threads import CYCLES_PER_THREAD
from cknn._types import Request, Rows

FEWEST_CAPPED = 1024  # queries with both a K and a radius, for which a sample is worth taking
CACHED_VALUES = 1 << 15  # a tree this small stays in the cache, whatever the order of the queries


class KdTreeEngine(IndexedEngine):
    name = "kd_tree"
    search_type = kernels.KdTreeSearch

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

    def prepare(
        self, queries: Rows, first_query: int, request: Request, n_jobs: int | None
    ) -> Chunk:
        """The ball search serves if there is no K. With one, it is quicker where the balls hold
        few rows and the queries need no ordering, which would find their home leaves anyway."""
        count, k, array = queries.shape[0], request.k, self.rows.array
        needs_ball = k is None or self.periods is not None
        is_capped = request.radius is not None and count >= FEWEST_CAPPED
        if not (needs_ball or (is_capped and self.rows.kernel.filter_is_exact)):
            return super().prepare(queries, first_query, request, n_jobs)
        matrix, weights = as_matrix(queries), request.weights
        totals = None if weights is None else kernels.subtree_weights(self.tree, weights)

        def start(*_: object) -> kernels.Search:
            return kernels.BallSearch(self.tree, matrix, self.periods, totals)

        ball = None
        if request.radius is not None and count > 1 and count * len(array) > CYCLES_PER_THREAD:
            ball = typical_ball(start(), request, first_query, count)
        is_small = ball is not None and ball.n_rows <= 2 * (k or np.inf)
        stays_near_root = ball is not None and ball.nodes_visited < 2
        needs_order = (
            array.size > CACHED_VALUES and count >= FEWEST_TO_ORDER and not stays_near_root
        )
        if not needs_ball and (needs_order or not is_small):
            return super().prepare(queries, first_query, request, n_jobs)
        order = self.locate(matrix, count, Request(), n_jobs)[1] if needs_order else None
        return Chunk(start, order, ball.estimate(request) if ball and is_small else None)


def point_type(rows: DenseRows) -> "np.dtype[Any]":
    """The narrowest type that leaves can hold points in: exactly, if the points are the rows."""
    choices = (np.float32,) if rows.kernel.needs_embedding else (np.uint8, np.int16, np.float32)
    return np.dtype(next((t for t in choices if np.can_cast(rows.array.dtype, t)), np.float64))

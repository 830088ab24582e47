"""The k-d tree: the engine for few columns. It has two searches, for the nearest and for balls."""

from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from cknn._core import kernels
from cknn._data.rows import Rows
from cknn._engines.base import Kind, Space
from cknn._engines.indexed import FEWEST_TO_ORDER, INDEX_BYTES_PER_ROW, IndexedEngine
from cknn._engines.partition import Crew, points_of
from cknn._threads import CYCLES_PER_THREAD, check_signals
from cknn._types import Output, Request

# With more axes the scan finds the nearest as fast even on rows that fill few dimensions, since its
# cells shrink to suit them, and on rows that fill many it is tens of times faster. For balls the
# tree keeps its lead longer, since it takes whole nodes at once.
MOST_AXES: dict[Kind, int] = {"nearest": 3, "ball": 8}
FEWEST_CAPPED = 1024  # It takes this many queries with a K and a radius to repay a sample.
CACHED_VALUES = 1 << 15  # A tree this small stays in the cache, whatever the order of the queries.
MOSTLY_EMPTY = 0.6  # If this share of the balls is empty, a map of the rows' reach saves time.
QUERIES_PER_ROW = 1 / 4  # It takes so many to repay making that map.
QUERIES_PER_SAMPLE = 64
MOST_SAMPLES = 32


class TypicalBall(NamedTuple):
    """The means over a sample of the queries."""

    empty_share: float
    n_rows: float
    nodes_visited: float
    rows_filtered: float

    def estimate(self, request: Request) -> tuple[int, float]:
        """How many neighbours a query lists, and the cycles that it takes."""
        n_listed = 0 if request.output.form == "counts" else self.n_rows
        n_listed = min(n_listed, request.k or n_listed)
        n_nodes = max(self.nodes_visited, 1)  # even a query that visits none takes some time
        return int(n_listed) + 1, 80 * n_nodes + 2 * self.rows_filtered + 8 * n_listed


class KdTreeEngine(IndexedEngine):
    name = "kd_tree"

    @staticmethod
    def serves(space: Space, kind: Kind) -> bool:
        if not (space.metric.supports_tree and space.kernel.has_proxy):
            return False
        has_few_axes = space.algorithm == "auto" and space.kernel.n_axes <= MOST_AXES[kind]
        return has_few_axes or space.algorithm == "kd_tree"

    def __init__(self, space: Space) -> None:
        super().__init__(space)
        kernel = space.kernel
        # The leaves visited double with every two axes, until they are all of them.
        every_leaf = space.n_rows * kernel.n_axes / 4
        self.walk_cycles = 180 + min(50 * 2 ** min(kernel.n_axes / 2, 30), every_leaf)
        self.point_type = point_type(space.rows.dtype, kernel.needs_embedding)
        self.periods = space.metric.periods

    def build(self, queries: Rows, n_queries: float, n_jobs: int | None) -> bool:
        self.take_in(self.space, False, n_jobs)
        self.tree = kernels.KdTree(points_of(self.space), self.point_type, Crew(n_jobs))
        self.prepared = kernels.PreparedSearch(kernels.KdTreeSearch, self.tree)
        self.balls = kernels.PreparedSearch(kernels.BallSearch, self.tree, self.periods)
        return True

    def cycles(self, k: int, n_queries: int) -> float:
        return self.walk_cycles + k * self.space.refining_cycles

    @property
    def nbytes(self) -> int:
        point_bytes = self.space.kernel.n_axes * self.point_type.itemsize
        return self.space.n_rows * (INDEX_BYTES_PER_ROW + point_bytes)

    def prepare(
        self, queries: Rows, first_query: int, request: Request, n_jobs: int | None
    ) -> "kernels.Chunk":
        """Only the search for balls serves a request without a K, or a periodic box. It is also
        the quicker for a K and a radius, if the balls hold few rows and the queries need no
        ordering, which would find their home leaves anyway."""
        count, space, weights = queries.shape[0], self.space, request.output.weights
        needs_balls = request.k is None or self.periods is not None
        is_capped = request.radius is not None and count >= FEWEST_CAPPED
        if not (needs_balls or (is_capped and space.kernel.filter_is_exact)):
            if space.rows.size <= CACHED_VALUES and request.filter is None:
                return self.prepared.chunk((queries.matrix, None, None))
            return super().prepare(queries, first_query, request, n_jobs)
        matrix, ball = queries.matrix, None
        if request.radius is not None and count > 1 and count * space.n_rows > CYCLES_PER_THREAD:
            ball = self.typical_ball(matrix, count, first_query, request)
        if ball is not None and (reach := self.reach_for(request, count, ball)) is not None:
            return self.balls.chunk((matrix, None, reach), None, ball.estimate(request))
        is_small = ball is not None and ball.n_rows <= 2 * (request.k or np.inf)
        needs_order = space.rows.size > CACHED_VALUES and count >= FEWEST_TO_ORDER
        needs_order &= ball is None or ball.nodes_visited >= 2
        if not needs_balls and (needs_order or not is_small):
            return super().prepare(queries, first_query, request, n_jobs)
        return self.balls.chunk(
            (matrix, None if weights is None else self.tree.total_weights(weights), None),
            self.locate(matrix, count, n_jobs)[1] if needs_order else None,
            ball.estimate(request) if ball and is_small else None,
        )

    def reach_for(self, request: Request, count: int, ball: TypicalBall) -> "kernels.Reach | None":
        """None unless there are enough queries to repay it, and most of them find nothing."""
        kernel, n_rows = self.space.kernel, self.space.n_rows
        pays = (
            ball.empty_share >= MOSTLY_EMPTY and count >= FEWEST_CAPPED + n_rows * QUERIES_PER_ROW
        )
        is_plain = kernel.filter_is_exact and self.periods is None
        is_served = is_plain and kernel.n_axes <= 3 and request.output.form != "counts"
        if pays and is_served and isinstance(request.radius, float):
            return kernels.Reach(self.space.rows.matrix, kernel, request.radius)
        return None

    def typical_ball(
        self, queries: "kernels.Matrix", count: int, first_query: int, request: Request
    ) -> TypicalBall | None:
        """A ball may hold no rows or all of them, so a few are counted first, which costs much
        less than listing them. None if a query is unusable, which the search then reports."""
        size = min(count // QUERIES_PER_SAMPLE + 1, MOST_SAMPLES)
        sample = ((np.arange(size) + 0.5) * (count / size)).astype(np.int32)
        counting = Request(radius=request.radius, output=Output("counts", request.output.shells))
        with suppress(kernels.UnusableRow):
            chunk = self.balls.chunk((queries, None, None), sample)
            block = chunk.run(counting, first_query, 0, size, check_signals)
            assert block.counts is not None
            totals = np.sum(~block.counts.any(axis=1)), block.counts.sum(), *block.work[:2]
            return TypicalBall(*(total / size for total in totals))
        return None


@cache
def point_type(rows_type: np.dtype[Any], is_embedded: bool) -> np.dtype[Any]:
    """The narrowest type that leaves can hold points in: exactly, if the points are the rows."""
    choices = (np.float32,) if is_embedded else (np.uint8, np.int16, np.float32)
    return np.dtype(next((t for t in choices if np.can_cast(rows_type, t)), np.float64))

"""The scan in two stages: the engine for wide rows that vary mostly along a few directions."""

from functools import partial

import numpy as np

from cknn._core import Norm, kernels
from cknn._data.row_filter import RowFilter
from cknn._data.rows import Rows
from cknn._engines.base import TYPICAL_COUNT, Kind, Space
from cknn._engines.indexed import IndexedEngine
from cknn._engines.partition import Crew, Points
from cknn._engines.projection import SAMPLED_ROWS, Singles, find_projection
from cknn._engines.quantized_scan import LARGE_CELL, ScanEngine, filtering_cycles
from cknn._threads import run_range
from cknn._types import Request

# Quantising a wide query for a cell costs as much as scanning several strips, so cells are large.
CELL_ROWS = 2048, LARGE_CELL
FEWEST_ROWS = 4 * SAMPLED_ROWS
FEWEST_AXES = 100  # With fewer, the first stage costs most of what it saves.


class ProjectedEngine(IndexedEngine):
    name = "projected"
    needs_queries = True
    smallest_block = 256

    @staticmethod
    def serves(space: Space, kind: Kind) -> bool:
        kernel = space.kernel
        is_large = space.n_rows >= FEWEST_ROWS and kernel.n_axes >= FEWEST_AXES
        # For a metric that stretches its queries, projecting costs more than it saves.
        is_plain_l2 = kernel.has_l2_codes and not kernel.stretches_queries
        return is_large and is_plain_l2 and ScanEngine.serves(space, kind)

    def __init__(self, space: Space) -> None:
        """Projecting costs about three cycles for each value. The search for axes may come to
        nothing, so it counts five times, which keeps it a small part of the whole."""
        super().__init__(space)
        n_axes = space.kernel.n_axes
        projecting, trying = 3 * space.n_rows * n_axes, SAMPLED_ROWS * (24 * n_axes + 2000)
        self.build_cycles += max(projecting, 5 * trying)

    def build(self, queries: Rows, n_queries: float, n_jobs: int | None) -> bool:
        return self.build_for(Request(TYPICAL_COUNT), queries, n_queries, n_jobs)

    def build_for(
        self, request: Request, queries: Rows, n_queries: float, n_jobs: int | None
    ) -> bool:
        self.take_in(self.space, False, n_jobs)
        projection = find_projection(self.space, request, queries, n_queries, n_jobs)
        if projection is not None:
            self.build_on(projection, n_jobs)
        return projection is not None

    def build_on(self, projection: "kernels.Projection", n_jobs: int | None) -> None:
        self.projection, rows = projection, self.space.rows.matrix
        projected = kernels.Matrix(self.project(rows, False, self.space.n_rows, n_jobs))
        points = Points(projected, kernels.PlainNorm(projection.n_axes, Norm.L2), None, rows)
        self.tree = kernels.CellTree(points, CELL_ROWS, Crew(n_jobs), self.space.kernel)
        self.prepared = kernels.PreparedSearch(kernels.ProjectedSearch, self.tree, projection)

    def project(
        self, matrix: "kernels.Matrix", are_queries: bool, count: int, n_jobs: int | None
    ) -> Singles:
        projected = np.empty((count, self.projection.n_axes), np.float32)
        cycles = self.space.kernel.n_axes * (1 + self.projection.n_axes / 32)
        project = partial(self.projection.project, matrix, are_queries, projected)
        run_range(project, count, cycles, n_jobs)
        return projected

    def cycles(self, k: int, n_queries: int) -> float:
        """The first stage saves about half of a scan, but little once the neighbours are so large a
        share of the rows that most strips hold one."""
        share = min(0.35 + 2 * (k / self.space.n_rows) ** (1 / 3), 1)
        return share * filtering_cycles(self.space, n_queries) + k * self.space.refining_cycles

    def later_rows(self) -> RowFilter:
        """A filter that finds each pair once, and lets a query skip the cells before its own. By
        their numbers alone it could skip none, since every strip holds some later rows."""
        return RowFilter(later_only=True, parts=self.tree.own_homes()[0].astype(np.int64))

    def prepare(
        self, queries: Rows, first_query: int, request: Request, n_jobs: int | None
    ) -> "kernels.Chunk":
        matrix, count = queries.matrix, queries.shape[0]
        projected = self.project(matrix, True, count, n_jobs)
        homes, order = self.locate(kernels.Matrix(projected), count, n_jobs)
        located = matrix, homes, self.summaries(request.filter)
        return self.prepared.chunk((located, projected), order)

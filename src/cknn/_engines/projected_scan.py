"""The scan in two stages: the engine for wide rows that vary mostly along a few directions."""

import numpy as np
from numpy.typing import NDArray

from cknn._core import Norm, kernels
from cknn._engines.base import Chunk
from cknn._engines.dense import DenseRows, as_matrix
from cknn._engines.indexed import IndexedEngine
from cknn._engines.partition import Points, partition
from cknn._engines.quantized_scan import LARGE_CELL, scan_cycles
from cknn._threads import run_range
from cknn._types import Request, Rows

# Quantising a wide query for a cell costs as much as scanning several strips, so cells are large.
CELL_ROWS = 2048, LARGE_CELL


class ProjectedEngine(IndexedEngine):
    name = "projected"
    smallest_block = 256

    def __init__(
        self, rows: DenseRows, projection: "kernels.Projection", n_jobs: int | None
    ) -> None:
        self.rows, self.projection = rows, projection
        n_rows, norm = len(rows.array), kernels.PlainNorm(projection.n_axes, Norm.L2)
        projected = kernels.Matrix(self.project(rows.matrix, False, n_rows, n_jobs))
        points = Points(projected, n_rows, norm, None, rows.matrix)
        nodes = partition(points, CELL_ROWS, n_jobs, kernels.STRIP_ROWS)
        full_cells = kernels.Cells(rows.matrix, rows.kernel, nodes.nodes)
        tree = kernels.CellTree(projected, norm, nodes, full_cells)
        super().__init__(rows, tree, n_jobs)
        tree.release_rows()
        self.cell_tree = tree

    def project(
        self, matrix: "kernels.Matrix", are_queries: bool, count: int, n_jobs: int | None
    ) -> NDArray[np.float32]:
        projected = np.empty((count, self.projection.n_axes), np.float32)
        run_range(
            lambda first, last, check: self.projection.project(
                matrix, are_queries, projected, first, last, check
            ),
            count,
            self.rows.kernel.n_axes * (1 + self.projection.n_axes / 32),
            n_jobs,
        )
        return projected

    def cycles(self, k: int, n_queries: int) -> float:
        return scan_cycles(self.rows, k, n_queries) / 3

    def prepare(
        self, queries: Rows, first_query: int, request: Request, n_jobs: int | None
    ) -> Chunk:
        matrix, count = as_matrix(queries), queries.shape[0]
        projected = self.project(matrix, True, count, n_jobs)
        homes, order, groups = self.locate(kernels.Matrix(projected), count, request, n_jobs)
        return Chunk(
            lambda first, last, check: kernels.ProjectedSearch(
                self.cell_tree, matrix, homes, groups, self.projection, projected
            ),
            order,
        )

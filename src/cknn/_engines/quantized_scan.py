"""The quantised scan: the engine for many columns."""

from cknn._core import kernels
from cknn._data.rows import Rows
from cknn._engines.base import Kind, Space
from cknn._engines.dense import DenseEngine
from cknn._engines.indexed import IndexedEngine
from cknn._engines.kd_tree import KdTreeEngine
from cknn._engines.partition import Crew, points_of

SMALL_CELL = 256  # With fewer rows, quantising each query for each cell outweighs the scan.
SMALL_BYTE_CELL = 1024  # Beside wide rows of bytes, smaller cells' boxes take too much memory.
LARGE_CELL = 6144  # With more rows that cost is negligible, and a cell's centre only gets worse.


class ScanEngine(IndexedEngine):
    name = "scan"
    smallest_block = 64

    @staticmethod
    def serves(space: Space, kind: Kind) -> bool:
        return space.kernel.has_proxy and not KdTreeEngine.serves(space, "nearest")

    def build(self, queries: Rows, n_queries: float, n_jobs: int | None) -> bool:
        DenseEngine.take_in(self.space, False, n_jobs)
        self.tree = kernels.CellTree(points_of(self.space), cell_rows(self.space), Crew(n_jobs))
        self.prepared = kernels.PreparedSearch(kernels.ScanSearch, self.tree)
        return True

    def cycles(self, k: int, n_queries: int) -> float:
        return filtering_cycles(self.space, n_queries) + k * self.space.refining_cycles


def filtering_cycles(space: Space, n_queries: int) -> float:
    """For one query, if no box rules anything out. Few queries cannot fill the kernel's tile."""
    n_axes = space.kernel.n_axes
    return 500 + 8 * n_axes + space.n_rows * (n_axes / 4 + 4) / 32 * (1 + 4 / n_queries)


def cell_rows(space: Space) -> tuple[int, int]:
    """The range within which the partition chooses each cell's size."""
    if not space.kernel.boxes_bound_it:
        return LARGE_CELL, LARGE_CELL
    is_wide_bytes = space.rows.dtype.itemsize == 1 and space.kernel.n_axes > 16
    return SMALL_BYTE_CELL if is_wide_bytes else SMALL_CELL, LARGE_CELL

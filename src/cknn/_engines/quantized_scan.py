"""The quantised scan: the engine for many columns."""

from cknn._core import kernels
from cknn._engines.dense import DenseRows
from cknn._engines.indexed import IndexedEngine
from cknn._engines.partition import partition

SMALL_CELL = 256  # in rows; below it, quantising each query for each cell outweighs the scan
SMALL_BYTE_CELL = 1024  # beside wide rows of bytes, the boxes of smaller cells take too much memory
LARGE_CELL = 6144  # beyond it that cost is negligible, and a cell's centre only gets worse


class ScanEngine(IndexedEngine):
    name = "scan"
    search_type = kernels.ScanSearch
    smallest_block = 64

    def __init__(self, rows: DenseRows, n_jobs: int | None) -> None:
        kernel, nodes = rows.kernel, partition(rows, cell_rows(rows), n_jobs)
        super().__init__(rows, kernels.CellTree(rows.matrix, kernel, nodes), n_jobs)
        self.scan_cycles = len(rows.array) * (kernel.n_axes / 4 + 2) / 32
        self.neighbor_cycles = 200 + 8 * kernel.cycles

    def cycles(self, k: int, n_queries: int) -> float:
        return self.scan_cycles * (1 + 4 / n_queries) + k * self.neighbor_cycles


def cell_rows(rows: DenseRows) -> tuple[int, int]:
    """The range within which the partition chooses each cell's size."""
    if not rows.kernel.boxes_bound_it:
        return LARGE_CELL, LARGE_CELL
    is_wide_bytes = rows.array.itemsize == 1 and rows.kernel.n_axes > 16
    return SMALL_BYTE_CELL if is_wide_bytes else SMALL_CELL, LARGE_CELL

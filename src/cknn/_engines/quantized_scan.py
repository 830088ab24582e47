"""The quantised scan: the engine for many columns."""

from cknn._core import kernels
from cknn._engines.dense import DenseRows
from cknn._engines.indexed import IndexedEngine
from cknn._engines.partition import Points, partition

SMALL_CELL = 256  # in rows; below it, quantising each query for each cell outweighs the scan
SMALL_BYTE_CELL = 1024  # beside wide rows of bytes, the boxes of smaller cells take too much memory
LARGE_CELL = 6144  # beyond it that cost is negligible, and a cell's centre only gets worse


class ScanEngine(IndexedEngine):
    name = "scan"
    search_type = kernels.ScanSearch
    smallest_block = 64

    def __init__(self, rows: DenseRows, n_jobs: int | None) -> None:
        nodes = partition(Points.of(rows), cell_rows(rows), n_jobs)
        super().__init__(rows, kernels.CellTree(rows.matrix, rows.kernel, nodes), n_jobs)

    def cycles(self, k: int, n_queries: int) -> float:
        return scan_cycles(self.rows, k, n_queries)


def scan_cycles(rows: DenseRows, k: int, n_queries: int) -> float:
    """For one query, if no box rules anything out. Few queries cannot fill the kernel's tile."""
    kernel = rows.kernel
    filtering = len(rows.array) * (kernel.n_axes / 4 + 2) / 32
    return filtering * (1 + 4 / n_queries) + k * (200 + 8 * kernel.cycles)


def cell_rows(rows: DenseRows) -> tuple[int, int]:
    """The range within which the partition chooses each cell's size."""
    if not rows.kernel.boxes_bound_it:
        return LARGE_CELL, LARGE_CELL
    is_wide_bytes = rows.array.itemsize == 1 and rows.kernel.n_axes > 16
    return SMALL_BYTE_CELL if is_wide_bytes else SMALL_CELL, LARGE_CELL

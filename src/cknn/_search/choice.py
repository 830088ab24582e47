"""Which index serves dense rows best. By the contract, a poor choice costs only time."""

from cknn._core import Formula, Norm
from cknn._search.dense import DenseRows
from cknn._search.trees import IndexEngine, ScanEngine, TreeEngine

# With more axes the scan is as fast even on rows that fill few dimensions, since its cells shrink
# to suit them, and on rows that fill many it is tens of times faster.
TREE_AXES = 3
LOOSE_AXES = 6  # with more, L1 lies too far below a distance with p < 1 to rule rows out
SMALL_CELL = 256  # in rows; below it, coding each query for each cell outweighs the scan
SMALL_BYTE_CELL = 1024  # beside wide rows of bytes, the boxes of smaller cells take too much memory
LARGE_CELL = 6144  # beyond it that coding is negligible, and a cell's centre only gets worse


def wants_index(rows: DenseRows, algorithm: str) -> bool:
    is_loose = rows.recipe.p < 1 and rows.recipe.n_axes > LOOSE_AXES
    return rows.recipe.has_proxy and (algorithm == "kd_tree" or not is_loose)


def build_cycles(rows: DenseRows) -> float:
    """Roughly what an index costs, the calls that build it included."""
    return 400_000 + len(rows.array) * (100 + 3 * rows.recipe.n_axes + 2 * rows.recipe.cycles)


def build_index(rows: DenseRows, algorithm: str, allows_tree: bool, n_threads: int) -> IndexEngine:
    is_narrow = allows_tree and rows.recipe.n_axes <= TREE_AXES
    if algorithm == "kd_tree" or (algorithm == "auto" and is_narrow):
        return TreeEngine(rows, n_threads)
    return ScanEngine(rows, cell_rows(rows), n_threads)


def cell_rows(rows: DenseRows) -> tuple[int, int]:
    """The range within which the partition chooses each cell's size."""
    recipe = rows.recipe
    counts_mismatches = recipe.formula == Formula.HAMMING and recipe.norm == Norm.L1
    if counts_mismatches or recipe.formula == Formula.NAN_EUCLIDEAN:  # boxes rule little out
        return LARGE_CELL, LARGE_CELL
    is_wide_bytes = rows.array.itemsize == 1 and recipe.n_axes > 16
    return SMALL_BYTE_CELL if is_wide_bytes else SMALL_CELL, LARGE_CELL

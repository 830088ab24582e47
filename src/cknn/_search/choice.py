"""Which engine serves dense rows best. By the contract, a poor choice costs only time."""

from cknn._core import Formula
from cknn._search.dense import DenseRows
from cknn._search.trees import IndexEngine, ScanEngine, TreeEngine

SMALL_CELL = 768
LARGE_CELL = 6144
TREE_AXES = 5


def build_cycles(rows: DenseRows) -> float:
    """Roughly what an index costs, the calls that build it included."""
    return 400_000 + len(rows.array) * (100 + 3 * rows.recipe.n_axes + 2 * rows.recipe.cycles)


def build_index(rows: DenseRows, algorithm: str, allows_tree: bool, n_threads: int) -> IndexEngine:
    if algorithm == "kd_tree" or (
        algorithm == "auto" and allows_tree and rows.recipe.n_axes <= TREE_AXES
    ):
        return TreeEngine(rows, n_threads)
    return ScanEngine(rows, cell_rows(rows), n_threads)


def cell_rows(rows: DenseRows) -> tuple[int, int]:
    """The range of a cell's size. Under the metrics whose boxes rule little out, all are large."""
    if rows.recipe.formula in (Formula.HAMMING, Formula.NAN_EUCLIDEAN):
        return LARGE_CELL, LARGE_CELL
    return SMALL_CELL, LARGE_CELL

"""Which engine serves dense rows best. By the contract, a poor choice costs only time."""

from cknn._search.dense import DenseRows
from cknn._search.trees import IndexEngine, ScanEngine, TreeEngine


def build_cycles(rows: DenseRows) -> float:
    """Roughly what an index costs, the calls that build it included."""
    return 400_000 + len(rows.array) * (100 + 2 * rows.recipe.n_axes + rows.recipe.cycles)


def build_index(rows: DenseRows, algorithm: str, allows_tree: bool, n_threads: int) -> IndexEngine:
    if algorithm == "kd_tree" or (algorithm == "auto" and allows_tree and rows.recipe.n_axes <= 6):
        return TreeEngine(rows, n_threads)
    return ScanEngine(rows, cell_rows(rows), n_threads)


def cell_rows(rows: DenseRows) -> int:
    return 2048

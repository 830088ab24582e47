"""The engine for SciPy's sparse rows. Its time and memory follow the entries, not the columns."""

import numpy as np

from cknn._core import Formula, Norm, kernels
from cknn._search.engine import Engine, Wave
from cknn._search.recipes import Recipe
from cknn._search.terms import Request, Rows
from cknn._search.threads import check_signals
from cknn._search.values import CHECKED_VALUES, check_finite, unusable_row

SPARSE_WAVE = 1 << 15  # queries whose entries are converted at a time


def view_of(matrix: Rows, recipe: Recipe) -> "kernels.SparseMatrix":
    values = matrix.data != 0 if recipe.formula == Formula.JACCARD else matrix.data
    return kernels.SparseMatrix(
        np.require(matrix.indptr, np.int64, ["C", "A"]),
        np.require(matrix.indices, np.int64, ["C", "A"]),
        np.require(values, np.float64, ["C", "A"]),
    )


def longest_row(matrix: Rows) -> int:
    return int(np.diff(matrix.indptr).max(initial=0))


def survey(
    matrix: Rows, view: "kernels.SparseMatrix", recipe: Recipe, name: str, first_number: int
) -> bool:
    """Refuse the rows that `DenseRows` would, and say whether a value is tiny."""
    check_finite(matrix, name, first_number)
    if recipe.formula == Formula.COSINE:
        lengths = np.sqrt(view.sizes(Norm.L2))
        in_range = (lengths >= kernels.SHORTEST_LENGTH) & (lengths <= 1 / kernels.SHORTEST_LENGTH)
        for number in np.flatnonzero((view.sizes(Norm.L1) > 0) & ~in_range).tolist():
            raise unusable_row(name, first_number, matrix, number, recipe.formula)
    for first in range(0, matrix.nnz, CHECKED_VALUES):
        sizes = np.abs(matrix.data[first : first + CHECKED_VALUES], dtype=np.float64)
        if ((sizes > 0) & (sizes < recipe.tiny)).any():
            return True
    return False


class SparseEngine(Engine):
    name = "sparse"
    recipe: Recipe

    def __init__(self, rows: Rows, recipe: Recipe) -> None:
        self.rows, self.longest, self.matrix_type = (
            view_of(rows, recipe),
            longest_row(rows),
            type(rows),
        )
        self.has_tiny = survey(rows, self.rows, recipe, "X", 0)
        self.recipe, self.distance = recipe, kernels.Distance(recipe)
        self.sizes = self.rows.sizes(recipe.norm)
        self.postings = kernels.InvertedIndex(self.rows, rows.shape[1], check_signals)

    def cycles(self, k: int, n_queries: int) -> float:
        return 2 * (len(self.sizes) + self.postings.postings_per_query) + 1000 * k

    def wave_size(self, queries: Rows) -> int:
        return super().wave_size(queries) if isinstance(queries, np.ndarray) else SPARSE_WAVE

    def prepare(self, queries: Rows, first_query: int, request: Request, n_threads: int) -> Wave:
        if isinstance(queries, np.ndarray):
            queries = self.matrix_type(queries.astype(np.float64))
        view, longest_pair = view_of(queries, self.recipe), self.longest + longest_row(queries)
        has_tiny = survey(queries, view, self.recipe, "the queries", first_query) or self.has_tiny
        return Wave(
            lambda first, last, check: kernels.InvertedSearch(
                self.rows, self.postings, self.sizes, longest_pair, self.distance, has_tiny, view
            )
        )

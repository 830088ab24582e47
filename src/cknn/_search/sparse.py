"""The engine for SciPy's sparse rows. Its time and memory follow the entries, not the columns."""

import numpy as np

from cknn._core import Formula, Norm, kernels
from cknn._search.engine import WAVE_QUERIES, Engine, Wave
from cknn._search.recipes import Recipe
from cknn._search.terms import Rows
from cknn._search.values import check_finite, unusable_row


def view_of(matrix: Rows) -> "kernels.SparseMatrix":
    return kernels.SparseMatrix(
        np.ascontiguousarray(matrix.indptr, np.int64),
        np.ascontiguousarray(matrix.indices, np.int64),
        np.ascontiguousarray(matrix.data, np.float64),
    )


def longest_row(matrix: Rows) -> int:
    return int(np.diff(matrix.indptr).max(initial=0))


def survey(matrix: Rows, recipe: Recipe, name: str, first_number: int) -> bool:
    """Refuse the rows that `DenseRows` would, and say whether a value is tiny."""
    check_finite(matrix, name, first_number)
    if recipe.formula == Formula.COSINE:
        view = view_of(matrix)
        lengths = np.sqrt(view.sizes(Norm.L2))
        in_range = (lengths >= kernels.SHORTEST_LENGTH) & (lengths <= 1 / kernels.SHORTEST_LENGTH)
        for number in np.flatnonzero((view.sizes(Norm.L1) > 0) & ~in_range):
            raise unusable_row(name, first_number, matrix, number, recipe.formula)
    sizes = np.abs(matrix.data, dtype=np.float64)
    return bool(((sizes > 0) & (sizes < recipe.tiny)).any())


class SparseEngine(Engine):
    name = "sparse"

    def __init__(self, rows: Rows, recipe: Recipe) -> None:
        self.has_tiny = survey(rows, recipe, "X", 0)
        self.recipe = self.checked_by = recipe
        self.distance = kernels.Distance(recipe)
        self.matrix_type = type(rows)
        self.rows, self.longest = view_of(rows), longest_row(rows)
        self.sizes = self.rows.sizes(recipe.norm)
        if rows.shape[1] > rows.nnz:  # hashed features: leave out the empty columns
            self.used_columns, places = np.unique(rows.indices, return_inverse=True)
            shape = rows.shape[0], max(len(self.used_columns), 1)
            rows = self.matrix_type((rows.data, places, rows.indptr), shape=shape)
        else:
            self.used_columns = None
        columns = rows.tocsc()
        self.columns = view_of(columns)
        meetings = np.square(np.diff(columns.indptr), dtype=np.float64).sum() / rows.shape[0]
        self.scan_cycles = 2 * (rows.shape[0] + meetings)

    def cycles(self, k: int) -> float:
        return float(self.scan_cycles + 1000 * k)

    def wave_size(self, queries: Rows) -> int:
        return super().wave_size(queries) if isinstance(queries, np.ndarray) else WAVE_QUERIES // 8

    def prepare(self, queries: Rows, first_query: int, n_threads: int) -> Wave:
        if isinstance(queries, np.ndarray):
            queries = self.matrix_type(queries.astype(np.float64))
        has_tiny = survey(queries, self.checked_by, "the queries", first_query) or self.has_tiny
        places = queries.indices.astype(np.int64)
        if self.used_columns is not None:
            places = np.searchsorted(self.used_columns, queries.indices)
            places[np.append(self.used_columns, -1)[places] != queries.indices] = -1
        view, longest_pair = view_of(queries), self.longest + longest_row(queries)
        return Wave(
            lambda first, last: kernels.SparseSearch(
                self.rows, self.columns, self.sizes, longest_pair, self.distance, has_tiny, view, places
            )
        )

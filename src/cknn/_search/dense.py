"""Dense rows: holding and checking them, and the engine that needs no index."""

import mmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cknn._core import Formula, Norm, kernels
from cknn._search.engine import WAVE_QUERIES, Engine, Wave
from cknn._search.recipes import Recipe
from cknn._search.terms import Floats, Request, Rows
from cknn._search.threads import Check, run_range
from cknn._search.values import unusable_row

COPY_BYTES = 1 << 18  # copied and then checked at a time, while they are still in the cache
SPAN_VALUES = 1 << 24  # at most in one block of a pass, so that Ctrl-C is prompt
BY_ANGLE = (Formula.COSINE, Formula.CORRELATION)


def is_readable(array: Rows) -> bool:
    """Whether the core can read the array as it is."""
    return (
        isinstance(array, np.ndarray)
        and array.dtype in kernels.ELEMENT_TYPES
        and array.flags.aligned
    )


def readable_type(dtype: "np.dtype[Any]") -> "np.dtype[Any]":
    native = dtype.newbyteorder("=")
    return native if native in kernels.ELEMENT_TYPES else np.dtype(np.float64)


def as_matrix(queries: Rows) -> "kernels.Matrix":
    if not is_readable(queries):
        queries = queries if isinstance(queries, np.ndarray) else queries.toarray()
        queries = np.array(queries, dtype=readable_type(queries.dtype))
    return kernels.Matrix(queries)


def is_mapped(array: object) -> bool:
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)


class DenseRows:
    """Rows that the core can read. Once they are surveyed, `has_tiny` is no longer None and every
    value is known to have an answer under the recipe."""

    def __init__(
        self, rows: NDArray[Any], recipe: Recipe, copy: bool, lazy: bool, n_threads: int
    ) -> None:
        self.recipe = recipe
        self.distance = kernels.Distance(recipe)
        copy = copy or not is_readable(rows)
        self.array = np.empty(rows.shape, readable_type(rows.dtype)) if copy else rows
        self.matrix = kernels.Matrix(self.array)
        self.frames: Floats | None = None
        self.has_tiny: bool | None = None
        if copy or not lazy:
            self.survey(n_threads, rows if copy else None)

    def survey(self, n_threads: int, source: NDArray[Any] | None = None) -> None:
        """Check the rows, copying them from `source` on the way if there is one."""
        (n_rows, n_columns), formula = self.array.shape, self.recipe.formula
        frames = np.empty((n_rows, 2)) if formula in BY_ANGLE else None
        needs_check = self.array.dtype.kind == "f" or formula in (*BY_ANGLE, Formula.HAVERSINE)
        row_bytes = n_columns * self.array.itemsize
        step = max(COPY_BYTES // row_bytes, 8)
        has_tiny = self.recipe.tiny > 1

        def take(first: int, last: int, check: Check) -> None:
            nonlocal has_tiny
            for start in range(first, last, step):
                end = min(start + step, last)
                if source is not None:
                    self.array[start:end] = source[start:end]
                if needs_check and kernels.survey(self.matrix, self.distance, frames, start, end):
                    has_tiny = True

        if needs_check or source is not None:
            try:
                run_range(
                    take, n_rows, 4 + row_bytes / 4, n_threads, max(SPAN_VALUES // n_columns, 8)
                )
            except kernels.UnusableRow as refusal:
                raise unusable_row("X", 0, self.array, refusal.args[1], formula) from None
        self.frames, self.has_tiny = frames, has_tiny


class DenseEngine(Engine):
    def wave_size(self, queries: Rows) -> int:
        return WAVE_QUERIES if is_readable(queries) else super().wave_size(queries)


class DirectEngine(DenseEngine):
    """Measures every row, or every row of a part."""

    name = "direct"
    smallest_block = 16

    def __init__(self, rows: DenseRows, first_row: int, last_row: int) -> None:
        self.rows, self.recipe = rows, rows.recipe
        self.first_row, self.last_row = first_row, last_row
        recipe, n_rows = rows.recipe, last_row - first_row
        is_screened = recipe.formula == Formula.PLAIN and recipe.norm == Norm.L2
        self.reading_cycles = n_rows * (recipe.n_columns / 2 + 1)
        self.sweep_cycles = n_rows * (recipe.n_columns / 10 + 1 if is_screened else recipe.cycles)

    def cycles(self, k: int, n_queries: int) -> float:
        return self.reading_cycles / n_queries + self.sweep_cycles + 100 * k

    def prepare(self, queries: Rows, first_query: int, request: Request, n_threads: int) -> Wave:
        rows, matrix = self.rows, as_matrix(queries)
        return Wave(
            lambda first, last, check: kernels.BruteSearch(
                rows.matrix, rows.distance, rows.has_tiny, matrix, self.first_row, self.last_row
            )
        )

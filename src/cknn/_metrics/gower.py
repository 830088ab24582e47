"""Gower's distance, for tables of mixed columns with missing values.

It sees only numbers: `_input/encoding.py` has turned categories into codes by then.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from cknn._core import kernels
from cknn._data.rows import Rows
from cknn._data.values import check_no_infinity, column_extremes
from cknn._errors import ParameterError
from cknn._input.parameters import categorical_columns, check_non_negative
from cknn._metrics.base import CompiledMetric
from cknn._metrics.gaps import survey
from cknn._types import Array, Floats

# In the index a column of categories takes at most this many bytes a row, each of which tells two
# apart. Further categories share them, which loosens the filter: with 4, searches of several
# columns of many categories take three times as long.
MOST_CATEGORY_AXES = 8


class Gower(CompiledMetric):
    """A column's *scale* is what its differences are divided by, or 0 if it holds categories."""

    parameters = ("w", "categorical", "ranges")
    scales_name, gap_term = "ranges", 0.0
    kernel_class = kernels.Gower
    supports_tree = False
    allows_nan = allows_categories = has_estimated_default = True
    _extremes: tuple[Floats, Floats] | None = None  # of the rows, if the scales follow from them

    def __init__(
        self, name: str, rows: Rows, w: Any = None, categorical: Any = None, ranges: Any = None
    ) -> None:
        super().__init__(name, rows)
        n_columns = rows.shape[1]
        self._categories = categorical_columns(categorical, n_columns)
        scales = self._estimate(rows.to_dense(), self._categories) if ranges is None else ranges
        self.scales = check_non_negative(self.scales_name, scales, n_columns, "column")
        self.scales[self._categories] = 0
        self.options[self.scales_name], self.weights = self.scales, np.ones(n_columns)
        if w is not None:
            self.options["w"] = self.weights = check_non_negative("w", w, n_columns, "column")
            if not 0 < sum(self.weights.tolist()) < math.inf:
                raise ParameterError("The weights w must have a finite sum above 0.")

    def _estimate(self, rows: Array, categories: list[int]) -> Floats:
        lows, highs = self._extremes = column_extremes(rows)
        if np.isinf([lows, highs]).any():
            check_no_infinity(rows, "row")
        with np.errstate(over="ignore"):
            ranges = highs - lows
        return np.where(np.isnan(ranges), 0, ranges)

    @classmethod
    def estimates_parameters(cls, given: Mapping[str, Any]) -> bool:
        return given.get(cls.scales_name) is None

    @classmethod
    def stand_ins(cls, n_columns: int) -> dict[str, Any]:
        return {cls.scales_name: np.ones(n_columns)}

    def is_changed_by(self, rows: Rows, remaining: Rows | None) -> bool:
        """An end of a range moves only if a value beyond it comes, or the last one at it goes."""
        if self._extremes is None:
            return True
        (lows, highs), x = self._extremes, rows.to_dense()
        is_harmless = (lows <= x) & (x <= highs)
        if remaining is not None:
            for end in (lows, highs):
                is_harmless &= (x != end) | (remaining.to_dense() == end).any(axis=0)
        return not np.delete(is_harmless | np.isnan(x), self._categories, axis=1).all()

    def kernel(self, rows: Rows) -> "kernels.Metric":
        columns, is_number = survey(rows), self.scales > 0
        n_codes = np.maximum(columns.highs - columns.lows + 1, 2)
        n_axes = np.where(is_number, 1, np.minimum(np.ceil(n_codes / 2), MOST_CATEGORY_AXES))
        origins = np.where(is_number, columns.medians, columns.lows)
        return self.kernel_class(self.scales, self.weights, origins, n_codes, n_axes, columns)

    def terms(self, queries: Floats, rows: Floats) -> Floats:
        is_number = (self.scales > 0) & (self.weights > 0)
        terms = np.abs(queries - rows) / np.where(is_number, self.scales, 1)
        gaps = np.isnan(terms)
        terms[..., ~is_number] = terms[..., ~is_number] > 0
        terms[gaps] = self.gap_term
        terms *= self.weights
        return terms

    def has_value(self, rows: Array) -> Array:
        return np.asarray(~np.isnan(rows) & (self.weights > 0))

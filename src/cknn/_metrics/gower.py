"""Gower's distance, for tables of mixed columns with missing values.

It sees only numbers: `_input/encoding.py` has turned categories into codes by then.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from cknn._core import kernels
from cknn._data.rows import Rows
from cknn._data.values import check_no_infinity
from cknn._errors import ParameterError
from cknn._input.encoding import categorical_columns
from cknn._input.parameters import check_non_negative
from cknn._metrics.base import CompiledMetric
from cknn._types import Array, Floats

# In the index a column of categories takes at most this many bytes a row, each of which tells two
# apart. Further categories share them, which loosens the filter: with 4, searches of several
# columns of many categories take three times as long.
MOST_CATEGORY_AXES = 8
SAMPLED_ROWS = 1024
# In up to so many columns, it pays to give rows with gaps cells of their own. In more, the patterns
# of gaps outnumber the cells.
FEW_COLUMNS = 8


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
        lows, highs = self._extremes = _extremes(rows)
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
        """A sample shapes the embedding, since a poor one costs only time."""
        sample = rows.to_dense()[:: rows.shape[0] // SAMPLED_ROWS + 1].astype(np.float64)
        sample.sort(axis=0)  # which puts NaN last
        lasts = np.count_nonzero(sample == sample, axis=0) - 1
        places = np.outer([0, 1, 2], lasts) // 2
        marks = np.take_along_axis(sample, places, axis=0)
        lows, medians, highs = np.nan_to_num(marks).clip(-1e300, 1e300)
        n_codes = np.maximum(highs - lows + 1, 2)
        n_axes = np.where(self.scales > 0, 1, np.minimum(np.ceil(n_codes / 2), MOST_CATEGORY_AXES))
        origins = np.where(self.scales > 0, np.asarray(medians), np.asarray(lows))
        has_nan = np.isnan(sample[-1])
        sets_gaps_apart = len(self.scales) <= FEW_COLUMNS and has_nan.any()
        gap_values = 2 * highs - lows + (highs == lows) if sets_gaps_apart else None
        return self.kernel_class(
            self.scales, self.weights, origins, n_codes, n_axes, has_nan, gap_values
        )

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


def _extremes(rows: Array) -> tuple[Floats, Floats]:
    """Of each column, passing over missing values."""
    return np.fmin.reduce(rows).astype(np.float64), np.fmax.reduce(rows).astype(np.float64)

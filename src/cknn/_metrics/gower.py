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


class Gower(CompiledMetric):
    parameters = ("w", "categorical", "ranges")
    supports_tree = False
    allows_nan = allows_categories = has_estimated_default = True

    def __init__(
        self, name: str, rows: Rows, w: Any = None, categorical: Any = None, ranges: Any = None
    ) -> None:
        super().__init__(name, rows)
        n_columns = rows.shape[1]
        self._extremes = _extremes(rows.to_dense()) if ranges is None else None
        if self._extremes is not None:
            ranges = _ranges_of(rows.to_dense(), *self._extremes)
        self.ranges = check_non_negative("ranges", ranges, n_columns, "column")
        self._categories = categorical_columns(categorical, n_columns)
        self.ranges[self._categories] = 0
        self.options["ranges"], self.weights = self.ranges, np.ones(n_columns)
        if w is not None:
            self.options["w"] = self.weights = check_non_negative("w", w, n_columns, "column")
            if not 0 < sum(self.weights.tolist()) < math.inf:
                raise ParameterError("The weights w must have a finite sum above 0.")

    @classmethod
    def estimates_parameters(cls, given: Mapping[str, Any]) -> bool:
        return given.get("ranges") is None

    @classmethod
    def stand_ins(cls, n_columns: int) -> dict[str, Any]:
        return {"ranges": np.ones(n_columns)}

    def is_changed_by(self, rows: Rows, are_removed: bool) -> bool:
        """Only a value at an end of its column's range, or beyond it, can move that end."""
        if self._extremes is None:
            return True
        (lows, highs), x = self._extremes, rows.to_dense()
        is_inside = (lows < x) & (x < highs) if are_removed else (lows <= x) & (x <= highs)
        return not np.delete(is_inside | np.isnan(x), self._categories, axis=1).all()

    def kernel(self, rows: Rows) -> "kernels.Metric":
        """A sample shapes the embedding, since a poor one costs only time."""
        sample = rows.to_dense()[:: rows.shape[0] // SAMPLED_ROWS + 1].astype(np.float64)
        lows, highs = (np.nan_to_num(ends).clip(-1e300, 1e300) for ends in _extremes(sample))
        n_codes = np.maximum(highs - lows + 1, 2)
        n_axes = np.where(self.ranges > 0, 1, np.minimum(np.ceil(n_codes / 2), MOST_CATEGORY_AXES))
        has_nan = np.asarray(np.isnan(sample).any(axis=0))
        return kernels.Gower(self.ranges, self.weights, lows, n_codes, n_axes, has_nan)

    def has_value(self, rows: Array) -> Array:
        return np.asarray(~np.isnan(rows) & (self.weights > 0))


def _extremes(rows: Array) -> tuple[Floats, Floats]:
    """Of each column, passing over missing values."""
    return np.fmin.reduce(rows).astype(np.float64), np.fmax.reduce(rows).astype(np.float64)


def _ranges_of(rows: Array, lows: Floats, highs: Floats) -> Floats:
    if np.isinf([lows, highs]).any():
        check_no_infinity(rows, "row")
    with np.errstate(over="ignore"):
        ranges = highs - lows
    return np.where(np.isnan(ranges), 0, ranges)

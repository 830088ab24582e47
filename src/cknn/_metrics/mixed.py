"""The distance for predicting from a table: Gower's, made safe against extreme values and gaps."""

from typing import Any

import numpy as np

from cknn._core import kernels
from cknn._data.rows import Rows
from cknn._data.values import check_no_infinity
from cknn._metrics.gower import Gower
from cknn._types import Array, Floats


class Mixed(Gower):
    parameters = ("w", "categorical", "spreads")
    scales_name, gap_term = "spreads", 1.0
    kernel_class = kernels.Mixed

    def __init__(
        self, name: str, rows: Rows, w: Any = None, categorical: Any = None, spreads: Any = None
    ) -> None:
        super().__init__(name, rows, w, categorical, spreads)

    def _estimate(self, rows: Array, categories: list[int]) -> Floats:
        spreads = np.zeros(rows.shape[1])
        for j in np.delete(np.arange(rows.shape[1]), categories).tolist():
            values = np.sort(rows[:, j].astype(np.float64))  # Sorting puts NaN last.
            values = values[: values.searchsorted(np.nan)]
            if len(values) and np.isinf(values[[0, -1]]).any():
                check_no_infinity(rows, "row")
            spreads[j] = _spread(values)
        return spreads


def _spread(ordered: Floats) -> float:
    """`oracle.spread` of values in ascending order."""
    if not len(ordered) or ordered[0] == ordered[-1]:
        return 0.0
    median = ordered[(len(ordered) - 1) // 2]
    with np.errstate(over="ignore"):
        deviations = np.abs(ordered[ordered != median] - median)
    rank = (len(deviations) - 1) * 9 // 10
    deviations.partition(rank)
    return float(deviations[rank])

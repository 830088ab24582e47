"""The Euclidean distance between rows with missing values."""

import math
from typing import Any

import numpy as np

from cknn._core import kernels
from cknn._metrics.base import CompiledMetric
from cknn._types import Rows
from cknn._validation.parameters import check_flag, is_number, refuse
from cknn._validation.tables import is_missing, is_sparse


class NanEuclidean(CompiledMetric):
    parameters = ("missing_values", "squared", "copy")  # scikit-learn's; nothing is ever changed
    supports_tree = False
    allows_nan = True

    def __init__(
        self,
        name: str,
        rows: Rows,
        missing_values: Any = math.nan,
        squared: Any = False,
        copy: Any = True,
    ) -> None:
        super().__init__(name, rows)
        if not is_number(missing_values):
            if np.ndim(missing_values) or not is_missing(missing_values):
                refuse("missing_values", "a number or NaN", missing_values)
            missing_values = math.nan
        elif rows.dtype.kind == "f":  # float32 rows hold the marker as float32 rounds it
            with np.errstate(over="ignore"):
                rounded = rows.dtype.type(missing_values)
            missing_values = rounded if np.isfinite(rounded) else missing_values
        self.missing_value, self.is_squared = float(missing_values), check_flag("squared", squared)
        self.options = {"missing_values": self.missing_value, "squared": self.is_squared}

    def kernel(self, rows: Rows) -> "kernels.Metric":
        return kernels.NanEuclidean(rows.shape[1], self.missing_value, self.is_squared)

    def are_comparable(self, queries: Rows, rows: Rows) -> Any:
        queries = queries.toarray() if is_sparse(queries) else queries
        a, b = (~np.isnan(side) & (side != self.missing_value) for side in (queries, rows))
        return (a & b).any(axis=1)

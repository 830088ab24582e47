"""The Euclidean distance between rows with missing values."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from cknn._core import kernels
from cknn._metrics.base import CompiledMetric
from cknn._types import Rows
from cknn._validation.parameters import check_flag, is_number, refuse
from cknn._validation.tables import Reader, column_types, headers_of, is_missing, is_sparse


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
        self.missing_value, self.is_squared = float(missing_values), check_flag("squared", squared)
        self.options = {"missing_values": self.missing_value, "squared": self.is_squared}

    @classmethod
    def reader(cls, name: str, params: Mapping[str, Any]) -> Reader | None:
        marker = params.get("missing_values")
        return None if marker is None else partial(with_exact_marker, marker)

    def kernel(self, rows: Rows) -> "kernels.Metric":
        return kernels.NanEuclidean(rows.shape[1], self.missing_value, self.is_squared)

    def are_comparable(self, queries: Rows, rows: Rows) -> Any:
        queries = queries.toarray() if is_sparse(queries) else queries
        a, b = (~np.isnan(side) & (side != self.missing_value) for side in (queries, rows))
        return (a & b).any(axis=1)


def with_exact_marker(marker: Any, table: Any, rows: Rows) -> Rows:
    """The rows, with the marker of gaps as one float64 value wherever it occurs.

    A float32 column holds -999.9 as -999.90002, which in a float64 column would be a true value. So
    each column is compared with the marker in the type that it had in the user's `table`.
    """
    if not is_number(marker) or math.isnan(marker) or rows.dtype.kind != "f":
        return rows
    exact, values = np.float64(marker), rows.data if is_sparse(rows) else rows
    is_marker = np.zeros(values.shape, dtype=bool)
    for narrow in (np.float16, np.float32):
        with np.errstate(over="ignore"):
            rounded = np.float64(narrow(exact))
        may_occur = rows.dtype == narrow or headers_of(table) is not None
        if may_occur and rounded != exact and 0 < abs(rounded) < math.inf:
            is_narrow = np.array([dtype == narrow for dtype in column_types(table, rows)])
            is_marker |= (values == rounded) & is_narrow[rows.indices if is_sparse(rows) else ...]
    if isinstance(marker, np.float32):  # it also stands for the decimal that it was made from
        is_marker |= values == np.float64(str(marker))
    if is_marker.any():
        rows = rows.astype(np.float64)
        (rows.data if is_sparse(rows) else rows)[is_marker] = exact
    return rows

"""The Euclidean distance between rows with missing values."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from cknn._core import kernels
from cknn._data.rows import DenseRows, Rows, SparseRows
from cknn._input.containers import headers_of
from cknn._input.parameters import check_flag, check_marker, is_number
from cknn._input.tables import Adapter, column_types
from cknn._metrics.base import CompiledMetric
from cknn._metrics.gaps import survey
from cknn._metrics.minkowski import power_terms
from cknn._types import Array, Data, Floats

# Fewer values get no boxes. Surveying them would slow every small fit, and every added row.
FEWEST_SURVEYED = 1 << 14


class NanEuclidean(CompiledMetric):
    # `copy` is scikit-learn's, and has no effect.
    parameters = ("missing_values", "squared", "copy")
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
        self.missing_value = check_marker(missing_values)
        self.is_squared = check_flag("squared", squared)
        self.options = {"missing_values": self.missing_value, "squared": self.is_squared}

    @classmethod
    def adapter(cls, name: str, params: Mapping[str, Any]) -> Adapter | None:
        marker = params.get("missing_values")
        return None if marker is None else partial(with_exact_marker, marker)

    def kernel(self, rows: Rows) -> "kernels.Metric":
        columns = survey(rows, self.missing_value) if rows.size >= FEWEST_SURVEYED else None
        return kernels.NanEuclidean(rows.shape[1], self.missing_value, self.is_squared, columns)

    def terms(self, queries: Floats, rows: Floats) -> Floats:
        is_shared = self.has_value(queries) & self.has_value(rows)
        return power_terms(np.where(is_shared, queries - rows, 0), 2)

    def has_value(self, rows: Array) -> Array:
        return np.asarray(~np.isnan(rows) & (rows != self.missing_value))


def with_exact_marker(marker: Any, table: Data, rows: Rows) -> Rows:
    """The rows, with the marker of gaps as one float64 value wherever it occurs.

    A float32 column holds -999.9 as -999.90002, which in a float64 column would be a true value. So
    each column is compared with the marker in the type that it had in the user's `table`.
    """
    if not is_number(marker) or math.isnan(marker) or rows.dtype.kind != "f":
        return rows
    if isinstance(rows, SparseRows):  # Their entries all have one type.
        csr = rows.csr.astype(np.float64)
        csr.data = with_exact_marker(marker, None, DenseRows(rows.stored())).to_dense().ravel()
        return SparseRows(csr)
    exact, values = np.float64(marker), rows.to_dense()
    is_marker = np.zeros(values.shape, dtype=bool)
    for narrow in (np.float16, np.float32):
        with np.errstate(over="ignore"):
            rounded = np.float64(narrow(exact))
        may_occur = rows.dtype.type is narrow or headers_of(table) is not None
        if may_occur and rounded != exact and 0 < abs(rounded) < math.inf:
            is_narrow = np.array([dtype.type is narrow for dtype in column_types(table, rows)])
            is_marker |= (values == rounded) & is_narrow
    if isinstance(marker, np.float32):  # it also stands for the decimal that it was made from
        is_marker |= values == np.float64(str(marker))
    return DenseRows(np.where(is_marker, exact, values.astype(float))) if is_marker.any() else rows

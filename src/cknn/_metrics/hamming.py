"""The Hamming distance: the share of the columns in which two rows differ."""

import numpy as np

from cknn import oracle
from cknn._core import kernels
from cknn._data.rows import DenseRows, Rows
from cknn._data.values import Side
from cknn._metrics.bits import BitMetric
from cknn._types import Array, Floats


class Hamming(BitMetric):
    supports_sparse = True
    supports_tree = False

    def kernel(self, rows: Rows) -> "kernels.Metric":
        """A sample says whether the rows are binary, since a wrong guess costs only time."""
        step = rows.shape[0] // 64 + 1
        looks_binary = isinstance(rows, DenseRows) and rows.take(slice(0, None, step)).as_bits()
        return kernels.Hamming(self.n_columns, bool(looks_binary))

    def terms(self, queries: Floats, rows: Floats) -> Floats:
        return np.asarray(queries != rows, np.float64)

    def packed(self, rows: Rows, side: Side, first_number: int) -> Array | None:
        return bits.packed if (bits := rows.as_bits()) else None

    def oracle_distance_over(self, columns: list[int], a: oracle.Row, b: oracle.Row) -> float:
        return round(oracle.hamming(a, b) * len(columns)) / self.n_columns

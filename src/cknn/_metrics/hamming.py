"""The Hamming distance: the share of the columns in which two rows differ."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cknn import oracle
from cknn._core import kernels
from cknn._data.values import Side
from cknn._metrics.bits import BitMetric
from cknn._types import Rows


class Hamming(BitMetric):
    supports_sparse = True
    supports_tree = False

    def kernel(self, rows: Rows) -> "kernels.Metric":
        return kernels.Hamming(self.n_columns, isinstance(rows, np.ndarray) and _looks_binary(rows))

    def packed(self, rows: NDArray[Any], side: Side, first_number: int) -> NDArray[Any] | None:
        is_binary = rows.dtype == bool or _is_binary(rows)
        return super().packed(rows, side, first_number) if is_binary else None

    def oracle_distance_over(self, columns: list[int], a: oracle.Row, b: oracle.Row) -> float:
        return round(oracle.hamming(a, b) * len(columns)) / self.n_columns


def _looks_binary(rows: Rows) -> bool:
    """A sample is enough, since a wrong guess costs only time."""
    return _is_binary(rows[:: len(rows) // 64 + 1])


def _is_binary(rows: Rows) -> bool:
    return bool(((rows == 0) | (rows == 1)).all())

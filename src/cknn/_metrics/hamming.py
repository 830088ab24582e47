"""The Hamming distance: the share of the columns in which two rows differ."""

import numpy as np

from cknn import oracle
from cknn._core import kernels
from cknn._metrics.base import CompiledMetric
from cknn._types import Rows


class Hamming(CompiledMetric):
    supports_sparse = True
    supports_tree = False

    def __init__(self, name: str, rows: Rows) -> None:
        super().__init__(name, rows)
        self.n_columns: int = rows.shape[1]

    def kernel(self, rows: Rows) -> "kernels.Metric":
        return kernels.Hamming(self.n_columns, isinstance(rows, np.ndarray) and _looks_binary(rows))

    def oracle_distance_over(self, columns: list[int], a: oracle.Row, b: oracle.Row) -> float:
        return round(oracle.hamming(a, b) * len(columns)) / self.n_columns


def _looks_binary(rows: Rows) -> bool:
    """A sample is enough, since a wrong guess costs only time."""
    sample = rows[:: len(rows) // 64 + 1]
    return bool(((sample == 0) | (sample == 1)).all())

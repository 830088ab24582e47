"""The Mahalanobis distance, whose matrix VI is by default the inverse of the rows' covariance."""

from typing import Any

import numpy as np

from cknn._core import kernels
from cknn._data.rows import Rows
from cknn._errors import ParameterError
from cknn._input.containers import unmasked
from cknn._metrics.base import CompiledMetric
from cknn._metrics.estimation import covariance
from cknn._types import Floats

# A pseudo-inverse has eigenvalues that should be 0. In float32 they miss by up to about this share
# of the largest.
EIGENVALUE_NOISE = 1e-6


class Mahalanobis(CompiledMetric):
    parameters = ("VI", "V")
    has_estimated_default = True

    def __init__(self, name: str, rows: Rows, VI: Any = None, V: Any = None) -> None:
        super().__init__(name, rows)
        if VI is None:
            VI = _invert(_check_square("V", covariance(rows) if V is None else V, rows.shape[1]))
        elif V is not None:
            raise ParameterError("metric_params has both VI and its inverse V. Give only one.")
        self.options["VI"] = _check_square("VI", VI, rows.shape[1])

    @classmethod
    def stand_ins(cls, n_columns: int) -> dict[str, Any]:
        return {"VI": np.eye(n_columns)}

    def kernel(self, rows: Rows) -> "kernels.Metric":
        # It is checked only here, so that any stored model still opens.
        matrix = self.options["VI"]
        eigenvalues = np.linalg.eigvalsh(matrix / 2 + matrix.T / 2)
        if eigenvalues[0] < -EIGENVALUE_NOISE * eigenvalues[-1]:
            raise ValueError(
                "VI must be positive semi-definite: some squared distances would be negative."
            )
        return kernels.Mahalanobis(matrix)


def _check_square(name: str, values: Any, n_columns: int) -> Floats:
    matrix = np.array(unmasked(values), dtype=np.float64, order="C")
    if matrix.shape != (n_columns, n_columns) or not np.isfinite(matrix).all():
        raise ParameterError(f"{name} must be a finite {n_columns} x {n_columns} matrix.")
    return matrix


def _invert(matrix: Floats) -> Floats:
    """Gauss-Jordan elimination, since LAPACK's last bits depend on the CPU and the threads. It
    works on correlations, so that columns of very different scales are no obstacle."""
    spread = np.sqrt(np.abs(matrix.diagonal()))
    scales = np.outer(spread, spread)
    if not spread.all() or np.linalg.matrix_rank(matrix / scales) < len(matrix):
        raise ValueError(
            "mahalanobis cannot invert the covariance, since a column is constant or follows from "
            "others. Drop it, or pass metric_params={'VI': numpy.linalg.pinv(covariance)}."
        )
    inverse = matrix / scales
    for i in range(len(inverse)):  # a covariance is positive definite, and so needs no pivoting
        pivot, column = inverse[i, i], inverse[:, i].copy()
        if not pivot > 0:
            raise ValueError("V must be positive definite, as a covariance is.")
        column[i], inverse[:, i], inverse[i, i] = 0, 0, 1
        inverse[i] /= pivot
        inverse -= np.outer(column, inverse[i])
    inverse /= scales
    return np.asarray((inverse + inverse.T) / 2)

"""Norms of the gaps between two rows: Minkowski's, its special cases, and `seuclidean`."""

import math
from functools import cache
from typing import Any

import numpy as np

from cknn._core import Norm, kernels
from cknn._data.rows import Rows
from cknn._errors import ParameterError, warn
from cknn._input.parameters import check_flag, check_non_negative, is_number, refuse
from cknn._metrics.base import CompiledMetric
from cknn._metrics.estimation import variances
from cknn._types import Floats

POWERS = {"manhattan": 1.0, "euclidean": 2.0, "sqeuclidean": 2.0, "chebyshev": math.inf}
NAMED_POWERS = {1.0: "manhattan", 2.0: "euclidean", math.inf: "chebyshev"}
NORMS = {1.0: Norm.L1, 2.0: Norm.L2, math.inf: Norm.LMAX}
# The root multiplies rounding errors by 1 / p, and at this p three unit gaps already overflow.
SMALLEST_P = 0.001
plain_norm = cache(kernels.PlainNorm)  # It holds nothing of the rows, so models share it.


def check_power(p: Any) -> float:
    if not (type(p) is int or is_number(p)) or not p > 0:
        refuse("p", "a number above 0", p)
    return float(p)


class Minkowski(CompiledMetric):
    parameters: tuple[str, ...] = ("p", "w")
    supports_sparse = True

    def __init__(self, name: str, rows: Rows, p: Any = None, w: Any = None) -> None:
        super().__init__(name, rows)
        self.p = check_power(p) if name == "minkowski" else POWERS[name]
        if name == "minkowski" or w is not None:
            self.name, self.options["p"] = "minkowski", self.p
        if w is not None:
            self.options["w"] = check_non_negative("w", w, rows.shape[1], "column")

    def kernel(self, rows: Rows) -> "kernels.Metric":
        if self.p < SMALLEST_P:  # It is checked only here, so that any stored model still opens.
            refuse("p", f"at least {SMALLEST_P}", self.p)
        n_columns, weights = rows.shape[1], self.options.get("w")
        if self.p not in NORMS:
            return kernels.Minkowski(n_columns, self.p, weights)
        if weights is not None:
            return kernels.WeightedNorm(n_columns, self.p, weights)
        return plain_norm(n_columns, NORMS[self.p], self.name == "sqeuclidean")

    def terms(self, queries: Floats, rows: Floats) -> Floats:
        if self.p == math.inf:
            raise ParameterError("At p = infinity a distance is not a sum over columns.")
        return power_terms(queries - rows, self.p, self.options.get("w", 1.0))


class NamedNorm(Minkowski):
    parameters: tuple[str, ...] = ("w",)


class Euclidean(NamedNorm):
    parameters = ("w", "squared")

    def __init__(self, name: str, rows: Rows, w: Any = None, squared: Any = False) -> None:
        if squared is not False and check_flag("squared", squared):
            warn("As in scikit-learn, squared=True is ignored here. Use metric='sqeuclidean'.")
        super().__init__(name, rows, w=w)


class StandardisedEuclidean(CompiledMetric):
    parameters = ("V",)
    has_estimated_default = True
    supports_sparse = True

    def __init__(self, name: str, rows: Rows, V: Any = None) -> None:
        super().__init__(name, rows)
        V = check_non_negative("V", variances(rows) if V is None else V, rows.shape[1], "column")
        if not V.all():
            raise ParameterError(
                f"seuclidean divides by the variances V, but that of column {V.argmin()} is 0."
            )
        self.options["V"] = V

    @classmethod
    def stand_ins(cls, n_columns: int) -> dict[str, Any]:
        return {"V": [1.0] * n_columns}

    def kernel(self, rows: Rows) -> "kernels.Metric":
        return kernels.WeightedNorm(rows.shape[1], 2.0, self.options["V"], divides=True)

    def terms(self, queries: Floats, rows: Floats) -> Floats:
        return power_terms((queries - rows) / np.sqrt(self.options["V"]), 2)


def power_terms(gaps: Floats, p: float, weights: Floats | float = 1.0) -> Floats:
    """In units of each pair's largest gap, so that no power leaves float64's range."""
    sizes = np.where(np.greater(weights, 0), np.abs(gaps), 0)
    if p > 1:
        sizes, weights = sizes * weights ** (1 / p), 1.0
    sizes /= sizes.max(axis=-1, keepdims=True, initial=np.finfo(float).tiny)
    return np.asarray(sizes**p * weights)

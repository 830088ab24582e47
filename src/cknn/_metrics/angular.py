"""Distances that follow from dot products: cosine, correlation and Jaccard."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from cknn._core import kernels
from cknn._metrics.base import CompiledMetric
from cknn._metrics.bits import BitMetric, warn_of_counts
from cknn._types import Rows
from cknn._validation.tables import Reader


class Cosine(CompiledMetric):
    supports_sparse = True

    def kernel(self, rows: Rows) -> "kernels.Metric":
        return kernels.Cosine(rows.shape[1])

    def sparse_values(self, matrix: Rows) -> Any:
        return kernels.moderated_entries(
            np.require(matrix.indptr, np.int64, ["C", "A"]),
            np.require(matrix.data, np.float64, ["C", "A"]),
        )


class Correlation(CompiledMetric):
    def kernel(self, rows: Rows) -> "kernels.Metric":
        return kernels.Correlation(rows.shape[1])


class Jaccard(BitMetric):
    supports_sparse = True

    @classmethod
    def reader(cls, name: str, params: Mapping[str, Any]) -> Reader:
        return partial(warn_of_counts, name)

    def kernel(self, rows: Rows) -> "kernels.Metric":
        return kernels.Jaccard(rows.shape[1])

    def sparse_values(self, matrix: Rows) -> Any:
        return matrix.data != 0

"""Distances that follow from dot products: cosine, correlation and Jaccard."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from cknn._core import kernels
from cknn._data.rows import Rows
from cknn._input.tables import Adapter
from cknn._metrics.base import CompiledMetric
from cknn._metrics.bits import BitMetric, warn_of_counts
from cknn._sparse_types import Csr
from cknn._types import Array


class Cosine(CompiledMetric):
    supports_sparse = True

    def kernel(self, rows: Rows) -> "kernels.Metric":
        return kernels.Cosine(rows.shape[1])

    def sparse_values(self, matrix: Csr) -> Array:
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
    def adapter(cls, name: str, params: Mapping[str, Any]) -> Adapter:
        return partial(warn_of_counts, name)

    def kernel(self, rows: Rows) -> "kernels.Metric":
        return kernels.Jaccard(rows.shape[1])

    def sparse_values(self, matrix: Csr) -> Array:
        return np.asarray(matrix.data != 0)

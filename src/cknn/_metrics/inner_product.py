"""Maximum inner product search: the distance is minus the dot product."""

import numpy as np

from cknn._core import kernels
from cknn._data.rows import Rows
from cknn._metrics.base import CompiledMetric
from cknn._sparse_types import Csr
from cknn._types import Floats

LARGEST_VALUE = 1e150
TOO_LARGE = "a value beyond 1e150, so its inner products could overflow. Rescale the data."


class InnerProduct(CompiledMetric):
    supports_sparse = is_signed = True
    # The tree's float32 points are too coarse, since the embedding puts queries far away.
    supports_tree = False

    def kernel(self, rows: Rows) -> "kernels.Metric":
        return kernels.InnerProduct(rows.shape[1], LARGEST_VALUE)

    def terms(self, queries: Floats, rows: Floats) -> Floats:
        return 0.0 - queries * rows

    def check_sparse(self, matrix: Csr) -> None:
        if matrix.dtype.itemsize >= 8 and np.abs(matrix.data).max(initial=0) > LARGEST_VALUE:
            raise ValueError(f"Input out of range: a sparse row has {TOO_LARGE}")

    def why_unusable(self, row: Floats) -> str:
        return f"has {TOO_LARGE}"

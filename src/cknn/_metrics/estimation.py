"""The variances and the covariance of the training rows, for metrics whose defaults need them.

They are part of the answer, so every sum here has a fixed order, and nothing goes through BLAS.
"""

from collections.abc import Iterator

import numpy as np

from cknn._core import kernels
from cknn._data.rows import Rows, SparseRows
from cknn._data.values import check_finite
from cknn._types import Floats

VALUES_PER_BLOCK = 1 << 18  # So many are read at a time, as the rows may not fit in memory.
ROWS_IN_CACHE = 64


def variances(rows: Rows) -> Floats:
    squares = sum((block * block).sum(axis=0) for block in _centred_blocks(rows, "V"))
    return np.asarray(squares / (rows.shape[0] - 1))


def covariance(rows: Rows) -> Floats:
    sums = np.zeros((rows.shape[1], rows.shape[1]))
    for block in _centred_blocks(rows, "VI"):
        for first in range(0, len(block), ROWS_IN_CACHE):
            kernels.add_outer_products(block[first : first + ROWS_IN_CACHE], sums)
    sums += np.tril(sums, -1).T
    return sums / (rows.shape[0] - 1)


def _centred_blocks(rows: Rows, name: str) -> Iterator[Floats]:
    if isinstance(rows, SparseRows) or rows.shape[0] < 2:
        raise ValueError(
            f"{name} can be estimated only from two or more dense rows. "
            f"Pass metric_params={{{name!r}: ...}}."
        )

    origin = rows.take(slice(0, 1)).to_dense()[0]

    def blocks() -> Iterator[Floats]:
        step = max(VALUES_PER_BLOCK // rows.shape[1], 1)
        for first in range(0, rows.shape[0], step):
            block = np.ascontiguousarray(
                rows.take(slice(first, first + step)).to_dense(), dtype=np.float64
            )
            check_finite(block, "row", first)
            yield block - origin  # so that a constant column comes to exactly 0

    mean = sum(block.sum(axis=0) for block in blocks()) / rows.shape[0]
    return (block - mean for block in blocks())

"""Dense rows, held in a form that the core can read, and what their engines share."""

import mmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cknn._core import kernels
from cknn._engines.base import CHUNK_QUERIES, Engine
from cknn._metrics.base import CompiledMetric
from cknn._threads import Check, run_range
from cknn._types import Floats, Rows

COPY_BYTES = 1 << 18  # copied and then validated at a time, while they are still in the cache
SPAN_VALUES = 1 << 24  # at most in one thread's span of a pass, so that Ctrl-C is prompt


def is_readable(array: Rows) -> bool:
    """Whether the core can read the array as it is."""
    return (
        isinstance(array, np.ndarray)
        and array.dtype in kernels.ELEMENT_TYPES
        and array.flags.aligned
    )


def readable_type(dtype: "np.dtype[Any]") -> "np.dtype[Any]":
    native = dtype.newbyteorder("=")
    return native if native in kernels.ELEMENT_TYPES else np.dtype(np.float64)


def as_matrix(queries: Rows) -> "kernels.Matrix":
    if not is_readable(queries):
        queries = queries if isinstance(queries, np.ndarray) else queries.toarray()
        queries = np.array(queries, dtype=readable_type(queries.dtype))
    return kernels.Matrix(queries)


def is_mapped(array: object) -> bool:
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)


class DenseRows:
    """With `lazy`, rows that need no copy are not read here, and brute force validates them."""

    def __init__(
        self, rows: NDArray[Any], metric: CompiledMetric, copy: bool, lazy: bool, n_jobs: int | None
    ) -> None:
        self.metric, self.kernel = metric, metric.kernel(rows)
        copy = copy or not is_readable(rows)
        self.array = np.empty(rows.shape, readable_type(rows.dtype)) if copy else rows
        self.matrix = kernels.Matrix(self.array)
        self.row_transforms: Floats | None = None  # see `kernels.validate_rows`
        self.is_validated = False
        if copy or not lazy:
            self.validate(n_jobs, rows if copy else None)

    def validate(self, n_jobs: int | None, source: NDArray[Any] | None = None) -> None:
        """Check that the metric is defined on every row, copying from any `source` on the way."""
        if self.is_validated:
            return
        array, kernel = self.array, self.kernel
        transforms = np.empty((len(array), 2)) if kernel.normalises_rows else None
        needs_pass = array.dtype.kind == "f" or kernel.needs_embedding
        # A metric with no embedding takes any finite row, which NumPy can check without panels.
        is_plain = not kernel.needs_embedding and array.itemsize > 2
        row_bytes = array.shape[1] * array.itemsize
        step = max(COPY_BYTES // row_bytes, 8)

        def take(first: int, last: int, check: Check) -> None:
            for start in range(first, last, step):
                end = min(start + step, last)
                if source is not None:
                    array[start:end] = source[start:end]
                if needs_pass and not (is_plain and np.isfinite(array[start:end]).all()):
                    kernels.validate_rows(self.matrix, kernel, transforms, start, end)

        if needs_pass or source is not None:
            most = max(SPAN_VALUES // array.shape[1], 8)
            try:
                run_range(take, len(array), 4 + row_bytes / 4, n_jobs, most)
            except kernels.UnusableRow as refusal:
                raise self.metric.refusal(array, "row", refusal.args[1]) from None
        self.row_transforms, self.is_validated = transforms, True


class DenseEngine(Engine):
    def chunk_size(self, queries: Rows) -> int:
        return CHUNK_QUERIES if is_readable(queries) else super().chunk_size(queries)

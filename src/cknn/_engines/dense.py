"""What the engines for dense rows share: holding the rows in a form that the core can read."""

import mmap
from functools import partial
from typing import ClassVar

import numpy as np

from cknn._core import kernels
from cknn._data.rows import DenseRows, readable_type
from cknn._engines.base import Engine, Space
from cknn._metrics.base import CompiledMetric
from cknn._threads import run_range


def is_mapped(array: object) -> bool:
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)


class DenseEngine(Engine):
    rows_type: ClassVar[type] = DenseRows
    metric_type: ClassVar[type[CompiledMetric]] = CompiledMetric
    is_specialist = False
    reads_matrices = True

    @staticmethod
    def take_in(space: Space, copy: bool, n_jobs: int | None) -> None:
        """Rows whose values are scattered are copied too, since refinement picks out single rows.
        The core copies and checks in one pass."""
        rows, kernel, source = space.rows, space.kernel, None
        if not rows.is_readable:
            rows = DenseRows(np.array(rows.to_dense(), readable_type(rows.dtype), order="C"))
        elif copy or not (rows.matrix.has_whole_rows or is_mapped(rows.to_dense())):
            source, rows = rows.matrix, DenseRows(np.empty(rows.shape, rows.dtype))
        elif space.is_validated:
            return
        transforms = np.empty((space.n_rows, 2)) if kernel.normalises_rows else None
        validate = partial(kernels.validate_rows, rows.matrix, source, kernel, transforms)
        is_read = source is not None or kernel.needs_embedding or rows.dtype.kind == "f"
        try:
            cycles = 4 + rows.shape[1] * rows.dtype.itemsize / 4
            run_range(validate, space.n_rows * is_read, cycles, n_jobs)
        except kernels.UnusableRow as refusal:
            raise space.metric.refusal(rows, "row", refusal.args[1]) from None
        space.rows, space.row_transforms, space.is_validated = rows, transforms, True

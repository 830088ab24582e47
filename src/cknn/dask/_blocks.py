"""From what users pass, in Dask or in memory, to blocks of whole rows."""

import math
import sys
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import numpy as np

from cknn._validation.tables import as_rows, check_shape
from cknn._types import Rows
from cknn.dask._pairing import as_array


def with_sizes(array: Any) -> Any:
    """Count the rows of each block if a filter has left them unknown."""
    if isinstance(array, da.Array) and math.isnan(array.size):
        return array.copy().compute_chunk_sizes()  # which alters the array, so not the user's
    return array


def views_of(rows: Rows, rows_each: int) -> da.Array:
    """Unlike `da.from_array`, this copies nothing, so that a mapped file stays on its disk."""
    name, firsts = f"cknn-rows-{uuid4().hex}", range(0, max(rows.shape[0], 1), rows_each)
    blocks = {(name, i, 0): rows[first : first + rows_each] for i, first in enumerate(firsts)}
    sizes = tuple(block.shape[0] for block in blocks.values())
    return da.Array(blocks, name, (sizes, rows.shape[1:]), meta=rows[:0].copy())


def row_blocks(data: Any) -> da.Array:
    """A Dask array keeps its blocks of rows. A table in memory is one block."""
    array = as_array(data)
    if not isinstance(array, da.Array):
        return views_of(as_rows(array, "X")[0], sys.maxsize)
    check_shape(array.shape, "X")
    if math.isnan(array.shape[1]):
        array = with_sizes(array)
    return array.rechunk({1: -1}) if array.numblocks[1] > 1 else array


def spans_of(sizes: Sequence[int]) -> list[tuple[int, int]]:
    return list(pairwise(accumulate(sizes, initial=0)))


def cut_like(data: Any, name: str, sizes: Sequence[int]) -> list[Any]:
    """Something that has an entry for each row of X, as delayed blocks of these sizes."""
    data = with_sizes(as_array(data))
    shape = np.shape(data)
    if shape[:1] != (sum(sizes),):
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples: X has {sum(sizes)} rows, "
            f"but {name} has shape {shape}."
        )
    if isinstance(data, da.Array):
        return list(data.rechunk((tuple(sizes), *shape[1:])).to_delayed().ravel())
    by_position = getattr(data, "iloc", data)
    return [dask.delayed(by_position[a:b], traverse=False) for a, b in spans_of(sizes)]


class Stream:
    """Rows on a cluster, for code that reads the first row and then slices in ascending order.

    It fetches one block at a time. Sums over it round exactly as they do on one machine.
    """

    def __init__(self, array: da.Array) -> None:
        self.shape, self._spans = array.shape, spans_of(array.chunks[0])
        self._fetch = lru_cache(maxsize=1)(lambda i: as_rows(array.blocks[i].compute(), "X")[0])
        self._first_row: Rows = None

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getitem__(self, where: slice | int) -> Rows:
        if isinstance(where, slice):
            return np.concatenate(
                [
                    self._fetch(i)[max(where.start - first, 0) : where.stop - first]
                    for i, (first, last) in enumerate(self._spans)
                    if max(first, where.start) < min(last, where.stop)
                ]
            )
        assert where == 0
        if self._first_row is None:
            self._first_row = self[0:1][0]
        return self._first_row

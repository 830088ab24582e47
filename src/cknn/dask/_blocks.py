"""Blocks of whole rows: cutting them from what users pass, and knowing where each one lies."""

import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any, NamedTuple
from uuid import uuid4

import dask
import dask.array as da
import numpy as np

from cknn._errors import LocatedError, VerificationError
from cknn._types import Rows
from cknn._validation.tables import as_rows, check_shape
from cknn.dask._pairing import as_array


class Origin(NamedTuple):
    """Where a block of queries lies among them all."""

    block: int = 0
    first: int | None = 0  # None if Dask does not know the sizes of the blocks before it


@contextmanager
def counted_from(first_row: int, origin: Origin | None = None) -> Iterator[None]:
    """Have errors count rows and queries as the user does. The code inside sees only one block."""
    block, first_query = origin or Origin()
    try:
        yield
    except LocatedError as error:
        error.shift(first_row, first_query or 0)
        if first_query is None:
            error.add(f"Queries count from the start of block {block}, of unknown place.")
        if first_row and isinstance(error, VerificationError):
            error.add(f"The rows listed count from row {first_row} of X.")
        error.__context__ = None  # Dask pickles it too, and the core's may hold its views
        raise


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
        self.shape, self.dtype, self._spans = array.shape, array.dtype, spans_of(array.chunks[0])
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

"""Blocks of whole rows: cutting them from what users pass, and knowing where each one lies."""

import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from itertools import accumulate, pairwise
from typing import NamedTuple
from uuid import uuid4

import dask
import dask.array as da
import numpy as np

from cknn._data.rows import DenseRows, Rows, Selection
from cknn._errors import LocatedError, VerificationError
from cknn._input.containers import is_sparse
from cknn._input.tables import PLAINLY, Adapter, Manner, check_shape, read
from cknn._types import Array, Data
from cknn.dask._order import is_frame
from cknn.dask._pairing import as_array, finished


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
        error.renumber(first_row, first_query or 0)
        if first_query is None:
            error.add(f"Queries count from the start of block {block}, of unknown place.")
        if first_row and isinstance(error, VerificationError):
            error.add(f"The rows listed count from row {first_row} of X.")
        error.__context__ = None  # Dask pickles it too, and the core's may hold its views
        raise


def with_sizes(array: Data) -> Data:
    """Count the rows of each block if a filter has left them unknown."""
    if isinstance(array, da.Array) and math.isnan(array.size):
        return array.copy().compute_chunk_sizes()  # Counting alters the array, hence the copy.
    return array


def views_of(rows: Data, rows_each: int) -> da.Array:
    """Unlike `da.from_array`, this copies nothing, so that a mapped file stays on its disk."""
    name, firsts = f"cknn-rows-{uuid4().hex}", range(0, max(rows.shape[0], 1), rows_each)
    blocks = {(name, i, 0): rows[first : first + rows_each] for i, first in enumerate(firsts)}
    sizes = tuple(block.shape[0] for block in blocks.values())
    return da.Array(blocks, name, (sizes, rows.shape[1:]), meta=rows[:0].copy())


def row_blocks(data: Data, manner: Manner, adapter: Adapter | None) -> da.Array:
    """A Dask array keeps its blocks of rows. A table in memory is one block. The metric's `adapter`
    must see a frame while its columns still have their own types."""
    if adapter is not None and is_frame(data):
        adapt = partial(_adapted_frame, adapter)
        data = finished(data).map_partitions(adapt, meta=adapt(data._meta), enforce_metadata=False)
    array = as_array(data)
    if not isinstance(array, da.Array):
        manner = manner if manner.read_series and not is_sparse(array) else PLAINLY
        return views_of(adapted(array, manner, adapter).plain(), sys.maxsize)
    if manner.read_series and array.ndim == 3:
        whole, meta = array.rechunk({1: -1, 2: -1}), np.empty((0, 1), object)
        array = whole.map_blocks(_as_column, drop_axis=2, chunks=(array.chunks[0], 1), meta=meta)
    check_shape(array.shape, "X")
    if math.isnan(array.shape[1]):
        array = with_sizes(array)
    return array.rechunk({1: -1}) if array.numblocks[1] > 1 else array


def _as_column(series: Array) -> Array:
    """Blocks are tables, so each series of a 3-D one gets a cell."""
    return np.fromiter(series, object, len(series))[:, None]


def adapted(table: Data, manner: Manner, adapter: Adapter | None) -> Rows:
    rows = read(table, "X", manner).rows
    return rows if adapter is None else adapter(table, rows)


def _adapted_frame(adapter: Adapter, frame: Data) -> Data:
    return sys.modules["pandas"].DataFrame(adapted(frame, PLAINLY, adapter).to_dense(), frame.index)


def blocks_of(array: da.Array) -> list[Data]:
    """They are delayed. Optimising them makes Dask 2025.1 lose a block that a cluster holds."""
    return list(array.to_delayed(optimize_graph=False).ravel())


def spans_of(sizes: Sequence[int]) -> list[tuple[int, int]]:
    return list(pairwise(accumulate(sizes, initial=0)))


def cut_like(data: Data, name: str, sizes: Sequence[int]) -> list[Data]:
    """Something that has an entry for each row of X, as delayed blocks of these sizes."""
    data = with_sizes(as_array(data))
    shape = np.shape(data)
    if shape[:1] != (sum(sizes),):
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples: X has {sum(sizes)} rows, "
            f"but {name} has shape {shape}."
        )
    if isinstance(data, da.Array):
        return blocks_of(data.rechunk((tuple(sizes), *shape[1:])))
    by_position: Data = getattr(data, "iloc", data)
    return [dask.delayed(by_position[a:b], traverse=False) for a, b in spans_of(sizes)]


class Stream(Rows):
    """Dense rows on a cluster, for code that takes slices in ascending order.

    It fetches one block at a time. Sums over it round exactly as they do on one machine.
    """

    def __init__(self, array: da.Array) -> None:
        self.shape, self.dtype, self.size = array.shape, array.dtype, array.size
        self._spans = spans_of(array.chunks[0])
        self._fetch = lru_cache(maxsize=1)(lambda i: read(array.blocks[i].compute(), "X").rows)

    def take(self, chosen: Selection) -> Rows:
        assert isinstance(chosen, slice)
        parts = [
            self._fetch(i).to_dense()[max(chosen.start - first, 0) : chosen.stop - first]
            for i, (first, last) in enumerate(self._spans)
            if max(first, chosen.start) < min(last, chosen.stop)
        ]
        return DenseRows(np.concatenate(parts))

    def to_dense(self) -> Array:
        return self.take(slice(0, self.shape[0])).to_dense()

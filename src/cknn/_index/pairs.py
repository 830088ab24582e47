"""The pairs of rows that are within a radius of each other."""

from functools import partial

import numpy as np

from cknn._core import kernels
from cknn._data.row_filter import RowFilter
from cknn._data.rows import DenseRows
from cknn._engines.projected_scan import FEWEST_AXES, ProjectedEngine
from cknn._index.index import NeighborIndex
from cknn._index.results import SMALL_ANSWER
from cknn._threads import run_range
from cknn._types import Block, Consumer, Integers, Output, Request, SearchOptions

PAIR_CYCLES = 16  # Writing one pair to fresh memory takes this long.
LATER_ROWS = RowFilter(later_only=True)
ROWS, SORTED_ROWS = Output("rows"), Output("sorted_rows")


def pairs_within(index: NeighborIndex, radius: float, options: SearchOptions) -> Integers:
    """Every pair of rows i < j within the radius, in ascending order."""
    n_rows, blocks = index.n_rows, list[Block]()
    request = each_pair_once(index, radius, options, SORTED_ROWS)
    keep: Consumer = blocks.append
    if n_rows * n_rows > SMALL_ANSWER:
        # A pair is found from one of its rows, and takes half as much again while it is in a block.
        keep = index.within_room(keep, None, request, share=1.5 / 2)
    index.search(None, request, keep, options)
    offsets = kernels.offsets_of(blocks, n_rows)
    pairs = np.empty((offsets[-1], 2), np.int64)
    cycles = 1 + PAIR_CYCLES * len(pairs) / (len(blocks) or 1)
    run_range(
        partial(kernels.place_pairs, pairs, offsets, blocks), len(blocks), cycles, options.n_jobs
    )
    if request.filter is LATER_ROWS:
        return pairs
    keys = np.sort(np.minimum(*pairs.T) * n_rows + np.maximum(*pairs.T))
    return np.column_stack(np.divmod(keys[np.diff(keys, prepend=-1) > 0], n_rows))


def each_pair_once(
    index: NeighborIndex, radius: float, options: SearchOptions, output: Output = ROWS
) -> Request:
    """The request under which only one row of each pair finds the other. A sparse graph may store
    a pair under either of its rows, so there both look."""
    request = Request(None, radius, False, None if index.is_graph else LATER_ROWS, output)
    if isinstance(index.rows, DenseRows) and index.rows.shape[1] >= FEWEST_AXES:
        engine = index.planner.engine_for(index.rows, request, options.n_jobs)
        if isinstance(engine, ProjectedEngine):
            return request._replace(filter=engine.later_rows())
    return request

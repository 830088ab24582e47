"""Building the k-d partition that both dense indexes share, one level of nodes at a time."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cknn._core import kernels
from cknn._engines.dense import DenseRows
from cknn._threads import Check, run_range

SPLIT_CYCLES = 16  # for a row's passage through one node


class Partition(NamedTuple):
    nodes: NDArray[np.void]  # level by level
    order: NDArray[np.int32]  # the rows' numbers, leaf by leaf
    depth: int


def partition(rows: DenseRows, leaf_sizes: tuple[int, int], n_jobs: int | None) -> Partition:
    n_rows = len(rows.array)
    order = np.arange(n_rows + kernels.LEAF_ROWS, dtype=np.int32)  # a leaf is read in full vectors
    # Even splits would end at half this depth. A tree that gets here is so lopsided that the rest
    # is halved by position instead of by value, which keeps the build n log n.
    max_depth = 3 + 2 * math.ceil(math.log(max(n_rows / leaf_sizes[0], 1), 8))
    levels: list[NDArray[np.void]] = []
    level = np.zeros(1, kernels.NODE)
    level["parent"], level["count"][0, 0] = -1, n_rows
    n_nodes = 0

    def split(first: int, last: int, check: Check) -> None:
        splitter = kernels.Splitter(
            rows.matrix, rows.kernel, rows.row_transforms, *leaf_sizes, check
        )
        splitter.split_nodes(level[first:last], order, len(levels) < max_depth)

    while len(level):
        run_range(split, len(level), SPLIT_CYCLES * level["count"].sum() / len(level), n_jobs)
        levels.append(level)
        level = kernels.next_level(level, n_nodes)
        n_nodes += len(levels[-1])
    nodes = np.concatenate([level.view(np.int32) for level in levels]).view(kernels.NODE)
    return Partition(nodes, order, len(levels))

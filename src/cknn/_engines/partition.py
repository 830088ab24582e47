"""Lending threads to the core while it builds the k-d partition that both dense indexes share.

Large nodes are split one at a time, each by all the threads together. The subtrees below them then
go to one thread each. A small tree has no large node, and all its steps run on the calling thread.
"""

from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cknn._core import kernels
from cknn._engines.base import Space
from cknn._threads import Check, check_signals, run_range
from cknn._types import Floats

SUBTREE_ROWS = kernels.SUBTREE_ROWS
SPAN_ROWS = 1 << 13  # So many rows of a large node are sorted among its children at a time.

# Rows that are yet to be split: their parent's slot, their start in the order, their number and
# their depth.
Branch: TypeAlias = tuple[int, int, int, int]


class Points(NamedTuple):
    """What is partitioned."""

    matrix: "kernels.Matrix"
    kernel: "kernels.Metric"
    row_transforms: Floats | None
    originals: "kernels.Matrix"  # the rows, which say what is a duplicate


def points_of(space: Space) -> Points:
    matrix = space.rows.matrix
    return Points(matrix, space.kernel, space.row_transforms, matrix)


class Crew:
    """The core calls `run(work, count, cycles_each)` for each of its loops."""

    def __init__(self, n_jobs: int | None) -> None:
        self.run = partial(run_range, n_jobs=n_jobs)

    def split_top(
        self, partition: "kernels.Partition"
    ) -> tuple[list[tuple[int, bytes]], list[Branch]]:
        """The large nodes with their parents' slots, and the branches below them. The largest of
        those come first, so that threads finish together."""
        top: list[tuple[int, bytes]] = []
        branches = [(-1, 0, partition.n_rows, 0)]
        spare = np.empty_like(partition.order_array)
        while branches and branches[0][2] > SUBTREE_ROWS:
            parent, start, n_rows, depth = branches.pop(0)
            node, children = self.split_node(partition, start, n_rows, depth, spare)
            branches += [(8 * len(top) + lane, at, size, depth + 1) for lane, at, size in children]
            branches.sort(key=lambda branch: -branch[2])
            top.append((parent, node))
        return top, branches

    def split_node(
        self,
        partition: "kernels.Partition",
        start: int,
        n_rows: int,
        depth: int,
        spare: NDArray[np.int32],
    ) -> tuple[bytes, list[tuple[int, int, int]]]:
        """A parallel counting sort: each span is sorted by child, and the parts are then joined."""
        planner, end = kernels.TreeBuilder(partition, check_signals), start + n_rows
        plan, firsts = planner.plan(start, n_rows, depth), range(start, end, SPAN_ROWS)
        parts = np.empty((len(firsts), 2, 8), np.int64)

        def sort_spans(first: int, last: int, check: Check) -> None:
            builder = kernels.TreeBuilder(partition, check)
            for i in range(first, last):
                span = firsts[i], min(firsts[i] + SPAN_ROWS, end)
                parts[i] = builder.follow_plan(plan, *span, spare)

        def move_spans(first: int, last: int, check: Check) -> None:
            kernels.move_parts(spare, parts[first:last], targets[first:last], partition.order_array)

        self.run(sort_spans, len(firsts), kernels.SPLIT_CYCLES * SPAN_ROWS)
        counts = parts[:, 1].T  # by child, and then by span
        targets = (start + counts.cumsum().reshape(counts.shape) - counts).T.copy()
        self.run(move_spans, len(firsts), SPAN_ROWS)
        return planner.planned_node(plan, start, counts.sum(axis=1))

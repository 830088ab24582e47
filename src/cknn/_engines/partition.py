"""Building the k-d partition that both dense indexes share, on all threads.

Large nodes are split one at a time, each by all the threads together. The subtrees below them then
go to one thread each.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cknn._core import kernels
from cknn._engines.dense import DenseRows
from cknn._threads import Check, check_signals, run_range
from cknn._types import Floats

SPLIT_CYCLES = 24  # for a row's passage through one node
SUBTREE_ROWS = kernels.SUBTREE_ROWS
SPAN_ROWS = 1 << 13  # of a large node, which are sorted among its children while in the cache

NewBuilder = Callable[[Check], "kernels.TreeBuilder"]


class Points(NamedTuple):
    """What is partitioned."""

    matrix: "kernels.Matrix"
    n_rows: int
    kernel: "kernels.Metric"
    row_transforms: Floats | None
    originals: "kernels.Matrix"  # the rows, which say what is a duplicate

    @classmethod
    def of(cls, rows: DenseRows) -> "Points":
        return cls(rows.matrix, len(rows.array), rows.kernel, rows.row_transforms, rows.matrix)


class Partition(NamedTuple):
    nodes: NDArray[np.void]  # parents come before their children
    order: NDArray[np.int32]  # the rows' numbers, leaf by leaf


class Branch(NamedTuple):
    """Rows that are yet to be split."""

    parent: int  # a slot
    start: int
    n_rows: int
    depth: int


def partition(
    points: Points, leaf_sizes: tuple[int, int], n_jobs: int | None, strip: int = 0
) -> Partition:
    """With `strip`, each leaf is put in an order in which every so many rows lie close together."""
    n_rows = points.n_rows
    order = np.empty(n_rows + kernels.LEAF_ROWS, np.int32)  # a leaf is read in full vectors
    run_range(
        lambda a, b, _: np.copyto(order[a:b], np.arange(a, b, dtype=np.int32)),
        len(order),
        4,
        n_jobs,
        1 << 16,
    )
    # Even splits would end after `levels`, and cutting off sentinels like -9999 may take a split
    # per column. A tree that gets far deeper is so lopsided that the rest is halved by position
    # instead of by value, which keeps the build n log n.
    levels = math.ceil(math.log(max(n_rows / leaf_sizes[0], 1), 8))
    max_depth = 3 + 2 * levels + min(points.kernel.n_columns // 6, 16)

    def new_builder(check: Check) -> kernels.TreeBuilder:
        return kernels.TreeBuilder(points, order, leaf_sizes, max_depth, check)

    branches = [Branch(-1, 0, n_rows, 0)]
    top: list[tuple[Branch, NDArray[np.void]]] = []
    spare = np.empty_like(order)
    while branches and branches[-1].n_rows > SUBTREE_ROWS:
        branch = branches.pop()
        node = split_large_node(new_builder, branch, order, spare, n_jobs)
        for lane in np.flatnonzero(node["kind"][0] == kernels.Child.BRANCH).tolist():
            start, count = int(node["start"][0, lane]), int(node["count"][0, lane])
            branches.append(Branch(8 * len(top) + lane, start, count, branch.depth + 1))
        top.append((branch, node))
        branches.sort(key=lambda branch: branch.n_rows)

    branches.reverse()  # the largest first, so that threads finish together
    subtrees: dict[Branch, NDArray[np.void]] = {}

    def build(first: int, last: int, check: Check) -> None:
        builder = new_builder(check)
        for branch in branches[first:last]:
            subtrees[branch] = builder.build_subtree(branch.start, branch.n_rows, branch.depth)

    cycles = SPLIT_CYCLES * max(levels, 1) * n_rows / max(len(branches), 1)
    run_range(build, len(branches), cycles, n_jobs)
    parts = [*top, *((branch, subtrees[branch]) for branch in branches)]
    nodes = kernels.join_subtrees([nodes for _, nodes in parts], [b.parent for b, _ in parts])
    if strip:
        run_range(
            lambda first, last, check: new_builder(check).order_leaves(nodes, first, last, strip),
            8 * len(nodes),
            4 * SPLIT_CYCLES * n_rows / (8 * len(nodes)),
            n_jobs,
        )
    return Partition(nodes, order)


def split_large_node(
    new_builder: NewBuilder,
    branch: Branch,
    order: NDArray[np.int32],
    spare: NDArray[np.int32],
    n_jobs: int | None,
) -> NDArray[np.void]:
    """A parallel counting sort: each span is sorted by child, and the parts are then joined."""
    planner, end = new_builder(check_signals), branch.start + branch.n_rows
    plan = planner.plan(branch.start, branch.n_rows, branch.depth)
    firsts = range(branch.start, end, SPAN_ROWS)
    parts = np.empty((len(firsts), 2, 8), np.int64)

    def sort_spans(first: int, last: int, check: Check) -> None:
        builder = new_builder(check)
        for i in range(first, last):
            parts[i] = builder.follow_plan(plan, firsts[i], min(firsts[i] + SPAN_ROWS, end), spare)

    run_range(sort_spans, len(firsts), SPLIT_CYCLES * SPAN_ROWS, n_jobs)
    counts = parts[:, 1].T  # by child, and then by span
    targets = (branch.start + counts.cumsum().reshape(counts.shape) - counts).T.copy()
    run_range(
        lambda a, b, _: kernels.move_parts(spare, parts[a:b], targets[a:b], order),
        len(firsts),
        SPAN_ROWS,
        n_jobs,
    )
    return planner.planned_node(plan, branch.start, counts.sum(axis=1))

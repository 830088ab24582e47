"""Groups of near-duplicates. Their memory grows with the rows, however many pairs there are.

Components follow chains of pairs, so that no two near rows are in different groups. Representatives
do not, so that every row is near the one that stands for it.
"""

import math
import threading

import numpy as np

from cknn._core import kernels
from cknn._data.row_filter import RowFilter
from cknn._errors import renumbered
from cknn._index.index import NeighborIndex
from cknn._index.pairs import ROWS, each_pair_once, pairs_within
from cknn._index.progress import Stages, reporter
from cknn._metrics.base import CompiledMetric
from cknn._types import Block, Integers, Neighbors, Request, SearchOptions

PAIRS_PER_ROW = 256  # With more pairs than this, components are found without visiting them all.
LINKS_PER_ROUND = 8  # Each row then makes so many links to other groups in a round.
FEWEST_PER_TURN = 2048  # So many rows are searched together, which keeps the threads busy.


class TooManyPairsError(Exception):
    """Ends a search whose pairs are not worth visiting."""


class Components:
    """Groups of rows, which any thread may join together."""

    def __init__(self, n_rows: int) -> None:
        self.parents = np.arange(n_rows, dtype=np.int64)
        self.pairs_allowed = math.inf
        self.lock = threading.Lock()

    def join(self, block: Block) -> None:
        with self.lock:
            kernels.unite(self.parents, block.queries, block.found)
            self.pairs_allowed -= len(block.found.indices)
            if self.pairs_allowed < 0:
                raise TooManyPairsError

    def lowest_rows(self) -> Integers:
        kernels.point_to_roots(self.parents)
        return self.parents.copy()


def connected_groups(index: NeighborIndex, radius: float, options: SearchOptions) -> Integers:
    """For each row, the lowest row that a chain of pairs within the radius joins it to."""
    components = Components(index.n_rows)
    # Any other metric computes all its distances anyway.
    if isinstance(index.metric, CompiledMetric):
        components.pairs_allowed = PAIRS_PER_ROW * index.n_rows
    groups, request = None, each_pair_once(index, radius, options)
    with reporter(options.progress, index.n_rows, "Searching") as report:
        stages = Stages(report, index.n_rows)
        try:
            index.search(None, request, components.join, stages.next(options))
        except TooManyPairsError:
            components.pairs_allowed = math.inf
            if (groups := _without_copies(index, radius, stages.next(options))) is None:
                _join_in_rounds(index, radius, options, components, stages)
        stages.finish()
    return components.lowest_rows() if groups is None else groups


def _without_copies(index: NeighborIndex, radius: float, options: SearchOptions) -> Integers | None:
    """Search only the first two copies of each row, if any has more. Either something joins those,
    and so joins every later copy too, or each copy stays alone, as zeros do under cosine."""
    firsts: dict[bytes, int] = {}
    first = np.array([firsts.setdefault(key, row) for row, key in enumerate(index.rows.keys())])
    groups = np.arange(index.n_rows, dtype=np.int64)
    copies = groups[first != groups]
    second = groups.copy()
    originals, earliest = np.unique(first[copies], return_index=True)
    second[originals] = copies[earliest]
    spare = np.delete(copies, earliest)
    if not len(spare):
        return None
    kept = np.delete(groups, spare)
    fewer = NeighborIndex(index.rows.take(kept), index.schema, index.metric)
    with renumbered(rows=kept, queries=kept):
        groups[kept] = kept[connected_groups(fewer, radius, options)]
    joined = spare[groups[first[spare]] == groups[second[first[spare]]]]
    groups[joined] = groups[first[joined]]
    return groups


def _join_in_rounds(
    index: NeighborIndex,
    radius: float,
    options: SearchOptions,
    components: Components,
    stages: Stages,
) -> None:
    """Borůvka's method, for a symmetric metric. In each round a row links to its few nearest rows
    outside its group, which at least halves the groups that are unfinished. A row that finds fewer
    than it asked for has no other link to make, and takes no further part."""
    is_open = np.ones(index.n_rows, dtype=bool)

    def link(block: Block) -> None:
        components.join(block)
        is_open[block.queries] &= np.diff(block.found.offsets) == LINKS_PER_ROUND

    groups = components.lowest_rows()
    while is_open.any() and np.ptp(groups[is_open]):
        radii = np.where(is_open, radius, min(radius, 0.0))
        request = Request(LINKS_PER_ROUND, radii, filter=RowFilter(is_open.copy(), groups))
        index.search(None, request, link, stages.next(options))
        groups = components.lowest_rows()


def representatives_of(index: NeighborIndex, radius: float, options: SearchOptions) -> Integers:
    """Going through the rows in order, keep each unless a kept row is within the radius. Returns,
    for each row, itself if it is kept, and else the first such row.

    Each turn takes the next rows that no kept row has claimed. Their pairs with each other say
    which of them are kept, and only those then claim their neighbours among all the rows.
    """
    n_rows = index.n_rows
    numbers = np.arange(n_rows, dtype=np.int64)
    found, lock = numbers.copy(), threading.Lock()
    if index.is_graph:  # It holds all its pairs already.
        lower, higher = pairs_within(index, radius, options).T
        offsets = lower.searchsorted(np.arange(n_rows + 1)).astype(np.int64)
        kernels.represent(found, numbers, Neighbors(offsets, np.empty(0), higher.copy()))
        return found

    def claim(block: Block) -> None:
        with lock:
            kernels.represent(found, kept[block.queries], block.found)

    # A turn's pairs are then no more than a few for each row of the index.
    size, start = max(FEWEST_PER_TURN, 4 * math.isqrt(n_rows)), 0
    request, quiet = Request(radius=radius, output=ROWS), options._replace(progress=False)
    with reporter(options.progress, n_rows, "Searching") as report:
        while len(turn := _unclaimed(found, start, size)):
            in_turn, start = np.zeros(n_rows, bool), int(turn[-1]) + 1
            in_turn[turn] = True
            with renumbered(queries=turn):
                inner = request._replace(filter=RowFilter(in_turn))
                near, _ = index.collect(index.rows.take(turn), inner, quiet)
            kernels.represent(found, turn, near)
            kept = turn[found[turn] == turn]
            with renumbered(queries=kept):
                index.search(index.rows.take(kept), request, claim, quiet)
            if report and start < n_rows:
                report(start, n_rows)
        if report:
            report(n_rows, n_rows)
    return found


def _unclaimed(found: Integers, start: int, most: int) -> Integers:
    """The next rows that stand for themselves. Only as many are read as it takes to find those."""
    length = 2 * most
    while True:
        numbers = np.arange(start, min(start + length, len(found)), dtype=np.int64)
        turn: Integers = numbers[found[start : start + length] == numbers]
        if len(turn) >= most or len(numbers) < length:
            return turn[:most]
        length *= 4

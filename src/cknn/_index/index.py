"""The index: training rows that can be searched, with the checks and progress that users get.

Rows can be added and removed. Users know a row by its *number*, which it keeps for good. The index
and the targets know it by its *position* among the rows held, which compacting lowers. Both are in
the order in which the rows came, so ties fall the same way. Searches answer in positions.
"""

import copy as copying
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cknn._errors import InvalidDataError
from cknn._index.growing import appended
from cknn._index.results import join, place
from cknn._index.segment import Segment
from cknn._index.segment_list import Part, SegmentList
from cknn._index.verification import LARGE_BATCH, WATCHED_PAIRS, Verifier
from cknn._metrics.base import Metric
from cknn._metrics.registry import check_algorithm
from cknn._types import (
    Block,
    Consumer,
    Integers,
    Neighbors,
    Progress,
    Request,
    Rows,
    SearchOptions,
    VerifiedQueries,
)
from cknn._validation.integers import large_integers_among
from cknn._validation.parameters import check_enough_rows
from cknn._validation.schema import Schema


class NeighborIndex:
    """Queries are rows from `schema.check_queries`. None stands for the training rows, each of
    which is then left out of its own answer. `copy` and `lazy` are as for `Segment`.

    An update returns another index, which must be compacted before its rows can be its queries.
    """

    segment: Segment | SegmentList

    def __init__(
        self,
        rows: Rows,
        schema: Schema,
        metric: Metric,
        algorithm: str = "auto",
        *,
        copy: bool = True,
        lazy: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.schema, self.metric, self.n_rows = schema, metric, int(rows.shape[0])
        self.algorithm = check_algorithm(algorithm, metric, rows)
        with schema.naming_columns():
            self.segment = Segment(
                rows, metric, self.algorithm, copy=copy, lazy=lazy, n_jobs=n_jobs
            )
        self.numbers: Integers | None = None  # for each position, unless they are the same
        self.next_number = self.n_rows
        self.is_compact = True  # whether it is one segment, without removed rows
        self._is_unverified = True

    @property
    def rows(self) -> Rows:
        return self.segment.rows

    def count(self, queries: Rows | None) -> int:
        return self.n_rows if queries is None else int(queries.shape[0])

    def available(self, skips_itself: bool, request: Request) -> int:
        """The fewest rows that any query can have as neighbours."""
        return available_rows(self.n_rows, skips_itself, request)

    def search(
        self, queries: Rows | None, request: Request, consume: Consumer, options: SearchOptions
    ) -> VerifiedQueries:
        """Call `consume` with each block of answers, on any thread and in any order.

        Returns the queries that were held against the oracle, with their neighbours.
        """
        k, radii, mask, groups = request.k, request.radius, request.mask, request.groups
        n_queries = self.n_rows if queries is None else queries.shape[0]
        if options.progress is True:
            with progress_bar(n_queries, "Searching") as bar:
                return self.search(queries, request, consume, options._replace(progress=bar))
        if radii is not None:  # which may leave a query fewer than K rows in any case
            self.metric.check_radius(radii)
        elif k is not None and (k >= self.n_rows or mask is not None or groups is not None):
            available = self.available(queries is None, request)
            check_enough_rows("n_neighbors", k, available, self.n_rows)

        # The first search, and every large batch, is owed a spot check against the oracle. Other
        # searches are watched, and checked only if they run long enough to pay for it.
        verifier = None
        is_owed = self._is_unverified or n_queries >= LARGE_BATCH
        is_watched = is_owed or n_queries * self.n_rows >= WATCHED_PAIRS
        if is_watched if options.verify == "auto" else options.verify:
            verifier = Verifier(self.rows, self.metric, queries, request, options.verify, is_owed)
            consume = verifier.before(consume)
        try:
            self.segment.search(queries, request, consume, options)
        except InvalidDataError as error:
            self.schema.name_column(error)
            if self.numbers is not None and error.row is not None:
                error.amend(row=int(self.numbers[error.row]))
            raise
        if verifier is None:
            return ()
        verified = verifier.finish()
        self._is_unverified &= not n_queries
        return verified

    def collect(
        self, queries: Rows | None, request: Request, options: SearchOptions
    ) -> tuple[Neighbors, VerifiedQueries]:
        """The whole answer of `search`, in the order of the queries."""
        n_queries = self.count(queries)
        if n_queries > 1 and request.has_fixed_length and (request.k or 0) <= self.n_rows:
            whole = Neighbors.empty(np.full(n_queries, request.k))  # too much fails at once
            return whole, self.search(queries, request, lambda block: place(whole, block), options)
        blocks: list[Block] = []
        verified = self.search(queries, request, blocks.append, options)
        return join(blocks, n_queries), verified

    def collect_lists(
        self, queries: Rows | None, request: Request, options: SearchOptions, with_distances: bool
    ) -> list[NDArray[np.object_]]:
        """The distances, if wanted, and the row numbers, each as an array with one array for each
        query. Nothing else is kept, and nothing is joined, so it needs little beyond its result."""
        lists = [np.empty(self.count(queries), object) for _ in range(1 + with_distances)]

        def keep(block: Block) -> None:
            parts: list[NDArray[Any]] = [block.found.distances, self.numbered(block.found.indices)]
            for whole, values in zip(lists, parts[-len(lists) :], strict=True):
                whole[block.queries] = block.found.split(values.copy())  # less the spare room

        self.search(queries, request, keep, options)
        return lists

    # Numbers and positions

    def numbered(self, positions: Integers) -> Integers:
        return positions if self.numbers is None else self.numbers[positions]

    def remaining(self) -> Integers:
        """The positions of the rows that have not been removed."""
        return np.flatnonzero(self._segments().full_mask()).astype(np.int64, copy=False)

    def by_position(self, mask: Any) -> Any:
        """From a mask with an entry for each number, the one that a request takes."""
        mask = mask if self.numbers is None else mask[self.numbers]
        return mask if self.is_compact else mask & self._segments().full_mask()

    def positions_of(self, numbers: Integers) -> Integers:
        """Where these rows are. It is an error if one does not remain."""
        segments, positions = self._segments(), numbers
        if self.numbers is not None:
            positions = np.searchsorted(self.numbers, numbers).astype(np.int64, copy=False)
        positions = positions.clip(0, segments.rows.shape[0] - 1)
        remain = (self.numbered(positions) == numbers) & segments.rows.remain(positions)
        for number in numbers[~remain].tolist():
            if 0 <= number < self.next_number:
                raise ValueError(f"Row {number} has already been removed.")
            raise ValueError(
                f"There is no row {number}: the numbers run from 0 to {self.next_number - 1}."
            )
        return positions

    # Updates

    def adding(self, rows: Rows, schema: Schema, n_jobs: int | None) -> "NeighborIndex":
        """`schema` describes the old rows and the new."""
        with schema.naming_columns():
            index = self._holding(self._segments().adding(rows, n_jobs), schema)
        index.next_number += rows.shape[0]
        if self.numbers is not None:
            index.numbers = appended(self.numbers, np.arange(self.next_number, index.next_number))
        return index

    def removing(self, positions: Integers) -> "NeighborIndex":
        return self._holding(self._segments().removing(positions), self.schema)

    @property
    def should_compact(self) -> bool:
        return isinstance(self.segment, SegmentList) and self.segment.should_compact

    def compacted(self, lazy: bool, n_jobs: int | None) -> "NeighborIndex":
        """The remaining rows in one segment, with no trace of the others."""
        index = copying.copy(self)
        index.segment, index.is_compact = self._segments().compacted(lazy, n_jobs), True
        if self.n_rows < self.next_number:
            index.numbers = self.numbered(self.remaining())
            index.schema = copying.copy(self.schema)
            index.schema.large = large_integers_among(self.schema.large, index.rows)
        return index

    def _segments(self) -> SegmentList:
        segment = self.segment
        return segment if isinstance(segment, SegmentList) else SegmentList([Part.whole(segment)])

    def _holding(self, segments: SegmentList, schema: Schema) -> "NeighborIndex":
        index = copying.copy(self)
        index.segment, index.schema = segments, schema
        index.n_rows, index.is_compact = segments.n_remaining, False
        return index


def available_rows(n_rows: int, skips_itself: bool, request: Request) -> int:
    mask, groups = request.mask, request.groups
    n_kept = n_rows if mask is None else int(np.count_nonzero(mask))
    if groups is not None and skips_itself:
        return n_kept - int(np.bincount(groups if mask is None else groups[mask]).max(initial=0))
    return max(n_kept - skips_itself, 0)


@contextmanager
def progress_bar(total: int, title: str) -> Iterator[Progress]:
    try:
        from tqdm.auto import tqdm
    except ImportError as error:
        raise ImportError("progress=True needs tqdm: pip install tqdm") from error
    with tqdm(total=total, desc=title, unit=" queries") as bar:
        yield lambda done, _: bar.update(done - bar.n)

"""Rows that change, held in segments that do not: Bentley and Saxe's logarithmic method.

Added rows go to the last segment, which is an open buffer. When that is full it is sealed, and
swallows those before it until each is several times as large as the next. So there are only
O(log n) segments, and each row is copied only O(log n) times. A removed row stays where it is,
filtered out, until all the segments are compacted into one.

    position   0 1 2 3 4 5 6 7 8 9 ...
              [. . x . . . . . . . . . . . x . . . . . . . . . . . .][. . . x . .][. . _ _ _

An update makes a new list, which shares the segments that it has left alone. The buffer is shared
too, since each list sees only the rows that it had when the list was made.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cknn._core import kernels
from cknn._data.row_filter import RowFilter
from cknn._data.rows import Rows, StackedRows
from cknn._engines.refusals import check_overflow
from cknn._errors import InvalidDataError
from cknn._index.planner import Planner
from cknn._types import Block, Consumer, Integers, Mask, Request, SearchOptions

GROWTH = 8  # A sealed segment has more than this many times the rows of the next.
BUFFER_VALUES = 1 << 14  # The buffer is full at so many values, since queries read them all.


class Segment(NamedTuple):
    planner: Planner
    first: int  # the position of its first row
    end: int
    remaining: RowFilter | None = None  # None if no row has been removed

    def mask(self) -> Mask:
        mask = None if self.remaining is None else self.remaining.mask
        return np.ones(self.end - self.first, bool) if mask is None else mask

    def own(self, positions: Integers) -> Integers:
        return positions[(self.first <= positions) & (positions < self.end)] - self.first

    def request_for(self, request: Request) -> Request:
        """A request with a filter has left out the removed rows already."""
        if request.filter is not None:
            return request._replace(filter=request.filter.for_rows(slice(self.first, self.end)))
        return request if self.remaining is None else request._replace(filter=self.remaining)


def added(segments: Sequence[Segment], rows: Rows, n_jobs: int | None) -> list[Segment]:
    """The rows are checked and copied, but not indexed until searches repay that."""
    *sealed, last = segments
    model = last.planner
    is_open = bool(sealed) and model.rows.size < BUFFER_VALUES
    first, end, remaining = last.first if is_open else last.end, last.end + rows.shape[0], None
    if not is_open:
        sealed.append(last)
    elif last.remaining is not None:
        remaining = RowFilter(np.concatenate([last.mask(), np.ones(rows.shape[0], bool)]))
    if is_open and rows.dtype != model.rows.dtype:  # They must be checked in their own type.
        alone = Planner(model.rows.alike(rows), model.metric)
        alone.take_in_rows(False, n_jobs)
        rows = alone.rows
    rows = model.rows.appended(rows) if is_open else model.rows.alike(rows)
    planner = Planner(rows, model.metric, model.algorithm)
    try:
        planner.take_in_rows(not is_open, n_jobs)
    except InvalidDataError as error:
        error.renumber(rows=first - last.end)
        raise
    newest = [Segment(planner, first, end, remaining)]
    if rows.size < BUFFER_VALUES:
        return sealed + newest
    while sealed and sealed[-1].end - sealed[-1].first <= GROWTH * (end - newest[0].first):
        newest.insert(0, sealed.pop())
    return [*sealed, _merged(newest)]


def _merged(segments: list[Segment]) -> Segment:
    """Removed rows go along, so that no row's position changes."""
    first, *others = segments
    if not others:
        return first
    model, remaining = first.planner, None
    rows = model.rows.joined([segment.planner.rows for segment in others])
    if any(segment.remaining for segment in segments):
        remaining = RowFilter(full_mask(segments))
    planner = Planner(rows, model.metric, model.algorithm)
    return Segment(planner, first.first, others[-1].end, remaining)


def removed(segments: Sequence[Segment], positions: Integers) -> list[Segment]:
    result = []
    for segment in segments:
        if len(own := segment.own(positions)):
            mask = segment.mask().copy()
            mask[own] = False
            segment = segment._replace(remaining=RowFilter(mask))
        result.append(segment)
    return result


def full_mask(segments: Sequence[Segment]) -> Mask:
    return np.concatenate([segment.mask() for segment in segments])


def remain(segments: Sequence[Segment], positions: Integers) -> Mask:
    """For each of some ascending positions, whether its row has not been removed."""
    parts = [(segment, segment.own(positions)) for segment in segments]
    return np.concatenate(
        [np.ones(len(own), bool) if s.remaining is None else s.mask()[own] for s, own in parts]
    )


def remaining_rows(segments: Sequence[Segment]) -> Rows:
    first, *others = (
        s.planner.rows if s.remaining is None else s.planner.rows.take(s.mask()) for s in segments
    )
    return first.joined(others) if others else first


def all_rows(segments: Sequence[Segment]) -> Rows:
    return StackedRows([segment.planner.rows for segment in segments])


def completing(
    segments: Sequence[Segment], queries: Rows, request: Request, consume: Consumer
) -> Consumer:
    """A consumer for the first segment's blocks. It completes each from the other segments, on the
    thread that found it, and passes it on."""
    first, *others = segments
    k, keep_ties, options = request.k, request.keep_ties, SearchOptions(1, is_partial=True)
    requests = [segment.request_for(request) for segment in others]

    def complete(block: Block) -> None:
        numbers, found, counts, reaches_infinity, work = block
        n_queries = len(found.offsets) - 1
        is_whole = isinstance(numbers, slice) and n_queries == queries.shape[0]
        own, radius = queries if is_whole else queries.take(numbers), request.radius_for(numbers)
        for segment, (_, _, _, row_filter, output) in zip(others, requests, strict=True):
            row_filter = row_filter if is_whole else row_filter and row_filter.for_queries(numbers)
            left = Request(k, kernels.radii_left(found, k, radius), keep_ties, row_filter, output)
            blocks: list[Block] = []
            try:
                segment.planner.engine_for(own, left, 1).search(own, left, blocks.append, options)
            except InvalidDataError as error:
                error.renumber(queries=block.numbers())
                raise
            for part in blocks:
                reaches_infinity |= part.reaches_infinity
                if counts is not None and part.counts is not None:
                    counts[part.queries] += part.counts
            if len((more := kernels.join(blocks, n_queries)).indices):
                found = kernels.merge(found, more, segment.first, k, keep_ties)
        block = Block(numbers, found, counts, reaches_infinity, work)
        if reaches_infinity:
            check_overflow(block, first.planner.metric, queries, all_rows(segments))
        consume(block)

    return complete

"""Rows that change, held in segments that do not: Bentley and Saxe's logarithmic method.

Added rows become a new segment, which swallows those before it until each is several times as large
as the next. So there are only O(log n) segments, and each row is copied only O(log n) times. A
removed row stays where it is, masked out, until the whole list is compacted into one segment.

    position   0 1 2 3 4 5 6 7 8 9 ...
              [. . x . . . . . . . . . . . x . . . . . . . . . . . .][. . . x . .][.]

A list is never changed. An update makes another, which shares the segments that it has left alone.
"""

from time import perf_counter
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from cknn._data.values import check_size
from cknn._errors import InvalidDataError
from cknn._index.refusals import check_overflow
from cknn._index.results import join, merge
from cknn._index.segment import Segment
from cknn._metrics.base import CompiledMetric
from cknn._types import Block, Consumer, Floats, Integers, Neighbors, Request, Rows, SearchOptions
from cknn._validation.tables import is_sparse

GROWTH = 8  # a segment has more than this many times the rows of the next
# Each but the last also has this many values, since copying fewer beats searching one more segment.
SMALL_VALUES = 1 << 15
MOST_REMOVED = 1 / 8  # of the rows held. It bounds the memory and the time that they waste
# Searches pay for compacting once they have taken this many times as long as it would, so that it
# adds at most a quarter to their time.
PATIENCE = 4
# Roughly what compacting takes, in seconds: once, for each row, and for each value.
COMPACTING_SECONDS = 2e-4, 5e-8, 2e-9


class Part(NamedTuple):
    """A segment, and which of its rows remain."""

    segment: Segment
    first: int  # the position of its first row
    n_remaining: int
    mask: NDArray[np.bool_] | None = None  # None if they all do
    mask_cache: dict[Any, Any] | None = None  # see `Request`

    @classmethod
    def whole(cls, segment: Segment, first: int = 0) -> "Part":
        return cls(segment, first, segment.rows.shape[0])

    @property
    def size(self) -> int:
        return int(self.segment.rows.shape[0])

    def full_mask(self) -> NDArray[np.bool_]:
        return np.ones(self.size, bool) if self.mask is None else self.mask

    def holds(self, positions: Integers) -> NDArray[np.bool_]:
        return (self.first <= positions) & (positions < self.first + self.size)

    def without(self, positions: Integers) -> "Part":
        own = positions[self.holds(positions)]
        if not len(own):
            return self
        mask = self.full_mask().copy()
        mask[own - self.first] = False
        return Part(self.segment, self.first, self.n_remaining - len(own), mask, {})

    def within(self, mask: NDArray[np.bool_]) -> "Part":
        """For one search, whose mask has an entry for each position and omits removed rows."""
        own = mask[self.first : self.first + self.size]
        return Part(self.segment, self.first, int(np.count_nonzero(own)), own)

    def request_for(self, request: Request) -> Request:
        k = request.k and min(request.k, self.n_remaining or 1)
        return request._replace(k=k, mask=self.mask, mask_cache=self.mask_cache)


class SegmentList:
    """It is searched as a `Segment` is, but only by queries other than its own rows."""

    def __init__(self, parts: list[Part]) -> None:
        self.parts, self.rows = parts, StackedRows(parts)
        self.n_remaining = sum(part.n_remaining for part in parts)
        n_values = sum(part.segment.rows.size for part in parts)
        once, per_row, per_value = COMPACTING_SECONDS
        self.seconds_left = PATIENCE * (once + per_row * self.n_remaining + per_value * n_values)
        if self.n_remaining < (1 - MOST_REMOVED) * self.rows.shape[0]:
            self.seconds_left = -1.0

    @property
    def engine(self) -> str:
        return self.parts[0].segment.engine

    # Updates

    def adding(self, rows: Rows, n_jobs: int | None) -> "SegmentList":
        """The rows are checked and copied, but not indexed until searches repay that."""
        parts, model = list(self.parts), self.parts[0].segment
        rows = _in_form_of(model.rows, rows)
        segment = Segment(rows, model.metric, model.algorithm, lazy=True, n_jobs=n_jobs)
        last = [Part.whole(segment, self.rows.shape[0])]
        end = last[0].first + last[0].size
        while parts and (
            parts[-1].size <= GROWTH * (end - last[0].first)
            or parts[-1].segment.rows.size < SMALL_VALUES
        ):
            last.insert(0, parts.pop())
        added = SegmentList([*parts, _merged(last)])
        check_size(added.rows)
        return added

    def removing(self, positions: Integers) -> "SegmentList":
        """The positions are distinct, and their rows have not been removed before."""
        return SegmentList([part.without(positions) for part in self.parts])

    @property
    def should_compact(self) -> bool:
        return self.seconds_left < 0

    def full_mask(self) -> NDArray[np.bool_]:
        return np.concatenate([part.full_mask() for part in self.parts])

    def compacted(self, lazy: bool, n_jobs: int | None) -> Segment:
        """One segment of the rows that remain."""
        model = self.parts[0].segment
        if len(self.parts) == 1 and self.parts[0].mask is None:
            return model
        rows = _stack(
            [p.segment.rows if p.mask is None else p.segment.rows[p.mask] for p in self.parts]
        )
        return Segment(rows, model.metric, model.algorithm, copy=False, lazy=lazy, n_jobs=n_jobs)

    # Searches

    def search(
        self, queries: Rows | None, request: Request, consume: Consumer, options: SearchOptions
    ) -> None:
        """The largest part is searched as usual. Each block of its answers is completed from the
        other parts, on the thread that found it."""
        assert queries is not None
        start, parts = perf_counter(), self.parts
        if request.mask is not None:
            parts = [part.within(request.mask) for part in parts]
        if len(parts) == 1:
            parts[0].segment.search(queries, parts[0].request_for(request), consume, options)
        else:
            largest, *others = sorted(parts, key=lambda part: -part.n_remaining)
            options, metric = options._replace(is_partial=True), largest.segment.metric

            def complete(block: Block) -> None:
                block = block._replace(found=_shifted(block.found, largest.first))
                block = _completed(block, others, queries, request, options)
                if isinstance(metric, CompiledMetric) and np.inf in block.found.distances:
                    check_overflow(block, metric, queries, self.rows)
                consume(block)

            largest.segment.search(queries, largest.request_for(request), complete, options)
        self.seconds_left -= perf_counter() - start


def _completed(
    block: Block, parts: list[Part], queries: Rows, request: Request, options: SearchOptions
) -> Block:
    """The block's answers, with the rows of these other parts taken into account."""
    radii, answers = _radii_left(block, request), [block.found]
    queries, request = queries[block.queries], request._replace(radius=radii)
    options = options._replace(n_jobs=1, progress=False)
    for part in parts:
        blocks: list[Block] = []
        try:
            part.segment.search(queries, part.request_for(request), blocks.append, options)
        except InvalidDataError as error:
            if error.query is not None:
                error.amend(query=int(block.numbers()[error.query]))
            raise
        if block.counts is not None:
            for places, _, counts in blocks:
                block.counts[places] += cast(Floats, counts)
        elif len((found := join(blocks, len(radii))).indices):
            answers.append(_shifted(found, part.first))
    if len(answers) == 1:
        return block
    return Block(block.queries, merge(answers, request.k, request.keep_ties))


def _radii_left(block: Block, request: Request) -> Floats:
    """How far each query must still look. One that has K neighbours needs none beyond the last."""
    offsets, distances, _ = block.found
    ends = offsets[1:]
    radii = np.full(len(ends), np.inf if request.radius is None else request.radius[block.queries])
    if request.k is not None:
        is_full = ends - offsets[:-1] >= request.k
        radii[is_full] = distances[ends[is_full] - 1]
    return radii


def _shifted(found: Neighbors, first: int) -> Neighbors:
    return Neighbors(found.offsets, found.distances, found.indices + first) if first else found


def _merged(parts: list[Part]) -> Part:
    """One part for consecutive ones. Removed rows go along, so that no row's position changes."""
    if len(parts) == 1:
        return parts[0]
    model, rows = parts[0].segment, _stack([part.segment.rows for part in parts])
    segment = Segment(rows, model.metric, model.algorithm, copy=False, lazy=True)
    if all(part.mask is None for part in parts):
        return Part.whole(segment, parts[0].first)
    mask = np.concatenate([part.full_mask() for part in parts])
    return Part(segment, parts[0].first, int(np.count_nonzero(mask)), mask, {})


class StackedRows:
    """The rows of all parts as one table, from which a few can be picked without joining them."""

    def __init__(self, parts: list[Part]) -> None:
        self.parts = parts
        self.shape = parts[-1].first + parts[-1].size, parts[0].segment.rows.shape[1]

    def __getitem__(self, positions: Integers) -> Rows:
        places = [np.flatnonzero(part.holds(positions)) for part in self.parts]
        picked = [
            part.segment.rows[positions[own] - part.first]
            for part, own in zip(self.parts, places, strict=True)
        ]
        return _stack(picked)[np.argsort(np.concatenate(places))]

    def remain(self, positions: Integers) -> NDArray[np.bool_]:
        """For each position, whether its row has not been removed."""
        remain = np.ones(len(positions), bool)
        for part in self.parts:
            if part.mask is not None:
                is_own = part.holds(positions)
                remain[is_own] = part.mask[positions[is_own] - part.first]
        return remain


def _stack(tables: list[Rows]) -> Rows:
    """If their types differ, NumPy's common type holds each value as float64 would."""
    if len(tables) == 1:
        return tables[0]
    if is_sparse(tables[0]):
        from scipy.sparse import vstack

        return type(tables[0])(vstack(tables, format="csr"))
    return np.concatenate(tables)


def _in_form_of(model: Rows, rows: Rows) -> Rows:
    """The rows, dense or sparse as the model's are."""
    if not is_sparse(model):
        return rows.toarray() if is_sparse(rows) else rows
    if not is_sparse(rows):  # SciPy lacks half precision, and other byte orders
        rows = rows.astype(np.result_type(rows.dtype, np.float32))
    return type(model)(rows)

"""The index: training rows that can be searched, with the checks and progress that users get.

Rows can be added and removed. Users know a row by its *number*, which it keeps for good. The index
and the targets know it by its *position* among the rows held, which compacting lowers. Both are in
the order in which the rows came, so ties fall the same way. Searches answer in positions.
"""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from cknn._core import kernels
from cknn._data.growing import appended
from cknn._data.row_filter import EVERY_ROW, RowFilter
from cknn._data.rows import Rows, SparseRows
from cknn._data.values import MOST_ROWS, refuse_size
from cknn._engines.base import TYPICAL_COUNT, Kind
from cknn._errors import InvalidDataError
from cknn._index import segments as segment_list
from cknn._index.planner import CALL_CYCLES, Planner, compaction_cycles
from cknn._index.progress import reporting
from cknn._index.results import SMALL_ANSWER, has_room, table_for, within_room
from cknn._index.search import Search
from cknn._index.segments import Segment
from cknn._index.verification import Verifier, is_watched
from cknn._input.alignment import check_same_order
from cknn._input.containers import RowLabels, row_labels
from cknn._input.masks import Sides, allowing_fewer, read_mask
from cknn._input.parameters import check_enough_rows
from cknn._input.schema import Schema
from cknn._lazy import lazy
from cknn._metrics.base import Metric
from cknn._types import (
    Block,
    Consumer,
    Data,
    Integers,
    Mask,
    Neighbors,
    Output,
    Request,
    SearchOptions,
    VerifiedQueries,
)

FEW_NEIGHBORS = 1 << 12  # So few usually come in one block, which is then the answer as it is.
SAMPLED_ROWS = 512
SAMPLED_QUERIES = 256  # The size of a large answer is estimated from at most so many.


class NeighborIndex:
    """Queries are rows from `schema.check_table`. None stands for the training rows, each of
    which is then left out of its own answer.

    An update returns another index, which must be compacted before its rows can be its queries.
    """

    numbers: Integers | None = None  # for each position, unless they are the same
    is_compact = True  # whether it is one segment, without removed rows
    cycles_spent = 0.0  # by the searches since the last update

    def __init__(self, rows: Rows, schema: Schema, metric: Metric, algorithm: str = "auto") -> None:
        """It reads the rows in place, and not before a search or `planner.take_in_rows`."""
        self.schema, self.metric, self.algorithm = schema, metric, algorithm
        self.n_rows = self.next_number = rows.shape[0]
        self.planner = Planner(rows, metric, algorithm)  # that of the first segment
        self.segments = [Segment(self.planner, 0, self.n_rows)]

    def build(self, kinds: Iterable[Kind], n_jobs: int | None) -> None:
        """Build now what searches of these kinds would build in the end."""
        for segment in self.segments:
            segment.planner.build_now(kinds, n_jobs)

    @property
    def rows(self) -> Rows:
        """A row for each position, including removed rows that have not been compacted away."""
        return self.planner.rows if self.is_compact else segment_list.all_rows(self.segments)

    @property
    def is_graph(self) -> bool:
        """Whether the rows are a sparse matrix of distances, which lacks most pairs."""
        return self.metric.is_precomputed and isinstance(self.planner.rows, SparseRows)

    def count(self, queries: Rows | None) -> int:
        return self.n_rows if queries is None else queries.shape[0]

    def order_of(self, X: Data) -> RowLabels:
        """The pandas index of these queries. None stands for the rows that remain."""
        if X is not None:
            return row_labels(X)
        if self.n_rows == self.next_number:
            return self.schema.order
        return self.schema.order_at(self.numbered(self.remaining()), self.next_number)

    # What an estimator asks: see protocol.py

    def ask(
        self,
        X: Data,
        request: Request,
        mask: Data,
        groups: Integers | None,
        options: SearchOptions,
        owner: str,
    ) -> Search:
        queries = None if X is None else self.schema.check_table(X, owner).rows
        return self.search_for(queries, X, request, mask, groups, options)

    def search_for(
        self,
        queries: Rows | None,
        X: Data,
        request: Request,
        mask: Data,
        groups: Integers | None,
        options: SearchOptions,
    ) -> Search:
        """The rest of `ask`, once X has been read."""
        if (radius := request.radius) is not None:
            check_same_order(self.order_of(X), radius=radius)
            request = request._replace(radius=self.metric.check_radii(radius, self.count(queries)))
        groups = groups if queries is None else None
        if mask is not None:
            rows = self.next_number, self.numbers, self.schema.order
            sides = Sides(*rows, self.count(queries), self.order_of(X), queries is None)
            shared, rules = read_mask(mask, sides)
            request = request if rules is None else allowing_fewer(request)
            request = request._replace(filter=RowFilter(shared, groups, rules=rules))
        elif groups is not None:
            request = request._replace(filter=RowFilter(None, groups))
        return Search(self, queries, request, options)

    def predicted_beside(
        self, predict: Callable[[Data], Data], X: Data, **truth: Data
    ) -> list[Data]:
        check_same_order(self.order_of(X), **truth)
        return [predict(X), *truth.values()]

    def local(self, purpose: str) -> "NeighborIndex":
        return self

    # Searches

    def search(
        self, queries: Rows | None, request: Request, consume: Consumer, options: SearchOptions
    ) -> VerifiedQueries:
        """Call `consume` with each block of answers, on any thread and in any order.

        Returns the queries that were held against the oracle, with their neighbours.
        """
        if options.progress:
            with reporting(options.progress, self.count(queries), consume) as counting:
                return self.search(queries, request, counting, options._replace(progress=False))
        k, radius, _, row_filter, _ = request
        if queries is None:
            queries, row_filter = self.planner.rows, (row_filter or EVERY_ROW).for_own_rows()
        if row_filter is not None and not self.is_compact:
            row_filter = row_filter.masked_by(self._remains)
        if row_filter is not request.filter:
            request = request._replace(filter=row_filter)
        if radius is None and k is not None and (k > self.n_rows or row_filter is not None):
            available = (row_filter or EVERY_ROW).available(self.n_rows)
            check_enough_rows("n_neighbors", k, available, self.n_rows)
        if not queries.shape[0]:
            return ()
        own_request = request if self.is_compact else self.segments[0].request_for(request)
        try:
            engine, verifier = self.planner.engine_for(queries, own_request, options.n_jobs), None
            if options.verify and is_watched(
                engine.name, self.metric, self.n_rows, queries, options
            ):
                asked = request._replace(filter=row_filter or self._filter_of_remaining())
                verifier = Verifier(engine.name, self.rows, self.metric, queries, asked, options)
                consume = verifier.before(consume)
            if not self.is_compact:
                n_queries = queries.shape[0]
                cycles = n_queries * engine.cycles(k or TYPICAL_COUNT, n_queries)
                self.cycles_spent += cycles + CALL_CYCLES * len(self.segments)
                if len(self.segments) > 1:
                    consume = segment_list.completing(self.segments, queries, request, consume)
                    options = SearchOptions(options.n_jobs, is_partial=True)
            engine.search(queries, own_request, consume, options)
        except InvalidDataError as error:
            self.schema.name_column(error)
            error.renumber(rows=self.numbers)
            raise
        return () if verifier is None else verifier.finish()

    def collect(
        self, queries: Rows | None, request: Request, options: SearchOptions
    ) -> tuple[Neighbors, VerifiedQueries]:
        """The whole answer of `search`, in the order of the queries."""
        n_queries, k = self.n_rows if queries is None else queries.shape[0], request.k or 0
        if n_queries * k > FEW_NEIGHBORS and request.has_fixed_length and k <= self.n_rows:
            table = table_for(n_queries, k)
            return table, self.search(queries, request, partial(kernels.place, table), options)
        blocks: list[Block] = []
        keep: Consumer = blocks.append
        if n_queries * self.n_rows > SMALL_ANSWER:
            keep = self.within_room(keep, queries, request)
        verified = self.search(queries, request, keep, options)
        return kernels.join(blocks, n_queries), verified

    def within_room(
        self, keep: Consumer, queries: Rows | None, request: Request, share: float = 1.0
    ) -> Consumer:
        """A consumer that stops the search if so much of its answer could not be kept."""

        def estimate() -> float:
            """Guess the size low, since a false alarm would stop a job that fits."""
            rows, counts = self.rows if queries is None else queries, list[float]()
            if has_room(rows.shape[0] * self.n_rows):  # even if every row were a neighbour
                return 0
            size = min(SAMPLED_QUERIES, rows.shape[0] // 16 + 1)
            sample = np.linspace(0, rows.shape[0] - 1, size).astype(np.int64)
            row_filter = request.filter and request.filter.for_other_queries().for_queries(sample)
            asked = request._replace(radius=request.radius_for(sample), filter=row_filter)

            def count(block: Block) -> None:
                sizes = np.diff(block.found.offsets) if block.counts is None else block.counts[:, 0]
                counts.extend(sizes.tolist())

            asked = asked if request.k else asked._replace(output=Output("counts"))
            self.search(rows.take(sample), asked, count, SearchOptions(1, is_partial=True))
            least = np.mean(counts) - 4 * np.std(counts) / np.sqrt(len(counts))
            return share * max(float(least), 0) * rows.shape[0]

        return within_room(keep, estimate)

    # Numbers and positions

    def numbered(self, positions: Integers) -> Integers:
        return positions if self.numbers is None else self.numbers[positions]

    @lazy
    def _remains(self) -> Mask:
        return segment_list.full_mask(self.segments)

    def remaining(self) -> Integers:
        """The positions of the rows that have not been removed."""
        return np.flatnonzero(self._remains).astype(np.int64, copy=False)

    def sample(self) -> Rows:
        """Some of the rows that remain, evenly spread."""
        n_held = self.segments[-1].end
        positions = np.arange(0, n_held, n_held // SAMPLED_ROWS + 1, dtype=np.int64)
        return self.rows.take(positions[segment_list.remain(self.segments, positions)])

    def _filter_of_remaining(self) -> RowFilter:
        return EVERY_ROW if self.is_compact else RowFilter(self._remains)

    def positions_of(self, numbers: Integers) -> Integers:
        """Where the rows of these ascending numbers are. It is an error if one does not remain."""
        positions, n_held = numbers, self.segments[-1].end
        if self.numbers is not None:
            positions = np.searchsorted(self.numbers, numbers).astype(np.int64, copy=False)
        is_found = (positions >= 0) & (positions < n_held)
        held = positions[is_found]
        remains = segment_list.remain(self.segments, held)
        is_found[is_found] = remains & (self.numbered(held) == numbers[is_found])
        if is_found.all():
            return positions
        if 0 <= (number := numbers[is_found.argmin()]) < self.next_number:
            raise ValueError(f"Row {number} has already been removed.")
        raise ValueError(
            f"There is no row {number}: the numbers run from 0 to {self.next_number - 1}."
        )

    # Updates

    def adding(self, rows: Rows, schema: Schema, n_jobs: int | None) -> "NeighborIndex":
        """`schema` describes the old rows and the new."""
        n_added = rows.shape[0]
        if self.segments[-1].end + n_added > MOST_ROWS:
            refuse_size(self.segments[-1].end + n_added)
        try:
            segments = segment_list.added(self.segments, rows, n_jobs)
        except InvalidDataError as error:
            schema.name_column(error)
            raise
        index = self._with_segments(segments, self.n_rows + n_added)
        index.schema, index.next_number = schema, self.next_number + n_added
        if self.numbers is not None:
            index.numbers = appended(self.numbers, np.arange(self.next_number, index.next_number))
        return index

    def removing(self, positions: Integers) -> "NeighborIndex":
        """The positions are distinct, and their rows have not been removed before."""
        segments = segment_list.removed(self.segments, positions)
        return self._with_segments(segments, self.n_rows - len(positions))

    def should_compact(self) -> bool:
        """Whether the planner would now have the remaining rows in one segment."""
        n_held, rows = self.segments[-1].end, self.planner.rows
        n_values = n_held * rows.size // max(rows.shape[0], 1)
        return self.cycles_spent >= compaction_cycles(self.n_rows, n_held, n_values)

    def compacted(self) -> "NeighborIndex":
        """The remaining rows in one segment, with no trace of the others."""
        rows, schema = segment_list.remaining_rows(self.segments), self.schema
        has_gaps = self.n_rows < self.next_number
        index = NeighborIndex(
            rows, schema.for_remaining(rows) if has_gaps else schema, self.metric, self.algorithm
        )
        if rows is self.planner.rows:  # whose engines still serve
            index.planner, index.segments = self.planner, self.segments
        if has_gaps:
            index.numbers, index.next_number = self.numbered(self.remaining()), self.next_number
        return index

    def _with_segments(self, segments: list[Segment], n_rows: int) -> "NeighborIndex":
        index = object.__new__(NeighborIndex)
        index.schema, index.metric, index.algorithm = self.schema, self.metric, self.algorithm
        index.numbers, index.next_number = self.numbers, self.next_number
        index.planner, index.segments, index.n_rows = segments[0].planner, segments, n_rows
        index.is_compact = False
        return index

"""What every engine has: the rows that it serves, its costs, and the loop that runs its searches.

A search's queries are cut into *chunks*, which are as many as the engine converts and orders at
once. A chunk is answered a *block* at a time, on as many threads as it repays. Only one block for
each thread exists at a time, which is what bounds the memory of a search.
"""

from functools import partial
from typing import ClassVar, Literal, TypeAlias

from cknn._core import kernels
from cknn._data.rows import Rows
from cknn._engines.refusals import check_overflow
from cknn._metrics.base import Metric
from cknn._threads import CYCLES_PER_THREAD, Check, check_signals, cut, run_spans, threads_for
from cknn._types import Consumer, Floats, Request, SearchOptions

# A request is of the kind "nearest" if it has a K, and "ball" if it has only a radius.
Kind: TypeAlias = Literal["nearest", "ball"]
# A chunk, the number of its first query, and the arguments of the search that it is part of.
Job: TypeAlias = tuple["kernels.Chunk", int, Rows, Request, Consumer, SearchOptions]

CHUNK_QUERIES = 1 << 18
CHUNK_VALUES = 1 << 22  # A chunk has no more values than this, if they have to be converted.
BLOCK_ANSWERS = 1 << 16  # So many neighbours stay in the cache for whoever consumes them.
BLOCK_CYCLES = 1 << 29  # A block takes no longer, unless that is few queries, so progress shows.
TYPICAL_COUNT = 16  # Plans take a ball to hold this many rows.


class Space:
    """Rows under a metric, which all their engines share. `algorithm` is the user's choice."""

    kernel: "kernels.Metric"  # if there are any rows
    row_transforms: Floats | None = None  # see `kernels.validate_rows`
    is_validated = False  # whether the metric is known to be defined on every row

    def __init__(self, rows: Rows, metric: Metric, algorithm: str = "auto") -> None:
        self.rows, self.metric, self.algorithm = rows, metric, algorithm
        self.n_rows = rows.shape[0]
        if self.n_rows:
            self.kernel = metric.kernel(rows)
            # A neighbour costs this much, for its exact distance and its place in the answer.
            self.refining_cycles = 40 + 2 * self.kernel.cycles


class Engine:
    """Making one costs next to nothing, and only states its costs. It can search after `build`.

    Costs are rough numbers of CPU cycles. A poor estimate costs time, and never an answer.
    """

    name: ClassVar[str]
    rows_type: ClassVar[type] = Rows
    metric_type: ClassVar[type[Metric]] = Metric
    is_specialist: ClassVar[bool] = True  # whether only its subclasses may take its place
    needs_queries: ClassVar[bool] = False  # whether `build` goes by the queries so far
    reads_matrices: ClassVar[bool] = False  # whether `prepare` takes only readable queries
    smallest_block = 1  # It works less efficiently on fewer queries than this.
    largest_block = CHUNK_QUERIES
    build_cycles = 0.0

    def __init__(self, space: Space) -> None:
        self.space = space

    @staticmethod
    def serves(space: Space, kind: Kind) -> bool:
        """It is asked only about rows and metrics of its two types."""
        return True

    @staticmethod
    def take_in(space: Space, copy: bool, n_jobs: int | None) -> None:
        """Check the rows, and leave them in the space in the form that this engine reads."""
        space.rows = space.rows.copy() if copy else space.rows
        space.is_validated = True

    def build(self, queries: Rows, n_queries: float, n_jobs: int | None) -> bool:
        """Build the index, for so many queries like these. Return False if it would not help."""
        return True

    def build_for(
        self, request: Request, queries: Rows, n_queries: float, n_jobs: int | None
    ) -> bool:
        """The same, for engines whose index depends on what is asked."""
        return self.build(queries, n_queries, n_jobs)

    def cycles(self, k: int, n_queries: int) -> float:
        """The cost of one query among so many."""
        raise NotImplementedError

    def cycles_for(self, request: Request, k: int, n_queries: int) -> float:
        """The same, for engines whose cost depends on more of the request, such as its radius."""
        return self.cycles(k, n_queries)

    @property
    def pair_cycles(self) -> int | None:
        """The cost of the distance to one chosen row, if its search can follow a filter's lists."""
        return None

    @property
    def nbytes(self) -> int:
        """Roughly the memory of the index, without that of the rows."""
        return 0

    def prepare(
        self, queries: Rows, first_query: int, request: Request, n_jobs: int | None
    ) -> "kernels.Chunk":
        """`first_query` is the number of the first of these, for errors."""
        raise NotImplementedError

    def search(
        self, queries: Rows, request: Request, consume: Consumer, options: SearchOptions
    ) -> None:
        """Call `consume` with each block of answers, on any thread and in any order."""
        n_queries, size, start = queries.shape[0], CHUNK_QUERIES, 0
        if not (is_in_place := queries.is_readable and self.reads_matrices):
            size = self.chunk_size(queries)
        try:
            while start < n_queries:
                part = queries if size >= n_queries else queries.take(slice(start, start + size))
                if not is_in_place and self.reads_matrices:
                    part = part.readable()
                chunk, count = self.prepare(part, start, request, options.n_jobs), part.shape[0]
                k = min(request.k or TYPICAL_COUNT, self.space.n_rows)
                k, cycles = chunk.estimate or (k, self.cycles(k, n_queries))
                if request.output.shells is not None:  # each takes a place in the answer
                    k += len(request.output.shells)
                job = chunk, start, queries, request, consume, options
                if count * (cycles + k) < 2 * CYCLES_PER_THREAD:
                    self.answer(job, 0, count, check_signals)
                else:
                    n_threads = threads_for(count * cycles, options.n_jobs)
                    if not self.split_rows(queries, request, consume, options, n_threads):
                        spans = self.blocks(count, k, cycles, n_threads)
                        run_spans(partial(self.answer, job), spans, n_threads)
                start += size
        except kernels.UnusableRow as refusal:
            (matrix, number), metric, rows = refusal.args, self.space.metric, self.space.rows
            if rows.is_readable and matrix.is_view_of(rows.to_dense()):
                raise metric.refusal(rows, "row", number) from None
            raise metric.refusal(queries, "query", start + number) from None

    def answer(self, job: Job, first: int, last: int, check: Check) -> None:
        """Answer these positions of a chunk. If the answers are long, that takes several blocks."""
        chunk, start, queries, request, consume, options = job
        while first < last:
            block = chunk.run(request, start, first, last, check)
            if block.reaches_infinity and not options.is_partial:
                check_overflow(block, self.space.metric, queries, self.space.rows)
            first += len(block.found.offsets) - 1
            consume(block)

    def chunk_size(self, queries: Rows) -> int:
        return max(min(CHUNK_VALUES // queries.shape[1], CHUNK_QUERIES), 1)

    def blocks(self, count: int, k: int, cycles: float, n_threads: int) -> list[tuple[int, int]]:
        smallest = max(self.smallest_block, int(CYCLES_PER_THREAD / cycles))
        within_cache = max(BLOCK_ANSWERS // k, self.smallest_block)
        within_time = max(int(BLOCK_CYCLES / cycles), 8 * self.smallest_block)
        return cut(count, n_threads, smallest, min(within_cache, within_time, self.largest_block))

    def split_rows(
        self,
        queries: Rows,
        request: Request,
        consume: Consumer,
        options: SearchOptions,
        n_threads: int,
    ) -> bool:
        """With too few queries to go round, an engine may give each thread some of the rows
        instead. Return whether it has answered the whole search that way."""
        return False

"""Running one search: its queries are cut into chunks, and each chunk into blocks for the threads.

A *chunk* is as many queries as an engine converts and orders at once. A *block* is what one thread
answers and hands to the consumer. Only one block for each thread exists at a time, which is what
bounds the memory of a search.
"""

import copy
from functools import partial

import numpy as np

from cknn._core import kernels
from cknn._engines.base import Chunk, Engine
from cknn._engines.brute import BruteEngine
from cknn._errors import InvalidDataError
from cknn._index.refusals import check_enough_stored, check_overflow
from cknn._index.results import join, merge
from cknn._metrics.base import CompiledMetric, Metric
from cknn._threads import CYCLES_PER_THREAD, Check, check_signals, cut, run_spans, threads_for
from cknn._types import Block, Consumer, Neighbors, Request, Rows, SearchOptions, Work

BLOCK_ANSWERS = 1 << 16  # neighbours in a block: they stay in the cache for whoever consumes them
BLOCK_CYCLES = 1 << 29  # at most in a block, unless that is few queries, so that progress shows
TYPICAL_COUNT = 16  # of neighbours within a radius, for planning only
PARTS_PER_THREAD = 8  # of the rows, at most: each part has to find its own threshold


class Job:
    """One search of some rows. If `queries` is None, the rows are their own queries."""

    def __init__(
        self,
        rows: Rows,
        metric: Metric,
        queries: Rows | None,
        request: Request,
        consume: Consumer,
        options: SearchOptions,
    ) -> None:
        self.rows, self.metric, self.request, self.options = rows, metric, request, options
        self.consume, self.skips_itself = consume, queries is None
        self.queries = rows if queries is None else queries
        self.n_queries: int = self.queries.shape[0]
        self.first_query = 0  # of the chunk that is under way
        self.n_done = 0
        self.unreported: list[int] = []  # sizes of finished blocks, which any thread may append

    def run(self, engine: Engine) -> None:
        k, n_threads = self.request.k or TYPICAL_COUNT, 1
        if self.n_queries > 1 or isinstance(engine, BruteEngine):  # which can split the rows
            cycles = self.n_queries * engine.cycles(k, self.n_queries)
            n_threads = threads_for(cycles, self.options.n_jobs)
        try:
            if self.n_queries == 1 and n_threads == 1:  # nothing to plan, and microseconds show
                chunk = engine.prepare(self.queries, 0, self.request, 1)
                self.answer(chunk, 0, 1, check_signals)
            elif isinstance(engine, BruteEngine) and self.is_too_few(engine, n_threads):
                self.split_rows(engine, n_threads)
            else:
                size = engine.chunk_size(self.queries)
                for first in range(0, self.n_queries, size):
                    self.first_query = first
                    queries = (
                        self.queries
                        if size >= self.n_queries
                        else self.queries[first : first + size]
                    )
                    self.run_chunk(engine, queries, k, n_threads)
        except kernels.UnusableRow as refusal:
            raise self.explain(*refusal.args) from None
        if self.options.progress:
            self.report()

    def run_chunk(self, engine: Engine, queries: Rows, k: int, n_threads: int) -> None:
        request, count = self.request, queries.shape[0]
        chunk = engine.prepare(queries, self.first_query, request, n_threads)
        cycles = engine.cycles(k, self.n_queries)
        if chunk.estimate is not None:
            k, cycles = chunk.estimate
            n_threads = threads_for(count * cycles, self.options.n_jobs)
        if request.shells is not None:
            k = max(k, len(request.shells))
        blocks = cut(count, n_threads, *block_sizes(engine, k, cycles))
        run_spans(partial(self.answer, chunk), blocks, n_threads, self.report)

    def answer(self, chunk: Chunk, first: int, last: int, check: Check) -> None:
        """Answer these positions of the chunk. If the answers vary in length, the core hands them
        back a part at a time."""
        base, work = self.first_query, self.options.work
        while first < last:
            search = chunk.start_search(first, last, check)
            found = Neighbors(
                *search.run(self.request, base, self.skips_itself, chunk.order, first, last, check)
            )
            end = first + len(found.offsets) - 1
            if chunk.order is None:
                block = Block(slice(base + first, base + end), found, search.counts)
            else:
                numbers = np.add(chunk.order[first:end], base, dtype=np.int64)
                block = Block(numbers, found, search.counts)
            if work is not None:
                work.append(
                    Work(search.nodes_visited, search.rows_filtered, search.exact_distances)
                )
            if search.reaches_infinity or self.metric.is_precomputed:
                self.check_answers(block)
            self.consume(block)
            if self.options.progress:
                self.unreported.append(end - first)
            first = end

    def check_answers(self, block: Block) -> None:
        if isinstance(self.metric, CompiledMetric) and not self.options.is_partial:
            check_overflow(block, self.metric, self.queries, self.rows)
        if self.metric.is_precomputed and self.request.k and self.request.radius is None:
            check_enough_stored(block, self.request.k)

    def explain(self, matrix: "kernels.Matrix", number: int) -> InvalidDataError:
        assert isinstance(self.metric, CompiledMetric)
        if matrix.is_view_of(self.rows):  # rows that nothing had read before
            return self.metric.refusal(self.rows, "row", number)
        return self.metric.refusal(self.queries, "query", self.first_query + number)

    def report(self) -> None:
        """Only the calling thread does this, so that a user's function need not be thread-safe."""
        if callable(self.options.progress) and self.unreported:
            while self.unreported:
                self.n_done += self.unreported.pop()
            self.options.progress(self.n_done, self.n_queries)

    def is_too_few(self, engine: Engine, n_threads: int) -> bool:
        enough = min(n_threads * engine.smallest_block, engine.chunk_size(self.queries))
        return n_threads > 1 and self.n_queries < enough and self.request.form == "ranked"

    def split_rows(self, engine: BruteEngine, n_threads: int) -> None:
        """With too few queries to go round, each thread takes some of the rows instead."""
        parts: list[Neighbors] = []
        options = self.options._replace(is_partial=True, progress=False)

        def search_part(first_row: int, last_row: int, check: Check) -> None:
            part = type(engine)(engine.rows, first_row, last_row)
            blocks: list[Block] = []
            job = copy.copy(self)
            job.consume, job.options = blocks.append, options
            job.answer(part.prepare(self.queries, 0, self.request, 1), 0, self.n_queries, check)
            parts.append(join(blocks, self.n_queries))

        n_rows = len(self.rows)
        spans = cut(n_rows, n_threads, n_rows // (n_threads * PARTS_PER_THREAD), n_rows)
        run_spans(search_part, spans, n_threads)
        found = merge(parts, self.request.k, self.request.keep_ties)
        self.check_answers(block := Block(slice(0, self.n_queries), found))
        self.consume(block)
        self.unreported.append(self.n_queries)


def block_sizes(engine: Engine, k: int, cycles: float) -> tuple[int, int]:
    """The fewest queries that are worth a call, and the most that a block may hold."""
    smallest = max(engine.smallest_block, int(CYCLES_PER_THREAD / cycles))
    within_cache = max(BLOCK_ANSWERS // k, engine.smallest_block)
    within_time = max(int(BLOCK_CYCLES / cycles), 8 * engine.smallest_block)
    return smallest, min(within_cache, within_time, engine.largest_block)

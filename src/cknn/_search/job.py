"""One search: its queries cut into waves, the waves into blocks, and the blocks run on threads."""

import math
from collections.abc import Iterator

import numpy as np

from cknn._core import kernels
from cknn._search.assembly import join, merge, numbers_of
from cknn._search.dense import DirectEngine
from cknn._search.engine import Engine, Wave
from cknn._search.terms import Consumer, Neighbors, Progress, Request, Rows, Where
from cknn._search.threads import (
    CYCLES_PER_THREAD,
    Check,
    cut,
    run_spans,
    worthwhile_threads,
)
from cknn._search.values import check_extremes, unusable_row

BLOCK_ANSWERS = 1 << 16  # neighbours in a block: they stay in the cache for whoever consumes them
BLOCK_CYCLES = 1 << 29  # at most in a block, unless that is few queries, so that progress shows
TYPICAL_COUNT = 16  # of neighbours within a radius, for planning only


class Job:
    def __init__(
        self, engine: Engine, rows: Rows, queries: Rows | None, request: Request, consume: Consumer
    ) -> None:
        self.engine, self.rows, self.request, self.consume = engine, rows, request, consume
        self.is_own = queries is None
        self.queries = rows if queries is None else queries
        self.first_query = 0  # of the wave in hand

    def run(self, n_threads: int, progress: Progress | None) -> None:
        engine, n_queries, k = self.engine, self.queries.shape[0], self.request.k or TYPICAL_COUNT
        cycles = engine.cycles(k, n_queries or 1)
        largest = min(
            max(BLOCK_ANSWERS // k, engine.smallest_block),
            max(int(BLOCK_CYCLES / cycles), 8 * engine.smallest_block),
            engine.largest_block,
        )
        smallest = max(engine.smallest_block, int(CYCLES_PER_THREAD / cycles))
        finished: list[int] = []
        n_done = 0

        def report() -> None:
            nonlocal n_done
            if finished and progress is not None:
                while finished:
                    n_done += finished.pop()
                progress(n_done, n_queries)

        def answer(first: int, last: int, check: Check) -> None:
            for where, found, is_extreme in self.answers(wave, first, last, check):
                self.deliver(where, found, is_extreme)
            if progress is not None:
                finished.append(last - first)

        size = engine.wave_size(self.queries)
        for self.first_query in range(0, n_queries, size):
            queries = (
                self.queries[self.first_query : self.first_query + size]
                if size < n_queries
                else self.queries
            )
            count = queries.shape[0]
            threads = worthwhile_threads(count * cycles, n_threads)
            try:
                if isinstance(engine, DirectEngine) and 1 < threads > count / engine.smallest_block:
                    self.split_rows(engine, queries, threads)
                    finished.append(count)
                else:
                    wave = engine.prepare(queries, self.first_query, threads)
                    run_spans(answer, cut(count, threads, smallest, largest), threads, report)
            except kernels.UnusableRow as refusal:
                matrix, number = refusal.args
                place = "the queries", self.first_query, queries
                if matrix.is_view_of(self.rows):
                    place = "X", 0, self.rows
                raise unusable_row(
                    *place, number, engine.recipe and engine.recipe.formula
                ) from None
            report()

    def split_rows(self, engine: DirectEngine, queries: Rows, n_threads: int) -> None:
        """With too few queries to go round, each thread takes some of the rows."""
        count = queries.shape[0]
        parts: list[Neighbors] = []
        doubts: list[bool] = []

        def answer(first_row: int, last_row: int, check: Check) -> None:
            wave = DirectEngine(engine.rows, first_row, last_row).prepare(queries, 0, 1)
            answers = list(self.answers(wave, 0, count, check))
            parts.append(
                join([(where, found) for where, found, _ in answers], self.first_query + count)
            )
            doubts.extend(is_extreme for *_, is_extreme in answers)

        n_rows = engine.last_row
        run_spans(
            answer, cut(n_rows, n_threads, math.ceil(n_rows / n_threads / 8), n_rows), n_threads
        )
        parts = [part._replace(offsets=part.offsets[self.first_query :]) for part in parts]
        found = merge(parts, self.request.k, self.request.keep_ties)
        self.deliver(slice(self.first_query, self.first_query + count), found, any(doubts))

    def answers(
        self, wave: Wave, first: int, last: int, check: Check
    ) -> Iterator[tuple[Where, Neighbors, bool]]:
        """The core hands back answers of unknown size in instalments, which bounds its memory."""
        k, radius, keep_ties, mask, groups = self.request
        base = self.first_query
        while first < last:
            offsets, distances, indices, is_extreme = wave.start(first, last, check).run(
                first,
                last,
                wave.order,
                k,
                keep_ties,
                None if radius is None else radius[base:],
                mask,
                groups,
                base if self.is_own else None,
                check,
            )
            end = first + len(offsets) - 1
            where: Where = slice(base + first, base + end)
            if wave.order is not None:
                where = np.add(wave.order[first:end], base, dtype=np.int64)
            yield where, Neighbors(offsets, distances, indices), is_extreme
            first = end

    def deliver(self, where: Where, found: Neighbors, is_extreme: bool) -> None:
        recipe, k = self.engine.recipe, self.request.k
        if recipe is not None:
            if is_extreme:
                check_extremes(found, numbers_of(where), self.queries, self.rows, recipe)
        elif k is not None:  # only a sparse graph of distances can run short
            counts = np.diff(found.offsets)
            for short in np.flatnonzero(counts < k):
                raise ValueError(
                    f"{k} neighbors per samples are required, but precomputed row "
                    f"{numbers_of(where)[short]} stores only {counts[short]} that can be used. "
                    "Lower n_neighbors, or compute the graph with more."
                )
        self.consume(where, found)

"""One search: its queries cut into waves, the waves into blocks, and the blocks run on threads."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from cknn._core import kernels
from cknn._search.assembly import join, merge, numbers_of
from cknn._search.dense import DirectEngine
from cknn._search.engine import Engine, Wave
from cknn._search.terms import Consumer, Neighbors, Progress, Request, Rows, Where
from cknn._search.threads import (
    CYCLES_PER_THREAD,
    Check,
    check_signals,
    cut,
    run_spans,
    worthwhile_threads,
)
from cknn._search.values import check_enough_stored, check_extremes, unusable_row

BLOCK_ANSWERS = 1 << 16  # neighbours in a block: they stay in the cache for whoever consumes them
BLOCK_CYCLES = 1 << 29  # at most in a block, unless that is few queries, so that progress shows
TYPICAL_COUNT = 16  # of neighbours within a radius, for planning only
PARTS_PER_THREAD = 8  # of the rows, at most: each part has to find its own limit


class Job:
    def __init__(
        self,
        engine: Engine,
        rows: Rows,
        queries: Rows | None,
        request: Request,
        consume: Consumer,
        progress: Progress | None,
    ) -> None:
        self.engine, self.rows, self.request = engine, rows, request
        self.consume, self.progress = consume, progress
        self.is_own = queries is None
        self.queries = rows if queries is None else queries
        self.n_queries: int = self.queries.shape[0]
        self.base = 0  # the number of the first query in the wave that is under way
        self.n_reported = 0
        self.unreported: list[int] = []  # sizes of finished blocks, which any thread may append

    def run(self, n_threads: int) -> None:
        engine, n_queries = self.engine, self.n_queries
        if n_queries == 0:
            return
        k = self.request.k or TYPICAL_COUNT
        cycles = engine.cycles(k, n_queries)
        n_threads = worthwhile_threads(n_queries * cycles, n_threads)
        size = engine.wave_size(self.queries)
        try:
            if n_queries == 1 and n_threads == 1:  # nothing to plan, and every microsecond shows
                self.answer(engine.prepare(self.queries, 0, self.request, 1), 0, 1, check_signals)
            elif (
                isinstance(engine, DirectEngine)
                and n_threads > 1
                and n_queries < min(n_threads * engine.smallest_block, size)
            ):
                self.split_rows(engine, n_threads)
            else:
                for self.base in range(0, n_queries, size):
                    self.run_wave(self.queries[self.base : self.base + size], k, cycles, n_threads)
        except kernels.UnusableRow as refusal:
            raise self.explain(*refusal.args) from None
        self.report()

    def run_wave(self, queries: Rows, k: int, cycles: float, n_threads: int) -> None:
        engine = self.engine
        smallest = max(engine.smallest_block, int(CYCLES_PER_THREAD / cycles))
        largest = min(
            max(BLOCK_ANSWERS // k, engine.smallest_block),
            max(int(BLOCK_CYCLES / cycles), 8 * engine.smallest_block),
            engine.largest_block,
        )
        wave = engine.prepare(queries, self.base, self.request, n_threads)
        blocks = cut(queries.shape[0], n_threads, smallest, largest)
        run_spans(partial(self.answer, wave), blocks, n_threads, self.report)

    def answer(self, wave: Wave, first: int, last: int, check: Check) -> None:
        for where, found, is_extreme in self.instalments(wave, first, last, check):
            self.deliver(where, found, is_extreme)

    def split_rows(self, engine: DirectEngine, n_threads: int) -> None:
        """With too few queries to go round, each thread takes some of the rows."""
        parts: list[Neighbors] = []
        doubts: list[bool] = []

        def answer(first_row: int, last_row: int, check: Check) -> None:
            wave = DirectEngine(engine.rows, first_row, last_row).prepare(
                self.queries, 0, self.request, 1
            )
            blocks = []
            for where, found, is_extreme in self.instalments(wave, 0, self.n_queries, check):
                blocks.append((where, found))
                doubts.append(is_extreme)
            parts.append(join(blocks, self.n_queries))

        n_rows = len(self.rows)
        spans = cut(n_rows, n_threads, n_rows // (n_threads * PARTS_PER_THREAD), n_rows)
        run_spans(answer, spans, n_threads)
        found = merge(parts, self.request.k, self.request.keep_ties)
        self.deliver(slice(0, self.n_queries), found, any(doubts))

    def instalments(
        self, wave: Wave, first: int, last: int, check: Check
    ) -> Iterator[tuple[Where, Neighbors, bool]]:
        """The core hands back answers of unknown size a part at a time, which bounds its memory."""
        k, radius, keep_ties, mask, groups = self.request
        base = self.base
        radii = None if radius is None else radius[base:]
        own_rows = base if self.is_own else None
        while first < last:
            offsets, distances, indices, is_extreme = wave.start(first, last, check).run(
                first, last, wave.order, k, keep_ties, radii, mask, groups, own_rows, check
            )
            end = first + len(offsets) - 1
            where: Where = slice(base + first, base + end)
            if wave.order is not None:
                where = np.add(wave.order[first:end], base, dtype=np.int64)
            yield where, Neighbors(offsets, distances, indices), is_extreme
            first = end

    def deliver(self, where: Where, found: Neighbors, is_extreme: bool) -> None:
        recipe, k = self.engine.recipe, self.request.k
        if recipe is not None and is_extreme:
            check_extremes(found, numbers_of(where), self.queries, self.rows, recipe)
        if recipe is None and k is not None:
            check_enough_stored(found, numbers_of(where), k)
        self.consume(where, found)
        if self.progress is not None:
            self.unreported.append(len(found.offsets) - 1)

    def report(self) -> None:
        """Only the calling thread does this, so that a user's function need not be thread-safe."""
        if self.progress is not None and self.unreported:
            while self.unreported:
                self.n_reported += self.unreported.pop()
            self.progress(self.n_reported, self.n_queries)

    def explain(self, matrix: "kernels.Matrix", number: int) -> ValueError:
        formula = self.engine.recipe and self.engine.recipe.formula
        if matrix.is_view_of(self.rows):  # rows that nothing had read before
            return unusable_row("X", 0, self.rows, number, formula)
        return unusable_row("the queries", self.base, self.queries[self.base :], number, formula)

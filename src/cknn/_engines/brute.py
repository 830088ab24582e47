"""Brute force: the engines for dense rows that need no index."""

from functools import reduce
from typing import Any

import numpy as np

from cknn._core import kernels
from cknn._data.rows import Rows
from cknn._engines.base import Kind, Space
from cknn._engines.dense import DenseEngine
from cknn._engines.refusals import check_overflow
from cknn._threads import Check, cut, run_spans
from cknn._types import Block, Consumer, Neighbors, Request, SearchOptions

PARTS_PER_THREAD = 8  # The rows are cut no finer, since each part has to find its own threshold.


class BruteEngine(DenseEngine):
    """Goes through every row. Rows that nothing has read yet are validated as they go by."""

    name = "brute"
    smallest_block = 16
    arguments: tuple[Any, ...]  # of its searches, less their span of the rows

    @staticmethod
    def serves(space: Space, kind: Kind) -> bool:
        return space.algorithm != "kd_tree" or not space.kernel.has_proxy

    def build(self, queries: Rows, n_queries: float, n_jobs: int | None) -> bool:
        rows = self.space.rows
        if not (self.space.is_validated or (rows.is_readable and rows.matrix.has_whole_rows)):
            self.take_in(self.space, False, n_jobs)
        space = self.space
        self.arguments = kernels.BruteSearch, space.rows.matrix, space.kernel, space.is_validated
        self.prepared = kernels.PreparedSearch(*self.arguments, 0, space.n_rows)
        return True

    def cycles(self, k: int, n_queries: int) -> float:
        kernel = self.space.kernel
        reading = (kernel.n_columns / 2 + 1) / n_queries  # which the queries share
        measuring = kernel.n_columns / 10 + 1 if kernel.sums_squares else kernel.cycles
        passing = self.space.n_rows * (reading + measuring)
        return 150 + passing + (k + 4) * self.space.refining_cycles

    def prepare(
        self, queries: Rows, first_query: int, request: Request, n_jobs: int | None
    ) -> "kernels.Chunk":
        return self.prepared.chunk(queries.matrix)

    def split_rows(
        self,
        queries: Rows,
        request: Request,
        consume: Consumer,
        options: SearchOptions,
        n_threads: int,
    ) -> bool:
        n_queries, n_rows = queries.shape[0], self.space.n_rows
        enough = min(n_threads * self.smallest_block, self.chunk_size(queries))
        if n_threads == 1 or n_queries >= enough or request.output.form != "ranked":
            return False
        matrix, parts = queries.readable().matrix, []

        def search_part(first_row: int, last_row: int, check: Check) -> None:
            chunk = kernels.PreparedSearch(*self.arguments, first_row, last_row).chunk(matrix)
            blocks, done = [], 0
            while done < n_queries:
                blocks.append(chunk.run(request, 0, done, n_queries, check))
                done += len(blocks[-1].found.offsets) - 1
            parts.append(kernels.join(blocks, n_queries))

        def merge(found: Neighbors, more: Neighbors) -> Neighbors:
            return kernels.merge(found, more, 0, request.k, request.keep_ties)

        spans = cut(n_rows, n_threads, n_rows // (n_threads * PARTS_PER_THREAD), n_rows)
        run_spans(search_part, spans, n_threads)
        found = reduce(merge, parts)
        block = Block(slice(0, n_queries), found, reaches_infinity=np.inf in found.distances)
        if block.reaches_infinity and not options.is_partial:
            check_overflow(block, self.space.metric, queries, self.space.rows)
        consume(block)
        return True

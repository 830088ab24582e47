"""Brute force under a user's compiled function."""

from functools import partial
from time import perf_counter

import numpy as np

from cknn._core import kernels
from cknn._data.rows import DenseRows, Rows
from cknn._engines.base import Engine, Space
from cknn._engines.precomputed import PairwiseEngine, check_distances
from cknn._metrics.compiled_function import CompiledFunction, as_doubles
from cknn._types import Request

TIMED_CALLS = 16
CYCLES_PER_SECOND = 3e9


class FunctionEngine(Engine):
    """The function may cost anything, so a few calls are timed. That says how many threads a
    search repays, and how often it must look for Ctrl-C."""

    name = "function"
    metric_type = CompiledFunction
    smallest_block = 8

    @staticmethod
    def take_in(space: Space, copy: bool, n_jobs: int | None) -> None:
        if not space.is_validated:
            space.rows.check_finite("row")
            given, doubles = space.rows.to_dense(), as_doubles(space.rows)
            is_shared = copy and np.may_share_memory(given, doubles)
            space.rows = DenseRows(doubles.copy() if is_shared else doubles)
            space.is_validated = True

    def build(self, queries: Rows, n_queries: float, n_jobs: int | None) -> bool:
        self.take_in(self.space, False, n_jobs)
        metric, rows, start = self.space.metric, self.space.rows.to_dense(), perf_counter()
        assert isinstance(metric, CompiledFunction)
        n_calls = len(kernels.call_function(metric.address, rows[-1], rows[:TIMED_CALLS]))
        self.call_cycles = int((perf_counter() - start) * CYCLES_PER_SECOND / n_calls) + 1
        arguments = metric.address, self.call_cycles, rows
        self.prepared = kernels.PreparedSearch(kernels.FunctionSearch, *arguments)
        return True

    def cycles(self, k: int, n_queries: int) -> float:
        return self.space.n_rows * self.call_cycles + 100 * k

    def prepare(
        self, queries: Rows, first_query: int, request: Request, n_jobs: int | None
    ) -> "kernels.Chunk":
        queries.check_finite("query", first_query)
        return self.prepared.chunk((as_doubles(queries), partial(_check_value, first_query)))


def _check_value(first_query: int, query: int, value: float) -> None:
    table = DenseRows(np.array([[value]]))
    check_distances(table, PairwiseEngine.source, "query", first_query + query)

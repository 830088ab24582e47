"""Brute force under a user's compiled function."""

from functools import partial
from time import perf_counter

import numpy as np

from cknn._core import kernels
from cknn._data.values import check_finite
from cknn._engines.base import Chunk, Engine
from cknn._engines.precomputed import PairwiseEngine, check_distances
from cknn._metrics.compiled_function import CompiledFunction, as_doubles
from cknn._types import Request, Rows

TIMED_CALLS = 16
CYCLES_PER_SECOND = 3e9


class FunctionEngine(Engine):
    """The function may cost anything, so a few calls are timed. That says how many threads a
    search repays, and how often it must look for Ctrl-C."""

    name = "function"
    smallest_block = 8

    def __init__(self, rows: Rows, metric: CompiledFunction, copy: bool) -> None:
        self.rows = np.array(rows, np.float64, order="C") if copy else as_doubles(rows)
        self.metric = metric
        check_finite(self.rows, "row")
        start = perf_counter()
        n_calls = len(kernels.call_function(metric.address, self.rows[-1], self.rows[:TIMED_CALLS]))
        self.call_cycles = int((perf_counter() - start) * CYCLES_PER_SECOND / n_calls) + 1

    def cycles(self, k: int, n_queries: int) -> float:
        return len(self.rows) * self.call_cycles + 100 * k

    def prepare(
        self, queries: Rows, first_query: int, request: Request, n_jobs: int | None
    ) -> Chunk:
        check_finite(queries, "query", first_query)
        arguments = self.metric.address, self.call_cycles, self.rows, as_doubles(queries)
        check_value = partial(_check_value, first_query)
        return Chunk(lambda first, last, check: kernels.FunctionSearch(*arguments, check_value))


def _check_value(first_query: int, query: int, value: float) -> None:
    check_distances(np.array([[value]]), PairwiseEngine.source, "query", first_query + query)

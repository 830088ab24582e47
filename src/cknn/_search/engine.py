"""What `Index` asks of an engine."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cknn._core import kernels
from cknn._search.recipes import Recipe
from cknn._search.terms import Request, Rows
from cknn._search.threads import Check

WAVE_QUERIES = 1 << 18  # queries that are put in order together
WAVE_VALUES = 1 << 22  # fewer, where they have to be converted first


class Wave(NamedTuple):
    """Some consecutive queries, ready for an engine."""

    start: Callable[[int, int, Check], "kernels.Search"]  # for those at positions first to last
    order: NDArray[np.int32] | None = None  # which query is at each position, if not itself


class Engine(ABC):
    name: str
    recipe: Recipe | None = None
    smallest_block = 1  # of queries, below which the engine works less efficiently
    largest_block = WAVE_QUERIES

    @abstractmethod
    def cycles(self, k: int, n_queries: int) -> float:
        """A rough cost of one query among so many."""

    @abstractmethod
    def prepare(self, queries: Rows, first_query: int, request: Request, n_threads: int) -> Wave:
        """`first_query` is the number of the first of these, for messages."""

    def wave_size(self, queries: Rows) -> int:
        return max(min(WAVE_VALUES // int(queries.shape[1]), WAVE_QUERIES), 1)

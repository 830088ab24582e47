"""What a segment asks of an engine."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cknn._core import kernels
from cknn._threads import Check
from cknn._types import Request, Rows

CHUNK_QUERIES = 1 << 18  # queries that are put in order together
CHUNK_VALUES = 1 << 22  # fewer, where they have to be converted first


class Chunk(NamedTuple):
    """Some consecutive queries, converted and ordered for an engine."""

    start_search: Callable[[int, int, Check], "kernels.Search"]  # of positions first to last
    order: NDArray[np.int32] | None = None  # which query is at each position, if not itself
    estimate: tuple[int, float] | None = None  # a query's neighbours and cycles, from a sample


class Engine(ABC):
    name: str
    smallest_block = 1  # of queries, below which the engine works less efficiently
    largest_block = CHUNK_QUERIES

    @abstractmethod
    def cycles(self, k: int, n_queries: int) -> float:
        """A rough cost of one query among so many."""

    @abstractmethod
    def prepare(
        self, queries: Rows, first_query: int, request: Request, n_jobs: int | None
    ) -> Chunk:
        """`first_query` is the number of the first of these, for errors."""

    def chunk_size(self, queries: Rows) -> int:
        return max(min(CHUNK_VALUES // int(queries.shape[1]), CHUNK_QUERIES), 1)

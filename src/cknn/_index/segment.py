"""A segment: fixed rows, the engine that searches them, and the decision of when to index them."""

import os
import threading

import numpy as np
from numpy.typing import NDArray

from cknn._data.values import check_size
from cknn._engines.base import Engine
from cknn._engines.dense import DenseRows, is_mapped
from cknn._engines.own import open_own_engine
from cknn._engines.precomputed import PairwiseEngine, PrecomputedEngine
from cknn._engines.selection import EngineChoice
from cknn._engines.sparse import build_sparse_index
from cknn._errors import InvalidDataError
from cknn._index.scheduling import TYPICAL_COUNT, Job
from cknn._metrics.base import CompiledMetric, Metric
from cknn._metrics.external import PairwiseMetric
from cknn._types import Block, Consumer, Request, Rows, SearchOptions

SPARSE_MASK = 1 / 8  # rows are copied for a mask only if it keeps less than this share of them


class Segment:
    """`algorithm` is "auto", "brute" or "kd_tree". With `lazy`, nothing is read until the first
    search, and no index is built until searches repay it. Any number of threads may search at once.
    """

    def __init__(
        self,
        rows: Rows,
        metric: Metric,
        algorithm: str = "auto",
        *,
        copy: bool = True,
        lazy: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        if copy or not lazy:  # a model from which every row has been removed is never searched
            check_size(rows)
        self.rows, self.metric, self.algorithm = rows, metric, algorithm
        self._engine: Engine | None = None  # until the rows have been read
        self._choice: EngineChoice | None = None  # while a better engine may yet be built
        self._locks: dict[int, threading.Lock] = {}
        if copy or not lazy:
            self._open(copy, lazy, n_jobs)

    @property
    def engine(self) -> str:
        """The name of the engine that served last, or will serve first."""
        return "brute" if self._engine is None else self._engine.name

    def search(
        self, queries: Rows | None, request: Request, consume: Consumer, options: SearchOptions
    ) -> None:
        """Call `consume` with each block of answers, on any thread and in any order.

        If `queries` is None the rows are their own queries, and each skips itself or its group.
        """
        mask = request.mask if request.mask_cache is None else None
        if mask is not None and queries is not None and self._mask_pays(queries, mask, request.k):
            return self._search_among(np.flatnonzero(mask), queries, request, consume, options)
        job = Job(self.rows, self.metric, queries, request, consume, options)
        if job.n_queries:
            job.run(self._engine_for(job.queries, options.n_jobs))

    def build_index(self, n_jobs: int | None) -> None:
        """Build now what would otherwise wait for the first searches."""
        with self._lock():
            if self._choice is not None:
                self._choice.build(n_jobs)
                self._follow(self._choice)

    def _engine_for(self, queries: Rows, n_jobs: int | None) -> Engine:
        """The engine for this search, after building an index if that now pays."""
        if self._engine is None:
            with self._lock():
                if self._engine is None:  # unless another thread was quicker
                    self._open(copy=False, lazy=True, n_jobs=n_jobs)
        choice = self._choice
        if choice is not None and choice.is_due(queries.shape[0]):
            with self._lock():
                choice.upgrade(queries, n_jobs)
                self._follow(choice)
        assert self._engine is not None
        return self._engine

    def _follow(self, choice: EngineChoice) -> None:
        self._choice, self._engine = None if choice.is_final else choice, choice.engine

    def _lock(self) -> threading.Lock:
        """One for each process: a forked child must not wait for a lock that its parent held."""
        return self._locks.setdefault(os.getpid(), threading.Lock())

    def _open(self, copy: bool, lazy: bool, n_jobs: int | None) -> None:
        rows, metric = self.rows, self.metric
        if (name := metric.own_engine(rows)) and self.algorithm != "kd_tree":
            self.rows, self._engine = open_own_engine(name, rows, metric, copy, n_jobs)
            return
        if isinstance(metric, CompiledMetric) and isinstance(rows, np.ndarray):
            # Refinement picks out single rows, which is slow if their values are scattered.
            copy = copy or not (rows.strides[1] == rows.itemsize or is_mapped(rows))
            dense = DenseRows(rows, metric, copy, lazy, n_jobs)
            self.rows, choice = dense.array, EngineChoice(dense, self.algorithm)
            if not lazy:
                choice.start(n_jobs)
            self._follow(choice)
            return
        self.rows = rows = rows.copy() if copy else rows
        if isinstance(metric, CompiledMetric):
            self._engine = build_sparse_index(rows, metric, n_jobs)
        elif isinstance(metric, PairwiseMetric):
            self._engine = PairwiseEngine(rows, metric)
        else:
            self._engine = PrecomputedEngine(rows)

    def _mask_pays(self, queries: Rows, mask: NDArray[np.bool_], k: int | None) -> bool:
        """Whether the masked rows should get an index of their own. Without one, a query passes
        over about k / share rows, each at about the cost of indexing one."""
        n_kept = int(np.count_nonzero(mask))
        n_passed = queries.shape[0] * (k or TYPICAL_COUNT) * len(mask) / max(n_kept, 1)
        return (
            0 < n_kept < min(SPARSE_MASK * len(mask), n_passed) and not self.metric.is_precomputed
        )

    def _search_among(
        self,
        kept: NDArray[np.intp],
        queries: Rows,
        request: Request,
        consume: Consumer,
        options: SearchOptions,
    ) -> None:
        """Search a copy of some rows. They are in ascending order, so ties fall the same way."""

        def renumber(block: Block) -> None:
            consume(block._replace(found=block.found._replace(indices=kept[block.found.indices])))

        part = Segment(self.rows[kept], self.metric, copy=False, lazy=True)
        weights = None if request.weights is None else request.weights[kept]
        try:
            part.search(queries, request._replace(mask=None, weights=weights), renumber, options)
        except InvalidDataError as error:
            if error.row is not None:
                error.amend(row=int(kept[error.row]))
            raise

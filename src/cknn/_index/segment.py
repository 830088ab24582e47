"""A segment: fixed rows, the engine that searches them, and the decision of when to index them."""

import os
import threading

import numpy as np
from numpy.typing import NDArray

from cknn._engines.base import Engine
from cknn._engines.brute import BruteEngine
from cknn._engines.dense import DenseRows, is_mapped
from cknn._engines.own import open_own_engine
from cknn._engines.precomputed import PairwiseEngine, PrecomputedEngine
from cknn._engines.selection import build_index
from cknn._engines.sparse import build_sparse_index
from cknn._errors import InvalidDataError
from cknn._index.scheduling import TYPICAL_COUNT, Job
from cknn._metrics.base import CompiledMetric, Metric
from cknn._metrics.external import PairwiseMetric
from cknn._types import Block, Consumer, Request, Rows, SearchOptions
from cknn._validation.values import check_size

SMALL_VALUES = 1 << 13  # so few are indexed only once searches have repaid it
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
        check_size(rows)
        self.rows, self.metric, self.algorithm = rows, metric, algorithm
        self._engine: Engine | None = None  # until the rows have been read
        self._unindexed: DenseRows | None = None  # while an index may yet be built
        self._cycles_spent = 0.0  # on brute force
        self._locks: dict[int, threading.Lock] = {}
        if copy or not lazy:
            self._open(copy, lazy, n_jobs)
        if not lazy and (algorithm != "auto" or rows.size > SMALL_VALUES):
            self._build(n_jobs)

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
            job.run(self._engine_for(job.n_queries, options.n_jobs))

    def _engine_for(self, n_queries: int, n_jobs: int | None) -> Engine:
        """The engine for this search, after building the index if that now pays.

        We cannot know how many queries will come, so we follow the ski-rental rule: use brute force
        until it has cost as much as the index would, and then build the index. That costs at most
        twice as much as the best choice in hindsight.
        """
        if self._engine is None:
            with self._lock():
                if self._engine is None:  # unless another thread was quicker
                    self._open(copy=False, lazy=True, n_jobs=n_jobs)
        assert self._engine is not None
        rows = self._unindexed
        if rows is not None:
            self._cycles_spent += n_queries * self._engine.cycles(0, n_queries)
            if self.algorithm == "kd_tree" or self._cycles_spent > rows.build_cycles:
                with self._lock():
                    self._build(n_jobs)
        return self._engine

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
            self.rows, self._unindexed = dense.array, dense if dense.kernel.has_proxy else None
            self._engine = BruteEngine(dense, 0, len(rows))
            return
        self.rows = rows = rows.copy() if copy else rows
        if isinstance(metric, CompiledMetric):
            self._engine = build_sparse_index(rows, metric, n_jobs)
        elif isinstance(metric, PairwiseMetric):
            self._engine = PairwiseEngine(rows, metric)
        else:
            self._engine = PrecomputedEngine(rows)

    def _build(self, n_jobs: int | None) -> None:
        if self._unindexed is not None:
            self._unindexed.validate(n_jobs)
            self._engine = build_index(self._unindexed, self.algorithm, n_jobs)
            self._unindexed = None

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

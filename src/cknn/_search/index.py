"""Training rows, ready to be searched."""

import os
import threading

import numpy as np
from numpy.typing import NDArray

from cknn._search.assembly import empty_neighbors, join, place
from cknn._search.choice import build_cycles, build_index, wants_index
from cknn._search.dense import DenseRows, DirectEngine, is_mapped
from cknn._search.engine import Engine
from cknn._search.job import TYPICAL_COUNT, Job
from cknn._search.recipes import make_recipe
from cknn._search.sparse import SparseEngine
from cknn._search.tables import ExternalEngine, PrecomputedEngine
from cknn._search.terms import (
    TREE_METRICS,
    Consumer,
    Metric,
    Neighbors,
    Progress,
    Request,
    Rows,
    Where,
)
from cknn._search.values import check_size

SMALL_VALUES = 1 << 13  # so few are indexed only once searches have repaid it
SPARSE_MASK = 1 / 8  # rows are copied for a mask only if it keeps less than this share of them


class Index:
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
        n_threads: int,
        lazy: bool = False,
    ) -> None:
        check_size(rows)
        self.rows, self.metric, self.algorithm = rows, metric, algorithm
        self._engine: Engine | None = None
        self._unindexed: DenseRows | None = None  # while an index may yet be built
        self._cycles_spent = 0.0
        self._locks: dict[int, threading.Lock] = {}
        if copy or not lazy:
            self._open(copy, lazy, n_threads)
        builds_now = not lazy and (algorithm != "auto" or rows.size > SMALL_VALUES)
        if builds_now and self._unindexed is not None:
            self._build(self._unindexed, n_threads)

    @property
    def engine(self) -> str:
        """The name of the engine that served last, or will serve first."""
        return "direct" if self._engine is None else self._engine.name

    def _open(self, copy: bool, lazy: bool, n_threads: int) -> Engine:
        rows, metric = self.rows, self.metric
        engine: Engine
        if metric.name in ("precomputed", "external") or not isinstance(rows, np.ndarray):
            self.rows = rows = rows.copy() if copy else rows
            if metric.pairwise is not None:
                engine = ExternalEngine(rows, metric.pairwise)
            elif metric.name == "precomputed":
                engine = PrecomputedEngine(rows)
            else:
                engine = SparseEngine(rows, make_recipe(metric, rows))
        else:
            # Searches pick out single rows, which is slow if their values are scattered.
            copy = copy or not (rows.strides[1] == rows.itemsize or is_mapped(rows))
            dense = DenseRows(rows, make_recipe(metric, rows), copy, lazy, n_threads)
            self.rows, engine = dense.array, DirectEngine(dense, 0, len(rows))
            self._unindexed = dense if wants_index(dense, self.algorithm) else None
        self._engine = engine
        return engine

    def _build(self, rows: DenseRows, n_threads: int) -> Engine:
        if rows.has_tiny is None:
            rows.survey(n_threads)
        engine = build_index(rows, self.algorithm, self.metric.name in TREE_METRICS, n_threads)
        self._engine, self._unindexed = engine, None
        return engine

    def _engine_for(self, n_queries: int, n_threads: int) -> Engine:
        """Build the index once direct searches, this one included, cost as much as it does: never
        more than twice the best that foresight could do."""
        engine, rows = self._engine, self._unindexed
        if engine is not None:
            if rows is None:
                return engine
            if self.algorithm != "kd_tree" and not self._repays(engine, rows, n_queries):
                return engine
        # A forked child must not wait for a lock that one of its parent's threads held.
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            engine = self._engine or self._open(False, True, n_threads)
            rows = self._unindexed
            if rows is not None and (
                self.algorithm == "kd_tree" or self._repays(engine, rows, n_queries)
            ):
                return self._build(rows, n_threads)
            return engine

    def _repays(self, direct: Engine, rows: DenseRows, n_queries: int) -> bool:
        self._cycles_spent += n_queries * direct.cycles(0, n_queries or 1)
        return self._cycles_spent > build_cycles(rows)

    def _mask_pays(self, queries: Rows, mask: NDArray[np.bool_], k: int | None) -> bool:
        """Whether the masked rows should get an index of their own. Without one, a query passes
        over about k / share rows, each at about the cost of indexing one."""
        n_kept = int(np.count_nonzero(mask))
        n_passed = queries.shape[0] * (k or TYPICAL_COUNT) * len(mask) / max(n_kept, 1)
        is_worth_it = 0 < n_kept < min(SPARSE_MASK * len(mask), n_passed)
        return is_worth_it and self.metric.name != "precomputed"

    def search(
        self,
        queries: Rows | None,
        request: Request,
        consume: Consumer,
        *,
        n_threads: int,
        progress: Progress | None = None,
    ) -> None:
        """Call `consume` with each block of answers, on any thread and in any order.

        If `queries` is None the rows are their own queries, and each skips itself or its group.
        """
        mask = request.mask
        if queries is not None and mask is not None and self._mask_pays(queries, mask, request.k):
            kept = np.flatnonzero(mask)  # ascending, so that ties fall the same way
            part = Index(self.rows[kept], self.metric, copy=False, n_threads=n_threads, lazy=True)
            return part.search(
                queries,
                request._replace(mask=None),
                lambda where, found: consume(where, found._replace(indices=kept[found.indices])),
                n_threads=n_threads,
                progress=progress,
            )
        engine = self._engine_for((self.rows if queries is None else queries).shape[0], n_threads)
        return Job(engine, self.rows, queries, request, consume, progress).run(n_threads)

    def collect(
        self,
        queries: Rows | None,
        request: Request,
        *,
        n_threads: int,
        progress: Progress | None = None,
        observe: Consumer | None = None,
    ) -> Neighbors:
        """The whole answer of `search`, in the order of the queries. `observe` sees each block."""
        n_queries = (self.rows if queries is None else queries).shape[0]
        blocks: list[tuple[Where, Neighbors]] = []
        whole = None
        if request.k is not None and not request.keep_ties and n_queries > 1:
            whole = empty_neighbors(np.full(n_queries, request.k))

        def consume(where: Where, found: Neighbors) -> None:
            if observe is not None:
                observe(where, found)
            if whole is None:
                blocks.append((where, found))
            else:
                place(whole, where, found)

        self.search(queries, request, consume, n_threads=n_threads, progress=progress)
        return whole or (blocks[0][1] if n_queries == 1 else join(blocks, n_queries))

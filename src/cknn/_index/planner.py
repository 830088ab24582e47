"""Which engine serves a request, and when its index is built. Nothing else decides either.

Nobody knows how many queries will come, so we follow the ski-rental rule. The rows start with an
engine that needs no index. Every other engine that could serve them is an *offer*, and each search
credits it with the cycles that it would have saved. Once those savings exceed the cost of building
it, it is built. That costs at most about twice as much as the best choice in hindsight.
An index that a later one displaces is kept, if it is still the quicker for some searches.

The engines state all the costs, and no clock is read, so a program gets the same plan in every run.
"""

import math
import os
import threading
from collections.abc import Callable, Iterable
from functools import cache, partial

import numpy as np

from cknn._data.rows import Rows
from cknn._engines.base import TYPICAL_COUNT, Engine, Kind, Space
from cknn._engines.indexed import LEAST_BUILD_CYCLES
from cknn._engines.listed import lister_for
from cknn._engines.no_rows import NoRowsEngine
from cknn._engines.table import ENGINES
from cknn._index.subset import Part, Subset, divide
from cknn._metrics.base import Metric
from cknn._types import Integers, Request

KINDS: tuple[Kind, ...] = ("nearest", "ball")
SMALL_TABLE = 1 << 13  # `fit` leaves so few values to the ski-rental rule.
LARGE_BATCH = 1 << 12  # An offer that is no quicker for one query, nor for so many, is dropped.
LARGE_K = 100
SPARSE_MASK = 1 / 8  # Rows are copied for a filter only if it admits less than this share of them.
# Compacting a changed model costs a fit. Searches pay for that once they have taken this many times
# as long, so that it adds at most a quarter to their time.
PATIENCE = 4
FIT_ROW_CYCLES, FIT_VALUE_CYCLES = 150, 6
MOST_REMOVED = 1 / 8  # If more of the rows held have been removed, they are compacted at once.
CALL_CYCLES = 10_000  # The search of one segment takes this long, however little it has to do.


def _list_engines(rows_type: type[Rows], metric_type: type[Metric]) -> list[type[Engine]]:
    return [
        engine
        for engine in ENGINES
        if issubclass(rows_type, engine.rows_type) and issubclass(metric_type, engine.metric_type)
    ]


_engines_of: Callable[[type, type], list[type[Engine]]] = cache(_list_engines)


def first_engine(space: Space) -> type[Engine]:
    if not space.n_rows:
        return NoRowsEngine
    for engine in _engines_of(type(space.rows), type(space.metric)):
        if engine.serves(space, "nearest"):
            break
    return engine


class Planner:
    """The engines of some fixed rows. It reads no row until it must. Any thread may ask it."""

    _held: tuple[type[Engine], Space] | None = None  # the first engine, if it has checked the rows
    _savings: dict[Engine, float] | None = None  # of each offer, once they have been listed
    _spent = 0.0  # by the searches before that
    _latest: tuple[object, Engine] | None = None  # a search, and the quickest built engine for it

    def __init__(self, rows: Rows, metric: Metric, algorithm: str = "auto") -> None:
        self.rows, self.metric, self.algorithm = rows, metric, algorithm
        self.best: dict[Kind, Engine] = {}  # of those that are built
        self._offers: dict[Kind, list[Engine]] = {}
        self._kept: dict[Kind, list[Engine]] = {}  # displaced, but quicker for some searches
        self._locks: dict[int, threading.Lock] = {}

    def take_in_rows(self, copy: bool, n_jobs: int | None) -> None:
        """Check the rows now, and not in the first search. Call it before sharing the planner."""
        space = Space(self.rows, self.metric, self.algorithm)
        (engine := first_engine(space)).take_in(space, copy, n_jobs)
        self.rows, self._held = space.rows, (engine, space)

    def build_at_fit(self, n_jobs: int | None) -> None:
        """Spare the first search a long wait, unless the index is better chosen for its queries."""
        if self.algorithm != "auto":
            self.build_now(["nearest"], n_jobs, is_at_fit=True)
        elif self.rows.size > SMALL_TABLE:
            self._list_offers(n_jobs)
            if not any(offer.needs_queries for offer in self._offers["nearest"]):
                self.build_now(["nearest"], n_jobs, is_at_fit=True)

    def build_now(self, kinds: Iterable[Kind], n_jobs: int | None, is_at_fit: bool = False) -> None:
        """Build what endless searches of these kinds would, taking the rows for the queries. `fit`
        stops at one index, which must not go by the queries."""
        self._list_offers(n_jobs)
        with self._lock():
            for kind in kinds:
                while ready := [
                    o for o in self._offers[kind] if not (is_at_fit and o.needs_queries)
                ]:
                    offer = min(ready, key=lambda o: o.cycles(TYPICAL_COUNT, LARGE_BATCH))
                    self._accept(offer, Request(TYPICAL_COUNT), self.rows, math.inf, n_jobs)
                    if is_at_fit and self.best[kind] is offer:
                        break

    def engine_for(
        self, queries: Rows, request: Request, n_jobs: int | None, may_divide: bool = True
    ) -> Engine | Subset:
        """Account for a search, and give the engine for it, after building one if that now pays."""
        if request.filter is not None and request.filter.needs_lookup:
            subset = self._division_for(queries, request, n_jobs) if may_divide else None
            if subset := subset or self._subset_for(queries, request):
                return subset
        kind: Kind = "ball" if request.k is None else "nearest"
        if self._savings is not None and not (self._offers[kind] or kind in self._kept):
            return self.best[kind]
        k, n_queries = min(request.k or TYPICAL_COUNT, self.rows.shape[0]), queries.shape[0] or 1
        if self._savings is None:
            first = self.best.get(kind) or self._open(n_jobs)
            cycles = n_queries * first.cycles(k, n_queries)
            if self._spent + cycles < LEAST_BUILD_CYCLES:  # no offer could have saved its cost
                self._spent += cycles
                return first
            self._list_offers(n_jobs)
        if self._offers[kind]:
            self._credit(kind, request, k, queries, n_jobs)
        if kind not in self._kept:
            return self.best[kind]
        # A loop of small searches asks the same each time, and comparing costs would slow it.
        latest, asked = self._latest, (self.best[kind], request.k, n_queries)
        if latest is None or latest[0] != asked:
            latest = self._latest = asked, self._quickest(kind, request, k, n_queries)
        return latest[1]

    def _quickest(self, kind: Kind, request: Request, k: int, n_queries: int) -> Engine:
        built = self.best[kind], *self._kept[kind]
        return min(built, key=lambda engine: engine.cycles_for(request, k, n_queries))

    def _open(self, n_jobs: int | None) -> Engine:
        with self._lock():
            if not self.best:  # unless another thread was quicker
                space = (
                    self._held[1] if self._held else Space(self.rows, self.metric, self.algorithm)
                )
                engine = (self._held[0] if self._held else first_engine(space))(space)
                engine.build(self.rows, 0, n_jobs)
                self.rows, self.best = space.rows, dict.fromkeys(KINDS, engine)
        return self.best["nearest"]

    def _list_offers(self, n_jobs: int | None) -> None:
        first = self._open(n_jobs)
        with self._lock():
            if self._savings is not None:
                return
            space, offers = first.space, {}
            family = type(first) if first.is_specialist else Engine
            engines = _engines_of(type(space.rows), type(space.metric))
            later = engines[engines.index(type(first)) + 1 :] if type(first) in engines else []
            for engine in [each for each in later if issubclass(each, family)]:
                if kinds := [kind for kind in KINDS if engine.serves(space, kind)]:
                    offers[engine(space)] = kinds
            self._offers = {kind: [o for o in offers if kind in offers[o]] for kind in KINDS}
            self._n_queries, self._savings = 0, dict.fromkeys(offers, 0.0)

    def _credit(
        self, kind: Kind, request: Request, k: int, queries: Rows, n_jobs: int | None
    ) -> None:
        count = queries.shape[0] or 1
        used = self._quickest(kind, request, k, count) if kind in self._kept else self.best[kind]
        savings, now = self._savings or {}, used.cycles_for(request, k, count)
        self._n_queries += count
        is_due = False
        for offer in self._offers[kind]:
            saved = savings.get(offer, 0) + count * (now - offer.cycles_for(request, k, count))
            savings[offer] = saved = max(saved, 0)
            is_due |= saved > offer.build_cycles
        while is_due:
            with self._lock():
                gains = {o: (self._savings or {})[o] - o.build_cycles for o in self._offers[kind]}
                if is_due := max(gains.values(), default=0) > 0:
                    offer = max(gains, key=gains.__getitem__)
                    self._accept(offer, request, queries, self._n_queries, n_jobs)

    def _accept(
        self, offer: Engine, request: Request, queries: Rows, n_queries: float, n_jobs: int | None
    ) -> None:
        """Build an offer, and drop those that it leaves nothing to save. It may decline."""
        savings, best = dict(self._savings or {}), dict(self.best)
        saved = savings.pop(offer)
        if offer.build_for(request, queries, n_queries, n_jobs):
            for kind in KINDS:
                if offer in self._offers[kind]:
                    if best[kind].build_cycles and _may_beat(best[kind], offer):
                        self._kept[kind] = [*self._kept.get(kind, ()), best[kind]]
                    best[kind] = offer
            savings = {other: max(savings[other] - saved, 0) for other in savings}
        offers = {
            kind: [o for o in self._offers[kind] if o is not offer and _may_beat(o, best[kind])]
            for kind in KINDS
        }
        self.best, self._offers = best, offers
        self._savings = {o: savings[o] for o in savings if any(o in offers[k] for k in KINDS)}

    def _subset_for(self, queries: Rows, request: Request) -> Subset | None:
        """The few rows that a mask keeps may repay an engine of their own. Without one, a query
        passes over about k / share rows, each at about the cost of indexing one."""
        n_rows, k = self.rows.shape[0], request.k or TYPICAL_COUNT
        most = min(SPARSE_MASK * n_rows, math.sqrt(queries.shape[0] * k * n_rows))
        if request.filter is None or self.metric.is_precomputed:  # whose columns are rows too
            return None
        if (kept := request.filter.few_rows(most)) is None:
            return None
        return Subset([Part(None, lambda: kept, self._plan_part)], len(kept))

    def _division_for(self, queries: Rows, request: Request, n_jobs: int | None) -> Subset | None:
        """If the filter lists each query's rows, those with short lists are served apart."""
        n_queries, n_rows, row_filter = queries.shape[0], self.rows.shape[0], request.filter
        if row_filter is None or self.metric.is_precomputed or not n_rows:
            return None
        if (spans := row_filter.spans(0, n_queries)) is None:
            return None
        self._list_offers(n_jobs)
        kind: Kind = "ball" if request.k is None else "nearest"
        best, k = self.best[kind], min(request.k or TYPICAL_COUNT, n_rows)
        cycles = min(engine.cycles(k, n_queries) for engine in (best, *self._offers[kind]))
        lister = lister_for(best)
        is_slow = row_filter.rules is not None and row_filter.rules.is_slow
        is_listed, copied, is_left = divide(spans, is_slow, self.rows, k, cycles, lister)
        if is_left.all():
            return None
        parts = []
        for chosen in copied:
            start, size = (int(each[chosen[0]]) for each in spans)
            rows = partial(row_filter.listed, start, size, n_rows)
            parts.append(Part(chosen, rows, self._plan_part))
        if lister is not None and is_listed.any():
            with self._lock():  # since it checks the rows, if nothing has yet
                lister.build(queries, n_queries, n_jobs)
            listed = None if is_listed.all() else np.flatnonzero(is_listed)
            parts.append(Part(listed, None, lambda *_: lister))
        if is_left.any():
            parts.append(Part(np.flatnonzero(is_left), None, self._plan_part))
        return Subset(parts, cycles)

    def _plan_part(
        self, kept: Integers | None, queries: Rows, request: Request, n_jobs: int | None
    ) -> Engine | Subset:
        """The engine for all the rows, or for a copy of those that are kept."""
        planner = self if kept is None else Planner(self.rows.take(kept), self.metric)
        return planner.engine_for(queries, request, n_jobs, may_divide=False)

    def _lock(self) -> threading.Lock:
        """One for each process: a forked child must not wait for a lock that its parent held."""
        return self._locks.setdefault(os.getpid(), threading.Lock())


def _may_beat(offer: Engine, engine: Engine) -> bool:
    """The costs are tried at the corners: for few neighbours or many, and one query or many."""
    most = min(LARGE_K, engine.space.n_rows)
    for k, n_queries in (1, 1), (1, LARGE_BATCH), (most, LARGE_BATCH):
        if offer.cycles(k, n_queries) < engine.cycles(k, n_queries):
            return True
    return False


def compaction_cycles(n_remaining: int, n_held: int, n_values: int) -> float:
    """What the searches since a model's last update must cost before its segments become one."""
    if n_remaining < (1 - MOST_REMOVED) * n_held:
        return 0
    fitting = 8 * LEAST_BUILD_CYCLES + FIT_ROW_CYCLES * n_remaining + FIT_VALUE_CYCLES * n_values
    return PATIENCE * fitting

"""Checking the results of a search against the oracle, while the search runs.

A *full check* ranks every row for one query. A *spot check* recomputes only a few of its
neighbours' distances, and makes sure that a few other rows were rightly left out.
"""

import math
import threading
from time import perf_counter
from typing import TypeAlias

import numpy as np

from cknn import oracle
from cknn._data.row_filter import EVERY_ROW
from cknn._data.rows import Rows
from cknn._errors import mismatch
from cknn._index.reference import reference_ranking, values_per_distance
from cknn._metrics.base import Metric
from cknn._metrics.external import PairwiseMetric
from cknn._types import Block, Consumer, Integers, Request, SearchOptions, VerifiedQueries

# Spot checks of neighbours take this share of the time. Those of their votes bring it to about 1%.
TIME_SHARE = 0.007
# What a first spot check is taken to cost, in seconds, in a search that is not owed one.
FIRST_CHECK_SECONDS = 5e-5
# What the oracle is taken to need for each value, in seconds, where that is worth waiting for.
VALUE_SECONDS = 1e-7
OWED_SECONDS = 5e-4  # A spot check may always take this long.
# A batch of this many queries is always checked. One of this many (query, row) pairs may run long
# enough to pay for a check.
LARGE_BATCH = 4096
WATCHED_PAIRS = 1 << 20
# A spot check recomputes at most this many of the neighbours' distances, fewer if they would take
# more than this many values, and those of a few other rows.
SAMPLED_NEIGHBORS = 16
SAMPLED_VALUES = 1 << 7
SAMPLED_OTHERS = 4
# Of a longer answer, a spot check reads only this many neighbours, and not their vote.
LONGEST_ANSWER = 4096
# A prime above any count of rows: its multiples, modulo the count, are scattered and distinct.
STRIDE = 11400714819323198549
NEIGHBORS_SHOWN = 12

Unranked: TypeAlias = list[oracle.Neighbor] | list[int]  # neighbours, rows, or one count


# The engines and metrics that have passed a spot check in this process.
checked: set[tuple[str, str]] = set()


def is_watched(
    engine: str, metric: Metric, n_rows: int, queries: Rows, options: SearchOptions
) -> bool:
    """Whether a search needs a `Verifier`. Most small ones end long before they could pay for a
    spot check."""
    n_queries = queries.shape[0]
    if options.verify != "auto" or (engine, metric.name) not in checked:
        return True
    return n_queries >= LARGE_BATCH or n_queries * n_rows >= WATCHED_PAIRS


class Verifier:
    """Is shown each block of one search, and checks some of its queries.

    A large batch is owed a spot check, as is the process's first search with each engine and
    metric. Its first block then gets one. Any others are made only as the time passes.
    """

    def __init__(
        self,
        engine: str,
        rows: Rows,
        metric: Metric,
        queries: Rows,
        request: Request,
        options: SearchOptions,
    ) -> None:
        self._answers: list[tuple[int, list[oracle.Neighbor]]] = []
        self._unranked: list[tuple[int, Unranked]] = []
        self._rows, self._metric, self._request = rows, metric, request
        self._queries, self._filter = queries, request.filter or EVERY_ROW
        self._key, n_queries, verify = (engine, metric.name), queries.shape[0], options.verify
        is_owed = n_queries >= LARGE_BATCH or self._key not in checked
        self._chosen = None
        if verify != "auto":
            count = min(verify, n_queries)
            self._chosen = np.zeros(n_queries, dtype=bool)
            self._chosen[np.arange(count, dtype=np.int64) * n_queries // max(count, 1)] = True
        self._next_check = perf_counter() + (0 if is_owed else FIRST_CHECK_SECONDS / TIME_SHARE)
        # A slow oracle is not asked until the time that has passed pays for its four distances.
        self._oracle_from = 0.0
        if metric.has_slow_oracle:
            seconds = 4 * metric.oracle_steps(max(rows.shape[1], queries.shape[1])) * VALUE_SECONDS
            self._oracle_from = perf_counter() + (seconds - OWED_SECONDS) / TIME_SHARE
        self._turn = 0
        self._lock = threading.Lock()

    def before(self, consume: Consumer) -> Consumer:
        """A consumer that checks first, so that a wrong row number never reaches a vote."""

        def check_and_consume(block: Block) -> None:
            self._check(block)
            consume(block)

        return check_and_consume

    def _check(self, block: Block) -> None:
        found, is_ranked = block.found, self._request.output.form == "ranked"
        if self._chosen is not None:
            numbers = block.numbers()
            for position in np.flatnonzero(self._chosen[numbers]).tolist():
                query = int(numbers[position])
                if is_ranked:
                    answer = found.listed(position)
                    self._check_order(query, answer)
                    self._answers.append((query, answer))
                else:
                    self._unranked.append((query, _unranked_answer(block, position)))
        elif perf_counter() >= self._next_check and self._lock.acquire(blocking=False):
            start = perf_counter()
            position = self._scattered(len(found.offsets) - 1)
            query = int(block.numbers()[position])
            if is_ranked:
                self._spot_check(query, found.listed(position, LONGEST_ANSWER + 1))
            elif block.counts is None:  # no sample of the rows can confirm a count
                self._spot_check_rows(query, found.indices[slice(*found.offsets[position:][:2])])
            self._next_check = start + (perf_counter() - start) / TIME_SHARE
            self._lock.release()  # A failure ends the search, so it may keep the lock.

    def finish(self) -> VerifiedQueries:
        """Make the full checks. They are slow, and only the calling thread can be interrupted."""
        if self._chosen is not None:
            for query, answer in sorted(self._answers):
                self._check_in_full(query, answer)
            for query, unranked in sorted(self._unranked):
                self._check_unranked(query, unranked)
        if self._answers or self._turn:
            checked.add(self._key)
        return self._answers

    def _scattered(self, count: int) -> int:
        self._turn += 1
        return self._turn * STRIDE % count

    def _is_eligible(self, query: int, number: int) -> bool:
        return 0 <= number < self._rows.shape[0] and self._filter.admits(query, number)

    def _rank(self, query: int, numbers: list[int]) -> list[oracle.Neighbor]:
        return reference_ranking(self._metric, self._queries, query, self._rows, numbers)

    def _rank_all(self, query: int) -> list[oracle.Neighbor]:
        numbers = [n for n in range(self._rows.shape[0]) if self._is_eligible(query, n)]
        return self._rank(query, numbers)

    def _radius(self, query: int) -> float | None:
        radius = self._request.radius_for(query)
        return None if radius is None else float(radius)

    def _select(self, query: int, ranked: list[oracle.Neighbor]) -> list[oracle.Neighbor]:
        k, radius = self._request.k, self._radius(query)
        ranked = ranked if radius is None else oracle.within(ranked, radius)
        return ranked if k is None else oracle.nearest(ranked, k, self._request.keep_ties)

    def _check_in_full(self, query: int, answer: list[oracle.Neighbor]) -> None:
        ranked = self._rank_all(query)
        expected = self._select(query, ranked)
        is_external = isinstance(self._metric, PairwiseMetric)
        if answer != expected and is_external and ranked != self._rank_all(query):
            raise ValueError(
                "verify cannot check a metric that gives different values for the same rows. "
                "Use verify='auto' or verify=False."
            )
        _compare(query, "neighbours", answer, expected)

    def _check_unranked(self, query: int, answer: Unranked) -> None:
        within, form = self._select(query, self._rank_all(query)), self._request.output.form
        expected: Unranked = within if form == "unordered" else sorted(n for _, n in within)
        if form == "counts":
            expected = [len(within)]
        if (answer if form == "sorted_rows" else sorted(answer)) != expected:
            mismatch(query, form, answer[:NEIGHBORS_SHOWN], expected[:NEIGHBORS_SHOWN])

    def _spot_check_rows(self, query: int, rows: Integers) -> None:
        """Some of the rows that were listed, and some others, must be on the right sides."""
        if isinstance(self._metric, PairwiseMetric):
            return
        others = [self._scattered(self._rows.shape[0]) for _ in range(SAMPLED_OTHERS)]
        sample = sorted({*rows[:: len(rows) // SAMPLED_OTHERS + 1].tolist(), *others})
        ranked = self._rank(query, [n for n in sample if self._is_eligible(query, n)])
        expected = sorted(n for _, n in self._select(query, ranked))
        if (listed := [n for n in sample if n in rows]) != expected:
            mismatch(query, "sampled rows", listed, expected)

    def _check_order(self, query: int, answer: list[oracle.Neighbor]) -> None:
        """All that can be said of an answer without computing a distance."""
        k = self._request.k
        if k is not None and self._request.radius is None and len(answer) < min(k, LONGEST_ANSWER):
            mismatch(query, "number of neighbours", len(answer), k)
        returned = {number: distance for distance, number in answer}
        ranked = sorted((d, n) for n, d in returned.items() if self._is_eligible(query, n))
        _compare(query, "choice and order of rows", answer, self._select(query, ranked))

    def _spot_check(self, query: int, answer: list[oracle.Neighbor]) -> None:
        self._check_order(query, answer)
        radius, is_complete = self._radius(query), len(answer) <= LONGEST_ANSWER
        # A function of the user's defines its own values, and need not repeat them.
        if not isinstance(self._metric, PairwiseMetric) and perf_counter() >= self._oracle_from:
            affordable = SAMPLED_VALUES // values_per_distance(self._metric, self._rows)
            count = min(max(affordable, 1), SAMPLED_NEIGHBORS)
            sample = answer[:: -max(math.ceil(len(answer) / count), 1)][::-1]
            others = {
                self._scattered(self._rows.shape[0]) for _ in range(min(count, SAMPLED_OTHERS))
            }
            returned, numbers = {n for _, n in answer}, [n for _, n in sample]
            numbers += [n for n in others if n not in returned and self._is_eligible(query, n)]
            # Every row up to this place in the order belongs in the answer.
            if is_complete and radius is not None and len(answer) < (self._request.k or math.inf):
                limit = (radius, math.inf)
            else:
                keeps_ties = is_complete and self._request.keep_ties
                limit = (answer[-1][0], math.inf if keeps_ties else answer[-1][1])
            expected = [n for n in self._rank(query, numbers) if n <= limit or n[1] in returned]
            _compare(query, "sampled neighbours", sample, expected)
        if is_complete:
            self._answers.append((query, answer))


def _unranked_answer(block: Block, position: int) -> Unranked:
    if block.counts is not None:
        return [block.counts[position].sum()]
    if len(block.found.distances):
        return block.found.listed(position)
    return list(block.found.indices[slice(*block.found.offsets[position:][:2])].tolist())


def _compare(
    query: int, what: str, answer: list[oracle.Neighbor], expected: list[oracle.Neighbor]
) -> None:
    if answer != expected:
        pairs = enumerate(zip(answer, expected, strict=False))
        first = next((i for i, (a, b) in pairs if a != b), min(len(answer), len(expected)))
        start = first - first % NEIGHBORS_SHOWN
        shown = slice(start, start + NEIGHBORS_SHOWN)
        mismatch(
            query, f"{what}, as (distance, row) from place {start}", answer[shown], expected[shown]
        )

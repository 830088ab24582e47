"""Scoring every K while a search runs, from running totals instead of a table of predictions.

The totals are integers, so that the order in which blocks arrive cannot change a score.
"""

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from cknn import oracle
from cknn._validation.targets import Labels, RegressionTargets
from cknn._core import vote
from cknn._prediction import scores
from cknn._prediction.voting import Mode
from cknn._estimators.means import Mean
from cknn._prediction.weights import Rule, lacks_voters, query_numbers
from cknn._types import Floats, Integers, Neighbors, Where

# Means are computed for this many outputs at a time, so that their memory is fixed. Together they
# fill a cache line.
OUTPUTS_PER_PASS = 8


class Sweep(ABC):
    """Is shown each block of neighbours of the held-out rows, as found for the largest K."""

    def __init__(self, rule: Rule, ks: Integers) -> None:
        self._rule, self._ks = rule, ks
        self._lock = threading.Lock()
        self.needs_deviations = False

    def verify(self, query: int, neighbors: list[oracle.Neighbor]) -> None:
        """Hold one query's vote at one K, which differs from query to query, against the oracle."""
        distances, rows = zip(*neighbors, strict=True)
        found = Neighbors(
            np.array([0, len(rows)], np.int64), np.array(distances), np.array(rows, np.int64)
        )
        stop = query % len(self._ks)
        voters = oracle.nearest(neighbors, self._ks[stop], self._rule.is_ragged)
        self._rule.verify(self._entries(slice(query, query + 1), found, stop), query, voters)

    @abstractmethod
    def add(self, where: Where, found: Neighbors, given: Floats | None = None) -> None: ...

    @abstractmethod
    def scores(self) -> Floats:
        """One for each K."""

    @abstractmethod
    def deviations(self) -> Floats:
        """For each K, the standard deviation of the scores of single rows."""

    @abstractmethod
    def _entries(self, where: Where, found: Neighbors, stop: int) -> list[Any]:
        """The prediction for one query at one K, as the rule's tables would hold it."""


class Accuracy(Sweep):
    """The share of rows that are right, or if `is_balanced` the mean of each class's share."""

    _rule: Mode

    def __init__(self, rule: Mode, ks: Integers, truth: list[Labels], is_balanced: bool) -> None:
        super().__init__(rule, ks)
        if is_balanced and len(truth) > 1:
            raise ValueError("scoring='balanced_accuracy' needs y to have a single output.")
        self._truth = [
            _codes_in(fold, true) for fold, true in zip(rule.outputs, truth, strict=True)
        ]
        self._strata = truth[0].codes if is_balanced else None
        self._sizes = (
            np.bincount(truth[0].codes) if is_balanced else np.array([len(truth[0].codes)])
        )
        self._hits = np.zeros((len(self._sizes), len(ks)), np.int64)

    def add(self, where: Where, found: Neighbors, given: Floats | None = None) -> None:
        right: Any = True
        for labels, truth in zip(self._rule.outputs, self._truth, strict=True):
            winners, n_without_voters = self._rule.winners(labels, where, found, given, self._ks)
            if n_without_voters:
                _refuse_no_voters(where, found)
            right &= winners.reshape(-1, len(self._ks)) == truth[where, None]
        if self._strata is None:
            present, hits = np.array([0]), right.sum(axis=0, dtype=np.uint32)
        else:
            strata = self._strata[where]
            order = strata.argsort()
            present, starts = np.unique(strata[order], return_index=True)
            hits = np.add.reduceat(right[order], starts, dtype=np.uint32)
        with self._lock:
            self._hits[present] += hits

    def scores(self) -> Floats:
        present = self._sizes > 0
        recalls = self._hits[present] / self._sizes[present, None]
        return np.array([recall.mean() for recall in recalls.T])

    def deviations(self) -> Floats:
        accuracy = self.scores()
        return np.sqrt(accuracy * (1 - accuracy))

    def _entries(self, where: Where, found: Neighbors, stop: int) -> list[Any]:
        return [
            labels.classes[self._rule.winners(labels, where, found, stops=self._ks)[0][stop]]
            for labels in self._rule.outputs
        ]


class SquaredError(Sweep):
    """Minus the mean squared error, or if `is_relative` R²."""

    _rule: Mean

    def __init__(self, rule: Mean, ks: Integers, truth: RegressionTargets, is_relative: bool) -> None:
        super().__init__(rule, ks)
        self._truth = truth.targets.reshape(len(truth.targets), -1)
        self._is_relative = is_relative
        self._sums = np.zeros((len(ks), self._truth.shape[1], vote.SUM_DIGITS), np.int64)
        self._sums_of_squares = np.zeros((len(ks), 1, vote.SUM_DIGITS), np.int64)

    def add(self, where: Where, found: Neighbors, given: Floats | None = None) -> None:
        n_queries, n_outputs = len(found.offsets) - 1, self._truth.shape[1]
        by_row = np.zeros((n_queries, len(self._ks), 1)) if self.needs_deviations else None
        for first in range(0, n_outputs, OUTPUTS_PER_PASS):
            outputs = slice(first, first + OUTPUTS_PER_PASS)
            means, n_without_voters = self._rule.means(where, found, given, self._ks, outputs)
            if n_without_voters:
                _refuse_no_voters(where, found)
            truth = self._truth[where, outputs]
            self._add_squares(self._sums[:, outputs], means, truth)
            if by_row is not None:
                by_row += np.square(means - truth[:, None]).sum(axis=2, keepdims=True) / n_outputs
        if by_row is not None:
            self._add_squares(self._sums_of_squares, by_row, np.zeros((n_queries, 1)))

    def _add_squares(self, total: Integers, means: Floats, truth: Floats) -> None:
        sums = np.zeros(total.shape, np.int64)
        vote.add_squared_errors(means, truth, sums)
        with self._lock:
            total += sums

    def deviations(self) -> Floats:
        squares = np.array([self._mean(digits) for [digits] in self._sums_of_squares.tolist()])
        variances: Floats = np.maximum(squares - self.scores() ** 2, 0)
        return np.sqrt(variances)

    def scores(self) -> Floats:
        errors = np.array([[self._mean(digits) for digits in k.tolist()] for k in self._sums])
        return scores.explained(errors, self._truth) if self._is_relative else -errors.mean(axis=1)

    def _mean(self, digits: list[int]) -> float:
        units = sum(digit << 32 * place for place, digit in enumerate(digits) if digit)
        # From 2^1024 on, a square has overflowed.
        return units / (len(self._truth) << 1074) if units >> 1074 < 2**1024 - 2**970 else math.inf

    def _entries(self, where: Where, found: Neighbors, stop: int) -> list[Any]:
        return [self._rule.means(where, found, stops=self._ks)[0][0, stop]]


def _refuse_no_voters(where: Where, found: Neighbors) -> NoReturn:
    raise ValueError(
        f"Held-out row {query_numbers(where)[lacks_voters(found)].min()} cannot be scored: it has "
        "no neighbour at a finite distance, as when missing values (NaN) leave it no column in "
        "common with any other row. Fill in its values, or leave it out."
    )


def _codes_in(fold: Labels, truth: Labels) -> NDArray[np.int64]:
    """The true labels in the codes of a fold's classes, with -1 for a class that it lacks."""
    codes = np.full(len(truth.classes), -1, np.int64)
    codes[np.searchsorted(truth.classes, fold.classes)] = np.arange(len(fold.classes))
    return codes[truth.codes]


# By the value of `scoring`.
CLASSIFIER_SWEEPS: dict[str | None, Callable[..., Sweep]] = {
    None: partial(Accuracy, is_balanced=False),
    "accuracy": partial(Accuracy, is_balanced=False),
    "balanced_accuracy": partial(Accuracy, is_balanced=True),
}
REGRESSOR_SWEEPS: dict[str | None, Callable[..., Sweep]] = {
    None: partial(SquaredError, is_relative=True),
    "r2": partial(SquaredError, is_relative=True),
    "neg_mean_squared_error": partial(SquaredError, is_relative=False),
}

"""Scoring every K while a search runs, from running totals instead of a table of predictions.

The totals are integers, so that the order in which blocks arrive cannot change a score.
"""

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from cknn import oracle
from cknn._core import vote
from cknn._errors import InvalidDataError
from cknn._input.targets import Labels
from cknn._prediction.scores import explained
from cknn._prediction.targets import Classes, Values
from cknn._prediction.voting import Aggregator, MajorityVote, VoteOptions, WeightedMean
from cknn._types import Block, Floats, Integers, Neighbors, VerifiedQueries

# Means are computed for this many outputs at a time, so that their memory is fixed. Together they
# fill a cache line.
OUTPUTS_PER_PASS = 8


class RunningScore(ABC):
    """Is shown each block of neighbours of the held-out rows, as found for the largest K.

    With `by_row`, each row stands for a fold of its own, and scores differ between those folds.
    """

    def __init__(self, aggregator: Aggregator, ks: Integers, by_row: bool = False) -> None:
        self.aggregator, self._ks, self._by_row = aggregator, ks, by_row
        self._lock = threading.Lock()

    @abstractmethod
    def add(self, block: Block, given: Floats | None = None) -> None: ...

    def result(self, verified: VerifiedQueries = ()) -> tuple[Floats, Floats]:
        """For each K the score, and its standard deviation over the rows if `by_row`, or else 0."""
        if self.aggregator.outliers:
            raise InvalidDataError(
                "Held-out row {query} cannot be scored: it has no neighbour at a finite distance, "
                "as when missing values (NaN) leave it no column in common with any other row. "
                "Fill in its values, or leave it out.",
                query=int(np.concatenate(self.aggregator.outliers).min()),
            )
        for query, neighbors in verified:
            self._verify(query, neighbors)
        scores = self._scores()
        if not self._by_row:
            return scores, np.zeros_like(scores)
        return scores, np.sqrt(np.maximum(self._mean_squares(scores) - scores**2, 0))

    def _add_errors(self, total: Integers, values: Floats, truth: Floats, power: int) -> None:
        """Add |values - truth|, to the power 1 or 2, to exact sums: see voting/exact_sums.pxi."""
        sums = np.zeros(total.shape, np.int64)
        vote.add_errors(values, truth, power == 2, sums)
        with self._lock:
            total += sums

    def _verify(self, query: int, neighbors: list[oracle.Neighbor]) -> None:
        """Hold one query's vote at one K, which differs from query to query, against the oracle."""
        distances, rows = zip(*neighbors, strict=True)
        offsets = np.array([0, len(rows)], np.int64)
        found = Neighbors(offsets, np.array(distances), np.array(rows, np.int64))
        place = query % len(self._ks)
        nearest = oracle.nearest(neighbors, self._ks[place], self.aggregator.options.is_ragged)
        predictions = self._predictions(Block(slice(query, query + 1), found), place)
        self.aggregator.verify(query, nearest, predictions)

    @abstractmethod
    def _scores(self) -> Floats: ...

    def _mean_squares(self, scores: Floats) -> Floats:
        """For each K, the mean square of the scores of single rows, if each scores 0 or 1."""
        return scores

    @abstractmethod
    def _predictions(self, block: Block, place: int) -> list[Any]:
        """Those of the block's only query, at the K in this place of `ks`."""


class Winners(RunningScore):
    """A score of the labels that win the votes."""

    aggregator: MajorityVote

    def __init__(
        self, targets: Classes, options: VoteOptions, ks: Integers, by_row: bool = False
    ) -> None:
        super().__init__(MajorityVote(targets, options, 0), ks, by_row)

    def _predictions(self, block: Block, place: int) -> list[Any]:
        return [
            labels.classes[self.aggregator.winners(labels, block, ks=self._ks)[place]]
            for labels in self.aggregator.targets.outputs
        ]


class Accuracy(Winners):
    """The share of rows that are right, or if `is_balanced` the mean of each class's share."""

    def __init__(
        self,
        targets: Classes,
        truth: Classes,
        options: VoteOptions,
        ks: Integers,
        is_balanced: bool = False,
        by_row: bool = False,
    ) -> None:
        super().__init__(targets, options, ks, by_row)
        if is_balanced and len(truth.outputs) > 1:
            raise ValueError("scoring='balanced_accuracy' needs y to have a single output.")
        self._truth = [
            codes_in(fold, true) for fold, true in zip(targets.outputs, truth.outputs, strict=True)
        ]
        # Hits are counted by stratum: the true class if the score is balanced, and else all rows.
        codes = truth.outputs[0].codes
        self._strata = codes if is_balanced else None
        self._sizes = np.bincount(codes) if is_balanced else np.array([len(codes)])
        self._hits = np.zeros((len(self._sizes), len(ks)), np.int64)

    def add(self, block: Block, given: Floats | None = None) -> None:
        right: Any = True
        for labels, truth in zip(self.aggregator.targets.outputs, self._truth, strict=True):
            winners = self.aggregator.winners(labels, block, given, self._ks)
            right &= winners.reshape(-1, len(self._ks)) == truth[block.queries, None]
        if self._strata is None:
            present, hits = np.array([0]), right.sum(axis=0, dtype=np.uint32)
        else:
            strata = self._strata[block.queries]
            order = strata.argsort()
            present, starts = np.unique(strata[order], return_index=True)
            hits = np.add.reduceat(right[order], starts, dtype=np.uint32)
        with self._lock:
            self._hits[present] += hits

    def _scores(self) -> Floats:
        present = self._sizes > 0
        recalls = self._hits[present] / self._sizes[present, None]
        return np.array([recall.mean() for recall in recalls.T])


class MeanError(RunningScore):
    """Minus the mean squared error, or if `is_relative` R². At `power` 1, the absolute error."""

    aggregator: WeightedMean

    def __init__(
        self,
        targets: Values,
        truth: Values,
        options: VoteOptions,
        ks: Integers,
        power: int = 2,
        is_relative: bool = False,
        by_row: bool = False,
    ) -> None:
        super().__init__(WeightedMean(targets, options, 0), ks, by_row)
        self._truth = truth.values.reshape(len(truth.values), -1)
        self._power, self._is_relative = power, is_relative
        # Exact sums of the errors by K and output, and of the rows' squared scores by K.
        self._errors = np.zeros((len(ks), self._truth.shape[1], vote.SUM_DIGITS), np.int64)
        self._squared_scores = np.zeros((len(ks), 1, vote.SUM_DIGITS), np.int64)

    def add(self, block: Block, given: Floats | None = None) -> None:
        n_outputs = self._truth.shape[1]
        row_scores: Any = 0
        for first in range(0, n_outputs, OUTPUTS_PER_PASS):
            outputs = slice(first, first + OUTPUTS_PER_PASS)
            means = self.aggregator.means(block, given, self._ks, outputs)
            truth = self._truth[block.queries, outputs]
            self._add_errors(self._errors[:, outputs], means, truth, self._power)
            if self._by_row:
                errors = np.abs(means - truth[:, None]) ** self._power
                row_scores += errors.sum(axis=2, keepdims=True) / n_outputs
        if self._by_row:
            self._add_errors(self._squared_scores, row_scores, np.zeros((len(row_scores), 1)), 2)

    def _scores(self) -> Floats:
        errors = means_of(self._errors, len(self._truth))
        return explained(errors, self._truth) if self._is_relative else -errors.mean(axis=1)

    def _mean_squares(self, scores: Floats) -> Floats:
        return means_of(self._squared_scores, len(self._truth))[:, 0]

    def _predictions(self, block: Block, place: int) -> list[Any]:
        return [self.aggregator.means(block, ks=self._ks)[0, place]]


def means_of(sums: Integers, n_rows: int) -> Floats:
    """Exact sums divided by the number of rows, with a single rounding."""

    def mean(digits: list[int]) -> float:
        # The digits are in base 2^32, and count units of the smallest float, 2^-1074.
        units = sum(digit << (32 * place) for place, digit in enumerate(digits) if digit)
        rounds_to_infinity = (units >> 1074) >= 2**1024 - 2**970
        return math.inf if rounds_to_infinity else units / (n_rows << 1074)

    return np.array([[*map(mean, of_one_k.tolist())] for of_one_k in sums])


def codes_in(fold: Labels, truth: Labels) -> Integers:
    """The true labels in the codes of a fold's classes, with -1 for a class that it lacks."""
    codes = np.full(len(truth.classes), -1, np.int64)
    codes[np.searchsorted(truth.classes, fold.classes)] = np.arange(len(fold.classes))
    return codes[truth.codes]


R_SQUARED = partial(MeanError, is_relative=True)
ABSOLUTE_ERROR = partial(MeanError, power=1)
ACCURACY_BY_ROW = partial(Accuracy, by_row=True)
MakeScore: TypeAlias = Callable[[Any, Any, VoteOptions, Integers], RunningScore]
# By the estimator's type and `scoring`: the score of a fold, and the one that gives the mean and
# deviation over folds of a single row. One row has no R², so that stays the score of all rows.
BUILT_IN: dict[str | None, dict[str | None, tuple[MakeScore, MakeScore]]] = {
    "classifier": {
        None: (Accuracy, ACCURACY_BY_ROW),
        "accuracy": (Accuracy, ACCURACY_BY_ROW),
        "balanced_accuracy": (partial(Accuracy, is_balanced=True), ACCURACY_BY_ROW),
    },
    "regressor": {
        None: (R_SQUARED, R_SQUARED),
        "r2": (R_SQUARED, R_SQUARED),
        "neg_mean_squared_error": (MeanError, partial(MeanError, by_row=True)),
        "neg_mean_absolute_error": (ABSOLUTE_ERROR, partial(ABSOLUTE_ERROR, by_row=True)),
    },
}

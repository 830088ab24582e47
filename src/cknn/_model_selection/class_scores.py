"""F1, the area under the ROC curve and the log loss of every K, from the search's one pass.

Each follows scikit-learn's scorer of the same name. A case that they leave out, such as several
outputs, goes to that scorer.
"""

from functools import partial
from typing import Any

import numpy as np

from cknn._core import vote
from cknn._input.targets import Labels
from cknn._model_selection.running_scores import (
    MakeScore,
    RunningScore,
    Winners,
    codes_in,
    means_of,
)
from cknn._prediction.targets import Classes
from cknn._prediction.voting import ClassProbabilities, VoteOptions
from cknn._prediction.weights import weigh
from cknn._types import Block, Floats, Integers

LEAST_PROBABILITY = 2.0**-52  # scikit-learn's limit, which keeps the log loss finite
AROUND = np.array([[-1], [0], [1]])


class F1(Winners):
    """2 hits / (predicted + true) for the class 1 if `average` is "binary". Otherwise the mean of
    that over the classes, which is "macro", or is "weighted" by their sizes."""

    def __init__(
        self,
        average: str,
        targets: Classes,
        truth: Classes,
        options: VoteOptions,
        ks: Integers,
    ) -> None:
        super().__init__(targets, options, ks)
        classes, self._truth, *_ = truth.outputs[0]
        self._average = average
        # A fold may lack some classes, so each of its codes is translated to the truth's.
        self._true_codes = np.searchsorted(classes, targets.outputs[0].classes)
        self._is_positive = np.array([label == 1 for label in classes.tolist()])
        self._counts = np.zeros((len(classes), 2, len(ks)), np.int64)  # of misses and of hits

    def add(self, block: Block, given: Floats | None = None) -> None:
        [labels], n_ks = self.aggregator.targets.outputs, len(self._ks)
        winners = self.aggregator.winners(labels, block, given, self._ks)
        cells = self._true_codes.take(winners).reshape(-1, n_ks)
        is_hit = cells == self._truth[block.queries, None]
        cells *= 2
        cells += is_hit
        cells *= n_ks
        cells += np.arange(n_ks)
        counts = np.bincount(cells.ravel(), minlength=self._counts.size)
        with self._lock:
            self._counts += counts.reshape(self._counts.shape)

    def _scores(self) -> Floats:
        sizes = np.bincount(self._truth, minlength=len(self._counts))[:, None]
        involved = self._counts.sum(axis=1) + sizes
        f1 = 2 * self._counts[:, 1] / np.maximum(involved, 1)
        if self._average == "binary":
            return np.asarray(f1[self._is_positive].sum(axis=0))
        weights = involved > 0 if self._average == "macro" else sizes
        return np.asarray((f1 * weights).sum(axis=0) / weights.sum(axis=0))


class Shares(RunningScore):
    """A score of one class's share of the votes. `watched` is that class for each held-out row."""

    aggregator: ClassProbabilities

    def __init__(
        self, targets: Classes, options: VoteOptions, ks: Integers, watched: Integers
    ) -> None:
        super().__init__(ClassProbabilities(targets, options, 0), ks)
        self._watched = watched

    def _shares(self, block: Block, given: Floats | None = None) -> Floats:
        """A share is the weighted mean of 1 for a neighbour of the class, and 0 for any other."""
        [labels] = self.aggregator.targets.outputs
        weights, is_ragged, *_ = self.aggregator.options
        offsets, distances, indices = found = block.found
        watched = np.repeat(self._watched[block.queries], np.diff(offsets))
        matches = (labels.codes.take(indices) == watched).astype(np.int64)
        shares, values = np.empty((len(offsets) - 1, len(self._ks), 1)), np.array([[0.0], [1.0]])
        votes = weigh(found, weights, given, labels)
        failed, n_outliers = vote.average(
            offsets, distances, matches, votes, values, shares, self._ks, is_ragged
        )
        if failed >= 0 or n_outliers:
            self.aggregator.note_failures(block, failed)
        return shares[:, :, 0]

    def _predictions(self, block: Block, place: int) -> list[Any]:
        """The other classes' shares are not scored, and come from the ordinary vote."""
        [labels], [code] = self.aggregator.targets.outputs, self._watched[block.queries]
        shares, as_first = np.zeros((1, len(labels.classes))), Block(slice(0, 1), block.found)
        self.aggregator.winners(labels, as_first, ks=self._ks[: place + 1], shares=shares)
        if code >= 0:
            shares[0, code] = self._shares(block)[0, place]
        return [shares[0]]


class LogLoss(Shares):
    """The mean logarithm of the true class's share, which is minus the loss."""

    def __init__(
        self, targets: Classes, truth: Classes, options: VoteOptions, ks: Integers
    ) -> None:
        super().__init__(targets, options, ks, codes_in(targets.outputs[0], truth.outputs[0]))
        self._losses = np.zeros((len(ks), 1, vote.SUM_DIGITS), np.int64)

    def add(self, block: Block, given: Floats | None = None) -> None:
        shares = self._shares(block, given).clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
        self._add_errors(self._losses, np.log(shares)[:, :, None], np.zeros((len(shares), 1)), 1)

    def _scores(self) -> Floats:
        return -means_of(self._losses, len(self._watched))[:, 0]


class AreaUnderRoc(Shares):
    """The chance that a *positive* row, one of the second class, gets more of that class's votes
    than a negative row does, where a tie counts half.

    This needs the shares in order, so they are all kept. Floats of at least 0 sort as their bits
    do, which leaves room in a *key* for a last bit that says whether the row is positive.
    """

    def __init__(
        self, targets: Classes, truth: Classes, options: VoteOptions, ks: Integers
    ) -> None:
        [labels] = truth.outputs
        positive = labels._replace(codes=np.ones_like(labels.codes))
        super().__init__(targets, options, ks, codes_in(targets.outputs[0], positive))
        self._is_positive = labels.codes
        self._keys: list[Integers] = []  # of each block, by K and row

    def add(self, block: Block, given: Floats | None = None) -> None:
        keys = np.left_shift(self._shares(block, given).view(np.int64).T, 1, order="C")
        keys |= self._is_positive[block.queries]
        self._keys.append(keys)

    def _scores(self) -> Floats:
        n_rows, n_positive = len(self._is_positive), int(self._is_positive.sum())
        n_pairs, areas = n_positive * (n_rows - n_positive), np.full(len(self._ks), np.nan)
        places = np.arange(n_rows)
        for j in range(len(areas) if n_pairs else 0):
            keys = np.concatenate([of_block[j] for of_block in self._keys])
            keys.sort()
            # A positive comes after the negatives that it beats or ties with.
            not_lost = (keys & 1).dot(places) - n_positive * (n_positive - 1) // 2
            tied = keys[1:][keys[1:] ^ keys[:-1] == 1]
            first, middle, end = keys.searchsorted(tied + AROUND)
            areas[j] = (not_lost - (middle - first).dot(end - middle) / 2) / n_pairs
        return areas


def class_score(name: str | None, outputs: list[Labels]) -> MakeScore | None:
    """The running score of this name, if there is one for these labels."""
    classes = outputs[0].classes.tolist()
    scores: dict[str | None, MakeScore] = {
        "f1_macro": partial(F1, "macro"),
        "f1_weighted": partial(F1, "weighted"),
    }
    if len(classes) >= 2:
        scores["neg_log_loss"] = LogLoss
    if len(classes) == 2:
        scores["roc_auc"] = AreaUnderRoc
        if 1 in classes:
            scores["f1"] = partial(F1, "binary")
    return scores.get(name) if len(outputs) == 1 else None

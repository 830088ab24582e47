"""The folds of a cross-validation: which rows are held out together."""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cknn._input.parameters import is_integer, refuse
from cknn._prediction.targets import Targets
from cknn._types import Data, Integers

N_FOLDS = 5
# Of a larger table, `shuffled_splits` holds out about so many rows in all, and so many of a class.
ROWS_TO_SCORE, CLASS_ROWS_TO_SCORE = 5000, 50


class Split:
    """The training and held-out row numbers of one fold.

    Most splitters train on all the rows that they do not hold out. Those are then not stored, so
    that any number of folds takes memory in proportion to the rows.
    """

    def __init__(self, train: Integers, test: Integers, n_rows: int) -> None:
        self.test, self.n_train, self._n_rows = test, len(train), n_rows
        self._train: Integers | None = None
        if not np.array_equal(train, self.train):
            self._train = train

    @property
    def train(self) -> Integers:
        return np.delete(np.arange(self._n_rows), self.test) if self._train is None else self._train


def is_leave_one_out(cv: Any) -> bool:
    splitters = sys.modules.get("sklearn.model_selection")
    return splitters is not None and type(cv) is splitters.LeaveOneOut


def split_rows(cv: Any, X: Data, y: Data, groups: Data, targets: Targets) -> list[Split]:
    strata = targets.strata()
    if hasattr(cv, "split") and not isinstance(cv, str):
        folds = cv.split(X, y, groups)
    elif groups is not None:
        refuse("With groups, cv", "None or a splitter that reads them, such as GroupKFold", cv)
    elif is_integer(cv) and 2 <= cv <= len(strata):
        fold_of = _deal(strata, int(cv))
        folds = ((fold_of != fold, fold_of == fold) for fold in range(cv))
    elif isinstance(cv, Iterable) and not isinstance(cv, str):
        folds = cv
    else:
        wanted = f"None, a splitter, or a number of folds from 2 to n_samples = {len(strata)}"
        refuse("cv", wanted, cv)
    return _as_splits(folds, len(strata))


def shuffled_splits(targets: Targets, groups: Integers | None) -> list[Split]:
    """Five folds that are the same in every run. They keep groups whole, or else are stratified."""
    strata = targets.strata()
    n_rows, sizes = len(strata), np.bincount(strata)
    groups = np.arange(n_rows) if groups is None else groups
    line = np.random.default_rng(0).permutation(n_rows)
    line = line[np.argsort(strata[line], kind="stable")]
    # Groups are dealt out from the largest down, and otherwise as they come in that line.
    _, firsts, numbers, counts = np.unique(groups[line], True, True, True)
    if len(counts) < 2:
        raise ValueError(
            f"weigh_columns=True needs at least two rows or groups (n_samples = {n_rows})."
        )
    n_folds = min(N_FOLDS, len(counts), max(n_rows // 2, 2))  # R² needs two rows in each fold.
    fold_of = np.argsort(np.lexsort((firsts, -counts)))[numbers] % n_folds
    stride = max(min(n_rows // ROWS_TO_SCORE, sizes.min() // CLASS_ROWS_TO_SCORE), 1)
    folds = (
        (np.sort(line[fold_of != fold]), np.sort(line[fold_of == fold][::stride]))
        for fold in range(n_folds)
    )
    return _as_splits(folds, n_rows)


def held_out_together(splits: list[Split], n_rows: int) -> Integers:
    """A group for each row, which it shares with the rows of the last fold that holds it out."""
    groups = np.arange(n_rows, dtype=np.int64)
    for number, split in enumerate(splits):
        groups[split.test] = n_rows + number
    return groups


def _as_splits(folds: Iterable[tuple[Data, Data]], n_rows: int) -> list[Split]:
    numbers = np.arange(n_rows)
    chosen = [
        Split(numbers[np.asarray(train)], numbers[np.asarray(test)], len(numbers))
        for train, test in folds
    ]
    if not chosen or not all(split.n_train and len(split.test) for split in chosen):
        raise ValueError("cv must give at least one fold, each with training and held-out rows.")
    return chosen


def _deal(strata: NDArray[np.int32], n_folds: int) -> Integers:
    """Each row's fold, as under scikit-learn's StratifiedKFold, or its KFold with one stratum.

    It is written out so that an integer `cv` needs no scikit-learn, and gives the same folds.
    Line the rows up by stratum, in order of first appearance, and deal them out in turn. Then let
    each stratum swap what it was dealt so that its share of each fold is a run of its rows.
    """
    first_row = np.unique(strata, return_index=True)[1][strata]
    line = np.argsort(first_row, kind="stable")
    dealt = np.arange(len(strata)) % n_folds
    fold_of = np.empty(len(strata), np.int64)
    fold_of[line] = dealt[np.lexsort((dealt, first_row[line]))]
    return fold_of

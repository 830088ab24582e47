"""Which rows are held out together."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cknn._checks.parameters import is_integer, refuse
from cknn._checks.targets import as_columns, encode
from cknn._search import Integers


def group_codes(groups: Any, n_rows: int) -> Integers:
    columns, _ = as_columns(groups, n_rows, "groups")
    if len(columns) != 1:
        raise ValueError(f"groups must be one column, but has {len(columns)}.")
    return encode(columns[0], "groups").codes.astype(np.int64)


def split_rows(
    cv: Any, X: Any, y: Any, groups: Any, strata: NDArray[np.int32]
) -> list[tuple[Integers, Integers]]:
    """The (training, held-out) row numbers of each fold. An integer `cv` keeps `strata` even."""
    if hasattr(cv, "split") and not isinstance(cv, str):
        folds = cv.split(X, y, groups)
    elif groups is not None:
        refuse("With groups, cv", "None or a splitter that reads them, such as GroupKFold", cv)
    elif is_integer(cv) and 2 <= cv <= len(strata):
        fold_of = _deal(strata, int(cv))
        folds = [(fold_of != fold, fold_of == fold) for fold in range(cv)]
    elif isinstance(cv, Iterable) and not isinstance(cv, str):
        folds = cv
    else:
        wanted = f"None, a splitter, or a number of folds from 2 to n_samples = {len(strata)}"
        refuse("cv", wanted, cv)
    numbers = np.arange(len(strata))
    chosen = [(numbers[np.asarray(train)], numbers[np.asarray(test)]) for train, test in folds]
    if not chosen or not all(len(train) and len(test) for train, test in chosen):
        raise ValueError("cv must give at least one fold, each with training and held-out rows.")
    return chosen


def _deal(strata: NDArray[np.int32], n_folds: int) -> Integers:
    """Each row's fold, as under scikit-learn's StratifiedKFold, or its KFold with one stratum.

    Line the rows up by stratum, in order of first appearance, and deal them out in turn. Then let
    each stratum swap what it was dealt so that its share of each fold is a run of its rows.
    """
    first_row = np.unique(strata, return_index=True)[1][strata]
    line = np.argsort(first_row, kind="stable")
    dealt = np.arange(len(strata)) % n_folds
    fold_of = np.empty(len(strata), np.int64)
    fold_of[line] = dealt[np.lexsort((dealt, first_row[line]))]
    return fold_of

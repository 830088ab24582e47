"""Choosing K. The answer for K is a prefix of that for K + 1, so one search of a fold will do."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, ClassVar, TypeAlias, TypeVar

import numpy as np

from cknn._checks.parameters import (
    Weights,
    check_count,
    check_enough_rows,
    check_weights,
    refuse,
)
from cknn._checks.rows import is_pandas
from cknn._checks.targets import Labels, Values, side_by_side
from cknn._estimators.folds import group_codes, split_rows
from cknn._estimators.predictors import KPredictor
from cknn._estimators.progress import reporter
from cknn._estimators.protocol import parameter_defaults
from cknn._estimators.searcher import Searcher, Settings
from cknn._estimators.sweeps import Sweep
from cknn._estimators.trials import Candidates, Fold, Scorer, score_by_function, score_by_sweep
from cknn._search import Floats, Integers, Progress, Request

Self = TypeVar("Self", bound="ChoosesK")
Scoring: TypeAlias = str | Scorer | None
# The best K grows more slowly than the square root of the rows. The default `ks` ends at twice
# that root, within these limits.
DEFAULT_LARGEST_K = (10, 100)
# Class weights act only where classes meet in a vote, so plain accuracy would choose a K too small
# for them to matter. With them, the default `ks` starts at the plain estimator's default.
SMALLEST_WEIGHTED_K = 5


class ChoosesK(KPredictor):
    _plain: ClassVar[type[KPredictor]]
    _sweeps: ClassVar[Mapping[str | None, Callable[..., Sweep]]]
    ks: Iterable[int] | None
    cv: Any
    scoring: Scoring
    n_neighbors_: int
    weights_: Weights
    best_score_: float
    cv_results_: dict[str, Any]

    def fit(self: Self, X: Any, y: Any, groups: Any = None, *, row_weight: Any = None) -> Self:
        """Score each candidate, keep the best, index all the rows, and return the estimator.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            An array, nested lists, a data frame or a SciPy sparse matrix.
        y : array of shape (n_rows,) or (n_rows, n_outputs)
            The labels or targets, paired with the rows by position.
        groups : array of shape (n_rows,), optional
            With ``cv=None``, no row gets a vote from its own group. A splitter is passed them.
        row_weight : array of shape (n_rows,), optional
            Scales each row's vote, but not its part in the score.
        """
        compares_weights = isinstance(self.weights, list | tuple)
        listed: Any = self.weights if compares_weights else [self.weights]
        if not listed:
            refuse("weights", "a list of at least one entry", listed)
        weightings = [check_weights(weights) for weights in listed]
        score, settings = self._fold_scorer(), self._settings()
        rows, names, is_private = self._rows_of(X)
        n_rows = rows.shape[0]
        targets = self._targets(y, n_rows, row_weight)
        searcher = self._index(rows, names, is_private)
        request = Request(keep_ties=self._is_ragged())

        folds: Iterable[Fold]
        if self.cv is None:
            if groups is not None:
                request = request._replace(groups=group_codes(groups, n_rows))
            available, n_held_out = searcher.available(True, request), n_rows
            model = self._plain_estimator()
            model._adopt(searcher, targets)
            folds = [Fold(model, None, targets, X, _decode(targets))]
        else:
            splits = split_rows(self.cv, X, y, groups, _strata(targets, n_rows))
            available = min(len(train) for train, _ in splits)
            n_held_out = sum(len(test) for _, test in splits)
            folds = self._fit_folds(X, searcher, targets, row_weight, splits)
        ks = self._ks_to_try(n_rows, available)
        candidates = Candidates(ks, weightings, request._replace(k=int(ks[-1])))

        by_fold, done = [], 0
        with reporter(settings.progress, n_held_out, "Choosing K") as report:
            for fold in folds:
                progress = report is not None and partial(_report_fold, report, done, n_held_out)
                by_fold.append(score(fold, candidates, settings._replace(progress=progress)))
                done += searcher.count(fold.queries)

        # Candidates run by K and then by weights, so the first of equal scores has the smallest K.
        table = np.stack([scores.ravel() for scores in by_fold], axis=1)
        means = table.mean(axis=1)
        if np.isnan(means).all():
            raise ValueError("Every K scored NaN, so none can be chosen. Look at scoring and cv.")
        best = int(np.nanargmax(means))
        results: dict[str, Any] = {"n_neighbors": np.repeat(ks, len(weightings))}
        if compares_weights:
            results["weights"] = np.tile(np.fromiter(weightings, object), len(ks))
        self._adopt(searcher, targets)
        self.cv_results_ = results | {"mean_test_score": means, "std_test_score": table.std(axis=1)}
        self.n_neighbors_ = int(results["n_neighbors"][best])
        self.weights_ = weightings[best % len(weightings)]
        self.best_score_ = float(means[best])
        return self

    def _request(self) -> Request:
        return Request(check_count("n_neighbors_", self.n_neighbors_), keep_ties=self._is_ragged())

    def _weights(self) -> Weights:
        return check_weights(self.weights_)

    def _fold_scorer(self) -> Callable[[Fold, Candidates, Settings], Floats]:
        if callable(self.scoring):
            return partial(score_by_function, self.scoring)
        if not isinstance(self.scoring, str | None):
            refuse("scoring", "a name or a function of (estimator, X, y)", self.scoring)
        if self.scoring in self._sweeps:
            return partial(score_by_sweep, self._sweeps[self.scoring])
        try:
            from sklearn.metrics import get_scorer
        except ImportError:
            refuse("Without scikit-learn, scoring", f"one of {list(self._sweeps)}", self.scoring)
        return partial(score_by_function, get_scorer(self.scoring))

    def _ks_to_try(self, n_rows: int, available: int) -> Integers:
        if self.ks is None:
            least, most = DEFAULT_LARGEST_K
            largest = min(max(2 * math.isqrt(n_rows), least), most, max(available, 1))
            smallest = 1 if getattr(self, "class_weight", None) is None else SMALLEST_WEIGHTED_K
            ks = list(range(min(smallest, largest), largest + 1))
        elif isinstance(self.ks, Iterable):
            ks = sorted({check_count("Each of ks", k) for k in self.ks})
        else:
            ks = []
        if not ks:
            refuse("ks", "the values of K to compare, such as range(1, 51)", self.ks)
        check_enough_rows("max(ks)", ks[-1], available, n_rows)
        return np.array(ks, dtype=np.int64)

    def _plain_estimator(self) -> KPredictor:
        shared = parameter_defaults(self._plain).keys() - {"n_neighbors", "weights"}
        params = {name: getattr(self, name) for name in shared}
        return self._plain(**params | {"copy_X": False, "progress": False})

    def _fit_folds(
        self,
        X: Any,
        searcher: Searcher,
        targets: Any,
        row_weight: Any,
        splits: list[tuple[Integers, Integers]],
    ) -> Iterator[Fold]:
        rows, y = searcher.index.rows, _decode(targets)
        for train, test in splits:
            training, queries = rows[train], rows[test]
            if searcher.is_precomputed:
                training, queries = training[:, train], queries[:, train]
            weight = None if row_weight is None else np.asarray(row_weight)[train]
            model = self._plain_estimator().fit(training, y[train], row_weight=weight)
            queries = model._state().searcher.queries(queries, type(self).__name__)
            shown = X.iloc[test] if is_pandas(X) and not searcher.is_precomputed else queries
            yield Fold(model, queries, _take(targets, test), shown, y[test])


def _report_fold(report: Progress, before: int, total: int, done: int, _: int) -> None:
    report(before + done, total)


def _decode(targets: list[Labels] | Values) -> Any:
    if isinstance(targets, Values):
        return targets.targets
    return side_by_side([classes[codes] for classes, codes, _ in targets])


def _take(targets: list[Labels] | Values, rows: Integers) -> list[Labels] | Values:
    if isinstance(targets, Values):
        return Values(targets.targets[rows])
    return [Labels(classes, codes[rows]) for classes, codes, _ in targets]


def _strata(targets: list[Labels] | Values, n_rows: int) -> Any:
    """As in scikit-learn, only a single column of labels is stratified."""
    if isinstance(targets, Values) or len(targets) > 1:
        return np.zeros(n_rows, np.int32)
    return targets[0].codes

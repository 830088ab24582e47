"""Estimators that choose K. The answer for K is a prefix of that for K + 1, so one search does."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, NamedTuple, TypeAlias, TypeVar

import numpy as np

from cknn._checks.metrics import MetricLike
from cknn._checks.parameters import (
    Verify,
    Weights,
    check_count,
    check_enough_rows,
    check_weights,
    refuse,
)
from cknn._checks.rows import is_pandas
from cknn._checks.targets import Labels, Values
from cknn._estimators.base import Fitted
from cknn._estimators.classifiers import KNeighborsClassifier
from cknn._estimators.docstrings import documented
from cknn._estimators.folds import group_codes, split_rows
from cknn._estimators.predictors import Classifier, KPredictor, Regressor
from cknn._estimators.progress import reporter
from cknn._estimators.protocol import parameter_defaults
from cknn._estimators.regressors import KNeighborsRegressor
from cknn._estimators.replay import Replay, prefix
from cknn._estimators.searcher import Searcher, Settings
from cknn._estimators.sweeps import CLASSIFIER_SWEEPS, REGRESSOR_SWEEPS, Sweep
from cknn._search import Floats, Integers, Neighbors, Progress, Request, Rows, Where

Self = TypeVar("Self", bound="ChoosesK")
Scorer: TypeAlias = Callable[[Any, Any, Any], float]
Scoring: TypeAlias = str | Scorer | None
# The best K grows more slowly than the square root of the rows. The default `ks` ends at twice
# that root, within these limits.
DEFAULT_LARGEST_K = (10, 100)
# Class weights act only where classes meet in a vote, so plain accuracy would choose a K too small
# for them to matter. With them, the default `ks` starts at the plain estimator's default.
SMALLEST_WEIGHTED_K = 5


class Fold(NamedTuple):
    model: KPredictor  # a plain estimator, fitted on the training rows
    queries: Rows | None  # None: each of those rows is held out in turn
    truth: Any  # the held-out rows' targets
    X: Any  # the held-out rows and their y, as a scorer gets them
    y: Any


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
        scorer, settings = self._scorer(), self._settings()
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
        ks = self._candidates(n_rows, available)
        request = request._replace(k=int(ks[-1]))

        by_fold, done = [], 0
        with reporter(settings.progress, n_held_out, "Choosing K") as report:
            for fold in folds:
                progress = report is not None and partial(_report_fold, report, done, n_held_out)
                running = settings._replace(progress=progress)
                if scorer is None:
                    by_fold.append(self._sweep(fold, request, running, ks, weightings))
                else:
                    by_fold.append(_call_scorer(scorer, fold, request, running, ks, weightings))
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

    def _scorer(self) -> Scorer | None:
        """None for a score that is built in."""
        if callable(self.scoring):
            return self.scoring
        if not isinstance(self.scoring, str | None):
            refuse("scoring", "a name or a function of (estimator, X, y)", self.scoring)
        if self.scoring in self._sweeps:
            return None
        try:
            from sklearn.metrics import get_scorer
        except ImportError:
            refuse("Without scikit-learn, scoring", f"one of {list(self._sweeps)}", self.scoring)
        scorer: Scorer = get_scorer(self.scoring)
        return scorer

    def _candidates(self, n_rows: int, available: int) -> Integers:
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

    def _sweep(
        self,
        fold: Fold,
        request: Request,
        settings: Settings,
        ks: Integers,
        weightings: list[Weights],
    ) -> Floats:
        """A built-in score, by K and weights."""
        searcher = fold.model._state().searcher
        rules = [fold.model.set_params(weights=weights)._plan().rule for weights in weightings]
        new_sweep = partial(
            self._sweeps[None if callable(self.scoring) else self.scoring], truth=fold.truth
        )
        sweeps = {j: new_sweep(rules[j], ks) for j, w in enumerate(weightings) if not callable(w)}

        def consume(where: Where, found: Neighbors) -> None:
            for sweep in sweeps.values():
                sweep.add(where, found)

        scores = np.empty((len(ks), len(weightings)))
        if len(sweeps) == len(rules):
            passed = searcher.search(fold.queries, request, consume, settings)
        else:
            # A function sees the whole batch and its width, so it is called for each K.
            found, passed = searcher.collect(fold.queries, request, settings)
            everyone = slice(0, searcher.count(fold.queries))
            consume(everyone, found)
            for j, rule in enumerate(rules):
                for i in range(len(ks)) if j not in sweeps else ():
                    assert rule is not None
                    voters = prefix(found, ks[i], request.keep_ties)
                    single = new_sweep(rule, ks[i : i + 1])
                    single.add(everyone, voters, rule.call_weights(voters))
                    scores[i, j] = single.scores()[0]
        for j, sweep in sweeps.items():
            for query, neighbors in passed:
                sweep.verify(query, neighbors)
            scores[:, j] = sweep.scores()
        return scores


def _call_scorer(
    scorer: Scorer,
    fold: Fold,
    request: Request,
    settings: Settings,
    ks: Integers,
    weightings: list[Weights],
) -> Floats:
    """Any other score, by K and weights."""
    fitted = fold.model._state()
    found, _ = fitted.searcher.collect(fold.queries, request, settings)
    fold.model._fitted = Fitted(Replay(fitted.searcher, fold.X, request, found), fitted.targets)
    return np.array(
        [
            [
                float(scorer(fold.model.set_params(n_neighbors=k, weights=weights), fold.X, fold.y))
                for weights in weightings
            ]
            for k in ks.tolist()
        ]
    )


def _report_fold(report: Progress, before: int, total: int, done: int, _: int) -> None:
    report(before + done, total)


def _decode(targets: list[Labels] | Values) -> Any:
    if isinstance(targets, Values):
        return targets.targets
    columns = [classes[codes] for classes, codes, _ in targets]
    return columns[0] if len(columns) == 1 else np.stack(columns, axis=1)


def _take(targets: list[Labels] | Values, rows: Integers) -> list[Labels] | Values:
    if isinstance(targets, Values):
        return Values(targets.targets[rows])
    return [Labels(classes, codes[rows]) for classes, codes, _ in targets]


def _strata(targets: list[Labels] | Values, n_rows: int) -> Any:
    """As in scikit-learn, only a single column of labels is stratified."""
    if isinstance(targets, Values) or len(targets) > 1:
        return np.zeros(n_rows, np.int32)
    return targets[0].codes


@documented
class KNeighborsClassifierCV(ChoosesK, Classifier):
    """A `KNeighborsClassifier` that chooses K by cross-validation.

    One search of each fold scores every K, and every entry of `weights` if that is a list.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    n_neighbors_ : int
        The K with the best score. Of equal scores, the smaller K wins.
    weights_ : str or callable
        The weights that go with it.
    best_score_ : float
        Their mean score.
    cv_results_ : dict of arrays
        `n_neighbors`, `mean_test_score` and `std_test_score` of each candidate, and `weights` if
        that is a list.
    classes_ : ndarray, or a list of one for each output
        The labels, sorted.
    {attributes}

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3], [4], [10], [11], [12]], [0, 0, 1, 0, 0, 1, 1, 1]
    >>> model = cknn.KNeighborsClassifierCV(ks=[1, 3, 5]).fit(X, y)
    >>> model.n_neighbors_, model.best_score_
    (3, 0.875)
    """

    _plain = KNeighborsClassifier
    _sweeps = CLASSIFIER_SWEEPS

    def __init__(
        self,
        ks: Iterable[int] | None = None,
        *,
        cv: Any = None,
        scoring: Scoring = None,
        weights: Weights | Sequence[Weights] = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: MetricLike = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        class_weight: Any = None,
        distance_ties: str = "first",
        vote_ties: str = "smallest",
        copy_X: bool = True,
        verify: Verify = "auto",
        progress: bool | Progress = False,
    ) -> None:
        self._keep(locals())


@documented
class KNeighborsRegressorCV(ChoosesK, Regressor):
    """A `KNeighborsRegressor` that chooses K by cross-validation.

    One search of each fold scores every K, and every entry of `weights` if that is a list.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    n_neighbors_ : int
        The K with the best score. Of equal scores, the smaller K wins.
    weights_ : str or callable
        The weights that go with it.
    best_score_ : float
        Their mean score.
    cv_results_ : dict of arrays
        `n_neighbors`, `mean_test_score` and `std_test_score` of each candidate, and `weights` if
        that is a list.
    {attributes}

    Examples
    --------
    >>> X = [[x] for x in range(10)]
    >>> cknn.KNeighborsRegressorCV(ks=[1, 2, 3]).fit(X, range(10)).n_neighbors_
    2
    """

    _plain = KNeighborsRegressor
    _sweeps = REGRESSOR_SWEEPS

    def __init__(
        self,
        ks: Iterable[int] | None = None,
        *,
        cv: Any = None,
        scoring: Scoring = None,
        weights: Weights | Sequence[Weights] = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: MetricLike = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        distance_ties: str = "first",
        copy_X: bool = True,
        verify: Verify = "auto",
        progress: bool | Progress = False,
    ) -> None:
        self._keep(locals())

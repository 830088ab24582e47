"""Choosing K. The answer for K is a prefix of that for K + 1, so one search of a fold will do."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, ClassVar, TypeAlias, TypeVar

import numpy as np

from cknn._validation.alignment import by_column_name, check_same_order
from cknn._validation.parameters import (
    Weights,
    check_count,
    check_enough_rows,
    check_mask,
    check_weights,
    refuse,
)
from cknn._validation.tables import is_pandas
from cknn._validation.targets import Labels, RegressionTargets, side_by_side
from cknn._estimators.base import Plan
from cknn._model_selection.folds import Split, group_codes, is_leave_one_out, split_rows
from cknn._estimators.pitfalls import warn_if_row_order_decides, warn_if_rows_have_copies
from cknn._estimators.predictors import KPredictor, explains_sample_weight
from cknn._estimators.progress import reporter
from cknn._estimators.protocol import parameter_defaults
from cknn._estimators.searcher import Searcher, Settings
from cknn._model_selection.running_scores import Sweep
from cknn._model_selection.search import Candidates, Fold, Scorer, score_by_function, score_by_sweep
from cknn._types import Floats, Integers, Neighbors, Progress, Request, Rows

Self = TypeVar("Self", bound="KNeighborsCVBase")
Scoring: TypeAlias = str | Scorer | None
# The best K grows more slowly than the square root of the rows. The default `ks` ends at twice
# that root, within these limits.
DEFAULT_LARGEST_K = (10, 100)
# Class weights act only where classes meet in a vote, so plain accuracy would choose a K too small
# for them to matter. With them, the default `ks` starts at the plain estimator's default.
SMALLEST_WEIGHTED_K = 5


class KNeighborsCVBase(KPredictor):
    _plain: ClassVar[type[KPredictor]]
    _sweeps: ClassVar[Mapping[str | None, Callable[..., Sweep]]]
    ks: Iterable[int] | None
    cv: Any
    scoring: Scoring
    n_neighbors_: int
    weights_: Weights
    best_score_: float
    cv_results_: dict[str, Any]

    @explains_sample_weight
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
            Afterwards, a search with ``X=None`` leaves out each row's whole group.
        row_weight : array of shape (n_rows,), optional
            Scales each row's vote, but not its part in the score.
        """
        compares_weights = isinstance(self.weights, list | tuple)
        listed: Any = self.weights if compares_weights else [self.weights]
        if not listed:
            refuse("weights", "a list of at least one entry", listed)
        weightings = [check_weights(weights) for weights in listed]
        score, settings = self._fold_scorer(), self._settings()
        rows, source, is_private = self._rows_of(X)
        check_same_order(source.order, y=y, groups=groups, row_weight=row_weight)
        n_rows = rows.shape[0]
        targets = self._targets(y, n_rows, row_weight)
        searcher = self._index(rows, source, is_private)
        request = Request(keep_ties=self._is_ragged())

        folds: Iterable[Fold]
        codes = None if groups is None else group_codes(groups, n_rows)
        leaves_one_out = is_leave_one_out(self.cv)
        is_one_search = leaves_one_out and self._folds_are_alike(searcher, weightings)
        if self.cv is None or is_one_search:
            request = request._replace(groups=None if leaves_one_out else codes)
            available, n_held_out = searcher.available(True, request), n_rows
            model = self._plain_estimator(searcher)
            model._adopt(searcher, targets)
            folds = [Fold(model, None, targets, X, _decode(targets))]
        else:
            splits = split_rows(self.cv, X, y, groups, _strata(targets, n_rows))
            available = min(split.n_train for split in splits)
            n_held_out = sum(len(split.test) for split in splits)
            folds = self._fit_folds(X, searcher, targets, row_weight, splits)
        ks = self._ks_to_try(n_rows, available)
        candidates = Candidates(ks, weightings, request._replace(k=int(ks[-1])))

        deviations = None
        # One row has no R², so that is pooled, as under cv=None.
        if is_one_search and (isinstance(targets, list) or self.scoring not in (None, "r2")):
            deviations = np.empty((len(ks), len(weightings)))
            kind = self._sweeps[None if isinstance(targets, list) else "neg_mean_squared_error"]
            score = partial(score_by_sweep, kind, deviations=deviations)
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
        if leaves_one_out or (self.cv is None and groups is None):
            warn_if_rows_have_copies(searcher)
        if not request.keep_ties:
            warn_if_row_order_decides(searcher, targets, None, int(results["n_neighbors"][best]))
        spread = table.std(axis=1) if deviations is None else deviations.ravel()
        self._adopt(searcher, targets)
        self._remember_outputs(y)
        self._groups = codes
        self.cv_results_ = results | {"mean_test_score": means, "std_test_score": spread}
        self.n_neighbors_ = int(results["n_neighbors"][best])
        self.weights_ = weightings[best % len(weightings)]
        self.best_score_ = float(means[best])
        return self

    def _request(self) -> Request:
        return Request(check_count("n_neighbors_", self.n_neighbors_), keep_ties=self._is_ragged())

    def _voters(self, plan: Plan, queries: Rows | None) -> Request:
        return plan.request._replace(groups=self._groups) if queries is None else plan.request

    def _nearest(self, X: Any, n_neighbors: int | None, mask: Any) -> tuple[Neighbors, int]:
        if X is not None or self._groups is None:
            return super()._nearest(X, n_neighbors, mask)
        searcher, settings, _, _ = self._plan()
        k = check_count("n_neighbors", self.n_neighbors_ if n_neighbors is None else n_neighbors)
        check_same_order(searcher.order, mask=mask)
        request = Request(k, mask=check_mask(mask, searcher.n_rows), groups=self._groups)
        return searcher.collect(None, request, settings)[0], k

    def get_metadata_routing(self) -> Any:
        """As for any estimator, but `fit` also asks for `groups` if the splitter does."""
        request = super().get_metadata_routing()
        if request.fit.requests["groups"] is None and hasattr(self.cv, "get_metadata_routing"):
            alias = self.cv.get_metadata_routing().split.requests.get("groups")
            request.fit.add_request(param="groups", alias=alias)
        return request

    def _folds_are_alike(self, searcher: Searcher, weightings: list[Weights]) -> bool:
        """Whether one search, in which each row skips itself, scores as a fit per row would."""
        learns = searcher.metric in ("seuclidean", "mahalanobis") and all(
            value is None for value in (self.metric_params or {}).values()
        )
        class_weight = getattr(self, "class_weight", None)
        listed = class_weight if isinstance(class_weight, list | tuple) else [class_weight]
        is_built_in = not callable(self.scoring) and self.scoring in self._sweeps
        return is_built_in and not (
            learns or "balanced" in listed or any(map(callable, weightings))
        )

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

    def _plain_estimator(self, searcher: Searcher) -> KPredictor:
        shared = parameter_defaults(self._plain).keys() - {"n_neighbors", "weights"}
        params = {name: getattr(self, name) for name in shared}
        params["metric_params"] = by_column_name(self.metric_params, searcher.names)
        return self._plain(**params | {"copy_X": False, "progress": False})

    def _fit_folds(
        self,
        X: Any,
        searcher: Searcher,
        targets: Any,
        row_weight: Any,
        splits: list[Split],
    ) -> Iterator[Fold]:
        rows, y = searcher.index.rows, _decode(targets)
        for split in splits:
            train, test = split.train, split.test
            training, queries = rows[train], rows[test]
            if searcher.is_precomputed:
                training, queries = training[:, train], queries[:, train]
            weight = None if row_weight is None else np.asarray(row_weight)[train]
            model = self._plain_estimator(searcher).fit(training, y[train], row_weight=weight)
            queries = model._state().searcher.queries(queries, type(self).__name__)
            shown = X.iloc[test] if is_pandas(X) and not searcher.is_precomputed else queries
            yield Fold(model, queries, _take(targets, test), shown, y[test])


def _report_fold(report: Progress, before: int, total: int, done: int, _: int) -> None:
    report(before + done, total)


def _decode(targets: list[Labels] | RegressionTargets) -> Any:
    if isinstance(targets, RegressionTargets):
        return targets.targets
    return side_by_side([classes[codes] for classes, codes, _ in targets])


def _take(targets: list[Labels] | RegressionTargets, rows: Integers) -> list[Labels] | RegressionTargets:
    if isinstance(targets, RegressionTargets):
        return RegressionTargets(targets.targets[rows])
    return [Labels(classes, codes[rows]) for classes, codes, _ in targets]


def _strata(targets: list[Labels] | RegressionTargets, n_rows: int) -> Any:
    """As in scikit-learn, only a single column of labels is stratified."""
    if isinstance(targets, RegressionTargets) or len(targets) > 1:
        return np.zeros(n_rows, np.int32)
    return targets[0].codes

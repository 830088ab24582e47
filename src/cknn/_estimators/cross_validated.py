"""Estimators that choose K by cross-validation, and then predict with it.

The grid search is in `_model_selection`. This file gives it its folds, and keeps what it chooses.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import count
from typing import Any, ClassVar, TypeVar

import numpy as np

from cknn._data.row_filter import RowFilter
from cknn._estimators.classification import Classifier, KNeighborsClassifier
from cknn._estimators.mixins import KNeighborsMixin
from cknn._estimators.predictor import Predictor, explains_sample_weight
from cknn._estimators.regression import KNeighborsRegressor, Regressor
from cknn._index.index import NeighborIndex
from cknn._index.progress import reporter
from cknn._input.containers import is_pandas, take_rows, unmasked
from cknn._input.parameters import Weights, check_flag
from cknn._input.schema import Schema
from cknn._metrics.base import MetricLike
from cknn._metrics.registry import MetricChoice, make_metric
from cknn._model.changes import METRIC
from cknn._model.state import CheckedParameters, FittedState
from cknn._model.training import TrainingData, TrainingRows, training_rows_of
from cknn._model_selection.column_weights import BATCH_ROWS, N_STEPS, ColumnWeigher
from cknn._model_selection.folds import (
    Split,
    held_out_together,
    is_leave_one_out,
    shuffled_splits,
    split_rows,
)
from cknn._model_selection.search import (
    Fold,
    Grid,
    Scoring,
    check_ks,
    check_scoring,
    check_weightings,
    choose,
    is_built_in,
    score_folds,
)
from cknn._prediction.pitfalls import warn_of_pitfalls
from cknn._prediction.targets import ClassWeight, Targets
from cknn._sklearn.docstrings import documented
from cknn._sklearn.protocol import parameter_defaults
from cknn._types import Data, Floats, Integers, Params, Progress, SearchOptions, Verify

Self = TypeVar("Self", bound="KNeighborsCVBase")
CHOICES = ("ks", "cv", "scoring", "weights", "weigh_columns")  # These say how `fit` chooses.


class KNeighborsCVBase(KNeighborsMixin, Predictor):
    _fold_model: ClassVar[type[Predictor]]
    _obstacle_to_updates = "it chooses K from all its rows"
    ks: Iterable[int] | None
    cv: Any
    scoring: Scoring
    weigh_columns: bool
    n_neighbors_: int
    weights_: Weights
    best_score_: float
    cv_results_: dict[str, Any]

    @explains_sample_weight
    def fit(self: Self, X: Data, y: Data, groups: Data = None, *, row_weight: Data = None) -> Self:
        """Score each K, keep the best, index all the rows, and return the estimator.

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
        return self._fit(TrainingData(X, y, row_weight, groups))

    @property
    def column_weights_(self) -> Floats:
        """The weight that was learnt for each column, in the order of `feature_names_in_`."""
        state = self._state()
        if not state.fitted_with["weigh_columns"]:
            raise AttributeError("column_weights_ needs a fit with weigh_columns=True.")
        return np.array(state.index.metric.options["w"])

    @property
    def column_influence_(self) -> Floats:
        """How much each column counts, whatever its unit: `column_weights_` as they would be for
        columns of equal spread. The largest is 1."""
        if not hasattr(self, "column_weights_"):
            raise AttributeError("column_influence_ needs a fit with weigh_columns=True.")
        index = self._local_index("column_influence_")
        return ColumnWeigher(index.rows, index.metric, self._state().targets, None).influence()

    @property
    def best_params_(self) -> dict[str, Any]:
        """What `fit` chose, as parameters of the plain estimator."""
        fitted_with = self._state().fitted_with
        chosen: dict[str, Any] = {"n_neighbors": self.n_neighbors_, "weights": self.weights_}
        if fitted_with["weigh_columns"]:
            w, names = self.column_weights_.tolist(), getattr(self, "feature_names_in_", ())
            w = dict(zip(names, w, strict=True)) if len(set(names)) == len(w) else w
            chosen["metric_params"] = {**(fitted_with["metric_params"] or {}), "w": w}
        return chosen

    def get_metadata_routing(self) -> Any:
        """As for any estimator, but `fit` also asks for `groups` if the splitter does."""
        request = super().get_metadata_routing()
        if request.fit.requests["groups"] is None and hasattr(self.cv, "get_metadata_routing"):
            alias = self.cv.get_metadata_routing().split.requests.get("groups")
            request.fit.add_request(param="groups", alias=alias)
        return request

    def _check_parameters(self) -> CheckedParameters:
        # Until `fit` has chosen, any K and weights will do for checking the other parameters.
        k, weights = (1, None) if self._fitted is None else (self.n_neighbors_, self.weights_)
        return self._parameters_for(self._request_for(k), weights)

    def _learn(self, state: FittedState, data: TrainingData | None) -> dict[str, Any]:
        index, weightings = state.index.local("Choosing K"), check_weightings(self.weights)
        assert data is not None
        learned = super()._learn(state, data)
        weighs = check_flag("weigh_columns", self.weigh_columns)
        by_row = not weighs and self._one_search_serves_every_fold(state, weightings)
        score = check_scoring(self.scoring, self._estimator_type, state.targets, by_row)

        # Without splits there is one search, in which each row leaves out itself or its group.
        targets, groups, splits, row_filter = state.targets, state.groups, [], None
        leaves_one_out = self.cv is None or is_leave_one_out(self.cv)
        if weighs and leaves_one_out:  # Weights cannot be learnt again for each row.
            splits = shuffled_splits(targets, groups)
        elif self.cv is not None and not by_row:
            splits = split_rows(self.cv, data.X, data.y, data.groups, targets)
        elif self.cv is None and groups is not None:
            row_filter = RowFilter(groups=groups)
        n_held_out = sum(len(split.test) for split in splits) or index.n_rows
        available = row_filter.available(index.n_rows) if row_filter else index.n_rows - 1
        available = min((split.n_train for split in splits), default=available)

        ks = check_ks(self.ks, index.n_rows, available, self._class_weight() is not None)
        request = self._request_for(int(ks[-1]))._replace(filter=row_filter)
        checked = [self._parameters_for(request, weights) for weights in weightings]
        grid = Grid(ks, [each.vote for each in checked], request)
        options = checked[0].options

        # A fold is fitted on an array, so parameters cannot be matched to its columns by name.
        params = index.schema.metric_params(self.metric, self.metric_params)
        by_fold, before = [params] * len(splits), 0  # `before` counts queries, for progress
        if weighs:
            if groups is None:
                groups = held_out_together([] if leaves_one_out else splits, index.n_rows)
            before = len(splits) * N_STEPS * BATCH_ROWS
            *by_fold, params = self._weigh(index, targets, groups, splits, params, options)
            index = state.index = self._index_with(params, index, options.n_jobs)

        folds: Iterable[Fold] = self._fit_folds(index, targets, data, splits, by_fold)
        if not splits:
            model_of = partial(self._fold_model_of, params, targets)
            folds = [Fold(index, targets, None, targets, None, model_of, data.X, targets.as_y())]
        means, deviations = score_folds(folds, n_held_out, grid, score, options, before)
        chosen = choose(grid, means, deviations, isinstance(self.weights, list | tuple))

        best = request._replace(k=chosen["n_neighbors_"])
        warn_of_pitfalls(index, targets, None, best, set() if leaves_one_out else {"copies"})
        return learned | chosen

    def _weigh(
        self,
        index: NeighborIndex,
        targets: Targets,
        groups: Integers,
        splits: list[Split],
        params: Params,
        options: SearchOptions,
    ) -> list[Params]:
        """The metric's parameters for each fold, with weights from its training rows alone. Last
        come the model's, with their geometric mean, which varies less than those of one fit."""
        weigher = ColumnWeigher(index.rows, index.metric, targets, options.n_jobs)
        n_queries, done = len(splits) * N_STEPS * BATCH_ROWS, count(BATCH_ROWS, BATCH_ROWS)
        total = n_queries + sum(len(split.test) for split in splits)
        with reporter(options.progress, n_queries, "Weighing columns") as report:
            gains = [
                weigher.learn(split.train, groups, lambda: report and report(next(done), total))
                for split in splits
            ]
        gains.append(np.mean(gains, axis=0))
        return [{**(params or {}), "w": weigher.weights(each)} for each in gains]

    def _index_with(
        self, params: Params, index: NeighborIndex, n_jobs: int | None
    ) -> NeighborIndex:
        """An index of the same rows, with these in place of the user's `metric_params`."""
        table = training_rows_of(index, MetricChoice(self.metric, params))
        return self._build_index(
            table, False, n_jobs, lambda metric, p, _, rows: make_metric(metric, p, params, rows)
        )

    def _class_weight(self) -> ClassWeight:
        return self.class_weight if isinstance(self, Classifier) else None

    def _one_search_serves_every_fold(self, state: FittedState, weightings: list[Weights]) -> bool:
        """Whether `cv` is `LeaveOneOut()`, and needs no fit for each row. It does need them if the
        metric, the class weights or a function of the user's might depend on the rows it is shown.
        """
        if not (is_leave_one_out(self.cv) and is_built_in(self.scoring, self._estimator_type)):
            return False
        if self._estimator_type == "regressor" and self.scoring in (None, "r2"):
            return True  # One row has no R², so all the rows are scored together, as for cv=None.
        class_weight = self._class_weight()
        by_output = class_weight if isinstance(class_weight, list | tuple) else [class_weight]
        return not (
            state.index.metric.estimates_parameters(self.metric_params or {})
            or "balanced" in by_output
            or any(map(callable, weightings))
        )

    def _new_fold_model(self, metric_params: Params) -> Predictor:
        shared = parameter_defaults(self._fold_model).keys() - {"n_neighbors", "weights"}
        params = {name: getattr(self, name) for name in shared} | {"metric_params": metric_params}
        return self._fold_model(**params | {"copy_X": False, "progress": False})

    def _fold_model_of(self, params: Params, targets: Targets, index: NeighborIndex) -> Predictor:
        """A plain estimator for a scorer, which is not warned of pitfalls for each K."""
        model, state = self._new_fold_model(params), FittedState(index, targets)
        state.pitfalls_tested |= {"order", "copies"}
        model._install(state, {})
        return model

    def _fit_folds(
        self,
        whole: NeighborIndex,
        truth: Targets,
        data: TrainingData,
        splits: list[Split],
        by_fold: list[Params],
    ) -> Iterator[Fold]:
        """One at a time, so that only one fold's rows and index are held."""
        y, encoding = truth.as_y(), whole.schema.encoding
        is_precomputed = whole.metric.is_precomputed
        row_weight = None if data.row_weight is None else np.asarray(unmasked(data.row_weight))
        for split, params in zip(splits, by_fold, strict=True):
            train, test = split.train, split.test
            rows, queries = whole.rows.take(train), whole.rows.take(test)
            training, X = rows.plain(), queries.plain()
            if is_precomputed:
                training, X = training[:, train], X[:, train]
            elif encoding is not None:  # the rows are codes already
                training = TrainingRows(rows, Schema(rows.shape[1], encoding=encoding))
            weight = None if row_weight is None else row_weight[train]
            state = self._new_fold_model(params).fit(training, y[train], row_weight=weight)._state()
            index = state.index.local("A fold")
            if is_precomputed:
                queries = index.schema.check_table(X, type(self).__name__).rows
            elif encoding is not None or is_pandas(data.X):
                X = take_rows(data.X, test)
            model_of = partial(self._fold_model_of, params, state.targets)
            yield Fold(index, state.targets, queries, truth.take(test), split, model_of, X, y[test])


@documented
class KNeighborsClassifierCV(KNeighborsCVBase, Classifier):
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
    best_params_ : dict
        All that was chosen, as parameters of the plain estimator.
    column_weights_ : ndarray
        Under `weigh_columns`, the `w` that was learnt. The largest is 1.
    column_influence_ : ndarray
        The same without the columns' units, which says how much each column counts.
    cv_results_ : dict of arrays
        `n_neighbors`, `mean_test_score` and `std_test_score` of each K, and `weights` if that
        is a list.
    classes_ : ndarray, or a list of one for each output
        The labels, sorted.
    outlier_label_ : list or None
        The label of queries without neighbours, for each output.
    {attributes}

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3], [4], [10], [11], [12]], [0, 0, 1, 0, 0, 1, 1, 1]
    >>> model = cknn.KNeighborsClassifierCV(ks=[1, 3, 5]).fit(X, y)
    >>> model.n_neighbors_, model.best_score_
    (3, 0.875)
    """

    _fold_model = KNeighborsClassifier
    _read_by_fit = (*Classifier._read_by_fit, *CHOICES)

    def __init__(
        self,
        ks: Iterable[int] | None = None,
        *,
        cv: Any = None,
        scoring: Scoring = None,
        weights: Weights | Sequence[Weights] = "uniform",
        weigh_columns: bool = False,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: MetricLike = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        class_weight: ClassWeight = None,
        distance_ties: str = "first",
        vote_ties: str = "smallest",
        outlier_label: Any = None,
        copy_X: bool = True,
        verify: Verify = "auto",
        progress: bool | Progress = False,
    ) -> None:
        self._keep(locals())


@documented
class KNeighborsRegressorCV(KNeighborsCVBase, Regressor):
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
    best_params_ : dict
        All that was chosen, as parameters of the plain estimator.
    column_weights_ : ndarray
        Under `weigh_columns`, the `w` that was learnt. The largest is 1.
    column_influence_ : ndarray
        The same without the columns' units, which says how much each column counts.
    cv_results_ : dict of arrays
        `n_neighbors`, `mean_test_score` and `std_test_score` of each K, and `weights` if that
        is a list.
    {attributes}

    Examples
    --------
    >>> X = [[x] for x in range(10)]
    >>> cknn.KNeighborsRegressorCV(ks=[1, 2, 3]).fit(X, range(10)).n_neighbors_
    2
    """

    _fold_model = KNeighborsRegressor
    _read_by_fit = (*METRIC, *CHOICES)

    def __init__(
        self,
        ks: Iterable[int] | None = None,
        *,
        cv: Any = None,
        scoring: Scoring = None,
        weights: Weights | Sequence[Weights] = "uniform",
        weigh_columns: bool = False,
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

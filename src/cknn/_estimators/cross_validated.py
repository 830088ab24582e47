"""Estimators that choose K by cross-validation, and then predict with it.

The grid search is in `_model_selection`. This file gives it its folds, and keeps what it chooses.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np

from cknn._estimators.base import Predictor, explains_sample_weight
from cknn._estimators.classification import Classifier, KNeighborsClassifier
from cknn._estimators.docstrings import documented
from cknn._estimators.mixins import KNeighborsMixin, k_request
from cknn._estimators.protocol import parameter_defaults
from cknn._estimators.regression import KNeighborsRegressor, Regressor
from cknn._estimators.state import CheckedParameters, FittedState, Presenter, Table, TrainingData
from cknn._metrics.base import MetricLike
from cknn._model_selection.folds import Split, as_y, is_leave_one_out, split_rows, take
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
    truncate,
)
from cknn._prediction.pitfalls import warn_of_pitfalls
from cknn._prediction.voting import Aggregator
from cknn._types import Neighbors, Progress, Request, Rows, Verify
from cknn._validation.parameters import Weights
from cknn._validation.schema import Schema
from cknn._validation.tables import is_pandas, is_sparse, take_rows, unmasked

Self = TypeVar("Self", bound="KNeighborsCVBase")


class FoldModel(Predictor):
    """The model that a scorer gets. It answers for the held-out rows from the fold's one search."""

    def remember(self, fold: Fold, request: Request, found: Neighbors) -> None:
        self._held_out, self._holds_out_own_rows = fold.X, fold.queries is None
        self._largest_k, self._found = request.k or 0, found

    def _predict(self, X: Any, aggregator: type[Aggregator], mask: Any = None) -> Any:
        state, (request, _, vote) = self._ready()
        found = self._find(X, request._replace(mask=mask), lambda _, found: found)
        return aggregator(state.targets, vote, len(found.offsets) - 1).result_for(found)

    def _find(self, X: Any, request: Request, present: Presenter) -> Any:
        index = self._state().index
        if X is not None and X is not self._held_out:
            queries = index.schema.check_queries(X, type(self).__name__, warns=False)
            if not self._holds_out_own_rows:
                state, checked = self._ready()
                request = state.check_request(request, X, queries)
                return present(index.n_rows, index.collect(queries, request, checked.options)[0])
            if not _are_equal(queries, index.rows):
                raise ValueError(
                    "With cv=None, a scorer must ask about all of the X that it is given, in "
                    "order, since any other copy of a row would vote for itself. Select from the "
                    "predictions instead, or set cv to a number of folds."
                )
        if request.k is None or request.k > self._largest_k or request.mask is not None:
            raise ValueError(
                f"A scorer can ask for at most {self._largest_k} neighbours, without a mask."
            )
        return present(index.n_rows, truncate(self._found, request.k, request.keep_ties))


class FoldClassifier(FoldModel, KNeighborsClassifier):
    pass


class FoldRegressor(FoldModel, KNeighborsRegressor):
    pass


def _are_equal(a: Rows, b: Rows) -> bool:
    if is_sparse(a) or is_sparse(b):
        return bool(a.shape == b.shape and not (a != b).sum())
    return np.array_equal(a, b, equal_nan=True)


class KNeighborsCVBase(KNeighborsMixin, Predictor):
    _fold_model: ClassVar[type[FoldModel]]
    ks: Iterable[int] | None
    cv: Any
    scoring: Scoring
    distance_ties: str
    n_neighbors_: int
    weights_: Weights
    best_score_: float
    cv_results_: dict[str, Any]

    @explains_sample_weight
    def fit(self: Self, X: Any, y: Any, groups: Any = None, *, row_weight: Any = None) -> Self:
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
        return self._parameters_for(k_request(k, self.distance_ties), weights)

    def _learn(self, state: FittedState, data: TrainingData) -> dict[str, Any]:
        index, weightings = state.index, check_weightings(self.weights)
        assert state.targets is not None
        # One held-out row has no R² of its own, so that score is always pooled.
        is_r2 = self._estimator_type == "regressor" and self.scoring in (None, "r2")
        by_row = is_leave_one_out(self.cv) and (
            is_r2 or self._learns_nothing_from_rows(state, weightings)
        )
        score = check_scoring(self.scoring, self._estimator_type, state.targets, by_row)
        groups = state.groups if self.cv is None else None

        folds: Iterable[Fold]
        if self.cv is None or by_row:  # one search, in which each row skips itself or its group
            available, n_held_out = index.available(True, Request(groups=groups)), index.n_rows
            folds = [self._fold_of_all_rows(state, data)]
        else:
            splits = split_rows(self.cv, data.X, data.y, data.groups, state.targets)
            available = min(split.n_train for split in splits)
            n_held_out = sum(len(split.test) for split in splits)
            folds = self._fit_folds(state, data, splits)

        ks = check_ks(self.ks, index.n_rows, available, self._class_weight() is not None)
        request = k_request(int(ks[-1]), self.distance_ties)._replace(groups=groups)
        checked = [self._parameters_for(request, weights) for weights in weightings]
        grid = Grid(ks, [each.vote for each in checked], request)
        means, deviations = score_folds(folds, n_held_out, grid, score, checked[0].options)
        chosen = choose(grid, means, deviations, isinstance(self.weights, list | tuple))

        best = request._replace(k=chosen["n_neighbors_"])
        leaves_one_out = self.cv is None or is_leave_one_out(self.cv)
        warn_of_pitfalls(index, state.targets, None, best, set() if leaves_one_out else {"copies"})
        return chosen

    def _class_weight(self) -> Any:
        return self.class_weight if isinstance(self, Classifier) else None

    def _learns_nothing_from_rows(self, state: FittedState, weightings: list[Weights]) -> bool:
        """Whether one search can stand for a fit without each row in turn. It cannot if the metric,
        the class weights or a function of the user's might depend on which rows they are shown."""
        class_weight = self._class_weight()
        by_output = class_weight if isinstance(class_weight, list | tuple) else [class_weight]
        return is_built_in(self.scoring, self._estimator_type) and not (
            state.index.metric.estimates_parameters(self.metric_params or {})
            or "balanced" in by_output
            or any(map(callable, weightings))
        )

    def _new_fold_model(self, state: FittedState) -> FoldModel:
        shared = parameter_defaults(self._fold_model).keys() - {"n_neighbors", "weights"}
        params = {name: getattr(self, name) for name in shared}
        # A fold is fitted on an array, so parameters cannot be matched to its columns by name.
        params["metric_params"] = state.index.schema.metric_params(self.metric_params)
        return self._fold_model(**params | {"copy_X": False, "progress": False})

    def _fold_of_all_rows(self, state: FittedState, data: TrainingData) -> Fold:
        index, targets, model = state.index, state.targets, self._new_fold_model(state)
        assert targets is not None
        model._install(FittedState(index, targets), {})
        return Fold(index, targets, None, targets, None, model, data.X, as_y(targets))

    def _fit_folds(
        self, state: FittedState, data: TrainingData, splits: list[Split]
    ) -> Iterator[Fold]:
        """One at a time, so that only one fold's rows and index are held."""
        assert state.targets is not None
        rows, y = state.index.rows, as_y(state.targets)
        is_precomputed = state.index.metric.is_precomputed
        encoding = state.index.schema.encoding
        row_weight = None if data.row_weight is None else np.asarray(unmasked(data.row_weight))
        for split in splits:
            train, test = split.train, split.test
            training, queries = rows[train], rows[test]
            if is_precomputed:
                training, queries = training[:, train], queries[:, train]
            weight = None if row_weight is None else row_weight[train]
            if encoding is not None:  # the rows are codes already
                training = Table(training, Schema(rows.shape[1], encoding=encoding))
            model = self._new_fold_model(state).fit(training, y[train], row_weight=weight)
            index, targets = model._state().index, model._state().targets
            assert targets is not None
            if encoding is None:
                queries = index.schema.check_queries(queries, type(self).__name__)
            is_labelled = encoding is not None or (is_pandas(data.X) and not is_precomputed)
            X = take_rows(data.X, test) if is_labelled else queries
            yield Fold(index, targets, queries, take(state.targets, test), split, model, X, y[test])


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
    cv_results_ : dict of arrays
        `n_neighbors`, `mean_test_score` and `std_test_score` of each K, and `weights` if that
        is a list.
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

    _fold_model = FoldClassifier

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

    _fold_model = FoldRegressor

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

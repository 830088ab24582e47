"""What all our estimators share: the one `fit`, and the ways from a fitted model to its index."""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np
from numpy.typing import NDArray

from cknn._errors import NotFittedError, scikit_learn_class
from cknn._estimators import persistence
from cknn._estimators.changes import METRIC, changed, read_by_fit
from cknn._estimators.protocol import Estimator
from cknn._estimators.state import (
    CheckedParameters,
    FittedState,
    Presenter,
    Table,
    TrainingData,
    read_table,
    table_of,
)
from cknn._index.index import NeighborIndex
from cknn._metrics.base import MetricLike
from cknn._metrics.registry import make_metric, metric_class
from cknn._prediction.explanation import list_votes
from cknn._prediction.pitfalls import FEWEST_QUERIES, warn_of_pitfalls
from cknn._prediction.voting import Aggregator, VoteOptions
from cknn._types import Progress, Request, Verify
from cknn._validation.alignment import check_same_order, check_same_outputs
from cknn._validation.parameters import (
    Weights,
    check_count,
    check_flag,
    check_options,
    check_weights,
    refuse,
)
from cknn._validation.schema import Schema
from cknn._validation.tables import column_names
from cknn._validation.targets import Targets, check_groups

Self = TypeVar("Self", bound="NeighborsBase")
Arguments = ParamSpec("Arguments")


class NeighborsBase(Estimator, ABC):
    algorithm: str
    leaf_size: int
    metric: MetricLike
    p: float | None
    metric_params: dict[str, Any] | None
    n_jobs: int | None
    copy_X: bool
    verify: Verify
    progress: bool | Progress

    effective_metric_: MetricLike
    feature_names_in_: NDArray[np.object_]
    n_features_in_: int
    n_samples_fit_: int
    _fitted: FittedState | None = None

    @property
    def effective_metric_params_(self) -> dict[str, Any]:
        """The metric's parameters, with any that are estimated from the rows."""
        state = self._state()
        return (
            self._compacted(state) if state.is_outdated else state
        ).index.metric.effective_params

    # Fitting

    def _fit(self: Self, data: TrainingData) -> Self:
        self._check_parameters()
        copy = check_flag("copy_X", self.copy_X)
        return self._fit_table(data, *self._check_data(data), copy)

    def _fit_table(
        self: Self, data: TrainingData, table: Table, targets: Targets | None, copy: bool
    ) -> Self:
        """Nothing is assigned before the last step, so a failure leaves the earlier model."""
        check_count("leaf_size", self.leaf_size)
        groups = check_groups(data.groups, table.rows.shape[0])
        index = self._build_index(table, copy, self.n_jobs)
        return self._fit_index(data, index, targets, groups)

    def _fit_index(
        self: Self, data: TrainingData, index: NeighborIndex, targets: Targets | None, groups: Any
    ) -> Self:
        names = None if targets is None else column_names(data.y)
        state = FittedState(index, targets, groups, None if names is None else names.tolist())
        self._install(state, self._learn(state, data))
        return self

    def _check_parameters(self) -> CheckedParameters:
        """Those that searches read. The others are checked where `fit` uses them."""
        options = check_options(self.n_jobs, self.verify, self.progress)
        return CheckedParameters(self._request(), options)

    @abstractmethod
    def _request(self) -> Request:
        """Check the parameters that say which rows are neighbours."""

    def _check_data(self, data: TrainingData) -> tuple[Table, Targets | None]:
        table = self._check_table(data)
        return table, self._check_targets(data.y, table.rows.shape[0], data.row_weight)

    def _check_table(self, data: TrainingData) -> Table:
        X, y, row_weight, groups = data
        if isinstance(X, HoldsModel):
            X = X._model_for(self)
        if isinstance(X, Table):  # some of another model's rows, as in cross-validation
            table = X
        elif isinstance(X, NeighborsBase):  # as in scikit-learn, a model stands for its rows
            table = table_of(X._local_state().index, self.metric, self.metric_params)
        else:
            table = read_table(X, self.metric, self.metric_params, self.algorithm)
        check_same_order(table.schema.order, y=y, groups=groups, row_weight=row_weight)
        return table

    def _check_targets(self, y: Any, n_rows: int, row_weight: Any) -> Targets | None:
        return None

    def _build_index(self, table: Table, copy: bool, n_jobs: int | None) -> NeighborIndex:
        rows, schema, is_private = table
        params = self._metric_params(schema)
        with schema.naming_columns():  # a default may be estimated from the rows
            metric = make_metric(self.metric, self.p, params, rows)
        copy = copy and not is_private
        return NeighborIndex(rows, schema, metric, self.algorithm, copy=copy, n_jobs=n_jobs)

    def _metric_params(self, schema: Schema) -> Any:
        return schema.metric_params(self.metric_params)

    def _learn(self, state: FittedState, data: TrainingData) -> dict[str, Any]:
        """Further fitted attributes. The new state can be searched here, but is not yet in use."""
        return {}

    def _install(self, state: FittedState, learned: dict[str, Any]) -> None:
        attributes = vars(self)
        state.fitted_with = read_by_fit(attributes) | state.fitted_with
        attributes.pop("feature_names_in_", None)
        attributes.update(state.attributes() | learned, _fitted=state)

    def _update_lock(self) -> threading.RLock:
        """Updates take turns. A forked child must not wait for a lock that its parent held."""
        locks: dict[int, threading.RLock] = vars(self).setdefault("_update_locks", {})
        return locks.setdefault(os.getpid(), threading.RLock())

    def _compacted(self, state: FittedState) -> FittedState:
        """The model's state in one segment and up to date, which it then keeps."""
        if state.index.is_compact and not state.is_outdated:
            return state
        with self._update_lock():
            state = self._with_rows(self._state())
            compact = state.compacted(n_jobs=self.n_jobs, is_searched=True)
            if self._fitted is state:  # `fit` does not wait for the lock
                vars(self)["_fitted"] = compact
        return compact

    # Searching

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if (state := self._fitted) is not None:
            if name in state.fitted_with:
                state.reassigned[name] = value
            state.checked = None

    def _state(self) -> FittedState:
        if self._fitted is None:
            raise scikit_learn_class(NotFittedError)(
                f"This {type(self).__name__} instance is not fitted yet: call fit first."
            )
        return self._fitted

    def _local_state(self) -> FittedState:
        """The state, for callers that read the training rows themselves."""
        return self._compacted(self._with_rows(self._state()))

    def _with_rows(self, state: FittedState) -> FittedState:
        if not state.index.n_rows:
            raise ValueError(
                "Every row has been removed from the model. Add some with partial_fit."
            )
        return state

    def _ready(self, reads_rows: bool = False) -> tuple[FittedState, CheckedParameters]:
        """What every search starts from. Pass `reads_rows` if the queries are the training rows,
        which must then be in one segment."""
        state = self._fitted or self._state()
        index = state.index
        if (
            state.is_outdated
            or not index.n_rows
            or (not index.is_compact and (reads_rows or index.should_compact))
        ):
            state = self._compacted(self._with_rows(state))
        checked = state.checked or self._checked(state)
        if checked is None:  # Another thread has changed the model meanwhile, so start again.
            return self._ready(reads_rows)
        return state, checked

    def _checked(self, state: FittedState) -> CheckedParameters | None:
        """The parameters for this state, or None if it is no longer the model's."""
        checked = state.checked
        if checked is None:
            if names := changed(state.fitted_with, state.fitted_with | state.reassigned):
                raise scikit_learn_class(NotFittedError)(
                    f"This {type(self).__name__} was fitted before {' and '.join(names)} changed, "
                    "so it would answer with the old value: call fit again."
                )
            checked = self._check_parameters()
            if self._fitted is not state:
                return None
            state.checked = checked
        return checked

    def _find(self, X: Any, request: Request, present: Presenter) -> Any:
        """The neighbours of the queries X, in the form that `present` gives them."""
        state, checked = self._ready(X is None)
        queries = state.index.schema.check_queries(X, type(self).__name__)
        if queries is None or request.radius is not None or request.mask is not None:
            request = state.check_request(request, X, queries)
        return state.present(present, state.index.collect(queries, request, checked.options)[0])

    # scikit-learn and pickle

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None

    def __sklearn_tags__(self) -> Any:
        tags, metric = super().__sklearn_tags__(), metric_class(self.metric)
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = metric.is_precomputed
        tags.input_tags.allow_nan = metric.allows_nan
        return tags

    @property
    def __sklearn_clone__(self) -> Callable[[], Any]:
        """`clone` deep-copies parameters, which fails on a compiled metric. So that is shared."""
        if metric_class(self.metric).is_portable:
            raise AttributeError("scikit-learn's own way of cloning serves this estimator")
        from sklearn.base import clone

        others = object.__new__(type(self))
        vars(others).update(vars(self), metric=None)
        return lambda: clone(others).set_params(metric=self.metric)

    def __reduce__(self) -> tuple[Any, ...]:
        return *persistence.constructor_of(type(self)), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        if not metric_class(self.metric).is_portable:
            raise TypeError(
                "A model with a compiled metric cannot be pickled, since the function's address "
                "holds only in this process. Store the data and fit again, and run searches over "
                "parameters with joblib's threading backend."
            )
        return persistence.pack(self, self._fitted)

    def __setstate__(self, stored: dict[str, Any]) -> None:
        attributes, state = persistence.unpack(type(self), stored)
        vars(self).update(attributes)
        if state is not None:
            self._install(state, {})


class HoldsModel:
    """A tree, which `fit` takes in place of X."""

    _model: NeighborsBase

    def _model_for(self, estimator: NeighborsBase) -> NeighborsBase:
        """scikit-learn would search by the tree's metric, whatever the estimator's is."""
        own = {name: getattr(self._model, name) for name in METRIC}
        if changed(own, {name: getattr(estimator, name) for name in METRIC}):
            settings = ", ".join(f"{name}={value!r}" for name, value in own.items())
            raise ValueError(
                f"The tree has another metric than the estimator. Give the estimator {settings}, "
                "or fit it on tree.data."
            )
        return self._model


def explains_sample_weight(fit: Callable[Arguments, Self]) -> Callable[Arguments, Self]:
    """Point to `row_weight`. The signature stays, since scikit-learn looks there for the name."""

    @wraps(fit)
    def checked(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Self:
        if "sample_weight" in kwargs:
            raise TypeError(
                "fit() got an unexpected keyword argument 'sample_weight'. Pass row_weight to "
                "scale each row's vote. Unlike repeating a row, it does not change the neighbours."
            )
        return fit(*args, **kwargs)

    return checked


class Predictor(NeighborsBase):
    """What classifiers and regressors share."""

    weights: Weights

    @explains_sample_weight
    def fit(self: Self, X: Any, y: Any, *, row_weight: Any = None) -> Self:
        """Index the training rows, and return the estimator.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            An array, nested lists, a data frame or a SciPy sparse matrix.
        y : array of shape (n_rows,) or (n_rows, n_outputs)
            The labels or targets, paired with the rows by position. A pandas index that holds
            the labels of X's in another order is refused.
        row_weight : array of shape (n_rows,), optional
            Scales each row's vote. It has no effect on which rows are neighbours.
        """
        return self._fit(TrainingData(X, y, row_weight))

    def set_fit_request(self: Self, **aliases: bool | str | None) -> Self:
        """Say which arguments of `fit` scikit-learn's metadata routing should pass on."""
        return self._request_metadata("fit", aliases)

    def set_score_request(self: Self, **aliases: bool | str | None) -> Self:
        """Say whether scikit-learn's metadata routing should pass `sample_weight` to `score`."""
        return self._request_metadata("score", aliases)

    def _check_parameters(self) -> CheckedParameters:
        return self._parameters_for(self._request(), self.weights)

    def _parameters_for(self, request: Request, weights: Weights) -> CheckedParameters:
        options = check_options(self.n_jobs, self.verify, self.progress)
        vote = VoteOptions(check_weights(weights), is_ragged=not request.has_fixed_length)
        if vote.weights == "distance":
            metric_class(self.metric).require_non_negative("weights='distance'")
        return CheckedParameters(request, options, self._with_rules(vote))

    def _with_rules(self, vote: VoteOptions) -> VoteOptions:
        """Add this estimator's own rules to those of every vote."""
        return vote

    def explain(self, X: Any, *, mask: Any = None) -> dict[str, NDArray[Any]]:
        """List the rows that voted on each query, nearest first.

        Parameters
        ----------
        X : table of shape (n_queries, n_features), or None
            The queries. None explains each training row's prediction from the others.
        mask : array of bool of shape (n_rows,), optional
            Only the training rows marked True vote.

        Returns
        -------
        dict of arrays, with an entry for each vote, as ``pandas.DataFrame`` takes it
            `query` and `row` are numbers, counted from 0. `distance` is between those two. `label`,
            or `target` for a regressor, is the row's, and `share` is its part of the query's vote.
            With several outputs, each has its own entries, and `output` says which.

        Examples
        --------
        >>> model = cknn.KNeighborsClassifier(2, weights="distance").fit([[0], [4], [9]], [7, 8, 8])
        >>> votes = model.explain([[1]])
        >>> votes["row"], votes["label"], votes["share"].round(2)
        (array([0, 1]), array([7, 8]), array([0.75, 0.25]))
        """
        state, (request, options, vote_options) = self._ready(X is None)
        index = state.index
        queries = index.schema.check_queries(X, type(self).__name__)
        request = state.check_request(check_limited(request)._replace(mask=mask), X, queries)
        assert state.targets is not None
        votes = list_votes(index.collect(queries, request, options)[0], state.targets, vote_options)
        return votes | {"row": index.numbered(votes["row"])}

    def _predict(self, X: Any, aggregator: type[Aggregator], mask: Any = None) -> Any:
        """Search for the neighbours of the queries X, and vote on each block as it is found."""
        state, (request, options, vote_options) = self._ready(X is None)
        index = state.index
        queries = index.schema.check_queries(X, type(self).__name__)
        if queries is None or request.k is None or mask is not None:
            request = state.check_request(check_limited(request)._replace(mask=mask), X, queries)
        n_queries = index.n_rows if queries is None else queries.shape[0]
        vote = aggregator(state.targets, vote_options, n_queries)
        if callable(vote_options.weights):  # which is called once, with all the distances
            predictions = vote.result_for(*index.collect(queries, request, options))
        else:
            predictions = vote.result(index.search(queries, request, vote.add, options))
        if n_queries >= FEWEST_QUERIES and mask is None:
            warn_of_pitfalls(index, state.targets, queries, request, state.pitfalls_tested)
        return predictions

    def _score(self, measure: Callable[..., float], X: Any, y: Any, sample_weight: Any) -> float:
        state = self._state()
        check_same_order(state.index.schema.order_of(X), y=y, sample_weight=sample_weight)
        check_same_outputs(y, state.output_names)
        return measure(self.predict(X), y, sample_weight)

    @abstractmethod
    def predict(self, X: Any, *, mask: Any = None) -> Any: ...


def check_limited(request: Request) -> Request:
    """As in scikit-learn, `fit` takes None for K or the radius, and each search must give it."""
    if request.k is None and request.radius is None:
        refuse("To predict, radius or n_neighbors", "a number", None)
    return request

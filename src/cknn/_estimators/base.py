"""What all our estimators share: the one `fit`, and the one start of a search."""

import os
import threading
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import NDArray

from cknn._data.rows import Rows
from cknn._engines.base import Kind
from cknn._errors import InvalidDataError, NotFittedError, scikit_learn_class
from cknn._index.index import NeighborIndex
from cknn._index.protocol import Question
from cknn._input.alignment import check_same_order
from cknn._input.containers import column_names
from cknn._input.parameters import check_count, check_flag, check_options, refuse
from cknn._input.targets import check_groups
from cknn._metrics.base import Metric, MetricLike
from cknn._metrics.registry import MetricChoice, check_algorithm, make_metric
from cknn._model.changes import METRIC, changed, read_by_fit
from cknn._model.state import CheckedParameters, FittedState
from cknn._model.training import (
    TrainingData,
    TrainingRows,
    read_training_rows,
    training_rows_of,
)
from cknn._prediction.targets import NO_TARGETS, Targets
from cknn._sklearn import protocol
from cknn._storage import persistence
from cknn._types import Data, Params, Progress, Request, Verify

Self = TypeVar("Self", bound="NeighborsBase")


class NeighborsBase:
    """A subclass says what it is through its class attributes, and the hooks marked below."""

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

    _estimator_type: ClassVar[str | None] = None
    # The parameters whose change calls for another `fit`. It also reads `algorithm`, `leaf_size`
    # and `copy_X`, but they change no answer.
    _read_by_fit: ClassVar[tuple[str, ...]] = METRIC
    _kinds: ClassVar[tuple[Kind, ...]] = ("nearest",)  # of search that it offers
    _obstacle_to_updates: ClassVar[str | None] = None
    _metadata_request: protocol.Aliases  # under this name, scikit-learn's `clone` carries it over
    _fitted: FittedState | None = None

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's `locals()` as they are: `fit` checks them."""
        vars(self).update(arguments)
        del vars(self)["self"]

    @property
    def effective_metric_params_(self) -> dict[str, Any]:
        """The metric's parameters, with any that are estimated from the rows."""
        state = self._state()
        return (self._renewed() if state.is_outdated else state).index.metric.effective_params

    def build_index(self: Self) -> Self:
        """Build now what would otherwise wait for the first searches, and return the estimator.

        A server calls this before it forks, so that its workers share the index, and none of them
        stalls to build one. It changes no answer.
        """
        state, checked = self._ready(reads_rows=True)
        if isinstance(state.index, NeighborIndex):  # Dask's shards are indexed by `fit`
            state.index.build(self._kinds, checked.options.n_jobs)
        return self

    # Hooks

    def _request(self) -> Request:
        """Check the parameters that say which rows are neighbours."""
        raise NotImplementedError

    def _check_parameters(self) -> CheckedParameters:
        """Check the parameters that searches read. `fit` checks the others where it uses them."""
        options = check_options(self.n_jobs, self.verify, self.progress)
        return CheckedParameters(self._request(), options)

    def _metric_params(self) -> Params:
        return self.metric_params

    def _read_targets(self, y: Data, row_weight: Data, n_rows: int, is_whole: bool) -> Targets:
        """Read the targets of all the training rows if `is_whole`, and else of a portion."""
        return NO_TARGETS

    def _new_state(self, data: TrainingData, checked: CheckedParameters) -> FittedState:
        """Read the training data into an index. cknn.dask gives its estimators another."""
        table, copy = self._read_rows(data), check_flag("copy_X", self.copy_X)
        n_rows = table.rows.shape[0]
        targets = self._read_targets(data.y, data.row_weight, n_rows, True)
        groups = None if data.groups is None else check_groups(data.groups, n_rows)
        return FittedState(self._build_index(table, copy, checked.options.n_jobs), targets, groups)

    def _learn(self, state: FittedState, data: TrainingData | None) -> dict[str, Any]:
        """Further fitted attributes. The new state can be searched here, but is not yet in use.
        After an update there is no `data`."""
        return {}

    # Fitting

    def _fit(self: Self, data: TrainingData) -> Self:
        """Nothing is assigned before the last step, so a failure leaves the earlier model."""
        checked = self._check_parameters()
        self._adopt(self._new_state(data, checked), data, checked)
        return self

    def _read_rows(self, data: TrainingData) -> TrainingRows:
        X, y, row_weight, groups = data
        choice = MetricChoice(self.metric, self._metric_params())
        if isinstance(X, ModelWrapper):
            X = X._model_for(self)
        if isinstance(X, TrainingRows):  # some of another model's rows, as in cross-validation
            table = X
        elif isinstance(X, NeighborsBase):  # as in scikit-learn, a model stands for its rows
            table = training_rows_of(X._local_index("Fitting on a model"), choice)
        else:
            table = read_training_rows(X, choice, self.algorithm)
        order = table.schema.order
        if order is not None or row_weight is not None or groups is not None:
            check_same_order(order, y=y, groups=groups, row_weight=row_weight)
        return table

    def _build_index(
        self,
        table: TrainingRows,
        copy: bool,
        n_jobs: int | None,
        make: Callable[[MetricLike, Any, Params, Rows], Metric] = make_metric,
    ) -> NeighborIndex:
        rows, schema, is_private = table
        check_count("leaf_size", self.leaf_size)
        try:  # A metric that estimates its parameters reads the rows, and may refuse one.
            params = schema.metric_params(self.metric, self._metric_params())
            metric = make(self.metric, self.p, params, rows)
            algorithm = check_algorithm(self.algorithm, metric, rows)
            index = NeighborIndex(rows, schema, metric, algorithm)
            index.planner.take_in_rows(copy and not is_private, n_jobs)
        except InvalidDataError as error:
            schema.name_column(error)
            raise
        index.planner.build_at_fit(n_jobs)
        return index

    def _adopt(
        self, state: FittedState, data: TrainingData, checked: CheckedParameters | None = None
    ) -> None:
        if getattr(data.y, "ndim", 2) == 2 and (names := column_names(data.y)) is not None:
            state.output_names = names.tolist()
        learned = self._learn(state, data)
        # The checked parameters may depend on what was learned, as the CV estimators' K does.
        state.checked = None if learned else checked
        self._install(state, learned)

    def _install(self, state: FittedState, learned: dict[str, Any]) -> None:
        attributes = vars(self)
        state.fitted_with = read_by_fit(self, self._read_by_fit) | state.fitted_with
        attributes.pop("feature_names_in_", None)
        attributes.update(state.attributes(), **learned, _fitted=state)

    def _update_lock(self) -> threading.RLock:
        """Updates take turns. A forked child must not wait for a lock that its parent held."""
        locks: dict[int, threading.RLock] = vars(self).setdefault("_update_locks", {})
        return locks.get(os.getpid()) or locks.setdefault(os.getpid(), threading.RLock())

    # Searching

    def _ask(
        self, X: Data, request: Request | None = None, mask: Data = None
    ) -> tuple[Question, FittedState, CheckedParameters]:
        """The start of every search, by default for the estimator's own request."""
        state, checked = self._ready(X is None)
        request = request or checked.request
        if request.k is None and request.radius is None:  # `fit` takes None, as in scikit-learn
            refuse("To predict, radius or n_neighbors", "a number", None)
        owner = type(self).__name__
        question = state.index.ask(X, request, mask, state.groups, checked.options, owner)
        return question, state, checked

    def _ready(self, reads_rows: bool = False) -> tuple[FittedState, CheckedParameters]:
        """Pass `reads_rows` if the queries are the training rows, which must be in one segment."""
        state = self._fitted or self._state()
        if state.is_changed and (reads_rows or state.is_due()):
            state = self._renewed()
        checked = state.checked or self._check_again(state)
        if checked is None:  # Another thread has changed the model meanwhile, so start again.
            return self._ready(reads_rows)
        return state, checked

    def _state(self) -> FittedState:
        if self._fitted is None:
            raise scikit_learn_class(NotFittedError)(
                f"This {type(self).__name__} instance is not fitted yet: call fit first."
            )
        return self._fitted

    def _local_index(self, purpose: str) -> NeighborIndex:
        """For callers that read the training rows themselves."""
        return (self._renewed() if self._state().is_changed else self._state()).index.local(purpose)

    def _renewed(self) -> FittedState:
        """The model's state in one segment and up to date, which it then keeps."""
        with self._update_lock():
            state = self._state()
            if not state.index.n_rows:
                raise ValueError(
                    "Every row has been removed from the model. Add some with partial_fit."
                )
            renewed = state.renewed(is_searched=True)
            if self._fitted is state:  # `fit` does not wait for the lock
                vars(self)["_fitted"] = renewed
        return renewed

    def _check_again(self, state: FittedState) -> CheckedParameters | None:
        """The parameters for this state, or None if it is no longer the model's."""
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

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if (state := self._fitted) is not None:
            if name in state.fitted_with:
                state.reassigned[name] = value
            state.checked = None

    # scikit-learn and pickle

    get_params = protocol.get_params
    set_params = protocol.set_params
    get_metadata_routing = protocol.get_metadata_routing
    __repr__ = protocol.as_text
    __sklearn_tags__ = protocol.tags
    __sklearn_clone__ = property(protocol.cloner)
    _repr_html_ = property(protocol.as_html)

    def _get_default_requests(self) -> Any:
        """Where the default scorer of scikit-learn 1.6 asks whether `score` wants weights."""
        return self.get_metadata_routing()

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None

    def __reduce__(self) -> tuple[Any, ...]:
        return *persistence.constructor_of(type(self)), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        return persistence.pack(self, self._fitted)

    def __setstate__(self, stored: dict[str, Any]) -> None:
        attributes, state = persistence.unpack(type(self), stored)
        vars(self).update(attributes)
        if state is not None:
            self._install(state, {})


class ModelWrapper:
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

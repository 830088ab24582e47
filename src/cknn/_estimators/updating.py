"""Adding rows to a fitted model, and removing them.

An update builds a new `FittedState` beside the old, and then puts it in place in one step. So one
that fails changes nothing, and a search in another thread sees the model before or after it.
"""

import copy
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import NDArray

from cknn._estimators.base import NeighborsBase, Predictor, explains_sample_weight
from cknn._estimators.protocol import only_if
from cknn._estimators.state import FittedState, TrainingData
from cknn._estimators.updated_targets import (
    add_labels,
    add_values,
    declare_classes,
    remove_labels,
    separate_class_weights,
    weigh_classes,
)
from cknn._index.growing import appended
from cknn._index.index import NeighborIndex
from cknn._metrics.registry import metric_class
from cknn._types import Integers, Rows
from cknn._validation.alignment import check_same_order, check_same_outputs, joined_order, row_order
from cknn._validation.integers import LargeIntegers, check_large_integers, join_large_integers
from cknn._validation.parameters import check_non_negative, check_row_numbers
from cknn._validation.schema import Schema
from cknn._validation.tables import unmasked
from cknn._validation.targets import (
    RegressionTargets,
    Targets,
    check_labels,
    check_values,
)
from cknn._validation.values import check_size

Self = TypeVar("Self", bound="Updatable")


def _check_updatable(model: "Updatable | None", cls: type["Updatable"], wanted: str) -> None:
    obstacle = cls._obstacle_to_updates
    if model is not None and metric_class(model.metric).is_precomputed:
        obstacle = "precomputed distances have a column for each training row"
    if obstacle:
        raise AttributeError(f"This {cls.__name__} has no {wanted}, since {obstacle}.")


if_updatable = only_if(_check_updatable)


class Updatable(NeighborsBase):
    _obstacle_to_updates: ClassVar[str | None] = None

    @property
    def row_numbers_(self) -> Integers:
        """The numbers of the training rows that remain, in ascending order."""
        _check_updatable(self, type(self), "row_numbers_")
        index = self._state().index
        return index.numbered(index.remaining())

    @if_updatable
    def remove(self: Self, rows: Any) -> Self:
        """Remove training rows, and return the estimator. The others keep their numbers.

        Parameters
        ----------
        rows : int or array of int
            Row numbers, as `kneighbors` gives them. At least one row must remain.

        Examples
        --------
        >>> model = cknn.NearestNeighbors(n_neighbors=1).fit([[0], [1], [5]])
        >>> model.remove(1).kneighbors([[4]])
        (array([[1.]]), array([[2]]))
        """
        numbers = check_row_numbers(rows)
        with self._update_lock():
            state, checked = self._ready()
            positions = state.index.positions_of(numbers)
            if not len(positions):
                return self
            targets = self._targets_to_update(state)
            if isinstance(targets, list):
                targets = [remove_labels(labels, positions) for labels in targets]
            state = state.holding(state.index.removing(positions), self._weighed(targets, state))
            if state.index.should_compact:
                state = state.compacted(n_jobs=checked.options.n_jobs)
            self._replace_state(state)
        return self

    def _partial_fit(self: Self, data: TrainingData, classes: Any = None) -> Self:
        with self._update_lock():
            if self._fitted is None:
                self._check_parameters()
                table = self._check_table(data)
                targets = self._more_targets(None, data, table.rows.shape[0], classes)
                return self._fit_table(data, table, self._weighed(targets, None), copy=True)
            state, checked = self._ready()
            check_same_order(row_order(data.X), y=data.y, row_weight=data.row_weight)
            check_same_outputs(data.y, state.output_names)
            schema, rows = _read_more_rows(state.index, data.X, type(self).__name__)
            with schema.naming_columns():
                state.index.metric.check_added(rows)
            index = state.index.adding(rows, schema, checked.options.n_jobs)
            old = self._targets_to_update(state)
            targets = self._more_targets(old, data, rows.shape[0], classes)
            state = state.holding(index, self._weighed(targets, state))
            self._replace_state(state)
        return self

    def _replace_state(self, state: FittedState) -> None:
        learned = self._learn(state, TrainingData(None))
        if not learned:  # else the rules of the vote may have changed
            state.checked = self._state().checked
        vars(self).update(state.attributes() | learned, _fitted=state)

    def _more_targets(
        self, old: Any, data: TrainingData, n_rows: int, classes: Any
    ) -> Targets | None:
        """The `old` targets, if there are any yet, followed by those of the new rows."""
        return None

    def _targets_to_update(self, state: FittedState) -> Targets | None:
        return state.targets

    def _weighed(self, targets: Targets | None, state: FittedState | None) -> Targets | None:
        return targets


class UpdatablePredictor(Updatable, Predictor):
    @if_updatable
    def set_partial_fit_request(self: Self, **aliases: bool | str | None) -> Self:
        """Say which arguments of `partial_fit` scikit-learn's metadata routing should pass on."""
        return self._request_metadata("partial_fit", aliases)


class UpdatableRegressor(UpdatablePredictor):
    @if_updatable
    @explains_sample_weight
    def partial_fit(self: Self, X: Any, y: Any, *, row_weight: Any = None) -> Self:
        """Add training rows, which get the next numbers, and return the estimator.

        It takes the arguments of `fit`, and the model need not be fitted yet.
        """
        return self._partial_fit(TrainingData(X, y, row_weight))

    def _more_targets(
        self, old: Any, data: TrainingData, n_rows: int, classes: Any
    ) -> RegressionTargets:
        new = check_values(data.y, n_rows)._replace(row_weight=_weights_of(data, n_rows))
        return new if old is None else add_values(old, new)


class UpdatableClassifier(UpdatablePredictor):
    class_weight: Any

    @if_updatable
    @explains_sample_weight
    def partial_fit(
        self: Self, X: Any, y: Any, classes: Any = None, *, row_weight: Any = None
    ) -> Self:
        """Add training rows, which get the next numbers, and return the estimator.

        It takes the arguments of `fit`, and the model need not be fitted yet.

        Parameters
        ----------
        classes : array, or a list of one for each output, optional
            Labels that stay in `classes_` even while no row has them. Others may still appear.

        Examples
        --------
        >>> model = cknn.KNeighborsClassifier(1).partial_fit([[0], [1]], ["b", "c"])
        >>> model.partial_fit([[5]], ["a"]).predict([[4], [1]])
        array(['a', 'c'], dtype='<U1')
        """
        return self._partial_fit(TrainingData(X, y, row_weight), classes)

    def _more_targets(self, old: Any, data: TrainingData, n_rows: int, classes: Any) -> Targets:
        row_weight = _weights_of(data, n_rows)
        new = [labels._replace(row_weight=row_weight) for labels in check_labels(data.y, n_rows)]
        outputs = new if old is None else add_labels(old, new)
        if classes is None:
            return outputs
        return declare_classes(outputs, _check_classes(classes, len(outputs)))

    def _targets_to_update(self, state: FittedState) -> Targets:
        assert isinstance(state.targets, list)
        return separate_class_weights(state.targets, state.fitted_with["class_weight"])

    def _weighed(self, targets: Targets | None, state: FittedState | None) -> Targets:
        assert isinstance(targets, list)
        choice = self.class_weight if state is None else state.fitted_with["class_weight"]
        return weigh_classes(targets, choice)


def _weights_of(data: TrainingData, n_rows: int) -> NDArray[np.float64] | None:
    """Unlike those of a whole table, a portion's may all be 0."""
    given = data.row_weight
    return None if given is None else check_non_negative("row_weight", given, n_rows, "row")


def _check_classes(classes: Any, n_outputs: int) -> list[NDArray[Any]]:
    by_output = [unmasked(classes)] if n_outputs == 1 else classes
    if len(by_output) != n_outputs or any(np.ndim(c) != 1 or not len(c) for c in by_output):
        each = "" if n_outputs == 1 else f" for each of the {n_outputs} outputs"
        raise ValueError(f"classes must hold a list of labels{each}.")
    return [check_labels(each, len(each))[0].classes for each in by_output]


def _read_more_rows(index: NeighborIndex, X: Any, owner: str) -> tuple[Schema, Rows]:
    """The schema of the model that has these rows too, and the rows."""
    if X is None:
        raise ValueError("X must be a table of rows to add, not None.")
    schema, rows = index.schema.with_rows(X, owner)
    check_size(rows)
    if schema.order is not None:
        schema = copy.copy(schema)
        schema.order = joined_order(schema.order, row_order(X))
    if not index.metric.reads_integers and (large := check_large_integers(X, rows)):
        schema = copy.copy(schema)
        schema.large = _more_large_integers(schema, large)
    return schema, rows


def _more_large_integers(schema: Schema, more: LargeIntegers) -> LargeIntegers:
    large = dict(schema.large)
    for column, values in more.items():
        known = large.get(column, values[:0])
        # Timestamps mostly come in order, and then there is nothing to sort.
        if len(known) and known.dtype == values.dtype != object and known[-1] <= values[0]:
            large[column] = appended(known, values[values > known[-1]])
        else:
            large |= join_large_integers([{column: known}, {column: values}], schema.names)
    return large

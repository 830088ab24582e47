"""Adding rows to a fitted model, and removing them.

An update builds a new `FittedState` beside the old, and then puts it in place in one step. So one
that fails changes nothing, and a search in another thread sees the model before or after it.
What the metric estimates from the rows is only marked as outdated, so a run of updates stays cheap.
"""

import sys
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import NDArray

from cknn._estimators.base import NeighborsBase, Predictor, explains_sample_weight
from cknn._estimators.protocol import only_if
from cknn._estimators.state import FittedState, TrainingData, metric_or_stand_in
from cknn._estimators.updated_targets import (
    add_labels,
    add_values,
    declare_classes,
    remove_labels,
    weigh_classes,
)
from cknn._index.index import NeighborIndex
from cknn._metrics.registry import metric_class
from cknn._types import Integers
from cknn._validation.alignment import check_same_order, check_same_outputs, row_order
from cknn._validation.parameters import check_count, check_non_negative, check_row_numbers
from cknn._validation.tables import unmasked
from cknn._validation.targets import (
    RegressionTargets,
    Targets,
    check_labels,
    check_values,
)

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
            Row numbers, as `kneighbors` gives them. These are not the labels of a pandas index.

        Examples
        --------
        >>> model = cknn.NearestNeighbors(n_neighbors=1).fit([[0], [1], [5]])
        >>> model.remove(1).kneighbors([[4]])
        (array([[1.]]), array([[2]]))
        """
        with self._update_lock():
            state = self._state_to_update()
            _check_are_not_labels(rows, state.index)
            positions = state.index.positions_of(check_row_numbers(rows))
            if not len(positions):
                return self
            index, targets = state.index, state.targets
            if isinstance(targets, list):
                targets = self._weighed([remove_labels(each, positions) for each in targets], state)
            removed = index.rows[positions] if index.metric.has_estimated_default else None
            state = state.updated(index.removing(positions), targets, removed, are_removed=True)
            if state.index.should_compact:
                state = state.compacted(n_jobs=self.n_jobs)
            self._replace_state(state)
        return self

    def _partial_fit(self: Self, data: TrainingData, classes: Any = None) -> Self:
        if data.X is None:
            raise ValueError("X must be a table of rows to add, not None.")
        with self._update_lock():
            if _has_no_rows(data.X) and (data.y is None or _has_no_rows(data.y)):
                return self._add_no_rows(classes)
            if self._fitted is None:
                return self._add_first_rows(data, classes)
            state = self._state_to_update()
            check_same_order(row_order(data.X), y=data.y, row_weight=data.row_weight)
            check_same_outputs(data.y, state.output_names)
            index, owner = state.index, type(self).__name__
            schema, rows = index.schema.adding(
                data.X, owner, index.rows.shape[0], index.next_number, index.metric.reads_integers
            )
            targets = self._more_targets(state.targets, data, rows.shape[0], classes)
            index = index.adding(rows, schema, self.n_jobs)
            targets = self._weighed(targets, state)
            self._replace_state(state.updated(index, targets, rows, are_removed=False))
        return self

    def _add_first_rows(self: Self, data: TrainingData, classes: Any) -> Self:
        self._check_parameters()
        check_count("leaf_size", self.leaf_size)
        rows, schema, is_private = self._check_table(data)
        classes = vars(self).get("_first_classes") if classes is None else classes
        targets = self._weighed(self._more_targets(None, data, rows.shape[0], classes), None)
        with schema.naming_columns():
            metric = metric_or_stand_in(self.metric, self.p, self._metric_params(schema), rows)
        index = NeighborIndex(
            rows, schema, metric, self.algorithm, copy=not is_private, n_jobs=self.n_jobs
        )
        self._fit_index(data, index, targets, None)
        vars(self).pop("_first_classes", None)
        return self

    def _add_no_rows(self: Self, classes: Any) -> Self:
        """Only the classes count, which a stream's first portion brings even if it is empty."""
        if classes is not None and self._fitted is None:
            vars(self)["_first_classes"] = classes
        elif classes is not None:
            state = self._state_to_update()
            assert isinstance(state.targets, list)
            outputs = declare_classes(state.targets, _check_classes(classes, len(state.targets)))
            declared = state.holding(state.index, self._weighed(outputs, state))
            declared.is_outdated = state.is_outdated
            self._replace_state(declared)
        return self

    def _state_to_update(self) -> FittedState:
        """Unlike a search, an update needs neither rows nor estimates."""
        state = self._state()
        self._checked(state)
        if state.has_joined_weights:
            raise ValueError(
                "This model was stored by cknn 0.1.0, which kept only the products of its "
                "row_weight and class_weight, so it cannot be updated. Fit it again."
            )
        return state

    def _replace_state(self, state: FittedState) -> None:
        learned = self._learn(state, TrainingData(None)) if state.index.n_rows else {}
        if not learned:  # Keep the checked parameters, unless `outlier_label_` was computed again.
            state.checked = self._state().checked
        vars(self).update(state.attributes() | learned, _fitted=state)

    def _more_targets(
        self, old: Any, data: TrainingData, n_rows: int, classes: Any
    ) -> Targets | None:
        """The `old` targets, if there are any yet, followed by those of the new rows."""
        return None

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


def _has_no_rows(data: Any) -> bool:
    return not data if isinstance(data, list | tuple) else getattr(data, "shape", ())[:1] == (0,)


def _check_are_not_labels(rows: Any, index: NeighborIndex) -> None:
    pandas = sys.modules.get("pandas")
    is_labels = pandas is not None and isinstance(rows, pandas.Index) and len(rows)
    if is_labels and index.schema.has_own_labels(index.next_number):
        raise ValueError(
            "rows holds labels of a pandas index, but the training rows' labels are not their "
            "numbers. With X as all the rows ever added, in order, pass "
            "numpy.flatnonzero(condition) in place of X.index[condition], or else "
            "X.index.get_indexer(labels)."
        )

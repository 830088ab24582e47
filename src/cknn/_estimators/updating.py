"""Adding rows to a fitted model, and removing them. Estimators take these functions as methods.

An update builds a new `FittedState` beside the old, and then puts it in place in one step. So one
that fails changes nothing, and a search in another thread sees the model before or after it.
What the metric estimates from the rows is only marked as outdated, so a run of updates stays cheap.
"""

import sys
from typing import TypeVar

from cknn._data.rows import Rows
from cknn._estimators.base import NeighborsBase
from cknn._index.index import NeighborIndex
from cknn._input.alignment import check_same_order, check_same_outputs
from cknn._input.containers import row_labels
from cknn._input.parameters import check_row_numbers
from cknn._model.state import FittedState
from cknn._model.training import TrainingData, metric_or_stand_in
from cknn._prediction.targets import Targets
from cknn._sklearn.protocol import only_if
from cknn._types import Data, Integers

Model = TypeVar("Model", bound=NeighborsBase)


def _check_updatable(model: NeighborsBase | None, cls: type[NeighborsBase], wanted: str) -> None:
    obstacle = cls._obstacle_to_updates
    if model is not None and isinstance(model.metric, str) and model.metric == "precomputed":
        obstacle = "precomputed distances have a column for each training row"
    if obstacle:
        raise AttributeError(f"This {cls.__name__} has no {wanted}, since {obstacle}.")


if_updatable = only_if(_check_updatable)


def row_numbers_(self: NeighborsBase) -> Integers:
    """The numbers of the training rows that remain, in ascending order."""
    _check_updatable(self, type(self), "row_numbers_")
    index = self._state().index.local("row_numbers_")
    return index.numbered(index.remaining())


@if_updatable
def remove(self: Model, rows: Data) -> Model:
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
        state, index = _state_to_update(self)
        _check_are_not_labels(rows, index)
        if len(positions := index.positions_of(check_row_numbers(rows))):
            removed = index.rows.take(positions) if index.metric.has_estimated_default else None
            targets = state.targets.removing(positions)
            _replace(self, state, index.removing(positions), targets, removed, are_removed=True)
    return self


def partial_fit(self: Model, X: Data, y: Data, row_weight: Data, classes: Data) -> Model:
    if X is None:
        raise ValueError("X must be a table of rows to add, not None.")
    with self._update_lock():
        if _has_no_rows(X) and (y is None or _has_no_rows(y)):
            _add_no_rows(self, classes)
        elif self._fitted is None:
            _add_first_rows(self, TrainingData(X, y, row_weight), classes)
        else:
            state, index = _state_to_update(self)
            n_held, reads_integers = index.segments[-1].end, index.metric.reads_integers
            schema, rows = index.schema.adding(
                X, type(self).__name__, n_held, index.next_number, reads_integers
            )
            targets = state.targets
            if self._estimator_type is not None:
                check_same_order(row_labels(X), y=y, row_weight=row_weight)
                check_same_outputs(y, state.output_names)
                targets = targets.appended(self._read_targets(y, row_weight, rows.shape[0], False))
                targets = targets if classes is None else targets.declaring(classes)
            _replace(self, state, index.adding(rows, schema, self.n_jobs), targets, rows)
    return self


def _add_first_rows(self: NeighborsBase, data: TrainingData, classes: Data) -> None:
    options = self._check_parameters().options
    table = self._read_rows(data)
    classes = vars(self).get("_first_classes") if classes is None else classes
    targets = self._read_targets(data.y, data.row_weight, table.rows.shape[0], False)
    index = self._build_index(table, True, options.n_jobs, metric_or_stand_in)
    self._adopt(FittedState(index, targets.declaring(classes)), data)
    vars(self).pop("_first_classes", None)


def _add_no_rows(self: NeighborsBase, classes: Data) -> None:
    """Only the classes count, which a stream's first portion brings even if it is empty."""
    if classes is not None and self._fitted is None:
        vars(self)["_first_classes"] = classes
    elif classes is not None:
        state, index = _state_to_update(self)
        _replace(self, state, index, state.targets.declaring(classes), None)


def _state_to_update(self: NeighborsBase) -> tuple[FittedState, NeighborIndex]:
    """Unlike a search, an update needs neither rows nor estimates."""
    state = self._fitted or self._state()
    if state.checked is None:
        self._check_again(state)
    if state.has_joined_weights:
        raise ValueError(
            "This model was stored by cknn 0.1.0, which kept only the products of its "
            "row_weight and class_weight, so it cannot be updated. Fit it again."
        )
    assert isinstance(state.index, NeighborIndex)  # Only this index can be updated.
    return state, state.index


def _replace(
    self: NeighborsBase,
    old: FittedState,
    index: NeighborIndex,
    targets: Targets,
    changed: Rows | None,
    are_removed: bool = False,
) -> None:
    """Install the state that has this index, which has gained or lost the `changed` rows."""
    state = old.with_index(index, targets)
    state.is_outdated = old.is_outdated
    if changed is not None and index.metric.has_estimated_default:
        state.is_outdated = old.is_outdated_by(index, changed, are_removed)
    state.is_changed |= state.is_outdated
    if are_removed and index.should_compact():
        state = state.renewed()
    learned, state.checked = {}, old.checked
    if targets is not old.targets:
        if learned := self._learn(state, None):
            state.checked = None  # The vote's options hold `outlier_label_`.
        learned |= state.targets.attributes()
    vars(self).update(learned, n_samples_fit_=index.n_rows, _fitted=state)


def _has_no_rows(data: Data) -> bool:
    return not data if isinstance(data, list | tuple) else getattr(data, "shape", ())[:1] == (0,)


def _check_are_not_labels(rows: Data, index: NeighborIndex) -> None:
    pandas = sys.modules.get("pandas")
    is_labels = pandas is not None and isinstance(rows, pandas.Index) and len(rows)
    if is_labels and index.schema.has_own_labels(index.next_number):
        raise ValueError(
            "rows holds labels of a pandas index, but the training rows' labels are not their "
            "numbers. With X as all the rows ever added, in order, pass "
            "numpy.flatnonzero(condition) in place of X.index[condition], or else "
            "X.index.get_indexer(labels)."
        )

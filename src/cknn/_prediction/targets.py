"""What a model predicts: nothing, classes, or values. Each row's target goes by its position.

After an update they are those that a fresh fit would make of the remaining rows. A removed row
keeps its entry until the index is compacted, so an update passes over all the entries only if a
class appears or disappears.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from typing import Any, TypeAlias

import numpy as np

from cknn._data.growing import appended
from cknn._input.containers import unmasked
from cknn._input.targets import (
    Labels,
    are_comparable,
    check_labels,
    class_weight_by_output,
    class_weights,
    join_classes,
    side_by_side,
)
from cknn._types import Array, Data, Floats, Integers, Mask

ClassWeight: TypeAlias = Any  # the user's `class_weight`


class Targets:
    """The base class serves a model that predicts nothing. Targets are never changed."""

    outputs: Sequence["Labels | Values"] = ()

    def take(self, positions: Integers) -> "Targets":
        return self

    def appended(self, more: Any) -> "Targets":
        """These, followed by more of the same class."""
        return self

    def removing(self, positions: Integers) -> "Targets":
        return self

    def declaring(self, classes: Data) -> "Targets":
        """With these classes for good, if any are given, and with their weights up to date."""
        return self

    def attributes(self) -> dict[str, object]:
        """The estimator's fitted attributes."""
        return {}

    def pack(self) -> dict[str, object]:
        """Their keys in a stored model."""
        return {}

    def as_y(self) -> Array:
        """The one array that `fit` and a scorer take."""
        raise NotImplementedError

    def first_classes(self) -> Array:
        """A small integer for each row, which is equal for rows whose first targets are alike."""
        raise NotImplementedError

    def strata(self) -> Array:
        """The classes that folds spread evenly. As in scikit-learn, only one output has any."""
        return np.zeros_like(self.first_classes())


NO_TARGETS = Targets()


class Values(Targets):
    """A regressor's targets. `values` is shaped as y was: (rows,) or (rows, outputs)."""

    codes = class_weight = None  # A vote reads these from any output, and values have neither.

    def __init__(self, values: Floats, row_weight: Floats | None = None) -> None:
        self.values, self.row_weight = values, row_weight

    @property
    def outputs(self) -> list["Values"]:  # type: ignore[override]
        columns = self.values.reshape(len(self.values), -1).T
        return [Values(column, self.row_weight) for column in columns]

    def take(self, positions: Integers) -> "Values":
        return Values(self.values[positions], _taken(self.row_weight, positions))

    def appended(self, more: "Values") -> "Values":
        old, new = self.values, more.values
        _check_outputs(math.prod(old.shape[1:]), new[0].size)
        values = appended(old, new.reshape(-1, *old.shape[1:]))
        return Values(values, _add_weights(self, more, len(old), len(new)))

    def pack(self) -> dict[str, object]:
        return {"targets": self.values, "row_weight": self.row_weight}

    def as_y(self) -> Array:
        return self.values

    def first_classes(self) -> Array:
        """Values fall into two classes: those above the mean, and the rest."""
        values = np.atleast_2d(self.values.T)[0]
        return np.asarray(values > (values / len(values)).sum(), np.int32)

    def weight_of(self, rows: Integers | list[int]) -> Floats:
        return np.ones(len(rows)) if self.row_weight is None else self.row_weight[rows]

    def listed(self, rows: Integers) -> dict[str, Array]:
        return {"target": self.values[rows]}


class Classes(Targets):
    """A classifier's labels. The `choice` of class weights is kept, since updates weigh anew."""

    outputs: list[Labels]

    def __init__(self, outputs: list[Labels], choice: ClassWeight = None) -> None:
        self.outputs, self.choice = outputs, choice

    @classmethod
    def read(
        cls, y: Data, n_rows: int, row_weight: Floats | None, choice: ClassWeight, is_whole: bool
    ) -> "Classes":
        """Unless they are the whole of the training rows, the classes are not yet weighed."""
        outputs = check_labels(y, n_rows)
        if row_weight is not None:
            outputs = [labels._replace(row_weight=row_weight) for labels in outputs]
        if choice is None:
            return cls(outputs)
        for j, own in enumerate(class_weight_by_output(choice, len(outputs))):
            if is_whole and own is not None:
                by_class = class_weights(own, outputs[j].classes, outputs[j].class_counts())
                outputs[j] = outputs[j]._replace(class_weight=by_class)
        return cls(outputs, deepcopy(choice))

    def take(self, positions: Integers) -> "Classes":
        outputs = [
            Labels(classes, codes[positions], _taken(weight, positions), by_class, None, declared)
            for classes, codes, weight, by_class, _, declared, _ in self.outputs
        ]
        return Classes(outputs, self.choice)

    def appended(self, more: "Classes") -> "Classes":
        _check_outputs(len(self.outputs), len(more.outputs))
        return self._weighing([*map(_add_labels, self.outputs, more.outputs)])

    def removing(self, positions: Integers) -> "Classes":
        return self._weighing([_remove_labels(labels, positions) for labels in self.outputs])

    def declaring(self, classes: Data) -> "Classes":
        if classes is None:
            return self._weighing(self.outputs)
        n_outputs, outputs = len(self.outputs), []
        by_output = [unmasked(classes)] if n_outputs == 1 else classes
        if len(by_output) != n_outputs or any(np.ndim(c) != 1 or not len(c) for c in by_output):
            each = "" if n_outputs == 1 else f" for each of the {n_outputs} outputs"
            raise ValueError(f"classes must hold a list of labels{each}.")
        for labels, given in zip(self.outputs, by_output, strict=True):
            labels, places = _with_classes(labels, check_labels(given, len(given))[0].classes)
            is_declared = _declared(labels).copy()
            is_declared[places] = True
            outputs.append(labels._replace(is_declared=is_declared))
        return self._weighing(outputs)

    def attributes(self) -> dict[str, object]:
        if len(self.outputs) == 1:
            return {"classes_": self.outputs[0].classes, "outputs_2d_": False}
        return {"classes_": [labels.classes for labels in self.outputs], "outputs_2d_": True}

    def pack(self) -> dict[str, object]:
        packed = []
        for classes, codes, row_weight, by_class, _, declared, _ in self.outputs:
            optional = {"class_weight": by_class, "declared": declared}
            given = {key: value for key, value in optional.items() if value is not None}
            packed.append({"classes": classes, "codes": codes, "row_weight": row_weight} | given)
        return {"labels": packed}

    def as_y(self) -> Array:
        return side_by_side([labels.classes[labels.codes] for labels in self.outputs])

    def first_classes(self) -> Array:
        return self.outputs[0].codes

    def strata(self) -> Array:
        return self.outputs[0].codes if len(self.outputs) == 1 else super().strata()

    def _weighing(self, outputs: list[Labels]) -> "Classes":
        if self.choice is not None:
            outputs = [*map(_weighed, outputs, class_weight_by_output(self.choice, len(outputs)))]
        return Classes(outputs, self.choice)


def _weighed(labels: Labels, choice: ClassWeight) -> Labels:
    """Bring the weights of the classes up to date. A change of classes has set them to None."""
    classes, by_class = labels.classes, labels.class_weight
    if isinstance(choice, Mapping) and by_class is None and len(classes):
        known = set(classes)  # the choice may name a class that has no rows just now
        choice = {
            label: weight
            for label, weight in choice.items()
            if label in known or not are_comparable(label, classes[0])
        }
        by_class = class_weights(choice, classes, labels.class_counts())
    elif not isinstance(choice, Mapping | None):
        counts, by_class = labels.class_counts(), np.ones(len(classes))
        has_rows = counts > 0  # a class without rows counts for nothing in the balance
        by_class[has_rows] = class_weights(choice, classes[has_rows], counts[has_rows])
    return labels._replace(class_weight=by_class)


def _add_labels(labels: Labels, more: Labels) -> Labels:
    labels, places = _with_classes(labels, more.classes)
    row_weight = _add_weights(labels, more, len(labels.codes), len(more.codes))
    codes = appended(labels.codes, places[more.codes])
    labels = labels._replace(codes=codes, row_weight=row_weight)
    # Counting passes over the classes, so it waits until as many rows have come.
    is_due = len(codes) - labels.n_counted > len(labels.classes)
    return _counted(labels, labels.class_counts()) if is_due else labels


def _remove_labels(labels: Labels, positions: Integers) -> Labels:
    n_classes = len(labels.classes)
    counts = labels.class_counts() - np.bincount(labels.codes[positions], minlength=n_classes)
    stays = (counts > 0) | _declared(labels)
    if stays.all():
        return _counted(labels, counts)
    places = np.where(stays, np.cumsum(stays) - 1, 0).astype(np.int32)  # no vote reads the zeros
    classes = labels.classes[stays]
    if classes.dtype.kind in "US":  # their width may be that of a removed label
        classes = np.array(classes.tolist(), classes.dtype.kind)
    is_declared = None if labels.is_declared is None else labels.is_declared[stays]
    remaining = Labels(classes, places[labels.codes], labels.row_weight, is_declared=is_declared)
    return _counted(remaining, counts[stays])


def _counted(labels: Labels, counts: Integers) -> Labels:
    return labels._replace(counts=counts, n_counted=len(labels.codes))


def _check_outputs(n_fitted: int, n_given: int) -> None:
    if n_given != n_fitted:
        raise ValueError(f"y has {n_given} outputs, but the model was fitted with {n_fitted}.")


def _declared(labels: Labels) -> Mask:
    return np.zeros(len(labels.classes), bool) if labels.is_declared is None else labels.is_declared


def _with_classes(labels: Labels, more: Array) -> tuple[Labels, Array]:
    """The labels with these classes among theirs, and the code of each of these."""
    old = labels.classes
    if not len(old):  # every row has been removed
        nothing = Labels(more, labels.codes, labels.row_weight)
        return _counted(nothing, np.zeros(len(more), np.int64)), np.arange(len(more))
    if not are_comparable(old[0], more[0]):
        new, own = (str(c[0]) if c.dtype.kind in "mM" else repr(c.item(0)) for c in (more, old))
        raise TypeError(
            f"The labels must be of one sortable type, but {new} is not of the same kind as the "
            f"model's {own}."
        )
    # Most labels are known ones. They take the classes' type for the search, since NumPy would
    # otherwise convert all the classes to theirs.
    with suppress(TypeError, ValueError, OverflowError), np.errstate(invalid="ignore"):
        found = np.searchsorted(old, more.astype(old.dtype))
        if old.take(found, mode="clip").tolist() == more.tolist():
            return labels, found
    classes, places, *_ = join_classes([old, more])
    moved = places[: len(old)]
    counts, is_declared = np.zeros(len(classes), np.int64), np.zeros(len(classes), bool)
    counts[moved], is_declared[moved] = labels.class_counts(), _declared(labels)
    codes = labels.codes if moved[-1] == len(old) - 1 else moved[labels.codes]
    declared = None if labels.is_declared is None else is_declared
    joined = Labels(classes, codes, labels.row_weight, is_declared=declared)
    return _counted(joined, counts), places[len(old) :]


def _add_weights(
    old: Labels | Values, new: Labels | Values, n_old: int, n_new: int
) -> Floats | None:
    """Rows that were given no weight have a weight of 1."""
    if old.row_weight is None and new.row_weight is None:
        return None
    return appended(
        np.ones(n_old) if old.row_weight is None else old.row_weight,
        np.ones(n_new) if new.row_weight is None else new.row_weight,
    )


def _taken(weights: Floats | None, positions: Integers) -> Floats | None:
    return None if weights is None else weights[positions]

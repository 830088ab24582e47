"""The targets of a model that changes: those that a fresh fit would make of its remaining rows.

They go by position in the index, so a removed row keeps its entry until the index is compacted. An
update passes over all the entries only if a class appears or disappears.
"""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cknn._index.growing import appended
from cknn._types import Floats, Integers
from cknn._validation.targets import (
    Labels,
    RegressionTargets,
    Targets,
    are_comparable,
    class_weight_by_output,
    class_weights,
    join_classes,
)


def add_values(old: RegressionTargets, new: RegressionTargets) -> RegressionTargets:
    _check_outputs(math.prod(old.values.shape[1:]), new.values[0].size)
    values = appended(old.values, new.values.reshape(-1, *old.values.shape[1:]))
    return RegressionTargets(values, _add_weights(old, new, len(old.values), len(new.values)))


def add_labels(old: list[Labels], new: list[Labels]) -> list[Labels]:
    _check_outputs(len(old), len(new))
    outputs = []
    for labels, more in zip(old, new, strict=True):
        labels, places = _with_classes(labels, more.classes)
        row_weight = _add_weights(labels, more, len(labels.codes), len(more.codes))
        codes = appended(labels.codes, places[more.codes])
        labels = labels._replace(codes=codes, row_weight=row_weight)
        # Counting passes over the classes, so it waits until as many rows have come.
        is_due = len(codes) - labels.n_counted > len(labels.classes)
        outputs.append(_counted(labels, labels.class_counts()) if is_due else labels)
    return outputs


def _counted(labels: Labels, counts: Integers) -> Labels:
    return labels._replace(counts=counts, n_counted=len(labels.codes))


def declare_classes(outputs: list[Labels], declared: list[NDArray[Any]]) -> list[Labels]:
    """Give each output these classes for good, whether or not any row has them."""
    result = []
    for labels, classes in zip(outputs, declared, strict=True):
        labels, places = _with_classes(labels, classes)
        is_declared = _declared(labels).copy()
        is_declared[places] = True
        result.append(labels._replace(is_declared=is_declared))
    return result


def remove_labels(labels: Labels, positions: Integers) -> Labels:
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


def select_targets(targets: Targets, positions: Integers) -> Targets:
    """Those of the remaining rows, for an index that has been compacted."""

    def weights(output: Labels | RegressionTargets) -> Floats | None:
        return None if output.row_weight is None else output.row_weight[positions]

    if isinstance(targets, RegressionTargets):
        return RegressionTargets(targets.values[positions], weights(targets))
    return [
        each._replace(
            codes=each.codes[positions], row_weight=weights(each), counts=None, n_counted=0
        )
        for each in targets
    ]


def weigh_classes(outputs: list[Labels], class_weight: Any) -> list[Labels]:
    """Bring the weights of the classes up to date. A change of classes has set them to None."""
    result = []
    for labels, choice in zip(
        outputs, class_weight_by_output(class_weight, len(outputs)), strict=True
    ):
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
        result.append(labels._replace(class_weight=by_class))
    return result


def _check_outputs(n_fitted: int, n_given: int) -> None:
    if n_given != n_fitted:
        raise ValueError(f"y has {n_given} outputs, but the model was fitted with {n_fitted}.")


def _declared(labels: Labels) -> NDArray[np.bool_]:
    return np.zeros(len(labels.classes), bool) if labels.is_declared is None else labels.is_declared


def _with_classes(labels: Labels, more: NDArray[Any]) -> tuple[Labels, NDArray[Any]]:
    """The labels with these classes among theirs, and the code of each of these."""
    old = labels.classes
    if not len(old):  # every row has been removed
        nothing = Labels(more, labels.codes, labels.row_weight)
        return _counted(nothing, np.zeros(len(more), np.int64)), np.arange(len(more))
    if not are_comparable(old[0], more[0]):
        raise TypeError(
            f"The labels must be of one sortable type, but {more[:1].tolist()[0]!r} is not of the "
            f"same kind as the model's {old[:1].tolist()[0]!r}."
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
    old: Labels | RegressionTargets, new: Labels | RegressionTargets, n_old: int, n_new: int
) -> Floats | None:
    """Rows that were given no weight have a weight of 1."""
    if old.row_weight is None and new.row_weight is None:
        return None
    return appended(
        np.ones(n_old) if old.row_weight is None else old.row_weight,
        np.ones(n_new) if new.row_weight is None else new.row_weight,
    )

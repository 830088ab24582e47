"""Bringing a model that was stored in an earlier format into the present one, as it is loaded."""

from typing import Any

import numpy as np

from cknn._data.rows import DenseRows
from cknn._input.targets import Labels
from cknn._input.times import DATES
from cknn._metrics.nan_euclidean import with_exact_marker
from cknn._prediction.targets import Classes
from cknn._sklearn.protocol import ROUTED_METHODS


def migrated(model: dict[str, Any], params: dict[str, Any]) -> dict[str, Any]:
    """From format 1 or 2, of which the second only added keys. The answers stay as they were."""
    model = dict(model)
    if "encoding" in model:
        model["encoding"] = [
            _with_times(column, model["rows"], j) for j, column in enumerate(model["encoding"])
        ]
    marker = model["metric_params"].get("missing_values")
    if isinstance(model["rows"], np.ndarray):  # narrow floats held a marker as they round it
        model["rows"] = with_exact_marker(marker, None, DenseRows(model["rows"])).to_dense()
    class_weight = (params | model.get("fitted_with", {})).get("class_weight")
    if "labels" in model and class_weight is not None:
        model |= _with_class_weights(model["labels"], class_weight)
    return model


def _with_times(column: dict[str, Any], rows: Any, j: int) -> dict[str, Any]:
    """The fractions of a second were stored only as the rows have them. Categories of Polars or
    Arrow were stored without their time zone, and durations in nanoseconds as integers."""
    if column["kind"] == "category":
        return column | {"has_bare_times": True}
    if column["kind"] in DATES and (fractions := np.nan_to_num(rows[:, j] % 1)).any():
        return column | {"fractions": fractions}
    return column


def _with_class_weights(outputs: list[dict[str, Any]], class_weight: Any) -> dict[str, Any]:
    """Format 1 stored only the product of each row's weight and its class's. Dividing would round,
    so the rows' own weights can be recovered only if they were all 1. Format 2 stored the two
    apart, but gave a class without rows the weight 1."""
    are_apart = any("class_weight" in labels for labels in outputs)
    labelled = [Labels(each["classes"], each["codes"]) for each in outputs]
    weighed = Classes(labelled, class_weight).declaring(None).outputs
    separated = []
    for stored, labels in zip(outputs, weighed, strict=True):
        if (by_class := labels.class_weight) is not None:
            if not (are_apart or np.array_equal(stored["row_weight"], by_class[labels.codes])):
                return {"has_joined_weights": True}
            row_weight = stored["row_weight"] if are_apart else None
            stored = stored | {"class_weight": by_class, "row_weight": row_weight}
        separated.append(stored)
    return {"labels": separated}


def routing_aliases(stored: Any) -> dict[tuple[str, str], object]:
    """Some models of format 1 hold scikit-learn's own object in place of a dict."""
    if isinstance(stored, dict):
        return stored
    requests = ((method, getattr(stored, method).requests) for method in ROUTED_METHODS)
    return {(method, name): each[name] for method, each in requests for name in each}


def tree_of_format_2(attributes: dict[str, Any], keys: dict[str, str]) -> dict[str, Any]:
    """A tree was stored as its attributes, with no number. `keys` gives their new names."""
    others = {name: value for name, value in attributes.items() if name not in keys}
    return {"format": 2, "attributes": others} | {keys[name]: attributes[name] for name in keys}

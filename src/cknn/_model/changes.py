"""Parameters that were changed after `fit` had read them."""

import copy
import pickle
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from cknn._input.containers import is_pandas
from cknn._metrics.minkowski import POWERS
from cknn._metrics.registry import ALIASES

METRIC = ("metric", "p", "metric_params")
PLAIN_TYPES = (str, int, float, type(None))


def read_by_fit(estimator: object, names: Iterable[str]) -> dict[str, Any]:
    """A copy of those parameters that shape a fitted model."""
    params = {}
    for name in names:
        value = getattr(estimator, name)
        params[name] = value if type(value) in PLAIN_TYPES else _copy(value)
    return params


def _copy(value: Any) -> Any:
    """Deep enough that a value which is edited in place and then set again counts as changed."""
    if isinstance(value, dict):
        return {key: _copy(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_copy(inner) for inner in value]
    is_editable = type(value) is np.ndarray or is_pandas(value) or hasattr(value, "set_params")
    return copy.copy(value) if is_editable else value


def changed(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    """The names of the parameters whose new values would give another model."""
    names = [name for name in before if not are_same(before[name], after[name])]
    if names and are_same(_distance(before), _distance(after)):
        return [name for name in names if name not in METRIC]
    return names


def _distance(params: Mapping[str, Any]) -> Any:
    """The metric's parameters, in one form for all the ways of spelling the same distance."""
    metric, p, options = (params.get(name) for name in METRIC)
    options = {} if options is None else options
    if not isinstance(metric, str) or not isinstance(options, Mapping):
        return metric, options
    name = ALIASES.get(metric, metric)
    given = {key: value for key, value in options.items() if value is not None}
    if name == "minkowski" or name in POWERS:
        return "minkowski", {"p": POWERS.get(name, p)} | given
    return name, given


def are_same(a: Any, b: Any) -> bool:
    """Whether two values of a parameter are equal, whatever they hold."""
    if a is b:
        return True
    if isinstance(a, Mapping) and isinstance(b, Mapping):
        return a.keys() == b.keys() and all(are_same(a[key], b[key]) for key in a)
    if is_pandas(a) or is_pandas(b):  # their labels count, but not their order
        return is_pandas(a) and is_pandas(b) and are_same(a.to_dict(), b.to_dict())
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        return np.array_equal(a, b)
    if isinstance(a, list | tuple | range) and isinstance(b, list | tuple | range):
        return len(a) == len(b) and all(map(are_same, a, b))
    try:
        equal = a == b
        if isinstance(equal, bool | np.bool_) and equal:
            return True
        # Splitters and scorers do not define equality, but equal ones are stored alike.
        return type(a) is type(b) and pickle.dumps(a) == pickle.dumps(b)
    except (pickle.PicklingError, AttributeError, TypeError, ValueError):
        return False

"""The stored form of a model: plain values and arrays, which every later release can open.

docs/stored-models.md has the format. A change that an earlier release would misread needs a new
number, and a step in migration.py.
"""

import copy
import copyreg
import sys
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from cknn._data.rows import unpack_rows
from cknn._data.series import SeriesRows
from cknn._index.index import NeighborIndex
from cknn._input.alignment import fingerprint
from cknn._input.encoding import Encoding
from cknn._input.parameters import check_non_negative
from cknn._input.schema import Schema
from cknn._input.tables import is_searchable, read
from cknn._input.targets import Labels, check_groups
from cknn._metrics.registry import MetricChoice, check_algorithm, make_metric, metric_class
from cknn._model.changes import are_same
from cknn._model.state import FittedState
from cknn._prediction.targets import NO_TARGETS, Classes, Targets, Values
from cknn._sklearn.protocol import Aliases, parameter_defaults
from cknn._storage.migration import migrated, routing_aliases, tree_of_format_2
from cknn._types import Array, Floats, Integers

if TYPE_CHECKING:
    from cknn._estimators.base import NeighborsBase as Estimator

FORMAT = 3


def constructor_of(cls: type) -> tuple[Any, tuple[Any, ...]]:
    """The call by which a pickle makes an empty instance.

    Left to itself, pickle would name the private module that defines a class, which may move.
    """
    for package in ("cknn", "cknn.dask"):
        if getattr(sys.modules.get(package), cls.__name__, None) is cls:
            return _blank, (f"{package}.{cls.__name__}".removeprefix("cknn."),)
    return copyreg.__newobj__, (cls,)  # type: ignore[attr-defined]


def _blank(name: str) -> Any:
    """An empty instance of `cknn.<name>`. Pickles call this as `cknn._blank`, so it must stay."""
    return object.__new__(attrgetter(name)(sys.modules["cknn"]))


_blank.__module__ = "cknn"


def pack(estimator: "Estimator", state: FittedState | None) -> dict[str, Any]:
    if not metric_class(estimator.metric).is_portable:
        raise TypeError(
            "A model with a compiled metric cannot be pickled, since the function's address "
            "holds only in this process. Store the data and fit again, and run searches over "
            "parameters with joblib's threading backend."
        )
    names = parameter_defaults(type(estimator))
    derived = {"_fitted", "_update_locks", *(state.attributes() if state else ())}
    kept = {name: value for name, value in sorted(vars(estimator).items()) if name not in derived}
    if "_metadata_request" in kept:
        kept["_metadata_request"] = dict(kept["_metadata_request"])
    return {
        "format": FORMAT,
        "params": {name: value for name, value in kept.items() if name in names},
        "attributes": {name: value for name, value in kept.items() if name not in names},
        "model": state and _pack_model(state.renewed() if state.is_changed else state),
    }


def _pack_model(state: FittedState) -> dict[str, Any]:
    index = state.index.local("Pickling")
    schema, features, encoding = index.schema, index.schema.feature_names, index.schema.encoding
    model = {
        "rows": index.rows.pack(),
        "n_columns": schema.n_columns,
        "feature_names": None if features is None else features.tolist(),
        "metric": index.metric.effective,
        "metric_params": index.metric.effective_params,
        "algorithm": index.algorithm,
    }
    replaced = {
        name: state.fitted_with[name]
        for name, value in state.reassigned.items()
        if not are_same(state.fitted_with[name], value)
    }
    if index.numbers is not None and schema.has_own_labels(index.next_number) is not False:
        schema = schema.without_row_labels()
    own_labels = schema.has_own_labels(index.next_number)
    optional = {
        "column_labels": None
        if features is not None or schema.names is None
        else schema.names.tolist(),
        "index_hashes": None if schema.order is None else fingerprint(schema.order),
        "has_own_labels": None if own_labels is False and schema.order is None else own_labels,
        "has_stand_ins": index.metric.is_stand_in or None,
        "has_joined_weights": state.has_joined_weights or None,
        "large_integers": schema.large or None,
        "encoding": encoding and encoding.pack(),
        "fitted_with": replaced or None,
        "groups": state.groups,
        "row_numbers": index.numbers,
        "next_number": None if index.numbers is None else index.next_number,
        "output_names": state.output_names,
    }
    given = {key: value for key, value in optional.items() if value is not None}
    return model | given | state.targets.pack()


def _check_format(stored: Any) -> int:
    version = stored.get("format") if isinstance(stored, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise ValueError(
            f"This model was stored in format {version}, but this release of cknn reads only up "
            f"to format {FORMAT}. Upgrade cknn."
        )
    if not isinstance(version, int) or version not in range(1, FORMAT + 1):
        raise ValueError("The stored model is damaged: it has no known format number.")
    return version


def unpack_tree(stored: dict[str, Any], old_keys: dict[str, str]) -> dict[str, Any]:
    """A tree's dict in the present format. `old_keys` maps the attributes of format 2 to keys."""
    if old_keys.keys() <= stored.keys():
        stored = tree_of_format_2(stored, old_keys)
    _check_format(stored)
    return stored


def unpack(cls: type["Estimator"], stored: Any) -> tuple[dict[str, Any], FittedState | None]:
    """The parameters and other attributes, and the state, of which no row has been read yet."""
    version = _check_format(stored)
    try:
        # A parameter that is newer than the stored model gets its default.
        attributes = parameter_defaults(cls) | dict(stored["params"]) | dict(stored["attributes"])
        if "_metadata_request" in attributes:
            attributes["_metadata_request"] = Aliases(
                routing_aliases(attributes["_metadata_request"])
            )
        if stored["model"] is None:
            return attributes, None
        model = stored["model"] if version == FORMAT else migrated(stored["model"], attributes)
        state = _unpack_model(model, cls._estimator_type, attributes.get("class_weight"))
        state.reassigned = {name: attributes[name] for name in state.fitted_with}
        return attributes, state
    except KeyError as error:
        raise ValueError(f"The stored model is damaged: it lacks {error}.") from None
    except (IndexError, TypeError, ValueError) as error:
        raise ValueError(f"The stored model is damaged: {error}") from None


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(f"{fault}.")


def _unpack_model(model: dict[str, Any], kind: str | None, class_weight: object) -> FittedState:
    choice, stored = MetricChoice(model["metric"], model["metric_params"]), model["rows"]
    are_series = choice.manner.read_series and isinstance(stored, dict)
    values = SeriesRows.unpack(stored) if are_series else unpack_rows(stored)
    _require(
        is_searchable(getattr(values, "dtype", None) or np.asarray(values).dtype),
        "its rows are not numbers",
    )
    rows = read(values, "X", choice.manner).rows
    n_rows, n_columns = rows.shape
    if choice.manner.read_series:  # updates may have changed the length of the longest
        n_columns = int(model["n_columns"])
    _require(n_rows or "row_numbers" in model, "it has no rows")
    _require(n_columns == model["n_columns"], "its rows have the wrong number of columns")
    names = model["feature_names"]
    if names is not None:
        names = np.array(names, dtype=object)
        _require(names.shape == (n_columns,), "its feature names do not match its columns")
    elif "column_labels" in model:
        names = np.array(model["column_labels"])
    order, large = model.get("index_hashes"), dict(model.get("large_integers", {}))
    encoding = Encoding.unpack(model["encoding"]) if "encoding" in model else None
    _require(not encoding or len(encoding.columns) == n_columns, "its encoding has other columns")
    runs = [run for column in encoding.columns for run in column.fractions] if encoding else []
    _require(all(np.shape(run) == (n_rows,) for run in runs), "its dates do not match its rows")

    targets: Targets = NO_TARGETS
    if kind == "classifier":
        outputs = [_unpack_labels(labels, n_rows) for labels in model["labels"]]
        choice_of_weights = model.get("fitted_with", {}).get("class_weight", class_weight)
        targets = Classes(outputs, copy.deepcopy(choice_of_weights))
        _require(outputs, "it has no labels")
    elif kind == "regressor":
        values = np.ascontiguousarray(model["targets"], dtype=np.float64)
        fits = values.ndim in (1, 2) and len(values) == n_rows and all(values.shape[1:])
        _require(fits, "its targets do not match its rows")
        targets = Values(values, _unpack_weights(model["row_weight"], n_rows))

    params = dict(model["metric_params"])
    metric = make_metric(model["metric"], None, params, rows)
    schema = Schema(n_columns, names, order, large, encoding, choice.manner, choice.adapter)
    metric.is_stand_in = bool(model.get("has_stand_ins"))
    schema.own_labels = model.get("has_own_labels", schema.own_labels)
    index = NeighborIndex(rows, schema, metric, check_algorithm(model["algorithm"], metric, rows))
    if "row_numbers" in model:
        index.numbers, index.next_number = _unpack_numbers(model, n_rows)
    groups = check_groups(model.get("groups"), n_rows)
    state = FittedState(index, targets, groups, model.get("output_names"))
    state.has_joined_weights = bool(model.get("has_joined_weights"))
    state.fitted_with = dict(model.get("fitted_with", {}))
    return state


def _unpack_numbers(model: dict[str, Any], n_rows: int) -> tuple[Integers, int]:
    numbers, next_number = np.asarray(model["row_numbers"]), int(model["next_number"])
    fits = numbers.shape == (n_rows,) and numbers.dtype.kind == "i"
    ascends = fits and (np.diff(numbers, prepend=-1, append=next_number) > 0).all()
    _require(ascends, "its row numbers do not match its rows")
    return numbers.astype(np.int64, copy=False), next_number


def _unpack_weights(weights: Any, n_rows: int) -> Floats | None:
    return None if weights is None else check_non_negative("row_weight", weights, n_rows, "row")


def _unpack_labels(labels: dict[str, Any], n_rows: int) -> Labels:
    classes: Array = np.asarray(labels["classes"])
    codes = np.asarray(labels["codes"])
    _require(codes.shape == (n_rows,), "its labels do not match its rows")
    in_range = codes.dtype.kind in "iu" and ((codes >= 0) & (codes < len(classes))).all()
    _require(classes.ndim == 1 and in_range, "its label codes do not match its classes")
    codes = np.ascontiguousarray(codes, dtype=np.int32)
    row_weight = _unpack_weights(labels["row_weight"], n_rows)
    by_class, is_declared = labels.get("class_weight"), labels.get("declared")
    if by_class is not None:
        by_class = check_non_negative("class_weight", by_class, len(classes), "class")
    if is_declared is not None:
        is_declared = np.asarray(is_declared, bool)
        _require(is_declared.shape == classes.shape, "its declared classes do not match the others")
    return Labels(classes, codes, row_weight, by_class, is_declared=is_declared)

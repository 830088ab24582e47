"""The stored form of a model: plain values and arrays, which every later release can open.

docs/stored-models.md has the format. A change that an earlier release would misread needs a new
number, and a step in migration.py.
"""

import copyreg
import sys
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cknn._estimators.changes import are_same
from cknn._estimators.migration import migrated
from cknn._estimators.protocol import Aliases, Estimator, parameter_defaults
from cknn._estimators.state import FittedState, schema_for
from cknn._index.index import NeighborIndex
from cknn._metrics.registry import make_metric, metric_class
from cknn._sparse_types import sparse_type
from cknn._types import Floats, Integers, Rows
from cknn._validation.alignment import fingerprint
from cknn._validation.encoding import Encoding
from cknn._validation.parameters import check_non_negative
from cknn._validation.tables import as_rows, is_searchable, is_sparse
from cknn._validation.targets import Labels, RegressionTargets, Targets, check_groups

FORMAT = 3
CSR_ARRAYS = ("data", "indices", "indptr")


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


def pack(estimator: Estimator, state: FittedState | None) -> dict[str, Any]:
    names = parameter_defaults(type(estimator))
    derived = {"_fitted", "_update_locks", *(state.attributes() if state else ())}
    kept = {name: value for name, value in sorted(vars(estimator).items()) if name not in derived}
    if "_metadata_request" in kept:
        kept["_metadata_request"] = dict(kept["_metadata_request"])
    return {
        "format": FORMAT,
        "params": {name: value for name, value in kept.items() if name in names},
        "attributes": {name: value for name, value in kept.items() if name not in names},
        "model": state and _pack_model(state.compacted(lazy=True)),
    }


def _pack_model(state: FittedState) -> dict[str, Any]:
    index, targets = state.index, state.targets
    rows, schema = index.rows, index.schema
    features, encoding = schema.feature_names, schema.encoding
    if is_sparse(rows):
        from scipy.sparse import csr_array

        arrays = {name: getattr(rows, name) for name in CSR_ARRAYS}
        rows = arrays | {"shape": rows.shape, "is_array": isinstance(rows, csr_array)}
    model = {
        "rows": rows if isinstance(rows, dict) else np.asarray(rows),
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
    model |= _given(optional)
    if isinstance(targets, RegressionTargets):
        model |= {"targets": targets.values, "row_weight": targets.row_weight}
    elif targets is not None:
        model["labels"] = [*map(_pack_labels, targets)]
    return model


def _pack_labels(labels: Labels) -> dict[str, Any]:
    always = {"classes": labels.classes, "codes": labels.codes, "row_weight": labels.row_weight}
    return always | _given({"class_weight": labels.class_weight, "declared": labels.is_declared})


def _given(optional: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in optional.items() if value is not None}


def unpack(cls: type[Estimator], stored: Any) -> tuple[dict[str, Any], FittedState | None]:
    """The parameters and other attributes, and the state, of which no row has been read yet."""
    version = stored.get("format") if isinstance(stored, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise ValueError(
            f"This model was stored in format {version}, but this release of cknn reads only up "
            f"to format {FORMAT}. Upgrade cknn."
        )
    try:
        _require(version in range(1, FORMAT + 1), "it has no known format number")
        # A parameter that is newer than the stored model gets its default.
        attributes = parameter_defaults(cls) | dict(stored["params"]) | dict(stored["attributes"])
        if "_metadata_request" in attributes:
            attributes["_metadata_request"] = Aliases.of(attributes["_metadata_request"])
        if stored["model"] is None:
            return attributes, None
        model = stored["model"] if version == FORMAT else migrated(stored["model"], attributes)
        state = _unpack_model(model, cls._estimator_type)
        state.reassigned = {name: attributes[name] for name in state.fitted_with}
        return attributes, state
    except KeyError as error:
        raise ValueError(f"The stored model is damaged: it lacks {error}.") from None
    except (IndexError, TypeError, ValueError) as error:
        raise ValueError(f"The stored model is damaged: {error}") from None


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(f"{fault}.")


def _unpack_model(model: dict[str, Any], kind: str | None) -> FittedState:
    rows, _ = as_rows(
        _unpack_rows(model["rows"]), "X", metric_class(model["metric"]).is_precomputed
    )
    n_rows, n_columns = rows.shape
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

    targets: Targets | None = None
    if kind == "classifier":
        targets = [_unpack_labels(labels, n_rows) for labels in model["labels"]]
        _require(targets, "it has no labels")
    elif kind == "regressor":
        values = np.ascontiguousarray(model["targets"], dtype=np.float64)
        fits = values.ndim in (1, 2) and len(values) == n_rows and all(values.shape[1:])
        _require(fits, "its targets do not match its rows")
        targets = RegressionTargets(values, _unpack_weights(model["row_weight"], n_rows))

    params = dict(model["metric_params"])
    metric = make_metric(model["metric"], None, params, rows)
    schema = schema_for(model["metric"], params, rows, names, order, large, encoding)
    metric.is_stand_in = bool(model.get("has_stand_ins"))
    schema.own_labels = model.get("has_own_labels", schema.own_labels)
    index = NeighborIndex(rows, schema, metric, model["algorithm"], copy=False, lazy=True)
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


def _unpack_rows(rows: Any) -> Rows:
    if not isinstance(rows, dict):
        _require(is_searchable(np.asarray(rows).dtype), "its rows are not numbers")
        return rows
    container = sparse_type("csr_array" if rows["is_array"] else "csr_matrix")
    return container(tuple(rows[name] for name in CSR_ARRAYS), shape=rows["shape"])


def _unpack_labels(labels: dict[str, Any], n_rows: int) -> Labels:
    classes: NDArray[Any] = np.asarray(labels["classes"])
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

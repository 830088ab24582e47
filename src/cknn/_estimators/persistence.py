"""The stored form of a model: plain values and arrays, which every later release can open.

docs/reference.md describes the format. A change that an earlier release would misread needs a new
number, and a reader for the old.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cknn._validation.alignment import fingerprint
from cknn._validation.parameters import check_row_weights
from cknn._validation.tables import is_searchable, is_sparse
from cknn._validation.targets import Labels, RegressionTargets
from cknn._estimators.searcher import Searcher, training_rows
from cknn._types import Rows

FORMAT = 1
Targets: TypeAlias = list[Labels] | RegressionTargets | None
# The searcher, its targets, and the values that `fit` read of parameters that were then changed.
Model: TypeAlias = tuple[Searcher, Targets, dict[str, Any]]
CSR_ARRAYS = ("data", "indices", "indptr")


def pack(searcher: Searcher, targets: Targets, replaced: dict[str, Any]) -> dict[str, Any]:
    rows, features = searcher.index.rows, searcher.feature_names
    if is_sparse(rows):
        from scipy.sparse import csr_array

        arrays = {name: getattr(rows, name) for name in CSR_ARRAYS}
        rows = arrays | {"shape": rows.shape, "is_array": isinstance(rows, csr_array)}
    model = {
        "rows": rows if isinstance(rows, dict) else np.asarray(rows),
        "n_columns": searcher.n_columns,
        "feature_names": None if features is None else features.tolist(),
        "metric": searcher.metric,
        "metric_params": searcher.metric_params,
        "algorithm": searcher.algorithm,
    }
    if features is None and searcher.names is not None:
        model["column_labels"] = searcher.names.tolist()
    if searcher.order is not None:
        model["index_hashes"] = fingerprint(searcher.order)
    if searcher.large:
        model["large_integers"] = searcher.large
    if replaced:
        model["fitted_with"] = replaced
    if isinstance(targets, RegressionTargets):
        model |= {"targets": targets.targets, "row_weight": targets.row_weight}
    elif targets is not None:
        model["labels"] = [
            {"classes": classes, "codes": codes, "row_weight": row_weight}
            for classes, codes, row_weight in targets
        ]
    return model


def unpack(state: Any, kind: str | None) -> tuple[dict[str, Any], dict[str, Any], Model | None]:
    """The parameters, the other attributes, and the model, of which no row has been read yet."""
    version = state.get("format") if isinstance(state, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise ValueError(
            f"This model was stored in format {version}, but this release of cknn reads only up "
            f"to format {FORMAT}. Upgrade cknn."
        )
    try:
        _require(version == FORMAT, "it has no known format number")
        model = None if state["model"] is None else _unpack_model(state["model"], kind)
        return dict(state["params"]), dict(state["attributes"]), model
    except KeyError as error:
        raise ValueError(f"The stored model is damaged: it lacks {error}.") from None
    except (TypeError, ValueError) as error:
        raise ValueError(f"The stored model is damaged: {error}") from None


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(f"{fault}.")


def _unpack_model(model: dict[str, Any], kind: str | None) -> Model:
    rows, _ = training_rows(_unpack_rows(model["rows"]), model["metric"])
    n_rows, n_columns = rows.shape
    _require(n_columns == model["n_columns"], "its rows have the wrong number of columns")
    names = model["feature_names"]
    if names is not None:
        names = np.array(names, dtype=object)
        _require(names.shape == (n_columns,), "its feature names do not match its columns")
    elif "column_labels" in model:
        names = np.array(model["column_labels"])
    order, large = model.get("index_hashes"), dict(model.get("large_integers", {}))

    targets: Targets = None
    if kind == "classifier":
        targets = [_unpack_labels(labels, n_rows) for labels in model["labels"]]
        _require(targets, "it has no labels")
    elif kind == "regressor":
        values = np.ascontiguousarray(model["targets"], dtype=np.float64)
        fits = values.ndim in (1, 2) and len(values) == n_rows and values.size
        _require(fits, "its targets do not match its rows")
        targets = RegressionTargets(values, check_row_weights("row_weight", model["row_weight"], n_rows))

    metric, params, algorithm = model["metric"], dict(model["metric_params"]), model["algorithm"]
    searcher = Searcher(
        rows,
        names,
        metric,
        params,
        algorithm,
        copy=False,
        lazy=True,
        n_threads=1,
        order=order,
        large=large,
    )
    return searcher, targets, dict(model.get("fitted_with", {}))


def _unpack_rows(rows: Any) -> Rows:
    if not isinstance(rows, dict):
        _require(is_searchable(np.asarray(rows).dtype), "its rows are not numbers")
        return rows
    from scipy.sparse import csr_array, csr_matrix

    container = csr_array if rows["is_array"] else csr_matrix
    return container(tuple(rows[name] for name in CSR_ARRAYS), shape=rows["shape"])


def _unpack_labels(labels: dict[str, Any], n_rows: int) -> Labels:
    classes: NDArray[Any] = np.asarray(labels["classes"])
    codes = np.asarray(labels["codes"])
    _require(codes.shape == (n_rows,), "its labels do not match its rows")
    in_range = codes.dtype.kind in "iu" and codes.min() >= 0 and codes.max() < len(classes)
    _require(classes.ndim == 1 and in_range, "its label codes do not match its classes")
    codes = np.ascontiguousarray(codes, dtype=np.int32)
    return Labels(classes, codes, check_row_weights("row_weight", labels["row_weight"], n_rows))

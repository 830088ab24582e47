"""From a metric's name or function, `p` and `metric_params` to a checked `Metric`."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from cknn import oracle
from cknn._checks.errors import ParameterError, warn
from cknn._checks.parameters import check_choice, check_non_negative, is_number, refuse
from cknn._checks.rows import is_sparse
from cknn._search import CORE_METRICS, SPARSE_METRICS, TREE_METRICS, Floats, Metric, Rows

MetricLike: TypeAlias = str | Callable[..., float]

ALIASES = {
    "l2": "euclidean",
    "l1": "manhattan",
    "cityblock": "manhattan",
    "infinity": "chebyshev",
    "p": "minkowski",
    "sokalmichener": "rogerstanimoto",
}
POWERS = {"manhattan": 1.0, "euclidean": 2.0, "chebyshev": math.inf}
SCIPY_BOOLEAN = {"dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule"}
SCIPY_METRICS = SCIPY_BOOLEAN | {"braycurtis", "canberra", "jensenshannon"}
# SciPy divides 0 by 0 between two rows of zeros under these. As under jaccard, they are at 0.
SCIPY_RATIOS = {"braycurtis", "dice", "sokalsneath"}
# The core has these without column weights, and SciPy has them with.
SCIPY_IF_WEIGHTED = {"sqeuclidean", "cosine", "correlation", "hamming", "jaccard"}
NAMES = CORE_METRICS | SCIPY_METRICS | {"precomputed"}
# The spread of the rows is measured this many values at a time, as they may not fit in memory.
VALUES_PER_BLOCK = 1 << 18


def euclid_dist(a: Iterable[float], b: Iterable[float]) -> float:
    """The Euclidean distance between two rows.

    Passed as `dist` or `metric`, it selects the compiled search, which gives the same values.

    Examples
    --------
    >>> cknn.euclid_dist([0, 0], [3, 4])
    5.0
    """
    first, second = [float(x) for x in a], [float(x) for x in b]
    if len(first) != len(second):
        raise ValueError(f"The rows differ in length: {len(first)} and {len(second)}.")
    return oracle.euclidean(first, second)


def effective_metric(
    metric: MetricLike, p: Any, metric_params: Any, rows: Rows, argument: str = "metric"
) -> tuple[MetricLike, dict[str, Any]]:
    """The metric and all its parameters, with those that default to the rows' spread filled in."""
    if not isinstance(metric_params, Mapping | None):
        refuse("metric_params", "a dict or None", metric_params)
    params = dict(metric_params or {})
    if p is not None:
        _check_power(p)
    if callable(metric):
        return metric, params
    name = _check_name(argument, metric)
    if name == "minkowski":
        if "p" in params and p is not None:
            warn("p in metric_params takes the place of the parameter p.", SyntaxWarning)
        params = {"p": p, "w": None} | params
        _check_power(params["p"])
        plain = [other for other, power in POWERS.items() if power == params["p"]]
        if plain and params["w"] is None:
            del params["p"], params["w"]
            return plain[0], params
        return "minkowski", params
    if name == "seuclidean" and params.get("V") is None:
        params["V"] = _scatter(rows, "V", lambda centred: (centred * centred).sum(axis=0))
    if name == "mahalanobis" and params.get("VI") is None:
        covariance = params.pop("V", None)
        if covariance is None:
            covariance = _scatter(rows, "VI", lambda centred: centred.T @ centred)
        params["VI"] = _invert(_check_square("V", covariance, rows.shape[1]))
    return metric, params


def check_metric(metric: MetricLike, params: dict[str, Any], rows: Rows) -> Metric:
    """What the search needs to know of an effective metric."""
    if callable(metric) and (metric is not euclid_dist or params):
        return Metric("external", {}, partial(_call_on_pairs, metric, params))
    name = "euclidean" if callable(metric) else _check_name("metric", metric)
    n_rows, n_columns = rows.shape
    given = {key: value for key, value in params.items() if value is not None}
    for_scipy = name in SCIPY_METRICS or (name in SCIPY_IF_WEIGHTED and "w" in given)
    if is_sparse(rows) and (for_scipy or name not in SPARSE_METRICS | {"precomputed"}):
        raise ValueError(
            f"Metric {metric!r} not valid for sparse input. Pass X.toarray(), or use one of "
            f"{', '.join(sorted(SPARSE_METRICS))}."
        )

    options: dict[str, Any] = {}
    if name in POWERS and "w" in given:
        name, options["p"] = "minkowski", POWERS[name]
    elif name == "minkowski":
        options["p"] = _check_power(given.pop("p", None))
    if "w" in given and (name == "minkowski" or for_scipy):
        options["w"] = check_non_negative("w", given.pop("w"), n_columns, "column")
    if name == "seuclidean":
        options["V"] = check_non_negative("V", given.pop("V", None), n_columns, "column")
        if not options["V"].all():
            raise ParameterError(
                f"seuclidean divides by the variances V, but that of column "
                f"{options['V'].argmin()} is 0."
            )
    if name == "mahalanobis":
        options["VI"] = _check_square("VI", given.pop("VI", None), n_columns)
    if given:
        raise ParameterError(f"metric_params has {list(given)}, which {name} does not take.")

    if name == "haversine" and n_columns != 2:
        raise ValueError(
            f"haversine needs two columns, latitude and longitude, but X has {n_columns}."
        )
    if name == "precomputed" and n_rows != n_columns:
        raise ValueError(f"Precomputed distances X must be square, not {n_rows} x {n_columns}.")
    if for_scipy:
        return Metric("external", {}, partial(_call_scipy, name, options))
    return Metric(name, options)


def check_algorithm(algorithm: Any, metric: Metric, rows: Rows) -> str:
    """The algorithm as the search names it."""
    check_choice("algorithm", algorithm, "auto", "brute", "kd_tree", "ball_tree")
    if algorithm == "kd_tree" and metric.name not in TREE_METRICS:
        raise ParameterError(
            f"algorithm='kd_tree' works only with {', '.join(sorted(TREE_METRICS))}. "
            "Use algorithm='auto' for this metric."
        )
    if algorithm == "kd_tree" and is_sparse(rows):
        warn("algorithm='kd_tree' needs dense rows, so these sparse ones are searched without it.")
        return "auto"
    return "auto" if algorithm == "ball_tree" else str(algorithm)


def _check_name(argument: str, metric: object) -> str:
    name = ALIASES.get(metric, metric) if isinstance(metric, str) else ""
    if name not in NAMES:
        refuse(argument, f"a function of two rows or one of {', '.join(sorted(NAMES))}", metric)
    return name


def _check_power(p: Any) -> float:
    if not is_number(p) or not p > 0:
        refuse("p", "a number above 0", p)
    return float(p)


def _check_square(name: str, values: Any, n_columns: int) -> Floats:
    matrix = np.array(values, dtype=np.float64, order="C")
    if matrix.shape != (n_columns, n_columns) or not np.isfinite(matrix).all():
        raise ParameterError(f"{name} must be a finite {n_columns} x {n_columns} matrix.")
    return matrix


def _invert(covariance: Floats) -> Floats:
    # The rank is judged on correlations, so that columns of very different scales are no obstacle.
    spread = np.sqrt(np.abs(covariance.diagonal()))
    scales = np.outer(spread, spread)
    if not spread.all() or np.linalg.matrix_rank(covariance / scales) < len(covariance):
        raise ValueError(
            "mahalanobis cannot invert the covariance, since a column is constant or follows from "
            "others. Drop it, or pass metric_params={'VI': ...}."
        )
    inverse: Floats = np.linalg.inv(covariance / scales) / scales
    return (inverse + inverse.T) / 2


def _scatter(rows: Rows, name: str, squares: Callable[[Floats], Any]) -> Any:
    """The sample variances or covariance, whichever `squares` sums over a block of centred rows."""
    if is_sparse(rows) or rows.shape[0] < 2:
        raise ValueError(
            f"{name} can be estimated only from two or more dense rows. "
            f"Pass metric_params={{{name!r}: ...}}."
        )

    def blocks() -> Iterator[Floats]:
        step = max(VALUES_PER_BLOCK // rows.shape[1], 1)
        for start in range(0, len(rows), step):
            block = np.ascontiguousarray(rows[start : start + step], dtype=np.float64)
            finite = np.isfinite(block).all(axis=1)
            if not finite.all():
                raise ValueError(f"X contains NaN or infinity in row {start + finite.argmin()}.")
            yield block - rows[0]  # so that a constant column comes to exactly 0

    mean = sum(block.sum(axis=0) for block in blocks()) / len(rows)
    return sum(squares(block - mean) for block in blocks()) / (len(rows) - 1)


def _call_on_pairs(
    function: Callable[..., float], params: dict[str, Any], queries: Rows, rows: Rows
) -> Floats:
    def each(block: Rows) -> list[Any]:
        block = block.astype(np.float64)  # a copy, in which differences of bytes cannot wrap
        return (
            [block[i : i + 1] for i in range(block.shape[0])] if is_sparse(block) else list(block)
        )

    distance = partial(function, **params) if params else function
    others = each(rows)
    table = np.empty((queries.shape[0], len(others)))
    for i, query in enumerate(each(queries)):
        distances = np.ravel([distance(query, row) for row in others])
        if len(distances) != len(others):
            raise ValueError("The metric must return a single number for two rows.")
        table[i] = distances
    return table


def _call_scipy(name: str, options: dict[str, Any], queries: Rows, rows: Rows) -> Floats:
    from scipy.spatial.distance import cdist

    dtype: type[Any] = np.bool_ if name in SCIPY_BOOLEAN else np.float64
    a, b = (
        np.ascontiguousarray(block.toarray() if is_sparse(block) else block, dtype=dtype)
        for block in (queries, rows)
    )
    table: Floats = cdist(a, b, name, **options)
    if name in SCIPY_RATIOS:
        counted = options["w"] > 0 if "w" in options else slice(None)
        table[np.ix_(~a[:, counted].any(axis=1), ~b[:, counted].any(axis=1))] = 0
    return table

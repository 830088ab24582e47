"""From a metric's name or function, `p` and `metric_params` to a checked `Metric`."""

from collections.abc import Iterable, Mapping
from typing import Any, NoReturn

import numpy as np

from cknn import oracle
from cknn._data.rows import Rows, SparseRows
from cknn._errors import ParameterError, warn
from cknn._input.parameters import check_choice, check_flag, refuse
from cknn._input.tables import AS_GRAPH, KEEPING_SPARSE, PLAINLY
from cknn._metrics.angular import Correlation, Cosine, Jaccard
from cknn._metrics.base import Metric, MetricLike
from cknn._metrics.bits import BitMetric, PackedBits
from cknn._metrics.compiled_function import CompiledFunction, is_compiled
from cknn._metrics.external import (
    SCIPY_NAMES,
    FunctionMetric,
    JensenShannon,
    Precomputed,
    ScipyMetric,
)
from cknn._metrics.gower import Gower
from cknn._metrics.hamming import Hamming
from cknn._metrics.haversine import Haversine
from cknn._metrics.inner_product import InnerProduct
from cknn._metrics.mahalanobis import Mahalanobis
from cknn._metrics.minkowski import (
    NAMED_POWERS,
    Euclidean,
    Minkowski,
    NamedNorm,
    StandardisedEuclidean,
    check_power,
)
from cknn._metrics.mixed import Mixed
from cknn._metrics.nan_euclidean import NanEuclidean
from cknn._metrics.time_warping import TimeWarping
from cknn._types import Params

METRICS: dict[str, type[Metric]] = {
    "minkowski": Minkowski,
    "euclidean": Euclidean,
    "sqeuclidean": NamedNorm,
    "manhattan": NamedNorm,
    "chebyshev": NamedNorm,
    "seuclidean": StandardisedEuclidean,
    "mahalanobis": Mahalanobis,
    "cosine": Cosine,
    "correlation": Correlation,
    "jaccard": Jaccard,
    "haversine": Haversine,
    "hamming": Hamming,
    "nan_euclidean": NanEuclidean,
    "gower": Gower,
    "mixed": Mixed,
    "inner_product": InnerProduct,
    "dtw": TimeWarping,
    "precomputed": Precomputed,
    "jensenshannon": JensenShannon,
    **dict.fromkeys(SCIPY_NAMES, ScipyMetric),
}
ALIASES = {
    "l2": "euclidean",
    "l1": "manhattan",
    "cityblock": "manhattan",
    "infinity": "chebyshev",
    "p": "minkowski",
    "sokalmichener": "rogerstanimoto",
}
# What other libraries call our metrics. Suggesting by spelling alone would point to a wrong one.
NAMES_ELSEWHERE = {
    "dot": "inner_product",
    "ip": "inner_product",
    "angular": "cosine",
    "tanimoto": "jaccard",
}
# The core has these without column weights, and SciPy has them with.
SCIPY_IF_WEIGHTED = {"sqeuclidean", "cosine", "correlation", "hamming", "jaccard"}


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


class MetricChoice:
    """What a user's `metric` and `metric_params` say without the rows. Nothing is checked."""

    def __init__(self, metric: MetricLike, params: Params = None) -> None:
        self.metric = metric
        self.params = params if params is not None and isinstance(params, Mapping) else {}
        self.kind = kind = metric_class(metric, self.params)
        self.is_estimated = kind.has_estimated_default and kind.estimates_parameters(self.params)
        if kind.manner is not None:
            self.manner = kind.manner(self.params)
        elif kind.is_precomputed:
            self.manner = AS_GRAPH
        elif isinstance(metric, str) and not kind.allows_nan:
            self.manner = KEEPING_SPARSE
        else:
            # A function of the user's would notice sparse rows. Under a metric that allows gaps, a
            # fill value of NaN is a gap, which a sparse matrix would turn into 0.
            self.manner = PLAINLY
        if isinstance(metric, str):
            self.adapter = kind.adapter(ALIASES.get(metric, metric), self.params)
        else:  # A function may be told of a marker for gaps, as nan_euclidean is.
            self.adapter = NanEuclidean.adapter("function", self.params)


def make_metric(
    metric: MetricLike, p: Any, metric_params: Params, rows: Rows, argument: str = "metric"
) -> Metric:
    """Parameters that default to the spread of the rows are estimated from them."""
    if metric_params is not None and not isinstance(metric_params, Mapping):
        refuse("metric_params", "a dict or None", metric_params)
    params = dict(metric_params or {})
    if p is not None:
        check_power(p)
    checked: Metric
    if isinstance(metric, str) and (name := ALIASES.get(metric, metric)) in METRICS:
        if name == "minkowski":
            name, params = _with_power(p, params)
            metric = name
        checked = _from_name(name, params, rows)
    elif is_compiled(metric):
        checked = CompiledFunction(metric, params, rows)
    elif callable(metric):
        is_ours = metric is euclid_dist and not params
        checked = Euclidean("euclidean", rows) if is_ours else FunctionMetric(metric, params, rows)
    else:
        _refuse_name(argument, metric)
    for key, value in checked.options.items():
        if isinstance(value, np.ndarray):
            params[key] = value
    if "VI" in checked.options:
        params.pop("V", None)
    checked.effective, checked.effective_params = metric, params
    return checked


def metric_class(metric: object, params: Mapping[str, Any] | None = None) -> type[Metric]:
    """For questions that come before the rows do. What is no metric gets the base class."""
    if not isinstance(metric, str):
        return CompiledFunction if is_compiled(metric) else Metric
    name = ALIASES.get(metric, metric)
    kind, given = METRICS.get(name, Metric), params or {}
    if given.get("packed") is not None and issubclass(kind, BitMetric):
        kind = PackedBits if check_flag("packed", given["packed"]) else kind
    is_weighted = given.get("w") is not None and kind is not PackedBits
    return ScipyMetric if is_weighted and name in SCIPY_IF_WEIGHTED else kind


def check_algorithm(algorithm: Any, metric: Metric, rows: Rows) -> str:
    """The algorithm as the index names it."""
    check_choice("algorithm", algorithm, "auto", "brute", "kd_tree", "ball_tree")
    if algorithm == "kd_tree" and not metric.supports_tree:
        raise ParameterError(
            f"algorithm='kd_tree' works only with {_names_with('supports_tree')}. "
            "Use algorithm='auto' for this metric."
        )
    if algorithm == "kd_tree" and isinstance(rows, SparseRows):
        warn("algorithm='kd_tree' needs dense rows, so these sparse ones are searched without it.")
        return "auto"
    return "auto" if algorithm == "ball_tree" else str(algorithm)


def _refuse_name(argument: str, metric: object) -> NoReturn:
    from difflib import get_close_matches

    name = metric.lower() if isinstance(metric, str) else ""
    if close := get_close_matches(name, [*METRICS, *ALIASES, *NAMES_ELSEWHERE], n=1):
        meant = NAMES_ELSEWHERE.get(close[0], close[0])
        raise ParameterError(f"{argument} {metric!r} is unknown. Did you mean {meant!r}?")
    refuse(argument, f"a function of two rows or one of {', '.join(sorted(METRICS))}", metric)


def _with_power(p: Any, params: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """As in scikit-learn, an unweighted Minkowski metric goes by its own name if it has one."""
    if "p" in params and p is not None:
        warn("p in metric_params takes the place of the parameter p.", SyntaxWarning)
    params = {"p": p, "w": None} | params
    name = NAMED_POWERS.get(p if p and params["p"] is p else check_power(params["p"]))
    if name and params["w"] is None:
        del params["p"], params["w"]
        return name, params
    return "minkowski", params


def _from_name(name: str, params: dict[str, Any], rows: Rows) -> Metric:
    kind = metric_class(name, params)
    if isinstance(rows, SparseRows) and not kind.supports_sparse:
        option = " with packed=True" if kind is PackedBits else " with column weights"
        cause = option if metric_class(name).supports_sparse else ""
        raise ValueError(
            f"Metric {name!r}{cause} not valid for sparse input. Pass X.toarray(), or use one "
            f"of {_names_with('supports_sparse', but=name)}."
        )
    given = params and {key: value for key, value in params.items() if value is not None}
    if unknown := given.keys() - kind.parameters:
        raise ParameterError(
            f"metric_params has {sorted(unknown, key=str)}, which {name} does not take."
        )
    return kind(name, rows, **given)


def _names_with(attribute: str, but: str = "") -> str:
    names = {name for name, kind in METRICS.items() if getattr(kind, attribute)}
    return ", ".join(sorted(names - {but, "precomputed"}))

"""Our answers to scikit-learn's methods, in its types.

Each function takes the arguments of the method that it stands for. It may decline by raising an
error, so none of them changes the model, or warns before it has its answer.
"""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.metrics._pairwise_distances_reduction import (
    ArgKmin,
    ArgKminClassMode,
    RadiusNeighborsClassMode,
)
from sklearn.neighbors._classification import _adjusted_metric
from sklearn.utils.extmath import row_norms
from sklearn.utils.validation import _num_samples, check_array, validate_data

from cknn._core import kernels
from cknn._index.search import Search
from cknn._patch.shadows import DeclinedError, Shadow, is_whole, shadow_of
from cknn._patch.trees import Model
from cknn._types import Array, Block, Data, Floats, Integers, Output, Request, SearchOptions, Verify

LEAST_QUERIES = 32  # Fewer do not repay the pass that copies the rows, or compares them.
LEAST_PAIRS = 20_000  # With fewer pairs of a query and a row, a search is all overhead.
# The two libraries round differently, so they may disagree on a row that is within this share of
# the radius. On a grid many rows are, and DBSCAN would then find other clusters.
EDGE = 1e-12
EXACT_ON_WHOLE_NUMBERS = ("euclidean", "sqeuclidean", "manhattan", "chebyshev")
SHORT_ROW = 1e-5  # Under cosine, scikit-learn has its own rules for rows of about no length.


def kneighbors(
    model: Model, X: Data = None, n_neighbors: Any = None, return_distance: bool = True
) -> Any:
    k = model.n_neighbors if n_neighbors is None else n_neighbors
    if not isinstance(k, Integral) or k < 1:
        raise DeclinedError("n_neighbors is not a positive integer")
    shadow, queries = _read(model, X)
    distances, indices = _search(model, shadow, queries, Request(int(k))).table(int(k))
    _check_names(model, X)
    if not return_distance:
        return indices
    return distances.astype(_type_of_distances(model, shadow, queries), copy=False), indices


def radius_neighbors(
    model: Model,
    X: Data = None,
    radius: Any = None,
    return_distance: bool = True,
    sort_results: bool = False,
) -> Any:
    if sort_results and not return_distance:
        raise DeclinedError("sort_results needs return_distance")
    radius = model.radius if radius is None else radius
    lists = _within(model, *_read(model, X), radius, return_distance, sort_results)
    _check_names(model, X)
    return tuple(lists) if return_distance else lists[0]


def shares_of_nearest(model: Model, X: Data) -> Floats | None:
    """The probabilities, or None if scikit-learn will ask `kneighbors` anyway."""
    if not _votes_as_it_searches(model, X, ArgKminClassMode):
        return None
    indices = kneighbors(model, X, return_distance=False)
    return _shares(model, indices.ravel(), np.full(len(indices), indices.shape[1]))


def shares_within_radius(model: Model, X: Data) -> Floats | None:
    """The probabilities, or None if scikit-learn will ask `radius_neighbors` anyway."""
    if not _votes_as_it_searches(model, X, RadiusNeighborsClassMode):
        return None
    (lists,) = _within(model, *_read(model, X), model.radius, False, False)
    counts = np.fromiter(map(len, lists), np.int64, len(lists))
    if not counts.all():
        raise DeclinedError("a query has no neighbour")
    return _shares(model, np.concatenate(list(lists)), counts)


def _votes_as_it_searches(model: Model, X: Data, fast_path: Any) -> bool:
    """Whether a classifier takes its fast path, which reads `metric` and `p` as they are now."""
    if model._fit_method != "brute" or model.weights != "uniform" or model.outputs_2d_:
        return False
    metric, _ = _adjusted_metric(model.metric, None, model.p)
    if not fast_path.is_usable_for(X, model._fit_X, metric):
        return False
    if metric == "minkowski":
        metric = {1: "manhattan", math.inf: "chebyshev"}.get(model.p, metric)
    fitted = model.effective_metric_, model.effective_metric_params_.get("p", model.p)
    if model.metric_params or (metric, model.p) != fitted:
        raise DeclinedError("its metric has parameters, or has changed since fit")
    return True


def _shares(model: Model, indices: Integers, counts: Integers) -> Floats:
    """Each class's share of each query's neighbours, of which `indices` holds so many in turn."""
    n_queries, n_classes = len(counts), len(model.classes_)
    cells = np.repeat(np.arange(n_queries) * n_classes, counts) + model._y[indices]
    votes = np.bincount(cells, minlength=n_queries * n_classes).reshape(n_queries, n_classes)
    return votes / counts[:, None]


def _read(model: Model, X: Data) -> tuple[Shadow, Data]:
    """The model's shadow, and the queries as scikit-learn reads them."""
    if getattr(model, "n_jobs", None) == 0:
        raise DeclinedError("n_jobs is 0")
    if model._fit_method == "brute":  # A tree is slower even for one query among a few rows.
        n_queries = model.n_samples_fit_ if X is None else _num_samples(X)
        if n_queries < LEAST_QUERIES or n_queries * model.n_samples_fit_ < LEAST_PAIRS:
            raise DeclinedError("the search is small")
    queries = None if X is None else check_array(X, accept_sparse="csr", order="C")
    shadow = shadow_of(model, queries)
    for table in [shadow.rows] if queries is None else [shadow.rows, queries]:
        if table.dtype.char not in "fd" and table.dtype.kind not in "biu":
            raise DeclinedError(f"the values are {table.dtype}")
        if shadow.metric == "cosine" and not issparse(table) and _has_short_row(table):
            raise DeclinedError("under cosine, a row has about no length")
    return shadow, queries


def _has_short_row(table: Array) -> bool:
    return bool(row_norms(table if table.dtype.kind == "f" else table * 1.0).min() < SHORT_ROW)


def _check_names(model: Model, X: Data) -> None:
    """scikit-learn's own warning or error, if the queries' columns have other names."""
    if X is not None:
        validate_data(model, X, reset=False, skip_check_array=True)


def _search(model: Model, shadow: Shadow, queries: Data, request: Request) -> Search:
    if isinstance(index := shadow.index, str):
        raise DeclinedError(index)
    rows = None if queries is None else index.schema.check_table(queries, "the model").rows
    # scikit-learn's brute force uses every core, whatever `n_jobs` is.
    n_jobs = None if model._fit_method == "brute" else model.n_jobs
    verify: Verify = "auto" if request.output.form == "ranked" else 0  # The oracle's is ranked.
    return Search(index, rows, request, SearchOptions(n_jobs, verify))


def _within(
    model: Model, shadow: Shadow, queries: Data, radius: Any, with_distances: bool, is_sorted: bool
) -> list[Array]:
    """Each query's distances, if they are wanted, and its rows."""
    if not isinstance(radius, Real) or not 0 <= float(radius) < math.inf:
        raise DeclinedError("the radius is not one finite number, of at least 0")
    radius = float(radius)
    edge = 0.0 if _is_exact(shadow, queries, radius) else EDGE
    form = Output("ranked" if is_sorted else "unordered")
    request = Request(radius=radius * (1 + edge), output=form)
    index, rows, request, options = _search(model, shadow, queries, request)
    lists = [np.empty(index.count(rows), object) for _ in range(1 + bool(with_distances))]
    dtype = _type_of_distances(model, shadow, queries)

    def keep(block: Block) -> None:
        found = block.found
        if edge and found.distances.max(initial=-1) >= radius * (1 - edge):
            raise DeclinedError("a row lies within rounding of the radius")
        indices = found.indices.copy()  # The copy drops the block's spare room.
        lists[-1][block.queries] = kernels.split(found.offsets, indices)
        if with_distances:
            lists[0][block.queries] = kernels.split(found.offsets, found.distances.astype(dtype))

    index.search(rows, request, keep, options)
    return lists


def _is_exact(shadow: Shadow, queries: Data, radius: float) -> bool:
    """Whether all is in whole numbers, so that neither library rounds."""
    return (
        shadow.metric in EXACT_ON_WHOLE_NUMBERS
        and radius.is_integer()
        and shadow.is_whole
        and (queries is None or is_whole(queries))
    )


def _type_of_distances(model: Model, shadow: Shadow, queries: Data) -> type:
    """They are float32 only where scikit-learn takes them from a product of float32 matrices."""
    rows = shadow.rows
    queries = rows if queries is None else queries
    is_single = (
        model._fit_method == "brute"
        and queries.dtype == rows.dtype == np.float32
        and shadow.metric in ("euclidean", "cosine")
        and not ArgKmin.is_usable_for(queries, rows, model.effective_metric_)
    )
    return np.float32 if is_single else np.float64

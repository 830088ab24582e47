"""Labels or a graph of neighbours in one call, for those who need no estimator."""

from typing import Any

import numpy as np

from cknn._errors import ShapeError
from cknn._estimators.base import NeighborsBase
from cknn._estimators.unsupervised import NearestNeighbors
from cknn._index.index import NeighborIndex
from cknn._index.presenters import graph_maker
from cknn._index.search import Search
from cknn._input.alignment import check_paired
from cknn._input.parameters import (
    check_count,
    check_enough_rows,
    check_flag,
    check_options,
    refuse,
)
from cknn._input.targets import check_labels, warn_of_many_classes
from cknn._metrics.base import MetricLike
from cknn._metrics.registry import MetricChoice, euclid_dist, make_metric
from cknn._model.changes import are_same
from cknn._model.training import read_training_rows
from cknn._prediction.ballot import Ballot
from cknn._prediction.targets import Classes
from cknn._prediction.voting import MajorityVote, VoteOptions
from cknn._types import Array, Data, Progress, Request, SearchOptions, Verify

ARGUMENTS = "The order is knn(test_data, X, y, k): queries, training rows, their labels, and K."


def knn(
    test_data: Data,
    X: Data,
    y: Data,
    k: int,
    dist: MetricLike = euclid_dist,
    *,
    metric_params: dict[str, Any] | None = None,
    verify: Verify = "auto",
    n_jobs: int | None = None,
    progress: bool | Progress = False,
) -> Array:
    """Label each row of `test_data` by the vote of its `k` nearest rows of `X`.

    Rows at equal distances count in their order in `X`, and a drawn vote goes to the smallest
    label. `X` is read in place, and indexed only if the queries are enough to repay that.

    Parameters
    ----------
    test_data : table of shape (n_queries, n_features)
        The rows to label: an array, nested lists, a data frame or a SciPy sparse matrix.
    X : table of shape (n_rows, n_features)
        The training rows.
    y : array of shape (n_rows,)
        Their labels. If `X` and `y` are both pandas objects, their indexes must be equal.
    k : int
        The number of neighbours that vote.
    dist : str or callable, default=euclid_dist
        A metric's name, or a function of two rows.
    metric_params, verify, n_jobs, progress
        As for `KNeighborsClassifier`.

    Returns
    -------
    ndarray of shape (n_queries,)
        The labels.

    Examples
    --------
    >>> cknn.knn([[1, 1], [8, 9]], [[0, 0], [1, 2], [9, 9], [8, 7]], [0, 0, 1, 1], k=3)
    array([0, 1])
    """
    if test_data is None:
        refuse("test_data", "a table of rows", test_data)
    options = check_options(n_jobs, verify, progress)
    try:
        if np.ndim(k):
            raise ShapeError(f"k must be an integer, but has shape {np.shape(k)}.")
        k = check_count("k", k)
        check_paired(X, y)
        rows, schema, _ = read_training_rows(X, MetricChoice(dist, metric_params))
        n_rows = rows.shape[0]
        outputs = check_labels(y, n_rows)
    except ShapeError as error:
        raise ShapeError(f"{error} {ARGUMENTS}") from None
    check_enough_rows("k", k, n_rows, n_rows)
    for output in outputs:
        warn_of_many_classes(output.classes, n_rows)
    metric = make_metric(dist, 2, schema.metric_params(dist, metric_params), rows, "dist")
    queries = schema.check_table(test_data, "knn", "test_data", warns=False).rows
    search = Search(NeighborIndex(rows, schema, metric), queries, Request(k), options)
    labels: Array = search.vote(Ballot(MajorityVote, Classes(outputs), VoteOptions(), set()))
    return labels


def kneighbors_graph(
    X: Data,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: MetricLike = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
    verify: Verify = "auto",
    progress: bool | Progress = False,
) -> Any:
    """The graph that joins each row to its K nearest.

    Parameters
    ----------
    X : table of shape (n_rows, n_features), or a fitted estimator
        The rows.
    n_neighbors : int
        K.
    mode : {"connectivity", "distance"}, default="connectivity"
        Whether the entries are ones or distances.
    include_self : bool or "auto", default=False
        Whether a row can be its own neighbour. "auto" means True for connectivity only.
    metric, p, metric_params, n_jobs, verify, progress
        As for `NearestNeighbors`.

    Returns
    -------
    CSR matrix of shape (n_rows, n_rows)

    Examples
    --------
    >>> cknn.kneighbors_graph([[0], [1], [5]], 1, mode="distance").toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 4., 0.]])
    """
    request = Request(check_count("n_neighbors", n_neighbors))
    options = check_options(n_jobs, verify, progress)
    model = _fitted(X, n_jobs, metric=metric, p=p, metric_params=metric_params)
    return _graph(model, request, options, mode, include_self)


def radius_neighbors_graph(
    X: Data,
    radius: Data,
    *,
    mode: str = "connectivity",
    metric: MetricLike = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
    verify: Verify = "auto",
    progress: bool | Progress = False,
) -> Any:
    """The graph that joins each row to those at or within a radius of it.

    `radius` is one number, or one for each row. The rest is as for `kneighbors_graph`.

    Examples
    --------
    >>> cknn.radius_neighbors_graph([[0], [1], [5]], 2).toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 0., 0.]])
    """
    if radius is None:
        refuse("radius", "a number of at least 0", radius)
    options = check_options(n_jobs, verify, progress)
    model = _fitted(X, n_jobs, metric=metric, p=p, metric_params=metric_params)
    return _graph(model, Request(radius=radius), options, mode, include_self)


def _fitted(X: Data, n_jobs: int | None, **metric: Any) -> NeighborsBase:
    if not isinstance(X, NeighborsBase):
        return NearestNeighbors(n_jobs=n_jobs, copy_X=False, **metric).fit(X)
    for name, value in metric.items():
        if not are_same(getattr(X, name), value):
            raise ValueError(f"{name} is {value!r}, but the estimator's is {getattr(X, name)!r}.")
    return X


def _graph(
    model: NeighborsBase,
    request: Request,
    options: SearchOptions,
    mode: str,
    include_self: bool | str,
) -> Any:
    state, _ = model._ready(reads_rows=True)
    index, as_graph = state.index.local("A function of a model"), graph_maker(mode)
    if include_self == "auto":
        include_self = mode == "connectivity"
    queries = index.rows if check_flag("include_self", include_self) else None
    return index.search_for(queries, None, request, None, state.groups, options).present(as_graph)

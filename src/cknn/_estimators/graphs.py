"""The graph of a set of rows, in one call."""

from typing import Any

from cknn._validation.alignment import check_same_order
from cknn._estimators.changes import are_same
from cknn._metrics.base import MetricLike
from cknn._validation.parameters import Verify, check_count, check_flag, check_radii
from cknn._estimators.base import NeighborsBase
from cknn._estimators.mixins import check_mode
from cknn._estimators.ragged import as_graph
from cknn._estimators.searcher import Settings
from cknn._estimators.unsupervised import NearestNeighbors
from cknn._types import Progress, Request


def kneighbors_graph(
    X: Any,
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
    settings = Settings.checked(n_jobs, verify, progress)
    model = _fitted(X, n_jobs, metric=metric, p=p, metric_params=metric_params)
    return _graph(model, request, settings, mode, include_self)


def radius_neighbors_graph(
    X: Any,
    radius: Any,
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
    settings = Settings.checked(n_jobs, verify, progress)
    model = _fitted(X, n_jobs, metric=metric, p=p, metric_params=metric_params)
    searcher = model._plan().searcher
    check_same_order(searcher.order, radius=radius)
    request = Request(radius=check_radii(radius, searcher.n_rows))
    return _graph(model, request, settings, mode, include_self)


def _fitted(X: Any, n_jobs: int | None, **metric: Any) -> NeighborsBase:
    if not isinstance(X, NeighborsBase):
        return NearestNeighbors(n_jobs=n_jobs, copy_X=False, **metric).fit(X)
    for name, value in metric.items():
        if not are_same(getattr(X, name), value):
            raise ValueError(f"{name} is {value!r}, but the estimator's is {getattr(X, name)!r}.")
    return X


def _graph(
    model: NeighborsBase, request: Request, settings: Settings, mode: str, include_self: bool | str
) -> Any:
    is_connectivity = check_mode(mode) == "connectivity"
    includes = (
        is_connectivity if include_self == "auto" else check_flag("include_self", include_self)
    )
    searcher = model._plan().searcher
    request = request if includes else request._replace(groups=model._groups)
    found, _ = searcher.collect(searcher.index.rows if includes else None, request, settings)
    return as_graph(found, searcher.n_rows, mode)

"""Estimators that find neighbours and take no vote: for direct use, and as a pipeline's step."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from cknn._estimators import updating
from cknn._estimators.base import NeighborsBase
from cknn._estimators.mixins import KNeighborsMixin, RadiusNeighborsMixin
from cknn._index.presenters import check_mode
from cknn._input.parameters import check_count, refuse
from cknn._metrics.base import MetricLike
from cknn._model.state import CheckedParameters
from cknn._model.training import TrainingData
from cknn._sklearn.docstrings import documented
from cknn._types import Data, Progress, Request, Verify

Self = TypeVar("Self", bound="Unsupervised")


class Unsupervised(NeighborsBase):
    remove = updating.remove
    row_numbers_ = property(updating.row_numbers_)

    def fit(self: Self, X: Data, y: Data = None) -> Self:
        """Index the training rows, and return the estimator.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            An array, nested lists, a data frame or a SciPy sparse matrix.
        y : None
            Not read. Pipelines pass it to every step.
        """
        return self._fit(TrainingData(X))

    @updating.if_updatable
    def partial_fit(self: Self, X: Data, y: Data = None) -> Self:
        """Add training rows, which get the next numbers, and return the estimator.

        It takes the arguments of `fit`, and the model need not be fitted yet.
        """
        return updating.partial_fit(self, X, None, None, None)


@documented
class NearestNeighbors(KNeighborsMixin, RadiusNeighborsMixin, Unsupervised):
    """Find each query's K nearest training rows, or those within a radius.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> model = cknn.NearestNeighbors(n_neighbors=2).fit([[0, 0], [3, 4], [9, 9]])
    >>> model.kneighbors([[0, 0]])
    (array([[0., 5.]]), array([[0, 1]]))
    """

    _kinds = ("nearest", "ball")

    def __init__(
        self,
        *,
        n_neighbors: int | None = 5,
        radius: float | None = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: MetricLike = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        copy_X: bool = True,
        verify: Verify = "auto",
        progress: bool | Progress = False,
    ) -> None:
        self._keep(locals())

    def _request(self) -> Request:
        RadiusNeighborsMixin._request(self)  # The radius is checked too, though it is not used.
        return KNeighborsMixin._request(self)


class GraphTransformer(Unsupervised):
    mode: str

    def _check_parameters(self) -> CheckedParameters:
        check_mode(self.mode)
        return super()._check_parameters()

    def transform(self, X: Data) -> Any:
        raise NotImplementedError

    def fit_transform(self, X: Data, y: Data = None) -> Any:
        """Fit, and return the graph of the training rows, each of which is at 0 from itself."""
        return self.fit(X, y).transform(X)

    def get_feature_names_out(self, input_features: Data = None) -> NDArray[np.object_]:
        """A name for each column of the graph, that is, for each row number."""
        index = self._state().index
        index.schema.input_names(input_features)  # This checks them.
        prefix = type(self).__name__.lower()
        return np.array([f"{prefix}{row}" for row in range(index.next_number)], dtype=object)

    def set_output(self: Self, *, transform: str | None = None) -> Self:
        """Accept scikit-learn's default output. A data frame cannot hold a sparse graph."""
        if transform not in (None, "default"):
            refuse("transform", "'default', since the output is a sparse graph", transform)
        return self


@documented
class KNeighborsTransformer(KNeighborsMixin, GraphTransformer):
    """Turn queries into a sparse graph of their K nearest training rows.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> cknn.KNeighborsTransformer(n_neighbors=1).fit_transform([[0], [1], [5]]).toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 4., 0.]])
    """

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: MetricLike = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        copy_X: bool = True,
        verify: Verify = "auto",
        progress: bool | Progress = False,
    ) -> None:
        self._keep(locals())

    def transform(self, X: Data) -> Any:
        """The graph, as a CSR matrix of shape (n_queries, n_rows).

        One of distances holds K + 1 neighbours, since a training row will find itself.
        """
        k = check_count("n_neighbors", self.n_neighbors)
        return self.kneighbors_graph(X, k + (self.mode == "distance"), self.mode)


@documented
class RadiusNeighborsTransformer(RadiusNeighborsMixin, GraphTransformer):
    """Turn queries into a sparse graph of the training rows within a radius.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> cknn.RadiusNeighborsTransformer(radius=2).fit_transform([[0], [2], [5]]).toarray()
    array([[0., 2., 0.],
           [2., 0., 0.],
           [0., 0., 0.]])
    """

    def __init__(
        self,
        *,
        mode: str = "distance",
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: MetricLike = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        copy_X: bool = True,
        verify: Verify = "auto",
        progress: bool | Progress = False,
    ) -> None:
        self._keep(locals())

    def transform(self, X: Data) -> Any:
        """The graph, as a CSR matrix of shape (n_queries, n_rows)."""
        return self.radius_neighbors_graph(X, mode=self.mode)

"""The two kinds of search that estimators offer: the K nearest rows, and all within a radius."""

from typing import Any

from cknn._validation.alignment import check_same_order
from cknn._validation.parameters import (
    check_choice,
    check_count,
    check_mask,
    check_radii,
    check_radius,
)
from cknn._estimators.base import NeighborsBase, Plan
from cknn._estimators.ragged import as_graph, split
from cknn._types import Neighbors, Request, Rows


def check_mode(mode: Any) -> str:
    return check_choice("mode", mode, "connectivity", "distance")


class KNeighborsMixin(NeighborsBase):
    n_neighbors: int | None

    def _request(self) -> Request:
        k = self.n_neighbors  # as in scikit-learn, None leaves it to each search
        return super()._request()._replace(k=None if k is None else check_count("n_neighbors", k))

    def _nearest(self, X: Any, n_neighbors: int | None, mask: Any) -> tuple[Neighbors, int]:
        searcher, settings, request, _ = self._plan()
        k = (
            request.k
            if n_neighbors is None and request.k
            else check_count("n_neighbors", n_neighbors)
        )
        if k != request.k or request.keep_ties or mask is not None:
            check_same_order(searcher.order, mask=mask)
            request = Request(k, mask=check_mask(mask, searcher.n_rows))
        return searcher.collect(searcher.queries(X, type(self).__name__), request, settings)[0], k

    def kneighbors(
        self,
        X: Any = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
        *,
        mask: Any = None,
    ) -> Any:
        """Find the first K training rows of each query, in order of (distance, row number).

        Parameters
        ----------
        X : table of shape (n_queries, n_features), optional
            The queries. By default each training row is a query, and is not its own neighbour.
        n_neighbors : int, optional
            K, by default the estimator's.
        return_distance : bool, default=True
            Whether to return the distances too.
        mask : array of bool of shape (n_rows,), optional
            Search only the training rows marked True. They keep their numbers.

        Returns
        -------
        distances : ndarray of shape (n_queries, K)
            Only if `return_distance`.
        indices : ndarray of shape (n_queries, K)
            Row numbers, counted from 0.

        Examples
        --------
        >>> model = cknn.NearestNeighbors(n_neighbors=2).fit([[0], [1], [5]])
        >>> model.kneighbors([[4]])
        (array([[1., 3.]]), array([[2, 1]]))
        >>> model.kneighbors([[4]], return_distance=False, mask=[True, True, False])
        array([[1, 0]])
        """
        (_, distances, indices), k = self._nearest(X, n_neighbors, mask)
        indices = indices.reshape(-1, k)
        return (distances.reshape(-1, k), indices) if return_distance else indices

    def kneighbors_graph(
        self,
        X: Any = None,
        n_neighbors: int | None = None,
        mode: str = "connectivity",
        *,
        mask: Any = None,
    ) -> Any:
        """The result of `kneighbors` as a SciPy CSR matrix of shape (n_queries, n_rows).

        Its entries are 1, or the distances under ``mode="distance"``.
        """
        check_mode(mode)
        return as_graph(self._nearest(X, n_neighbors, mask)[0], self.n_samples_fit_, mode)


class RadiusNeighborsMixin(NeighborsBase):
    radius: float | None

    def _request(self) -> Request:
        if self.radius is not None:
            check_radius(self.radius)
        return super()._request()

    def _radius_request(self, plan: Plan, queries: Rows | None, radius: Any = None) -> Request:
        radius = self.radius if radius is None else radius
        return Request(radius=check_radii(radius, plan.searcher.count(queries)))

    def _within(self, X: Any, radius: Any, mask: Any) -> Neighbors:
        searcher, settings, _, _ = plan = self._plan()
        queries = searcher.queries(X, type(self).__name__)
        if radius is not None:
            check_same_order(searcher.order_of(X), radius=radius)
        request = self._radius_request(plan, queries, radius)
        if mask is not None:
            check_same_order(searcher.order, mask=mask)
        request = request._replace(mask=check_mask(mask, searcher.n_rows))
        return searcher.collect(queries, request, settings)[0]

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
        *,
        mask: Any = None,
    ) -> Any:
        """Find the training rows at or within a radius of each query, by (distance, row number).

        Parameters
        ----------
        X : table of shape (n_queries, n_features), optional
            The queries. By default each training row is a query, and is not its own neighbour.
        radius : float or array of shape (n_queries,), optional
            One radius for all queries or one for each, by default the estimator's.
        return_distance : bool, default=True
            Whether to return the distances too.
        sort_results : bool, default=False
            Taken as in scikit-learn. The results are sorted either way.
        mask : array of bool of shape (n_rows,), optional
            Search only the training rows marked True. They keep their numbers.

        Returns
        -------
        distances : ndarray of shape (n_queries,) that holds arrays
            Only if `return_distance`.
        indices : ndarray of shape (n_queries,) that holds arrays
            Row numbers, counted from 0.

        Examples
        --------
        >>> model = cknn.NearestNeighbors().fit([[0], [1], [5]])
        >>> list(model.radius_neighbors([[4], [4]], radius=[1, 3], return_distance=False))
        [array([2]), array([2, 1])]
        """
        offsets, distances, indices = self._within(X, radius, mask)
        if return_distance:
            return split(distances, offsets), split(indices, offsets)
        return split(indices, offsets)

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
        *,
        mask: Any = None,
    ) -> Any:
        """The result of `radius_neighbors` as a SciPy CSR matrix of shape (n_queries, n_rows).

        Its entries are 1, or the distances under ``mode="distance"``.
        """
        check_mode(mode)
        return as_graph(self._within(X, radius, mask), self.n_samples_fit_, mode)

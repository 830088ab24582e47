"""The two kinds of search that estimators offer: the K nearest rows, and all within a radius."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from cknn._estimators.base import NeighborsBase
from cknn._estimators.state import Presenter
from cknn._index.balls import connected_groups, count_within, pairs_within
from cknn._index.index import NeighborIndex
from cknn._index.results import padding, place
from cknn._metrics.registry import metric_class
from cknn._sparse_types import sparse_type
from cknn._types import Block, Integers, Neighbors, Request, SearchOptions
from cknn._validation.parameters import check_choice, check_count, check_radius


def k_request(n_neighbors: int | None, distance_ties: str = "first") -> Request:
    keep_ties = check_choice("distance_ties", distance_ties, "first", "all") == "all"
    k = None if n_neighbors is None else check_count("n_neighbors", n_neighbors)
    return Request(k, keep_ties=keep_ties)


def radius_request(radius: float | None, metric: object) -> Request:
    is_signed = metric_class(metric).is_signed
    return Request(radius=None if radius is None else np.array(check_radius(radius, is_signed)))


def check_mode(mode: Any) -> str:
    return check_choice("mode", mode, "connectivity", "distance")


def graph_maker(mode: str) -> Presenter:
    """scikit-learn's `sparse_interface` holds only in the thread that set it, so it is read now."""
    sklearn = sys.modules.get("sklearn")
    as_array = sklearn is not None and sklearn.get_config().get("sparse_interface") == "sparray"
    return partial(_as_graph, check_mode(mode), "csr_array" if as_array else "csr_matrix")


def _as_graph(mode: str, container: str, n_numbers: int, found: Neighbors) -> Any:
    """A CSR matrix whose rows keep the neighbours' order, and store distances of 0 too."""
    values = found.distances if mode == "distance" else np.ones(len(found.indices))
    shape = (len(found.offsets) - 1, n_numbers)
    # Much of scikit-learn refuses 64-bit indices, and a sparse array keeps the type it is given.
    dtype = np.int32 if max(*shape, len(values)) < 2**31 else np.int64
    indices, offsets = (array.astype(dtype, copy=False) for array in (found.indices, found.offsets))
    return sparse_type(container)((values, indices, offsets), shape=shape)


def _as_tables(k: Any, n_numbers: int, found: Neighbors) -> list[Any]:
    n_queries = len(found.offsets) - 1
    if len(found.indices) < n_queries * k:
        block, found = Block(slice(0, n_queries), found), padding(n_queries, k, n_numbers)
        place(found, block)
    return [found.distances.reshape(-1, k), found.indices.reshape(-1, k)]


class KNeighborsMixin(NeighborsBase):
    n_neighbors: int | None

    def _request(self) -> Request:
        return k_request(self.n_neighbors)

    def _nearest(self, n_neighbors: int | None, mask: Any) -> Request:
        """The request for exactly K rows, whatever a vote would do with ties."""
        default = self._ready()[1].request
        if n_neighbors is None and mask is None and default.k and not default.keep_ties:
            return default
        k = default.k if n_neighbors is None else n_neighbors
        return Request(check_count("n_neighbors", k), mask=mask)

    def kneighbors(
        self,
        X: Any = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
        *,
        mask: Any = None,
        max_distance: Any = None,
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
        max_distance : float or array of shape (n_queries,), optional
            Find only rows at this distance or nearer. A missing neighbour is at infinity, and has
            the number after the last row's, which is `n_samples_fit_` if none has been removed.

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
        >>> model.kneighbors([[4]], max_distance=1)
        (array([[ 1., inf]]), array([[2, 3]]))
        """
        request = self._nearest(n_neighbors, mask)
        if max_distance is not None:
            if not np.ndim(max_distance):
                is_signed = self._state().index.metric.is_signed
                check_radius(np.asarray(max_distance).item(), is_signed, "max_distance")
            request = request._replace(radius=max_distance)
        distances, indices = self._find(X, request, partial(_as_tables, request.k))
        return (distances, indices) if return_distance else indices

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
        request = self._nearest(n_neighbors, mask)
        return self._find(X, request, graph_maker(mode))


class RadiusNeighborsMixin(NeighborsBase):
    radius: float | None

    def _request(self) -> Request:
        return radius_request(self.radius, self.metric)

    def _within(self, radius: Any, mask: Any) -> Request:
        is_signed = self._ready()[0].index.metric.is_signed
        radius = check_radius(self.radius, is_signed) if radius is None else radius
        return Request(radius=radius, mask=mask)

    def _find_lists(self, X: Any, request: Request, with_distances: bool) -> list[Any]:
        """As `_find`, but the answers are never joined, since they may be very large."""
        state, checked = self._ready(X is None)
        queries = state.index.schema.check_queries(X, type(self).__name__)
        request = state.check_request(request, X, queries)
        return state.index.collect_lists(queries, request, checked.options, with_distances)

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
        lists = self._find_lists(X, self._within(radius, mask), bool(return_distance))
        return tuple(lists) if return_distance else lists[0]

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
        request = self._within(radius, mask)
        return self._find(X, request, graph_maker(mode))

    def count_neighbors(self, X: Any = None, radius: Any = None, *, mask: Any = None) -> Integers:
        """How many rows `radius_neighbors` would find for each query. It lists none of them.

        Examples
        --------
        >>> cknn.NearestNeighbors().fit([[0], [1], [5]]).count_neighbors(radius=4)
        array([1, 2, 1])
        """
        request = self._within(radius, mask)
        state, checked = self._ready(X is None)
        queries = state.index.schema.check_queries(X, type(self).__name__)
        request = state.check_request(request, X, queries)
        return count_within(state.index, queries, request, checked.options)

    def pairs(self, radius: float | None = None) -> Integers:
        """The pairs of training rows at or within a radius, by default the estimator's.

        Returns
        -------
        pairs : ndarray of shape (n_pairs, 2)
            Row numbers i < j, in ascending order.

        Examples
        --------
        >>> cknn.NearestNeighbors().fit([[0], [1], [5]]).pairs(4)
        array([[0, 1],
               [1, 2]])
        """
        return self._join_rows(pairs_within, radius)

    def duplicate_groups(self, radius: float | None = None) -> Integers:
        """For each training row, the lowest row number that a chain of `pairs` joins it to.

        Keeping the rows that get their own numbers removes near-duplicates. As the `groups` for
        choosing K, the result keeps a row's copies from voting on it. Memory is in proportion to
        the rows, however many pairs there are.

        Examples
        --------
        >>> cknn.NearestNeighbors().fit([[0], [9], [2], [1]]).duplicate_groups(1)
        array([0, 1, 0, 0])
        """
        return self._join_rows(connected_groups, radius)

    def _join_rows(
        self, join: Callable[[NeighborIndex, float, SearchOptions], Integers], radius: Any
    ) -> Integers:
        index, options = self._local_state().index, self._ready()[1].options
        radius = check_radius(self.radius if radius is None else radius, index.metric.is_signed)
        return index.numbered(join(index, radius, options))

"""The two kinds of search that estimators offer: the K nearest rows, and all within a radius."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from cknn._data.values import MOST_ROWS
from cknn._engines.base import Kind
from cknn._estimators.base import NeighborsBase
from cknn._index.duplicates import connected_groups, representatives_of
from cknn._index.index import NeighborIndex
from cknn._index.pairs import pairs_within
from cknn._index.presenters import graph_maker
from cknn._index.protocol import Question
from cknn._input.parameters import check_choice, check_count, check_radius, refuse
from cknn._metrics.registry import metric_class
from cknn._types import Data, Integers, Request, SearchOptions


class KNeighborsMixin(NeighborsBase):
    n_neighbors: int | None
    distance_ties = "first"  # Estimators that vote have a parameter in its place.

    def _request(self) -> Request:
        return self._request_for(self.n_neighbors)

    def _request_for(self, k: int | None) -> Request:
        keep_ties = check_choice("distance_ties", self.distance_ties, "first", "all") == "all"
        return Request(None if k is None else check_count("n_neighbors", k), None, keep_ties)

    def _k(self, n_neighbors: int | None) -> int:
        k = self._ready()[1].request.k if n_neighbors is None else n_neighbors
        return check_count("n_neighbors", k)

    def kneighbors(
        self,
        X: Data = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
        *,
        mask: Data = None,
        max_distance: Data = None,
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
        mask : filter, or booleans of shape (n_rows,) or (n_queries, n_rows), optional
            Search only the training rows that it allows. See `Column` and `excluding`. If it has
            a rule for each query, those with fewer than K rows are padded as for `max_distance`.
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
        k = self._k(n_neighbors)
        if max_distance is not None:
            if k > MOST_ROWS:
                refuse("n_neighbors", f"at most {MOST_ROWS:,}", k)
            if not np.ndim(max_distance):
                is_signed = self._state().index.metric.is_signed
                check_radius(np.asarray(max_distance).item(), is_signed, "max_distance")
        distances, indices = self._ask(X, Request(k, max_distance), mask)[0].table(k)
        return (distances, indices) if return_distance else indices

    def kneighbors_graph(
        self,
        X: Data = None,
        n_neighbors: int | None = None,
        mode: str = "connectivity",
        *,
        mask: Data = None,
    ) -> Any:
        """The result of `kneighbors` as a SciPy CSR matrix of shape (n_queries, n_rows).

        Its entries are 1, or the distances under ``mode="distance"``.
        """
        return self._ask(X, Request(self._k(n_neighbors)), mask)[0].present(graph_maker(mode))


class RadiusNeighborsMixin(NeighborsBase):
    radius: float | None
    _kinds: ClassVar[tuple[Kind, ...]] = ("ball",)

    def _request(self) -> Request:
        return Request(radius=None if self.radius is None else self._own_radius())

    def _own_radius(self) -> float:
        return check_radius(self.radius, metric_class(self.metric).is_signed)

    def _within(self, X: Data, radius: Data, mask: Data) -> Question:
        self._state()  # That it is not fitted is the first thing to say.
        radius = self._own_radius() if radius is None else radius
        return self._ask(X, Request(radius=radius), mask)[0]

    def radius_neighbors(
        self,
        X: Data = None,
        radius: Data = None,
        return_distance: bool = True,
        sort_results: bool = False,
        *,
        mask: Data = None,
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
        mask : filter, or booleans of shape (n_rows,) or (n_queries, n_rows), optional
            Search only the training rows that it allows. See `Column` and `excluding`.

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
        lists = self._within(X, radius, mask).lists(bool(return_distance))
        return tuple(lists) if return_distance else lists[0]

    def radius_neighbors_graph(
        self,
        X: Data = None,
        radius: Data = None,
        mode: str = "connectivity",
        sort_results: bool = False,
        *,
        mask: Data = None,
    ) -> Any:
        """The result of `radius_neighbors` as a SciPy CSR matrix of shape (n_queries, n_rows).

        Its entries are 1, or the distances under ``mode="distance"``.
        """
        return self._within(X, radius, mask).present(graph_maker(mode))

    def count_neighbors(
        self, X: Data = None, radius: Data = None, *, mask: Data = None
    ) -> Integers:
        """How many rows `radius_neighbors` would find for each query. It lists none of them.

        Examples
        --------
        >>> cknn.NearestNeighbors().fit([[0], [1], [5]]).count_neighbors(radius=4)
        array([1, 2, 1])
        """
        return self._within(X, radius, mask).local("count_neighbors").counts()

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

        As the `groups` for choosing K, the result keeps a row's copies from voting on it. The ends
        of a chain may be far apart, so to remove near-duplicates, use `representatives`. Memory is
        in proportion to the rows, however many pairs there are.

        Examples
        --------
        >>> cknn.NearestNeighbors().fit([[0], [9], [2], [1]]).duplicate_groups(1)
        array([0, 1, 0, 0])
        """
        return self._join_rows(connected_groups, radius)

    def representatives(self, radius: float | None = None) -> Integers:
        """For each training row, the number of the row that stands for it among near-duplicates.

        Going through the rows in order, each is kept unless a kept row is at or within the radius.
        A kept row gets its own number, and any other that of the first such row. So no two kept
        rows are that near, and every row is that near to a kept one. Memory is in proportion to
        the rows, however many pairs there are.

        Examples
        --------
        >>> cknn.NearestNeighbors().fit([[0], [1], [2], [3]]).representatives(1)
        array([0, 0, 2, 2])
        """
        return self._join_rows(representatives_of, radius)

    def _join_rows(
        self, join: Callable[[NeighborIndex, float, SearchOptions], Integers], radius: Data
    ) -> Integers:
        state, checked = self._ready(reads_rows=True)
        index = state.index.local("Pairing the rows")
        radius = check_radius(self.radius if radius is None else radius, index.metric.is_signed)
        index.metric.warn_of_radii(radius)
        return index.numbered(join(index, radius, checked.options))

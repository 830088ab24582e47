"""SciPy's `KDTree` and `cKDTree`, over cknn's index. docs/trees.md lists the differences.

Examples
--------
>>> from cknn.spatial import KDTree
>>> tree = KDTree([[0.0, 0.0], [3.0, 4.0], [9.0, 0.0]], boxsize=10)
>>> tree.query([[0.0, 0.0]], k=2)
(array([[0., 1.]]), array([[0, 2]]))
>>> tree.query_pairs(1.5)
{(0, 2)}
"""

import math
from collections.abc import Callable
from functools import cached_property, partial, wraps
from itertools import pairwise
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from cknn._errors import InvalidDataError
from cknn._index.balls import (
    ball_algorithm,
    count_in_shells,
    count_up_to,
    count_within,
    pairs_within,
)
from cknn._index.index import NeighborIndex
from cknn._index.results import padding, place
from cknn._metrics.minkowski import Minkowski
from cknn._metrics.periodic import Periodic
from cknn._sparse_types import sparse_type
from cknn._types import Floats, Form, Integers, Request, SearchOptions
from cknn._validation.alignment import check_same_order, fingerprint, row_order
from cknn._validation.integers import check_large_integers, check_large_queries, join_large_integers
from cknn._validation.parameters import check_choice, is_integer, is_number, refuse
from cknn._validation.points import (
    as_points,
    axis_names,
    broadcast_radii,
    check_axis_order,
    check_boxsize,
    check_pair_weights,
    check_ranks,
    finite_points,
    listed_radii,
    wrapped,
)
from cknn._validation.schema import Schema
from cknn._validation.tables import column_names

__all__ = ["KDTree", "cKDTree"]

MOST_INDEXES = 4  # that a tree keeps, for different values of p
ALL_CORES = SearchOptions()
ENTRY = np.dtype([("i", np.intp), ("j", np.intp), ("v", np.float64)], align=True)

Method = TypeVar("Method", bound=Callable[..., Any])


def _names_bad_points(search: Method) -> Method:
    """The core checks the queries as it reads them, but its advice is for the estimators."""

    @wraps(search)
    def checked(self: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return search(self, x, *args, **kwargs)
        except InvalidDataError:
            finite_points(x, "x")
            raise

    return cast(Method, checked)


class cKDTree:
    """Points of shape (n, m), for exact searches under any Minkowski distance.

    Parameters
    ----------
    data : array of shape (n, m)
        The tree searches a copy, so changing the array afterwards changes no answer.
    leafsize, compact_nodes, balanced_tree
        Taken as in SciPy, and of no effect.
    copy_data : bool, default=False
        Whether the attribute `data` must be a copy too.
    boxsize : float or array of shape (m,), optional
        The sides of a periodic box, which the points must lie in. An axis of size 0 does not wrap.

    Attributes
    ----------
    data, n, m, leafsize, boxsize, mins, maxes, indices
        As in SciPy. There are no nodes, so `indices` is in ascending order.
    """

    def __init__(
        self,
        data: Any,
        leafsize: int = 16,
        compact_nodes: bool = True,
        copy_data: bool = False,
        balanced_tree: bool = True,
        boxsize: Any = None,
    ) -> None:
        points = as_points(data, "data")
        if points.ndim != 2 or not points.shape[1]:
            raise ValueError(f"data must be of shape (n, m), with m > 0, not {points.shape}.")
        if not is_number(leafsize) or not leafsize >= 1:
            refuse("leafsize", "at least 1", leafsize)
        self.n, self.m = points.shape
        self.leafsize = int(leafsize)
        self._names, self._order = column_names(data), row_order(data)
        self._large = check_large_integers(data, points)
        self.boxsize = None if boxsize is None else check_boxsize(boxsize, points)
        self._rows = points if boxsize is None else points.astype(np.float64, copy=False)
        self._indexes: dict[tuple[float, str], NeighborIndex] = {}
        try:  # the first index checks and copies the points, on all cores
            index = self._index(2.0, "nearest", copy=True)
        except InvalidDataError:
            finite_points(points, "data")
            raise
        self._rows = self._rows.copy() if index is None else index.rows
        if points is data and points.dtype == np.float64 and not copy_data:
            self.data = data

    @cached_property
    def data(self) -> Floats:
        return self._rows.astype(np.float64)

    @cached_property
    def mins(self) -> Floats:
        return self._rows.min(axis=0).astype(np.float64) if self.n else np.zeros(self.m)

    @cached_property
    def maxes(self) -> Floats:
        return self._rows.max(axis=0).astype(np.float64) if self.n else np.zeros(self.m)

    @cached_property
    def indices(self) -> NDArray[np.intp]:
        return np.arange(self.n)

    @property
    def tree(self) -> Any:
        raise AttributeError("cknn's trees have no nodes to walk. Use scipy.spatial's for that.")

    size = tree

    def __getstate__(self) -> dict[str, Any]:
        """Plain values, and no index. A subclass's own attributes are kept."""
        derived = ("data", "mins", "maxes", "indices", "_indexes")
        stored = {name: value for name, value in vars(self).items() if name not in derived}
        return stored | {"_order": None if self._order is None else fingerprint(self._order)}

    def __setstate__(self, stored: dict[str, Any]) -> None:
        vars(self).update(stored, _indexes={})

    @_names_bad_points
    def query(
        self,
        x: Any,
        k: Any = 1,
        eps: float = 0.0,
        p: float = 2.0,
        distance_upper_bound: float = math.inf,
        workers: int | None = None,
    ) -> tuple[Any, Any]:
        """The distances and indices of each point's nearest neighbours.

        `x` has shape (..., m). `k` is how many, or a list of which ones, counted from 1. Only rows
        strictly nearer than `distance_upper_bound` count, and a missing neighbour is at infinity
        with the index n. The results have shape (..., len(k)), less the last axis for ``k=1``.
        """
        most, columns = check_ranks(k)
        queries, shape = self._queries(x)
        if not is_number(distance_upper_bound) or not distance_upper_bound >= 0:
            refuse("distance_upper_bound", "a number of at least 0", distance_upper_bound)
        index, options = self._index(p, "nearest"), _options(workers)
        if index is not None and distance_upper_bound == math.inf and most <= self.n:
            found = index.collect(queries, Request(most), options)[0]
        else:
            found = padding(len(queries), most, self.n)
            if index is not None:
                radii = np.broadcast_to(math.nextafter(distance_upper_bound, -1), len(queries))
                index.search(queries, Request(most, radii), partial(place, found), options)
        _, distances, indices = found
        if columns is not None:
            shape = (*shape, most)
            return distances.reshape(shape)[..., columns], indices.reshape(shape)[..., columns]
        if most > 1:
            shape = (*shape, most)
        if not shape:
            return distances.item(), self._integer(indices.item())
        return distances.reshape(shape), indices.reshape(shape)

    _integer: Any = int  # the type of a single neighbour's index

    @_names_bad_points
    def query_ball_point(
        self,
        x: Any,
        r: Any,
        p: float = 2.0,
        eps: float = 0.0,
        workers: int | None = None,
        return_sorted: bool | None = None,
        return_length: bool = False,
    ) -> Any:
        """The indices at or within `r` of a point as a list, or of many as an array of lists.

        `r` is broadcast to the points. The lists ascend under `return_sorted`, which by default
        holds for many points and not for one. `return_length` only counts.
        """
        queries, shape = self._queries(x)
        if type(r) is not float:
            check_same_order(row_order(x), r=r)
        radii = broadcast_radii(r, shape)
        index, options = self._index(p, "balls"), _options(workers)
        if return_length:
            counts = np.zeros(len(queries), np.int64)
            if index is not None:
                counts = count_within(index, queries, Request(radius=radii), options)
            return counts.reshape(shape)[()]
        is_sorted = bool(shape) if return_sorted is None else return_sorted
        lists = _lists(index, queries, radii, "sorted_rows" if is_sorted else "rows", options)
        return np.fromiter(lists, object, len(lists)).reshape(shape) if shape else lists[0]

    def query_ball_tree(
        self, other: "cKDTree", r: float, p: float = 2.0, eps: float = 0.0
    ) -> list[list[int]]:
        """For each point of this tree, the other's indices at or within `r`, in ascending order."""
        index, radii = self._index_of(other, p), broadcast_radii(r, (self.n,))
        return _lists(index, self._rows, radii, "sorted_rows", ALL_CORES)

    def query_pairs(
        self, r: float, p: float = 2.0, eps: float = 0.0, output_type: str = "set"
    ) -> Any:
        """The pairs i < j at or within `r`: a set, or an "ndarray" of them in ascending order."""
        check_choice("output_type", output_type, "set", "ndarray")
        index, radius = self._index(p, "balls"), broadcast_radii(r, ())[0]
        pairs = np.empty((0, 2), np.int64)
        if index is not None:
            pairs = pairs_within(index, radius, ALL_CORES)
        if output_type == "ndarray":
            return pairs
        return set(zip(*_as_objects(pairs, self.n).T.tolist(), strict=True))

    def count_neighbors(
        self, other: "cKDTree", r: Any, p: float = 2.0, weights: Any = None, cumulative: bool = True
    ) -> Any:
        """How many pairs of a point here and one of the other's are at or within each radius.

        With `weights`, a tuple of each tree's or None, a pair counts for their product. One array
        serves where the other tree is this one. Without `cumulative`, the radii must ascend, and a
        pair counts only for the first that holds it.
        """
        index, radii = self._index_of(other, p), listed_radii(r)
        if not isinstance(weights, tuple):
            if weights is not None and other is not self:
                raise ValueError("Two different trees need a tuple of weights, one for each.")
            weights = weights, weights
        for tree, its_weights in zip((self, other), weights, strict=False):
            check_same_order(tree._order, weights=its_weights)
        weights = check_pair_weights(weights, self.n, other.n)
        if not cumulative and (radii[1:] < radii[:-1]).any():
            raise ValueError("r must be in ascending order for cumulative=False.")
        count = count_up_to if cumulative else count_in_shells
        counts = count(index, self._rows, radii, ALL_CORES, weights)
        return counts if np.ndim(r) else counts.item()

    def sparse_distance_matrix(
        self, other: "cKDTree", max_distance: float, p: float = 2.0, output_type: str = "dok_matrix"
    ) -> Any:
        """The distances up to `max_distance`, zeros included, from each point to the other's.

        `output_type` is "dok_matrix", "coo_matrix", "dok_array", "coo_array", "dict", or "ndarray"
        with fields i, j and v.
        """
        containers = "dok_matrix", "coo_matrix", "dok_array", "coo_array", "dict", "ndarray"
        check_choice("output_type", output_type, *containers)
        index, radii = self._index_of(other, p), broadcast_radii(max_distance, (self.n,))
        i, j, v = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)
        if index is not None:
            request = Request(radius=radii, form="unordered")
            offsets, v, j = index.collect(self._rows, request, ALL_CORES)[0]
            i = np.repeat(np.arange(self.n), np.diff(offsets))
        if output_type == "dict":
            return dict(zip(zip(i.tolist(), j.tolist(), strict=True), v.tolist(), strict=True))
        if output_type == "ndarray":
            entries = np.empty(len(v), ENTRY)
            entries["i"], entries["j"], entries["v"] = i, j, v
            return entries
        coo = sparse_type(output_type.replace("dok", "coo"))((v, (i, j)), shape=(self.n, other.n))
        return coo.todok() if output_type.startswith("dok") else coo

    def _queries(self, x: Any) -> tuple[NDArray[Any], tuple[int, ...]]:
        """The points as rows, and the shape that they came in."""
        points = as_points(x, "x") if self.n else finite_points(x, "x")
        if (points.shape or (1,))[-1] != self.m:
            raise ValueError(
                f"x must consist of vectors of length {self.m}, but has shape {points.shape}."
            )
        rows = points.reshape(-1, self.m)
        if self._names is not None:
            check_axis_order("x", axis_names(x), self._names)
        if self._large:
            check_large_queries(x if points.ndim == 2 else rows, rows, self._large, "x")
        return rows if self.boxsize is None else wrapped(rows, self.boxsize), points.shape[:-1]

    def _index(self, p: Any, purpose: str, copy: bool = False) -> NeighborIndex | None:
        """Each index is built when a search first needs it. An empty tree has none."""
        if not is_number(p) or not p >= 1:
            refuse("p", "a number from 1 to infinity", p)
        algorithm = "kd_tree"
        if self.boxsize is None and self.m > 3:
            algorithm = ball_algorithm(self._rows) if purpose == "balls" else "auto"
        index = self._indexes.get((p, algorithm))
        if index is None and self.n:
            rows, boxsize = self._rows, self.boxsize
            metric = (
                Minkowski("minkowski", rows, p) if boxsize is None else Periodic(rows, p, boxsize)
            )
            index = NeighborIndex(rows, Schema(self.m), metric, algorithm, copy=copy, lazy=True)
            newest = list(self._indexes.items())[1 - MOST_INDEXES :]
            self._indexes = dict([*newest, ((p, algorithm), index)])
        return index

    def _index_of(self, other: "cKDTree", p: Any) -> NeighborIndex | None:
        """An index of the other tree's points. As in SciPy, this tree's box is the one to apply."""
        if not isinstance(other, cKDTree):
            kind = f"{type(other).__module__}.{type(other).__name__}"
            raise TypeError(f"other must be a tree from cknn.spatial, not a {kind}.")
        if other.m != self.m:
            raise ValueError(f"The trees have different dimensions: {self.m} and {other.m}.")
        check_axis_order("other", other._names, self._names)
        if self._large:
            join_large_integers([self._large, other._large], self._names)
        if not np.array_equal(self.boxsize, other.boxsize):  # type: ignore[arg-type]
            other = cKDTree(self._queries(other._rows)[0], boxsize=self.boxsize)
        return other._index(p, "balls")


class KDTree(cKDTree):
    """The same as `cKDTree`, but for the defaults and result types that differ in SciPy too."""

    _integer = np.intp

    def __init__(
        self,
        data: Any,
        leafsize: int = 10,
        compact_nodes: bool = True,
        copy_data: bool = False,
        balanced_tree: bool = True,
        boxsize: Any = None,
    ) -> None:
        super().__init__(data, leafsize, compact_nodes, copy_data, balanced_tree, boxsize)


def _options(workers: Any) -> SearchOptions:
    if workers is None:
        return ALL_CORES
    if not is_integer(workers) or not (workers > 0 or workers == -1):
        refuse("workers", "None, -1 or a positive integer", workers)
    return SearchOptions(int(workers))


def _as_objects(indices: Integers, n_rows: int) -> NDArray[Any]:
    """An array whose `tolist` is quick. Making Python's integers takes longer than the search, so
    where they repeat, each is made only once."""
    return np.arange(n_rows).astype(object)[indices] if indices.size > 2 * n_rows else indices


def _lists(
    index: NeighborIndex | None, queries: Any, radii: Floats, form: Form, options: SearchOptions
) -> list[list[int]]:
    if index is None:
        return [[] for _ in range(len(queries))]
    offsets, _, indices = index.collect(queries, Request(radius=radii, form=form), options)[0]
    if len(queries) == 1:
        return [indices.tolist()]
    values = _as_objects(indices, index.n_rows)
    return [values[start:stop].tolist() for start, stop in pairwise(offsets.tolist())]

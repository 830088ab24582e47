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
from functools import lru_cache, partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from cknn._core import kernels
from cknn._data.rows import DenseRows, Rows
from cknn._data.values import column_extremes
from cknn._errors import InvalidDataError
from cknn._index.counts import count_in_shells, count_up_to
from cknn._index.index import NeighborIndex
from cknn._index.pairs import ROWS, SORTED_ROWS, each_pair_once, pairs_within
from cknn._index.planner import KINDS
from cknn._index.results import table_for
from cknn._index.search import Search
from cknn._input.alignment import check_same_order, fingerprint
from cknn._input.containers import column_names, row_labels
from cknn._input.integers import check_large_integers, check_large_queries, join_large_integers
from cknn._input.parameters import check_choice, is_integer, is_number, refuse
from cknn._input.points import (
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
from cknn._input.schema import Schema
from cknn._lazy import lazy
from cknn._metrics.minkowski import Minkowski
from cknn._metrics.periodic import Periodic
from cknn._sparse_types import sparse_type
from cknn._storage.persistence import FORMAT, unpack_tree
from cknn._types import (
    ALL_CORES,
    Block,
    Data,
    Floats,
    Integers,
    Neighbors,
    Output,
    Request,
    SearchOptions,
)

__all__ = ["KDTree", "cKDTree"]

MOST_INDEXES = 4  # A tree keeps so many, for different values of p.
ENTRY = np.dtype([("i", np.intp), ("j", np.intp), ("v", np.float64)], align=True)
# The attributes that a tree is stored by, and their keys.
STORED = {
    "_rows": "points",
    "_names": "names",
    "_order": "index_hashes",
    "_large": "large_integers",
}

Self = TypeVar("Self", bound="cKDTree")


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
        The sides of a periodic box, which the points must lie in. An axis of size 0 or
        infinity does not wrap.

    Attributes
    ----------
    data, n, m, leafsize, boxsize, mins, maxes, indices
        As in SciPy. There are no nodes, so `indices` is in ascending order.
    """

    def __init__(
        self,
        data: Data,
        leafsize: int = 16,
        compact_nodes: bool = True,
        copy_data: bool = False,
        balanced_tree: bool = True,
        boxsize: Data = None,
    ) -> None:
        points = as_points(data, "data")
        if points.ndim != 2 or not points.shape[1]:
            raise ValueError(f"data must be of shape (n, m), with m > 0, not {points.shape}.")
        if not (type(leafsize) is int or is_number(leafsize)) or not leafsize >= 1:
            refuse("leafsize", "at least 1", leafsize)
        (self.n, self.m), self.leafsize, rows = points.shape, int(leafsize), DenseRows(points)
        self._names = self._order = self.boxsize = None
        if points is not data:  # so it was more than a plain array
            self._names, self._order = column_names(data), row_labels(data)
        is_float = points is data and points.dtype.kind == "f"
        self._large = {} if is_float else check_large_integers(data, rows)
        if boxsize is not None:
            self.boxsize = check_boxsize(boxsize, points)
            rows = DenseRows(wrapped(points.astype(np.float64, copy=False), self.boxsize))
        self._rows: Rows = rows
        self._indexes: dict[float, NeighborIndex] = {}
        planner = self._index_for(2.0).planner
        try:  # the first index checks and copies the points, on all cores
            planner.take_in_rows(True, None)
        except InvalidDataError:
            finite_points(points, "data")
            raise
        self._rows = planner.rows
        if points is data and points.dtype == np.float64 and not copy_data:
            self.data = data

    @lazy
    def data(self) -> Floats:
        return self._rows.to_dense().astype(np.float64)

    @lazy
    def mins(self) -> Floats:
        return column_extremes(self._rows.to_dense())[0] if self.n else np.zeros(self.m)

    @lazy
    def maxes(self) -> Floats:
        return column_extremes(self._rows.to_dense())[1] if self.n else np.zeros(self.m)

    @lazy
    def indices(self) -> NDArray[np.intp]:
        return np.arange(self.n)

    @property
    def tree(self) -> Any:
        raise AttributeError("cknn's trees have no nodes to walk. Use scipy.spatial's for that.")

    size = tree  # which in SciPy counts the nodes

    def build_index(self: Self, p: float = 2.0) -> Self:
        """Build now what would otherwise wait for the first searches, and return the tree."""
        self._index_for(p).build(KINDS, None)
        return self

    def __getstate__(self) -> dict[str, Any]:
        """Plain values, and no index. A subclass's own attributes are kept."""
        derived = {"data", "mins", "maxes", "indices", "_indexes", *STORED}
        return {
            "format": FORMAT,
            "points": self._rows.to_dense(),
            "names": self._names,
            "index_hashes": None if self._order is None else fingerprint(self._order),
            "large_integers": self._large,
            "attributes": {
                name: value for name, value in vars(self).items() if name not in derived
            },
        }

    def __setstate__(self, stored: dict[str, Any]) -> None:
        stored = unpack_tree(stored, STORED)
        vars(self).update(
            stored["attributes"], **{name: stored[key] for name, key in STORED.items()}
        )
        self._rows, self._indexes = DenseRows(stored["points"]), {}

    def query(
        self,
        x: Data,
        k: Data = 1,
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
        most, ranks = check_ranks(k)
        queries, shape = self._queries(x)
        if not (is_number(distance_upper_bound) and distance_upper_bound >= 0):
            refuse("distance_upper_bound", "a number of at least 0", distance_upper_bound)
        index, count = self._index_for(p), queries.shape[0]
        options, request = ALL_CORES if workers is None else _options(workers), Request(most)
        if distance_upper_bound < math.inf or most > self.n:
            request = Request(most, math.nextafter(distance_upper_bound, -1))
        try:
            if request.radius is None and ranks is None:
                found, _ = index.collect(queries, request, options)
            else:
                found = table_for(count, most if ranks is None else len(ranks), self.n)
                place = kernels.place if ranks is None else partial(_place_ranks, ranks)
                index.search(queries, request, partial(place, found), options)
        except InvalidDataError:  # whose advice is for the estimators
            finite_points(x, "x")
            raise
        _, distances, indices = found
        if ranks is not None:
            shape = (*shape, len(ranks))
        elif most > 1:
            shape = (*shape, most)
        if not shape:
            return distances.item(), self._integer(indices.item())
        return distances.reshape(shape), indices.reshape(shape)

    _integer: Any = int  # the type of a single neighbour's index

    def query_ball_point(
        self,
        x: Data,
        r: Data,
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
        if not (type(r) is float and r >= 0):
            check_same_order(row_labels(x), r=r)
            r = broadcast_radii(r, shape)
        is_sorted = bool(shape) if return_sorted is None else return_sorted
        request = Request(None, r, False, None, SORTED_ROWS if is_sorted else ROWS)
        index = (type(p) is float and self._indexes.get(p)) or self._index_for(p)
        options = ALL_CORES if workers is None else _options(workers)
        try:
            if return_length:
                return Search(index, queries, request, options).counts().reshape(shape)[()]
            found, _ = index.collect(queries, request, options)
        except InvalidDataError:
            finite_points(x, "x")
            raise
        if not shape:
            return found.indices.tolist()
        return np.fromiter(kernels.as_lists(found, self.n), object, queries.shape[0]).reshape(shape)

    def query_ball_tree(
        self, other: "cKDTree", r: float, p: float = 2.0, eps: float = 0.0
    ) -> list[list[int]]:
        """For each point of this tree, the other's indices at or within `r`, in ascending order."""
        index, radii = self._index_of(other, p), broadcast_radii(r, (self.n,))
        found, _ = index.collect(self._rows, Request(radius=radii, output=SORTED_ROWS), ALL_CORES)
        return kernels.as_lists(found, other.n)

    def query_pairs(
        self, r: float, p: float = 2.0, eps: float = 0.0, output_type: str = "set"
    ) -> Any:
        """The pairs i < j at or within `r`: a set, or an "ndarray" of them in ascending order."""
        check_choice("output_type", output_type, "set", "ndarray")
        radius = r if type(r) is float and r >= 0 else float(broadcast_radii(r, ()))
        index = self._index_for(p)
        if output_type == "ndarray":
            return pairs_within(index, radius, ALL_CORES)
        request = each_pair_once(index, radius, ALL_CORES, SORTED_ROWS)
        return kernels.as_pair_set(index.collect(None, request, ALL_CORES)[0], self.n)

    def count_neighbors(
        self,
        other: "cKDTree",
        r: Data,
        p: float = 2.0,
        weights: Data = None,
        cumulative: bool = True,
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
        request = Request(radius=radii, output=Output("unordered"))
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

    def _queries(self, x: Data) -> tuple[Rows, tuple[int, ...]]:
        """The points as rows, and the shape that they came in."""
        points = as_points(x, "x") if self.n else finite_points(x, "x")
        shape = points.shape or (1,)
        if shape[-1] != self.m:
            raise ValueError(
                f"x must consist of vectors of length {self.m}, but has shape {points.shape}."
            )
        rows = points[None] if points.ndim == 1 else points.reshape(-1, self.m)
        if self._names is not None:
            check_axis_order("x", axis_names(x), self._names)
        if self._large:
            check_large_queries(x if points.ndim == 2 else rows, DenseRows(rows), self._large, "x")
        rows = rows if self.boxsize is None else wrapped(rows, self.boxsize)
        return DenseRows(rows), shape[:-1]

    def _index_for(self, p: float) -> NeighborIndex:
        """Only the k-d tree can search a periodic box."""
        if not (type(p) is float or is_number(p)) or not p >= 1:
            refuse("p", "a number from 1 to infinity", p)
        if index := self._indexes.get(p):
            return index
        if self.boxsize is None:
            index = NeighborIndex(self._rows, *_plain_space(self.m, p))
        else:
            metric = Periodic(self._rows, p, self.boxsize)
            index = NeighborIndex(self._rows, Schema(self.m), metric, "kd_tree")
        if len(self._indexes) >= MOST_INDEXES:
            self._indexes = dict(list(self._indexes.items())[1 - MOST_INDEXES :])
        self._indexes[p] = index
        return index

    def _index_of(self, other: "cKDTree", p: float) -> NeighborIndex:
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
            other = cKDTree(
                self._queries(other._rows.to_dense())[0].to_dense(), boxsize=self.boxsize
            )
        return other._index_for(p)


class KDTree(cKDTree):
    """The same as `cKDTree`, but for the defaults and result types that differ in SciPy too."""

    _integer = np.intp

    def __init__(
        self,
        data: Data,
        leafsize: int = 10,
        compact_nodes: bool = True,
        copy_data: bool = False,
        balanced_tree: bool = True,
        boxsize: Data = None,
    ) -> None:
        super().__init__(data, leafsize, compact_nodes, copy_data, balanced_tree, boxsize)


@lru_cache(maxsize=64)
def _plain_space(n_axes: int, p: float) -> tuple[Schema, Minkowski]:
    """Neither depends on the points, so a program that makes many small trees makes them once."""
    return Schema(n_axes), Minkowski("minkowski", DenseRows(np.empty((0, n_axes))), p)


def _options(workers: int) -> SearchOptions:
    if not is_integer(workers) or not (workers > 0 or workers == -1):
        refuse("workers", "None, -1 or a positive integer", workers)
    return SearchOptions(int(workers))


def _place_ranks(ranks: Integers, table: Neighbors, block: Block) -> None:
    """Keep only the neighbours of these ranks, counted from 0."""
    offsets, distances, indices = block.found
    entries = offsets[:-1, None] + ranks
    exists = entries < offsets[1:, None]
    places = (block.numbers()[:, None] * len(ranks) + np.arange(len(ranks)))[exists]
    table.distances[places] = distances[entries[exists]]
    table.indices[places] = indices[entries[exists]]

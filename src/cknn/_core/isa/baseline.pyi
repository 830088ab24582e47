"""The interface that every build of kernels.pyx shares."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cknn._types import Neighbors, Request

_Check: TypeAlias = Callable[[], None]
_Floats: TypeAlias = NDArray[np.float64]
_Integers: TypeAlias = NDArray[np.int64]
_Numbers: TypeAlias = NDArray[np.int32]
_Singles: TypeAlias = NDArray[np.float32]
_Nodes: TypeAlias = NDArray[np.void]

ELEMENT_TYPES: frozenset[np.dtype[Any]]
NODE: np.dtype[np.void]
LEAF_ROWS: int
SUBTREE_ROWS: int
STRIP_ROWS: int
AXIS_MULTIPLE: int

class Matrix:
    def __init__(self, array: NDArray[Any]) -> None: ...
    def is_view_of(self, array: object) -> bool: ...

# metrics/

class Norm(IntEnum):
    L2 = ...
    L1 = ...
    LMAX = ...

class Metric:
    n_columns: int
    n_axes: int
    cycles: int
    norm: int
    importance: _Floats | None
    has_proxy: bool
    has_l2_codes: bool
    sums_squares: bool
    needs_embedding: bool
    normalises_rows: bool
    stretches_queries: bool
    boxes_bound_it: bool
    filter_is_exact: bool

class PlainNorm(Metric):
    def __init__(self, n_columns: int, norm: int, is_squared: bool = False) -> None: ...

class WeightedNorm(Metric):
    def __init__(
        self, n_columns: int, p: float, weights: _Floats | None, divides: bool = False
    ) -> None: ...

class Minkowski(WeightedNorm): ...

class Mahalanobis(Metric):
    def __init__(self, matrix: _Floats) -> None: ...

class Cosine(Metric):
    def __init__(self, n_columns: int) -> None: ...

class Correlation(Cosine): ...
class Jaccard(Cosine): ...
class Haversine(Metric): ...

class Hamming(Metric):
    def __init__(self, n_columns: int, looks_binary: bool) -> None: ...

class NanEuclidean(Metric):
    def __init__(self, n_columns: int, missing_value: float, is_squared: bool) -> None: ...

class Gower(Metric):
    def __init__(
        self,
        ranges: NDArray[np.float64],
        weights: NDArray[np.float64],
        lows: NDArray[np.float64],
        n_codes: NDArray[np.float64],
        n_axes: NDArray[np.float64],
        has_nan: NDArray[np.bool_],
    ) -> None: ...

class InnerProduct(Metric):
    def __init__(self, n_columns: int, largest_value: float) -> None: ...

class TimeWarping(Metric):
    def __init__(self, n_columns: int, window: int) -> None: ...

class UnusableRow(Exception): ...

def add_outer_products(rows: _Floats, sums: _Floats) -> None: ...
def moderated_entries(starts: _Integers, values: _Floats) -> _Floats: ...
def validate_rows(
    matrix: Matrix, metric: Metric, row_transforms: _Floats | None, first: int, last: int
) -> None: ...

# select/

def unite(
    parents: _Integers, rows: _Integers, offsets: _Integers, neighbors: _Integers
) -> None: ...
def point_to_roots(parents: _Integers) -> None: ...

# index/

class Child(IntEnum):
    BRANCH = ...

class Plan: ...

class TreeBuilder:
    def __init__(
        self,
        points: object,
        order: _Numbers,
        leaf_sizes: tuple[int, int],
        max_depth: int,
        check: _Check,
    ) -> None: ...
    def build_subtree(self, start: int, count: int, depth: int) -> _Nodes: ...
    def order_leaves(self, nodes: _Nodes, first: int, last: int, strip: int) -> None: ...
    def plan(self, start: int, count: int, depth: int) -> Plan: ...
    def follow_plan(self, plan: Plan, first: int, last: int, into: _Numbers) -> _Integers: ...
    def planned_node(self, plan: Plan, start: int, counts: _Integers) -> _Nodes: ...

def move_parts(source: _Numbers, parts: _Integers, targets: _Integers, order: _Numbers) -> None: ...
def join_subtrees(subtrees: list[_Nodes], parents: list[int]) -> _Nodes: ...

class BoxTree:
    n_rows: int
    largest_leaf: int
    n_nodes: int
    depth: int
    def pack(self, first_slot: int, last_slot: int, check: _Check) -> None: ...
    def enclose_branches(self) -> None: ...
    def locate(
        self,
        queries: Matrix,
        homes: _Numbers,
        places: _Numbers,
        first: int,
        last: int,
        check: _Check,
    ) -> None: ...
    def subtree_groups(
        self, mask: NDArray[np.bool_] | None, groups: _Integers | None
    ) -> _Integers: ...
    def own_homes(self) -> tuple[_Numbers, _Numbers]: ...
    def order_by_place(self, places: _Numbers) -> _Numbers: ...

class KdTree(BoxTree):
    def __init__(
        self, rows: Matrix, metric: Metric, partition: object, dtype: np.dtype[Any]
    ) -> None: ...

class Cells:
    def __init__(self, rows: Matrix, metric: Metric, nodes: _Nodes) -> None: ...

class CellTree(BoxTree):
    def __init__(
        self, rows: Matrix, metric: Metric, partition: object, full_cells: Cells | None = None
    ) -> None: ...
    def release_rows(self) -> None: ...

class Projection:
    n_axes: int
    def __init__(
        self, metric: Metric, mean: _Floats, scale: float, basis: _Singles, n_axes: int
    ) -> None: ...
    def project(
        self, rows: Matrix, are_queries: bool, out: _Singles, first: int, last: int, check: _Check
    ) -> None: ...

def multiply(left: _Singles, right: _Singles, out: _Singles, first: int, last: int) -> None: ...
def orthonormalise(axes: _Floats) -> None: ...
def largest_stretch(axes: _Floats) -> float: ...
def points_of(rows: Matrix, metric: Metric, numbers: _Integers, are_queries: bool) -> _Floats: ...
def count_sizes(words: NDArray[np.uint32], sizes: _Numbers) -> None: ...
def counting_order(keys: _Numbers, shift: int, greatest: int) -> _Numbers: ...

class BitSlices:
    n_slabs: int
    def __init__(self, sizes: _Numbers, n_words: int) -> None: ...
    def pack(self, words: NDArray[np.uint32], first_slab: int, last_slab: int) -> None: ...

class SparseMatrix:
    def __init__(
        self, starts: _Integers, columns: _Integers | _Numbers, values: _Floats
    ) -> None: ...

class InvertedIndex:
    postings_per_query: float
    def __init__(
        self, rows: SparseMatrix, n_columns: int, metric: Metric, n_parts: int
    ) -> None: ...
    def count(self, part: int, check: _Check) -> None: ...
    def allot(self) -> None: ...
    def fill(self, part: int, check: _Check) -> None: ...
    def finish(self) -> None: ...

# engines/

class Search:
    nodes_visited: int
    rows_filtered: int
    exact_distances: int
    reaches_infinity: bool
    counts: _Floats | None
    def run(
        self,
        request: Request,
        first_query: int,
        skips_itself: bool,
        order: _Numbers | None,
        first: int,
        last: int,
        check: _Check,
    ) -> tuple[_Integers, _Floats, _Integers]: ...

class PrecomputedSearch(Search):
    def __init__(
        self,
        starts: _Integers,
        keys: _Floats,
        rows: _Integers | None,
        first: int,
        least: float = ...,
    ) -> None: ...

def scatter_pairs(
    queries: _Integers, found: Neighbors, starts: _Integers, pairs: _Integers
) -> None: ...
def scatter(
    found: Neighbors, starts: _Integers, to_distances: _Floats, to_indices: _Integers
) -> None: ...

class InvertedSearch(Search):
    def __init__(self, index: InvertedIndex, queries: SparseMatrix, longest_pair: int) -> None: ...

def capsule_address(capsule: object) -> int: ...
def call_function(address: int, query: _Floats, rows: _Floats) -> _Floats: ...

class FunctionSearch(Search):
    def __init__(
        self,
        address: int,
        call_cycles: int,
        rows: _Floats,
        queries: _Floats,
        check_value: Callable[[int, float], None],
    ) -> None: ...

class BitSearch(Search):
    def __init__(self, index: BitSlices, formula: Metric, queries: NDArray[np.uint32]) -> None: ...

class EnvelopeSearch(Search):
    def __init__(
        self, rows: Matrix, metric: Metric, queries: Matrix, first_row: int, last_row: int
    ) -> None: ...

class BruteSearch(Search):
    def __init__(
        self,
        rows: Matrix,
        metric: Metric,
        is_validated: bool,
        queries: Matrix,
        first_row: int,
        last_row: int,
    ) -> None: ...

class IndexedSearch(Search):
    def __init__(
        self,
        tree: BoxTree,
        queries: Matrix,
        homes: _Numbers | None,
        subtree_groups: _Integers | None,
    ) -> None: ...

class KdTreeSearch(IndexedSearch): ...

class BallSearch(IndexedSearch):
    def __init__(
        self,
        tree: BoxTree,
        queries: Matrix,
        periods: _Floats | None,
        subtree_weights: _Floats | None,
    ) -> None: ...

def subtree_weights(tree: BoxTree, weights: _Floats) -> _Floats: ...

class ScanSearch(IndexedSearch): ...

class ProjectedSearch(Search):
    def __init__(
        self,
        tree: CellTree,
        queries: Matrix,
        homes: _Numbers,
        subtree_groups: _Integers | None,
        projection: Projection,
        projected: _Singles,
    ) -> None: ...

"""The interface that every build of kernels.pxi shares."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Check: TypeAlias = Callable[[], None]
_Floats: TypeAlias = NDArray[np.float64]
_Integers: TypeAlias = NDArray[np.int64]
_Numbers: TypeAlias = NDArray[np.int32]
_Nodes: TypeAlias = NDArray[np.void]

ELEMENT_TYPES: frozenset[np.dtype[Any]]
NODE: np.dtype[np.void]
CELL: np.dtype[np.void]
LEAF_ROWS: int
STRIP_ROWS: int
POWER_OCTAVES: int
POWER_STEP_BITS: int
SHORTEST_LENGTH: float

class Norm(IntEnum):
    L2 = ...
    L1 = ...
    LMAX = ...

class Formula(IntEnum):
    PLAIN = ...
    WEIGHTED = ...
    STANDARDISED = ...
    MINKOWSKI = ...
    MAHALANOBIS = ...
    COSINE = ...
    CORRELATION = ...
    JACCARD = ...
    HAVERSINE = ...
    HAMMING = ...
    NAN_EUCLIDEAN = ...

class Child(IntEnum):
    UNUSED = ...
    LEAF = ...
    DUPLICATES = ...
    BRANCH = ...

class UnusableRow(Exception): ...

class Matrix:
    def __init__(self, array: NDArray[Any]) -> None: ...
    def is_view_of(self, array: object) -> bool: ...

class Distance:
    def __init__(self, recipe: object) -> None: ...

def survey(
    matrix: Matrix, distance: Distance, frames: _Floats | None, first: int, last: int
) -> bool: ...

class Search:
    nodes_visited: int
    rows_filtered: int
    exact_distances: int
    def run(
        self,
        first: int,
        last: int,
        order: _Numbers | None,
        k: int | None,
        keep_ties: bool,
        radii: _Floats | None,
        mask: NDArray[np.bool_] | None,
        row_groups: _Integers | None,
        own_rows: int | None,
        check: _Check,
    ) -> tuple[_Integers, _Floats, _Integers, bool]: ...

class BruteSearch(Search):
    def __init__(
        self,
        rows: Matrix,
        distance: Distance,
        has_tiny: bool | None,
        queries: Matrix,
        first_row: int,
        last_row: int,
    ) -> None: ...

class PrecomputedSearch(Search):
    def __init__(
        self, starts: _Integers, keys: _Floats, rows: _Integers | None, first: int
    ) -> None: ...

def scatter(
    found: tuple[_Integers, _Floats, _Integers],
    starts: _Integers,
    to_distances: _Floats,
    to_indices: _Integers,
) -> None: ...

class SparseMatrix:
    def __init__(self, starts: _Integers, indices: _Integers, values: _Floats) -> None: ...
    def sizes(self, norm: int) -> _Floats: ...

class InvertedIndex:
    postings_per_query: float
    def __init__(self, matrix: SparseMatrix, n_columns: int, check: _Check) -> None: ...

class InvertedSearch(Search):
    def __init__(
        self,
        rows: SparseMatrix,
        postings: InvertedIndex,
        sizes: _Floats,
        longest_pair: int,
        distance: Distance,
        has_tiny: bool,
        queries: SparseMatrix,
    ) -> None: ...

class Splitter:
    def __init__(
        self,
        rows: Matrix,
        importance: _Floats,
        frames: _Floats | None,
        small_leaf: int,
        large_leaf: int,
        check: _Check,
    ) -> None: ...
    def split_nodes(self, array: _Nodes, order: _Numbers, by_value: bool) -> None: ...

def next_level(level: _Nodes, first_number: int) -> _Nodes: ...

class BoxTree:
    def pack(self, first_slot: int, last_slot: int, check: _Check) -> None: ...
    def enclose_branches(self) -> None: ...
    def locate(
        self, queries: Matrix, homes: _Numbers, first: int, last: int, check: _Check
    ) -> None: ...
    def subtree_groups(
        self, mask: NDArray[np.bool_] | None, groups: _Integers | None
    ) -> _Integers: ...
    def order_by_home(self, homes: _Numbers) -> _Numbers: ...

class KdTree(BoxTree):
    def __init__(
        self,
        rows: Matrix,
        distance: Distance,
        has_tiny: bool | None,
        nodes: _Nodes,
        order: _Numbers,
        boxes: NDArray[Any],
        columns: NDArray[Any],
    ) -> None: ...

class CellTree(BoxTree):
    def __init__(
        self,
        rows: Matrix,
        distance: Distance,
        has_tiny: bool | None,
        nodes: _Nodes,
        order: _Numbers,
        boxes: _Floats,
        depth: int,
        cells: NDArray[np.void],
        frames: _Floats,
        words: NDArray[np.uint32],
        offsets: NDArray[np.float32],
        scales: NDArray[np.float32],
    ) -> None: ...

class IndexedSearch(Search):
    def __init__(
        self, tree: BoxTree, queries: Matrix, homes: _Numbers | None, subtree_groups: _Integers | None
    ) -> None: ...

class KdTreeSearch(IndexedSearch): ...
class ScanSearch(IndexedSearch): ...

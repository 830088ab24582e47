"""Building the two indexes over dense rows: the k-d tree, and the scan's tree of coded cells."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cknn._core import Formula, kernels
from cknn._search.dense import DenseEngine, DenseRows, as_matrix
from cknn._search.engine import Wave
from cknn._search.recipes import Recipe, for_points_in
from cknn._search.terms import Floats, Request, Rows
from cknn._search.threads import Check, run_range

SPLIT_CYCLES = 16  # for a row's passage through one node
FEWEST_TO_ORDER = 64  # queries, below which planning their search is not worth it
CACHE_LINE = 64


def column_importance(recipe: Recipe) -> Floats:
    """How much a column's variance counts in the proxy."""
    if recipe.stretch is None:
        return np.ones(recipe.n_columns)
    return np.asarray(np.square(recipe.stretch).reshape(-1, recipe.n_columns).sum(axis=0))


def partition(
    rows: DenseRows, leaf_sizes: tuple[int, int], n_threads: int
) -> tuple[NDArray[np.void], NDArray[np.int32], int]:
    """The nodes, level by level; the rows' order; and the number of levels."""
    n_rows = len(rows.array)
    order = np.arange(n_rows + kernels.LEAF_ROWS, dtype=np.int32)  # a leaf is read whole
    importance = column_importance(rows.recipe)
    # Past this depth, splits have long been lopsided: halving blindly keeps the build n log n.
    patience = 3 + 2 * math.ceil(math.log(max(n_rows / leaf_sizes[0], 1), 8))
    levels: list[NDArray[np.void]] = []
    level = np.zeros(1, kernels.NODE)
    level["parent"], level["count"][0, 0] = -1, n_rows
    n_nodes = 0

    def split(first: int, last: int, check: Check) -> None:
        splitter = kernels.Splitter(rows.matrix, importance, rows.frames, *leaf_sizes, check)
        splitter.split_nodes(level[first:last], order, len(levels) < patience)

    while len(level):
        run_range(split, len(level), SPLIT_CYCLES * level["count"].sum() / len(level), n_threads)
        levels.append(level)
        level = kernels.next_level(level, n_nodes)
        n_nodes += len(levels[-1])
    nodes = np.concatenate([level.view(np.int32) for level in levels]).view(kernels.NODE)
    return nodes, order, len(levels)


def aligned_empty(count: int, dtype: Any) -> NDArray[Any]:
    """A vector load that straddles two cache lines costs two."""
    raw = np.empty(count * np.dtype(dtype).itemsize + CACHE_LINE, np.uint8)
    skip = -raw.ctypes.data % CACHE_LINE
    aligned: NDArray[Any] = raw[skip : skip - CACHE_LINE].view(dtype)
    return aligned


class IndexEngine(DenseEngine):
    tree: "kernels.BoxTree"
    search_type: "type[kernels.IndexedSearch]"
    locate_cycles: int

    def pack(self, nodes: NDArray[np.void], cycles: float, n_threads: int) -> None:
        run_range(self.tree.pack, 8 * len(nodes), cycles / (8 * len(nodes)), n_threads)
        self.tree.enclose_branches()

    def prepare(self, queries: Rows, first_query: int, request: Request, n_threads: int) -> Wave:
        matrix, count = as_matrix(queries), queries.shape[0]
        homes = order = subtree_groups = None
        if count >= FEWEST_TO_ORDER:
            homes = np.empty(count, np.int32)
            run_range(
                lambda first, last, check: self.tree.locate(matrix, homes, first, last, check),
                count,
                self.locate_cycles,
                n_threads,
            )
            order = self.tree.order_by_home(homes)
            if request.mask is not None or request.groups is not None:
                subtree_groups = self.tree.subtree_groups(request.mask, request.groups)
        return Wave(
            lambda first, last, check: self.search_type(self.tree, matrix, homes, subtree_groups),
            order,
        )


def point_type(rows: DenseRows) -> "np.dtype[Any]":
    """The narrowest type that leaves can hold points in: exactly, if the points are the rows."""
    is_plain = rows.recipe.formula == Formula.PLAIN
    choices = (np.uint8, np.int16, np.float32) if is_plain else (np.float32,)
    return np.dtype(next((t for t in choices if np.can_cast(rows.array.dtype, t)), np.float64))


class TreeEngine(IndexEngine):
    name = "tree"
    search_type = kernels.KdTreeSearch

    def __init__(self, rows: DenseRows, n_threads: int) -> None:
        dtype, n_rows = point_type(rows), len(rows.array)
        self.recipe = recipe = for_points_in(rows.recipe, dtype)
        nodes, order, depth = partition(rows, (kernels.LEAF_ROWS, kernels.LEAF_ROWS), n_threads)
        boxes = aligned_empty(len(nodes) * recipe.n_axes * 16, dtype)
        columns = np.zeros(n_rows * recipe.n_axes + kernels.LEAF_ROWS, dtype)
        self.tree = kernels.KdTree(
            rows.matrix, kernels.Distance(recipe), rows.has_tiny, nodes, order, boxes, columns
        )
        self.pack(nodes, n_rows * (10 + 4 * recipe.n_axes + recipe.cycles), n_threads)
        self.locate_cycles = depth * (16 + 2 * recipe.n_axes) + recipe.cycles
        self.walk_cycles = min(150 * 2 ** min(recipe.n_axes / 2, 30), n_rows * recipe.n_axes / 4)
        self.row_cycles = 40 + 2 * recipe.cycles

    def cycles(self, k: int, n_queries: int) -> float:
        return self.walk_cycles + k * self.row_cycles


class ScanEngine(IndexEngine):
    name = "scan"
    search_type = kernels.ScanSearch
    smallest_block = 64

    def __init__(self, rows: DenseRows, cell_rows: tuple[int, int], n_threads: int) -> None:
        self.recipe = recipe = for_points_in(rows.recipe, np.dtype(np.float64))
        n_rows, n_words = len(rows.array), -(-recipe.n_axes // 4)
        nodes, order, depth = partition(rows, cell_rows, n_threads)
        kinds = nodes["kind"]
        is_cell = (kinds == kernels.Child.LEAF) | (kinds == kernels.Child.DUPLICATES)
        counts = np.where(kinds == kernels.Child.LEAF, nodes["count"], 1)[is_cell]
        padded = -(-counts // kernels.STRIP_ROWS) * kernels.STRIP_ROWS
        nodes["link"][is_cell] = np.arange(len(counts))
        cells = np.zeros(len(counts), kernels.CELL)
        cells["first_row"] = np.cumsum(padded) - padded
        n_padded = int(padded.sum())
        self.tree = kernels.CellTree(
            rows.matrix,
            kernels.Distance(recipe),
            rows.has_tiny,
            nodes,
            order,
            aligned_empty(len(nodes) * recipe.n_axes * 16, np.float64),
            depth,
            cells,
            np.zeros((len(cells), 3, 4 * n_words)),
            aligned_empty(n_padded * n_words, np.uint32),
            aligned_empty(n_padded, np.float32),
            aligned_empty(n_padded, np.float32),
        )
        self.pack(nodes, n_rows * (10 + 2 * recipe.n_axes + recipe.cycles), n_threads)
        self.locate_cycles = depth * (16 + 2 * recipe.n_axes) + 4 * recipe.cycles
        self.scan_cycles = n_rows * (n_words + 2) / 32
        self.row_cycles = 200 + 8 * recipe.cycles

    def cycles(self, k: int, n_queries: int) -> float:
        return self.scan_cycles * (1 + 4 / n_queries) + k * self.row_cycles

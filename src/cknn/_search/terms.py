"""The words in which a search is asked for and answered."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]
# A 2-D array of booleans, integers or floats, in any layout and byte order, or a SciPy CSR matrix
# with sorted columns and no repeats.
Rows: TypeAlias = Any

CORE_METRICS = frozenset(
    {
        "euclidean",
        "sqeuclidean",
        "manhattan",
        "chebyshev",
        "minkowski",
        "seuclidean",
        "mahalanobis",
        "cosine",
        "correlation",
        "haversine",
        "hamming",
        "jaccard",
        "nan_euclidean",
    }
)
# Columns where both rows are zero add nothing under these, so that they can be skipped.
SPARSE_METRICS = CORE_METRICS - {"mahalanobis", "correlation", "haversine", "nan_euclidean"}
TREE_METRICS = CORE_METRICS - {"hamming", "nan_euclidean"}


class Metric(NamedTuple):
    """A checked metric.

    `name` is one of `CORE_METRICS`, with `options` as the oracle's function of that name takes
    them (arrays as float64); or "precomputed"; or "external", where `pairwise(queries, rows)` gives
    the table of distances between a block of each.
    """

    name: str
    options: dict[str, Any]
    pairwise: Callable[[Rows, Rows], Floats] | None = None


class Request(NamedTuple):
    """Which rows each query wants: its first `k`, or all within its `radius`."""

    k: int | None = None
    radius: Floats | None = None  # one for each query
    keep_ties: bool = False  # with k: also every row that is as near as the k-th
    mask: NDArray[np.bool_] | None = None  # only rows marked True take part
    groups: Integers | None = None  # when rows are their own queries: each skips its own group


class Neighbors(NamedTuple):
    """Query i's neighbours are at `offsets[i]:offsets[i + 1]`, by (distance, row number)."""

    offsets: Integers
    distances: Floats
    indices: Integers


# Which queries a block holds: a slice with its start and stop set, or their numbers in any order.
Where: TypeAlias = slice | Integers
Consumer: TypeAlias = Callable[[Where, Neighbors], None]
Progress: TypeAlias = Callable[[int, int], object]

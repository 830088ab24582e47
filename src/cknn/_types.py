"""The words in which a search is asked for and answered."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]
# A 2-D array of booleans, integers or floats, in any layout and byte order, or a SciPy CSR matrix
# with sorted columns and no repeats.
Rows: TypeAlias = Any
Progress: TypeAlias = Callable[[int, int], object]
Verify: TypeAlias = Literal["auto"] | int
# What an answer holds: distances and row numbers, by (distance, row number) or in any order; row
# numbers alone, in any order or ascending; or only how many rows there are.
Form: TypeAlias = Literal["ranked", "unordered", "rows", "sorted_rows", "counts"]


class Request(NamedTuple):
    """Which rows each query wants: the first `k` of those within its `radius`.

    Either limit may be None.
    """

    k: int | None = None
    radius: Floats | None = None  # one for each query
    keep_ties: bool = False  # also every row that is as near as the k-th
    mask: NDArray[np.bool_] | None = None  # only rows marked True take part
    groups: Integers | None = None  # when rows are their own queries: each skips its own group
    # Given with a mask that leaves out few rows and never changes, as that of removed rows does.
    # Engines keep here what they derive from it, so that a search need not read the whole mask.
    mask_cache: dict[Any, Any] | None = None
    # The rest are only for requests without a K.
    later_rows_only: bool = False  # when rows are their own queries: each skips those before it
    form: Form = "ranked"
    shells: Floats | None = None  # ascending radii that divide the counts; the last is `radius`
    weights: Floats | None = None  # what each row counts for

    @property
    def has_fixed_length(self) -> bool:
        """Whether every query gets exactly `k` neighbours."""
        return self.k is not None and self.radius is None and not self.keep_ties


class Work(NamedTuple):
    """What the core did for one block. Unlike a time, it is the same in every run."""

    nodes_visited: int
    rows_filtered: int
    exact_distances: int


class SearchOptions(NamedTuple):
    """How a search runs. None of this changes its answer."""

    n_jobs: int | None = None  # as users give it: the limits on threads are read when needed
    verify: Verify = 0
    progress: bool | Progress = False
    work: list[Work] | None = None  # gets an entry for each block
    is_partial: bool = False  # other rows may yet displace these, so an overflow is no error so far


class Neighbors(NamedTuple):
    """Query i's neighbours are at `offsets[i]:offsets[i + 1]`, by (distance, row number) unless the
    request has another form. In a form without distances, that array is empty."""

    offsets: Integers
    distances: Floats
    indices: Integers

    @classmethod
    def empty(cls, counts: Integers) -> "Neighbors":
        """Room for so many neighbours of each query."""
        offsets = np.zeros(len(counts) + 1, np.int64)
        np.cumsum(counts, out=offsets[1:])
        return cls(offsets, np.empty(offsets[-1]), np.empty(offsets[-1], np.int64))

    def split(self, values: NDArray[Any]) -> NDArray[np.object_]:
        """From one value for each neighbour, an array that holds one array for each query."""
        parts = (values[start:stop] for start, stop in pairwise(self.offsets.tolist()))
        return np.fromiter(parts, dtype=object, count=len(self.offsets) - 1)

    def where(self, is_kept: NDArray[np.bool_]) -> "Neighbors":
        """Only the neighbours marked True."""
        kept_before = np.concatenate([[0], np.cumsum(is_kept, dtype=np.int64)])
        return Neighbors(kept_before[self.offsets], self.distances[is_kept], self.indices[is_kept])

    def listed(self, position: int, most: int | None = None) -> list[tuple[float, int]]:
        """One query's neighbours, as the oracle writes them."""
        span = slice(*self.offsets[position : position + 2].tolist())
        distances, indices = self.distances[span][:most], self.indices[span][:most]
        return list(zip(distances.tolist(), indices.tolist(), strict=True))


class Block(NamedTuple):
    """The answers to some of a search's queries."""

    queries: slice | Integers  # which ones: a slice with its start and stop set, or their numbers
    found: Neighbors
    counts: Floats | None = None  # in that form: a row for each query, a column for each shell

    def numbers(self) -> Integers:
        if isinstance(self.queries, slice):
            return np.arange(self.queries.start, self.queries.stop, dtype=np.int64)
        return self.queries


Consumer: TypeAlias = Callable[[Block], None]
# The queries whose neighbours were checked, with those neighbours, so that their votes can be too.
VerifiedQueries: TypeAlias = Sequence[tuple[int, list[tuple[float, int]]]]

"""The words in which a search is asked for and answered."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from cknn._data.row_filter import RowFilter

Data: TypeAlias = Any  # what a user passed as a table or a column, in any library's container
Params: TypeAlias = Any  # a user's `metric_params`, which may not even be a dict
Array: TypeAlias = NDArray[Any]  # of any type of value
Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]
Progress: TypeAlias = Callable[[int, int], object]
Verify: TypeAlias = Literal["auto"] | int
# What an answer holds: distances and row numbers, by (distance, row number) or in any order; row
# numbers alone, in any order or ascending; or only how many rows there are.
Form: TypeAlias = Literal["ranked", "unordered", "rows", "sorted_rows", "counts"]


class Output(NamedTuple):
    """What an answer holds. Only a request without a K may have any but the default."""

    form: Form = "ranked"
    shells: Floats | None = None  # ascending radii that divide the counts; the last is the radius
    weights: Floats | None = None  # what each row counts for


class Request(NamedTuple):
    """Which rows each query wants: the first `k` of those within its `radius` that the `filter`
    admits. Any of the three may be None. The core reads the fields in this order."""

    k: int | None = None
    radius: float | Floats | None = None  # one for all queries, or a contiguous array
    keep_ties: bool = False  # also every row that is as near as the k-th
    filter: "RowFilter | None" = None
    output: Output = Output()

    @property
    def has_fixed_length(self) -> bool:
        """Whether every query gets exactly `k` neighbours."""
        return self.k is not None and self.radius is None and not self.keep_ties

    def radius_for(self, queries: int | slice | Integers) -> float | Floats | None:
        return self.radius[queries] if isinstance(self.radius, np.ndarray) else self.radius


class SearchOptions(NamedTuple):
    """How a search runs. None of this changes its answer."""

    n_jobs: int | None = None  # as users give it: the limits on threads are read when needed
    verify: Verify = 0
    progress: bool | Progress = False
    is_partial: bool = False  # other rows may yet displace these, so an overflow is no error so far


ALL_CORES = SearchOptions()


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

    def where(self, is_kept: Mask) -> "Neighbors":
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
    reaches_infinity: bool = False  # False if no distance is infinite
    # The nodes visited, rows filtered and exact distances. Unlike a time, they are the same in
    # every run, so tests can limit them.
    work: tuple[int, int, int] = (0, 0, 0)

    def numbers(self) -> Integers:
        if isinstance(self.queries, slice):
            return np.arange(self.queries.start, self.queries.stop, dtype=np.int64)
        return self.queries


Consumer: TypeAlias = Callable[[Block], None]
# The queries whose neighbours were checked, with those neighbours, so that their votes can be too.
VerifiedQueries: TypeAlias = Sequence[tuple[int, list[tuple[float, int]]]]

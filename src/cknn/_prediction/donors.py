"""Filling each gap from its *donors*: the K nearest rows that have a value in that column.

Every column has other donors, but a search for each would repeat nearly the same work. So a row
with gaps is searched once, for somewhat more than K rows, among which most of its columns find K
donors. Only the gaps that do not are searched again, with a mask of their column's donors.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cknn import oracle
from cknn._data.row_filter import RowFilter
from cknn._data.rows import DenseRows
from cknn._errors import renumbered
from cknn._index.index import NeighborIndex
from cknn._index.progress import progress_bar
from cknn._input.targets import Labels
from cknn._prediction.targets import Classes, Targets, Values
from cknn._prediction.voting import Aggregator, MajorityVote, VoteOptions, WeightedMean
from cknn._types import (
    Array,
    Floats,
    Integers,
    Mask,
    Neighbors,
    Request,
    SearchOptions,
    VerifiedQueries,
)

NEIGHBORS_PER_CHUNK = 1 << 19  # So many are held at a time.
# The first search allows for this share of its rows lacking a column. It is far above most tables'
# share of gaps, since rows with gaps have fewer columns to differ in, and so are more often near.
MOST_LACKING = 0.75


class Donors(NamedTuple):
    """What one column's gaps are filled from."""

    mask: Mask  # of the training rows that have a value
    k: int
    targets: Targets
    aggregator: type[Aggregator]  # categories vote, and numbers are averaged
    fallback: float  # for a row that shares no column with any donor

    @classmethod
    def of(cls, values: Array, mask: Mask, k: int, is_category: bool) -> "Donors":
        k = min(k, int(np.count_nonzero(mask)))
        if not is_category:
            mean = values.mean(where=mask, dtype=np.float64)
            return cls(mask, k, Values(values.astype(np.float64, copy=False)), WeightedMean, mean)
        codes = np.zeros(len(values), np.int32)
        classes, codes[mask] = np.unique(values[mask], return_inverse=True)
        mode = classes[np.bincount(codes[mask]).argmax()]
        return cls(mask, k, Classes([Labels(classes, codes)]), MajorityVote, mode)

    def vote(
        self, numbers: Integers, found: Neighbors, verified: VerifiedQueries, options: VoteOptions
    ) -> Floats:
        """The values for the queries of these numbers, from K donors of each."""
        has_voters = found.distances[:: self.k] < np.inf
        kept = np.repeat(has_voters, self.k)
        n_kept, places = int(np.count_nonzero(has_voters)), np.cumsum(has_voters) - 1
        found = _in_runs_of(self.k, found.distances[kept], found.indices[kept])
        verified = [(int(places[query]), each) for query, each in verified if has_voters[query]]
        values = np.full(len(has_voters), self.fallback, np.float64)
        with renumbered(queries=numbers[has_voters]):
            vote = self.aggregator(self.targets, options, n_kept)
            values[has_voters] = vote.result_for(found, verified)
        return values


def impute(
    index: NeighborIndex,
    queries: Array,
    gaps: Mask,
    donors: dict[int, Donors],
    vote: VoteOptions,
    options: SearchOptions,
) -> Iterator[tuple[Integers, int, Floats]]:
    """Yield (queries' numbers, column, values) for the gaps in the columns that have `donors`."""
    receivers = np.flatnonzero(gaps[:, list(donors)].any(axis=1))
    if not len(receivers):
        return
    if options.progress is True:
        with progress_bar(len(receivers), "Imputing") as bar:
            yield from impute(index, queries, gaps, donors, vote, options._replace(progress=bar))
        return
    k = max(each.k for each in donors.values())
    lacking = max(1 - each.mask.mean() for each in donors.values())
    n_wanted = min(math.ceil(k / (1 - min(3 * lacking, MOST_LACKING))) + k, index.n_rows)
    step, report = max(NEIGHBORS_PER_CHUNK // n_wanted, 1), options.progress
    options = options._replace(progress=False)
    for first in range(0, len(receivers), step):
        numbers = receivers[first : first + step]
        chunk, its_gaps = DenseRows(queries[numbers]), gaps[numbers]
        found, verified = index.collect(chunk, Request(n_wanted), options)
        for column, each in donors.items():
            needy = np.flatnonzero(its_gaps[:, column])
            is_served, nearest, checked = _first_donors(found, verified, needy, each)
            answers = [(needy[is_served], nearest, checked)]
            if len(rest := needy[~is_served]):
                request = Request(each.k, filter=RowFilter(each.mask))
                answers.append((rest, *index.collect(chunk.take(rest), request, options)))
            for places, nearest, checked in answers:
                yield numbers[places], column, each.vote(numbers[places], nearest, checked, vote)
        if callable(report):
            report(first + len(numbers), len(receivers))


def _first_donors(
    found: Neighbors, verified: VerifiedQueries, needy: Integers, donors: Donors
) -> tuple[Mask, Neighbors, VerifiedQueries]:
    """Which of the `needy` queries have K donors among their neighbours, and those donors."""
    n_found, k = found.offsets[1], donors.k
    distances = found.distances.reshape(-1, n_found)[needy]
    indices = found.indices.reshape(-1, n_found)[needy]
    is_donor = donors.mask[indices]
    ranks = is_donor.cumsum(axis=1)
    is_served = ranks[:, -1] >= k
    chosen = is_donor & (ranks <= k) & is_served[:, None]
    places = {query: i for i, query in enumerate(needy[is_served].tolist())} if verified else {}
    checked = [
        (places[query], oracle.nearest([pair for pair in neighbors if donors.mask[pair[1]]], k))
        for query, neighbors in verified
        if query in places
    ]
    return is_served, _in_runs_of(k, distances[chosen], indices[chosen]), checked


def _in_runs_of(k: int, distances: Floats, indices: Integers) -> Neighbors:
    return Neighbors(np.arange(0, len(indices) + 1, k, dtype=np.int64), distances, indices)

"""Filling each gap from its *donors*: the K nearest rows that have a value in that column.

Every column has other donors, but a search for each would repeat nearly the same work. So a row
with gaps is searched once, for enough rows that most of its columns find K donors among them.

Gaps that do not are searched again. Columns that the same rows lack, as when a cohort was not asked
some questions, share that search too, among only the rows that are donors in any of them. While it
fills few gaps it is widened, until a search for each column would be cheaper.
"""

import math
from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np

from cknn import oracle
from cknn._core import kernels
from cknn._data.row_filter import RowFilter
from cknn._data.rows import DenseRows
from cknn._errors import renumbered
from cknn._index.index import NeighborIndex
from cknn._index.progress import reporter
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
WIDENING = 4  # After a search that filled few gaps, the next asks for so many times as many rows.
ROWS_PER_NEIGHBOR = 8  # A search passes over so many rows in the time that a neighbour costs it.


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
    columns, each_column = [*donors], [*donors.values()]
    mask, n_wanted = _shared_search(each_column, np.count_nonzero(gaps) / len(receivers))
    step, quiet = max(NEIGHBORS_PER_CHUNK // n_wanted, 1), options._replace(progress=False)
    with reporter(options.progress, len(receivers), "Imputing") as report:
        for first in range(0, len(receivers), step):
            numbers = receivers[first : first + step]
            chunk, unfilled = DenseRows(queries[numbers]), gaps[numbers].T[columns]
            for group, needy, request in _searches(each_column, unfilled, mask, n_wanted):
                with renumbered(queries=numbers[needy]):
                    found, verified = index.collect(chunk.take(needy), request, quiet)
                for i in group.tolist():
                    each, lacking = each_column[i], np.flatnonzero(unfilled[i, needy])
                    served, nearest, checked = _first_donors(found, verified, lacking, each)
                    if len(served):
                        unfilled[i, needy[served]], filled = False, numbers[needy[served]]
                        yield filled, columns[i], each.vote(filled, nearest, checked, vote)
            if report:
                report(first + len(numbers), len(receivers))


def _searches(
    donors: list[Donors], unfilled: Mask, mask: Mask, n_wanted: int
) -> Iterator[tuple[Integers, Integers, Request]]:
    """Yield (columns, queries, request) until the caller has cleared every gap from `unfilled`,
    which has a line for each column. The first search is that of all the columns."""
    group, counts = np.arange(len(donors), dtype=np.int64), unfilled.sum(axis=1)
    # For each column, a search for `too_few` of `among` rows has left most of its gaps unfilled.
    too_few, among = np.zeros((2, len(donors)), np.int64)
    while True:
        needy, step = np.flatnonzero(unfilled[group].any(axis=0)), NEIGHBORS_PER_CHUNK // n_wanted
        request = Request(n_wanted, filter=None if mask.all() else RowFilter(mask))
        for first in range(0, len(needy), step or 1):
            yield group, needy[first : first + (step or 1)], request
        left = unfilled[group].sum(axis=1)
        failed, counts[group] = group[2 * left > counts[group]], left
        too_few[failed], among[failed] = n_wanted, np.count_nonzero(mask)
        if not counts.any():
            return
        group = _lacked_together(unfilled, neediest := int(counts.argmax()))
        gaps_each = counts[group].sum() / np.count_nonzero(unfilled[group].any(axis=0))
        mask, n_wanted = _shared_search([donors[i] for i in group], gaps_each)
        if all(np.array_equal(donors[i].mask, mask) for i in group):
            continue
        # A search is not widened if it may have found only rows that are now left out.
        n_admitted = int(np.count_nonzero(mask))
        narrow = too_few[group].max(where=among[group] - n_admitted < too_few[group], initial=0)
        n_wanted = max(n_wanted, min(WIDENING * int(narrow), n_admitted))
        if narrow and n_wanted * ROWS_PER_NEIGHBOR > gaps_each * n_admitted:
            group, mask, n_wanted = np.array([neediest]), donors[neediest].mask, donors[neediest].k


def _lacked_together(unfilled: Mask, column: int) -> Integers:
    """The columns that hold most of the gaps of the queries that lack this one."""
    shared = unfilled[:, unfilled[column]].sum(axis=1)
    ascending = np.sort(shared)
    typical = ascending[ascending.cumsum().searchsorted(shared.sum() / 2, "right")]
    return np.flatnonzero(2 * shared >= typical)


def _shared_search(donors: list[Donors], gaps_each: float) -> tuple[Mask, int]:
    """The rows that are donors in any of some columns, and how many of them a query asks for."""
    mask = reduce(np.logical_or, (each.mask for each in donors))
    k, n_admitted = max(each.k for each in donors), int(np.count_nonzero(mask))
    share = min(np.count_nonzero(each.mask) for each in donors) / n_admitted
    # So many hold K donors with near certainty, if donors are as common nearby as anywhere.
    enough = (2 * k + 6) / share
    if share > 2 / 3:  # Rows with gaps have fewer columns to differ in, and so are more often near.
        enough = min(enough, k / (1 - 3 * (1 - share)) + k * (share < 1))
    n_wanted = math.ceil(min(enough, k * max(2 * gaps_each, 5)))
    # Rows are refined eight at a time, and those to spare make up for the gaps' loose bounds.
    if share < 1 and n_wanted % 8 == 0:
        n_wanted += 1
    return mask, min(n_wanted, n_admitted)


def _first_donors(
    found: Neighbors, verified: VerifiedQueries, needy: Integers, donors: Donors
) -> tuple[Integers, Neighbors, VerifiedQueries]:
    """Those of the `needy` queries that have K donors among their neighbours, and the donors."""
    table, k = found.indices.reshape(-1, found.offsets[1]), donors.k
    chosen = kernels.first_donors(table, needy, donors.mask.view(np.uint8), k)
    is_served = chosen[:, -1] >= 0
    served, chosen = needy[is_served], chosen[is_served].ravel()
    places = {query: i for i, query in enumerate(served.tolist())} if verified else {}
    checked = [
        (places[query], oracle.nearest([pair for pair in neighbors if donors.mask[pair[1]]], k))
        for query, neighbors in verified
        if query in places
    ]
    return served, _in_runs_of(k, found.distances[chosen], found.indices[chosen]), checked


def _in_runs_of(k: int, distances: Floats, indices: Integers) -> Neighbors:
    return Neighbors(np.arange(0, len(indices) + 1, k, dtype=np.int64), distances, indices)

"""Two warnings for votes that follow the definition, but are seldom what the user meant.

Each looks at a small sample, and searches only if a cheaper test leaves room for the pitfall.
"""

from functools import cache

import numpy as np

from cknn._data.rows import Rows, SparseRows
from cknn._errors import warn
from cknn._index.index import NeighborIndex
from cknn._prediction.targets import Targets
from cknn._types import Block, Floats, Integers, Request, SearchOptions

QUIET = SearchOptions(n_jobs=1)
# A smaller batch is not looked at, and this many queries are searched again for their ties.
FEWEST_QUERIES = 32
SAMPLED_ROWS = 256
# The order of the rows matters if it changes this share of the votes.
MANY_VOTES = 0.2
# Copies matter if this share of the rows has one.
MANY_COPIES = 0.05


def warn_of_pitfalls(
    index: NeighborIndex,
    targets: Targets,
    queries: Rows | None,
    request: Request,
    tested: set[str],
) -> None:
    """After a vote, look for each pitfall that is not yet in `tested`, and add it there."""
    if index.count(queries) < FEWEST_QUERIES:
        return
    if "order" not in tested and request.k is not None and not request.keep_ties:
        tested.add("order")
        _warn_if_row_order_decides(index, targets.first_classes(), queries, request.k)
    if (
        "copies" not in tested
        and queries is None
        and (request.filter is None or request.filter.groups is None)
    ):
        tested.add("copies")
        _warn_if_rows_have_copies(index)


def _warn_if_row_order_decides(
    index: NeighborIndex, y: Integers, queries: Rows | None, k: int
) -> None:
    """Ties in distance go to the first rows. If the rows are sorted by label and many are tied, as
    on a few categorical columns, then the first label gets most votes."""
    # Von Neumann's test. In a random order, the mean square of the step from one value to the next
    # is twice the variance, and in a sorted order it is near 0.
    spaced = y[_scattered(SAMPLED_ROWS, len(y))].astype(np.float64)
    steps, centred = spaced[1:] - spaced[:-1], spaced - np.add.reduce(spaced) / len(spaced)
    if steps @ steps >= centred @ centred:
        return
    changed: list[bool] = []

    def compare(block: Block) -> None:
        """Vote among the first K, and among all that are tied with them."""
        offsets, distances, indices = block.found
        for start, end in zip(offsets[:-1].tolist(), offsets[1:].tolist(), strict=True):
            if end - start > k and distances[end - 1] < np.inf:  # rows at infinity have no vote
                first, tied = y[indices[start : start + k]], y[indices[start:end]]
                changed.append(np.bincount(first).argmax() != np.bincount(tied).argmax())

    queries = index.rows if queries is None else queries
    sample = queries.take(_scattered(FEWEST_QUERIES, queries.shape[0]))
    index.search(sample, Request(k, keep_ties=True), compare, QUIET)
    if sum(changed) >= MANY_VOTES * FEWEST_QUERIES:
        warn(
            f"The order of the training rows decides {sum(changed)} of {sample.shape[0]} sampled "
            "votes: the rows are sorted by y, many are tied in distance, and ties go to the first. "
            "Use an estimator with distance_ties='all' to let every tied row vote."
        )


def _warn_if_rows_have_copies(index: NeighborIndex) -> None:
    """Leave-one-out lets a row's copy vote for it. Rows of few distinct values coincide by chance,
    as new queries will too, but continuous rows coincide only if they were copied."""
    rows, is_dense = index.rows, not isinstance(index.rows, SparseRows)
    # A graph may store too few neighbours to tell, and bits are not continuous.
    if index.is_graph or rows.dtype == bool or index.metric.reads_integers:
        return
    # The sample is a small share of the rows, so that it seldom holds a row and its copy.
    n_sampled = min(max(index.n_rows // 16, FEWEST_QUERIES), SAMPLED_ROWS)
    sample = rows.take(_scattered(n_sampled, index.n_rows))
    if is_dense and not _has_continuous_column(sample.to_dense()):
        return
    k = FEWEST_QUERIES // 2  # The last neighbour then lies beyond a row's copies.
    found, _ = index.collect(sample, Request(k), QUIET)
    distances = found.distances.reshape(-1, k)
    # A row finds itself first. Under cosine, rounding may put it a little above 0.
    is_copy = (distances == distances[:, :1]) & (distances < 1e-12)
    if is_dense and index.metric.allows_nan:  # a row with gaps is also at 0 from rows unlike it
        for place, numbers in enumerate(found.indices.reshape(-1, k).T):
            pair = rows.take(numbers).to_dense(), sample.to_dense()
            is_copy[:, place] &= np.isclose(*pair, 0, 0, equal_nan=True).all(axis=1)
    n_copied = np.count_nonzero(is_copy.sum(axis=1) > 1)
    # Among rounded values, the same few distances recur.
    if n_copied > MANY_COPIES * len(distances) + 1 and _has_continuous_column(distances[:, -1:]):
        warn(
            f"{n_copied} of {len(distances)} sampled rows have an exact copy, as after "
            "oversampling. A row that is left out still gets its copy's vote, so scores are too "
            "high, most of all for a small K. Drop the copies, or give each row and its copies one "
            "group, in fit(X, y, groups) of KNeighborsClassifierCV or KNeighborsRegressorCV."
        )


def _has_continuous_column(table: Floats) -> bool:
    """Whether most of some column's values differ, by more than rounding."""
    ordered = np.sort(table.astype(np.float64), axis=0)
    differs = ~np.isclose(ordered[1:], ordered[:-1], 1e-12, 0) & ~np.isnan(ordered[1:])
    return bool(differs.mean(axis=0).max() > 0.6)


def _scattered(count: int, n: int) -> Integers:
    """About `count` numbers below n, in ascending order. They step by the golden ratio, so that
    they cannot fall in with a pattern in the data, such as every second row being a copy."""
    numbers = (_golden_shares(count) * n).astype(np.int64)
    distinct: Integers = numbers[1:][numbers[1:] > numbers[:-1]]
    return distinct


@cache
def _golden_shares(count: int) -> Floats:
    """The fractions of multiples of the golden ratio, in ascending order, after a -1."""
    return np.sort(np.append(np.arange(count) * 0.6180339887498949 % 1, -1))

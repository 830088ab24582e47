"""Warnings for answers that follow the definition, but are seldom what the user meant.

Each looks at a small sample, and searches only if a cheaper test leaves room for the pitfall.
"""

import numpy as np

from cknn._errors import warn
from cknn._estimators.state import FittedState
from cknn._index.index import NeighborIndex
from cknn._types import Block, Floats, Integers, Request, Rows, SearchOptions
from cknn._validation.targets import Targets

QUIET = SearchOptions(n_jobs=1)
SAMPLED_ROWS = 256
SAMPLED_QUERIES = 32
# Row order matters if it changes this share of the votes. A mean counts as changed if it moves by
# this share of the targets' standard deviation.
MANY_VOTES = 0.2
LARGE_SHIFT = 0.25
# Copies matter if this share of the rows has one. A row's distance to its 16th neighbour shows
# whether distances are continuous, even if each row has several copies.
MANY_COPIES = 0.05
PROBED_NEIGHBORS = 16
# Values count as continuous if this share of a sample is different.
MOSTLY_DISTINCT = 0.6


def warn_once(state: FittedState, queries: Rows | None, request: Request) -> None:
    """After a prediction, look for each pitfall that this model has not been tested for."""
    tested = state.pitfalls_tested
    if "order" not in tested and not request.keep_ties and state.targets is not None:
        tested.add("order")
        warn_if_row_order_decides(state.index, state.targets, queries, request)
    if "copies" not in tested and queries is None and request.groups is None:
        tested.add("copies")
        warn_if_rows_have_copies(state.index)


def warn_if_row_order_decides(
    index: NeighborIndex, targets: Targets, queries: Rows | None, request: Request
) -> None:
    """Ties in distance go to the first rows. If the rows are sorted by label and many are tied, as
    on a few categorical columns, then the first label gets most votes."""
    k = request.k
    if k is None or request.keep_ties or index.count(queries) < SAMPLED_QUERIES:
        return
    is_mean = not isinstance(targets, list)
    y = targets[0].codes if isinstance(targets, list) else np.atleast_2d(targets.values.T)[0]
    spaced = y[:: max(len(y) // SAMPLED_ROWS, 1)].astype(np.float64)
    scale = np.abs(spaced).max() or 1
    spaced /= scale  # so that squares cannot overflow
    # Von Neumann's test. In a random order, the mean square of the step from one value to the next
    # is twice the variance, and in a sorted order it is near 0.
    steps, centred = spaced[1:] - spaced[:-1], spaced - spaced.sum() / len(spaced)
    variance = centred.dot(centred) / len(spaced)
    if not steps.dot(steps) / len(spaced) < variance:
        return
    changed: list[bool] = []

    def compare(block: Block) -> None:
        """Vote among the first K, and among all that are tied with them."""
        offsets, distances, indices = block.found
        for start, end in zip(offsets[:-1].tolist(), offsets[1:].tolist(), strict=True):
            if end - start > k and distances[end - 1] < np.inf:  # rows at infinity have no vote
                first, tied = y[indices[start : start + k]], y[indices[start:end]]
                if is_mean:
                    shift = abs(first.mean() - tied.mean()) / scale
                    changed.append(shift > LARGE_SHIFT * variance**0.5)
                else:
                    changed.append(np.bincount(first).argmax() != np.bincount(tied).argmax())

    queries = index.rows if queries is None else queries
    sample = queries[_scattered(SAMPLED_QUERIES, queries.shape[0])]
    index.search(sample, Request(k, keep_ties=True), compare, QUIET)
    if sum(changed) >= MANY_VOTES * SAMPLED_QUERIES:
        warn(
            f"The order of the training rows decides {sum(changed)} of {sample.shape[0]} sampled "
            "votes: the rows are sorted by y, many are tied in distance, and ties go to the first. "
            "Give the estimator distance_ties='all' to let every tied row vote."
        )


def warn_if_rows_have_copies(index: NeighborIndex) -> None:
    """Leave-one-out lets a row's copy vote for it. Rows of few distinct values coincide by chance,
    as new queries will too, but continuous rows coincide only if they were copied."""
    rows, n_rows = index.rows, index.n_rows
    is_dense = isinstance(rows, np.ndarray)
    is_graph = index.metric.is_precomputed and not is_dense  # which may store too few neighbours
    are_bits = rows.dtype == bool or index.metric.reads_integers
    if n_rows < 2 * PROBED_NEIGHBORS or is_graph or are_bits:
        return
    if is_dense:  # copies repeat values in every column, and one column is quick to sort
        column = np.sort(rows[:, 0])
        if 2 * np.count_nonzero(column[1:] == column[:-1]) < MANY_COPIES * n_rows:
            return
    sample = rows[_scattered(min(max(n_rows // 16, SAMPLED_QUERIES), SAMPLED_ROWS), n_rows)]
    if is_dense and not _has_continuous_column(sample):
        return
    found, _ = index.collect(sample, Request(PROBED_NEIGHBORS), QUIET)
    distances = found.distances.reshape(-1, PROBED_NEIGHBORS)
    # A row finds itself first. Under cosine, rounding may put it a little above 0.
    is_copy = (distances == distances[:, :1]) & (distances < 1e-12)
    if is_dense and index.metric.allows_nan:  # a row with gaps is also at 0 from rows unlike it
        for place, numbers in enumerate(found.indices.reshape(distances.shape).T):
            is_copy[:, place] &= np.isclose(rows[numbers], sample, 0, 0, equal_nan=True).all(axis=1)
    n_copied = np.count_nonzero(is_copy.sum(axis=1) > 1)
    # Dropping the last bits makes distances equal that differ only by rounding.
    farthest = (distances[:, -1:].view(np.int64) >> 20).astype(np.float64)
    if n_copied > MANY_COPIES * len(distances) + 1 and _has_continuous_column(farthest):
        warn(
            f"{n_copied} of {len(distances)} sampled rows have an exact copy, as after "
            "oversampling. A row that is left out still gets its copy's vote, so scores are too "
            "high, most of all for a small K. Drop the copies, or give each row and its copies one "
            "group, in fit(X, y, groups) of KNeighborsClassifierCV or KNeighborsRegressorCV."
        )


def _has_continuous_column(table: Floats) -> bool:
    ordered = np.sort(table, axis=0)
    return bool((ordered[1:] > ordered[:-1]).sum(axis=0).max() > MOSTLY_DISTINCT * len(table))


def _scattered(count: int, n: int) -> Integers:
    """About `count` numbers below n. They step by the golden ratio, so that they cannot fall in
    with a pattern in the data, such as every second row being a copy."""
    return np.unique((np.arange(count) * 0.6180339887498949 % 1 * n).astype(np.int64))

"""Warnings for answers that follow the definition, but are seldom what the user meant.

Each looks at a small sample, and searches only if a cheaper test leaves room for the pitfall.
"""

import numpy as np

from cknn._errors import warn
from cknn._validation.targets import Labels, RegressionTargets
from cknn._estimators.searcher import Searcher, Settings
from cknn._types import Floats, Integers, Neighbors, Request, Rows, Where

QUIET = Settings(1, 0, False)
SAMPLED_ROWS = 256
SAMPLED_QUERIES = 32
# Row order matters if it changes this share of the votes. A mean counts as changed if it moves by
# this share of the targets' standard deviation.
MANY_VOTES = 0.2
LARGE_SHIFT = 0.25
# Copies matter if this share of the rows has one. A sample's distance to its 16th neighbour shows
# whether distances are continuous, even if each row has several copies.
MANY_COPIES = 0.05
PROBED_NEIGHBORS = 16


def warn_if_row_order_decides(
    searcher: Searcher, targets: list[Labels] | RegressionTargets, queries: Rows | None, k: int
) -> None:
    """Ties in distance go to the first rows. If the rows are sorted by label and many are tied, as
    on a few categorical columns, then the first label gets most votes."""
    if searcher.count(queries) < SAMPLED_QUERIES:
        return
    is_mean = isinstance(targets, RegressionTargets)
    y = (
        targets.targets.reshape(searcher.n_rows, -1)[:, 0]
        if isinstance(targets, RegressionTargets)
        else targets[0].codes
    )
    spaced = y[:: max(len(y) // SAMPLED_ROWS, 1)].astype(np.float64)
    scale = np.abs(spaced).max() or 1
    spaced /= scale  # so that squares cannot overflow
    # Von Neumann's test: in a random order, the mean square of a step is twice the variance.
    if not np.square(np.diff(spaced)).sum() < len(spaced) * spaced.var():
        return
    shift = LARGE_SHIFT * spaced.std() * scale
    changed: list[bool] = []

    def compare(where: Where, found: Neighbors) -> None:
        offsets, distances, indices = found
        for query in np.flatnonzero(np.diff(offsets) > k):
            first, tied = (
                y[indices[offsets[query] : end]] for end in (offsets[query] + k, offsets[query + 1])
            )
            if distances[offsets[query + 1] - 1] == np.inf:  # such rows have no vote
                continue
            if is_mean:
                changed.append(abs(first.mean() - tied.mean()) > shift)
            else:
                changed.append(np.bincount(first).argmax() != np.bincount(tied).argmax())

    queries = searcher.index.rows if queries is None else queries
    sample = queries[_scattered(SAMPLED_QUERIES, queries.shape[0])]
    searcher.search(sample, Request(k, keep_ties=True), compare, QUIET)
    if sum(changed) >= MANY_VOTES * SAMPLED_QUERIES:
        warn(
            f"The order of the training rows decides {sum(changed)} of {sample.shape[0]} sampled "
            "votes: the rows are sorted by y, many are tied in distance, and ties go to the first. "
            "Give the estimator distance_ties='all' to let every tied row vote."
        )


def warn_if_rows_have_copies(searcher: Searcher) -> None:
    """Leave-one-out lets a row's copy vote for it. Rows of few distinct values coincide by chance,
    as new queries will too, but continuous rows coincide only if they were copied."""
    rows, n_rows = searcher.index.rows, searcher.n_rows
    is_dense = isinstance(rows, np.ndarray)
    if n_rows < 2 * PROBED_NEIGHBORS or (searcher.is_precomputed and not is_dense):
        return
    sample = rows[_scattered(min(max(n_rows // 16, SAMPLED_QUERIES), SAMPLED_ROWS), n_rows)]
    if is_dense and not _has_continuous_column(sample):
        return
    found, _ = searcher.collect(sample, Request(PROBED_NEIGHBORS), QUIET)
    distances = found.distances.reshape(-1, PROBED_NEIGHBORS)
    # A row finds itself first. Under cosine, rounding may put it a little above 0.
    n_copied = np.count_nonzero((distances[:, 1] == distances[:, 0]) & (distances[:, 0] < 1e-12))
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
    """Whether most of the values in some column are different."""
    ordered = np.sort(table, axis=0)
    return bool((ordered[1:] > ordered[:-1]).sum(axis=0).max() > 0.6 * len(table))


def _scattered(count: int, n: int) -> Integers:
    """About `count` numbers below n. Steps of the golden ratio keep time with no period in data."""
    return np.unique((np.arange(count) * 0.6180339887498949 % 1 * n).astype(np.int64))

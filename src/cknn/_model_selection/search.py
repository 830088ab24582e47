"""A grid search over K and the weights, at the cost of one neighbour search for each fold.

The neighbours for K are the first of those for any larger K. So each fold is searched once, for the
largest K, and every point of the grid is scored from that answer. There are two routes. A built-in
score keeps running totals while the search runs. Any other scorer is given a model that predicts
from the stored answer.
"""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cknn._data.rows import Rows
from cknn._errors import InvalidDataError, LocatedError, warn
from cknn._index.index import NeighborIndex
from cknn._index.progress import reporter
from cknn._input.parameters import (
    Weights,
    check_count,
    check_enough_rows,
    check_weights,
    refuse,
)
from cknn._model_selection.cached_index import CachedIndex, truncate
from cknn._model_selection.class_scores import class_score
from cknn._model_selection.folds import Split
from cknn._model_selection.running_scores import BUILT_IN, MakeScore
from cknn._prediction.targets import Classes, Targets
from cknn._prediction.voting import VoteOptions
from cknn._types import Block, Data, Floats, Integers, Progress, Request, SearchOptions

Scorer: TypeAlias = Callable[[Any, Any, Any], float]
Scoring: TypeAlias = str | Scorer | None

# The best K grows more slowly than the square root of the rows. The default `ks` ends at twice
# that root, within these limits.
DEFAULT_LARGEST_K = (10, 100)
# Class weights act only where classes meet in a vote, so plain accuracy would choose a K too small
# for them to matter. With them, the default `ks` starts at the plain estimator's default.
SMALLEST_WEIGHTED_K = 5


class Grid(NamedTuple):
    ks: Integers  # ascending
    votes: list[VoteOptions]  # one for each of the weights to compare
    request: Request  # for the largest K


class Fold(NamedTuple):
    training: NeighborIndex
    targets: Targets
    queries: Rows | None  # the held-out rows. None: each training row is held out in turn
    truth: Targets  # of the held-out rows
    split: Split | None
    # For a scorer: what makes a model of an index, and the held-out X and y as the user gave them.
    model_of: Callable[[NeighborIndex], Any]
    X: Data
    y: Data


# Gives the scores of a fold, by K and weights. It also gives their standard deviations, which are 0
# unless each held-out row stands for a fold of its own.
ScoreFold: TypeAlias = Callable[[Fold, Grid, SearchOptions], tuple[Floats, Floats]]


def check_ks(ks: Any, n_rows: int, available: int, has_class_weights: bool) -> Integers:
    """The values of K to compare, in ascending order."""
    if ks is None:
        least, most = DEFAULT_LARGEST_K
        largest = min(max(2 * math.isqrt(n_rows), least), most, max(available, 1))
        ks = range(min(SMALLEST_WEIGHTED_K if has_class_weights else 1, largest), largest + 1)
    chosen = sorted({check_count("Each of ks", k) for k in ks}) if isinstance(ks, Iterable) else []
    if not chosen:
        refuse("ks", "the values of K to compare, such as range(1, 51)", ks)
    check_enough_rows("max(ks)", chosen[-1], available, n_rows)
    return np.array(chosen, dtype=np.int64)


def check_weightings(weights: Any) -> list[Weights]:
    """The values of `weights` to compare."""
    listed = weights if isinstance(weights, list | tuple) else [weights]
    if not listed:
        refuse("weights", "a list of at least one entry", listed)
    return [check_weights(each) for each in listed]


def is_built_in(scoring: Scoring, kind: str | None) -> bool:
    return isinstance(scoring, str | None) and scoring in BUILT_IN[kind]


def check_scoring(scoring: Scoring, kind: str | None, targets: Targets, by_row: bool) -> ScoreFold:
    """`by_row` says that each held-out row stands for a fold of its own."""
    if callable(scoring):
        return partial(score_by_scorer, scoring)
    if not isinstance(scoring, str | None):
        refuse("scoring", "a name or a function of (estimator, X, y)", scoring)
    if scoring in BUILT_IN[kind]:
        of_fold, of_rows = BUILT_IN[kind][scoring]
        return partial(score_by_running_totals, of_rows if by_row else of_fold)
    if isinstance(targets, Classes) and (make_score := class_score(scoring, targets.outputs)):
        return partial(score_by_running_totals, make_score)
    try:
        from sklearn.metrics import get_scorer
    except ImportError:
        refuse("Without scikit-learn, scoring", f"one of {list(BUILT_IN[kind])}", scoring)
    return partial(score_by_scorer, get_scorer(scoring))


def score_folds(
    folds: Iterable[Fold],
    n_held_out: int,
    grid: Grid,
    score: ScoreFold,
    options: SearchOptions,
    before: int = 0,
) -> tuple[Floats, Floats]:
    """The mean score over the folds and its standard deviation, for each point of the grid. The
    points run by K, and within each K by weights. A progress function has already been told of
    `before` queries."""
    columns, done = [], before if callable(options.progress) else 0
    total = done + n_held_out
    with reporter(options.progress, total, "Choosing K") as report:
        for fold in folds:
            progress = report and partial(_report_fold, report, done, total)
            try:
                scores, deviations = _score(score, fold, grid, options._replace(progress=progress))
            except LocatedError as error:
                if fold.split is not None:
                    error.renumber(fold.split.train, fold.split.test)
                raise
            columns.append(scores.ravel())
            done += fold.training.count(fold.queries)
    # A fold that no K can be scored on, as when it lacks a rare class, says nothing about K.
    scored = [column for column in columns if not np.isnan(column).all()] or columns
    if len(scored) < len(columns):
        warn(f"K is chosen by {len(scored)} of {len(columns)} folds, since the others score NaN.")
    table = np.stack(scored, axis=1)
    return table.mean(axis=1), table.std(axis=1) if len(columns) > 1 else deviations.ravel()


def _score(
    score: ScoreFold, fold: Fold, grid: Grid, options: SearchOptions
) -> tuple[Floats, Floats]:
    """A K scores NaN if it leaves some held-out row only neighbours of weight 0."""
    try:
        return score(fold, grid, options)
    except InvalidDataError:
        offsets, _, rows = fold.training.collect(fold.queries, grid.request, options)[0]
        most_passed = 0  # by any query, before it comes to a neighbour that has a vote
        for output in fold.targets.outputs:
            voters = np.append(np.flatnonzero(output.weight_of(rows)), len(rows))
            passed = np.minimum(voters[voters.searchsorted(offsets[:-1])], offsets[1:])
            most_passed = max(most_passed, (passed - offsets[:-1]).max())
        if not 0 < (n_small := np.count_nonzero(grid.ks <= most_passed)) < len(grid.ks):
            raise
    tables = np.full((2, len(grid.ks), len(grid.votes)), np.nan)
    tables[:, n_small:] = score(fold, grid._replace(ks=grid.ks[n_small:]), options)
    return tables[0], tables[1]


def choose(grid: Grid, means: Floats, deviations: Floats, lists_weights: bool) -> dict[str, Any]:
    """The best point of the grid and all the scores, as an estimator's fitted attributes."""
    if np.isnan(means).all():
        raise ValueError("Every K scored NaN, so none can be chosen. Look at scoring and cv.")
    best = int(np.nanargmax(means))  # the first of equal scores, which has the smallest K
    ks = np.repeat(grid.ks, len(grid.votes))
    weights = np.tile(np.fromiter((vote.weights for vote in grid.votes), object), len(grid.ks))
    points = {"n_neighbors": ks, "weights": weights} if lists_weights else {"n_neighbors": ks}
    return {
        "cv_results_": points | {"mean_test_score": means, "std_test_score": deviations},
        "n_neighbors_": int(ks[best]),
        "weights_": weights[best],
        "best_score_": float(means[best]),
    }


def _report_fold(report: Progress, before: int, total: int, done: int, _: int) -> None:
    report(before + done, total)


def score_by_running_totals(
    make_score: MakeScore, fold: Fold, grid: Grid, options: SearchOptions
) -> tuple[Floats, Floats]:
    ks, votes, request = grid
    new_score = partial(make_score, fold.targets, fold.truth)
    running = {j: new_score(vote, ks) for j, vote in enumerate(votes) if not callable(vote.weights)}

    def add(block: Block) -> None:
        for score in running.values():
            score.add(block)

    scores, deviations = np.zeros((2, len(ks), len(votes)))
    if len(running) == len(votes):
        verified = fold.training.search(fold.queries, request, add, options)
    else:
        found, verified = fold.training.collect(fold.queries, request, options)
        everyone = slice(0, fold.training.count(fold.queries))
        add(Block(everyone, found))
        # A weights function may depend on how many distances it gets, so it is called for each K.
        for i, j in np.ndindex(scores.shape):
            if j not in running:
                score = new_score(votes[j], ks[i : i + 1])
                nearest = truncate(found, int(ks[i]), request.keep_ties)
                score.add(Block(everyone, nearest), score.aggregator.call_weights(nearest))
                [scores[i, j]], _ = score.result()
    for j, score in running.items():
        scores[:, j], deviations[:, j] = score.result(verified)
    return scores, deviations


def score_by_scorer(
    scorer: Scorer, fold: Fold, grid: Grid, options: SearchOptions
) -> tuple[Floats, Floats]:
    ks, votes, request = grid
    found, _ = fold.training.collect(fold.queries, request, options)
    model = fold.model_of(
        CachedIndex(fold.training, fold.X, fold.queries is None, int(ks[-1]), found)
    )
    scores, deviations = np.zeros((2, len(ks), len(votes)))
    for i, j in np.ndindex(scores.shape):
        model.set_params(n_neighbors=int(ks[i]), weights=votes[j].weights)
        scores[i, j] = float(scorer(model, fold.X, fold.y))
    return scores, deviations

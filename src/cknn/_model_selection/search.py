"""Scoring every candidate, that is, each K with each of the weights, from one search of a fold."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cknn._validation.parameters import (
    Weights,
)
from cknn._estimators.base import Fitted
from cknn._estimators.predictors import KPredictor
from cknn._estimators.replay import Replay, prefix
from cknn._prediction.weights import Rule
from cknn._estimators.searcher import Settings
from cknn._model_selection.running_scores import Sweep
from cknn._types import Floats, Integers, Neighbors, Request, Rows, Where

Scorer: TypeAlias = Callable[[Any, Any, Any], float]


class Fold(NamedTuple):
    model: KPredictor  # a plain estimator, fitted on the training rows
    queries: Rows | None  # None: each of those rows is held out in turn
    truth: Any  # the held-out rows' targets
    X: Any  # the held-out rows and their y, as a scorer gets them
    y: Any


class Candidates(NamedTuple):
    ks: Integers  # ascending
    weightings: list[Weights]
    request: Request  # for the largest K


def score_by_sweep(
    kind: Callable[..., Sweep],
    fold: Fold,
    candidates: Candidates,
    settings: Settings,
    deviations: Floats | None = None,
) -> Floats:
    """A built-in score, by K and weights. `deviations` receives its spread over single rows."""
    ks, weightings, request = candidates
    searcher = fold.model._state().searcher
    rules = [fold.model.set_params(weights=weights)._plan().rule for weights in weightings]
    new_sweep = partial(kind, truth=fold.truth)
    sweeps = {j: new_sweep(rules[j], ks) for j, w in enumerate(weightings) if not callable(w)}
    for sweep in sweeps.values():
        sweep.needs_deviations = deviations is not None

    def consume(where: Where, found: Neighbors) -> None:
        for sweep in sweeps.values():
            sweep.add(where, found)

    scores = np.empty((len(ks), len(weightings)))
    if len(sweeps) == len(rules):
        passed = searcher.search(fold.queries, request, consume, settings)
    else:
        found, passed = searcher.collect(fold.queries, request, settings)
        consume(slice(0, searcher.count(fold.queries)), found)
        for j, rule in enumerate(rules):
            if rule is not None and callable(rule.weights):
                scores[:, j] = [_score_one_k(new_sweep, rule, found, k) for k in ks.tolist()]
    for j, sweep in sweeps.items():
        for query, neighbors in passed:
            sweep.verify(query, neighbors)
        scores[:, j] = sweep.scores()
        if deviations is not None:
            deviations[:, j] = sweep.deviations()
    return scores


def _score_one_k(new_sweep: Callable[..., Sweep], rule: Rule, found: Neighbors, k: int) -> float:
    """A weights function sees the whole batch and its width, so it is called for each K."""
    voters = prefix(found, k, rule.is_ragged)
    sweep = new_sweep(rule, np.array([k], np.int64))
    sweep.add(slice(0, len(found.offsets) - 1), voters, rule.call_weights(voters))
    return float(sweep.scores()[0])


def score_by_function(
    scorer: Scorer, fold: Fold, candidates: Candidates, settings: Settings
) -> Floats:
    """Any other score, by K and weights."""
    ks, weightings, request = candidates
    fitted = fold.model._state()
    found, _ = fitted.searcher.collect(fold.queries, request, settings)
    replay = Replay(fitted.searcher, fold.X, fold.queries is None, request, found)
    fold.model._fitted = Fitted(replay, fitted.targets)
    fold.model._fitted.pitfalls_tested = {"order", "copies"}  # `fit` tests all the rows, once
    return np.array(
        [
            [
                float(scorer(fold.model.set_params(n_neighbors=k, weights=weights), fold.X, fold.y))
                for weights in weightings
            ]
            for k in ks.tolist()
        ]
    )

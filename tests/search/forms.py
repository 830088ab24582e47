"""Random requests for counts, for unranked lists and for later rows only."""

import numpy as np

from cknn import oracle
from cknn._types import SearchOptions

FORMS = ["ranked", "unordered", "rows", "sorted_rows", "counts", "counts", "counts"]


def in_random_form(rng, request, ranked, n_rows, skips_itself):
    """A request without a K in some form, and the neighbours that its answer must stand for."""
    request = request._replace(form=FORMS[rng.integers(len(FORMS))])
    if skips_itself and rng.random() < 0.5:
        request = request._replace(later_rows_only=True)
        ranked = [oracle.without(each, range(query)) for query, each in enumerate(ranked)]
    if request.form == "counts" and rng.random() < 0.6:
        distances = [0.0, *(distance for each in ranked for distance, _ in each)]
        shells = rng.choice(distances, rng.choice([2, 5, 100]))
        shells = np.sort(np.where(rng.random(len(shells)) < 0.3, np.nextafter(shells, 0), shells))
        request = request._replace(shells=shells, radius=np.full(len(ranked), shells[-1]))
    if request.form == "counts" and rng.random() < 0.3:  # whole numbers add up in any order
        request = request._replace(weights=rng.integers(-3, 9, n_rows).astype(float))
    return request, list(map(oracle.within, ranked, request.radius))


def form_disagreement(segment, queries, request, expected, n_threads):
    """None if an answer without distances is the oracle's."""
    answers = [None] * len(expected)

    def keep(block):
        table = block.found.split(block.found.indices) if block.counts is None else block.counts
        for query, answer in zip(block.numbers(), table, strict=True):
            answers[query] = answer.tolist()

    segment.search(queries, request, keep, SearchOptions(n_threads))
    for query, (ours, neighbors) in enumerate(zip(answers, expected, strict=True)):
        theirs = sorted(number for _, number in neighbors)
        if request.form == "counts":
            radii = [request.radius[query]] if request.shells is None else request.shells
            weights = None if request.weights is None else request.weights.tolist()
            theirs = oracle.shell_counts(neighbors, radii, weights)
        if (sorted(ours) if request.form == "rows" else ours) != theirs:
            return f"query {query} has {request.form} {ours[:9]}, and not {theirs[:9]}"
    return None

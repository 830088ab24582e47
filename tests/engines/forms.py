"""Random requests for counts, for unranked lists and for later rows only."""

import numpy as np
from engines import blocks_of

from cknn import oracle
from cknn._core import kernels
from cknn._data.row_filter import RowFilter
from cknn._types import Output

FORMS = ["ranked", "unordered", "rows", "sorted_rows", "counts", "counts", "counts"]


def in_random_form(rng, request, ranked, n_rows, skips_itself):
    """A request without a K in some form, and the neighbours that its answer must stand for."""
    output, radii = Output(FORMS[rng.integers(len(FORMS))]), request.radius
    if skips_itself and rng.random() < 0.5:
        old = request.filter or RowFilter()
        later = RowFilter(old.mask, old.groups, later_only=True, rules=old.rules)
        request = request._replace(filter=later)
        ranked = [oracle.without(each, range(query)) for query, each in enumerate(ranked)]
    if output.form == "counts" and rng.random() < 0.6:
        distances = [0.0, *(distance for each in ranked for distance, _ in each)]
        shells = rng.choice(distances, rng.choice([2, 5, 100]))
        shells = np.sort(np.where(rng.random(len(shells)) < 0.3, np.nextafter(shells, 0), shells))
        output, radii = output._replace(shells=shells), np.full(len(ranked), shells[-1])
    if output.form == "counts" and rng.random() < 0.3:  # whole numbers add up in any order
        output = output._replace(weights=rng.integers(-3, 9, n_rows).astype(float))
    return request._replace(radius=radii, output=output), list(map(oracle.within, ranked, radii))


def form_disagreement(engine, queries, request, expected, n_threads):
    """None if an answer without distances is the oracle's."""
    answers, (form, shells, weights) = [None] * len(expected), request.output
    for block in blocks_of(engine, queries, request, n_threads):
        table = kernels.split(*block.found[::2]) if block.counts is None else block.counts
        for query, answer in zip(block.numbers(), table, strict=True):
            answers[query] = answer.tolist()
    for query, (ours, neighbors) in enumerate(zip(answers, expected, strict=True)):
        theirs = sorted(number for _, number in neighbors)
        if form == "counts":
            radii = [request.radius[query]] if shells is None else shells
            theirs = oracle.shell_counts(
                neighbors, radii, None if weights is None else weights.tolist()
            )
        if (sorted(ours) if form == "rows" else ours) != theirs:
            return f"query {query} has {form} {ours[:9]}, and not {theirs[:9]}"
    return None

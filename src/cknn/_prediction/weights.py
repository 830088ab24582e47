"""The weight of each neighbour's vote: 1, the inverse of its distance, or a function's value."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cknn import oracle
from cknn._core import kernels, vote
from cknn._errors import InvalidDataError
from cknn._input.parameters import Weights
from cknn._input.targets import Labels
from cknn._prediction.targets import Values
from cknn._types import Floats, Neighbors


def weigh(
    found: Neighbors, weights: Weights, given: Floats | None, output: Labels | Values
) -> Floats:
    """Each neighbour's vote. If `weights` is a function, `given` holds its values."""
    inverts = weights == "distance"
    votes = np.empty(len(found.indices))
    values = found.distances if inverts else given
    codes, class_weight = output.codes, output.class_weight
    vote.weigh(
        found.offsets, found.indices, values, inverts, output.row_weight, codes, class_weight, votes
    )
    return votes


def oracle_votes(
    voters: list[oracle.Neighbor],
    weights: Weights,
    given: Floats | None,
    output: Labels | Values,
) -> list[float]:
    """What `weigh` should give for one query."""
    if given is not None:
        values = given[: len(voters)].tolist()
    else:
        values = [oracle.inverse(d) if weights == "distance" else 1.0 for d, _ in voters]
    return oracle.votes(values, output.weight_of([row for _, row in voters]).tolist())


def call_weights(function: Callable[[Any], Any], found: Neighbors, is_ragged: bool) -> Floats:
    """As in scikit-learn, the user's function gets the distances of all queries at once."""
    # The function may write to its argument.
    distances, counts = found.distances.copy(), np.diff(found.offsets)
    if is_ragged:
        try:
            parts = function(kernels.split(found.offsets, distances))
        except TypeError as error:
            raise TypeError(
                f"The weights function failed: {error}. Under a radius or distance_ties='all' "
                "it gets an array for each query, so write it like "
                "lambda distances: [np.exp(-d) for d in distances]."
            ) from error
        shapes = [(n,) for n in counts]
        fits = np.iterable(parts) and [np.shape(part) for part in parts] == shapes
    else:
        parts, fits = np.empty(len(distances)), True
        # A filter may leave some queries fewer than K. Those with as many get a table of their own.
        for count in np.unique(counts[counts > 0]).tolist():
            own = slice(None) if (counts == count).all() else np.repeat(counts == count, counts)
            table = distances[own].reshape(-1, count)
            if fits := fits and np.shape(given := function(table)) == table.shape:
                parts[own] = np.ravel(given)
    if not fits:
        raise ValueError("The weights function must return one weight for each distance.")
    flat = np.concatenate(list(parts)) if is_ragged else parts
    # A row at infinity has no vote, so the function may give it anything, even NaN.
    values = np.where(found.distances < np.inf, np.asarray(flat, dtype=np.float64), 0.0)
    if not (values >= 0).all():
        at = (values >= 0).argmin()
        raise InvalidDataError(
            f"The weights function gave {values[at]} to a neighbour of query {{query}}, "
            "but weights must be at least 0.",
            query=int(np.searchsorted(found.offsets, at, side="right")) - 1,
        )
    return values

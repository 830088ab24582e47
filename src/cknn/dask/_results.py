"""A block of queries' neighbours in some of the shards, and the merging of such partial results."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cknn import oracle
from cknn._core import kernels
from cknn._errors import mismatch
from cknn._types import Array, Neighbors, Request, VerifiedQueries
from cknn.dask._blocks import Origin, counted_from


class PartialResult(NamedTuple):
    found: Neighbors  # numbered as in the whole of X
    targets: list[Array]  # each neighbour's label and weight travel with it, if it votes
    checked: list[int]  # queries that were held against the oracle, and are again at later steps

    def __sizeof__(self) -> int:
        return sum(array.nbytes for array in (*self.found, *self.targets))

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.checked, *self.found, *self.targets)

    def by_position(self) -> Neighbors:
        """The neighbours, numbered by their places in `targets` instead of by their rows."""
        return self.found._replace(indices=np.arange(len(self.found.indices), dtype=np.int64))

    def verified(self) -> VerifiedQueries:
        found = self.by_position()
        return [(query, found.listed(query)) for query in self.checked]


def _unpickle(checked: list[int], *arrays: Array) -> PartialResult:
    """Arrays come off the network at any address, and the core reads only aligned ones."""
    offsets, distances, indices, *targets = (np.require(a, requirements="A") for a in arrays)
    return PartialResult(Neighbors(offsets, distances, indices), targets, checked)


def combine(request: Request, origin: Origin, *answers: PartialResult) -> PartialResult:
    """One answer from those of consecutive shards.

    Laid end to end, a query's equally distant neighbours stand in the order of their rows. So the
    merge may break ties by position, and the positions it keeps then pick out the targets too.
    """
    merged, first = Neighbors.empty(np.zeros(len(answers[0].found.offsets) - 1, np.int64)), 0
    for answer in answers:
        merged = kernels.merge(merged, answer.by_position(), first, request.k, request.keep_ties)
        first += len(answer.found.indices)
    offsets, distances, kept = merged
    carried = zip(*([answer.found.indices, *answer.targets] for answer in answers), strict=True)
    indices, *targets = (np.concatenate(arrays)[kept] for arrays in carried)
    found = Neighbors(offsets, distances, indices)
    checked = next((answer.checked for answer in answers if answer.checked), [])
    with counted_from(0, origin):
        for query in checked:
            _verify(query, found, [answer.found for answer in answers], request)
    return PartialResult(found, targets, checked)


def _verify(query: int, merged: Neighbors, parts: Sequence[Neighbors], request: Request) -> None:
    expected = sorted(neighbor for part in parts for neighbor in part.listed(query))
    if request.k is not None and len(expected) > request.k:
        expected = oracle.nearest(expected, request.k, request.keep_ties)
    if merged.listed(query) != expected:
        mismatch(query, "merged neighbours", merged.listed(query), expected)

"""Putting the answers for blocks of queries, or for parts of the rows, back together."""

from collections.abc import Sequence

import numpy as np

from cknn._core import kernels
from cknn._search.terms import Integers, Neighbors, Where
from cknn._search.threads import check_signals


def numbers_of(where: Where) -> Integers:
    return np.arange(where.start, where.stop, dtype=np.int64) if isinstance(where, slice) else where


def empty_neighbors(counts: Integers) -> Neighbors:
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    return Neighbors(offsets, np.empty(offsets[-1]), np.empty(offsets[-1], np.int64))


def place(whole: Neighbors, where: Where, found: Neighbors) -> None:
    kernels.scatter(found, whole.offsets[where], whole.distances, whole.indices)


def join(blocks: Sequence[tuple[Where, Neighbors]], n_queries: int) -> Neighbors:
    """Blocks of any sizes, in the order of their queries."""
    counts = np.zeros(n_queries, np.int64)
    for where, found in blocks:
        counts[where] = np.diff(found.offsets)
    whole = empty_neighbors(counts)
    for where, found in blocks:
        place(whole, where, found)
    return whole


def merge(parts: Sequence[Neighbors], k: int | None, keep_ties: bool = False) -> Neighbors:
    """One answer from the same queries' answers in disjoint parts of the rows, which number their
    rows as the whole does. Without k, it keeps them all."""
    counts = [np.diff(part.offsets) for part in parts]
    table = empty_neighbors(np.sum(counts, axis=0))
    starts = table.offsets[:-1].copy()
    for part, count in zip(parts, counts, strict=True):
        kernels.scatter(part, starts, table.distances, table.indices)
        starts += count
    blocks: list[tuple[Where, Neighbors]] = []
    done = 0
    while done < len(starts):
        search = kernels.PrecomputedSearch(table.offsets, table.distances, table.indices, 0)
        offsets, distances, indices, _ = search.run(
            done, len(starts), None, k, keep_ties, None, None, None, None, check_signals
        )
        first, done = done, done + len(offsets) - 1
        blocks.append((slice(first, done), Neighbors(offsets, distances, indices)))
    return join(blocks, len(starts))

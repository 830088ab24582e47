"""Putting the answers for blocks of queries, or for parts of the rows, back together."""

from collections.abc import Sequence

import numpy as np

from cknn._core import kernels
from cknn._threads import check_signals
from cknn._types import Block, Neighbors, Request


def place(whole: Neighbors, block: Block) -> None:
    kernels.scatter(block.found, whole.offsets[block.queries], whole.distances, whole.indices)


def padding(n_queries: int, k: int, no_row: int) -> Neighbors:
    """K places for each query, at infinity, in which shorter answers can be placed."""
    offsets = np.arange(0, n_queries * k + 1, k, dtype=np.int64)
    return Neighbors(offsets, np.full(offsets[-1], np.inf), np.full(offsets[-1], no_row, np.int64))


def join(blocks: list[Block], n_queries: int) -> Neighbors:
    """Blocks of any sizes, in the order of their queries. It empties the list as it goes."""
    if n_queries == 1:
        return blocks.pop().found
    counts = np.zeros(n_queries, np.int64)
    for queries, found, _ in blocks:
        counts[queries] = np.diff(found.offsets)
    whole = Neighbors.empty(counts)
    while blocks:
        place(whole, blocks.pop())
    return whole


def merge(parts: Sequence[Neighbors], k: int | None, keep_ties: bool = False) -> Neighbors:
    """One answer from the same queries' answers in disjoint parts of the rows, which number their
    rows as the whole does. Without k, it keeps them all."""
    counts = [np.diff(part.offsets) for part in parts]
    table = Neighbors.empty(np.sum(counts, axis=0))
    starts = table.offsets[:-1].copy()
    for part, count in zip(parts, counts, strict=True):
        kernels.scatter(part, starts, table.distances, table.indices)
        starts += count
    blocks, done, request = [], 0, Request(k, keep_ties=keep_ties)
    while done < len(starts):
        search = kernels.PrecomputedSearch(table.offsets, table.distances, table.indices, 0)
        found = Neighbors(*search.run(request, 0, False, None, done, len(starts), check_signals))
        first, done = done, done + len(found.offsets) - 1
        blocks.append(Block(slice(first, done), found))
    return join(blocks, len(starts))

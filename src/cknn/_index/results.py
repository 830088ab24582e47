"""Room for the answer of a search. One that cannot fit is refused before it fills the memory."""

from collections.abc import Callable

import numpy as np

from cknn._types import Block, Consumer, Neighbors

NEIGHBOR_BYTES = 16  # That is a distance and a row number, or the two rows of a pair.
SMALL_ANSWER = 1 << 24  # So many neighbours are taken to fit.


def has_room(n_neighbors: float) -> bool:
    """The system refuses a single block that is larger than its memory, although it may grant the
    same in pieces and then end the process. Asking costs nothing, since no page is touched."""
    try:
        np.empty(int(n_neighbors) * NEIGHBOR_BYTES, np.uint8)
    except (MemoryError, ValueError):
        return False
    return True


def check_room(n_neighbors: float, is_estimate: bool = False) -> None:
    if not has_room(n_neighbors):
        size = f"{'about ' * is_estimate}{n_neighbors * NEIGHBOR_BYTES / 2**30:,.1f} GiB"
        raise MemoryError(
            f"The answer would take {size}, which is more memory than there is. Ask for fewer "
            "neighbours or a smaller radius, or pass the queries in portions."
        )


def table_for(n_queries: int, k: int, no_row: int | None = None) -> Neighbors:
    """K places for each query. With `no_row`, they hold that number at infinity until filled."""
    size = n_queries * k
    if size > SMALL_ANSWER:
        check_room(size)
    offsets = np.arange(0, size + 1, k, dtype=np.int64)
    if no_row is None:
        return Neighbors(offsets, np.empty(size), np.empty(size, np.int64))
    return Neighbors(offsets, np.full(size, np.inf), np.full(size, no_row, np.int64))


def within_room(keep: Consumer, estimate: Callable[[], float]) -> Consumer:
    """For a consumer that keeps every block. Once those are large, the size of the whole answer is
    estimated, which a smaller search would not repay."""
    n_kept, unasked = 0, [estimate]

    def keep_and_watch(block: Block) -> None:
        nonlocal n_kept
        n_kept += len(block.found.indices)
        if n_kept > SMALL_ANSWER and unasked:
            unasked.clear()
            check_room(estimate(), is_estimate=True)
        keep(block)

    return keep_and_watch

"""What is remembered of the training rows, in runs, so that adding to it passes over little."""

from collections.abc import Callable, Sequence
from typing import TypeVar

Run = TypeVar("Run")
GROWTH = 8  # Each run is more than this many times as long as the next.


def with_run(
    runs: Sequence[Run], new: Run, length: Callable[[Run], int], join: Callable[[list[Run]], Run]
) -> tuple[Run, ...]:
    """The runs and a new one. There are O(log n), and each entry is copied O(log n) times."""
    earlier = list(runs)
    while earlier and length(earlier[-1]) <= GROWTH * length(new):
        new = join([earlier.pop(), new])
    return (*earlier, new)

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

SUM_DIGITS: int

def weigh(
    offsets: NDArray[np.int64],
    indices: NDArray[np.int64],
    weights: NDArray[np.float64] | None,
    invert: bool,
    row_weight: NDArray[np.float64] | None,
    codes: NDArray[np.int32] | None,
    class_weight: NDArray[np.float64] | None,
    votes: NDArray[np.float64],
) -> None: ...
def count_votes(
    offsets: NDArray[np.int64],
    distances: NDArray[np.float64],
    indices: NDArray[np.int64],
    votes: NDArray[np.float64] | None,
    codes: NDArray[np.int32],
    n_classes: int,
    nearest_wins: bool,
    winners: NDArray[np.int64],
    ks: NDArray[np.int64] | None = None,
    keep_ties: bool = False,
    shares: NDArray[np.float64] | None = None,
    places: NDArray[np.int64] | None = None,
) -> tuple[int, int]: ...
def average(
    offsets: NDArray[np.int64],
    distances: NDArray[np.float64],
    indices: NDArray[np.int64],
    votes: NDArray[np.float64] | None,
    targets: NDArray[np.float64],
    means: NDArray[np.float64],
    ks: NDArray[np.int64] | None = None,
    keep_ties: bool = False,
) -> tuple[int, int]: ...
def number_items(
    items: NDArray[np.uint8], codes: NDArray[np.int32], firsts: NDArray[np.int64]
) -> int: ...
def number_objects(
    items: Iterable[object], codes: NDArray[np.int32], firsts: NDArray[np.int64]
) -> int: ...
def renumber(codes: NDArray[np.int32], new_codes: NDArray[np.int32]) -> None: ...
def add_errors(
    means: NDArray[np.float64],
    truth: NDArray[np.float64],
    are_squared: bool,
    sums: NDArray[np.int64],
) -> None: ...

"""Appending to an array at a constant cost for each entry, on average: the dynamic array."""

from typing import Any

import numpy as np

from cknn._types import Array


class _Memory(bytearray):
    """Arrays of several lengths may start here. Only the longest can grow into the spare room."""

    longest: dict[int, bool]  # keyed by its size: of threads that `pop` it, only one gets it


def appended(array: Array, more: Array) -> Array:
    """As `np.concatenate`, in the type of `array`, which stays as it is for whoever holds it."""
    memory: Any = array.base
    n_bytes = array.nbytes + more.size * array.itemsize
    if not (
        isinstance(memory, _Memory)
        and n_bytes <= len(memory)
        and memory.longest.pop(array.nbytes, False)
    ):
        memory = _Memory(n_bytes + n_bytes // 2)
        np.ndarray(array.shape, array.dtype, memory)[:] = array
    memory.longest = {n_bytes: True}
    longer: Array = np.ndarray((len(array) + len(more), *array.shape[1:]), array.dtype, memory)
    longer[len(array) :] = more
    return longer

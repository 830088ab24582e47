"""Keeping each row with its own label, weight, mask entry or radius.

Dask computes `frame[columns]` and `frame["y"]` apart, each with its own copy of any shuffle behind
them (`set_index`, `sort_values`, `merge`...). Its usual shuffles emit rows in order of arrival,
so the two would come out in different orders. We run the shuffles of frames by the "tasks" method,
which always gives the same order, and refuse the pairings that this cannot make safe.
"""

from typing import Any

import dask
from dask.utils import key_split

from cknn._errors import warn
from cknn._validation.alignment import check_same_order, row_order

# Tasks by which the "disk" and "p2p" shuffles are known in a graph.
UNORDERED_TASKS = {"zpartd", "shuffle-transfer", "hash-join-transfer"}
# Tuning merges partitions according to the columns that are read, which would change the order too.
REPEATABLE = {"dataframe.shuffle.method": "tasks", "optimization.tune.active": False}


def is_frame(data: Any) -> bool:
    return hasattr(type(data), "to_dask_array")


def as_array(data: Any) -> Any:
    """A Dask frame or series as a Dask array, and anything else as it is."""
    if not is_frame(data):
        return data
    if not _unordered_shuffles(data):
        return data.to_dask_array()
    with dask.config.set(REPEATABLE):
        return type(data)(_shuffling_by_tasks(data.expr, {})).to_dask_array()


def _shuffling_by_tasks(expression: Any, done: dict[int, Any]) -> Any:
    """The same frame, also where the user named a method."""
    if id(expression) not in done:
        inputs = set(map(id, expression.dependencies()))
        operands = [
            _shuffling_by_tasks(o, done) if id(o) in inputs else o for o in expression.operands
        ]
        for place, name in enumerate(expression._parameters):
            if name in ("method", "shuffle_method") and operands[place] in ("disk", "p2p"):
                operands[place] = "tasks"
        done[id(expression)] = type(expression)(*operands)
    return done[id(expression)]


def _unordered_shuffles(data: Any) -> set[Any]:
    if not dask.is_dask_collection(data):
        return set()
    return {key for key in data.__dask_graph__() if key_split(key) in UNORDERED_TASKS}


def warn_if_shuffled(queries: Any) -> None:
    if _unordered_shuffles(queries):
        warn(
            "X comes from a Dask shuffle (set_index, sort_values, merge...), so the results may be "
            "in another order than the frame's other columns when those are computed. Call "
            "frame = frame.persist() before taking X from it."
        )


class Pairing:
    """What is known of the order of a table's rows, to check the arguments that go with them."""

    def __init__(self, X: Any) -> None:
        self._shuffles = _unordered_shuffles(X)
        # The frame is kept only so that its index can be computed later.
        self._frame, self._index = X if is_frame(X) else None, row_order(X)

    def check(self, *, computed_together: bool = True, **arguments: Any) -> None:
        for name, data in arguments.items():
            if data is None:
                continue
            shuffles = _unordered_shuffles(data)
            if self._frame is not None and is_frame(data):
                is_safe = bool(shuffles) == bool(self._shuffles)
            else:  # an array's shuffle cannot be changed, so it must be run once for both
                is_shared = computed_together and self._frame is None and not is_frame(data)
                is_safe = shuffles == self._shuffles and (is_shared or not shuffles)
            if not is_safe:
                raise ValueError(
                    f"X and {name} cannot be paired by position: one comes from a Dask shuffle "
                    "(set_index, sort_values, merge...), which may order the rows differently each "
                    "time. Pass both as columns of one Dask frame, or call frame = frame.persist() "
                    "before taking them from it."
                )
            self._check_index(name, data)

    def _check_index(self, name: str, data: Any) -> None:
        """Indexes come to the client only for pandas objects of separate origins."""
        if not is_frame(data) and row_order(data) is None:
            return
        index = self._index
        if self._frame is not None:
            from dask.dataframe.dask_expr._expr import are_co_aligned

            if is_frame(data) and are_co_aligned(self._frame.expr, data.expr):
                return
            index = _index_of(self._frame)
        if index is not None:
            check_same_order(
                index, **{name: _index_of(data).to_series() if is_frame(data) else data}
            )


def _index_of(frame: Any) -> Any:
    with dask.config.set(REPEATABLE):
        return type(frame)(_shuffling_by_tasks(frame.expr, {})).index.compute()

"""Whether the rows of a Dask collection come in the same order however they are computed.

After a shuffle, a join or a grouping they do not. Their order follows which task ends first, and
how the optimiser has merged partitions, which depends on the columns that are wanted. This is read
from the shape of the graph, so it holds for any operation, and for arrays made from frames too.
"""

from collections import Counter
from collections.abc import Iterator, Mapping

import dask
from dask.core import get_dependencies, reverse_dict, toposort
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.optimization import cull
from dask.task_spec import Task
from dask.typing import Key

from cknn._types import Data


def is_frame(data: Data) -> bool:
    return hasattr(type(data), "to_dask_array")


def has_fixed_order(data: Data, beside: Data = None) -> bool:
    """Tasks that `data` shares with the collection `beside` run once for both, so do not count."""
    shared = {key for graph in _frame_graphs(beside) for key in graph}
    is_mixed = any(
        _mixes_partitions(_own_tasks(graph, shared)) or _merges_one_with_many(graph, shared)
        for graph in _frame_graphs(data)
    )
    return not is_mixed or (is_frame(data) and _is_sorted(data))


def takes_whole_partitions(plan: Data) -> bool:
    """Whether a step may give other rows, or another order, if the partitions are cut otherwise.
    Beneath such a step, Dask cuts them the same way whichever columns are wanted afterwards."""
    from dask.dataframe.dask_expr._expr import MapPartitions, Sample, Split

    return any(isinstance(step, MapPartitions | Sample | Split) for step in plan.walk())


def _frame_graphs(data: Data) -> list[Mapping[Key, Data]]:
    """An array holds each frame that it was made from as one layer, which depends on no other.
    Its later layers are operations on arrays, and these have a defined order."""
    if not dask.is_dask_collection(data):
        return []
    graph = data.__dask_graph__()
    if not isinstance(graph, HighLevelGraph):
        return [cull(graph, data.__dask_keys__())[0]]
    return [
        layer
        for name, layer in graph.layers.items()
        if isinstance(layer, MaterializedLayer) and not graph.dependencies[name]
    ]


def _own_tasks(graph: Mapping[Key, Data], shared: set[Key]) -> dict[Key, set[Key]]:
    """The inputs of each task that is not shared. Shared tasks that they use count as given."""
    # A result that is held on a cluster is listed as its own input.
    own = {key: get_dependencies(graph, key) - {key} for key in graph if key not in shared}
    return {key: set() for inputs in own.values() for key in inputs} | own


def _mixes_partitions(inputs: dict[Key, set[Key]]) -> bool:
    """Whether there is a step whose partitions all take rows from the same two sources or more.

    A source is a task that brings rows in, such as the reading of a file. A step of one partition
    that many tasks use, such as a mean or a table to look values up in, brings them no rows.
    """
    users = reverse_dict(inputs)
    n_partitions = Counter(map(_step_of, inputs))
    if len(n_partitions) == len(inputs):  # With one partition throughout, nothing can be mixed.
        return False
    broadcast = {key for key in inputs if n_partitions[_step_of(key)] == 1 and len(users[key]) > 1}
    order = toposort(inputs, inputs)
    sources: dict[Key, set[Key]] = {}
    for key in order:
        with_rows = inputs[key] - broadcast
        found = set().union(*(sources[each] for each in with_rows or inputs[key]))
        sources[key] = found if with_rows or len(found) > 1 else {key}
    # Go back from the results along the rows, since a shuffle behind a median does no harm.
    carrying: set[Key] = set()
    common: dict[Key, set[Key]] = {}
    for key in reversed(order):
        if not users[key] or (key not in broadcast and users[key] & carrying):
            carrying.add(key)
            common[_step_of(key)] = sources[key] & common.get(_step_of(key), sources[key])
    return any(len(each) > 1 for each in common.values())


def _merges_one_with_many(graph: Mapping[Key, Data], shared: set[Key]) -> bool:
    """With one partition on its left, a merge needs no shuffle. But each result comes out in the
    left's order, so the order of all the rows depends on how the right is cut."""
    lefts = [left for key in graph if key not in shared for left in _left_sides(graph[key])]
    return len(set(lefts)) < len(lefts)


def _left_sides(task: Data) -> Iterator[Key]:
    """The left input of each merge in a task. A fused task holds its steps in a dict."""
    arguments = task.args if isinstance(task, Task) else ()
    if arguments and getattr(task.func, "__name__", "") == "merge_chunk":
        yield arguments[0].key
    elif arguments and isinstance(arguments[0], dict):
        for step in arguments[0].values():
            yield from _left_sides(step)


def _step_of(key: Key) -> Key:
    return key[0] if isinstance(key, tuple) else key


def _is_sorted(frame: Data) -> bool:
    """Distinct labels in ascending order, as after `set_index`, leave each row only one place.

    An index without a name proves nothing, since it may be numbers given out after the shuffle.
    """
    if frame._meta.index.name is None:
        return False
    parts = list(dask.compute(*map(dask.delayed(_ends), frame.index.to_delayed())))
    return all(part is not None for part in parts) and _ends(parts[0].append(parts[1:])) is not None


def _ends(index: Data) -> Data:
    """The first and last labels, or None if the labels do not strictly ascend."""
    if not (index.is_monotonic_increasing and index.is_unique):
        return None
    return index[[0, -1]] if len(index) > 2 else index

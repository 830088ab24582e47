"""Keeping each row with its own label, weight, mask entry, radius or result.

Left to itself, Dask optimises `frame[columns]` and `frame["y"]` apart, and each gets its own copy
of the work behind them, with its own order of rows. We give them one graph, so that both are cut
from the same computed partition. Whatever else goes with the rows must have a fixed order.
"""

from functools import partial
from uuid import uuid4

import dask

from cknn._input.alignment import check_same_order
from cknn._input.containers import row_labels
from cknn._types import Data
from cknn.dask._order import has_fixed_order, is_frame, takes_whole_partitions

CAUSE = (
    "After a Dask frame has been shuffled, merged or grouped, its rows may come in another order "
    "each time that they are computed."
)


def _settings_for(frames: list[Data]) -> dict[str, object]:
    """Dask's settings for computing these frames. A shuffle by tasks lets a lost shard be read
    again in its old order.

    Dask merges the partitions of files, the more so the fewer columns are wanted. We keep them as
    they are, so that results can be assigned to the frame. But a step that takes whole partitions
    has to see the same ones as it does for the user, or a random split would give other rows.
    """
    settings: dict[str, object] = {"dataframe.shuffle.method": "tasks"}
    if not any(takes_whole_partitions(frame.expr) for frame in frames):
        settings["optimization.tune.active"] = False
    return settings


def as_array(data: Data) -> Data:
    """A Dask frame or series as a Dask array, and anything else as it is."""
    if not is_frame(data):
        return data
    with dask.config.set(_settings_for([data])):
        return data.to_dask_array()


def unpaired(name: str) -> ValueError:
    return ValueError(
        f"X and {name} cannot be paired by position. {CAUSE} Call frame = frame.persist(), take "
        "both from that, and fit on it."
    )


def check_query_order(X: Data) -> None:
    """A lazy result has no labels, and we have no say in how the user computes the frame."""
    if not has_fixed_order(X):
        raise ValueError(
            f"The results could not be matched to the rows of X. {CAUSE} Call "
            "frame = frame.persist(), and take X from that."
        )


def in_step(X: Data, **arguments: Data) -> list[Data]:
    """X and the arguments, in forms whose rows match if they are computed in one call."""
    if not any(map(is_frame, [X, *arguments.values()])):
        check_same_order(row_labels(X), **arguments)
    rows, *others = _in_one_graph([X, *arguments.values()])
    for place, (name, given) in enumerate(arguments.items()):
        data = others[place]
        if given is None:
            continue
        if not (has_fixed_order(rows, beside=data) and has_fixed_order(data, beside=rows)):
            raise unpaired(name)
        if _are_partitioned_alike(X, given) and rows.npartitions == data.npartitions:
            others[place] = _checked_by_partition(rows, name, data)
        elif all(is_frame(each) or row_labels(each) is not None for each in (rows, data)):
            order, index = dask.compute(rows.index, data.index, traverse=False)
            _check_index(name, order, index.to_series())
    return [rows, *others]


def finished(frame: Data) -> Data:
    """The frame with its partitions settled, so that a step which we add cannot change them."""
    return _in_one_graph([frame])[0]


def _in_one_graph(collections: list[Data]) -> list[Data]:
    """Turn the frames among them into finished graphs, which the optimiser cannot look into."""
    frames = [each for each in collections if is_frame(each)]
    if not frames:
        return collections
    with dask.config.set(_settings_for(frames)):
        plans = iter(_optimised_as_one([frame.expr for frame in frames]))
        return [_frame_of(next(plans)) if is_frame(each) else each for each in collections]


def _optimised_as_one(plans: list[Data]) -> list[Data]:
    """Optimise only the frame that all are taken from, once, for the columns that any of them uses.

    The rest stays as it was written, so that equal steps remain the same tasks.
    """
    from dask.dataframe.dask_expr._expr import Projection

    shared = set.intersection(*({step._name for step in plan.walk()} for plan in plans))
    uses: list[tuple[Data, Data]] = [(None, plan) for plan in plans] + [
        (step, source)
        for plan in plans
        for step in plan.walk()
        if step._name not in shared
        for source in step.dependencies()
    ]
    uses = [(step, source) for step, source in uses if source._name in shared]
    if len({source._name for _, source in uses}) != 1:
        return [plan.optimize() if takes_whole_partitions(plan) else plan for plan in plans]
    base = narrow = uses[0][1]
    if base.ndim == 2 and all(isinstance(step, Projection) for step, _ in uses):
        wanted = {column for step, _ in uses for column in step.columns}
        narrow = base[[column for column in dict.fromkeys(base.columns) if column in wanted]]
    narrow = _frame_of(narrow.optimize()).expr
    return [plan.substitute(base, narrow) for plan in plans]


def _frame_of(plan: Data) -> Data:
    from dask.dataframe import from_graph

    steps = plan.lower_completely()
    graph, keys = steps.__dask_graph__(), steps.__dask_keys__()
    return from_graph(graph, plan._meta, steps.divisions, keys, "cknn-frame")


def _are_partitioned_alike(X: Data, data: Data) -> bool:
    if not (is_frame(X) and is_frame(data)):
        return False
    from dask.dataframe.dask_expr._expr import are_co_aligned

    return bool(X.npartitions == data.npartitions and are_co_aligned(X.expr, data.expr))


def _checked_by_partition(rows: Data, name: str, data: Data) -> Data:
    """Their indexes are compared on the workers, since a step may reorder rows in a partition."""
    from dask.dataframe import from_graph

    token = f"cknn-paired-{uuid4().hex}"
    pairs = zip(rows.__dask_keys__(), data.__dask_keys__(), strict=True)
    tasks = {(token, i): (partial(_check_partition, name), *keys) for i, keys in enumerate(pairs)}
    graph = rows.__dask_graph__() | data.__dask_graph__() | tasks
    return from_graph(graph, data._meta, data.divisions, list(tasks), "cknn-frame")


def _check_partition(name: str, rows: Data, data: Data) -> Data:
    _check_index(name, row_labels(rows), data)
    return data


def _check_index(name: str, order: Data, data: Data) -> None:
    try:
        check_same_order(order, **{name: data})
    except ValueError:  # The usual advice is for pandas, and Dask has neither of its methods.
        raise ValueError(
            f"{name} has the index of X in another order, so it is unclear which entry belongs to "
            f"which row. To pair them by index, take both from frame = X.join({name}), for which X "
            f"must be a Dask frame. To pair them by position, pass {name}.values."
        ) from None

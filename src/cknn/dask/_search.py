"""A search of the shards, as a graph of tasks: search each, merge the answers, and present them."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from operator import getitem
from typing import Any, NamedTuple, NoReturn
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

from cknn._core import kernels
from cknn._index.presenters import as_tables
from cknn._index.protocol import Presenter
from cknn._prediction.ballot import Ballot
from cknn._types import Array, Data, Neighbors, Verify
from cknn.dask._blocks import Origin, spans_of
from cknn.dask._results import PartialResult, combine
from cknn.dask._shard import ShardRequest, search
from cknn.dask._targets import as_list, predict_block, with_room_for_outliers

FAN_IN = 16  # One task merges so many answers, so that its memory does not grow with the cluster.


class LazySearch(NamedTuple):
    """It has been checked. Each result is a lazy array, or a list of them."""

    shards: Sequence[Delayed]
    n_rows: list[int]  # of each shard
    queries: da.Array
    asked: ShardRequest
    masks: list[Data]  # for each shard
    columns: list[Data]  # for each shard, those that a filter compares with
    radii: list[Data]  # for each block of queries

    def present(self, presenter: Presenter) -> Data:
        show = partial(presenter, sum(self.n_rows))
        metas = as_list(show(Neighbors.empty(np.zeros(0, np.int64))))
        return self._results(self.asked, partial(_present_block, show), metas)

    def table(self, k: int) -> list[Data]:
        return list(self.present(partial(as_tables, k)))

    def lists(self, with_distances: bool) -> list[Data]:
        return list(self.present(_as_lists))[not with_distances :]

    def vote(self, ballot: Ballot) -> Data:
        ballot = with_room_for_outliers(ballot)
        metas = as_list(ballot.aggregator(ballot.targets, ballot.options, 0).result())
        asked = self.asked._replace(wants_targets=True)
        return self._results(asked, partial(predict_block, ballot), metas)

    def local(self, purpose: str) -> NoReturn:
        raise needs_local_rows(purpose)

    def _results(
        self,
        asked: ShardRequest,
        finish: Callable[[Origin, PartialResult], list[Data]],
        metas: list[Data],
    ) -> Data:
        """Lazy arrays, whose blocks `finish` makes. `metas` are the same arrays for no queries."""
        shards, n_rows, queries, _, masks, columns, radii = self
        token, sizes = uuid4().hex, queries.chunks[0]
        searching, merging, finishing = (
            f"cknn-{step}-{token}" for step in ("search", "merge", "finish")
        )
        tasks: dict[Any, Any] = {}
        for block, (first, last) in enumerate(spans_of(sizes)):
            origin = Origin(block, None if math.isnan(first) else first)
            verify = _share_of(asked.options.verify, last - first, queries.shape[0])
            options = asked.options._replace(verify=verify)
            keys: list[Any] = [(searching, block, shard) for shard in range(len(masks))]
            for i, (key, rows) in enumerate(zip(keys, spans_of(n_rows), strict=True)):
                rules = asked.rules and asked.rules.cut(slice(first, last), slice(*rows))
                ask = partial(search, asked._replace(options=options, origin=origin, rules=rules))
                arguments = shards[i], (queries.name, block, 0), masks[i], columns[i], radii[block]
                tasks[key] = (ask, *(getattr(a, "key", a) for a in arguments))
            must_trim = asked.skips_itself  # a shard then answers with one more than K
            while len(keys) > 1 or must_trim:
                groups = [keys[i : i + FAN_IN] for i in range(0, len(keys), FAN_IN)]
                keys, must_trim = [], False
                for group in groups:
                    keys.append((merging, block, len(tasks)))
                    tasks[keys[-1]] = (partial(combine, asked.request, origin), *group)
            tasks[finishing, block] = (partial(finish, origin), keys[0])

        inputs = [queries, *shards, *filter(dask.is_dask_collection, [*masks, *columns, *radii])]
        graph = HighLevelGraph.from_collections(finishing, tasks, inputs)
        results = [_output(graph, finishing, i, sizes, meta) for i, meta in enumerate(metas)]
        return results[0] if len(results) == 1 else results


def needs_local_rows(purpose: str) -> TypeError:
    return TypeError(
        f"{purpose} needs the training rows in memory, but a cknn.dask model keeps them on the "
        "workers. Fit a plain cknn estimator for this."
    )


def _present_block(
    present: Callable[[Neighbors], Data], origin: Origin, result: PartialResult
) -> list[Data]:
    return as_list(present(result.found))


def _as_lists(n_numbers: int, found: Neighbors) -> list[Array]:
    return [kernels.split(found.offsets, values) for values in (found.distances, found.indices)]


def _share_of(verify: Verify, size: float, total: float) -> Verify:
    """A block's part of the queries to verify in full, rounded up."""
    if verify == "auto" or not total > verify:  # an unknown total is NaN
        return verify
    return math.ceil(verify * size / total)


def _output(
    graph: HighLevelGraph, source: str, number: int, sizes: Sequence[float], meta: Data
) -> da.Array:
    name, widths = f"cknn-result-{uuid4().hex}", meta.shape[1:]
    tasks = {
        (name, block, *[0] * len(widths)): (getitem, (source, block), number)
        for block in range(len(sizes))
    }
    graph = HighLevelGraph({**graph.layers, name: tasks}, {**graph.dependencies, name: {source}})
    return da.Array(graph, name, (tuple(sizes), *((width,) for width in widths)), meta=meta)

"""The client's view of the shards, and the graph of tasks that searches them."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from operator import getitem, methodcaller
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph

from cknn._validation.parameters import Verify, check_enough_rows, check_mask, check_radius
from cknn._validation.tables import Names, is_sparse
from cknn._estimators.searcher import Searcher
from cknn._types import Rows
from cknn._engines.dense import is_mapped
from cknn.dask._answers import PartialResult, combine
from cknn.dask._blocks import cut_like, row_blocks, spans_of, views_of, with_sizes
from cknn.dask._numbering import Origin
from cknn.dask._pairing import Pairing, as_array
from cknn.dask._shard import Indexing, ShardRequest, Shard, search

QUERIES_PER_BLOCK = 1 << 13  # where we cut them: enough to outweigh the cost of a task
FAN_IN = 16  # answers that one task merges, so that its memory does not grow with the cluster

Finish = Callable[[Origin, PartialResult], Sequence[Any]]


def one_row_like(array: da.Array) -> Rows:
    """Stands in for the rows wherever a check needs only their width and their kind."""
    row = np.zeros((1, array.shape[1]))
    return type(array._meta)(row) if is_sparse(array._meta) else row


class Shards(Searcher):
    """Checks metrics and queries as a plain `Searcher` does, but its rows are on the workers."""

    def __init__(
        self,
        array: da.Array,
        names: Names | None,
        pairing: Pairing,
        indexing: Indexing,
        targets: Sequence[Any],
    ) -> None:
        metric, params, algorithm, n_jobs = indexing
        row = one_row_like(array)
        super().__init__(row, names, metric, params, algorithm, copy=False, lazy=True, n_threads=1)
        del self.index  # of the stand-in, which must never be taken for the rows
        self.n_rows, self.sizes = len(array), [size for size in array.chunks[0] if size]
        self.pairing = pairing
        self.meta = array._meta.copy()  # a view would keep its whole array alive
        indexing = Indexing(metric, self.metric_params, self.algorithm, n_jobs)
        blocks = array.to_delayed().ravel()[np.flatnonzero(array.chunks[0])]
        spans = spans_of(self.sizes)
        shards = [
            dask.delayed(partial(Shard, indexing, first))(
                block, its_targets, dask_key_name=f"cknn-shard-{uuid4().hex}"
            )
            for (first, _), block, its_targets in zip(spans, blocks, targets, strict=True)
        ]
        self.handles = dask.persist(*shards)
        dask.compute(*(handle.first_row for handle in self.handles))  # waits, and raises

    def __getattr__(self, name: str) -> Any:
        if name != "index":
            raise AttributeError(name)
        raise TypeError(
            "This needs the training rows in memory, but a cknn.dask model keeps them on the "
            "workers. Call the model's own methods, or fit a plain cknn estimator."
        )

    def query_blocks(self, X: Any, owner: str) -> da.Array:
        if X is None:
            return self._own_rows()
        if not dask.is_dask_collection(X):
            rows: Rows = self.queries(X, owner)
            # They are read later, by when the user may have changed them.
            return views_of(rows if is_mapped(rows) else rows.copy(), QUERIES_PER_BLOCK)
        array = row_blocks(X)
        self.queries(X._meta if hasattr(X, "columns") else np.empty((0, array.shape[1])), owner)
        return array

    def _own_rows(self) -> da.Array:
        name = f"cknn-rows-{uuid4().hex}"
        spans = [
            (handle.key, first, min(first + QUERIES_PER_BLOCK, size))
            for handle, size in zip(self.handles, self.sizes, strict=True)
            for first in range(0, size, QUERIES_PER_BLOCK)
        ]
        tasks = {
            (name, block, 0): (methodcaller("rows", first, last), key)
            for block, (key, first, last) in enumerate(spans)
        }
        chunks = tuple(last - first for _, first, last in spans), (self.n_columns,)
        graph = HighLevelGraph.from_collections(name, tasks, self.handles)
        return da.Array(graph, name, chunks, meta=self.meta)

    def mask_blocks(self, mask: Any) -> tuple[list[Any], int]:
        """Each shard's part of the mask, and the number of rows that it keeps."""
        if mask is None:
            return [None] * len(self.sizes), self.n_rows
        self.pairing.check(computed_together=False, mask=mask)
        mask = with_sizes(as_array(mask))
        if isinstance(mask, da.Array):
            check_mask(np.broadcast_to(np.zeros((), mask.dtype), mask.shape), self.n_rows)
        else:
            mask = np.array(check_mask(mask, self.n_rows))
        return cut_like(mask, "mask", self.sizes), int(mask.sum())

    def ask(
        self,
        queries: da.Array,
        question: ShardRequest,
        finish: Finish,
        metas: Sequence[Any],
        mask: Any = None,
        radius: Any = None,
    ) -> list[da.Array]:
        """Lazy arrays, whose blocks `finish` makes. `metas` are the same arrays for no queries."""
        request = question.request
        masks, n_kept = self.mask_blocks(mask)
        if request.k is not None:
            available = max(n_kept - question.skips_self, 0)
            check_enough_rows("n_neighbors", request.k, available, self.n_rows)
        if np.ndim(radius):
            queries = with_sizes(queries)
            radii = cut_like(radius, "radius", queries.chunks[0])
        else:
            one = None if request.k else check_radius(np.asarray(radius).item())
            radii = [one] * queries.numblocks[0]

        token = uuid4().hex
        searching, merging, finishing = (
            f"cknn-{step}-{token}" for step in ("search", "merge", "finish")
        )
        tasks: dict[Any, Any] = {}
        sizes = queries.chunks[0]
        for block, (first, last) in enumerate(spans_of(sizes)):
            origin = Origin(block, None if math.isnan(first) else first)
            verify = _share_of(question.verify, last - first, queries.shape[0])
            ask = partial(search, question._replace(origin=origin, verify=verify))
            keys: list[Any] = [(searching, block, shard) for shard in range(len(masks))]
            for key, handle, its_mask in zip(keys, self.handles, masks, strict=True):
                arguments = handle, (queries.name, block, 0), its_mask, radii[block]
                tasks[key] = (ask, *(getattr(a, "key", a) for a in arguments))
            must_trim = question.skips_self  # a shard then answers with one more than K
            while len(keys) > 1 or must_trim:
                groups = [keys[i : i + FAN_IN] for i in range(0, len(keys), FAN_IN)]
                keys, must_trim = [], False
                for group in groups:
                    keys.append((merging, block, len(tasks)))
                    tasks[keys[-1]] = (partial(combine, request, origin), *group)
            tasks[finishing, block] = (partial(finish, origin), keys[0])

        inputs = [queries, *self.handles, *filter(dask.is_dask_collection, [*masks, *radii])]
        graph = HighLevelGraph.from_collections(finishing, tasks, inputs)
        return [_output(graph, finishing, i, sizes, meta) for i, meta in enumerate(metas)]


def _share_of(verify: Verify, size: float, total: float) -> Verify:
    """A block's part of the queries to verify in full, rounded up."""
    if verify == "auto" or not total > verify:  # an unknown total is NaN
        return verify
    return math.ceil(verify * size / total)


def _output(
    graph: HighLevelGraph, source: str, number: int, sizes: Sequence[float], meta: Any
) -> da.Array:
    name, widths = f"cknn-result-{uuid4().hex}", meta.shape[1:]
    tasks = {
        (name, block, *[0] * len(widths)): (getitem, (source, block), number)
        for block in range(len(sizes))
    }
    graph = HighLevelGraph({**graph.layers, name: tasks}, {**graph.dependencies, name: {source}})
    return da.Array(graph, name, (tuple(sizes), *((width,) for width in widths)), meta=meta)

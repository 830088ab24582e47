"""The client's view of the shards, and the graph of tasks that searches them."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from operator import getitem, methodcaller
from typing import Any, NamedTuple
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph

from cknn._engines.dense import is_mapped
from cknn._metrics.base import Metric
from cknn._types import Rows, Verify
from cknn._validation.alignment import row_order
from cknn._validation.integers import (
    LargeIntegers,
    check_large_integers,
    check_large_queries,
    join_large_integers,
)
from cknn._validation.parameters import check_enough_rows, check_mask, check_radii
from cknn._validation.schema import Schema
from cknn._validation.tables import as_rows
from cknn.dask._blocks import Origin, cut_like, row_blocks, spans_of, views_of, with_sizes
from cknn.dask._order import has_fixed_order, is_frame
from cknn.dask._pairing import as_array, in_step, unpaired
from cknn.dask._results import PartialResult, combine
from cknn.dask._shard import Indexing, Shard, ShardRequest, search

QUERIES_PER_BLOCK = 1 << 13  # where we cut them: enough to outweigh the cost of a task
FAN_IN = 16  # answers that one task merges, so that its memory does not grow with the cluster

Finish = Callable[[Origin, PartialResult], Sequence[Any]]


class ShardedRows(NamedTuple):
    """Training rows that are on the workers, and not yet indexed."""

    X: Any  # as the user gave it
    array: da.Array
    targets: list[Any]  # for each block that has rows

    @property
    def shape(self) -> Any:
        return self.array.shape


class Shards:
    """Each shard has an index on its worker. The client has only what describes them all."""

    def __init__(
        self, rows: ShardedRows, schema: Schema, metric: Metric, algorithm: str, n_jobs: int | None
    ) -> None:
        X, array, targets = rows
        # Later arguments, such as masks, are paired with this. It holds rows only if it must.
        if is_frame(X) or not has_fixed_order(X):
            self.source = X
        else:
            self.source = None if row_order(X) is None else X.iloc[:, :0].copy()
        self.schema, self.metric, self.n_rows = schema, metric, len(array)
        self.next_number, self.is_compact = self.n_rows, True
        self.sizes = [size for size in array.chunks[0] if size]
        self.meta = array._meta.copy()  # a view would keep its whole array alive
        plain = Schema(schema.n_columns, schema.names, reader=schema.reader)
        indexing = Indexing(plain, metric, algorithm, n_jobs)
        blocks = array.to_delayed().ravel()[np.flatnonzero(array.chunks[0])]
        spans = spans_of(self.sizes)
        shards = [
            dask.delayed(partial(Shard, indexing, first))(
                block, its_targets, dask_key_name=f"cknn-shard-{uuid4().hex}"
            )
            for (first, _), block, its_targets in zip(spans, blocks, targets, strict=True)
        ]
        self.handles = dask.persist(*shards)
        # This also waits until every shard is built, and raises its errors.
        if any(dask.compute(*(handle.has_large_values() for handle in self.handles))):
            schema.large = _large_integers(
                X if is_frame(X) or not dask.is_dask_collection(X) else array, schema
            )

    def query_blocks(self, X: Any, owner: str) -> da.Array:
        if X is None:
            return self._own_rows()
        schema = self.schema
        if not dask.is_dask_collection(X):
            rows: Rows = schema.check_queries(X, owner)
            # They are read later, by when the user may have changed them.
            return views_of(rows if is_mapped(rows) else rows.copy(), QUERIES_PER_BLOCK)
        check = partial(_with_integers_apart, schema.large)
        array = row_blocks(
            X.map_partitions(check, meta=X._meta) if schema.large and is_frame(X) else X
        )
        schema.check_queries(X._meta if is_frame(X) else np.empty((0, array.shape[1])), owner)
        return (
            array.map_blocks(check, meta=array._meta) if schema.large and not is_frame(X) else array
        )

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
        chunks = tuple(last - first for _, first, last in spans), (self.schema.n_columns,)
        graph = HighLevelGraph.from_collections(name, tasks, self.handles)
        return da.Array(graph, name, chunks, meta=self.meta)

    def paired(self, name: str, data: Any) -> Any:
        """Something with an entry for each training row, in the order that the shards have."""
        if data is None:
            return None
        rows, data = in_step(self.source, **{name: data})
        if not (dask.is_dask_collection(rows) and dask.is_dask_collection(data)):
            return data
        # It matches the rows as they are computed now, so those must be the shards' own.
        rows, data = dask.persist(row_blocks(rows), as_array(data))
        blocks = cut_like(rows, "the frame that it came from", self.sizes)
        if not all(dask.compute(*map(dask.delayed(Shard.holds), self.handles, blocks))):
            raise unpaired(name)
        return data

    def mask_blocks(self, mask: Any) -> tuple[list[Any], int]:
        """Each shard's part of the mask, and the number of rows that it keeps."""
        if mask is None:
            return [None] * len(self.sizes), self.n_rows
        mask = with_sizes(as_array(self.paired("mask", mask)))
        if isinstance(mask, da.Array):
            check_mask(np.broadcast_to(np.zeros((), mask.dtype), mask.shape), self.n_rows)
        else:
            mask = np.array(check_mask(mask, self.n_rows))
        return cut_like(mask, "mask", self.sizes), int(mask.sum())

    def ask(
        self,
        queries: da.Array,
        asked: ShardRequest,
        finish: Finish,
        metas: Sequence[Any],
    ) -> list[da.Array]:
        """Lazy arrays, whose blocks `finish` makes. `metas` are the same arrays for no queries."""
        radius, request = asked.request.radius, asked.request._replace(radius=None, mask=None)
        masks, n_kept = self.mask_blocks(asked.request.mask)
        if request.k is not None and radius is None:
            available = max(n_kept - asked.skips_itself, 0)
            check_enough_rows("n_neighbors", request.k, available, self.n_rows)
        if radius is not None and np.ndim(radius):
            queries = with_sizes(queries)
            radii = cut_like(radius, "radius", queries.chunks[0])
        else:
            one = None if radius is None else check_radii(radius, 1, self.metric.is_signed)[0]
            radii = [one] * queries.numblocks[0]

        token = uuid4().hex
        searching, merging, finishing = (
            f"cknn-{step}-{token}" for step in ("search", "merge", "finish")
        )
        tasks: dict[Any, Any] = {}
        sizes = queries.chunks[0]
        for block, (first, last) in enumerate(spans_of(sizes)):
            origin = Origin(block, None if math.isnan(first) else first)
            verify = _share_of(asked.options.verify, last - first, queries.shape[0])
            ask = partial(
                search,
                asked._replace(
                    request=request, options=asked.options._replace(verify=verify), origin=origin
                ),
            )
            keys: list[Any] = [(searching, block, shard) for shard in range(len(masks))]
            for key, handle, its_mask in zip(keys, self.handles, masks, strict=True):
                arguments = handle, (queries.name, block, 0), its_mask, radii[block]
                tasks[key] = (ask, *(getattr(a, "key", a) for a in arguments))
            must_trim = asked.skips_itself  # a shard then answers with one more than K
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


def _large_integers(X: Any, schema: Schema) -> LargeIntegers:
    """They are read from X again, since a frame's have been rounded if it also holds floats."""
    if not dask.is_dask_collection(X):
        return _large_integers_in(X)
    parts = X.to_delayed() if is_frame(X) else X.to_delayed().ravel()
    found = dask.compute(*map(dask.delayed(_large_integers_in), parts))
    return join_large_integers(found, schema.names)


def _large_integers_in(part: Any) -> LargeIntegers:
    return check_large_integers(part, as_rows(part, "X")[0])


def _with_integers_apart(large: LargeIntegers, queries: Any) -> Any:
    check_large_queries(queries, as_rows(queries, "X")[0], large, "X")
    return queries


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

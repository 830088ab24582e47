"""The client's view of the shards: the index that a Dask estimator has."""

import copy
from collections.abc import Callable
from functools import partial
from itertools import compress
from operator import methodcaller
from typing import NamedTuple, NoReturn
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph

from cknn._engines.dense import is_mapped
from cknn._errors import ParameterError
from cknn._input.containers import row_labels
from cknn._input.filters import Marks
from cknn._input.integers import (
    LargeIntegers,
    check_large_integers,
    check_large_queries,
    join_large_integers,
)
from cknn._input.masks import Sides, allowing_fewer, as_marks
from cknn._input.parameters import check_enough_rows, check_mask
from cknn._input.schema import Schema
from cknn._input.tables import read
from cknn._types import Data, Integers, Request, SearchOptions
from cknn.dask._blocks import blocks_of, cut_like, row_blocks, spans_of, views_of, with_sizes
from cknn.dask._filters import for_each_query, split
from cknn.dask._order import has_fixed_order, is_frame
from cknn.dask._pairing import as_array, check_query_order, finished, in_step, unpaired
from cknn.dask._search import LazySearch, needs_local_rows
from cknn.dask._shard import Indexing, Shard, ShardRequest

QUERIES_PER_BLOCK = 1 << 13  # Where we cut the queries, so many outweigh the cost of a task.


class InStep(NamedTuple):
    """Queries that are computed together with their labels, so that any order will do."""

    rows: Data


class ShardedIndex:
    """Each shard has an index on its worker. The client has only what describes them all."""

    def __init__(self, X: Data, array: da.Array, targets: list[Data], indexing: Indexing) -> None:
        """`array` is X on the workers, and `targets` are those of each block that has rows."""
        # Later arguments, such as masks, are paired with this. It holds rows only if it must.
        if is_frame(X) or not has_fixed_order(X):
            self.source = X
        else:
            self.source = None if row_labels(X) is None else X.iloc[:, :0].copy()
        self.schema, self.metric = copy.copy(indexing.schema), indexing.metric
        self.n_rows = self.next_number = len(array)
        self.sizes = [size for size in array.chunks[0] if size]
        self.meta = array._meta.copy()  # a view would keep its whole array alive
        blocks = list(compress(blocks_of(array), array.chunks[0]))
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
            is_array = dask.is_dask_collection(X) and not is_frame(X)
            self.schema.large = _large_integers(array if is_array else X, self.schema)

    def _query_blocks(self, X: Data, owner: str) -> da.Array:
        if X is None:
            return self._own_rows()
        schema = self.schema
        if not dask.is_dask_collection(X):
            rows = schema.check_table(X, owner).rows.plain()
            # They are read later, by when the user may have changed them.
            return views_of(rows if is_mapped(rows) else rows.copy(), QUERIES_PER_BLOCK)
        check = partial(_with_integers_apart, schema.large)
        array = row_blocks(
            finished(X).map_partitions(check, meta=X._meta) if schema.large and is_frame(X) else X,
            schema.manner,
            schema.adapter,
        )
        schema.check_table(X._meta if is_frame(X) else np.empty((0, array.shape[1])), owner)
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

    def _paired(self, name: str, data: Data) -> Data:
        """Something with an entry for each training row, in the order that the shards have."""
        if data is None:
            return None
        rows, data = in_step(self.source, **{name: data})
        if not (dask.is_dask_collection(rows) and dask.is_dask_collection(data)):
            return data
        # It matches the rows as they are computed now, so those must be the shards' own.
        rows = row_blocks(rows, self.schema.manner, self.schema.adapter)
        rows, data = dask.persist(rows, as_array(data))
        blocks = cut_like(rows, "the frame that it came from", self.sizes)
        if not all(dask.compute(*map(dask.delayed(Shard.has_rows), self.handles, blocks))):
            raise unpaired(name)
        return data

    def _mask_blocks(self, terms: list[Marks]) -> tuple[list[Data], int]:
        """Each shard's part of the rows that all queries may have, and the number of those."""
        if not terms:
            return [None] * len(self.sizes), self.n_rows
        mask: Data = True
        for data, is_excluded in terms:
            marks = with_sizes(as_array(self._paired("mask", data)))
            if isinstance(marks, da.Array):
                if marks.dtype == object:  # Nullable booleans become objects.
                    marks = marks.map_blocks(as_marks, meta=np.empty(0, bool))
                check_mask(np.broadcast_to(np.zeros((), marks.dtype), marks.shape), self.n_rows)
            else:
                marks = check_mask(as_marks(marks), self.n_rows)
            mask = mask & (~marks if is_excluded else marks)
        return cut_like(mask, "mask", self.sizes), int(mask.sum())

    def ask(
        self,
        X: Data,
        request: Request,
        mask: Data,
        groups: Integers | None,
        options: SearchOptions,
        owner: str,
    ) -> LazySearch:
        check_no_progress(options)
        if isinstance(X, InStep):
            X = X.rows
        else:
            check_query_order(X)
        given, (shared, terms) = X, split(mask)
        request = allowing_fewer(request) if terms else request
        radius, (masks, n_kept) = request.radius, self._mask_blocks(shared)
        if has_many_radii := radius is not None and np.ndim(radius) > 0:
            X, radius = self._in_step(X, radius=radius)
        queries = self._query_blocks(X, owner)
        if has_many_radii:
            queries = with_sizes(queries)
            radii = cut_like(radius, "radius", queries.chunks[0])
        else:
            one = None if radius is None else self.metric.check_radii(radius, 1)
            radii = [one] * queries.numblocks[0]
        if request.k is not None and radius is None:
            check_enough_rows("n_neighbors", request.k, max(n_kept - (X is None), 0), self.n_rows)
        asked = ShardRequest(request._replace(radius=None), options, skips_itself=X is None)
        columns: list[Data] = [None] * len(masks)
        if terms:
            queries = with_sizes(queries)
            sides = Sides(self.n_rows, None, None, len(queries), None, X is None)
            with_queries = partial(self._beside, given)
            rules, columns = for_each_query(terms, sides, self.sizes, self._paired, with_queries)
            asked = asked._replace(rules=rules)
        return LazySearch(self.handles, self.sizes, queries, asked, masks, columns, radii)

    def predicted_beside(
        self, predict: Callable[[Data], Data], X: Data, **truth: Data
    ) -> list[Data]:
        X, *others = self._in_step(X, **truth)
        return list(dask.compute(predict(InStep(X)), *map(as_array, others), traverse=False))

    def local(self, purpose: str) -> NoReturn:
        raise needs_local_rows(purpose)

    def _beside(self, X: Data, name: str, data: Data) -> Data:
        return self._in_step(X, **{name: data})[1]

    def _in_step(self, X: Data, **arguments: Data) -> list[Data]:
        """The queries, and arguments that have an entry for each."""
        if X is None:
            return [None, *(self._paired(*each) for each in arguments.items())]
        return in_step(X, **arguments)


def check_no_progress(options: SearchOptions) -> None:
    if options.progress is not False:
        raise ParameterError(
            "cknn.dask returns lazy arrays, so progress has nothing to follow. Use "
            "dask.distributed.progress(result.persist()), or the dashboard."
        )


def _large_integers(X: Data, schema: Schema) -> LargeIntegers:
    """They are read from X again, since a frame's have been rounded if it also holds floats."""
    if not dask.is_dask_collection(X):
        return _large_integers_in(X)
    parts = X.to_delayed() if is_frame(X) else blocks_of(X)
    found = dask.compute(*map(dask.delayed(_large_integers_in), parts))
    return join_large_integers(found, schema.names)


def _large_integers_in(part: Data) -> LargeIntegers:
    return check_large_integers(part, read(part, "X").rows)


def _with_integers_apart(large: LargeIntegers, queries: Data) -> Data:
    check_large_queries(queries, read(queries, "X").rows, large, "X")
    return queries

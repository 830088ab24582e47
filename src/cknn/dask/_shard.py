"""What a worker holds: consecutive training rows, their index and their targets."""

from typing import NamedTuple

import numpy as np

from cknn._data.row_filter import EVERY_ROW, RowFilter
from cknn._data.rows import Rows
from cknn._index.index import NeighborIndex
from cknn._input.integers import has_large
from cknn._input.masks import Sides, read_mask
from cknn._input.parameters import check_mask, check_radii
from cknn._input.schema import Schema
from cknn._metrics.base import Metric
from cknn._types import Array, Data, Neighbors, Request, SearchOptions
from cknn.dask._blocks import Origin, adapted, counted_from
from cknn.dask._filters import ForEachQuery
from cknn.dask._results import PartialResult


class Indexing(NamedTuple):
    """How every shard is indexed. The metric's parameters are those of all the rows."""

    schema: Schema
    metric: Metric
    algorithm: str
    n_jobs: int | None


class ShardRequest(NamedTuple):
    """What every shard is asked about one block of queries."""

    request: Request  # less the mask and the radii, which come in blocks of their own
    options: SearchOptions
    skips_itself: bool  # whether the queries are the training rows
    wants_targets: bool = False
    origin: Origin = Origin()
    rules: ForEachQuery | None = None


class Shard:
    def __init__(
        self,
        indexing: Indexing,
        first_row: int,
        block: Data,
        targets: list[Array],
        lazy: bool = False,
    ) -> None:
        self.indexing, self.first_row, self.targets = indexing, first_row, targets
        schema, metric, algorithm, n_jobs = indexing
        with counted_from(first_row), schema.naming_columns():
            self.index = NeighborIndex(_read(block, schema), schema, metric, algorithm)
            if not lazy:  # Dask will ask for its size, which must not grow later
                self.index.planner.take_in_rows(False, n_jobs)
                self.index.build(["nearest"], n_jobs)

    def __reduce__(self) -> tuple[object, ...]:
        """Only rows and targets move. The index is rebuilt when searches call for it."""
        return Shard, (self.indexing, self.first_row, self.index.rows, self.targets, True)

    def __sizeof__(self) -> int:
        """Dask weighs this against the size of a block of queries to decide which of them moves."""
        engines = set(self.index.planner.best.values())
        size = self.index.rows.nbytes + sum(engine.nbytes for engine in engines)
        return size + sum(array.nbytes for array in self.targets)

    def rows(self, first: int, last: int) -> Data:
        return self.index.rows.take(slice(first, last)).plain()

    def has_rows(self, block: Data) -> bool:
        return _read(block, self.index.schema).equals(self.index.rows)

    def has_large_values(self) -> bool:
        rows = self.index.rows
        may_round = rows.dtype.itemsize >= 8 and not self.index.metric.reads_integers
        return may_round and has_large(rows.stored())


def _read(block: Data, schema: Schema) -> Rows:
    """The block is already `Rows` if it comes from a shard that has moved."""
    return block if isinstance(block, Rows) else adapted(block, schema.manner, schema.adapter)


def search(
    asked: ShardRequest, shard: Shard, block: Data, mask: Data, columns: Data, radius: Data
) -> PartialResult:
    request, options, skips_itself, wants_targets, origin, rules = asked
    index, first_query = shard.index, origin.first or 0
    with counted_from(first_query, origin):  # here, a message's "row" is a row of the queries
        queries = _read(block, index.schema)
    n_queries = queries.shape[0]
    with counted_from(shard.first_row, origin):
        if mask is not None:
            request = request._replace(filter=RowFilter(check_mask(mask, index.n_rows)))
        if radius is not None:
            radii = check_radii(radius, n_queries, index.metric.is_signed)
            request = request._replace(radius=radii)
        if request.k is not None:
            # A shard may have fewer than K rows, and a query may find itself among them.
            available = (request.filter or EVERY_ROW).available(index.n_rows)
            request = request._replace(k=min(request.k + skips_itself, available))
        if rules is not None and n_queries:
            sides = Sides(index.n_rows, None, None, n_queries, None, False)
            shared = None if request.filter is None else request.filter.mask
            _, each = read_mask(rules.as_filter(columns), sides)
            request = request._replace(filter=RowFilter(shared, rules=each))
        if request.k == 0:
            found, checked = Neighbors.empty(np.zeros(n_queries, np.int64)), []
        else:
            found, verified = index.collect(queries, request, options)
            checked = [query for query, _ in verified]
    if skips_itself:
        found = _without_own_rows(found, first_query - shard.first_row)
    targets = [array[found.indices] for array in shard.targets if wants_targets]
    return PartialResult(found._replace(indices=found.indices + shard.first_row), targets, checked)


def _without_own_rows(found: Neighbors, first_own: int) -> Neighbors:
    """Query i is the shard's row `first_own + i`, if it has such a row. The index cannot leave
    that out by itself, since it gets the queries as a separate block."""
    counts = np.diff(found.offsets)
    return found.where(found.indices != np.repeat(first_own + np.arange(len(counts)), counts))

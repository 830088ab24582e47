"""What a worker holds: consecutive training rows, their index and their targets."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cknn._index.index import NeighborIndex
from cknn._index.segment import Segment
from cknn._metrics.base import Metric
from cknn._types import Neighbors, Request, Rows, SearchOptions
from cknn._validation.integers import has_large
from cknn._validation.parameters import check_mask, check_radii
from cknn._validation.schema import Schema
from cknn._validation.tables import as_rows, is_sparse
from cknn.dask._blocks import Origin, counted_from
from cknn.dask._results import PartialResult

# Besides these, a tree holds a copy of the values, and the scan a byte for each.
INDEX_BYTES_PER_ROW = 14
INDEX_BYTES_PER_SPARSE_ENTRY = 24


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
    origin: Origin
    skips_itself: bool  # whether the queries are the training rows
    wants_targets: bool


class Shard:
    def __init__(
        self,
        indexing: Indexing,
        first_row: int,
        block: Any,
        targets: list[NDArray[Any]],
        lazy: bool = False,
    ) -> None:
        self.indexing, self.first_row, self.targets = indexing, first_row, targets
        schema, metric, algorithm, n_jobs = indexing
        with counted_from(first_row):
            rows = _read(block, schema)
            self.index = NeighborIndex(
                rows, schema, metric, algorithm, copy=False, lazy=lazy, n_jobs=n_jobs
            )
        if not lazy and isinstance(self.index.segment, Segment):  # Dask will ask for its size
            self.index.segment.build_index(n_jobs)

    def __reduce__(self) -> tuple[Any, ...]:
        """Only rows and targets move. The index is rebuilt when searches call for it."""
        return Shard, (self.indexing, self.first_row, self.index.rows, self.targets, True)

    def __sizeof__(self) -> int:
        """Dask weighs this against the size of a block of queries to decide which of them moves."""
        rows = self.index.rows
        engine, n_values = self.index.segment.engine, rows.shape[0] * rows.shape[1]
        size = rows.data.nbytes + rows.indices.nbytes if is_sparse(rows) else 0
        if engine == "inverted":
            size += INDEX_BYTES_PER_SPARSE_ENTRY * rows.nnz
        else:  # sparse rows have a dense copy
            item_size = rows.dtype.itemsize
            size += n_values * (item_size + (item_size if engine in ("kd_tree", "bits") else 1))
        targets = sum(array.nbytes for array in self.targets)
        return int(size + targets + INDEX_BYTES_PER_ROW * rows.shape[0])

    def rows(self, first: int, last: int) -> Rows:
        return self.index.rows[first:last]

    def holds(self, block: Any) -> bool:
        return np.array_equal(as_rows(block, "X")[0], self.index.rows, equal_nan=True)

    def has_large_values(self) -> bool:
        rows = self.index.rows
        may_round = rows.dtype.itemsize >= 8 and not self.index.metric.reads_integers
        return may_round and has_large(rows.data if is_sparse(rows) else rows)


def _read(block: Any, schema: Schema) -> Rows:
    rows, _ = as_rows(block, "X")
    return rows if schema.reader is None else schema.reader(block, rows)


def search(asked: ShardRequest, shard: Shard, block: Any, mask: Any, radius: Any) -> PartialResult:
    request, options, origin, skips_itself, wants_targets = asked
    index, first_query = shard.index, origin.first or 0
    with counted_from(first_query, origin):  # here, a message's "row" is a row of the queries
        queries = _read(block, index.schema)
    n_queries = queries.shape[0]
    with counted_from(shard.first_row, origin):
        request = request._replace(mask=check_mask(mask, index.n_rows))
        if radius is not None:
            request = request._replace(
                radius=check_radii(radius, n_queries, index.metric.is_signed)
            )
        if request.k is not None:
            # A shard may have fewer than K rows, and a query may find itself among them.
            request = request._replace(
                k=min(request.k + skips_itself, index.available(False, request))
            )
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

"""What a worker holds: consecutive training rows, their index and their targets."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cknn._metrics.base import MetricLike
from cknn._validation.parameters import Verify, check_mask, check_n_jobs, check_radii
from cknn._validation.tables import as_rows, is_sparse
from cknn._estimators.searcher import Searcher, Settings
from cknn._types import Neighbors, Request, Rows
from cknn._search.assembly import empty_neighbors
from cknn.dask._answers import PartialResult
from cknn.dask._numbering import Origin, counted_from

# Besides these, a tree holds a copy of the values, and the scan a byte for each.
INDEX_BYTES_PER_ROW = 14
INDEX_BYTES_PER_SPARSE_ENTRY = 24


class Indexing(NamedTuple):
    """How every shard is indexed. The metric's parameters are those of all the rows."""

    metric: MetricLike
    metric_params: dict[str, Any]
    algorithm: str
    n_jobs: int | None


class ShardRequest(NamedTuple):
    """What every shard is asked about one block of queries."""

    request: Request  # less the mask and the radii, which come in blocks of their own
    origin: Origin
    skips_self: bool
    wants_targets: bool
    n_jobs: int | None  # not yet a count of threads: that depends on the worker
    verify: Verify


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
        metric, params, algorithm, n_jobs = indexing
        with counted_from(first_row):
            rows, threads = as_rows(block, "X")[0], check_n_jobs(n_jobs)
            self.searcher = Searcher(
                rows, None, metric, params, algorithm, copy=False, lazy=lazy, n_threads=threads
            )

    def __reduce__(self) -> tuple[Any, ...]:
        """Only rows and targets move. The index is rebuilt when searches call for it."""
        return Shard, (self.indexing, self.first_row, self.searcher.index.rows, self.targets, True)

    def __sizeof__(self) -> int:
        """Dask weighs this against the size of a block of queries to decide which of them moves."""
        index = self.searcher.index
        rows = index.rows
        if is_sparse(rows):
            size = rows.data.nbytes + rows.indices.nbytes + INDEX_BYTES_PER_SPARSE_ENTRY * rows.nnz
        else:
            size = rows.nbytes + (rows.nbytes if index.engine == "tree" else rows.size)
        targets = sum(array.nbytes for array in self.targets)
        return int(size + targets + INDEX_BYTES_PER_ROW * rows.shape[0])

    def rows(self, first: int, last: int) -> Rows:
        return self.searcher.index.rows[first:last]


def search(question: ShardRequest, shard: Shard, block: Any, mask: Any, radius: Any) -> PartialResult:
    request, origin, skips_self, wants_targets, n_jobs, verify = question
    searcher, first_query = shard.searcher, origin.first or 0
    with counted_from(first_query, origin):
        queries = as_rows(block, "X")[0]
    n_queries = queries.shape[0]
    with counted_from(shard.first_row, origin):
        request = request._replace(mask=check_mask(mask, searcher.n_rows))
        if request.k is None:
            request = request._replace(radius=check_radii(radius, n_queries))
        else:  # a shard may have fewer than K rows, and a query may find itself among them
            available = searcher.available(False, request)
            request = request._replace(k=min(request.k + skips_self, available))
        if request.k == 0:
            found, checked = empty_neighbors(np.zeros(n_queries, np.int64)), []
        else:
            settings = Settings(check_n_jobs(n_jobs), verify, False)
            found, passed = searcher.collect(queries, request, settings)
            checked = [query for query, _ in passed]
    if skips_self:
        found = _without_selves(found, first_query - shard.first_row)
    targets = [array[found.indices] for array in shard.targets if wants_targets]
    return PartialResult(found._replace(indices=found.indices + shard.first_row), targets, checked)


def _without_selves(found: Neighbors, first_self: int) -> Neighbors:
    offsets, distances, indices = found
    selves = np.arange(first_self, first_self + len(offsets) - 1)
    is_other = indices != np.repeat(selves, np.diff(offsets))
    kept_before = np.concatenate([[0], np.cumsum(is_other, dtype=np.int64)])
    return Neighbors(kept_before[offsets], distances[is_other], indices[is_other])

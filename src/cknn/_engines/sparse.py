"""Which engine serves sparse rows best. A poor choice costs only time."""

from cknn._engines.base import Engine
from cknn._engines.dense import DenseRows
from cknn._engines.inverted import InvertedEngine
from cknn._engines.selection import build_index
from cknn._metrics.base import CompiledMetric
from cknn._types import Rows
from cknn._validation.values import MOST_DENSE_COLUMNS

# With no more values than this for each entry, as in many one-hot tables, a query's postings cost
# more than a scan of the zeros too. The rows then get a dense copy, whose size this also limits.
VALUES_PER_ENTRY = 12
FEWEST_ENTRIES = 1 << 13  # below which a dense index does not repay building it


def build_sparse_index(rows: Rows, metric: CompiledMetric, n_jobs: int | None) -> Engine:
    if is_dense_enough(rows) and metric.kernel(rows).has_proxy:
        dense = DenseRows(rows.toarray(), metric, copy=False, lazy=False, n_jobs=n_jobs)
        return build_index(dense, "auto", n_jobs)
    return InvertedEngine(rows, metric, n_jobs)


def is_dense_enough(rows: Rows) -> bool:
    n_rows, n_columns = map(int, rows.shape)
    fewest = max(n_rows * n_columns / VALUES_PER_ENTRY, FEWEST_ENTRIES)
    return bool(rows.nnz >= fewest) and n_columns <= MOST_DENSE_COLUMNS

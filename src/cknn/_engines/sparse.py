"""Which engine serves sparse rows best. A poor choice costs only time."""

import numpy as np

from cknn._data.values import MOST_DENSE_COLUMNS
from cknn._engines.base import Engine
from cknn._engines.dense import DenseRows
from cknn._engines.inverted import InvertedEngine
from cknn._engines.selection import EngineChoice
from cknn._metrics.base import CompiledMetric
from cknn._types import Rows

# Where a few columns are often used, as in one-hot tables, a query's postings can cost more than a
# dense scan of the zeros too. The rows then get a dense copy, if it is not too large.
VALUES_PER_POSTING = 128  # that the scan gets through in the same time
VALUES_PER_ENTRY = 32  # at most, in the copy
FEWEST_ENTRIES = 1 << 13  # below which a dense index does not repay building it


def build_sparse_index(rows: Rows, metric: CompiledMetric, n_jobs: int | None) -> Engine:
    if is_dense_enough(rows) and metric.kernel(rows).has_proxy:
        dense = DenseRows(rows.toarray(), metric, copy=False, lazy=False, n_jobs=n_jobs)
        choice = EngineChoice(dense, "auto")
        choice.build(n_jobs)
        return choice.engine
    return InvertedEngine(rows, metric, n_jobs)


def is_dense_enough(rows: Rows) -> bool:
    n_rows, n_columns = map(int, rows.shape)
    fewest = max(n_rows * n_columns / VALUES_PER_ENTRY, FEWEST_ENTRIES)
    if rows.nnz < fewest or n_columns > MOST_DENSE_COLUMNS:
        return False
    lengths = np.bincount(rows.indices).astype(np.float64)
    postings_per_query = (lengths * lengths).sum() / n_rows
    return bool(VALUES_PER_POSTING * postings_per_query >= n_rows * n_columns)

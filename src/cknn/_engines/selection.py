"""Which index serves dense rows best. A poor choice costs only time."""

from cknn._engines.dense import DenseRows
from cknn._engines.indexed import IndexedEngine
from cknn._engines.kd_tree import KdTreeEngine
from cknn._engines.quantized_scan import ScanEngine

# With more axes the scan is as fast even on rows that fill few dimensions, since its cells shrink
# to suit them, and on rows that fill many it is tens of times faster.
TREE_AXES = 3


def build_index(rows: DenseRows, algorithm: str, n_jobs: int | None) -> IndexedEngine:
    has_few_axes = rows.metric.supports_tree and rows.kernel.n_axes <= TREE_AXES
    if algorithm == "kd_tree" or (algorithm == "auto" and has_few_axes):
        return KdTreeEngine(rows, n_jobs)
    return ScanEngine(rows, n_jobs)

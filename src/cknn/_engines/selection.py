"""Which engine serves dense rows, and when its index is built. A poor choice costs only time.

We cannot know how many queries will come, so we follow the ski-rental rule: stay with an engine
until its searches have cost as much as building a better one would, and then build that. This costs
at most twice as much as the best choice in hindsight.
"""

from cknn._engines.base import Engine
from cknn._engines.brute import BruteEngine
from cknn._engines.dense import DenseRows
from cknn._engines.kd_tree import KdTreeEngine
from cknn._engines.projected_scan import ProjectedEngine
from cknn._engines.projection import SAMPLED_ROWS, find_projection
from cknn._engines.quantized_scan import ScanEngine, scan_cycles
from cknn._types import Rows

# With more axes the scan is as fast even on rows that fill few dimensions, since its cells shrink
# to suit them, and on rows that fill many it is tens of times faster.
TREE_AXES = 3
SMALL_VALUES = 1 << 13  # so few are indexed only once searches have repaid it
FEWEST_PROJECTED_ROWS = 4 * SAMPLED_ROWS
FEWEST_PROJECTED_AXES = 100  # with fewer, the first stage costs most of what it saves


class EngineChoice:
    """Brute force, then an index, and then for wide rows perhaps an index with projections."""

    def __init__(self, rows: DenseRows, algorithm: str) -> None:
        self.rows, self.algorithm, kernel = rows, algorithm, rows.kernel
        self.engine: Engine = BruteEngine(rows, 0, len(rows.array))
        self.may_index = kernel.has_proxy
        self.may_project = (
            kernel.has_proxy
            and kernel.has_l2_codes
            and not kernel.stretches_queries  # for which it costs more than it saves
            and algorithm != "kd_tree"
            and len(rows.array) >= FEWEST_PROJECTED_ROWS
            and kernel.n_axes >= FEWEST_PROJECTED_AXES
        )
        self.n_queries, self.brute_cycles = 0, 0.0  # of the searches so far

    @property
    def is_final(self) -> bool:
        return not (self.may_index or self.may_project)

    def start(self, n_jobs: int | None) -> None:
        """Build an index at once, unless it is better chosen when the queries are known."""
        can_wait = self.rows.array.size <= SMALL_VALUES or self.may_project
        if self.algorithm != "auto" or not can_wait:
            self.build(n_jobs)

    def is_due(self, n_queries: int) -> bool:
        """Account for a search, and say whether to `upgrade` before it."""
        self.brute_cycles += n_queries * self.engine.cycles(0, n_queries)
        self.n_queries += n_queries
        return self._index_pays() or self._projection_pays()

    def upgrade(self, queries: Rows, n_jobs: int | None) -> None:
        if self._projection_pays():
            self.rows.validate(n_jobs)
            projection = find_projection(self.rows, queries, self.n_queries, n_jobs)
            if projection is not None:
                self.engine, self.may_index = ProjectedEngine(self.rows, projection, n_jobs), False
            self.may_project = False
        if self._index_pays():
            self.build(n_jobs)

    def build(self, n_jobs: int | None) -> None:
        if self.may_index:
            rows = self.rows
            rows.validate(n_jobs)
            has_few_axes = rows.metric.supports_tree and rows.kernel.n_axes <= TREE_AXES
            is_tree = self.algorithm == "kd_tree" or (self.algorithm == "auto" and has_few_axes)
            self.engine = (KdTreeEngine if is_tree else ScanEngine)(rows, n_jobs)
            self.may_index = False

    def _index_pays(self) -> bool:
        kernel = self.rows.kernel
        row_cycles = 100 + kernel.n_axes + 2 * kernel.cycles
        cost = 400_000 + len(self.rows.array) * row_cycles  # the first is for the calls themselves
        return self.may_index and (self.algorithm == "kd_tree" or self.brute_cycles > cost)

    def _projection_pays(self) -> bool:
        """Projecting costs about three cycles for each value, and saves about half of a scan. The
        search for axes may come to nothing, so it must be a small part of the whole."""
        if not self.may_project:
            return False
        n_rows, n_axes = len(self.rows.array), self.rows.kernel.n_axes
        projecting, trying = 3 * n_rows * n_axes, SAMPLED_ROWS * (24 * n_axes + 2000)
        scanning = self.n_queries * scan_cycles(self.rows, 0, self.n_queries)
        return scanning > max(2 * projecting, 10 * trying)

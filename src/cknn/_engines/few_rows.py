"""The engine for few rows, such as centres or stations. It takes a gang of queries at a time."""

from cknn._core import kernels
from cknn._data.rows import Rows
from cknn._engines.base import Kind, Space
from cknn._engines.dense import DenseEngine
from cknn._threads import check_signals
from cknn._types import Request

GANG = 16
MOST_ROWS = 4096  # With more, another index is the quicker at any width.
FEWEST_TRIED = 64  # With fewer rows, even codes that ruled nothing out would cost little.


class FewRowsEngine(DenseEngine):
    name = "few_rows"
    smallest_block = GANG

    @staticmethod
    def serves(space: Space, kind: Kind) -> bool:
        kernel = space.kernel
        is_served = kernel.sums_squares or (kernel.sums_products and kernel.normalises_rows)
        return is_served and space.algorithm == "auto" and space.n_rows <= MOST_ROWS

    def __init__(self, space: Space) -> None:
        self.space, n_rows, n_columns = space, space.n_rows, space.kernel.n_columns
        self.build_cycles = 20_000 + n_rows * (25 + n_columns)
        self.filtering_cycles = 50 + n_columns + n_rows * (0.17 + n_columns / 72)

    def build(self, queries: Rows, n_queries: float, n_jobs: int | None) -> bool:
        """It declines if the codes cannot tell each row from many others, as in tight clusters."""
        self.take_in(space := self.space, False, n_jobs)
        codes = kernels.ShortCodes(space.rows.matrix, space.kernel)
        self.prepared = kernels.PreparedSearch(kernels.FewRowsSearch, codes)
        if space.n_rows < FEWEST_TRIED:
            return True
        sample = kernels.Matrix(space.rows.to_dense()[:: space.n_rows // GANG])
        block = self.prepared.chunk(sample).run(Request(1), 0, 0, GANG, check_signals)
        return block.work[2] <= GANG * (4 + space.n_rows / 128)

    def cycles(self, k: int, n_queries: int) -> float:
        """Few queries cannot fill a gang. For a large K, the rows are ranked and not the groups."""
        n_rows = self.space.n_rows
        ranking = k * n_rows / (16 if 16 * k > n_rows else 256)
        ganged = (self.filtering_cycles + ranking) * max(GANG / n_queries, 1)
        # No lane is idle, so a neighbour's distance costs half of what it does elsewhere.
        return ganged + k * (self.space.refining_cycles - self.space.kernel.cycles)

    def cycles_for(self, request: Request, k: int, n_queries: int) -> float:
        """A ball may hold many rows, and only this engine would measure each of them."""
        n_more = 0 if request.k else self.space.n_rows / 16
        return self.cycles(k, n_queries) + n_more * self.space.refining_cycles

    @property
    def nbytes(self) -> int:
        return self.space.n_rows * (16 + 2 * self.space.kernel.n_columns)

    def prepare(
        self, queries: Rows, first_query: int, request: Request, n_jobs: int | None
    ) -> "kernels.Chunk":
        return self.prepared.chunk(queries.matrix)

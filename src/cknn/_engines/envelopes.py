"""The engine for time warping. It needs no index, since it makes envelopes as the rows go by."""

from cknn._core import kernels
from cknn._engines.base import Chunk
from cknn._engines.brute import BruteEngine
from cknn._engines.dense import as_matrix
from cknn._types import Request, Rows


class EnvelopeEngine(BruteEngine):
    name = "envelopes"
    smallest_block = 4

    def prepare(
        self, queries: Rows, first_query: int, request: Request, n_jobs: int | None
    ) -> Chunk:
        rows, matrix = self.rows, as_matrix(queries)
        return Chunk(
            lambda first, last, check: kernels.EnvelopeSearch(
                rows.matrix, rows.kernel, matrix, self.first_row, self.last_row
            )
        )

"""The engine for time warping. It makes the envelopes that filter the rows as those go by."""

import numpy as np
from numpy.typing import NDArray

from cknn._core import kernels
from cknn._data.rows import Rows
from cknn._data.series import SeriesRows
from cknn._engines.base import Space
from cknn._engines.brute import BruteEngine
from cknn._metrics.time_warping import TimeWarping
from cknn._types import Request


class EnvelopeEngine(BruteEngine):
    name = "envelopes"
    rows_type = SeriesRows
    metric_type = TimeWarping
    is_specialist = True
    smallest_block = 4

    @staticmethod
    def take_in(space: Space, copy: bool, n_jobs: int | None) -> None:
        """The reader of series has checked their values."""
        space.rows, space.is_validated = space.rows.copy() if copy else space.rows, True

    def build(self, queries: Rows, n_queries: float, n_jobs: int | None) -> bool:
        rows, kernel = self.space.rows, self.space.kernel
        self.arguments = kernels.EnvelopeSearch, rows.matrix, kernel, _by_length(rows)
        self.prepared = kernels.PreparedSearch(*self.arguments, 0, self.space.n_rows)
        return True

    def prepare(
        self, queries: Rows, first_query: int, request: Request, n_jobs: int | None
    ) -> "kernels.Chunk":
        return self.prepared.chunk(self.space.rows.alike(queries).matrix, _by_length(queries))


def _by_length(rows: Rows) -> NDArray[np.int32] | None:
    """Series of like lengths share tighter envelopes."""
    assert isinstance(rows, SeriesRows)
    return None if rows.has_one_length else rows.lengths.argsort(kind="stable").astype(np.int32)

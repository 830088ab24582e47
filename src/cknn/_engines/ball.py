"""Planning the k-d tree's searches within a radius. A ball may hold no rows or all of them, so a
few are counted first, which costs much less than listing them."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from cknn._core import kernels
from cknn._threads import check_signals
from cknn._types import Request

QUERIES_PER_SAMPLE = 64
MOST_SAMPLES = 32


class TypicalBall(NamedTuple):
    """The means over a sample."""

    n_rows: float
    nodes_visited: float
    rows_filtered: float

    def estimate(self, request: Request) -> tuple[int, float]:
        """How many neighbours a query lists, and the cycles that it takes."""
        n_listed = 0 if request.form == "counts" else self.n_rows
        n_nodes = max(self.nodes_visited, 1)  # even a query that visits none takes some time
        return int(n_listed) + 1, 80 * n_nodes + 2 * self.rows_filtered + 8 * n_listed


def typical_ball(
    search: "kernels.Search", request: Request, first_query: int, n_queries: int
) -> TypicalBall | None:
    """None if a query is unusable, which the search itself then reports."""
    size = min(n_queries // QUERIES_PER_SAMPLE + 1, MOST_SAMPLES)
    sample = ((np.arange(size) + 0.5) * (n_queries / size)).astype(np.int32)
    counting = Request(radius=request.radius, form="counts", shells=request.shells)
    with suppress(kernels.UnusableRow):
        search.run(counting, first_query, False, sample, 0, size, check_signals)
        assert search.counts is not None
        totals = search.counts.sum(), search.nodes_visited, search.rows_filtered
        return TypicalBall(*(total / size for total in totals))
    return None

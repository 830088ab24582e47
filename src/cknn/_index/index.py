"""The index: training rows that can be searched, with the checks and progress that users get."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cknn._errors import InvalidDataError
from cknn._index.results import join, place
from cknn._index.segment import Segment
from cknn._index.verification import LARGE_BATCH, WATCHED_PAIRS, Verifier
from cknn._metrics.base import Metric
from cknn._metrics.registry import check_algorithm
from cknn._types import (
    Block,
    Consumer,
    Neighbors,
    Progress,
    Request,
    Rows,
    SearchOptions,
    VerifiedQueries,
)
from cknn._validation.parameters import check_enough_rows
from cknn._validation.schema import Schema


class NeighborIndex:
    """Queries are rows from `schema.check_queries`. None stands for the training rows, each of
    which is then left out of its own answer. `copy` and `lazy` are as for `Segment`."""

    def __init__(
        self,
        rows: Rows,
        schema: Schema,
        metric: Metric,
        algorithm: str = "auto",
        *,
        copy: bool = True,
        lazy: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.schema, self.metric, self.n_rows = schema, metric, int(rows.shape[0])
        self.algorithm = check_algorithm(algorithm, metric, rows)
        with schema.naming_columns():
            self.segment = Segment(
                rows, metric, self.algorithm, copy=copy, lazy=lazy, n_jobs=n_jobs
            )
        self._is_unverified = True

    @property
    def rows(self) -> Rows:
        return self.segment.rows

    def count(self, queries: Rows | None) -> int:
        return self.n_rows if queries is None else int(queries.shape[0])

    def available(self, skips_itself: bool, request: Request) -> int:
        """The fewest rows that any query can have as neighbours."""
        return available_rows(self.n_rows, skips_itself, request)

    def search(
        self, queries: Rows | None, request: Request, consume: Consumer, options: SearchOptions
    ) -> VerifiedQueries:
        """Call `consume` with each block of answers, on any thread and in any order.

        Returns the queries that were held against the oracle, with their neighbours.
        """
        k, radii, _, mask, groups = request
        n_queries = self.n_rows if queries is None else queries.shape[0]
        if options.progress is True:
            with progress_bar(n_queries, "Searching") as bar:
                return self.search(queries, request, consume, options._replace(progress=bar))
        if radii is not None:  # which may leave a query fewer than K rows in any case
            self.metric.check_radius(radii)
        elif k is not None and (k >= self.n_rows or mask is not None or groups is not None):
            available = self.available(queries is None, request)
            check_enough_rows("n_neighbors", k, available, self.n_rows)

        verifier = None
        is_owed = self._is_unverified or n_queries >= LARGE_BATCH
        is_watched = is_owed or n_queries * self.n_rows >= WATCHED_PAIRS
        if is_watched if options.verify == "auto" else options.verify:
            verifier = Verifier(self.rows, self.metric, queries, request, options.verify, is_owed)
            consume = verifier.before(consume)
        try:
            self.segment.search(queries, request, consume, options)
        except InvalidDataError as error:
            self.schema.name_column(error)
            raise
        if verifier is None:
            return ()
        verified = verifier.finish()
        self._is_unverified &= not n_queries
        return verified

    def collect(
        self, queries: Rows | None, request: Request, options: SearchOptions
    ) -> tuple[Neighbors, VerifiedQueries]:
        """The whole answer of `search`, in the order of the queries."""
        n_queries = self.count(queries)
        if n_queries > 1 and request.has_fixed_length and (request.k or 0) <= self.n_rows:
            whole = Neighbors.empty(np.full(n_queries, request.k))  # too much fails at once
            return whole, self.search(queries, request, lambda block: place(whole, block), options)
        blocks: list[Block] = []
        verified = self.search(queries, request, blocks.append, options)
        return join(blocks, n_queries), verified

    def collect_lists(
        self, queries: Rows | None, request: Request, options: SearchOptions, with_distances: bool
    ) -> list[NDArray[np.object_]]:
        """The distances, if wanted, and the indices, each as an array with one array for each
        query. Nothing else is kept, and nothing is joined, so it needs little beyond its result."""
        lists = [np.empty(self.count(queries), object) for _ in range(1 + with_distances)]

        def keep(block: Block) -> None:
            parts: list[NDArray[Any]] = [block.found.distances, block.found.indices]
            for whole, values in zip(lists, parts[-len(lists) :], strict=True):
                whole[block.queries] = block.found.split(values.copy())  # less the spare room

        self.search(queries, request, keep, options)
        return lists


def available_rows(n_rows: int, skips_itself: bool, request: Request) -> int:
    mask, groups = request.mask, request.groups
    n_kept = n_rows if mask is None else int(np.count_nonzero(mask))
    if groups is not None and skips_itself:
        return n_kept - int(np.bincount(groups if mask is None else groups[mask]).max(initial=0))
    return max(n_kept - skips_itself, 0)


@contextmanager
def progress_bar(total: int, title: str) -> Iterator[Progress]:
    try:
        from tqdm.auto import tqdm
    except ImportError as error:
        raise ImportError("progress=True needs tqdm: pip install tqdm") from error
    with tqdm(total=total, desc=title, unit=" queries") as bar:
        yield lambda done, _: bar.update(done - bar.n)

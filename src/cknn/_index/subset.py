"""Searching only the few rows that a filter admits, in place of all the rows.

An index finds the nearest rows first, and asks the filter afterwards. If that admits only one row
in a thousand, a query passes over a thousand for each neighbour. It is then quicker to start from
the filter's list of rows: by brute force, or in a copy with its own engine if many queries share
the list.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cknn._core import kernels
from cknn._data.query_rules import Spans
from cknn._data.row_filter import RowFilter
from cknn._data.rows import Rows
from cknn._engines.base import CHUNK_QUERIES, CHUNK_VALUES, Engine
from cknn._engines.kd_tree import MOST_AXES
from cknn._engines.listed import ListedEngine, Lister
from cknn._errors import LocatedError
from cknn._types import Block, Consumer, Integers, Mask, Request, SearchOptions

PASSING_CYCLES = 50  # The k-d tree spends this on each near row that the filter then leaves out.
SCAN_PASSING = 10  # The scan spends so many times as much, since it takes rows in no order.
SLOW_PASSING = 40  # And so does either under a slow rule, which misses the cache.
COPY_CYCLES = 400_000  # The calls for a copy and its engine take this long, however few its rows.
QUERY_CYCLES = 600  # No copy answers a query in less.
LARGEST_SHARE = 1 / 4  # A list with more of the rows than this is never used.


class Part(NamedTuple):
    """Some of a search's queries, and the rows that they need. None stands for all."""

    queries: Integers | None
    # The rows ascend, so ties fall the same way. They are listed only when their turn comes.
    rows: Callable[[], Integers] | None
    # It gives the engine, from those rows' positions, the queries, their request and `n_jobs`.
    plan: Callable[[Integers | None, Rows, Request, int | None], "Engine | Subset"]


class Subset(NamedTuple):
    """It is searched as an engine is. Each query is in one part."""

    parts: list[Part]
    query_cycles: float
    name: str = "subset"

    def cycles(self, k: int, n_queries: int) -> float:
        return self.query_cycles

    def search(
        self, queries: Rows, request: Request, consume: Consumer, options: SearchOptions
    ) -> None:
        # Queries are copied a portion at a time, since they may be larger than the memory.
        size = min(CHUNK_VALUES * queries.shape[0] // (queries.size + 1) + 1, CHUNK_QUERIES)
        for part in self.parts:
            if (chosen := part.queries) is None:
                _search_part(part, queries, request, consume, options)
                continue
            for first in range(0, len(chosen), size):
                portion = part._replace(queries=chosen[first : first + size])
                _search_part(portion, queries, request, consume, options)


def _search_part(
    part: Part, queries: Rows, request: Request, consume: Consumer, options: SearchOptions
) -> None:
    chosen, positions = part.queries, None if part.rows is None else part.rows()
    row_filter: RowFilter | None = request.filter
    assert row_filter is not None
    if chosen is not None:
        queries, row_filter = queries.take(chosen), row_filter.for_queries(chosen)
        request = request._replace(radius=request.radius_for(chosen))
    if positions is not None:
        row_filter = row_filter.for_admitted(positions)
        if (weights := request.output.weights) is not None:
            request = request._replace(output=request.output._replace(weights=weights[positions]))
    request, from_consumer = request._replace(filter=row_filter), []

    def renumber(block: Block) -> None:
        if chosen is not None:
            block = block._replace(queries=chosen[block.queries])
        if positions is not None:
            found = block.found._replace(indices=positions[block.found.indices])
            block = block._replace(found=found)
        try:
            consume(block)
        except LocatedError as error:  # whose numbers are right already
            from_consumer.append(error)
            raise

    try:
        engine = part.plan(positions, queries, request, options.n_jobs)
        engine.search(queries, request, renumber, options)
    except LocatedError as error:
        if error not in from_consumer:
            error.renumber(positions, chosen)
        raise


class Division(NamedTuple):
    """How the queries of a search are best served. Each is in one of the three."""

    is_listed: Mask  # by brute force over its list
    copied: list[Integers]  # groups of queries that share a list, and get a copy of its rows
    is_left: Mask  # to the engine of all the rows


def divide(
    spans: Spans, is_slow: bool, rows: Rows, k: int, cycles: float, lister: Lister | None
) -> Division:
    """`cycles` are those of a query without a filter."""
    (starts, sizes), n_rows = spans, rows.shape[0]
    passing = PASSING_CYCLES
    if isinstance(lister, ListedEngine) and (is_slow or rows.shape[1] > MOST_AXES["nearest"]):
        passing *= SLOW_PASSING if is_slow else SCAN_PASSING
    costs = cycles + float(passing * k * n_rows) / (sizes + k)
    is_short = sizes <= LARGEST_SHARE * n_rows
    is_listed = np.zeros(len(sizes), bool)
    if lister is not None:
        extent = int(starts.max() - starts.min() + sizes.max()) + 1
        listing = sizes * lister.row_cycles(int(sizes.sum()) / extent)
        is_listed = is_short & (listing < costs)
        costs = np.where(is_listed, listing, costs)
    copied, is_left = [], ~is_listed
    gains = costs - (QUERY_CYCLES + cycles / n_rows * sizes)
    hopeful = np.flatnonzero(is_short & (gains > 0))
    if (gains := gains[hopeful]).sum() > COPY_CYCLES:
        # A list repays its copy if it has so many queries that their gains add up to the cost.
        needed = (COPY_CYCLES + sizes[hopeful] * (200 + 16 * rows.size / n_rows)) / gains
        keys = starts[hopeful] * (n_rows + 1) + sizes[hopeful]
        distinct, counts = np.unique(keys, return_counts=True)
        if counts.max() > needed.min():
            pays = np.flatnonzero(counts[kernels.counts_below(distinct, keys)] > needed)
            pays = pays[keys[pays].argsort(kind="stable")]
            groups = np.split(hopeful[pays], np.flatnonzero(np.diff(keys[pays])) + 1)
            copied = [group for group in groups if len(group)]
            is_listed[hopeful[pays]] = is_left[hopeful[pays]] = False
    return Division(is_listed, copied, is_left)

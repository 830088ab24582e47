"""Searching a copy of the few rows that a filter admits, in place of all the rows."""

from collections.abc import Callable
from typing import NamedTuple

from cknn._data.rows import Rows
from cknn._engines.base import Engine
from cknn._errors import renumbered
from cknn._types import Block, Consumer, Integers, Request, SearchOptions


class Subset(NamedTuple):
    """It is searched as an engine is. The rows ascend, so ties fall the same way."""

    positions: Integers
    plan: Callable[[int | None], "Engine | Subset"]  # gives the copy's engine, for some `n_jobs`
    name: str = "subset"

    def cycles(self, k: int, n_queries: int) -> float:
        return len(self.positions)

    def search(
        self, queries: Rows, request: Request, consume: Consumer, options: SearchOptions
    ) -> None:
        def renumber(block: Block) -> None:
            found = block.found._replace(indices=self.positions[block.found.indices])
            consume(block._replace(found=found))

        output = request.output
        if output.weights is not None:
            output = output._replace(weights=output.weights[self.positions])
        request = request._replace(filter=None, output=output)
        with renumbered(rows=self.positions):
            self.plan(options.n_jobs).search(queries, request, renumber, options)

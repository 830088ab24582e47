"""The engine for an empty tree, or a model whose rows have all been removed."""

import numpy as np

from cknn._data.rows import Rows
from cknn._engines.base import Engine
from cknn._types import Block, Consumer, Neighbors, Request, SearchOptions


class NoRowsEngine(Engine):
    name = "no rows"

    def cycles(self, k: int, n_queries: int) -> float:
        return 0

    def search(
        self, queries: Rows, request: Request, consume: Consumer, options: SearchOptions
    ) -> None:
        n_queries, (form, shells, _) = queries.shape[0], request.output
        counts = np.zeros((n_queries, 1 if shells is None else len(shells)))
        found = Neighbors.empty(np.zeros(n_queries, np.int64))
        consume(Block(slice(0, n_queries), found, counts if form == "counts" else None))

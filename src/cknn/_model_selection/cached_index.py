"""The index of the model that a scorer gets. It answers for the held-out rows, at any K up to the
largest, from the fold's one search."""

import numpy as np

from cknn._data.rows import Rows
from cknn._index.index import NeighborIndex
from cknn._index.search import Search
from cknn._types import (
    Block,
    Consumer,
    Data,
    Integers,
    Neighbors,
    Request,
    SearchOptions,
    VerifiedQueries,
)


class CachedIndex(NeighborIndex):
    """In its searches, None stands for the held-out rows, which the user knows as `held_out`."""

    def __init__(
        self, index: NeighborIndex, held_out: Data, are_own: bool, k: int, found: Neighbors
    ) -> None:
        vars(self).update(vars(index))
        self._held_out, self._holds_out_own_rows = held_out, are_own
        self._largest_k, self._found = k, found

    def ask(
        self,
        X: Data,
        request: Request,
        mask: Data,
        groups: Integers | None,
        options: SearchOptions,
        owner: str,
    ) -> Search:
        if X is not None and X is not self._held_out:
            queries = self.schema.check_table(X, owner, warns=False).rows
            if not self._holds_out_own_rows:
                return self.search_for(queries, X, request, mask, None, options)
            if not queries.equals(self.rows):
                raise ValueError(
                    "With cv=None, a scorer must ask about all of the X that it is given, in "
                    "order, since any other copy of a row would vote for itself. Select from the "
                    "predictions instead, or set cv to a number of folds."
                )
        is_plain = mask is None and request.radius is None
        if request.k is None or request.k > self._largest_k or not is_plain:
            raise ValueError(
                f"A scorer can ask for at most {self._largest_k} neighbours, without a mask."
            )
        return Search(self, None, request, options)

    def count(self, queries: Rows | None) -> int:
        return len(self._found.offsets) - 1 if queries is None else queries.shape[0]

    def collect(
        self, queries: Rows | None, request: Request, options: SearchOptions
    ) -> tuple[Neighbors, VerifiedQueries]:
        if queries is not None:
            return super().collect(queries, request, options)
        return truncate(self._found, request.k or 0, request.keep_ties), ()

    def search(
        self, queries: Rows | None, request: Request, consume: Consumer, options: SearchOptions
    ) -> VerifiedQueries:
        if queries is not None:
            return super().search(queries, request, consume, options)
        consume(Block(slice(0, self.count(None)), self.collect(None, request, options)[0]))
        return ()


def truncate(found: Neighbors, k: int, keep_ties: bool) -> Neighbors:
    """The answer for K, cut from that for a K at least as large."""
    offsets, distances, indices = found
    if keep_ties:
        kth_distances = distances[offsets[:-1] + k - 1]
        return found.where(distances <= np.repeat(kth_distances, np.diff(offsets)))
    places = (offsets[:-1, None] + np.arange(k)).ravel()
    starts = np.arange(len(offsets), dtype=np.int64) * k
    return Neighbors(starts, distances[places], indices[places])

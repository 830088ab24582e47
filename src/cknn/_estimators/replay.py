"""A searcher that answers for one set of queries from neighbours that were found already."""

from typing import Any

import numpy as np

from cknn._validation.tables import is_sparse
from cknn._index.verification import Passed
from cknn._prediction.weights import Rule
from cknn._estimators.searcher import Searcher, Settings
from cknn._types import Neighbors, Request, Rows


def prefix(found: Neighbors, k: int, keep_ties: bool) -> Neighbors:
    """The answer for K, cut from that for a K at least as large."""
    offsets, distances, indices = found
    lengths = np.diff(offsets)
    if keep_ties:
        kept = distances <= np.repeat(distances[offsets[:-1] + k - 1], lengths)
        ends = np.concatenate([[0], np.cumsum(kept, dtype=np.int64)])
        return Neighbors(ends[offsets], distances[kept], indices[kept])
    places = (offsets[:-1, None] + np.arange(k)).ravel()
    return Neighbors(
        np.arange(len(offsets), dtype=np.int64) * k, distances[places], indices[places]
    )


def _are_equal(a: Rows, b: Rows) -> bool:
    if is_sparse(a) or is_sparse(b):
        return bool(a.shape == b.shape and not (a != b).sum())
    return np.array_equal(a, b, equal_nan=True)


class Replay(Searcher):
    """Lets a scorer call `predict` on the held-out rows for each K without a search for each.

    It knows those rows by identity. Anything else that a scorer asks is searched for as usual,
    unless the held-out rows are the training rows, which would then find themselves.
    """

    def __init__(
        self,
        searcher: Searcher,
        held_out: Any,
        are_training_rows: bool,
        request: Request,
        found: Neighbors,
    ) -> None:
        vars(self).update(vars(searcher))
        self._held_out, self._request, self._found = held_out, request, found
        self._are_training_rows = are_training_rows

    def queries(self, X: Any, owner: str, name: str = "X", warns: bool = True) -> Rows | None:
        queries = None if X is self._held_out else super().queries(X, owner, name, warns=False)
        if queries is None or not self._are_training_rows:
            return queries
        if not _are_equal(queries, self.index.rows):
            raise ValueError(
                "With cv=None, a scorer must ask about all of the X that it is given, in order, "
                "since any other copy of a row would vote for itself. Select from the "
                "predictions instead, or set cv to a number of folds."
            )
        return None

    def answer(self, queries: Rows | None, request: Request, rule: Rule, settings: Settings) -> Any:
        return rule(*self.collect(queries, request, settings))

    def collect(
        self, queries: Rows | None, request: Request, settings: Settings
    ) -> tuple[Neighbors, Passed]:
        k, largest = request.k, self._request.k
        if queries is not None:
            return super().collect(queries, request, settings)
        if k is None or largest is None or k > largest or request.mask is not None:
            raise ValueError(f"A scorer can ask for at most {largest} neighbours, without a mask.")
        return prefix(self._found, k, request.keep_ties), ()

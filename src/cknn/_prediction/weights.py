"""Rules that turn neighbours into predictions. They know nothing of how neighbours are found."""

from abc import ABC, abstractmethod
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cknn import oracle
from cknn._validation.parameters import Weights
from cknn._index.verification import Passed, mismatch
from cknn._core import vote
from cknn._estimators.ragged import split
from cknn._types import Floats, Integers, Neighbors, Where

Tables: TypeAlias = list[NDArray[Any]]
# What a rule fills in, block by block: its tables, the queries that had no voters, and those among
# them that did have neighbours, all at infinity.
Sheet: TypeAlias = tuple[Tables, list[Integers], list[Integers]]
QUERIES_SHOWN = 10


class Rule(ABC):
    """Either `allocate`, `fill` in any order from any threads, and `finish`; or one call for all.

    Weights from a function allow only the second, since the function sees the whole batch.
    `is_ragged` says that queries differ in their number of neighbours, which may be 0.
    """

    def __init__(self, weights: Weights, is_ragged: bool) -> None:
        self.weights, self.is_ragged = weights, is_ragged

    def __call__(self, found: Neighbors, passed: Passed = ()) -> Any:
        n_queries = len(found.offsets) - 1
        sheet = self.allocate(n_queries)
        given = self.call_weights(found) if callable(self.weights) and n_queries else None
        self.fill(sheet, slice(0, n_queries), found, given)
        for query, neighbors in passed:
            span = slice(*found.offsets[query : query + 2])
            weights = None if given is None else given[span].tolist()
            self.verify([table[query] for table in sheet[0]], query, neighbors, weights)
        return self.finish(sheet)

    def allocate(self, n_queries: int) -> Sheet:
        return self._tables(n_queries), [], []

    def fill(
        self, sheet: Sheet, where: Where, found: Neighbors, given: Floats | None = None
    ) -> None:
        if self._write(sheet[0], where, found, given):
            numbers, is_outlier = query_numbers(where), lacks_voters(found)
            sheet[1].append(numbers[is_outlier])
            sheet[2].append(numbers[is_outlier & (np.diff(found.offsets) > 0)])

    def finish(self, sheet: Sheet) -> Any:
        tables, *parts = sheet
        if parts[0]:
            self._answer_outliers(tables, *(np.sort(np.concatenate(part)) for part in parts))
        return self._result(tables)

    def verify(
        self,
        entries: list[Any],
        query: int,
        neighbors: list[oracle.Neighbor],
        given: list[float] | None = None,
    ) -> None:
        """Hold one query's entry in each table against the oracle's for these neighbours."""
        if neighbors := oracle.voters(neighbors):
            if given is None:
                inverts = self.weights == "distance"
                given = [oracle.inverse(d) if inverts else 1.0 for d, _ in neighbors]
            rows = [number for _, number in neighbors]
            for output, entry in enumerate(entries):
                answer, expected = self._beside_oracle(output, entry, rows, given[: len(rows)])
                if answer != expected:
                    mismatch(query, "vote", answer, expected)

    def _votes(
        self, found: Neighbors, given: Floats | None, row_weight: Floats | None
    ) -> Floats | None:
        """Each neighbour's vote, or None if all count 1."""
        inverts = self.weights == "distance"
        if given is None and row_weight is None and not inverts:
            return None
        votes = np.empty(len(found.indices))
        weights = found.distances if inverts else given
        vote.weigh(found.offsets, found.indices, weights, inverts, row_weight, votes)
        return votes

    def call_weights(self, found: Neighbors) -> Floats:
        assert callable(self.weights)
        distances = found.distances.copy()  # the function may write to them
        if self.is_ragged:
            try:
                parts = self.weights(split(distances, found.offsets))
            except TypeError as error:
                raise TypeError(
                    f"The weights function failed: {error}. Under a radius or distance_ties='all' "
                    "it gets an array for each query, so write it like "
                    "lambda distances: [np.exp(-d) for d in distances]."
                ) from error
            shapes = [(n,) for n in np.diff(found.offsets)]
            fits = np.iterable(parts) and [np.shape(part) for part in parts] == shapes
        else:
            distances = distances.reshape(len(found.offsets) - 1, -1)
            parts = self.weights(distances)
            fits = np.shape(parts) == distances.shape
        if not fits:
            raise ValueError("The weights function must return one weight for each distance.")
        flat = np.concatenate(list(parts)) if self.is_ragged else np.ravel(parts)
        weights = np.where(found.distances < np.inf, np.asarray(flat, dtype=np.float64), 0.0)
        if not (weights >= 0).all():
            at = (weights >= 0).argmin()
            query = np.searchsorted(found.offsets, at, side="right") - 1
            raise ValueError(
                f"The weights function gave {weights[at]} to a neighbour of query {query}, "
                "but weights must be at least 0."
            )
        return weights

    @abstractmethod
    def _tables(self, n_queries: int) -> Tables: ...

    @abstractmethod
    def _write(self, tables: Tables, where: Where, found: Neighbors, given: Floats | None) -> int:
        """Return the number of queries without voters."""

    @abstractmethod
    def _answer_outliers(self, tables: Tables, outliers: Integers, distant: Integers) -> None: ...

    @abstractmethod
    def _result(self, tables: Tables) -> Any: ...

    @abstractmethod
    def _beside_oracle(
        self, output: int, entry: Any, rows: list[int], weights: list[float]
    ) -> tuple[object, object]:
        """An entry of a table and the oracle's, in a form in which they can be compared."""


def query_numbers(where: Where) -> Integers:
    if isinstance(where, slice):
        return np.arange(where.start, where.stop, dtype=np.int64)
    return np.ascontiguousarray(where, dtype=np.int64)


def lacks_voters(found: Neighbors) -> NDArray[np.bool_]:
    """Which queries have no neighbours, or none at a finite distance."""
    nearest = np.append(found.distances, np.inf)[found.offsets[:-1]]
    return np.asarray((nearest == np.inf) | (np.diff(found.offsets) == 0))


def why_no_voters(outliers: Integers, distant: Integers) -> str:
    """`distant` are those of the outliers whose neighbours are all at infinity."""
    causes = []
    if len(distant) < len(outliers):
        empty = np.setdiff1d(outliers, distant)
        causes.append(f"No neighbors found within the radius of {list_queries(empty)}")
    if len(distant):
        causes.append(
            f"No neighbors found at a finite distance from {list_queries(distant)}, as when "
            "missing values (NaN) leave a query no column in common with any row"
        )
    return ". ".join(causes)


def oracle_votes(weights: list[float], row_weight: Floats | None, rows: list[int]) -> list[float]:
    scales = [1.0] * len(rows) if row_weight is None else row_weight[rows].tolist()
    return oracle.votes(weights, scales)


def list_queries(numbers: Integers) -> str:
    more = f" and {len(numbers) - QUERIES_SHOWN} more" if len(numbers) > QUERIES_SHOWN else ""
    return f"queries {numbers[:QUERIES_SHOWN].tolist()}{more}"


def refuse_votes(query: int) -> NoReturn:
    raise ValueError(
        f"Query {query} has no prediction: all its neighbours have zero weight, or their weighted "
        "sum overflows. Look at weights, row_weight and class_weight."
    )

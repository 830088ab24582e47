"""Rules that turn neighbours into predictions. They know nothing of how neighbours are found."""

from abc import ABC, abstractmethod
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cknn import oracle
from cknn._checks.errors import warn
from cknn._checks.parameters import Weights
from cknn._checks.targets import Labels, Values
from cknn._checks.verification import Passed, mismatch, query_number
from cknn._core import vote
from cknn._estimators.ragged import split
from cknn._search import Floats, Integers, Neighbors, Where

Tables: TypeAlias = list[NDArray[Any]]
# What a rule fills in, block by block: its tables, and the queries that had no neighbours.
Sheet: TypeAlias = tuple[Tables, list[Integers]]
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
        return self._tables(n_queries), []

    def fill(
        self, sheet: Sheet, where: Where, found: Neighbors, given: Floats | None = None
    ) -> None:
        self._write(sheet[0], where, found, given)
        if self.is_ragged:
            empty = found.offsets[1:] == found.offsets[:-1]
            if empty.any():
                sheet[1].append(_numbers(where)[empty])

    def finish(self, sheet: Sheet) -> Any:
        tables, outliers = sheet
        if outliers:
            self._answer_outliers(tables, np.sort(np.concatenate(outliers)))
        return self._result(tables)

    def verify(
        self,
        entries: list[Any],
        query: int,
        neighbors: list[oracle.Neighbor],
        given: list[float] | None = None,
    ) -> None:
        """Hold one query's entry in each table against the oracle's for these neighbours."""
        if neighbors:
            if given is None:
                inverts = self.weights == "distance"
                given = [oracle.inverse(d) if inverts else 1.0 for d, _ in neighbors]
            rows = [number for _, number in neighbors]
            for output, entry in enumerate(entries):
                answer, expected = self._beside_oracle(output, entry, rows, given)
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
            parts = self.weights(split(distances, found.offsets))
            fits = [np.shape(part) for part in parts] == [(n,) for n in np.diff(found.offsets)]
        else:
            distances = distances.reshape(len(found.offsets) - 1, -1)
            parts = self.weights(distances)
            fits = np.shape(parts) == distances.shape
        if not fits:
            raise ValueError("The weights function must return one weight for each distance.")
        flat = np.concatenate(list(parts)) if self.is_ragged else np.ravel(parts)
        weights = np.ascontiguousarray(flat, dtype=np.float64)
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
    def _write(
        self, tables: Tables, where: Where, found: Neighbors, given: Floats | None
    ) -> None: ...

    @abstractmethod
    def _answer_outliers(self, tables: Tables, outliers: Integers) -> None: ...

    @abstractmethod
    def _result(self, tables: Tables) -> Any: ...

    @abstractmethod
    def _beside_oracle(
        self, output: int, entry: Any, rows: list[int], weights: list[float]
    ) -> tuple[object, object]:
        """An entry of a table and the oracle's, in a form in which they can be compared."""


class Election(Rule):
    """What the mode and the posterior share: the count of votes for classes."""

    def __init__(
        self,
        outputs: list[Labels],
        weights: Weights = "uniform",
        is_ragged: bool = False,
        nearest_wins: bool = False,
        outlier_labels: list[Any] | None = None,
    ) -> None:
        super().__init__(weights, is_ragged)
        self.outputs, self.nearest_wins, self.outlier_labels = outputs, nearest_wins, outlier_labels

    def winners(
        self,
        labels: Labels,
        where: Where,
        found: Neighbors,
        given: Floats | None = None,
        stops: Integers | None = None,
        shares: Floats | None = None,
    ) -> Integers:
        """The winning code of each query in turn; with `stops`, one for each of those K."""
        offsets, distances, indices = found
        classes, codes, row_weight = labels
        winners = np.empty((len(offsets) - 1) * (1 if stops is None else len(stops)), np.int64)
        failed = vote.elect(
            offsets,
            indices,
            self._votes(found, given, row_weight),
            codes,
            len(classes),
            self.nearest_wins,
            winners,
            stops,
            distances if self.is_ragged else None,
            shares,
            None if shares is None else _numbers(where),
        )
        if failed >= 0:
            _refuse_votes(query_number(where, failed))
        return winners

    def _labels_for(self, outliers: Integers) -> list[Any]:
        if self.outlier_labels is None:
            raise ValueError(
                f"No neighbors found within the radius of {_list_queries(outliers)}. "
                "Use a larger radius, or set outlier_label."
            )
        for label, labels in zip(self.outlier_labels, self.outputs, strict=True):
            if label not in labels.classes:
                warn(
                    f"Outlier label {label} is not in training classes, so that every class has "
                    f"probability 0 for {_list_queries(outliers)}."
                )
        return self.outlier_labels

    def _ballots(
        self, output: int, rows: list[int], weights: list[float]
    ) -> tuple[list[int], list[float]]:
        _, codes, row_weight = self.outputs[output]
        return codes[rows].tolist(), _oracle_votes(weights, row_weight, rows)


class Mode(Election):
    """The label with the most votes."""

    def _tables(self, n_queries: int) -> Tables:
        return [np.empty(n_queries, labels.classes.dtype) for labels in self.outputs]

    def _write(self, tables: Tables, where: Where, found: Neighbors, given: Floats | None) -> None:
        for output, labels in enumerate(self.outputs):
            tables[output][where] = labels.classes[self.winners(labels, where, found, given)]

    def _answer_outliers(self, tables: Tables, outliers: Integers) -> None:
        for output, label in enumerate(self._labels_for(outliers)):
            table = tables[output]
            if label not in self.outputs[output].classes:  # it may need a wider type
                table = tables[output] = table.astype(_type_for_both(table.dtype, label))
            table[outliers] = label

    def _result(self, tables: Tables) -> Any:
        return tables[0] if len(tables) == 1 else np.stack(tables, axis=1)

    def _beside_oracle(
        self, output: int, entry: Any, rows: list[int], weights: list[float]
    ) -> tuple[object, object]:
        code = oracle.mode(*self._ballots(output, rows, weights), self.nearest_wins)
        return entry, self.outputs[output].classes[code]


class Posterior(Election):
    """Each class's share of the votes."""

    def _tables(self, n_queries: int) -> Tables:
        return [np.zeros((n_queries, len(labels.classes))) for labels in self.outputs]

    def _write(self, tables: Tables, where: Where, found: Neighbors, given: Floats | None) -> None:
        for output, labels in enumerate(self.outputs):
            self.winners(labels, where, found, given, shares=tables[output])

    def _answer_outliers(self, tables: Tables, outliers: Integers) -> None:
        for output, label in enumerate(self._labels_for(outliers)):
            tables[output][outliers] = self.outputs[output].classes == label

    def _result(self, tables: Tables) -> Any:
        return tables[0] if len(tables) == 1 else tables

    def _beside_oracle(
        self, output: int, entry: Any, rows: list[int], weights: list[float]
    ) -> tuple[object, object]:
        shares = oracle.posterior(*self._ballots(output, rows, weights))
        answer = {code: float(entry[code]) for code in np.flatnonzero(entry).tolist()}
        return answer, {code: share for code, share in shares.items() if share}


class Mean(Rule):
    """The weighted mean of the targets."""

    def __init__(self, values: Values, weights: Weights, is_ragged: bool) -> None:
        super().__init__(weights, is_ragged)
        self.values = values
        self.targets = values.targets.reshape(len(values.targets), -1)

    def means(
        self,
        where: Where,
        found: Neighbors,
        given: Floats | None = None,
        stops: Integers | None = None,
    ) -> Floats:
        """Indexed by query, K in `stops` (one, without them) and output."""
        offsets, distances, indices = found
        n_stops = 1 if stops is None else len(stops)
        means = np.empty((len(offsets) - 1, n_stops, self.targets.shape[1]))
        votes = self._votes(found, given, self.values.row_weight)
        tied = distances if self.is_ragged else None
        failed = vote.average(offsets, indices, votes, self.targets, means, stops, tied)
        if failed >= 0:
            _refuse_votes(query_number(where, failed))
        return means

    def _tables(self, n_queries: int) -> Tables:
        return [np.empty((n_queries, self.targets.shape[1]))]

    def _write(self, tables: Tables, where: Where, found: Neighbors, given: Floats | None) -> None:
        tables[0][where] = self.means(where, found, given)[:, 0]

    def _answer_outliers(self, tables: Tables, outliers: Integers) -> None:
        warn(f"No neighbors found within the radius of {_list_queries(outliers)}: predicting NaN.")

    def _result(self, tables: Tables) -> Any:
        return tables[0][:, 0] if self.values.targets.ndim == 1 else tables[0]

    def _beside_oracle(
        self, output: int, entry: Any, rows: list[int], weights: list[float]
    ) -> tuple[object, object]:
        votes = _oracle_votes(weights, self.values.row_weight, rows)
        return entry.tolist(), [oracle.mean(y, votes) for y in self.targets[rows].T.tolist()]


def _numbers(where: Where) -> Integers:
    if isinstance(where, slice):
        return np.arange(where.start, where.stop, dtype=np.int64)
    return np.ascontiguousarray(where, dtype=np.int64)


def _oracle_votes(weights: list[float], row_weight: Floats | None, rows: list[int]) -> list[float]:
    scales = [1.0] * len(rows) if row_weight is None else row_weight[rows].tolist()
    return oracle.votes(weights, scales)


def _type_for_both(dtype: np.dtype[Any], label: Any) -> np.dtype[Any]:
    if dtype.kind in "iub":
        return np.result_type(dtype, np.min_scalar_type(label))
    return np.result_type(dtype, np.asarray(label).dtype) if dtype.kind in "US" else dtype


def _list_queries(numbers: Integers) -> str:
    more = f" and {len(numbers) - QUERIES_SHOWN} more" if len(numbers) > QUERIES_SHOWN else ""
    return f"queries {numbers[:QUERIES_SHOWN].tolist()}{more}"


def _refuse_votes(query: int) -> NoReturn:
    raise ValueError(
        f"Query {query} has no prediction: all its neighbours have zero weight, or their weighted "
        "sum overflows. Look at weights, row_weight and class_weight."
    )

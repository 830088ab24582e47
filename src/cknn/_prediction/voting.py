"""Predicting from neighbours: the majority vote, class probabilities and the weighted mean.

A search hands over its answers in blocks, from several threads and in any order. An aggregator
turns each block into predictions at once, so that the neighbours of all queries are never held
together. One aggregator serves one call: `add` each block, and then take the `result`.
"""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cknn import oracle
from cknn._core import vote
from cknn._errors import InvalidDataError, mismatch, warn
from cknn._input.parameters import Weights
from cknn._input.targets import Labels, side_by_side
from cknn._prediction.targets import Classes, Values
from cknn._prediction.weights import call_weights, oracle_votes, weigh
from cknn._types import Array, Block, Floats, Integers, Neighbors, VerifiedQueries

QUERIES_SHOWN = 10


class VoteOptions(NamedTuple):
    weights: Weights = "uniform"
    is_ragged: bool = False  # whether queries differ in their number of neighbours
    nearest_wins: bool = False  # a drawn vote goes to the nearest class, not the smallest
    outlier_labels: list[Any] | None = None  # for each output, the label of a query without voters
    has_radius: bool = True  # if not, only a filter can leave a query without neighbours


class Aggregator:
    """Wherever a method takes `given`, that is what a weights function gave to each neighbour."""

    def __init__(
        self, targets: Any, options: VoteOptions, n_queries: int, first_query: int = 0
    ) -> None:
        self.targets, self.options, self._first_query = targets, options, first_query
        self._tables = self._allocate(n_queries)  # each has a line for each query
        # Outliers are the queries without voters. Some have neighbours, but only at infinity.
        self.outliers: list[Integers] = []
        self._at_infinity: list[Integers] = []

    @abstractmethod
    def _allocate(self, n_queries: int) -> list[Array]: ...

    @abstractmethod
    def add(self, block: Block, given: Floats | None = None) -> None:
        """Write the predictions of the block's queries."""

    def result(self, verified: VerifiedQueries = ()) -> Any:
        """The predictions. Those of the `verified` queries are held against the oracle first."""
        tables = self._tables
        for query, neighbors in verified:
            self.verify(query, neighbors, [table[query] for table in tables])
        if self.outliers:
            self._answer_outliers(np.unique(np.concatenate(self.outliers)))
        return tables[0] if len(tables) == 1 else self._join(tables)

    def result_for(self, found: Neighbors, verified: VerifiedQueries = ()) -> Any:
        """The predictions from the neighbours of all queries, as a weights function needs them."""
        block, given = Block(slice(0, len(found.offsets) - 1), found), self.call_weights(found)
        self.add(block, given)
        for query, neighbors in verified:
            own = None if given is None else given[found.offsets[query] :]
            self.verify(query, neighbors, [table[query] for table in self._tables], own)
        return self.result()

    def call_weights(self, found: Neighbors) -> Floats | None:
        weights, has_queries = self.options.weights, len(found.offsets) > 1
        if callable(weights) and has_queries:
            return call_weights(weights, found, self.options.is_ragged)
        return None

    def verify(
        self,
        query: int,
        neighbors: list[oracle.Neighbor],
        predictions: Sequence[Any],
        given: Floats | None = None,
    ) -> None:
        """Hold one query's line of each table against what the oracle makes of its neighbours."""
        if voters := oracle.voters(neighbors):
            rows = [row for _, row in voters]
            for output, prediction in zip(self._voters(), predictions, strict=True):
                votes = oracle_votes(voters, self.options.weights, given, output)
                answer, expected = self._beside_oracle(prediction, output, rows, votes)
                if answer != expected:
                    mismatch(query, "vote", answer, expected)

    def _voters(self) -> Sequence[Labels | Values]:
        """What each table is predicted from."""
        return list(self.targets.outputs)

    @abstractmethod
    def _beside_oracle(
        self, prediction: Any, output: Any, rows: list[int], votes: list[float]
    ) -> tuple[object, object]:
        """Our prediction and the oracle's, in a form in which they can be compared."""

    @abstractmethod
    def _answer_outliers(self, outliers: Integers) -> None: ...

    def _join(self, tables: list[Array]) -> Any:
        """The result for several outputs."""
        return tables

    def note_failures(self, block: Block, failed: int) -> None:
        """Follow up the core's report that some of a block's queries have no prediction."""
        numbers, (offsets, distances, _) = block.numbers(), block.found
        if failed >= 0:
            raise without_prediction(int(numbers[failed]))
        has_neighbors = np.diff(offsets) > 0
        at_infinity = numbers[has_neighbors][distances[offsets[:-1][has_neighbors]] == np.inf]
        self.outliers += [numbers[~has_neighbors], at_infinity]
        self._at_infinity.append(at_infinity)

    def _explain(self, outliers: Integers) -> str:
        at_infinity = np.unique(np.concatenate(self._at_infinity))
        causes = []
        if len(empty := np.setdiff1d(outliers, at_infinity)):
            where = "within the radius of" if self.options.has_radius else "that mask allows for"
            causes.append(f"No neighbors found {where} {self._list(empty)}")
        if len(at_infinity):
            causes.append(
                f"No neighbors found at a finite distance from {self._list(at_infinity)}, as when "
                "missing values (NaN) leave a query no column in common with any row"
            )
        return ". ".join(causes)

    def _list(self, queries: Integers) -> str:
        more = f" and {len(queries) - QUERIES_SHOWN} more" if len(queries) > QUERIES_SHOWN else ""
        return f"queries {(queries[:QUERIES_SHOWN] + self._first_query).tolist()}{more}"


class ClassVote(Aggregator):
    """What classifiers share: counting the votes for each class."""

    targets: Classes

    def winners(
        self,
        labels: Labels,
        block: Block,
        given: Floats | None = None,
        ks: Integers | None = None,
        shares: Floats | None = None,
    ) -> Integers:
        """The code of each query's winning class, or with `ks`, of its winner at each K in turn.

        Each class's share of the votes is written to `shares`, which has a line for every query.
        """
        weights, is_ragged, nearest_wins, *_ = self.options
        (classes, codes, row_weight, class_weight, *_), found = labels, block.found
        all_count_one = weights == "uniform" and row_weight is None and class_weight is None
        winners = np.empty((len(found.offsets) - 1) * (1 if ks is None else len(ks)), np.int64)
        failed, n_outliers = vote.count_votes(
            *found,
            None if all_count_one else weigh(found, weights, given, labels),
            codes,
            len(classes),
            nearest_wins,
            winners,
            ks,
            is_ragged,
            shares,
            None if shares is None else block.numbers(),
        )
        if failed >= 0 or n_outliers:
            self.note_failures(block, failed)
        return winners

    def _outlier_labels(self, outliers: Integers) -> list[Any]:
        chosen = self.options.outlier_labels
        if chosen is None:
            wider = "Use a larger radius" if self.options.has_radius else "Allow them more rows"
            cure = f"{wider}, or set outlier_label and fit again."
            if np.isin(outliers, np.concatenate(self._at_infinity)).all():
                cure = "Fill in their values, or leave them out."
            raise InvalidDataError(f"{self._explain(outliers)}. {cure}")
        for label, labels in zip(chosen, self.targets.outputs, strict=True):
            if label not in labels.classes:
                warn(
                    f"Outlier label {label} is not in training classes, so that every class has "
                    f"probability 0 for {self._list(outliers)}."
                )
        return chosen


class MajorityVote(ClassVote):
    """The label with the most votes."""

    def _allocate(self, n_queries: int) -> list[Array]:
        return [np.empty(n_queries, labels.classes.dtype) for labels in self.targets.outputs]

    def add(self, block: Block, given: Floats | None = None) -> None:
        for output, labels in enumerate(self.targets.outputs):
            self._tables[output][block.queries] = labels.classes[self.winners(labels, block, given)]

    def _join(self, tables: list[Array]) -> Any:
        return side_by_side(tables)

    def _answer_outliers(self, outliers: Integers) -> None:
        for output, label in enumerate(self._outlier_labels(outliers)):
            dtype = type_for_both(self.targets.outputs[output].classes, label)
            table = self._tables[output] = self._tables[output].astype(dtype, copy=False)
            table[outliers] = label

    def _beside_oracle(
        self, prediction: Any, output: Labels, rows: list[int], votes: list[float]
    ) -> tuple[object, object]:
        code = oracle.mode(output.codes[rows].tolist(), votes, self.options.nearest_wins)
        return prediction, output.classes[code]


class ClassProbabilities(ClassVote):
    """Each class's share of the votes."""

    def _allocate(self, n_queries: int) -> list[Array]:
        return [np.zeros((n_queries, len(labels.classes))) for labels in self.targets.outputs]

    def add(self, block: Block, given: Floats | None = None) -> None:
        for output, labels in enumerate(self.targets.outputs):
            self.winners(labels, block, given, shares=self._tables[output])

    def _answer_outliers(self, outliers: Integers) -> None:
        for output, label in enumerate(self._outlier_labels(outliers)):
            self._tables[output][outliers] = self.targets.outputs[output].classes == label

    def _beside_oracle(
        self, prediction: Any, output: Labels, rows: list[int], votes: list[float]
    ) -> tuple[object, object]:
        shares = oracle.posterior(output.codes[rows].tolist(), votes)
        answer = {code: float(prediction[code]) for code in np.flatnonzero(prediction).tolist()}
        return answer, {code: share for code, share in shares.items() if share}


class WeightedMean(Aggregator):
    """The weighted mean of the targets, which is NaN for a query without voters."""

    targets: Values

    def _allocate(self, n_queries: int) -> list[Array]:
        return [np.empty((n_queries, *self.targets.values.shape[1:]))]

    def add(self, block: Block, given: Floats | None = None) -> None:
        [table], means = self._tables, self.means(block, given)
        table[block.queries] = means[:, 0] if table.ndim == 2 else means[:, 0, 0]

    def means(
        self,
        block: Block,
        given: Floats | None = None,
        ks: Integers | None = None,
        outputs: slice = slice(None),
    ) -> Floats:
        """The means by query, by K in `ks` (one, without them) and by output."""
        weights, is_ragged, *_ = self.options
        values, row_weight, found = self.targets.values, self.targets.row_weight, block.found
        values = values.reshape(len(values), -1)[:, outputs]
        all_count_one = weights == "uniform" and row_weight is None
        votes = None if all_count_one else weigh(found, weights, given, self.targets)
        means = np.empty((len(found.offsets) - 1, 1 if ks is None else len(ks), values.shape[1]))
        failed, n_outliers = vote.average(*found, votes, values, means, ks, is_ragged)
        if failed >= 0 or n_outliers:
            self.note_failures(block, failed)
        return means

    def _voters(self) -> Sequence[Values]:
        return [self.targets]

    def _answer_outliers(self, outliers: Integers) -> None:
        warn(f"{self._explain(outliers)}: predicting NaN.")

    def _beside_oracle(
        self, prediction: Any, output: Values, rows: list[int], votes: list[float]
    ) -> tuple[object, object]:
        columns = output.values[rows].reshape(len(rows), -1).T.tolist()
        return np.ravel(prediction).tolist(), [oracle.mean(column, votes) for column in columns]


def without_prediction(query: int) -> InvalidDataError:
    return InvalidDataError(
        "Query {query} has no prediction: all its neighbours have zero weight, or their "
        "weighted sum overflows. Look at weights, row_weight and class_weight.",
        query=query,
    )


def type_for_both(classes: Array, label: Any) -> np.dtype[Any]:
    """An outlier label that is no class may need a wider type."""
    dtype = classes.dtype
    if label in classes:
        return dtype
    if dtype.kind in "iub":
        return np.result_type(dtype, np.min_scalar_type(label))
    return np.result_type(dtype, np.asarray(label).dtype) if dtype.kind in "US" else dtype

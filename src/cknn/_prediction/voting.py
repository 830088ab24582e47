"""The rules of classifiers: the label with the most votes, and each class's share of them."""

from typing import Any

import numpy as np

from cknn import oracle
from cknn._errors import warn
from cknn._validation.parameters import Weights
from cknn._validation.targets import Labels, side_by_side
from cknn._index.verification import query_number
from cknn._core import vote
from cknn._prediction.weights import (
    Rule,
    Tables,
    list_queries,
    oracle_votes,
    query_numbers,
    refuse_votes,
    why_no_voters,
)
from cknn._types import Floats, Integers, Neighbors, Where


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
    ) -> tuple[Integers, int]:
        """The winning code of each query in turn (with `stops`, one for each of those K), and the
        number of queries without voters."""
        offsets, distances, indices = found
        classes, codes, row_weight = labels
        winners = np.empty((len(offsets) - 1) * (1 if stops is None else len(stops)), np.int64)
        failed, n_without_voters = vote.count_votes(
            offsets,
            distances,
            indices,
            self._votes(found, given, row_weight),
            codes,
            len(classes),
            self.nearest_wins,
            winners,
            stops,
            self.is_ragged,
            shares,
            None if shares is None else query_numbers(where),
        )
        if failed >= 0:
            refuse_votes(query_number(where, failed))
        return winners, n_without_voters

    def _labels_for(self, outliers: Integers, distant: Integers) -> list[Any]:
        if self.outlier_labels is None:
            cure = (
                "Use a larger radius, or set outlier_label."
                if len(distant) < len(outliers)
                else "Fill in their values, or leave them out."
            )
            raise ValueError(f"{why_no_voters(outliers, distant)}. {cure}")
        for label, labels in zip(self.outlier_labels, self.outputs, strict=True):
            if label not in labels.classes:
                warn(
                    f"Outlier label {label} is not in training classes, so that every class has "
                    f"probability 0 for {list_queries(outliers)}."
                )
        return self.outlier_labels

    def _ballots(
        self, output: int, rows: list[int], weights: list[float]
    ) -> tuple[list[int], list[float]]:
        _, codes, row_weight = self.outputs[output]
        return codes[rows].tolist(), oracle_votes(weights, row_weight, rows)


class Mode(Election):
    """The label with the most votes."""

    def _tables(self, n_queries: int) -> Tables:
        return [np.empty(n_queries, labels.classes.dtype) for labels in self.outputs]

    def _write(self, tables: Tables, where: Where, found: Neighbors, given: Floats | None) -> int:
        for output, labels in enumerate(self.outputs):
            winners, n_without_voters = self.winners(labels, where, found, given)
            tables[output][where] = labels.classes[winners]
        return n_without_voters

    def _answer_outliers(self, tables: Tables, outliers: Integers, distant: Integers) -> None:
        for output, label in enumerate(self._labels_for(outliers, distant)):
            table = tables[output]
            if label not in self.outputs[output].classes:  # it may need a wider type
                table = tables[output] = table.astype(_type_for_both(table.dtype, label))
            table[outliers] = label

    def _result(self, tables: Tables) -> Any:
        return side_by_side(tables)

    def _beside_oracle(
        self, output: int, entry: Any, rows: list[int], weights: list[float]
    ) -> tuple[object, object]:
        code = oracle.mode(*self._ballots(output, rows, weights), self.nearest_wins)
        return entry, self.outputs[output].classes[code]


class Posterior(Election):
    """Each class's share of the votes."""

    def _tables(self, n_queries: int) -> Tables:
        return [np.zeros((n_queries, len(labels.classes))) for labels in self.outputs]

    def _write(self, tables: Tables, where: Where, found: Neighbors, given: Floats | None) -> int:
        for output, labels in enumerate(self.outputs):
            _, n_without_voters = self.winners(labels, where, found, given, shares=tables[output])
        return n_without_voters

    def _answer_outliers(self, tables: Tables, outliers: Integers, distant: Integers) -> None:
        for output, label in enumerate(self._labels_for(outliers, distant)):
            tables[output][outliers] = self.outputs[output].classes == label

    def _result(self, tables: Tables) -> Any:
        return tables[0] if len(tables) == 1 else tables

    def _beside_oracle(
        self, output: int, entry: Any, rows: list[int], weights: list[float]
    ) -> tuple[object, object]:
        shares = oracle.posterior(*self._ballots(output, rows, weights))
        answer = {code: float(entry[code]) for code in np.flatnonzero(entry).tolist()}
        return answer, {code: share for code, share in shares.items() if share}


def _type_for_both(dtype: np.dtype[Any], label: Any) -> np.dtype[Any]:
    if dtype.kind in "iub":
        return np.result_type(dtype, np.min_scalar_type(label))
    return np.result_type(dtype, np.asarray(label).dtype) if dtype.kind in "US" else dtype

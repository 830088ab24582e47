"""The rule of regressors."""

from typing import Any

import numpy as np

from cknn import oracle
from cknn._errors import warn
from cknn._validation.parameters import Weights
from cknn._validation.targets import RegressionTargets
from cknn._index.verification import query_number
from cknn._core import vote
from cknn._prediction.weights import Rule, Tables, oracle_votes, refuse_votes, why_no_voters
from cknn._types import Floats, Integers, Neighbors, Where


class Mean(Rule):
    """The weighted mean of the targets."""

    def __init__(self, values: RegressionTargets, weights: Weights, is_ragged: bool) -> None:
        super().__init__(weights, is_ragged)
        self.values = values
        self.targets = values.targets.reshape(len(values.targets), -1)

    def means(
        self,
        where: Where,
        found: Neighbors,
        given: Floats | None = None,
        stops: Integers | None = None,
        outputs: slice = slice(None),
    ) -> tuple[Floats, int]:
        """The means by query, K in `stops` (one, without them) and output, and the number of
        queries without voters."""
        targets = self.targets[:, outputs]
        n_stops = 1 if stops is None else len(stops)
        means = np.empty((len(found.offsets) - 1, n_stops, targets.shape[1]))
        votes = self._votes(found, given, self.values.row_weight)
        failed, n_without_voters = vote.average(
            *found, votes, targets, means, stops, self.is_ragged
        )
        if failed >= 0:
            refuse_votes(query_number(where, failed))
        return means, n_without_voters

    def _tables(self, n_queries: int) -> Tables:
        return [np.empty((n_queries, self.targets.shape[1]))]

    def _write(self, tables: Tables, where: Where, found: Neighbors, given: Floats | None) -> int:
        means, n_without_voters = self.means(where, found, given)
        tables[0][where] = means[:, 0]
        return n_without_voters

    def _answer_outliers(self, tables: Tables, outliers: Integers, distant: Integers) -> None:
        warn(f"{why_no_voters(outliers, distant)}: predicting NaN.")

    def _result(self, tables: Tables) -> Any:
        return tables[0][:, 0] if self.values.targets.ndim == 1 else tables[0]

    def _beside_oracle(
        self, output: int, entry: Any, rows: list[int], weights: list[float]
    ) -> tuple[object, object]:
        votes = oracle_votes(weights, self.values.row_weight, rows)
        return entry.tolist(), [oracle.mean(y, votes) for y in self.targets[rows].T.tolist()]

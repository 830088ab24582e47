"""What the rest of cknn may know about a metric.

A compiled metric has two halves. The class here takes and checks its parameters. Its *kernel*, in
the file of the same name under `_core/metrics/`, holds the formula, the embedding and the proof.
"""

from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from cknn import oracle
from cknn._core import kernels
from cknn._data.rows import Rows, SparseRows
from cknn._data.values import Side, unusable_row
from cknn._errors import InvalidDataError, ParameterError
from cknn._input.parameters import check_radii
from cknn._input.tables import Adapter, Manner
from cknn._sparse_types import Csr
from cknn._types import Array, Data, Floats, Integers

MetricLike: TypeAlias = str | Callable[..., float]


class Metric:
    """A checked metric. Subclasses take the shape of the rows, and their `parameters` by name."""

    parameters: tuple[str, ...] = ()  # the keys of `metric_params` that it takes
    supports_sparse = False
    supports_tree = False
    allows_nan = False
    allows_categories = False  # and so takes a table of mixed columns, through an `Encoding`
    is_precomputed = False
    has_estimated_default = False
    is_stand_in = False  # whether it only holds the place of one that could not be estimated
    is_signed = False  # whether distances, and so radii, can be below 0
    is_portable = True  # whether it can be sent to another process
    reads_integers = False  # whether it takes them as they are, without rounding them to float64
    # Given `metric_params`, it says how tables are read, if that is not as for other metrics.
    manner: Callable[[Mapping[str, Any]], Manner] | None = None
    periods: Floats | None = None  # of a periodic box; infinite for an axis that does not wrap
    has_slow_oracle = False  # whether one distance there can outlast a whole search

    # What `make_metric` was asked for, with defaults filled in. Asking for it again gives the same.
    effective: MetricLike
    effective_params: dict[str, Any]

    def __init__(self, name: str, rows: Rows) -> None:
        self.name = name
        self.options: dict[str, Any] = {}  # checked parameters, with arrays as private float64

    @classmethod
    def adapter(cls, name: str, params: Mapping[str, Any]) -> Adapter | None:
        """Any step of its own in reading a table, for which it must see the user's container."""
        return None

    def kernel(self, rows: Rows) -> "kernels.Metric":
        """A metric that the core does not compute has one with no formula."""
        return kernels.Metric(rows.shape[1])

    def oracle_neighbors(self, query: Rows, rows: Rows, numbers: Integers) -> list[oracle.Neighbor]:
        """The defining distance from one query to each of these rows, with the row's number."""
        raise NotImplementedError

    def oracle_steps(self, n_columns: int) -> int:
        """About how many values the oracle handles for one distance between dense rows."""
        return max([n_columns, *map(np.size, self.options.values())])

    def terms(self, queries: Floats, rows: Floats) -> Floats:
        """What each column adds to the sum in the formula, for pairs of rows that broadcast. The
        terms of one pair may all be scaled alike."""
        raise ParameterError(
            f"This model's metric, {self.name}, is not a sum over columns, so its distances cannot "
            "be shown by column."
        )

    @classmethod
    def require_non_negative(cls, user: str) -> None:
        if cls.is_signed:
            raise ParameterError(
                f"{user} needs distances of at least 0, but this metric's can be negative. "
                "On rows of equal length, metric='cosine' ranks as the inner product does."
            )

    def check_radii(self, radius: Data, n_queries: int) -> float | Floats:
        radii = check_radii(radius, n_queries, self.is_signed)
        self.warn_of_radii(radii)
        return radii

    def warn_of_radii(self, radii: float | Floats) -> None:
        """Warn of any that cannot be what the user meant."""

    def check_sparse(self, matrix: Csr) -> None:
        """Refuse finite entries that the formula is not defined on."""

    def sparse_values(self, matrix: Csr) -> Array:
        """What the kernel's `prepare` would make of a sparse matrix's entries."""
        return np.asarray(matrix.data)

    def refusal(self, rows: Rows, side: Side, number: int) -> InvalidDataError:
        """The error for a row that the kernel has refused."""
        row = rows.take(slice(number, number + 1)).to_dense()[0].astype(np.float64)
        return unusable_row(row, side, number, self.why_unusable(row))

    def why_unusable(self, row: Floats) -> str:
        """What is wrong with a row of finite values that the kernel has refused."""
        return "is outside the range of this metric."

    def first_overflow(
        self, queries: Rows, which: Integers, rows: Rows, of: Integers
    ) -> int | None:
        """Of some pairs at an infinite distance, the first that has it only by overflow."""
        return None

    def is_changed_by(self, rows: Rows, remaining: Rows | None) -> bool:
        """Whether adding these rows may change what was estimated, or removing them may, if a
        sample of the `remaining` ones is given."""
        return True

    @classmethod
    def stand_ins(cls, n_columns: int) -> dict[str, Any]:
        """Valid values for the parameters that are estimated by default."""
        return {}

    @classmethod
    def estimates_parameters(cls, given: Mapping[str, Any]) -> bool:
        """Whether, with these `metric_params`, the metric depends on the training rows."""
        return cls.has_estimated_default and all(value is None for value in given.values())


class CompiledMetric(Metric):
    """The function `name` of cknn.oracle defines it, and takes its `options`."""

    supports_tree = True

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Arrays reach a Dask worker at any address, and the core reads only aligned ones."""
        vars(self).update(deepcopy(state))

    def oracle_neighbors(self, query: Rows, rows: Rows, numbers: Integers) -> list[oracle.Neighbor]:
        if isinstance(chosen := rows.take(numbers), SparseRows):
            own = query.entries(0)
            distances = [self._between(own, chosen.entries(i)) for i in range(len(numbers))]
        else:
            distance, (point,) = self.oracle_distance(), self.oracle_rows(query.to_dense())
            distances = [distance(point, row) for row in self.oracle_rows(chosen.to_dense())]
        return list(zip(distances, numbers.tolist(), strict=True))

    def _between(self, a: dict[int, float], b: dict[int, float]) -> float:
        """Columns where both rows are zero add nothing, so the oracle is shown only the others."""
        columns = sorted(a.keys() | b.keys()) or [0]
        first, second = ([row.get(column, 0.0) for column in columns] for row in (a, b))
        return self.oracle_distance_over(columns, first, second)

    def oracle_distance(self) -> oracle.Distance:
        options = {key: np.asarray(value).tolist() for key, value in self.options.items()}
        return partial(getattr(oracle, self.name), **options)

    def oracle_rows(self, rows: Array) -> list[oracle.Row]:
        """Dense rows, as `oracle_distance` takes them."""
        return list(rows.astype(np.float64).tolist())

    def oracle_distance_over(self, columns: list[int], a: oracle.Row, b: oracle.Row) -> float:
        """The distance between sparse rows, given their values in all columns that either has."""
        options = {
            key: value[columns].tolist() if np.ndim(value) else value
            for key, value in self.options.items()
        }
        return float(getattr(oracle, self.name)(a, b, **options))

    def first_overflow(
        self, queries: Rows, which: Integers, rows: Rows, of: Integers
    ) -> int | None:
        if not self.allows_nan:
            return 0
        first, second = queries.take(which).to_dense(), rows.take(of).to_dense()
        has_both = self.has_value(first) & self.has_value(second)
        return int(has_both.any(axis=1).argmax()) if has_both.any() else None

    def has_value(self, rows: Array) -> Array:
        """Which values count. Two rows that share none are at infinity by definition."""
        return np.asarray(~np.isnan(rows))

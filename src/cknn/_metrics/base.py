"""What the rest of cknn may know about a metric.

A compiled metric has two halves. The class here takes and checks its parameters. Its *kernel*, in
the file of the same name under `_core/metrics/`, holds the formula, the embedding and the proof.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cknn import oracle
from cknn._core import kernels
from cknn._data.values import Side, unusable_row
from cknn._errors import InvalidDataError, ParameterError
from cknn._types import Floats, Rows
from cknn._validation.tables import Reader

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
    has_slow_oracle = False  # whether one distance there can outlast a whole search

    # What `make_metric` was asked for, with defaults filled in. Asking for it again gives the same.
    effective: MetricLike
    effective_params: dict[str, Any]

    def __init__(self, name: str, rows: Rows) -> None:
        self.name = name
        self.options: dict[str, Any] = {}  # checked parameters, with arrays as private float64

    @classmethod
    def reader(cls, name: str, params: Mapping[str, Any]) -> Reader | None:
        """Any step of its own in reading a table, for which it must see the user's container."""
        return None

    def own_engine(self, rows: Rows) -> str | None:
        """The name of an engine made for this metric, if these rows should be searched by one."""
        return None

    def oracle_steps(self, n_columns: int) -> int:
        """About how many values the oracle handles for one distance between dense rows."""
        return max([n_columns, *map(np.size, self.options.values())])

    @classmethod
    def require_non_negative(cls, user: str) -> None:
        if cls.is_signed:
            raise ParameterError(
                f"{user} needs distances of at least 0, but this metric's can be negative. "
                "On rows of equal length, metric='cosine' ranks as the inner product does."
            )

    def check_radius(self, radii: Floats) -> None:
        """Warn of radii that cannot be what the user meant."""

    def is_changed_by(self, rows: Rows, are_removed: bool) -> bool:
        """Whether adding or removing these rows may change what was estimated."""
        return True

    @classmethod
    def stand_ins(cls, n_columns: int) -> dict[str, Any]:
        """Valid values for the parameters that are estimated by default."""
        return {}

    @classmethod
    def estimates_parameters(cls, given: Mapping[str, Any]) -> bool:
        """Whether, with these `metric_params`, the metric depends on the training rows."""
        return cls.has_estimated_default and all(value is None for value in given.values())


class CompiledMetric(Metric, ABC):
    """The function `name` of cknn.oracle defines it, and takes its `options`."""

    supports_tree = True
    periods: Floats | None = None  # of a periodic box; infinite for an axis that does not wrap

    @abstractmethod
    def kernel(self, rows: Rows) -> "kernels.Metric": ...

    def oracle_distance(self) -> oracle.Distance:
        options = {key: np.asarray(value).tolist() for key, value in self.options.items()}
        return partial(getattr(oracle, self.name), **options)

    def oracle_rows(self, rows: NDArray[Any]) -> list[oracle.Row]:
        """Dense rows, as `oracle_distance` takes them."""
        return list(rows.astype(np.float64).tolist())

    def oracle_distance_over(self, columns: list[int], a: oracle.Row, b: oracle.Row) -> float:
        """The distance between sparse rows, given their values in all columns that either has."""
        options = {
            key: value[columns].tolist() if np.ndim(value) else value
            for key, value in self.options.items()
        }
        return float(getattr(oracle, self.name)(a, b, **options))

    def sparse_values(self, matrix: Rows) -> Any:
        """What the kernel's `prepare` would make of a sparse matrix's entries."""
        return matrix.data

    def refusal(self, rows: Rows, side: Side, number: int) -> InvalidDataError:
        """The error for a row that the kernel has refused."""
        row = rows[number] if isinstance(rows, np.ndarray) else rows[[number]].toarray()[0]
        row = row.astype(np.float64)
        return unusable_row(row, side, number, self.why_unusable(row))

    def why_unusable(self, row: Floats) -> str:
        """What is wrong with a row of finite values that the kernel has refused."""
        return "is outside the range of this metric."

    def are_comparable(self, queries: Rows, rows: Rows) -> Any:
        """For each pair, whether a distance exists, so that infinity could only be an overflow."""
        return np.ones(rows.shape[0], dtype=bool)

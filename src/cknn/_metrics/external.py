"""Distances that the core does not compute: a user's function, SciPy's, or a precomputed table."""

import sys
from abc import abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from cknn import oracle
from cknn._data.rows import Rows, SparseRows
from cknn._input.parameters import check_non_negative
from cknn._input.tables import Adapter
from cknn._metrics.base import Metric
from cknn._metrics.bits import warn_of_counts
from cknn._types import Array, Floats, Integers

SCIPY_BOOLEAN = {"dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule"}
SCIPY_NAMES = SCIPY_BOOLEAN | {"braycurtis", "canberra"}
READ_AS_BITS = SCIPY_BOOLEAN | {"jaccard"}  # SciPy computes that one if it has weights.
# SciPy divides 0 by 0 between two rows of zeros under these. As under jaccard, they are at 0.
SCIPY_RATIOS = {"braycurtis", "dice", "sokalsneath"}


class Precomputed(Metric):
    supports_sparse = is_precomputed = True

    def __init__(self, name: str, rows: Rows) -> None:
        super().__init__(name, rows)
        n_rows, n_columns = rows.shape
        if n_rows != n_columns:
            raise ValueError(f"Precomputed distances X must be square, not {n_rows} x {n_columns}.")

    def oracle_neighbors(self, query: Rows, rows: Rows, numbers: Integers) -> list[oracle.Neighbor]:
        """A graph lacks some, and rounding may have left one just below 0."""
        if isinstance(query, SparseRows):
            stored = query.entries(0)
            return [(max(stored[n], 0.0), n) for n in numbers.tolist() if n in stored]
        distances = query.to_dense()[0, numbers].astype(np.float64).clip(0)
        return list(zip(distances.tolist(), numbers.tolist(), strict=True))


class PairwiseMetric(Metric):
    @abstractmethod
    def pairwise(self, queries: Rows, rows: Rows) -> Floats:
        """The table of distances between a block of each."""

    def oracle_neighbors(self, query: Rows, rows: Rows, numbers: Integers) -> list[oracle.Neighbor]:
        distances = self.pairwise(query, rows.take(numbers))[0].clip(0)
        return list(zip(distances.tolist(), numbers.tolist(), strict=True))


class FunctionMetric(PairwiseMetric):
    supports_sparse = True

    def __init__(self, function: Callable[..., float], params: dict[str, Any], rows: Rows) -> None:
        super().__init__("function", rows)
        self.distance = partial(function, **params) if params else function
        # As in scikit-learn, a function that is told of gaps gives NaN if rows share no column.
        self.allows_nan = "missing_values" in params
        scipy = sys.modules.get("scipy.spatial.distance")
        self.is_jensen_shannon = scipy is not None and function is scipy.jensenshannon

    def pairwise(self, queries: Rows, rows: Rows) -> Floats:
        others = _one_by_one(rows)
        table = np.empty((queries.shape[0], len(others)))
        for i, query in enumerate(_one_by_one(queries)):
            distances = np.ravel([self.distance(query, row) for row in others])
            if len(distances) != len(others):
                raise ValueError("The metric must return a single number for two rows.")
            table[i] = distances
        if self.allows_nan:
            table[np.isnan(table)] = np.inf
        if self.is_jensen_shannon:
            return _mend_jensen_shannon(table, queries.to_dense(), rows.to_dense())
        return table


class ScipyMetric(PairwiseMetric):
    parameters: tuple[str, ...] = ("w",)

    def __init__(self, name: str, rows: Rows, w: Any = None) -> None:
        super().__init__(name, rows)
        if w is not None:
            self.options["w"] = check_non_negative("w", w, rows.shape[1], "column")

    @classmethod
    def adapter(cls, name: str, params: Mapping[str, Any]) -> Adapter | None:
        return partial(warn_of_counts, name) if name in READ_AS_BITS else None

    def terms(self, queries: Floats, rows: Floats) -> Floats:
        sizes, w = np.abs(queries - rows), self.options.get("w", 1.0)
        if self.name == "canberra":
            return np.asarray(w * sizes / np.where(sizes > 0, np.abs(queries) + np.abs(rows), 1))
        if self.name in ("sqeuclidean", "hamming"):
            return np.asarray(w * (sizes > 0 if self.name == "hamming" else sizes * sizes))
        return super().terms(queries, rows)

    def pairwise(self, queries: Rows, rows: Rows) -> Floats:
        from scipy.spatial.distance import cdist

        a, b = (np.ascontiguousarray(block.to_dense(), np.float64) for block in (queries, rows))
        if self.name in READ_AS_BITS:
            a, b = a.astype(bool), b.astype(bool)
        table: Floats = cdist(a, b, self.name, **self.options)
        if self.name in SCIPY_RATIOS:
            counted = self.options["w"] > 0 if "w" in self.options else slice(None)
            if (is_zero := ~a[:, counted].any(axis=1)).any():
                table[np.ix_(is_zero, ~b[:, counted].any(axis=1))] = 0
        table[np.isinf(table)] = np.nan  # x / 0 is no more defined than 0 / 0.
        return table


class JensenShannon(ScipyMetric):
    parameters = ()  # SciPy has no weights for it.

    def pairwise(self, queries: Rows, rows: Rows) -> Floats:
        table = super().pairwise(queries, rows)
        return _mend_jensen_shannon(table, queries.to_dense(), rows.to_dense())


def _one_by_one(block: Rows) -> list[Any]:
    rows = block.plain().astype(np.float64)  # a copy, in which differences of bytes cannot wrap
    is_dense = isinstance(rows, np.ndarray)
    return list(rows) if is_dense else [rows[i : i + 1] for i in range(block.shape[0])]


def _mend_jensen_shannon(table: Floats, queries: Array, rows: Array) -> Floats:
    """Between proportional rows, SciPy can take the root of a sum that rounded to below 0."""
    a, b = ((side >= 0).all(axis=1) & side.any(axis=1) for side in (queries, rows))
    are_distributions = np.outer(a, b)
    return np.where(are_distributions, np.where(np.isnan(table), 0, table), np.nan)

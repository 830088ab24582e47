"""Imputation: filling the gaps in a table from the nearest rows that have those values."""

import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from cknn._data.values import PLACES, Side, check_no_infinity
from cknn._errors import InvalidDataError
from cknn._estimators.base import NeighborsBase
from cknn._index.index import NeighborIndex
from cknn._input.columns import as_text_of
from cknn._input.containers import columns_of, headers_of, is_sparse, row_labels
from cknn._input.encoding import Encoding
from cknn._input.frames import as_frame, as_objects, holds_numbers, library_of, with_values
from cknn._input.parameters import (
    Weights,
    check_choice,
    check_count,
    check_flag,
    check_marker,
    check_weights,
    is_number,
    refuse,
)
from cknn._input.records import Records, are_records
from cknn._input.tables import as_array, is_missing
from cknn._metrics.base import MetricLike
from cknn._metrics.gower import Gower
from cknn._model.changes import METRIC
from cknn._model.state import CheckedParameters, FittedState
from cknn._model.training import TrainingData
from cknn._prediction.donors import Donors, impute
from cknn._prediction.voting import VoteOptions
from cknn._sklearn.docstrings import documented
from cknn._types import Array, Data, Floats, Mask, Params, Progress, Request, Verify

Self = TypeVar("Self", bound="KNNImputer")
FOR_TABLES = ("mixed", "gower")


@documented
class KNNImputer(NeighborsBase):
    """Fill each gap with the mean of the K nearest training rows that have a value there.

    Under "mixed" and "gower" categories get those rows' mode, and a data frame comes back as one,
    in its own types. A row that shares no column with any of them gets the column's mean or mode.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    indicator_ : sklearn.impute.MissingIndicator or None
        Which columns `add_indicator` reports on. Reading it needs scikit-learn.
    {attributes}

    Examples
    --------
    >>> nan = float("nan")
    >>> cknn.KNNImputer(n_neighbors=2).fit_transform([[1, 10], [2, nan], [3, 20], [9, 90]])[1]
    array([ 2., 15.])
    """

    # Under copy=False, `transform` will write to the training rows, so the index needs its own.
    algorithm, leaf_size, p, copy_X = "auto", 30, None, True
    _read_by_fit = (*METRIC, "missing_values")
    missing_values: Any
    n_neighbors: int
    weights: Weights
    copy: bool
    add_indicator: bool
    keep_empty_features: bool
    _gap_counts: NDArray[np.int64]  # in each training column

    def __init__(
        self,
        *,
        missing_values: Any = np.nan,
        n_neighbors: int = 5,
        weights: Weights = "uniform",
        metric: MetricLike = "nan_euclidean",
        copy: bool = True,
        add_indicator: bool = False,
        keep_empty_features: bool = False,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        verify: Verify = "auto",
        progress: bool | Progress = False,
    ) -> None:
        self._keep(locals())

    def fit(self: Self, X: Data, y: Data = None) -> Self:
        """Index the training rows X, and return the estimator. `y` is not read."""
        _check_dense(X)
        return self._fit(TrainingData(X))

    def transform(self, X: Data) -> Any:
        """X with its gaps filled, less any column that had no value in training.

        Returns
        -------
        ndarray of floats, or a data frame
            See `set_output`. With `add_indicator`, a further column for each that had gaps in
            training is 1 where X had a gap.
        """
        _check_dense(X)
        question, _, (_, _, vote) = self._ask(X)
        index, rows, request, options = question.local("Imputing")
        assert rows is not None
        X = Records(X, "X", index.schema.names).rows if are_records(X) else X
        queries, encoding = rows.to_dense(), index.schema.encoding
        # The result has the precision of X, which an exact marker may not keep.
        given = queries if math.isnan(self._marker()) else as_array(X, "X")
        with index.schema.naming_columns():
            gaps = self._gaps(queries, "query")
        has_values = self._gap_counts < index.n_rows
        needed = np.flatnonzero(gaps.any(axis=0) & has_values).tolist()
        donors = {column: self._donors(index, column, request.k or 0) for column in needed}

        dtype = given.dtype if given.dtype in (np.float16, np.float32) else np.float64
        if dtype == np.float16:  # It may be too narrow for the donors' values.
            dtype = np.result_type(dtype, index.rows.dtype)
        is_ours = not self.copy and given.flags.writeable
        filled = given.astype(dtype, copy=not is_ours)
        # A row is searched before any of its gaps is filled, so `filled` may be `queries`.
        for numbers, column, values in impute(index, queries, gaps, donors, vote, options):
            filled[numbers, column] = values
        if self.keep_empty_features:
            is_zeroed = ~has_values
            is_zeroed[index.metric.effective_params.get("categorical", [])] = False
            filled[:, is_zeroed] = 0
        kept = np.flatnonzero(has_values | self.keep_empty_features)
        flags = gaps[:, self._flagged()]
        if encoding is not None and (headers_of(X) is not None or not encoding.is_numeric):
            return self._in_own_types(X, encoding, filled, gaps, kept, flags)
        table = filled if len(kept) == len(has_values) else filled[:, kept]
        table = np.hstack([table, flags]) if flags.shape[1] else table
        library = self._output_library()
        return table if library is None else self._frame(library, list(table.T), X)

    def fit_transform(self, X: Data, y: Data = None) -> Any:
        """Fit, and fill the training rows' own gaps."""
        return self.fit(X).transform(X)

    def get_feature_names_out(self, input_features: Data = None) -> NDArray[np.object_]:
        """The name of each column that `transform` returns."""
        index = self._state().index
        names = index.schema.input_names(input_features)
        kept = names[(self._gap_counts < index.n_rows) | self.keep_empty_features]
        flagged = [f"missingindicator_{name}" for name in names[self._flagged()]]
        return np.array([*kept, *flagged], dtype=object)

    def set_output(self: Self, *, transform: str | None = None) -> Self:
        """Have `transform` return a "pandas" or a "polars" frame, or else its "default"."""
        if transform is not None:
            check_choice("transform", transform, "default", "pandas", "polars")
            self._sklearn_output_config = {"transform": transform}  # `clone` carries this over.
        return self

    @property
    def indicator_(self) -> Any:
        self._state()
        if not self.add_indicator:
            return None
        from sklearn.impute import MissingIndicator

        marker = self._marker()
        row = np.where(self._gap_counts > 0, marker, 0.0 if marker else 1.0)
        return MissingIndicator(missing_values=marker, error_on_new=False).fit([row])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.allow_nan = False, is_missing(self.missing_values)
        return tags

    def _request(self) -> Request:
        return Request(check_count("n_neighbors", self.n_neighbors))

    def _check_parameters(self) -> CheckedParameters:
        if not callable(self.metric):
            check_choice("metric", self.metric, "nan_euclidean", *FOR_TABLES)
        if not math.isnan(self._marker()) and self.metric in FOR_TABLES:
            refuse(f"Under metric={self.metric!r}, missing_values", "NaN", self.missing_values)
        for name in ("copy", "add_indicator", "keep_empty_features"):
            check_flag(name, getattr(self, name))
        weights = check_weights(self.weights)
        vote = VoteOptions(partial(_or_uniform, weights) if callable(weights) else weights)
        return super()._check_parameters()._replace(vote=vote)

    def _marker(self) -> float:
        return check_marker(self.missing_values)

    def _metric_params(self) -> Params:
        params = self.metric_params
        if self.metric in FOR_TABLES or not isinstance(params, dict | None):
            return params
        marker = self.missing_values  # Its type says how it was rounded, so it stays as it is.
        return (params or {}) | {"missing_values": marker if is_number(marker) else self._marker()}

    def _learn(self, state: FittedState, data: TrainingData | None) -> dict[str, Any]:
        index = state.index.local("Imputing")
        with index.schema.naming_columns():
            return {"_gap_counts": self._gaps(index.rows.to_dense(), "row").sum(axis=0)}

    def _gaps(self, rows: Array, side: Side) -> Mask:
        """Where the values are missing. Any other value that is not finite is refused."""
        check_no_infinity(rows, side)
        if not math.isnan(self._marker()) and np.isnan(rows).any():
            number, column = np.argwhere(np.isnan(rows))[0].tolist()
            raise InvalidDataError(
                f"Input contains NaN: {PLACES[side]}, column {{column!r}}, but missing_values is "
                f"{self.missing_values}. Mark all gaps alike, as with X[numpy.isnan(X)] = "
                f"{self.missing_values}.",
                column=column,
                **{side: number},
            )
        return self._is_gap(rows)

    def _is_gap(self, values: Array) -> Mask:
        marker = self._marker()
        gaps: Mask = np.isnan(values) if math.isnan(marker) else values == marker
        return gaps

    def _flagged(self) -> Mask:
        return (self._gap_counts > 0) & self.add_indicator

    def _donors(self, index: NeighborIndex, column: int, k: int) -> Donors:
        values, encoding = index.rows.values_in(column), index.schema.encoding
        is_category = (
            encoding is not None
            and isinstance(index.metric, Gower)
            and (encoding.columns[column].kind == "ordered" or not index.metric.scales[column])
        )
        return Donors.of(values, ~self._is_gap(values), k, is_category)

    def _output_library(self) -> str | None:
        sklearn = sys.modules.get("sklearn")
        default = "default" if sklearn is None else sklearn.get_config()["transform_output"]
        chosen = getattr(self, "_sklearn_output_config", {}).get("transform", default)
        return None if chosen == "default" else str(chosen)

    def _frame(self, library: str, columns: list[Any], X: Data) -> Any:
        return as_frame(library, columns, self.get_feature_names_out().tolist(), row_labels(X))

    def _in_own_types(
        self,
        X: Data,
        encoding: Encoding,
        filled: Array,
        gaps: Mask,
        kept: Array,
        flags: Mask,
    ) -> Any:
        """Only the gaps are decoded. Every other value stays as the user gave it."""
        headers, library = headers_of(X), self._output_library()
        given = [] if headers is None else columns_of(X)
        fills, gaps = {}, gaps.copy()
        for j in kept.tolist():
            if self._gap_counts[j] < self.n_samples_fit_:
                fills[j] = encoding.decode(j, filled[gaps[:, j], j])
            else:  # it was empty in training, and gets 0 only if it is a column of numbers
                gaps[:, j] &= (filled[:, j] == 0) & (bool(given) and holds_numbers(given[j]))
                fills[j] = filled[gaps[:, j], j]
        if headers is None:
            table = np.array(X, dtype=object)
            for j, values in fills.items():
                table[gaps[:, j], j] = as_objects(as_text_of(table[:, j], values), table[:, j])
            table = np.hstack([table[:, kept], flags])
            if library is None:
                return table
            return self._frame(library, [column.tolist() for column in table.T], X)
        fills = {j: as_text_of(given[j], values) for j, values in fills.items()}
        columns = [
            with_values(given[j], np.flatnonzero(gaps[:, j]), fills[j], headers[j]) for j in fills
        ]
        names = self.get_feature_names_out().tolist()
        if library is None:  # the labels stay too, even if they are not text
            names[: len(kept)] = [headers[j] for j in fills]
        return as_frame(library or library_of(X), [*columns, *flags.T], names, row_labels(X))


def _or_uniform(weights: Callable[[Any], Any], distances: Floats) -> Any:
    """In scikit-learn's imputer, a weights function may give None for equal weights."""
    values = weights(distances)
    return np.ones_like(distances) if values is None else values


def _check_dense(X: Data) -> None:
    if X is None:
        refuse("X", "a table of rows", X)
    if is_sparse(X):
        raise TypeError("KNNImputer needs dense rows, not a sparse matrix. Pass X.toarray().")

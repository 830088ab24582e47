"""From the arguments of `fit` to rows that are ready to be indexed, and to their metric."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from cknn._data.rows import BitRows, DenseRows, Rows, SparseRows
from cknn._data.series import SeriesRows
from cknn._data.values import check_size
from cknn._index.index import NeighborIndex
from cknn._input.alignment import check_distance_columns
from cknn._input.containers import column_names, is_sparse, row_labels
from cknn._input.encoding import Encoding
from cknn._input.integers import check_large_integers
from cknn._input.schema import Schema
from cknn._input.tables import PLAINLY, Table, read
from cknn._metrics.base import Metric, MetricLike
from cknn._metrics.registry import MetricChoice, make_metric
from cknn._types import Data, Params


class TrainingData(NamedTuple):
    """The arguments of `fit`, as the user gave them."""

    X: Data
    y: Data = None
    row_weight: Data = None
    groups: Data = None


class TrainingRows(NamedTuple):
    rows: Rows
    schema: Schema
    is_private: bool = False  # whether they are a copy that nobody else holds


def read_training_rows(X: Data, choice: MetricChoice, algorithm: object = "auto") -> TrainingRows:
    """The metric and the algorithm are not checked here. They only decide the form of the rows."""
    kind, encoding = choice.kind, None
    if kind.allows_categories:
        encoding, values, is_private = Encoding.learn(X, choice.params.get("categorical"))
        table = Table(DenseRows(values), is_private, True, column_names(X), row_labels(X))
    else:
        # Sparse series are read plainly, so that the metric can refuse them by name.
        is_refused = choice.manner.read_series and is_sparse(X)
        table = read(X, "X", PLAINLY if is_refused else choice.manner)
    rows, is_private, may_round, names, order = table
    # A frame of sparse columns stays sparse only where that serves as well as dense rows would.
    needs_dense = algorithm == "kd_tree" or choice.is_estimated or not kind.supports_sparse
    if needs_dense and isinstance(rows, SparseRows) and not is_sparse(X):
        rows = DenseRows(rows.to_dense())
    check_size(rows.shape, isinstance(rows, DenseRows))
    if kind.is_precomputed:
        check_distance_columns(order, X)
    large = check_large_integers(X, rows) if may_round and not kind.reads_integers else None
    schema = Schema(rows.shape[1], names, order, large, encoding, choice.manner, choice.adapter)
    rows = rows if choice.adapter is None else choice.adapter(X, rows)
    return TrainingRows(rows, schema, is_private)


def training_rows_of(index: NeighborIndex, choice: MetricChoice) -> TrainingRows:
    """Another model's rows, for a model with this metric."""
    rows, old, encoding = index.rows, index.schema, index.schema.encoding
    rows = DenseRows(rows.to_dense()) if isinstance(rows, BitRows) else rows
    if isinstance(rows, SeriesRows) and not choice.manner.read_series:
        if not rows.is_table:
            raise ValueError("The estimator given as X holds series that need metric='dtw'.")
        rows = DenseRows(rows.to_dense())
    elif choice.manner.read_series and isinstance(rows, DenseRows):
        rows = read(rows.array, "X", choice.manner).rows
    if choice.kind.allows_categories:
        encoding = encoding or Encoding.learn(rows.plain())[0]
    elif encoding is not None and not encoding.is_numeric:
        raise ValueError("The estimator given as X has mixed columns, which need metric='mixed'.")
    else:
        encoding = None
    schema = Schema(
        old.n_columns, old.names, old.order, old.large, encoding, choice.manner, choice.adapter
    )
    if index.numbers is not None and old.order is not None:  # It covers the removed rows too.
        schema = schema.without_row_labels()
    rows = rows if choice.adapter is None else choice.adapter(None, rows)
    return TrainingRows(rows, schema)


def metric_or_stand_in(metric: MetricLike, p: Any, params: Params, rows: Rows) -> Metric:
    """For a model that may yet get more rows. Those it has may be too few or too alike to estimate
    the metric from, which is an error only once a search needs it."""
    try:
        return make_metric(metric, p, params, rows)
    except ValueError:
        choice = MetricChoice(metric, params)
        is_valid = isinstance(params, Mapping | None) and not isinstance(rows, SparseRows)
        if not (is_valid and choice.is_estimated):
            raise
    stand_ins = choice.kind.stand_ins(rows.shape[1])
    stand_in = make_metric(metric, p, {**choice.params, **stand_ins}, rows)
    stand_in.is_stand_in = True
    return stand_in

"""What `fit` makes of the training data: a checked table, and from that the one fitted state."""

import copy
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cknn._data.values import check_size
from cknn._estimators.changes import METRIC
from cknn._estimators.updated_targets import select_targets
from cknn._index.index import NeighborIndex
from cknn._metrics.base import Metric
from cknn._metrics.registry import make_metric, metric_class, reader_for
from cknn._prediction.voting import VoteOptions
from cknn._types import Integers, Neighbors, Request, Rows, SearchOptions
from cknn._validation.alignment import check_distance_columns, check_same_order, row_order
from cknn._validation.encoding import Encoding
from cknn._validation.integers import check_large_integers
from cknn._validation.parameters import check_mask, check_radii
from cknn._validation.schema import Schema
from cknn._validation.tables import as_rows, column_names, is_sparse
from cknn._validation.targets import Targets

# Gives users their form of an answer, from how many row numbers there are and the neighbours.
Presenter: TypeAlias = Callable[[int, Neighbors], Any]


class TrainingData(NamedTuple):
    """The arguments of `fit`, as the user gave them."""

    X: Any
    y: Any = None
    row_weight: Any = None
    groups: Any = None


class Table(NamedTuple):
    """Training rows, ready to be indexed."""

    rows: Rows
    schema: Schema
    is_private: bool = False  # whether they are a copy that nobody else holds


def read_table(X: Any, metric: object, metric_params: Any = None, algorithm: Any = "auto") -> Table:
    """The metric and the algorithm are not checked here. They only decide the form of the rows."""
    kind = metric_class(metric, metric_params)
    given = metric_params if isinstance(metric_params, Mapping) else {}
    encoding = None
    if kind.allows_categories:
        encoding, rows, is_private = Encoding.learn(X, given.get("categorical"))
    else:
        rows, is_private = as_rows(X, "X", kind.is_precomputed, _reads_sparse_frames(metric))
    # A frame of sparse columns stays sparse only where that serves as well as dense rows would.
    needs_dense = algorithm == "kd_tree" or kind.estimates_parameters(given)
    if is_sparse(rows) and not is_sparse(X) and (needs_dense or not kind.supports_sparse):
        rows = rows.toarray()
    check_size(rows)
    if kind.is_precomputed:
        check_distance_columns(row_order(X), X)
    large = {} if kind.reads_integers else check_large_integers(X, rows)
    schema = schema_for(metric, given, rows, column_names(X), row_order(X), large, encoding)
    return Table(rows if schema.reader is None else schema.reader(X, rows), schema, is_private)


def table_of(index: NeighborIndex, metric: object, metric_params: Any) -> Table:
    """Another model's rows, for a model with this metric."""
    rows, schema = index.rows, index.schema
    rows = rows if is_sparse(rows) else np.asanyarray(rows)  # they may be held as bits
    encoding = schema.encoding
    if metric_class(metric).allows_categories:
        encoding = encoding or Encoding.learn(rows)[0]
    elif encoding is not None and not encoding.is_numeric:
        raise ValueError("The estimator given as X has mixed columns, which need metric='gower'.")
    schema = schema_for(
        metric, metric_params, rows, schema.names, schema.order, schema.large, encoding
    )
    return Table(rows if schema.reader is None else schema.reader(rows, rows), schema)


def schema_for(
    metric: object,
    metric_params: Any,
    rows: Rows,
    names: Any,
    order: Any,
    large: Any,
    encoding: Encoding | None = None,
) -> Schema:
    return Schema(
        rows.shape[1],
        names,
        order,
        large,
        encoding,
        is_precomputed=metric_class(metric).is_precomputed,
        keeps_sparse=_reads_sparse_frames(metric),
        reader=reader_for(metric, metric_params),
    )


def _reads_sparse_frames(metric: object) -> bool:
    """A function of the user's would notice sparse rows. Under a metric that allows gaps, a fill
    value of NaN is a gap, which a sparse matrix would turn into 0."""
    kind = metric_class(metric)
    return isinstance(metric, str) and not (kind.is_precomputed or kind.allows_nan)


def metric_or_stand_in(metric: Any, p: Any, params: Any, rows: Rows) -> Metric:
    """For a model that may yet get more rows. Those it has may be too few or too alike to estimate
    the metric from, which is an error only once a search needs it."""
    try:
        return make_metric(metric, p, params, rows)
    except ValueError:
        kind = metric_class(metric)
        if is_sparse(rows) or not isinstance(params, Mapping | None):
            raise
        if not kind.estimates_parameters(params or {}):
            raise
    stand_in = make_metric(metric, p, {**(params or {}), **kind.stand_ins(rows.shape[1])}, rows)
    stand_in.is_stand_in = True
    return stand_in


class CheckedParameters(NamedTuple):
    """The parameters that every search reads, checked once rather than in each call."""

    request: Request  # which rows are neighbours by default. A radius is one for all queries
    options: SearchOptions
    vote: VoteOptions = VoteOptions()


class FittedState:
    """All that a search reads of a fitted model.

    A model changes by being given a new state. So a search in another thread sees the old one or
    the new, and a `fit` that fails changes nothing.
    """

    def __init__(
        self,
        index: NeighborIndex,
        targets: Targets | None = None,
        groups: Integers | None = None,
        output_names: list[Any] | None = None,
    ) -> None:
        self.index, self.targets = index, targets
        self.groups = groups  # each row's, if `fit` was given any
        self.output_names = output_names  # if y was a table with named columns
        self.fitted_with: dict[str, Any] = {}  # the parameters that `fit` read, as they were then
        self.reassigned: dict[str, Any] = {}  # those of them that have been set since
        self.checked: CheckedParameters | None = None  # dropped whenever a parameter is set
        self.pitfalls_tested: set[str] = set()
        # Whether the metric or the encoding must be learnt again from the rows before a search.
        self.is_outdated = index.metric.is_stand_in
        self.has_joined_weights = False  # of rows and classes, as format 1 stored them

    def holding(self, index: NeighborIndex, targets: Targets | None) -> "FittedState":
        """The state that follows this one when the rows change."""
        state = FittedState(index, targets, None, self.output_names)
        state.fitted_with, state.reassigned = self.fitted_with, self.reassigned
        state.pitfalls_tested = self.pitfalls_tested
        return state

    def updated(
        self, index: NeighborIndex, targets: Targets | None, rows: Rows, are_removed: bool
    ) -> "FittedState":
        """The state once these rows have been added to the index, or removed from it."""
        state, metric, encoding = self.holding(index, targets), index.metric, index.schema.encoding
        if are_removed and encoding is not None:
            encoding = encoding.removing(rows)
        state.is_outdated = (
            self.is_outdated
            or (encoding is not None and encoding.is_outdated)
            or (
                metric.estimates_parameters(self.fitted_with["metric_params"] or {})
                and metric.is_changed_by(rows, are_removed)
            )
        )
        return state

    def compacted(
        self, lazy: bool = False, n_jobs: int | None = None, is_searched: bool = False
    ) -> "FittedState":
        """The state of a fresh fit on the remaining rows, in one segment. Unless it `is_searched`,
        its metric may be a stand-in."""
        old = self.index
        if old.is_compact and not self.is_outdated:
            return self
        positions, lazy = old.remaining(), lazy or not old.n_rows
        targets = self.targets and select_targets(self.targets, positions)
        if not self.is_outdated and old.schema.encoding is None:
            return self.holding(old.compacted(lazy, n_jobs), targets)
        old = old.compacted(True, n_jobs)
        rows, schema = old.rows, copy.copy(old.schema)
        if schema.encoding is not None:
            schema.encoding, rows = schema.encoding.among(rows, positions)
        name, p, params = (self.fitted_with[each] for each in METRIC)
        make = make_metric if is_searched else metric_or_stand_in
        with schema.naming_columns():
            metric = make(name, p, schema.metric_params(params), rows)
        # The next update may outdate it again, so it is indexed only once searches repay that.
        index = NeighborIndex(rows, schema, metric, old.algorithm, copy=False, lazy=True)
        index.numbers, index.next_number = old.numbers, old.next_number
        return self.holding(index, targets)

    def present(self, presenter: Presenter, found: Neighbors) -> Any:
        """Show users an answer of the index, with row numbers in place of positions."""
        index = self.index
        if index.numbers is not None:
            found = Neighbors(found.offsets, found.distances, index.numbers[found.indices])
        return presenter(index.next_number, found)

    def attributes(self) -> dict[str, Any]:
        """The public attributes that follow from the state, and are therefore not stored."""
        schema, metric = self.index.schema, self.index.metric
        attributes: dict[str, Any] = {
            "effective_metric_": metric.effective,
            "n_features_in_": schema.n_columns,
            "n_samples_fit_": self.index.n_rows,
        }
        if schema.feature_names is not None:
            attributes["feature_names_in_"] = schema.feature_names
        if isinstance(self.targets, list):
            classes = [labels.classes for labels in self.targets]
            several = len(classes) > 1
            attributes |= {"classes_": classes if several else classes[0], "outputs_2d_": several}
        return attributes

    def check_request(self, request: Request, X: Any, queries: Rows | None) -> Request:
        """The request that the index takes, from one whose radius and mask are the user's."""
        index, radius, mask = self.index, request.radius, request.mask
        if radius is not None:
            check_same_order(index.schema.order_of(X), radius=radius)
            radius = check_radii(radius, index.count(queries), index.metric.is_signed)
        if mask is not None:
            check_same_order(index.schema.order, "X_train", mask=mask)
            mask = index.by_position(check_mask(mask, index.next_number))
        groups = self.groups if queries is None else None
        return request._replace(radius=radius, mask=mask, groups=groups)

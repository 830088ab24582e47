"""What `fit` makes of the training data: a checked table, and from that the one fitted state."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cknn._estimators.updated_targets import select_targets
from cknn._index.index import NeighborIndex
from cknn._metrics.registry import metric_class
from cknn._prediction.voting import VoteOptions
from cknn._types import Integers, Neighbors, Request, Rows, SearchOptions
from cknn._validation.alignment import check_distance_columns, check_same_order, row_order
from cknn._validation.encoding import Encoding
from cknn._validation.integers import check_large_integers
from cknn._validation.parameters import check_mask, check_radii
from cknn._validation.schema import Schema
from cknn._validation.tables import as_rows, column_names, is_sparse
from cknn._validation.targets import Targets
from cknn._validation.values import check_size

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
    # A frame of sparse columns stays sparse only where that serves as well as dense rows would.
    given = metric_params if isinstance(metric_params, Mapping) else {}
    needs_dense = algorithm == "kd_tree" or kind.estimates_parameters(given)
    keeps_sparse = kind.supports_sparse and not (needs_dense or kind.is_precomputed)
    encoding = None
    if kind.allows_categories:
        encoding, rows, is_private = Encoding.learn(X, given.get("categorical"))
    else:
        rows, is_private = as_rows(X, "X", kind.is_precomputed, keeps_sparse)
    check_size(rows)
    if kind.is_precomputed:
        check_distance_columns(row_order(X), X)
    large = {} if kind.reads_integers else check_large_integers(X, rows)
    schema = schema_for(metric, rows, column_names(X), row_order(X), large, encoding)
    return Table(rows, schema, is_private)


def table_of(index: NeighborIndex, metric: object) -> Table:
    """Another model's rows, for a model with this metric."""
    rows, schema = index.rows, index.schema
    rows = rows if is_sparse(rows) else np.asanyarray(rows)  # they may be held as bits
    encoding = schema.encoding
    if metric_class(metric).allows_categories:
        encoding = encoding or Encoding.learn(rows)[0]
    elif encoding is not None and not encoding.is_numeric:
        raise ValueError("The estimator given as X has mixed columns, which need metric='gower'.")
    return Table(rows, schema_for(metric, rows, schema.names, schema.order, schema.large, encoding))


def schema_for(
    metric: object, rows: Rows, names: Any, order: Any, large: Any, encoding: Encoding | None = None
) -> Schema:
    is_precomputed = metric_class(metric).is_precomputed
    # A function of the user's would notice if a frame of queries were left sparse.
    keeps_sparse = isinstance(metric, str) and not is_precomputed
    return Schema(
        rows.shape[1],
        names,
        order,
        large,
        encoding,
        is_precomputed=is_precomputed,
        keeps_sparse=keeps_sparse,
    )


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

    def holding(self, index: NeighborIndex, targets: Targets | None) -> "FittedState":
        """The state that follows this one when the rows change."""
        state = FittedState(index, targets, None, self.output_names)
        state.fitted_with, state.reassigned = self.fitted_with, self.reassigned
        state.pitfalls_tested = self.pitfalls_tested
        return state

    def compacted(self, lazy: bool = False, n_jobs: int | None = None) -> "FittedState":
        """A state with the same answers, which holds only the remaining rows, in one segment."""
        if self.index.is_compact:
            return self
        targets = self.targets and select_targets(self.targets, self.index.remaining())
        return self.holding(self.index.compacted(lazy, n_jobs), targets)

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
            "effective_metric_params_": metric.effective_params,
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
            check_same_order(index.schema.order, mask=mask)
            mask = index.by_position(check_mask(mask, index.next_number))
        groups = self.groups if queries is None else None
        return request._replace(radius=radius, mask=mask, groups=groups)

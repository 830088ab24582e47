"""The one fitted state of a model, and the states that follow it when its rows change."""

from functools import cache
from typing import Any, NamedTuple

from cknn._data.rows import DenseRows, Rows
from cknn._index.index import NeighborIndex
from cknn._index.protocol import Index
from cknn._metrics.registry import make_metric
from cknn._model.changes import METRIC
from cknn._model.training import metric_or_stand_in
from cknn._prediction.targets import NO_TARGETS, Targets
from cknn._prediction.voting import VoteOptions
from cknn._types import Integers, Request, SearchOptions


class CheckedParameters(NamedTuple):
    """The parameters that every search reads, checked once rather than in each call."""

    request: Request  # which rows are neighbours by default
    options: SearchOptions
    vote: VoteOptions = VoteOptions()


class FittedState:
    """All that a search reads of a fitted model.

    A model changes by being given a new state. So a search in another thread sees the old one or
    the new, and a `fit` that fails changes nothing.
    """

    checked: CheckedParameters | None = None  # dropped whenever a parameter is set
    is_changed = False  # whether it may differ from a fresh fit's state, so that `renewed` has work
    is_outdated = False  # whether the metric or the encoding must be learnt again before a search
    has_joined_weights = False  # of rows and classes, as format 1 stored them

    def __init__(
        self,
        index: Index,
        targets: Targets = NO_TARGETS,
        groups: Integers | None = None,
        output_names: list[Any] | None = None,
    ) -> None:
        self.index, self.targets = index, targets
        self.groups = groups  # each row's, if `fit` was given any
        self.output_names = output_names  # if y was a table with named columns
        self.fitted_with: dict[str, Any] = {}  # the parameters that `fit` read, as they were then
        self.reassigned: dict[str, Any] = {}  # those of them that have been set since
        self.pitfalls_tested: set[str] = set()
        if index.metric.is_stand_in or not index.n_rows:
            self.is_changed, self.is_outdated = True, index.metric.is_stand_in

    def with_index(self, index: NeighborIndex, targets: Targets) -> "FittedState":
        """The state that follows this one when the rows change."""
        state = object.__new__(FittedState)
        vars(state).update(vars(self), index=index, targets=targets, checked=None)
        state.is_outdated = index.metric.is_stand_in
        state.is_changed = state.is_outdated or not (index.is_compact and index.n_rows)
        return state

    def is_outdated_by(self, index: NeighborIndex, rows: Rows, are_removed: bool) -> bool:
        """Whether the index must be learnt again, now that it has gained or lost these rows."""
        metric, encoding = index.metric, index.schema.encoding
        sample = cache(index.sample)
        if are_removed and encoding is not None:
            encoding = encoding.removing(rows.to_dense(), lambda: sample().to_dense())
        if self.is_outdated or (encoding is not None and encoding.is_outdated):
            return True
        is_estimated = metric.estimates_parameters(self.fitted_with["metric_params"] or {})
        return is_estimated and metric.is_changed_by(rows, sample() if are_removed else None)

    def is_due(self) -> bool:
        """Whether a changed state must be renewed before a search, or would now repay that."""
        assert isinstance(self.index, NeighborIndex)  # No other index can change.
        return self.is_outdated or not self.index.n_rows or self.index.should_compact()

    def renewed(self, is_searched: bool = False) -> "FittedState":
        """The state of a fresh fit on the remaining rows, in one segment that has no index yet.
        Unless it `is_searched`, its metric may be a stand-in."""
        old = self.index
        assert isinstance(old, NeighborIndex)
        if old.is_compact and not self.is_outdated:
            return self
        positions, index = old.remaining(), old.compacted()
        if self.is_outdated or old.schema.encoding is not None:
            rows, schema = index.rows, index.schema.for_remaining(index.rows)
            if schema.encoding is not None:
                schema.encoding, values = schema.encoding.relearnt(rows.to_dense(), positions)
                rows = DenseRows(values)
            name, p, params = (self.fitted_with[each] for each in METRIC)
            make = make_metric if is_searched else metric_or_stand_in
            with schema.naming_columns():
                metric = make(name, p, schema.metric_params(name, params), rows)
            numbers = index.numbers, index.next_number
            index = NeighborIndex(rows, schema, metric, old.algorithm)
            index.numbers, index.next_number = numbers
        return self.with_index(index, self.targets.take(positions))

    def attributes(self) -> dict[str, object]:
        """The public attributes that follow from the state, and are therefore not stored."""
        index, attributes = self.index, self.targets.attributes()
        attributes["effective_metric_"] = index.metric.effective
        attributes["n_features_in_"] = index.schema.n_columns
        attributes["n_samples_fit_"] = index.n_rows
        if index.schema.feature_names is not None:
            attributes["feature_names_in_"] = index.schema.feature_names
        return attributes

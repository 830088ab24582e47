"""What all our estimators share: fitting the rows, and being stored."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cknn._validation.alignment import by_column_name
from cknn._estimators.changes import are_same, changed, read_by_fit
from cknn._errors import NotFittedError, scikit_learn_class
from cknn._metrics.registry import MetricLike, effective_metric
from cknn._validation.parameters import Verify, check_count, check_flag
from cknn._estimators import persistence
from cknn._estimators.protocol import Estimator, parameter_defaults
from cknn._prediction.weights import Rule
from cknn._estimators.searcher import Searcher, Settings, Source, takes_sparse_rows, training_rows
from cknn._estimators.persistence import Targets
from cknn._types import Integers, Progress, Request, Rows

# Attributes that `_adopt` derives from the rest, and that are therefore not stored.
DERIVED = {
    "_fitted",
    "classes_",
    "effective_metric_",
    "effective_metric_params_",
    "feature_names_in_",
    "n_features_in_",
    "n_samples_fit_",
    "outputs_2d_",
}


class Plan(NamedTuple):
    """The parameters that a search reads, checked once rather than on every call."""

    searcher: Searcher
    settings: Settings
    request: Request  # of a K estimator: what `predict` asks for
    rule: Rule | None  # of a predictor


class Fitted:
    """The result of `fit`, and the plan, which is dropped whenever a parameter changes."""

    def __init__(
        self, searcher: Searcher, targets: Targets, params: dict[str, Any] | None = None
    ) -> None:
        self.searcher, self.targets = searcher, targets
        self.params = params or {}  # those that `fit` read, as they were then
        self.reassigned: dict[str, Any] = {}  # those of them that have been set since
        self.plan: Plan | None = None
        self.pitfalls_tested: set[str] = set()

    def replaced(self) -> dict[str, Any]:
        """The values that `fit` read, of the parameters that now have others."""
        before, after = self.params, self.reassigned
        return {name: before[name] for name in after if not are_same(before[name], after[name])}


class NeighborsBase(Estimator):
    algorithm: str
    leaf_size: int
    metric: MetricLike
    p: float | None
    metric_params: dict[str, Any] | None
    n_jobs: int | None
    copy_X: bool
    verify: Verify
    progress: bool | Progress

    effective_metric_: MetricLike
    effective_metric_params_: dict[str, Any]
    feature_names_in_: NDArray[np.object_]
    n_features_in_: int
    n_samples_fit_: int
    _fitted: Fitted | None = None
    _groups: Integers | None = None  # if `fit` was given groups, each row's

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if self._fitted is not None:
            self._fitted.plan = None
            if name in self._fitted.params:
                self._fitted.reassigned[name] = value

    # Fitting. Nothing is assigned until all has succeeded, so a failure leaves the earlier model.

    def _rows_of(self, X: Any) -> tuple[Rows, Source, bool]:
        """The rows, what else their table says of them, and whether they are ours alone."""
        if isinstance(X, NeighborsBase):
            searcher = X._state().searcher
            source = Source(searcher.names, searcher.order, searcher.large)
            return searcher.index.rows, source, False
        keeps_sparse = takes_sparse_rows(self.metric, self.metric_params, self.algorithm)
        rows, is_private = training_rows(X, self.metric, keeps_sparse)
        return rows, Source.of(X, rows, self.metric), is_private

    def _index(self, rows: Rows, source: Source, is_private: bool) -> Searcher:
        check_count("leaf_size", self.leaf_size)
        given = by_column_name(self.metric_params, source.names)
        metric, params = effective_metric(self.metric, self.p, given, rows)
        copy = check_flag("copy_X", self.copy_X) and not is_private
        n_threads = self._settings().n_threads
        return Searcher(
            rows,
            source.names,
            metric,
            params,
            self.algorithm,
            copy=copy,
            lazy=False,
            n_threads=n_threads,
            order=source.order,
            large=source.large,
        )

    def _adopt(self, searcher: Searcher, targets: Targets) -> None:
        attributes = vars(self)
        attributes.pop("feature_names_in_", None)
        if searcher.feature_names is not None:
            attributes["feature_names_in_"] = searcher.feature_names
        attributes.update(
            _fitted=Fitted(searcher, targets, read_by_fit(attributes)),
            effective_metric_=searcher.metric,
            effective_metric_params_=searcher.metric_params,
            n_features_in_=searcher.n_columns,
            n_samples_fit_=searcher.n_rows,
        )

    # Planning a search

    def _settings(self) -> Settings:
        return Settings.checked(self.n_jobs, self.verify, self.progress)

    def _request(self) -> Request:
        """Check the parameters that say which rows are neighbours."""
        return Request()

    def _rule(self, targets: Any) -> Rule | None:
        """Check the parameters that say what becomes of the neighbours."""
        return None

    def _state(self) -> Fitted:
        if self._fitted is None:
            raise scikit_learn_class(NotFittedError)(
                f"This {type(self).__name__} instance is not fitted yet: call fit first."
            )
        return self._fitted

    def _plan(self) -> Plan:
        fitted = self._fitted or self._state()
        plan = fitted.plan
        if plan is None:
            if names := changed(fitted.params, fitted.params | fitted.reassigned):
                raise scikit_learn_class(NotFittedError)(
                    f"This {type(self).__name__} was fitted before {' and '.join(names)} changed, "
                    "so it would answer with the old value: call fit again."
                )
            plan = Plan(
                fitted.searcher, self._settings(), self._request(), self._rule(fitted.targets)
            )
            fitted.plan = plan
        return plan

    # scikit-learn and pickle

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags

    def __getstate__(self) -> dict[str, Any]:
        names = parameter_defaults(type(self))
        kept = {name: value for name, value in sorted(vars(self).items()) if name not in DERIVED}
        fitted = self._fitted
        return {
            "format": persistence.FORMAT,
            "params": {name: value for name, value in kept.items() if name in names},
            "attributes": {name: value for name, value in kept.items() if name not in names},
            "model": fitted and persistence.pack(fitted.searcher, fitted.targets, fitted.replaced()),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        params, attributes, model = persistence.unpack(state, self._estimator_type)
        # A parameter that is newer than the stored model gets its default.
        vars(self).update(parameter_defaults(type(self)) | params | attributes)
        if model is not None:
            searcher, targets, replaced = model
            self._adopt(searcher, targets)
            fitted = self._state()
            fitted.params |= replaced
            fitted.reassigned = {name: getattr(self, name) for name in replaced}

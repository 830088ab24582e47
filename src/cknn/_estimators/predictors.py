"""What makes a search into a classifier or a regressor."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from numpy.typing import NDArray

from cknn._validation.alignment import check_same_order, check_same_outputs
from cknn._validation.parameters import Weights, check_choice, check_weights, refuse
from cknn._validation.tables import column_names
from cknn._validation.targets import (
    Labels,
    RegressionTargets,
    check_labels,
    check_values,
    warn_of_many_classes,
)
from cknn._estimators import pitfalls, scores
from cknn._estimators.base import NeighborsBase, Plan
from cknn._prediction.voting import Election, Mode, Posterior
from cknn._estimators.means import Mean
from cknn._estimators.mixins import KNeighborsMixin, RadiusNeighborsMixin
from cknn._prediction.weights import Rule
from cknn._estimators.searcher import Searcher
from cknn._types import Floats, Request, Rows

Self = TypeVar("Self", bound="Predictor")
Model = TypeVar("Model")
Arguments = ParamSpec("Arguments")


def explains_sample_weight(fit: Callable[Arguments, Model]) -> Callable[Arguments, Model]:
    """Point to `row_weight`. The signature stays, since scikit-learn looks there for the name."""

    @wraps(fit)
    def checked(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Model:
        if "sample_weight" in kwargs:
            raise TypeError(
                "fit() got an unexpected keyword argument 'sample_weight'. Pass row_weight to "
                "scale each row's vote. Unlike repeating a row, it does not change the neighbours."
            )
        return fit(*args, **kwargs)

    return checked


class Predictor(NeighborsBase, ABC):
    weights: Weights
    _output_names: list[Any] | None = None

    @explains_sample_weight
    def fit(self: Self, X: Any, y: Any, *, row_weight: Any = None) -> Self:
        """Index the training rows, and return the estimator.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            An array, nested lists, a data frame or a SciPy sparse matrix.
        y : array of shape (n_rows,) or (n_rows, n_outputs)
            The labels or targets, paired with the rows by position. A pandas index that holds
            the labels of X's in another order is refused.
        row_weight : array of shape (n_rows,), optional
            Scales each row's vote. It has no effect on which rows are neighbours.
        """
        rows, source, is_private = self._rows_of(X)
        check_same_order(source.order, y=y, row_weight=row_weight)
        targets = self._targets(y, rows.shape[0], row_weight)
        self._request()
        self._rule(targets)
        learned = self._learn(targets)
        self._adopt(self._index(rows, source, is_private), targets)
        self._remember_outputs(y)
        vars(self).update(learned)
        return self

    def set_fit_request(self: Self, **aliases: bool | str | None) -> Self:
        """Say which arguments of `fit` scikit-learn's metadata routing should pass on."""
        return self._request_metadata("fit", aliases)

    def set_score_request(self: Self, **aliases: bool | str | None) -> Self:
        """Say whether scikit-learn's metadata routing should pass `sample_weight` to `score`."""
        return self._request_metadata("score", aliases)

    def _learn(self, targets: Any) -> dict[str, Any]:
        """Further fitted attributes."""
        return {}

    def _remember_outputs(self, y: Any) -> None:
        vars(self).pop("_output_names", None)
        if (names := column_names(y)) is not None:
            self._output_names = names.tolist()

    def _check_scored(self, X: Any, y: Any, sample_weight: Any) -> None:
        check_same_order(self._state().searcher.order_of(X), y=y, sample_weight=sample_weight)
        check_same_outputs(y, self._output_names)

    def _weights(self) -> Weights:
        return check_weights(self.weights)

    def _answer(self, X: Any, plan: Plan, rule: Rule | None) -> Any:
        assert rule is not None
        queries = plan.searcher.queries(X, type(self).__name__)
        request = self._voters(plan, queries)
        answer = plan.searcher.answer(queries, request, rule, plan.settings)
        if queries is None or queries.shape[0] >= pitfalls.SAMPLED_QUERIES:
            self._warn_of_pitfalls(queries, request)
        return answer

    def _warn_of_pitfalls(self, queries: Rows | None, request: Request) -> None:
        fitted: Any = self._state()
        tested = fitted.pitfalls_tested
        if request.k and not request.keep_ties and "order" not in tested:
            tested.add("order")
            pitfalls.warn_if_row_order_decides(fitted.searcher, fitted.targets, queries, request.k)
        if queries is None and request.groups is None and "copies" not in tested:
            tested.add("copies")
            pitfalls.warn_if_rows_have_copies(fitted.searcher)

    @abstractmethod
    def _targets(self, y: Any, n_rows: int, row_weight: Any) -> Any: ...

    @abstractmethod
    def _voters(self, plan: Plan, queries: Rows | None) -> Request:
        """Which rows vote."""

    @abstractmethod
    def _is_ragged(self) -> bool:
        """Whether their number differs between queries."""


class KPredictor(KNeighborsMixin, Predictor):
    distance_ties: str

    def _request(self) -> Request:
        return Request(super()._request().k, keep_ties=self._is_ragged())

    def _voters(self, plan: Plan, queries: Rows | None) -> Request:
        if plan.request.k is None:
            refuse("To predict, n_neighbors", "an integer of at least 1", None)
        return plan.request

    def _is_ragged(self) -> bool:
        return check_choice("distance_ties", self.distance_ties, "first", "all") == "all"


class RadiusPredictor(RadiusNeighborsMixin, Predictor):
    def _voters(self, plan: Plan, queries: Rows | None) -> Request:
        return self._radius_request(plan, queries)

    def _is_ragged(self) -> bool:
        return True


class Classifier(Predictor):
    _estimator_type = "classifier"
    class_weight: Any
    vote_ties: str
    classes_: Any
    outputs_2d_: bool

    def _targets(self, y: Any, n_rows: int, row_weight: Any) -> list[Labels]:
        outputs = check_labels(y, n_rows, row_weight, self.class_weight)
        for labels in outputs:
            warn_of_many_classes(labels.classes, n_rows)
        return outputs

    def _adopt(self, searcher: Searcher, targets: Any) -> None:
        super()._adopt(searcher, targets)
        classes = [labels.classes for labels in targets]
        several = len(classes) > 1
        vars(self).update(classes_=classes if several else classes[0], outputs_2d_=several)

    def _rule(self, targets: list[Labels], kind: type[Election] = Mode) -> Election:
        nearest_wins = check_choice("vote_ties", self.vote_ties, "smallest", "nearest") == "nearest"
        outlier_labels = getattr(self, "outlier_label_", None)
        return kind(targets, self._weights(), self._is_ragged(), nearest_wins, outlier_labels)

    def predict(self, X: Any) -> NDArray[Any]:
        """The label with the most votes among each query's neighbours.

        Parameters
        ----------
        X : table of shape (n_queries, n_features), or None
            The queries. None predicts each training row from the others.

        Returns
        -------
        ndarray of shape (n_queries,) or (n_queries, n_outputs)
        """
        plan = self._plan()
        labels: NDArray[Any] = self._answer(X, plan, plan.rule)
        return labels

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the votes, which estimates its posterior probability.

        Parameters
        ----------
        X : table of shape (n_queries, n_features), or None
            The queries. None predicts each training row from the others.

        Returns
        -------
        ndarray of shape (n_queries, n_classes), or a list of one for each output
            The columns follow `classes_`.
        """
        plan = self._plan()
        assert isinstance(plan.rule, Election)
        return self._answer(X, plan, self._rule(plan.rule.outputs, Posterior))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of ``predict(X)``. With several outputs, a row counts if all are right."""
        self._check_scored(X, y, sample_weight)
        return scores.accuracy(self.predict(X), y, sample_weight)


class Regressor(Predictor):
    _estimator_type = "regressor"

    def _targets(self, y: Any, n_rows: int, row_weight: Any) -> RegressionTargets:
        return check_values(y, n_rows, row_weight)

    def _rule(self, targets: RegressionTargets) -> Mean:
        return Mean(targets, self._weights(), self._is_ragged())

    def predict(self, X: Any) -> Floats:
        """The weighted mean of the targets of each query's neighbours.

        Parameters
        ----------
        X : table of shape (n_queries, n_features), or None
            The queries. None predicts each training row from the others.

        Returns
        -------
        ndarray of shape (n_queries,) or (n_queries, n_outputs)
        """
        plan = self._plan()
        means: Floats = self._answer(X, plan, plan.rule)
        return means

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The R² of ``predict(X)``, averaged over the outputs."""
        self._check_scored(X, y, sample_weight)
        return scores.r_squared(self.predict(X), y, sample_weight)

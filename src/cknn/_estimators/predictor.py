"""What classifiers and regressors share: targets, and a vote of the neighbours."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

from cknn._estimators import updating
from cknn._estimators.base import NeighborsBase
from cknn._input.alignment import check_same_outputs
from cknn._input.parameters import (
    Weights,
    check_flag,
    check_non_negative,
    check_options,
    check_row_weights,
    check_weights,
)
from cknn._metrics.registry import metric_class
from cknn._model.state import CheckedParameters
from cknn._model.training import TrainingData
from cknn._prediction.ballot import Ballot
from cknn._prediction.explanation import list_votes, split_by_column
from cknn._prediction.voting import Aggregator, VoteOptions
from cknn._sklearn.protocol import request_metadata
from cknn._types import Array, Data, Floats, Request

Self = TypeVar("Self", bound=NeighborsBase)
Arguments = ParamSpec("Arguments")


def explains_sample_weight(fit: Callable[Arguments, Self]) -> Callable[Arguments, Self]:
    """Point to `row_weight`. The signature stays, since scikit-learn looks there for the name."""

    @wraps(fit)
    def checked(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Self:
        if "sample_weight" in kwargs:
            raise TypeError(
                "fit() got an unexpected keyword argument 'sample_weight'. Pass row_weight to "
                "scale each row's vote. Unlike repeating a row, it does not change the neighbours."
            )
        return fit(*args, **kwargs)

    return checked


class Predictor(NeighborsBase):
    weights: Weights

    @explains_sample_weight
    def fit(self: Self, X: Data, y: Data, *, row_weight: Data = None) -> Self:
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
        return self._fit(TrainingData(X, y, row_weight))

    def set_fit_request(self: Self, **aliases: bool | str | None) -> Self:
        """Say which arguments of `fit` scikit-learn's metadata routing should pass on."""
        return request_metadata(self, "fit", aliases)

    def set_score_request(self: Self, **aliases: bool | str | None) -> Self:
        """Say whether scikit-learn's metadata routing should pass `sample_weight` to `score`."""
        return request_metadata(self, "score", aliases)

    @updating.if_updatable
    def set_partial_fit_request(self: Self, **aliases: bool | str | None) -> Self:
        """Say which arguments of `partial_fit` scikit-learn's metadata routing should pass on."""
        return request_metadata(self, "partial_fit", aliases)

    remove = updating.remove
    row_numbers_ = property(updating.row_numbers_)

    def predict(self, X: Data, *, mask: Data = None) -> Any:
        raise NotImplementedError

    def explain(self, X: Data, *, mask: Data = None, by_column: bool = False) -> dict[str, Array]:
        """List the rows that voted on each query, nearest first.

        Parameters
        ----------
        X : table of shape (n_queries, n_features), or None
            The queries. None explains each training row's prediction from the others.
        mask : filter, or booleans of shape (n_rows,) or (n_queries, n_rows), optional
            Only the training rows that it allows vote. See `Column` and `excluding`.
        by_column : bool, default=False
            Whether to add `distance_<name>` for each column: its part of the distance. The metric
            must be a sum over columns, or the root of one.

        Returns
        -------
        dict of arrays, with an entry for each vote, as ``pandas.DataFrame`` takes it
            `query` and `row` are numbers, counted from 0. `distance` is between those two. `label`,
            or `target` for a regressor, is the row's, and `share` is its part of the query's vote.
            With several outputs, each has its own entries, and `output` says which.

        Examples
        --------
        >>> model = cknn.KNeighborsClassifier(2, weights="distance").fit([[0], [4], [9]], [7, 8, 8])
        >>> votes = model.explain([[1]])
        >>> votes["row"], votes["label"], votes["share"].round(2)
        (array([0, 1]), array([7, 8]), array([0.75, 0.25]))
        """
        question, state, checked = self._ask(X, None, mask)
        index, queries, request, options = question.local("explain")
        votes = list_votes(index.collect(queries, request, options)[0], state.targets, checked.vote)
        if check_flag("by_column", by_column):
            votes |= split_by_column(votes, index, queries)
        return votes | {"row": index.numbered(votes["row"])}

    def _check_parameters(self) -> CheckedParameters:
        return self._parameters_for(self._request(), self.weights)

    def _parameters_for(self, request: Request, weights: Weights) -> CheckedParameters:
        options = check_options(self.n_jobs, self.verify, self.progress)
        weights = check_weights(weights)
        if weights == "distance":
            metric_class(self.metric).require_non_negative("weights='distance'")
        vote = self._vote_options(weights, is_ragged=request.k is None or request.keep_ties)
        return CheckedParameters(request, options, vote)

    def _vote_options(self, weights: Weights, is_ragged: bool) -> VoteOptions:
        """A hook for an estimator's own rules."""
        return VoteOptions(weights, is_ragged)

    def _predict(self, X: Data, aggregator: type[Aggregator], mask: Data) -> Any:
        question, state, checked = self._ask(X, None, mask)
        tested = state.pitfalls_tested if mask is None else None
        vote = checked.vote
        if mask is not None:
            vote = vote._replace(has_radius=checked.request.radius is not None)
        return question.vote(Ballot(aggregator, state.targets, vote, tested))

    def _score(
        self, measure: Callable[..., float], X: Data, y: Data, sample_weight: Data, mask: Data
    ) -> float:
        state = self._state()
        check_same_outputs(y, state.output_names)
        truth = {"y": y, "sample_weight": sample_weight}
        # A subclass's own `predict` may take no mask.
        predict = self.predict if mask is None else partial(self.predict, mask=mask)
        return measure(*state.index.predicted_beside(predict, X, **truth))


def read_row_weight(given: Data, n_rows: int, is_whole: bool) -> Floats | None:
    """Check `row_weight`. It may be 0 throughout a portion, but not throughout a whole table."""
    if given is None or is_whole:
        return check_row_weights("row_weight", given, n_rows)
    return check_non_negative("row_weight", given, n_rows, "row")

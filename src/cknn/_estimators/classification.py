"""Classification by the vote of the K nearest rows, or of those within a radius."""

from typing import Any

from numpy.typing import NDArray

from cknn._estimators.base import Predictor
from cknn._estimators.docstrings import documented
from cknn._estimators.mixins import KNeighborsMixin, RadiusNeighborsMixin, k_request
from cknn._estimators.state import FittedState, TrainingData
from cknn._estimators.updating import UpdatableClassifier
from cknn._metrics.base import MetricLike
from cknn._prediction.scores import accuracy
from cknn._prediction.voting import ClassProbabilities, MajorityVote, VoteOptions
from cknn._types import Progress, Request, Verify
from cknn._validation.parameters import Weights, check_choice
from cknn._validation.targets import (
    Labels,
    check_labels,
    check_outlier_label,
    warn_of_many_classes,
)


class Classifier(Predictor):
    _estimator_type = "classifier"
    class_weight: Any
    vote_ties: str
    classes_: Any
    outputs_2d_: bool

    def predict(self, X: Any, *, mask: Any = None) -> NDArray[Any]:
        """The label with the most votes among each query's neighbours.

        Parameters
        ----------
        X : table of shape (n_queries, n_features), or None
            The queries. None predicts each training row from the others.
        mask : array of bool of shape (n_rows,), optional
            Only the training rows marked True vote.

        Returns
        -------
        ndarray of shape (n_queries,) or (n_queries, n_outputs)
        """
        labels: NDArray[Any] = self._predict(X, MajorityVote, mask)
        return labels

    def predict_proba(self, X: Any, *, mask: Any = None) -> Any:
        """Each class's share of the votes, which estimates its posterior probability.

        Parameters
        ----------
        X : table of shape (n_queries, n_features), or None
            The queries. None predicts each training row from the others.
        mask : array of bool of shape (n_rows,), optional
            Only the training rows marked True vote.

        Returns
        -------
        ndarray of shape (n_queries, n_classes), or a list of one for each output
            The columns follow `classes_`.
        """
        return self._predict(X, ClassProbabilities, mask)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of ``predict(X)``. With several outputs, a row counts if all are right."""
        return self._score(accuracy, X, y, sample_weight)

    def _check_targets(self, y: Any, n_rows: int, row_weight: Any) -> list[Labels]:
        outputs = check_labels(y, n_rows, row_weight, self.class_weight)
        for labels in outputs:
            warn_of_many_classes(labels.classes, n_rows)
        return outputs

    def _with_rules(self, vote: VoteOptions) -> VoteOptions:
        vote_ties = check_choice("vote_ties", self.vote_ties, "smallest", "nearest")
        return vote._replace(nearest_wins=vote_ties == "nearest")


@documented
class KNeighborsClassifier(KNeighborsMixin, Classifier, UpdatableClassifier):
    """Label each query by the vote of its K nearest training rows.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    classes_ : ndarray, or a list of one for each output
        The labels, sorted.
    {attributes}

    Examples
    --------
    >>> model = cknn.KNeighborsClassifier(3).fit([[0], [1], [2], [3]], ["a", "a", "b", "b"])
    >>> model.predict([[0.9], [2.2]])
    array(['a', 'b'], dtype='<U1')
    >>> model.predict_proba([[0.9]]).round(2)
    array([[0.67, 0.33]])
    """

    distance_ties: str

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: MetricLike = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        class_weight: Any = None,
        distance_ties: str = "first",
        vote_ties: str = "smallest",
        copy_X: bool = True,
        verify: Verify = "auto",
        progress: bool | Progress = False,
    ) -> None:
        self._keep(locals())

    def _request(self) -> Request:
        return k_request(self.n_neighbors, self.distance_ties)


@documented
class RadiusNeighborsClassifier(RadiusNeighborsMixin, Classifier, UpdatableClassifier):
    """Label each query by the vote of the training rows within a radius.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    classes_ : ndarray, or a list of one for each output
        The labels, sorted.
    outlier_label_ : list or None
        The label of queries without neighbours, for each output.
    {attributes}

    Examples
    --------
    >>> model = cknn.RadiusNeighborsClassifier(1.5, outlier_label=7)
    >>> model.fit([[0], [1], [4]], [7, 7, 8]).predict([[0.5], [3], [10]])
    array([7, 8, 7])
    """

    outlier_label: Any
    outlier_label_: list[Any] | None

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: MetricLike = "minkowski",
        outlier_label: Any = None,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        class_weight: Any = None,
        vote_ties: str = "smallest",
        copy_X: bool = True,
        verify: Verify = "auto",
        progress: bool | Progress = False,
    ) -> None:
        self._keep(locals())

    def _learn(self, state: FittedState, data: TrainingData) -> dict[str, Any]:
        assert isinstance(state.targets, list)
        return {"outlier_label_": check_outlier_label(self.outlier_label, state.targets)}

    def _with_rules(self, vote: VoteOptions) -> VoteOptions:
        labels = None if self._fitted is None else self.outlier_label_
        return super()._with_rules(vote)._replace(outlier_labels=labels)

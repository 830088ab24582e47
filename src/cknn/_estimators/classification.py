"""Classification by the vote of the K nearest rows, or of those within a radius."""

from typing import Any, ClassVar, TypeVar

from cknn._estimators import updating
from cknn._estimators.mixins import KNeighborsMixin, RadiusNeighborsMixin
from cknn._estimators.predictor import Predictor, explains_sample_weight, read_row_weight
from cknn._input.parameters import Weights, check_choice
from cknn._input.targets import check_outlier_label, warn_of_many_classes
from cknn._metrics.base import MetricLike
from cknn._model.changes import METRIC
from cknn._model.state import FittedState
from cknn._model.training import TrainingData
from cknn._prediction.scores import accuracy
from cknn._prediction.targets import Classes, ClassWeight
from cknn._prediction.voting import ClassProbabilities, MajorityVote, VoteOptions
from cknn._sklearn.docstrings import documented
from cknn._types import Array, Data, Progress, Verify

Self = TypeVar("Self", bound="Classifier")


class Classifier(Predictor):
    _estimator_type = "classifier"
    _read_by_fit: ClassVar[tuple[str, ...]] = (*METRIC, "class_weight", "outlier_label")
    class_weight: ClassWeight
    vote_ties: str
    classes_: Any
    outputs_2d_: bool
    outlier_label: Any = None
    outlier_label_: list[Any] | None = None

    @updating.if_updatable
    @explains_sample_weight
    def partial_fit(
        self: Self, X: Data, y: Data, classes: Data = None, *, row_weight: Data = None
    ) -> Self:
        """Add training rows, which get the next numbers, and return the estimator.

        It takes the arguments of `fit`, and the model need not be fitted yet.

        Parameters
        ----------
        classes : array, or a list of one for each output, optional
            Labels that stay in `classes_` even while no row has them. Others may still appear.

        Examples
        --------
        >>> model = cknn.KNeighborsClassifier(1).partial_fit([[0], [1]], ["b", "c"])
        >>> model.partial_fit([[5]], ["a"]).predict([[4], [1]])
        array(['a', 'c'], dtype='<U1')
        """
        return updating.partial_fit(self, X, y, row_weight, classes)

    def predict(self, X: Data, *, mask: Data = None) -> Array:
        """The label with the most votes among each query's neighbours.

        Parameters
        ----------
        X : table of shape (n_queries, n_features), or None
            The queries. None predicts each training row from the others.
        mask : filter, or booleans of shape (n_rows,) or (n_queries, n_rows), optional
            Only the training rows that it allows vote. See `Column` and `excluding`.

        Returns
        -------
        ndarray of shape (n_queries,) or (n_queries, n_outputs)
        """
        labels: Array = self._predict(X, MajorityVote, mask)
        return labels

    def predict_proba(self, X: Data, *, mask: Data = None) -> Any:
        """Each class's share of the votes, which estimates its posterior probability.

        Parameters
        ----------
        X : table of shape (n_queries, n_features), or None
            The queries. None predicts each training row from the others.
        mask : filter, or booleans of shape (n_rows,) or (n_queries, n_rows), optional
            Only the training rows that it allows vote. See `Column` and `excluding`.

        Returns
        -------
        ndarray of shape (n_queries, n_classes), or a list of one for each output
            The columns follow `classes_`.
        """
        return self._predict(X, ClassProbabilities, mask)

    def score(self, X: Data, y: Data, sample_weight: Data = None, *, mask: Data = None) -> float:
        """The accuracy of ``predict(X, mask=mask)``. A row counts if all its outputs are right."""
        return self._score(accuracy, X, y, sample_weight, mask)

    def _read_targets(self, y: Data, row_weight: Data, n_rows: int, is_whole: bool) -> Classes:
        weights = None if row_weight is None else read_row_weight(row_weight, n_rows, is_whole)
        targets = Classes.read(y, n_rows, weights, self.class_weight, is_whole)
        for labels in targets.outputs if is_whole else ():
            warn_of_many_classes(labels.classes, n_rows)
        return targets

    def _learn(self, state: FittedState, data: TrainingData | None) -> dict[str, Any]:
        if self.outlier_label is None and self.outlier_label_ is None:
            return {}  # The parameters then need not be checked again.
        if not state.index.n_rows:  # The most frequent label would be that of a removed row.
            return {"outlier_label_": None}
        assert isinstance(state.targets, Classes)
        labels = check_outlier_label(self.outlier_label, state.targets.outputs, state.output_names)
        return {"outlier_label_": labels}

    def _vote_options(self, weights: Weights, is_ragged: bool) -> VoteOptions:
        nearest_wins = check_choice("vote_ties", self.vote_ties, "smallest", "nearest") == "nearest"
        return VoteOptions(weights, is_ragged, nearest_wins, self.outlier_label_)


@documented
class KNeighborsClassifier(KNeighborsMixin, Classifier):
    """Label each query by the vote of its K nearest training rows.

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
    >>> model = cknn.KNeighborsClassifier(3).fit([[0], [1], [2], [3]], ["a", "a", "b", "b"])
    >>> model.predict([[0.9], [2.2]])
    array(['a', 'b'], dtype='<U1')
    >>> model.predict_proba([[0.9]]).round(2)
    array([[0.67, 0.33]])
    """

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
        class_weight: ClassWeight = None,
        distance_ties: str = "first",
        vote_ties: str = "smallest",
        outlier_label: Any = None,
        copy_X: bool = True,
        verify: Verify = "auto",
        progress: bool | Progress = False,
    ) -> None:
        self._keep(locals())


@documented
class RadiusNeighborsClassifier(RadiusNeighborsMixin, Classifier):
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
        class_weight: ClassWeight = None,
        vote_ties: str = "smallest",
        copy_X: bool = True,
        verify: Verify = "auto",
        progress: bool | Progress = False,
    ) -> None:
        self._keep(locals())

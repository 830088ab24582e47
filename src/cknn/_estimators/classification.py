"""Classification by the K nearest rows, or by those within a radius."""

from collections.abc import Iterable, Sequence
from typing import Any

from cknn._metrics.base import MetricLike
from cknn._validation.parameters import Verify, Weights
from cknn._validation.targets import Labels, check_outlier_label
from cknn._estimators.docstrings import documented
from cknn._estimators.predictors import Classifier, KPredictor, RadiusPredictor
from cknn._model_selection.running_scores import CLASSIFIER_SWEEPS
from cknn._estimators.cross_validated import KNeighborsCVBase, Scoring
from cknn._types import Progress


@documented
class KNeighborsClassifier(KPredictor, Classifier):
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


@documented
class RadiusNeighborsClassifier(RadiusPredictor, Classifier):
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

    def _learn(self, targets: list[Labels]) -> dict[str, Any]:
        return {"outlier_label_": check_outlier_label(self.outlier_label, targets)}


@documented
class KNeighborsClassifierCV(KNeighborsCVBase, Classifier):
    """A `KNeighborsClassifier` that chooses K by cross-validation.

    One search of each fold scores every K, and every entry of `weights` if that is a list.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    n_neighbors_ : int
        The K with the best score. Of equal scores, the smaller K wins.
    weights_ : str or callable
        The weights that go with it.
    best_score_ : float
        Their mean score.
    cv_results_ : dict of arrays
        `n_neighbors`, `mean_test_score` and `std_test_score` of each candidate, and `weights` if
        that is a list.
    classes_ : ndarray, or a list of one for each output
        The labels, sorted.
    {attributes}

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3], [4], [10], [11], [12]], [0, 0, 1, 0, 0, 1, 1, 1]
    >>> model = cknn.KNeighborsClassifierCV(ks=[1, 3, 5]).fit(X, y)
    >>> model.n_neighbors_, model.best_score_
    (3, 0.875)
    """

    _plain = KNeighborsClassifier
    _sweeps = CLASSIFIER_SWEEPS

    def __init__(
        self,
        ks: Iterable[int] | None = None,
        *,
        cv: Any = None,
        scoring: Scoring = None,
        weights: Weights | Sequence[Weights] = "uniform",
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

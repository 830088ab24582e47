"""Regression by the K nearest rows, or by those within a radius."""

from collections.abc import Iterable, Sequence
from typing import Any

from cknn._metrics.base import MetricLike
from cknn._validation.parameters import Verify, Weights
from cknn._estimators.docstrings import documented
from cknn._estimators.predictors import KPredictor, RadiusPredictor, Regressor
from cknn._model_selection.running_scores import REGRESSOR_SWEEPS
from cknn._estimators.cross_validated import KNeighborsCVBase, Scoring
from cknn._types import Progress


@documented
class KNeighborsRegressor(KPredictor, Regressor):
    """Predict the mean target of each query's K nearest training rows.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> cknn.KNeighborsRegressor(2).fit([[0], [1], [2]], [10, 20, 60]).predict([[0.4]])
    array([15.])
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
        distance_ties: str = "first",
        copy_X: bool = True,
        verify: Verify = "auto",
        progress: bool | Progress = False,
    ) -> None:
        self._keep(locals())


@documented
class RadiusNeighborsRegressor(RadiusPredictor, Regressor):
    """Predict the mean target of the training rows within a radius of each query.

    A query without neighbours gets NaN, with a warning.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> cknn.RadiusNeighborsRegressor(1.0).fit([[0], [1], [2]], [10, 20, 60]).predict([[1]])
    array([30.])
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
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        copy_X: bool = True,
        verify: Verify = "auto",
        progress: bool | Progress = False,
    ) -> None:
        self._keep(locals())


@documented
class KNeighborsRegressorCV(KNeighborsCVBase, Regressor):
    """A `KNeighborsRegressor` that chooses K by cross-validation.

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
    {attributes}

    Examples
    --------
    >>> X = [[x] for x in range(10)]
    >>> cknn.KNeighborsRegressorCV(ks=[1, 2, 3]).fit(X, range(10)).n_neighbors_
    2
    """

    _plain = KNeighborsRegressor
    _sweeps = REGRESSOR_SWEEPS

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
        distance_ties: str = "first",
        copy_X: bool = True,
        verify: Verify = "auto",
        progress: bool | Progress = False,
    ) -> None:
        self._keep(locals())

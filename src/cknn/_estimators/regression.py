"""Regression by the mean of the K nearest rows, or of those within a radius."""

from typing import Any, TypeVar

from cknn._estimators import updating
from cknn._estimators.mixins import KNeighborsMixin, RadiusNeighborsMixin
from cknn._estimators.predictor import Predictor, explains_sample_weight, read_row_weight
from cknn._input.parameters import Weights
from cknn._input.targets import check_values
from cknn._metrics.base import MetricLike
from cknn._prediction.scores import r_squared
from cknn._prediction.targets import Values
from cknn._prediction.voting import WeightedMean
from cknn._sklearn.docstrings import documented
from cknn._types import Data, Floats, Progress, Verify

Self = TypeVar("Self", bound="Regressor")


class Regressor(Predictor):
    _estimator_type = "regressor"

    @updating.if_updatable
    @explains_sample_weight
    def partial_fit(self: Self, X: Data, y: Data, *, row_weight: Data = None) -> Self:
        """Add training rows, which get the next numbers, and return the estimator.

        It takes the arguments of `fit`, and the model need not be fitted yet.
        """
        return updating.partial_fit(self, X, y, row_weight, None)

    def predict(self, X: Data, *, mask: Data = None) -> Floats:
        """The weighted mean of the targets of each query's neighbours.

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
        means: Floats = self._predict(X, WeightedMean, mask)
        return means

    def score(self, X: Data, y: Data, sample_weight: Data = None, *, mask: Data = None) -> float:
        """The R² of ``predict(X, mask=mask)``, averaged over the outputs.

        A query without neighbours makes it NaN, unless its `sample_weight` is 0.
        """
        return self._score(r_squared, X, y, sample_weight, mask)

    def _read_targets(self, y: Data, row_weight: Data, n_rows: int, is_whole: bool) -> Values:
        return Values(check_values(y, n_rows), read_row_weight(row_weight, n_rows, is_whole))


@documented
class KNeighborsRegressor(KNeighborsMixin, Regressor):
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
class RadiusNeighborsRegressor(RadiusNeighborsMixin, Regressor):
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

"""The local outlier factor (Breunig and others, 2000): how much sparser the rows are around a query
than around its neighbours. `oracle.outlier_factor` defines it."""

from collections.abc import Callable
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from cknn import oracle
from cknn._data.rows import Rows
from cknn._errors import InvalidDataError, mismatch, warn
from cknn._estimators.mixins import KNeighborsMixin
from cknn._index.search import Search
from cknn._input.parameters import check_count, check_flag, is_number, refuse
from cknn._metrics.base import MetricLike
from cknn._metrics.registry import metric_class
from cknn._model.changes import METRIC
from cknn._model.state import CheckedParameters, FittedState
from cknn._model.training import TrainingData
from cknn._sklearn.docstrings import documented
from cknn._sklearn.protocol import only_if
from cknn._threads import Check, run_range
from cknn._types import Data, Floats, Integers, Progress, Request, Verify

Self = TypeVar("Self", bound="LocalOutlierFactor")

AUTO_OFFSET = -1.5  # This is the paper's threshold.
VALUES_IN_CACHE = 1 << 15


class Neighborhoods:
    """The K neighbours of each query, as tables."""

    def __init__(self, search: Search) -> None:
        index, queries, request, options = search
        (found, self._verified), k = index.collect(queries, request, options), request.k or 0
        self._distances = found.distances.reshape(-1, k)
        self._indices = found.indices.reshape(-1, k)
        self._n_jobs = options.n_jobs
        self.k_distances = self._distances[:, -1].copy()
        if np.inf in self.k_distances:
            raise InvalidDataError(
                f"Row {{query}} has no outlier factor: fewer than {k} rows are at a finite "
                "distance from it, as when missing values (NaN) leave it no column in common with "
                "them. Fill in its values, or leave it out.",
                query=int(self.k_distances.argmax()),
            )

    def densities(self, k_distances: Floats, padding: float) -> Floats:
        """The queries' densities. Here and in `factors`, `k_distances` are the rows'."""
        reach = self._mean(lambda d, rows: np.maximum(d, k_distances.take(rows)))
        return 1 / (reach + padding)

    def factors(
        self, own: Floats, k_distances: Floats, densities: Floats, padding: float
    ) -> Floats:
        factors = self._mean(lambda _, rows: densities.take(rows)) / own
        known: Any = k_distances, densities, padding  # the oracle only looks rows up in them
        for query, neighbors in self._verified:
            if factors[query] != (expected := oracle.outlier_factor(neighbors, *known)):
                mismatch(query, "outlier factor", factors[query], expected)
        return factors

    def has_row_beside_copies(self) -> bool:
        """Whether a row has a neighbour with K copies, without being one of them. For the
        neighbourhoods of the training rows."""
        has_copies = self.k_distances == 0
        return bool(has_copies.any() and has_copies[self._indices[~has_copies]].any())

    def _mean(self, terms: Callable[[Floats, Integers], Floats]) -> Floats:
        """Over each query's neighbours, added from the nearest as the oracle does."""
        n_queries, k = self._indices.shape
        means, step = np.empty(n_queries), max(VALUES_IN_CACHE // k, 256)

        def fill(first: int, last: int, check: Check) -> None:
            for start in range(first, last, step):
                span = slice(start, min(start + step, last))
                table = terms(self._distances[span], self._indices[span])
                means[span] = reduce(np.add, table.T) / k

        run_range(fill, n_queries, 8 * k, self._n_jobs)
        return means


def _unless_novelty(model: "LocalOutlierFactor | None", cls: type, name: str) -> None:
    if model is not None and model.novelty:
        raise AttributeError(
            f"{name} is not available when novelty=True. Use novelty=False to label the training "
            "rows."
        )


def _if_novelty(model: "LocalOutlierFactor | None", cls: type, name: str) -> None:
    if model is not None and not model.novelty:
        raise AttributeError(
            f"{name} is not available when novelty=False. Use novelty=True for new rows. For the "
            "training rows, use fit_predict or negative_outlier_factor_."
        )


@documented
class LocalOutlierFactor(KNeighborsMixin):
    """Find the rows that lie in sparser places than their K nearest neighbours do.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    negative_outlier_factor_ : ndarray of shape (n_rows,)
        Minus each training row's factor: about -1 for an inlier, and lower for an outlier.
    offset_ : float
        A row whose negative factor is below this is an outlier.
    n_neighbors_ : int
        The K in use, which is less than the number of rows.
    {attributes}

    Examples
    --------
    >>> cknn.LocalOutlierFactor(2).fit_predict([[0], [1], [2], [3], [50]])
    array([ 1,  1,  1,  1, -1])
    """

    _estimator_type = "outlier_detector"
    _read_by_fit = (*METRIC, "n_neighbors", "contamination")
    contamination: float | str
    novelty: bool
    negative_outlier_factor_: Floats
    offset_: float
    n_neighbors_: int
    _k_distances: Floats
    _densities: Floats
    _padding: float

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: MetricLike = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        contamination: float | str = "auto",
        novelty: bool = False,
        n_jobs: int | None = None,
        copy_X: bool = True,
        verify: Verify = "auto",
        progress: bool | Progress = False,
    ) -> None:
        self._keep(locals())

    def fit(self: Self, X: Data, y: Data = None) -> Self:
        """Index the rows X, find each one's factor, and return the estimator. `y` is not read."""
        return self._fit(TrainingData(X))

    @only_if(_unless_novelty)
    def fit_predict(self, X: Data, y: Data = None) -> Integers:
        """Fit, and label each row 1 for an inlier or -1 for an outlier. Needs ``novelty=False``."""
        return self.fit(X)._predict()

    @only_if(_if_novelty)
    def predict(self, X: Data = None) -> Integers:
        """Label each new row 1 for an inlier or -1 for an outlier. Needs ``novelty=True``."""
        return self._predict(X)

    @only_if(_if_novelty)
    def decision_function(self, X: Data) -> Floats:
        """`score_samples` less `offset_`, which is below 0 for an outlier."""
        return self._scores(X) - self.offset_

    @only_if(_if_novelty)
    def score_samples(self, X: Data) -> Floats:
        """Minus the outlier factor of each new row. Needs ``novelty=True``."""
        return self._scores(X)

    def _request(self) -> Request:
        return Request(check_count("n_neighbors", self.n_neighbors))

    def _check_parameters(self) -> CheckedParameters:
        share: Any = self.contamination
        if not (
            0 < share <= 0.5 if is_number(share) else isinstance(share, str) and share == "auto"
        ):
            refuse("contamination", "'auto' or a share above 0 and at most 0.5", share)
        metric_class(self.metric).require_non_negative("An outlier factor")
        check_flag("novelty", self.novelty)
        return super()._check_parameters()

    def _learn(self, state: FittedState, data: TrainingData | None) -> dict[str, Any]:
        index, checked = state.index.local("An outlier factor"), self._check_parameters()
        k, n_rows = checked.request.k or 0, index.n_rows
        if n_rows == 1:
            raise ValueError("An outlier factor needs at least two rows, but n_samples = 1.")
        if k > n_rows:
            warn(
                f"n_neighbors ({k}) is greater than the total number of samples ({n_rows}). "
                "n_neighbors will be set to (n_samples - 1) for estimation."
            )
        k = min(k, n_rows - 1)
        near = Neighborhoods(Search(index, None, Request(k), checked.options))
        padding = oracle.reach_padding(float(near.k_distances.max()))
        densities = near.densities(near.k_distances, padding)
        factors = near.factors(densities, near.k_distances, densities, padding)
        scores = _as_scores(factors, index.rows)
        # The density of a row with K copies is infinite but for the padding, and so is the factor
        # of any other row that has it as a neighbour. A new row may fall anywhere.
        if (near.k_distances == 0).any() if self.novelty else near.has_row_beside_copies():
            warn(
                "Duplicate values are leading to incorrect results. Increase the number of "
                "neighbors for more accurate results. It must be at least the number of times that "
                "a row occurs. Or drop the copies."
            )
        share = self.contamination
        offset = AUTO_OFFSET if isinstance(share, str) else np.percentile(scores, 100 * share)
        return {
            "negative_outlier_factor_": scores,
            "offset_": offset,
            "n_neighbors_": k,
            "_k_distances": near.k_distances,
            "_densities": densities,
            "_padding": padding,
        }

    def _scores(self, X: Data) -> Floats:
        self._state()  # Unless the model is fitted, it has no `n_neighbors_`.
        search = self._ask(X, Request(self.n_neighbors_))[0].local("Scoring")
        if (queries := search.queries) is None:
            return self.negative_outlier_factor_.copy()
        near = Neighborhoods(search)
        own = near.densities(self._k_distances, self._padding)
        factors = near.factors(own, self._k_distances, self._densities, self._padding)
        return _as_scores(factors, queries)

    def _predict(self, X: Data = None) -> Integers:
        return np.where(self._scores(X) < self.offset_, -1, 1)


def _as_scores(factors: Floats, rows: Rows) -> Floats:
    """As in scikit-learn, float32 rows get float32 scores."""
    return np.negative(factors, dtype=np.float32 if rows.dtype == np.float32 else np.float64)

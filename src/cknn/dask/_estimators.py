"""The plain estimators' parameters and checks, over shards and with lazy results."""

from collections.abc import Callable
from functools import partial
from operator import methodcaller
from typing import Any, TypeVar

import dask
import numpy as np

import cknn
from cknn._validation.alignment import by_column_name
from cknn._errors import ParameterError
from cknn._metrics.registry import effective_metric
from cknn._validation.parameters import check_count, check_flag
from cknn._validation.tables import column_names, is_sparse
from cknn._prediction import scores
from cknn._estimators.base import Plan
from cknn._prediction.voting import Election
from cknn._estimators.means import Mean
from cknn._estimators.predictors import Predictor, explains_sample_weight
from cknn._estimators.mixins import KNeighborsMixin, check_mode
from cknn._estimators.ragged import as_graph, split, wants_sparse_arrays
from cknn._prediction.weights import Rule
from cknn._estimators.searcher import Settings, training_rows
from cknn._types import Neighbors, Request
from cknn._search.assembly import empty_neighbors
from cknn.dask._answers import PartialResult
from cknn.dask._blocks import Stream, row_blocks, with_sizes
from cknn.dask._graph import Finish, Shards, one_row_like
from cknn.dask._numbering import Origin
from cknn.dask._pairing import Pairing, as_array, warn_if_shuffled
from cknn.dask._shard import Indexing, ShardRequest
from cknn.dask._targets import ShardedTargets, as_list, decide, spread_labels, spread_values

Self = TypeVar("Self", bound="Sharded")
Model = TypeVar("Model", bound="ShardedPredictor")
Present = Callable[[Neighbors], list[Any]]


class Sharded(KNeighborsMixin):
    def _fit(self: Self, X: Any, y: Any, row_weight: Any) -> Self:
        self._request()
        self._settings()
        check_count("leaf_size", self.leaf_size)
        if isinstance(self.metric, str) and self.metric == "precomputed":
            raise ParameterError(
                "cknn.dask cannot shard metric='precomputed'. Pass the rows themselves, or map a "
                "plain estimator over the blocks of distances."
            )
        pairing, names = Pairing(X), column_names(X)
        pairing.check(y=y, row_weight=row_weight)
        array = row_blocks(X)
        if check_flag("copy_X", self.copy_X):
            array = array.map_blocks(methodcaller("copy"), meta=array._meta)
        # Together, so that a file which holds them all is read once.
        inputs = dask.persist(array, as_array(y), as_array(row_weight), traverse=False)
        array, y, row_weight = map(with_sizes, inputs)
        if not len(array):
            training_rows(np.empty(array.shape), self.metric)

        target_meta, targets = self._spread(y, row_weight, [size for size in array.chunks[0] if size])
        self._rule(target_meta)
        rows = one_row_like(array) if is_sparse(array._meta) else Stream(array)
        metric, params = effective_metric(
            self.metric, self.p, by_column_name(self.metric_params, names), rows
        )
        indexing = Indexing(metric, params, self.algorithm, self.n_jobs)
        self._adopt(Shards(array, names, pairing, indexing, targets), target_meta)
        return self

    def _spread(self, y: Any, row_weight: Any, sizes: list[int]) -> ShardedTargets:
        return ShardedTargets(None, [[] for _ in sizes])

    def _settings(self) -> Settings:
        settings = super()._settings()
        if settings.progress is not False:
            raise ParameterError(
                "cknn.dask returns lazy arrays, so progress has nothing to follow. Use "
                "dask.distributed.progress(result.persist()), or the dashboard."
            )
        return settings

    def __getstate__(self) -> dict[str, Any]:
        if self._fitted is not None:
            raise TypeError(
                "A fitted cknn.dask model cannot be pickled, since its rows are on the workers. "
                "Store the data, and fit again."
            )
        return super().__getstate__()

    def _ask(
        self,
        X: Any,
        request: Request,
        finish: Finish,
        metas: list[Any],
        *,
        wants_targets: bool = False,
        mask: Any = None,
        radius: Any = None,
        is_scoring: bool = False,
    ) -> list[Any]:
        shards, settings, _, _ = self._plan()
        assert isinstance(shards, Shards)
        question = ShardRequest(
            request, Origin(), X is None, wants_targets, self.n_jobs, settings.verify
        )
        if not is_scoring:
            warn_if_shuffled(X)
        queries = shards.query_blocks(X, type(self).__name__)
        return shards.ask(queries, question, finish, metas, mask, radius)

    def _check_pairing(self, X: Any, **arguments: Any) -> None:
        shards = self._plan().searcher
        assert isinstance(shards, Shards)
        pairing = shards.pairing if X is None else Pairing(X)
        pairing.check(computed_together=X is not None, **arguments)

    def _find(self, X: Any, request: Request, present: Present, **limits: Any) -> list[Any]:
        metas = present(empty_neighbors(np.zeros(0, np.int64)))
        return self._ask(X, request, partial(_finish, present), metas, **limits)

    def _k_request(self, n_neighbors: int | None) -> Request:
        k = self._plan().request.k if n_neighbors is None else n_neighbors
        return Request(check_count("n_neighbors", k))

    def _present_graph(self, mode: str) -> Present:
        return partial(
            _as_graph, self._plan().searcher.n_rows, check_mode(mode), wants_sparse_arrays()
        )

    def kneighbors(
        self,
        X: Any = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
        *,
        mask: Any = None,
    ) -> Any:
        """As the plain estimator's, but lazy. `dask.compute` of both arrays searches only once."""
        request = self._k_request(n_neighbors)
        distances, indices = self._find(X, request, partial(_as_tables, request.k), mask=mask)
        return (distances, indices) if return_distance else indices

    def kneighbors_graph(
        self,
        X: Any = None,
        n_neighbors: int | None = None,
        mode: str = "connectivity",
        *,
        mask: Any = None,
    ) -> Any:
        """As the plain estimator's, but a lazy array whose blocks are CSR matrices."""
        return self._find(X, self._k_request(n_neighbors), self._present_graph(mode), mask=mask)[0]


class ShardedPredictor(Sharded, Predictor):
    @explains_sample_weight
    def fit(self: Model, X: Any, y: Any, *, row_weight: Any = None) -> Model:
        """Index each block of rows on a worker, wait until all are ready, and return the estimator.

        Parameters
        ----------
        X : Dask array or frame of shape (n_rows, n_features)
            Each block of rows becomes a shard. A table in memory is one shard.
        y : array of shape (n_rows,) or (n_rows, n_outputs)
            In Dask, with any blocks, or in memory. It is paired with the rows by position.
        row_weight : array of shape (n_rows,), optional
            Scales each row's vote.
        """
        self._fit(X, y, row_weight)._remember_outputs(y)
        return self

    def _answer(self, X: Any, plan: Plan, rule: Rule | None, is_scoring: bool = False) -> Any:
        assert rule is not None
        make_rule = partial(type(rule), weights=rule.weights, is_ragged=rule.is_ragged)
        if isinstance(rule, Election):
            make_rule = partial(make_rule, nearest_wins=rule.nearest_wins)
        finish = partial(decide, make_rule, self._state().targets)
        metas = as_list(rule.finish(rule.allocate(0)))
        results = self._ask(
            X, plan.request, finish, metas, wants_targets=True, is_scoring=is_scoring
        )
        return results[0] if len(results) == 1 else results

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """As the plain estimator's. It computes at once, and brings the predictions and y here."""
        plan = self._plan()
        measure = scores.r_squared if isinstance(plan.rule, Mean) else scores.accuracy
        self._check_scored(X, y, sample_weight)
        self._check_pairing(X, y=y, sample_weight=sample_weight)
        predicted = self._answer(X, plan, plan.rule, is_scoring=True)
        arrays = predicted, as_array(y), as_array(sample_weight)
        return measure(*dask.compute(*arrays, traverse=False))


class KNeighborsClassifier(ShardedPredictor, cknn.KNeighborsClassifier):
    """`cknn.KNeighborsClassifier` for Dask arrays. `predict` and `predict_proba` are lazy.

    It takes the same parameters, except `progress` and ``metric="precomputed"``.

    Examples
    --------
    >>> import dask.array as da
    >>> X = da.arange(8, chunks=3)[:, None]
    >>> model = cknn.dask.KNeighborsClassifier(3).fit(X, X[:, 0] // 4)
    >>> model.predict([[1], [6]]).compute()
    array([0, 1])
    """

    def _spread(self, y: Any, row_weight: Any, sizes: list[int]) -> ShardedTargets:
        return spread_labels(y, row_weight, self.class_weight, sizes)


class KNeighborsRegressor(ShardedPredictor, cknn.KNeighborsRegressor):
    """`cknn.KNeighborsRegressor` for Dask arrays. `predict` is lazy.

    It takes the same parameters, except `progress` and ``metric="precomputed"``.
    """

    def _spread(self, y: Any, row_weight: Any, sizes: list[int]) -> ShardedTargets:
        return spread_values(y, row_weight, sizes)


class NearestNeighbors(Sharded, cknn.NearestNeighbors):
    """`cknn.NearestNeighbors` for Dask arrays. Every search is lazy.

    It takes the same parameters, except `progress` and ``metric="precomputed"``.
    """

    def fit(self: Self, X: Any, y: Any = None) -> Self:
        """Index each block of rows on a worker, wait until all are ready, and return the estimator.

        A table in memory is one shard. `y` is not read.
        """
        return self._fit(X, None, None)

    def _find_within(self, X: Any, radius: Any, present: Present, mask: Any) -> list[Any]:
        radius = self.radius if radius is None else radius
        if np.ndim(radius):
            self._check_pairing(X, radius=radius)
        return self._find(X, Request(), present, mask=mask, radius=radius)

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
        *,
        mask: Any = None,
    ) -> Any:
        """As the plain estimator's, but lazy. `dask.compute` of both arrays searches only once."""
        distances, indices = self._find_within(X, radius, _as_lists, mask)
        return (distances, indices) if return_distance else indices

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
        *,
        mask: Any = None,
    ) -> Any:
        """As the plain estimator's, but a lazy array whose blocks are CSR matrices."""
        return self._find_within(X, radius, self._present_graph(mode), mask)[0]


def _finish(present: Present, origin: Origin, answer: PartialResult) -> list[Any]:
    return present(answer.found)


def _as_tables(k: Any, found: Neighbors) -> list[Any]:
    return [found.distances.reshape(-1, k), found.indices.reshape(-1, k)]


def _as_lists(found: Neighbors) -> list[Any]:
    return [split(found.distances, found.offsets), split(found.indices, found.offsets)]


def _as_graph(n_rows: int, mode: str, as_array: bool, found: Neighbors) -> list[Any]:
    return [as_graph(found, n_rows, mode, as_array)]

"""The plain estimators, with their rows in shards and their results lazy.

They inherit every parameter, check and public method, and replace only the steps that touch rows.
"""

from collections.abc import Callable
from functools import partial
from operator import methodcaller
from typing import Any, ClassVar, NoReturn, cast

import dask
import numpy as np

import cknn
from cknn._data.values import check_size
from cknn._errors import ParameterError
from cknn._estimators.base import NeighborsBase, Predictor, check_limited
from cknn._estimators.state import CheckedParameters, Presenter, Table, TrainingData, schema_for
from cknn._metrics.registry import check_algorithm, make_metric, metric_class
from cknn._prediction.voting import Aggregator, MajorityVote, WeightedMean
from cknn._types import Neighbors, Request
from cknn._validation.alignment import by_column_name, check_same_outputs
from cknn._validation.parameters import check_flag
from cknn._validation.tables import column_names, is_sparse
from cknn._validation.targets import Targets
from cknn.dask._blocks import Origin, Stream, row_blocks, with_sizes
from cknn.dask._index import Finish, ShardedRows, Shards
from cknn.dask._pairing import as_array, check_query_order, in_step
from cknn.dask._results import PartialResult
from cknn.dask._shard import ShardRequest
from cknn.dask._targets import ShardedTargets, as_list, predict_block, shard_labels, shard_values


class Sharded(NeighborsBase):
    """Its fitted state holds `Shards` where a plain estimator's holds an index."""

    _obstacle_to_updates: ClassVar[str | None] = "its rows are sharded"

    # Fitting

    def _check_parameters(self) -> CheckedParameters:
        checked = super()._check_parameters()
        if checked.options.progress is not False:
            raise ParameterError(
                "cknn.dask returns lazy arrays, so progress has nothing to follow. Use "
                "dask.distributed.progress(result.persist()), or the dashboard."
            )
        return checked

    def _check_data(self, data: TrainingData) -> tuple[Table, Targets | None]:
        if metric_class(self.metric).is_precomputed:
            raise ParameterError(
                "cknn.dask cannot shard metric='precomputed'. Pass the rows themselves, or map a "
                "plain estimator over the blocks of distances."
            )
        if metric_class(self.metric).allows_categories:
            raise ParameterError(
                f"cknn.dask cannot shard metric={self.metric!r}, whose categories must be learnt "
                "from all the rows. Fit a plain cknn estimator, and map it over blocks of queries."
            )
        if not metric_class(self.metric).is_portable:
            raise ParameterError(
                "cknn.dask cannot send a compiled metric to its workers, since its address holds "
                "only in this process. Fit a plain estimator, or pass a Python function."
            )
        X, y, row_weight, _ = data
        rows, y, row_weight = in_step(X, y=y, row_weight=row_weight)
        array = row_blocks(rows)
        if check_flag("copy_X", self.copy_X):
            array = array.map_blocks(methodcaller("copy"), meta=array._meta)
        # In one call, so that they are cut from the same computed partitions.
        inputs = dask.persist(array, as_array(y), as_array(row_weight), traverse=False)
        array, y, row_weight = map(with_sizes, inputs)
        if not len(array):
            check_size(array)
        meta, blocks = self._shard_targets(y, row_weight, [n for n in array.chunks[0] if n])
        schema = schema_for(self.metric, self.metric_params, array, column_names(X), None, None)
        return Table(ShardedRows(X, array, blocks), schema), meta

    def _shard_targets(self, y: Any, row_weight: Any, sizes: list[int]) -> ShardedTargets:
        return ShardedTargets(None, [[] for _ in sizes])

    def _build_index(self, table: Table, copy: bool, n_jobs: int | None) -> Any:
        array = table.rows.array
        # A metric reads dense rows if it must estimate its parameters. Of sparse ones, it reads
        # only the shape, for which an empty matrix will do.
        rows = type(array._meta)((1, array.shape[1])) if is_sparse(array._meta) else Stream(array)
        params = by_column_name(self.metric_params, table.schema.names)
        metric = make_metric(self.metric, self.p, params, rows)
        algorithm = check_algorithm(self.algorithm, metric, rows)
        return Shards(table.rows, table.schema, metric, algorithm, n_jobs)

    def _local_state(self) -> NoReturn:
        self._state()
        raise TypeError(
            "This needs the training rows in memory, but a cknn.dask model keeps them on the "
            "workers. Call the model's own methods, or fit a plain cknn estimator."
        )

    def __getstate__(self) -> dict[str, Any]:
        if self._fitted is not None:
            raise TypeError(
                "A fitted cknn.dask model cannot be pickled, since its rows are on the workers. "
                "Store the data, and fit again."
            )
        return super().__getstate__()

    # Searching

    def _shards(self) -> Shards:
        return cast(Shards, self._state().index)

    def _in_step(self, X: Any, **arguments: Any) -> list[Any]:
        """The queries, and arguments that have an entry for each."""
        if X is None:
            return [None, *(self._shards().paired(*each) for each in arguments.items())]
        return in_step(X, **arguments)

    def _ask(
        self,
        X: Any,
        request: Request,
        finish: Finish,
        metas: list[Any],
        wants_targets: bool = False,
    ) -> Any:
        """One lazy array, or a list of several."""
        shards, options = self._shards(), self._ready()[1].options
        asked = ShardRequest(request, options, Origin(), X is None, wants_targets)
        results = shards.ask(shards.query_blocks(X, type(self).__name__), asked, finish, metas)
        return results[0] if len(results) == 1 else results

    def _find(self, X: Any, request: Request, present: Presenter) -> Any:
        check_query_order(X)
        if request.radius is not None and np.ndim(request.radius):
            X, radius = self._in_step(X, radius=request.radius)
            request = request._replace(radius=radius)
        show = partial(present, self._shards().next_number)
        metas = as_list(show(Neighbors.empty(np.zeros(0, np.int64))))
        return self._ask(X, request, partial(_present_block, show), metas)


def _present_block(
    present: Callable[[Neighbors], Any], _: Origin, result: PartialResult
) -> list[Any]:
    return as_list(present(result.found))


class ShardedPredictor(Sharded, Predictor):
    def explain(self, X: Any, *, mask: Any = None) -> NoReturn:
        """Not available for sharded rows: `kneighbors` lists the neighbours."""
        raise TypeError(
            "cknn.dask cannot explain its votes, since the labels are on the workers. Call "
            "kneighbors, or fit a plain cknn estimator."
        )

    def _predict(self, X: Any, aggregator: type[Aggregator], mask: Any = None) -> Any:
        check_query_order(X)
        return self._vote(X, aggregator, mask)

    def _vote(self, X: Any, aggregator: type[Aggregator], mask: Any = None) -> Any:
        state, (request, _, vote) = self._ready()
        assert state.targets is not None
        finish = partial(predict_block, aggregator, state.targets, vote)
        metas = as_list(aggregator(state.targets, vote, 0).result())
        request = check_limited(request)._replace(mask=mask)
        return self._ask(X, request, finish, metas, wants_targets=True)

    def _score(self, measure: Callable[..., float], X: Any, y: Any, sample_weight: Any) -> float:
        state = self._state()
        check_same_outputs(y, state.output_names)
        X, y, sample_weight = self._in_step(X, y=y, sample_weight=sample_weight)
        predicted = self._vote(X, MajorityVote if isinstance(state.targets, list) else WeightedMean)
        return measure(
            *dask.compute(predicted, as_array(y), as_array(sample_weight), traverse=False)
        )


class KNeighborsClassifier(ShardedPredictor, cknn.KNeighborsClassifier):
    """`cknn.KNeighborsClassifier` for Dask arrays and frames.

    It takes the same parameters, except `progress` and the metrics "precomputed" and "gower".
    `fit` makes each block of rows a shard, and returns when all are indexed. A table in memory is
    one shard, and `y` may have any blocks. Predictions, neighbours and graphs are lazy arrays, but
    `score` computes at once.

    Examples
    --------
    >>> import dask.array as da
    >>> X = da.arange(8, chunks=3)[:, None]
    >>> model = cknn.dask.KNeighborsClassifier(3).fit(X, X[:, 0] // 4)
    >>> model.predict([[1], [6]]).compute()
    array([0, 1])
    """

    def _shard_targets(self, y: Any, row_weight: Any, sizes: list[int]) -> ShardedTargets:
        return shard_labels(y, row_weight, self.class_weight, sizes)


class KNeighborsRegressor(ShardedPredictor, cknn.KNeighborsRegressor):
    """`cknn.KNeighborsRegressor`, sharded and lazy as `cknn.dask.KNeighborsClassifier` is."""

    def _shard_targets(self, y: Any, row_weight: Any, sizes: list[int]) -> ShardedTargets:
        return shard_values(y, row_weight, sizes)


class NearestNeighbors(Sharded, cknn.NearestNeighbors):
    """`cknn.NearestNeighbors`, sharded and lazy as `cknn.dask.KNeighborsClassifier` is.

    `dask.compute` of both the distances and the indices searches only once. The blocks of a graph
    are CSR matrices.
    """

    def count_neighbors(self, X: Any = None, radius: Any = None, *, mask: Any = None) -> NoReturn:
        """Not offered for sharded rows, and nor are `pairs` and `duplicate_groups`."""
        self._local_state()

    def _find_lists(self, X: Any, request: Request, with_distances: bool) -> list[Any]:
        lists: list[Any] = self._find(X, request, _as_lists)
        return lists if with_distances else lists[1:]


def _as_lists(n_numbers: int, found: Neighbors) -> list[Any]:
    return [found.split(found.distances), found.split(found.indices)]

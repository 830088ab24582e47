"""The plain estimators, with their rows in shards and their results lazy.

They inherit every parameter, check and method, and differ only in the index that `fit` makes.
"""

from collections.abc import Callable
from functools import partial
from operator import methodcaller

import dask

import cknn
from cknn._data.rows import Rows, SparseRows
from cknn._data.values import check_size
from cknn._errors import ParameterError
from cknn._estimators.base import NeighborsBase
from cknn._input.containers import column_names, is_sparse
from cknn._input.parameters import check_count, check_flag
from cknn._input.schema import Schema
from cknn._metrics.registry import MetricChoice, check_algorithm, make_metric
from cknn._model.state import CheckedParameters, FittedState
from cknn._model.training import TrainingData
from cknn._prediction.targets import NO_TARGETS
from cknn._types import Data
from cknn.dask._blocks import Stream, row_blocks, with_sizes
from cknn.dask._index import ShardedIndex, check_no_progress
from cknn.dask._pairing import as_array, in_step
from cknn.dask._shard import Indexing
from cknn.dask._targets import ShardedTargets, shard_labels, shard_values


class KNeighborsClassifier(cknn.KNeighborsClassifier):
    """`cknn.KNeighborsClassifier` for Dask arrays and frames.

    It takes the same parameters, except `progress` and the metrics "precomputed", "mixed" and
    "gower".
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

    _obstacle_to_updates = "its rows are sharded"

    def _new_state(self, data: TrainingData, checked: CheckedParameters) -> FittedState:
        return _shard(self, data, checked, partial(shard_labels, self.class_weight))


class KNeighborsRegressor(cknn.KNeighborsRegressor):
    """`cknn.KNeighborsRegressor`, sharded and lazy as `cknn.dask.KNeighborsClassifier` is."""

    _obstacle_to_updates = "its rows are sharded"

    def _new_state(self, data: TrainingData, checked: CheckedParameters) -> FittedState:
        return _shard(self, data, checked, shard_values)


class NearestNeighbors(cknn.NearestNeighbors):
    """`cknn.NearestNeighbors`, sharded and lazy as `cknn.dask.KNeighborsClassifier` is.

    `dask.compute` of both the distances and the indices searches only once. The blocks of a graph
    are CSR matrices. It cannot count neighbours, or pair its rows.
    """

    _obstacle_to_updates = "its rows are sharded"

    def _new_state(self, data: TrainingData, checked: CheckedParameters) -> FittedState:
        return _shard(
            self, data, checked, lambda y, _, sizes: ShardedTargets(NO_TARGETS, [[] for _ in sizes])
        )


def _shard(
    model: NeighborsBase,
    data: TrainingData,
    checked: CheckedParameters,
    shard_targets: Callable[[Data, Data, list[int]], ShardedTargets],
) -> FittedState:
    choice = MetricChoice(model.metric, model.metric_params)
    check_no_progress(checked.options)
    _check_can_shard(choice)
    check_count("leaf_size", model.leaf_size)
    X, y, row_weight = in_step(data.X, y=data.y, row_weight=data.row_weight)
    array = row_blocks(X, choice.manner, choice.adapter)
    if check_flag("copy_X", model.copy_X):
        array = array.map_blocks(methodcaller("copy"), meta=array._meta)
    # They are persisted in one call, so that they are cut from the same computed partitions.
    inputs = dask.persist(array, as_array(y), as_array(row_weight), traverse=False)
    array, y, row_weight = map(with_sizes, inputs)
    if not len(array):
        check_size(array.shape, is_dense=True)
    meta, targets = shard_targets(y, row_weight, [size for size in array.chunks[0] if size])

    n_columns, names = array.shape[1], column_names(data.X)
    if choice.manner.read_series and isinstance(data.X, list | tuple):  # frames name the channels
        names = choice.manner.read_series(data.X, "X").names
    schema = Schema(n_columns, names, manner=choice.manner, adapter=choice.adapter)
    # A metric reads dense rows if it must estimate its parameters. Of sparse ones, it reads only
    # the shape, for which an empty matrix will do.
    rows: Rows = Stream(array)
    if is_sparse(array._meta):
        rows = SparseRows(type(array._meta)((1, n_columns)))
    metric = make_metric(
        model.metric, model.p, schema.metric_params(model.metric, model.metric_params), rows
    )
    algorithm = check_algorithm(model.algorithm, metric, rows)
    indexing = Indexing(schema, metric, algorithm, checked.options.n_jobs)
    return FittedState(ShardedIndex(data.X, array, targets, indexing), meta)


def _check_can_shard(choice: MetricChoice) -> None:
    if choice.kind.is_precomputed:
        raise ParameterError(
            "cknn.dask cannot shard metric='precomputed'. Pass the rows themselves, or map a "
            "plain estimator over the blocks of distances."
        )
    if choice.kind.allows_categories:
        raise ParameterError(
            f"cknn.dask cannot shard metric={choice.metric!r}, whose categories must be learnt "
            "from all the rows. Fit a plain cknn estimator, and map it over blocks of queries."
        )
    if not choice.kind.is_portable:
        raise ParameterError(
            "cknn.dask cannot send a compiled metric to its workers, since its address holds "
            "only in this process. Fit a plain estimator, or pass a Python function."
        )

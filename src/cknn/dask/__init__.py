"""The K-neighbour estimators for Dask arrays, with the same answers as on one machine.

Each block of the training rows becomes a shard with its own index. Each block of queries is
searched in every shard, and the partial answers are merged. Dask does all scheduling and retrying.
"""

try:
    import dask.array  # noqa: F401
except ImportError as error:
    raise ImportError('cknn.dask needs Dask: pip install "dask[array,distributed]"') from error

from cknn.dask._estimators import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors

__all__ = ["KNeighborsClassifier", "KNeighborsRegressor", "NearestNeighbors"]

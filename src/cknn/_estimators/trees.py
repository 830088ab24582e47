"""scikit-learn's `KDTree` and `BallTree`: other names for the searches of a fitted model."""

from typing import Any, ClassVar, NoReturn, TypeVar

import numpy as np

from cknn._data.rows import Rows, SparseRows
from cknn._data.series import SeriesRows
from cknn._estimators.base import ModelWrapper
from cknn._estimators.unsupervised import NearestNeighbors
from cknn._index.counts import count_up_to
from cknn._index.index import NeighborIndex
from cknn._index.search import Search
from cknn._input.alignment import check_same_order
from cknn._input.parameters import check_count, check_enough_rows, check_row_weights
from cknn._input.points import broadcast_radii, listed_radii
from cknn._metrics.base import MetricLike
from cknn._metrics.registry import ALIASES, METRICS
from cknn._storage.persistence import FORMAT, constructor_of, unpack_tree
from cknn._types import ALL_CORES, Data, Form, Output, Request

Self = TypeVar("Self", bound="Tree")


class Tree(ModelWrapper):
    valid_metrics: ClassVar[list[str]] = sorted({*METRICS, *ALIASES, "pyfunc"} - {"precomputed"})

    def __init__(
        self,
        X: Data,
        leaf_size: int = 40,
        metric: MetricLike = "minkowski",
        sample_weight: Data = None,
        **kwargs: Any,
    ) -> None:
        if metric == "precomputed":
            raise ValueError("A tree holds points. For distances, use cknn.NearestNeighbors.")
        if metric == "pyfunc":
            metric = kwargs.pop("func", metric)
        p = kwargs.pop("p", 2) if metric in ("minkowski", "p") else 2
        self._model = NearestNeighbors(
            leaf_size=leaf_size, metric=metric, p=p, metric_params=kwargs or None
        ).fit(X)
        self.sample_weight = check_row_weights("sample_weight", sample_weight, self._index.n_rows)

    @property
    def _index(self) -> NeighborIndex:
        return self._model._local_index("A tree")

    @property
    def data(self) -> Data:
        """The rows. If they are dense, they are read-only, and float64 unless packed."""
        rows = self._index.rows
        if isinstance(rows, SparseRows):
            return rows.csr.copy()
        if isinstance(rows, SeriesRows) and not rows.is_table:
            return rows.plain()
        view = np.asarray(
            rows.to_dense(), None if self._index.metric.reads_integers else np.float64
        ).view()
        view.flags.writeable = False
        return view

    def build_index(self: Self) -> Self:
        """Build now what would otherwise wait for the first searches, and return the tree."""
        self._model.build_index()
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        others = {name: value for name, value in vars(self).items() if name != "_model"}
        stored = {"format": FORMAT, "estimator": self._model, "attributes": others}
        return *constructor_of(type(self)), stored

    def __setstate__(self, stored: dict[str, Any]) -> None:
        stored = unpack_tree(stored, {"_model": "estimator"})
        vars(self).update(stored["attributes"], _model=stored["estimator"])

    def _queries(self, X: Data) -> Rows:
        if X is None:
            raise ValueError("X must be a table of queries, not None.")
        return self._index.schema.check_table(X, type(self).__name__, warns=False).rows

    def query(
        self,
        X: Data,
        k: int = 1,
        return_distance: bool = True,
        dualtree: bool = False,
        breadth_first: bool = False,
        sort_results: bool = True,
    ) -> Any:
        """The distances, if wanted, and the indices of each query's first k rows.

        Both have shape (n_queries, k), and are in order of (distance, row number) whatever the last
        three arguments are.
        """
        index, k = self._index, check_count("k", k)
        check_enough_rows("k", k, index.n_rows, index.n_rows)
        _, distances, indices = index.collect(self._queries(X), Request(k), ALL_CORES)[0]
        indices = indices.reshape(-1, k)
        return (distances.reshape(-1, k), indices) if return_distance else indices

    def query_radius(
        self,
        X: Data,
        r: Data,
        return_distance: bool = False,
        count_only: bool = False,
        sort_results: bool = False,
    ) -> Any:
        """The indices at or within `r` of each query, as an array of arrays.

        `r` is one radius, or one for each query. With `return_distance`, the result is (indices,
        distances), and `sort_results` puts those in order of (distance, row number). `count_only`
        gives just an array of counts.
        """
        if count_only and return_distance:
            raise ValueError("count_only and return_distance cannot both be true.")
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True.")
        queries = self._queries(X)
        check_same_order(self._index.order_of(X), r=r)
        form: Form = "ranked" if sort_results else "unordered" if return_distance else "rows"
        radii = broadcast_radii(r, (queries.shape[0],), self._index.metric.is_signed)
        self._index.metric.warn_of_radii(radii)
        search = Search(self._index, queries, Request(radius=radii, output=Output(form)), ALL_CORES)
        if count_only:
            return search.counts()
        lists = search.lists(bool(return_distance))
        return (lists[1], lists[0]) if return_distance else lists[0]

    def two_point_correlation(self, X: Data, r: Data, dualtree: bool = False) -> Any:
        """For each radius in `r`, how many (query, row) pairs are at or within it."""
        radii = listed_radii(r, self._index.metric.is_signed)
        self._index.metric.warn_of_radii(radii)
        return count_up_to(self._index, self._queries(X), radii, ALL_CORES)

    def kernel_density(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Not offered: a tree only approximates it, and cknn gives exact answers."""
        raise NotImplementedError(
            "cknn does not estimate kernel densities. Use sklearn.neighbors.KernelDensity."
        )


PARAMETERS = """

    Parameters
    ----------
    X : table of shape (n_rows, n_features)
        The tree holds a copy. An estimator's `fit` takes it for X, if their metrics agree.
    leaf_size : int, default=40
        Taken as in scikit-learn, and of no effect.
    metric : str or function, default="minkowski"
        Any of `valid_metrics`.
    sample_weight : array of shape (n_rows,), optional
        Only kept as an attribute, since scikit-learn uses it only for kernel density.
    **kwargs
        The metric's parameters, such as `p` or `V`.
    """


class KDTree(Tree):
    __doc__ = f"scikit-learn's `KDTree`, for every metric, exact and on all cores.{PARAMETERS}"


class BallTree(Tree):
    __doc__ = f"""The same as `cknn.KDTree`, under scikit-learn's other name.{PARAMETERS}
    Examples
    --------
    >>> import numpy as np
    >>> cities = np.radians([[48.86, 2.35], [51.51, -0.13], [40.71, -74.01]])
    >>> tree = cknn.BallTree(cities, metric="haversine")
    >>> tree.query_radius(cities, 500 / 6371, count_only=True)
    array([2, 2, 1])
    """

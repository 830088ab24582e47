"""A model's *shadow*: cknn's index of its rows, made by the first search that we take."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.metrics import DistanceMetric
from sklearn.neighbors import BallTree, KDTree

from cknn._estimators.unsupervised import NearestNeighbors
from cknn._index.index import NeighborIndex
from cknn._patch.notes import Notes
from cknn._patch.trees import Model, Tree
from cknn._types import Data

# scikit-learn's names for the metrics that both libraries define alike, with ours.
METRICS = {
    **dict.fromkeys(["euclidean", "l2"], "euclidean"),
    **dict.fromkeys(["manhattan", "cityblock", "l1"], "manhattan"),
    **dict.fromkeys(["chebyshev", "infinity"], "chebyshev"),
    **{name: name for name in ("sqeuclidean", "minkowski", "cosine", "haversine")},
}


class DeclinedError(Exception):
    """The call is left to scikit-learn, for the reason given."""


class Shadow:
    """A copy of a model's rows, and their index. The model's may be the user's own array."""

    def __init__(self, source: Data, rows: Data, metric: str, p: float) -> None:
        self.source = source  # the model's tree, or else its rows
        self.metric, self.p = metric, p
        self.rows = rows if issparse(rows) else np.array(rows)  # Sparse ones are never the user's.
        model = NearestNeighbors(metric=metric, p=p, copy_X=issparse(rows))
        self.index: NeighborIndex | str
        try:
            self.index = model.fit(self.rows)._local_index("The patch")
        except ValueError as refusal:  # It is kept, so that later calls do not pay to meet it.
            self.index = str(refusal)
        self.is_whole = is_whole(self.rows)


shadows: Notes[Shadow] = Notes()


def shadow_of(model: Model, queries: Data) -> Shadow:
    """The shadow of the model as it is now. Like scikit-learn, it uses the fitted metric."""
    metric, p = _metric_of(model)
    is_brute, shadow = model._fit_method == "brute", shadows.get(model)
    source = model._fit_X if is_brute else vars(model).get("_tree")
    if issparse(source) != issparse(model._fit_X if queries is None else queries):
        raise DeclinedError("only one of the queries and the rows is sparse")
    if (
        shadow is not None
        and shadow.source is source
        and (shadow.metric, shadow.p) == (metric, p)
        # Brute force sees a change to its array. A tree does not survive one, so needs no check.
        and (not is_brute or issparse(source) or np.array_equal(shadow.rows, source))
    ):
        return shadow
    rows = source if is_brute else _rows_of_tree(model, source)
    shadows.set(model, shadow := Shadow(source, rows, metric, p))
    return shadow


def is_whole(table: Data) -> bool:
    values = table.data if issparse(table) else table
    parts = values[:1], values  # The first row usually settles it.
    return values.dtype.kind != "f" or all(np.array_equal(x, np.rint(x)) for x in parts)


def _metric_of(model: Model) -> tuple[str, float]:
    name, others = model.effective_metric_, dict(model.effective_metric_params_)
    p = others.pop("p", 2) if name == "minkowski" else 2
    if (
        not isinstance(name, str)
        or name not in METRICS
        or model.metric == "precomputed"
        or p < 1
        or others.pop("w", None) is not None
        or others
    ):
        raise DeclinedError("the patch does not serve this metric")
    return METRICS[name], p


def _rows_of_tree(model: Model, tree: Tree) -> Data:
    """A model that was fitted on a tree, or on another model, searches by that one's metric."""
    if type(tree) not in (KDTree, BallTree):
        raise DeclinedError("it has another kind of tree")
    named = DistanceMetric.get_metric(model.effective_metric_, **model.effective_metric_params_)
    own: Any = metric_of_tree(tree)
    if type(own) is not type(named) or not all(
        map(np.array_equal, own.__getstate__(), named.__getstate__())
    ):
        raise DeclinedError("its tree has another metric")
    return tree.data


def metric_of_tree(tree: Tree) -> object:
    return next((part for part in tree.__getstate__() if isinstance(part, DistanceMetric)), None)

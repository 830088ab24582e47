"""Exact k-nearest neighbours, with scikit-learn's interface and a vectorised Cython core."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

from cknn import oracle
from cknn._errors import VerificationError
from cknn._estimators.classification import KNeighborsClassifier, RadiusNeighborsClassifier
from cknn._estimators.functions import kneighbors_graph, knn, radius_neighbors_graph
from cknn._estimators.regression import KNeighborsRegressor, RadiusNeighborsRegressor
from cknn._estimators.unsupervised import (
    KNeighborsTransformer,
    NearestNeighbors,
    RadiusNeighborsTransformer,
)
from cknn._input.filters import Column, excluding
from cknn._metrics.registry import euclid_dist
from cknn._patch.switch import patch_sklearn, unpatch_sklearn
from cknn._storage.persistence import _blank

if _TYPE_CHECKING:
    from cknn._estimators.cross_validated import KNeighborsClassifierCV, KNeighborsRegressorCV
    from cknn._estimators.impute import KNNImputer
    from cknn._estimators.outliers import LocalOutlierFactor
    from cknn._estimators.trees import BallTree, KDTree

__version__ = "0.2.0"
__all__ = [
    "BallTree",
    "Column",
    "KDTree",
    "KNNImputer",
    "KNeighborsClassifier",
    "KNeighborsClassifierCV",
    "KNeighborsRegressor",
    "KNeighborsRegressorCV",
    "KNeighborsTransformer",
    "LocalOutlierFactor",
    "NearestNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "VerificationError",
    "euclid_dist",
    "excluding",
    "kneighbors_graph",
    "knn",
    "oracle",
    "patch_sklearn",
    "radius_neighbors_graph",
    "unpatch_sklearn",
]

# Pickles name a function by its module. With this one, private modules are free to move.
for _function in (_blank, euclid_dist, excluding, kneighbors_graph, knn, radius_neighbors_graph):
    _function.__module__ = __name__

_DEFERRED_CLASSES = {
    "KNeighborsClassifierCV": "cross_validated",
    "KNeighborsRegressorCV": "cross_validated",
    "KNNImputer": "impute",
    "LocalOutlierFactor": "outliers",
    "BallTree": "trees",
    "KDTree": "trees",
}


def __getattr__(name: str) -> _Any:
    """What a plain search does not need is imported on first use, so that importing stays quick."""
    if name in ("plot", "dask", "spatial"):
        return _import_module(f"{__name__}.{name}")
    if name in _DEFERRED_CLASSES:
        return getattr(_import_module(f"{__name__}._estimators.{_DEFERRED_CLASSES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*globals(), *_DEFERRED_CLASSES]

"""Exact k-nearest neighbours, with scikit-learn's interface and a vectorised Cython core."""

from importlib import import_module as _import_module
from types import ModuleType as _ModuleType

from cknn import oracle
from cknn._errors import VerificationError
from cknn._estimators.classification import KNeighborsClassifier, RadiusNeighborsClassifier
from cknn._estimators.cross_validated import KNeighborsClassifierCV, KNeighborsRegressorCV
from cknn._estimators.functions import kneighbors_graph, knn, radius_neighbors_graph
from cknn._estimators.impute import KNNImputer
from cknn._estimators.outliers import LocalOutlierFactor
from cknn._estimators.persistence import _blank
from cknn._estimators.regression import KNeighborsRegressor, RadiusNeighborsRegressor
from cknn._estimators.trees import BallTree, KDTree
from cknn._estimators.unsupervised import (
    KNeighborsTransformer,
    NearestNeighbors,
    RadiusNeighborsTransformer,
)
from cknn._metrics.registry import euclid_dist

__version__ = "0.2.0"
__all__ = [
    "BallTree",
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
    "kneighbors_graph",
    "knn",
    "oracle",
    "radius_neighbors_graph",
]

# Pickles name a function by its module. With this one, private modules are free to move.
for _function in (_blank, euclid_dist, kneighbors_graph, knn, radius_neighbors_graph):
    _function.__module__ = __name__


def __getattr__(name: str) -> _ModuleType:
    """`cknn.plot` and `cknn.dask` need their extras, so submodules are imported on first use."""
    if name in ("plot", "dask", "spatial"):
        return _import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

"""Exact k-nearest neighbours, with scikit-learn's interface and a vectorised Cython core."""

from importlib import import_module as _import_module
from types import ModuleType as _ModuleType

from cknn import oracle
from cknn._errors import VerificationError
from cknn._metrics.registry import euclid_dist
from cknn._estimators.classification import (
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    RadiusNeighborsClassifier,
)
from cknn._estimators.graphs import kneighbors_graph, radius_neighbors_graph
from cknn._estimators.functions import knn
from cknn._estimators.regression import (
    KNeighborsRegressor,
    KNeighborsRegressorCV,
    RadiusNeighborsRegressor,
)
from cknn._estimators.unsupervised import (
    KNeighborsTransformer,
    NearestNeighbors,
    RadiusNeighborsTransformer,
)

__version__ = "0.1.0"
__all__ = [
    "KNeighborsClassifier",
    "KNeighborsClassifierCV",
    "KNeighborsRegressor",
    "KNeighborsRegressorCV",
    "KNeighborsTransformer",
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

# Pickles then name `cknn.<Name>`, and stay readable when private modules move.
for _name in set(__all__) - {"oracle"}:
    globals()[_name].__module__ = __name__


def __getattr__(name: str) -> _ModuleType:
    """`cknn.plot` and `cknn.dask` need their extras, so they are imported on first use."""
    if name in ("plot", "dask"):
        return _import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

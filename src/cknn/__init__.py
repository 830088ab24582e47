"""Exact k-nearest neighbours, with scikit-learn's interface and a vectorised Cython core."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

from cknn import _core, _cpus  # noqa: F401  They choose the build and read the limits on threads.

if _TYPE_CHECKING:
    from cknn import oracle
    from cknn._errors import VerificationError
    from cknn._estimators.classification import KNeighborsClassifier, RadiusNeighborsClassifier
    from cknn._estimators.cross_validated import KNeighborsClassifierCV, KNeighborsRegressorCV
    from cknn._estimators.functions import kneighbors_graph, knn, radius_neighbors_graph
    from cknn._estimators.impute import KNNImputer
    from cknn._estimators.outliers import LocalOutlierFactor
    from cknn._estimators.regression import KNeighborsRegressor, RadiusNeighborsRegressor
    from cknn._estimators.trees import BallTree, KDTree
    from cknn._estimators.unsupervised import (
        KNeighborsTransformer,
        NearestNeighbors,
        RadiusNeighborsTransformer,
    )
    from cknn._input.filters import Column, excluding
    from cknn._metrics.registry import euclid_dist
    from cknn._patch.switch import patch_sklearn, unpatch_sklearn

__version__ = "0.3.0"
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

# Each name is imported on first use, so that a program loads only the parts that it needs.
_HOMES = {
    name: module
    for module, names in {
        "_errors": "VerificationError",
        "_estimators.classification": "KNeighborsClassifier RadiusNeighborsClassifier",
        "_estimators.cross_validated": "KNeighborsClassifierCV KNeighborsRegressorCV",
        "_estimators.functions": "knn kneighbors_graph radius_neighbors_graph",
        "_estimators.impute": "KNNImputer",
        "_estimators.outliers": "LocalOutlierFactor",
        "_estimators.regression": "KNeighborsRegressor RadiusNeighborsRegressor",
        "_estimators.trees": "BallTree KDTree",
        "_estimators.unsupervised": (
            "NearestNeighbors KNeighborsTransformer RadiusNeighborsTransformer"
        ),
        "_input.filters": "Column excluding",
        "_metrics.registry": "euclid_dist",
        "_patch.switch": "patch_sklearn unpatch_sklearn",
        "_storage.persistence": "_blank",
    }.items()
    for name in names.split()
}


def __getattr__(name: str) -> _Any:
    if name in ("oracle", "plot", "dask", "spatial"):
        return _import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(_import_module(f"{__name__}.{_HOMES[name]}"), name)
    if not isinstance(value, type):
        value.__module__ = __name__  # Pickles name a function by it, so private modules can move.
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

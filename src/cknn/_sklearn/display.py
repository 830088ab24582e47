"""How estimators look in a notebook: as scikit-learn's own do, if that is installed."""

from typing import Any


def html_of(estimator: Any) -> str:
    """Raise AttributeError if there is no diagram, so that the notebook shows the text instead.

    scikit-learn lists parameters and fitted attributes only for its own subclasses. So it is shown
    one that has this estimator's name, constructor and attributes.
    """
    try:
        from sklearn.base import BaseEstimator
    except ImportError:
        raise AttributeError("An HTML diagram needs scikit-learn.") from None
    cls = type(estimator)
    members = {
        "__init__": cls.__init__,
        "__module__": cls.__module__,  # With this, scikit-learn does not link to its manual.
        "fit": cls.fit,
        "__sklearn_is_fitted__": lambda _: estimator.__sklearn_is_fitted__(),
    }
    stand_in: Any = object.__new__(type(cls.__name__, (BaseEstimator,), members))
    vars(stand_in).update(vars(estimator))
    return str(stand_in._repr_html_())

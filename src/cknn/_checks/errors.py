"""The errors and warnings that callers may want to catch by class."""

import sys
import warnings
from types import FrameType


class ParameterError(ValueError, TypeError):
    """A parameter has a wrong type or value. Like scikit-learn's, it is caught as either."""


class VerificationError(RuntimeError):
    """A result differs from the oracle's. This is a fault in cknn or in the machine."""


class NotFittedError(ValueError, AttributeError):
    """Stands in for scikit-learn's where that is not installed."""


class DataConversionWarning(UserWarning):
    """Stands in for scikit-learn's where that is not installed."""


def scikit_learn_class(stand_in: type[Exception]) -> type[Exception]:
    """scikit-learn's class of the same name, so that code written for it catches ours."""
    try:
        from sklearn import exceptions
    except ImportError:
        return stand_in
    theirs: type[Exception] = getattr(exceptions, stand_in.__name__)
    return theirs


def warn(message: str, category: type[Exception] = UserWarning) -> None:
    """Warn at the line that called into cknn, however deep this call is."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").startswith("cknn."):
        frame, level = frame.f_back, level + 1
    assert issubclass(category, Warning)
    warnings.warn(message, category, stacklevel=level)

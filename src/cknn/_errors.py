"""The errors and warnings that callers may want to catch by class."""

import sys
import warnings
from types import FrameType
from typing import Any, NoReturn


class ParameterError(ValueError, TypeError):
    """A parameter has a wrong type or value. Like scikit-learn's, it is caught as either."""


class ShapeError(ValueError):
    """Rows or labels have the wrong number of dimensions or entries."""


class LocatedError(Exception):
    """An error about a training row or a query, which its message names as {row} or {query}.

    The code that raises it may see only a block of the data. Its callers know where the block lies,
    and correct the numbers.
    """

    def __init__(self, template: str, **fields: Any) -> None:
        super().__init__(template.format(**fields) if fields else template)
        self.template, self.fields = template, fields

    @property
    def row(self) -> int | None:
        return self.fields.get("row")

    @property
    def query(self) -> int | None:
        return self.fields.get("query")

    def amend(self, **fields: Any) -> None:
        self.fields |= fields
        self.args = (self.template.format(**self.fields),)

    def add(self, sentence: str) -> None:
        self.template, self.args = f"{self.template} {sentence}", (f"{self} {sentence}",)

    def shift(self, rows: int = 0, queries: int = 0) -> None:
        for name, first in (("row", rows), ("query", queries)):
            if name in self.fields:
                self.amend(**{name: self.fields[name] + first})


class InvalidDataError(LocatedError, ValueError):
    """Some row or query has no answer."""


class VerificationError(LocatedError, RuntimeError):
    """A result differs from the oracle's. This is a fault in cknn or in the machine."""


class NotFittedError(ValueError, AttributeError):
    """Stands in for scikit-learn's where that is not installed."""


class DataConversionWarning(UserWarning):
    """Stands in for scikit-learn's where that is not installed."""


def mismatch(query: int, what: str, answer: object, expected: object) -> NoReturn:
    raise VerificationError(
        "Query {query} fails verification of its {what}: cknn gave {answer}, but the oracle "
        "gives {expected}. Please report this, with the output of `python -m cknn`.",
        query=query,
        what=what,
        answer=answer,
        expected=expected,
    )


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

"""The errors and warnings that callers may want to catch by class."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, NoReturn, TypeAlias

from cknn._types import Integers

Renumbering: TypeAlias = Integers | int | None  # the number of each, or that of the first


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

    def amend(self, **fields: Any) -> None:
        self.fields |= fields
        self.args = (self.template.format(**self.fields),)

    def add(self, sentence: str) -> None:
        self.template, self.args = f"{self.template} {sentence}", (f"{self} {sentence}",)

    def renumber(self, rows: Renumbering = None, queries: Renumbering = None) -> None:
        for name, numbers in (("row", rows), ("query", queries)):
            if name in self.fields and numbers is not None:
                own = self.fields[name]
                self.amend(
                    **{name: own + numbers if isinstance(numbers, int) else int(numbers[own])}
                )


@contextmanager
def renumbered(rows: Renumbering = None, queries: Renumbering = None) -> Iterator[None]:
    """For code that sees only some rows or queries, so that its errors number them as users do."""
    try:
        yield
    except LocatedError as error:
        error.renumber(rows, queries)
        raise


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

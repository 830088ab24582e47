"""The methods that the patch puts on scikit-learn's classes, and the check that they fit there."""

import inspect
import logging
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeAlias

import numpy as np
from sklearn.neighbors import _base, _classification

from cknn._patch import searches, trees
from cknn._patch.shadows import DeclinedError, metric_of_tree, shadows
from cknn._patch.trees import Model

Method: TypeAlias = Callable[..., Any]
Replacements: TypeAlias = dict[tuple[type, str], object]

# Whatever is wrong with a call, the original has its own error for it, or its own answer.
REASONS_TO_DECLINE = DeclinedError, ValueError, TypeError, MemoryError

logger = logging.getLogger("cknn")
is_installed = False  # A bound method that a user has kept outlives the patch, and reads this.


def replacements() -> Replacements:
    """What to put where. It raises an error if scikit-learn's private names are not as expected."""
    base = _base.NeighborsBase
    answers: dict[tuple[type, str], Method] = {
        (_base.KNeighborsMixin, "kneighbors"): searches.kneighbors,
        (_base.RadiusNeighborsMixin, "radius_neighbors"): searches.radius_neighbors,
        (_classification.KNeighborsClassifier, "predict_proba"): searches.shares_of_nearest,
        (_classification.RadiusNeighborsClassifier, "predict_proba"): searches.shares_within_radius,
    }
    for (owner, name), own in {**answers, (base, "_fit"): _fitting(base._fit)}.items():
        if _parameters(getattr(owner, name)) != _parameters(own):
            raise TypeError(f"{owner.__name__}.{name} takes other arguments")
    _check_attributes()
    return {
        **{place: _trying(own, getattr(*place)) for place, own in answers.items()},
        (base, "_fit"): wraps(base._fit)(_fitting(base._fit)),
        (base, "_tree"): property(trees.get_tree, trees.set_tree, trees.delete_tree),
        (base, "__getstate__"): __getstate__,
    }


def install(replacements: Replacements) -> Callable[[], None]:
    """Put them in place, and return the function that undoes it."""
    global is_installed
    originals = {(owner, name): vars(owner).get(name) for owner, name in replacements}
    for (owner, name), replacement in replacements.items():
        setattr(owner, name, replacement)
    is_installed = True

    def undo() -> None:
        global is_installed
        is_installed = False
        shadows.clear()
        try:
            # This comes first, since other threads may be reading or pickling the models.
            trees.finish_all()
        finally:
            for (owner, name), original in originals.items():
                if original is None:
                    delattr(owner, name)
                else:
                    setattr(owner, name, original)

    return undo


def _parameters(method: Method) -> list[tuple[str, object]]:
    """Their names and defaults, less the first, which is the model."""
    return [(p.name, p.default) for p in inspect.signature(method).parameters.values()][1:]


def _check_attributes() -> None:
    """Read, from a small model, each private attribute that the patch reads."""
    model = _classification.KNeighborsClassifier(algorithm="kd_tree").fit(np.eye(2), [0, 0])
    for name in ("_fit_X", "_fit_method", "_tree", "_y"):
        if name not in vars(model):
            raise AttributeError(f"a fitted model has no {name}")
    if model._fit_method != "kd_tree" or metric_of_tree(model._tree) is None:
        raise TypeError("a fitted model describes its tree in another way")


def _trying(own: Method, original: Method) -> Method:
    """A method that gives our answer if we have one. Every error is left to the original."""

    @wraps(original)
    def method(self: Model, *args: Any, **kwargs: Any) -> Any:
        call = type(self).__name__, original.__name__
        answer = None
        try:
            if is_installed:
                if not hasattr(self, "n_samples_fit_"):
                    raise DeclinedError("it is not fitted")
                answer = own(self, *args, **kwargs)
        except REASONS_TO_DECLINE as reason:
            logger.debug("%s.%s was left to scikit-learn: %s", *call, str(reason))
        except AttributeError as fault:  # A subclass may lack what the patch expects.
            logger.warning("%s.%s was left to scikit-learn: %s", *call, str(fault))
        if answer is None:
            return original(self, *args, **kwargs)
        logger.info("%s.%s was answered by cknn", *call)
        return answer

    return method


def _fitting(original: Method) -> Method:
    def _fit(self: Model, X: Any, y: Any = None) -> Model:
        shadows.pop(self)
        if not trees.can_put_off(self, X):
            return original(self, X, y)
        trees.fit_without_tree(original, self, X, y)
        if not is_installed:  # Another thread has ended the patch meanwhile.
            trees.finish(self)
        return self

    return _fit


def __getstate__(self: Model) -> Any:
    """A pickle or a copy may be used without the patch, so it gets the whole tree."""
    trees.finish(self)
    return super(_base.NeighborsBase, self).__getstate__()

"""Putting off the build of scikit-learn's tree, which can take longer than all our searches.

`fit` runs as it always does, but with a leaf size that puts every row in one leaf. Such a tree
costs one pass, and gives right answers, slowly. The real one takes its place as soon as anything
reads `_tree`, when the model is pickled or copied, and when the patch ends.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

from cknn._patch.notes import Notes

Model: TypeAlias = Any  # one of scikit-learn's neighbour estimators
Tree: TypeAlias = Any  # its KDTree or BallTree

LEAST_ROWS = 2_000  # A smaller tree is built in about the time that it takes to put it off.

# The tree of one leaf, and how to build the real one.
_unfinished: Notes[tuple[Tree, Callable[[], Tree]]] = Notes()


def can_put_off(model: Model, X: Any) -> bool:
    """Not for a subclass, which may store or copy itself in ways that we do not see."""
    return (
        type(model).__module__.startswith("sklearn.")
        and isinstance(model.metric, str)
        and not model.metric_params
        and len(getattr(X, "shape", ())) == 2
        and X.shape[0] >= LEAST_ROWS
    )


def fit_without_tree(fit: Callable[..., object], model: Model, X: Any, y: Any) -> None:
    """A twin is fitted, so that no other thread sees the model with another `leaf_size`."""
    twin, leaf_size = object.__new__(type(model)), model.leaf_size
    twin.__dict__.update(model.__dict__, leaf_size=X.shape[0])
    try:
        fit(twin, X, y)
    finally:  # A failed fit leaves what it would have left.
        model.__dict__.update(twin.__dict__, leaf_size=leaf_size)
        for name in model.__dict__.keys() - twin.__dict__.keys():
            del model.__dict__[name]
    if (tree := model.__dict__["_tree"]) is None:
        return _unfinished.pop(model)
    rows = tree.get_arrays()[0]  # Unlike `tree.data`, it can be `_fit_X` itself, and pickled once.
    build = partial(tree.__class__, rows, leaf_size, model.effective_metric_)
    _unfinished.set(model, (tree, partial(build, **model.effective_metric_params_)))


def finish(model: Model) -> None:
    """Two threads may both build the tree, but neither can be given the unfinished one."""
    if (note := _unfinished.get(model)) is not None:
        unfinished, build = note
        try:
            tree = build()
        except ValueError:  # The user's array now holds NaN, which a built tree would not notice.
            tree = unfinished
        if model.__dict__.get("_tree") is unfinished:
            model.__dict__["_tree"] = tree
            _unfinished.pop(model)


def finish_all() -> None:
    for model in _unfinished.models():
        finish(model)


# While the patch is on, `_tree` is a property with these three functions.


def get_tree(model: Model) -> Tree:
    finish(model)
    if "_tree" not in model.__dict__:
        raise AttributeError(f"{type(model).__name__!r} object has no attribute '_tree'")
    return model.__dict__["_tree"]


def set_tree(model: Model, tree: Tree) -> None:
    model.__dict__["_tree"] = tree
    _unfinished.pop(model)


def delete_tree(model: Model) -> None:
    get_tree(model)
    del model.__dict__["_tree"]

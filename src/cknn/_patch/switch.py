"""Turning the patch on and off.

The patch replaces a few methods on scikit-learn's classes, and no class. So it reaches models and
modules that already exist, and a model keeps its type, its attributes and its pickle.
"""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack

_lock = threading.Lock()
_holders: set[object] = set()  # The patch is on while there is one. Each call adds its own.
_undo = ExitStack()


def patch_sklearn() -> AbstractContextManager[None]:
    """Have cknn answer the neighbour searches of scikit-learn's own estimators, in this process.

    That speeds up all that is built on them, such as DBSCAN or imbalanced-learn, whether it is
    imported before this call or after. A search that cknn would not answer alike, or not faster, is
    left to scikit-learn. Rows at equal distances may come in another order. The logger "cknn" names
    each call that is taken at the level INFO, and says at DEBUG why the others are not. A fitted
    model that lacks an attribute which the patch reads is logged as a WARNING.

    The patch lasts until `unpatch_sklearn`. In a `with` statement, this call lasts until the end of
    the block, and leaves any other call in force. Worker processes need their own call.

    Raises
    ------
    RuntimeError
        If the private names of this version of scikit-learn differ. Nothing is then patched.

    Examples
    --------
    >>> from sklearn.cluster import DBSCAN
    >>> with cknn.patch_sklearn():
    ...     DBSCAN(eps=2, min_samples=2).fit_predict([[0], [1], [8], [9]]).tolist()
    [0, 0, 1, 1]
    """
    holder = Holder()
    with _lock:
        if not _holders:
            _undo.callback(_install())
        _holders.add(holder)
    return holder


def unpatch_sklearn() -> None:
    """End every call of `patch_sklearn`. Models that were fitted meanwhile go on working."""
    with _lock:
        _holders.clear()
        _undo.close()


class Holder(AbstractContextManager[None]):
    """One call of `patch_sklearn`. Blocks in different threads may end in any order."""

    def __enter__(self) -> None:
        return None

    def __exit__(self, *error: object) -> None:
        with _lock:
            _holders.discard(self)
            if not _holders:
                _undo.close()

    def __repr__(self) -> str:
        return f"<scikit-learn is {'' if _holders else 'not '}patched by cknn>"


def _install() -> Callable[[], None]:
    import sklearn

    try:
        from cknn._patch import methods

        replacements = methods.replacements()
    except (ImportError, AttributeError, TypeError) as error:
        raise RuntimeError(
            f"cknn cannot patch scikit-learn {sklearn.__version__}, whose private names differ "
            f"from those of 1.6 to 1.9: {error}. Nothing was patched. Install one of those "
            "versions, or import the estimators from cknn."
        ) from error
    return methods.install(replacements)

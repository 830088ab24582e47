"""What scikit-learn expects of any estimator, without inheriting from it or importing it early.

The functions that take `self` are methods of every estimator.
"""

import inspect
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, cast

from cknn._errors import ParameterError
from cknn._metrics.registry import metric_class
from cknn._sklearn.display import html_of

if TYPE_CHECKING:
    from cknn._estimators.base import NeighborsBase as Estimator

Self = TypeVar("Self", bound="Estimator")
Method = TypeVar("Method", bound=Callable[..., Any])
# Takes an estimator or None, its class, and a method's name. Raises AttributeError to hide it.
Condition: TypeAlias = Callable[[Any, Any, str], None]
ROUTED_METHODS = ("fit", "partial_fit", "score")


def parameter_defaults(cls: type["Estimator"]) -> dict[str, Any]:
    return _defaults(cls.__init__)


@cache
def _defaults(constructor: Callable[..., None]) -> dict[str, Any]:
    _, *parameters = inspect.signature(constructor).parameters.values()
    named = (p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD))
    return dict(sorted((p.name, p.default) for p in named))


class Aliases(dict[tuple[str, str], Any]):
    """What the user has asked of metadata routing: the alias of each (method, argument)."""

    def __sklearn_clone__(self) -> "Aliases":
        return Aliases(self)


class _Conditional:
    def __init__(self, check: Condition, method: Callable[..., Any]) -> None:
        self.check, self.method = check, method
        self.__doc__, self.__module__ = method.__doc__, method.__module__

    def __get__(self, model: Any, cls: type) -> Any:
        self.check(model, cls, self.method.__name__)
        return self.method.__get__(model, cls)


def only_if(check: Condition) -> Callable[[Method], Method]:
    """For a method that only some estimators have, as `hasattr` will tell."""

    def decorate(method: Method) -> Method:
        return cast(Method, _Conditional(check, method))

    return decorate


def get_params(self: "Estimator", deep: bool = True) -> dict[str, Any]:
    """The constructor's parameters; with `deep`, also those of any that is an estimator."""
    params = {name: getattr(self, name) for name in parameter_defaults(type(self))}
    for name, value in list(params.items()) if deep else []:
        if hasattr(value, "get_params") and not isinstance(value, type):
            params |= {f"{name}__{key}": inner for key, inner in value.get_params().items()}
    return params


def set_params(self: Self, **params: Any) -> Self:
    """Change parameters, and return the estimator.

    After a change to the metric, `class_weight`, `outlier_label` or how K is chosen, a fitted
    model must be fitted again. `algorithm` and `copy_X` wait for the next `fit`, and the others
    take effect at once.
    """
    known = parameter_defaults(type(self))
    for key in params:
        if key.partition("__")[0] not in known:
            raise ParameterError(
                f"Invalid parameter {key!r}: {type(self).__name__} takes {', '.join(known)}."
            )
    for key in sorted(params):  # a name comes before those nested in it
        name, _, inner = key.partition("__")
        if inner:
            getattr(self, name).set_params(**{inner: params[key]})
        # A parameter that was changed within is set again, so that a fitted model notices.
        setattr(self, name, getattr(self, name) if inner else params[key])
    return self


def as_text(self: "Estimator") -> str:
    shown = {name: repr(value) for name, value in self.get_params(deep=False).items()}
    defaults = parameter_defaults(type(self))
    changed = (f"{name}={text}" for name, text in shown.items() if text != repr(defaults[name]))
    return f"{type(self).__name__}({', '.join(changed)})"


def as_html(self: "Estimator") -> Callable[[], str]:
    """A property, so that where there is no diagram a notebook finds no such method."""
    html = html_of(self)
    return lambda: html


def tags(self: "Estimator") -> Any:
    from sklearn import utils

    kind, metric = self._estimator_type, metric_class(self.metric)
    return utils.Tags(
        input_tags=utils.InputTags(
            sparse=True,
            pairwise=metric.is_precomputed,
            positive_only=metric.is_precomputed,
            allow_nan=metric.allows_nan,
        ),
        estimator_type=kind,
        target_tags=utils.TargetTags(
            required=kind in ("classifier", "regressor"), multi_output=True
        ),
        classifier_tags=utils.ClassifierTags(multi_label=True) if kind == "classifier" else None,
        regressor_tags=utils.RegressorTags() if kind == "regressor" else None,
        transformer_tags=utils.TransformerTags() if hasattr(self, "transform") else None,
    )


def get_metadata_routing(self: "Estimator") -> Any:
    """Which arguments of `fit` and `score` a meta-estimator should pass on."""
    from sklearn.utils.metadata_routing import MetadataRequest

    aliases = getattr(self, "_metadata_request", {})
    request = MetadataRequest(owner=type(self).__name__)
    for method in ROUTED_METHODS:
        for name in _metadata_of(self, method):
            getattr(request, method).add_request(param=name, alias=aliases.get((method, name)))
    return request


def _metadata_of(self: "Estimator", method: str) -> list[str]:
    """A mask is not routed, since a splitter would cut and renumber the rows that it refers to."""
    if not hasattr(self, method):
        return []
    parameters = inspect.signature(getattr(self, method)).parameters.values()
    optional = (p.name for p in parameters if p.default is not p.empty)
    return [name for name in optional if name not in ("X", "y", "mask")]


def request_metadata(self: Self, method: str, aliases: dict[str, bool | str | None]) -> Self:
    from sklearn import get_config
    from sklearn.utils.metadata_routing import UNCHANGED

    if not get_config()["enable_metadata_routing"]:
        raise RuntimeError("First call sklearn.set_config(enable_metadata_routing=True).")
    request = self.get_metadata_routing()
    chosen = Aliases(getattr(self, "_metadata_request", {}))
    for name, alias in aliases.items():
        if name not in _metadata_of(self, method):
            raise TypeError(f"{method} takes {_metadata_of(self, method)}, but not {name!r}.")
        if alias != UNCHANGED:
            getattr(request, method).add_request(param=name, alias=alias)  # This checks it.
            chosen[method, name] = alias
    self._metadata_request = chosen
    return self


def cloner(self: "Estimator") -> Callable[[], Any]:
    """`clone` deep-copies parameters, which fails on a compiled metric. So that is shared."""
    if metric_class(self.metric).is_portable:
        raise AttributeError("scikit-learn's own way of cloning serves this estimator")
    from sklearn.base import clone

    others = object.__new__(type(self))
    vars(others).update(vars(self), metric=None)
    return lambda: clone(others).set_params(metric=self.metric)

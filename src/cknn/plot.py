"""Pictures of a fitted model: why a point got its label, where labels change, and what was chosen.

Each function draws on the ``Axes`` that it is given, or on a new one, and returns it. The model may
be the last step of a fitted ``Pipeline``. Points are then drawn in the pipeline's own two columns
if its other steps can be undone, as a scaler can, and otherwise as the last step sees them.
"""

import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

try:
    import matplotlib.pyplot as plt
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.colors import to_rgba_array
    from matplotlib.lines import Line2D
    from matplotlib.patches import Circle
    from matplotlib.text import Text
    from matplotlib.ticker import MaxNLocator
except ImportError as error:
    raise ImportError("cknn.plot needs matplotlib: pip install matplotlib") from error

from cknn._estimators.base import NeighborsBase
from cknn._estimators.classification import Classifier
from cknn._estimators.cross_validated import KNeighborsCVBase
from cknn._estimators.mixins import KNeighborsMixin
from cknn._estimators.unsupervised import NearestNeighbors
from cknn._input.containers import is_pandas, is_sparse
from cknn._input.parameters import check_count
from cknn._input.records import are_records
from cknn._input.targets import Labels
from cknn._prediction.targets import Classes
from cknn._types import Floats, Integers

__all__ = ["column_weights", "decision_regions", "k_curve", "neighbors"]

# Eleven shapes against the ten default colours: 110 classes pass before a pair repeats.
_MARKERS = "os^DvPX<>ph"
_MOST_CLASSES_LISTED = 12  # a longer legend would hide the picture
_MOST_ELONGATED = 5  # beyond this, a round circle would leave only a sliver of a picture
_RESOLUTION = 300
_MOST_MARKERS = 500  # more rows than this are drawn as small dots
_MOST_ROWS_NAMED = 25
_MOST_COLUMNS_SHOWN = 40
_ZOOM = 2  # the view is this many times as wide as the neighbourhood


class _Plane(NamedTuple):
    """A model's training rows as points, and the way from any points to the model's own columns."""

    rows: Floats
    names: Sequence[str]
    steps: Any = None  # of a pipeline

    def to_model(self, points: Floats) -> Floats:
        return points if self.steps is None else _dense(_quietly(self.steps.transform, points))


def neighbors(model: Any, query: Any, ax: Axes | None = None) -> Axes:
    """Show a query's K neighbours, and the tally of their votes.

    In two columns of numbers it zooms to them and draws the circle that encloses them, which under
    another metric is that metric's: a diamond under Manhattan. Otherwise, or if they all lie on
    the query, it shows each one's distance and class.

    Parameters
    ----------
    model : KNeighborsClassifier, KNeighborsClassifierCV, or a Pipeline that ends in one
        Fitted.
    query : one row, or a table of one row
    ax : matplotlib.axes.Axes, optional
    """
    steps, model = _unwrap(model)
    if not isinstance(model, KNeighborsMixin):
        raise TypeError(f"model must be a cknn.KNeighborsClassifier, not {type(model).__name__}.")
    labels = _labels(model)
    state, (request, options, _) = model._ready()
    query = _one_row(query, _column_names(model if steps is None else steps))
    query = query if steps is None else _quietly(steps.transform, query)
    index = state.index.local("A plot")
    rows = index.schema.check_table(query, type(model).__name__, "query", warns=False).rows
    if rows.shape[0] != 1:
        raise ValueError(f"query must be one point, but has {rows.shape[0]} rows.")
    assert isinstance(model, Classifier)
    [shares], [label] = _quietly(model.predict_proba, query), _quietly(model.predict, query)
    (_, distances, nearest), _ = index.collect(rows, request, options)  # This includes tied voters.
    distances, nearest = distances[distances < np.inf], nearest[distances < np.inf]

    votes = np.bincount(labels.codes[nearest], minlength=len(labels.classes))
    listed = np.flatnonzero((shares > 0) | (votes > 0) | (len(votes) <= _MOST_CLASSES_LISTED))
    is_plain_count = np.allclose(shares, votes / len(nearest))
    handles = [*map(_class_handle, listed.tolist())]
    tally = [
        f"{labels.classes[code]}: {votes[code]} of {len(nearest)}"
        + ("" if is_plain_count else f", {shares[code]:.0%} of the vote")
        for code in listed
    ]
    ax = ax or plt.subplots(layout="constrained")[1]
    if _why_no_plane(model) or np.isnan(row := _dense(rows.plain())).any() or distances[-1] <= 0:
        _draw_voters(ax, distances, index.numbered(nearest), labels.codes[nearest])
    else:
        plane = _plane(model, steps)
        handles.append(_draw_neighborhood(ax, model, plane, row, nearest, distances[-1]))
        tally.append("query")
    _legend(ax, handles, tally)
    _as_typed(ax.set_title(f"K = {request.k}: class {label}"))
    return ax


def decision_regions(model: Any, ax: Axes | None = None, *, resolution: int = _RESOLUTION) -> Axes:
    """Shade the plane by predicted label, under the training rows.

    Parameters
    ----------
    model : one of cknn's classifiers, or a Pipeline that ends in one
        Fitted on two columns. A radius classifier needs an `outlier_label`, which is left blank
        unless it is one of the classes.
    ax : matplotlib.axes.Axes, optional
    resolution : int
        The number of cells along each side.
    """
    steps, model = _unwrap(model)
    labels = _labels(model)
    if reason := _why_no_plane(model):
        raise ValueError(reason)
    plane, resolution = _plane(model, steps), check_count("resolution", resolution)
    (left, bottom), (right, top) = _extent(model, plane.rows)
    cells = plane.to_model(_cell_centres((left, right), (bottom, top), resolution).reshape(-1, 2))
    predicted = _quietly(model.predict, cells).reshape(resolution, resolution)

    image = np.zeros((resolution, resolution, 4))
    for code, label in enumerate(labels.classes):
        image[predicted == label] = to_rgba_array(f"C{code}", alpha=0.25)
    ax = ax or plt.subplots()[1]
    ax.imshow(image, origin="lower", extent=(left, right, bottom, top), aspect="auto")
    _scatter(ax, plane, labels, np.arange(len(plane.rows)))
    if (n_classes := len(labels.classes)) <= _MOST_CLASSES_LISTED:
        _legend(ax, [*map(_class_handle, range(n_classes))], [*map(str, labels.classes)])
    if isinstance(model, KNeighborsMixin):
        ax.set_title(f"K = {model._ready()[1].request.k}")
    return ax


def k_curve(model: Any, ax: Axes | None = None) -> Axes:
    """Show the held-out score of each K, and mark the best.

    There is a line for each of the `weights` compared, in a band of one standard deviation over
    the folds.

    Parameters
    ----------
    model : KNeighborsClassifierCV, KNeighborsRegressorCV, or a Pipeline that ends in one
        Fitted.
    ax : matplotlib.axes.Axes, optional
    """
    model = _cross_validated(model)
    results = model.cv_results_
    ks = np.unique(results["n_neighbors"])
    means, deviations = (
        results[key].reshape(len(ks), -1).T for key in ("mean_test_score", "std_test_score")
    )
    weightings = results.get("weights", [model.weights_])[: len(means)]

    ax = ax or plt.subplots()[1]
    handles: list[Artist] = []
    for number, (mean, deviation) in enumerate(zip(means, deviations, strict=True)):
        [line] = ax.plot(ks, mean, marker=_marker(number), markersize=3)
        ax.fill_between(
            ks, mean - deviation, mean + deviation, color=line.get_color(), alpha=0.15, linewidth=0
        )
        handles.append(line)
    best = _star(ax, model.n_neighbors_, model.best_score_)
    labels = [f"{_name(weights)} weights" for weights in weightings]
    verdict = f"best: K = {model.n_neighbors_}, score {model.best_score_:.3g}"
    _legend(ax, [*handles, best], [*labels, verdict])
    default_score = "accuracy" if isinstance(model, Classifier) else "R²"
    ax.set_xlabel("K")
    _as_typed(ax.set_ylabel(f"held-out {_name(model.scoring or default_score)}"))
    ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    return ax


def column_weights(model: Any, ax: Axes | None = None) -> Axes:
    """Show each column's learnt `column_influence_`, from the largest down, for at most 40.

    Parameters
    ----------
    model : KNeighborsClassifierCV, KNeighborsRegressorCV, or a Pipeline that ends in one
        Fitted with ``weigh_columns=True``.
    ax : matplotlib.axes.Axes, optional
    """
    steps, model = _unwrap(model)[0], _cross_validated(model)
    if not hasattr(model, "column_weights_"):
        raise ValueError("model must be fitted with weigh_columns=True.")
    weights, names = model.column_influence_, model._state().index.schema.input_names(None)
    with suppress(AttributeError):  # There may be no steps, or one may not name its output.
        names = steps.get_feature_names_out()
    shown = np.argsort(-weights, kind="stable")[:_MOST_COLUMNS_SHOWN]
    ax = ax or plt.subplots(figsize=(6.4, 1.2 + 0.22 * len(shown)), layout="constrained")[1]
    ax.barh(range(len(shown)), weights[shown])
    ax.set_yticks(range(len(shown)), names[shown], parse_math=False, usetex=False)
    omits = f", of the first {len(shown)} columns in {len(weights)}" * (len(shown) < len(weights))
    ax.set(xlabel=f"influence{omits}", ylim=(len(shown) - 0.5, -0.5))
    return ax


# From a model to what is drawn


def _unwrap(model: Any) -> tuple[Any, Any]:
    """A pipeline of the steps before the last, or None if there are none, and the last step."""
    pipeline = sys.modules.get("sklearn.pipeline")
    steps = []
    while pipeline is not None and isinstance(model, pipeline.Pipeline):
        steps += [step for _, step in model.steps[:-1] if step not in (None, "passthrough")]
        model = model[-1]
    return pipeline.make_pipeline(*steps) if pipeline and steps else None, model


def _cross_validated(model: Any) -> KNeighborsCVBase:
    _, last = _unwrap(model)
    if not isinstance(last, KNeighborsCVBase):
        raise TypeError(
            "model must be a cknn.KNeighborsClassifierCV or cknn.KNeighborsRegressorCV, "
            f"not {type(last).__name__}."
        )
    last._state()  # This raises an error unless it is fitted.
    return last


def _labels(model: object) -> Labels:
    if not isinstance(model, Classifier):
        raise TypeError(f"model must be one of cknn's classifiers, not {type(model).__name__}.")
    model._local_index("A plot")  # This compacts the model, which drops removed rows' targets.
    targets = model._state().targets
    assert isinstance(targets, Classes)
    if len(outputs := targets.outputs) > 1:
        raise ValueError("model must be fitted on one column of labels, not several.")
    return outputs[0]


def _why_no_plane(model: NeighborsBase) -> str | None:
    index = model._state().index
    if index.metric.is_precomputed:
        return "A model fitted on precomputed distances has no points to draw."
    if index.metric.reads_integers:
        return "A model fitted on packed bits has no points to draw."
    if model.n_features_in_ != 2:
        return f"model must be fitted on 2 columns, not {model.n_features_in_}."
    if index.schema.encoding is not None and not index.schema.encoding.is_numeric:
        return "model must be fitted on 2 columns of numbers."
    return None


def _plane(model: NeighborsBase, steps: Any) -> _Plane:
    rows = _dense(model._local_index("A plot").rows.plain())
    if steps is None:
        return _Plane(rows, _column_names(model))
    with suppress(AttributeError, ValueError):  # A step may have no inverse.
        plane = _Plane(_dense(_quietly(steps.inverse_transform, rows)), _column_names(steps), steps)
        if plane.rows.shape == rows.shape:
            return plane
    with suppress(AttributeError):
        return _Plane(rows, steps.get_feature_names_out())
    return _Plane(rows, ())


def _one_row(query: Any, names: Sequence[str]) -> Any:
    if isinstance(query, Mapping) or are_records(query):
        return [query] if isinstance(query, Mapping) else query
    if is_pandas(query) and query.ndim == 1 and set(query.index) == set(names):
        return query.to_frame().T.infer_objects()  # it keeps its names, so their order is checked
    if hasattr(query, "shape") and len(query.shape) == 2:
        return query
    if np.ndim(query) == 0:
        raise ValueError(f"query must be one row, not {query!r}.")
    return [list(query)] if np.ndim(query) == 1 else query


def _dense(rows: Any) -> Floats:
    return np.asarray(rows.toarray() if is_sparse(rows) else rows, dtype=np.float64)


def _column_names(model: object) -> Sequence[str]:
    return getattr(model, "feature_names_in_", ())


def _quietly(method: Callable[[Any], Any], rows: Any) -> Any:
    """Our own rows are in the right column order without names, and may well be outliers."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names|Outlier label")
        return method(rows)


def _extent(model: NeighborsBase, points: Floats) -> Floats:
    """The lower and the upper corner of a view of these points."""
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    margin = np.where(high > low, 0.05 * (high - low), 0.5)
    corners = np.array([low - margin, high + margin])
    if model.effective_metric_ == "haversine":  # a margin of latitude must stop at the poles
        corners[:, 0] = corners[:, 0].clip(-np.pi / 2, np.pi / 2)
    return corners


def _cell_centres(xlim: tuple[float, float], ylim: tuple[float, float], count: int) -> Floats:
    """Points of shape (count, count, 2), line by line from the bottom."""
    sides = (np.linspace(low, high, 2 * count + 1)[1::2] for low, high in (xlim, ylim))
    return np.stack(np.meshgrid(*sides), axis=-1)


# Drawing


def _marker(number: int) -> str:
    return _MARKERS[number % len(_MARKERS)]


def _star(ax: Axes, x: float, y: float) -> Artist:
    return ax.scatter(x, y, marker="*", s=180, color="black", edgecolors="white", zorder=3)


def _class_handle(code: int) -> Artist:
    return Line2D([], [], marker=_marker(code), color=f"C{code}", linestyle="none")


def _markers(ax: Axes, points: Floats, codes: NDArray[np.int32]) -> None:
    style: dict[str, Any] = {"edgecolors": "white", "linewidths": 0.5, "zorder": 2}
    for code in np.unique(codes).tolist():
        ax.scatter(*points[codes == code].T, marker=_marker(code), color=f"C{code}", **style)


def _scatter(ax: Axes, plane: _Plane, labels: Labels, shown: NDArray[np.intp]) -> None:
    """Draw these training rows. Many go in a random order, so that no class hides another."""
    for axis, name in zip((ax.xaxis, ax.yaxis), plane.names, strict=False):
        _as_typed(axis.set_label_text(name))
    if len(shown) <= _MOST_MARKERS:
        return _markers(ax, plane.rows[shown], labels.codes[shown])
    shown = np.random.default_rng(0).permutation(shown)
    colours = to_rgba_array([f"C{code}" for code in range(len(labels.classes))], alpha=0.6)
    area = max(20 * (_MOST_MARKERS / len(shown)) ** 0.5, 1)
    x, y = plane.rows[shown].T
    ax.scatter(x, y, area, colours[labels.codes[shown]], linewidths=0, zorder=2, rasterized=True)


def _draw_voters(ax: Axes, distances: Floats, rows: Integers, codes: NDArray[np.int32]) -> None:
    ranks = np.arange(1, len(rows) + 1)
    ax.hlines(ranks, 0, distances, colors=[f"C{code}" for code in codes], linewidth=1)
    _markers(ax, np.column_stack([distances, ranks]), codes)
    if len(rows) <= _MOST_ROWS_NAMED:
        ax.set_yticks(ranks, [f"row {row}" for row in rows])
    else:
        ax.set_ylabel("voters, nearest first")
    ax.set(xlabel="distance from the query", ylim=(len(rows) + 1, 0))
    left, right = min(distances[0], 0), max(distances[-1], 0)
    ax.set_xlim(left, right + 0.5 * (right - left or 1))  # with room for the legend


def _draw_neighborhood(
    ax: Axes, model: NeighborsBase, plane: _Plane, row: Floats, nearest: Integers, radius: float
) -> Artist:
    """Draw the query, whose artist is returned, among the rows around it."""
    query = row if plane.steps is None else _dense(_quietly(plane.steps.inverse_transform, row))
    metric, params = model.effective_metric_, model.effective_metric_params_
    ruler = NearestNeighbors(n_neighbors=1, metric=metric, metric_params=params, p=None).fit(row)

    def distances_to(points: Floats) -> Floats:
        distances: Floats = ruler.kneighbors(plane.to_model(points.reshape(-1, 2)))[0]
        return distances.reshape(points.shape[:-1])

    # How far the neighbourhood reaches along each axis, by trying steps of many sizes both ways.
    whole = _extent(model, np.vstack([plane.rows, query]))
    sizes = np.outer(np.geomspace(1e-9, 1, 400), [-1, 1]).reshape(-1, 1, 1)
    probes = (query + sizes * np.diag(whole[1] - whole[0])).clip(*whole)
    inside = np.vstack([probes[distances_to(probes) <= radius], plane.rows[nearest]])
    reach = np.nanmax(np.abs(inside - query), axis=0, initial=0)
    reach = np.where(reach > 0, reach, (whole[1] - whole[0]) / 20)
    low, high = (query + _ZOOM * np.outer([-1, 1], reach)).clip(*whole)

    is_round = metric == "euclidean" and plane.steps is None
    if is_round and 1 / _MOST_ELONGATED < np.divide(*(high - low)) < _MOST_ELONGATED:
        low = np.minimum(low, query[0] - 1.1 * radius)
        high = np.maximum(high, query[0] + 1.1 * radius)
        ax.set_aspect("equal")
    in_view = ((low <= plane.rows) & (plane.rows <= high)).all(axis=1)
    _scatter(ax, plane, _labels(model), np.flatnonzero(in_view | (len(in_view) <= _MOST_MARKERS)))
    for x, y in plane.rows[nearest]:
        ax.plot([query[0, 0], x], [query[0, 1], y], color="0.3", linewidth=0.8, zorder=1)
    star = _star(ax, *query[0])
    xlim, ylim = zip(low, high, strict=True)
    if is_round:
        ax.add_patch(Circle(query[0], radius, fill=False, edgecolor="black", linestyle="--"))
    else:
        cells = _cell_centres(xlim, ylim, _RESOLUTION)
        x, y = np.moveaxis(cells, -1, 0)
        ax.contour(x, y, distances_to(cells), [radius], colors="k", linestyles="--", linewidths=1)
    ax.set(xlim=xlim, ylim=ylim)
    return star


def _name(choice: object) -> str:
    return getattr(choice, "__name__", str(choice))


def _as_typed(text: Text) -> None:
    """Otherwise matplotlib would read what lies between two dollar signs as a formula."""
    text.set(parse_math=False, usetex=False)


def _legend(ax: Axes, handles: Sequence[Artist], labels: Sequence[str]) -> None:
    """The labels go in afterwards, since matplotlib may drop those that start with "_"."""
    legend = ax.legend(handles, ["label"] * len(labels))
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)
        _as_typed(text)

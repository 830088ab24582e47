"""Pictures of a fitted model: why a point got its label, where labels change, and which K is best.

Each function draws on the ``Axes`` that it is given, or on a new one, and returns it.
"""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

try:
    import matplotlib.pyplot as plt
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.colors import to_rgba_array
    from matplotlib.patches import Circle
    from matplotlib.text import Text
    from matplotlib.ticker import MaxNLocator
except ImportError as error:
    raise ImportError("cknn.plot needs matplotlib: pip install matplotlib") from error

from cknn._estimators.base import NeighborsBase
from cknn._estimators.classification import Classifier, KNeighborsClassifier
from cknn._estimators.cross_validated import KNeighborsClassifierCV, KNeighborsCVBase
from cknn._estimators.mixins import KNeighborsMixin
from cknn._estimators.unsupervised import NearestNeighbors
from cknn._types import Floats
from cknn._validation.parameters import check_count
from cknn._validation.tables import is_pandas, is_sparse

__all__ = ["decision_regions", "k_curve", "neighbors"]

# Eleven shapes against the ten default colours: 110 classes pass before a pair repeats.
_MARKERS = "os^DvPX<>ph"
_MOST_CLASSES_LISTED = 12  # a longer legend would hide the picture
_MOST_ELONGATED = 5  # beyond this, a round circle would leave only a sliver of a picture
_RESOLUTION = 300


class _Points(NamedTuple):
    """A classifier's training set. Row i has the label `classes[codes[i]]`."""

    rows: Floats
    codes: NDArray[np.int32]
    classes: NDArray[Any]


def neighbors(
    model: KNeighborsClassifier | KNeighborsClassifierCV, query: Any, ax: Axes | None = None
) -> Axes:
    """Show a query, its K neighbours, the circle that encloses them, and the tally of their votes.

    Under a metric other than Euclidean, the circle is that metric's: a diamond under Manhattan.

    Parameters
    ----------
    model : KNeighborsClassifier or KNeighborsClassifierCV
        Fitted on two columns.
    query : pair of numbers, or a table of one row
    ax : matplotlib.axes.Axes, optional
    """
    if not isinstance(model, KNeighborsMixin):
        raise TypeError(f"model must be a cknn.KNeighborsClassifier, not {type(model).__name__}.")
    points = _training_points(model)
    query = _one_row(model, query)
    state, (request, options, _) = model._ready()
    [shares], [label] = _quietly(model.predict_proba, query), _quietly(model.predict, query)
    (_, distances, nearest), _ = state.index.collect(query, request, options)  # tied voters too
    distances, nearest = distances[distances < np.inf], nearest[distances < np.inf]

    ax = ax or plt.subplots()[1]
    handles = _scatter(ax, model, points)
    for x, y in points.rows[nearest]:
        ax.plot([query[0, 0], x], [query[0, 1], y], color="0.3", linewidth=0.8, zorder=1)
    star = _star(ax, *query[0])
    _enclose(ax, model, query, distances[-1])

    n_voters = len(nearest)
    votes = np.bincount(points.codes[nearest], minlength=len(points.classes))
    listed = np.flatnonzero((shares > 0) | (votes > 0) | (len(votes) <= _MOST_CLASSES_LISTED))
    is_plain_count = np.allclose(shares, votes / n_voters)
    tally = [
        f"{points.classes[code]}: {votes[code]} of {n_voters}"
        + ("" if is_plain_count else f", {shares[code]:.0%} of the vote")
        for code in listed
    ]
    _legend(ax, [*(handles[code] for code in listed), star], [*tally, "query"])
    _as_typed(ax.set_title(f"K = {request.k}: class {label}"))
    return ax


def decision_regions(
    model: Classifier, ax: Axes | None = None, *, resolution: int = _RESOLUTION
) -> Axes:
    """Shade the plane by predicted label, under the training rows.

    Parameters
    ----------
    model : one of cknn's classifiers
        Fitted on two columns. A radius classifier needs an `outlier_label`, which is left blank
        unless it is one of the classes.
    ax : matplotlib.axes.Axes, optional
    resolution : int
        The number of cells along each side.
    """
    points = _training_points(model)
    resolution = check_count("resolution", resolution)
    low, high = np.nanmin(points.rows, axis=0), np.nanmax(points.rows, axis=0)
    margin = np.where(high > low, 0.05 * (high - low), 0.5)
    (left, bottom), (right, top) = low - margin, high + margin
    left, right = _valid_span(model, left, right)
    cells = _cell_centres((left, right), (bottom, top), resolution)
    predicted = _quietly(model.predict, cells.reshape(-1, 2)).reshape(resolution, resolution)

    image = np.zeros((resolution, resolution, 4))
    for code, label in enumerate(points.classes):
        image[predicted == label] = to_rgba_array(f"C{code}", alpha=0.25)
    ax = ax or plt.subplots()[1]
    ax.imshow(image, origin="lower", extent=(left, right, bottom, top), aspect="auto")
    handles = _scatter(ax, model, points)
    if len(handles) <= _MOST_CLASSES_LISTED:
        _legend(ax, handles, [str(label) for label in points.classes])
    if isinstance(model, KNeighborsMixin):
        ax.set_title(f"K = {model._ready()[1].request.k}")
    return ax


def k_curve(model: KNeighborsCVBase, ax: Axes | None = None) -> Axes:
    """Show the held-out score of each K, and mark the best.

    There is a line for each of the `weights` compared, in a band of one standard deviation over
    the folds.

    Parameters
    ----------
    model : KNeighborsClassifierCV or KNeighborsRegressorCV
        Fitted.
    ax : matplotlib.axes.Axes, optional
    """
    if not isinstance(model, KNeighborsCVBase):
        raise TypeError(
            "model must be a cknn.KNeighborsClassifierCV or cknn.KNeighborsRegressorCV, "
            f"not {type(model).__name__}."
        )
    model._state()  # raises unless fitted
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


def _training_points(model: object) -> _Points:
    if not isinstance(model, Classifier):
        raise TypeError(f"model must be one of cknn's classifiers, not {type(model).__name__}.")
    state = model._local_state()
    if state.index.metric.is_precomputed:
        raise ValueError("A model fitted on precomputed distances has no points to draw.")
    if model.n_features_in_ != 2:
        raise ValueError(f"model must be fitted on 2 columns, not {model.n_features_in_}.")
    if model.outputs_2d_:
        raise ValueError("model must be fitted on one column of labels, not several.")
    assert isinstance(state.targets, list)
    [labels] = state.targets
    return _Points(_dense(state.index.rows), labels.codes, labels.classes)


def _one_row(model: KNeighborsMixin, query: Any) -> Floats:
    if is_pandas(query) and query.ndim == 1 and set(query.index) == set(_column_names(model)):
        query = query.to_frame().T  # a pandas row keeps its names, so that their order is checked
    if np.ndim(query) == 0:
        raise ValueError(f"query must be a pair of numbers, not {query!r}.")
    table = [query] if np.ndim(query) == 1 else query
    schema = model._state().index.schema
    row = _dense(schema.check_queries(table, type(model).__name__, "query", warns=False))
    if row.shape != (1, 2):
        raise ValueError(f"query must be one point, but has {len(row)} rows.")
    return row


def _dense(rows: Any) -> Floats:
    return np.asarray(rows.toarray() if is_sparse(rows) else rows, dtype=np.float64)


def _column_names(model: object) -> Sequence[str]:
    return getattr(model, "feature_names_in_", ())


def _quietly(method: Callable[[Any], Any], rows: Floats) -> Any:
    """Our own rows are in the right column order without names, and may well be outliers."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names|Outlier label")
        return method(rows)


def _valid_span(model: NeighborsBase, left: float, right: float) -> tuple[float, float]:
    """Under haversine the first column is a latitude, so a margin must stop at the poles."""
    if model.effective_metric_ == "haversine":
        return max(left, -np.pi / 2), min(right, np.pi / 2)
    return left, right


def _cell_centres(xlim: tuple[float, float], ylim: tuple[float, float], count: int) -> Floats:
    """Points of shape (count, count, 2), line by line from the bottom."""
    sides = (np.linspace(low, high, 2 * count + 1)[1::2] for low, high in (xlim, ylim))
    return np.stack(np.meshgrid(*sides), axis=-1)


def _marker(number: int) -> str:
    return _MARKERS[number % len(_MARKERS)]


def _star(ax: Axes, x: float, y: float) -> Artist:
    return ax.scatter(x, y, marker="*", s=180, color="black", edgecolors="white", zorder=3)


def _scatter(ax: Axes, model: object, points: _Points) -> list[Artist]:
    """Draw the training rows, and return the artist of each class."""
    for axis, name in zip((ax.xaxis, ax.yaxis), _column_names(model), strict=False):
        _as_typed(axis.set_label_text(name))
    style: dict[str, Any] = {"edgecolors": "white", "linewidths": 0.5, "zorder": 2}
    return [
        ax.scatter(
            *points.rows[points.codes == code].T, marker=_marker(code), color=f"C{code}", **style
        )
        for code in range(len(points.classes))
    ]


def _enclose(ax: Axes, model: KNeighborsMixin, query: Floats, radius: float) -> None:
    """Draw the points that are at `radius` from the query."""
    metric, params = model.effective_metric_, model.effective_metric_params_
    if metric == "euclidean":
        ax.add_patch(Circle(query[0], radius, fill=False, edgecolor="black", linestyle="--"))
        ax.autoscale_view()
        if 1 / _MOST_ELONGATED < ax.get_data_ratio() < _MOST_ELONGATED:
            ax.set_aspect("equal")
        return
    cells = _cell_centres(_valid_span(model, *ax.get_xlim()), ax.get_ylim(), _RESOLUTION)
    ruler = NearestNeighbors(n_neighbors=1, metric=metric, metric_params=params, p=None).fit(query)
    distances, _ = ruler.kneighbors(cells.reshape(-1, 2))
    heights = distances.reshape(_RESOLUTION, _RESOLUTION)
    x, y = np.moveaxis(cells, -1, 0)
    ax.contour(x, y, heights, [radius], colors="black", linestyles="--", linewidths=1)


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

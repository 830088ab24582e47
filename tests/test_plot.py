import pickle
import subprocess
import sys
from io import StringIO
from pathlib import Path

import numpy as np
import pytest

import cknn

matplotlib = pytest.importorskip("matplotlib")
matplotlib.use("agg")
plt = pytest.importorskip("matplotlib.pyplot")
pd = pytest.importorskip("pandas")
pytest.importorskip("sklearn")
pytestmark = pytest.mark.filterwarnings("error::UserWarning")

DATA = Path(__file__).parents[1] / "data"
POINTS, QUERY = pd.read_csv(DATA / "points.csv"), pd.read_csv(DATA / "points_query.csv")
X, Y = POINTS[["x", "y"]], POINTS["class"]
DISTANCES = np.sort(np.hypot(*(X.to_numpy() - QUERY.to_numpy()).T))
POINT_PICTURES = [
    lambda model, ax=None: cknn.plot.neighbors(model, [25, 25], ax),
    lambda model, ax=None: cknn.plot.decision_regions(model, ax, resolution=20),
]
PICTURES = [*POINT_PICTURES, lambda model, ax=None: cknn.plot.k_curve(model, ax)]
PACKED = {"metric": "hamming", "metric_params": {"packed": True}}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def fitted(k=5, **parameters):
    return cknn.KNeighborsClassifier(k, **parameters).fit(X, Y)


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def rendered(ax):
    """An SVG in which plain text stays whole, while a formula is cut into its symbols."""
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg := StringIO(), format="svg")
    return svg.getvalue()


def test_matplotlib_is_imported_on_first_use():
    script = (
        f"import sys; sys.path.insert(0, {str(Path(cknn.__file__).parents[1])!r}); import cknn\n"
        "assert 'matplotlib' not in sys.modules\n"
        "sys.modules['matplotlib'] = None\n"
        "cknn.plot"
    )
    error = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert "ImportError: cknn.plot needs matplotlib" in error


@pytest.mark.parametrize("draw", PICTURES)
def test_draws_on_the_given_axes_or_new_ones(draw):
    model = cknn.KNeighborsClassifierCV().fit(X, Y)
    _, (given, other) = plt.subplots(2)
    assert draw(model, given) is given
    assert draw(model).figure is not given.figure
    assert given.has_data()
    assert not other.has_data()


@pytest.mark.parametrize(
    ("k", "tally", "label"),
    [(5, ["0: 2 of 5", "1: 3 of 5"], 1), (7, ["0: 4 of 7", "1: 3 of 7"], 0)],
)
@pytest.mark.parametrize("query", [QUERY, QUERY.iloc[0], QUERY.to_numpy(), tuple(QUERY.iloc[0])])
def test_neighbors_shows_the_tally_the_circle_and_the_spokes(k, tally, label, query):
    ax = cknn.plot.neighbors(fitted(k), query)
    assert legend(ax) == [*tally, "query"]
    assert ax.get_title() == f"K = {k}: class {label}"
    [circle] = ax.patches
    assert list(circle.center) == list(QUERY.iloc[0])
    assert circle.radius == pytest.approx(DISTANCES[k - 1])
    assert ax.get_aspect() == 1
    spokes = [np.hypot(*np.diff(line.get_xydata(), axis=0)[0]) for line in ax.lines]
    assert spokes == pytest.approx(DISTANCES[:k])


def test_unequal_scales_do_not_squeeze_the_picture():
    model = cknn.KNeighborsClassifier().fit(X * [1000, 1], Y)
    assert cknn.plot.neighbors(model, QUERY * [1000, 1]).get_aspect() == "auto"


def test_a_weighted_tally_shows_each_share():
    model = cknn.KNeighborsClassifier(3, weights="distance")
    ax = cknn.plot.neighbors(model.fit([[1, 0], [0, 4], [-4, 0]], ["a", "b", "b"]), [0, 0])
    assert legend(ax)[:2] == ["a: 1 of 3, 67% of the vote", "b: 2 of 3, 33% of the vote"]
    assert ax.get_title() == "K = 3: class a"


@pytest.mark.parametrize(
    ("parameters", "p"),
    [({"metric": "manhattan"}, 1), ({"metric": "chebyshev"}, np.inf), ({"p": 3}, 3)],
)
def test_the_circle_is_the_metric_s_own(parameters, p):
    model = fitted(**parameters)
    outline = cknn.plot.neighbors(model, QUERY).collections[-1].get_paths()[0].vertices
    radii = np.linalg.norm(outline - QUERY.to_numpy(), p, axis=1)
    assert len(radii) > 50
    assert radii == pytest.approx(model.kneighbors(QUERY)[0][0, -1], rel=0.02)


@pytest.mark.parametrize("draw", POINT_PICTURES)
def test_classes_differ_in_shape_and_in_colour(draw):
    labels = np.arange(len(X)) % 6
    classes = draw(cknn.KNeighborsClassifier().fit(X, labels)).collections[:6]
    assert len({dots.get_paths()[0].vertices.tobytes() for dots in classes}) == 6
    assert len({dots.get_facecolor().tobytes() for dots in classes}) == 6
    for label, dots in enumerate(classes):
        assert np.array_equal(dots.get_offsets(), X[labels == label])


def test_of_many_classes_only_the_voters_are_listed():
    model = cknn.KNeighborsClassifier(3).fit(X, np.arange(len(X)))
    voters = np.sort(model.kneighbors(QUERY)[1][0])
    assert legend(cknn.plot.neighbors(model, QUERY))[:-1] == [f"{row}: 1 of 3" for row in voters]


@pytest.mark.parametrize("draw", POINT_PICTURES)
@pytest.mark.parametrize("name", ["$5", "_x", "$5 to $9", r"$\nonsense$"])
def test_text_shows_as_typed(draw, name):
    table = X.set_axis([f"{name} across", f"{name} up"], axis=1)
    labels = np.where(Y, name, f"{name}!")
    ax = draw(cknn.KNeighborsClassifier().fit(table, labels))
    assert [text.split(":")[0] for text in legend(ax)[:2]] == [name, f"{name}!"]
    svg = rendered(ax)
    for text in [*legend(ax), ax.get_title(), *table.columns]:
        assert f">{text}</text>" in svg


def test_regions_have_the_colour_of_the_predicted_class():
    rows, labels = [[0, 0], [10, 0], [0, 10], [10, 10]], ["c", "a", "d", "b"]
    ax = cknn.plot.decision_regions(cknn.KNeighborsClassifier(1).fit(rows, labels), resolution=4)
    [image] = ax.images
    colours = np.array([dots.get_facecolor()[0, :3] for dots in ax.collections])
    quadrants = np.kron([[2, 0], [3, 1]], np.ones((2, 2), int))
    assert np.allclose(image.get_array()[..., :3], colours[quadrants])
    assert (image.origin, list(image.get_extent())) == ("lower", [-0.5, 10.5, -0.5, 10.5])


def test_regions_are_blank_beyond_the_radius():
    model = cknn.RadiusNeighborsClassifier(3, outlier_label=-1).fit([[0, 0], [10, 10]], [0, 1])
    opacity = cknn.plot.decision_regions(model, resolution=3).images[0].get_array()[..., 3]
    assert np.array_equal(opacity > 0, np.diag([True, False, True]))


def test_k_curve_has_a_line_for_each_weighting_and_marks_the_best():
    model = cknn.KNeighborsClassifierCV(ks=[1, 4, 9], cv=3, weights=["uniform", "distance"])
    ax = cknn.plot.k_curve(model.fit(X, Y))
    results = pd.DataFrame(model.cv_results_)
    for line, weights in zip(ax.lines, model.weights, strict=True):
        expected = results.loc[results["weights"] == weights, ["n_neighbors", "mean_test_score"]]
        assert np.array_equal(line.get_xydata(), expected)
    assert ax.collections[-1].get_offsets().tolist() == [[model.n_neighbors_, model.best_score_]]
    assert legend(ax)[:2] == ["uniform weights", "distance weights"]
    assert legend(ax)[2].startswith(f"best: K = {model.n_neighbors_},")


def test_k_curve_names_the_score():
    regressor = cknn.KNeighborsRegressorCV().fit(X, X["x"])
    classifier = cknn.KNeighborsClassifierCV(scoring="balanced_accuracy").fit(X, Y)
    assert cknn.plot.k_curve(regressor).get_ylabel() == "held-out R²"
    assert cknn.plot.k_curve(classifier).get_ylabel() == "held-out balanced_accuracy"


@pytest.mark.parametrize("draw", POINT_PICTURES)
@pytest.mark.parametrize(
    ("make", "error", "cause"),
    [
        (lambda: cknn.KNeighborsClassifier(), ValueError, "not fitted"),
        (lambda: cknn.KNeighborsRegressor().fit(X, Y), TypeError, "not KNeighborsRegressor"),
        (lambda: cknn.KNeighborsClassifier().fit(X, np.c_[Y, Y]), ValueError, "one column of"),
    ],
)
def test_a_model_that_cannot_be_drawn_is_refused(draw, make, error, cause):
    with pytest.raises(error, match=cause):
        draw(make())
    assert not plt.get_fignums()


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        (X[:2], "one point, but has 2 rows"),
        (None, "query must be"),
        ([1, 2, 3], "query has 3 features"),
        (QUERY[["y", "x"]], "same order"),
        (QUERY.iloc[0][["y", "x"]], "same order"),
    ],
)
def test_a_query_that_is_not_one_point_is_refused(query, cause):
    with pytest.raises(ValueError, match=cause):
        cknn.plot.neighbors(fitted(), query)


def test_k_curve_needs_a_fitted_model_that_chose_k():
    with pytest.raises(TypeError, match="KNeighborsClassifierCV"):
        cknn.plot.k_curve(fitted())
    with pytest.raises(ValueError, match="not fitted"):
        cknn.plot.k_curve(cknn.KNeighborsClassifierCV())


def test_every_tied_voter_is_in_the_tally():
    model = cknn.KNeighborsClassifier(1, distance_ties="all")
    model.fit([[1, 0], [0, 1], [-1, 0], [5, 5]], ["a", "b", "b", "a"])
    ax = cknn.plot.neighbors(model, [0, 0])
    assert legend(ax) == ["a: 1 of 3", "b: 2 of 3", "query"]
    assert ax.get_title() == "K = 1: class b"


def test_margins_stop_at_the_poles():
    model = cknn.KNeighborsClassifier(1, metric="haversine").fit([[-1.57, 0], [1.57, 1]], [0, 1])
    assert cknn.plot.neighbors(model, [1, 1]).get_title() == "K = 1: class 1"
    image = cknn.plot.decision_regions(model).images[0]
    assert list(image.get_extent()[:2]) == [-np.pi / 2, np.pi / 2]


def test_regions_need_two_columns_of_numbers():
    with pytest.raises(ValueError, match="2 columns, not 3"):
        cknn.plot.decision_regions(cknn.KNeighborsClassifier().fit(POINTS, Y))
    with pytest.raises(ValueError, match="2 columns of numbers"):
        cknn.plot.decision_regions(
            cknn.KNeighborsClassifier(metric="gower").fit(X.assign(x="a"), Y)
        )


@pytest.mark.parametrize(
    ("rows", "metric"),
    [
        ([[0, 0, 3], [0, 1, 0], [2, 0, 0], [9, 9, 9]], "euclidean"),
        ([["x", 3], ["x", 1], ["x", 2], ["y", 5]], "gower"),
    ],
)
def test_beyond_the_plane_voters_are_drawn_by_distance_and_class(rows, metric):
    model = cknn.KNeighborsClassifier(3, metric=metric).fit(rows, ["a", "b", "a", "b"])
    ax = cknn.plot.neighbors(model, ["x", 0] if metric == "gower" else [0, 0, 0])
    unit = 1 / 8 if metric == "gower" else 1
    _, a, b = ax.collections
    assert a.get_offsets().tolist() == [[2 * unit, 2], [3 * unit, 3]]
    assert b.get_offsets().tolist() == [[unit, 1]]
    assert [text.get_text() for text in ax.get_yticklabels()] == ["row 1", "row 2", "row 0"]
    assert legend(ax) == ["a: 2 of 3", "b: 1 of 3"]


def test_among_many_points_no_class_hides_another_and_neighbors_zooms(rng):
    model = cknn.KNeighborsClassifier().fit(rng.random((20_000, 2)), np.arange(20_000) // 10_000)
    [dots] = cknn.plot.decision_regions(model, resolution=5).collections
    assert len(dots.get_offsets()) == 20_000
    _, on_top = np.unique(dots.get_facecolor()[-1000:], axis=0, return_counts=True)
    assert on_top == pytest.approx([500, 500], abs=60)
    ax = cknn.plot.neighbors(model, [0.5, 0.5])
    [circle] = ax.patches
    for low, high in (ax.get_xlim(), ax.get_ylim()):
        assert 2 * circle.radius < high - low < 5 * circle.radius


def test_a_pipeline_is_drawn_in_its_own_units_or_else_as_its_model_sees_it():
    from sklearn.decomposition import PCA
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    wide, query = X * [1000, 1], QUERY * [1000, 1]
    scaled = make_pipeline(StandardScaler(), cknn.KNeighborsClassifierCV([5])).fit(wide, Y)
    ax = cknn.plot.neighbors(scaled, query)
    [nearest] = scaled[-1].kneighbors(scaled[0].transform(query), return_distance=False)
    assert np.allclose([line.get_xydata()[1] for line in ax.lines], wide.iloc[nearest])
    assert (ax.get_xlabel(), ax.get_title()) == ("x", f"K = 5: class {scaled.predict(query)[0]}")
    ax = cknn.plot.decision_regions(scaled, resolution=5)
    assert np.allclose(ax.collections[0].get_offsets(), wide[Y == 0])
    assert legend(cknn.plot.k_curve(scaled))[-1].startswith("best: K = 5")

    reduced = make_pipeline(PCA(2), cknn.KNeighborsClassifier()).fit(POINTS, Y)
    ax = cknn.plot.decision_regions(reduced, resolution=5)
    assert np.allclose(ax.collections[0].get_offsets(), reduced[0].transform(POINTS)[Y == 0])
    assert ax.get_xlabel() == "pca0"


def test_packed_words_are_not_drawn_as_coordinates():
    plt = pytest.importorskip("matplotlib.pyplot")
    X = np.array([[1, 2], [255, 9]], np.uint8)
    model = cknn.KNeighborsClassifier(2, **PACKED).fit(X, [0, 1])
    ax = cknn.plot.neighbors(model, X[0], plt.Figure().subplots())
    assert ax.get_xlabel() == "distance from the query"
    with pytest.raises(ValueError, match="packed bits has no points"):
        cknn.plot.decision_regions(model)


def test_column_weights():
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    rows, model = X.set_axis(["$a$", "b"], axis=1), cknn.KNeighborsRegressorCV()
    with pytest.raises(ValueError, match="fitted with weigh_columns=True"):
        cknn.plot.column_weights(model.fit(rows, X["y"]))
    for whole in (model.set_params(weigh_columns=True), make_pipeline(StandardScaler(), model)):
        ax = cknn.plot.column_weights(whole.fit(rows, X["y"]))
        assert [label.get_text() for label in ax.get_yticklabels()] == ["b", "$a$"]
        assert [bar.get_width() for bar in ax.patches] == model.column_influence_[::-1].tolist()


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "sqeuclidean", "chebyshev", "mixed"])
def test_column_weights_are_drawn_without_their_units(rng, metric):
    rows = pd.DataFrame({"noise": rng.random(300), "income": rng.normal(5e4, 2e4, 300)})
    model = cknn.KNeighborsClassifierCV([5], metric=metric, weigh_columns=True)
    model.fit(rows, rows.income > 5e4)
    ax = cknn.plot.column_weights(pickle.loads(pickle.dumps(model)))
    assert [label.get_text() for label in ax.get_yticklabels()] == ["income", "noise"]
    spreads = np.array([cknn.oracle.spread(rows[name].tolist()) for name in rows])
    terms = model.column_weights_ * spreads ** {"mixed": 0}.get(metric, 1 + ("euclid" in metric))
    assert [bar.get_width() for bar in ax.patches] == pytest.approx([1, terms[0] / terms[1]])
    assert terms[0] < 0.2 * terms[1]


def test_the_column_weights_of_a_stored_model():
    stored = Path(__file__).with_name("storage") / "format_3_mixed.pickle"
    model = pickle.loads(stored.read_bytes())[-1]
    widths = [bar.get_width() for bar in cknn.plot.column_weights(model).patches]
    assert widths == model.column_weights_.tolist()


def test_a_query_as_a_dict():
    expected = legend(cknn.plot.neighbors(fitted(), [20, 30]))
    assert legend(cknn.plot.neighbors(fitted(), {"y": 30, "x": 20})) == expected

"""A row at an infinite distance may be a neighbour, but it has no vote."""

import numpy as np
import pytest
from numpy import inf, nan

import cknn

X, QUERY, BLANK = [[nan, 1], [nan, 2], [4, nan]], [4, nan], [nan, nan]
METRIC = {"metric": "nan_euclidean", "verify": True}


def heavier_with_distance(distances):
    return [1 + d for d in distances]


def undefined_at_infinity(distances):
    return [np.where(d < inf, 1, nan) for d in distances]


@pytest.mark.parametrize(
    "weights", ["uniform", "distance", heavier_with_distance, undefined_at_infinity]
)
@pytest.mark.parametrize(
    "search", [{"n_neighbors": 3}, {"n_neighbors": 2, "distance_ties": "all"}, {"radius": inf}]
)
def test_only_comparable_rows_vote(search, weights):
    kind = "RadiusNeighbors" if "radius" in search else "KNeighbors"
    params = {**search, **METRIC, "weights": weights}
    regressor = getattr(cknn, f"{kind}Regressor")(**params).fit(X, [100, 100, 7])
    assert regressor.predict([QUERY]).tolist() == [7]
    classifier = getattr(cknn, f"{kind}Classifier")(**params).fit(X, ["a", "a", "b"])
    assert classifier.predict([QUERY]).tolist() == ["b"]
    assert classifier.predict_proba([QUERY]).tolist() == [[0, 1]]

    with pytest.warns(UserWarning, match=r"queries \[1\].*missing values"):
        np.testing.assert_array_equal(regressor.predict([QUERY, BLANK]), [7, nan])
    for method in (classifier.predict, classifier.predict_proba):
        with pytest.raises(ValueError, match=r"queries \[1\].*missing values"):
            method([QUERY, BLANK])


def test_knn():
    assert cknn.knn([QUERY], X, ["a", "a", "b"], 3, "nan_euclidean").tolist() == ["b"]


def test_a_query_without_voters_gets_the_outlier_label():
    model = cknn.RadiusNeighborsClassifier(inf, outlier_label="b", **METRIC)
    assert model.fit(X, ["a", "a", "b"]).predict([BLANK]).tolist() == ["b"]


@pytest.mark.parametrize("distance_ties", ["first", "all"])
@pytest.mark.parametrize("estimator", [cknn.KNeighborsClassifierCV, cknn.KNeighborsRegressorCV])
def test_choosing_k(estimator, distance_ties):
    rows, y = [[nan, 1], [nan, 2], [4, nan], [5, nan]], [0, 0, 1, 1]
    model = estimator([1, 2, 3], weights=["uniform", heavier_with_distance], **METRIC)
    model.set_params(distance_ties=distance_ties).fit(rows, y)
    assert model.cv_results_["mean_test_score"].tolist() == [1] * 6
    with pytest.raises(ValueError, match=r"row 4 .*missing values"):
        model.fit([*rows, BLANK], [*y, 0])
    with pytest.raises(ValueError, match=r"row 4 .*missing values"):
        model.set_params(cv=[([0, 1, 2, 3], [4])]).fit([*rows, BLANK], [*y, 0])


@pytest.mark.parametrize("is_precomputed", [False, True])
def test_infinity_from_a_function_or_a_table(is_precomputed):
    def within_kind(a, b):
        return abs(a[1] - b[1]) if a[0] == b[0] else inf

    rows, queries = [[0, 1], [0, 2], [1, 9]], [[1, 0]]
    model = cknn.KNeighborsRegressor(3, metric=within_kind, verify=True)
    if is_precomputed:
        rows, queries = [[[within_kind(a, b) for b in rows] for a in t] for t in (rows, queries)]
        model.set_params(metric="precomputed")
    assert model.fit(rows, [100, 100, 7]).predict(queries).tolist() == [7]


def test_dask():
    da = pytest.importorskip("dask.array")
    model = cknn.dask.KNeighborsRegressor(3, **METRIC)
    model.fit(da.from_array(np.array(X), (1, 2)), [100, 100, 7])
    assert model.predict([QUERY]).compute().tolist() == [7]
    with pytest.warns(UserWarning, match=r"queries \[2\].*missing values"):
        model.predict(da.from_array(np.array([QUERY, QUERY, BLANK]), 2)).compute()


def test_a_plot_counts_only_voters():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    model = cknn.KNeighborsClassifier(3, **METRIC).fit(X, ["a", "a", "b"])
    legend = cknn.plot.neighbors(model, QUERY, figure.subplots()).get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["a: 0 of 1", "b: 1 of 1"]


@pytest.mark.filterwarnings("ignore:Outlier label")
def test_outlier_labels_go_by_the_outputs_names():
    pd = pytest.importorskip("pandas")
    X, y = [[0], [1], [2]], pd.DataFrame({"s": list("aab"), "t": list("xxy")})
    for labels in ({"t": "nil", "s": "none"}, pd.Series({"t": "nil", "s": "none"})):
        model = cknn.RadiusNeighborsClassifier(outlier_label=labels)
        assert model.fit(X, y).predict([[9]]).tolist() == [["none", "nil"]]
    with pytest.raises(ValueError, match="a dict by y's column names"):
        cknn.RadiusNeighborsClassifier(outlier_label={"s": "none", "u": "nil"}).fit(X, y)

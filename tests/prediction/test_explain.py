"""`explain` lists the votes that make a prediction, and predictors take a mask."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cknn


@pytest.fixture
def data(rng):
    return (
        rng.integers(5, size=(90, 2)),
        rng.integers(3, size=90),
        rng.integers(9, size=(20, 2)) / 2,
    )


def listed(votes):
    return {key: values.tolist() for key, values in votes.items()}


@pytest.mark.parametrize("own_rows", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        cknn.KNeighborsClassifier(distance_ties="all", class_weight="balanced"),
        cknn.KNeighborsClassifier(weights=lambda d: np.exp(-d)),
        cknn.KNeighborsClassifierCV([3, 4], weights="distance", distance_ties="all"),
        cknn.RadiusNeighborsClassifier(2.0, weights="distance"),
        cknn.KNeighborsRegressor(weights="distance"),
        cknn.KNeighborsRegressorCV([3, 4]),
        cknn.RadiusNeighborsRegressor(2.0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_shares_add_up_to_the_prediction(rng, data, model, own_rows):
    X, y, queries = data
    queries, mask = None if own_rows else queries, rng.random(90) < 0.8
    votes = pd.DataFrame(model.fit(X, y, row_weight=rng.random(90)).explain(queries, mask=mask))
    assert mask[votes["row"]].all()
    gaps = (X if own_rows else queries)[votes["query"]] - X[votes["row"]]
    assert_allclose(votes["distance"], np.hypot(*gaps.T))
    if hasattr(model, "classes_"):
        assert_array_equal(votes["label"], y[votes["row"]])
        shares = votes.pivot_table("share", "query", "label", "sum", fill_value=0)
        assert_allclose(shares, model.predict_proba(queries, mask=mask))
    else:
        means = (votes["share"] * votes["target"]).groupby(votes["query"]).sum()
        assert_allclose(means, model.predict(queries, mask=mask))


def test_exactly_the_voters_are_listed():
    rows, labels = [[0], [1], [-1], [np.nan], [5]], ["a", "b", "c", "d", "e"]
    model = cknn.KNeighborsClassifier(2, metric="nan_euclidean", distance_ties="all")
    assert listed(model.fit(rows, labels, row_weight=[2, 1, 1, 1, 0]).explain([[0]])) == {
        "query": [0, 0, 0],
        "row": [0, 1, 2],
        "distance": [0, 1, 1],
        "label": ["a", "b", "c"],
        "share": [0.5, 0.25, 0.25],
    }
    # Row 3 is at infinity, and row 4 has no weight. An exact match outvotes all others.
    assert listed(model.set_params(n_neighbors=5).explain([[4]]))["row"] == [1, 0, 2]
    assert listed(model.set_params(weights="distance").explain([[1]]))["row"] == [1]
    assert listed(model.remove(0).set_params(n_neighbors=2).explain([[-1]]))["row"] == [2]
    assert listed(model.explain(np.empty((0, 1))))["share"] == []
    with pytest.raises(ValueError, match="Query 1 has no prediction"):
        model.set_params(n_neighbors=1).explain([[1], [5]])


def test_each_output_has_its_own_lines():
    y = pd.DataFrame({"size": [1, 2], "name": ["a", "b"]})
    votes = listed(cknn.KNeighborsClassifier(1).fit([[0], [1]], y).explain([[1]]))
    assert (votes["output"], votes["label"]) == ([0, 1], [2, "b"])
    votes = listed(cknn.KNeighborsRegressor(1).fit([[0], [1]], [[1, 2], [3, 4]]).explain([[1]]))
    assert (votes["output"], votes["target"]) == ([0, 1], [3, 4])


@pytest.mark.parametrize("kind", ["KNeighborsClassifier", "KNeighborsRegressor"])
def test_a_mask_is_as_if_the_other_rows_were_not_there(rng, data, kind):
    X, y, queries = data
    mask = rng.random(90) < 0.5
    expected = getattr(cknn, kind)().fit(X[mask], y[mask]).predict(queries)
    assert_array_equal(getattr(cknn, kind)().fit(X, y).predict(queries, mask=mask), expected)

    array = pytest.importorskip("dask.array")
    sharded = getattr(cknn.dask, kind)().fit(array.from_array(X, chunks=(40, 2)), y)
    assert_array_equal(sharded.predict(queries, mask=mask).compute(), expected)
    with pytest.raises(TypeError, match="explain needs the training rows"):
        sharded.explain(queries)
    with pytest.raises(ValueError, match="cannot shard metric='gower'"):
        sharded.set_params(metric="gower").fit(X, y)


@pytest.mark.parametrize(
    ("metric", "params", "terms"),
    [
        ("manhattan", {"w": [2, 1, 0]}, [6, 4, 0]),
        ("euclidean", {}, [9, 16, 0]),
        ("minkowski", {"w": [1, 2, 3]}, [9, 32, 0]),
        ("sqeuclidean", {"w": [1, 2, 3]}, [9, 32, 0]),
        ("seuclidean", {"V": [9, 4, 1]}, [1, 4, 0]),
        ("nan_euclidean", {"missing_values": 4}, [0, 16, 0]),
        ("hamming", {}, [1, 1, 0]),
        ("canberra", {}, [3 / 5, 4 / 8, 0]),
        ("inner_product", {}, [4, 12, 49]),
        ("gower", {"ranges": [6, 0, 1], "w": [1, 2, 1]}, [0.5, 2, 0]),
        ("mixed", {"spreads": [6, 2, 1]}, [0.5, 2, 0]),
    ],
)
def test_each_column_has_its_part_of_the_distance(metric, params, terms):
    model = cknn.KNeighborsRegressor(1, metric=metric, metric_params=params)
    votes = model.fit([[1, 2, 7]], [0]).explain([[4, 6, 7]], by_column=True)
    parts = np.ravel([votes[f"distance_x{j}"] for j in range(3)])
    assert parts == pytest.approx(votes["distance"] * terms / np.sum(terms))


@pytest.mark.parametrize(("metric", "parts"), [("gower", [0, 1]), ("mixed", [0.5, 0.5])])
def test_the_parts_of_a_gap_after_an_update(metric, parts):
    X = pd.DataFrame({"row": [5, 0, 1], "label": ["c", "a", "a"]})
    model = cknn.KNeighborsClassifier(1, metric=metric).fit(X, [0, 1, 1]).remove(0)
    votes = model.explain([{"row": None, "label": "b"}], by_column=True)
    assert [*votes["row"], *votes["distance_row"], *votes["distance_label"]] == [1, *parts]
    assert model.explain(None, by_column=True)["distance_row"].tolist() == [0.5, 0.5]


@pytest.mark.parametrize("metric", ["chebyshev", "cosine", "braycurtis"])
def test_only_a_sum_has_parts(metric):
    model = cknn.KNeighborsRegressor(1, metric=metric).fit([[1, 2]], [0])
    with pytest.raises(ValueError, match="not a sum over columns"):
        model.explain([[1, 1]], by_column=True)

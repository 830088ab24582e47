"""Dicts by column name: as weights, and as queries."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import cknn

NUMBERS = pd.DataFrame({"a": [0.0, 1, 4, 9], "b": [5, 0, 3, 1]})
MIXED = NUMBERS.assign(
    c=["x", "y", None, "x"], d=pd.to_datetime(["2024-01-01", "2024-02-01", None, "2024-03-09"])
)
CASES = [("minkowski", NUMBERS), ("cosine", NUMBERS), ("mixed", MIXED), ("gower", MIXED)]


def search(metric, X, **params):
    return cknn.NearestNeighbors(n_neighbors=3, metric=metric, metric_params=params).fit(X)


@pytest.mark.parametrize(("metric", "X"), [*CASES, ("manhattan", NUMBERS.set_axis([7, 3], axis=1))])
def test_weights_by_name(metric, X):
    w = [3, 0.5, 2, 1][: X.shape[1]]
    by_name = search(metric, X[:3], w=dict(zip(X.columns[::-1], w[::-1], strict=True)))
    assert_array_equal(by_name.partial_fit(X[3:]).kneighbors(), search(metric, X, w=w).kneighbors())


def test_weights_must_name_each_column():
    with pytest.raises(ValueError, match=r"w lacks the columns \['b'\], and has the keys \['B'\]"):
        search("mixed", NUMBERS, w={"a": 1, "B": 2})
    with pytest.raises(ValueError, match="w is a dict, but the training columns have no names"):
        search("mixed", NUMBERS.to_numpy(), w={"a": 1, "b": 2})


def test_a_function_gets_its_own_dict():
    model = search(lambda a, b, w: w["all"] * abs(a - b).sum(), NUMBERS, w={"all": 2})
    assert model.kneighbors(NUMBERS[:1])[0].tolist() == [[0, 12, 12]]


@pytest.mark.parametrize(("metric", "X"), CASES)
def test_queries_and_further_rows(metric, X):
    records = X[X.columns[::-1]].to_dict("records")
    expected = search(metric, X).kneighbors(X)
    assert_array_equal(search(metric, X).kneighbors(records), expected)
    assert_array_equal(search(metric, X[:2]).partial_fit(records[2:]).kneighbors(X), expected)


def test_values_as_json_has_them():
    query = [{"d": "2024-02-01", "c": "y", "b": None, "a": 1}]
    assert search("gower", MIXED).kneighbors(query, 1) == (0, 1)
    filled = cknn.KNNImputer(n_neighbors=1, metric="mixed").fit(MIXED).transform(query)
    assert filled.tolist() == [[1, 0, "y", "2024-02-01"]]
    imputer = cknn.KNNImputer(n_neighbors=1, missing_values=-1).fit(NUMBERS)
    assert_array_equal(imputer.transform([{"b": -1, "a": 4}]), [[4, 3]])


@pytest.mark.parametrize("metric", ["euclidean", "mixed"])
@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"a": 1}, r"Row 1 of X lacks the columns \['b'\]"),
        ({"a": 1, "b": 2, "id": 3}, r"Row 1 of X has the keys \['id'\]"),
        ([1, 2], "row 1 is not"),
        ({"a": 1, "b": "two"}, "Column 'b' of X holds text, such as 'two' in row 1"),
        ({"a": np.inf, "b": 2}, "row 1 of the queries, column 'a'"),
    ],
)
def test_a_faulty_query_is_named(metric, second, message):
    with pytest.raises(ValueError, match=message):
        search(metric, NUMBERS).kneighbors([{"a": 0, "b": 0}, second])


@pytest.mark.parametrize(("metric", "X"), CASES)
def test_the_advice_for_a_single_dict_and_for_further_keys(metric, X):
    model, row, columns = search(metric, X), X.to_dict("records")[1], X[1:2].to_dict("list")
    for call in (model.kneighbors, model.partial_fit):
        for given in (row, columns, {}):
            with pytest.raises(ValueError, match=r"wrap it in a list: \[X\].*DataFrame\(X\)"):
                call(given)
        with pytest.raises(ValueError, match=r"keys \['id'\], which are no columns\. Leave those"):
            call([row | {"id": 7}])
    for given in ([row], pd.DataFrame(columns)):
        assert model.kneighbors(given, 1, return_distance=False).tolist() == [[1]]

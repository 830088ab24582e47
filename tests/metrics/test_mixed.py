"""`metric="mixed"`. The engines' random cases hold its formula, and test_gower.py its encoder."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import cknn
from cknn import oracle
from cknn._data.rows import DenseRows
from cknn._types import Request, SearchOptions

NAN = float("nan")
PEOPLE = pd.DataFrame(
    {"age": [20, 30, 60, None, 40], "city": ["Oslo", "Oslo", "Lima", "Lima", None]}
)


def spreads_of(X, **params):
    model = cknn.NearestNeighbors(metric="mixed", metric_params=params).fit(X)
    return model.effective_metric_params_["spreads"].tolist()


def test_the_formula_by_hand():
    model = cknn.NearestNeighbors(metric="mixed", verify=True).fit(PEOPLE)
    assert spreads_of(PEOPLE) == [10, 0]
    distances, rows = model.kneighbors(pd.DataFrame({"age": [25, None], "city": ["Oslo", "Lima"]}))
    assert rows.tolist() == [[0, 1, 3, 4, 2], [2, 3, 0, 1, 4]]
    assert distances.tolist() == [[0.25, 0.25, 1, 1.25, 2.25], [0.5, 0.5, 1, 1, np.inf]]


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "u1", "?"])
@pytest.mark.parametrize("n_rows", [1, 2, 3, 11, 12, 500])
def test_spreads_are_the_oracles(rng, n_rows, dtype):
    X = (rng.lognormal(2, 1, (n_rows, 6)) * (rng.random((n_rows, 6)) < np.arange(6) / 5)).astype(
        dtype
    )
    if X.dtype.kind == "f":
        X[rng.random(X.shape) < [0, 0, 0.3, 1, 0.3, 0]] = NAN
    assert spreads_of(X) == [*map(oracle.spread, X.T.astype(float).tolist())]
    assert spreads_of(X, categorical=[5])[5] == 0


@pytest.mark.parametrize("share_of_zeros", [0, 0.7])
def test_an_extreme_value_does_not_silence_its_column(rng, share_of_zeros):
    X = rng.random((600, 3))
    X[:, 0] *= rng.random(600) >= share_of_zeros
    y = X[:, 0] > 0.5
    X[0, 0] = 1e12
    gower, mixed = (
        cknn.KNeighborsClassifier(metric=name).fit(X, y).score(None, y)
        for name in ("gower", "mixed")
    )
    assert gower < 0.89
    assert mixed > 0.93


def test_rows_are_not_nearer_for_having_gaps(rng):
    X = np.column_stack([rng.normal(size=(1000, 4)), rng.integers(0, 3, 1000)])
    X[:50, :4] = NAN
    gower, mixed = (
        np.mean(cknn.NearestNeighbors(metric=name).fit(X).kneighbors()[1][50:] < 50)
        for name in ("gower", "mixed")
    )
    assert gower > 0.5
    assert mixed < 0.01


def test_an_infinite_value_is_refused_by_its_place():
    with pytest.raises(ValueError, match="infinity: row 1 of X, column 'a'"):
        spreads_of(pd.DataFrame({"a": [0, -np.inf, NAN]}))


def test_updates_estimate_the_spreads_again(rng):
    X = rng.normal(size=(60, 2))
    X[40:] /= 10  # inside the ranges, which would not move
    model = cknn.NearestNeighbors(metric="mixed").fit(X[:40]).partial_fit(X[40:]).remove([41, 42])
    fresh = cknn.NearestNeighbors(metric="mixed").fit(np.delete(X, [41, 42], axis=0))
    assert_array_equal(model.kneighbors(X)[0], fresh.kneighbors(X)[0])


def test_the_imputer_and_knn():
    filled = cknn.KNNImputer(n_neighbors=1, metric="mixed", verify=True).fit_transform(PEOPLE)
    assert filled.to_numpy().tolist()[3:] == [[60, "Lima"], [40, "Oslo"]]
    assert cknn.knn(PEOPLE[2:3], PEOPLE, [*"abcde"], 1, "mixed").tolist() == ["c"]


def test_stored_models_stay_readable():
    """The file holds a classifier and an imputer of PEOPLE, each with K = 1, and a regressor that
    has weighed the columns of `rows` below. It must never be written again."""
    path = Path(__file__).parents[1] / "storage/format_3_mixed.pickle"
    classifier, imputer, weighed = pickle.loads(path.read_bytes())
    query = [{"age": 55, "city": "Lima"}]
    assert classifier.kneighbors(query)[0].tolist() == [[0.375]]  # with w of 3 and 1
    assert classifier.predict(query).tolist() == ["c"]
    assert imputer.transform(PEOPLE)["age"][3] == 60
    rows = pd.DataFrame({"x": np.arange(40), "noise": np.arange(40) * 17 % 40})
    plain = cknn.KNeighborsRegressor(metric="mixed", **weighed.best_params_).fit(rows, rows["x"])
    assert weighed.column_weights_[0] == 1 > 5 * weighed.column_weights_[1]
    assert_array_equal(weighed.predict(rows + 0.3), plain.predict(rows + 0.3))


@pytest.mark.parametrize(("metric", "gaps"), [("gower", 0.01), ("mixed", 0.01), ("mixed", 0.2)])
def test_gaps_leave_most_rows_unread(rng, metric, gaps):
    X = rng.normal(size=(50_200, 4))
    X[:, 1:][rng.random((len(X), 3)) < gaps] = NAN
    model = cknn.NearestNeighbors(metric=metric).fit(X[200:])
    work, options = [], SearchOptions(n_jobs=1, verify=2)
    model._state().index.search(
        DenseRows(X[:200]), Request(5), lambda b: work.append(b.work), options
    )
    _, filtered, measured = np.sum(work, axis=0) / 200
    assert filtered < 10_000
    assert measured < 150

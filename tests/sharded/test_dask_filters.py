"""A filter for each query gives the same answer from shards as from one index."""

import numpy as np
import pytest
from rules import random_mask

import cknn

dask, da = pytest.importorskip("dask"), pytest.importorskip("dask.array")
sharded = pytest.importorskip("cknn.dask")


@pytest.fixture(autouse=True)
def _in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def test_random_filters(rng):
    X, Q = rng.integers(0, 5, (60, 2)), rng.integers(0, 5, (25, 2))
    local = cknn.NearestNeighbors().fit(X)
    model = sharded.NearestNeighbors(verify=2).fit(da.from_array(X, ((30, 2, 28), 2)))
    for turn in range(24):
        own = turn % 3 == 0
        mask, _ = random_mask(rng, 60, 60 if own else 25, own)
        mask = cknn.excluding(rng.random(60) < 0.3) & mask if turn % 2 else mask
        answer = model.kneighbors(None if own else da.from_array(Q, ((9, 0, 16), 2)), mask=mask)
        np.testing.assert_equal(
            dask.compute(*answer), local.kneighbors(None if own else Q, mask=mask)
        )


@pytest.mark.parametrize("weights", ["uniform", "distance", np.ones_like])
def test_a_block_in_which_no_query_has_a_neighbour(weights):
    X, day = da.arange(4, chunks=2)[:, None], cknn.Column([1, 1, 2, 3])
    model = sharded.KNeighborsRegressor(1, weights=weights).fit(X, [5, 6, 7, 8], row_weight=[2] * 4)
    with pytest.warns(UserWarning, match=r"queries \[0, 1\]: predicting NaN"):
        means = model.predict(None, mask=day < day).compute()
    np.testing.assert_equal(means, [np.nan, np.nan, 6, 7])


def test_columns_of_frames(rng):
    pd, dd = pytest.importorskip("pandas"), pytest.importorskip("dask.dataframe")
    days = pd.date_range("2024", periods=40, tz="Asia/Tokyo")
    table = pd.DataFrame({"x": rng.random(40), "shop": [*"ab"] * 20, "day": days})
    train, test = dd.from_pandas(table, 3), dd.from_pandas(table[2:], 2)
    model = sharded.KNeighborsRegressor(weights=np.exp).fit(train[["x"]], train.x)
    local = cknn.KNeighborsRegressor(weights=np.exp).fit(table[["x"]], table.x)

    def mask(train, test):
        return (cknn.Column(train.shop) == test.shop) & (cknn.Column(train.day) < test.day)

    means = local.predict(table[2:][["x"]], mask=mask(table, table[2:]))
    for given in (mask(train, test), mask(table, table[2:]), mask(table, test)):
        np.testing.assert_equal(model.predict(test[["x"]], mask=given).compute(), means)
    for given in (mask(table[::-1], test), mask(train, table[2:][::-1])):
        with pytest.raises(ValueError, match="in another order"):
            model.predict(test[["x"]], mask=given)
    with pytest.raises(ValueError, match="cannot be paired"):
        model.predict(test[["x"]], mask=mask(train.shuffle("x"), test))
    with pytest.raises(ValueError, match="each of the 38 queries"):
        model.predict(test[["x"]], mask=mask(train, table))
    with pytest.raises(ValueError, match=r"compute\(\) first"):
        local.predict(table[2:][["x"]], mask=mask(train, test))


def test_the_queries_order_of_categories():
    pd, levels = pytest.importorskip("pandas"), ["low", "mid", "high"]
    model = sharded.KNeighborsRegressor().fit(da.arange(3, chunks=2)[:, None], [10, 20, 60])
    mask = cknn.Column(levels) <= pd.Categorical(levels, levels, ordered=True)
    assert model.predict(np.zeros((3, 1)), mask=mask).compute().tolist() == [10, 15, 30]


@pytest.mark.filterwarnings("ignore:Dask currently has limited support")
def test_nullable_booleans():
    pd, dd = pytest.importorskip("pandas"), pytest.importorskip("dask.dataframe")
    table = pd.DataFrame({"x": [0.0, 1, 2], "n": pd.array([1, None, 1])})
    frame = dd.from_pandas(table, 2)
    model = sharded.KNeighborsRegressor(2).fit(frame[["x"]], frame.x)
    with pytest.raises(ValueError, match=r"mask has a gap.*fillna\(False\)"):
        model.predict(table[["x"]], mask=frame.n > 0)
    means = model.predict(table[["x"]], mask=(frame.n > 0).fillna(False))
    assert means.compute().tolist() == [1, 1, 1]


@pytest.mark.filterwarnings("ignore:Outlier label none")
@pytest.mark.parametrize(("label", "last"), [("most_frequent", "b"), ("none", "none")])
def test_a_classifier_s_backtest(label, last):
    X, day = da.arange(5, chunks=2)[:, None], cknn.Column([5, 4, 3, 2, 1])
    model = sharded.KNeighborsClassifier(1, outlier_label=label).fit(X, [*"bbbaa"])
    assert model.predict(None, mask=day < day).compute().tolist() == [*"bbaa", last]


@pytest.mark.filterwarnings("ignore:Dask currently has limited support")
def test_scores_under_a_mask():
    pd, dd = pytest.importorskip("pandas"), pytest.importorskip("dask.dataframe")
    table = pd.DataFrame({"x": [0.0, 1, 2, 3], "day": [1, 2, 3, 4], "y": [*"aabb"]})
    frame = dd.from_pandas(table, 2)
    model = sharded.KNeighborsClassifier(1, outlier_label="b").fit(frame[["x"]], frame.y)
    for each in (table, frame):
        day = cknn.Column(each.day)
        assert model.score(each[["x"]], each.y, mask=day < each.day) == 0.5
        assert model.score(None, each.y, mask=day < day) == 0.5
        assert model.score(each[["x"]], each.y, mask=each.day != 3) == 0.75

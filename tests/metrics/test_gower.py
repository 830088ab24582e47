"""Gower's distance on tables as people hold them."""

import datetime
import pickle
import tracemalloc
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import KFold, cross_val_score

import cknn

SIZES = pd.CategoricalDtype(["S", "M", "L", "XL"], ordered=True)
CONTAINERS = {
    "pandas": lambda frame: frame,
    "nullable": lambda frame: frame.convert_dtypes(),
    "pandas on arrow": lambda frame: pa.table(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "arrow": lambda frame: pa.concat_tables([pa.table(frame)[:3], pa.table(frame)[3:]]),
    "polars": lambda frame: pl.from_pandas(frame).cast({"size": pl.Enum(SIZES.categories)}),
}


def mixed(rng, n, colours=("red", "green", "blue")):
    frame = pd.DataFrame(
        {
            "age": rng.integers(90, size=n),
            "born": pd.Timestamp("1960-01-01")
            + pd.to_timedelta(rng.integers(10**12, size=n), "ms"),
            "wait": pd.to_timedelta(rng.integers(1000, size=n), "s"),
            "size": pd.Categorical.from_codes(rng.integers(3, size=n), dtype=SIZES),
            "name": rng.choice(["ann", "bo", "cy"], n),
            "colour": pd.Categorical(rng.choice(colours, n), colours),
            "member": pd.array(rng.random(n) < 0.5, "boolean"),
            "constant": float(n),
        }
    )
    return frame.mask(rng.random(frame.shape) < 0.15)


def by_definition(queries, X, w):
    sums, weights = np.zeros((2, len(queries), len(X)))
    for name, weight in zip(X, w, strict=True):
        a, b = queries[name], X[name]
        is_shared = np.outer(a.notna(), b.notna())
        if name == "size":
            a, b = (side.cat.codes.where(side.notna()) for side in (a, b))
        if name in ("age", "born", "wait", "size"):
            terms = np.abs(np.subtract.outer(a.to_numpy(), b.to_numpy())) / np.ptp(
                b.dropna().values
            )
        else:
            terms = np.not_equal.outer(
                *(side.astype(object).to_numpy(na_value=0) for side in (a, b))
            )
        sums, weights = sums + weight * np.where(is_shared, terms, 0), weights + weight * is_shared
    return sums / weights


def distances(X, queries, **params):
    model = cknn.NearestNeighbors(metric="gower", metric_params=params, verify=True).fit(X)
    found, rows = pickle.loads(pickle.dumps(model)).kneighbors(queries, len(X))
    return np.take_along_axis(found, rows.argsort(axis=1), axis=1)


@pytest.mark.parametrize("training", CONTAINERS)
@pytest.mark.parametrize("asking", CONTAINERS)
def test_the_definition_holds_in_any_containers(rng, training, asking):
    X, queries, w = mixed(rng, 40), mixed(rng, 9, ("pink", "blue", "red")), rng.random(8)
    found = distances(CONTAINERS[training](X), CONTAINERS[asking](queries), w=w)
    assert_allclose(found, by_definition(queries, X, w), rtol=1e-12)
    assert_array_equal(found, distances(X, queries, w=pd.Series(w, X.columns)[::-1]))


def test_small_cases():
    rows = [[0, "a", True], [4, "b", None], [None, None, False]]
    assert distances(rows, [[1, "a", None], [8, "c", True]]).tolist() == [
        [0.125, 0.875, np.inf],
        [1, 1, 1],
    ]
    codes = np.array([[0, 7], [4, 9], [2, 8]])
    for categorical in ([1], [-1], [False, True]):
        assert distances(codes, [[0, 8]], categorical=categorical).tolist() == [[0.5, 1, 0.25]]
    ids = pl.DataFrame({"id": [2**60, 2**60 + 1, None]})
    assert distances(ids, ids[:1], categorical=["id"]).tolist() == [[0, 1, np.inf]]
    assert distances([[0], [1]], [[3]], ranges=[4]).tolist() == [[0.75, 0.5]]
    assert cknn.knn([[3, "a"]], [[0, "a"], [4, "b"]], ["x", "y"], 1, "gower").tolist() == ["x"]


def test_ranges_span_every_block_of_a_long_table(rng):
    X = rng.random((200_000, 3))
    X[rng.random(X.shape) < 0.2] = X[:150_000, 2] = np.nan
    X[0, :2], X[-1] = [-1, 3], [3, -5, 2]
    X[150_000, 2] = -6
    model = cknn.NearestNeighbors(metric="gower").fit(X)
    assert model.effective_metric_params_["ranges"].tolist() == [4, 8, 8]


def test_dates_are_instants_whatever_their_unit_or_zone():
    noon = pd.Series(pd.to_datetime(["2024-01-01 12:00", "2024-01-05 12:00"]).as_unit("s"))
    X, query = noon.dt.tz_localize("UTC").to_frame("t"), noon[:1].dt.tz_localize("Etc/GMT+12")
    query = query.dt.as_unit("ns").to_frame("t")
    for asked in (query, pl.from_pandas(query), pa.table(query), query.astype(object)):
        assert distances(X, asked).tolist() == [[0.125, 0.875]]
    days = [[datetime.date(2024, 1, 1)], [datetime.date(2024, 1, 3)]]
    assert distances(days, noon[:1].to_numpy()[:, None]).tolist() == [[0.25, 0.75]]
    with pytest.raises(ValueError, match="without a time zone, but in training"):
        distances(X, noon.to_frame("t"))


@pytest.mark.parametrize(
    ("X", "queries", "params", "cause"),
    [
        ([["a"], ["b"]], [[1]], {}, "holds 1, but in training it held values like 'a'"),
        ([[1], [2]], [["?"]], {}, r"text, such as '\?' in row 0"),
        ([[1], [np.inf]], [[1]], {}, "infinity: row 1 of X"),
        ([[1], [2]], [[1, 2]], {}, "has 2 features"),
        ([[1], [2]], [[1]], {"w": [0]}, "sum above 0"),
        ([[1], [2]], [[1]], {"categorical": ["x"]}, "'x', which is not a column"),
        (pd.DataFrame({0: ["S", "L"]}, dtype=SIZES), [["XS"]], {}, "no place in the order"),
    ],
)
def test_errors_name_their_cause(X, queries, params, cause):
    with pytest.raises(ValueError, match=cause):
        distances(X, queries, **params)


def test_other_metrics_point_to_mixed():
    for X in ([[1, "a"]], pd.DataFrame({"t": pd.to_datetime(["2024-01-01"])})):
        with pytest.raises(ValueError, match="metric='mixed'"):
            cknn.NearestNeighbors().fit(X)


READERS = [pd.read_csv, pl.read_csv, pyarrow.csv.read_csv]


@pytest.mark.parametrize("read", READERS)
def test_an_empty_field_is_a_gap(read):
    X = read(BytesIO(b"x,name\n0,a\n4,\n,b\n"))
    assert distances(X, X[:1]).tolist() == [[0, 1, 1]]
    assert distances(X, X[1:2]).tolist() == [[1, 0, np.inf]]


@pytest.mark.parametrize("container", ["pandas", "polars", "arrow"])
def test_each_fold_has_its_own_ranges(rng, container):
    X, y = mixed(rng, 60), rng.random(60)
    plain = cknn.KNeighborsRegressor(4, metric="gower")
    expected = cross_val_score(plain, X, y, cv=KFold(3)).mean()
    for scoring in (None, lambda model, X, y: model.score(X[: len(y)], y)):
        model = cknn.KNeighborsRegressorCV([4], cv=3, metric="gower", scoring=scoring)
        assert model.fit(CONTAINERS[container](X), y).best_score_ == pytest.approx(expected)


def test_added_rows_bring_their_categories():
    model = cknn.NearestNeighbors(metric="gower").fit([[0, "b", 1], [4, "c", 1]])
    found, rows = model.partial_fit([[0, "a", 1], [0, "d", 1]]).kneighbors([[0, "d", 1]], 4)
    assert (found.tolist(), rows.tolist()) == ([[0, 1 / 3, 1 / 3, 2 / 3]], [[3, 0, 2, 1]])
    copy = cknn.NearestNeighbors(metric="gower").fit(model)
    assert_array_equal(copy.kneighbors([[0, "d", 1]], 4)[0], found)


def test_room_stops_growing_at_sixteen_categories(rng):
    def peak(n_categories):
        X = np.column_stack([rng.random(100_000), np.arange(100_000) % n_categories])
        tracemalloc.start()
        cknn.NearestNeighbors(metric="gower", metric_params={"categorical": [1]}).fit(X)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    # The index gives a column a byte for each two categories, up to eight, padded to whole words.
    assert peak(100_000) < 1.05 * peak(16)
    assert peak(100_000) - peak(2) < 10 * 100_000


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_a_single_row_is_refused_for_its_shape_and_not_for_its_text():
    people = pd.DataFrame({"city": ["Oslo", "Lima"], "age": [20, 60]})
    model = cknn.KNeighborsClassifier(1, metric="gower").fit(people, [0, 1])
    for row in (people.iloc[1], ["Lima", 60]):
        with pytest.raises(ValueError, match=r"has shape \(2,\).*frame\.iloc\[\[0\]\]"):
            model.predict(row)
    assert model.predict(people.iloc[[1]]).tolist() == [1]


@pytest.mark.skipif(np.__version__ < "1.26.1", reason="cannot read the pickles of NumPy 2")
def test_a_stored_encoding_stays_readable():
    """The file holds KNeighborsClassifier(1, metric="gower"), fitted on the rows below with labels
    x and y, where "size" was ordered S, M, L. It must never be written again."""
    model = pickle.loads((Path(__file__).parents[1] / "storage/format_2_gower.pickle").read_bytes())
    rows = {
        "age": [20, 60],
        "name": ["bo", "al"],
        "size": ["S", "L"],
        "day": ["2024-01", "2024-02"],
    }
    queries = pd.DataFrame(rows).astype({"day": "M8[s]"}).assign(size="M")
    assert model.kneighbors(queries, 2)[0].tolist() == [[0.125, 0.875]] * 2
    assert model.predict(queries).tolist() == ["x", "y"]


def test_a_model_of_numbers_can_be_fitted_on_under_another_metric():
    model = cknn.NearestNeighbors(n_neighbors=1).fit(
        cknn.NearestNeighbors(metric="gower").fit([[0], [5]])
    )
    assert model.kneighbors([[3]]) == (2, 1)

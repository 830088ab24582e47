"""Rows of Dask frames stay with their own labels, whatever was done to the frame."""

import numpy as np
import pytest

import cknn

pd = pytest.importorskip("pandas")
dd = pytest.importorskip("dask.dataframe")

rng = np.random.default_rng(3)
TABLE = pd.DataFrame({"a": np.arange(600.0), "key": rng.integers(0, 9, 600)})
TABLE = TABLE.assign(y=rng.integers(0, 2, 600), w=TABLE.a % 7 + 1)
KEYS = pd.DataFrame({"key": range(9), "other": 0})
SHUFFLES = {
    "set_index": lambda frame: frame.set_index("key"),
    "sort_values": lambda frame: frame.sort_values("key"),
    "named method": lambda frame: frame.shuffle("key", shuffle_method="disk"),
    "merge": lambda frame: frame.merge(dd.from_pandas(KEYS, 3), on="key", broadcast=False),
}


@pytest.fixture(params=SHUFFLES)
def frame(request):
    return SHUFFLES[request.param](dd.from_pandas(TABLE, 4))


def test_labels_and_weights(frame):
    X = frame[["a"]]
    assert cknn.dask.KNeighborsClassifier(1).fit(X, frame["y"]).score(X, frame["y"]) == 1
    model = cknn.dask.KNeighborsRegressor(3).fit(X, frame["y"], row_weight=frame["w"])
    plain = cknn.KNeighborsRegressor(3).fit(TABLE[["a"]], TABLE.y, row_weight=TABLE.w)
    expected = plain.score(TABLE[["a"]], TABLE.y, TABLE.w)
    assert model.score(X, frame["y"], frame["w"]) == pytest.approx(expected, rel=1e-12)


@pytest.mark.filterwarnings("ignore:X comes from a Dask shuffle")
def test_masks_and_radii(frame):
    model = cknn.dask.NearestNeighbors(n_neighbors=1).fit(frame[["a"]])
    distances, _ = model.kneighbors(TABLE[["a"]], mask=frame["y"] == 1)
    assert np.array_equal(distances.compute()[:, 0] == 0, TABLE.y == 1)
    for X in (frame[["a"]], None):
        distances, _ = model.radius_neighbors(X, frame["a"] * (frame["a"] < 9))
        # Row a has a rows on each side within a of it.
        counts = sorted(len(each) - (X is not None) for each in distances.compute())
        assert counts[-9:] == [2 * a for a in range(9)]


def test_results_for_shuffled_queries_come_with_a_warning(frame):
    model = cknn.dask.KNeighborsClassifier(1).fit(TABLE[["a"]], TABLE.y)
    with pytest.warns(UserWarning, match="another order.*persist"):
        model.predict(frame[["a"]])
    kept = frame.persist()
    assert np.array_equal(model.predict(kept[["a"]]).compute(), kept["y"].compute())


def test_what_cannot_be_paired_is_refused(frame):
    model = cknn.dask.KNeighborsClassifier(1)
    X, y = frame[["a"]], frame["y"]
    for pair in [(X.to_dask_array(), y.to_dask_array()), (X, y.compute()), (X.persist(), y)]:
        with pytest.raises(ValueError, match=r"cannot be paired.*persist"):
            model.fit(*pair)
    kept, both = frame.persist(), frame[["a", "y"]].to_dask_array()
    for pair in [(kept[["a"]].values, kept["y"].compute()), (both[:, :1], both[:, 1])]:
        assert model.fit(*pair).score(*pair) == 1


def test_the_same_index_in_another_order_is_refused():
    frame, y = dd.from_pandas(TABLE, 4), TABLE.y.sort_values()
    model = cknn.dask.KNeighborsClassifier(1).fit(frame[["a"]], TABLE.y)
    for X in (frame[["a"]], TABLE[["a"]]):
        for labels in (y, dd.from_pandas(y, 2, sort=False)):
            for method in (model.fit, model.score):
                with pytest.raises(ValueError, match="in another order"):
                    method(X, labels)
    with pytest.raises(ValueError, match="in another order"):
        model.kneighbors(mask=y == 1)


def test_weights_of_columns_are_matched_by_name():
    model = cknn.dask.NearestNeighbors(metric_params={"w": pd.Series({"w": 0, "a": 1})})
    model.fit(dd.from_pandas(TABLE, 2)[["a", "w"]])
    assert model.effective_metric_params_["w"].tolist() == [1, 0]


@pytest.mark.parametrize("kind", ["frame", "array", "memory"])
def test_integers_that_float64_would_merge_are_refused_across_shards(kind):
    def table(*offsets):
        rows = pd.DataFrame({"t": np.add(offsets, 17 * 10**17), "x": 0.5})
        frame = dd.from_pandas(rows, len(rows))
        return {"frame": frame, "array": frame[["t"]].values, "memory": rows}[kind]

    model = cknn.dask.NearestNeighbors(n_neighbors=1)
    with pytest.raises(ValueError, match="cannot tell apart"):
        model.fit(table(100, 1))
    model.fit(table(0, 4096))
    assert model.kneighbors(table(4096, 0))[1].compute().tolist() == [[1], [0]]
    with pytest.raises(ValueError, match="cannot tell apart"):
        model.kneighbors(table(4096, 1))[1].compute()


def test_an_error_names_the_column():
    frame = dd.from_pandas(TABLE.assign(w=TABLE.w.where(TABLE.a != 400)), 4)
    with pytest.raises(ValueError, match="row 400 of X, column 'w'"):
        cknn.dask.NearestNeighbors().fit(frame[["a", "w"]])

"""Rows of Dask frames stay with their own labels, whatever was done to the frame."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cknn

pd = pytest.importorskip("pandas")
dask = pytest.importorskip("dask")
dd = pytest.importorskip("dask.dataframe")
pytest.importorskip("pyarrow")

pytestmark = pytest.mark.filterwarnings("ignore:X .* feature names")

rng = np.random.default_rng(3)
N, COLUMNS = 480, list("abcdefgh")
TABLE = pd.DataFrame(rng.random((N, 8)), columns=COLUMNS).assign(
    a=np.arange(float(N)), id=rng.permutation(N), key=rng.integers(0, 9, N), y=rng.integers(0, 2, N)
)
TABLE["w"] = TABLE.a % 7 + 1
USED = [*COLUMNS, "y", "w"]
KEYS = pd.DataFrame({"key": range(9), "other": 0})
# After these, Dask promises no order. Several give each partition a fresh RangeIndex.
UNORDERED = {
    "groupby": lambda f: f.groupby("id").mean(),
    "split groupby": lambda f: f.groupby("id").mean(split_out=3).reset_index(),
    "drop_duplicates": lambda f: f.drop_duplicates("id"),
    "set_index": lambda f: f.set_index("key"),
    "sort_values": lambda f: f.sort_values("key", ignore_index=True),
    "named method": lambda f: f.shuffle("key", shuffle_method="disk", ignore_index=True),
    "merge": lambda f: f.merge(dd.from_pandas(KEYS, 3), on="key", broadcast=False),
    "broadcast": lambda f: f.merge(dd.from_pandas(KEYS, 2), on="key", broadcast=True),
    "left broadcast": lambda f: f.merge(dd.from_pandas(KEYS, 2), "left", "key", broadcast=True),
    "small left": lambda f: dd.from_pandas(KEYS, 1).merge(f, on="key"),
    "concat": lambda f: dd.concat([f[f.a < 200].shuffle("key"), f[f.a >= 200]]),
}
ORDERED = {
    "as read": lambda f: f,
    "filter": lambda f: f[f.key > 1].reset_index(drop=True),
    "centred": lambda f: f.assign(b=f.b - f.b.mean()),
    "two centred": lambda f: f.assign(b=f.b - f.b.mean(), c=f.c / f.key.nunique()),
    "window": lambda f: f.assign(b=f.b.shift(1).fillna(0) / 9 + f.b.shift(-1).fillna(0) / 9),
    "running sum": lambda f: f.assign(b=f.b.cumsum() / N),
    "stacked": lambda f: dd.concat([f[f.a < 200], f[f.a >= 200]]),
    "one partition": lambda f: f.partitions[0].merge(KEYS, on="key"),
    "fewer partitions": lambda f: f.repartition(npartitions=2),
    "more partitions": lambda f: f.repartition(npartitions=9),
    "lookup": lambda f: f.merge(KEYS, on="key", how="left"),
    # These see merged partitions, since only some of the files' columns are read.
    "sample": lambda f: f[USED].sample(frac=0.8, random_state=0),
    "split": lambda f: f[USED].random_split([0.7, 0.3], random_state=0)[0],
    "sorted parts": lambda f: f[USED].map_partitions(lambda part: part.sort_values("b")),
}
STEPS = UNORDERED | ORDERED | {"distinct index": lambda f: f.set_index("id")}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Dask merges these files into fewer partitions for one column than for eight."""
    folder = tmp_path_factory.mktemp("table")
    for number, part in enumerate(np.split(np.arange(N), 6)):
        TABLE.iloc[part].to_parquet(folder / f"{number}.parquet", index=False)
    return folder


@pytest.fixture
def frame(folder, step):
    return STEPS[step](dd.read_parquet(folder))


@pytest.fixture
def fitted():
    return cknn.dask.KNeighborsClassifier(1).fit(TABLE[COLUMNS], TABLE.y)


@pytest.mark.parametrize("step", STEPS)
def test_labels_and_weights(frame):
    X, table = frame[COLUMNS], frame.compute()
    model = cknn.dask.KNeighborsRegressor(3).fit(X, frame["y"], row_weight=2 * frame["w"])
    plain = cknn.KNeighborsRegressor(3).fit(table[COLUMNS], table.y, row_weight=2 * table.w)
    assert_array_equal(model.predict(TABLE[COLUMNS]).compute(), plain.predict(TABLE[COLUMNS]))
    expected = plain.score(table[COLUMNS], table.y, table.w)
    assert model.score(X, frame["y"], frame["w"]) == pytest.approx(expected, rel=1e-12)


def test_a_random_split_gives_the_rows_that_it_gives_the_user(folder):
    train, test = dd.read_parquet(folder, columns=["a", "y"]).random_split([0.7, 0.3], 0)
    model = cknn.dask.KNeighborsRegressor(1).fit(train[["a"]], train.y)
    assert (model.kneighbors(train.compute()[["a"]])[0].compute() == 0).all()
    assert (model.kneighbors(test.compute()[["a"]])[0].compute() > 0).all()


@pytest.mark.parametrize("step", ["sample", "split", "sorted parts"])
def test_a_column_stays_with_rows_that_depend_on_the_partitions(frame):
    model = cknn.dask.KNeighborsClassifier(1).fit(frame[COLUMNS], frame.y)
    assert model.predict(TABLE[COLUMNS], mask=cknn.Column(frame.y) == 1).compute().all()


def test_columns_worked_out_from_a_single_shuffled_partition(folder):
    frame = dd.read_parquet(folder).groupby("id").mean()
    X = frame[["a"]].assign(z=frame.b + frame.c - frame.c.mean())
    assert cknn.dask.KNeighborsClassifier(1).fit(X, frame.y).score(X, frame.y) == 1


def test_a_step_that_never_gives_the_same_order_twice(folder, fitted):
    orders = np.random.default_rng(0)
    frame = dd.read_parquet(folder)
    frame = frame.map_partitions(lambda part: part.sample(frac=1, random_state=orders), meta=frame)
    frame = frame.reset_index(drop=True)
    X, y = frame.drop(columns=["id", "key", "y", "w"]), frame.y == 1
    assert fitted.score(X, y) == 1
    assert fitted.fit(X, y).score(TABLE[COLUMNS], TABLE.y) == 1


def test_only_the_wanted_columns_are_read_and_only_once():
    reads = []

    def read(first, columns=None):
        reads.append(columns)
        return TABLE[columns or TABLE.columns][first : first + 240]

    frame = dd.from_map(read, [0, 240], meta=TABLE[:0]).shuffle("key")
    cknn.dask.KNeighborsClassifier().fit(frame[["a"]].astype("f4"), frame.y == 1)
    assert [sorted(columns) for columns in reads] == [["a", "key", "y"]] * 2


@pytest.mark.parametrize("step", ["groupby", "sort_values", "merge", "as read"])
def test_later_arguments_go_with_the_training_rows(frame):
    model = cknn.dask.KNeighborsRegressor(2).fit(frame[["a"]], frame["a"])
    distances, _ = model.kneighbors(TABLE[["a"]], 1, mask=frame["y"] == 1)
    assert_array_equal(distances.compute()[:, 0] == 0, TABLE.y == 1)
    assert model.score(None, frame["a"]) > 0.999
    model = cknn.dask.NearestNeighbors().fit(frame[["a"]])
    distances, _ = model.radius_neighbors(None, frame["a"] * (frame["a"] < 9))
    # Row a has a rows on each side within a of it.
    assert sorted(map(len, distances.compute()))[-9:] == [2 * a for a in range(9)]


def test_a_mask_is_refused_if_the_rows_have_moved_since_fit():
    orders = np.random.default_rng(0)
    frame = dd.from_pandas(TABLE, 2)
    frame = frame.map_partitions(lambda part: part.sample(frac=1, random_state=orders), meta=frame)
    model = cknn.dask.NearestNeighbors(n_neighbors=1).fit(frame[["a"]])
    with pytest.raises(ValueError, match=r"X and mask cannot be paired.*persist"):
        model.kneighbors(TABLE[["a"]], mask=frame.y == 1)
    frame = frame.persist()
    distances, _ = model.fit(frame[["a"]]).kneighbors(TABLE[["a"]], mask=frame.y == 1)
    assert_array_equal(distances.compute()[:, 0] == 0, TABLE.y == 1)


@pytest.mark.parametrize("step", [*ORDERED, "distinct index"])
def test_results_line_up_with_their_frame(frame, fitted):
    assert_array_equal(fitted.predict(frame[COLUMNS]).compute(), frame["y"].compute())


@pytest.mark.skipif(
    dask.config.get("optimization.tune.active", None) is None,
    reason="this Dask always merges partitions, and then refuses the assignment",
)
@pytest.mark.parametrize("step", ["as read", "filter"])
def test_results_can_be_assigned_to_their_frame(frame, fitted):
    frame["predicted"] = fitted.predict(frame[COLUMNS])
    table = frame.compute()
    assert_array_equal(table.predicted, table.y)


@pytest.mark.parametrize("step", ["two centred", "window", "running sum", "lookup"])
def test_steps_that_only_the_rows_go_through(folder, step):
    frame = dd.read_parquet(folder)
    X = STEPS[step](frame)[COLUMNS]
    model = cknn.dask.KNeighborsClassifier(1).fit(X, frame.y)
    assert model.score(X.compute(), TABLE.y.to_numpy()) == 1


@pytest.mark.parametrize("step", ["merge", "broadcast", "left broadcast", "sort_values"])
def test_a_shuffle_that_only_the_rows_go_through(folder, step, fitted):
    frame = dd.read_parquet(folder)
    with pytest.raises(ValueError, match="cannot be paired"):
        fitted.fit(STEPS[step](frame)[COLUMNS], frame.y)


@pytest.mark.parametrize("step", UNORDERED)
def test_results_need_queries_in_a_fixed_order(frame, fitted):
    for X in (frame[COLUMNS], frame[COLUMNS].values):
        for search in (fitted.predict, fitted.kneighbors):
            with pytest.raises(ValueError, match=r"could not be matched.*persist"):
                search(X)
    frame = frame.persist()
    predicted = fitted.predict(frame[COLUMNS])
    assert_array_equal(predicted.compute(), frame["y"].compute())
    table = frame.assign(predicted=predicted).compute()
    assert_array_equal(table.predicted, table.y)


@pytest.mark.parametrize("step", ORDERED)
def test_arrays_made_from_a_frame(frame, fitted):
    X, y = frame[COLUMNS].to_dask_array(), frame["y"].to_dask_array()
    assert fitted.score(X, y) == 1
    assert fitted.fit(X, y).score(frame[COLUMNS], frame["y"].compute()) == 1


@pytest.mark.parametrize("step", UNORDERED)
def test_what_cannot_be_paired_is_refused(frame, fitted):
    def pairs(frame):
        X, y = frame[COLUMNS], frame["y"]
        return [(X.values + 0, y.values), (X, y.compute()), (X.persist(), y), (X, y.values)]

    for pair in pairs(frame):
        for method in (fitted.fit, fitted.score):
            with pytest.raises(ValueError, match=r"cannot be paired.*persist"):
                method(*pair)
    both = frame[[*COLUMNS, "y"]].values
    for pair in [*pairs(frame.persist()), (both[:, :-1], both[:, -1])]:
        assert fitted.fit(*pair).score(TABLE[COLUMNS], TABLE.y) == 1


def test_frames_that_were_shuffled_apart(fitted):
    X, y = dd.from_pandas(TABLE, 4), dd.from_pandas(TABLE[::-1], 3, sort=False)
    assert fitted.score(X.set_index("id")[COLUMNS], y.set_index("id")["y"]) == 1
    for apart in (
        lambda f: f.set_index("key"),
        lambda f: f.sort_values("key").repartition(npartitions=1).reset_index(drop=True),
    ):
        with pytest.raises(ValueError, match="cannot be paired"):
            fitted.score(apart(X)[COLUMNS], apart(y)["y"])


def test_the_same_index_in_another_order_is_refused(fitted):
    frame, y = dd.from_pandas(TABLE, 4), TABLE.y.sort_values()
    X, lazy = frame[COLUMNS], dd.from_pandas(y, 2, sort=False)
    within_partitions = frame.y.sample(frac=1, random_state=0)
    for rows, labels in [(X, y), (X, lazy), (TABLE[COLUMNS], lazy), (X, within_partitions)]:
        for method in (fitted.fit, fitted.score):
            with pytest.raises(ValueError, match=r"in another order.*X.join\(y\).*y.values"):
                method(rows, labels)
        joined = X.join(labels)
        assert fitted.score(joined[COLUMNS], joined.y) == 1
        by_position = np.mean(np.asarray(labels.values) == TABLE.y.to_numpy())
        assert fitted.score(rows, labels.values) == by_position
    for rows in (X, TABLE[COLUMNS]):
        with pytest.raises(ValueError, match="in another order"):
            fitted.fit(rows, TABLE.y).kneighbors(mask=y == 1)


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


def test_a_marker_is_found_in_each_column_s_own_precision():
    rows = pd.DataFrame({"a": [0.0, 10, 20, 30], "b": np.float32([100, 200, -50, -999.9])})
    queries = pd.DataFrame({"a": [10.0, 29], "b": np.float32([-999.9, 5])})
    params = {"metric": "nan_euclidean", "metric_params": {"missing_values": -999.9}}
    for X in (rows, dd.from_pandas(rows, 2)):
        model = cknn.dask.KNeighborsRegressor(1, **params).fit(X, [0, 1, 2, 3])
        assert model.predict(dd.from_pandas(queries, 2)).compute().tolist() == [1, 3]
        assert model.score(X, [0, 1, 2, 3]) == 1

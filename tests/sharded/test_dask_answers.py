"""cknn.dask gives the plain estimators' answers, bit for bit. No Client runs here."""

import pickle

import numpy as np
import pytest

import cknn

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")

SHARDS = (0, 70, 2, 0, 127, 1)  # uneven, empty, and smaller than K
BLOCKS = (11, 0, 1, 28)
rng = np.random.default_rng(6)
X = rng.integers(0, 4, (sum(SHARDS), 4)).astype(np.float32)  # many ties, across shards
QUERIES = rng.integers(0, 4, (sum(BLOCKS), 4)) + rng.choice([0, 0, 0.5], (sum(BLOCKS), 4))
LABELS = np.array(["a", "bb", "c"])[rng.integers(0, 3, len(X))]
LABELS[-1] = "A"  # the smallest class is in the last shard alone
VALUES = rng.normal(size=(len(X), 2))
WEIGHTS = rng.uniform(0.1, 2, len(X))
WEIGHTS[70:72] = 0  # all of one shard


@pytest.fixture(autouse=True)
def in_this_process():
    with dask.config.set(scheduler="synchronous"):
        yield


def cut(array, sizes):
    return da.from_array(array, chunks=(sizes, *array.shape[1:]), asarray=False)


def assert_same(lazy, plain):
    if isinstance(plain, list | tuple):
        for pair in zip(lazy, plain, strict=True):
            assert_same(*pair)
        return
    assert isinstance(lazy, da.Array)
    result = lazy.compute()
    assert (lazy.dtype, lazy.shape[1:]) == (plain.dtype, plain.shape[1:])
    assert (result.dtype, result.shape) == (plain.dtype, plain.shape)
    if hasattr(plain, "indptr"):
        result, plain = (np.array([m.data, m.indices], dtype=object) for m in (result, plain))
    assert all(np.array_equal(a, b) for a, b in zip(result, plain, strict=True))


def fit_both(name, y=None, rows=X, row_weight=None, **params):
    extra = {} if row_weight is None else {"row_weight": row_weight}
    plain = getattr(cknn, name)(**params).fit(rows, y, **extra)
    extra = {key: cut(value, 45) for key, value in extra.items()}
    y = None if y is None else cut(y, 33)
    return getattr(cknn.dask, name)(**params).fit(cut(rows, SHARDS), y, **extra), plain


VOTES = [
    {},
    {"weights": "distance", "n_neighbors": 9},
    {"weights": lambda distances: 1 / (1 + distances), "verify": True},
    {"distance_ties": "all", "row_weight": WEIGHTS, "verify": 7},
    {"n_neighbors": len(X) - 1, "n_jobs": 2, "copy_X": False},
]


@pytest.mark.parametrize(
    "params",
    [
        *VOTES,
        {"vote_ties": "nearest", "n_neighbors": 4},
        {"class_weight": "balanced", "row_weight": WEIGHTS},
        {"class_weight": {"bb": 0.3, "A": 7}},
    ],
)
def test_classifier(params):
    sharded, plain = fit_both("KNeighborsClassifier", LABELS, **params)
    assert np.array_equal(sharded.classes_, plain.classes_)
    assert_same(sharded.predict(cut(QUERIES, BLOCKS)), plain.predict(QUERIES))
    assert_same(sharded.predict_proba(cut(QUERIES, BLOCKS)), plain.predict_proba(QUERIES))


@pytest.mark.parametrize("params", VOTES)
@pytest.mark.parametrize("y", [VALUES[:, 0], VALUES], ids=["one", "two"])
def test_regressor(y, params):
    sharded, plain = fit_both("KNeighborsRegressor", y, **params)
    assert_same(sharded.predict(cut(QUERIES, BLOCKS)), plain.predict(QUERIES))


@pytest.mark.parametrize("class_weight", [None, "balanced", [{0: 3.0}, "balanced"]])
def test_several_outputs_of_labels(class_weight):
    y = (VALUES * [1, 3]).astype(int)
    sharded, plain = fit_both("KNeighborsClassifier", y, class_weight=class_weight)
    assert_same(sharded.predict(QUERIES), plain.predict(QUERIES))
    assert_same(sharded.predict_proba(QUERIES), plain.predict_proba(QUERIES))


@pytest.mark.parametrize(
    ("name", "y"), [("KNeighborsClassifier", LABELS), ("KNeighborsRegressor", VALUES)]
)
def test_score_and_leaving_one_out(name, y):
    sharded, plain = fit_both(name, y, distance_ties="all")
    assert_same(sharded.predict(None), plain.predict(None))
    assert sharded.score(cut(X, 64), cut(y, 50), WEIGHTS) == plain.score(X, y, WEIGHTS)


@pytest.mark.parametrize(
    "params",
    [
        {"algorithm": "kd_tree"},
        {"metric": "cosine"},
        {"metric": "seuclidean"},
        {"metric": "mahalanobis"},
        {"p": 3, "metric_params": {"w": [1, 2, 0, 4]}},
        {"metric": lambda a, b: abs(a - b).max()},
    ],
)
def test_metrics(params, monkeypatch):
    monkeypatch.setattr(
        "cknn._metrics.estimation.VALUES_PER_BLOCK", 120
    )  # sums that straddle shards
    sharded, plain = fit_both("NearestNeighbors", rows=X * WEIGHTS[:, None], **params)
    np.testing.assert_equal(sharded.effective_metric_params_, plain.effective_metric_params_)
    assert (sharded.n_samples_fit_, sharded.n_features_in_) == X.shape
    assert_same(sharded.kneighbors(cut(QUERIES, BLOCKS)), plain.kneighbors(QUERIES))


@pytest.mark.parametrize("mask", [None, np.arange(len(X)) % 3 == 2, np.arange(len(X)) < 9])
@pytest.mark.parametrize("queries", [None, QUERIES], ids=["own", "given"])
def test_every_kind_of_search(queries, mask):
    pytest.importorskip("scipy")
    sharded, plain = fit_both("NearestNeighbors", radius=1.5)
    radii = np.linspace(0, 2, len(X if queries is None else queries))
    lazy = None if queries is None else cut(queries, BLOCKS)
    lazy_mask = None if mask is None else cut(mask, 90)
    for method, arguments in [
        ("kneighbors", {"n_neighbors": 8}),
        ("kneighbors_graph", {"mode": "distance"}),
        ("radius_neighbors", {"radius": radii}),
        ("radius_neighbors_graph", {}),
    ]:
        expected = getattr(plain, method)(queries, mask=mask, **arguments)
        assert_same(getattr(sharded, method)(lazy, mask=lazy_mask, **arguments), expected)


@pytest.mark.parametrize("rows_each", [len(X), 5], ids=["one shard", "two levels of merging"])
def test_numbers_of_shards(rows_each):
    sharded = cknn.dask.NearestNeighbors(n_neighbors=7).fit(cut(X, rows_each))
    plain = cknn.NearestNeighbors(n_neighbors=7).fit(X)
    assert_same(sharded.kneighbors(QUERIES), plain.kneighbors(QUERIES))
    assert_same(sharded.kneighbors(QUERIES, 2, False), plain.kneighbors(QUERIES, 2, False))
    if rows_each == len(X):
        assert_same(sharded.kneighbors(), plain.kneighbors())


def test_inputs_in_memory():
    rows, queries = X.copy(), QUERIES.copy()
    sharded = cknn.dask.KNeighborsClassifier().fit(rows, LABELS.tolist(), row_weight=WEIGHTS)
    lazy = sharded.predict(queries)
    rows[:], queries[:] = 0, 0
    plain = cknn.KNeighborsClassifier().fit(X, LABELS, row_weight=WEIGHTS)
    assert_same(lazy, plain.predict(QUERIES))
    assert_same(sharded.predict([]), plain.predict([]))


def test_mapped_rows_are_read_in_place(tmp_path):
    np.save(tmp_path / "rows.npy", X)
    rows = np.load(tmp_path / "rows.npy", mmap_mode="r")
    sharded = cknn.dask.NearestNeighbors(copy_X=False).fit(rows)
    assert np.shares_memory(sharded._fitted.index.handles[0].compute().rows(0, 1), rows)
    assert_same(sharded.kneighbors(rows), cknn.NearestNeighbors().fit(X).kneighbors(X))


def test_unknown_sizes_and_blocks_of_columns():
    rows, y, queries = da.from_array(X, (30, 3)), cut(LABELS, 30), da.from_array(QUERIES, (9, 1))
    kept = rows[:, 0] > 0
    rows = rows[kept]
    sharded = cknn.dask.KNeighborsClassifier().fit(rows, y[kept])
    assert np.isnan(rows.shape[0])
    plain = cknn.KNeighborsClassifier().fit(X[X[:, 0] > 0], LABELS[X[:, 0] > 0])
    assert_same(sharded.predict(queries), plain.predict(QUERIES))
    lazy = sharded.predict(queries[queries[:, 1] > 1])
    assert np.isnan(lazy.shape[0])
    assert_same(lazy, plain.predict(QUERIES[QUERIES[:, 1] > 1]))


@pytest.mark.filterwarnings("ignore:Dask currently has limited support")
def test_frames():
    pd, dd = pytest.importorskip("pandas"), pytest.importorskip("dask.dataframe")
    table = pd.DataFrame(X, columns=list("pqrs")).assign(label=LABELS)
    frame, names = dd.from_pandas(table, npartitions=3), list("pqrs")
    sharded = cknn.dask.KNeighborsClassifier().fit(frame[names], frame["label"])
    plain = cknn.KNeighborsClassifier().fit(table[names], table["label"])
    assert list(sharded.feature_names_in_) == names
    assert_same(sharded.predict(frame[names]), plain.predict(table[names]))
    with pytest.raises(ValueError, match="same order"):
        sharded.predict(frame[names[::-1]])


def test_sparse_blocks():
    sparse = pytest.importorskip("scipy.sparse")
    rows, queries = sparse.csr_matrix(X), sparse.csr_matrix(QUERIES)
    sharded, plain = fit_both("NearestNeighbors", rows=rows, metric="cosine")
    assert_same(sharded.kneighbors(cut(queries, BLOCKS)), plain.kneighbors(queries))
    assert_same(sharded.kneighbors(), plain.kneighbors())


def test_a_radius_for_each_of_an_unknown_number_of_queries():
    sharded, plain = fit_both("NearestNeighbors")
    queries = cut(QUERIES, BLOCKS)
    queries = queries[queries[:, 1] > 1]
    lazy = sharded.radius_neighbors(queries, queries[:, 0])
    assert np.isnan(queries.shape[0])
    kept = QUERIES[QUERIES[:, 1] > 1]
    assert_same(lazy, plain.radius_neighbors(kept, kept[:, 0]))


def test_nothing_is_read_until_compute():
    reads = []
    queries = cut(QUERIES, 10).map_blocks(lambda b: reads.append(len(b)) or b, meta=QUERIES[:0])
    lazy = fit_both("NearestNeighbors")[0].kneighbors(queries)
    assert reads == []
    dask.compute(*lazy)
    assert reads == [10] * 4


def spoiled(array, row, value):
    array = array.astype(object if value is None else float)
    array[row] = value
    return array


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": cut(spoiled(X, 150, np.nan), SHARDS)}, "NaN: row 150 of X"),
        ({"y": cut(spoiled(LABELS, 71, None), 10)}, "missing value .* in row 71"),
        ({"y": spoiled(X[:, 0], 199, 0.5)}, "continuous: row 199"),
        ({"y": ["a"] * 70 + [1] * 130}, "one sortable type"),
        ({"y": LABELS[1:]}, "inconsistent numbers"),
        ({"y": None}, "requires y"),
        ({"row_weight": spoiled(WEIGHTS, 80, -1)}, "for row 80"),
        ({"row_weight": 0 * WEIGHTS}, "zero for every row"),
        ({"X": cut(X, 50)[:0]}, "no rows"),
        ({"X": cut(X, 50)[:, 0]}, "table of rows"),
    ],
)
def test_a_failed_fit_names_the_row_and_keeps_the_model(change, message):
    sharded, plain = fit_both("KNeighborsClassifier", LABELS)
    with pytest.raises((ValueError, TypeError), match=message):
        sharded.fit(**{"X": cut(X, SHARDS), "y": LABELS} | change)
    assert_same(sharded.predict(QUERIES), plain.predict(QUERIES))


def test_a_failed_search_names_the_query():
    sharded, _ = fit_both("KNeighborsRegressor", VALUES)
    queries = cut(spoiled(QUERIES, 30, np.inf), BLOCKS)
    with pytest.raises(ValueError, match="row 30 of the queries"):
        sharded.predict(queries).compute()
    with pytest.raises(ValueError, match=r"row 18 of the queries.*start of block 3"):
        sharded.predict(queries[queries[:, 0] > -1]).compute()

    rows = np.arange(200.0)[:, None]
    sharded.set_params(n_neighbors=1).fit(cut(rows, 64), VALUES, row_weight=WEIGHTS)
    with pytest.raises(ValueError, match="Query 70 has no prediction"):
        sharded.predict(cut(rows, 50)).compute()
    sharded.set_params(n_neighbors=200).fit(cut(spoiled(rows, 199, 1e308), 64), VALUES)
    with pytest.raises(ValueError, match="from query 120 to row 199 of X overflows"):
        sharded.predict(cut(spoiled(rows, 120, -1e308), 50)).compute()


def test_a_user_s_error_keeps_its_words():
    def metric(a, b):
        raise ValueError("row 1 and query 1")

    sharded, _ = fit_both("NearestNeighbors", metric=metric)
    with pytest.raises(ValueError, match=r"^row 1 and query 1$"):
        sharded.kneighbors(cut(QUERIES, BLOCKS))[0][-1].compute()


@pytest.mark.parametrize("verify", ["auto", 1])
def test_a_wrong_merge_is_caught(verify, monkeypatch):
    sharded, _ = fit_both("NearestNeighbors", verify=verify)
    monkeypatch.setattr("cknn._core.kernels.merge", lambda found, more, *rest: found)
    with pytest.raises(cknn.VerificationError, match="merged neighbours"):
        sharded.kneighbors(X[:1])[0].compute()


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"progress": True}, "distributed.progress"),
        ({"metric": "precomputed"}, "cannot shard"),
        ({"metric": "nearness"}, "metric must be"),
        ({"weights": "heavy"}, "weights must be"),
        ({"class_weight": {"z": 1}}, "not a class"),
    ],
)
def test_refused_parameters(params, message):
    with pytest.raises(ValueError, match=message):
        cknn.dask.KNeighborsClassifier(**params).fit(cut(X, SHARDS), LABELS)


def test_refusals_come_before_compute():
    with pytest.raises(ValueError, match="not fitted"):
        cknn.dask.NearestNeighbors().kneighbors(QUERIES)
    sharded, _ = fit_both("NearestNeighbors")
    with pytest.raises(ValueError, match="more than the 200 rows"):
        sharded.kneighbors(QUERIES, 201)
    with pytest.raises(ValueError, match="more than the 2 rows"):
        sharded.kneighbors(QUERIES, mask=WEIGHTS == 0)
    with pytest.raises(ValueError, match="has 3 features"):
        sharded.kneighbors(cut(QUERIES[:, :3], 10))
    with pytest.raises(TypeError, match="Pickling needs the training rows"):
        pickle.dumps(sharded)


def test_an_unfitted_model_pickles():
    model = pickle.loads(pickle.dumps(cknn.dask.KNeighborsRegressor(3)))
    assert (type(model), model.n_neighbors) == (cknn.dask.KNeighborsRegressor, 3)


def test_dask_is_imported_on_first_use(python):
    script = "import sys, cknn; print('dask' in sys.modules, cknn.dask.NearestNeighbors())"
    assert python("-c", script) == "False NearestNeighbors()\n"


def test_sparse_arrays_are_chosen_at_the_call():
    sklearn, sparse = pytest.importorskip("sklearn"), pytest.importorskip("scipy.sparse")
    if "sparse_interface" not in sklearn.get_config():
        pytest.skip("this scikit-learn has no such setting")
    sharded, _ = fit_both("NearestNeighbors")
    with sklearn.config_context(sparse_interface="sparray"):
        graphs = sharded.kneighbors_graph(), sharded.radius_neighbors_graph(QUERIES)
    for graph in graphs:
        assert isinstance(graph.compute(scheduler="threads"), sparse.sparray)


def test_what_needs_the_rows_in_memory_refuses_a_fitted_model():
    pytest.importorskip("matplotlib")
    sharded, _ = fit_both("KNeighborsClassifier", LABELS, X[:, :2])
    for call in (
        lambda: cknn.kneighbors_graph(sharded, 3),
        lambda: cknn.radius_neighbors_graph(sharded, 3, include_self=True),
        lambda: cknn.NearestNeighbors().fit(sharded),
        lambda: cknn.plot.decision_regions(sharded),
        lambda: cknn.plot.neighbors(sharded, [0, 0]),
    ):
        with pytest.raises(TypeError, match="keeps them on the workers"):
            call()


def test_a_metric_that_comes_off_the_network_has_aligned_arrays():
    model = cknn.NearestNeighbors(metric_params={"w": [1, 2, 3]}).fit(np.eye(3))
    buffers = []
    sent = pickle.dumps(model._state().index.metric, 5, buffer_callback=buffers.append)
    shifted = [memoryview(b"." + each.raw())[1:] for each in buffers]
    assert shifted
    weights = pickle.loads(sent, buffers=shifted).options["w"]
    assert weights.flags.aligned
    assert weights.tolist() == [1, 2, 3]

"""Which engine serves which calls. All give the same answers, so only this shows a bad plan."""

import pickle

import numpy as np
import pytest
from scipy import sparse

import cknn
from cknn import NearestNeighbors
from cknn._engines.base import Engine
from cknn._engines.table import ENGINES
from cknn.spatial import cKDTree


@pytest.fixture
def log(monkeypatch):
    """Each build and each search, as (what, the engine's name, its number of rows)."""
    events = []

    def watch(owner, what):
        method = getattr(owner, what)

        def watched(engine, *arguments):
            result = method(engine, *arguments)
            if result is not False:  # as from an offer that declines
                events.append((what.removesuffix("_for"), engine.name, engine.space.n_rows))
            return result

        monkeypatch.setattr(owner, what, watched)

    watch(Engine, "search")
    for engine in ENGINES:
        watch(engine, "build_for" if "build_for" in vars(engine) else "build")
    return events


def last_search(log):
    return next(event[1:] for event in reversed(log) if event[0] == "search")


def indexes_built(log):
    return {name for what, name, _ in log if what == "build"} - {"brute"}


def table(n_rows, n_columns, kind="normal"):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(n_rows, n_columns))
    if kind == "flat":  # they vary mostly along a few directions
        return values + rng.normal(size=(n_rows, 10)) @ rng.normal(size=(10, n_columns))
    if kind == "clustered":
        return values + 1e6 * rng.normal(size=(3, n_columns))[rng.integers(3, size=n_rows)]
    if kind in ("sparse", "one-hot"):
        return sparse.csr_array(values * (values > (2.5 if kind == "sparse" else 1)))
    if kind == "0/1":
        return (values > 0).astype(np.uint8)
    if kind == "rare bits":
        return values > 3
    return values > 0 if kind == "bits" else values


def nearest(n_queries, repeats=1):
    return lambda model, X: [model.kneighbors(X[:n_queries]) for _ in range(repeats)]


def balls(n_queries, radius=0.5):
    return lambda model, X: model.count_neighbors(X[:n_queries], radius)


PLANS = [
    # the table, the estimator's parameters, the calls, and the engine of the last of them
    ((2000, 3), {}, nearest(1), "brute"),
    ((2000, 3), {}, nearest(1, repeats=500), "kd_tree"),
    ((2000, 3), {}, nearest(2000), "kd_tree"),
    ((30, 3), {}, nearest(30), "brute"),
    ((30, 3), {}, nearest(30, repeats=100), "few_rows"),
    ((300, 100), {}, nearest(300), "few_rows"),
    ((300, 100), {"metric": "cosine"}, nearest(300), "few_rows"),
    ((300, 100), {"metric": "manhattan"}, nearest(300), "scan"),
    ((300, 100), {"algorithm": "brute"}, nearest(300), "scan"),
    ((300, 100, "clustered"), {}, nearest(300), "scan"),
    ((1000, 100), {}, nearest(1, repeats=100), "scan"),
    ((2000, 3), {}, balls(2000), "kd_tree"),
    ((20_000, 3), {}, nearest(1), "kd_tree"),
    ((20_000, 2), {"metric": "cosine"}, nearest(1), "kd_tree"),
    ((20_000, 6), {}, nearest(1000), "scan"),
    ((20_000, 6), {}, balls(5000), "kd_tree"),
    ((20_000, 12), {}, balls(5000), "scan"),
    ((20_000, 12), {"algorithm": "kd_tree"}, nearest(1), "kd_tree"),
    ((20_000, 3), {"algorithm": "brute"}, nearest(1), "scan"),
    ((20_000, 12), {"metric": "manhattan"}, nearest(1), "scan"),
    ((20_000, 160, "flat"), {}, nearest(1), "brute"),
    ((20_000, 160, "flat"), {}, nearest(200), "scan"),
    ((20_000, 160, "flat"), {}, nearest(4000), "projected"),
    ((20_000, 160), {}, nearest(4000), "scan"),
    ((20_000, 160), {}, balls(4000), "projected"),  # so small a radius repays it on any rows
    ((20_000, 160, "flat"), {"n_neighbors": 1000}, nearest(3000), "scan"),
    ((5000, 2000, "sparse"), {"metric": "cosine"}, nearest(5), "inverted"),
    ((5000, 40, "one-hot"), {}, nearest(5), "scan"),
    ((5000, 64, "bits"), {"metric": "jaccard"}, nearest(5), "bits"),
    ((5000, 64, "0/1"), {"metric": "hamming"}, nearest(5), "bits"),
    ((40_000, 64, "bits"), {"metric": "hamming"}, balls(40_000, 3 / 64), "parts"),
    ((40_000, 64, "bits"), {"metric": "hamming"}, balls(100, 3 / 64), "bits"),
    ((40_000, 64, "bits"), {"metric": "hamming"}, balls(20_000, 12 / 64), "bits"),
    ((40_000, 64, "bits"), {"metric": "hamming"}, nearest(20_000), "bits"),
    ((20_000, 64, "rare bits"), {"metric": "hamming"}, balls(20_000, 0), "bits"),
    ((200, 30), {"metric": "dtw"}, nearest(5), "envelopes"),
]


@pytest.mark.parametrize(("shape", "params", "calls", "engine"), PLANS)
def test_the_engine_of_an_estimator(log, shape, params, calls, engine):
    X = table(*shape)
    calls(NearestNeighbors(**params).fit(X), X)
    assert last_search(log) == (engine, shape[0])


@pytest.mark.parametrize(
    ("shape", "n_queries", "engine"),
    [((50_000, 3), 2, "brute"), ((50_000, 3), 2000, "kd_tree"), ((50_000, 20), 2000, "scan")],
)
def test_the_engine_of_a_single_use(log, shape, n_queries, engine):
    X = table(*shape)
    for call in (lambda q: cknn.knn(q, X, X[:, 0] > 0, 3), lambda q: cKDTree(X).query(q)):
        log.clear()
        call(X[:n_queries])
        assert last_search(log)[0] == engine
        assert indexes_built(log) == {engine} - {"brute"}


def test_two_indexes_each_keep_the_searches_that_they_are_quicker_for(log):
    X = table(400, 100)
    model = NearestNeighbors().fit(X).build_index()
    log.clear()
    for queries in (X, X[:1], X):
        model.kneighbors(queries)
    assert log == [("search", name, 400) for name in ("few_rows", "scan", "few_rows")]


def test_the_few_rows_of_a_mask_get_their_own_index(log):
    X = table(40_000, 12)
    model = NearestNeighbors().fit(X)
    model.kneighbors(X[:3000], mask=np.arange(len(X)) % 20 == 0)
    assert last_search(log) == ("few_rows", 2000)
    model.kneighbors(X[:3000], mask=np.arange(len(X)) % 2 == 0)
    assert last_search(log) == ("scan", 40_000)


@pytest.mark.parametrize(
    ("n_groups", "n_queries", "engine"),
    [
        (400, 3000, ("listed", 40_000)),
        (2, 3000, ("kd_tree", 40_000)),
        (20, 40_000, ("kd_tree", 2000)),
    ],
)
def test_the_engine_for_each_query_s_own_group(log, n_groups, n_queries, engine):
    X, group = table(40_000, 3), np.arange(40_000) % n_groups
    NearestNeighbors().fit(X).kneighbors(
        X[:n_queries], mask=cknn.Column(group) == group[:n_queries]
    )
    assert last_search(log) == engine


@pytest.mark.parametrize(
    ("shape", "metric"),
    [
        ((5000, 2000, "sparse"), "cosine"),
        ((5000, 40, "one-hot"), "l2"),
        ((5000, 64, "bits"), "jaccard"),
    ],
)
def test_a_few_candidates_are_measured_one_by_one(log, shape, metric):
    X, allowed = table(*shape), np.random.default_rng(0).random((50, 5000)) < 0.003
    model = NearestNeighbors(n_neighbors=3, metric=metric, verify=True).fit(X)
    found = model.kneighbors(X[:50], return_distance=False, mask=sparse.csr_array(allowed))
    assert last_search(log) == ("listed", 5000)
    assert np.take_along_axis(allowed, found, axis=1).all()


def test_added_rows_leave_the_index_of_the_others(log):
    X = table(10_000, 3)
    model = NearestNeighbors().fit(X)
    log.clear()
    for row in X[:50, None]:
        model.partial_fit(row).kneighbors(row)
    assert last_search(log) == ("kd_tree", 10_000)
    assert not indexes_built(log)


@pytest.mark.parametrize("shape", [(500, 3), (20_000, 6), (20_000, 160, "flat")])
@pytest.mark.parametrize("make", [lambda X: NearestNeighbors().fit(X), cknn.KDTree, cKDTree])
def test_nothing_is_built_after_build_index(log, shape, make):
    X = table(*shape)
    loaded = pickle.loads(pickle.dumps(make(X)))
    log.clear()
    assert loaded.build_index() is loaded
    assert indexes_built(log)
    log.clear()
    for queries in (X[:1], X[:3000]):
        (loaded.kneighbors if hasattr(loaded, "fit") else loaded.query)(queries)
        name = next(
            n
            for n in ("radius_neighbors", "query_radius", "query_ball_point")
            if hasattr(loaded, n)
        )
        getattr(loaded, name)(queries, 0.1)
    assert {what for what, _, _ in log} == {"search"}
    assert "brute" not in {name for _, name, _ in log}


def test_build_index_compacts_a_changed_model(log):
    X = table(9000, 3)
    model = NearestNeighbors().fit(X[:8000]).partial_fit(X[8000:]).remove(7).build_index()
    log.clear()
    assert model.kneighbors(X[-1:], 1)[1] == 8999
    assert log == [("search", "kd_tree", 8999)]

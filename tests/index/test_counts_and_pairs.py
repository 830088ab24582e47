"""Caps, counts, pairs and groups of near-duplicates on the estimators."""

import tracemalloc
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.sparse import csr_matrix

import cknn
from cknn import oracle
from cknn._engines.base import Engine
from cknn._index import duplicates
from cknn.spatial import cKDTree

SETTINGS = {
    "tree": ({"algorithm": "kd_tree"}, np.asarray, oracle.euclidean, 1.0),
    "scan": ({"algorithm": "brute", "p": 1}, np.asarray, oracle.manhattan, 1.0),
    "sparse": ({"metric": "cosine"}, csr_matrix, oracle.cosine, 0.01),
    "signed": ({"metric": "inner_product"}, np.asarray, oracle.inner_product, -80.0),
    "function": ({"metric": oracle.chebyshev}, np.asarray, oracle.chebyshev, 0.0),
}


@pytest.mark.parametrize("name", SETTINGS)
def test_they_equal_the_oracle(rng, name):
    settings, container, distance, r = SETTINGS[name]
    X = rng.integers(0, 8, (150, 3)).astype(float)
    X[rng.integers(0, 150, 12)], X[rng.integers(0, 150, 12)] = 0, 7
    model = cknn.NearestNeighbors(radius=r, verify=9, **settings).fit(container(X))
    rows = X.tolist()
    ranked = [oracle.without(oracle.rank(row, rows, distance), [i]) for i, row in enumerate(rows)]
    within = [oracle.within(each, r) for each in ranked]
    assert model.count_neighbors().tolist() == [*map(len, within)]
    found = np.stack(model.kneighbors(n_neighbors=3, max_distance=r), axis=-1)
    assert_array_equal(found, [oracle.padded(each, 3, 150) for each in within])
    pairs = oracle.pairs(rows, r, distance)
    assert model.pairs().tolist() == pairs
    for pairs_per_row in (0, 256):  # in rounds, and by visiting every pair
        with mock.patch.multiple(duplicates, PAIRS_PER_ROW=pairs_per_row, LINKS_PER_ROUND=2):
            assert model.duplicate_groups().tolist() == oracle.duplicate_groups(150, pairs)
    for turn in (7, 2048):  # in many turns, and in one
        with mock.patch.object(duplicates, "FEWEST_PER_TURN", turn):
            assert model.representatives().tolist() == oracle.representatives(150, pairs)


def test_every_row_is_near_its_representative_and_no_two_of_those_are(rng):
    X = np.cumsum(rng.random((6000, 1)), axis=0)[rng.permutation(6000)]  # one long chain
    model = cknn.NearestNeighbors(radius=1).fit(X).remove(0)
    assert set(model.duplicate_groups()) != set(chosen := model.representatives())
    assert (np.abs(X[1:] - X[chosen]) <= 1).all()
    assert (np.diff(np.sort(X[np.unique(chosen), 0])) > 1).all()
    assert (chosen <= model.row_numbers_).all()


def test_representatives_of_a_graph():
    graph = cknn.radius_neighbors_graph([[0], [1], [2], [3]], 1, mode="distance")
    model = cknn.NearestNeighbors(metric="precomputed").fit(graph)
    assert model.representatives(1).tolist() == [0, 0, 2, 2]


@pytest.mark.parametrize("method", ["duplicate_groups", "representatives"])
def test_equal_hashes_cost_in_proportion_to_their_number(rng, method):
    def distances_taken(n):
        X, work = rng.integers(0, 256, (n, 8), np.uint8), []
        X[::2] = X[0]

        def search(engine, queries, request, consume, options, search=Engine.search):
            search(
                engine, queries, request, lambda b: work.append(b.work[2]) or consume(b), options
            )

        model = cknn.NearestNeighbors(metric="hamming", metric_params={"packed": True}).fit(X)
        with mock.patch.object(Engine, "search", search):
            groups = getattr(model, method)(0)
        assert_array_equal(groups, np.where(np.arange(n) % 2, np.arange(n), 0))
        return sum(work)

    assert distances_taken(32_000) < 6 * distances_taken(8000)


def test_groups_of_very_wide_sparse_rows():
    X = csr_matrix(([1.0, 1, 1], [5, 2**31 - 2, 5], [0, 1, 2, 3]), shape=(3, 2**31 - 1))
    model = cknn.NearestNeighbors(radius=0).fit(X)
    tracemalloc.start()
    with mock.patch.object(duplicates, "PAIRS_PER_ROW", 0):
        assert model.duplicate_groups().tolist() == model.representatives().tolist() == [0, 1, 0]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**24


def test_rounds_join_crowds_that_touch(rng):
    X = np.concatenate([rng.random((900, 2)) * 0.01 + [x, 0] for x in (0, 0.5, 1, 9, 9.5)])
    order = rng.permutation(len(X))
    groups = cknn.NearestNeighbors().fit(X[order]).duplicate_groups(0.495)
    is_far = order >= 2_700
    assert_array_equal(groups, np.where(is_far, is_far.argmax(), is_far.argmin()))


@pytest.mark.parametrize(("container", "m"), [(np.asarray, 2), (np.asarray, 9), (csr_matrix, 9)])
def test_many_copies_of_a_row_take_little_memory(container, m):
    X = np.ones((100_000, m))
    X[[0, 7]] = 5
    model = cknn.NearestNeighbors().fit(container(X))
    tracemalloc.start()
    groups = model.duplicate_groups(0.5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(groups, X[:, 0] == 1)
    assert peak < 1_000 * len(X)
    if container is np.asarray:
        assert_array_equal(model.count_neighbors(radius=0), np.where(groups, 99_997, 1))


def test_they_follow_added_and_removed_rows(rng):
    X, queries = rng.random((3_000, 2)), rng.random((80, 2))
    model = cknn.NearestNeighbors(radius=0.01).fit(X[:2_900])
    model.partial_fit(X[2_900:])
    model.remove([0, 5, 2_950])
    numbers = np.delete(np.arange(3_000), [0, 5, 2_950])
    fresh = cknn.NearestNeighbors(radius=0.01).fit(X[numbers])
    assert_array_equal(model.count_neighbors(queries, 0.6), fresh.count_neighbors(queries, 0.6))
    found, expected = (m.kneighbors(queries, max_distance=0.02)[1] for m in (model, fresh))
    assert_array_equal(found, np.append(numbers, 3_000)[expected])
    assert_array_equal(model.pairs(), numbers[fresh.pairs()])
    assert_array_equal(model.duplicate_groups(), numbers[fresh.duplicate_groups()])


@pytest.mark.parametrize(
    ("method", "verify"), [("count_neighbors", True), ("pairs", True), ("pairs", "auto")]
)
def test_a_wrong_answer_is_noticed(method, verify):
    def search(engine, queries, request, consume, options, search=Engine.search):
        def corrupt(block):
            block.found.indices[:] = 0
            consume(block if block.counts is None else block._replace(counts=block.counts + 1))

        search(engine, queries, request, corrupt, options)

    model = cknn.NearestNeighbors(verify=verify).fit(np.zeros((500, 2)))
    with mock.patch.object(Engine, "search", search), pytest.raises(cknn.VerificationError):
        getattr(model, method)()


def test_dask_caps_a_search_and_refuses_the_rest(rng):
    array = pytest.importorskip("dask.array")
    X = rng.random((60, 2))
    sharded, plain = cknn.dask.NearestNeighbors(), cknn.NearestNeighbors().fit(X)
    sharded.fit(array.from_array(X, chunks=(25, 2)))
    for queries, k, cap in [(None, 4, 0.1), (X[:9], 70, X[:9, 0])]:
        lazy, expected = (m.kneighbors(queries, k, max_distance=cap) for m in (sharded, plain))
        assert_array_equal(array.compute(*lazy), expected)
    for method in (sharded.count_neighbors, sharded.pairs, sharded.duplicate_groups):
        with pytest.raises(TypeError, match="plain cknn estimator"):
            method()


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
@pytest.mark.parametrize(("radius", "n_each"), [(0.5, 0), (1.0, 20_000)])
def test_queries_that_are_equally_far_from_every_row(metric, radius, n_each, rng):
    """They visit no node, so a sample of them says that the search costs nothing."""
    model = cknn.NearestNeighbors(radius=radius, metric=metric).fit(rng.normal(size=(20_000, 3)))
    queries = np.zeros((40, 3))
    assert [len(rows) for rows in model.radius_neighbors(queries)[1]] == [n_each] * 40
    assert model.count_neighbors(queries).tolist() == [n_each] * 40


def test_a_graph_may_store_a_pair_under_either_row():
    graph = sparse.csr_array(([0.5, 0.5, 0.0, 9.0], ([0, 1, 2, 3], [1, 0, 0, 2])), shape=(4, 4))
    model = cknn.NearestNeighbors(metric="precomputed").fit(graph)
    assert model.pairs(1).tolist() == [[0, 1], [0, 2]]
    assert model.duplicate_groups(1).tolist() == [0, 0, 0, 3]


@pytest.mark.parametrize("largest", [0.1, 2.0])
@pytest.mark.parametrize("weighted", [(False, False), (True, False), (False, True), (True, True)])
def test_many_radii_take_no_count_for_each_query_and_radius(rng, largest, weighted):
    X, queries = rng.integers(0, 64, (2, 400, 2)) / 64  # many distances equal a radius
    radii = np.arange(2049) * (largest / 2048)
    weights = [rng.integers(1, 4, 400).astype(float) if each else None for each in weighted]
    trees = cKDTree(queries), cKDTree(X)
    tracemalloc.start()
    counts = trees[0].count_neighbors(trees[1], radii, weights=tuple(weights), cumulative=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    distances = np.sqrt(((queries[:, None] - X) ** 2).sum(axis=2))
    products = np.outer(*(np.ones(400) if each is None else each for each in weights))
    expected = np.bincount(radii.searchsorted(distances.ravel()), products.ravel(), len(radii))
    assert_array_equal(counts, expected[: len(radii)])
    assert largest > 1 or peak < 400_000

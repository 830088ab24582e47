"""The tree classes, against the oracle and the originals."""

import math
import pickle
import pickletools
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.spatial
import sklearn.neighbors
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import cknn
from cknn import oracle
from cknn.spatial import KDTree, cKDTree

POINTS = np.array([[0.0, 0.0], [0.5, 0.0], [0.5, 0.25]])
FRAME = pd.DataFrame({"a": [0.0, 1, 10, 11], "b": [5.0, 0, 7, 90]})


@pytest.mark.parametrize("p", [1, 2, 3, math.inf])
@pytest.mark.parametrize("boxsize", [[1, 1], [1, 0, 2], [1] * 5, [0] * 4, None])
@pytest.mark.parametrize("grid", [8, 10, 10**9])
def test_every_search_equals_the_oracle(rng, p, boxsize, grid):
    sizes = boxsize or [0] * 3
    X, queries = (rng.integers(0, grid, (n, len(sizes))) / grid for n in (220, 12))
    tree, others = KDTree(X, boxsize=boxsize), KDTree(queries, boxsize=boxsize)
    distance = partial(oracle.periodic, p=p, boxsize=sizes)
    ranked = [oracle.rank(query, X.tolist(), distance) for query in queries.tolist()]
    r = ranked[0][40][0]
    balls = [sorted(number for _, number in oracle.within(each, r)) for each in ranked]
    assert tree.query_ball_point(queries, r, p).tolist() == balls
    assert others.query_ball_tree(tree, r, p) == balls
    assert tree.query_ball_point(queries, r, p, return_length=True).tolist() == [*map(len, balls)]
    entries = {(i, j): d for i, each in enumerate(ranked) for d, j in oracle.within(each, r)}
    assert others.sparse_distance_matrix(tree, r, p, "dict") == entries
    assert tree.query_pairs(r, p, output_type="ndarray").tolist() == oracle.pairs(
        X.tolist(), r, distance
    )
    for k, bound in [(1, math.inf), (60, math.inf), (60, r), (300, math.inf), (2, 0)]:
        nearer = [[(d, j) for d, j in each if d < bound] for each in ranked]
        found = np.stack(tree.query(queries, range(1, k + 1), 0, p, bound), axis=-1)
        assert_array_equal(found, [oracle.padded(each, k, len(X)) for each in nearer])
    radii, weights = [0, *(d for d, _ in ranked[1][::9]), math.inf], rng.integers(-2, 5, len(X))
    shells = np.sum([oracle.shell_counts(each, radii) for each in ranked], axis=0)
    assert_array_equal(others.count_neighbors(tree, radii, p, cumulative=False), shells)
    assert_array_equal(others.count_neighbors(tree, radii[::-1], p), shells.cumsum()[::-1])
    weighted = np.array([oracle.shell_counts(each, radii, weights.tolist()) for each in ranked])
    counts = others.count_neighbors(tree, radii, p, (np.arange(12), weights), cumulative=False)
    assert_array_equal(counts, np.arange(12) @ weighted)


@pytest.mark.parametrize("boxsize", [None, 1.0])
@pytest.mark.parametrize(("n", "m"), [(3_000, 2), (20_000, 3), (9_000, 5)])
def test_deep_trees_answer_as_scipy_does(rng, n, m, boxsize):
    X, queries = rng.random((n, m)), rng.random((2_000, m))
    X[: n // 10] = X[0]
    ours, theirs = cKDTree(X, boxsize=boxsize), scipy.spatial.cKDTree(X, boxsize=boxsize)
    r = 0.5 * n ** (-1 / m)
    for points in (queries, 9 * queries - 4):
        for k, bound in [(1, r), (3, r), (3, 5 * r)]:
            found, expected = (t.query(points, k, 0, 2, bound)[0] for t in (ours, theirs))
            assert_allclose(found, expected)
    for radius, count in [(r, 2_000), (0.4, 70)]:
        found, expected = (t.query_ball_point(queries[:count], radius) for t in (ours, theirs))
        assert found.tolist() == expected.tolist()
    radii, few = np.linspace(0, 0.6, 7), queries[:99]
    for weights in (None, (None, rng.random(n))):
        found, expected = (
            type(t)(few, boxsize=boxsize).count_neighbors(t, radii, weights=weights)
            for t in (ours, theirs)
        )
        assert_allclose(found, expected, rtol=1e-12)


@pytest.mark.parametrize("kind", [KDTree, cknn.KDTree, cknn.BallTree])
def test_a_tree_keeps_its_own_copy_and_pickles_it(kind):
    X = POINTS.copy()
    tree = kind(X)
    X[:] = 9
    stored = pickle.dumps(tree)
    words = {word for _, word, _ in pickletools.genops(stored) if isinstance(word, str)}
    assert "format" in words
    assert {word for word in words if word.startswith(("_", "cknn._"))} <= {
        "_blank",
        "_reconstruct",
        "_frombuffer",
    }
    for each in (tree, pickle.loads(stored)):
        assert each.query([[0.5, 1]], 2)[1].tolist() == [[2, 1]]


def test_this_trees_box_applies_to_the_other():
    boxed, free = KDTree([[0.125]], boxsize=1), KDTree([[0.875], [-3.0], [0.5]])
    assert boxed.query_ball_tree(free, 0.25) == [[0, 1]]
    assert free.query_ball_tree(boxed, 0.25) == [[], [], []]
    assert boxed.query([-1e-30]) == (0.125, 0)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: KDTree([1, 2]), ValueError, "shape"),
        (lambda: KDTree([[0, np.inf]]), ValueError, r"data\[0, 1\] is inf"),
        (lambda: KDTree([[np.nan]], boxsize=1), ValueError, "must be finite"),
        (lambda: KDTree(np.ma.masked_equal(POINTS, 0.25)), ValueError, "must be finite"),
        (lambda: KDTree(POINTS, boxsize=0.4), ValueError, "outside the periodic box"),
        (lambda: KDTree(POINTS, boxsize=-1), ValueError, "boxsize"),
        (lambda: KDTree(POINTS, boxsize=1).query([np.inf, 0]), ValueError, "must be finite"),
        (lambda: KDTree(POINTS).query([0, 0, 0]), ValueError, "length 2"),
        (lambda: KDTree(POINTS).query([0, 0], [0]), ValueError, "k must be"),
        (lambda: KDTree(POINTS).query_ball_point([0, 0], 1, p=[2]), ValueError, "p must be"),
        (lambda: KDTree(POINTS).query([0, 0], p=0.5), ValueError, "p must be"),
        (lambda: KDTree(POINTS).query([0, 0], workers=0), ValueError, "workers"),
        (lambda: KDTree(POINTS).query_ball_point([0, 0], np.nan), ValueError, "nan"),
        (lambda: KDTree(POINTS).query_ball_point(POINTS, [1, 2]), ValueError, "broadcast"),
        (lambda: KDTree(POINTS).count_neighbors(POINTS, 1), TypeError, "must be a tree"),
        (lambda: KDTree(POINTS).tree, AttributeError, "no nodes"),
        (lambda: cknn.KDTree(POINTS).query(POINTS, 4), ValueError, "more than the 3 rows"),
        (lambda: cknn.KDTree(POINTS).query(POINTS, 1.5), TypeError, "k must be"),
        (lambda: cknn.KDTree(POINTS, metric="l2", p=3), TypeError, "does not take"),
        (lambda: cknn.KDTree(POINTS).kernel_density(POINTS, 1), NotImplementedError, "densit"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(
    ("metric", "m"), [("haversine", 2), ("l1", 6), ("l2", 12), ("canberra", 3)]
)
def test_trees_answer_as_scikit_learn_does(rng, metric, m):
    X, queries = rng.random((3_000, m)), rng.random((70, m))
    ours, theirs = cknn.BallTree(X, metric=metric), sklearn.neighbors.BallTree(X, metric=metric)
    assert_array_equal(ours.query(queries, 4)[1], theirs.query(queries, 4)[1])
    radii = theirs.query(queries, 900)[0][:, -1] * rng.random(70)
    rows, distances = theirs.query_radius(queries, radii, True, sort_results=True)
    assert_array_equal(ours.query_radius(queries, radii, count_only=True), [*map(len, rows)])
    ranked = ours.query_radius(queries, radii, True, sort_results=True)
    unordered, bare = ours.query_radius(queries, radii, True), ours.query_radius(queries, radii)
    for i, expected in enumerate(rows):
        assert_array_equal(ranked[0][i], expected)
        assert_allclose(ranked[1][i], distances[i])
        assert_array_equal(unordered[0][i][np.argsort(unordered[1][i])], expected)
        assert_array_equal(np.sort(bare[i]), np.sort(expected))
    found, expected = (t.two_point_correlation(queries, np.sort(radii)) for t in (ours, theirs))
    assert_array_equal(found, expected)


def test_an_estimator_takes_a_tree_of_its_own_metric():
    tree = cknn.BallTree(POINTS, metric="l1")
    model = cknn.KNeighborsRegressor(1, p=1).fit(tree, [1, 2, 3])
    assert model.predict([[1, 1]]) == [3]
    with pytest.raises(ValueError, match="Give the estimator metric='l1'"):
        cknn.NearestNeighbors().fit(tree)


@pytest.mark.parametrize("n", [511, 512, 4_097, 30_000])
@pytest.mark.parametrize("power", [0, 1, 40, -3])
@pytest.mark.parametrize("levels", [7, 10**9])
def test_long_answers_are_ranked(rng, n, power, levels):
    values = (rng.integers(1, levels, n) / levels) ** power
    tree = cknn.KDTree(values[:, None], metric="l1")
    (rows,), (distances,) = tree.query_radius([[0]], math.inf, True, sort_results=True)
    assert_array_equal(rows, np.argsort(values, kind="stable"))
    assert_array_equal(distances, np.sort(values))


def test_scipy_s_tree_refuses_integers_that_rounding_would_merge():
    t = 1_700_000_000_000_000_000
    with pytest.raises(ValueError, match="cannot tell apart"):
        KDTree([[t + 100], [t + 1]])
    tree = pickle.loads(pickle.dumps(KDTree([[t], [t + 2**20]])))
    assert tree.query([t + 2**20]) == (0, 1)
    with pytest.raises(ValueError, match="cannot tell apart"):
        tree.query([t + 3])
    with pytest.raises(ValueError, match="cannot tell apart"):
        tree.count_neighbors(KDTree([[t + 3]]), 0)


def test_scipy_s_tree_refuses_labels_in_another_order():
    tree, swapped = KDTree(FRAME), FRAME[["b", "a"]]
    assert tree.query(FRAME.set_axis(["x", "y"], axis=1))[1].tolist() == [0, 1, 2, 3]
    with pytest.raises(ValueError, match="same order"):
        tree.query(swapped)
    with pytest.raises(ValueError, match="same order"):
        tree.query_ball_tree(KDTree(swapped), 1)
    with pytest.raises(ValueError, match="another order"):
        tree.query_ball_point(FRAME, FRAME["a"][::-1])
    weights = pd.Series([1.0, 2.0, 3.0, 4.0])
    for copy in (tree, pickle.loads(pickle.dumps(tree))):
        assert copy.count_neighbors(copy, 0, weights=weights) == 30
        with pytest.raises(ValueError, match="another order"):
            copy.count_neighbors(copy, 0, weights=(None, weights[::-1]))


def test_scipy_s_tree_refuses_a_row_in_another_order():
    tree = KDTree(FRAME)
    assert tree.query(FRAME.iloc[2]) == (0, 2)
    with pytest.raises(ValueError, match="same order"):
        tree.query(FRAME.iloc[2][::-1])


@pytest.mark.parametrize("hold", [lambda X: pl.DataFrame({"e": X}), lambda X: pd.Series(list(X))])
def test_scipy_s_tree_takes_a_column_of_vectors(hold):
    X = hold(FRAME.to_numpy())
    assert KDTree(X).query(X)[1].tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (np.array([["2020-01-01"], ["NaT"]], "M8[D]"), r"data\[1, 0\] is nan"),
        (FRAME.assign(b=pd.array([1, None, 2, 3], "Int64")), r"data\[1, 1\] is nan"),
        (FRAME.assign(b=list("wxyz")), "Column 'b' of data holds text"),
        (sparse.csr_array(np.eye(2)), "data is sparse"),
    ],
)
def test_scipy_s_tree_names_what_is_wrong_with_its_points(data, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        KDTree(data)


def test_scipy_s_tree_names_the_fields_of_a_structured_array():
    with pytest.raises(TypeError, match=r"structured array, with fields \('a', 'b'\)"):
        KDTree(FRAME.to_records(index=False))


@pytest.mark.parametrize("r", [-5e-324, -1, [-1.0]])
def test_a_negative_radius_holds_no_row(r):
    rows = [[0], [0], [1]]
    tree = KDTree(rows)
    assert tree.query_ball_point([[0]], r, return_length=True) == [0]
    assert tree.query_ball_point([[0]], r).tolist() == [[]]
    assert cknn.KDTree(rows).query_radius([[0]], r, count_only=True) == [0]
    assert not len(cknn.BallTree(rows).query_radius([[0]], r)[0])
    assert tree.count_neighbors(tree, [-1, 0]).tolist() == [0, 5]
    assert tree.query_pairs(-1) == set()


def test_the_far_face_of_a_periodic_box_is_its_near_one():
    tree = KDTree(np.mod([[-1e-17, 5], [4, 5]], 10), boxsize=10)
    assert tree.query([0, 5]) == (0, 0)


def test_an_infinite_side_does_not_wrap():
    tree = KDTree([[1, -1], [9, 99]], boxsize=[10, np.inf])
    assert tree.query([[0, 99], [9, -1]])[0].tolist() == [1, 2]


def test_one_rank_of_many_takes_memory_for_that_rank(rng):
    tree, queries = KDTree(rng.random((2000, 2))), rng.random((20_000, 2))
    tracemalloc.start()
    distances, _ = tree.query(queries, [500], workers=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 2**20
    assert_array_equal(distances[:9, 0], tree.query(queries[:9], 500)[0][:, -1])

"""Inputs on which nearest-neighbour libraries commonly go wrong."""

import math
import threading
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cknn
from cknn import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors

any_algorithm = pytest.mark.parametrize("algorithm", ["auto", "brute", "kd_tree"])


def column(*values, width=1, dtype=float):
    return np.pad(np.array(values, dtype)[:, None], [(0, 0), (0, width - 1)])


def search(rows, query, k=None, **params):
    """The row numbers and distances of one query's neighbours."""
    model = NearestNeighbors(n_neighbors=k or len(rows), **params).fit(rows)
    distances, indices = model.kneighbors(query)
    return indices[0].tolist(), distances[0].tolist()


def peak_memory(function):
    tracemalloc.start()
    try:
        return function(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@any_algorithm
@pytest.mark.parametrize("width", [1, 16, 128])
def test_a_large_offset_does_not_cancel(algorithm, width):
    rows = column(1.7e9 + 3, 1.7e9 + 1, 1.7e9 + 7, width=width)
    assert search(rows, column(1.7e9, width=width), algorithm=algorithm) == ([1, 0, 2], [1, 3, 7])


@any_algorithm
@pytest.mark.parametrize("n_queries", [1, 2000])
def test_batch_size_changes_nothing(algorithm, n_queries):
    rows = column(20003, 20001, 20000, width=128, dtype=np.float32)
    model = NearestNeighbors(n_neighbors=3, algorithm=algorithm).fit(rows)
    distances, indices = model.kneighbors(rows[[2] * n_queries])
    assert indices.tolist() == [[2, 1, 0]] * n_queries
    assert distances.tolist() == [[0, 1, 3]] * n_queries


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "correlation"])
def test_a_row_is_at_zero_from_its_copy(rng, metric):
    rows = rng.normal(size=(200, 20))
    distances, indices = NearestNeighbors(metric=metric).fit(rows).kneighbors(rows.copy(), 1)
    assert_array_equal(indices[:, 0], np.arange(200))
    assert not distances.any()


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", lambda a, b: abs(a - b).sum()])
def test_unsigned_differences_do_not_wrap(metric):
    rows, query = column(250, 3, dtype=np.uint8), column(5, dtype=np.uint8)
    assert search(rows, query, metric=metric) == ([1, 0], [2, 245])


@pytest.mark.parametrize(
    ("rows", "p"), [([[3e200], [1e200]], 2), ([[3e-200], [1e-200]], 2), ([[30, 0], [20, 20]], 400)]
)
def test_powers_beyond_float64_are_rescaled(rows, p):
    indices, distances = search(rows, np.zeros((1, len(rows[0]))), p=p)
    assert indices == [1, 0]
    assert distances == pytest.approx(
        [rows[1][0] * len(rows[1]) ** (1 / p), rows[0][0]], rel=1e-12, abs=0
    )


def test_a_distance_beyond_float64_is_an_error():
    with pytest.raises(ValueError, match="range"):
        search([[1e308], [1.5e308]], [[-1e308]])


def test_tiny_values_beside_ordinary_ones_are_fine():
    assert search([[3e-200, 2], [1e-200, 1]], [[0, 0]]) == ([1, 0], [1, 2])


@any_algorithm
@pytest.mark.parametrize("k", [2, 3, 5])
def test_equal_distances_go_by_row_number(algorithm, k):
    indices, _ = search(column(1, -1, 1, -1, 0.5), [[0]], k, algorithm=algorithm)
    assert indices == [4, 0, 1, 2, 3][:k]


@any_algorithm
@pytest.mark.parametrize("n_jobs", [1, 2, 5])
def test_many_ties_have_one_answer(rng, algorithm, n_jobs):
    rows, queries = rng.integers(0, 3, (5000, 7)), rng.integers(0, 3, (300, 7))
    expected = [((rows - query) ** 2).sum(axis=1).argsort(kind="stable")[:5] for query in queries]
    model = NearestNeighbors(algorithm=algorithm, n_jobs=n_jobs).fit(rows)
    assert_array_equal(model.kneighbors(queries, return_distance=False), expected)


@pytest.mark.parametrize(("vote_ties", "label"), [("smallest", "a"), ("nearest", "z")])
def test_drawn_vote(vote_ties, label):
    model = KNeighborsClassifier(2, vote_ties=vote_ties).fit([[1], [3]], ["z", "a"])
    assert model.predict([[0]]).tolist() == [label]


@pytest.mark.parametrize("n_rows", [100, 100_000])
def test_every_tied_row_can_vote(n_rows):
    labels = np.where(np.arange(n_rows) < n_rows // 10, "A", "B")
    model = KNeighborsClassifier(5, distance_ties="all").fit(np.ones((n_rows, 2)), labels)
    assert model.predict_proba([[0, 0]]).tolist() == [[0.1, 0.9]]


def test_self_is_left_out_by_row_number():
    _, indices = NearestNeighbors(n_neighbors=2).fit(column(5, 5, 5, 9)).kneighbors()
    assert indices.tolist() == [[1, 2], [0, 2], [0, 1], [0, 1]]


def test_leave_one_out():
    model = KNeighborsClassifier(1).fit(column(0, 1, 10, 11), list("aabb"))
    assert model.predict(None).tolist() == list("aabb")


def test_only_exact_matches_vote_under_distance_weights():
    model = KNeighborsRegressor(3, weights="distance").fit(column(4, 4, 6), [10, 20, 99])
    assert model.predict([[4]]).tolist() == [15]


@pytest.mark.parametrize("estimator", [KNeighborsClassifier, KNeighborsRegressor])
def test_all_weights_zero_is_an_error(estimator):
    model = estimator(3, weights=lambda d: d > 3).fit(column(4, 4, 6), [10, 20, 99])
    with pytest.raises(ValueError, match=r"Query 1 .* zero weight"):
        model.predict([[0], [4]])


def test_a_zero_vector_is_at_one_under_cosine():
    assert search([[0, 0], [-1, 0], [2, 0]], [[1, 0]], metric="cosine") == ([2, 0, 1], [0, 1, 2])


@any_algorithm
def test_a_radius_equal_to_a_distance_includes_its_row(rng, algorithm):
    model = NearestNeighbors(algorithm=algorithm).fit(rng.normal(size=(500, 6)))
    queries = rng.normal(size=(100, 6))
    distances, indices = model.kneighbors(queries, 3)
    _, within = model.radius_neighbors(queries, distances[:, 2])
    assert_array_equal(np.stack(within), indices)


def test_feature_weights():
    assert search([[3, 0], [0, 2]], [[0, 0]], metric_params={"w": [1, 4]}) == ([0, 1], [3, 4])


def test_the_date_line():
    rows, query = np.radians([[0, 170], [0, -179]]), np.radians([[0, 179]])
    indices, distances = search(rows, query, metric="haversine")
    assert indices == [1, 0]
    assert_allclose(np.degrees(distances), [2, 9])
    with pytest.raises(ValueError, match=r"column order.*degrees"):
        search(rows, [[48.9, 2.4]], metric="haversine")


def test_missing_values():
    found = search([[1, np.nan], [4, 4]], [[2, 4]], metric="nan_euclidean")
    assert found == ([0, 1], [math.sqrt(2), 2])


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, None])
def test_a_value_that_is_not_finite_names_its_row(value):
    good, bad = [[0, 0], [1, 1], [2, 2]], [[0, 0], [1, 1], [2, value]]
    for rows, queries in [(bad, good), (good, bad)]:
        with pytest.raises(ValueError, match="row 2"):
            cknn.knn(queries, rows, [0, 1, 0], 1)
        with pytest.raises(ValueError, match="row 2"):
            search(rows, queries)


@pytest.mark.parametrize(
    "labels",
    [
        [0, 1, np.nan],
        [0, 1, None],
        ["a", "b", None],
        ["a", "b", np.nan],
        np.array(["2020", "2021", "NaT"], "datetime64[Y]"),
        np.ma.array([0, 1, 2], mask=[0, 0, 1]),
        pd.Series(["a", "b", None], dtype="category"),
        pd.Series(["a", "b", pd.NA], dtype=object),
        pd.Series([0, 1, None], dtype="Int64"),
    ],
)
def test_a_missing_label_names_its_row(labels):
    with pytest.raises(ValueError, match="row 2"):
        KNeighborsClassifier(1).fit(column(0, 1, 2), labels)


def test_sizes():
    rows, labels = column(0, 1, 2), [0, 1, 1]
    assert cknn.knn([[0]], rows, labels, 3).tolist() == [1]
    for arguments, message in [
        (([[0]], rows, labels, 4), "k = 4 is more than the 3 rows"),
        (([[0]], rows, labels, 0), "k must be an integer of at least 1, not 0"),
        (([[0]], rows, labels, 2.5), "k must be an integer of at least 1, not 2.5"),
        (([[0]], rows[:0], [], 1), "X has no rows"),
        (([[0]], rows[:, :0], labels, 1), "X has no columns"),
        (([[0, 0]], rows, labels, 1), "test_data has 2 features, but knn is expecting 1"),
        (([[0]], rows, labels[:2], 1), "3 and 2 rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            cknn.knn(*arguments)


@any_algorithm
def test_duplicates_need_no_deep_stack(algorithm):
    rows, found = np.repeat([-3.0, -2.0], 150_000)[:, None], []
    thread = threading.Thread(
        target=lambda: found.extend(search(rows, [[-2.1]], 2, algorithm=algorithm)[0])
    )
    usual = threading.stack_size(256 * 1024)
    try:
        thread.start()
    finally:
        threading.stack_size(usual)
    thread.join()
    assert found == [150_000, 150_001]


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_a_text_column_is_named(dtype):
    frame = pd.DataFrame({"x": [1.0, 2.0], "price": pd.Series(["1,5", "2"], dtype=dtype)})
    with pytest.raises(ValueError, match=r"Column 'price' of X holds text, such as '1,5'"):
        NearestNeighbors().fit(frame)


def test_swapped_columns_are_named():
    frame = pd.DataFrame({"x": [0, 1], "y": [2, 3]})
    message = r"\['y', 'x'\] where they have \['x', 'y'\]"
    with pytest.raises(ValueError, match=message):
        KNeighborsClassifier(1).fit(frame, [0, 1]).predict(frame[["y", "x"]])
    with pytest.raises(ValueError, match=message):
        cknn.knn(frame[["y", "x"]], frame, [0, 1], 1)


@pytest.mark.parametrize("estimator", [KNeighborsClassifier, KNeighborsRegressor])
def test_overwriting_the_training_arrays_changes_nothing(rng, estimator):
    X, y, queries = rng.random((99, 3)), rng.integers(0, 3, 99) * 1.0, rng.random((30, 3))
    w, row_weight = rng.random(3), rng.random(99)
    model = estimator(metric_params={"w": w}).fit(X, y, row_weight=row_weight)
    before = model.predict(queries)
    for array in (X, y, w, row_weight):
        array[:] = 1
    assert_array_equal(model.predict(queries), before)


def test_byte_queries_are_not_widened(rng):
    queries = np.broadcast_to(rng.integers(0, 256, 500, np.uint8), (500_000, 500))
    model = KNeighborsClassifier(1, n_jobs=2).fit(
        rng.integers(0, 256, (10, 500), np.uint8), range(10)
    )
    labels, peak = peak_memory(lambda: model.predict(queries))
    assert (labels == model.predict(queries[:1])).all()
    assert peak < labels.nbytes + 64e6


def test_many_classes_need_no_table(rng):
    X, y = rng.random((70_000, 2)), rng.permutation(70_000)
    labels, peak = peak_memory(lambda: cknn.knn(X, X, y, 1, n_jobs=2))
    assert_array_equal(labels, y)
    assert peak < 64e6


@pytest.mark.slow
def test_more_than_2_to_the_32_values(tmp_path):
    rows = np.memmap(tmp_path / "rows", np.uint8, "w+", shape=(2**25 + 1, 128))
    rows[-1] = 7
    assert search(rows, rows[-1:], 1, copy_X=False) == ([2**25], [0])

"""Rows and labels as people hold them give the answer of the clean arrays."""

import datetime
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import cknn
from cknn import KNeighborsClassifier, NearestNeighbors

NAMES = ["a", "b", "c"]


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def frame(array):
    return pd.DataFrame(array, columns=NAMES)


def unsorted_with_repeats(array):
    """Each entry as two halves, with the columns in falling order."""
    n, d = array.shape
    columns = np.tile(np.arange(d)[::-1], 2 * n)
    halves = np.tile(array[:, ::-1] / 2, 2).ravel()
    return sparse.csr_matrix((halves, columns, np.arange(n + 1) * 2 * d), shape=(n, d))


ROWS = {
    "lists": np.ndarray.tolist,
    "tuples": lambda a: tuple(map(tuple, a)),
    "objects": lambda a: a.astype(object),
    "decimals": lambda a: [[Decimal(x) for x in row] for row in a.tolist()],
    "fortran": np.asfortranarray,
    "strided": lambda a: np.repeat(np.repeat(a[::-1], 2, 0), 2, 1)[::-2, ::2],
    "read-only": read_only,
    "masked": np.ma.array,
    **{name: lambda a, name=name: a.astype(name) for name in [">f8", ">i2", "f2", "u1", "g"]},
    "frame": frame,
    "mixed frame": lambda a: frame(a).astype({"a": "uint8", "b": "float32", "c": "category"}),
    "nullable": lambda a: frame(a).astype("Int64"),
    "arrow frame": lambda a: frame(a).astype("double[pyarrow]"),
    "arrow table": lambda a: pa.table(dict(zip(NAMES, a.T, strict=True))),
    "polars": lambda a: pytest.importorskip("polars").DataFrame(a, schema=NAMES, orient="row"),
    "csr": sparse.csr_matrix,
    "coo array": sparse.coo_array,
    "unsorted csr": unsorted_with_repeats,
}


@pytest.mark.parametrize("container", ROWS)
def test_rows(rng, container):
    X, queries = rng.integers(0, 9, (60, 3)) * 1.0, rng.integers(0, 9, (20, 3)) * 1.0
    y, convert = rng.integers(0, 3, 60), ROWS[container]
    found = NearestNeighbors().fit(convert(X)).kneighbors(convert(queries))
    assert_array_equal(found, NearestNeighbors().fit(X).kneighbors(queries))
    assert_array_equal(cknn.knn(convert(queries), convert(X), y, 3), cknn.knn(queries, X, y, 3))


@pytest.mark.parametrize("copy_X", [True, False])
def test_memory_mapped_rows(rng, tmp_path, copy_X):
    X = rng.random((300, 3), np.float32)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    model = NearestNeighbors(copy_X=copy_X).fit(mapped)
    assert_array_equal(model.kneighbors(mapped), NearestNeighbors().fit(X).kneighbors(X))
    assert np.shares_memory(model.__getstate__()["model"]["rows"], mapped) != copy_X


@pytest.mark.parametrize("dtype", ["f4", "u1"])
@pytest.mark.parametrize("container", [np.asarray, frame])
def test_narrow_types_are_not_widened(container, dtype):
    model = NearestNeighbors().fit(container(np.ones((9, 3), dtype)))
    assert model.__getstate__()["model"]["rows"].dtype == dtype


@pytest.mark.parametrize("is_one_array", [True, False])
def test_a_large_frame_is_copied_once(rng, is_one_array):
    X = rng.random((3000, 100))
    table = pd.DataFrame(X) if is_one_array else pd.DataFrame(dict(enumerate(X.T)), copy=False)
    tracemalloc.start()
    model = NearestNeighbors(metric=lambda a, b: 0).fit(table)  # a function needs no index
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * X.nbytes
    assert_array_equal(model.__getstate__()["model"]["rows"], X)


def test_a_frame_can_change_after_fit(rng):
    X = rng.random((20, 3))
    table = pd.DataFrame(X, copy=False)
    model = NearestNeighbors().fit(table)
    before = model.kneighbors()
    X[:] = 0
    assert_array_equal(model.kneighbors(), before)


def test_a_sparse_matrix_is_left_as_it_was(rng):
    matrix = unsorted_with_repeats(rng.random((9, 3)))
    indices = matrix.indices.copy()
    NearestNeighbors().fit(matrix).kneighbors(matrix)
    assert_array_equal(matrix.indices, indices)


def test_a_sparse_matrix_with_a_stray_column_is_refused():
    matrix = sparse.csr_matrix(np.eye(3))
    matrix.indices[1] = 99
    with pytest.raises(ValueError, match="X is not a valid sparse matrix"):
        NearestNeighbors().fit(matrix)


@pytest.mark.parametrize(
    "rows",
    [
        np.ma.array([[1, 0], [4, 4]], mask=[[0, 1], [0, 0]]),
        pd.DataFrame([[1, None], [4, 4]], dtype="Int64"),
        pd.DataFrame({0: [1, 4], 1: pd.Categorical([None, 4])}),
        pd.DataFrame([[1, pd.NA], [4, 4]], dtype=object),
    ],
)
def test_each_way_of_marking_a_gap_means_nan(rows):
    distances, _ = NearestNeighbors(metric="nan_euclidean").fit(rows).kneighbors([[2, 4]], 2)
    assert distances.tolist() == [[2**0.5, 2]]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[1, 2], [3]], "same length"),
        ([1, 2], "Reshape your data"),
        (np.ones((2, 2, 2)), "dim 3"),
        ([[1, 2], [3, "4"]], "Column 1 of X holds text, such as '4' in row 1"),
        (pd.DataFrame({"day": pd.to_datetime(["2020-01-01"])}), "Column 'day' of X holds datetime"),
        ([[1j]], "Complex"),
    ],
)
def test_what_is_not_a_table_of_numbers(rows, message):
    with pytest.raises(ValueError, match=message):
        NearestNeighbors().fit(rows)


def objects(*values):
    return np.fromiter(values, object)


@pytest.mark.parametrize(
    "labels",
    [
        ["pear", "apple", "pear", "fig"],
        (True, False, True, True),
        [3.0, -0.0, 0.0, -7.0],
        np.array([2**63 + 1, 2**63, 5, 5], np.uint64),
        np.array([3, -1, 3, 0], ">i2"),
        np.array([9, 0, 8, 0, 9, 0, 7, 0], np.int8)[::2],
        np.array([b"b", b"a", b"b", b"a long one, of many bytes"]),
        np.array(["2021", "2020", "2021", "1999"], "datetime64[Y]"),
        objects((1, 2), (0, 5), (1, 2), (1, 1)),
        objects([1, 2], [0, 5], [1, 2], [1, 1]),
        objects(*(datetime.date(2020, 1, day) for day in (3, 1, 3, 2))),
        pd.Series(["pear", "apple", "pear", "fig"]),
        pd.Series(["pear", "apple", "pear", "fig"], dtype="string[pyarrow]"),
        pd.Series(pd.Categorical(["b", "a", "b", "c"], categories=["unused", "c", "b", "a"])),
        pd.Categorical([5, 3, 5, 4]),
        pd.Series([5, 3, 5, 4], dtype="Int64"),
    ],
)
def test_labels_come_back_as_given(labels):
    rows, expected = np.arange(4)[:, None], np.asarray(labels)
    model = KNeighborsClassifier(1).fit(rows, labels)
    predicted = model.predict(rows)
    assert predicted.tolist() == expected.tolist()
    assert predicted.dtype.kind == expected.dtype.kind
    assert model.classes_.tolist() == np.unique(expected).tolist()
    assert model.score(rows, labels) == 1


@pytest.mark.parametrize("dtype", ["i4", "i8", "U12", object])
def test_thousands_of_classes(rng, dtype):
    labels = (rng.integers(0, 9000, 20_000) << 16).astype(dtype)
    rows = np.arange(len(labels))[:, None]
    model = KNeighborsClassifier(1).fit(rows, labels)
    assert_array_equal(model.classes_, np.unique(labels))
    assert_array_equal(model.predict(rows), labels)


@pytest.mark.parametrize(
    ("labels", "error", "message"),
    [
        ([1, 2.5], ValueError, "continuous: row 1 holds 2.5. Use a regressor"),
        (objects(1, 2.5), ValueError, "continuous"),
        ([1, np.inf], ValueError, "row 1 holds inf"),
        ([1, "a"], TypeError, "one sortable type"),
        (["a", 1], TypeError, "one sortable type"),
    ],
)
def test_what_is_not_a_class(labels, error, message):
    with pytest.raises(error, match=message):
        KNeighborsClassifier(1).fit([[0], [1]], labels)


def test_feature_names():
    table = frame(np.eye(3))
    model = NearestNeighbors(n_neighbors=1).fit(table)
    assert model.feature_names_in_.tolist() == NAMES
    with pytest.raises(ValueError, match=r"new are \['z'\], and missing are \['b'\]"):
        model.kneighbors(table.rename(columns={"b": "z"}))
    with pytest.warns(UserWarning, match="does not have valid feature names") as caught:
        model.kneighbors(np.eye(3))
    assert caught[0].filename == __file__
    assert not hasattr(model.fit(np.eye(3)), "feature_names_in_")


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ({"a": [1, 2]}, "not dict"),
        (None, "not NoneType"),
        (["some words", "more words"], "holds text"),
        ([{"a": 1}, {"a": 2}], "holds records"),
        (frame(np.eye(2, 3)).to_records(), "holds records"),
    ],
)
def test_what_is_not_a_table_is_named(rows, cause):
    with pytest.raises(ValueError, match=cause):
        NearestNeighbors().fit(rows)


def test_a_lazy_frame_is_named():
    with pytest.raises(ValueError, match="in memory, not LazyFrame"):
        NearestNeighbors().fit(pytest.importorskip("polars").LazyFrame({"a": [1, 2]}))


@pytest.mark.parametrize("shape", [(3, 30_000), (30_000, 3)])
@pytest.mark.parametrize("first_type", [bool, np.float32])
def test_frames_with_boolean_columns(rng, shape, first_type):
    rows = rng.random(shape) < 0.5
    table = pd.DataFrame(rows)
    table[0] = table[0].astype(first_type)
    found = NearestNeighbors(n_neighbors=3).fit(table).kneighbors(table[:2])
    assert_array_equal(found, NearestNeighbors(n_neighbors=3).fit(rows).kneighbors(rows[:2]))


def test_the_order_of_columns_is_checked_if_only_some_names_are_text():
    table = pd.DataFrame(np.eye(3), columns=["age", 0, 1])
    model = NearestNeighbors(n_neighbors=1).fit(table)
    assert model.kneighbors(table)[1].tolist() == [[0], [1], [2]]
    with pytest.raises(ValueError, match="same order"):
        model.kneighbors(table[[0, 1, "age"]])


def test_outputs_of_different_kinds_keep_them():
    X, y = [[0], [1]], pd.DataFrame({"size": [7, 8], "day": np.array([0, 1], "M8[s]")})
    model = KNeighborsClassifier(1).fit(X, y)
    assert model.predict([[1]]).tolist() == [[8, np.datetime64(1, "s")]]
    assert model.score(X, y) == 1


def test_a_classifier_is_not_scored_against_fractions():
    with pytest.raises(ValueError, match="looks continuous"):
        KNeighborsClassifier(1).fit([[0], [1]], [0, 1]).score([[0], [1]], [0.1, 0.9])


@pytest.mark.parametrize("dtype", ["UInt8", "Int64", "Float32"])
def test_a_polars_null_is_missing_in_any_type(dtype):
    polars = pytest.importorskip("polars")
    table = polars.DataFrame({"a": [1, 4], "b": [None, 4]}).cast(getattr(polars, dtype))
    model = NearestNeighbors(n_neighbors=2, metric="nan_euclidean").fit(table)
    assert_array_equal(model.kneighbors(table[1:]), [[[0, np.sqrt(18)]], [[1, 0]]])

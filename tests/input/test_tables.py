"""Tables of vectors and of sparse columns, and what users are told about bad input."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.utils.validation import has_fit_parameter

import cknn
from cknn import KNeighborsClassifier, NearestNeighbors
from cknn.spatial import cKDTree


def fixed_size_list(array):
    return pa.FixedSizeListArray.from_arrays(array.ravel(), array.shape[1])


def polars():
    return pytest.importorskip("polars")


VECTORS = {
    "series": lambda a: pd.Series(list(a)),
    "series of lists": lambda a: pd.Series(a.tolist(), range(5, 5 + len(a))),
    "frame": lambda a: pd.DataFrame({"e": list(a)}),
    "beside a number": lambda a: pd.DataFrame({"e": list(a[:, :2]), "x": a[:, 2]}),
    "arrow frame": lambda a: pa.table({"e": fixed_size_list(a)}).to_pandas(
        types_mapper=pd.ArrowDtype
    ),
    "arrow array": fixed_size_list,
    "arrow table": lambda a: pa.table({"e": fixed_size_list(a)}),
    "polars array": lambda a: polars().DataFrame({"e": a}),
    "polars list": lambda a: polars().DataFrame({"e": a.tolist()}),
    "polars series": lambda a: polars().Series(a.tolist()),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("container", VECTORS)
def test_a_column_of_vectors_is_a_table(rng, container):
    X, convert = rng.random((20, 3)), VECTORS[container]
    expected, model = (
        NearestNeighbors().fit(X).kneighbors(X[:4]),
        NearestNeighbors().fit(convert(X)),
    )
    assert model.n_features_in_ == 3
    assert_array_equal(model.kneighbors(convert(X[:4])), expected)
    assert_array_equal(model.kneighbors(X[:4]), expected)


@pytest.mark.parametrize(
    ("vectors", "message"), [([[1, 2], [3]], "same length"), ([None, [1, 2]], "NaN: row 0")]
)
def test_vectors_must_be_whole(vectors, message):
    with pytest.raises(ValueError, match=message):
        NearestNeighbors().fit(pd.DataFrame({"e": vectors}))


@pytest.mark.parametrize("name", ["column_names", "filled", "columns", "to_pylist"])
def test_a_column_can_have_any_name(name):
    table = pd.DataFrame({name: [0, 5], "b": [1, 2]})
    model = KNeighborsClassifier(1).fit(table, table)
    assert model.feature_names_in_.tolist() == [name, "b"]
    assert_array_equal(model.predict(table), table)


def dummies(rng, n_rows, n_values):
    table = pd.DataFrame({"x": rng.random(n_rows), "c": rng.integers(0, n_values, n_rows)})
    return pd.get_dummies(table, columns=["c"], sparse=True)


def test_a_sparse_frame_stays_sparse(rng):
    table = dummies(rng, 10_000, 500)
    tracemalloc.start()
    NearestNeighbors(n_jobs=1, verify=False).fit(table).kneighbors(table[:50])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < table.size * 8 / 4


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "params",
    [
        *({"metric": name} for name in ["l1", "cosine", "correlation", "seuclidean", "canberra"]),
        {"metric": "cosine", "metric_params": {"w": np.arange(1, 7)}},
        {"metric": lambda a, b: sum(abs(a - b))},
        {"algorithm": "kd_tree"},
    ],
)
def test_a_sparse_frame_serves_every_metric(rng, params):
    table = dummies(rng, 40, 5)
    dense = table.astype(dict.fromkeys(table.columns[1:], bool)).apply(np.asarray)
    expected = NearestNeighbors(**params).fit(dense).kneighbors(dense)
    for rows, queries in [(table, table), (table, dense), (dense, table)]:
        assert_array_equal(NearestNeighbors(**params).fit(rows).kneighbors(queries), expected)


def test_what_a_sparse_frame_leaves_out_keeps_its_value():
    zeros = pd.DataFrame([[0, 3], [3, 0]]).astype(pd.SparseDtype(int, 0))
    assert NearestNeighbors(metric="precomputed").fit(zeros).kneighbors(zeros, 1)[0].max() == 0
    ones = pd.DataFrame([[1, 3]]).astype(pd.SparseDtype(int, 1))
    assert NearestNeighbors().fit(ones).kneighbors([[1, 3]], 1)[0] == 0


def test_the_text_that_is_no_number_is_cited():
    with pytest.raises(ValueError, match=r"Column 'hp' of X holds text, such as '\?' in row 1"):
        NearestNeighbors().fit(pd.DataFrame({"hp": ["130", "?", "95"]}))


@pytest.mark.parametrize("kind", [KNeighborsClassifier, cknn.RadiusNeighborsRegressor])
def test_sample_weight_points_to_row_weight(kind):
    with pytest.raises(TypeError, match="Pass row_weight"):
        kind().fit([[0]], [0], sample_weight=[1])
    assert not has_fit_parameter(kind(), "sample_weight")
    assert has_fit_parameter(kind(), "row_weight")


@pytest.mark.parametrize("container", [np.array, list])
@pytest.mark.parametrize("order", ["Xyqk", "Xqyk", "qyXk", "kXyq", "Xykq"])
def test_knn_gives_the_order_of_its_arguments(container, order):
    tables = {"X": [[0, 0], [1, 1], [2, 2]], "y": ["a", "b", "b"], "q": [[0, 1], [1, 1]]}
    arguments = {name: container(table) for name, table in tables.items()} | {"k": 1}
    with pytest.raises(ValueError, match=r"knn\(test_data, X, y, k\)"):
        cknn.knn(*(arguments[name] for name in order))


def test_whole_floats_that_nearly_all_differ_suggest_regression():
    X, prices = np.arange(30)[:, None], np.arange(30) * 100.0
    with pytest.warns(UserWarning, match="Use a regressor") as caught:
        KNeighborsClassifier().fit(X, prices)
    assert caught[0].filename == __file__
    with pytest.warns(UserWarning, match="Use a regressor"):
        cknn.knn(X, X, prices, 1)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        KNeighborsClassifier().fit(X, prices.astype(int)).fit(X, prices // 1000)


@pytest.mark.parametrize("container", [pa.Table, pa.RecordBatch])
@pytest.mark.parametrize("index_name", [None, "id"])
def test_arrow_s_copy_of_a_pandas_index_is_no_column(rng, container, index_name):
    frame = pd.DataFrame(rng.random((30, 2)), columns=["a", "b"]).sample(frac=1, random_state=0)
    frame = frame.rename_axis(index_name)
    table = container.from_pandas(frame)
    assert table.num_columns == 3
    for call in [
        lambda X: cknn.NearestNeighbors().fit(X).kneighbors(frame),
        lambda X: cknn.NearestNeighbors(metric="gower").fit(frame).kneighbors(X),
        lambda X: cknn.KNeighborsRegressor().fit(frame, X).predict(frame),
        lambda X: cknn.KNeighborsRegressorCV(metric="gower", cv=2).fit(X, frame["a"]).best_score_,
        lambda X: cknn.KNNImputer().fit_transform(X),
        lambda X: cKDTree(X).query(X, 2),
    ]:
        np.testing.assert_array_equal(call(table), call(frame))

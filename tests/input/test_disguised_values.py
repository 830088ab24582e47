"""Values that are not what their bytes suggest: booleans, gaps and very large integers."""

import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import cknn
from cknn import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors

ROWS = [[0], [1], [10], [11]]
T = 1_700_000_000_000_000_000


def booleans(values):
    return np.array(values, np.uint8).view(bool)


@pytest.mark.parametrize("container", [sparse.csr_array, sparse.csc_array, sparse.coo_array])
@pytest.mark.parametrize("metric", ["euclidean", "hamming"])
def test_any_byte_is_true_in_sparse_rows(container, metric):
    plain, rows = np.eye(3), container(np.eye(3, dtype=bool))
    rows.data = booleans([255, 2, 1])
    model = NearestNeighbors(n_neighbors=3, metric=metric)
    expected = model.fit(plain).kneighbors(plain)
    assert_array_equal(model.kneighbors(rows), expected)
    assert_array_equal(model.fit(rows).kneighbors(plain), expected)
    assert_array_equal(pickle.loads(pickle.dumps(model)).kneighbors(rows), expected)


def test_any_byte_is_true_in_labels_weights_masks_and_groups():
    odd = booleans([0, 0, 255, 2])
    model = KNeighborsClassifier(1).fit(ROWS, odd)
    assert model.classes_.view(np.uint8).tolist() == [0, 1]
    assert model.score(None, odd, odd) == 1
    assert model.kneighbors([[0]], 2, mask=odd)[1].tolist() == [[2, 3]]
    assert KNeighborsRegressor(4).fit(ROWS, odd).predict([[0]]) == 0.5
    assert KNeighborsRegressor(4).fit(ROWS, [9, 9, 1, 3], row_weight=odd).predict([[0]]) == 2
    assert cknn.KNeighborsClassifierCV(ks=[1]).fit(ROWS, [0, 0, 1, 1], odd).best_score_ == 0


HIDDEN = np.ma.array([[1, 0], [4, 4]], mask=[[0, 1], [0, 0]])


@pytest.mark.parametrize(
    "rows", [list(HIDDEN), tuple(HIDDEN), HIDDEN.astype(object), list(HIDDEN.astype(object))]
)
def test_a_masked_value_is_missing_in_rows(rows):
    distances, _ = NearestNeighbors(metric="nan_euclidean").fit(rows).kneighbors([[2, 4]], 2)
    assert distances.tolist() == [[2**0.5, 2]]
    with pytest.raises(ValueError, match="NaN"):
        NearestNeighbors().fit(np.eye(2)).kneighbors(rows, 1)


@pytest.mark.parametrize("container", [np.ma.array, list])
def test_a_masked_value_is_missing_in_other_arguments(container):
    hidden = np.ma.array([1, 1, 1, 1], mask=[0, 1, 0, 0])
    values, model = container(hidden), KNeighborsRegressor(1).fit(ROWS, [1, 2, 3, 4])
    search = NearestNeighbors().fit(ROWS)
    for call, message in [
        (lambda: model.fit(ROWS, [1, 2, 3, 4], row_weight=values), "nan for row 1"),
        (lambda: model.score(ROWS, [1, 2, 3, 4], values), "nan for row 1"),
        (lambda: model.fit(ROWS, container(hidden[:, None])), "row 1"),
        (
            lambda: KNeighborsClassifier(1).fit(
                ROWS, container(np.ma.column_stack([hidden, hidden]))
            ),
            "row 1",
        ),
        (lambda: search.radius_neighbors(ROWS, values), "nan for query 1"),
        (lambda: search.kneighbors(ROWS, 1, mask=container(hidden > 0)), "mask has a gap"),
        (lambda: NearestNeighbors(metric_params={"w": values}).fit(np.eye(4)), "column 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.skipif(not hasattr(getattr(np, "dtypes", None), "StringDType"), reason="old NumPy")
@pytest.mark.parametrize("gap", [np.nan, None, pd.NA])
def test_a_missing_string_is_a_missing_label(gap):
    labels = np.array(["a", gap, "b", "b"], np.dtypes.StringDType(na_object=gap))
    with pytest.raises(ValueError, match=r"missing value .* in row 1"):
        KNeighborsClassifier(1).fit(ROWS, labels)


@pytest.mark.parametrize("container", [lambda array: array, lambda a: pa.chunked_array([a])])
def test_a_null_in_an_arrow_dictionary_is_missing(container):
    labels = container(pa.array(["a", None, "b", "b"]).dictionary_encode())
    for y in (
        labels,
        pa.table({"a": labels, "b": labels}),
        pd.Series(pd.arrays.ArrowExtensionArray(labels)),
    ):
        with pytest.raises(ValueError, match=r"missing value .* in row 1"):
            KNeighborsClassifier(1).fit(ROWS, y)
    table = pa.table({"a": container(pa.array([5, None, 7]).dictionary_encode())})
    for rows in (table, table.to_pandas(types_mapper=pd.ArrowDtype)):
        with pytest.raises(ValueError, match="NaN"):
            NearestNeighbors().fit(rows)


def polars_frame(columns):
    return pytest.importorskip("polars").DataFrame(columns)


def beside_floats(times):
    return {"x": [0.5] * len(times), "t": times}


TIMES = {
    "int64": lambda times: np.array(times)[:, None],
    "negative": lambda times: -np.array(times)[:, None],
    "uint64": lambda times: np.array(times, np.uint64)[:, None] + np.uint64(2**63),
    "lists": lambda times: [[0.5, t] for t in times],
    "huge": lambda times: [[8 * T + t] for t in times],
    "objects": lambda times: np.array([[0.5, t] for t in times], object),
    "sparse": lambda times: sparse.csr_array([[0, t] for t in times]),
    "frame": lambda times: pd.DataFrame(beside_floats(times)),
    "nullable": lambda times: pd.DataFrame(beside_floats(times)).convert_dtypes(),
    "sparse frame": lambda times: pd.DataFrame(beside_floats(times)).astype(
        {"x": pd.SparseDtype(float, 0), "t": pd.SparseDtype(int, 0)}
    ),
    "arrow": lambda times: pa.table(beside_floats(times)),
    "polars": lambda times: polars_frame(beside_floats(times)),
    "in vectors": lambda times: pd.DataFrame({"v": [[0.5, t] for t in times]}),
    "beside vectors": lambda times: pd.DataFrame({"v": [[0.5, 1]] * len(times), "t": times}),
}


@pytest.mark.parametrize("container", TIMES)
def test_unequal_integers_are_never_rounded_onto_one_value(container):
    convert, refused = TIMES[container], r"cannot tell apart.*Subtract"
    with pytest.raises(ValueError, match=refused):
        NearestNeighbors().fit(convert([T + 100, T + 1, T + 50]))
    apart = convert([T + 10**9 + 1, T + 1, T + 1])
    model = NearestNeighbors(n_neighbors=1).fit(apart)
    for kept in (model, pickle.loads(pickle.dumps(model))):
        assert kept.kneighbors(convert([T + 10**9 + 1, T + 10**6]))[1].tolist() == [[0], [1]]
        for query in (T, T + 2):
            with pytest.raises(ValueError, match=refused):
                kept.kneighbors(convert([query]))
    with pytest.raises(ValueError, match=refused):
        cknn.knn(convert([T]), apart, [0, 1, 1], 1)


@pytest.mark.parametrize(
    "rows",
    [
        pd.DataFrame({"t": pd.array([T, None, T + 1], "Int64")}),
        pa.table({"t": [T, None, T + 1]}),
        np.ma.array([[T], [0], [T + 1]], mask=[[0], [1], [0]]),
    ],
)
def test_large_integers_are_seen_beside_missing_values(rows):
    with pytest.raises(ValueError, match="cannot tell apart"):
        NearestNeighbors(metric="nan_euclidean").fit(rows)


@pytest.mark.parametrize(
    "labels",
    [
        [2**63, 2**63 + 1, -1, -1],
        pd.DataFrame({"a": [T, T + 1, 0, 0], "b": [1.0, 1, 2, 2]}),
        pa.table({"a": [T, T + 1, 0, 0], "b": [1.0, 1, 2, 2]}),
    ],
)
def test_large_labels_stay_apart(labels):
    first, second = KNeighborsClassifier(1).fit(ROWS, labels).predict(ROWS).reshape(4, -1)[:2, 0]
    assert second - first == 1

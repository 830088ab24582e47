"""Each error or warning that gives advice is provoked here, and then the advice is followed.

A test quotes the advice in `error` or `warning`. Any other warning fails it, so that advice cannot
lead from one message to the next.
"""

import ctypes
import pickle
import re

import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.spatial
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.neighbors import KernelDensity
from sklearn.preprocessing import StandardScaler

import cknn
from cknn import KNeighborsClassifier, KNeighborsClassifierCV, KNeighborsRegressor, NearestNeighbors
from cknn.spatial import cKDTree

pytestmark = pytest.mark.filterwarnings("error")

NAN = np.nan
# Row 1 is the nearest to the query, at 1.
X = np.array([[0.0, 0.0], [3.0, 4.0], [9.0, 1.0], [8.0, 8.0]])
Y = np.array([0, 0, 1, 1])
QUERY = np.array([[3.0, 5.0]])
FRAME = pd.DataFrame(X, columns=["a", "b"])
ROW = ctypes.POINTER(ctypes.c_double)
Compiled = ctypes.CFUNCTYPE(ctypes.c_double, ROW, ROW, ctypes.c_ssize_t)
MANHATTAN = Compiled(lambda a, b, n: sum(abs(a[i] - b[i]) for i in range(n)))


def quoting(phrases):
    return ".*".join(map(re.escape, phrases))


def error(*phrases):
    return pytest.raises(Exception, match=quoting(phrases))


def warning(*phrases):
    return pytest.warns(Warning, match=quoting(phrases))


def first(model, query=QUERY, **options):
    """The distance and the number of the first query's nearest row."""
    distances, rows = model.kneighbors(query, 1, **options)
    return distances[0, 0], rows[0, 0]


def nearest(rows=X, query=QUERY, **params):
    return first(NearestNeighbors(**params).fit(rows), query)


# Shapes and containers


def test_one_dimension():
    with error("(1, -1) if it is one row", "(-1, 1) if it is one column", "frame.iloc[[0]]"):
        nearest(X, QUERY[0])
    assert nearest(X, QUERY[0].reshape(1, -1)) == (1, 1)
    assert nearest(X[:, 1].reshape(-1, 1), [[5]]) == (1, 1)
    assert nearest(FRAME, FRAME.iloc[[2]]) == (0, 2)


@pytest.mark.parametrize(
    "records", [FRAME.to_dict("records"), FRAME.to_records(index=False)], ids=type
)
def test_records(records):
    with error("Pass pandas.DataFrame(X)"):
        nearest(records)
    assert nearest(pd.DataFrame(records), FRAME.iloc[[2]]) == (0, 2)


def test_numbers_as_text():
    text = X.astype(str)
    for given in (text, text[:, 0]):
        with error("convert it to numbers"):
            nearest(given)
    assert nearest(text.astype(float)) == (1, 1)


@pytest.mark.parametrize("column", [list("wxyz"), pd.date_range("2024-01-01", periods=4)], ids=type)
def test_mixed_columns(column):
    frame = FRAME.assign(c=column)
    with error("use metric='mixed'"):
        nearest(frame)
    model = NearestNeighbors(metric="gower").fit(frame)
    assert first(model, frame[2:]) == (0, 2)


def test_vectors_under_gower():
    polars = pytest.importorskip("polars")
    with error("Give each its own column"):
        nearest(polars.DataFrame({"both": X}), metric="gower")
    assert nearest(polars.from_numpy(X), polars.from_numpy(X[2:]), metric="gower") == (0, 2)


def test_a_model_of_mixed_columns_as_rows():
    frame = FRAME.assign(c=list("wxyz"))
    model = NearestNeighbors(metric="gower").fit(frame)
    with error("need metric='mixed'"):
        nearest(model)
    assert nearest(model, frame[2:], metric="gower") == (0, 2)


def test_gaps():
    rows = np.vstack([X, [NAN, 9]])
    with error("Fill in or drop missing values, or use metric='nan_euclidean' or 'mixed'"):
        nearest(rows)
    assert nearest(rows[:4]) == nearest(np.nan_to_num(rows)) == (1, 1)
    assert nearest(rows, metric="nan_euclidean") == (1, 1)
    assert nearest(rows, metric="gower") == (pytest.approx(1 / 18), 1)


def test_gaps_with_two_marks():
    rows, imputer = np.array([[0, 5], [0, -1], [0, NAN]]), cknn.KNNImputer(missing_values=-1)
    with error("X[numpy.isnan(X)] = -1"):
        imputer.fit(rows)
    rows[np.isnan(rows)] = -1
    assert imputer.fit_transform(rows).tolist() == [[0, 5]] * 3


def test_a_query_s_type_is_too_narrow_for_its_gap():
    imputer = cknn.KNNImputer(metric="gower").fit(pd.DataFrame({"a": [1], "b": [300]}))
    query = pd.DataFrame({"a": [1], "b": pd.array([None], "Int8")})
    with error("Give the column the type that it had in training"):
        imputer.transform(query)
    assert imputer.transform(query.astype({"b": "Int64"}))["b"].tolist() == [300]


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_large_integers(dtype):
    rows, query = np.array([[2**60 + 9], [2**60 + 3]], dtype), np.array([[2**60]], dtype)
    with error("the least value of them all", "convert them to float"):
        nearest(rows, query)
    least = min(rows.min(), query.min())
    assert nearest(rows - least, query - least) == (3, 1)
    assert nearest(rows.astype(float), query.astype(float)) == (0, 0)


def test_too_many_dense_columns():
    rows = np.zeros((2, 2**22 + 1), np.uint8)
    rows[0, -1] = 1
    with error("Sparse rows may have more"):
        nearest(rows)
    assert nearest(sparse.csr_array(rows), sparse.csr_array(rows[1:])) == (0, 1)


@pytest.mark.parametrize(
    "call",
    [
        lambda rows: nearest(rows, metric=MANHATTAN),
        lambda rows: nearest(rows, metric="correlation"),
        lambda rows: cknn.KNNImputer().fit_transform(rows),
        lambda rows: cKDTree(rows).query(QUERY),
    ],
)
def test_sparse_rows_where_dense_ones_are_needed(call):
    rows = sparse.csr_array(X)
    with error("Pass ", ".toarray()"):
        call(rows)
    assert_array_equal(call(rows.toarray()), call(X))


def test_what_else_takes_sparse_rows():
    rows, bits = sparse.csr_array(X), sparse.csr_array(X > 3)
    with error("or use cknn.KDTree"):
        cKDTree(rows)
    assert_array_equal(cknn.KDTree(rows).query(QUERY), ([[1]], [[1]]))
    with error("or use one of") as caught:
        nearest(rows, metric="correlation")
    for name in str(caught.value).split("one of ")[1].rstrip(".").split(", "):
        options = {"metric": name, "metric_params": {"V": [1, 2]} if name == "seuclidean" else None}
        assert nearest(bits, [[0, 1]], **options) == nearest(X > 3, [[0, 1]], **options)


def test_a_sparse_tensor():
    tensor = pytest.importorskip("torch").tensor(X).to_sparse()
    with error("Pass tensor.to_dense()"):
        nearest(tensor)
    assert nearest(tensor.to_dense()) == (1, 1)


def test_the_order_of_knn_s_arguments():
    with error("knn(test_data, X, y, k)"):
        cknn.knn(X, Y, [[9, 9]], 1)
    assert cknn.knn([[9, 9]], X, Y, 1).tolist() == [1]


# Pairing rows and columns


def fit_and_predict(rows, y):
    return KNeighborsClassifier(1).fit(rows, y).predict(rows)


def knn(rows, y):
    return cknn.knn(rows, rows, y, 1)


@pytest.mark.parametrize("predict", [fit_and_predict, knn])
def test_rows_and_labels_in_different_orders(predict):
    y = pd.Series(Y)
    shuffled, its_y = FRAME.iloc[[2, 0, 3, 1]], y.iloc[[2, 0, 3, 1]]
    with error("Pass y.loc[X.index]"):
        predict(shuffled, y)
    assert_array_equal(predict(shuffled, y.loc[shuffled.index]), its_y)

    scaled = pd.DataFrame(StandardScaler().fit_transform(shuffled))
    with error("after scaling", "pass y.to_numpy()", "only y was reordered, pass y.loc[X.index]"):
        predict(scaled, its_y)
    assert_array_equal(predict(scaled, its_y.to_numpy()), its_y)
    assert_array_equal(predict(FRAME, its_y.loc[FRAME.index]), Y)


@pytest.mark.parametrize("predict", [fit_and_predict, knn])
def test_an_index_that_cannot_pair_them(predict):
    rows, y = FRAME.set_axis([7, 3, 3, 5]), pd.Series(Y, [7, 3, 3, 5])[::-1]
    with error("Put y in the order of the rows, and pass y.to_numpy()"):
        predict(rows, y)
    assert_array_equal(predict(rows, y[::-1].to_numpy()), Y)


def test_a_mask_in_another_order():
    X_train, mask = FRAME[::-1], FRAME["a"] > 5
    model, query = NearestNeighbors().fit(X_train), FRAME[3:]
    with error("mask.loc[X_train.index]"):
        first(model, query, mask=mask)
    assert first(model, query, mask=mask.loc[X_train.index]) == (0, 0)


def test_columns_in_another_order():
    model = KNeighborsRegressor(1).fit(FRAME, FRAME)
    swapped = FRAME[["b", "a"]]
    for rows, y in [(swapped, FRAME), (FRAME, swapped)]:
        with error("Put the columns in the same order"):
            model.score(rows, y)
        assert model.score(rows[FRAME.columns], y[FRAME.columns]) == 1


def test_distances_in_another_order():
    table = pd.DataFrame(scipy.spatial.distance.cdist(X, X), list("wxyz"), list("wxyz"))
    model, queries = NearestNeighbors(metric="precomputed").fit(table), table.iloc[1:, ::-1]
    with error("in the order of the training rows' index, or pass X.to_numpy()"):
        first(model, queries)
    assert first(model, queries[table.index]) == (0, 1)
    assert first(model, queries.to_numpy()) == (0, 2)


def test_weights_whose_labels_may_be_positions():
    rows, w = pd.DataFrame(X, columns=[1, 0]), pd.Series([1, 4])
    with error("Pass an array instead"):
        nearest(rows, metric_params={"w": w})
    assert nearest(rows, metric_params={"w": w.to_numpy()}) == (2, 1)


def test_a_mask_that_keeps_too_few_rows():
    model, mask = NearestNeighbors(n_neighbors=2).fit(X), X[:, 0] == 3
    with error("Lower it, or pass max_distance=inf"):
        model.kneighbors(QUERY, mask=mask)
    assert first(model, mask=mask) == (1, 1)
    assert_array_equal(model.kneighbors(QUERY, mask=mask, max_distance=np.inf)[0], [[1, np.inf]])


def test_a_mask_of_rows_to_remove():
    model = NearestNeighbors().fit(X).remove([0])
    mask = X[1:, 0] == 3
    with error("model.row_numbers_[mask]"):
        model.remove(mask)
    assert model.remove(model.row_numbers_[mask]).row_numbers_.tolist() == [2, 3]


# Labels and votes


@pytest.mark.parametrize(("provoke", "step"), [(error, 0.5), (warning, 100.0)])
def test_labels_that_look_continuous(provoke, step):
    rows, y = np.arange(30)[:, None], np.arange(30) * step
    with provoke("Use a regressor, or give the classes as integers or strings"):
        KNeighborsClassifier(1).fit(rows, y)
    assert KNeighborsRegressor(1).fit(rows, y).predict([[3]]) == 3 * step
    assert KNeighborsClassifier(1).fit(rows, y.astype(str)).predict([[3]]) == str(3 * step)


def test_sample_weight():
    model = KNeighborsRegressor(4)
    with error("Pass row_weight"):
        model.fit(X, Y, sample_weight=[1, 1, 3, 3])
    assert model.fit(X, Y, row_weight=[1, 1, 3, 3]).predict(QUERY) == 0.75


def test_votes_of_no_weight():
    with error("Look at weights, row_weight and class_weight"):
        KNeighborsClassifier(1).fit(X, Y, row_weight=[1, 0, 1, 1]).predict(QUERY)
    assert KNeighborsClassifier(1).fit(X, Y, row_weight=[1, 1, 1, 1]).predict(QUERY) == 0


def test_an_empty_radius():
    with error("Use a larger radius, or set outlier_label"):
        cknn.RadiusNeighborsClassifier(0.5).fit(X, Y).predict(QUERY)
    assert cknn.RadiusNeighborsClassifier(1).fit(X, Y).predict(QUERY) == 0
    assert cknn.RadiusNeighborsClassifier(0.5, outlier_label=1).fit(X, Y).predict(QUERY) == 1


def test_a_query_of_nothing_but_gaps():
    model, queries = KNeighborsClassifier(1, metric="nan_euclidean"), np.array([[9, 9], [NAN, NAN]])
    with error("Fill in their values, or leave them out"):
        model.fit(X, Y).predict(queries)
    assert model.predict(np.nan_to_num(queries)).tolist() == [1, 0]
    assert model.predict(queries[:1]) == 1


def test_a_weights_function_under_a_radius():
    model = cknn.RadiusNeighborsRegressor(6, weights=lambda d: np.exp(-d)).fit(X, Y)
    with error("lambda distances: [np.exp(-d) for d in distances]"):
        model.predict(QUERY)
    model.set_params(weights=lambda distances: [np.exp(-d) for d in distances])
    far = np.exp(-(34**0.5))
    assert_allclose(model.predict(QUERY), far / (2 * far + np.exp(-1)))


def test_the_order_of_the_rows_decides():
    rows, y = np.zeros((100, 1)), np.arange(100) >= 30
    with warning("distance_ties='all'"):
        assert not cknn.knn(rows, rows, y, 5).any()
    assert KNeighborsClassifier(distance_ties="all").fit(rows, y).predict(rows).all()


def test_copies_vote_for_each_other(rng):
    source = np.tile(np.arange(200), 2)
    rows, y = rng.normal(size=(200, 3))[source], rng.integers(2, size=200)[source]
    model = KNeighborsClassifierCV([1])
    with warning("Drop the copies, or give each row and its copies one group"):
        assert model.fit(rows, y).best_score_ == 1
    assert (
        model.fit(rows, y, source).best_score_ == model.fit(rows[:200], y[:200]).best_score_ < 0.6
    )


# Choosing K


def test_groups_with_a_number_of_folds():
    rows, y, groups = np.tile(Y, 2)[:, None], np.tile(Y, 2), np.arange(8) // 4
    with error("a splitter that reads them, such as GroupKFold"):
        KNeighborsClassifierCV([1], cv=2).fit(rows, y, groups)
    for cv in (None, GroupKFold(2)):
        assert KNeighborsClassifierCV([1], cv=cv).fit(rows, y, groups).best_score_ == 1


def test_one_k_for_ks():
    rows, y = np.arange(60)[:, None] ** 2, np.arange(60) % 2
    with error("such as range(1, 51)"):
        KNeighborsClassifierCV(50).fit(rows, y)
    results = KNeighborsClassifierCV(range(1, 51)).fit(rows, y).cv_results_
    assert results["n_neighbors"].tolist() == [*range(1, 51)]


def test_a_scorer_that_asks_about_some_rows():
    def of_some_rows(model, rows, y):
        return np.mean(model.predict(rows[:2]) == y[:2])

    def of_some_predictions(model, rows, y):
        return np.mean(model.predict(rows)[:2] == y[:2])

    with error("Select from the predictions instead, or set cv to a number of folds"):
        KNeighborsClassifierCV([1], scoring=of_some_rows).fit(X, Y)
    assert KNeighborsClassifierCV([1], scoring=of_some_predictions).fit(X, Y).best_score_ == 1
    in_folds = KNeighborsClassifierCV([1], scoring=of_some_rows, cv=2).fit(X, Y)
    assert in_folds.best_score_ == cross_val_score(KNeighborsClassifier(1), X, Y, cv=2).mean()


def test_every_score_is_nan():
    with error("Look at scoring and cv"):
        KNeighborsClassifierCV([1], scoring=lambda *_: NAN).fit(X, Y)
    assert KNeighborsClassifierCV([1], scoring="accuracy").fit(X, Y).best_score_ == 0.5


@pytest.mark.parametrize(
    "score",
    [
        lambda rows, y: (
            KNeighborsClassifierCV([1], metric="nan_euclidean").fit(rows, y).best_score_
        ),
        lambda rows, y: cknn.LocalOutlierFactor(1, metric="nan_euclidean").fit_predict(rows).mean(),
    ],
)
def test_a_row_of_nothing_but_gaps(score):
    rows, y = np.array([[0], [1], [8], [9], [NAN]]), np.array([0, 0, 1, 1, 1])
    with error("Fill in its values, or leave it out"):
        score(rows, y)
    assert score(rows[:4], y[:4]) == score(np.nan_to_num(rows, nan=10), y) == 1


# Metrics


@pytest.mark.parametrize(
    ("given", "meant", "distance"),
    [("euclidian", "euclidean", 1), ("dot", "inner_product", -1), ("tanimoto", "jaccard", 0.5)],
)
def test_an_unknown_metric(given, meant, distance):
    with error(f"Did you mean {meant!r}?"):
        nearest(metric=given)
    assert nearest([[1, 0]], [[1, 1]], metric=meant) == (distance, 0)


def test_a_metric_without_a_tree():
    with error("Use algorithm='auto'"):
        nearest(metric="hamming", algorithm="kd_tree")
    assert nearest(metric="hamming", algorithm="auto") == (0.5, 1)


def test_squared():
    with warning("Use metric='sqeuclidean'"):
        nearest(metric="euclidean", metric_params={"squared": True})
    assert nearest(X, [[3, 6]], metric="sqeuclidean") == (4, 1)


def test_negative_distances():
    units = X[1:] / np.linalg.norm(X[1:], axis=1, keepdims=True)
    with error("metric='cosine' ranks as the inner product does"):
        KNeighborsClassifier(weights="distance", metric="inner_product").fit(units, Y[1:])
    by_angle = KNeighborsClassifier(3, weights="distance", metric="cosine").fit(units, Y[1:])
    by_product = NearestNeighbors(metric="inner_product").fit(units)
    assert_array_equal(by_angle.kneighbors(QUERY)[1], by_product.kneighbors(QUERY, 3)[1])


@pytest.mark.parametrize(
    ("metric", "unit"), [("sqeuclidean", 2.0**600), ("inner_product", 2.0**600)]
)
def test_values_too_large(metric, unit):
    with error("Rescale the data"):
        nearest(X * unit, QUERY * unit, metric=metric)
    assert nearest(metric=metric) == ((1, 1) if metric == "sqeuclidean" else (-64, 3))


def test_degrees_and_kilometres():
    places = [[48.88, 2.36], [51.53, -0.13], [52.53, 13.37]]  # London is 340 km from Paris
    model = NearestNeighbors(metric="haversine")
    with error("convert them with numpy.radians"):
        model.fit(places)
    model.fit(np.radians(places))
    with warning("Divide kilometres by 6371.0088, or miles by 3958.7613"):
        model.count_neighbors(radius=400)
    for radius in (400 / 6371.0088, 250 / 3958.7613):
        assert model.count_neighbors(radius=radius).tolist() == [1, 1, 0]


def test_variances_that_cannot_be_estimated():
    with error("Pass metric_params={'V': ...}"):
        nearest(sparse.csr_array(X), metric="seuclidean")
    assert nearest(sparse.csr_array(X), metric="seuclidean", metric_params={"V": [1, 4]}) == (
        0.5,
        1,
    )


def test_covariances():
    rows, query = (np.c_[each, each.sum(axis=1)] for each in (X, QUERY))
    with error("Drop it, or pass metric_params={'VI': numpy.linalg.pinv(covariance)}"):
        nearest(rows, query, metric="mahalanobis")
    V = np.cov(X.T)
    with error("Give only one"):
        nearest(metric="mahalanobis", metric_params={"V": V, "VI": np.linalg.inv(V)})
    for found in [
        nearest(rows[:, :2], query[:, :2], metric="mahalanobis"),
        nearest(
            rows, query, metric="mahalanobis", metric_params={"VI": np.linalg.pinv(np.cov(rows.T))}
        ),
        nearest(metric="mahalanobis", metric_params={"V": V}),
    ]:
        assert_allclose(found, (np.linalg.inv(V)[1, 1] ** 0.5, 1))


PACKED = {"metric": "jaccard", "metric_params": {"packed": True}}


def test_bits_that_are_not_packed():
    rows, query = np.array([[1.0, 0, 0], [1, 1, 1]]), np.array([[0.0, 1, 1]])
    with error("numpy.packbits(X != 0, axis=1)"):
        nearest(rows, query, **PACKED)
    assert nearest(*(np.packbits(x != 0, axis=1) for x in (rows, query)), **PACKED) == (1 / 3, 1)


def test_hashes_as_floats():
    hashes = [[2**63 + 1], [2**63 + 2]]
    with error("Read hashes as integers of one type"):
        nearest(np.array(hashes, float), **PACKED)
    assert nearest(np.array(hashes, np.uint64), hashes[1:], **PACKED) == (0, 1)


def test_words_of_different_widths():
    frame = pd.DataFrame({0: np.array([-128, 7], np.int8), 1: [1, 1]})
    with error("column.to_numpy().view('uint8')"):
        nearest(frame, [[0, 1]], **PACKED)
    frame[0] = frame[0].to_numpy().view("uint8")
    assert nearest(frame, [[0, 1]], **PACKED) == (0.5, 0)


def test_counts_or_packed_bits_under_jaccard():
    rows, query = np.array([[3, 0], [1, 7]], np.uint8), np.array([[3, 1]], np.uint8)
    with warning("pass X != 0", "pass metric_params={'packed': True}"):
        nearest(rows, query, metric="jaccard")
    assert nearest(rows != 0, query != 0, metric="jaccard") == (0, 1)
    assert nearest(rows, query, **PACKED) == (1 / 3, 0)


def test_several_channels():
    frame = pd.DataFrame({"x": [[0, 0, 9], [0, 1, 1]], "y": [[9, 9, 9], [8, 9, 9]]})
    array = np.array(frame.to_numpy().tolist())
    with error("'channel_axis': 1} for (series, channels, steps)"):
        nearest(array, metric="dtw")
    assert nearest(array, frame[1:], metric="dtw", metric_params={"channel_axis": 1}) == (0, 1)


def test_a_graph_that_cannot_store_zeros():
    with error("Build it as CSR"):
        nearest(sparse.dok_array((2, 2)), metric="precomputed")
    graph = sparse.csr_array(([0.0, 0.0], ([0, 1], [1, 0])))
    assert nearest(graph, None, metric="precomputed") == (0, 1)


def test_a_graph_with_too_few_neighbours():
    def search(stored, k):
        graph = cknn.kneighbors_graph(X, stored, mode="distance")
        return NearestNeighbors(metric="precomputed").fit(graph).kneighbors(None, k)

    with error("Lower n_neighbors, or compute the graph with more"):
        search(1, 2)
    for k in (1, 2):
        assert_array_equal(search(k, k), NearestNeighbors().fit(X).kneighbors(None, k))


@pytest.mark.parametrize("verify", ["auto", False])
def test_a_function_that_cannot_be_verified(rng, verify):
    def noisy(a, b):
        return cknn.euclid_dist(a, b) + 1e-9 * rng.random()

    with error("Use verify='auto' or verify=False"):
        nearest(metric=noisy, verify=True)
    assert_allclose(nearest(metric=noisy, verify=verify), (1, 1))


def test_a_compiled_function_without_types():
    function = ctypes.cast(MANHATTAN, ctypes.CFUNCTYPE(ctypes.c_int))
    function.argtypes = None
    with error("double (const double*, const double*, intptr_t)"):
        nearest(metric=function)
    function.restype, function.argtypes = ctypes.c_double, [ROW, ROW, ctypes.c_ssize_t]
    assert nearest(metric=function) == (1, 1)


def test_a_compiled_function_cannot_be_pickled():
    with error("fit again", "joblib's threading backend"):
        pickle.dumps(KNeighborsClassifier(metric=MANHATTAN))
    with joblib.parallel_backend("threading"):
        compiled, named = (
            GridSearchCV(KNeighborsClassifier(metric=metric), {"n_neighbors": [1]}, cv=2, n_jobs=2)
            for metric in (MANHATTAN, "manhattan")
        )
        assert compiled.fit(X, Y).best_score_ == named.fit(X, Y).best_score_


# Models


def test_a_model_that_must_be_fitted():
    model = NearestNeighbors()
    with error("call fit first"):
        first(model)
    assert first(model.fit(X)) == (1, 1)
    with error("call fit again"):
        first(model.set_params(metric="hamming"))
    assert first(model.fit(X)) == (0.5, 1)


def test_a_model_without_rows():
    model = NearestNeighbors().fit(X[:1]).remove([0])
    with error("Add some with partial_fit"):
        first(model)
    assert first(model.partial_fit(X[1:])) == (1, 1)


def test_metadata_routing_is_off():
    model = KNeighborsRegressor(2)
    with error("sklearn.set_config(enable_metadata_routing=True)"):
        model.set_fit_request(row_weight=True)
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(model.set_fit_request(row_weight=True), {"n_neighbors": [2]}, cv=2)
        search.fit(X, [0, 4, 9, 7], row_weight=np.array([3, 1, 1, 1]))
    assert search.predict([[0, 0]]) == 1


def test_outliers_among_training_rows_or_new_ones():
    rows = [[0], [1], [2], [3], [50]]
    with error("Use novelty=False"):
        cknn.LocalOutlierFactor(2, novelty=True).fit_predict(rows)
    model = cknn.LocalOutlierFactor(2, novelty=False)
    with error("Use novelty=True for new rows", "fit_predict or negative_outlier_factor_"):
        model.fit(rows).predict([[2]])
    assert model.fit_predict(rows).tolist() == [1, 1, 1, 1, -1]
    assert model.negative_outlier_factor_.argmin() == 4
    assert model.set_params(novelty=True).fit(rows).predict([[2], [-50]]).tolist() == [1, -1]


def test_outliers_beside_copies():
    rows = np.r_[np.linspace(0, 10, 101), [5.0] * 29][:, None]  # which holds 5 thirty times
    with warning("at least the number of times that a row occurs. Or drop the copies"):
        cknn.LocalOutlierFactor().fit(rows)
    assert cknn.LocalOutlierFactor(30).fit(rows).negative_outlier_factor_.min() > -10
    assert (cknn.LocalOutlierFactor().fit_predict(np.unique(rows, axis=0)) == 1).all()


# Trees


def test_a_tree_with_another_metric():
    tree = cknn.KDTree(X, metric="manhattan")
    with error("Give the estimator metric='manhattan', p=2, metric_params=None, or fit it on tree"):
        nearest(tree)
    assert nearest(tree, [[6, 0]], metric="manhattan", p=2, metric_params=None) == (4, 2)
    assert nearest(tree.data, [[6, 0]]) == (10**0.5, 2)


def test_a_tree_of_distances():
    table = scipy.spatial.distance.cdist(X, X)
    with error("use cknn.NearestNeighbors"):
        cknn.BallTree(table, metric="precomputed")
    assert nearest(table, None, metric="precomputed") == (5, 1)


def test_what_only_the_original_trees_offer():
    with error("Use sklearn.neighbors.KernelDensity"):
        cknn.KDTree([[0]]).kernel_density([[0]], 1)
    assert_allclose(np.exp(KernelDensity().fit([[0]]).score([[0]])), (2 * np.pi) ** -0.5)
    with error("Use scipy.spatial's"):
        _ = cKDTree(X).tree
    assert scipy.spatial.cKDTree(X).tree.children == len(X)


def test_structured_points():
    points = np.rec.fromarrays(X.T, names="x,y")
    with error("np.column_stack([points['x'], points['y']])"):
        cKDTree(points)
    assert cKDTree(np.column_stack([points["x"], points["y"]])).query(QUERY[0]) == (1, 1)


def test_points_outside_the_box():
    points = np.array([[-1.0], [4]])
    with error("Wrap the points"):
        cKDTree(points, boxsize=10)
    assert cKDTree(np.mod(points, 10), boxsize=10).query([0]) == (1, 0)


def test_weights_for_two_trees():
    one, other = cKDTree(X), cKDTree(QUERY)
    with error("a tuple of weights, one for each"):
        one.count_neighbors(other, 1, weights=[1, 2, 3, 4])
    assert one.count_neighbors(other, 1, weights=([1, 2, 3, 4], [5])) == 10

"""Packed and boolean rows give the answers of the same bits as numbers."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal
from sklearn.exceptions import DataConversionWarning

import cknn

METRICS = ["hamming", "jaccard"]
PACKED = {"packed": True}


def neighbors(metric, params=None, k=7, **options):
    return cknn.NearestNeighbors(n_neighbors=k, metric=metric, metric_params=params, **options)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("n_bits", "density"), [(8, 0.5), (64, 0.5), (2048, 0.02), (1024, 0.95)])
def test_every_form_of_the_same_bits(metric, n_bits, density, rng):
    bits = rng.random((2_600, n_bits)) < density
    words = np.packbits(bits, axis=1)
    forms = [(bits, None), (np.asfortranarray(bits), None), (words, PACKED)]
    forms += [(pd.DataFrame(words.view("u8")), PACKED)] if n_bits > 8 else []
    forms += [(bits.astype(dtype), None) for dtype in ("u1", "f4")]
    forms += [(pd.DataFrame(bits.astype("i2", order="F")), None)]
    plain = neighbors(metric).fit(scipy.sparse.csr_array(bits[100:].astype("f4")))
    expected, own = plain.kneighbors(bits[:100].astype("f4")), plain.kneighbors()
    for X, params in forms:
        model = neighbors(metric, params).fit(X[100:])
        assert_array_equal(model.kneighbors(X[:100]), expected)
        assert_array_equal(pickle.loads(pickle.dumps(model)).kneighbors(), own)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_matrix])
@pytest.mark.parametrize("values", [[0, 1], [0, 1, 0.5, -3]])
def test_boolean_rows_take_queries_of_any_values(metric, form, values, rng):
    X, queries = rng.random((300, 13)) < 0.5, form(rng.choice(values, (9, 13)))
    expected = neighbors(metric).fit(X.astype(float)).kneighbors(queries)
    assert_array_equal(neighbors(metric, verify=True).fit(X).kneighbors(queries), expected)


@pytest.mark.parametrize("metric", METRICS)
def test_a_query_with_nan_is_refused(metric):
    with pytest.raises(ValueError, match="NaN: row 1 of the queries"):
        neighbors(metric, k=1).fit(np.eye(2, dtype=bool)).kneighbors([[0, 1], [np.nan, 1]])


@pytest.mark.parametrize("dtype", ["?", "u1", "i1", ">i2", "i8", "f2", ">f4", "f8", "g"])
def test_zeros_and_ones_are_held_as_bits_and_stored_as_they_came(dtype, rng):
    X = rng.choice([-0.0, 0.0, 1.0], (8_000, 512)).astype(dtype)
    tracemalloc.start()
    model = neighbors("jaccard").fit(X)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 0.35 * X.size
    stored = model.__getstate__()["model"]["rows"]
    assert type(stored) is np.ndarray
    assert_array_equal(stored, X)
    assert stored.dtype == X.dtype


@pytest.mark.parametrize(
    ("dtype", "other"), [("u1", 2), ("i1", -1), ("i8", 256), ("i2", -(2**15)), ("f4", -1)]
)
@pytest.mark.parametrize("order", "CF")
def test_one_other_value_among_zeros_and_ones_counts(dtype, other, order, rng):
    X = (rng.random((9_000, 43)) < 0.5).astype(dtype, order)
    X[-1], X[-2, 0] = X[-2], 1
    X[-1, 0] = other
    whole, grown = neighbors("hamming", k=2).fit(X), neighbors("hamming", k=2).fit(X[:-1])
    assert_array_equal(grown.kneighbors(X[-1:], 1), ([[1 / 43]], [[8_998]]))
    for model in (whole, grown.partial_fit(X[-1:]), pickle.loads(pickle.dumps(grown))):
        assert_array_equal(model.kneighbors(X[-1:]), ([[0, 1 / 43]], [[8_999, 8_998]]))


@pytest.mark.parametrize("metric", METRICS)
def test_a_gap_among_zeros_and_ones_is_refused(metric):
    X = np.eye(40)
    X[7, 3] = np.nan
    with pytest.raises(ValueError, match="NaN: row 7 of X"):
        neighbors(metric).fit(X)


def test_a_format_1_model_of_boolean_rows_opens():
    rows = np.array([[1, 1, 0], [0, 1, 0], [0, 0, 1]], bool)
    model = {"rows": rows, "n_columns": 3, "feature_names": None, "algorithm": "auto"}
    model |= {"metric": "jaccard", "metric_params": {}}
    opened = object.__new__(cknn.NearestNeighbors)
    params = {"metric": "jaccard", "n_neighbors": 1}
    opened.__setstate__({"format": 1, "params": params, "attributes": {}, "model": model})
    assert_array_equal(opened.kneighbors(), ([[0.5], [0.5], [1]], [[1], [0], [0]]))


@pytest.mark.parametrize("n_bits", [19, 40])
def test_rows_of_bits_serve_every_estimator(n_bits, rng):
    X, y = rng.random((200, n_bits)) < 0.4, np.arange(200) // 70
    for call in [
        lambda X: cknn.KNeighborsClassifierCV(metric="jaccard", cv=3).fit(X, y).best_score_,
        lambda X: cknn.KNeighborsRegressorCV(metric="jaccard").fit(X, y).best_score_,
        lambda X: cknn.BallTree(X, metric="jaccard").data,
        lambda X: cknn.BallTree(X, metric="jaccard").query_radius(X, 0.5, count_only=True),
        lambda X: neighbors("hamming").fit(X).duplicate_groups(0.2),
        lambda X: cknn.LocalOutlierFactor(metric="jaccard").fit(X).negative_outlier_factor_,
        lambda X: cknn.knn(X[:5], X, y, 3, "hamming"),
        lambda X: cknn.KNeighborsTransformer(metric="hamming").fit_transform(X).toarray(),
        lambda X: cknn.radius_neighbors_graph(X, 0.3, metric="hamming", include_self=True).indices,
        lambda X: neighbors("euclidean").fit(neighbors("hamming").fit(X)).kneighbors(),
        lambda X: neighbors(lambda a, b: a @ b).fit(neighbors("hamming").fit(X)).kneighbors(X[:2]),
        lambda X: neighbors("hamming").fit(X).kneighbors(X, mask=np.arange(200) < 9),
        lambda X: neighbors("hamming").fit(X[:99]).partial_fit(X[99:]).remove([3]).kneighbors(X),
    ]:
        assert_array_equal(call(X), call(X.astype(float)))


def test_hashes_that_float64_cannot_tell_apart():
    hashes = np.array([[2**64 - 1], [2**64 - 2], [2**64 - 4]], np.uint64)
    model = neighbors("hamming", PACKED, k=3, verify=True).fit(hashes[:1]).partial_fit(hashes[1:])
    distances, indices = model.kneighbors([[2**64 - 4]])
    assert_array_equal(64 * distances, [[0, 1, 2]])
    assert_array_equal(indices, [[2, 1, 0]])


def test_added_rows_take_the_type_of_the_first():
    model = neighbors("hamming", PACKED, k=2).fit(np.array([[255]], "u1")).partial_fit([[3]])
    assert_array_equal(pickle.loads(pickle.dumps(model)).kneighbors([[1]])[0], [[1 / 8, 7 / 8]])


@pytest.mark.parametrize("metric", METRICS)
def test_sparse_rows_are_refused_for_being_packed(metric):
    X = scipy.sparse.csr_array(np.eye(8, dtype=np.uint8))
    with pytest.raises(ValueError, match=r"with packed=True not valid .* X\.toarray"):
        neighbors(metric, PACKED).fit(X)
    assert neighbors(metric, PACKED).fit(X.toarray()).kneighbors(X.toarray())[1][3, 0] == 3


def test_fit_copies_packed_rows():
    X = np.array([[1, 0, 0, 0], [0, 0, 0, 0]], np.uint8)
    model = neighbors("hamming", PACKED, k=1).fit(X)
    X[:] = 0
    assert_array_equal(model.kneighbors()[0], [[1 / 32], [1 / 32]])


@pytest.mark.parametrize(
    ("X", "queries", "message"),
    [
        ([[1.0, 2.0]], None, "needs integers"),
        (np.ones((1, 2), bool), None, "needs integers"),
        (scipy.sparse.csr_matrix(np.ones((1, 2), "u1")), None, "sparse"),
        (np.ones((1, 2), "u1"), [[1.0, 2.0]], "must be packed as uint8"),
        (np.ones((1, 2), "u1"), [[1, 2], [256, 0]], "row 1 of the queries .* does not fit uint8"),
        (np.ones((1, 2), "u8"), np.array([[-1, 0]], "i1"), "does not fit uint64"),
        (pd.DataFrame({0: np.array([-1], "i1"), 1: [1]}), None, "int8 cannot stand beside"),
    ],
)
def test_what_is_not_packed_is_refused(X, queries, message):
    with pytest.raises(ValueError, match=message):
        neighbors("jaccard", PACKED, k=1).fit(X).kneighbors(queries)


@pytest.mark.parametrize(
    ("metric", "params", "message"),
    [
        ("hamming", {"packed": "yes"}, "True or False"),
        ("hamming", {"packed": True, "w": [1]}, "does not take"),
        ("cosine", PACKED, "does not take"),
    ],
)
def test_wrong_parameters(metric, params, message):
    with pytest.raises(ValueError, match=message):
        neighbors(metric, params).fit(np.ones((9, 1), "u1"))


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("size", [1, 2, 4, 8])
def test_signed_words_are_their_bits(metric, size, rng):
    unsigned = rng.integers(256, size=(60, 16), dtype=np.uint8).view(f"u{size}")
    signed = unsigned.view(f"i{size}")
    expected = neighbors(metric, PACKED).fit(unsigned).kneighbors(unsigned[:9])
    for X, others in [(signed, signed), (signed, unsigned), (unsigned, signed)]:
        model = neighbors(metric, PACKED, verify=True).fit(X[:40]).partial_fit(others[40:])
        for each in (model, pickle.loads(pickle.dumps(model))):
            assert_array_equal(each.kneighbors(others[:9]), expected)


def test_a_sign_is_one_bit():
    model = neighbors("hamming", PACKED, k=2).fit(np.array([[-128], [7]], np.int8))
    assert_array_equal(model.kneighbors([[0]]), ([[1 / 8, 3 / 8]], [[0, 1]]))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("metric", "params", "form"),
    [
        ("jaccard", None, np.array),
        ("jaccard", None, pd.DataFrame),
        ("jaccard", None, scipy.sparse.csr_array),
        ("jaccard", {"w": [1, 2]}, np.array),
        ("dice", None, np.array),
        ("sokalmichener", None, np.array),
    ],
)
def test_counts_are_taken_as_bits_with_a_warning(metric, params, form):
    counts, bits = form([[3, 0], [1, 7]]), form([[1, 0], [1, 1]])
    model = neighbors(metric, params, k=2).fit(bits)
    expected = model.kneighbors(bits)
    with pytest.warns(DataConversionWarning, match="converted to boolean"):
        assert_array_equal(model.kneighbors(counts), expected)
    with pytest.warns(DataConversionWarning, match="converted to boolean"):
        model.fit(counts)
    assert_array_equal(model.kneighbors(bits), expected)


def test_hashes_may_be_python_integers():
    model = cknn.NearestNeighbors(n_neighbors=1, metric="hamming", metric_params=PACKED).fit(
        [[2**64 - 1], [1]]
    )
    distances, indices = model.partial_fit([[2**63], [7]]).kneighbors([[2**64 - 2], [7]])
    assert (64 * distances).tolist() == [[1], [0]]
    assert indices.tolist() == [[0], [3]]

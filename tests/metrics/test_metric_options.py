"""Metrics from outside the core, scikit-learn's options for ours, and their messages."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix
from scipy.spatial.distance import jensenshannon
from sklearn import neighbors

import cknn
from cknn import NearestNeighbors


def nearest(rows, query, k=1, **metric):
    model = NearestNeighbors(n_neighbors=k, verify=True, **metric).fit(rows)
    distances, indices = model.kneighbors([query])
    return list(zip(distances[0].tolist(), indices[0].tolist(), strict=True))


def test_rounding_below_zero_is_zero():
    def cosine(a, b):
        return 1 - a @ b / (np.linalg.norm(a) * np.linalg.norm(b))

    assert cosine(np.ones(3), np.ones(3)) < 0
    assert nearest([[1, 1, 1], [1, 0, 0]], [1, 1, 1], metric=cosine) == [(0, 0)]
    for noise in (np.float64(-2e-16), np.float32(-1e-7)):
        table = np.array([[noise, 1], [1, noise]], noise.dtype)
        assert nearest(table, table[1], metric="precomputed") == [(0, 1)]


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("metric", ["jensenshannon", jensenshannon])
def test_proportional_distributions(metric):
    assert nearest([[2, 3], [9, 1]], [0.2, 0.3], metric=metric) == [(0, 0)]
    with pytest.raises(ValueError, match="NaN"):
        nearest([[2, -3], [9, 1]], [0.2, 0.3], metric=metric)


@pytest.mark.parametrize(
    ("value", "word"), [(-1e-9, "Negative"), (np.nan, "NaN"), (-np.inf, "Neg")]
)
def test_real_faults_of_a_function_are_refused(value, word):
    with pytest.raises(ValueError, match=f"{word}.* query 0 has"):
        nearest([[0], [1]], [0], metric=lambda a, b: value if b[0] else 1.0)


def test_infinity_from_a_function_ranks_last_and_has_no_vote():
    def within_kind(a, b):
        return abs(a[1] - b[1]) if a[0] == b[0] else np.inf

    rows = [[0, 1], [1, 2], [1, 9]]
    assert nearest(rows, [1, 0], 3, metric=within_kind) == [(2, 1), (9, 2), (np.inf, 0)]
    model = cknn.KNeighborsRegressor(3, metric=within_kind, verify=True).fit(rows, [100, 1, 3])
    assert model.predict([[1, 0]]).tolist() == [2]


@pytest.mark.filterwarnings("ignore:.*ignored")
@pytest.mark.parametrize("algorithm", ["auto", "brute"])
@pytest.mark.parametrize(
    ("metric", "params"),
    [
        ("euclidean", {"squared": True}),
        ("euclidean", {"squared": False}),
        ("nan_euclidean", {"missing_values": -1}),
        ("nan_euclidean", {"missing_values": -1, "squared": True, "copy": True}),
    ],
)
def test_options_as_in_scikit_learn(metric, params, algorithm, rng):
    X = np.where(rng.random((300, 6)) < 0.1, -1, rng.random((300, 6)))
    theirs = neighbors.NearestNeighbors(metric=metric, metric_params=params, algorithm="brute")
    ours = NearestNeighbors(metric=metric, metric_params=params, algorithm=algorithm, verify=True)
    expected, found = (model.fit(X[20:]).kneighbors(X[:20]) for model in (theirs, ours))
    np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, csr_matrix])
@pytest.mark.parametrize("algorithm", ["auto", "brute"])
@pytest.mark.parametrize(
    "metric", ["euclidean", "hamming", "canberra", lambda a, b: abs(a - b).sum()]
)
def test_true_is_any_byte_but_zero(container, algorithm, metric):
    if container is csr_matrix and metric == "canberra":
        pytest.skip("SciPy's metrics need dense rows")
    rows = container((np.eye(9, dtype="u1") * 255).view(bool))
    model = NearestNeighbors(n_neighbors=1, algorithm=algorithm, metric=metric)
    assert not model.fit(rows).kneighbors(container(np.eye(9)))[0].any()
    assert not model.fit(container(np.eye(9))).kneighbors(rows)[0].any()


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("euclidian", "euclidean"),
        ("dot", "inner_product"),
        ("IP", "inner_product"),
        ("angular", "cosine"),
        ("Tanimoto", "jaccard"),
    ],
)
def test_an_unknown_metric_gets_a_suggestion(given, meant):
    with pytest.raises(ValueError, match=rf"Did you mean '{meant}'\?$"):
        NearestNeighbors(metric=given).fit([[0]])


@pytest.mark.parametrize("metric", ["euclidean", "seuclidean", "mahalanobis", "canberra"])
def test_a_missing_value_is_named_by_its_column(metric, rng):
    clean = pd.DataFrame(rng.random((9, 2)), columns=["age", "{height}"])
    gappy = clean.mask(clean == clean.iloc[3, 1])
    with pytest.raises(ValueError, match=r"row 3 of X, column '\{height\}'"):
        NearestNeighbors(metric=metric).fit(gappy)
    with pytest.raises(ValueError, match=r"row 3 of the queries, column '\{height\}'"):
        NearestNeighbors(metric=metric).fit(clean).kneighbors(gappy)


def test_a_radius_in_kilometres_is_warned_of(recwarn):
    model = NearestNeighbors(metric="haversine").fit([[0.0, 0.0], [1.0, 1.0]])
    for radius in (0.01, np.float32(np.pi), np.inf):
        model.radius_neighbors(radius=radius)
    assert not recwarn
    with pytest.warns(UserWarning, match="kilometres by 6371"):
        model.radius_neighbors(radius=25)


def test_jensen_shannon_refuses_weights(rng):
    X, y = rng.random((20, 3)), np.arange(20) % 2
    with pytest.raises(ValueError, match=r"\['w'\], which jensenshannon does not take"):
        NearestNeighbors(metric="jensenshannon", metric_params={"w": [1, 2, 3]}).fit(X)
    with pytest.raises(ValueError, match="a metric that takes w"):
        cknn.KNeighborsClassifierCV(metric="jensenshannon", weigh_columns=True).fit(X, y)

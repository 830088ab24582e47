"""Tiny and huge terms get the true distance. The random cases hold the core to the oracle, and
these hold the oracle to values that were worked out another way."""

import math
import os
import subprocess
import sys
from decimal import Context, Decimal, localcontext

import numpy as np
import pytest
from scipy.sparse import csr_matrix
from scipy.spatial.distance import cdist

import cknn
from cknn import KNeighborsClassifier, NearestNeighbors, oracle

WAYS = [
    (np.asarray, "auto"),
    (np.asarray, "brute"),
    (np.asarray, "kd_tree"),
    (csr_matrix, "auto"),
]


def ranked(rows, query, container=np.asarray, algorithm="auto", **metric):
    model = NearestNeighbors(n_neighbors=len(rows), algorithm=algorithm, verify=True, **metric)
    distances, indices = model.fit(container(rows)).kneighbors([query])
    return indices[0].tolist(), distances[0].tolist()


@pytest.mark.parametrize(("container", "algorithm"), WAYS)
@pytest.mark.parametrize(
    ("rows", "metric", "distances"),
    [
        ([[2000.0, 0], [1000, 0]], {"p": 100}, [1000, 2000]),
        ([[5.86e-4, 0], [5.83e-4, 0]], {"p": 100}, [5.83e-4, 5.86e-4]),
        ([[0, 1e5], [2e6, 0]], {"p": 50, "metric_params": {"w": [1e-100, 1]}}, [2e4, 1e5]),
        ([[1e-7, 1e-6], [0, 2e-6]], {"p": 50, "metric_params": {"w": [1e100, 1]}}, [2e-6, 1e-5]),
        ([[1.004e-161, 0], [1e-161, 0]], {}, [1e-161, 1.004e-161]),
        ([[6e200, 8e200], [3e200, 4e200]], {}, [5e200, 1e201]),
        (
            [[2e-170, 0], [1e-170, 0]],
            {"metric": "seuclidean", "metric_params": {"V": [1e-200, 1]}},
            [1e-70, 2e-70],
        ),
    ],
)
def test_sums_out_of_range(rows, metric, distances, container, algorithm):
    found = ranked(rows, [0, 0], container, algorithm, **metric)
    assert found == ([1, 0], pytest.approx(distances, rel=1e-13, abs=0))


@pytest.mark.parametrize(("container", "algorithm"), WAYS)
def test_a_radius_holds_rows_whose_powers_overflow(container, algorithm):
    model = NearestNeighbors(radius=5000, p=100, algorithm=algorithm)
    model.fit(container([[1000.0, 0], [2000, 0]]))
    assert model.radius_neighbors([[0, 0]], return_distance=False)[0].tolist() == [0, 1]


@pytest.mark.parametrize("scale", [2.0**-900, 2.0**-540, 2.0**540, 2.0**900])
@pytest.mark.parametrize(
    ("metric", "params", "degree"),
    [
        ("euclidean", None, 1),
        ("nan_euclidean", None, 1),
        ("mahalanobis", {"VI": np.eye(3) + 0.5}, 1),
        ("cosine", None, 0),
        ("correlation", None, 0),
    ],
)
def test_scaling_the_data_scales_the_distances(metric, params, degree, scale, rng):
    query, *rows = rng.normal(size=(20, 3))
    order, distances = ranked(rows, query, metric=metric, metric_params=params)
    found = ranked(np.multiply(rows, scale), query * scale, metric=metric, metric_params=params)
    assert found == (order, pytest.approx(np.multiply(distances, scale**degree), rel=1e-14, abs=0))


def test_tiny_angles():
    found = ranked([[2e-200, 0], [0, 1e-200]], [0, 0], metric="haversine")
    assert found == ([1, 0], [1e-200, 2e-200])


@pytest.mark.parametrize("p", [1.5, 2, 3, 100, 5000])
def test_the_oracle_against_long_arithmetic(p, rng):
    for _ in range(50):
        a = (rng.normal(size=4) * 10.0 ** rng.integers(-200, 200)).tolist()
        w = (10.0 ** rng.integers(-90, 90, 4)).tolist()
        with localcontext(Context(prec=40, Emax=10**7, Emin=-(10**7))):
            terms = (Decimal(v) * abs(Decimal(x)) ** Decimal(p) for v, x in zip(w, a, strict=True))
            true = float(sum(terms) ** (1 / Decimal(p)))
        assert math.isclose(oracle.minkowski(a, [0.0] * 4, p, w), true, rel_tol=1e-12)


def test_probabilities_as_features():
    assert cknn.knn([[1, 0]], [[1, 1e-200], [0, 1]], ["a", "b"], 1).tolist() == ["a"]
    from sklearn.datasets import load_breast_cancer
    from sklearn.ensemble import StackingClassifier
    from sklearn.naive_bayes import GaussianNB

    X, y = load_breast_cancer(return_X_y=True)
    stack = StackingClassifier([("nb", GaussianNB())], KNeighborsClassifier())
    assert stack.fit(X, y).score(X, y) > 0.92
    assert KNeighborsClassifier(p=100, verify=20).fit(X, y).score(None, y) > 0.9


def test_too_small_a_power_is_refused():
    with pytest.raises(ValueError, match=r"p must be at least 0\.001"):
        NearestNeighbors(p=1e-18).fit(np.linspace(1e9, 1, 2000)[:, None])


@pytest.mark.parametrize("scale", [1e-7, 1, 1e30])
def test_an_indefinite_matrix_is_refused(scale):
    model = NearestNeighbors(metric="mahalanobis", metric_params={"VI": scale * np.diag([1, -1])})
    with pytest.raises(ValueError, match="positive semi-definite"):
        model.fit(np.eye(2))


def test_a_pseudo_inverse_is_taken():
    for seed in range(50):
        X = np.random.default_rng(seed).normal(size=(100, 4))
        X[:, seed % 4] = 0.1
        VI = np.linalg.pinv(np.cov(X.T))
        _, distances = ranked(X[1:], X[0], metric="mahalanobis", metric_params={"VI": VI})
        np.testing.assert_allclose(distances, np.sort(cdist(X[:1], X[1:], "mahalanobis", VI=VI)[0]))


def test_the_default_matrix_does_not_depend_on_threads():
    program = (
        "import cknn, numpy as np, zlib; X = np.random.default_rng(0).normal(size=(3000, 150)); "
        "VI = cknn.NearestNeighbors(metric='mahalanobis').fit(X).effective_metric_params_['VI']; "
        "assert np.allclose(VI @ np.cov(X.T), np.eye(150)); print(zlib.crc32(VI))"
    )
    sums = {
        subprocess.check_output(
            [sys.executable, "-c", program],
            env={**os.environ, "OMP_NUM_THREADS": count, "OPENBLAS_NUM_THREADS": count},
        )
        for count in "12"
    }
    assert len(sums) == 1

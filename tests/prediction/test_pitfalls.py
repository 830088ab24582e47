"""Warnings for answers that follow the definition, but are seldom what the user meant."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import datasets
from sklearn.model_selection import LeaveOneOut

import cknn

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def tied(rng):
    X = rng.integers(0, 3, (10_000, 3))
    y = (X.sum(axis=1) > 3) ^ (rng.random(10_000) < 0.14)
    return X[y.argsort()], np.sort(y), X[:500]


@pytest.mark.parametrize("estimator", [cknn.KNeighborsClassifier, cknn.KNeighborsRegressor])
def test_row_order_decides(tied, rng, estimator):
    X, y, queries = tied
    model = estimator().fit(X, y)
    with pytest.warns(UserWarning, match="order of the training rows.*distance_ties='all'"):
        model.predict(queries)
    model.predict(queries)  # once is enough
    estimator(distance_ties="all").fit(X, y).predict(queries)
    order = rng.permutation(len(X))
    estimator().fit(X[order], y[order]).predict(queries)


def test_row_order_decides_in_knn_and_in_choosing_k(tied):
    X, y, queries = tied
    with pytest.warns(UserWarning, match="order of the training rows"):
        cknn.knn(queries, X, y, 5)
    with pytest.warns(UserWarning, match="order of the training rows"):
        cknn.KNeighborsClassifierCV([1, 5]).fit(X, y)


@pytest.mark.parametrize("n_columns", [1, 5])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
def test_copies_of_continuous_rows(rng, container, n_columns):
    source = np.r_[:1000, rng.choice(1000, 200)]
    X, y = container(rng.normal(size=(1000, n_columns))[source]), rng.integers(0, 2, 1000)[source]
    for cv in (None, LeaveOneOut()):
        with pytest.warns(UserWarning, match="exact copy.*groups"):
            cknn.KNeighborsClassifierCV(cv=cv).fit(X, y)
    with pytest.warns(UserWarning, match="exact copy.*groups"):
        cknn.KNeighborsClassifier().fit(X, y).score(None, y)
    cknn.KNeighborsClassifierCV().fit(X, y, source).score(None, y)


@pytest.mark.parametrize("metric", ["gower", "nan_euclidean"])
def test_a_row_of_gaps_is_no_copy_of_the_rows_that_it_matches(rng, metric):
    X, y = np.c_[rng.integers(2, size=500), rng.normal(size=(500, 3))], rng.integers(2, size=500)
    X[:2] = [[0, np.nan, np.nan, np.nan], [1, np.nan, np.nan, np.nan]]
    model = cknn.KNeighborsClassifier(metric=metric)
    model.fit(X, y).score(None, y)
    with pytest.warns(UserWarning, match="exact copy"):
        model.fit(np.r_[X, X], np.r_[y, y]).predict(None)


def test_rounded_values_coincide_by_chance(rng):
    X = rng.normal(170, 10, (10_000, 1)).round(1)
    cknn.KNeighborsRegressorCV([5]).fit(X, rng.random(len(X)))


@pytest.mark.parametrize("is_scaled", [False, True])
@pytest.mark.parametrize("name", ["letter", "iris", "digits"])
def test_ordinary_data_gets_no_warning_even_if_sorted(letter, name, is_scaled):
    if name == "letter":
        X, y = letter
    else:
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    X, y = X[y.argsort()] / (X.std(axis=0) + 0.1 if is_scaled else 1), np.sort(y)
    assert cknn.KNeighborsClassifierCV([1, 5]).fit(X, y).score(None, y) > 0.9
    assert cknn.KNeighborsClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9

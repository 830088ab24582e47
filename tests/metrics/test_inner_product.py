"""Maximum inner product search, and what follows from its negative distances."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

import cknn

ROWS, QUERY = [[1.0, 0], [3, 1], [-2, 0], [0, 5]], [[1.0, 0]]


def neighbors(k=4, **options):
    return cknn.NearestNeighbors(n_neighbors=k, metric="inner_product", **options)


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_matrix])
def test_the_largest_product_comes_first(form):
    distances, indices = neighbors().fit(form(ROWS)).kneighbors(QUERY)
    assert_array_equal(distances, [[-3, -1, 0, 2]])
    assert_array_equal(indices, [[1, 0, 3, 2]])
    assert not np.signbit(distances[0, 2])


def test_a_negative_radius_asks_for_a_least_product():
    model = neighbors(radius=-1.0).fit(ROWS)
    assert_array_equal(model.radius_neighbors(QUERY)[1][0], [1, 0])
    found = model.radius_neighbors(QUERY * 3, [-2, -np.inf, 0], return_distance=False)
    assert [each.tolist() for each in found] == [[1], [], [1, 0, 3]]
    with pytest.raises(ValueError, match="nan for query 0"):
        model.radius_neighbors(QUERY, [np.nan])
    voter = cknn.RadiusNeighborsRegressor(-1, metric="inner_product").fit(ROWS, [2, 4, 8, 16])
    assert_array_equal(voter.predict(QUERY), [3])


@pytest.mark.parametrize("longest", [1, 100, 1e9])
@pytest.mark.parametrize("n_queries", [1, 300])
def test_rows_of_uneven_lengths(longest, n_queries, rng):
    X = rng.integers(-99, 99, (20_000, 24)) * np.round(longest ** rng.random((20_000, 1)))
    queries = rng.integers(-99, 99, (n_queries, 24))
    products = queries @ X.T  # of whole numbers, and so exact
    distances, indices = neighbors(5).fit(X).kneighbors(queries)
    assert_array_equal(distances, np.sort(-products)[:, :5])
    assert_array_equal(np.take_along_axis(-products, indices, 1), distances)


def test_answers_from_added_rows_stay_negative(rng):
    X, queries = rng.normal(size=(3_000, 8)), rng.normal(size=(20, 8))
    X[-50:] *= 3
    grown = neighbors().fit(X[:-50]).partial_fit(X[-50:])
    assert_array_equal(grown.kneighbors(queries), neighbors().fit(X).kneighbors(queries))


@pytest.mark.parametrize(
    "model",
    [
        cknn.KNeighborsClassifier(1, weights="distance", metric="inner_product"),
        cknn.RadiusNeighborsRegressor(weights="distance", metric="inner_product"),
        cknn.KNeighborsRegressorCV([1], weights=["uniform", "distance"], metric="inner_product"),
    ],
)
def test_inverse_weights_are_refused(model):
    with pytest.raises(ValueError, match="weights='distance' needs distances of at least 0"):
        model.fit(ROWS, [0, 1, 0, 1])


def test_a_function_may_weigh_the_products():
    model = cknn.KNeighborsRegressor(2, weights=np.negative, metric="inner_product", verify=True)
    assert_array_equal(model.fit(ROWS, [0, 4, 0, 0]).predict(QUERY), [3])


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_matrix])
def test_values_whose_products_could_overflow_are_refused(form):
    with pytest.raises(ValueError, match="could overflow"):
        neighbors(1).fit(form([[1e200, 0], [1, 1]]))
    with pytest.raises(ValueError, match="could overflow"):
        neighbors(1).fit(form(ROWS)).kneighbors([[-1e200, 0]])


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_matrix])
def test_copies_may_be_joined_only_through_a_longer_row(form):
    model = neighbors().fit(form([[1.0, 0], [1, 0], [9, 0], [0, 1], [0, 1]]))
    assert_array_equal(model.pairs(-5), [[0, 2], [1, 2]])
    assert_array_equal(model.duplicate_groups(-5), [0, 0, 0, 3, 4])

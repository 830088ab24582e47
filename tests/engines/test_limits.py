"""What lies past a stated limit is refused before any work, and what lies on it is served."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse

import cknn


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((2**30, 2), "1,073,741,824 rows.*at most 1,073,741,823"),
        ((1000, 2**22 + 1), "4,194,305 columns.*at most 4,194,304"),
    ],
)
@pytest.mark.parametrize(
    "call",
    [
        lambda X, y: cknn.NearestNeighbors().fit(X),
        lambda X, y: cknn.KNeighborsClassifier().fit(X, y),
        lambda X, y: cknn.KNeighborsRegressor().fit(X, y),
        lambda X, y: cknn.KNeighborsClassifierCV().fit(X, y),
        lambda X, y: cknn.knn(X[:1], X, y, 1),
    ],
    ids=["neighbours", "classifier", "regressor", "choosing K", "knn"],
)
def test_too_large_a_table_is_refused_before_it_is_copied(call, shape, message):
    """The labels are too few: if they were read first, the error would be about them."""
    X, y = np.broadcast_to(np.uint8(0), shape), [0, 1]
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=message):
            call(X, y)
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


def test_sparse_rows_may_have_any_number_of_columns():
    X = scipy.sparse.csr_matrix(([3.0, 4.0], [0, 2**40 - 1], [0, 1, 2]), shape=(2, 2**40))
    distances, indices = cknn.NearestNeighbors(n_neighbors=2).fit(X).kneighbors(X[:1])
    assert (distances.tolist(), indices.tolist()) == ([[0, 5]], [[0, 1]])


@pytest.mark.parametrize("algorithm", ["auto", "brute", "kd_tree"])
@pytest.mark.parametrize(
    ("metric", "inside", "outside", "message"),
    [
        ("euclidean", 1e308, 1.3e308, "overflows"),
        ("sqeuclidean", 1e153, 1e155, "overflows"),
        ("haversine", np.pi / 2, 1.571, "needs radians"),
    ],
)
def test_the_range_of_values(metric, inside, outside, message, algorithm):
    def distance(value):
        model = cknn.NearestNeighbors(n_neighbors=1, metric=metric, algorithm=algorithm)
        return model.fit([[value, value]]).kneighbors([[0.0, 0.0]])[0].item()

    assert distance(inside) == getattr(cknn.oracle, metric)([0.0, 0.0], [inside, inside])
    with pytest.raises(ValueError, match=message):
        distance(outside)

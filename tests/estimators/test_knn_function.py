import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn import neighbors

import cknn
from cknn import oracle

# Correct test rows by K, as published with the UCI sets and in
# An Introduction to Statistical Learning.
PUBLISHED = {
    "optdigits": dict(
        enumerate([1761, 1750, 1758, 1754, 1759, 1757, 1755, 1755, 1756, 1753, 1759], 1)
    ),
    "pendigits": dict(
        enumerate([3419, 3406, 3421, 3416, 3414, 3413, 3412, 3412, 3409, 3410, 3405], 1)
    ),
    "smarket": {1: 126, 3: 134},
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_results(real_data, name):
    X, y, queries, truth = real_data(name)
    assert {k: (cknn.knn(queries, X, y, k) == truth).sum() for k in PUBLISHED[name]} == PUBLISHED[
        name
    ]


def test_errors_on_letter(letter):
    (X, queries), (y, truth) = (np.split(array, [16_000]) for array in letter)
    assert [(cknn.knn(queries, X, y, k) != truth).sum() for k in (1, 3, 5)] == [174, 197, 221]


@pytest.mark.parametrize("seed", range(25))
def test_same_labels_as_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    k, width = rng.integers(1, 50), rng.integers(1, 30)
    X, y = rng.uniform(0, 50, (400, width)), rng.integers(0, rng.integers(2, 6), 400)
    queries = rng.uniform(0, 50, (100, width))
    expected = neighbors.KNeighborsClassifier(k).fit(X, y).predict(queries)
    assert_array_equal(cknn.knn(queries, X, y, k), expected)
    assert_array_equal(cknn.KNeighborsClassifier(k).fit(X, y).predict(queries), expected)


@pytest.mark.parametrize(
    ("dist", "definition"),
    [
        (cknn.euclid_dist, oracle.euclidean),
        (lambda a, b: cknn.euclid_dist(a, b), oracle.euclidean),
        ("cityblock", oracle.manhattan),
        ("cosine", oracle.cosine),
        (oracle.chebyshev, oracle.chebyshev),
    ],
)
@pytest.mark.filterwarnings("error")
def test_lists_against_a_frame(rng, dist, definition):
    table = pd.DataFrame(rng.integers(0, 6, (60, 3)), columns=["x", "y", "class"])
    X, y, queries = table[["x", "y"]], table["class"], rng.integers(0, 6, (20, 2)).tolist()
    labels = cknn.knn(queries, X, y, 4, dist)
    assert isinstance(labels, np.ndarray)
    assert labels.tolist() == oracle.knn(queries, X.to_numpy().tolist(), y.tolist(), 4, definition)


def test_euclid_dist_takes_the_compiled_path():
    # Any other function is refused a tree.
    model = cknn.NearestNeighbors(metric=cknn.euclid_dist, algorithm="kd_tree").fit([[3, 4]])
    assert model.kneighbors([[0, 0]], 1)[0] == cknn.euclid_dist((3, 4), np.zeros(2, np.uint8)) == 5
    with pytest.raises(ValueError, match="differ in length"):
        cknn.euclid_dist([1], [1, 2])


def test_differing_indexes_are_ambiguous():
    X, y = pd.DataFrame({"x": [0, 9]}), pd.Series(["far", "near"], index=[1, 0])
    with pytest.raises(ValueError, match=r"y.to_numpy\(\).*y.loc\[X.index\]"):
        cknn.knn([[1]], X, y, 1)
    assert cknn.knn([[1]], X, y.loc[X.index], 1).tolist() == ["near"]
    assert cknn.knn([[1]], X, y.to_numpy(), 1).tolist() == ["far"]


@pytest.mark.parametrize("queries", [[], np.empty((0, 1))])
def test_no_queries_give_no_labels(queries):
    assert cknn.knn(queries, [[0]], ["a"], 1).shape == (0,)


def test_errors_name_this_functions_arguments():
    with pytest.raises(ValueError, match="dist must be a function of two rows or one of"):
        cknn.knn([[0]], [[0]], [0], 1, "bogus")
    with pytest.raises(ValueError, match="test_data must be"):
        cknn.knn(None, [[0]], [0], 1)

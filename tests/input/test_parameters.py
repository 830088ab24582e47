import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

import cknn
from cknn import KNeighborsClassifier, NearestNeighbors

W = np.array([1.0, 0.0, 2.5, 0.5])


@pytest.mark.parametrize(
    ("params", "name", "options"),
    [
        *[
            ({"metric": name}, name, {})
            for name in ["sqeuclidean", "cityblock", "cosine", "correlation"]
        ],
        *[
            ({"metric": name}, name, {})
            for name in ["hamming", "canberra", "braycurtis", "jensenshannon"]
        ],
        ({"metric": "l1"}, "cityblock", {}),
        ({"metric": "l2", "p": 7}, "euclidean", {}),
        ({"metric": "infinity"}, "chebyshev", {}),
        ({"p": np.inf}, "chebyshev", {}),
        ({"metric": "p", "p": 0.5}, "minkowski", {"p": 0.5}),
        ({"p": None, "metric_params": {"p": 3, "w": W}}, "minkowski", {"p": 3, "w": W}),
        ({"metric": "manhattan", "metric_params": {"w": W}}, "cityblock", {"w": W}),
        ({"metric": "hamming", "metric_params": {"w": W}}, "hamming", {"w": W}),
        (
            {"metric": "mahalanobis", "metric_params": {"V": 4 * np.eye(4)}},
            "mahalanobis",
            {"VI": np.eye(4) / 4},
        ),
        (
            {"metric": lambda a, b, c: c * abs(a - b).sum(), "metric_params": {"c": 2}},
            "cityblock",
            {"w": [2] * 4},
        ),
    ],
)
def test_metrics_agree_with_scipy(rng, params, name, options):
    X, queries = rng.random((40, 4)), rng.random((9, 4))
    distances, _ = NearestNeighbors(**params, verify=True).fit(X).kneighbors(queries)
    assert_allclose(distances, np.sort(cdist(queries, X, name, **options))[:, :5], rtol=1e-9)


@pytest.mark.parametrize("name", ["jaccard", "dice", "russellrao", "rogerstanimoto", "yule"])
def test_boolean_metrics_take_any_other_value_than_zero_as_true(rng, name):
    X = rng.integers(0, 3, (30, 20))
    distances, _ = NearestNeighbors(metric=name).fit(X).kneighbors(X)
    assert_allclose(distances, np.sort(cdist(X > 0, X > 0, name))[:, :5])


@pytest.mark.parametrize(("metric", "key"), [("seuclidean", "V"), ("mahalanobis", "VI")])
def test_the_spread_defaults_to_that_of_the_training_rows(rng, metric, key):
    X = rng.normal(5, 1, (50, 3)) * [1e-6, 1, 1e6]
    spread = NearestNeighbors(metric=metric).fit(X).effective_metric_params_[key]
    assert_allclose(spread, X.var(axis=0, ddof=1) if key == "V" else np.linalg.inv(np.cov(X.T)))
    other_layout = NearestNeighbors(metric=metric).fit(np.asfortranarray(X))
    assert_array_equal(other_layout.effective_metric_params_[key], spread)
    X[:, 1] = 0.1
    with pytest.raises(ValueError, match="column"):
        NearestNeighbors(metric=metric).fit(X)


@pytest.mark.parametrize("as_graph", [False, True])
def test_precomputed_distances(rng, as_graph):
    X, y, queries = rng.integers(0, 5, (50, 2)), rng.integers(0, 3, 50), rng.integers(0, 5, (9, 2))
    direct = KNeighborsClassifier().fit(X, y)

    def table(rows):
        return direct.kneighbors_graph(rows, 12, "distance") if as_graph else cdist(rows, X)

    model = KNeighborsClassifier(metric="precomputed", verify=True).fit(table(X), y)
    assert_array_equal(model.kneighbors(table(queries)), direct.kneighbors(queries))
    assert_array_equal(model.predict(None), direct.predict(None))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"n_neighbors": True}, "n_neighbors must be an integer"),
        ({"weights": "inverse"}, "weights must be 'uniform', 'distance' or a function"),
        ({"algorithm": "tree"}, "algorithm must be"),
        ({"algorithm": "kd_tree", "metric": "canberra"}, "'kd_tree' works only with"),
        ({"leaf_size": 0}, "leaf_size must be"),
        ({"p": 0}, "p must be a number above 0"),
        ({"p": np.nan}, "p must be a number above 0"),
        ({"metric": "euclid"}, "Did you mean 'euclidean'"),
        ({"metric": "haversine"}, "two columns"),
        ({"metric": "precomputed"}, "must be square"),
        ({"metric_params": {"W": 1}}, r"has \['W'\], which euclidean does not take"),
        ({"metric_params": {"w": [1, 1]}}, "one number for each column, 3 in all"),
        ({"metric_params": {"w": [1, -1, 1]}}, "is -1.0 for column 1"),
        ({"metric": "mahalanobis", "metric_params": {"VI": np.eye(2)}}, "3 x 3"),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"class_weight": "auto"}, "class_weight must be"),
        ({"class_weight": {0: -1}}, "class_weight must be finite and at least 0"),
        ({"distance_ties": "any"}, "distance_ties must be 'first' or 'all'"),
        ({"vote_ties": "random"}, "vote_ties must be 'smallest' or 'nearest'"),
        ({"copy_X": "no"}, "copy_X must be True or False"),
        ({"verify": -1}, "verify must be"),
        ({"progress": "bar"}, "progress must be"),
    ],
)
def test_a_bad_parameter_is_named_and_leaves_the_earlier_model(rng, params, message):
    model = KNeighborsClassifier(1).fit([[0], [1]], ["a", "b"])
    good = model.get_params()
    with pytest.raises(ValueError, match=message):
        model.set_params(**params).fit(rng.random((6, 3)), [0, 1] * 3)
    assert model.set_params(**good).predict([[0.9]]).tolist() == ["b"]


@pytest.mark.parametrize(
    ("X", "y", "row_weight"),
    [
        ([[0, np.nan]], [5], None),
        ([[0, 0]], [0.5], None),
        ([[0, 0]], [5], [-1]),
        ([[0, 0]], [5], [0]),
        ([[0, 0]], [5], [1, 1]),
    ],
)
def test_bad_data_leaves_the_earlier_model(X, y, row_weight):
    model = KNeighborsClassifier(1).fit([[0], [1]], ["a", "b"])
    with pytest.raises(ValueError, match="row"):
        model.fit(X, y, row_weight=row_weight)
    assert (model.n_features_in_, model.classes_.tolist()) == (1, ["a", "b"])
    assert model.predict([[0.9]]).tolist() == ["b"]


def test_search_parameters_take_effect_without_a_new_fit():
    model = KNeighborsClassifier(1).fit([[0], [2], [3]], ["a", "b", "b"])
    assert model.predict([[0.1]]) == "a"
    assert model.set_params(n_neighbors=3).predict([[0.1]]) == "b"
    model.weights = "distance"
    assert model.predict([[0.1]]) == "a"
    with pytest.raises(ValueError, match="n_neighbors = 3 is more than the 2 rows"):
        model.predict(None)


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("kneighbors", {"n_neighbors": 0}, "n_neighbors must be"),
        ("kneighbors", {"mask": [0, 1, 2]}, "mask must hold True or False"),
        ("kneighbors_graph", {"mode": "weights"}, "mode must be"),
        ("radius_neighbors", {"radius": np.nan}, "radius must be"),
        ("radius_neighbors", {"radius": [1, 2]}, "one number for each query, 3 in all"),
        ("radius_neighbors", {"radius": [1, -2, 3]}, "is -2.0 for query 1"),
    ],
)
def test_bad_arguments_of_a_search(method, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(NearestNeighbors(n_neighbors=1).fit(np.eye(3)), method)(**arguments)


def test_k_can_be_left_to_each_search():
    model = KNeighborsClassifier(None).fit([[0], [1]], [0, 1])
    assert model.kneighbors([[1]], 2, return_distance=False).tolist() == [[1, 0]]
    for search in (model.predict, model.kneighbors):
        with pytest.raises(ValueError, match="n_neighbors must be"):
            search([[1]])


def test_sparse_rows_refuse_what_would_make_them_dense():
    X = sparse.csr_matrix(np.eye(3))
    with pytest.raises(ValueError, match="not valid for sparse input"):
        NearestNeighbors(metric="correlation").fit(X)
    with pytest.warns(UserWarning, match="needs dense rows"):
        NearestNeighbors(algorithm="kd_tree").fit(X)


def test_a_score_refuses_labels_of_another_kind():
    with pytest.raises(ValueError, match="y holds labels such as"):
        KNeighborsClassifier(1).fit([[0]], [1]).score([[0]], ["1"])


def test_repr_shows_what_was_changed():
    assert repr(cknn.KNeighborsRegressor(3, p=2)) == "KNeighborsRegressor(n_neighbors=3)"


@pytest.mark.parametrize("name", ["braycurtis", "dice", "sokalsneath"])
def test_rows_of_zeros_are_at_distance_zero_from_each_other(name):
    model = NearestNeighbors(n_neighbors=2, metric=name, verify=True).fit([[1, 1], [0, 0]])
    assert_array_equal(model.kneighbors([[0, 0]]), [[[0, 1]], [[1, 0]]])
    model.set_params(metric_params={"w": [1, 0]}).fit([[1, 1], [0, 1]])
    assert_array_equal(model.kneighbors([[0, 1]]), [[[0, 1]], [[1, 0]]])


def test_a_graph_compares_an_estimators_metric_params_by_value():
    model = NearestNeighbors(metric_params={"w": np.array([1, 4])}).fit([[0, 0], [0, 1]])
    graph = cknn.kneighbors_graph(model, 1, mode="distance", metric_params={"w": np.array([1, 4])})
    assert graph.data.tolist() == [2, 2]
    with pytest.raises(ValueError, match="the estimator's is"):
        cknn.kneighbors_graph(model, 1, metric_params={"w": np.array([1, 5])})

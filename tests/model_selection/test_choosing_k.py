import math
import pickle
import tracemalloc

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import metrics
from sklearn.model_selection import GridSearchCV, GroupKFold, LeaveOneOut, ShuffleSplit
from sklearn.pipeline import make_pipeline

import cknn
from cknn import (
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    KNeighborsRegressor,
    KNeighborsRegressorCV,
    kneighbors_graph,
)

KS = [1, 2, 5, 8]
PLAIN = {KNeighborsClassifierCV: KNeighborsClassifier, KNeighborsRegressorCV: KNeighborsRegressor}


def by_rank(distances):
    """Weights that depend on K."""
    return [np.arange(len(row), 0, -1) for row in distances]


def asks_for_more(model, X, y):
    return model.score(X, y) + model.kneighbors(X)[0].mean() + model.predict(X[:3]).sum()


@pytest.fixture
def data(rng):
    X = rng.integers(0, 7, (90, 2))
    return X, (X.sum(axis=1) + rng.integers(0, 5, 90)) // 6


def assert_like_grid_search(estimator, X, y, cv, scoring=None, fit=None, **params):
    weights = ["uniform", "distance", by_rank]
    ours = estimator(KS, cv=cv, scoring=scoring, weights=weights, **params).fit(X, y, **fit or {})
    grid = {"n_neighbors": KS, "weights": weights}
    theirs = GridSearchCV(
        PLAIN[estimator](**params), grid, cv=cv, scoring=scoring, error_score="raise"
    )
    theirs.fit(X, y, **fit or {})
    for key in ("mean_test_score", "std_test_score"):
        assert_allclose(ours.cv_results_[key], theirs.cv_results_[key], rtol=1e-12, atol=1e-14)
    for key in grid:
        assert list(ours.cv_results_[key]) == list(theirs.cv_results_[f"param_{key}"])
    assert {"n_neighbors": ours.n_neighbors_, "weights": ours.weights_} == theirs.best_params_
    assert ours.best_score_ == pytest.approx(theirs.best_score_)
    assert_array_equal(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize("distance_ties", ["first", "all"])
@pytest.mark.parametrize(
    ("estimator", "scoring"),
    [
        *[
            (KNeighborsClassifierCV, s)
            for s in [None, "balanced_accuracy", "f1_macro", "neg_log_loss"]
        ],
        *[(KNeighborsRegressorCV, s) for s in [None, "neg_mean_squared_error", asks_for_more]],
        (KNeighborsRegressorCV, "neg_mean_absolute_error"),
    ],
)
def test_scores_equal_grid_searchs(data, estimator, scoring, distance_ties):
    assert_like_grid_search(estimator, *data, 4, scoring, distance_ties=distance_ties)


@pytest.mark.parametrize("estimator", PLAIN)
def test_splitters_and_kinds_of_data(data, rng, estimator):
    X, y = data
    shuffled = ShuffleSplit(2, test_size=0.3, random_state=0)
    assert_like_grid_search(estimator, X, y, GroupKFold(3), fit={"groups": np.arange(90) % 7})
    assert_like_grid_search(estimator, sparse.csr_matrix(X), y, list(shuffled.split(X)))
    assert_like_grid_search(estimator, cdist(X, X), y, shuffled, metric="precomputed")
    assert_like_grid_search(estimator, X, np.c_[y, y > 0], 3, fit={"row_weight": rng.random(90)})


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("scoring", ["accuracy", "balanced_accuracy"])
def test_a_class_that_a_fold_lacks(data, scoring):
    X, y = data
    y = np.array(["m", "z", "b", "c"])[y]
    y[5] = "a"
    params = {"class_weight": "balanced", "vote_ties": "nearest"}
    assert_like_grid_search(KNeighborsClassifierCV, X, y, 3, scoring, **params)


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize(
    ("estimator", "scoring", "score"),
    [
        (KNeighborsClassifierCV, "accuracy", metrics.accuracy_score),
        (KNeighborsClassifierCV, "balanced_accuracy", metrics.balanced_accuracy_score),
        (KNeighborsClassifierCV, "matthews_corrcoef", metrics.matthews_corrcoef),
        (KNeighborsRegressorCV, "r2", metrics.r2_score),
        (KNeighborsRegressorCV, "explained_variance", metrics.explained_variance_score),
    ],
)
def test_leaving_out_scores_the_pooled_predictions(data, estimator, scoring, score, grouped):
    X, y = data
    groups = (np.arange(90) % (7 if grouped else 90)).astype(str)
    model = estimator(KS, scoring=scoring, verify=True).fit(X, y, groups if grouped else None)
    expected = []
    for k in KS:
        predicted = np.empty(90)
        for group in set(groups):
            out = groups == group
            predicted[out] = PLAIN[estimator](k).fit(X[~out], y[~out]).predict(X[out])
        expected.append(score(y, predicted))
    assert_allclose(model.cv_results_["mean_test_score"], expected, rtol=1e-12)
    assert set(model.cv_results_) == {"n_neighbors", "mean_test_score", "std_test_score"}


@pytest.mark.parametrize("scale", [1e-160, 1, 1e140])
def test_squared_errors_add_up_exactly_in_any_order(rng, scale):
    X, y = (
        rng.random((2**14, 2)),
        scale * rng.normal(size=2**14) * 10.0 ** rng.integers(-8, 8, 2**14),
    )
    errors = KNeighborsRegressor(9).fit(X, y).predict(None) - y
    for algorithm, n_jobs in [("brute", 1), ("kd_tree", 3)]:
        model = KNeighborsRegressorCV(
            [9], scoring="neg_mean_squared_error", algorithm=algorithm, n_jobs=n_jobs
        )
        assert model.fit(X, y).best_score_ == -math.fsum(errors * errors) / 2**14


def test_equal_scores_go_to_the_smaller_k():
    model = KNeighborsClassifierCV([3, 2, 4]).fit([[0]] * 5 + [[9]] * 5, [0] * 5 + [1] * 5)
    assert (model.n_neighbors_, model.best_score_) == (2, 1)
    assert model.kneighbors([[0]])[1].shape == (1, 2)


@pytest.mark.parametrize(("n_rows", "largest"), [(2, 1), (20, 10), (400, 40), (5000, 100)])
def test_the_default_ks_suit_the_rows(rng, n_rows, largest):
    model = KNeighborsRegressorCV().fit(rng.random((n_rows, 1)), rng.random(n_rows))
    assert model.cv_results_["n_neighbors"].tolist() == list(range(1, largest + 1))


def test_the_default_ks_leave_class_weights_something_to_do(data):
    model = KNeighborsClassifierCV(class_weight="balanced").fit(*data)
    assert model.cv_results_["n_neighbors"][0] == 5


@pytest.mark.parametrize("estimator", PLAIN)
def test_no_table_of_rows_by_k(rng, estimator):
    X, y = rng.random((100_000, 1)), rng.integers(0, 2, 100_000)
    tracemalloc.start()
    estimator([*range(1, 201)], n_jobs=2).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000 * 200


@pytest.mark.parametrize(
    ("params", "groups", "message"),
    [
        ({"ks": [90]}, None, r"max\(ks\) = 90 is more than the 89 rows"),
        ({"ks": [46]}, np.arange(90) % 2, "more than the 45 rows"),
        ({"ks": [50], "cv": 2}, None, "more than the 45 rows"),
        ({"ks": 5}, None, "ks must be the values of K"),
        ({"ks": [0]}, None, "Each of ks must be"),
        ({"cv": 1}, None, "cv must be"),
        ({"cv": 3}, np.arange(90), "GroupKFold"),
        ({"weights": []}, None, "weights must be"),
        ({"scoring": "acuracy"}, None, "acuracy"),
        ({}, np.arange(9), "X and groups"),
    ],
)
def test_bad_requests(data, params, groups, message):
    with pytest.raises(ValueError, match=message):
        KNeighborsClassifierCV(**params).fit(*data, groups)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
def test_a_scorer_cannot_let_rows_vote_for_themselves(data, container):
    X, y = container(data[0]), data[1]
    expected = KNeighborsClassifierCV(KS).fit(X, y).cv_results_["mean_test_score"]
    copying = KNeighborsClassifierCV(KS, scoring=lambda model, X, y: model.score(X.copy(), y))
    assert_array_equal(copying.fit(X, y).cv_results_["mean_test_score"], expected)
    for part in (slice(10), slice(None, None, -1)):
        copying.scoring = lambda model, X, y, part=part: model.score(X[part], y[part])
        with pytest.raises(ValueError, match="would vote for itself"):
            copying.fit(X, y)


@pytest.mark.parametrize("cv", [None, GroupKFold(3)])
@pytest.mark.parametrize("estimator", PLAIN)
def test_groups_are_left_out_after_fit_too(rng, estimator, cv):
    groups = np.arange(90) // 3
    X, y = rng.random((30, 2))[groups], rng.integers(0, 2, 30)[groups]
    fitted = estimator([1], cv=cv, verify=True).fit(X, y, groups)
    for model in (fitted, pickle.loads(pickle.dumps(fitted))):
        assert model.score(None, y) == pytest.approx(estimator([1]).fit(X, y, groups).best_score_)
        for rows in (
            model.kneighbors(n_neighbors=4)[1],
            model.kneighbors(mask=groups < 2)[1],
            model.kneighbors_graph().indices[:, None],
            kneighbors_graph(model, 1).indices[:, None],
        ):
            assert (groups[rows] != groups[:, None]).all()
        with pytest.raises(ValueError, match="more than the 3 rows"):
            model.kneighbors(n_neighbors=4, mask=groups < 2)
        assert model.score(X, y) == 1
    with pytest.warns(UserWarning, match="exact copy"):
        assert fitted.set_params(cv=None).fit(X, y).score(None, y) == 1


def test_a_splitter_asks_for_groups_under_metadata_routing(data):
    groups = np.arange(90) % 7
    expected = KNeighborsClassifierCV(KS, cv=GroupKFold(3)).fit(*data, groups).best_score_
    with sklearn.config_context(enable_metadata_routing=True):
        renamed = GroupKFold(3).set_split_request(groups="patients")
        for cv, name in [(GroupKFold(3), "groups"), (renamed, "patients")]:
            pipeline = make_pipeline(KNeighborsClassifierCV(KS, cv=cv))
            assert pipeline.fit(*data, **{name: groups})[-1].best_score_ == expected


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("estimator", "scoring", "params"),
    [
        (KNeighborsClassifierCV, None, {}),
        (KNeighborsClassifierCV, "balanced_accuracy", {}),
        (KNeighborsClassifierCV, None, {"class_weight": "balanced"}),
        (KNeighborsRegressorCV, "neg_mean_squared_error", {}),
        (KNeighborsRegressorCV, "neg_mean_absolute_error", {}),
        (KNeighborsRegressorCV, "neg_mean_squared_error", {"metric": "seuclidean"}),
    ],
)
def test_the_splitter_that_leaves_one_out(data, estimator, scoring, params):
    X, y = data[0][:24], data[1][:24]
    y = np.c_[y, X] if estimator is KNeighborsRegressorCV else y
    ours = estimator(KS, cv=LeaveOneOut(), scoring=scoring, **params).fit(X, y)
    plain = PLAIN[estimator](**params)
    theirs = GridSearchCV(plain, {"n_neighbors": KS}, cv=LeaveOneOut(), scoring=scoring).fit(X, y)
    for key in ("mean_test_score", "std_test_score"):
        assert_allclose(ours.cv_results_[key], theirs.cv_results_[key], rtol=1e-12)


def peak_memory(function, *arguments):
    tracemalloc.start()
    function(*arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def test_many_outputs_take_a_few_times_y(rng):
    X, y = rng.random((3000, 2)), rng.random((3000, 200))
    assert peak_memory(KNeighborsRegressorCV(n_jobs=1).fit, X, y) < 6 * y.nbytes


@pytest.mark.parametrize(("cv", "n_rows"), [(LeaveOneOut(), 20_000), (500, 2000)])
def test_many_folds_take_memory_in_proportion_to_the_rows(rng, cv, n_rows):
    X, y = rng.random((n_rows, 2)), rng.integers(0, 2, n_rows)
    assert peak_memory(KNeighborsClassifierCV(KS, cv=cv).fit, X, y) < 1000 * n_rows


@pytest.mark.parametrize("name", ["f1", "f1_macro", "f1_weighted", "roc_auc", "neg_log_loss"])
@pytest.mark.parametrize("cv", [None, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": ["uniform", "distance"], "distance_ties": "all", "class_weight": "balanced"},
        {"weights": lambda d: 1 / (1 + d), "vote_ties": "nearest"},
    ],
)
def test_built_in_class_scores_are_scikit_learn_s(rng, monkeypatch, name, cv, options):
    from sklearn import metrics

    X = rng.integers(6, size=(120, 2))
    y = (X[:, 0] + rng.normal(size=120) * 2 > 3) * 1
    y = y if name in ("f1", "roc_auc") else np.array(["a", "b", "c"])[y + (X[:, 1] > 4)]

    def scores(scoring):
        model = KNeighborsClassifierCV([1, 2, 7], cv=cv, scoring=scoring, verify=9, **options)
        return model.fit(X, y).cv_results_["mean_test_score"]

    theirs = scores(metrics.get_scorer(name))
    monkeypatch.delattr(metrics, "get_scorer")
    assert scores(name) == pytest.approx(theirs, rel=1e-13)


@pytest.mark.parametrize(
    "options", [{"metric": "gower"}, {"metric": "seuclidean"}, {"weights": np.ones_like}]
)
def test_leave_one_out_always_pools_r_squared(rng, options):
    X, y = rng.normal(size=(30, 2)), rng.normal(size=30)
    given, default = (
        cknn.KNeighborsRegressorCV([1, 3], cv=cv, **options).fit(X, y).cv_results_
        for cv in (LeaveOneOut(), None)
    )
    assert_array_equal(given["mean_test_score"], default["mean_test_score"])


def test_the_absolute_error_takes_no_prediction_for_each_k(monkeypatch):
    monkeypatch.setattr(KNeighborsRegressor, "predict", None)
    model = KNeighborsRegressorCV([1, 2], scoring="neg_mean_absolute_error")
    scores = model.fit([[0], [1], [3], [7]], [0, 2, 6, 14]).cv_results_["mean_test_score"]
    assert scores.tolist() == [-4, -5]


@pytest.mark.parametrize("cv", [None, 2])
@pytest.mark.parametrize(
    ("estimator", "scoring"),
    [(cknn.KNeighborsClassifierCV, None), (cknn.KNeighborsRegressorCV, "explained_variance")],
)
def test_a_k_that_leaves_a_row_only_weightless_neighbours_is_passed_over(estimator, scoring, cv):
    X, y = [[0], [10], [30], [70], [1], [11], [31], [71]], [0, 0, 1, 1, 0, 0, 1, 1]
    fit = {"X": X, "y": y, "row_weight": [0, 1, 1, 1, 1, 1, 1, 1]}
    folds = cv and [(range(4), range(4, 8)), (range(4, 8), range(4))]
    scores = estimator([1, 2, 3], cv=folds, scoring=scoring).fit(**fit).cv_results_
    rest = estimator([2, 3], cv=folds, scoring=scoring).fit(**fit).cv_results_
    np.testing.assert_equal(scores["mean_test_score"], [np.nan, *rest["mean_test_score"]])
    with pytest.raises(ValueError, match="zero weight"):
        estimator([1], cv=folds, scoring=scoring).fit(**fit)


def test_a_fold_without_the_rare_class_is_left_out_of_the_mean():
    X = np.arange(100.0)[:, None]
    model = cknn.KNeighborsClassifierCV([5], cv=None, scoring="roc_auc", weigh_columns=True)
    with pytest.warns(UserWarning, match=r"K is chosen by \d of \d folds"):
        assert model.fit(X, X[:, 0] < 4).best_score_ > 0.95

"""`patch_sklearn`: scikit-learn's own estimators give their own answers, found by cknn."""

import copy
import gc
import logging
import pickle
import threading
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import neighbors
from sklearn.base import clone
from sklearn.cluster import DBSCAN
from sklearn.manifold import Isomap, LocallyLinearEmbedding
from sklearn.neighbors import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    LocalOutlierFactor,
    NearestNeighbors,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
    _base,
)
from sklearn.semi_supervised import LabelSpreading

import cknn
from cknn._patch import shadows, trees

RNG = np.random.default_rng(0)
X, Q = RNG.random((trees.LEAST_ROWS, 4)), RNG.random((300, 4))
Y = RNG.integers(3, size=len(X))
CLASSES = (
    _base.NeighborsBase,
    _base.KNeighborsMixin,
    _base.RadiusNeighborsMixin,
    KNeighborsClassifier,
    RadiusNeighborsClassifier,
)


def state_of_classes():
    return [{n: v for n, v in vars(cls).items() if n != "__slotnames__"} for cls in CLASSES]


def is_patched():
    return "_tree" in vars(_base.NeighborsBase)


@pytest.fixture(autouse=True)
def leaves_no_trace():
    before = state_of_classes()
    yield
    cknn.unpatch_sklearn()
    assert state_of_classes() == before


@pytest.fixture
def taken(caplog):
    """Gives the calls that cknn has answered since it was last asked."""
    caplog.set_level(logging.INFO, "cknn")

    def calls():
        names = [message.split()[0] for message in caplog.messages]
        caplog.clear()
        return names

    return calls


def assert_alike(ours, theirs):
    assert type(ours) is type(theirs)
    if sparse.issparse(ours):
        ours, theirs = ours.toarray(), theirs.toarray()
    if isinstance(ours, np.ndarray):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        assert ours.flags.writeable
    if isinstance(ours, tuple | list) or getattr(ours, "dtype", None) == np.dtype(object):
        for own, their in zip(ours, theirs, strict=True):
            assert_alike(own, their)
    elif isinstance(ours, np.ndarray) and ours.dtype.kind == "f":
        np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=2e-6)
    else:
        np.testing.assert_array_equal(ours, theirs)


def outcome(job):
    """What it returns or raises, and its warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = job()
        except Exception as error:
            result = f"{error!r}, after {error.__context__!r}"
    return result, [repr(warning.message) for warning in caught]


def check(job):
    theirs = outcome(job)
    with cknn.patch_sklearn():
        assert_alike(outcome(job), theirs)
    return theirs[0]


def n_nodes(tree):
    return len(tree.get_arrays()[2])


# Answers

FORMS = {
    "float64": lambda rows: rows,
    "float32": lambda rows: rows.astype(np.float32),
    "integers": lambda rows: (rows * 1e6).astype(np.int64),
    "frame": lambda rows: pd.DataFrame(rows).add_prefix("x"),
    "sparse": sparse.csr_array,
    "sparse float32": lambda rows: sparse.csr_matrix(rows, dtype=np.float32),
}
SEARCHES = [
    *((a, m) for a in ("kd_tree", "ball_tree", "brute") for m in ("l2", "l1", "minkowski")),
    ("kd_tree", "infinity"),
    ("ball_tree", "haversine"),
    *(("brute", m) for m in ("euclidean", "sqeuclidean", "chebyshev", "cosine", "haversine")),
]


def exists(algorithm, metric, form):
    if "sparse" in form:
        return algorithm == "brute" and metric in ("l1", "l2", "euclidean", "cosine")
    return (metric, form) != ("haversine", "integers")


@pytest.mark.parametrize(
    ("algorithm", "metric", "form"), [(*s, f) for s in SEARCHES for f in FORMS if exists(*s, f)]
)
def test_searches_give_the_same_values_and_types(algorithm, metric, form, taken, rng):
    values = rng.normal(size=(440, 2 if metric == "haversine" else 8)) / 3
    rows, queries = FORMS[form](values[:320]), FORMS[form](values[320:])
    model = NearestNeighbors(n_neighbors=3, algorithm=algorithm, metric=metric, p=3).fit(rows)
    radius = 1.01 * float(np.median(model.kneighbors(queries)[0]))
    taken()
    check(lambda: model.kneighbors(queries))
    check(lambda: model.kneighbors(n_neighbors=2, return_distance=False))
    check(lambda: model.radius_neighbors(queries, radius, sort_results=True))
    check(lambda: model.radius_neighbors_graph(radius=radius))
    assert len(taken()) == 4


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize(
    ("model", "method", "y"),
    [
        (KNeighborsClassifier(4), "predict", np.array(["a", "b", "c"])[Y]),
        (KNeighborsClassifier(p=1), "predict_proba", Y + 5),
        (KNeighborsClassifier(), "predict_proba", np.c_[Y, Y % 2]),
        (KNeighborsRegressor(), "predict", X[:, 0]),
        (RadiusNeighborsClassifier(0.3), "predict", Y),
        (RadiusNeighborsClassifier(0.3, p=3), "predict_proba", Y),
        (RadiusNeighborsRegressor(0.3), "predict", X[:, :2]),
    ],
    ids=lambda value: "y" if isinstance(value, np.ndarray) else str(value),
)
def test_predictions_are_taken_on_every_path(model, method, y, algorithm, weights, taken):
    model = clone(model).set_params(algorithm=algorithm, weights=weights)
    check(lambda: getattr(model.fit(X, y), method)(Q))
    assert len(taken()) == 1


@pytest.mark.parametrize(
    "job",
    [
        lambda: DBSCAN(0.11).fit_predict(X),
        lambda: LocalOutlierFactor().fit(X).negative_outlier_factor_,
        lambda: LabelSpreading("knn").fit(X, np.where(X[:, 0] < 0.5, Y, -1)).label_distributions_,
        lambda: Isomap(n_neighbors=8).fit(Q).dist_matrix_,
        lambda: abs(LocallyLinearEmbedding(n_neighbors=8, eigen_solver="dense").fit_transform(Q)),
        lambda: neighbors.kneighbors_graph(X, 3, mode="distance"),
    ],
)
def test_what_is_built_on_the_searches(job, taken):
    check(job)
    assert taken()


@pytest.mark.parametrize("algorithm", ["kd_tree", "ball_tree", "brute"])
@pytest.mark.parametrize(
    ("step", "radius", "is_taken"),
    [(0.1, 0.5, False), (0.1, 0.3, False), (1, 3**0.5, False), (0.1, 0.35, True), (1, 3, True)],
)
def test_rows_on_the_radius_fall_as_in_scikit_learn(algorithm, step, radius, is_taken, taken):
    model = NearestNeighbors(radius=radius, algorithm=algorithm).fit(np.floor(Q * 9) * step)
    check(model.radius_neighbors_graph)
    assert bool(taken()) == is_taken


def fitted(rows=X, **parameters):
    return NearestNeighbors(**parameters).fit(rows)


def with_zero_row():
    rows = np.vstack([Q, np.zeros(4)])
    return fitted(rows, metric="cosine").radius_neighbors_graph(rows, 0.01)


LEFT = {
    "not fitted": lambda: NearestNeighbors().kneighbors(Q),
    "not fitted to vote": lambda: KNeighborsClassifier().predict_proba(Q),
    "NaN in fit": lambda: fitted(X * np.nan),
    "NaN": lambda: fitted().kneighbors(Q * np.nan),
    "text": lambda: fitted().kneighbors(Q.astype(str)),
    "columns": lambda: fitted().kneighbors(Q[:, :3]),
    "names": lambda: fitted(FORMS["frame"](X)).kneighbors(FORMS["frame"](Q).iloc[:, ::-1]),
    "one dimension": lambda: fitted().kneighbors(Q[0]),
    "no queries": lambda: fitted().kneighbors(Q[:0]),
    "K of 0": lambda: fitted().kneighbors(Q, 0),
    "K of 1.0": lambda: fitted().kneighbors(Q, 1.0),
    "K of all rows": lambda: fitted().kneighbors(None, len(X)),
    "unknown argument": lambda: fitted().kneighbors(Q, mask=None),
    "no threads": lambda: fitted(n_jobs=0).kneighbors(Q),
    "sorted without distances": lambda: fitted().radius_neighbors(Q, 0.1, False, True),
    "negative radius": lambda: fitted(algorithm="brute").radius_neighbors(Q, -1),
    "radii": lambda: fitted().radius_neighbors(Q, Q[:, 0] / 5),
    "sparse queries of a tree": lambda: fitted().kneighbors(sparse.csr_array(Q)),
    "p below 1": lambda: fitted(Q, p=0.5).kneighbors(),
    "p below 1 in a tree": lambda: fitted(p=0.5, algorithm="kd_tree"),
    "weights": lambda: fitted(metric_params={"w": np.arange(4.0)}).kneighbors(Q),
    "another metric": lambda: fitted(metric="braycurtis").kneighbors(Q),
    "precomputed": lambda: fitted(Q @ Q.T, metric="precomputed").kneighbors(),
    "degrees": lambda: fitted(X[:, :2] * 80, metric="haversine").kneighbors(Q[:, :2]),
    "a row of zeros": with_zero_row,
    "a tree's own metric": lambda: fitted(neighbors.KDTree(X, metric="l1")).kneighbors(Q),
    "a model's own metric": lambda: fitted(fitted(p=3), p=4).kneighbors(Q),
    "no voter": lambda: RadiusNeighborsClassifier(0.1, algorithm="brute", p=1).fit(X, Y).predict(Q),
    "few queries": lambda: fitted(algorithm="brute").kneighbors(Q[:3]),
    "few rows": lambda: fitted(X[:20], algorithm="brute").kneighbors(Q),
}


@pytest.mark.parametrize("name", LEFT)
def test_the_rest_is_left_to_scikit_learn_with_its_errors(name, taken):
    check(LEFT[name])
    assert taken() == []


def test_the_warning_about_names_comes_once(taken):
    check(lambda: fitted(FORMS["frame"](X)).kneighbors(Q))
    assert taken() == ["NearestNeighbors.kneighbors"]


def test_a_model_that_lacks_an_attribute_is_left_with_a_warning(caplog):
    model = fitted()
    expected = model.kneighbors(Q)
    del model.effective_metric_params_  # which a tree's search does not read
    with cknn.patch_sklearn():
        assert_alike(model.kneighbors(Q), expected)
    [record] = caplog.records
    assert record.levelname == "WARNING"
    assert "effective_metric_params_" in record.message


def test_the_log_says_why_a_call_was_left(caplog):
    caplog.set_level(logging.DEBUG, "cknn")
    check(LEFT["few queries"])
    assert caplog.messages == [
        "NearestNeighbors.kneighbors was left to scikit-learn: the search is small"
    ]


# Models that change


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
@pytest.mark.parametrize(
    "change",
    [
        lambda model, rows: model.fit(rows[::-1], Y),
        lambda model, rows: model.fit(np.subtract(1, rows, out=rows), Y),
        lambda model, rows: model.set_params(p=1).fit(rows, Y),
        lambda model, rows: model.set_params(p=1),
        lambda model, rows: model.set_params(metric="cosine"),
        lambda model, rows: model.set_params(metric="precomputed"),
        lambda model, rows: model.set_params(n_neighbors=2, weights="distance", leaf_size=1),
        lambda model, rows: outcome(lambda: model.fit(rows, Y[1:])),
    ],
)
def test_changes_after_a_search(change, algorithm):
    def job():
        rows = X.copy()
        model = KNeighborsClassifier(algorithm=algorithm).fit(rows, Y)
        model.predict(Q)
        change(model, rows)
        return model.predict_proba(Q), model.kneighbors(Q), list(vars(model))

    check(job)


@pytest.mark.parametrize(("algorithm", "dtype"), [("brute", float), ("kd_tree", np.float32)])
def test_rows_changed_in_place_count_as_in_scikit_learn(algorithm, dtype, taken):
    def job():
        rows, queries = X.astype(dtype), Q.astype(dtype)
        model = fitted(rows, algorithm=algorithm)
        model.kneighbors(queries)
        rows[77] = queries[0]
        return model.kneighbors(queries)

    assert (check(job)[1][0, 0] == 77) == (algorithm == "brute")
    assert len(taken()) == 2


def test_a_tree_that_is_assigned_is_searched():
    def job():
        model = fitted()
        model.kneighbors(Q)
        model._tree = neighbors.KDTree(1 - X)
        return model.kneighbors(Q)

    check(job)


def test_a_buffer_filled_with_nan_does_not_stop_the_unpatching():
    with cknn.patch_sklearn():
        model = fitted(rows := X.copy())
        rows[:] = np.nan
    assert isinstance(model._tree, neighbors.KDTree)


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
def test_the_index_is_made_once_and_goes_with_its_model(algorithm):
    cknn.patch_sklearn()
    model = fitted(algorithm=algorithm)
    model.kneighbors(Q)
    shadow = weakref.ref(shadows.shadows.get(model))
    model.radius_neighbors(Q, 0.1)
    assert shadows.shadows.get(model) is shadow()
    del model
    gc.collect()
    assert shadow() is None


# The tree, pickles and copies


@pytest.mark.parametrize("algorithm", ["kd_tree", "ball_tree"])
@pytest.mark.parametrize(
    "needing_tree",
    [
        lambda model: model._tree and model,
        lambda model: pickle.loads(pickle.dumps(model)),
        copy.copy,
        copy.deepcopy,
        lambda model: NearestNeighbors().fit(model),
        lambda model: cknn.unpatch_sklearn() or model,
    ],
)
def test_the_tree_is_built_only_when_needed_and_as_at_fit(needing_tree, algorithm):
    expected = fitted(algorithm=algorithm, leaf_size=7, p=1)._tree
    cknn.patch_sklearn()
    model = fitted(algorithm=algorithm, leaf_size=7, p=1)
    model.kneighbors(Q)
    assert (n_nodes(vars(model)["_tree"]), model.leaf_size) == (1, 7)
    tree = vars(needing_tree(model.set_params(leaf_size=99, p=2)))["_tree"]
    assert (type(tree), n_nodes(tree)) == (type(expected), n_nodes(expected))
    assert_alike(tree.query(Q), expected.query(Q))


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
def test_pickles_have_no_trace_and_work_on_either_side(algorithm, taken):
    model = KNeighborsClassifier(algorithm=algorithm)
    before, expected = pickle.dumps(clone(model).fit(X, Y)), clone(model).fit(X, Y).predict(Q)
    with cknn.patch_sklearn():
        for each in model.fit(X, Y), pickle.loads(before):
            assert_alike(each.predict(Q), expected)
        during, kept_method = pickle.dumps(model), model.kneighbors
        assert not hasattr(clone(model), "_tree")
    assert len(taken()) == 2
    assert during == before
    assert_alike(pickle.loads(during).predict(Q), expected)
    kept_method(Q)
    assert taken() == []


def test_a_subclass_keeps_its_methods_and_its_tree(taken):
    class Farther(KNeighborsRegressor):
        __hash__ = None

        def kneighbors(self, X, return_distance):
            return super().kneighbors(X, 9, return_distance)[:, 4:]

    check(lambda: Farther().fit(X, Y).predict(Q))
    assert taken() == ["Farther.kneighbors"]
    cknn.patch_sklearn()
    assert n_nodes(vars(Farther().fit(X, Y))["_tree"]) > 1


# The switch


def test_repeated_and_nested_calls():
    cknn.unpatch_sklearn()
    with cknn.patch_sklearn():
        with pytest.raises(ZeroDivisionError), cknn.patch_sklearn():
            divmod(1, 0)
        assert is_patched()
    assert not is_patched()
    cknn.patch_sklearn()
    with cknn.patch_sklearn():
        cknn.patch_sklearn()
    assert is_patched()
    with cknn.patch_sklearn():
        cknn.unpatch_sklearn()
        assert not is_patched()
    assert not is_patched()


def test_threads_that_patch_fit_and_search_at_once():
    shared, start = fitted(), threading.Barrier(4)
    expected = shared.kneighbors(Q)

    def job(_):
        start.wait()
        for _ in range(5):
            with cknn.patch_sklearn():
                model = fitted()
                assert_alike(shared.kneighbors(Q), expected)
                assert is_patched()
            assert_alike(model.kneighbors(Q), expected)
        return model

    with ThreadPoolExecutor(4) as pool:
        models = list(pool.map(job, range(4)))
    assert not is_patched()
    assert {n_nodes(model._tree) for model in models} == {n_nodes(shared._tree)}


def renaming_rows(self, X, y=None, fit=_base.NeighborsBase._fit):
    vars(self)["_rows"] = vars(fit(self, X, y)).pop("_fit_X")
    return self


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda set_, drop: drop(_base, "KNeighborsMixin"), "KNeighborsMixin"),
        (lambda set_, drop: drop(_base.NeighborsBase, "_fit"), "_fit"),
        (
            lambda set_, drop: set_(_base.KNeighborsMixin, "kneighbors", lambda self, X, k: None),
            "kneighbors takes other arguments",
        ),
        (
            lambda set_, drop: set_(
                _base.NeighborsBase, "_fit", lambda self, X, y=None: renaming_rows(self, X, y)
            ),
            "no _fit_X",
        ),
    ],
)
def test_another_scikit_learn_is_refused_whole(change, cause):
    with pytest.MonkeyPatch.context() as changes:
        change(changes.setattr, changes.delattr)
        before = state_of_classes()
        with pytest.raises(RuntimeError, match=f"{cause}.*Nothing was patched"):
            cknn.patch_sklearn()
        assert state_of_classes() == before


def test_it_works_before_other_imports_and_only_when_called(python):
    program = (
        "import logging, sys, numpy as np; from cknn import *; unpatch_sklearn(); "
        "print('sklearn' in sys.modules); patch_sklearn(); "
        "logging.basicConfig(level='INFO', stream=sys.stdout); "
        "from sklearn.cluster import DBSCAN; DBSCAN(1.5).fit(np.arange(500.0)[:, None])"
    )
    assert python("-c", program).splitlines() == [
        "False",
        "INFO:cknn:NearestNeighbors.radius_neighbors was answered by cknn",
    ]

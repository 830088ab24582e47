"""The estimators are full citizens of scikit-learn, and do not need it."""

import subprocess
import sys

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neighbors
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import DBSCAN
from sklearn.ensemble import BaggingClassifier, VotingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.manifold import TSNE, Isomap
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_html_repr
from sklearn.utils.estimator_checks import check_estimator
from sklearn.utils.metadata_routing import UNCHANGED

import cknn
from cknn import KNeighborsClassifier

SHARED = [name for name in cknn.__all__ if hasattr(getattr(neighbors, name, None), "fit")]


@pytest.fixture
def data(rng):
    X = rng.normal(size=(150, 3))
    return X, (X[:, 0] + rng.normal(size=150) > 0) + (X[:, 1] > 1) * 1


@pytest.fixture(params=[False, True], ids=["plain", "routing"])
def either_routing(request):
    with sklearn.config_context(enable_metadata_routing=request.param):
        yield


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [
        *[getattr(cknn, name)() for name in SHARED if name != "RadiusNeighborsClassifier"],
        cknn.RadiusNeighborsClassifier(30.0, weights="distance", outlier_label="most_frequent"),
        cknn.KNeighborsClassifierCV(),
        cknn.LocalOutlierFactor(novelty=True),
        cknn.KNNImputer(),
        cknn.KNNImputer(add_indicator=True, missing_values=-1),
        cknn.KNeighborsRegressorCV(),
    ],
    ids=repr,
)
def test_check_estimator(estimator):
    results = check_estimator(estimator, on_fail=None)
    assert len(results) > 30
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@pytest.mark.parametrize("name", SHARED)
def test_same_parameters_and_attributes(data, name):
    ours, theirs = getattr(cknn, name)(), getattr(neighbors, name)()
    assert ours.get_params().items() >= theirs.get_params().items()
    ours.fit(*data)
    for attribute, value in vars(theirs.fit(*data)).items():
        if attribute.endswith("_") and not attribute.startswith("_"):
            is_sum = attribute == "negative_outlier_factor_"  # which NumPy adds in another order
            (assert_allclose if is_sum else assert_array_equal)(getattr(ours, attribute), value)


@pytest.mark.parametrize(
    "name", [name for name in SHARED if name.endswith(("Classifier", "Regressor"))]
)
@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: 1 / (1 + d)])
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_same_predictions_and_scores(data, rng, name, weights, n_outputs):
    X, y = data
    y, sample_weight = y if n_outputs == 1 else np.c_[y > 0, y > 1] * 1, rng.random(150)
    size = 3.0 if name.startswith("Radius") else 6
    ours, theirs = (getattr(m, name)(size, weights=weights).fit(X, y) for m in (cknn, neighbors))
    for queries in (X + 0.3, None):
        assert_allclose(ours.predict(queries), theirs.predict(queries))
        assert_allclose(
            ours.score(queries, y, sample_weight), theirs.score(queries, y, sample_weight)
        )
        if name.endswith("Classifier"):
            assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries))


@pytest.mark.usefixtures("either_routing")
@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: make_pipeline(StandardScaler(), model),
        lambda model: GridSearchCV(model, {"n_neighbors": [1, 5, 9]}, n_jobs=2),
        lambda model: CalibratedClassifierCV(model),
        lambda model: BaggingClassifier(model, bootstrap=False, max_samples=0.7, random_state=0),
        lambda model: BaggingClassifier(model, random_state=0),
        lambda model: VotingClassifier(
            [("a", model), ("b", clone(model).set_params(p=1))], voting="soft"
        ),
    ],
)
def test_meta_estimators_give_the_same_results(data, wrap):
    X, y = data
    ours, theirs = (wrap(m.KNeighborsClassifier()).fit(X, y) for m in (cknn, neighbors))
    assert_allclose(ours.predict_proba(X + 0.3), theirs.predict_proba(X + 0.3))
    assert_allclose(ours.score(X + 0.3, y), theirs.score(X + 0.3, y))
    assert "KNeighborsClassifier" in estimator_html_repr(ours)


@pytest.mark.parametrize(
    ("transformer", "params", "consumer"),
    [
        ("RadiusNeighborsTransformer", {"radius": 0.7}, DBSCAN(0.7, metric="precomputed")),
        ("KNeighborsTransformer", {"n_neighbors": 9}, Isomap(n_neighbors=9, metric="precomputed")),
        (
            "KNeighborsTransformer",
            {"n_neighbors": 16},
            TSNE(perplexity=5, metric="precomputed", init="random", max_iter=250, random_state=0),
        ),
    ],
)
@pytest.mark.filterwarnings("error::sklearn.exceptions.EfficiencyWarning")
def test_transformers_feed_other_estimators(data, transformer, params, consumer):
    def run(module):
        pipeline = make_pipeline(getattr(module, transformer)(**params), clone(consumer))
        return (pipeline.fit_predict if isinstance(consumer, DBSCAN) else pipeline.fit_transform)(
            data[0]
        )

    assert_allclose(run(cknn), run(neighbors), atol=1e-6)


def test_metadata_is_routed(data, rng):
    X, y = data
    weights, groups = rng.random(150), np.arange(150) % 5
    with pytest.raises(RuntimeError, match="enable_metadata_routing"):
        cknn.KNeighborsClassifier().set_fit_request(row_weight=True)
    with sklearn.config_context(enable_metadata_routing=True):
        model = cknn.KNeighborsClassifier().set_fit_request(row_weight="w")
        model.set_score_request(sample_weight="w")
        train, test = np.arange(100), np.arange(100, 150)
        routed = cross_validate(model, X, y, cv=[(train, test)], params={"w": weights})
        model.fit(X[train], y[train], row_weight=weights[train])
        assert routed["test_score"] == model.score(X[test], y[test], weights[test])

        tuned = cknn.KNeighborsClassifierCV(cv=GroupKFold(5)).set_fit_request(groups=True)
        assert make_pipeline(StandardScaler(), tuned).fit(X, y, groups=groups).score(X, y) > 0.5


def test_not_fitted():
    with pytest.raises(NotFittedError, match="not fitted yet"):
        cknn.NearestNeighbors().kneighbors()


def run_python(code):
    subprocess.run([sys.executable, "-c", code], check=True)


def test_only_numpy_is_needed():
    run_python("""
import pickle, sys
sys.modules.update(sklearn=None, scipy=None, pandas=None)
import cknn
X, y = [[0], [1], [8], [9]] * 2, [0, 0, 1, 1] * 2
model = cknn.KNeighborsClassifierCV(cv=2, scoring="balanced_accuracy").fit(X, y)
assert pickle.loads(pickle.dumps(model)).predict(X).tolist() == y
assert cknn.KNeighborsRegressorCV().fit(X, y).best_score_ == 1
try:
    cknn.KNeighborsRegressor().predict(X)
except ValueError as error:
    assert "not fitted" in str(error)
else:
    raise AssertionError
""")


def test_a_notebook_shows_scikit_learn_s_diagram(data, monkeypatch):
    model = cknn.KNeighborsClassifier(17, metric="<blink>")
    html = model._repr_html_()
    assert all(part in html for part in ("KNeighborsClassifier", "Not fitted", "&lt;b"))
    theirs = neighbors.KNeighborsClassifier().fit(*data)._repr_html_()  # older ones show less
    assert ("vote_ties" in html) == ("leaf_size" in theirs)
    assert "<blink>" not in html
    html = model.set_params(metric="l1").fit(*data)._repr_html_()
    assert "Not fitted" not in html
    assert ("classes_" in html) == ("classes_" in theirs)
    with sklearn.config_context(display="text"):
        assert not hasattr(model, "_repr_html_")
    monkeypatch.setitem(sys.modules, "sklearn.base", None)
    assert not hasattr(model, "_repr_html_")


def test_a_metadata_request_can_be_left_unchanged():
    with sklearn.config_context(enable_metadata_routing=True):
        model = KNeighborsClassifier().set_fit_request(row_weight=True)
        model.set_fit_request(row_weight=UNCHANGED)
        assert model.get_metadata_routing().fit.requests == {"row_weight": True}


def test_a_mask_is_not_routed():
    assert [*cknn.KNeighborsRegressor().get_metadata_routing().score.requests] == ["sample_weight"]

import copy
import pickle
import pickletools
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_array_equal
from scipy import sparse

import cknn

ESTIMATORS = [getattr(cknn, name) for name in cknn.__all__ if hasattr(getattr(cknn, name), "fit")]
ESTIMATORS.remove(cknn.KNNImputer)  # it takes other metrics, and test_imputer.py stores it


class Subclass(cknn.KNeighborsClassifier):
    def __init__(self, k=3, note="plain"):
        super().__init__(k, weights="distance")
        self.k, self.note = k, note


@pytest.fixture
def data(rng):
    return rng.random((60, 2)), rng.integers(0, 3, 60)


def answers(model, X):
    if hasattr(model, "predict"):
        return model.predict(X)
    return model.transform(X).toarray() if hasattr(model, "transform") else model.kneighbors(X)


def reload(model):
    return pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(
    "container", [np.asarray, sparse.csr_matrix, lambda X: pd.DataFrame(X, columns=["x", "y"])]
)
def test_round_trips(data, tmp_path, estimator, container):
    X, y = container(data[0]), data[1]
    model = estimator(metric=cknn.euclid_dist)
    assert reload(model).get_params() == model.get_params()
    model.fit(X, y)
    digest, path = joblib.hash(model), tmp_path / "model"
    joblib.dump(model, path)
    for other in (reload(model), copy.deepcopy(model), joblib.load(path), joblib.load(path, "r")):
        assert_array_equal(answers(other, X), answers(model, X))
        assert vars(other).keys() == vars(model).keys()
    assert joblib.hash(model) == digest  # searching leaves no trace

    names = {arg for _, arg, _ in pickletools.genops(pickle.dumps(model)) if isinstance(arg, str)}
    assert {name for name in names if name.startswith(("cknn", "scipy", "pandas"))} == {"cknn"}


def test_mapped_rows_are_adopted_uncopied(data, tmp_path):
    joblib.dump(cknn.KNeighborsClassifier().fit(*data), tmp_path / "model")
    model = joblib.load(tmp_path / "model", mmap_mode="r")
    model.predict(data[0])
    rows = model.__getstate__()["model"]["rows"]
    assert not rows.flags.writeable
    assert not rows.flags.owndata


def test_the_fitted_metric_is_stored_rather_than_a_later_parameter(data):
    model = cknn.NearestNeighbors(metric="mahalanobis").fit(data[0])
    expected, loaded = model.kneighbors(), reload(model.set_params(metric="cosine"))
    assert_array_equal(loaded.set_params(metric="mahalanobis").kneighbors(), expected)


def test_subclasses_and_foreign_attributes(data):
    model = Subclass(note="mine").fit(*data)
    model.trained_by = "a pipeline"
    other = reload(model)
    assert (type(other), other.note, other.trained_by) == (Subclass, "mine", "a pipeline")
    assert_array_equal(other.predict_proba(None), model.predict_proba(None))


def test_format_1_stays_readable():
    """The file holds KNeighborsClassifier(2) fitted on rows 0, 1 and 4 of a column "x", labelled
    a, b and b, with row weights 3, 1 and 1. It must never be written again."""
    model = pickle.loads(Path(__file__).with_name("format_1.pickle").read_bytes())
    queries = pd.DataFrame({"x": [0.9, 3]})
    assert model.predict(queries).tolist() == ["a", "b"]
    assert model.get_params()["outlier_label"] is model.outlier_label_ is None
    assert model.predict_proba(queries).tolist() == [[0.75, 0.25], [0, 1]]


def test_format_2_of_the_trees_imputer_and_outlier_factor_stays_readable():
    """All hold the rows below; the imputer lacks the 4. The file must never be written again."""
    X = pd.DataFrame({"a": [0.0, 1, 4, 9], "b": [0.0, 0, 3, 1]})
    stored = pickle.loads(Path(__file__).with_name("format_2_others.pickle").read_bytes())
    manhattan, ball, periodic, imputer, outliers = stored
    assert manhattan.query(X[:1], 4)[0].tolist() == [[0, 1, 7, 10]]
    assert ball.query(X[:1], 3)[0].tolist() == [[0, 1, 5]]
    assert periodic.query([9.75, 0], 3)[1].tolist() == [0, 1, 3]
    assert imputer.transform(X.mask(X == 4))[2].tolist() == [9, 3, 1]
    fresh = cknn.LocalOutlierFactor(2, novelty=True).fit(X)
    assert_array_equal(outliers.score_samples(X + 1), fresh.score_samples(X + 1))


def test_format_3_of_the_trees_stays_readable():
    """They hold the rows below. The file must never be written again."""
    X = pd.DataFrame({"a": [0.0, 1, 4, 9], "b": [0.0, 0, 3, 1]})
    stored = Path(__file__).with_name("format_3_trees.pickle").read_bytes()
    manhattan, periodic = pickle.loads(stored)
    assert manhattan.query(X[:1], 4)[0].tolist() == [[0, 1, 7, 10]]
    assert periodic.query([9.75, 0], 3)[1].tolist() == [0, 1, 3]
    with pytest.raises(ValueError, match="order"):
        periodic.query(X[["b", "a"]])


def test_format_2_with_times_as_categories_stays_readable():
    """It was fitted on this table, under Gower with both columns declared as categories."""
    pl = pytest.importorskip("polars")
    X = pl.DataFrame({"when": [0, 10**12], "span": [5, 7]}).cast(
        {"when": pl.Datetime("us", "Asia/Tokyo"), "span": pl.Duration("ns")}
    )
    model = pickle.loads(Path(__file__).with_name("format_2_times.pickle").read_bytes())
    for each in (model, reload(model)):
        assert_array_equal(each.kneighbors(X), ([[0, 1], [0, 1]], [[0, 1], [1, 0]]))


def test_routing_aliases_are_stored_as_plain_values(data):
    with sklearn.config_context(enable_metadata_routing=True):
        model = cknn.KNeighborsClassifier().set_fit_request(row_weight="w").fit(*data)
        assert b"sklearn" not in pickle.dumps(model)
        # Release 0.1.0 stored scikit-learn's own object.
        theirs = model.get_metadata_routing()
        older = restore(model, lambda state: state["attributes"].update(_metadata_request=theirs))
        for other in (reload(model), sklearn.clone(reload(model)), older, reload(older)):
            assert other.get_metadata_routing().fit.requests == {"row_weight": "w"}


def restore(model, change):
    state = copy.deepcopy(model.__getstate__())
    change(state)
    other = type(model).__new__(type(model))
    other.__setstate__(state)
    return other


def test_a_parameter_newer_than_the_model_gets_its_default(data):
    model = cknn.KNeighborsClassifier().fit(*data)
    assert restore(model, lambda state: state["params"].pop("vote_ties")).vote_ties == "smallest"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s: s.update(format=4), "format 4.*Upgrade cknn"),
        (lambda s: s.pop("format"), "no known format"),
        (lambda s: s["model"].pop("rows"), "lacks 'rows'"),
        (lambda s: s["model"].update(rows=np.ones((59, 2))), "labels do not match its rows"),
        (lambda s: s["model"].update(rows=np.ones((60, 3))), "wrong number of columns"),
        (lambda s: s["model"].update(feature_names=["x"]), "feature names"),
        (lambda s: s["model"].update(metric="unknown"), "damaged.*unknown"),
        (lambda s: s["model"].update(metric_params={"w": [1]}), "w must hold"),
        (lambda s: s["model"]["labels"][0]["codes"].fill(3), "codes do not match its classes"),
        (lambda s: s["model"]["labels"][0]["codes"].fill(-1), "codes do not match its classes"),
        (lambda s: s["model"]["labels"][0].update(row_weight=np.ones(3)), "row_weight must hold"),
    ],
)
def test_unreadable_state_gets_a_clear_error(data, change, message):
    with pytest.raises(ValueError, match=message):
        restore(cknn.KNeighborsClassifier().fit(*data), change)


def test_damaged_targets_and_sparse_rows(data):
    model = cknn.KNeighborsRegressor().fit(sparse.csr_matrix(data[0]), data[1])
    with pytest.raises(ValueError, match="targets do not match"):
        restore(model, lambda state: state["model"].update(targets=np.ones(3)))
    with pytest.raises(ValueError, match="not a valid sparse matrix"):
        restore(model, lambda state: state["model"]["rows"]["indices"].fill(2))

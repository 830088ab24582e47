"""A model never answers with another value of a parameter than the one that it shows."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import KFold

import cknn
from cknn import KNeighborsClassifier, KNeighborsClassifierCV, NearestNeighbors

X, Y = np.arange(24.0).reshape(12, 2) ** 2 % 17, np.arange(12) % 2


def reload(model):
    return pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (KNeighborsClassifier, "metric", "manhattan"),
        (cknn.KNeighborsRegressor, "p", 1),
        (KNeighborsClassifier, "metric_params", {"w": np.array([1, 0])}),
        (KNeighborsClassifier, "class_weight", {0: 9}),
        (cknn.RadiusNeighborsClassifier, "outlier_label", 7),
        (KNeighborsClassifierCV, "ks", [2]),
        (KNeighborsClassifierCV, "cv", 3),
        (cknn.KNeighborsRegressorCV, "scoring", "neg_mean_squared_error"),
        (KNeighborsClassifierCV, "weights", "distance"),
    ],
)
def test_a_change_needs_a_new_fit(kind, name, value):
    model = kind().fit(X, Y)
    before, old, loaded = model.predict(X), getattr(model, name), reload(model)
    setattr(loaded, name, value)
    model.set_params(**{name: value})
    for changed in (reload(reload(model)), model, loaded):
        with pytest.raises(ValueError, match=f"before {name} changed.*call fit again"):
            changed.predict(X)
        assert_array_equal(changed.set_params(**{name: old}).predict(X), before)
    model.set_params(**{name: value}).fit(X, Y)
    assert_array_equal(model.predict(X), kind(**{name: value}).fit(X, Y).predict(X))


@pytest.mark.parametrize(
    "search",
    [
        NearestNeighbors.kneighbors,
        NearestNeighbors.radius_neighbors_graph,
        lambda model: cknn.kneighbors_graph(model, 1, p=1),
        lambda model: cknn.radius_neighbors_graph(model, 1, p=1),
    ],
)
def test_every_search_notices(search):
    with pytest.raises(ValueError, match="call fit again"):
        search(NearestNeighbors().fit(X).set_params(p=1))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"algorithm": "brute", "leaf_size": 2, "copy_X": False, "n_jobs": 1}),
        ({}, {"metric": "l2", "metric_params": {}}),
        ({"metric": "chebyshev"}, {"p": 3}),
        ({"metric_params": {"w": [1, 2]}}, {"metric_params": {"w": np.array([1.0, 2.0])}}),
        ({"ks": range(1, 3), "cv": KFold(3)}, {"ks": [1, 2], "cv": KFold(3)}),
    ],
)
def test_what_gives_the_same_answers_is_no_change(before, after):
    model = KNeighborsClassifierCV(**before).fit(X, Y)
    expected = model.predict(X)
    assert_array_equal(model.set_params(**after).predict(X), expected)
    assert_array_equal(reload(model).predict(X), expected)


def test_a_value_edited_in_place_counts_once_it_is_set():
    params = {"w": np.ones(2)}
    model = NearestNeighbors(metric_params=params).fit(X)
    params["w"][0] = 0
    assert_array_equal(model.kneighbors(), NearestNeighbors().fit(X).kneighbors())
    with pytest.raises(ValueError, match="call fit again"):
        model.set_params(metric_params=params).kneighbors()

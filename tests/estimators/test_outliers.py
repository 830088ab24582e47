"""The local outlier factor is the oracle's bit for bit, and scikit-learn's but for rounding."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neighbors

import cknn
from cknn import oracle
from cknn._estimators import outliers

FRAME = pd.DataFrame({"a": [0.0, 1, 10, 11], "b": [5.0, 0, 7, 90]})


@pytest.mark.parametrize("k", [1, 9, 20])
def test_factors_are_the_oracle_s(rng, k):
    rows, queries = (rng.integers(30, size=(n, 2)).astype(float).tolist() for n in (60, 9))
    near = [oracle.without(oracle.rank(row, rows), {i})[:k] for i, row in enumerate(rows)]
    reach = [each[-1][0] for each in near]
    known = reach, [oracle.reach_density(each, reach) for each in near]
    model = pickle.loads(pickle.dumps(cknn.LocalOutlierFactor(k, novelty=True).fit(rows)))
    assert_array_equal(
        -model.negative_outlier_factor_, [oracle.outlier_factor(n, *known) for n in near]
    )
    expected = [oracle.outlier_factor(oracle.rank(query, rows)[:k], *known) for query in queries]
    assert_array_equal(-model.score_samples(queries), expected)


@pytest.mark.parametrize("options", [{}, {"contamination": 0.1, "metric": "manhattan"}])
def test_same_as_scikit_learn(rng, options):
    X, queries = rng.standard_t(3, (2, 3000, 3))
    ours, theirs = (lib.LocalOutlierFactor(**options) for lib in (cknn, neighbors))
    assert_array_equal(ours.fit_predict(X), theirs.fit_predict(X))
    assert not hasattr(ours, "predict")
    for model in (ours, theirs):
        model.set_params(novelty=True)
    assert not hasattr(ours, "fit_predict")
    assert_allclose(ours.decision_function(queries), theirs.decision_function(queries), atol=1e-12)
    assert_array_equal(ours.predict(queries), theirs.predict(queries))


def test_mixed_rows_and_one_with_nothing_to_compare():
    rows = [[x, "a"] for x in range(9)] + [[4, "b"]]
    model = cknn.LocalOutlierFactor(3, metric="gower")
    assert model.fit_predict(rows).tolist() == [1] * 9 + [-1]
    with pytest.raises(ValueError, match="Row 10 has no outlier factor"):
        model.fit([*rows, [None, None]])
    assert len(model.negative_outlier_factor_) == 10


def test_a_wrong_factor_is_caught(rng, monkeypatch):
    monkeypatch.setattr(outliers, "reduce", lambda add, terms: terms.max(axis=0))
    with pytest.raises(cknn.VerificationError, match="outlier factor"):
        cknn.LocalOutlierFactor().fit(rng.random((50, 2)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("novelty", [False, True])
@pytest.mark.parametrize("unit", [1e-9, 1e-3, 1])
def test_copies_get_a_warning_and_a_far_outlier_does_not(rng, novelty, unit):
    model, values = cknn.LocalOutlierFactor(novelty=novelty), rng.normal(5, 1, (100, 1))
    with pytest.warns(UserWarning, match="Duplicate values"):
        model.fit(unit * np.vstack([values, [[5]] * 30]))
    assert model.fit(unit * np.vstack([values, [[1e9]]])).negative_outlier_factor_[-1] < -1e7


@pytest.mark.parametrize("unit", [1e-9, 1e-12, 1e-200])
def test_outliers_do_not_depend_on_the_unit(rng, unit):
    X, queries = rng.standard_t(2, (2, 60, 2))
    usual = cknn.LocalOutlierFactor(5, novelty=True).fit(X)
    tiny = cknn.LocalOutlierFactor(5, novelty=True, verify=True).fit(X * unit)
    assert_allclose(tiny.negative_outlier_factor_, usual.negative_outlier_factor_, rtol=1e-3)
    assert_allclose(tiny.score_samples(queries * unit), usual.score_samples(queries), rtol=1e-3)


@pytest.mark.parametrize("change", [{"n_neighbors": 3}, {"contamination": 0.5}])
def test_an_outlier_detector_notices_changed_parameters(change):
    model = cknn.LocalOutlierFactor(2, novelty=True).fit(FRAME).set_params(**change)
    for each in (model, pickle.loads(pickle.dumps(model))):
        with pytest.raises(ValueError, match="call fit again"):
            each.predict(FRAME)

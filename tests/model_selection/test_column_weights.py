import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import GroupKFold, LeaveOneOut

import cknn
from cknn._model_selection import column_weights, folds


@pytest.fixture
def table(rng):
    """Only the first two columns matter."""
    X = rng.normal(size=(240, 6))
    return X, X[:, 0] + X[:, 1]


def classifier(metric="mixed", **settings):
    return cknn.KNeighborsClassifierCV(metric=metric, weigh_columns=True, **settings)


def regressor(metric="mixed", **settings):
    return cknn.KNeighborsRegressorCV(metric=metric, weigh_columns=True, **settings)


def heaviest(model, count=2):
    return set(model.column_influence_.argsort()[-count:].tolist())


@pytest.mark.parametrize(
    ("metric", "p"),
    [
        *[(name, 2) for name in ("mixed", "gower", "manhattan", "chebyshev", "sqeuclidean")],
        *[("minkowski", p) for p in (0.5, 2, 3)],
        ("canberra", 2),
    ],
)
def test_the_columns_that_matter_get_the_weight(table, metric, p):
    X, y = table
    model = regressor(metric, p=p).fit(X, y)
    assert heaviest(model) == {0, 1}
    unweighted = cknn.KNeighborsRegressorCV(metric=metric, p=p).fit(X, y)
    assert model.best_score_ > unweighted.best_score_ + 0.03
    plain = cknn.KNeighborsRegressor(metric=metric, p=p, **model.best_params_).fit(X, y)
    assert_array_equal(model.predict(X + 0.1), plain.predict(X + 0.1))


@pytest.mark.filterwarnings("ignore:The order of the training rows")
@pytest.mark.parametrize("metric", ["hamming", "jaccard", "dice", "cosine"])
def test_metrics_that_scipy_weighs(table, metric):
    X = table[0][:80] > 0
    X[:, 5] = True  # SciPy has no cosine for a row of zeros
    w = classifier(metric).fit(X, X[:, 0] + 2 * X[:, 1]).column_weights_
    assert w[:2].min() > w[2:5].max()


def test_units_do_not_matter_and_sparse_rows_serve(table):
    X, y = table[0] * [1e-4, 1, 1e5, 1, 1, 1], table[1]
    model = regressor("euclidean").fit(X, y)
    assert model.best_score_ > 0.9
    from_sparse = regressor("euclidean").fit(sparse.csr_matrix(X), y)
    assert_array_equal(from_sparse.column_weights_, model.column_weights_)


def test_a_frame_of_text_and_gaps_with_several_classes(rng, table):
    X = pd.DataFrame(table[0], columns=[*"abcdef"]).assign(g=rng.choice([*"xyz"], 240))
    y = X["g"] + (X["a"] > 0).astype(str)
    X = X.mask(rng.random(X.shape) < 0.03)
    model = classifier(metric_params={"w": dict.fromkeys(X, 1) | {"b": 0}}).fit(X, y)
    w = model.best_params_["metric_params"]["w"]
    assert set(sorted(w, key=w.get)[-2:]) == {"a", "g"}
    assert [name for name in w if not w[name]] == ["b"]
    plain = cknn.KNeighborsClassifier(metric="mixed", **model.best_params_).fit(X, y)
    loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(loaded.predict_proba(X), plain.predict_proba(X))
    assert loaded.best_params_ == model.best_params_


def test_several_outputs_count_alike(table):
    X, _ = table
    assert heaviest(regressor().fit(X, X[:, [2, 4]] * [1e-9, 1e9])) == {2, 4}


def test_it_repeats_on_any_number_of_threads(rng):
    X = rng.normal(size=(1500, 5))
    one, two = (regressor(n_jobs=n, cv=2).fit(X, X[:, 0]) for n in (1, 2))
    assert_array_equal(one.column_weights_, two.column_weights_)
    assert one.best_score_ == two.best_score_


def test_noise_scores_as_chance_does(rng):
    X, y = rng.normal(size=(120, 100)), np.arange(120) % 2
    assert classifier(ks=[9]).fit(X, y).best_score_ < 0.6


def test_held_out_rows_take_no_part_in_the_weights(table):
    X, y = table
    train, test = np.arange(160), np.arange(160, 240)
    model = regressor(cv=[(train, test)]).fit(X, y)
    changed = regressor(cv=[(train, test)]).fit(X, np.r_[y[train], X[test, 5]])
    assert_array_equal(model.column_weights_, changed.column_weights_)
    plain = cknn.KNeighborsRegressor(metric="mixed", **model.best_params_).fit(X[train], y[train])
    assert_allclose(model.best_score_, plain.score(X[test], y[test]))


@pytest.mark.parametrize("given", ["groups", "splitter", "folds"])
def test_a_column_that_only_names_the_group_is_of_no_use(rng, given):
    groups = np.arange(300) // 10
    X = np.column_stack([rng.normal(size=300), rng.normal(size=30)[groups]])
    y = X[:, 0] + 3 * rng.normal(size=30)[groups]
    cv = {"groups": None, "splitter": GroupKFold(5), "folds": 5}[given]
    model = regressor(cv=cv).fit(X, y, None if given == "folds" else groups)
    leaky = regressor().fit(X, y)
    assert model.best_score_ < 0.3 < 0.7 < leaky.best_score_
    assert (heaviest(model, 1), heaviest(leaky, 1)) == ({0}, {1})


def test_row_weights_say_which_rows_to_learn_from(table):
    X, _ = table
    is_first = np.arange(240) % 2 == 0
    y = np.where(is_first, X[:, 0], X[:, 1])
    for column, weights in enumerate([is_first + 1e-3, 1.0 * ~is_first]):
        w = regressor(ks=[30]).fit(X, y, row_weight=weights).column_weights_
        assert w[column] > 3 * w[1 - column]


def test_class_weights_say_which_classes_to_tell_apart(table):
    X, _ = table
    y = np.where(X[:, 0] > 0, 2 + (X[:, 2] > 0), X[:, 1] > 0)
    for column, weights in ((1, {2: 0.01, 3: 0.01}), (2, {0: 0.01, 1: 0.01})):
        w = classifier(class_weight=weights).fit(X, y).column_weights_
        assert w[column] > 3 * w[3 - column]


def test_progress_rises_to_its_total_and_an_interrupt_keeps_the_earlier_model(table):
    reports = []
    model = regressor(progress=lambda *report: reports.append(report)).fit(*table)
    done, totals = zip(*reports, strict=True)
    assert list(done) == sorted(set(done))
    assert len(done) > 100
    assert set(totals) == {done[-1]}

    def interrupt(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        model.set_params(progress=interrupt).fit(table[0], table[0][:, 5])
    assert heaviest(model) == {0, 1}


def test_a_large_table_is_sampled(monkeypatch, table):
    monkeypatch.setattr(column_weights, "MOST_ROWS", 100)
    monkeypatch.setattr(folds, "ROWS_TO_SCORE", 60)
    searched, scored = set(), []
    index = column_weights.NeighborIndex
    monkeypatch.setattr(
        column_weights,
        "NeighborIndex",
        lambda *args: searched.add(args[0].shape[0]) or index(*args),
    )
    regressor(ks=[3], scoring=lambda model, X, y: scored.append(len(y)) or 0).fit(*table)
    assert (searched, sum(scored)) == ({75}, 60)


@pytest.mark.filterwarnings("ignore:The order of the training rows")
@pytest.mark.parametrize("metric", ["mixed", "gower", "euclidean", "chebyshev"])
def test_awkward_tables(monkeypatch, table, metric):
    monkeypatch.setattr(column_weights, "N_STEPS", 8)
    X, y = table[0][:40], table[1][:40] > 0
    tables = [
        X[:2],
        X[:5, :1],
        X * 0,
        X * 1e300,
        X * 1e-310,
        X.round() * [1e200, 1e-200, 0, 1, 1, 1],
    ]
    for rows in tables:
        for labels in (y[: len(rows)], np.zeros(len(rows))):
            w = classifier(metric, cv=LeaveOneOut()).fit(rows, labels).column_weights_
            assert w.max() == 1 >= w.min() >= 0


@pytest.mark.parametrize("metric", ["seuclidean", "nan_euclidean", "dtw", cknn.euclid_dist])
def test_a_metric_without_weights_is_refused(table, metric):
    with pytest.raises(ValueError, match="metric that takes w"):
        regressor(metric).fit(*table)


def test_nothing_to_weigh_or_to_hold_out_is_refused(table):
    with pytest.raises(ValueError, match="0 for every column"):
        regressor("euclidean", metric_params={"w": [0] * 6}).fit(*table)
    with pytest.raises(ValueError, match="at least two rows or groups"):
        regressor().fit(*table, groups=[7] * 240)


def test_a_fit_without_weights_has_none(table):
    model = regressor(ks=[4]).fit(*table).set_params(weigh_columns=False)
    with pytest.raises(ValueError, match="before weigh_columns changed"):
        model.predict(table[0])
    assert not hasattr(model.fit(*table), "column_weights_")
    assert not hasattr(model, "column_influence_")
    assert model.best_params_ == {"n_neighbors": 4, "weights": "uniform"}
    assert not hasattr(regressor(), "best_params_")

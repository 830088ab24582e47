"""What a model learns from its rows follows them through updates, at little cost."""

import copy
import pickle
import sys
import tracemalloc
from ctypes import CFUNCTYPE, POINTER, c_double, c_ssize_t
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal, assert_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

import cknn
from cknn import KNeighborsClassifier, NearestNeighbors
from cknn._model import state

ESTIMATED = ["gower", "mixed", "seuclidean", "mahalanobis"]
UPDATABLE = [
    NearestNeighbors(n_neighbors=1),
    NearestNeighbors(n_neighbors=1, metric="gower"),
    NearestNeighbors(n_neighbors=1, metric="seuclidean"),
    NearestNeighbors(n_neighbors=1, metric="hamming", metric_params={"packed": True}),
    KNeighborsClassifier(1, class_weight="balanced"),
    KNeighborsClassifier(1, class_weight={7: 2}),
    cknn.KNeighborsRegressor(1),
    cknn.RadiusNeighborsClassifier(outlier_label="most_frequent"),
]
needs_numpy_2 = pytest.mark.skipif(np.__version__ < "1.26.1", reason="cannot read its pickles")


def reload(model):
    return pickle.loads(pickle.dumps(model))


def assert_is_fresh(model, X, queries):
    """X holds every row that the model was ever given."""
    kept = model.row_numbers_
    fresh = clone(model).fit(X.iloc[kept] if hasattr(X, "iloc") else X[kept])
    distances, numbers = fresh.kneighbors(queries, len(kept))
    for each in (reload(model), model):
        assert_equal(each.kneighbors(queries, len(kept)), (distances, kept[numbers]))
        assert_equal(each.effective_metric_params_, fresh.effective_metric_params_)


def mixed(rng, n):
    start, nanoseconds = pd.Timestamp("2000-01-01"), rng.integers(10**17, size=n)
    frame = pd.DataFrame(
        {
            "number": rng.normal(size=n),
            "year": 2007 + np.arange(n) // 25,
            "instant": start + pd.to_timedelta(nanoseconds, "ns"),
            "day": (start + pd.to_timedelta(rng.integers(999, size=n), "D")).strftime("%Y-%m-%d"),
            "name": rng.choice(["al", "bo ", "bo", "cy", "di", "ed"], n),
            "size": pd.Categorical(rng.choice([*"SML"], n), [*"SML"], ordered=True),
        }
    )
    gaps = rng.random(frame.shape) < 0.2
    gaps[:10, 2:5] = True
    return frame.mask(gaps)


# Estimates


@pytest.mark.parametrize("metric", ESTIMATED)
@pytest.mark.parametrize("step", [1, 10])
def test_portions_give_the_answers_of_one_fit(rng, metric, step):
    X = np.column_stack([rng.normal(size=(60, 2)).cumsum(axis=0), np.arange(60) // 25])
    model = NearestNeighbors(metric=metric)
    for first in range(0, 60, step):  # the last column is constant at first
        model = (reload(model) if first == 20 else model).partial_fit(X[first : first + step])
    assert_is_fresh(model, X, X[::7])
    assert_is_fresh(reload(model).remove(X.argmax(axis=0)), X, X[::7])


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("params", [None, {"ranges": [1, 2, 3e8, 4e7, 0, 2]}])
def test_a_mixed_table_answers_as_a_fresh_fit_after_each_update(seed, params):
    rng = np.random.default_rng(seed)
    X, queries = mixed(rng, 60), mixed(rng, 14)[10:]
    model = NearestNeighbors(metric="gower", metric_params=params).partial_fit(X[:10])
    for first in range(10, 60, 2):
        model.partial_fit(X[first : first + 2])
        if rng.random() < 0.6:
            kept = model.row_numbers_
            earliest = np.argsort(X.instant.to_numpy()[kept])[0]
            model.remove(kept[earliest] if rng.random() < 0.5 else rng.choice(kept))
        if rng.random() < 0.6:
            assert_is_fresh(model, X, queries)


@pytest.mark.parametrize("hold", [pd.DataFrame, pl.from_pandas, pa.table, pd.DataFrame.to_numpy])
@pytest.mark.parametrize("params", [None, {"ranges": [7305 * 86400, 0]}])
def test_a_column_that_was_empty_at_first(hold, params):
    X = pd.DataFrame({"t": pd.to_datetime([None, "2000-01-01", "2020-01-01"]), "s": [None, *"ab"]})
    model = NearestNeighbors(metric="gower", metric_params=params)
    model.partial_fit(hold(X[:1])).partial_fit(hold(X[1:]))
    assert_equal(model.kneighbors(hold(X[1:2]), 3), ([[0, 1, np.inf]], [[1, 2, 0]]))


@pytest.mark.parametrize("metric", ["gower", "mixed"])
@pytest.mark.parametrize(
    ("strays", "values"),
    [
        (["?"], [10, 50, 11.5, None] * 5),
        (["DNF", "DNS", "DQ"], ["05:00:00", "01:00:01"] * 20),
        (["soon", "late", "never"], ["2020-01-01", "2024-05-01T10:00:00.5", None] * 20),
    ],
)
def test_a_column_holds_quantities_once_its_strays_have_been_removed(metric, strays, values):
    X = pd.DataFrame({"v": pd.Series(strays + values, dtype=object), "x": 1.0})
    model = NearestNeighbors(metric=metric).fit(X)
    for row in range(len(strays)):
        model.remove(row)
    assert_is_fresh(model, X, X[-4:])
    assert model.effective_metric_params_["categorical"] == []


def test_a_number_stands_for_its_text_in_any_batch():
    X = pd.DataFrame({"v": ["1", "2", "4+", "3"]})
    model = NearestNeighbors(n_neighbors=1, metric="gower").fit(X[:3])
    assert model.kneighbors(pd.DataFrame({"v": [2, 3]}))[0].tolist() == [[0], [1]]
    assert_is_fresh(model.partial_fit(pd.DataFrame({"v": [3]})), X, X)


def test_the_advice_on_text_after_dates_leads_to_the_answer():
    X = pd.DataFrame({"v": ["2020-01-01", "c", "d", "e"]})
    model = NearestNeighbors(metric="gower").partial_fit(X[:1])
    with pytest.raises(ValueError, match="If they are categories, list the column"):
        model.partial_fit(X[1:])
    model.set_params(metric_params={"categorical": ["v"]}).fit(X[:1]).partial_fit(X[1:])
    assert_is_fresh(model, X, X)


def test_the_last_row_s_label_does_not_stay_as_the_most_frequent():
    model = KNeighborsClassifier(1, outlier_label="most_frequent").fit([[0]], ["hush"]).remove(0)
    assert b"hush" not in pickle.dumps(model)
    assert model.partial_fit([[0]], ["new"]).outlier_label_ == ["new"]


@pytest.mark.parametrize(
    ("labels", "keep"), [([5, 3, 1, 0, 2, 4], lambda model: model), (range(6), reload)]
)
def test_what_goes_with_the_remaining_rows_must_be_in_their_order(labels, keep):
    y = pd.Series(np.arange(6.0), labels)
    model = keep(cknn.KNeighborsRegressor(1).fit(y.to_frame(), y).remove(0))
    assert model.score(None, y[1:]) == 0.5
    with pytest.raises(ValueError, match="another order"):
        model.score(None, y[:0:-1])
    with pytest.raises(ValueError, match="another order"):
        model.predict(None, mask=cknn.Column(y) < y[:0:-1])


DAYS = pd.Series(pd.date_range("2020", periods=3))
HELD_DAYS = [DAYS.astype("M8[ns]"), DAYS.astype("M8[s]"), DAYS.tolist(), DAYS.dt.date]


@pytest.mark.parametrize("fitted", HELD_DAYS)
@pytest.mark.parametrize("given", HELD_DAYS)
def test_a_date_is_one_label_in_any_type(fitted, given):
    X = np.arange(3.0)[:, None]
    model = KNeighborsClassifier(1).fit(X, fitted)
    assert model.score(X, given) == 1
    assert len(model.partial_fit(X + 9, given).classes_) == 3
    assert model.score(X + 9, fitted) == 1
    with pytest.raises(ValueError, match="y holds labels such as"):
        model.score(X, DAYS.dt.tz_localize("UTC"))


@pytest.mark.parametrize(("y", "gap"), [(DAYS, np.datetime64("NaT")), (DAYS.tolist(), pd.NaT)])
def test_an_outlier_without_a_date_is_a_miss(y, gap):
    model = cknn.RadiusNeighborsClassifier(0.5, outlier_label=gap).fit([[0], [1], [2]], y)
    with pytest.warns(UserWarning, match="not in training classes"):
        assert model.score([[9], [1], [2]], y) == 2 / 3


@pytest.mark.parametrize("unit", ["Y", "M", "D", "ns"])
def test_durations_are_labels_in_any_unit_and_are_not_numbers(unit):
    X, y = np.array([[0], [1]]), np.array([1, 2], f"m8[{unit}]")
    model = KNeighborsClassifier(1).fit(X, y).partial_fit(X + 9, y)
    assert model.score(X + 9, y) == 1
    with pytest.raises(TypeError, match=r"same kind as the model's 1 [a-z]+s"):
        model.partial_fit(X, [1, 2])


def test_a_distant_date_is_not_wrapped_round_to_fit_nanoseconds():
    end = np.array(["9999-12-31"], "M8[s]")
    model = KNeighborsClassifier(1).fit([[0]], end).partial_fit([[9]], np.array(["2021"], "M8[ns]"))
    assert model.predict([[0]]) == end
    with pytest.raises(ValueError, match="Round them to microseconds"):
        model.partial_fit([[5]], np.array([1], "M8[ns]"))
    assert len(model.partial_fit([[5]], np.array([1], "M8[ns]").astype("M8[us]")).classes_) == 3


def test_a_spelling_matches_once_its_rival_has_been_removed():
    X = pd.DataFrame({"town": ["PARIS", "Paris", *["Oslo"] * 20]}, dtype="category")
    model = NearestNeighbors(n_neighbors=1, metric="gower").fit(X).remove(0)
    assert_equal(model.kneighbors(X[:1]), ([[0]], [[1]]))


@pytest.mark.parametrize(
    ("metric", "X", "advice", "params"),
    [
        ("seuclidean", [[0, 0]], "two or more dense rows. Pass .*'V'", {"V": [1, 1]}),
        ("mahalanobis", [[0, 0]], "two or more dense rows. Pass .*'VI'", {"VI": np.eye(2)}),
        ("mahalanobis", [[-1, 7], [0, 7], [1, 7]], "Drop it, or pass .*pinv", None),
    ],
)
def test_rows_that_give_no_estimate_fail_only_when_it_is_needed(metric, X, advice, params):
    model = reload(NearestNeighbors(n_neighbors=1, metric=metric).partial_fit(X))
    for needs_it in (lambda: model.kneighbors(X), lambda: clone(model).fit(X)):
        with pytest.raises(ValueError, match=advice):
            needs_it()
    query = np.add(X[-1:], [2, 0])
    if params is None:
        params = {"VI": np.linalg.pinv(np.cov(X, rowvar=False))}
        assert clone(model).fit(np.array(X)[:, :1]).kneighbors(query[:, :1])[0] == 2
    assert clone(model).set_params(metric_params=params).fit(X).kneighbors(query)[0] == 2
    more = [[5, 1], [2, 9], [4, 4]]
    assert_is_fresh(model.partial_fit(more), np.array(X + more), query)


def test_a_first_portion_with_a_true_fault_is_refused():
    with pytest.raises(ValueError, match="NaN: row 0"):
        NearestNeighbors(metric="seuclidean").partial_fit([[np.nan]])
    with pytest.raises(ValueError, match="dense rows"):
        NearestNeighbors(metric="seuclidean").partial_fit(sparse.csr_array(np.eye(3)))
    with pytest.raises(ValueError, match="w must hold"):
        NearestNeighbors(metric="gower", metric_params={"w": [1, 2]}).partial_fit([[0]])


def test_a_matrix_and_its_inverse_are_refused_together():
    X, model = np.array([[0.0], [4]]), NearestNeighbors(n_neighbors=1, metric="mahalanobis")
    with pytest.raises(ValueError, match="Give only one"):
        model.set_params(metric_params={"V": [[4]], "VI": [[0.25]]}).partial_fit(X)
    assert model.set_params(metric_params={"V": [[4]]}).partial_fit(X).kneighbors()[0][0] == 2


@pytest.fixture
def metrics_made(monkeypatch):
    made, make = [], state.make_metric
    monkeypatch.setattr(state, "make_metric", lambda *args: made.append(1) or make(*args))
    return made


@pytest.mark.parametrize("metric", ESTIMATED)
def test_a_run_of_updates_is_followed_by_one_estimate(rng, metrics_made, metric):
    model = NearestNeighbors(metric=metric).fit(rng.random((200, 2)))
    for i in range(10):
        model.partial_fit([[i + 2, -i]]).remove(i)
    assert not metrics_made
    model.kneighbors([[0, 0]]), model.kneighbors([[0, 0]]), model.effective_metric_params_
    assert len(metrics_made) == 1


# Removed rows


def test_nothing_stored_depends_on_a_removed_row():
    def stored(age, day, name, label):
        X = pd.DataFrame({"age": [age, *range(20)], "name": [name, *"ab" * 10]})
        X["day"] = [pd.Timestamp(day), *pd.date_range("2020-01-01", periods=20, freq="1500ms")]
        model = KNeighborsClassifier(metric="gower").fit(X, [label, *"xy" * 10]).remove(0)
        return pickle.dumps(model), pickle.dumps(NearestNeighbors(metric="gower").fit(model))

    assert stored(99, "1970-05-05 00:00:00.1", "hush", "secret") == stored(5, "2021", " a", "z")


@pytest.mark.parametrize("metric", ESTIMATED)
@pytest.mark.parametrize("n_kept", [0, 1, 20])
def test_no_estimate_is_stored_from_a_removed_row(rng, metric, n_kept):
    X = rng.random((n_kept, 2))
    first, second = (
        pickle.dumps(NearestNeighbors(metric=metric).fit(np.vstack([X, more])).remove(gone))
        for more in 50 * rng.random((2, 3, 2))
        for gone in [range(n_kept, n_kept + 3)]
    )
    assert first == second


def test_a_sliding_window_forgets_its_categories():
    model = NearestNeighbors(metric="gower").fit([[f"name {i}"] for i in range(50)])
    for i in range(50, 500):
        model.partial_fit([[f"name {i}"]]).remove(i - 50)
    assert len(model._fitted.index.schema.encoding.columns[0].levels) < 60


def test_copies_and_failed_updates_keep_their_categories_apart():
    model = KNeighborsClassifier(1, metric="gower").fit([["a"]], [0])
    twin = copy.copy(model)
    with pytest.raises(ValueError, match="inconsistent"):
        model.partial_fit([["lost"]], [1, 1])
    model.partial_fit([["b"]], [1]), twin.partial_fit([["c"]], [2])
    assert model.kneighbors([["b"], ["c"], ["lost"]])[0].ravel().tolist() == [0, 1, 1]
    assert twin.kneighbors([["b"], ["c"], ["lost"]])[0].ravel().tolist() == [1, 0, 1]


@pytest.mark.parametrize("labels", [[3, 2, 1, 0], [10, 11, 12, 13], [*"wxyz"], [0, 1, 0, 1]])
def test_labels_are_not_taken_for_row_numbers(labels):
    X = pd.DataFrame({"a": [0, 1, 2, 3]}, labels)
    whole, grown = NearestNeighbors().fit(X), NearestNeighbors().fit(X[:2]).partial_fit(X[2:])
    for model in (whole, grown, reload(whole), reload(grown)):
        with pytest.raises(ValueError, match=r"flatnonzero\(condition\).*get_indexer"):
            model.remove(X.index[X.a == 0])
        assert model.remove(np.flatnonzero(X.a == 0)).row_numbers_.tolist() == [1, 2, 3]
    if X.index.is_unique:
        assert whole.remove(X.index.get_indexer(X.index[X.a == 2])).row_numbers_.tolist() == [1, 3]


def test_labels_that_are_the_row_numbers_are_taken():
    X = pd.DataFrame({"a": [0, 1, 2, 3]})
    model = reload(NearestNeighbors().fit(X[:2]).remove(X.index[:1]).partial_fit(X[2:]))
    assert model.remove(X.index[X.a == 2]).row_numbers_.tolist() == [1, 3]


# Empty updates


@pytest.mark.parametrize("model", UPDATABLE, ids=repr)
def test_adding_no_rows_changes_nothing(model):
    X, y, model = np.array([[0], [4]], np.uint8), np.array([7, 8]), clone(model)
    for _ in range(2):  # before it is fitted, and after
        before = pickle.dumps(model)
        for nothing in (X[:0], [], pd.DataFrame(X)[:0], sparse.csr_array(X)[:0]):
            assert pickle.dumps(model.partial_fit(nothing, y[:0])) == before
        model.partial_fit(X, y)


def test_an_empty_portion_may_declare_classes():
    model = KNeighborsClassifier(1).partial_fit([], [], classes=[0, 5]).partial_fit([[0]], [1])
    assert model.partial_fit([], [], classes=[9]).classes_.tolist() == [0, 1, 5, 9]


@pytest.mark.parametrize("model", UPDATABLE, ids=repr)
@pytest.mark.parametrize("keep", [lambda model: model, reload])
def test_a_model_may_lose_every_row(model, keep):
    model = keep(clone(model).fit(np.array([[0], [4]], np.uint8), [7, 8]).remove([0, 1]))
    assert (model.n_samples_fit_, model.row_numbers_.tolist()) == (0, [])
    search = getattr(model, "predict", None) or model.kneighbors
    for queries in ([[0]], None):
        with pytest.raises(ValueError, match=r"Every row has been removed.*partial_fit"):
            search(queries)
    model.partial_fit([[1]], [9]).partial_fit([[6]], [5])
    assert model.row_numbers_.tolist() == [2, 3]
    if hasattr(model, "predict"):
        assert search([[1], [6]]).tolist() == [9, 5]
    else:
        assert search([[6]])[1] == 3


def test_a_mixed_table_may_lose_every_row(rng):
    X = mixed(rng, 40)
    model = NearestNeighbors(metric="gower").fit(X[:20]).remove(range(20))
    assert_is_fresh(reload(model).partial_fit(X[20:]), X, X[10:14])


# Advice


def test_the_advice_on_changed_parameters_and_weights_leads_to_the_answer():
    X, y, model = [[0, 0], [3, 4]], [0, 1], KNeighborsClassifier(2)
    with pytest.raises(ValueError, match="call fit first"):
        model.remove(0)
    with pytest.raises(TypeError, match="Pass row_weight"):
        model.fit(X, y, sample_weight=[1, 3])
    assert model.fit(X, y, row_weight=[1, 3]).predict_proba(X[:1]).tolist() == [[0.25, 0.75]]
    with pytest.raises(ValueError, match="call fit again"):
        model.set_params(metric="manhattan").remove(0)
    assert model.fit(X, y).kneighbors(X[:1])[0].tolist() == [[0, 7]]


def test_the_advice_on_a_model_or_tree_as_x_leads_to_the_answer():
    source = NearestNeighbors(metric="gower").fit([[0, "a"], [4, "b"]])
    with pytest.raises(ValueError, match="need metric='mixed'"):
        NearestNeighbors().fit(source)
    assert NearestNeighbors(metric="gower").fit(source).kneighbors([[2, "a"]], 1)[0] == 0.25
    tree = cknn.KDTree([[0, 0], [3, 4]], metric="manhattan")
    with pytest.raises(ValueError, match=r"Give the estimator metric='manhattan'.*tree\.data"):
        NearestNeighbors().fit(tree)
    assert NearestNeighbors(metric="manhattan").fit(tree).kneighbors(None, 1)[0][0] == 7
    assert NearestNeighbors().fit(tree.data).kneighbors(None, 1)[0][0] == 5


def test_the_advice_on_a_compiled_metric_leads_to_the_answer():
    row = POINTER(c_double)
    metric = CFUNCTYPE(c_double, row, row, c_ssize_t)(lambda a, b, _: abs(a[0] - b[0]))
    model, X = KNeighborsClassifier(1, metric=metric), [[0], [1], [8], [9]]
    with pytest.raises(TypeError, match="threading backend"):
        pickle.dumps(model)
    with joblib.parallel_backend("threading"):
        assert cross_val_score(model, X, [0, 0, 1, 1], cv=2, n_jobs=2).tolist() == [1, 1]


# Cost


def work_of(action):
    """The Python calls and the peak memory of a typical call. Earlier ones make room to grow."""
    action(0), action(1)
    events = []
    tracemalloc.start()
    sys.setprofile(lambda *_: events.append(None))
    action(2)
    sys.setprofile(None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return len(events), peak


N = 40_000
NAMES = [f"name {i}" for i in range(N)]
T = 1_700_000_000_000_000_000


def assert_is_small(action):
    n_calls, n_bytes = work_of(action)
    assert n_calls < N / 8
    assert n_bytes < 2 * N


@pytest.mark.parametrize("hold", [pd.Series, list, lambda y: pd.Series(y, dtype="category")])
@pytest.mark.parametrize("class_weight", [None, {"name 5": 2}])
def test_adding_a_known_label_does_not_pass_over_the_classes(hold, class_weight):
    X, y = np.arange(N)[:, None], pd.Series(NAMES[5:6])
    model = KNeighborsClassifier(1, class_weight=class_weight).fit(X, hold(NAMES))
    assert_is_small(lambda i: model.partial_fit([[-1 - i]], y))
    assert model.predict([[-3]]) == "name 5"


def test_adding_a_late_timestamp_does_not_pass_over_the_others():
    model = NearestNeighbors().fit(T + 4096 * np.arange(N)[:, None])
    assert_is_small(lambda i: model.partial_fit([[T + 4096 * i + 2048]]))
    for each in (model, reload(model)):
        with pytest.raises(ValueError, match="cannot tell apart"):
            each.kneighbors([[T + 2049]])


def test_a_category_is_added_or_asked_for_without_a_pass_over_the_others(metrics_made):
    model = NearestNeighbors(n_neighbors=1, metric="gower", verify=False)
    model.fit([[name, i] for i, name in enumerate(NAMES)])
    assert_is_small(lambda i: model.partial_fit([["name 5", i]]))
    assert_is_small(lambda i: model.partial_fit([[f"new {i}", i]]))
    schema = model._fitted.index.schema
    assert_is_small(lambda i: schema.check_table([[f"unseen {i}", i]], "model"))
    assert_array_equal(model.remove(9).kneighbors([["NEW 2", 2]])[0], [[0]])
    assert not metrics_made  # no range has changed


# Stored models


def golden(name):
    return pickle.loads((Path(__file__).parents[1] / f"storage/{name}.pickle").read_bytes())


STORED = pd.DataFrame(
    {
        "age": [0, 4, 8, 16],
        "name": ["a", "b", "a", "c"],
        "time": pd.Timestamp("2024-01-01") + pd.to_timedelta([250, 750, 1250, 2250], "ms"),
    },
    [3, 2, 1, 0],
)


@needs_numpy_2
def test_format_2_answers_as_before_until_it_is_updated():
    """Release 0.2.0 stored NearestNeighbors(metric="gower"), fitted on the first two rows above and
    then given the third, with the ranges of the first two. It must never be written again."""
    model = golden("format_2_updated")
    for each in (model, reload(model), reload(model).partial_fit(STORED[:0])):
        assert each.kneighbors(STORED[:1], 3)[0].tolist() == [[0, 1, 4 / 3]]
    with pytest.raises(ValueError, match="labels of a pandas index"):
        model.remove(STORED.index[2:3])
    assert_is_fresh(model.partial_fit(STORED[3:]).remove(0), STORED, STORED)


@needs_numpy_2
def test_format_3_stays_readable():
    """The file holds three NearestNeighbors: under "gower", of the rows above less the first; under
    "seuclidean", of the one row [1]; and one whose two rows were removed. It must never be written
    again."""
    mixed, single, empty = golden("format_3")
    assert mixed.kneighbors(STORED[3:], 3)[1].tolist() == [[3, 2, 1]]
    assert_is_fresh(mixed.remove(1), STORED, STORED)
    with pytest.raises(ValueError, match="labels of a pandas index"):
        mixed.remove(STORED.index[:1])
    with pytest.raises(ValueError, match="two or more"):
        single.kneighbors([[0]], 1)
    assert single.partial_fit([[3], [5]]).kneighbors([[0]], 1)[0] == 0.5
    assert empty.partial_fit([[0]]).row_numbers_.tolist() == [2]


def test_removing_one_of_many_rows_at_the_end_of_a_range_keeps_the_estimates(rng):
    X = np.column_stack([rng.integers(0, 2, 5000), np.ones(5000), np.arange(5000)])
    model = NearestNeighbors(metric="gower").fit(X)
    assert not any(model.remove(row)._fitted.is_outdated for row in range(1, 20))
    assert model.remove(0).effective_metric_params_["ranges"].tolist() == [1, 0, 4979]


def test_an_array_of_booleans_gives_an_empty_column_numbers():
    first, more = np.array([[np.nan, 0]]), np.array([[True, False], [False, True]])
    model = NearestNeighbors(n_neighbors=3, metric="gower").fit(first).partial_fit(more)
    assert model.kneighbors([[0.25, 0]])[0].tolist() == [[0, 0.375, 0.625]]

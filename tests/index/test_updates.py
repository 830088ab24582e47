"""`partial_fit` and `remove`: their conventions, their errors, their cost, and stored models."""

import copy
import pickle
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import cknn
import cknn.dask
from cknn import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
from cknn._engines.base import Engine
from cknn._index import planner, segments


def line(*values):
    return np.array(values, float)[:, None]


def reload(model):
    return pickle.loads(pickle.dumps(model))


def golden(name):
    return pickle.loads((Path(__file__).parents[1] / f"storage/{name}.pickle").read_bytes())


@pytest.fixture
def never_merged(monkeypatch):
    monkeypatch.setattr(segments, "BUFFER_VALUES", 0)
    monkeypatch.setattr(segments, "GROWTH", 0)
    monkeypatch.setattr(planner, "PATIENCE", np.inf)


# Numbers


def test_numbers_are_kept_and_never_given_again():
    model = NearestNeighbors(n_neighbors=1, radius=1).fit(line(0, 1, 2, 3)).remove({1, 3})
    model = reload(model).partial_fit(line(3))
    assert model.row_numbers_.tolist() == [0, 2, 4]
    assert model.kneighbors(return_distance=False).tolist() == [[2], [4], [2]]
    assert [n.tolist() for n in model.radius_neighbors()[1]] == [[], [4], [2]]
    assert model.kneighbors([[3]], mask=np.arange(5) < 4)[1].tolist() == [[2]]
    square = model.kneighbors_graph()[:, model.row_numbers_]
    assert square.toarray().tolist() == [[0, 1, 0], [0, 0, 1], [0, 1, 0]]
    assert cknn.kneighbors_graph(model, 1, include_self=True).indices.tolist() == [0, 2, 4]
    assert model.fit(line(7, 8)).row_numbers_.tolist() == [0, 1]


def test_a_transformer_names_a_column_for_each_number():
    model = cknn.KNeighborsTransformer(n_neighbors=1).partial_fit(line(0, 1, 2)).remove(0)
    assert model.transform(line(0)).shape[1] == len(model.get_feature_names_out()) == 3


def test_a_removed_row_does_not_count_towards_k(rng):
    model = NearestNeighbors().fit(rng.random((20, 2))).remove(3)
    with pytest.raises(ValueError, match="more than the 19 rows"):
        model.kneighbors([[0, 0]], 20)
    with pytest.raises(ValueError, match="more than the 4 rows"):
        model.kneighbors([[0, 0]], mask=np.arange(20) < 5)


def test_only_an_overflow_in_the_final_answer_is_an_error(never_merged):
    model = NearestNeighbors(metric="sqeuclidean").fit(line(5, 0, 1e200, 2e200)).remove(0)
    model.partial_fit(line(1))
    assert model.kneighbors([[0]], 2)[1].tolist() == [[1, 4]]
    with pytest.raises(ValueError, match=r"query 0 to row 2 .* overflows"):
        model.kneighbors([[0]], 3)


def test_an_error_in_a_later_segment_names_the_query(never_merged):
    def distance(a, b):
        return np.nan if a[0] + b[0] == 5000 else abs(a[0] - b[0])

    model = NearestNeighbors(n_neighbors=1, metric=distance).fit(line(0, 1)).partial_fit(line(4991))
    with pytest.raises(ValueError, match=r"query 9\b"):
        model.kneighbors(line(*range(10)))


def test_an_overflow_among_the_few_rows_of_a_mask_names_its_row():
    X = line(*range(50), 1e200, *range(49))
    model = NearestNeighbors(n_neighbors=2, metric="sqeuclidean").fit(X).partial_fit([[3]])
    with pytest.raises(ValueError, match="row 50 of X overflows"):
        model.kneighbors([[0]], mask=np.isin(np.arange(101), [50, 100]))


def test_verification_sees_a_removed_row(monkeypatch):
    model = NearestNeighbors().fit(line(*range(20))).remove(0)
    monkeypatch.setattr(segments.Segment, "request_for", lambda _, request: request)
    with pytest.raises(cknn.VerificationError):
        model.kneighbors([[0]])


# Labels


def test_classes_come_and_go():
    model = cknn.RadiusNeighborsClassifier(0.1, outlier_label="most_frequent")
    model.fit(line(*range(20)), ["m"] * 9 + ["z"] * 10 + ["n"])
    assert model.partial_fit(line(30), ["a longer one"]).predict(line(30, 99, 0)).tolist() == [
        "a longer one",
        "z",
        "m",
    ]
    model.remove([19, 18])
    assert (model.classes_.tolist(), model.outlier_label_) == (["a longer one", "m", "z"], ["m"])


def test_declared_classes_stay_and_leave_balanced_weights_alone():
    X, y = line(0, 1, 2, 3), [1, 1, 3, 2]
    model = KNeighborsClassifier(3, class_weight="balanced").partial_fit(X, y, classes=[0, 1, 2])
    model = reload(model).remove(3)
    assert model.classes_.tolist() == [0, 1, 2, 3]
    assert model.predict_proba([[0]]).tolist() == [[0, 0.5, 0, 0.5]]


def test_class_weight_may_name_a_class_that_has_not_come_yet():
    model = KNeighborsClassifier(2, class_weight={1: 3}).partial_fit(line(0), [0])
    assert model.partial_fit(line(1), [1]).predict_proba([[0]]).tolist() == [[0.25, 0.75]]
    with pytest.raises(ValueError, match="names '1'"):
        KNeighborsClassifier(class_weight={"1": 3}).partial_fit(line(0), [0])


def test_large_labels_of_two_types_stay_apart():
    model = KNeighborsClassifier(1).fit(line(0), np.array([2**62 + 1]))
    model.partial_fit(line(1), np.array([2**62], np.uint64))
    assert model.predict(line(0, 1)).tolist() == [2**62 + 1, 2**62]


def test_a_portion_may_have_no_weight():
    model = KNeighborsRegressor(2).fit(line(0), [4]).partial_fit(line(1), [8], row_weight=[0])
    assert model.predict([[1]]).tolist() == [4]


# Input


def test_added_rows_are_always_copied():
    model, portion = NearestNeighbors(n_neighbors=1, copy_X=False), np.empty((1, 1))
    for value in range(3):
        portion[0] = value
        model.partial_fit(portion)
    assert model.kneighbors(line(0, 1, 2))[1].ravel().tolist() == [0, 1, 2]


@pytest.mark.parametrize("forms", [(np.asarray, sparse.csr_array), (sparse.csr_array, np.float16)])
def test_dense_and_sparse_portions_mix(forms):
    model = NearestNeighbors(n_neighbors=2).fit(forms[0](line(0, 4))).partial_fit(forms[1](line(3)))
    assert model.kneighbors([[2]])[1].tolist() == [[2, 0]]


def test_large_integers_are_told_apart_across_portions():
    model = NearestNeighbors(n_neighbors=1).fit([[0]])
    for step in (2, 3, 1):
        model.partial_fit([[2**60 + step * 1024]])
    for step in (1, 2, 3):
        with pytest.raises(ValueError, match="cannot tell apart"):
            model.partial_fit([[2**60 + step * 1024 + 1]])
    stored = model.remove([1, 3]).__getstate__()["model"]
    assert stored["large_integers"][0].tolist() == [2**60 + 3 * 1024]


FRAME = pd.DataFrame({"a": [0.0, 1, 2], "b": [0.0, 1, 2]})


@pytest.mark.parametrize(
    ("update", "message"),
    [
        (lambda m: m.partial_fit(FRAME.assign(b=[0, np.nan, 0]), [7, 7, 7]), "row 1 of X.*'b'"),
        (lambda m: m.partial_fit(FRAME[["b", "a"]], [7, 7, 7]), "same order"),
        (lambda m: m.partial_fit(FRAME, pd.Series([7, 8, 9])[::-1]), "another order"),
        (lambda m: m.partial_fit(FRAME, [7, 7]), "inconsistent numbers"),
        (lambda m: m.partial_fit(FRAME, ["x", "y", "z"]), "one sortable type"),
        (lambda m: m.partial_fit(FRAME, [0.5, 1, 1]), "continuous"),
        (lambda m: m.partial_fit(FRAME, np.ones((3, 2), int)), "2 outputs"),
        (lambda m: m.partial_fit(FRAME, [0, 1, 1], classes=3), "list of labels"),
        (lambda m: m.partial_fit(FRAME, [0, 1, 1], row_weight=[1, -1, 1]), "at least 0"),
        (lambda m: m.partial_fit(FRAME, [0, 1, 1], sample_weight=[1, 1, 1]), "row_weight"),
        (lambda m: m.partial_fit(FRAME[:0], [7]), "inconsistent numbers"),
        (lambda m: m.partial_fit(None, [0]), "not None"),
        (lambda m: m.remove([1, 0]), "Row 0 has already been removed"),
        (lambda m: m.remove([1, 6]), "no row 6"),
        (lambda m: m.remove(-1), "no row -1"),
        (lambda m: m.remove([1.0]), "as integers"),
        (lambda m: m.remove([True, False]), "row_numbers_"),
    ],
)
def test_a_failed_update_says_why_and_changes_nothing(update, message):
    model = KNeighborsClassifier(2).fit(FRAME, [0, 1, 1]).remove(0).partial_fit(FRAME, [2, 2, 1])
    before, twin = pickle.dumps(model), copy.deepcopy(model)
    with pytest.raises((ValueError, TypeError), match=message):
        update(model)
    assert pickle.dumps(model) == before
    after, expected = (m.partial_fit(FRAME, [0, 0, 0]).predict_proba(FRAME) for m in (model, twin))
    assert_array_equal(after, expected)


def test_a_changed_parameter_needs_a_new_fit():
    model = NearestNeighbors().fit(line(0, 1)).partial_fit(line(2)).set_params(metric="cosine")
    with pytest.raises(ValueError, match="fitted before metric changed"):
        model.partial_fit(line(3))


@pytest.mark.parametrize(
    "model",
    [
        NearestNeighbors(metric="precomputed"),
        cknn.KNeighborsClassifierCV(),
        cknn.dask.KNeighborsRegressor(),
        cknn.dask.NearestNeighbors,
    ],
)
def test_what_cannot_be_updated_has_no_such_methods(model):
    assert not hasattr(model, "partial_fit")
    assert not hasattr(model, "remove")


# Threads and copies


def test_a_search_sees_the_model_before_or_after_an_update():
    """Each pair of rows has a class of its own, which sorts first and so moves every code."""
    model, is_done = (
        KNeighborsClassifier(2).fit(line(-1, -1, 0, 0), [1, 1, 0, 0]),
        threading.Event(),
    )

    def search():
        while not is_done.is_set():
            assert model.predict_proba([[1000]])[0, 0] == 1
            graph = model.kneighbors_graph([[1000]])
            assert graph.indices.tolist() == [graph.shape[1] - 2, graph.shape[1] - 1]
            assert len(model.predict(None)) % 2 == 0

    with ThreadPoolExecutor() as pool:
        searches = [pool.submit(search) for _ in range(2)]
        try:
            for step in range(1, 300):
                model.partial_fit(line(step, step), [-step, -step])
                model.remove([2 * step - 40, 2 * step - 39] if step >= 20 else [])
        finally:
            is_done.set()
        for each in searches:
            each.result()


def test_updates_from_several_threads_are_all_kept():
    model = KNeighborsRegressor(1)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda i: model.partial_fit([[i]], [i]), range(500)))
    assert model.predict(line(*range(500))).tolist() == list(range(500))


def test_copies_go_their_own_ways():
    model = KNeighborsRegressor(1).fit(line(0), [0]).partial_fit(line(1), [1])
    twin = copy.copy(model)
    model.partial_fit(line(2), [10]), twin.partial_fit(line(2), [20])
    assert (model.predict([[2]])[0], twin.predict([[2]])[0]) == (10, 20)


# Cost


def test_adding_a_row_does_not_pass_over_the_others(rng):
    X, y = rng.random((200_000, 4)), rng.integers(0, 3, 200_000)
    model = cknn.RadiusNeighborsClassifier(class_weight="balanced", outlier_label="most_frequent")
    model.fit(X, y, row_weight=X[:, 0]).remove(range(30_000)).partial_fit(X[:1], y[:1])
    tracemalloc.start()
    for i in range(50):
        model.partial_fit(X[i : i + 1], y[i : i + 1])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < len(X) / 2


def test_each_row_is_copied_a_logarithmic_number_of_times(monkeypatch):
    copied, merge = [], segments._merged
    monkeypatch.setattr(segments, "BUFFER_VALUES", 0)
    monkeypatch.setattr(
        segments, "_merged", lambda s: copied.append(s[-1].end - s[0].first) or merge(s)
    )
    model, n = NearestNeighbors(), 2048
    for i in range(n):
        model.partial_fit([[i]])
    assert n < sum(copied) < 2 * n * np.log2(n)


def test_a_sliding_window_holds_steady_memory(rng):
    tracemalloc.start()
    model, sizes = KNeighborsRegressor().fit(rng.random((4000, 2)), rng.random(4000)), []
    for step in range(100):
        model.partial_fit(rng.random((1000, 2)), rng.random(1000))
        model.remove(range(1000 * step, 1000 * step + 1000))
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[-1] < 1.5 * sizes[1]


def test_searches_come_to_pay_for_one_segment_at_the_same_call_in_every_run(rng):
    rows, queries = rng.random((20_000, 2)), rng.random((500, 2))

    def searches_until_compact(pause):
        model = NearestNeighbors().fit(rows).remove(5).partial_fit([[0, 0]])
        expected = model.kneighbors(queries)
        for count in range(1000):
            if model._fitted.index.is_compact:
                return count
            with mock.patch.object(Engine, "search", slowed(Engine.search, pause)):
                assert_array_equal(model.kneighbors(queries), expected)

    assert 1 < searches_until_compact(0) == searches_until_compact(0.002)


def slowed(function, seconds):
    return lambda *arguments: time.sleep(seconds) or function(*arguments)


# Stored models


def test_a_removed_row_leaves_no_trace_in_a_stored_model():
    secret = np.float64(1234.5678)
    model = KNeighborsClassifier().fit(line(*range(20)), ["kept"] * 20)
    model.partial_fit([[secret]], ["hush"], row_weight=[secret])
    traces = secret.tobytes(), np.array("hush").tobytes()
    assert all(trace in pickle.dumps(model) for trace in traces)
    model.remove(20)
    assert not any(trace in pickle.dumps(model) for trace in traces)


@pytest.mark.parametrize(
    "use", [lambda model: model, lambda model: NearestNeighbors().fit(model)], ids=["it", "as X"]
)
def test_a_removed_row_s_pandas_label_cannot_be_worked_out(use):
    def stored(secret):
        frame = pd.DataFrame({"x": [0.0, 1, 2]}, index=[10, secret, 30])
        return pickle.dumps(use(NearestNeighbors().fit(frame).remove(1)))

    assert stored(20) == stored(21)
    with pytest.raises(ValueError, match="labels are not their numbers"):
        pickle.loads(stored(20)).remove(pd.Index([0]))


def test_a_removed_row_s_category_is_not_stored():
    frame = pd.DataFrame({"name": ["hush", "b", None, "z"], "x": [0.0, 1, 2, 4]})
    model = NearestNeighbors(n_neighbors=3, metric="gower").fit(frame).remove(0)
    assert b"hush" not in pickle.dumps(model)
    assert_array_equal(reload(model).kneighbors(frame), model.kneighbors(frame))


def test_format_2_stays_readable():
    """The file holds KNeighborsClassifier(3, class_weight="balanced"), given rows 0 to 4 with
    labels a, x, a, b, x, row weights 3, 1, 1, 1, 1 and the declared class c. Rows 1 and 4 were then
    removed. It must never be written again."""
    model = golden("format_2")
    assert model.classes_.tolist() == ["a", "b", "c"]
    assert model.predict_proba([[0]]).tolist() == [[2 / 3, 1 / 3, 0]]
    model.partial_fit([[5]], ["b"])
    assert model.row_numbers_.tolist() == [0, 2, 3, 5]
    assert model.predict_proba([[0]]).tolist() == [[0.8, 0.2, 0]]


def as_format_1(model):
    stored = copy.deepcopy(model.__getstate__()) | {"format": 1}
    for labels in stored["model"]["labels"]:
        own = 1 if labels["row_weight"] is None else labels["row_weight"]
        labels["row_weight"] = labels.pop("class_weight")[labels["codes"]] * own
    old = KNeighborsClassifier.__new__(KNeighborsClassifier)
    old.__setstate__(stored)
    return old


def test_format_1_is_updated_unless_its_weights_cannot_be_told_apart():
    frame = pd.DataFrame({"x": [0.1]})
    assert golden("format_1").partial_fit(frame, ["c"]).predict_proba(frame).tolist() == [
        [0.75, 0, 0.25]
    ]
    X, y = line(0, 1, 2, 3), [0, 0, 0, 1]
    model = KNeighborsClassifier(4, class_weight="balanced").fit(X, y)
    old, new = (m.partial_fit([[4]], [1]).predict_proba(X) for m in (as_format_1(model), model))
    assert_array_equal(old, new)

    old = reload(as_format_1(model.fit(X, y, row_weight=[1, 2, 3, 4])))
    with pytest.raises(ValueError, match="Fit it again"):
        old.remove(0)
    assert_array_equal(old.predict_proba(X), model.predict_proba(X))
    assert old.fit(X, y, row_weight=[1, 2, 3, 4]).remove(0).row_numbers_.tolist() == [1, 2, 3]


@pytest.mark.parametrize("numbers", [[0], [2, 0], [0, 3], [-1, 0], [0.0, 1.0]])
def test_damaged_row_numbers(numbers):
    stored = NearestNeighbors().fit(line(0, 1, 2)).remove(1).__getstate__()
    stored["model"]["row_numbers"] = np.array(numbers)
    with pytest.raises(ValueError, match="row numbers do not match"):
        NearestNeighbors().__setstate__(stored)

"""Series of several channels and unequal lengths: their forms, faults and estimators."""

import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.model_selection import cross_val_score

import cknn
from cknn import oracle

NAN = np.nan
ESTIMATORS = [getattr(cknn, name) for name in cknn.__all__ if hasattr(getattr(cknn, name), "fit")]
ESTIMATORS.remove(cknn.KNNImputer)  # which takes only metrics that allow gaps


def walks(rng, count, n_channels=2, lengths=(3, 9)):
    """Each has the shape (steps, channels)."""
    return [rng.normal(size=(n, n_channels)).cumsum(axis=0) for n in rng.integers(*lengths, count)]


def padded(series):
    width = max(map(len, series))
    return np.array([np.pad(s, [(0, width - len(s)), (0, 0)], constant_values=NAN) for s in series])


def cells(series, cell=list):
    return {
        name: [cell(s[:, j]) for s in series] for j, name in enumerate("xy"[: series[0].shape[1]])
    }


def distances(queries, rows, window=2):
    return np.array([[oracle.dtw(q.tolist(), r.tolist(), window) for r in rows] for q in queries])


def dtw(estimator=cknn.NearestNeighbors, axis=None, **options):
    return estimator(metric="dtw", metric_params={"window": 2, "channel_axis": axis}, **options)


def check(model, given, queries, rows):
    expected = distances(queries, rows)
    found = model.kneighbors(given, len(rows))
    assert_array_equal(found[0], np.sort(expected))
    return found[1], expected.argsort(kind="stable")


# Each with the `channel_axis` that it needs for several channels.
FORMS = {
    "tslearn": (padded, 2),
    "aeon": (lambda series: padded(series).transpose(0, 2, 1), 1),
    "masked": (lambda series: np.ma.masked_invalid(padded(series)), 2),
    "big-endian": (lambda series: padded(series).astype(">f8"), 2),
    "objects": (lambda series: np.where(np.isnan(padded(series)), None, padded(series)), 2),
    "list of arrays": (list, 2),
    "list of channels": (lambda series: [s.T.tolist() for s in series], 1),
    "list of frames": (lambda series: [*map(pd.DataFrame, series)], 2),
    "sktime": (lambda series: pd.DataFrame(cells(series, pd.Series)), None),
    "padded cells": (lambda series: pd.DataFrame(cells(padded(series))), None),
    "array of cells": (lambda series: pd.DataFrame(cells(series)).to_numpy(), None),
    "Polars": (lambda series: pl.DataFrame(cells(series)), None),
    "Arrow": (lambda series: pa.table(cells(series)), None),
}
OF_ONE_CHANNEL = {
    "table": lambda series: padded(series)[:, :, 0],
    "frame": lambda series: pd.DataFrame(padded(series)[:, :, 0]),
    "named frame": lambda series: pd.DataFrame(padded(series)[:, :, 0]).add_prefix("t"),
    "nullable frame": lambda series: pd.DataFrame(padded(series)[:, :, 0]).astype("Float64"),
    "lists": lambda series: cells(series)["x"],
    "vectors": lambda series: [s[:, 0] for s in series],
    "pandas column": lambda series: pd.Series(cells(series)["x"]),
    "Polars column": lambda series: pl.Series(cells(series)["x"]),
    "Arrow column": lambda series: pa.array(cells(series)["x"]),
}


@pytest.mark.parametrize("lengths", [(3, 9), (5, 6)])
@pytest.mark.parametrize("name", FORMS)
def test_every_form_of_several_channels(name, lengths, rng):
    (form, axis), rows = FORMS[name], walks(rng, 12, 2, lengths)
    model = dtw(axis=axis).fit(form(rows))
    for queries in (walks(rng, 3, 2, (1, 3)), walks(rng, 3, 2, (9, 14))):
        assert_array_equal(*check(model, form(queries), queries, rows))


@pytest.mark.parametrize("name", [*FORMS, *OF_ONE_CHANNEL])
def test_one_channel_needs_no_parameter(name, rng):
    form, rows = OF_ONE_CHANNEL.get(name) or FORMS[name][0], walks(rng, 12, 1)
    model = dtw().fit(form(rows))
    for queries in (walks(rng, 3, 1, (1, 3)), walks(rng, 3, 1, (9, 14))):
        assert_array_equal(*check(model, form(queries), queries, rows))


def test_cells_of_one_step_are_channels_and_not_steps():
    model = dtw(n_neighbors=1).fit(pd.DataFrame({"x": [[0]], "y": [[3]]}))
    assert model.kneighbors(pd.DataFrame({"x": [[0, 0]], "y": [[0, 3]]}))[0] == 3


@pytest.mark.parametrize(
    ("X", "axis", "message"),
    [
        (np.ones((4, 2, 5)), None, r"shape \(2, 5\).*aeon.*tslearn"),
        ([np.ones((2, 4)), np.ones((2, 5))], None, "unclear which axis"),
        (np.ones((4, 2, 5)), 0, "channel_axis must be 1, 2 or None"),
        (np.ones((4, 2, 5)), True, "channel_axis must be 1, 2 or None"),
        ([np.ones((2, 4)), np.ones((2, 5))], 2, "row 1 of X has 5 channel.*channel_axis is 1 if"),
        (np.ones((4, 0, 5)), 1, "are empty"),
        (np.ones((0, 2, 5)), 1, "no rows"),
        (np.ones((4, 2, 5, 2)), 1, "dim 4"),
        ([1.0, 2.0], None, "Reshape your data"),
        ([[1, 2], []], None, r"row 1 of X has shape \(0,\)"),
        ([[1, 2], None], None, "row 1 of X is the single value None"),
        ([[1, 2], [NAN, NAN]], None, "row 1 of X holds only NaN"),
        ([[1, 2, NAN], [1, NAN, 2]], None, "row 1 of X contains NaN, at step 1. NaN may only pad"),
        ([[1, 2, NAN], [NAN, 1, 2]], None, "row 1 of X contains NaN, at step 0"),
        ([[1], [1, 2, np.inf]], None, "row 1 of X contains infinity, at step 2"),
        ([[[1, 2], [3, NAN]]], 1, "row 0 of X contains NaN, at step 1, channel 1"),
        ([[[1, 2], [3]]], 1, "row 0 of X is ragged"),
        ([[1, 2], [1, "?"]], None, r"Series 1 of X holds text, such as '\?'"),
        ([[1, 2], [1j]], None, "real numbers"),
        ([[2**53, 1], [2**53 + 1]], None, "cannot tell apart"),
        (pd.DataFrame({"x": [[1], [1, 2]], "y": [[1], [1]]}), None, "row 1 of column 'y'.*1 steps"),
        (pd.DataFrame({"age": [30, 40], "x": [[1], [1, 2]]}), None, "'age'.*single value 30"),
        (sparse.eye(3).tocsr(), None, "not valid for sparse input"),
    ],
)
def test_faults_are_named(X, axis, message):
    with pytest.raises(ValueError, match=message):
        dtw(axis=axis).fit(X)


def test_queries_and_added_rows_need_the_same_channels(rng):
    rows = walks(rng, 9, 2, (3, 4))
    frame = pd.DataFrame(cells(rows))
    model = dtw(axis=2).fit(frame)
    for call in (model.kneighbors, model.partial_fit):
        for other in (np.ones((2, 6)), rows[0], np.ones((2, 4, 3))):
            with pytest.raises(ValueError, match=r"channel\(s\), but the training series have 2"):
                call(other)
        for other in (frame, pd.DataFrame(cells(walks(rng, 2, 2, (5, 6))))):
            with pytest.raises(ValueError, match="feature names should match"):
                call(other[["y", "x"]])
    assert_array_equal(*check(model, rows, rows, rows))


def test_a_further_column_with_another_name_is_no_step(rng):
    frame = pd.DataFrame(rng.random((6, 4))).add_prefix("t")
    with pytest.raises(ValueError, match=r"new are \['label'\]"):
        dtw().fit(frame).kneighbors(frame.assign(label=1.0))


def answer(model, X):
    if hasattr(model, "predict"):
        return model.predict(X)
    return model.transform(X).toarray() if hasattr(model, "transform") else model.kneighbors(X)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("name", ["aeon", "list of arrays", "sktime"])
def test_every_estimator_answers_as_on_the_oracles_distances(estimator, name, rng):
    (form, axis), rows, queries = FORMS[name], walks(rng, 30), walks(rng, 5, 2, (2, 12))
    y, wanted = rng.integers(0, 3, 30), {"radius": 9.0, "novelty": True, "cv": 3, "ks": [1, 3, 5]}
    options = {key: wanted[key] for key in wanted.keys() & estimator().get_params().keys()}
    if "Radius" not in estimator.__name__:
        options.pop("radius", None)
    model = dtw(estimator, axis, verify=2, **options).fit(form(rows), y)
    plain = estimator(metric="precomputed", **options).fit(distances(rows, rows), y)
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert_array_equal(answer(each, form(queries)), answer(plain, distances(queries, rows)))
    assert getattr(model, "best_score_", 0) == getattr(plain, "best_score_", 0)


@pytest.mark.parametrize("name", ["aeon", "list of arrays", "sktime"])
@pytest.mark.parametrize("cv", [None, 3])
def test_cross_validation_and_knn(name, cv, rng):
    (form, axis), rows, y = FORMS[name], walks(rng, 30), rng.integers(0, 2, 30)
    X, table = form(rows), distances(rows, rows)
    options = {"ks": [1, 3], "cv": cv, "scoring": lambda model, X, y: model.score(X, y)}
    model = dtw(cknn.KNeighborsClassifierCV, axis, **options).fit(X, y)
    plain = cknn.KNeighborsClassifierCV(metric="precomputed", **options).fit(table, y)
    assert_array_equal(model.cv_results_["mean_test_score"], plain.cv_results_["mean_test_score"])
    model, plain = (
        dtw(cknn.KNeighborsClassifier, axis),
        cknn.KNeighborsClassifier(metric="precomputed"),
    )
    assert_array_equal(cross_val_score(model, X, y, cv=cv), cross_val_score(plain, table, y, cv=cv))
    labels = cknn.knn(X, X, y, 5, "dtw", metric_params=model.metric_params)
    assert_array_equal(labels, plain.fit(table, y).predict(table))


def test_updates_may_bring_any_lengths(rng):
    rows, queries = walks(rng, 9, 1, (4, 5)), walks(rng, 4, 1)
    model = dtw().partial_fit(padded(rows)[:, :, 0])
    for lengths in [(2, 4), (20, 30), (4, 5)]:
        more = [s.round() for s in walks(rng, 3, 1, lengths)]
        model.partial_fit([s.astype(np.int16) for s in more])
        rows += more
        check(model, queries, queries, rows)
    model.remove(range(9))
    for each in (model, pickle.loads(pickle.dumps(model))):
        check(each, queries, queries, rows[9:])
    emptied = pickle.loads(pickle.dumps(model.remove(model.row_numbers_)))
    check(emptied.partial_fit(rows), queries, queries, rows)


def test_a_model_or_a_tree_stands_for_its_series(rng):
    rows = walks(rng, 9)
    tree = cknn.BallTree(rows, metric="dtw", window=2, channel_axis=2)
    for X in (dtw(axis=2).fit(rows), tree, tree.data):
        assert_array_equal(*check(dtw(axis=2).fit(X), rows, rows, rows))
    with pytest.raises(ValueError, match="series that need metric='dtw'"):
        cknn.NearestNeighbors().fit(dtw(axis=2).fit(rows))
    table = rng.random((6, 4))
    for first, second in [(dtw, cknn.NearestNeighbors), (cknn.NearestNeighbors, dtw)]:
        found = second().fit(first().fit(table)).kneighbors(table)
        assert_array_equal(found, second().fit(table).kneighbors(table))


@pytest.mark.parametrize("name", ["aeon", "list of arrays", "sktime"])
def test_shards(name, rng):
    da, sharded = pytest.importorskip("dask.array"), pytest.importorskip("cknn.dask")
    (form, axis), rows, queries = FORMS[name], walks(rng, 20), walks(rng, 5, 2, (2, 12))
    X, given = (
        da.from_array(form(each), 4) if name == "aeon" else form(each) for each in (rows, queries)
    )
    model, local = dtw(sharded.NearestNeighbors, axis).fit(X), dtw(axis=2).fit(rows)
    assert_array_equal([*map(np.asarray, model.kneighbors(given))], local.kneighbors(queries))
    assert_array_equal([*map(np.asarray, model.kneighbors())], local.kneighbors())


def test_one_long_series_lengthens_no_other(rng):
    rows = [*rng.random((2_000, 5)), rng.random(20_000)]
    tracemalloc.start()
    model = dtw(cknn.KNeighborsClassifierCV, ks=[1], cv=2).fit(rows, np.arange(len(rows)) % 2)
    stored, peak = pickle.dumps(model), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(stored) < 3e5
    assert peak < 5e6


def test_a_removed_series_leaves_no_trace_of_its_length():
    series = [np.zeros(length) for length in (3, 4, 777)]
    model = cknn.NearestNeighbors(n_neighbors=1, metric="dtw").fit(series).remove(2)
    assert pickle.loads(pickle.dumps(model)).n_features_in_ == 4


def test_stored_series_stay_readable():
    """The file holds a classifier of two channels, with a window of 1. It must never be
    written again."""
    path = Path(__file__).parents[1] / "storage/format_3_series.pickle"
    channels = pickle.loads(path.read_bytes())
    queries = pd.DataFrame({"x": [[0, 1, 1, 1, 1], [5]], "y": [[2, 2, 2, 2, 5], [1]]})
    assert channels.predict(queries).tolist() == ["a", "b"]
    assert channels.kneighbors(queries)[0].tolist() == [[3], [2]]


def test_a_model_of_format_2_takes_other_lengths():
    """It has a window of 1, and two series of four steps. It must never be written again."""
    model = pickle.loads((Path(__file__).parents[1] / "storage/format_2_dtw.pickle").read_bytes())
    found = model.kneighbors([[0, 0, 3, 0], [0, 0, 0, 2, 0]])
    assert_array_equal(found, ([[0], [0]], [[0], [1]]))


@pytest.mark.parametrize("lengths", [[2, 2], [3, 0], [4, -1], [1.0, 2.0]])
def test_damaged_lengths_are_refused(lengths):
    stored = dtw().fit([[1], [2, 3]]).__getstate__()
    stored["model"]["rows"]["lengths"] = np.array(lengths)
    with pytest.raises(ValueError, match="damaged: the lengths"):
        dtw().__setstate__(stored)


@pytest.mark.parametrize("lengths", [(4, 5), (3, 9)])
@pytest.mark.parametrize(
    ("frame", "axis"),
    [(pd.DataFrame, 2), (pl.DataFrame, 2), (pa.table, 2), (lambda d: pd.DataFrame(d).T, 1)],
)
def test_a_frame_for_each_series_names_its_channels(rng, frame, axis, lengths):
    rows, queries = walks(rng, 6, 2, lengths), walks(rng, 2, 2, lengths)

    def frames(series, names="xy"):
        return [frame(dict(zip(names, each.T, strict=True))) for each in series]

    fitted = dtw(axis=axis).fit(frames(rows))
    for model in (fitted, pickle.loads(pickle.dumps(fitted))):
        for call in (model.kneighbors, model.partial_fit):
            with pytest.raises(ValueError, match="Put the columns in the same order"):
                call(frames(queries, "yx"))
            with pytest.raises(ValueError, match=r"new are \['z'\], and missing are \['y'\]"):
                call(frames(queries, "xz"))
        bare = [each if axis == 2 else each.T for each in queries]
        for given in (frames(queries), pd.DataFrame(cells(queries)), bare):
            assert_array_equal(*check(model, given, queries, rows))
    with pytest.raises(ValueError, match="between series 6 of X and the series before it"):
        dtw(axis=axis).fit(frames(rows) + frames(queries, "yx"))


@pytest.mark.parametrize("library", ["polars.Series", "pyarrow.array"])
def test_nested_lists_of_unequal_lengths(library):
    module, name = library.split(".")
    series = [[[1.0, 2], [3, 4]], [[1.0, 2, 3], [4, 5, 6]]]
    held = getattr(pytest.importorskip(module), name)(series)
    model = cknn.NearestNeighbors(n_neighbors=2, metric="dtw", metric_params={"channel_axis": 1})
    np.testing.assert_equal(model.fit(held).kneighbors(held), model.fit(series).kneighbors(series))

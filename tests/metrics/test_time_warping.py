"""Dynamic time warping: its definition, its published results, and its pruning on long series."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import cknn
from cknn import oracle
from cknn._index import verification


def neighbors(window, k=3, **options):
    params = {"window": window}
    return cknn.NearestNeighbors(n_neighbors=k, metric="dtw", metric_params=params, **options)


def test_the_window_is_the_most_that_matched_steps_lie_apart():
    early, late = [0, 3, 0, 0, 0], [0, 0, 0, 3, 0]
    found = [neighbors(window, 1).fit([early]).kneighbors([late])[0] for window in (0, 1, 2, None)]
    assert np.ravel(found).tolist() == [math.sqrt(18), math.sqrt(18), 0, 0]


@pytest.mark.parametrize("unit", [2.0**-1000, 2.0**-520, 2.0**600])
def test_tiny_and_huge_series_keep_their_distances(unit, rng):
    X = rng.integers(-9, 9, (20, 11)).astype(float)
    distances, indices = neighbors(2).fit(X).kneighbors()
    assert_array_equal(neighbors(2).fit(X * unit).kneighbors(), (distances * unit, indices))


@pytest.mark.parametrize(
    ("name", "window", "n_right"), [("gunpoint", None, 136), ("computers", 87, 155)]
)
def test_published_results(name, window, n_right, real_data):
    X, y, queries, labels = real_data(name)
    model = cknn.KNeighborsClassifier(1, metric="dtw", metric_params={"window": window})
    assert np.count_nonzero(model.fit(X, y).predict(queries) == labels) == n_right


@pytest.mark.parametrize("window", [0, 1, 7, None])
def test_pruning_changes_no_answer(window, rng):
    """With every row as a neighbour, nothing is pruned. The rows outnumber MAX_CANDIDATES."""
    series = rng.normal(size=(2_520, 71)).cumsum(axis=1)
    X, queries, model = series[20:], series[:20], neighbors(window)
    distances, indices = model.fit(X).kneighbors(queries, len(X))
    assert_array_equal(model.kneighbors(queries), (distances[:, :3], indices[:, :3]))
    assert_array_equal(model.kneighbors(queries[:1]), (distances[:1, :3], indices[:1, :3]))
    within = model.radius_neighbors(queries, distances[:, 1_500], return_distance=False)
    assert_array_equal(np.stack(within), indices[:, :1_501])
    assert distances[0, 9] == oracle.dtw(queries[0].tolist(), X[indices[0, 9]].tolist(), window)


def test_spot_checks_leave_long_series_to_an_explicit_verify(monkeypatch, rng):
    monkeypatch.setattr(oracle, "dtw", lambda a, b, window: -1.0)
    X = rng.normal(size=(4, 2_000))
    neighbors(None).fit(X).kneighbors(X[:1])
    for model, rows in [(neighbors(None, verify=1), X), (neighbors(None), X[:, :9])]:
        verification.checked.clear()
        with pytest.raises(cknn.VerificationError):
            model.fit(rows).kneighbors(rows[:1])


@pytest.mark.parametrize("window", [-1, 0.1, True, "3"])
def test_a_window_is_a_number_of_steps(window):
    with pytest.raises(ValueError, match="window must be a whole number of steps"):
        neighbors(window).fit(np.eye(3))


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.filterwarnings("ignore:X has feature names")
def test_channels_do_not_warp_into_each_other(table):
    x, y = [[0, 0, 9], [0, 1, 1]], [[9, 9, 9], [8, 9, 9]]
    channels, of_six_steps = table({"x": x, "y": y}), neighbors(None, 1).fit(np.hstack([x, y]))
    for call in [
        lambda: neighbors(None, 1).fit(channels),
        lambda: neighbors(None, 1).fit(table({"x": x, "age": [30, 40]})),
        lambda: cknn.knn(channels, channels, [0, 1], 1, "dtw"),
        lambda: of_six_steps.kneighbors(channels),
        lambda: of_six_steps.partial_fit(channels),
    ]:
        with pytest.raises(ValueError, match="one channel"):
            call()
    found = neighbors(None, 1).fit(table({"x": x})).kneighbors(table({"x": [[0, 0, 0]]}))
    assert_array_equal(found, ([[math.sqrt(2)]], [[1]]))

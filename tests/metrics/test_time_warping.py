"""Dynamic time warping: its definition, its published results, and its pruning on long series."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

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


def test_a_difference_in_length_widens_the_window_on_one_side():
    short, model = [0, 3, 0], neighbors(0, 3)
    longer = [[0, 3, 0, 0, 0], [0, 0, 3, 0], [3, 0, 0, 0]]
    assert model.fit(longer).kneighbors([short])[0].tolist() == [[0, 0, math.sqrt(18)]]
    found = neighbors(0, 1).fit([short]).kneighbors(longer)[0]
    assert found.ravel().tolist() == [0, 0, math.sqrt(18)]


def test_channels_share_one_path():
    early, late = [0, 3, 0, 0], [0, 0, 3, 0]
    params = {"channel_axis": 1}
    model = cknn.NearestNeighbors(n_neighbors=2, metric="dtw", metric_params=params)
    found = model.fit([[early, late], [late, late]]).kneighbors([[early, early]])
    assert_array_equal(found, ([[0, math.sqrt(18)]], [[1, 0]]))


def walks(rng, lengths, n_channels):
    return [rng.normal(size=(length, n_channels)).cumsum(axis=0) for length in lengths]


def searcher(window, **options):
    params = {"window": window, "channel_axis": 2}
    return cknn.NearestNeighbors(n_neighbors=3, metric="dtw", metric_params=params, **options)


@pytest.mark.parametrize("n_channels", [1, 3])
@pytest.mark.parametrize("window", [0, 1, 6, None])
def test_distances_equal_dtaidistances(window, n_channels, rng):
    """Its window counts the step itself."""
    theirs = pytest.importorskip("dtaidistance.dtw_ndim").distance
    X, queries = (
        walks(rng, rng.integers(4, 30, 20), n_channels),
        walks(rng, [1, 17, 45], n_channels),
    )
    distances, indices = searcher(window).fit(X).kneighbors(queries, len(X))
    options = {"window": None if window is None else window + 1, "use_c": False}
    for query, own, rows in zip(queries, distances, indices, strict=True):
        assert_allclose(own, [theirs(query, X[row], **options) for row in rows], rtol=1e-14)


@pytest.mark.parametrize("n_channels", [1, 2])
@pytest.mark.parametrize("window", [0, 5, None])
def test_pruning_changes_no_answer_among_unequal_lengths(window, n_channels, rng):
    X = walks(rng, rng.integers(25, 60, 1_300), n_channels)
    queries, model = walks(rng, rng.integers(15, 80, 41), n_channels), searcher(window).fit(X)
    distances, indices = model.kneighbors(queries, len(X))
    assert_array_equal(model.kneighbors(queries), (distances[:, :3], indices[:, :3]))
    within = model.radius_neighbors(queries, distances[:, 99], return_distance=False)
    assert_array_equal(np.stack(within), indices[:, :100])
    for i, query in enumerate(queries):  # whose working memory is kept, and has to grow
        assert_array_equal(model.kneighbors([query]), ([distances[i, :3]], [indices[i, :3]]))
        assert distances[i, i] == oracle.dtw(query.tolist(), X[indices[i, i]].tolist(), window)

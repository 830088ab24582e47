"""A request that could never be answered is refused at once, with its size."""

import tracemalloc

import numpy as np
import pytest

import cknn
from cknn._index import results
from cknn.spatial import cKDTree


@pytest.fixture
def small_machine(monkeypatch):
    """One that cannot give 4 GiB, however much the real one has."""
    empty = np.empty

    def limited(shape, dtype=float, *rest, **options):
        if np.prod(shape, dtype=float) * np.dtype(dtype).itemsize > 2**32:
            raise MemoryError
        return empty(shape, dtype, *rest, **options)

    monkeypatch.setattr(np, "empty", limited)
    monkeypatch.setattr(results, "SMALL_ANSWER", 2**20)


@pytest.mark.parametrize(
    "call",
    [
        lambda X: cknn.NearestNeighbors().fit(X).kneighbors(X, len(X), max_distance=9),
        lambda X: cknn.NearestNeighbors().fit(X).kneighbors(X, len(X)),
        lambda X: cknn.NearestNeighbors().fit(X).radius_neighbors(X, 9),
        lambda X: cknn.NearestNeighbors().fit(X).pairs(9),
        lambda X: cknn.radius_neighbors_graph(X, 9),
        lambda X: cknn.KDTree(X).query_radius(X, 9),
        lambda X: cKDTree(X).query(X, len(X)),
        lambda X: cKDTree(X).query_pairs(9),
        lambda X: cKDTree(X).query_ball_point(X, 9),
    ],
)
@pytest.mark.usefixtures("small_machine")
def test_an_answer_larger_than_memory(rng, call):
    X = rng.random((50_000, 2))
    tracemalloc.start()
    with pytest.raises(MemoryError, match=r"take (about )?\d\d\.\d GiB.*in portions"):
        call(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**28


@pytest.mark.usefixtures("small_machine")
def test_portions_of_it_can_be_had(rng):
    X = rng.random((50_000, 2))
    rows = cknn.NearestNeighbors().fit(X).radius_neighbors(X[:40], 9, return_distance=False)
    assert [*map(len, rows)] == [50_000] * 40


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda X, k: cKDTree(X).query(X, k), "k"),
        (lambda X, k: cKDTree(X).query(X, [k]), "k"),
        (lambda X, k: cknn.KDTree(X).query(X, k), "k"),
        (lambda X, k: cknn.NearestNeighbors().fit(X).kneighbors(X, k), "n_neighbors"),
        (
            lambda X, k: cknn.NearestNeighbors().fit(X).kneighbors(X, k, max_distance=1),
            "n_neighbors",
        ),
    ],
)
def test_a_k_past_any_integer_type_is_named(call, name):
    with pytest.raises(ValueError, match=rf"^{name} "):
        call(np.eye(3), 10**30)

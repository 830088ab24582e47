"""The filters filter. A bound that rules nothing out gives right answers, so only counts show it.

The counts do not depend on timing. Each ceiling is about twice the count on any instruction set.
"""

import numpy as np
import pytest
from cases import METRICS
from engines import Metric, collect, engines_for, index_on, work_of

from cknn._types import Request

N_ROWS, N_QUERIES, K = 20_000, 100, 5
COLUMNS = {"brute": 8, "kd_tree": 3, "scan": 8, "inverted": 200}
# For each query: nodes visited, rows filtered, exact distances.
CEILINGS = {
    ("brute", "euclidean"): (0, 20000, 1100),
    ("brute", "sqeuclidean"): (0, 20000, 1100),
    ("kd_tree", "euclidean"): (12, 260, 0),
    ("kd_tree", "sqeuclidean"): (12, 260, 0),
    ("kd_tree", "manhattan"): (15, 360, 0),
    ("kd_tree", "chebyshev"): (11, 230, 0),
    ("kd_tree", "minkowski"): (13, 310, 25),
    ("kd_tree", "weighted"): (14, 330, 25),
    ("kd_tree", "seuclidean"): (14, 340, 26),
    ("kd_tree", "mahalanobis"): (15, 360, 25),
    ("kd_tree", "cosine"): (9, 140, 20),
    ("kd_tree", "correlation"): (9, 150, 21),
    ("kd_tree", "haversine"): (9, 140, 22),
    ("kd_tree", "jaccard"): (260, 16000, 42),
    ("scan", "euclidean"): (13, 20000, 23),
    ("scan", "sqeuclidean"): (13, 20000, 23),
    ("scan", "manhattan"): (18, 20000, 22),
    ("scan", "chebyshev"): (10, 16000, 24),
    ("scan", "minkowski"): (14, 20000, 40),
    ("scan", "weighted"): (11, 18000, 21),
    ("scan", "seuclidean"): (11, 19000, 20),
    ("scan", "mahalanobis"): (11, 20000, 21),
    ("scan", "cosine"): (13, 20000, 23),
    ("scan", "correlation"): (11, 17000, 21),
    ("scan", "haversine"): (7, 800, 19),
    ("scan", "hamming"): (2, 20000, 37),
    ("scan", "jaccard"): (2, 20000, 23),
    ("scan", "nan_euclidean"): (2, 20000, 36),
    ("inverted", "euclidean"): (0, 20000, 41),
    ("inverted", "manhattan"): (0, 20000, 41),
    ("inverted", "cosine"): (0, 20000, 0),
    ("inverted", "jaccard"): (0, 20000, 0),
}


def problem(engine, name):
    """Rows of the kind that the engine is chosen for, and the metric."""
    rng, n = np.random.default_rng(0), N_ROWS + N_QUERIES
    d = 2 if name == "haversine" else COLUMNS[engine]
    values = rng.normal(size=(n, d))
    if name == "haversine":
        values = values.clip(-4, 4) / 3
    elif engine == "inverted":
        values *= rng.random((n, d)) < 0.05
    elif name == "hamming":
        values = rng.integers(0, 4, (n, 24)).astype(float)
    elif name == "jaccard":
        values = (rng.random((n, 24)) < 0.3).astype(float)
    elif name == "nan_euclidean":
        values[rng.random((n, d)) < 0.02] = np.nan
    elif name == "correlation" and engine == "kd_tree":
        values = rng.normal(size=(n, 4))
    scales = np.linspace(0.5, 2, values.shape[1])
    metric = {
        "minkowski": Metric("minkowski", {"p": 3.0}),
        "weighted": Metric("minkowski", {"p": 2.0, "w": scales}),
        "seuclidean": Metric(name, {"V": scales}),
        "mahalanobis": Metric(name, {"VI": np.diag(scales) + 0.25}),
    }.get(name, Metric(name, {}))
    return values[:N_ROWS], values[N_ROWS:], metric


def counts(engine, name):
    rows, queries, metric = problem(engine, name)
    index = index_on(engine, rows, metric)
    kth = collect(index, queries, Request(K), n_threads=1).distances[K - 1 :: K]
    return [work_of(index, queries, request) for request in (Request(K), Request(radius=kth))]


@pytest.mark.parametrize(("engine", "name"), CEILINGS)
def test_work_stays_under_its_ceiling(engine, name):
    for work in counts(engine, name):
        assert work.any()
        assert (work <= CEILINGS[engine, name]).all(), work


@pytest.mark.parametrize("name", METRICS)
def test_every_index_of_dense_rows_has_a_ceiling(name):
    indexes = {"kd_tree", "scan"}.intersection(engines_for(problem("kd_tree", name)[2]))
    assert {(engine, name) for engine in indexes} <= CEILINGS.keys()

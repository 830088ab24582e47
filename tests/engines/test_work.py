"""The filters filter. A bound that rules nothing out gives right answers, so only counts show it.

The counts do not depend on timing. Each ceiling is about 1.5 times the count. Where it is
N_ROWS, the engine is expected to filter every row.
"""

import numpy as np
import pytest
from cases import METRICS
from engines import Metric, collect, engines_for, index_on, space_of, work_of

from cknn import NearestNeighbors
from cknn._data.row_filter import RowFilter
from cknn._engines import projected_scan
from cknn._engines.projected_scan import ProjectedEngine
from cknn._index.pairs import each_pair_once
from cknn._types import Output, Request, SearchOptions

N_ROWS, N_QUERIES, K = 20_000, 100, 5
COLUMNS = {"brute": 8, "kd_tree": 3, "scan": 8, "projected": 8, "inverted": 200}
# For each query: nodes visited, rows filtered, exact distances.
CEILINGS = {
    ("brute", "euclidean"): (0, 20000, 530),
    ("brute", "sqeuclidean"): (0, 20000, 530),
    ("kd_tree", "euclidean"): (10, 250, 0),
    ("kd_tree", "sqeuclidean"): (10, 250, 0),
    ("kd_tree", "manhattan"): (12, 310, 0),
    ("kd_tree", "chebyshev"): (9, 220, 0),
    ("kd_tree", "minkowski"): (10, 250, 20),
    ("kd_tree", "weighted"): (10, 230, 18),
    ("kd_tree", "seuclidean"): (10, 250, 18),
    ("kd_tree", "mahalanobis"): (14, 290, 21),
    ("kd_tree", "cosine"): (6, 110, 15),
    ("kd_tree", "correlation"): (7, 120, 16),
    ("kd_tree", "haversine"): (7, 110, 16),
    ("kd_tree", "periodic"): (15, 230, 0),
    ("kd_tree", "jaccard"): (200, 13000, 33),
    ("scan", "euclidean"): (10, 17000, 17),
    ("scan", "sqeuclidean"): (10, 17000, 17),
    ("scan", "manhattan"): (13, 20000, 17),
    ("scan", "chebyshev"): (7, 11000, 19),
    ("scan", "minkowski"): (10, 19000, 30),
    ("scan", "weighted"): (8, 14000, 16),
    ("scan", "seuclidean"): (8, 14000, 15),
    ("scan", "mahalanobis"): (9, 16000, 16),
    ("scan", "cosine"): (9, 17000, 16),
    ("scan", "correlation"): (8, 13000, 16),
    ("scan", "haversine"): (5, 610, 13),
    ("scan", "hamming"): (2, 20000, 26),
    ("scan", "jaccard"): (2, 20000, 18),
    ("scan", "nan_euclidean"): (22, 20000, 37),
    ("scan", "gower"): (14, 16000, 750),
    ("scan", "mixed"): (14, 20000, 52),
    ("scan", "inner_product"): (13, 20000, 19),
    ("envelopes", "dtw"): (0, 20000, 230),
    ("envelopes", "dtw, channels"): (0, 20000, 510),
    ("envelopes", "dtw, lengths"): (0, 20000, 470),
    ("envelopes", "dtw, both"): (0, 20000, 830),
    ("bits", "jaccard"): (0, 20000, 90),
    ("bits", "packed"): (0, 20000, 63),
    ("inverted", "euclidean"): (2, 20000, 41),
    ("inverted", "sqeuclidean"): (2, 20000, 41),
    ("inverted", "manhattan"): (2, 20000, 41),
    ("inverted", "chebyshev"): (2, 20000, 18000),
    ("inverted", "minkowski"): (2, 20000, 41),
    ("inverted", "weighted"): (2, 20000, 41),
    ("inverted", "seuclidean"): (2, 20000, 41),
    ("inverted", "cosine"): (2, 20000, 0),
    ("inverted", "hamming"): (2, 20000, 0),
    ("inverted", "inner_product"): (2, 20000, 0),
    ("inverted", "jaccard"): (2, 20000, 0),
}


def problem(engine, name):
    """Rows of the kind that the engine is chosen for, and the metric."""
    rng, n = np.random.default_rng(0), N_ROWS + N_QUERIES
    d = 2 if name == "haversine" else COLUMNS.get(engine, 8)
    values = rng.normal(size=(n, d))
    if name == "haversine":
        values = values.clip(-4, 4) / 3
    elif engine == "inverted":
        values *= rng.random((n, d)) < 0.05
    elif name == "hamming":
        values = rng.integers(0, 4, (n, 24)).astype(float)
    elif name == "periodic":
        values = rng.random((n, d))
    elif name == "packed":
        values = np.packbits(rng.random((n, 128)) < 0.3, axis=1)
    elif name == "dtw":
        values = rng.normal(size=(n, 40)).cumsum(axis=1)
    elif name.startswith("dtw"):
        values = rng.normal(size=(n, 40, 1 if "lengths" in name else 3)).cumsum(axis=1)
        shortest = 40 if "channels" in name else 30
        values[np.arange(40) >= rng.integers(shortest, 41, (n, 1))] = np.nan
        return values[:N_ROWS], values[N_ROWS:], Metric("dtw", {"window": 4, "channel_axis": 2})
    elif name == "jaccard":
        values = (rng.random((n, 24)) < 0.3).astype(float)
    elif name == "nan_euclidean":
        values[rng.random((n, d)) < 0.02] = np.nan
    elif name in ("gower", "mixed"):
        values[:, :3] = rng.integers(0, [2, 5, 1000], (n, 3))
        values[:, -2:][rng.random((n, 2)) < 0.1] = np.nan
    elif name == "correlation" and engine == "kd_tree":
        values = rng.normal(size=(n, 4))
    scales = np.linspace(0.5, 2, values.shape[1])
    metric = {
        "minkowski": Metric("minkowski", {"p": 3.0}),
        "weighted": Metric("minkowski", {"p": 2.0, "w": scales}),
        "dtw": Metric(name, {"window": 4}),
        "periodic": Metric(name, {"p": 2.0, "boxsize": np.ones(d)}),
        "packed": Metric("jaccard", {"packed": True}),
        "seuclidean": Metric(name, {"V": scales}),
        "gower": Metric(name, {"categorical": [0, 1, 2]}),
        "mixed": Metric(name, {"categorical": [0, 1, 2]}),
        "mahalanobis": Metric(name, {"VI": np.diag(scales) + 0.25}),
    }.get(name, Metric(name, {}))
    return values[:N_ROWS], values[N_ROWS:], metric


def counts(engine, name):
    rows, queries, metric = problem(engine, name)
    index = index_on(engine, rows, metric)
    kth = collect(index, queries, Request(K), n_threads=1).distances[K - 1 :: K].copy()
    return [work_of(index, queries, request) for request in (Request(K), Request(radius=kth))]


@pytest.mark.parametrize(("engine", "name"), CEILINGS)
def test_work_stays_under_its_ceiling(engine, name):
    for work in counts(engine, name):
        assert work.any()
        assert (work <= CEILINGS[engine, name]).all(), work


@pytest.mark.parametrize("engine", ["kd_tree", "scan"])
def test_a_mask_that_leaves_out_few_rows_adds_little_work(engine):
    rows, queries, metric = problem(engine, "euclidean")
    mask, index = np.arange(N_ROWS) % 8 > 0, index_on(engine, rows, metric)
    masked, plain = (work_of(index, queries, Request(K, filter=f)) for f in (RowFilter(mask), None))
    assert (masked <= 1.5 * plain).all(), (masked, plain)


@pytest.mark.parametrize("name", METRICS)
def test_every_index_has_a_ceiling(name):
    rows, _, metric = problem("kd_tree", name)
    indexes = set(engines_for(metric, rows)) - {"brute", "projected", "parts"}  # tested apart
    assert {(engine, name) for engine in indexes} <= CEILINGS.keys()


@pytest.mark.parametrize("name", ["euclidean", "sqeuclidean", "cosine"])
@pytest.mark.parametrize("n_columns", [3, 200])
@pytest.mark.parametrize("k", [1, 5, 60])
def test_among_few_rows_little_but_the_answer_is_measured(name, n_columns, k, rng):
    """The rows are sorted, far from 0 unless angles are measured, and one is an outlier."""
    values = rng.normal(size=(600, n_columns)) + (0 if name == "cosine" else 1e6)
    rows, queries = values[values[:500, 0].argsort()], values[500:]
    rows[0] *= 1e3
    index = index_on("few_rows", rows, Metric(name, {}))
    kth = collect(index, queries, Request(k)).distances[k - 1 :: k].copy()
    for request in Request(k), Request(radius=kth):
        assert k <= work_of(index, queries, request)[2] <= 1.2 * k


@pytest.mark.parametrize("name", ["euclidean", "sqeuclidean", "manhattan", "chebyshev"])
@pytest.mark.parametrize("n_columns", [1, 2, 3])
@pytest.mark.parametrize("k", [None, 1, 3])
def test_queries_out_of_reach_visit_no_node(name, n_columns, k, rng):
    """Some queries are exactly a radius from a row, along one axis."""
    rows = rng.integers(-(2**19), 2**19, (600, n_columns)) / 8
    queries = rng.integers(-(2**19), 2**19, (3000, n_columns)) / 8
    steps = 2 * np.vstack([np.eye(n_columns), -np.eye(n_columns)])
    queries[::5] = rows + steps[rng.integers(len(steps), size=600)]
    tree, brute = (index_on(engine, rows, Metric(name, {})) for engine in ("kd_tree", "brute"))
    request = Request(k, 4.0 if name == "sqeuclidean" else 2.0)
    np.testing.assert_equal(collect(tree, queries, request), collect(brute, queries, request))
    assert work_of(tree, queries, request)[0] < 0.8


def wide_rows(n_rows, n_directions, seed=0):
    """They vary along a few directions, none of which is a column's, and a little along all."""
    rng = np.random.default_rng(seed)
    directions = np.random.default_rng(0).normal(size=(n_directions, 160))
    return rng.normal(size=(n_rows, n_directions)) @ directions + rng.normal(size=(n_rows, 160))


@pytest.mark.parametrize("name", ["euclidean", "cosine"])
def test_principal_axes_spare_most_full_codes(name):
    rows, queries = wide_rows(N_ROWS, 10), wide_rows(4000, 10, seed=1)
    engine = ProjectedEngine(space_of(rows, Metric(name, {})))
    assert engine.build(space_of(queries, Metric(name, {})).rows, len(queries), 1)
    _, rows_filtered, exact_distances = work_of(engine, queries, Request(K))
    assert rows_filtered < N_ROWS / 3
    assert exact_distances < 40
    plain = collect(index_on("brute", rows, Metric(name, {})), queries[:50], Request(K))
    np.testing.assert_equal(collect(engine, queries[:50], Request(K)), plain)


@pytest.mark.parametrize("name", ["euclidean", "cosine"])
def test_the_projected_scan_looks_at_a_pair_from_one_side(name, monkeypatch):
    rows = wide_rows(5000, 10)
    rows[:200], rows[200:230] = rows[400:600], rows[0]
    radius = 25.0 if name == "euclidean" else 0.2
    expected = NearestNeighbors(radius=radius, metric=name, algorithm="kd_tree").fit(rows)
    monkeypatch.setattr(projected_scan, "CELL_ROWS", (300, 300))
    model = NearestNeighbors(radius=radius, metric=name, verify=1).fit(rows).build_index()
    np.testing.assert_equal(model.pairs(), expected.pairs())
    np.testing.assert_equal(model.duplicate_groups(), expected.duplicate_groups())
    index, options = model._local_index(""), SearchOptions()
    requests = each_pair_once(index, radius, options), Request(radius=radius)
    once, twice = (work_of(index.planner.best["ball"], None, each)[1] for each in requests)
    assert once < 0.7 * twice


def test_a_smaller_request_gets_fewer_axes():
    space, counts = space_of(wide_rows(N_ROWS, 40), Metric("euclidean", {})), []
    for request in (Request(radius=10.0), Request(K), Request(radius=1e300)):
        engine = ProjectedEngine(space)
        assert engine.build_for(request, space.rows, N_ROWS, 1)
        counts.append(engine.projection.n_axes)
    assert counts[0] < counts[1] <= counts[2]


def test_a_constant_column_far_from_the_queries_blunts_no_codes():
    rows, queries, metric = problem("scan", "euclidean")
    rows[:, 0], queries[:, 0] = 0, 300
    assert work_of(index_on("scan", rows, metric), queries, Request(K))[2] < 20


@pytest.mark.parametrize("name", ["euclidean", "manhattan", "haversine"])
@pytest.mark.parametrize("form", ["counts", "rows"])
def test_a_node_inside_the_ball_is_taken_whole(name, form):
    rows, queries, metric = problem("kd_tree", name)
    rows, queries = rows[:, :2], queries[:, :2]
    request = Request(radius=np.full(N_QUERIES, 1.5), output=Output(form))
    work = work_of(index_on("kd_tree", rows, metric), queries, request)
    assert (work <= (75, 3500, 0)).all(), work


@pytest.mark.parametrize("engine", ["scan", "projected"])
@pytest.mark.parametrize("name", ["euclidean", "cosine"])
def test_many_neighbours_take_few_exact_distances(engine, name):
    rows, queries = wide_rows(N_ROWS // 2, 10), wide_rows(N_QUERIES, 10, seed=1)
    index, k = index_on(engine, rows, Metric(name, {})), 1000
    assert work_of(index, queries, Request(k))[2] < 1.6 * k
    radii = collect(index, queries, Request(k)).distances[k - 1 :: k].copy()
    for form in ("counts", "rows"):
        assert work_of(index, queries, Request(radius=radii, output=Output(form)))[2] < 0.6 * k


def test_a_batch_with_many_neighbours_is_scanned_once():
    """It would start again if its lists outgrew their memory."""
    index = index_on("scan", wide_rows(N_ROWS // 2, 160), Metric("euclidean", {}))
    assert work_of(index, wide_rows(400, 160, seed=1), Request(400))[1] <= N_ROWS // 2


@pytest.mark.parametrize("d", [12, 48])
def test_tight_clusters_are_counted_without_distances(rng, d):
    rows = 100 * rng.normal(size=(10, d))[rng.integers(10, size=8000)] + rng.normal(size=(8000, d))
    request = Request(radius=30.0, output=Output("counts"))
    assert work_of(index_on("scan", rows, Metric("euclidean", {})), rows[:100], request)[2] < 80


@pytest.mark.parametrize("engine", ["brute", "scan"])
def test_pairs_are_filtered_once(engine, rng):
    index = index_on(engine, rng.normal(size=(3_000, 30)), Metric("euclidean", {}))
    request = Request(radius=5.0, filter=RowFilter(later_only=True))
    assert 0.5 <= work_of(index, None, request)[1] / 3_000 < 0.6


@pytest.mark.parametrize("name", ["euclidean", "manhattan", "hamming"])
def test_of_many_tied_rows_only_the_first_are_measured(name, rng):
    """Three categories, one-hot. The queries have none of their levels, so every row ties."""
    rows = np.hstack(np.eye(30)[rng.integers(30, size=(3, N_ROWS))])
    index, queries = index_on("scan", rows, Metric(name, {})), np.zeros((16, 90))
    assert collect(index, queries, Request(K)).indices.tolist() == [*range(K)] * 16
    assert work_of(index, queries, Request(K))[2] < 250


@pytest.mark.parametrize("name", ["gower", "nan_euclidean"])
def test_rows_that_share_no_column_with_a_query_are_passed_over(name, rng):
    rows, queries = rng.normal(size=(N_ROWS, 2)), rng.normal(size=(N_QUERIES, 2))
    rows[::3, 0] = rows[1::3, 1] = queries[::2, 0] = queries[1::2, 1] = np.nan
    scan, brute = (index_on(engine, rows, Metric(name, {})) for engine in ("scan", "brute"))
    for request in Request(K), Request(N_ROWS - 1), Request(radius=np.inf):
        np.testing.assert_equal(*(collect(each, queries[:4], request) for each in (scan, brute)))
    assert (work_of(scan, queries, Request(K))[1:] < (N_ROWS / 5, 150)).all()


@pytest.mark.parametrize("name", ["gower", "nan_euclidean"])
def test_a_query_that_is_all_gaps_measures_one_row(name, rng):
    rows, queries = rng.normal(size=(N_ROWS, 4)), np.full((16, 4), np.nan)
    index = index_on("scan", rows, Metric(name, {}))
    assert collect(index, queries, Request(K)).indices.tolist() == [*range(K)] * 16
    assert work_of(index, queries, Request(K))[2] == 1


@pytest.mark.parametrize("share", [0.3, 0.5])
def test_a_large_ball_measures_few_rows_but_its_own(share, rng):
    rows, queries = np.split(rng.normal(size=(N_ROWS + 16, 32)), [N_ROWS])
    radii = np.quantile(np.linalg.norm(rows - queries[:, None], axis=2), share, axis=1)
    index = index_on("scan", rows, Metric("euclidean", {}))
    assert work_of(index, queries, Request(radius=radii))[2] < 1.5 * share * N_ROWS

"""Searches too large for the oracle: the engines equal each other, and the oracle on a sample."""

import numpy as np
import pytest
from awkward_tables import copies, far_clusters, heavy_tails, line, normal, outliers, ties
from cases import METRICS, pick, random_metric, random_values, ranking
from engines import (
    ENGINES,
    Metric,
    blocks_of,
    collect,
    engines_for,
    in_miniature,
    index_on,
    work_of,
)
from numpy.testing import assert_array_equal

from cknn import oracle
from cknn._data.row_filter import EVERY_ROW, RowFilter
from cknn._engines import base
from cknn._types import Request

EUCLIDEAN = Metric("euclidean", {})


def assert_exact(rows, queries, metric, requests, sample):
    plain_rows = rows.astype(float).tolist()
    plain_queries = rows if queries is None else queries
    ranked = {
        i: ranking(plain_queries[i].astype(float).tolist(), plain_rows, metric) for i in sample
    }
    names = engines_for(metric, rows)
    indexes = [index_on(name, rows, metric, n_threads=3) for name in names]
    for request in requests:
        first, *others = (
            collect(index, queries, request, n_threads=1 + (number + len(rows)) % 3)
            for number, index in enumerate(indexes)
        )
        for name, found in zip(names[1:], others, strict=True):
            for ours, theirs in zip(found, first, strict=True):
                assert_array_equal(ours, theirs, f"{name} against {names[0]}")
        for i in sample:
            left_out = {i} if queries is None else set()
            row_filter = request.filter or EVERY_ROW
            if row_filter.mask is not None:
                left_out.update(np.flatnonzero(~row_filter.mask).tolist())
            if row_filter.groups is not None:
                left_out.update(np.flatnonzero(row_filter.groups == row_filter.groups[i]).tolist())
            admitted = oracle.without(ranked[i], left_out)
            if request.k is None:
                expected = oracle.within(admitted, request.radius[i])
            else:
                expected = oracle.nearest(admitted, request.k, request.keep_ties)
            part = slice(*first.offsets[i : i + 2])
            assert list(zip(first.distances[part], first.indices[part], strict=True)) == expected


@pytest.mark.parametrize("name", [name for name in METRICS if name not in ("packed", "periodic")])
def test_many_cells_and_ordered_queries(name):
    rng = np.random.default_rng(METRICS.index(name))
    n, n_queries = 7000 + METRICS.index(name), 70
    d = 2 if name == "haversine" else pick(rng, [3, 6, 10])
    shapes = [normal, far_clusters, heavy_tails, line, outliers]
    values = random_values(rng, name, n + n_queries, d, pick(rng, ["f8", "f4", "u1"]), shapes)
    requests = [
        Request(5, filter=RowFilter(rng.random(n) < 0.5)),
        Request(pick(rng, [60, 300, 1500])),
    ]
    assert_exact(values[:n], values[n:], random_metric(rng, name, d), requests, [0])


@pytest.mark.parametrize("shape", [normal, ties, copies])
def test_rows_as_their_own_queries_in_several_chunks(shape, rng, monkeypatch):
    monkeypatch.setattr(base, "CHUNK_VALUES", 5 * 300)
    rows = shape(rng, 1000, 5).astype(">f8")
    requests = [Request(9), Request(9, keep_ties=True), Request(radius=rng.random(1000))]
    assert_exact(rows, None, EUCLIDEAN, requests, [0, 300, 999])


@pytest.mark.parametrize("name", ["sqeuclidean", "euclidean", "manhattan"])
def test_whole_and_fractional_cells_side_by_side(name, rng):
    rows, queries = (rng.integers(0, [12, 4, 4, 4, 4], (n, 5)).astype(float) for n in (1000, 400))
    rows[rows[:, 0] < 6, 1] += 0.3
    with in_miniature(16):
        assert_exact(rows, queries, Metric(name, {}), [Request(1), Request(5)], [0])


@pytest.mark.parametrize("shape", [normal, copies, far_clusters])
def test_masks_and_groups_that_cover_whole_regions(shape, rng):
    rows = shape(rng, 4000, 3)
    east, north = (rows[:, :2] > np.median(rows[:, :2], axis=0) + rng.normal(0, 0.01, (4000, 2))).T
    groups, mask = east + 2 * north.astype(np.int64), east | (rng.random(4000) < 0.002)
    requests = [
        Request(4, filter=RowFilter(groups=groups)),
        Request(4, filter=RowFilter(mask)),
        Request(4, None, True, RowFilter(mask, groups)),
    ]
    assert_exact(rows, None, EUCLIDEAN, requests, [0, 3999])
    assert_exact(rows, rows[:200], EUCLIDEAN, [Request(4, filter=RowFilter(mask))], [0, 199])


@pytest.mark.parametrize("name", ["euclidean", "manhattan", "chebyshev", "hamming"])
def test_one_hot_rows_that_all_tie(name, rng):
    levels = np.eye(40, dtype=np.float32)
    rows, queries = levels[rng.integers(40, size=8000)], np.vstack([0 * levels, levels, levels / 2])
    requests = [Request(3), Request(300), Request(3, keep_ties=True)]
    assert_exact(rows, queries, Metric(name, {}), requests, [0, 40, 80])


def test_a_guessed_radius_that_holds_too_few_rows(rng):
    """Rows that are too far to code come first by their bounds. Over these values of K, they are
    in turn among and before the rows that make the guess."""
    rows, queries = normal(rng, 2000, 33), normal(rng, 10, 33)
    rows[rng.choice(2000, 100, replace=False)] *= 1e20
    requests = [Request(k, keep_ties=k % 2 == 0) for k in range(70, 130, 3)]
    assert_exact(rows, queries, EUCLIDEAN, requests, [0])
    assert work_of(index_on("scan", rows, EUCLIDEAN), queries, Request(100))[1] > len(rows)


@pytest.mark.parametrize("name", ["euclidean", "cosine", "correlation"])
def test_wide_rows_of_every_streamed_type(name, rng):
    for dtype in ("f8", "f4", "f2", "u1"):
        values = random_values(rng, name, 620, 43, dtype, [normal])
        values[::50] = 0
        radii = np.full(20, 0.9 if name != "euclidean" else 8.0 * values.std(dtype=float))
        requests = [Request(5), Request(100), Request(radius=radii)]
        assert_exact(values[:600], values[600:], Metric(name, {}), requests, [0, 1])


def test_queries_in_several_chunks(rng):
    count = base.CHUNK_QUERIES + 100
    rows, queries = normal(rng, 9, 2), normal(rng, count, 2)
    assert_exact(rows, queries, EUCLIDEAN, [Request(2)], [0, count - 101, count - 1])


def test_k_as_large_as_the_rows(rng):
    rows, queries = normal(rng, 5000, 4).round(1), normal(rng, 20, 4)
    assert_exact(rows, queries, EUCLIDEAN, [Request(4000), Request(5000)], [19])


@pytest.mark.parametrize("name", ENGINES)
def test_a_huge_ragged_answer_comes_in_parts(name):
    """Rows are the integers, so that each query's answer is known."""
    n, n_queries = 40_000, 64
    queries = -np.arange(n_queries)[:, None]
    index = index_on(name, np.arange(n)[:, None], EUCLIDEAN)
    request = Request(radius=np.full(n_queries, n - 1.0))
    found = collect(index, queries, request)
    assert len(blocks_of(index, queries, request)) > 1
    assert_array_equal(found.indices, np.concatenate([np.arange(n - i) for i in range(n_queries)]))
    assert_array_equal(found.distances, np.concatenate([np.arange(i, n) for i in range(n_queries)]))


@pytest.mark.parametrize("d", [100_000, 133_200, 300_000])
@pytest.mark.parametrize("name", ["sqeuclidean", "manhattan", "nan_euclidean", "hamming"])
def test_integer_sums_at_their_limit(name, d):
    """Full-size codes of one sign, whose products leave an int32 at 133,145 columns. With values of
    0 and 1 or -1, the formulas are exact in any order."""
    levels = np.array([0] * 30 + [1, -1], np.int8)
    rows = np.repeat(levels[:, None], d, axis=1)
    rows[np.arange(30), np.arange(30)] = 1
    queries = rows[-2:]
    gaps = np.abs(queries[:, None] - rows)
    table = {
        "sqeuclidean": lambda: (gaps * gaps).sum(axis=2),
        "manhattan": lambda: gaps.sum(axis=2),
        "nan_euclidean": lambda: np.sqrt((gaps * gaps).sum(axis=2)),
        "hamming": lambda: (gaps > 0).sum(axis=2) / d,
    }[name]().astype(float)
    index = index_on("scan", rows, Metric(name, {}))
    for radii in (table.min(axis=1), table.max(axis=1)):
        found = collect(index, queries, Request(radius=radii), n_threads=1)
        assert_array_equal(found.distances, np.sort(table)[np.sort(table) <= radii[:, None]])

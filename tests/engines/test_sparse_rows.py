"""Sparse rows that are too many or too wide for the random cases, and the work that they take."""

import numpy as np
import pytest
import scipy.sparse
from awkward_tables import few_counts, growing_texts, mostly_zero, unit_texts
from cases import Problem, random_metric
from engines import Metric, collect, in_miniature, index_on, space_of, work_of
from numpy.testing import assert_array_equal

from cknn._data.row_filter import RowFilter
from cknn._errors import InvalidDataError
from cknn._index.planner import first_engine
from cknn._types import Request

METRICS = [
    *["euclidean", "sqeuclidean", "manhattan", "chebyshev", "minkowski", "weighted", "seuclidean"],
    *["cosine", "hamming", "jaccard"],
]


def engine_of(rows, name="euclidean", n_jobs=1):
    """The first engine that the planner would give these rows."""
    space = space_of(rows, Metric(name, {}))
    engine = first_engine(space)(space)
    engine.take_in(space, False, n_jobs)
    engine.build(space.rows, 0, n_jobs)
    return engine


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert_array_equal(ours, theirs)


@pytest.mark.parametrize("name", METRICS)
def test_rows_in_many_zones_that_rarely_overlap(name):
    rng = np.random.default_rng(METRICS.index(name))
    for shape in (few_counts, unit_texts, growing_texts):
        values = shape(rng, 1100, 40)
        queries = values[rng.integers(0, len(values), 4)] * (rng.random((4, 40)) < 0.7)
        problem = Problem(values, queries, random_metric(rng, name, 40))
        assert not any(any(problem.verdicts(rng, ["inverted"])) for _ in range(3))


def test_heavy_weights_on_squares_that_underflow(rng):
    values = 1e-160 * mostly_zero(rng, 208, 12)
    problem = Problem(values[:200], values[200:], Metric("seuclidean", {"V": np.full(12, 1e-99)}))
    assert not any(any(problem.verdicts(rng, ["inverted"])) for _ in range(3))


@pytest.mark.parametrize("name", ["euclidean", "manhattan", "chebyshev", "cosine", "jaccard"])
@pytest.mark.parametrize("spread", [1, 2**20, 2**50])
def test_hashed_columns_stored_zeros_and_columns_that_only_queries_use(name, spread, rng):
    rows, queries = unit_texts(rng, 700, 60), unit_texts(rng, 50, 60)
    rows[:, rng.random(60) < 0.4] = 0

    def hashed(values):
        places = np.nonzero((values != 0) | (rng.random(values.shape) < 0.001))
        entries = values[places], (places[0], spread * places[1])
        return scipy.sparse.csr_matrix(entries, shape=(len(values), 60 * spread))

    with in_miniature(1000):
        sparse = engine_of(hashed(rows), name, n_jobs=3)
    assert sparse.name == "inverted"
    for request in (Request(1), Request(30, keep_ties=True)):
        expected = collect(engine_of(rows, name), queries, request)
        assert_same(collect(sparse, hashed(queries), request), expected)


@pytest.mark.parametrize("name", ["euclidean", "cosine", "hamming"])
@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "?"])
def test_rows_with_few_zeros_go_to_a_dense_engine(name, dtype, rng):
    values = mostly_zero(rng, 2000, 30).astype(dtype)
    sparse = engine_of(scipy.sparse.csr_matrix(values), name)
    dense = engine_of(values, name)
    assert sparse.name == "scan"
    for queries in (None, values[:1], scipy.sparse.csr_matrix(values[:70])):
        request = Request(4, filter=RowFilter(rng.random(2000) < 0.5))
        assert_same(collect(sparse, queries, request), collect(dense, queries, request))


@pytest.mark.parametrize("name", ["euclidean", "sqeuclidean", "manhattan", "chebyshev"])
def test_short_queries_share_full_passes_of_long_rows(name, rng):
    def unit_rows(count, lengths):
        values = rng.random((count, 2000)) * (rng.random((count, 2000)) < lengths / 2000)
        order = {"manhattan": 1, "chebyshev": np.inf}.get(name, 2)
        return values / np.linalg.norm(values, order, axis=1, keepdims=True).clip(1e-9)

    rows, queries = unit_rows(603, 20), unit_rows(150, rng.choice([1, 3, 20], (150, 1)))
    sparse, dense = engine_of(scipy.sparse.csr_matrix(rows), name), engine_of(rows, name)
    radii = collect(dense, queries, Request(40)).distances[39::40].copy()
    mask = rng.random(len(rows)) < 0.7
    for request in (
        Request(40, filter=RowFilter(mask)),
        Request(40, keep_ties=True),
        Request(radius=radii),
    ):
        assert_same(collect(sparse, queries, request), collect(dense, queries, request))
    for request in (
        Request(200),
        Request(200, filter=RowFilter(groups=rng.integers(0, 9, len(rows)))),
    ):
        assert_same(collect(sparse, None, request), collect(dense, None, request))


def test_a_dense_engine_names_the_sparse_row_that_it_refuses(rng):
    values = mostly_zero(rng, 2000, 30)
    engine = engine_of(scipy.sparse.csr_matrix(values))
    values[1234, 7] = np.nan
    with pytest.raises(InvalidDataError, match="NaN: row 1234 of X, column 7"):
        engine_of(scipy.sparse.csr_matrix(values))
    with pytest.raises(InvalidDataError, match="NaN: row 1234 of the queries, column 7"):
        collect(engine, scipy.sparse.csr_matrix(values), Request(1))


def test_a_search_that_is_stopped_leaves_nothing_for_the_next(rng):
    rows = texts(rng, 5000, 4, is_unit=True)
    engine, request = engine_of(rows), Request(5)
    expected = collect(engine, rows[:50], request)

    def stop():
        raise KeyboardInterrupt

    chunk = engine.prepare(engine.space.rows, 0, request, 1)
    with pytest.raises(KeyboardInterrupt):
        chunk.run(request, 0, 0, 5000, stop)
    assert_same(collect(engine, rows[:50], request), expected)


def texts(rng, count, n_words, is_unit):
    columns = rng.integers(0, 30_000, (count, n_words)) + 30_000 * np.arange(n_words)
    values = rng.random(columns.shape) if is_unit else np.ones(columns.shape)
    values /= np.linalg.norm(values, axis=1, keepdims=True) if is_unit else 1
    parts = values.ravel(), columns.ravel(), n_words * np.arange(count + 1)
    return scipy.sparse.csr_matrix(parts, shape=(count, 120_000))


# For each query: nodes visited, rows filtered, exact distances.
@pytest.mark.parametrize(
    ("name", "is_unit", "n_words", "ceilings"),
    [
        ("cosine", True, 4, (2, 110, 0)),
        ("cosine", True, 0, (2, 100, 0)),
        ("jaccard", False, 4, (2, 110, 0)),
        ("euclidean", False, 4, (2, 110, 0)),
        ("hamming", False, 4, (2, 110, 0)),
        ("chebyshev", False, 4, (2, 110, 10)),
        ("euclidean", True, 0, (150, 1900, 0)),
        ("euclidean", True, 4, (16, 8200, 52_000)),  # near-ties: a full pass, and few merges
        ("manhattan", True, 4, (150, 12_000, 160)),
    ],
)
def test_queries_that_meet_fewer_than_k_rows_pass_over_the_rest(
    name, is_unit, n_words, ceilings, rng
):
    engine = engine_of(texts(rng, 50_000, 4, is_unit), name)
    work = work_of(engine, texts(rng, 50, n_words, is_unit), Request(20))
    assert (work <= ceilings).all(), work


@pytest.mark.parametrize("name", METRICS)
def test_rows_with_many_copies(name):
    rng = np.random.default_rng(METRICS.index(name))
    for shape in (few_counts, unit_texts):
        values = shape(rng, 700, 40)
        values = values[np.where(rng.random(700) < 0.6, rng.integers(0, 6, 700), np.arange(700))]
        for rows, queries in ((values[8:], values[:8]), (values[:45], None)):
            problem = Problem(rows, queries, random_metric(rng, name, 40))
            assert not any(problem.verdicts(rng, ["inverted"]))


@pytest.mark.parametrize("name", ["cosine", "euclidean"])
def test_copies_add_no_work(name, rng):
    columns = rng.integers(2000, size=(6000, 1)) + 2000 * np.arange(3)
    starts = 3 * np.arange(6001)
    rows = scipy.sparse.csr_matrix((rng.random(18_000), columns.ravel(), starts))
    copied = rows[np.where(np.arange(6000) % 2, 1, np.arange(6000))]
    plain, work = (work_of(engine_of(X, name), None, Request(3)) for X in (rows, copied))
    assert (work <= 2 * plain + 10).all(), (work, plain)


@pytest.mark.parametrize("name", ["cosine", "jaccard", "euclidean", "inner_product"])
def test_the_first_limit_leaves_k_rows_besides_the_query_s_own(name, rng):
    """Each query meets some dozens of the rows, in no order of their distances."""
    values = rng.integers(1, 9, (900, 150)) * (rng.random((900, 150)) < 0.02)
    sparse = index_on("inverted", values, Metric(name, {}))
    dense = index_on("brute", values, Metric(name, {}))
    for k in (1, 2, 15, 16, 17):
        for queries in (None, values[:99]):
            assert_same(collect(sparse, queries, Request(k)), collect(dense, queries, Request(k)))

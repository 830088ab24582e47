"""A filter for each query, against the same search without one. The model and its Column are made
beforehand. Making the filter from the queries' values is timed."""

from functools import partial

import numpy as np
from scipy.sparse import csr_array

import cknn

from .goals import CALLS, compared, seconds_of
from .jobs import blobs

N_ROWS, N_QUERIES = 60_000, 10_000
CHECKED_QUERIES = 20


def timed(job, make_mask, allowed, repeats=1):
    """`allowed(i)` marks the rows of query i, for a check of some answers by NumPy."""
    model = cknn.NearestNeighbors(n_neighbors=job.k).fit(job.X)

    def search():
        for _ in range(repeats):
            distances, _ = model.kneighbors(job.queries, mask=make_mask())
        return distances

    def is_right(distances):
        for i in range(0, len(distances), len(distances) // CHECKED_QUERIES + 1):
            gaps = job.X[allowed(i)].astype(float) - job.queries[i]
            nearest = np.sort(np.append(np.linalg.norm(gaps, axis=1), [np.inf] * job.k))[: job.k]
            if not np.allclose(distances[i], nearest, rtol=1e-12):
                return False
        return True

    return seconds_of(lambda _: search, job, is_right) / repeats


def by_column(job, sign, n_values):
    rng = np.random.default_rng(n_values)
    values = rng.integers(n_values, size=len(job.X))
    wanted = rng.integers(n_values, size=len(job.queries))
    column = cknn.Column(values)
    return partial(getattr(column, sign), wanted), lambda i: getattr(values, sign)(wanted[i])


def listed(job, count):
    """About so many rows for each query."""
    n_queries = len(job.queries)
    rows = np.random.default_rng(0).integers(len(job.X), size=n_queries * count)
    entries = np.ones(len(rows), bool), rows, np.arange(n_queries + 1) * count
    marks = csr_array(entries, shape=(n_queries, len(job.X)))
    marks.sum_duplicates()
    return marks, lambda i: marks[[i]].toarray()[0]


def batches(columns, _):
    job = blobs(N_ROWS, columns, N_QUERIES)
    plain = timed(job, lambda: None, lambda _: slice(None))
    seen, is_seen = listed(job, 40)
    (shop, same), (day, earlier) = by_column(job, "__eq__", 120), by_column(job, "__lt__", 365)
    for what, mask, goal in [
        ("the same group, of 500 rows", by_column(job, "__eq__", N_ROWS // 500), 1),
        ("the same group, of 500 groups", by_column(job, "__eq__", 500), 1),
        ("earlier rows", by_column(job, "__lt__", N_ROWS), 2),
        ("both", (lambda: shop() & day(), lambda i: same(i) & earlier(i)), 2),
        ("another class, of 10", by_column(job, "__ne__", 10), 2),
        ("all but 40 rows", (lambda: cknn.excluding(seen), lambda i: ~is_seen(i)), 2),
    ]:
        yield compared(what, timed(job, *mask), "no filter", plain, goal)


def candidates(columns, _):
    """A tenth of them may take a fifth of the time, and ten times the rows twice the time."""

    def seconds(n_rows, count):
        marks, allowed = listed(job := blobs(n_rows, columns, 2000), count)
        return timed(job, lambda: marks, allowed)

    few = seconds(N_ROWS, 100)
    yield compared("100 candidates", few, "1,000", seconds(N_ROWS, 1000), 0.2)
    yield compared("100 candidates", few, "among 6,000 rows", seconds(N_ROWS // 10, 100), 2)


def one_query(columns, _):
    """A pass over the rows would take ten times as long for ten times the rows."""
    small, large = blobs(N_ROWS, columns, 1), blobs(10 * N_ROWS, columns, 1)
    sizes = [
        timed(job, *by_column(job, "__eq__", len(job.X) // 500), CALLS) for job in (large, small)
    ]
    yield compared("its group of 500 rows, in 600,000", sizes[0], "in 60,000", sizes[1], 1.5)


FILTERS = {
    f"{measure.__name__.replace('_', '-')}-{columns}": partial(measure, columns)
    for measure in (batches, candidates, one_query)
    for columns in (3, 50)
}

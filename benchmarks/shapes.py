"""Awkward data, and one size varied at a time. ``SHAPES[name](folder)`` makes a job."""

from dataclasses import replace

import numpy as np

from .jobs import Job, blobs, drawn, real, varied

ROWS, QUERIES = 50_000, 2_000


def dominant_column(columns):
    """An unscaled table: an income beside ages and ratios."""

    def draw(rng, count):
        points = rng.standard_normal((count, columns)) * np.geomspace(10, 0.1, columns)
        points[:, columns // 2] = rng.lognormal(10, 0.7, count)
        return points

    return drawn(draw, ROWS, QUERIES, "float64")


def few_dominate(columns):
    """A narrow unscaled table: three columns of large, skewed values beside some small ones."""

    def draw(rng, count):
        points = rng.standard_normal((count, columns))
        points[:, 1:4] = rng.lognormal(0, 0.5, (count, 3)) * [1_000, 300, 100]
        return points

    return drawn(draw, 2 * ROWS, 10 * QUERIES, "float64")


def one_hot(measured):
    """Eight categories of eight unevenly used levels, beside some `measured` columns."""

    def draw(rng, count):
        levels = np.minimum(rng.geometric(0.35, (count, 8)) - 1, 7)
        return np.hstack([np.eye(8)[levels].reshape(count, -1), rng.random((count, measured))])

    return drawn(draw, ROWS, QUERIES, "float64")


def constant_columns(varying):
    def draw(rng, count):
        points = np.tile(rng.uniform(-1000, 1000, 64), (count, 1))
        points[:, rng.permutation(64)[:varying]] = rng.standard_normal((count, varying))
        return points

    return drawn(draw, ROWS, QUERIES)


def standardised(job):
    """Each column at unit variance, which makes a rarely lit pixel huge."""
    mean, deviation = job.X.mean(axis=0), job.X.std(axis=0)
    deviation[deviation == 0] = 1
    return job.map(lambda rows: (rows - mean) / deviation).astype("float32")


def spots():
    """Images of 20 x 20 pixels, each with a few soft spots that seldom reach the border."""

    def draw(rng, count):
        centres = rng.normal(9.5, 2, (2, count, 4, 1))
        across, down = np.exp(-((np.arange(20) - centres) ** 2) / 3)
        return np.rint(60 * down.transpose(0, 2, 1) @ across).reshape(count, -1)

    return drawn(draw, 20_000, QUERIES, "uint8")


def heavy_tails(columns, **question):
    def draw(rng, count):
        return rng.standard_t(1.5, (count, columns))

    return drawn(draw, ROWS, QUERIES, **question)


def unseen_category():
    """One category of 200 levels, and queries with none of them: every row ties."""
    job = drawn(lambda rng, count: np.eye(200)[rng.integers(200, size=count)], ROWS, QUERIES)
    return replace(job, queries=0 * job.queries)


def huge_rows(columns):
    job = blobs(ROWS, columns, QUERIES)
    job.X[::2_500] *= 10_000
    return job


def far_queries(columns):
    job = blobs(ROWS, columns, QUERIES)
    return replace(job, queries=100 * job.queries)


def near_plane(dimensions, columns):
    def draw(rng, count):
        plane = rng.standard_normal((dimensions, columns))
        noise = 0.01 * rng.standard_normal((count, columns))
        return rng.standard_normal((count, dimensions)) @ plane + noise

    return drawn(draw, ROWS, QUERIES)


def embeddings():
    """Like a language model's: a shared direction, a decaying spectrum and a few loud columns."""

    def draw(rng, count):
        rotation, _ = np.linalg.qr(rng.standard_normal((384, 384)))
        points = (rng.standard_normal((count, 384)) / np.sqrt(np.arange(1, 385))) @ rotation
        points += 0.2 * rng.standard_normal(384)
        points[:, ::100] *= 10
        return points * rng.lognormal(0, 0.3, (count, 1))

    return drawn(draw, ROWS, QUERIES, k=10, metric="cosine")


def whole_numbers(dtype, scale, columns=32, **question):
    """Blobs, stretched by `scale` and rounded to fill an integer type."""
    limits = np.iinfo(dtype)
    middle = (limits.min + limits.max + 1) // 2
    job = blobs(ROWS, columns, QUERIES, **question)
    job = job.map(lambda rows: np.rint(scale * rows + middle).clip(limits.min, limits.max))
    return job.astype(dtype)


def bits(columns, **question):
    return blobs(ROWS, columns, QUERIES, **question).map(lambda rows: rows > 0.5)


def reordered(job, keys):
    order = np.argsort(keys)
    return replace(job, X=job.X[order], y=job.y[order])


def sorted_rows(columns):
    job = blobs(4 * ROWS, columns, QUERIES)
    return reordered(job, job.X[:, 0])


def farthest_first(columns):
    """Every row is nearer to the queries than all the rows before it."""
    job = blobs(ROWS, columns, QUERIES)
    job = replace(job, queries=0.01 * job.queries)
    return reordered(job, -np.linalg.norm(job.X, axis=1))


def grid(side, columns):
    """A lattice in raster order, queried at its nodes and midway between them: all ties."""
    rng = np.random.default_rng(0)
    X = np.indices([side] * columns, dtype="float64").reshape(columns, -1).T.copy()
    queries = rng.integers(2 * side, size=(10 * QUERIES, columns)) / 2
    return Job(X, rng.integers(10, size=len(X)), queries)


def nearly_all_equal(columns):
    def draw(rng, count):
        return 1 + rng.standard_normal((count, columns)) * (rng.random((count, 1)) < 0.01)

    return drawn(draw, 4 * ROWS, QUERIES)


SHAPES = {
    **varied("dominant-column", [12, 100], dominant_column),
    **varied("few-dominate", [4, 7, 10], few_dominate),
    "one-hot": lambda _: one_hot(measured=0),
    "one-hot-mixed": lambda _: one_hot(measured=4),
    "one-hot-unseen": lambda _: unseen_category(),
    **varied("constant-columns", [4, 32], constant_columns),
    "standardised-spots": lambda _: standardised(spots()),
    "standardised-fashion": lambda folder: standardised(real(folder, "fashion_mnist", 1_000)),
    **varied("heavy-tails", [4, 64], heavy_tails),
    "heavy-tails-manhattan": lambda _: heavy_tails(64, metric="manhattan"),
    **varied("huge-rows", [4, 64], huge_rows),
    **varied("far-clusters", [4, 64], lambda columns: blobs(ROWS, columns, QUERIES, spread=1e4)),
    **varied("far-queries", [4, 64], far_queries),
    **varied("near-plane", [2, 10], lambda dimensions: near_plane(dimensions, 256)),
    "embeddings-cosine": lambda _: embeddings(),
    "bytes-manhattan": lambda _: whole_numbers("uint8", 30, 128, metric="manhattan"),
    **varied("sorted", [2, 32], sorted_rows),
    "grid-2": lambda _: grid(500, 2),
    "grid-6": lambda _: grid(7, 6),
    **varied("farthest-first", [3, 32], farthest_first),
    **varied("nearly-all-equal", [3, 32], nearly_all_equal),
    **varied("columns", [1, 2, 4, 6, 8, 12, 24, 64, 256], lambda n: blobs(ROWS, n, 5_000)),
    **varied("columns", [1_024, 4_096], lambda n: blobs(10_000, n, 1_000)),
    **varied("rows-narrow", [100, 10**4, 10**6, 10**7], lambda n: blobs(n, 3, 10_000)),
    **varied("rows-wide", [100, 1_000, 10**4, 10**6], lambda n: blobs(n, 32, 1_000)),
    **varied("queries-narrow", [1, 100, 10**4, 10**6], lambda n: blobs(ROWS, 3, n)),
    **varied("queries-wide", [1, 10, 100, 1_000], lambda n: blobs(2 * ROWS, 64, n)),
    "queries-wide-1000000": lambda _: blobs(500, 32, 10**6),
    **varied("k-narrow", [1, 30, 500, 5_000], lambda k: blobs(ROWS, 3, 1_000, k=k)),
    **varied("k-wide", [1, 30, 500, 5_000], lambda k: blobs(ROWS, 32, 1_000, k=k)),
    **varied("dtype", ["float64", "float32"], lambda dtype: blobs(ROWS, 32, QUERIES, dtype)),
    "dtype-float16": lambda _: blobs(ROWS, 32, QUERIES).astype("float16"),
    **varied("dtype", ["int64", "int16"], lambda dtype: whole_numbers(dtype, 1_000)),
    **varied("dtype", ["int8", "uint8"], lambda dtype: whole_numbers(dtype, 20)),
    "dtype-bool": lambda _: bits(32),
    **varied(
        "metric-narrow",
        ["manhattan", "chebyshev", "cosine"],
        lambda metric: blobs(ROWS, 4, 10_000, metric=metric),
    ),
    **varied(
        "metric-wide",
        ["manhattan", "chebyshev", "cosine"],
        lambda metric: blobs(ROWS, 32, QUERIES, metric=metric),
    ),
    "metric-narrow-p3": lambda _: blobs(ROWS, 4, 10_000, metric="minkowski", options={"p": 3}),
    "metric-wide-p3": lambda _: blobs(10_000, 32, 500, metric="minkowski", options={"p": 3}),
}

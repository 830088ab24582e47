"""Inputs on which a search can lose its speed, each raced against the rival that shows it.

``CLIFFS[name](folder)`` makes a race, with the ratio that cknn should reach.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.sparse import csr_matrix, diags

from .edges import race
from .jobs import blobs, drawn, letter, real, self_join, varied
from .peers import peer, quitefastmst_tree
from .races import Race, against_itself, against_peers, ours
from .reference import Truth
from .shapes import unseen_category

LEVEL = 1.0
NEARLY_AS_FAST = 1 / 1.4  # at most 1.4 times the time on the easier form of the same rows
SMALL_TABLE_GOAL = 0.7
GRAPH_GOAL = 2.5
WORDS = 50_000
MISSING_CODE = -9999


def word_counts(rng, count, fewest=6, most=10, stop_words=100):
    """Short texts. A word's frequency falls with its rank, and the commonest are left out."""
    frequencies = 1 / np.arange(stop_words, stop_words + WORDS)
    texts = np.repeat(np.arange(count), rng.integers(fewest, most + 1, count))
    words = rng.choice(WORDS, len(texts), p=frequencies / frequencies.sum())
    return csr_matrix((np.ones(len(texts)), (texts, words)), shape=(count, WORDS))


def tfidf(rng, count, fewest=2, most=4):
    """Unit rows of a few rare words. Those with none in common are √2 apart, but for rounding."""
    counts = word_counts(rng, count, fewest, most, stop_words=WORDS)
    weighted = counts @ diags(np.linspace(5, 10, WORDS))
    weighted.data /= np.repeat(np.sqrt(weighted.power(2) @ np.ones(WORDS)), weighted.getnnz(axis=1))
    return weighted.sorted_indices()


def short_texts(rows):
    return drawn(word_counts, rows, 2_000, "float64", k=10, metric="cosine")


def tfidf_texts(**query_lengths):
    job = drawn(tfidf, 20_000, 0, "float64")
    return replace(job, queries=tfidf(np.random.default_rng(1), 500, **query_lengths))


def many_categories():
    """Three categories of 10,000 levels each, one-hot: few rows share a level with a query."""

    def draw(rng, count):
        columns = rng.integers(10_000, size=(count, 3)) + 10_000 * np.arange(3)
        parts = np.ones(columns.size), columns.ravel(), 3 * np.arange(count + 1)
        return csr_matrix(parts, shape=(count, 30_000))

    return drawn(draw, 20_000, 500, "float64")


def encoded_table():
    """A census from a ColumnTransformer: six scaled columns and eight one-hot categories."""

    def draw(rng, count):
        categories = [
            np.eye(levels)[(rng.geometric(0.35, count) - 1) % levels]
            for levels in (9, 16, 7, 15, 6, 5, 2, 39)
        ]
        return np.hstack([rng.standard_normal((count, 6)), *categories])

    dense = drawn(draw, 30_000, 3_000, "float64")
    return against_itself(dense.map(csr_matrix), "dense", dense, NEARLY_AS_FAST)


def missing_codes(clean):
    rng = np.random.default_rng(0)
    coded = clean.map(lambda rows: np.where(rng.random(rows.shape) < 0.02, MISSING_CODE, rows))
    return against_itself(coded, "clean", clean, NEARLY_AS_FAST)


def shifted_column():
    job = blobs(50_000, 32, 2_000)
    job.X[:, 0], job.queries[:, 0] = 0, 300
    return job


def near_ties():
    """Rows on a sphere, and queries next to its centre."""
    job = blobs(20_000, 64, 500, "float64", spread=0)
    X = job.X / np.linalg.norm(job.X, axis=1, keepdims=True)
    return replace(job, X=X, queries=1e-6 * job.queries)


def far_side():
    """Places in one city, and queries from the opposite side of the Earth."""
    job = blobs(20_000, 2, 500, "float64", spread=0, metric="haversine")
    X, queries = [40.4, -3.7] + 0.1 * job.X, [-40.4, 176.3] + 0.1 * job.queries
    return replace(job, X=X, queries=queries).map(np.radians)


def half_precision(folder):
    job = real(folder, "minilm", 3_000, k=10, metric="cosine")
    return against_itself(job.astype("float16"), "float32", job.astype("float32"), NEARLY_AS_FAST)


def large_radius(columns, queries, share):
    """Row numbers only, within a radius that holds this share of the rows on average."""
    job = blobs(100_000, columns, queries, "float64", task="within")
    distances = np.linalg.norm(job.X[:1_000, None] - job.queries[:100], axis=2)
    return replace(job, radius=float(f"{np.quantile(distances, share):.3g}"))


def tight_clusters(columns):
    """Each ball holds one whole cluster, which a tree can count from its box."""

    def draw(rng, count):
        centres = 100 * np.random.default_rng(0).standard_normal((10, columns))
        return centres[rng.integers(10, size=count)] + rng.standard_normal((count, columns))

    job = drawn(draw, 10_000, 10_000, "float64", task="within", radius=40.0)
    return race(job, is_counted=True)


def one_thread_graph(cloud):
    job = self_join(cloud, k=10)
    truth = Truth(job)
    rival = peer("quitefastmst", partial(quitefastmst_tree, threads=1), truth)
    return Race(job, ours(truth, n_jobs=1), [rival], GRAPH_GOAL)


def scikit_learn(job):
    return against_peers(job, "scikit-learn", LEVEL)


CLIFFS = {
    **varied(
        "sparse-cosine",
        [20_000, 200_000],
        lambda rows: against_peers(short_texts(rows), "sparse_dot_topn", LEVEL),
    ),
    "tfidf": lambda _: scikit_learn(tfidf_texts()),
    "tfidf-empty-queries": lambda _: scikit_learn(tfidf_texts(fewest=0, most=0)),
    "tfidf-one-word-queries": lambda _: scikit_learn(tfidf_texts(fewest=1, most=1)),
    "one-hot-many-categories": lambda _: scikit_learn(many_categories()),
    "one-hot-table": lambda _: encoded_table(),
    "missing-codes-letter": lambda _: missing_codes(letter().astype("float64")),
    "missing-codes-blobs": lambda _: missing_codes(blobs(50_000, 32, 2_000)),
    "shifted-column": lambda _: against_peers(shifted_column(), "Faiss", LEVEL),
    "very-wide": lambda _: scikit_learn(blobs(200, 50_000, 100, "float64")),
    "wide-4096": lambda _: against_peers(blobs(10_000, 4_096, 300), "Faiss", LEVEL),
    "one-hot-all-tie": lambda _: against_peers(unseen_category(), "Faiss", LEVEL),
    "near-ties": lambda _: scikit_learn(near_ties()),
    "haversine-far-side": lambda _: scikit_learn(far_side()),
    "float16-minilm": half_precision,
    "small-table": lambda _: against_peers(blobs(800, 30, 200), "Faiss", SMALL_TABLE_GOAL),
    "radius-narrow-0.6%": lambda _: scikit_learn(large_radius(2, 20_000, 0.006)),
    "radius-narrow-50%": lambda _: scikit_learn(large_radius(2, 500, 0.5)),
    "radius-wide-10%": lambda _: scikit_learn(large_radius(32, 1_000, 0.1)),
    **varied("tight-clusters", [9, 32], tight_clusters),
    **varied("graph-blobs", [2, 3], lambda n: one_thread_graph(blobs(200_000, n, 0, "float64"))),
    "graph-cities": lambda folder: one_thread_graph(real(folder, "cities")),
    "graph-building3d": lambda folder: one_thread_graph(real(folder, "building3d")),
}

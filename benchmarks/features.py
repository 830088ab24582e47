"""Jobs for everything beyond plain classification. ``FEATURES[name](folder)`` makes a job."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_matrix

from .jobs import Job, archive, blobs, drawn, real, self_join, varied
from .shapes import bits

SIZES = {"narrow": (200_000, 3, 50_000), "wide": (50_000, 64, 5_000)}


def regression(job):
    return replace(job, y=job.X.sum(axis=1, dtype="float64"), task="regress")


def string_labels(job):
    return replace(job, y=np.char.add("class ", job.y.astype(str)))


def under(metric, **options):
    """Small enough for the metrics that only scikit-learn has."""
    return blobs(20_000, 16, 2_000, "float64", metric=metric, options=options)


def with_gaps(job):
    rng = np.random.default_rng(0)
    return job.map(lambda rows: np.where(rng.random(rows.shape) < 0.05, np.nan, rows))


def categories():
    return drawn(
        lambda rng, count: rng.integers(4, size=(count, 32)),
        20_000,
        2_000,
        "uint8",
        metric="hamming",
    )


def reuters(folder, metric):
    with archive(folder, "reuters_r8_sparse") as arrays:

        def counts(name):
            parts = tuple(arrays[f"{name}_{part}"] for part in ("data", "indices", "indptr"))
            return csr_matrix(parts, shape=tuple(arrays[f"{name}_shape"]), dtype="float64")

        return Job(counts("X_train"), arrays["y_train"], counts("X_test"), metric=metric)


def narrow_and_wide(name, make):
    return varied(name, SIZES, lambda size: make(blobs(*SIZES[size])))


SCALES = np.linspace(0.5, 2, 16)
PLAIN_METRICS = ["euclidean", "sqeuclidean", "manhattan", "chebyshev", "cosine", "correlation"]

FEATURES = {
    **narrow_and_wide("regression", regression),
    **narrow_and_wide("predict_proba", lambda job: replace(job, task="predict_proba")),
    **narrow_and_wide("string-labels", string_labels),
    "radius-narrow": lambda _: blobs(*SIZES["narrow"], task="radius", radius=0.15),
    "radius-wide": lambda _: blobs(*SIZES["wide"], task="radius", radius=8.75),
    "graph-narrow": lambda _: self_join(blobs(200_000, 3, 0), k=10),
    "graph-wide": lambda _: self_join(blobs(20_000, 64, 0), k=10),
    **varied("metric", PLAIN_METRICS, under),
    "metric-minkowski-3": lambda _: under("minkowski", p=3),
    "metric-minkowski-0.5": lambda _: under("minkowski", p=0.5),
    "metric-minkowski-weighted": lambda _: under("minkowski", p=2, w=SCALES),
    "metric-seuclidean": lambda _: under("seuclidean", V=SCALES),
    "metric-mahalanobis": lambda _: under("mahalanobis", VI=np.diag(SCALES) + 0.25),
    "metric-nan_euclidean": lambda _: with_gaps(under("nan_euclidean")),
    "metric-hamming": lambda _: categories(),
    "metric-hamming-bits": lambda _: bits(128, metric="hamming"),
    "metric-jaccard": lambda _: bits(128, metric="jaccard"),
    "haversine-cities": lambda folder: real(folder, "cities", k=11, metric="haversine").map(
        np.radians
    ),
    "sparse-cosine": lambda folder: reuters(folder, "cosine"),
    "sparse-euclidean": lambda folder: reuters(folder, "euclidean"),
}

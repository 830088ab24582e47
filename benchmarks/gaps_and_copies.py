"""Tables that are mostly gaps, near-duplicate hashes, bits held as numbers, and sparse copies."""

from dataclasses import replace
from functools import partial

import numpy as np

import cknn

from .cliffs import short_texts
from .jobs import Job, blobs, self_join
from .metrics import morgan
from .races import Race, against_itself, against_peers
from .reference import WrongAnswerError
from .tables import imputer
from .timing import Contender

AT_MOST_TWICE = 1 / 2
CHECKED_HASHES = 200


def imputation(n_rows, n_columns, share, cohort=0.0, exceptions=0.0):
    """Gaps at random. A `cohort` of the rows also lacks half the columns, but for `exceptions`."""
    job, rng = blobs(n_rows, n_columns, 0, "float64"), np.random.default_rng(1)
    lacks = np.outer(rng.random(n_rows) < cohort, np.arange(n_columns) % 2)
    job.X[(rng.random(lacks.shape) < share) | (lacks * rng.random(lacks.shape) > exceptions)] = (
        np.nan
    )
    return Race(job, imputer("cknn", "cknn"), [imputer("scikit-learn", "sklearn.impute")], 1.5)


def hashes(n_rows, n_bits, reach, ones=0.5):
    """A tenth of them are others, but for a few bits."""
    rng = np.random.default_rng(0)
    bits = rng.random((n_rows, n_bits), "float32") < ones
    bits[::10] = bits[1::10] ^ (rng.random((n_rows // 10, n_bits)) < reach / n_bits)
    X = np.packbits(bits, axis=1)
    return Job(X, np.zeros(0), X, 0, "hamming", {"packed": True}, "within", reach / n_bits)


def examine_pairs(job, pairs):
    words, reach = job.X.view(np.uint64), job.radius * 8 * job.X.shape[1]
    for row in range(CHECKED_HASHES):
        differing = np.bitwise_count(words[row + 1 :] ^ words[row]).sum(axis=1)
        expected = row + 1 + np.flatnonzero(differing <= reach)
        if not np.array_equal(np.sort(pairs[pairs[:, 0] == row, 1]), expected):
            raise WrongAnswerError(f"row {row} has other pairs")


def our_pairs(job):
    return lambda: cknn.NearestNeighbors(**job.parameters).fit(job.X).pairs(job.radius)


def faiss_pairs(job):
    import faiss

    n_bits = 8 * job.X.shape[1]
    n_parts = round(job.radius * n_bits) + 1

    def run():
        index = faiss.IndexBinaryMultiHash(n_bits, n_parts, min(n_bits // n_parts, 32))
        index.add(job.X)
        offsets, _, found = index.range_search(job.X, n_parts)
        pairs = np.c_[np.arange(len(job.X)).repeat(np.diff(offsets).astype(np.int64)), found]
        return pairs[pairs[:, 0] < pairs[:, 1]]

    return run


def near_hashes(*arguments):
    contender = partial(Contender, examine=examine_pairs)
    rivals = [contender("Faiss", faiss_pairs)]
    return Race(hashes(*arguments), contender("cknn", our_pairs), rivals, 3)


def fingerprints(dtype, metric, folder):
    job = replace(morgan(folder), metric=metric, k=10, task="search")
    job = job.map(lambda packed: np.unpackbits(packed, axis=1).view(bool))
    return against_itself(job.astype(dtype), "bool", job, AT_MOST_TWICE)


def half_copies(_):
    job = short_texts(20_000)
    rows = np.where(np.random.default_rng(0).random(20_000) < 0.5, 0, np.arange(20_000))
    copied = self_join(replace(job, X=job.X[rows]), 10)
    return against_itself(copied, "no copies", self_join(job, 10), AT_MOST_TWICE)


GAPS_AND_COPIES = {
    "impute-80%": lambda _: imputation(1_000, 200, 0.8),
    "impute-95%": lambda _: imputation(1_000, 200, 0.95),
    "impute-cohorts": lambda _: imputation(1_000, 400, 0, cohort=0.5),
    "impute-cohorts-gaps": lambda _: imputation(1_000, 400, 0.1, cohort=0.5),
    "impute-cohorts-exceptions": lambda _: imputation(1_000, 400, 0, cohort=0.5, exceptions=0.01),
    "impute-cohorts-narrow": lambda _: imputation(6_000, 20, 0.05, cohort=0.5),
    "hashes-64-within-3": lambda _: near_hashes(400_000, 64, 3),
    "hashes-64-within-6": lambda _: near_hashes(50_000, 64, 6),
    "hashes-64-skewed": lambda _: near_hashes(100_000, 64, 3, 0.25),
    "hashes-256-within-15": lambda _: near_hashes(100_000, 256, 15),
    **{
        f"fingerprints-{dtype}-{metric}": partial(fingerprints, dtype, metric)
        for dtype in ("uint8", "float32")
        for metric in ("jaccard", "hamming")
    },
    "sparse-graph-half-copies": half_copies,
    "sparse-short-rows": lambda _: against_peers(short_texts(20_000), "sparse_dot_topn", 1),
}

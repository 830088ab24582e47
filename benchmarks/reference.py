"""Holds timed answers against a plain float64 search in NumPy, which shares no code with cknn.

A distance takes `rows`, the transposed training array, and one query. The built-in ``sum`` adds
arrays from left to right, and so in column order.
"""

import numpy as np
from scipy.sparse import issparse

SAMPLE_VALUES = 4e8  # how many values the reference may read for one job
FEWEST_SAMPLED, MOST_SAMPLED = 10, 100
# NumPy's pow and sin may round otherwise than the C library's. All else must agree bit for bit.
TOLERANCES = {"minkowski": 1e-13, "haversine": 1e-13}


def gaps(rows, query):
    return (value - column for column, value in zip(rows, query, strict=True))


def dot(a, b):
    total = 0.0
    for x, y in zip(a, b, strict=True):
        total += x * y
    return total


def sqeuclidean(rows, query):
    return sum(t * t for t in gaps(rows, query))


def minkowski(rows, query, p, w=None):
    weights = np.ones(len(query)) if w is None else w
    return dot(weights, (abs(t) ** p for t in gaps(rows, query))) ** (1 / p)


def seuclidean(rows, query, V):
    return np.sqrt(sum(t * t / v for t, v in zip(gaps(rows, query), V, strict=True)))


def mahalanobis(rows, query, VI):
    t = list(gaps(rows, query))
    return np.sqrt(dot(t, (dot(line, t) for line in VI)))


def angular(ab, aa, bb):
    return np.clip(1 - ab / np.sqrt(aa * bb), 0, 2)


def cosine(rows, query):
    return angular(dot(rows, query), dot(rows, rows), dot(query, query))


def correlation(rows, query):
    return cosine(rows - sum(rows) / len(query), query - sum(query) / len(query))


def haversine(rows, query):
    north, east = (np.sin(t / 2) ** 2 for t in gaps(rows, query))
    return 2 * np.arcsin(np.sqrt(np.minimum(north + np.cos(rows[0]) * np.cos(query[0]) * east, 1)))


def jaccard(rows, query):
    rows, query = rows != 0, query[:, None] != 0
    return (rows ^ query).sum(axis=0) / np.maximum((rows | query).sum(axis=0), 1)


def nan_euclidean(rows, query):
    t = query[:, None] - rows
    return np.sqrt(sum(np.nan_to_num(t * t)) * (len(query) / np.isfinite(t).sum(axis=0)))


DISTANCES = {
    "euclidean": lambda rows, query: np.sqrt(sqeuclidean(rows, query)),
    "manhattan": lambda rows, query: sum(map(abs, gaps(rows, query))),
    "chebyshev": lambda rows, query: abs(query[:, None] - rows).max(axis=0),
    "hamming": lambda rows, query: (query[:, None] != rows).mean(axis=0),
    **{
        distance.__name__: distance
        for distance in (
            *(sqeuclidean, minkowski, seuclidean, mahalanobis),
            *(cosine, correlation, haversine, jaccard, nan_euclidean),
        )
    },
}


def sampled(job):
    """The numbers of the queries to check."""
    count = int(np.clip(SAMPLE_VALUES / job.X.size, FEWEST_SAMPLED, MOST_SAMPLED))
    return np.random.default_rng(0).permutation(job.queries.shape[0])[:count]


def distances_of_counts(job, queries):
    """Sparse rows hold whole numbers, whose sums are exact in any order."""
    aa = np.asarray(job.X.multiply(job.X).sum(axis=1)).ravel()
    for query in queries.toarray():
        ab, bb = job.X @ query, query @ query
        yield angular(ab, aa, bb) if job.metric == "cosine" else np.sqrt(aa - 2 * ab + bb)


def distances_to_all_rows(job, queries):
    if issparse(job.X):
        return distances_of_counts(job, queries)
    rows = np.ascontiguousarray(job.X.T).astype("float64", copy=False)
    return (DISTANCES[job.metric](rows, q, **job.options) for q in queries.astype("float64"))


def true_neighbors(job):
    """(distances, row numbers) for each sampled query, in order of both."""
    numbers, found = sampled(job), []
    for number, row in zip(numbers, distances_to_all_rows(job, job.queries[numbers]), strict=True):
        if job.task == "graph":
            row[number] = np.inf
        count = np.sum(row <= job.radius) if job.task == "radius" else job.k
        near = np.flatnonzero(row <= np.partition(row, count - 1)[count - 1])
        near = near[np.argsort(row[near], kind="stable")][:count]
        found.append((row[near], near))
    return found


def observed(job, model, answer):
    """(distances, row numbers, prediction) for each sampled query, as cknn gave them."""
    numbers = sampled(job)
    if job.task == "graph":
        lines = [slice(*answer.indptr[number : number + 2]) for number in numbers]
        return [(answer.data[line], answer.indices[line], None) for line in lines]
    if job.task in ("search", "radius"):
        return [(answer[0][number], answer[1][number], None) for number in numbers]
    # A label can be right by luck. The whole batch is searched again, to take the timed path.
    distances, indices = model.kneighbors(job.queries)
    return list(zip(distances[numbers], indices[numbers], answer[numbers], strict=True))


def prediction_is_right(job, indices, prediction):
    targets = job.y[indices]
    if job.task == "regress":
        return np.isclose(prediction, targets.mean(), rtol=1e-13, atol=1e-13)
    if job.task == "predict_proba":
        return np.array_equal(prediction, (targets == np.unique(job.y)[:, None]).mean(axis=1))
    labels, votes = np.unique(targets, return_counts=True)
    return prediction == labels[votes.argmax()]


def check(job, truth, observations):
    """Raise unless every sampled answer is the reference's."""
    tolerance = TOLERANCES.get(job.metric, 0)
    for number, expected, seen in zip(sampled(job), truth, observations, strict=True):
        distances, indices, prediction = seen
        if not (
            np.array_equal(indices, expected[1])
            and np.allclose(distances, expected[0], rtol=tolerance, atol=0)
            and (prediction is None or prediction_is_right(job, indices, prediction))
        ):
            raise AssertionError(f"query {number}: cknn gave {seen}, the reference {expected}")

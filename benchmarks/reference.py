"""Holds timed answers against a plain float64 search in NumPy, which shares no code with cknn.

A distance takes `rows`, the transposed training array, and one query. The built-in ``sum`` adds
arrays from left to right, and so in column order.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import issparse

SAMPLE_VALUES = 2e8  # how many values the reference may read for one job
COLUMN_COST, SPARSE_COST = (
    2_000,
    10,
)  # a step of the loop over columns, and a sparse entry, in values
FEWEST_SAMPLED, MOST_SAMPLED = 10, 100
# NumPy's pow and sin may round otherwise than the C library's. All else must agree bit for bit.
TOLERANCES = {"minkowski": 1e-13, "haversine": 1e-13}
PREDICTIONS = ("predict", "predict_proba", "regress")
PEER_ROUNDING = 16 * float(np.finfo("float32").eps)
PEER_MOST_ERROR = 0.01  # a row this much too far is a miss, even where rounding explains it


class WrongAnswerError(Exception):
    """A timed answer is not the reference's."""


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


def dtw(rows, query, window, channel_axis=None):
    """With a `channel_axis`, which must be 2, series may be padded with NaN."""
    if channel_axis is None:
        rows, query = rows[None], query[:, None]
    query, lengths = query[~np.isnan(query[:, 0])], np.sum(~np.isnan(rows[0]), axis=0)
    reach = len(query) + rows.shape[1] if window is None else window
    before, after = (reach + np.maximum(sign * (len(query) - lengths), 0) for sign in (1, -1))
    sums = np.full((rows.shape[1] + 1, len(lengths)), np.inf)
    sums[0] = 0
    for i, step in enumerate(query):
        from_above, offsets = np.minimum(sums[:-1], sums[1:]), np.arange(rows.shape[1])[:, None] - i
        squares = sum((value - channel) ** 2 for value, channel in zip(step, rows, strict=True))
        squares[(offsets < -before) | (offsets > after)] = np.inf
        sums[:] = np.inf
        for j in range(max(i - before.max(), 0), min(i + after.max() + 1, rows.shape[1])):
            sums[j + 1] = np.minimum(from_above[j], sums[j]) + squares[j]
    return np.sqrt(sums[lengths, np.arange(len(lengths))])


def packed_distances(job, query):
    differ, either = (np.bitwise_count(bits).sum(axis=1) for bits in (job.X ^ query, job.X | query))
    return differ / (8 * query.nbytes if job.metric == "hamming" else np.maximum(either, 1))


def nan_euclidean(rows, query):
    t = query[:, None] - rows
    return np.sqrt(sum(np.nan_to_num(t * t)) * (len(query) / np.isfinite(t).sum(axis=0)))


DISTANCES = {
    "euclidean": lambda rows, query: np.sqrt(sqeuclidean(rows, query)),
    "manhattan": lambda rows, query: sum(map(abs, gaps(rows, query))),
    "chebyshev": lambda rows, query: abs(query[:, None] - rows).max(axis=0),
    "inner_product": lambda rows, query: -dot(rows, query),
    "hamming": lambda rows, query: (query[:, None] != rows).mean(axis=0),
    **{
        distance.__name__: distance
        for distance in (
            *(sqeuclidean, minkowski, seuclidean, mahalanobis),
            *(cosine, correlation, haversine, jaccard, nan_euclidean, dtw),
        )
    },
}


def sampled(job):
    """The numbers of the queries to check."""
    cost = SPARSE_COST * job.X.nnz if issparse(job.X) else job.X.size + COLUMN_COST * job.X.shape[1]
    cost *= job.X.shape[1] if job.metric == "dtw" else 1
    count = int(np.clip(SAMPLE_VALUES / cost, FEWEST_SAMPLED, MOST_SAMPLED))
    return np.random.default_rng(0).permutation(job.queries.shape[0])[:count]


def sparse_distances(job, queries):
    """SciPy's product with a vector adds a row's entries from left to right."""
    X, queries = (rows.astype("float64").sorted_indices() for rows in (job.X, queries))
    ones = np.ones(X.shape[1])
    aa = X.power(2) @ ones
    for query in queries:
        if job.metric == "cosine":
            yield angular(X @ query.toarray()[0], aa, query.power(2) @ ones)
        else:
            yield np.sqrt((X - query[np.zeros(X.shape[0], int)]).power(2) @ ones)


def distances_to_all_rows(job, queries):
    if issparse(job.X):
        return sparse_distances(job, queries)
    if job.options.get("packed"):
        return (packed_distances(job, query) for query in queries)
    rows = np.ascontiguousarray(job.X.T).astype("float64", copy=False)
    return (DISTANCES[job.metric](rows, q, **job.options) for q in queries.astype("float64"))


def true_neighbors(job, numbers):
    """(distances, row numbers) for each of these queries, in order of both."""
    found = []
    for number, row in zip(numbers, distances_to_all_rows(job, job.queries[numbers]), strict=True):
        if job.task == "graph":
            row[number] = np.inf
        count = np.sum(row <= job.radius) if job.by_radius else job.k
        near = np.flatnonzero(row <= np.partition(row, count - 1)[count - 1])
        near = near[np.argsort(row[near], kind="stable")][:count]
        found.append((row[near], near))
    return found


def observed(job, numbers, model, answer):
    """(distances, row numbers) for each of these queries, as cknn gave them."""
    if job.task == "graph":
        lines = [slice(*answer.indptr[number : number + 2]) for number in numbers]
        return [(answer.data[line], answer.indices[line]) for line in lines]
    if job.task == "within":
        return [(None, answer[1][number]) for number in numbers]
    if job.task in PREDICTIONS:
        # A label can be right by luck. The whole batch is searched again, to take the timed path.
        answer = model.kneighbors(job.queries)
    return [(answer[0][number], answer[1][number]) for number in numbers]


def prediction_is_right(job, indices, prediction):
    targets = job.y[indices]
    if job.task == "regress":
        return np.isclose(prediction, targets.mean(), rtol=1e-13, atol=1e-13)
    if job.task == "predict_proba":
        return np.array_equal(prediction, (targets == np.unique(job.y)[:, None]).mean(axis=1))
    labels, votes = np.unique(targets, return_counts=True)
    return prediction == labels[votes.argmax()]


def peer_slack(job, query, distance):
    """How far float32 arithmetic may move a distance of this size."""
    distance = abs(distance)
    if job.metric in ("euclidean", "sqeuclidean"):
        # The scans work out |x|² + |q|² - 2 q·x, whose error grows with the lengths.
        query = query.toarray() if issparse(query) else query
        square = distance**2 if job.metric == "euclidean" else distance
        error = PEER_ROUNDING * (np.sum(query.astype("float64") ** 2) + square)
        slack = np.sqrt(square + error) - distance if job.metric == "euclidean" else error
    else:
        slack = PEER_ROUNDING * (1 + distance)
    return min(slack, PEER_MOST_ERROR * distance)


class Truth:
    """The reference's neighbours for a sample of a job's queries, and the checks against them."""

    def __init__(self, job):
        self.job = job
        self.numbers = sampled(job)
        self.neighbors = true_neighbors(job, self.numbers)

    def predictions_are_right(self, predictions):
        pairs = zip(self.neighbors, predictions[self.numbers], strict=True)
        return all(prediction_is_right(self.job, rows, value) for (_, rows), value in pairs)

    def check_exact(self, model, answer):
        """Raise unless cknn's neighbours, distances and predictions are the reference's."""
        job, tolerance = self.job, TOLERANCES.get(self.job.metric, 0)
        observations = observed(job, self.numbers, model, answer)
        for number, expected, seen in zip(self.numbers, self.neighbors, observations, strict=True):
            distances, rows = seen
            if distances is None:
                right = np.array_equal(np.sort(rows), np.sort(expected[1]))
            else:
                right = np.array_equal(rows, expected[1]) and np.allclose(
                    distances, expected[0], rtol=tolerance, atol=0
                )
            if not right:
                raise WrongAnswerError(f"query {number} gave {seen}, the reference {expected}")
        if job.task in PREDICTIONS and not self.predictions_are_right(answer):
            raise WrongAnswerError("the neighbours are right, but a prediction is not")

    def check_rows(self, found):
        """Raise unless a peer found the right rows, but for ties and rounding."""
        cases = zip(self.numbers, self.neighbors, found, strict=True)
        wrong = sum(not self.rows_are_right(number, *true, rows) for number, true, rows in cases)
        if wrong:
            raise WrongAnswerError(f"wrong neighbours for {wrong} of {len(self.numbers)} queries")

    def rows_are_right(self, number, true_distances, true_rows, rows):
        """A row may be missing or extra only if it lies at the edge of the neighbourhood."""
        job, rows = self.job, np.asarray(rows, "int64")
        if job.task == "graph":  # most peers find K + 1 rows, of which the query is usually one
            rows = rows[rows != number][: job.k]
        valid = np.unique(rows[(rows >= 0) & (rows < job.X.shape[0])])
        if len(valid) != len(rows) or not (job.by_radius or len(rows) == job.k):
            return False
        query = job.queries[[number]]
        disputed = true_distances[~np.isin(true_rows, rows)]
        if len(extra := np.setdiff1d(rows, true_rows)):
            [distances] = distances_to_all_rows(replace(job, X=job.X[extra]), query)
            disputed = np.append(disputed, distances)
        edge = job.radius if job.by_radius else true_distances[-1]
        return np.all(abs(disputed - edge) <= peer_slack(job, query, edge))

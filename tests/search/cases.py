"""Random searches, made to strain the filters, and their comparison with the oracle."""

import math
from functools import partial
from typing import NamedTuple
from unittest import mock

import numpy as np
import scipy.sparse

from cknn import oracle
from cknn._search import SPARSE_METRICS, TREE_METRICS, Index, Metric, Request, choice, job, threads

# Sizes on either side of a vector, a leaf, a strip and a sort's limit.
ROW_COUNTS = [1, 2, 7, 8, 9, 15, 17, 31, 32, 33, 47, 48, 49, 65, 97, 127, 129, 200, 300, 530]
COLUMN_COUNTS = [1, 2, 3, 4, 5, 7, 8, 9, 12, 16, 17, 33]
DTYPES = ["f8", "f4", "u1", "i2", "f2", "i1", "u2", "i4", "u4", "i8", "u8", "?", ">f8", ">i2"]
METRICS = [
    *["euclidean", "sqeuclidean", "manhattan", "chebyshev", "minkowski", "weighted", "seuclidean"],
    *["mahalanobis", "cosine", "correlation", "haversine", "hamming", "jaccard", "nan_euclidean"],
]
ENGINES = ["direct", "tree", "scan", "sparse"]


def normal(rng, n, d):
    return rng.normal(size=(n, d))


def ties(rng, n, d):
    return rng.integers(0, 3, (n, d)).astype(float)


def copies(rng, n, d):
    return normal(rng, 4, d)[rng.choice(4, n, p=[0.7, 0.2, 0.07, 0.03])]


def offset(rng, n, d):
    return 1.7e9 + rng.integers(0, 50, (n, d))


def outliers(rng, n, d):
    return normal(rng, n, d) * np.where(rng.random((n, 1)) < 0.05, 10.0 ** rng.choice([4, 13, 40]), 1)


def constant_columns(rng, n, d):
    return np.where(rng.random(d) < 0.5, 0.1, normal(rng, n, d))


def mixed_magnitudes(rng, n, d):
    return normal(rng, n, d) * 10.0 ** rng.integers(-20, 20, d if rng.random() < 0.5 else (n, 1))


def far_clusters(rng, n, d):
    return 1e6 * normal(rng, 3, d)[rng.integers(0, 3, n)] + normal(rng, n, d)


def ulps_apart(rng, n, d):
    rows = normal(rng, 6, d)[rng.integers(0, 6, n)]
    return rows + rng.integers(-2, 3, (n, d)) * np.spacing(rows)


def shell(rng, n, d):
    """Permutations of one vector, and the origin: distances differ only in their rounding."""
    return rng.permuted(np.tile(normal(rng, 1, d), (n, 1)), axis=1) * (rng.random((n, 1)) < 0.8)


def half_steps(rng, n, d):
    """Every value rounds by almost half a step, and all of a row's the same way."""
    sign = rng.choice([-1, 1], (n, 1))
    rows = sign * (rng.integers(120, 127, (n, d)) + rng.choice([0.499, 0.501], (n, 1)))
    rows[:, :1] = sign * 127
    return rows


def range_ends(rng, n, d):
    return normal(rng, n, d) * 10.0 ** rng.choice([-320, -308, -160, -154, -70, 70, 153, 200, 307])


def mostly_zero(rng, n, d):
    return np.where(rng.random((n, d)) < 0.2, 5 * normal(rng, n, d), 0.0)


def heavy_tails(rng, n, d):
    return rng.standard_cauchy((n, d))


def line(rng, n, d):
    return np.sort(normal(rng, n, 1), axis=0) * normal(rng, 1, d)


SHAPES = [
    *[normal, ties, copies, offset, outliers, constant_columns, mixed_magnitudes, far_clusters],
    *[ulps_apart, shell, half_steps, range_ends, mostly_zero, heavy_tails, line],
]


def pick(rng, options):
    return options[rng.integers(len(options))]


def cast(values, dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return values > 0
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    scale = 1 if dtype.kind == "f" else 20
    with np.errstate(all="ignore"):
        return np.clip(scale * values, float(limits.min) * 0.99, float(limits.max) * 0.99).astype(dtype)


def random_metric(rng, name, d):
    p = pick(rng, [0.3, 0.5, 1.0, 1.5, 2.0, 3.0, 7.0, math.inf])
    spread = 10.0 ** rng.integers(-3, 4, d)
    if name == "minkowski":
        return Metric(name, {"p": p})
    if name == "weighted":
        return Metric("minkowski", {"p": p, "w": spread * rng.random(d) * (rng.random(d) < 0.8)})
    if name == "seuclidean":
        return Metric(name, {"V": spread * (rng.random(d) + 0.1)})
    if name == "mahalanobis":
        factor = normal(rng, d, pick(rng, [1, d, d + 3])) * spread[:, None]
        return Metric(name, {"VI": factor @ factor.T})
    return Metric(name, {})


class Case(NamedTuple):
    rows: np.ndarray
    queries: np.ndarray | None
    metric: Metric
    request: Request
    cell_rows: int

    def ranked(self):
        """The oracle's order of the rows that each query may have."""
        options = {key: np.asarray(value).tolist() for key, value in self.metric.options.items()}
        distance = partial(getattr(oracle, self.metric.name), **options)
        rows = self.rows.astype(float).tolist()
        queries = rows if self.queries is None else self.queries.astype(float).tolist()
        groups = range(len(rows)) if self.request.groups is None else self.request.groups
        mask = self.request.mask
        return [
            [
                (value, row)
                for value, row in oracle.rank(query, rows, distance)
                if (mask is None or mask[row])
                and (self.queries is not None or groups[row] != groups[number])
            ]
            for number, query in enumerate(queries)
        ]

    def engines(self):
        allowed = {"tree": TREE_METRICS, "sparse": SPARSE_METRICS}
        return [name for name in ENGINES if self.metric.name in allowed.get(name, [self.metric.name])]


def random_values(rng, name, n, d, dtype):
    with np.errstate(all="ignore"):
        values = np.nan_to_num(pick(rng, SHAPES)(rng, n, d))
        if name == "haversine":
            values = np.fmod(values, [1.5, 6])
            return values.astype(dtype if np.dtype(dtype).kind == "f" else "f4")
    values = cast(values, dtype)
    if name == "nan_euclidean" and values.dtype.kind == "f":
        values[rng.random(values.shape) < pick(rng, [0, 0.1, 0.5])] = np.nan
    return values


def random_case(rng, name=None, dtype=None):
    """A case, and the oracle's answer to it."""
    name = name or pick(rng, METRICS)
    dtype = dtype or pick(rng, ["f8"] * len(DTYPES) + DTYPES)
    n, n_queries = pick(rng, ROW_COUNTS), pick(rng, [1, 3, 8, 13])
    d = 2 if name == "haversine" else pick(rng, COLUMN_COUNTS[: 7 if name == "mahalanobis" else None])
    values = random_values(rng, name, n + n_queries, d, dtype)
    rows, queries = values[:n], values[n:]
    draw = rng.random()
    if draw < 0.15:
        queries = random_values(rng, name, n_queries, d, pick(rng, DTYPES))
    elif draw < 0.3:
        queries = np.asfortranarray(rows[rng.integers(0, n, n_queries)])
    elif draw < 0.6 and n < 50:
        queries = None
    mask = rng.random(n) < pick(rng, [0.1, 0.7]) if rng.random() < 0.15 else None
    groups = rng.integers(0, 4, n) if queries is None and rng.random() < 0.5 else None
    request = Request(mask=mask, groups=groups)
    case = Case(rows, queries, random_metric(rng, name, d), request, pick(rng, [16, 60, 1000]))
    ranked = case.ranked()
    available = min(map(len, ranked))
    if available and rng.random() < 0.7:
        k, keep_ties = min(pick(rng, [1, 2, 3, 5, 10, 40, 150]), available), rng.random() < 0.2
        request = request._replace(k=k, keep_ties=keep_ties)
        expected = [oracle.nearest(each, k, keep_ties) for each in ranked]
    else:  # a radius that is exactly some row's distance leaves a bound no room at all
        radii = [pick(rng, each[: pick(rng, [5, n])])[0] if each else 1.0 for each in ranked]
        request = request._replace(radius=np.array(radii))
        expected = list(map(oracle.within, ranked, radii))
    return case._replace(request=request), expected


def search(case, engine, n_threads=1):
    """Run a case on one engine, however small it is, and on every thread that it is given."""
    rows = scipy.sparse.csr_array(case.rows.astype(float)) if engine == "sparse" else case.rows
    algorithm = {"tree": "kd_tree", "scan": "brute"}.get(engine, "auto")
    with (
        mock.patch.object(choice, "cell_rows", lambda *_: (case.cell_rows, 4 * case.cell_rows)),
        mock.patch.object(threads, "CYCLES_PER_THREAD", 1),
        mock.patch.object(job, "CYCLES_PER_THREAD", 1),
        mock.patch.object(Index, "_repays", lambda *_: engine != "direct"),
    ):
        index = Index(rows, case.metric, algorithm, n_threads=n_threads, lazy=True)
        found = index.collect(case.queries, case.request, n_threads=n_threads)
    pairs = list(zip(found.distances.tolist(), found.indices.tolist(), strict=True))
    return [pairs[start:end] for start, end in zip(found.offsets, found.offsets[1:], strict=False)]


def has_no_answer(case, expected):
    """Whether the contract calls for an error: a length or a distance that left float64's range."""
    rows = case.rows.astype(float)
    queries = rows if case.queries is None else case.queries.astype(float)
    name = case.metric.name
    if name in ("cosine", "correlation"):
        sizes = np.abs(np.vstack([rows, queries])).max(axis=1)
        return bool(((sizes > 1e73) | ((sizes > 0) & (sizes < 1e-58))).any())
    counts = case.metric.options.get("w", np.ones(rows.shape[1])) > 0
    for query, neighbors in zip(queries, expected, strict=True):
        for distance, row in neighbors:
            with np.errstate(all="ignore"):
                gap = np.fmax.reduce(np.abs(query - rows[row])[counts], initial=-1)
            is_vanished = distance == 0 and gap > 0 and name != "jaccard"
            if name == "mahalanobis":  # a singular VI puts unequal rows at 0 by design
                is_vanished &= gap < 1e-100
            if is_vanished or (distance == math.inf and gap >= 0):
                return True
    return False


def disagreement(case, expected, engine, n_threads=1):
    """None if the engine gives the oracle's answer, or an error where the contract wants one."""
    try:
        found = search(case, engine, n_threads)
    except ValueError as error:
        return None if "range" in str(error) and has_no_answer(case, expected) else repr(error)
    if case.metric.name not in ("cosine", "correlation") and has_no_answer(case, expected):
        return "an answer, where an error is due"
    for number, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        if ours != theirs:
            return f"query {number}: {ours[:8]} ({len(ours)}) for {theirs[:8]} ({len(theirs)})"
    return None

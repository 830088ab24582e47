"""Random searches, made to strain the filters, and their comparison with the oracle.

A *problem* is rows, queries and a metric. A *case* is one request, put to one engine about it.
"""

import math
from functools import partial
from itertools import accumulate, chain, pairwise

import numpy as np
from awkward_tables import SHAPES, normal
from engines import Metric, collect, engines_for, in_miniature, index_on
from forms import form_disagreement, in_random_form
from rules import random_rules

from cknn import oracle
from cknn._data.row_filter import RowFilter
from cknn._engines.listed import lister_for
from cknn._types import Request

# Sizes on either side of a vector, a leaf, a strip and a sort's limit.
ROW_COUNTS = [1, 2, 7, 8, 9, 15, 17, 31, 32, 33, 47, 48, 49, 64, 65, 97, 127, 129, 200, 300, 530]
COLUMN_COUNTS = [1, 2, 3, 4, 5, 7, 8, 9, 12, 16, 17, 33]
DTYPES = ["f8", "f4", "u1", "i2", "f2", "i1", "u2", "i4", "u4", "i8", "u8", "?", ">f8", ">i2"]
METRICS = [
    *["euclidean", "sqeuclidean", "manhattan", "chebyshev", "minkowski", "weighted", "seuclidean"],
    *["mahalanobis", "cosine", "correlation", "haversine", "hamming", "jaccard", "nan_euclidean"],
    *["gower", "mixed", "inner_product", "dtw", "packed", "periodic"],
]
TABLE_SCALES = {"gower": "ranges", "mixed": "spreads"}
# Cases for each engine on one problem: more for those with more bounds to get wrong.
CASE_COUNTS = {
    "brute": 3,
    "few_rows": 6,
    "kd_tree": 5,
    "scan": 8,
    "projected": 4,
    "inverted": 5,
    "bits": 8,
    "parts": 8,
    "envelopes": 5,
}


def pick(rng, options):
    return options[int(rng.random() * len(options))]


def ranking(query, rows, metric):
    """The oracle's order of a list of rows."""
    options = {key: np.asarray(value).tolist() for key, value in metric.options.items()}
    options.pop("packed", None)
    if options.pop("channel_axis", None):
        query, *rows = ([step for step in each if step[0] == step[0]] for each in (query, *rows))
    return oracle.rank(query, rows, partial(getattr(oracle, metric.name), **options))


class Problem:
    """If `queries` is None, the rows are their own queries."""

    def __init__(self, rows, queries, metric, cell_rows=1000):
        self.rows, self.queries, self.metric, self.cell_rows = rows, queries, metric, cell_rows
        if metric.options.get("packed"):
            bits = partial(oracle.unpacked, word_bits=8 * rows.itemsize)
            rows = np.array([*map(bits, rows.tolist())])
            queries = queries if queries is None else np.array([*map(bits, queries.tolist())])
        rows = rows.astype(float)
        queries = rows if queries is None else queries.astype(float)
        plain_rows = rows.tolist()
        self.ranked = [ranking(query, plain_rows, metric) for query in queries.tolist()]
        self.overflowing = [
            self.overflows(query, rows, ranked)
            for query, ranked in zip(queries, self.ranked, strict=True)
        ]

    def overflows(self, query, rows, ranked):
        """The rows that are at infinity although they share a column with the query."""
        gap = self.metric.options.get("missing_values", np.nan)
        weights = self.metric.options.get("w") if self.metric.name in TABLE_SCALES else None
        query = query if weights is None else np.where(weights > 0, query, np.nan)
        return {
            row
            for distance, row in (ranked if ranked[-1][0] == math.inf else [])
            if distance == math.inf
            and (
                self.metric.name == "dtw"
                or any(x == x != gap != y == y for x, y in zip(query, rows[row], strict=True))
            )
        }

    def admitted(self, mask, groups):
        """For each query, the ranking of the rows that it may have."""
        masked = set() if mask is None else set(np.flatnonzero(~mask).tolist())
        if self.queries is not None:
            return [oracle.without(each, masked) for each in self.ranked] if masked else self.ranked
        groups = np.arange(len(self.rows)) if groups is None else groups
        return [
            oracle.without(each, masked.union(np.flatnonzero(groups == group).tolist()))
            for each, group in zip(self.ranked, groups, strict=True)
        ]

    def random_request(self, rng, has_rules=False):
        """A request, and the oracle's answer to it."""
        n = len(self.rows)
        mask = rng.random(n) < pick(rng, [0.1, 0.7]) if rng.random() < 0.15 else None
        groups = rng.integers(0, 4, n) if self.queries is None and rng.random() < 0.5 else None
        ranked = self.admitted(mask, groups)
        row_filter = None if mask is None and groups is None else RowFilter(mask, groups)
        if has_rules or rng.random() < 0.2:
            rules, allowed = random_rules(rng, n, len(ranked), self.queries is None)
            row_filter = RowFilter(mask, groups, rules=rules)
            ranked = list(map(oracle.allowed, ranked, allowed.tolist()))
            if rng.random() < 0.4:  # as users' searches are, which may run short of rows
                k, keep_ties = pick(rng, [1, 3, 5, 16, 17, 70]), rng.random() < 0.2
                expected = [oracle.nearest(each, k, keep_ties) for each in ranked]
                return Request(k, math.inf, keep_ties, row_filter), expected
        available = min(map(len, ranked))
        k, radii, keep_ties, expected = None, None, False, ranked
        has_one_radius = n % 8 == 1
        if not available or rng.random() < 0.5:
            # A radius that is exactly some row's distance leaves a bound no room at all, and one
            # just below it must leave that row out.
            among = pick(rng, [slice(5), slice(5), slice(n), slice(-5, n)])
            radii = np.array([pick(rng, each[among])[0] if each else 1.0 for each in ranked])
            least = -math.inf if self.metric.name == "inner_product" else 0
            radii = np.nextafter(radii, least) if rng.random() < 0.15 else radii
            radii = np.full_like(radii, radii[0]) if has_one_radius else radii
            expected = list(map(oracle.within, ranked, radii))
        if radii is None or rng.random() < 0.35:
            most = available if radii is None else n + 1
            k = 1 + int(rng.random() * min(pick(rng, [1, 5, 12, 40, 150]), most))
            keep_ties = rng.random() < 0.2
            expected = [oracle.nearest(each, k, keep_ties) for each in expected]
        elif rng.random() < 0.6:
            request = Request(None, radii, False, row_filter)
            return in_random_form(rng, request, ranked, n, self.queries is None)
        radius = float(radii[0]) if has_one_radius and radii is not None else radii
        return Request(k, radius, keep_ties, row_filter), expected

    def disagreement(self, index, request, expected, n_threads=1):
        """None if the index gives the oracle's answer, or an error where the contract wants one."""
        if request.output.form not in ("ranked", "unordered"):
            return form_disagreement(index, self.queries, request, expected, n_threads)
        is_error_due = any(
            rows and rows.intersection(row for _, row in neighbors)
            for rows, neighbors in zip(self.overflowing, expected, strict=True)
        )
        try:
            found = collect(index, self.queries, request, n_threads=n_threads)
        except ValueError as error:
            return None if is_error_due and "overflows" in str(error) else repr(error)
        if is_error_due:
            return "an answer, where an error is due"
        offsets = found.offsets.tolist()
        pairs = list(zip(found.distances.tolist(), found.indices.tolist(), strict=True))
        if request.output.form == "unordered":
            pairs = [pair for a, b in pairwise(offsets) for pair in sorted(pairs[a:b])]
        if offsets == [0, *accumulate(map(len, expected))] and pairs == [*chain(*expected)]:
            return None
        for number, theirs in enumerate(expected):
            ours = pairs[offsets[number] : offsets[number + 1]]
            if ours != theirs:
                extra, missing = sorted({*ours} - {*theirs}), sorted({*theirs} - {*ours})
                return f"query {number} has {extra[:3]} and lacks {missing[:3]}"
        return "more answers than queries"

    def verdicts(self, rng, engines=None):
        """For each of some random cases, None or what went wrong."""
        with in_miniature(self.cell_rows):
            return [
                verdict and f"{engine} engine, {self}: {verdict}"
                for engine in engines_for(self.metric, self.rows)
                if engines is None or engine in engines
                for verdict in self.verdicts_on(engine, rng)
            ]

    def verdicts_on(self, engine, rng):
        thread_counts = [1] * 6 + [2, 3]
        index = index_on(engine, self.rows, self.metric, pick(rng, thread_counts))
        cases = [(index, *self.random_request(rng)) for _ in range(CASE_COUNTS[engine])]
        if engine in ("brute", "inverted", "bits", "parts"):  # also search by a filter's lists
            (listed := lister_for(index)).build(index.space.rows, 0, 1)
            drawn = [self.random_request(rng, has_rules=True) for _ in range(3)]
            cases += [(listed, *case) for case in drawn if case[0].filter.spans(0, 1)]
        return [self.disagreement(*case, pick(rng, thread_counts)) for case in cases]

    def __str__(self):
        return f"{self.metric.name} on {self.rows.shape} of {self.rows.dtype}"


def cast(values, dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return (255 * (values > 0)).astype(np.uint8).view(bool)  # any byte but 0 is True
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    scaled = values if dtype.kind == "f" else 20 * values
    return np.clip(scaled, float(limits.min) * 0.99, float(limits.max) * 0.99).astype(dtype)


def random_values(rng, name, n, d, dtype, shapes=SHAPES):
    with np.errstate(all="ignore"):
        values = np.nan_to_num(pick(rng, shapes)(rng, n, d))
        if name == "haversine":
            values = np.fmod(values, [1.5, 6])
            return values.astype(dtype if np.dtype(dtype).kind == "f" else "f4")
        values = cast(values.clip(-1e150, 1e150) if name == "inner_product" else values, dtype)
    if name in ("nan_euclidean", *TABLE_SCALES) and values.dtype.kind == "f":
        values[rng.random(values.shape) < pick(rng, [0, 0.1, 0.5])] = np.nan
    return values


def random_metric(rng, name, d):
    p = pick(rng, [0.3, 0.5, 1.0, 1.5, 2.0, 3.0, 7.0, 60.0, 100.0, 5000.0, math.inf])
    spread = 10.0 ** (rng.integers(-3, 4, d) * pick(rng, [1, 1, 1, 33]))
    if name == "minkowski":
        return Metric(name, {"p": p})
    if name == "weighted":
        return Metric("minkowski", {"p": p, "w": spread * rng.random(d) * (rng.random(d) < 0.8)})
    if name == "seuclidean":
        return Metric(name, {"V": spread * (rng.random(d) + 0.1)})
    if name == "mahalanobis":
        factor = normal(rng, d, pick(rng, [1, d, d + 3])) * spread[:, None]
        if rng.random() < 0.3:  # nearly singular, along the diagonal where many tables vary
            factor = np.eye(d) - (1 - 10.0 ** rng.integers(-5, -1)) / d
        return Metric(name, {"VI": factor @ factor.T})
    if name in TABLE_SCALES:
        weights = spread * rng.random(d) * (rng.random(d) < 0.8) + (np.arange(d) == 0)
        ranges = rng.permutation(spread) * (rng.random(d) < pick(rng, [0, 0.6, 1]))
        return Metric(name, {TABLE_SCALES[name]: ranges, "w": pick(rng, [None, weights])})
    if name == "dtw":
        return Metric(name, {"window": pick(rng, [None, 0, 1, 2, 3, 5, d])})
    if name == "packed":
        return Metric(pick(rng, ["hamming", "jaccard"]), {"packed": True})
    if name == "nan_euclidean" and rng.random() < 0.4:
        return Metric(
            name, {"missing_values": pick(rng, [0.0, 1.0]), "squared": rng.random() < 0.3}
        )
    return Metric(name, {})


def random_packed_problem(rng, n, n_queries):
    """Sets of all sizes, some of them copies or near copies of a few others."""
    dtype = np.dtype(pick(rng, ["u1", "u1", "u2", "u4", "u8", ">u4"]))
    shape = n + n_queries, 8 * dtype.itemsize * pick(rng, [1, 2, 3, 5])
    density = pick(rng, [0.02, 0.5, 0.97, rng.random((shape[0], 1))])
    bits = rng.random(shape) < density
    if rng.random() < 0.4:
        bits = bits[rng.integers(0, min(n, 5), len(bits))] ^ (rng.random(shape) < 0.01)
    words = np.packbits(bits, axis=1).view(dtype)
    queries = None if n < 50 and rng.random() < 0.4 else np.asfortranarray(words[n:])
    return Problem(words[:n], queries, random_metric(rng, "packed", 0))


def random_periodic_problem(rng, n, n_queries, d):
    """Some values lie on a face of the box, or just inside the opposite one."""
    box = 10.0 ** rng.integers(-3, 4) * rng.choice([0, 1, 1, 3, 0.7], d)
    values = random_values(rng, "periodic", n + n_queries, d, "f8").clip(-1e9, 1e9)
    shares = np.where(
        rng.random(values.shape) < 0.1, rng.integers(0, 3, values.shape) / 2, values % 1
    )
    values = np.where(box > 0, np.minimum(shares * box, np.nextafter(box, 0)), values)
    metric = Metric("periodic", {"p": pick(rng, [1.0, 2.0, 2.0, 3.0, math.inf]), "boxsize": box})
    return Problem(values[:n], None if n < 50 and rng.random() < 0.4 else values[n:], metric)


def random_series_problem(rng, n, n_queries, dtype):
    """Series of several channels, or of unequal lengths, or both. Queries have their own."""
    n_channels, lengths = pick(rng, [1, 1, 2, 3]), [pick(rng, [1, 2, 5, 9, 14, 21]) for _ in "rq"]
    values = random_values(rng, "dtw", n + n_queries, max(lengths) * n_channels, dtype)
    values = values.reshape(len(values), -1, n_channels)
    rows, queries = values[:n, : lengths[0]], values[n:, : lengths[1]]
    for part in (rows, queries) if values.dtype.kind == "f" else ():
        length = part.shape[1]
        shortest = max(length - pick(rng, [0, 1, 3, length]), 1)
        part[np.arange(length) >= rng.integers(shortest, length + 1, (len(part), 1))] = np.nan
    metric = Metric("dtw", random_metric(rng, "dtw", lengths[0]).options | {"channel_axis": 2})
    return Problem(rows, None if n < 20 and rng.random() < 0.4 else queries, metric)


def random_problem(rng, name=None, dtype=None):
    name = name or pick(rng, METRICS)
    dtype = dtype or pick(rng, ["f8"] * len(DTYPES) + ["f4"] * 3 + DTYPES)
    n, n_queries = pick(rng, ROW_COUNTS), pick(rng, [1, 3, 8, 13])
    d = pick(rng, COLUMN_COUNTS[: 7 if name == "mahalanobis" else None])
    d = 2 if name == "haversine" else d
    if name == "packed":
        return random_packed_problem(rng, pick(rng, [n, 1100]), n_queries)
    if name == "periodic":
        return random_periodic_problem(rng, n, n_queries, min(d, 9))
    n = min(n, 129) if name == "dtw" else n  # whose oracle is slow
    if name == "dtw" and rng.random() < 0.6:
        return random_series_problem(rng, min(n, 65), n_queries, dtype)
    values = random_values(rng, name, n + n_queries, d, dtype)
    rows, queries = values[:n], values[n:]
    draw = rng.random()
    if draw < 0.15:
        queries = random_values(rng, name, n_queries, d, pick(rng, DTYPES))
    elif draw < 0.25:
        queries = np.asfortranarray(rows[rng.integers(0, n, n_queries)])
    elif draw < 0.45:  # a cell is then centred on 0, so that its codes round as the shape intends
        rows[rng.random(n) < 0.95] = 0
    elif draw < 0.7 and n < 50:
        queries = None
    return Problem(rows, queries, random_metric(rng, name, d), pick(rng, [16, 60, 1000]))

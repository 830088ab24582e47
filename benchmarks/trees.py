"""The tree classes against those that they replace. Every time includes building the tree."""

from dataclasses import replace
from functools import cache, partial
from importlib import import_module

import numpy as np

import cknn

from .jobs import blobs, drawn, real, varied
from .machine import CORES
from .races import Race, against_peers
from .reference import WrongAnswerError
from .timing import Contender

SAMPLED = 30  # queries whose answers are checked
ICP_ROUNDS = 100


def uniform(rows, columns, queries, radius=1.0, task="within", **question):
    draw = lambda rng, count: rng.random((count, columns))  # noqa: E731
    return drawn(draw, rows, queries, "float64", task=task, radius=radius, **question)


def scipy_like(run, examine):
    """cknn's class, and SciPy's with either kind of split. `run` takes a class and a job."""

    def contender(name, module, **settings):
        def prepare(job):
            return partial(run, partial(import_module(module).cKDTree, **settings), job)

        return Contender(name, prepare, examine)

    return contender("cknn", "cknn.spatial"), [
        contender("SciPy, midpoint", "scipy.spatial", balanced_tree=False, compact_nodes=False),
        contender("SciPy, median", "scipy.spatial"),
    ]


def scikit_learn_like(run, examine, names=("KDTree", "BallTree")):
    def contender(name, module, kind):
        return Contender(
            name, lambda job: partial(run, getattr(import_module(module), kind), job), examine
        )

    rivals = [contender(f"scikit-learn {kind}", "sklearn.neighbors", kind) for kind in names]
    return contender("cknn", "cknn", "KDTree"), rivals


def pykdtree(run, examine):
    def prepare(job):
        return partial(run, partial(import_module("pykdtree.kdtree").KDTree, leafsize=32), job)

    return Contender("pykdtree", prepare, examine)


def distances(rows, query, is_periodic=False):
    gaps = np.abs(rows - query)
    return np.sqrt(((np.minimum(gaps, 1 - gaps) if is_periodic else gaps) ** 2).sum(axis=1))


def sample_of(queries):
    return range(0, len(queries), max(len(queries) // SAMPLED, 1))


def examiner(expected, found=lambda answer: answer):
    """Compares `found(result[i])` with `expected(job, the distances from query i)`."""

    def examine(job, result):
        for i in sample_of(job.queries)[:: len(job.X) // 10**6 + 1]:  # each takes long in many rows
            if not np.array_equal(found(result[i]), expected(job, true_distances(job, i))):
                raise WrongAnswerError(f"query {i} has a wrong answer")

    return examine


def true_distances(job, i):
    if job.metric == "haversine":
        return np.array([cknn.oracle.haversine(job.queries[i], row) for row in job.X.tolist()])
    return distances(job.X, job.queries[i])


def first_k(job, to_rows):
    near = np.flatnonzero(to_rows <= np.partition(to_rows, job.k - 1)[job.k - 1])
    nearest = near[np.argsort(to_rows[near], kind="stable")][: job.k]
    return np.where(to_rows[nearest] < job.radius, nearest, len(job.X))


NEAREST = examiner(first_k, np.atleast_1d)
ROWS = examiner(lambda job, to_rows: np.flatnonzero(to_rows <= job.radius), np.sort)
COUNTS = examiner(lambda job, to_rows: np.count_nonzero(to_rows <= job.radius))


def nearest(job, goal, rounds=1):
    """With a finite radius, the search is capped."""

    def run(kind, job, **settings):
        cap = {"distance_upper_bound": job.radius} if job.radius < np.inf else {}
        for _ in range(rounds):
            found = kind(job.X).query(job.queries, job.k, **cap, **settings)[1]
        return found

    ours, rivals = scipy_like(partial(run, workers=CORES), NEAREST)
    return Race(job, ours, [pykdtree(partial(run, sqr_dists=True), NEAREST), *rivals], goal)


def as_estimator(columns, queries):
    """The tree class against cknn's own estimator."""
    job = replace(blobs(200_000, columns, queries, "float64"), radius=np.inf)

    def prepare(job):
        return lambda: (
            cknn.NearestNeighbors(n_neighbors=job.k).fit(job.X).kneighbors(job.queries)[1]
        )

    return nearest(job, 0.9)._replace(rivals=[Contender("cknn, estimator", prepare, NEAREST)])


def scipy_ball(kind, job, **settings):
    return kind(job.X).query_ball_point(job.queries, job.radius, workers=CORES, **settings)


def scikit_learn_ball(kind, job, **settings):
    return kind(job.X, metric=job.metric).query_radius(job.queries, job.radius, **settings)


def counts(job):
    _, scipy = scipy_like(partial(scipy_ball, return_length=True), COUNTS)
    ours, others = scikit_learn_like(partial(scikit_learn_ball, count_only=True), COUNTS)
    return Race(job, ours, [*scipy, *others] if job.metric == "euclidean" else others[1:], 3)


def balls(columns, rows_each, as_lists=False):
    """Twenty million rows in all, or a quarter of that as Python's lists."""
    job = uniform(200_000, columns, (5 if as_lists else 20) * 10**6 // rows_each)
    to_rows = np.concatenate([distances(job.X, query) for query in job.queries[:20]])
    job = replace(job, radius=float(f"{np.quantile(to_rows, rows_each / len(job.X)):.3g}"))
    ours, scipy = scipy_like(partial(scipy_ball, return_sorted=False), ROWS)
    if as_lists:
        return Race(job, ours, scipy, 1.5)
    ours, others = scikit_learn_like(scikit_learn_ball, ROWS)
    return Race(job, ours, [*others, *scipy], 1.5)


def one_ball_at_a_time(job):
    def run(kind, job):
        tree = kind(job.X)
        return [tree.query_ball_point(query, job.radius) for query in job.queries]

    return Race(job, *scipy_like(run, ROWS), 1)


def tiny_trees(job):
    """A tree for each dozen of the points, and its pairs."""
    groups = job.X.reshape(-1, 12, job.X.shape[1])

    def run(kind, job):
        return [kind(points).query_pairs(job.radius) for points in groups]

    def examine(job, result):
        for i in sample_of(groups):
            if sorted(map(list, result[i])) != cknn.oracle.pairs(groups[i].tolist(), job.radius):
                raise WrongAnswerError(f"tree {i} has the wrong pairs")

    return Race(job, *scipy_like(run, examine), 1)


def many_radii(job, count=40, goal=3):
    radii = np.linspace(0, job.radius, count + 1)[1:]

    def run(kind, job):
        """For many radii, SciPy's cumulative count is far slower than its count by shells."""
        own, other = kind(job.queries, boxsize=1), kind(job.X, boxsize=1)
        if count < 1_000:
            return own.count_neighbors(other, radii)
        return own.count_neighbors(other, radii, cumulative=False).cumsum()

    @cache
    def expected():
        near = (to_rows[to_rows <= job.radius] for to_rows in each_query())
        return np.searchsorted(np.sort(np.concatenate(list(near))), radii, "right")

    def each_query():
        return (distances(job.X, query, is_periodic=True) for query in job.queries)

    def examine(_, result):
        if not np.array_equal(result, expected()):
            raise WrongAnswerError("the counts are wrong")

    expected()  # once, before the contenders fork
    return Race(job, *scipy_like(run, examine), goal)


def periodic_pairs(library, goal, rows=50_000, neighbors=50):
    job = uniform(rows, 3, 0, round((neighbors / rows * 3 / 4 / np.pi) ** (1 / 3), 4))

    def examine(job, pairs):
        for i in sample_of(job.X):
            partners = pairs[(pairs == i).any(axis=1)].sum(axis=1) - i
            within = np.flatnonzero(distances(job.X, job.X[i], is_periodic=True) <= job.radius)
            if not np.array_equal(np.sort(partners), within[within != i]):
                raise WrongAnswerError(f"row {i} has the wrong pairs")

    def run(kind, job):
        return kind(job.X, boxsize=1).query_pairs(job.radius, output_type="ndarray")

    def vesin(job):
        kind = partial(import_module("vesin").NeighborList, cutoff=job.radius, full_list=False)
        return lambda: kind().compute(job.X, np.eye(3), True, "P")[0]

    ours, scipy = scipy_like(run, examine)
    rivals = scipy if library == "SciPy" else [Contender("vesin", vesin, examine)]
    return Race(job, ours, rivals, goal)


def on_the_globe(job):
    return replace(job, metric="haversine").map(lambda rows: (rows - 0.5) * [2, 6])


def capped(rows, queries, radius):
    return nearest(uniform(rows, 3, queries, radius, k=1), 2)


def far_from_cities(folder):
    """Queries from all over the globe, most of which have no city within half a degree."""
    queries = np.random.default_rng(0).uniform([-90, -180], [90, 180], (500_000, 2))
    return nearest(replace(real(folder, "cities", k=1, radius=0.5), queries=queries), 2)


def uneven_columns(folder):
    """Seven of the shuttle's columns, whose scales differ a hundredfold."""
    job = real(folder, "shuttle", 11_000, radius=np.inf)
    return against_peers(
        job.map(lambda rows: rows[:, :7].astype("float64", order="C")), "pykdtree", 2
    )


TREES = {
    "nearest-3": lambda _: as_estimator(3, 100_000),
    "nearest-16": lambda _: as_estimator(16, 10_000),
    "cap": lambda _: capped(200_000, 1_000_000, 0.004),
    "cap-small-tree": lambda _: capped(5_000, 1_000_000, 0.01),
    "cap-apart": lambda _: nearest(
        replace(job := uniform(200_000, 3, 1_000_000, 0.01, k=1), queries=job.queries * 3 - 1), 2
    ),
    "cap-cities": far_from_cities,
    "uneven-columns": uneven_columns,
    "build-10-million": lambda _: nearest(uniform(10**7, 3, 1_000, np.inf, "predict", k=1), 2),
    "count-small": lambda _: counts(uniform(200_000, 3, 100_000, 0.03)),
    "count-large": lambda _: counts(uniform(100_000, 2, 20_000, 0.2)),
    "count-6-columns": lambda _: counts(uniform(100_000, 6, 5_000, 0.4)),
    "count-haversine": lambda _: counts(on_the_globe(uniform(20_000, 2, 20_000, 0.2))),
    "count-40-radii": lambda _: many_radii(uniform(10_000, 3, 10_000, 0.25)),
    "count-100000-radii": lambda _: many_radii(uniform(1_000, 3, 1_000, 0.25), 100_000, 1),
    **varied("ball", [100, 2_000, 50_000], partial(balls, 3)),
    **varied("ball-lists", [100, 50_000], partial(balls, 3, as_lists=True)),
    "pairs-scipy": lambda _: periodic_pairs("SciPy", 3),
    "pairs-vesin": lambda _: periodic_pairs("vesin", 1),
    "icp": lambda _: nearest(uniform(1_000, 3, 1_000, np.inf, "predict", k=1), 1, ICP_ROUNDS),
    "tiny-trees": lambda _: tiny_trees(uniform(12_000, 3, 0, 0.3)),
    "one-ball": lambda _: one_ball_at_a_time(uniform(100_000, 3, 1, 0.04)),
    "one-ball-at-a-time": lambda _: one_ball_at_a_time(uniform(10_000, 3, 10_000, 0.08)),
}

"""Real rows in shapes that the seventeen workloads lack: few rows, a large K or radius, graphs.

``EDGES[name](folder)`` makes a race, and `drawn_jobs` gives a like catalogue of random shapes.
"""

from dataclasses import replace
from functools import lru_cache, partial
from importlib import import_module

import numpy as np

import cknn
import cknn.spatial

from .jobs import Job, archive, self_join
from .machine import CORES
from .peers import as_euclidean, euclidean_radius, peers
from .races import Race, ours
from .reference import Truth, WrongAnswerError, distances_to_all_rows
from .timing import Contender

SETS = {
    **{name: name for name in ("cities", "building3d", "letter", "sift", "minilm")},
    "fashion": "fashion_mnist",
}
OTHER_SETS = {
    **{name: name for name in ("skin", "shuttle", "pendigits", "optdigits", "zip")},
    "covertype": "covertype_93k",
}
MOST_SPATIAL_COLUMNS = 3  # The users of such rows search them with SciPy's tree.
MOST_TREE_VALUES = 2e6  # On more values in wide rows no tree wins, and waiting for one is slow.
MOST_PRODUCTS, MOST_ANSWERS = 3e10, 3e6  # These keep a drawn job within about a second.


@lru_cache(1)
def shuffled(folder, name):
    with archive(folder, (SETS | OTHER_SETS)[name]) as arrays:
        X, y = (np.concatenate([arrays[f"{a}_train"], arrays[f"{a}_test"]]) for a in "Xy")
    order = np.random.default_rng(0).permutation(len(X))
    return X[order], y[order]


def sample(folder, name, rows, queries, **question):
    """Rows, and other rows as queries. A small set gives fewer than were asked for."""
    X, y = shuffled(folder, name)
    rows = min(rows, len(X) - min(queries, 1_000))
    metric = "cosine" if name == "minilm" else "euclidean"
    job = Job(X[:rows], y[:rows], X[rows : rows + queries], metric=metric, **question)
    return job.astype("float32") if X.shape[1] > MOST_SPATIAL_COLUMNS else job


def holding(job, share):
    """The job with a radius that holds this share of the rows, on average."""
    near = replace(job, X=job.X[:2_000], task="within")
    distances = np.concatenate(list(distances_to_all_rows(near, job.queries[:30])))
    return replace(job, task="within", radius=float(f"{np.quantile(distances, share):.4g}"))


def through_spatial(truth):
    def run(job):
        tree = cknn.spatial.cKDTree(job.X)
        if job.by_radius:
            return None, tree.query_ball_point(job.queries, job.radius, workers=-1)
        found = tree.query(job.queries, job.k, workers=-1)
        return [table.reshape(-1, job.k) for table in found]

    return Contender(
        "cknn", lambda job: partial(run, job), lambda _, answer: truth.check_exact(None, answer)
    )


def counters(truth):
    """cknn's count of the rows in each ball, and the peers that can count without listing."""

    def examine(_, counts):
        if counts[truth.numbers].tolist() != [len(rows) for _, rows in truth.neighbors]:
            raise WrongAnswerError("the counts are wrong")

    def like_scipy(module, job):
        tree = import_module(module).cKDTree(job.X)
        return tree.query_ball_point(job.queries, job.radius, workers=CORES, return_length=True)

    def like_scikit_learn(module, job):
        tree = import_module(module).KDTree(job.X, metric=job.metric)
        return tree.query_radius(job.queries, job.radius, count_only=True)

    def rival(name, count, module):
        def run(job):
            points = replace(as_euclidean(job), metric="euclidean", radius=euclidean_radius(job))
            return count(module, points)

        return Contender(name, lambda job: partial(run, job.astype("float64")), examine)

    is_narrow = truth.job.X.shape[1] <= MOST_SPATIAL_COLUMNS
    own = (like_scipy, "cknn.spatial") if is_narrow else (like_scikit_learn, "cknn")
    return Contender("cknn", lambda job: partial(*own, job), examine), [
        rival("SciPy, counting", like_scipy, "scipy.spatial"),
        rival("scikit-learn KDTree", like_scikit_learn, "sklearn.neighbors"),
    ]


def race(job, goal=1, is_counted=False, by_estimator=False):
    truth, columns = Truth(job), job.X.shape[1]
    own, rivals = ours(truth), peers(job, truth)
    if is_counted:
        own, trees = counters(truth)
        rivals = [*trees, *rivals] if columns <= MOST_SPATIAL_COLUMNS else [*rivals, *trees]
    elif columns <= MOST_SPATIAL_COLUMNS and job.task in ("search", "within") and not by_estimator:
        own = through_spatial(truth)
    if columns >= 100 and job.X.size > MOST_TREE_VALUES:
        rivals = [r for r in rivals if r.library != "SciPy" and "tree" not in r.name.lower()]
    return Race(job, own, rivals, goal)


# Each takes a function from the numbers of rows and queries to a job.
SHAPES = {
    "tiny": lambda take: race(take(30, 30, k=3, task="search"), 0.15, by_estimator=True),
    "small": lambda take: race(take(1_000, 200), 0.6),
    "rows16": lambda take: race(take(16, 20_000, k=1, task="search")),
    "rows256": lambda take: race(take(256, 20_000, k=1, task="search")),
    "k100": lambda take: race(take(30_000, 1_000, k=100, task="search")),
    "predict100": lambda take: race(take(30_000, 1_000, k=100)),
    "k1000": lambda take: race(take(30_000, 500, k=1_000, task="search")),
    "listed": lambda take: race(holding(take(30_000, 500), 0.01)),
    "counted": lambda take: race(holding(take(30_000, 500), 0.1), is_counted=True),
    "graph": lambda take: race(self_join(take(15_000, 0), k=15)),
}
SHAPE_CAPTIONS = {
    "tiny": "30 rows, 30 queries",
    "small": "1,000 rows, 200 queries: predict",
    "rows16": "16 rows, 20,000 queries",
    "rows256": "256 rows, 20,000 queries",
    "k100": "30,000 rows, K = 100",
    "predict100": "the same: predict",
    "k1000": "30,000 rows, K = 1,000",
    "listed": "a radius that holds 1%, listed",
    "counted": "a radius that holds 10%, counted",
    "graph": "the graph of 15,000 rows",
}
SET_CAPTIONS = {
    "cities": "places\n2 columns",
    "building3d": "3-D scan\n3 columns",
    "letter": "letters\n16 columns",
    "sift": "descriptors\n128 columns",
    "minilm": "embeddings\n384 columns",
    "fashion": "images\n784 columns",
}


def edge(shape, name, folder):
    return SHAPES[shape](partial(sample, folder, name))


EDGES = {f"{shape}-{name}": partial(edge, shape, name) for name in SETS for shape in SHAPES}


def drawn_job(name, call, rng, folder):
    """Each size is uniform in its logarithm."""

    def between(low, high):
        return low * (high / low) ** rng.random()

    rows, queries, share = int(between(10, 100_000)), int(between(10, 20_000)), between(1e-3, 0.1)
    columns = shuffled(folder, name)[0].shape[1]
    if call == "graph":
        job = sample(folder, name, min(rows, int((MOST_PRODUCTS / columns) ** 0.5)), 0)
        return race(self_join(job, int(between(1, min(len(job.X) / 2, 100)))))
    job = sample(folder, name, rows, queries, task=call)
    k = int(between(1, min(len(job.X) / 2, 1_000)))
    answers = share * len(job.X) if call in ("listed", "counted") else k
    most = int(min(MOST_PRODUCTS / job.X.size, MOST_ANSWERS / answers))
    job = replace(job, queries=job.queries[:most], k=k)
    if call in ("listed", "counted"):
        return race(holding(job, share), is_counted=call == "counted")
    return race(job)


def drawn_jobs(count, seed):
    """A job depends only on the seed and on its number."""
    jobs = {}
    for number in range(count):
        rng = np.random.default_rng([seed, number])
        name = str(rng.choice(list(SETS | OTHER_SETS)))
        call = str(rng.choice(["search", "predict", "listed", "counted", "graph"]))
        jobs[f"{number}-{call}-{name}"] = partial(drawn_job, name, call, rng)
    return jobs

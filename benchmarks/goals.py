"""Measurements that are each a ratio with a goal of its own. Each yields `Figure`s."""

import os
import subprocess
import sys
import tracemalloc
from dataclasses import replace
from functools import partial
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

import cknn

from . import races
from .jobs import blobs, letter
from .reference import Truth, WrongAnswerError
from .report import duration
from .tasks import perform
from .timing import Contender, finished
from .workloads import WORKLOADS

LARGE_WORKLOADS = ("sift", "fashion", "blobs2", "blobs8", "blobs16", "blobs128", "blobs64-k100")
CALLS = 200  # a call of microseconds is timed in a loop of so many


class Figure(NamedTuple):
    what: str
    ours: str
    other: str
    ratio: float
    goal: float  # which the ratio should not exceed


def compared(what, ours, other_name, other, goal):
    return Figure(what, duration(ours), f"{other_name}: {duration(other)}", ours / other, goal)


def seconds_of(prepare, job, is_right=lambda result: True):
    def examine(_, result):
        if not is_right(result):
            raise WrongAnswerError("wrong answer")

    return finished(Contender("a run", prepare, examine), job).seconds


def own_seconds(job, **settings):
    return finished(races.ours(Truth(job), **settings), job).seconds


def grid_search(job):
    import sklearn.model_selection
    import sklearn.neighbors

    ks = range(1, 51)

    def search(library, job, **settings):
        model = library.KNeighborsClassifier()
        return sklearn.model_selection.GridSearchCV(model, cv=5, **settings).fit(job.X, job.y)

    def agrees_with_refitting(model):
        refitted = search(cknn, job, param_grid={"n_neighbors": ks[::7]})
        scores = model.cv_results_["mean_test_score"][::7]
        return np.allclose(scores, refitted.cv_results_["mean_test_score"], rtol=1e-14, atol=0)

    ours = seconds_of(
        lambda job: lambda: cknn.KNeighborsClassifierCV(ks=ks, cv=5).fit(job.X, job.y),
        job,
        agrees_with_refitting,
    )
    theirs = seconds_of(
        lambda job: partial(search, sklearn.neighbors, job, param_grid={"n_neighbors": ks}),
        job.astype("float64"),
    )
    yield compared("K = 1..50, 5 folds", ours, "GridSearchCV", theirs, 1 / 100)


def leave_one_out(job):
    def agrees_with_predicting(model):
        predicted = cknn.KNeighborsClassifier(model.n_neighbors_).fit(job.X, job.y).predict(None)
        return np.isclose(model.best_score_, np.mean(predicted == job.y), rtol=1e-14, atol=0)

    choosing = seconds_of(
        lambda job: lambda: cknn.KNeighborsClassifierCV(ks=range(1, 101)).fit(job.X, job.y),
        job,
        agrees_with_predicting,
    )
    searching = own_seconds(replace(job, queries=job.X, k=100, task="search"))
    yield compared("K = 1..100", choosing, "one search at K = 100", searching, 1.5)


def few_queries(job):
    import faiss

    ours = seconds_of(
        lambda job: partial(cknn.knn, job.queries, job.X, job.y, job.k),
        job,
        Truth(job).predictions_are_right,
    )
    theirs = seconds_of(lambda job: partial(faiss.knn, job.queries, job.X, job.k), job)
    yield compared(f"knn(), {job}", ours, "faiss.knn", theirs, 1)


def one_row(job):
    import sklearn.neighbors
    from scipy.spatial import cKDTree

    def per_call(method_of, is_right=lambda result: True):
        def prepare(job):
            call = partial(method_of(), job.queries)
            return lambda: [call() for _ in range(CALLS)][-1]

        return seconds_of(prepare, job, is_right) / CALLS

    def fitted(library):
        return library.KNeighborsClassifier(job.k).fit(job.X, job.y)

    ours = per_call(lambda: fitted(cknn).predict, Truth(job).predictions_are_right)
    theirs = per_call(lambda: fitted(sklearn.neighbors).predict)
    yield compared("predict, fitted on 150 x 4", ours, "scikit-learn", theirs, 1 / 40)

    [truth] = Truth(job).neighbors
    ours = per_call(
        lambda: fitted(cknn).kneighbors, lambda found: np.array_equal(np.vstack(found), truth)
    )
    theirs = per_call(lambda: partial(cKDTree(job.X).query, k=job.k))
    yield compared("kneighbors, fitted on 150 x 4", ours, "cKDTree.query", theirs, 1)


def import_time(_):
    script = (
        "from time import perf_counter as now\n"
        "a = now(); import numpy; b = now(); import cknn; c = now(); cknn.KNeighborsClassifier\n"
        "print(b - a, c - b, now() - b)"
    )
    with TemporaryDirectory() as cache:  # an installed package has its bytecode ready
        environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}
        command = [sys.executable, "-c", script]
        runs = [subprocess.check_output(command, env=environment).split() for _ in range(10)]
    numpy, ours, loaded = np.array(runs, float).min(axis=0)
    yield compared("import cknn, after NumPy", ours, "import numpy", numpy, 1 / 3)
    yield compared("the same, and its classifier", loaded, "import numpy", numpy, 2 / 3)


def threads(job):
    one, two = (own_seconds(job, n_jobs=count) for count in (1, 2))
    serial = 2 * two / one - 1  # Amdahl's law
    what = f"two threads ({one / two:.2f}x, serial share {serial:.1%})"
    yield compared(what, two, "one", one, 1 / 1.8)


def memory(job):
    def traced():
        perform(cknn, job.head())  # so that no import is counted
        tracemalloc.start()
        model = cknn.KNeighborsClassifier(job.k, **job.parameters).fit(job.X, job.y)
        model.predict(job.queries)  # so that what is built on first use counts too
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.reset_peak()
        model.predict(job.queries)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return held, peak - held

    held, added = finished(
        Contender("cknn", lambda _: traced, lambda _, sizes: sizes), job
    ).findings
    factor = 1.6 if job.X.itemsize >= 4 else 2.2
    limit = factor * job.X.nbytes + 24 * len(job.X)
    yield Figure(
        f"fitted model (a search adds {added / 1e6:.1f} MB)",
        f"{held / 1e6:.2f} MB",
        f"{factor}x the rows + 24 B each: {limit / 1e6:.2f} MB",
        held / limit,
        1,
    )


def growth(job):
    rows, queries = len(job.X) // 10, len(job.queries) // 10
    base = replace(job, X=job.X[:rows], y=job.y[:rows], queries=job.queries[:queries])
    seconds = own_seconds(base)
    for what, larger, goal in [
        ("queries", replace(base, queries=job.queries), 11),
        ("rows", replace(job, queries=base.queries), 20),
    ]:
        yield compared(f"10x the {what}", own_seconds(larger), str(base), seconds, goal)


def on(make, measure):
    return lambda folder: measure(make(folder))


CHOOSING_K = {
    "grid-search-letter": on(lambda _: letter(), grid_search),
    "leave-one-out-letter": on(lambda _: letter(), leave_one_out),
    "leave-one-out-narrow": on(lambda _: blobs(100_000, 3, 0), leave_one_out),
}
OVERHEADS = {
    "few-queries": on(lambda _: blobs(200_000, 128, 10), few_queries),
    "one-row": on(lambda _: blobs(150, 4, 1, "float64"), one_row),
    "import": import_time,
    **{f"threads-{name}": on(WORKLOADS[name], threads) for name in LARGE_WORKLOADS},
    **{f"memory-{name}": on(make, memory) for name, make in WORKLOADS.items()},
    "growth-narrow": on(lambda _: blobs(2_000_000, 3, 500_000), growth),
    "growth-wide": on(lambda _: blobs(500_000, 64, 20_000), growth),
}

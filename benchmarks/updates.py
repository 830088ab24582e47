"""Races for models that change: adding a row after each query, and searching after a removal."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

import cknn

from .jobs import blobs, varied
from .races import Race
from .reference import Truth, true_neighbors
from .timing import Contender

GOALS = {"small": 0.7, "wide": 1.0}
REMOVAL_GOAL = 1 / 1.5
REMOVED_SHARE = 1 / 9  # with any more than an eighth, the model would index its rows anew
SIZES = {
    "small": (5_000, 64, 1_000),
    "wide": (50_000, 64, 1_000),
    "large": (500_000, 32, 500),
    "narrow": (500_000, 3, 1_000),
}


class GrowingTruth(Truth):
    """Each query's neighbours are among the rows, and the queries before it."""

    def __init__(self, job):
        super().__init__(replace(job, X=np.vstack([job.X, job.queries])))
        self.neighbors = [
            true_neighbors(replace(job, X=self.job.X[: len(job.X) + number]), [number])[0]
            for number in self.numbers
        ]


def query_and_add(job):
    model, answers = cknn.NearestNeighbors(n_neighbors=job.k).fit(job.X), []
    for row in job.queries[:, None]:
        answers.append(model.kneighbors(row))
        model.partial_fit(row)
    return [np.vstack(part) for part in zip(*answers, strict=True)]


def faiss_query_and_add(job, is_serial):
    import faiss

    if is_serial:
        faiss.omp_set_num_threads(1)

    def run():
        index, found = faiss.IndexFlatL2(job.X.shape[1]), []
        index.add(job.X)
        for row in job.queries[:, None]:
            found.append(index.search(row, job.k)[1])
            index.add(row)
        return np.vstack(found)

    return run


def adding(size):
    job = blobs(*SIZES[size], task="search")
    truth = GrowingTruth(job)
    ours = Contender(
        "cknn",
        lambda job: partial(query_and_add, job),
        lambda _, answer: truth.check_exact(None, answer),
    )
    rivals = [
        Contender(
            f"Faiss IndexFlatL2{', one thread' * is_serial}",
            partial(faiss_query_and_add, is_serial=is_serial),
            lambda _, found: truth.check_rows(found[truth.numbers]),
        )
        for is_serial in (True, False)
    ]
    return Race(job, ours, rivals, GOALS.get(size))


def remains(job):
    return np.random.default_rng(0).random(len(job.X)) >= REMOVED_SHARE


def after_removal(job):
    from cknn._index import planner

    planner.PATIENCE = math.inf  # or the first runs would pay for a new index for the others
    model = cknn.NearestNeighbors(n_neighbors=job.k).fit(job.X)
    return partial(model.remove(np.flatnonzero(~remains(job))).kneighbors, job.queries)


def after_fresh_fit(job):
    model = cknn.NearestNeighbors(n_neighbors=job.k).fit(job.X[remains(job)])
    return partial(model.kneighbors, job.queries)


def removing(size):
    job = blobs(*SIZES[size], task="search")
    kept = np.flatnonzero(remains(job))
    fresh, numbered = (Truth(replace(job, X=job.X[kept])) for _ in range(2))
    numbered.neighbors = [(distances, kept[rows]) for distances, rows in fresh.neighbors]
    ours = Contender("cknn", after_removal, lambda _, found: numbered.check_exact(None, found))
    rival = Contender(
        "cknn, fitted afresh", after_fresh_fit, lambda _, found: fresh.check_exact(None, found)
    )
    return Race(job, ours, [rival], REMOVAL_GOAL)


UPDATES = {**varied("query-and-add", SIZES, adding), **varied("after-removal", SIZES, removing)}

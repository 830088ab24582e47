"""Jobs of scikit-learn's own estimators, under `patch_sklearn` and without it."""

from dataclasses import replace
from functools import partial

import numpy as np

import cknn

from .jobs import blobs
from .races import Race
from .reference import WrongAnswerError
from .timing import Contender

GOAL = 2.0


def classify(job):
    from sklearn.neighbors import KNeighborsClassifier

    return KNeighborsClassifier(job.k, metric=job.metric).fit(job.X, job.y).predict(job.queries)


def cluster(job):
    from sklearn.cluster import DBSCAN

    return DBSCAN(job.radius).fit_predict(job.X)


def find_outliers(job):
    from sklearn.neighbors import LocalOutlierFactor

    return LocalOutlierFactor(job.k).fit(job.X).negative_outlier_factor_


def spread_labels(job):
    from sklearn.semi_supervised import LabelSpreading

    known = np.where(np.arange(len(job.y)) % 10, -1, job.y)
    return LabelSpreading("knn", n_neighbors=job.k).fit(job.X, known).label_distributions_


def under_patch(work, job):
    with cknn.patch_sklearn():
        return work(job)


def race(work, rows, columns, queries=0, **question):
    """The rows have no ties, so the patch must not change the result."""

    def examine(job, result):
        if not np.allclose(result, work(job), rtol=1e-9, atol=0):
            raise WrongAnswerError("the patch changed the result")

    def make(_):
        job = blobs(rows, columns, queries, "float64", **question)
        return Race(
            job if queries else replace(job, queries=job.X),
            Contender("cknn", lambda job: partial(under_patch, work, job), examine),
            [Contender("scikit-learn", lambda job: partial(work, job), lambda *_: None)],
            GOAL,
        )

    return make


PATCHED = {
    "classifier-narrow": race(classify, 200_000, 3, 50_000),
    "classifier-wide": race(classify, 50_000, 64, 5_000),
    "classifier-manhattan": race(classify, 20_000, 32, 2_000, metric="manhattan"),
    "dbscan-narrow": race(cluster, 100_000, 3, task="within", radius=0.2),
    "dbscan-wide": race(cluster, 20_000, 32, task="within", radius=5.0),
    "outlier-factors": race(find_outliers, 20_000, 8, k=20),
    "label-spreading": race(spread_labels, 20_000, 32, k=7),
}

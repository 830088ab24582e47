"""Gower's distance, imputation and outlier factors, from the user's table to the result."""

import tracemalloc
from dataclasses import dataclass
from functools import partial
from importlib import import_module

import numpy as np

import cknn

from .goals import Figure, compared, seconds_of
from .jobs import Job, blobs, varied
from .races import Race
from .reference import WrongAnswerError
from .timing import Contender, finished

CHECKED = 30  # queries, or rows with gaps
FEW_LEVELS, MANY_LEVELS = (2, 3, 5, 8), (2, 12, 40, 100_000)


@dataclass(frozen=True)
class FrameJob(Job):
    def __str__(self):
        return f"frame of {len(self.X):,} x {self.X.shape[1]}, {len(self.queries):,} q, K={self.k}"


def require_close(found, expected, tolerance):
    if not np.allclose(found, expected, rtol=tolerance, atol=tolerance):
        raise WrongAnswerError("its values differ from those of a plain computation")


def sampled(count):
    return np.linspace(0, count - 1, CHECKED).astype(int)


# Gower


def mixed_frames(levels, gaps):
    import pandas as pd

    rng, n_rows, n = np.random.default_rng(0), 40_000, 45_000
    numbers = {f"number {j}": rng.normal(size=n) * 10**j for j in range(6)}
    texts = {
        f"text {j}": np.char.add("v", rng.integers(m, size=n).astype(str))
        for j, m in enumerate(levels)
    }
    frame = pd.DataFrame(numbers | texts).mask(rng.random((n, 10)) < gaps)
    return FrameJob(frame[:n_rows], np.zeros(n_rows), frame[n_rows:], metric="gower")


def encoded(job):
    """As Faiss takes them: numbers from 0 to 1, categories below 0, and NaN for a gap."""
    import pandas as pd

    both, columns = pd.concat([job.X, job.queries]), []
    for name, column in both.items():
        if column.dtype.kind == "f":
            low, high = column.min(), column.max()  # Faiss refuses queries outside the range too
            columns.append((column - low) / (high - low))
        else:
            codes = both[name].factorize()[0]
            columns.append(np.where(codes < 0, np.nan, -1.0 - codes))
    return np.split(np.column_stack(columns), [len(job.X)])


def gower(levels, gaps):
    def ours(job):
        model = cknn.NearestNeighbors(n_neighbors=job.k, metric="gower")
        return lambda: model.fit(job.X).kneighbors(job.queries)[0]

    def theirs(job):
        import faiss

        def run():
            rows, queries = (side.astype(np.float32) for side in encoded(job))
            return faiss.knn(queries, rows, job.k, faiss.METRIC_GOWER)[0]

        return run

    def examine(by_training_range, tolerance, job, distances):
        rows, queries = encoded(job)
        is_text = np.nanmax(rows, axis=0) < 0
        spans = np.nanmax(rows, axis=0) - np.nanmin(rows, axis=0) if by_training_range else 1
        for query in sampled(len(queries)):
            apart = np.abs(rows - queries[query])
            terms = np.where(is_text, np.sign(apart), apart / spans)
            require_close(distances[query], np.sort(np.nanmean(terms, axis=1))[: job.k], tolerance)

    rival = Contender("Faiss, METRIC_GOWER", theirs, partial(examine, False, 1e-5))
    own = Contender("cknn", ours, partial(examine, True, 1e-13))
    return Race(mixed_frames(levels, gaps), own, [rival], 10)


def one_query(_):
    job = mixed_frames(FEW_LEVELS, 0)
    X, query = job.X[:1_000], job.queries[:1]

    def seconds(columns, metric):
        model, row = cknn.NearestNeighbors(metric=metric).fit(X[columns]), query[columns]
        expected = model.kneighbors(job.queries[:2][columns])[1][:1]
        is_right = partial(np.array_equal, expected)
        return seconds_of(lambda _: lambda: model.kneighbors(row)[1], job, is_right)

    numbers = seconds(X.columns[:6], "euclidean")
    yield compared(
        "one Gower query, from a frame", seconds(X.columns, "gower"), "numbers", numbers, 2
    )


# Imputation


def with_gaps(n_rows, n_columns):
    job = blobs(n_rows, n_columns, 0, "float64")
    job.X[np.random.default_rng(1).random(job.X.shape) < 0.1] = np.nan
    return job


def examine_imputed(job, filled):
    gaps = np.argwhere(np.isnan(job.X))
    for row, column in gaps[sampled(len(gaps))]:
        donors = job.X[~np.isnan(job.X[:, column])]
        squares = (donors - job.X[row]) ** 2
        with np.errstate(invalid="ignore"):
            nearest = np.argsort(np.nansum(squares, axis=1) / (squares >= 0).sum(axis=1))[: job.k]
        require_close(filled[row, column], donors[nearest, column].mean(), 1e-13)


def imputer(name, module):
    def prepare(job):
        return partial(import_module(module).KNNImputer(n_neighbors=job.k).fit_transform, job.X)

    return Contender(name, prepare, examine_imputed)


def imputation(shape):
    rival = imputer("scikit-learn", "sklearn.impute")
    return Race(with_gaps(*shape), imputer("cknn", "cknn"), [rival], 20)


def imputer_memory(_):
    def prepare(job):
        def run():
            tracemalloc.start()
            filled = cknn.KNNImputer().fit_transform(job.X)
            return filled, tracemalloc.get_traced_memory()[1]

        return run

    def examine(job, result):
        examine_imputed(job, result[0])
        return result[1]

    job = with_gaps(1_000_000, 10)
    timing = finished(Contender("cknn", prepare, examine), job)
    peak, table = (f"{size / 2**20:.0f} MiB" for size in (timing.findings, job.X.nbytes))
    what = f"peak for 1,000,000 x 10, in {timing.seconds:.0f} s"
    yield Figure(what, peak, f"the table: {table}", timing.findings / job.X.nbytes, 5)


# Outlier factors


def examine_factors(job, negative_factors):
    def near(row):
        distances = np.sqrt(((job.X - job.X[row]) ** 2).sum(axis=1))
        distances[row] = np.inf
        rows = distances.argpartition(job.k)[: job.k]
        return distances[rows], rows

    def density(row):
        distances, rows = near(row)
        return 1 / np.maximum(distances, [near(other)[0].max() for other in rows]).mean()

    row = len(job.X) // 2  # one row's factor rests on K² searches
    expected = np.mean([density(other) for other in near(row)[1]]) / density(row)
    require_close(-negative_factors[row], expected, 1e-7)


def detector(name, module, **settings):
    def prepare(job):
        model = import_module(module).LocalOutlierFactor(job.k, n_jobs=-1, **settings)
        return lambda: model.fit(job.X).negative_outlier_factor_

    return Contender(name, prepare, examine_factors)


def outliers(shape):
    rivals = [
        detector(f"{library}, {algorithm}", module, algorithm=algorithm)
        for library, module in (
            ("oneDAL", "sklearnex.neighbors"),
            ("scikit-learn", "sklearn.neighbors"),
        )
        for algorithm in ("kd_tree", "brute")
    ]
    return Race(blobs(*shape, 0, "float64", k=20), detector("cknn", "cknn"), rivals, 4)


# Choosing K


def class_scores(_):
    from sklearn.metrics import get_scorer

    job = blobs(20_000, 8, 0)
    X, y = job.X, job.y % 2

    def seconds(name):
        def is_right(model):
            best = cknn.KNeighborsClassifierCV([model.n_neighbors_], scoring=get_scorer(name))
            return np.isclose(model.best_score_, best.fit(X, y).best_score_, rtol=1e-12, atol=0)

        fit = partial(cknn.KNeighborsClassifierCV(scoring=name).fit, X, y)
        return seconds_of(lambda _: fit, job, is_right)

    accuracy = seconds("accuracy")
    for name in ("f1", "roc_auc", "neg_log_loss"):
        yield compared(f"K = 1..100 by {name}", seconds(name), "accuracy", accuracy, 2)


SHAPES = {"10": (10_000, 10), "50": (4_000, 50), "3": (200_000, 3), "32": (30_000, 32)}
TABLES = {
    "gower": lambda _: gower(FEW_LEVELS, 0),
    "gower-gaps": lambda _: gower(FEW_LEVELS, 0.1),
    "gower-many-levels": lambda _: gower(MANY_LEVELS, 0),
    "gower-many-levels-gaps": lambda _: gower(MANY_LEVELS, 0.02),
    **varied("impute", ["10", "50"], lambda width: imputation(SHAPES[width])),
    **varied("outliers", ["3", "32"], lambda width: outliers(SHAPES[width])),
}
TABLE_GOALS = {
    "gower-one-query": one_query,
    "class-scores": class_scores,
    "impute-memory": imputer_memory,
}

"""A job is data with the question to ask of it. Here are the sources that every suite draws on."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import numpy as np

LETTER = Path(__file__).parents[1] / "data" / "letter.csv"


@dataclass(frozen=True)
class Job:
    X: np.ndarray
    y: np.ndarray
    queries: np.ndarray
    k: int = 5
    metric: str = "euclidean"
    options: dict = field(default_factory=dict)  # the metric's p, w, V or VI
    task: str = "predict"  # one of `tasks.TASKS`
    radius: float = 1.0

    @property
    def parameters(self):
        """The keywords that ask a scikit-learn or cknn estimator for this job's metric."""
        others = {name: value for name, value in self.options.items() if name != "p"}
        return {
            "metric": self.metric,
            "p": self.options.get("p", 2),
            "metric_params": others or None,
        }

    @property
    def by_radius(self):
        return self.task in ("radius", "within")

    def map(self, change):
        """The same job, with `change` applied to the rows and to the queries."""
        return replace(self, X=change(self.X), queries=change(self.queries))

    def astype(self, dtype):
        return self.map(lambda rows: rows.astype(dtype, copy=False))

    def head(self):
        """A small job of the same kind, to warm a library up."""
        rows = self.k + 500
        return replace(self, X=self.X[:rows], y=self.y[:rows], queries=self.queries[:20])

    def __str__(self):
        rows, columns = self.X.shape
        wanted = f"r={self.radius}" if self.by_radius else f"K={self.k}"
        return f"{rows:,} x {columns:,} {self.X.dtype}, {self.queries.shape[0]:,} q, {wanted}"


def drawn(draw: Callable, rows, queries, dtype="float32", **question):
    """Rows and queries from one seeded call of ``draw(rng, count)``, with ten random classes."""
    rng = np.random.default_rng(0)
    points = draw(rng, rows + queries).astype(dtype, copy=False)
    return Job(points[:rows], rng.integers(10, size=rows), points[rows:], **question)


def blobs(rows, columns, queries, dtype="float32", spread=1.0, **question):
    """Ten centres from N(0, spread² I). A point is a centre, which is its class, plus N(0, I)."""
    rng = np.random.default_rng(0)
    centres = spread * rng.standard_normal((10, columns))
    labels = rng.integers(10, size=rows + queries)
    points = rng.standard_normal((rows + queries, columns), dtype=dtype)
    points += centres.astype(dtype)[labels]
    return Job(points[:rows], labels[:rows], points[rows:], **question)


def letter():
    table = np.loadtxt(LETTER, str, delimiter=",", skiprows=1)
    X, (_, y) = table[:, :-1].astype("uint8"), np.unique(table[:, -1], return_inverse=True)
    return Job(X[:16_000], y[:16_000], X[16_000:])


def self_join(job, k):
    """The kNN graph of the job's rows."""
    return replace(job, queries=job.X, k=k, task="graph")


class NoDataError(Exception):
    """A job needs a real data set, and no folder was given."""


def archive(folder, name):
    if folder is None:
        raise NoDataError(name)
    return np.load(Path(folder) / f"{name}.npz")


def real(folder, name, queries=None, **question):
    """The set in ``folder/name.npz``, with its first `queries` test rows."""
    with archive(folder, name) as arrays:
        return Job(arrays["X_train"], arrays["y_train"], arrays["X_test"][:queries], **question)


def varied(name, values, make):
    """A catalogue's entry for each value, named after it."""
    return {f"{name}-{value}": partial(lambda value, _: make(value), value) for value in values}


def chosen(catalogue, patterns, folder):
    """The (name, entry) pairs whose names match a pattern, less those that have no data."""
    for name, make in catalogue.items():
        if any(fnmatch(name, pattern) for pattern in patterns):
            with suppress(NoDataError):
                yield name, make(folder)

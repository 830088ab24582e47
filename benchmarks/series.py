"""Races for time warping on several channels, and on unequal lengths."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from .jobs import Job, real
from .machine import CORES
from .metrics import dtaidistance_search, race, unpadded, walks


@dataclass(frozen=True)
class SeriesJob(Job):
    """The axes are series, steps and channels, and the ends are padded with NaN."""

    def __str__(self):
        lengths, n_channels = [*map(len, unpadded(self.X))], self.X.shape[2]
        steps = " to ".join(map(str, sorted({min(lengths), max(lengths)})))
        return f"{len(self.X):,} x {steps} x {n_channels}, {len(self.queries):,} q, K={self.k}"


def all_pairs(job):
    """It prunes nothing, but stays in C, which wins on short series."""
    from dtaidistance import dtw, dtw_ndim

    series, count = unpadded(job.queries) + unpadded(job.X), len(job.queries)
    window = job.options["window"]
    measure = partial(
        (dtw if job.X.shape[2] == 1 else dtw_ndim).distance_matrix,
        series,
        block=((0, count), (count, len(series))),
        window=None if window is None else window + 1,
        compact=True,
        use_c=True,
        parallel=CORES > 1,
    )
    return lambda: (None, np.reshape(measure(), (count, -1)).argsort()[:, : job.k])


def resampled(array, shortest):
    """Each series at its own speed, so that it has from this share of its steps to all of them."""
    rng, n_steps = np.random.default_rng(len(array)), array.shape[1]
    result = np.full_like(array, np.nan)
    for series, place in zip(array, result, strict=True):
        length = rng.integers(int(shortest * n_steps), n_steps + 1)
        place[:length] = series[np.linspace(0, n_steps - 1, length).round().astype(int)]
    return result


def warping(job, n_channels, shortest, share):
    """Consecutive rows of the job become the channels of one series."""
    n_steps = job.X.shape[1]
    X, queries = (
        resampled(rows.reshape(-1, n_channels, n_steps).transpose(0, 2, 1).copy(), shortest)
        for rows in (job.X, job.queries)
    )
    options = {"window": share and int(share * n_steps), "channel_axis": 2}
    job = SeriesJob(X, np.zeros(len(X)), queries, 1, "dtw", options, "search")
    return race(job, 10, dtaidistance=dtaidistance_search, **{"dtaidistance, all pairs": all_pairs})


def of_walks(rows, steps, queries, n_channels, shortest, share):
    job = walks(rows * n_channels, steps, queries * n_channels)
    return warping(job, n_channels, shortest, share)


SERIES = {
    "channels-3-tenth": lambda _: of_walks(1_000, 100, 32, 3, 1, 0.1),
    "channels-3-none": lambda _: of_walks(400, 100, 32, 3, 1, None),
    "channels-12-tenth": lambda _: of_walks(300, 60, 64, 12, 1, 0.1),
    "lengths-tenth": lambda _: of_walks(1_000, 128, 48, 1, 0.5, 0.1),
    "lengths-none": lambda _: of_walks(500, 128, 48, 1, 0.5, None),
    "lengths-gunpoint": lambda folder: warping(real(folder, "gunpoint"), 1, 0.5, 0.1),
    "lengths-computers": lambda folder: warping(real(folder, "computers", 8), 1, 0.5, 0.1),
    "both-3-tenth": lambda _: of_walks(500, 100, 32, 3, 0.5, 0.1),
    "both-3-none": lambda _: of_walks(300, 100, 32, 3, 0.3, None),
    "both-12-short": lambda _: of_walks(270, 29, 100, 12, 0.25, None),
}

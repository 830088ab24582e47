"""Tables of n rows by d columns, each awkward for some bound or for the order of ties."""

import numpy as np


def normal(rng, n, d):
    return rng.normal(size=(n, d))


def ties(rng, n, d):
    return rng.integers(0, 3, (n, d)).astype(float)


def nearly_binary(rng, n, d):
    """A sample may well miss the other values."""
    is_stray = rng.random((n, d)) < 2 / (n * d)
    return np.where(is_stray, 5 * normal(rng, n, d), rng.integers(0, 2, (n, d)))


def mostly_whole(rng, n, d):
    """Some cells hold only whole numbers, but the K-th distance may come from another."""
    values = rng.integers(0, 2, (n, d)).astype(float)
    values[:, 0] = rng.integers(0, 8, n)
    rows = values[:-13]  # the queries are among the others
    rows[rows[:, 0] < 4, -1] += rng.choice([0.3, 1e-13])
    return values


def copies(rng, n, d):
    return normal(rng, 4, d)[rng.choice(4, n, p=[0.7, 0.2, 0.07, 0.03])]


def offset(rng, n, d):
    return 1.7e9 + rng.integers(0, 50, (n, d))


def outliers(rng, n, d):
    return normal(rng, n, d) * np.where(
        rng.random((n, 1)) < 0.05, 10.0 ** rng.choice([4, 13, 40]), 1
    )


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
    return normal(rng, n, d) * 10.0 ** rng.choice(
        [-320, -308, -200, -160, -154, -70, 70, 153, 200, 307]
    )


def mostly_zero(rng, n, d):
    return np.where(rng.random((n, d)) < 0.2, 5 * normal(rng, n, d), 0.0)


def few_counts(rng, n, d):
    """Short texts: many rows share no column, and tie. The squares of large counts round."""
    counts = rng.integers(1, 4, (n, d)) + rng.choice([0, 0, 0, 2**24, 2**27, 2**53 - 4])
    return counts * (rng.random((n, d)) < rng.choice([0.5, 1.5, 3]) / d).astype(float)


def unit_texts(rng, n, d):
    """Rows that share no column are equally far apart, but for rounding."""
    rows = rng.random((n, d)) * (rng.random((n, d)) < rng.choice([1, 2, 4]) / d)
    return rows / np.linalg.norm(rows, rng.choice([1, 2]), axis=1, keepdims=True).clip(1e-9)


def growing_texts(rng, n, d):
    """Neighbouring rows are alike in size, so that the least of them is a tight bound."""
    sizes = np.sort(rng.random((n, 1)), axis=0)[:: rng.choice([-1, 1])]
    return unit_texts(rng, n, d) * sizes * 10.0 ** rng.choice([0, 0, -160, 154])


def heavy_tails(rng, n, d):
    return rng.standard_cauchy((n, d))


def line(rng, n, d):
    return np.sort(normal(rng, n, 1), axis=0) * normal(rng, 1, d)


def spikes(rng, n, d):
    """Some rows round by almost half a step in all columns but the first. The rest lie along those
    errors, which makes Cauchy-Schwarz an equality."""
    half_step = 0.4999 / rng.choice([127, 64])
    is_spike = rng.random((n, 1)) < 0.5
    return np.where(np.arange(d) == 0, is_spike, np.where(is_spike, half_step, 1.0))


def corners(rng, n, d):
    """All columns differ by the same amount or none, which makes Hölder's bound an equality."""
    return rng.choice([-1, 1], (n, d)) * rng.random()


def nearly_parallel(rng, n, d):
    return normal(rng, 1, d) * (1 + 10.0 ** rng.integers(-16, -4) * normal(rng, n, d))


def underflowing(rng, n, d):
    """The squares or the cubes of these are denormal."""
    return normal(rng, n, d) * 10.0 ** rng.choice([-160, -106])


def tiny_beside_plain(rng, n, d):
    """Like the probabilities of naive Bayes: rows that differ only in values near 0."""
    is_tiny = rng.random(d) < 0.6
    return np.where(is_tiny, 10.0 ** rng.uniform(-320, -100, (n, d)), rng.integers(0, 2, (n, d)))


def denormal_in_float32(rng, n, d):
    return normal(rng, n, d) * 1e-42


def far_strays(rng, n, d):
    """A few rows so far out that the others' spread is lost in their rounding."""
    return normal(rng, n, d) * np.where(rng.random((n, 1)) < 0.3, 10.0 ** rng.integers(6, 26), 1)


SHAPES = [
    *[normal, ties, copies, offset, outliers, constant_columns, mixed_magnitudes, far_clusters],
    *[ulps_apart, shell, half_steps, range_ends, mostly_zero, heavy_tails, line, spikes, corners],
    *[nearly_parallel, underflowing, denormal_in_float32, far_strays, nearly_binary, mostly_whole],
    *[tiny_beside_plain, few_counts, unit_texts, growing_texts],
]

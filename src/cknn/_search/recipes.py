"""What the core needs to know about each metric: its formula, and the proxy that filters for it.

The core embeds rows as points, and rules a row out when its point is further from the query's than

    radius = g(worst_distance) * gain + floor + precision * |query's point|_1

in the proxy's norm. With d columns, that loses no row whose *computed* distance is at most
`worst_distance`, because in exact arithmetic

    norms        g is the identity (for sqeuclidean, the root); columns are stretched by w**(1/p)
    Minkowski    |t|_r <= d**max(1/r - 1/p, 0) * |t|_p, by Hölder's inequality
    Mahalanobis  points are U x, where U'U is a little less than VI
    cosine       unit vectors are sqrt(2 * distance) apart, and a zero vector is nearer than that
    Jaccard      the cosine similarity is at least Dice's, 2 J / (1 + J), as sqrt(ab) <= (a + b) / 2
    haversine    a chord is 2 sin(arc / 2)
    Hamming      there are d * distance mismatches, and clamped to [0, 1] each adds at most 1 to L2

and rounding is covered three ways: `tolerance`, a factor of the gain, for the relative error of the
sums; `floor` for terms that underflow; and `precision` for the rounding of the points themselves,
which is relative to their size, itself at most the query's plus the radius.
"""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cknn._core import Formula, Norm, kernels
from cknn._search.terms import Floats, Metric, Rows

EPSILON = 2.0**-53
UNDERFLOW = 2.0**-1000  # what all of a sum's terms can lose is negligible beside this
# Weights and precisions past it are filtered as if they were smaller, so that points stay finite.
LARGEST_STRETCH = 1e100
PLAIN_POWERS = {"euclidean": 2.0, "sqeuclidean": 2.0, "manhattan": 1.0, "chebyshev": math.inf}
NORMS = {2.0: Norm.L2, 1.0: Norm.L1, math.inf: Norm.LMAX}


class Recipe(NamedTuple):
    formula: int
    n_columns: int
    n_axes: int  # of the points
    cycles: int  # to measure one row, roughly
    tolerance: float
    gain: float
    norm: int = Norm.L2
    rooted: bool = False  # whether the formula ends with a square root
    p: float = 2.0
    floor: float = UNDERFLOW**0.5
    precision: float = 0.0
    ceiling: float = 1e300  # on the size of a point's coordinates
    tiny: float = 0.0  # unequal rows can be at 0 only if some value is smaller than this, but not 0
    weights: Floats | None = None  # the formula's w, V or VI
    powers: Floats | None = None
    stretch: Floats | None = None  # a factor for each column, or Mahalanobis's U
    has_proxy: bool = True


def make_recipe(metric: Metric, rows: Rows) -> Recipe:
    name, options, n_columns = metric.name, metric.options, rows.shape[1]
    # A sum of d terms, each a few operations, is within (d + 4) epsilon; a root by `pow` adds up to
    # 745 more. Four times that leaves room for the proxy's own sum.
    tolerance = 1 + 4 * (n_columns + 1024) * EPSILON
    plain = Recipe(Formula.PLAIN, n_columns, n_columns, n_columns // 2 + 2, tolerance, tolerance)
    if name in PLAIN_POWERS:
        recipe = of_power(plain, PLAIN_POWERS[name], None)
        return recipe._replace(rooted=False) if name == "sqeuclidean" else recipe
    if name == "minkowski":
        return of_power(plain, options["p"], options.get("w"))
    if name == "seuclidean":
        recipe = of_power(plain, 2.0, 1 / np.maximum(options["V"], 1e-300))
        return recipe._replace(formula=Formula.STANDARDISED, weights=options["V"])
    if name == "nan_euclidean":
        return of_power(plain, 2.0, None)._replace(formula=Formula.NAN_EUCLIDEAN)
    if name == "mahalanobis":
        return of_mahalanobis(plain, options["VI"])
    if name == "hamming" and isinstance(rows, np.ndarray) and looks_binary(rows):
        return plain._replace(formula=Formula.HAMMING, gain=math.sqrt(n_columns) * tolerance)
    if name == "hamming":
        return plain._replace(formula=Formula.HAMMING, norm=Norm.L1, gain=n_columns * tolerance)
    if name == "haversine":  # differences of angles up to 64 round by 2**-47
        return plain._replace(
            formula=Formula.HAVERSINE, n_axes=3, cycles=200, floor=2.0**-45, tiny=1e-100
        )
    by_angle = {
        "cosine": Formula.COSINE,
        "correlation": Formula.CORRELATION,
        "jaccard": Formula.JACCARD,
    }
    return plain._replace(formula=by_angle[name], floor=tolerance - 1)


def looks_binary(rows: NDArray[Any]) -> bool:
    """A sample is enough, since a wrong guess costs only time."""
    sample = rows[:: len(rows) // 64 + 1]
    return bool(((sample == 0) | (sample == 1)).all())


def of_power(plain: Recipe, p: float, weights: Floats | None) -> Recipe:
    """Minkowski distances. The proxy is the norm that a Gaussian difference is closest to."""
    proxy = 1.0 if p < 2 else 2.0 if p <= 6 else math.inf
    recipe = plain._replace(norm=NORMS[proxy], p=p, rooted=p == 2)
    root = 1.0 if p == math.inf else 1 / p
    lightest = heaviest = 1.0
    with np.errstate(over="ignore", under="ignore"):
        if weights is not None:
            if p != math.inf:
                lightest, heaviest = (
                    weights.min(where=weights > 0, initial=1),
                    weights.max(initial=1),
                )
            stretch = np.minimum(weights ** (1 / p), LARGEST_STRETCH) * (weights > 0)
            stretch[stretch < UNDERFLOW] = 0  # a denormal has lost its precision
            recipe = recipe._replace(
                formula=Formula.WEIGHTED, weights=weights, stretch=stretch, precision=4 * EPSILON
            )
        # Unequal values differ by at least 2**-54 of the larger.
        floor, least_gap = np.power([UNDERFLOW * heaviest, UNDERFLOW / lightest], root).tolist()
    recipe = recipe._replace(
        floor=max(floor, plain.floor), tiny=max(least_gap, UNDERFLOW) * 2.0**54
    )
    if p == proxy:
        return recipe
    tolerance = 1 + (plain.tolerance - 1) * max(root, 1)
    return recipe._replace(
        formula=Formula.MINKOWSKI,
        cycles=20 * plain.n_columns,
        tolerance=tolerance,
        gain=tolerance * plain.n_columns ** max(1 / proxy - root, 0),
        powers=floors_of_powers(p),
    )


@lru_cache(maxsize=8)
def floors_of_powers(p: float) -> Floats:
    """t**p at the bottom of each step of t. The first step also takes everything below it."""
    steps = 1 << kernels.POWER_STEP_BITS
    octave, step = np.divmod(np.arange(kernels.POWER_OCTAVES * steps), steps)
    with np.errstate(over="ignore", under="ignore"):
        floors: Floats = np.ldexp(1 + step / steps, octave - kernels.POWER_OCTAVES // 2) ** p
    floors[0] = 0
    floors[floors < UNDERFLOW] = 0
    return np.minimum(floors, 1e300)


def of_mahalanobis(plain: Recipe, inverse_covariance: Floats) -> Recipe:
    """Scaled to a unit diagonal, VI has entries of at most 1, so that the formula and the
    factorisation each err by at most d**2 epsilon |t|**2: `margin` comes off the diagonal for both.
    A matrix too near singular to spare that gets no proxy."""
    d = plain.n_columns
    symmetric = inverse_covariance / 2 + inverse_covariance.T / 2
    diagonal = np.diag(symmetric)
    used = inverse_covariance.any(axis=0) | inverse_covariance.any(axis=1)
    scale = np.sqrt(np.where(diagonal > 0, diagonal, 1))
    unit = symmetric / scale / scale[:, None] + np.diag(~used)
    smallest = np.linalg.eigvalsh(unit)[0]
    if smallest < -1e-6 * d:  # a pseudo-inverse in float32 is off by about this much
        raise ValueError(
            "VI must be positive semi-definite: some squared distances would be negative"
        )
    largest_entry = max(np.abs(inverse_covariance / scale / scale[:, None]).max(), 1)
    margin = 8 * (d + 2) ** 2 * EPSILON * largest_entry
    recipe = plain._replace(
        formula=Formula.MAHALANOBIS,
        rooted=True,
        cycles=d * d // 2 + 2,
        weights=np.ascontiguousarray(inverse_covariance).ravel(),
        tiny=1e-100,
        floor=1e-100,
        has_proxy=smallest > 4 * margin and scale.min() > 1e-40 and scale.max() < 1e40,
    )
    if not recipe.has_proxy:
        return recipe
    upper = np.linalg.cholesky(unit - margin * np.eye(d)).T * (scale * used)
    return recipe._replace(
        stretch=np.ascontiguousarray(upper).ravel(),
        precision=8 * (d + 2) ** 1.5 * EPSILON / math.sqrt(smallest),
        ceiling=1e100,
    )


def for_points_in(recipe: Recipe, dtype: "np.dtype[Any]") -> Recipe:
    """The recipe for an index that stores embedded points in this type."""
    if recipe.formula != Formula.PLAIN and dtype == np.float32:
        recipe = recipe._replace(
            precision=recipe.precision + 2.0**-23, floor=max(recipe.floor, 1e-36), ceiling=1e38
        )
    return recipe._replace(gain=recipe.gain * (1 + recipe.precision * recipe.n_axes))

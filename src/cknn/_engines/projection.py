"""Finding the leading principal axes of wide rows, and deciding how many are worth having.

The axes come from subspace iteration on a sample. They need not be accurate, since the bound in
`_core/structures/projection.pxi` holds for any axes that lengthen no vector.
"""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cknn._core import kernels
from cknn._data.rows import Rows
from cknn._engines.base import Space
from cknn._threads import run_range
from cknn._types import Request

Singles: TypeAlias = NDArray[np.float32]

SAMPLED_ROWS = 1024
SAMPLED_QUERIES = 32
ITERATIONS = 2
MOST_AXES = 64
TEST_COLUMNS = 16  # The kernel's test of a row costs as much as so many columns.
STRIP_EXPONENT = 0.65  # If a share of the rows pass, about share ** 0.65 of the strips hold one.
PROJECTING_QUERIES = 2  # Projecting the rows on one axis costs as much as scanning for so many.
WORTHWHILE_COST = 0.8  # The two stages must cost less than this share of the plain scan.
# The costs here were fitted to searches for this share of the rows, by taking each query's second
# nearest sampled row for its threshold. A later one shows how the threshold grows with the share.
FITTED_SHARE, NEAR_RANK, FAR_RANK = 1 / 4000, 2, 16
BOXED_COLUMNS, BOXED_SHARE = 6, 0.05  # If so few columns pass under this share, boxes will do.


class Reach(NamedTuple):
    """How far a request looks."""

    share: float | None  # of the rows, that its K is
    squared_radius: float  # between sampled points


def find_projection(
    space: Space, request: Request, queries: Rows, n_queries: float, n_jobs: int | None
) -> "kernels.Projection | None":
    """A projection that would speed up the search for so many requests like this, if any would."""
    points = sample_of(space.rows, SAMPLED_ROWS, space.kernel)
    queries = queries.take(slice(None, None, queries.shape[0] // (8 * SAMPLED_QUERIES) + 1))
    probes = sample_of(queries, SAMPLED_QUERIES, space.kernel, are_queries=True)
    with np.errstate(all="ignore"):
        mean = points.mean(axis=0)
        points -= mean
        scale = 1 / np.sqrt(np.einsum("ij,ij->", points, points) / len(points))
        sample, targets = padded(points, scale), padded(probes - mean, scale)
    if not (1e-100 < scale < 1e100 and np.abs(targets).max() < 1e9):  # NaN fails too
        return None

    axes = sample[:: len(sample) // MOST_AXES][: width_for(most_axes(space))].astype(np.float64)
    for _ in range(ITERATIONS):
        along = multiply(sample, axes.T, n_jobs)
        axes = np.ascontiguousarray(multiply(sample.T, along, n_jobs).T, np.float64)
        kernels.orthonormalise(axes)
    radius = np.inf if request.radius is None else float(np.max(request.radius))
    reach = Reach(
        request.k and request.k / space.n_rows, space.kernel.reduced(radius) * float(scale) ** 2
    )
    n_axes = best_count(sample, targets, axes, most_axes(space), reach, n_queries, n_jobs)
    return None if n_axes is None else projection_on(axes[: n_axes - 1], mean, scale, space.kernel)


def projection_on(
    axes: NDArray[np.float64], mean: NDArray[np.float64], scale: float, kernel: "kernels.Metric"
) -> "kernels.Projection | None":
    """None unless the axes lengthen no vector, which is what the bound rests on."""
    basis = np.zeros((width_for(len(axes) + 1), width_for(axes.shape[1])), np.float32)
    basis[: len(axes), : axes.shape[1]] = axes * (1 - 2.0**-16)  # room for rounding to float32
    if not kernels.largest_stretch(basis.astype(np.float64)) < 1 - 2.0**-20:
        return None
    return kernels.Projection(kernel, mean, scale, basis.T[: kernel.n_axes].copy(), len(axes) + 1)


def most_axes(space: Space) -> int:
    """Each axis costs a byte for each row, so rows that are themselves bytes can afford fewer."""
    n_columns = space.kernel.n_axes
    room = n_columns // 5 - 4 if space.rows.dtype.itemsize == 1 else n_columns // 3
    return min(room, MOST_AXES) // 4 * 4


def best_count(
    sample: Singles,
    targets: Singles,
    axes: NDArray[np.float64],
    most: int,
    reach: Reach,
    n_queries: float,
    n_jobs: int | None,
) -> int | None:
    """Try out each number of axes, at the thresholds that the request would have. A request that
    looks far counts as a usual one, since the index must serve later ones too."""
    sizes, target_sizes = (np.einsum("ij,ij->i", side, side) for side in (sample, targets))
    both = sizes[:, None] + target_sizes
    squares = both - 2 * multiply(sample, targets.T, n_jobs)
    # Not the nearest, since a query may be one of the sampled rows.
    near, far = np.sort(squares, axis=0)[[NEAR_RANK - 1, FAR_RANK - 1]]
    growth = float(np.mean(near.clip(0) / far.clip(1e-30)))
    steps = np.log(min((reach.share or 1) / FITTED_SHARE, 1)) / np.log(NEAR_RANK / FAR_RANK)
    asked = np.minimum(near * growth**steps, min(reach.squared_radius, 1e30))

    def share_passing(points: Singles, probes: Singles, thresholds: Singles = asked) -> float:
        rest = np.sqrt(np.maximum(sizes - np.einsum("ij,ij->i", points, points), 0))
        probe_rest = np.sqrt(np.maximum(target_sizes - np.einsum("ij,ij->i", probes, probes), 0))
        products = multiply(points, probes.T, 1) + np.outer(rest, probe_rest)
        return float(np.mean(both - 2 * products <= thresholds))

    widest = np.argsort(np.einsum("ij,ij->j", sample, sample))[-BOXED_COLUMNS:]
    if share_passing(sample[:, widest], targets[:, widest], near) < BOXED_SHARE:
        return None
    points, probes = (multiply(side, axes.T, n_jobs) for side in (sample, targets))
    costs = {
        count: (count + TEST_COLUMNS) / (sample.shape[1] + TEST_COLUMNS)
        + count * PROJECTING_QUERIES / n_queries
        + share_passing(points[:, : count - 1], probes[:, : count - 1]) ** STRIP_EXPONENT
        for count in {most, *range(kernels.AXIS_MULTIPLE, most, kernels.AXIS_MULTIPLE)}
    }
    best = min(costs, key=costs.__getitem__)
    return best if costs[best] < WORTHWHILE_COST else None


def sample_of(
    rows: Rows, count: int, kernel: "kernels.Metric", are_queries: bool = False
) -> NDArray[np.float64]:
    """Multiples of the golden ratio spread evenly, and fall in step with no pattern in the rows."""
    places = np.sort(np.arange(count) * 0.6180339887498949 % 1)
    numbers = (places * rows.shape[0]).astype(np.int64)
    return kernels.points_of(
        rows.take(numbers).readable().matrix, kernel, np.arange(count), are_queries
    )


def width_for(n_axes: int) -> int:
    return -(-n_axes // kernels.AXIS_MULTIPLE) * kernels.AXIS_MULTIPLE


def padded(points: NDArray[np.float64], scale: float) -> Singles:
    scaled = np.zeros((len(points), -(-points.shape[1] // 8) * 8), np.float32)
    np.multiply(points, scale, out=scaled[:, : points.shape[1]], casting="same_kind")
    return scaled


def multiply(left: Singles, right: NDArray[np.floating], n_jobs: int | None) -> Singles:
    columns = np.ascontiguousarray(right, np.float32)
    product = np.empty((len(left), columns.shape[1]), np.float32)
    run_range(
        lambda first, last, _: kernels.multiply(left, columns, product, first, last),
        len(left) // 8,
        columns.size / 2,
        n_jobs,
    )
    return product

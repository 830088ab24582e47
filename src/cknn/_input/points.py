"""Checks for the tree classes, whose points and radii may come in arrays of any shape."""

import math

import numpy as np

from cknn._data.values import MOST_ROWS
from cknn._errors import ParameterError
from cknn._input.alignment import check_same_names
from cknn._input.containers import (
    ARROW,
    Names,
    as_names,
    column_names,
    container_for,
    headers_of,
    is_pandas,
    is_sparse,
    unmasked,
)
from cknn._input.parameters import check_radii, refuse
from cknn._input.tables import USUAL_TYPES, as_array
from cknn._types import Array, Data, Floats, Integers, Mask

NOTHING = -5e-324  # Every negative radius holds no row, so they can all be searched as this one.


def as_points(values: Data, name: str) -> Array:
    """Real numbers. They keep their type if the core can read it."""
    if container_for(type(values)) is ARROW:  # It may also hold a pandas index.
        values = values.select(headers_of(values))
    points = values if type(values) is np.ndarray else np.asarray(unmasked(values))
    if points.dtype not in USUAL_TYPES:
        if points.dtype.kind == "c":
            raise TypeError(f"A tree does not work with complex data, which {name} holds.")
        if is_sparse(values):
            raise TypeError(f"{name} is sparse. Pass {name}.toarray(), or use cknn.KDTree.")
        if points.dtype.names:
            raise TypeError(
                f"{name} is a structured array, with fields {points.dtype.names}. Choose those "
                "that are coordinates, as in np.column_stack([points['x'], points['y']])."
            )
        holds_vectors = points.ndim == 1 and len(points) and np.ndim(points[0])
        if points.dtype == object and (holds_vectors or headers_of(values) is not None):
            return as_points(as_array(values, name), name)
        if points.dtype.kind in "Mm":  # As in SciPy they count their unit, but NaT is a gap.
            counts, is_gap = points.astype(np.int64), np.isnat(points)
            return np.where(is_gap, np.nan, counts) if is_gap.any() else counts
        points = points.astype(np.float64)
    return points


def finite_points(values: Data, name: str) -> Array:
    points = as_points(values, name)
    if not np.isfinite(points).all():
        at = np.argwhere(~np.isfinite(points))[0].tolist()
        place = f"{name}{at}" if at else name
        raise ValueError(f"{name} must be finite, but {place} is {points[tuple(at)]}.") from None
    return points


def axis_names(points: Data) -> Names | None:
    """A table's column names. A row taken from a pandas frame has them as its index."""
    is_row = is_pandas(points) and points.ndim == 1
    return as_names(points.index.tolist()) if is_row else column_names(points)


def check_axis_order(name: str, given: Names | None, fitted: Names | None) -> None:
    """Refuse the tree's own column names in another order. As in SciPy, others go by position."""
    if given is not None and fitted is not None and set(given.tolist()) == set(fitted.tolist()):
        check_same_names(name, given, fitted)


def check_boxsize(boxsize: Data, points: Array) -> Floats:
    """A size for each axis, where 0 or infinity means that it does not wrap. A point may lie on the
    far face, which is where wrapping rounds a tiny negative value to."""
    sizes, n_axes = as_points(boxsize, "boxsize"), points.shape[1]
    if sizes.shape not in ((), (1,), (n_axes,)) or not (sizes >= 0).all():
        refuse("boxsize", f"a size of at least 0, or one for each of the {n_axes} axes", boxsize)
    sizes = np.full(n_axes, sizes, np.float64)
    if (is_outside := _is_outside(points, sizes)).any() and (is_outside & (points != sizes)).any():
        row, axis = np.argwhere(is_outside & (points != sizes))[0].tolist()
        raise ValueError(
            f"data[{row}, {axis}] is {points[row, axis]}, outside the periodic box, which runs "
            f"from 0 to {sizes[axis]}. Wrap the points into it first, with numpy.mod."
        )
    return sizes


def _is_outside(points: Array, boxsize: Floats) -> Mask:
    if points.size and 0 <= points.min() <= points.max() < boxsize.min():  # the quick, usual case
        return np.zeros(1, dtype=bool)
    is_outside: Mask = ((points < 0) | (points >= boxsize)) & (boxsize > 0) & (boxsize < np.inf)
    return is_outside


def wrapped(points: Array, boxsize: Floats) -> Array:
    """Each point's image in the box."""
    if (is_outside := _is_outside(points, boxsize)).any():
        points = finite_points(points, "x").astype(np.float64)
        np.mod(points, boxsize, out=points, where=is_outside)
        points[is_outside & (points == boxsize)] = 0  # a tiny negative value rounds up to the size
    return points


def check_ranks(k: Data) -> tuple[int, Integers | None]:
    """How many neighbours to find and, if `k` is a list of ranks, which of them to report."""
    if type(k) is int and 1 <= k <= MOST_ROWS:
        return k, None
    ranks = np.asarray(k)  # An integer too large for NumPy becomes an object, and is refused.
    is_numbers = ranks.dtype.kind in "iuf" and ranks.ndim <= 1 and ranks.size
    if not is_numbers or not ((ranks >= 1) & (ranks <= MOST_ROWS) & (ranks == ranks.round())).all():
        refuse("k", f"an integer or a sequence of integers, from 1 to {MOST_ROWS:,}", k)
    return int(ranks.max()), ranks.astype(np.int64) - 1 if ranks.ndim else None


def broadcast_radii(r: Data, shape: tuple[int, ...], is_signed: bool = False) -> float | Floats:
    """One radius, or one for each query, where those came in an array of this shape."""
    if type(r) is not float and np.ndim(r):
        try:
            r = np.broadcast_to(unmasked(r), shape).ravel()
        except ValueError:
            raise ParameterError(
                f"r has shape {np.shape(r)}, which does not broadcast to the queries' {shape}."
            ) from None
    radii = check_radii(r, math.prod(shape), is_signed=True)
    return radii if is_signed else np.maximum(radii, NOTHING)


def listed_radii(r: Data, is_signed: bool = False) -> Floats:
    if np.ndim(r) > 1:
        raise ValueError(f"r must be one radius or a list of them, but has shape {np.shape(r)}.")
    return np.atleast_1d(broadcast_radii(r, np.shape(r), is_signed))


def check_pair_weights(weights: tuple[Data, ...], *sizes: int) -> tuple[Floats | None, ...]:
    """Each of two trees' weights, which may be negative, or None."""
    checked = []
    for given, size in zip(weights, sizes, strict=True):
        array = None if given is None else finite_points(given, "weights").astype(np.float64)
        if array is not None and array.shape != (size,):
            raise ValueError(
                f"weights must hold one number for each of a tree's {size} points, "
                f"but has shape {array.shape}."
            )
        checked.append(array)
    return tuple(checked)

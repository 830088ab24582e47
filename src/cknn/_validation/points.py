"""Checks for the tree classes, whose points and radii may come in arrays of any shape."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cknn._errors import ParameterError
from cknn._types import Floats, Integers
from cknn._validation.alignment import check_same_names
from cknn._validation.parameters import check_radii, refuse
from cknn._validation.schema import USUAL_TYPES
from cknn._validation.tables import (
    Names,
    as_names,
    as_rows,
    column_names,
    headers_of,
    is_pandas,
    is_sparse,
    unmasked,
)


def as_points(values: Any, name: str) -> NDArray[Any]:
    """Real numbers. They keep their type if the core can read it."""
    if hasattr(type(values), "column_names"):  # an Arrow table, which may also hold a pandas index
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
            return as_points(as_rows(values, name)[0], name)
        if points.dtype.kind in "Mm":  # counts of their unit, as in SciPy, but NaT is a gap
            counts, is_gap = points.astype(np.int64), np.isnat(points)
            return np.where(is_gap, np.nan, counts) if is_gap.any() else counts
        points = points.astype(np.float64)
    return points


def finite_points(values: Any, name: str) -> NDArray[Any]:
    points = as_points(values, name)
    for at in np.argwhere(~np.isfinite(points))[:1].tolist():
        place = f"{name}{at}" if at else name
        raise ValueError(f"{name} must be finite, but {place} is {points[tuple(at)]}.") from None
    return points


def axis_names(points: Any) -> Names | None:
    """A table's column names. A row taken from a pandas frame has them as its index."""
    is_row = is_pandas(points) and points.ndim == 1
    return as_names(points.index.tolist()) if is_row else column_names(points)


def check_axis_order(name: str, given: Names | None, fitted: Names | None) -> None:
    """Refuse the tree's own column names in another order. As in SciPy, others go by position."""
    if given is not None and fitted is not None and set(given.tolist()) == set(fitted.tolist()):
        check_same_names(name, given, fitted)


def check_boxsize(boxsize: Any, points: NDArray[Any]) -> Floats:
    """A size for each axis, where 0 means that it does not wrap."""
    sizes, n_axes = finite_points(boxsize, "boxsize"), points.shape[1]
    if sizes.shape not in ((), (1,), (n_axes,)) or (sizes < 0).any():
        refuse("boxsize", f"a size of at least 0, or one for each of the {n_axes} axes", boxsize)
    sizes = np.full(n_axes, sizes, np.float64)
    if (is_outside := _is_outside(points, sizes)).any():
        row, axis = np.argwhere(is_outside)[0].tolist()
        raise ValueError(
            f"data[{row}, {axis}] is {points[row, axis]}, outside the periodic box, which runs "
            f"from 0 to just below {sizes[axis]}. Wrap the points into it first."
        )
    return sizes


def _is_outside(points: NDArray[Any], boxsize: Floats) -> NDArray[np.bool_]:
    if points.size and 0 <= points.min() <= points.max() < boxsize.min():  # the quick, usual case
        return np.zeros(1, dtype=bool)
    is_outside: NDArray[np.bool_] = ((points < 0) | (points >= boxsize)) & (boxsize > 0)
    return is_outside


def wrapped(points: NDArray[Any], boxsize: Floats) -> NDArray[Any]:
    """Each point's image in the box."""
    if (is_outside := _is_outside(points, boxsize)).any():
        points = finite_points(points, "x").astype(np.float64)
        np.mod(points, boxsize, out=points, where=is_outside)
        points[is_outside & (points == boxsize)] = 0  # a tiny negative value rounds up to the size
    return points


def check_ranks(k: Any) -> tuple[int, Integers | None]:
    """How many neighbours to find and, if `k` is a list of ranks, which of them to report."""
    if type(k) is int and k >= 1:
        return k, None
    ranks = np.asarray(k)
    is_numbers = ranks.dtype.kind in "iuf" and ranks.ndim <= 1 and ranks.size
    if not is_numbers or not (np.isfinite(ranks) & (ranks >= 1) & (ranks == ranks.round())).all():
        refuse("k", "an integer or a sequence of integers, of at least 1", k)
    return int(ranks.max()), ranks.astype(np.int64) - 1 if ranks.ndim else None


def broadcast_radii(r: Any, shape: tuple[int, ...], is_signed: bool = False) -> Floats:
    """A radius for each query, where those came in an array of this shape."""
    if type(r) is not float and np.ndim(r):
        try:
            r = np.broadcast_to(unmasked(r), shape).ravel()
        except ValueError:
            raise ParameterError(
                f"r has shape {np.shape(r)}, which does not broadcast to the queries' {shape}."
            ) from None
    return check_radii(r, math.prod(shape), is_signed)


def listed_radii(r: Any, is_signed: bool = False) -> Floats:
    if np.ndim(r) > 1:
        raise ValueError(f"r must be one radius or a list of them, but has shape {np.shape(r)}.")
    return check_radii(r, np.size(r), is_signed)


def check_pair_weights(weights: tuple[Any, ...], *sizes: int) -> tuple[Floats | None, ...]:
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

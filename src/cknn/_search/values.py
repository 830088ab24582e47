"""Errors for values that have no answer. The core finds them as it reads; this explains them."""

import math

import numpy as np

from cknn._core import Formula
from cknn._search.recipes import Recipe
from cknn._search.terms import Floats, Integers, Neighbors, Rows

MOST_ROWS = 2**30 - 1  # indexes number rows with 32 bits, and need room to add two such numbers
MOST_DENSE_COLUMNS = 2**22  # the scan's sums of bytes have 32 bits
CHECKED_VALUES = 1 << 18  # at a time, so that checks need little memory


def check_size(rows: Rows) -> None:
    n_rows, n_columns = rows.shape
    if n_rows > MOST_ROWS:
        raise ValueError(
            f"X has {n_rows:,} rows, and one model holds at most {MOST_ROWS:,}. "
            "cknn.dask can spread more over shards."
        )
    if isinstance(rows, np.ndarray) and n_columns > MOST_DENSE_COLUMNS:
        raise ValueError(
            f"X has {n_columns:,} columns, and dense rows may have at most {MOST_DENSE_COLUMNS:,}. "
            "Sparse rows may have more."
        )


def check_finite(rows: Rows, name: str, first_number: int) -> None:
    """For rows that the core does not survey."""
    if rows.dtype.kind != "f":
        return
    if not isinstance(rows, np.ndarray):
        for entry in np.flatnonzero(~np.isfinite(rows.data)):
            number = int(np.searchsorted(rows.indptr, entry, "right")) - 1
            raise unusable_row(name, first_number, rows, number)
        return
    step = max(CHECKED_VALUES // rows.shape[1], 1)
    for first in range(0, len(rows), step):
        for number in np.flatnonzero(~np.isfinite(rows[first : first + step]).all(axis=1)).tolist():
            raise unusable_row(name, first_number, rows, first + number)


def unusable_row(
    name: str, first_number: int, rows: Rows, number: int, formula: int | None = None
) -> ValueError:
    """Why `rows[number]` was refused. These rows start at `first_number` in X or the queries."""
    place = f"row {first_number + number} of {name}"
    if isinstance(rows, np.ndarray):
        row, columns = rows[number].astype(np.float64), range(rows.shape[1])
    else:
        entries = slice(*rows.indptr[number : number + 2])
        row, columns = rows.data[entries].astype(np.float64), rows.indices[entries]
    if np.isinf(row).any():
        column = columns[np.isinf(row).argmax()]
        return ValueError(f"Input contains infinity: {place}, column {column}.")
    if np.isnan(row).any():
        return ValueError(
            f"Input contains NaN: {place}, column {columns[np.isnan(row).argmax()]}. "
            "Fill in or drop missing values, or use metric='nan_euclidean'."
        )
    if formula == Formula.HAVERSINE:
        return ValueError(
            "The haversine metric needs radians, in the column order (latitude, longitude), but "
            f"{place} is ({row[0]:g}, {row[1]:g}). A latitude lies within pi/2 of 0, and a "
            "longitude within 64. If these are degrees, convert them with numpy.radians."
        )
    return ValueError(
        f"The length of {place} is outside the range that this metric can square and multiply in "
        f"float64 (1e-75 to 1e75, or exactly 0); its largest value is {np.abs(row).max():g}. "
        "Rescale the rows."
    )


def check_enough_stored(found: Neighbors, numbers: Integers, k: int) -> None:
    """A sparse graph of distances is the one input that can run short of rows."""
    counts = np.diff(found.offsets)
    for short in np.flatnonzero(counts < k):
        raise ValueError(
            f"{k} neighbors per samples are required, but precomputed row {numbers[short]} "
            f"stores only {counts[short]} that can be used. "
            "Lower n_neighbors, or compute the graph with more."
        )


def check_extremes(
    found: Neighbors, numbers: Integers, queries: Rows, rows: Rows, recipe: Recipe
) -> None:
    """Refuse a distance that overflowed, or that vanished between unequal rows.

    `numbers` are the rows of `queries` that `found` answers.
    """
    doubtful = np.flatnonzero((found.distances == 0) | (found.distances == math.inf))
    owners = numbers[np.searchsorted(found.offsets, doubtful, side="right") - 1]
    step = CHECKED_VALUES // min(recipe.n_columns, 2**10)
    for first in range(0, len(doubtful), step):
        entries, query_numbers = doubtful[first : first + step], owners[first : first + step]
        row_numbers = found.indices[entries]
        gaps = widest_gaps(queries[query_numbers], rows[row_numbers], recipe)
        overflowed = (found.distances[entries] > 0) & (gaps >= 0)
        vanished = (found.distances[entries] == 0) & (gaps > 0) & (gaps < recipe.tiny)
        for wrong, verb in ((overflowed, "overflows"), (vanished, "underflows to 0")):
            if wrong.any():
                at = wrong.argmax()
                raise ValueError(
                    f"The distance from query {query_numbers[at]} to row {row_numbers[at]} of X "
                    f"{verb}: their values differ by up to {gaps[at]:g}, which takes this metric "
                    "outside the range of float64. Rescale the data."
                )


def widest_gaps(queries: Rows, rows: Rows, recipe: Recipe) -> Floats:
    """For each pair, the largest difference in a column that counts, or -1 if there is none."""
    counts = None
    if recipe.weights is not None:
        counts = (recipe.weights != 0).reshape(-1, recipe.n_columns).any(axis=0)
    if not isinstance(rows, np.ndarray):
        gaps = abs(rows.astype(np.float64) - type(rows)(queries.astype(np.float64)))
        if counts is not None:
            gaps.data[~counts[gaps.indices]] = 0
        return np.asarray(gaps.max(axis=1).toarray().ravel())
    queries = queries if isinstance(queries, np.ndarray) else queries.toarray()
    with np.errstate(over="ignore"):
        gaps = np.abs(rows.astype(np.float64) - queries.astype(np.float64))
    return np.asarray(
        np.fmax.reduce(gaps if counts is None else gaps[:, counts], axis=1, initial=-1)
    )

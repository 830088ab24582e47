"""Checks of single parameters. Each returns the value in the form that the code below uses."""

from collections.abc import Callable, Iterator, Set
from numbers import Integral, Real
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cknn._errors import InvalidDataError, ParameterError
from cknn._input.containers import unmasked
from cknn._input.tables import is_missing, plain_booleans
from cknn._types import Data, Floats, SearchOptions

Weights: TypeAlias = str | Callable[[Any], Any] | None


class InvalidEntryError(InvalidDataError, ParameterError):
    """A parameter that has a number for each row, query or column has a wrong one."""


def refuse(name: str, wanted: str, value: object) -> NoReturn:
    raise ParameterError(f"{name} must be {wanted}, not {value!r}.")


def is_integer(value: object) -> bool:
    return type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))


def is_number(value: object) -> bool:
    return type(value) is float or (isinstance(value, Real) and not isinstance(value, bool))


def check_count(name: str, value: Any) -> int:
    if not (type(value) is int or is_integer(value)) or value < 1:
        refuse(name, "an integer of at least 1", value)
    return int(value)


def check_flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        refuse(name, "True or False", value)
    return bool(value)


def check_choice(name: str, value: object, *choices: str) -> str:
    if not isinstance(value, str) or value not in choices:
        refuse(name, " or ".join(map(repr, choices)), value)
    return value


def check_marker(marker: Any) -> float:
    """The number that marks a gap. None and pandas' NA stand for NaN."""
    if is_number(marker):
        return float(marker)
    if np.ndim(marker) or not is_missing(marker):
        refuse("missing_values", "a number or NaN", marker)
    return np.nan


def check_weights(weights: Weights) -> Weights:
    if weights is None or callable(weights):
        return "uniform" if weights is None else weights
    if not isinstance(weights, str) or weights not in ("uniform", "distance"):
        refuse("weights", "'uniform', 'distance' or a function of the distances", weights)
    return weights


def check_options(n_jobs: Any, verify: Any, progress: Any) -> SearchOptions:
    if n_jobs is not None and (not is_integer(n_jobs) or n_jobs == 0):
        refuse("n_jobs", "None or an integer other than 0", n_jobs)
    if isinstance(verify, bool | np.bool_):
        verify = np.iinfo(np.int64).max if verify else 0
    elif not (verify == "auto" if isinstance(verify, str) else is_integer(verify) and verify >= 0):
        refuse("verify", "'auto', True, False or a number of queries", verify)
    if not (callable(progress) or isinstance(progress, bool | np.bool_ | None)):
        refuse("progress", "True, False or a function of (done, total)", progress)
    return SearchOptions(
        None if n_jobs is None else int(n_jobs),
        "auto" if isinstance(verify, str) else int(verify),
        progress if callable(progress) else bool(progress),
    )


def check_radius(radius: Any, is_signed: bool = False, name: str = "radius") -> float:
    if not is_number(radius) or not (radius >= 0 or (is_signed and radius < 0)):
        refuse(name, "a number" if is_signed else "a number of at least 0", radius)
    return float(radius)


def check_radii(radius: Data, n_queries: int, is_signed: bool = False) -> float | Floats:
    """One radius for all queries, or one for each."""
    if type(radius) is float:
        return check_radius(radius, is_signed)
    if np.ndim(radius) == 0:
        return check_radius(np.asarray(unmasked(radius)).item(), is_signed)
    if not is_signed:
        return check_non_negative("radius", radius, n_queries, "query", allow_infinity=True)
    radii = one_for_each("radius", radius, n_queries, "query")
    if np.isnan(radii).any():
        at = int(np.isnan(radii).argmax())
        raise InvalidEntryError("radius must be a number, but is nan for query {query}.", query=at)
    return radii


def one_for_each(name: str, values: Data, length: int, unit: str) -> Floats:
    """A private copy of one number for each `unit`."""
    try:
        array = np.array(unmasked(values), dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ParameterError(f"{name} must hold numbers: {error}") from None
    if array.shape != (length,):
        raise ParameterError(
            f"{name} must hold one number for each {unit}, {length} in all, "
            f"but has shape {array.shape}."
        )
    return array


def check_non_negative(
    name: str, values: Data, length: int, unit: str, allow_infinity: bool = False
) -> Floats:
    array = one_for_each(name, values, length, unit)
    valid = (array >= 0) & (allow_infinity or array < np.inf)
    if not valid.all():
        at = valid.argmin()
        wanted = "at least 0" if allow_infinity else "finite and at least 0"
        template = f"{name} must be {wanted}, but is {array[at]} for {unit} {{{unit}}}."
        raise InvalidEntryError(template, **{unit: int(at)})
    return array


def check_row_weights(name: str, values: Data, n_rows: int) -> Floats | None:
    if values is None:
        return None
    weights = check_non_negative(name, values, n_rows, "row")
    if not weights.any():
        raise ValueError(f"{name} is zero for every row.")
    return weights


def check_mask(mask: Data, n_rows: int) -> NDArray[np.bool_]:
    array = np.asarray(unmasked(mask))
    if array.dtype != np.bool_ or array.shape != (n_rows,):
        raise ParameterError(
            f"mask must hold True or False for each of the {n_rows} training rows, "
            f"but holds {array.dtype} in shape {array.shape}."
        )
    return plain_booleans(np.ascontiguousarray(array))


def check_row_numbers(rows: Data) -> NDArray[np.int64]:
    """The distinct numbers among one or several, in ascending order."""
    array = np.asarray(list(rows) if isinstance(rows, Set | Iterator) else unmasked(rows))
    if array.dtype == np.bool_:
        raise ParameterError(
            "rows must hold row numbers. For a mask of the rows that the model now has, pass "
            "model.row_numbers_[mask]."
        )
    if array.size and array.dtype.kind not in "iu":
        raise ParameterError(f"rows must hold row numbers, as integers, but holds {array.dtype}.")
    return np.unique(array.astype(np.int64))


def categorical_columns(chosen: Any, n_columns: int, names: Any = None) -> list[int]:
    """The numbers of the columns that the user has chosen by number, by name or with a mask."""
    if chosen is None:
        return []
    if isinstance(chosen, str) or not np.iterable(chosen):
        refuse("categorical", "a list of columns' numbers or names, or a mask", chosen)
    listed, names = list(chosen), [] if names is None else list(names)
    if len(listed) == n_columns and all(isinstance(each, bool | np.bool_) for each in listed):
        return [j for j in range(n_columns) if listed[j]]
    for each in listed:
        if not (-n_columns <= each < n_columns if is_integer(each) else each in names):
            raise ParameterError(f"categorical has {each!r}, which is not a column of X.")
    return [int(each) % n_columns if is_integer(each) else names.index(each) for each in listed]


def check_enough_rows(name: str, k: int, available: int, n_rows: int) -> None:
    if k > available:
        why = "" if available == n_rows else ", less those left out"
        is_masked = available < n_rows - 1 and name == "n_neighbors"
        cure = " Lower it, or pass max_distance=inf to kneighbors, which pads the answer."
        raise ValueError(
            f"{name} = {k} is more than the {available} rows that a query can have as neighbours "
            f"(n_samples = {n_rows}{why}).{cure * is_masked}"
        )

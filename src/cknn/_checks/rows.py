"""From the containers in which people hold rows to an array or CSR matrix that can be searched.

Only shapes and types are checked here. The search checks values in the pass that reads them.
"""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from cknn._search import Rows

# Columns are interleaved this many rows at a time, so that the lines being written stay in cache.
ROWS_PER_STRIPE = 4096
# Up to this many values, copying a data frame twice is faster than taking it apart.
SMALL_FRAME = 1 << 16
# So it is up to this many rows, where a frame takes longer to hand out a column than to copy it.
SHORT_FRAME = 1 << 10
NAMES_SHOWN = 10


def is_sparse(data: object) -> bool:
    sparse = sys.modules.get("scipy.sparse")  # if it was never imported, nothing is sparse
    return sparse is not None and bool(sparse.issparse(data))


def is_pandas(data: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(data, pandas.DataFrame | pandas.Series)


def is_missing(value: Any) -> bool:
    """Whether this is None, NaN, NaT or pandas' NA, which will not say if it equals itself."""
    same = value == value
    return value is None or not (isinstance(same, bool | np.bool_) and same)


def is_searchable(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "fiub" and dtype.itemsize <= 8


def _headers(data: Any) -> list[Any] | None:
    """The column labels of an Arrow, pandas or Polars table."""
    if hasattr(data, "column_names"):
        return list(data.column_names)
    if is_pandas(data) and data.ndim == 2:
        return list(data.columns.tolist())  # many times faster than iterating
    return list(data.columns) if hasattr(data, "shape") and hasattr(data, "columns") else None


def column_names(data: Any) -> NDArray[np.object_] | None:
    """Columns have names if any is a string. Numbers alone may be mere positions."""
    headers = _headers(data)
    if headers and any(isinstance(header, str) for header in headers):
        return np.array([*map(str, headers)], dtype=object)
    return None


def check_same_names(name: str, given: Sequence[str], fitted: Sequence[str]) -> None:
    if given == fitted:
        return
    unseen, missing = sorted(set(given) - set(fitted)), sorted(set(fitted) - set(given))
    if unseen or missing:
        cause = f"new are {unseen[:NAMES_SHOWN]}, and missing are {missing[:NAMES_SHOWN]}"
    else:
        moved = [pair for pair in zip(given, fitted, strict=False) if pair[0] != pair[1]]
        has, wants = ([pair[side] for pair in moved[:NAMES_SHOWN]] for side in (0, 1))
        cause = f"it has {has} where they have {wants}. Put the columns in the same order"
    raise ValueError(
        f"The feature names should match between {name} and the training rows: {cause}."
    )


def as_rows(data: Any, name: str, is_graph: bool = False) -> tuple[Rows, bool]:
    """The rows, and whether they are a copy that nobody else holds."""
    if is_sparse(data):
        check_shape(data.shape, name)
        return _canonical_csr(data, name, is_graph)
    if (headers := _headers(data)) is not None:
        check_shape(data.shape, name)
        return _from_table(data, headers, name)
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"The rows of {name} must all have the same length: {error}") from None
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must hold real numbers.")
    _check_holds_rows(data, array, name)
    check_shape(array.shape, name)
    is_list = isinstance(data, list | tuple)
    if array.dtype.kind in "fiub":  # the search narrows long doubles a block at a time
        if hasattr(data, "filled") and np.ma.is_masked(data):
            return np.where(data.mask, np.nan, array), True
        return array, is_list
    if is_list:  # a single string has turned every number into text
        array = np.array(data, dtype=object)
    columns = [as_numbers(column, f"Column {j} of {name}") for j, column in enumerate(array.T)]
    return interleave(columns), True


def _check_holds_rows(data: Any, array: NDArray[Any], name: str) -> None:
    """Name the cause where NumPy finds too few dimensions, and reshaping would not help."""
    if array.ndim == 0:
        raise ValueError(
            f"{name} must be a table of rows, such as an array, nested lists or a data frame "
            f"in memory, not {type(data).__name__}."
        )
    if array.ndim == 1 and array.size and array.dtype.kind in "OUSV":
        first = array[0]
        if isinstance(first, str | bytes):
            raise ValueError(f"{name} holds text, such as {first!r}: convert it to numbers.")
        if isinstance(first, Mapping | np.void):
            raise ValueError(f"{name} holds records. Pass pandas.DataFrame({name}) instead.")
        if np.ndim(first) == 1:
            raise ValueError(f"{name} is one column that holds rows. Pass numpy.stack({name}).")


def check_shape(shape: tuple[int, ...], name: str) -> None:
    if len(shape) == 1:
        raise ValueError(
            f"{name} must be a table of rows, but has shape {shape}. Reshape your data: "
            "to (1, -1) if it is one row, or to (-1, 1) if it is one column."
        )
    if len(shape) != 2:
        raise ValueError(f"{name} must be a table of rows. Found array with dim {len(shape)}.")
    if shape[1] == 0:
        raise ValueError(
            f"{name} has no columns. Found array with 0 feature(s) (shape={shape}) "
            "while a minimum of 1 is required."
        )


def as_numbers(column: NDArray[Any], name: str) -> NDArray[Any]:
    """One column in a searchable type, with NaN for what is missing. Text is never parsed."""
    if is_searchable(column.dtype):
        return column
    if column.dtype.kind == "f":
        return column.astype(np.float64)
    if column.dtype.kind not in "OUST":
        raise ValueError(f"{name} holds {column.dtype}: convert it to real numbers.")
    values = column.tolist()
    kinds = set(map(type, values))
    if any(issubclass(kind, str | bytes) for kind in kinds):
        row = next(i for i, value in enumerate(values) if isinstance(value, str | bytes))
        raise ValueError(
            f"{name} holds text, such as {values[row]!r} in row {row}: convert it to numbers."
        )
    if not kinds <= {float, int, bool}:
        values = [
            np.nan if np.ndim(value) == 0 and is_missing(value) else value for value in values
        ]
    try:
        return np.fromiter(map(float, values), np.float64, len(values))
    except TypeError as error:
        raise TypeError(f"{name} must hold numbers: {error}") from None


def _from_table(table: Any, headers: list[Any], name: str) -> tuple[Rows, bool]:
    if is_pandas(table):
        dtypes = set(table.dtypes.tolist())
        if all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes):
            is_small = table.size <= SMALL_FRAME or len(table) <= SHORT_FRAME
            if is_small or (len(dtypes) == 1 and _is_one_array(table)):
                return as_rows(table.to_numpy(np.result_type(*dtypes)), name)
        columns = [column for _, column in table.items()]
    elif _is_short_polars_of_one_type(table):
        return as_rows(table.to_numpy(), name)
    else:
        columns = [table[header] for header in headers]
    numbers = [
        as_numbers(np.asarray(column), f"Column {header!r} of {name}")
        for header, column in zip(headers, columns, strict=True)
    ]
    return interleave(numbers), True


def _is_short_polars_of_one_type(table: Any) -> bool:
    polars = sys.modules.get("polars")
    if polars is None or not isinstance(table, polars.DataFrame) or len(table) > SHORT_FRAME:
        return False
    dtype, *others = set(table.dtypes)
    return not others and (dtype.is_float() or dtype.is_integer())


def _is_one_array(frame: Any) -> bool:
    """Only then do two conversions of a pandas frame share memory."""
    head = frame.iloc[:1]
    return np.may_share_memory(head.to_numpy(), head.to_numpy())


def interleave(columns: list[NDArray[Any]], dtype: DTypeLike | None = None) -> NDArray[Any]:
    dtype = dtype or np.result_type(*{column.dtype for column in columns})
    rows = np.empty((len(columns[0]), len(columns)), dtype)
    for start in range(0, len(rows), ROWS_PER_STRIPE):
        stripe = slice(start, start + ROWS_PER_STRIPE)
        for j, column in enumerate(columns):
            rows[stripe, j] = column[stripe]
    return rows


def _canonical_csr(matrix: Any, name: str, is_graph: bool) -> tuple[Rows, bool]:
    if is_graph and matrix.format not in ("csr", "csc", "coo", "lil"):
        raise TypeError(
            f"{name} is a sparse graph in {matrix.format} format, which cannot tell a distance "
            "of 0 from a missing one. Build it as CSR."
        )
    if matrix.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must hold real numbers.")
    private = matrix.format != "csr"
    given = matrix.tocsr()
    # A new matrix over the same arrays: checking caches flags and may trim, and the user's must
    # stay as it is.
    csr = type(given)((given.data, given.indices, given.indptr), shape=given.shape)
    try:
        csr.check_format(full_check=True)
    except ValueError as error:
        raise ValueError(f"{name} is not a valid sparse matrix: {error}") from None
    if not is_searchable(csr.dtype):
        csr, private = csr.astype(np.float64), True
    if not csr.has_canonical_format:
        csr, private = csr if private else csr.copy(), True
        csr.sum_duplicates()
    return csr, private

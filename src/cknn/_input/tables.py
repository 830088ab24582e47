"""From a user's table to rows that can be searched, by a reader for each kind of container.

Only shapes and types are checked here. The search checks values in the pass that reads them.
"""

import math
from collections.abc import Callable, Mapping, Sized
from importlib.util import find_spec
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import DTypeLike

from cknn._data.rows import DenseRows, Rows, SparseRows
from cknn._errors import InvalidDataError, ShapeError
from cknn._input import containers
from cknn._input.containers import (
    Names,
    RowLabels,
    as_names,
    columns_of,
    container_for,
    headers_of,
    unmasked,
)
from cknn._types import Array, Data

USUAL_TYPES = frozenset(map(np.dtype, "?bBhHiIlLqQefd"))  # All of these are searched as they are.
# Columns are interleaved this many rows at a time, so that the lines being written stay in cache.
ROWS_PER_STRIPE = 4096
# Up to this many values, copying a data frame twice is faster than taking it apart.
SMALL_FRAME = 1 << 16
# So it is up to this many rows, where a frame takes longer to hand out a column than to copy it.
SHORT_FRAME = 1 << 10
OR_MIXED = "For a table of mixed columns, use metric='mixed'."
# A metric's own step in reading a table, which gets the user's table and the rows made of it.
Adapter: TypeAlias = Callable[[Data, Rows], Rows]


class Table(NamedTuple):
    """Rows, and what their container said of them."""

    rows: Rows
    is_private: bool = False  # whether they are a copy that nobody else holds
    may_round: bool = True  # False if no value can be an integer that float64 cannot hold
    names: Names | None = None
    row_labels: RowLabels = None


class Manner(NamedTuple):
    """What the metric asks of a reader."""

    is_graph: bool = False  # whether a sparse matrix holds distances, so that its zeros count
    keeps_sparse: bool = False  # whether a pandas frame of sparse columns stays sparse
    read_series: Callable[[Data, str], Table] | None = None  # the reader, if the rows are series


PLAINLY, AS_GRAPH, KEEPING_SPARSE = Manner(), Manner(is_graph=True), Manner(keeps_sparse=True)


def read(data: Data, name: str, manner: Manner = PLAINLY) -> Table:
    if manner.read_series is not None:
        return manner.read_series(data, name)
    return READERS.get(container_for(type(data)), _read_other)(data, name, manner)


def as_array(data: Data, name: str) -> Array:
    return read(data, name).rows.to_dense()


def is_missing(value: Any) -> bool:
    """Whether this is None, NaN, NaT or pandas' NA, which will not say if it equals itself."""
    same = value == value
    return value is None or not (isinstance(same, bool | np.bool_) and same)


def is_searchable(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "fiub" and dtype.itemsize <= 8


def plain_booleans(array: Array) -> Array:
    """NumPy takes any byte but 0 as True, while code that reads the bytes needs it to be 1."""
    if array.dtype == np.bool_ and array.view(np.uint8).max(initial=0) > 1:
        return np.asarray(array.view(np.uint8) != 0)
    return array


def _read_array(array: Array, name: str, manner: Manner) -> Table:
    if array.ndim == 2 and array.shape[1] and (dtype := array.dtype) in USUAL_TYPES:
        return Table(DenseRows(array), False, dtype.kind != "f" and dtype.itemsize == 8)
    return _read_other(array, name, manner)


def _read_other(data: Data, name: str, manner: Manner) -> Table:
    container = container_for(type(data))
    if (headers := container.headers(data)) is not None:
        return _read_columns(data, headers, name)
    is_list, filled = container is containers.LISTS, container.unmasked(data)
    try:
        array = np.asarray(filled)
        if is_list and _vectors(array) is not None:  # NumPy 1.23 only warns of this
            raise ValueError("they are ragged.")
    except ValueError as error:
        raise ValueError(f"The rows of {name} must all have the same length: {error}") from None
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must hold real numbers.")
    if (vectors := _vectors(array)) is not None:
        return read(vectors, name)._replace(row_labels=container.row_labels(data))
    _check_holds_rows(data, array, name)
    check_shape(array.shape, name)
    if is_list and array.dtype == np.float64 and array.max(initial=0) >= 2**63:
        # NumPy makes floats of Python's integers if only some of them need the 64th bit.
        given = np.array(filled, dtype=object)
        if all(isinstance(value, Integral) and int(value) >= 0 for value in given.flat):
            array = given.astype(np.uint64)
    if array.dtype.kind in "fiub":  # the search narrows long doubles a block at a time
        is_filled_in = container is containers.MASKED and filled is not data
        return Table(DenseRows(array), is_list or is_filled_in)
    if is_list:  # a single string has turned every number into text
        array = np.array(filled, dtype=object)
    columns = [as_numbers(c, f"Column {j} of {name}", OR_MIXED) for j, c in enumerate(array.T)]
    return Table(DenseRows(interleave(columns)), True)


def _vectors(column: Array) -> list[Any] | None:
    """The rows of a column that holds a vector in each place. A missing one is a row of NaN."""
    if column.dtype != object or column.ndim != 1:
        return None
    first = next((value for value in column if not _is_gap(value)), None)
    if not is_vector(first):
        return None
    gap = np.full(len(first), np.nan, np.float32)
    return [gap if _is_gap(value) else value for value in column]


def is_vector(value: Any) -> TypeGuard[Sized]:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def _is_gap(value: Any) -> bool:
    return not is_vector(value) and is_missing(value)


def _check_holds_rows(data: Data, array: Array, name: str) -> None:
    """Name the cause where NumPy finds too few dimensions, and reshaping would not help."""
    if array.ndim == 0:
        raise ShapeError(
            f"{name} must be a table of rows, such as an array, nested lists or a data frame "
            f"in memory, not {type(data).__name__}."
        )
    if array.ndim == 1 and array.size and array.dtype.kind in "OUSV":
        first = array[0]
        if isinstance(first, str | bytes):
            raise ShapeError(f"{name} holds text, such as {first!r}: convert it to numbers.")
        if isinstance(first, Mapping | np.void):
            raise ValueError(f"{name} holds records. Pass pandas.DataFrame({name}) instead.")


def check_shape(shape: tuple[int, ...], name: str) -> None:
    if len(shape) == 1:
        raise ShapeError(
            f"{name} must be a table of rows, but has shape {shape}. Reshape your data: "
            "to (1, -1) if it is one row, or to (-1, 1) if it is one column. From a pandas frame, "
            "select with a list, as in frame.iloc[[0]]."
        )
    if len(shape) != 2:
        raise ValueError(f"{name} must be a table of rows. Found array with dim {len(shape)}.")
    if shape[1] == 0:
        raise ValueError(
            f"{name} has no columns. Found array with 0 feature(s) (shape={shape}) "
            "while a minimum of 1 is required."
        )


def as_numbers(column: Array, name: str, advice: str = "") -> Array:
    """One column in a searchable type, with NaN for what is missing. Text is never parsed."""
    if is_searchable(column.dtype):
        return column
    if column.dtype.kind == "f":
        return column.astype(np.float64)
    if column.dtype.kind not in "OUST":
        raise ValueError(
            f"{name} holds {column.dtype}: convert it to real numbers. {advice}".strip()
        )
    values = column.tolist()
    kinds = set(map(type, values))
    if any(issubclass(kind, str | bytes) for kind in kinds):
        texts = [i for i, value in enumerate(values) if isinstance(value, str | bytes)]
        # One "?" makes a reader take a whole column of numbers as text, so that is the one to cite.
        row = next((i for i in texts if not _spells_number(values[i])), texts[0])
        template = "{name} holds text, such as {text!r} in row {row}: convert it to numbers."
        raise InvalidDataError(f"{template} {advice}".strip(), name=name, text=values[row], row=row)
    if not kinds <= {float, int, bool}:
        values = [np.nan if _is_gap(value) else value for value in values]
    try:
        return np.fromiter(map(float, values), np.float64, len(values))
    except TypeError as error:
        raise TypeError(f"{name} must hold numbers: {error}") from None
    except OverflowError:
        raise ValueError(f"{name} holds an integer too large for float64.") from None


def _spells_number(text: str | bytes) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def as_block(column: Data, name: str) -> Array:
    """A table's column as numbers: one for each row, or a row of them if it holds vectors."""
    array = np.asarray(unmasked(column))
    vectors = array if array.ndim > 1 else _vectors(array)
    return as_numbers(array, name, OR_MIXED) if vectors is None else as_array(vectors, name)


def column_types(data: Data, rows: Rows) -> list[np.dtype[Any]]:
    """The type that each column of `rows` had in `data`, before they all shared one."""
    if headers_of(data) is None:
        return [rows.dtype] * rows.shape[1]
    blocks = (as_block(column, "X") for column in columns_of(data))
    return [block.dtype for block in blocks for _ in range(math.prod(block.shape[1:]))]


def _read_columns(table: Data, headers: list[object], name: str) -> Table:
    check_shape(table.shape, name)
    blocks = [
        as_block(column, f"Column {header!r} of {name}")
        for header, column in zip(headers, columns_of(table), strict=True)
    ]
    if all(block.ndim == 1 for block in blocks):
        array = interleave(blocks)
    else:
        array = blocks[0] if len(blocks) == 1 else np.column_stack(blocks)
    return Table(DenseRows(array), array is not blocks[0], True, as_names(headers))


def _read_pandas(frame: Data, name: str, manner: Manner) -> Table:
    if (headers := containers.PANDAS.headers(frame)) is None:
        return _read_other(frame, name, manner)
    check_shape(frame.shape, name)
    dtypes, table = set(listed := frame.dtypes.tolist()), None
    if all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes):
        is_small = frame.size <= SMALL_FRAME or len(frame) <= SHORT_FRAME
        if is_small or (len(dtypes) == 1 and _is_one_array(frame)):
            table = read(frame.to_numpy(np.result_type(*dtypes)), name)
    elif manner.keeps_sparse and find_spec("scipy"):
        omits_zeros = _omit_zeros(listed)
        if 2 * sum(omits_zeros) > len(listed):
            table = _read_sparse_frame(frame, omits_zeros, name)
    rows, is_private, *_ = table or _read_columns(frame, headers, name)
    may_round = any(dtype.kind != "f" for dtype in dtypes)
    return Table(rows, is_private, may_round, as_names(headers), frame.index)


def _read_polars(table: Data, name: str, manner: Manner) -> Table:
    if (headers := headers_of(table)) and len(table) <= SHORT_FRAME:
        dtype, *others = set(table.dtypes)
        if not others and (dtype.is_float() or dtype.is_integer()) and "128" not in str(dtype):
            return Table(read(table.to_numpy(), name).rows, names=as_names(headers))
    return _read_other(table, name, manner)


def _omit_zeros(dtypes: list[Any]) -> list[bool]:
    """Which of a pandas frame's columns are sparse, and are 0 wherever they store nothing.

    pandas 3.0 gives a frame made from a sparse matrix the fill value NaN. So, as in scikit-learn,
    that fill value stands for 0 if every column is sparse.
    """
    fills = [getattr(dtype, "fill_value", 1) for dtype in dtypes]
    are_all_sparse = all(hasattr(dtype, "fill_value") for dtype in dtypes)
    return [are_all_sparse if is_missing(fill) else fill == 0 for fill in fills]


def _read_sparse_frame(frame: Data, omits_zeros: list[bool], name: str) -> Table | None:
    """pandas' own conversion takes no dense column, and `get_dummies` leaves numbers dense."""
    from scipy.sparse import csc_array

    values, places = [], []
    for (header, column), is_stored_sparsely in zip(frame.items(), omits_zeros, strict=True):
        label = f"Column {header!r} of {name}"
        if is_stored_sparsely:
            values.append(as_numbers(column.array.sp_values, label))
            places.append(column.array.sp_index.to_int_index().indices)
        else:
            numbers = as_block(column, label)
            if numbers.ndim == 2:
                return None
            places.append(np.flatnonzero(numbers))
            values.append(numbers[places[-1]])
    data = np.concatenate(values)
    data = data.astype(np.float32) if data.dtype == np.float16 else data  # SciPy lacks float16.
    starts = np.cumsum([0, *map(len, places)])
    return read(csc_array((data, np.concatenate(places), starts), shape=frame.shape), name)


def _is_one_array(frame: Data) -> bool:
    """Only then do two conversions of a pandas frame share memory."""
    head = frame.iloc[:1]
    return np.may_share_memory(head.to_numpy(), head.to_numpy())


def interleave(columns: list[Array], dtype: DTypeLike | None = None) -> Array:
    dtype = dtype or np.result_type(*{column.dtype for column in columns})
    rows = np.empty((len(columns[0]), len(columns)), dtype)
    for start in range(0, len(rows), ROWS_PER_STRIPE):
        stripe = slice(start, start + ROWS_PER_STRIPE)
        for j, column in enumerate(columns):
            rows[stripe, j] = column[stripe]
    return rows


def _read_sparse(matrix: Data, name: str, manner: Manner) -> Table:
    check_shape(matrix.shape, name)
    if manner.is_graph and matrix.format not in ("csr", "csc", "coo", "lil"):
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
    return Table(SparseRows(csr), private)


READERS: dict[containers.Container, Callable[[Data, str, Manner], Table]] = {
    containers.ARRAYS: _read_array,
    containers.SPARSE: _read_sparse,
    containers.PANDAS: _read_pandas,
    containers.POLARS: _read_polars,
}

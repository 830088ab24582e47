"""From the containers in which people hold rows to an array or CSR matrix that can be searched.

Only shapes and types are checked here. The search checks values in the pass that reads them.
"""

import math
import sys
from collections.abc import Callable, Mapping, Sized
from importlib.util import find_spec
from numbers import Integral
from typing import Any, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import DTypeLike, NDArray

from cknn._errors import InvalidDataError, ShapeError
from cknn._types import Rows
from cknn._validation.tensors import without_tensors

# Columns are interleaved this many rows at a time, so that the lines being written stay in cache.
ROWS_PER_STRIPE = 4096
# Up to this many values, copying a data frame twice is faster than taking it apart.
SMALL_FRAME = 1 << 16
# So it is up to this many rows, where a frame takes longer to hand out a column than to copy it.
SHORT_FRAME = 1 << 10
OR_GOWER = "For a table of mixed columns, use metric='gower'."
# The labels of a table's columns. If any is a string they are all strings, held as objects.
# Otherwise they are integers, or failing that the text of each, in an array of that type.
Names: TypeAlias = NDArray[Any]
# A metric's own step in reading a table. From the user's table and the rows that `as_rows` made of
# it, it gives the rows to search.
Reader: TypeAlias = Callable[[Any, Rows], Rows]


def is_sparse(data: object) -> bool:
    sparse = sys.modules.get("scipy.sparse")  # if it was never imported, nothing is sparse
    return sparse is not None and bool(sparse.issparse(data))


def is_pandas(data: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(data, (pandas.DataFrame, pandas.Series))


def is_missing(value: Any) -> bool:
    """Whether this is None, NaN, NaT or pandas' NA, which will not say if it equals itself."""
    same = value == value
    return value is None or not (isinstance(same, bool | np.bool_) and same)


def is_searchable(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "fiub" and dtype.itemsize <= 8


def plain_booleans(array: NDArray[Any]) -> NDArray[Any]:
    """NumPy takes any byte but 0 as True, while code that reads the bytes needs it to be 1."""
    if array.dtype == np.bool_ and array.view(np.uint8).max(initial=0) > 1:
        return np.asarray(array.view(np.uint8) != 0)
    return array


def unmasked(data: Any) -> Any:
    """The same data, with NaN or null for any gap that NumPy's conversion would fill with a value.

    Such gaps are in masked arrays, lists of them, and Arrow's dictionaries. Tensors become arrays.
    """
    if type(data) is list and set(map(type, data)) == {list}:
        return data  # NumPy itself reads a single masked value as NaN
    data, arrow = without_views(without_tensors(data)), sys.modules.get("pyarrow")
    if arrow is not None and isinstance(data, (arrow.ChunkedArray, arrow.Array)):
        return data.cast(data.type.value_type) if arrow.types.is_dictionary(data.type) else data
    ma = sys.modules.get("numpy.ma")  # if it was never imported, nothing is masked
    if ma is None:
        return data
    if isinstance(data, list | tuple):
        if any(issubclass(kind, ma.MaskedArray) for kind in set(map(type, data))):
            return [unmasked(item) for item in data]
    elif isinstance(data, ma.MaskedArray) and not data.dtype.names and ma.is_masked(data):
        values = np.asarray(data) if data.dtype.kind in "fiubc" else np.asarray(data, object)
        return np.where(data.mask, np.nan, values)[()]
    return data


def without_views(data: Any) -> Any:
    """Arrow's `string_view` and `binary_view` as plain types, since it cannot take rows of them."""
    arrow = sys.modules.get("pyarrow")
    if arrow is None:
        return data
    if isinstance(data, (arrow.Table, arrow.RecordBatch)):
        columns = [*map(without_views, data.columns)]
        return data.from_arrays(columns, data.column_names, metadata=data.schema.metadata)
    is_series = is_pandas(data) and data.ndim == 1
    if not (is_series or isinstance(data, (arrow.ChunkedArray, arrow.Array))):
        return data
    dtype = getattr(data.dtype, "pyarrow_dtype", None) if is_series else data.type
    plain = {"string_view": "large_string", "binary_view": "large_binary"}.get(str(dtype))
    return data if plain is None else cast_by_arrow(data, plain)


def cast_by_arrow(column: Any, dtype: Any) -> Any:
    """Also for a pandas column that Arrow holds, whose own `astype` lacks some of Arrow's types."""
    if not is_pandas(column):
        return column.cast(dtype)
    values = sys.modules["pyarrow"].array(column.array).cast(dtype)
    return type(column)(type(column.array)(values), column.index, name=column.name)


def headers_of(data: Any) -> list[Any] | None:
    """The column labels of an Arrow, pandas or Polars table."""
    if type(data) in (list, np.ndarray):
        return None
    if is_pandas(data):  # first, since pandas offers columns and entries as attributes
        return data.columns.tolist() if data.ndim == 2 else None
    if hasattr(type(data), "column_names"):
        return _without_pandas_index(data)
    return list(data.columns) if hasattr(data, "shape") and hasattr(data, "columns") else None


def _without_pandas_index(table: Any) -> list[Any]:
    """Arrow stores a pandas index as further columns, which its metadata lists."""
    metadata = getattr(getattr(table, "schema", None), "pandas_metadata", None) or {}
    index, names = metadata.get("index_columns", ()), list(table.column_names)
    return [name for name in names if name not in index] or names


def column_names(data: Any) -> Names | None:
    headers = headers_of(data)
    return as_names(headers) if headers else None


def as_names(labels: list[Any]) -> Names:
    kinds = set(map(type, labels))
    if any(issubclass(kind, str) for kind in kinds):
        return np.array([*map(str, labels)], dtype=object)
    return np.array(labels if kinds == {int} else [*map(str, labels)])


def raw_columns(table: Any, headers: list[Any]) -> list[Any]:
    if is_pandas(table):
        return [column for _, column in table.items()]
    return [table[header] for header in headers]


def columns_of(table: Any, headers: list[Any]) -> list[Any]:
    return [*map(unmasked, raw_columns(table, headers))]


def take_rows(data: Any, numbers: NDArray[Any]) -> Any:
    """Some rows of a table, or entries of a column, in the same kind of container."""
    if isinstance(data, list | tuple):
        return [data[number] for number in numbers]
    is_arrow = type(data).__module__.startswith("pyarrow")
    return without_views(data).take(numbers) if is_pandas(data) or is_arrow else data[numbers]


def as_rows(
    data: Any, name: str, is_graph: bool = False, keeps_sparse: bool = False
) -> tuple[Rows, bool]:
    """The rows, and whether they are a copy that nobody else holds.

    A pandas frame of sparse columns becomes a sparse matrix only under `keeps_sparse`.
    """
    if is_sparse(data):
        check_shape(data.shape, name)
        return _canonical_csr(data, name, is_graph)
    if (headers := headers_of(data)) is not None:
        check_shape(data.shape, name)
        return _from_table(data, headers, name, keeps_sparse)
    is_list = isinstance(data, list | tuple)
    data = data if is_list else without_tensors(data)  # which is no private copy
    filled = unmasked(data)
    try:
        array = np.asarray(filled)
        if is_list and _vectors(array) is not None:  # NumPy 1.23 only warns of this
            raise ValueError("they are ragged.")
    except ValueError as error:
        raise ValueError(f"The rows of {name} must all have the same length: {error}") from None
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must hold real numbers.")
    if (vectors := _vectors(array)) is not None:
        return as_rows(vectors, name)
    _check_holds_rows(data, array, name)
    check_shape(array.shape, name)
    if is_list and array.dtype == np.float64 and array.max(initial=0) >= 2**63:
        # NumPy makes floats of Python's integers if only some of them need the 64th bit.
        given = np.array(filled, dtype=object)
        if all(isinstance(value, Integral) and int(value) >= 0 for value in given.flat):
            array = given.astype(np.uint64)
    if array.dtype.kind in "fiub":  # the search narrows long doubles a block at a time
        return array, is_list or filled is not data
    if is_list:  # a single string has turned every number into text
        array = np.array(filled, dtype=object)
    columns = [as_numbers(c, f"Column {j} of {name}", OR_GOWER) for j, c in enumerate(array.T)]
    return interleave(columns), True


def _vectors(column: NDArray[Any]) -> list[Any] | None:
    """The rows of a column that holds a vector in each place. A missing one is a row of NaN."""
    if column.dtype != object or column.ndim != 1:
        return None
    first = next((value for value in column if not _is_gap(value)), None)
    if not _is_vector(first):
        return None
    gap = np.full(len(first), np.nan, np.float32)
    return [gap if _is_gap(value) else value for value in column]


def _is_vector(value: Any) -> TypeGuard[Sized]:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def _is_gap(value: Any) -> bool:
    return not _is_vector(value) and is_missing(value)


def _check_holds_rows(data: Any, array: NDArray[Any], name: str) -> None:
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


def as_numbers(column: NDArray[Any], name: str, advice: str = "") -> NDArray[Any]:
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


def as_block(column: Any, name: str) -> NDArray[Any]:
    """A table's column as numbers: one for each row, or a row of them if it holds vectors."""
    array = np.asarray(column)
    vectors = array if array.ndim > 1 else _vectors(array)
    return as_numbers(array, name, OR_GOWER) if vectors is None else as_rows(vectors, name)[0]


def column_types(data: Any, rows: Rows) -> list[np.dtype[Any]]:
    """The type that each column of `rows` had in `data`, before they all shared one."""
    if (headers := headers_of(data)) is None:
        return [rows.dtype] * int(rows.shape[1])
    blocks = (as_block(column, "X") for column in columns_of(data, headers))
    return [block.dtype for block in blocks for _ in range(math.prod(block.shape[1:]))]


def _from_table(table: Any, headers: list[Any], name: str, keeps_sparse: bool) -> tuple[Rows, bool]:
    if is_pandas(table):
        dtypes = set(listed := table.dtypes.tolist())
        if all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes):
            is_small = table.size <= SMALL_FRAME or len(table) <= SHORT_FRAME
            if is_small or (len(dtypes) == 1 and _is_one_array(table)):
                return as_rows(table.to_numpy(np.result_type(*dtypes)), name)
        elif keeps_sparse and find_spec("scipy"):
            omits_zeros = _omit_zeros(listed)
            if 2 * sum(omits_zeros) > len(listed):
                return _from_sparse_frame(table, omits_zeros, name)
    elif _is_short_polars_of_one_type(table):
        return as_rows(table.to_numpy(), name)
    blocks = [
        as_block(column, f"Column {header!r} of {name}")
        for header, column in zip(headers, columns_of(table, headers), strict=True)
    ]
    if any(block.ndim == 2 for block in blocks):
        return (blocks[0], False) if len(blocks) == 1 else (np.column_stack(blocks), True)
    return interleave(blocks), True


def _omit_zeros(dtypes: list[Any]) -> list[bool]:
    """Which of a pandas frame's columns are sparse, and are 0 wherever they store nothing.

    pandas 3.0 gives a frame made from a sparse matrix the fill value NaN. So, as in scikit-learn,
    that fill value stands for 0 if every column is sparse.
    """
    fills = [getattr(dtype, "fill_value", 1) for dtype in dtypes]
    are_all_sparse = all(hasattr(dtype, "fill_value") for dtype in dtypes)
    return [are_all_sparse if is_missing(fill) else fill == 0 for fill in fills]


def _from_sparse_frame(frame: Any, omits_zeros: list[bool], name: str) -> tuple[Rows, bool]:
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
                return as_rows(frame, name)
            places.append(np.flatnonzero(numbers))
            values.append(numbers[places[-1]])
    data = np.concatenate(values)
    data = data.astype(np.float32) if data.dtype == np.float16 else data  # which SciPy lacks
    starts = np.cumsum([0, *map(len, places)])
    return as_rows(csc_array((data, np.concatenate(places), starts), shape=frame.shape), name)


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

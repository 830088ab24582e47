"""The containers in which people hold data, and what cknn asks of each.

A type is classified once, by `container_for`. None of these libraries is imported for that, since
whoever has one of their objects has imported it already.
"""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from cknn._types import Array, Data

# The labels of a table's columns. If any is a string they are all strings, held as objects.
# Otherwise they are integers, or failing that the text of each, in an array of that type.
Names: TypeAlias = Array
# A pandas index, or in a stored model its `fingerprint`. None for rows that have no labels.
RowLabels: TypeAlias = Any


class Container:
    """Anything that NumPy can convert, and any table that has `columns`, such as Polars'."""

    def __init__(self, library: str) -> None:
        self.library = library

    def headers(self, data: Data) -> list[object] | None:
        """The labels of the columns, if this is a table that has any."""
        return list(data.columns) if hasattr(data, "shape") and hasattr(data, "columns") else None

    def row_labels(self, data: Data) -> RowLabels:
        return None

    def columns(self, table: Data) -> list[Data]:
        return [table[header] for header in self.headers(table) or []]

    def take(self, data: Data, numbers: Array) -> Data:
        """Some rows of a table, or entries of a column, in the same kind of container."""
        return data[numbers]

    def without_views(self, data: Data) -> Data:
        """Arrow's `string_view` and `binary_view` as plain types, whose rows it can take."""
        return data

    def unmasked(self, data: Data) -> Data:
        """The same data, with NaN or null for any gap that NumPy would fill with a value."""
        return data


class Lists(Container):
    def take(self, data: Data, numbers: Array) -> Data:
        return [data[number] for number in numbers]

    def unmasked(self, data: Data) -> Data:
        """NumPy itself reads a single masked value, in a list of lists, as NaN."""
        items = {container_for(kind) for kind in set(map(type, data))}
        return [*map(unmasked, data)] if items & {MASKED, TENSORS} else data


class MaskedArrays(Container):
    def unmasked(self, data: Data) -> Data:
        if data.dtype.names or not np.ma.is_masked(data):
            return data
        values = np.asarray(data) if data.dtype.kind in "fiubc" else np.asarray(data, object)
        return np.where(data.mask, np.nan, values)[()]


class Tensors(Container):
    def unmasked(self, data: Data) -> Data:
        """An array, which shares the tensor's memory if it can."""
        torch = sys.modules["torch"]
        if data.device.type != "cpu":
            raise ValueError(
                f"cknn computes on the CPU, but was given a tensor on the device '{data.device}'. "
                "Pass tensor.cpu() instead."
            )
        if data.layout != torch.strided:
            raise ValueError(
                f"cknn cannot read a tensor of layout {data.layout}. Pass tensor.to_dense(), or a "
                "SciPy sparse matrix."
            )
        data = data.detach()
        if data.is_floating_point() and data.dtype not in (torch.float16, torch.float64):
            data = data.float()  # NumPy lacks bfloat16 and the 8-bit floats, and float32 holds them
        return data.numpy(force=True)


class Pandas(Container):
    def headers(self, data: Data) -> list[object] | None:
        return data.columns.tolist() if data.ndim == 2 else None

    def row_labels(self, data: Data) -> RowLabels:
        return data.index

    def columns(self, table: Data) -> list[Data]:
        return [column for _, column in table.items()]

    def take(self, data: Data, numbers: Array) -> Data:
        return self.without_views(data).take(numbers)

    def without_views(self, data: Data) -> Data:
        dtype = getattr(data.dtype, "pyarrow_dtype", None) if data.ndim == 1 else None
        return cast_by_arrow(data, PLAIN_TYPES[str(dtype)]) if str(dtype) in PLAIN_TYPES else data

    unmasked = without_views


class Polars(Container):
    def unmasked(self, data: Data) -> Data:
        """NumPy has no integers of 128 bits, so they become Python's."""
        is_wide = str(getattr(data, "dtype", "")).endswith("Int128")
        return np.array(data.to_list(), object) if is_wide else data


class ArrowTables(Container):
    def headers(self, data: Data) -> list[object] | None:
        """Arrow stores a pandas index as further columns, which its metadata lists."""
        metadata = getattr(getattr(data, "schema", None), "pandas_metadata", None) or {}
        index, names = metadata.get("index_columns", ()), list(data.column_names)
        return [name for name in names if name not in index] or names

    def take(self, data: Data, numbers: Array) -> Data:
        columns = [*map(without_views, data.columns)]
        return data.from_arrays(columns, data.column_names, metadata=data.schema.metadata).take(
            numbers
        )


class ArrowColumns(Container):
    def take(self, data: Data, numbers: Array) -> Data:
        return self.without_views(data).take(numbers)

    def without_views(self, data: Data) -> Data:
        return data.cast(PLAIN_TYPES[str(data.type)]) if str(data.type) in PLAIN_TYPES else data

    def unmasked(self, data: Data) -> Data:
        is_dictionary = sys.modules["pyarrow"].types.is_dictionary(data.type)
        return self.without_views(data.cast(data.type.value_type) if is_dictionary else data)


PLAIN_TYPES = {"string_view": "large_string", "binary_view": "large_binary"}
ARRAYS, SPARSE, POLARS = Container("numpy"), Container("scipy"), Polars("polars")
LISTS, MASKED, TENSORS = Lists("builtins"), MaskedArrays("numpy"), Tensors("torch")
PANDAS, ARROW, ARROW_COLUMNS = Pandas("pandas"), ArrowTables("pyarrow"), ArrowColumns("pyarrow")
OTHERS = Container("other")
CLASSES = {
    LISTS: ("builtins", "list", "tuple"),
    MASKED: ("numpy.ma", "MaskedArray"),
    SPARSE: ("scipy.sparse", "spmatrix", "sparray"),
    TENSORS: ("torch", "Tensor"),
    PANDAS: ("pandas", "DataFrame", "Series"),
    POLARS: ("polars", "DataFrame", "Series"),
    ARROW_COLUMNS: ("pyarrow", "Array", "ChunkedArray"),
}


def _classify(kind: type) -> Container:
    if kind is np.ndarray:
        return ARRAYS
    for container, (module, *names) in CLASSES.items():
        if issubclass(kind, tuple(getattr(sys.modules.get(module), name, ()) for name in names)):
            return container
    return ARROW if hasattr(kind, "column_names") else OTHERS


container_for: Callable[[type], Container] = cache(_classify)


def is_sparse(data: Data) -> bool:
    return container_for(type(data)) is SPARSE


def is_pandas(data: Data) -> bool:
    return container_for(type(data)) is PANDAS


def headers_of(data: Data) -> list[object] | None:
    return container_for(type(data)).headers(data)


def row_labels(data: Data) -> RowLabels:
    return container_for(type(data)).row_labels(data)


def columns_of(table: Data) -> list[Data]:
    return container_for(type(table)).columns(table)


def take_rows(data: Data, numbers: Array) -> Data:
    return container_for(type(data)).take(data, numbers)


def without_views(data: Data) -> Data:
    return container_for(type(data)).without_views(data)


def unmasked(data: Data) -> Data:
    return container_for(type(data)).unmasked(data)


def column_names(data: Data) -> Names | None:
    headers = container_for(type(data)).headers(data)
    return as_names(headers) if headers else None


def as_names(labels: list[object]) -> Names:
    kinds = set(map(type, labels))
    if any(issubclass(kind, str) for kind in kinds):
        return np.array([*map(str, labels)], dtype=object)
    return np.array(labels if kinds == {int} else [*map(str, labels)])


def type_of(column: Data) -> Any:
    """The library's own type, and Arrow's for a pandas column that Arrow holds. A list has None."""
    dtype = column.dtype if hasattr(column, "dtype") else getattr(column, "type", None)
    return getattr(dtype, "pyarrow_dtype", dtype)


def has_time_zone(column: Data) -> bool:
    dtype = type_of(column)
    return (getattr(dtype, "tz", None) or getattr(dtype, "time_zone", None)) is not None


def may_be_rounded(column: Data, values: Array) -> bool:
    """Arrow and Polars give NumPy floats as the `values` of integers that lie beside a gap."""
    return values.dtype.kind == "f" and hasattr(column, "null_count")


def cast_by_arrow(column: Data, dtype: object) -> Data:
    """Also for a pandas column that Arrow holds, whose own `astype` lacks some of Arrow's types."""
    if not is_pandas(column):
        return column.cast(dtype)
    values = sys.modules["pyarrow"].array(column.array).cast(dtype)
    return type(column)(type(column.array)(values), column.index, name=column.name)

"""Rows of numbers, in each of the forms that they are held in: dense, sparse, or as bits.

Code that takes `Rows` calls their methods. Only an engine, which is made for one form, and the
readers of users' tables ask which form they have.
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from typing import Any, TypeAlias

import numpy as np

from cknn._core import kernels
from cknn._data.growing import appended
from cknn._data.values import CHECKED_VALUES, Side, check_finite, not_finite
from cknn._sparse_types import Csr, sparse_type
from cknn._types import Array, Data, Integers, Mask

Selection: TypeAlias = slice | Integers | Mask
CSR_ARRAYS = ("data", "indices", "indptr")


class Rows:
    """A table that is never changed. Its values count as float64, whatever their type."""

    shape: tuple[int, int]
    dtype: np.dtype[Any]
    size: int  # how many values are stored
    is_readable = False  # whether the core can read the rows where they are
    matrix: "kernels.Matrix"  # if it can

    @abstractmethod
    def take(self, chosen: Selection) -> "Rows": ...

    @abstractmethod
    def to_dense(self) -> Array:
        """An array, which may be the rows' own."""

    def plain(self) -> Data:
        """The rows as users know them: an array, or a sparse matrix."""
        return self.to_dense()

    def pack(self) -> Array | dict[str, object]:
        """Plain values for a stored model, which `unpack_rows` reads."""
        return np.asarray(self.to_dense())

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def copy(self) -> "Rows":
        return DenseRows(self.to_dense().copy())

    def alike(self, other: "Rows") -> "Rows":
        """The other rows, dense or sparse as these are."""
        return DenseRows(other.to_dense()) if isinstance(other, SparseRows) else other

    def joined(self, others: Sequence["Rows"]) -> "Rows":
        """If their types differ, NumPy's common type holds each value as float64 would."""
        return DenseRows(np.concatenate([part.to_dense() for part in (self, *others)]))

    def appended(self, more: "Rows") -> "Rows":
        """These rows followed by more, in the form of these, with room to grow if possible."""
        return self.joined([self.alike(more)])

    def readable(self) -> "Rows":
        """These rows, or a copy that the core can read as dense ones."""
        if self.is_readable:
            return self
        dense = self.to_dense()
        return DenseRows(np.require(dense, readable_type(dense.dtype), "A"))

    def as_bits(self) -> "BitRows | None":
        """The same rows, or None unless every value is 0 or 1."""
        return _as_bits(self.to_dense())

    def entries(self, number: int) -> dict[int, float]:
        """The values of one row by their columns, less any zeros that are not stored."""
        row = self.take(slice(number, number + 1)).to_dense()[0].astype(np.float64)
        return {column: float(row[column]) for column in np.flatnonzero(row).tolist()}

    def stored(self) -> Array:
        """Every value that is stored, in a 2-D array of any shape."""
        return self.to_dense()

    def values_in(self, column: int) -> Array:
        """The values that are stored in one column."""
        return self.to_dense()[:, column]

    def equals(self, other: "Rows") -> bool:
        return np.array_equal(self.to_dense(), other.to_dense(), equal_nan=True)

    def keys(self) -> Iterator[bytes]:
        """For each row, bytes that only its copies share."""
        return map(np.ndarray.tobytes, self.to_dense())

    def check_finite(self, side: Side, first_number: int = 0) -> None:
        """For rows that the core does not validate itself."""
        if self.dtype.kind == "f":
            check_finite(self.to_dense(), side, first_number)


class DenseRows(Rows):
    """A 2-D array of booleans, integers or floats, in any layout and byte order."""

    _bits: "tuple[BitRows | None] | None" = None  # the answer of `as_bits`, once it is known

    def __init__(self, array: Array) -> None:
        self.array, self.shape, self.dtype, self.size = array, array.shape, array.dtype, array.size
        if matrix := kernels.view_of(array):
            self.matrix, self.is_readable = matrix, True

    def __reduce__(self) -> tuple[object, ...]:
        return DenseRows, (self.array,)

    def take(self, chosen: Selection) -> "DenseRows":
        return DenseRows(self.array[chosen])

    def to_dense(self) -> Array:
        return self.array

    def as_bits(self) -> "BitRows | None":
        """A metric's check, the planner and the engine all ask, and the values are read once."""
        self._bits = self._bits or (super().as_bits(),)
        return self._bits[0]

    def appended(self, more: Rows) -> Rows:
        if isinstance(more, DenseRows) and more.dtype == self.dtype:
            return DenseRows(appended(self.array, more.array))
        return self.joined([self.alike(more)])


class SparseRows(Rows):
    """A SciPy CSR matrix, with sorted columns and no repeats."""

    def __init__(self, csr: Csr) -> None:
        self.csr, self.shape, self.dtype, self.size = csr, csr.shape, csr.dtype, int(csr.nnz)

    def take(self, chosen: Selection) -> "SparseRows":
        return SparseRows(self.csr[chosen])

    def to_dense(self) -> Array:
        return np.asarray(self.csr.toarray())

    def plain(self) -> Csr:
        return self.csr

    def pack(self) -> dict[str, object]:
        arrays = {name: getattr(self.csr, name) for name in CSR_ARRAYS}
        is_array = isinstance(self.csr, sparse_type("csr_array"))
        return arrays | {"shape": self.shape, "is_array": is_array}

    @property
    def nbytes(self) -> int:
        return sum(getattr(self.csr, name).nbytes for name in CSR_ARRAYS)

    def copy(self) -> "SparseRows":
        return SparseRows(self.csr.copy())

    def alike(self, other: Rows) -> "SparseRows":
        if isinstance(other, SparseRows):
            return SparseRows(type(self.csr)(other.csr))
        dense = other.to_dense()  # SciPy lacks half precision, and other byte orders
        return SparseRows(type(self.csr)(dense.astype(np.result_type(dense.dtype, np.float32))))

    def joined(self, others: Sequence[Rows]) -> "SparseRows":
        from scipy.sparse import vstack

        parts = [part.plain() for part in (self, *others)]
        return SparseRows(type(self.csr)(vstack(parts, format="csr")))

    def entries(self, number: int) -> dict[int, float]:
        span = slice(*self.csr.indptr[number : number + 2])
        values = self.csr.data[span].astype(np.float64)
        return dict(zip(self.csr.indices[span].tolist(), values.tolist(), strict=True))

    def stored(self) -> Array:
        return np.asarray(self.csr.data[:, None])

    def values_in(self, column: int) -> Array:
        return np.asarray(self.csr.data[self.csr.indices == column])

    def equals(self, other: Rows) -> bool:
        return self.shape == other.shape and not (self.csr != self.alike(other).csr).nnz

    def keys(self) -> Iterator[bytes]:
        columns, values, spans = self.csr.indices, self.csr.data, pairwise(self.csr.indptr.tolist())
        return (columns[a:b].tobytes() + values[a:b].tobytes() for a, b in spans)

    def check_finite(self, side: Side, first_number: int = 0) -> None:
        values = self.csr.data
        if self.dtype.kind == "f" and not (is_finite := np.isfinite(values)).all():
            entry = is_finite.argmin()
            number = first_number + int(np.searchsorted(self.csr.indptr, entry, "right")) - 1
            raise not_finite(values[entry], side, number, int(self.csr.indices[entry]))


class BitRows(Rows):
    """Zeros and ones, eight to a byte. `dtype` is the type that they came in."""

    def __init__(self, packed: Array, n_columns: int, dtype: np.dtype[Any]) -> None:
        self.packed, self.dtype = packed, dtype
        self.shape, self.size = (len(packed), n_columns), len(packed) * n_columns

    def take(self, chosen: Selection) -> "BitRows":
        return BitRows(self.packed[chosen], self.shape[1], self.dtype)

    def to_dense(self) -> Array:
        values = np.unpackbits(self.packed, axis=1, count=self.shape[1])
        return values.view(self.dtype) if self.dtype.itemsize == 1 else values.astype(self.dtype)

    def as_bits(self) -> "BitRows":
        return self

    @property
    def nbytes(self) -> int:
        return self.packed.nbytes

    def joined(self, others: Sequence[Rows]) -> Rows:
        packed = [part.packed for part in (self, *others) if isinstance(part, BitRows)]
        if len(packed) <= len(others):
            return super().joined(others)
        dtype = np.result_type(*(part.dtype for part in (self, *others)))
        return BitRows(np.concatenate(packed), self.shape[1], dtype)

    def keys(self) -> Iterator[bytes]:
        return map(np.ndarray.tobytes, self.packed)


class StackedRows(Rows):
    """Several tables as one, from which a few rows can be taken without joining them all."""

    def __init__(self, parts: Sequence[Rows]) -> None:
        self.parts, self.starts = parts, np.cumsum([0, *(part.shape[0] for part in parts)])
        self.shape = int(self.starts[-1]), parts[0].shape[1]
        self.dtype = np.result_type(*(part.dtype for part in parts))
        self.size = sum(part.size for part in parts)

    def take(self, chosen: Selection) -> Rows:
        is_listed = not isinstance(chosen, slice) and chosen.dtype != bool
        positions = np.asarray(chosen) if is_listed else np.arange(self.shape[0])[chosen]
        owners = self.starts.searchsorted(positions, "right") - 1
        first, *others = (
            part.take(positions[owners == i] - self.starts[i]) for i, part in enumerate(self.parts)
        )
        return first.joined(others).take(owners.argsort(kind="stable").argsort())

    def to_dense(self) -> Array:
        return self.parts[0].joined(self.parts[1:]).to_dense()


def _as_bits(values: Array) -> BitRows | None:
    """Each block is checked and packed while it is in the cache. A data frame's values lie column
    by column, so its blocks are tall and narrow."""
    n_rows, n_columns = values.shape
    is_tall = n_rows > 64 and abs(values.strides[0]) < abs(values.strides[1])
    height = min(CHECKED_VALUES // (8 if is_tall else n_columns), n_rows) or 1
    width = CHECKED_VALUES // height // 8 * 8 if is_tall else n_columns
    packed = np.zeros((n_rows, -(-n_columns // 8)), np.uint8, "F" if is_tall else "C")
    for top, left in product(range(0, n_rows, height), range(0, n_columns, width)):
        block = values[top : top + height, left : left + width]
        if (bits := _as_bytes(block.T if is_tall else block)) is None:
            return None
        if is_tall:  # `packbits` would read one value from each of many lines
            for place in range(8):
                some = (bits[place::8].T != 0) * np.uint8(128 >> place)
                packed[top : top + height, left // 8 :][:, : some.shape[1]] |= some
        else:
            packed[top : top + height] = np.packbits(bits, axis=1)
    return BitRows(np.ascontiguousarray(packed), n_columns, values.dtype)


def _as_bytes(values: Array) -> Array | None:
    """Zeros and ones in one byte each, or None if there are other values."""
    if values.dtype.itemsize == 1:
        return values if values.dtype == bool or values.view(np.uint8).max() <= 1 else None
    dtype, marks = readable_type(values.dtype), np.empty(values.shape, np.uint8)
    patterns = np.require(values, dtype, ["C", "A"]).view(f"u{dtype.itemsize}")
    one, sign = np.array([1, -0.0]).astype(dtype).view(patterns.dtype).tolist()
    return marks if kernels.mark_ones(patterns, one, sign, marks) else None


def readable_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    native = dtype.newbyteorder("=")
    return native if native in kernels.ELEMENT_TYPES else np.dtype(np.float64)


def unpack_rows(stored: Data) -> Array | Csr:
    """What `Rows.pack` was given, for a reader to check."""
    if not isinstance(stored, dict):
        return stored
    container = sparse_type("csr_array" if stored["is_array"] else "csr_matrix")
    return container(tuple(stored[name] for name in CSR_ARRAYS), shape=stored["shape"])

"""The Hamming and Jaccard (Tanimoto) distances between rows of bits: booleans, or packed words."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cknn import oracle
from cknn._core import kernels
from cknn._data.rows import DenseRows, Rows
from cknn._data.values import CHECKED_VALUES, MOST_DENSE_COLUMNS, PLACES, Side
from cknn._errors import DataConversionWarning, InvalidDataError, scikit_learn_class, warn
from cknn._input.tables import Adapter, column_types
from cknn._metrics.base import CompiledMetric
from cknn._types import Array, Data


class BitMetric(CompiledMetric):
    """A distance that follows from population counts, on rows that are bits."""

    parameters = ("packed",)

    def __init__(self, name: str, rows: Rows, packed: Any = False) -> None:
        super().__init__(name, rows)
        self.n_columns: int = rows.shape[1]

    def packed(self, rows: Rows, side: Side, first_number: int) -> Array | None:
        """The rows as words, or None if their values are not bits to this metric."""
        if bits := rows.as_bits():
            return bits.packed
        rows.check_finite(side, first_number)
        return np.packbits(rows.to_dense() != 0, axis=1)


class PackedBits(BitMetric):
    """Each value is a word of as many bits as the type of the first training rows has. A sign
    is a bit like any other."""

    supports_tree = False
    reads_integers = True

    def __init__(self, name: str, rows: Rows, packed: Any) -> None:
        super().__init__(name, rows, packed)
        if rows.dtype.kind not in "iu":
            raise ValueError(
                "packed=True needs integers, whose type says how many bits each holds, but X holds "
                f"{rows.dtype}. Pack zeros and ones with numpy.packbits(X != 0, axis=1). Read "
                "hashes as integers of one type from the start, since floats drop their last bits."
            )
        self.word_type = rows.dtype.newbyteorder("=")
        self.word_bits: int = 8 * self.word_type.itemsize
        if self.n_columns * self.word_bits > MOST_DENSE_COLUMNS:
            raise ValueError(f"Packed rows may have at most {MOST_DENSE_COLUMNS:,} bits.")

    @classmethod
    def adapter(cls, name: str, params: Mapping[str, Any]) -> Adapter:
        return _check_word_types

    def kernel(self, rows: Rows) -> "kernels.Metric":
        n_bits = self.n_columns * self.word_bits
        return kernels.Jaccard(n_bits) if self.name == "jaccard" else kernels.Hamming(n_bits, True)

    def packed(self, rows: Rows, side: Side, first_number: int) -> Array:
        words = rows.to_dense()
        if len(words) and rows.dtype.kind not in "iu":
            raise ValueError(
                f"With packed=True, all rows must be packed as {self.word_type}, as the first "
                f"training rows were, but these hold {rows.dtype}."
            )
        if len(words) and rows.dtype.itemsize != self.word_type.itemsize:
            limits = np.iinfo(self.word_type)
            is_outside = (words < limits.min) | (words > limits.max)
            if is_outside.any():
                raise InvalidDataError(
                    f"Input out of range: {PLACES[side]} has a value that does not fit "
                    f"{self.word_type}, which is the type of the packed training rows.",
                    **{side: first_number + int(is_outside.any(axis=1).argmax())},
                )
        return words.astype(self.word_type, copy=False)

    def oracle_rows(self, rows: Array) -> list[oracle.Row]:
        return [oracle.unpacked(words, self.word_bits) for words in rows.tolist()]

    def oracle_steps(self, n_columns: int) -> int:
        return n_columns * self.word_bits


def _check_word_types(table: Data, rows: Rows) -> Rows:
    """Widening a negative word to the type of the other columns sets all the new bits."""
    if rows.dtype.kind == "i":
        for dtype in set(column_types(table, rows)):
            if dtype.kind == "i" and dtype.itemsize < rows.dtype.itemsize:
                raise ValueError(
                    f"With packed=True, columns of {dtype} cannot stand beside other types, since "
                    "their signs would count as many bits. View them as unsigned, as in "
                    f"column.to_numpy().view('u{dtype.name}')."
                )
    return rows


def warn_of_counts(name: str, table: Data, rows: Rows) -> Rows:
    """For the metrics that take any value but 0 as true."""
    if rows.dtype == bool or (isinstance(rows, DenseRows) and rows.as_bits()):
        return rows
    values = rows.stored()
    step = max(CHECKED_VALUES // values.shape[1], 1)
    blocks = (values[first : first + step] for first in range(0, len(values), step))
    if any(np.isfinite(block[(block != 0) & (block != 1)]).any() for block in blocks):
        packed = " If the values are packed bits, pass metric_params={'packed': True}."
        warn(
            f"Data was converted to boolean for metric {name}: any value but 0 counts as 1. If "
            f"that is meant, pass X != 0.{packed if name == 'jaccard' else ''}",
            scikit_learn_class(DataConversionWarning),
        )
    return rows

"""The Hamming and Jaccard (Tanimoto) distances between rows of bits: booleans, or packed words."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cknn import oracle
from cknn._core import kernels
from cknn._errors import InvalidDataError
from cknn._metrics.base import CompiledMetric
from cknn._types import Rows
from cknn._validation.tables import is_sparse
from cknn._validation.values import MOST_DENSE_COLUMNS, PLACES, Side, check_finite


class BitMetric(CompiledMetric):
    """A distance that follows from population counts, on rows that are bits."""

    parameters = ("packed",)

    def __init__(self, name: str, rows: Rows, packed: Any = False) -> None:
        super().__init__(name, rows)
        self.n_columns: int = rows.shape[1]

    def own_engine(self, rows: Rows) -> str | None:
        return "bits" if rows.dtype == bool and not is_sparse(rows) else None

    def packed(self, rows: NDArray[Any], side: Side, first_number: int) -> NDArray[Any] | None:
        """The rows as unsigned integers, or None if their values are not bits to this metric."""
        if rows.dtype != bool:
            check_finite(rows, side, first_number)
            rows = rows != 0
        return np.packbits(rows, axis=1)


class PackedBits(BitMetric):
    """Each value is a word of as many bits as the type of the first training rows has."""

    supports_tree = False
    reads_integers = True

    def __init__(self, name: str, rows: Rows, packed: Any) -> None:
        super().__init__(name, rows, packed)
        if rows.dtype.kind != "u":
            raise ValueError(
                f"packed=True needs unsigned integers, whose type says how many bits each holds, "
                f"but X holds {rows.dtype}. Pack bits with numpy.packbits(X, axis=1), or give "
                "bytes or hashes their type, as in X.astype(numpy.uint64)."
            )
        self.word_type = rows.dtype.newbyteorder("=")
        self.word_bits: int = 8 * self.word_type.itemsize
        if self.n_columns * self.word_bits > MOST_DENSE_COLUMNS:
            raise ValueError(f"Packed rows may have at most {MOST_DENSE_COLUMNS:,} bits.")

    def kernel(self, rows: Rows) -> "kernels.Metric":
        n_bits = self.n_columns * self.word_bits
        return kernels.Jaccard(n_bits) if self.name == "jaccard" else kernels.Hamming(n_bits, True)

    def own_engine(self, rows: Rows) -> str | None:
        return "bits"

    def packed(self, rows: NDArray[Any], side: Side, first_number: int) -> NDArray[Any]:
        if len(rows) and rows.dtype != self.word_type:
            if rows.dtype.kind not in "iu":
                raise ValueError(
                    f"With packed=True, all rows must be packed as {self.word_type}, as the first "
                    f"training rows were, but these hold {rows.dtype}."
                )
            is_outside = (rows < 0) | (rows > np.iinfo(self.word_type).max)
            for number in np.flatnonzero(is_outside.any(axis=1))[:1].tolist():
                raise InvalidDataError(
                    f"Input out of range: {PLACES[side]} has a value that does not fit "
                    f"{self.word_type}, which is the type of the packed training rows.",
                    **{side: first_number + number},
                )
        return rows.astype(self.word_type, copy=False)

    def oracle_rows(self, rows: NDArray[Any]) -> list[oracle.Row]:
        return [oracle.unpacked(words, self.word_bits) for words in rows.tolist()]

    def oracle_steps(self, n_columns: int) -> int:
        return n_columns * self.word_bits

"""Rows that are series: each has any number of steps, and each step a value for every channel."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from cknn._core import kernels
from cknn._data.rows import Rows, Selection, readable_type
from cknn._types import Array, Data, Integers


class SeriesRows(Rows):
    """The steps of all the series lie end to end, so that one long series lengthens no other.

    `steps` has a column for each channel, and series i is `steps[starts[i] : starts[i + 1]]`. None
    has more than `longest` steps. Seen as a table, they are as wide as a series of that length.
    """

    is_readable = True
    matrix: Any  # what the core's `SeriesReader` takes

    def __init__(self, steps: Array, starts: Integers, longest: int) -> None:
        flags = steps.flags
        if not (flags.c_contiguous and flags.aligned and steps.dtype in kernels.ELEMENT_TYPES):
            steps = np.array(steps, readable_type(steps.dtype), order="C")
        self.steps, self.starts, self.longest = self.matrix = steps, starts, longest
        self.dtype, self.size, self.n_channels = steps.dtype, steps.size, steps.shape[1]
        self.shape = len(starts) - 1, longest * self.n_channels
        self.has_one_length = self.size == self.shape[0] * self.shape[1]

    @classmethod
    def of_lengths(cls, steps: Array, lengths: Data) -> "SeriesRows":
        starts = np.zeros(len(lengths) + 1, np.int64)
        np.cumsum(lengths, out=starts[1:])
        return cls(steps, starts, int(np.max(lengths, initial=1)))

    @classmethod
    def of_array(cls, array: Array) -> "SeriesRows":
        """The axes are series, steps and perhaps channels. A contiguous one is not copied."""
        n_rows, length, n_channels = (*array.shape, 1)[:3]
        starts = np.arange(0, (n_rows + 1) * length, length, dtype=np.int64)
        return cls(array.reshape(n_rows * length, n_channels), starts, length)

    def __reduce__(self) -> tuple[object, ...]:
        return SeriesRows, self.matrix

    @property
    def lengths(self) -> Integers:
        return self.starts[1:] - self.starts[:-1]

    @property
    def is_table(self) -> bool:
        """Whether a table of numbers holds them, as it holds any other rows."""
        return self.has_one_length and self.n_channels == 1

    def each(self) -> Iterator[Array]:
        return (self.steps[first:last] for first, last in pairwise(self.starts.tolist()))

    def take(self, chosen: Selection) -> "SeriesRows":
        if self.has_one_length:
            return self.of_array(self.steps.reshape(-1, self.longest, self.n_channels)[chosen])
        firsts = self.starts[:-1][chosen]
        lengths = self.starts[1:][chosen] - firsts
        shifts = np.repeat(firsts - (np.cumsum(lengths) - lengths), lengths)
        return self.of_lengths(self.steps[shifts + np.arange(len(shifts))], lengths)

    def to_dense(self) -> Array:
        """Each series step by step, and padded with NaN."""
        if self.has_one_length:
            return self.steps.reshape(self.shape)
        table = np.full(self.shape, np.nan)
        table[np.arange(self.shape[1]) < self.n_channels * self.lengths[:, None]] = self.steps.flat
        return table

    def plain(self) -> Array:
        """A table of numbers if that will do, and else one with a column for each channel and a
        series in each cell. Neither needs a `channel_axis` to be read again."""
        if self.is_table:
            return self.to_dense()
        cells = np.empty((self.shape[0], self.n_channels), object)
        for number, series in enumerate(self.each()):
            for channel, values in enumerate(series.T):
                cells[number, channel] = values.copy()
        return cells

    def pack(self) -> Array | dict[str, object]:
        if self.is_table:
            return self.to_dense()
        return {"steps": self.steps, "lengths": self.lengths}

    @classmethod
    def unpack(cls, stored: dict[str, Any]) -> "SeriesRows":
        steps, lengths = np.asarray(stored["steps"]), np.asarray(stored["lengths"])
        is_table = steps.ndim == 2 and steps.shape[1] and steps.dtype.kind in "fiub"
        are_counts = lengths.ndim == 1 and lengths.dtype.kind == "i"
        fit = are_counts and ((lengths > 0) & (lengths <= len(steps))).all()
        if not (is_table and fit and lengths.sum() == len(steps)):
            raise ValueError("the lengths of its series do not match their steps.")
        return cls.of_lengths(steps, lengths)

    def copy(self) -> "SeriesRows":
        return SeriesRows(self.steps.copy(), self.starts, self.longest)

    def alike(self, other: Rows) -> "SeriesRows":
        assert isinstance(other, SeriesRows)
        if other.n_channels != self.n_channels:
            raise ValueError(
                f"These series have {other.n_channels} channel(s), but the training series have "
                f"{self.n_channels}. Pass them in the same form, with one series in each row."
            )
        return other

    def joined(self, others: Sequence[Rows]) -> "SeriesRows":
        parts = [self, *map(self.alike, others)]
        steps = np.concatenate([part.steps for part in parts])
        return self.of_lengths(steps, np.concatenate([part.lengths for part in parts]))

    def stored(self) -> Array:
        return self.steps

    def values_in(self, column: int) -> Array:
        """A value may be matched with any other of its channel, so those count as its column."""
        return self.steps[:, column % self.n_channels]

    def equals(self, other: Rows) -> bool:
        is_alike = isinstance(other, SeriesRows) and np.array_equal(self.starts, other.starts)
        return is_alike and np.array_equal(self.steps, other.stored())

    def keys(self) -> Iterator[bytes]:
        return map(np.ndarray.tobytes, self.each())

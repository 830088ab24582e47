"""From the forms in which people hold series to `SeriesRows`, for time warping.

    a table of numbers                     one channel, with a column for each step
    a 3-D array                            `channel_axis` says which of its axes is the channels
    a list or a column of series           each has one axis, or two as in a 3-D array
    a table with a series in each cell     a column for each channel

In each of them a series may be padded with NaN at its end. Unlike other readers, this one checks
the values too, since it has to look at them for the padding.
"""

import re
from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from cknn._data.series import SeriesRows
from cknn._data.values import CHECKED_VALUES
from cknn._errors import InvalidDataError
from cknn._input import containers
from cknn._input.alignment import check_same_names
from cknn._input.containers import Names, as_names, container_for, headers_of, unmasked
from cknn._input.tables import Table, as_numbers, is_vector, read
from cknn._types import Array, Data


def read_series(data: Data, name: str, channel_axis: int | None = None) -> Table:
    table = _read(data, name, channel_axis)
    rows = table.rows
    assert isinstance(rows, SeriesRows)
    if rows.dtype.kind != "f" or _is_finite(rows.steps):
        return table
    return table._replace(rows=_without_padding(rows, name), is_private=True)


def check_same_steps(name: str, given: Names, fitted: Names) -> None:
    """Tables of series that differ in length have the same names, unless those are numbered, as
    t0, t1, t2... are. Then one table may go on where the other ends."""
    stems = {re.sub(r"\d+", "", str(label)) for label in (*given.tolist(), *fitted.tolist())}
    shared = min(len(given), len(fitted)) if len(stems) == 1 else None
    check_same_names(name, given[:shared], fitted[:shared])


def _read(data: Data, name: str, channel_axis: int | None) -> Table:
    if type(data) is np.ndarray and data.ndim == 2 and data.size and data.dtype.kind == "f":
        return Table(SeriesRows.of_array(data), False, False)
    if isinstance(data, SeriesRows):  # those of a stored model
        return Table(data)
    container = container_for(type(data))
    if (headers := container.headers(data)) is not None:
        columns = [] if _has_only_numbers(data) else container.columns(data)
        if not any(map(_holds_series, cells := [*map(_cells, columns)])):
            return _of_table(read(data, name))
        rows, names = _of_columns(cells, headers, name, channel_axis)
        names = as_names(headers) if names is None else names
        return Table(rows, True, True, names, container.row_labels(data))
    if container is containers.SPARSE:
        return _of_table(read(data, name))
    array = _cells(data)
    if array.ndim == 3:
        return Table(_of_array(array, name, channel_axis))
    if not _holds_series(array.ravel() if array.dtype == object else np.empty(0)):
        return _of_table(read(data, name))
    columns = list(array.reshape(len(array), -1).T)
    rows, names = _of_columns(columns, range(len(columns)), name, channel_axis)
    return Table(rows, True, True, names, container.row_labels(data))


def _has_only_numbers(table: Data) -> bool:
    """A shortcut for wide frames, which are slow to hand out their columns."""
    if containers.is_pandas(table):
        return all(dtype.kind in "fiub" for dtype in set(table.dtypes.tolist()))
    is_polars = container_for(type(table)) is containers.POLARS
    return is_polars and all(dtype.is_numeric() for dtype in set(table.dtypes))


def _cells(data: Data) -> Array:
    """An array. The items of a list stay apart, since they may differ in length."""
    if not isinstance(data, list | tuple):
        return np.asarray(unmasked(data))
    return np.fromiter(data, object, len(data))


def _holds_series(column: Array) -> bool:
    return column.ndim > 1 or (
        column.dtype == object and any(is_vector(cell) or headers_of(cell) for cell in column)
    )


def _of_table(table: Table) -> Table:
    return Table(SeriesRows.of_array(table.rows.to_dense()), *table[1:])


def _of_array(array: Array, name: str, channel_axis: int | None) -> SeriesRows:
    if not all(array.shape[1:]):
        raise ValueError(f"The series of {name} are empty: it has shape {array.shape}.")
    if (channel_axis or _axis_of_size_one([array.shape[1:]], name)) == 1:
        array = array.transpose(0, 2, 1)
    return SeriesRows.of_array(_as_numbers(array, name))


def _axis_of_size_one(shapes: Sequence[tuple[int, ...]], name: str) -> int:
    for axis in (1, 2):
        if all(shape[axis - 1] == 1 for shape in shapes):
            return axis
    raise ValueError(
        f"{name} has series of shape {max(shapes, key=min)}, so it is unclear which axis is the "
        "channels. Pass metric_params={'channel_axis': 1} for (series, channels, steps), as in "
        "aeon and sktime, or {'channel_axis': 2} for (series, steps, channels), as in tslearn."
    )


def _of_columns(
    columns: list[Array], headers: Sequence[object], name: str, channel_axis: int | None
) -> tuple[SeriesRows, Names | None]:
    """The channels of each column of series, side by side, and any names that a single column's
    series give to theirs."""
    if len(columns) == 1:
        return _of_column(columns[0], name, channel_axis)
    labels = [f"column {header!r} of {name}" for header in headers]
    parts = [_of_column(*each, channel_axis)[0] for each in zip(columns, labels, strict=True)]
    if not all(np.array_equal(part.starts, parts[0].starts) for part in parts):
        parts = [*map(_without_padding, parts, labels)]
    for part, label in zip(parts, labels, strict=True):
        if (differs := part.lengths != parts[0].lengths).any():
            row = int(differs.argmax())
            _refuse(
                row,
                label,
                f"has {part.lengths[row]} steps, but that of {labels[0]} has "
                f"{parts[0].lengths[row]}. Channels are warped together, so they need one length.",
            )
    steps = np.hstack([part.steps for part in parts])
    return SeriesRows(steps, parts[0].starts, parts[0].longest), None


def _of_column(
    column: Array, name: str, channel_axis: int | None
) -> tuple[SeriesRows, Names | None]:
    series = [
        cell
        if type(cell) is np.ndarray and cell.size and 0 < cell.ndim < 3 and cell.dtype.kind == "f"
        else _one_series(cell, row, name)
        for row, cell in enumerate(column)
    ]
    shapes = [each.shape for each in series if each.ndim == 2]
    axis = channel_axis or _axis_of_size_one(shapes, name)
    names = _channel_names(column, axis, name) if shapes else None
    if axis == 1 and shapes:
        series = [each.T for each in series]
    if len(shapes) < len(series):
        series = [each if each.ndim == 2 else each[:, None] for each in series]
    lengths, n_channels = zip(*[each.shape for each in series], strict=True)
    if len(set(n_channels)) > 1:
        row = int(np.not_equal(n_channels, n_channels[0]).argmax())
        _refuse(
            row,
            name,
            f"has {n_channels[row]} channel(s), but the first has {n_channels[0]}. "
            "channel_axis is 1 if each series is (channels, steps), and 2 if the reverse.",
        )
    return SeriesRows.of_lengths(np.concatenate(series), np.array(lengths)), names


def _channel_names(column: Array, axis: int, name: str) -> Names | None:
    """Those that the series which are frames agree on. An index names channels only with text."""
    first = None
    for row, cell in enumerate(column):
        if type(cell) is np.ndarray or (labels := headers_of(cell)) is None:
            continue
        if axis == 1:
            labels = cell.index.tolist() if containers.is_pandas(cell) else []
        names = as_names(labels)
        if axis == 2 or names.dtype == object:
            first = names if first is None else first
            check_same_names(f"series {row} of {name}", names, first, "the series before it")
    return first


def _one_series(cell: Data, row: int, name: str) -> Array:
    if isinstance(cell, np.ndarray) and cell.dtype == object and cell.ndim == 1:
        cell = cell.tolist()  # Polars and Arrow give nested lists as an array of arrays.
    if isinstance(cell, list | tuple) and cell and is_vector(cell[0]):
        if len({len(part) if is_vector(part) else 0 for part in cell}) > 1:
            _refuse(row, name, "is ragged. Channels are warped together, so they need one length.")
        cell = unmasked(cell)
    series = np.asarray(cell if isinstance(cell, list | tuple) else unmasked(cell))
    if series.ndim == 0:
        _refuse(row, name, f"is the single value {cell}. Under dtw, every cell needs a series.")
    if series.ndim > 2 or not series.size:
        _refuse(row, name, f"has shape {series.shape}, but needs steps, and at most channels too.")
    return series if series.dtype.kind in "fiub" else _as_numbers(series, f"Series {row} of {name}")


def _as_numbers(array: Array, name: str) -> Array:
    if array.dtype.kind in "fiub":
        return array
    try:
        return as_numbers(array.ravel(), name).reshape(array.shape)
    except InvalidDataError as error:  # Its row counts values, and so would mislead.
        raise ValueError(
            f"{name} holds text, such as {error.fields['text']!r}: convert it to numbers."
        ) from None


def _is_finite(steps: Array) -> bool:
    if steps.size > CHECKED_VALUES and (half := len(steps) // 2):
        return _is_finite(steps[:half]) and _is_finite(steps[half:])
    return int(np.count_nonzero(np.isfinite(steps))) == steps.size


def _without_padding(rows: SeriesRows, name: str) -> SeriesRows:
    """Padding is the steps at the end that are NaN in every channel. All others must be finite."""
    is_step, firsts = ~np.isnan(rows.steps).all(axis=1), rows.starts[:-1]
    if not (lengths := np.add.reduceat(is_step, firsts, dtype=np.int64)).all():
        _refuse(int(lengths.argmin()), name, "holds only NaN, and so has no steps.")
    runs = np.column_stack([lengths, rows.lengths - lengths]).ravel()
    steps = rows.steps[np.repeat(np.tile([True, False], len(lengths)), runs)]
    rows = SeriesRows.of_lengths(steps, lengths)
    if not _is_finite(steps):
        step, channel = np.argwhere(~np.isfinite(steps))[0].tolist()
        row = int(rows.starts.searchsorted(step, "right")) - 1
        place = f"step {step - rows.starts[row]}" + f", channel {channel}" * (rows.n_channels > 1)
        if np.isinf(steps[step, channel]):
            _refuse(row, name, f"contains infinity, at {place}.")
        _refuse(
            row,
            name,
            f"contains NaN, at {place}. NaN may only pad the end, in all channels alike. "
            "Interpolate or drop the missing steps.",
        )
    return rows


def _refuse(row: int, name: str, fault: str) -> NoReturn:
    raise InvalidDataError(
        "The series in row {row} of {name} {fault}", row=row, name=name, fault=fault
    )

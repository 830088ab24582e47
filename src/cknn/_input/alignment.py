"""Labelled data in another order than the rows or columns that it goes with.

pandas pairs things by label, and arrays pair them by position. Where the two would disagree, values
for rows are refused, since either may be meant, and values for columns are matched by name.
"""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cknn._input.containers import (
    PANDAS,
    Names,
    RowLabels,
    as_names,
    column_names,
    container_for,
    is_pandas,
)
from cknn._types import Data

NAMES_SHOWN = 10
TRAINING = "the training rows"
BY_COLUMN = ("w", "V", "VI", "ranges", "spreads")  # These metric_params describe the columns.


# Rows


def fingerprint(order: RowLabels, before: Sequence[int] = (0, 0)) -> list[int]:
    """Two hashes of an index: of the labels that it holds, and of their order. They continue those
    of any labels `before` it."""
    if isinstance(order, list):
        return order
    from pandas.util import hash_pandas_object

    try:
        hashes = hash_pandas_object(order).to_numpy()
    except (TypeError, ValueError):  # pandas cannot hash every kind of object
        hashes = hash_pandas_object(order.map(str)).to_numpy()
    return [
        (before[0] + int(hashes.sum())) % 2**64,
        zlib.crc32(hashes.astype("<u8").tobytes(), before[1]),
    ]


def joined_order(first: RowLabels, second: RowLabels) -> RowLabels:
    """The fingerprint of one table's labels followed by another's, or None if either has none."""
    return None if first is None or second is None else fingerprint(second, fingerprint(first))


def _is_reordered(order: RowLabels, index: RowLabels) -> bool:
    if isinstance(order, list):
        labels, sequence = fingerprint(index)
        return bool(labels == order[0] and sequence != order[1])
    if len(order) != len(index) or order.nlevels != index.nlevels or order.equals(index):
        return False
    return bool(index.isin(order).all() and order.isin(index).all())


def check_same_order(order: RowLabels, owner: str = "X", /, **arguments: Data) -> None:
    """Refuse a pandas argument whose index holds the labels of X's rows in another order.

    If X has no index, the first argument that has one takes its place. `owner` is what the message
    calls X.
    """
    for name, data in arguments.items():
        if container_for(type(data)) is not PANDAS:
            continue
        if order is None:
            order, owner = data.index, name
        elif _is_reordered(order, data.index):
            raise ValueError(
                f"{name} has the index of {owner} in another order, so it is unclear which entry "
                f"belongs to which row. {_ways_to_pair(order, owner, data.index, name)}"
            )


def check_paired(X: Data, y: Data) -> None:
    """The stricter rule of `knn`, which refuses any difference between the indexes."""
    if is_pandas(X) and is_pandas(y) and len(X) == len(y) and not X.index.equals(y.index):
        raise ValueError(
            "X and y have different indexes, so it is unclear which label belongs to which row. "
            + _ways_to_pair(X.index, "X", y.index, "y")
        )


def _ways_to_pair(order: RowLabels, owner: str, index: RowLabels, name: str) -> str:
    """Advice on the ways of pairing that can work, with the likelier first."""
    from pandas import RangeIndex

    by_position = f"{name}.to_numpy() to pair them by position"
    by_index = f"{name}.loc[{owner}.index] to pair them by index"
    if not index.is_unique or not _is_reordered(order, index):
        return f"Put {name} in the order of the rows, and pass {by_position}."
    if fingerprint(order) != fingerprint(RangeIndex(len(index))):
        return f"Pass {by_index}, or {by_position}."
    return (
        f"The index of {owner} is 0, 1, 2..., as it is after scaling or reset_index. If so, pass "
        f"{by_position}. If only {name} was reordered, pass {by_index}."
    )


def check_distance_columns(order: RowLabels, distances: Data, name: str = "X") -> None:
    """The columns of precomputed distances, and of a mask, stand for the training rows."""
    if order is None or not is_pandas(distances) or distances.ndim != 2:
        return
    if not _are_positions(as_names(distances.columns.tolist())) and _is_reordered(
        order, distances.columns
    ):
        raise ValueError(
            f"The columns of {name} name the training rows in another order. Put them in the order "
            f"of the training rows' index, or pass {name}.to_numpy() to take them by position."
        )


# Columns


def feature_names(names: Names | None, n_columns: int) -> NDArray[np.object_] | None:
    """The names, if scikit-learn would count them: it needs a string for each column."""
    return (
        names if names is not None and names.dtype == object and len(names) == n_columns else None
    )


def _are_positions(names: Names) -> bool:
    return names.dtype.kind == "i" and names.tolist() == list(range(len(names)))


def _places(name: str, given: Names, fitted: Names, owner: str = TRAINING) -> list[int] | None:
    """Where each fitted column is among the given ones, or None if they go by position.

    0, 1, 2... are what pandas calls columns that have no names, and integers beside strings may be
    left from a file without a header. These count as names only if the other side has the same.
    """
    if given.tolist() == fitted.tolist():
        return None
    has, wants = ([*map(str, names.tolist())] for names in (given, fitted))
    if has == wants:
        return None
    if sorted(has) == sorted(wants):
        place = {label: j for j, label in enumerate(has)}
        return [place[label] for label in wants]
    are_alike = (given.dtype.kind == "i") == (fitted.dtype.kind == "i")
    if not are_alike or _are_positions(given) or _are_positions(fitted):
        return None
    unseen, missing = sorted(set(has) - set(wants)), sorted(set(wants) - set(has))
    cause = f"new are {unseen[:NAMES_SHOWN]}, and missing are {missing[:NAMES_SHOWN]}"
    raise _mismatch(name, cause if unseen or missing else "they repeat different names", owner)


def _mismatch(name: str, cause: str, owner: str = TRAINING) -> ValueError:
    return ValueError(f"The feature names should match between {name} and {owner}: {cause}.")


def check_same_names(name: str, given: Names, fitted: Names, owner: str = TRAINING) -> None:
    if _places(name, given, fitted, owner) is not None:
        pairs = zip(given.tolist(), fitted.tolist(), strict=True)
        moved = [pair for pair in pairs if str(pair[0]) != str(pair[1])]
        has, wants = ([pair[side] for pair in moved[:NAMES_SHOWN]] for side in (0, 1))
        cause = f"it has {has} where they have {wants}. Put the columns in the same order"
        raise _mismatch(name, cause, owner)


def check_labelled_rows(name: str, rows: Data, fitted: Names) -> None:
    """A row taken from a frame, as in `[frame.iloc[0]]`, has the columns' names as its index."""
    if isinstance(rows, list | tuple) and is_pandas(rows[0]):
        for row in filter(is_pandas, rows):
            check_same_names(name, as_names(row.index.tolist()), fitted)


def check_same_outputs(y: Data, fitted: list[Any] | None) -> None:
    """Refuse a table of targets that has the training targets' columns in another order."""
    if fitted is not None and (names := column_names(y)) is not None:
        given = names.tolist()
        if given != fitted and set(given) == set(fitted):
            raise ValueError(
                f"y has the columns {given[:NAMES_SHOWN]}, but the model predicts "
                f"{fitted[:NAMES_SHOWN]}. Put the columns in the same order."
            )


def in_order_of(names: Names | None, given: Mapping[Any, Any], name: str) -> list[Any]:
    """The values of a dict that has one for each column, by its name."""
    labels = [] if names is None else names.tolist()
    if not labels or len(known := set(labels)) < len(labels):
        raise ValueError(
            f"{name} is a dict, but the training columns have no names, or repeat one. Give its "
            "values as a list, or fit on a data frame whose columns have distinct names."
        )
    if given.keys() != known:  # names that are not all text, nor all integers, are held as text
        given = {key if key in known else str(key): value for key, value in given.items()}
    if given.keys() != known:
        faults = {
            "lacks the columns {}": [label for label in labels if label not in given],
            "has the keys {}, which are no columns": [key for key in given if key not in known],
        }
        listed = (fault.format(keys[:NAMES_SHOWN]) for fault, keys in faults.items() if keys)
        cure = "Leave those out." if known < given.keys() else "It needs one key for each column."
        raise ValueError(f"{name} {', and '.join(listed)}. {cure}")
    return [given[label] for label in labels]


def with_dicts_as_lists(metric_params: Any, names: Names | None) -> Any:
    if not isinstance(metric_params, Mapping):
        return metric_params
    return {
        key: in_order_of(names, v, key) if key in BY_COLUMN and isinstance(v, Mapping) else v
        for key, v in metric_params.items()
    }


def by_column_name(metric_params: Any, names: Names | None) -> Any:
    """`metric_params` with any labelled values for the columns in the order of those."""
    if names is None or not isinstance(metric_params, Mapping):
        return metric_params
    return {
        key: _in_column_order(key, value, names) if key in BY_COLUMN else value
        for key, value in metric_params.items()
    }


def _in_column_order(key: str, value: Data, names: Names) -> Data:
    sides = [as_names(value.index.tolist())] if is_pandas(value) else []
    if (columns := column_names(value)) is not None:
        sides.append(columns)
        # A matrix that is labelled along one side has the same order along the other.
        are_labels = set(names.tolist()) == set(range(len(names)))
        named = [side for side in sides if are_labels or not _are_positions(side)] or sides
        sides = [named[0], named[-1]]
    if not sides or np.shape(value) != (len(names),) * len(sides):
        return value
    places = [_places(key, side, names) for side in sides]
    if not any(places):
        return value
    if any(moved and _are_positions(side) for moved, side in zip(places, sides, strict=True)):
        raise _mismatch(key, "its 0, 1, 2... may be positions or names. Pass an array instead")
    if any(side and len(set(side)) < len(names) for side in places):
        raise _mismatch(key, "some are repeated, so they must be in the same order")
    return np.asarray(value)[np.ix_(*(side or range(len(names)) for side in places))]

"""From `y` and the weights of rows and classes to the arrays that a vote reads."""

from collections.abc import Mapping, Sequence
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cknn._core import vote
from cknn._errors import (
    DataConversionWarning,
    InvalidDataError,
    ParameterError,
    ShapeError,
    scikit_learn_class,
    warn,
)
from cknn._input.containers import (
    ARRAYS,
    PANDAS,
    SPARSE,
    columns_of,
    container_for,
    is_pandas,
    unmasked,
)
from cknn._input.integers import has_large
from cknn._input.parameters import check_non_negative, refuse
from cknn._input.tables import (
    as_numbers,
    interleave,
    is_missing,
    is_searchable,
    plain_booleans,
)
from cknn._input.times import in_one_type, kind_of
from cknn._types import Array, Data, Floats, Integers, Mask

# As in scikit-learn, up to this many rows may well each have a class of their own.
FEW_LABELS = 20


class Labels(NamedTuple):
    """One output of a classifier. Row i has the label `classes[codes[i]]`."""

    classes: Array  # sorted
    codes: NDArray[np.int32]
    row_weight: Floats | None = None
    # One for each class. It is kept apart from the rows' weights, since an added row changes every
    # balanced weight.
    class_weight: Floats | None = None
    counts: Integers | None = None  # of each class's rows, once `codes` may hold removed ones too
    is_declared: Mask | None = None  # such a class stays, even without rows
    n_counted: int = 0  # `counts` covers this many of the codes, and later ones have been added

    def class_counts(self) -> Integers:
        added = np.bincount(self.codes[self.n_counted :], minlength=len(self.classes))
        return added if self.counts is None else self.counts + added

    def weight_of(self, rows: Integers | list[int]) -> Floats:
        """What the votes of these rows are scaled by."""
        own = np.ones(len(rows)) if self.row_weight is None else self.row_weight[rows]
        return own if self.class_weight is None else self.class_weight[self.codes[rows]] * own

    def listed(self, rows: Integers) -> dict[str, Array]:
        return {"label": self.classes[self.codes[rows]]}


def as_columns(y: Data, n_rows: int, name: str = "y") -> tuple[list[Any], int]:
    """The columns of `y`, each an array, a Series or a list of strings, and its dimensions."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if (container := container_for(type(y))) is ARRAYS and y.shape == (n_rows,):
        return [y], 1
    if container is SPARSE:
        y, container = y.toarray(), ARRAYS
    elif hasattr(y, "filled") and np.ma.is_masked(y):
        raise _in_row(f"{name} is masked", np.argwhere(y.mask)[0, 0])
    if isinstance(y, list | tuple) and len(y) == n_rows and isinstance(y[0], str):
        return [y], 1  # hashing these is faster than making an array of them
    y, headers = container.unmasked(y), container.headers(y)
    # The columns of a table each keep their type.
    is_table = container is PANDAS or headers is not None
    table: Any = y if is_table else np.asarray(y)
    if isinstance(y, list | tuple) and table.dtype.kind == "f" and table.size and has_large(table):
        objects = np.array(y, dtype=object)  # NumPy may have rounded integers onto one float
        table = objects if (objects != table.astype(object)).any() else table
    if isinstance(y, list | tuple) and table.dtype.kind in "US":
        # NumPy would turn a stray number or NaN into text.
        objects = np.array(y, dtype=object)
        if not all(issubclass(kind, str | bytes) for kind in set(map(type, objects.flat))):
            table = objects
    if len(table.shape) not in (1, 2) or 0 in table.shape[1:]:
        raise ShapeError(f"{name} must be one column or a table, but has shape {table.shape}.")
    if len(table) != n_rows:
        raise ShapeError(
            f"X and {name} have inconsistent numbers of samples: {n_rows} and {len(table)} rows."
        )
    if len(table.shape) == 1:
        return [table], 1
    if not is_table:
        return list(table.T), 2
    return [c if is_pandas(c) else np.asarray(c) for c in map(unmasked, columns_of(table))], 2


def _in_row(fault: str, row: Any) -> InvalidDataError:
    return InvalidDataError(fault + " in row {row}.", row=int(row))


def encode(column: Data, name: str = "y") -> Labels:
    """The sorted distinct values of a column, and each row's place among them."""
    if isinstance(column, list | tuple):
        classes, codes, *_ = encode(np.fromiter(column, object, len(column)), name)
        return Labels(classes.astype(str), codes)
    if not isinstance(column.dtype, np.dtype):  # categorical, Arrow or nullable: pandas hashes it
        numbers, distinct = column.factorize()
        if numbers.min() < 0:
            raise _in_row(f"{name} has a missing value (NaN)", numbers.argmin())
        classes, ranks, *_ = encode(np.asarray(distinct), name)
        return Labels(classes, ranks[numbers])

    values = np.ascontiguousarray(column)
    values = plain_booleans(values) if values.dtype == bool else values
    codes, firsts = np.empty(len(values), np.int32), np.empty(len(values), np.int64)
    try:
        if values.dtype.hasobject or values.dtype.kind == "T":
            count = vote.number_objects(values.tolist(), codes, firsts)
        else:
            count = vote.number_items(values.view(np.uint8).reshape(len(values), -1), codes, firsts)
    except TypeError:  # lists and the like can be sorted, but not hashed
        codes, firsts = np.arange(len(values), dtype=np.int32), np.arange(len(values))
        count = len(values)
    distinct = values[firsts[:count]]
    if distinct.dtype.kind in "fmMOT":
        missing = (
            np.array([*map(is_missing, distinct)])
            if distinct.dtype.kind in "OT"
            else (distinct != distinct)
        )
        if missing.any():
            raise _in_row(f"{name} has a missing value (NaN or None)", firsts[missing.argmax()])
    try:
        if distinct.dtype.kind in "iub":  # Here distinct bytes are distinct values.
            order = distinct.argsort()
            classes, places = distinct[order], order.argsort()
        else:
            classes, places = np.unique(distinct, return_inverse=True)
    except TypeError as error:
        raise TypeError(f"The values of {name} must be of one sortable type: {error}") from None
    vote.renumber(codes, places.astype(np.int32))
    return Labels(classes, codes)


def join_classes(parts: Sequence[Array]) -> Labels:
    """All the classes of several parts of the rows, and the code of each part's classes in turn."""
    is_mixed = not all(are_comparable(part[0], parts[0][0]) for part in parts)
    if not is_mixed and kind_of(parts[0][0]):
        parts = in_one_type(parts)
    dtypes = {part.dtype.kind for part in parts}
    would_round = len(dtypes) > 1 and dtypes <= set("fiub") and any(map(has_large, parts))
    return encode(np.concatenate(parts, dtype=object if is_mixed or would_round else None))


def check_discrete(labels: Labels) -> None:
    classes = labels.classes
    if classes.dtype.kind == "c":
        raise ValueError("Complex data not supported: y must hold class labels.")
    if classes.dtype == object:
        classes = np.array([c if isinstance(c, float | np.floating) else 0 for c in classes])
    if classes.dtype.kind == "f":
        whole = np.isfinite(classes) & (classes == np.floor(classes))
        if not whole.all():
            row = whole[labels.codes].argmin()
            raise InvalidDataError(
                f"y looks continuous: row {{row}} holds {classes[labels.codes[row]]}. Use a "
                "regressor, or give the classes as integers or strings.",
                row=int(row),
            )


def check_labels(y: Data, n_rows: int) -> list[Labels]:
    """The labels of each output."""
    columns, ndim = as_columns(y, n_rows)
    if ndim == 2 and len(columns) == 1:
        warn_of_column_vector()
    outputs = [*map(encode, columns)]
    for labels in outputs:
        check_discrete(labels)
    return outputs


def warn_of_column_vector() -> None:
    warn(
        "A column-vector y was passed when a 1d array was expected: it counts as one output.",
        scikit_learn_class(DataConversionWarning),
    )


def warn_of_many_classes(classes: Array, n_rows: int) -> None:
    """Prices and counts are often whole numbers, which `check_discrete` lets pass."""
    are_floats = isinstance(classes[0], float | np.floating)
    if are_floats and n_rows > FEW_LABELS and 2 * len(classes) > n_rows:
        warn(
            f"y holds {len(classes)} different floats in {n_rows} rows, so it could represent a "
            "regression problem. Use a regressor, or give the classes as integers or strings."
        )


def class_weight_by_output(class_weight: Any, n_outputs: int) -> Sequence[Any]:
    if class_weight is None or isinstance(class_weight, str):
        return [class_weight] * n_outputs
    chosen = [class_weight] if isinstance(class_weight, Mapping) else class_weight
    if not isinstance(chosen, Sequence) or len(chosen) != n_outputs:
        wanted = f"None, 'balanced', or a dict for each of the {n_outputs} outputs"
        refuse("class_weight", wanted, class_weight)
    return chosen


def class_weights(class_weight: Any, classes: Array, counts: Array) -> Floats:
    """The weight of each class, given how many rows it has."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        balanced: Floats = counts.sum() / (len(classes) * counts.astype(np.float64))
        return balanced
    if not isinstance(class_weight, Mapping):
        refuse("class_weight", "None, 'balanced' or a dict from label to weight", class_weight)
    # A fold may lack a class, so a spare key is suspect only while some class has no weight.
    unknown = class_weight.keys() - list(classes)
    if unknown and len(class_weight) - len(unknown) < len(classes):
        raise ParameterError(f"class_weight names {unknown.pop()!r}, which is not a class in y.")
    weights = [class_weight.get(label, 1.0) for label in classes]
    return check_non_negative("class_weight", weights, len(classes), "class")


def check_values(y: Data, n_rows: int) -> Floats:
    """A private copy of a regressor's targets."""
    columns, ndim = as_columns(y, n_rows)
    if isinstance(y, np.ndarray) and is_searchable(y.dtype):  # in one pass, not one for each output
        targets = np.array(y, np.float64, order="C").reshape(n_rows, -1)
    else:
        targets = interleave([as_numbers(np.asarray(c), "y") for c in columns], np.float64)
    if not np.isfinite(targets).all():
        raise _in_row("y contains NaN or infinity", np.isfinite(targets).all(axis=1).argmin())
    return targets[:, 0] if ndim == 1 else targets


def check_groups(groups: Data, n_rows: int) -> Integers | None:
    """Each row's group, as a number from 0."""
    if groups is None:
        return None
    columns, _ = as_columns(groups, n_rows, "groups")
    if len(columns) != 1:
        raise ValueError(f"groups must be one column, but has {len(columns)}.")
    return encode(columns[0], "groups").codes.astype(np.int64)


def check_outlier_label(
    outlier_label: Any, outputs: list[Labels], names: list[Any] | None
) -> list[Any] | None:
    """The label of queries without neighbours, for each output. The outputs may have `names`."""
    if outlier_label is None:
        return None
    if names and hasattr(outlier_label, "keys") and {*outlier_label.keys()} == {*names}:
        outlier_label = [outlier_label[name] for name in names]
    elif isinstance(outlier_label, Mapping):
        refuse("outlier_label", "a label, a list, or a dict by y's column names", outlier_label)
    if isinstance(outlier_label, str) and outlier_label == "most_frequent":
        return [labels.classes[labels.class_counts().argmax()] for labels in outputs]
    is_one = isinstance(outlier_label, str | bytes) or not hasattr(outlier_label, "__len__")
    chosen = [outlier_label] * len(outputs) if is_one else list(outlier_label)
    if len(chosen) != len(outputs):
        refuse("outlier_label", f"one label, or one for each of {len(outputs)} outputs", chosen)
    for label, (classes, *_) in zip(chosen, outputs, strict=True):
        is_fraction = isinstance(label, float | np.floating) and classes.dtype.kind in "iub"
        if np.ndim(label) or is_fraction or not are_comparable(label, classes[0]):
            refuse("outlier_label", f"a single label of the same kind as {classes[0]!r}", label)
    return chosen


def are_comparable(a: Any, b: Any) -> bool:
    """False for a number beside text, which NumPy would silently turn into text too, and for
    dates of which only one has a zone."""
    if kind_of(a) and kind_of(b):
        return kind_of(a) == kind_of(b)
    return isinstance(a, str) == isinstance(b, str) and _is_number(a) == _is_number(b)


def _is_number(label: Any) -> bool:
    """NumPy's durations pass for integers."""
    return isinstance(label, Number | np.bool_) and not isinstance(label, np.timedelta64)


def side_by_side(columns: list[Array]) -> Array:
    """Labels as `y` is shaped. Outputs of different kinds each keep their own, as objects."""
    if len(columns) == 1:
        return columns[0]
    kinds = {column.dtype.kind for column in columns}
    if len(kinds) > 1 and (not kinds <= set("fiub") or any(map(has_large, columns))):
        columns = [np.fromiter(column, object, len(column)) for column in columns]
    return np.stack(columns, axis=1)

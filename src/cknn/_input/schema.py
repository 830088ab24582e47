"""What queries must have in common with the training rows: their width, names and types."""

import copy
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from cknn._data.rows import DenseRows, Rows
from cknn._errors import InvalidDataError, warn
from cknn._input.alignment import (
    by_column_name,
    check_distance_columns,
    check_labelled_rows,
    check_same_names,
    feature_names,
    fingerprint,
    joined_order,
    with_dicts_as_lists,
)
from cknn._input.containers import Names, RowLabels, column_names, row_labels
from cknn._input.encoding import Encoding
from cknn._input.integers import (
    LargeIntegers,
    check_large_integers,
    check_large_queries,
    join_large_integers,
    remaining_large_integers,
)
from cknn._input.records import Records, are_records
from cknn._input.runs import with_run
from cknn._input.series import check_same_steps
from cknn._input.tables import PLAINLY, Adapter, Manner, Table, read
from cknn._types import Data, Integers, Params


class Schema:
    """`names`, `order`, `large` and `encoding` hold what the user's table said, and its rows do
    not. Only a metric that allows categories has an encoding. `manner` and `adapter` are the
    metric's part in reading a table."""

    def __init__(
        self,
        n_columns: int,
        names: Names | None = None,
        order: RowLabels = None,
        large: LargeIntegers | None = None,
        encoding: Encoding | None = None,
        manner: Manner = PLAINLY,
        adapter: Adapter | None = None,
    ) -> None:
        self.n_columns, self.names, self.order = n_columns, names, order
        self.encoding, self.manner, self.adapter = encoding, manner, adapter
        self.feature_names = None if names is None else feature_names(names, n_columns)
        self.own_labels: bool | None = False if order is None else None  # see `has_own_labels`
        self._large: tuple[LargeIntegers, ...] = (large,) if large else ()

    @property
    def large(self) -> LargeIntegers:
        return self._large[0] if len(self._large) == 1 else self._join_large(list(self._large))

    @large.setter
    def large(self, large: LargeIntegers) -> None:
        self._large = (large,) if large else ()

    def _join_large(self, runs: list[LargeIntegers]) -> LargeIntegers:
        return join_large_integers(runs, self.names)

    def has_own_labels(self, n_numbers: int) -> bool | None:
        """Whether any of the rows ever added had a pandas label other than its number. It is None
        for a model of an earlier format, until pandas is there to compare its hashes."""
        if self.own_labels is None and "pandas" in sys.modules:
            self.own_labels = not _are_numbers(self.order, 0, n_numbers)
        return self.own_labels

    def metric_params(self, metric: object, given: Params) -> Params:
        """The user's `metric_params`, in terms of the array's columns."""
        if given and isinstance(metric, str):  # a function gets its own dicts as they are
            given = with_dicts_as_lists(given, self.names)
        params = given if self.names is None else by_column_name(given, self.names)
        return params if self.encoding is None else self.encoding.metric_params(params, self.names)

    def adding(
        self, X: Data, owner: str, n_held: int, first_number: int, reads_integers: bool
    ) -> tuple["Schema", Rows]:
        """The schema of a model that has these further training rows too, and the rows."""
        schema = self
        if self.encoding is not None:
            X = Records(X, "X", self.names) if are_records(X) else X
            self._check_names(X, column_names(X), owner, "X", warns=False)
            schema = copy.copy(self)
            schema.encoding = self.encoding.adding(X, n_held)
        rows, _, may_round, _, order = schema.check_table(X, owner)
        if order is not None or self.order is not None:
            schema = copy.copy(schema)
            schema.order = joined_order(self.order, order)
            schema.own_labels = self.has_own_labels(first_number) is not False or not (
                order is None or _are_numbers(order, first_number, rows.shape[0])
            )
        if may_round and not reads_integers and (large := check_large_integers(X, rows)):
            schema = copy.copy(schema)
            schema._large = with_run(
                self._large, large, lambda run: sum(map(len, run.values())), self._join_large
            )
        return schema, rows

    def for_remaining(self, rows: Rows) -> "Schema":
        """The schema without the large integers, or the length, of rows that have been removed."""
        schema = copy.copy(self)
        if self.manner.read_series and self.feature_names is None and rows.shape[0]:
            schema.n_columns = rows.shape[1]
        schema.large = remaining_large_integers(self.large, rows)
        return schema

    def without_row_labels(self) -> "Schema":
        """It remembers only that the rows had labels of their own. Even their fingerprint would
        give away a removed row's label, to whoever knows the others."""
        schema = copy.copy(self)
        schema.order, schema.own_labels = None, True
        return schema

    def input_names(self, given: Data) -> NDArray[np.object_]:
        """A name for each column, from the `input_features` that scikit-learn passes."""
        names = self.feature_names
        if given is None:
            given = [f"x{j}" for j in range(self.n_columns)] if names is None else names
        elif names is not None and list(given) != list(names):
            raise ValueError("input_features is not equal to feature_names_in_.")
        elif len(given) != self.n_columns:
            raise ValueError(f"input_features should have length equal to {self.n_columns}.")
        return np.array(given, dtype=object)

    def order_at(self, numbers: Integers, n_numbers: int) -> RowLabels:
        """The pandas index of these training rows. None if only its hash has been kept."""
        if self.order is not None and not isinstance(self.order, list):
            return self.order.take(numbers)
        is_plain = self.order is not None and self.has_own_labels(n_numbers) is False
        return (
            sys.modules["pandas"].Index(numbers) if is_plain and "pandas" in sys.modules else None
        )

    def check_table(self, X: Data, owner: str, name: str = "X", warns: bool = True) -> Table:
        """`X` as rows that match the training rows."""
        if isinstance(X, list | tuple | dict):
            if not (isinstance(X, dict) or X):
                return Table(DenseRows(np.empty((0, self.n_columns))))
            X = Records(X, name, self.names) if are_records(X) else X
        if self.encoding is None:
            table = read(X, name, self.manner)
        else:
            self._check_names(X, names := column_names(X), owner, name, warns)
            table = Table(
                DenseRows(self.encoding.encode(X, name)), True, True, names, row_labels(X)
            )
        rows, _, may_round, names, _ = table
        # A series may have any length. Whoever takes the rows checks their channels.
        is_other_length = self.manner.read_series and rows.shape[1] != self.n_columns
        if is_other_length:
            if names is not None and self.names is not None:
                check_same_steps(name, names, self.names)
        elif self.manner.is_graph:
            check_distance_columns(self.order, X)
        elif self.encoding is None and (names is not None or self.names is not None):
            self._check_names(X, names, owner, name, warns)
        if rows.shape[1] != self.n_columns and not is_other_length:
            raise ValueError(
                f"{name} has {rows.shape[1]} features, but {owner} is expecting "
                f"{self.n_columns} features as input."
            )
        for run in self._large if may_round else ():
            check_large_queries(X, rows, run, name)
        return table if self.adapter is None else table._replace(rows=self.adapter(X, rows))

    @contextmanager
    def naming_columns(self) -> Iterator[None]:
        try:
            yield
        except InvalidDataError as error:
            self.name_column(error)
            raise

    def name_column(self, error: InvalidDataError) -> None:
        """Have an error call its column by name. Columns of vectors have no names of their own."""
        column, names = error.fields.get("column"), self.names
        if isinstance(column, int) and names is not None and len(names) == self.n_columns:
            error.amend(column=names.tolist()[column])

    def _check_names(
        self, X: Data, names: Names | None, owner: str, name: str, warns: bool
    ) -> None:
        if names is not None and self.names is not None:
            check_same_names(name, names, self.names)
        elif self.feature_names is not None:
            check_labelled_rows(name, X, self.feature_names)
        is_named = feature_names(names, self.n_columns) is not None
        if warns and is_named != (self.feature_names is not None):
            warn(
                f"X has feature names, but {owner} was fitted without them."
                if is_named
                else f"X does not have valid feature names, but {owner} was fitted with them."
            )


def _are_numbers(order: RowLabels, first: int, count: int) -> bool:
    """Whether these labels, or the ones that have this fingerprint, count up from `first`."""
    numbers = sys.modules["pandas"].RangeIndex(first, first + count)
    return bool(fingerprint(numbers) == order if isinstance(order, list) else numbers.equals(order))

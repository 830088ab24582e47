"""What queries must have in common with the training rows: their width, names and types."""

import copy
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cknn._errors import InvalidDataError, warn
from cknn._types import Rows
from cknn._validation.alignment import (
    RowOrder,
    by_column_name,
    check_distance_columns,
    check_labelled_rows,
    check_same_names,
    feature_names,
    fingerprint,
    joined_order,
    row_order,
)
from cknn._validation.encoding import Encoding
from cknn._validation.integers import (
    LargeIntegers,
    check_large_integers,
    check_large_queries,
    join_large_integers,
)
from cknn._validation.runs import with_run
from cknn._validation.tables import Names, Reader, as_rows, column_names, is_searchable

USUAL_TYPES = frozenset(map(np.dtype, "?bBhHiIlLqQefd"))  # all of which can be searched as they are


class Schema:
    """`names`, `order`, `large` and `encoding` hold what the user's table said, and its array does
    not. Only a metric that allows categories has an encoding."""

    def __init__(
        self,
        n_columns: int,
        names: Names | None = None,
        order: RowOrder = None,
        large: LargeIntegers | None = None,
        encoding: Encoding | None = None,
        *,
        is_precomputed: bool = False,
        keeps_sparse: bool = False,
        reader: Reader | None = None,
    ) -> None:
        self.n_columns, self.names, self.order, self.large = n_columns, names, order, large or {}
        self.is_precomputed, self.keeps_sparse = is_precomputed, keeps_sparse
        self.feature_names = feature_names(names, n_columns)
        self.encoding, self.reader = encoding, reader
        self.own_labels: bool | None = False if order is None else None  # see `has_own_labels`

    @property
    def large(self) -> LargeIntegers:
        return self._large[0] if len(self._large) == 1 else self._join_large(list(self._large))

    @large.setter
    def large(self, large: LargeIntegers) -> None:
        self._large: tuple[LargeIntegers, ...] = (large,) if large else ()

    def _join_large(self, runs: list[LargeIntegers]) -> LargeIntegers:
        return join_large_integers(runs, self.names)

    def has_own_labels(self, n_numbers: int) -> bool | None:
        """Whether any of the rows ever added had a pandas label other than its number. It is None
        for a model of an earlier format, until pandas is there to compare its hashes."""
        if self.own_labels is None and "pandas" in sys.modules:
            self.own_labels = not _are_numbers(self.order, 0, n_numbers)
        return self.own_labels

    def metric_params(self, given: Any) -> Any:
        """The user's `metric_params`, in terms of the array's columns."""
        params = by_column_name(given, self.names)
        return params if self.encoding is None else self.encoding.metric_params(params, self.names)

    def adding(
        self, X: Any, owner: str, n_held: int, first_number: int, reads_integers: bool
    ) -> tuple["Schema", Rows]:
        """The schema of a model that has these further training rows too, and the rows."""
        schema = copy.copy(self)
        if self.encoding is not None:
            self._check_names(X, column_names(X), owner, "X", warns=False)
            schema.encoding = self.encoding.adding(X, n_held)
        rows = schema.check_queries(X, owner)
        assert rows is not None
        order = row_order(X)
        schema.order = joined_order(self.order, order)
        schema.own_labels = self.has_own_labels(first_number) is not False or not (
            order is None or _are_numbers(order, first_number, rows.shape[0])
        )
        if not reads_integers and (large := check_large_integers(X, rows)):
            schema._large = with_run(
                self._large, large, lambda run: sum(map(len, run.values())), self._join_large
            )
        return schema, rows

    def input_names(self, given: Any) -> NDArray[np.object_]:
        """A name for each column, from the `input_features` that scikit-learn passes."""
        names = self.feature_names
        if given is None:
            given = [f"x{j}" for j in range(self.n_columns)] if names is None else names
        elif names is not None and list(given) != list(names):
            raise ValueError("input_features is not equal to feature_names_in_.")
        elif len(given) != self.n_columns:
            raise ValueError(f"input_features should have length equal to {self.n_columns}.")
        return np.array(given, dtype=object)

    def order_of(self, X: Any) -> RowOrder:
        """The pandas index of these queries. None stands for the training rows."""
        return self.order if X is None else row_order(X)

    def check_queries(self, X: Any, owner: str, name: str = "X", warns: bool = True) -> Rows | None:
        """`X` as rows that match the training rows. None stands for those themselves."""
        is_plain = type(X) is np.ndarray and X.ndim == 2 and X.shape[1] == self.n_columns
        needs_no_check = self.feature_names is None and not self._large and self.encoding is None
        if X is None or (is_plain and needs_no_check and X.dtype in USUAL_TYPES):
            return X if X is None or self.reader is None else self.reader(X, X)
        if isinstance(X, list | tuple) and not X:
            return np.empty((0, self.n_columns))
        names = None if is_plain else column_names(X)
        if self.is_precomputed:
            check_distance_columns(self.order, X)
        elif names is not None or self.names is not None:
            self._check_names(X, names, owner, name, warns)
        rows = X
        if self.encoding is not None:
            rows = self.encoding.encode(X, name)
        elif not (is_plain and is_searchable(X.dtype)):
            rows, _ = as_rows(X, name, self.is_precomputed, self.keeps_sparse)
        if rows.shape[1] != self.n_columns:
            raise ValueError(
                f"{name} has {rows.shape[1]} features, but {owner} is expecting "
                f"{self.n_columns} features as input."
            )
        for run in self._large:
            check_large_queries(X, rows, run, name)
        return rows if self.reader is None else self.reader(X, rows)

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

    def _check_names(self, X: Any, names: Names | None, owner: str, name: str, warns: bool) -> None:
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


def _are_numbers(order: RowOrder, first: int, count: int) -> bool:
    """Whether these labels, or the ones that have this fingerprint, count up from `first`."""
    numbers = sys.modules["pandas"].RangeIndex(first, first + count)
    return bool(fingerprint(numbers) == order if isinstance(order, list) else numbers.equals(order))

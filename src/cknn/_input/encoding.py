"""Tables of mixed columns as rows of numbers, for the metrics `mixed` and `gower`.

This file keeps the columns' encodings together, through updates and pickles. column_encoding.py
says what becomes of each column.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from cknn._errors import warn
from cknn._input.column_encoding import (
    DECLARE,
    ColumnEncoding,
    encode_column,
    encode_plain,
    extend_column,
    holds_quantities,
    learn_column,
    learn_dates,
    learn_numbers,
)
from cknn._input.columns import (
    Reading,
    split,
)
from cknn._input.containers import Names, headers_of, is_sparse
from cknn._input.levels import UNSEEN, Levels
from cknn._input.parameters import categorical_columns
from cknn._input.tables import as_array, interleave
from cknn._input.times import DATES
from cknn._types import Array, Data, Floats, Integers, Params


class Encoding:
    """It `is_outdated` if the training rows have changed so that a fresh fit might give other
    distances. `relearnt` then brings it up to date."""

    def __init__(self, columns: Iterable[ColumnEncoding], is_outdated: bool = False) -> None:
        self.columns, self.is_outdated = list(columns), is_outdated
        self.is_numeric = all(c.kind in ("number", "code", "empty") for c in self.columns)
        self._is_plain = self.is_numeric and not any(c.levels for c in self.columns)

    @classmethod
    def learn(cls, X: Data, categorical: Any = None) -> tuple["Encoding", Array, bool]:
        """The encoding of training rows, those rows, and whether nobody else holds them."""
        if _is_array_of_numbers(X):  # Its codes can be compared as they are.
            if is_sparse(X):
                raise ValueError(
                    "A metric for mixed columns is not valid for sparse input. Pass X.toarray()."
                )
            rows = as_array(X, "X")
            declared = categorical_columns(categorical, rows.shape[1])
            columns = (learn_numbers(rows, j, j in declared) for j in range(rows.shape[1]))
            return cls(columns), rows, False
        table = split(X, "X")
        declared = categorical_columns(categorical, len(table), headers_of(X))
        learnt = [learn_column(*each, j in declared) for j, each in enumerate(table)]
        encoding = cls(column for column, _ in learnt)
        encoding._warn_of_twins([0] * len(table), table)
        return encoding, interleave([values for _, values in learnt], np.float64), True

    def encode(self, X: Data, name: str) -> Array:
        """Queries as rows. The caller checks their width."""
        if self._is_plain and _is_array_of_numbers(X):
            return as_array(X, name)
        table = split(X, name, needs_types=False)
        if len(table) != len(self.columns):
            return np.empty((0, len(table)))
        columns: list[Any] = [
            encode_plain(data, column) or encode_column(data, label, column)
            for (data, label), column in zip(table, self.columns, strict=True)
        ]
        return interleave(columns, np.float64)

    def decode(self, j: int, values: Floats) -> Array:
        """What these numbers, of which none is a gap, stand for in column j."""
        kind, levels, origin, *_ = self.columns[j]
        if levels and kind != "code":
            chosen = (levels[code] for code in values.astype(np.int64).tolist())
            return np.fromiter(chosen, object, len(values))
        if kind in (*DATES, "duration"):
            durations = np.rint(values * 1e6).astype("m8[us]")
            return durations if kind == "duration" else np.datetime64(origin, "s") + durations
        return values

    def metric_params(self, given: Params, names: Names | None) -> Params:
        """`metric_params`, with `categorical` as the numbers of all the columns of categories."""
        if not isinstance(given, Mapping | None):
            return given
        params = dict(given or {})
        chosen = {*categorical_columns(params.get("categorical"), len(self.columns), names)}
        chosen |= {j for j, column in enumerate(self.columns) if column.kind == "category"}
        return params | {"categorical": sorted(chosen)}

    # Updates

    def adding(self, X: Data, n_held: int) -> "Encoding":
        """The encoding for the `n_held` training rows followed by X. Their codes stay the same."""
        has_empty = any(column.kind == "empty" for column in self.columns)
        if _is_array_of_numbers(X):
            if all(column.kind == "number" for column in self.columns):
                return self
            if has_empty and X.dtype == bool:  # `learn` takes an array of booleans as numbers too.
                X = X.astype(np.uint8)
        table = split(X, "X", needs_types=has_empty)
        if len(table) != len(self.columns):  # The caller refuses it.
            return self
        each = zip(table, self.columns, strict=True)
        extended = [extend_column(*given, column, n_held) for given, column in each]
        is_outdated = self.is_outdated or any(is_outdated for _, is_outdated in extended)
        encoding = Encoding((column for column, _ in extended), is_outdated)
        encoding._warn_of_twins([len(column.levels) for column in self.columns], table)
        return encoding

    def removing(self, rows: Array, sample: Callable[[], Array]) -> "Encoding":
        """The encoding once these training rows are masked out. `sample` gives some of the rest."""
        for j, (column, values) in enumerate(zip(self.columns, rows.T, strict=True)):
            moves_origin = column.fractions and (values < 1).any()
            # Once a level has lost its twin, further spellings match it.
            codes = set[int]()
            if column.kind == "code":
                codes = {*map(column.levels.code_of, _given(values))}
            elif column.kind == "category":
                codes = {*map(int, _given(values))}
                # These rows may be all that kept a column of numbers or dates from being one.
                is_stray = not (column.is_declared or holds_quantities(column, values))
                if is_stray and holds_quantities(column, sample()[:, j]):
                    return Encoding(self.columns, is_outdated=True)
            if moves_origin or any(c != UNSEEN and column.levels.twin_of(c) for c in codes):
                return Encoding(self.columns, is_outdated=True)
        return self

    def relearnt(self, rows: Array, positions: Integers) -> tuple["Encoding", Array]:
        """What `learn` would give for the remaining training rows, which had these positions."""
        columns = []
        rows = rows if self.is_numeric else rows.copy()
        for j, column in enumerate(self.columns):
            values, is_given = rows[:, j], ~np.isnan(rows[:, j])
            if column.kind in ("number", "code", "empty"):
                column = learn_numbers(rows, j, column.kind == "code")
            elif not (is_given.any() or column.is_declared):
                column = ColumnEncoding("empty", Levels())
            elif column.kind == "category" and holds_quantities(column, values):
                listed = [column.levels[int(v)] if v == v else None for v in values.tolist()]
                column, values[:] = learn_column(listed, f"Column {j} of X", False)
            elif column.kind == "category":
                used, places = np.unique(values[is_given].astype(np.int64), return_inverse=True)
                levels = column.levels.take(used.tolist())
                codes = [levels.code_of(column.levels[code]) for code in used.tolist()]
                values[is_given], column = np.array(codes)[places], column._replace(levels=levels)
            elif column.kind in DATES:
                held = column.fractions
                fractions = np.concatenate(held)[positions] if held else np.zeros(len(rows))
                seconds = np.rint(values - fractions) + column.origin
                column, values[:] = learn_dates(Reading(column.kind, seconds, fractions))
            columns.append(column)
        return Encoding(columns), rows

    def _warn_of_twins(self, n_known: list[int], table: list[tuple[Data, str]]) -> None:
        """Warn once, of the first new level that is spelt much like another."""
        for column, first, (_, label) in zip(self.columns, n_known, table, strict=True):
            if column.is_declared or not column.levels.has_twins:
                continue
            for code in range(first, len(column.levels)):
                if isinstance(twin := column.levels.twin_of(code), str):
                    return warn(
                        f"{label} holds {column.levels[code]!r} and {twin!r}, which count as "
                        "different categories. If they are one, spell them alike. If they are "
                        f"two, {DECLARE}."
                    )

    # Storing

    def pack(self) -> list[dict[str, Any]]:
        """Plain values for a stored model, whose rows are compact and so have only one run."""
        return [
            column._asdict()
            | {"levels": column.levels.tolist(), "fractions": next(iter(column.fractions), None)}
            for column in self.columns
        ]

    @classmethod
    def unpack(cls, stored: list[dict[str, Any]]) -> "Encoding":
        columns = []
        for column in stored:
            kind, levels, origin, is_declared = (column[key] for key in ColumnEncoding._fields[:4])
            runs = () if column.get("fractions") is None else (column["fractions"],)
            is_bare = bool(column.get("has_bare_times"))
            columns.append(ColumnEncoding(kind, Levels(levels), origin, is_declared, runs, is_bare))
        return cls(columns)


def _is_array_of_numbers(X: Data) -> bool:
    return is_sparse(X) or (isinstance(X, np.ndarray) and X.dtype.kind in "fiubc")


def _given(values: Array) -> list[Any]:
    return [value for value in values.tolist() if value == value]

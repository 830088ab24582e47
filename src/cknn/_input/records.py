"""Queries as a list of dicts, as a server gets them from JSON."""

from collections.abc import Mapping
from typing import Any

from cknn._errors import ShapeError
from cknn._input.alignment import in_order_of
from cknn._input.containers import Names, is_sparse
from cknn._types import Data


def are_records(X: Data) -> bool:
    """A dict alone counts too, so that `Records` says what to do with it."""
    if isinstance(X, dict):
        return not is_sparse(X)  # SciPy's DOK format is a dict too.
    return isinstance(X, list | tuple) and bool(X) and isinstance(X[0], Mapping)


class Records:
    """The dicts as a table in the order of the training columns, which `Container` can read."""

    def __init__(self, dicts: Data, name: str, names: Names | None) -> None:
        if isinstance(dicts, dict):
            raise ShapeError(
                f"{name} is a single dict. If it is one row, wrap it in a list: [{name}]. If it "
                f"holds columns, pass pandas.DataFrame({name})."
            )
        self.rows = []
        for number, each in enumerate(dicts):
            if not isinstance(each, Mapping):
                raise ValueError(f"Row 0 of {name} is a dict, but row {number} is not.")
            self.rows.append(in_order_of(names, each, f"Row {number} of {name}"))
        assert names is not None
        self.columns, self.shape = names.tolist(), (len(dicts), len(names))
        self._values = dict(zip(self.columns, zip(*self.rows, strict=True), strict=True))

    def __getitem__(self, column: object) -> list[Any]:
        return list(self._values[column])

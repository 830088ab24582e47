"""A filter for each query, cut so that a task gets the part for its block of queries and its shard.

The client compares the values. A shard gets only its rows' places in each Column's order, and
compares those with its queries' bounds.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import dask
import numpy as np

from cknn._data.query_rules import Numbers
from cknn._input.containers import is_pandas, is_sparse
from cknn._input.filters import (
    Column,
    Comparison,
    Filter,
    Marks,
    Postponed,
    Term,
    is_lazy,
    terms_of,
)
from cknn._input.masks import Sides, as_marks, check_marks, checked_bounds
from cknn._types import Data
from cknn.dask._blocks import cut_like
from cknn.dask._order import has_fixed_order, is_frame
from cknn.dask._pairing import unpaired

# It checks that something has its entries in the order of the rows, or of the queries.
Pairing = Callable[[str, Data], Data]


class ForEachQuery(NamedTuple):
    bounds: list[Numbers]  # for each comparison
    marks: list[Marks]

    def cut(self, queries: slice, rows: slice) -> "ForEachQuery":
        marks = [Marks(data[queries, rows], is_excluded) for data, is_excluded in self.marks]
        return ForEachQuery([each[queries] for each in self.bounds], marks)

    def as_filter(self, columns: list[Column]) -> Filter:
        mask = Filter([*self.marks])
        for places, (low, high, hole) in zip(columns, map(np.transpose, self.bounds), strict=True):
            mask &= (places >= low) & (places < high)
            mask = mask & (places != hole) if (hole >= 0).any() else mask
        return mask


def split(mask: Data) -> tuple[list[Marks], list[Term]]:
    """The terms that are the same for all queries, and the others."""
    shared, others = list[Marks](), list[Term]()
    for term in [] if mask is None else terms_of(mask):
        if isinstance(term, Marks) and np.ndim(term.data) != 2:
            shared.append(term)
        else:
            others.append(term)
    return shared, others


def for_each_query(
    terms: list[Term],
    sides: Sides,
    sizes: Sequence[int],
    with_rows: Pairing,
    with_queries: Pairing,
) -> tuple[ForEachQuery, list[Data]]:
    """The queries' side of the terms, and for each shard a delayed list of its Columns."""

    def column_in_memory(column: Column) -> Column:
        values = _in_memory("column", column._source, with_rows)
        return Column(values) if is_lazy(column._source) else column

    bounds, marks, places = [], [], []
    for term in terms:
        if isinstance(term, Marks):
            data = as_marks(_in_memory("mask", term.data, with_queries))
            check_marks(data, sides)
            # It is read later, by when the user may have changed it.
            marks.append(term._replace(data=(data.tocsr() if is_sparse(data) else data).copy()))
            continue
        column = column_in_memory(term.column)
        if isinstance(term.other, Column):
            other = column if term.other is term.column else column_in_memory(term.other)
        else:
            other = _in_memory("values", term.other, with_queries)
        known = column._compare(term.sign, other).terms[0] if isinstance(term, Postponed) else term
        assert isinstance(known, Comparison)
        bounds.append(np.broadcast_to(checked_bounds(known, sides), (sides.n_queries, 3)))
        places.append(cut_like(known.rows.places, "column", sizes))
    columns = [dask.delayed(_columns)(*(each[i] for each in places)) for i in range(len(sizes))]
    return ForEachQuery(bounds, marks), columns


def _in_memory(name: str, data: Data, pair: Pairing) -> Data:
    if not is_lazy(data):
        if is_pandas(data):
            pair(name, data)
        return data
    if data.ndim:
        if not has_fixed_order(data):
            raise unpaired(name)
        # Only the order is wanted from this, since pairing may lose a column's type.
        dask.compute(pair(name, data.isna() if is_frame(data) else data))
    return data.compute()


def _columns(*places: Numbers) -> list[Column]:
    return [*map(Column, places)]

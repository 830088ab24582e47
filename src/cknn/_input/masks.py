"""From the `mask` of one call to its row filter, once it is known to fit the rows and queries."""

from typing import NamedTuple

import numpy as np

from cknn._data.query_rules import Interval, Listing, Numbers, QueryRules, Rule, Table
from cknn._data.values import MOST_ROWS
from cknn._errors import ParameterError
from cknn._input.alignment import check_distance_columns, check_same_order
from cknn._input.containers import RowLabels, is_pandas, is_sparse, unmasked
from cknn._input.filters import Column, Comparison, Marks, Postponed, Term, terms_of
from cknn._input.parameters import check_mask, refuse
from cknn._input.sorted_column import EQUALITIES
from cknn._input.tables import is_missing
from cknn._types import Data, Integers, Mask, Request

# Dense booleans become lists if a query admits fewer rows than this, and than this share of them.
# A search would otherwise look up so many rows that reading all its booleans is quicker.
FEW_MARKS, SMALL_SHARE = 512, 1 / 16
SAMPLED_QUERIES = 16
BLOCK_MARKS = 1 << 20


class Sides(NamedTuple):
    """The rows and the queries that a mask must fit."""

    n_numbers: int
    numbers: Integers | None  # of the rows held, unless they are all there
    row_order: RowLabels
    n_queries: int
    query_order: RowLabels
    are_own: bool  # whether the queries are the rows held


def read_mask(mask: Data, sides: Sides) -> tuple[Mask | None, QueryRules | None]:
    """The rows that all queries may have, by position, and the rules that differ by query."""
    terms, shared = terms_of(mask), None
    _check_orders(terms, sides)
    rules: list[Rule] = [*_intervals([t for t in terms if isinstance(t, Comparison)], sides)]
    for data, is_excluded in (term for term in terms if isinstance(term, Marks)):
        marks = as_marks(data)
        if marks.ndim == 2:
            rules.append(rule_for(marks, is_excluded, sides))
        else:
            marks = check_mask(marks, sides.n_numbers)
            marks = ~marks if is_excluded else marks
            shared = marks if shared is None else shared & marks
    if shared is not None and sides.numbers is not None:
        shared = shared[sides.numbers]
    return shared, QueryRules(rules, sides.numbers) if rules else None


def allowing_fewer(request: Request) -> Request:
    """Under rules, a query may be left with fewer than K rows, just as under a radius."""
    if (request.k or 0) > MOST_ROWS:
        refuse("n_neighbors", f"at most {MOST_ROWS:,}", request.k)
    return request._replace(radius=np.inf) if request.radius is None else request


def as_marks(data: Data) -> Data:
    """An array, or a sparse matrix of two dimensions."""
    if is_sparse(data):
        return data if data.ndim == 2 else data.toarray()
    marks = np.asarray(unmasked(data))
    if marks.dtype == object and {*map(type, marks.flat)} <= {bool, np.bool_}:
        return marks.astype(bool)
    if marks.ndim and marks.dtype.kind in "Of" and any(map(is_missing, marks.flat)):
        raise ParameterError(
            "mask has a gap, which is neither True nor False. Fill it, as with fillna(False) in "
            "pandas, fill_null(False) in Polars and Arrow, or filled(False) in a masked array."
        )
    return marks


def _check_orders(terms: list[Term], sides: Sides) -> None:
    """Where the rows or the queries have no index, the first term that has one stands for them."""
    rows, queries = (sides.row_order, "X_train"), (sides.query_order, "X")

    def check(known: tuple[RowLabels, str], name: str, data: Data) -> tuple[RowLabels, str]:
        check_same_order(*known, **{name: data})
        return (data.index, f"another {name}") if known[0] is None and is_pandas(data) else known

    for term in terms:
        if isinstance(term, Postponed):
            raise ParameterError(
                "Only the estimators of cknn.dask take a filter that is made from a Dask "
                "collection. Call its compute() first."
            )
        if isinstance(term, Comparison):
            for column in (term.column, term.other):
                # Comparing two indexes is a pass over the rows, so a Column remembers the last.
                if isinstance(column, Column) and (
                    rows[0] is None or column._ordered_like is not rows[0]
                ):
                    rows = check(rows, "column", column._source)
                    column._ordered_like = rows[0]
            queries = check(queries, "values", term.other)
        elif is_pandas(term.data) and term.data.ndim == 2:
            queries = check(queries, "mask", term.data)
            check_distance_columns(rows[0], term.data, "mask")
        else:
            rows = check(rows, "mask", term.data)


def _intervals(terms: list[Comparison], sides: Sides) -> list[Interval]:
    """Two limits on one column become one interval, whose list is then as short as it can be."""
    intervals: dict[object, Interval] = {}
    # Trees can skip subtrees by the first, which `==` needs least, since its lists are short.
    for term in sorted(terms, key=lambda term: term.sign == "=="):
        rows, bounds = term.rows, checked_bounds(term, sides)
        key = len(intervals) if term.sign == "!=" else rows
        if key in intervals:
            earlier = intervals[key].bounds
            high, bounds = np.minimum(earlier, bounds)[:, 1], np.maximum(earlier, bounds)
            bounds[:, 1] = np.maximum(high, bounds[:, 0])
        intervals[key] = Interval(rows.places, rows.order, bounds)
    ranged = [*{term.rows: None for term in terms if term.sign not in EQUALITIES}]
    if len(ranged) > 1 and len(ranged[0].order):
        rows, other = ranged[:2]
        bounds = rows.narrowed(intervals[rows].bounds, other, intervals[other].bounds)
        intervals[rows] = intervals[rows]._replace(bounds=bounds)
    return list(intervals.values())


def checked_bounds(term: Comparison, sides: Sides) -> Numbers:
    sizes = [len(term.rows.places)]
    if isinstance(term.other, Column):
        sizes.append(len(term.bounds))
    for size in sizes:
        if size != sides.n_numbers:
            removed = "" if sides.numbers is None else ", removed ones included"
            raise ParameterError(
                f"A Column in mask must hold a value for each of the {sides.n_numbers} training "
                f"rows{removed}, but holds {size}."
            )
    if isinstance(term.other, Column):
        if not sides.are_own:
            raise ParameterError(
                "Two Columns can be compared only with X=None, where the training rows are the "
                "queries. Compare the rows' Column with the queries' plain values."
            )
        return term.bounds if sides.numbers is None else term.bounds[sides.numbers]
    if not term.is_for_all and len(term.bounds) != sides.n_queries:
        raise ParameterError(
            f"A Column in mask must be compared with a single value, or with one for each of the "
            f"{sides.n_queries} queries, but is compared with a column of {len(term.bounds)}."
        )
    return term.bounds


def check_marks(marks: Data, sides: Sides) -> None:
    shape = sides.n_queries, sides.n_numbers
    if marks.dtype != np.bool_ or marks.shape != shape:
        is_convertible = marks.shape == shape and marks.dtype.kind in "fiu"
        cure = " If each entry but 0 marks a row, pass its astype(bool)." if is_convertible else ""
        raise ParameterError(
            f"mask must hold True or False for each of the {shape[1]} training rows, or for each "
            f"query and row, in shape {shape}, but holds {marks.dtype} in shape {marks.shape}."
            + cure
        )


def rule_for(marks: Data, is_excluded: bool, sides: Sides) -> Listing | Table:
    check_marks(marks, sides)
    if is_sparse(marks):
        csr = marks.tocsr()
        if not (csr.has_canonical_format and csr.data.all()):
            csr = csr.copy()
            csr.sum_duplicates()
            csr.eliminate_zeros()
        starts = np.require(csr.indptr, np.int64, ["C", "A"])
        return Listing(starts, np.require(csr.indices, np.int32, ["C", "A"]), is_excluded)
    n_queries, n_rows = marks.shape
    sample = marks[:: n_queries // SAMPLED_QUERIES + 1]
    n_marked = np.count_nonzero(sample)
    n_admitted = sample.size - n_marked if is_excluded else n_marked
    if n_admitted >= len(sample) * min(FEW_MARKS, SMALL_SHARE * n_rows):
        return Table(marks, is_excluded)
    step, parts = BLOCK_MARKS // n_rows + 1, []
    for first in range(0, n_queries, step):
        block = marks[first : first + step]
        parts.append(first * n_rows + np.flatnonzero(~block if is_excluded else block))
    entries = np.concatenate(parts)
    starts = entries.searchsorted(np.arange(n_queries + 1) * n_rows).astype(np.int64)
    return Listing(starts, (entries % n_rows).astype(np.int32), False)

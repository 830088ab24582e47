"""Owns the arrays, picks the engine, cuts the work into blocks and runs the threads."""

from cknn._search.assembly import merge
from cknn._search.cpus import thread_count
from cknn._search.index import Index
from cknn._search.terms import (
    CORE_METRICS,
    SPARSE_METRICS,
    TREE_METRICS,
    Consumer,
    Floats,
    Integers,
    Metric,
    Neighbors,
    Progress,
    Request,
    Rows,
    Where,
)
from cknn._search.values import check_size

__all__ = [
    "CORE_METRICS",
    "SPARSE_METRICS",
    "TREE_METRICS",
    "Consumer",
    "Floats",
    "Index",
    "Integers",
    "Metric",
    "Neighbors",
    "Progress",
    "Request",
    "Rows",
    "Where",
    "check_size",
    "merge",
    "thread_count",
]

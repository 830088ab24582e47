"""What an estimator may ask of any index: `NeighborIndex`, Dask's shards, or a fold's answers.

An estimator starts every search with `ask`, and never learns which index it has.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from cknn._input.schema import Schema
from cknn._metrics.base import Metric
from cknn._types import Data, Integers, Neighbors, Request, SearchOptions

if TYPE_CHECKING:
    from cknn._index.index import NeighborIndex
    from cknn._index.search import Search
    from cknn._prediction.ballot import Ballot

# Gives users their form of an answer, from how many row numbers there are and the neighbours.
Presenter: TypeAlias = Callable[[int, Neighbors], Any]


class Question(Protocol):
    """A search whose arguments have been checked. Its results are arrays, or lazy arrays."""

    def present(self, presenter: Presenter) -> Any: ...

    def table(self, k: int) -> list[Any]:
        """The distances and the row numbers, with a line for each query, padded to K columns."""

    def lists(self, with_distances: bool) -> list[Any]:
        """The distances, if wanted, and the row numbers, each with an array for each query."""

    def vote(self, ballot: "Ballot") -> Any: ...

    def local(self, purpose: str) -> "Search":
        """The search, for code that reads its answer here and now."""


class Index(Protocol):
    schema: Schema
    metric: Metric
    n_rows: int
    next_number: int

    def ask(
        self,
        X: Data,
        request: Request,
        mask: Data,
        groups: Integers | None,
        options: SearchOptions,
        owner: str,
    ) -> Question:
        """The queries X, the request's radius and the mask are as the user gave them. If X is None,
        each training row is a query that leaves out its group. `owner` is named in errors."""

    def predicted_beside(
        self, predict: Callable[[Data], Data], X: Data, **truth: Data
    ) -> list[Data]:
        """`predict(X)`, and then these arguments, each with its entries in the same order."""

    def local(self, purpose: str) -> "NeighborIndex":
        """The index, for code that reads the training rows itself. If those are in other
        processes it raises an error, whose sentence starts with `purpose`."""

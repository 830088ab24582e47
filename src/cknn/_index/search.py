"""A user's search of an index in this process, and the forms in which its answer is given."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cknn._core import kernels
from cknn._data.rows import Rows
from cknn._index.presenters import as_tables
from cknn._index.protocol import Presenter
from cknn._index.results import table_for
from cknn._types import Array, Block, Integers, Neighbors, Output, Request, SearchOptions

if TYPE_CHECKING:
    from cknn._index.index import NeighborIndex
    from cknn._prediction.ballot import Ballot


class Search(NamedTuple):
    """It has been checked, and is ready to run."""

    source: "NeighborIndex"
    queries: Rows | None
    request: Request
    options: SearchOptions

    def present(self, presenter: Presenter) -> Any:
        index, queries, request, options = self
        return presenter(
            index.next_number, self._numbered(index.collect(queries, request, options)[0])
        )

    def table(self, k: int) -> list[Array]:
        index, queries, request, options = self
        if request.radius is None:
            found, _ = index.collect(queries, request, options)
            return as_tables(k, 0, found if index.numbers is None else self._numbered(found))
        table = table_for(index.count(queries), k, index.next_number)

        def place(block: Block) -> None:
            kernels.place(table, (block.queries, self._numbered(block.found)))

        index.search(queries, request, place, options)
        return as_tables(k, 0, table)

    def _numbered(self, found: Neighbors) -> Neighbors:
        return Neighbors(found.offsets, found.distances, self.source.numbered(found.indices))

    def lists(self, with_distances: bool) -> list[NDArray[np.object_]]:
        """Nothing else is kept, and nothing is joined, so it needs little beyond its result."""
        index, queries, request, options = self
        lists = [np.empty(index.count(queries), object) for _ in range(1 + with_distances)]

        def keep(block: Block) -> None:
            parts = [block.found.distances, index.numbered(block.found.indices)]
            for whole, values in zip(lists, parts[-len(lists) :], strict=True):
                values = values.copy()  # The copy drops the block's spare room.
                whole[block.queries] = kernels.split(block.found.offsets, values)

        watched = index.within_room(keep, queries, request, share=len(lists) / 2)
        index.search(queries, request, watched, options)
        return lists

    def counts(self) -> Integers:
        """How many rows each query has within its radius."""
        index, queries, request, options = self
        counts = np.empty(index.count(queries), np.int64)

        def add(block: Block) -> None:
            assert block.counts is not None
            counts[block.queries] = block.counts[:, 0]

        index.search(queries, request._replace(output=Output("counts")), add, options)
        return counts

    def vote(self, ballot: "Ballot") -> Any:
        return ballot.cast(self)

    def local(self, purpose: str) -> "Search":
        return self

"""A vote that waits for its search."""

from typing import Any, NamedTuple

from cknn._index.search import Search
from cknn._prediction.pitfalls import FEWEST_QUERIES, warn_of_pitfalls
from cknn._prediction.targets import Targets
from cknn._prediction.voting import Aggregator, VoteOptions


class Ballot(NamedTuple):
    aggregator: type[Aggregator]
    targets: Targets
    options: VoteOptions
    pitfalls_tested: set[str] | None  # None if the vote is not to be looked into

    def cast(self, search: Search) -> Any:
        """Run the search, and vote on each block of neighbours as it is found."""
        index, queries, request, options = search
        n_queries = index.count(queries) if queries is None else queries.shape[0]
        vote = self.aggregator(self.targets, self.options, n_queries)
        if callable(self.options.weights):  # It is called once, with all the distances.
            predictions = vote.result_for(*index.collect(queries, request, options))
        else:
            predictions = vote.result(index.search(queries, request, vote.add, options))
        if n_queries >= FEWEST_QUERIES and self.pitfalls_tested is not None:
            warn_of_pitfalls(index, self.targets, queries, request, self.pitfalls_tested)
        return predictions

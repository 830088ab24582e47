"""Why a query got its prediction: the rows that voted, and each one's share of the vote."""

import numpy as np

from cknn._data.rows import Rows
from cknn._index.index import NeighborIndex
from cknn._input.targets import Labels
from cknn._prediction.targets import Targets, Values
from cknn._prediction.voting import VoteOptions, without_prediction
from cknn._prediction.weights import call_weights, weigh
from cknn._types import Array, Neighbors


def list_votes(found: Neighbors, targets: Targets, options: VoteOptions) -> dict[str, Array]:
    """A table with a line for each vote that counted, by output, query and distance."""
    weights, n_queries = options.weights, len(found.offsets) - 1
    given = None
    if callable(weights) and n_queries:
        given = call_weights(weights, found, options.is_ragged)
    queries = np.repeat(np.arange(n_queries), np.diff(found.offsets))
    is_voter = found.distances < np.inf

    def table(output: Labels | Values) -> dict[str, Array]:
        votes = np.where(is_voter, weigh(found, weights, given, output), 0)
        totals = np.bincount(queries, votes)[queries]  # from left to right, as the oracle adds
        if (has_failed := is_voter & ~((totals > 0) & (totals < np.inf))).any():
            raise without_prediction(int(queries[has_failed.argmax()]))
        counted = votes > 0
        rows = found.indices[counted]
        where = {"query": queries[counted], "row": rows, "distance": found.distances[counted]}
        return where | output.listed(rows) | {"share": votes[counted] / totals[counted]}

    tables = [*map(table, targets.outputs)]
    if len(tables) == 1:
        return tables[0]
    outputs = np.repeat(np.arange(len(tables)), [len(each["row"]) for each in tables])
    return {"output": outputs} | {key: _join([each[key] for each in tables]) for key in tables[0]}


def split_by_column(
    votes: dict[str, Array], index: NeighborIndex, queries: Rows | None
) -> dict[str, Array]:
    """The distance of each vote, divided among the columns in proportion to their terms."""
    first = (index.rows if queries is None else queries).take(votes["query"]).to_dense()
    second = index.rows.take(votes["row"]).to_dense()
    with np.errstate(over="ignore"):  # A column of weight 0 may overflow harmlessly.
        terms = index.metric.terms(first.astype(np.float64), second.astype(np.float64))
    totals = terms.sum(axis=1)
    scales = np.divide(votes["distance"], totals, out=np.ones(len(terms)), where=totals != 0)
    terms *= scales[:, None]
    names = index.schema.input_names(None).tolist()
    if len(set(names)) < len(names):
        names = [f"x{j}" for j in range(len(names))]
    return {f"distance_{name}": part for name, part in zip(names, terms.T, strict=True)}


def _join(parts: list[Array]) -> Array:
    """Labels of different kinds stay as they are, where NumPy would turn numbers into text."""
    are_alike = len({part.dtype.kind for part in parts}) == 1
    return np.concatenate(parts, dtype=None if are_alike else object)

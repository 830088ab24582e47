"""Learning a weight for each column, by gradient descent on the error of held-out predictions.

Each step holds out a batch of rows, and finds their neighbours under the weights so far. A plain
vote changes in jumps as the weights do, so it has no gradient. Here a neighbour's vote therefore
falls to 0 as its distance nears that of the K-th. This is neighbourhood components analysis with a
diagonal matrix, except that a search finds the few rows that matter.

What is learnt is each column's *gain*: the logarithm of the factor by which it is stretched. The
batches come from a fixed seed, and no sum goes through BLAS, so a fit repeats exactly.
"""

import math
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from cknn._data.rows import DenseRows, Rows
from cknn._errors import ParameterError
from cknn._index.index import NeighborIndex
from cknn._input.schema import Schema
from cknn._input.targets import Labels
from cknn._metrics.base import Metric
from cknn._metrics.bits import PackedBits
from cknn._metrics.gower import Gower
from cknn._metrics.minkowski import Minkowski
from cknn._metrics.mixed import Mixed
from cknn._metrics.registry import SCIPY_IF_WEIGHTED, make_metric
from cknn._prediction.targets import Targets, Values
from cknn._types import Floats, Integers, Request, SearchOptions

N_STEPS, BATCH_ROWS = 40, 256
MOST_ROWS, MOST_VALUES = 6000, 1 << 23  # A larger table is sampled.
KS = (6, 24, 96)  # The errors at all of these count, since the best K is not yet known.
FOCUS = 4  # A K whose error is twice the least counts for 1 / 2**FOCUS as much as that one.
FIRST_STEP = 0.3  # A gain moves by about so much at first, and by less in each further step.
PRIOR_DEVIATION = 1.5  # The gains have a normal prior, so that a few rows move them only a little.
# Every neighbour has this much vote besides, or else near ties would give unbounded gradients.
LEAST_VOTE = 0.005
CACHED_VALUES = 1 << 15  # So many terms are worked out at a time.
# These are learnt under Minkowski's metric with this p, since they have no terms of their own.
POWERS = {"sqeuclidean": 2.0, "cosine": 2.0, "correlation": 2.0, "braycurtis": 1.0}
TINY = 1e-300


class Batch(NamedTuple):
    """Positions in the sample."""

    held_out: Integers
    others: Integers


class ColumnWeigher:
    """For one table and its metric, whose own weights are the start if it has any."""

    def __init__(self, rows: Rows, metric: Metric, targets: Targets, n_jobs: int | None) -> None:
        takes_weights = "w" in metric.parameters or metric.name in SCIPY_IF_WEIGHTED
        if not takes_weights or isinstance(metric, PackedBits) or callable(metric.effective):
            raise ParameterError(
                "weigh_columns=True needs the name of a metric that takes w, such as 'mixed', "
                "'euclidean' or 'manhattan'."
            )
        self.rows, self.targets, self.options = rows, targets, SearchOptions(n_jobs)
        self.name, self.n_columns = metric.name, rows.shape[1]
        self.most_rows = min(MOST_ROWS, max(MOST_VALUES // self.n_columns, 2 * BATCH_ROWS))
        self.base = metric.options.get("w", np.ones(self.n_columns))
        if not self.base.any():
            raise ParameterError("weigh_columns=True starts from w, which is 0 for every column.")
        self.starts = [np.zeros(self.n_columns)]
        # These are the relative sizes of the columns' terms, before any weights.
        self.usual_terms = np.ones(self.n_columns)
        p = metric.p if isinstance(metric, Minkowski) else POWERS.get(self.name)
        self.only_selects = p == math.inf  # There a weight matters only if it is 0.
        self.power = 1.0 if p is None or self.only_selects else p
        if isinstance(metric, Gower):
            self.guide = metric.name, metric.options
            return
        spaced = np.arange(0, rows.shape[0], rows.shape[0] // self.most_rows + 1)
        spreads = Mixed("mixed", DenseRows(self._values(spaced))).scales
        if p is None:  # Hamming's, Canberra's and the metrics of sets, which have no units
            self.guide = "mixed", {"spreads": spreads * (self.name != "hamming")}
            return
        self.guide = "minkowski", {"p": self.power}
        if spreads.any():
            self.usual_terms = (spreads / spreads.max()) ** self.power
        if "w" not in metric.options and spreads.any():
            # Start from columns of equal spread. But their units may be comparable, as those of
            # principal components are, so also try keeping their sizes, to within a factor of 10.
            sizes = np.where(spreads > 0, spreads / spreads.max(), 1).clip(TINY)
            self.base = ((sizes.min() / sizes) ** self.power).clip(TINY)
            self.starts.append(np.log(sizes.clip(0.1)))

    def influence(self) -> Floats:
        """The metric's own weights as they would be for columns of equal spread."""
        influence = self.base * self.usual_terms
        return np.asarray(influence / (influence.max() or 1))

    def weights(self, gains: Floats) -> Floats:
        """The `w` for these gains."""
        if self.only_selects:
            kept = np.where(self.base > 0, np.exp(gains), 0)
            return np.asarray(kept >= kept.max() / 3, np.float64)
        return self._stretched(gains)

    def learn(self, positions: Integers, groups: Integers, report: Callable[[], object]) -> Floats:
        """The gains for these rows, of which none is predicted from its own group."""
        rng = np.random.default_rng(0)
        votes = sum(output.weight_of(positions) for output in self.targets.outputs)
        positions = np.sort(rng.permutation(positions[np.flatnonzero(votes)])[: self.most_rows])
        if len(positions) < 2:
            return self.starts[0]
        values, outputs = self._values(positions), list(self.targets.take(positions).outputs)
        batches = _batches(groups[positions], rng)
        start = self.starts[0]
        if len(self.starts) > 1:
            trials = list(islice(batches, 4))
            start = min(
                self.starts,
                key=lambda gains: sum(self._try(gains, values, outputs, b)[0] for b in trials),
            )
        # Adam's rule: a running mean of each slope, over the root of that of its square.
        gains, (usual_error, mean, square) = start.copy(), np.zeros((3, 1))
        for step, batch in enumerate(islice(batches, N_STEPS), 1):
            error, slopes = self._try(gains, values, outputs, batch)
            usual_error = usual_error + (error - usual_error) / min(step, 5)
            # If errors are normal, minus the log-likelihood is half the rows times log(error).
            slopes *= len(values) / 2 / (usual_error + TINY)
            slopes += (gains - start) / PRIOR_DEVIATION**2
            mean = mean + (slopes - mean) / min(step, 2)
            square = square + (slopes * slopes - square) / min(step, 10)
            gains -= FIRST_STEP * (1 - (step - 1) / N_STEPS) * mean / np.sqrt(square + TINY)
            report()
        return gains

    def _values(self, positions: Integers) -> Floats:
        values = self.rows.take(positions).to_dense().astype(np.float64)
        if self.name == "correlation":
            values -= values.mean(axis=1, keepdims=True)
        if self.name in ("cosine", "correlation"):
            values /= np.hypot.reduce(values, axis=1, keepdims=True, initial=TINY)
        return values

    def _stretched(self, gains: Floats) -> Floats:
        """Weights whose largest is 1. None becomes 0, or rows with gaps might share no column."""
        weights = self.base / self.base.max() * np.exp(self.power * (gains - gains.max()))
        weights = np.where(self.base > 0, weights.clip(TINY), 0)
        return np.asarray(weights / weights.max())

    def _try(
        self, gains: Floats, values: Floats, outputs: list[Labels | Values], batch: Batch
    ) -> tuple[float, Floats]:
        """The mean squared error of a batch, and its slope along each gain."""
        (name, params), rows = self.guide, DenseRows(values[batch.others])
        metric = make_metric(name, None, params | {"w": self._stretched(gains)}, rows)
        index, k = NeighborIndex(rows, Schema(self.n_columns), metric), min(KS[-1], rows.shape[0])
        found, _ = index.collect(DenseRows(values[batch.held_out]), Request(k), self.options)
        distances = found.distances.reshape(-1, k)
        has_k = distances[:, -1] < np.inf  # Gaps can leave a query with fewer.
        queries, distances = batch.held_out[has_k], distances[has_k]
        near = batch.others[found.indices.reshape(-1, k)[has_k]]
        error, pulls, slopes = 0.0, np.zeros(near.shape), np.zeros(self.n_columns)
        for output in outputs if len(queries) else ():
            misses, weights = _misses(output, queries, near), _weights(output, len(values))
            tried = [
                _vote(distances[:, :j], misses[:, :j], weights[near[:, :j]], weights[queries])
                for j in KS
            ]
            least = min(own_error for own_error, _ in tried) + TINY
            for j, (own_error, own_pulls) in zip(KS, tried, strict=True):
                share = (least / (own_error + TINY)) ** FOCUS
                error += share * own_error
                pulls[:, :j] += share * own_pulls
        # A gain moves the logarithm of a distance by its column's share of the terms.
        step = CACHED_VALUES // (k * self.n_columns) + 1
        for part in (slice(first, first + step) for first in range(0, len(queries), step)):
            terms = metric.terms(values[queries[part], None], values.take(near[part], axis=0))
            totals = np.einsum("qij->qi", terms) + TINY
            slopes += np.einsum("qi,qij->j", pulls[part] / totals, terms)
        return error, slopes


def _batches(groups: Integers, rng: np.random.Generator) -> Iterator[Batch]:
    """Deal the groups into parts, hold out each in turn, and deal again."""
    groups = np.unique(groups, return_inverse=True)[1]
    groups = groups if groups.any() else np.arange(len(groups))
    n_groups = int(groups.max()) + 1
    n_parts = min(max(len(groups) // BATCH_ROWS, 4), n_groups)
    while True:
        parts = (rng.permutation(n_groups) % n_parts)[groups]
        for part in range(n_parts):
            held_out = rng.permutation(np.flatnonzero(parts == part))[:BATCH_ROWS]
            yield Batch(held_out, np.flatnonzero(parts != part))


def _misses(output: Labels | Values, queries: Integers, near: Integers) -> Floats:
    """How wrong each neighbour's target would be. Values count in units of their deviation, so that
    several outputs count alike."""
    if isinstance(output, Labels):
        return np.asarray(output.codes[near] != output.codes[queries, None], np.float64)
    values = output.values / (np.abs(output.values).max() + TINY)
    return np.asarray((values[near] - values[queries, None]) / (values.std() + TINY))


def _weights(output: Labels | Values, n_rows: int) -> Floats:
    weights = output.weight_of(np.arange(n_rows))
    return np.asarray(weights / (weights.max() + TINY))


def _vote(
    distances: Floats, misses: Floats, voter_weights: Floats, query_weights: Floats
) -> tuple[float, Floats]:
    """The weighted mean squared error of a smooth vote, and its slope along the logarithm of each
    distance. Votes end at the *edge*, the mean distance of the farthest quarter of the voters."""
    rim = slice(distances.shape[1] * 3 // 4, None)
    places = distances / (distances[:, rim].mean(axis=1, keepdims=True) + TINY)  # the edge is at 1
    votes = (np.maximum(1 - places, 0) + LEAST_VOTE) * voter_weights
    totals = votes.sum(axis=1, keepdims=True) + TINY
    errors = (votes * misses).sum(axis=1, keepdims=True) / totals
    weighted = errors * query_weights[:, None] / len(errors)
    slopes = 2 * weighted * (errors - misses) / totals * voter_weights * (places < 1)
    # Moving the edge outwards moves every place inwards.
    slopes[:, rim] -= (slopes * places).sum(axis=1, keepdims=True) / places[:, rim].shape[1]
    return float((weighted * errors).sum()), slopes * places

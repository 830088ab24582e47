"""The definition of every answer that cknn gives, in plain Python.

The compiled core must equal these functions bit for bit. Rows are sequences of Python floats.
Sums are explicit loops in column order and squares are ``t * t``, because the built-in ``sum``
compensates and ``**`` rounds differently.
"""

import math
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any

Row = Sequence[float]
Distance = Callable[[Row, Row], float]
Neighbor = tuple[float, int]  # (distance, row number), which is also how neighbours are ordered


def total(terms: Iterable[float]) -> float:
    """Add from left to right, rounding at each step."""
    result = 0.0
    for term in terms:
        result += term
    return result


def differences(a: Row, b: Row) -> list[float]:
    return [x - y for x, y in zip(a, b, strict=True)]


def dot(a: Row, b: Row) -> float:
    return total([x * y for x, y in zip(a, b, strict=True)])


def power(base: float, exponent: float) -> float:
    """``pow`` as in C, where overflow gives infinity."""
    try:
        return math.pow(base, exponent)
    except OverflowError:
        return math.inf


# Distances


def sqeuclidean(a: Row, b: Row) -> float:
    return total([t * t for t in differences(a, b)])


def euclidean(a: Row, b: Row) -> float:
    return math.sqrt(sqeuclidean(a, b))


def manhattan(a: Row, b: Row) -> float:
    return minkowski(a, b, 1.0)


def chebyshev(a: Row, b: Row) -> float:
    return minkowski(a, b, math.inf)


def minkowski(a: Row, b: Row, p: float, w: Row | None = None) -> float:
    """Columns of weight 0 do not count. At p = infinity, other weights have no effect."""
    weights = [1.0] * len(a) if w is None else w
    gaps = [
        (weight, abs(t)) for weight, t in zip(weights, differences(a, b), strict=True) if weight
    ]
    if p == 1:
        return total([weight * t for weight, t in gaps])
    if p == 2:
        return math.sqrt(total([weight * (t * t) for weight, t in gaps]))
    if p == math.inf:
        return max([t for _, t in gaps], default=0.0)
    return power(total([weight * power(t, p) for weight, t in gaps]), 1 / p)


def seuclidean(a: Row, b: Row, V: Row) -> float:
    return math.sqrt(total([t * t / v for t, v in zip(differences(a, b), V, strict=True)]))


def mahalanobis(a: Row, b: Row, VI: Sequence[Row]) -> float:
    t = differences(a, b)
    square = dot(t, [dot(line, t) for line in VI])
    return math.sqrt(max(square, 0.0)) if math.isfinite(square) else math.inf


def cosine(a: Row, b: Row) -> float:
    """A zero vector is at 1 from everything."""
    lengths = math.sqrt(dot(a, a) * dot(b, b))
    return min(max(1 - dot(a, b) / lengths, 0.0), 2.0) if lengths else 1.0


def correlation(a: Row, b: Row) -> float:
    """A constant row is at 1 from everything."""

    def centred(row: Row) -> Row:
        mean = row[0] if min(row) == max(row) else total(row) / len(row)
        return [x - mean for x in row]

    return cosine(centred(a), centred(b))


def haversine(a: Row, b: Row) -> float:
    """Rows are (latitude, longitude) in radians."""
    north, east = (math.sin(0.5 * t) for t in differences(a, b))
    h = north * north + math.cos(a[0]) * math.cos(b[0]) * (east * east)
    return 2 * math.asin(math.sqrt(min(max(h, 0.0), 1.0)))


def hamming(a: Row, b: Row) -> float:
    return sum(x != y for x, y in zip(a, b, strict=True)) / len(a)


def jaccard(a: Row, b: Row) -> float:
    """Any value but 0 counts as true. Two rows of zeros are at 0."""
    differ = [bool(x) != bool(y) for x, y in zip(a, b, strict=True) if x or y]
    return sum(differ) / len(differ) if differ else 0.0


def nan_euclidean(a: Row, b: Row) -> float:
    """Rows that share no column are infinitely far apart, and so rank last."""
    shared = [t * t for t in differences(a, b) if not math.isnan(t)]
    return math.sqrt(total(shared) * (len(a) / len(shared))) if shared else math.inf


# Neighbours


def rank(query: Row, rows: Iterable[Row], distance: Distance = euclidean) -> list[Neighbor]:
    """Every row, in order of (distance, row number)."""
    return sorted((distance(query, row), number) for number, row in enumerate(rows))


def nearest(ranked: Sequence[Neighbor], k: int, keep_ties: bool = False) -> list[Neighbor]:
    """The first k; with ``keep_ties``, also every row that is as near as the k-th."""
    return within(ranked, ranked[k - 1][0]) if keep_ties and k < len(ranked) else list(ranked[:k])


def within(ranked: Sequence[Neighbor], radius: float) -> list[Neighbor]:
    return [(distance, number) for distance, number in ranked if distance <= radius]


def without(ranked: Sequence[Neighbor], left_out: Container[int]) -> list[Neighbor]:
    """Leave out rows by number: the query itself, its group, or those outside a mask."""
    return [(distance, number) for distance, number in ranked if number not in left_out]


def graph_row(neighbors: Sequence[Neighbor], mode: str = "connectivity") -> dict[int, float]:
    """The entries that a query's row of a graph stores, by column."""
    return {number: distance if mode == "distance" else 1.0 for distance, number in neighbors}


# Votes. Labels, targets and weights are those of a query's neighbours, nearest first.


def voters(neighbors: Sequence[Neighbor]) -> list[Neighbor]:
    """A row at infinity cannot be compared with the query, and has no vote."""
    return [(distance, number) for distance, number in neighbors if distance < math.inf]


def inverse(distance: float) -> float:
    """The weight that ``weights="distance"`` gives."""
    return 1 / distance if distance else math.inf


def votes(weights: Row, row_weights: Row) -> list[float]:
    """Infinite weights outvote all others and count as equals. A row of weight 0 abstains."""
    pairs = [(w if r else 0.0, r) for w, r in zip(weights, row_weights, strict=True)]
    if any(w == math.inf for w, _ in pairs):
        return [r if w == math.inf else 0.0 for w, r in pairs]
    return [w * r for w, r in pairs]


def tally(labels: Sequence[Any], votes: Row) -> dict[Any, float]:
    """Each label's votes, in order of its nearest member."""
    tallies = dict.fromkeys(labels, 0.0)
    for label, vote in zip(labels, votes, strict=True):
        tallies[label] += vote
    return tallies


def mode(labels: Sequence[Any], votes: Row, nearest_wins: bool = False) -> Any:
    """A drawn vote goes to the smallest label, or else to the one with the nearest member."""
    tallies = tally(labels, votes)
    most = max(tallies.values())
    drawn = [label for label in tallies if tallies[label] == most]
    return drawn[0] if nearest_wins else min(drawn)


def posterior(labels: Sequence[Any], votes: Row) -> dict[Any, float]:
    """Each label's share of the votes."""
    cast = total(votes)
    return {label: count / cast for label, count in tally(labels, votes).items()}


def mean(targets: Row, votes: Row) -> float:
    return dot(votes, targets) / total(votes)


def knn(
    queries: Iterable[Row],
    rows: Sequence[Row],
    labels: Sequence[Any],
    k: int,
    distance: Distance = euclidean,
) -> list[Any]:
    """The textbook classifier: the mode of the labels of each query's first k rows."""
    found = (voters(nearest(rank(query, rows, distance), k)) for query in queries)
    return [mode([labels[number] for _, number in each], [1.0] * len(each)) for each in found]

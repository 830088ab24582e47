"""The definition of every answer that cknn gives, in plain Python.

The compiled core must equal these functions bit for bit. Rows are sequences of Python floats.
Sums are explicit loops in column order and squares are ``t * t``, because the built-in ``sum``
compensates and ``**`` rounds differently.
"""

import math
from collections.abc import Callable, Iterable, Sequence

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
    gaps = [(weight, abs(t)) for weight, t in zip(weights, differences(a, b), strict=True) if weight]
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
    return 2 * math.asin(math.sqrt(min(h, 1.0)))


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
    return within(ranked, ranked[k - 1][0]) if keep_ties else list(ranked[:k])


def within(ranked: Sequence[Neighbor], radius: float) -> list[Neighbor]:
    return [(distance, number) for distance, number in ranked if distance <= radius]

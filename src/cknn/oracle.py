"""The definition of every answer that cknn gives, in plain Python.

The compiled core must equal these functions bit for bit. Rows are sequences of Python floats.
Sums are explicit loops in column order and squares are ``t * t``, because the built-in ``sum``
compensates and ``**`` rounds differently.
"""

import math
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any

Row = Sequence[float]
Series = Sequence[float] | Sequence[Row]  # its steps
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


def c_pow(base: float, exponent: float) -> float:
    """``pow`` as in C, where overflow gives infinity."""
    try:
        return math.pow(base, exponent)
    except OverflowError:
        return math.inf


def power(base: float, p: float) -> float:
    return base if p == 1 else base * base if p == 2 else c_pow(base, p)


def root(base: float, p: float) -> float:
    return base if p == 1 else math.sqrt(base) if p == 2 else c_pow(base, 1 / p)


# Tiny and huge values. A sum of powers can leave float64's range although its root is well inside.
# The formulas below then work in a unit near the largest term, as `hypot` does.


def is_in_range(plain_sum: float, heaviest: float = 1.0) -> bool:
    """A weight above 1 magnifies what its term lost by underflow, so it raises the lower limit."""
    return 2.0**-1022 * max(heaviest, 1.0) <= plain_sum < math.inf


def rescaled_norm(gaps: Row, p: float) -> float:
    largest = max(map(abs, gaps), default=0.0)
    if largest in (0, math.inf):
        return largest
    return largest * root(total([power(abs(t) / largest, p) for t in gaps]), p)


def binary_unit(values: Row) -> float:
    """The largest size, rounded down to a power of two, by which dividing is exact."""
    return math.ldexp(0.5, math.frexp(max(map(abs, values)))[1])


def moderated(row: Row) -> Row:
    """A row of the same direction, whose squared length can be squared again."""
    if 2.0**-200 <= max(map(abs, row)) <= 2.0**200:
        return row
    unit = binary_unit(row)
    return [x / unit for x in row]


# Distances


def sqeuclidean(a: Row, b: Row) -> float:
    return total([t * t for t in differences(a, b)])


def euclidean(a: Row, b: Row) -> float:
    square = sqeuclidean(a, b)
    return math.sqrt(square) if is_in_range(square) else rescaled_norm(differences(a, b), 2.0)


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
    if p == math.inf:
        return max([t for _, t in gaps], default=0.0)
    plain = total([weight * power(t, p) for weight, t in gaps])
    if p <= 1 or is_in_range(plain, max([weight for weight, t in gaps if t], default=1.0)):
        return root(plain, p)
    return rescaled_norm([root(weight, p) * t for weight, t in gaps], p)


def seuclidean(a: Row, b: Row, V: Row) -> float:
    gaps = list(zip(differences(a, b), V, strict=True))
    square = total([t * t / v for t, v in gaps])
    if is_in_range(square, max([1 / v for t, v in gaps if t], default=1.0)):
        return math.sqrt(square)
    return rescaled_norm([t / math.sqrt(v) for t, v in gaps], 2.0)


def mahalanobis(a: Row, b: Row, VI: Sequence[Row]) -> float:
    def form(t: Row) -> float:
        return dot(t, [dot(line, t) for line in VI])

    gaps, unit = differences(a, b), 1.0
    if not is_in_range(abs(square := form(gaps))):
        gaps = [t if VI[i][i] > 0 else 0.0 for i, t in enumerate(gaps)]
        unit = binary_unit([t * math.sqrt(abs(VI[i][i])) for i, t in enumerate(gaps)])
        square = form([t / unit for t in gaps])
    return unit * math.sqrt(max(square, 0.0)) if math.isfinite(square) else math.inf


def cosine(a: Row, b: Row) -> float:
    """A zero vector is at 1 from everything."""
    a, b = moderated(a), moderated(b)
    lengths = math.sqrt(dot(a, a) * dot(b, b))
    return min(max(1 - dot(a, b) / lengths, 0.0), 2.0) if lengths else 1.0


def correlation(a: Row, b: Row) -> float:
    """A constant row is at 1 from everything."""

    def centred(row: Row) -> Row:
        mean = row[0] if min(row) == max(row) else total(row) / len(row)
        return [x - mean for x in row]

    return cosine(centred(moderated(a)), centred(moderated(b)))


def inner_product(a: Row, b: Row) -> float:
    """Minus the product, so that the largest comes first."""
    return 0.0 - dot(a, b)


def haversine(a: Row, b: Row) -> float:
    """Rows are (latitude, longitude) in radians."""
    north, east = (math.sin(0.5 * t) for t in differences(a, b))
    unit = 2.0**-600 if max(abs(north), abs(east)) < 2.0**-400 else 1.0
    north, east = north / unit, east / unit
    h = north * north + math.cos(a[0]) * math.cos(b[0]) * (east * east)
    return 2 * math.asin(min(unit * math.sqrt(max(h, 0.0)), 1.0))


def hamming(a: Row, b: Row) -> float:
    return sum(x != y for x, y in zip(a, b, strict=True)) / len(a)


def jaccard(a: Row, b: Row) -> float:
    """Any value but 0 counts as true. Two rows of zeros are at 0."""
    differ = [bool(x) != bool(y) for x, y in zip(a, b, strict=True) if x or y]
    return sum(differ) / len(differ) if differ else 0.0


def unpacked(words: Iterable[int], word_bits: int) -> Row:
    """The row that packed bits stand for, under `hamming` and `jaccard`."""
    return [word >> place & 1 for word in words for place in reversed(range(word_bits))]


def dtw(a: Series, b: Series, window: int | None = None) -> float:
    """Dynamic time warping: the root of the least sum of squared gaps along a path that matches the
    first steps, moves on in either series or both, and ends by matching the last. A step is a
    number, or one for each channel. Matched steps are at most `window` apart, except that the
    longer series may be further ahead by the difference in length."""
    xs, ys = ([s if isinstance(s, Iterable) else [s] for s in series] for series in (a, b))
    reach = len(a) + len(b) if window is None else window
    before, after = reach + max(len(a) - len(b), 0), reach + max(len(b) - len(a), 0)

    def least_sum(scale: float) -> float:
        sums = [0.0] + [math.inf] * len(b)  # of paths that end before b, and at each of its steps
        for i, x in enumerate(xs):
            above, sums = sums, [math.inf] * len(sums)
            for j in range(max(i - before, 0), min(i + after + 1, len(b))):
                cost = 0.0
                for u, v in zip(x, ys[j], strict=True):
                    t = (u - v) * scale
                    cost += t * t
                sums[j + 1] = min(above[j], above[j + 1], sums[j]) + cost
        return sums[-1]

    if is_in_range(plain := least_sum(1.0)):
        return math.sqrt(plain)
    scale = 2.0**600 if plain < 1 else 2.0**-600
    return math.sqrt(least_sum(scale)) / scale


def nan_euclidean(a: Row, b: Row, missing_values: float = math.nan, squared: bool = False) -> float:
    """Rows that share no column are infinitely far apart, and so rank last."""
    pairs = [(x, y) for x, y in zip(a, b, strict=True) if missing_values not in (x, y)]
    gaps = [x - y for x, y in pairs if not math.isnan(x - y)]
    if not gaps:
        return math.inf
    plain, factor = total([t * t for t in gaps]), len(a) / len(gaps)
    if squared:
        return plain * factor
    if is_in_range(plain * factor, factor):
        return math.sqrt(plain * factor)
    return rescaled_norm(gaps, 2.0) * math.sqrt(factor)


def gower(a: Row, b: Row, ranges: Row, w: Row | None = None) -> float:
    """The weighted mean over the columns that both rows have, or infinity if there are none.
    A column whose range is 0 holds categories, which either match or do not."""
    weights = [1.0] * len(a) if w is None else w
    terms = [
        (weight, abs(t) / span if span else float(t != 0))
        for weight, t, span in zip(weights, differences(a, b), ranges, strict=True)
        if weight and not math.isnan(t)
    ]
    return mean([term for _, term in terms], [weight for weight, _ in terms]) if terms else math.inf


def mixed(a: Row, b: Row, spreads: Row, w: Row | None = None) -> float:
    """As `gower`, but a column that either row lacks counts 1, as categories that differ do."""
    weights, gaps = [1.0] * len(a) if w is None else w, differences(a, b)
    terms = [
        (weight, abs(t) / span if span and not math.isnan(t) else float(t != 0))
        for weight, t, span in zip(weights, gaps, spreads, strict=True)
        if weight
    ]
    if not any(weight and not math.isnan(t) for weight, t in zip(weights, gaps, strict=True)):
        return math.inf
    return mean([term for _, term in terms], [weight for weight, _ in terms])


def spread(column: Row) -> float:
    """A column's default under `mixed`: the distance from the median within which lie nine tenths
    of the values that differ from it."""
    values = sorted(x for x in column if not math.isnan(x))
    deviations = sorted(t for x in values if (t := abs(x - values[(len(values) - 1) // 2])))
    return deviations[(len(deviations) - 1) * 9 // 10] if deviations else 0.0


def periodic(a: Row, b: Row, p: float, boxsize: Row) -> float:
    """Both rows lie in a box whose opposite faces are joined. An axis of size 0 does not wrap."""
    direct = map(abs, differences(a, b))
    gaps = [min(t, size - t) if size else t for t, size in zip(direct, boxsize, strict=True)]
    return minkowski(gaps, [0.0] * len(gaps), p)


# Neighbours

# How a row's value may stand to the query's, under each comparison.
SIGNS = {"==": "=", "!=": "<>", "<": "<", "<=": "<=", ">": ">", ">=": ">="}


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


def matches(value: Any, sign: str, wanted: Any) -> bool:
    """Whether a row with this value passes ``Column sign wanted``. None and NaN are gaps."""
    if value is None or wanted is None or value != value or wanted != wanted:
        return False
    return ("<" if value < wanted else ">" if value > wanted else "=") in SIGNS[sign]


def allowed(ranked: Sequence[Neighbor], *verdicts: Sequence[bool]) -> list[Neighbor]:
    """A query's ranking under a filter, each of whose terms has a verdict for every row."""
    return [(d, number) for d, number in ranked if all(term[number] for term in verdicts)]


def padded(neighbors: Sequence[Neighbor], k: int, n_rows: int) -> list[Neighbor]:
    """Exactly k entries. A missing one is at infinity, and has a number that no row has."""
    return [*neighbors[:k], *[(math.inf, n_rows)] * (k - len(neighbors))]


def shell_counts(ranked: Sequence[Neighbor], radii: Row, weights: Row | None = None) -> list[float]:
    """For each of some ascending radii, the rows within it that are not within the one before."""
    return [
        total(weights[number] if weights else 1 for d, number in ranked if inner < d <= outer)
        for inner, outer in zip([-math.inf, *radii], radii, strict=False)
    ]


def pairs(rows: Sequence[Row], radius: float, distance: Distance = euclidean) -> list[list[int]]:
    """The rows i < j that are within the radius of each other, in ascending order."""
    every_pair = ([i, j] for i in range(len(rows)) for j in range(i + 1, len(rows)))
    return [[i, j] for i, j in every_pair if distance(rows[i], rows[j]) <= radius]


def duplicate_groups(n_rows: int, pairs: Iterable[Sequence[int]]) -> list[int]:
    """For each row, the lowest row that a chain of these pairs joins it to."""
    groups = list(range(n_rows))
    for i, j in pairs:
        lower, higher = sorted([groups[i], groups[j]])
        groups = [lower if group == higher else group for group in groups]
    return groups


def representatives(n_rows: int, pairs: Iterable[Sequence[int]]) -> list[int]:
    """For each row, the first kept row that it is paired with. If there is none, it is kept."""
    chosen = list(range(n_rows))
    for i, j in sorted(map(tuple, pairs)):
        if chosen[i] == i and chosen[j] == j:
            chosen[j] = i
    return chosen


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


def reach_padding(largest_k_distance: float) -> float:
    """What keeps the density among copies finite. It is scikit-learn's 1e-10, unless the rows are
    in units so small that this would hide their distances."""
    return max(min(1e-6 * largest_k_distance, 1e-10), 1e-300) if largest_k_distance else 1e-10


def reach_density(neighbors: Sequence[Neighbor], k_distances: Row, padding: float = 1e-10) -> float:
    """One over the mean distance, where no row counts as nearer than its own K-th neighbour is."""
    reaches = [max(distance, k_distances[number]) for distance, number in neighbors]
    return 1 / (total(reaches) / len(reaches) + padding)


def outlier_factor(
    neighbors: Sequence[Neighbor], k_distances: Row, densities: Row, padding: float = 1e-10
) -> float:
    """The local outlier factor: the neighbours' mean density over the query's own."""
    theirs = total([densities[number] for _, number in neighbors]) / len(neighbors)
    return theirs / reach_density(neighbors, k_distances, padding)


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

"""Every error bound in the source, and how to narrow it. `{kept}` is the share that remains."""

from typing import NamedTuple


class Bound(NamedTuple):
    name: str
    metrics: str  # those of the campaign that rely on it
    engine: str
    text: str
    narrowed: str = "({text}) * {kept}"
    covered_by: str = ""  # a wider margin, if one hides the loss of this one


TOWARDS_ONE = "(1 + (({text}) - 1) * {kept})"

BOUNDS = {
    "_core/index/quantizers.pxi": [
        Bound("products: rows' rounding", "euclidean", "scan", "cell.worst_error"),
        Bound(
            "products: query's rounding",
            "euclidean",
            "scan",
            "quantized.error, f64_splat(cell.worst_length)",
            "quantized.error, f64_splat(cell.worst_length * {kept})",
        ),
        Bound(
            "products: rounding the start up",
            "euclidean",
            "scan",
            "f64_add_product(f64_splat(1), start",
            "f64_add_product(f64_splat({kept}), start",
        ),
        Bound(
            "products: query's length",
            "euclidean",
            "scan",
            "(n_axes + 8) * 2.0**-52",
            covered_by="tolerance of sums",
        ),
        Bound(
            "products: points too far to code",
            "euclidean",
            "scan",
            "f64_at_most(peak, f64_splat(MAX_STEPS))",
            "f64_at_most(peak, f64_splat(MAX_STEPS / {kept}))",
        ),
        Bound(
            "minima: rounding",
            "manhattan",
            "scan",
            "FLOAT_MARGIN)), quantized.error)",
            "FLOAT_MARGIN)), f64_mul(quantized.error, f64_splat({kept})))",
        ),
        Bound(
            "minima: the way into the box",
            "manhattan",
            "scan",
            "distance_to_box, f64_splat(1 - FLOAT_MARGIN)",
            "distance_to_box, f64_splat((1 - FLOAT_MARGIN) * (2 - {kept}))",
        ),
        Bound(
            "widest gap: rounding",
            "chebyshev",
            "scan",
            "factor = f64_splat(1 - FLOAT_MARGIN)",
            "factor = f64_splat((1 - FLOAT_MARGIN) * (2 - {kept}))",
        ),
        Bound(
            "shared gaps: rounding and columns",
            "nan_euclidean",
            "scan",
            "f64_div(f64_splat(n_axes),",
            "f64_div(f64_splat(n_axes * (2 - {kept})),",
        ),
        Bound(
            "float32 margin, all uses",
            "euclidean manhattan",
            "scan",
            "(1.0 / 1048576)",
            "({text} * {kept})",
        ),
    ],
    "_core/engines/quantized_scan.pxi": [
        Bound(
            "ties among whole numbers",
            "euclidean manhattan hamming",
            "scan",
            "(floor(query.threshold) - 1)",
        ),
        Bound("cutoff: rounding", "euclidean chebyshev", "scan", "FLOAT_MARGIN * fabs(room)"),
        Bound(
            "cutoff: underflow",
            "euclidean",
            "scan",
            "1e-37",
            covered_by="products: rounding the start up",
        ),
    ],
    "_core/engines/inverted.pxi": [
        Bound(
            "sparse: cancellation",
            "euclidean manhattan",
            "inverted",
            "2 * (self.distance.tolerance - 1)",
        ),
    ],
    "_core/metrics/proxy.pxi": [
        Bound("proxy: the whole radius", "euclidean", "kd_tree", "radius * distance.gain"),
        Bound(
            "Jaccard: radius",
            "jaccard",
            "kd_tree",
            "2 * worst_distance / (2 - min(worst_distance, 1.0))",
        ),
        Bound(
            "cosine: radius", "cosine", "kd_tree", "2 * (worst_distance + (distance.tolerance - 1))"
        ),
        Bound("cosine: cancellation", "cosine correlation", "kd_tree", "(distance.tolerance - 1)"),
        Bound("haversine: chord", "haversine", "kd_tree", "2 * sin(0.5 * worst_distance)"),
    ],
    "_core/metrics/formulas.pxi": [
        Bound(
            "Minkowski: floors of powers",
            "minkowski",
            "brute",
            "floors[lane] > ",
            "floors[lane] * (2 - {kept}) > ",
        ),
        Bound(
            "Minkowski: underflow",
            "minkowski weighted",
            "brute",
            "distance.floor",
            covered_by="Minkowski: rounding",
        ),
        Bound(
            "Minkowski: rounding", "minkowski weighted", "brute", "distance.tolerance", TOWARDS_ONE
        ),
    ],
    "_search/recipes.py": [
        Bound("tolerance of sums", "euclidean", "kd_tree", "4 * (n_columns + 1024) * EPSILON"),
        Bound(
            "Hölder's factor",
            "minkowski",
            "kd_tree",
            "plain.n_columns ** max(1 / proxy - root, 0)",
            TOWARDS_ONE,
        ),
        Bound("Hamming: binary rows", "hamming", "scan", "math.sqrt(n_columns) * tolerance"),
        Bound("Hamming: mismatches", "hamming", "scan", "n_columns * tolerance"),
        Bound(
            "norms: underflow", "euclidean minkowski weighted", "kd_tree", "max(floor, plain.floor)"
        ),
        Bound("weighted points' rounding", "weighted seuclidean", "kd_tree", "4 * EPSILON"),
        Bound("float32 points' rounding", "cosine seuclidean haversine", "kd_tree", "2.0**-23"),
        Bound("float32 points' underflow", "weighted seuclidean", "kd_tree", "1e-36"),
        Bound("haversine: points' rounding", "haversine", "kd_tree", "2.0**-45"),
        Bound(
            "unit points' rounding",
            "cosine jaccard",
            "kd_tree",
            "floor=tolerance - 1",
            "floor=(tolerance - 1) * {kept}",
            covered_by="cosine: cancellation",
        ),
        Bound("Mahalanobis: factorisation", "mahalanobis", "kd_tree", "margin * np.eye(d)"),
        Bound(
            "Mahalanobis: points' rounding",
            "mahalanobis",
            "kd_tree",
            "8 * (d + 2) ** 1.5 * EPSILON",
        ),
        Bound(
            "Mahalanobis: underflow",
            "mahalanobis",
            "kd_tree",
            "floor=1e-100",
            "floor=1e-100 * {kept}",
        ),
    ],
}

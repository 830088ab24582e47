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
    "_core/structures/quantizers.pxi": [
        Bound("L2 codes: rows' rounding", "euclidean", "scan", "cell.worst_error"),
        Bound(
            "L2 codes: query's rounding",
            "euclidean",
            "scan",
            "quantized.error, f64_splat(cell.worst_length)",
            "quantized.error, f64_splat(cell.worst_length * {kept})",
        ),
        Bound(
            "L2 codes: rounding the start up",
            "euclidean",
            "scan",
            "f64_add_product(f64_splat(1), start",
            "f64_add_product(f64_splat({kept}), start",
        ),
        Bound(
            "L2 codes: query's length",
            "euclidean",
            "scan",
            "(n_axes + 8) * 2.0**-52",
            covered_by="tolerance of sums",
        ),
        Bound(
            "L2 codes: points too far to code",
            "euclidean",
            "scan",
            "f64_at_most(peak, f64_splat(MAX_STEPS))",
            "f64_at_most(peak, f64_splat(MAX_STEPS / {kept}))",
        ),
        Bound(
            "L2 codes: constant axes",
            "euclidean",
            "scan",
            "f64_add(quantized.size, moved)",
            "f64_add(quantized.size, f64_mul(moved, f64_splat(2 - {kept})))",
        ),
        Bound(
            "L2 codes: short sums",
            "euclidean",
            "scan",
            "f64_splat(i - 3)",
            "f64_splat((i - 3) / ({kept} + 1e-9))",
            "only builds with 16-bit sums have it",
        ),
        Bound(
            "L2 codes: from above",
            "euclidean cosine",
            "scan",
            "f64_splat(4 + 4 * FLOAT_MARGIN)",
            "f64_mul({text}, f64_splat({kept}))",
        ),
        Bound(
            "L1 codes: rounding",
            "manhattan",
            "scan",
            "FLOAT_MARGIN)), quantized.error)",
            "FLOAT_MARGIN)), f64_mul(quantized.error, f64_splat({kept})))",
        ),
        Bound(
            "L1 codes: the move into the box",
            "manhattan",
            "scan",
            "moved, f64_splat(1 - FLOAT_MARGIN)",
            "moved, f64_splat((1 - FLOAT_MARGIN) * (2 - {kept}))",
        ),
        Bound(
            "LMAX codes: rounding",
            "chebyshev",
            "scan",
            "factor = f64_splat(1 - FLOAT_MARGIN)",
            "factor = f64_splat((1 - FLOAT_MARGIN) * (2 - {kept}))",
        ),
        Bound(
            "NaN codes: rounding and columns",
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
    "_core/engines/hits.pxi": [
        Bound(
            "ties among integers",
            "euclidean manhattan hamming",
            "scan",
            "(floor(query.threshold) - 1)",
        ),
        Bound(
            "ties: bounds rounded up",
            "euclidean manhattan hamming",
            "scan",
            "ceil(pairs.keys[i] * (1 - 2.0**-40))",
            "{text} + (1 - {kept})",
        ),
        Bound(
            "trusted rows: rounding",
            "euclidean",
            "scan",
            "8 * FLOAT_MARGIN",
            covered_by="L2 codes: from above",
        ),
    ],
    "_core/structures/projection.pxi": [
        Bound(
            "projection: the whole threshold", "euclidean", "projected", "self.scale * self.scale"
        ),
        Bound("projection: rounding", "euclidean cosine", "projected", "n_roundings * 2.0**-24"),
        Bound("projection: underflow", "euclidean", "projected", "2.0**-60"),
    ],
    "_core/engines/scan_kernel.pxi": [
        Bound("cutoff: rounding", "euclidean chebyshev", "scan", "FLOAT_MARGIN * fabs(room)"),
        Bound(
            "cutoff: underflow",
            "euclidean",
            "scan",
            "1e-37",
            covered_by="L2 codes: rounding the start up",
        ),
    ],
    "_core/engines/inverted.pxi": [
        Bound(
            "sparse: cancellation",
            "euclidean manhattan weighted",
            "inverted",
            "2 * (self.metric.tolerance - 1)",
        ),
        Bound(
            "sparse: piles' limit", "cosine jaccard", "inverted", "bound_on_kth(minima, n_wanted)"
        ),
        Bound("sparse: underflow", "seuclidean", "inverted", "terms.underflow"),
        Bound(
            "sparse: sums of whole numbers",
            "sqeuclidean manhattan",
            "inverted",
            "2.0**51",
            "(2.0**51 / {kept})",
        ),
        Bound(
            "sparse: least sizes",
            "euclidean manhattan chebyshev",
            "inverted",
            "f64_load(&self.index.least_sizes[start // ZONE_ROWS])",
            "f64_mul({text}, f64_splat(2 - {kept}))",
        ),
        Bound(
            "sparse: largest gap",
            "chebyshev",
            "inverted",
            "f64_sub(both, sums)",
            "f64_sub(both, f64_mul(sums, f64_splat({kept})))",
        ),
    ],
    "_core/engines/kd_tree.pxi": [
        Bound(
            "home leaf's limit",
            "euclidean manhattan",
            "kd_tree",
            "bound_on_kth(minima, self.n_wanted)",
        ),
        Bound(
            "home leaf's limit: underflow",
            "euclidean",
            "kd_tree",
            "+ UNDERFLOW",
            "+ UNDERFLOW * {kept}",
            "the limit's rounding up",
        ),
    ],
    "_core/metrics/base.pxi": [
        Bound(
            "proxy: the whole radius",
            "euclidean",
            "kd_tree",
            "metric.proxy_radius(distance) * gain",
        ),
        Bound(
            "proxy: the inner radius",
            "haversine",
            "kd_tree",
            "metric.inner_radius(distance) / gain - slack",
            "({text}) / {kept}",
        ),
        Bound(
            "tolerance of sums", "euclidean cosine", "kd_tree", "4 * (n_columns + 1024) * EPSILON"
        ),
        Bound("norms: underflow", "euclidean minkowski weighted", "kd_tree", "sqrt(UNDERFLOW)"),
        Bound("float32 points' rounding", "cosine seuclidean haversine", "kd_tree", "2.0**-23"),
        Bound("float32 points' underflow", "weighted seuclidean", "kd_tree", "1e-36"),
    ],
    "_core/metrics/minkowski.pxi": [
        Bound(
            "Hölder's factor",
            "minkowski",
            "kd_tree",
            "pow(n_columns, max(per_r - 1 / p, 0.0))",
            TOWARDS_ONE,
        ),
        Bound("weighted points' rounding", "weighted seuclidean", "kd_tree", "4 * EPSILON"),
        Bound("Minkowski: table of powers", "minkowski", "brute", "most * self.tolerance"),
        Bound(
            "Minkowski: underflow",
            "minkowski weighted",
            "brute",
            "+ UNDERFLOW))",
            "+ UNDERFLOW * {kept}))",
            "norms: underflow",
        ),
    ],
    "_core/metrics/mahalanobis.pxi": [
        Bound("Mahalanobis: factorisation", "mahalanobis", "kd_tree", "margin * np.eye(d)"),
        Bound(
            "Mahalanobis: points' rounding",
            "mahalanobis",
            "kd_tree",
            "8 * (d + 2) ** 1.5 * EPSILON",
        ),
        Bound("Mahalanobis: underflow", "mahalanobis", "kd_tree", "1e-100"),
    ],
    "_core/metrics/angular.pxi": [
        Bound("Jaccard: radius", "jaccard", "kd_tree", "2 * distance / (2 - min(distance, 1.0))"),
        Bound("cosine: radius", "cosine", "kd_tree", "2 * (distance + (self.tolerance - 1))"),
        Bound("cosine: rows of zeros", "cosine correlation", "scan", "0.49", "(1 - 0.51 * {kept})"),
        Bound(
            "cosine: inner radius",
            "cosine correlation",
            "scan",
            "max(distance + 1 - self.tolerance, 0.0)",
            "{text} / {kept}",
        ),
        Bound("cosine: cancellation", "cosine correlation", "kd_tree", "(self.tolerance - 1)"),
        Bound(
            "unit points' rounding",
            "cosine jaccard",
            "kd_tree",
            "floor = self.tolerance - 1",
            "floor = (self.tolerance - 1) * {kept}",
            "cosine: cancellation",
        ),
    ],
    "_core/engines/bits.pxi": [
        Bound(
            "bits: needed overlap",
            "packed",
            "bits",
            "f64_splat(bits.for_limit)",
            "f64_splat(bits.for_limit * {kept})",
        ),
    ],
    "_core/engines/bit_parts.pxi": [
        Bound(
            "parts: reach",
            "packed",
            "parts",
            "f64_splat(self.for_radius)",
            "f64_splat(self.for_radius * {kept})",
        ),
        Bound(
            "parts: allowance",
            "packed",
            "parts",
            "count_bits(flips) < allowance",
            "count_bits(flips) + 1 <= allowance * {kept}",
        ),
    ],
    "_core/metrics/inner_product.pxi": [
        Bound(
            "inner product: radius",
            "inner_product",
            "scan",
            "sqrt(max(square + 2 * distance, 0.0))",
        ),
        Bound(
            "inner product: longest row",
            "inner_product",
            "scan",
            "1 + REACH * REACH",
            "{kept} + REACH * REACH",
        ),
    ],
    "_core/metrics/time_warping.pxi": [
        Bound(
            "time warping: envelopes",
            "dtw",
            "envelopes",
            "f64_sub(value, nearest)",
            "f64_div({text}, f64_splat({kept}))",
        ),
        Bound(
            "time warping: band before",
            "dtw",
            "envelopes",
            "band_for(window, longest, panel.shortest).before",
            "<Py_ssize_t>({text} * {kept})",
        ),
        Bound(
            "time warping: band after",
            "dtw",
            "envelopes",
            "band_for(window, shortest, panel.longest).after",
            "<Py_ssize_t>({text} * {kept})",
        ),
    ],
    "_core/engines/envelopes.pxi": [
        Bound("time warping: live cells", "dtw", "envelopes", "self.margins.gain", TOWARDS_ONE),
        Bound(
            "time warping: first and last steps",
            "dtw",
            "envelopes",
            "of_query = of_row",
            "of_query = of_row = f64_div(of_row, f64_splat({kept}))",
        ),
    ],
    "_core/engines/ball.pxi": [
        Bound(
            "ball: far corner",
            "euclidean",
            "kd_tree",
            "f64_abs(f64_min(below, above))",
            "f64_mul({text}, f64_splat({kept}))",
        ),
        Bound("ball: greatest square", "euclidean", "kd_tree", "sqrt(from_bits(bits))"),
    ],
    "_core/structures/reach.pxi": [
        Bound(
            "reach: the cubes' side",
            "euclidean manhattan chebyshev",
            "kd_tree",
            "(0.5 - 2.0**-8) / radius",
            "{text} * (2 - {kept})",
        ),
    ],
    "_core/structures/short_codes.pxi": [
        Bound("short codes: rounding", "euclidean cosine", "few_rows", "sqrt(rows.n_columns) / 2"),
    ],
    "_core/engines/few_rows.pxi": [
        Bound("few rows: rows' rounding", "euclidean", "few_rows", "rounding / CODE_LENGTH"),
        Bound("few rows: query's rounding", "euclidean", "few_rows", "rounding * (1 + share)"),
        Bound("few rows: scores' rounding", "euclidean cosine", "few_rows", "2.0**-19"),
        Bound("few rows: underflow", "euclidean sqeuclidean", "few_rows", "2.0**-100"),
    ],
    "_core/metrics/haversine.pxi": [
        Bound("haversine: chord", "haversine", "kd_tree", "2 * sin(0.5 * min(distance, M_PI))"),
        Bound("haversine: points' rounding", "haversine", "kd_tree", "2.0**-45"),
    ],
    "_core/metrics/gower.pxi": [
        Bound(
            "Gower: columns' shares",
            "gower",
            "scan",
            "LANES), f64_splat(self.shares[column])",
            "LANES), f64_splat(self.shares[column] * (2 - {kept}))",
        ),
        Bound(
            "Gower: a query's share",
            "gower",
            "scan",
            "f64_splat(self.shares[column]))\n",
            "f64_splat(self.shares[column] * {kept}))\n",
        ),
        Bound("Gower: points' rounding", "gower", "scan", "16 * EPSILON * FARTHEST_SHARE"),
    ],
    "_core/metrics/mixed.pxi": [
        Bound(
            "mixed: a query's gaps",
            "mixed",
            "scan",
            "- 1] = self.shares",
            "- 1] = np.multiply(self.shares, 2 - {kept})",
        ),
        Bound(
            "mixed: a row's gaps",
            "mixed",
            "scan",
            "self.shares[self.flagged[i]]",
            "self.shares[self.flagged[i]] * (2 - {kept})",
        ),
    ],
    "_core/metrics/hamming.pxi": [
        Bound("Hamming: mismatches", "hamming", "scan", "distance * self.n_columns"),
    ],
}

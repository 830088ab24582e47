# A sum of powers can overflow or underflow although its root is an ordinary number. Such a sum is
# taken again in units of its largest term, as `hypot` does. This is rare, so it runs lane by lane.
#
# Uses: primitives, norms, base.


cdef inline unsigned sums_in_range(f64v sums, double heaviest) noexcept nogil:
    """`oracle.is_in_range`, for weights of at most `heaviest`, which is at least 1."""
    return (
        f64_at_most(f64_splat(DBL_MIN * heaviest), sums) & f64_at_most(sums, f64_splat(DBL_MAX))
    )


cdef inline double power_of(double base, double p) noexcept nogil:
    return base * base if p == 2 else pow(base, p)


cdef inline double root_of(double base, double p) noexcept nogil:
    return sqrt(base) if p == 2 else pow(base, 1 / p)


cdef inline double binary_unit(double size) noexcept nogil:
    """The size, rounded down to a power of two."""
    cdef int exponent = 0
    if size <= DBL_MAX:
        frexp(size, &exponent)
    return ldexp(0.5, exponent)


cdef unsigned unequal_rows(const Pairs* pairs) noexcept nogil:
    """The rows that differ from the query. A sum of 0 is usually a copy's, and not an underflow."""
    cdef f64v widest
    rdist_to_rows(LMAX, 1, pairs.panel, LANES, pairs.n_columns, pairs.query, &widest)
    return f64_at_most(widest, f64_splat(0)) ^ 255


cdef double rescaled_norm(
    const Pairs* pairs, int lane, double p, bint divides
) noexcept nogil:
    """The weighted p-norm of one row's gaps, passing over NaN. `divides` means that the weights
    are divisors. Requires p > 1."""
    cdef double largest = 0, total = 0, gap
    cdef Py_ssize_t column
    for column in range(pairs.n_columns):
        largest = max(largest, weighted_gap(pairs, lane, column, p, divides))
    if largest == 0 or largest == INFINITY:
        return largest
    for column in range(pairs.n_columns):
        gap = weighted_gap(pairs, lane, column, p, divides)
        total += power_of(gap / largest, p)
    return largest * root_of(total, p)


cdef inline double weighted_gap(
    const Pairs* pairs, int lane, Py_ssize_t column, double p, bint divides
) noexcept nogil:
    cdef double gap = fabs(pairs.panel[column * LANES + lane] - pairs.query[column])
    cdef double weight = pairs.weights[column] if pairs.weights else 1
    if weight == 0 or isnan(gap):
        return 0
    if weight == 1:
        return gap
    return gap / sqrt(weight) if divides else root_of(weight, p) * gap


cdef void rescale_lanes(
    const Pairs* pairs, const double* sums, double* distances, unsigned lanes, double p,
    bint divides,
) noexcept nogil:
    """Of these lanes' distances, replace those whose sums are out of range. If it took vectors and
    not arrays, GCC would keep the caller's running sums in memory, which triples their time."""
    cdef double heaviest, weight
    cdef Py_ssize_t column
    cdef int lane
    lanes &= unequal_rows(pairs)
    while lanes:
        lane, heaviest = lowest_bit(lanes), 1
        lanes &= lanes - 1
        for column in range(pairs.n_columns if pairs.weights else 0):
            if pairs.panel[column * LANES + lane] != pairs.query[column]:
                weight = pairs.weights[column]
                heaviest = max(heaviest, 1 / weight if divides else weight)
        if not DBL_MIN * heaviest <= sums[lane] <= DBL_MAX:
            distances[lane] = rescaled_norm(pairs, lane, p, divides)


cdef inline f64v square_roots(
    const Pairs* pairs, f64v sums, double heaviest, bint divides
) noexcept nogil:
    """Distances from sums of weighted squares."""
    cdef unsigned doubtful = sums_in_range(sums, heaviest) ^ 255
    cdef double plain[LANES]
    cdef double roots[LANES]
    if unlikely(doubtful):
        f64_store(plain, sums)
        f64_store(roots, f64_sqrt(sums))
        rescale_lanes(pairs, plain, roots, doubtful, 2, divides)
        return f64_load(roots)
    return f64_sqrt(sums)

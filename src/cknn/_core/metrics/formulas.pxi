# The contract's distances, from a point to the eight rows of a panel. Every distance that a search
# reports comes from here, operation for operation as in cknn.oracle.

cpdef enum Formula:
    PLAIN  # a norm of the differences
    WEIGHTED  # a norm of the differences, with a weight on each term
    STANDARDISED  # Euclidean, with each term divided by its weight
    MINKOWSKI
    MAHALANOBIS
    COSINE
    CORRELATION
    JACCARD
    HAVERSINE
    HAMMING
    NAN_EUCLIDEAN

cpdef enum:
    # `powers` holds a floor on t**p for each value of t's leading bits, from 2**-64 to 2**64.
    POWER_STEP_BITS = 6
    POWER_OCTAVES = 128


cdef const double* first_of(const double[::1] values):
    if values is None:
        return NULL
    return &values[0]


@cython.final
cdef class Distance:
    """A formula and its proxy, from a `cknn._search.recipes.Recipe`, which explains the fields."""

    cdef readonly object recipe
    cdef Formula formula
    cdef Norm norm
    cdef bint rooted, by_angle
    cdef Py_ssize_t n_columns, n_axes
    cdef int64_t cycles  # to measure a panel, roughly
    cdef double p, tolerance, gain, floor, precision, ceiling, tiny
    cdef const double* weights
    cdef const double* powers
    cdef const double* stretch

    def __init__(self, recipe):
        self.recipe = recipe
        self.formula, self.norm, self.rooted = recipe.formula, recipe.norm, recipe.rooted
        self.by_angle = self.formula in (COSINE, CORRELATION, JACCARD)
        self.n_columns, self.n_axes = recipe.n_columns, recipe.n_axes
        self.cycles = LANES * recipe.cycles
        self.p, self.tolerance, self.gain = recipe.p, recipe.tolerance, recipe.gain
        self.floor, self.precision = recipe.floor, recipe.precision
        self.ceiling, self.tiny = recipe.ceiling, recipe.tiny
        self.weights = first_of(recipe.weights)
        self.powers = first_of(recipe.powers)
        self.stretch = first_of(recipe.stretch)


cdef f64v prepare(Distance distance, double* panel) noexcept nogil:
    """Do what a formula does to each row alone. Returns the amount taken off the row's values."""
    cdef Py_ssize_t i
    if distance.formula == CORRELATION:
        return subtract_means(panel, distance.n_columns)
    if distance.formula == JACCARD:
        for i in range(distance.n_columns * LANES):
            panel[i] = panel[i] != 0
    return f64_splat(0)


cdef f64v subtract_means(double* panel, Py_ssize_t n_columns) noexcept nogil:
    cdef f64v total = f64_splat(0), low = f64_load(panel), high = low, value, mean
    cdef Py_ssize_t column
    cdef double means[LANES]
    cdef uint64_t constant
    for column in range(n_columns):
        value = f64_load(panel + column * LANES)
        total, low, high = f64_add(total, value), f64_min(low, value), f64_max(high, value)
    f64_store(means, f64_div(total, f64_splat(n_columns)))
    constant = f64_at_most(high, low)
    while constant:
        means[lowest_bit(constant)] = panel[lowest_bit(constant)]
        constant &= constant - 1
    mean = f64_load(means)
    for column in range(n_columns):
        f64_store(panel + column * LANES, f64_sub(f64_load(panel + column * LANES), mean))
    return mean


cdef struct Pairs:
    # Eight prepared rows and a prepared point, in all their columns or all that can matter.
    const double* panel
    const double* point
    const double* weights
    Py_ssize_t n_columns


cdef f64v measure(Distance distance, const Pairs* pairs, double worst_distance) noexcept nogil:
    """The eight distances. One that exceeds `worst_distance` may come back as infinity."""
    cdef f64v total
    if distance.formula == PLAIN:
        rdist_to_rows(distance.norm, 1, pairs.panel, LANES, pairs.n_columns, pairs.point, &total)
    elif distance.formula == WEIGHTED or distance.formula == STANDARDISED:
        total = weighted_total(distance, pairs)
    elif distance.formula == MAHALANOBIS:
        total = quadratic_form(pairs)
    elif distance.formula == NAN_EUCLIDEAN:
        total = shared_squares(pairs)
    elif distance.by_angle:
        return angle_distances(distance, pairs)
    elif distance.formula == HAMMING:
        return f64_div(mismatches(pairs), f64_splat(distance.n_columns))
    elif distance.formula == HAVERSINE:
        return haversine(pairs)
    else:
        return minkowski(distance, pairs, worst_distance)
    return f64_sqrt(total) if distance.rooted else total


cdef inline f64v difference(const Pairs* pairs, Py_ssize_t column) noexcept nogil:
    return f64_sub(f64_load(pairs.panel + column * LANES), f64_splat(pairs.point[column]))


cdef inline f64v weighted_total(Distance distance, const Pairs* pairs) noexcept nogil:
    cdef f64v total = f64_splat(0), term, weight
    cdef Py_ssize_t column
    for column in range(pairs.n_columns):
        if pairs.weights[column] == 0:
            continue
        term = accumulate(distance.norm, f64_splat(0), difference(pairs, column))
        weight = f64_splat(pairs.weights[column])
        if distance.norm == LMAX:
            total = f64_max(total, term)
        elif distance.formula == STANDARDISED:
            total = f64_add(total, f64_div(term, weight))
        else:
            total = f64_add_product(total, weight, term)
    return total


cdef inline f64v quadratic_form(const Pairs* pairs) noexcept nogil:
    cdef f64v total = f64_splat(0), inner, entry
    cdef Py_ssize_t i, j, n = pairs.n_columns
    for i in range(n):
        inner = f64_splat(0)
        for j in range(n):
            entry = f64_splat(pairs.weights[i * n + j])
            inner = f64_add_product(inner, entry, difference(pairs, j))
        total = f64_add_product(total, difference(pairs, i), inner)
    # An overflow of either sign turns to NaN, which the clamp turns to infinity.
    return f64_clamp(f64_add(total, f64_sub(total, total)), 0, INFINITY)


cdef inline f64v angle_distances(Distance distance, const Pairs* pairs) noexcept nogil:
    cdef f64v dot = f64_splat(0), aa = dot, bb = dot, a, b
    cdef Py_ssize_t column
    for column in range(pairs.n_columns):
        a, b = f64_load(pairs.panel + column * LANES), f64_splat(pairs.point[column])
        dot = f64_add_product(dot, a, b)
        aa = f64_add_product(aa, a, a)
        bb = f64_add_product(bb, b, b)
    return from_products(distance, dot, aa, bb)


cdef inline f64v from_products(Distance distance, f64v dot, f64v aa, f64v bb) noexcept nogil:
    cdef f64v either, lengths
    if distance.formula == JACCARD:
        either = f64_sub(f64_add(aa, bb), dot)
        return f64_div(f64_sub(either, dot), f64_max(either, f64_splat(1)))
    # Only a zero vector falls below the floor (see `survey`), and its dot product is 0.
    lengths = f64_max(f64_sqrt(f64_mul(aa, bb)), f64_splat(2.0**-600))
    return f64_clamp(f64_sub(f64_splat(1), f64_div(dot, lengths)), 0, 2)


cdef inline f64v minkowski(Distance distance, const Pairs* pairs, double worst_distance) noexcept nogil:
    """`pow` is slow, so a table of its floors first rules out the rows that it can."""
    cdef double hopeless = pow(worst_distance * distance.tolerance + distance.floor, distance.p)
    cdef double gaps[LANES]
    cdef double floors[LANES]
    cdef double results[LANES]
    cdef double weight, total
    cdef Py_ssize_t lane, column
    memset(floors, 0, sizeof(floors))
    for column in range(pairs.n_columns):
        weight = pairs.weights[column] if pairs.weights else 1
        f64_store(gaps, f64_clamp(f64_abs(difference(pairs, column)), 2.0**-64, 2.0**63))
        for lane in range(LANES):
            floors[lane] += weight * distance.powers[
                (bits_of(gaps[lane]) - bits_of(2.0**-64)) >> (52 - POWER_STEP_BITS)
            ]
    for lane in range(LANES):
        results[lane] = INFINITY
        if floors[lane] > hopeless * distance.tolerance:
            continue
        total = 0
        for column in range(pairs.n_columns):
            weight = pairs.weights[column] if pairs.weights else 1
            if weight:
                total += weight * pow(
                    fabs(pairs.panel[column * LANES + lane] - pairs.point[column]), distance.p
                )
        results[lane] = pow(total, 1 / distance.p)
    return f64_load(results)


cdef inline f64v haversine(const Pairs* pairs) noexcept nogil:
    cdef double north, east, h, parallel = cos(pairs.point[0])
    cdef double results[LANES]
    cdef int lane
    for lane in range(LANES):
        north = sin(0.5 * (pairs.point[0] - pairs.panel[lane]))
        east = sin(0.5 * (pairs.point[1] - pairs.panel[LANES + lane]))
        h = north * north + parallel * cos(pairs.panel[lane]) * (east * east)
        results[lane] = 2 * asin(sqrt(min(max(h, 0.0), 1.0)))
    return f64_load(results)


cdef inline f64v mismatches(const Pairs* pairs) noexcept nogil:
    cdef f64v count = f64_splat(0), huge = f64_splat(1e200), gap
    cdef Py_ssize_t column
    for column in range(pairs.n_columns):
        gap = f64_mul(f64_mul(f64_abs(difference(pairs, column)), huge), huge)
        count = f64_add(count, f64_min(gap, f64_splat(1)))  # any gap but 0 has grown past 1
    return count


cdef inline f64v shared_squares(const Pairs* pairs) noexcept nogil:
    # `min` and `max` replace a NaN by their second operand.
    cdef f64v zero = f64_splat(0), one = f64_splat(1), total = zero, shared = zero, gap
    cdef Py_ssize_t column
    for column in range(pairs.n_columns):
        gap = f64_abs(difference(pairs, column))
        total = accumulate(L2, total, f64_max(gap, zero))
        shared = f64_add(shared, f64_min(f64_max(f64_add(gap, one), zero), one))
    total = f64_mul(total, f64_div(f64_splat(pairs.n_columns), shared))
    return f64_min(total, f64_splat(INFINITY))

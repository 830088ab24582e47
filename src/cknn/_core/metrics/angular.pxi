# Distances that follow from the dot products a.b, a.a and b.b: cosine, correlation and Jaccard.
# All three embed a row as its unit vector. A row of zeros stays at the origin.
#
# Uses: primitives, norms, base, rescaling.


cdef class Cosine(Metric):
    """Bound: unit vectors are sqrt(2 * distance) apart, and the origin is nearer than that."""

    def __init__(self, n_columns):
        super().__init__(n_columns)
        self.needs_embedding = self.normalises_rows = self.follows_from_products = True
        self.sums_products = type(self) is Cosine
        self.margins.floor = self.tolerance - 1  # for the rounding of the unit vectors

    cdef f64v prepare(self, double* panel, bint is_float64) noexcept nogil:
        if is_float64:
            moderate_rows(panel, self.n_columns)
        return f64_splat(0)

    cdef f64v distances(self, const Pairs* pairs, double worst_distance) noexcept nogil:
        cdef f64v dot = f64_splat(0), aa = dot, bb = dot, a, b
        cdef Py_ssize_t column
        for column in range(pairs.n_columns):
            a, b = f64_load(pairs.panel + column * LANES), f64_splat(pairs.query[column])
            dot = f64_add_product(dot, a, b)
            aa = f64_add_product(aa, a, a)
            bb = f64_add_product(bb, b, b)
        return self.from_products(dot, aa, bb)

    cdef f64v from_stored(self, const Products* products) noexcept nogil:
        cdef f64v squares = f64_mul(f64_load(products.aa), f64_load(products.bb))
        # Of prepared rows, only a zero vector falls below 2**-600, and its dot product is 0.
        cdef f64v lengths = f64_max(f64_sqrt(squares), f64_splat(2.0**-600))
        return f64_clamp(f64_sub(f64_splat(1), f64_div(f64_load(products.dot), lengths)), 0, 2)

    cdef void embed(self, double* panel) noexcept nogil:
        cdef f64v scales = inverse_lengths(panel, self.n_columns)
        cdef Py_ssize_t axis
        for axis in range(self.n_axes):
            f64_store(panel + axis * LANES, f64_mul(f64_load(panel + axis * LANES), scales))

    cdef double proxy_radius(self, double distance) noexcept nogil:
        # The formula subtracts from 1, so its error is absolute, however small the distance.
        return sqrt(2 * (distance + (self.tolerance - 1)))

    cdef double inner_radius(self, double distance) noexcept nogil:
        # A row of zeros is at the distance 1, but its point is as near as that of a row at 0.5.
        if self.has_zero_rows and distance < 1:
            distance = min(distance, 0.49)
        return sqrt(2 * max(distance + 1 - self.tolerance, 0.0))

    cdef bint is_equidistant(self, const double* query) noexcept nogil:
        return is_zero(query, self.n_columns)


@cython.final
cdef class Correlation(Cosine):
    """The cosine distance between rows from which their own means have been taken."""

    cdef f64v prepare(self, double* panel, bint is_float64) noexcept nogil:
        cdef f64v total = f64_splat(0), low, high, values, means
        cdef double stored_means[LANES]
        cdef Py_ssize_t column
        Cosine.prepare(self, panel, is_float64)
        low = high = f64_load(panel)
        for column in range(self.n_columns):
            values = f64_load(panel + column * LANES)
            total, low, high = f64_add(total, values), f64_min(low, values), f64_max(high, values)
        # A constant row must come to exactly 0, so its mean is its value, without rounding.
        f64_store(stored_means, f64_div(total, f64_splat(self.n_columns)))
        store_lanes(stored_means, f64_load(panel), f64_at_most(high, low))
        means = f64_load(stored_means)
        for column in range(self.n_columns):
            f64_store(panel + column * LANES, f64_sub(f64_load(panel + column * LANES), means))
        Cosine.prepare(self, panel, is_float64)
        return means


@cython.final
cdef class Jaccard(Cosine):
    """Rows are sets, held as zeros and ones, and the distance is 1 - J.

    Bound: since sqrt(ab) <= (a + b) / 2, the cosine similarity is at least Dice's, 2 J / (1 + J).
    """

    cdef f64v prepare(self, double* panel, bint is_float64) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.n_columns * LANES):  # NaN and infinity become NaN, to be refused
            panel[i] = (panel[i] != 0) + (panel[i] - panel[i])
        return f64_splat(0)

    cdef f64v from_stored(self, const Products* products) noexcept nogil:
        cdef f64v dot = f64_load(products.dot)
        cdef f64v either = f64_sub(f64_add(f64_load(products.aa), f64_load(products.bb)), dot)
        return f64_div(f64_sub(either, dot), f64_max(either, f64_splat(1)))

    cdef double proxy_radius(self, double distance) noexcept nogil:
        return sqrt(2 * distance / (2 - min(distance, 1.0)))

    cdef double inner_radius(self, double distance) noexcept nogil:
        return 0

    cdef bint is_equidistant(self, const double* query) noexcept nogil:
        return False  # the empty set is at 0 from itself


cdef inline double moderating_unit(double largest) noexcept nogil:
    return 1 if 2.0**-200 <= largest <= 2.0**200 else binary_unit(largest)


def moderated_entries(const int64_t[::1] starts, const double[::1] values):
    """`moderate_rows` for the entries of sparse rows. They are copied only if some change."""
    cdef double[::1] changed = None
    cdef Py_ssize_t row, i
    cdef double unit
    cdef int64_t has_extremes = 0  # as wide as the values, so that this loop vectorises
    for i in range(values.shape[0]):
        has_extremes |= (fabs(values[i]) > 2.0**200) | (fabs(values[i]) < 2.0**-200)
    for row in range(starts.shape[0] - 1 if has_extremes else 0):
        unit = 0
        for i in range(starts[row], starts[row + 1]):
            unit = max(unit, fabs(values[i]))
        unit = moderating_unit(unit) if unit else 1
        for i in range(starts[row], starts[row + 1] if unit != 1 else 0):
            if changed is None:
                changed = np.array(values)
            changed[i] /= unit
    return values.base if changed is None else changed.base


cdef void moderate_rows(double* panel, Py_ssize_t n_columns) noexcept nogil:
    """`oracle.moderated`: bring rows of tiny or huge values near 1, keeping their directions."""
    cdef f64v largest = max_abs_values(panel, n_columns)
    cdef double units[LANES]
    cdef Py_ssize_t i
    if f64_least(largest) >= 2.0**-200 and f64_greatest(largest) <= 2.0**200:
        return
    f64_store(units, largest)
    for i in range(LANES):
        units[i] = moderating_unit(units[i])
    for i in range(n_columns):
        f64_store(panel + i * LANES, f64_div(f64_load(panel + i * LANES), f64_load(units)))


cdef f64v inverse_lengths(const double* panel, Py_ssize_t n_columns) noexcept nogil:
    """Finite even for a zero vector."""
    cdef f64v total = squared_lengths(panel, n_columns)
    return f64_div(f64_splat(1), f64_sqrt(f64_max(total, f64_splat(2.0**-600))))

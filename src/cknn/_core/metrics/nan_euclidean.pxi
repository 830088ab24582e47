# The Euclidean distance over the columns that both rows have, scaled up to all the columns.
#
# Uses: primitives, norms, base, rescaling.


@cython.final
cdef class NanEuclidean(Metric):
    """Bound: the scaling is at least 1, so L2 over the shared columns is a lower bound."""

    cdef double missing_value

    def __init__(self, n_columns, double missing_value, bint is_squared, survey):
        """Without a survey of the gaps, boxes are not used."""
        super().__init__(n_columns)
        self.quantizer = NAN_L2_CODES
        self.boxes_bound_it = survey is not None and 2 * survey.gives_bounds.sum() >= n_columns
        if self.boxes_bound_it:
            self.gap_values, self.importance = survey.gap_values, survey.gives_bounds.astype(float)
        self.missing_value, self.needs_embedding = missing_value, not isnan(missing_value)
        self.takes_root = not is_squared

    cdef f64v prepare(self, double* panel, bint is_float64) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.n_columns * LANES if self.needs_embedding else 0):
            panel[i] = NAN if panel[i] == self.missing_value else panel[i]
        return f64_splat(0)

    cdef unsigned usable_rows(self, const double* panel) noexcept nogil:
        return f64_at_most(max_abs_values(panel, self.n_columns), f64_splat(DBL_MAX))

    cdef f64v distances(self, const Pairs* pairs, double worst_distance) noexcept nogil:
        # `min` and `max` replace a NaN by their second operand.
        cdef f64v zero = f64_splat(0), one = f64_splat(1), sums = zero, n_shared = zero
        cdef f64v gap, factors
        cdef double results[LANES]
        cdef double stored_factors[LANES]
        cdef Py_ssize_t column
        cdef unsigned doubtful
        cdef int lane
        for column in range(pairs.n_columns):
            gap = f64_abs(pair_gaps(pairs, column))
            sums = accumulate(L2, sums, f64_max(gap, zero))
            n_shared = f64_add(n_shared, f64_min(f64_max(f64_add(gap, one), zero), one))
        factors = f64_div(f64_splat(pairs.n_columns), n_shared)
        sums = f64_min(f64_mul(sums, factors), f64_splat(INFINITY))  # 0 * infinity, if none shared
        if not self.takes_root:
            return sums
        doubtful = f64_at_most(one, n_shared) & ~(
            f64_at_most(f64_mul(f64_splat(DBL_MIN), factors), sums) & sums_in_range(sums, 1)
        )
        doubtful &= unequal_rows(pairs) if doubtful else 0
        f64_store(results, f64_sqrt(sums))
        f64_store(stored_factors, factors)
        while doubtful:
            lane = lowest_bit(doubtful)
            doubtful &= doubtful - 1
            results[lane] = rescaled_norm(pairs, lane, 2, False) * sqrt(stored_factors[lane])
        return f64_load(results)

    cdef double proxy_radius(self, double distance) noexcept nogil:
        return distance if self.takes_root else sqrt(distance)

    cdef bint is_equidistant(self, const double* query) noexcept nogil:
        cdef Py_ssize_t column
        for column in range(self.n_columns):
            if not isnan(query[column]):
                return False
        return True

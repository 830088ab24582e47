# Gower's distance, for rows of numbers, categories and missing values. It is a weighted mean over
# the columns that both rows have: of a number's gap as a share of its range, and of 1 or 0 for
# categories that differ or agree.
#
# Uses: primitives, norms, base.

cdef enum:
    FARTHEST_SHARE = 1024  # a point is clamped to this many ranges from its column's origin


cdef class Gower(Metric):
    """A column whose range is 0 holds categories. The proxy is L1 over the axes that both points
    have, and each column's axes are scaled by its share of the total weight W.

    Embedding: a number becomes its place in its range, so that the gap between two is their term.
    A category's code picks a vertex of a cross-polytope: 1/2 or -1/2 on one of the column's axes,
    and 0 on the others. Any two vertices are 1 apart in L1. Categories that share a vertex are 0
    apart, which only brings points closer, as clamping does. A missing value is NaN on all
    its axes.

    Bound: the proxy is therefore at most the formula's sum divided by W. The formula divides by
    the weight of the shared columns, which is at most that of the query's own. So the proxy is at
    most the distance times the query's share of W, which is its stretch. A coordinate is at most
    FARTHEST_SHARE times its column's share, and takes four roundings, so those of two points move
    the proxy by at most 8 epsilon FARTHEST_SHARE.
    """

    cdef const double[::1] ranges, shares, origins
    cdef const double[::1] vertices_per_code
    cdef const int64_t[::1] first_axes  # of each column, and then the number of axes

    def __init__(self, ranges, weights, origins, n_codes, n_axes, survey):
        """A column of numbers gets one axis, and its origin is a typical value. One of categories
        gets `n_axes`, over whose vertices its `n_codes` codes from the origin on are spread."""
        super().__init__(len(ranges), L1)
        cdef double total = weights.sum()
        self.ranges, self.weights, self.origins = ranges, weights, origins
        self.first_axes = np.concatenate([[0], np.cumsum(n_axes)]).astype(np.int64)
        self.n_axes, self.cycles = self.first_axes[self.n_columns], 3 * self.n_columns + 2
        self.quantizer, self.needs_embedding, self.stretches_queries = NAN_L1_CODES, True, True
        self.gap_values, gives_bounds = survey.gap_values, survey.gives_bounds
        self.boxes_bound_it = weights[gives_bounds].sum() >= total / 2
        self.margins.floor = 16 * EPSILON * FARTHEST_SHARE + UNDERFLOW / total
        with np.errstate(all="ignore"):
            self.shares, self.vertices_per_code = weights / total, 2 * n_axes / n_codes
            spans = np.where(ranges > 0, ranges, np.maximum(n_codes - 1, 1))
            self.importance = np.minimum(weights / total / spans, 1e100) ** 2 * gives_bounds

    cdef unsigned usable_rows(self, const double* panel) noexcept nogil:
        return f64_at_most(max_abs_values(panel, self.n_columns), f64_splat(DBL_MAX))

    cdef f64v distances(self, const Pairs* pairs, double worst_distance) noexcept nogil:
        cdef f64v sums = f64_splat(0), shared_weight = f64_splat(0), gap, weight
        cdef Py_ssize_t column
        for column in range(pairs.n_columns):
            if pairs.weights[column] == 0:
                continue
            gap, weight = f64_abs(pair_gaps(pairs, column)), f64_splat(pairs.weights[column])
            sums = f64_add_product(sums, weight, gower_term(gap, self.ranges[column]))
            shared_weight = f64_add_product(shared_weight, weight, is_present(gap))
        return f64_min(f64_div(sums, shared_weight), f64_splat(INFINITY))  # 0 / 0, if none shared

    cdef void embed(self, double* panel) noexcept nogil:
        """The last column goes first, so that none is overwritten before it is read."""
        cdef Py_ssize_t column, axis, first, n_axes
        cdef f64v values, place, nan_or_zero, offset, share
        for column in range(self.n_columns - 1, -1, -1):
            first, n_axes = self.first_axes[column], self.first_axes[column + 1]
            n_axes -= first
            values, share = f64_load(panel + column * LANES), f64_splat(self.shares[column])
            nan_or_zero = f64_sub(values, values)
            place = f64_clamp(f64_sub(values, f64_splat(self.origins[column])), -DBL_MAX, DBL_MAX)
            if self.ranges[column]:
                place = f64_div(place, f64_splat(self.ranges[column]))
                place = f64_clamp(place, -FARTHEST_SHARE, FARTHEST_SHARE)
                f64_store(panel + first * LANES, f64_add_product(nan_or_zero, place, share))
                continue
            # Vertices 2 a and 2 a + 1 are on axis a, and lie 1/2 either side of 2 a + 1/2.
            place = f64_mul(place, f64_splat(self.vertices_per_code[column]))
            place = f64_clamp(f64_sub(place, f64_splat(0.49)), 0, 2 * n_axes - 1)
            place = f64_sub(f64_add(place, f64_splat(2.0**52)), f64_splat(2.0**52))  # rounds it
            for axis in range(n_axes):
                offset = f64_sub(place, f64_splat(2 * axis + 0.5))
                offset = f64_mul(offset, is_half(f64_abs(offset)))
                f64_store(
                    panel + (first + axis) * LANES, f64_add_product(nan_or_zero, offset, share)
                )

    cdef void embed_queries(self, double* panel, double* stretches) noexcept nogil:
        cdef f64v total = f64_splat(0), has_value
        cdef Py_ssize_t column
        for column in range(self.n_columns):
            has_value = is_present(f64_abs(f64_load(panel + column * LANES)))
            total = f64_add_product(total, has_value, f64_splat(self.shares[column]))
        f64_store(stretches, total)
        self.embed(panel)

    cdef bint is_equidistant(self, const double* query) noexcept nogil:
        cdef Py_ssize_t column
        for column in range(self.n_columns):
            if self.weights[column] and not isnan(query[column]):
                return False
        return True


cdef inline f64v gower_term(f64v size, double span) noexcept nogil:
    """It is 0 for a size of NaN, since `max` replaces a NaN by its second operand."""
    cdef f64v term = f64_max(size, f64_splat(0)), huge = f64_splat(1e200)
    if span:
        return f64_div(term, f64_splat(span))
    return f64_min(f64_mul(f64_mul(term, huge), huge), f64_splat(1))  # 1 for any size but 0


cdef inline f64v is_present(f64v size) noexcept nogil:
    """1 for any size, and 0 for NaN."""
    return f64_min(f64_max(f64_add(size, f64_splat(1)), f64_splat(0)), f64_splat(1))


cdef inline f64v is_half(f64v size) noexcept nogil:
    """1 for a size of 1/2, and 0 for 3/2 or more."""
    return f64_max(f64_sub(f64_splat(1.5), size), f64_splat(0))

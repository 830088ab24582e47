# The Hamming distance: the share of the columns in which two rows differ.
#
# Uses: primitives, norms, base.


@cython.final
cdef class Hamming(Metric):
    """The proxy's reduced distance is a lower bound on the number of mismatches.

    For rows that are mostly 0 and 1 it is L2, after clamping values to [0, 1]: each mismatch then
    adds at most 1. For other rows the scan counts mismatches between hashes. Boxes are no use
    there, since the gap between two values says nothing but that they differ.
    """

    def __init__(self, n_columns, bint looks_binary):
        super().__init__(n_columns, L2 if looks_binary else L1)
        self.counts_columns, self.needs_embedding = True, looks_binary
        if not looks_binary:
            self.quantizer, self.boxes_bound_it = HAMMING_CODES, False

    cdef f64v distances(self, const Pairs* pairs, double worst_distance) noexcept nogil:
        cdef f64v count = f64_splat(0), huge = f64_splat(1e200), gap
        cdef Py_ssize_t column
        for column in range(pairs.n_columns):
            gap = f64_mul(f64_mul(f64_abs(pair_gaps(pairs, column)), huge), huge)
            count = f64_add(count, f64_min(gap, f64_splat(1)))  # any gap but 0 has grown past 1
        return f64_div(count, f64_splat(self.n_columns))

    cdef f64v from_stored(self, const Products* products) noexcept nogil:
        """Valid only for rows of zeros and ones, so only the engines for bits call it."""
        cdef f64v dot = f64_load(products.dot)
        cdef f64v both = f64_add(f64_load(products.aa), f64_load(products.bb))
        return f64_div(f64_sub(both, f64_add(dot, dot)), f64_splat(self.n_columns))

    cdef void embed(self, double* panel) noexcept nogil:
        cdef Py_ssize_t axis
        for axis in range(self.n_axes if self.needs_embedding else 0):
            f64_store(panel + axis * LANES, f64_clamp(f64_load(panel + axis * LANES), 0, 1))

    cdef double proxy_radius(self, double distance) noexcept nogil:
        cdef double mismatches = distance * self.n_columns
        return sqrt(mismatches) if self.norm == L2 else mismatches

    cdef double from_rdist(self, double rdist) noexcept nogil:
        return rdist / self.n_columns

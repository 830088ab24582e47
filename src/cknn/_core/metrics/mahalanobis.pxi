# The Mahalanobis distance: the root of t' VI t, where t holds the gaps between two rows.
#
# Uses: primitives, norms, base, rescaling.


@cython.final
cdef class Mahalanobis(Metric):
    """Embedding: points are U x, where U'U is the Cholesky factorisation of VI, and the Euclidean
    distance between them is the distance itself.

    Scaled to a unit diagonal, VI has entries of at most 1, so the formula and the factorisation
    each err by at most d**2 epsilon |t|**2. U is therefore made from VI less a margin on the
    diagonal, which covers both. A matrix too near singular to spare the margin gets no proxy.

    In those units a row z has its point rounded by at most d**1.5 epsilon |z|, since U's columns
    are no longer than 1. And |z| is at most the point's length over the root of U'U's smallest
    eigenvalue. `precision` covers that for both points, with room to spare.
    """

    cdef const double[:, ::1] matrix, upper

    def __init__(self, matrix):
        d = len(matrix)
        super().__init__(d)
        self.matrix, self.cycles = matrix, d * d // 2 + 2
        symmetric = matrix / 2 + matrix.T / 2
        used = matrix.any(axis=0) | matrix.any(axis=1)
        scale = np.sqrt(np.where(symmetric.diagonal() > 0, symmetric.diagonal(), 1))
        self.has_proxy = scale.min() > 1e-40 and scale.max() < 1e40
        if self.has_proxy:
            unit = symmetric / scale / scale[:, None] + np.diag(~used)
            largest = max(np.abs(matrix / scale / scale[:, None]).max(), 1)
            smallest, margin = np.linalg.eigvalsh(unit)[0], 8 * (d + 2) ** 2 * EPSILON * largest
            self.has_proxy = smallest > 4 * margin
        self.needs_embedding = self.has_proxy
        if not self.has_proxy:
            self.margins.floor = INFINITY
            return
        upper = np.linalg.cholesky(unit - margin * np.eye(d)).T * (scale * used)
        self.upper, self.importance = np.ascontiguousarray(upper), (upper * upper).sum(axis=0)
        self.margins.precision = 8 * (d + 2) ** 1.5 * EPSILON / sqrt(smallest)
        self.margins.floor, self.margins.ceiling = 1e-100, 1e100

    cdef f64v distances(self, const Pairs* pairs, double worst_distance) noexcept nogil:
        cdef f64v squares = self.quadratic_form(pairs, False, f64_splat(1)), units
        cdef unsigned doubtful = sums_in_range(f64_abs(squares), 1) ^ 255
        cdef double results[LANES]
        f64_store(results, self.roots(squares))
        if doubtful and doubtful & unequal_rows(pairs):
            units = self.units_of(pairs)
            squares = self.quadratic_form(pairs, True, units)
            store_lanes(results, f64_mul(units, self.roots(squares)), doubtful)
        return f64_load(results)

    cdef inline f64v quadratic_form(
        self, const Pairs* pairs, bint rescales, f64v units
    ) noexcept nogil:
        cdef f64v total = f64_splat(0), inner
        cdef Py_ssize_t i, j
        for i in range(self.n_columns):
            inner = f64_splat(0)
            for j in range(self.n_columns):
                inner = f64_add_product(
                    inner, f64_splat(self.matrix[i, j]), self.gaps(pairs, j, rescales, units)
                )
            total = f64_add_product(total, self.gaps(pairs, i, rescales, units), inner)
        return total

    cdef inline f64v gaps(
        self, const Pairs* pairs, Py_ssize_t column, bint rescales, f64v units
    ) noexcept nogil:
        if not rescales:
            return pair_gaps(pairs, column)
        if self.matrix[column, column] <= 0:  # it does not count, but could overflow
            return f64_splat(0)
        return f64_div(pair_gaps(pairs, column), units)

    cdef inline f64v roots(self, f64v squares) noexcept nogil:
        # An overflow of either sign turns to NaN, which the clamp turns to infinity.
        return f64_sqrt(f64_clamp(f64_add(squares, f64_sub(squares, squares)), 0, INFINITY))

    cdef f64v units_of(self, const Pairs* pairs) noexcept nogil:
        """For each row, a power of two near its largest gap, as the matrix weighs them."""
        cdef f64v largest = f64_splat(0), scale
        cdef double units[LANES]
        cdef Py_ssize_t i
        for i in range(self.n_columns):
            if self.matrix[i, i] > 0:
                scale = f64_splat(sqrt(self.matrix[i, i]))
                largest = accumulate(LMAX, largest, f64_mul(pair_gaps(pairs, i), scale))
        f64_store(units, largest)
        for i in range(LANES):
            units[i] = binary_unit(units[i])
        return f64_load(units)

    cdef void embed(self, double* panel) noexcept nogil:
        """U is an upper triangle, so each axis needs only columns that are not yet overwritten."""
        cdef double ceiling = self.margins.ceiling
        cdef Py_ssize_t axis, column
        cdef f64v total
        for axis in range(self.n_axes):
            total = f64_splat(0)
            for column in range(axis, self.n_columns):
                total = f64_add_product(
                    total, f64_splat(self.upper[axis, column]), f64_load(panel + column * LANES)
                )
            # Clamping moves no two points further apart.
            f64_store(panel + axis * LANES, f64_clamp(total, -ceiling, ceiling))


def add_outer_products(const double[:, ::1] rows, double[:, ::1] sums):
    """Add each row's outer product to the lower triangle of `sums`, in order. BLAS is quicker, but
    its order of addition, and so a default VI, would depend on the CPU and the threads."""
    cdef Py_ssize_t row, i, j
    cdef const double* values
    cdef double* line
    cdef double factor
    with nogil:
        for i in range(rows.shape[1]):
            for row in range(rows.shape[0]):
                values, line, factor = &rows[row, 0], &sums[i, 0], rows[row, i]
                for j in range(i + 1):
                    line[j] += factor * values[j]

# Maximum inner product search: the distance is minus the dot product.
#
# Uses: primitives, norms, base.

cdef double REACH = 2.0**18


@cython.final
cdef class InnerProduct(Metric):
    """The rows that lie furthest along a direction are the nearest to a point far out along it.

    Embedding: rows stay as they are. With M for the longest row's length, a query q is stretched by
    s, to the length R = REACH * M. For a row x at the distance -x.q,

        |x - s q|^2 = |x|^2 + R^2 + 2 s distance <= M^2 + R^2 + 2 s distance.

    Taking M for |x| loses at most M |q| / (2 REACH) of the product, and the margin for rounding,
    which is relative to R, about as much. The formula's own error is a rounding of M |q|, and so
    lies far within that margin.

    Where M or |q| is tiny or huge, s is 0. The query is then at the origin, within M of every row.
    """

    cdef double largest_value  # so that no product, and no sum of them, can overflow

    def __init__(self, n_columns, largest_value):
        super().__init__(n_columns)
        self.largest_value = largest_value
        self.needs_embedding = self.stretches_queries = self.follows_from_products = True
        self.sums_products = True
        self.longest_row = 2.0**-200  # a square cannot underflow above this

    cdef unsigned usable_rows(self, const double* panel) noexcept nogil:
        return finite_rows(panel, self.n_columns) & f64_at_most(
            max_abs_values(panel, self.n_columns), f64_splat(self.largest_value)
        )

    cdef f64v distances(self, const Pairs* pairs, double worst_distance) noexcept nogil:
        cdef f64v dot = f64_splat(0), values
        cdef Py_ssize_t column
        for column in range(pairs.n_columns):
            values = f64_load(pairs.panel + column * LANES)
            dot = f64_add_product(dot, values, f64_splat(pairs.query[column]))
        return self.from_products(dot, dot, dot)

    cdef f64v from_stored(self, const Products* products) noexcept nogil:
        return f64_sub(f64_splat(0), f64_load(products.dot))

    cdef void embed_queries(self, double* panel, double* stretches) noexcept nogil:
        cdef Py_ssize_t i
        cdef double length
        f64_store(stretches, f64_sqrt(squared_lengths(panel, self.n_columns)))
        for i in range(LANES):
            length, stretches[i] = stretches[i], 0
            if length >= 2.0**-200 and max(length, self.longest_row) <= 2.0**200:
                stretches[i] = REACH * self.longest_row / length
        for i in range(self.n_axes):
            f64_store(panel + i * LANES, f64_mul(f64_load(panel + i * LANES), f64_load(stretches)))

    cdef double proxy_radius(self, double distance) noexcept nogil:
        cdef double square = self.longest_row * self.longest_row * (1 + REACH * REACH)
        return sqrt(max(square + 2 * distance, 0.0))

    cdef bint is_equidistant(self, const double* query) noexcept nogil:
        return is_zero(query, self.n_columns)

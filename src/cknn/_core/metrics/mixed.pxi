# Gower's distance with another rule for gaps: a column that either row lacks counts as a mismatch,
# so the mean is over all the columns. Its ranges are the columns' spreads.
#
# Uses: primitives, base, gower.


@cython.final
cdef class Mixed(Gower):
    """Gower's proxy leaves out the columns that either point lacks, each of which adds its share to
    the distance. Two additions win that back.

    A column that the query lacks adds its share for every row, so the margins take it off the
    radius. A column in which rows have gaps gets a further axis, its *flag*. That is the column's
    share for a row that lacks the value, and 0 for one that has it. For a query it is 0 if the
    query has the value, and otherwise NaN, so that no column counts twice.
    """

    cdef double total_weight
    cdef const int64_t[::1] flagged  # the columns whose flags follow Gower's axes
    cdef const double[::1] gap_shares  # on the last axis of each column, and 0 on all others

    def __init__(self, ranges, weights, origins, n_codes, n_axes, survey):
        super().__init__(ranges, weights, origins, n_codes, n_axes, survey)
        self.stretches_queries = False
        self.total_weight = weights.cumsum().max()  # added from left to right, unlike `sum`
        self.flagged = np.flatnonzero(survey.has_nan & (weights > 0)).astype(np.int64)
        self.n_axes += len(self.flagged)
        gap_shares = np.zeros(self.n_axes)
        gap_shares[np.cumsum(n_axes).astype(np.int64) - 1] = self.shares
        self.gap_shares = gap_shares
        self.margins.gap_shares = &self.gap_shares[0]

    cdef f64v distances(self, const Pairs* pairs, double worst_distance) noexcept nogil:
        # `min` and `max` replace a NaN by their second operand.
        cdef f64v sums = f64_splat(0), widest = f64_splat(-INFINITY), gap, term
        cdef Py_ssize_t column
        for column in range(pairs.n_columns):
            if pairs.weights[column] == 0:
                continue
            gap = f64_abs(pair_gaps(pairs, column))
            term = f64_sub(f64_splat(1), is_present(gap))
            term = f64_add(term, gower_term(gap, self.ranges[column]))
            sums = f64_add_product(sums, f64_splat(pairs.weights[column]), term)
            widest = f64_max(gap, widest)
        # `widest` is still minus infinity only if the rows share no column.
        return f64_max(f64_div(sums, f64_splat(self.total_weight)), f64_sub(f64_splat(0), widest))

    cdef void embed(self, double* panel) noexcept nogil:
        cdef Py_ssize_t i, first_flag = self.first_axes[self.n_columns]
        cdef f64v lacks
        for i in range(self.flagged.shape[0]):
            lacks = f64_abs(f64_load(panel + self.flagged[i] * LANES))
            lacks = f64_sub(f64_splat(1), is_present(lacks))
            f64_store(
                panel + (first_flag + i) * LANES,
                f64_mul(lacks, f64_splat(self.shares[self.flagged[i]])),
            )
        Gower.embed(self, panel)

    cdef void embed_queries(self, double* panel, double* stretches) noexcept nogil:
        cdef Py_ssize_t i, first_flag = self.first_axes[self.n_columns]
        cdef f64v values
        for i in range(self.flagged.shape[0]):
            values = f64_load(panel + self.flagged[i] * LANES)
            f64_store(panel + (first_flag + i) * LANES, f64_sub(values, values))
        Gower.embed(self, panel)

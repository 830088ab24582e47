# Brute force: go through every row. It needs no index, so it serves small and one-off jobs, and
# metrics that have no proxy.
#
# Under the Euclidean distance, a quicker sum that rounds differently first tests each panel against
# a *tile* of several queries. Only those that it may matter to get exact distances.
#
# Uses: primitives, matrix, norms, base, loading, row_filter, candidates, dense.

cdef enum:
    BRUTE_BATCH = 48  # queries that share the cost of gathering each panel
    BRUTE_ANSWERS = 1 << 16
    SHORT_TILE = TILE_QUERIES // 2
    LONG_TILE = 3 * SHORT_TILE  # as many running totals as there are registers for


@cython.final
cdef class BruteSearch(DenseSearch):
    """Searches a span of the rows. If they are not validated yet, it does that as they go by."""

    cdef Py_ssize_t first_row, last_row
    cdef bint is_validated
    cdef double* columns  # the batch's points, column by column

    def __init__(self, rows, metric, is_validated, first_row, last_row):
        self.rows, self.metric = rows, metric
        self.is_validated, self.margins = is_validated, margins_for(metric, FLOAT64)
        self.first_row, self.last_row = first_row, last_row
        self.largest_batch, self.batch_answers = BRUTE_BATCH, BRUTE_ANSWERS

    cdef int set_up(self) except -1:
        self.columns = <double*>self.allocate(
            (self.metric.n_columns * self.batch_size + LONG_TILE) * sizeof(double)
        )
        return DenseSearch.set_up(self)

    cdef int load(self, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t column, i, n_columns = self.metric.n_columns
        DenseSearch.load(self, count)
        for column in range(n_columns):
            for i in range(count):
                self.columns[column * count + i] = self.batch[i].point[column]
        memset(self.columns + n_columns * count, 0, LONG_TILE * sizeof(double))
        return 0

    cdef int explore(self, Py_ssize_t count) except -1 nogil:
        cdef bint has_estimate = self.metric.sums_squares
        cdef int64_t rows[LANES]
        cdef Py_ssize_t first, i, n_rows, lowest = self.last_row
        for i in range(count):
            lowest = min(lowest, lowest_admitted(&self.batch[i].allowed))
        for first in range(max(self.first_row, lowest), self.last_row, 8):
            n_rows = self.last_row - first
            number_lanes(rows, first)
            load_prepared(self.rows, self.metric, rows, n_rows, self.panel)
            if not self.is_validated:
                check_usable(self.rows, self.metric, rows, self.panel)
            i = 0
            while i < count:
                if not has_estimate or count - i == 1:
                    self.add_panel(&self.batch[i], first)
                    i += 1
                elif count - i > 2 * SHORT_TILE:
                    i += self.filter_tile(LONG_TILE, i, count, first)
                else:
                    i += self.filter_tile(SHORT_TILE, i, count, first)
            self.spend(count * LANES * self.metric.cycles)
        return 0

    cdef inline int add_panel(self, Query* query, Py_ssize_t first_row) except -1 nogil:
        cdef Py_ssize_t n_rows = min(self.last_row - first_row, LANES)
        self.exact_distances += n_rows
        return self.add_run(query, self.distances_to_panel(query), first_row, n_rows)

    # always inline
    cdef inline int filter_tile(
        self, int size, Py_ssize_t first_query, Py_ssize_t count, Py_ssize_t first_row
    ) except -1 nogil:
        """Filter and refine the panel for up to `size` queries. Returns how many it took."""
        cdef Query* queries = self.batch + first_query
        cdef double thresholds[LONG_TILE]
        cdef int i, n_queries = min(size, count - first_query)
        for i in range(size):
            thresholds[i] = queries[min(i, n_queries - 1)].threshold
        # Meanwhile, fetch the rows two panels on. An integer, since they may lie past the end.
        cdef uintptr_t upcoming = <uintptr_t>self.rows.address(first_row, 0)
        cdef uint64_t near = first_bits(n_queries) & queries_near_panel(
            size, self.panel, self.metric.n_columns, self.columns + first_query, count, thresholds,
            upcoming + 2 * LANES * self.rows.row_stride, LANES * self.rows.column_stride,
        )
        self.rows_filtered += n_queries * LANES
        while near:
            self.add_panel(&queries[lowest_bit(near)], first_row)
            near &= near - 1
        return n_queries


cdef inline void clear_total(int i, f64v* totals) noexcept nogil:
    totals[i] = f64_splat(0)


cdef inline void add_square(
    int i, f64v values, const double* coordinates, f64v* totals
) noexcept nogil:
    cdef f64v gap = f64_sub(values, f64_splat(coordinates[i]))
    totals[i] = f64_mul_add(gap, gap, totals[i])


cdef inline void test_total(
    int i, const f64v* totals, const double* thresholds, uint64_t* near
) noexcept nogil:
    near[0] |= <uint64_t>(f64_at_most(totals[i], f64_splat(thresholds[i])) != 0) << i


# always inline
cdef inline uint64_t queries_near_panel(
    int size, const double* panel, Py_ssize_t n_columns, const double* coordinates,
    Py_ssize_t stride, const double* thresholds, uintptr_t upcoming, Py_ssize_t ahead,
) noexcept nogil:
    """A bit for each of `size` queries that has a row of the panel within its L2 threshold. Their
    coordinates in one column lie together. With fused multiply-adds, and side by side, these sums
    are several times quicker than the formula's, and err by less than `tolerance`."""
    cdef f64v totals[LONG_TILE]
    cdef f64v values
    cdef Py_ssize_t column
    cdef uint64_t near = 0
    unroll_first(size, LONG_TILE, clear_total, totals)
    for column in range(n_columns):
        if ahead:
            prefetch(<const char*>(upcoming + column * ahead))
        values = f64_load(panel + column * LANES)
        unroll_first(size, LONG_TILE, add_square, values, coordinates, totals)
        coordinates += stride
    unroll_first(size, LONG_TILE, test_total, totals, thresholds, &near)
    return near

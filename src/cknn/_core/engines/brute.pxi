# The textbook engine: go through every row. It needs no index, so it serves small and one-off jobs.

cdef enum:
    BRUTE_BATCH = 48  # queries that share the cost of gathering each panel
    BRUTE_ANSWERS = 1 << 16
    SHORT_TILE = TILE_QUERIES // 2
    LONG_TILE = 3 * SHORT_TILE  # as many running totals as there are registers for


@cython.final
cdef class BruteSearch(DenseSearch):
    """`has_tiny` is None if the rows have not been surveyed: they are checked as they go by."""

    cdef Py_ssize_t first_row, last_row
    cdef bint is_surveyed
    cdef double* columns  # the batch's points, column by column

    def __init__(self, rows, distance, has_tiny, queries, first_row, last_row):
        self.rows, self.distance, self.queries = rows, distance, queries
        self.has_tiny, self.is_surveyed = has_tiny, has_tiny is not None
        self.first_row, self.last_row = first_row, last_row
        self.batch_size, self.batch_answers = BRUTE_BATCH, BRUTE_ANSWERS

    cdef int set_up(self) except -1:
        self.columns = <double*>self.allocate(
            (self.distance.n_columns * self.batch_size + LONG_TILE) * sizeof(double)
        )
        return DenseSearch.set_up(self)

    cdef int load(self, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t column, i, n_columns = self.distance.n_columns
        DenseSearch.load(self, count)
        for column in range(n_columns):
            for i in range(count):
                self.columns[column * count + i] = self.batch[i].point[column]
        memset(self.columns + n_columns * count, 0, LONG_TILE * sizeof(double))
        return 0

    cdef int explore(self, Py_ssize_t count) except -1 nogil:
        cdef bint is_euclidean = self.distance.formula == PLAIN and self.distance.norm == L2
        cdef int64_t rows[LANES]
        cdef Py_ssize_t first, i, n_rows
        cdef f64v shifts
        for first in range(self.first_row, self.last_row, 8):
            n_rows = self.last_row - first
            for i in range(LANES):
                rows[i] = first + i
            if self.is_surveyed:
                self.load_rows(rows, n_rows)
            else:
                self.has_tiny |= load_checked(
                    self.rows, self.distance, rows, n_rows, self.panel, &shifts
                )
            i = 0
            while i < count:
                if not is_euclidean or count - i == 1:
                    self.offer(&self.batch[i], self.measure_panel(&self.batch[i]), first, n_rows)
                    self.exact_distances += min(n_rows, LANES)
                    i += 1
                elif count - i > 2 * SHORT_TILE:
                    i += self.screen(LONG_TILE, i, count, first)
                else:
                    i += self.screen(SHORT_TILE, i, count, first)
            self.spend(count * self.distance.cycles)
        return 0

    cdef inline int screen(
        self, int size, Py_ssize_t first_query, Py_ssize_t count, Py_ssize_t first_row
    ) except -1 nogil:
        """Estimate the panel's totals for a tile of queries, and measure it for those that it may
        matter to. Fused and side by side, the estimates are several times quicker than the formula,
        and as accurate as `limit` assumes."""
        cdef Query* queries = self.batch + first_query
        cdef const double* coordinates = self.columns + first_query
        cdef const double* panel = self.panel
        # Meanwhile, fetch the rows two panels on. An integer, since they may lie past the end.
        cdef uintptr_t upcoming = <uintptr_t>self.rows.address(first_row, 0)
        cdef Py_ssize_t column, ahead = LANES * self.rows.column_stride
        cdef f64v totals[LONG_TILE]
        cdef f64v values, gap, limit
        cdef uint64_t near = 0
        cdef int i, n_queries = min(size, count - first_query)
        upcoming += 2 * LANES * self.rows.row_stride
        for i in range(size):
            totals[i] = f64_splat(0)
        for column in range(self.distance.n_columns):
            prefetch(<const char*>(upcoming + column * ahead))
            values = f64_load(panel + column * LANES)
            for i in range(size):
                gap = f64_sub(values, f64_splat(coordinates[i]))
                totals[i] = f64_mul_add(gap, gap, totals[i])
            coordinates += count
        for i in range(size):
            limit = f64_splat(queries[min(i, n_queries - 1)].threshold)
            near |= <uint64_t>(f64_at_most(totals[i], limit) != 0) << i
        near &= first_bits(n_queries)
        self.rows_filtered += n_queries * LANES
        self.exact_distances += count_bits(near) * LANES
        while near:
            i = lowest_bit(near)
            near &= near - 1
            values = self.measure_panel(&queries[i])
            self.offer(&queries[i], values, first_row, self.last_row - first_row)
            self.update_threshold(&queries[i])
        return n_queries

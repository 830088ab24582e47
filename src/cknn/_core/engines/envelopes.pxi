# Filter and refine for time warping. Every row gets a lower bound from envelopes (LB_Keogh), in
# linear time. The quadratic table is then filled only for candidates, the most promising first.
#
# Uses: primitives, matrix, norms, base, time_warping, loading, candidates, dense.

cdef enum:
    ENVELOPE_BATCH = 32  # queries that share the cost of each panel and its envelope
    ENVELOPE_ANSWERS = 1 << 15
    STEPS_BETWEEN_TESTS = 32  # of whether a bound already rules out the whole panel


@cython.final
cdef class EnvelopeSearch(DenseSearch):
    """Searches a span of the rows, which must have been validated."""

    cdef Py_ssize_t window, first_row, last_row
    cdef double* lows  # the panel's envelope
    cdef double* highs
    cdef double* query_envelopes  # for each query, its lows and then its highs

    def __init__(self, rows, metric, is_validated, first_row, last_row):
        assert is_validated
        self.rows, self.metric, self.window = rows, metric, metric.window
        self.first_row, self.last_row = first_row, last_row
        self.margins = margins_for(metric, FLOAT64)
        self.largest_batch, self.batch_answers = ENVELOPE_BATCH, ENVELOPE_ANSWERS

    cdef int set_up(self) except -1:
        cdef Py_ssize_t n = self.metric.n_columns
        self.lows, self.highs = self.allocate_panel(n), self.allocate_panel(n)
        self.query_envelopes = <double*>self.allocate(2 * n * self.batch_size * sizeof(double))
        return DenseSearch.set_up(self)

    cdef int load(self, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t i, n = self.metric.n_columns
        cdef int64_t numbers[LANES]
        cdef int lane
        DenseSearch.load(self, count)
        for i in range(count):
            if i % LANES == 0:
                for lane in range(LANES):
                    numbers[lane] = self.batch[min(i + lane, count - 1)].number
                self.load_panel(self.queries, numbers, LANES)
            copy_lane(self.lows + i % LANES, n, self.query_envelopes + 2 * i * n)
            copy_lane(self.highs + i % LANES, n, self.query_envelopes + (2 * i + 1) * n)
        return 0

    cdef void load_panel(self, Matrix matrix, const int64_t* rows, Py_ssize_t count) noexcept nogil:
        load_prepared(matrix, self.metric, rows, count, self.panel)
        fill_envelope(self.panel, self.metric.n_columns, self.window, self.lows, self.highs)

    cdef int explore(self, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t first, i, n = self.metric.n_columns
        cdef int64_t rows[LANES]
        cdef double bounds[LANES]
        cdef unsigned lanes
        cdef Query* query
        for first in range(self.first_row, self.last_row, 8):
            number_lanes(rows, first)
            self.load_panel(self.rows, rows, self.last_row - first)
            for i in range(count):
                query = &self.batch[i]
                lanes = self.filter_panel(query, self.query_envelopes + 2 * i * n, bounds)
                self.add_candidates(
                    query, 1, bounds, rows, lanes & first_lanes(self.last_row - first)
                )
            for i in range(count):  # only now, since refining overwrites the panel
                if self.batch[i].candidates.size > MAX_CANDIDATES:
                    self.refine_best_first(&self.batch[i], MAX_CANDIDATES // 2)
            self.rows_filtered += count * min(self.last_row - first, LANES)
            self.spend(4 * count * n)
        for i in range(count):
            self.refine_best_first(&self.batch[i], 0)
        return 0

    cdef inline unsigned filter_panel(
        self, const Query* query, const double* envelope, double* bounds
    ) noexcept nogil:
        """The rows whose bounds are within the threshold. Every path matches the first steps, and
        the last. The steps between them are held against the other series' envelope: the row's or
        the query's, whichever gives more."""
        cdef Py_ssize_t i, n = self.metric.n_columns
        cdef Pairs pairs = Pairs(self.panel, query.values, NULL, n)
        cdef f64v of_row = accumulate(L2, f64_splat(0), pair_gaps(&pairs, 0)), of_query, gap
        cdef f64v threshold = f64_splat(query.threshold)
        if n > 1:
            of_row = accumulate(L2, of_row, pair_gaps(&pairs, n - 1))
        of_query = of_row
        for i in range(1, n - 1):
            gap = envelope_gap(
                f64_load(pairs.panel + i * LANES), f64_splat(envelope[i]),
                f64_splat(envelope[n + i]),
            )
            of_row = f64_mul_add(gap, gap, of_row)
            gap = envelope_gap(
                f64_splat(pairs.query[i]), f64_load(self.lows + i * LANES),
                f64_load(self.highs + i * LANES),
            )
            of_query = f64_mul_add(gap, gap, of_query)
            if i % STEPS_BETWEEN_TESTS == 0:
                if not f64_at_most(f64_max(of_row, of_query), threshold):
                    break
        f64_store(bounds, f64_max(of_row, of_query))
        return f64_at_most(f64_load(bounds), threshold)

    cdef int refine_best_first(self, Query* query, Py_ssize_t n_left) except -1 nogil:
        """An exact distance is dear, and cheaper the lower the threshold. So refine in small
        steps, each of which lowers the threshold for the next."""
        cdef Py_ssize_t step = self.k
        while query.candidates.size > n_left:
            self.refine(query, step)
            step += step // 2 + 1
        return 0

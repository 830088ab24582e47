# What the engines for dense rows share: loading queries, and exact distances through a panel.
#
# Uses: primitives, task, matrix, metrics/base, loading, streaming, result_set, candidates, search.


cdef class DenseSearch(Search):
    """A search of dense rows, by dense queries."""

    cdef Matrix rows, queries
    cdef double* panel
    cdef double* points  # those of the whole batch, one after another
    cdef const double* weights

    cdef int take_queries(self, queries, Py_ssize_t first, Py_ssize_t last) except -1:
        self.queries = queries
        return 0

    cdef int set_up(self) except -1:
        cdef Py_ssize_t i, n_axes = self.metric.n_axes, size = self.batch_size * n_axes
        cdef double* values
        self.panel = self.allocate_panel(n_axes)
        self.weights = address_of(self.metric.weights)
        self.streams = can_stream(self.rows, self.metric)
        values = self.points = <double*>self.allocate(size * sizeof(double))
        if self.metric.needs_embedding:
            values = <double*>self.allocate(size * sizeof(double))
        for i in range(self.batch_size):
            self.batch[i].values = values + i * n_axes
            self.batch[i].point = self.points + i * n_axes
        return 0

    cdef int load(self, Py_ssize_t count) except -1 nogil:
        cdef int64_t numbers[LANES]
        cdef double stretches[LANES]
        cdef double squares[LANES]
        cdef Py_ssize_t first, lane, n_lanes, n_axes = self.metric.n_axes
        cdef Query* queries
        for first in range(0, count, 8):
            queries, n_lanes = self.batch + first, min(count - first, LANES)
            for lane in range(n_lanes):
                numbers[lane] = queries[lane].number
            for lane in range(LANES, min(count - first, 2 * LANES)):
                self.queries.fetch(queries[lane].number)
            load_prepared(self.queries, self.metric, numbers, n_lanes, self.panel)
            check_usable(self.queries, self.metric, numbers, self.panel)
            if self.metric.sums_products:
                f64_store(squares, squared_lengths(self.panel, self.metric.n_columns))
                for lane in range(n_lanes):
                    queries[lane].square = squares[lane]
            if self.metric.needs_embedding:
                for lane in range(n_lanes):
                    copy_lane(self.panel + lane, self.metric.n_columns, queries[lane].values)
                self.metric.embed_queries(self.panel, stretches)
            for lane in range(n_lanes):
                copy_lane(self.panel + lane, n_axes, queries[lane].point)
                if self.metric.stretches_queries:
                    queries[lane].stretch = stretches[lane]
                queries[lane].slack = slack_for(&self.margins, queries[lane].point, n_axes)
                self.update_threshold(&queries[lane])
            self.spend(LANES * self.metric.cycles)
        return 0

    @cython.final
    cdef inline f64v distances_to_panel(self, Query* query) noexcept nogil:
        cdef Pairs pairs = Pairs(self.panel, query.values, self.weights, self.metric.n_columns)
        return self.metric.distances(&pairs, results_worst(&query.results))

    cdef void fetch_rows(self, const int64_t* rows, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(count):
            self.rows.fetch(rows[i])

    cdef f64v distances_to(
        self, Query* query, const int64_t* rows, Py_ssize_t count
    ) noexcept nogil:
        cdef double distances[LANES]
        if self.streams and stream_distances(
            self.rows, self.metric, rows, count, query.values, query.square, distances
        ):
            return f64_load(distances)
        load_prepared(self.rows, self.metric, rows, count, self.panel)
        return self.distances_to_panel(query)

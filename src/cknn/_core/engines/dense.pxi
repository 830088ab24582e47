# What the engines for dense rows share: loading queries, and measuring rows through a panel.


cdef class DenseSearch(Search):
    """A search of dense rows, by dense queries."""

    cdef Matrix rows, queries
    cdef double* panel
    cdef double* points  # those of the whole batch, one after another

    cdef int set_up(self) except -1:
        cdef Py_ssize_t i, n_axes = self.distance.n_axes, size = self.batch_size * n_axes
        cdef double* values
        self.panel = self.allocate_panel(n_axes)
        values = self.points = <double*>self.allocate(size * sizeof(double))
        if self.distance.formula != PLAIN:
            values = <double*>self.allocate(size * sizeof(double))
        for i in range(self.batch_size):
            self.batch[i].values = values + i * n_axes
            self.batch[i].point = self.points + i * n_axes
        return 0

    cdef int load(self, Py_ssize_t count) except -1 nogil:
        cdef int64_t numbers[LANES]
        cdef Py_ssize_t first, lane, n_lanes
        cdef Query* queries
        cdef f64v shifts
        for first in range(0, count, 8):
            queries, n_lanes = self.batch + first, min(count - first, LANES)
            for lane in range(n_lanes):
                numbers[lane] = queries[lane].number
            for lane in range(LANES, min(count - first, 2 * LANES)):
                self.queries.fetch(queries[lane].number)
            self.has_tiny |= load_checked(
                self.queries, self.distance, numbers, n_lanes, self.panel, &shifts
            )
            if self.distance.formula != PLAIN:
                for lane in range(n_lanes):
                    copy_lane(self.panel + lane, self.distance.n_columns, queries[lane].values)
                embed(self.distance, self.panel)
            for lane in range(n_lanes):
                copy_lane(self.panel + lane, self.distance.n_axes, queries[lane].point)
                queries[lane].slack = proxy_slack(self.distance, queries[lane].point)
                self.update_threshold(&queries[lane])
            self.spend(self.distance.cycles)
        return 0

    @cython.final
    cdef inline void load_rows(self, const int64_t* rows, Py_ssize_t count) noexcept nogil:
        self.rows.gather(rows, count, self.panel)
        if self.distance.by_angle:
            prepare(self.distance, self.panel)

    @cython.final
    cdef inline f64v measure_panel(self, Query* query) noexcept nogil:
        cdef Pairs pairs = Pairs(
            self.panel, query.values, self.distance.weights, self.distance.n_columns
        )
        return measure(self.distance, &pairs, query.results.worst_distance)

    cdef void fetch_rows(self, const int64_t* rows, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(count):
            self.rows.fetch(rows[i])

    cdef f64v exact_distances_to(
        self, Query* query, const int64_t* rows, Py_ssize_t count
    ) noexcept nogil:
        self.load_rows(rows, count)
        return self.measure_panel(query)

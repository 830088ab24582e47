# Filter and refine, for one query: the library's central idea.
#
# A *candidate* is a row for which a filter has given only a lower bound. Its exact distance costs a
# read from memory and the whole formula, so that is put off. The K candidates with the lowest
# bounds are probably the neighbours. *Refining* those first lowers the threshold so far that most
# of the others can be dropped with no exact distance at all.
#
# Uses: primitives, task, metrics/base, pair_list, partial_sort, result_set, row_filter.

cdef enum:
    MAX_CANDIDATES = 1024  # that may wait for one query, beyond twice K
    FETCH_AHEAD = 16  # rows asked for from memory before their turn to be refined


cdef struct Query:
    ResultSet results
    PairList candidates  # keyed by a lower bound on the reduced distance, in the proxy
    Py_ssize_t refine_at  # the number of candidates at which refining some is worth its cost
    Py_ssize_t number  # its row among the queries
    RowFilter allowed
    double* values  # prepared for the formula
    double* point  # embedded in the proxy
    double square  # the squared length of `values`, if the metric sums products
    double stretch  # from `Metric.embed_queries`
    double slack  # from `slack_for`
    double threshold  # no row at a greater reduced distance, in the proxy, can be in the answer


cdef class Refiner(Task):
    """Takes what an engine finds: `add_rows` for exact distances, `add_candidates` for bounds."""

    cdef Metric metric  # None if the distances come from outside
    cdef Margins margins
    cdef Py_ssize_t k  # or NO_K
    cdef Form form
    cdef Shells shells
    cdef bint streams  # whether `distances_to` fetches the eight rows after its own: streaming.pxi
    cdef int64_t nodes_visited, rows_filtered, exact_distances  # for `Block.work`

    cdef f64v distances_to(
        self, Query* query, const int64_t* rows, Py_ssize_t count
    ) noexcept nogil:
        """The exact distances to the first eight of these rows. Engines that filter supply it."""
        return f64_splat(NAN)

    cdef void fetch_rows(self, const int64_t* rows, Py_ssize_t count) noexcept nogil:
        """A hint that these rows may be refined soon."""

    @cython.final
    # always inline
    cdef inline int add_rows(
        self, Query* query, int n_vectors, const double* distances, const int64_t* rows,
        uint64_t lanes,
    ) except -1 nogil:
        """Add the marked rows, of `n_vectors` x 8, whose exact distances are known."""
        lanes = admitted(&query.allowed, n_vectors, rows, lanes)
        if results_add(self, &query.results, n_vectors, distances, rows, lanes):
            self.tighten(query)
        return 0

    @cython.final
    # always inline
    cdef inline int add_candidates(
        self, Query* query, int n_vectors, const double* bounds, const int64_t* rows, uint64_t lanes
    ) except -1 nogil:
        """Add the marked rows, of `n_vectors` x 8, whose bounds are within the threshold."""
        cdef int i
        lanes = admitted(&query.allowed, n_vectors, rows, lanes)
        list_reserve(self, &query.candidates, n_vectors * LANES)
        for i in range(n_vectors):
            list_append_marked(
                &query.candidates, bounds + i * LANES, rows + i * LANES, lanes >> i * LANES & 255
            )
        return 0

    @cython.final
    cdef inline int add_run(
        self, Query* query, f64v distances, int64_t first_row, Py_ssize_t count
    ) except -1 nogil:
        """Add up to eight consecutive rows, whose exact distances are known."""
        cdef unsigned lanes = f64_at_most(distances, f64_splat(results_worst(&query.results)))
        cdef double stored[LANES]
        cdef int64_t rows[LANES]
        if lanes:
            f64_store(stored, distances)
            number_lanes(rows, first_row)
            self.add_rows(query, 1, stored, rows, lanes & first_lanes(count))
        return 0

    @cython.final
    cdef bint count_tied(
        self, Query* query, double distance, const int32_t* rows, Py_ssize_t count
    ) noexcept nogil:
        """Count equally distant rows at once, if the request allows. Returns whether it does. They
        are listed in ascending order or, if there is no list, are all the rows."""
        if self.form != COUNTS or self.shells.weights or leaves_out_others(&query.allowed):
            return False
        count = count_admitted(&query.allowed, rows, count)
        if distance <= results_worst(&query.results):
            results_count(&query.results, shell_of(&self.shells, distance), count)
        return True

    @cython.final
    cdef inline void update_threshold(self, Query* query) noexcept nogil:
        cdef double distance = results_worst(&query.results)
        if self.metric.stretches_queries and fabs(distance) < INFINITY:
            distance *= query.stretch
        query.threshold = threshold_for(self.metric, distance, self.margins.gain, query.slack)

    @cython.final
    cdef int tighten(self, Query* query) except -1 nogil:
        """Trim the results, and lower the threshold to match."""
        results_trim(self, &query.results, False)
        if self.metric is not None:
            self.update_threshold(query)
        return 0

    @cython.final
    cdef inline int refine_if_due(self, Query* query) except -1 nogil:
        cdef PairList* candidates = &query.candidates
        if candidates.size < query.refine_at:
            return 0
        self.refine(query, self.k)
        if candidates.size > min(2 * self.metric.cycles, MAX_CANDIDATES) + 2 * self.k:
            # The bounds are too loose to pick out the neighbours, so the threshold has hardly
            # fallen. Refine them all. The cheaper the formula, the sooner that pays.
            self.refine(query, candidates.size)
        # A refinement passes over the whole list, so wait until the list has more than doubled.
        query.refine_at = 2 * candidates.size + (
            MAX_CANDIDATES if self.k == NO_K else 2 * round_up(self.k, LANES)
        )
        return 0

    @cython.final
    cdef int refine(self, Query* query, Py_ssize_t count) except -1 nogil:
        """Give the `count` candidates with the lowest bounds their exact distances, and then drop
        those that the new threshold rules out."""
        cdef PairList* candidates = &query.candidates
        count = min(round_up(count, LANES), candidates.size)
        if count == 0:
            return 0
        if count < candidates.size:
            partial_sort(self, candidates, 0, count - 1, count)
        self.fetch_rows(candidates.rows, min(count, LANES if self.streams else FETCH_AHEAD))
        self.measure(query, candidates.rows, count, 0)
        self.tighten(query)
        list_keep_within(candidates, count, 0, query.threshold)
        return 0

    @cython.final
    cdef inline int measure(
        self, Query* query, const int64_t* rows, Py_ssize_t count, Py_ssize_t n_upcoming
    ) except -1 nogil:
        """Add these admitted rows to the results, by their exact distances. After a multiple of
        eight, the list may go on with some rows that are only to be fetched."""
        cdef double distances[LANES]
        self.exact_distances += count
        while count > 0:
            if count > FETCH_AHEAD and not self.streams:
                self.fetch_rows(rows + FETCH_AHEAD, min(count - FETCH_AHEAD, LANES))
            f64_store(distances, self.distances_to(query, rows, count + n_upcoming))
            results_add(self, &query.results, 1, distances, rows, first_lanes(count))
            self.spend(LANES * self.metric.cycles)
            rows, count = rows + LANES, count - LANES
        return 0

    @cython.final
    cdef inline int refine_all(self, Query* query) except -1 nogil:
        if query.candidates.size:
            self.refine(query, self.k)
            self.refine(query, query.candidates.size)
        return 0

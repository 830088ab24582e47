# The loop that all engines share: take a *batch* of queries, let the engine explore the rows for
# them, and write out their answers. Exploring many queries together lets them share each read.
#
# Uses: primitives, task, pair_list, result_set, candidates.

cdef enum:
    ANSWERS_PER_CALL = 1 << 18  # a search whose answers vary in length returns once it has so many
    BATCH_BYTES = 1 << 24  # that a batch's lists may grow to, unless it is a single query


cdef class Search(Refiner):
    """The search of one block of queries. Engines supply `explore`."""

    cdef Py_ssize_t batch_size  # the most queries to explore together
    cdef Py_ssize_t batch_answers  # fewer, if they would have more neighbours than this in all
    cdef Py_ssize_t safe_size  # and fewer for a while, after a batch has outgrown BATCH_BYTES
    cdef Py_ssize_t n_explored  # the size of the latest batch
    cdef Query* batch
    cdef double* list_memory

    cdef bint keep_ties, has_fixed_length
    cdef const double[:] radii
    cdef const int32_t[::1] order
    cdef Py_ssize_t first_query

    cdef Py_ssize_t n_queries, n_done, n_found
    cdef readonly bint reaches_infinity  # whether some distance in the output may be infinite
    cdef readonly object counts  # for COUNTS: a row for each query, a column for each shell
    cdef double* count_memory
    cdef int64_t[::1] offsets, indices
    cdef double[::1] distances

    def __dealloc__(self):
        if self.batch:
            self.empty_lists()

    cdef int set_up(self) except -1:
        """Allocate what the engine needs for a batch."""
        return 0

    cdef int load(self, Py_ssize_t count) except -1 nogil:
        """Read the batch's queries, whose numbers are set."""
        return 0

    cdef void fetch_queries(self, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        """A hint that the queries at these positions of the order come next."""

    cdef int explore(self, Py_ssize_t count) except -1 nogil:
        """For each query, add once every row that may be in its answer."""
        return 0

    def run(
        self, request, Py_ssize_t first_query, bint skips_itself, const int32_t[::1] order,
        Py_ssize_t first, Py_ssize_t last, check,
    ):
        """Answer the queries `order[first:last]`, or `first:last` if there is no order.

        The engine's query i is query `first_query + i` of the request and, with `skips_itself`, is
        also the training row of that number. Returns the offsets, distances and indices. If
        answers vary in length it may stop early, but it always answers at least one query.
        """
        cdef Py_ssize_t count = last - first, each = request.k or 1
        self.read_request(request, skips_itself)
        self.first_query, self.order, self.check = first_query, order, check
        self.batch_size = max(min(self.batch_size, count, self.batch_answers // each), 1)
        self.safe_size = self.batch_size
        self.allocate_batch()
        self.set_up()
        each = each if self.has_fixed_length else 1
        self.offsets = np.empty(count + 1, np.int64)
        self.distances = np.empty(count * each if has_distances(self.form) else 0)
        self.indices = np.empty(count * each, np.int64)
        self.offsets[0], self.n_queries = 0, count
        if self.form == COUNTS:
            self.counts = np.empty((count, self.shells.count))
            self.count_memory = <double*>address_of(self.counts.ravel())
        while self.n_done < count and (self.has_fixed_length or self.n_found < ANSWERS_PER_CALL):
            try:
                with nogil:
                    self.answer_batches(first, count)
            except OverBudget:  # some of its queries have very many neighbours
                self.empty_lists()
                self.safe_size = max(self.n_explored // 4, 1)
        offsets, distances, indices = self.offsets.base, self.distances.base, self.indices.base
        if self.n_found < len(indices) or self.n_done < count:
            offsets = offsets[:self.n_done + 1]
            distances, indices = distances[:self.n_found], indices[:self.n_found]
        return offsets, distances, indices

    @cython.final
    cdef int read_request(self, request, bint skips_itself) except -1:
        cdef const uint8_t[::1] mask = request.mask
        cdef const int64_t[::1] groups = request.groups
        cdef const double[::1] shells = request.shells
        self.form = FORMS[request.form]
        self.shells.count = 1 if shells is None else shells.shape[0]
        self.shells.radii, self.shells.weights = address_of(shells), address_of(request.weights)
        self.k, self.radii, self.keep_ties = request.k or NO_K, request.radius, request.keep_ties
        self.has_fixed_length = self.radii is None and not self.keep_ties and self.k != NO_K
        self.skips_itself, self.later_rows_only = skips_itself, request.later_rows_only
        if mask is not None:
            self.mask = &mask[0]
        if groups is not None and skips_itself:
            self.row_groups = &groups[0]
        return 0

    @cython.final
    cdef int allocate_batch(self) except -1:
        self.list_memory = <double*>self.allocate(2 * self.batch_size * LIST_START * sizeof(double))
        self.batch = <Query*>self.allocate(self.batch_size * sizeof(Query))
        memset(self.batch, 0, self.batch_size * sizeof(Query))
        self.empty_lists()
        return 0

    @cython.final
    cdef void empty_lists(self) noexcept:
        cdef Py_ssize_t i
        for i in range(self.batch_size):
            results_reset(&self.batch[i].results, self.list_memory + 2 * i * LIST_START)
            list_reset(&self.batch[i].candidates, self.list_memory + (2 * i + 1) * LIST_START)
        self.bytes_held = 0

    @cython.final
    cdef int answer_batches(self, Py_ssize_t first, Py_ssize_t n_queries) except -1 nogil:
        cdef Py_ssize_t i, count
        cdef PairList* upcoming
        while self.n_done < n_queries:
            count = min(self.safe_size, n_queries - self.n_done)
            if not self.has_fixed_length:
                if self.n_found >= ANSWERS_PER_CALL:
                    break
                # Go by the answers so far, and take few queries until there are some.
                count = min(count, LANES + self.n_done * self.batch_answers // (self.n_found + 1))
            self.n_explored, self.budget = count, BATCH_BYTES if count > 1 else 0
            for i in range(count):
                self.begin_query(&self.batch[i], first + self.n_done + i)
            self.load(count)
            if self.order is not None:
                self.fetch_queries(first + self.n_done + count, first + n_queries)
            self.explore(count)
            for i in range(count):
                upcoming = &self.batch[min(i + 1, count - 1)].candidates
                if upcoming.size:
                    self.fetch_rows(upcoming.rows, min(upcoming.size, FETCH_AHEAD))
                self.finish_query(&self.batch[i])
            if self.bytes_held < BATCH_BYTES // 4:
                self.safe_size = min(2 * self.safe_size, self.batch_size)
        return 0

    @cython.final
    cdef inline void begin_query(self, Query* query, Py_ssize_t position) noexcept nogil:
        cdef Py_ssize_t number, place
        query.number = position if self.order is None else self.order[position]
        number = self.first_query + query.number
        query.group = -1
        if self.skips_itself:
            query.group = self.row_groups[number] if self.row_groups else number
        query.refine_at = min(self.k, MAX_CANDIDATES)
        results_begin(
            &query.results, self.k, self.keep_ties,
            INFINITY if self.radii is None else self.radii[number],
        )
        query.lowest_row = number + 1 if self.later_rows_only else 0
        if self.form != RANKED:
            place = (self.n_done + (query - self.batch)) * self.shells.count
            results_take_form(
                &query.results, self.form, &self.shells,
                self.count_memory + place if self.count_memory else NULL,
            )

    @cython.final
    cdef inline int finish_query(self, Query* query) except -1 nogil:
        """Append the query's answer to the output."""
        cdef const PairList* answer
        self.refine_all(query)
        answer = results_finish(self, &query.results)
        if answer.size:
            if self.n_found + answer.size > self.indices.shape[0]:
                self.grow_output(self.n_found + answer.size)
            if has_distances(self.form):
                memcpy(&self.distances[self.n_found], answer.keys, answer.size * sizeof(double))
                self.reaches_infinity |= INFINITY == (
                    answer.keys[answer.size - 1] if self.form == RANKED
                    else results_worst(&query.results)
                )
            memcpy(&self.indices[self.n_found], answer.rows, answer.size * sizeof(int64_t))
            self.n_found += answer.size
        self.n_done += 1
        self.offsets[self.n_done] = self.n_found
        return self.spend(64 * answer.size)

    @cython.final
    cdef int grow_output(self, Py_ssize_t needed) except -1 with gil:
        """Go by the answers so far, since each growth takes the GIL and copies them all."""
        cdef Py_ssize_t expected = needed * self.n_queries // (self.n_done + 1)
        cdef Py_ssize_t size = max(3 * min(expected, ANSWERS_PER_CALL) // 2, needed + self.n_found)
        distances = np.empty(size if has_distances(self.form) else 0)
        indices = np.empty(size, np.int64)
        distances[:self.n_found] = self.distances.base[:self.n_found]
        indices[:self.n_found] = self.indices.base[:self.n_found]
        self.distances, self.indices = distances, indices
        return 0

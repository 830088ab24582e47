# What all engines share: load a batch of queries, let the engine explore, write out the answers.
#
# An engine finds rows in one of two ways. If it has their distances, it *offers* them. If it has
# only lower bounds, in the proxy's norm, it *nominates* them, and they wait: the most promising are
# measured first, and the limit that those set rules out most of the others unmeasured.

cdef enum:
    ANSWERS_PER_CALL = 1 << 21  # a search of unknown size returns early once it has this many
    MAX_CANDIDATES = 1024  # nominees that may stay unmeasured, beyond twice k
    FETCH_AHEAD = 16  # rows asked for from memory before their turn to be measured
    NO_K = 1 << 30


cdef struct Query:
    ResultSet results
    PairList candidates  # nominees, keyed by lower bound
    Py_ssize_t refine_at  # the number of nominees at which measuring some is worth its cost
    Py_ssize_t number  # its row in the queries
    int64_t group
    double* values  # prepared for the formula
    double* point  # embedded in the proxy
    double slack
    double threshold  # no row whose total in the proxy exceeds it can be in the answer


cdef class Search(Task):
    """The search of one block of queries. Engines supply `explore`."""

    cdef Distance distance
    cdef Py_ssize_t batch_size  # the most queries to explore together
    cdef Py_ssize_t batch_answers  # fewer, if they would have more neighbours than this in all
    cdef Query* batch
    cdef const uint8_t* mask  # marks the rows that take part; NULL if all do
    cdef const int64_t* row_groups  # NULL if each row is a group of its own
    cdef bint skips_itself, has_tiny
    cdef readonly int64_t nodes_visited, rows_filtered, exact_distances
    cdef Py_ssize_t n_found
    cdef double[::1] distances
    cdef int64_t[::1] indices

    def __dealloc__(self):
        cdef Py_ssize_t i
        for i in range(self.batch_size if self.batch else 0):
            free(self.batch[i].results.best.block)
            free(self.batch[i].candidates.block)

    cdef int set_up(self) except -1:
        """Allocate what the engine needs for a batch."""
        return 0

    cdef int load(self, Py_ssize_t count) except -1 nogil:
        """Read the batch's queries, whose numbers are set."""
        return 0

    cdef int explore(self, Py_ssize_t count) except -1 nogil:
        """Offer or add_candidates, once, every row that may be in the answer to each query."""
        return 0

    cdef f64v exact_distances_to(
        self, Query* query, const int64_t* rows, Py_ssize_t count
    ) noexcept nogil:
        """The distances to the first eight of these rows, if the engine nominates."""
        return f64_splat(INFINITY)

    cdef void fetch_rows(self, const int64_t* rows, Py_ssize_t count) noexcept nogil:
        """These rows may be measured soon."""

    def run(
        self, Py_ssize_t first, Py_ssize_t last, const int32_t[::1] order, k, bint keep_ties,
        const double[:] radii, const uint8_t[::1] mask, const int64_t[::1] row_groups, own_rows,
        check,
    ):
        """Answer the queries `order[first:last]`, or `first:last` if there is no order.

        With `own_rows`, query i is row `own_rows + i`, and skips its group. Returns offsets,
        distances and indices, for at least one query, and whether some distance may have
        overflowed or vanished.
        """
        cdef Py_ssize_t wanted = NO_K if k is None else k, total = last - first, done = 0, count, i
        cdef Py_ssize_t own_row = own_rows or 0
        cdef bint is_ragged = k is None or keep_ties, is_extreme = False
        cdef Query* query
        self.check, self.skips_itself = check, own_rows is not None
        if mask is not None:
            self.mask = &mask[0]
        if row_groups is not None and self.skips_itself:
            self.row_groups = &row_groups[0]
        self.batch_size = max(min(self.batch_size, total, self.batch_answers // (k or 1)), 1)
        self.allocate_batch()
        self.set_up()
        offsets = np.empty(total + 1, np.int64)
        cdef int64_t[::1] ends = offsets
        self.distances = np.empty(total * (k or 1))
        self.indices = np.empty(total * (k or 1), np.int64)
        with nogil:
            ends[0] = 0
            while done < total and (self.n_found < ANSWERS_PER_CALL or not is_ragged):
                count = min(self.batch_size, total - done)
                if is_ragged:  # go by the answers so far, and take few queries until there are some
                    count = min(count, LANES + done * self.batch_answers // (self.n_found + 1))
                for i in range(count):
                    query = &self.batch[i]
                    query.number = first + done + i if order is None else order[first + done + i]
                    query.group = own_row + query.number if self.skips_itself else -1
                    if self.row_groups:
                        query.group = self.row_groups[query.group]
                    query.refine_at = min(wanted, MAX_CANDIDATES)
                    begin(
                        &query.results, wanted, keep_ties,
                        INFINITY if radii is None else radii[query.number],
                    )
                self.load(count)
                self.explore(count)
                for i in range(count):
                    query = &self.batch[min(i + 1, count - 1)]
                    if query.candidates.size:
                        self.fetch_rows(
                            query.candidates.rows, min(query.candidates.size, FETCH_AHEAD)
                        )
                    is_extreme |= self.finish_query(&self.batch[i])
                    done += 1
                    ends[done] = self.n_found
        distances, indices = self.distances.base, self.indices.base
        if self.n_found < len(distances) or done < total:
            return offsets[:done + 1], distances[:self.n_found], indices[:self.n_found], is_extreme
        return offsets, distances, indices, is_extreme

    @cython.final
    cdef int allocate_batch(self) except -1:
        cdef Py_ssize_t i, each = 2 * FIRST_CAPACITY
        cdef double* lists = <double*>self.allocate(2 * self.batch_size * each * sizeof(double))
        self.batch = <Query*>self.allocate(self.batch_size * sizeof(Query))
        memset(self.batch, 0, self.batch_size * sizeof(Query))
        for i in range(self.batch_size):
            self.batch[i].results.best = list_in(lists + 2 * i * each)
            self.batch[i].candidates = list_in(lists + (2 * i + 1) * each)
        return 0

    @cython.final
    cdef int finish_query(self, Query* query) except -1 nogil:
        """Append the answer to the output, and say whether it has a distance to doubt."""
        cdef PairList* best = &query.results.best
        if query.candidates.size:
            self.refine(query, query.results.k)
            self.refine(query, query.candidates.size)
        trim(self, &query.results, True)
        if best.size == 0:
            return False
        if self.n_found + best.size > self.distances.shape[0]:
            self.grow_output(2 * (self.n_found + best.size))
        memcpy(&self.distances[self.n_found], best.keys, best.size * sizeof(double))
        memcpy(&self.indices[self.n_found], best.rows, best.size * sizeof(int64_t))
        self.n_found += best.size
        self.spend(64 * best.size)
        return best.keys[best.size - 1] == INFINITY or (self.has_tiny and best.keys[0] == 0)

    @cython.final
    cdef int grow_output(self, Py_ssize_t size) except -1 with gil:
        distances, indices = np.empty(size), np.empty(size, np.int64)
        distances[:self.n_found] = self.distances.base[:self.n_found]
        indices[:self.n_found] = self.indices.base[:self.n_found]
        self.distances, self.indices = distances, indices
        return 0

    @cython.final
    cdef inline bint admits(self, const Query* query, int64_t row) noexcept nogil:
        if self.mask and not self.mask[row]:
            return False
        return (self.row_groups[row] if self.row_groups else row) != query.group

    @cython.final
    cdef inline int collect(
        self, Query* query, PairList* pairs, int n_vectors, const double* keys, const int64_t* rows,
        uint64_t lanes,
    ) except -1 nogil:
        """Append the marked entries, less those that the query may not have."""
        cdef uint64_t unchecked = lanes if self.mask or self.skips_itself else 0
        cdef int i
        while unchecked:
            i = lowest_bit(unchecked)
            unchecked &= unchecked - 1
            lanes ^= <uint64_t>(not self.admits(query, rows[i])) << i
        list_reserve(pairs, n_vectors * LANES)
        for i in range(n_vectors):
            list_append_marked(pairs, keys + i * LANES, rows + i * LANES, lanes >> i * LANES & 255)
        return 0

    @cython.final
    cdef inline int collect_run(
        self, Query* query, PairList* pairs, f64v keys, double limit, int64_t first_row, Py_ssize_t count
    ) except -1 nogil:
        """Of up to eight consecutive rows, list_append those whose keys are within the limit."""
        cdef unsigned lanes = f64_at_most(keys, f64_splat(limit))
        cdef double stored_keys[LANES]
        cdef int64_t rows[LANES]
        cdef int lane
        if lanes:
            f64_store(stored_keys, keys)
            for lane in range(LANES):
                rows[lane] = first_row + lane
            self.collect(query, pairs, 1, stored_keys, rows, lanes & first_lanes(count))
        return 0

    @cython.final
    cdef inline int offer(
        self, Query* query, f64v distances, int64_t first_row, Py_ssize_t count
    ) except -1 nogil:
        cdef ResultSet* results = &query.results
        self.collect_run(query, &results.best, distances, results.worst_distance, first_row, count)
        if results.best.size >= results.trim_at + 2 * LANES:
            trim(self, results, False)
        return 0

    @cython.final
    cdef inline void update_threshold(self, Query* query) noexcept nogil:
        query.threshold = proxy_limit(self.distance, query.results.worst_distance, query.slack)

    @cython.final
    cdef int tighten(self, Query* query) except -1 nogil:
        trim(self, &query.results, False)
        self.update_threshold(query)
        return 0

    @cython.final
    cdef inline int refine_if_due(self, Query* query) except -1 nogil:
        """Measure the best nominees, if enough new ones have come."""
        cdef Py_ssize_t k = query.results.k
        if query.candidates.size >= query.refine_at:
            self.refine(query, k)
            if query.candidates.size > MAX_CANDIDATES + 2 * k:
                self.refine(query, query.candidates.size)
            query.refine_at = 2 * query.candidates.size + (
                MAX_CANDIDATES if k == NO_K else 2 * round_up(k, LANES)
            )
        return 0

    @cython.final
    cdef int refine(self, Query* query, Py_ssize_t count) except -1 nogil:
        """Measure the `count` with the least bounds, then drop those that the limit rules out."""
        cdef PairList* candidates = &query.candidates
        cdef ResultSet* results = &query.results
        cdef double distances[LANES]
        cdef Py_ssize_t first
        cdef f64v measured
        cdef unsigned lanes
        count = min(round_up(count, LANES), candidates.size)
        if count == 0:
            return 0
        if count < candidates.size:
            partial_sort(self, candidates, 0, count - 1, count)
        self.exact_distances += count
        list_reserve(&results.best, count)
        self.fetch_rows(candidates.rows, min(count, FETCH_AHEAD))
        for first in range(0, count, 8):
            self.fetch_rows(
                candidates.rows + first + FETCH_AHEAD, min(count - first - FETCH_AHEAD, LANES)
            )
            measured = self.exact_distances_to(query, candidates.rows + first, count - first)
            lanes = f64_at_most(measured, f64_splat(results.worst_distance)) & first_lanes(count - first)
            f64_store(distances, measured)
            list_append_marked(&results.best, distances, candidates.rows + first, lanes)
            self.spend(self.distance.cycles)
        self.tighten(query)
        list_keep_within(candidates, count, 0, query.threshold)
        return 0

# The loop that all engines share: take a *batch* of queries, let the engine explore the rows for
# them, and write out their answers. Exploring many queries together lets them share each read.
#
# A `Search` holds the working memory of one thread. A `PreparedSearch` makes them as threads need
# them, and keeps the small ones, so that a loop of single queries allocates only its answers.
#
# Uses: primitives, task, pair_list, result_set, row_filter, candidates, output.

cdef enum:
    ANSWERS_PER_CALL = 1 << 18  # a search whose answers vary in length returns once it has so many
    BATCH_BYTES = 1 << 24  # that a batch's lists may grow to, unless it is a single query

cdef object NO_DISTANCES = np.empty(0), NO_INDICES = np.empty(0, INTEGER)

cdef struct Listing:  # for a search that follows the row filter's lists, and otherwise all 0
    Py_ssize_t n_rows  # that the engine has
    int64_t row_cycles  # for the distance to one


@cython.final
cdef class PreparedSearch:
    """`search_type(*arguments)` makes a search of one index."""

    cdef object search_type
    cdef tuple arguments
    cdef list spare

    def __init__(self, search_type, *arguments):
        self.search_type, self.arguments, self.spare = search_type, arguments, []

    def chunk(self, queries, order=None, estimate=None):
        cdef Chunk chunk = Chunk.__new__(Chunk)
        chunk.prepared, chunk.queries, chunk.order, chunk.estimate = self, queries, order, estimate
        return chunk


@cython.final
cdef class Chunk:
    """Some consecutive queries, in the form that a search takes. Any thread may call `run`."""

    cdef PreparedSearch prepared
    cdef object queries
    cdef object order  # which query is at each position, or None if each is at its own
    cdef readonly object estimate  # None, or a query's neighbours and cycles, from a sample
    cdef Listing listing

    def follow_lists(self, n_rows, row_cycles, estimate):
        """Have each query measure the rows that its filter lists, and not explore the index."""
        self.listing, self.estimate = Listing(n_rows, row_cycles), estimate

    def run(self, request, Py_ssize_t first_query, Py_ssize_t first, Py_ssize_t last, check):
        """The block of answers for these positions. The chunk starts at query `first_query` of the
        request. If answers vary in length the block may stop early, but it is never empty."""
        cdef PreparedSearch prepared = self.prepared
        cdef Search search = None
        with cython.critical_section(prepared):
            if prepared.spare:
                search = prepared.spare.pop()
        if search is None or search.batch_size < search.batch_for(request[0], last - first):
            search = prepared.search_type(*prepared.arguments)
        search.first_query, search.check, search.listing = first_query, check, self.listing
        search.order = <const int32_t*>data_of(self.order, sizeof(int32_t))
        search.take_queries(self.queries, first, last)
        block = search.answer(request, first, last)
        if search.is_worth_keeping():
            search.rest()
            with cython.critical_section(prepared):
                prepared.spare.append(search)
        return block


cdef class Search(Refiner):
    """The search of one block of queries. Engines supply `explore`."""

    cdef Py_ssize_t largest_batch  # the most queries that are worth exploring together
    cdef Py_ssize_t batch_answers  # fewer are, if they would have more neighbours than this in all
    cdef size_t batch_bytes  # in place of BATCH_BYTES, unless it is 0
    cdef Py_ssize_t batch_size  # the queries that there is working memory for
    cdef Py_ssize_t usual_size  # of this block's batches
    cdef Py_ssize_t safe_size  # which is less for a while, after a batch has outgrown BATCH_BYTES
    cdef Py_ssize_t n_explored  # the size of the latest batch
    cdef Query* batch
    cdef double* list_memory

    cdef bint keep_ties, has_fixed_length
    cdef double radius
    cdef const double* radii  # NULL if all queries have the one radius
    cdef RowFilter row_filter
    cdef Listing listing
    cdef const int32_t* order
    cdef Py_ssize_t first_query

    cdef Py_ssize_t n_queries, n_done, n_found, room
    cdef bint reaches_infinity  # whether some distance in the output may be infinite
    cdef object distances, indices  # the arrays of the output
    cdef Answers output
    cdef double* counts  # for COUNTS: a row for each query, a column for each shell

    def __dealloc__(self):
        if self.batch:
            self.empty_lists()

    cdef int take_queries(self, queries, Py_ssize_t first, Py_ssize_t last) except -1:
        """Hold the queries for one block, or let go of them if they are None."""
        return 0

    cdef int set_up(self) except -1:
        """Allocate what the engine needs for a batch. It serves every later block too."""
        return 0

    cdef int begin_block(self) except -1:
        """Work out what depends on the request."""
        return 0

    cdef bint is_worth_keeping(self) noexcept:
        """A larger batch takes much memory, and its queries have repaid allocating it."""
        return self.batch_size <= LANES

    cdef int load(self, Py_ssize_t count) except -1 nogil:
        """Read the batch's queries, whose numbers are set."""
        return 0

    cdef void fetch_queries(self, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        """A hint that the queries at these positions of the order come next."""

    cdef int explore(self, Py_ssize_t count) except -1 nogil:
        """For each query, add once every row that may be in its answer."""
        return 0

    @cython.final
    cdef Py_ssize_t batch_for(self, k, Py_ssize_t count) except -1:
        return max(min(self.largest_batch, count, self.batch_answers // <Py_ssize_t>(k or 1)), 1)

    @cython.final
    cdef object answer(self, request, Py_ssize_t first, Py_ssize_t last):
        cdef Py_ssize_t count = last - first
        self.read_request(request)
        self.usual_size = self.batch_for(request[0], count)
        if not self.batch:
            self.batch_size = self.usual_size
            self.allocate_batch()
            self.set_up()
        self.safe_size, self.n_queries = self.usual_size, count
        self.n_done = self.n_found = self.room = self.reaches_infinity = 0
        self.nodes_visited = self.rows_filtered = self.exact_distances = 0
        self.begin_block()

        offsets = np.empty(count + 1, INTEGER)
        counts = np.empty((count, self.shells.count)) if self.form == COUNTS else None
        self.output.offsets, self.counts = integers_of(offsets), doubles_of(counts)
        self.output.offsets[0], self.distances, self.indices = 0, NO_DISTANCES, NO_INDICES
        if self.has_fixed_length:
            self.resize_output(count * self.k)
        while self.n_done < count and (self.has_fixed_length or self.n_found < ANSWERS_PER_CALL):
            try:
                with nogil:
                    self.answer_batches(first, count)
            except OverBudget:  # some of its queries have very many neighbours
                self.empty_lists()
                self.safe_size = max(self.n_explored // 4, 1)

        distances, indices = self.distances, self.indices
        if self.n_found < self.room:
            distances, indices = distances[:self.n_found], indices[:self.n_found]
        if self.n_done < count:
            offsets = offsets[:self.n_done + 1]
        found = new_tuple(Neighbors, (offsets, distances, indices))
        work = self.nodes_visited, self.rows_filtered, self.exact_distances
        return new_tuple(Block, (self.answered(first), found, counts, self.reaches_infinity, work))

    @cython.final
    cdef int read_request(self, request) except -1:
        k, radius, self.keep_ties, row_filter, (form, shells, weights) = request
        self.k, self.row_filter, self.form = k or NO_K, read_filter(row_filter), FORMS[form]
        self.radius, self.radii = INFINITY, NULL
        if isinstance(radius, float):
            self.radius = radius
        else:
            self.radii = doubles_of(radius)
        self.has_fixed_length = radius is None and not self.keep_ties and k is not None
        self.shells = Shells(
            1 if shells is None else len(shells), doubles_of(shells), doubles_of(weights)
        )
        return 0

    @cython.final
    cdef object answered(self, Py_ssize_t first):
        """The numbers of the queries that have been answered, as `Block.queries` holds them."""
        if not self.order:
            return slice(self.first_query + first, self.first_query + first + self.n_done)
        array = np.empty(self.n_done, INTEGER)
        cdef int64_t* numbers = integers_of(array)
        cdef Py_ssize_t i
        for i in range(self.n_done):
            numbers[i] = self.first_query + self.order[first + i]
        return array

    @cython.final
    cdef int rest(self) except -1:
        """Let go of all that belonged to the last block."""
        self.check = self.distances = self.indices = None
        self.empty_lists()
        return self.take_queries(None, 0, 0)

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

    cdef int answer_batches(self, Py_ssize_t first, Py_ssize_t n_queries) except -1 nogil:
        cdef Py_ssize_t i, count
        cdef size_t budget = self.batch_bytes or BATCH_BYTES
        cdef PairList* upcoming
        while self.n_done < n_queries:
            count = min(self.safe_size, n_queries - self.n_done)
            if not self.has_fixed_length:
                if self.n_found >= ANSWERS_PER_CALL:
                    break
                # Go by the answers so far, and take few queries until there are some.
                count = min(count, LANES + self.n_done * self.batch_answers // (self.n_found + 1))
            self.n_explored, self.budget = count, budget if count > 1 else 0
            for i in range(count):
                self.begin_query(&self.batch[i], first + self.n_done + i)
            self.load(count)
            if self.order:
                self.fetch_queries(first + self.n_done + count, first + n_queries)
            if unlikely(self.listing.n_rows):
                for i in range(count):
                    self.measure_list(&self.batch[i])
            else:
                self.explore(count)
            for i in range(count):
                upcoming = &self.batch[min(i + 1, count - 1)].candidates
                if upcoming.size:
                    self.fetch_rows(upcoming.rows, min(upcoming.size, FETCH_AHEAD))
                self.finish_query(&self.batch[i])
            if self.bytes_held < budget // 4:
                self.safe_size = min(2 * self.safe_size, self.usual_size)
        return 0

    @cython.final
    cdef int measure_list(self, Query* query) except -1 nogil:
        cdef RowList piece, rest = listed_rows(&query.allowed)
        cdef int32_t positions[LANES]
        cdef int64_t rows[LANES]
        cdef double distances[LANES]
        cdef Py_ssize_t i, count
        memset(rows, 0, sizeof(rows))
        while rest.first < rest.last:
            piece = RowList(rest.first, rest.first + min(rest.last - rest.first, LANES))
            rest.first, count = piece.last, 0
            for i in range(list_positions(&query.allowed, piece, self.listing.n_rows, positions)):
                rows[count] = positions[i]
                count += admits_from_list(&query.allowed, positions[i])
            if count:
                f64_store(distances, self.distances_to(query, rows, count))
                self.add_rows(query, 1, distances, rows, first_lanes(count))
            self.exact_distances += count
            self.spend(LANES + count * self.listing.row_cycles)
        return 0

    @cython.final
    cdef inline void begin_query(self, Query* query, Py_ssize_t position) noexcept nogil:
        cdef Py_ssize_t number, place
        query.number = self.order[position] if self.order else position
        number = self.first_query + query.number
        query.allowed = filter_for_query(self.row_filter, number)
        query.refine_at = min(self.k, MAX_CANDIDATES)
        results_begin(
            &query.results, self.k, self.keep_ties,
            self.radii[number] if self.radii else self.radius,
        )
        if self.form != RANKED:
            place = (self.n_done + (query - self.batch)) * self.shells.count
            results_take_form(
                &query.results, self.form, &self.shells,
                self.counts + place if self.counts else NULL,
            )

    @cython.final
    cdef inline int finish_query(self, Query* query) except -1 nogil:
        """Append the query's answer to the output."""
        cdef const PairList* answer
        self.refine_all(query)
        answer = results_finish(self, &query.results)
        if answer.size:
            if self.n_found + answer.size > self.room:
                self.grow_output(self.n_found + answer.size)
            if has_distances(self.form):
                memcpy(
                    self.output.distances + self.n_found, answer.keys, answer.size * sizeof(double)
                )
                self.reaches_infinity |= INFINITY == (
                    answer.keys[answer.size - 1] if self.form == RANKED
                    else results_worst(&query.results)
                )
            memcpy(self.output.indices + self.n_found, answer.rows, answer.size * sizeof(int64_t))
            self.n_found += answer.size
        self.n_done += 1
        self.output.offsets[self.n_done] = self.n_found
        return self.spend(64 * answer.size)

    @cython.final
    cdef int grow_output(self, Py_ssize_t needed) except -1 with gil:
        """Go by the answers so far, since each growth takes the GIL and copies them all."""
        cdef Py_ssize_t expected = needed * self.n_queries // (self.n_done + 1)
        if self.n_done + 1 == self.n_queries:
            return self.resize_output(needed)
        return self.resize_output(
            max(3 * min(expected, ANSWERS_PER_CALL) // 2, needed + self.n_found)
        )

    @cython.final
    cdef int resize_output(self, Py_ssize_t room) except -1:
        self.indices = enlarged(self.indices, self.n_found, np.empty(room, INTEGER))
        self.output.indices, self.room = integers_of(self.indices), room
        if has_distances(self.form):
            self.distances = enlarged(self.distances, self.n_found, np.empty(room))
            self.output.distances = doubles_of(self.distances)
        return 0


cdef object enlarged(array, Py_ssize_t count, larger):
    """The larger array, once it starts with these values of eight bytes."""
    if count:
        memcpy(data_of(larger, 8), data_of(array, 8), 8 * count)
    return larger

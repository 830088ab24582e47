# Refining last, for a large K.
#
# The best K rows change many times during a search, and refining each newcomer would take several
# exact distances for every neighbour. So the threshold is *guessed* instead. Rows come in nearly
# the same order by their bounds as by their distances. Eight candidates that rank just after the
# K-th by their bounds are measured, and the farthest becomes the query's radius.
#
# The guess needs no proof. If K rows turn out to lie within it, they are the first K of all. If
# not, which is rare, the query is searched again without guessing.
#
# The candidates that are left at the end get their distances by *zones* of row numbers. The whole
# batch goes through one zone before the next, so a row that many queries want is read once.
#
# Uses: primitives, pair_list, partial_sort, result_set, candidates, indexed.

cdef enum:
    FEWEST_GUESSED = 64  # For a smaller K, the guesses take more distances than they save.
    ZONE_BITS = 7  # There are at most 2**7 zones, and fewer if a query has few rows in each.


cdef class GuessingSearch(IndexedSearch):
    """Engines supply `walk`, in place of `explore`, and call `settle_if_due` as they go."""

    cdef Py_ssize_t guess_rank  # of the last candidate that is measured; 0 if there are no guesses
    cdef double* given_radii  # for each query of the batch
    cdef PairList scratch

    def __dealloc__(self):
        free(self.scratch.block)

    cdef int set_up(self) except -1:
        self.given_radii = <double*>self.allocate(self.batch_size * sizeof(double))
        return IndexedSearch.set_up(self)

    cdef int walk(self, Py_ssize_t count) except -1 nogil:
        """As `explore`. It passes over a query whose threshold is negative."""
        return 0

    cdef int explore(self, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t i, n_short = 0
        cdef Query* query
        self.guess_rank = 0
        # Rows that stream are wide enough to gain, and their bounds are tight enough to order them.
        if not (self.streams and FEWEST_GUESSED <= self.k < NO_K):
            return self.walk(count)
        self.guess_rank = self.k + self.k // 32 + LANES
        for i in range(count):
            self.given_radii[i] = results_worst(&self.batch[i].results)
        self.walk(count)
        for i in range(count):
            if not self.guess(&self.batch[i]):
                self.refine(&self.batch[i], self.k)
        self.refine_by_zones(count)
        for i in range(count):
            query = &self.batch[i]
            query.threshold = -1
            if results_fall_short(&query.results, self.given_radii[i]):
                results_begin(&query.results, self.k, self.keep_ties, self.given_radii[i])
                self.update_threshold(query)
                n_short += 1
        self.guess_rank = 0
        return self.walk(count) if n_short else 0

    @cython.final
    cdef inline int settle_if_due(self, Query* query) except -1 nogil:
        """Keep the candidates few, in the way that suits the request."""
        cdef PairList* candidates = &query.candidates
        cdef Py_ssize_t count = candidates.size // LANES * LANES
        if self.k == NO_K:  # waiting would drop none, and the batch has these rows in the cache now
            if count:
                self.measure_from_end(query, count)
                self.tighten(query)
        elif candidates.size >= query.refine_at and not self.guess(query):
            self.refine_if_due(query)
        return 0

    @cython.final
    cdef inline int measure_from_end(self, Query* query, Py_ssize_t count) except -1 nogil:
        query.candidates.size -= count
        return self.measure(query, query.candidates.rows + query.candidates.size, count, 0)

    @cython.final
    cdef int guess(self, Query* query) except -1 nogil:
        """Guess the radius, and drop the candidates beyond it. Returns False if this search makes
        no guesses, if so many are left that the bounds cannot be in the rows' order, or if many
        rows tie, since only a real K-th neighbour can rule those out."""
        cdef PairList* candidates = &query.candidates
        cdef PairList* copy = &self.scratch
        cdef Py_ssize_t rank = self.guess_rank, size = candidates.size
        cdef f64v distances
        cdef double radius
        if not rank:
            return False
        if size >= rank:
            copy.size = 0
            list_reserve(self, copy, size)
            memcpy(copy.keys, candidates.keys, size * sizeof(double))
            memcpy(copy.rows, candidates.rows, size * sizeof(int64_t))
            copy.size = size
            partial_sort(self, copy, 0, rank - LANES, rank)
            distances = self.distances_to(query, copy.rows + rank - LANES, LANES)
            radius = f64_greatest(distances)
            self.exact_distances += LANES
            if count_bits(f64_at_most(f64_splat(radius), distances)) > LANES // 2:
                return False
            results_narrow(&query.results, radius)
            self.update_threshold(query)
            list_keep_within(candidates, 0, 0, query.threshold)
        if candidates.size > 3 * rank:
            return False
        query.refine_at = rank if size < rank else candidates.size + rank
        return True

    @cython.final
    cdef int refine_by_zones(self, Py_ssize_t count) except -1 nogil:
        """Take each query's candidates from the end of its list, eight at a time."""
        cdef int n_bits = min(highest_bit(self.guess_rank // LANES), <int>ZONE_BITS)
        cdef int shift = max(highest_bit(self.rows.n_rows) + 1 - n_bits, 0)
        cdef Py_ssize_t zone, i, n_rows = 0
        cdef int64_t rows[2 * LANES]  # eight that wait for `query`, and the next eight
        cdef Query* query = NULL
        cdef PairList* candidates
        for i in range(count):
            candidates = &self.batch[i].candidates
            results_reserve(self, &self.batch[i].results, candidates.size)
            self.measure_from_end(&self.batch[i], candidates.size % LANES)
            self.sort_by_zone(candidates, shift)
        for zone in range(self.rows.n_rows >> shift, -1, -1):
            for i in range(count):
                candidates = &self.batch[i].candidates
                while candidates.size and candidates.rows[candidates.size - 1] >> shift >= zone:
                    candidates.size -= LANES
                    copy_marked(rows + LANES, candidates.rows + candidates.size, 255)
                    self.measure(query, rows, n_rows, LANES)
                    copy_marked(rows, rows + LANES, 255)
                    query, n_rows = &self.batch[i], LANES
        return self.measure(query, rows, n_rows, 0)

    @cython.final
    cdef int sort_by_zone(self, PairList* pairs, int shift) except -1 nogil:
        """A counting sort of the rows. It leaves the keys behind."""
        cdef uint32_t starts[(1 << ZONE_BITS) + 1]
        cdef Py_ssize_t i, size = pairs.size
        self.scratch.size = 0
        list_reserve(self, &self.scratch, size)
        cdef int64_t* rows = <int64_t*>memcpy(self.scratch.rows, pairs.rows, size * sizeof(int64_t))
        memset(starts, 0, sizeof(starts))
        for i in range(size):
            starts[(rows[i] >> shift) + 1] += 1
        for i in range(self.rows.n_rows >> shift):
            starts[i + 1] += starts[i]
        for i in range(size):
            pairs.rows[starts[rows[i] >> shift]] = rows[i]
            starts[rows[i] >> shift] += 1
        return 0

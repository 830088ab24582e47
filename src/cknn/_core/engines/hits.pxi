# From the hits of the scan's kernel to candidates, for eight queries and one run of strips.
#
# Uses: primitives, loading, partial_sort, result_set, candidates, quantizers, cells, indexed,
# scan_kernel.

cdef enum:
    EXACT_RDIST = 1 << 30  # sums of integers are exact far beyond this
    MANY_REFINED = 256  # beyond four times K: the codes are too coarse for this query

cdef struct Run:
    # Eight queries, and the rows that they have been run against.
    const int32_t* rows
    Py_ssize_t n_strips
    double unit  # the reduced distance of one step
    QueryCodes* codes
    const int64_t* members  # the queries' places in the batch
    Py_ssize_t count


cdef class HitsSearch(IndexedSearch):
    cdef Hits hits[LANES]
    cdef int32_t* marked_hits
    cdef int64_t* n_refined  # for each query of the batch
    cdef PairList piles

    def __dealloc__(self):
        free(self.piles.block)

    cdef int set_up(self) except -1:
        cdef Py_ssize_t i, n = self.tree.largest_leaf // STRIP + 1
        cdef int32_t* strips = <int32_t*>self.allocate(LANES * n * sizeof(int32_t))
        cdef float* values = <float*>self.allocate(LANES * n * STRIP * sizeof(float))
        cdef uint64_t* marks = <uint64_t*>self.allocate(LANES * n * sizeof(uint64_t))
        for i in range(LANES):
            self.hits[i] = Hits(0, strips + i * n, values + i * n * STRIP, marks + i * n)
        self.marked_hits = <int32_t*>self.allocate((n + 1) * sizeof(int32_t))
        self.n_refined = <int64_t*>self.allocate(self.batch_size * sizeof(int64_t))
        return IndexedSearch.set_up(self)

    cdef int load(self, Py_ssize_t count) except -1 nogil:
        memset(self.n_refined, 0, count * sizeof(int64_t))
        return IndexedSearch.load(self, count)

    @cython.final
    cdef inline void begin_run(self, const Run* run) noexcept nogil:
        """Set the kernel's test for each query. Spare lanes get one that nothing passes."""
        cdef double per_unit = 1 / run.unit
        cdef Py_ssize_t lane
        for lane in range(LANES):
            self.hits[lane].count, run.codes.cutoff[lane] = 0, -FLT_MAX
        for lane in range(run.count):
            run.codes.cutoff[lane] = cutoff(
                self.batch[run.members[lane]].threshold * per_unit, run.codes.base[lane]
            )

    @cython.final
    cdef int end_run(self, const Run* run) except -1 nogil:
        """Each step is taken for all the queries before the next, which gives the candidates' rows
        time to arrive from memory."""
        cdef float seeded[LANES]
        cdef unsigned with_hits = 0, lanes, crowded = 0
        cdef Py_ssize_t lane, n_marked, before
        cdef Query* query
        for lane in range(run.count):
            query, seeded[lane] = &self.batch[run.members[lane]], NAN
            with_hits |= <unsigned>(self.hits[lane].count > 0) << lane
            if query.threshold == INFINITY and self.k < self.hits[lane].count * (STRIP // 8):
                seeded[lane] = self.seed(run, lane)
        lanes = with_hits
        while lanes:
            lane = lowest_bit(lanes)
            query, lanes = &self.batch[run.members[lane]], lanes & lanes - 1
            if not isnan(seeded[lane]):
                self.refine(query, self.k)
                query.refine_at = 2 * round_up(self.k, LANES)
                run.codes.cutoff[lane] = cutoff(query.threshold / run.unit, run.codes.base[lane])
            n_marked = self.mark(run, lane, seeded[lane], run.codes.cutoff[lane])
            if (
                self.n_refined[run.members[lane]] > MANY_REFINED + 4 * (self.k % NO_K)
                and 4 * n_marked > run.n_strips * STRIP
            ):
                crowded |= 1 << lane
            else:
                self.add_marked(run, lane)
        if crowded:
            self.refine_together(run, crowded)
        while with_hits:
            lane, before = lowest_bit(with_hits), self.exact_distances
            with_hits &= with_hits - 1
            self.refine_if_due(&self.batch[run.members[lane]])
            self.n_refined[run.members[lane]] += self.exact_distances - before
        return 0

    @cython.final
    cdef float seed(self, const Run* run, Py_ssize_t lane) except? -1 nogil:
        """Make candidates of a few more than K of the best hits, and return the value that they
        reach. Refining those first is a cheap way to a good threshold for a query that has none.
        A mask or a group may leave some of them out, and then we take more."""
        cdef const Query* query = &self.batch[run.members[lane]]
        cdef Py_ssize_t wanted = self.k + self.skips_itself
        cdef float above = NAN, up_to
        if self.mask or self.row_groups:
            wanted += wanted // 4 + 2
        while True:
            up_to = self.seed_cutoff(&self.hits[lane], wanted)
            up_to = above if above > up_to else up_to
            self.mark(run, lane, above, up_to)
            self.add_marked(run, lane)
            above, wanted = up_to, 4 * wanted
            if query.candidates.size >= self.k or wanted >= self.hits[lane].count * (STRIP // 8):
                return up_to

    @cython.final
    cdef float seed_cutoff(self, const Hits* hits, Py_ssize_t wanted) except? -1 nogil:
        """A value that at least so many of the hits reach. Deal the values into piles: if m piles
        have their least below some value, then so have at least m rows."""
        cdef Py_ssize_t pile, i
        cdef Py_ssize_t n_piles = round_up(wanted + wanted // 2, WORD_LANES)
        cdef PairList* piles = &self.piles
        cdef float minima[WORD_LANES]
        cdef f32v least
        piles.size = 0
        list_reserve(self, piles, n_piles)
        while piles.size < n_piles:
            least, i = f32_splat(FLT_MAX), piles.size
            while i < hits.count * STRIP:
                least = f32_min(least, f32_load(hits.values + i))
                i += n_piles
            f32_store(minima, least)
            for pile in range(WORD_LANES):
                piles.keys[piles.size + pile] = minima[pile]
                piles.rows[piles.size + pile] = piles.size + pile
            piles.size += WORD_LANES
        partial_sort(self, piles, 0, wanted - 1, wanted)
        return <float>piles.keys[wanted - 1]

    @cython.final
    cdef inline bint can_skip_later_ties(self, const Query* query) noexcept nogil:
        """Whether rows that could at best tie with the K-th neighbour can be dropped unrefined.

        Among integer rows, such as one-hot ones, thousands may tie, and no lower bound can part
        them. But a tie goes to the lower row number, so a row numbered above the K-th neighbour
        must be strictly nearer. If the K-th is at a reduced distance of 4, such a row needs 3 or
        less, and the filter can test for that.

        The K-th neighbour may instead be at 4.09, in a cell with fractions, and then a row at 4
        beats it. Hence the last check. Requires that the cell's reduced distances are integers.
        """
        cdef double rdist = floor(query.threshold)
        if results_last_row(&query.results) == NO_K or rdist > EXACT_RDIST:
            return False
        return self.metric.from_rdist(rdist) >= results_worst(&query.results)

    @cython.final
    cdef Py_ssize_t mark(
        self, const Run* run, Py_ssize_t lane, float above, float up_to
    ) noexcept nogil:
        """Mark and count the hits with values in a range, which is open if `above` is NaN."""
        cdef const Query* query = &self.batch[run.members[lane]]
        cdef Hits* hits = &self.hits[lane]
        cdef float strictly = up_to
        cdef int64_t last_row = NO_K
        cdef Py_ssize_t hit, n_marked = 0
        cdef uint64_t marks
        cdef f32v values, limit
        cdef int v
        if run.codes.is_integer_valued and self.can_skip_later_ties(query):
            strictly = cutoff((floor(query.threshold) - 1) / run.unit, run.codes.base[lane])
            strictly, last_row = min(strictly, up_to), results_last_row(&query.results)
        for hit in range(hits.count):
            limit, marks = f32_splat(up_to), 0
            # The rows of a strip ascend.
            if last_row != NO_K and run.rows[hits.strips[hit] * STRIP] > last_row:
                limit = f32_splat(strictly)
            for v in range(TILE_VECTORS):
                values = f32_load(hits.values + hit * STRIP + v * WORD_LANES)
                marks |= <uint64_t>(
                    f32_at_most(values, limit) & ~f32_at_most(values, f32_splat(above))
                ) << v * WORD_LANES
            hits.marks[hit], n_marked = marks, n_marked + count_bits(marks)
        return n_marked

    @cython.final
    cdef int add_marked(self, const Run* run, Py_ssize_t lane) except -1 nogil:
        """Make candidates of the marked rows. Marks are few and scattered, so the loops here are
        arranged to branch on them as seldom as possible."""
        cdef Query* query = &self.batch[run.members[lane]]
        cdef Hits* hits = &self.hits[lane]
        cdef double base = run.codes.base[lane], unit = run.unit
        cdef int32_t* marked_hits = self.marked_hits
        cdef Py_ssize_t hit, place, row, i = 0, n_hits = 0, n_marked = 0
        for hit in range(hits.count):
            marked_hits[n_hits] = hit
            n_hits += hits.marks[hit] != 0
            n_marked += count_bits(hits.marks[hit])
        list_reserve(self, &query.candidates, n_marked)
        while i < n_hits:
            hit = marked_hits[i]
            place = lowest_bit(hits.marks[hit])
            hits.marks[hit] &= hits.marks[hit] - 1
            i += hits.marks[hit] == 0
            row = run.rows[hits.strips[hit] * STRIP + place]
            if self.admits(query, row):
                list_append(
                    &query.candidates, (hits.values[hit * STRIP + place] + base) * unit, row
                )
                prefetch(self.rows.address(row, 0))
        return 0

    @cython.final
    cdef int refine_together(self, const Run* run, unsigned crowded) except -1 nogil:
        """Where rows nearly tie, the codes rule few of them out. It is then quicker to give all the
        marked rows their exact distances at once, gathering each panel once for all the queries."""
        cdef uint64_t marks[LANES]
        cdef Py_ssize_t next_hit[LANES]
        cdef double distances[LANES]
        cdef int64_t rows[LANES]
        cdef Py_ssize_t strip, first, lane, i
        cdef uint64_t wanted
        cdef Hits* hits
        cdef Query* query
        memset(next_hit, 0, sizeof(next_hit))
        for strip in range(run.n_strips):
            wanted = 0
            for lane in range(run.count):
                hits, i, marks[lane] = &self.hits[lane], next_hit[lane], 0
                if crowded >> lane & 1 and i < hits.count and hits.strips[i] == strip:
                    marks[lane], next_hit[lane] = hits.marks[i], i + 1
                wanted |= marks[lane]
            for first in range(0, STRIP, 8):
                if not wanted >> first & 255:
                    continue
                widen_integers(rows, run.rows + strip * STRIP + first, 0)
                load_prepared(
                    self.rows, self.metric, rows, highest_bit(wanted >> first & 255) + 1, self.panel
                )
                for lane in range(run.count):
                    if marks[lane] >> first & 255:
                        query = &self.batch[run.members[lane]]
                        f64_store(distances, self.distances_to_panel(query))
                        self.add_rows(query, 1, distances, rows, marks[lane] >> first & 255)
                        self.exact_distances += LANES
            self.spend(run.count * STRIP * self.metric.cycles)
        return 0

# From the hits of the scan's kernel to candidates, for eight queries and one *run* of consecutive
# strips. Rows whose values are within a query's cutoff are *marked*, and then become candidates.
#
# Two cases would make too many. A query that has no threshold yet passes every row, so it is first
# *seeded*: its best K or so rows are refined. And a query is *crowded* if the codes rule out few
# rows even under a good threshold. It then gets its exact distances by brute force.
#
# Where only a count or a list of rows is wanted, a row whose upper bound is within the radius is
# taken on trust. Only those whose two bounds straddle the radius are marked.
#
# Uses: primitives, matrix, norms, loading, pair_list, partial_sort, shortlist, result_set,
# row_filter, candidates, quantizers, cells, brute, guessing, scan_kernel.

cdef enum:
    EXACT_RDIST = 1 << 30  # sums of integers are exact far beyond this
    MANY_REFINED = 256  # a crowded query has refined this many rows, plus 4 for each neighbour
    MANY_TIED = 32  # if this many more than 4 K rows are marked at once, they may be ties
    SEEDS_PER_STRIP = STRIP // 8  # at most: seeding pays only if it picks a small share of the rows

cdef struct Run:
    # Eight queries, and the rows that they have been run against.
    const int32_t* rows
    const float* scales  # of those rows' codes
    Py_ssize_t n_strips
    double unit  # the reduced distance of one step
    QueryCodes* codes
    const int64_t* members  # the queries' places in the batch
    Py_ssize_t count


cdef class HitsSearch(GuessingSearch):
    cdef Hits hits[LANES]
    cdef Matrix point_matrix  # the batch's points
    cdef double* query_panel
    cdef int32_t* passing  # those of one query's hits that may hold marked rows
    cdef uint32_t* places  # of one query's marked rows, among the values of its hits
    cdef int64_t* n_refined  # for each query of the batch
    cdef double* inner  # for each too: the reduced distance up to which rows are trusted, or -1

    cdef int set_up(self) except -1:
        cdef Py_ssize_t i, n = self.tree.largest_leaf // STRIP + 1
        cdef int32_t* strips = <int32_t*>self.allocate(LANES * n * sizeof(int32_t))
        cdef float* values = <float*>self.allocate(LANES * n * STRIP * sizeof(float))
        cdef uint64_t* marks = <uint64_t*>self.allocate(LANES * n * sizeof(uint64_t))
        for i in range(LANES):
            self.hits[i] = Hits(0, strips + i * n, values + i * n * STRIP, marks + i * n)
        self.passing = <int32_t*>self.allocate((n + 1) * sizeof(int32_t))
        self.places = <uint32_t*>self.allocate((n + 1) * STRIP * sizeof(uint32_t))
        self.n_refined = <int64_t*>self.allocate(self.batch_size * sizeof(int64_t))
        self.inner = <double*>self.allocate(self.batch_size * sizeof(double))
        GuessingSearch.set_up(self)
        self.point_matrix = view_of_doubles(self.points, self.batch_size, self.metric.n_axes)
        return 0

    cdef int load(self, Py_ssize_t count) except -1 nogil:
        cdef bint trusts = not has_distances(self.form) and self.metric.quantizer == L2_CODES
        cdef Py_ssize_t i
        GuessingSearch.load(self, count)
        for i in range(count):
            self.n_refined[i], self.inner[i] = 0, -1
            if trusts and self.shells.count == 1:
                self.inner[i] = surely_within(
                    self.metric, results_worst(&self.batch[i].results), self.margins.gain,
                    self.batch[i].slack,
                )
        return 0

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
        cdef Py_ssize_t lane, n_marked, n_tried, before
        cdef bint is_many
        cdef Query* query
        for lane in range(run.count):
            query, seeded[lane] = &self.batch[run.members[lane]], NAN
            with_hits |= <unsigned>(self.hits[lane].count > 0) << lane
            if query.threshold == INFINITY and self.k < self.hits[lane].count * SEEDS_PER_STRIP:
                seeded[lane] = self.seed(run, lane)
        lanes = with_hits
        while lanes:
            lane = lowest_bit(lanes)
            query, lanes = &self.batch[run.members[lane]], lanes & lanes - 1
            if not isnan(seeded[lane]):
                if not self.guess(query):
                    self.refine(query, self.k)
                    query.refine_at = 2 * round_up(self.k, LANES)
                run.codes.cutoff[lane] = cutoff(query.threshold / run.unit, run.codes.base[lane])
            n_marked = self.mark(run, lane, seeded[lane], run.codes.cutoff[lane])
            # Many marks can also come from a poor threshold, which refining a few would mend. That
            # is not so if it was seeded from these very rows, or if many have been refined already.
            n_tried = self.n_refined[run.members[lane]] if isnan(seeded[lane]) else n_marked
            is_many = 4 * n_marked > (run.n_strips + 2) * STRIP and not self.may_tie(run, n_marked)
            if is_many and n_tried > MANY_REFINED + 4 * results_expected(&query.results):
                crowded, self.n_refined[run.members[lane]] = crowded | 1 << lane, n_tried
            elif n_marked:
                self.add_marked(run, lane, n_marked)
        if crowded:
            self.refine_together(run, crowded)
        while with_hits:
            lane, before = lowest_bit(with_hits), self.exact_distances
            with_hits &= with_hits - 1
            self.settle_if_due(&self.batch[run.members[lane]])
            self.n_refined[run.members[lane]] += self.exact_distances - before
        return 0

    @cython.final
    cdef float seed(self, const Run* run, Py_ssize_t lane) except? -1 nogil:
        """Make candidates of a few more than K of the best rows, and return their greatest
        value. Refining those first is a cheap way to a good threshold for a query that has none.
        The row filter may leave some of them out, and then we take more."""
        cdef const Query* query = &self.batch[run.members[lane]]
        cdef Py_ssize_t enough = max(self.k, self.guess_rank)
        cdef Py_ssize_t wanted = enough + leaves_out_own(&query.allowed)
        cdef float above = NAN, up_to
        if leaves_out_others(&query.allowed):
            wanted += wanted // 4 + 2
        while True:
            up_to = self.seed_cutoff(&self.hits[lane], wanted)
            up_to = above if above > up_to else up_to
            self.add_marked(run, lane, self.mark(run, lane, above, up_to))
            above, wanted = up_to, 4 * wanted
            if query.candidates.size >= enough or query.threshold < INFINITY:
                return up_to
            if wanted >= self.hits[lane].count * SEEDS_PER_STRIP:
                return up_to

    @cython.final
    cdef float seed_cutoff(self, const Hits* hits, Py_ssize_t wanted) except? -1 nogil:
        """A value that at least `wanted` rows are within. Deal the values into piles: if m piles
        have their least below some value, then so have at least m rows."""
        cdef Py_ssize_t pile, i
        cdef Py_ssize_t n_piles = round_up(wanted + wanted // 2, WORD_LANES)
        cdef PairList* piles = &self.scratch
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
    cdef inline bint can_skip_later_ties(self, const Run* run, const Query* query) noexcept nogil:
        """Whether rows that could at best tie with the K-th neighbour can be dropped unrefined.

        Among integer rows, such as one-hot ones, thousands may tie, and no lower bound can part
        them. But a tie goes to the lower row number, so a row numbered above the K-th neighbour
        must be strictly nearer. If the K-th is at a reduced distance of 4, such a row needs 3 or
        less, and the filter can test for that.

        The K-th neighbour may instead be at 4.09, in a cell with fractions, and then a row at 4
        beats it. Hence the last check.
        """
        cdef double rdist = floor(query.threshold)
        if not run.codes.is_integer_valued or results_last_row(&query.results) == NO_K:
            return False
        return rdist <= EXACT_RDIST and (
            self.metric.from_rdist(rdist) >= results_worst(&query.results)
        )

    @cython.final
    cdef Py_ssize_t mark(
        self, const Run* run, Py_ssize_t lane, float above, float up_to
    ) except -1 nogil:
        """Mark and count the rows with values in (above, up_to]. NaN is no lower limit."""
        cdef const Query* query = &self.batch[run.members[lane]]
        cdef Hits hits = self.hits[lane]  # Copies can stay in registers.
        cdef int32_t* passing = self.passing
        cdef uint32_t* places = self.places
        cdef float strictly = up_to
        cdef int64_t last_row = NO_K
        cdef Py_ssize_t i, hit, n_hits = 0, n_marked = 0
        cdef const float* values
        cdef f32v least, limit
        cdef float sure = self.sure_cutoff(run, lane)
        cdef uint64_t marks
        cdef unsigned lanes
        cdef int v
        if self.can_skip_later_ties(run, query):
            strictly = cutoff((floor(query.threshold) - 1) / run.unit, run.codes.base[lane])
            strictly, last_row = min(strictly, up_to), results_last_row(&query.results)
        for hit in range(hits.count):  # without a threshold, every strip was a hit
            values = hits.values + hit * STRIP
            least = f32_load(values)
            for v in range(1, TILE_VECTORS):
                least = f32_min(least, f32_load(values + v * WORD_LANES))
            passing[n_hits], hits.marks[hit] = hit, 0
            n_hits += f32_at_most(least, f32_splat(up_to)) != 0
        for i in range(n_hits):
            hit, limit, marks = passing[i], f32_splat(up_to), 0
            # The rows of a strip ascend.
            if last_row != NO_K and run.rows[hits.strips[hit] * STRIP] > last_row:
                limit = f32_splat(strictly)
            for v in range(TILE_VECTORS):
                values = hits.values + hit * STRIP + v * WORD_LANES
                lanes = f32_at_most(f32_load(values), limit)
                lanes &= ~f32_at_most(f32_load(values), f32_splat(above))
                marks |= <uint64_t>lanes << v * WORD_LANES
            if sure > -FLT_MAX:
                marks &= ~self.take_on_trust(run, lane, hit, sure)
            hits.marks[hit] = marks
        # These stores go to places that depend on the marks, so they would hold up the loads above.
        for i in range(n_hits):
            hit = passing[i]
            marks = hits.marks[hit]
            for v in range(TILE_VECTORS):
                lanes = marks >> v * WORD_LANES & first_bits(WORD_LANES)
                numbers = i32_add(i32_load(PLACE_NUMBERS + v * WORD_LANES), i32_splat(hit * STRIP))
                i32_store_marked(places + n_marked, numbers, lanes)
                n_marked += count_bits(lanes)
        return n_marked

    @cython.final
    cdef inline float sure_cutoff(self, const Run* run, Py_ssize_t lane) noexcept nogil:
        """A row is within the radius if its value + scale * spread is at most this: see
        quantizers.pxi. It is `cutoff`, rounded the other way."""
        cdef double inner = self.inner[run.members[lane]], margin = 8 * FLOAT_MARGIN
        if inner < 0:
            return -FLT_MAX
        inner = min(inner / run.unit, 1e300)  # a greater `base` may have been clamped
        return -cutoff(run.codes.base[lane] * (1 + margin), inner * (1 - margin))

    @cython.final
    cdef inline int64_t take_on_trust(
        self, const Run* run, Py_ssize_t lane, Py_ssize_t hit, float sure
    ) except -1 nogil:
        """Count or list the hit's rows that are surely within the radius, and return them."""
        cdef Query* query = &self.batch[run.members[lane]]
        cdef Py_ssize_t v, first = self.hits[lane].strips[hit] * STRIP
        cdef f32v values, scales, spread = f32_splat(<float>run.codes.spread[lane])
        cdef uint64_t trusted = 0, lanes
        for v in range(TILE_VECTORS):
            values = f32_load(self.hits[lane].values + hit * STRIP + v * WORD_LANES)
            scales = f32_load(run.scales + first + v * WORD_LANES)
            lanes = f32_at_most(f32_mul_add(scales, spread, values), f32_splat(sure))
            lanes &= ~f32_at_most(values, f32_splat(-FLT_MAX))  # these rows are too far to code
            trusted |= lanes << v * WORD_LANES
        lanes = admitted_in_leaf(&query.allowed, STRIP, run.rows + first, trusted)
        results_add_marked(self, &query.results, 0, STRIP // LANES, run.rows + first, lanes)
        return trusted

    @cython.final
    cdef int add_marked(self, const Run* run, Py_ssize_t lane, Py_ssize_t count) except -1 nogil:
        """Make candidates of the rows that have just been marked."""
        cdef Query* query = &self.batch[run.members[lane]]
        cdef const Hits* hits = &self.hits[lane]
        cdef double base = run.codes.base[lane], unit = run.unit
        cdef Py_ssize_t i, row, first
        cdef uint32_t place
        list_reserve(self, &query.candidates, count)
        cdef PairList candidates = query.candidates  # a copy can stay in registers
        for i in range(count):
            place = self.places[i]
            row = run.rows[hits.strips[place // STRIP] * STRIP + place % STRIP]
            if admits(&query.allowed, row):
                list_append(&candidates, (hits.values[place] + base) * unit, row)
                if not self.guess_rank:
                    prefetch(self.rows.address(row, 0))
        first, query.candidates.size = query.candidates.size, candidates.size
        return self.break_ties(run, query, first) if self.may_tie(run, count) else 0

    @cython.final
    cdef inline bint may_tie(self, const Run* run, Py_ssize_t n_marked) noexcept nogil:
        """Whether so many marks may be ties, of which only the first K are wanted."""
        return run.codes.is_integer_valued and not (self.keep_ties or self.guess_rank) and (
            n_marked > 4 * <int64_t>self.k + MANY_TIED
        )

    @cython.final
    cdef int break_ties(self, const Run* run, Query* query, Py_ssize_t first) except -1 nogil:
        """The candidates from `first` on are at integer reduced distances, so their bounds can be
        rounded up. Tied rows then sort by number, and refining the first K rules out the others."""
        cdef PairList* pairs = &query.candidates
        cdef Py_ssize_t i
        for i in range(first, pairs.size):  # A bound may have rounded to just above an integer.
            pairs.keys[i] = ceil(pairs.keys[i] * (1 - 2.0**-40))
        cdef Py_ssize_t size = pairs.size, end = min(first + round_up(self.k, LANES), size)
        partial_sort(self, pairs, first, end - 1, end)
        self.measure(query, pairs.rows + first, end - first, 0)
        self.tighten(query)
        cdef int64_t last_row = results_last_row(&query.results)
        cdef bint skips = self.can_skip_later_ties(run, query)
        pairs.size = first
        for i in range(end, size):  # A row after the K-th must be nearer by at least 1.
            if pairs.keys[i] + <int>(skips and pairs.rows[i] > last_row) <= query.threshold:
                list_append(pairs, pairs.keys[i], pairs.rows[i])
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
        cdef bint has_estimate = self.metric.sums_squares
        cdef uint64_t wanted, near
        cdef Hits* hits
        cdef Query* query
        memset(next_hit, 0, sizeof(next_hit))
        self.point_matrix.gather(run.members, run.count, self.query_panel)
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
                near = self.queries_near(run) if has_estimate else 255
                for lane in range(run.count):
                    if near >> lane & 1 and marks[lane] >> first & 255:
                        query = &self.batch[run.members[lane]]
                        f64_store(distances, self.distances_to_panel(query))
                        self.add_rows(query, 1, distances, rows, marks[lane] >> first & 255)
                        self.exact_distances += LANES
            self.spend(run.count * STRIP * self.metric.cycles)
        return 0

    @cython.final
    cdef inline uint64_t queries_near(self, const Run* run) noexcept nogil:
        cdef double thresholds[LANES]
        cdef uint64_t near = 0
        cdef int i
        for i in range(LANES):
            thresholds[i] = self.batch[run.members[min(i, run.count - 1)]].threshold
        for i in range(LANES // TILE_QUERIES):
            near |= queries_near_panel(
                TILE_QUERIES, self.panel, self.metric.n_columns,
                self.query_panel + i * TILE_QUERIES, LANES, thresholds + i * TILE_QUERIES, 0, 0,
            ) << i * TILE_QUERIES
        return near

# The quantised scan, for many columns, where boxes alone rule out little. A batch of queries walks
# the tree of cells together. In each cell, the queries that its box does not rule out are quantised
# and run through the kernel, and the rows that pass become their candidates.
#
# Uses: primitives, matrix, partial_sort, result_set, candidates, quantizers, cells, indexed,
# scan_kernel.

cdef enum:
    SCAN_BATCH = 512  # queries that share each trip to memory for a cell's codes
    SCAN_BATCH_VALUES = 1 << 18  # fewer, if their points would exceed this
    SCAN_ANSWERS = 1 << 15  # or if their candidates would crowd the codes out of the cache
    RUN_BYTES = 1 << 19  # of codes that every query scans before any moves on: they stay in L2
    RUN_ROWS = 4096
    EXACT_RDIST = 1 << 30  # sums of integers are exact far beyond this


@cython.final
cdef class ScanSearch(IndexedSearch):
    cdef CellTree cells
    cdef Matrix point_matrix
    cdef Py_ssize_t run_strips
    cdef double* query_panel
    cdef QueryCodes* codes  # one for each eight queries
    cdef Hits hits[LANES]
    cdef PairList piles
    cdef int64_t* members  # for each depth, a list of queries by their places in the batch
    cdef double* bounds  # for each depth, eight for each query on its list

    def __init__(self, CellTree tree, Matrix queries, homes, subtree_groups):
        super().__init__(tree, queries, homes, subtree_groups)
        self.cells, self.batch_answers = tree, SCAN_ANSWERS
        self.batch_size = min(max(SCAN_BATCH_VALUES // self.metric.n_axes, LANES), SCAN_BATCH)
        self.run_strips = max(min(RUN_BYTES // (4 * tree.n_words), RUN_ROWS) // STRIP, 1)

    def __dealloc__(self):
        free(self.piles.block)

    cdef int set_up(self) except -1:
        cdef Py_ssize_t i, n_panels = round_up(self.batch_size, LANES) // LANES
        cdef Py_ssize_t n_words = self.cells.n_words * LANES, n_values = self.run_strips * STRIP
        cdef Py_ssize_t n_members = (self.cells.depth + 1) * self.batch_size
        cdef uint32_t* words = <uint32_t*>self.allocate(n_panels * n_words * sizeof(uint32_t))
        cdef float* values = <float*>self.allocate(LANES * n_values * sizeof(float))
        cdef int32_t* strips = <int32_t*>self.allocate(LANES * self.run_strips * sizeof(int32_t))
        IndexedSearch.set_up(self)
        self.point_matrix = view_of_doubles(self.points, self.batch_size, self.metric.n_axes)
        self.query_panel = self.cells.allocate_padded_panels(self, 1)
        self.codes = <QueryCodes*>self.allocate(n_panels * sizeof(QueryCodes))
        for i in range(n_panels):
            self.codes[i].words = words + i * n_words
        for i in range(LANES):
            self.hits[i] = Hits(0, strips + i * self.run_strips, values + i * n_values)
        self.members = <int64_t*>self.allocate(n_members * sizeof(int64_t))
        self.bounds = self.allocate_panel(n_members)
        return 0

    cdef int explore(self, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t i, first = 0, n_members = 0
        for i in range(count):
            self.members[n_members] = i
            if self.batch[i].threshold >= 0 and not self.skips(&self.batch[i], self.homes[i]):
                n_members += 1
        for i in range(1, n_members + 1):  # neighbours in the batch mostly share a home
            if i == n_members or self.homes[self.members[i]] != self.homes[self.members[first]]:
                self.enter(self.homes[self.members[first]], self.members + first, i - first, 0)
                first = i
        for i in range(count):
            self.members[i] = i
        return self.visit(0, self.members, count, 0)

    cdef int visit(
        self, Py_ssize_t node, const int64_t* members, Py_ssize_t count, Py_ssize_t depth
    ) except -1 nogil:
        """Take to each child, the nearest on the whole first, the queries that it may matter to."""
        cdef double* bounds = self.bounds + depth * self.batch_size * LANES
        cdef int64_t* chosen = self.members + (depth + 1) * self.batch_size
        cdef uint64_t lanes = first_bits(self.tree.nodes[node].n_children)
        cdef Py_ssize_t i, n_chosen, slot
        cdef f64v total = f64_splat(0), bound
        cdef double totals[LANES]
        cdef Query* query
        cdef int lane
        for i in range(count):
            bound = self.tree.bounds(node, self.batch[members[i]].point)
            f64_store(bounds + i * LANES, bound)
            total = f64_add(total, bound)
        f64_store(totals, total)
        self.nodes_visited += count
        self.spend(2 * count * self.metric.n_axes)
        while lanes:
            lane = least_lane(totals, lanes)
            lanes ^= 1 << lane
            n_chosen, slot = 0, node * LANES + lane
            for i in range(count):
                chosen[n_chosen] = members[i]
                query = &self.batch[members[i]]
                n_chosen += (
                    (bounds[i * LANES + lane] <= query.threshold)
                    & (self.homes[members[i]] != slot)
                    & (not self.skips(query, slot))
                )
            if n_chosen:
                self.enter(slot, chosen, n_chosen, depth + 1)
        return 0

    cdef int enter(
        self, Py_ssize_t slot, const int64_t* members, Py_ssize_t count, Py_ssize_t depth
    ) except -1 nogil:
        cdef Node* node = &self.tree.nodes[slot // LANES]
        cdef Py_ssize_t i, lane = slot % LANES
        cdef const int32_t* rows = self.tree.order + node.start[lane]
        if node.kind[lane] == BRANCH:
            return self.visit(node.link[lane], members, count, depth)
        if node.kind[lane] == LEAF:
            return self.scan_cell(node.link[lane], rows, node.count[lane], members, count)
        for i in range(count):
            self.add_tied(&self.batch[members[i]], rows, node.count[lane])
        return 0

    cdef int scan_cell(
        self, Py_ssize_t number, const int32_t* rows, Py_ssize_t n_rows, const int64_t* members,
        Py_ssize_t count,
    ) except -1 nogil:
        cdef Cell* cell = &self.cells.cells[number]
        cdef Py_ssize_t first, row, done = 0
        cdef double unit = cell.step * cell.step if self.metric.norm == L2 else cell.step
        cdef Strips strips
        for first in range(0, count, 8):
            self.quantize_queries(
                number, members + first, count - first, &self.codes[first // LANES]
            )
        self.rows_filtered += count * n_rows
        strips.n_words = self.cells.n_words
        while done < n_rows:
            row = cell.first_row + done
            strips.words = &self.cells.words[row * strips.n_words]
            strips.offsets, strips.scales = &self.cells.offsets[row], &self.cells.scales[row]
            strips.count = min(round_up(n_rows - done, STRIP) // STRIP, self.run_strips)
            for first in range(0, count, 8):
                self.scan_run(
                    &strips, rows + done, unit, &self.codes[first // LANES], members + first,
                    min(count - first, LANES),
                )
            done += strips.count * STRIP
        return 0

    cdef void quantize_queries(
        self, Py_ssize_t number, const int64_t* members, Py_ssize_t count, QueryCodes* codes
    ) noexcept nogil:
        cdef Cell* cell = &self.cells.cells[number]
        cdef double* panel = self.query_panel
        cdef f64v to_box = f64_splat(0), outside, inside
        cdef Py_ssize_t axis
        cdef QuantizedPanel quantized
        self.point_matrix.gather(members, count, panel)
        codes.is_integer_valued = self.metric.counts_columns or (
            self.metric.keeps_integers
            and cell.is_integer_valued
            and are_integers(panel, self.metric.n_axes)
        )
        if self.cells.quantizer == L1_CODES:
            for axis in range(self.metric.n_axes):
                outside = f64_load(panel + axis * LANES)
                inside = f64_clamp(
                    outside, self.cells.lows[number, axis], self.cells.highs[number, axis]
                )
                to_box = accumulate(L1, to_box, f64_sub(outside, inside))
                f64_store(panel + axis * LANES, inside)
            to_box = f64_min(f64_div(to_box, f64_splat(cell.step)), f64_splat(DBL_MAX))
        self.cells.quantize(number, panel, True, codes.words, &quantized)
        set_query_terms(self.cells.quantizer, &quantized, cell, self.metric.n_axes, to_box, codes)

    cdef int scan_run(
        self, const Strips* strips, const int32_t* rows, double unit, QueryCodes* codes,
        const int64_t* members, Py_ssize_t count,
    ) except -1 nogil:
        """Each step is taken for all eight queries before the next, which gives the rows that
        become candidates time to arrive from memory."""
        cdef Py_ssize_t lane
        cdef Query* query
        cdef Hits* hits
        cdef float seeded[LANES]
        cdef double per_unit = 1 / unit
        cdef Strips later
        if self.later_rows_only:
            later, strips = strips[0], &later
            rows += self.skip_earlier_strips(&later, rows, members, count)
        for lane in range(LANES):
            self.hits[lane].count, codes.cutoff[lane], seeded[lane] = 0, -FLT_MAX, NAN
            if lane < count:
                query = &self.batch[members[lane]]
                codes.cutoff[lane] = cutoff(query.threshold * per_unit, codes.base[lane])
        scan_strips(self.cells.quantizer, count, strips, codes, self.hits)
        for lane in range(count):
            query, hits = &self.batch[members[lane]], &self.hits[lane]
            if query.threshold == INFINITY and self.k < hits.count * (STRIP // 8):
                seeded[lane] = self.seed_cutoff(query, hits)
                self.add_hits(query, hits, rows, unit, codes, lane, NAN, seeded[lane])
        for lane in range(count):
            query, hits = &self.batch[members[lane]], &self.hits[lane]
            if not isnan(seeded[lane]):
                self.refine(query, self.k)
                query.refine_at = 2 * round_up(self.k, LANES)
                codes.cutoff[lane] = cutoff(query.threshold * per_unit, codes.base[lane])
            if hits.count:
                self.add_hits(
                    query, hits, rows, unit, codes, lane, seeded[lane], codes.cutoff[lane]
                )
        for lane in range(count):
            self.refine_if_due(&self.batch[members[lane]])
        return self.spend(count * strips.count * (strips.n_words + 4) * TILE_VECTORS)

    cdef Py_ssize_t skip_earlier_strips(
        self, Strips* strips, const int32_t* rows, const int64_t* members, Py_ssize_t count
    ) noexcept nogil:
        """Drop the strips whose rows come before all these queries, and return how many rows that
        is. A cell's rows ascend, and so do the queries of one home, so half go on average."""
        cdef Py_ssize_t i, n_rows = 0, lowest = NO_K
        for i in range(count):
            lowest = min(lowest, self.batch[members[i]].lowest_row)
        while strips.count > 1 and rows[n_rows + STRIP - 1] < lowest:
            n_rows, strips.count = n_rows + STRIP, strips.count - 1
        strips.words += n_rows * strips.n_words
        strips.offsets += n_rows
        strips.scales += n_rows
        self.rows_filtered -= count * n_rows
        return n_rows

    cdef float seed_cutoff(self, Query* query, const Hits* hits) except? -1 nogil:
        """A value that a few more than k of the hits reach: nominating only those first gives a
        query with no limit a good one cheaply. Deal the values into piles; if m piles have their
        least below some value, so do at least m rows."""
        cdef Py_ssize_t wanted = self.k + self.skips_itself, pile, i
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

    cdef int add_hits(
        self, Query* query, const Hits* hits, const int32_t* rows, double unit,
        const QueryCodes* codes, Py_ssize_t which, float above, float up_to,
    ) except -1 nogil:
        """Make candidates of the hits with values in a range, which is open if `above` is NaN."""
        cdef double base = codes.base[which]
        cdef float strictly = up_to
        cdef int64_t last_row = 0
        cdef Py_ssize_t hit, row
        cdef const float* values
        cdef uint64_t lanes
        cdef f32v vector
        cdef int v, lane
        if codes.is_integer_valued and self.can_skip_later_ties(query):
            strictly = min(cutoff((floor(query.threshold) - 1) / unit, base), up_to)
            last_row = results_last_row(&query.results)
        for hit in range(hits.count):
            values, lanes = hits.values + hit * STRIP, 0
            if strictly < up_to and rows[hits.strips[hit] * STRIP] > last_row:  # rows ascend
                up_to = strictly
            for v in range(TILE_VECTORS):
                vector = f32_load(values + v * WORD_LANES)
                lanes |= <uint64_t>(
                    f32_at_most(vector, f32_splat(up_to)) & ~f32_at_most(vector, f32_splat(above))
                ) << v * WORD_LANES
            if lanes:
                list_reserve(self, &query.candidates, count_bits(lanes))
            while lanes:
                lane = lowest_bit(lanes)
                lanes &= lanes - 1
                row = rows[hits.strips[hit] * STRIP + lane]
                if self.admits(query, row):
                    list_append(&query.candidates, (values[lane] + base) * unit, row)
                    prefetch(self.rows.address(row, 0))
        return 0


cdef inline float cutoff(double limit, double base) noexcept nogil:
    """limit - base as a float, rounded up, and finite so that padding fails the test."""
    cdef double room = limit - base
    room = room + FLOAT_MARGIN * fabs(room) + 1e-37
    return <float>max(min(room, <double>FLT_MAX), -<double>FLT_MAX)

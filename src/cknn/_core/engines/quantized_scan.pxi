# The quantised scan, for many columns, where boxes alone rule out little. A batch of queries walks
# the tree of cells together. In each cell, the queries that its box does not rule out are quantised
# and run through the kernel, and the rows that pass become their candidates.
#
# Uses: primitives, matrix, base, result_set, row_filter, partition, quantizers, cells,
# scan_kernel, hits.

cdef enum:
    SCAN_BATCH_VALUES = 1 << 19  # a batch is cut short if its points would exceed this
    SCAN_ANSWERS = 1 << 15  # or if its candidates would crowd the codes out of the cache
    RUN_BYTES = 1 << 19  # of codes that every query scans before any moves on: they stay cached
    RUN_ROWS = 4096


cdef class ScanSearch(HitsSearch):
    cdef Cells cells
    cdef Py_ssize_t run_strips
    cdef QueryCodes* codes  # one for each eight queries
    cdef int64_t* members  # for each depth, a list of queries by their places in the batch
    cdef double* bounds  # for each depth, eight for each query on its list
    # The queries as the tree's boxes see them. In the two-stage scan those are projections, and
    # `box_threshold` converts a threshold for them. Otherwise the gain is 1 and the slacks are 0.
    cdef double* box_points
    cdef double* box_slacks
    cdef double box_gain

    def __init__(self, CellTree tree):
        super().__init__(tree)
        self.cells = tree.cells if tree.full_cells is None else tree.full_cells
        self.rows, self.metric = self.cells.rows, self.cells.metric
        self.margins = margins_for(self.metric, FLOAT64)
        # Long rows repay larger batches, whose queries share the reading of their neighbours.
        cdef Py_ssize_t factor = min(max(self.metric.n_columns * self.rows.item_size // 256, 1), 4)
        self.batch_answers, self.batch_bytes = factor * SCAN_ANSWERS, factor * BATCH_BYTES
        self.largest_batch = min(
            max(SCAN_BATCH_VALUES // self.metric.n_axes, LANES), SCAN_BATCH // 2
        )
        self.run_strips = max(min(RUN_BYTES // (4 * self.cells.n_words), RUN_ROWS) // STRIP, 1)

    cdef int set_up(self) except -1:
        cdef Py_ssize_t n_members = (self.tree.depth + 1) * self.batch_size
        HitsSearch.set_up(self)
        self.query_panel = self.cells.allocate_padded_panels(self, 1)
        self.codes = self.cells.allocate_query_codes(self, self.batch_size)
        self.members = <int64_t*>self.allocate(n_members * sizeof(int64_t))
        self.bounds = self.allocate_panel(n_members)
        self.box_points, self.box_gain = self.points, 1
        self.box_slacks = <double*>self.allocate(self.batch_size * sizeof(double))
        memset(self.box_slacks, 0, self.batch_size * sizeof(double))
        return 0

    @cython.final
    cdef inline double box_threshold(self, Py_ssize_t place) noexcept nogil:
        cdef double threshold = self.batch[place].threshold
        return threshold * self.box_gain + self.box_slacks[place] if threshold >= 0 else -1

    cdef int walk(self, Py_ssize_t count) except -1 nogil:
        """Each query's home cell first, and then the rest of the tree from its root."""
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
        return 0 if self.tree.is_one_leaf() else self.visit(0, self.members, count, 0)

    @cython.final
    cdef int visit(
        self, Py_ssize_t node, const int64_t* members, Py_ssize_t count, Py_ssize_t depth
    ) except -1 nogil:
        """Take to each child the queries that it may matter to. The child whose bounds have the
        least sum goes first."""
        cdef double* bounds = self.bounds + depth * self.batch_size * LANES
        cdef int64_t* chosen = self.members + (depth + 1) * self.batch_size
        cdef Py_ssize_t i, n_chosen, slot, n_axes = self.tree.metric.n_axes
        cdef f64v total = f64_splat(0), bound
        cdef double totals[LANES]
        cdef uint64_t lanes = 0
        cdef int lane
        for i in range(count):
            bound = self.tree.bounds(node, self.box_points + members[i] * n_axes)
            lanes |= f64_at_most(bound, f64_splat(self.box_threshold(members[i])))
            f64_store(bounds + i * LANES, bound)
            total = f64_add(total, bound)
        f64_store(totals, total)
        lanes &= first_bits(self.tree.nodes[node].n_children)
        self.nodes_visited += count
        self.spend(2 * count * n_axes)
        while lanes:
            lane = least_lane(totals, lanes)
            lanes ^= 1 << lane
            n_chosen, slot = 0, node * LANES + lane
            for i in range(count):
                chosen[n_chosen] = members[i]
                n_chosen += (
                    (bounds[i * LANES + lane] <= self.box_threshold(members[i]))
                    & (self.homes[members[i]] != slot)
                    & (not self.skips(&self.batch[members[i]], slot))
                )
            if n_chosen:
                self.enter(slot, chosen, n_chosen, depth + 1)
        return 0

    @cython.final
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
        cdef Py_ssize_t first, start, end, done = 0, n_strips = round_up(n_rows, STRIP) // STRIP
        cdef Strips strips
        cdef Run run
        self.quantize_queries(number, members, count)
        while done < n_strips:
            end = min(done + self.run_strips, n_strips)
            for first in range(0, count, 8):
                run.members, run.count = members + first, min(count - first, LANES)
                start = self.first_wanted_strip(&run, rows, done, end)
                strips = self.cells.strips(number, start, end - start)
                run.rows, run.scales = rows + start * STRIP, strips.scales
                run.n_strips = strips.count
                run.codes, run.unit = &self.codes[first // LANES], self.cells.unit(number)
                self.begin_run(&run)
                scan_strips(self.metric.quantizer, run.count, &strips, run.codes, self.hits)
                self.end_run(&run)
                self.rows_filtered += run.count * (min(end * STRIP, n_rows) - start * STRIP)
                self.spend(run.count * strips.count * (strips.n_words + 4) * TILE_VECTORS)
            done = end
        return 0

    @cython.final
    cdef inline Py_ssize_t first_wanted_strip(
        self, const Run* run, const int32_t* rows, Py_ssize_t start, Py_ssize_t end
    ) noexcept nogil:
        """In a search for pairs, pass over the strips whose rows come before all these queries.
        Each strip ascends. Where the whole cell does, as its own queries do, that skips half."""
        cdef Py_ssize_t i, lowest = NO_K
        for i in range(run.count):
            lowest = min(lowest, lowest_admitted(&self.batch[run.members[i]].allowed))
        while lowest and start + 1 < end and rows[(start + 1) * STRIP - 1] < lowest:
            start += 1
        return start

    @cython.final
    cdef void quantize_queries(
        self, Py_ssize_t number, const int64_t* members, Py_ssize_t count
    ) noexcept nogil:
        cdef int64_t numbers[LANES]
        cdef Py_ssize_t first, lane
        for first in range(0, count, 8):
            if self.metric.needs_embedding or not 0 < self.queries.column_stride < 4:
                self.point_matrix.gather(members + first, count - first, self.query_panel)
            else:  # the queries are their own points, and take less of the cache
                for lane in range(min(count - first, LANES)):
                    numbers[lane] = self.batch[members[first + lane]].number
                self.queries.gather(numbers, count - first, self.query_panel)
            self.cells.quantize_queries(number, self.query_panel, &self.codes[first // LANES])

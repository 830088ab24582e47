# The scan in two stages, for wide rows that vary mostly along a few principal axes.
#
# The tree is built on the rows' projections, and each cell has codes for those as well as for the
# full points. The short codes are scanned first. They only say which strips a query still needs,
# and since a strip holds rows that lie close together, those are few. Then each strip's full codes
# are read once, for all the queries that need it.
#
# Uses: primitives, matrix, row_filter, quantizers, cells, projection, scan_kernel, hits,
# quantized_scan.

cdef enum:
    LONGEST_PAUSE = 16  # in cells


@cython.final
cdef class ProjectedSearch(ScanSearch):
    cdef Projection projection
    cdef Cells short_cells
    cdef const float[:, ::1] projected_queries
    cdef Matrix projected_matrix
    cdef double* short_panel
    cdef QueryCodes* short_codes
    cdef uint8_t* needed_by  # for each strip of the cell, a bit for each of its queries
    cdef int64_t* survivors  # those queries that need any strip, by their places in the batch
    cdef int32_t* survivor_places  # for each of the cell's queries
    cdef uint32_t* own_words  # each survivor's full codes, not interleaved
    # Where the first stage rules out little, as for queries unlike the rows, it is skipped for a
    # number of cells that doubles each time.
    cdef Py_ssize_t pause_left, next_pause

    def __init__(self, CellTree tree, projection):
        super().__init__(tree)
        self.short_cells, self.projection = tree.cells, projection
        self.largest_batch = min(2 * self.largest_batch, SCAN_BATCH)  # few share each strip

    cdef int take_queries(self, queries, Py_ssize_t first, Py_ssize_t last) except -1:
        """They are those of any indexed search, and their projections."""
        located, self.projected_queries = queries or (None, None)
        self.pause_left = self.next_pause = 0
        return ScanSearch.take_queries(self, located, first, last)

    cdef int set_up(self) except -1:
        cdef Py_ssize_t size = self.batch_size, n_axes = self.projection.n_axes
        cdef Py_ssize_t n_words = size * query_words(self.cells.n_words)
        cdef Py_ssize_t flag_bytes = (self.tree.largest_leaf // STRIP + 1) * FLAG_BYTES
        ScanSearch.set_up(self)
        self.box_points = <double*>self.allocate(size * n_axes * sizeof(double))
        self.box_gain = self.projection.gain()
        self.projected_matrix = view_of_doubles(self.box_points, size, n_axes)
        self.short_panel = self.short_cells.allocate_padded_panels(self, 1)
        self.short_codes = self.short_cells.allocate_query_codes(self, LANES)
        self.needed_by = <uint8_t*>self.allocate(flag_bytes)
        self.survivor_places = <int32_t*>self.allocate(size * sizeof(int32_t))
        self.survivors = <int64_t*>self.allocate(size * sizeof(int64_t))
        self.own_words = <uint32_t*>self.allocate(n_words * sizeof(uint32_t))
        return 0

    cdef int load(self, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t i, axis, n_axes = self.projection.n_axes
        cdef double* point
        for i in range(count):
            point = self.box_points + i * n_axes
            for axis in range(n_axes):
                point[axis] = self.projected_queries[self.batch[i].number, axis]
            self.box_slacks[i] = self.projection.slack(point)
        return ScanSearch.load(self, count)

    cdef int scan_cell(
        self, Py_ssize_t number, const int32_t* rows, Py_ssize_t n_rows, const int64_t* members,
        Py_ssize_t count,
    ) except -1 nogil:
        cdef Py_ssize_t i, n_needed, n_survivors = 0, n_strips = round_up(n_rows, STRIP) // STRIP
        for i in range(count):  # in a search for pairs, each cell is one of the filter's parts
            self.survivors[n_survivors] = members[i]
            n_survivors += admits_part(&self.batch[members[i]].allowed, rows[0])
        members, count = self.survivors, n_survivors
        if not count:
            return 0
        if self.pause_left or self.batch[members[0]].threshold == INFINITY:
            self.pause_left = max(self.pause_left - 1, 0)
            return ScanSearch.scan_cell(self, number, rows, n_rows, members, count)
        n_needed = self.flag_needed_strips(number, n_strips, members, count)
        n_survivors = self.list_survivors(n_strips, members, count)
        if 10 * n_needed > 9 * count * n_strips:  # it saved less than it cost
            self.pause_left = self.next_pause
            self.next_pause = min(2 * self.next_pause + 1, LONGEST_PAUSE)
        else:
            self.next_pause = 0
        if 4 * n_needed > 3 * n_survivors * n_strips:  # choosing would cost more than it saves
            return ScanSearch.scan_cell(self, number, rows, n_rows, self.survivors, n_survivors)
        self.quantize_survivors(number, n_survivors)
        return self.scan_needed_strips(number, rows, n_strips, count)

    cdef void quantize_projections(
        self, Py_ssize_t number, const int64_t* members, Py_ssize_t count
    ) noexcept nogil:
        """For up to eight queries, with their cutoffs."""
        cdef QueryCodes* codes = self.short_codes
        cdef double per_unit = 1 / self.short_cells.unit(number)
        cdef Py_ssize_t lane
        self.projected_matrix.gather(members, count, self.short_panel)
        self.short_cells.quantize_queries(number, self.short_panel, codes)
        for lane in range(LANES):
            codes.cutoff[lane] = -FLT_MAX
        for lane in range(count):
            codes.cutoff[lane] = cutoff(
                self.box_threshold(members[lane]) * per_unit, codes.base[lane]
            )

    cdef Py_ssize_t flag_needed_strips(
        self, Py_ssize_t number, Py_ssize_t n_strips, const int64_t* members, Py_ssize_t count
    ) except -1 nogil:
        """The first stage. Returns the number of flags that it sets."""
        cdef Strips strips = self.short_cells.strips(number, 0, n_strips)
        cdef Py_ssize_t first, n_lanes, i, n_needed = 0
        cdef uint8_t* flags
        memset(self.needed_by, 0, n_strips * FLAG_BYTES)
        for first in range(0, count, 8):
            flags, n_lanes = self.needed_by + first // LANES, min(count - first, LANES)
            self.quantize_projections(number, members + first, n_lanes)
            flag_strips(n_lanes, &strips, self.short_codes, flags)
            for i in range(n_strips):
                flags[i * FLAG_BYTES] &= first_bits(n_lanes)  # a row out of range passes any test
                n_needed += count_bits(flags[i * FLAG_BYTES])
        self.spend(count * n_strips * (strips.n_words + 4) * TILE_VECTORS)
        return n_needed

    cdef Py_ssize_t list_survivors(
        self, Py_ssize_t n_strips, const int64_t* members, Py_ssize_t count
    ) noexcept nogil:
        cdef Py_ssize_t first, lane, i, n_survivors = 0
        cdef unsigned needing
        for first in range(0, count, 8):
            needing = 0
            for i in range(n_strips):
                needing |= self.needed_by[i * FLAG_BYTES + first // LANES]
            for lane in range(min(count - first, LANES)):
                self.survivors[n_survivors] = members[first + lane]
                self.survivor_places[first + lane] = n_survivors
                n_survivors += needing >> lane & 1
        return n_survivors

    cdef int scan_needed_strips(
        self, Py_ssize_t number, const int32_t* rows, Py_ssize_t n_strips, Py_ssize_t count
    ) except -1 nogil:
        cdef Py_ssize_t upcoming, strip = self.next_needed(0, n_strips, count)
        while strip < n_strips:
            upcoming = self.next_needed(strip + 1, n_strips, count)
            self.scan_strip(number, strip, min(upcoming, n_strips - 1), rows + strip * STRIP, count)
            strip = upcoming
        return 0

    cdef inline Py_ssize_t next_needed(
        self, Py_ssize_t strip, Py_ssize_t n_strips, Py_ssize_t n_queries
    ) noexcept nogil:
        cdef Py_ssize_t i
        cdef uint8_t flags = 0
        while strip < n_strips:
            for i in range(round_up(n_queries, LANES) // LANES):
                flags |= self.needed_by[strip * FLAG_BYTES + i]
            if flags:
                break
            strip += 1
        return strip

    cdef void quantize_survivors(self, Py_ssize_t number, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t i, word, n_words = query_words(self.cells.n_words)
        cdef const uint32_t* source
        cdef uint32_t* target
        self.quantize_queries(number, self.survivors, count)
        for i in range(count):
            source, target = self.codes[i // LANES].words + i % LANES, self.own_words + i * n_words
            for word in range(n_words):
                target[word] = source[word * LANES]

    cdef int scan_strip(
        self, Py_ssize_t number, Py_ssize_t strip, Py_ssize_t upcoming, const int32_t* rows,
        Py_ssize_t n_queries,
    ) except -1 nogil:
        """The second stage, for the queries that need this strip, eight at a time."""
        cdef Strips strips = self.cells.strips(number, strip, 1)
        strips.upcoming = self.cells.strips(number, upcoming, 1).words
        cdef int32_t needing[SCAN_BATCH]
        cdef const uint32_t* words[LANES]
        cdef int64_t members[LANES]
        cdef Py_ssize_t i, first, lane, count = 0, n_words = query_words(strips.n_words)
        cdef uint64_t bits
        cdef QueryCodes codes
        cdef QueryCodes* source
        cdef Run run = Run(rows, strips.scales, 1, self.cells.unit(number), &codes, &members[0], 0)
        for i in range((n_queries + 63) // 64):
            memcpy(&bits, self.needed_by + strip * FLAG_BYTES + 8 * i, 8)  # lowest byte first
            while bits:
                needing[count] = self.survivor_places[64 * i + lowest_bit(bits)]
                count, bits = count + 1, bits & bits - 1
        for first in range(0, count, 8):
            run.count, codes.is_integer_valued = min(count - first, LANES), True
            for lane in range(LANES):
                i = needing[min(first + lane, count - 1)]
                source = &self.codes[i // LANES]
                words[lane], members[lane] = self.own_words + i * n_words, self.survivors[i]
                codes.start[lane] = source.start[i % LANES]
                codes.factor[lane] = source.factor[i % LANES]
                codes.base[lane] = source.base[i % LANES]
                codes.spread[lane] = source.spread[i % LANES]
                codes.is_integer_valued &= source.is_integer_valued
            self.begin_run(&run)
            scan_strips_for_chosen(run.count, &strips, &codes, words, self.hits)
            self.end_run(&run)
        self.rows_filtered += count * STRIP
        return self.spend(count * strips.n_words * TILE_VECTORS)

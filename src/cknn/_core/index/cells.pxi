# The scan's index. Its leaves are *cells* of up to some thousands of rows, held as byte codes in
# *strips* of as many rows as a tile takes. A word holds four columns of one row:
#
#     strip    columns 0-3:  row 0 | row 1 | ... | last row      <- TILE_VECTORS vectors
#              columns 4-7:  row 0 | row 1 | ... | last row
#
# Each row also has an offset and a scale (see quantizers.pxi). Rows that pad a cell's last strip
# have an infinite offset, and so pass no test.
#
# Uses: primitives, task, norms, loading, partial_sort, partition, boxes, quantizers.

cdef enum:
    STRIP = TILE_VECTORS * WORD_LANES
    CENTRE_PANELS = 9  # a median of three medians of three means


@cython.final
cdef class CellTree(BoxTree):
    cdef Quantizer quantizer
    cdef int max_code
    cdef Py_ssize_t n_words
    cdef Cell* cells
    cdef double[:, ::1] centres, lows, highs  # of each cell, padded to whole words
    cdef uint32_t* words
    cdef float* offsets
    cdef float* scales

    def __init__(self, rows, Metric metric, partition):
        super().__init__(rows, metric, partition, np.dtype(np.float64))
        self.quantizer, self.n_words = metric.quantizer, round_up(metric.n_axes, 4) // 4
        self.max_code = max_code_for(self.quantizer, 4 * self.n_words)
        cdef Py_ssize_t slot, n_cells = 0, n_rows = 0
        cdef Node* node
        self.cells = <Cell*>aligned_array(self.arrays, self.n_nodes * LANES * sizeof(Cell))
        for slot in range(self.n_nodes * LANES):
            node = &self.nodes[slot // LANES]
            if node.kind[slot % LANES] in (LEAF, DUPLICATES):
                node.link[slot % LANES] = n_cells
                self.cells[n_cells] = Cell(n_rows, 1, 0, 0, True)
                n_cells += 1
                n_rows += round_up(distinct_rows(node, slot % LANES), STRIP)
        self.centres, self.lows, self.highs = np.zeros((3, n_cells, 4 * self.n_words))
        self.words = <uint32_t*>aligned_array(self.arrays, n_rows * self.n_words * sizeof(uint32_t))
        self.offsets = <float*>aligned_array(self.arrays, n_rows * sizeof(float))
        self.scales = <float*>aligned_array(self.arrays, n_rows * sizeof(float))

    cdef double* allocate_padded_panels(self, Task task, Py_ssize_t count) except NULL:
        cdef double* panels = task.allocate_panel(count * 4 * self.n_words)
        return <double*>memset(panels, 0, count * 4 * self.n_words * LANES * sizeof(double))

    cdef inline void quantize(
        self, Py_ssize_t cell, double* panel, bint is_query, uint32_t* words,
        QuantizedPanel* quantized,
    ) noexcept nogil:
        cdef const double* centre = &self.centres[cell, 0]
        cdef double step = self.cells[cell].step
        cdef Py_ssize_t stride = <int>LANES if is_query else <int>STRIP
        cdef int limit = min(self.max_code, <int>QUERY_CODE_LIMIT if is_query else 127)
        cdef bint is_signed = is_query or ROW_CODE_BIAS == 0
        if self.quantizer == L2_CODES:
            quantize_scaled(
                panel, self.n_words, centre, step, limit, is_signed, words, stride, quantized
            )
        else:
            quantize_on_grid(
                self.quantizer, panel, self.n_words, centre, step, self.max_code, words, stride,
                quantized
            )

    def pack(self, Py_ssize_t first_slot, Py_ssize_t last_slot, check):
        """Fill in the codes and boxes of the cells among these slots."""
        cdef Task task = Task()
        cdef double* panels = self.allocate_padded_panels(task, 3)
        cdef Py_ssize_t slot
        task.check = check
        with nogil:
            for slot in range(first_slot, last_slot):
                if self.nodes[slot // LANES].kind[slot % LANES] in (LEAF, DUPLICATES):
                    self.pack_cell(task, slot, panels)

    cdef int pack_cell(self, Task task, Py_ssize_t slot, double* panel) except -1 nogil:
        cdef Node* node = &self.nodes[slot // LANES]
        cdef Py_ssize_t lane = slot % LANES, number = node.link[lane], n_axes = self.metric.n_axes
        cdef Py_ssize_t count = distinct_rows(node, lane), first, at, axis
        cdef const int32_t* rows = self.order + node.start[lane]
        cdef double* lows = panel + 4 * self.n_words * LANES
        cdef double* highs = lows + 4 * self.n_words * LANES
        cdef Cell* cell = &self.cells[number]
        self.choose_centre(rows, count, &self.centres[number, 0], panel, lows)
        cell.step = self.choose_step(rows, count, &self.centres[number, 0], panel)
        for axis in range(n_axes * LANES):
            lows[axis], highs[axis] = INFINITY, -INFINITY
        for first in range(0, round_up(count, STRIP), 8):
            at = min(first, count - 1)  # padding repeats the last row
            load_points(self.rows, self.metric, rows + at, count - at, panel)
            widen_box(panel, n_axes, lows, highs)
            cell.is_integer_valued = cell.is_integer_valued and are_integers(panel, n_axes)
            self.pack_panel(number, panel, first, count - first)
            task.spend(LANES * self.metric.cycles + 16 * n_axes)
        for axis in range(n_axes):
            self.lows[number, axis] = f64_least(f64_load(lows + axis * LANES))
            self.highs[number, axis] = f64_greatest(f64_load(highs + axis * LANES))
            self.set_box(slot, axis, self.lows[number, axis], self.highs[number, axis])
        return 0

    cdef void pack_panel(
        self, Py_ssize_t number, double* panel, Py_ssize_t first, Py_ssize_t count
    ) noexcept nogil:
        cdef Cell* cell = &self.cells[number]
        cdef Py_ssize_t lane, row = cell.first_row + first, in_strip = first % STRIP
        cdef double offsets[LANES]
        cdef double scales[LANES]
        cdef uint32_t* words = &self.words[(row - in_strip) * self.n_words + in_strip]
        cdef QuantizedPanel quantized
        self.quantize(number, panel, False, words, &quantized)
        cell.worst_error = max(cell.worst_error, f64_greatest(quantized.error))
        cell.worst_length = max(cell.worst_length, f64_greatest(quantized.length))
        f64_store(offsets, row_offsets(self.quantizer, &quantized))
        f64_store(scales, quantized.scale)
        for lane in range(LANES):
            if quantized.out_of_range >> lane & 1:
                offsets[lane] = -INFINITY
            self.offsets[row + lane] = <float>offsets[lane] if lane < count else INFINITY
            self.scales[row + lane] = <float>scales[lane]

    cdef void load_sample(
        self, const int32_t* rows, Py_ssize_t count, int which, double* panel
    ) noexcept nogil:
        cdef int32_t sample[LANES]
        cdef int lane
        for lane in range(LANES):
            sample[lane] = rows[(lane * CENTRE_PANELS + which) * count // (CENTRE_PANELS * LANES)]
        load_points(self.rows, self.metric, sample, LANES, panel)

    cdef void choose_centre(
        self, const int32_t* rows, Py_ssize_t count, double* centre, double* panel, double* means
    ) noexcept nogil:
        """Near the mean, which keeps offsets short, but unmoved by outliers."""
        cdef Py_ssize_t axis
        cdef int which
        cdef double* nine
        for which in range(CENTRE_PANELS):
            self.load_sample(rows, count, which, panel)
            for axis in range(self.metric.n_axes):
                means[axis * CENTRE_PANELS + which] = mean_of_lanes(panel + axis * LANES)
        for axis in range(self.metric.n_axes):
            nine = means + axis * CENTRE_PANELS
            centre[axis] = median(
                median(nine[0], nine[1], nine[2]),
                median(nine[3], nine[4], nine[5]),
                median(nine[6], nine[7], nine[8]),
            )

    cdef double choose_step(
        self, const int32_t* rows, Py_ssize_t count, const double* centre, double* panel
    ) noexcept nogil:
        """The grid spans the sample, or twice what nine tenths of it span if that is less."""
        cdef double peaks[RANK_LIMIT]
        cdef int64_t unused[RANK_LIMIT]
        cdef Py_ssize_t axis, n_peaks = RANK_LIMIT
        cdef int which
        cdef f64v peak
        cdef double span, most
        memset(unused, 0, sizeof(unused))
        for which in range(n_peaks // LANES):
            self.load_sample(rows, count, which, panel)
            rdist_to_rows(LMAX, 1, panel, LANES, self.metric.n_axes, centre, &peak)
            f64_store(peaks + which * LANES, peak)
        sort_by_rank(peaks, unused, n_peaks)
        span, most = peaks[n_peaks - 1], peaks[n_peaks * 9 // 10]
        if self.quantizer == HAMMING_CODES or span == 0:
            return 1
        span = min(span, 2 * most) if most else span
        return min(max(span / self.max_code, 1e-150), 1e150)  # so that its square is in range


cdef inline void widen_box(
    const double* panel, Py_ssize_t n_axes, double* lows, double* highs
) noexcept nogil:
    """A missing value could be anything, so it opens the box at both ends."""
    cdef Py_ssize_t at
    cdef f64v value
    for at in range(0, n_axes * LANES, 8):
        value = f64_load(panel + at)
        f64_store(lows + at, f64_min(f64_max(value, f64_splat(-INFINITY)), f64_load(lows + at)))
        f64_store(highs + at, f64_max(f64_min(value, f64_splat(INFINITY)), f64_load(highs + at)))


cdef inline bint are_integers(const double* panel, Py_ssize_t n_axes) noexcept nogil:
    cdef f64v zero = f64_splat(0), fraction = zero, value
    cdef Py_ssize_t axis
    for axis in range(n_axes):
        value = f64_abs(f64_load(panel + axis * LANES))  # ROUNDER fails on large negative values
        fraction = accumulate(LMAX, fraction, f64_sub(value, nearest_integer(value)))
    return f64_at_most(fraction, zero) == first_bits(LANES)


cdef inline double mean_of_lanes(const double* values) noexcept nogil:
    """Finite, skipping NaN, and exact where the values are equal."""
    cdef double total = 0, low = DBL_MAX, high = -DBL_MAX
    cdef int lane, count = 0
    for lane in range(LANES):
        if not isnan(values[lane]):
            total, count = total + values[lane], count + 1
            low, high = min(low, values[lane]), max(high, values[lane])
    return median(low, total / count, high) if count else 0


cdef inline double median(double a, double b, double c) noexcept nogil:
    return max(min(a, b), min(max(a, b), c))

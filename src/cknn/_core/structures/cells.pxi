# The quantised scan's index: a k-d tree whose leaves, the *cells*, have up to thousands of rows.
# They are held as byte codes, in *strips* of as many rows as the scan's kernel tests at once. A
# word holds four columns of one row:
#
#     strip    columns 0-3:  row 0 | row 1 | ... | last row      <- TILE_VECTORS vectors
#              columns 4-7:  row 0 | row 1 | ... | last row
#
# Each row also has an offset and a scale (see quantizers.pxi). Rows that pad a cell's last strip
# have an infinite offset, and so pass no test.
#
# Uses: primitives, task, matrix, norms, base, loading, partial_sort, partition, boxes, quantizers.

cdef enum:
    STRIP = TILE_VECTORS * WORD_LANES
    CENTRE_PANELS = 9  # a median of three medians of three


cdef struct Strips:
    # A run of consecutive strips.
    const uint32_t* words
    const float* offsets
    const float* scales
    Py_ssize_t count, n_words
    const uint32_t* upcoming  # in the two-stage scan, the words of the next strip, to prefetch


@cython.final
cdef class Cells:
    """The codes of all the cells of a tree."""

    cdef Matrix rows
    cdef Metric metric
    cdef Py_ssize_t n_words
    cdef int max_code
    cdef list arrays  # owns the memory behind every pointer
    cdef Cell* cells
    cdef double[:, ::1] centres, lows, highs  # of each cell, padded to whole words
    cdef uint32_t* words
    cdef float* offsets
    cdef float* scales

    def __init__(self, Matrix rows, Metric metric, Partition partition):
        """Also numbers the cells, in the nodes' links."""
        cdef Node* nodes = partition.nodes
        cdef Py_ssize_t slot, n_slots = partition.n_nodes * LANES, n_cells = 0, n_rows = 0
        self.rows, self.metric, self.arrays = rows, metric, []
        self.n_words = round_up(metric.n_axes, 4) // 4
        self.max_code = max_code_for(metric.quantizer, 4 * self.n_words)
        self.cells = <Cell*>aligned_array(self.arrays, n_slots * sizeof(Cell))
        for slot in range(n_slots):
            if nodes[slot // LANES].kind[slot % LANES] in (LEAF, DUPLICATES):
                nodes[slot // LANES].link[slot % LANES] = n_cells
                self.cells[n_cells] = Cell(n_rows, 1, 0, 0, True, False)
                n_cells += 1
                n_rows += round_up(distinct_rows(&nodes[slot // LANES], slot % LANES), STRIP)
        self.centres, self.lows, self.highs = np.zeros((3, n_cells, 4 * self.n_words))
        self.words = <uint32_t*>aligned_array(self.arrays, n_rows * self.n_words * sizeof(uint32_t))
        self.offsets = <float*>aligned_array(self.arrays, n_rows * sizeof(float))
        self.scales = <float*>aligned_array(self.arrays, n_rows * sizeof(float))

    cdef inline Strips strips(
        self, Py_ssize_t number, Py_ssize_t first, Py_ssize_t count
    ) noexcept nogil:
        cdef Py_ssize_t row = self.cells[number].first_row + first * STRIP
        return Strips(
            self.words + row * self.n_words, self.offsets + row, self.scales + row, count,
            self.n_words, NULL,
        )

    cdef inline double unit(self, Py_ssize_t number) noexcept nogil:
        """The reduced distance of one step."""
        cdef double step = self.cells[number].step
        return step * step if self.metric.norm == L2 else step

    cdef double* allocate_padded_panels(self, Task task, Py_ssize_t count) except NULL:
        cdef double* panels = task.allocate_panel(count * 4 * self.n_words)
        return <double*>memset(panels, 0, count * 4 * self.n_words * LANES * sizeof(double))

    cdef QueryCodes* allocate_query_codes(self, Task task, Py_ssize_t n_queries) except NULL:
        cdef Py_ssize_t i, count = round_up(n_queries, LANES) // LANES
        cdef Py_ssize_t each = query_words(self.n_words) * LANES
        cdef QueryCodes* codes = <QueryCodes*>task.allocate(count * sizeof(QueryCodes))
        cdef uint32_t* words = <uint32_t*>task.allocate(count * each * sizeof(uint32_t))
        for i in range(count):
            codes[i].words = words + i * each
        return codes

    cdef inline void quantize(
        self, Py_ssize_t number, double* panel, bint is_query, uint32_t* words,
        QuantizedPanel* quantized,
    ) noexcept nogil:
        cdef const double* centre = &self.centres[number, 0]
        cdef double step = self.cells[number].step
        cdef Py_ssize_t stride = <int>LANES if is_query else <int>STRIP
        if self.metric.quantizer == L2_CODES:
            quantize_scaled(
                panel, self.n_words, centre, step, self.max_code, is_query, words, stride, quantized
            )
        else:
            quantize_on_grid(
                self.metric.quantizer, panel, self.n_words, centre, step, self.max_code, words,
                stride, quantized,
            )

    cdef void quantize_queries(
        self, Py_ssize_t number, double* panel, QueryCodes* codes
    ) noexcept nogil:
        """Quantise a padded panel of points for one cell, overwriting it."""
        cdef Cell* cell = &self.cells[number]
        cdef Quantizer quantizer = self.metric.quantizer
        cdef f64v moved = f64_splat(0)
        cdef QuantizedPanel quantized
        codes.is_integer_valued = self.metric.counts_columns or (
            self.metric.keeps_integers
            and cell.is_integer_valued
            and are_integers(panel, self.metric.n_axes)
        )
        if quantizer == L1_CODES or (quantizer == L2_CODES and cell.has_constant_axes):
            moved = f64_div(self.move_to_box(number, panel), f64_splat(self.unit(number)))
            moved = f64_min(moved, f64_splat(DBL_MAX / 2))
        self.quantize(number, panel, True, codes.words, &quantized)
        set_query_terms(quantizer, &quantized, cell, self.metric.n_axes, moved, codes)

    cdef inline f64v move_to_box(self, Py_ssize_t number, double* panel) noexcept nogil:
        """Clamp points to the cell's box, along the axes on which that takes the same amount off
        their reduced distances to all its rows. Returns that amount."""
        cdef f64v moved = f64_splat(0), outside, inside
        cdef Py_ssize_t axis
        cdef double low, high
        for axis in range(self.metric.n_axes):
            low, high = self.lows[number, axis], self.highs[number, axis]
            if self.metric.norm == L1 or low == high:
                outside = f64_load(panel + axis * LANES)
                inside = f64_clamp(outside, low, high)
                moved = accumulate(self.metric.norm, moved, f64_sub(outside, inside))
                f64_store(panel + axis * LANES, inside)
        return moved

    cdef int pack(
        self, Task task, Py_ssize_t number, const int32_t* rows, Py_ssize_t count, double* panel
    ) except -1 nogil:
        """Fill in a cell. `panel` has room for CENTRE_PANELS."""
        cdef Py_ssize_t first, at, axis, n_axes = self.metric.n_axes
        cdef double* lows = panel + 4 * self.n_words * LANES
        cdef double* highs = lows + 4 * self.n_words * LANES
        cdef double* sizes = highs + 4 * self.n_words * LANES  # the greatest, passing over NaN
        cdef Py_ssize_t n_sizes = n_axes * LANES if marks_nan(self.metric.quantizer) else 0
        cdef Cell* cell = &self.cells[number]
        self.choose_grid(number, rows, count, panel)
        for axis in range(n_axes * LANES):
            lows[axis], highs[axis] = INFINITY, -INFINITY
        for at in range(n_sizes):
            sizes[at] = -1
        cell.is_integer_valued = self.metric.keeps_integers
        for first in range(0, round_up(count, STRIP), 8):
            at = min(first, count - 1)  # padding repeats the last row
            load_points(self.rows, self.metric, rows + at, count - at, panel)
            widen_box(panel, n_axes, lows, highs)
            for at in range(0, n_sizes, 8):
                f64_store(sizes + at, f64_max(f64_abs(f64_load(panel + at)), f64_load(sizes + at)))
            if cell.is_integer_valued and self.rows.may_hold_fractions():
                cell.is_integer_valued = are_integers(panel, n_axes)
            self.pack_panel(number, panel, first, count - first)
            task.spend(LANES * self.metric.cycles + 16 * n_axes)
        for axis in range(n_axes):
            self.lows[number, axis] = f64_least(f64_load(lows + axis * LANES))
            self.highs[number, axis] = f64_greatest(f64_load(highs + axis * LANES))
            if n_sizes and f64_greatest(f64_load(sizes + axis * LANES)) < 0:  # no row has a value
                self.lows[number, axis] = self.highs[number, axis] = NAN
            cell.has_constant_axes |= self.lows[number, axis] == self.highs[number, axis]
        return 0

    cdef void pack_panel(
        self, Py_ssize_t number, double* panel, Py_ssize_t first, Py_ssize_t count
    ) noexcept nogil:
        cdef Cell* cell = &self.cells[number]
        cdef Py_ssize_t lane, row = cell.first_row + first, in_strip = first % STRIP
        cdef double offsets[LANES]
        cdef double scales[LANES]
        cdef uint32_t* words = self.words + (row - in_strip) * self.n_words + in_strip
        cdef QuantizedPanel quantized
        self.quantize(number, panel, False, words, &quantized)
        cell.worst_error = max(cell.worst_error, f64_greatest(quantized.error))
        cell.worst_length = max(cell.worst_length, f64_greatest(quantized.length))
        f64_store(offsets, row_offsets(self.metric.quantizer, &quantized))
        f64_store(scales, quantized.scale)
        for lane in range(LANES):
            if quantized.out_of_range >> lane & 1:
                offsets[lane] = -INFINITY
            self.offsets[row + lane] = <float>offsets[lane] if lane < count else INFINITY
            self.scales[row + lane] = <float>scales[lane]

    cdef void choose_grid(
        self, Py_ssize_t number, const int32_t* rows, Py_ssize_t count, double* panels
    ) noexcept nogil:
        """The centre is near the mean of a sample, which keeps offsets short, but outliers do not
        move it. The grid spans the sample, or twice what nine tenths of it span if that is less."""
        cdef Py_ssize_t i, lane, size = 4 * self.n_words * LANES, n_sampled = CENTRE_PANELS * LANES
        cdef double* centre = &self.centres[number, 0]
        cdef int32_t sample[LANES]
        cdef double peaks[RANK_LIMIT]
        cdef int64_t unused[RANK_LIMIT]
        cdef f64v peak
        for i in range(CENTRE_PANELS):
            for lane in range(LANES):
                sample[lane] = rows[(lane * CENTRE_PANELS + i) * count // n_sampled]
            load_points(self.rows, self.metric, sample, LANES, panels + i * size)
        for i in range(self.metric.n_axes):
            centre[i] = robust_mean(panels + i * LANES, size)
        for i in range(RANK_LIMIT // LANES):
            rdist_to_rows(LMAX, 1, panels + i * size, LANES, self.metric.n_axes, centre, &peak)
            f64_store(peaks + i * LANES, peak)
        memset(unused, 0, sizeof(unused))
        sort_by_rank(peaks, unused, RANK_LIMIT)
        cdef double span = peaks[RANK_LIMIT - 1], most = peaks[RANK_LIMIT * 9 // 10]
        if self.metric.quantizer != HAMMING_CODES and span > 0:
            span = min(span, 2 * most) if most else span
            # Within these limits, its square is in range.
            self.cells[number].step = min(max(span / self.max_code, 1e-150), 1e150)


@cython.final
cdef class CellTree(BoxTree):
    """In the two-stage scan the rows are projections, and `full_cells` codes the full points."""

    cdef Cells cells, full_cells

    def __init__(self, points, cell_sizes, crew, Metric full_metric=None):
        """With `full_metric`, the points are projections of that metric's."""
        self.divide(points, cell_sizes, np.dtype(np.float64), crew)
        self.cells = Cells(self.rows, self.metric, self.partition)
        if full_metric is None:
            self.fill(self.metric, crew)
            return
        cdef Py_ssize_t n_slots = self.n_nodes * LANES
        crew.run(self.partition.order_leaves, n_slots, 4.0 * SPLIT_CYCLES * self.n_rows / n_slots)
        self.full_cells = Cells(points.originals, full_metric, self.partition)
        self.fill(full_metric, crew)
        self.rows = self.cells.rows = self.partition.points = None  # only packing reads projections

    def pack(self, Py_ssize_t first_slot, Py_ssize_t last_slot, check):
        """Fill in the codes and boxes of the cells among these slots."""
        cdef Task task = Task()
        cdef double* panels = self.cells.allocate_padded_panels(task, CENTRE_PANELS)
        cdef double* full_panels = NULL
        cdef Py_ssize_t slot, axis, number, count
        cdef const int32_t* rows
        cdef Node* node
        task.check = check
        if self.full_cells is not None:
            full_panels = self.full_cells.allocate_padded_panels(task, CENTRE_PANELS)
        with nogil:
            for slot in range(first_slot, last_slot):
                node = &self.nodes[slot // LANES]
                if node.kind[slot % LANES] not in (LEAF, DUPLICATES):
                    continue
                number, count = node.link[slot % LANES], distinct_rows(node, slot % LANES)
                rows = self.order + node.start[slot % LANES]
                self.cells.pack(task, number, rows, count, panels)
                if full_panels:
                    self.full_cells.pack(task, number, rows, count, full_panels)
                for axis in range(self.metric.n_axes):
                    self.set_box(
                        slot, axis, self.cells.lows[number, axis], self.cells.highs[number, axis]
                    )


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


cdef inline double robust_mean(const double* values, Py_ssize_t stride) noexcept nogil:
    """The mean of eight medians, one for each lane of nine vectors. It is finite, passes over NaN,
    and is exact where the values are equal."""
    cdef f64v thirds[3]
    cdef double medians[LANES]
    cdef double total = 0, low = DBL_MAX, high = -DBL_MAX
    cdef int i, count = 0
    for i in range(3):
        thirds[i] = median(
            f64_load(values), f64_load(values + stride), f64_load(values + 2 * stride)
        )
        values += 3 * stride
    f64_store(medians, median(thirds[0], thirds[1], thirds[2]))
    for i in range(LANES):
        if not isnan(medians[i]):
            total, count = total + medians[i], count + 1
            low, high = min(low, medians[i]), max(high, medians[i])
    return min(max(total / count, low), high) if count else 0


cdef inline f64v median(f64v a, f64v b, f64v c) noexcept nogil:
    return f64_max(f64_min(a, b), f64_min(f64_max(a, b), c))

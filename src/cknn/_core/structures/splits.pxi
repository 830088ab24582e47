# One binary split of the k-d tree: choosing it from a sample of the rows, and applying it.
#
# The rule is the classic one: cut the column of greatest variance, near its middle. Only row
# numbers move, and they stay in ascending order on each side. Searches prune by true bounding
# boxes, so a poor split costs time and never an answer.
#
# Uses: primitives, task, matrix, norms, base, partial_sort.

cdef enum:
    ROWS_PER_PANEL = 96  # the sample has one more panel for every so many rows
    MOST_PANELS = RANK_LIMIT // LANES
    MOST_SAMPLED_COLUMNS = 1 << 18
    SENTINEL_GAP = 8  # a sentinel lies this many times the others' range away from them
    CLUSTER_GAP = 64  # squared distances between tight clusters, over those within them
    SENTINEL_ROWS = 1024  # that are read to see whether it repeats
    GAP_SAMPLE = 512  # So many rows are read to count a column's gaps.
    FEWEST_WITH_GAPS = 128  # Fewer rows than this are not worth a cell of their own.

cdef enum SplitKind:
    BY_VALUE  # rows up to `pivot` in `column` go first
    BY_SENTINEL  # the same, to cut off a value such as -9999 that stands for "missing"
    BY_DUPLICATES  # the copies of row `original` go first
    BY_POSITION  # the first half goes first

cdef struct Split:
    SplitKind kind
    Py_ssize_t column, original
    double pivot


cdef class Splitter(Task):
    cdef Matrix rows  # what is split: the user's rows, or their projections
    cdef Matrix originals  # the user's rows, which say what is a duplicate
    cdef const double* importance  # weighs each column's variance; NULL if all weigh 1
    cdef const double* gap_values  # large ones, since a split sends NaN second; or NULL
    cdef const double* row_transforms  # from `validate_rows`, or NULL
    cdef int32_t* spare  # room for as many rows as are split at once
    cdef double* sample
    cdef Py_ssize_t most_panels, n_panels

    cdef int take_points(self, points, Py_ssize_t most_rows) except -1:
        """The points are a `cknn._engines.partition.Points`, which the caller keeps alive."""
        cdef Matrix rows
        cdef Metric metric
        rows, metric, row_transforms, self.originals = points
        self.rows, self.importance = rows, doubles_of(metric.importance)
        self.row_transforms = doubles_of(row_transforms)
        self.gap_values = doubles_of(metric.gap_values)
        self.most_panels = min(1 + MOST_SAMPLED_COLUMNS // rows.n_columns, MOST_PANELS)
        self.sample = self.allocate_panel(self.most_panels * rows.n_columns)
        self.spare = <int32_t*>self.allocate(most_rows * sizeof(int32_t))
        return 0

    @cython.final
    cdef inline double weight_of(self, Py_ssize_t column) noexcept nogil:
        return self.importance[column] if self.importance else 1

    @cython.final
    cdef Split choose_split(
        self, const int32_t* order, Py_ssize_t count, double scale
    ) noexcept nogil:
        """Choose from a sample, which stays loaded for `closeness`. Duplicates are set apart if
        they are most of it. Each of these rows stands for `scale` real ones."""
        cdef int64_t rows[MOST_PANELS * LANES]
        cdef Py_ssize_t i, column, n_duplicates = 1, n_sampled
        cdef Split split = Split(BY_VALUE, 0, 0, 0)
        cdef uint32_t jitter = order[0]
        self.n_panels = min(1 + <Py_ssize_t>(count * scale) // ROWS_PER_PANEL, self.most_panels)
        n_sampled = self.n_panels * LANES
        cdef uint64_t stride = (<uint64_t>count << 16) // n_sampled
        for i in range(n_sampled):
            jitter = jitter * 1664525u + 1013904223u  # even strides would fall in step with a grid
            rows[i] = order[((i << 16) + (jitter >> 16)) * stride >> 32]
        self.load_sample(rows)
        for i in range(1, n_sampled):
            n_duplicates += self.originals.are_duplicates(rows[0], rows[i])
        if 2 * n_duplicates > n_sampled:
            return Split(BY_DUPLICATES, 0, rows[0], 0)
        if self.gap_values and self.split_off_gaps(&split, order, count, scale):
            return split
        if self.n_panels < MOST_PANELS // 2:
            column = self.widest_column(False)
            return Split(BY_VALUE, column, 0, self.choose_pivot(column))
        if self.n_panels == MOST_PANELS and not self.row_transforms:
            split.column = self.widest_column(False)
            if self.split_off_sentinel(&split, order, count):
                return split
        column = self.widest_column(True)
        return Split(BY_VALUE, column, 0, self.choose_pivot(column))

    @cython.final
    cdef bint split_off_gaps(
        self, Split* split, const int32_t* order, Py_ssize_t count, double scale
    ) noexcept nogil:
        """One NaN opens its box along that axis, so rows that lack a value are cut off first."""
        cdef Py_ssize_t i, column, n_gaps, n_read = min(count // 8, GAP_SAMPLE)
        for column in range(self.rows.n_columns):
            n_gaps = 0
            for i in range(n_read if self.weight_of(column) else 0):
                n_gaps += isnan(self.rows.value(order[i * count // n_read], column)) != 0
            if min(n_gaps, n_read - n_gaps) * count * scale > FEWEST_WITH_GAPS * n_read:
                split.kind, split.column, split.pivot = BY_SENTINEL, column, DBL_MAX
                return True
        return False

    @cython.final
    cdef bint split_off_sentinel(
        self, Split* split, const int32_t* order, Py_ssize_t count
    ) noexcept nogil:
        """A few rows may share one value far from all the others, as when -9999 means "missing".
        In a leaf with the others they would widen its box, and quantise badly. So they are cut off,
        however lopsided that is. Among themselves, that column is constant."""
        cdef double middle = self.choose_pivot(split.column), value, sentinel = middle
        cdef double low = INFINITY, high = -INFINITY
        cdef Py_ssize_t i, n_repeats = 0
        for i in range(MOST_PANELS * LANES):
            value = self.sampled(i // LANES, split.column)[i % LANES]
            sentinel = value if fabs(value - middle) > fabs(sentinel - middle) else sentinel
        for i in range(MOST_PANELS * LANES):
            value = self.sampled(i // LANES, split.column)[i % LANES]
            if value != sentinel:
                low, high = min(low, value), max(high, value)
        if not 0 < SENTINEL_GAP * (high - low) < max(low - sentinel, sentinel - high):
            return False
        for i in range(min(count, SENTINEL_ROWS)):
            value = self.rows.value(order[i * count // min(count, SENTINEL_ROWS)], split.column)
            n_repeats += value == sentinel
        split.kind, split.pivot = BY_SENTINEL, sentinel / 2 + low / 2
        return n_repeats > 2  # or else it is a mere outlier

    @cython.final
    cdef inline double* sampled(self, Py_ssize_t panel, Py_ssize_t column) noexcept nogil:
        return self.sample + (panel * self.rows.n_columns + column) * LANES

    @cython.final
    cdef inline double transformed(self, Py_ssize_t row, double value) noexcept nogil:
        return (value - self.row_transforms[2 * row]) * self.row_transforms[2 * row + 1]

    @cython.final
    cdef inline void load_sample(self, const int64_t* rows) noexcept nogil:
        cdef Py_ssize_t panel, column, lane
        cdef double* values
        for panel in range(self.n_panels):
            self.rows.gather(rows, LANES, self.sampled(panel, 0))
            for column in range(self.rows.n_columns if self.row_transforms else 0):
                values = self.sampled(panel, column)
                for lane in range(LANES):
                    values[lane] = self.transformed(rows[lane], values[lane])
            for column in range(self.rows.n_columns if self.gap_values else 0):
                values = self.sampled(panel, column)  # `min` replaces a NaN by its second operand
                f64_store(values, f64_min(f64_load(values), f64_splat(self.gap_values[column])))
            rows += LANES

    @cython.final
    cdef double closeness(self) noexcept nogil:
        """An estimate of the intrinsic dimension, on a scale from 0 to 1: the squared distance of
        the sample's close pairs (the first decile) over that of its typical ones (the median).
        It is about 0.15 for two dimensions, 0.5 for eight, and 0.7 for 32. Requires two panels."""
        cdef double squares[RANK_LIMIT]
        cdef int64_t unused[RANK_LIMIT]
        cdef Py_ssize_t panel, column, other, count = self.n_panels * LANES
        cdef f64v total, gap
        memset(squares, 0, sizeof(squares))
        memset(unused, 0, sizeof(unused))
        for panel in range(self.n_panels):
            total, other = f64_splat(0), (panel + 1) % self.n_panels
            for column in range(self.rows.n_columns):
                gap = f64_load(self.sampled(panel, column))
                gap = f64_sub(gap, f64_load(self.sampled(other, column)))
                total = f64_mul_add(f64_mul(gap, gap), f64_splat(self.weight_of(column)), total)
            f64_store(squares + panel * LANES, f64_min(total, f64_splat(INFINITY)))
        sort_by_rank(squares, unused, count)
        if squares[3 * count // 4] > CLUSTER_GAP * squares[count // 2]:
            return 0  # there are several tight clusters, and one centre would blunt their codes
        return squares[count // 10] / squares[count // 2]

    @cython.final
    cdef inline Py_ssize_t widest_column(self, bint is_trimmed) noexcept nogil:
        """That of the greatest variance. One outlier can give a column the most, although cutting
        it parts nothing. Trimming leaves out each column's least and greatest value."""
        cdef Py_ssize_t panel, column, widest = 0, count = self.n_panels * LANES - 2 * is_trimmed
        cdef double spread, greatest = 0, total, square, least, most
        cdef f64v origin, offset, sums, squares, low, high
        for column in range(self.rows.n_columns):
            origin = f64_splat(self.sampled(0, column)[0])
            sums = squares = low = high = f64_splat(0)
            for panel in range(self.n_panels):
                offset = f64_sub(f64_load(self.sampled(panel, column)), origin)
                sums, squares = f64_add(sums, offset), accumulate(L2, squares, offset)
                low, high = f64_min(low, offset), f64_max(high, offset)
            total, square = f64_total(sums), f64_total(squares)
            if is_trimmed:  # a trace of the extremes is kept, to rank otherwise constant columns
                least, most = f64_least(low), f64_greatest(high)
                total, square = total - least - most, square - 0.999 * (least * least + most * most)
            spread = (square * count - total * total) * self.weight_of(column)
            widest = column if spread > greatest else widest
            greatest = spread if spread > greatest else greatest
        return widest

    @cython.final
    cdef inline double choose_pivot(self, Py_ssize_t column) noexcept nogil:
        """The mean, which tends to fall between clusters. If a long tail has dragged it aside, the
        mean of the larger side, and so on."""
        cdef double values[MOST_PANELS * LANES]
        cdef double total, pivot, better, low = -INFINITY, high = INFINITY
        cdef Py_ssize_t i, n_inside, n_below, n_better, count = self.n_panels * LANES
        cdef f64v sums = f64_splat(0)
        for i in range(MOST_PANELS):
            f64_store(values + i * LANES, f64_load(self.sampled(min(i, self.n_panels - 1), column)))
        for i in range(self.n_panels):
            sums = f64_add(sums, f64_load(self.sampled(i, column)))
        pivot = f64_total(sums) / count
        n_below = count_at_most(values, count, pivot)
        while not count <= 4 * n_below <= 3 * count:
            low, high = (pivot, high) if 2 * n_below < count else (low, pivot)
            total, n_inside = 0, 0
            for i in range(count):
                if low < values[i] <= high:
                    total, n_inside = total + values[i], n_inside + 1
            better = total / n_inside
            n_better = count_at_most(values, count, better)
            if fabs(2 * n_better - count) >= fabs(2 * n_below - count):
                break
            pivot, n_below = better, n_better
        return pivot

    @cython.final
    cdef Py_ssize_t apply_split(
        self, const Split* split, int32_t* order, Py_ssize_t count
    ) except -1 nogil:
        """Partition these rows, and return the number that go first."""
        cdef Element element = self.rows.element
        cdef Py_ssize_t n_first
        self.spend(count * (self.rows.n_columns if split.kind == BY_DUPLICATES else 8))
        if split.kind == BY_POSITION:
            return count // 2
        if split.kind == BY_DUPLICATES or self.row_transforms:
            n_first = self.partition(split, order, count, element, False)
        elif element == FLOAT64:
            n_first = self.partition(split, order, count, FLOAT64, True)
        elif element == FLOAT32:
            n_first = self.partition(split, order, count, FLOAT32, True)
        elif element == UINT8:
            n_first = self.partition(split, order, count, UINT8, True)
        else:
            n_first = self.partition(split, order, count, element, True)
        memcpy(order + n_first, self.spare, (count - n_first) * sizeof(int32_t))
        return n_first

    @cython.final
    # always inline
    cdef inline Py_ssize_t partition(
        self, const Split* split, int32_t* order, Py_ssize_t count, Element element, bint is_plain
    ) noexcept nogil:
        """Reads a run of rows before it moves any, so that their scattered reads overlap."""
        cdef const char* column = self.rows.address(0, split.column)
        cdef Py_ssize_t i, size, done = 0, n_first = 0, stride = self.rows.row_stride
        cdef int32_t* spare = self.spare
        cdef double values[64]
        cdef double pivot = split.pivot
        cdef uint64_t go_first, lanes
        cdef int32_t row
        cdef i32v rows
        while done < count:
            size, go_first = min(count - done, 64), 0
            for i in range(size):
                row = order[done + i]
                values[i] = read_value(element, column + row * stride)
                if not is_plain and split.kind == BY_DUPLICATES:  # whose pivot is 0
                    values[i] = not self.originals.are_duplicates(row, split.original)
                elif not is_plain:
                    values[i] = self.transformed(row, values[i])
            for i in range(0, size, 8):
                go_first |= <uint64_t>f64_at_most(f64_load(values + i), f64_splat(pivot)) << i
            for _ in range(size // WORD_LANES):
                rows, lanes = i32_load(<uint32_t*>order + done), go_first & first_bits(WORD_LANES)
                i32_store_marked(<uint32_t*>order + n_first, rows, lanes)
                i32_store_marked(
                    <uint32_t*>spare + done - n_first, rows, lanes ^ first_bits(WORD_LANES)
                )
                n_first, done = n_first + count_bits(lanes), done + WORD_LANES
                go_first >>= WORD_LANES
            for _ in range(size % WORD_LANES):  # Each is put on both sides, and kept on one.
                order[n_first] = spare[done - n_first] = order[done]
                n_first, done, go_first = n_first + (go_first & 1), done + 1, go_first >> 1
        return n_first


cdef inline Py_ssize_t count_at_most(
    const double* values, Py_ssize_t count, double limit
) noexcept nogil:
    cdef Py_ssize_t i, total = 0
    for i in range(0, count, 8):
        total += count_bits(f64_at_most(f64_load(values + i), f64_splat(limit)))
    return total

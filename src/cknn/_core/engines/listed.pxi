# Brute force over only the rows that the row filter lists for each query.
#
# The lists are spans of one array, and those of similar queries overlap. So the array is gathered a
# *piece* at a time, and each piece serves all the queries of the batch whose spans reach into it.
#
# Uses: primitives, matrix, base, loading, pair_list, partial_sort, result_set, query_rules,
# row_filter, candidates, dense.

cdef enum:
    LISTED_BATCH = 32
    LISTED_ANSWERS = 1 << 14
    PIECE_VALUES = 1 << 15  # A piece stays in the cache with so many.
    PIECE_WORDS = 16  # Nor has it more rows than so many words have bits.
    PIECE_ROWS = 64 * PIECE_WORDS
    PILE_ROWS = 2 * LANES  # that get their estimates together


@cython.final
cdef class ListedSearch(DenseSearch):
    """The rows must have been validated, and the filter must have lists."""

    cdef RowList lists[LISTED_BATCH]
    cdef RowList piece  # the entries that are held
    cdef Py_ssize_t piece_size, panel_size
    cdef Py_ssize_t n_held  # Entries for rows that are not in the matrix are dropped.
    cdef int32_t* positions
    cdef int32_t* keys  # the filter's, in `n_keys` lines
    cdef int n_keys
    cdef double* panels
    cdef double* estimates

    def __init__(self, rows, metric):
        self.rows, self.metric, self.margins = rows, metric, margins_for(metric, FLOAT64)
        self.largest_batch, self.batch_answers = LISTED_BATCH, LISTED_ANSWERS

    cdef int set_up(self) except -1:
        cdef Py_ssize_t width = self.metric.n_axes
        self.piece_size = min(round_up(PIECE_VALUES // width + 1, PILE_ROWS), PIECE_ROWS)
        self.panel_size = width * LANES
        self.panels = self.allocate_panel(width * self.piece_size // LANES)
        self.positions = <int32_t*>self.allocate((self.piece_size + PILE_ROWS) * sizeof(int32_t))
        self.keys = <int32_t*>self.allocate(MOST_KEYS * self.piece_size * sizeof(int32_t))
        self.estimates = <double*>self.allocate((self.piece_size + 64) * sizeof(double))
        return DenseSearch.set_up(self)

    cdef int begin_block(self) except -1:
        self.piece, self.n_keys = RowList(NULL, NULL), 0
        if self.metric.sums_squares and not admits_all_listed(&self.row_filter):
            self.n_keys = count_keys(&self.row_filter)
        return 0

    cdef int explore(self, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t i, first = 0
        cdef RowList span
        for i in range(count):
            self.lists[i] = listed_rows(&self.batch[i].allowed)
        while first < count:
            span, i = self.lists[first], first + 1
            while i < count and overlap(span, self.lists[i]):
                span.first = min(span.first, self.lists[i].first)
                span.last = max(span.last, self.lists[i].last)
                i += 1
            self.search_span(span, first, i)
            first = i
        return 0

    cdef int search_span(self, RowList span, Py_ssize_t first, Py_ssize_t last) except -1 nogil:
        cdef RowList piece
        cdef Py_ssize_t i
        while span.first < span.last:
            piece = RowList(span.first, span.first + min(span.last - span.first, self.piece_size))
            if piece.first != self.piece.first or piece.last != self.piece.last:
                self.gather(piece)
            for i in range(first, last):
                if self.n_held and overlap(piece, self.lists[i]):
                    if self.metric.sums_squares:
                        self.filter_piece(&self.batch[i], self.lists[i])
                    else:
                        self.measure_piece(&self.batch[i])
                    self.spend(self.n_held * self.metric.cycles)
            span.first = piece.last
        return 0

    cdef int gather(self, RowList piece) except -1 nogil:
        cdef Py_ssize_t i, count
        cdef int64_t rows[LANES]
        count = list_positions(&self.row_filter, piece, self.rows.n_rows, self.positions)
        self.piece, self.n_held = piece, count
        for i in range(count, round_up(count, PILE_ROWS)):
            self.positions[i] = self.positions[count - 1]
        for i in range(self.n_keys):
            find_keys(&self.row_filter, i, self.positions, count, self.keys + i * self.piece_size)
        for i in range(min(count, FETCH_AHEAD)):
            self.rows.fetch(self.positions[i])
        for i in range(0, round_up(count, PILE_ROWS), 8):
            if i + FETCH_AHEAD < count:
                widen_integers(rows, self.positions + i + FETCH_AHEAD, 0)
                self.fetch_rows(rows, LANES)
            widen_integers(rows, self.positions + i, 0)
            load_prepared(self.rows, self.metric, rows, LANES, self.panel_at(i))
        return 0

    cdef inline double* panel_at(self, Py_ssize_t place) noexcept nogil:
        return self.panels + place // LANES * self.panel_size

    cdef int measure_piece(self, Query* query) except -1 nogil:
        cdef Pairs pairs = Pairs(NULL, query.values, self.weights, self.metric.n_columns)
        cdef double distances[LANES]
        cdef int64_t rows[LANES]
        cdef double worst
        cdef unsigned lanes
        cdef Py_ssize_t i
        for i in range(0, self.n_held, 8):
            pairs.panel, worst = self.panel_at(i), results_worst(&query.results)
            f64_store(distances, self.metric.distances(&pairs, worst))
            lanes = f64_at_most(f64_load(distances), f64_splat(worst))
            if lanes:
                widen_integers(rows, self.positions + i, 0)
                self.add_rows(query, 1, distances, rows, lanes & first_lanes(self.n_held - i))
        self.exact_distances += self.n_held
        return 0

    cdef int filter_piece(self, Query* query, RowList own) except -1 nogil:
        """Under the Euclidean distance, sums with fused multiply-adds make candidates: they err by
        less than the tolerance. A query without a threshold first refines a few more than its K
        best, which it finds by dealing the sums into piles, as the k-d tree does."""
        cdef Py_ssize_t i, start = 0, end = self.n_held, own_start = end
        cdef Py_ssize_t wanted = self.k + leaves_out_own(&query.allowed)
        cdef double minima[RANK_BLOCK]
        cdef double done = -1
        cdef bint is_whole = self.n_held == self.piece.last - self.piece.first
        if is_whole:  # so the query's own part of the piece is known
            own_start = max(own.first - self.piece.first, 0)
            start = own_start // PILE_ROWS * PILE_ROWS
            end = min(own.last - self.piece.first, end)
        if self.metric.n_columns == 3:
            self.estimate(3, query.point, start, end, minima)
        else:
            self.estimate(self.metric.n_columns, query.point, start, end, minima)
        self.rows_filtered += end - start
        if query.threshold == INFINITY and wanted <= RANK_BLOCK:
            if not admits_all_listed(&query.allowed):
                self.hide(query, start, end)
                self.deal(start, end, minima)
            done = bound_on_kth(minima, wanted)
            self.add_between(query, start, own_start, end, -1, done)
            self.refine_all(query)
        if done < query.threshold:
            self.add_between(query, start, own_start, end, done, query.threshold)
            self.refine_if_due(query)
        return 0

    # always inline
    cdef inline void estimate(
        self, Py_ssize_t n_columns, const double* point, Py_ssize_t start, Py_ssize_t end,
        double* minima,
    ) noexcept nogil:
        """The sums for some rows, and the least in each pile."""
        cdef const double* panel = self.panel_at(start)
        cdef double* estimates = self.estimates
        cdef f64v a, b, gap, value, least_a = f64_splat(INFINITY), least_b = least_a
        cdef Py_ssize_t i, column
        for i in range(start, end, 16):
            a = b = f64_splat(0)
            for column in range(n_columns):
                value = f64_splat(point[column])
                gap = f64_sub(f64_load(panel + column * LANES), value)
                a = f64_mul_add(gap, gap, a)
                gap = f64_sub(f64_load(panel + self.panel_size + column * LANES), value)
                b = f64_mul_add(gap, gap, b)
            f64_store(estimates + i, a)
            f64_store(estimates + i + LANES, b)
            if i + PILE_ROWS <= end:  # The last rows are beside others that must not count.
                least_a, least_b = f64_min(least_a, a), f64_min(least_b, b)
            panel += 2 * self.panel_size
        f64_store(minima, least_a)
        f64_store(minima + LANES, least_b)

    cdef void hide(self, Query* query, Py_ssize_t start, Py_ssize_t end) noexcept nogil:
        cdef double* estimates = self.estimates + start
        cdef int i
        if not self.n_keys:
            hide_left_out(&query.allowed, estimates, self.positions + start, end - start)
        for i in range(self.n_keys):
            hide_by_keys(
                &query.allowed, i, estimates, self.keys + i * self.piece_size + start, end - start
            )

    cdef void deal(self, Py_ssize_t start, Py_ssize_t end, double* minima) noexcept nogil:
        cdef f64v a = f64_splat(INFINITY), b = a
        cdef Py_ssize_t i
        for i in range(start, end - PILE_ROWS + 1, 16):
            a = f64_min(a, f64_load(self.estimates + i))
            b = f64_min(b, f64_load(self.estimates + i + LANES))
        f64_store(minima, a)
        f64_store(minima + LANES, b)

    # always inline
    cdef inline int add_between(
        self, Query* query, Py_ssize_t start, Py_ssize_t own_start, Py_ssize_t end, double above,
        double up_to,
    ) except -1 nogil:
        """Make candidates of the rows whose sums are in (above, up_to]. Those from `own_start` on
        are known to be in the query's list."""
        cdef int64_t row
        cdef uint64_t marks[PIECE_WORDS]
        cdef const double* estimates = self.estimates + start
        cdef Py_ssize_t i, word, count = end - start, n_words = (count + 63) // 64
        cdef uint64_t lanes, words = 0
        cdef f64v limit = f64_splat(up_to)
        for word in range(n_words):
            lanes = 0
            for i in range(8):
                lanes |= <uint64_t>f64_at_most(
                    f64_load(estimates + 64 * word + i * LANES), limit
                ) << i * LANES
            marks[word] = lanes & ~(<uint64_t>0) >> max(64 * (word + 1) - count, 0)
            words |= <uint64_t>(marks[word] != 0) << word
        while words:  # One loop for all the words is mispredicted only once.
            word = lowest_bit(words)
            i = 64 * word + lowest_bit(marks[word])
            marks[word] &= marks[word] - 1
            words ^= <uint64_t>(marks[word] == 0) << word
            row = self.positions[start + i]
            if estimates[i] > above and (
                admits_from_list(&query.allowed, row) if start + i >= own_start
                else admits(&query.allowed, row)
            ):
                list_reserve(self, &query.candidates, 1)
                list_append(&query.candidates, estimates[i], row)
        return 0


cdef inline bint overlap(RowList a, RowList b) noexcept nogil:
    return a.first < b.last and b.first < a.last

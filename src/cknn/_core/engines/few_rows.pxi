# Searching few rows, with the queries as the lanes.
#
# Among a few hundred rows, an index spends more on each query's bookkeeping than it saves. Here 16
# queries take each step together, with next to no branches:
#
#   1. code    They are rounded to 16-bit codes.
#   2. score   A matrix product gives each (query, row) a *score*: the squared distance between
#              their decoded points, less the query's squared length.
#   3. limit   Each query's K-th least score, widened by the codes' error, is its threshold.
#   4. refine  The pairs within it, usually just K for a query, get exact distances.
#
# Uses: primitives, task, matrix, metrics/base, rescaling, loading, pair_sums, pair_list,
# result_set, row_filter, candidates, short_codes, search.


@cython.final
cdef class FewRowsSearch(Search):
    cdef ShortCodes codes
    cdef Matrix rows, queries
    cdef CodedGang gang  # the batch's queries
    cdef Py_ssize_t n_wanted  # so many of the nearest rows are sure to hold the answer
    cdef bint ranks_groups
    # These hold a register of queries for each row, for each group, and for each rank.
    cdef float* scores
    cdef float* minima
    cdef float* least
    cdef uint32_t* open_groups  # places in `minima`
    # The candidates. Each pair is a row, a query's place in the batch, and their distance.
    cdef Py_ssize_t n_pairs
    cdef int64_t* pair_rows
    cdef int64_t* pair_lanes
    cdef double* pair_distances
    cdef double* panel  # for `by_formula`, as is `values`
    cdef double* values

    def __init__(self, ShortCodes codes):
        self.codes, self.rows, self.metric = codes, codes.rows, codes.metric
        self.margins = self.metric.margins
        self.largest_batch, self.batch_answers = GANG, 1 << 16

    cdef int take_queries(self, queries, Py_ssize_t first, Py_ssize_t last) except -1:
        self.queries = queries
        return 0

    cdef int set_up(self) except -1:
        cdef Py_ssize_t i, size = round_up(self.codes.n_groups, GROUP) * WORD_LANES
        cdef Py_ssize_t most_pairs = self.batch_size * self.rows.n_rows + LANES
        self.gang.words = <uint32_t*>self.allocate(4 * GANG * self.codes.n_words)
        memset(self.gang.words, 0, 4 * GANG * self.codes.n_words)
        self.scores = <float*>self.allocate(4 * size * (2 * GROUP + 3))
        self.least, self.minima = self.scores + size * GROUP, self.scores + 2 * size * GROUP
        self.open_groups = <uint32_t*>(self.minima + size)
        for i in range(size):
            self.minima[i] = INFINITY
        self.pair_rows = <int64_t*>self.allocate(3 * 8 * most_pairs)
        self.pair_lanes = self.pair_rows + most_pairs
        self.pair_distances = <double*>(self.pair_lanes + most_pairs)
        self.panel = self.allocate_panel(self.rows.n_columns)
        self.values = <double*>self.allocate(self.rows.n_columns * sizeof(double))
        return 0

    cdef int begin_block(self) except -1:
        """The K-th least of the groups' minima is quicker to find than the K-th least score. It is
        a little greater, which lets about K (K - 1) / (2 (groups - K + 1)) more rows through."""
        self.n_wanted = self.k + leaves_out_own(&self.row_filter)
        self.ranks_groups = (
            2.0 * self.rows.n_rows * (self.codes.n_groups - self.n_wanted + 1)
            >= (self.n_wanted - 1.0) * WORD_LANES * (self.metric.cycles + 30)
        )
        return 0

    cdef int answer_batches(self, Py_ssize_t first, Py_ssize_t n_queries) except -1 nogil:
        """If only the nearest row is wanted, a result set would cost more than the search."""
        cdef Py_ssize_t i, count, at
        cdef double* distances = self.output.distances
        cdef int64_t* rows = self.output.indices
        if self.n_wanted > 1 or not self.has_fixed_length or leaves_out_others(&self.row_filter):
            return Search.answer_batches(self, first, n_queries)
        while self.n_done < n_queries:
            count = min(self.batch_size, n_queries - self.n_done)
            for i in range(count):
                self.gang.numbers[i] = first + self.n_done + i
                distances[i], rows[i] = INFINITY, NO_K
                self.output.offsets[self.n_done + i + 1] = self.n_done + i + 1
            self.find_pairs(count)
            for i in range(self.n_pairs):
                at = self.pair_lanes[i]
                if self.pair_distances[i] < distances[at] or (
                    self.pair_distances[i] == distances[at] and self.pair_rows[i] < rows[at]
                ):
                    distances[at], rows[at] = self.pair_distances[i], self.pair_rows[i]
            self.reaches_infinity |= self.gang.doubtful != 0
            self.n_done = self.n_found = self.n_done + count
            distances, rows = distances + count, rows + count
        return 0

    cdef int explore(self, Py_ssize_t count) except -1 nogil:
        """Each query's pairs are collected first, since a result set takes eight at a time."""
        cdef Py_ssize_t i, j
        cdef PairList* pairs
        for i in range(count):
            self.gang.numbers[i] = self.batch[i].number
        self.find_pairs(count)
        for i in range(self.n_pairs):
            pairs = &self.batch[self.pair_lanes[i]].candidates
            list_reserve(self, pairs, 1)
            list_append(pairs, self.pair_distances[i], self.pair_rows[i])
        for i in range(count):
            pairs = &self.batch[i].candidates
            for j in range(0, pairs.size, 8):
                results_add(
                    self, &self.batch[i].results, 1, pairs.keys + j, pairs.rows + j,
                    first_lanes(pairs.size - j),
                )
            pairs.size = 0
        return 0

    cdef int find_pairs(self, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t first = 0
        self.codes.code_queries(self.queries, &self.gang, count)
        self.n_pairs = 0
        while first < count:
            self.score(first)
            if unlikely(leaves_out_others(&self.row_filter)):
                self.hide_rows(first, min(count - first, WORD_LANES))
            self.list_pairs(first, min(count - first, WORD_LANES))
            first += WORD_LANES
        if self.n_pairs:
            self.refine_pairs()
        if unlikely(self.gang.doubtful):
            self.by_formula(count)
        self.rows_filtered += count * self.rows.n_rows
        self.exact_distances += self.n_pairs
        return self.spend((self.rows.n_rows + self.n_pairs + GANG) * self.metric.cycles)

    cdef void score(self, Py_ssize_t first) noexcept nogil:
        """For one register of queries, from this one on."""
        cdef Py_ssize_t group, word, place, n_words = self.codes.n_words
        cdef const uint32_t* all_words = self.codes.words
        cdef const float* steps = self.codes.steps
        cdef const float* squares = self.codes.decoded_squares
        cdef float* scores = self.scores
        cdef float* minima = self.minima
        cdef const uint32_t* query_words = self.gang.words + first
        cdef const uint32_t* row_words
        cdef f32v factors = f32_mul(f32_load(self.gang.steps + first), f32_splat(-2)), least
        cdef i32v sums[GROUP]
        cdef i32v words
        for group in range(self.codes.n_groups):
            place = group * GROUP
            row_words = all_words + (place & -GANG) * n_words + (place & GROUP)
            unroll(GROUP, clear_sum_of_row, sums)
            for word in range(n_words):
                words = i32_load(query_words + word * GANG)
                unroll(GROUP, add_row_word, words, row_words + word * GANG, sums)
            least = f32_splat(INFINITY)
            unroll(
                GROUP, score_row, sums, factors, steps + place, squares + place,
                scores + place * WORD_LANES, &least,
            )
            f32_store(minima + group * WORD_LANES, least)

    cdef void hide_rows(self, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
        """Move the rows that the filter leaves out to infinity, so that they set no threshold."""
        cdef Py_ssize_t place, lane, row
        cdef f32v least = f32_splat(INFINITY)
        for place in range(self.codes.n_groups * GROUP):
            row = self.codes.row_at(place)
            for lane in range(count if row < self.rows.n_rows else 0):
                if not admits(&self.batch[first + lane].allowed, row):
                    self.scores[place * WORD_LANES + lane] = INFINITY
            least = f32_splat(INFINITY) if place % GROUP == 0 else least
            least = f32_min(least, f32_load(self.scores + place * WORD_LANES))
            f32_store(self.minima + place // GROUP * WORD_LANES, least)

    cdef f32v kth_scores(self) noexcept nogil:
        """Each lane has K rows with at most this score. Eight values at a time sink through the
        sorted list of the least so far."""
        cdef const float* values = self.minima if self.ranks_groups else self.scores
        cdef Py_ssize_t count = self.codes.n_groups * (1 if self.ranks_groups else GROUP)
        cdef Py_ssize_t first, rank, k = self.n_wanted
        cdef f32v sinking[GROUP]
        cdef f32v held = f32_splat(INFINITY)
        if k > count:
            return held
        for rank in range(k):
            f32_store(self.least + rank * WORD_LANES, held)
        for first in range(0, count, 8):
            unroll(GROUP, load_sinking, values + first * WORD_LANES, sinking)
            for rank in range(min(k, first + GROUP)):
                held = f32_load(self.least + rank * WORD_LANES)
                unroll(GROUP, sink_past, &held, sinking)
                f32_store(self.least + rank * WORD_LANES, held)
        return held

    cdef f32v thresholds(self, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
        """No row with a greater score can be in the answer.

        Proof. Let a query of length r be at D from a row, and their decoded points at E. The row is
        no longer than r + D, so by short_codes.pxi, with `share` for its error over its length,

            |D - E| <= (the query's error) + share (r + D) = slack + share D.

        Float32 rounds a score and its threshold by less than 2**-22 (2 r + E)**2 in all, which is
        at most `noise` + 2**-21 E**2. So a score bounds E from above, and that bounds D. The rows
        that matter are no farther than the K-th such D, or than the radius. The same two steps,
        taken backwards, bound their scores. What `share` and `noise` have to spare covers the
        formula's own rounding, and values that underflow.
        """
        cdef float limits[GANG]
        cdef double radii[GANG]
        cdef double code_squares[GANG]
        cdef double rounding = self.codes.rounding, share = rounding / CODE_LENGTH + 2.0**-21
        cdef Py_ssize_t i
        cdef f64v steps, squares, slack, noise, reach
        memset(limits, 0, sizeof(limits))
        f32_store(limits + first, self.kth_scores())
        for i in range(GANG):
            code_squares[i], radii[i] = <int32_t>self.gang.code_squares[i], INFINITY
        for i in range(first, 0 if self.has_fixed_length else first + count):
            radii[i] = self.metric.proxy_radius(results_worst(&self.batch[i].results))
            radii[i] /= self.codes.unit
        for i in range(first & -LANES, first + count, 8):
            steps = f64_load_f32(self.gang.steps + i)
            squares = f64_mul(f64_mul(steps, steps), f64_load(code_squares + i))
            slack = f64_mul(steps, f64_splat(rounding * (1 + share)))
            slack = f64_add_product(slack, f64_sqrt(squares), f64_splat(share))
            noise = f64_add_product(f64_splat(2.0**-100), squares, f64_splat(2.0**-19))
            reach = f64_add(f64_add(f64_load_f32(limits + i), squares), noise)
            reach = f64_add(f64_sqrt(f64_mul(reach, f64_splat(1 + 2.0**-20))), slack)
            reach = f64_min(f64_load(radii + i), f64_mul(reach, f64_splat(1 / (1 - share))))
            reach = f64_add_product(slack, reach, f64_splat(1 + share))
            reach = f64_add_product(noise, f64_mul(reach, reach), f64_splat(1 + 2.0**-20))
            f64_store_f32(limits + i, f64_min(f64_sub(reach, squares), f64_splat(FLT_MAX)))
        for i in range(GANG if self.gang.doubtful else 0):
            if self.gang.doubtful >> i & 1:
                limits[i] = FLT_MAX
        return f32_load(limits + first)

    cdef void list_pairs(self, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
        """List the groups whose minima are within the thresholds, and then their rows that are."""
        cdef uint32_t[GANG] lanes = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]
        cdef f32v thresholds = self.thresholds(first, count)
        cdef float limits[WORD_LANES]
        cdef i32v places = i32_load(lanes)
        cdef Py_ssize_t i, j, group, lane, n_open = 0, n_pairs = self.n_pairs
        cdef Py_ssize_t n_groups = self.codes.n_groups
        cdef int64_t* rows = self.pair_rows
        cdef int64_t* pair_lanes = self.pair_lanes
        cdef uint32_t* open_groups = self.open_groups
        cdef const float* minima = self.minima
        cdef const float* scores
        cdef bint has_own = leaves_out_own(&self.row_filter)
        cdef unsigned marks
        for i in range(n_groups):
            marks = f32_at_most(f32_load(minima + i * WORD_LANES), thresholds) & first_bits(count)
            i32_store_marked(open_groups + n_open, places, marks)
            n_open += count_bits(marks)
            places = i32_add(places, i32_splat(WORD_LANES))
        f32_store(limits, thresholds)
        for i in range(n_open):
            group, lane = open_groups[i] // WORD_LANES, open_groups[i] % WORD_LANES
            scores, marks = self.scores + group * GROUP * WORD_LANES + lane, 0
            for j in range(GROUP - 1, -1, -1):  # In this form, a row takes two instructions.
                marks += marks + (not scores[j * WORD_LANES] <= limits[lane])
            marks ^= first_bits(GROUP)
            while marks:
                rows[n_pairs] = group + lowest_bit(marks) * n_groups
                pair_lanes[n_pairs] = first + lane
                n_pairs += not has_own or admits(&self.batch[first + lane].allowed, rows[n_pairs])
                marks &= marks - 1
        self.n_pairs = n_pairs

    cdef void refine_pairs(self) noexcept nogil:
        """The formula, unless a sum is out of range. Its query is then marked as doubtful."""
        cdef bint may_underflow = FLOAT64 in (self.rows.element, self.queries.element)
        cdef int64_t numbers[LANES]
        cdef double aa[LANES]
        cdef double bb[LANES]
        cdef Py_ssize_t first, i
        cdef const int64_t* lanes
        cdef const int64_t* rows
        cdef uintptr_t upcoming = self.gang.upcoming
        cdef unsigned unusual
        cdef f64v sums
        for i in range(self.n_pairs, self.n_pairs + LANES):
            self.pair_rows[i], self.pair_lanes[i] = self.pair_rows[i - 1], self.pair_lanes[i - 1]
        for first in range(0, self.n_pairs, 8):
            rows, lanes = self.pair_rows + first, self.pair_lanes + first
            for i in range(LANES):
                numbers[i] = self.gang.numbers[lanes[i]]
            if self.metric.sums_products:
                for i in range(LANES):
                    aa[i], bb[i] = self.codes.squares[rows[i]], self.gang.squares[lanes[i]]
                sums = pair_sums(True, self.rows, rows, self.queries, numbers, upcoming)
                sums = self.metric.from_products(sums, f64_load(aa), f64_load(bb))
            else:
                sums = pair_sums(False, self.rows, rows, self.queries, numbers, upcoming)
                unusual = sums_in_range(sums, 1) ^ 255 if may_underflow else 0
                while unusual:
                    self.gang.doubtful |= 1 << lanes[lowest_bit(unusual)]
                    unusual &= unusual - 1
                sums = f64_sqrt(sums) if self.metric.takes_root else sums
            f64_store(self.pair_distances + first, sums)
            upcoming += 4 * self.queries.row_stride if first == 0 else 0

    cdef int by_formula(self, Py_ssize_t count) except -1 nogil:
        """Refuse the first doubtful query that is unusable, and measure the others' pairs again."""
        cdef Pairs pairs = Pairs(self.panel, self.values, NULL, self.rows.n_columns)
        cdef double distances[LANES]
        cdef int64_t rows[LANES]
        cdef Py_ssize_t places[LANES]
        cdef Py_ssize_t lane, i, j, n_rows
        for lane in range(count):
            if not self.gang.doubtful >> lane & 1:
                continue
            load_prepared(self.queries, self.metric, self.gang.numbers + lane, 1, self.panel)
            check_usable(self.queries, self.metric, self.gang.numbers + lane, self.panel)
            copy_lane(self.panel, self.rows.n_columns, self.values)
            n_rows = 0
            for i in range(self.n_pairs):
                places[n_rows], rows[n_rows] = i, self.pair_rows[i]
                n_rows += self.pair_lanes[i] == lane
                if n_rows == LANES or (n_rows and i == self.n_pairs - 1):
                    load_prepared(self.rows, self.metric, rows, n_rows, self.panel)
                    f64_store(distances, self.metric.distances(&pairs, INFINITY))
                    for j in range(n_rows):
                        self.pair_distances[places[j]] = distances[j]
                    n_rows = 0
        return 0


cdef inline void clear_sum_of_row(int i, i32v* sums) noexcept nogil:
    sums[i] = i32_splat(0)


cdef inline void add_row_word(int i, i32v words, const uint32_t* rows, i32v* sums) noexcept nogil:
    sums[i] = i16_dot(sums[i], words, i32_splat(rows[i]))


cdef inline void score_row(
    int i, const i32v* sums, f32v factors, const float* steps, const float* squares, float* scores,
    f32v* least,
) noexcept nogil:
    cdef f32v score = f32_mul(f32_from_i32(sums[i]), f32_splat(steps[i]))
    score = f32_mul_add(score, factors, f32_splat(squares[i]))
    f32_store(scores + i * WORD_LANES, score)
    least[0] = f32_min(least[0], score)


cdef inline void load_sinking(int i, const float* values, f32v* sinking) noexcept nogil:
    sinking[i] = f32_load(values + i * WORD_LANES)


cdef inline void sink_past(int i, f32v* held, f32v* sinking) noexcept nogil:
    held[0], sinking[i] = f32_min(held[0], sinking[i]), f32_max(held[0], sinking[i])

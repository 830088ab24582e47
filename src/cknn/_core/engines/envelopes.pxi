# Filter and refine for time warping. Every row gets a lower bound from envelopes (LB_Keogh), in
# linear time. The quadratic table is then filled only for candidates, the most promising first.
#
# The band between two series depends on their lengths. So both rows and queries come in order of
# length, eight to a panel, and a pair of panels shares envelopes over the union of its bands.
#
# Uses: primitives, task, series, base, time_warping, result_set, row_filter, candidates, search.

cdef enum:
    ENVELOPE_GROUPS = 4  # panels of queries that share the cost of each panel of rows
    ENVELOPE_BATCH = 8 * ENVELOPE_GROUPS
    ENVELOPE_ANSWERS = 1 << 15
    VALUES_BETWEEN_TESTS = 16  # of whether a bound already rules out the whole panel
    # Bounds loosen with each further channel. If so many rows of a panel pass them, it is measured
    # at once, since gathering those rows again would cost more than a lower threshold saves.
    MOST_OF_PANEL = 5

cdef struct Enveloped:
    SeriesPanel panel
    Envelope envelope


@cython.final
cdef class EnvelopeSearch(Search):
    """Searches a span of the rows in their `order`, which is None if all have one length."""

    cdef SeriesReader rows, queries
    cdef object row_order
    cdef const int32_t* by_length
    cdef Py_ssize_t window, first_row, last_row
    cdef Py_ssize_t longest_query  # that there is working memory for
    cdef Enveloped loaded  # eight of the rows
    cdef Enveloped groups[ENVELOPE_GROUPS]  # the batch's queries
    cdef WarpTable table

    def __init__(self, rows, metric, order, first_row, last_row):
        self.rows, self.metric, self.window = SeriesReader(rows), metric, metric.window
        self.row_order, self.by_length = order, <const int32_t*>data_of(order, sizeof(int32_t))
        self.first_row, self.last_row = first_row, last_row
        self.largest_batch, self.batch_answers = ENVELOPE_BATCH, ENVELOPE_ANSWERS

    cdef int take_queries(self, queries, Py_ssize_t first, Py_ssize_t last) except -1:
        self.queries = None if queries is None else SeriesReader(queries)
        return 0

    cdef int begin_block(self) except -1:
        cdef Py_ssize_t i, n_channels = self.rows.n_channels, m = self.rows.longest
        cdef Py_ssize_t n = max(self.queries.longest, 2 * self.longest_query)
        assert self.queries.n_channels == n_channels
        if self.queries.longest <= self.longest_query:
            return 0
        self.longest_query = n
        self.loaded.panel.values = self.allocate_panel(m * n_channels)
        self.loaded.envelope.lows = self.allocate_panel(n * n_channels)
        self.loaded.envelope.highs = self.allocate_panel(n * n_channels)
        cdef double* lows = self.allocate_panel(m * n_channels)
        cdef double* highs = self.allocate_panel(m * n_channels)
        for i in range(round_up(self.batch_size, LANES) // LANES):
            self.groups[i].panel.values = self.allocate_panel(n * n_channels)
            self.groups[i].envelope = Envelope(lows, highs, 0, 0)  # from which it is copied at once
        for i in range(self.batch_size):  # a query's point is its envelope: low, high, low...
            self.batch[i].values = <double*>self.allocate((n + 2 * m) * n_channels * sizeof(double))
            self.batch[i].point = self.batch[i].values + n * n_channels
        self.table.rows, self.table.costs = &self.loaded.panel, self.allocate_panel(m + 1) + LANES
        self.table.rest = self.allocate_panel(n)
        self.table.walls = self.allocate_panel(n + m + 2 * WARP_LINES) + (n + WARP_LINES) * LANES
        # A path has fewer than n + m cells, so a cost or a bound rounds as a sum of so many steps.
        self.margins = Metric((n + m) * n_channels).margins
        return 0

    cdef int load(self, Py_ssize_t count) except -1 nogil:
        cdef int64_t numbers[ENVELOPE_BATCH]
        cdef const SeriesPanel* panel
        cdef Py_ssize_t i
        for i in range(count):
            numbers[i], self.batch[i].slack = self.batch[i].number, self.margins.floor
            self.update_threshold(&self.batch[i])
        for i in range(0, count, 8):
            load_series(self.queries, numbers + i, count - i, &self.groups[i // LANES])
        for i in range(count):
            panel = &self.groups[i // LANES].panel
            copy_lane(
                panel.values + i % LANES, panel.longest * panel.n_channels, self.batch[i].values
            )
        return 0

    cdef int explore(self, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t first, i, n_rows
        cdef int64_t rows[LANES]
        for first in range(self.first_row, self.last_row, 8):
            n_rows = min(self.last_row - first, LANES)
            number_lanes(rows, first)
            for i in range(n_rows if self.by_length else 0):
                rows[i] = self.by_length[first + i]
            load_series(self.rows, rows, n_rows, &self.loaded)
            for i in range(0, count, 8):
                if self.rows.n_channels == 1:
                    self.filter_group(i, min(count - i, LANES), 1, rows, first_lanes(n_rows))
                else:
                    self.filter_group(
                        i, min(count - i, LANES), self.rows.n_channels, rows, first_lanes(n_rows)
                    )
            for i in range(count):  # only now, since refining overwrites the panel
                if self.batch[i].candidates.size > MAX_CANDIDATES:
                    self.refine_best_first(&self.batch[i], MAX_CANDIDATES // 2)
            self.rows_filtered += count * n_rows
        for i in range(count):
            self.refine_best_first(&self.batch[i], 0)
        return 0

    # always inline
    cdef inline int filter_group(
        self, Py_ssize_t first, Py_ssize_t count, Py_ssize_t n_channels, const int64_t* rows,
        unsigned lanes,
    ) except -1 nogil:
        """Filter the loaded rows for one panel of queries."""
        cdef Enveloped* group = &self.groups[first // LANES]
        cdef const SeriesPanel* own = &group.panel
        cdef const SeriesPanel* panel = &self.loaded.panel
        cdef Query* queries = self.batch + first
        cdef Py_ssize_t lane, at, n_steps, longest
        cdef double bounds[LANES]
        cdef double distances[LANES]
        cdef unsigned near
        if not serves(&self.loaded.envelope, own):
            longest = self.with_room(own.longest, self.queries)
            fill_envelope(&self.loaded.envelope, panel, own.shortest, longest, self.window)
        if not serves(&group.envelope, panel):
            longest = self.with_room(panel.longest, self.rows)
            fill_envelope(&group.envelope, own, panel.shortest, longest, self.window)
            for at in range(longest * n_channels):
                for lane in range(count):
                    queries[lane].point[2 * at] = group.envelope.lows[at * LANES + lane]
                    queries[lane].point[2 * at + 1] = group.envelope.highs[at * LANES + lane]
        for lane in range(count):
            n_steps = <Py_ssize_t>own.lengths[lane]
            near = filter_series(&self.loaded, n_channels, queries + lane, n_steps, bounds)
            if not near:
                continue
            near = admitted(&queries[lane].allowed, 1, rows, near & lanes)
            if n_channels == 1 or count_bits(near) < MOST_OF_PANEL:
                self.add_candidates(queries + lane, 1, bounds, rows, near)
            else:
                f64_store(distances, self.distances_to_loaded(queries + lane))
                self.add_rows(queries + lane, 1, distances, rows, near)
                self.exact_distances += count_bits(near)
                self.spend(LANES * self.metric.cycles)
        return self.spend(4 * count * n_channels * max(own.longest, panel.longest))

    cdef inline Py_ssize_t with_room(self, Py_ssize_t n_steps, SeriesReader series) noexcept nogil:
        """The next series are a little longer. An envelope may serve those too, if that widens the
        band by little, and at most doubles the work of filling it."""
        return min(n_steps + min(self.window // 4, n_steps), series.longest)

    cdef int refine_best_first(self, Query* query, Py_ssize_t n_left) except -1 nogil:
        """An exact distance is dear, and cheaper the lower the threshold. So refine in small
        steps, each of which lowers the threshold for the next."""
        cdef Py_ssize_t step = self.k
        while query.candidates.size > n_left:
            self.refine(query, step)
            step += step // 2 + 1
        return 0

    cdef void fetch_rows(self, const int64_t* rows, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(count):
            self.rows.fetch(rows[i])

    cdef f64v distances_to(
        self, Query* query, const int64_t* rows, Py_ssize_t count
    ) noexcept nogil:
        load_series(self.rows, rows, count, &self.loaded)
        return self.distances_to_loaded(query)

    cdef f64v distances_to_loaded(self, Query* query) noexcept nogil:
        """Any envelope that the loaded rows have was filled for this query's group."""
        cdef Py_ssize_t place = query - self.batch, lane = place % LANES
        cdef const SeriesPanel* group = &self.groups[place // LANES].panel
        cdef double worst = results_worst(&query.results)
        cdef double limit = threshold_for(self.metric, worst, self.margins.gain, query.slack)
        cdef WarpTable* table = &self.table
        cdef Envelope* envelope = &self.loaded.envelope
        table.query, table.n_lines = query.values, <Py_ssize_t>group.lengths[lane]
        fill_walls(table, self.window)
        if limit < INFINITY and not envelope.longest:
            fill_envelope(envelope, table.rows, table.n_lines, table.n_lines, self.window)
        fill_rest(table, envelope, limit)
        # The metric's own estimate knows nothing of long queries, and would keep Ctrl-C waiting.
        self.cycles += table.n_lines * group.n_channels * (table.widest.after + table.widest.before)
        return warped_distances(table, limit)


cdef inline void load_series(
    SeriesReader reader, const int64_t* rows, Py_ssize_t count, Enveloped* series
) noexcept nogil:
    reader.gather(rows, count, &series.panel)
    series.envelope.longest = 0


# always inline
cdef inline unsigned filter_series(
    const Enveloped* rows, Py_ssize_t n_channels, const Query* query, Py_ssize_t n_steps,
    double* bounds,
) noexcept nogil:
    """The rows whose bounds are within the threshold.

    Every path matches the first steps, and the last: two cells, unless both series have one step.
    Each step of the query between those has a line of its own, and each of the row a column. So
    either may be held against the other's envelope, whichever gives more. Of the rows' steps, only
    those count that are inner steps of all eight.
    """
    cdef Py_ssize_t at, query_end = (n_steps - 1) * n_channels
    cdef Py_ssize_t row_end = (rows.panel.shortest - 1) * n_channels
    cdef Py_ssize_t shared_end = max(min(query_end, row_end), n_channels)
    cdef const double* panel = rows.panel.values
    cdef const double* last_steps = panel + (rows.panel.longest - 1) * n_channels * LANES
    cdef f64v threshold = f64_splat(query.threshold), of_row = f64_splat(0), of_query, gap
    for at in range(n_channels):
        gap = f64_sub(f64_load(panel + at * LANES), f64_splat(query.values[at]))
        of_row = f64_mul_add(gap, gap, of_row)
        if query_end or row_end:
            gap = f64_splat(query.values[query_end + at])
            gap = f64_sub(f64_load(last_steps + at * LANES), gap)
            of_row = f64_mul_add(gap, gap, of_row)
    of_query = of_row
    for at in range(n_channels, shared_end):
        of_row = add_row_value(of_row, rows, query, at)
        of_query = add_query_value(of_query, rows, query, at)
        if at % VALUES_BETWEEN_TESTS == 0:
            if not f64_at_most(f64_max(of_row, of_query), threshold):
                return 0
    for at in range(shared_end, row_end):
        of_row = add_row_value(of_row, rows, query, at)
    for at in range(shared_end, query_end):
        of_query = add_query_value(of_query, rows, query, at)
    f64_store(bounds, f64_max(of_row, of_query))
    return f64_at_most(f64_load(bounds), threshold)


cdef inline f64v add_row_value(
    f64v bound, const Enveloped* rows, const Query* query, Py_ssize_t at
) noexcept nogil:
    cdef f64v low = f64_splat(query.point[2 * at]), high = f64_splat(query.point[2 * at + 1])
    cdef f64v gap = envelope_gap(f64_load(rows.panel.values + at * LANES), low, high)
    return f64_mul_add(gap, gap, bound)


cdef inline f64v add_query_value(
    f64v bound, const Enveloped* rows, const Query* query, Py_ssize_t at
) noexcept nogil:
    cdef f64v low = f64_load(rows.envelope.lows + at * LANES)
    cdef f64v high = f64_load(rows.envelope.highs + at * LANES)
    cdef f64v gap = envelope_gap(f64_splat(query.values[at]), low, high)
    return f64_mul_add(gap, gap, bound)

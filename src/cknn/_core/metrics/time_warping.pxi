# Dynamic time warping (DTW) between series of one length, within a Sakoe-Chiba band.
#
# Cell (i, j) of the dynamic programme's table holds the least cost of a path from the first steps
# to step i of the query and step j of the row: their squared gap, plus the least of the cells
# above, to the left and diagonally before. A *line* is the cells of one i. Each lane fills the
# table of a different row.
#
# A cell is *live* if its cost, plus a lower bound on the rest of any path through it, is within the
# limit in some lane. The best path of a row within the limit has only live cells, so the others can
# count as infinite (pruning), and a line with none ends the work (early abandoning).
#
# Uses: primitives, base, rescaling.

cdef enum:
    WARP_LINES = 4  # filled together: each cell waits for its left neighbour, so one line is slow

cdef struct WarpTable:
    const double* panel
    const double* query
    Py_ssize_t n_steps, window
    double scale  # of every gap
    double limit
    double* costs  # the last line filled, from column -1
    const double* rest  # for each line, a lower bound on the cost of all later lines
    Py_ssize_t first, last  # the live columns of that line


@cython.final
cdef class TimeWarping(Metric):
    """Bound (LB_Keogh): a path matches every step of one series with some step of the other that is
    within the window. So each step adds at least its squared gap to the other's *envelope*, which
    is the range of values within the window. The reduced distance is the path's cost.
    """

    cdef readonly Py_ssize_t window

    def __init__(self, n_columns, window):
        super().__init__(n_columns)
        self.window, self.has_proxy = window, False
        self.cycles = n_columns * (min(2 * window + 1, n_columns) // 8 + 2)
        self.n_scratch = 3 * n_columns + 1

    cdef f64v distances(self, const Pairs* pairs, double worst_distance) noexcept nogil:
        cdef double limit = threshold_for(self, worst_distance, self.tolerance, self.margins.floor)
        cdef double results[LANES]
        cdef f64v sums = self.least_costs(pairs, 1, limit), roots
        cdef unsigned outside = sums_in_range(sums, 1) ^ 255
        cdef unsigned tiny = outside & f64_at_most(sums, f64_splat(1))
        f64_store(results, f64_sqrt(sums))
        # A cost that has underflowed or overflowed is computed again, with every gap scaled.
        if tiny:  # each gap on the path is below 2**-511, which limits the scaled cost
            roots = f64_sqrt(self.least_costs(pairs, 2.0**600, 2.0**180))
            store_lanes(results, f64_mul(roots, f64_splat(2.0**-600)), tiny)
        if outside != tiny and limit == INFINITY:
            roots = f64_sqrt(self.least_costs(pairs, 2.0**-600, INFINITY))
            store_lanes(results, f64_mul(roots, f64_splat(2.0**600)), outside ^ tiny)
        return f64_load(results)

    cdef f64v least_costs(self, const Pairs* pairs, double scale, double limit) noexcept nogil:
        """The cost of each row's best path. One above the limit may come back higher still."""
        cdef Py_ssize_t i, n = self.n_columns
        cdef double* lows = <double*>pairs.panel + n * LANES
        cdef double* highs = lows + n * LANES
        cdef double* costs = highs + (n + 1) * LANES
        cdef f64v rest = f64_splat(0), gap
        fill_envelope(pairs.panel, n, self.window, lows, highs)
        for i in range(n - 1, -1, -1):  # the bounds take the place of the lows
            gap = envelope_gap(
                f64_splat(pairs.query[i]), f64_load(lows + i * LANES), f64_load(highs + i * LANES)
            )
            f64_store(lows + i * LANES, rest)
            rest = f64_mul_add(gap, gap, rest)
        cdef WarpTable table = WarpTable(
            pairs.panel, pairs.query, n, self.window, scale, limit, costs, lows, -1, -1
        )
        f64_store(costs - LANES, f64_splat(0))  # every path starts diagonally from (-1, -1)
        i = 0
        while i < n and table.first <= table.last:
            if scale == 1 and i + WARP_LINES <= n:
                fill_lines(&table, i, WARP_LINES, 1)
                i += WARP_LINES
            else:
                fill_lines(&table, i, 1, scale)
                i += 1
        if table.first <= table.last == n - 1:
            return f64_load(costs + (n - 1) * LANES)
        return f64_splat(INFINITY)


# always inline
cdef inline void fill_lines(
    WarpTable* table, Py_ssize_t top, int n_lines, double scale
) noexcept nogil:
    """Fill these lines column by column, as far as they can be live. Only the last is kept."""
    cdef f64v infinity = f64_splat(INFINITY), limit = f64_splat(table.limit), corner = infinity
    cdef f64v rest = f64_load(table.rest + (top + n_lines - 1) * LANES)
    cdef f64v above, diagonal, value, gap, least
    cdef f64v lefts[WARP_LINES]
    cdef f64v steps[WARP_LINES]
    cdef double* costs = table.costs
    cdef const double* panel = table.panel
    cdef Py_ssize_t window = table.window, last_above = table.last
    cdef Py_ssize_t first = max(table.first, top - window, 0), column = first
    cdef Py_ssize_t end = min(top + n_lines + window, table.n_steps)
    cdef bint is_at_edge
    cdef int line
    for line in range(n_lines):
        lefts[line], steps[line] = infinity, f64_splat(table.query[top + line])
    if table.first < first <= last_above + 1:
        corner = f64_load(costs + (first - 1) * LANES)
    while column < end:
        value, diagonal, above = f64_load(panel + column * LANES), corner, infinity
        if column <= last_above:
            above = f64_load(costs + column * LANES)
        elif column > last_above + 1:  # a path can now come only from the left
            least = infinity
            for line in range(n_lines):
                least = f64_min(least, lefts[line])
            if not f64_at_most(f64_add(least, rest), limit):
                break
        corner = above
        is_at_edge = not top + n_lines - 1 - window <= column <= top + window
        for line in range(n_lines):
            gap = f64_mul(f64_sub(steps[line], value), f64_splat(scale))
            least, diagonal = f64_min(f64_min(diagonal, above), lefts[line]), lefts[line]
            above = f64_add_product(least, gap, gap)
            if unlikely(is_at_edge) and not -window <= top + line - column <= window:
                above = infinity
            lefts[line] = above
        f64_store(costs + column * LANES, above)
        column += 1
    column -= 1
    while first <= column and not f64_at_most(
        f64_add(f64_load(costs + first * LANES), rest), limit
    ):
        first += 1
    while first < column and not f64_at_most(
        f64_add(f64_load(costs + column * LANES), rest), limit
    ):
        column -= 1
    table.first, table.last = first, column


cdef inline f64v envelope_gap(f64v value, f64v low, f64v high) noexcept nogil:
    cdef f64v nearest = f64_max(f64_min(value, high), low)
    return f64_sub(value, nearest)


cdef void fill_envelope(
    const double* panel, Py_ssize_t n_steps, Py_ssize_t window, double* lows, double* highs
) noexcept nogil:
    """For each step, the least and the greatest value within the window.

    The method of van Herk, Gil and Werman takes the same time for any window. Each run of
    2 * window + 1 steps has one *pivot* in all their windows. A pass back from the pivot gives the
    extremes of each window's first part, and a pass forward those of its second.
    """
    cdef Py_ssize_t i, start = 0, pivot
    cdef f64v low, high, value
    while start < n_steps:
        pivot, low, high = start + window, f64_splat(INFINITY), f64_splat(-INFINITY)
        for i in range(min(pivot, n_steps - 1) + window, start - 1, -1):
            value = f64_load(panel + max(i - window, 0) * LANES)
            low, high = f64_min(low, value), f64_max(high, value)
            if i < n_steps:
                f64_store(lows + i * LANES, low)
                f64_store(highs + i * LANES, high)
        low, high = f64_splat(INFINITY), f64_splat(-INFINITY)
        for i in range(start + 1, min(pivot + window + 1, n_steps)):
            value = f64_load(panel + min(i + window, n_steps - 1) * LANES)
            low, high = f64_min(low, value), f64_max(high, value)
            f64_store(lows + i * LANES, f64_min(low, f64_load(lows + i * LANES)))
            f64_store(highs + i * LANES, f64_max(high, f64_load(highs + i * LANES)))
        start = pivot + window + 1

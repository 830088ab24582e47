# Dynamic time warping (DTW) between series of any lengths and channels, within a Sakoe-Chiba band.
#
# Cell (i, j) of the dynamic programme's table holds the least cost of a path from the first steps
# to step i of the query and step j of the row: their squared distance, plus the least of the cells
# above, to the left and diagonally before. A *line* is the cells of one i. Each lane fills the
# table of a different row.
#
# The *band* is the cells that a path may use. If the query has n steps and the row has m, it is
#
#     i - window - max(n - m, 0)  <=  j  <=  i + window + max(m - n, 0)
#
# The lanes fill the union of their bands, and a *wall* makes each infinite outside its own. A lane
# also has cells past its row's end, but no path leads back from those.
#
# Bound (LB_Keogh): a path matches every step i with some step j of the band. In each channel, the
# value at j lies in the row's *envelope* at i, which is the range of its values over the band. So
# step i adds at least its squared distance to the envelope. That holds for the envelope over any
# wider band too, so one envelope serves eight rows against several queries, whatever their lengths.
#
# A cell is *live* if its cost, plus that bound on the rest of any path through it, is within the
# limit in some lane. The best path of a row within the limit has only live cells, so the others can
# count as infinite (pruning), and a line with none ends the work (early abandoning).
#
# Uses: primitives, series, base, rescaling.

cdef enum:
    WARP_LINES = 4  # filled together: each cell waits for its left neighbour, so one line is slow

cdef struct Band:  # from j = i - before to j = i + after
    Py_ssize_t before, after

cdef struct Envelope:  # of a panel, and laid out as it is
    double* lows
    double* highs
    Py_ssize_t shortest, longest  # of the other series that it was filled for, or 0

cdef struct WarpTable:
    const SeriesPanel* rows
    const double* query
    Py_ssize_t n_lines
    Band widest, narrowest  # of the lanes' bands
    double* walls  # for each j - i near the edge of a band: infinity outside it, and less inside
    double* costs  # the last line filled, from column -1
    double* rest  # for each line, a lower bound on the cost of all later lines
    double limit
    Py_ssize_t first, last  # the live columns of the last line filled


@cython.final
cdef class TimeWarping(Metric):
    """The reduced distance is the path's cost. `EnvelopeSearch` alone computes it."""

    cdef readonly Py_ssize_t window

    def __init__(self, n_steps, n_channels, window):
        """The series have this many steps on average."""
        super().__init__(n_steps * n_channels)
        self.window, self.has_proxy = window, False
        self.cycles = self.n_columns * (min(2 * window + 1, n_steps) // 8 + 2)


cdef inline Band band_for(Py_ssize_t window, Py_ssize_t n, Py_ssize_t m) noexcept nogil:
    """Any more steps than the series have would change nothing."""
    return Band(min(window + max(n - m, 0), n), min(window + max(m - n, 0), m))


cdef void fill_walls(WarpTable* table, Py_ssize_t window) noexcept nogil:
    """Given the rows and the query, work out the bands, and the walls round them."""
    cdef const SeriesPanel* rows = table.rows
    cdef Py_ssize_t i, n = table.n_lines
    cdef Band of_shortest = band_for(window, n, rows.shortest)
    cdef Band of_longest = band_for(window, n, rows.longest)
    cdef f64v zero = f64_splat(0), longer = f64_sub(f64_load(rows.lengths), f64_splat(n))
    cdef f64v low = f64_sub(f64_min(longer, zero), f64_splat(window + 0.5))
    cdef f64v high = f64_add(f64_max(longer, zero), f64_splat(window + 0.5))
    table.widest = Band(of_shortest.before, of_longest.after)
    table.narrowest = Band(of_longest.before, of_shortest.after)
    for i in range(-table.widest.before - WARP_LINES, WARP_LINES - table.narrowest.before):
        f64_store(table.walls + i * LANES, wall_at(i, low, high))
    for i in range(table.narrowest.after - WARP_LINES, table.widest.after + WARP_LINES):
        f64_store(table.walls + i * LANES, wall_at(i, low, high))


cdef inline f64v wall_at(Py_ssize_t offset, f64v low, f64v high) noexcept nogil:
    """The limits lie halfway between offsets, so that infinity is never multiplied by 0."""
    cdef f64v beyond = f64_max(f64_sub(low, f64_splat(offset)), f64_sub(f64_splat(offset), high))
    return f64_mul(beyond, f64_splat(INFINITY))


cdef void fill_rest(WarpTable* table, const Envelope* envelope, double limit) noexcept nogil:
    """The bounds on the rest of a path. Without a limit they could rule nothing out, and are 0."""
    cdef Py_ssize_t line, at, n = table.n_lines, n_channels = table.rows.n_channels
    cdef f64v rest = f64_splat(0), of_line, gap
    if limit == INFINITY:
        memset(table.rest, 0, n * LANES * sizeof(double))
        return
    for line in range(n - 1, -1, -1):
        f64_store(table.rest + line * LANES, rest)
        of_line = f64_splat(0)  # summed apart, so that the lines do not wait for each other
        for at in range(line * n_channels, (line + 1) * n_channels):
            gap = envelope_gap(
                f64_splat(table.query[at]), f64_load(envelope.lows + at * LANES),
                f64_load(envelope.highs + at * LANES),
            )
            of_line = f64_mul_add(gap, gap, of_line)
        rest = f64_add(rest, of_line)


cdef f64v warped_distances(WarpTable* table, double limit) noexcept nogil:
    """The formula. A row whose cost is above the limit may come back farther than it is."""
    cdef double results[LANES]
    cdef f64v sums = least_costs(table, 1, limit), roots
    cdef unsigned outside = sums_in_range(sums, 1) ^ 255
    cdef unsigned tiny = outside & f64_at_most(sums, f64_splat(1))
    f64_store(results, f64_sqrt(sums))
    # A cost that has underflowed or overflowed is computed again, with every gap scaled.
    if tiny:  # each gap on the path is below 2**-511, which limits the scaled cost
        roots = f64_sqrt(least_costs(table, 2.0**600, 2.0**180))
        store_lanes(results, f64_mul(roots, f64_splat(2.0**-600)), tiny)
    if outside != tiny and limit == INFINITY:
        roots = f64_sqrt(least_costs(table, 2.0**-600, INFINITY))
        store_lanes(results, f64_mul(roots, f64_splat(2.0**600)), outside ^ tiny)
    return f64_load(results)


cdef f64v least_costs(WarpTable* table, double scale, double limit) noexcept nogil:
    """The cost of each row's best path, with every gap scaled."""
    cdef Py_ssize_t i = 0, lane, end, n_channels = table.rows.n_channels
    cdef double costs[LANES]
    table.limit, table.first, table.last = limit, -1, -1
    f64_store(table.costs - LANES, f64_splat(0))  # every path starts diagonally from (-1, -1)
    while i < table.n_lines and table.first <= table.last:
        if scale != 1 or i + WARP_LINES > table.n_lines:
            i += fill_lines(table, i, 1, n_channels, scale)
        elif n_channels == 1:
            i += fill_lines(table, i, WARP_LINES, 1, 1)
        else:
            i += fill_lines(table, i, WARP_LINES, n_channels, 1)
    for lane in range(LANES):
        end = <Py_ssize_t>table.rows.lengths[lane] - 1
        costs[lane] = INFINITY
        if table.first <= end <= table.last:
            costs[lane] = table.costs[end * LANES + lane]
    return f64_load(costs)


# always inline
cdef inline int fill_lines(
    WarpTable* table, Py_ssize_t top, int n_lines, Py_ssize_t n_channels, double scale
) noexcept nogil:
    """Fill these lines column by column, as far as they can be live, and return their number. Only
    the last is kept."""
    cdef Py_ssize_t bottom = top + n_lines - 1, stride = n_channels * LANES, channel
    cdef f64v infinity = f64_splat(INFINITY), limit = f64_splat(table.limit), corner = infinity
    cdef f64v rest = f64_load(table.rest + bottom * LANES)
    cdef f64v above, diagonal, value, gap, least
    cdef f64v lefts[WARP_LINES]
    cdef f64v steps[WARP_LINES]
    cdef f64v squares[WARP_LINES]
    cdef double* costs = table.costs
    cdef const double* panel = table.rows.values
    cdef const double* query = table.query + top * n_channels
    cdef const double* walls = table.walls - top * LANES
    cdef Py_ssize_t last_above = table.last
    cdef Py_ssize_t first = max(table.first, top - table.widest.before, 0), column = first
    cdef Py_ssize_t end = min(bottom + 1 + table.widest.after, table.rows.longest)
    cdef Py_ssize_t first_inside = bottom - table.narrowest.before
    cdef Py_ssize_t last_inside = top + table.narrowest.after
    cdef int line
    for line in range(n_lines):
        lefts[line], steps[line] = infinity, f64_splat(query[line * n_channels])
    if table.first < first <= last_above + 1:
        corner = f64_load(costs + (first - 1) * LANES)
    while column < end:
        diagonal, above = corner, infinity
        if column <= last_above:
            above = f64_load(costs + column * LANES)
        elif column > last_above + 1:  # a path can now come only from the left
            least = infinity
            for line in range(n_lines):
                least = f64_min(least, lefts[line])
            if not f64_at_most(f64_add(least, rest), limit):
                break
        corner, value = above, f64_load(panel + column * stride)
        for line in range(n_lines):
            gap = f64_mul(f64_sub(steps[line], value), f64_splat(scale))
            squares[line] = f64_mul(gap, gap)
        for channel in range(1, n_channels):
            value = f64_load(panel + column * stride + channel * LANES)
            for line in range(n_lines):
                gap = f64_sub(f64_splat(query[line * n_channels + channel]), value)
                gap = f64_mul(gap, f64_splat(scale))
                squares[line] = f64_add_product(squares[line], gap, gap)
        if unlikely(not first_inside <= column <= last_inside):
            for line in range(n_lines):
                squares[line] = f64_max(squares[line], f64_load(walls + (column - line) * LANES))
        for line in range(n_lines):
            least, diagonal = f64_min(f64_min(diagonal, above), lefts[line]), lefts[line]
            lefts[line] = above = f64_add(least, squares[line])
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
    return n_lines


cdef inline f64v envelope_gap(f64v value, f64v low, f64v high) noexcept nogil:
    cdef f64v nearest = f64_max(f64_min(value, high), low)
    return f64_sub(value, nearest)


cdef inline bint serves(const Envelope* envelope, const SeriesPanel* others) noexcept nogil:
    return envelope.shortest <= others.shortest and others.longest <= envelope.longest


cdef void fill_envelope(
    Envelope* envelope, const SeriesPanel* panel, Py_ssize_t shortest, Py_ssize_t longest,
    Py_ssize_t window,
) noexcept nogil:
    """Have it serve other series with these numbers of steps."""
    cdef Band band
    cdef Py_ssize_t channel
    envelope.shortest, envelope.longest = shortest, longest
    band.before = band_for(window, longest, panel.shortest).before
    band.after = band_for(window, shortest, panel.longest).after
    for channel in range(panel.n_channels):
        fill_ranges(
            panel.values + channel * LANES, panel.longest, panel.n_channels * LANES, band, longest,
            envelope.lows + channel * LANES, envelope.highs + channel * LANES,
        )


cdef inline void fill_ranges(
    const double* values, Py_ssize_t n_steps, Py_ssize_t stride, Band band, Py_ssize_t count,
    double* lows, double* highs,
) noexcept nogil:
    """For each i below `count`, the least and the greatest value within its band.

    The method of van Herk, Gil and Werman takes the same time for any band. Each run of as many i
    as the band is wide has one *pivot* in all their bands. A pass back from the pivot gives the
    extremes of each band's first part, and a pass forward those of its second.
    """
    cdef Py_ssize_t i, start = 0, pivot
    cdef f64v low, high, value
    while start < count:
        pivot, low, high = start + band.after, f64_splat(INFINITY), f64_splat(-INFINITY)
        for i in range(min(pivot, n_steps - 1) + band.before, start - 1, -1):
            value = f64_load(values + max(i - band.before, 0) * stride)
            low, high = f64_min(low, value), f64_max(high, value)
            if i < count:
                f64_store(lows + i * stride, low)
                f64_store(highs + i * stride, high)
        if pivot >= n_steps - 1:  # so no band has a second part, and this run reaches `count`
            break
        low, high = f64_splat(INFINITY), f64_splat(-INFINITY)
        for i in range(start + 1, min(pivot + band.before + 1, count)):
            value = f64_load(values + min(i + band.after, n_steps - 1) * stride)
            low, high = f64_min(low, value), f64_max(high, value)
            f64_store(lows + i * stride, f64_min(low, f64_load(lows + i * stride)))
            f64_store(highs + i * stride, f64_max(high, f64_load(highs + i * stride)))
        start = pivot + band.before + 1

# Range search in the k-d tree: the rows within a *ball* round each query.
#
# A box has a least and a greatest distance from the query. If the least is beyond the radius, the
# box is skipped. If the greatest is within it, its rows are counted or copied with no distances.
# So only the leaves that the ball's surface cuts are read. Many radii share one descent, as in
# pair counting for correlation functions: each node passes on those whose surfaces cut its box.
#
# Each radius is a pair of limits on the reduced distance. A row at `inner` or less is within the
# radius, and a row past `outer` is not. Any row between them is a candidate, and is refined.
#
# It also serves two searches for the first K: those whose radius holds few rows, and those in a
# periodic box, where each axis wraps round.
#
# Uses: primitives, task, matrix, norms, base, rescaling, periodic, loading, pair_list, shortlist,
# result_set, row_filter, candidates, partition, boxes, leaves, reach, indexed, kd_tree.

cdef enum:
    MANY_RADII = 40  # that cut a leaf: with more, a binary search for each row is quicker
    FEW_NODES = 16  # within a ball: with more, a search for K must take the nearest first


cdef struct Cutting:  # the radii that may cut a box; those before miss it, and the rest hold it
    Py_ssize_t first, last


@cython.final
cdef class BallSearch(IndexedSearch):
    cdef KdTree kd_tree
    cdef const double* subtree_weights
    cdef const double* periods  # for each axis, infinite if it does not wrap; NULL if none does
    cdef Reach reach  # or None
    cdef double* origin
    cdef double* inner
    cdef double* outer
    cdef Py_ssize_t most_shells  # that those two have room for
    cdef double limits_radius, limits_slack  # what `inner` and `outer` were worked out for
    cdef double own_limit  # a box farther than this cannot hold the query's own row
    cdef bint is_plain  # whether no row but a query's own is ever left out
    cdef PairList branches, leaves  # slots that a ball's surface cuts

    def __init__(self, KdTree tree, periods):
        """With `periods`, the rows are float64, and they and the queries lie inside the box."""
        super().__init__(tree)
        self.kd_tree, self.periods, self.starts_at_home = tree, doubles_of(periods), False
        # A batch shares the loading of its queries, but its lists must stay in the cache.
        self.largest_batch, self.batch_answers, self.batch_bytes = LANES, TREE_ANSWERS, 1 << 19

    def __dealloc__(self):
        free(self.branches.block)
        free(self.leaves.block)

    cdef int take_queries(self, queries, Py_ssize_t first, Py_ssize_t last) except -1:
        """They are a matrix, the result of `BoxTree.total_weights`, and a `Reach` for the radius.
        The last two may be None. With a reach, the queries are in their own order."""
        self.queries, totals, self.reach = queries or (None, None, None)
        self.subtree_weights = doubles_of(totals)
        return 0

    cdef int begin_block(self) except -1:
        cdef Py_ssize_t count = 2 * self.shells.count, n_axes = self.metric.n_axes
        if self.shells.count > self.most_shells:
            self.inner = <double*>self.allocate((2 * count + n_axes) * sizeof(double))
            self.outer, self.origin = self.inner + count, self.inner + 2 * count
            memset(self.origin, 0, n_axes * sizeof(double))
            self.most_shells = count
        self.is_plain, self.limits_radius = not leaves_out_others(&self.row_filter), NAN
        return 0

    cdef int answer_batches(self, Py_ssize_t first, Py_ssize_t n_queries) except -1 nogil:
        """A query that is out of every row's reach gets its empty answer at once."""
        if self.reach is None:
            return IndexedSearch.answer_batches(self, first, n_queries)
        while self.n_done < n_queries and self.n_found < ANSWERS_PER_CALL:
            if self.reach.may_reach(self.queries, first + self.n_done):
                IndexedSearch.answer_batches(self, first, self.n_done + 1)
            else:
                self.n_done += 1
                self.output.offsets[self.n_done] = self.n_found
        return 0

    cdef int explore(self, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t i
        cdef Query* query
        for i in range(count):
            query = &self.batch[i]
            if query.threshold >= 0:
                self.set_limits(query)
                if self.shells.count > 1 or not self.breadth_first(query):
                    self.visit(query, 0, Cutting(0, self.shells.count))
        return 0

    cdef inline int breadth_first(self, Query* query) except -1 nogil:
        """Search for one radius, breadth first, in two loops with few branches to mispredict.
        Returns False, having added nothing, if a search for K would read too much this way."""
        cdef double near[LANES]
        cdef double far[LANES]
        cdef int64_t slots[LANES]
        cdef Py_ssize_t i, slot, number = 0, n_done = 0
        cdef unsigned lanes, whole
        cdef Node* node
        self.branches.size = self.leaves.size = 0
        while True:
            node = &self.tree.nodes[number]
            self.measure_boxes(number, query.point, near, far)
            self.nodes_visited += 1
            lanes = f64_at_most(f64_load(near), f64_splat(self.outer[0]))
            lanes &= first_bits(node.n_children)
            whole = f64_at_most(f64_load(far), f64_splat(self.inner[0])) if self.is_plain else 0
            whole = lanes & (whole | ~(node.leaf_lanes | node.branch_lanes))
            if self.k != NO_K and (whole or self.branches.size + self.leaves.size > FEW_NODES):
                return False
            number_lanes(slots, number * LANES)
            list_reserve(self, &self.leaves, LANES)
            list_reserve(self, &self.branches, LANES)
            list_append_marked(&self.leaves, near, slots, lanes & ~whole & node.leaf_lanes)
            list_append_marked(&self.branches, near, slots, lanes & ~whole & node.branch_lanes)
            while whole:
                i = lowest_bit(whole)
                whole &= whole - 1
                self.enter(query, number * LANES + i, near[i], far[i], Cutting(0, 1))
            if n_done == self.branches.size:
                break
            slot, n_done = self.branches.rows[n_done], n_done + 1
            number = self.tree.nodes[slot >> 3].link[slot & 7]
        for i in range(self.leaves.size):
            slot = self.leaves.rows[i]
            node = &self.tree.nodes[slot >> 3]
            self.search_leaf(query, node.start[slot & 7], node.count[slot & 7], Cutting(0, 1))
        self.spend((self.leaves.size + 1) * self.kd_tree.leaf_cycles)
        return True

    cdef inline void set_limits(self, const Query* query) noexcept nogil:
        """Work out `inner` and `outer` for each radius. An `inner` of -1 takes no row on trust."""
        cdef double radius = results_worst(&query.results), gain = self.margins.gain
        cdef Py_ssize_t i
        if radius == self.limits_radius and query.slack == self.limits_slack:
            return
        self.limits_radius, self.limits_slack = radius, query.slack
        self.own_limit = -1
        if leaves_out_own(&query.allowed):
            self.own_limit = threshold_for(self.metric, 0, gain, query.slack)
        for i in range(self.shells.count):
            if self.shells.radii:
                radius = self.shells.radii[i]
            self.inner[i], self.outer[i] = -1, threshold_for(self.metric, radius, gain, query.slack)
            if has_distances(self.form):
                continue
            if self.metric.filter_is_exact and not self.metric.takes_root:
                self.inner[i] = self.outer[i] = radius
            elif self.metric.filter_is_exact and radius > 2.0**400:
                self.inner[i] = 2.0**799
            elif self.metric.filter_is_exact and radius > 2.0**-400:
                self.inner[i] = self.outer[i] = greatest_square_within(radius)
            elif self.metric.proxy_is_tight:
                self.inner[i] = surely_within(self.metric, radius, gain, query.slack)

    cdef int visit(self, Query* query, Py_ssize_t number, Cutting cutting) except -1 nogil:
        """Search for any number of radii, or for K, depth first."""
        cdef double near[LANES]
        cdef double far[LANES]
        cdef unsigned lanes = first_bits(self.tree.nodes[number].n_children)
        cdef int lane
        self.measure_boxes(number, query.point, near, far)
        self.nodes_visited += 1
        while True:
            lanes &= f64_at_most(f64_load(near), f64_splat(query.threshold))
            if not lanes:
                return self.spend(LANES * self.kd_tree.leaf_cycles)
            lane = lowest_bit(lanes) if self.k == NO_K else least_lane(near, lanes)
            lanes ^= 1 << lane
            self.enter(query, number * LANES + lane, near[lane], far[lane], cutting)

    cdef inline int enter(
        self, Query* query, Py_ssize_t slot, double near, double far, Cutting cutting
    ) except -1 nogil:
        cdef Node* node = &self.tree.nodes[slot // LANES]
        cdef Py_ssize_t lane = slot % LANES, start = node.start[lane], count = node.count[lane]
        cutting.first = first_at_least(self.outer, cutting.first, cutting.last, near)
        cutting.last = first_at_least(self.inner, cutting.first, cutting.last, far)
        if cutting.first == self.shells.count:
            return 0
        if cutting.first == cutting.last and near > self.own_limit and self.is_plain:
            if self.form != COUNTS:
                return results_add_rows(self, &query.results, self.tree.order + start, count)
            results_count(
                &query.results, cutting.first,
                self.subtree_weights[slot] if self.shells.weights else count,
            )
            return 0
        if node.kind[lane] == BRANCH:
            return self.visit(query, node.link[lane], cutting)
        if node.kind[lane] == DUPLICATES:
            return self.add_tied(query, self.tree.order + start, count)
        return self.search_leaf(query, start, count, cutting)

    # always inline
    cdef inline int search_leaf(
        self, Query* query, Py_ssize_t start, Py_ssize_t count, Cutting cutting
    ) except -1 nogil:
        """Add the rows that are surely in each shell, from the inside out, and refine the rest."""
        cdef const int32_t* rows = self.tree.order + start
        cdef uint64_t left = first_bits(count), doubtful = 0, sure, possible
        cdef f64v rdists[LEAF_VECTORS]
        cdef Py_ssize_t i
        self.rows_filtered += count
        if not self.periods:
            self.kd_tree.leaf_rdists(self.metric.norm, start, count, query.point, rdists)
        elif self.metric.norm == L2:
            self.wrapped_rdists(L2, start, count, query.point, rdists)
        else:
            self.wrapped_rdists(self.metric.norm, start, count, query.point, rdists)
        left = admitted_in_leaf(&query.allowed, LEAF_ROWS, rows, left)
        if self.inner[self.shells.count - 1] < 0 or cutting.last - cutting.first > MANY_RADII:
            return self.add_measured(query, rdists, rows, left & within(rdists, query.threshold))
        for i in range(cutting.first, cutting.last):
            possible = sure = left & within(rdists, self.inner[i])
            if self.outer[i] > self.inner[i]:
                possible = left & within(rdists, self.outer[i])
            results_add_marked(self, &query.results, i, LEAF_VECTORS, rows, sure)
            doubtful |= possible & ~sure
            left &= ~possible
        if cutting.last < self.shells.count:
            results_add_marked(self, &query.results, cutting.last, LEAF_VECTORS, rows, left)
        return self.add_measured(query, rdists, rows, doubtful)

    cdef inline void wrapped_rdists(
        self, Norm norm, Py_ssize_t start, Py_ssize_t count, const double* point, f64v* rdists
    ) noexcept nogil:
        cdef Py_ssize_t n_axes = self.metric.n_axes
        cdef const double* columns = <double*>self.kd_tree.columns + start * n_axes
        periodic_rdists(norm, LEAF_VECTORS, columns, count, n_axes, point, self.periods, rdists)

    cdef inline int add_measured(
        self, Query* query, const f64v* rdists, const int32_t* leaf_rows, uint64_t lanes
    ) except -1 nogil:
        cdef double bounds[LEAF_ROWS]
        cdef int i
        if lanes:  # only a copy leaves the leaf's loop, so that its vectors stay in registers
            for i in range(LEAF_VECTORS):
                f64_store(bounds + i * LANES, rdists[i])
            self.add_bounded(query, bounds, leaf_rows, lanes)
        return 0

    cdef int add_bounded(
        self, Query* query, const double* bounds, const int32_t* leaf_rows, uint64_t lanes
    ) except -1 nogil:
        """Add rows that need their distances. The formula's own sums give those at once."""
        cdef double distances[LEAF_ROWS]
        cdef int64_t rows[LEAF_ROWS]
        cdef uint64_t exact = lanes if self.metric.filter_is_exact else 0
        cdef int i
        cdef f64v sums
        for i in range(LEAF_VECTORS):
            widen_integers(rows + i * LANES, leaf_rows + i * LANES, 0)
            sums = f64_load(bounds + i * LANES)
            if self.metric.takes_root:
                exact &= ~(<uint64_t>(sums_in_range(sums, 1) ^ 255) << i * LANES)
                sums = f64_sqrt(sums)
            f64_store(distances + i * LANES, sums)
        if exact:
            self.add_rows(query, LEAF_VECTORS, distances, rows, exact)
        if lanes != exact:
            self.add_candidates(query, LEAF_VECTORS, bounds, rows, lanes & ~exact)
            self.refine_if_due(query)
        return 0

    # always inline
    cdef inline void measure_boxes(
        self, Py_ssize_t number, const double* point, double* near, double* far
    ) noexcept nogil:
        cdef Py_ssize_t at = number * self.metric.n_axes * 2 * LANES
        cdef void* boxes = self.tree.boxes
        if self.tree.element == FLOAT64:
            box_ranges(self.metric, <double*>boxes + at, point, self.periods, near, far)
        elif self.tree.element == FLOAT32:
            box_ranges(self.metric, <float*>boxes + at, point, NULL, near, far)
        elif self.tree.element == UINT8:
            box_ranges(self.metric, <uint8_t*>boxes + at, point, NULL, near, far)
        else:
            box_ranges(self.metric, <int16_t*>boxes + at, point, NULL, near, far)

    cdef f64v distances_to(
        self, Query* query, const int64_t* rows, Py_ssize_t count
    ) noexcept nogil:
        """In a periodic box, a row becomes its gaps the shorter way round, and the query 0."""
        cdef Pairs pairs = Pairs(self.panel, query.values, self.weights, self.metric.n_columns)
        load_prepared(self.rows, self.metric, rows, count, self.panel)
        if self.periods:
            wrap_gaps(&pairs, self.periods, self.panel)
            pairs.query = self.origin
        return self.metric.distances(&pairs, results_worst(&query.results))


cdef inline uint64_t within(const f64v* rdists, double limit) noexcept nogil:
    cdef uint64_t lanes = 0
    cdef int i
    for i in range(LEAF_VECTORS):
        lanes |= <uint64_t>f64_at_most(rdists[i], f64_splat(limit)) << i * LANES
    return lanes


cdef double greatest_square_within(double radius) noexcept nogil:
    """The greatest sum whose rounded root is within the radius. Requires a radius so moderate that
    a sum which has underflowed lies far inside it, and one which has overflowed far outside."""
    cdef uint64_t bits = bits_of(radius * radius) + 4  # at most three sums share a root
    while sqrt(from_bits(bits)) > radius:
        bits -= 1
    return from_bits(bits)


# always inline
cdef inline void box_ranges(
    Metric metric, const stored* boxes, const double* point, const double* periods, double* near,
    double* far,
) noexcept nogil:
    """The least and the greatest reduced distance that a row in each of eight boxes can have.

    Rounding never reverses an order, so on each axis a row's gap lies between the box's `least`
    and `most`.
    """
    cdef f64v nearest = f64_splat(0), farthest = nearest, below, above, least, most
    cdef Py_ssize_t axis
    for axis in range(metric.n_axes):
        below = f64_sub(f64_widen(boxes + 2 * LANES * axis), f64_splat(point[axis]))
        above = f64_sub(f64_splat(point[axis]), f64_widen(boxes + (2 * axis + 1) * LANES))
        least = f64_max(f64_max(below, above), f64_splat(0))
        most = f64_abs(f64_min(below, above))
        if periods:
            wrap_range(&least, &most, f64_splat(periods[axis]))
        nearest = accumulate(metric.norm, nearest, least)
        farthest = accumulate(metric.norm, farthest, most)
    f64_store(near, nearest if metric.boxes_bound_it else f64_splat(0))
    f64_store(far, farthest)

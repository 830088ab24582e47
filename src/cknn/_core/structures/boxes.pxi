# The k-d tree's nodes, with a bounding box round each child. The distance to a box is a lower bound
# for every row inside it. Both dense indexes are such a tree, and differ in what a leaf holds.
#
#     boxes[node]    axis 0: eight lows, eight highs | axis 1: eight lows, eight highs | ...
#
# Uses: primitives, task, matrix, norms, base, loading, radix_sort, row_filter, partition.


cdef class BoxTree:
    """Subclasses say what a leaf holds, and `pack` fills that in, with the leaf's box."""

    cdef Matrix rows
    cdef Metric metric
    cdef Margins margins
    cdef Partition partition
    cdef list arrays  # owns the memory behind every pointer
    cdef Node* nodes
    cdef readonly Py_ssize_t n_rows, n_nodes, depth, largest_leaf
    cdef const int32_t* order
    cdef Element element  # of the boxes
    cdef void* boxes
    cdef bint has_nan_boxes  # which are those of rows that all lack a column

    cdef int divide(self, points, leaf_sizes, dtype, crew) except -1:
        """The first step of a subclass's constructor: partition the points."""
        cdef Py_ssize_t slot
        cdef Node* node
        self.rows, self.metric, self.arrays = points[0], points[1], []
        self.partition = Partition(points, leaf_sizes, crew)
        self.nodes, self.n_nodes = self.partition.nodes, self.partition.n_nodes
        self.order, self.n_rows = self.partition.order, self.rows.n_rows
        for slot in range(self.n_nodes * LANES):
            node = &self.nodes[slot // LANES]
            self.depth = max(self.depth, node.depth + 1)
            if node.kind[slot % LANES] == LEAF:
                self.largest_leaf = max(self.largest_leaf, node.count[slot % LANES])
        self.element = ELEMENTS[dtype]
        self.margins = margins_for(self.metric, self.element)
        self.boxes = aligned_array(
            self.arrays, self.n_nodes * self.metric.n_axes * 2 * LANES * dtype.itemsize
        )
        return 0

    cdef int fill(self, Metric metric, crew) except -1:
        """The last step: pack the leaves with this metric's points, and box the branches."""
        cdef double cycles = self.n_rows * (10 + 3 * metric.n_axes + metric.cycles)
        crew.run(self.pack, self.n_nodes * LANES, cycles / (self.n_nodes * LANES))
        with nogil:
            if self.element == FLOAT64:
                enclose_branches(self, <double*>self.boxes)
            elif self.element == FLOAT32:
                enclose_branches(self, <float*>self.boxes)
            elif self.element == UINT8:
                enclose_branches(self, <uint8_t*>self.boxes)
            else:
                enclose_branches(self, <int16_t*>self.boxes)
        return 0

    cdef inline bint is_one_leaf(self) noexcept nogil:
        return self.nodes[0].n_children == 1 and self.nodes[0].kind[0] != BRANCH

    cdef inline f64v bounds(self, Py_ssize_t node, const double* point) noexcept nogil:
        """For each child, a lower bound on the reduced distances from the point to its rows."""
        cdef Norm norm = self.metric.norm
        cdef Py_ssize_t n_axes = self.metric.n_axes, start = node * n_axes * 2 * LANES
        if not self.metric.boxes_bound_it:
            return f64_splat(0)
        if unlikely(self.has_nan_boxes):  # Rows that share no column are infinitely far apart.
            return f64_max(
                min_rdist_to_boxes(norm, <double*>self.boxes + start, n_axes, point),
                infinite_if_disjoint(<double*>self.boxes + start, n_axes, point),
            )
        if self.element == FLOAT64:
            return min_rdist_to_boxes(norm, <double*>self.boxes + start, n_axes, point)
        if self.element == FLOAT32:
            return min_rdist_to_boxes(norm, <float*>self.boxes + start, n_axes, point)
        if self.element == UINT8:
            return min_rdist_to_boxes(norm, <uint8_t*>self.boxes + start, n_axes, point)
        return min_rdist_to_boxes(norm, <int16_t*>self.boxes + start, n_axes, point)

    cdef inline void set_box(
        self, Py_ssize_t slot, Py_ssize_t axis, double low, double high
    ) noexcept nogil:
        cdef Py_ssize_t node = slot // LANES, lane = slot % LANES
        cdef Py_ssize_t at = (node * self.metric.n_axes + axis) * 2 * LANES + lane
        write_value(self.element, self.boxes, at, low)
        write_value(self.element, self.boxes, at + LANES, high)

    cdef inline void find_homes(
        self, const double* points, Py_ssize_t count, int32_t* slots
    ) noexcept nogil:
        """The *home leaves* of up to eight points: those reached by always taking the nearest box.

        They descend side by side, so that each hides the others' waits for memory.
        """
        cdef int32_t nodes[LANES]
        cdef uint64_t descending = first_bits(count), remaining
        cdef int i, lane
        cdef f64v bounds
        memset(nodes, 0, sizeof(nodes))
        if self.is_one_leaf():
            memset(slots, 0, count * sizeof(int32_t))
            return
        while descending:
            remaining = descending
            while remaining:
                i = lowest_bit(remaining)
                remaining &= remaining - 1
                bounds = self.bounds(nodes[i], points + i * self.metric.n_axes)
                lane = lowest_bit(f64_at_most(bounds, f64_splat(f64_least(bounds))))
                slots[i] = nodes[i] * LANES + lane
                descending ^= <uint64_t>(self.nodes[nodes[i]].kind[lane] != BRANCH) << i
                nodes[i] = self.nodes[nodes[i]].link[lane]

    def locate(
        self, Matrix queries, int32_t[::1] homes, int32_t[::1] places, Py_ssize_t first,
        Py_ssize_t last, check,
    ):
        """Note the home leaf of each of these queries, and where that starts in the order."""
        cdef Task task = Task()
        cdef Py_ssize_t lane, count, n_axes = self.metric.n_axes
        cdef double* panel = task.allocate_panel(n_axes)
        cdef double* points = task.allocate_panel(n_axes)
        cdef int64_t numbers[LANES]
        cdef double stretches[LANES]
        task.check = check
        with nogil:
            while first < last:
                count = min(last - first, LANES)
                number_lanes(numbers, first)
                load_prepared(queries, self.metric, numbers, count, panel)
                check_usable(queries, self.metric, numbers, panel)
                if self.metric.needs_embedding:
                    self.metric.embed_queries(panel, stretches)
                for lane in range(count):
                    copy_lane(panel + lane, n_axes, points + lane * n_axes)
                self.find_homes(points, count, &homes[first])
                for lane in range(first, first + count):
                    places[lane] = self.nodes[homes[lane] // LANES].start[homes[lane] % LANES]
                task.spend(LANES * self.metric.cycles + 64 * n_axes)
                first += count

    def own_homes(self):
        """The home leaves of the tree's own rows, and their order. Neither needs a search."""
        cdef int32_t[::1] homes = np.empty(self.n_rows, np.int32)
        cdef Py_ssize_t slot, i
        cdef Node* node
        with nogil:
            for slot in range(self.n_nodes * LANES):
                node = &self.nodes[slot // LANES]
                if node.kind[slot % LANES] != BRANCH:
                    for i in range(node.count[slot % LANES]):
                        homes[self.order[node.start[slot % LANES] + i]] = slot
        return homes.base, self.partition.order_array[:self.n_rows]

    def summarise(self, row_filter):
        """The row filter's summary of the rows under each slot, and then any keys of the rows."""
        cdef RowFilter allowed = read_filter(row_filter)
        cdef Py_ssize_t size = self.n_nodes * LANES + has_places(&allowed) * (self.n_rows // 2 + 32)
        cdef int64_t[::1] summaries = np.full(size, NO_ROWS, INTEGER)
        cdef Py_ssize_t slot, lane
        cdef Node* node
        with nogil:
            for slot in range(self.n_nodes * LANES - 1, -1, -1):  # children come after parents
                node, lane = &self.nodes[slot // LANES], slot % LANES
                if node.kind[lane] != BRANCH:
                    summaries[slot] = summary_of(
                        &allowed, self.order + node.start[lane], node.count[lane],
                        self.keys_in(&summaries[0], node.start[lane]),
                    )
                if node.parent >= 0:
                    summaries[node.parent] = joint_summary(summaries[node.parent], summaries[slot])
        return summaries.base

    @cython.final
    cdef inline int32_t* keys_in(self, const int64_t* summaries, Py_ssize_t start) noexcept nogil:
        """Where the keys of the rows from this place in the order are, if there are any."""
        return <int32_t*>(summaries + self.n_nodes * LANES) + start

    def total_weights(self, const double[::1] weights):
        """The total weight of the rows under each slot."""
        cdef double[::1] totals = np.zeros(self.n_nodes * LANES)
        cdef Py_ssize_t slot, i
        cdef Node* node
        with nogil:
            for slot in range(self.n_nodes * LANES - 1, -1, -1):
                node = &self.nodes[slot // LANES]
                if node.kind[slot % LANES] != BRANCH:
                    for i in range(node.count[slot % LANES]):
                        totals[slot] += weights[self.order[node.start[slot % LANES] + i]]
                if node.parent >= 0:
                    totals[node.parent] += totals[slot]
        return totals.base

    def order_by_place(self, const int32_t[::1] places):
        """An order in which consecutive queries meet the same rows. They go into buckets that are
        about as many as the leaves or the queries, whichever are fewer."""
        cdef int shift = 4
        while self.n_rows >> shift > len(places):
            shift += 1
        return counting_order(places, shift, self.n_rows)


cdef inline void write_value(
    Element element, void* array, Py_ssize_t at, double value
) noexcept nogil:
    if element == FLOAT64:
        (<double*>array)[at] = value
    elif element == FLOAT32:
        (<float*>array)[at] = <float>value
    elif element == UINT8:
        (<uint8_t*>array)[at] = <uint8_t>value
    else:
        (<int16_t*>array)[at] = <int16_t>value


cdef void enclose_branches(BoxTree tree, stored* boxes) noexcept nogil:
    """Children come after their parents, so that one backward pass is enough."""
    cdef Py_ssize_t number, axis, lane, n_axes = tree.metric.n_axes
    cdef f64v lows, highs
    cdef stored* box
    cdef Node* node
    for number in range(tree.n_nodes - 1, -1, -1):
        node = &tree.nodes[number]
        for axis in range(n_axes):
            box = boxes + (number * n_axes + axis) * 2 * LANES
            for lane in range(node.n_children, 8):  # as copies of lane 0, they are never nearest
                box[lane], box[LANES + lane] = box[0], box[LANES]
            lows, highs = f64_widen(box), f64_widen(box + LANES)
            if unlikely(f64_at_most(lows, highs) != 255):  # The rows of some child lack this axis.
                highs = f64_splat(INFINITY if f64_at_most(lows, highs) else NAN)
                lows, tree.has_nan_boxes = f64_sub(f64_splat(0), highs), True
            if number:
                tree.set_box(node.parent, axis, f64_least(lows), f64_greatest(highs))

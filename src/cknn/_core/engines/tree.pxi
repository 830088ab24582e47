# The k-d tree engine, for few columns. Leaves are small, and hold their rows' points column by
# column, so that four vectors give a whole leaf's totals:
#
#     columns    | leaf of 3: a0 b0 c0  a1 b1 c1 | leaf of 2: d0 e0  d1 e1 | ...
#
# Lanes past a leaf's end read whatever follows, and are masked off. For a plain norm the totals
# are the contract's own sums, and nothing is measured twice.

cpdef enum:
    LEAF_ROWS = 48

cdef enum:
    LEAF_VECTORS = LEAF_ROWS // LANES
    TREE_BATCH = 16  # queries whose loads overlap
    TREE_ANSWERS = 1 << 10


@cython.final
cdef class KdTree(BoxTree):
    cdef object columns_array
    cdef void* columns  # of the same type as the boxes

    def __init__(self, rows, distance, has_tiny, nodes, order, boxes, columns):
        cdef uint8_t[::1] raw = columns.view(np.uint8)
        super().__init__(rows, distance, has_tiny, nodes, order, boxes)
        self.columns_array, self.columns = columns, &raw[0]

    def pack(self, Py_ssize_t first_slot, Py_ssize_t last_slot, check):
        """Fill in the columns and boxes of the leaves among these slots."""
        cdef Task task = Task()
        cdef double* panels = task.allocate_panel(LEAF_VECTORS * self.distance.n_axes)
        cdef Py_ssize_t slot
        task.check = check
        with nogil:
            for slot in range(first_slot, last_slot):
                if self.nodes[slot // LANES].kind[slot % LANES] in (LEAF, COPIES):
                    self.pack_leaf(slot, panels)
                    task.spend(LEAF_VECTORS * self.distance.cycles)

    cdef void pack_leaf(self, Py_ssize_t slot, double* panels) noexcept nogil:
        cdef Node* node = &self.nodes[slot // LANES]
        cdef Py_ssize_t start = node.start[slot % LANES], n_axes = self.distance.n_axes
        cdef Py_ssize_t count = node.count[slot % LANES] if node.kind[slot % LANES] == LEAF else 1
        cdef Py_ssize_t i, axis
        cdef double column[LEAF_ROWS]
        cdef f64v values, low, high
        for i in range(0, count, 8):
            load_points(self.rows, self.distance, self.order + start + i, count - i, panels + i * n_axes)
        for axis in range(n_axes):
            low, high = f64_splat(INFINITY), f64_splat(-INFINITY)
            for i in range(0, count, 8):
                values = f64_load(panels + i * n_axes + axis * LANES)
                low, high = f64_min(low, values), f64_max(high, values)
                f64_store(column + i, values)
            self.set_box(slot, axis, f64_least(low), f64_greatest(high))
            for i in range(count):
                write_value(self.element, self.columns, start * n_axes + axis * count + i, column[i])

    cdef inline void leaf_totals(
        self, Py_ssize_t start, Py_ssize_t count, const double* point, f64v* totals
    ) noexcept nogil:
        cdef Norm norm = self.distance.norm
        cdef Py_ssize_t n_axes = self.distance.n_axes, at = start * n_axes
        if self.element == FLOAT64:
            fold_rows(norm, LEAF_VECTORS, <double*>self.columns + at, count, n_axes, point, totals)
        elif self.element == FLOAT32:
            fold_rows(norm, LEAF_VECTORS, <float*>self.columns + at, count, n_axes, point, totals)
        elif self.element == UINT8:
            fold_rows(norm, LEAF_VECTORS, <uint8_t*>self.columns + at, count, n_axes, point, totals)
        else:
            fold_rows(norm, LEAF_VECTORS, <int16_t*>self.columns + at, count, n_axes, point, totals)


@cython.final
cdef class TreeSearch(IndexSearch):
    cdef KdTree leaves

    def __init__(self, KdTree tree, Matrix queries, homes):
        self.bind(tree, queries, homes)
        self.leaves, self.batch_size, self.batch_answers = tree, TREE_BATCH, TREE_ANSWERS

    cdef int explore(self, Py_ssize_t count) except -1 nogil:
        """Search the home leaf, then climb to the root, searching the other children on the way."""
        cdef Py_ssize_t i, slot
        cdef Query* query
        for i in range(count):
            query, slot = &self.batch[i], self.homes[i]
            if query.limit >= 0:
                self.enter(query, &self.tree.nodes[slot // LANES], slot % LANES)
        for i in range(count):
            query, slot = &self.batch[i], self.homes[i]
            while slot >= 0:
                self.visit(query, slot // LANES, 1 << slot % LANES)
                slot = self.tree.nodes[slot // LANES].parent
        return 0

    cdef int visit(self, Query* query, Py_ssize_t number, uint64_t done) except -1 nogil:
        """Enter the children that the limit allows, nearest first."""
        cdef Node* node = &self.tree.nodes[number]
        cdef f64v bounds = self.tree.bounds(number, query.point)
        cdef uint64_t lanes = first_bits(node.n_children) & ~done
        cdef double keys[LANES]
        cdef int lane
        f64_store(keys, bounds)
        while True:
            lanes &= f64_at_most(f64_load(keys), f64_splat(query.limit))
            if not lanes:
                return 0
            lane = least_lane(keys, lanes)
            lanes ^= 1 << lane
            self.enter(query, node, lane)

    cdef inline int enter(self, Query* query, Node* node, int lane) except -1 nogil:
        if node.kind[lane] == LEAF:
            return self.search_leaf(query, node.start[lane], node.count[lane])
        if node.kind[lane] == BRANCH:
            return self.visit(query, node.link[lane], 0)
        return self.offer_tied(query, self.tree.order + node.start[lane], node.count[lane])

    cdef int search_leaf(self, Query* query, Py_ssize_t start, Py_ssize_t count) except -1 nogil:
        cdef f64v totals[LEAF_VECTORS]
        cdef double keys[LEAF_ROWS]
        cdef int64_t rows[LEAF_ROWS]
        cdef Pool* pool
        cdef bint is_exact = self.distance.formula == PLAIN
        cdef uint64_t lanes = 0
        cdef Py_ssize_t i, size
        self.spend(64 + 4 * self.distance.n_axes)
        self.leaves.leaf_totals(start, count, query.point, totals)
        for i in range(LEAF_VECTORS):
            lanes |= <uint64_t>f64_at_most(totals[i], f64_splat(query.limit)) << i * LANES
        lanes &= first_bits(count)
        if not lanes:
            return 0
        for i in range(LEAF_VECTORS):
            f64_store(
                keys + i * LANES,
                f64_sqrt(totals[i]) if is_exact and self.distance.rooted else totals[i],
            )
        for i in range(LEAF_ROWS):
            rows[i] = self.tree.order[start + i]
        size = query.selector.best.size
        pool = &query.selector.best if is_exact else &query.waiting
        self.collect(query, pool, LEAF_VECTORS, keys, rows, lanes)
        if not is_exact:
            return self.review(query)
        if query.selector.k == NO_K:  # the limit is a little generous, and no trim will follow
            keep_within(&query.selector.best, size, size, query.selector.farthest)
        elif query.selector.best.size >= query.selector.trim_at:
            self.tighten(query)
        return 0


cdef inline int least_lane(const double* keys, uint64_t lanes) noexcept nogil:
    cdef int lane, least = lowest_bit(lanes)
    cdef double key = keys[least]
    lanes &= lanes - 1
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        least = lane if keys[lane] < key else least
        key = min(keys[lane], key)
    return least

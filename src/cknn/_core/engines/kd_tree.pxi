# The k-d tree engine, for few columns. For a plain norm a leaf's totals are the contract's own
# sums, and nothing is measured twice; under other metrics they add_candidates.

cdef enum:
    TREE_BATCH = 16  # queries whose waits for memory overlap
    TREE_ANSWERS = 1 << 10  # fewer, if their lists would not stay in the L1 cache


@cython.final
cdef class KdTreeSearch(IndexedSearch):
    cdef KdTree leaves

    def __init__(self, KdTree tree, Matrix queries, homes, subtree_groups):
        self.bind(tree, queries, homes, subtree_groups)
        self.leaves, self.batch_size, self.batch_answers = tree, TREE_BATCH, TREE_ANSWERS

    cdef int explore(self, Py_ssize_t count) except -1 nogil:
        """Search the home leaf, then climb to the root, searching the other children on the way."""
        cdef Py_ssize_t i, slot
        cdef Query* query
        for i in range(count):
            query, slot = &self.batch[i], self.homes[i]
            if query.threshold >= 0:
                self.enter(query, slot // LANES, slot % LANES)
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
        self.nodes_visited += 1
        f64_store(keys, bounds)
        while True:
            lanes &= f64_at_most(f64_load(keys), f64_splat(query.threshold))
            if not lanes:
                return 0
            lane = least_lane(keys, lanes)
            lanes ^= 1 << lane
            self.enter(query, number, lane)

    cdef inline int enter(self, Query* query, Py_ssize_t number, int lane) except -1 nogil:
        cdef Node* node = &self.tree.nodes[number]
        if self.skips(query, number * LANES + lane):
            return 0
        if node.kind[lane] == LEAF:
            return self.search_leaf(query, node.start[lane], node.count[lane])
        if node.kind[lane] == BRANCH:
            return self.visit(query, node.link[lane], 0)
        return self.offer_tied(query, self.tree.order + node.start[lane], node.count[lane])

    cdef int search_leaf(self, Query* query, Py_ssize_t start, Py_ssize_t count) except -1 nogil:
        cdef f64v totals[LEAF_VECTORS]
        cdef double keys[LEAF_ROWS]
        cdef int64_t rows[LEAF_ROWS]
        cdef PairList* pairs
        cdef bint is_exact = self.distance.formula == PLAIN
        cdef uint64_t lanes = 0
        cdef Py_ssize_t i, size
        self.spend(64 + 4 * self.distance.n_axes)
        self.rows_filtered += count
        self.leaves.leaf_rdists(start, count, query.point, totals)
        for i in range(LEAF_VECTORS):
            lanes |= <uint64_t>f64_at_most(totals[i], f64_splat(query.threshold)) << i * LANES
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
        size = query.results.best.size
        pairs = &query.results.best if is_exact else &query.candidates
        self.collect(query, pairs, LEAF_VECTORS, keys, rows, lanes)
        if not is_exact:
            return self.refine_if_due(query)
        if query.results.k == NO_K:  # the limit is a little generous, and no trim will follow
            list_keep_within(&query.results.best, size, size, query.results.worst_distance)
        elif query.results.best.size >= query.results.trim_at:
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

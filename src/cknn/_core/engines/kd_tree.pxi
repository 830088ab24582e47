# Searching the k-d tree, for few columns: depth first, nearest child first, passing over any child
# whose box is beyond the threshold. It runs bottom-up, from the query's home leaf to the root.
#
# Uses: primitives, norms, rescaling, candidates, partition, leaves, indexed.

cdef enum:
    TREE_BATCH = 16  # queries whose waits for memory overlap
    TREE_ANSWERS = 1 << 10  # fewer, if their lists would not stay in the L1 cache


@cython.final
cdef class KdTreeSearch(IndexedSearch):
    cdef KdTree leaves

    def __init__(self, KdTree tree, queries, homes, subtree_groups):
        super().__init__(tree, queries, homes, subtree_groups)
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
        """Enter the children that the threshold allows, nearest first."""
        cdef uint64_t lanes = first_bits(self.tree.nodes[number].n_children) & ~done
        cdef double bounds[LANES]
        cdef int lane
        self.nodes_visited += 1
        f64_store(bounds, self.tree.bounds(number, query.point))
        while True:
            lanes &= f64_at_most(f64_load(bounds), f64_splat(query.threshold))
            if not lanes:
                return 0
            lane = least_lane(bounds, lanes)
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
        return self.add_tied(query, self.tree.order + node.start[lane], node.count[lane])

    cdef int search_leaf(self, Query* query, Py_ssize_t start, Py_ssize_t count) except -1 nogil:
        """Under a plain norm, a leaf's reduced distances are the formula's own sums, and there is
        nothing to refine. Under other metrics they are lower bounds."""
        cdef f64v rdists[LEAF_VECTORS]
        cdef double keys[LEAF_ROWS]
        cdef int64_t rows[LEAF_ROWS]
        cdef bint is_exact = self.metric.filter_is_exact, takes_root = self.metric.takes_root
        cdef uint64_t lanes = 0
        cdef Py_ssize_t i
        self.spend(64 + 4 * self.metric.n_axes)
        self.rows_filtered += count
        self.leaves.leaf_rdists(self.metric.norm, start, count, query.point, rdists)
        for i in range(LEAF_VECTORS):
            lanes |= <uint64_t>f64_at_most(rdists[i], f64_splat(query.threshold)) << i * LANES
        lanes &= first_bits(count)
        if not lanes:
            return 0
        if is_exact and takes_root:
            is_exact = not self.needs_rescaling(query, start, count, rdists)
        for i in range(LEAF_VECTORS):
            f64_store(
                keys + i * LANES, f64_sqrt(rdists[i]) if is_exact and takes_root else rdists[i]
            )
        for i in range(LEAF_ROWS):
            rows[i] = self.tree.order[start + i]
        if is_exact:
            return self.add_rows(query, LEAF_VECTORS, keys, rows, lanes)
        self.add_candidates(query, LEAF_VECTORS, keys, rows, lanes)
        return self.refine_if_due(query)

    cdef inline bint needs_rescaling(
        self, const Query* query, Py_ssize_t start, Py_ssize_t count, const f64v* rdists
    ) noexcept nogil:
        """Whether a sum of squares is out of range, other than the 0 of a copy of the query."""
        cdef f64v low = rdists[0], high = low
        cdef f64v widest[LEAF_VECTORS]
        cdef uint64_t lanes = 0
        cdef int i
        for i in range(1, LEAF_VECTORS):
            low, high = f64_min(low, rdists[i]), f64_max(high, rdists[i])
        if sums_in_range(low, 1) & sums_in_range(high, 1) == 255:
            return False
        self.leaves.leaf_rdists(LMAX, start, count, query.point, widest)
        for i in range(LEAF_VECTORS):
            lanes |= <uint64_t>(
                sums_in_range(rdists[i], 1) | f64_at_most(widest[i], f64_splat(0))
            ) << i * LANES
        return ~lanes & first_bits(count) != 0

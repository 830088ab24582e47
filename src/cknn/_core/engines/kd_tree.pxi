# Searching the k-d tree, for few columns.
#
# The textbook search goes depth first, nearest child first, and updates its neighbours at every
# leaf. In two or three columns it spends most of its time on mispredicted branches. So here the
# home leaf gives each query a threshold, and a whole batch then goes through the tree *breadth*
# first, in a few long loops over lists of (query, child) pairs. Each query's rows are sorted once.
#
# That wastes work if the home leaf's threshold is poor. Many children of some node then pass the
# test, and that node is searched the textbook way.
#
# Uses: primitives, matrix, base, rescaling, pair_list, partial_sort, shortlist, result_set,
# row_filter, candidates, partition, leaves, indexed.

cdef enum:
    TREE_BATCH = 16  # queries whose waits for memory overlap
    TREE_ANSWERS = 1 << 10  # fewer, if their lists would not stay in the L1 cache
    FEW_CHILDREN = 4  # at most, of one node, that are listed for later


@cython.final
cdef class KdTreeSearch(IndexedSearch):
    cdef KdTree kd_tree
    # The children that are still to be entered, keyed by their bounds. In place of a row number,
    # each has its query's place in the batch times 2**32, plus its slot.
    cdef PairList branches, leaves
    cdef Shortlist* shortlists  # one for each query of the batch
    cdef Py_ssize_t n_wanted  # so many of the nearest rows are sure to hold the answer
    cdef int few_children  # a node with more within the threshold is searched depth first

    def __init__(self, KdTree tree):
        super().__init__(tree)
        self.kd_tree, self.largest_batch, self.batch_answers = tree, TREE_BATCH, TREE_ANSWERS

    def __dealloc__(self):
        free(self.branches.block)
        free(self.leaves.block)

    cdef int set_up(self) except -1:
        self.shortlists = <Shortlist*>self.allocate(self.batch_size * sizeof(Shortlist))
        for i in range(self.batch_size):
            memset(self.shortlists[i].tags, 0, sizeof(self.shortlists[i].tags))
        return IndexedSearch.set_up(self)

    cdef int begin_block(self) except -1:
        self.n_wanted = self.k + leaves_out_own(&self.row_filter)
        # For a large K the home leaf gives no threshold, so the whole search goes depth first.
        self.few_children = 0 if RANK_LIMIT < self.k < NO_K else FEW_CHILDREN
        return 0

    cdef int explore(self, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t i, slot, place
        cdef Query* query
        self.branches.size = self.leaves.size = 0
        for i in range(count):
            self.shortlists[i].n_leaves = self.shortlists[i].n_tags = 0
            if self.batch[i].threshold >= 0:
                self.search_home(&self.batch[i], self.homes[i])
        for i in range(count):  # the rest of the tree hangs from the home leaf's ancestors
            slot = self.homes[i]
            while slot >= 0:
                self.expand(i, slot // LANES, 1 << slot % LANES)
                slot = self.tree.nodes[slot // LANES].parent
        i = 0
        while i < self.branches.size:
            slot = <uint32_t>self.branches.rows[i]
            place = self.branches.rows[i] >> 32
            if not self.skips(&self.batch[place], slot):
                self.expand(place, self.tree.nodes[slot // LANES].link[slot % LANES], 0)
            i += 1
        for i in range(self.leaves.size):
            query = &self.batch[self.leaves.rows[i] >> 32]
            if self.leaves.keys[i] <= query.threshold:
                self.search_leaf(query, <uint32_t>self.leaves.rows[i], False)
        if self.metric.filter_is_exact:  # as `settle` does, but one step at a time for all
            for i in range(count):
                shortlist_take(self, &self.shortlists[i], self.n_wanted, &self.batch[i].candidates)
            for i in range(count):
                self.take_roots(&self.batch[i])
        return self.spend(self.leaves.size * self.kd_tree.leaf_cycles)

    cdef inline int search_home(self, Query* query, Py_ssize_t slot) except -1 nogil:
        if self.tree.nodes[slot // LANES].kind[slot % LANES] != LEAF or self.skips(query, slot):
            return self.enter(query, slot)
        return self.search_leaf(query, slot, True)

    # always inline
    cdef inline int expand(self, int64_t place, Py_ssize_t number, unsigned done) except -1 nogil:
        """List those children of a node that are within the query's threshold, and not `done`."""
        cdef Query* query = &self.batch[place]
        cdef Node* node = &self.tree.nodes[number]
        cdef double bounds[LANES]
        cdef int64_t slots[LANES]
        cdef unsigned lanes = self.test_children(query, number, bounds) & ~done
        if not lanes:
            return 0
        if unlikely(
            count_bits(lanes) > self.few_children
            or lanes & ~(node.leaf_lanes | node.branch_lanes)
            or (self.summaries and query.threshold == INFINITY)
        ):
            return self.enter_nearest_first(query, number, bounds, lanes)
        number_lanes(slots, (place << 32) + number * LANES)
        list_reserve(self, &self.leaves, LANES)
        list_reserve(self, &self.branches, LANES)
        list_append_marked(&self.leaves, bounds, slots, lanes & node.leaf_lanes)
        list_append_marked(&self.branches, bounds, slots, lanes & node.branch_lanes)
        return 0

    # always inline
    cdef inline unsigned test_children(
        self, const Query* query, Py_ssize_t number, double* bounds
    ) noexcept nogil:
        cdef f64v values = self.tree.bounds(number, query.point)
        self.nodes_visited += 1
        f64_store(bounds, values)
        return (
            f64_at_most(values, f64_splat(query.threshold))
            & first_bits(self.tree.nodes[number].n_children)
        )

    cdef int enter_nearest_first(
        self, Query* query, Py_ssize_t number, const double* bounds, unsigned lanes
    ) except -1 nogil:
        cdef int lane
        while lanes:
            lane = least_lane(bounds, lanes)
            self.enter(query, number * LANES + lane)
            lanes &= f64_at_most(f64_load(bounds), f64_splat(query.threshold)) & ~(1 << lane)
        return 0

    cdef int enter(self, Query* query, Py_ssize_t slot) except -1 nogil:
        cdef Node* node = &self.tree.nodes[slot // LANES]
        cdef Py_ssize_t lane = slot % LANES
        cdef double bounds[LANES]
        cdef unsigned lanes
        if self.skips(query, slot):
            return 0
        if node.kind[lane] == BRANCH:
            lanes = self.test_children(query, node.link[lane], bounds)
            return self.enter_nearest_first(query, node.link[lane], bounds, lanes)
        if node.kind[lane] == DUPLICATES:
            return self.add_tied(query, self.tree.order + node.start[lane], node.count[lane])
        self.search_leaf(query, slot, False)
        if 2 * self.shortlists[query - self.batch].n_tags > min(self.k, RANK_LIMIT):
            self.settle(query)
        return self.spend(self.kd_tree.leaf_cycles)

    # always inline
    cdef inline int search_leaf(self, Query* query, Py_ssize_t slot, bint is_home) except -1 nogil:
        """Under a plain norm, a leaf's reduced distances are the formula's own sums, and go to the
        query's shortlist if K is small enough for one. Otherwise they make candidates."""
        cdef Node* node = &self.tree.nodes[slot // LANES]
        cdef Py_ssize_t i, start = node.start[slot % LANES], count = node.count[slot % LANES]
        cdef Shortlist* shortlist = &self.shortlists[query - self.batch]
        cdef double* stored_rdists = shortlist_room(shortlist)
        cdef f64v rdists[LEAF_VECTORS]
        cdef uint64_t present = first_bits(count)
        self.rows_filtered += count
        for i in range(0, LEAF_ROWS, 16):
            prefetch(self.tree.order + start + i)
        self.kd_tree.leaf_rdists(self.metric.norm, start, count, query.point, rdists)
        for i in range(LEAF_VECTORS):
            f64_store(stored_rdists + i * LANES, rdists[i])
        if not self.metric.filter_is_exact or self.k > RANK_LIMIT:
            return self.add_leaf_candidates(query, stored_rdists, self.tree.order + start, count)
        if leaves_out_others(&query.allowed):
            present &= admitted_with_keys(
                &query.allowed, LEAF_ROWS, self.tree.order + start, count,
                self.tree.keys_in(self.summaries, start) if self.summaries else NULL,
                rdists, query.threshold,
            )
            for i in range(LEAF_VECTORS if is_home else 0):
                rdists[i] = hidden(rdists[i], ~present >> i * LANES)
        if is_home:
            self.limit_by_leaf(query, rdists, count)
        if unlikely(shortlist_add(shortlist, self.tree.order + start, present, query.threshold)):
            self.settle(query)
        return 0

    cdef int add_leaf_candidates(
        self, Query* query, const double* bounds, const int32_t* leaf_rows, Py_ssize_t count
    ) except -1 nogil:
        cdef f64v threshold = f64_splat(query.threshold)
        cdef int64_t rows[LEAF_ROWS]
        cdef uint64_t lanes = 0
        cdef int i
        for i in range(LEAF_VECTORS):
            lanes |= <uint64_t>f64_at_most(f64_load(bounds + i * LANES), threshold) << i * LANES
            widen_integers(rows + i * LANES, leaf_rows + i * LANES, 0)
        self.add_candidates(query, LEAF_VECTORS, bounds, rows, lanes & first_bits(count))
        if not self.metric.filter_is_exact:
            self.refine_if_due(query)
        elif self.take_roots(query):
            self.tighten(query)
        return 0

    cdef inline void limit_by_leaf(
        self, Query* query, const f64v* rdists, Py_ssize_t count
    ) noexcept nogil:
        """Bound the K-th distance without sorting. Deal the leaf's rows into piles: if K piles have
        their nearest row within some distance, then so have K rows."""
        cdef double minima[RANK_BLOCK]
        cdef f64v least[2]
        cdef f64v values
        cdef int i
        if self.n_wanted > min(count, RANK_BLOCK):
            return
        for i in range(LEAF_VECTORS):
            values = f64_max(rdists[i], f64_load(PAST_THE_END + LEAF_ROWS - count + i * LANES))
            least[i % 2] = f64_min(least[i % 2], values) if i >= 2 else values
        f64_store(minima, least[0])
        f64_store(minima + LANES, least[1])
        # UNDERFLOW covers a sum whose terms were lost, and whose exact distance will be rescaled.
        cdef double bound = bound_on_kth(minima, self.n_wanted) + UNDERFLOW
        results_limit(&query.results, sqrt(bound) if self.metric.takes_root else bound)
        query.threshold = min(query.threshold, bound * self.margins.gain)

    cdef int settle(self, Query* query) except -1 nogil:
        """Bring the query's results and threshold up to date with its shortlist."""
        shortlist_take(self, &self.shortlists[query - self.batch], self.n_wanted, &query.candidates)
        self.take_roots(query)
        return self.tighten(query)

    cdef inline int take_roots(self, Query* query) except -1 nogil:
        """Refine candidates whose keys are the formula's sums. Returns whether a trim is due."""
        cdef PairList* candidates = &query.candidates
        cdef bint is_due = False
        cdef Py_ssize_t i, count = candidates.size
        cdef unsigned lanes
        cdef f64v sums
        for i in range(0, count, 8):
            lanes = admitted_again(&query.allowed, candidates.rows + i, first_lanes(count - i))
            if self.metric.takes_root:
                sums = f64_load(candidates.keys + i)
                if unlikely(lanes & ~sums_in_range(sums, 1)) and self.needs_formula(query, sums):
                    sums = self.distances_to(query, candidates.rows + i, count - i)
                    self.exact_distances += count_bits(lanes)
                else:
                    sums = f64_sqrt(sums)
                f64_store(candidates.keys + i, sums)
            is_due = results_add(
                self, &query.results, 1, candidates.keys + i, candidates.rows + i, lanes
            )
        candidates.size = 0
        return is_due

    cdef inline bint needs_formula(self, const Query* query, f64v sums) noexcept nogil:
        """Whether sums of squares that are out of range may need rescaling. Usually they are 0,
        from copies of the query. A gap whose square underflows needs two tiny values."""
        cdef bint rows_may_be_tiny = self.tree.element == FLOAT64
        cdef Py_ssize_t axis
        for axis in range(self.metric.n_axes):
            if fabs(query.point[axis]) < 2.0**-400 and (query.point[axis] or rows_may_be_tiny):
                return True
        return f64_at_most(f64_splat(INFINITY), sums) != 0


# Zeros and then infinities, so that a load from the right place marks the lanes past a leaf's end.
cdef double PAST_THE_END[2 * LEAF_ROWS]
PAST_THE_END[:] = [0.0] * LEAF_ROWS + [INFINITY] * LEAF_ROWS

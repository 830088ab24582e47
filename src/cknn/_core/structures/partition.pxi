# Building a k-d tree. Each node has eight children, from seven binary splits, so that one vector
# can test all their boxes.
#
#     node    start  |   0 | 410 | 655 | ...        order   7 12 40 ... | 3 9 ... | 1 2 5 ...
#             count  | 410 | 245 |  30 | ...                 child 0    | child 1 | child 2
#
# `order` lists the row numbers so that each child's are consecutive. A child is known by its
# *slot*, which is 8 * its node's number + its lane.
#
# A subtree of up to SUBTREE_ROWS is built by one thread, while its rows are in the cache. A larger
# node is *planned* on a sample. Any thread can then apply the plan to a span of the node's rows.
#
# Uses: primitives, task, matrix, pair_list, partial_sort, shortlist, splits.

cdef enum Child:
    UNUSED
    LEAF
    DUPLICATES  # any number of equal rows, which share one exact distance
    BRANCH

cpdef enum:
    SUBTREE_ROWS = 1 << 15
    SPLIT_CYCLES = 24  # for a row's passage through one node

cdef enum:
    PLAN_ROWS = 2048

cdef struct Node:
    int32_t parent  # a slot; -1 at the root
    uint8_t n_children, depth
    uint8_t leaf_lanes, branch_lanes  # a bit for each child of that kind
    int32_t start[LANES]
    int32_t count[LANES]
    int32_t kind[LANES]
    int32_t link[LANES]  # a branch's node; in the scan, a leaf's number among the cells

# For `is_good_leaf`. Fitted to the scan's best leaf sizes for Gaussian rows of 4 to 64 columns.
cdef double LEAF_AT_CLOSENESS_0 = 96
cdef double LEAF_DOUBLINGS = 9


cdef inline Py_ssize_t distinct_rows(const Node* node, Py_ssize_t lane) noexcept nogil:
    """How many rows of a leaf an index has to store."""
    return 1 if node.kind[lane] == DUPLICATES else node.count[lane]


@cython.final
cdef class Plan:
    """Step i splits child `lanes[i]`, and makes its second part child i + 1."""

    cdef Node node  # as it came out for the sample
    cdef Split splits[LANES]
    cdef int lanes[LANES]


@cython.final
cdef class Partition:
    """The nodes of a tree, and the order of its rows. Up to `small_leaf` rows are never split, and
    more than `large_leaf` always are. From `max_depth` on, rows are halved by position.

    `crew` is a `cknn._engines.partition.Crew`, which lends its threads to the larger steps.
    """

    cdef list arrays  # owns the memory behind every pointer
    cdef object points
    cdef readonly object order_array
    cdef int32_t* order
    cdef Node* nodes  # parents come before their children
    cdef readonly Py_ssize_t n_rows
    cdef Py_ssize_t n_nodes, small_leaf, large_leaf, max_depth
    cdef list branches  # while it is built: each one's (parent's slot, start, rows, depth)
    cdef list subtrees  # and its nodes, as bytes

    def __init__(self, points, leaf_sizes, crew):
        cdef Matrix rows = points[0]
        self.arrays, self.points, self.n_rows = [], points, rows.n_rows
        self.small_leaf, self.large_leaf = leaf_sizes
        # Even splits would end after `levels`, and cutting off sentinels like -9999 may take a
        # split per column. A tree that gets far deeper is so lopsided that the rest is halved by
        # position instead of by value, which keeps the build n log n.
        cdef int levels = 0
        while self.small_leaf << 3 * levels < self.n_rows:
            levels += 1
        self.max_depth = 3 + 2 * levels + min(rows.n_columns // 6, 16)
        self.order_array = np.empty(self.n_rows + LEAF_ROWS, np.int32)  # leaves are read in full
        self.order = <int32_t*>data_of(self.order_array, sizeof(int32_t))
        crew.run(self.number_rows, self.n_rows + LEAF_ROWS, 4)

        top, self.branches = crew.split_top(self)
        self.subtrees = [None] * len(self.branches)
        cycles = SPLIT_CYCLES * max(levels, 1) * self.n_rows / <double>max(len(self.branches), 1)
        crew.run(self.build_subtrees, len(self.branches), cycles)
        self.join(top + [(branch[0], nodes) for branch, nodes in zip(self.branches, self.subtrees)])
        self.branches = self.subtrees = None

    def number_rows(self, Py_ssize_t first, Py_ssize_t last, check):
        cdef Py_ssize_t i
        with nogil:
            for i in range(first, last):
                self.order[i] = i

    def build_subtrees(self, Py_ssize_t first, Py_ssize_t last, check):
        cdef TreeBuilder builder = TreeBuilder(self, check)
        for i in range(first, last):
            _, start, count, depth = self.branches[i]
            self.subtrees[i] = builder.build_subtree(start, count, depth)

    def order_leaves(self, Py_ssize_t first_slot, Py_ssize_t last_slot, check):
        """Put each of these leaves in an order in which the rows of a strip lie close together."""
        cdef TreeBuilder builder = TreeBuilder(self, check)
        cdef Py_ssize_t slot, lane
        cdef Node* node
        with nogil:
            for slot in range(first_slot, last_slot):
                node, lane = &self.nodes[slot // LANES], slot % LANES
                if node.kind[lane] == LEAF:
                    builder.order_strips(
                        self.order + node.start[lane], node.count[lane], TILE_VECTORS * WORD_LANES
                    )

    cdef int join(self, list subtrees) except -1:
        """Make one array of nodes. Each subtree hangs from a slot of one before it."""
        cdef Py_ssize_t number, lane, first, size = 0
        cdef bytes subtree
        cdef Node* node
        for _, subtree in subtrees:
            size += len(subtree)
        self.nodes = <Node*>aligned_array(self.arrays, size)
        for parent, subtree in subtrees:
            first, self.n_nodes = self.n_nodes, self.n_nodes + len(subtree) // sizeof(Node)
            memcpy(self.nodes + first, <char*>subtree, len(subtree))
            for number in range(first, self.n_nodes):
                node = &self.nodes[number]
                node.parent += first * LANES
                for lane in range(LANES):
                    node.link[lane] += first
                    node.leaf_lanes |= (node.kind[lane] == LEAF) << lane
                    node.branch_lanes |= (node.kind[lane] == BRANCH) << lane
            node = &self.nodes[first]
            node.parent = parent
            if first:
                self.nodes[node.parent // LANES].link[node.parent % LANES] = first
        return 0


@cython.final
cdef class TreeBuilder(Splitter):
    """One thread's part in making a partition."""

    cdef Py_ssize_t small_leaf, large_leaf, max_depth
    cdef int32_t* order
    cdef PairList pairs

    def __dealloc__(self):
        free(self.pairs.block)

    def __init__(self, Partition partition, check):
        self.take_points(partition.points, min(partition.n_rows, SUBTREE_ROWS))
        self.small_leaf, self.large_leaf = partition.small_leaf, partition.large_leaf
        self.order, self.max_depth, self.check = partition.order, partition.max_depth, check

    cdef bytes build_subtree(self, Py_ssize_t start, Py_ssize_t count, int depth):
        """Its nodes, numbered from 0."""
        # Each level has disjoint nodes of over `small_leaf` rows, and halving ends within 6 levels.
        cdef Py_ssize_t n_nodes = (count // self.small_leaf + 1) * (self.max_depth + 6)
        cdef Task memory = Task()
        cdef Node* nodes = <Node*>memory.allocate(n_nodes * sizeof(Node))
        with nogil:
            n_nodes = self.build_node(nodes, 0, start, count, depth)
        return (<char*>nodes)[:n_nodes * sizeof(Node)]

    cdef Py_ssize_t build_node(
        self, Node* nodes, Py_ssize_t number, Py_ssize_t start, Py_ssize_t count, int depth
    ) except -1 nogil:
        """Depth first. Returns the next free number."""
        cdef Node* node = &nodes[number]
        cdef Py_ssize_t lane, free_number = number + 1
        self.split_node(node, self.order, start, count, depth, 1, None)
        for lane in range(node.n_children):
            if node.kind[lane] == BRANCH:
                node.link[lane] = free_number
                free_number = self.build_node(
                    nodes, free_number, node.start[lane], node.count[lane], depth + 1
                )
                nodes[node.link[lane]].parent = number * LANES + lane
        return free_number

    cdef int split_node(
        self, Node* node, int32_t* order, Py_ssize_t start, Py_ssize_t count, int depth,
        double scale, Plan plan,
    ) except -1 nogil:
        """Keep splitting the largest branch. Each of these rows stands for `scale` real ones."""
        cdef int lane, largest, new
        cdef Py_ssize_t n_first
        cdef Split split
        memset(node, 0, sizeof(Node))
        node.n_children, node.depth, node.start[0], node.count[0] = 1, depth, start, count
        node.kind[0] = self.kind_for(count * scale)
        while node.n_children < LANES:
            largest, count, new = -1, 0, node.n_children
            for lane in range(new):
                if node.kind[lane] == BRANCH and node.count[lane] > count:
                    largest, count = lane, node.count[lane]
            if largest < 0:
                break
            split = self.choose_split(order + node.start[largest], count, scale)
            self.spend(self.most_panels * LANES * self.rows.n_columns)
            if split.kind == BY_VALUE and self.is_good_leaf(count * scale):
                node.kind[largest] = LEAF
                continue
            if split.kind != BY_DUPLICATES and depth >= self.max_depth:
                split.kind = BY_POSITION
            n_first = self.apply_split(&split, order + node.start[largest], count)
            if split.kind != BY_DUPLICATES and not 0 < n_first < count:
                split.kind, n_first = BY_POSITION, count // 2
            node.count[largest], node.kind[largest] = n_first, self.kind_for(n_first * scale)
            if split.kind == BY_DUPLICATES:
                node.kind[largest] = DUPLICATES
            if n_first < count or plan is not None:  # a sample may have missed the other rows
                node.start[new], node.count[new] = node.start[largest] + n_first, count - n_first
                node.kind[new], node.n_children = self.kind_for((count - n_first) * scale), new + 1
            if plan is not None:
                plan.splits[new - 1], plan.lanes[new - 1] = split, largest
        return 0

    cdef inline Child kind_for(self, double count) noexcept nogil:
        return LEAF if count <= self.small_leaf else BRANCH

    cdef inline bint is_good_leaf(self, double count) noexcept nogil:
        """Whether to stop splitting. Small leaves pay where boxes can rule them out, which is where
        the intrinsic dimension is low. Many columns loosen boxes too, and call for large leaves."""
        if count > self.large_leaf or self.n_panels < 2:
            return False
        cdef double looseness = sqrt(max(self.rows.n_columns / 64.0, 1.0))
        return count <= LEAF_AT_CLOSENESS_0 * pow(2, LEAF_DOUBLINGS * self.closeness()) * looseness

    cdef int order_strips(self, int32_t* order, Py_ssize_t count, Py_ssize_t strip) except -1 nogil:
        """Order a leaf so that each run of `strip` rows lies close together (see cells.pxi), by
        splitting it further without making nodes. Within a strip, row numbers ascend."""
        cdef Py_ssize_t i, column, half = (count // strip + 1) // 2 * strip
        cdef PairList* pairs = &self.pairs
        pairs.size = 0
        list_reserve(self, pairs, count)
        if count <= strip:
            for i in range(count):
                list_append(pairs, order[i], order[i])
            partial_sort(self, pairs, 0, 0, count)
        else:
            column = self.choose_split(order, count, 1).column
            for i in range(count):
                list_append(pairs, self.rows.value(order[i], column), order[i])
            partial_sort(self, pairs, 0, half, half + 1)
        for i in range(count):
            order[i] = pairs.rows[i]
        if count > strip:
            self.order_strips(order, half, strip)
            self.order_strips(order + half, count - half, strip)
        return 0

    def plan(self, Py_ssize_t start, Py_ssize_t count, int depth):
        cdef Plan plan = Plan()
        cdef int32_t sample[PLAN_ROWS]
        cdef Py_ssize_t i, stride = count // PLAN_ROWS, size = PLAN_ROWS
        if stride == 0:
            stride, size = 1, count
        with nogil:
            for i in range(size):  # one from each stride, at a scattered place in it
                sample[i] = self.order[start + i * count // size + i * 7919 % stride]
            self.split_node(&plan.node, sample, 0, size, depth, count / <double>size, plan)
        return plan

    def follow_plan(self, Plan plan, Py_ssize_t first, Py_ssize_t last, int32_t[::1] into):
        """Copy this span of the order to `into`, sorted by child. Returns the children's parts."""
        cdef int64_t[:, ::1] parts = np.zeros((2, LANES), np.int64)  # starts, and counts
        cdef Py_ssize_t step, lane, start, count, n_first
        parts[0, 0], parts[1, 0] = first, last - first
        with nogil:
            memcpy(&into[first], &self.order[first], (last - first) * sizeof(int32_t))
            for step in range(plan.node.n_children - 1):
                lane = plan.lanes[step]
                start, count = parts[0, lane], parts[1, lane]
                n_first = self.apply_split(&plan.splits[step], &into[start], count)
                parts[0, step + 1], parts[1, step + 1] = start + n_first, count - n_first
                parts[1, lane] = n_first
        return parts.base

    def planned_node(self, Plan plan, Py_ssize_t start, const int64_t[::1] counts):
        """The node as bytes, given the children's true sizes, and the (lane, start, rows) of each
        child that is a branch. The children lie in order, and empty ones are gone."""
        cdef Node node
        cdef int lane, new
        memset(&node, 0, sizeof(Node))
        node.depth = plan.node.depth
        for lane in range(LANES):
            if counts[lane]:
                new, node.n_children = node.n_children, node.n_children + 1
                node.start[new], node.count[new] = start, counts[lane]
                node.kind[new], start = plan.node.kind[lane], start + counts[lane]
                if node.kind[new] == BRANCH or (
                    node.kind[new] == LEAF and counts[lane] > self.large_leaf
                ):
                    node.kind[new] = self.kind_for(counts[lane])
        branches = [
            (lane, node.start[lane], node.count[lane])
            for lane in range(LANES) if node.kind[lane] == BRANCH
        ]
        return (<char*>&node)[:sizeof(Node)], branches


def move_parts(
    const int32_t[::1] source, const int64_t[:, :, ::1] parts, const int64_t[:, ::1] targets,
    int32_t[::1] order,
):
    """Copy each span's part of each child to its place in the order."""
    cdef Py_ssize_t span, lane
    with nogil:
        for span in range(parts.shape[0]):
            for lane in range(LANES):
                memcpy(
                    &order[targets[span, lane]], &source[parts[span, 0, lane]],
                    parts[span, 1, lane] * sizeof(int32_t),
                )

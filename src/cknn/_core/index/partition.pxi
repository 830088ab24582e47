# Building a k-d tree. Each node has eight children, from seven binary splits, so that one vector
# can test all their boxes.
#
#     node    start  |   0 | 410 | 655 | ...        order   7 12 40 ... | 3 9 ... | 1 2 5 ...
#             count  | 410 | 245 |  30 | ...                 child 0    | child 1 | child 2
#
# Only row numbers move, and they stay in ascending order within each child. Searches prune by the
# children's true bounding boxes, so a poor split costs time and never an answer.
#
# Uses: primitives, task, matrix, norms, base, partial_sort.

cpdef enum Child:
    UNUSED
    LEAF
    DUPLICATES  # any number of equal rows, which share one exact distance
    BRANCH

cdef struct Node:
    int32_t parent  # as a *slot*: 8 * node + lane; -1 at the root
    int32_t n_children
    int32_t start[LANES]
    int32_t count[LANES]
    int32_t kind[LANES]
    int32_t link[LANES]  # a branch's node; in the scan, a leaf's cell

cdef Node some_node
NODE = np.asarray(<Node[:1]>&some_node).dtype

cdef enum:
    # Splits are judged on a sample of panels.
    ROWS_PER_PANEL = 96
    MOST_PANELS = RANK_LIMIT // LANES
    MOST_SAMPLED_COLUMNS = 1 << 18
    SPLIT_CHUNK = 512

# Fitted to the best cell sizes for Gaussian rows of 4 to 64 columns.
cdef double LEAF_AT_RATIO_0 = 112
cdef double LEAF_DOUBLINGS = 9


cdef Node* nodes_of(array):
    cdef uint8_t[::1] raw = array.view(np.uint8)
    return <Node*>&raw[0]


cdef inline Py_ssize_t distinct_rows(const Node* node, Py_ssize_t lane) noexcept nogil:
    """How many rows of a leaf an index has to store."""
    return 1 if node.kind[lane] == DUPLICATES else node.count[lane]


def next_level(level, Py_ssize_t first_number):
    """The next level: a node, yet to be split, for each branch of this one."""
    cdef Node* nodes = nodes_of(level)
    cdef Py_ssize_t i, lane, n_nodes = len(level), count = 0
    array = np.zeros(np.count_nonzero(level["kind"] == <int>BRANCH), NODE)
    cdef Node* children = nodes_of(array)
    for i in range(n_nodes):
        for lane in range(LANES):
            if nodes[i].kind[lane] == BRANCH:
                nodes[i].link[lane] = first_number + n_nodes + count
                children[count].parent = (first_number + i) * LANES + lane
                children[count].start[0] = nodes[i].start[lane]
                children[count].count[0] = nodes[i].count[lane]
                count += 1
    return array


@cython.final
cdef class Splitter(Task):
    """`row_transforms` come from `validate_rows`, or are None. So few rows as `small_leaf` are
    never split, and more than `large_leaf` always are."""

    cdef Matrix rows
    cdef const double[::1] importance  # weighs each column's variance
    cdef const double* row_transforms
    cdef int32_t* spare
    cdef double* sample
    cdef Py_ssize_t small_leaf, large_leaf, most_panels

    def __init__(self, Matrix rows, Metric metric, row_transforms, small_leaf, large_leaf, check):
        self.rows, self.check = rows, check
        self.small_leaf, self.large_leaf = small_leaf, large_leaf
        self.most_panels = min(1 + MOST_SAMPLED_COLUMNS // rows.n_columns, MOST_PANELS)
        self.sample = self.allocate_panel(self.most_panels * rows.n_columns)
        self.importance = np.ones(rows.n_columns) if metric.importance is None else metric.importance
        if row_transforms is not None:
            self.row_transforms = address_of(row_transforms.reshape(-1))

    def split_nodes(self, array, int32_t[::1] order, bint by_value):
        """Divide each node, given with all its rows in child 0, among up to eight children."""
        cdef Node* nodes = nodes_of(array)
        cdef Py_ssize_t i, n_nodes = len(array), largest = 0
        for i in range(n_nodes):
            largest = max(largest, nodes[i].count[0])
        self.spare = <int32_t*>self.allocate(largest * sizeof(int32_t))
        with nogil:
            for i in range(n_nodes):
                self.split_node(&nodes[i], &order[0], by_value)

    cdef int split_node(self, Node* node, int32_t* order, bint by_value) except -1 nogil:
        """Keep splitting the largest branch."""
        cdef int lane, largest, new
        cdef Py_ssize_t count, n_first
        cdef Child kind
        node.n_children, node.kind[0] = 1, self.kind_for(node.count[0])
        while node.n_children < LANES:
            largest, count, new = -1, 0, node.n_children
            for lane in range(new):
                if node.kind[lane] == BRANCH and node.count[lane] > count:
                    largest, count = lane, node.count[lane]
            if largest < 0:
                break
            n_first = self.split(order + node.start[largest], count, by_value, &kind)
            node.count[largest], node.kind[largest] = n_first, kind
            if n_first < count:
                node.start[new], node.count[new] = node.start[largest] + n_first, count - n_first
                node.kind[new], node.n_children = self.kind_for(count - n_first), new + 1
            self.spend(self.most_panels * LANES * self.rows.n_columns)
        return 0

    cdef inline Child kind_for(self, Py_ssize_t count) noexcept nogil:
        return LEAF if count <= self.small_leaf else BRANCH

    cdef Py_ssize_t split(
        self, int32_t* order, Py_ssize_t count, bint by_value, Child* kind
    ) except -1 nogil:
        """Partition these rows in two, and give the size and kind of the first part."""
        cdef int64_t samples[MOST_PANELS * LANES]
        cdef Py_ssize_t n_panels = max(min(1 + count // ROWS_PER_PANEL, self.most_panels), 1)
        cdef Py_ssize_t i, column, n_first = 0, n_duplicates = 1, stride = count // (n_panels * LANES)
        cdef uint32_t jitter = order[0]
        for i in range(n_panels * LANES):
            jitter = jitter * 1664525u + 1013904223u  # even strides would fall in step with a grid
            samples[i] = order[i * stride + (<uint64_t>jitter * stride >> 32)]
        for i in range(1, n_panels * LANES):
            n_duplicates += self.rows.are_duplicates(samples[0], samples[i])
        if 2 * n_duplicates > n_panels * LANES:
            kind[0] = DUPLICATES
            return self.partition(order, count, 0, 0, samples[0])
        self.load_sample(samples, n_panels)
        if count <= self.large_leaf and n_panels > 1 and count <= self.worthwhile_leaf(n_panels):
            kind[0] = LEAF
            return count
        if by_value:
            column = self.widest_column(n_panels)
            n_first = self.partition(order, count, column, self.pivot(n_panels, column), -1)
        n_first = n_first if 0 < n_first < count else count // 2
        kind[0] = self.kind_for(n_first)
        return n_first

    cdef inline double coordinate(self, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        cdef double value = self.rows.value(row, column)
        if self.row_transforms:
            return (value - self.row_transforms[2 * row]) * self.row_transforms[2 * row + 1]
        return value

    cdef inline double* sampled(self, Py_ssize_t panel, Py_ssize_t column) noexcept nogil:
        return self.sample + (panel * self.rows.n_columns + column) * LANES

    cdef void load_sample(self, const int64_t* rows, Py_ssize_t n_panels) noexcept nogil:
        cdef Py_ssize_t panel, column, lane
        for panel in range(n_panels):
            self.rows.gather(rows, LANES, self.sampled(panel, 0))
            for column in range(self.rows.n_columns if self.row_transforms else 0):
                for lane in range(LANES):
                    self.sampled(panel, column)[lane] = self.coordinate(rows[lane], column)
            rows += LANES

    cdef double worthwhile_leaf(self, Py_ssize_t n_panels) noexcept nogil:
        """Small leaves pay where boxes can rule them out, which is where the rows fill few
        dimensions, however many columns they have. There, some pairs are far closer than most:
        the ratio of squared distances below is 0.15 in two dimensions, 0.5 in eight, 0.7 in 32."""
        cdef double squares[RANK_LIMIT]
        cdef int64_t unused[RANK_LIMIT]
        cdef Py_ssize_t panel, column, other, count = n_panels * LANES
        cdef f64v total, gap
        cdef double ratio, looseness
        memset(squares, 0, sizeof(squares))
        memset(unused, 0, sizeof(unused))
        for panel in range(n_panels):
            total, other = f64_splat(0), (panel + 1) % n_panels
            for column in range(self.rows.n_columns):
                gap = f64_load(self.sampled(panel, column))
                gap = f64_sub(gap, f64_load(self.sampled(other, column)))
                total = f64_mul_add(f64_mul(gap, gap), f64_splat(self.importance[column]), total)
            f64_store(squares + panel * LANES, f64_min(total, f64_splat(INFINITY)))
        sort_by_rank(squares, unused, count)
        ratio = squares[count // 10] / squares[count // 2]
        looseness = sqrt(max(self.rows.n_columns / 64.0, 1.0))  # of boxes, in many columns
        return LEAF_AT_RATIO_0 * pow(2, LEAF_DOUBLINGS * ratio) * looseness

    cdef Py_ssize_t widest_column(self, Py_ssize_t n_panels) noexcept nogil:
        cdef Py_ssize_t panel, column, widest = 0
        cdef double spread, greatest = 0
        cdef f64v origin, offset, sums, squares
        for column in range(self.rows.n_columns):
            origin = f64_splat(self.sampled(0, column)[0])
            sums = squares = f64_splat(0)
            for panel in range(n_panels):
                offset = f64_sub(f64_load(self.sampled(panel, column)), origin)
                sums, squares = f64_add(sums, offset), accumulate(L2, squares, offset)
            spread = f64_total(squares) * n_panels * LANES - f64_total(sums) ** 2
            spread *= self.importance[column]
            widest = column if spread > greatest else widest
            greatest = spread if spread > greatest else greatest
        return widest

    cdef double pivot(self, Py_ssize_t n_panels, Py_ssize_t column) noexcept nogil:
        """The mean, which tends to fall between clusters. If a long tail has dragged it aside, the
        mean of the larger side, and so on."""
        cdef double values[MOST_PANELS * LANES]
        cdef double total, pivot, better, low = -INFINITY, high = INFINITY
        cdef Py_ssize_t i, n_inside, n_below, n_better, count = n_panels * LANES
        cdef f64v sums = f64_splat(0)
        for i in range(n_panels):
            f64_store(values + i * LANES, f64_load(self.sampled(i, column)))
            sums = f64_add(sums, f64_load(self.sampled(i, column)))
        pivot = f64_total(sums) / count
        n_below = count_at_most(values, count, pivot)
        while not count <= 4 * n_below <= 3 * count:
            low, high = (pivot, high) if 2 * n_below < count else (low, pivot)
            total, n_inside = 0, 0
            for i in range(count):
                if low < values[i] <= high:
                    total, n_inside = total + values[i], n_inside + 1
            better = total / n_inside
            n_better = count_at_most(values, count, better)
            if fabs(2 * n_better - count) >= fabs(2 * n_below - count):
                break
            pivot, n_below = better, n_better
        return pivot

    cdef Py_ssize_t partition(
        self, int32_t* order, Py_ssize_t count, Py_ssize_t column, double pivot, int32_t original
    ) except -1 nogil:
        """Move to the front the copies of row `original` or, if that is -1, the rows whose value in
        the column is at most the pivot."""
        cdef bint goes_first[SPLIT_CHUNK]
        cdef int32_t* spare = self.spare
        cdef Py_ssize_t i, size, done = 0, n_first = 0
        cdef int32_t row
        while done < count:
            size = min(count - done, SPLIT_CHUNK)
            # Testing apart from moving lets the reads of many scattered rows overlap.
            if original >= 0:
                for i in range(size):
                    goes_first[i] = self.rows.are_duplicates(order[done + i], original)
            else:
                for i in range(size):
                    goes_first[i] = self.coordinate(order[done + i], column) <= pivot
            for i in range(size):
                row = order[done + i]
                order[n_first] = spare[done + i - n_first] = row  # put on both sides, kept on one
                n_first += goes_first[i]
            done += size
            self.spend(size * (8 if original < 0 else self.rows.n_columns))
        memcpy(order + n_first, spare, (count - n_first) * sizeof(int32_t))
        return n_first


cdef inline Py_ssize_t count_at_most(
    const double* values, Py_ssize_t count, double limit
) noexcept nogil:
    cdef Py_ssize_t i, total = 0
    for i in range(0, count, 8):
        total += count_bits(f64_at_most(f64_load(values + i), f64_splat(limit)))
    return total

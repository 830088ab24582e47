# Sorting rows into a k-d tree whose nodes have eight children, so that one vector tests them all.
#
#     node    start  |   0 | 410 | 655 | ...        order   7 12 40 ... | 3 9 ... | 1 2 5 ...
#             count  | 410 | 245 |  30 | ...                 child 0    | child 1 | child 2
#
# Only row numbers move, and they stay in ascending order within each child. Searches prune by the
# children's true bounding boxes, so a poor split costs time and never an answer.

cpdef enum Child:
    UNUSED
    LEAF
    COPIES  # any number of equal rows, which cost one measurement between them
    BRANCH

cdef struct Node:
    int32_t parent  # as a *slot*: 8 * node + lane; -1 at the root
    int32_t n_children
    int32_t start[LANES]
    int32_t count[LANES]
    int32_t kind[LANES]
    int32_t link[LANES]  # a branch's node; in the scan, a leaf's cell

NODE = np.dtype(
    [("parent", "i4"), ("n_children", "i4")]
    + [(name, "i4", LANES) for name in ("start", "count", "kind", "link")]
)

cdef enum:
    FEWEST_SAMPLES = 8
    MOST_SAMPLES = 64
    SPLIT_CHUNK = 512


cdef Node* nodes_of(array):
    cdef uint8_t[::1] raw = array.view(np.uint8)
    return <Node*>&raw[0]


def sprout(level, Py_ssize_t first_number):
    """The next level: a node, yet to be split, for each branch of this one."""
    cdef Node* nodes = nodes_of(level)
    cdef Py_ssize_t i, lane, n_nodes = len(level), count = 0
    array = np.zeros(np.count_nonzero(level["kind"] == <int>BRANCH), NODE)
    cdef Node* sprouts = nodes_of(array)
    for i in range(n_nodes):
        for lane in range(LANES):
            if nodes[i].kind[lane] == BRANCH:
                nodes[i].link[lane] = first_number + n_nodes + count
                sprouts[count].parent = (first_number + i) * LANES + lane
                sprouts[count].start[0] = nodes[i].start[lane]
                sprouts[count].count[0] = nodes[i].count[lane]
                count += 1
    return array


@cython.final
cdef class Splitter(Task):
    """`importance` weighs each column's variance. `frames` are those of `survey`, or None."""

    cdef Matrix rows
    cdef const double* importance
    cdef const double* frames
    cdef int32_t* spare

    def __init__(self, Matrix rows, importance, frames, check):
        self.rows, self.check = rows, check
        self.importance = first_of(importance)
        if frames is not None:
            self.frames = first_of(frames.reshape(-1))

    def split_nodes(self, array, int32_t[::1] order, Py_ssize_t leaf_size, bint by_value):
        """Divide each node, given with all its rows in child 0, among up to eight children."""
        cdef Node* nodes = nodes_of(array)
        cdef Py_ssize_t i, n_nodes = len(array), largest = 0
        for i in range(n_nodes):
            largest = max(largest, nodes[i].count[0])
        self.spare = <int32_t*>self.allocate(largest * sizeof(int32_t))
        with nogil:
            for i in range(n_nodes):
                self.split_node(&nodes[i], &order[0], leaf_size, by_value)

    cdef int split_node(
        self, Node* node, int32_t* order, Py_ssize_t leaf_size, bint by_value
    ) except -1 nogil:
        cdef int lane, largest, new
        cdef Py_ssize_t count, n_first
        cdef bint are_copies
        node.n_children, node.kind[0] = 1, LEAF
        while node.n_children < LANES:
            largest, count, new = -1, leaf_size, node.n_children
            for lane in range(new):
                if node.kind[lane] == LEAF and node.count[lane] > count:
                    largest, count = lane, node.count[lane]
            if largest < 0:
                break
            n_first = self.split(order + node.start[largest], count, by_value, &are_copies)
            node.count[largest], node.kind[largest] = n_first, COPIES if are_copies else LEAF
            if n_first < count:
                node.start[new], node.count[new] = node.start[largest] + n_first, count - n_first
                node.kind[new], node.n_children = LEAF, new + 1
            self.spend(MOST_SAMPLES * self.rows.n_columns)
        for lane in range(node.n_children):
            if node.kind[lane] == LEAF and node.count[lane] > leaf_size:
                node.kind[lane] = BRANCH
        return 0

    cdef Py_ssize_t split(
        self, int32_t* order, Py_ssize_t count, bint by_value, bint* are_copies
    ) except -1 nogil:
        """Partition these rows in two, and return the size of the first part."""
        cdef int32_t samples[MOST_SAMPLES]
        cdef Py_ssize_t n_samples = min(FEWEST_SAMPLES + count // 32, <Py_ssize_t>MOST_SAMPLES)
        cdef Py_ssize_t i, column, n_first = 0, n_copies = 1, stride = count // n_samples
        cdef double pivot
        cdef uint32_t jitter = order[0]
        for i in range(n_samples):
            jitter = jitter * 1664525u + 1013904223u  # even strides would fall in step with a grid
            samples[i] = order[i * stride + (<uint64_t>jitter * stride >> 32)]
        for i in range(1, n_samples):
            n_copies += self.rows.are_copies(samples[0], samples[i])
        are_copies[0] = 2 * n_copies > n_samples
        if are_copies[0]:
            return self.partition(order, count, 0, 0, samples[0])
        if by_value:
            column = self.widest_column(samples, n_samples)
            pivot = self.pivot(samples, n_samples, column)
            n_first = self.partition(order, count, column, pivot, -1)
        return n_first if 0 < n_first < count else count // 2

    cdef inline double coordinate(self, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        cdef double value = self.rows.value(row, column)
        return (value - self.frames[2 * row]) * self.frames[2 * row + 1] if self.frames else value

    cdef Py_ssize_t widest_column(self, const int32_t* samples, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t i, column, widest = 0
        cdef double origin, offset, total, squares, spread, greatest = 0
        for column in range(self.rows.n_columns):
            origin, total, squares = self.coordinate(samples[0], column), 0, 0
            for i in range(1, count):
                offset = self.coordinate(samples[i], column) - origin
                total += offset
                squares += offset * offset
            spread = (squares * count - total * total) * self.importance[column]
            widest = column if spread > greatest else widest
            greatest = spread if spread > greatest else greatest
        return widest

    cdef double pivot(
        self, const int32_t* samples, Py_ssize_t count, Py_ssize_t column
    ) noexcept nogil:
        """The mean, which tends to fall between clusters. If a long tail has dragged it aside, the
        mean of the larger side, and so on."""
        cdef double values[MOST_SAMPLES]
        cdef double total = 0, pivot, better, low = -INFINITY, high = INFINITY
        cdef Py_ssize_t i, n_inside, n_below = 0, n_better
        for i in range(count):
            values[i] = self.coordinate(samples[i], column)
            total += values[i]
        pivot = total / count
        for i in range(count):
            n_below += values[i] <= pivot
        while not count <= 4 * n_below <= 3 * count:
            low, high = (pivot, high) if 2 * n_below < count else (low, pivot)
            total, n_inside, n_better = 0, 0, 0
            for i in range(count):
                if low < values[i] <= high:
                    total, n_inside = total + values[i], n_inside + 1
            better = total / n_inside
            for i in range(count):
                n_better += values[i] <= better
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
            size = min(count - done, <Py_ssize_t>SPLIT_CHUNK)
            # Testing apart from moving lets the reads of many scattered rows overlap.
            if original >= 0:
                for i in range(size):
                    goes_first[i] = self.rows.are_copies(order[done + i], original)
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

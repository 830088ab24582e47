# The k-d tree's index. Its leaves are small, and hold their rows' points column by column, so that
# a few vectors give a whole leaf's reduced distances:
#
#     columns    | leaf of 3: a0 b0 c0  a1 b1 c1 | leaf of 2: d0 e0  d1 e1 | ...
#
# Lanes past a leaf's end read whatever follows, and are masked off.
#
# Uses: primitives, task, matrix, norms, base, loading, shortlist, partition, boxes.

cdef enum:
    LEAF_VECTORS = LEAF_ROWS // LANES


@cython.final
cdef class KdTree(BoxTree):
    cdef void* columns  # of the same type as the boxes
    cdef Py_ssize_t leaf_cycles  # for a query to reach one leaf and read it

    def __init__(self, points, dtype, crew):
        """Builds the whole tree."""
        self.divide(points, (LEAF_ROWS, LEAF_ROWS), dtype, crew)
        cdef size_t size = self.n_rows * self.metric.n_axes * dtype.itemsize
        cdef size_t padding = LEAF_ROWS * dtype.itemsize
        self.columns = aligned_array(self.arrays, size + padding)
        memset(<char*>self.columns + size, 0, padding)
        self.leaf_cycles = 200 + 32 * self.metric.n_axes
        self.fill(self.metric, crew)

    def pack(self, Py_ssize_t first_slot, Py_ssize_t last_slot, check):
        """Fill in the columns and boxes of the leaves among these slots."""
        cdef Task task = Task()
        cdef double* panels = task.allocate_panel(LEAF_VECTORS * self.metric.n_axes)
        cdef Py_ssize_t slot
        task.check = check
        with nogil:
            for slot in range(first_slot, last_slot):
                if self.nodes[slot // LANES].kind[slot % LANES] in (LEAF, DUPLICATES):
                    self.pack_leaf(slot, panels)
                    task.spend(LEAF_VECTORS * LANES * self.metric.cycles)

    cdef void pack_leaf(self, Py_ssize_t slot, double* panels) noexcept nogil:
        cdef Node* node = &self.nodes[slot // LANES]
        cdef Py_ssize_t start = node.start[slot % LANES], n_axes = self.metric.n_axes
        cdef Py_ssize_t count = distinct_rows(node, slot % LANES)
        cdef Py_ssize_t i, axis, at = start * n_axes
        cdef const int32_t* rows = self.order + start
        cdef double column[LEAF_ROWS]
        cdef f64v values, low, high
        for i in range(0, count, 8):
            load_points(self.rows, self.metric, rows + i, count - i, panels + i * n_axes)
        for axis in range(n_axes):
            low, high = f64_splat(INFINITY), f64_splat(-INFINITY)
            for i in range(0, count, 8):
                values = f64_load(panels + i * n_axes + axis * LANES)
                if self.metric.needs_embedding:  # the type may be too narrow for the point
                    values = f64_clamp(values, -self.margins.ceiling, self.margins.ceiling)
                low, high = f64_min(low, values), f64_max(high, values)
                f64_store(column + i, values)
            self.set_box(slot, axis, f64_least(low), f64_greatest(high))
            for i in range(count):
                write_value(self.element, self.columns, at + i, column[i])
            at += count

    cdef inline void leaf_rdists(
        self, Norm norm, Py_ssize_t start, Py_ssize_t count, const double* point, f64v* rdists
    ) noexcept nogil:
        cdef Py_ssize_t d = self.metric.n_axes, at = start * d
        if self.element == FLOAT64:
            rdist_to_rows(norm, LEAF_VECTORS, <double*>self.columns + at, count, d, point, rdists)
        elif self.element == FLOAT32:
            rdist_to_rows(norm, LEAF_VECTORS, <float*>self.columns + at, count, d, point, rdists)
        elif self.element == UINT8:
            rdist_to_rows(norm, LEAF_VECTORS, <uint8_t*>self.columns + at, count, d, point, rdists)
        else:
            rdist_to_rows(norm, LEAF_VECTORS, <int16_t*>self.columns + at, count, d, point, rdists)

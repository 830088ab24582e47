# The k-d tree's index. Its leaves are small, and hold their rows' points column by column, so that
# a few vectors give a whole leaf's totals:
#
#     columns    | leaf of 3: a0 b0 c0  a1 b1 c1 | leaf of 2: d0 e0  d1 e1 | ...
#
# Lanes past a leaf's end read whatever follows, and are masked off.

cpdef enum:
    LEAF_ROWS = 48

cdef enum:
    LEAF_VECTORS = LEAF_ROWS // LANES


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
                if self.nodes[slot // LANES].kind[slot % LANES] in (LEAF, DUPLICATES):
                    self.pack_leaf(slot, panels)
                    task.spend(LEAF_VECTORS * self.distance.cycles)

    cdef void pack_leaf(self, Py_ssize_t slot, double* panels) noexcept nogil:
        cdef Node* node = &self.nodes[slot // LANES]
        cdef Py_ssize_t start = node.start[slot % LANES], n_axes = self.distance.n_axes
        cdef Py_ssize_t count = node.count[slot % LANES] if node.kind[slot % LANES] == LEAF else 1
        cdef Py_ssize_t i, axis, at = start * n_axes
        cdef const int32_t* rows = self.order + start
        cdef double column[LEAF_ROWS]
        cdef f64v values, low, high
        for i in range(0, count, 8):
            load_points(self.rows, self.distance, rows + i, count - i, panels + i * n_axes)
        for axis in range(n_axes):
            low, high = f64_splat(INFINITY), f64_splat(-INFINITY)
            for i in range(0, count, 8):
                values = f64_load(panels + i * n_axes + axis * LANES)
                low, high = f64_min(low, values), f64_max(high, values)
                f64_store(column + i, values)
            self.set_box(slot, axis, f64_least(low), f64_greatest(high))
            for i in range(count):
                write_value(self.element, self.columns, at + i, column[i])
            at += count

    cdef inline void leaf_rdists(
        self, Py_ssize_t start, Py_ssize_t count, const double* point, f64v* totals
    ) noexcept nogil:
        cdef Norm norm = self.distance.norm
        cdef Py_ssize_t n_axes = self.distance.n_axes, at = start * n_axes
        if self.element == FLOAT64:
            rdist_to_rows(norm, LEAF_VECTORS, <double*>self.columns + at, count, n_axes, point, totals)
        elif self.element == FLOAT32:
            rdist_to_rows(norm, LEAF_VECTORS, <float*>self.columns + at, count, n_axes, point, totals)
        elif self.element == UINT8:
            rdist_to_rows(norm, LEAF_VECTORS, <uint8_t*>self.columns + at, count, n_axes, point, totals)
        else:
            rdist_to_rows(norm, LEAF_VECTORS, <int16_t*>self.columns + at, count, n_axes, point, totals)

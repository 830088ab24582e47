# Reading the user's arrays. They may have any numeric element type and any strides.
#
# Distances are computed on *panels*: eight rows as doubles, column by column.
#
#     rows    a0 a1 a2          panel    a0 b0 c0 d0 e0 f0 g0 h0    <- one vector
#             b0 b1 b2    ->             a1 b1 c1 d1 e1 f1 g1 h1
#             ...                        a2 b2 c2 d2 e2 f2 g2 h2
#
# Each lane is a different row, so a vector adds up eight distances at once, each in column order.
#
# Uses: primitives, task.

cdef enum Element:
    FLOAT64, FLOAT32, UINT8, INT16, INT64, INT32, INT8, UINT16, UINT32, UINT64, FLOAT16, BOOL

cdef enum:
    FETCH_BYTES = 4096  # of a row, at most, that are prefetched

cdef dict ELEMENTS = {
    np.dtype(name): element
    for name, element in dict(
        float64=FLOAT64, float32=FLOAT32, float16=FLOAT16, bool=BOOL,
        int8=INT8, int16=INT16, int32=INT32, int64=INT64,
        uint8=UINT8, uint16=UINT16, uint32=UINT32, uint64=UINT64,
    ).items()
}
ELEMENT_TYPES = frozenset(ELEMENTS)


@cython.final
cdef class Matrix:
    """A view of a 2-D array of aligned numbers in native byte order."""

    cdef Py_buffer view
    cdef const char* data
    cdef Py_ssize_t n_rows, n_columns, row_stride, column_stride, item_size
    cdef Element element

    def __init__(self, array):
        self.element = ELEMENTS[array.dtype]
        PyObject_GetBuffer(array, &self.view, PyBUF_RECORDS_RO)
        self.data = <const char*>self.view.buf
        self.n_rows, self.n_columns = self.view.shape[0], self.view.shape[1]
        self.row_stride, self.column_stride = self.view.strides[0], self.view.strides[1]
        self.item_size = self.view.itemsize

    @property
    def has_whole_rows(self):
        """Whether the values of each row lie side by side."""
        return self.column_stride == self.item_size

    def is_view_of(self, array):
        return <object>self.view.obj is array

    def __dealloc__(self):
        PyBuffer_Release(&self.view)

    cdef inline const char* address(self, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        return self.data + row * self.row_stride + column * self.column_stride

    cdef inline double value(self, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        return read_value(self.element, self.address(row, column))

    cdef inline void fetch(self, Py_ssize_t row) noexcept nogil:
        """Start bringing a row into the cache. The CPU follows on from a long row's beginning."""
        cdef const char* start = self.address(row, 0)
        cdef Py_ssize_t at = 0, size = min(self.n_columns * self.item_size, FETCH_BYTES)
        while at < size:
            prefetch(start + at)
            at += CACHE_LINE
        prefetch(start + size - 1)

    cdef void copy_from(self, Matrix source, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        """Fill these rows, which are contiguous, from a matrix of the same type in any layout."""
        cdef Py_ssize_t row, size = self.item_size
        cdef char* to = <char*>self.address(first, 0)
        if source.column_stride == size and source.row_stride == self.row_stride:
            memcpy(to, source.address(first, 0), (last - first) * self.row_stride)
        elif source.column_stride == size:
            for row in range(first, last):
                memcpy(<char*>self.address(row, 0), source.address(row, 0), self.row_stride)
        elif size == 8:
            source.copy_values(8, first, last, to)
        elif size == 4:
            source.copy_values(4, first, last, to)
        elif size == 2:
            source.copy_values(2, first, last, to)
        else:
            source.copy_values(1, first, last, to)

    # always inline
    cdef inline void copy_values(
        self, size_t size, Py_ssize_t first, Py_ssize_t last, char* to
    ) noexcept nogil:
        cdef Py_ssize_t row, column, n_columns = self.n_columns, stride = self.column_stride
        cdef const char* start
        for row in range(first, last):
            start = self.address(row, 0)
            for column in range(n_columns):
                memcpy(to + column * size, start + column * stride, size)
            to += n_columns * size

    cdef bint are_known_finite(self, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        """A quick test of these rows, which needs no panels. False proves nothing."""
        cdef const char* start = self.address(first, 0)
        cdef Py_ssize_t count = (last - first) * self.n_columns
        if not self.may_hold_fractions():
            return True
        if self.column_stride != self.item_size or count < LANES:
            return False
        if self.row_stride != self.n_columns * self.item_size:
            return False
        if self.element == FLOAT64:
            return has_finite_sum(FLOAT64, start, 8, count)
        if self.element == FLOAT32:
            return has_finite_sum(FLOAT32, start, 4, count)
        return has_finite_sum(FLOAT16, start, 2, count)

    cdef inline bint may_hold_fractions(self) noexcept nogil:
        return self.element in (FLOAT64, FLOAT32, FLOAT16)

    cdef inline bint are_duplicates(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        cdef Py_ssize_t column
        cdef double x, y
        for column in range(self.n_columns):
            x, y = self.value(a, column), self.value(b, column)
            if x != y and not (isnan(x) and isnan(y)):
                return False
        return True

    cdef inline void gather(
        self, const int64_t* rows, Py_ssize_t count, double* panel
    ) noexcept nogil:
        """Fill a panel from up to eight rows. Spare lanes repeat the last one."""
        self.gather_columns(rows, count, 0, self.n_columns, panel)

    cdef void gather_columns(
        self, const int64_t* rows, Py_ssize_t count, Py_ssize_t first_column, Py_ssize_t n_columns,
        double* panel,
    ) noexcept nogil:
        cdef const char* starts[LANES]
        cdef Py_ssize_t lane
        for lane in range(LANES):
            starts[lane] = self.address(rows[min(lane, count - 1)], first_column)
        if self.element == FLOAT64:
            self.gather_as(FLOAT64, starts, n_columns, panel)
        elif self.element == FLOAT32:
            self.gather_as(FLOAT32, starts, n_columns, panel)
        elif self.element == UINT8:
            self.gather_as(UINT8, starts, n_columns, panel)
        elif self.element == INT16:
            self.gather_as(INT16, starts, n_columns, panel)
        elif self.element == BOOL:
            self.gather_as(BOOL, starts, n_columns, panel)
        elif self.element == FLOAT16:
            self.gather_as(FLOAT16, starts, n_columns, panel)
        else:
            self.gather_as(self.element, starts, n_columns, panel)

    # always inline
    cdef inline void gather_as(
        self, Element element, const char** starts, Py_ssize_t n_columns, double* panel
    ) noexcept nogil:
        cdef Py_ssize_t lane, column = 0, stride = self.column_stride
        cdef f64v square[LANES]  # eight columns of the eight rows, to be transposed
        if n_columns < LANES or stride != self.item_size:
            for column in range(n_columns):
                for lane in range(LANES):
                    panel[lane] = read_value(element, starts[lane] + column * stride)
                panel += LANES
            return
        while column < n_columns:
            column = min(column, n_columns - LANES)  # the last square overlaps the one before
            for lane in range(LANES):
                square[lane] = read_vector(element, starts[lane] + column * stride, stride)
            f64_store_transposed(panel + column * LANES, square)
            column += LANES


def view_of(array):
    """A matrix, or None if the array's values cannot be read where they are."""
    if array.dtype not in ELEMENTS:
        return None
    cdef Matrix matrix = Matrix(array)
    if (<uintptr_t>matrix.data | matrix.row_stride | matrix.column_stride) % matrix.item_size:
        return matrix if array.flags.aligned else None  # the stride of a single row is arbitrary
    return matrix


# always inline
cdef inline double read_value(Element element, const char* p) noexcept nogil:
    if element == FLOAT64:
        return (<const double*>p)[0]
    if element == FLOAT32:
        return (<const float*>p)[0]
    if element == UINT8:
        return (<const uint8_t*>p)[0]
    if element == INT16:
        return (<const int16_t*>p)[0]
    if element == BOOL:  # any byte but 0 is True
        return p[0] != 0
    return read_rare_value(element, p)


cdef inline f64v read_vector(Element element, const char* p, Py_ssize_t item_size) noexcept nogil:
    cdef double values[LANES]
    if element == FLOAT64:
        return f64_widen(<const double*>p)
    if element == FLOAT32:
        return f64_widen(<const float*>p)
    if element == UINT8:
        return f64_widen(<const uint8_t*>p)
    if element == INT16:
        return f64_widen(<const int16_t*>p)
    if element == FLOAT16:
        return f64_load_f16(<const uint16_t*>p)
    if element == BOOL:
        return f64_min(f64_widen(<const uint8_t*>p), f64_splat(1))
    read_rare_values(element, p, item_size, values)
    return f64_load(values)


# always inline
cdef inline bint has_finite_sum(
    Element element, const char* p, Py_ssize_t item_size, Py_ssize_t count
) noexcept nogil:
    """Of eight or more values, some of which are added twice. Two totals halve the waiting."""
    cdef f64v even = f64_splat(0), odd = even
    cdef Py_ssize_t at, end = count - LANES
    for at in range(0, count, 16):
        even = f64_add(even, read_vector(element, p + min(at, end) * item_size, item_size))
        odd = f64_add(odd, read_vector(element, p + min(at + LANES, end) * item_size, item_size))
    return f64_at_most(f64_abs(f64_add(even, odd)), f64_splat(DBL_MAX)) == 255


cdef void read_rare_values(
    Element element, const char* p, Py_ssize_t item_size, double* values
) noexcept nogil:
    cdef int lane
    for lane in range(LANES):
        values[lane] = read_rare_value(element, p + lane * item_size)


cdef double read_rare_value(Element element, const char* p) noexcept nogil:
    if element == INT64:
        return (<const int64_t*>p)[0]
    if element == INT32:
        return (<const int32_t*>p)[0]
    if element == INT8:
        return (<const int8_t*>p)[0]
    if element == UINT16:
        return (<const uint16_t*>p)[0]
    if element == UINT32:
        return (<const uint32_t*>p)[0]
    if element == UINT64:
        return (<const uint64_t*>p)[0]
    return from_half((<const uint16_t*>p)[0])


cdef inline void copy_lane(const double* lane, Py_ssize_t n_columns, double* row) noexcept nogil:
    cdef Py_ssize_t column
    for column in range(n_columns):
        row[column] = lane[column * LANES]


cdef Matrix view_of_doubles(const double* values, Py_ssize_t n_rows, Py_ssize_t n_columns):
    cdef Matrix matrix = Matrix.__new__(Matrix)
    matrix.data, matrix.element = <const char*>values, FLOAT64
    matrix.n_rows, matrix.n_columns = n_rows, n_columns
    matrix.item_size = matrix.column_stride = sizeof(double)
    matrix.row_stride = n_columns * sizeof(double)
    return matrix

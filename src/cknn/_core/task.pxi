# What every call into the core needs while it runs without the GIL: memory, and a way to stop.
#
# Uses: primitives.

cdef enum:
    CACHE_LINE = 64
    CYCLES_BETWEEN_CHECKS = 1 << 26  # about 20 ms: prompt for Ctrl-C, rare enough for the GIL


cdef int out_of_memory() except -1 with gil:
    raise MemoryError("cknn could not allocate its working memory")


class OverBudget(Exception):
    """A task's lists have grown past the memory that it allowed them."""


cdef class Task:
    """One call, on one thread. `check` is called now and then, and raises to stop the call."""

    cdef object check
    cdef int64_t cycles
    cdef void* blocks  # a linked list, through the first word of each block
    cdef size_t bytes_held, budget  # of its growing lists; a budget of 0 is no limit

    def __dealloc__(self):
        cdef void* block
        while self.blocks:
            block = self.blocks
            self.blocks = (<void**>block)[0]
            free(block)

    @cython.final
    cdef void* allocate(self, size_t size) except NULL:
        """Memory that starts on a cache line, and lasts as long as the task."""
        cdef void* block = malloc(size + 2 * CACHE_LINE)
        if block == NULL:
            out_of_memory()
        (<void**>block)[0] = self.blocks
        self.blocks = block
        return <void*>((<uintptr_t>block // CACHE_LINE + 2) * CACHE_LINE)

    @cython.final
    cdef double* allocate_panel(self, Py_ssize_t n_columns) except NULL:
        """Room for eight rows of doubles: see matrix.pxi."""
        return <double*>self.allocate(n_columns * LANES * sizeof(double))

    @cython.final
    cdef int hold(self, size_t size) except -1 nogil:
        """Account for the growth of a list."""
        self.bytes_held += size
        if self.budget and self.bytes_held > self.budget:
            with gil:
                raise OverBudget
        return 0

    @cython.final
    cdef inline int spend(self, int64_t cycles) except -1 nogil:
        """Account for roughly this much work."""
        self.cycles += cycles
        if self.cycles >= CYCLES_BETWEEN_CHECKS:
            self.pause()
        return 0

    @cython.final
    cdef int pause(self) except -1 with gil:
        self.cycles = 0
        self.check()
        return 0


cdef object INTEGER = np.dtype(np.int64), BYTE = np.dtype(np.uint8)
cdef object new_tuple = tuple.__new__  # makes a named tuple without a call into Python


cdef void* data_of(array, Py_ssize_t item_size) except? NULL:
    """Where a contiguous array starts, or NULL for None. The caller keeps the array alive. A typed
    memoryview takes several times as long to make, which shows in the search of one query."""
    cdef Py_buffer view
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
    cdef void* data = view.buf
    cdef bint fits = view.itemsize == item_size
    PyBuffer_Release(&view)
    if not fits:
        raise TypeError("The core was given an array of the wrong type.")
    return data


cdef int64_t* integers_of(array) except? NULL:
    return <int64_t*>data_of(array, sizeof(int64_t))


cdef double* doubles_of(array) except? NULL:
    return <double*>data_of(array, sizeof(double))


cdef void* aligned_array(list owner, size_t size) except NULL:
    """Memory that lasts as long as the list does. It starts on a cache line, since a vector load
    that straddles two lines costs two."""
    array = np.empty(size + CACHE_LINE, BYTE)
    owner.append(array)
    cdef char* start = <char*>data_of(array, 1)
    return start + -<uintptr_t>start % CACHE_LINE


cdef inline const double* address_of(const double[::1] values) noexcept:
    if values is None:
        return NULL
    return &values[0]

# A growing list of (key, row) pairs, kept as two arrays so that vectors can filter it.
#
# Uses: primitives, task.

cdef enum:
    LIST_SLACK = 16  # places past the last pair, which whole vectors may read or overwrite
    FIRST_CAPACITY = 72
    LIST_START = 2 * FIRST_CAPACITY  # doubles of borrowed memory, which most lists never outgrow


cdef struct PairList:
    double* keys
    int64_t* rows
    Py_ssize_t size, capacity
    void* block  # its own allocation, if it has outgrown the memory that it started in


cdef inline PairList list_over(double* keys, int64_t* rows, Py_ssize_t size) noexcept nogil:
    """A list in memory that is known to have room."""
    return PairList(keys, rows, size, 0, NULL)


cdef inline void list_reset(PairList* pairs, double* memory) noexcept nogil:
    """Free what the list has allocated, and start it again in LIST_START doubles."""
    free(pairs.block)
    pairs[0] = PairList(memory, <int64_t*>(memory + FIRST_CAPACITY), 0, FIRST_CAPACITY, NULL)


cdef inline int list_reserve(Task task, PairList* pairs, Py_ssize_t extra) except -1 nogil:
    if unlikely(pairs.size + extra + LIST_SLACK > pairs.capacity):
        list_grow(task, pairs, 2 * (pairs.size + extra + LIST_SLACK))
    return 0


cdef int list_grow(Task task, PairList* pairs, Py_ssize_t capacity) except -1 nogil:
    cdef size_t pair_bytes = sizeof(double) + sizeof(int64_t)
    task.hold((capacity - pairs.capacity) * pair_bytes)
    cdef double* keys = <double*>malloc(capacity * pair_bytes)
    if keys == NULL:
        out_of_memory()
    if pairs.size:
        memcpy(keys, pairs.keys, pairs.size * sizeof(double))
        memcpy(keys + capacity, pairs.rows, pairs.size * sizeof(int64_t))
    free(pairs.block)
    pairs[0] = PairList(keys, <int64_t*>(keys + capacity), pairs.size, capacity, keys)
    return 0


cdef inline void list_append(PairList* pairs, double key, int64_t row) noexcept nogil:
    """Requires room from `list_reserve`, as does `list_append_marked`."""
    cdef Py_ssize_t size = pairs.size
    pairs.keys[size], pairs.rows[size], pairs.size = key, row, size + 1


# always inline
cdef inline void list_append_marked(
    PairList* pairs, const double* keys, const int64_t* rows, unsigned lanes
) noexcept nogil:
    """Append some of eight pairs, which may lie further on in the list itself."""
    cdef Py_ssize_t size = pairs.size
    cdef int64_t* to_rows = pairs.rows + size
    copy_marked(pairs.keys + size, keys, lanes)
    copy_marked(to_rows, rows, lanes)
    pairs.size = size + count_bits(lanes)


cdef inline void list_keep_within(
    PairList* pairs, Py_ssize_t first, Py_ssize_t to, double limit
) noexcept nogil:
    """Of the pairs from `first` on, keep those with keys up to `limit`, moving them to `to`."""
    cdef PairList kept = list_over(pairs.keys, pairs.rows, to)
    cdef Py_ssize_t i, size = pairs.size
    cdef unsigned lanes
    for i in range(first, size, 8):
        lanes = f64_at_most(f64_load(kept.keys + i), f64_splat(limit)) & first_lanes(size - i)
        list_append_marked(&kept, kept.keys + i, kept.rows + i, lanes)
    pairs.size = kept.size


cdef inline bint list_ascends(const PairList* pairs) noexcept nogil:
    """Whether each key is strictly less than the next."""
    cdef Py_ssize_t i
    for i in range(1, pairs.size, 8):
        if (
            f64_at_most(f64_load(pairs.keys + i), f64_load(pairs.keys + i - 1))
            & first_lanes(pairs.size - i)
        ):
            return False
    return True

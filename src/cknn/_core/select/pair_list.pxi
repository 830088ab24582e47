# A growing list of (key, row) entries, kept as two arrays so that vectors can filter it.

cdef enum:
    LIST_SLACK = 16  # places past the last entry, which whole vectors may read or scribble on
    FIRST_CAPACITY = 40


cdef struct PairList:
    double* keys
    int64_t* rows
    Py_ssize_t size, capacity
    void* block  # its own allocation, if it has outgrown the memory that it started in


cdef inline int list_reserve(PairList* pairs, Py_ssize_t extra) except -1 nogil:
    if pairs.size + extra + LIST_SLACK > pairs.capacity:
        list_grow(pairs, 2 * (pairs.size + extra + LIST_SLACK))
    return 0


cdef int list_grow(PairList* pairs, Py_ssize_t capacity) except -1 nogil:
    cdef double* keys = <double*>malloc(capacity * (sizeof(double) + sizeof(int64_t)))
    if keys == NULL:
        out_of_memory()
    if pairs.size:
        memcpy(keys, pairs.keys, pairs.size * sizeof(double))
        memcpy(keys + capacity, pairs.rows, pairs.size * sizeof(int64_t))
    free(pairs.block)
    pairs[0] = PairList(keys, <int64_t*>(keys + capacity), pairs.size, capacity, keys)
    return 0


cdef inline PairList list_over(double* keys, int64_t* rows, Py_ssize_t size) noexcept nogil:
    """A list in memory that is known to have room."""
    return PairList(keys, rows, size, 0, NULL)


cdef inline PairList list_in(double* memory) noexcept nogil:
    """An empty list that starts in 2 * FIRST_CAPACITY doubles, which saves most from allocating."""
    return PairList(memory, <int64_t*>(memory + FIRST_CAPACITY), 0, FIRST_CAPACITY, NULL)


cdef inline void list_append(PairList* pairs, double key, int64_t row) noexcept nogil:
    cdef Py_ssize_t size = pairs.size
    pairs.keys[size], pairs.rows[size], pairs.size = key, row, size + 1


cdef inline void list_append_marked(
    PairList* pairs, const double* keys, const int64_t* rows, unsigned lanes
) noexcept nogil:
    """Append some of eight entries, which may lie further on in the pairs itself."""
    cdef Py_ssize_t size = pairs.size
    cdef int64_t* to_rows = pairs.rows + size
    copy_marked(pairs.keys + size, keys, lanes)
    copy_marked(to_rows, rows, lanes)
    pairs.size = size + count_bits(lanes)


cdef inline void list_keep_within(
    PairList* pairs, Py_ssize_t first, Py_ssize_t to, double limit
) noexcept nogil:
    """Of the entries from `first` on, keep those with keys up to `limit`, moving them to `to`."""
    cdef PairList kept = list_over(pairs.keys, pairs.rows, to)
    cdef Py_ssize_t i, size = pairs.size
    cdef unsigned lanes
    for i in range(first, size, 8):
        lanes = f64_at_most(f64_load(kept.keys + i), f64_splat(limit)) & first_lanes(size - i)
        list_append_marked(&kept, kept.keys + i, kept.rows + i, lanes)
    pairs.size = kept.size

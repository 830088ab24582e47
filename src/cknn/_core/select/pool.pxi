# A growing list of (key, row) entries, kept as two arrays so that vectors can filter it.

cdef enum:
    POOL_SLACK = 16  # places past the last entry, which whole vectors may read or scribble on
    FIRST_CAPACITY = 40


cdef struct Pool:
    double* keys
    int64_t* rows
    Py_ssize_t size, capacity
    void* block  # its own allocation, if it has outgrown the memory that it started in


cdef inline int reserve(Pool* pool, Py_ssize_t extra) except -1 nogil:
    if pool.size + extra + POOL_SLACK > pool.capacity:
        grow(pool, 2 * (pool.size + extra + POOL_SLACK))
    return 0


cdef int grow(Pool* pool, Py_ssize_t capacity) except -1 nogil:
    cdef double* keys = <double*>malloc(capacity * (sizeof(double) + sizeof(int64_t)))
    if keys == NULL:
        out_of_memory()
    if pool.size:
        memcpy(keys, pool.keys, pool.size * sizeof(double))
        memcpy(keys + capacity, pool.rows, pool.size * sizeof(int64_t))
    free(pool.block)
    pool[0] = Pool(keys, <int64_t*>(keys + capacity), pool.size, capacity, keys)
    return 0


cdef inline Pool pool_over(double* keys, int64_t* rows, Py_ssize_t size) noexcept nogil:
    """A list in memory that is known to have room."""
    return Pool(keys, rows, size, 0, NULL)


cdef inline Pool pool_in(double* memory) noexcept nogil:
    """An empty list that starts in 2 * FIRST_CAPACITY doubles, which saves most from allocating."""
    return Pool(memory, <int64_t*>(memory + FIRST_CAPACITY), 0, FIRST_CAPACITY, NULL)


cdef inline void append(Pool* pool, double key, int64_t row) noexcept nogil:
    cdef Py_ssize_t size = pool.size
    pool.keys[size], pool.rows[size], pool.size = key, row, size + 1


cdef inline void append_marked(
    Pool* pool, const double* keys, const int64_t* rows, unsigned lanes
) noexcept nogil:
    """Append some of eight entries, which may lie further on in the pool itself."""
    cdef Py_ssize_t size = pool.size
    cdef int64_t* to_rows = pool.rows + size
    copy_marked(pool.keys + size, keys, lanes)
    copy_marked(to_rows, rows, lanes)
    pool.size = size + count_bits(lanes)


cdef inline void keep_within(
    Pool* pool, Py_ssize_t first, Py_ssize_t to, double limit
) noexcept nogil:
    """Of the entries from `first` on, keep those with keys up to `limit`, moving them to `to`."""
    cdef Pool kept = pool_over(pool.keys, pool.rows, to)
    cdef Py_ssize_t i, size = pool.size
    cdef unsigned lanes
    for i in range(first, size, 8):
        lanes = f64_at_most(f64_load(kept.keys + i), f64_splat(limit)) & first_lanes(size - i)
        append_marked(&kept, kept.keys + i, kept.rows + i, lanes)
    pool.size = kept.size

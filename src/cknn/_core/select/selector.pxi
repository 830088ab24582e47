# The result set of one query. Engines add rows in any order, and ask how far is still worth
# looking. K and radius searches differ only in how they start.

cdef struct Pool:
    # A growing list of (key, row).
    double* keys
    int64_t* rows
    Py_ssize_t size, capacity


cdef inline int reserve(Pool* pool, Py_ssize_t extra) except -1 nogil:
    """Make room for `extra` more entries, and for a sort to read a block beyond them."""
    if pool.size + extra + RANK_BLOCK > pool.capacity:
        grow(pool, 2 * (pool.size + extra) + RANK_BLOCK)
    return 0


cdef int grow(Pool* pool, Py_ssize_t capacity) except -1 nogil:
    cdef double* keys = <double*>malloc(capacity * (sizeof(double) + sizeof(int64_t)))
    if keys == NULL:
        out_of_memory()
    if pool.size:
        memcpy(keys, pool.keys, pool.size * sizeof(double))
        memcpy(keys + capacity, pool.rows, pool.size * sizeof(int64_t))
    free(pool.keys)
    pool.keys, pool.rows, pool.capacity = keys, <int64_t*>(keys + capacity), capacity
    return 0


cdef inline void append(Pool* pool, double key, int64_t row) noexcept nogil:
    cdef Py_ssize_t size = pool.size
    pool.keys[size], pool.rows[size], pool.size = key, row, size + 1


cdef inline void keep_within(Pool* pool, Py_ssize_t first, Py_ssize_t to, double limit) noexcept nogil:
    """Of the entries from `first` on, keep those with keys up to `limit`, moving them to `to`."""
    cdef Py_ssize_t i
    cdef double key
    for i in range(first, pool.size):
        key = pool.keys[i]
        pool.keys[to], pool.rows[to] = key, pool.rows[i]
        to += key <= limit
    pool.size = to


cdef struct Selector:
    Pool best  # keyed by distance; holds the answer so far, among others not yet dropped
    Py_ssize_t k  # in a radius search, more than there are rows
    bint keep_ties
    double farthest  # no row beyond it can be in the answer
    Py_ssize_t trim_at  # the size at which another trim is worth its cost


cdef inline void begin(
    Selector* selector, Py_ssize_t k, bint keep_ties, double radius
) noexcept nogil:
    selector.best.size = 0
    selector.k, selector.keep_ties, selector.farthest, selector.trim_at = k, keep_ties, radius, k


cdef inline void trim(Selector* selector, bint in_order) noexcept nogil:
    """Drop all but the first k, which brings `farthest` in."""
    cdef Pool* best = &selector.best
    cdef Py_ssize_t k = selector.k
    if best.size < k:
        if in_order and best.size:
            partial_sort(best.keys, best.rows, best.size, 0, best.size)
        return
    partial_sort(best.keys, best.rows, best.size, 0 if in_order else k - 1, k)
    selector.farthest = best.keys[k - 1]
    if selector.keep_ties:
        keep_within(best, k, k, selector.farthest)
        if in_order:
            partial_sort(best.keys + k, best.rows + k, best.size - k, 0, best.size - k)
    else:
        best.size = k
    selector.trim_at = best.size + best.size // 2 + 4

# The result set of one query. Engines add rows in any order, and ask how far is still worth
# looking. K and radius searches differ only in how they start.

cdef struct ResultSet:
    PairList best  # keyed by distance; holds the answer so far, among others not yet dropped
    Py_ssize_t k  # in a radius search, more than there are rows
    bint keep_ties
    double worst_distance  # no row beyond it can be in the answer
    Py_ssize_t trim_at  # the size at which another trim is worth its cost
    Py_ssize_t ordered_size  # while `best` has this size, it is trimmed and in order


cdef inline void begin(
    ResultSet* results, Py_ssize_t k, bint keep_ties, double radius
) noexcept nogil:
    results.best.size = results.ordered_size = 0
    results.k, results.keep_ties, results.worst_distance, results.trim_at = k, keep_ties, radius, k


cdef inline int trim(Task task, ResultSet* results, bint in_order) except -1 nogil:
    """Drop all but the first k, which brings `worst_distance` in."""
    cdef PairList* best = &results.best
    cdef Py_ssize_t k = results.k
    if best.size == results.ordered_size or (best.size < k and not in_order):
        return 0
    in_order |= best.size <= RANK_LIMIT  # so few get a full sort in any case
    partial_sort(task, best, 0, 0 if in_order else k - 1, min(k, best.size))
    if best.size >= k:
        results.worst_distance = best.keys[k - 1]
        if results.keep_ties:
            list_keep_within(best, k, k, results.worst_distance)
            if in_order:
                partial_sort(task, best, k, k, best.size)
        else:
            best.size = k
        results.trim_at = best.size + best.size // 2 + 4
    results.ordered_size = best.size if in_order else -1
    return 0

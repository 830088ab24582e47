# The result set of one query: the first K of the rows within a radius, by (distance, row number).
# Either limit may be absent. Rows are added in any order, and `results_worst` says how far is still
# worth looking. Only this file reads the fields, and so only it knows the kind of query.
#
# It is an unordered list that is trimmed now and then, and not a heap. Appending takes one vector
# instruction for eight rows, where a heap mispredicts a branch for nearly every row.
#
# Uses: primitives, task, pair_list, partial_sort.

cdef enum:
    NO_K = 1 << 30  # more than there can be rows


cdef struct ResultSet:
    PairList best  # keyed by distance; holds the answer so far, among rows not yet trimmed off
    Py_ssize_t k
    bint keep_ties
    double worst_distance  # no row beyond it can be in the answer
    int64_t last_row  # nor can a row at that distance with a higher number than this
    Py_ssize_t trim_at  # the size at which another trim is worth its cost
    Py_ssize_t ordered_size  # while `best` has this size, it is trimmed and in order


cdef inline void results_reset(ResultSet* results, double* memory) noexcept nogil:
    list_reset(&results.best, memory)


cdef inline void results_begin(
    ResultSet* results, Py_ssize_t k, bint keep_ties, double radius
) noexcept nogil:
    results.best.size = results.ordered_size = 0
    results.k, results.keep_ties, results.trim_at = k, keep_ties, k
    results.worst_distance, results.last_row = radius, NO_K


cdef inline double results_worst(const ResultSet* results) noexcept nogil:
    return results.worst_distance


cdef inline int64_t results_last_row(const ResultSet* results) noexcept nogil:
    """A row with a higher number must be strictly nearer than `results_worst`. Until there are K
    neighbours, and whenever ties are kept, this is above every row's number."""
    return results.last_row


cdef inline Py_ssize_t results_wanted_ties(const ResultSet* results) noexcept nogil:
    """Of any number of rows at one distance, at most this many can be in the answer."""
    return NO_K if results.keep_ties else results.k


cdef inline void results_limit(ResultSet* results, double distance) noexcept nogil:
    """Take note that K rows lie within this distance. Requires that none has been added yet."""
    results.worst_distance = min(results.worst_distance, distance)


cdef inline int results_add(
    Task task, ResultSet* results, int n_vectors, const double* distances, const int64_t* rows,
    uint64_t lanes,
) except -1 nogil:
    """Add the marked rows, of `n_vectors` x 8. Returns whether a trim is now due."""
    cdef f64v worst = f64_splat(results.worst_distance)
    cdef unsigned within
    cdef int i
    list_reserve(task, &results.best, n_vectors * LANES)
    for i in range(n_vectors):
        within = f64_at_most(f64_load(distances + i * LANES), worst) & lanes >> i * LANES
        list_append_marked(&results.best, distances + i * LANES, rows + i * LANES, within)
    return results.best.size >= results.trim_at


cdef inline int results_trim(Task task, ResultSet* results, bint in_order) except -1 nogil:
    """Drop all but the first K, which lowers `results_worst`."""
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
            best.size, results.last_row = k, best.rows[k - 1]
        results.trim_at = best.size + best.size // 2 + 4
    results.ordered_size = best.size if in_order else -1
    return 0


cdef inline const PairList* results_finish(Task task, ResultSet* results) except NULL nogil:
    """The answer, in order."""
    if results.best.size != results.ordered_size and list_ascends(&results.best):
        results.best.size = min(results.best.size, results.k)
    else:
        results_trim(task, results, True)
    return &results.best

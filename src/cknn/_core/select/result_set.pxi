# The result set of one query: the first K of the rows within a radius, by (distance, row number).
# Either limit may be absent. Rows are added in any order, and `results_worst` says how far is still
# worth looking. Only this file reads the fields. Without a K, the answer may take another *form*:
# a list that is not ranked, or only a count.
#
# It is an unordered list that is trimmed now and then, and not a heap. Appending takes one vector
# instruction for eight rows, where a heap mispredicts a branch for nearly every row.
#
# Uses: primitives, task, pair_list, partial_sort, radix_sort.

cdef enum:
    NO_K = 1 << 30  # more than there can be rows
    COUNT_AT = 256  # rows that wait in the list to be counted


cdef enum Form:  # as in `Output.form`
    RANKED, UNORDERED, ROWS, SORTED_ROWS, COUNTS

cdef dict FORMS = dict(
    ranked=RANKED, unordered=UNORDERED, rows=ROWS, sorted_rows=SORTED_ROWS, counts=COUNTS
)


cdef struct Shells:
    # Ascending radii cut the ball into shells. A row counts in the first whose radius holds it.
    Py_ssize_t count
    const double* radii  # NULL if the one shell is the query's whole ball
    const double* weights  # what each row counts for; NULL for 1


cdef struct ResultSet:
    PairList best  # keyed by distance; holds the answer so far, among rows not yet trimmed off
    Py_ssize_t k
    bint keep_ties
    double worst_distance  # no row beyond it can be in the answer
    int64_t last_row  # nor can a row at that distance with a higher number than this
    Py_ssize_t trim_at  # the size at which another trim is worth its cost
    Py_ssize_t ordered_size  # while `best` has this size, it is trimmed and in order
    Form form
    const Shells* shells
    double* counts  # one for each shell


cdef inline bint has_distances(Form form) noexcept nogil:
    return form == RANKED or form == UNORDERED


cdef inline Py_ssize_t first_at_least(
    const double* values, Py_ssize_t first, Py_ssize_t last, double wanted
) noexcept nogil:
    """Binary search of ascending values, with no branch that depends on them."""
    cdef Py_ssize_t half, count = last - first
    while count > 1:
        half = count >> 1
        first += half & -<Py_ssize_t>(values[first + half - 1] < wanted)
        count -= half
    return first + 1 if count and values[first] < wanted else first


cdef inline void results_reset(ResultSet* results, double* memory) noexcept nogil:
    list_reset(&results.best, memory)


cdef inline void results_begin(
    ResultSet* results, Py_ssize_t k, bint keep_ties, double radius
) noexcept nogil:
    results.best.size = results.ordered_size = 0
    results.k, results.keep_ties, results.trim_at = k, keep_ties, k
    results.worst_distance, results.last_row, results.form = radius, NO_K, RANKED


cdef inline void results_take_form(
    ResultSet* results, Form form, const Shells* shells, double* counts
) noexcept nogil:
    """After `results_begin`, for any form but RANKED."""
    results.form, results.shells, results.counts = form, shells, counts
    if form == COUNTS:
        memset(counts, 0, shells.count * sizeof(double))
        results.trim_at = COUNT_AT


cdef inline double results_worst(const ResultSet* results) noexcept nogil:
    return results.worst_distance


cdef inline int64_t results_last_row(const ResultSet* results) noexcept nogil:
    """A row with a higher number must be strictly nearer than `results_worst`. Until there are K
    neighbours, and whenever ties are kept, this is above every row's number."""
    return results.last_row


cdef inline Py_ssize_t results_wanted_ties(const ResultSet* results) noexcept nogil:
    """Of any number of rows at one distance, at most this many can be in the answer."""
    return NO_K if results.keep_ties else results.k


cdef inline Py_ssize_t results_expected(const ResultSet* results) noexcept nogil:
    """How many neighbours it is known to need: K or, without one, those that it has listed."""
    return results.best.size if results.k == NO_K else results.k


cdef inline void results_limit(ResultSet* results, double distance) noexcept nogil:
    """Take note that K rows lie within this distance. Requires that none has been added yet."""
    results.worst_distance = min(results.worst_distance, distance)


cdef inline void results_narrow(ResultSet* results, double radius) noexcept nogil:
    """Go on as if the request had this radius, if that is less."""
    if radius < results.worst_distance:
        results.worst_distance, results.last_row, results.ordered_size = radius, NO_K, -1
        list_keep_within(&results.best, 0, 0, radius)


cdef inline bint results_fall_short(const ResultSet* results, double radius) noexcept nogil:
    """Whether narrowing this radius has left fewer than K rows."""
    return results.best.size < results.k and results.worst_distance < radius


cdef inline int results_reserve(Task task, ResultSet* results, Py_ssize_t count) except -1 nogil:
    return list_reserve(task, &results.best, count)


# always inline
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


# The next three take rows that are known to be within the radius, for forms without distances.


cdef inline void results_count(ResultSet* results, Py_ssize_t shell, double amount) noexcept nogil:
    results.counts[shell] += amount


cdef inline int results_add_rows(
    Task task, ResultSet* results, const int32_t* rows, Py_ssize_t count
) except -1 nogil:
    """List all of these. Up to seven more after them may be read."""
    cdef Py_ssize_t i
    list_reserve(task, &results.best, count)
    cdef int64_t* to = results.best.rows + results.best.size
    for i in range(0, count, 8):
        widen_integers(to + i, rows + i, 0)
    results.best.size += count
    return 0


# always inline
cdef inline int results_add_marked(
    Task task, ResultSet* results, Py_ssize_t shell, int n_vectors, const int32_t* rows,
    uint64_t lanes,
) except -1 nogil:
    """List or count the marked rows, of `n_vectors` x 8."""
    cdef int64_t wide[LANES]
    cdef double total = 0
    cdef int64_t* to
    cdef int i
    if results.form != COUNTS:
        list_reserve(task, &results.best, n_vectors * LANES)
        to = results.best.rows + results.best.size
        results.best.size += count_bits(lanes)
        for i in range(n_vectors):
            widen_integers(wide, rows + i * LANES, 0)
            copy_marked(to, wide, lanes >> i * LANES & 255)
            to += count_bits(lanes >> i * LANES & 255)
    elif results.shells.weights:
        while lanes:
            total += results.shells.weights[rows[lowest_bit(lanes)]]
            lanes &= lanes - 1
        results.counts[shell] += total
    else:
        results.counts[shell] += count_bits(lanes)
    return 0


cdef inline Py_ssize_t shell_of(const Shells* shells, double distance) noexcept nogil:
    return first_at_least(shells.radii, 0, shells.count - 1, distance) if shells.radii else 0


cdef void count_listed(ResultSet* results) noexcept nogil:
    cdef const Shells* shells = results.shells
    cdef PairList* best = &results.best
    cdef Py_ssize_t i
    if shells.radii or shells.weights:
        for i in range(best.size):
            results.counts[shell_of(shells, best.keys[i])] += (
                shells.weights[best.rows[i]] if shells.weights else 1
            )
    else:
        results.counts[0] += best.size
    best.size = 0


cdef inline int results_trim(Task task, ResultSet* results, bint in_order) except -1 nogil:
    """Drop all but the first K, which lowers `results_worst`."""
    cdef PairList* best = &results.best
    cdef Py_ssize_t k = results.k
    if unlikely(results.form == COUNTS):
        count_listed(results)
    if best.size == results.ordered_size or (best.size < k and not in_order):
        return 0
    in_order |= best.size <= RANK_LIMIT  # so few get a full sort in any case
    if unlikely(in_order and FEWEST_FOR_RADIX <= best.size < 2 * k):
        radix_sort(task, best)
    else:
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
    """The answer, in the order that its form asks for."""
    cdef Py_ssize_t i
    if unlikely(results.form != RANKED):
        if results.form == COUNTS:
            count_listed(results)
        if results.form != SORTED_ROWS:
            return &results.best
        for i in range(results.best.size):
            results.best.keys[i] = results.best.rows[i]
    if results.best.size != results.ordered_size and list_ascends(&results.best):
        results.best.size = min(results.best.size, results.k)
    else:
        results_trim(task, results, True)
    return &results.best

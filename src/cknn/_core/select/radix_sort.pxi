# Sorting a long list of (key, row) pairs in full, as a large radius needs: LSD radix sort.
#
# Each key is rounded to a *grade* of two digits, on an even scale from the least key to the
# greatest. A radix sort puts the grades in order in two passes. There are many more grades than
# pairs, so few pairs share one, and only those are left for quicksort.
#
# Uses: primitives, task, pair_list, partial_sort.

cdef enum:
    FEWEST_FOR_RADIX = 512
    SHORT_DIGIT_PAIRS = 1 << 12  # at most in a list for which digits of 8 bits are enough
    DIGIT_BITS = 11  # the counts of both digits then still fit in the L1 cache


cdef inline uint64_t grade_of(double key, double least, double scale) noexcept nogil:
    """Rounding never reverses an order, so a lower grade means a lower key."""
    return <int64_t>((key - least) * scale)


cdef int radix_sort(Task task, PairList* pairs) except -1 nogil:
    cdef Py_ssize_t i, first, last, count = pairs.size
    cdef int bits = 8 if count <= SHORT_DIGIT_PAIRS else DIGIT_BITS
    cdef uint64_t grade
    list_reserve(task, pairs, count)
    cdef double* keys = pairs.keys
    cdef int64_t* rows = pairs.rows
    cdef PairList spare = list_over(keys + count, rows + count, 0)
    cdef f64v low = f64_load(keys + count - LANES), high = low
    for i in range(0, count - LANES, 8):
        low, high = f64_min(low, f64_load(keys + i)), f64_max(high, f64_load(keys + i))
    cdef double least = f64_least(low)
    cdef double scale = ((1 << 2 * bits) - 1) / (f64_greatest(high) - least)
    if not 0 < scale < INFINITY:
        return quicksort(task, keys, rows, count, 0, count, spare)

    order_by_grade(keys, count, least, scale, bits, <uint64_t*>spare.rows, <uint64_t*>spare.keys)
    permute(<char*>keys, <uint64_t*>spare.keys, count, <char*>spare.rows)
    permute(<char*>rows, <uint64_t*>spare.keys, count, <char*>spare.rows)
    i = 1
    while i < count:
        if unlikely(not precedes(keys[i - 1], rows[i - 1], keys[i], rows[i])):
            first = last = i
            grade = grade_of(keys[i], least, scale)
            while first and grade_of(keys[first - 1], least, scale) == grade:
                first -= 1
            while last < count and grade_of(keys[last], least, scale) == grade:
                last += 1
            quicksort(task, keys + first, rows + first, last - first, 0, last - first, spare)
            i = last
        i += 1
    return task.spend(16 * count)


# always inline
cdef inline void order_by_grade(
    const double* keys, Py_ssize_t count, double least, double scale, int bits, uint64_t* spare,
    uint64_t* order,
) noexcept nogil:
    """Fill `order` with each pair's grade times 2**32 plus its place in the list, sorted."""
    cdef uint32_t lows[1 << DIGIT_BITS]
    cdef uint32_t highs[1 << DIGIT_BITS]
    cdef uint32_t n_lows = 0, n_highs = 0
    cdef uint64_t grade, entry, digits = first_bits(bits)
    cdef Py_ssize_t i
    memset(lows, 0, sizeof(uint32_t) << bits)
    memset(highs, 0, sizeof(uint32_t) << bits)
    for i in range(count):
        grade = grade_of(keys[i], least, scale)
        order[i] = grade << 32 | i
        lows[grade & digits] += 1
        highs[grade >> bits] += 1
    for i in range(1 << bits):  # from how many have each digit to where they start
        lows[i], n_lows = n_lows, n_lows + lows[i]
        highs[i], n_highs = n_highs, n_highs + highs[i]
    for i in range(count):
        entry = order[i]
        spare[lows[entry >> 32 & digits]] = entry
        lows[entry >> 32 & digits] += 1
    for i in range(count):
        entry = spare[i]
        order[highs[entry >> 32 + bits]] = entry
        highs[entry >> 32 + bits] += 1


cdef inline void permute(
    char* values, const uint64_t* order, Py_ssize_t count, char* spare
) noexcept nogil:
    """Put values of eight bytes in this order."""
    cdef Py_ssize_t i
    for i in range(count):
        memcpy(spare + 8 * i, values + 8 * <Py_ssize_t><uint32_t>order[i], 8)
    memcpy(values, spare, 8 * count)


def counting_order(const int32_t[::1] keys, int shift, Py_ssize_t greatest):
    """A single pass, which is a counting sort: the stable order of `keys >> shift`."""
    cdef int32_t[::1] order = np.empty(len(keys), np.int32)
    cdef int32_t[::1] starts = np.zeros((greatest >> shift) + 2, np.int32)
    cdef Py_ssize_t i
    with nogil:
        for i in range(keys.shape[0]):
            starts[(keys[i] >> shift) + 1] += 1
        for i in range(1, starts.shape[0]):
            starts[i] += starts[i - 1]
        for i in range(keys.shape[0]):
            order[starts[keys[i] >> shift]] = i
            starts[keys[i] >> shift] += 1
    return order.base

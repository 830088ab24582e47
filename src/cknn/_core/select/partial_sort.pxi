# Top-k selection: putting the first few of a list of (key, row) pairs in order.
#
# Long lists go through quickselect, whose partition step is vectorised, and short ones through a
# rank sort, which counts for each pair how many are smaller. Neither has many branches that depend
# on the data: one mispredicted branch costs as much as some hundreds of comparisons in vectors.
#
# Uses: primitives, task, pair_list.

cdef enum:
    RANK_BLOCK = LIST_SLACK  # entries whose ranks are counted at once
    RANK_VECTORS = RANK_BLOCK // WORD_LANES
    RANK_LIMIT = 64  # beyond it, counting's n * n comparisons lose to partitioning; a power of 2

# A *tag* is a signed 32-bit integer that sorts as its key does. This table has the lowest tag, and
# then distinct ones above every key's. The maximum of a list's tags and a load from the right place
# leaves those as they are, and makes the lanes past the list's end sort last, in place.
cdef uint32_t PADDING_TAGS[2 * RANK_LIMIT]
PADDING_TAGS[:] = [2**31] * RANK_LIMIT + [2**31 - RANK_LIMIT + i for i in range(RANK_LIMIT)]


cdef inline i32v padding_tags(Py_ssize_t count, Py_ssize_t first) noexcept nogil:
    return i32_load(PADDING_TAGS + RANK_LIMIT - count + first)


cdef inline bint precedes(double key, int64_t row, double other, int64_t other_row) noexcept nogil:
    return (key < other) | ((key == other) & (row < other_row))


cdef inline int partial_sort(
    Task task, PairList* pairs, Py_ssize_t start, Py_ssize_t first, Py_ssize_t last
) except -1 nogil:
    """Permute the entries from `start` on, so that those from `first` up to `last` are where a sort
    would put them, with all smaller ones before them."""
    cdef Py_ssize_t count = pairs.size - start
    cdef PairList spare
    if count <= RANK_LIMIT:
        sort_by_rank(pairs.keys + start, pairs.rows + start, count)
        return 0
    list_reserve(task, pairs, count)
    spare = list_over(pairs.keys + pairs.size, pairs.rows + pairs.size, 0)
    first, last = first - start, last - start
    return quicksort(task, pairs.keys + start, pairs.rows + start, count, first, last, spare)


cdef int quicksort(
    Task task, double* keys, int64_t* rows, Py_ssize_t count, Py_ssize_t first, Py_ssize_t last,
    PairList spare,
) except -1 nogil:
    """Sorts only the parts that reach between `first` and `last`."""
    cdef Py_ssize_t middle
    while count > RANK_LIMIT:
        task.spend(4 * count)
        middle = partition_entries(keys, rows, count, spare)
        if last > middle and (first >= middle or 2 * middle < count):
            if first < middle:  # recurse into the smaller side, so that the stack stays shallow
                quicksort(task, keys, rows, middle, first, middle, spare)
            keys, rows, count = keys + middle, rows + middle, count - middle
            first, last = max(first - middle, 0), last - middle
        else:
            if last > middle:
                quicksort(
                    task, keys + middle, rows + middle, count - middle, 0, last - middle, spare
                )
            count, last = middle, min(last, middle)
    sort_by_rank(keys, rows, count)
    return 0


cdef Py_ssize_t partition_entries(
    double* keys, int64_t* rows, Py_ssize_t count, PairList after
) noexcept nogil:
    """Put first the entries below the median of three scattered ones, and return their number."""
    cdef PairList before = list_over(keys, rows, 0)
    cdef Py_ssize_t third = count // 3, i
    cdef Py_ssize_t a = (<uint32_t>rows[0] * 0x9E3779B9u) * <uint64_t>third >> 32
    cdef Py_ssize_t b = a + third, c = b + third
    cdef double key
    cdef int64_t row
    cdef unsigned below, tied
    if precedes(keys[b], rows[b], keys[a], rows[a]):
        a, b = b, a
    if precedes(keys[c], rows[c], keys[b], rows[b]):
        b = a if precedes(keys[c], rows[c], keys[a], rows[a]) else c
    key, row = keys[b], rows[b]
    for i in range(0, count - count % LANES, 8):
        below = f64_at_most(f64_load(keys + i), f64_splat(key))
        tied = below & f64_at_most(f64_splat(key), f64_load(keys + i))
        while tied:
            below ^= <unsigned>(rows[i + lowest_bit(tied)] >= row) << lowest_bit(tied)
            tied &= tied - 1
        list_append_marked(&after, keys + i, rows + i, below ^ 255)
        list_append_marked(&before, keys + i, rows + i, below)
    for i in range(count - count % LANES, count):  # a vector here would overwrite what follows
        below = precedes(keys[i], rows[i], key, row)
        list_append(&after, keys[i], rows[i])
        list_append(&before, keys[i], rows[i])
        before.size, after.size = before.size - (1 - below), after.size - below
    memcpy(keys + before.size, after.keys, after.size * sizeof(double))
    memcpy(rows + before.size, after.rows, after.size * sizeof(int64_t))
    return before.size


cdef void sort_by_rank(double* keys, int64_t* rows, Py_ssize_t count) noexcept nogil:
    # Loops of a fixed length are the ones that never mispredict.
    if count <= RANK_BLOCK:
        sort_blocks(1, keys, rows, count)
    elif count <= 2 * RANK_BLOCK:
        sort_blocks(2, keys, rows, count)
    else:
        sort_blocks(round_up(count, RANK_BLOCK) // RANK_BLOCK, keys, rows, count)


# always inline
cdef inline void sort_blocks(
    int n_blocks, double* keys, int64_t* rows, Py_ssize_t count
) noexcept nogil:
    """A pair's place is its rank: the number of pairs below it, which vectors count quickly.

    They compare *tags*, which are the keys' leading 32 bits. If those all differ, the ranks are 0,
    1, 2... in some order, and we are done. Otherwise the ranks are counted again, with ties broken
    by row number, and an insertion sort mends whatever lay in the bits that were left out.
    Pairs past `count` stay where they are.
    """
    cdef uint32_t tags[RANK_LIMIT]
    cdef uint32_t ranks[RANK_LIMIT]
    cdef double old_keys[RANK_LIMIT]
    cdef int64_t old_rows[RANK_LIMIT]
    cdef int i, shift, size = n_blocks * RANK_BLOCK
    cdef uint32_t bits, total = 0
    cdef i32v padding
    for i in range(0, size, 8):
        f64_store(old_keys + i, f64_load(keys + i))
        copy_marked(old_rows + i, rows + i, 255)
    for i in range(n_blocks * RANK_VECTORS):
        padding = padding_tags(count, i * WORD_LANES)
        i32_store(tags + i * WORD_LANES, i32_max(tags_of(keys + i * WORD_LANES), padding))
    count_ranks(n_blocks, tags, ranks)
    for i in range(size):
        total += ranks[i]
    cdef bint has_ties = total != <uint32_t>(size * (size - 1) // 2)
    if has_ties:  # equal tags share a rank, which made the total fall short
        bits = 1 << 18
        for i in range(size):
            bits |= <uint32_t>old_rows[i] if i < <int>count else 0
        shift = highest_bit(bits) - 18
        for i in range(size):  # 6 bits of rank, the leading 19 of the row, and 6 of position
            tags[i] = ranks[i] << 25 | (<uint32_t>old_rows[i] >> shift & 0x7FFFF) << 6 | i
        count_ranks(n_blocks, tags, ranks)
    for i in range(size):
        keys[ranks[i]], rows[ranks[i]] = old_keys[i], old_rows[i]
    if has_ties:
        mend_near_ties(keys, rows, count)


cdef inline i32v tags_of(const double* keys) noexcept nogil:
    """Integers in the order of the keys. The bits of negative keys run backwards, so flip those."""
    cdef i32v bits = i32_load_high_words(keys)
    return i32_xor(bits, i32_shift_right(i32_signs(bits), 1))


# always inline
cdef inline void count_ranks(int n_blocks, const uint32_t* tags, uint32_t* ranks) noexcept nogil:
    cdef i32v block_tags[RANK_VECTORS]
    cdef i32v counts[2][RANK_VECTORS]  # two, since each addition waits for the one before
    cdef int i, j, block
    for block in range(n_blocks):
        for j in range(RANK_VECTORS):
            block_tags[j] = i32_load(tags + block * RANK_BLOCK + j * WORD_LANES)
            counts[0][j] = counts[1][j] = i32_splat(0)
        for i in range(0, n_blocks * RANK_BLOCK, 2):
            for j in range(RANK_VECTORS):
                counts[0][j] = i32_count_less(counts[0][j], i32_splat(tags[i]), block_tags[j])
                counts[1][j] = i32_count_less(counts[1][j], i32_splat(tags[i + 1]), block_tags[j])
        for j in range(RANK_VECTORS):
            counts[0][j] = i32_add(counts[0][j], counts[1][j])
            i32_store(ranks + block * RANK_BLOCK + j * WORD_LANES, counts[0][j])


cdef inline double bound_on_kth(const double* keys, Py_ssize_t k) noexcept nogil:
    """A little more than the k-th least of RANK_BLOCK keys, none of which is negative."""
    cdef uint32_t tags[RANK_BLOCK]
    cdef uint32_t ranks[RANK_BLOCK]
    cdef uint32_t kth = 0
    cdef int i
    for i in range(RANK_VECTORS):
        i32_store(tags + i * WORD_LANES, i32_load_high_words(keys + i * WORD_LANES))
    count_ranks(1, tags, ranks)
    for i in range(RANK_BLOCK):
        kth = max(kth, tags[i] & (0 - <uint32_t>(ranks[i] < <uint32_t>k)))
    return from_bits(min(<uint64_t>(kth + 1) << 32, bits_of(INFINITY)))


cdef inline void mend_near_ties(double* keys, int64_t* rows, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef double key
    cdef int64_t row
    for i in range(1, count):
        key, row, j = keys[i], rows[i], i
        while j and precedes(key, row, keys[j - 1], rows[j - 1]):
            keys[j], rows[j] = keys[j - 1], rows[j - 1]
            j -= 1
        keys[j], rows[j] = key, row

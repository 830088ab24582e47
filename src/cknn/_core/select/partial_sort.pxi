# Ordering (key, row) pairs without a branch that depends on the data, since a mispredicted branch
# costs as much as a few hundred comparisons in vectors.

cdef enum:
    RANK_BLOCK = 32  # entries whose ranks are counted at once
    RANK_VECTORS = RANK_BLOCK // WORD_LANES
    RANK_LIMIT = 128  # beyond it, counting's n * n comparisons lose to partitioning; a power of 2


cdef inline bint precedes(double key, int64_t row, double other, int64_t other_row) noexcept nogil:
    return (key < other) | ((key == other) & (row < other_row))


cdef void partial_sort(
    double* keys, int64_t* rows, Py_ssize_t count, Py_ssize_t first, Py_ssize_t last
) noexcept nogil:
    """Permute the entries so that those from `first` up to `last` are where a sort would put them,
    with all smaller entries before them."""
    cdef Py_ssize_t pivot, after
    while count > RANK_LIMIT:
        pivot = partition_entries(keys, rows, count)
        after = pivot + 1
        if last <= after and first >= pivot:
            return
        if last > after and (first >= pivot or 2 * pivot < count):
            if first < pivot:  # recurse into the smaller side, so that the stack stays shallow
                partial_sort(keys, rows, pivot, first, pivot)
            keys, rows, count = keys + after, rows + after, count - after
            first, last = max(first - after, 0), last - after
        else:
            if last > after:
                partial_sort(keys + after, rows + after, count - after, 0, last - after)
            count, last = pivot, min(last, pivot)
    sort_by_rank(keys, rows, count)


cdef Py_ssize_t partition_entries(double* keys, int64_t* rows, Py_ssize_t count) noexcept nogil:
    """Partition around the median of three scattered entries, and return its place."""
    cdef Py_ssize_t third = count // 3, i, n_before = 0
    cdef Py_ssize_t a = (bits_of(keys[0]) ^ <uint64_t>rows[0]) * 0x9E3779B97F4A7C15ULL % third
    cdef Py_ssize_t b = a + third, c = b + third
    cdef double key, pivot
    cdef int64_t row, pivot_row
    if precedes(keys[b], rows[b], keys[a], rows[a]):
        a, b = b, a
    if precedes(keys[c], rows[c], keys[b], rows[b]):
        b = a if precedes(keys[c], rows[c], keys[a], rows[a]) else c
    pivot, pivot_row = keys[b], rows[b]
    keys[b], rows[b] = keys[count - 1], rows[count - 1]
    for i in range(count - 1):
        key, row = keys[i], rows[i]
        keys[i], rows[i] = keys[n_before], rows[n_before]
        keys[n_before], rows[n_before] = key, row
        n_before += precedes(key, row, pivot, pivot_row)
    keys[count - 1], rows[count - 1] = keys[n_before], rows[n_before]
    keys[n_before], rows[n_before] = pivot, pivot_row
    return n_before


cdef void sort_by_rank(double* keys, int64_t* rows, Py_ssize_t count) noexcept nogil:
    """An entry's place is the number of entries below it, which vectors count quickly.

    They compare *tags*: a key's leading bits, made unique by the entry's position. That leaves
    near-ties in their old order, and an insertion sort, which seldom moves anything, mends those.
    """
    cdef uint32_t tags[RANK_LIMIT]
    cdef uint32_t ranks[RANK_LIMIT]
    cdef double old_keys[RANK_LIMIT]
    cdef int64_t old_rows[RANK_LIMIT]
    cdef i32v block_tags[RANK_VECTORS]
    cdef i32v counts[RANK_VECTORS]
    cdef Py_ssize_t i, j, block, n_blocks = round_up(count, RANK_BLOCK) // RANK_BLOCK
    cdef uint32_t bits
    cdef double key
    cdef int64_t row
    for block in range(n_blocks):  # pools have room to read past their end
        for i in range(block * RANK_BLOCK, (block + 1) * RANK_BLOCK):
            old_keys[i], old_rows[i] = keys[i], rows[i]
            bits = bits_of(keys[i]) >> 32
            bits ^= (0 - (bits >> 31)) >> 1  # negative keys run backwards
            tags[i] = (bits & ~<uint32_t>(RANK_LIMIT - 1)) | <uint32_t>i
    for block in range(n_blocks):
        for j in range(RANK_VECTORS):
            block_tags[j], counts[j] = i32_load(tags + block * RANK_BLOCK + j * WORD_LANES), i32_splat(0)
        for i in range(count):
            for j in range(RANK_VECTORS):
                counts[j] = i32_count_less(counts[j], i32_splat(tags[i]), block_tags[j])
        for j in range(RANK_VECTORS):
            i32_store(ranks + block * RANK_BLOCK + j * WORD_LANES, counts[j])
    for i in range(count):
        keys[ranks[i]], rows[ranks[i]] = old_keys[i], old_rows[i]
    for i in range(1, count):
        key, row, j = keys[i], rows[i], i
        if key > keys[i - 1]:
            continue
        while j and precedes(key, row, keys[j - 1], rows[j - 1]):
            keys[j], rows[j] = keys[j - 1], rows[j - 1]
            j -= 1
        keys[j], rows[j] = key, row

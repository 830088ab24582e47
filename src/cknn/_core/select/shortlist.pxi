# Top-k selection among the rows of a few leaves, whose reduced distances are exact.
#
# Moving (distance, row) pairs about is the dearest part of a search in few columns. So the
# distances stay where they were computed, and only a 32-bit *tag* is kept for each row within the
# threshold. Tags sort as the distances do, but for near-ties, and say where the rest can be found:
#
#     tag    | the leading 23 bits of the reduced distance | leaf: 3 bits | place in it: 6 bits |
#
# Uses: primitives, task, pair_list, partial_sort.

cpdef enum:
    LEAF_ROWS = 48

cdef enum:
    SHORTLIST_LEAVES = 8
    LEAF_PLACES = 64
    PLACES = SHORTLIST_LEAVES * LEAF_PLACES

cdef struct Shortlist:
    double rdists[PLACES]
    uint32_t tags[2 * RANK_LIMIT]
    const int32_t* rows[SHORTLIST_LEAVES]  # of each leaf
    Py_ssize_t n_leaves, n_tags
    char padding[48]  # to a whole number of cache lines

cdef uint32_t PLACE_NUMBERS[PLACES]
PLACE_NUMBERS[:] = range(PLACES)


cdef inline double* shortlist_room(Shortlist* shortlist) noexcept nogil:
    """Where the next leaf's reduced distances go."""
    return shortlist.rdists + shortlist.n_leaves * LEAF_PLACES


# always inline
cdef inline bint shortlist_add(
    Shortlist* shortlist, const int32_t* rows, uint64_t present, double threshold
) noexcept nogil:
    """Tag those of the next leaf's marked rows that may be within the threshold. Returns whether
    the list is full."""
    cdef Py_ssize_t i, first = shortlist.n_leaves * LEAF_PLACES, n_tags = shortlist.n_tags
    cdef i32v tags, low_bits = i32_splat(PLACES - 1)
    cdef i32v beyond = i32_splat((bits_of(threshold) >> 32 | PLACES - 1) + 1)
    cdef unsigned lanes
    for i in range(LEAF_ROWS // WORD_LANES):
        tags = i32_or(i32_load_high_words(shortlist.rdists + first + i * WORD_LANES), low_bits)
        tags = i32_xor(tags, i32_xor(low_bits, i32_load(PLACE_NUMBERS + first + i * WORD_LANES)))
        lanes = i32_below(tags, beyond) & present >> i * WORD_LANES
        i32_store_marked(shortlist.tags + n_tags, tags, lanes)
        n_tags += count_bits(lanes)
    shortlist.rows[shortlist.n_leaves], shortlist.n_tags = rows, n_tags
    shortlist.n_leaves += 1
    return n_tags > RANK_LIMIT or shortlist.n_leaves == SHORTLIST_LEAVES


cdef inline int shortlist_take(
    Task task, Shortlist* shortlist, Py_ssize_t k, PairList* pairs
) except -1 nogil:
    """Move the k least to `pairs`, and any others whose tags are too near the k-th's to tell."""
    cdef Py_ssize_t i, place, count = shortlist.n_tags
    cdef uint32_t* tags = shortlist.tags
    cdef uint32_t beyond
    if count <= RANK_LIMIT:
        sort_tags(tags, count)
        if k < count:
            # Take the next value of the leading bits too: different sums can have the same root.
            beyond, i = (tags[k - 1] | PLACES - 1) + PLACES, k
            while i < count and tags[i] <= beyond:
                i += 1
            count = i
    list_reserve(task, pairs, count)
    cdef double* keys = pairs.keys + pairs.size
    cdef int64_t* rows = pairs.rows + pairs.size
    for i in range(count):
        place = tags[i] % PLACES
        keys[i] = shortlist.rdists[place]
        rows[i] = shortlist.rows[<size_t>place // LEAF_PLACES][<size_t>place % LEAF_PLACES]
    pairs.size += count
    shortlist.n_leaves = shortlist.n_tags = 0
    return 0


cdef inline void sort_tags(uint32_t* tags, Py_ssize_t count) noexcept nogil:
    if count <= RANK_BLOCK:
        sort_tag_blocks(1, tags, count)
    elif count <= 2 * RANK_BLOCK:
        sort_tag_blocks(2, tags, count)
    else:
        sort_tag_blocks(round_up(count, RANK_BLOCK) // RANK_BLOCK, tags, count)


# always inline
cdef inline void sort_tag_blocks(int n_blocks, uint32_t* tags, Py_ssize_t count) noexcept nogil:
    cdef uint32_t padded[RANK_LIMIT]
    cdef uint32_t ranks[RANK_LIMIT]
    cdef int i
    for i in range(n_blocks * RANK_VECTORS):
        i32_store(
            padded + i * WORD_LANES,
            i32_max(i32_load(tags + i * WORD_LANES), padding_tags(count, i * WORD_LANES)),
        )
    count_ranks(n_blocks, padded, ranks)
    for i in range(n_blocks * RANK_BLOCK):
        tags[ranks[i]] = padded[i]

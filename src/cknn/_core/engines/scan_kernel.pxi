# The scan's inner loop, built like the micro-kernel of a matrix product. A *tile* of sums, for some
# queries x one strip of rows, stays in registers while the columns go by. The test against each
# query's threshold is fused in, so nothing is stored unless some row of the strip passes. Such a
# strip is a *hit*. A row's *value* is its lower bound, in steps, less the query's `base`.
#
# An array stays in registers only if every index is a constant. So the loops over a tile's queries
# (`q`) and vectors (`v`) are written with `unroll`, and the body of each is a small function.
#
# Uses: primitives, base, quantizers, cells.

cdef enum:
    SCAN_BATCH = 1024  # queries that share each trip to memory for a cell's codes
    FLAG_BYTES = SCAN_BATCH // 8  # for one strip: a bit for each query

cdef struct Hits:
    # The strips of a run in which some row passed one query's test.
    Py_ssize_t count
    int32_t* strips
    float* values  # of every row in those strips
    uint64_t* marks  # for each of them, a bit for each row that is to become a candidate


cdef inline i32v combine(Quantizer quantizer, i32v total, i32v rows, i32v query) noexcept nogil:
    """Add four columns to each row's sum."""
    cdef i32v ones = i32_splat(0x01010101), low, gap
    if quantizer == L2_CODES:
        return u8_dot_short(total, rows, query) if SHORT_SUM_WORDS else u8_dot(total, rows, query)
    low = u8_min(rows, query)
    if quantizer == L1_CODES:
        return u8_sum_short(total, low) if SHORT_SUM_WORDS else u8_sum(total, low)
    gap = u8_sub_or_zero(u8_max(rows, query), low)
    if quantizer == HAMMING_CODES:
        return u8_sum(total, u8_min(gap, ones))
    if quantizer == LMAX_CODES:
        return u8_max(total, gap)
    gap = u8_min(u8_sub_or_zero(gap, ones), low)  # `low` is 0 for a NaN, and else above any gap
    if quantizer == NAN_L1_CODES:
        return u8_sum(total, gap)
    return u8_dot(total, gap, gap)


cdef inline f32v finish_sum(Quantizer quantizer, i32v total, const float* scales) noexcept nogil:
    if quantizer == L2_CODES:
        return f32_mul(f32_from_i32(total), f32_load(scales))
    if quantizer == LMAX_CODES:  # the greatest of each lane's four bytes, less one
        total = u8_max(total, i32_shift_right(total, 16))
        total = u8_max(total, i32_shift_right(total, 8))
        total = u8_sub_or_zero(total, i32_splat(0xFFFFFF01u))
    return f32_from_i32(total)


cdef inline void load_rows(
    int v, const uint32_t* row_words, const uint32_t* upcoming, bint prefetches, i32v* rows
) noexcept nogil:
    rows[v] = i32_load(row_words + v * WORD_LANES)
    if prefetches and v * WORD_LANES % 16 == 0:
        prefetch_far(upcoming + v * WORD_LANES)


cdef inline void add_vector(
    int v, Quantizer quantizer, const i32v* rows, i32v query, i32v* sums
) noexcept nogil:
    sums[v] = combine(quantizer, sums[v], rows[v], query)


cdef inline void add_vector_by_lane(
    int v, const i32v* rows, i32v queries, int lane, i32v* sums
) noexcept nogil:
    sums[v] = u8_dot_lane(sums[v], rows[v], queries, lane)


cdef inline void add_query(
    int q, Quantizer quantizer, const i32v* rows, const uint32_t** words, Py_ssize_t at,
    bint share_a_vector, i32v* sums,
) noexcept nogil:
    sums += q * TILE_VECTORS
    if HAS_DOT_BY_LANE and quantizer == L2_CODES and share_a_vector:
        unroll(TILE_VECTORS, add_vector_by_lane, rows, i32_load(words[0] + at), q, sums)
    else:
        unroll(TILE_VECTORS, add_vector, quantizer, rows, i32_splat(words[q][at]), sums)


cdef inline void add_words(
    Quantizer quantizer, int n_queries, const uint32_t* row_words, const uint32_t** words,
    const uint32_t* upcoming, int stride, Py_ssize_t first, Py_ssize_t last, i32v* sums,
) noexcept nogil:
    """The inner loop. It adds a word of each row and of each query to every sum of the tile."""
    cdef bint are_apart = stride == 1, share_a_vector = not are_apart and n_queries == WORD_LANES
    cdef i32v rows[TILE_VECTORS]
    cdef Py_ssize_t word, at
    for word in range(first, last):
        at = word * STRIP
        unroll(TILE_VECTORS, load_rows, row_words + at, upcoming + at, are_apart, rows)
        unroll_first(
            n_queries, TILE_QUERIES, add_query, quantizer, rows, words, word * stride,
            share_a_vector, sums,
        )


cdef inline void set_sum(int v, i32v value, i32v* sums) noexcept nogil:
    sums[v] = value


cdef inline void start_short_sums(
    int q, Quantizer quantizer, const uint32_t** words, Py_ssize_t at, i32v* shorts
) noexcept nogil:
    cdef uint32_t start = words[q][at] if quantizer == L2_CODES else 0
    unroll(TILE_VECTORS, set_sum, i32_splat(start), shorts + q * TILE_VECTORS)


cdef inline void widen_sum(int v, const i32v* shorts, i32v* sums) noexcept nogil:
    sums[v] = i32_add_shorts(sums[v], shorts[v])


cdef inline void widen_sums(int q, const i32v* shorts, i32v* sums) noexcept nogil:
    unroll(TILE_VECTORS, widen_sum, shorts + q * TILE_VECTORS, sums + q * TILE_VECTORS)


cdef inline void add_words_in_short_sums(
    Quantizer quantizer, int n_queries, const uint32_t* row_words, const uint32_t** words,
    const uint32_t* upcoming, int stride, Py_ssize_t n_words, i32v* sums,
) noexcept nogil:
    """Without a dot-product instruction, widening each product takes as long as forming it. So some
    words are first added up in 16-bit lanes. quantizers.pxi shows why that is exact."""
    cdef i32v shorts[TILE_QUERIES * TILE_VECTORS]
    cdef Py_ssize_t first = 0, run = n_words
    while True:
        unroll_first(
            n_queries, TILE_QUERIES, start_short_sums, quantizer, words, run * stride, shorts
        )
        add_words(
            quantizer, n_queries, row_words, words, upcoming, stride, first,
            min(first + SHORT_SUM_WORDS, n_words), shorts,
        )
        unroll_first(n_queries, TILE_QUERIES, widen_sums, shorts, sums)
        first, run = first + SHORT_SUM_WORDS, run + 1
        if first >= n_words:
            return


# always inline
cdef inline void find_words(
    int q, const QueryCodes* codes, int first, const uint32_t** own_words, const uint32_t** words
) noexcept nogil:
    words[q] = own_words[first + q] if own_words else codes.words + first + q


cdef inline void start_sums(int q, const QueryCodes* codes, int first, i32v* sums) noexcept nogil:
    unroll(TILE_VECTORS, set_sum, i32_splat(codes.start[first + q]), sums + q * TILE_VECTORS)


cdef inline void find_value(
    int v, Quantizer quantizer, const i32v* sums, const float* scales, const float* offsets,
    f32v factor, f32v* values, f32v* least,
) noexcept nogil:
    values[v] = f32_mul_add(
        finish_sum(quantizer, sums[v], scales + v * WORD_LANES), factor,
        f32_load(offsets + v * WORD_LANES),
    )
    least[0] = f32_min(least[0], values[v]) if v else values[v]


cdef inline void store_value(int v, const f32v* values, float* to) noexcept nogil:
    f32_store(to + v * WORD_LANES, values[v])


cdef inline void note_hit(Hits* hits, Py_ssize_t strip, const f32v* values) noexcept nogil:
    cdef float* to = hits.values + hits.count * STRIP
    hits.strips[hits.count] = strip
    hits.count += 1
    unroll(TILE_VECTORS, store_value, values, to)


cdef inline void test_query(
    int q, Quantizer quantizer, const i32v* sums, const float* scales, const float* offsets,
    const QueryCodes* codes, int first, Py_ssize_t strip, Hits* hits, bint only_flags,
    unsigned* bits,
) noexcept nogil:
    """If a row of the strip passes, note the hit, or only flag it by the query's bit."""
    cdef f32v values[TILE_VECTORS]
    cdef f32v least
    unroll(
        TILE_VECTORS, find_value, quantizer, sums + q * TILE_VECTORS, scales, offsets,
        f32_splat(codes.factor[first + q]), values, &least,
    )
    cdef unsigned passing = f32_at_most(least, f32_splat(codes.cutoff[first + q]))
    if only_flags:  # where hits are common, a branch on them would often be mispredicted
        bits[0] |= <unsigned>(passing != 0) << q
    elif unlikely(passing):
        note_hit(&hits[first + q], strip, values)


# always inline
cdef inline void scan_tile(
    Quantizer quantizer, int n_queries, const Strips* strips, const QueryCodes* codes, int first,
    const uint32_t** own_words, Hits* hits, uint8_t* flags,
) noexcept nogil:
    """The queries' words are interleaved in `codes`, unless each has `own_words`. Given `flags`, a
    hit only sets the query's bit in the strip's flags."""
    cdef i32v sums[TILE_QUERIES * TILE_VECTORS]
    cdef const uint32_t* words[TILE_QUERIES]
    cdef unsigned bits
    cdef const uint32_t* row_words = strips.words
    cdef const float* offsets = strips.offsets
    cdef const float* scales = strips.scales
    cdef Py_ssize_t strip, n_words = strips.n_words
    cdef int stride = 1 if own_words else LANES
    unroll_first(n_queries, TILE_QUERIES, find_words, codes, first, own_words, words)
    for strip in range(strips.count):
        bits = 0
        unroll_first(n_queries, TILE_QUERIES, start_sums, codes, first, sums)
        if SHORT_SUM_WORDS and (quantizer == L2_CODES or quantizer == L1_CODES):
            add_words_in_short_sums(
                quantizer, n_queries, row_words, words, strips.upcoming, stride, n_words, sums
            )
        else:
            add_words(
                quantizer, n_queries, row_words, words, strips.upcoming, stride, 0, n_words, sums
            )
        unroll_first(
            n_queries, TILE_QUERIES, test_query, quantizer, sums, scales, offsets, codes, first,
            strip, hits, flags != NULL, &bits,
        )
        if flags:
            flags[strip * FLAG_BYTES] |= bits << first
        row_words, offsets, scales = row_words + n_words * STRIP, offsets + STRIP, scales + STRIP


# always inline
cdef inline void scan_tiles(
    Quantizer quantizer, int n_queries, const Strips* strips, const QueryCodes* codes,
    const uint32_t** own_words, Hits* hits, uint8_t* flags,
) noexcept nogil:
    cdef int q = 0
    while 2 * (n_queries - q) > TILE_QUERIES:  # a tile that is over half full beats going singly
        scan_tile(quantizer, TILE_QUERIES, strips, codes, q, own_words, hits, flags)
        q += TILE_QUERIES
    while q < n_queries:
        scan_tile(quantizer, 1, strips, codes, q, own_words, hits, flags)
        q += 1


cdef void scan_strips(
    Quantizer quantizer, int n_queries, const Strips* strips, const QueryCodes* codes, Hits* hits
) noexcept nogil:
    """Find the hits of up to eight queries that were quantised together."""
    if quantizer == L2_CODES:
        scan_tiles(L2_CODES, n_queries, strips, codes, NULL, hits, NULL)
    elif quantizer == L1_CODES:
        scan_tiles(L1_CODES, n_queries, strips, codes, NULL, hits, NULL)
    elif quantizer == LMAX_CODES:
        scan_tiles(LMAX_CODES, n_queries, strips, codes, NULL, hits, NULL)
    elif quantizer == NAN_L2_CODES:
        scan_tiles(NAN_L2_CODES, n_queries, strips, codes, NULL, hits, NULL)
    elif quantizer == NAN_L1_CODES:
        scan_tiles(NAN_L1_CODES, n_queries, strips, codes, NULL, hits, NULL)
    else:
        scan_tiles(HAMMING_CODES, n_queries, strips, codes, NULL, hits, NULL)


cdef void scan_strips_for_chosen(
    int n_queries, const Strips* strips, const QueryCodes* codes, const uint32_t** words, Hits* hits
) noexcept nogil:
    """The same under L2, for eight queries that each have their own words, even spare ones."""
    if words:  # always so, but the test lets the compiler drop the other case from the loop
        scan_tiles(L2_CODES, n_queries, strips, codes, words, hits, NULL)


cdef void flag_strips(
    int n_queries, const Strips* strips, const QueryCodes* codes, uint8_t* flags
) noexcept nogil:
    """Under L2, only flag the strips in which each query has a hit."""
    if flags:  # likewise
        scan_tiles(L2_CODES, n_queries, strips, codes, NULL, NULL, flags)


cdef inline float cutoff(double threshold, double base) noexcept nogil:
    """threshold - base as a float, rounded up, and finite so that padding fails the test."""
    cdef double room = threshold - base
    room = room + FLOAT_MARGIN * fabs(room) + 1e-37
    return <float>max(min(room, <double>FLT_MAX), -<double>FLT_MAX)

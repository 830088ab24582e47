# Searching rows of bits by population counts. The distance follows from the two sizes and the
# *overlap*, which is the number of bits that are set in both.
#
# The counts are taken down the columns, for a whole slab at once (Harley and Seal's method). The
# slices of the query's set bits are added up by full adders, into *planes*: plane p holds bit p of
# every row's overlap. That takes one adder for each set bit, so sparse fingerprints cost little,
# and it needs only AND, OR and XOR. The planes are then compared with the least overlap that could
# matter, again for all rows at once, and only the rows that reach it are read out.
#
# Uses: primitives, base, result_set, row_filter, candidates, bit_slices, search.

cdef enum:
    BITS_BATCH = 256  # queries that share each trip to memory for a slab
    BITS_BATCH_COLUMNS = 1 << 18  # fewer, if their lists of columns could exceed this
    BITS_ANSWERS = 1 << 14
    LOW_PLANES = 4  # stay in registers
    SLICES_AT_ONCE = 1 << LOW_PLANES
    MOST_PLANES = 32
    LANE_PAIRS = WORD_LANES // 2

cdef struct BitQuery:
    uint32_t* columns  # where the slice of each set bit starts in a slab, padded to SLICES_AT_ONCE
    int size, n_planes
    bint is_answered  # by other means: see bit_parts.pxi
    # A cache: a row of at least `for_size` bits needs this overlap to be within `for_limit`.
    int needed
    int for_size
    double for_limit


cdef class BitSearch(Search):
    """`formula.from_products` gives the distance. It must not fall as a row's size grows, nor rise
    as the overlap grows, even if the size grows to hold that overlap."""

    cdef BitSlices index
    cdef Metric formula
    cdef const uint32_t[:, ::1] words  # the rows as they were given, for measuring chosen ones
    cdef const uint32_t[:, ::1] queries
    cdef BitQuery* bit_queries
    cdef uint32_t* planes

    def __init__(self, BitSlices index, formula, words):
        self.index, self.formula, self.words = index, formula, words
        self.batch_answers = BITS_ANSWERS
        self.largest_batch = min(max(BITS_BATCH_COLUMNS // index.n_bits, 1), BITS_BATCH)

    cdef int take_queries(self, queries, Py_ssize_t first, Py_ssize_t last) except -1:
        self.queries = queries
        return 0

    cdef int set_up(self) except -1:
        cdef Py_ssize_t size = self.batch_size * self.index.n_bits * sizeof(uint32_t)
        self.bit_queries = <BitQuery*>self.allocate(self.batch_size * sizeof(BitQuery))
        self.bit_queries[0].columns = <uint32_t*>self.allocate(size)
        self.planes = <uint32_t*>self.allocate(MOST_PLANES * sizeof(i32v))
        return 0

    cdef int load(self, Py_ssize_t count) except -1 nogil:
        cdef uint32_t* columns = self.bit_queries[0].columns
        cdef Py_ssize_t i, word
        cdef uint32_t bits
        cdef int size, at
        for i in range(count):
            size = 0
            for word in range(self.queries.shape[1]):
                bits = self.queries[self.batch[i].number, word]
                while bits:
                    columns[size] = (word * WORD_BITS + lowest_bit(bits)) * WORD_LANES
                    size, bits = size + 1, bits & bits - 1
            for at in range(size, round_up(size, SLICES_AT_ONCE)):
                columns[at] = self.index.n_bits * WORD_LANES
            self.bit_queries[i] = BitQuery(
                columns, size, highest_bit(size | 1) + 1, False, 0, -1, 0
            )
            columns += round_up(size, SLICES_AT_ONCE)
        return 0

    cdef f64v distances_to(
        self, Query* query, const int64_t* rows, Py_ssize_t count
    ) noexcept nogil:
        cdef const uint32_t* own = &self.queries[query.number, 0]
        cdef const uint32_t* row
        cdef double overlaps[LANES]
        cdef double sizes[LANES]
        cdef Py_ssize_t lane, n_words = self.words.shape[1]
        cdef int own_size = self.bit_queries[query - self.batch].size
        for lane in range(LANES):
            row = &self.words[rows[min(lane, count - 1)], 0]
            sizes[lane] = size_of(row, n_words)
            overlaps[lane] = (own_size + sizes[lane] - count_differing(own, row, n_words)) / 2
        return self.formula.from_products(f64_load(overlaps), f64_load(sizes), f64_splat(own_size))

    cdef int explore(self, Py_ssize_t count) except -1 nogil:
        """Rows of a query's own size are the likeliest neighbours, so start there and go outward.
        The queries of a batch are of similar sizes."""
        cdef Py_ssize_t i, slab, step, home = 0, n_slabs = self.index.n_slabs
        cdef int size = self.bit_queries[count // 2].size
        while home < n_slabs - 1 and self.index.slabs[home].greatest_size < size:
            home += 1
        for step in range(2 * max(home + 1, n_slabs - home)):
            slab = home - (step + 1) // 2 if step % 2 else home + step // 2
            if 0 <= slab < n_slabs:
                for i in range(count):
                    if not self.bit_queries[i].is_answered:
                        self.search_slab(&self.batch[i], &self.bit_queries[i], slab)
                self.spend(count * (size + 32))
        return 0

    @cython.final
    cdef inline int search_slab(
        self, Query* query, BitQuery* bits, Py_ssize_t number
    ) except -1 nogil:
        cdef const Slab* slab = &self.index.slabs[number]
        cdef int needed = self.needed_overlap(query, bits, slab)
        if needed > min(bits.size, slab.greatest_size):
            return 0
        add_slices(self.index.slices_of(number), bits, self.planes)
        self.rows_filtered += slab.n_rows
        if marked_lanes(at_least(self.planes, bits.n_planes, needed)):
            self.add_slab(query, bits, number)
        return 0

    @cython.final
    cdef inline int needed_overlap(
        self, const Query* query, BitQuery* bits, const Slab* slab
    ) noexcept nogil:
        """No row of the slab can be in the answer with a smaller overlap."""
        cdef double limit = results_worst(&query.results)
        if slab.lowest_row > results_last_row(&query.results):  # its rows would lose any tie
            limit = from_bits(bits_of(limit) - 1) if limit > 0 else -1
        if bits.for_size != slab.least_size or bits.for_limit != limit:
            bits.for_size, bits.for_limit = slab.least_size, limit
            self.update_needed(bits)
        return bits.needed

    @cython.final
    cdef void update_needed(self, BitQuery* bits) noexcept nogil:
        """Try eight overlaps at a time in the formula itself, so that there is no rounding to allow
        for. The answer is seldom far from the last. If no overlap will do, it exceeds them all."""
        cdef double[LANES] steps = [0, 1, 2, 3, 4, 5, 6, 7]
        cdef int first = min(max(bits.needed - LANES // 2, 0), bits.size)
        cdef f64v overlaps, distances
        cdef unsigned lanes
        while True:
            overlaps = f64_add(f64_load(steps), f64_splat(first))
            distances = self.formula.from_products(
                overlaps, f64_max(overlaps, f64_splat(bits.for_size)), f64_splat(bits.size)
            )
            lanes = f64_at_most(distances, f64_splat(bits.for_limit))
            lanes |= first_lanes(bits.size + 1 - first) ^ 255
            if lanes & 1 and first:
                first = max(first - (LANES - 1), 0)
            elif lanes:
                bits.needed = first + lowest_bit(lanes)
                return
            else:
                first += LANES - 1

    @cython.final
    cdef int add_slab(self, Query* query, BitQuery* bits, Py_ssize_t number) except -1 nogil:
        """Read out the rows that reach the needed overlap. If they are many, first take only the
        K or so with the greatest overlaps, which raises what the others need."""
        cdef const Slab* slab = &self.index.slabs[number]
        cdef uint32_t marks[WORD_LANES]
        cdef uint32_t done[WORD_LANES]
        cdef int lane, plane, level = 0, count = self.mark_rows(bits, bits.needed, marks)
        cdef Py_ssize_t wanted = self.k + leaves_out_own(&query.allowed)
        memset(done, 0, sizeof(done))
        if count > 2 * self.k + LANES and results_last_row(&query.results) == NO_K:
            for plane in range(bits.n_planes - 1, -1, -1):  # a binary search for the K-th overlap
                if self.mark_rows(bits, level | 1 << plane, done) >= wanted:
                    level |= 1 << plane
            self.mark_rows(bits, max(level, bits.needed), done)
            self.add_marked(query, bits, number, done)
            count = self.mark_rows(bits, self.needed_overlap(query, bits, slab), marks)
        if count > WORD_LANES:
            self.mark_by_size(bits, number, marks)
        for lane in range(WORD_LANES):
            marks[lane] &= ~done[lane]
        return self.add_marked(query, bits, number, marks)

    @cython.final
    cdef int mark_rows(self, const BitQuery* bits, int overlap, uint32_t* marks) noexcept nogil:
        """Mark the rows that reach this overlap, and count them."""
        cdef uint64_t pairs[LANE_PAIRS]
        cdef int i, count = 0
        i32_store(marks, i32_splat(0))
        if overlap <= bits.size:
            i32_store(marks, at_least(self.planes, bits.n_planes, overlap))
        memcpy(pairs, marks, sizeof(pairs))
        for i in range(LANE_PAIRS):
            count += count_bits(pairs[i])
        return count

    @cython.final
    cdef void mark_by_size(self, BitQuery* bits, Py_ssize_t number, uint32_t* marks) noexcept nogil:
        """Sizes grow through a slab, so each lane's rows may need more overlap than the last's."""
        cdef const int32_t* sizes = &self.index.sizes[number * SLAB_ROWS]
        cdef uint32_t stricter[WORD_LANES]
        cdef int lane, needed = bits.needed
        memcpy(stricter, marks, sizeof(stricter))
        for lane in range(1, (self.index.slabs[number].n_rows - 1) // WORD_BITS + 1):
            if sizes[lane * WORD_BITS] != bits.for_size:
                bits.for_size = sizes[lane * WORD_BITS]
                self.update_needed(bits)
            if bits.needed != needed:
                needed = bits.needed
                self.mark_rows(bits, needed, stricter)
            marks[lane] = stricter[lane]

    @cython.final
    cdef int add_marked(
        self, Query* query, const BitQuery* bits, Py_ssize_t number, const uint32_t* marks
    ) except -1 nogil:
        cdef double overlaps[SLAB_ROWS + LANES]
        cdef double sizes[SLAB_ROWS + LANES]
        cdef int64_t rows[SLAB_ROWS + LANES]
        cdef size_t place, plane, first = number * SLAB_ROWS
        cdef size_t n_rows = self.index.slabs[number].n_rows
        cdef Py_ssize_t i, count = 0
        cdef uint32_t overlap, word = 0
        cdef unsigned lane, lanes = marked_lanes(i32_load(marks))
        cdef const uint32_t* column
        while lanes:  # one loop for all lanes, since each loop's end is mispredicted
            lane = lowest_bit(lanes)
            word |= marks[lane] & -<uint32_t>(word == 0)
            place = lane * WORD_BITS + lowest_bit(word)
            word &= word - 1
            lanes &= lanes - (word == 0)
            if place >= n_rows:
                break
            overlap, column = 0, self.planes + lane
            for plane in range(<size_t>bits.n_planes):
                overlap |= (column[plane * WORD_LANES] >> place % WORD_BITS & 1) << plane
            overlaps[count], sizes[count] = overlap, self.index.sizes[first + place]
            rows[count] = self.index.order[first + place]
            count += 1
        f64_store(overlaps + count, f64_splat(0))
        f64_store(sizes + count, f64_splat(0))
        number_lanes(rows + count, 0)
        for i in range(0, count, 8):  # the distances take the place of the overlaps
            f64_store(overlaps + i, self.formula.from_products(
                f64_load(overlaps + i), f64_load(sizes + i), f64_splat(bits.size)
            ))
            self.add_rows(query, 1, overlaps + i, rows + i, first_lanes(count - i))
        self.exact_distances += count
        return self.spend(32 * count)


cdef inline void add_slices(
    const uint32_t* slices, const BitQuery* bits, uint32_t* planes
) noexcept nogil:
    """Count, for each row of a slab, how many of the query's columns it has set."""
    cdef i32v low[LOW_PLANES]
    cdef i32v queue[2 * SLICES_AT_ONCE]
    cdef i32v zero = i32_splat(0), carry, held
    cdef const uint32_t* columns = bits.columns
    cdef const uint32_t* end = columns + bits.size
    cdef int plane, i, n_planes = bits.n_planes
    for plane in range(LOW_PLANES):
        low[plane] = zero
    for plane in range(LOW_PLANES, n_planes):
        i32_store(planes + plane * WORD_LANES, zero)
    while columns < end:
        for i in range(SLICES_AT_ONCE):
            queue[i] = i32_load(slices + columns[i])
        low[0] = add_to_plane(low[0], queue, 16)  # as a loop, these would not stay in registers
        low[1] = add_to_plane(low[1], queue, 8)
        low[2] = add_to_plane(low[2], queue, 4)
        low[3] = add_to_plane(low[3], queue, 2)
        carry = queue[0]
        for plane in range(LOW_PLANES, n_planes):
            held = i32_load(planes + plane * WORD_LANES)
            i32_store(planes + plane * WORD_LANES, i32_xor(held, carry))
            carry = i32_majority(held, carry, zero)
        columns += SLICES_AT_ONCE
    for plane in range(LOW_PLANES):
        i32_store(planes + plane * WORD_LANES, low[plane])


cdef inline i32v add_to_plane(i32v plane, i32v* queue, int count) noexcept nogil:
    """Add the first `count` of the queue, which leaves half as many carries at its front.

    Each adder takes the next three, and puts their sum at the back, so that few wait for another.
    """
    cdef i32v a, b, c
    cdef int i
    for i in range(count // 2):
        a, b = queue[3 * i], queue[3 * i + 1]
        c = queue[3 * i + 2] if i < count // 2 - 1 else plane
        queue[i], queue[count + i] = i32_majority(a, b, c), i32_parity(a, b, c)
    return queue[count + count // 2 - 1]


cdef inline i32v at_least(const uint32_t* planes, int n_planes, int overlap) noexcept nogil:
    """The rows whose counts reach a number below 2**n_planes: subtracting it, by adding its
    complement and 1, carries out of the top plane."""
    cdef i32v carry = i32_splat(0xFFFFFFFFu)
    cdef int plane
    for plane in range(n_planes):
        carry = i32_majority(
            carry, i32_load(planes + plane * WORD_LANES), i32_splat((overlap >> plane & 1) - 1)
        )
    return carry


cdef inline unsigned marked_lanes(i32v marks) noexcept nogil:
    return i32_below(marks, i32_splat(0)) | i32_below(i32_splat(0), marks)

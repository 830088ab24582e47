# Rows of bits that are within a few bits of a query, by the pigeonhole principle: multi-index
# hashing. Some of the rows' 16-bit words are *parts*. For each part, the rows are sorted into
# *buckets* by their value there.
#
# A query's *reach* is the most bits in which a row within its radius can differ from it. Of m
# parts, part p gets an *allowance* of (reach - p) // m bits, or none if p exceeds the reach. A row
# that is over its allowance in every part differs in at least the sum of (allowance + 1), which is
# reach + 1. So every neighbour lies in a bucket that is within some part's allowance of the query,
# whether or not the parts cover all the bits. With a reach below m, that is one bucket a part.
#
# Each query first adds up the sizes of those buckets. If they would cost more than counting every
# row, it is left to that search. So skewed rows and large radii cost no more than without parts.
#
# Uses: primitives, base, result_set, row_filter, candidates, bit_slices, bits.

cpdef enum:
    PART_BITS = 16
    MOST_ALLOWANCE = 3  # which is 697 buckets
    BUCKET_CYCLES = 40
    BUCKET_ROW_CYCLES = 6  # and one more for each word

cdef struct NearRows:  # that wait to be added together
    double overlaps[LANES]
    double sizes[LANES]
    int64_t rows[LANES]
    int count


@cython.final
cdef class PartSearch(BitSearch):
    """Part p is the 16-bit word `places[p]`. The bucket of its value v is the span of `orders[p]`
    from `starts[p, v]`, in ascending order. A query's buckets may cost `most_cycles`."""

    cdef const int32_t[::1] places
    cdef const int32_t[:, ::1] orders, starts
    cdef double most_cycles
    cdef NearRows near
    # A cache: a query of `for_size` bits has this reach within `for_radius`.
    cdef int reach, for_size
    cdef double for_radius

    def __init__(self, index, formula, words, places, orders, starts, most_cycles):
        super().__init__(index, formula, words)
        self.places, self.orders, self.starts = places, orders, starts
        self.most_cycles, self.for_size = most_cycles, -1

    cdef int explore(self, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t i, n_left = count
        for i in range(count):
            self.update_reach(self.bit_queries[i].size, results_worst(&self.batch[i].results))
            if self.has_cheap_buckets(&self.queries[self.batch[i].number, 0]):
                self.search_buckets(&self.batch[i])
                self.bit_queries[i].is_answered, n_left = True, n_left - 1
        return BitSearch.explore(self, count) if n_left else 0

    cdef void update_reach(self, int size, double radius) noexcept nogil:
        """Of the rows that differ from the query in d bits, none is nearer than one that has all
        the query's bits and d more: either formula divides d, by the number of columns or by the
        union, which is at most size + d. That least distance grows with d, and the one rounding
        keeps the order. So the formula itself is tried, until the reach is of no use."""
        cdef double[LANES] steps = [0, 1, 2, 3, 4, 5, 6, 7]
        cdef f64v own = f64_splat(size), distances
        cdef unsigned lanes = 255
        if size == self.for_size and radius == self.for_radius:
            return
        self.reach, self.for_size, self.for_radius = -1, size, radius
        while lanes == 255 and self.allowance(0) <= MOST_ALLOWANCE:
            distances = self.formula.from_products(
                own, f64_add(f64_load(steps), f64_splat(size + self.reach + 1)), own
            )
            lanes = f64_at_most(distances, f64_splat(self.for_radius))
            self.reach += count_bits(lanes)

    cdef inline int allowance(self, int part) noexcept nogil:
        return (self.reach - part) // <int>self.places.shape[0]

    cdef inline int n_parts_in_use(self) noexcept nogil:
        return min(self.reach + 1, self.places.shape[0])

    cdef inline uint32_t part_of(self, const uint32_t* row, int part) noexcept nogil:
        cdef uint16_t value
        memcpy(&value, <const uint16_t*>row + self.places[part], sizeof(value))
        return value

    cdef bint has_cheap_buckets(self, const uint32_t* own) noexcept nogil:
        cdef int64_t cycles = 0, row_cycles = BUCKET_ROW_CYCLES + self.words.shape[1]
        cdef const int32_t* span
        cdef uint32_t flips
        cdef int part, allowance
        if self.allowance(0) > MOST_ALLOWANCE:
            return False
        for part in range(self.n_parts_in_use()):
            flips, allowance = 0, self.allowance(part)
            while flips < 1 << PART_BITS:
                span = &self.starts[part, self.part_of(own, part) ^ flips]
                prefetch(&self.orders[part, 0] + span[0])
                cycles += BUCKET_CYCLES + row_cycles * (span[1] - span[0])
                if cycles > self.most_cycles:
                    return False
                flips = next_flips(flips, allowance)
        return True

    cdef int search_buckets(self, Query* query) except -1 nogil:
        cdef const uint32_t* own = &self.queries[query.number, 0]
        cdef uint32_t flips
        cdef int part, allowance
        self.near.count = 0
        for part in range(self.n_parts_in_use()):
            flips, allowance = 0, self.allowance(part)
            while flips < 1 << PART_BITS:
                self.search_bucket(query, own, part, self.part_of(own, part) ^ flips)
                flips = next_flips(flips, allowance)
        return self.add_near(query) if self.near.count else 0

    # always inline
    cdef inline int search_bucket(
        self, Query* query, const uint32_t* own, int part, uint32_t value
    ) except -1 nogil:
        cdef const int32_t* rows = &self.orders[part, 0]
        cdef const uint32_t* words = &self.words[0, 0]
        cdef Py_ssize_t first = self.starts[part, value], last = self.starts[part, value + 1]
        cdef Py_ssize_t i = last, n_words = self.words.shape[1]
        cdef int64_t lowest = lowest_admitted(&query.allowed)
        cdef int n_differing, reach = self.reach
        while i > first and rows[i - 1] >= lowest:
            i -= 1
            n_differing = count_differing(own, words + rows[i] * n_words, n_words)
            if unlikely(n_differing <= reach):
                self.note_near(query, own, part, rows[i], n_differing)
        self.rows_filtered += last - i
        self.nodes_visited += 1
        return self.spend(BUCKET_CYCLES + (BUCKET_ROW_CYCLES + n_words) * (last - i))

    cdef int note_near(
        self, Query* query, const uint32_t* own, int part, int64_t row, int n_differing
    ) except -1 nogil:
        """A row may be within the allowance of several parts. Only the first of them adds it."""
        cdef const uint32_t* words = &self.words[row, 0]
        cdef NearRows* near = &self.near
        cdef int i, size = size_of(words, self.words.shape[1])
        for i in range(part):
            if count_bits(self.part_of(own, i) ^ self.part_of(words, i)) <= self.allowance(i):
                return 0
        near.overlaps[near.count] = (self.for_size + size - n_differing) // 2
        near.sizes[near.count], near.rows[near.count] = size, row
        near.count += 1
        return self.add_near(query) if near.count == LANES else 0

    cdef int add_near(self, Query* query) except -1 nogil:
        cdef NearRows* near = &self.near
        cdef double distances[LANES]
        cdef int count = near.count
        f64_store(distances, self.formula.from_products(
            f64_load(near.overlaps), f64_load(near.sizes), f64_splat(self.for_size)
        ))
        near.count = 0
        self.exact_distances += count
        return self.add_rows(query, 1, distances, near.rows, first_lanes(count))


cdef inline uint32_t next_flips(uint32_t flips, int allowance) noexcept nogil:
    """The next number that has at most so many bits set, or 2**16 after the last such part."""
    if count_bits(flips) < allowance:
        return flips + 1
    return flips + (1 << lowest_bit(flips | 1 << PART_BITS))

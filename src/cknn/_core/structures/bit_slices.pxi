# A bit-sliced index of rows of bits. Rows are ordered by their *size*, the number of bits that are
# set, and cut into *slabs* of as many rows as a register has bits. A *slice* is one column of one
# slab, and so is one register:
#
#     rows    a0 a1 a2          slab    a0 b0 c0 ...    <- a slice
#             b0 b1 b2    ->            a1 b1 c1 ...
#             c0 c1 c2                  a2 b2 c2 ...
#             ...                       0  0  0  ...    <- pads a query's list of columns
#
# Uses: primitives, task, radix_sort.

cpdef enum:
    WORD_BITS = 32
    SLAB_ROWS = WORD_BITS * WORD_LANES

cdef struct Slab:
    int32_t n_rows, least_size, greatest_size
    int32_t lowest_row

ctypedef fused pattern:  # the bytes of a number of any type
    uint16_t
    uint32_t
    uint64_t


def mark_ones(const pattern[:, ::1] values, uint64_t one, uint64_t sign, uint8_t[:, ::1] marks):
    """Mark the values that are `one`, and return whether all others are 0, but for a `sign`. One
    pass takes half the time of NumPy's two."""
    cdef pattern wanted = one, size = ~sign, others = 0
    cdef Py_ssize_t row, i, length = values.shape[1]
    cdef const pattern* source
    cdef uint8_t* to
    with nogil:
        for row in range(values.shape[0]):
            source, to = &values[row, 0], &marks[row, 0]
            for i in range(length):
                others |= 0 if source[i] == wanted else source[i]
                to[i] = source[i] == wanted
    return not others & size


cdef inline int size_of(const uint32_t* row, Py_ssize_t n_words) noexcept nogil:
    """Its population count."""
    cdef int size = count_bits(row[n_words - 1]) if n_words & 1 else 0
    cdef uint64_t pair
    cdef Py_ssize_t i
    for i in range(n_words >> 1):
        memcpy(&pair, row + 2 * i, sizeof(pair))
        size += count_bits(pair)
    return size


# always inline
cdef inline int count_differing(
    const uint32_t* a, const uint32_t* b, Py_ssize_t n_words
) noexcept nogil:
    cdef int count = count_bits(a[n_words - 1] ^ b[n_words - 1]) if n_words & 1 else 0
    cdef uint64_t first, second
    cdef Py_ssize_t i
    for i in range(n_words >> 1):
        memcpy(&first, a + 2 * i, sizeof(first))
        memcpy(&second, b + 2 * i, sizeof(second))
        count += count_bits(first ^ second)
    return count


def count_sizes(const uint32_t[:, ::1] words, int32_t[::1] sizes):
    cdef Py_ssize_t row
    with nogil:
        for row in range(words.shape[0]):
            sizes[row] = size_of(&words[row, 0], words.shape[1])


@cython.final
cdef class BitSlices:
    cdef const int32_t[::1] order, sizes  # of the rows, slab by slab
    cdef readonly Py_ssize_t n_slabs
    cdef Py_ssize_t n_bits  # of a row, padded to whole words
    cdef list arrays
    cdef Slab* slabs
    cdef uint32_t* slices

    def __init__(self, sizes, n_words):
        order = counting_order(sizes, 0, sizes.max())
        self.order, self.sizes, self.arrays = order, sizes.take(order), []
        self.n_slabs, self.n_bits = -(-len(sizes) // <object>SLAB_ROWS), n_words * WORD_BITS
        self.slabs = <Slab*>aligned_array(self.arrays, self.n_slabs * sizeof(Slab))
        self.slices = <uint32_t*>aligned_array(
            self.arrays, self.n_slabs * (self.n_bits + 1) * sizeof(i32v)
        )

    cdef inline uint32_t* slices_of(self, Py_ssize_t slab) noexcept nogil:
        return self.slices + slab * (self.n_bits + 1) * WORD_LANES

    def pack(self, const uint32_t[:, ::1] words, Py_ssize_t first_slab, Py_ssize_t last_slab):
        """Fill in these slabs."""
        cdef Py_ssize_t slab
        with nogil:
            for slab in range(first_slab, last_slab):
                self.pack_slab(&words[0, 0], slab)

    cdef void pack_slab(self, const uint32_t* words, Py_ssize_t number) noexcept nogil:
        """A *square* is one word of each of the slab's rows. Transposed, it is 32 slices."""
        cdef Py_ssize_t i, word, first = number * SLAB_ROWS, n_words = self.n_bits // WORD_BITS
        cdef Py_ssize_t count = min(self.order.shape[0] - first, SLAB_ROWS)
        cdef uint32_t* slices = self.slices_of(number)
        cdef const uint32_t* rows[SLAB_ROWS]
        cdef uint32_t* square
        cdef int32_t row
        cdef Slab* slab = &self.slabs[number]
        slab[0] = Slab(count, self.sizes[first], self.sizes[first + count - 1], self.order[first])
        for i in range(SLAB_ROWS):  # padding repeats the last row
            row = self.order[first + min(i, count - 1)]
            slab.lowest_row = min(slab.lowest_row, row)
            rows[i % WORD_BITS * WORD_LANES + i // WORD_BITS] = words + row * n_words
        for word in range(n_words):
            square = slices + word * SLAB_ROWS
            for i in range(SLAB_ROWS):
                square[i] = rows[i][word]
            transpose_bits(square)
        i32_store(slices + self.n_bits * WORD_LANES, i32_splat(0))


cdef inline void transpose_bits(uint32_t* square) noexcept nogil:
    """In each lane, transpose 32 words of 32 bits: swap the two off-diagonal quarters of the whole,
    then those of each quarter, and so on."""
    cdef uint32_t mask = 0xFFFF, changed
    cdef int step, width, pair, lane
    cdef uint32_t* upper
    cdef uint32_t* lower
    for step in range(5):
        width = 16 >> step
        for pair in range(WORD_BITS // 2):
            upper = square + (2 * pair - pair % width) * WORD_LANES
            lower = upper + width * WORD_LANES
            for lane in range(WORD_LANES):
                changed = ((upper[lane] >> width) ^ lower[lane]) & mask
                upper[lane] ^= changed << width
                lower[lane] ^= changed
        mask ^= mask << width // 2

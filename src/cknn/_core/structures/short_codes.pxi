# Points as 16-bit integers, for the search of few rows. Their products take half the instructions
# that float32's would, and are exact. Unlike bytes, they are precise enough to share one centre.
#
# A *gang* is 16 points, and a *word* is two of a point's codes:
#
#     gang    a0 a1 | b0 b1 | ... | p0 p1    <- one word of each point
#             a2 a3 | b2 b3 | ... | p2 p3
#
# Each point has its own *step*, such that its codes have a length of at most about CODE_LENGTH. So
# no code overflows, and by Cauchy-Schwarz nor does a product of two points. The *decoded* point is
# its codes times its step. Each code errs by at most a half, and the step is rounded to float32, so
# with d columns the decoded point lies within
#
#     step * sqrt(d) / 2 + 2**-23 * (the point's length)
#
# of the true one. A point is its row less the centre, in units of the longest such row. If the
# metric normalises rows, it is the row's unit vector instead.
#
# Uses: primitives, task, matrix, metrics/base, pair_sums.

cdef enum:
    GANG = 16
    GROUP = 8  # rows whose products with a register of queries are summed together
    CODE_LENGTH = 32000
    LOOSEST_FIT = 8  # A query's codes may be this many times shorter.

# Between these lengths no sum of products goes out of range, and the formula rescales no row.
cdef double SHORTEST = 2.0**-150, LONGEST = 2.0**150
cdef double FARTHEST_QUERY = 2.0**40  # in units, so that its square is well within float32


cdef struct CodedGang:
    int64_t numbers[GANG]  # of its points, in their matrix
    double scales[GANG]  # what each is multiplied by, less the centre, to give its codes
    double squares[GANG]  # their squared lengths before that, summed as the formula would
    uint32_t code_squares[GANG]
    uint32_t* words
    # Only queries have the rest.
    float steps[GANG]
    unsigned doubtful  # marks those that could not be coded, whose steps are 0
    double next_scale
    uintptr_t upcoming  # where fetching the next gang's rows has got to


@cython.final
cdef class ShortCodes:
    """Group g holds the rows g, g + n_groups, g + 2 n_groups and so on. So rows that are near each
    other because the table is sorted fall into different groups."""

    cdef Matrix rows
    cdef Metric metric
    cdef list arrays  # owns the memory behind every pointer
    cdef Py_ssize_t n_groups, n_words
    cdef double* centre
    cdef double unit
    cdef double rounding  # how many steps a point's codes may lie from it
    cdef bint is_blunt  # some row could not be coded, so none can be ruled out
    cdef double* squares  # as in a gang, for each row by its number
    # These three are in the order of the groups.
    cdef uint32_t* words
    cdef float* steps
    cdef float* decoded_squares  # infinite for the places that no row fills

    def __init__(self, Matrix rows, Metric metric):
        cdef Py_ssize_t size = round_up(rows.n_rows, GANG)
        self.rows, self.metric, self.arrays = rows, metric, []
        self.n_groups, self.n_words = (rows.n_rows + GROUP - 1) // GROUP, (rows.n_columns + 1) // 2
        self.rounding = sqrt(rows.n_columns) / 2
        self.centre = <double*>aligned_array(self.arrays, 8 * (2 * self.n_words + 2 * size))
        self.squares = self.centre + 2 * self.n_words
        self.steps = <float*>(self.squares + size)
        self.decoded_squares = self.steps + size
        self.words = <uint32_t*>aligned_array(self.arrays, 4 * size * self.n_words)
        with nogil:
            self.find_centre()
            self.measure_rows()
            self.code_rows()

    cdef inline Py_ssize_t row_at(self, Py_ssize_t place) noexcept nogil:
        return place // GROUP + place % GROUP * self.n_groups

    cdef void find_centre(self) noexcept nogil:
        """The median of three rows is central enough, and one outlier cannot move it."""
        cdef Py_ssize_t column, last = self.rows.n_rows - 1
        cdef double a, b
        memset(self.centre, 0, 2 * self.n_words * sizeof(double))
        for column in range(0 if self.metric.normalises_rows else self.rows.n_columns):
            a, b = self.rows.value(0, column), self.rows.value(last, column)
            self.centre[column] = max(min(a, b), min(max(a, b), self.rows.value(last // 2, column)))

    cdef void measure_rows(self) noexcept nogil:
        cdef Py_ssize_t first, i, last = self.rows.n_rows - 1
        cdef double least = INFINITY, most = SHORTEST * SHORTEST
        cdef CodedGang gang
        gang.words, gang.upcoming = self.words, 0
        for first in range(0, self.rows.n_rows, 16):
            for i in range(GANG):
                gang.numbers[i], gang.scales[i] = min(first + i, last), 0
            self.code(self.rows, &gang, GANG, 0)
            for i in range(GANG):
                self.squares[first + i] = gang.squares[i]
                least, most = min(least, gang.squares[i]), max(most, gang.squares[i])
        self.unit, self.is_blunt = sqrt(most), sqrt(most) > LONGEST
        if self.metric.normalises_rows:
            self.unit, self.is_blunt = 1, self.is_blunt or sqrt(least) < SHORTEST

    cdef void code_rows(self) noexcept nogil:
        cdef Py_ssize_t first, i, last = self.rows.n_rows - 1
        cdef double lengths[GANG]
        cdef double step
        cdef CodedGang gang
        for first in range(0, self.rows.n_rows, 16):
            for i in range(GANG):
                gang.numbers[i] = min(self.row_at(first + i), last)
                lengths[i] = max(sqrt(self.squares[gang.numbers[i]]), SHORTEST * SHORTEST)
                gang.scales[i] = CODE_LENGTH / lengths[i]
            gang.words, gang.upcoming = self.words + first * self.n_words, 0
            self.code(self.rows, &gang, GANG, 0)
            for i in range(GANG):
                step = (1 if self.metric.normalises_rows else lengths[i] / self.unit) / CODE_LENGTH
                self.steps[first + i] = 0 if self.is_blunt else <float>step
                step = self.steps[first + i]
                self.decoded_squares[first + i] = step * step * gang.code_squares[i]
                if self.row_at(first + i) > last:
                    self.decoded_squares[first + i] = INFINITY

    cdef void code_queries(
        self, Matrix queries, CodedGang* gang, Py_ssize_t count
    ) noexcept nogil:
        """A query's length is known only once it has been read. So the scale that suited the last
        gang is tried first, and the queries are read again only if it does not fit them."""
        cdef bint is_unit = self.metric.normalises_rows, fits = True
        cdef f64v longest = f64_splat(LONGEST if is_unit else FARTHEST_QUERY * self.unit)
        cdef f64v lengths, sizes, shortest = f64_splat(SHORTEST if is_unit else 0)
        cdef double scales[GANG]
        cdef Py_ssize_t i
        cdef unsigned lanes
        for i in range(GANG):
            gang.numbers[i], gang.scales[i] = gang.numbers[min(i, count - 1)], gang.next_scale
        gang.upcoming = <uintptr_t>queries.address(gang.numbers[0], 0) + GANG * queries.row_stride
        self.code(queries, gang, count, 8 * queries.item_size)
        gang.doubtful, gang.next_scale = 0, INFINITY
        for i in range(0, count, 8):
            lengths = f64_sqrt(f64_load(gang.squares + i))
            lanes = f64_at_most(shortest, lengths) & f64_at_most(lengths, longest)
            gang.doubtful |= (255 if self.is_blunt else lanes ^ 255) << i
            lengths = f64_max(lengths, f64_splat(SHORTEST * SHORTEST))
            sizes = f64_mul(lengths, f64_load(gang.scales + i))
            lanes = f64_at_most(f64_splat(CODE_LENGTH // LOOSEST_FIT), sizes)
            fits &= lanes & f64_at_most(sizes, f64_splat(CODE_LENGTH)) == 255
            f64_store(scales + i, f64_div(f64_splat(CODE_LENGTH), lengths))
            gang.next_scale = min(gang.next_scale, 0.75 * f64_least(f64_load(scales + i)))
        if not fits:
            memcpy(gang.scales, scales, round_up(count, LANES) * sizeof(double))
            self.code(queries, gang, count, 0)
        for i in range(0, count, 8):
            sizes = f64_sqrt(f64_load(gang.squares + i)) if is_unit else f64_splat(self.unit)
            sizes = f64_mul(sizes, f64_load(gang.scales + i))
            f64_store_f32(gang.steps + i, f64_div(f64_splat(1), sizes))
        for i in range(GANG if gang.doubtful else 0):
            if gang.doubtful >> i & 1:
                gang.steps[i] = 0

    cdef void code(
        self, Matrix matrix, CodedGang* gang, Py_ssize_t count, Py_ssize_t ahead
    ) noexcept nogil:
        """Code the first `count` points of a gang by its scales, and measure them. Codes that a
        scale makes too large are junk. Meanwhile, fetch `ahead` more bytes for each word."""
        cdef double panel[(BLOCK_COLUMNS + 1) * LANES]
        cdef Py_ssize_t half, first, width, column, i
        cdef uintptr_t upcoming = gang.upcoming
        cdef uint32_t* words
        cdef const double* centre
        cdef f64v scales, total, even, odd
        cdef i32v squares, codes
        for half in range(0, count, 8):
            scales, total = f64_load(gang.scales + half), f64_splat(0)
            words, centre, first = gang.words + half, self.centre, 0
            while first < matrix.n_columns:
                width = min(matrix.n_columns - first, BLOCK_COLUMNS)
                matrix.gather_columns(gang.numbers + half, LANES, first, width, panel)
                f64_store(panel + width * LANES, f64_splat(0))
                for column in range(0, width, 2):
                    prefetch_far(<const char*>upcoming)
                    even = f64_sub(f64_load(panel + column * LANES), f64_splat(centre[0]))
                    odd = f64_sub(f64_load(panel + (column + 1) * LANES), f64_splat(centre[1]))
                    total = f64_add_product(f64_add_product(total, even, even), odd, odd)
                    f64_store_low_words(words, biased_word(even, odd, scales))
                    words, centre, upcoming = words + GANG, centre + 2, upcoming + ahead
                first += width
            f64_store(gang.squares + half, total)
        gang.upcoming = upcoming
        for i in range(GANG // WORD_LANES):
            squares, words = i32_splat(0), gang.words + i * WORD_LANES
            for column in range(self.n_words):
                codes = i32_xor(i32_load(words + column * GANG), i32_splat(1 << 15))
                i32_store(words + column * GANG, codes)
                squares = i16_dot(squares, codes, codes)
            i32_store(gang.code_squares + i * WORD_LANES, squares)


cdef inline f64v biased_word(f64v even, f64v odd, f64v scales) noexcept nogil:
    """A number whose low 32 bits hold the odd column's code, above the even one's plus 2**15. That
    bias keeps a negative code from borrowing. Adding `coarse` rounds to a multiple of 2**16, and
    adding `fine` to an integer."""
    cdef double coarse = 2.0**68 + 2.0**40, fine = 1.5 * 2.0**52 + 2.0**15
    cdef f64v word = f64_mul_add(odd, f64_mul(scales, f64_splat(2.0**16)), f64_splat(coarse))
    return f64_mul_add(even, scales, f64_sub(word, f64_splat(coarse - fine)))

# Scalar quantisation: each coordinate of a point becomes a byte, its *code*. Integer arithmetic on
# the codes, corrected by their measured rounding errors, gives a lower bound on a reduced distance.
#
# Codes are local to a *cell*, a large leaf of the k-d tree, which has a centre and a step. Below,
# x and q are a row and a query, as offsets from the centre in steps. The scan's kernel combines
# their codes into an integer `sum`, and for every quantiser
#
#     rdist >= (row.offset + query.factor * row.scale * sum + query.base) * step**(2 if L2 else 1)
#
# L2_CODES. Each point has its own scale, like a float's exponent, so that neither an outlier nor a
#   far query blunts the others: x = s (c + e) and q = t (k + f), with integer codes c, k and
#   rounding errors e, f. By Cauchy-Schwarz,
#       x.q / (s t) = c.k + e.(k + f) + c.f <= c.k + |e| |q| / t + |c| |f|.
#   With the cell's largest |e| and |c|, the last two terms are one number for the query, and the
#   sum starts from it. Then |x - q|^2 >= |x|^2 - 2 t s sum + |q|^2.
#   Along an axis on which a cell is constant, the query is moved onto it and the square of the move
#   is added to the bound. Otherwise one such gap could take up the query's whole range of codes.
#
#   These codes also bound the distance from above. The allowances above are enough on either side,
#   so the bound is short by at most twice them: by s * `spread`, which is 4 t s times the start,
#   and by a few FLOAT_MARGINs of |x|^2 and |q|^2. Since |x|^2 <= 2 |q|^2 + 2 rdist, in steps
#       (1 - 8 FLOAT_MARGIN) rdist <= the bound + s * spread + 8 FLOAT_MARGIN * base.
#
#   A *word* is four codes. Some CPUs first add up the products of SHORT_SUM_WORDS words in 16-bit
#   *short sums*, two for each row. One may wrap on the way, but its total is exact if it fits. By
#   Cauchy-Schwarz it does, since a point's scale also keeps the Euclidean length of its codes in
#   each short sum within SHORT_ROW_LENGTH or SHORT_QUERY_LENGTH. Row codes have ROW_CODE_BIAS added
#   to make them unsigned, so a sum starts at minus what that bias will add.
#
# The next four round to one grid, after a clamp that moves no two points further apart.
#
# L1_CODES. |x - q| >= |c - k| - |e| - |f| in that norm, and |c - k| = c + k - 2 min(c, k), so the
#   kernel need only add minima. A query outside the cell's box is first moved to the nearest point
#   of the box. In L1 every row of the box is further from the query than from that point by the
#   length of the move, so the length is added to the bound, and nothing is lost to the clamp.
# LMAX_CODES. Codes that differ by g are at least g - 1 steps apart.
# NAN_L2_CODES. The same, squared, in the columns where neither code is 0, which marks a NaN. The
#   sum is scaled up as if the row had every column of the query, which gives the least factor.
# NAN_L1_CODES. The same, but neither squared nor scaled.
#
# HAMMING_CODES are hashes of the values. Values whose hashes differ are unequal.
#
# The kernel finishes in float32, whose few roundings FLOAT_MARGIN covers several times over.
#
# Uses: primitives, norms, base.

cdef extern from *:
    const double FLOAT_MARGIN "(1.0 / 1048576)"  # 2**-20
    const double MAX_STEPS "1099511627776.0"  # 2**40: squares beyond it overflow a float32
    const double ROUNDER "6755399441055744.0"  # 1.5 * 2**52: adding it rounds to an integer

cdef enum:  # their product is below 2**15
    SHORT_ROW_LENGTH = 256
    SHORT_QUERY_LENGTH = 127

cdef struct Cell:
    int64_t first_row  # among the padded rows of all cells
    double step
    double worst_error, worst_length  # the largest |e| and |c|
    bint is_integer_valued  # whether every value is an integer
    bint has_constant_axes

cdef struct QuantizedPanel:
    # What quantising a panel found out about each of its points.
    f64v scale
    f64v size  # |x|^2 in L2_CODES; the number of values present in NAN_L2_CODES
    f64v error  # |e|
    f64v length  # |c|
    f64v code_sum
    unsigned out_of_range  # lanes whose codes mean nothing


cdef inline bint marks_nan(Quantizer quantizer) noexcept nogil:
    return quantizer == NAN_L2_CODES or quantizer == NAN_L1_CODES


cdef int max_code_for(Quantizer quantizer, Py_ssize_t n_axes) noexcept:
    """The largest code, either side of 0, with which no sum can leave an int32."""
    cdef int limit = <int>min(sqrt(2.0**31 / n_axes) - 2, 127.0)
    return limit // 2 if marks_nan(quantizer) else limit


cdef inline f64v nearest_integer(f64v value) noexcept nogil:
    return f64_sub(f64_add(value, f64_splat(ROUNDER)), f64_splat(ROUNDER))


cdef inline void store_words(
    uint32_t* words, const f64v* codes, uint32_t biases, uint32_t signs
) noexcept nogil:
    """Pack four columns of codes into one word for each lane. With their biases, they lie from 0 to
    255. Flipping a biased byte's top bit makes it a signed one."""
    cdef f64v word = f64_add(codes[0], f64_splat(ROUNDER + biases))
    cdef uint32_t packed[LANES]
    cdef int i
    for i in range(1, 4):
        word = f64_mul_add(codes[i], f64_splat(1 << 8 * i), word)
    f64_store_low_words(packed, word)
    for i in range(LANES):
        words[i] = packed[i] ^ signs


cdef inline Py_ssize_t query_words(Py_ssize_t n_words) noexcept nogil:
    """A query's codes are followed by the starting value of each short sum."""
    return n_words + (round_up(n_words, sum_words()) // sum_words() if SHORT_SUM_WORDS else 0)


cdef inline Py_ssize_t sum_words() noexcept nogil:
    """How many words go into one short sum. A CPU that has no short sums takes them all."""
    return <Py_ssize_t>SHORT_SUM_WORDS or 1 << 30


cdef void quantize_scaled(
    double* panel, Py_ssize_t n_words, const double* centre, double step, int max_code,
    bint is_query, uint32_t* words, Py_ssize_t stride, QuantizedPanel* quantized,
) noexcept nogil:
    """Quantise a panel to L2_CODES, overwriting it. Zeros pad its columns to whole words."""
    cdef f64v zero = f64_splat(0), errors = zero, squares = zero, code_sum = zero, per_scale
    cdef f64v codes[4]
    cdef f64v gaps[4]
    cdef f64v lane_sums[2]
    cdef Py_ssize_t word, first = 0
    cdef uint32_t signs = 0x80808080u if is_query or ROW_CODE_BIAS == 0 else 0
    cdef int i
    choose_scales(panel, n_words, centre, step, max_code, is_query, quantized)
    per_scale = f64_div(f64_splat(1), quantized.scale)
    while first < n_words:
        lane_sums[0] = lane_sums[1] = zero
        for word in range(first, min(first + sum_words(), n_words)):
            for i in range(4):
                gaps[i] = f64_mul(f64_load(panel + (4 * word + i) * LANES), per_scale)
                codes[i] = nearest_integer(gaps[i])
                gaps[i] = f64_sub(gaps[i], codes[i])
            errors = f64_add(errors, sum_of_squares(gaps, 4))
            squares = f64_add(squares, sum_of_squares(codes, 4))
            for i in range(2):
                lane_sums[i] = f64_add(lane_sums[i], f64_add(codes[2 * i], codes[2 * i + 1]))
            store_words(words + word * stride, codes, 0x80808080u, signs)
        code_sum = f64_add(code_sum, f64_add(lane_sums[0], lane_sums[1]))
        if SHORT_SUM_WORDS and is_query:
            store_short_starts(words + (n_words + first // sum_words()) * stride, lane_sums)
        first += sum_words()
    quantized.code_sum = code_sum
    quantized.error, quantized.length = f64_sqrt(errors), f64_sqrt(squares)


cdef inline void choose_scales(
    double* panel, Py_ssize_t n_words, const double* centre, double step, int max_code,
    bint is_query, QuantizedPanel* quantized,
) noexcept nogil:
    """Turn points into offsets from the centre, in steps, and find the scale of each."""
    cdef f64v zero = f64_splat(0), peak = zero, size = zero, longest = zero, scale
    cdef f64v x[4]
    cdef f64v lane_sizes[2]
    cdef Py_ssize_t word, axis, first = 0
    cdef double per_step = 1 / step
    cdef int i
    while first < n_words:
        lane_sizes[0] = lane_sizes[1] = zero
        for word in range(first, min(first + sum_words(), n_words)):
            for i in range(4):
                axis = 4 * word + i
                x[i] = f64_sub(f64_load(panel + axis * LANES), f64_splat(centre[axis]))
                x[i] = f64_mul(x[i], f64_splat(per_step))
                f64_store(panel + axis * LANES, x[i])
            for i in range(2):
                lane_sizes[i] = f64_add(lane_sizes[i], sum_of_squares(x + 2 * i, 2))
                x[i] = f64_max(f64_abs(x[2 * i]), f64_abs(x[2 * i + 1]))
            peak = f64_max(peak, f64_max(x[0], x[1]))
        size = f64_add(size, f64_add(lane_sizes[0], lane_sizes[1]))
        longest = f64_max(longest, f64_max(lane_sizes[0], lane_sizes[1]))
        first += sum_words()
    quantized.size, quantized.out_of_range = size, ~f64_at_most(peak, f64_splat(MAX_STEPS)) & 255
    max_code = min(max_code, <int>QUERY_CODE_LIMIT) if is_query else max_code
    scale = f64_div(f64_clamp(peak, 1 / MAX_STEPS, MAX_STEPS), f64_splat(max_code))
    if SHORT_SUM_WORDS:  # rounding can lengthen a lane's 32 codes by sqrt(32) / 2, which is under 3
        longest = f64_min(f64_sqrt(longest), f64_splat(6 * MAX_STEPS))
        i = <int>SHORT_QUERY_LENGTH if is_query else <int>SHORT_ROW_LENGTH
        scale = f64_max(scale, f64_div(longest, f64_splat(i - 3)))
    quantized.scale = scale
    for axis in range(4 * n_words if quantized.out_of_range else 0):
        x[0] = f64_load(panel + axis * LANES)
        f64_store(panel + axis * LANES, f64_clamp(x[0], -MAX_STEPS, MAX_STEPS))


cdef inline f64v sum_of_squares(const f64v* values, int count) noexcept nogil:
    cdef f64v total = f64_mul(values[0], values[0])
    cdef int i
    for i in range(1, count):
        total = f64_mul_add(values[i], values[i], total)
    return total


cdef inline void store_short_starts(uint32_t* words, const f64v* code_sums) noexcept nogil:
    cdef uint32_t starts[2][LANES]
    cdef int i
    for i in range(2):
        f64_store_low_words(
            starts[i], f64_mul_add(code_sums[i], f64_splat(-ROW_CODE_BIAS), f64_splat(ROUNDER))
        )
    for i in range(LANES):
        words[i] = starts[0][i] & 0xFFFF | starts[1][i] << 16


cdef void quantize_on_grid(
    Quantizer quantizer, const double* panel, Py_ssize_t n_words, const double* centre, double step,
    int max_code, uint32_t* words, Py_ssize_t stride, QuantizedPanel* quantized,
) noexcept nogil:
    """Quantise a panel with any quantiser but L2_CODES."""
    cdef f64v zero = f64_splat(0), one = f64_splat(1), per_step = f64_splat(1 / step)
    cdef f64v errors = zero, code_sum = zero, n_present = zero, value, x, code, present
    cdef f64v codes[4]
    cdef Py_ssize_t axis, word
    cdef int i
    for word in range(n_words):
        for i in range(4):
            axis = 4 * word + i
            if quantizer == HAMMING_CODES:
                codes[i] = hashes(panel + axis * LANES)
                continue
            value = f64_load(panel + axis * LANES)
            x = f64_mul(f64_sub(value, f64_splat(centre[axis])), per_step)
            x = f64_clamp(x, -max_code, max_code)
            code = nearest_integer(x)
            errors = accumulate(L1, errors, f64_sub(x, code))
            codes[i] = f64_add(code, f64_splat(255 - max_code))  # 128 or more if 0 marks a NaN
            code_sum = f64_add(code_sum, codes[i])
            if marks_nan(quantizer):
                present = f64_max(f64_add(f64_sub(value, value), one), zero)
                codes[i], n_present = f64_mul(codes[i], present), f64_add(n_present, present)
        store_words(words + word * stride, codes, 0, 0)
    quantized.scale, quantized.size = one, n_present
    quantized.error, quantized.length = errors, zero
    quantized.code_sum, quantized.out_of_range = code_sum, 0


cdef inline f64v hashes(const double* values) noexcept nogil:
    cdef double codes[LANES]
    cdef int lane
    for lane in range(LANES):  # adding 0 makes -0 into 0
        codes[lane] = <int>((bits_of(values[lane] + 0.0) >> 20) * 0x9E3779B97F4A7C15ULL >> 56)
    return f64_load(codes)


cdef inline f64v row_offsets(Quantizer quantizer, const QuantizedPanel* quantized) noexcept nogil:
    if quantizer == L2_CODES:
        return f64_mul(quantized.size, f64_splat(1 - FLOAT_MARGIN))
    if quantizer == L1_CODES:
        return f64_sub(f64_mul(quantized.code_sum, f64_splat(1 - FLOAT_MARGIN)), quantized.error)
    return f64_splat(0)


cdef struct QueryCodes:
    # Eight queries, quantised for one cell.
    uint32_t* words  # eight for each four columns
    uint32_t start[LANES]  # of the sum
    float factor[LANES]
    double base[LANES]
    double spread[LANES]  # in L2_CODES, for the upper bound
    bint is_integer_valued  # whether their reduced distances to the cell's rows are integers
    float cutoff[LANES]  # a row passes if its offset + factor * scale * sum is at most this


cdef inline void set_query_terms(
    Quantizer quantizer, const QuantizedPanel* quantized, const Cell* cell, Py_ssize_t n_axes,
    f64v moved, QueryCodes* query,
) noexcept nogil:
    """`moved` is the reduced distance, in steps, by which each query was moved to the box."""
    cdef f64v start = f64_splat(0), base = start, factor = f64_splat(1 - FLOAT_MARGIN)
    cdef f64v length, n_present, four = f64_splat(4 + 4 * FLOAT_MARGIN)
    cdef double factors[LANES]
    cdef int lane
    if quantizer == L2_CODES:
        length = f64_div(f64_sqrt(quantized.size), quantized.scale)
        start = f64_mul(length, f64_splat(cell.worst_error + FLOAT_MARGIN * cell.worst_length))
        start = f64_add_product(start, quantized.error, f64_splat(cell.worst_length))
        start = f64_add_product(f64_splat(1), start, f64_splat(1 + FLOAT_MARGIN))  # 1 rounds it up
        f64_store(query.spread, f64_mul(f64_mul_add(start, four, four), quantized.scale))
        if not SHORT_SUM_WORDS:
            start = f64_add_product(start, quantized.code_sum, f64_splat(-ROW_CODE_BIAS))
        factor = f64_mul(quantized.scale, f64_splat(-2))
        base = f64_mul(f64_add(quantized.size, moved), f64_splat(1 - (n_axes + 8) * 2.0**-52))
    elif quantizer == L1_CODES:
        factor = f64_splat(-2)
        base = row_offsets(L1_CODES, quantized)
        base = f64_add_product(base, moved, f64_splat(1 - FLOAT_MARGIN))
    elif quantizer == NAN_L2_CODES:
        n_present = f64_sub(quantized.size, f64_splat(round_up(n_axes, 4) - n_axes))  # less padding
        factor = f64_mul(factor, f64_div(f64_splat(n_axes), f64_max(n_present, f64_splat(1))))
    f64_store_low_words(query.start, f64_add(start, f64_splat(ROUNDER)))
    f64_store(factors, factor)
    f64_store(query.base, base)
    for lane in range(LANES):
        query.factor[lane] = <float>factors[lane]
        if quantized.out_of_range >> lane & 1:
            query.base[lane], query.spread[lane] = -INFINITY, INFINITY

# The vector (SIMD) primitives of simd.h, where baseline.h defines what each means, and small
# helpers over them. A *lane* is one element of a vector. A set of lanes is an integer with a bit
# for each, and a lane whose bit is set is *marked*.

cdef extern from "simd/simd.h" nogil:
    enum:
        WORD_LANES  # 32-bit words in one register
        # The shape of the scan's register tile: see engines/scan_kernel.pxi.
        TILE_QUERIES
        TILE_VECTORS
        # What this CPU's dot product of bytes asks of the codes: see quantizers.pxi.
        ROW_CODE_BIAS
        QUERY_CODE_LIMIT
        SHORT_SUM_WORDS
        HAS_DOT_BY_LANE

    ctypedef struct f64v:
        pass
    ctypedef struct f32v:
        pass
    ctypedef struct i32v:
        pass

    void unroll(int length, ...)
    void unroll_first(int count, int length, ...)
    void prefetch(const void* address)
    void prefetch_far(const void* address)
    bint unlikely(bint condition)  # from Cython's own preamble
    int lowest_bit(uint64_t bits)
    int highest_bit(uint64_t bits)
    int count_bits(uint64_t bits)
    void widen_integers(int64_t* to, const int32_t* source, int64_t plus)
    double from_half(uint16_t bits)
    void copy_marked(void* to, const void* source, unsigned lanes)

    f64v f64_load(const double* p)
    f64v f64_load_f32(const float* p)
    f64v f64_load_f16(const uint16_t* p)
    f64v f64_load_i16(const int16_t* p)
    f64v f64_load_u8(const uint8_t* p)
    f64v f64_splat(double x)
    f64v f64_abs(f64v a)
    f64v f64_sqrt(f64v a)
    f64v f64_add(f64v a, f64v b)
    f64v f64_sub(f64v a, f64v b)
    f64v f64_mul(f64v a, f64v b)
    f64v f64_mul_add(f64v a, f64v b, f64v c)
    f64v f64_div(f64v a, f64v b)
    f64v f64_min(f64v a, f64v b)
    f64v f64_max(f64v a, f64v b)
    unsigned f64_at_most(f64v a, f64v b)
    double f64_least(f64v a)
    void f64_store(double* p, f64v a)
    void f64_store_f32(float* p, f64v a)
    void f64_store_low_words(uint32_t* p, f64v a)
    void f64_store_transposed(double* p, const f64v* rows)
    void f64_transpose(f64v* rows)

    f32v f32_load(const float* p)
    f32v f32_splat(float x)
    f32v f32_from_i32(i32v a)
    f32v f32_mul(f32v a, f32v b)
    f32v f32_mul_add(f32v a, f32v b, f32v c)
    f32v f32_min(f32v a, f32v b)
    f32v f32_max(f32v a, f32v b)
    unsigned f32_at_most(f32v a, f32v b)
    void f32_store(float* p, f32v a)

    i32v i32_load(const uint32_t* p)
    i32v i32_splat(uint32_t x)
    i32v i32_add(i32v a, i32v b)
    i32v i32_load_high_words(const double* p)
    unsigned i32_below(i32v a, i32v b)
    void i32_store_marked(uint32_t* p, i32v a, unsigned lanes)
    i32v i32_or(i32v a, i32v b)
    i32v i32_xor(i32v a, i32v b)
    i32v i32_parity(i32v a, i32v b, i32v c)
    i32v i32_majority(i32v a, i32v b, i32v c)
    i32v i32_max(i32v a, i32v b)
    i32v i32_signs(i32v a)
    i32v i32_shift_right(i32v a, int bits)
    i32v i32_count_less(i32v counts, i32v a, i32v b)
    void i32_store(uint32_t* p, i32v a)

    i32v i16_dot(i32v sums, i32v a, i32v b)

    i32v u8_min(i32v a, i32v b)
    i32v u8_max(i32v a, i32v b)
    i32v u8_sub_or_zero(i32v a, i32v b)
    i32v u8_sum(i32v sums, i32v a)
    i32v u8_sum_short(i32v shorts, i32v a)
    i32v u8_dot_short(i32v shorts, i32v a, i32v b)
    i32v i32_add_shorts(i32v sums, i32v shorts)
    i32v u8_dot(i32v sums, i32v a, i32v b)
    i32v u8_dot_lane(i32v sums, i32v a, i32v b, int lane)

cdef enum:
    LANES = 8  # of an f64v; a `range` has to spell it out, since Cython wants a literal step

# The element types that vector loads can widen.
ctypedef fused stored:
    double
    float
    int16_t
    uint8_t


cdef inline f64v f64_widen(const stored* p) noexcept nogil:
    if stored is double:
        return f64_load(p)
    elif stored is float:
        return f64_load_f32(p)
    elif stored is int16_t:
        return f64_load_i16(p)
    else:
        return f64_load_u8(p)


cdef inline f64v f64_add_product(f64v total, f64v a, f64v b) noexcept nogil:
    """Never fused: it rounds the product and then the sum, as the oracle does."""
    return f64_add(total, f64_mul(a, b))


cdef inline f64v f64_clamp(f64v a, double low, double high) noexcept nogil:
    return f64_max(f64_min(a, f64_splat(high)), f64_splat(low))


cdef inline double f64_greatest(f64v a) noexcept nogil:
    return -f64_least(f64_sub(f64_splat(0), a))


cdef inline double f64_total(f64v a) noexcept nogil:
    """The sum of the lanes. It is not taken in order, so it is never used for a distance."""
    cdef double x[LANES]
    f64_store(x, a)
    return ((x[0] + x[4]) + (x[2] + x[6])) + ((x[1] + x[5]) + (x[3] + x[7]))


cdef inline uint64_t first_bits(Py_ssize_t count) noexcept nogil:
    """Requires a count below 64."""
    return (<uint64_t>1 << count) - 1


cdef inline unsigned first_lanes(Py_ssize_t count) noexcept nogil:
    return first_bits(min(count, LANES))


cdef inline Py_ssize_t round_up(Py_ssize_t count, Py_ssize_t unit) noexcept nogil:
    return (count + unit - 1) // unit * unit


cdef inline uint64_t bits_of(double value) noexcept nogil:
    cdef uint64_t bits
    memcpy(&bits, &value, sizeof(double))
    return bits


cdef inline double from_bits(uint64_t bits) noexcept nogil:
    cdef double value
    memcpy(&value, &bits, sizeof(double))
    return value


cdef inline void number_lanes(int64_t* numbers, int64_t first) noexcept nogil:
    cdef int32_t[LANES] steps = [0, 1, 2, 3, 4, 5, 6, 7]
    widen_integers(numbers, steps, first)


cdef inline void store_lanes(double* to, f64v values, unsigned lanes) noexcept nogil:
    """Store only the marked lanes."""
    cdef double stored_values[LANES]
    f64_store(stored_values, values)
    while lanes:
        to[lowest_bit(lanes)] = stored_values[lowest_bit(lanes)]
        lanes &= lanes - 1


cdef inline int least_lane(const double* keys, uint64_t lanes) noexcept nogil:
    """Of the marked lanes, of which there must be one, that with the least key."""
    cdef int lane, least = lowest_bit(lanes)
    cdef double key = keys[least]
    lanes &= lanes - 1
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        least = lane if keys[lane] < key else least
        key = min(keys[lane], key)
    return least

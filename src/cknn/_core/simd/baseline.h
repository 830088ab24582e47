/* Standard C, which also defines what each primitive means. */

enum { PART_LANES = 1, WORD_LANES = 4, TILE_QUERIES = 2, TILE_VECTORS = 2 };
enum { ROW_CODE_BIAS = 128, QUERY_CODE_LIMIT = 127 };
#define EACH_PART(code) for (int i = 0; i < PARTS; i++) { code; }
typedef double f64part;
typedef struct { float lane[WORD_LANES]; } f32v;
typedef union { uint32_t lane[WORD_LANES]; uint8_t byte[4 * WORD_LANES]; } i32v;

#define part_load(p) (*(p))
#define part_load_f32 part_load
#define part_load_f16(p) from_half(*(p))
#define part_load_i16 part_load
#define part_load_u8 part_load
#define part_store(p, a) (*(p) = (a))
#define part_store_f32(p, a) (*(p) = (float)(a))
#define part_splat(x) (x)
#define part_add(a, b) ((a) + (b))
#define part_sub(a, b) ((a) - (b))
#define part_mul(a, b) ((a) * (b))
#define part_mul_add(a, b, c) ((a) * (b) + (c))
#define part_div(a, b) ((a) / (b))
#define part_min(a, b) ((a) < (b) ? (a) : (b))
#define part_max(a, b) ((a) > (b) ? (a) : (b))
#define part_abs fabs
#define part_sqrt sqrt
#define part_at_most(a, b) ((a) <= (b))
#define part_copy_marked(to, from, marks) memmove(to, from, 8)
#define part_least(a) (a)
#define part_transpose(square) ((void)(square))

PRIMITIVE uint64_t part_bits(double a) { uint64_t bits; memcpy(&bits, &a, 8); return bits; }
PRIMITIVE double part_from_bits(uint64_t bits) { double a; memcpy(&a, &bits, 8); return a; }
#define part_store_low_words(p, a) (*(p) = (uint32_t)part_bits(a))
/* These two use a double's 64 bits to hold an integer. */
#define part_load_integers(p) part_from_bits((int64_t)*(p))
#define part_add_integer(a, n) part_from_bits(part_bits(a) + (n))

#define LANEWISE(type, name, parameters, value) \
    PRIMITIVE type name parameters { type r; for (int i = 0; i < WORD_LANES; i++) r.lane[i] = value; return r; }
#define BYTEWISE(name, value) \
    PRIMITIVE i32v name(i32v a, i32v b) { i32v r; for (int i = 0; i < 4 * WORD_LANES; i++) r.byte[i] = value; return r; }

LANEWISE(f32v, f32_load, (const float *p), p[i])
LANEWISE(f32v, f32_splat, (float x), x)
LANEWISE(f32v, f32_mul, (f32v a, f32v b), a.lane[i] * b.lane[i])
LANEWISE(f32v, f32_mul_add, (f32v a, f32v b, f32v c), a.lane[i] * b.lane[i] + c.lane[i]) /* may fuse */
LANEWISE(f32v, f32_min, (f32v a, f32v b), part_min(a.lane[i], b.lane[i]))
LANEWISE(f32v, f32_max, (f32v a, f32v b), part_max(a.lane[i], b.lane[i]))
LANEWISE(f32v, f32_from_i32, (i32v a), (float)(int32_t)a.lane[i])
LANEWISE(i32v, i32_load, (const uint32_t *p), p[i])
LANEWISE(i32v, i32_splat, (uint32_t x), x)
LANEWISE(i32v, i32_add, (i32v a, i32v b), a.lane[i] + b.lane[i])
LANEWISE(i32v, i32_or, (i32v a, i32v b), a.lane[i] | b.lane[i])
LANEWISE(i32v, i32_xor, (i32v a, i32v b), a.lane[i] ^ b.lane[i])
/* The sum and the carry of a full adder, in every bit. */
LANEWISE(i32v, i32_parity, (i32v a, i32v b, i32v c), a.lane[i] ^ b.lane[i] ^ c.lane[i])
LANEWISE(i32v, i32_majority, (i32v a, i32v b, i32v c),
         (a.lane[i] & b.lane[i]) | ((a.lane[i] ^ b.lane[i]) & c.lane[i]))
LANEWISE(i32v, i32_max, (i32v a, i32v b), part_max((int32_t)a.lane[i], (int32_t)b.lane[i]))
LANEWISE(i32v, i32_signs, (i32v a), 0 - (a.lane[i] >> 31))
LANEWISE(i32v, i32_load_high_words, (const double *p), (uint32_t)(part_bits(p[i]) >> 32))
LANEWISE(i32v, i32_shift_right, (i32v a, int bits), a.lane[i] >> bits)
LANEWISE(i32v, i32_count_less, (i32v counts, i32v a, i32v b),
         counts.lane[i] + ((int32_t)a.lane[i] < (int32_t)b.lane[i]))
/* Add to each lane the products of its two signed halves. Sums wrap. */
LANEWISE(i32v, i16_dot, (i32v sums, i32v a, i32v b), sums.lane[i] + (int16_t)a.lane[i] * (int16_t)b.lane[i]
         + (int16_t)(a.lane[i] >> 16) * (int16_t)(b.lane[i] >> 16))
BYTEWISE(u8_min, part_min(a.byte[i], b.byte[i]))
BYTEWISE(u8_max, part_max(a.byte[i], b.byte[i]))
BYTEWISE(u8_sub_or_zero, part_max(a.byte[i], b.byte[i]) - b.byte[i])

PRIMITIVE void f32_store(float *p, f32v a) { memcpy(p, &a, sizeof a); }
PRIMITIVE void i32_store(uint32_t *p, i32v a) { memcpy(p, &a, sizeof a); }

PRIMITIVE unsigned f32_at_most(f32v a, f32v b) {
    unsigned bits = 0;
    for (int i = 0; i < WORD_LANES; i++) bits |= (unsigned)(a.lane[i] <= b.lane[i]) << i;
    return bits;
}

PRIMITIVE unsigned i32_below(i32v a, i32v b) {
    unsigned bits = 0;
    for (int i = 0; i < WORD_LANES; i++) bits |= (unsigned)((int32_t)a.lane[i] < (int32_t)b.lane[i]) << i;
    return bits;
}

/* Store the marked lanes at the front of WORD_LANES places. The rest get junk. */
PRIMITIVE void i32_store_marked(uint32_t *p, i32v a, unsigned lanes) {
    for (int i = 0; i < WORD_LANES; p += lanes >> i++ & 1) *p = a.lane[i];
}

/* Add to each lane the products of its four bytes: a's are row codes, b's are signed. Sums wrap. */
PRIMITIVE i32v u8_dot(i32v sums, i32v a, i32v b) {
    int16_t products[4 * WORD_LANES];
    for (int i = 0; i < 4 * WORD_LANES; i++) products[i] = (int16_t)(a.byte[i] * (int8_t)b.byte[i]);
    for (int i = 0; i < WORD_LANES; i++)
        sums.lane[i] += products[4 * i] + products[4 * i + 1] + products[4 * i + 2] + products[4 * i + 3];
    return sums;
}

#define u8_sum(sums, a) u8_dot(sums, a, i32_splat(0x01010101))

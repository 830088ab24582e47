/* 64-bit Arm, with the dot-product instructions if CKNN_NEONDOT is defined. */
#include <arm_neon.h>

enum { PART_LANES = 2, WORD_LANES = 4, TILE_QUERIES = 4, TILE_VECTORS = 4 };
enum { ROW_CODE_BIAS = 0, QUERY_CODE_LIMIT = 127 }; /* Arm multiplies signed bytes by signed ones */
#define EACH_PART(code) PART(0, code) PART(1, code) PART(2, code) PART(3, code)
typedef float64x2_t f64part;
typedef float32x4_t f32v;
typedef uint32x4_t i32v;

#define part_load vld1q_f64
#define part_load_f32(p) vcvt_f64_f32(vld1_f32(p))
#define part_load_f16(p) \
    vcvt_f64_f32(vget_low_f32(vcvt_f32_f16(vreinterpret_f16_u16(vld1_lane_u16((p) + 1, vld1_dup_u16(p), 1)))))
#define part_store_f32(p, a) vst1_f32(p, vcvt_f32_f64(a))
#define part_load_i16(p) part_of((p)[0], (p)[1])
#define part_load_u8 part_load_i16
#define part_load_integers(p) vreinterpretq_f64_s64(vmovl_s32(vld1_s32(p)))
#define part_add_integer(a, n) vreinterpretq_f64_s64(vaddq_s64(vreinterpretq_s64_f64(a), vdupq_n_s64(n)))
#define part_store vst1q_f64
#define part_store_low_words(p, a) vst1_u32(p, vmovn_u64(vreinterpretq_u64_f64(a)))
#define part_splat vdupq_n_f64
#define part_add vaddq_f64
#define part_sub vsubq_f64
#define part_mul vmulq_f64
#define part_mul_add(a, b, c) vfmaq_f64(c, a, b)
#define part_div vdivq_f64
#define part_abs vabsq_f64
#define part_sqrt vsqrtq_f64
#define part_least vminvq_f64

/* Arm's own minima pass on every NaN, or every signalling one, which users' data can hold. */
PRIMITIVE f64part part_min(f64part a, f64part b) { return vbslq_f64(vcltq_f64(a, b), a, b); }
PRIMITIVE f64part part_max(f64part a, f64part b) { return vbslq_f64(vcgtq_f64(a, b), a, b); }

PRIMITIVE f64part part_of(int64_t low, int64_t high) {
    return vcvtq_f64_s64(vsetq_lane_s64(high, vdupq_n_s64(low), 1));
}

PRIMITIVE unsigned part_at_most(f64part a, f64part b) {
    static const uint64_t bits[2] = {1, 2};
    return (unsigned)vaddvq_u64(vandq_u64(vcleq_f64(a, b), vld1q_u64(bits)));
}

PRIMITIVE void part_copy_marked(void *to, const void *from, unsigned marks) {
    uint64_t pair[2];
    memcpy(pair, from, sizeof pair);
    pair[0] = marks & 1 ? pair[0] : pair[1];
    memcpy(to, pair, sizeof pair);
}

PRIMITIVE void part_transpose(f64part *v) {
    f64part firsts = vzip1q_f64(v[0], v[1]);
    v[1] = vzip2q_f64(v[0], v[1]);
    v[0] = firsts;
}

#define f32_load vld1q_f32
#define f32_store vst1q_f32
#define f32_splat vdupq_n_f32
#define f32_mul vmulq_f32
#define f32_mul_add(a, b, c) vfmaq_f32(c, a, b)
#define f32_min vminq_f32 /* meets no NaN */
#define f32_max vmaxq_f32
#define f32_from_i32(a) vcvtq_f32_s32(vreinterpretq_s32_u32(a))

PRIMITIVE unsigned f32_at_most(f32v a, f32v b) {
    static const uint32_t bits[4] = {1, 2, 4, 8};
    return vaddvq_u32(vandq_u32(vcleq_f32(a, b), vld1q_u32(bits)));
}

#define i32_load vld1q_u32
#define i32_store vst1q_u32
#define i32_splat vdupq_n_u32
#define i32_add vaddq_u32
#define i32_or vorrq_u32
#define i32_xor veorq_u32
#define i32_parity(a, b, c) i32_xor(i32_xor(a, b), c)
#define i32_majority(a, b, c) vbslq_u32(i32_xor(a, b), c, a)
#define i32_max(a, b) vreinterpretq_u32_s32(vmaxq_s32(vreinterpretq_s32_u32(a), vreinterpretq_s32_u32(b)))
#define i32_signs(a) vcltzq_s32(vreinterpretq_s32_u32(a))
#define i32_load_high_words(p) \
    vuzp2q_u32(vreinterpretq_u32_f64(vld1q_f64(p)), vreinterpretq_u32_f64(vld1q_f64((p) + 2)))
#define i32_shift_right(a, bits) vshlq_u32(a, vdupq_n_s32(-(bits)))
#define i32_count_less(counts, a, b) \
    vsubq_u32(counts, vcltq_s32(vreinterpretq_s32_u32(a), vreinterpretq_s32_u32(b)))

PRIMITIVE unsigned i32_below(i32v a, i32v b) {
    static const uint32_t bits[4] = {1, 2, 4, 8};
    return vaddvq_u32(vandq_u32(vcltq_s32(vreinterpretq_s32_u32(a), vreinterpretq_s32_u32(b)), vld1q_u32(bits)));
}

PRIMITIVE void i32_store_marked(uint32_t *p, i32v a, unsigned lanes) {
    uint32_t values[4];
    vst1q_u32(values, a);
    for (int i = 0; i < 4; p += lanes >> i++ & 1) *p = values[i];
}

PRIMITIVE i32v i16_dot(i32v sums, i32v a, i32v b) {
    int16x8_t x = vreinterpretq_s16_u32(a), y = vreinterpretq_s16_u32(b);
    int32x4_t products = vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
    return vaddq_u32(sums, vreinterpretq_u32_s32(products));
}

#define BYTES vreinterpretq_u8_u32
#define u8_min(a, b) vreinterpretq_u32_u8(vminq_u8(BYTES(a), BYTES(b)))
#define u8_max(a, b) vreinterpretq_u32_u8(vmaxq_u8(BYTES(a), BYTES(b)))
#define u8_sub_or_zero(a, b) vreinterpretq_u32_u8(vqsubq_u8(BYTES(a), BYTES(b)))

/* With intrinsics, GCC copies each accumulator and spills the tile. */
#ifdef _MSC_VER
#define ADD_DOTS(sign, sums, a, b) sums = vdotq_##sign##32(sums, a, b)
#define ADD_LANE_DOTS(sums, a, b, lane) sums = vdotq_laneq_s32(sums, a, b, lane)
#define ADD_PAIRS(sign, sums, a) sums = vpadalq_##sign##16(sums, a)
#else
#define ADD_DOTS(sign, sums, a, b) __asm__(#sign "dot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(a), "w"(b))
#define ADD_LANE_DOTS(sums, a, b, lane) __asm__("sdot %0.4s, %1.16b, %2.4b[" #lane "]" : "+w"(sums) : "w"(a), "w"(b))
#define ADD_PAIRS(sign, sums, a) __asm__(#sign "adalp %0.4s, %1.8h" : "+w"(sums) : "w"(a))
#endif

PRIMITIVE i32v u8_sum(i32v sums, i32v a) {
#ifdef CKNN_NEONDOT
    ADD_DOTS(u, sums, a, vdupq_n_u8(1));
#else
    ADD_PAIRS(u, sums, vpaddlq_u8(BYTES(a)));
#endif
    return sums;
}

PRIMITIVE i32v u8_dot(i32v sums, i32v a, i32v b) {
    int8x16_t x = vreinterpretq_s8_u32(a), y = vreinterpretq_s8_u32(b);
#ifdef CKNN_NEONDOT
    ADD_DOTS(s, sums, x, y);
#elif defined(_MSC_VER) /* 2 * 127 * 127 fits in 16 bits */
    ADD_PAIRS(s, sums, vpaddq_s16(vmull_s8(vget_low_s8(x), vget_low_s8(y)), vmull_high_s8(x, y)));
#else /* The same in one piece, or GCC interleaves the whole tile's products and runs out of registers. */
    int16x8_t low, high;
    __asm__("smull %1.8h, %3.8b, %4.8b\n\tsmull2 %2.8h, %3.16b, %4.16b\n\t"
            "addp %1.8h, %1.8h, %2.8h\n\tsadalp %0.4s, %1.8h"
            : "+w"(sums), "=&w"(low), "=&w"(high) : "w"(x), "w"(y));
#endif
    return sums;
}

/* One load then serves four queries. A load that splats would also take a vector slot on Apple's cores. */
#ifdef CKNN_NEONDOT
enum { HAS_DOT_BY_LANE = 1 };
PRIMITIVE i32v u8_dot_lane(i32v sums, i32v a, i32v b, int lane) {
    int8x16_t x = vreinterpretq_s8_u32(a), y = vreinterpretq_s8_u32(b);
    if (lane == 0) ADD_LANE_DOTS(sums, x, y, 0); /* the instruction needs a literal */
    if (lane == 1) ADD_LANE_DOTS(sums, x, y, 1);
    if (lane == 2) ADD_LANE_DOTS(sums, x, y, 2);
    if (lane == 3) ADD_LANE_DOTS(sums, x, y, 3);
    return sums;
}
#endif

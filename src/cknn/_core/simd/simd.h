/* Vector primitives: all that the core knows about a CPU.
 *
 *   f64v         eight doubles on every CPU, in as many registers as that takes
 *   f32v, i32v   one register of WORD_LANES floats or integers; an i32v is also 4 x as many bytes
 *
 * One header for each instruction set defines the operations on a single register. */
#include <math.h>
#include <stdint.h>
#include <string.h>

#ifdef _MSC_VER
#include <intrin.h>
#define PRIMITIVE static __forceinline
#ifdef _M_ARM64
#define prefetch __prefetch
#define prefetch_far __prefetch
#else
#define prefetch(address) _mm_prefetch((const char *)(address), _MM_HINT_T0)
#define prefetch_far(address) _mm_prefetch((const char *)(address), _MM_HINT_T1)
#endif
PRIMITIVE int lowest_bit(uint64_t bits) { unsigned long at; _BitScanForward64(&at, bits); return at; }
PRIMITIVE int highest_bit(uint64_t bits) { unsigned long at; _BitScanReverse64(&at, bits); return at; }
#if defined(_M_ARM64)
#define count_bits(bits) ((int)_CountOneBits64(bits))
#elif defined(__AVX2__)
#define count_bits(bits) ((int)__popcnt64(bits))
#else /* the oldest x86 CPUs lack the instruction */
PRIMITIVE int count_bits(uint64_t bits) {
    bits -= bits >> 1 & 0x5555555555555555;
    bits = (bits & 0x3333333333333333) + (bits >> 2 & 0x3333333333333333);
    return (int)(((bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56);
}
#endif
#else
#define PRIMITIVE static inline __attribute__((always_inline))
#define prefetch __builtin_prefetch
#define prefetch_far(address) __builtin_prefetch(address, 0, 2) /* not into the nearest cache */
#define lowest_bit __builtin_ctzll
#define highest_bit(bits) (63 - __builtin_clzll(bits))
#define count_bits __builtin_popcountll
#endif

/* A loop that no compiler can leave rolled: step(0, ...), step(1, ...) and so on. `length` is a
 * constant up to 12, and `count` is one that is no greater, and may be known only after inlining. */
#define UNROLLED(i, count, length, step, ...) if (i < (length) && i < (count)) step(i, __VA_ARGS__);
#define FOUR_UNROLLED(i, count, length, step, ...) \
    UNROLLED(i, count, length, step, __VA_ARGS__) UNROLLED(i + 1, count, length, step, __VA_ARGS__) \
    UNROLLED(i + 2, count, length, step, __VA_ARGS__) UNROLLED(i + 3, count, length, step, __VA_ARGS__)
#define unroll_first(count, length, step, ...) do { \
    (void)sizeof(char[(length) <= 12 ? 1 : -1]); /* a longer loop does not compile */ \
    FOUR_UNROLLED(0, count, length, step, __VA_ARGS__) \
    FOUR_UNROLLED(4, count, length, step, __VA_ARGS__) \
    FOUR_UNROLLED(8, count, length, step, __VA_ARGS__) \
} while (0)
#define unroll(length, step, ...) unroll_first(length, length, step, __VA_ARGS__)

/* A float16 is a sign bit, five bits of exponent and ten of fraction. */
PRIMITIVE double from_half(uint16_t bits) {
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    int64_t digits = fraction + (exponent ? 1024 : 0);
    double size = exponent == 31 ? (fraction ? NAN : INFINITY) : (digits << (exponent ? exponent : 1)) / 33554432.0;
    return bits >> 15 ? -size : size;
}

#if defined(CKNN_AVX512) || defined(CKNN_AVX512VNNI)
#include "avx512.h"
#elif defined(CKNN_AVX2) || defined(CKNN_AVXVNNI)
#include "avx2.h"
#elif defined(CKNN_NEON) || defined(CKNN_NEONDOT)
#include "neon.h"
#else
#include "baseline.h"
#endif

/* A CPU that lacks a dot product of bytes may first add up this many words in 16-bit lanes. */
#ifndef u8_dot_short
enum { SHORT_SUM_WORDS = 0 };
#define u8_dot_short u8_dot
#define u8_sum_short u8_sum
#define i32_add_shorts i32_add
#endif

/* u8_dot with one lane of b in all its lanes. It is used only where that takes one instruction. */
#ifndef CKNN_NEONDOT
enum { HAS_DOT_BY_LANE = 0 };
PRIMITIVE i32v u8_dot_lane(i32v sums, i32v a, i32v b, int lane) {
    uint32_t words[WORD_LANES];
    i32_store(words, b);
    return u8_dot(sums, a, i32_splat(words[lane]));
}
#endif

#define PARTS (8 / PART_LANES)
/* EACH_PART(code) runs the code for each register i of an f64v. A header that has vectors writes that
 * out with PART, since compilers are slow to unroll the loops that hold other loops. */
#define PART(number, code) { enum { i = number }; code; }
typedef struct { f64part part[PARTS]; } f64v;

#define F64(name, parameters, value) \
    PRIMITIVE f64v f64_##name parameters { f64v r; EACH_PART(r.part[i] = value) return r; }
#define F64_BINARY(name) F64(name, (f64v a, f64v b), part_##name(a.part[i], b.part[i]))
#define F64_LOAD(name, type) F64(name, (const type *p), part_##name(p + i * PART_LANES))

F64_LOAD(load, double)
F64_LOAD(load_f32, float)
F64_LOAD(load_f16, uint16_t)
F64_LOAD(load_i16, int16_t)
F64_LOAD(load_u8, uint8_t)
F64(splat, (double x), part_splat(x))
F64(abs, (f64v a), part_abs(a.part[i]))
F64(sqrt, (f64v a), part_sqrt(a.part[i]))
F64(mul_add, (f64v a, f64v b, f64v c), part_mul_add(a.part[i], b.part[i], c.part[i])) /* may fuse */
F64_BINARY(add)
F64_BINARY(sub)
F64_BINARY(mul)
F64_BINARY(div)
F64_BINARY(min) /* min and max give b where a is NaN */
F64_BINARY(max)

PRIMITIVE void f64_store(double *p, f64v a) { EACH_PART(part_store(p + i * PART_LANES, a.part[i])) }

PRIMITIVE void f64_store_f32(float *p, f64v a) { EACH_PART(part_store_f32(p + i * PART_LANES, a.part[i])) }

/* The low 32 bits of each lane's bit pattern. */
PRIMITIVE void f64_store_low_words(uint32_t *p, f64v a) {
    EACH_PART(part_store_low_words(p + i * PART_LANES, a.part[i]))
}

/* Store eight 32-bit integers, plus a number, as 64-bit ones. Left to itself, a compiler may do it
 * in narrower stores, and a full vector that reads them back then has to wait. */
PRIMITIVE void widen_integers(int64_t *to, const int32_t *from, int64_t plus) {
    EACH_PART({
        f64part wide = part_add_integer(part_load_integers(from + i * PART_LANES), plus);
        memcpy(to + i * PART_LANES, &wide, sizeof wide);
    })
}

/* Bit i is set where lane i of a is at most that of b. */
PRIMITIVE unsigned f64_at_most(f64v a, f64v b) {
    unsigned bits = 0;
    EACH_PART(bits |= (unsigned)part_at_most(a.part[i], b.part[i]) << i * PART_LANES)
    return bits;
}

/* Of eight 8-byte items, copy the marked ones to the front of eight places. The rest get junk. */
PRIMITIVE void copy_marked(void *to, const void *from, unsigned lanes) {
    char *end = (char *)to;
    EACH_PART({
        unsigned marks = lanes >> i * PART_LANES & ((1u << PART_LANES) - 1);
        part_copy_marked(end, (const char *)from + 8 * i * PART_LANES, marks);
        end += 8 * (PART_LANES == 1 ? marks : count_bits(marks));
    })
}

PRIMITIVE double f64_least(f64v a) {
    f64part least = a.part[0];
    for (int i = 1; i < PARTS; i++) least = part_min(least, a.part[i]);
    return part_least(least);
}

/* Store the transpose of eight vectors, one register-sized square at a time. */
PRIMITIVE void f64_store_transposed(double *p, const f64v *rows) {
    for (int top = 0; top < 8; top += PART_LANES) {
        EACH_PART({
            f64part square[PART_LANES];
            for (int j = 0; j < PART_LANES; j++) square[j] = rows[top + j].part[i];
            part_transpose(square);
            for (int j = 0; j < PART_LANES; j++) part_store(p + (i * PART_LANES + j) * 8 + top, square[j]);
        })
    }
}

/* The same in place. Compilers keep so small an array in registers, as far as there are enough. */
PRIMITIVE void f64_transpose(f64v *rows) {
    double columns[64];
    f64_store_transposed(columns, rows);
#define LOAD_COLUMN(j, from) rows[j] = f64_load(from + 8 * (j))
    unroll(8, LOAD_COLUMN, columns);
}

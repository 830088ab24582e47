#include <immintrin.h>

enum { PART_LANES = 4, WORD_LANES = 8, TILE_QUERIES = 4 };
#ifdef CKNN_AVXVNNI
enum { TILE_VECTORS = 3 }; /* its one instruction needs no spare register, but has a long latency */
#else
enum { TILE_VECTORS = 2 };
#endif
#define EACH_PART(code) PART(0, code) PART(1, code)
typedef __m256d f64part;
typedef __m256 f32v;
typedef __m256i i32v;

#define X86(name) _mm256_##name
#include "x86.h"

#define part_load_f32(p) _mm256_cvtps_pd(_mm_loadu_ps(p))
#define part_load_f16(p) _mm256_cvtps_pd(_mm_cvtph_ps(_mm_loadl_epi64((const __m128i *)(p))))
#define part_store_f32(p, a) _mm_storeu_ps(p, _mm256_cvtpd_ps(a))
#define part_load_i16(p) _mm256_cvtepi32_pd(_mm_cvtepi16_epi32(_mm_loadl_epi64((const __m128i *)(p))))
#define part_load_integers(p) _mm256_castsi256_pd(_mm256_cvtepi32_epi64(_mm_loadu_si128((const __m128i *)(p))))
#define part_add_integer(a, n) _mm256_castsi256_pd(_mm256_add_epi64(_mm256_castpd_si256(a), _mm256_set1_epi64x(n)))
#define part_at_most(a, b) _mm256_movemask_pd(_mm256_cmp_pd(a, b, _CMP_LE_OQ))
#define f32_at_most(a, b) _mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_LE_OQ))
#define i32_or _mm256_or_si256
#define i32_below(a, b) _mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpgt_epi32(b, a)))
#define i32_xor _mm256_xor_si256
#define i32_parity(a, b, c) i32_xor(i32_xor(a, b), c)
#define i32_majority(a, b, c) i32_or(_mm256_and_si256(a, b), _mm256_and_si256(i32_xor(a, b), c))
#define i32_load(p) _mm256_loadu_si256((const __m256i *)(p))
#define i32_store(p, a) _mm256_storeu_si256((__m256i *)(p), a)
#define i32_count_less(counts, a, b) _mm256_sub_epi32(counts, _mm256_cmpgt_epi32(b, a))

PRIMITIVE f64part part_load_u8(const uint8_t *p) {
    int32_t bytes;
    memcpy(&bytes, p, 4);
    return _mm256_cvtepi32_pd(_mm_cvtepu8_epi32(_mm_cvtsi32_si128(bytes)));
}

PRIMITIVE void part_store_low_words(uint32_t *p, f64part a) {
    __m256 words = _mm256_castpd_ps(a);
    __m128 low = _mm_shuffle_ps(_mm256_castps256_ps128(words), _mm256_extractf128_ps(words, 1), 0x88);
    _mm_storeu_ps((float *)p, low);
}

PRIMITIVE void part_copy_marked(void *to, const void *from, unsigned marks) {
    static const int sources[16] = { /* a hexadecimal digit for each 32-bit word */
        0x0, 0x10, 0x32, 0x3210, 0x54, 0x5410, 0x5432, 0x543210,
        0x76, 0x7610, 0x7632, 0x763210, 0x7654, 0x765410, 0x765432, 0x76543210,
    };
    i32v digits = _mm256_srlv_epi32(i32_splat(sources[marks]), _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28));
    i32_store(to, _mm256_permutevar8x32_epi32(i32_load(from), digits));
}

PRIMITIVE void i32_store_marked(uint32_t *p, i32v a, unsigned lanes) {
    static const int sources[16] = { /* of four lanes, a hexadecimal digit for each marked one */
        0x0, 0x0, 0x1, 0x10, 0x2, 0x20, 0x21, 0x210, 0x3, 0x30, 0x31, 0x310, 0x32, 0x320, 0x321, 0x3210,
    };
    int both = sources[lanes & 15] | (unsigned)(sources[lanes >> 4] + 0x4444) << 4 * count_bits(lanes & 15);
    i32v digits = _mm256_srlv_epi32(i32_splat(both), _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28));
    i32_store(p, _mm256_permutevar8x32_epi32(a, digits));
}

PRIMITIVE i32v i32_load_high_words(const double *p) {
    __m256 mixed = _mm256_shuffle_ps(f32_load((const float *)p), f32_load((const float *)(p + 4)), 0xdd);
    return _mm256_permute4x64_epi64(_mm256_castps_si256(mixed), 0xd8);
}

PRIMITIVE double part_least(f64part a) {
    __m128d pair = _mm_min_pd(_mm256_castpd256_pd128(a), _mm256_extractf128_pd(a, 1));
    return _mm_cvtsd_f64(_mm_min_sd(pair, _mm_unpackhi_pd(pair, pair)));
}

PRIMITIVE void part_transpose(f64part *v) {
    f64part even01 = _mm256_unpacklo_pd(v[0], v[1]), odd01 = _mm256_unpackhi_pd(v[0], v[1]);
    f64part even23 = _mm256_unpacklo_pd(v[2], v[3]), odd23 = _mm256_unpackhi_pd(v[2], v[3]);
    v[0] = _mm256_permute2f128_pd(even01, even23, 0x20);
    v[1] = _mm256_permute2f128_pd(odd01, odd23, 0x20);
    v[2] = _mm256_permute2f128_pd(even01, even23, 0x31);
    v[3] = _mm256_permute2f128_pd(odd01, odd23, 0x31);
}

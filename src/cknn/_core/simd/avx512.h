#include <immintrin.h>

enum { PART_LANES = 8, WORD_LANES = 16, TILE_QUERIES = 8, TILE_VECTORS = 3 };
#define EACH_PART(code) PART(0, code)
typedef __m512d f64part;
typedef __m512 f32v;
typedef __m512i i32v;

#define X86(name) _mm512_##name
#include "x86.h"

#define part_load_f32(p) _mm512_cvtps_pd(_mm256_loadu_ps(p))
#define part_load_f16(p) _mm512_cvtps_pd(_mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)(p))))
#define part_store_f32(p, a) _mm256_storeu_ps(p, _mm512_cvtpd_ps(a))
#define part_load_i16(p) _mm512_cvtepi64_pd(_mm512_cvtepi16_epi64(_mm_loadu_si128((const __m128i *)(p))))
#define part_load_u8(p) _mm512_cvtepi64_pd(_mm512_cvtepu8_epi64(_mm_loadl_epi64((const __m128i *)(p))))
#define part_load_integers(p) _mm512_castsi512_pd(_mm512_cvtepi32_epi64(_mm256_loadu_si256((const __m256i *)(p))))
#define part_add_integer(a, n) _mm512_castsi512_pd(_mm512_add_epi64(_mm512_castpd_si512(a), _mm512_set1_epi64(n)))
#define part_store_low_words(p, a) \
    _mm256_storeu_si256((__m256i *)(p), _mm512_cvtepi64_epi32(_mm512_castpd_si512(a)))
#define part_at_most(a, b) _mm512_cmp_pd_mask(a, b, _CMP_LE_OQ)
#define part_copy_marked(to, from, marks) \
    _mm512_storeu_si512(to, _mm512_maskz_compress_epi64((__mmask8)(marks), _mm512_loadu_si512(from)))
#define part_least _mm512_reduce_min_pd
#define f32_at_most(a, b) _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ)
#define i32_or _mm512_or_si512
#define i32_below _mm512_cmplt_epi32_mask
#define i32_store_marked(p, a, lanes) i32_store(p, _mm512_maskz_compress_epi32((__mmask16)(lanes), a))
#define i32_xor _mm512_xor_si512
#define i32_parity(a, b, c) _mm512_ternarylogic_epi32(a, b, c, 0x96)
#define i32_majority(a, b, c) _mm512_ternarylogic_epi32(a, b, c, 0xe8)
#define i32_load _mm512_loadu_si512
#define i32_store _mm512_storeu_si512

PRIMITIVE i32v i32_count_less(i32v counts, i32v a, i32v b) {
    return _mm512_mask_sub_epi32(counts, _mm512_cmplt_epi32_mask(a, b), counts, i32_splat(-1));
}

PRIMITIVE i32v i32_load_high_words(const double *p) {
    i32v odd = _mm512_set_epi32(31, 29, 27, 25, 23, 21, 19, 17, 15, 13, 11, 9, 7, 5, 3, 1);
    return _mm512_permutex2var_epi32(i32_load(p), odd, i32_load(p + 8));
}

PRIMITIVE void part_transpose(f64part *v) {
    f64part pairs[8], fours[8];
    for (int i = 0; i < 4; i++) {
        pairs[i] = _mm512_unpacklo_pd(v[2 * i], v[2 * i + 1]);
        pairs[i + 4] = _mm512_unpackhi_pd(v[2 * i], v[2 * i + 1]);
    }
    for (int i = 0; i < 4; i++) {
        fours[i] = _mm512_shuffle_f64x2(pairs[2 * i], pairs[2 * i + 1], 0x88);
        fours[i + 4] = _mm512_shuffle_f64x2(pairs[2 * i], pairs[2 * i + 1], 0xdd);
    }
    for (int i = 0; i < 4; i++) {
        v[i] = _mm512_shuffle_f64x2(fours[2 * i], fours[2 * i + 1], 0x88);
        v[i + 4] = _mm512_shuffle_f64x2(fours[2 * i], fours[2 * i + 1], 0xdd);
    }
}

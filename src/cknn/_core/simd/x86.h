/* What AVX2 and AVX-512 spell alike, but for the prefix that X86 adds. */
#define part_load X86(loadu_pd)
#define part_store X86(storeu_pd)
#define part_splat X86(set1_pd)
#define part_add X86(add_pd)
#define part_sub X86(sub_pd)
#define part_mul X86(mul_pd)
#define part_mul_add X86(fmadd_pd)
#define part_div X86(div_pd)
#define part_min X86(min_pd)
#define part_max X86(max_pd)
#define part_sqrt X86(sqrt_pd)
#define part_abs(a) X86(andnot_pd)(part_splat(-0.0), a)

#define f32_load X86(loadu_ps)
#define f32_store X86(storeu_ps)
#define f32_splat X86(set1_ps)
#define f32_mul X86(mul_ps)
#define f32_mul_add X86(fmadd_ps)
#define f32_min X86(min_ps)
#define f32_max X86(max_ps)
#define f32_from_i32 X86(cvtepi32_ps)

#define i32_splat X86(set1_epi32)
#define i32_add X86(add_epi32)
#define i32_max X86(max_epi32)
#define i32_signs(a) X86(srai_epi32)(a, 31)
#define i32_shift_right X86(srli_epi32)
#define u8_min X86(min_epu8)
#define u8_max X86(max_epu8)
#define u8_sub_or_zero X86(subs_epu8)
#define u8_sum(sums, a) u8_dot(sums, a, X86(set1_epi8)(1))

PRIMITIVE i32v i16_dot(i32v sums, i32v a, i32v b) {
#ifdef _MSC_VER
    sums = i32_add(sums, X86(madd_epi16)(a, b));
#elif defined(CKNN_AVX512VNNI) /* in assembly, for the same reason as u8_dot below */
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
#else
    __asm__("vpmaddwd %2, %1, %1\n\tvpaddd %1, %0, %0" : "+v"(sums), "+v"(b) : "v"(a));
#endif
    return sums;
}

enum { ROW_CODE_BIAS = 128 }; /* x86 multiplies unsigned bytes by signed ones */

/* The sums are updated in assembly: given intrinsics, GCC copies each one and spills the tile. */
#if defined(CKNN_AVX512VNNI)
enum { QUERY_CODE_LIMIT = 127 };
PRIMITIVE i32v u8_dot(i32v sums, i32v a, i32v b) {
#ifdef _MSC_VER
    return _mm512_dpbusd_epi32(sums, a, b);
#else
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
#endif
}
#elif defined(CKNN_AVXVNNI)
enum { QUERY_CODE_LIMIT = 127 };
PRIMITIVE i32v u8_dot(i32v sums, i32v a, i32v b) {
#ifdef _MSC_VER
    return _mm256_dpbusd_avx_epi32(sums, a, b);
#else
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(a), "x"(b));
    return sums;
#endif
}
#else
enum { SHORT_SUM_WORDS = 16 };
#define u8_dot_short(shorts, a, b) add_to_shorts(shorts, X86(maddubs_epi16)(a, b))
#define u8_sum_short(shorts, a) u8_dot_short(shorts, a, X86(set1_epi8)(1))
#define i32_add_shorts(sums, shorts) i32_add(sums, X86(madd_epi16)(shorts, X86(set1_epi16)(1)))
PRIMITIVE i32v add_to_shorts(i32v shorts, i32v more) {
#ifdef _MSC_VER
    return X86(add_epi16)(shorts, more);
#else
    __asm__("vpaddw %1, %0, %0" : "+v"(shorts) : "v"(more));
    return shorts;
#endif
}

enum { QUERY_CODE_LIMIT = 64 }; /* pairs of products saturate at 32767, and 2 * 255 * 64 is less */
PRIMITIVE i32v u8_dot(i32v sums, i32v a, i32v b) {
    i32v products = X86(madd_epi16)(X86(maddubs_epi16)(a, b), X86(set1_epi16)(1));
#ifdef _MSC_VER
    return i32_add(sums, products);
#else
    __asm__("vpaddd %1, %0, %0" : "+v"(sums) : "v"(products));
    return sums;
#endif
}
#endif

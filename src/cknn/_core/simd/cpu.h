/* Which instruction sets the CPU has and the operating system allows. */
#include <float.h>
#if FLT_EVAL_METHOD == 2
#error "cknn needs doubles to round as doubles, which x87 does not do. Use a 64-bit Python."
#endif

#if defined(__x86_64__) || defined(_M_X64)
enum { EAX, EBX, ECX, EDX };
#ifdef _MSC_VER
#include <intrin.h>
#define cpuid __cpuidex
#define saved_registers() _xgetbv(0)
#else
#include <cpuid.h>
#define cpuid(words, leaf, subleaf) __cpuid_count(leaf, subleaf, words[EAX], words[EBX], words[ECX], words[EDX])
static inline unsigned saved_registers(void) {
    unsigned low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}
#endif

static inline int has_bits(int leaf, int subleaf, int word, unsigned bits) {
    int words[4];
    cpuid(words, 0, 0);
    if (words[EAX] < leaf) return 0;
    cpuid(words, leaf, subleaf);
    return (words[word] & bits) == bits;
}

/* Whether the operating system keeps these registers. Only a CPU with OSXSAVE may be asked. */
#define SAVES(registers) ((saved_registers() & registers) == registers)
#ifdef __APPLE__ /* macOS starts to keep those of AVX-512 when a thread first uses them */
#define SAVES_AVX512 1
#else
#define SAVES_AVX512 SAVES(0xe0)
#endif
/* F16C, AVX, OSXSAVE and FMA; 256-bit registers; BMI2, AVX2 and BMI. */
#define HAS_AVX2 (has_bits(1, 0, ECX, 0x38001000) && SAVES(0x6) && has_bits(7, 0, EBX, 0x128))
#define HAS_AVXVNNI (HAS_AVX2 && has_bits(7, 1, EAX, 0x10))
/* Mask and 512-bit registers; VL, BW, CD, DQ and F. */
#define HAS_AVX512 (HAS_AVX2 && SAVES_AVX512 && has_bits(7, 0, EBX, 0xd0030000))
#define HAS_AVX512VNNI (HAS_AVX512 && has_bits(7, 0, ECX, 0x800))
#else
#define HAS_AVX2 0
#define HAS_AVXVNNI 0
#define HAS_AVX512 0
#define HAS_AVX512VNNI 0
#endif

#if defined(__aarch64__) || defined(_M_ARM64)
#define HAS_NEON 1
#else
#define HAS_NEON 0
#endif

#if HAS_NEON && defined(__linux__)
#include <sys/auxv.h>
#define HAS_NEONDOT ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0)
#elif HAS_NEON && defined(_WIN32)
#include <windows.h>
#define HAS_NEONDOT IsProcessorFeaturePresent(PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE)
#elif HAS_NEON && defined(__APPLE__)
#define HAS_NEONDOT 1 /* on every Mac, since the M1 */
#else
#define HAS_NEONDOT 0
#endif

#define HAS_BASELINE 1

/* What compilers offer beyond C99. Each of these has a plain fallback. */

#ifdef __GNUC__
#define ALWAYS_INLINE inline __attribute__((always_inline, unused))
#else
#define ALWAYS_INLINE inline
#endif

/* One copy serves all layers. */
#if defined(__clang__)
#define NEVER_INLINE __attribute__((noinline))
#elif defined(__GNUC__)
#define NEVER_INLINE __attribute__((noinline, noclone))
#else
#define NEVER_INLINE
#endif

#if defined(__clang__) || (defined(__GNUC__) && __GNUC__ >= 8)
#define UNROLLED _Pragma("GCC unroll 8")
#else
#define UNROLLED
#endif

#if defined(__clang__) || (defined(__GNUC__) && __GNUC__ >= 8)
#define ROLLED _Pragma("GCC unroll 1")
#else
#define ROLLED
#endif

/* Has a sum computed where it stands. GCC would load all of a loop's operands first, and run out of Arm's registers. */
#if defined(__GNUC__) && defined(__arm__)
#define SETTLE(sum) __asm__ volatile("" : "+r"(sum))
#else
#define SETTLE(sum) (void)0
#endif

/* Without optimization, GCC cannot find the registers for these kernels. */
#if defined(__ARM_FEATURE_DSP) && defined(__ARM_FEATURE_SIMD32) && !defined(__ARM_BIG_ENDIAN) && \
    defined(__GNUC__) && defined(__OPTIMIZE__)
#include <arm_acle.h>
#define HAS_DSP 1
#else
#define HAS_DSP 0
#endif

/* For the weights that are read a word at a time. */
#if HAS_DSP
#define WORD_ALIGNED __attribute__((aligned(4)))
#else
#define WORD_ALIGNED
#endif

/* Four bytes at an aligned address, whatever they were stored as. */
#ifdef __GNUC__
typedef int32_t __attribute__((may_alias)) word;
#else
typedef int32_t word;
#endif

static ALWAYS_INLINE int32_t load_word(const int8_t *bytes)
{
    int32_t value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

/* Bytes 1 and 3 as two int16. GCC does not fold a rotation into the intrinsic for bytes 0 and 2. */
#if HAS_DSP
static ALWAYS_INLINE int32_t odd_bytes(int32_t bytes)
{
    int32_t pair;
    __asm__("sxtb16 %0, %1, ror #8" : "=r"(pair) : "r"(bytes));
    return pair;
}
#endif

#if HAS_DSP
static ALWAYS_INLINE int32_t plus_odd_bytes(int32_t pair, int32_t bytes)
{
    int32_t sums;
    __asm__("sxtab16 %0, %1, %2, ror #8" : "=r"(sums) : "r"(pair), "r"(bytes));
    return sums;
}
#endif

typedef struct {
    int32_t first, second;
} two_words;

/* In one instruction, which GCC seldom finds by itself. */
#if HAS_DSP
static ALWAYS_INLINE two_words load_two(const word *words)
{
#ifdef __thumb2__
    typedef int64_t __attribute__((may_alias, aligned(4))) double_word;
    two_words both;
    __asm__ volatile("ldrd %0, %1, %2" : "=r"(both.first), "=r"(both.second) : "m"(*(const double_word *)words));
    return both;
#else
    return (two_words){words[0], words[1]};
#endif
}
#endif

/* Arithmetic on quantized numbers, rounded as TFLite Micro rounds it or else as ONNX defines it. */

/* The product of two numbers with 31 fractional bits. */
static ALWAYS_INLINE int32_t high_product(int32_t a, int32_t b)
{
    return (int32_t)(((int64_t)a * b + 0x40000000) >> 31);
}

/* x / 2^bits, with ties away from zero. */
static ALWAYS_INLINE int32_t round_shift(int32_t x, int32_t bits)
{
    return bits == 0 ? x : (((x + (x >> 31)) >> (bits - 1)) + 1) >> 1;
}

/* The high product with a fraction from 1/2 up to 1. That is given as 32 bits, so as a signed number it lacks 1. */
static ALWAYS_INLINE int32_t times_fraction(int32_t x, int32_t fraction)
{
#if HAS_DSP
    int32_t product;
    __asm__("smmlar %0, %1, %2, %1" : "=r"(product) : "r"(x), "r"(fraction));
    return product;
#else
    return x + (int32_t)(((int64_t)x * fraction + 0x80000000) >> 32);
#endif
}

/* x * multiplier * 2^(exponent - 31), rounded twice. One that grows saturates at 2^30. */
static ALWAYS_INLINE int32_t rescale(int32_t x, int32_t multiplier, int32_t exponent)
{
    if (exponent > 0) {
        const int64_t product = ((int64_t)x * multiplier + (0x40000000 >> exponent)) >> (31 - exponent);
        return (int32_t)clip_int64(product, -0x3FFFFFFF, 0x3FFFFFFF);
    }
    if (multiplier < 0x40000000) return round_shift(high_product(x, multiplier), -exponent);
    return round_shift(times_fraction(x, 2 * (multiplier + INT32_MIN)), -exponent);
}

/* x / 2^bits, with ties to even. */
static ALWAYS_INLINE int64_t shift_to_even(int64_t x, int32_t bits)
{
    return (x + ((int64_t)1 << (bits - 1)) - 1 + (x >> bits & 1)) >> bits;
}

/* The same as `rescale`, but rounded once and with ties to even. */
static ALWAYS_INLINE int32_t rescale_to_even(int32_t x, int32_t multiplier, int32_t exponent)
{
    if (exponent < 0) {
        const int64_t product = (int64_t)x * multiplier * 2;
        const int32_t whole = (int32_t)(product >> 32), is_above = ((uint32_t)product != 0) | (whole >> -exponent & 1);
        return (((whole - 1 + is_above) >> (-1 - exponent)) + 1) >> 1;
    }
    return (int32_t)clip_int64(shift_to_even((int64_t)x * multiplier, 31 - exponent), -0x3FFFFFFF, 0x3FFFFFFF);
}

static ALWAYS_INLINE int32_t saturate(int32_t x, int32_t low, int32_t high)
{
#if HAS_DSP
    if (low == INT8_MIN && high == INT8_MAX) return __ssat(x, 8);
#endif
    return clip_int32(x, low, high);
}

/* How a layer's sums of products become its results. */
typedef struct {
    int32_t input_zero;
    int32_t weight_offset; /* What the stored weights lack, where theirs is not a symmetric range */
    int32_t output_zero, low, high;
    int has_large_multipliers; /* Whether any is a half or more */
    int ties_to_even;
} quantization;

/* An output channel. The input's zero point is folded into its bias. */
typedef struct {
    int32_t bias;
    int32_t fraction; /* The multiplier, as `times_fraction` takes it */
    int32_t shift;    /* -1 - exponent */
} channel;

static ALWAYS_INLINE int8_t requantize(const quantization *q, channel c, int32_t sum)
{
    const int32_t multiplier = (int32_t)((uint32_t)c.fraction >> 1);
    int32_t result;
    if (q->ties_to_even) {
        const int32_t exponent = -1 - (q->has_large_multipliers ? c.shift : c.shift & 31);
        result = rescale_to_even(sum, multiplier, exponent) + q->output_zero;
    } else if (q->has_large_multipliers) {
        result = rescale(sum, multiplier, -1 - c.shift) + q->output_zero;
    } else {
        const int32_t product = times_fraction(sum, c.fraction);
        const int32_t away = q->low >= q->output_zero ? 0 : product >> 31; /* After a ReLU, no negative tie shows. */
        result = (((product + away) >> c.shift) + 2 * q->output_zero + 1) >> 1;
    }
    return (int8_t)saturate(result, q->low, q->high);
}

/* With ties away from zero. */
static inline int32_t round_divide(int32_t x, int32_t divisor)
{
    return (x > 0 ? x + divisor / 2 : x - divisor / 2) / divisor;
}

/* e^x with 31 fractional bits, for an x that has 26 and is not positive. */
static int32_t fixed_exp(int32_t x)
{
    static const int32_t of_powers_of_two[] = {1672461947, 1302514674, 790015084, 290630308, 39332535, 720401, 242};
    /* A Taylor series around -1/8 takes the last quarter, and each higher bit of x adds a factor. */
    const int32_t quarter = (x & 0xFFFFFF) - 0x1000000, higher = quarter - x;
    const int32_t u = 32 * quarter + 0x10000000, square = high_product(u, u);
    const int32_t tail = round_shift(high_product(square, square), 2) + high_product(square, u);
    const int32_t series = u + round_shift(high_product(tail, 715827883) + square, 1);
    if (x == 0) return INT32_MAX;
    int32_t result = 1895147668 + high_product(1895147668, series);
    for (int bit = 0; bit < 7; bit++)
        if (higher >> (24 + bit) & 1) result = high_product(result, of_powers_of_two[bit]);
    return result;
}

/* 1 / 2x for x from 1/2 up to 1, by Newton's method. Both have 31 fractional bits. */
static int32_t fixed_reciprocal(int32_t x)
{
    int32_t z = 1515870810 + high_product(x, -1010580540);
    for (int turn = 0; turn < 3; turn++) z += 4 * high_product(z, 0x20000000 - high_product(x, z));
    return z >= 0x40000000 ? INT32_MAX : 2 * z;
}

/* With 29 fractional bits, for an x that has 26. */
static int32_t fixed_sigmoid(int32_t x)
{
    const int32_t upper = fixed_reciprocal(0x40000000 + (fixed_exp(x < 0 ? x : -x) >> 1)) >> 2;
    return x < 0 ? 0x20000000 - upper : upper;
}

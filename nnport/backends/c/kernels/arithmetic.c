/* Functions of single numbers. */

static inline DATA max_DATA(DATA a, DATA b) { return a > b ? a : b; }

static inline DATA min_DATA(DATA a, DATA b) { return a < b ? a : b; }

static inline float max_float(float a, float b) { return a > b || a != a ? a : b; }

static inline float min_float(float a, float b) { return a < b || a != a ? a : b; }

static inline double max_double(double a, double b) { return a > b || a != a ? a : b; }

static inline double min_double(double a, double b) { return a < b || a != a ? a : b; }

static inline DATA clip_DATA(DATA x, DATA low, DATA high)
{
    x = x < low ? low : x;
    return x > high ? high : x;
}

static inline uint8_t is_equal_DATA(DATA a, DATA b) { return a == b; }

static inline uint8_t is_less_DATA(DATA a, DATA b) { return a < b; }

static inline uint8_t is_at_most_DATA(DATA a, DATA b) { return a <= b; }

static inline DATA sign_DATA(DATA x) { return x > 0 ? 1 : is_less_DATA(x, 0) ? (DATA)-1 : x; }

/* Integers wrap around, which C defines only for unsigned ones. */
static inline DATA add_DATA(DATA a, DATA b) { return (DATA)((uint64_t)a + (uint64_t)b); }

static inline float add_float(float a, float b) { return a + b; }

static inline double add_double(double a, double b) { return a + b; }

static inline DATA subtract_DATA(DATA a, DATA b) { return (DATA)((uint64_t)a - (uint64_t)b); }

static inline DATA multiply_DATA(DATA a, DATA b) { return (DATA)((uint64_t)a * (uint64_t)b); }

static inline float multiply_float(float a, float b) { return a * b; }

static inline double multiply_double(double a, double b) { return a * b; }

static inline DATA magnitude_DATA(DATA x) { return is_less_DATA(x, 0) ? subtract_DATA(0, x) : x; }

static inline DATA divide_DATA(DATA a, DATA b, int *status)
{
    if (b == 0) {
        *status = DIVISION_BY_ZERO;
        return 0;
    }
    return is_less_DATA(b, 0) && b == (DATA)-1 ? subtract_DATA(0, a) : (DATA)(a / b);
}

/* With the sign of the dividend. */
static inline DATA remainder_DATA(DATA a, DATA b, int *status)
{
    return subtract_DATA(a, multiply_DATA(divide_DATA(a, b, status), b));
}

/* Gives a remainder the sign of the divisor. */
static inline DATA floored_DATA(DATA rest, DATA b)
{
    return rest != 0 && is_less_DATA(rest, 0) != is_less_DATA(b, 0) ? (DATA)(rest + b) : rest;
}

static inline DATA power_DATA(DATA base, int64_t exponent)
{
    DATA result = 1;
    if (exponent < 0 && magnitude_DATA(base) != 1) return 0;
    for (; exponent != 0; exponent /= 2, base = multiply_DATA(base, base))
        if (exponent % 2 != 0) result = multiply_DATA(result, base);
    return result;
}

/* C leaves a cast undefined where the number does not fit. These give what x86 does. */
static inline int32_t to_int32_DATA(DATA x)
{
    return x >= (DATA)INT32_MIN && x < -(DATA)INT32_MIN ? (int32_t)x : INT32_MIN;
}

static inline int64_t to_int64_DATA(DATA x)
{
    return x >= (DATA)INT64_MIN && x < -(DATA)INT64_MIN ? (int64_t)x : INT64_MIN;
}

static inline uint64_t to_uint64_DATA(DATA x)
{
    return x > 0 && x < (DATA)UINT64_MAX ? (uint64_t)x : (uint64_t)to_int64_DATA(x);
}

static inline float sigmoid_float(float x)
{
    const float small = expf(-fabsf(x));
    return (x < 0 ? small : 1.0f) / (1.0f + small);
}

static inline double sigmoid_double(double x)
{
    const double small = exp(-fabs(x));
    return (x < 0 ? small : 1.0) / (1.0 + small);
}

static inline uint32_t bits_of(float x)
{
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

static inline float from_bits(uint32_t bits)
{
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* The nearest integer within the bounds, with ties to even: a sum with 1.5 * 2^23 holds it in its last bits. */
static inline int32_t round_within(float x, float low, float high)
{
    x = x > low ? x : low;
    x = x < high ? x : high;
    return (int32_t)bits_of(x + 12582912.0f) - 0x4B400000;
}

static inline float from_half(uint16_t half)
{
    const uint32_t sign = (uint32_t)(half & 0x8000u) << 16, rest = half & 0x7FFFu;
    if (rest < 0x400) return from_bits(sign | bits_of((float)rest * 0x1p-24f));
    return from_bits(sign | ((rest << 13) + (rest < 0x7C00 ? 0x38000000u : 0x70000000u)));
}

static inline uint16_t to_half(float x)
{
    const uint32_t sign = bits_of(x) >> 16 & 0x8000u, rest = bits_of(x) & 0x7FFFFFFFu;
    if (rest >= 0x47800000u) return (uint16_t)(sign | (rest > 0x7F800000u ? 0x7E00u : 0x7C00u));
    if (rest < 0x38800000u) return (uint16_t)(sign | (uint32_t)round_within(from_bits(rest) * 0x1p24f, 0, 1024));
    return (uint16_t)(sign | (rest - 0x38000000u + 0xFFFu + (rest >> 13 & 1)) >> 13);
}

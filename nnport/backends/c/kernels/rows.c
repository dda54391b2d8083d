/* Operators on each row of a matrix. */

static NEVER_INLINE void softmax_float(const float *x, float *y, int32_t rows, int32_t length)
{
    for (; rows > 0; rows--, x += length, y += length) {
        float peak = x[0], sum = 0, lost = 0;
        for (int32_t i = 1; i < length; i++) peak = max_float(peak, x[i]);
        for (int32_t i = 0; i < length; i++) {
            y[i] = expf(x[i] - peak);
            const float term = y[i] - lost, total = sum + term; /* Kahan's sum, for long rows */
            lost = total - sum - term;
            sum = total;
        }
        for (int32_t i = 0; i < length; i++) y[i] /= sum;
    }
}

typedef struct {
    int32_t multiplier, exponent; /* From the input's steps to 26 fractional bits */
    int32_t least_difference;     /* From the maximum. Anything lower counts for nothing */
    int32_t sum_bits;             /* The integer bits that a sum of the exponentials needs */
    int32_t output_multiplier, output_exponent, output_zero, low, high;
} softmax_quantization;

static inline int32_t softmax_term(const softmax_quantization *q, int32_t difference)
{
    if (difference < q->least_difference) return 0;
    if (q->exponent < 0) return fixed_exp(rescale(difference, q->multiplier, q->exponent));
    return fixed_exp(high_product(difference * ((int32_t)1 << q->exponent), q->multiplier));
}

static NEVER_INLINE void softmax_DATA_RESULT(const softmax_quantization *q, const DATA *x, RESULT *y, int32_t rows,
                                             int32_t length)
{
    for (; rows > 0; rows--, x += length, y += length) {
        int32_t peak = x[0], sum = 0, shift = 31 + q->sum_bits - q->output_exponent;
        for (int32_t i = 1; i < length; i++) peak = max_int32(peak, x[i]);
        ROLLED
        for (int32_t i = 0; i < length; i++) sum += round_shift(softmax_term(q, x[i] - peak), q->sum_bits);
        for (; sum < 0x40000000; sum *= 2) shift--;
        const int32_t reciprocal = fixed_reciprocal(sum);
        ROLLED
        for (int32_t i = 0; i < length; i++) {
            const int64_t share = high_product(reciprocal, softmax_term(q, x[i] - peak));
            const int64_t halves = share * q->output_multiplier >> 30 >> (shift - 1);
            y[i] = (RESULT)clip_int64(((halves + 1) >> 1) + q->output_zero, q->low, q->high);
        }
    }
}

/* Whether a ranks strictly before b. A NaN comes first. */
static inline int outranks_DATA(DATA a, DATA b, int largest)
{
    if (!is_equal_DATA(a, a) || !is_equal_DATA(b, b)) return is_equal_DATA(b, b);
    return largest ? a > b : a < b;
}

/* The positions of the k largest or smallest values, in order. Of equals, the first comes first, or else the last. */
static void top_positions_DATA(const DATA *x, int64_t *y, int32_t rows, int32_t length, int32_t k, int largest,
                               int last_first)
{
    for (; rows > 0; rows--, x += length, y += k) {
        for (int32_t seen = 0; seen < length; seen++) {
            const int32_t i = last_first ? length - 1 - seen : seen;
            int32_t place = min_int32(seen, k);
            for (; place > 0 && outranks_DATA(x[i], x[y[place - 1]], largest); place--)
                if (place < k) y[place] = y[place - 1];
            if (place < k) y[place] = i;
        }
    }
}

static void cumulative_sum_DATA(const DATA *x, DATA *y, int32_t rows, int32_t length, int exclusive, int reverse)
{
    for (; rows > 0; rows--, x += length, y += length) {
        DATA sum = 0;
        for (int32_t seen = 0; seen < length; seen++) {
            const int32_t i = reverse ? length - 1 - seen : seen;
            const DATA before = sum;
            sum = add_DATA(sum, x[i]);
            y[i] = exclusive ? before : sum;
        }
    }
}

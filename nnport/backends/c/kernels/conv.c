/* The convolution for any types, and its parts. */

/* How a layer's sums of products become its results. */
typedef struct {
    const SUM *bias;
    const int32_t *multipliers; /* For each channel, a factor and then a shift to the right */
    int32_t input_zero, output_zero, low, high;
    int ties_to_even; /* Or else upwards */
} epilogue_SUM;

typedef struct {
    const float *bias, *scales; /* Either may be null */
    float input_zero, low, high;
} epilogue_float;

static inline RESULT finish_SUM_RESULT(const epilogue_SUM *e, int32_t c, SUM sum)
{
    const int64_t product = (int64_t)(sum + e->bias[c]) * e->multipliers[2 * c];
    const int32_t shift = e->multipliers[2 * c + 1];
    const int64_t steps = e->ties_to_even ? shift_to_even(product, shift) : ((product >> (shift - 1)) + 1) >> 1;
    return (RESULT)clip_int64(steps + e->output_zero, e->low, e->high);
}

static inline float finish_float_float(const epilogue_float *e, int32_t c, float sum)
{
    if (e->scales) sum *= e->scales[c];
    return clip_float(e->bias ? sum + e->bias[c] : sum, e->low, e->high);
}

static inline int32_t centred_DATA(DATA x, int32_t zero) { return x - zero; }

static inline float centred_float(float x, float zero) { return (void)zero, x; }

static ALWAYS_INLINE int is_depthwise(const window *w)
{
    return w->groups == w->channels && w->groups == w->output_channels;
}

static ALWAYS_INLINE void convolve_DATA_WEIGHT_SUM_RESULT(const window *w, const epilogue_SUM *e, const DATA *x,
                                                          const WEIGHT *weights, RESULT *y, int32_t row,
                                                          int32_t column, int32_t first, int lanes)
{
    const int32_t depth = w->channels / w->groups, outputs = w->output_channels;
    SUM sums[8] = {0};
    x += first / (outputs / w->groups) * depth;
    for (int32_t ky = 0; ky < w->kernel_height; ky++) {
        for (int32_t kx = 0; kx < w->kernel_width; kx++) {
            const int32_t iy = row_under(w, row, ky), ix = column_under(w, column, kx);
            if (!is_within(iy, w->height) || !is_within(ix, w->width)) continue;
            const DATA *pixel = x + row_offset(w, iy) + ix * w->channels;
            const WEIGHT *tap = weights + (ky * w->kernel_width + kx) * depth * outputs + first;
            if (is_depthwise(w)) {
                UNROLLED
                for (int c = 0; c < lanes; c++) sums[c] += (SUM)centred_DATA(pixel[c], e->input_zero) * tap[c];
                continue;
            }
            for (int32_t k = 0; k < depth; k++) {
                const SUM value = centred_DATA(pixel[k], e->input_zero);
                UNROLLED
                for (int c = 0; c < lanes; c++) sums[c] += value * tap[k * outputs + c];
            }
        }
    }
    UNROLLED
    for (int c = 0; c < lanes; c++) y[first + c] = finish_SUM_RESULT(e, first + c, sums[c]);
}

/* Convolutions and dense layers of any type, eight output channels at a time.
   The weights are [kernel height][kernel width][channels of a group][output channels]. */
static NEVER_INLINE void conv_DATA_WEIGHT_SUM_RESULT(const window *w, const epilogue_SUM *e, const DATA *x,
                                                     const WEIGHT *weights, RESULT *y, int32_t first_row, int32_t rows)
{
    const int32_t together = is_depthwise(w) ? w->output_channels : w->output_channels / w->groups;
    for (int32_t row = first_row; row < first_row + rows; row++) {
        for (int32_t column = 0; column < w->output_width; column++, y += w->output_channels) {
            for (int32_t c = 0, end = together; end <= w->output_channels; end += together) {
                for (; c + 8 <= end; c += 8) convolve_DATA_WEIGHT_SUM_RESULT(w, e, x, weights, y, row, column, c, 8);
                for (; c < end; c++) convolve_DATA_WEIGHT_SUM_RESULT(w, e, x, weights, y, row, column, c, 1);
            }
        }
    }
}

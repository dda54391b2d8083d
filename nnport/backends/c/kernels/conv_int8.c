/* The tuned convolution, and its parts. */

/* With DSP, a pixel's quad is two words, for its even and its odd values as int16. Both pixels' words alternate. */
#define QUAD_WORDS (HAS_DSP ? 4 : 2)

static ALWAYS_INLINE void store_quad(word *patch, int32_t bytes)
{
#if HAS_DSP
    patch[0] = __sxtb16(bytes);
    patch[2] = odd_bytes(bytes);
#else
    patch[0] = bytes;
#endif
}

/* Values before 0, and from `end` on, are padding. */
static NEVER_INLINE void copy_edge(word *patch, const int8_t *x, int32_t start, int32_t end, int32_t quads, int8_t zero)
{
    const int32_t padding = (int32_t)((uint8_t)zero * 0x01010101u);
    for (int32_t at = start; at < start + 4 * quads; at += 4, patch += QUAD_WORDS) {
        if (at >= 0 && at + 4 <= end) {
            store_quad(patch, load_word(x + at));
        } else if (at + 4 <= 0 || at >= end) {
            store_quad(patch, padding);
        } else {
            int8_t bytes[4];
            for (int k = 0; k < 4; k++) bytes[k] = is_within(at + k, end) ? x[at + k] : zero;
            store_quad(patch, load_word(bytes));
        }
    }
}

static NEVER_INLINE void copy_quads(word *patch, const int8_t *x, int32_t quads)
{
    for (; quads % 4 != 0; quads--, patch += QUAD_WORDS, x += 4) store_quad(patch, load_word(x));
    for (const int8_t *end = x + 4 * quads; x != end; patch += 4 * QUAD_WORDS, x += 16) {
        UNROLLED
        for (int at = 0; at < 4; at++) store_quad(patch + QUAD_WORDS * at, load_word(x + 4 * at));
    }
}

/* A window is copied in runs of adjacent values: a whole row of the kernel, or else one tap. */
static ALWAYS_INLINE int32_t taps_together(const window *w)
{
    return w->groups == 1 && w->dilation_x == 1 ? w->kernel_width : 1;
}

static ALWAYS_INLINE int32_t run_length(const window *w) { return taps_together(w) * (w->channels / w->groups); }

/* A run is filled up to whole quads with whatever follows it, since the weights are zero there. */
static ALWAYS_INLINE void copy_window(const window *w, const quantization *q, const int8_t *x, int32_t row,
                                      int32_t column, int32_t group, word *patch)
{
    const int32_t length = run_length(w), quads = (length + 3) / 4, line = w->width * w->channels;
    for (int32_t ky = 0; ky < w->kernel_height; ky++) {
        const int32_t iy = row_under(w, row, ky);
        const int is_inside = is_within(iy, w->height);
        const int8_t *values = is_inside ? x + row_offset(w, iy) : x;
        for (int32_t kx = 0; kx < w->kernel_width; kx += taps_together(w), patch += QUAD_WORDS * quads) {
            const int32_t start = column_under(w, column, kx) * w->channels + group * (w->channels / w->groups);
            const int32_t end = q->weight_offset ? clip_int32(start + length, 0, line) : line;
            if (!is_inside || start < 0 || start + 4 * quads > end) {
                copy_edge(patch, values, start, is_inside ? end : 0, quads, (int8_t)q->input_zero);
            } else if (quads > 4) {
                copy_quads(patch, values + start, quads);
            } else {
                for (int32_t at = 0; at < quads; at++)
                    store_quad(patch + QUAD_WORDS * at, load_word(values + start + 4 * at));
            }
        }
    }
}

static NEVER_INLINE int32_t sum_of_window(const word *patch, int32_t quads)
{
    int32_t sum = 0;
    for (; quads > 0; quads--, patch += QUAD_WORDS) {
#if HAS_DSP
        sum = __smlad(patch[0], 0x10001, __smlad(patch[2], 0x10001, sum));
#else
        for (int k = 0; k < 4; k++) sum += ((const int8_t *)patch)[k];
#endif
    }
    return sum;
}

/* Two channels' weights by two values of each pixel. As intrinsics, these would take more registers than Arm has. */
#if HAS_DSP
static ALWAYS_INLINE void multiply_pairs(int32_t weights, int32_t first, int32_t second, int c, int32_t sums[2][4])
{
    int32_t even;
    __asm__ volatile("sxtb16 %[even], %[w]\n\t"
                     "sxtb16 %[w], %[w], ror #8\n\t"
                     "smlad %0, %[even], %[first], %0\n\t"
                     "smlad %1, %[w], %[first], %1\n\t"
                     "smlad %2, %[even], %[second], %2\n\t"
                     "smlad %3, %[w], %[second], %3"
                     : "+&r"(sums[0][c]), "+&r"(sums[0][c + 1]), "+&r"(sums[1][c]), "+&r"(sums[1][c + 1]),
                       [even] "=&r"(even), [w] "+&r"(weights)
                     : [first] "r"(first), [second] "r"(second));
}
#endif

static ALWAYS_INLINE void multiply_quad(const word *patch, const int8_t *weights, int pixels, int32_t sums[2][4])
{
#if HAS_DSP
    UNROLLED
    for (int half = 0; half < 2; half++) {
        const word *bytes = (const word *)(const void *)weights + 2 * half;
        const two_words x = load_two(patch + 2 * half);
        if (pixels == 2) {
            multiply_pairs(bytes[0], x.first, x.second, 0, sums);
            multiply_pairs(bytes[1], x.first, x.second, 2, sums);
            continue;
        }
        const two_words w = load_two(bytes);
        sums[0][0] = __smlad(__sxtb16(w.first), x.first, sums[0][0]);
        sums[0][1] = __smlad(odd_bytes(w.first), x.first, sums[0][1]);
        sums[0][2] = __smlad(__sxtb16(w.second), x.first, sums[0][2]);
        sums[0][3] = __smlad(odd_bytes(w.second), x.first, sums[0][3]);
        SETTLE(sums[0][3]);
    }
#else
    UNROLLED
    for (int k = 0; k < 4; k++) {
        const int32_t first = ((const int8_t *)patch)[k], second = ((const int8_t *)patch)[4 + k];
        UNROLLED
        for (int c = 0; c < 4; c++) {
            const int32_t weight = weights[8 * (k % 2) + 4 * (c / 2) + 2 * (k / 2) + c % 2];
            sums[0][c] += weight * first;
            SETTLE(sums[0][c]);
            if (pixels == 2) sums[1][c] += weight * second;
            SETTLE(sums[pixels - 1][c]);
        }
    }
#endif
}

static ALWAYS_INLINE void multiply_block(const word *patch, const int8_t *weights, const channel *channels,
                                         int32_t quads, int pixels, int32_t results[2][4])
{
    const word *end = patch + QUAD_WORDS * quads;
    int32_t sums[2][4];
    UNROLLED
    for (int c = 0; c < 4; c++) sums[0][c] = sums[1][c] = channels[c].bias;
    if (quads % 2 != 0) {
        multiply_quad(patch, weights, pixels, sums);
        patch += QUAD_WORDS, weights += 16;
    }
    for (; patch != end; patch += 2 * QUAD_WORDS, weights += 32) {
        multiply_quad(patch, weights, pixels, sums);
        multiply_quad(patch + QUAD_WORDS, weights + 16, pixels, sums);
    }
    UNROLLED
    for (int at = 0; at < 4 * pixels; at++) results[at / 4][at % 4] = sums[at / 4][at % 4];
}

static NEVER_INLINE void multiply_two_pixels(const word *patch, const int8_t *weights, const channel *channels,
                                             int32_t quads, int32_t sums[2][4])
{
    multiply_block(patch, weights, channels, quads, 2, sums);
}

static NEVER_INLINE void multiply_one_pixel(const word *patch, const int8_t *weights, const channel *channels,
                                            int32_t quads, int32_t sums[2][4])
{
    multiply_block(patch, weights, channels, quads, 1, sums);
}

/* Convolution of int8 data, two pixels by four channels at a time.
   The windows of two pixels are first copied into a patch, in quads of four values. A block of weights has 16 bytes
   for each quad; that of channel c and value k is at 8 * (k % 2) + 4 * (c / 2) + 2 * (k / 2) + c % 2. */
static ALWAYS_INLINE void conv_int8(const window *w, const quantization *q, const int8_t *x, const int8_t *weights,
                                    const channel *channels, word *patch, int8_t *y, int32_t row, int32_t rows)
{
    const int32_t quads = w->kernel_height * (w->kernel_width / taps_together(w)) * ((run_length(w) + 3) / 4);
    const int32_t count = rows * w->output_width, outputs = w->output_channels / w->groups;
    for (int32_t pixel = 0; pixel < count; pixel += 2) {
        const int pixels = count % 2 && pixel == count - 1 ? 1 : 2;
        const int8_t *block = weights;
        const channel *c = channels;
        for (int32_t group = 0; group < w->groups; group++) {
            int32_t sums[2][4], lacking[2] = {0, 0};
            for (int32_t at = pixel; at < pixel + pixels; at++) {
                word *own = patch + (at - pixel);
                copy_window(w, q, x, row + at / w->output_width, at % w->output_width, group, own);
                if (q->weight_offset) lacking[at - pixel] = q->weight_offset * sum_of_window(own, quads);
            }
            for (int32_t first = 0; first < outputs; first += 4, block += 16 * quads, c += 4) {
                const int32_t lanes = outputs % 4 && outputs - first < 4 ? outputs % 4 : 4;
                (pixels == 2 ? multiply_two_pixels : multiply_one_pixel)(patch, block, c, quads, sums);
                for (int32_t lane = 0; lane < lanes; lane++) {
                    const channel own = c[lane];
                    y[lane] = requantize(q, own, sums[0][lane] + lacking[0]);
                    if (pixels == 2) y[w->output_channels + lane] = requantize(q, own, sums[1][lane] + lacking[1]);
                }
                y += lanes;
            }
        }
        y += (pixels - 1) * w->output_channels;
    }
}

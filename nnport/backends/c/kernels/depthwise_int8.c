/* The tuned depthwise convolution, and its parts. */

static ALWAYS_INLINE void multiply_tap(const int8_t *x, const int16_t *weights, int32_t sums[4])
{
#if HAS_DSP
    const int32_t bytes = load_word(x), even = __sxtb16(bytes), odd = odd_bytes(bytes);
    const two_words w = load_two((const word *)(const void *)weights);
    __asm__ volatile("smlabb %0, %[even], %[first], %0\n\t"
                     "smlabb %1, %[odd], %[second], %1\n\t"
                     "smlatt %2, %[even], %[first], %2\n\t"
                     "smlatt %3, %[odd], %[second], %3"
                     : "+&r"(sums[0]), "+&r"(sums[1]), "+&r"(sums[2]), "+&r"(sums[3])
                     : [even] "r"(even), [odd] "r"(odd), [first] "r"(w.first), [second] "r"(w.second));
#else
    UNROLLED
    for (int c = 0; c < 4; c++) {
        sums[c] += (int32_t)x[c] * weights[2 * (c % 2) + c / 2];
        SETTLE(sums[c]);
    }
#endif
}

/* Depthwise convolution of int8 data, four channels at a time.
   Each tap is an offset from x: to a pixel of the input, or to a pixel of zero points that stands for the padding.
   A block has four int16 weights for each tap, those of the channels 0, 2, 1 and 3. */
static ALWAYS_INLINE void depthwise_int8(const window *w, const quantization *q, const int8_t *x,
                                         const int16_t *weights, const channel *channels, word *taps, int8_t *y,
                                         int32_t first_row, int32_t rows)
{
    const int32_t count = w->kernel_height * w->kernel_width;
    int8_t *padding = (int8_t *)(taps + count);
    memset(padding, (int)q->input_zero, (size_t)w->channels);
    for (int32_t row = first_row; row < first_row + rows; row++) {
        for (int32_t column = 0; column < w->output_width; column++) {
            for (int32_t ky = 0, tap = 0; ky < w->kernel_height; ky++) {
                const int32_t iy = row_under(w, row, ky);
                for (int32_t kx = 0; kx < w->kernel_width; kx++) {
                    const int32_t ix = column_under(w, column, kx);
                    const int is_inside = is_within(iy, w->height) && is_within(ix, w->width);
                    taps[tap++] = is_inside ? row_offset(w, iy) + ix * w->channels : (int32_t)(padding - x);
                }
            }
            const int16_t *block = weights;
            const channel *c = channels;
            const int8_t *values = x;
            for (; values != x + w->channels / 4 * 4; values += 4, block += 4 * count, c += 4, y += 4) {
                int32_t sums[4] = {c[0].bias, c[1].bias, c[2].bias, c[3].bias};
                for (int32_t tap = 0; tap < count; tap++) multiply_tap(values + taps[tap], block + 4 * tap, sums);
                UNROLLED
                for (int lane = 0; lane < 4; lane++) y[lane] = requantize(q, c[lane], sums[lane]);
            }
            for (int32_t lane = 0; lane < w->channels % 4; lane++) {
                int32_t sum = c[lane].bias;
                for (int32_t tap = 0; tap < count; tap++)
                    sum += (int32_t)values[taps[tap] + lane] * block[4 * tap + 2 * (lane % 2) + lane / 2];
                *y++ = requantize(q, c[lane], sum);
            }
        }
    }
}

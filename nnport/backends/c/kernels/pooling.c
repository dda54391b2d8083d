/* Pools, and sums over a whole image. */

/* `lowest` is what a window gives that lies wholly in the padding. */
static void max_pool_DATA(const window *w, const DATA *x, DATA lowest, DATA *y, int32_t first_row, int32_t rows)
{
    const int32_t channels = w->channels;
    for (int32_t row = first_row; row < first_row + rows; row++) {
        for (int32_t column = 0; column < w->output_width; column++, y += channels) {
            for (int32_t c = 0; c < channels; c++) y[c] = lowest;
            for (int32_t ky = 0; ky < w->kernel_height; ky++) {
                for (int32_t kx = 0; kx < w->kernel_width; kx++) {
                    const int32_t iy = row_under(w, row, ky), ix = column_under(w, column, kx);
                    if (!is_within(iy, w->height) || !is_within(ix, w->width)) continue;
                    const DATA *pixel = x + row_offset(w, iy) + ix * channels;
                    for (int32_t c = 0; c < channels; c++) y[c] = max_DATA(y[c], pixel[c]);
                }
            }
        }
    }
}

typedef struct {
    int32_t counted_height, counted_width; /* Up to where the padding counts, or 0 if none does */
    /* For integers. A multiplier of 0 asks for TFLite's mean, which keeps the scale and the zero point. */
    int32_t input_zero, multiplier, exponent, output_zero, low, high;
} averaging;

static inline DATA average_DATA_SUM(const averaging *a, SUM sum, int32_t inside, int32_t count)
{
    const int32_t centred = (int32_t)sum - inside * a->input_zero;
    if (a->multiplier == 0)
        return (DATA)clip_int32(round_divide(centred + count * a->input_zero, count), a->low, a->high);
    const int32_t mean = (int32_t)((int64_t)centred * 4096 / count);
    return (DATA)clip_int32(rescale_to_even(mean, a->multiplier, a->exponent) + a->output_zero, a->low, a->high);
}

static inline float average_float_float(const averaging *a, float sum, int32_t inside, int32_t count)
{
    return (void)a, (void)inside, sum / (float)count;
}

/* Not for dilated windows. */
static void average_pool_DATA_SUM(const window *w, const averaging *a, const DATA *x, DATA *y, int32_t first_row,
                                  int32_t rows)
{
    for (int32_t row = first_row; row < first_row + rows; row++) {
        for (int32_t column = 0; column < w->output_width; column++) {
            const int32_t start_y = row_under(w, row, 0), end_y = start_y + w->kernel_height;
            const int32_t start_x = column_under(w, column, 0), end_x = start_x + w->kernel_width;
            const int32_t top = clip_int32(start_y, 0, w->height), bottom = clip_int32(end_y, 0, w->height);
            const int32_t left = clip_int32(start_x, 0, w->width), right = clip_int32(end_x, 0, w->width);
            const int32_t inside = (bottom - top) * (right - left);
            const int32_t covered =
                (min_int32(end_y, a->counted_height) - start_y) * (min_int32(end_x, a->counted_width) - start_x);
            const int32_t count = max_int32(a->counted_height ? covered : inside, 1);
            for (int32_t c = 0; c < w->channels; c++) {
                SUM sum = 0;
                for (int32_t iy = top; iy < bottom; iy++) {
                    const DATA *values = x + row_offset(w, iy) + c;
                    for (int32_t ix = left; ix < right; ix++) sum += values[ix * w->channels];
                }
                *y++ = average_DATA_SUM(a, sum, inside, count);
            }
        }
    }
}

/* Adds some pixels to the sums of their channels. */
static void add_pixels_DATA_SUM(const DATA *x, SUM *sums, int32_t pixels, int32_t channels, int is_first)
{
    for (int32_t c = 0; c < channels; c++) {
        SUM sum = 0;
        for (int32_t pixel = 0; pixel < pixels; pixel++) sum += x[pixel * channels + c];
        sums[c] = is_first ? sum : sums[c] + sum;
    }
}

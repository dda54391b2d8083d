/* The geometry of convolutions and pools. Channels come last, and a call computes so many rows of the result. */

typedef struct {
    int32_t height, width, channels; /* Of the input */
    int32_t held_rows;               /* How many of its rows are in memory. Each takes the place of the oldest */
    int32_t output_width, output_channels, groups;
    int32_t kernel_height, kernel_width, stride_y, stride_x, dilation_y, dilation_x, pad_top, pad_left;
} window;

static ALWAYS_INLINE int is_within(int32_t position, int32_t size) { return (uint32_t)position < (uint32_t)size; }

static ALWAYS_INLINE int32_t row_offset(const window *w, int32_t row)
{
    const uint32_t place = w->held_rows == w->height ? (uint32_t)row : (uint32_t)row % (uint32_t)w->held_rows;
    return (int32_t)place * w->width * w->channels;
}

/* The input's row and column under a tap of the kernel. */
static ALWAYS_INLINE int32_t row_under(const window *w, int32_t row, int32_t tap)
{
    return row * w->stride_y - w->pad_top + tap * w->dilation_y;
}

static ALWAYS_INLINE int32_t column_under(const window *w, int32_t column, int32_t tap)
{
    return column * w->stride_x - w->pad_left + tap * w->dilation_x;
}

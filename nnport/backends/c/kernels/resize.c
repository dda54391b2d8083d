/* Bilinear resizing, from [outer][height][width][inner] to [outer][rows][columns][inner]. */

/* A new row or column lies between two old ones. The second's weight has 22 fractional bits. */
typedef struct {
    int32_t first, second, weight;
} neighbours;

typedef struct {
    int32_t outer, height, width, inner, row_count, column_count;
    const neighbours *rows, *columns;
    int32_t dropped_bits; /* Of an integer result's 44 fractional ones */
} resizing;

static inline RESULT blend_DATA_RESULT(const resizing *r, const DATA corners[4], int32_t down, int32_t right)
{
    const int64_t top = (int64_t)corners[0] * (0x400000 - right) + (int64_t)corners[1] * right;
    const int64_t bottom = (int64_t)corners[2] * (0x400000 - right) + (int64_t)corners[3] * right;
    const int64_t sum = top * (0x400000 - down) + bottom * down;
    return (RESULT)((((sum - (sum < 0)) >> (r->dropped_bits - 1)) + 1) >> 1);
}

static inline float blend_float_float(const resizing *r, const float corners[4], int32_t down, int32_t right)
{
    const float u = (float)right * 0x1p-22f, v = (float)down * 0x1p-22f;
    return (void)r, (corners[0] * (1 - u) + corners[1] * u) * (1 - v) + (corners[2] * (1 - u) + corners[3] * u) * v;
}

static void resize_DATA_RESULT(const resizing *r, const DATA *x, RESULT *y)
{
    const int32_t inner = r->inner, line = r->width * inner;
    for (int32_t image = 0; image < r->outer; image++, x += r->height * line) {
        for (const neighbours *row = r->rows; row != r->rows + r->row_count; row++) {
            const DATA *upper = x + row->first * line, *lower = x + row->second * line;
            for (const neighbours *column = r->columns; column != r->columns + r->column_count; column++) {
                for (int32_t k = 0, left = column->first * inner, right = column->second * inner; k < inner; k++) {
                    const DATA corners[4] = {upper[left + k], upper[right + k], lower[left + k], lower[right + k]};
                    *y++ = blend_DATA_RESULT(r, corners, row->weight, column->weight);
                }
            }
        }
    }
}

/* Reading and writing at positions that may come from an input. */

/* A negative index counts from the end. One that is out of range is an error, and counts as 0. */
static inline int32_t checked_INDEX(INDEX index, int32_t size, int *status)
{
    if (index >= -size && index < size) return (int32_t)(index < 0 ? index + size : index);
    *status = INDEX_OUT_OF_RANGE;
    return 0;
}

/* From [outer][length][inner] to [outer][count][inner]. The positions are checked already, as they are below. */
static void gather_DATA_INDEX(const DATA *x, const INDEX *positions, DATA *y, int32_t outer, int32_t length,
                              int32_t count, int32_t inner)
{
    for (; outer > 0; outer--, x += length * inner)
        for (int32_t i = 0; i < count; i++)
            for (int32_t k = 0; k < inner; k++) *y++ = x[positions[i] * inner + k];
}

typedef enum { ASSIGN, ADD, MULTIPLY, MAXIMUM, MINIMUM } combination;

/* y is a copy of x, in which each update of `inner` values is combined with those at its position. */
static void scatter_DATA(const DATA *x, const int32_t *positions, const DATA *updates, DATA *y, int32_t size,
                         int32_t count, int32_t inner, combination how)
{
    memmove(y, x, (size_t)size * sizeof *y);
    for (int32_t i = 0; i < count; i++) {
        DATA *place = y + positions[i] * inner;
        for (int32_t k = 0; k < inner; k++) {
            const DATA old = place[k], update = *updates++;
            switch (how) {
            case ASSIGN: place[k] = update; break;
            case ADD: place[k] = add_DATA(old, update); break;
            case MULTIPLY: place[k] = multiply_DATA(old, update); break;
            case MAXIMUM: place[k] = max_DATA(old, update); break;
            case MINIMUM: place[k] = min_DATA(old, update); break;
            }
        }
    }
}

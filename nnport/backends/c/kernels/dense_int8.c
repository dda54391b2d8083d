/* The tuned dense layer, and its parts. */

/* With DSP, (x0 + w1)(x1 + w0) gives x0 w0 + x1 w1 for one multiplication, since widening an operand adds for free.
   The surplus x0 x1 is the same for every channel, and w0 w1 is known beforehand. Sums with it may wrap around. */
static ALWAYS_INLINE void multiply_lanes(const int8_t *x, const int8_t *weights, int lanes, int32_t sums[4])
{
#if HAS_DSP
    const int32_t bytes = load_word(x), even = __sxtb16(bytes), odd = odd_bytes(bytes);
    UNROLLED
    for (int c = 0; c < lanes; c++) {
        const int32_t own = ((const word *)(const void *)weights)[c];
        sums[c] = __smlad(__sxtab16(odd, own), plus_odd_bytes(even, own), sums[c]);
        if (c % 2) SETTLE(sums[c]);
    }
#else
    UNROLLED
    for (int k = 0; k < 4; k++) {
        const int32_t value = x[k];
        UNROLLED
        for (int c = 0; c < lanes; c++) {
            sums[c] += value * weights[4 * c + k];
            SETTLE(sums[c]);
        }
    }
#endif
}

static ALWAYS_INLINE void multiply_quads(const int8_t *x, const int8_t *weights, int32_t quads, int lanes,
                                         int32_t *results)
{
    const int8_t *end = x + 4 * quads;
    int32_t sums[4];
    UNROLLED
    for (int c = 0; c < lanes; c++) sums[c] = results[c];
    ROLLED
    for (; quads % 8 != 0; quads--, x += 4, weights += 4 * lanes) multiply_lanes(x, weights, lanes, sums);
    for (; x != end; x += 32, weights += 32 * lanes) {
        UNROLLED
        for (int quad = 0; quad < 8; quad++) multiply_lanes(x + 4 * quad, weights + 4 * lanes * quad, lanes, sums);
    }
    UNROLLED
    for (int c = 0; c < lanes; c++) results[c] = sums[c];
}

static NEVER_INLINE void multiply_four_channels(const int8_t *x, const int8_t *weights, int32_t quads, int32_t *sums)
{
    multiply_quads(x, weights, quads, 4, sums);
}

static NEVER_INLINE void multiply_one_channel(const int8_t *x, const int8_t *weights, int32_t quads, int32_t *sums)
{
    multiply_quads(x, weights, quads, 1, sums);
}

/* What every channel's sum lacks for these values. */
static NEVER_INLINE int32_t lacking_sum(const int8_t *x, int32_t length, int32_t weight_offset)
{
    int32_t sum = 0;
    for (int32_t k = 0; weight_offset && k < length; k++) sum += weight_offset * x[k];
#if HAS_DSP
    int32_t k = 0, surplus = 0;
    for (; k + 4 <= length; k += 4) surplus = __smlad(__sxtb16(load_word(x + k)), odd_bytes(load_word(x + k)), surplus);
    if (k + 1 < length) surplus = add_int32(surplus, x[k] * x[k + 1]);
    sum = (int32_t)((uint32_t)sum - (uint32_t)surplus);
#endif
    return sum;
}

/* A dense layer on one vector of int8 data.
   Output channels come in blocks of four, and the last few one by one. A block has four weights of each of its
   channels in turn, and is filled up with zeros to whole quads. */
typedef struct {
    int32_t length; /* Of a part of the input */
    int32_t parts, outputs;
    const int8_t *weights;
    const channel *channels;
    const int32_t *dsp_bias; /* Less the surplus of the weights */
} dense_layer;

static ALWAYS_INLINE void dense_block(const dense_layer *layer, const quantization *q, const int8_t *x, int32_t part,
                                      int32_t lacking, int32_t *partial_sums, int8_t *y, int32_t first, int lanes)
{
    const int32_t quads = layer->length / 4, stride = (layer->parts * layer->length + 3) / 4 * 4;
    const int8_t *weights = layer->weights + first * stride + part * layer->length * lanes;
    const channel *c = layer->channels + first;
    int32_t sums[4];
    UNROLLED
    for (int lane = 0; lane < lanes; lane++) {
        if (part > 0) sums[lane] = add_int32(lacking, partial_sums[first + lane]);
        else sums[lane] = add_int32(lacking, HAS_DSP ? layer->dsp_bias[first + lane] : c[lane].bias);
    }
    (lanes == 4 ? multiply_four_channels : multiply_one_channel)(x, weights, quads, sums);
    if (layer->length % 4 != 0) {
        int8_t rest[4] = {0};
        memcpy(rest, x + 4 * quads, (size_t)layer->length % 4);
        (lanes == 4 ? multiply_four_channels : multiply_one_channel)(rest, weights + 4 * quads * lanes, 1, sums);
    }
    UNROLLED
    for (int lane = 0; lane < lanes; lane++) {
        if (part < layer->parts - 1) partial_sums[first + lane] = sums[lane];
        else y[first + lane] = requantize(q, c[lane], sums[lane]);
    }
}

/* Takes one part of the input. Where there are several, `partial_sums` carries from each to the next. */
static ALWAYS_INLINE void dense_int8(const dense_layer *layer, const quantization *q, const int8_t *x, int32_t part,
                                     int32_t *partial_sums, int8_t *y)
{
    const int32_t lacking = HAS_DSP || q->weight_offset ? lacking_sum(x, layer->length, q->weight_offset) : 0;
    const int32_t blocked = layer->outputs / 4 * 4;
    for (int32_t c = 0; c < blocked; c += 4) dense_block(layer, q, x, part, lacking, partial_sums, y, c, 4);
    for (int32_t c = blocked; c < layer->outputs; c++) dense_block(layer, q, x, part, lacking, partial_sums, y, c, 1);
}

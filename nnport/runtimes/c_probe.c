/* Tells a Python program what a model's header defines, and passes on what a run traces. */

#include HEADER

#define JOINED(prefix, name) prefix##name
#define NAMED(prefix, name) JOINED(prefix, name)

const size_t nnport_sizes[] = {
    NAMED(UPPER, _ARENA_BYTES), NAMED(UPPER, _INPUT_COUNT), NAMED(UPPER, _OUTPUT_COUNT), NAMED(UPPER, _INNER_COUNT)};

void (*nnport_listener)(const void *tensor, void *data, size_t start, size_t bytes);

void NAMED(LOWER, _trace)(const NAMED(LOWER, _tensor) *tensor, void *data, size_t start, size_t bytes)
{
    if (nnport_listener) nnport_listener(tensor, data, start, bytes);
}

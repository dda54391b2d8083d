/* What the steps of a model share. */

static inline void *arena_at(void *arena, size_t offset) { return (uint8_t *)arena + offset; }

#define INDEX_OUT_OF_RANGE 1

#define DIVISION_BY_ZERO 2

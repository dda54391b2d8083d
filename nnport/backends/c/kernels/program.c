/* What the steps of a model share. */

/* Hidden from GCC, which would address one tensor by another's loop variable. Release 12 can then lose sight of a
   step's stores, and drop its call. */
static ALWAYS_INLINE void *arena_at(void *arena, size_t offset)
{
    void *address = (uint8_t *)arena + offset;
#ifdef __GNUC__
    __asm__ volatile("" : "+r"(address) : : "memory");
#endif
    return address;
}

/* As in the header. */
#define INDEX_OUT_OF_RANGE 1

#define DIVISION_BY_ZERO 2

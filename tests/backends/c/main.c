/* Runs model.c on each set of inputs in inputs.bin, and writes the outputs to outputs.bin.
   On the board, whose files are the emulator's, it also prints what the last run cost. */

#include <stdio.h>
#include <stdlib.h>

#include "model.h"

#ifdef __arm__
#define RAM_END 0x20400000u
#define PAINT 0x5EEDF00Du
#define PAINTED_WORDS 4096

typedef struct {
    volatile uint32_t control, reload, value;
} timer;

static timer *const systick = (timer *)0xE000E010;
static volatile uint32_t *const coprocessor_access = (uint32_t *)0xE000ED88;

void _start(void);

static void reset(void)
{
    *coprocessor_access = 0xF << 20;
    __asm__ volatile("dsb\n\tisb");
    systick->reload = 0xFFFFFF;
    systick->control = 5;
    _start();
}

static void fault(void) { _Exit(100); }

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t stack;
    void (*handlers[3])(void);
} vectors = {RAM_END, {reset, fault, fault}};

/* The emulator gives an instruction a nanosecond, and the timer counts down at 25 MHz. */
static unsigned long instructions_since(uint32_t ticks) { return 40 * ((ticks - systick->value) & 0xFFFFFF); }

#ifdef MODEL_TRACE
static unsigned long spent[MODEL_INNER_COUNT + 1];
static uint32_t mark;

void model_trace(const model_tensor *tensor, void *data, size_t start, size_t bytes)
{
    (void)data, (void)start, (void)bytes;
    spent[tensor - model_inner] += instructions_since(mark);
    mark = systick->value;
}
#endif

static int run(void *arena)
{
    volatile uint32_t *top, *deepest;
    __asm__ volatile("mov %0, sp" : "=r"(top));
    for (deepest = top; deepest > top - PAINTED_WORDS;) *--deepest = PAINT;
    const uint32_t start = systick->value;
#ifdef MODEL_TRACE
    mark = start;
#endif
    const int status = model_run(arena);
    const unsigned long instructions = instructions_since(start);
    while (*deepest == PAINT) deepest++;
    printf("%lu %d\n", instructions, 4 * (int)(top - deepest));
#ifdef MODEL_TRACE
    for (int at = 0; at < MODEL_INNER_COUNT; at++) printf("%lu %s\n", spent[at], model_inner[at].name);
#endif
    return status;
}
#else
#define run model_run
#endif

int main(void)
{
    FILE *inputs = fopen("inputs.bin", "rb"), *outputs = fopen("outputs.bin", "wb");
    char *arena = malloc(MODEL_ARENA_BYTES); /* So that the address sanitizer knows its ends. */
    int status = 0;
    model_init(arena);
    while (status == 0 && fgetc(inputs) != EOF) {
        for (const model_tensor *x = model_inputs; x != model_inputs + MODEL_INPUT_COUNT; x++)
            if (fread(arena + x->offset, 1, x->bytes, inputs) != x->bytes) return 101;
        status = run(arena);
        for (const model_tensor *y = model_outputs; y != model_outputs + MODEL_OUTPUT_COUNT; y++)
            fwrite(arena + y->offset, 1, y->bytes, outputs);
    }
    fclose(inputs), fclose(outputs), free(arena);
    return status;
}

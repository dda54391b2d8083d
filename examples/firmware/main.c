/* Classifies a 16 by 16 picture with the generated cnn.c:

       nnport convert examples/tiny_cnn.tflite -o build/cnn.c
       cc -Ibuild examples/firmware/main.c build/cnn.c -lm -o build/classify && build/classify */

#include <stdio.h>

#include "cnn.h"

static _Alignas(16) unsigned char arena[CNN_ARENA_BYTES];

int main(void)
{
    cnn_init(arena);

    /* Red grows to the right and green downwards. */
    float *pixel = cnn_input_0(arena);
    for (int row = 0; row < 16; row++) {
        for (int column = 0; column < 16; column++) {
            *pixel++ = (float)column / 15;
            *pixel++ = (float)row / 15;
            *pixel++ = 0.5f;
        }
    }
    if (cnn_run(arena) != 0) return 1;

    const float *probabilities = cnn_output_0(arena);
    int best = 0;
    for (int label = 1; label < cnn_outputs[0].shape[1]; label++)
        if (probabilities[label] > probabilities[best]) best = label;
    printf("Class %d, with probability %.3f, in %d bytes of RAM\n", best, probabilities[best], CNN_ARENA_BYTES);
    return 0;
}

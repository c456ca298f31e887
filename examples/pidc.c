/* Plants edges among simulated genes, and finds them again with PIDC.
 * cc -O2 -I. examples/pidc.c -lm -pthread */
#define GPUK_IMPLEMENTATION
#include "gpuk.h"

#include <math.h>
#include <stdio.h>

enum { GENES = 24, CELLS = 3000, MODULE = 4, PLANTED = GENES / MODULE * (MODULE - 1) };

/* In each module of four genes, the first regulates the other three. */
static int regulator_of(int gene) {
    return gene - gene % MODULE;
}

static float noise(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (float)(state >> 40) / (1 << 23) - 1;
}

int main(void) {
    static float expression[GENES][CELLS];
    for (int gene = 0; gene < GENES; gene++)
        for (int cell = 0; cell < CELLS; cell++) {
            const float drive = gene % MODULE ? logf(expression[regulator_of(gene)][cell]) : 0;
            expression[gene][cell] = expf(0.8F * drive + noise() + noise());
        }

    gpuk_edge top[PLANTED];
    const gpuk_status status = gpuk_network(
        NULL, &(gpuk_network_args){.matrix = {.f32 = expression[0], .genes = GENES, .cells = CELLS},
                                   .top = top,
                                   .top_count = PLANTED});
    if (status.code != GPUK_OK) {
        fprintf(stderr, "%s\n", status.message);
        return 1;
    }

    int found = 0;
    for (int i = 0; i < PLANTED; i++) {
        const bool planted = top[i].a == regulator_of(top[i].b);
        printf("G%-2d G%-2d %.4f %s\n", top[i].a, top[i].b, top[i].weight,
               planted ? "planted" : "");
        found += planted;
    }
    printf("The top %d of %d pairs hold %d of the %d planted edges.\n", PLANTED,
           GENES * (GENES - 1) / 2, found, PLANTED);
    return found == PLANTED ? 0 : 1;
}

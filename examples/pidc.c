/* Plants edges among simulated counts of cells that differ in type and depth, and looks for them
 * with PIDC: first as the counts are, and then within strata of like cells.
 * cc -O2 -I. examples/pidc.c -lm -pthread */
#define GPUK_IMPLEMENTATION
#include "gpuk.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { GENES = 24, CELLS = 9000, TYPES = 3, MODULE = 4, PLANTED = GENES / MODULE * (MODULE - 1) };

static uint16_t counts[GENES][CELLS];
static int32_t types[CELLS];
static double depths[CELLS];

/* In each module of four genes, the first regulates the other three. */
static int regulator_of(int gene) {
    return gene - gene % MODULE;
}

static double uniform(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return ((double)(state >> 12) + 0.5) / 4503599627370496.0;
}

static double noise(void) {
    return 2 * (uniform() + uniform() + uniform()) - 3;
}

static uint16_t poisson(double mean) {
    uint16_t count = 0;
    while ((mean += log(uniform())) > 0) count++;
    return count;
}

static void simulate(void) {
    static double activity[CELLS];
    for (int cell = 0; cell < CELLS; cell++) {
        types[cell] = cell % TYPES;
        depths[cell] = exp(0.6 * noise());
    }
    for (int gene = 0; gene < GENES; gene++) {
        double level[TYPES];
        for (int type = 0; type < TYPES; type++) level[type] = 1.5 + 0.7 * noise();
        for (int cell = 0; cell < CELLS; cell++) {
            if (gene == regulator_of(gene)) activity[cell] = noise();
            const double own =
                gene == regulator_of(gene) ? activity[cell] : 0.5 * activity[cell] + 0.87 * noise();
            counts[gene][cell] = poisson(depths[cell] * exp(level[types[cell]] + 0.7 * own));
        }
    }
}

static void check(gpuk_status status) {
    if (status.code == GPUK_OK) return;
    fprintf(stderr, "%s\n", status.message);
    exit(1);
}

/* Returns how many of the top pairs were planted, and lists them if they are within strata. */
static int find_edges(const gpuk_genes *genes, const int32_t *strata) {
    gpuk_result result;
    check(gpuk_infer(
        NULL, genes,
        &(gpuk_infer_args){.strata = strata, .filter = {.top = PLANTED}, .stats = true}, &result));
    int found = 0;
    for (int i = 0; i < result.edge_count; i++) {
        const gpuk_edge edge = result.edges[i];
        const bool planted = edge.a == regulator_of(edge.b);
        if (strata)
            printf("G%-2d G%-2d weight %.4f  rho %.2f  p %-8.1g %s\n", edge.a, edge.b, edge.weight,
                   result.rho[i], result.p[i], planted ? "planted" : "");
        found += planted;
    }
    gpuk_result_free(&result);
    return found;
}

int main(void) {
    static int32_t strata[CELLS];
    gpuk_genes *genes = NULL;
    simulate();
    check(gpuk_genes_create(NULL, &(gpuk_genes_args){.genes = GENES, .cells = CELLS}, &genes));
    check(
        gpuk_genes_add(genes, &(gpuk_block){.values = counts, .type = GPUK_UINT16, .rows = GENES}));
    check(gpuk_genes_finish(genes));
    check(gpuk_strata(
        NULL,
        &(gpuk_strata_args){.cells = CELLS, .groups = types, .depths = depths, .strata = strata}));

    const int plain = find_edges(genes, NULL), adjusted = find_edges(genes, strata);
    gpuk_genes_free(genes);
    printf(
        "The top %d of %d pairs hold %d of the %d planted edges once adjusted for depth and cell type,\n"
        "and %d without adjusting.\n",
        PLANTED, GENES * (GENES - 1) / 2, adjusted, PLANTED, plain);
    return adjusted == PLANTED ? 0 : 1;
}

/* Checks a full-size run against the oracle, on sampled genes' bins and sampled targets' scores.
 * usage: network_check MATRIX cpu|cuda */
#include "../tests/oracle/network.h"
#include "matrix.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

enum { SAMPLES = 4, MOST_NONZEROS = 25000 }; /* The oracle's scan is quadratic in these. */

static gpuk_matrix matrix;
static oracle_bins bins;
static bool *kept;

typedef struct sample {
    int64_t gene, wrong_ids;
    double *unique;
} sample;

static void *consult_oracle(void *argument) {
    sample *s = argument;
    double *row = allocate(sizeof(double) * (size_t)bins.cells),
           *edges = allocate(sizeof(double) * (size_t)(bins.cells + 1));
    for (int cell = 0; cell < bins.cells; cell++)
        row[cell] = matrix.f32[s->gene * bins.cells + cell];
    const int count = oracle_blocks(row, bins.cells, edges);
    for (int cell = 0; cell < bins.cells; cell++)
        s->wrong_ids +=
            bins.ids[s->gene * bins.cells + cell] != oracle_bin(row[cell], edges, count);
    s->unique = allocate(sizeof(double) * (size_t)bins.genes);
    oracle_unique(&bins, kept, (int)s->gene, s->unique);
    return NULL;
}

static bool can_sample(int64_t gene) {
    int nonzeros = 0;
    for (int cell = 0; cell < bins.cells; cell++)
        nonzeros += matrix.f32[gene * bins.cells + cell] != 0;
    return kept[gene] && nonzeros <= MOST_NONZEROS;
}

static double worse(double error, double got, double want) {
    return fabs(got - want) <= error || isnan(error) ? error : fabs(got - want);
}

#ifdef WITH_CUDA
#define ON(cuda, call) ((cuda) ? call##_cuda : call##_cpu)
#else
#define ON(cuda, call) call##_cpu
#endif

int main(int argc, char **argv) {
    if (argc != 3) {
        fputs("usage: network_check MATRIX cpu|cuda\n", stderr);
        return 2;
    }
    matrix = load_matrix(argv[1]);
    const bool cuda = strcmp(argv[2], "cuda") == 0;
    const size_t genes = (size_t)matrix.genes;
    uint16_t *ids = allocate(sizeof *ids * genes * (size_t)matrix.cells);
    int32_t *counts = allocate(sizeof *counts * genes);
    double *puc = allocate(sizeof *puc * genes * genes), *unique = allocate(sizeof *unique * genes);
    require_ok(
        gpuk_network(&(gpuk_context){.backend = cuda ? GPUK_CUDA : GPUK_CPU},
                     &(gpuk_network_args){.matrix = matrix, .method = GPUK_PUC, .weights = puc}));
    require_ok(ON(cuda, gpuk_discretize)(
        NULL, &(gpuk_discretize_args){.matrix = matrix, .ids = ids, .bin_counts = counts}));
    bins = (oracle_bins){(int)genes, (int)matrix.cells, ids, counts};
    kept = allocate(genes);
    for (size_t gene = 0; gene < genes; gene++) kept[gene] = counts[gene] > 1;

    sample samples[SAMPLES] = {{0}};
    pthread_t threads[SAMPLES];
    for (int i = 0; i < SAMPLES; i++) {
        samples[i].gene = (i + 1) * matrix.genes / SAMPLES - 1;
        while (samples[i].gene > 0 && !can_sample(samples[i].gene)) samples[i].gene--;
        if (pthread_create(&threads[i], NULL, consult_oracle, &samples[i]) != 0) abort();
    }
    double error = 0;
    long long wrong_ids = 0;
    for (int i = 0; i < SAMPLES; i++) {
        const int64_t z = samples[i].gene;
        require_ok(ON(cuda, gpuk_puc)(
            NULL, &(gpuk_puc_args){.binned = {ids, counts, matrix.genes, matrix.cells},
                                   .first_target = z,
                                   .targets = 1,
                                   .unique = unique}));
        pthread_join(threads[i], NULL);
        wrong_ids += samples[i].wrong_ids;
        for (size_t x = 0; x < genes; x++) error = worse(error, unique[x], samples[i].unique[x]);
        for (int j = 0; j < i; j++)
            error = worse(error, puc[z * matrix.genes + samples[j].gene],
                          samples[i].unique[samples[j].gene] + samples[j].unique[z]);
    }
    printf("{\"samples\": %d, \"wrong_ids\": %lld, \"puc_error_over_n\": %.1e}\n", SAMPLES,
           wrong_ids, error / (double)genes);
    return wrong_ids == 0 && error <= 1e-7 * (double)genes ? 0 : 1;
}

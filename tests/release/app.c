/* A user's program that calls each family that it was built with, and checks one known value.
 * With LINKED, another file holds the implementation. */
#include <stdlib.h>

#ifdef OWN_ALLOCATOR
static char arena[1 << 22];
static size_t arena_used;
#define GPUK_MALLOC(bytes)                                                                         \
    ((arena_used += (bytes)) <= sizeof arena ? arena + arena_used - (bytes) : NULL)
#define GPUK_FREE(block) ((void)(block))
#endif

#ifndef LINKED
#define GPUK_IMPLEMENTATION
#endif
#include "gpuk.h"

#include <stdio.h>

static void expect(gpuk_status status, const double *got, double want) {
    if (status.code == GPUK_OK && *got - want < 1e-9 && want - *got < 1e-9) return;
    fprintf(stderr, "%g is not %g. %s\n", *got, want, status.message);
    exit(1);
}

int main(void) {
    const double labels[] = {0, 0, 1, 1, 0, 0, 1, 1}, halves[] = {0.5, 0.5, 0.5, 0.5};
    double result[4] = {0};
    (void)halves;
    (void)result;
#ifndef GPUK_NO_NETWORK
    expect(
        gpuk_network(NULL, &(gpuk_network_args){.matrix = {.f64 = labels, .genes = 2, .cells = 4},
                                                .method = GPUK_MI,
                                                .discretizer = GPUK_BINARIZE,
                                                .weights = result}),
        &result[1], 1);
#endif
#ifndef GPUK_NO_SURVIVAL
    expect(gpuk_survival_jets(NULL, &(gpuk_survival_jets_args){.rows = {.count = 1, .d = labels},
                                                               .value = result}),
           result, 0.69314718056);
#endif
#ifndef GPUK_NO_METRICS
    gpuk_regression_metrics metrics = {0};
    expect(gpuk_regression_f64_cpu(NULL, &(gpuk_regression_f64_args){.predictions = halves,
                                                                     .labels = labels,
                                                                     .count = 4,
                                                                     .metrics = &metrics}),
           &metrics.mse, 0.25);
#endif
#ifndef GPUK_NO_BCE
    expect(gpuk_bce_f64_cpu(NULL, &(gpuk_bce_f64_args){.predictions = halves,
                                                       .labels = labels,
                                                       .positions = 4,
                                                       .loss = result}),
           result, 0.69314718056);
#endif
#ifndef GPUK_NO_AGGREGATE
    gpuk_averages averages = {0};
    expect(gpuk_moving_averages_cpu(
               NULL, &(gpuk_moving_averages_args){.summaries = &(gpuk_summary){.alpha = 2},
                                                  .averages = &averages}),
           &averages.alpha.value, 2 + labels[0]);
#endif
    return 0;
}

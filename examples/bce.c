/* The loss and gradient of four positions at three horizons, the last of which have no labels yet.
 * cc -O2 -I. examples/bce.c -lm -pthread */
#define GPUK_IMPLEMENTATION
#include "gpuk.h"

#include <math.h>
#include <stdio.h>

enum { POSITIONS = 4, HORIZONS = 3 };

int main(void) {
    const float predictions[POSITIONS * HORIZONS] = {0.9F, 0.7F, 0.6F, 0.2F, 0.4F, 0.5F,
                                                     0.6F, 0.3F, 0.5F, 0.1F, 0.8F, 0.4F};
    const float labels[POSITIONS * HORIZONS] = {1, 1, 0, 0, 1, 1, 1, 0, NAN, 0, NAN, NAN};
    const float weights[HORIZONS] = {1, 1, 2};
    float loss, means[HORIZONS], gradient[POSITIONS * HORIZONS];
    int64_t counts[HORIZONS];
    const gpuk_status status =
        gpuk_bce_f32_cpu(NULL, &(gpuk_bce_f32_args){.predictions = predictions,
                                                    .labels = labels,
                                                    .positions = POSITIONS,
                                                    .horizons = HORIZONS,
                                                    .weights = weights,
                                                    .loss = &loss,
                                                    .means = means,
                                                    .gradient = gradient,
                                                    .counts = counts});
    if (status.code != GPUK_OK) {
        fprintf(stderr, "%s\n", status.message);
        return 1;
    }

    printf("loss %.6f\n", loss);
    for (int h = 0; h < HORIZONS; h++) {
        printf("horizon %d: mean %.6f of %d labels, gradient", h, means[h], (int)counts[h]);
        for (int i = 0; i < POSITIONS; i++) printf(" %7.4f", gradient[i * HORIZONS + h]);
        putchar('\n');
    }
    return 0;
}

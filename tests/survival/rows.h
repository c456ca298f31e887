/* What the survival tests share: making rows, running them on a back end, and the tolerance. */
#ifndef SURVIVAL_ROWS_H
#define SURVIVAL_ROWS_H

#include "harness.h"
#include "oracle/survival.h"

typedef double jet[OUTPUTS];

/* Where each channel starts in a jet, and where the last ends. */
extern const int channel_start[6];

/* An ordinary row, with scale 0.7. */
row typical_row(uint64_t *seed);
row *typical_rows(int64_t count, uint64_t seed);

/* Arguments on a back end with per-row directions, the first row's scale, and every output. */
gpuk_survival_jets_args args_of(gpuk_backend backend, const row *rows, int64_t count);

/* The outputs of the first `count` rows; 0 for a channel that was left out. */
jet *outputs_of(gpuk_backend backend, const gpuk_survival_jets_args *args, int64_t count);

jet *run_jets(gpuk_backend backend, const gpuk_survival_jets_args *args);
jet *jets_of(gpuk_backend backend, const row *rows, int64_t count);

/* A context with a workspace of this size on the GPU. */
gpuk_context context_with(gpuk_backend backend, size_t workspace_bytes);
#ifdef WITH_CUDA
#define WORKSPACE(call, args) call##_workspace(args)
#else
#define WORKSPACE(call, args) 0
#endif

/* The worst channel's largest error over its largest reference entry; infinite for a NaN. */
double jet_error(const double *got, const double *want);

void expect_invalid(gpuk_backend backend, const gpuk_survival_invalid *invalid, int64_t count,
                    int64_t first_row);

/* The 60 rows of row_jets.tsv. Skips the test without the file. */
enum { REFERENCE_ROWS = 60 };
void read_reference(row *rows, jet *jets);

#endif

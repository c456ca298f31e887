/* The matrices of the network benchmarks: float32, genes by cells. */
#ifndef MATRIX_H
#define MATRIX_H

#include "timing.h"

#include <math.h>
#include <string.h>
#include <sys/mman.h>

/* Zeros, on huge pages as NumPy and gpuk-pidc ask for. */
static inline void *allocate(size_t bytes) {
    void *array = mmap(NULL, bytes + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(array != MAP_FAILED, "out of memory");
    madvise(array, bytes, MADV_HUGEPAGE);
    return array;
}

static inline gpuk_matrix read_npy(const char *path) {
    FILE *file = fopen(path, "rb");
    char header[128] = "";
    long genes = 0, cells = 0;
    require(file && fread(header, 1, sizeof header, file) == sizeof header,
            "cannot read the matrix");
    header[sizeof header - 1] = 0;
    require(sscanf(header + 10, "{'descr': '<f4', 'fortran_order': False, 'shape': (%ld, %ld",
                   &genes, &cells) == 2,
            "the matrix is not float32 in C order");
    const size_t count = (size_t)(genes * cells);
    float *values = allocate(count * sizeof *values);
    require(fread(values, sizeof *values, count, file) == count, "the matrix is cut short");
    fclose(file);
    return (gpuk_matrix){.f32 = values, .genes = genes, .cells = cells};
}

static inline float bell(void) {
    return (float)(2 * (drand48() + drand48() + drand48()) - 3);
}

/* Counts, mostly zero, scaled by each cell's depth. */
static inline gpuk_matrix simulate(long genes, long cells) {
    float *values = allocate((size_t)(genes * cells) * sizeof *values),
          *depth = allocate((size_t)cells * sizeof *depth);
    for (long cell = 0; cell < cells; cell++) depth[cell] = expf(0.4F * bell());
    for (long gene = 0; gene < genes; gene++) {
        const float level = expf(1.4F * bell() - 2.6F);
        for (long cell = 0; cell < cells; cell++) {
            const float mean = level * depth[cell],
                        count = floorf(logf(1 - (float)(0.999999 * drand48())) /
                                       logf(mean / (1 + mean)));
            values[gene * cells + cell] = log1pf(count / depth[cell]);
        }
    }
    return (gpuk_matrix){.f32 = values, .genes = genes, .cells = cells};
}

/* Each gene is the quantiles of a normal distribution, shuffled: values without any noise. */
static inline gpuk_matrix normal_scores(long genes, long cells) {
    float *values = allocate((size_t)(genes * cells) * sizeof *values);
    for (long cell = 0; cell < cells; cell++) {
        double low = -9, high = 9;
        while (high - low > 1e-9) {
            const double middle = (low + high) / 2;
            *(erfc(-middle / sqrt(2)) / 2 * (double)cells < (double)cell + 0.5 ? &low : &high) =
                middle;
        }
        for (float *row = values; row < values + genes * cells; row += cells) {
            const long other = lrand48() % (cell + 1);
            row[cell] = row[other];
            row[other] = (float)low;
        }
    }
    return (gpuk_matrix){.f32 = values, .genes = genes, .cells = cells};
}

/* A .npy file, or GENESxCELLS or normal:GENESxCELLS to simulate one. */
static inline gpuk_matrix load_matrix(const char *name) {
    long genes = 0, cells = 0;
    if (sscanf(name, "normal:%ldx%ld", &genes, &cells) == 2) return normal_scores(genes, cells);
    return sscanf(name, "%ldx%ld", &genes, &cells) == 2 ? simulate(genes, cells) : read_npy(name);
}

static inline gpuk_matrix as_csr(gpuk_matrix dense) {
    const size_t count =
        (size_t)(dense.genes * dense.cells); /* Pages that stay unused cost nothing. */
    float *values = allocate(count * sizeof *values);
    int32_t *indices = allocate(count * sizeof *indices);
    int64_t *offsets = allocate((size_t)(dense.genes + 1) * sizeof *offsets), stored = 0;
    for (int64_t gene = 0; gene < dense.genes; offsets[++gene] = stored)
        for (int32_t cell = 0; cell < dense.cells; cell++) {
            indices[stored] = cell;
            values[stored] = dense.f32[gene * dense.cells + cell];
            stored += values[stored] != 0;
        }
    return (gpuk_matrix){.f32 = values,
                         .genes = dense.genes,
                         .cells = dense.cells,
                         .layout = GPUK_CSR,
                         .offsets = offsets,
                         .indices = indices};
}

#endif

/* An expression matrix with its names, and the readers that make one. */
#ifndef CLI_DATASET_H
#define CLI_DATASET_H

#include "read/read.h"
#include "support.h"

typedef struct dataset {
    gpuk_matrix matrix;
    name_list genes, cells; /* `cells` is empty where the file names none. */
} dataset;

dataset collect_blocks(reader *in);

static inline bool is_sparse(const gpuk_matrix *matrix) {
    return matrix->layout == GPUK_CSR || matrix->layout == GPUK_CSC;
}

/* Whether a stored row is a gene. */
static inline bool is_by_gene(const gpuk_matrix *matrix) {
    return matrix->layout == GPUK_GENE_MAJOR || matrix->layout == GPUK_CSR;
}

static inline int64_t rows_of(const gpuk_matrix *matrix) {
    return is_by_gene(matrix) ? matrix->genes : matrix->cells;
}

static inline int64_t columns_of(const gpuk_matrix *matrix) {
    return is_by_gene(matrix) ? matrix->cells : matrix->genes;
}

static inline int64_t row_start(const gpuk_matrix *matrix, int64_t row) {
    return is_sparse(matrix) ? matrix->offsets[row] : row * columns_of(matrix);
}

/* The column of the stored value `at`, which is in the row that begins at `start`. */
static inline int64_t column_at(const gpuk_matrix *matrix, int64_t start, int64_t at) {
    return is_sparse(matrix) ? matrix->indices[at] : at - start;
}

static inline double value_at(const gpuk_matrix *matrix, int64_t at) {
    return matrix->f32 ? matrix->f32[at] : matrix->f64[at];
}

/* A copy, in the same layout, of the genes and cells that are marked; NULL marks all. */
gpuk_matrix submatrix(const gpuk_matrix *matrix, const bool *genes, const bool *cells);
void release_matrix(const gpuk_matrix *matrix);
void keep_marked(dataset *data, const bool *genes, const bool *cells);

#endif

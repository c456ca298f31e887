/* The argument checks of the network calls. They read no array. */
#ifndef GPUK_NETWORK_CHECK_H
#define GPUK_NETWORK_CHECK_H

#include "core/status.h"
#include "network/api.h"

static inline bool gpuk_impl_is_sparse(const gpuk_matrix *matrix) {
    return matrix->layout == GPUK_CSR || matrix->layout == GPUK_CSC;
}

static inline bool gpuk_impl_is_by_cell(const gpuk_matrix *matrix) {
    return matrix->layout == GPUK_CELL_MAJOR || matrix->layout == GPUK_CSC;
}

static inline gpuk_status gpuk_impl_check_size(const char *what, int64_t size, int64_t least,
                                               int64_t most) {
    GPUK_IMPL_REQUIRE(size >= least && size <= most,
                      "the number of %s is %lld, but must be from %lld to %lld", what,
                      (long long)size, (long long)least, (long long)most);
    return gpuk_impl_ok();
}

static inline gpuk_status gpuk_impl_check_matrix(const gpuk_matrix *matrix,
                                                 gpuk_discretizer discretizer, int32_t bins) {
    GPUK_IMPL_TRY(gpuk_impl_check_size("genes", matrix->genes, 1, GPUK_MAX_GENES));
    GPUK_IMPL_TRY(gpuk_impl_check_size("cells", matrix->cells, 1, GPUK_MAX_CELLS));
    GPUK_IMPL_REQUIRE(!matrix->f32 != !matrix->f64, "the matrix needs exactly one of f32 and f64");
    GPUK_IMPL_REQUIRE((unsigned)matrix->layout <= GPUK_CSC, "layout is not a gpuk_layout");
    if (gpuk_impl_is_sparse(matrix)) {
        GPUK_IMPL_REQUIRE(matrix->offsets && matrix->indices,
                          "a sparse matrix needs offsets and indices");
    } else {
        GPUK_IMPL_REQUIRE(!matrix->offsets && !matrix->indices,
                          "a matrix with offsets or indices needs the layout GPUK_CSR or GPUK_CSC");
        GPUK_IMPL_REQUIRE(matrix->stride == 0 ||
                              matrix->stride >=
                                  (gpuk_impl_is_by_cell(matrix) ? matrix->genes : matrix->cells),
                          "the stride, %lld, is shorter than a row", (long long)matrix->stride);
    }
    GPUK_IMPL_REQUIRE((unsigned)discretizer <= GPUK_ZERO_AS_OWN_BIN,
                      "discretizer is not a gpuk_discretizer");
    return bins == 0
               ? gpuk_impl_ok()
               : gpuk_impl_check_size("bins", bins, discretizer == GPUK_ZERO_AS_OWN_BIN ? 2 : 1,
                                      GPUK_MAX_BINS);
}

static inline gpuk_status gpuk_impl_check_binned(const gpuk_binned *binned, int64_t first_target,
                                                 int64_t targets) {
    GPUK_IMPL_TRY(gpuk_impl_check_size("genes", binned->genes, 1, GPUK_MAX_GENES));
    GPUK_IMPL_TRY(gpuk_impl_check_size("cells", binned->cells, 1, GPUK_MAX_CELLS));
    GPUK_IMPL_REQUIRE(binned->ids && binned->bin_counts, "binned needs ids and bin_counts");
    GPUK_IMPL_REQUIRE(first_target >= 0 && first_target < binned->genes,
                      "the first target, %lld, is not one of the %lld genes",
                      (long long)first_target, (long long)binned->genes);
    return gpuk_impl_check_size("targets", targets, 0, binned->genes - first_target);
}

static inline gpuk_status gpuk_impl_check_scoring(gpuk_estimator estimator, double base,
                                                  gpuk_counting counting, bool needs_marginals) {
    GPUK_IMPL_REQUIRE((unsigned)estimator <= GPUK_SHRINKAGE, "estimator is not a gpuk_estimator");
    GPUK_IMPL_REQUIRE((unsigned)counting <= GPUK_COUNT_DENSE_POPCOUNT,
                      "counting is not a gpuk_counting");
    GPUK_IMPL_REQUIRE(base == 0 || (base > 1 && base - base == 0),
                      "the base is %g, but must be above 1 and finite", base);
    GPUK_IMPL_REQUIRE(
        estimator == GPUK_MAXIMUM_LIKELIHOOD || !needs_marginals,
        "PUC, PIDC and specific information need one marginal for each gene, which only the maximum-likelihood estimator gives");
    return gpuk_impl_ok();
}

static inline gpuk_status gpuk_impl_check_square(const double *matrix, int64_t genes) {
    GPUK_IMPL_REQUIRE(matrix, "the n x n input is NULL");
    return gpuk_impl_check_size("genes", genes, 2, GPUK_MAX_GENES);
}

static inline gpuk_status gpuk_impl_check_top(int64_t top_count, int64_t genes) {
    return gpuk_impl_check_size("top edges", top_count, 0, genes * (genes - 1) / 2);
}

static inline bool gpuk_impl_needs_puc(const gpuk_network_args *args) {
    return args->method == GPUK_PIDC || args->method == GPUK_PUC || args->puc;
}

static inline gpuk_status gpuk_impl_check_network(const gpuk_network_args *args) {
    const int64_t genes = args->binned.ids ? args->binned.genes : args->matrix.genes;
    GPUK_IMPL_REQUIRE((unsigned)args->method <= GPUK_CLR, "method is not a gpuk_method");
    GPUK_IMPL_TRY(
        gpuk_impl_check_size("genes", genes, gpuk_impl_needs_puc(args) ? 3 : 2, GPUK_MAX_GENES));
    GPUK_IMPL_REQUIRE(!args->binned.ids || !(args->matrix.f32 || args->matrix.f64),
                      "give matrix or binned, not both");
    GPUK_IMPL_TRY(args->binned.ids
                      ? gpuk_impl_check_binned(&args->binned, 0, 0)
                      : gpuk_impl_check_matrix(&args->matrix, args->discretizer, args->bins));
    GPUK_IMPL_TRY(gpuk_impl_check_scoring(args->estimator, args->base, args->counting,
                                          gpuk_impl_needs_puc(args)));
    return gpuk_impl_check_top(args->top_count, genes);
}

#endif

/* The resident genes: one object that takes a matrix in blocks, and gives any number of networks.
 * gpuk_genes_load, in load_api.h, makes one with the defaults for single cells. Step by step:
 *
 *     gpuk_survey         optional; reads the blocks to choose genes and recover counts
 *     gpuk_genes_create   chooses the back end
 *     gpuk_genes_add      once for each block; keeps its nonzero values, 8 bytes each
 *     gpuk_genes_finish   sorts each gene's values
 *     gpuk_infer          bins, scores and selects; any number of times, from any threads
 *     gpuk_genes_free
 *
 * These calls use the GPU if gpuk.h was compiled with GPUK_NETWORK_CUDA. Pointers are to host
 * memory unless their comment allows the device. */
#ifndef GPUK_NETWORK_GENES_API_H
#define GPUK_NETWORK_GENES_API_H

#include "core/types.h"
#include "network/api.h"

#define GPUK_MAX_STRATA 65536

/* The next whole rows of a matrix: some genes (GPUK_GENE_MAJOR, GPUK_CSR) or some cells
 * (GPUK_CELL_MAJOR, GPUK_CSC). A matrix's blocks come in order, and are all of genes or all of
 * cells. A block of cells costs 4 bytes a gene, so give it hundreds of them. Values are checked as
 * those of a gpuk_matrix are. */
typedef struct gpuk_block {
    const void *values;
    gpuk_type type;
    gpuk_layout layout;
    int64_t rows;
    int64_t stride;      /* Dense: elements from one row to the next; default: packed. */
    const void *offsets; /* Sparse: [rows + 1], where each row starts; the first need not be 0. */
    const void *indices; /* Sparse: from 0, in any order. */
    bool wide_offsets, wide_indices; /* int64_t, and not int32_t. */
    bool on_device;                  /* All three arrays are on the context's GPU. */
} gpuk_block;

/* What a matrix's values are, with c a count and f a factor of its cell. */
typedef enum gpuk_scale {
    GPUK_SCALE_OTHER = 0, /* None of these, such as TPM. The values stand in for counts. */
    GPUK_SCALE_NEGATIVE,  /* Some are negative, as after centring, so they hold no counts. */
    GPUK_SCALE_COUNTS,    /* c, which may have halves. */
    GPUK_SCALE_LINEAR,    /* c / f */
    GPUK_SCALE_LOG,       /* ln(1 + c / f) */
    GPUK_SCALE_LOG2       /* log2(1 + c / f) */
} gpuk_scale;

typedef struct gpuk_recovery {
    gpuk_scale scale;
    int64_t misfits; /* Cells whose counts do not come out whole, and are rounded. */
} gpuk_recovery;

typedef enum gpuk_reading { GPUK_READ_END = 0, GPUK_READ_BLOCK, GPUK_READ_FAILED } gpuk_reading;

typedef struct gpuk_survey_args {
    int64_t genes, cells;
    /* Gives block `index`, which must last until the next call. The index rises from 0, and starts
     * again for each pass. After GPUK_READ_FAILED the survey returns GPUK_CANCELLED. */
    gpuk_reading (*read)(void *source, int64_t index, gpuk_block *block);
    void *source;

    const uint8_t *kept_cells; /* [cells]: nonzero to keep; default: all. */
    uint8_t *kept_genes;       /* [genes]: likewise, and then narrowed by these three in turn. */
    int64_t min_cells;         /* Keeps the genes that are nonzero in this many cells. */
    int64_t top_variable;      /* Keeps this many, by variance; a tie takes the earlier gene. */
    int64_t highly_variable;   /* Or by that of their counts' Pearson residuals. */
    bool glance;               /* Only say if the first block begins with negative values. */

    /* Over the kept cells, and 0 for a gene that was dropped before they were needed. */
    int64_t *nonzero;          /* [genes] */
    double *variance;          /* [genes] */
    double *residual_variance; /* [genes] */
    /* Over every gene and cell, kept or not. */
    double *depths;  /* [cells]: (sum of sqrt(count))^2; 0 if some value is negative. */
    double *factors; /* [cells]: f, or 0 where the values are used as they are. */
    gpuk_recovery *recovery;
    /* [genes]: nonzero for those that stay besides the most variable, such as regulators. */
    const uint8_t *spared_genes;
} gpuk_survey_args;

/* Summarises a matrix without keeping its values, in as few passes as the outputs need. The bits
 * do not depend on where the blocks end, or on the back end. Pearson residuals of negative values
 * fail with the cause GPUK_NEGATIVE_VALUES. */
GPUK_API gpuk_status gpuk_survey(const gpuk_context *context, const gpuk_survey_args *args);

typedef struct gpuk_strata_args {
    int64_t cells;
    const uint8_t *kept_cells; /* [cells]: nonzero to keep; default: all. */
    const int32_t *groups;     /* [cells]: any numbers; default: one group. */
    const double *depths;      /* [cells]: default: the groups are the strata. */

    int32_t *strata; /* [cells]: from 0, and -1 for a cell that is not kept. */
    int64_t *count;
} gpuk_strata_args;

/* Cuts each group into levels of depth. With m kept cells, a level reaches 1 + m^(-1/4) times as
 * deep as its first cell, and has at least 10 cells. A depth that is negative or not finite is
 * GPUK_BAD_VALUE, with the cell as its column; so are more than GPUK_MAX_STRATA strata. */
GPUK_API gpuk_status gpuk_strata(const gpuk_context *context, const gpuk_strata_args *args);

/* How values become bins. */
typedef struct gpuk_binning {
    gpuk_discretizer discretizer;
    int32_t bins;     /* For the discretisers that take a count; default 10. */
    int32_t max_bins; /* A gene with more Bayesian blocks gets this many by zero_as_own_bin. */
} gpuk_binning;

/* Processes that share the work, as under MPI. Each is given every block, keeps its own range of
 * the genes, and makes the same calls. Only member 0 gets the results. */
typedef struct gpuk_team {
    int32_t member, members;
    /* Copies host memory from member `from` to member 0, or to all. Every member makes each call,
     * and those that take no part pass NULL. Returns false to cancel. */
    bool (*send)(void *user, void *bytes, int64_t count, int32_t from, bool to_all);
    void *user;
    int32_t on_machine; /* The members, this one included, that share its memory and cores. */
} gpuk_team;

typedef struct gpuk_genes_args {
    int64_t genes, cells; /* Of the blocks. */
    /* [genes] and [cells]: nonzero to keep; default: all. A status of gpuk_genes_add numbers genes
     * and cells as the blocks do. Everything after it numbers those that were kept. */
    const uint8_t *kept_genes, *kept_cells;
    gpuk_scale scale;      /* From gpuk_survey, with its factors: keep the counts in place of */
    const double *factors; /* the values. [cells] */
    /* Keep only these bins, at half the memory. Every network then has them, and all the cells. */
    const gpuk_binning *binning;
    gpuk_team team;
    gpuk_choice *choice; /* Output: where the genes live, and why. */
} gpuk_genes_args;

typedef struct gpuk_genes gpuk_genes;

/* Where the context would put a network of this size, and why. If that is a GPU, it starts it. */
GPUK_API gpuk_status gpuk_genes_choose(const gpuk_context *context, int64_t genes, int64_t cells,
                                       gpuk_choice *choice);

/* The object copies the context and the arguments. Values that do not fit a card, or its memory
 * limit, wait in host memory. `*genes` is NULL after a failure. */
GPUK_API gpuk_status gpuk_genes_create(const gpuk_context *context, const gpuk_genes_args *args,
                                       gpuk_genes **genes);

/* The caller may reuse the block's arrays when this returns. After any failure but
 * GPUK_BAD_ARGUMENT, every later call on the object returns that failure. */
GPUK_API gpuk_status gpuk_genes_add(gpuk_genes *genes, const gpuk_block *block);
GPUK_API gpuk_status gpuk_genes_finish(gpuk_genes *genes);
GPUK_API void gpuk_genes_free(gpuk_genes *genes); /* NULL is allowed. */

/* Which pairs become edges. The filters apply in this order. gpuk_genes_load may give two of them
 * a default: see gpuk_loaded. */
typedef struct gpuk_edge_filter {
    double fdr; /* Pairs whose p passes Benjamini and Hochberg's rule at this rate. */
    const uint8_t *regulators; /* [genes]: pairs that touch a gene which is nonzero here. */
    const double *min_weight;  /* Pairs that weigh this or more. */
    int64_t top_per_gene; /* Those among the heaviest of either gene; none if one is set aside. */
    int64_t top;          /* The heaviest; default: all. */
} gpuk_edge_filter;

/* The n x n matrices of a network. */
typedef enum gpuk_square {
    GPUK_SQUARE_WEIGHTS = 0,
    GPUK_SQUARE_MI,
    GPUK_SQUARE_PUC,
    GPUK_SQUARE_RHO,
    GPUK_SQUARE_P,
    GPUK_SQUARES
} gpuk_square;

/* Why a network says nothing. */
typedef enum gpuk_emptiness {
    GPUK_NOT_EMPTY = 0,
    GPUK_ALL_SET_ASIDE, /* Every gene has one bin. */
    GPUK_NONE_PASSED,   /* The false discovery rate. */
    GPUK_NONE_KEPT      /* By the other filters, of those that passed it. */
} gpuk_emptiness;

/* What gpuk_infer allocates, in host memory. Free it with gpuk_result_free, after a failure too. */
typedef struct gpuk_result {
    int64_t edge_count;
    gpuk_edge *edges;       /* By falling weight; ties by a, then b. */
    double *rho, *p;        /* [edge_count], with `stats`. */
    int64_t tested, passed; /* With `fdr`: the pairs that were tested, and those that passed it. */
    double largest_p;       /* Likewise: a pair passes if its p is at most this. */

    /* These three are there from the first report of the stage "score" on. */
    uint8_t *gene_flags; /* [genes] */
    int32_t *bin_counts; /* [genes] */
    double *bin_edges;   /* As in gpuk_discretize_args. */

    int64_t genes, cells, strata;
    gpuk_network_report report; /* With only bins kept, its times include the object's. */
    void *memory;               /* Private. */

    double fdr;                    /* The rate that the edges passed; 0 for none. */
    double *squares[GPUK_SQUARES]; /* [genes][genes] each: those that `squares` asked for. */

    /* With `modules`. They are numbered from 1 by falling size, and 0 is none. */
    int32_t module_count;
    int32_t *modules; /* [genes] */
    double *hubs;     /* [genes]: the correlation with the rest of its module; NaN in none. */
    double *activity; /* [cells][module_count], of mean 0 in every stratum, and variance 1. */

    gpuk_emptiness emptiness;
} gpuk_result;

typedef struct gpuk_infer_args {
    const uint8_t *cells; /* [cells]: nonzero to use; default: all. */
    /* [cells], as from gpuk_strata: each pair is compared with what its cells' strata alone would
     * give. It needs the maximum-likelihood estimator. Default: made from `groups`, and from the
     * depths that gpuk_genes_load kept. */
    const int32_t *strata;
    gpuk_binning binning; /* Ignored if the object keeps only bins. */
    gpuk_method method;
    gpuk_estimator estimator;
    double base; /* Of MI's logarithm, above 1; default 2. */
    bool compat; /* As in gpuk_network_args. */
    gpuk_counting counting;

    gpuk_edge_filter filter;
    bool no_edges; /* Only the matrices below are wanted. */
    bool stats;    /* Give each edge its rank correlation and that one's two-sided p-value. */
    /* Host memory that the call may take, results included; default: what is free. A need past this
     * or the context's limit is refused before scoring, with `bytes_needed` the least that will do.
     */
    uint64_t host_limit;

    /* [genes][genes] each, symmetric; on the host, or the device of a network that runs there. The
     * diagonal is 0, and p's is 1. */
    double *weights, *mi, *puc, *rho, *p;

    bool squares[GPUK_SQUARES]; /* Have the result hold these, in place of arrays of your own. */
    const int32_t *groups;      /* [cells]: any numbers, such as cell types; default: one group. */
    /* Find the modules of genes, and their activity. Any `rho` and `p` must then be on the host. */
    bool modules;
} gpuk_infer_args;

/* A network of some or all of the cells: the same as that of the matrix cut to those cells. A NULL
 * context is the object's. If the context names the other back end, the bins move there to be
 * scored. If neither context names one, the CPU takes over from a GPU that fails. */
GPUK_API gpuk_status gpuk_infer(const gpuk_context *context, const gpuk_genes *genes,
                                const gpuk_infer_args *args, gpuk_result *result);
GPUK_API void gpuk_result_free(gpuk_result *result);

#endif

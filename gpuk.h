/* Joined from src/ by `make join`: edit it there. */
/* gpuk: GPU kernels for statistics and machine learning, each with a fast CPU path. MIT licence.
 *
 *     #define GPUK_IMPLEMENTATION        // in one C, C++ or CUDA file; cc -O2 app.c -lm -pthread
 *     #include "gpuk.h"
 *
 *     gpuk_edge top[10];
 *     gpuk_network_args args = {.matrix = {.f32 = values, .genes = 500, .cells = 2000},
 *                               .top = top, .top_count = 10};
 *     gpuk_status status = gpuk_network(NULL, &args);
 *     if (status.code != GPUK_OK) puts(status.message);
 *
 * Every call takes a context (NULL for the defaults) and a struct of arguments, in which zero
 * selects the default and a NULL output is skipped. The caller owns every buffer. Any call may run
 * on any thread, and on one back end the same input gives the same bits. A call that ends in _cpu
 * takes host pointers. One that ends in _cuda takes device pointers, and comes from cuda/.
 *
 * Switches, defined before the include:
 *     GPUK_STATIC                   keep the CPU functions private to this file
 *     GPUK_NO_DISPATCH              compile each loop once, as your flags say: far quicker
 *     GPUK_API                      goes before every public function, such as a visibility
 *     GPUK_MALLOC(n), GPUK_FREE(p)  replace malloc and free
 *     GPUK_NO_THREADS               do without pthreads
 *     GPUK_NO_NETWORK, GPUK_NO_SURVIVAL, GPUK_NO_METRICS, GPUK_NO_BCE, GPUK_NO_AGGREGATE
 *                                   leave a family out
 *     GPUK_NETWORK_CUDA             let gpuk_network and gpuk_genes use the GPU: link
 *                                   cuda/gpuk_network.cu
 *     GPUK_SURVIVAL_CUDA            likewise for gpuk_survival_jets and cuda/gpuk_survival.cu
 *     GPUK_WITH_OPENCL, GPUK_WITH_VULKAN, GPUK_WITH_METAL
 *                                   add the metrics for that API
 */
/* ======== src/core/api.h ======== */
/* What every call shares: the status it returns and the context it runs in. */
#ifndef GPUK_CORE_API_H
#define GPUK_CORE_API_H

#ifdef __CUDACC_RTC__ /* NVRTC has no C library. */
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned int uint32_t;
typedef unsigned long long uint64_t;
typedef int int32_t;
typedef long long int64_t;
#else
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#endif

#define GPUK_VERSION "0.3.0"

/* GPUK_API marks what GPUK_IMPLEMENTATION defines, GPUK_EXTERN what a file of cuda/ does. A user's
 * own GPUK_API, such as a visibility, goes on both. */
#ifdef __CUDACC_RTC__ /* NVRTC allows no host functions, even as declarations. */
#define GPUK_EXTERN extern "C" __device__
#elif defined(GPUK_API) && defined(__cplusplus)
#define GPUK_EXTERN extern "C" GPUK_API
#elif defined(GPUK_API)
#define GPUK_EXTERN GPUK_API
#elif defined(__cplusplus)
#define GPUK_EXTERN extern "C"
#else
#define GPUK_EXTERN extern
#endif

#ifndef GPUK_API
#if defined(GPUK_STATIC) && !defined(__CUDA_ARCH__)
#define GPUK_API static inline __attribute__((unused))
#else
#define GPUK_API GPUK_EXTERN
#endif
#endif

/* These keep the calls' C names in C++, whatever GPUK_API is. */
#ifdef __cplusplus
#define GPUK_IMPL_BEGIN_C extern "C" {
#define GPUK_IMPL_END_C }
#else
#define GPUK_IMPL_BEGIN_C
#define GPUK_IMPL_END_C
#endif

GPUK_IMPL_BEGIN_C
/* GPUK_VERSION of the library that is linked, which may be later than the header's. */
GPUK_API const char *gpuk_version(void);
GPUK_IMPL_END_C

typedef enum gpuk_code {
    GPUK_OK = 0,
    GPUK_BAD_ARGUMENT, /* A size, option or pointer is wrong. Nothing was written. */
    GPUK_BAD_VALUE,    /* The data holds a value that has no meaning here. */
    GPUK_NO_MEMORY,    /* An allocation failed, or the memory limit or a buffer is too small. */
    GPUK_NO_THREAD,    /* A thread could not be started. */
    GPUK_NO_DEVICE,    /* No usable GPU, driver or kernel set. */
    GPUK_DEVICE_ERROR, /* The GPU or its driver failed. */
    GPUK_CANCELLED     /* The progress callback asked to stop. */
} gpuk_code;

/* Why a call failed, where a program may want to act on that or word it for its own users. */
typedef enum gpuk_cause {
    GPUK_OTHER_CAUSE = 0,
    GPUK_BACKEND_FULL,    /* GPUK_NO_MEMORY: the memory limit, or the card, is too small. */
    GPUK_HOST_FULL,       /* GPUK_NO_MEMORY: the host is. */
    GPUK_FEW_GENES,       /* The method needs more genes that vary. */
    GPUK_NO_GENE_LEFT,    /* `min_cells` keeps none. */
    GPUK_NEGATIVE_VALUES, /* Counts were needed. */
    GPUK_EQUAL_DEPTHS,    /* The depths that were given are all the same. */
    GPUK_DEPTH_LEFT_IN,   /* A false discovery rate was asked of a panel that keeps its depth. */
    GPUK_NEEDS_PLAIN,     /* The method takes values as they are, and the genes keep counts. */
    GPUK_MANY_STRATA      /* There are over GPUK_MAX_STRATA. */
} gpuk_cause;

/* What every call returns. It owns nothing, so it can be copied or dropped. */
typedef struct gpuk_status {
    gpuk_code code;
    uint64_t bytes_needed; /* With GPUK_NO_MEMORY: the limit or buffer size to try next. */
    int64_t row, column;   /* With GPUK_BAD_VALUE: where, from 0; -1 if it does not apply. */
    char message[480];     /* For people to read; empty on success. */
    gpuk_cause cause;
    int32_t place_length; /* The message begins with this many bytes that number a gene or cell. */
} gpuk_status;

typedef enum gpuk_backend { GPUK_AUTO = 0, GPUK_CPU, GPUK_CUDA } gpuk_backend;

/* Where a call that takes host pointers ran, and why. */
typedef struct gpuk_choice {
    gpuk_backend backend; /* GPUK_CPU or GPUK_CUDA. */
    char reason[252];
} gpuk_choice;

/* What a user should hear of while a call goes on. */
typedef enum gpuk_note_kind {
    GPUK_NOTE_FELL_BACK,   /* The CPU takes over from the GPU, for the reason in `text`. */
    GPUK_NOTE_BINS_ON_CPU, /* Likewise for `binning_backend` alone. The bins are the same. */
    GPUK_NOTE_MANY_BINS    /* Genes average `number` bins, so scoring will be slow. */
} gpuk_note_kind;

typedef struct gpuk_note {
    gpuk_note_kind kind;
    int64_t number;
    const char *text;
} gpuk_note;

/* What this process may use of its machine: the least of what the machine has, what its cgroups
 * allow (as Docker and Slurm set them), its affinity and `ulimit -v`. */
typedef struct gpuk_room {
    uint64_t bytes;
    uint64_t free_bytes; /* Those that the process does not hold yet. */
    int cores;
} gpuk_room;

GPUK_IMPL_BEGIN_C
GPUK_API gpuk_room gpuk_host_room(void);
GPUK_IMPL_END_C

/* CPU instruction sets. Every level gives the same bits. */
typedef enum gpuk_simd {
    GPUK_SIMD_BEST = 0,
    GPUK_SIMD_BASELINE,
    GPUK_SIMD_AVX2,  /* With FMA and POPCNT. */
    GPUK_SIMD_AVX512 /* F, BW, DQ and VL. */
} gpuk_simd;

struct CUstream_st; /* What a cudaStream_t points to. */

/* How a call runs. Zero selects each default, and a NULL context all of them. */
typedef struct gpuk_context {
    int threads;    /* At most this many CPU threads; default: one for each of the room's cores. */
    gpuk_simd simd; /* At most this instruction set. */
    /* Bytes that a call may take on its back end; default: all. On the CPU that is its working
     * memory, without the input that it keeps and its results. */
    uint64_t memory_limit;

    gpuk_backend backend; /* For calls without a _cpu or _cuda suffix. Only auto falls back. */
    int device;           /* The GPU of those calls. A _cuda call uses the current device. */

    struct CUstream_st *stream; /* Where _cuda calls enqueue their work. */
    void *workspace; /* Device scratch, 8-byte aligned, for calls that have a _workspace. */
    size_t workspace_bytes;

    /* Host memory; set both or neither. They behave as malloc and free do, and one call never
     * enters them from two threads at once. */
    void *(*allocate)(void *user, size_t bytes);
    void (*release)(void *user, void *block);

    /* Long calls report the share of `stage` that is done, from the calling thread. Return false
     * to cancel. */
    bool (*progress)(void *user, const char *stage, double share);

    void *user;                                        /* Passed to every callback here. */
    void (*notify)(void *user, const gpuk_note *note); /* From the calling thread. */
} gpuk_context;

#endif
/* ======== src/core/array_api.h ======== */
/* An array whose type is known only at run time. */
#ifndef GPUK_CORE_ARRAY_API_H
#define GPUK_CORE_ARRAY_API_H

/* ======== src/core/types.h ======== */
/* Number types: their names, the 16-bit floats that C lacks, and how kernels read those. */
#ifndef GPUK_CORE_TYPES_H
#define GPUK_CORE_TYPES_H


/* For arrays whose type is known only at run time. A bool is GPUK_UINT8. */
typedef enum gpuk_type {
    GPUK_FLOAT32 = 0,
    GPUK_FLOAT64,
    GPUK_FLOAT16,
    GPUK_BFLOAT16,
    GPUK_INT8,
    GPUK_UINT8,
    GPUK_INT16,
    GPUK_UINT16,
    GPUK_INT32,
    GPUK_UINT32,
    GPUK_INT64,
    GPUK_UINT64
} gpuk_type;

/* IEEE binary16, for `_f16` calls. It is laid out as CUDA's __half is, so cast the pointer. */
typedef struct gpuk_half {
    uint16_t bits;
} gpuk_half;

/* The top half of a float, for `_bf16` calls. It is laid out as __nv_bfloat16 is. */
typedef struct gpuk_bfloat16 {
    uint16_t bits;
} gpuk_bfloat16;

#ifdef __CUDACC__
/* The same value in a type that has arithmetic: float for those two, and any other type itself. */
template <class T>
static __device__ __forceinline__ T gpuk_impl_widen(T value) {
    return value;
}

static __device__ __forceinline__ float gpuk_impl_widen(gpuk_half value) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
    return wide;
}

static __device__ __forceinline__ float gpuk_impl_widen(gpuk_bfloat16 value) {
    return __uint_as_float((unsigned)value.bits << 16);
}
#endif

#endif

/* Packed values, aligned as their type needs. Each is read as the nearest double. */
typedef struct gpuk_array {
    const void *values;
    gpuk_type type; /* Default: GPUK_FLOAT32. */
} gpuk_array;

#endif

GPUK_IMPL_BEGIN_C

#ifndef GPUK_NO_AGGREGATE
/* ======== src/aggregate/api.h ======== */
/* Sums up a step of many trading environments, and keeps moving averages of those summaries.
 * docs/aggregate.md has the details. `_cuda` calls only enqueue work, and their pointers may be to
 * device memory or to mapped pinned memory. */
#ifndef GPUK_AGGREGATE_API_H
#define GPUK_AGGREGATE_API_H


/* One step, in 36 bytes. A closed environment whose return or hold time is not finite is invalid:
 * the call succeeds and counts it, and is_win and trade_duration are -1. */
typedef struct gpuk_summary {
    int32_t is_close;       /* Any environment closed. */
    int32_t is_win;         /* Some closed, and at least half of those have a return above 0. */
    int32_t trade_duration; /* Their mean hold time, rounded half to even; 0 if there are none. */
    int32_t action_is_hold; /* More than half of all environments hold. */
    float alpha, per_bar_hold_reward, logits_p50, logits_std, direction_accuracy; /* Copied. */
} gpuk_summary;

/* The counts and sums behind a summary. The win rate is wins / closed, and the mean return
 * return_sum / closed. */
typedef struct gpuk_trade_totals {
    int64_t closed;                   /* Environments where a trade closed. */
    int64_t wins;                     /* Those with a return above 0. */
    int64_t invalid;                  /* Those that are invalid, which make both sums NaN. */
    int64_t holds;                    /* Environments whose action holds. */
    double return_sum, hold_time_sum; /* Over those that closed. */
} gpuk_trade_totals;

/* The arguments of gpuk_aggregate_NAME_cpu and gpuk_aggregate_NAME_cuda. Step s of environment e is
 * at e * stride + s * step_stride in each of the four arrays. */
/* clang-format off */
#define GPUK_IMPL_AGGREGATE_ARGS(Real)                                                                  \
    struct {                                                                                       \
        const int32_t *closed; /* Not 0 where a trade closed. */                                   \
        const Real *returns, *hold_times; /* They count only where a trade closed. */              \
        const int32_t *actions;                                                                    \
        int64_t environments;                                                                      \
        int64_t steps;       /* Default: 1. At most 2^30, and 2^40 with the environments. */       \
        int64_t stride;      /* Default: steps, as in an [environments][steps] rollout. */         \
        int64_t step_stride; /* Default: 1. If it is more, stride must be given. */                \
        int32_t divisor;     /* Default: 1. */                                                     \
        int32_t hold_id;     /* An action holds if it is >= 0 and action / divisor == hold_id. */  \
        /* Each points to one number for all steps, read when the work runs; NULL gives 0. */      \
        const float *alpha, *per_bar_hold_reward, *logits_p50, *logits_std, *direction_accuracy;   \
                                                                                                   \
        gpuk_summary *summaries; /* [steps] */                                                     \
        int64_t *invalid_counts; /* [steps] */                                                     \
    }
/* clang-format on */

/* Declares what GPUK_AGGREGATE_KERNELS(NAME, Real) defines.
 *
 * gpuk_aggregate_NAME_cuda is one launch. It needs a workspace of gpuk_aggregate_NAME_workspace
 * bytes, with any contents. That is 0 while environments * steps is at most 12,288, and for a shape
 * that the call refuses. gpuk_aggregate_NAME_totals does the same, and also writes totals. */
#define GPUK_DECLARE_AGGREGATE(NAME, Real)                                                         \
    typedef GPUK_IMPL_AGGREGATE_ARGS(Real) gpuk_aggregate_##NAME##_args;                           \
    GPUK_EXTERN size_t gpuk_aggregate_##NAME##_workspace(                                          \
        const gpuk_aggregate_##NAME##_args *args);                                                 \
    GPUK_EXTERN gpuk_status gpuk_aggregate_##NAME##_cuda(                                          \
        const gpuk_context *context, const gpuk_aggregate_##NAME##_args *args);                    \
    typedef struct gpuk_aggregate_##NAME##_totals_args {                                           \
        gpuk_aggregate_##NAME##_args aggregate;                                                    \
        gpuk_trade_totals *totals; /* [steps] */                                                   \
    } gpuk_aggregate_##NAME##_totals_args;                                                         \
    GPUK_EXTERN size_t gpuk_aggregate_##NAME##_totals_workspace(                                   \
        const gpuk_aggregate_##NAME##_totals_args *args);                                          \
    GPUK_EXTERN gpuk_status gpuk_aggregate_##NAME##_totals_cuda(                                   \
        const gpuk_context *context, const gpuk_aggregate_##NAME##_totals_args *args);

GPUK_DECLARE_AGGREGATE(f32, float)
GPUK_DECLARE_AGGREGATE(f64, double)

/* The same from host pointers, with no workspace. */
GPUK_API gpuk_status gpuk_aggregate_f32_cpu(const gpuk_context *context,
                                            const gpuk_aggregate_f32_args *args);
GPUK_API gpuk_status gpuk_aggregate_f64_cpu(const gpuk_context *context,
                                            const gpuk_aggregate_f64_args *args);
GPUK_API gpuk_status gpuk_aggregate_f32_totals_cpu(const gpuk_context *context,
                                                   const gpuk_aggregate_f32_totals_args *args);
GPUK_API gpuk_status gpuk_aggregate_f64_totals_cpu(const gpuk_context *context,
                                                   const gpuk_aggregate_f64_totals_args *args);

/* The moving average of one field. */
typedef struct gpuk_average {
    double value;  /* biased / weight, or 0 before the first update: the one to read. */
    double biased; /* Each update makes it beta * biased + (1 - beta) * x. */
    double weight; /* 1 - beta^updates. */
    int64_t updates;
} gpuk_average;

/* One for each field of a gpuk_summary. Start from zero bytes. */
typedef struct gpuk_averages {
    gpuk_average is_close, is_win, trade_duration, action_is_hold;
    gpuk_average alpha, per_bar_hold_reward, logits_p50, logits_std, direction_accuracy;
} gpuk_averages;

typedef struct gpuk_moving_averages_args {
    const gpuk_summary *summaries; /* [steps], oldest first. */
    int64_t steps;                 /* Default: 1. */
    double beta;                   /* Above 0 and below 1; default: 0.99. */
    gpuk_averages *averages;       /* Read and updated. */
} gpuk_moving_averages_args;

/* Updates the averages with each summary in turn; is_win and trade_duration only with those that
 * are valid and have a close. It needs no workspace. */
GPUK_API gpuk_status gpuk_moving_averages_cpu(const gpuk_context *context,
                                              const gpuk_moving_averages_args *args);
GPUK_EXTERN gpuk_status gpuk_moving_averages_cuda(const gpuk_context *context,
                                                  const gpuk_moving_averages_args *args);

#endif
#endif
#ifndef GPUK_NO_BCE
/* ======== src/bce/api.h ======== */
/* Multi-horizon binary cross-entropy and its gradient. docs/bce.md has the details.
 *
 *     mean_h = mean over unmasked positions of -(y log p + (1 - y) log(1 - p)); 0 if there are none
 *     loss   = sum over h of w_h mean_h
 *
 * A NaN label masks its entry, whose gradient is 0. Otherwise a NaN prediction or a label outside
 * [0, 1] is invalid: the call succeeds and counts it, and its gradient, its horizon's mean and the
 * loss are NaN. p and 1 - p are each kept at or above 1e-6, unless the predictions are logits. */
#ifndef GPUK_BCE_API_H
#define GPUK_BCE_API_H


#define GPUK_MAX_HORIZONS (1 << 30)

/* The arguments of gpuk_bce_NAME_cpu and gpuk_bce_NAME_cuda. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types. */
/* clang-format off */
#define GPUK_IMPL_BCE_ARGS(Prediction, Real)                                                            \
    struct {                                                                                       \
        const Prediction *predictions; /* [positions][horizons] */                                 \
        const Real *labels;            /* [positions][horizons]; they may be soft. */              \
        int64_t positions, horizons;   /* At most 2^40 entries. horizons defaults to 1. */         \
        const Real *weights;           /* [horizons]; default: 1. */                               \
        const Real *log_sigma;         /* [horizons]; read only with `kendall`. */                 \
        bool logits;  /* Predictions are log(p / (1 - p)), and the gradient is by them. */         \
        bool kendall; /* A horizon with labels adds w mean / (2 sigma^2) + log sigma instead. */   \
                                                                                                   \
        Real *loss;                                                                                \
        Real *means;              /* [horizons], before any weight. */                             \
        Real *gradient;           /* [positions][horizons]; in place if the types agree. */        \
        Real *log_sigma_gradient; /* [horizons]; 0 without `kendall`. */                           \
        int64_t *counts;          /* [horizons]: unmasked entries. */                              \
        int64_t *total_count;                                                                      \
        int64_t *invalid_count;                                                                    \
    }
/* clang-format on */
/* NOLINTEND(bugprone-macro-parentheses) */

/* Declares what GPUK_BCE_KERNELS(NAME, Prediction) defines. Real is float or double.
 *
 * gpuk_bce_NAME_cuda takes device pointers and only enqueues work. It needs a workspace of
 * gpuk_bce_NAME_workspace bytes, with any contents; up to 12,288 entries that is 0, and the call is
 * one launch. The size depends on the shape and on whether a gradient is asked for, and is 0 for a
 * shape that the call refuses. */
#define GPUK_DECLARE_BCE(NAME, Prediction, Real)                                                   \
    typedef GPUK_IMPL_BCE_ARGS(Prediction, Real) gpuk_bce_##NAME##_args;                           \
    GPUK_EXTERN size_t gpuk_bce_##NAME##_workspace(const gpuk_bce_##NAME##_args *args);            \
    GPUK_EXTERN gpuk_status gpuk_bce_##NAME##_cuda(const gpuk_context *context,                    \
                                                   const gpuk_bce_##NAME##_args *args);

GPUK_DECLARE_BCE(f32, float, float)
GPUK_DECLARE_BCE(f64, double, double)
GPUK_DECLARE_BCE(f16, gpuk_half, float)
GPUK_DECLARE_BCE(bf16, gpuk_bfloat16, float)

/* The same from host pointers, with no workspace. */
GPUK_API gpuk_status gpuk_bce_f32_cpu(const gpuk_context *context, const gpuk_bce_f32_args *args);
GPUK_API gpuk_status gpuk_bce_f64_cpu(const gpuk_context *context, const gpuk_bce_f64_args *args);

/* The same loss with more options, for labels and weights of any type. Fields that the calls above
 * have mean the same. An entry's loss is
 *
 *     sample weight * -(pos_weight y log p + (1 - y) log(1 - p))
 *
 * and a horizon's mean still divides by its number of labels. An unmasked entry is also invalid if
 * either of those weights is negative or not finite. */
typedef struct gpuk_weighted_bce_args {
    gpuk_array predictions, labels; /* [positions][horizons]; the predictions of a float type. */
    int64_t positions, horizons;
    gpuk_array weights, log_sigma;
    gpuk_array pos_weight;     /* [horizons]; default: 1. */
    gpuk_array sample_weights; /* [positions]; default: 1. */
    bool weight_each_entry;    /* `sample_weights` is [positions][horizons]. */
    bool logits, kendall;
    bool unreduced_gradient; /* `gradient` is that of each entry of `losses`, not of `loss`. */
    bool ignore;             /* Mask the labels that equal `ignore_index`. */
    int64_t ignore_index;

    /* These five are doubles if the predictions are, and otherwise floats. */
    void *loss, *means, *gradient, *log_sigma_gradient;
    void *losses; /* [positions][horizons]: each entry's loss; 0 if masked, and NaN if invalid. */
    int64_t *counts, *total_count, *invalid_count;
} gpuk_weighted_bce_args;

/* The last two come from GPUK_WEIGHTED_BCE_KERNELS(), and behave as those of one type do. */
GPUK_API gpuk_status gpuk_weighted_bce_cpu(const gpuk_context *context,
                                           const gpuk_weighted_bce_args *args);
GPUK_EXTERN gpuk_status gpuk_weighted_bce_cuda(const gpuk_context *context,
                                               const gpuk_weighted_bce_args *args);
GPUK_EXTERN size_t gpuk_weighted_bce_workspace(const gpuk_weighted_bce_args *args);

#endif
#endif
#ifndef GPUK_NO_NETWORK
/* ======== src/network/api.h ======== */
/* Gene networks: discretise each gene, then score every pair. docs/network.md has the formulas.
 *
 * With n genes and m cells: n is at most 2^20, m at most 2^30, and a gene has at most 65,535 bins.
 * The `_cuda` calls of this family allocate and wait, within the context's memory limit. Each of
 * their pointers may be to device or host memory, but `report` is on the host. */
#ifndef GPUK_NETWORK_API_H
#define GPUK_NETWORK_API_H


#define GPUK_MAX_GENES (1 << 20)
#define GPUK_MAX_CELLS (1 << 30)
#define GPUK_MAX_BINS 65535

/* Rows are genes here, so AnnData's CSR matrix of cells by genes is GPUK_CSC. */
typedef enum gpuk_layout {
    GPUK_GENE_MAJOR = 0, /* Dense, a row for each gene. */
    GPUK_CELL_MAJOR,     /* Dense, a row for each cell. */
    GPUK_CSR,            /* Sparse: offsets[n + 1] by gene, and indices name cells. */
    GPUK_CSC             /* Sparse: offsets[m + 1] by cell, and indices name genes. */
} gpuk_layout;

/* Expression values, genes by cells. NaN, infinity, a magnitude over 1e300, an index out of range
 * and two nonzero entries for one place are GPUK_BAD_VALUE, with the gene as the status's row and
 * the cell as its column. */
typedef struct gpuk_matrix {
    const float *f32; /* The values: set one of these two. */
    const double *f64;
    int64_t genes, cells;
    gpuk_layout layout;
    int64_t stride;         /* Dense: elements from one row to the next; default: packed. */
    const int64_t *offsets; /* Sparse: where each row starts in the values and the indices. */
    const int32_t *indices; /* Sparse: from 0, in any order. */
} gpuk_matrix;

/* Genes that are already discretised. An id outside its gene's range is GPUK_BAD_VALUE. */
typedef struct gpuk_binned {
    const uint16_t *ids;       /* [n][m] */
    const int32_t *bin_counts; /* [n] */
    int64_t genes, cells;
} gpuk_binned;

typedef enum gpuk_discretizer {
    GPUK_BAYESIAN_BLOCKS = 0, /* The best piecewise-constant density; chooses the bin count. */
    GPUK_UNIFORM_WIDTH,
    GPUK_UNIFORM_COUNT,
    GPUK_BINARIZE,       /* Bin 0 for zeros, bin 1 for the rest. */
    GPUK_ZERO_AS_OWN_BIN /* Bin 0 for zeros, the rest by uniform count. */
} gpuk_discretizer;

typedef enum gpuk_method {
    GPUK_PIDC = 0,   /* Partial information decomposition and context: PUC, weighed to [0, 2]. */
    GPUK_PUC,        /* Proportional unique contribution. */
    GPUK_MI,         /* Mutual information. */
    GPUK_CLR,        /* Context likelihood of relatedness: MI, weighed. */
    GPUK_CORRELATION /* |rho|, the rank correlation of the bins. */
} gpuk_method;

/* How counts become probabilities. PUC, PIDC and specific information need the first. */
typedef enum gpuk_estimator {
    GPUK_MAXIMUM_LIKELIHOOD = 0,
    GPUK_DIRICHLET,
    GPUK_SHRINKAGE
} gpuk_estimator;

/* How joint counts are made. All give the same counts. */
typedef enum gpuk_counting {
    GPUK_COUNT_AUTO = 0,
    GPUK_COUNT_SPARSE,        /* Histograms over lists of cells. */
    GPUK_COUNT_DENSE,         /* Products of bit rows, on tensor cores where there are any. */
    GPUK_COUNT_DENSE_POPCOUNT /* The same without tensor cores. */
} gpuk_counting;

/* Bits of `gene_flags`. */
enum {
    GPUK_GENE_SET_ASIDE = 1,     /* All its cells are in one bin, so its weights are 0. */
    GPUK_GENE_UNIFORM_WIDTH = 2, /* Uniform counts were impossible, so it has uniform widths. */
    GPUK_GENE_NO_FIT = 4,        /* PIDC found no gamma distribution for its scores. */
    GPUK_GENE_CAPPED = 8         /* It had more Bayesian blocks than `max_bins`. */
};

/* One pair of genes, with a < b. */
typedef struct gpuk_edge {
    int32_t a, b;
    double weight;
} gpuk_edge;

typedef struct gpuk_network_report {
    gpuk_choice choice;     /* Written on failure too. */
    gpuk_counting counting; /* The way that was used. */
    int64_t set_aside;      /* Genes. */
    int64_t clr_pairs;      /* With compat: pairs of PIDC that got the CLR formula. */
    uint64_t peak_bytes;    /* What the call allocated on its back end. */
    struct {
        double start_up; /* Of CUDA; not part of `compute`. */
        double discretize, counts, information, puc, context, top_edges, copy_out;
        double compute; /* All of these and the next, and freeing memory. */
        double modules;
    } seconds;
} gpuk_network_report;

typedef struct gpuk_network_args {
    gpuk_matrix matrix; /* The input, */
    gpuk_binned binned; /* or this instead. */
    gpuk_method method;
    gpuk_discretizer discretizer;
    int32_t bins; /* For the discretisers that take a count; default 10. */
    gpuk_estimator estimator;
    double base; /* Of MI's logarithm, above 1; default 2. */
    bool compat; /* FastPIDC's rule: set no gene aside, and use CLR where a gamma fit fails. */
    gpuk_counting counting;

    double *weights;     /* [n][n], symmetric, with a zero diagonal. */
    double *mi, *puc;    /* [n][n] each, whatever the method. */
    gpuk_edge *top;      /* [top_count], as gpuk_top_edges_cpu gives them. */
    int64_t top_count;   /* At most n (n - 1) / 2. */
    uint8_t *gene_flags; /* [n] */
    int32_t *bin_counts; /* [n] */
    double *bin_edges;   /* As in gpuk_discretize_args. */
    int64_t bin_edges_capacity;
    gpuk_network_report *report;
} gpuk_network_args;

/* From a matrix to a weighted network. MI and CLR need 2 genes; PUC and PIDC need 3 that are not
 * set aside. gpuk_network takes host pointers and runs where the context's `backend` says. */
GPUK_API gpuk_status gpuk_network(const gpuk_context *context, const gpuk_network_args *args);
GPUK_API gpuk_status gpuk_network_cpu(const gpuk_context *context, const gpuk_network_args *args);
GPUK_EXTERN gpuk_status gpuk_network_cuda(const gpuk_context *context,
                                          const gpuk_network_args *args);

typedef struct gpuk_discretize_args {
    gpuk_matrix matrix;
    gpuk_discretizer discretizer;
    int32_t bins; /* Default 10. */

    uint16_t *ids;       /* [n][m] */
    int32_t *bin_counts; /* [n] */
    uint8_t *gene_flags; /* [n] */
    /* Gene after gene, one more edge than it has bins. If they outnumber the capacity, the status
     * is GPUK_NO_MEMORY with the bytes needed. Where zeros have their own bin, its edge is 0. */
    double *bin_edges;
    int64_t bin_edges_capacity;
} gpuk_discretize_args;

/* Each gene's bins. A bin holds its left edge, and the last bin its right edge too. */
GPUK_API gpuk_status gpuk_discretize_cpu(const gpuk_context *context,
                                         const gpuk_discretize_args *args);
GPUK_EXTERN gpuk_status gpuk_discretize_cuda(const gpuk_context *context,
                                             const gpuk_discretize_args *args);

typedef struct gpuk_joint_counts_args {
    gpuk_binned binned;
    int64_t first_target, targets; /* Default: all genes from the first target on. */
    gpuk_counting counting;

    uint32_t *counts; /* [bins of the targets][bins of all genes], both gene after gene. */
} gpuk_joint_counts_args;

/* How many cells each pair of bins shares. */
GPUK_API gpuk_status gpuk_joint_counts_cpu(const gpuk_context *context,
                                           const gpuk_joint_counts_args *args);
GPUK_EXTERN gpuk_status gpuk_joint_counts_cuda(const gpuk_context *context,
                                               const gpuk_joint_counts_args *args);

typedef struct gpuk_information_args {
    gpuk_binned binned;
    int64_t first_target, targets; /* Default: all genes from the first target on. */
    gpuk_estimator estimator;
    double base; /* Default 2. */
    bool compat; /* Set no gene aside. */
    gpuk_counting counting;

    double *mi;       /* [targets][n] */
    double *specific; /* [bins of the targets][n]: p(bin) times the specific information. */
} gpuk_information_args;

/* What each gene tells about each target; 0 for the target itself. A network's MI is the mean of
 * the two directions, which differ by rounding. */
GPUK_API gpuk_status gpuk_information_cpu(const gpuk_context *context,
                                          const gpuk_information_args *args);
GPUK_EXTERN gpuk_status gpuk_information_cuda(const gpuk_context *context,
                                              const gpuk_information_args *args);

typedef struct gpuk_puc_args {
    gpuk_binned binned;
    int64_t first_target, targets; /* Default: all genes from the first target on. */
    bool compat;                   /* Set no gene aside. */
    gpuk_counting counting;

    double *unique; /* [targets][n]: D(x, z) in target z's row. */
} gpuk_puc_args;

/* Each gene's unique contribution D to each target: PUC(x, z) = D(x, z) + D(z, x). */
GPUK_API gpuk_status gpuk_puc_cpu(const gpuk_context *context, const gpuk_puc_args *args);
GPUK_EXTERN gpuk_status gpuk_puc_cuda(const gpuk_context *context, const gpuk_puc_args *args);

typedef struct gpuk_weigh_args {
    const double *scores; /* [n][n], symmetric: PUC for GPUK_PIDC, MI for GPUK_CLR. */
    int64_t genes;
    gpuk_method method;
    bool compat;
    /* [n], from gpuk_discretize; NULL keeps every gene. It says which are set aside, and is
     * updated: GPUK_GENE_NO_FIT is set, and compat clears GPUK_GENE_SET_ASIDE. */
    uint8_t *gene_flags;

    double *weights; /* [n][n]; may be `scores`. */
} gpuk_weigh_args;

/* The context step: weighs each score against the other scores of its two genes. A score that is
 * not finite is GPUK_BAD_VALUE. */
GPUK_API gpuk_status gpuk_weigh_cpu(const gpuk_context *context, const gpuk_weigh_args *args);
GPUK_EXTERN gpuk_status gpuk_weigh_cuda(const gpuk_context *context, const gpuk_weigh_args *args);

typedef struct gpuk_top_edges_args {
    const double *weights; /* [n][n]; only the part above the diagonal is read. */
    int64_t genes;

    gpuk_edge *top;    /* [top_count] */
    int64_t top_count; /* At most n (n - 1) / 2. */
} gpuk_top_edges_args;

/* The heaviest pairs by falling weight, ties by a and then b. A NaN is GPUK_BAD_VALUE. */
GPUK_API gpuk_status gpuk_top_edges_cpu(const gpuk_context *context,
                                        const gpuk_top_edges_args *args);
GPUK_EXTERN gpuk_status gpuk_top_edges_cuda(const gpuk_context *context,
                                            const gpuk_top_edges_args *args);

/* gpuk_network's GPU path, which selects the context's device first. */
GPUK_EXTERN gpuk_status gpuk_impl_network_on_device(const gpuk_context *context, const void *args);

#endif
/* ======== src/network/genes_api.h ======== */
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
/* ======== src/network/load_api.h ======== */
/* The whole run, as gpuk-pidc and the Python package make it.
 *
 * - gpuk_genes_load surveys the blocks, recovers counts, chooses genes, finds groups of like cells,
 *   and keeps the values on the GPU or, should that fail, the CPU.
 * - gpuk_genes_describe says what the load found and did.
 * - gpuk_infer makes a network, within levels of depth if the load kept depths.
 * - gpuk_infer_parts makes one for each part of the cells.
 *
 * An input is taken for single cells if it has over 100 genes, at least 50 cells, no negative value
 * and at least a tenth zeros. It is then adjusted unasked. */
#ifndef GPUK_NETWORK_LOAD_API_H
#define GPUK_NETWORK_LOAD_API_H


enum {
    GPUK_LEAST_PART = 50, /* Cells; fewer leave most genes with one bin. */
    GPUK_MARKERS = 3      /* The genes that name a found group. */
};

typedef struct gpuk_load_args {
    int64_t genes, cells;
    gpuk_reading (*read)(void *source, int64_t index, gpuk_block *block); /* As for a survey. */
    void *source;
    void (*last_pass)(void *source); /* Optional. Told before a pass that no other can follow. */
    /* The source outlasts the object, which one thread uses. It is read again if the GPU is lost.
     */
    bool source_lasts;
    bool on_device; /* The blocks are on the context's GPU, which `auto` then prefers. */

    /* As in gpuk_survey_args, but never written. */
    const uint8_t *kept_cells, *kept_genes, *spared_genes;
    int64_t min_cells, top_variable, highly_variable;

    bool plain;           /* No defaults: the values as they are, unless the next two ask. */
    bool adjust;          /* Recover counts and depths, whatever the input is taken for. */
    const double *depths; /* [cells]: adjust, with these depths. */
    bool find_groups;     /* Find up to 12 groups of like cells. */
    bool refuse_negative; /* Fail with GPUK_NEGATIVE_VALUES, as the caller has unscaled values. */

    /* Optional: the network that will be asked for, without its arrays. What cannot work is then
     * refused early, and it may imply `plain`. */
    const gpuk_infer_args *network;
    bool only_bins; /* Keep only that network's bins, as `binning` does for gpuk_genes_create. */
    gpuk_backend
        binning_backend; /* Where to keep and bin the values, if not where they are scored. */
    gpuk_team team;
} gpuk_load_args;

/* What the load made of the values. */
typedef enum gpuk_treatment {
    GPUK_AS_THEY_ARE = 0,
    GPUK_PANEL,        /* Likewise: single cells, but with too few genes to tell their depth. */
    GPUK_SINGLE_CELLS, /* Adjusted by default. */
    GPUK_ADJUSTED      /* As was asked. */
} gpuk_treatment;

/* The arrays last as long as the object. */
typedef struct gpuk_loaded {
    int64_t genes, cells;      /* That were kept. */
    const uint8_t *kept_genes; /* [the input's genes] */
    gpuk_treatment treatment;
    bool surveyed; /* Whether `recovery` was found. */
    gpuk_recovery recovery;
    const double *depths; /* [cells], if adjusted. */

    /* A network's default filters, or 0. `top` applies unless another filter but `fdr` is given, or
     * an `fdr` of 1. */
    double fdr;
    int64_t top;

    /* With `find_groups`. Pass them to gpuk_infer, or cross them with your own. */
    int32_t group_count;
    const int32_t *groups;  /* [cells]: from 0, by falling size. */
    const int32_t *markers; /* [group_count][GPUK_MARKERS]: genes of the input, or -1. */

    gpuk_choice choice; /* Where networks are scored, and why. */
    struct {
        double choose, start_up, read;
    } seconds;
} gpuk_loaded;

/* A status numbers genes and cells as the blocks do. `*genes` is NULL after a failure. */
GPUK_API gpuk_status gpuk_genes_load(const gpuk_context *context, const gpuk_load_args *args,
                                     gpuk_genes **genes);
GPUK_API const gpuk_loaded *gpuk_genes_describe(const gpuk_genes *genes);

/* Whether a network follows the published method, whatever the input is taken for: under `compat`,
 * and with an estimator that allows no strata. */
GPUK_API bool gpuk_implies_plain(const gpuk_infer_args *args);

typedef struct gpuk_parts_args {
    const int32_t *parts; /* [cells]: below `count`, and negative for a cell that is in none. */
    int32_t count;
    /* Gets each part's network or its failure, the largest first, and returns false to cancel. The
     * result is freed afterwards; to keep it, copy the struct and zero this one. */
    bool (*take)(void *taker, int32_t part, const gpuk_status *status, gpuk_result *result);
    void *taker;
} gpuk_parts_args;

/* What gpuk_infer would give for each part of GPUK_LEAST_PART cells or more, in a time that does
 * not grow with the square of their number. `args->cells` must be NULL. */
GPUK_API gpuk_status gpuk_infer_parts(const gpuk_context *context, const gpuk_genes *genes,
                                      const gpuk_infer_args *args, const gpuk_parts_args *parts);

#endif
#endif
#ifndef GPUK_NO_SURVIVAL
/* ======== src/survival/api.h ======== */
/* The survival marginal-slope loss and its derivatives. docs/survival.md has the details.
 *
 *     c = sqrt(1 + (s g)^2 cov),   eta0 = q0 c + s g z,   eta1 = q1 c + s g z
 *     loss = w [logPhi(-eta0) - (1 - d) logPhi(-eta1) - d (logphi(eta1) + log(qd1 c))]
 *
 * Derivatives are by the primaries (q0, q1, qd1, g), in that order, and matrices are row-major.
 * The `_cuda` calls only enqueue work; their `args` is on the host, and what it points to is on the
 * device. No output may overlap another array. */
#ifndef GPUK_SURVIVAL_API_H
#define GPUK_SURVIVAL_API_H


#define GPUK_MAX_SURVIVAL_ROWS (1LL << 36)
#define GPUK_MAX_SURVIVAL_COEFFICIENTS 4096

/* Arrays of `count` values; a NULL array has its default in every row.
 *
 * A row with w = 0 gives zeros, whatever else it holds, and d = 0 ignores qd1. Otherwise a row is
 * invalid if w < 0, d is outside [0, 1], cov < 0, qd1 <= 0, or a value other than q0 = -inf is not
 * finite. Its outputs are NaN, and the call still succeeds. */
typedef struct gpuk_survival_rows {
    int64_t count;
    const double *q0;    /* The index at entry; -inf, the default, for no delayed entry. */
    const double *q1;    /* The index at exit; default 0. */
    const double *qd1;   /* Its derivative in time; default 0. */
    const double *g;     /* The slope on z; default 0. */
    const double *w;     /* The weight; default 1. */
    const double *d;     /* 1 for an event, 0 if censored, or a fraction. Required. */
    const double *z;     /* The latent score; default 0. */
    const double *cov;   /* Its variance; default 0. */
    double probit_scale; /* s; default 1. */
} gpuk_survival_rows;

/* A direction in the primaries. One that no requested output needs is not read. */
typedef struct gpuk_survival_direction {
    double shared[4];      /* For all rows, */
    const double *per_row; /* or [count][4] instead. */
} gpuk_survival_direction;

typedef struct gpuk_survival_invalid {
    int64_t count;
    int64_t first_row; /* From 0; -1 if there is none. */
} gpuk_survival_invalid;

typedef struct gpuk_survival_jets_args {
    gpuk_survival_rows rows;
    gpuk_survival_direction direction, u, v;

    double *value;    /* [count] */
    double *gradient; /* [count][4] */
    double *hessian;  /* [count][4][4] */
    double *third;    /* [count][4][4]: third derivatives contracted with `direction`. */
    double *fourth;   /* [count][4][4]: fourth derivatives contracted with `u` and `v`. */
    gpuk_survival_invalid *invalid;
    gpuk_choice *choice; /* Only gpuk_survival_jets writes it, on failure too. */
} gpuk_survival_jets_args;

/* Each row's loss and derivatives. gpuk_survival_jets takes host pointers and runs where the
 * context's `backend` says. gpuk_survival_jets_cuda needs no workspace. */
GPUK_API gpuk_status gpuk_survival_jets(const gpuk_context *context,
                                        const gpuk_survival_jets_args *args);
GPUK_API gpuk_status gpuk_survival_jets_cpu(const gpuk_context *context,
                                            const gpuk_survival_jets_args *args);
GPUK_EXTERN gpuk_status gpuk_survival_jets_cuda(const gpuk_context *context,
                                                const gpuk_survival_jets_args *args);

/* The same fields, with outputs of one row: value[1], gradient[4], hessian[16], third[16],
 * fourth[16]. */
typedef gpuk_survival_jets_args gpuk_survival_sums_args;

/* Each channel summed over the rows: 0 without rows, and NaN if one is invalid. */
GPUK_API gpuk_status gpuk_survival_sums_cpu(const gpuk_context *context,
                                            const gpuk_survival_sums_args *args);
GPUK_EXTERN gpuk_status gpuk_survival_sums_cuda(const gpuk_context *context,
                                                const gpuk_survival_sums_args *args);
GPUK_EXTERN size_t gpuk_survival_sums_workspace(const gpuk_survival_sums_args *args);

/* A dense matrix that multiplies the coefficients from `first` on. Designs may share coefficients,
 * and memory. */
typedef struct gpuk_survival_design {
    const double *matrix; /* [count][columns] */
    int64_t columns;      /* 0 if the primary is its offset alone. */
    int64_t first;
    int64_t stride; /* Elements from one row to the next; default: packed. */
} gpuk_survival_design;

typedef struct gpuk_survival_model_args {
    /* Here q0, q1, qd1 and g are offsets. With a design for q0 its default is 0, and an offset of
     * -inf means no delayed entry whatever the design's row holds. */
    gpuk_survival_rows rows;
    gpuk_survival_design q0, q1, qd1, g;
    const double *coefficients; /* [p] */
    int64_t coefficient_count;  /* p */

    double *loss;     /* [1] */
    double *gradient; /* [p] */
    double *hessian;  /* [p][p], symmetric. It may be indefinite, so damp Newton's steps. */
    gpuk_survival_invalid *invalid;
} gpuk_survival_model_args;

/* The total loss and its derivatives in the coefficients, where each primary is an offset plus a
 * design row times coefficients. An invalid row makes NaN of every output that a design reaches. */
GPUK_API gpuk_status gpuk_survival_model_cpu(const gpuk_context *context,
                                             const gpuk_survival_model_args *args);
GPUK_EXTERN gpuk_status gpuk_survival_model_cuda(const gpuk_context *context,
                                                 const gpuk_survival_model_args *args);
/* Enough for any choice of outputs; 0 if the arguments are wrong. */
GPUK_EXTERN size_t gpuk_survival_model_workspace(const gpuk_survival_model_args *args);

/* Why a fit stopped. */
typedef enum gpuk_survival_stop {
    GPUK_FIT_CONVERGED = 0,
    GPUK_FIT_INVALID_START, /* At the start a row is invalid, or the loss is not finite. */
    GPUK_FIT_SINGULAR,      /* The loss is flat in some direction, so no fit is the best. */
    GPUK_FIT_STALLED,       /* No step lowers the loss. */
    GPUK_FIT_STEP_LIMIT     /* The loss was still falling; it may have no minimum. */
} gpuk_survival_stop;

typedef struct gpuk_survival_fit_result {
    gpuk_survival_stop stop;
    int32_t steps;                 /* Those tried, and not only those taken. */
    double loss;                   /* Minus the log-likelihood. */
    gpuk_survival_invalid invalid; /* At the start. */
    int64_t flat_coefficient; /* If singular, the first that those before it leave free; or -1. */
    char reason[160];         /* `stop` in words; empty if the fit converged. */
} gpuk_survival_fit_result;

typedef struct gpuk_survival_fit_args {
    gpuk_survival_model_args model; /* Its coefficients are the start. Its outputs are not used. */
    int64_t max_steps;              /* Default: 200. */
    /* Stop when Newton's step is under this many standard errors, as they would be if the weights
     * were about 1 on average. Default: 1e-8. */
    double tolerance;

    double *coefficients;    /* [p]: the best that were found. It may be the start's array. */
    double *standard_errors; /* [p]; NaN unless the fit converged. */
    double *covariance;      /* [p][p]: the inverse of the Hessian; likewise. */
    gpuk_survival_fit_result *result;
    gpuk_choice *choice; /* Only gpuk_survival_fit writes it. */
} gpuk_survival_fit_args;

/* Minimises a model's loss by damped Newton steps. A fit that does not converge says why in
 * `result`, and is still a successful call; without a `result` it is GPUK_BAD_VALUE.
 *
 * gpuk_survival_fit takes host pointers, and copies the data to the GPU once if it runs there.
 * For gpuk_survival_fit_cuda the rows and designs are on the device, and the start and the outputs
 * on the host. It allocates its own workspace, and waits for the GPU. */
GPUK_API gpuk_status gpuk_survival_fit(const gpuk_context *context,
                                       const gpuk_survival_fit_args *args);
GPUK_API gpuk_status gpuk_survival_fit_cpu(const gpuk_context *context,
                                           const gpuk_survival_fit_args *args);
GPUK_EXTERN gpuk_status gpuk_survival_fit_cuda(const gpuk_context *context,
                                               const gpuk_survival_fit_args *args);

/* The subjects of a study, and the outputs of its fit. A value that is missing or out of range is
 * GPUK_BAD_VALUE, with its row, and its column if it is a covariate. */
#define GPUK_IMPL_SURVIVAL_STUDY_FIELDS                                                            \
    const double *times;      /* [count], above 0. */                                              \
    const double *events;     /* [count]: 1 for an event and 0 if censored. */                     \
    const double *covariates; /* [count][columns] */                                               \
    const double *entries;    /* [count]: delayed entry, before the time; default: 0, for none. */ \
    const double *weights;    /* [count]: how often each row occurs; default: 1. */                \
    int64_t count, columns;                                                                        \
    int64_t max_steps; /* As in gpuk_survival_fit_args. */                                         \
    double tolerance;                                                                              \
    double *estimates, *standard_errors; /* [p] */                                                 \
    gpuk_survival_fit_result *result;                                                              \
    gpuk_choice *choice;                                                                           \
    double *covariance; /* [p][p], of the estimates. */

/* log time = intercept + covariates' b + scale * normal noise, as R's survreg(dist = "lognormal").
 * The p = columns + 2 estimates are the intercept, each of b, and the scale. */
typedef struct gpuk_survival_lognormal_args {
    GPUK_IMPL_SURVIVAL_STUDY_FIELDS
} gpuk_survival_lognormal_args;

/* q(t) = a log t + b0 + covariates' b, and g = c0 + slope_covariates' c. Averaged over a normal z
 * of mean 0 and variance cov, the chance of surviving until t is Phi(-q(t)). The p = columns +
 * slope_columns + 3 estimates are a, b0, each of b, c0 and each of c. */
typedef struct gpuk_survival_marginal_slope_args {
    GPUK_IMPL_SURVIVAL_STUDY_FIELDS
    const double *z;   /* [count] */
    const double *cov; /* [count]; default: 1. */
    const double
        *slope_covariates; /* [count][slope_columns]. A status numbers them after `columns`. */
    int64_t slope_columns;
    double probit_scale; /* Default: 1. */
} gpuk_survival_marginal_slope_args;

/* Each fits its model through gpuk_survival_fit, from host pointers. */
GPUK_API gpuk_status gpuk_survival_lognormal(const gpuk_context *context,
                                             const gpuk_survival_lognormal_args *args);
GPUK_API gpuk_status gpuk_survival_marginal_slope(const gpuk_context *context,
                                                  const gpuk_survival_marginal_slope_args *args);

/* The GPU paths of gpuk_survival_jets and gpuk_survival_fit, which select the context's device. */
GPUK_EXTERN gpuk_status gpuk_impl_survival_fit_on_device(const gpuk_context *context,
                                                         const void *args);
GPUK_EXTERN gpuk_status gpuk_impl_survival_on_device(const gpuk_context *context, const void *args);

#endif
#endif

#ifndef GPUK_NO_METRICS
/* ======== src/metrics/api.h ======== */
/* The calls of the metrics. Each job's folder has their arguments and results.
 *
 * A NaN label masks its sample. With no samples, or an invalid one, every metric is NaN; invalid
 * samples are counted, and the call still succeeds. Pointers need only their type's alignment. Each
 * `_cuda` call takes device pointers, needs a workspace of the size that its `_workspace` call
 * gives for the same arguments, and only enqueues work; both come from cuda/gpuk_metrics.cu. */
#ifndef GPUK_METRICS_API_H
#define GPUK_METRICS_API_H

/* ======== src/metrics/counts/api.h ======== */
/* Metrics that count or sum over the samples: of predicted classes, and of probabilities.
 * docs/classification.md has the formulas. */
#ifndef GPUK_METRICS_COUNTS_API_H
#define GPUK_METRICS_COUNTS_API_H

/* ======== src/metrics/samples_api.h ======== */
/* The samples of the calls that take arrays of any type. */
#ifndef GPUK_METRICS_SAMPLES_API_H
#define GPUK_METRICS_SAMPLES_API_H


#define GPUK_MAX_CLASSES (1 << 20)

/* What a classifier said about some samples, and the truth. There are three kinds of task:
 *
 *                  classes    scores              labels
 *     binary       0 or 1     [count], of class 1 [count]: 0 or 1
 *     multi-class  2 or more  [count][classes]    [count]: 0 to classes - 1
 *     multi-label  any        [count][classes]    [count][classes]: 0 or 1
 *
 * A label that is NaN or ignored is masked, and so is a sample of weight 0. Otherwise a NaN score,
 * any other label, and a weight that is negative or not finite are invalid. */
typedef struct gpuk_samples {
    gpuk_array scores, labels;
    gpuk_array weights; /* [count]; default: 1 each. */
    int64_t count, classes;
    bool multilabel;
    bool ignore; /* Mask the labels that equal `ignore_index`. */
    int64_t ignore_index;
} gpuk_samples;

/* Samples, or in a multi-label task single labels, that were used and that were invalid. */
typedef struct gpuk_sample_counts {
    int64_t used, invalid;
} gpuk_sample_counts;

#endif

#define GPUK_MAX_THRESHOLDS 65536
#define GPUK_MAX_MATRIX_CLASSES 8192
#define GPUK_MAX_CALIBRATION_BINS 65536

typedef struct gpuk_class_rates {
    double precision, recall, f1;
} gpuk_class_rates;

/* One class against the rest. The counts are sums of weights. */
typedef struct gpuk_class_metrics {
    double tp, fp, fn, tn;
    gpuk_class_rates rates;
} gpuk_class_metrics;

typedef struct gpuk_classes_metrics {
    gpuk_sample_counts counts;
    double weight;         /* Of the samples that were used. */
    double accuracy;       /* Multi-label: the share of samples with no wrong label. */
    double top_k_accuracy; /* The accuracy, unless a multi-class task has scores. */
    double mcc;            /* Matthews' correlation; NaN in a multi-label task. */
    gpuk_class_rates micro, macro, weighted;
} gpuk_classes_metrics;

/* Both calls below can keep a state, so that batches and ranks add up. It is an array of sums, in
 * the memory of the back end, and all zeros is empty. Its size, in doubles, is what the call's
 * `_state_size` gives, whatever the samples. States merge by adding, so an all-reduce will do.
 * Calls that share one must agree in the task, `top_k`, `bin_count` and whether there is a matrix.
 * The outputs cover all that the state holds, so a call with no samples only reads or merges. */
#define GPUK_IMPL_STATE_FIELDS                                                                     \
    double *state; /* [state_size] */                                                              \
    int64_t state_size;                                                                            \
    bool accumulate;           /* Add to what `state` holds, and do not overwrite it. */           \
    const double *other_state; /* [state_size]: a state to add as well. */

/* Counts of predicted against true classes. The prediction is the first of the highest scores in a
 * multi-class task, and otherwise whether the score is above the threshold. In the outputs a binary
 * task has two classes. */
typedef struct gpuk_classes_args {
    gpuk_samples samples;
    gpuk_array predictions; /* Instead of scores: classes, shaped as the labels are. */
    double threshold;       /* Default: 0.5, or 0 with `logits`. */
    bool logits;
    int64_t top_k;        /* Default: 1. Of equal scores, the first ranks higher. */
    double zero_division; /* The rate whose denominator is 0. The averages leave a NaN out. */
    /* [classes]: not 0 for those to average. By default, the classes that occur as a label or a
     * prediction; in a multi-label task, all. */
    const uint8_t *averaged;

    double *matrix;               /* [true class][predicted class]; not for a multi-label task. */
    gpuk_class_metrics *of_class; /* [classes] */
    gpuk_classes_metrics *metrics;
    GPUK_IMPL_STATE_FIELDS
} gpuk_classes_args;

typedef struct gpuk_probabilities_metrics {
    gpuk_sample_counts counts;
    double weight;
    double log_loss; /* With probabilities clipped to [2^-52, 1 - 2^-52]. */
    double brier;    /* Summed over three or more classes, and that of class 1 alone for two. */
    double calibration_error;
} gpuk_probabilities_metrics;

/* A point of a reliability diagram. Its two means are NaN if the bin is empty. */
typedef struct gpuk_calibration_bin {
    double weight, confidence, accuracy;
} gpuk_calibration_bin;

/* How good the scores are as probabilities; one outside [0, 1] is invalid. Each label of a
 * multi-label task counts as a binary sample. */
typedef struct gpuk_probabilities_args {
    gpuk_samples samples;
    int64_t bin_count; /* Equal bins of confidence; default: 15. */

    gpuk_calibration_bin *bins; /* [bin_count] */
    gpuk_probabilities_metrics *metrics;
    GPUK_IMPL_STATE_FIELDS
} gpuk_probabilities_args;

/* These are 0 for arguments that are refused. */
GPUK_API int64_t gpuk_classes_state_size(const gpuk_classes_args *args);
GPUK_API int64_t gpuk_probabilities_state_size(const gpuk_probabilities_args *args);

/* The counts at one threshold. All zeros is empty. */
typedef struct gpuk_confusion_state {
    int64_t tp, fp, fn, tn, invalid_count;
} gpuk_confusion_state;

/* A zero denominator gives 0. */
typedef struct gpuk_confusion_metrics {
    double precision, recall, f1, accuracy, mcc;
} gpuk_confusion_metrics;

/* These work as gpuk_regression_merge and gpuk_regression_finish do. */
GPUK_API void gpuk_confusion_merge(gpuk_confusion_state *into, const gpuk_confusion_state *from);
GPUK_API gpuk_confusion_metrics gpuk_confusion_finish(const gpuk_confusion_state *state);

/* gpuk_confusion_NAME_args: counts and their ratios, with score > threshold as positive. A sample
 * is invalid if its score or the threshold is NaN, or its label is neither 0 nor 1. */
#define GPUK_IMPL_CONFUSION_FIELDS(SCORE, LABEL)                                                   \
    const SCORE *scores; /* [count] */                                                             \
    const LABEL *labels; /* [count] */                                                             \
    int64_t count;                                                                                 \
    const double *thresholds;    /* [threshold_count], in any order; default: 0.5 alone. */        \
    int64_t threshold_count;     /* Default 1; at most GPUK_MAX_THRESHOLDS. */                     \
    bool accumulate;             /* Add to what `state` holds, and give the metrics of it all. */  \
    gpuk_confusion_state *state; /* [threshold_count] */                                           \
    gpuk_confusion_metrics *metrics; /* [threshold_count] */

#endif
/* ======== src/metrics/curves/api.h ======== */
/* Metrics that sort the samples: ROC and precision-recall curves, DeLong's interval and
 * concordance. docs/classification.md has the formulas. */
#ifndef GPUK_METRICS_CURVES_API_H
#define GPUK_METRICS_CURVES_API_H


#define GPUK_MAX_SORTED_SAMPLES (1 << 30) /* For the calls that take arrays of any type. */

typedef struct gpuk_curve_areas {
    double roc_auc;           /* A tie counts half. NaN without both positives and negatives. */
    double average_precision; /* One step for each distinct score. 0 without positives. */
} gpuk_curve_areas;

/* One column of scores. An invalid value makes NaN only of the columns that it touches. */
typedef struct gpuk_curve_metrics {
    gpuk_sample_counts counts;
    double positives, negatives; /* Sums of weights. */
    gpuk_curve_areas areas;
} gpuk_curve_metrics;

/* The weight of the positives and negatives that score `threshold` or more. The ROC curve joins
 * (0, 0) and each (fp / negatives, tp / positives), and the precision there is tp / (tp + fp). */
typedef struct gpuk_curve_point {
    double threshold, tp, fp;
} gpuk_curve_point;

/* Exact ROC and precision-recall curves and their areas, of each class against the rest. A binary
 * task has one column. */
typedef struct gpuk_curves_args {
    gpuk_samples samples;

    gpuk_curve_metrics *of_class; /* [classes] */
    gpuk_curve_areas *macro;      /* The mean over the columns. */
    gpuk_curve_areas *weighted;   /* The same, weighted by their positives. */
    /* [classes][count]: a point for each distinct score, from the highest down. Only the first
     * point_counts[class] of a row are written. Give both or neither. */
    gpuk_curve_point *points;
    int64_t *point_counts; /* [classes] */
} gpuk_curves_args;

/* An estimate, and its normal interval within the values that it can take. */
typedef struct gpuk_interval {
    double value, standard_error, low, high;
} gpuk_interval;

typedef struct gpuk_delong_metrics {
    gpuk_sample_counts counts;
    gpuk_interval auc, other_auc;
    gpuk_interval difference; /* auc - other_auc. */
    double p;                 /* Two-sided, of no difference. */
} gpuk_delong_metrics;

/* DeLong's interval for the AUC of a binary task without weights, and for its difference from that
 * of other scores of the same samples. It is NaN unless each class has two samples. */
typedef struct gpuk_delong_args {
    gpuk_samples samples;
    gpuk_array other_scores; /* [count]. Without them, what concerns them is NaN. */
    double confidence;       /* Default: 0.95. */

    gpuk_delong_metrics *metrics;
} gpuk_delong_args;

typedef struct gpuk_concordance_metrics {
    gpuk_sample_counts counts;
    int64_t comparable, concordant, tied; /* Pairs. */
    double index; /* (concordant + tied / 2) / comparable; NaN if there is no such pair. */
} gpuk_concordance_metrics;

/* Harrell's index. Sample i is comparable with j if i had the event and j's time is later, or equal
 * and censored; the pair is concordant if i's risk is higher. A NaN time or event masks its sample.
 * A NaN risk, or an event other than 0 and 1, is invalid. */
typedef struct gpuk_concordance_args {
    gpuk_array times, events, risks; /* [count] */
    int64_t count;

    gpuk_concordance_metrics *metrics;
} gpuk_concordance_args;

typedef struct gpuk_ranking_metrics {
    double roc_auc;           /* A tie counts half. NaN unless both classes occur. */
    double average_precision; /* One step for each distinct score. 0 without positives. */
    int64_t positives, negatives, invalid_count;
} gpuk_ranking_metrics;

/* gpuk_ranking_NAME_args: exact ROC AUC and average precision, of scores on any scale. A sample is
 * invalid if its score is NaN, or its label is neither 0 nor 1. */
#define GPUK_IMPL_RANKING_FIELDS(SCORE, LABEL)                                                     \
    const SCORE *scores; /* [count] */                                                             \
    const LABEL *labels; /* [count] */                                                             \
    int64_t count;                                                                                 \
    gpuk_ranking_metrics *metrics;

#endif
/* ======== src/metrics/regression/api.h ======== */
/* Errors of predicted numbers. docs/metrics.md has the formulas. */
#ifndef GPUK_METRICS_REGRESSION_API_H
#define GPUK_METRICS_REGRESSION_API_H


typedef struct gpuk_moments {
    double mean, mean_low; /* The weighted mean is their sum, so a large one loses no digits. */
    double spread;         /* The weighted sum of squares about it. */
} gpuk_moments;

/* What regression keeps of its samples, where error = label - prediction. All zeros is empty. */
typedef struct gpuk_regression_state {
    int64_t count, invalid_count;
    double weight, squared_error, absolute_error; /* Weighted sums over the `count` valid ones. */
    double max_error;
    gpuk_moments label, error;
} gpuk_regression_state;

/* With constant labels, the last two are 1 for a perfect fit and otherwise 0. */
typedef struct gpuk_regression_metrics {
    double mse, rmse, mae, max_error;
    double r2; /* NaN for one sample. */
    double explained_variance;
} gpuk_regression_metrics;

/* Adds the samples of `from` to `into`, in host memory. */
GPUK_API void gpuk_regression_merge(gpuk_regression_state *into, const gpuk_regression_state *from);

/* The metrics of a state. On the GPU, make a call with `accumulate` and no samples instead. */
GPUK_API gpuk_regression_metrics gpuk_regression_finish(const gpuk_regression_state *state);

/* gpuk_regression_NAME_args: every regression metric, from one pass. A sample is invalid if its
 * prediction, label or weight is not finite, or its weight is negative. A weight of 0 masks it. */
#define GPUK_IMPL_REGRESSION_FIELDS(PREDICTION, LABEL)                                             \
    const PREDICTION *predictions; /* [count][columns] */                                          \
    const LABEL *labels;           /* [count][columns] */                                          \
    const LABEL *weights;          /* [count]; default: 1 each. */                                 \
    int64_t count;                                                                                 \
    int64_t columns;              /* Default 1. Each is scored alone. */                           \
    bool accumulate;              /* Add to what `state` holds, and give the metrics of it all. */ \
    gpuk_regression_state *state; /* [columns] */                                                  \
    gpuk_regression_metrics *metrics; /* [columns] */                                              \
    gpuk_regression_metrics *average; /* The mean over the columns; of max_error, the largest. */

#endif

#define GPUK_IMPL_DECLARE_GENERAL(CALL)                                                            \
    GPUK_API gpuk_status CALL##_cpu(const gpuk_context *context, const CALL##_args *args);         \
    GPUK_EXTERN gpuk_status CALL##_cuda(const gpuk_context *context, const CALL##_args *args);     \
    GPUK_EXTERN size_t CALL##_workspace(const CALL##_args *args);

/* The general calls, for arrays of any type. Each has a `_cpu`, a `_cuda` and a `_workspace`, which
 * is 0 for arguments that are refused. The typed calls below are their fast paths. */
GPUK_IMPL_DECLARE_GENERAL(gpuk_classes)
GPUK_IMPL_DECLARE_GENERAL(gpuk_probabilities)
GPUK_IMPL_DECLARE_GENERAL(gpuk_curves)
GPUK_IMPL_DECLARE_GENERAL(gpuk_delong)
GPUK_IMPL_DECLARE_GENERAL(gpuk_concordance)

#define GPUK_IMPL_DECLARE_TYPED(CALL, FIELDS)                                                      \
    typedef struct CALL##_args {                                                                   \
        FIELDS                                                                                     \
    } CALL##_args;                                                                                 \
    GPUK_EXTERN size_t CALL##_workspace(const CALL##_args *args);                                  \
    GPUK_EXTERN gpuk_status CALL##_cuda(const gpuk_context *context, const CALL##_args *args);

/* Each declares the `_args`, `_workspace` and `_cuda` of what a _KERNELS line defines: for
 * gpuk_regression_NAME, or for both gpuk_confusion_NAME and gpuk_ranking_NAME. */
#define GPUK_DECLARE_REGRESSION(NAME, PREDICTION, LABEL)                                           \
    GPUK_IMPL_DECLARE_TYPED(gpuk_regression_##NAME, GPUK_IMPL_REGRESSION_FIELDS(PREDICTION, LABEL))
#define GPUK_DECLARE_CLASSIFICATION(NAME, SCORE, LABEL)                                            \
    GPUK_IMPL_DECLARE_TYPED(gpuk_confusion_##NAME, GPUK_IMPL_CONFUSION_FIELDS(SCORE, LABEL))       \
    GPUK_IMPL_DECLARE_TYPED(gpuk_ranking_##NAME, GPUK_IMPL_RANKING_FIELDS(SCORE, LABEL))

GPUK_DECLARE_REGRESSION(f32, float, float)
GPUK_DECLARE_REGRESSION(f64, double, double)
GPUK_DECLARE_REGRESSION(f16, gpuk_half, float)
GPUK_DECLARE_REGRESSION(bf16, gpuk_bfloat16, float)

GPUK_DECLARE_CLASSIFICATION(f32, float, float)
GPUK_DECLARE_CLASSIFICATION(f32_i32, float, int32_t)
GPUK_DECLARE_CLASSIFICATION(f32_u8, float, uint8_t)
GPUK_DECLARE_CLASSIFICATION(f64, double, double)
GPUK_DECLARE_CLASSIFICATION(f64_i32, double, int32_t)
GPUK_DECLARE_CLASSIFICATION(f64_u8, double, uint8_t)
GPUK_DECLARE_CLASSIFICATION(f16, gpuk_half, float)
GPUK_DECLARE_CLASSIFICATION(f16_i32, gpuk_half, int32_t)
GPUK_DECLARE_CLASSIFICATION(f16_u8, gpuk_half, uint8_t)
GPUK_DECLARE_CLASSIFICATION(bf16, gpuk_bfloat16, float)
GPUK_DECLARE_CLASSIFICATION(bf16_i32, gpuk_bfloat16, int32_t)
GPUK_DECLARE_CLASSIFICATION(bf16_u8, gpuk_bfloat16, uint8_t)

/* The same calls on the CPU, for float and double. Ranking allocates about 10 bytes a sample, and
 * up to 18 where most scores are tied. */
GPUK_API gpuk_status gpuk_regression_f32_cpu(const gpuk_context *,
                                             const gpuk_regression_f32_args *);
GPUK_API gpuk_status gpuk_regression_f64_cpu(const gpuk_context *,
                                             const gpuk_regression_f64_args *);
GPUK_API gpuk_status gpuk_confusion_f32_cpu(const gpuk_context *, const gpuk_confusion_f32_args *);
GPUK_API gpuk_status gpuk_confusion_f32_i32_cpu(const gpuk_context *,
                                                const gpuk_confusion_f32_i32_args *);
GPUK_API gpuk_status gpuk_confusion_f32_u8_cpu(const gpuk_context *,
                                               const gpuk_confusion_f32_u8_args *);
GPUK_API gpuk_status gpuk_confusion_f64_cpu(const gpuk_context *, const gpuk_confusion_f64_args *);
GPUK_API gpuk_status gpuk_confusion_f64_i32_cpu(const gpuk_context *,
                                                const gpuk_confusion_f64_i32_args *);
GPUK_API gpuk_status gpuk_confusion_f64_u8_cpu(const gpuk_context *,
                                               const gpuk_confusion_f64_u8_args *);
GPUK_API gpuk_status gpuk_ranking_f32_cpu(const gpuk_context *, const gpuk_ranking_f32_args *);
GPUK_API gpuk_status gpuk_ranking_f32_i32_cpu(const gpuk_context *,
                                              const gpuk_ranking_f32_i32_args *);
GPUK_API gpuk_status gpuk_ranking_f32_u8_cpu(const gpuk_context *,
                                             const gpuk_ranking_f32_u8_args *);
GPUK_API gpuk_status gpuk_ranking_f64_cpu(const gpuk_context *, const gpuk_ranking_f64_args *);
GPUK_API gpuk_status gpuk_ranking_f64_i32_cpu(const gpuk_context *,
                                              const gpuk_ranking_f64_i32_args *);
GPUK_API gpuk_status gpuk_ranking_f64_u8_cpu(const gpuk_context *,
                                             const gpuk_ranking_f64_u8_args *);

#endif
#if defined(GPUK_WITH_OPENCL) || defined(GPUK_WITH_VULKAN) || defined(GPUK_WITH_METAL)
/* ======== src/metrics/portable/api.h ======== */
/* Regression and confusion counts of floats on OpenCL, Vulkan and Metal: what the three share.
 * Make a plan for a job, run it with one of them, and finish the parts that it wrote, on the host.
 * docs/metrics_portable.md shows each. */
#ifndef GPUK_METRICS_PORTABLE_API_H
#define GPUK_METRICS_PORTABLE_API_H


#define GPUK_MAX_SHADER_LAUNCHES 65536

typedef enum gpuk_shader_kernel {
    GPUK_SHADER_REGRESSION = 0,
    GPUK_SHADER_WEIGHTED_REGRESSION,
    GPUK_SHADER_CONFUSION
} gpuk_shader_kernel;

/* What to compute. The fields mean what they do for gpuk_regression_f32 and gpuk_confusion_f32, but
 * in regression a value from 2^120 or a weight from 2^100 is invalid too. */
typedef struct gpuk_shader_job {
    gpuk_shader_kernel kernel;
    int64_t count;
    int64_t columns;          /* Regression; default 1. */
    const double *thresholds; /* Confusion: on the host, and read until the plan is finished. */
    int64_t threshold_count;
    int64_t predictions_offset, labels_offset, weights_offset; /* In floats, into each buffer. */
} gpuk_shader_job;

/* What a device allows. Zero is no limit. */
typedef struct gpuk_shader_limits {
    int64_t threads; /* In a work group. */
    int64_t groups;  /* In a launch. */
    int64_t range;   /* Bytes of one buffer that a launch may see. */
} gpuk_shader_limits;

/* A job, cut into launches. It owns nothing. */
typedef struct gpuk_shader_plan {
    gpuk_shader_job job; /* With its defaults filled in. */
    size_t parts_bytes;  /* The size of the buffer that the launches write. Never 0. */
    int64_t launches;
    uint32_t threads;            /* In each work group. */
    int64_t rows, groups, turns; /* Of a full launch; for gpuk's own use. */
} gpuk_shader_plan;

/* Fails if the job is wrong, or needs over GPUK_MAX_SHADER_LAUNCHES. */
GPUK_API gpuk_status gpuk_shader_make_plan(const gpuk_shader_job *job, gpuk_shader_limits limits,
                                           gpuk_shader_plan *plan);

/* One launch, with its four buffers in the order predictions, labels, weights, parts. Without
 * weights, the labels' buffer stands in for them. */
typedef struct gpuk_shader_launch {
    uint32_t groups;
    uint64_t offsets[4], bytes[4]; /* What it touches of each. Offsets are multiples of 256. */
    struct {
        uint32_t count, stride, turns, edge_count, first[4], edges[8];
    } constants; /* Passed to the kernel as they are. */
} gpuk_shader_launch;

/* For `index` below the plan's launches. They may run in any order, or at once. */
GPUK_API gpuk_shader_launch gpuk_shader_launch_at(const gpuk_shader_plan *plan, int64_t index);

/* Each merges `parts`, a host copy of what a plan's launches wrote, into what the states hold: one
 * for each column, or for each threshold. */
GPUK_API gpuk_status gpuk_shader_finish_regression(const gpuk_shader_plan *plan, const void *parts,
                                                   gpuk_regression_state *states);
GPUK_API gpuk_status gpuk_shader_finish_confusion(const gpuk_shader_plan *plan, const void *parts,
                                                  gpuk_confusion_state *states);

/* The name of a kernel's function in the OpenCL and Metal sources, or NULL if it is not one. */
GPUK_API const char *gpuk_shader_kernel_name(gpuk_shader_kernel kernel);

#ifdef GPUK_WITH_METAL
/* Metal Shading Language, to compile without fast math. A kernel takes a launch's buffers at
 * indices 0 to 3 and its constants at 4. It has not been run on Apple hardware. */
GPUK_API const char *gpuk_metal_source(void);
#endif

#endif
#endif
#ifdef GPUK_WITH_OPENCL
/* ======== src/metrics/portable/opencl_api.h ======== */
/* The metrics on OpenCL 1.2, with the caller's queue and buffers. Link with -lOpenCL. */
#ifndef GPUK_METRICS_PORTABLE_OPENCL_API_H
#define GPUK_METRICS_PORTABLE_OPENCL_API_H


#ifdef __APPLE__
#include <OpenCL/opencl.h>
#else
#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 120
#endif
#include <CL/cl.h>
#endif

/* The kernels, built for one device. Any number of threads and queues may share them. */
typedef struct gpuk_opencl {
    cl_program program;
    gpuk_shader_limits limits; /* For gpuk_shader_make_plan. */
} gpuk_opencl;

typedef struct gpuk_opencl_buffers {
    cl_mem predictions, labels;
    cl_mem weights; /* For GPUK_SHADER_WEIGHTED_REGRESSION. */
    cl_mem parts;   /* Of the plan's parts_bytes. */
} gpuk_opencl_buffers;

/* For callers without a device: the first GPU of any platform, or else the first device of any
 * kind. Without one it gives GPUK_NO_DEVICE. */
GPUK_API gpuk_status gpuk_opencl_find_device(cl_device_id *device);

/* Builds the kernels for the queue's device. `options` for the compiler may be NULL, and must not
 * relax the math. A failed build is GPUK_DEVICE_ERROR, with as much of the log as fits. */
GPUK_API gpuk_status gpuk_opencl_create(cl_command_queue queue, const char *options,
                                        gpuk_opencl *opencl);
GPUK_API void gpuk_opencl_destroy(gpuk_opencl *opencl);

/* Enqueues a plan's launches, and does not wait. They follow all earlier commands and precede all
 * later ones, even on an out-of-order queue. A buffer that is too small is GPUK_BAD_ARGUMENT. */
GPUK_API gpuk_status gpuk_opencl_enqueue(const gpuk_opencl *opencl, cl_command_queue queue,
                                         const gpuk_shader_plan *plan, gpuk_opencl_buffers buffers);

#endif
#endif
#ifdef GPUK_WITH_VULKAN
/* ======== src/metrics/portable/vulkan_api.h ======== */
/* The metrics on Vulkan 1.1, with the caller's device, buffers and command buffer. They need no
 * extension or optional feature. Link with -lvulkan. */
#ifndef GPUK_METRICS_PORTABLE_VULKAN_API_H
#define GPUK_METRICS_PORTABLE_VULKAN_API_H


#include <vulkan/vulkan_core.h>

/* The pipelines of one device. Any number of threads may share them. */
typedef struct gpuk_vulkan {
    VkDevice device;
    VkDescriptorSetLayout set_layout;
    VkPipelineLayout layout;
    VkPipeline pipelines[3];   /* By gpuk_shader_kernel. */
    gpuk_shader_limits limits; /* For gpuk_shader_make_plan. */
} gpuk_vulkan;

/* Storage buffers that are large enough for the job: Vulkan offers no way to check that. */
typedef struct gpuk_vulkan_buffers {
    VkBuffer predictions, labels;
    VkBuffer weights; /* For GPUK_SHADER_WEIGHTED_REGRESSION. */
    VkBuffer parts;   /* Of the plan's parts_bytes. */
} gpuk_vulkan_buffers;

/* For callers without a device: a Vulkan 1.1 device and a queue family that computes, preferring a
 * discrete GPU, then any GPU. Without one it gives GPUK_NO_DEVICE. */
GPUK_API gpuk_status gpuk_vulkan_find_device(VkInstance instance, VkPhysicalDevice *physical,
                                             uint32_t *queue_family);

/* Creates the pipelines. After a failure there is nothing to destroy. */
GPUK_API gpuk_status gpuk_vulkan_create(VkPhysicalDevice physical, VkDevice device,
                                        gpuk_vulkan *vulkan);
GPUK_API void gpuk_vulkan_destroy(gpuk_vulkan *vulkan);

/* Records a plan's launches, between barriers: they see earlier writes on the queue, and the host
 * and later commands see the parts. This changes the bound compute pipeline, descriptor set 0 and
 * the push constants. `*pool` gets a new pool with the descriptors, or VK_NULL_HANDLE on failure:
 * pass it to vkDestroyDescriptorPool once the commands will run no more. */
GPUK_API gpuk_status gpuk_vulkan_record(const gpuk_vulkan *vulkan, VkCommandBuffer commands,
                                        const gpuk_shader_plan *plan, gpuk_vulkan_buffers buffers,
                                        VkDescriptorPool *pool);

#endif
#endif
#endif

GPUK_IMPL_END_C

/* nvcc reads a file once more for the device, which needs none of this. */
#if defined(GPUK_IMPLEMENTATION) && !defined(GPUK_IMPL_IMPLEMENTED) && !defined(__CUDA_ARCH__)
#define GPUK_IMPL_IMPLEMENTED

/* ======== src/core/base.h ======== */
/* System headers, and the attributes that let the CPU and the GPU share code. */
#ifndef GPUK_CORE_BASE_H
#define GPUK_CORE_BASE_H


#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "gpuk needs NaN and infinity: compile this file without -ffast-math and -ffinite-math-only"
#endif

#ifndef __CUDACC_RTC__
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#ifndef GPUK_NO_THREADS
#include <pthread.h>
#include <sched.h>
#include <unistd.h>
#endif
#endif

/* Row math and inner loops. Forced inline, so that each SIMD level gets its own copy. */
#ifdef __CUDACC__
#define GPUK_IMPL_INLINE static __host__ __device__ __forceinline__
#else
#define GPUK_IMPL_INLINE static inline __attribute__((always_inline))
#endif

/* For a short loop of known length, so that what it indexes stays in registers. */
#if defined(__CUDA_ARCH__) || (defined(__clang__) && !defined(__CUDACC__))
#define GPUK_IMPL_UNROLL _Pragma("unroll")
#elif defined(__CUDACC__) && !defined(GPUK_IMPL_IMPLEMENTED)
#define GPUK_IMPL_UNROLL
#else
#define GPUK_IMPL_UNROLL _Pragma("GCC unroll 32")
#endif

#define GPUK_IMPL_MIN(a, b) ((b) < (a) ? (b) : (a))
#define GPUK_IMPL_MAX(a, b) ((b) > (a) ? (b) : (a))

GPUK_IMPL_INLINE int64_t gpuk_impl_clamp(int64_t value, int64_t low, int64_t high) {
    return value < low ? low : GPUK_IMPL_MIN(value, high);
}

GPUK_IMPL_INLINE int64_t gpuk_impl_ceil_div(int64_t count, int64_t step) {
    return (count + step - 1) / step;
}

GPUK_IMPL_INLINE int64_t gpuk_impl_round_up(int64_t count, int64_t step) {
    return gpuk_impl_ceil_div(count, step) * step;
}

/* Cuts arrays out of one buffer. Without a buffer it only measures, so one function can both size
 * a workspace and lay it out. */
typedef struct gpuk_impl_carver {
    char *buffer;
    int64_t bytes;
} gpuk_impl_carver;

GPUK_IMPL_INLINE void *gpuk_impl_carve(gpuk_impl_carver *carver, int64_t bytes) {
    char *array = carver->buffer ? carver->buffer + carver->bytes : carver->buffer;
    carver->bytes += gpuk_impl_round_up(bytes, 256);
    return array;
}

#define GPUK_IMPL_CARVE(carver, type, count)                                                       \
    ((type *)gpuk_impl_carve(carver, (int64_t)(count) * (int64_t)sizeof(type)))

#endif

#ifdef __NVCC__
#pragma nv_diagnostic push
#pragma nv_diag_suppress 1675 /* It warns of the host compiler's pragmas, and passes them on. */
#endif

/* Whatever the user's flags: vectorise, and round each product, so that all SIMD levels agree. gcc
 * would join two turns of an outer loop, and then not vectorise the inner one. */
#ifdef __clang__
#ifdef __x86_64__
#pragma float_control(push)
#endif
#pragma STDC FP_CONTRACT OFF
#else
#pragma GCC push_options
#ifndef GPUK_NO_DISPATCH /* Otherwise the user's flags say how far to optimise. */
#pragma GCC optimize("O2", "tree-vectorize", "vect-cost-model=dynamic")
#pragma GCC optimize("peel-loops", "unswitch-loops")
/* These passes take seconds, and gain the benchmarks next to nothing. */
#pragma GCC optimize("no-inline-functions", "no-partial-inlining", "no-ipa-sra", "no-ipa-cp")
#pragma GCC optimize("no-tree-vrp", "no-tree-pre", "no-code-hoisting", "no-gcse")
#pragma GCC optimize("no-rerun-cse-after-loop", "no-schedule-insns2")
#endif
#pragma GCC optimize("fp-contract=off", "no-trapping-math", "no-loop-unroll-and-jam")
#endif

/* ======== src/core/array.h ======== */
/* Reading a gpuk_array on either back end, and the checks that the calls which take one share. */
#ifndef GPUK_CORE_ARRAY_H
#define GPUK_CORE_ARRAY_H

/* ======== src/core/math.h ======== */
/* Floating-point helpers that give the same bits on the CPU and the GPU. */
#ifndef GPUK_CORE_MATH_H
#define GPUK_CORE_MATH_H


#define GPUK_IMPL_LN2 0.69314718055994531
#define GPUK_IMPL_PI 3.14159265358979324
#define GPUK_IMPL_SMALLEST_NORMAL 2.2250738585072014e-308

GPUK_IMPL_INLINE uint64_t gpuk_impl_bits(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

GPUK_IMPL_INLINE double gpuk_impl_from_bits(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

GPUK_IMPL_INLINE uint32_t gpuk_impl_bits_of_float(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

GPUK_IMPL_INLINE float gpuk_impl_float_of_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* `first ? a : b`. Where b is also what is overwritten, gcc would branch round a masked store. */
GPUK_IMPL_INLINE double gpuk_impl_either(bool first, double a, double b) {
    const uint64_t differ = gpuk_impl_bits(a) ^ gpuk_impl_bits(b);
    return gpuk_impl_from_bits(gpuk_impl_bits(b) ^ (differ & (0 - (uint64_t)first)));
}

GPUK_IMPL_INLINE double gpuk_impl_infinity(void) {
    return gpuk_impl_from_bits(0x7FF0000000000000ULL);
}

GPUK_IMPL_INLINE double gpuk_impl_nan(void) {
    return gpuk_impl_from_bits(0x7FF8000000000000ULL);
}

/* An integer that sorts as the value does, with -0 equal to 0. */
GPUK_IMPL_INLINE uint64_t gpuk_impl_order_key(double value) {
    const uint64_t sign = 1ULL << 63, bits = gpuk_impl_bits(value);
    return bits & sign ? 0 - bits : bits | sign;
}

GPUK_IMPL_INLINE double gpuk_impl_from_order_key(uint64_t key) {
    const uint64_t sign = 1ULL << 63;
    return gpuk_impl_from_bits(key & sign ? key ^ sign : 0 - key);
}

/* A product that is never fused into a sum. On the CPU, the pragmas in gpuk.h see to that. */
GPUK_IMPL_INLINE double gpuk_impl_mul(double a, double b) {
#ifdef __CUDA_ARCH__
    return __dmul_rn(a, b);
#else
    return a * b;
#endif
}

/* Within 1e-5. sqrtf would stop a loop from vectorising, because it may set errno. */
GPUK_IMPL_INLINE float gpuk_impl_rough_rsqrt(float x) {
#ifdef __CUDA_ARCH__
    return rsqrtf(x);
#else
    float y = gpuk_impl_float_of_bits(0x5F375A86 - (gpuk_impl_bits_of_float(x) >> 1));
    y *= 1.5F - 0.5F * x * y * y;
    return y * (1.5F - 0.5F * x * y * y);
#endif
}

/* A ratio whose logarithm is exponent ln 2 + 2 atanh(s), with |s| < 0.21. */
typedef struct gpuk_impl_reduced_ratio {
    double exponent, s;
} gpuk_impl_reduced_ratio;

/* It scales b by the power of two that is nearest a / b. */
GPUK_IMPL_INLINE gpuk_impl_reduced_ratio gpuk_impl_reduce_ratio(double a, double b) {
    const uint64_t bias = 1ULL << 63, half = 1ULL << 51;
    const uint64_t biased = (gpuk_impl_bits(a) - gpuk_impl_bits(b) + bias + half) >> 52;
    const double exponent =
        gpuk_impl_from_bits(0x4330000000000000ULL | biased) - (4503599627370496.0 + 2048);
    const double scaled = gpuk_impl_from_bits(gpuk_impl_bits(b) + (biased << 52) - bias);
    const gpuk_impl_reduced_ratio reduced = {exponent, (a - scaled) / (a + scaled)};
    return reduced;
}

GPUK_IMPL_INLINE double gpuk_impl_log_reduced(gpuk_impl_reduced_ratio ratio) {
    const double s = ratio.s, z = gpuk_impl_mul(s, s);
    const double zz = gpuk_impl_mul(z, z);
    double even = gpuk_impl_mul(zz, 2.0 / 19) + 2.0 / 15;
    double odd = gpuk_impl_mul(zz, 2.0 / 21) + 2.0 / 17;
    even = gpuk_impl_mul(zz, even) + 2.0 / 11;
    odd = gpuk_impl_mul(zz, odd) + 2.0 / 13;
    even = gpuk_impl_mul(zz, even) + 2.0 / 7;
    odd = gpuk_impl_mul(zz, odd) + 2.0 / 9;
    even = gpuk_impl_mul(zz, even) + 2.0 / 3;
    odd = gpuk_impl_mul(zz, odd) + 2.0 / 5;
    const double series = gpuk_impl_mul(z, even) + gpuk_impl_mul(zz, odd) + 2;
    return gpuk_impl_mul(ratio.exponent, GPUK_IMPL_LN2) + gpuk_impl_mul(s, series);
}

/* ln(a / b) for positive normal numbers, to a few ulps even where a is close to b. It has no
 * branch or table, so loops over it vectorise. */
GPUK_IMPL_INLINE double gpuk_impl_log_ratio(double a, double b) {
    return gpuk_impl_log_reduced(gpuk_impl_reduce_ratio(a, b));
}

/* The same in floats, within 2^-21. */
GPUK_IMPL_INLINE double gpuk_impl_rough_log_ratio(float a, float b) {
    const uint32_t gap = gpuk_impl_bits_of_float(a) - gpuk_impl_bits_of_float(b) + (1U << 22);
    const float scaled = gpuk_impl_float_of_bits(gpuk_impl_bits_of_float(b) + (gap >> 23 << 23));
    const float s = (a - scaled) / (a + scaled), z = s * s;
    const float series = 2 + z * (2.0F / 3) + z * z * (2.0F / 5 + z * (2.0F / 7));
    return ((int32_t)gap >> 23) * GPUK_IMPL_LN2 + s * series;
}

#endif

/* A half's bits, moved to a float's places, are its value over 2^112, even if it is subnormal. */
GPUK_IMPL_INLINE float gpuk_impl_float_of_half(uint32_t bits) {
    const uint32_t moved = (bits & 0x8000) << 16 | (bits & 0x7FFF) << 13;
    if ((bits & 0x7C00) == 0x7C00) return gpuk_impl_float_of_bits(moved | 0x7F800000);
    return gpuk_impl_float_of_bits(moved) * gpuk_impl_float_of_bits((127U + 112) << 23);
}

/* Each call would otherwise carry its own copy of a switch over twelve types. */
#ifdef __CUDACC__
#define GPUK_IMPL_OUT_OF_LINE static inline __host__ __device__ __noinline__
#else
#define GPUK_IMPL_OUT_OF_LINE static __attribute__((noinline, unused))
#endif

GPUK_IMPL_OUT_OF_LINE double gpuk_impl_rarer_element(const void *values, gpuk_type type,
                                                     int64_t i) {
    switch (type) {
    case GPUK_FLOAT16: return gpuk_impl_float_of_half(((const uint16_t *)values)[i]);
    case GPUK_BFLOAT16:
        return gpuk_impl_float_of_bits((uint32_t)((const uint16_t *)values)[i] << 16);
    case GPUK_INT8: return ((const signed char *)values)[i];
    case GPUK_UINT8: return ((const uint8_t *)values)[i];
    case GPUK_INT16: return ((const short *)values)[i];
    case GPUK_UINT16: return ((const uint16_t *)values)[i];
    case GPUK_INT32: return ((const int32_t *)values)[i];
    case GPUK_UINT32: return ((const uint32_t *)values)[i];
    case GPUK_UINT64: return (double)((const uint64_t *)values)[i];
    default: return ((const double *)values)[i];
    }
}

GPUK_IMPL_INLINE double gpuk_impl_element(gpuk_array array, int64_t i) {
    if (array.type == GPUK_FLOAT32) return ((const float *)array.values)[i];
    if (array.type == GPUK_INT64) return (double)((const int64_t *)array.values)[i];
    return gpuk_impl_rarer_element(array.values, array.type, i);
}

/* A label, or NaN if it is the one to ignore. */
GPUK_IMPL_INLINE double gpuk_impl_unless_ignored(double label, bool ignore, int64_t index) {
    return ignore && label == (double)index ? gpuk_impl_nan() : label;
}

GPUK_IMPL_INLINE bool gpuk_impl_is_weight(double weight) {
    return weight >= 0 && weight < gpuk_impl_infinity();
}

#ifndef __CUDACC_RTC__
/* ======== src/core/status.h ======== */
/* Making a status. */
#ifndef GPUK_CORE_STATUS_H
#define GPUK_CORE_STATUS_H


static inline gpuk_status gpuk_impl_ok(void) {
    const gpuk_status status = {GPUK_OK, 0, -1, -1, "", GPUK_OTHER_CAUSE, 0};
    return status;
}

__attribute__((format(printf, 1, 2))) static inline gpuk_status
gpuk_impl_message(const char *format, ...) {
    gpuk_status status = gpuk_impl_ok();
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(status.message, sizeof status.message, format, arguments);
    va_end(arguments);
    return status;
}

static inline gpuk_status gpuk_impl_with_code(gpuk_code code, gpuk_status status) {
    status.code = code;
    return status;
}

/* In two steps, since compilers and analysers cannot follow the code through a variadic call. */
#define gpuk_impl_error(code, ...) gpuk_impl_with_code(code, gpuk_impl_message(__VA_ARGS__))

static inline gpuk_status gpuk_impl_because(gpuk_cause cause, gpuk_status status) {
    status.cause = cause;
    return status;
}

/* A bad value of a gene, a cell or both; the other is -1. */
static inline gpuk_status gpuk_impl_bad_value(int64_t gene, int64_t cell, const char *fault) {
    char place[64];
    const int length = gene >= 0 && cell >= 0
                           ? snprintf(place, sizeof place, "gene %lld, cell %lld", (long long)gene,
                                      (long long)cell)
                           : snprintf(place, sizeof place, "%s %lld", gene >= 0 ? "gene" : "cell",
                                      (long long)GPUK_IMPL_MAX(gene, cell));
    gpuk_status status = gpuk_impl_error(GPUK_BAD_VALUE, "%s: %.400s", place, fault);
    status.row = gene;
    status.column = cell;
    status.place_length = length;
    return status;
}

/* Returns GPUK_BAD_ARGUMENT from the enclosing function unless the condition holds. */
#define GPUK_IMPL_REQUIRE(condition, ...)                                                          \
    do {                                                                                           \
        if (!(condition)) return gpuk_impl_error(GPUK_BAD_ARGUMENT, __VA_ARGS__);                  \
    } while (0)

/* Returns a failed status from the enclosing function. */
#define GPUK_IMPL_TRY(expression)                                                                  \
    do {                                                                                           \
        const gpuk_status gpuk_impl_tried = (expression);                                          \
        if (gpuk_impl_tried.code != GPUK_OK) return gpuk_impl_tried;                               \
    } while (0)

/* Says that `what`, a limit or a buffer, must grow to `needed` bytes. */
static inline gpuk_status gpuk_impl_too_small(const char *what, uint64_t given, uint64_t needed) {
    gpuk_status status = gpuk_impl_error(
        GPUK_NO_MEMORY, "%s is %llu bytes, but %llu (%.1f MB) are needed", what,
        (unsigned long long)given, (unsigned long long)needed, (double)needed / 1e6);
    status.bytes_needed = needed;
    return status;
}

static inline gpuk_status gpuk_impl_backend_full(uint64_t limit, uint64_t needed) {
    return gpuk_impl_because(GPUK_BACKEND_FULL,
                             gpuk_impl_too_small("the memory available", limit, needed));
}

static inline gpuk_status gpuk_impl_host_full(uint64_t room, uint64_t needed) {
    return gpuk_impl_because(GPUK_HOST_FULL,
                             gpuk_impl_too_small("the host's free memory", room, needed));
}

static inline gpuk_status gpuk_impl_cannot_allocate(uint64_t bytes, uint64_t needed) {
    gpuk_status status =
        gpuk_impl_error(GPUK_NO_MEMORY, "cannot allocate %llu bytes", (unsigned long long)bytes);
    status.bytes_needed = needed;
    return gpuk_impl_because(GPUK_HOST_FULL, status);
}

static inline void gpuk_impl_notify(const gpuk_context *context, gpuk_note_kind kind,
                                    int64_t number, const char *text) {
    const gpuk_note note = {kind, number, text};
    if (context && context->notify) context->notify(context->user, &note);
}

#endif

static inline gpuk_status gpuk_impl_check_array(gpuk_array array, const char *name, bool needed) {
    static const unsigned char bytes[] = {4, 8, 2, 2, 1, 1, 2, 2, 4, 4, 8, 8};
    GPUK_IMPL_REQUIRE((unsigned)array.type < sizeof bytes, "%s.type is not a gpuk_type", name);
    GPUK_IMPL_REQUIRE(array.values || !needed, "%s is NULL", name);
    GPUK_IMPL_REQUIRE((uintptr_t)array.values % bytes[array.type] == 0,
                      "%s is not aligned as its type needs", name);
    return gpuk_impl_ok();
}
#endif

#endif
/* ======== src/core/choose.h ======== */
/* Choosing between the CPU and the GPU, for calls that take host pointers. */
#ifndef GPUK_CORE_CHOOSE_H
#define GPUK_CORE_CHOOSE_H


typedef gpuk_status gpuk_impl_path(const gpuk_context *context, const void *args);

static inline void gpuk_impl_explain(gpuk_choice *choice, gpuk_backend backend, const char *reason,
                                     const char *detail) {
    if (!choice) return;
    choice->backend = backend;
    snprintf(choice->reason, sizeof choice->reason, "%s%.200s", reason, detail);
}

/* Whether the CPU might succeed where the GPU gave this status. */
static inline bool gpuk_impl_is_gpu_failure(gpuk_status status) {
    return status.code == GPUK_NO_DEVICE || status.code == GPUK_DEVICE_ERROR ||
           status.cause == GPUK_BACKEND_FULL;
}

static inline gpuk_choice gpuk_impl_fall_back(const gpuk_context *context, const char *why) {
    gpuk_choice choice;
    gpuk_impl_explain(&choice, GPUK_CPU, "fell back from the GPU: ", why);
    gpuk_impl_notify(context, GPUK_NOTE_FELL_BACK, 0, choice.reason);
    return choice;
}

/* Runs one of two paths, and says which and why. `cuda` is NULL unless the program was built with
 * the macro named by `cuda_switch`. */
static inline gpuk_status gpuk_impl_choose(const gpuk_context *context, const void *args,
                                           gpuk_impl_path *cpu, gpuk_impl_path *cuda,
                                           const char *cuda_switch, bool cuda_is_faster,
                                           gpuk_choice *choice) {
    const gpuk_backend asked = context ? context->backend : GPUK_AUTO;
    GPUK_IMPL_REQUIRE((unsigned)asked <= GPUK_CUDA, "backend is not a gpuk_backend");
    if (asked == GPUK_CUDA) {
        gpuk_impl_explain(choice, GPUK_CUDA, "it was asked for", "");
        if (cuda) return cuda(context, args);
        return gpuk_impl_error(GPUK_NO_DEVICE, "built without CUDA (%s)", cuda_switch);
    }
    if (asked == GPUK_CPU) {
        gpuk_impl_explain(choice, GPUK_CPU, "it was asked for", "");
    } else if (!cuda) {
        gpuk_impl_explain(choice, GPUK_CPU, "built without CUDA", "");
    } else if (!cuda_is_faster) {
        gpuk_impl_explain(choice, GPUK_CPU, "the CPU is faster at this size", "");
    } else {
        gpuk_impl_explain(choice, GPUK_CUDA, "the GPU is faster at this size", "");
        const gpuk_status status = cuda(context, args);
        if (!gpuk_impl_is_gpu_failure(status)) return status;
        const gpuk_choice instead = gpuk_impl_fall_back(context, status.message);
        if (choice) *choice = instead;
    }
    return cpu(context, args);
}

#endif
/* ======== src/core/simd.h ======== */
/* One loop, compiled for each instruction set and chosen at run time. */
#ifndef GPUK_CORE_SIMD_H
#define GPUK_CORE_SIMD_H

/* ======== src/core/threads.h ======== */
/* A parallel loop that leaves nothing running. */
#ifndef GPUK_CORE_THREADS_H
#define GPUK_CORE_THREADS_H

/* ======== src/core/call.h ======== */
/* The state of one call: its first failure, and the memory to free when it ends.
 *
 * Functions that take a call return false or NULL once it has failed, so a caller can allocate
 * several arrays, check once, and return early without cleaning up. */
#ifndef GPUK_CORE_CALL_H
#define GPUK_CORE_CALL_H

/* ======== src/core/room.h ======== */
/* What this process may use of its machine. Linux tells it in small files; where those are absent,
 * only the machine's own size binds. */
#ifndef GPUK_CORE_ROOM_H
#define GPUK_CORE_ROOM_H


#define GPUK_IMPL_NO_LIMIT (1ULL << 62)

/* Where the kernel's files are; a test has its own. */
#define GPUK_IMPL_OWN_CGROUPS "/proc/self/cgroup"
#define GPUK_IMPL_ALL_CGROUPS "/sys/fs/cgroup"

/* Number `nth` (0 or 1) after `key`, on the first line of a file that has one. "max", "unlimited"
 * and -1 are no numbers, and give `otherwise`. */
static inline uint64_t gpuk_impl_number_in(const char *path, const char *key, int nth,
                                           uint64_t otherwise) {
    FILE *file = fopen(path, "r");
    if (!file) return otherwise;
    long long numbers[2] = {-1, -1};
    for (char line[256]; numbers[0] < 0 && fgets(line, sizeof line, file);)
        if (strncmp(line, key, strlen(key)) == 0)
            sscanf(line + strlen(key), "%lld %lld", &numbers[0], &numbers[1]);
    fclose(file);
    return numbers[nth] < 0 ? otherwise : (uint64_t)numbers[nth];
}

static inline uint64_t gpuk_impl_setting(const char *folder, const char *name, int nth) {
    char path[1200];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return gpuk_impl_number_in(path, "", nth, GPUK_IMPL_NO_LIMIT);
}

/* One cgroup's limit in bytes, or for "cpu" in whole cores. */
static inline uint64_t gpuk_impl_limit_of(const char *folder, const char *controller, bool is_v1) {
    if (strcmp(controller, "memory") == 0)
        return gpuk_impl_setting(folder, is_v1 ? "memory.limit_in_bytes" : "memory.max", 0);
    const uint64_t quota = gpuk_impl_setting(folder, is_v1 ? "cpu.cfs_quota_us" : "cpu.max", 0);
    if (quota == GPUK_IMPL_NO_LIMIT) return quota;
    const uint64_t period =
        gpuk_impl_setting(folder, is_v1 ? "cpu.cfs_period_us" : "cpu.max", !is_v1);
    return period ? (quota + period - 1) / period : GPUK_IMPL_NO_LIMIT;
}

/* The least limit of the cgroups in `list` and of their parents: Slurm sets it on a parent, and
 * Docker mounts the group as the root. */
static inline uint64_t gpuk_impl_cgroup_limit(const char *list, const char *root,
                                              const char *controller) {
    uint64_t least = GPUK_IMPL_NO_LIMIT;
    FILE *file = fopen(list, "r");
    if (!file) return least;
    for (char line[1024]; fgets(line, sizeof line, file);) { /* id:controllers:group */
        char *controllers = strchr(line, ':');
        char *group = controllers ? strchr(++controllers, ':') : NULL;
        if (!group) continue;
        *group++ = 0;
        const bool is_v1 = *controllers != 0;
        const char *named = strstr(controllers, controller);
        if (is_v1 && !(named && strchr(",", named[strlen(controller)]))) continue;
        for (char *end = group + strcspn(group, "\n"); end; end = strrchr(group, '/')) {
            char folder[1100];
            *end = 0;
            snprintf(folder, sizeof folder, "%s/%s%s", root, is_v1 ? controller : "", group);
            const uint64_t limit = gpuk_impl_limit_of(folder, controller, is_v1);
            least = GPUK_IMPL_MIN(least, limit);
        }
    }
    fclose(file);
    return least;
}

/* The cores of one of `sharers` processes on this machine. */
static inline int gpuk_impl_cores(int sharers) {
#if defined(GPUK_NO_THREADS)
    (void)sharers;
    return 1;
#elif defined(_WIN32)
    return (int)gpuk_impl_ceil_div(pthread_num_processors_np(), sharers);
#else
    const uint64_t online = (uint64_t)sysconf(_SC_NPROCESSORS_ONLN);
    const uint64_t quota =
        gpuk_impl_cgroup_limit(GPUK_IMPL_OWN_CGROUPS, GPUK_IMPL_ALL_CGROUPS, "cpu");
    int64_t cores = gpuk_impl_ceil_div((int64_t)GPUK_IMPL_MIN(online, quota), sharers);
#ifdef CPU_COUNT /* A batch job may own only some of the cores. */
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        cores = GPUK_IMPL_MIN(cores, CPU_COUNT(&allowed));
#endif
    return (int)GPUK_IMPL_MAX(cores, 1);
#endif
}

static inline uint64_t gpuk_impl_less(uint64_t bytes, uint64_t taken) {
    return bytes - GPUK_IMPL_MIN(bytes, taken);
}

/* The memory of `sharers` processes that each hold as much as this one, of which it may take
 * `share` of what is left. */
static inline gpuk_room gpuk_impl_memory_room(int sharers, double share) {
    uint64_t bytes = gpuk_impl_cgroup_limit(GPUK_IMPL_OWN_CGROUPS, GPUK_IMPL_ALL_CGROUPS, "memory");
#ifdef _SC_PHYS_PAGES
    const uint64_t ram = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    bytes = GPUK_IMPL_MIN(bytes, ram);
#endif
    const uint64_t held = 1024 * gpuk_impl_number_in("/proc/self/status", "VmRSS:", 0, 0);
    const uint64_t left =
        (uint64_t)(share * (double)gpuk_impl_less(bytes, (uint64_t)sharers * held));
    gpuk_room room = {bytes, left, 0};
    /* `ulimit -v` also counts what is mapped and never touched, such as the stacks of threads. */
    const uint64_t addresses =
        gpuk_impl_number_in("/proc/self/limits", "Max address space", 0, GPUK_IMPL_NO_LIMIT);
    if (addresses == GPUK_IMPL_NO_LIMIT) return room;
    const uint64_t mapped = 1024 * gpuk_impl_number_in("/proc/self/status", "VmSize:", 0, 0);
    room.bytes = GPUK_IMPL_MIN(bytes, addresses);
    room.free_bytes = GPUK_IMPL_MIN(left, gpuk_impl_less(addresses, mapped));
    return room;
}

#endif

#ifndef GPUK_MALLOC
#define GPUK_MALLOC(bytes) malloc(bytes)
#define GPUK_FREE(block) free(block)
#endif

/* Sits just before each array, which starts on a cache line. */
typedef struct gpuk_impl_block {
    struct gpuk_impl_block *previous, *next;
    void *allocation;
    uint64_t bytes;
} gpuk_impl_block;

typedef struct gpuk_impl_budget {
    uint64_t limit, used, peak;
    uint64_t expected; /* What the whole call should need at least, for the error message. */
} gpuk_impl_budget;

typedef struct gpuk_impl_call {
    gpuk_context context;
    gpuk_status status;
    gpuk_impl_budget host;
    gpuk_impl_block *blocks;
    bool locked, failed;
} gpuk_impl_call;

static inline void gpuk_impl_lock(gpuk_impl_call *call) {
    while (__atomic_test_and_set(&call->locked, __ATOMIC_ACQUIRE)) {
#ifndef GPUK_NO_THREADS
        sched_yield();
#endif
    }
}

static inline void gpuk_impl_unlock(gpuk_impl_call *call) {
    __atomic_clear(&call->locked, __ATOMIC_RELEASE);
}

static inline bool gpuk_impl_running(const gpuk_impl_call *call) {
    return !__atomic_load_n(&call->failed, __ATOMIC_RELAXED);
}

/* Keeps the first failure; of two bad values, the one in the earlier row, so that the message does
 * not depend on the threads. Returns whether `status` is a success. */
static inline bool gpuk_impl_record(gpuk_impl_call *call, gpuk_status status) {
    if (status.code == GPUK_OK) return true;
    gpuk_impl_lock(call);
    if (call->status.code == GPUK_OK || (status.row >= 0 && status.row < call->status.row))
        call->status = status;
    __atomic_store_n(&call->failed, true, __ATOMIC_RELAXED);
    gpuk_impl_unlock(call);
    return false;
}

static inline gpuk_status gpuk_impl_check_context(const gpuk_context *context) {
    GPUK_IMPL_REQUIRE(context->threads >= 0, "threads is %d, which is negative", context->threads);
    GPUK_IMPL_REQUIRE((unsigned)context->simd <= GPUK_SIMD_AVX512, "simd is not a gpuk_simd");
    GPUK_IMPL_REQUIRE(!context->allocate == !context->release,
                      "allocate and release must be set together");
    return gpuk_impl_ok();
}

/* Always pair with gpuk_impl_end. Returns false if the context is wrong. */
static inline bool gpuk_impl_begin(gpuk_impl_call *call, const gpuk_context *context) {
    memset(call, 0, sizeof *call);
    if (context) call->context = *context;
    call->status = gpuk_impl_ok();
    call->host.limit =
        GPUK_IMPL_MIN(call->context.memory_limit - 1, GPUK_IMPL_NO_LIMIT) + 1; /* 0 wraps. */
    return gpuk_impl_record(call, gpuk_impl_check_context(&call->context));
}

static inline int64_t gpuk_impl_available(const gpuk_impl_budget *budget) {
    return (int64_t)(budget->limit - budget->used);
}

static inline gpuk_status gpuk_impl_charge(gpuk_impl_budget *budget, uint64_t bytes) {
    if (bytes > budget->limit - budget->used)
        return gpuk_impl_backend_full(budget->limit,
                                      GPUK_IMPL_MAX(budget->used + bytes, budget->expected));
    budget->used += bytes;
    budget->peak = GPUK_IMPL_MAX(budget->peak, budget->used);
    return gpuk_impl_ok();
}

static inline void gpuk_impl_link(gpuk_impl_call *call, gpuk_impl_block *block) {
    block->previous = NULL;
    block->next = call->blocks;
    if (call->blocks) call->blocks->previous = block;
    call->blocks = block;
}

static inline void gpuk_impl_unlink(gpuk_impl_call *call, const gpuk_impl_block *block) {
    if (block->next) block->next->previous = block->previous;
    *(block->previous ? &block->previous->next : &call->blocks) = block->next;
    call->host.used -= block->bytes;
}

static inline gpuk_status gpuk_impl_new_block(gpuk_impl_call *call, uint64_t bytes, void **array) {
    const gpuk_context *context = &call->context;
    const uint64_t total = bytes + sizeof(gpuk_impl_block) + 63;
    GPUK_IMPL_TRY(gpuk_impl_charge(&call->host, total));
    char *allocation =
        (char *)(context->allocate ? context->allocate(context->user, total) : GPUK_MALLOC(total));
    if (!allocation) return gpuk_impl_cannot_allocate(total, call->host.used);
    char *start = allocation + sizeof(gpuk_impl_block);
    *array = start + (0 - (uintptr_t)start) % 64;
    gpuk_impl_block *block = (gpuk_impl_block *)*array - 1;
    block->allocation = allocation;
    block->bytes = total;
    gpuk_impl_link(call, block);
    return gpuk_impl_ok();
}

/* Uninitialised host memory that lasts until the call ends. Any thread may ask for it. */
static inline void *gpuk_impl_allocate(gpuk_impl_call *call, uint64_t bytes) {
    if (!gpuk_impl_running(call)) return NULL;
    void *array = NULL;
    gpuk_impl_lock(call);
    const gpuk_status status = gpuk_impl_new_block(call, bytes, &array);
    gpuk_impl_unlock(call);
    gpuk_impl_record(call, status);
    return array;
}

#define GPUK_IMPL_BYTES(type, count) ((uint64_t)(count) * sizeof(type))
#define GPUK_IMPL_NEW(call, type, count)                                                           \
    ((type *)gpuk_impl_allocate(call, GPUK_IMPL_BYTES(type, count)))

static inline void *gpuk_impl_allocate_zeros(gpuk_impl_call *call, uint64_t bytes) {
    void *array = gpuk_impl_allocate(call, bytes);
    return array ? memset(array, 0, bytes) : NULL;
}

#define GPUK_IMPL_ZEROS(call, type, count)                                                         \
    ((type *)gpuk_impl_allocate_zeros(call, GPUK_IMPL_BYTES(type, count)))

/* Makes an array outlast its call: it is freed when `keeper` ends. */
static inline void gpuk_impl_hand_over(gpuk_impl_call *call, gpuk_impl_call *keeper, void *array) {
    if (!array || keeper == call) return;
    gpuk_impl_block *block = (gpuk_impl_block *)array - 1;
    gpuk_impl_unlink(call, block);
    gpuk_impl_link(keeper, block);
    keeper->host.used += block->bytes;
}

/* Frees an array before the call ends. */
static inline void gpuk_impl_release(gpuk_impl_call *call, void *array) {
    if (!array) return;
    const gpuk_impl_block *block = (gpuk_impl_block *)array - 1;
    gpuk_impl_lock(call);
    gpuk_impl_unlink(call, block);
    if (call->context.release)
        call->context.release(call->context.user, block->allocation);
    else
        GPUK_FREE(block->allocation);
    gpuk_impl_unlock(call);
}

static inline gpuk_status gpuk_impl_end(gpuk_impl_call *call) {
    while (call->blocks) gpuk_impl_release(call, call->blocks + 1);
    return call->status;
}

/* Tells the user how far a stage is. Only the calling thread may. */
static inline bool gpuk_impl_progress(gpuk_impl_call *call, const char *stage, double share) {
    const gpuk_context *context = &call->context;
    if (gpuk_impl_running(call) && context->progress &&
        !context->progress(context->user, stage, share))
        gpuk_impl_record(call, gpuk_impl_error(GPUK_CANCELLED, "cancelled during %s", stage));
    return gpuk_impl_running(call);
}

/* Strict C99 hides clock_gettime unless the user defines a feature macro. */
static inline double gpuk_impl_now(void) {
    struct timeval now;
    gettimeofday(&now, NULL);
    return (double)(now.tv_sec % 100000000) + 1e-6 * (double)now.tv_usec;
}

/* Adds the time since `*since` to `*total`, and restarts the clock. */
static inline void gpuk_impl_lap(double *since, double *total) {
    const double now = gpuk_impl_now();
    *total += GPUK_IMPL_MAX(now - *since, 0);
    *since = now;
}

#endif

#define GPUK_IMPL_MAX_WORKERS 256

/* Handles one item. `worker` is below the loop's worker count, and picks that thread's scratch. */
typedef void gpuk_impl_task(void *job, int64_t item, int worker);

typedef struct gpuk_impl_loop {
    gpuk_impl_call *call;
    const char *stage;
    gpuk_impl_task *task;
    void *job;
    int64_t items, next_item;
    int next_worker;
} gpuk_impl_loop;

static inline int gpuk_impl_threads(const gpuk_context *context) {
#ifdef GPUK_NO_THREADS
    (void)context;
    return 1;
#else
    return context && context->threads ? context->threads : gpuk_impl_cores(1);
#endif
}

/* Whether all the cores need more than `seconds` for work that takes one `core_seconds`. Counting
 * them reads files, which a short call is spared. */
static inline int gpuk_impl_cores_take_longer(const gpuk_context *context, double core_seconds,
                                              double seconds) {
    return core_seconds > seconds && core_seconds > seconds * gpuk_impl_threads(context);
}

/* How many workers to start for work that could keep `useful` of them busy. A start costs about
 * 40 us, so give each a few hundred. */
static inline int gpuk_impl_workers(const gpuk_impl_call *call, int64_t useful) {
    if (useful <= 1) return 1;
    const int threads = gpuk_impl_threads(&call->context);
    return (int)gpuk_impl_clamp(GPUK_IMPL_MIN(threads, useful), 1, GPUK_IMPL_MAX_WORKERS);
}

static inline void gpuk_impl_take_items(gpuk_impl_loop *loop, int worker) {
    while (gpuk_impl_running(loop->call)) {
        const int64_t item = __atomic_fetch_add(&loop->next_item, 1, __ATOMIC_RELAXED);
        if (item >= loop->items) break;
        loop->task(loop->job, item, worker);
        if (worker == 0 && loop->stage)
            gpuk_impl_progress(loop->call, loop->stage, (double)item / (double)loop->items);
    }
}

static inline void *gpuk_impl_thread_main(void *argument) {
    gpuk_impl_loop *loop = (gpuk_impl_loop *)argument;
    gpuk_impl_take_items(loop, __atomic_add_fetch(&loop->next_worker, 1, __ATOMIC_RELAXED));
    return NULL;
}

#ifndef GPUK_NO_THREADS
static inline bool gpuk_impl_start_thread(gpuk_impl_call *call, pthread_t *thread,
                                          void *(*body)(void *), void *argument) {
    if (!gpuk_impl_running(call)) return false;
    const int error = pthread_create(thread, NULL, body, argument);
    if (error)
        gpuk_impl_record(
            call, gpuk_impl_error(GPUK_NO_THREAD, "cannot start a thread (error %d)", error));
    return !error;
}
#endif

/* A job beside the calling thread's own. Without threads it is done at once. */
typedef struct gpuk_impl_helper {
    bool started;
#ifndef GPUK_NO_THREADS
    pthread_t thread;
#endif
} gpuk_impl_helper;

/* Always pair with gpuk_impl_await_helper. A NULL `body` does nothing. */
static inline gpuk_impl_helper gpuk_impl_start_helper(gpuk_impl_call *call, void *(*body)(void *),
                                                      void *argument) {
    gpuk_impl_helper helper;
    memset(&helper, 0, sizeof helper);
#ifdef GPUK_NO_THREADS
    if (body && gpuk_impl_running(call)) body(argument);
#else
    helper.started = body && gpuk_impl_start_thread(call, &helper.thread, body, argument);
#endif
    return helper;
}

static inline void gpuk_impl_await_helper(gpuk_impl_helper helper) {
#ifdef GPUK_NO_THREADS
    (void)helper;
#else
    if (helper.started) pthread_join(helper.thread, NULL);
#endif
}

/* Hands out items in order until the call fails. With a `stage`, it reports progress. */
static inline bool gpuk_impl_parallel(gpuk_impl_call *call, const char *stage, int workers,
                                      int64_t items, gpuk_impl_task *task, void *job) {
    gpuk_impl_loop loop = {call, stage, task, job, items, 0, 0};
#ifdef GPUK_NO_THREADS
    (void)workers;
    gpuk_impl_take_items(&loop, 0);
#else
    pthread_t threads[GPUK_IMPL_MAX_WORKERS];
    int started = 0;
    while (started + 1 < GPUK_IMPL_MIN(workers, items) &&
           gpuk_impl_start_thread(call, &threads[started], gpuk_impl_thread_main, &loop))
        started++;
    gpuk_impl_take_items(&loop, 0);
    while (started > 0) pthread_join(threads[--started], NULL);
#endif
    return stage ? gpuk_impl_progress(call, stage, 1) : gpuk_impl_running(call);
}

#endif

/* On Windows gcc does not align the stack for AVX registers (its bug 54412). */
#if defined(__x86_64__) && !defined(GPUK_NO_DISPATCH) && (defined(__clang__) || !defined(_WIN32))
#define GPUK_IMPL_DISPATCH 1
#define GPUK_IMPL_AVX2 __attribute__((target("avx2,fma,popcnt")))
#define GPUK_IMPL_AVX512                                                                           \
    __attribute__((target("avx2,fma,popcnt,avx512f,avx512bw,avx512dq,avx512vl")))
#else
#define GPUK_IMPL_DISPATCH 0
#define GPUK_IMPL_AVX2
#define GPUK_IMPL_AVX512
#endif

/* With GPUK_NO_DISPATCH the one copy of each loop is for the level of the compiler's flags. */
#if !GPUK_IMPL_DISPATCH && defined(__AVX512BW__) && defined(__AVX512DQ__) && defined(__AVX512VL__)
#define GPUK_IMPL_BASE_LEVEL GPUK_SIMD_AVX512
#elif !GPUK_IMPL_DISPATCH && defined(__AVX2__) && defined(__FMA__)
#define GPUK_IMPL_BASE_LEVEL GPUK_SIMD_AVX2
#else
#define GPUK_IMPL_BASE_LEVEL GPUK_SIMD_BASELINE
#endif

/* The best level that both the processor and the context allow. */
static inline gpuk_simd gpuk_impl_simd(const gpuk_impl_call *call) {
    gpuk_simd best = GPUK_IMPL_BASE_LEVEL;
#if GPUK_IMPL_DISPATCH
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) best = GPUK_SIMD_AVX2;
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl"))
        best = GPUK_SIMD_AVX512;
#endif
    return call->context.simd ? GPUK_IMPL_MIN(best, call->context.simd) : best;
}

/* A loop over vector lanes, unrolled `vectors` times. That is fewer than the lanes, or it would be
 * unrolled instead of vectorised. */
#define GPUK_IMPL_PRAGMA(words) _Pragma(#words)
#define GPUK_IMPL_EACH_LANE(lanes, vectors)                                                        \
    GPUK_IMPL_PRAGMA(GCC unroll vectors) for (int lane = 0; lane < (lanes); lane++)

/* From a GPUK_IMPL_INLINE task `name`, makes `name_for(call)`, which returns its fastest copy. */
#define GPUK_IMPL_SIMD_TASK(name)                                                                  \
    static inline void name##_baseline(void *job, int64_t item, int worker) {                      \
        name(job, item, worker);                                                                   \
    }                                                                                              \
    GPUK_IMPL_AVX2 static inline void name##_avx2(void *job, int64_t item, int worker) {           \
        name(job, item, worker);                                                                   \
    }                                                                                              \
    GPUK_IMPL_AVX512 static inline void name##_avx512(void *job, int64_t item, int worker) {       \
        name(job, item, worker);                                                                   \
    }                                                                                              \
    static inline gpuk_impl_task *name##_for(const gpuk_impl_call *call) {                         \
        if (!GPUK_IMPL_DISPATCH) return name##_baseline; /* The others are never compiled. */      \
        const gpuk_simd simd = gpuk_impl_simd(call);                                               \
        if (simd == GPUK_SIMD_AVX512) return name##_avx512;                                        \
        return simd == GPUK_SIMD_AVX2 ? name##_avx2 : name##_baseline;                             \
    }

#endif
/* ======== src/core/sort.h ======== */
/* A stable radix sort for the host. */
#ifndef GPUK_CORE_SORT_H
#define GPUK_CORE_SORT_H


#define GPUK_IMPL_DIGIT_BITS 11

/* With few records, a pass would spend its time on the histogram. */
static inline int gpuk_impl_digit_bits(int64_t count) {
    return count < 2048 ? 8 : GPUK_IMPL_DIGIT_BITS;
}

/* Moves each record to the next place of its digit. Single words go in fours, so that their loads
 * need not wait for each other's stores; on an EPYC, eights are no faster. */
static inline __attribute__((always_inline)) void
gpuk_impl_deal_records(const uint64_t *records, int64_t count, int words, int shift, uint64_t mask,
                       int64_t *place, uint64_t *dealt) {
    enum { AT_ONCE = 4 };
    int64_t i = 0;
    for (; words == 1 && i + AT_ONCE <= count; i += AT_ONCE) {
        uint64_t held[AT_ONCE];
        int64_t to[AT_ONCE];
        GPUK_IMPL_UNROLL
        for (int k = 0; k < AT_ONCE; k++) held[k] = records[i + k];
        GPUK_IMPL_UNROLL
        for (int k = 0; k < AT_ONCE; k++) to[k] = place[held[k] >> shift & mask]++;
        GPUK_IMPL_UNROLL
        for (int k = 0; k < AT_ONCE; k++) dealt[to[k]] = held[k];
    }
    for (; i < count; i++) {
        const uint64_t *record = records + i * words;
        uint64_t *moved = dealt + place[*record >> shift & mask]++ * words;
        for (int word = 0; word < words; word++) moved[word] = record[word];
    }
}

/* Sorts records of one or two words by the bits of their first from `low_bit` up. `spare` is as
 * large as `records`; the result is in whichever of the two is returned. */
static inline uint64_t *gpuk_impl_radix_sort(uint64_t *records, uint64_t *spare, int64_t count,
                                             int words, int low_bit) {
    const uint64_t mask = (1U << gpuk_impl_digit_bits(count)) - 1;
    uint64_t varying = 0;
    for (int64_t i = 0; i < count; i++) varying |= records[i * words] ^ records[0];
    varying &= ~0ULL << low_bit;
    while (varying) {
        const int shift = __builtin_ctzll(varying);
        int64_t place[1 << GPUK_IMPL_DIGIT_BITS];
        memset(place, 0, (mask + 1) * sizeof *place);
        for (int64_t i = 0; i < count; i++) place[records[i * words] >> shift & mask]++;
        int64_t before = 0;
        for (uint64_t digit = 0; digit <= mask; digit++) {
            const int64_t size = place[digit];
            place[digit] = before;
            before += size;
        }
        if (words == 1) /* A constant, so that each loop moves one size of record. */
            gpuk_impl_deal_records(records, count, 1, shift, mask, place, spare);
        else
            gpuk_impl_deal_records(records, count, 2, shift, mask, place, spare);
        uint64_t *sorted = spare;
        spare = records;
        records = sorted;
        varying &= ~(mask << shift);
    }
    return records;
}

#endif

/* Where each family is an object of its own, only one object may define these. */
#ifndef GPUK_IMPL_NO_CORE
GPUK_API const char *gpuk_version(void) {
    return GPUK_VERSION;
}

GPUK_API gpuk_room gpuk_host_room(void) {
    gpuk_room room = gpuk_impl_memory_room(1, 1);
    room.cores = gpuk_impl_cores(1);
    return room;
}
#endif

#ifndef GPUK_NO_AGGREGATE
/* ======== src/aggregate/cpu.h ======== */
/* Aggregation on the CPU. A task takes a band of environments and a group of steps, and its vector
 * lanes run along whichever of the two lies closer in memory. */
#ifndef GPUK_AGGREGATE_CPU_H
#define GPUK_AGGREGATE_CPU_H

/* ======== src/aggregate/check.h ======== */
/* The checks and defaults that every type and back end shares. */
#ifndef GPUK_AGGREGATE_CHECK_H
#define GPUK_AGGREGATE_CHECK_H

/* ======== src/aggregate/step.h ======== */
/* The rules for one step and for one moving average, which the CPU and the GPU share. */
#ifndef GPUK_AGGREGATE_STEP_H
#define GPUK_AGGREGATE_STEP_H


typedef GPUK_IMPL_AGGREGATE_ARGS(void) gpuk_impl_aggregate_args;

/* The actions that hold, as a range, which spares a division each. No negative one is in it. */
typedef struct gpuk_impl_holding {
    uint32_t first, count;
} gpuk_impl_holding;

GPUK_IMPL_INLINE gpuk_impl_holding gpuk_impl_holding_of(const gpuk_impl_aggregate_args *args) {
    const int64_t end = 1LL << 31;
    const int64_t first = GPUK_IMPL_MIN((int64_t)args->hold_id * args->divisor, end);
    const gpuk_impl_holding holding = {(uint32_t)first,
                                       (uint32_t)GPUK_IMPL_MIN(args->divisor, end - first)};
    return holding;
}

/* Sums over environments. */
typedef struct gpuk_impl_trades {
    double hold_time, gain;
    int64_t closed, wins, holds, invalid;
} gpuk_impl_trades;

/* What one environment adds. */
GPUK_IMPL_INLINE gpuk_impl_trades gpuk_impl_trade(int32_t closed, bool gained, bool finite,
                                                  double gain, double hold_time, int32_t action,
                                                  gpuk_impl_holding holding) {
    const gpuk_impl_trades trade = {closed ? hold_time : 0,
                                    closed ? gain : 0,
                                    closed != 0,
                                    (closed != 0) & gained,
                                    (uint32_t)action - holding.first < holding.count,
                                    (closed != 0) & !finite};
    return trade;
}

/* The same from numbers of either width. Zero times infinity or NaN is NaN. */
#define GPUK_IMPL_TRADE(closed, gain, hold_time, action, holding)                                  \
    gpuk_impl_trade(closed, (gain) > 0, (gain)*0 + (hold_time)*0 == 0, gain, hold_time, action,    \
                    holding)

GPUK_IMPL_INLINE gpuk_impl_trades gpuk_impl_add_trades(gpuk_impl_trades a, gpuk_impl_trades b) {
    const gpuk_impl_trades sum = {a.hold_time + b.hold_time, a.gain + b.gain,
                                  a.closed + b.closed,       a.wins + b.wins,
                                  a.holds + b.holds,         a.invalid + b.invalid};
    return sum;
}

/* A summary with the copied fields alone. */
GPUK_IMPL_INLINE gpuk_summary gpuk_impl_read_scalars(const gpuk_impl_aggregate_args *args) {
    gpuk_summary summary = {0, 0, 0, 0, 0, 0, 0, 0, 0};
    if (args->alpha) summary.alpha = *args->alpha;
    if (args->per_bar_hold_reward) summary.per_bar_hold_reward = *args->per_bar_hold_reward;
    if (args->logits_p50) summary.logits_p50 = *args->logits_p50;
    if (args->logits_std) summary.logits_std = *args->logits_std;
    if (args->direction_accuracy) summary.direction_accuracy = *args->direction_accuracy;
    return summary;
}

GPUK_IMPL_INLINE void gpuk_impl_write_summary(const gpuk_impl_aggregate_args *args,
                                              gpuk_trade_totals *totals, int64_t step,
                                              gpuk_impl_trades trades, gpuk_summary summary) {
    summary.is_close = trades.closed > 0;
    summary.action_is_hold = 2 * trades.holds > args->environments;
    if (trades.invalid > 0) {
        summary.is_win = summary.trade_duration = -1;
    } else if (trades.closed > 0) {
        const double mean = rint(trades.hold_time / (double)trades.closed), most = 2147483647;
        summary.is_win = 2 * trades.wins >= trades.closed;
        summary.trade_duration = (int32_t)(mean < most ? GPUK_IMPL_MAX(mean, -most - 1) : most);
    }
    if (args->summaries) args->summaries[step] = summary;
    if (args->invalid_counts) args->invalid_counts[step] = trades.invalid;
    const double spoiler = trades.invalid ? gpuk_impl_nan() : 0;
    const gpuk_trade_totals total = {trades.closed,         trades.wins,
                                     trades.invalid,        trades.holds,
                                     spoiler + trades.gain, spoiler + trades.hold_time};
    if (totals) totals[step] = total;
}

#define GPUK_IMPL_SUMMARY_FIELDS 9

/* Updates the average of one field, by its place in the two structs. */
GPUK_IMPL_INLINE void gpuk_impl_update_average(const gpuk_moving_averages_args *args, int field) {
    gpuk_average *stored =
        (gpuk_average *)((char *)args->averages + sizeof *stored * (size_t)field);
    gpuk_average average = *stored;
    const bool is_integer = field < 4, is_of_trades = field == 1 || field == 2;
    const double beta = args->beta;
    for (int64_t step = 0; step < args->steps; step++) {
        const gpuk_summary *summary = args->summaries + step;
        const char *word = (const char *)summary + 4 * field;
        const double x = is_integer ? (double)*(const int32_t *)word : (double)*(const float *)word;
        if (is_of_trades & ((summary->is_close == 0) | (summary->is_win < 0))) continue;
        average.biased = gpuk_impl_mul(beta, average.biased) + gpuk_impl_mul(1 - beta, x);
        /* The same recurrence on ones gives 1 - beta^t with no cancellation. */
        average.weight = gpuk_impl_mul(beta, average.weight) + (1 - beta);
        average.updates++;
    }
    average.value = average.updates ? average.biased / average.weight : 0;
    *stored = average;
}

#endif

/* Copies the arguments of any type into `args`, with their defaults, and checks the shape. */
static inline gpuk_status gpuk_impl_aggregate_check_shape(const void *given,
                                                          gpuk_impl_aggregate_args *args) {
    memset(args, 0, sizeof *args);
    GPUK_IMPL_REQUIRE(given, "args is NULL");
    memcpy(args, given, sizeof *args);
    if (args->steps == 0) args->steps = 1;
    GPUK_IMPL_REQUIRE(args->steps > 0 && args->steps <= 1 << 30, "steps is %lld, not 1 to 2^30",
                      (long long)args->steps);
    GPUK_IMPL_REQUIRE(args->environments >= 0 && args->environments <= (1LL << 40) / args->steps,
                      "environments is %lld, which is negative or makes more than 2^40 entries",
                      (long long)args->environments);
    GPUK_IMPL_REQUIRE(args->stride != 0 || args->step_stride <= 1, "step_stride needs a stride");
    if (args->stride == 0) args->stride = args->steps;
    if (args->step_stride == 0) args->step_stride = 1;
    GPUK_IMPL_REQUIRE(args->stride > 0 &&
                          args->stride <= (1LL << 48) / GPUK_IMPL_MAX(args->environments, 1),
                      "stride is %lld, which is negative or too large", (long long)args->stride);
    GPUK_IMPL_REQUIRE(args->step_stride > 0 && args->step_stride <= (1LL << 48) / args->steps,
                      "step_stride is %lld, which is negative or too large",
                      (long long)args->step_stride);
    return gpuk_impl_ok();
}

static inline gpuk_status gpuk_impl_aggregate_check(const void *given,
                                                    gpuk_impl_aggregate_args *args) {
    GPUK_IMPL_TRY(gpuk_impl_aggregate_check_shape(given, args));
    if (args->divisor == 0) args->divisor = 1;
    GPUK_IMPL_REQUIRE(args->divisor > 0, "divisor is %d, which is negative", (int)args->divisor);
    GPUK_IMPL_REQUIRE(args->hold_id >= 0, "hold_id is %d, which is negative", (int)args->hold_id);
    if (args->environments == 0) return gpuk_impl_ok();
    GPUK_IMPL_REQUIRE(args->closed, "closed is NULL");
    GPUK_IMPL_REQUIRE(args->returns, "returns is NULL");
    GPUK_IMPL_REQUIRE(args->hold_times, "hold_times is NULL");
    GPUK_IMPL_REQUIRE(args->actions, "actions is NULL");
    return gpuk_impl_ok();
}

static inline gpuk_status gpuk_impl_averages_check(const gpuk_moving_averages_args *given,
                                                   gpuk_moving_averages_args *args) {
    memset(args, 0, sizeof *args);
    GPUK_IMPL_REQUIRE(given, "args is NULL");
    *args = *given;
    if (args->steps == 0) args->steps = 1;
    if (args->beta == 0) args->beta = 0.99;
    GPUK_IMPL_REQUIRE(args->steps > 0, "steps is %lld, which is negative", (long long)args->steps);
    GPUK_IMPL_REQUIRE(args->beta > 0 && args->beta < 1, "beta is %g, not between 0 and 1",
                      args->beta);
    GPUK_IMPL_REQUIRE(args->summaries, "summaries is NULL");
    GPUK_IMPL_REQUIRE(args->averages, "averages is NULL");
    return gpuk_impl_ok();
}

#endif

#define GPUK_IMPL_TRADE_LANES 128

typedef struct gpuk_impl_aggregate_job {
    gpuk_impl_aggregate_args args;
    gpuk_trade_totals *totals;
    bool doubles, along_steps;
    int64_t width, groups, bands; /* A group has `width` steps. */
    gpuk_impl_trades *parts;      /* [bands][steps] */
} gpuk_impl_aggregate_job;

/* No lane of a task sees 2^31 environments. */
typedef struct gpuk_impl_trade_lanes {
    double hold_time[GPUK_IMPL_TRADE_LANES], gain[GPUK_IMPL_TRADE_LANES];
    int32_t closed[GPUK_IMPL_TRADE_LANES], wins[GPUK_IMPL_TRADE_LANES];
    int32_t holds[GPUK_IMPL_TRADE_LANES], invalid[GPUK_IMPL_TRADE_LANES];
} gpuk_impl_trade_lanes;

GPUK_IMPL_INLINE void gpuk_impl_add_to_lanes(gpuk_impl_trade_lanes *__restrict lanes,
                                             const gpuk_impl_aggregate_args *args, int64_t first,
                                             int64_t count, int64_t stride, bool doubles) {
    const gpuk_impl_holding holding = gpuk_impl_holding_of(args);
    const int32_t *closed = args->closed, *actions = args->actions;
    const void *gains = args->returns, *times = args->hold_times;
    for (int64_t i = 0, at = first; i < count; i++, at += stride) {
        const gpuk_impl_trades trade =
            doubles ? GPUK_IMPL_TRADE(closed[at], ((const double *)gains)[at],
                                      ((const double *)times)[at], actions[at], holding)
                    : GPUK_IMPL_TRADE(closed[at], ((const float *)gains)[at],
                                      ((const float *)times)[at], actions[at], holding);
        lanes->hold_time[i] += trade.hold_time;
        lanes->gain[i] += trade.gain;
        lanes->closed[i] += (int32_t)trade.closed;
        lanes->wins[i] += (int32_t)trade.wins;
        lanes->holds[i] += (int32_t)trade.holds;
        lanes->invalid[i] += (int32_t)trade.invalid;
    }
}

GPUK_IMPL_INLINE void gpuk_impl_aggregate_task(void *shared, int64_t item, int worker) {
    const gpuk_impl_aggregate_job *job = (const gpuk_impl_aggregate_job *)shared;
    const gpuk_impl_aggregate_args *args = &job->args;
    const int64_t band = item / job->groups, step = item % job->groups * job->width;
    const int64_t first = band * args->environments / job->bands;
    const int64_t end = (band + 1) * args->environments / job->bands;
    const int64_t stride = job->along_steps ? args->step_stride : args->stride;
    const int64_t used =
        GPUK_IMPL_MIN(job->along_steps ? args->steps - step : end - first, GPUK_IMPL_TRADE_LANES);
    gpuk_impl_trade_lanes lanes;
    (void)worker;
    memset(&lanes, 0, sizeof lanes);
    for (int64_t e = first; e < end; e += job->along_steps ? 1 : used) {
        const int64_t at = e * args->stride + step * args->step_stride;
        const int64_t count = job->along_steps ? used : GPUK_IMPL_MIN(used, end - e);
        /* Constants give the packed cases loops of their own. */
        if (stride != 1)
            gpuk_impl_add_to_lanes(&lanes, args, at, count, stride, job->doubles);
        else if (job->doubles)
            gpuk_impl_add_to_lanes(&lanes, args, at, count, 1, true);
        else
            gpuk_impl_add_to_lanes(&lanes, args, at, count, 1, false);
    }
    for (int64_t i = 0; i < used; i++) {
        const gpuk_impl_trades lane = {lanes.hold_time[i], lanes.gain[i],  lanes.closed[i],
                                       lanes.wins[i],      lanes.holds[i], lanes.invalid[i]};
        gpuk_impl_trades *part =
            &job->parts[band * args->steps + step + (job->along_steps ? i : 0)];
        *part = gpuk_impl_add_trades(*part, lane);
    }
}
GPUK_IMPL_SIMD_TASK(gpuk_impl_aggregate_task)

static inline void gpuk_impl_aggregate_run(gpuk_impl_call *call, gpuk_impl_aggregate_job *job) {
    const gpuk_impl_aggregate_args *args = &job->args;
    job->along_steps = args->steps >= 8 && args->step_stride < args->stride;
    job->width = job->along_steps ? GPUK_IMPL_TRADE_LANES : 1;
    job->groups = gpuk_impl_ceil_div(args->steps, job->width);
    job->bands = gpuk_impl_clamp(args->environments / (job->along_steps ? 256 : 32768), 1,
                                 GPUK_IMPL_MAX(1024 / job->groups, 1));
    job->parts = GPUK_IMPL_NEW(call, gpuk_impl_trades, job->bands * args->steps);
    if (!job->parts) return;
    memset(job->parts, 0, GPUK_IMPL_BYTES(gpuk_impl_trades, job->bands * args->steps));
    const int workers = gpuk_impl_workers(call, args->environments * args->steps >> 18);
    if (!gpuk_impl_parallel(call, NULL, workers, job->bands * job->groups,
                            gpuk_impl_aggregate_task_for(call), job))
        return;
    const gpuk_summary scalars = gpuk_impl_read_scalars(args);
    for (int64_t step = 0; step < args->steps; step++) {
        gpuk_impl_trades trades = job->parts[step];
        for (int64_t band = 1; band < job->bands; band++)
            trades = gpuk_impl_add_trades(trades, job->parts[band * args->steps + step]);
        gpuk_impl_write_summary(args, job->totals, step, trades, scalars);
    }
}

static inline gpuk_status gpuk_impl_aggregate_on_cpu(const gpuk_context *context, const void *args,
                                                     gpuk_trade_totals *totals, bool doubles) {
    gpuk_impl_call call;
    gpuk_impl_aggregate_job job;
    job.totals = totals;
    job.doubles = doubles;
    GPUK_IMPL_TRY(gpuk_impl_aggregate_check(args, &job.args));
    if (gpuk_impl_begin(&call, context)) gpuk_impl_aggregate_run(&call, &job);
    return gpuk_impl_end(&call);
}

GPUK_API gpuk_status gpuk_aggregate_f32_cpu(const gpuk_context *context,
                                            const gpuk_aggregate_f32_args *args) {
    return gpuk_impl_aggregate_on_cpu(context, args, NULL, false);
}

GPUK_API gpuk_status gpuk_aggregate_f64_cpu(const gpuk_context *context,
                                            const gpuk_aggregate_f64_args *args) {
    return gpuk_impl_aggregate_on_cpu(context, args, NULL, true);
}

GPUK_API gpuk_status gpuk_aggregate_f32_totals_cpu(const gpuk_context *context,
                                                   const gpuk_aggregate_f32_totals_args *args) {
    GPUK_IMPL_REQUIRE(args, "args is NULL");
    return gpuk_impl_aggregate_on_cpu(context, &args->aggregate, args->totals, false);
}

GPUK_API gpuk_status gpuk_aggregate_f64_totals_cpu(const gpuk_context *context,
                                                   const gpuk_aggregate_f64_totals_args *args) {
    GPUK_IMPL_REQUIRE(args, "args is NULL");
    return gpuk_impl_aggregate_on_cpu(context, &args->aggregate, args->totals, true);
}

GPUK_API gpuk_status gpuk_moving_averages_cpu(const gpuk_context *context,
                                              const gpuk_moving_averages_args *args) {
    gpuk_moving_averages_args checked;
    if (context) GPUK_IMPL_TRY(gpuk_impl_check_context(context));
    GPUK_IMPL_TRY(gpuk_impl_averages_check(args, &checked));
    for (int field = 0; field < GPUK_IMPL_SUMMARY_FIELDS; field++)
        gpuk_impl_update_average(&checked, field);
    return gpuk_impl_ok();
}

#endif
#endif
#ifndef GPUK_NO_BCE
/* ======== src/bce/cpu.h ======== */
/* Binary cross-entropy on the CPU: one pass counts labels, and a second makes loss and gradient.
 *
 * The table is read as lines of as many whole positions as fit in the lanes, so a lane stays with
 * one horizon and loops run along memory. A task takes a band of lines and a group of lanes. */
#ifndef GPUK_BCE_CPU_H
#define GPUK_BCE_CPU_H

/* ======== src/bce/check.h ======== */
/* The checks that every type and back end makes. */
#ifndef GPUK_BCE_CHECK_H
#define GPUK_BCE_CHECK_H


typedef GPUK_IMPL_BCE_ARGS(void, void) gpuk_impl_bce_args;

static inline gpuk_status gpuk_impl_bce_check_sizes(int64_t positions, int64_t *horizons) {
    if (*horizons == 0) *horizons = 1;
    GPUK_IMPL_REQUIRE(*horizons > 0 && *horizons <= GPUK_MAX_HORIZONS,
                      "horizons is %lld, not 1 to 2^30", (long long)*horizons);
    GPUK_IMPL_REQUIRE(positions >= 0 && positions <= (1LL << 40) / *horizons,
                      "positions is %lld, which is negative or makes more than 2^40 entries",
                      (long long)positions);
    return gpuk_impl_ok();
}

/* Copies the arguments of any type into `args`, and checks the shape. */
static inline gpuk_status gpuk_impl_bce_check_shape(const void *given, gpuk_impl_bce_args *args) {
    memset(args, 0, sizeof *args);
    GPUK_IMPL_REQUIRE(given, "args is NULL");
    memcpy(args, given, sizeof *args);
    return gpuk_impl_bce_check_sizes(args->positions, &args->horizons);
}

static inline gpuk_status gpuk_impl_bce_check(const void *given, gpuk_impl_bce_args *args) {
    GPUK_IMPL_TRY(gpuk_impl_bce_check_shape(given, args));
    GPUK_IMPL_REQUIRE(args->predictions || args->positions == 0, "predictions is NULL");
    GPUK_IMPL_REQUIRE(args->labels || args->positions == 0, "labels is NULL");
    GPUK_IMPL_REQUIRE(args->log_sigma || !args->kendall, "kendall needs log_sigma");
    return gpuk_impl_ok();
}

/* A workspace may be sized before the arrays exist, which `sizes_only` allows. */
static inline gpuk_status gpuk_impl_weighted_bce_check(const gpuk_weighted_bce_args *given,
                                                       bool sizes_only,
                                                       gpuk_weighted_bce_args *args) {
    GPUK_IMPL_REQUIRE(given, "args is NULL");
    *args = *given;
    GPUK_IMPL_TRY(gpuk_impl_bce_check_sizes(args->positions, &args->horizons));
    if (sizes_only) return gpuk_impl_ok();
    GPUK_IMPL_TRY(gpuk_impl_check_array(args->predictions, "predictions", args->positions));
    GPUK_IMPL_REQUIRE(args->predictions.type <= GPUK_BFLOAT16,
                      "predictions must be of a float type");
    GPUK_IMPL_TRY(gpuk_impl_check_array(args->labels, "labels", args->positions));
    GPUK_IMPL_TRY(gpuk_impl_check_array(args->weights, "weights", false));
    GPUK_IMPL_TRY(gpuk_impl_check_array(args->log_sigma, "log_sigma", args->kendall));
    GPUK_IMPL_TRY(gpuk_impl_check_array(args->pos_weight, "pos_weight", false));
    return gpuk_impl_check_array(args->sample_weights, "sample_weights", false);
}

#endif
/* ======== src/bce/entry_float.h ======== */
/* The formulas of entry.h in float, for the CPU, where a vector holds twice as many. They keep the
 * error under 1e-6 without fused products, which not every instruction set has. */
#ifndef GPUK_BCE_ENTRY_FLOAT_H
#define GPUK_BCE_ENTRY_FLOAT_H

/* ======== src/bce/entry.h ======== */
/* The loss of one entry and of one horizon, in double. An entry takes no branch, so loops over
 * entries vectorise. */
#ifndef GPUK_BCE_ENTRY_H
#define GPUK_BCE_ENTRY_H


#define GPUK_IMPL_BCE_FLOOR 1e-6

typedef struct gpuk_impl_bce_entry {
    double loss, slope;
} gpuk_impl_bce_entry;

/* For an entry that is not masked. */
#define GPUK_IMPL_BCE_VALID(prediction, label)                                                     \
    (((prediction) == (prediction)) & ((label) >= 0) & ((label) <= 1))

/* ln(1 + x), given about 1 / (1 + x) to put back what rounding the sum loses. */
GPUK_IMPL_INLINE double gpuk_impl_bce_log1p(double x, double reciprocal) {
    const double sum = 1 + x;
    return gpuk_impl_log_ratio(sum, 1) + (x - (sum - 1)) * reciprocal;
}

/* e^x - 1 for |x| < 0.35, by Taylor's series. */
GPUK_IMPL_INLINE double gpuk_impl_bce_expm1(double x) {
    const double xx = x * x;
    double even = xx * (1.0 / 479001600) + 1.0 / 3628800;
    double odd = xx * (1.0 / 6227020800) + 1.0 / 39916800;
    even = ((xx * even + 1.0 / 40320) * xx + 1.0 / 720) * xx + 1.0 / 24;
    odd = ((xx * odd + 1.0 / 362880) * xx + 1.0 / 5040) * xx + 1.0 / 120;
    return x + xx * (xx * even + 0.5 + x * (xx * odd + 1.0 / 6));
}

/* Both forms work from the less likely outcome, whose probability keeps its digits. */
GPUK_IMPL_INLINE gpuk_impl_bce_entry gpuk_impl_bce_of_probability(double p, double y) {
    const bool high = p > 0.5;
    const double unclamped = high ? 1 - p : p, rare = GPUK_IMPL_MAX(unclamped, GPUK_IMPL_BCE_FLOOR);
    const double y_rare = high ? 1 - y : y, y_common = high ? y : 1 - y;
    const double reciprocal = 1 / (rare * (1 - rare));
    const double clamped_gap = high ? y_rare - rare : rare - y_rare;
    const gpuk_impl_bce_entry entry = {0 - y_rare * gpuk_impl_log_ratio(rare, 1) -
                                           y_common * gpuk_impl_bce_log1p(-rare, rare * reciprocal),
                                       (unclamped < rare ? clamped_gap : p - y) * reciprocal};
    return entry;
}

GPUK_IMPL_INLINE gpuk_impl_bce_entry gpuk_impl_bce_of_logit(double z, double y) {
    /* The odds e^-|z| are 2^-k e^r. Adding 1.5 * 2^52 rounds k and leaves it in the low bits; ln 2
     * comes in two parts, and 2^-k in two factors so that it can be subnormal. */
    const double size = fabs(z), bounded = GPUK_IMPL_MIN(size, 800.0), shift = 6755399441055744.0;
    const double shifted = bounded * (1 / GPUK_IMPL_LN2) + shift, k = shifted - shift;
    const double growth =
        gpuk_impl_bce_expm1(k * 6.93147180369123816e-1 - bounded + k * 1.90821492927058770e-10);
    const double power = gpuk_impl_from_bits((1023 + 200 - gpuk_impl_bits(shifted)) << 52);
    const double odds = (1 + growth) * power * gpuk_impl_from_bits((1023ULL - 200) << 52);

    const bool high = z > 0;
    const double common = 1 / (1 + odds), y_rare = high ? 1 - y : y;
    /* Near z = 0 the digits are in the distance from one half. */
    const double gap =
        size < 0.25 ? 0.5 * growth * common + (high ? y - 0.5 : 0.5 - y) : odds * common - y_rare;
    const gpuk_impl_bce_entry entry = {
        gpuk_impl_bce_log1p(odds, common) + y_rare * (y_rare > 0 ? size : 0), high ? 0 - gap : gap};
    return entry;
}

/* Sums over the entries of a horizon, or over the horizons. */
typedef struct gpuk_impl_bce_sums {
    double loss;
    int64_t count, invalid;
} gpuk_impl_bce_sums;

GPUK_IMPL_INLINE gpuk_impl_bce_sums gpuk_impl_bce_add(gpuk_impl_bce_sums a, gpuk_impl_bce_sums b) {
    const gpuk_impl_bce_sums sums = {a.loss + b.loss, a.count + b.count, a.invalid + b.invalid};
    return sums;
}

/* A horizon adds `factor` times its mean, and `offset`, to the loss. */
typedef struct gpuk_impl_bce_weight {
    double factor, offset;
} gpuk_impl_bce_weight;

GPUK_IMPL_INLINE gpuk_impl_bce_weight gpuk_impl_bce_weigh(double weight, bool kendall,
                                                          double log_sigma) {
    const gpuk_impl_bce_weight made = {kendall ? weight * exp(-2 * log_sigma) / 2 : weight,
                                       kendall ? log_sigma : 0};
    return made;
}

typedef struct gpuk_impl_bce_horizon {
    double mean, loss, log_sigma_slope;
} gpuk_impl_bce_horizon;

GPUK_IMPL_INLINE gpuk_impl_bce_horizon gpuk_impl_bce_of_horizon(gpuk_impl_bce_sums sums,
                                                                gpuk_impl_bce_weight weight,
                                                                bool kendall) {
    gpuk_impl_bce_horizon horizon = {0, 0, 0};
    if (sums.count == 0) return horizon;
    horizon.mean = sums.invalid ? gpuk_impl_nan() : sums.loss / (double)sums.count;
    horizon.loss = weight.factor * horizon.mean + weight.offset;
    if (kendall) horizon.log_sigma_slope = 1 - 2 * weight.factor * horizon.mean;
    return horizon;
}

#endif

typedef struct gpuk_impl_bce_float_entry {
    float loss, slope;
} gpuk_impl_bce_float_entry;

/* ln x for a positive normal number: x = 2^k m with m in [0.707, 1.414), and ln m = 2 atanh(s). */
GPUK_IMPL_INLINE float gpuk_impl_bce_float_log(float x) {
    const uint32_t bits = gpuk_impl_bits_of_float(x), k = (bits - 0x3F3504F3) & ~0x7FFFFFU;
    const float m = gpuk_impl_float_of_bits(bits - k), s = (m - 1) / (m + 1), ss = s * s;
    const float series = ((ss * 0.2987F + 0.39978F) * ss + 0.6666677F) * ss + 2;
    return s * series + (float)(int32_t)k * (float)(GPUK_IMPL_LN2 / (1 << 23));
}

GPUK_IMPL_INLINE gpuk_impl_bce_float_entry gpuk_impl_bce_of_float_probability(float p, float y) {
    const float least = (float)GPUK_IMPL_BCE_FLOOR,
                least_low = (float)(GPUK_IMPL_BCE_FLOOR - least);
    const bool high = p > 0.5F;
    const float unclamped = high ? 1 - p : p, rare = GPUK_IMPL_MAX(unclamped, least);
    const float y_rare = high ? 1 - y : y, y_common = high ? y : 1 - y;
    const float common = 1 - rare, reciprocal = 1 / (rare * common);
    const float log_common =
        gpuk_impl_bce_float_log(common) + ((1 - common) - rare) * (rare * reciprocal);
    const float clamped_gap = (least - y_rare) + least_low;
    const gpuk_impl_bce_float_entry entry = {0 - y_rare * gpuk_impl_bce_float_log(rare) -
                                                 y_common * log_common,
                                             (unclamped > least ? p - y
                                              : high            ? 0 - clamped_gap
                                                                : clamped_gap) *
                                                 reciprocal};
    return entry;
}

/* A label of 0 or 1 leaves one logarithm. No float is 1 - 1e-6, so that bound goes on the results.
 */
GPUK_IMPL_INLINE gpuk_impl_bce_float_entry gpuk_impl_bce_of_hard_probability(float p, float y) {
    const double least = GPUK_IMPL_BCE_FLOOR;
    const float above = GPUK_IMPL_MAX(0.0F, p), bounded = GPUK_IMPL_MIN(1.0F, above);
    const float sign = 2 * y - 1, rounded = (1 - y) + sign * bounded;
    const float lost = ((1 - y) - rounded) + sign * bounded;
    const float of_label = GPUK_IMPL_MAX((float)least, rounded), reciprocal = 1 / of_label;
    const float loss = 0 - gpuk_impl_bce_float_log(of_label) - lost * reciprocal;
    const gpuk_impl_bce_float_entry entry = {
        GPUK_IMPL_MAX((float)(least + least * least / 2), loss),
        -sign * GPUK_IMPL_MAX((float)(1 + least), reciprocal)};
    return entry;
}

/* The odds e^-|z|, as 2^-k e^r. Adding 1.5 * 2^23 rounds k and leaves it in the low bits. */
GPUK_IMPL_INLINE float gpuk_impl_bce_float_odds(float z) {
    const float bounded = GPUK_IMPL_MIN(110.0F, fabsf(z)), shift = 12582912.0F;
    const float shifted = bounded * (float)(1 / GPUK_IMPL_LN2) + shift, k = shifted - shift;
    const float r = (k * 0.693359375F - bounded) - k * 2.12194440e-4F, rr = r * r;
    const float even = (rr * (1.0F / 720) + 1.0F / 24) * rr + 0.5F;
    const float odd = (rr * (1.0F / 5040) + 1.0F / 120) * rr + 1.0F / 6;
    const float power =
        gpuk_impl_float_of_bits((127 + 64 - gpuk_impl_bits_of_float(shifted)) << 23);
    return ((1 + r) + rr * (even + r * odd)) * power * gpuk_impl_float_of_bits((127U - 64) << 23);
}

/* The slope holds only for a label of 0 or 1: a soft one can cancel the probability. */
GPUK_IMPL_INLINE gpuk_impl_bce_float_entry gpuk_impl_bce_of_float_logit(float z, float odds,
                                                                        float y) {
    /* ln(1 + odds) = 2 atanh(s), by its series. */
    const float s = odds / (2 + odds), ss = s * s, s4 = ss * ss;
    const float even = ((s4 * (2.0F / 13) + 2.0F / 9) * s4 + 2.0F / 5) * s4;
    const float odd = ((s4 * (2.0F / 11) + 2.0F / 7) * s4 + 2.0F / 3) * ss;
    const float y_rare = z > 0 ? 1 - y : y, gap = odds / (1 + odds) - y_rare;
    const gpuk_impl_bce_float_entry entry = {
        s * (2 + (even + odd)) + y_rare * (y_rare > 0 ? fabsf(z) : 0), z > 0 ? 0 - gap : gap};
    return entry;
}

#endif
/* ======== src/bce/weighted.h ======== */
/* The options of gpuk_weighted_bce, on either back end. */
#ifndef GPUK_BCE_WEIGHTED_H
#define GPUK_BCE_WEIGHTED_H


GPUK_IMPL_INLINE double gpuk_impl_bce_option(gpuk_array option, int64_t i, double otherwise) {
    return option.values ? gpuk_impl_element(option, i) : otherwise;
}

GPUK_IMPL_INLINE gpuk_impl_bce_weight gpuk_impl_bce_weight_in(const gpuk_weighted_bce_args *args,
                                                              int64_t h) {
    return gpuk_impl_bce_weigh(gpuk_impl_bce_option(args->weights, h, 1), args->kendall,
                               args->kendall ? gpuk_impl_element(args->log_sigma, h) : 0);
}

/* From the slope of an entry of horizon h, which has `count` labels, to its gradient. */
GPUK_IMPL_INLINE double gpuk_impl_bce_scale_in(const gpuk_weighted_bce_args *args, int64_t h,
                                               int64_t count) {
    if (args->unreduced_gradient) return 1;
    return gpuk_impl_bce_weight_in(args, h).factor / (double)GPUK_IMPL_MAX(count, 1);
}

/* An entry's loss is `factor` times the plain loss for `label`. */
typedef struct gpuk_impl_bce_target {
    double label, factor;
} gpuk_impl_bce_target;

/* The terms w y log p and (1 - y) log(1 - p) are those of the label w y / (w y + 1 - y), times that
 * divisor. A bad weight makes the label invalid. */
GPUK_IMPL_INLINE gpuk_impl_bce_target gpuk_impl_bce_target_of(const gpuk_weighted_bce_args *args,
                                                              double y, int64_t position,
                                                              int64_t h) {
    const int64_t at = args->weight_each_entry ? position * args->horizons + h : position;
    const double weight = gpuk_impl_bce_option(args->sample_weights, at, 1);
    const double pos_weight = gpuk_impl_bce_option(args->pos_weight, h, 1);
    gpuk_impl_bce_target target = {y, weight};
    if (!(y >= 0 && y <= 1)) return target;
    if (!gpuk_impl_is_weight(weight) || !gpuk_impl_is_weight(pos_weight)) {
        target.label = -1;
    } else if (y > 0 && pos_weight != 1) {
        const double whole = gpuk_impl_mul(pos_weight, y) + (1 - y);
        target.factor *= whole;
        if (y < 1) target.label = pos_weight * y / whole;
    }
    return target;
}

/* Results are doubles if the predictions are, and otherwise floats. */
GPUK_IMPL_INLINE void gpuk_impl_bce_put(const gpuk_weighted_bce_args *args, void *array, int64_t i,
                                        double value) {
    if (!array) return;
    if (args->predictions.type == GPUK_FLOAT64)
        ((double *)array)[i] = value;
    else
        ((float *)array)[i] = (float)value;
}

/* Writes a horizon's results, and returns what it adds to the totals. */
GPUK_IMPL_INLINE gpuk_impl_bce_sums gpuk_impl_bce_put_horizon(const gpuk_weighted_bce_args *args,
                                                              int64_t h, gpuk_impl_bce_sums sums) {
    const gpuk_impl_bce_horizon horizon =
        gpuk_impl_bce_of_horizon(sums, gpuk_impl_bce_weight_in(args, h), args->kendall);
    gpuk_impl_bce_put(args, args->means, h, horizon.mean);
    gpuk_impl_bce_put(args, args->log_sigma_gradient, h, horizon.log_sigma_slope);
    if (args->counts) args->counts[h] = sums.count;
    sums.loss = horizon.loss;
    return sums;
}

GPUK_IMPL_INLINE void gpuk_impl_bce_put_totals(const gpuk_weighted_bce_args *args,
                                               gpuk_impl_bce_sums total) {
    gpuk_impl_bce_put(args, args->loss, 0, total.loss);
    if (args->total_count) *args->total_count = total.count;
    if (args->invalid_count) *args->invalid_count = total.invalid;
}

#endif

#define GPUK_IMPL_BCE_LANES 256

typedef struct gpuk_impl_bce_job {
    gpuk_weighted_bce_args args;
    bool float_labels; /* They need no converting. */
    bool
        in_float; /* Nor do the predictions, and entries have no weights or outputs of their own. */
    int64_t entries, line, groups, bands, band_entries;
    gpuk_impl_bce_sums *parts; /* [bands][horizons] */
    double *scales;            /* [horizons]: from an entry's slope to its gradient. */
} gpuk_impl_bce_job;

/* A task's lines start at `first`, `first + job->line` and so on, before `end`. */
typedef struct gpuk_impl_bce_tile {
    int64_t first, end, horizon, lanes;
    gpuk_impl_bce_sums *parts; /* Its band's. */
} gpuk_impl_bce_tile;

GPUK_IMPL_INLINE gpuk_impl_bce_tile gpuk_impl_bce_tile_of(const gpuk_impl_bce_job *job,
                                                          int64_t item) {
    const int64_t band = item / job->groups, lane = item % job->groups * GPUK_IMPL_BCE_LANES;
    const gpuk_impl_bce_tile tile = {band * job->band_entries + lane,
                                     GPUK_IMPL_MIN((band + 1) * job->band_entries, job->entries),
                                     lane, GPUK_IMPL_MIN(job->line - lane, GPUK_IMPL_BCE_LANES),
                                     job->parts + band * job->args.horizons};
    return tile;
}

GPUK_IMPL_INLINE int64_t gpuk_impl_bce_next_horizon(const gpuk_impl_bce_job *job, int64_t horizon) {
    return horizon + 1 < job->args.horizons ? horizon + 1 : 0;
}

GPUK_IMPL_INLINE void gpuk_impl_bce_load(gpuk_array array, int64_t first, int64_t count,
                                         double *to) {
    if (array.type == GPUK_FLOAT64)
        memcpy(to, (const double *)array.values + first, GPUK_IMPL_BYTES(double, count));
    else if (array.type == GPUK_FLOAT32)
        for (int64_t i = 0; i < count; i++) to[i] = ((const float *)array.values)[first + i];
    else
        for (int64_t i = 0; i < count; i++) to[i] = gpuk_impl_element(array, first + i);
}

static inline void gpuk_impl_bce_load_labels(const gpuk_weighted_bce_args *args, int64_t first,
                                             int64_t count, double *to) {
    gpuk_impl_bce_load(args->labels, first, count, to);
    for (int64_t i = 0; args->ignore && i < count; i++)
        to[i] = gpuk_impl_unless_ignored(to[i], true, args->ignore_index);
}

GPUK_IMPL_INLINE void gpuk_impl_bce_store(const gpuk_impl_bce_job *job, void *array, int64_t first,
                                          int64_t count, const double *from) {
    if (!array) return;
    if (job->args.predictions.type == GPUK_FLOAT64)
        memcpy((double *)array + first, from, GPUK_IMPL_BYTES(double, count));
    else
        for (int64_t i = 0; i < count; i++) ((float *)array)[first + i] = (float)from[i];
}

GPUK_IMPL_INLINE void gpuk_impl_bce_count_task(void *shared, int64_t item, int worker) {
    const gpuk_impl_bce_job *job = (const gpuk_impl_bce_job *)shared;
    const gpuk_impl_bce_tile tile = gpuk_impl_bce_tile_of(job, item);
    double y[GPUK_IMPL_BCE_LANES];
    int32_t counts[GPUK_IMPL_BCE_LANES] = {0}; /* No tile has 2^31 lines. */
    (void)worker;
    for (int64_t at = tile.first; at < tile.end; at += job->line) {
        const int64_t lanes = GPUK_IMPL_MIN(tile.lanes, tile.end - at);
        if (job->float_labels) {
            const float *labels = (const float *)job->args.labels.values + at;
            for (int64_t i = 0; i < lanes; i++) counts[i] += labels[i] == labels[i];
        } else {
            gpuk_impl_bce_load_labels(&job->args, at, lanes, y);
            for (int64_t i = 0; i < lanes; i++) counts[i] += y[i] == y[i];
        }
    }
    for (int64_t i = 0, h = tile.horizon; i < tile.lanes; i++) {
        tile.parts[h].count += counts[i];
        h = gpuk_impl_bce_next_horizon(job, h);
    }
}
GPUK_IMPL_SIMD_TASK(gpuk_impl_bce_count_task)

typedef struct gpuk_impl_bce_lanes {
    double scale[GPUK_IMPL_BCE_LANES];
    double loss_sum[GPUK_IMPL_BCE_LANES];
    int32_t invalid[GPUK_IMPL_BCE_LANES];
    /* One line, in double or in float. */
    double prediction[GPUK_IMPL_BCE_LANES], label[GPUK_IMPL_BCE_LANES], factor[GPUK_IMPL_BCE_LANES];
    double loss[GPUK_IMPL_BCE_LANES], gradient[GPUK_IMPL_BCE_LANES];
    float float_loss[GPUK_IMPL_BCE_LANES], float_gradient[GPUK_IMPL_BCE_LANES];
    float float_scale[GPUK_IMPL_BCE_LANES], odds[GPUK_IMPL_BCE_LANES];
} __attribute__((aligned(64))) gpuk_impl_bce_lanes;

GPUK_IMPL_INLINE void gpuk_impl_bce_formula(gpuk_impl_bce_lanes *lanes, int64_t count,
                                            bool logits) {
    for (int64_t i = 0; i < count; i++) {
        const double p = lanes->prediction[i], y = lanes->label[i], factor = lanes->factor[i];
        const gpuk_impl_bce_entry entry =
            logits ? gpuk_impl_bce_of_logit(p, y) : gpuk_impl_bce_of_probability(p, y);
        const double gradient = lanes->scale[i] * (factor * entry.slope);
        const double loss = factor * (factor > 0 ? entry.loss : 0); /* Even if that is infinite. */
        const double otherwise = y == y ? gpuk_impl_nan() : 0;
        lanes->gradient[i] = GPUK_IMPL_BCE_VALID(p, y) ? gradient : otherwise;
        lanes->loss[i] = GPUK_IMPL_BCE_VALID(p, y) ? loss : otherwise;
    }
}

static inline void gpuk_impl_bce_weigh_line(const gpuk_impl_bce_job *job, int64_t at, int64_t count,
                                            gpuk_impl_bce_lanes *lanes) {
    int64_t position = at / job->args.horizons, h = at % job->args.horizons;
    for (int64_t i = 0; i < count; i++) {
        const gpuk_impl_bce_target target =
            gpuk_impl_bce_target_of(&job->args, lanes->label[i], position, h);
        lanes->label[i] = target.label;
        lanes->factor[i] = target.factor;
        h = gpuk_impl_bce_next_horizon(job, h);
        position += h == 0;
    }
}

GPUK_IMPL_INLINE void gpuk_impl_bce_line(const gpuk_impl_bce_job *job, int64_t at, int64_t count,
                                         gpuk_impl_bce_lanes *lanes) {
    const gpuk_weighted_bce_args *args = &job->args;
    gpuk_impl_bce_load(args->predictions, at, count, lanes->prediction);
    gpuk_impl_bce_load_labels(args, at, count, lanes->label);
    if (args->sample_weights.values || args->pos_weight.values)
        gpuk_impl_bce_weigh_line(job, at, count, lanes);
    if (args->logits) /* A constant, so that each loop holds one formula. */
        gpuk_impl_bce_formula(lanes, count, true);
    else
        gpuk_impl_bce_formula(lanes, count, false);
    for (int64_t i = 0; i < count; i++) {
        lanes->loss_sum[i] += lanes->loss[i];
        lanes->invalid[i] += lanes->loss[i] != lanes->loss[i];
    }
    gpuk_impl_bce_store(job, args->gradient, at, count, lanes->gradient);
    gpuk_impl_bce_store(job, args->losses, at, count, lanes->loss);
}

GPUK_IMPL_INLINE void gpuk_impl_bce_float_formula(const float *__restrict p,
                                                  const float *__restrict y,
                                                  gpuk_impl_bce_lanes *__restrict lanes,
                                                  int64_t count, bool logits) {
    for (int64_t i = 0; i < count; i++) {
        const gpuk_impl_bce_float_entry entry =
            logits ? gpuk_impl_bce_of_float_logit(p[i], lanes->odds[i], y[i])
                   : gpuk_impl_bce_of_float_probability(p[i], y[i]);
        lanes->float_loss[i] = entry.loss;
        lanes->float_gradient[i] = entry.slope;
    }
}

/* The usual line, whose labels are 0, 1 or masked and whose predictions are numbers. */
GPUK_IMPL_INLINE void gpuk_impl_bce_hard_line(const float *__restrict p, const float *__restrict y,
                                              gpuk_impl_bce_lanes *__restrict lanes, int64_t count,
                                              bool logits) {
    for (int64_t i = 0; i < count; i++) {
        const gpuk_impl_bce_float_entry entry =
            logits ? gpuk_impl_bce_of_float_logit(p[i], lanes->odds[i], y[i])
                   : gpuk_impl_bce_of_hard_probability(p[i], y[i]);
        const uint32_t known = 0U - (y[i] == y[i]); /* As a mask, since compilers would branch. */
        lanes->float_gradient[i] = gpuk_impl_float_of_bits(
            gpuk_impl_bits_of_float(lanes->float_scale[i] * entry.slope) & known);
        lanes->loss_sum[i] += gpuk_impl_float_of_bits(gpuk_impl_bits_of_float(entry.loss) & known);
    }
}

GPUK_IMPL_INLINE void gpuk_impl_bce_soft_line(const gpuk_impl_bce_job *job, const float *p,
                                              const float *y, gpuk_impl_bce_lanes *__restrict lanes,
                                              int64_t count) {
    if (job->args.logits) {
        gpuk_impl_bce_float_formula(p, y, lanes, count, true);
        const int64_t slopes = job->args.gradient ? count : 0;
        for (int64_t i = 0; i < slopes; i++)
            lanes->float_gradient[i] = (float)gpuk_impl_bce_of_logit(p[i], y[i]).slope;
    } else {
        gpuk_impl_bce_float_formula(p, y, lanes, count, false);
    }
    for (int64_t i = 0; i < count; i++) {
        const float otherwise = y[i] == y[i] ? (float)gpuk_impl_nan() : 0;
        const float gradient = lanes->float_scale[i] * lanes->float_gradient[i];
        const float any_loss = lanes->float_loss[i];
        const float loss = GPUK_IMPL_BCE_VALID(p[i], y[i]) ? any_loss : otherwise;
        lanes->float_gradient[i] = GPUK_IMPL_BCE_VALID(p[i], y[i]) ? gradient : otherwise;
        lanes->loss_sum[i] += loss;
        lanes->invalid[i] += loss != loss;
    }
}

GPUK_IMPL_INLINE void gpuk_impl_bce_float_line(const gpuk_impl_bce_job *job, int64_t at,
                                               int64_t count, gpuk_impl_bce_lanes *lanes) {
    const float *p = (const float *)job->args.predictions.values + at;
    const float *y = (const float *)job->args.labels.values + at;
    int unusual = 0;
    for (int64_t i = 0; i < count; i++)
        unusual |= (y[i] == y[i]) & (((y[i] != 0) & (y[i] != 1)) | (p[i] != p[i]));
    /* The hardware stops prefetching while a line is worked on, so ask for the next. */
    for (int64_t i = job->line; i < job->line + count && at + i < job->entries; i += 16) {
        __builtin_prefetch(p + i);
        __builtin_prefetch(y + i);
        if (job->args.gradient) __builtin_prefetch((float *)job->args.gradient + at + i, 1);
    }
    /* A loop of its own shortens each entry's chain of steps, so that more of them overlap. */
    for (int64_t i = 0, end = job->args.logits ? count : 0; i < end; i++)
        lanes->odds[i] = gpuk_impl_bce_float_odds(p[i]);
    if (unusual)
        gpuk_impl_bce_soft_line(job, p, y, lanes, count);
    else if (job->args.logits)
        gpuk_impl_bce_hard_line(p, y, lanes, count, true);
    else
        gpuk_impl_bce_hard_line(p, y, lanes, count, false);
    if (job->args.gradient)
        memcpy((float *)job->args.gradient + at, lanes->float_gradient,
               GPUK_IMPL_BYTES(float, count));
}

GPUK_IMPL_INLINE void gpuk_impl_bce_loss_task(void *shared, int64_t item, int worker) {
    const gpuk_impl_bce_job *job = (const gpuk_impl_bce_job *)shared;
    const gpuk_impl_bce_tile tile = gpuk_impl_bce_tile_of(job, item);
    gpuk_impl_bce_lanes lanes;
    (void)worker;
    memset(&lanes, 0, sizeof lanes);
    for (int64_t i = 0, h = tile.horizon; i < tile.lanes; i++) {
        lanes.scale[i] = job->scales[h];
        lanes.float_scale[i] = (float)job->scales[h];
        lanes.factor[i] = 1;
        h = gpuk_impl_bce_next_horizon(job, h);
    }
    for (int64_t at = tile.first; at < tile.end; at += job->line) {
        const int64_t count = GPUK_IMPL_MIN(tile.lanes, tile.end - at);
        if (job->in_float)
            gpuk_impl_bce_float_line(job, at, count, &lanes);
        else
            gpuk_impl_bce_line(job, at, count, &lanes);
    }
    const int64_t horizons = job->args.horizons;
    for (int64_t first = 0, h = tile.horizon; first < tile.lanes && first < horizons; first++) {
        gpuk_impl_bce_sums sums = tile.parts[h];
        for (int64_t i = first; i < tile.lanes; i += horizons) {
            sums.loss += lanes.loss_sum[i];
            sums.invalid += lanes.invalid[i];
        }
        tile.parts[h] = sums;
        h = gpuk_impl_bce_next_horizon(job, h);
    }
}
GPUK_IMPL_SIMD_TASK(gpuk_impl_bce_loss_task)

static inline gpuk_impl_bce_sums gpuk_impl_bce_sum_bands(const gpuk_impl_bce_job *job, int64_t h) {
    gpuk_impl_bce_sums sums = {0, 0, 0};
    for (int64_t band = 0; band < job->bands; band++)
        sums = gpuk_impl_bce_add(sums, job->parts[band * job->args.horizons + h]);
    return sums;
}

static inline void gpuk_impl_bce_run(gpuk_impl_call *call, gpuk_impl_bce_job *job) {
    const gpuk_weighted_bce_args *args = &job->args;
    const int64_t horizons = args->horizons;
    job->float_labels = args->labels.type == GPUK_FLOAT32 && !args->ignore;
    job->in_float = job->float_labels && args->predictions.type == GPUK_FLOAT32 && !args->losses &&
                    !args->sample_weights.values && !args->pos_weight.values;
    job->entries = job->args.positions * horizons;
    job->line = horizons * GPUK_IMPL_MAX(GPUK_IMPL_BCE_LANES / horizons, 1);
    job->groups = gpuk_impl_ceil_div(job->line, GPUK_IMPL_BCE_LANES);
    const int64_t lines = gpuk_impl_ceil_div(job->entries, job->line);
    job->bands = gpuk_impl_clamp(lines / 128, 1, GPUK_IMPL_MAX(1024 / job->groups, 1));
    job->band_entries = gpuk_impl_ceil_div(lines, job->bands) * job->line;
    job->parts = GPUK_IMPL_NEW(call, gpuk_impl_bce_sums, job->bands * horizons);
    job->scales = GPUK_IMPL_NEW(call, double, horizons);
    if (!job->parts || !job->scales) return;
    memset(job->parts, 0, GPUK_IMPL_BYTES(gpuk_impl_bce_sums, job->bands * horizons));

    const int64_t items = job->bands * job->groups;
    if (!gpuk_impl_parallel(call, NULL, gpuk_impl_workers(call, job->entries >> 19), items,
                            gpuk_impl_bce_count_task_for(call), job))
        return;
    for (int64_t h = 0; h < horizons; h++)
        job->scales[h] = gpuk_impl_bce_scale_in(args, h, gpuk_impl_bce_sum_bands(job, h).count);
    if (!gpuk_impl_parallel(call, NULL, gpuk_impl_workers(call, job->entries >> 16), items,
                            gpuk_impl_bce_loss_task_for(call), job))
        return;
    gpuk_impl_bce_sums total = {0, 0, 0};
    for (int64_t h = 0; h < horizons; h++)
        total = gpuk_impl_bce_add(
            total, gpuk_impl_bce_put_horizon(args, h, gpuk_impl_bce_sum_bands(job, h)));
    gpuk_impl_bce_put_totals(args, total);
}

GPUK_API gpuk_status gpuk_weighted_bce_cpu(const gpuk_context *context,
                                           const gpuk_weighted_bce_args *args) {
    gpuk_impl_call call;
    gpuk_impl_bce_job job;
    GPUK_IMPL_TRY(gpuk_impl_weighted_bce_check(args, false, &job.args));
    if (gpuk_impl_begin(&call, context)) gpuk_impl_bce_run(&call, &job);
    return gpuk_impl_end(&call);
}

static inline gpuk_status gpuk_impl_bce_on_cpu(const gpuk_context *context, const void *given,
                                               gpuk_type type) {
    gpuk_impl_bce_args from;
    GPUK_IMPL_TRY(gpuk_impl_bce_check(given, &from));
    gpuk_weighted_bce_args args;
    memset(&args, 0, sizeof args);
    args.predictions.type = args.labels.type = args.weights.type = args.log_sigma.type = type;
    args.predictions.values = from.predictions;
    args.labels.values = from.labels;
    args.positions = from.positions;
    args.horizons = from.horizons;
    args.weights.values = from.weights;
    args.log_sigma.values = from.kendall ? from.log_sigma : NULL;
    args.logits = from.logits;
    args.kendall = from.kendall;
    args.loss = from.loss;
    args.means = from.means;
    args.gradient = from.gradient;
    args.log_sigma_gradient = from.log_sigma_gradient;
    args.counts = from.counts;
    args.total_count = from.total_count;
    args.invalid_count = from.invalid_count;
    return gpuk_weighted_bce_cpu(context, &args);
}

GPUK_API gpuk_status gpuk_bce_f32_cpu(const gpuk_context *context, const gpuk_bce_f32_args *args) {
    return gpuk_impl_bce_on_cpu(context, args, GPUK_FLOAT32);
}

GPUK_API gpuk_status gpuk_bce_f64_cpu(const gpuk_context *context, const gpuk_bce_f64_args *args) {
    return gpuk_impl_bce_on_cpu(context, args, GPUK_FLOAT64);
}

#endif
#endif
#ifndef GPUK_NO_NETWORK
/* ======== src/network/cpu.h ======== */
/* The public network calls on the CPU. */
#ifndef GPUK_NETWORK_CPU_H
#define GPUK_NETWORK_CPU_H

/* ======== src/network/load/load.h ======== */
/* gpuk_genes_load: what an input is taken for, where it goes, and the order of the steps. */
#ifndef GPUK_NETWORK_LOAD_LOAD_H
#define GPUK_NETWORK_LOAD_LOAD_H

/* ======== src/network/groups/finder.h ======== */
/* Groups of like cells, without labels.
 *
 *     gpuk_impl_begin_sample    copies a sample, in the survey's first pass
 *     gpuk_impl_fit_groups      finds its main axes, and groups it
 *     gpuk_impl_projector       places every cell on those axes, in the pass that fills the genes
 *     gpuk_impl_assign_groups   gives each cell the nearest centre
 *
 * It all runs on the host in a fixed order, so every back end and rank finds the same groups. */
#ifndef GPUK_NETWORK_GROUPS_FINDER_H
#define GPUK_NETWORK_GROUPS_FINDER_H

/* ======== src/network/groups/halving.h ======== */
/* Grouping the sample: halve the group whose halving by 2-means removes the largest sum of squares,
 * again and again, and leave whole a group whose main direction is only noise. */
#ifndef GPUK_NETWORK_GROUPS_HALVING_H
#define GPUK_NETWORK_GROUPS_HALVING_H

/* ======== src/network/groups/axes.h ======== */
/* The sample's first principal components, by subspace iteration: multiplying a few vectors by the
 * matrix and its transpose, again and again, turns them towards its main directions. */
#ifndef GPUK_NETWORK_GROUPS_AXES_H
#define GPUK_NETWORK_GROUPS_AXES_H

/* ======== src/network/groups/sample.h ======== */
/* The cells on which groups are fitted: evenly spaced ones, with their most variable genes'
 * counts, log-normalised and standardised. */
#ifndef GPUK_NETWORK_GROUPS_SAMPLE_H
#define GPUK_NETWORK_GROUPS_SAMPLE_H

/* ======== src/network/groups/copy.h ======== */
/* A copy of some of the input's cells. It is taken in the survey's first pass, since another pass
 * would inflate a whole file again. Their counts then make one sparse block. */
#ifndef GPUK_NETWORK_GROUPS_COPY_H
#define GPUK_NETWORK_GROUPS_COPY_H

/* ======== src/network/survey/recover.h ======== */
/* Recovering counts from normalised values: which scale they are on, and each cell's factor and
 * depth.
 *
 * A cell's least positive value stands for a count of 1, 2 or 3. The cell fits a scale if, for one
 * of those, all its values come out nearly whole. A matrix by cell takes one pass. One by gene
 * takes a second, once the least values are known, unless it holds plain counts. */
#ifndef GPUK_NETWORK_SURVEY_RECOVER_H
#define GPUK_NETWORK_SURVEY_RECOVER_H

/* ======== src/network/survey/passes.h ======== */
/* Passes over the blocks. A pass has some visitors, which see every nonzero entry, and may fill a
 * store.
 *
 * Sums of doubles keep their bits by meeting their terms in order. So the workers share out a
 * block's rows, or its columns if a visitor adds along those. */
#ifndef GPUK_NETWORK_SURVEY_PASSES_H
#define GPUK_NETWORK_SURVEY_PASSES_H

/* ======== src/network/genes/object.h ======== */
/* Making and filling the resident genes: a store in a run of its own, which lasts between calls. */
#ifndef GPUK_NETWORK_GENES_OBJECT_H
#define GPUK_NETWORK_GENES_OBJECT_H

/* ======== src/network/cpu_steps.h ======== */
/* The CPU back end's steps. */
#ifndef GPUK_NETWORK_CPU_STEPS_H
#define GPUK_NETWORK_CPU_STEPS_H

/* ======== src/network/bins/cpu_cut.h ======== */
/* Cutting sorted genes into bins on the CPU, and listing the cells of those bins. */
#ifndef GPUK_NETWORK_BINS_CPU_CUT_H
#define GPUK_NETWORK_BINS_CPU_CUT_H

/* ======== src/network/bins/bins.h ======== */
/* The genes' bins, around the back end's own cut: completing them, and writing them out. */
#ifndef GPUK_NETWORK_BINS_BINS_H
#define GPUK_NETWORK_BINS_BINS_H

/* ======== src/network/genes/memory.h ======== */
/* Where lists are kept: in work memory, or parked on the host. */
#ifndef GPUK_NETWORK_GENES_MEMORY_H
#define GPUK_NETWORK_GENES_MEMORY_H

/* ======== src/network/run.h ======== */
/* One network call, and the steps that each back end supplies to it.
 *
 * "Work" memory is where the back end computes: on the host for the CPU, on the device for CUDA. */
#ifndef GPUK_NETWORK_RUN_H
#define GPUK_NETWORK_RUN_H

/* ======== src/network/bins/cuts.h ======== */
/* The row math of discretising: from a gene's sorted values to its cuts, the bounds of its bins. */
#ifndef GPUK_NETWORK_BINS_CUTS_H
#define GPUK_NETWORK_BINS_CUTS_H

/* ======== src/network/genes/lists.h ======== */
/* How values are kept: for a range of genes, each gene's nonzero values and their cells. */
#ifndef GPUK_NETWORK_GENES_LISTS_H
#define GPUK_NETWORK_GENES_LISTS_H


#define GPUK_IMPL_MOST_ENTRIES 0x7FE00000 /* In one range, so that its places fit 31 bits. */

/* A slice of the input becomes *pieces*, in no order. The pieces of a range of genes are then
 * joined and *sorted* by value, and after the cut only their cells are needed. Arrays that the card
 * has no room for are *parked* in host memory. */
typedef struct gpuk_impl_lists {
    struct gpuk_impl_lists *next;
    int32_t first_gene, genes;
    int32_t *starts; /* [genes + 1], on the host. */
    int32_t *cells;
    void *values;
    bool wide; /* Doubles, because a float would change one of them. */
} gpuk_impl_lists;

/* Lists with zeroed starts, and no entries yet. */
static inline gpuk_impl_lists *gpuk_impl_new_lists(gpuk_impl_call *call, int32_t first_gene,
                                                   int32_t genes) {
    gpuk_impl_lists *lists = (gpuk_impl_lists *)gpuk_impl_allocate_zeros(
        call, sizeof *lists + GPUK_IMPL_BYTES(int32_t, genes + 1));
    if (!lists) return NULL;
    lists->first_gene = first_gene;
    lists->genes = genes;
    lists->starts = (int32_t *)(lists + 1);
    return lists;
}

static inline void gpuk_impl_push_lists(gpuk_impl_lists **chain, gpuk_impl_lists *lists) {
    lists->next = *chain;
    *chain = lists;
}

static inline int32_t gpuk_impl_end_gene(const gpuk_impl_lists *lists) {
    return lists->first_gene + lists->genes;
}

static inline int32_t gpuk_impl_entries_of(const gpuk_impl_lists *lists) {
    return lists->starts[lists->genes];
}

static inline int32_t gpuk_impl_longest_list(const gpuk_impl_lists *lists) {
    int32_t longest = 0;
    for (int32_t i = 0; i < lists->genes; i++)
        longest = GPUK_IMPL_MAX(longest, lists->starts[i + 1] - lists->starts[i]);
    return longest;
}

/* Turns starts that hold each gene's length, one place late, into starts. */
static inline void gpuk_impl_sum_starts(gpuk_impl_lists *lists) {
    for (int32_t i = 0; i < lists->genes; i++) lists->starts[i + 1] += lists->starts[i];
}

static inline uint64_t gpuk_impl_cell_bytes(const gpuk_impl_lists *lists) {
    return GPUK_IMPL_BYTES(int32_t, gpuk_impl_entries_of(lists));
}

static inline uint64_t gpuk_impl_value_bytes(const gpuk_impl_lists *lists) {
    return gpuk_impl_cell_bytes(lists) << lists->wide;
}

GPUK_IMPL_INLINE double gpuk_impl_listed_value(const gpuk_impl_lists *lists, int64_t at) {
    return lists->wide ? ((const double *)lists->values)[at] : ((const float *)lists->values)[at];
}

GPUK_IMPL_INLINE void gpuk_impl_set_entry(const gpuk_impl_lists *lists, int64_t at, int32_t cell,
                                          double value) {
    lists->cells[at] = cell;
    if (lists->wide)
        ((double *)lists->values)[at] = value;
    else
        ((float *)lists->values)[at] = (float)value;
}

#endif

/* A discretised gene. Its cells are kept by bin and not as ids, so a sparse gene stays small. */
typedef struct gpuk_impl_gene {
    int32_t bins, fullest;
    int32_t zeros, zero_bin; /* The cells that are zero are in that bin, but are not listed. */
    uint8_t flags;
    double *cuts;         /* [bins + 1], on the host. */
    int32_t *starts;      /* [bins + 1], on the host: where each bin is in `cells`. */
    const int32_t *cells; /* In work memory. */
} gpuk_impl_gene;

/* The cut of one range of genes. */
typedef struct gpuk_impl_cutting {
    gpuk_impl_lists *lists;
    gpuk_binning binning;
    void *scratch; /* The GPU's, from the start of the cut to its finish. */
} gpuk_impl_cutting;

/* The caller's own bin ids go through the same steps as values do, under this discretiser. */
#define GPUK_IMPL_GIVEN_BINS ((gpuk_discretizer)(GPUK_ZERO_AS_OWN_BIN + 1))

/* Asks for all cells of the bin that holds a gene's zeros: those that no other bin lists. */
typedef struct gpuk_impl_zero_list {
    const int32_t *listed;
    int32_t count, own_first, own_end; /* Of `listed`, and the bin's part of it. */
    int32_t *cells;
} gpuk_impl_zero_list;

/* A gene's nonzero values in rising order. Its zeros stand between the two signs. */
typedef struct gpuk_impl_sorted {
    const void *values;
    bool wide; /* Doubles, and not floats. */
    int32_t nonzeros, negatives, zeros;
} gpuk_impl_sorted;

GPUK_IMPL_INLINE double gpuk_impl_nonzero(gpuk_impl_sorted sorted, int32_t at) {
    return sorted.wide ? ((const double *)sorted.values)[at] : ((const float *)sorted.values)[at];
}

GPUK_IMPL_INLINE int32_t gpuk_impl_nonzeros_below(gpuk_impl_sorted sorted, double value) {
    int32_t low = 0, high = sorted.nonzeros;
    while (low < high) {
        const int32_t middle = low + (high - low) / 2;
        if (gpuk_impl_nonzero(sorted, middle) < value)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The `count` entries of sorted lists from `first` on, as one gene of `cells` cells. */
GPUK_IMPL_INLINE gpuk_impl_sorted gpuk_impl_sorted_gene(const gpuk_impl_lists *lists, int32_t first,
                                                        int32_t count, int32_t cells) {
    const char *values = (const char *)lists->values + ((int64_t)first << (2 + lists->wide));
    gpuk_impl_sorted sorted = {values, lists->wide, count, 0, cells - count};
    if (count > 0 && gpuk_impl_nonzero(sorted, 0) < 0)
        sorted.negatives = gpuk_impl_nonzeros_below(sorted, 0);
    return sorted;
}

GPUK_IMPL_INLINE int32_t gpuk_impl_cells_of(gpuk_impl_sorted sorted) {
    return sorted.nonzeros + sorted.zeros;
}

/* The value of the cell that has `rank` cells before it. */
GPUK_IMPL_INLINE double gpuk_impl_value_at(gpuk_impl_sorted sorted, int32_t rank) {
    if (rank < sorted.negatives) return gpuk_impl_nonzero(sorted, rank);
    return rank - sorted.zeros < sorted.negatives ? 0
                                                  : gpuk_impl_nonzero(sorted, rank - sorted.zeros);
}

GPUK_IMPL_INLINE double gpuk_impl_highest(gpuk_impl_sorted sorted) {
    return gpuk_impl_value_at(sorted, gpuk_impl_cells_of(sorted) - 1);
}

/* To visit a gene's values, all its zeros count as one entry. */
GPUK_IMPL_INLINE int32_t gpuk_impl_entries(gpuk_impl_sorted sorted) {
    return sorted.nonzeros + (sorted.zeros > 0);
}

GPUK_IMPL_INLINE int32_t gpuk_impl_rank_of(gpuk_impl_sorted sorted, int32_t entry) {
    return entry + (entry > sorted.negatives && sorted.zeros ? sorted.zeros - 1 : 0);
}

GPUK_IMPL_INLINE double gpuk_impl_midpoint(double a, double b) {
    return gpuk_impl_mul(0.5, a + b);
}

GPUK_IMPL_INLINE double gpuk_impl_cut_before(gpuk_impl_sorted sorted, int32_t rank) {
    return gpuk_impl_midpoint(gpuk_impl_value_at(sorted, rank - 1),
                              gpuk_impl_value_at(sorted, rank));
}

/* The next three write a gene's cuts and return its number of bins. */

GPUK_IMPL_INLINE int32_t gpuk_impl_uniform_width(gpuk_impl_sorted sorted, int32_t bins,
                                                 double *cuts) {
    const double low = gpuk_impl_value_at(sorted, 0), high = gpuk_impl_highest(sorted);
    if (low == high) bins = 1;
    for (int32_t bin = 0; bin < bins; bin++) cuts[bin] = low + (high - low) * bin / bins;
    cuts[bins] = high;
    return bins;
}

GPUK_IMPL_INLINE int32_t gpuk_impl_uniform_count(gpuk_impl_sorted sorted, int32_t bins,
                                                 double *cuts, uint8_t *flags) {
    const int32_t cells = gpuk_impl_cells_of(sorted);
    bool distinct = cells >= bins;
    cuts[0] = gpuk_impl_value_at(sorted, 0);
    for (int32_t bin = 1; bin <= bins && distinct; bin++) {
        const int32_t rank = bin * (cells / bins) + GPUK_IMPL_MIN(bin, cells % bins);
        cuts[bin] = bin < bins ? gpuk_impl_cut_before(sorted, rank) : gpuk_impl_highest(sorted);
        distinct = cuts[bin] != cuts[bin - 1];
    }
    if (distinct) return bins;
    *flags |= GPUK_GENE_UNIFORM_WIDTH;
    return gpuk_impl_uniform_width(sorted, bins, cuts);
}

GPUK_IMPL_INLINE int32_t gpuk_impl_zero_and_rest(gpuk_impl_sorted rest, int32_t bins, double *cuts,
                                                 uint8_t *flags) {
    rest.zeros = 0;
    cuts[0] = cuts[1] = cuts[2] = 0;
    if (rest.nonzeros == 0) return 2;
    if (bins == 2 || rest.nonzeros < bins - 1)
        return 1 + gpuk_impl_uniform_width(rest, 1, cuts + 1);
    return 1 + gpuk_impl_uniform_count(rest, bins - 1, cuts + 1, flags);
}

/* What Bayesian blocks found. Boundary k > 0 has ends[k - 1] cells to its left, and its best last
 * block starts at boundary last[k - 1]. Boundary `values` is the gene's maximum. */
typedef struct gpuk_impl_blocks {
    int32_t values;
    const int32_t *ends, *last;
} gpuk_impl_blocks;

GPUK_IMPL_INLINE int32_t gpuk_impl_count_blocks(gpuk_impl_blocks blocks) {
    int32_t count = 0;
    for (int32_t k = blocks.values; k > 0; k = blocks.last[k - 1]) count++;
    return count;
}

/* Sets the most bins that a gene can get, and so the room for its cuts. It has `blocks` Bayesian
 * blocks, if those were asked for. */
static inline void gpuk_impl_plan_bins(gpuk_impl_gene *gene, gpuk_binning binning, int32_t blocks) {
    if (binning.discretizer == GPUK_BAYESIAN_BLOCKS) {
        const bool capped = binning.max_bins && blocks > binning.max_bins;
        gene->bins = capped ? binning.max_bins : blocks;
        gene->flags = (uint8_t)(capped ? GPUK_GENE_CAPPED : 0);
    } else if (binning.discretizer != GPUK_IMPL_GIVEN_BINS) {
        gene->bins = binning.discretizer == GPUK_BINARIZE ? 2 : binning.bins ? binning.bins : 10;
    }
}

/* Fills in a gene whose bins are planned, all but its fullest bin and its cells. */
GPUK_IMPL_INLINE void gpuk_impl_cut_gene(gpuk_impl_gene *gene, gpuk_discretizer discretizer,
                                         gpuk_impl_sorted sorted, gpuk_impl_blocks blocks) {
    double *cuts = gene->cuts;
    int32_t bins = gene->bins;
    const bool zero_has_bin = discretizer == GPUK_BINARIZE || discretizer == GPUK_ZERO_AS_OWN_BIN ||
                              (gene->flags & GPUK_GENE_CAPPED);
    if (zero_has_bin) {
        bins = gpuk_impl_zero_and_rest(sorted, bins, cuts, &gene->flags);
    } else if (discretizer == GPUK_UNIFORM_WIDTH) {
        bins = gpuk_impl_uniform_width(sorted, bins, cuts);
    } else if (discretizer == GPUK_UNIFORM_COUNT) {
        bins = gpuk_impl_uniform_count(sorted, bins, cuts, &gene->flags);
    } else if (discretizer == GPUK_BAYESIAN_BLOCKS) {
        cuts[0] = gpuk_impl_value_at(sorted, 0);
        cuts[bins] = gpuk_impl_highest(sorted);
        for (int32_t k = blocks.last[blocks.values - 1], bin = bins; k > 0; k = blocks.last[k - 1])
            cuts[--bin] = gpuk_impl_cut_before(sorted, blocks.ends[k - 1]);
    } else {
        for (int32_t bin = 0; bin <= bins; bin++) cuts[bin] = bin;
    }
    gene->bins = bins;
    gene->zeros = sorted.zeros;
    gene->zero_bin = 0;
    while (!zero_has_bin && gene->zero_bin + 1 < bins && cuts[gene->zero_bin + 1] <= 0)
        gene->zero_bin++;
}

/* Where a bin starts among the nonzero values, or their end for bin = bins. */
GPUK_IMPL_INLINE int32_t gpuk_impl_bin_start(const gpuk_impl_gene *gene, gpuk_impl_sorted sorted,
                                             int32_t bin) {
    if (bin == 0) return 0;
    return bin == gene->bins ? sorted.nonzeros : gpuk_impl_nonzeros_below(sorted, gene->cuts[bin]);
}

GPUK_IMPL_INLINE int32_t gpuk_impl_bin_size(const gpuk_impl_gene *gene, int32_t bin) {
    return gene->starts[bin + 1] - gene->starts[bin] + (bin == gene->zero_bin ? gene->zeros : 0);
}

#endif
/* ======== src/network/genes/slice.h ======== */
/* The row math of reading the input: a slice of a block, its values, and what can be wrong. */
#ifndef GPUK_NETWORK_GENES_SLICE_H
#define GPUK_NETWORK_GENES_SLICE_H


/* Beyond this, a width times a bin count could overflow. */
#define GPUK_IMPL_LARGEST_VALUE 1e300

/* What is kept of each entry. The arrays are in work memory. */
typedef struct gpuk_impl_intake {
    /* What each of the input's genes and cells is numbered once kept, or -1. NULL keeps all. */
    const int32_t *gene_place, *cell_place;
    gpuk_scale scale;
    const double *factors;     /* By the input's cells. NULL keeps the values as they are. */
    const int32_t *bin_counts; /* Only where the values are the caller's own bin ids. */
} gpuk_impl_intake;

/* Some rows of a block. `values` and `indices` begin with those of its first row. */
typedef struct gpuk_impl_slice {
    const void *values, *indices;
    const int64_t *offsets; /* Sparse: [rows + 1], of which only the differences count. */
    gpuk_type type;
    bool wide_indices, by_cell;
    int64_t first_row, rows, columns, stride;

    gpuk_impl_intake intake;
    int32_t first_gene, genes; /* The kept genes that it has values of. */
} gpuk_impl_slice;

GPUK_IMPL_INLINE int64_t gpuk_impl_type_bytes(gpuk_type type) {
    if (type >= GPUK_INT8) return (int64_t)1 << ((int)type - (int)GPUK_INT8) / 2;
    return type == GPUK_FLOAT32 ? 4 : type == GPUK_FLOAT64 ? 8 : 2;
}

GPUK_IMPL_INLINE int64_t gpuk_impl_index_bytes(const gpuk_impl_slice *slice) {
    return !slice->offsets ? 0 : slice->wide_indices ? 8 : 4;
}

GPUK_IMPL_INLINE int64_t gpuk_impl_row_start(const gpuk_impl_slice *slice, int64_t row) {
    return slice->offsets ? slice->offsets[row] - slice->offsets[0] : row * slice->stride;
}

/* How many values the rows from `first` to `end` store. */
GPUK_IMPL_INLINE int64_t gpuk_impl_stored(const gpuk_impl_slice *slice, int64_t first,
                                          int64_t end) {
    return slice->offsets ? slice->offsets[end] - slice->offsets[first]
                          : (end - first) * slice->columns;
}

/* The usual types are read in line, so that a loop over one of them can vectorise. */
GPUK_IMPL_INLINE double gpuk_impl_typed_value(const void *values, gpuk_type type, int64_t at) {
    if (type == GPUK_FLOAT32) return ((const float *)values)[at];
    if (type == GPUK_FLOAT64) return ((const double *)values)[at];
    if (type == GPUK_INT32) return ((const int32_t *)values)[at];
    if (type == GPUK_INT64) return (double)((const int64_t *)values)[at];
    return type == GPUK_UINT16 ? ((const uint16_t *)values)[at]
                               : gpuk_impl_rarer_element(values, type, at);
}

GPUK_IMPL_INLINE int64_t gpuk_impl_sparse_index(const gpuk_impl_slice *slice, int64_t at) {
    return slice->wide_indices ? ((const int64_t *)slice->indices)[at]
                               : ((const int32_t *)slice->indices)[at];
}

GPUK_IMPL_INLINE int32_t gpuk_impl_place_of(const int32_t *places, int64_t index) {
    return places ? places[index] : (int32_t)index;
}

/* Whether a value that is not zero has a meaning. */
GPUK_IMPL_INLINE bool gpuk_impl_is_allowed(const gpuk_impl_intake *intake, int64_t gene,
                                           double value) {
    return fabs(value) <=
           (intake->bin_counts ? intake->bin_counts[gene] - 1 : GPUK_IMPL_LARGEST_VALUE);
}

GPUK_IMPL_INLINE bool gpuk_impl_needs_double(double value) {
    return fabs(value) > 3.4e38 || (float)value != value;
}

/* A count over its cell's factor. */
GPUK_IMPL_INLINE double gpuk_impl_undo_log(gpuk_scale scale, double value) {
    if (scale == GPUK_SCALE_LOG) return expm1(value);
    return scale == GPUK_SCALE_LOG2 ? expm1(value * GPUK_IMPL_LN2) : value;
}

/* The count behind a value that is not zero. */
GPUK_IMPL_INLINE double gpuk_impl_recover_count(gpuk_scale scale, double value, double factor) {
    const double count = rint(gpuk_impl_undo_log(scale, value) * factor);
    return count < 1 ? 1 : count;
}

/* Faults are numbered so that the least is the first by gene, and then by cell. */
typedef enum gpuk_impl_fault {
    GPUK_IMPL_BAD_NUMBER,
    GPUK_IMPL_BAD_INDEX,
    GPUK_IMPL_REPEATED_INDEX
} gpuk_impl_fault;

#define GPUK_IMPL_NO_FAULT (~0ULL)

/* For a bad index, give the column as 0. */
GPUK_IMPL_INLINE uint64_t gpuk_impl_fault_at(const gpuk_impl_slice *slice, gpuk_impl_fault fault,
                                             int64_t row, int64_t column) {
    const int64_t own = slice->first_row + row;
    const int64_t gene = slice->by_cell ? column : own, cell = slice->by_cell ? own : column;
    return (uint64_t)(gene << 34 | cell << 2 | (int64_t)fault);
}

#endif
/* ======== src/network/score/adjusted.h ======== */
/* The row math of scores within strata: a table is compared with the counts that its cells' strata
 * alone would give, E(u, v) = the sum over s of n_s(u) n_s(v) / n_s.
 *
 * E has the marginals of the counts. So it too is made for the counted slots only, as rows of the
 * same shape, and the last slots follow by subtraction. */
#ifndef GPUK_NETWORK_SCORE_ADJUSTED_H
#define GPUK_NETWORK_SCORE_ADJUSTED_H

/* ======== src/network/score/information.h ======== */
/* The row math of information: from a table of joint counts to specific information and MI. */
#ifndef GPUK_NETWORK_SCORE_INFORMATION_H
#define GPUK_NETWORK_SCORE_INFORMATION_H

/* ======== src/network/score/table.h ======== */
/* The table of joint counts: where each bin stands in it, and what is to be made of it. */
#ifndef GPUK_NETWORK_SCORE_TABLE_H
#define GPUK_NETWORK_SCORE_TABLE_H


/* The sources of a panel: a block of threads on the GPU, and what a core's first cache holds. */
#define GPUK_IMPL_PANEL 128

/* The genes that take part are the sources, numbered by falling bin count. A source's bins are its
 * slots, with the fullest moved to the end: that one is never counted, since the marginals give it.
 *
 * Each other slot is a column. The sources go in panels, and a panel's columns are slot 0 of each
 * of its sources, then slot 1 of those that have one, and so on: its diagonals. So neighbouring
 * sources are neighbours in memory, and no gene is padded to another's size. */
typedef struct gpuk_impl_table {
    int32_t genes, cells, sources, columns;
    int32_t diagonals;        /* Entries in `diagonal`: each panel's, and then where it ends. */
    bool narrow;              /* Whether the counts are uint16_t and not uint32_t. */
    int64_t stride;           /* From one row of counts to the next. */
    const int32_t *gene;      /* [sources] */
    const int32_t *bins;      /* [sources] */
    const int32_t *fullest;   /* [sources] */
    const int32_t *first_bin; /* [genes + 1]: the bins of the genes before. */
    const int32_t *panel;     /* [panels]: where its diagonals begin in `diagonal`. */
    const int32_t *diagonal;  /* What to add to a source's number to get its column. */
    const int32_t *size; /* [columns + sources]: cells in each column, then in each last slot. */
    const double *log_share;       /* [columns + sources]: ln(size / cells). */
    const double *c_log_c;         /* [largest column + 1] */
    const int32_t *const *members; /* [columns]: the cells themselves. */

    /* For scores within strata, and for correlations. With neither, `strata` is 0. */
    int32_t strata;
    const int32_t *stratum;      /* [cells] */
    const int32_t *stratum_size; /* [strata] */
    const int32_t *rank;         /* [columns]: twice its mid-rank, less its last slot's. */
    int32_t *by_stratum;         /* Each column's cells in each stratum; see adjusted.h. */
} gpuk_impl_table;

/* The sources that are targets, in order, and their rows of counts. */
typedef struct gpuk_impl_targets {
    int32_t count;
    const int32_t *source;    /* [count] */
    const int32_t *first_row; /* [count + 1] */
    const int32_t *column;    /* [rows]: the same slot, as a column. */
} gpuk_impl_targets;

typedef struct gpuk_impl_plan {
    gpuk_impl_table table; /* In host memory. */
    gpuk_impl_targets targets;
    int64_t members;      /* Cells in all columns. */
    int64_t zero_members; /* Of those, the ones in columns that hold a gene's zeros. */
    int32_t largest_column;
    gpuk_counting counting; /* What was asked for, and then what was chosen. */
    double counting_seconds;
    uint64_t spare_host_bytes; /* What the host's limit leaves beyond the least that is needed. */
} gpuk_impl_plan;

/* Whether every count fits 16 bits. */
static inline bool gpuk_impl_is_narrow(const gpuk_impl_plan *plan) {
    return plan->largest_column <= 0xFFFF;
}

/* What a back end would take to score a plan. It counts with one of two indices. */
typedef struct gpuk_impl_scoring_costs {
    int64_t other_bytes; /* The least that it needs besides: the table, and one target's scratch. */
    int64_t dense_bytes, sparse_bytes;
    double dense_seconds, sparse_seconds;
    gpuk_counting dense; /* The dense way that it would take. */
} gpuk_impl_scoring_costs;

/* What to make of a range of targets. Outputs are laid out as the public stages give them. */
typedef struct gpuk_impl_scores {
    int32_t first_target, end_target;
    gpuk_estimator estimator;
    double unit; /* From nats times cells to the base that was asked for. */
    uint32_t *counts;
    double *specific, *mi, *unique;
    double *products; /* T, the sum of the products of centred ranks: the targets' triangle rows. */
    double *moments, *spread; /* With `products`, as gpuk_impl_confidence has them. */
    float *rough_moments;
} gpuk_impl_scores;

/* A triangle has an entry for each pair of genes a < b, row after row. */
GPUK_IMPL_INLINE int64_t gpuk_impl_triangle_row(int64_t genes, int64_t a) {
    return a * (2 * genes - a - 1) / 2;
}

GPUK_IMPL_INLINE int64_t gpuk_impl_in_triangle(int64_t genes, int64_t a, int64_t b) {
    return gpuk_impl_triangle_row(genes, GPUK_IMPL_MIN(a, b)) + (a < b ? b - a : a - b) - 1;
}

/* Whether the specific information of each slot is needed. */
GPUK_IMPL_INLINE bool gpuk_impl_needs_specific(const gpuk_impl_scores *out) {
    return !out->estimator && (out->specific || out->mi || out->unique);
}

/* Target z's rows of counts, one for each counted slot, as source x sees them. If it is mirrored,
 * the rows are x's and z sees them. */
typedef struct gpuk_impl_pair {
    const void *counts;
    int32_t x, z;
    bool mirrored;
} gpuk_impl_pair;

GPUK_IMPL_INLINE const int32_t *gpuk_impl_diagonals_of(const gpuk_impl_table *table, int32_t x) {
    return table->diagonal + table->panel[(uint32_t)x / GPUK_IMPL_PANEL];
}

GPUK_IMPL_INLINE int32_t gpuk_impl_column(const gpuk_impl_table *table, int32_t x, int32_t slot) {
    return gpuk_impl_diagonals_of(table, x)[slot] + x;
}

/* Where the columns of a source's panel end. */
GPUK_IMPL_INLINE int32_t gpuk_impl_end_column(const gpuk_impl_table *table, int32_t x) {
    const int32_t first = x & -GPUK_IMPL_PANEL;
    return gpuk_impl_column(table, first, table->bins[first] - 1);
}

GPUK_IMPL_INLINE int32_t gpuk_impl_bin_of_slot(const gpuk_impl_table *table, int32_t x,
                                               int32_t slot) {
    const int32_t fullest = table->fullest[x];
    return slot == table->bins[x] - 1 ? fullest : slot + (slot >= fullest);
}

GPUK_IMPL_INLINE int32_t gpuk_impl_slot_size(const gpuk_impl_table *table, int32_t x,
                                             int32_t slot) {
    return table
        ->size[slot == table->bins[x] - 1 ? table->columns + x : gpuk_impl_column(table, x, slot)];
}

GPUK_IMPL_INLINE uint32_t gpuk_impl_stored_count(const gpuk_impl_table *table, gpuk_impl_pair pair,
                                                 int32_t u, int32_t v) {
    const int64_t at = pair.mirrored ? u * table->stride + gpuk_impl_column(table, pair.z, v)
                                     : v * table->stride + gpuk_impl_column(table, pair.x, u);
    return table->narrow ? ((const uint16_t *)pair.counts)[at]
                         : ((const uint32_t *)pair.counts)[at];
}

GPUK_IMPL_INLINE uint32_t gpuk_impl_count_in_row(const gpuk_impl_table *table, gpuk_impl_pair pair,
                                                 int32_t u, int32_t v) {
    if (u < table->bins[pair.x] - 1) return gpuk_impl_stored_count(table, pair, u, v);
    uint32_t rest = (uint32_t)gpuk_impl_slot_size(table, pair.z, v);
    for (int32_t other = 0; other < u; other++)
        rest -= gpuk_impl_stored_count(table, pair, other, v);
    return rest;
}

/* The cells in both slot u of the source and slot v of the target. */
GPUK_IMPL_INLINE uint32_t gpuk_impl_joint_count(const gpuk_impl_table *table, gpuk_impl_pair pair,
                                                int32_t u, int32_t v) {
    if (v < table->bins[pair.z] - 1) return gpuk_impl_count_in_row(table, pair, u, v);
    uint32_t rest = (uint32_t)gpuk_impl_slot_size(table, pair.x, u);
    for (int32_t other = 0; other < v; other++)
        rest -= gpuk_impl_count_in_row(table, pair, u, other);
    return rest;
}

#endif

#define GPUK_IMPL_MI_FLOOR 1e-12

/* Sums of information are kept in nats times cells until they are written out. */

/* c ln(c m / (a b)). The products are exact, so it stays accurate near independence. */
GPUK_IMPL_INLINE double gpuk_impl_exact_term(double count, double a, double b, double cells) {
    const double term =
        count * gpuk_impl_log_ratio(gpuk_impl_mul(count, cells), gpuk_impl_mul(a, b));
    return count > 0 ? term : 0;
}

GPUK_IMPL_INLINE double gpuk_impl_exact_specific(const gpuk_impl_table *table, gpuk_impl_pair pair,
                                                 int32_t v) {
    const int32_t size = gpuk_impl_slot_size(table, pair.z, v);
    double sum = 0;
    for (int32_t u = 0; u < table->bins[pair.x]; u++)
        sum += gpuk_impl_exact_term(gpuk_impl_joint_count(table, pair, u, v),
                                    gpuk_impl_slot_size(table, pair.x, u), size, table->cells);
    return GPUK_IMPL_MAX(sum, 0);
}

/* The weight that an estimator gives to the uniform table (Hausser and Strimmer 2009). */
GPUK_IMPL_INLINE double gpuk_impl_uniform_weight(const gpuk_impl_table *table, gpuk_impl_pair pair,
                                                 gpuk_estimator estimator) {
    const double cells = table->cells, places = (double)table->bins[pair.x] * table->bins[pair.z];
    if (estimator == GPUK_DIRICHLET) return places / (cells + places);
    double spread = 0, distance = 0;
    for (int32_t v = 0; v < table->bins[pair.z]; v++)
        for (int32_t u = 0; u < table->bins[pair.x]; u++) {
            const double p = gpuk_impl_joint_count(table, pair, u, v) / cells;
            spread += p * (1 - p);
            distance += (p - 1 / places) * (p - 1 / places);
        }
    return spread < (cells - 1) * distance ? spread / ((cells - 1) * distance) : 1;
}

GPUK_IMPL_INLINE double gpuk_impl_smoothed_mi(const gpuk_impl_table *table, gpuk_impl_pair pair,
                                              gpuk_estimator estimator) {
    const double weight = gpuk_impl_uniform_weight(table, pair, estimator);
    const double kept = 1 - weight, spread = weight * table->cells;
    const int32_t x_bins = table->bins[pair.x], z_bins = table->bins[pair.z];
    double sum = 0;
    for (int32_t v = 0; v < z_bins; v++)
        for (int32_t u = 0; u < x_bins; u++)
            sum += gpuk_impl_exact_term(
                kept * gpuk_impl_joint_count(table, pair, u, v) + spread / x_bins / z_bins,
                kept * gpuk_impl_slot_size(table, pair.x, u) + spread / x_bins,
                kept * gpuk_impl_slot_size(table, pair.z, v) + spread / z_bins, table->cells);
    return GPUK_IMPL_MAX(sum, 0);
}

GPUK_IMPL_INLINE int64_t gpuk_impl_pair_index(const gpuk_impl_table *table,
                                              const gpuk_impl_scores *out, gpuk_impl_pair pair) {
    return (int64_t)(table->gene[pair.z] - out->first_target) * table->genes + table->gene[pair.x];
}

GPUK_IMPL_INLINE int64_t gpuk_impl_output_row(const gpuk_impl_table *table,
                                              const gpuk_impl_scores *out, int32_t z, int32_t v) {
    return table->first_bin[table->gene[z]] - table->first_bin[out->first_target] +
           gpuk_impl_bin_of_slot(table, z, v);
}

GPUK_IMPL_INLINE void gpuk_impl_write_counts(const gpuk_impl_table *table,
                                             const gpuk_impl_scores *out, gpuk_impl_pair pair) {
    for (int32_t v = 0; v < table->bins[pair.z]; v++) {
        uint32_t *row =
            out->counts +
            gpuk_impl_output_row(table, out, pair.z, v) * table->first_bin[table->genes] +
            table->first_bin[table->gene[pair.x]];
        for (int32_t u = 0; u < table->bins[pair.x]; u++)
            row[gpuk_impl_bin_of_slot(table, pair.x, u)] = gpuk_impl_joint_count(table, pair, u, v);
    }
}

/* Writes a pair's MI and specific information from `specific`, which is [slots][sources], and
 * returns the MI. */
GPUK_IMPL_INLINE double gpuk_impl_write_information(const gpuk_impl_table *table,
                                                    const gpuk_impl_scores *out,
                                                    gpuk_impl_pair pair, const double *specific) {
    const double unit = pair.x == pair.z ? 0 : out->unit;
    double mi = out->estimator ? gpuk_impl_smoothed_mi(table, pair, out->estimator) : 0;
    const int32_t slots = out->estimator ? 0 : table->bins[pair.z];
    for (int32_t v = 0; v < slots; v++) mi += specific[(int64_t)v * table->sources + pair.x];
    for (int32_t v = 0; v < slots && out->specific; v++)
        out->specific[gpuk_impl_output_row(table, out, pair.z, v) * table->genes +
                      table->gene[pair.x]] = specific[(int64_t)v * table->sources + pair.x] * unit;
    if (out->mi) out->mi[gpuk_impl_pair_index(table, out, pair)] = mi * unit;
    return mi;
}

/* Writes D from a source's excess over the other sources, summed over the target's slots. */
GPUK_IMPL_INLINE void gpuk_impl_write_unique(const gpuk_impl_table *table,
                                             const gpuk_impl_scores *out, gpuk_impl_pair pair,
                                             double excess, double mi) {
    const bool informative =
        pair.x != pair.z && mi > GPUK_IMPL_MI_FLOOR * GPUK_IMPL_LN2 * table->cells;
    out->unique[gpuk_impl_pair_index(table, out, pair)] =
        informative && excess > 0 ? excess / mi : 0;
}

#endif

#define GPUK_IMPL_STRATA_LANES 32 /* Neighbouring columns whose strata are interleaved. */

/* n_s(u), for a column. */
GPUK_IMPL_INLINE int32_t *gpuk_impl_in_stratum(const gpuk_impl_table *table, int64_t column,
                                               int64_t stratum) {
    const int64_t lane = column % GPUK_IMPL_STRATA_LANES;
    return table->by_stratum + (column - lane) * table->strata + stratum * GPUK_IMPL_STRATA_LANES +
           lane;
}

/* A gene's moments in floats, interleaved as the columns' strata are. Entries 2 s and 2 s + 1 are
 * those of stratum s for a spread of 1, and the last is the factor that scales its ranks so. */
GPUK_IMPL_INLINE int64_t gpuk_impl_rough_moment(int64_t strata, int64_t gene, int64_t entry) {
    const int64_t lane = gene % GPUK_IMPL_STRATA_LANES;
    return (gene - lane) * (2 * strata + 1) + entry * GPUK_IMPL_STRATA_LANES + lane;
}

/* Where a pair's T goes, or NULL if it is left to the turn of x as the target. */
GPUK_IMPL_INLINE double *gpuk_impl_product_of(const gpuk_impl_table *table,
                                              const gpuk_impl_scores *out, int32_t x, int32_t z,
                                              bool mirrored) {
    const int32_t a = table->gene[z], b = table->gene[x];
    if (!mirrored && a >= b) return NULL;
    return out->products + (gpuk_impl_in_triangle(table->genes, a, b) -
                            gpuk_impl_triangle_row(table->genes, out->first_target));
}

/* Writes the moments of a source's ranks about their mean in each stratum. Each is scaled by the
 * root of its weight in V or K, so that those are plain products. */
GPUK_IMPL_INLINE void gpuk_impl_write_moments(const gpuk_impl_table *table,
                                              const gpuk_impl_scores *out, int32_t x) {
    const int32_t last = table->bins[x] - 1;
    double *moments = out->moments + 2 * (int64_t)table->gene[x] * table->strata, spread = 0;
    for (int32_t stratum = 0; stratum < table->strata; stratum++) {
        const double n = table->stratum_size[stratum];
        double sum = 0, rest = n;
        for (int32_t u = 0; u < last; u++) {
            const int32_t column = gpuk_impl_column(table, x, u);
            sum += *gpuk_impl_in_stratum(table, column, stratum) * (double)table->rank[column];
            rest -= *gpuk_impl_in_stratum(table, column, stratum);
        }
        const double mean = sum / n;
        double squares = rest * mean * mean, cubes = -squares * mean;
        for (int32_t u = 0; u < last; u++) {
            const int32_t column = gpuk_impl_column(table, x, u);
            const double gap = table->rank[column] - mean;
            const double square = *gpuk_impl_in_stratum(table, column, stratum) * gap * gap;
            squares += square;
            cubes += square * gap;
        }
        spread += squares;
        moments[2 * (int64_t)stratum] = squares / sqrt(GPUK_IMPL_MAX(n - 1, 1));
        moments[2 * (int64_t)stratum + 1] = cubes * sqrt(n / GPUK_IMPL_MAX((n - 1) * (n - 2), 1));
    }
    out->spread[table->gene[x]] = spread;
    const double scale = spread > 0 ? 1 / sqrt(spread) : 0;
    for (int32_t i = 0; out->rough_moments && i <= 2 * table->strata; i++)
        out->rough_moments[gpuk_impl_rough_moment(table->strata, table->gene[x], i)] =
            (float)(i == 2 * table->strata ? scale
                                           : moments[i] * scale * scale * (i % 2 ? scale : 1));
}

#endif
/* ======== src/network/select/grades.h ======== */
/* The row math of the false discovery rate. A pair's *grade* is its normal score, found in floats
 * and kept in 16 bits. That settles nearly every pair; only one whose grade is next to the bound
 * needs its p-value. So the pairs that pass are exactly those that the p-values would give. */
#ifndef GPUK_NETWORK_SELECT_GRADES_H
#define GPUK_NETWORK_SELECT_GRADES_H

/* ======== src/network/select/confidence.h ======== */
/* The row math of sign and confidence: a pair's rank correlation within strata, and its p-value. */
#ifndef GPUK_NETWORK_SELECT_CONFIDENCE_H
#define GPUK_NETWORK_SELECT_CONFIDENCE_H


/* Below this, rho is what rounding left of 0, and has no sign. */
#define GPUK_IMPL_RHO_FLOOR 1e-12

typedef struct gpuk_impl_confidence {
    int32_t genes, strata;
    /* [genes][strata][2]: the sums of the squares and cubes of a gene's centred ranks, weighted. */
    const double *moments;
    const double *spread;       /* [genes]: the plain sum of those squares. */
    const float *rough_moments; /* See gpuk_impl_rough_moment; only for a false discovery rate. */
    const double *products;     /* A triangle of T. */
    double *rho, *p, *weights;  /* [genes][genes] each, or NULL; a weight is |rho|. */
} gpuk_impl_confidence;

GPUK_IMPL_INLINE double gpuk_impl_rho(const gpuk_impl_confidence *job, int64_t a, int64_t b) {
    const double scale = sqrt(job->spread[a] * job->spread[b]);
    if (a == b || !(scale > 0)) return 0;
    const double rho = job->products[gpuk_impl_in_triangle(job->genes, a, b)] / scale;
    return fabs(rho) < GPUK_IMPL_RHO_FLOOR ? 0 : GPUK_IMPL_MIN(GPUK_IMPL_MAX(rho, -1), 1);
}

/* How unlikely so large a |T| is if cells are shuffled within strata, in standard deviations of a
 * normal distribution: Wilson and Hilferty's transform, from T's variance and third moment. */
GPUK_IMPL_INLINE double gpuk_impl_normal_score(const gpuk_impl_confidence *job, int64_t a,
                                               int64_t b, double rho) {
    if (rho == 0) return 0;
    const int64_t count = 2 * (int64_t)job->strata, whole = count - count % 8;
    const double *first = job->moments + a * count, *second = job->moments + b * count;
    double sums[8] = {0};
    for (int64_t i = 0; i < whole; i += 8) {
        GPUK_IMPL_UNROLL
        for (int lane = 0; lane < 8; lane++) sums[lane] += first[i + lane] * second[i + lane];
    }
    double variance = sums[0] + sums[2] + sums[4] + sums[6];
    double third = sums[1] + sums[3] + sums[5] + sums[7];
    for (int64_t i = whole; i < count; i += 2) {
        variance += first[i] * second[i];
        third += first[i + 1] * second[i + 1];
    }
    if (variance == 0) return 0;
    const double z = fabs(rho) * sqrt(job->spread[a] * job->spread[b] / variance);
    const double skew = (rho < 0 ? -third : third) / (variance * sqrt(variance));
    const double w = cbrt(1 + GPUK_IMPL_MAX(skew, 0) * z / 2);
    return 3 * z / (w * w + w + 1);
}

GPUK_IMPL_INLINE double gpuk_impl_both_tails(double normal_score) {
    return erfc(normal_score * 0.70710678118654752);
}

GPUK_IMPL_INLINE double gpuk_impl_p_value(const gpuk_impl_confidence *job, int64_t a, int64_t b,
                                          double rho) {
    return gpuk_impl_both_tails(gpuk_impl_normal_score(job, a, b, rho));
}

/* Writes both entries of the pair a <= b. */
GPUK_IMPL_INLINE void gpuk_impl_correlate_pair(const gpuk_impl_confidence *job, int64_t a,
                                               int64_t b) {
    const int64_t upper = a * job->genes + b, lower = b * job->genes + a;
    const double rho = gpuk_impl_rho(job, a, b);
    if (job->rho) job->rho[upper] = job->rho[lower] = rho;
    if (job->weights) job->weights[upper] = job->weights[lower] = fabs(rho);
    if (job->p) job->p[upper] = job->p[lower] = gpuk_impl_p_value(job, a, b, rho);
}

/* Gives some edges their rho and p. */
typedef struct gpuk_impl_edge_tests {
    gpuk_impl_confidence confidence;
    const gpuk_edge *edges;
    int64_t count;
    double *rho, *p;
} gpuk_impl_edge_tests;

GPUK_IMPL_INLINE void gpuk_impl_test_edge(const gpuk_impl_edge_tests *job, int64_t i) {
    const gpuk_impl_confidence *all = &job->confidence;
    const int64_t a = job->edges[i].a, b = job->edges[i].b;
    job->rho[i] = gpuk_impl_rho(all, a, b);
    job->p[i] = gpuk_impl_p_value(all, a, b, job->rho[i]);
}

#endif

#define GPUK_IMPL_GRADES_A_SIGMA 1024
#define GPUK_IMPL_TOP_GRADE (40 * GPUK_IMPL_GRADES_A_SIGMA) /* From 39 on, p is 0 in doubles. */

typedef struct gpuk_impl_grading {
    gpuk_impl_confidence confidence;
    const uint8_t *flags; /* [genes] */
    uint16_t *grades;     /* A triangle. 0 is for a pair that is not tested, or has failed. */

    /* To sift is to count the pairs whose p is at most this. Grades below `low` fail, and those
     * above `high` pass. */
    double max_p;
    int32_t low, high;
    uint64_t *passed;
} gpuk_impl_grading;

/* A step of Newton's method for cube^(-1/3). */
GPUK_IMPL_INLINE float gpuk_impl_nearer_root(float root, float cube) {
    return root * ((4 - cube * root * root * root) * (1.0F / 3));
}

/* gpuk_impl_normal_score for genes with a spread of 1, within 1e-5 of itself. It has no call or
 * branch, so loops over it vectorise. */
GPUK_IMPL_INLINE float gpuk_impl_rough_normal_score(float rho, float variance, float third) {
    const float scale = gpuk_impl_rough_rsqrt(variance + 1e-24F), z = fabsf(rho) * scale;
    const float skewed = third * scale * scale * scale * (rho * scale); /* g z, or negative. */
    const float cube = 1 + 0.25F * (skewed + fabsf(skewed));
    /* The first guess divides the exponent by -3. */
    float root = gpuk_impl_float_of_bits(0x54A21D2A - gpuk_impl_bits_of_float(cube) / 3);
    root =
        gpuk_impl_nearer_root(gpuk_impl_nearer_root(gpuk_impl_nearer_root(root, cube), cube), cube);
    const float w = cube * root * root;
    return 3 * z / (w * w + w + 1);
}

GPUK_IMPL_INLINE int32_t gpuk_impl_grade_of(float normal_score) {
    const float grade = normal_score * GPUK_IMPL_GRADES_A_SIGMA + 1, top = GPUK_IMPL_TOP_GRADE;
    return (int32_t)(grade < top ? grade : top);
}

/* Writes the grade of a < b. Floats cannot be trusted with genes that hardly vary in the same
 * strata, whose variance is tiny. */
GPUK_IMPL_INLINE void gpuk_impl_write_grade(const gpuk_impl_grading *job, int64_t a, int64_t b,
                                            float variance, int32_t grade) {
    const gpuk_impl_confidence *all = &job->confidence;
    if (variance < 1e-16F)
        grade =
            gpuk_impl_grade_of((float)gpuk_impl_normal_score(all, a, b, gpuk_impl_rho(all, a, b)));
    job->grades[gpuk_impl_triangle_row(all->genes, a) + b - a - 1] =
        (uint16_t)((job->flags[a] | job->flags[b]) & GPUK_GENE_SET_ASIDE ? 0 : grade);
}

static inline void gpuk_impl_set_max_p(gpuk_impl_grading *job, double max_p) {
    int32_t grade = 1; /* That of max_p. */
    for (int32_t step = 1 << 15; step > 0; step /= 2)
        if (gpuk_impl_both_tails((grade + step - 1.0) / GPUK_IMPL_GRADES_A_SIGMA) > max_p)
            grade += step;
    /* Each stratum's term may move a sum in floats by 2^-24. */
    const int32_t doubt = 2 + (int32_t)((int64_t)grade * job->confidence.strata >> 23);
    job->max_p = max_p;
    job->low = GPUK_IMPL_MAX(grade - doubt, 1);
    job->high = grade + doubt;
}

GPUK_IMPL_INLINE bool gpuk_impl_in_doubt(const gpuk_impl_grading *job, int32_t grade) {
    return (grade >= job->low) & (grade <= job->high);
}

/* Whether a pair that is in doubt passes. max_p only falls, so one that fails has failed for good.
 */
GPUK_IMPL_INLINE bool gpuk_impl_settle_doubt(const gpuk_impl_grading *job, int64_t a, int64_t b) {
    const gpuk_impl_confidence *all = &job->confidence;
    const bool passes = gpuk_impl_p_value(all, a, b, gpuk_impl_rho(all, a, b)) <= job->max_p;
    if (!passes) job->grades[gpuk_impl_in_triangle(all->genes, a, b)] = 0;
    return passes;
}

#endif
/* ======== src/network/select/weights.h ======== */
/* The row math of the context step: each gene's distribution of scores, and a pair's weight. */
#ifndef GPUK_NETWORK_SELECT_WEIGHTS_H
#define GPUK_NETWORK_SELECT_WEIGHTS_H

/* ======== src/network/select/filter.h ======== */
/* The row math of choosing edges: which pairs may be one, and how a pair stands to the threshold.
 *
 * Pairs are compared by key: an integer that sorts as the weight does, and is 0 for a pair that
 * the filters rule out. */
#ifndef GPUK_NETWORK_SELECT_FILTER_H
#define GPUK_NETWORK_SELECT_FILTER_H


#define GPUK_IMPL_SELECT_BITS 11 /* Of the threshold, that one histogram settles. */

#define GPUK_IMPL_PUC_FLOOR 1e-6

/* A gene's F at evenly spaced scores, in thousandths and rounded down. F only rises, so the rungs
 * on either side of a score bound it, at far less than the cost of the gamma CDF. */
#define GPUK_IMPL_RUNGS 64
#define GPUK_IMPL_MEAN_RUNG 16

typedef struct gpuk_impl_ladder {
    double mean, slope; /* The score at the mean rung, and the rungs to a unit of score. */
    uint16_t cdf[GPUK_IMPL_RUNGS];
} gpuk_impl_ladder;

/* One of a gene's partners. Of two with the same key, the earlier gene ranks higher. */
typedef struct gpuk_impl_partner {
    uint64_t key;
    int64_t gene;
} gpuk_impl_partner;

/* How a row's pairs with later genes stand to the threshold. */
typedef struct gpuk_impl_row_tally {
    int64_t first; /* Where the row's edges go. */
    int32_t above, equal, not_a_number;
} gpuk_impl_row_tally;

/* The arrays are in work memory, and a filter that is NULL lets every pair pass. */
typedef struct gpuk_impl_selection {
    const double *weights;
    int32_t genes;
    const gpuk_impl_ladder *ladders; /* [genes]. With them, the weights are still PUC scores. */

    const uint16_t *grades; /* A triangle; see grades.h. */
    int32_t least_grade;
    double min_weight;
    const uint8_t *regulators;
    const uint8_t *flags;                   /* Rules out the genes that are set aside. */
    const gpuk_impl_partner *last_partners; /* [genes]: the lowest that each one keeps. */

    uint64_t threshold;  /* The key of the lightest edge that is taken, as far as it is known. */
    int32_t known_bits;  /* Of the threshold, from the top. */
    uint64_t *histogram; /* Of the bits after those, where the known ones match. */
    gpuk_impl_row_tally *tallies; /* [genes] */
} gpuk_impl_selection;

GPUK_IMPL_INLINE bool gpuk_impl_ranks_below(gpuk_impl_partner a, gpuk_impl_partner b) {
    return a.key < b.key || (a.key == b.key && a.gene > b.gene);
}

/* The filters that do not ask for the weight. */
GPUK_IMPL_INLINE bool gpuk_impl_is_allowed_pair(const gpuk_impl_selection *job, int64_t a,
                                                int64_t b) {
    return a != b &&
           !(job->grades &&
             job->grades[gpuk_impl_in_triangle(job->genes, a, b)] < job->least_grade) &&
           !(job->regulators && !job->regulators[a] && !job->regulators[b]) &&
           !(job->flags && (job->flags[a] | job->flags[b]) & GPUK_GENE_SET_ASIDE);
}

/* The rung at or below a score. */
GPUK_IMPL_INLINE const uint16_t *gpuk_impl_rung_below(const gpuk_impl_ladder *ladder,
                                                      double score) {
    const double rung = (score - ladder->mean) * ladder->slope + GPUK_IMPL_MEAN_RUNG;
    const double raised = GPUK_IMPL_MAX(rung, 0);
    return ladder->cdf + (int)GPUK_IMPL_MIN(raised, GPUK_IMPL_RUNGS - 2);
}

/* A pair's PIDC weight in thousandths, from the ladders: at least, or `above` at most. */
GPUK_IMPL_INLINE int gpuk_impl_weight_bound(const gpuk_impl_selection *job, int64_t a, int64_t b,
                                            bool above) {
    const double score = job->weights[a * job->genes + b];
    if (!(score > GPUK_IMPL_PUC_FLOOR)) return 0;
    return gpuk_impl_rung_below(&job->ladders[a], score)[above] +
           gpuk_impl_rung_below(&job->ladders[b], score)[above] + 3 * above;
}

GPUK_IMPL_INLINE bool gpuk_impl_may_be_edge(const gpuk_impl_selection *job, int64_t a, int64_t b) {
    return !(job->ladders && gpuk_impl_weight_bound(job, a, b, true) < 1000 * job->min_weight) &&
           gpuk_impl_is_allowed_pair(job, a, b);
}

GPUK_IMPL_INLINE uint64_t gpuk_impl_pair_key(const gpuk_impl_selection *job, int64_t a, int64_t b) {
    const double weight = job->weights[a * job->genes + b];
    if (weight < job->min_weight || !gpuk_impl_is_allowed_pair(job, a, b)) return 0;
    const uint64_t key = gpuk_impl_order_key(weight);
    const gpuk_impl_partner of_a = {key, b}, of_b = {key, a};
    return job->last_partners && gpuk_impl_ranks_below(of_a, job->last_partners[a]) &&
                   gpuk_impl_ranks_below(of_b, job->last_partners[b])
               ? 0
               : key;
}

GPUK_IMPL_INLINE int gpuk_impl_select_width(const gpuk_impl_selection *job) {
    return GPUK_IMPL_MIN(GPUK_IMPL_SELECT_BITS, 64 - job->known_bits);
}

/* A pair's place in the histogram; -1 if its key is 0, or differs from the threshold's known bits.
 * With ladders it is the least that the pair weighs. */
GPUK_IMPL_INLINE int gpuk_impl_select_digit(const gpuk_impl_selection *job, int64_t a, int64_t b) {
    if (job->ladders)
        return gpuk_impl_is_allowed_pair(job, a, b) ? gpuk_impl_weight_bound(job, a, b, false) : -1;
    const uint64_t key = gpuk_impl_pair_key(job, a, b);
    const int width = gpuk_impl_select_width(job);
    const uint64_t digit = (key ^ job->threshold) >> (64 - job->known_bits - width);
    return digit >> width || key == 0 ? -1 : (int)digit;
}

GPUK_IMPL_INLINE void gpuk_impl_tally_pair(const gpuk_impl_selection *job,
                                           gpuk_impl_row_tally *tally, int64_t a, int64_t b) {
    const uint64_t key = gpuk_impl_pair_key(job, a, b);
    const double weight = job->weights[a * job->genes + b];
    tally->above += key > job->threshold;
    tally->equal += key == job->threshold && key != 0;
    tally->not_a_number += weight != weight;
}

/* Where the edges of some rows are written, in order, each as two words that sort as edges do: the
 * complement of its key, and a << 32 | b. Edge i of all goes to (i - first_edge) * step. */
typedef struct gpuk_impl_collection {
    int32_t first_row, end_row, step;
    int64_t first_edge;
    uint64_t *keys, *pairs;
} gpuk_impl_collection;

GPUK_IMPL_INLINE void gpuk_impl_pack_edge(const gpuk_impl_collection *to, int64_t edge,
                                          uint64_t key, int64_t a, int64_t b) {
    to->keys[(edge - to->first_edge) * to->step] = ~key;
    to->pairs[(edge - to->first_edge) * to->step] = (uint64_t)(a << 32 | b);
}

GPUK_IMPL_INLINE gpuk_edge gpuk_impl_unpack_edge(uint64_t key, uint64_t pair) {
    const gpuk_edge edge = {(int32_t)(pair >> 32), (int32_t)(uint32_t)pair,
                            gpuk_impl_from_order_key(~key)};
    return edge;
}

#endif

#define GPUK_IMPL_EQUAL_SPREAD 1e-6

typedef struct gpuk_impl_tally {
    double count, sum, low, high;
} gpuk_impl_tally;

/* A gene's scores take two passes. The first tallies all of them, and those that the gamma fits. */
typedef struct gpuk_impl_first_pass {
    gpuk_impl_tally all, fitted;
} gpuk_impl_first_pass;

typedef struct gpuk_impl_second_pass {
    double squares; /* About the mean. */
    double gap;     /* Of r - 1 - ln r, with r the fitted score over their mean. */
} gpuk_impl_second_pass;

typedef struct gpuk_impl_fit {
    double mean, precision;          /* CLR; precision is 0 if the scores are all equal. */
    double shape, gamma_mean, front; /* PIDC; shape is 0 if there is no fit. */
} gpuk_impl_fit;

typedef struct gpuk_impl_fitting {
    const double *scores; /* [genes][genes] */
    int32_t genes, kept;
    gpuk_method method;
    bool compat;
    const int32_t *kept_genes; /* [kept] */
    const uint8_t *flags;      /* [genes] */
    gpuk_impl_fit *fits;       /* [genes] */
    gpuk_impl_ladder *ladders; /* [genes], or NULL. */
} gpuk_impl_fitting;

GPUK_IMPL_INLINE gpuk_impl_tally gpuk_impl_tally_of(double score, bool counts) {
    const double never = gpuk_impl_infinity();
    const gpuk_impl_tally one = {1, score, score, score}, none = {0, 0, never, -never};
    return counts ? one : none;
}

GPUK_IMPL_INLINE gpuk_impl_tally gpuk_impl_add_tallies(gpuk_impl_tally a, gpuk_impl_tally b) {
    const gpuk_impl_tally both = {a.count + b.count, a.sum + b.sum, GPUK_IMPL_MIN(a.low, b.low),
                                  GPUK_IMPL_MAX(a.high, b.high)};
    return both;
}

GPUK_IMPL_INLINE bool gpuk_impl_is_fitted(const gpuk_impl_fitting *job, double score) {
    return job->method == GPUK_PIDC && (job->compat || score > GPUK_IMPL_PUC_FLOOR);
}

GPUK_IMPL_INLINE gpuk_impl_first_pass gpuk_impl_first_of(const gpuk_impl_fitting *job, double score,
                                                         bool counts) {
    const gpuk_impl_first_pass pass = {
        gpuk_impl_tally_of(score, counts),
        gpuk_impl_tally_of(score, counts && gpuk_impl_is_fitted(job, score))};
    return pass;
}

GPUK_IMPL_INLINE gpuk_impl_first_pass gpuk_impl_add_first(gpuk_impl_first_pass a,
                                                          gpuk_impl_first_pass b) {
    const gpuk_impl_first_pass both = {gpuk_impl_add_tallies(a.all, b.all),
                                       gpuk_impl_add_tallies(a.fitted, b.fitted)};
    return both;
}

/* r - 1 - ln r for r = score / mean. A score that is not positive only needs to be harmless. */
GPUK_IMPL_INLINE double gpuk_impl_gamma_gap(double score, double mean) {
    return (fabs(score) - mean) / mean -
           gpuk_impl_log_ratio(fabs(score) + GPUK_IMPL_SMALLEST_NORMAL, mean);
}

GPUK_IMPL_INLINE void gpuk_impl_add_second(const gpuk_impl_fitting *job,
                                           gpuk_impl_second_pass *pass, const gpuk_impl_fit *means,
                                           double score, double gap) {
    pass->squares += (score - means->mean) * (score - means->mean);
    if (gpuk_impl_is_fitted(job, score)) pass->gap += gap;
}

GPUK_IMPL_INLINE gpuk_impl_fit gpuk_impl_fit_means(gpuk_impl_first_pass first) {
    const gpuk_impl_fit fit = {first.all.sum / GPUK_IMPL_MAX(first.all.count, 1), 0, 0,
                               first.fitted.sum / GPUK_IMPL_MAX(first.fitted.count, 1), 0};
    return fit;
}

GPUK_IMPL_INLINE bool gpuk_impl_varies(gpuk_impl_tally tally, double mean) {
    return tally.high - tally.low > GPUK_IMPL_EQUAL_SPREAD * fabs(mean) + GPUK_IMPL_MI_FLOOR;
}

/* ln a - digamma(a): the asymptotic series, after the recurrence has made a large. */
GPUK_IMPL_INLINE double gpuk_impl_log_minus_digamma(double a) {
    double b = a, sum = 0;
    while (b < 24) sum += 1 / b++;
    const double z = 1 / (b * b);
    return sum + log(a / b) + 0.5 / b +
           z * (1.0 / 12 - z * (1.0 / 120 - z * (1.0 / 252 - z * (1.0 / 240 - z / 132))));
}

/* Solves ln a - digamma(a) = gap by secants on the reciprocals, which are nearly linear in a. */
GPUK_IMPL_INLINE double gpuk_impl_gamma_shape(double gap) {
    double a = 1 / gap, miss = 1 / gpuk_impl_log_minus_digamma(a) - 1 / gap, step = -0.5 * a;
    for (int turn = 0; turn < 32 && fabs(step) > 1e-13 * a; turn++) {
        a += step;
        const double before = miss;
        miss = 1 / gpuk_impl_log_minus_digamma(a) - 1 / gap;
        step = miss == before ? 0 : step * miss / (before - miss);
    }
    return a + step;
}

/* a^a e^-a / Gamma(a + 1). lgamma would write a global. */
GPUK_IMPL_INLINE double gpuk_impl_gamma_front(double a) {
    if (a < 24) return pow(a, a) * exp(-a) / tgamma(a + 1);
    const double z = 1 / (a * a);
    return exp(-(1.0 / 12 - z * (1.0 / 360 - z * (1.0 / 1260 - z / 1680))) / a) /
           sqrt(2 * GPUK_IMPL_PI * a);
}

GPUK_IMPL_INLINE gpuk_impl_fit gpuk_impl_finish_fit(gpuk_impl_first_pass first,
                                                    gpuk_impl_second_pass second) {
    gpuk_impl_fit fit = gpuk_impl_fit_means(first);
    if (gpuk_impl_varies(first.all, fit.mean))
        fit.precision = (first.all.count - 1) / second.squares;
    if (first.fitted.low > 0 && gpuk_impl_varies(first.fitted, fit.gamma_mean)) {
        fit.shape = gpuk_impl_gamma_shape(second.gap / first.fitted.count);
        fit.front = gpuk_impl_gamma_front(fit.shape);
    }
    return fit;
}

/* Temme's uniform expansion (DLMF 8.12), within 1e-11 for shapes from 500 up. */
GPUK_IMPL_INLINE double gpuk_impl_large_gamma_cdf(double a, double eta, double decay) {
    const double c0 =
        -1.0 / 3 +
        eta * (1.0 / 12 +
               eta * (-2.0 / 135 + eta * (1.0 / 864 + eta * (1.0 / 2835 - eta * 139 / 777600))));
    const double c1 = -1.0 / 540 + eta * (-1.0 / 288 + eta / 378), c2 = 25.0 / 6048;
    const double cdf = 0.5 * erfc(-eta * sqrt(0.5 * a)) -
                       decay / sqrt(2 * GPUK_IMPL_PI * a) * (c0 + (c1 + c2 / a) / a);
    return GPUK_IMPL_MIN(GPUK_IMPL_MAX(cdf, 0), 1);
}

/* The gamma CDF comes in three steps, so that the CPU can take many series forward at once.
 *
 * The series is the sum of x^k / ((a + 1) ... (a + k)), kept over one denominator so that no term
 * divides. Each factor is scaled by `step`, which keeps it in range. */
typedef struct gpuk_impl_series {
    double x, step, factor, power, sum, denominator;
} gpuk_impl_series;

#define GPUK_IMPL_LARGE_SHAPE 500

/* Whether the CDF is 0 or 1 to the last digit that matters: its tail is below e^(-shape gap). */
GPUK_IMPL_INLINE bool gpuk_impl_in_gamma_tail(const gpuk_impl_fit *fit, double score, double gap) {
    return !(fit->shape * gap <= (score > fit->gamma_mean ? 37 : 700));
}

/* A series that is not needed is done from the start. */
GPUK_IMPL_INLINE gpuk_impl_series gpuk_impl_begin_series(const gpuk_impl_fit *fit, double score,
                                                         double gap) {
    const double a = fit->shape, step = 1 / (a + 16);
    const bool needed =
        (a > 0) & (a < GPUK_IMPL_LARGE_SHAPE) & !gpuk_impl_in_gamma_tail(fit, score, gap);
    const gpuk_impl_series series = {
        fabs(score) / fit->gamma_mean * a * step, step, a * step, needed ? 1.0 : 0.0, 1, 1};
    return series;
}

GPUK_IMPL_INLINE bool gpuk_impl_series_goes_on(gpuk_impl_series series) {
    return series.power > 1e-15 * series.sum;
}

/* Four terms, which shortens the chain through `sum`. */
GPUK_IMPL_INLINE gpuk_impl_series gpuk_impl_add_terms(gpuk_impl_series s) {
    const double x = s.x, xx = x * x, f1 = s.factor + s.step, f2 = f1 + s.step, f3 = f2 + s.step,
                 f4 = f3 + s.step;
    const double product = f1 * f2 * (f3 * f4),
                 terms = ((x * f2 + xx) * f3 + xx * x) * f4 + xx * xx;
    const gpuk_impl_series next = {x,
                                   s.step,
                                   f4,
                                   s.power * (xx * xx),
                                   s.sum * product + s.power * terms,
                                   s.denominator * product};
    return next;
}

/* F: one gene's part of a pair's PIDC weight, given the sum of its series. */
GPUK_IMPL_INLINE double gpuk_impl_gamma_cdf(const gpuk_impl_fit *fit, double score, double gap,
                                            double series) {
    const double a = fit->shape;
    if (a == 0) return 0.5;
    if (gpuk_impl_in_gamma_tail(fit, score, gap)) return score > fit->gamma_mean;
    const double decay = exp(-a * gap), cdf = fit->front * decay * series;
    if (a < GPUK_IMPL_LARGE_SHAPE) return GPUK_IMPL_MIN(cdf, 1);
    return gpuk_impl_large_gamma_cdf(a, copysign(sqrt(2 * fabs(gap)), score - fit->gamma_mean),
                                     decay);
}

GPUK_IMPL_INLINE double gpuk_impl_cdf_of(const gpuk_impl_fit *fit, double score) {
    const double gap = gpuk_impl_gamma_gap(score, fit->gamma_mean);
    gpuk_impl_series series = gpuk_impl_begin_series(fit, score, gap);
    while (gpuk_impl_series_goes_on(series)) series = gpuk_impl_add_terms(series);
    return gpuk_impl_gamma_cdf(fit, score, gap, series.sum / series.denominator);
}

/* The rungs are an eighth of a standard deviation apart, from two below the mean on. The first and
 * the last stand for all scores beyond. */
GPUK_IMPL_INLINE void gpuk_impl_write_rung(const gpuk_impl_fit *fit, int rung,
                                           gpuk_impl_ladder *ladder) {
    const double slope = fit->shape > 0 ? 8 * sqrt(fit->shape) / fit->gamma_mean : 0;
    const double score = slope > 0 ? fit->gamma_mean + (rung - GPUK_IMPL_MEAN_RUNG) / slope : 1;
    double cdf = rung == GPUK_IMPL_RUNGS - 1;
    if (rung > 0 && rung < GPUK_IMPL_RUNGS - 1 && score > 0) cdf = gpuk_impl_cdf_of(fit, score);
    ladder->cdf[rung] = (uint16_t)(1000 * cdf);
    if (rung > 0) return;
    ladder->mean = fit->gamma_mean;
    ladder->slope = slope;
}

GPUK_IMPL_INLINE double gpuk_impl_clr_term(const gpuk_impl_fit *fit, double score) {
    const double excess = GPUK_IMPL_MAX(score - fit->mean, 0);
    return excess * excess * fit->precision;
}

/* Turns scores into weights. If `wanted` has weights, which are the same array, then a pair that
 * cannot be one of its edges gets -1 instead. */
typedef struct gpuk_impl_weighing {
    gpuk_impl_fitting fitted;
    gpuk_impl_selection wanted;
    double *weights;
    bool whole_rows; /* Otherwise, -1 is written only above the diagonal. */
} gpuk_impl_weighing;

GPUK_IMPL_INLINE void gpuk_impl_write_pair(double *square, int64_t genes, int64_t a, int64_t b,
                                           double value) {
    square[a * genes + b] = square[b * genes + a] = value;
}

/* Writes the weight of a <= b, unless that is the sum of its genes' F. Says whether it has. */
GPUK_IMPL_INLINE bool gpuk_impl_weigh_simply(const gpuk_impl_weighing *job, int64_t a, int64_t b) {
    const gpuk_impl_fitting *all = &job->fitted;
    const double score = all->scores[a * all->genes + b];
    double weight = 0;
    if (job->wanted.weights && !gpuk_impl_may_be_edge(&job->wanted, a, b)) {
        job->weights[a * all->genes + b] = -1;
        if (job->whole_rows) job->weights[b * all->genes + a] = -1;
        return true;
    }
    if (a != b && !((all->flags[a] | all->flags[b]) & GPUK_GENE_SET_ASIDE)) {
        const gpuk_impl_fit *first = &all->fits[a], *second = &all->fits[b];
        if (all->method == GPUK_CLR || (all->compat && !(first->shape > 0 && second->shape > 0)))
            weight = sqrt(gpuk_impl_clr_term(first, score) + gpuk_impl_clr_term(second, score));
        else if (gpuk_impl_is_fitted(all, score))
            return false;
    }
    gpuk_impl_write_pair(job->weights, all->genes, a, b, weight);
    return true;
}

/* Gives both entries of each pair `factor` times their sum. */
typedef struct gpuk_impl_folding {
    double *square, factor;
    int32_t genes;
} gpuk_impl_folding;

GPUK_IMPL_INLINE void gpuk_impl_fold_pair(const gpuk_impl_folding *job, int64_t a, int64_t b) {
    const double sum = job->square[a * job->genes + b] + job->square[b * job->genes + a];
    gpuk_impl_write_pair(job->square, job->genes, a, b, job->factor * sum);
}

#endif

typedef struct gpuk_impl_run gpuk_impl_run;

/* Steps return false once the call has failed. Those marked optional may be NULL. */
typedef struct gpuk_impl_steps {
    gpuk_backend backend;
    void (*begin)(gpuk_impl_run *, const gpuk_context *, bool select_device);
    gpuk_status (*end)(gpuk_impl_run *);
    bool (*enter)(gpuk_impl_run *); /* Optional: round each use of a run that lives in an object. */
    void (*leave)(gpuk_impl_run *);

    void *(*allocate)(gpuk_impl_run *, uint64_t bytes);
    void (*release)(gpuk_impl_run *, const void *);
    bool (*reaches)(gpuk_impl_run *, const void *); /* Whether a pointer is to work memory. */
    bool (*copy)(gpuk_impl_run *, void *to, const void *from, uint64_t bytes);
    bool (*clear)(gpuk_impl_run *, void *, uint64_t bytes);
    /* These three are optional. The first returns NULL, without failing, if there is no room. The
     * second makes a host array readable without taking work memory. */
    void *(*allocate_spare)(gpuk_impl_run *, uint64_t bytes);
    const void *(*pin)(gpuk_impl_run *, const void *, uint64_t bytes);
    void (*touch_ahead)(gpuk_impl_run *, void *result, uint64_t bytes);

    /* genes/ */
    bool (*upload)(gpuk_impl_run *, gpuk_impl_slice *); /* Optional; may overlap a cut. */
    bool (*add)(gpuk_impl_run *, const gpuk_impl_slice *, gpuk_impl_lists **pieces);
    bool (*sort)(gpuk_impl_run *, gpuk_impl_lists *pieces, gpuk_impl_lists *sorted);
    bool (*filter)(gpuk_impl_run *, const gpuk_impl_lists *, const int32_t *cell_place,
                   gpuk_impl_lists *kept);

    /* bins/ */
    bool (*start_cut)(gpuk_impl_run *, gpuk_impl_cutting *); /* Optional; does not wait. */
    bool (*finish_cut)(gpuk_impl_run *, gpuk_impl_cutting *);
    bool (*list_zeros)(gpuk_impl_run *, const gpuk_impl_zero_list *, int32_t count);
    bool (*write_ids)(gpuk_impl_run *, uint16_t *ids);

    /* score/ */
    gpuk_impl_scoring_costs (*measure)(gpuk_impl_run *, const gpuk_impl_plan *,
                                       const gpuk_impl_scores *);
    bool (*score)(gpuk_impl_run *, const gpuk_impl_plan *, const gpuk_impl_scores *);

    /* select/ */
    bool (*fold)(gpuk_impl_run *, const gpuk_impl_folding *);
    bool (*fit)(gpuk_impl_run *, const gpuk_impl_fitting *);
    bool (*weigh)(gpuk_impl_run *, const gpuk_impl_weighing *);
    bool (*correlate)(gpuk_impl_run *, const gpuk_impl_confidence *);
    bool (*grade)(gpuk_impl_run *, const gpuk_impl_grading *);
    bool (*sift)(gpuk_impl_run *, const gpuk_impl_grading *);
    bool (*test_edges)(gpuk_impl_run *, const gpuk_impl_edge_tests *);
    bool (*find_partners)(gpuk_impl_run *, const gpuk_impl_selection *, int32_t count,
                          gpuk_impl_partner *last_partners);
    bool (*histogram)(gpuk_impl_run *, const gpuk_impl_selection *);
    bool (*tally)(gpuk_impl_run *, const gpuk_impl_selection *);
    bool (*collect)(gpuk_impl_run *, const gpuk_impl_selection *, const gpuk_impl_collection *);
    /* Optional. `words` holds the keys, the pairs, and room for as much again. */
    const gpuk_edge *(*sort_edges)(gpuk_impl_run *, uint64_t *words, int64_t count);
} gpuk_impl_steps;

struct gpuk_impl_run {
    gpuk_impl_steps steps;
    gpuk_impl_call *call;     /* In `room`. */
    gpuk_impl_budget *budget; /* Of work memory. */
    /* On the CPU, the memory limit bounds the scratch alone and not the budget. */
    uint64_t scratch_limit, least_scratch, peak_scratch;
    uint64_t stored_on_card, stored_on_host; /* Bytes of the sorted lists that a GPU run reads. */

    int32_t genes, cells;
    gpuk_impl_gene *gene;    /* [genes] */
    gpuk_impl_lists *binned; /* The cells that the genes' bins point into. */
    gpuk_network_report report;
    double clock; /* When the current stage began. */

    union {
        gpuk_impl_call plain;
        char cuda[sizeof(gpuk_impl_call) + 512];
    } room;
};

/* Always pair with steps.end. The run must not move afterwards. */
static inline bool gpuk_impl_begin_run(gpuk_impl_run *run, const gpuk_impl_steps *steps,
                                       const gpuk_context *context, bool select_device) {
    memset(run, 0, sizeof *run);
    run->steps = *steps;
    run->scratch_limit = GPUK_IMPL_NO_LIMIT;
    run->clock = gpuk_impl_now();
    steps->begin(run, context, select_device);
    run->call->context.threads = gpuk_impl_threads(&run->call->context); /* Found once. */
    if (steps->backend == GPUK_CUDA) {
        gpuk_impl_lap(&run->clock, &run->report.seconds.start_up);
    } else {
        run->scratch_limit = GPUK_IMPL_MIN(run->budget->limit, GPUK_IMPL_NO_LIMIT);
        run->budget->limit = GPUK_IMPL_NO_LIMIT;
    }
    return gpuk_impl_running(run->call);
}

static inline bool gpuk_impl_on_cpu(const gpuk_impl_run *run) {
    return run->steps.backend == GPUK_CPU;
}

#define GPUK_IMPL_WORK(run, type, count)                                                           \
    ((type *)(run)->steps.allocate(run, GPUK_IMPL_BYTES(type, count)))

/* Frees an array of either memory. After a failure that is left to the end of the call. */
static inline void gpuk_impl_discard(gpuk_impl_run *run, const void *array) {
    if (array && run->steps.reaches(run, array))
        run->steps.release(run, array);
    else if (gpuk_impl_running(run->call))
        gpuk_impl_release(run->call, (void *)array);
}

/* Work memory that stands for one of the caller's arrays: the array itself, where possible. */
static inline void *gpuk_impl_open(gpuk_impl_run *run, const void *array, uint64_t bytes) {
    if (!array || run->steps.reaches(run, array)) return (void *)array;
    return run->steps.allocate(run, bytes);
}

static inline void gpuk_impl_close(gpuk_impl_run *run, const void *opened, const void *array) {
    if (opened != array) gpuk_impl_discard(run, opened);
}

/* Copies between an array and what stands for it, unless they are the same. */
static inline bool gpuk_impl_pass(gpuk_impl_run *run, void *to, const void *from, uint64_t bytes) {
    if (!gpuk_impl_running(run->call)) return false;
    return !to || to == from || run->steps.copy(run, to, from, bytes);
}

static inline void *gpuk_impl_host_copy(gpuk_impl_run *run, const void *array, uint64_t bytes) {
    void *copy = gpuk_impl_allocate(run->call, bytes);
    return gpuk_impl_pass(run, copy, array, bytes) ? copy : NULL;
}

static inline const void *gpuk_impl_open_input(gpuk_impl_run *run, const void *array,
                                               uint64_t bytes) {
    void *view = gpuk_impl_open(run, array, bytes);
    return gpuk_impl_pass(run, view, array, bytes) ? view : NULL;
}

#define GPUK_IMPL_INPUT(run, type, array, count)                                                   \
    ((const type *)gpuk_impl_open_input(run, array, GPUK_IMPL_BYTES(type, count)))

static inline void gpuk_impl_note_scratch(gpuk_impl_run *run, uint64_t least, uint64_t taken) {
    run->least_scratch = GPUK_IMPL_MAX(run->least_scratch, least);
    run->peak_scratch = GPUK_IMPL_MAX(run->peak_scratch, taken);
}

/* How many CPU workers to start if each takes `bytes`, with most of the memory left for lists. */
static inline int gpuk_impl_afford_workers(gpuk_impl_run *run, int64_t useful, int64_t bytes) {
    const int64_t room =
        GPUK_IMPL_MIN(gpuk_impl_available(run->budget) / 8, (int64_t)run->scratch_limit);
    const int workers = gpuk_impl_workers(run->call, GPUK_IMPL_MIN(useful, room / (bytes + 1)));
    gpuk_impl_note_scratch(run, (uint64_t)bytes, (uint64_t)(workers * bytes));
    return workers;
}

static inline uint64_t gpuk_impl_square_bytes(const gpuk_impl_run *run) {
    return GPUK_IMPL_BYTES(double, (int64_t)run->genes * run->genes);
}

static inline bool gpuk_impl_bad_gene(gpuk_impl_run *run, int64_t gene, const char *fault) {
    return gpuk_impl_record(run->call, gpuk_impl_bad_value(gene, -1, fault));
}

#endif

/* Allocates the entries of lists whose starts are known. */
static inline bool gpuk_impl_make_room(gpuk_impl_run *run, gpuk_impl_lists *lists) {
    lists->cells = (int32_t *)run->steps.allocate(run, gpuk_impl_cell_bytes(lists));
    lists->values = run->steps.allocate(run, gpuk_impl_value_bytes(lists));
    return lists->values != NULL;
}

static inline bool gpuk_impl_overlap(const gpuk_impl_lists *a, const gpuk_impl_lists *b) {
    return a->first_gene < gpuk_impl_end_gene(b) && b->first_gene < gpuk_impl_end_gene(a);
}

static inline void gpuk_impl_drop_values(gpuk_impl_run *run, gpuk_impl_lists *lists) {
    gpuk_impl_discard(run, lists->values);
    lists->values = NULL;
}

static inline void gpuk_impl_drop_lists(gpuk_impl_run *run, gpuk_impl_lists *lists) {
    gpuk_impl_discard(run, lists->values);
    gpuk_impl_discard(run, lists->cells);
    gpuk_impl_release(run->call, lists);
}

static inline void *gpuk_impl_park_array(gpuk_impl_run *run, void *array, uint64_t bytes) {
    if (!array || gpuk_impl_on_cpu(run) || !run->steps.reaches(run, array)) return array;
    void *parked = gpuk_impl_host_copy(run, array, bytes);
    gpuk_impl_discard(run, array);
    return parked;
}

/* Moves the run's own lists off the card. */
static inline bool gpuk_impl_park(gpuk_impl_run *run, gpuk_impl_lists *lists) {
    lists->cells = (int32_t *)gpuk_impl_park_array(run, lists->cells, gpuk_impl_cell_bytes(lists));
    lists->values = gpuk_impl_park_array(run, lists->values, gpuk_impl_value_bytes(lists));
    return gpuk_impl_running(run->call);
}

/* Parks them if less than `fraction` of the limit is free. */
static inline bool gpuk_impl_keep_free(gpuk_impl_run *run, gpuk_impl_lists *lists,
                                       double fraction) {
    return (double)gpuk_impl_available(run->budget) >= fraction * (double)run->budget->limit
               ? gpuk_impl_running(run->call)
               : gpuk_impl_park(run, lists);
}

static inline int64_t gpuk_impl_count_kept(const uint8_t *marks, int64_t count) {
    int64_t kept = marks ? 0 : count;
    for (int64_t i = 0; marks && i < count; i++) kept += marks[i] != 0;
    return kept;
}

/* Numbers the marked items from 0, and the others -1. Without marks it returns NULL. */
static inline int32_t *gpuk_impl_number_kept(gpuk_impl_call *call, const uint8_t *marks,
                                             int64_t count, int32_t *kept) {
    int32_t *places = marks ? GPUK_IMPL_NEW(call, int32_t, count) : NULL;
    *kept = places ? 0 : (int32_t)count;
    for (int64_t i = 0; places && i < count; i++) places[i] = marks[i] ? (*kept)++ : -1;
    return places;
}

#endif

/* The most that one entry takes while its range is sorted or cut: itself and a copy, or on the GPU
 * itself, two indices and a sixteenth of a start. */
static inline int64_t gpuk_impl_settling_bytes(bool wide) {
    return wide ? 24 : 19;
}

/* The starts that each gene has besides on the GPU, as a number of such entries. */
static inline int64_t gpuk_impl_settling_overhead(int64_t entries) {
    return GPUK_IMPL_MIN(3 * entries + 128, 1400);
}

static inline bool gpuk_impl_new_genes(gpuk_impl_run *run) {
    run->gene = GPUK_IMPL_ZEROS(run->call, gpuk_impl_gene, run->genes);
    return run->gene != NULL;
}

/* The cuts of some genes; each has one more than it has bins. */
static inline int64_t gpuk_impl_cuts_of(const gpuk_impl_gene *genes, int64_t count) {
    int64_t cuts = 0;
    for (int64_t i = 0; i < count; i++) cuts += genes[i].bins + 1;
    return cuts;
}

static inline int64_t gpuk_impl_bins_of(const gpuk_impl_run *run, int64_t first, int64_t end) {
    return gpuk_impl_cuts_of(run->gene + first, end - first) - (end - first);
}

/* Points some genes into arrays that hold their cuts and starts, gene after gene. */
static inline void gpuk_impl_place_cuts(gpuk_impl_gene *genes, int64_t count, double *cuts,
                                        int32_t *starts) {
    for (int64_t i = 0, place = 0; i < count; place += genes[i++].bins + 1) {
        genes[i].cuts = cuts + place;
        genes[i].starts = starts + place;
    }
}

/* Finds each gene's fullest bin, and sets those aside that have no other. */
static inline bool gpuk_impl_complete_bins(gpuk_impl_run *run, bool compat) {
    for (int32_t index = 0; index < run->genes; index++) {
        gpuk_impl_gene *gene = &run->gene[index];
        if (gene->bins > GPUK_MAX_BINS)
            return gpuk_impl_bad_gene(run, index, "it has more than 65535 bins");
        gene->fullest = 0;
        for (int32_t bin = 1; bin < gene->bins; bin++)
            if (gpuk_impl_bin_size(gene, bin) > gpuk_impl_bin_size(gene, gene->fullest))
                gene->fullest = bin;
        if (compat || gpuk_impl_bin_size(gene, gene->fullest) < run->cells) continue;
        gene->flags |= GPUK_GENE_SET_ASIDE;
        run->report.set_aside++;
    }
    return gpuk_impl_running(run->call);
}

static inline uint64_t gpuk_impl_parked_bytes(gpuk_impl_run *run) {
    uint64_t bytes = 0;
    for (const gpuk_impl_lists *lists = run->binned; lists; lists = lists->next)
        if (!run->steps.reaches(run, lists->cells)) bytes += gpuk_impl_cell_bytes(lists) + 512;
    return bytes;
}

/* How much of that may stay on the host, for the card to read over the bus. That is several times
 * slower, and not worth a few megabytes. */
static inline uint64_t gpuk_impl_pinnable_bytes(gpuk_impl_run *run) {
    const uint64_t bytes = gpuk_impl_parked_bytes(run);
    return bytes >= 1 << 24 ? bytes : 0;
}

/* Parks a range's binned cells, unless they leave room for a network: its scores, rank products and
 * grades, and a third of the card for its index. */
static inline bool gpuk_impl_keep_binned(gpuk_impl_run *run, gpuk_impl_lists *lists) {
    const double pairs = 13.0 * run->genes * run->genes;
    return gpuk_impl_keep_free(run, lists, 1.0 / 3 + pairs / (double)run->budget->limit);
}

/* Points each gene at its cells. Those that are parked come to work memory, if that leaves
 * `reserved` bytes of it. */
static inline bool gpuk_impl_fetch_cells(gpuk_impl_run *run, uint64_t reserved) {
    const bool may_pin = gpuk_impl_pinnable_bytes(run) > 0;
    for (const gpuk_impl_lists *lists = run->binned; lists; lists = lists->next) {
        const uint64_t bytes = gpuk_impl_cell_bytes(lists);
        const bool pins = may_pin && !run->steps.reaches(run, lists->cells) &&
                          (int64_t)(bytes + reserved + 512) > gpuk_impl_available(run->budget);
        const int32_t *cells = (const int32_t *)(pins ? run->steps.pin : gpuk_impl_open_input)(
            run, lists->cells, bytes);
        for (int32_t i = 0; cells && i < lists->genes; i++)
            run->gene[lists->first_gene + i].cells = cells + lists->starts[i];
    }
    return gpuk_impl_running(run->call);
}

/* Fills the parts of a result that describe the genes. */
static inline bool gpuk_impl_describe_genes(gpuk_impl_run *run, gpuk_result *result) {
    uint8_t *flags = GPUK_IMPL_NEW(run->call, uint8_t, run->genes);
    int32_t *bins = GPUK_IMPL_NEW(run->call, int32_t, run->genes);
    double *cuts = GPUK_IMPL_NEW(run->call, double, gpuk_impl_cuts_of(run->gene, run->genes));
    if (!flags || !bins || !cuts) return false;
    result->gene_flags = flags;
    result->bin_counts = bins;
    result->bin_edges = cuts;
    for (const gpuk_impl_gene *gene = run->gene; gene < run->gene + run->genes; gene++) {
        *flags++ = gene->flags;
        *bins++ = gene->bins;
        for (int32_t i = 0; i <= gene->bins; i++) *cuts++ = gene->cuts[i] + 0.0; /* Never -0. */
    }
    return true;
}

#endif
/* ======== src/network/bins/cpu_blocks.h ======== */
/* Bayesian blocks on the CPU: the search, which prunes the starts once for each group of ends. */
#ifndef GPUK_NETWORK_BINS_CPU_BLOCKS_H
#define GPUK_NETWORK_BINS_CPU_BLOCKS_H

/* ======== src/network/bins/cpu_lanes.h ======== */
/* Bayesian blocks on the CPU: a group of ends, each in a vector lane.
 *
 * The blocks between a group's own ends are short, and seldom win. So they are scored in floats,
 * with a bound on the error, and again in doubles only if one of them may win. */
#ifndef GPUK_NETWORK_BINS_CPU_LANES_H
#define GPUK_NETWORK_BINS_CPU_LANES_H

/* ======== src/network/bins/blocks.h ======== */
/* The row math of Bayesian blocks: a block's fitness, and which starts can be forgotten.
 *
 * N ln(N / T) is the maximum over a rate r of N (1 + ln r) - r T. At any one rate, the difference
 * between two candidate starts does not depend on where the block ends. So each start keeps the
 * rates at which no later start beats it, and a hole of rates at which an earlier one does; when
 * the hole covers the rest, the start can never win (functional pruning; Maidstone et al. 2017).
 * Every bound errs towards keeping a start, so the partition is that of the full scan. */
#ifndef GPUK_NETWORK_BINS_BLOCKS_H
#define GPUK_NETWORK_BINS_BLOCKS_H


/* A candidate cut: the cells to its left, its distance from the maximum, and the best total of
 * the blocks to its left. */
typedef struct gpuk_impl_boundary {
    double before, length, best;
} gpuk_impl_boundary;

/* Values of ln r in units of 2^-20; empty if low > high. Integers make min and max cheap. */
typedef struct gpuk_impl_rates {
    int32_t low, high;
} gpuk_impl_rates;

typedef struct gpuk_impl_start {
    int32_t boundary;
    gpuk_impl_rates rates, hole;
} gpuk_impl_start;

#define GPUK_IMPL_ANY_RATE 0x7FFFFFFF

GPUK_IMPL_INLINE gpuk_impl_start gpuk_impl_new_start(int32_t boundary) {
    const gpuk_impl_start start = {boundary,
                                   {-GPUK_IMPL_ANY_RATE, GPUK_IMPL_ANY_RATE},
                                   {GPUK_IMPL_ANY_RATE, -GPUK_IMPL_ANY_RATE}};
    return start;
}

/* 4 - ln(73.53 * 0.05 * K^-0.478), for a block that ends with the K-th distinct value. */
GPUK_IMPL_INLINE double gpuk_impl_block_prior(int32_t k) {
    return 2.69803878734586 + gpuk_impl_mul(0.478, gpuk_impl_log_ratio(k, 1));
}

/* A start is dropped only if it loses by more than rounding could explain. */
GPUK_IMPL_INLINE double gpuk_impl_prune_margin(double cells) {
    return cells / 68719476736.0;
}

/* Vector lanes also pair a start with ends that are not after it. The next two functions keep the
 * numbers of those lanes finite without a branch. */
GPUK_IMPL_INLINE double gpuk_impl_block_cells(gpuk_impl_boundary start, gpuk_impl_boundary end) {
    return fabs(end.before - start.before) + 1e-30;
}

GPUK_IMPL_INLINE gpuk_impl_reduced_ratio gpuk_impl_reduced_rate(gpuk_impl_boundary start,
                                                                gpuk_impl_boundary end) {
    const double width = fabs(start.length - end.length);
    const uint64_t subnormal = (gpuk_impl_bits(width) - (1ULL << 52)) >> 63;
    const double lift = gpuk_impl_from_bits((1023 + (subnormal << 6)) << 52);
    return gpuk_impl_reduce_ratio(gpuk_impl_mul(gpuk_impl_block_cells(start, end), lift),
                                  gpuk_impl_mul(width, lift));
}

GPUK_IMPL_INLINE double gpuk_impl_log_rate(gpuk_impl_boundary start, gpuk_impl_boundary end) {
    return gpuk_impl_log_reduced(gpuk_impl_reduced_rate(start, end));
}

/* The total of a partition whose last block runs from `start` to `end`. */
GPUK_IMPL_INLINE double gpuk_impl_total_at_rate(gpuk_impl_boundary start, gpuk_impl_boundary end,
                                                double log_rate, double prior) {
    return gpuk_impl_mul(gpuk_impl_block_cells(start, end), log_rate) - prior + start.best;
}

GPUK_IMPL_INLINE double gpuk_impl_block_total(gpuk_impl_boundary start, gpuk_impl_boundary end,
                                              double prior) {
    return gpuk_impl_total_at_rate(start, end, gpuk_impl_log_rate(start, end), prior);
}

GPUK_IMPL_INLINE int32_t gpuk_impl_float_bits(float value) {
    return (int32_t)gpuk_impl_bits_of_float(value);
}

GPUK_IMPL_INLINE float gpuk_impl_float_from(int32_t bits) {
    return gpuk_impl_float_of_bits((uint32_t)bits);
}

/* To [low, high], both positive. gcc would make branches of the same comparisons on floats. */
GPUK_IMPL_INLINE float gpuk_impl_clamp_float(float value, float low, float high) {
    const int32_t bits = gpuk_impl_float_bits(value), least = gpuk_impl_float_bits(low),
                  most = gpuk_impl_float_bits(high);
    const int32_t raised = GPUK_IMPL_MAX(bits, least);
    return gpuk_impl_float_from(GPUK_IMPL_MIN(raised, most));
}

/* `first ? a : b`, without a branch. */
GPUK_IMPL_INLINE int32_t gpuk_impl_pick(bool first, int32_t a, int32_t b) {
    return b ^ ((a ^ b) & -(int32_t)first);
}

/* The rates at which an earlier start is ahead of a later one: all are in `outer`, and all of
 * `inner` are among them. If the later one is not later, it rules nothing out. */
typedef struct gpuk_impl_duel {
    gpuk_impl_rates outer, inner;
} gpuk_impl_duel;

GPUK_IMPL_INLINE gpuk_impl_duel gpuk_impl_duel_at_rate(gpuk_impl_boundary earlier,
                                                       gpuk_impl_boundary later, double log_rate,
                                                       double margin) {
    /* The lead at y = ln r - log_rate is lead - cells (e^y - 1 - y). With w^2 = 2 lead / cells, its
     * roots are -w^2 / 6 +- (w + e), where 0 <= e <= w^3 / 24. */
    const double cells = gpuk_impl_block_cells(earlier, later);
    const double lead = cells * log_rate + earlier.best - later.best;
    const float most = (float)(lead + margin), least = (float)(lead - margin), unit = 1048576;
    const float scale =
        2 * gpuk_impl_rough_rsqrt(2 * gpuk_impl_clamp_float(most * (float)cells, 1e-20F, 1e30F));
    const float widest = 20; /* Keeps the integers in range. */
    const float wide = gpuk_impl_clamp_float(most * scale * 1.0001F, 1e-8F, widest);
    const float narrow = gpuk_impl_clamp_float(least * scale * 0.9999F, 1e-8F, widest);
    const int32_t centre = (int32_t)(log_rate * unit),
                  rounding = 6; /* Three casts, and a rough log_rate. */
    const int32_t outer_centre = centre - (int32_t)(wide * wide * (unit / 6));
    const int32_t inner_centre = centre - (int32_t)(narrow * narrow * (unit / 6));
    const int32_t outer_reach = (int32_t)(wide * (unit + wide * wide * (unit / 24))) + rounding;
    const int32_t inner_reach = (int32_t)(narrow * unit) - rounding;
    const bool ordered = later.before > earlier.before;
    const int32_t any = GPUK_IMPL_ANY_RATE;
    const gpuk_impl_duel duel = {
        {gpuk_impl_pick(ordered & (wide < widest), outer_centre - outer_reach, -any),
         gpuk_impl_pick(ordered, gpuk_impl_pick(most < 0, -any, outer_centre + outer_reach), any)},
        {gpuk_impl_pick(ordered, inner_centre - inner_reach, any), inner_centre + inner_reach}};
    return duel;
}

GPUK_IMPL_INLINE gpuk_impl_duel gpuk_impl_compare_starts(gpuk_impl_boundary earlier,
                                                         gpuk_impl_boundary later, double margin) {
    return gpuk_impl_duel_at_rate(earlier, later, gpuk_impl_log_rate(earlier, later), margin);
}

/* Grows a hole by rates that overlap it. */
GPUK_IMPL_INLINE gpuk_impl_rates gpuk_impl_widen_hole(gpuk_impl_rates hole, gpuk_impl_rates lost) {
    const bool overlap = GPUK_IMPL_MAX(hole.low, lost.low) <= GPUK_IMPL_MIN(hole.high, lost.high);
    const gpuk_impl_rates wider = {
        gpuk_impl_pick(overlap, GPUK_IMPL_MIN(hole.low, lost.low), hole.low),
        gpuk_impl_pick(overlap, GPUK_IMPL_MAX(hole.high, lost.high), hole.high)};
    return wider;
}

GPUK_IMPL_INLINE gpuk_impl_rates gpuk_impl_intersect(gpuk_impl_rates a, gpuk_impl_rates b) {
    const gpuk_impl_rates both = {GPUK_IMPL_MAX(a.low, b.low), GPUK_IMPL_MIN(a.high, b.high)};
    return both;
}

GPUK_IMPL_INLINE bool gpuk_impl_can_win(gpuk_impl_start start) {
    return start.rates.low <= start.rates.high &&
           (start.rates.low < start.hole.low || start.rates.high > start.hole.high);
}

/* Values without noise keep thousands of starts alive, nearly all far behind the winner. With more
 * than a crowd, the starts are narrowed only once in a stretch of ends, and those that cannot win
 * at any of the next ends sleep through them. Both numbers were tuned on normal scores. */
#define GPUK_IMPL_CROWD 96
#define GPUK_IMPL_STRETCH 256

/* A proof that a start loses at every end from `first` to `last`.
 *
 * A start's total is convex in the end's (before, length). So it lies above its tangent plane, and
 * over the ends it is at most its greatest value at the corners of a band round them. If those
 * values are below a leader's tangent, the start loses to that leader throughout. */
typedef struct gpuk_impl_screen {
    gpuk_impl_boundary first, last; /* Their `best` is the leader's tangent, less the margin. */
    double log_rate;                /* Where the tangent touches. */
    double wobble;                  /* The band's half width, in cells. */
} gpuk_impl_screen;

/* How many cells an end is off the line from `first` to `last`, which are not the same. */
GPUK_IMPL_INLINE double gpuk_impl_wobble(gpuk_impl_boundary first, gpuk_impl_boundary last,
                                         gpuk_impl_boundary end) {
    const double along = (first.length - end.length) / (first.length - last.length);
    return fabs(end.before - first.before - along * (last.before - first.before));
}

/* The leader is any boundary before `first`, and the wobble the greatest of the ends'. */
GPUK_IMPL_INLINE gpuk_impl_screen gpuk_impl_make_screen(gpuk_impl_boundary leader,
                                                        gpuk_impl_boundary first,
                                                        gpuk_impl_boundary last, double wobble,
                                                        double margin) {
    const gpuk_impl_boundary middle = {0.5 * (first.before + last.before),
                                       0.5 * (first.length + last.length), 0};
    const double rate = (middle.before - leader.before) / (leader.length - middle.length);
    gpuk_impl_screen screen = {first, last, gpuk_impl_log_rate(leader, middle), wobble + margin};
    const double slope = 1 + screen.log_rate, base = leader.best - margin;
    screen.first.best =
        base + (first.before - leader.before) * slope - rate * (leader.length - first.length);
    screen.last.best =
        base + (last.before - leader.before) * slope - rate * (leader.length - last.length);
    return screen;
}

/* Moving a corner by d cells adds at most |d| times the gap in ln r, and d^2 / N, to the lead. */
GPUK_IMPL_INLINE bool gpuk_impl_loses_at(const gpuk_impl_screen *screen, gpuk_impl_boundary start,
                                         gpuk_impl_boundary corner) {
    const double cells = corner.before - start.before, log_rate = gpuk_impl_log_rate(start, corner);
    const double lead = start.best + cells * log_rate - corner.best +
                        screen->wobble * fabs(log_rate - screen->log_rate);
    return (cells > screen->wobble) & (lead * cells + screen->wobble * screen->wobble < 0);
}

/* A rate that overflows makes a NaN or an infinity here, and then no start sleeps. */
GPUK_IMPL_INLINE bool gpuk_impl_sleeps(const gpuk_impl_screen *screen, gpuk_impl_boundary start) {
    const bool at_first = gpuk_impl_loses_at(screen, start, screen->first);
    const bool at_last = gpuk_impl_loses_at(screen, start, screen->last);
    return (int)at_first & (int)at_last;
}

/* In a crowd, the starts that may win in this stretch: from `first` to `end`, and the new ones. */
typedef struct gpuk_impl_awake {
    bool crowded;
    int32_t first, end, first_new;
} gpuk_impl_awake;

/* The place in the list of the i-th of those. */
GPUK_IMPL_INLINE int32_t gpuk_impl_awake_place(gpuk_impl_awake awake, int32_t i) {
    return awake.first + i < awake.end ? awake.first + i
                                       : awake.first + i - awake.end + awake.first_new;
}

GPUK_IMPL_INLINE int32_t gpuk_impl_awake_count(gpuk_impl_awake awake, int32_t starts) {
    return awake.end - awake.first + starts - awake.first_new;
}

#endif

#define GPUK_IMPL_ENDS 16
#define GPUK_IMPL_HALF (GPUK_IMPL_ENDS / 2)

/* The ends form a ring, so that distances of up to half a group reach every pair. The lanes past
 * the last end repeat the first ones. */
#define GPUK_IMPL_PADDED (GPUK_IMPL_ENDS + GPUK_IMPL_HALF)

typedef struct gpuk_impl_end_group {
    int32_t first; /* The boundary in lane 0. */
    double before[GPUK_IMPL_PADDED], length[GPUK_IMPL_PADDED], best[GPUK_IMPL_PADDED],
        prior[GPUK_IMPL_ENDS];
    double from[GPUK_IMPL_ENDS]; /* A boundary, but as wide as `best`, so that they vectorise. */
} gpuk_impl_end_group;

GPUK_IMPL_INLINE gpuk_impl_boundary gpuk_impl_lane_end(const gpuk_impl_end_group *group, int lane) {
    const gpuk_impl_boundary end = {group->before[lane], group->length[lane], group->best[lane]};
    return end;
}

GPUK_IMPL_INLINE void gpuk_impl_set_lane(gpuk_impl_end_group *group, int lane,
                                         gpuk_impl_boundary boundary) {
    group->before[lane] = boundary.before;
    group->length[lane] = boundary.length;
    group->best[lane] = boundary.best;
}

/* Offers boundary k to every end. The logarithm is most of the work, so it is kept for the start's
 * challenge. It goes in short steps, which the processor can overlap across the lanes. */
GPUK_IMPL_INLINE void gpuk_impl_offer_start(gpuk_impl_end_group *group, gpuk_impl_boundary start,
                                            int32_t k, double *__restrict log_rates) {
    double exponents[GPUK_IMPL_ENDS], rests[GPUK_IMPL_ENDS];
    GPUK_IMPL_EACH_LANE(GPUK_IMPL_ENDS, 4) {
        const gpuk_impl_reduced_ratio rate =
            gpuk_impl_reduced_rate(start, gpuk_impl_lane_end(group, lane));
        exponents[lane] = rate.exponent;
        rests[lane] = rate.s;
    }
    GPUK_IMPL_EACH_LANE(GPUK_IMPL_ENDS, 4) {
        const gpuk_impl_reduced_ratio rate = {exponents[lane], rests[lane]};
        log_rates[lane] = gpuk_impl_log_reduced(rate);
    }
    GPUK_IMPL_EACH_LANE(GPUK_IMPL_ENDS, 4) {
        const gpuk_impl_boundary end = gpuk_impl_lane_end(group, lane);
        const double total =
            gpuk_impl_total_at_rate(start, end, log_rates[lane], group->prior[lane]);
        const double offer = end.before > start.before ? total : end.best, from = group->from[lane];
        group->from[lane] = gpuk_impl_either(offer > end.best, k, from);
        group->best[lane] = offer > end.best ? offer : end.best;
    }
}

#define GPUK_IMPL_ROUGH_ERROR 1e-6 /* Twice what the roundings of floats can add to ln r. */
#define GPUK_IMPL_ROUGH_RANGE 60   /* Beyond this ln r, the width may not fit a float. */

typedef struct gpuk_impl_neighbours {
    /* [distance][lane]: from that lane's end to the one that far on. */
    double log_rates[GPUK_IMPL_HALF + 1][GPUK_IMPL_ENDS];
    int32_t low[GPUK_IMPL_ENDS], high[GPUK_IMPL_ENDS]; /* Each end's rates, as a start. */
    int32_t hole_low[GPUK_IMPL_PADDED], hole_high[GPUK_IMPL_PADDED];
} gpuk_impl_neighbours;

/* gpuk_impl_log_rate, in floats. The two may come in either order. */
GPUK_IMPL_INLINE double gpuk_impl_rough_rate(gpuk_impl_boundary start, gpuk_impl_boundary end) {
    const float cells = fabsf((float)(end.before - start.before));
    const float width = fabsf((float)(start.length - end.length));
    return gpuk_impl_rough_log_ratio(gpuk_impl_clamp_float(cells, 1, 1e10F),
                                     gpuk_impl_clamp_float(width, 1e-36F, 1e36F));
}

/* Scores the blocks between the ends, and says whether any may beat the best so far. */
GPUK_IMPL_INLINE bool gpuk_impl_score_neighbours(gpuk_impl_end_group *__restrict group,
                                                 double margin,
                                                 gpuk_impl_neighbours *__restrict nearby) {
    int64_t may_win[GPUK_IMPL_ENDS] = {0}, any = 0;
    const double least_prior = group->prior[0] - margin;
    GPUK_IMPL_EACH_LANE(GPUK_IMPL_HALF, 2) {
        gpuk_impl_set_lane(group, GPUK_IMPL_ENDS + lane, gpuk_impl_lane_end(group, lane));
    }
    for (int distance = 1; distance <= GPUK_IMPL_HALF; distance++)
        GPUK_IMPL_EACH_LANE(GPUK_IMPL_ENDS, 4) {
            nearby->log_rates[distance][lane] = gpuk_impl_rough_rate(
                gpuk_impl_lane_end(group, lane), gpuk_impl_lane_end(group, lane + distance));
        }
    for (int distance = 1; distance <= GPUK_IMPL_HALF; distance++)
        GPUK_IMPL_EACH_LANE(GPUK_IMPL_ENDS, 4) {
            /* Where the ring closes, the pair comes backwards and `cells` is negative. */
            const double cells = group->before[lane + distance] - group->before[lane];
            const double needed =
                copysign(1, cells) * (group->best[lane + distance] - group->best[lane]);
            const double log_rate = nearby->log_rates[distance][lane];
            const double most = fabs(cells) * (log_rate + GPUK_IMPL_ROUGH_ERROR) - least_prior;
            may_win[lane] |= (cells != 0) & ((most >= needed) | (log_rate > GPUK_IMPL_ROUGH_RANGE));
        }
    GPUK_IMPL_EACH_LANE(GPUK_IMPL_ENDS, 4) any |= may_win[lane];
    return any;
}

/* Narrows each end's rates by the next few ends, and widens their holes by it. On sparse normalised
 * counts, ends further apart than half a group rule out too little to pay. */
GPUK_IMPL_INLINE void gpuk_impl_challenge_neighbours(const gpuk_impl_end_group *__restrict group,
                                                     double margin,
                                                     gpuk_impl_neighbours *__restrict nearby) {
    for (int distance = GPUK_IMPL_HALF; distance > 0; distance--)
        GPUK_IMPL_EACH_LANE(GPUK_IMPL_ENDS, 4) {
            const int start = lane, end = lane + distance;
            const double log_rate = nearby->log_rates[distance][start];
            const gpuk_impl_boundary earlier = gpuk_impl_lane_end(group, start);
            gpuk_impl_boundary later = gpuk_impl_lane_end(group, end);
            /* Out of range, as where the ring closes, it is not later and rules nothing out. */
            later.before = fabs(log_rate) < GPUK_IMPL_ROUGH_RANGE ? later.before : 0;
            const gpuk_impl_duel duel = gpuk_impl_duel_at_rate(
                earlier, later, log_rate,
                gpuk_impl_block_cells(earlier, later) * GPUK_IMPL_ROUGH_ERROR + margin);
            const gpuk_impl_rates known = {nearby->low[start], nearby->high[start]};
            const gpuk_impl_rates hole = {nearby->hole_low[end], nearby->hole_high[end]};
            const gpuk_impl_rates rates = gpuk_impl_intersect(known, duel.outer);
            const gpuk_impl_rates wider = gpuk_impl_widen_hole(hole, duel.inner);
            nearby->low[start] = rates.low;
            nearby->high[start] = rates.high;
            nearby->hole_low[end] = wider.low;
            nearby->hole_high[end] = wider.high;
        }
}

/* Up to half a group's ends, of those that their neighbours have left alive. */
typedef struct gpuk_impl_survivors {
    int32_t lane[GPUK_IMPL_HALF], hole_low[GPUK_IMPL_HALF], hole_high[GPUK_IMPL_HALF];
    double before[GPUK_IMPL_HALF], best[GPUK_IMPL_HALF];
} gpuk_impl_survivors;

/* Narrows the rates of an earlier start by the survivors, and widens their holes by it. */
GPUK_IMPL_INLINE gpuk_impl_rates gpuk_impl_challenge(gpuk_impl_survivors *__restrict ends,
                                                     gpuk_impl_boundary start,
                                                     gpuk_impl_rates known, const double *log_rates,
                                                     double margin) {
    int32_t low = known.low, high = known.high;
    GPUK_IMPL_EACH_LANE(GPUK_IMPL_HALF, 2) {
        const gpuk_impl_boundary end = {ends->before[lane], 0, ends->best[lane]};
        const gpuk_impl_duel duel =
            gpuk_impl_duel_at_rate(start, end, log_rates[ends->lane[lane]], margin);
        const int32_t its_low = duel.outer.low, its_high = duel.outer.high;
        low = GPUK_IMPL_MAX(low, its_low);
        high = GPUK_IMPL_MIN(high, its_high);
        const gpuk_impl_rates hole = {ends->hole_low[lane], ends->hole_high[lane]};
        const gpuk_impl_rates wider = gpuk_impl_widen_hole(hole, duel.inner);
        ends->hole_low[lane] = wider.low;
        ends->hole_high[lane] = wider.high;
    }
    const gpuk_impl_rates rates = {low, high};
    return rates;
}

#endif

/* Boundary k has lengths[k]; from k = 1, it has ends, best and last at k - 1. */
typedef struct gpuk_impl_partition {
    double *lengths, *best;
    int32_t *ends, *last;
    gpuk_impl_start *alive;
    double (*log_rates)[GPUK_IMPL_ENDS]; /* From each start to the group's ends. */
    int32_t *rivals; /* In a crowd: the boundaries that may win in this group. */
} gpuk_impl_partition;

GPUK_IMPL_INLINE gpuk_impl_boundary gpuk_impl_boundary_at(const gpuk_impl_partition *p, int32_t k) {
    const gpuk_impl_boundary boundary = {k ? (double)p->ends[k - 1] : 0, p->lengths[k],
                                         k ? p->best[k - 1] : 0};
    return boundary;
}

/* Puts the ends that their neighbours leave alive after the starts, and returns how many are there
 * then. Each end's hole grows from the rates at which its own best start is ahead. */
GPUK_IMPL_INLINE int32_t gpuk_impl_add_starts(const gpuk_impl_partition *p,
                                              const gpuk_impl_end_group *group,
                                              gpuk_impl_neighbours *nearby, int32_t starts,
                                              double margin) {
    gpuk_impl_end_group winners;
    for (int lane = 0; lane < GPUK_IMPL_ENDS; lane++)
        gpuk_impl_set_lane(&winners, lane, gpuk_impl_boundary_at(p, (int32_t)group->from[lane]));
    GPUK_IMPL_EACH_LANE(GPUK_IMPL_ENDS, 4) {
        const gpuk_impl_boundary winner = gpuk_impl_lane_end(&winners, lane);
        const gpuk_impl_rates hole =
            gpuk_impl_compare_starts(winner, gpuk_impl_lane_end(group, lane), margin).inner;
        nearby->hole_low[lane] = hole.low;
        nearby->hole_high[lane] = hole.high;
        nearby->low[lane] = -GPUK_IMPL_ANY_RATE;
        nearby->high[lane] = GPUK_IMPL_ANY_RATE;
    }
    gpuk_impl_challenge_neighbours(group, margin, nearby);
    for (int lane = 0; lane < GPUK_IMPL_ENDS; lane++) {
        const gpuk_impl_start start = {group->first + lane,
                                       {nearby->low[lane], nearby->high[lane]},
                                       {nearby->hole_low[lane], nearby->hole_high[lane]}};
        p->alive[starts] = start;
        starts += gpuk_impl_can_win(start);
    }
    return starts;
}

/* The first `old` starts and the group's own meet. Returns how many of all can still win. */
GPUK_IMPL_INLINE int32_t gpuk_impl_prune_starts(const gpuk_impl_partition *p,
                                                const gpuk_impl_end_group *group, int32_t old,
                                                int32_t starts, double margin) {
    for (int32_t base = old; base < starts; base += GPUK_IMPL_HALF) {
        gpuk_impl_survivors ends;
        for (int lane = 0; lane < GPUK_IMPL_HALF; lane++) {
            const gpuk_impl_start start = p->alive[GPUK_IMPL_MIN(base + lane, starts - 1)];
            ends.lane[lane] = start.boundary - group->first;
            ends.before[lane] = group->before[ends.lane[lane]];
            ends.best[lane] = group->best[ends.lane[lane]];
            ends.hole_low[lane] = start.hole.low;
            ends.hole_high[lane] = start.hole.high;
        }
        for (int32_t i = 0; i < old; i++)
            p->alive[i].rates =
                gpuk_impl_challenge(&ends, gpuk_impl_boundary_at(p, p->alive[i].boundary),
                                    p->alive[i].rates, p->log_rates[i], margin);
        for (int lane = 0; lane < GPUK_IMPL_HALF && base + lane < starts; lane++) {
            p->alive[base + lane].hole.low = ends.hole_low[lane];
            p->alive[base + lane].hole.high = ends.hole_high[lane];
        }
    }
    int32_t kept = 0;
    for (int32_t i = 0; i < starts; i++) {
        const bool can_win = gpuk_impl_can_win(p->alive[i]);
        p->alive[kept] = p->alive[i];
        kept += can_win;
    }
    return kept;
}

/* The screen for the ends from boundary `first` to `last`, with the winner before them. */
GPUK_IMPL_INLINE gpuk_impl_screen gpuk_impl_screen_ends(const gpuk_impl_partition *p, int32_t first,
                                                        int32_t last, double margin) {
    const gpuk_impl_boundary from = {(double)p->ends[first - 1], p->lengths[first], 0};
    const gpuk_impl_boundary to = {(double)p->ends[last - 1], p->lengths[last], 0};
    double wobble = 0;
    for (int32_t k = first + 1; k < last; k++) {
        const gpuk_impl_boundary end = {(double)p->ends[k - 1], p->lengths[k], 0};
        const double own = gpuk_impl_wobble(from, to, end);
        wobble = GPUK_IMPL_MAX(wobble, own);
    }
    return gpuk_impl_make_screen(gpuk_impl_boundary_at(p, p->last[first - 2]), from, to, wobble,
                                 margin);
}

/* Puts awake starts in the lanes, from the `first` of `count` on, and says which sleep. */
GPUK_IMPL_INLINE void gpuk_impl_screen_starts(const gpuk_impl_partition *p, gpuk_impl_awake awake,
                                              int32_t first, int32_t count,
                                              const gpuk_impl_screen *screen,
                                              gpuk_impl_end_group *lanes, uint64_t *sleeps) {
    for (int lane = 0; lane < GPUK_IMPL_ENDS; lane++) {
        const int32_t place = gpuk_impl_awake_place(awake, GPUK_IMPL_MIN(first + lane, count - 1));
        gpuk_impl_set_lane(lanes, lane, gpuk_impl_boundary_at(p, p->alive[place].boundary));
    }
    for (int lane = 0; lane < GPUK_IMPL_ENDS; lane++)
        sleeps[lane] = gpuk_impl_sleeps(screen, gpuk_impl_lane_end(lanes, lane));
}

/* Begins a crowded stretch at boundary `first`: narrows every start by the boundary before it,
 * drops those that can never win, and finds those that may win in the stretch. */
GPUK_IMPL_INLINE gpuk_impl_awake gpuk_impl_sweep(const gpuk_impl_partition *p, int32_t starts,
                                                 int32_t first, int32_t last, double margin) {
    const gpuk_impl_screen screen = gpuk_impl_screen_ends(p, first, last, margin);
    const gpuk_impl_boundary challenger = gpuk_impl_boundary_at(p, first - 1);
    const gpuk_impl_awake all = {true, 0, 0, 0};
    gpuk_impl_awake awake = all;
    gpuk_impl_end_group lanes;
    for (int32_t base = 0; base < starts; base += GPUK_IMPL_ENDS) {
        uint64_t sleeps[GPUK_IMPL_ENDS];
        int32_t low[GPUK_IMPL_ENDS], high[GPUK_IMPL_ENDS];
        gpuk_impl_screen_starts(p, all, base, starts, &screen, &lanes, sleeps);
        for (int lane = 0; lane < GPUK_IMPL_ENDS; lane++) {
            const gpuk_impl_duel duel =
                gpuk_impl_compare_starts(gpuk_impl_lane_end(&lanes, lane), challenger, margin);
            low[lane] = duel.outer.low;
            high[lane] = duel.outer.high;
        }
        for (int lane = 0; lane < GPUK_IMPL_ENDS && base + lane < starts; lane++) {
            gpuk_impl_start start = p->alive[base + lane];
            const gpuk_impl_rates allowed = {low[lane], high[lane]};
            start.rates = gpuk_impl_intersect(start.rates, allowed);
            if (!gpuk_impl_can_win(start)) continue;
            if (!sleeps[lane] && awake.end == 0) awake.first = awake.first_new;
            p->alive[awake.first_new++] = start;
            if (!sleeps[lane]) awake.end = awake.first_new;
        }
    }
    return awake;
}

/* Lists the boundaries of the starts that a crowded group must be offered, and counts them. */
GPUK_IMPL_INLINE int32_t gpuk_impl_list_rivals(const gpuk_impl_partition *p, gpuk_impl_awake awake,
                                               int32_t starts, int32_t first, int32_t last,
                                               double margin) {
    const gpuk_impl_screen screen = gpuk_impl_screen_ends(p, first, last, margin);
    const int32_t count = gpuk_impl_awake_count(awake, starts);
    gpuk_impl_end_group lanes;
    int32_t rivals = 0;
    for (int32_t base = 0; base < count; base += GPUK_IMPL_ENDS) {
        uint64_t sleeps[GPUK_IMPL_ENDS];
        gpuk_impl_screen_starts(p, awake, base, count, &screen, &lanes, sleeps);
        for (int lane = 0; lane < GPUK_IMPL_ENDS && base + lane < count; lane++)
            if (!sleeps[lane])
                p->rivals[rivals++] = p->alive[gpuk_impl_awake_place(awake, base + lane)].boundary;
    }
    return rivals;
}

GPUK_IMPL_INLINE void gpuk_impl_best_partition(const gpuk_impl_partition *p, int32_t values) {
    const double margin = gpuk_impl_prune_margin(p->ends[values - 1]);
    int32_t starts = 1;
    p->alive[0] = gpuk_impl_new_start(0);
    gpuk_impl_awake awake = {false, 0, 0, 0};
    gpuk_impl_end_group group;
    gpuk_impl_neighbours nearby;
    memset(&group, 0, sizeof group);
    memset(&nearby, 0, sizeof nearby);
    for (group.first = 1; group.first <= values; group.first += GPUK_IMPL_ENDS) {
        const int32_t first = group.first,
                      lanes = GPUK_IMPL_MIN(GPUK_IMPL_ENDS, values + 1 - first);
        for (int lane = 0; lane < GPUK_IMPL_ENDS; lane++) {
            const int32_t k = first + GPUK_IMPL_MIN(lane, lanes - 1);
            group.before[lane] = p->ends[k - 1];
            group.length[lane] = p->lengths[k];
        }
        for (int lane = 0; lane < GPUK_IMPL_ENDS; lane++) {
            group.prior[lane] = gpuk_impl_block_prior(first + lane);
            group.best[lane] = -gpuk_impl_infinity();
            group.from[lane] = 0;
        }
        if (first % GPUK_IMPL_STRETCH == 1) awake.crowded = starts > GPUK_IMPL_CROWD;
        if (first % GPUK_IMPL_STRETCH == 1 && awake.crowded) {
            const int32_t last = GPUK_IMPL_MIN(first + GPUK_IMPL_STRETCH - 1, values);
            awake = gpuk_impl_sweep(p, starts, first, last, margin);
            starts = awake.first_new;
        }
        const int32_t rivals = awake.crowded ? gpuk_impl_list_rivals(p, awake, starts, first,
                                                                     first + lanes - 1, margin)
                                             : starts;
        for (int32_t i = 0; i < rivals; i++) {
            const int32_t k = awake.crowded ? p->rivals[i] : p->alive[i].boundary;
            gpuk_impl_offer_start(&group, gpuk_impl_boundary_at(p, k), k,
                                  p->log_rates[awake.crowded ? 0 : i]);
        }
        if (gpuk_impl_score_neighbours(&group, margin, &nearby)) {
            double unused[GPUK_IMPL_ENDS];
            for (int lane = 0; lane < lanes - 1; lane++)
                gpuk_impl_offer_start(&group, gpuk_impl_lane_end(&group, lane), first + lane,
                                      unused);
        }
        for (int lane = 0; lane < lanes; lane++) {
            p->best[first + lane - 1] = group.best[lane];
            p->last[first + lane - 1] = (int32_t)group.from[lane];
        }
        if (first + GPUK_IMPL_ENDS > values) break;
        const int32_t all = gpuk_impl_add_starts(p, &group, &nearby, starts, margin);
        starts = awake.crowded ? all : gpuk_impl_prune_starts(p, &group, starts, all, margin);
    }
}

GPUK_IMPL_INLINE gpuk_impl_blocks gpuk_impl_bayesian_blocks(gpuk_impl_sorted sorted,
                                                            const gpuk_impl_partition *p) {
    const double high = gpuk_impl_highest(sorted);
    double below = gpuk_impl_value_at(sorted, 0);
    int32_t values = 0;
    p->lengths[0] = high - below;
    for (int32_t entry = 1; entry < gpuk_impl_entries(sorted); entry++) {
        const int32_t rank = gpuk_impl_rank_of(sorted, entry);
        const double above = gpuk_impl_value_at(sorted, rank);
        if (above == below) continue;
        const double length = high - gpuk_impl_midpoint(below, above);
        below = above;
        if (length == 0 || length >= p->lengths[values]) continue;
        p->ends[values++] = rank;
        p->lengths[values] = length;
    }
    p->ends[values++] = gpuk_impl_cells_of(sorted);
    p->lengths[values] = 0;
    p->last[0] = 0;
    if (values > 1) gpuk_impl_best_partition(p, values);
    const gpuk_impl_blocks blocks = {values, p->ends, p->last};
    return blocks;
}

#endif

typedef struct gpuk_impl_cpu_cutting {
    gpuk_impl_run *run;
    const gpuk_impl_cutting *cutting;
    int64_t room, bytes; /* Boundaries, and the scratch for them, for each worker. */
    char *scratch;
} gpuk_impl_cpu_cutting;

/* Lays one worker's scratch out from `memory`, and returns its size. */
static inline int64_t gpuk_impl_lay_out_partition(int64_t room, char *memory,
                                                  gpuk_impl_partition *p) {
    gpuk_impl_carver carver = {memory, 0};
    p->lengths = GPUK_IMPL_CARVE(&carver, double, room);
    p->best = GPUK_IMPL_CARVE(&carver, double, room);
    p->ends = GPUK_IMPL_CARVE(&carver, int32_t, room);
    p->last = GPUK_IMPL_CARVE(&carver, int32_t, room);
    p->alive = GPUK_IMPL_CARVE(&carver, gpuk_impl_start, room);
    /* Without a crowd there are no more starts than it takes, and those of one stretch. */
    const int64_t kept = GPUK_IMPL_MIN(room, GPUK_IMPL_CROWD + GPUK_IMPL_STRETCH) + GPUK_IMPL_ENDS;
    p->log_rates =
        (double(*)[GPUK_IMPL_ENDS])GPUK_IMPL_CARVE(&carver, double, kept *GPUK_IMPL_ENDS);
    p->rivals = GPUK_IMPL_CARVE(&carver, int32_t, room);
    return carver.bytes;
}

static inline void gpuk_impl_make_bins(const gpuk_impl_cpu_cutting *job, int64_t index,
                                       gpuk_impl_sorted sorted, gpuk_impl_blocks blocks) {
    const gpuk_binning binning = job->cutting->binning;
    gpuk_impl_gene *gene = &job->run->gene[job->cutting->lists->first_gene + index];
    gpuk_impl_plan_bins(gene, binning, gpuk_impl_count_blocks(blocks));
    gene->cuts = (double *)gpuk_impl_allocate(job->run->call, 12 * (uint64_t)(gene->bins + 1));
    if (!gene->cuts) return;
    gene->starts = (int32_t *)(gene->cuts + gene->bins + 1);
    gpuk_impl_cut_gene(gene, binning.discretizer, sorted, blocks);
    for (int32_t bin = 0; bin <= gene->bins; bin++)
        gene->starts[bin] = gpuk_impl_bin_start(gene, sorted, bin);
}

GPUK_IMPL_INLINE void gpuk_impl_discretize_gene(void *argument, int64_t index, int worker) {
    const gpuk_impl_cpu_cutting *job = (const gpuk_impl_cpu_cutting *)argument;
    const gpuk_impl_lists *lists = job->cutting->lists;
    const int32_t *start = lists->starts + index;
    const gpuk_impl_sorted sorted =
        gpuk_impl_sorted_gene(lists, start[0], start[1] - start[0], job->run->cells);
    gpuk_impl_blocks blocks = {0, NULL, NULL};
    if (job->cutting->binning.discretizer == GPUK_BAYESIAN_BLOCKS) {
        gpuk_impl_partition partition;
        gpuk_impl_lay_out_partition(job->room, job->scratch + worker * job->bytes, &partition);
        blocks = gpuk_impl_bayesian_blocks(sorted, &partition);
    }
    gpuk_impl_make_bins(job, index, sorted, blocks);
}
GPUK_IMPL_SIMD_TASK(gpuk_impl_discretize_gene)

static inline bool gpuk_impl_cut_on_cpu(gpuk_impl_run *run, gpuk_impl_cutting *cutting) {
    gpuk_impl_call *call = run->call;
    const gpuk_impl_lists *lists = cutting->lists;
    gpuk_impl_cpu_cutting job = {run, cutting, 0, 0, NULL};
    gpuk_impl_partition sizing;
    if (cutting->binning.discretizer == GPUK_BAYESIAN_BLOCKS)
        job.room = gpuk_impl_longest_list(lists) + 2;
    job.bytes = gpuk_impl_lay_out_partition(job.room, NULL, &sizing);
    const int64_t useful = GPUK_IMPL_MIN(gpuk_impl_entries_of(lists) >> 12, lists->genes);
    const int workers = gpuk_impl_afford_workers(run, useful, job.bytes);
    job.scratch = GPUK_IMPL_NEW(call, char, workers *job.bytes);
    gpuk_impl_parallel(call, NULL, workers, lists->genes, gpuk_impl_discretize_gene_for(call),
                       &job);
    gpuk_impl_release(call, job.scratch);
    return gpuk_impl_running(call);
}

typedef struct gpuk_impl_zero_listing {
    const gpuk_impl_zero_list *lists;
    int32_t cells;
    uint8_t *taken; /* [workers][cells] */
} gpuk_impl_zero_listing;

static inline void gpuk_impl_list_zero_bin(void *argument, int64_t index, int worker) {
    const gpuk_impl_zero_listing *job = (const gpuk_impl_zero_listing *)argument;
    const gpuk_impl_zero_list list = job->lists[index];
    uint8_t *taken = job->taken + (int64_t)worker * job->cells;
    memset(taken, 0, (size_t)job->cells);
    for (int32_t i = 0; i < list.count; i++)
        taken[list.listed[i]] = i < list.own_first || i >= list.own_end;
    for (int32_t cell = 0, count = 0; cell < job->cells; cell++)
        if (!taken[cell]) list.cells[count++] = cell;
}

static inline bool gpuk_impl_list_zeros_on_cpu(gpuk_impl_run *run, const gpuk_impl_zero_list *lists,
                                               int32_t count) {
    const int workers =
        gpuk_impl_afford_workers(run, (int64_t)count * run->cells >> 16, run->cells);
    gpuk_impl_zero_listing job = {lists, run->cells, NULL};
    job.taken = GPUK_IMPL_NEW(run->call, uint8_t, (int64_t)workers * run->cells);
    gpuk_impl_parallel(run->call, NULL, workers, count, gpuk_impl_list_zero_bin, &job);
    gpuk_impl_release(run->call, job.taken);
    return gpuk_impl_running(run->call);
}

typedef struct gpuk_impl_id_writing {
    const gpuk_impl_run *run;
    uint16_t *ids;
} gpuk_impl_id_writing;

static inline void gpuk_impl_write_gene_ids(void *argument, int64_t index, int worker) {
    (void)worker;
    const gpuk_impl_id_writing *job = (const gpuk_impl_id_writing *)argument;
    const gpuk_impl_gene *gene = &job->run->gene[index];
    uint16_t *ids = job->ids + index * job->run->cells;
    for (int32_t cell = 0; cell < job->run->cells; cell++) ids[cell] = (uint16_t)gene->zero_bin;
    for (int32_t bin = 0; bin < gene->bins; bin++)
        for (int32_t entry = gene->starts[bin]; entry < gene->starts[bin + 1]; entry++)
            ids[gene->cells[entry]] = (uint16_t)bin;
}

static inline bool gpuk_impl_write_ids_on_cpu(gpuk_impl_run *run, uint16_t *ids) {
    gpuk_impl_id_writing job = {run, ids};
    const int workers = gpuk_impl_workers(run->call, (int64_t)run->genes * run->cells >> 18);
    return gpuk_impl_parallel(run->call, NULL, workers, run->genes, gpuk_impl_write_gene_ids, &job);
}

#endif
/* ======== src/network/genes/cpu_add.h ======== */
/* Adding a slice on the CPU: one pass checks and counts each gene's entries, and one lists them. */
#ifndef GPUK_NETWORK_GENES_CPU_ADD_H
#define GPUK_NETWORK_GENES_CPU_ADD_H

/* ======== src/network/genes/cpu_read.h ======== */
/* Reading a slice on the CPU: its nonzero entries come a batch at a time, whatever its type. */
#ifndef GPUK_NETWORK_GENES_CPU_READ_H
#define GPUK_NETWORK_GENES_CPU_READ_H

/* ======== src/network/genes/block.h ======== */
/* Checking a block, cutting it into slices, and naming a fault in one. */
#ifndef GPUK_NETWORK_GENES_BLOCK_H
#define GPUK_NETWORK_GENES_BLOCK_H

/* ======== src/network/check.h ======== */
/* The argument checks of the network calls. They read no values. */
#ifndef GPUK_NETWORK_CHECK_H
#define GPUK_NETWORK_CHECK_H


static inline bool gpuk_impl_is_by_cell(gpuk_layout layout) {
    return layout == GPUK_CELL_MAJOR || layout == GPUK_CSC;
}

static inline bool gpuk_impl_all_zero(const void *bytes, size_t count) {
    while (count > 0 && ((const char *)bytes)[count - 1] == 0) count--;
    return count == 0;
}

static inline gpuk_status gpuk_impl_check_size(const char *what, int64_t size, int64_t least,
                                               int64_t most) {
    GPUK_IMPL_REQUIRE(size >= least && size <= most,
                      "the number of %s is %lld, but must be from %lld to %lld", what,
                      (long long)size, (long long)least, (long long)most);
    return gpuk_impl_ok();
}

static inline gpuk_status gpuk_impl_check_shape(int64_t genes, int64_t cells) {
    GPUK_IMPL_TRY(gpuk_impl_check_size("genes", genes, 1, GPUK_MAX_GENES));
    return gpuk_impl_check_size("cells", cells, 1, GPUK_MAX_CELLS);
}

static inline gpuk_status gpuk_impl_check_layout(gpuk_layout layout, const void *offsets,
                                                 const void *indices, int64_t stride,
                                                 int64_t columns) {
    GPUK_IMPL_REQUIRE((unsigned)layout <= GPUK_CSC, "layout is not a gpuk_layout");
    if (layout == GPUK_CSR || layout == GPUK_CSC) {
        GPUK_IMPL_REQUIRE(offsets, "a sparse matrix needs offsets and indices");
        return gpuk_impl_ok();
    }
    GPUK_IMPL_REQUIRE(!offsets && !indices,
                      "a matrix with offsets or indices needs the layout GPUK_CSR or GPUK_CSC");
    GPUK_IMPL_REQUIRE(stride == 0 || stride >= columns, "the stride, %lld, is shorter than a row",
                      (long long)stride);
    return gpuk_impl_ok();
}

static inline gpuk_binning gpuk_impl_binning(gpuk_discretizer discretizer, int32_t bins) {
    const gpuk_binning binning = {discretizer, bins, 0};
    return binning;
}

static inline gpuk_status gpuk_impl_check_binning(gpuk_binning binning) {
    GPUK_IMPL_REQUIRE((unsigned)binning.discretizer <= GPUK_ZERO_AS_OWN_BIN,
                      "discretizer is not a gpuk_discretizer");
    GPUK_IMPL_REQUIRE(!binning.max_bins ||
                          (binning.max_bins >= 2 && binning.max_bins <= GPUK_MAX_BINS),
                      "max_bins is %d, but must be from 2 to 65535", binning.max_bins);
    const int least = binning.discretizer == GPUK_ZERO_AS_OWN_BIN ? 2 : 1;
    return binning.bins ? gpuk_impl_check_size("bins", binning.bins, least, GPUK_MAX_BINS)
                        : gpuk_impl_ok();
}

static inline gpuk_status gpuk_impl_check_matrix(const gpuk_matrix *matrix,
                                                 gpuk_discretizer discretizer, int32_t bins) {
    GPUK_IMPL_TRY(gpuk_impl_check_shape(matrix->genes, matrix->cells));
    GPUK_IMPL_REQUIRE(!matrix->f32 != !matrix->f64, "the matrix needs exactly one of f32 and f64");
    GPUK_IMPL_TRY(gpuk_impl_check_layout(
        matrix->layout, matrix->offsets, matrix->indices, matrix->stride,
        gpuk_impl_is_by_cell(matrix->layout) ? matrix->genes : matrix->cells));
    GPUK_IMPL_REQUIRE(!matrix->offsets || matrix->indices,
                      "a sparse matrix needs offsets and indices");
    return gpuk_impl_check_binning(gpuk_impl_binning(discretizer, bins));
}

static inline gpuk_status gpuk_impl_check_binned(const gpuk_binned *binned, int64_t first_target,
                                                 int64_t targets) {
    GPUK_IMPL_TRY(gpuk_impl_check_shape(binned->genes, binned->cells));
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

static inline bool gpuk_impl_is_from_puc(gpuk_method method) {
    return method == GPUK_PIDC || method == GPUK_PUC;
}

static inline bool gpuk_impl_needs_rho(const gpuk_infer_args *args) {
    return args->method == GPUK_CORRELATION || args->rho || args->p ||
           (!args->no_edges && (args->stats || args->filter.fdr > 0));
}

static inline gpuk_status gpuk_impl_check_filter(const gpuk_edge_filter *filter) {
    GPUK_IMPL_REQUIRE(filter->fdr >= 0 && filter->fdr <= 1, "fdr is %g, but must be from 0 to 1",
                      filter->fdr);
    GPUK_IMPL_REQUIRE(!filter->min_weight || !isnan(*filter->min_weight), "min_weight is NaN");
    GPUK_IMPL_REQUIRE(filter->top >= 0 && filter->top_per_gene >= 0,
                      "top and top_per_gene cannot be negative");
    return gpuk_impl_ok();
}

static inline gpuk_status gpuk_impl_check_infer(const gpuk_infer_args *args, int64_t genes) {
    const bool needs_puc =
        gpuk_impl_is_from_puc(args->method) || args->puc || args->squares[GPUK_SQUARE_PUC];
    GPUK_IMPL_REQUIRE((unsigned)args->method <= GPUK_CORRELATION, "method is not a gpuk_method");
    const int least = needs_puc ? 3 : 2;
    if (genes < least)
        return gpuk_impl_because(
            GPUK_FEW_GENES,
            gpuk_impl_error(GPUK_BAD_ARGUMENT,
                            "too few genes: the method needs %d, and there are %lld", least,
                            (long long)genes));
    GPUK_IMPL_TRY(gpuk_impl_check_size("genes", genes, least, GPUK_MAX_GENES));
    GPUK_IMPL_TRY(gpuk_impl_check_binning(args->binning));
    GPUK_IMPL_TRY(gpuk_impl_check_scoring(args->estimator, args->base, args->counting, needs_puc));
    GPUK_IMPL_REQUIRE(!(args->strata || args->groups) || args->estimator == GPUK_MAXIMUM_LIKELIHOOD,
                      "strata need the maximum-likelihood estimator");
    return gpuk_impl_check_filter(&args->filter);
}

static inline gpuk_status gpuk_impl_check_kept(const char *what, const uint8_t *marks,
                                               int64_t count) {
    GPUK_IMPL_REQUIRE(!marks || !gpuk_impl_all_zero(marks, (size_t)count), "no %s is kept", what);
    return gpuk_impl_ok();
}

static inline gpuk_status gpuk_impl_check_genes(const gpuk_genes_args *args) {
    const gpuk_team *team = &args->team;
    GPUK_IMPL_TRY(gpuk_impl_check_shape(args->genes, args->cells));
    GPUK_IMPL_TRY(gpuk_impl_check_kept("gene", args->kept_genes, args->genes));
    GPUK_IMPL_TRY(gpuk_impl_check_kept("cell", args->kept_cells, args->cells));
    GPUK_IMPL_REQUIRE((unsigned)args->scale <= GPUK_SCALE_LOG2, "scale is not a gpuk_scale");
    GPUK_IMPL_REQUIRE(args->scale <= GPUK_SCALE_COUNTS || args->factors,
                      "recovering counts needs the factors");
    GPUK_IMPL_REQUIRE(team->member >= 0 && team->member < GPUK_IMPL_MAX(team->members, 1) &&
                          (team->members <= 1 || team->send),
                      "a team needs send, and a member below the number of members");
    return args->binning ? gpuk_impl_check_binning(*args->binning) : gpuk_impl_ok();
}

#endif

/* How much of a matrix has come. */
typedef struct gpuk_impl_block_stream {
    int64_t genes, cells, rows_done;
    bool by_cell; /* Known from the first block on. */
} gpuk_impl_block_stream;

static inline int64_t gpuk_impl_all_rows(const gpuk_impl_block_stream *stream) {
    return stream->by_cell ? stream->cells : stream->genes;
}

static inline gpuk_status gpuk_impl_check_block(const gpuk_impl_block_stream *stream,
                                                const gpuk_block *block) {
    GPUK_IMPL_REQUIRE(block, "the block is NULL");
    GPUK_IMPL_REQUIRE((unsigned)block->type <= GPUK_UINT64, "type is not a gpuk_type");
    const bool by_cell = gpuk_impl_is_by_cell(block->layout);
    GPUK_IMPL_TRY(gpuk_impl_check_layout(block->layout, block->offsets, block->indices,
                                         block->stride, by_cell ? stream->genes : stream->cells));
    GPUK_IMPL_REQUIRE(stream->rows_done == 0 || by_cell == stream->by_cell,
                      "the blocks of a matrix must be all of genes or all of cells");
    return gpuk_impl_check_size("rows in this block", block->rows, 0,
                                (by_cell ? stream->cells : stream->genes) - stream->rows_done);
}

static inline gpuk_status gpuk_impl_check_complete(const gpuk_impl_block_stream *stream) {
    GPUK_IMPL_REQUIRE(stream->rows_done == gpuk_impl_all_rows(stream),
                      "the blocks hold %lld of the %lld %s", (long long)stream->rows_done,
                      (long long)gpuk_impl_all_rows(stream), stream->by_cell ? "cells" : "genes");
    return gpuk_impl_ok();
}

/* A checked copy of a sparse block's offsets, in host memory. */
static inline int64_t *gpuk_impl_read_offsets(gpuk_impl_run *run, const gpuk_block *block,
                                              int64_t first_row) {
    const int64_t count = block->rows + 1;
    int64_t *offsets = GPUK_IMPL_NEW(run->call, int64_t, count);
    if (!gpuk_impl_pass(run, offsets, block->offsets, (uint64_t)count << (2 + block->wide_offsets)))
        return NULL;
    for (int64_t row = count; !block->wide_offsets && row-- > 0;) { /* Widens them in place. */
        int32_t narrow;
        memcpy(&narrow, (const char *)offsets + 4 * row, sizeof narrow);
        offsets[row] = narrow;
    }
    for (int64_t row = 0; row < count; row++)
        if (offsets[row] < (row ? offsets[row - 1] : 0)) {
            gpuk_impl_record(
                run->call, gpuk_impl_error(GPUK_BAD_VALUE,
                                           "sparse offset %lld is negative or below the one before",
                                           (long long)first_row + row));
            return NULL;
        }
    return offsets;
}

static inline void gpuk_impl_skip_stored(gpuk_impl_slice *slice, int64_t count) {
    if (count == 0) return;
    slice->values = (const char *)slice->values + count * gpuk_impl_type_bytes(slice->type);
    if (slice->offsets)
        slice->indices = (const char *)slice->indices + count * gpuk_impl_index_bytes(slice);
}

/* Makes a checked block the next rows of the stream. The caller releases whole->offsets. */
static inline bool gpuk_impl_open_block(gpuk_impl_run *run, gpuk_impl_block_stream *stream,
                                        const gpuk_block *block, gpuk_impl_slice *whole) {
    memset(whole, 0, sizeof *whole);
    whole->values = block->values;
    whole->indices = block->indices;
    whole->type = block->type;
    whole->wide_indices = block->wide_indices;
    whole->by_cell = stream->by_cell = gpuk_impl_is_by_cell(block->layout);
    whole->first_row = stream->rows_done;
    whole->rows = block->rows;
    whole->columns = whole->by_cell ? stream->genes : stream->cells;
    whole->stride = block->stride ? block->stride : whole->columns;
    stream->rows_done += block->rows;
    if (block->offsets) whole->offsets = gpuk_impl_read_offsets(run, block, whole->first_row);
    if (!gpuk_impl_running(run->call)) return false;
    if (gpuk_impl_stored(whole, 0, whole->rows) > 0 &&
        (!block->values || (block->offsets && !block->indices)))
        return gpuk_impl_record(
            run->call, gpuk_impl_error(GPUK_BAD_VALUE, "the block's values or indices are NULL"));
    if (whole->offsets) gpuk_impl_skip_stored(whole, whole->offsets[0]);
    return true;
}

/* The last row, from `first` to `end`, before which at most `stored` values lie since `first`. */
static inline int64_t gpuk_impl_row_after(const gpuk_impl_slice *slice, int64_t first, int64_t end,
                                          int64_t stored) {
    int64_t low = first;
    while (low < end) {
        const int64_t middle = end - (end - low) / 2;
        if (gpuk_impl_stored(slice, first, middle) <= stored)
            low = middle;
        else
            end = middle - 1;
    }
    return low;
}

/* The rows from `first` on that store at most `most` values, or else one row. What is left of the
 * block goes in slices of about the same size. */
static inline gpuk_impl_slice gpuk_impl_next_slice(const gpuk_impl_slice *whole, int64_t first,
                                                   int64_t most) {
    const int64_t left = gpuk_impl_stored(whole, first, whole->rows);
    const int64_t even = left / (left / (most + 1) + 1) + whole->columns;
    const int64_t end = gpuk_impl_row_after(whole, first, whole->rows, GPUK_IMPL_MIN(even, most));
    gpuk_impl_slice slice = *whole;
    gpuk_impl_skip_stored(&slice, gpuk_impl_row_start(whole, first));
    if (slice.offsets) slice.offsets += first;
    slice.first_row += first;
    slice.rows = GPUK_IMPL_MAX(end - first, 1);
    return slice;
}

/* Fails the call with what gpuk_impl_fault_at made, unless that is GPUK_IMPL_NO_FAULT. */
static inline bool gpuk_impl_check_fault(gpuk_impl_call *call, const gpuk_impl_slice *slice,
                                         uint64_t fault) {
    if (fault == GPUK_IMPL_NO_FAULT) return gpuk_impl_running(call);
    const long long gene = (long long)(fault >> 34), cell = (uint32_t)(fault >> 2);
    if ((fault & 3) == GPUK_IMPL_BAD_INDEX) {
        const gpuk_status range =
            gpuk_impl_message("a sparse index is outside 0 to %lld", (long long)slice->columns - 1);
        return gpuk_impl_record(call,
                                gpuk_impl_bad_value(slice->by_cell ? -1 : gene,
                                                    slice->by_cell ? cell : -1, range.message));
    }
    const char *words =
        (fault & 3) == GPUK_IMPL_REPEATED_INDEX
            ? "the sparse matrix has two entries for it; add them up, as SciPy's sum_duplicates does"
        : slice->intake.bin_counts ? "the bin id is outside the gene's range"
                                   : "the value is NaN, infinite or beyond 1e300";
    return gpuk_impl_record(call, gpuk_impl_bad_value(gene, cell, words));
}

#endif

#define GPUK_IMPL_BATCH 512 /* Entries; they stay in the first-level cache. */
#define GPUK_IMPL_MEMO 64

/* Goes through some rows of a slice. Entries with a bad index are noted and left out. */
typedef struct gpuk_impl_reader {
    const gpuk_impl_slice *slice;
    int64_t row, end_row, done; /* `done` of the row's stored values have been read. */
    uint64_t fault;

    int32_t count; /* The batch, which is all of `row`. */
    bool plain;    /* Its values are known to be finite, and to fit floats. */
    int32_t columns[GPUK_IMPL_BATCH];
    double values[GPUK_IMPL_BATCH];

    /* A cell has few distinct values, so what costs an exponential is remembered. */
    struct gpuk_impl_memo {
        double value, count;
        int64_t cell;
    } memo[GPUK_IMPL_MEMO];
} gpuk_impl_reader;

/* Takes part `part` of `parts` that store about as many values each. */
static inline void gpuk_impl_begin_reading(gpuk_impl_reader *reader, const gpuk_impl_slice *slice,
                                           int64_t part, int64_t parts) {
    const int64_t each = gpuk_impl_stored(slice, 0, slice->rows) / parts + 1;
    reader->slice = slice;
    reader->row = part ? gpuk_impl_row_after(slice, 0, slice->rows, part * each) : 0;
    reader->end_row = gpuk_impl_row_after(slice, 0, slice->rows, (part + 1) * each);
    reader->done = 0;
    reader->fault = GPUK_IMPL_NO_FAULT;
    memset(reader->memo, 0, sizeof reader->memo);
}

static inline void gpuk_impl_note_fault(gpuk_impl_reader *reader, gpuk_impl_fault kind,
                                        int64_t column) {
    const uint64_t fault = gpuk_impl_fault_at(reader->slice, kind, reader->row, column);
    reader->fault = GPUK_IMPL_MIN(reader->fault, fault);
}

/* Lowers `least` to the reader's fault. Any thread may. */
static inline void gpuk_impl_pool_fault(const gpuk_impl_reader *reader, uint64_t *least) {
    uint64_t known = __atomic_load_n(least, __ATOMIC_RELAXED);
    while (reader->fault < known &&
           !__atomic_compare_exchange_n(least, &known, reader->fault, true, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED))
        continue;
}

GPUK_IMPL_INLINE void gpuk_impl_convert(const void *from, gpuk_type type, int64_t first,
                                        int32_t count, double *to) {
    for (int32_t i = 0; i < count; i++) to[i] = gpuk_impl_typed_value(from, type, first + i);
}

/* 64 bytes of 0 or 1, as bits. A product gathers eight of them in its top byte. */
static inline uint64_t gpuk_impl_pack_flags(const uint8_t *flags) {
    uint64_t bits = 0;
    GPUK_IMPL_UNROLL
    for (int first = 0; first < 64; first += 8) {
        uint64_t eight = 0;
        GPUK_IMPL_UNROLL
        for (int i = 0; i < 8; i++) eight |= (uint64_t)flags[first + i] << 8 * i;
        bits |= eight * 0x0102040810204080ULL >> 56 << first;
    }
    return bits;
}

/* A dense row is mostly zeros, so only the others are converted. */
static inline void gpuk_impl_fill_dense_batch(gpuk_impl_reader *reader, const float *values,
                                              int32_t count) {
    uint8_t flags[GPUK_IMPL_BATCH] = {0};
    uint32_t odd = 0;
    for (int32_t i = 0; i < count; i++) {
        const int32_t size = (int32_t)(gpuk_impl_bits_of_float(values[i]) & 0x7FFFFFFF);
        flags[i] = size > 0;
        odd |= size > 0x7F7FFFFF;
    }
    int32_t kept = 0;
    for (int32_t first = 0, done = (int32_t)reader->done; first < count; first += 64)
        for (uint64_t bits = gpuk_impl_pack_flags(flags + first); bits; bits &= bits - 1) {
            const int32_t i = first + __builtin_ctzll(bits);
            reader->values[kept] = values[i];
            reader->columns[kept++] = done + i;
        }
    reader->plain = !odd;
    reader->count = kept;
}

/* Whether a sparse batch is the usual kind, with nothing to drop or to refuse: good 32-bit indices,
 * and nonzero values that are finite floats or integers under 2^24. The loop vectorises. */
static inline bool gpuk_impl_is_plain(const gpuk_impl_slice *slice, int64_t first, int32_t count) {
    const bool floats = slice->type == GPUK_FLOAT32;
    if (!slice->offsets || slice->wide_indices || !(floats || slice->type == GPUK_INT32))
        return false;
    const uint32_t mask = floats ? 0x7FFFFFFF : 0xFFFFFFFF, most = floats ? 0x7F7FFFFF : 1 << 24;
    const uint32_t *indices = (const uint32_t *)slice->indices + first;
    uint32_t odd = 0;
    for (int32_t i = 0; i < count; i++) {
        uint32_t word;
        memcpy(&word, (const char *)slice->values + 4 * (first + i), sizeof word);
        odd |= (uint32_t)((word & mask) - 1 >= most) |
               (uint32_t)(indices[i] >= (uint32_t)slice->columns);
    }
    return !odd;
}

/* Adds `count` stored values from `first` on to an empty batch. */
static inline void gpuk_impl_fill_batch(gpuk_impl_reader *reader, int64_t first, int32_t count) {
    const gpuk_impl_slice slice = *reader->slice;
    double *values = reader->values;
    int32_t *columns = reader->columns, kept = 0;
    /* The usual types get loops of their own, without the switch. */
    if (slice.type == GPUK_FLOAT32)
        gpuk_impl_convert(slice.values, GPUK_FLOAT32, first, count, values);
    else if (slice.type == GPUK_FLOAT64)
        gpuk_impl_convert(slice.values, GPUK_FLOAT64, first, count, values);
    else if (slice.type == GPUK_INT32)
        gpuk_impl_convert(slice.values, GPUK_INT32, first, count, values);
    else
        gpuk_impl_convert(slice.values, slice.type, first, count, values);

    reader->plain = gpuk_impl_is_plain(&slice, first, count);
    if (reader->plain) {
        memcpy(columns, (const int32_t *)slice.indices + first, GPUK_IMPL_BYTES(int32_t, count));
        reader->count = count;
        return;
    }
    bool bad_index = false;
    for (int32_t i = 0, done = (int32_t)reader->done; i < count; i++) {
        const int64_t column = slice.offsets ? gpuk_impl_sparse_index(&slice, first + i) : done + i;
        const bool inside = (uint64_t)column < (uint64_t)slice.columns;
        const double value = values[i];
        values[kept] = value;
        columns[kept] = (int32_t)column;
        kept += inside & (gpuk_impl_bits(value) << 1 != 0);
        bad_index |= !inside;
    }
    if (bad_index) gpuk_impl_note_fault(reader, GPUK_IMPL_BAD_INDEX, 0);
    reader->count = kept;
}

/* Returns false after the last batch. Rows that the intake drops are passed over. */
static inline bool gpuk_impl_next_batch(gpuk_impl_reader *reader) {
    const gpuk_impl_slice *slice = reader->slice;
    const int32_t *places = slice->by_cell ? slice->intake.cell_place : slice->intake.gene_place;
    for (; reader->row < reader->end_row; reader->row++, reader->done = 0) {
        const int64_t left = gpuk_impl_stored(slice, reader->row, reader->row + 1) - reader->done;
        if (left == 0 || gpuk_impl_place_of(places, slice->first_row + reader->row) < 0) continue;
        const int32_t count = (int32_t)GPUK_IMPL_MIN(left, GPUK_IMPL_BATCH);
        const int64_t first = gpuk_impl_row_start(slice, reader->row) + reader->done;
        if (!slice->offsets && slice->type == GPUK_FLOAT32)
            gpuk_impl_fill_dense_batch(reader, (const float *)slice->values + first, count);
        else
            gpuk_impl_fill_batch(reader, first, count);
        reader->done += count;
        return true;
    }
    return false;
}

/* The input's own numbers for the gene and the cell of entry i. */
GPUK_IMPL_INLINE int64_t gpuk_impl_gene_at(const gpuk_impl_reader *reader, int32_t i) {
    return reader->slice->by_cell ? reader->columns[i] : reader->slice->first_row + reader->row;
}

GPUK_IMPL_INLINE int64_t gpuk_impl_cell_at(const gpuk_impl_reader *reader, int32_t i) {
    return reader->slice->by_cell ? reader->slice->first_row + reader->row : reader->columns[i];
}

/* The memo's place for entry i. Returns whether it held that value of that cell already. */
GPUK_IMPL_INLINE bool gpuk_impl_recall(gpuk_impl_reader *reader, int32_t i, double **count) {
    const double value = reader->values[i];
    const int64_t cell = gpuk_impl_cell_at(reader, i);
    const uint64_t hash = (gpuk_impl_bits(value) * 0x9E3779B97F4A7C15ULL) >> 58;
    const bool known = reader->memo[hash].value == value && reader->memo[hash].cell == cell;
    reader->memo[hash].value = value;
    reader->memo[hash].cell = cell;
    *count = &reader->memo[hash].count;
    return known;
}

/* Drops the batch's entries in columns that the intake does not keep, and recovers counts. */
static inline void gpuk_impl_take_in(gpuk_impl_reader *reader) {
    const gpuk_impl_intake *intake = &reader->slice->intake;
    const int32_t *places = reader->slice->by_cell ? intake->gene_place : intake->cell_place;
    if (places) {
        int32_t kept = 0;
        for (int32_t i = 0, count = reader->count; i < count; i++) {
            const int32_t column = reader->columns[i];
            reader->columns[kept] = column;
            reader->values[kept] = reader->values[i];
            kept += places[column] >= 0;
        }
        reader->count = kept;
    }
    reader->plain &= !intake->factors;
    for (int32_t i = 0; intake->factors && i < reader->count; i++) {
        double *count;
        if (!gpuk_impl_recall(reader, i, &count))
            *count = gpuk_impl_recover_count(intake->scale, reader->values[i],
                                             intake->factors[gpuk_impl_cell_at(reader, i)]);
        reader->values[i] = *count;
    }
}

static inline void gpuk_impl_check_values(gpuk_impl_reader *reader) {
    const gpuk_impl_intake intake = reader->slice->intake;
    if (reader->plain && !intake.bin_counts) return;
    for (int32_t i = 0, count = reader->count; i < count; i++)
        if (!gpuk_impl_is_allowed(&intake, gpuk_impl_gene_at(reader, i), reader->values[i]))
            gpuk_impl_note_fault(reader, GPUK_IMPL_BAD_NUMBER, reader->columns[i]);
}

#endif

/* A slice of cells makes a piece for each band of genes, so that sorting frees them band by band.
 */
#define GPUK_IMPL_BANDS 16

typedef struct gpuk_impl_adding {
    gpuk_impl_call *call;
    const gpuk_impl_slice *slice;
    int parts;
    /* By cell [parts][genes], and by gene [genes]: first a count, then where the next entry goes.
     */
    int32_t *cursors;
    int band_bits;
    gpuk_impl_lists *bands[GPUK_IMPL_BANDS];
    uint64_t fault;
    bool wide;
    bool odd; /* Whether a part had anything but plain rows. */
} gpuk_impl_adding;

static inline int32_t *gpuk_impl_cursors_of(const gpuk_impl_adding *job, int64_t part) {
    return job->cursors + (job->slice->by_cell ? part * job->slice->genes : 0);
}

/* Looks for a column that comes twice in the reader's row. `seen` is a clear bit for each. */
static inline void gpuk_impl_find_repeats(gpuk_impl_reader *reader, uint64_t *seen) {
    gpuk_impl_reader again = *reader;
    for (int clearing = 0; clearing < 2; clearing++) {
        again.row = reader->row;
        again.end_row = reader->row + 1;
        again.done = 0;
        while (gpuk_impl_next_batch(&again)) {
            gpuk_impl_take_in(&again);
            for (int32_t i = 0; i < again.count; i++) {
                const int32_t column = again.columns[i];
                const uint64_t bit = 1ULL << column % 64;
                if (!clearing && seen[column / 64] & bit)
                    gpuk_impl_note_fault(reader, GPUK_IMPL_REPEATED_INDEX, column);
                seen[column / 64] = clearing ? 0 : seen[column / 64] | bit;
            }
        }
    }
}

/* Most files store cells whose entries are plain, rising and all kept, and need no reader. This
 * counts such rows, and moves the reader past them. */
static inline void gpuk_impl_count_plain_rows(gpuk_impl_reader *reader, int32_t *counts) {
    const gpuk_impl_slice slice = *reader->slice;
    const gpuk_impl_intake intake = slice.intake;
    if (!slice.by_cell || !slice.offsets || intake.gene_place || intake.factors ||
        intake.bin_counts)
        return;
    for (; reader->row < reader->end_row; reader->row++) {
        const int64_t first = gpuk_impl_row_start(&slice, reader->row);
        const int64_t count = gpuk_impl_stored(&slice, reader->row, reader->row + 1);
        if (gpuk_impl_place_of(intake.cell_place, slice.first_row + reader->row) < 0) continue;
        if (count > slice.columns || !gpuk_impl_is_plain(&slice, first, (int32_t)count)) return;
        const int32_t *genes = (const int32_t *)slice.indices + first;
        int32_t falls = 0;
        for (int64_t i = 1; i < count; i++) falls |= genes[i] <= genes[i - 1];
        if (falls) return;
        for (int64_t i = 0; i < count; i++) counts[genes[i]]++;
    }
}

static inline void gpuk_impl_count_part(void *argument, int64_t part, int worker) {
    (void)worker;
    gpuk_impl_adding *job = (gpuk_impl_adding *)argument;
    const gpuk_impl_slice slice = *job->slice;
    const int32_t *places = slice.intake.gene_place;
    int32_t *counts = gpuk_impl_cursors_of(job, part), previous = -1;
    int64_t row = -1, searched_row = -1;
    uint64_t *seen = NULL;
    bool wide = false;
    gpuk_impl_reader reader;
    gpuk_impl_begin_reading(&reader, &slice, part, job->parts);
    gpuk_impl_count_plain_rows(&reader, counts);
    if (reader.row < reader.end_row) __atomic_store_n(&job->odd, true, __ATOMIC_RELAXED);
    while (gpuk_impl_next_batch(&reader)) {
        gpuk_impl_take_in(&reader);
        gpuk_impl_check_values(&reader);
        const int32_t count = reader.count;
        for (int32_t i = 0; !reader.plain && i < count; i++)
            wide |= gpuk_impl_needs_double(reader.values[i]);
        if (!slice.by_cell)
            counts[gpuk_impl_place_of(places, slice.first_row + reader.row) - slice.first_gene] +=
                count;
        for (int32_t i = 0; slice.by_cell && i < count; i++)
            counts[gpuk_impl_place_of(places, reader.columns[i]) - slice.first_gene]++;

        /* Rising indices cannot repeat. */
        if (!slice.offsets || count == 0) continue;
        int32_t falls = reader.row == row && reader.columns[0] <= previous;
        for (int32_t i = 1; i < count; i++) falls |= reader.columns[i] <= reader.columns[i - 1];
        row = reader.row;
        previous = reader.columns[count - 1];
        if (!falls || searched_row == row) continue;
        searched_row = row;
        if (!seen) seen = GPUK_IMPL_ZEROS(job->call, uint64_t, slice.columns / 64 + 1);
        if (seen) gpuk_impl_find_repeats(&reader, seen);
    }
    gpuk_impl_release(job->call, seen);
    gpuk_impl_pool_fault(&reader, &job->fault);
    if (wide) __atomic_store_n(&job->wide, true, __ATOMIC_RELAXED);
}

static inline void gpuk_impl_list_plain_rows(const gpuk_impl_adding *job,
                                             const gpuk_impl_reader *reader, int32_t *cursors) {
    const gpuk_impl_slice slice = *job->slice;
    const int32_t *genes = (const int32_t *)slice.indices;
    const int band_bits = job->band_bits;
    int32_t *cells[GPUK_IMPL_BANDS];
    float *values[GPUK_IMPL_BANDS];
    for (int band = 0; band < GPUK_IMPL_BANDS; band++) {
        cells[band] = job->bands[band] ? job->bands[band]->cells : NULL;
        values[band] = job->bands[band] ? (float *)job->bands[band]->values : NULL;
    }
    for (int64_t row = reader->row; row < reader->end_row; row++) {
        const int32_t cell = gpuk_impl_place_of(slice.intake.cell_place, slice.first_row + row);
        const int64_t end = cell < 0 ? 0 : gpuk_impl_row_start(&slice, row + 1);
        for (int64_t i = gpuk_impl_row_start(&slice, row); i < end; i++) {
            const int32_t band = genes[i] >> band_bits, at = cursors[genes[i]]++;
            __builtin_prefetch(cells[band] + at + 16, 1);
            __builtin_prefetch(values[band] + at + 16, 1);
            cells[band][at] = cell;
            values[band][at] = slice.type == GPUK_INT32 ? (float)((const int32_t *)slice.values)[i]
                                                        : ((const float *)slice.values)[i];
        }
    }
}

static inline void gpuk_impl_list_part(void *argument, int64_t part, int worker) {
    (void)worker;
    const gpuk_impl_adding *job = (const gpuk_impl_adding *)argument;
    const gpuk_impl_slice slice = *job->slice;
    const gpuk_impl_intake *intake = &slice.intake;
    const int band_bits = job->band_bits;
    int32_t *cursors = gpuk_impl_cursors_of(job, part);
    gpuk_impl_reader reader;
    gpuk_impl_begin_reading(&reader, &slice, part, job->parts);
    if (!job->odd) gpuk_impl_list_plain_rows(job, &reader, cursors);
    while (job->odd && gpuk_impl_next_batch(&reader)) {
        gpuk_impl_take_in(&reader);
        const int64_t row = slice.first_row + reader.row;
        const int32_t count = reader.count;
        if (slice.by_cell) {
            const int32_t cell = gpuk_impl_place_of(intake->cell_place, row);
            for (int32_t i = 0; i < count; i++) {
                const int32_t gene =
                    gpuk_impl_place_of(intake->gene_place, reader.columns[i]) - slice.first_gene;
                const gpuk_impl_lists *band = job->bands[gene >> band_bits];
                const int64_t at = cursors[gene]++;
                /* There are more genes than streams that the processor follows by itself. */
                __builtin_prefetch(band->cells + at + 16, 1);
                __builtin_prefetch((const char *)band->values + (4 * at << band->wide) + 64, 1);
                gpuk_impl_set_entry(band, at, cell, reader.values[i]);
            }
            continue;
        }
        int32_t *cursor = &cursors[gpuk_impl_place_of(intake->gene_place, row) - slice.first_gene];
        for (int32_t i = 0, first = *cursor; i < count; i++)
            gpuk_impl_set_entry(job->bands[0], first + i,
                                gpuk_impl_place_of(intake->cell_place, reader.columns[i]),
                                reader.values[i]);
        *cursor += count;
    }
}

/* Makes the piece of the slice's genes from `first` on, and turns their counts into cursors. */
static inline gpuk_impl_lists *gpuk_impl_make_band(gpuk_impl_run *run, const gpuk_impl_adding *job,
                                                   int32_t first) {
    const gpuk_impl_slice *slice = job->slice;
    const int32_t genes = GPUK_IMPL_MIN(1 << job->band_bits, slice->genes - first);
    gpuk_impl_lists *band = gpuk_impl_new_lists(run->call, slice->first_gene + first, genes);
    if (!band) return NULL;
    for (int32_t i = 0, entries = 0; i < genes; band->starts[++i] = entries)
        for (int part = 0; part < (slice->by_cell ? job->parts : 1); part++) {
            int32_t *cursor = gpuk_impl_cursors_of(job, part) + first + i;
            entries += *cursor;
            *cursor = entries - *cursor;
        }
    band->wide = job->wide;
    return gpuk_impl_make_room(run, band) ? band : NULL;
}

static inline bool gpuk_impl_add_on_cpu(gpuk_impl_run *run, const gpuk_impl_slice *slice,
                                        gpuk_impl_lists **pieces) {
    gpuk_impl_call *call = run->call;
    const int64_t stored = gpuk_impl_stored(slice, 0, slice->rows);
    gpuk_impl_adding job;
    memset(&job, 0, sizeof job);
    job.call = call;
    job.slice = slice;
    job.fault = GPUK_IMPL_NO_FAULT;
    job.parts = gpuk_impl_afford_workers(run, stored >> 15, slice->by_cell ? 4 * slice->genes : 0);
    job.cursors = GPUK_IMPL_ZEROS(call, int32_t, (slice->by_cell ? job.parts : 1) * slice->genes);
    gpuk_impl_parallel(call, NULL, job.parts, job.parts, gpuk_impl_count_part, &job);
    if (!gpuk_impl_check_fault(call, slice, job.fault)) return false;

    const int64_t bands = slice->by_cell ? gpuk_impl_clamp(stored >> 12, 1, GPUK_IMPL_BANDS) : 1;
    while (bands << job.band_bits < slice->genes) job.band_bits++;
    for (int32_t first = 0; first < slice->genes; first += 1 << job.band_bits) {
        gpuk_impl_lists *band = job.bands[first >> job.band_bits] =
            gpuk_impl_make_band(run, &job, first);
        if (!band) return false;
        gpuk_impl_push_lists(pieces, band);
    }
    gpuk_impl_parallel(call, NULL, job.parts, job.parts, gpuk_impl_list_part, &job);
    gpuk_impl_release(call, job.cursors);
    return gpuk_impl_running(call);
}

#endif
/* ======== src/network/genes/cpu_sort.h ======== */
/* Sorting each gene's entries on the CPU, and choosing cells from sorted lists. */
#ifndef GPUK_NETWORK_GENES_CPU_SORT_H
#define GPUK_NETWORK_GENES_CPU_SORT_H


typedef struct gpuk_impl_sorting {
    const gpuk_impl_lists **pieces; /* Those that reach into the range, oldest first. */
    int64_t piece_count;
    const gpuk_impl_lists *sorted;
    uint64_t *records; /* `words` for each worker. */
    int64_t words;
} gpuk_impl_sorting;

/* An integer that sorts as a float does, and back. */
static inline uint32_t gpuk_impl_float_key(float value) {
    const uint32_t bits = gpuk_impl_bits_of_float(value);
    return bits >> 31 ? 0 - bits : bits | 1U << 31;
}

static inline float gpuk_impl_from_float_key(uint32_t key) {
    return gpuk_impl_float_of_bits(key >> 31 ? key ^ 1U << 31 : 0 - key);
}

/* A record is a key and a cell: one word for a float, and two for a double. */
static inline void gpuk_impl_sort_gene(void *argument, int64_t index, int worker) {
    const gpuk_impl_sorting *job = (const gpuk_impl_sorting *)argument;
    const gpuk_impl_lists sorted = *job->sorted;
    const int64_t first = sorted.starts[index], count = sorted.starts[index + 1] - first;
    uint64_t *const records = job->records + worker * job->words, *next = records;
    for (int64_t i = 0; i < job->piece_count; i++) {
        const gpuk_impl_lists piece = *job->pieces[i];
        const int64_t own = sorted.first_gene + index - piece.first_gene;
        if (own < 0 || own >= piece.genes) continue;
        for (int64_t at = piece.starts[own]; at < piece.starts[own + 1]; at++) {
            const uint64_t cell = (uint64_t)piece.cells[at];
            if (sorted.wide) {
                *next++ = gpuk_impl_order_key(gpuk_impl_listed_value(&piece, at));
                *next++ = cell;
            } else {
                *next++ = (uint64_t)gpuk_impl_float_key(((float *)piece.values)[at]) << 32 | cell;
            }
        }
    }
    if (sorted.wide) {
        const uint64_t *record = gpuk_impl_radix_sort(records, next, count, 2, 0);
        for (int64_t i = 0; i < count; i++, record += 2)
            gpuk_impl_set_entry(&sorted, first + i, (int32_t)record[1],
                                gpuk_impl_from_order_key(record[0]));
    } else {
        const uint64_t *record = gpuk_impl_radix_sort(records, next, count, 1, 32);
        for (int64_t i = 0; i < count; i++, record++)
            gpuk_impl_set_entry(&sorted, first + i, (int32_t)(uint32_t)*record,
                                gpuk_impl_from_float_key((uint32_t)(*record >> 32)));
    }
}

static inline bool gpuk_impl_sort_on_cpu(gpuk_impl_run *run, gpuk_impl_lists *pieces,
                                         gpuk_impl_lists *sorted) {
    gpuk_impl_call *call = run->call;
    gpuk_impl_sorting job = {NULL, 0, sorted, NULL, 0};
    for (const gpuk_impl_lists *piece = pieces; piece; piece = piece->next)
        job.piece_count += gpuk_impl_overlap(piece, sorted);
    job.pieces = GPUK_IMPL_NEW(call, const gpuk_impl_lists *, job.piece_count);
    if (!gpuk_impl_make_room(run, sorted)) return false;
    int64_t place = job.piece_count;
    for (const gpuk_impl_lists *piece = pieces; piece; piece = piece->next)
        if (gpuk_impl_overlap(piece, sorted)) job.pieces[--place] = piece;

    job.words = (int64_t)gpuk_impl_longest_list(sorted) << (1 + sorted->wide);
    const int workers =
        gpuk_impl_afford_workers(run, gpuk_impl_entries_of(sorted) >> 14, 8 * job.words);
    job.records = GPUK_IMPL_NEW(call, uint64_t, workers * job.words);
    gpuk_impl_parallel(call, NULL, workers, sorted->genes, gpuk_impl_sort_gene, &job);
    gpuk_impl_release(call, job.records);
    gpuk_impl_release(call, (void *)job.pieces);
    return gpuk_impl_running(call);
}

typedef struct gpuk_impl_filtering {
    const gpuk_impl_lists *all, *kept;
    const int32_t *cell_place;
} gpuk_impl_filtering;

/* Counts a gene's kept entries or, once there is room for them, copies them. */
static inline void gpuk_impl_filter_gene(void *argument, int64_t index, int worker) {
    (void)worker;
    const gpuk_impl_filtering *job = (const gpuk_impl_filtering *)argument;
    const gpuk_impl_lists all = *job->all, kept = *job->kept;
    const int32_t *cell_place = job->cell_place;
    int64_t at = all.starts[index];
    if (!kept.cells) {
        int32_t count = 0;
        for (const int64_t end = all.starts[index + 1]; at < end; at++)
            count += cell_place[all.cells[at]] >= 0;
        kept.starts[index + 1] = count;
        return;
    }
    /* A dropped entry is written too, and then overwritten, since a branch would be mispredicted.
     */
    for (int64_t to = kept.starts[index], end = kept.starts[index + 1]; to < end; at++) {
        const int32_t cell = cell_place[all.cells[at]];
        gpuk_impl_set_entry(&kept, to, cell, gpuk_impl_listed_value(&all, at));
        to += cell >= 0;
    }
}

static inline bool gpuk_impl_filter_on_cpu(gpuk_impl_run *run, const gpuk_impl_lists *all,
                                           const int32_t *cell_place, gpuk_impl_lists *kept) {
    gpuk_impl_filtering job = {all, kept, cell_place};
    const int workers = gpuk_impl_workers(run->call, gpuk_impl_entries_of(all) >> 17);
    gpuk_impl_parallel(run->call, NULL, workers, all->genes, gpuk_impl_filter_gene, &job);
    gpuk_impl_sum_starts(kept);
    return gpuk_impl_make_room(run, kept) &&
           gpuk_impl_parallel(run->call, NULL, workers, all->genes, gpuk_impl_filter_gene, &job);
}

#endif
/* ======== src/network/score/cpu_scores.h ======== */
/* Scoring on the CPU: the index, the mirror and the workers that the batches of targets need. */
#ifndef GPUK_NETWORK_SCORE_CPU_SCORES_H
#define GPUK_NETWORK_SCORE_CPU_SCORES_H

/* ======== src/network/score/cpu_batch.h ======== */
/* A batch of targets on one CPU thread, from their counts to their scores. */
#ifndef GPUK_NETWORK_SCORE_CPU_BATCH_H
#define GPUK_NETWORK_SCORE_CPU_BATCH_H

/* ======== src/network/score/cpu_dense.h ======== */
/* Dense joint counts on the CPU: each cell has a bit for each row of a batch, and a column of
 * counts is the sum of its cells' bits. The sum is kept as planes, one for each of its binary
 * digits, so one operation adds to 256 counts (carry-save adders, after Harley and Seal).
 *
 * The bits go to the rows because the mirror leaves those only the later columns, which have the
 * fewest cells. */
#ifndef GPUK_NETWORK_SCORE_CPU_DENSE_H
#define GPUK_NETWORK_SCORE_CPU_DENSE_H

/* ======== src/network/score/plan.h ======== */
/* The scoring stage, around the back end's own step: it lays out the table of joint counts. */
#ifndef GPUK_NETWORK_SCORE_PLAN_H
#define GPUK_NETWORK_SCORE_PLAN_H


static inline bool gpuk_impl_plan_sources(gpuk_impl_run *run, gpuk_impl_table *table) {
    const int32_t genes = run->genes;
    uint64_t *keys = GPUK_IMPL_NEW(run->call, uint64_t, 2 * genes);
    int32_t *gene_of = GPUK_IMPL_NEW(run->call, int32_t, genes);
    int32_t *bins = GPUK_IMPL_NEW(run->call, int32_t, genes);
    int32_t *fullest = GPUK_IMPL_NEW(run->call, int32_t, genes);
    int32_t *first_bin = GPUK_IMPL_ZEROS(run->call, int32_t, genes + 1);
    if (!keys || !gene_of || !bins || !fullest || !first_bin) return false;
    for (int32_t gene = 0; gene < genes; gene++) {
        first_bin[gene + 1] = first_bin[gene] + run->gene[gene].bins;
        if (!(run->gene[gene].flags & GPUK_GENE_SET_ASIDE))
            keys[table->sources++] =
                (uint64_t)(GPUK_MAX_BINS - run->gene[gene].bins) << 32 | (uint32_t)gene;
    }
    const uint64_t *sorted = gpuk_impl_radix_sort(keys, keys + genes, table->sources, 1, 32);
    for (int32_t x = 0; x < table->sources; x++) {
        gene_of[x] = (int32_t)(uint32_t)sorted[x];
        bins[x] = run->gene[gene_of[x]].bins;
        fullest[x] = run->gene[gene_of[x]].fullest;
        table->columns += bins[x] - 1;
        if (x % GPUK_IMPL_PANEL == 0) table->diagonals += bins[x];
    }
    table->gene = gene_of;
    table->bins = bins;
    table->fullest = fullest;
    table->first_bin = first_bin;
    table->stride = gpuk_impl_round_up(table->columns, 256);
    gpuk_impl_release(run->call, keys);
    return true;
}

static inline int64_t gpuk_impl_panels(const gpuk_impl_table *table) {
    return gpuk_impl_ceil_div(table->sources, GPUK_IMPL_PANEL);
}

static inline bool gpuk_impl_plan_panels(gpuk_impl_run *run, gpuk_impl_table *table) {
    int32_t *panel = GPUK_IMPL_NEW(run->call, int32_t, gpuk_impl_panels(table));
    int32_t *diagonal = GPUK_IMPL_NEW(run->call, int32_t, table->diagonals);
    if (!panel || !diagonal) return false;
    table->panel = panel;
    table->diagonal = diagonal;
    for (int32_t first = 0, column = 0, next = 0; first < table->sources;
         first += GPUK_IMPL_PANEL) {
        *panel++ = next;
        int32_t end = GPUK_IMPL_MIN(first + GPUK_IMPL_PANEL, table->sources);
        for (int32_t u = 0; u < table->bins[first]; u++) {
            while (end > first && u >= table->bins[end - 1] - 1) end--;
            diagonal[next++] = column - first;
            column += end - first;
        }
    }
    return true;
}

/* Whether a bin must be given a list of its own, because it holds zeros and is counted. */
static inline bool gpuk_impl_counts_zeros(const gpuk_impl_gene *gene) {
    return gene->zeros > 0 && gene->zero_bin != gene->fullest;
}

static inline bool gpuk_impl_plan_sizes(gpuk_impl_run *run, gpuk_impl_plan *plan) {
    gpuk_impl_table *table = &plan->table;
    const int32_t slots = table->columns + table->sources;
    int32_t *size = GPUK_IMPL_ZEROS(run->call, int32_t, slots);
    double *log_share = GPUK_IMPL_NEW(run->call, double, slots);
    if (!size || !log_share) return false;
    for (int32_t x = 0; x < table->sources; x++) {
        const gpuk_impl_gene *gene = &run->gene[table->gene[x]];
        for (int32_t u = 0; u < gene->bins - 1; u++) {
            const int32_t cells = gpuk_impl_bin_size(gene, gpuk_impl_bin_of_slot(table, x, u));
            size[gpuk_impl_column(table, x, u)] = cells;
            plan->members += cells;
            plan->largest_column = GPUK_IMPL_MAX(plan->largest_column, cells);
        }
        size[table->columns + x] = gpuk_impl_bin_size(gene, gene->fullest);
        if (gpuk_impl_counts_zeros(gene))
            plan->zero_members += gpuk_impl_bin_size(gene, gene->zero_bin);
    }
    for (int32_t slot = 0; slot < slots; slot++)
        log_share[slot] = gpuk_impl_log_ratio(GPUK_IMPL_MAX(size[slot], 1), run->cells);

    double *c_log_c = GPUK_IMPL_NEW(run->call, double, plan->largest_column + 1);
    if (!c_log_c) return false;
    c_log_c[0] = 0;
    for (int32_t c = 1; c <= plan->largest_column; c++) c_log_c[c] = c * gpuk_impl_log_ratio(c, 1);
    table->size = size;
    table->log_share = log_share;
    table->c_log_c = c_log_c;
    return true;
}

static inline bool gpuk_impl_plan_targets(gpuk_impl_run *run, gpuk_impl_plan *plan, int32_t first,
                                          int32_t end) {
    const gpuk_impl_table *table = &plan->table;
    int32_t *source = GPUK_IMPL_NEW(run->call, int32_t, end - first);
    int32_t *first_row = GPUK_IMPL_NEW(run->call, int32_t, end - first + 1);
    int32_t *column = GPUK_IMPL_NEW(run->call, int32_t, gpuk_impl_bins_of(run, first, end));
    if (!source || !first_row || !column) return false;
    int32_t count = 0, rows = 0;
    for (int32_t z = 0; z < table->sources; z++) {
        if (table->gene[z] < first || table->gene[z] >= end) continue;
        source[count] = z;
        first_row[count++] = rows;
        for (int32_t v = 0; v < table->bins[z] - 1; v++)
            column[rows++] = gpuk_impl_column(table, z, v);
    }
    first_row[count] = rows;
    const gpuk_impl_targets targets = {count, source, first_row, column};
    plan->targets = targets;
    return true;
}

/* Adds `count` strata to a plan, from the stratum of each cell; none of them is empty. */
static inline bool gpuk_impl_plan_strata(gpuk_impl_run *run, gpuk_impl_table *table,
                                         const int32_t *stratum, int32_t count) {
    int32_t *size = GPUK_IMPL_ZEROS(run->call, int32_t, count);
    int32_t *rank = GPUK_IMPL_NEW(run->call, int32_t, table->columns);
    if (!size || !rank) return false;
    for (int32_t cell = 0; cell < run->cells; cell++) size[stratum[cell]]++;
    for (int32_t x = 0; x < table->sources; x++) {
        const gpuk_impl_gene *gene = &run->gene[table->gene[x]];
        int64_t below = 0;
        for (int32_t bin = 0; bin < gene->fullest; bin++) below -= gpuk_impl_bin_size(gene, bin);
        for (int32_t bin = 0; bin < gene->bins; below += gpuk_impl_bin_size(gene, bin++))
            if (bin != gene->fullest)
                rank[gpuk_impl_column(table, x, bin - (bin > gene->fullest))] =
                    (int32_t)(2 * below + gpuk_impl_bin_size(gene, bin) -
                              gpuk_impl_bin_size(gene, gene->fullest));
    }
    table->strata = count;
    table->stratum = stratum;
    table->stratum_size = size;
    table->rank = rank;
    return true;
}

/* Plans the scores of `out`, of whose arrays it only asks whether they are there. */
static inline bool gpuk_impl_make_plan(gpuk_impl_run *run, const gpuk_impl_scores *out,
                                       gpuk_counting counting, gpuk_impl_plan *plan) {
    const int64_t kept = run->genes - run->report.set_aside;
    memset(plan, 0, sizeof *plan);
    plan->table.genes = run->genes;
    plan->table.cells = run->cells;
    plan->spare_host_bytes = GPUK_IMPL_NO_LIMIT;
    plan->counting = counting;
    if (out->unique && kept < 3)
        return gpuk_impl_record(
            run->call,
            gpuk_impl_because(
                GPUK_FEW_GENES,
                gpuk_impl_error(
                    GPUK_BAD_VALUE,
                    "PUC and PIDC need 3 genes with more than one bin, and %lld of the %d have that",
                    (long long)kept, run->genes)));
    return gpuk_impl_record(run->call, gpuk_impl_check_size("bins in all genes",
                                                            gpuk_impl_bins_of(run, 0, run->genes),
                                                            1, 1 << 30)) &&
           gpuk_impl_plan_sources(run, &plan->table) && gpuk_impl_plan_panels(run, &plan->table) &&
           gpuk_impl_plan_sizes(run, plan) &&
           gpuk_impl_plan_targets(run, plan, out->first_target, out->end_target);
}

/* Points the table at each column's cells. Returns the array that holds the bins with zeros. */
static inline int32_t *gpuk_impl_list_members(gpuk_impl_run *run, gpuk_impl_plan *plan) {
    gpuk_impl_table *table = &plan->table;
    const int32_t **members = GPUK_IMPL_NEW(run->call, const int32_t *, table->columns);
    gpuk_impl_zero_list *lists = GPUK_IMPL_NEW(run->call, gpuk_impl_zero_list, table->sources);
    int32_t *const zero_cells = GPUK_IMPL_WORK(run, int32_t, plan->zero_members);
    if (!members || !lists || !zero_cells) return NULL;
    int32_t count = 0, *next = zero_cells;
    for (int32_t x = 0; x < table->sources; x++) {
        const gpuk_impl_gene *gene = &run->gene[table->gene[x]];
        for (int32_t u = 0; u < gene->bins - 1; u++) {
            const int32_t bin = gpuk_impl_bin_of_slot(table, x, u), *start = gene->starts + bin;
            const bool has_zeros = bin == gene->zero_bin && gpuk_impl_counts_zeros(gene);
            members[gpuk_impl_column(table, x, u)] = has_zeros ? next : gene->cells + start[0];
            if (!has_zeros) continue;
            const gpuk_impl_zero_list list = {gene->cells, gene->starts[gene->bins], start[0],
                                              start[1], next};
            lists[count++] = list;
            next += gpuk_impl_bin_size(gene, bin);
        }
    }
    table->members = members;
    if (count > 0) run->steps.list_zeros(run, lists, count);
    gpuk_impl_release(run->call, lists);
    return zero_cells;
}

/* From a back end's seconds for one increment, and for visiting one cell's list in one slab. */
static inline double gpuk_impl_sparse_seconds(const gpuk_impl_plan *plan, int64_t slabs,
                                              double increment, double list) {
    const double members = (double)plan->members;
    return members * (members / plan->table.cells * increment + (double)slabs * list);
}

/* The least work memory that gpuk_impl_score would add to what the run has. */
static inline uint64_t gpuk_impl_scoring_bytes(gpuk_impl_run *run, const gpuk_impl_plan *plan,
                                               const gpuk_impl_scores *out) {
    const gpuk_impl_scoring_costs costs = run->steps.measure(run, plan, out);
    const int64_t index = plan->counting == GPUK_COUNT_SPARSE ? costs.sparse_bytes
                          : plan->counting                    ? costs.dense_bytes
                                           : GPUK_IMPL_MIN(costs.dense_bytes, costs.sparse_bytes);
    const int64_t lists = 4 * plan->zero_members + run->cells + 8 * plan->table.columns +
                          plan->table.sources * (int64_t)sizeof(gpuk_impl_zero_list);
    return gpuk_impl_parked_bytes(run) + (uint64_t)(index + costs.other_bytes + lists + 4096);
}

/* Takes the faster way of counting if its index fits, and otherwise the smaller. */
static inline void gpuk_impl_choose_counting(gpuk_impl_run *run, gpuk_impl_plan *plan,
                                             const gpuk_impl_scores *out) {
    const gpuk_impl_scoring_costs costs = run->steps.measure(run, plan, out);
    bool dense = costs.dense_seconds < costs.sparse_seconds;
    if ((dense ? costs.dense_bytes : costs.sparse_bytes) + costs.other_bytes >
        gpuk_impl_available(run->budget))
        dense = costs.dense_bytes < costs.sparse_bytes;
    if (plan->counting != GPUK_COUNT_AUTO) dense = plan->counting != GPUK_COUNT_SPARSE;
    run->report.counting = plan->counting = dense ? costs.dense : GPUK_COUNT_SPARSE;
    plan->counting_seconds = dense ? costs.dense_seconds : costs.sparse_seconds;
}

static inline double gpuk_impl_unit(const gpuk_impl_run *run, double base) {
    return 1 / (run->cells * (base == 0 ? GPUK_IMPL_LN2 : log(base)));
}

/* The genes that are set aside are never written, and must read as 0. */
static inline void gpuk_impl_clear_scores(gpuk_impl_run *run, const gpuk_impl_scores *out) {
    const uint64_t row_bytes = GPUK_IMPL_BYTES(double, run->genes);
    const uint64_t targets = (uint64_t)(out->end_target - out->first_target);
    const uint64_t bins = (uint64_t)gpuk_impl_bins_of(run, out->first_target, out->end_target);
    if (out->mi) run->steps.clear(run, out->mi, targets * row_bytes);
    if (out->unique) run->steps.clear(run, out->unique, targets * row_bytes);
    if (out->specific) run->steps.clear(run, out->specific, bins * row_bytes);
    const int64_t pairs = gpuk_impl_triangle_row(run->genes, out->end_target) -
                          gpuk_impl_triangle_row(run->genes, out->first_target);
    if (out->products) run->steps.clear(run, out->products, GPUK_IMPL_BYTES(double, pairs));
}

/* Fills the outputs, which are in work memory. */
static inline bool gpuk_impl_score(gpuk_impl_run *run, gpuk_impl_plan *plan,
                                   const gpuk_impl_scores *out) {
    if (!gpuk_impl_progress(run->call, "score", 0)) return false;
    if (run->report.set_aside > 0) gpuk_impl_clear_scores(run, out);
    if (plan->table.sources == 0) return gpuk_impl_running(run->call);
    const uint64_t least = gpuk_impl_scoring_bytes(run, plan, out) - gpuk_impl_parked_bytes(run);
    if (!gpuk_impl_fetch_cells(run, least)) return false;
    const int32_t *zero_cells = gpuk_impl_list_members(run, plan);
    if (!zero_cells || !gpuk_impl_running(run->call)) return false;
    gpuk_impl_choose_counting(run, plan, out);
    run->steps.score(run, plan, out);
    gpuk_impl_discard(run, zero_cells);
    return gpuk_impl_running(run->call);
}

#endif

#define GPUK_IMPL_BIT_ROWS 256

/* One cell's rows: row r is bit r % 32 of lane r / 32. Or a word for each of eight columns. */
typedef uint32_t gpuk_impl_bit_block __attribute__((vector_size(32), may_alias));

/* The bits are [rows / 256][cells + 1]; the extra cell has none. */
static inline int64_t gpuk_impl_bit_blocks(const gpuk_impl_table *table, int64_t rows) {
    return gpuk_impl_ceil_div(rows, GPUK_IMPL_BIT_ROWS) * (table->cells + 1);
}

static inline void gpuk_impl_set_bits(const gpuk_impl_table *table, const int32_t *columns,
                                      int32_t rows, gpuk_impl_bit_block *bits) {
    memset(bits, 0, GPUK_IMPL_BYTES(gpuk_impl_bit_block, gpuk_impl_bit_blocks(table, rows)));
    for (int32_t row = 0; row < rows; row++) {
        gpuk_impl_bit_block *of_cell =
            bits + gpuk_impl_bit_blocks(table, row & -GPUK_IMPL_BIT_ROWS);
        const int32_t *cells = table->members[columns[row]];
        for (int32_t i = 0, size = table->size[columns[row]]; i < size; i++)
            of_cell[cells[i]][row / 32 % 8] |= 1U << row % 32;
    }
}

/* Adds a and b to the plane `sum`. Blocks go by pointer, as their ABI depends on the SIMD level. */
GPUK_IMPL_INLINE void gpuk_impl_carry_save(const gpuk_impl_bit_block *a,
                                           const gpuk_impl_bit_block *b, gpuk_impl_bit_block *sum,
                                           gpuk_impl_bit_block *carry) {
    const gpuk_impl_bit_block first = *a, differ = first ^ *b, before = *sum;
    /* Written as a choice between two, for which AVX-512 and NEON have an instruction. */
    *carry = first ^ (differ & (first ^ before));
    *sum = before ^ differ;
}

/* Adds eight cells to the three lowest planes, and gives the carry. */
GPUK_IMPL_INLINE void gpuk_impl_add_eight(const gpuk_impl_bit_block *of_cell, const int32_t *cells,
                                          gpuk_impl_bit_block *low, gpuk_impl_bit_block *carry) {
    gpuk_impl_bit_block twos[2], fours[2];
    gpuk_impl_carry_save(&of_cell[cells[0]], &of_cell[cells[1]], &low[0], &twos[0]);
    gpuk_impl_carry_save(&of_cell[cells[2]], &of_cell[cells[3]], &low[0], &twos[1]);
    gpuk_impl_carry_save(&twos[0], &twos[1], &low[1], &fours[0]);
    gpuk_impl_carry_save(&of_cell[cells[4]], &of_cell[cells[5]], &low[0], &twos[0]);
    gpuk_impl_carry_save(&of_cell[cells[6]], &of_cell[cells[7]], &low[0], &twos[1]);
    gpuk_impl_carry_save(&twos[0], &twos[1], &low[1], &fours[1]);
    gpuk_impl_carry_save(&fours[0], &fours[1], &low[2], carry);
}

/* Eight planes hold the sum of this many cells, in whole steps of 16. */
#define GPUK_IMPL_PART_CELLS 240

/* Members are asked for this far ahead: a part, and the cache lines that its two ends may share. */
#define GPUK_IMPL_AHEAD (GPUK_IMPL_PART_CELLS + 32)

/* Sums the bits of at most that many cells. `blank` is the cell without any. */
GPUK_IMPL_INLINE void gpuk_impl_add_part(const gpuk_impl_bit_block *of_cell, const int32_t *cells,
                                         int32_t count, int32_t blank, gpuk_impl_bit_block *sums) {
    gpuk_impl_bit_block planes[8] = {{0}}, eights[2];
    int32_t last[16];
    const int32_t *rest = cells + (count & -16);
    GPUK_IMPL_EACH_LANE(16, 2) last[lane] = lane < (count & 15) ? rest[lane] : blank;
    for (int32_t done = 0; done < count; done += 16) {
        const int32_t *next = count - done < 16 ? last : cells + done;
        __builtin_prefetch(cells + done + GPUK_IMPL_AHEAD);
        gpuk_impl_add_eight(of_cell, next, planes, &eights[0]);
        gpuk_impl_add_eight(of_cell, next + 8, planes, &eights[1]);
        gpuk_impl_bit_block carry;
        gpuk_impl_carry_save(&eights[0], &eights[1], &planes[3], &carry);
        GPUK_IMPL_UNROLL
        for (int plane = 4; plane < 8; plane++) {
            planes[plane] ^= carry;
            carry &= ~planes[plane];
        }
    }
    GPUK_IMPL_UNROLL
    for (int plane = 0; plane < 8; plane++) sums[plane] = planes[plane];
}

/* Sums the bits of a column's cells in `depth` planes, a multiple of eight. */
GPUK_IMPL_INLINE void gpuk_impl_add_column(const gpuk_impl_table *table,
                                           const gpuk_impl_bit_block *of_cell, int32_t column,
                                           int depth, gpuk_impl_bit_block *total) {
    const gpuk_impl_bit_block none = {0};
    for (int plane = 8; plane < depth; plane++) total[plane] = none;
    for (int32_t done = 0, size = table->size[column]; done == 0 || done < size;
         done += GPUK_IMPL_PART_CELLS) {
        gpuk_impl_bit_block part[8], carry = none;
        gpuk_impl_add_part(of_cell, table->members[column] + done,
                           GPUK_IMPL_MIN(size - done, GPUK_IMPL_PART_CELLS), table->cells,
                           done ? part : total);
        for (int plane = 0; done && plane < depth; plane++)
            gpuk_impl_carry_save(plane < 8 ? &part[plane] : &none, &carry, &total[plane], &carry);
    }
}

/* Turns eight planes of 32 rows and eight columns into one byte of their counts. The rows are
 * `pitch` blocks apart, and the lowest byte comes first. */
GPUK_IMPL_INLINE void gpuk_impl_unpack_planes(const gpuk_impl_bit_block *sums, int shift,
                                              gpuk_impl_bit_block *counts, int64_t pitch) {
    const gpuk_impl_bit_block none = {0};
    gpuk_impl_bit_block planes[8];
    GPUK_IMPL_UNROLL
    for (int plane = 0; plane < 8; plane++) planes[plane] = sums[plane];
    /* Three rounds of swaps transpose each byte's 8 x 8 bits, after which a byte is a count. */
    GPUK_IMPL_UNROLL
    for (int round = 0; round < 3; round++) {
        const int distance = 1 << round;
        const uint32_t mask = round == 0 ? 0x55555555U : round == 1 ? 0x33333333U : 0x0F0F0F0FU;
        GPUK_IMPL_UNROLL
        for (int plane = 0; plane < 8; plane++) {
            if (plane & distance) continue;
            const gpuk_impl_bit_block swapped =
                (planes[plane] >> distance ^ planes[plane + distance]) & mask;
            planes[plane + distance] ^= swapped;
            planes[plane] ^= swapped << distance;
        }
    }
    GPUK_IMPL_UNROLL
    for (int byte = 0; byte < 4; byte++) {
        GPUK_IMPL_UNROLL
        for (int bit = 0; bit < 8; bit++, counts += pitch) {
            const gpuk_impl_bit_block digits = planes[bit] >> 8 * byte & 0xFFU;
            *counts = (shift ? *counts : none) | digits << shift;
        }
    }
}

/* A list is too short for the hardware to see its first lines coming. */
GPUK_IMPL_INLINE void gpuk_impl_ask_for_members(const gpuk_impl_table *table, int32_t column) {
    for (int32_t i = 0; i < GPUK_IMPL_MIN(table->size[column] + 16, GPUK_IMPL_AHEAD); i += 16)
        __builtin_prefetch(table->members[column] + i);
}

/* Counts at most 256 rows with the eight columns from `first` on. It writes rows in whole 32s. */
GPUK_IMPL_INLINE void gpuk_impl_count_eight(const gpuk_impl_table *table,
                                            const gpuk_impl_bit_block *of_cell, int32_t rows,
                                            int32_t first, uint32_t *counts) {
    const int32_t columns = GPUK_IMPL_MIN(8, table->columns - first);
    uint32_t sizes = 1;
    for (int32_t i = 0; i < columns; i++) sizes |= (uint32_t)table->size[first + i];
    const int depth = 32 - __builtin_clz(sizes) / 8 * 8;
    uint32_t turned[8][32][8] __attribute__((aligned(32))); /* [lane][plane][column] */
    for (int32_t i = 0; i < 8; i++) {
        gpuk_impl_bit_block total[32];
        gpuk_impl_ask_for_members(table, GPUK_IMPL_MIN(first + i + 4, table->columns - 1));
        gpuk_impl_add_column(table, of_cell, first + GPUK_IMPL_MIN(i, columns - 1), depth, total);
        for (int plane = 0; plane < depth; plane++) {
            GPUK_IMPL_UNROLL
            for (int lane = 0; lane < 8; lane++) turned[lane][plane][i] = total[plane][lane];
        }
    }
    for (int64_t lane = 0; 32 * lane < rows; lane++) {
        const gpuk_impl_bit_block *planes = (const gpuk_impl_bit_block *)(void *)turned[lane];
        gpuk_impl_bit_block *to =
            (gpuk_impl_bit_block *)(void *)(counts + 32 * lane * table->stride + first);
        gpuk_impl_unpack_planes(planes, 0, to, table->stride / 8);
        for (int shift = 8; shift < depth; shift += 8)
            gpuk_impl_unpack_planes(planes + shift, shift, to, table->stride / 8);
    }
}

/* Counts the rows that have bits with the columns from `first` to `end`, and a few beside those. */
GPUK_IMPL_INLINE void gpuk_impl_count_dense(const gpuk_impl_table *table,
                                            const gpuk_impl_bit_block *bits, int32_t rows,
                                            int32_t first, int32_t end, uint32_t *counts) {
    for (int32_t row = 0; row < rows; row += GPUK_IMPL_BIT_ROWS)
        for (int32_t column = first & -8; column < end; column += 8)
            gpuk_impl_count_eight(table, bits + gpuk_impl_bit_blocks(table, row),
                                  GPUK_IMPL_MIN(rows - row, GPUK_IMPL_BIT_ROWS), column,
                                  counts + row * table->stride);
}

#endif
/* ======== src/network/score/cpu_excess.h ======== */
/* The heart of PUC on the CPU: each source's sum of max(0, its value - another's). */
#ifndef GPUK_NETWORK_SCORE_CPU_EXCESS_H
#define GPUK_NETWORK_SCORE_CPU_EXCESS_H


/* Sources are ordered by 7 bits of exponent and 25 of fraction, from 2^-96 up. The sums use the
 * whole doubles, so a pair that the key cannot tell apart moves D by 2^-25 at most. */
GPUK_IMPL_INLINE uint64_t gpuk_impl_specific_record(double specific, uint64_t source) {
    const double least = gpuk_impl_from_bits((1023 - 96ULL) << 52),
                 raised = specific > least ? specific : least;
    return (gpuk_impl_bits(raised) - gpuk_impl_bits(least)) >> 27 << 32 | source;
}

GPUK_IMPL_INLINE void gpuk_impl_sort_by_digits(uint64_t *sorted, int32_t count, int bits) {
    enum { DIGITS = 1 << GPUK_IMPL_DIGIT_BITS };
    const int high = 64 - bits, low = high - bits;
    const uint32_t mask = (1U << bits) - 1;
    uint64_t *spare = sorted + count;
    int64_t by_low[DIGITS], by_high[DIGITS];
    memset(by_low, 0, GPUK_IMPL_BYTES(int64_t, mask + 1));
    memset(by_high, 0, GPUK_IMPL_BYTES(int64_t, mask + 1));
    for (int32_t x = 0; x < count; x++) {
        by_low[sorted[x] >> low & mask]++;
        by_high[sorted[x] >> high]++;
    }
    for (int64_t digit = 0, below_low = 0, below_high = 0; digit <= mask; digit++) {
        by_low[digit] = (below_low += by_low[digit]) - by_low[digit];
        by_high[digit] = (below_high += by_high[digit]) - by_high[digit];
    }
    gpuk_impl_deal_records(sorted, count, 1, low, mask, by_low, spare);
    gpuk_impl_deal_records(spare, count, 1, high, mask, by_high, sorted);
}

/* Sorts records of a key and a source, in room for twice as many. Two digits of the key leave few
 * out of place, and insertion moves those, unless they turn out to be many. */
static inline const uint64_t *gpuk_impl_sort_sources(uint64_t *sorted, int32_t count) {
    if (count < 512) /* Constants, since shifts by a variable are slow. */
        gpuk_impl_sort_by_digits(sorted, count, 8);
    else if (count < 4096)
        gpuk_impl_sort_by_digits(sorted, count, 10);
    else
        gpuk_impl_sort_by_digits(sorted, count, GPUK_IMPL_DIGIT_BITS);
    int64_t moves = 0;
    for (int32_t i = 1; i < count && moves <= count; i++) {
        const uint64_t record = sorted[i];
        if (__builtin_expect(sorted[i - 1] < record, 1)) continue;
        int32_t place = i;
        for (; place > 0 && sorted[place - 1] > record; place--, moves++)
            sorted[place] = sorted[place - 1];
        sorted[place] = record;
    }
    return moves <= count ? sorted : gpuk_impl_radix_sort(sorted, sorted + count, count, 1, 32);
}

/* Adds to each source's excess the sum of max(0, its value - another's). In rising order that grows
 * by the gap times the number of values below, so ties add exactly nothing. */
static inline void gpuk_impl_add_excess(const double *values, int32_t sources, int32_t z,
                                        uint64_t *records, double *sums) {
    records[z] |= ~0ULL << 32; /* The target itself comes last. */
    const uint64_t *sorted = gpuk_impl_sort_sources(records, sources);
    double excess = 0, below = 0, rank = 0;
    for (int32_t i = 0; i < sources; i++) {
        const uint32_t x = (uint32_t)sorted[i];
        __builtin_prefetch(values + sources + i); /* The next slot's, which have left the cache. */
        excess += rank++ * (values[x] - below);
        below = values[x];
        sums[x] += excess;
    }
}

#endif
/* ======== src/network/score/cpu_expected.h ======== */
/* Strata on the CPU: each column's cells in them, and the expected counts. */
#ifndef GPUK_NETWORK_SCORE_CPU_EXPECTED_H
#define GPUK_NETWORK_SCORE_CPU_EXPECTED_H


typedef struct gpuk_impl_stratifying {
    const gpuk_impl_table *table;
    const gpuk_impl_scores *out;
} gpuk_impl_stratifying;

static inline void gpuk_impl_count_strata(void *argument, int64_t bundle, int worker) {
    (void)worker;
    const gpuk_impl_table *table = ((const gpuk_impl_stratifying *)argument)->table;
    const int64_t first = bundle * GPUK_IMPL_STRATA_LANES;
    const int64_t end = GPUK_IMPL_MIN(first + GPUK_IMPL_STRATA_LANES, table->columns);
    memset(gpuk_impl_in_stratum(table, first, 0), 0,
           GPUK_IMPL_BYTES(int32_t, table->strata * GPUK_IMPL_STRATA_LANES));
    for (int64_t column = first; column < end; column++)
        for (int32_t i = 0; i < table->size[column]; i++)
            ++*gpuk_impl_in_stratum(table, column, table->stratum[table->members[column][i]]);
}

static inline void gpuk_impl_find_moments(void *argument, int64_t x, int worker) {
    (void)worker;
    const gpuk_impl_stratifying *job = (const gpuk_impl_stratifying *)argument;
    gpuk_impl_write_moments(job->table, job->out, (int32_t)x);
}

/* Fills the table's by_stratum, and the moments if they are wanted. */
static inline bool gpuk_impl_stratify_on_cpu(gpuk_impl_run *run, gpuk_impl_table *table,
                                             const gpuk_impl_scores *out, int64_t members) {
    gpuk_impl_stratifying job = {table, out};
    const int workers =
        gpuk_impl_workers(run->call, (members + table->stride * table->strata) >> 17);
    table->by_stratum = GPUK_IMPL_NEW(run->call, int32_t, table->stride * table->strata);
    return gpuk_impl_parallel(run->call, NULL, workers,
                              gpuk_impl_ceil_div(table->columns, GPUK_IMPL_STRATA_LANES),
                              gpuk_impl_count_strata, &job) &&
           gpuk_impl_parallel(run->call, NULL, workers, out->moments ? table->sources : 0,
                              gpuk_impl_find_moments, &job);
}

#define GPUK_IMPL_STRATA_BAND 64 /* Strata whose lanes take half of the first-level cache. */

/* E is the product of a matrix with its own transpose, whose entries are n_s(u) / sqrt(n_s). So
 * E(u, v) has the same bits from either side. */
typedef struct gpuk_impl_expecting {
    double *roots; /* [strata]: 1 / sqrt(n_s). */
    /* The rows' entries that are not 0, by band of strata and then by row. */
    double *entries;
    uint8_t *places; /* Each one's stratum, within its band. */
    uint8_t *counts; /* [bands][rows] */
    int32_t rows;
} gpuk_impl_expecting;

static inline void gpuk_impl_lay_out_expecting(int64_t strata, int64_t rows,
                                               gpuk_impl_carver *carver, gpuk_impl_expecting *job) {
    job->roots = GPUK_IMPL_CARVE(carver, double, strata);
    job->entries = GPUK_IMPL_CARVE(carver, double, rows *strata);
    job->places = GPUK_IMPL_CARVE(carver, uint8_t, rows * strata);
    job->counts =
        GPUK_IMPL_CARVE(carver, uint8_t, rows * gpuk_impl_ceil_div(strata, GPUK_IMPL_STRATA_BAND));
}

/* A rare slot is in few strata, so each row gets a list of its own. */
static inline void gpuk_impl_choose_rows(const gpuk_impl_table *table, const int32_t *columns,
                                         int32_t rows, gpuk_impl_expecting *job) {
    job->rows = rows;
    for (int32_t stratum = 0; stratum < table->strata; stratum++)
        job->roots[stratum] = 1 / sqrt((double)table->stratum_size[stratum]);
    uint8_t *count = job->counts;
    for (int64_t begin = 0, next = 0; begin < table->strata; begin += GPUK_IMPL_STRATA_BAND)
        for (int32_t row = 0; row < rows; row++) {
            const int64_t first = next;
            for (int i = 0; i < GPUK_IMPL_STRATA_BAND && begin + i < table->strata; i++) {
                const int32_t cells =
                    *gpuk_impl_in_stratum(table, columns[row], (int32_t)begin + i);
                job->entries[next] = cells * job->roots[begin + i];
                job->places[next] = (uint8_t)i;
                next += cells > 0;
            }
            *count++ = (uint8_t)(next - first);
        }
}

/* Writes E of the chosen rows, `pitch` apart, for the lanes that begin at column `first`. */
GPUK_IMPL_INLINE void gpuk_impl_expect_lanes(const gpuk_impl_table *table,
                                             const gpuk_impl_expecting *job, int64_t first,
                                             double *__restrict expected, int64_t pitch) {
    enum { LANES = GPUK_IMPL_STRATA_LANES };
    static const double zeros[LANES] = {0};
    const int64_t strata = table->strata;
    const int32_t *cells = gpuk_impl_in_stratum(table, first, 0);
    const double *own = job->entries;
    const uint8_t *place = job->places, *count = job->counts;
    double band[GPUK_IMPL_STRATA_BAND][LANES] __attribute__((aligned(64)));
    for (int64_t begin = 0; begin < strata; begin += GPUK_IMPL_STRATA_BAND) {
        for (int i = 0; i < GPUK_IMPL_STRATA_BAND && begin + i < strata; i++, cells += LANES) {
            const double root = job->roots[begin + i];
            GPUK_IMPL_EACH_LANE(LANES, 16) band[i][lane] = cells[lane] * root;
        }
        for (int64_t row = 0; row < job->rows; row++) {
            const double *so_far = begin ? expected + row * pitch : zeros;
            double sums[LANES];
            /* A bare copy would become memcpy, and send the sums through memory. */
            GPUK_IMPL_EACH_LANE(LANES, 16) sums[lane] = so_far[lane] + 0.0;
            for (const uint8_t *end = place + *count++; place < end; place++, own++) {
                const double *lanes = band[*place], entry = *own;
                GPUK_IMPL_EACH_LANE(LANES, 16) sums[lane] += entry * lanes[lane];
            }
            GPUK_IMPL_EACH_LANE(LANES, 16) expected[row * pitch + lane] = sums[lane] + 0.0;
        }
    }
}

#endif
/* ======== src/network/score/cpu_information.h ======== */
/* The tables of one target with a panel of sources, on the CPU: from counts to information and rank
 * products. Each sum down is made exactly as it would be made across, from the other side. */
#ifndef GPUK_NETWORK_SCORE_CPU_INFORMATION_H
#define GPUK_NETWORK_SCORE_CPU_INFORMATION_H

/* ======== src/network/score/cpu_panel.h ======== */
/* A panel of sources on the CPU, and the loops over one diagonal of a row of its tables.
 *
 * A row holds one slot of the target against all slots of the panel. Summing a source's terms
 * *across* a row gives what it tells of that slot. Summing *down* the rows gives the mirror. */
#ifndef GPUK_NETWORK_SCORE_CPU_PANEL_H
#define GPUK_NETWORK_SCORE_CPU_PANEL_H

/* ======== src/network/score/mirror.h ======== */
/* Scoring a pair only once. Its table tells both what x says of z and what z says of x. The earlier
 * source takes it as the target, and leaves the other half in the mirror until its target's turn.
 *
 * What a panel of targets has fetched is dead, so only the first sources get memory of their own,
 * and the later ones reuse it. The mirror covers as many sources as there is room for. The first
 * have the most bins, and so save the most. Every sum is the same from either side, so it changes
 * no bit. */
#ifndef GPUK_NETWORK_SCORE_MIRROR_H
#define GPUK_NETWORK_SCORE_MIRROR_H


/* What one panel of sources leaves for a later panel: a row of its slots from each source. */
typedef struct gpuk_impl_mirror_tile {
    int64_t origin; /* What to add to a slot's place to find it in the first row. */
    int64_t width;
} gpuk_impl_mirror_tile;

typedef struct gpuk_impl_mirror {
    int32_t sources; /* Those before this one have rows. */
    int32_t owners;  /* Those before this one reuse no memory. */
    int32_t panels;
    int32_t lead; /* How many panels may be scored from the first that is yet to fetch. */
    int64_t size; /* Of `specific`. */
    const gpuk_impl_mirror_tile *tiles; /* [panels][panels] */
    double *specific;
} gpuk_impl_mirror;

/* Numbers all slots, panel by panel: first a panel's columns, and then its last slots. */
GPUK_IMPL_INLINE int32_t gpuk_impl_slot_place(const gpuk_impl_table *table, int32_t x,
                                              int32_t slot) {
    return slot < table->bins[x] - 1 ? gpuk_impl_column(table, x, slot) + (x & -GPUK_IMPL_PANEL)
                                     : gpuk_impl_end_column(table, x) + x;
}

/* Target z finds the sources before this one in the mirror. It is the first of a panel. */
GPUK_IMPL_INLINE int32_t gpuk_impl_first_unmirrored(const gpuk_impl_mirror *mirror, int32_t z) {
    return GPUK_IMPL_MIN(z & -GPUK_IMPL_PANEL, mirror->sources);
}

/* Whether target z scores the pair for source x too. */
GPUK_IMPL_INLINE bool gpuk_impl_is_mirrored(const gpuk_impl_mirror *mirror, int32_t x, int32_t z) {
    return z < gpuk_impl_first_unmirrored(mirror, x);
}

/* Where target z leaves its sums for the slots of source x's panel, by their places. */
GPUK_IMPL_INLINE int64_t gpuk_impl_mirror_row(const gpuk_impl_mirror *mirror, int32_t z,
                                              int32_t x) {
    const gpuk_impl_mirror_tile tile =
        mirror->tiles[(int64_t)((uint32_t)z / GPUK_IMPL_PANEL) * mirror->panels +
                      (uint32_t)x / GPUK_IMPL_PANEL];
    return tile.origin + (uint32_t)z % GPUK_IMPL_PANEL * tile.width;
}

/* Whether the targets before `end` may be scored, once those before `fetched` have fetched. */
static inline bool gpuk_impl_mirror_allows(const gpuk_impl_mirror *mirror, int32_t fetched,
                                           int32_t end) {
    const int32_t reach = (fetched / GPUK_IMPL_PANEL + mirror->lead) * GPUK_IMPL_PANEL;
    return GPUK_IMPL_MIN(end, mirror->sources) <= GPUK_IMPL_MAX(reach, mirror->owners);
}

static inline int64_t gpuk_impl_mirror_tiles(const gpuk_impl_table *table) {
    return gpuk_impl_panels(table) * gpuk_impl_panels(table);
}

/* Puts a tile for a panel at `start`, and returns its end. */
static inline int64_t gpuk_impl_place_tile(const gpuk_impl_table *table, int64_t panel,
                                           int64_t start, gpuk_impl_mirror_tile *tile) {
    const int32_t x = (int32_t)panel * GPUK_IMPL_PANEL, column = gpuk_impl_column(table, x, 0);
    tile->origin = start - column - x;
    tile->width = gpuk_impl_end_column(table, x) - column + GPUK_IMPL_PANEL;
    return start + GPUK_IMPL_PANEL * tile->width;
}

/* The owners' tiles lie in the order in which they are fetched. The others' follow each other from
 * the start, for as long as they keep behind those that are alive. */
static inline gpuk_impl_mirror gpuk_impl_lay_out_mirror(const gpuk_impl_table *table,
                                                        int32_t owning, int32_t lead,
                                                        gpuk_impl_mirror_tile *tiles) {
    const int64_t panels = gpuk_impl_panels(table);
    gpuk_impl_mirror mirror = {
        owning * GPUK_IMPL_PANEL, owning * GPUK_IMPL_PANEL, (int32_t)panels, lead, 0, tiles, NULL};
    for (int64_t to = 1; to < panels; to++)
        for (int64_t from = 0; from < GPUK_IMPL_MIN(to, owning); from++)
            mirror.size = gpuk_impl_place_tile(table, to, mirror.size, &tiles[from * panels + to]);
    for (int64_t from = owning, end = 0; owning > 0 && from >= lead && from < panels - 1; from++) {
        for (int64_t to = from + 1; to < panels; to++)
            end = gpuk_impl_place_tile(table, to, end, &tiles[from * panels + to]);
        const int32_t alive = (int32_t)(from + 1 - lead) * GPUK_IMPL_PANEL;
        if (end > gpuk_impl_mirror_row(&mirror, 0, alive) + gpuk_impl_slot_place(table, alive, 0))
            break;
        mirror.sources += GPUK_IMPL_PANEL;
    }
    return mirror;
}

/* The mirror that covers the most within `bytes`, without its values. */
static inline gpuk_impl_mirror gpuk_impl_plan_mirror(const gpuk_impl_plan *plan,
                                                     const gpuk_impl_scores *out, int64_t bytes,
                                                     int32_t lead, gpuk_impl_mirror_tile *tiles) {
    const gpuk_impl_table *table = &plan->table;
    int32_t owning = 0;
    bool grows = plan->targets.count == table->sources && gpuk_impl_needs_specific(out) &&
                 table->sources > GPUK_IMPL_PANEL;
    while (grows) {
        const gpuk_impl_mirror next = gpuk_impl_lay_out_mirror(table, owning + 1, lead, tiles);
        owning += 8 * next.size <= bytes;
        grows = 8 * next.size <= bytes && next.sources + GPUK_IMPL_PANEL < table->sources;
    }
    return gpuk_impl_lay_out_mirror(table, owning, lead, tiles);
}

#endif

#define GPUK_IMPL_TINY 1e-30 /* Keeps the logarithm of a count of 0 finite, without a branch. */

/* The arrays are rows, in the order of gpuk_impl_slot_place. */
typedef struct gpuk_impl_panel {
    int32_t first, sources, first_column, columns;
    int32_t diagonals;       /* The last slots follow them, as one more. */
    const int32_t *diagonal; /* As in the table. */
    int32_t *rest_observed;  /* What the rows so far leave for the target's last slot. */
    double *rest_expected;
    double *down; /* For sums that the mirror has no use for. */
} gpuk_impl_panel;

/* The first panel has the longest rows. */
static inline int64_t gpuk_impl_longest_row(const gpuk_impl_table *table) {
    return table->sources ? gpuk_impl_end_column(table, 0) + GPUK_IMPL_PANEL : 0;
}

static inline void gpuk_impl_lay_out_panel(int64_t length, gpuk_impl_carver *carver,
                                           gpuk_impl_panel *p) {
    p->rest_observed = GPUK_IMPL_CARVE(carver, int32_t, length);
    p->rest_expected = GPUK_IMPL_CARVE(carver, double, length);
    p->down = GPUK_IMPL_CARVE(carver, double, length);
}

static inline void gpuk_impl_open_panel(const gpuk_impl_table *table, int32_t first,
                                        gpuk_impl_panel *p) {
    p->first = first;
    p->sources = GPUK_IMPL_MIN(GPUK_IMPL_PANEL, table->sources - first);
    p->first_column = gpuk_impl_column(table, first, 0);
    p->columns = gpuk_impl_end_column(table, first) - p->first_column;
    p->diagonals = table->bins[first] - 1;
    p->diagonal = gpuk_impl_diagonals_of(table, first);
}

/* The sources that have slot u, or for u = `diagonals` a last slot. */
GPUK_IMPL_INLINE int32_t gpuk_impl_diagonal_length(const gpuk_impl_panel *p, int32_t u) {
    return u < p->diagonals ? p->diagonal[u + 1] - p->diagonal[u] : p->sources;
}

/* Where diagonal u, which begins at place `at` of a row, is in the table's `size`. */
GPUK_IMPL_INLINE int32_t gpuk_impl_first_slot(const gpuk_impl_table *table,
                                              const gpuk_impl_panel *p, int32_t u, int32_t at) {
    return u < p->diagonals ? p->first_column + at : table->columns + p->first;
}

/* Takes entries off both margins: what is left of the row, and the rest of each column. */
GPUK_IMPL_INLINE void gpuk_impl_take_observed(int32_t count, const int32_t *__restrict entries,
                                              int32_t *__restrict left, int32_t *__restrict rest) {
    for (int32_t x = 0; x < count; x++) {
        left[x] -= entries[x];
        rest[x] -= entries[x];
    }
}

GPUK_IMPL_INLINE void gpuk_impl_take_expected(int32_t count, const double *__restrict entries,
                                              double *__restrict left, double *__restrict rest) {
    for (int32_t x = 0; x < count; x++) {
        left[x] -= entries[x];
        rest[x] -= entries[x];
    }
}

/* c ln(c m / a) by look-up, for a slot of a cells. Over a gene's slots, less b ln b, these sum to
 * what it tells of a slot of b cells. */
GPUK_IMPL_INLINE void gpuk_impl_add_quick_terms(int32_t count, const int32_t *__restrict observed,
                                                const double *__restrict c_log_c,
                                                const double *__restrict log_share,
                                                double own_log_share, double *__restrict across,
                                                double *__restrict down) {
    for (int32_t x = 0; x < count; x++) {
        const double looked_up = c_log_c[observed[x]];
        across[x] += looked_up - observed[x] * log_share[x];
        down[x] += looked_up - observed[x] * own_log_share;
    }
}

/* ln(a / b) as gpuk_impl_log_reduced gives it, but within 3e-15 and so with a shorter series. The
 * coefficients interpolate it at Chebyshev's points. */
GPUK_IMPL_INLINE double gpuk_impl_short_log(double exponent, double s) {
    const double z = s * s, zz = z * z;
    const double even = (zz * 0.1810269795323038 + 0.2857141286804033) * zz + 0.6666666666663645;
    const double odd = (zz * 0.1710108219811546 + 0.22223884074060882) * zz + 0.40000000054132073;
    return exponent * GPUK_IMPL_LN2 + s * (z * even + zz * odd + 2);
}

/* O ln(O / E) - O + E. The last two add up to 0 over a slot. With them no term is negative, and an
 * error in E hardly counts where it is close to O. E is at least 2^-30 wherever O is not 0.
 *
 * The logarithm goes in two short loops, whose turns the processor can overlap. */
GPUK_IMPL_INLINE void gpuk_impl_add_adjusted_terms(int32_t count,
                                                   const int32_t *__restrict observed,
                                                   const double *__restrict expected,
                                                   double *__restrict across,
                                                   double *__restrict down) {
    double exponents[GPUK_IMPL_PANEL], reduced[GPUK_IMPL_PANEL];
    for (int32_t x = 0; x < count; x++) {
        const gpuk_impl_reduced_ratio ratio = gpuk_impl_reduce_ratio(
            observed[x] + GPUK_IMPL_TINY, fabs(expected[x]) + GPUK_IMPL_TINY);
        exponents[x] = ratio.exponent;
        reduced[x] = ratio.s;
    }
    for (int32_t x = 0; x < count; x++) {
        const double term = observed[x] * gpuk_impl_short_log(exponents[x], reduced[x]) -
                            (observed[x] - expected[x]);
        across[x] += term;
        down[x] += term;
    }
}

/* c ln(c m / (a b)), from exact products. */
GPUK_IMPL_INLINE void gpuk_impl_add_exact_terms(int32_t count, const int32_t *__restrict observed,
                                                const int32_t *__restrict sizes, double own_size,
                                                double cells, double *__restrict sums) {
    double exponents[GPUK_IMPL_PANEL], reduced[GPUK_IMPL_PANEL];
    for (int32_t x = 0; x < count; x++) {
        const gpuk_impl_reduced_ratio ratio = gpuk_impl_reduce_ratio(
            observed[x] * cells + GPUK_IMPL_TINY, sizes[x] * own_size + GPUK_IMPL_TINY);
        exponents[x] = ratio.exponent;
        reduced[x] = ratio.s;
    }
    for (int32_t x = 0; x < count; x++)
        sums[x] += observed[x] * gpuk_impl_short_log(exponents[x], reduced[x]);
}

GPUK_IMPL_INLINE void gpuk_impl_add_ranked_gaps(int32_t count, const int32_t *__restrict observed,
                                                const double *__restrict expected,
                                                const int32_t *__restrict ranks, double own_rank,
                                                double *__restrict across,
                                                double *__restrict down) {
    for (int32_t x = 0; x < count; x++) {
        const double gap = observed[x] - expected[x];
        across[x] += ranks[x] * gap;
        down[x] += own_rank * gap;
    }
}

#endif

typedef struct gpuk_impl_tables {
    int32_t z;
    const int32_t *counts;  /* Its rows of counts. */
    const double *expected; /* Its rows of E, `pitch` apart, from the panel's first column on. */
    int64_t pitch;
    double *across; /* [its slots][sources], from the panel's first source on. */
    double *down;   /* A row of the mirror, or NULL. */
} gpuk_impl_tables;

/* Makes row v whole. Returns its counts with the panel's columns, and gives `left` those with the
 * last slots. Rows go in order. */
GPUK_IMPL_INLINE const int32_t *gpuk_impl_observe_row(const gpuk_impl_table *table,
                                                      const gpuk_impl_panel *p, gpuk_impl_tables t,
                                                      int32_t v, int32_t *left) {
    int32_t *rest = p->rest_observed;
    /* The next row's sums are too far from this one's for the hardware to see them coming. */
    for (int32_t x = 0; x <= GPUK_IMPL_PANEL; x += 8)
        __builtin_prefetch(t.across + (v + 1LL) * table->sources + x, 1);
    if (v == 0) {
        memcpy(rest, table->size + p->first_column, GPUK_IMPL_BYTES(int32_t, p->columns));
        memcpy(rest + p->columns, table->size + table->columns + p->first,
               GPUK_IMPL_BYTES(int32_t, p->sources));
    }
    if (v == table->bins[t.z] - 1) {
        memcpy(left, rest + p->columns, GPUK_IMPL_BYTES(int32_t, p->sources));
        return rest;
    }
    const int32_t *row = t.counts + v * table->stride + p->first_column;
    const int32_t size = gpuk_impl_slot_size(table, t.z, v);
    for (int32_t x = 0; x < GPUK_IMPL_PANEL; x++) left[x] = size;
    for (int32_t u = 0, at = 0; u < p->diagonals; at += gpuk_impl_diagonal_length(p, u++))
        gpuk_impl_take_observed(gpuk_impl_diagonal_length(p, u), row + at, left, rest + at);
    for (int32_t x = 0, count = p->sources, at = p->columns; x < count; x++)
        rest[at + x] -= left[x];
    return row;
}

/* The same for E. */
GPUK_IMPL_INLINE const double *gpuk_impl_expect_row(const gpuk_impl_table *table,
                                                    const gpuk_impl_panel *p, gpuk_impl_tables t,
                                                    int32_t v, double *left) {
    double *rest = p->rest_expected, *corners = rest + p->columns;
    const double size = gpuk_impl_slot_size(table, t.z, v);
    for (int32_t i = 0; v == 0 && i < p->columns; i++) rest[i] = table->size[p->first_column + i];
    for (int32_t x = 0; v == 0 && x < p->sources; x++)
        corners[x] = table->size[table->columns + p->first + x];
    for (int32_t x = 0; x < GPUK_IMPL_PANEL; x++) left[x] = size;
    if (v == table->bins[t.z] - 1) {
        for (int32_t u = 0, at = 0; u < p->diagonals; at += gpuk_impl_diagonal_length(p, u++))
            for (int32_t x = 0; x < gpuk_impl_diagonal_length(p, u); x++) left[x] -= rest[at + x];
        /* Both margins give the corner. Their mean is the same from either side. */
        for (int32_t x = 0; x < p->sources; x++) left[x] = 0.5 * (left[x] + corners[x]);
        return rest;
    }
    const double *row = t.expected + v * t.pitch;
    for (int32_t u = 0, at = 0; u < p->diagonals; at += gpuk_impl_diagonal_length(p, u++))
        gpuk_impl_take_expected(gpuk_impl_diagonal_length(p, u), row + at, left, rest + at);
    for (int32_t x = 0; x < p->sources; x++) corners[x] -= left[x];
    return row;
}

GPUK_IMPL_INLINE void gpuk_impl_adjusted_information(const gpuk_impl_table *table,
                                                     const gpuk_impl_panel *p, gpuk_impl_tables t) {
    double *down = t.down ? t.down : p->down;
    memset(down, 0, GPUK_IMPL_BYTES(double, p->columns + p->sources));
    for (int32_t v = 0; v < table->bins[t.z]; v++) {
        int32_t left_observed[GPUK_IMPL_PANEL];
        double left_expected[GPUK_IMPL_PANEL], *across = t.across + (int64_t)v * table->sources;
        const int32_t *observed = gpuk_impl_observe_row(table, p, t, v, left_observed);
        const double *expected = gpuk_impl_expect_row(table, p, t, v, left_expected);
        memset(across, 0, GPUK_IMPL_BYTES(double, p->sources));
        for (int32_t u = 0, at = 0; u <= p->diagonals; at += gpuk_impl_diagonal_length(p, u++))
            gpuk_impl_add_adjusted_terms(
                gpuk_impl_diagonal_length(p, u), u < p->diagonals ? observed + at : left_observed,
                u < p->diagonals ? expected + at : left_expected, across, down + at);
    }
}

/* Quick terms cancel, and leave an error of about 1e-14 of the slot's size. */
GPUK_IMPL_INLINE bool gpuk_impl_too_rough(double quick_sum, int32_t size) {
    return quick_sum < 1e-6 * size;
}

/* Sums again, from exact terms, those across row v that are too rough. */
static inline void gpuk_impl_mend_across(const gpuk_impl_table *table, const gpuk_impl_panel *p,
                                         gpuk_impl_tables t, int32_t v) {
    double *across = t.across + (int64_t)v * table->sources;
    const int32_t size = gpuk_impl_slot_size(table, t.z, v);
    for (int32_t x = 0; x < p->sources; x++) {
        const gpuk_impl_pair pair = {t.counts, p->first + x, t.z, false};
        if (gpuk_impl_too_rough(across[x], size))
            across[x] = gpuk_impl_exact_specific(table, pair, v);
    }
}

static inline void gpuk_impl_mend_down(const gpuk_impl_table *table, const gpuk_impl_panel *p,
                                       gpuk_impl_tables t) {
    for (int32_t u = 0, at = 0; u < p->diagonals; u++)
        for (int32_t x = 0; x < gpuk_impl_diagonal_length(p, u); x++, at++) {
            const gpuk_impl_pair pair = {t.counts, t.z, p->first + x, true};
            if (gpuk_impl_too_rough(t.down[at], table->size[p->first_column + at]))
                t.down[at] = gpuk_impl_exact_specific(table, pair, u);
        }
}

/* Takes a ln a off each column's quick terms, and says whether any sum is too rough. */
GPUK_IMPL_INLINE bool gpuk_impl_finish_down(int32_t columns, const int32_t *__restrict sizes,
                                            const double *__restrict c_log_c,
                                            double *__restrict down) {
    int64_t rough = 0;
    for (int32_t i = 0; i < columns; i++)
        rough |= gpuk_impl_too_rough(down[i] -= c_log_c[sizes[i]], sizes[i]);
    return rough;
}

/* Counted slots are summed from quick terms. A last slot is the fullest, where those would cancel
 * the most, so it gets exact ones. */
GPUK_IMPL_INLINE void gpuk_impl_plain_information(const gpuk_impl_table *table,
                                                  const gpuk_impl_panel *p, gpuk_impl_tables t) {
    const int32_t sources = p->sources, columns = p->columns, last = table->bins[t.z] - 1;
    const double *c_log_c = table->c_log_c;
    double *down = t.down ? t.down : p->down, down_last[GPUK_IMPL_PANEL] = {0};
    memset(down, 0, GPUK_IMPL_BYTES(double, columns + sources));
    for (int32_t v = 0; v <= last; v++) {
        const int32_t own = v < last ? gpuk_impl_column(table, t.z, v) : table->columns + t.z;
        const int32_t size = table->size[own];
        int32_t left[GPUK_IMPL_PANEL];
        const int32_t *observed = gpuk_impl_observe_row(table, p, t, v, left);
        double *across = t.across + (int64_t)v * table->sources, unused[GPUK_IMPL_PANEL];
        memset(across, 0, GPUK_IMPL_BYTES(double, sources));
        if (v == last) memset(unused, 0, sizeof unused);
        for (int32_t u = 0, at = 0; u <= p->diagonals; at += gpuk_impl_diagonal_length(p, u++)) {
            const int32_t count = gpuk_impl_diagonal_length(p, u);
            const int32_t slot = gpuk_impl_first_slot(table, p, u, at);
            const bool counted = u < p->diagonals;
            const int32_t *entries = counted ? observed + at : left;
            if (v < last || (counted && t.down))
                gpuk_impl_add_quick_terms(count, entries, c_log_c, table->log_share + slot,
                                          table->log_share[own], v < last ? across : unused,
                                          down + at);
            if (v == last)
                gpuk_impl_add_exact_terms(count, entries, table->size + slot, size, table->cells,
                                          across);
        }
        if (t.down)
            gpuk_impl_add_exact_terms(sources, left, table->size + table->columns + p->first, size,
                                      table->cells, down_last);
        if (v == last) break;
        int64_t rough = 0;
        const double whole = c_log_c[size];
        for (int32_t x = 0; x < sources; x++)
            rough |= gpuk_impl_too_rough(across[x] -= whole, size);
        if (rough) gpuk_impl_mend_across(table, p, t, v);
    }
    if (!t.down) return;
    if (gpuk_impl_finish_down(columns, table->size + p->first_column, c_log_c, down))
        gpuk_impl_mend_down(table, p, t);
    memcpy(down + columns, down_last, GPUK_IMPL_BYTES(double, sources));
}

/* T is the sum of rank(u) rank(v) (O - E). The last slots have rank 0, and drop out. It is summed
 * across first and down first, since the mean of the two is the same from either side. */
GPUK_IMPL_INLINE void gpuk_impl_rank_products(const gpuk_impl_table *table,
                                              const gpuk_impl_panel *p, gpuk_impl_tables t,
                                              double *products) {
    const int32_t *ranks = table->rank + p->first_column;
    double across_first[GPUK_IMPL_PANEL] = {0}, down_first[GPUK_IMPL_PANEL] = {0};
    memset(p->down, 0, GPUK_IMPL_BYTES(double, p->columns));
    for (int32_t v = 0; v < table->bins[t.z] - 1; v++) {
        const double rank = table->rank[gpuk_impl_column(table, t.z, v)],
                     *expected = t.expected + v * t.pitch;
        const int32_t *observed = t.counts + v * table->stride + p->first_column;
        double across[GPUK_IMPL_PANEL] = {0};
        for (int32_t u = 0, at = 0; u < p->diagonals; at += gpuk_impl_diagonal_length(p, u++))
            gpuk_impl_add_ranked_gaps(gpuk_impl_diagonal_length(p, u), observed + at, expected + at,
                                      ranks + at, rank, across, p->down + at);
        for (int32_t x = 0; x < GPUK_IMPL_PANEL; x++) across_first[x] += rank * across[x];
    }
    for (int32_t u = 0, at = 0; u < p->diagonals; at += gpuk_impl_diagonal_length(p, u++))
        for (int32_t x = 0; x < gpuk_impl_diagonal_length(p, u); x++)
            down_first[x] += ranks[at + x] * p->down[at + x];
    for (int32_t x = 0; x < GPUK_IMPL_PANEL; x++)
        products[x] = 0.5 * (across_first[x] + down_first[x]);
}

#endif
/* ======== src/network/score/cpu_sparse.h ======== */
/* Sparse joint counts on the CPU: each cell has lists of its columns, and a row of counts is the
 * histogram of its cells' lists. */
#ifndef GPUK_NETWORK_SCORE_CPU_SPARSE_H
#define GPUK_NETWORK_SCORE_CPU_SPARSE_H


#define GPUK_IMPL_SLAB 8192 /* Columns whose counts stay in the first-level cache. */

typedef struct gpuk_impl_list_index {
    const gpuk_impl_table *table;
    int64_t *starts; /* [slabs][cells + 2], where each cell's list is in `lists`. */
    uint16_t *lists; /* The columns of a slab that hold a cell. */
} gpuk_impl_list_index;

static inline int64_t gpuk_impl_slabs(const gpuk_impl_table *table) {
    return gpuk_impl_ceil_div(table->columns, GPUK_IMPL_SLAB);
}

/* On entry, the slab's first start says where its lists begin. */
static inline void gpuk_impl_build_slab(void *argument, int64_t slab, int worker) {
    (void)worker;
    const gpuk_impl_list_index *index = (const gpuk_impl_list_index *)argument;
    const gpuk_impl_table *table = index->table;
    const int64_t first = slab * GPUK_IMPL_SLAB,
                  end = GPUK_IMPL_MIN(first + GPUK_IMPL_SLAB, table->columns);
    int64_t *starts = index->starts + slab * (table->cells + 2);
    memset(starts + 1, 0, GPUK_IMPL_BYTES(int64_t, table->cells + 1));
    for (int64_t column = first; column < end; column++)
        for (int32_t i = 0; i < table->size[column]; i++) starts[table->members[column][i] + 2]++;
    for (int32_t cell = 0; cell <= table->cells; cell++) starts[cell + 1] += starts[cell];
    for (int64_t column = first; column < end; column++)
        for (int32_t i = 0; i < table->size[column]; i++)
            index->lists[starts[table->members[column][i] + 1]++] = (uint16_t)(column - first);
}

static inline bool gpuk_impl_build_lists(gpuk_impl_call *call, int64_t members,
                                         gpuk_impl_list_index *index) {
    const gpuk_impl_table *table = index->table;
    index->starts = GPUK_IMPL_NEW(call, int64_t, gpuk_impl_slabs(table) * (table->cells + 2));
    index->lists = GPUK_IMPL_NEW(call, uint16_t, members);
    if (!index->starts || !index->lists) return false;
    for (int64_t column = 0, before = 0; column < table->columns; before += table->size[column++])
        if (column % GPUK_IMPL_SLAB == 0)
            index->starts[column / GPUK_IMPL_SLAB * (table->cells + 2)] = before;
    return gpuk_impl_parallel(call, NULL, gpuk_impl_workers(call, members >> 16),
                              gpuk_impl_slabs(table), gpuk_impl_build_slab, index);
}

static inline void gpuk_impl_count_sparse(const gpuk_impl_list_index *index, const int32_t *columns,
                                          int32_t rows, int32_t first_column, uint32_t *counts) {
    const gpuk_impl_table *table = index->table;
    for (int64_t first = first_column & -GPUK_IMPL_SLAB; first < table->columns;
         first += GPUK_IMPL_SLAB) {
        const int64_t *starts = index->starts + first / GPUK_IMPL_SLAB * (table->cells + 2);
        for (int32_t row = 0; row < rows; row++) {
            const int32_t *cells = table->members[columns[row]], size = table->size[columns[row]];
            uint32_t *slab = counts + row * table->stride + first;
            memset(
                slab, 0,
                GPUK_IMPL_BYTES(uint32_t, GPUK_IMPL_MIN(GPUK_IMPL_SLAB, table->columns - first)));
            for (int32_t i = 0; i < size; i++) {
                const int32_t soon = cells[GPUK_IMPL_MIN(i + 2, size - 1)];
                __builtin_prefetch(&starts[cells[GPUK_IMPL_MIN(i + 6, size - 1)]]);
                for (int64_t at = starts[soon]; at < starts[soon + 1]; at += 32)
                    __builtin_prefetch(&index->lists[at]);
                const uint16_t *list = index->lists + starts[cells[i]],
                               *end = index->lists + starts[cells[i] + 1];
                for (; end - list >= 4; list += 4) {
                    GPUK_IMPL_UNROLL
                    for (int j = 0; j < 4; j++) slab[list[j]]++;
                }
                while (list < end) slab[*list++]++;
            }
        }
    }
}

#endif

typedef struct gpuk_impl_scoring_worker {
    gpuk_impl_bit_block *bits; /* NULL for sparse counting. */
    gpuk_impl_expecting expecting;
    gpuk_impl_panel panel;
    int32_t rows; /* That go through the panels together. */
    int64_t pitch;
    uint32_t *counts;    /* [rows][stride] */
    double *expected;    /* [rows][pitch]: those of one panel. */
    double *specific;    /* [the batch's slots][sources] */
    double *mi, *excess; /* [sources] */
    uint64_t *records;   /* [2][sources] */
    double clock, counting_seconds, information_seconds, puc_seconds;
} gpuk_impl_scoring_worker;

typedef struct gpuk_impl_scoring {
    gpuk_impl_table table;
    const gpuk_impl_targets *targets;
    const gpuk_impl_scores *out;
    gpuk_impl_list_index lists; /* Only for sparse counting. */
    gpuk_impl_mirror mirror;
    int32_t *batches; /* Each one's first target, and then the end. */
    int64_t informed; /* The batches before this one have left their part of the mirror, */
    int64_t fetched;  /* and those before this one have taken theirs, if it is reused. */
    gpuk_impl_task *inform, *open_row;
    gpuk_impl_scoring_worker *workers;
} gpuk_impl_scoring;

/* A target's specific information, in the batch that begins with target `first`. */
static inline double *gpuk_impl_specific_of(const gpuk_impl_scoring *job,
                                            const gpuk_impl_scoring_worker *own, int32_t first,
                                            int32_t target) {
    const int32_t *first_row = job->targets->first_row;
    const int64_t slot = first_row[target] - first_row[first] + target - first;
    return own->specific + slot * job->table.sources;
}

/* The outputs that come straight from the counts. */
static inline void gpuk_impl_write_tables(const gpuk_impl_table *table, const gpuk_impl_scores *out,
                                          const gpuk_impl_panel *p, gpuk_impl_tables t) {
    for (int32_t x = p->first; x < p->first + p->sources; x++) {
        const gpuk_impl_pair pair = {t.counts, x, t.z, false};
        if (out->counts) gpuk_impl_write_counts(table, out, pair);
        if (out->mi) gpuk_impl_write_information(table, out, pair, NULL);
    }
}

/* Scores the targets from `first` to `end`, which have been counted, against the open panel. */
GPUK_IMPL_INLINE void gpuk_impl_inform_panel(const gpuk_impl_scoring *job,
                                             const gpuk_impl_scoring_worker *own, int32_t first,
                                             int32_t end, double *specific) {
    const gpuk_impl_table *table = &job->table;
    const gpuk_impl_panel *p = &own->panel;
    const gpuk_impl_scores *out = job->out;
    const int32_t first_lane = p->first_column & -GPUK_IMPL_STRATA_LANES;
    for (int32_t lane = first_lane; table->strata && lane < p->first_column + p->columns;
         lane += GPUK_IMPL_STRATA_LANES)
        gpuk_impl_expect_lanes(table, &own->expecting, lane, own->expected + (lane - first_lane),
                               own->pitch);
    for (int32_t target = first; target < end; target++) {
        const int32_t z = job->targets->source[target];
        const int64_t row = job->targets->first_row[target] - job->targets->first_row[first];
        gpuk_impl_tables t;
        t.z = z;
        t.counts = (const int32_t *)own->counts + row * table->stride;
        t.expected = table->strata
                         ? own->expected + row * own->pitch + (p->first_column - first_lane)
                         : NULL;
        t.pitch = own->pitch;
        t.across = specific + (row + target - first) * table->sources + p->first;
        t.down = gpuk_impl_is_mirrored(&job->mirror, p->first, z)
                     ? job->mirror.specific + (gpuk_impl_mirror_row(&job->mirror, z, p->first) +
                                               p->first_column + p->first)
                     : NULL;
        if (table->strata && out->products) {
            double products[GPUK_IMPL_PANEL];
            gpuk_impl_rank_products(table, p, t, products);
            for (int32_t x = 0; x < p->sources; x++) {
                double *product = gpuk_impl_product_of(table, out, p->first + x, z, t.down != NULL);
                if (product) *product = products[x];
            }
        }
        if (!gpuk_impl_needs_specific(out))
            gpuk_impl_write_tables(table, out, p, t);
        else if (table->strata > 1)
            gpuk_impl_adjusted_information(table, p, t);
        else
            gpuk_impl_plain_information(table, p, t);
    }
}

/* Finds all of a batch's specific information that is not in the mirror. */
GPUK_IMPL_INLINE void gpuk_impl_inform_batch(void *argument, int64_t batch, int worker) {
    const gpuk_impl_scoring *job = (const gpuk_impl_scoring *)argument;
    const gpuk_impl_table *table = &job->table;
    gpuk_impl_scoring_worker *own = &job->workers[worker];
    const int32_t *first_row = job->targets->first_row, *source = job->targets->source;
    const int32_t batch_first = job->batches[batch], batch_end = job->batches[batch + 1];
    for (int32_t first = batch_first, end = first + 1; first < batch_end; first = end++) {
        while (end < batch_end && first_row[end + 1] - first_row[first] <= own->rows) end++;
        const int32_t *columns = job->targets->column + first_row[first];
        const int32_t rows = first_row[end] - first_row[first];
        const int32_t first_source = gpuk_impl_first_unmirrored(&job->mirror, source[first]);
        if (own->bits)
            gpuk_impl_set_bits(table, columns, rows, own->bits);
        else
            gpuk_impl_count_sparse(&job->lists, columns, rows,
                                   gpuk_impl_column(table, first_source, 0), own->counts);
        if (table->strata) gpuk_impl_choose_rows(table, columns, rows, &own->expecting);
        for (int32_t x = first_source; x < table->sources; x += GPUK_IMPL_PANEL) {
            gpuk_impl_open_panel(table, x, &own->panel);
            if (own->bits)
                gpuk_impl_count_dense(table, own->bits, rows, own->panel.first_column,
                                      gpuk_impl_end_column(table, x), own->counts);
            gpuk_impl_lap(&own->clock, &own->counting_seconds);
            gpuk_impl_inform_panel(job, own, first, end,
                                   gpuk_impl_specific_of(job, own, batch_first, first));
            gpuk_impl_lap(&own->clock, &own->information_seconds);
        }
    }
}
GPUK_IMPL_SIMD_TASK(gpuk_impl_inform_batch)

/* Brings in what earlier sources left for a batch. They go 16 at a time, so that the lines which
 * one target reads are still in the cache for its neighbours. */
static inline void gpuk_impl_fetch_mirror(const gpuk_impl_scoring *job,
                                          const gpuk_impl_scoring_worker *own, int32_t first,
                                          int32_t end) {
    enum { AT_ONCE = 16 };
    const gpuk_impl_table *table = &job->table;
    const gpuk_impl_mirror mirror = job->mirror;
    for (int32_t x = 0; x < gpuk_impl_first_unmirrored(&mirror, end - 1); x += AT_ONCE)
        for (int32_t z = first; z < end; z++) {
            double *to = gpuk_impl_specific_of(job, own, first, z) + x;
            if (!gpuk_impl_is_mirrored(&mirror, z, x)) continue;
            const int64_t row = gpuk_impl_mirror_row(&mirror, x, z),
                          width = gpuk_impl_mirror_row(&mirror, x + 1, z) - row;
            /* The pieces are too short for the hardware to see the next ones coming. */
            const int32_t next = x + AT_ONCE + 2 * (z % 8);
            const int64_t ahead = gpuk_impl_mirror_row(
                &mirror, gpuk_impl_is_mirrored(&mirror, z, next) ? next : x, z);
            for (int32_t v = 0; v < table->bins[z]; v++, to += table->sources) {
                const int64_t place = gpuk_impl_slot_place(table, z, v);
                GPUK_IMPL_UNROLL
                for (int i = 0; i < AT_ONCE; i++) to[i] = mirror.specific[row + i * width + place];
                __builtin_prefetch(&mirror.specific[ahead + place]);
                __builtin_prefetch(&mirror.specific[ahead + width + place]);
            }
        }
}

/* Adds a row of specific information to MI, and makes its records. A task only to be vectorised. */
GPUK_IMPL_INLINE void gpuk_impl_open_row(void *worker, int64_t place, int sources) {
    const gpuk_impl_scoring_worker *own = (const gpuk_impl_scoring_worker *)worker;
    double *__restrict row = own->specific + place, *__restrict mi = own->mi;
    uint64_t *__restrict records = own->records;
    for (int64_t x = 0; x < sources; x++) {
        /* Rounding may have left it below 0. */
        const double value = gpuk_impl_either(row[x] > 0, row[x], 0);
        mi[x] += row[x] = value;
        records[x] = gpuk_impl_specific_record(value, (uint64_t)x);
    }
}
GPUK_IMPL_SIMD_TASK(gpuk_impl_open_row)

static inline void gpuk_impl_finish_target(const gpuk_impl_scoring *job,
                                           gpuk_impl_scoring_worker *own, int32_t z,
                                           double *specific) {
    const gpuk_impl_table *table = &job->table;
    const gpuk_impl_scores *out = job->out;
    const int64_t sources = table->sources;
    double *mi = own->mi;
    memset(mi, 0, GPUK_IMPL_BYTES(double, sources));
    memset(own->excess, 0, GPUK_IMPL_BYTES(double, sources));
    for (double *row = specific; row < specific + table->bins[z] * sources; row += sources) {
        job->open_row(own, row - own->specific, table->sources);
        if (out->unique) gpuk_impl_add_excess(row, table->sources, z, own->records, own->excess);
    }
    for (int32_t x = 0; x < sources; x++) {
        const gpuk_impl_pair pair = {NULL, x, z, false};
        if (out->mi || out->specific) gpuk_impl_write_information(table, out, pair, specific);
        if (out->unique) gpuk_impl_write_unique(table, out, pair, own->excess[x], mi[x]);
    }
}

static inline void gpuk_impl_let_others_run(void) {
#ifndef GPUK_NO_THREADS
    sched_yield();
#endif
}

/* Adds a batch to a count of those that are past some step, once the earlier ones are. They are
 * handed out in order, so those are under way and the wait is short. */
static inline void gpuk_impl_pass_in_turn(const gpuk_impl_scoring *job, int64_t *past,
                                          int64_t batch) {
    if (!job->mirror.sources) return;
    while (__atomic_load_n(past, __ATOMIC_ACQUIRE) < batch) gpuk_impl_let_others_run();
    __atomic_store_n(past, batch + 1, __ATOMIC_RELEASE);
}

static inline void gpuk_impl_score_batch(void *argument, int64_t batch, int worker) {
    gpuk_impl_scoring *job = (gpuk_impl_scoring *)argument;
    gpuk_impl_scoring_worker *own = &job->workers[worker];
    const int32_t first = job->batches[batch], end = job->batches[batch + 1];
    own->clock = gpuk_impl_now();
    while (!gpuk_impl_mirror_allows(
        &job->mirror, job->batches[__atomic_load_n(&job->fetched, __ATOMIC_ACQUIRE)], end))
        gpuk_impl_let_others_run();
    job->inform(job, batch, worker);
    gpuk_impl_pass_in_turn(job, &job->informed, batch);
    gpuk_impl_fetch_mirror(job, own, first, end);
    if (job->mirror.sources > job->mirror.owners) gpuk_impl_pass_in_turn(job, &job->fetched, batch);
    gpuk_impl_lap(&own->clock, &own->information_seconds);
    for (int32_t target = first; target < end && gpuk_impl_needs_specific(job->out); target++)
        gpuk_impl_finish_target(job, own, job->targets->source[target],
                                gpuk_impl_specific_of(job, own, first, target));
    gpuk_impl_lap(&own->clock, job->out->unique ? &own->puc_seconds : &own->information_seconds);
}

#endif

#define GPUK_IMPL_WORKER_BYTES 1024 /* Beside its scratch: its struct, and alignment. */

/* The first target has the most rows. */
static inline int64_t gpuk_impl_most_rows(const gpuk_impl_targets *targets) {
    return targets->count ? targets->first_row[1] : 0;
}

/* A batch has at most `rows` rows and this many slots, or else one target. */
static inline int64_t gpuk_impl_batch_slots(int64_t rows) {
    return rows + rows / 2;
}

/* From one row of counts to the next. Of dense counts only one panel's columns are alive at a time,
 * and 14 beside them, so the rows may be that close. An odd number of cache lines spreads them over
 * the cache. */
static inline int64_t gpuk_impl_cpu_stride(const gpuk_impl_table *table, bool dense) {
    return dense ? gpuk_impl_round_up(gpuk_impl_longest_row(table), 32) + 16 : table->stride;
}

/* Lays out from `memory` a worker's scratch for batches of that many rows, and returns its size. */
static inline int64_t gpuk_impl_lay_out_worker(const gpuk_impl_plan *plan, bool dense,
                                               int64_t batch_rows, char *memory,
                                               gpuk_impl_scoring_worker *worker) {
    const gpuk_impl_table *table = &plan->table;
    const int64_t most_rows = gpuk_impl_most_rows(&plan->targets);
    /* Whole rows of counts are long, but they must share the reading of each panel's strata. */
    const int64_t together = dense ? batch_rows : table->strata ? 32 : 1;
    const int64_t rows = GPUK_IMPL_MAX(GPUK_IMPL_MIN(together, batch_rows), most_rows);
    const int64_t slots = GPUK_IMPL_MAX(gpuk_impl_batch_slots(batch_rows), most_rows + 1);
    const int64_t length = gpuk_impl_longest_row(table),
                  stride = gpuk_impl_cpu_stride(table, dense);
    gpuk_impl_carver carver = {memory, 0};
    memset(worker, 0, sizeof *worker);
    if (dense)
        worker->bits =
            GPUK_IMPL_CARVE(&carver, gpuk_impl_bit_block, gpuk_impl_bit_blocks(table, rows));
    worker->rows = (int32_t)rows;
    worker->counts = GPUK_IMPL_CARVE(&carver, uint32_t,
                                     dense ? gpuk_impl_round_up(rows, 32) * stride + table->stride
                                           : rows * stride);
    worker->pitch = gpuk_impl_round_up(length, GPUK_IMPL_STRATA_LANES) + GPUK_IMPL_STRATA_LANES;
    worker->expected = GPUK_IMPL_CARVE(&carver, double, table->strata ? rows * worker->pitch : 0);
    worker->specific = GPUK_IMPL_CARVE(&carver, double, slots * table->sources);
    worker->mi = GPUK_IMPL_CARVE(&carver, double, table->sources);
    worker->excess = GPUK_IMPL_CARVE(&carver, double, table->sources);
    worker->records = GPUK_IMPL_CARVE(&carver, uint64_t, 2 * table->sources);
    gpuk_impl_lay_out_expecting(table->strata, rows, &carver, &worker->expecting);
    gpuk_impl_lay_out_panel(length, &carver, &worker->panel);
    return carver.bytes;
}

static inline gpuk_impl_scoring_costs gpuk_impl_measure_on_cpu(gpuk_impl_run *run,
                                                               const gpuk_impl_plan *plan,
                                                               const gpuk_impl_scores *out) {
    (void)out;
    const gpuk_impl_table *table = &plan->table;
    gpuk_impl_scoring_costs costs;
    gpuk_impl_scoring_worker sizing;
    costs.other_bytes = 4 * table->stride * table->strata + 4 * (int64_t)table->sources +
                        3 * GPUK_IMPL_WORKER_BYTES;
    costs.dense = GPUK_COUNT_DENSE;
    costs.dense_bytes = gpuk_impl_lay_out_worker(plan, true, 1, NULL, &sizing);
    costs.sparse_bytes = gpuk_impl_lay_out_worker(plan, false, 1, NULL, &sizing) +
                         gpuk_impl_slabs(table) * (table->cells + 2) * 8 + plan->members * 2;
    /* Seconds on an EPYC with AVX2: to add a cell's bits, which outgrow the second-level cache near
     * 30,000 cells, and to write a count; then for an increment, and for a list. A tight limit
     * leaves bits unused, since each row takes about 32 bytes for each source. */
    const double columns = table->columns, addition = table->cells < 30000 ? 0.7e-9 : 1.5e-9;
    const int64_t rows =
        gpuk_impl_clamp(gpuk_impl_available(run->budget) / (32LL * table->sources + 1),
                        gpuk_impl_most_rows(&plan->targets) + 1, 1 << 20);
    costs.dense_seconds = columns * ((double)plan->members * addition /
                                         (double)GPUK_IMPL_MIN(rows, GPUK_IMPL_BIT_ROWS) +
                                     columns * 0.3e-9);
    costs.sparse_seconds = gpuk_impl_sparse_seconds(plan, gpuk_impl_slabs(table), 0.7e-9, 12e-9);
    return costs;
}

/* Cuts the targets into batches, and counts those. */
static inline int32_t gpuk_impl_make_batches(const gpuk_impl_scoring *job, int64_t rows) {
    const int32_t *first_row = job->targets->first_row;
    int32_t count = 0;
    for (int32_t end = 1, first = 0; end <= job->targets->count; end++) {
        const int64_t taken = first_row[end] - first_row[first];
        if (count == 0 || taken > rows || taken + end - first > gpuk_impl_batch_slots(rows) ||
            !gpuk_impl_mirror_allows(&job->mirror, first, end))
            job->batches[count++] = first = end - 1;
    }
    job->batches[count] = job->targets->count;
    return count;
}

/* The stages interleave, so the time since the last lap is divided as the workers spent it. */
static inline void gpuk_impl_divide_time(gpuk_impl_run *run,
                                         const gpuk_impl_scoring_worker *workers, int count) {
    double counting = 0, information = 0, puc = 0, elapsed = 0;
    for (int i = 0; i < count; i++) {
        counting += workers[i].counting_seconds;
        information += workers[i].information_seconds;
        puc += workers[i].puc_seconds;
    }
    gpuk_impl_lap(&run->clock, &elapsed);
    const double scale = elapsed / (counting + information + puc + 1e-9);
    run->report.seconds.counts += scale * counting;
    run->report.seconds.information += scale * information;
    run->report.seconds.puc += scale * puc;
}

/* The mirror may take half as much again as the scores, or 256 MB, but only half of what is free.
 */
static inline bool gpuk_impl_make_mirror(gpuk_impl_run *run, const gpuk_impl_plan *plan,
                                         int64_t spare, int workers, gpuk_impl_scoring *job) {
    const int64_t count = gpuk_impl_mirror_tiles(&plan->table);
    int64_t bytes = GPUK_IMPL_MAX(12 * (int64_t)run->genes * run->genes, 1 << 28);
    bytes = GPUK_IMPL_MIN(bytes, spare - count * (int64_t)sizeof(gpuk_impl_mirror_tile) -
                                     GPUK_IMPL_WORKER_BYTES);
    if (count == 1 || bytes <= 0) return true;
    gpuk_impl_mirror_tile *tiles = GPUK_IMPL_NEW(run->call, gpuk_impl_mirror_tile, count);
    const int32_t lead = 2 + workers / 2; /* A batch seldom has more than half a panel. */
    if (!tiles) return false;
    job->mirror = gpuk_impl_plan_mirror(plan, job->out, bytes, lead, tiles);
    if (job->mirror.size > 1 << 20) { /* Asking the system takes longer than a small network. */
        bytes = GPUK_IMPL_MIN(bytes, (int64_t)gpuk_impl_memory_room(1, 0.5).free_bytes);
        job->mirror = gpuk_impl_plan_mirror(plan, job->out, bytes, lead, tiles);
    }
    job->mirror.specific = GPUK_IMPL_NEW(run->call, double, job->mirror.size);
    return job->mirror.specific != NULL;
}

static inline bool gpuk_impl_run_batches(gpuk_impl_run *run, const gpuk_impl_plan *plan,
                                         gpuk_impl_scoring *job) {
    gpuk_impl_call *call = run->call;
    const gpuk_impl_table *table = &plan->table;
    const int32_t targets = plan->targets.count;
    const bool dense = plan->counting != GPUK_COUNT_SPARSE;
    gpuk_impl_scoring_worker sizing;
    const int64_t least =
        gpuk_impl_lay_out_worker(plan, dense, 1, NULL, &sizing) + GPUK_IMPL_WORKER_BYTES;
    const int64_t available = GPUK_IMPL_MIN(gpuk_impl_available(run->budget),
                                            least + (int64_t)(plan->spare_host_bytes / 2));
    const int64_t useful = GPUK_IMPL_MIN((int64_t)targets * table->columns / 4096, targets);
    const int workers = gpuk_impl_workers(call, GPUK_IMPL_MIN(available / least, useful));

    /* Each worker should get several batches, so that none idles. */
    int64_t rows =
        gpuk_impl_clamp(plan->targets.first_row[targets] / (4 * workers), 1, GPUK_IMPL_BIT_ROWS);
    while (rows > 1 && 2 * workers *
                               (gpuk_impl_lay_out_worker(plan, dense, rows, NULL, &sizing) +
                                GPUK_IMPL_WORKER_BYTES) >
                           available)
        rows /= 2;
    const int64_t bytes = gpuk_impl_lay_out_worker(plan, dense, rows, NULL, &sizing);
    const int64_t spare = available - workers * (bytes + GPUK_IMPL_WORKER_BYTES);
    job->workers = GPUK_IMPL_NEW(call, gpuk_impl_scoring_worker, workers);
    char *memory = GPUK_IMPL_NEW(call, char, workers *bytes);
    if (!memory || !gpuk_impl_make_mirror(run, plan, spare, workers, job)) return false;
    for (int worker = 0; worker < workers; worker++)
        gpuk_impl_lay_out_worker(plan, dense, rows, memory + worker * bytes, &job->workers[worker]);
    job->table.stride = gpuk_impl_cpu_stride(table, dense);
    job->inform = gpuk_impl_inform_batch_for(call);
    job->open_row = gpuk_impl_open_row_for(call);
    gpuk_impl_parallel(call, "score", workers, gpuk_impl_make_batches(job, rows),
                       gpuk_impl_score_batch, job);
    gpuk_impl_divide_time(run, job->workers, workers);
    gpuk_impl_release(call, job->mirror.specific);
    gpuk_impl_release(call, memory);
    return gpuk_impl_running(call);
}

static inline bool gpuk_impl_score_on_cpu(gpuk_impl_run *run, const gpuk_impl_plan *plan,
                                          const gpuk_impl_scores *out) {
    gpuk_impl_call *call = run->call;
    gpuk_impl_scoring job;
    memset(&job, 0, sizeof job);
    job.table = plan->table;
    job.targets = &plan->targets;
    job.out = out;
    job.lists.table = &job.table;
    job.batches = GPUK_IMPL_NEW(call, int32_t, plan->targets.count + 1);
    if (!job.batches ||
        (plan->counting == GPUK_COUNT_SPARSE &&
         !gpuk_impl_build_lists(call, plan->members, &job.lists)) ||
        (job.table.strata && !gpuk_impl_stratify_on_cpu(run, &job.table, out, plan->members)))
        return false;
    gpuk_impl_lap(&run->clock, &run->report.seconds.counts);
    gpuk_impl_run_batches(run, plan, &job);
    gpuk_impl_release(call, job.table.by_stratum);
    gpuk_impl_release(call, job.lists.starts);
    gpuk_impl_release(call, job.lists.lists);
    return gpuk_impl_running(call);
}

#endif
/* ======== src/network/select/cpu_confidence.h ======== */
/* Correlations, p-values and grades on the CPU. */
#ifndef GPUK_NETWORK_SELECT_CPU_CONFIDENCE_H
#define GPUK_NETWORK_SELECT_CPU_CONFIDENCE_H

/* ======== src/network/select/cpu_weigh.h ======== */
/* From scores to weights on the CPU. */
#ifndef GPUK_NETWORK_SELECT_CPU_WEIGH_H
#define GPUK_NETWORK_SELECT_CPU_WEIGH_H


/* Rows that are taken together, so that their mirror images share cache lines. */
#define GPUK_IMPL_BAND 16

static inline bool gpuk_impl_for_rows(gpuk_impl_run *run, const char *stage, int64_t items,
                                      gpuk_impl_task *task, const void *job) {
    const int workers = gpuk_impl_workers(run->call, (int64_t)run->genes * run->genes >> 16);
    return gpuk_impl_parallel(run->call, stage, workers, items, task, (void *)job);
}

static inline void gpuk_impl_fold_band(void *argument, int64_t band, int worker) {
    (void)worker;
    const gpuk_impl_folding job = *(const gpuk_impl_folding *)argument;
    const int64_t first = band * GPUK_IMPL_BAND;
    for (int64_t b = first; b < job.genes; b++)
        for (int64_t a = first; a < first + GPUK_IMPL_BAND && a <= b; a++)
            gpuk_impl_fold_pair(&job, a, b);
}

static inline bool gpuk_impl_fold_on_cpu(gpuk_impl_run *run, const gpuk_impl_folding *job) {
    return gpuk_impl_for_rows(run, NULL, gpuk_impl_ceil_div(job->genes, GPUK_IMPL_BAND),
                              gpuk_impl_fold_band, job);
}

static inline gpuk_impl_first_pass gpuk_impl_tally_scores(const gpuk_impl_fitting *job,
                                                          int64_t own) {
    const double *row = job->scores + (int64_t)job->kept_genes[own] * job->genes;
    gpuk_impl_first_pass first = gpuk_impl_first_of(job, 0, false);
    for (int32_t i = 0; i < job->kept; i++)
        first =
            gpuk_impl_add_first(first, gpuk_impl_first_of(job, row[job->kept_genes[i]], i != own));
    return first;
}

static inline void gpuk_impl_write_fit(const gpuk_impl_fitting *job, int64_t gene,
                                       gpuk_impl_first_pass first, gpuk_impl_second_pass second) {
    job->fits[gene] = gpuk_impl_finish_fit(first, second);
    for (int rung = 0; job->ladders && rung < GPUK_IMPL_RUNGS; rung++)
        gpuk_impl_write_rung(&job->fits[gene], rung, &job->ladders[gene]);
}

GPUK_IMPL_INLINE void gpuk_impl_fit_gene(void *argument, int64_t own, int worker) {
    (void)worker;
    const gpuk_impl_fitting *job = (const gpuk_impl_fitting *)argument;
    const int64_t gene = job->kept_genes[own];
    const double *row = job->scores + gene * job->genes;
    const gpuk_impl_first_pass first = gpuk_impl_tally_scores(job, own);
    const gpuk_impl_fit means = gpuk_impl_fit_means(first);
    gpuk_impl_second_pass second = {0, 0};
    /* The sums must be made in order, but their logarithms can be taken many at a time. */
    enum { LANES = 32 };
    for (int32_t base = 0; base < job->kept; base += LANES) {
        double scores[LANES], gaps[LANES];
        for (int32_t i = 0; i < LANES; i++)
            scores[i] = row[job->kept_genes[GPUK_IMPL_MIN(base + i, job->kept - 1)]];
        for (int32_t i = 0; i < LANES; i++)
            gaps[i] = gpuk_impl_gamma_gap(scores[i], means.gamma_mean);
        for (int32_t i = 0; i < LANES && base + i < job->kept; i++)
            if (base + i != own) gpuk_impl_add_second(job, &second, &means, scores[i], gaps[i]);
    }
    gpuk_impl_write_fit(job, gene, first, second);
}
GPUK_IMPL_SIMD_TASK(gpuk_impl_fit_gene)

static inline bool gpuk_impl_fit_on_cpu(gpuk_impl_run *run, const gpuk_impl_fitting *job) {
    return gpuk_impl_for_rows(run, NULL, job->kept, gpuk_impl_fit_gene_for(run->call), job);
}

/* e^-x to a few ulps, for x up to 700, by Pade's approximant. Unlike exp, it vectorises. */
GPUK_IMPL_INLINE double gpuk_impl_decay(double x) {
    const double whole = 6755399441055744.0; /* 1.5 * 2^52: adding it rounds to an integer. */
    const double shifted = x * (1 / GPUK_IMPL_LN2) + whole, halvings = shifted - whole;
    const double r = x - halvings * 0.693145751953125 - halvings * 1.4286068203094173e-6, z = r * r;
    const double even = ((z + 840) * z + 75600) * z + 665280,
                 odd = ((42 * z + 10080) * z + 332640) * r;
    return (even - odd) / (even + odd) *
           gpuk_impl_from_bits((1023 - gpuk_impl_bits(shifted)) << 52);
}

/* Pairs that wait for their gamma CDFs, which are taken many at a time. */
#define GPUK_IMPL_WAITING_PAIRS 16

typedef struct gpuk_impl_waiting_pairs {
    const gpuk_impl_weighing *job;
    int64_t genes[2 * GPUK_IMPL_WAITING_PAIRS]; /* a, then b. */
} gpuk_impl_waiting_pairs;

GPUK_IMPL_INLINE void gpuk_impl_weigh_waiting(void *argument, int64_t count, int worker) {
    (void)worker;
    enum { LANES = 2 * GPUK_IMPL_WAITING_PAIRS };
    const gpuk_impl_waiting_pairs *waiting = (const gpuk_impl_waiting_pairs *)argument;
    const gpuk_impl_fitting *job = &waiting->job->fitted;
    const gpuk_impl_fit *fits[LANES];
    double scores[LANES], shapes[LANES], means[LANES], fronts[LANES], gaps[LANES],
        has_series[LANES];
    for (int lane = 0; lane < LANES; lane++) {
        const int64_t *pair = waiting->genes + 2 * GPUK_IMPL_MIN(lane / 2, count - 1);
        fits[lane] = &job->fits[pair[lane % 2]];
        scores[lane] = job->scores[pair[0] * job->genes + pair[1]];
        shapes[lane] = fits[lane]->shape;
        means[lane] = fits[lane]->gamma_mean;
        fronts[lane] = fits[lane]->front;
    }
    double x[LANES], step[LANES], factor[LANES], power[LANES], sum[LANES], denominator[LANES];
    for (int lane = 0; lane < LANES; lane++) {
        const gpuk_impl_fit fit = {0, 0, shapes[lane], means[lane], 0};
        gaps[lane] = gpuk_impl_gamma_gap(scores[lane], means[lane]);
        const gpuk_impl_series series = gpuk_impl_begin_series(&fit, scores[lane], gaps[lane]);
        x[lane] = series.x;
        step[lane] = series.step;
        factor[lane] = series.factor;
        power[lane] = has_series[lane] = series.power;
        sum[lane] = denominator[lane] = 1;
    }
    for (int64_t busy = 1; busy;) {
        busy = 0;
        GPUK_IMPL_EACH_LANE(LANES, 2) {
            const gpuk_impl_series series = {x[lane],     step[lane], factor[lane],
                                             power[lane], sum[lane],  denominator[lane]};
            const gpuk_impl_series next = gpuk_impl_add_terms(gpuk_impl_add_terms(series));
            const bool goes_on = gpuk_impl_series_goes_on(series);
            factor[lane] = next.factor;
            power[lane] = goes_on ? next.power : 0;
            sum[lane] = gpuk_impl_either(goes_on, next.sum, series.sum);
            denominator[lane] = gpuk_impl_either(goes_on, next.denominator, series.denominator);
            busy |= goes_on;
        }
    }
    for (int lane = 0; lane < LANES; lane++) {
        const double decay = gpuk_impl_decay(shapes[lane] * gaps[lane]);
        const double cdf = fronts[lane] * decay * (sum[lane] / denominator[lane]);
        sum[lane] = GPUK_IMPL_MIN(cdf, 1);
    }
    for (int lane = 0; lane < 2 * count; lane++)
        if (!has_series[lane])
            sum[lane] = gpuk_impl_gamma_cdf(fits[lane], scores[lane], gaps[lane], 1);
    for (int lane = 0; lane < 2 * count; lane += 2)
        gpuk_impl_write_pair(waiting->job->weights, job->genes, waiting->genes[lane],
                             waiting->genes[lane + 1], sum[lane] + sum[lane + 1]);
}
GPUK_IMPL_SIMD_TASK(gpuk_impl_weigh_waiting)

typedef struct gpuk_impl_cpu_weighing {
    const gpuk_impl_weighing *job;
    gpuk_impl_task *weigh_waiting;
} gpuk_impl_cpu_weighing;

static inline void gpuk_impl_weigh_band(void *argument, int64_t band, int worker) {
    const gpuk_impl_cpu_weighing *all = (const gpuk_impl_cpu_weighing *)argument;
    const gpuk_impl_weighing job = *all->job;
    const int64_t first = band * GPUK_IMPL_BAND;
    gpuk_impl_waiting_pairs waiting = {all->job, {0}};
    int64_t count = 0;
    for (int64_t b = first; b < job.fitted.genes; b++)
        for (int64_t a = first; a < first + GPUK_IMPL_BAND && a <= b; a++) {
            if (gpuk_impl_weigh_simply(&job, a, b)) continue;
            waiting.genes[2 * count] = a;
            waiting.genes[2 * count + 1] = b;
            if (++count < GPUK_IMPL_WAITING_PAIRS) continue;
            all->weigh_waiting(&waiting, count, worker);
            count = 0;
        }
    if (count > 0) all->weigh_waiting(&waiting, count, worker);
}

static inline bool gpuk_impl_weigh_on_cpu(gpuk_impl_run *run, const gpuk_impl_weighing *job) {
    /* A pair's gamma CDFs take several times as long as any other pass over it. */
    const int shift = job->fitted.method == GPUK_PIDC ? 13 : 16;
    const int workers = gpuk_impl_workers(run->call, (int64_t)run->genes * run->genes >> shift);
    gpuk_impl_cpu_weighing all = {job, gpuk_impl_weigh_waiting_for(run->call)};
    return gpuk_impl_parallel(run->call, "context", workers,
                              gpuk_impl_ceil_div(run->genes, GPUK_IMPL_BAND), gpuk_impl_weigh_band,
                              &all);
}

#endif

static inline void gpuk_impl_correlate_band(void *argument, int64_t band, int worker) {
    (void)worker;
    const gpuk_impl_confidence *job = (const gpuk_impl_confidence *)argument;
    const int64_t first = band * GPUK_IMPL_BAND;
    for (int64_t b = first; b < job->genes; b++)
        for (int64_t a = first; a < first + GPUK_IMPL_BAND && a <= b; a++)
            gpuk_impl_correlate_pair(job, a, b);
}

static inline bool gpuk_impl_correlate_on_cpu(gpuk_impl_run *run, const gpuk_impl_confidence *job) {
    return gpuk_impl_for_rows(run, "correlate", gpuk_impl_ceil_div(job->genes, GPUK_IMPL_BAND),
                              gpuk_impl_correlate_band, job);
}

#define GPUK_IMPL_EDGES_AT_ONCE 1024

static inline void gpuk_impl_test_some_edges(void *argument, int64_t batch, int worker) {
    (void)worker;
    const gpuk_impl_edge_tests *job = (const gpuk_impl_edge_tests *)argument;
    const int64_t first = batch * GPUK_IMPL_EDGES_AT_ONCE;
    for (int64_t i = first; i < first + GPUK_IMPL_EDGES_AT_ONCE && i < job->count; i++)
        gpuk_impl_test_edge(job, i);
}

static inline bool gpuk_impl_test_edges_on_cpu(gpuk_impl_run *run,
                                               const gpuk_impl_edge_tests *job) {
    return gpuk_impl_for_rows(run, NULL, gpuk_impl_ceil_div(job->count, GPUK_IMPL_EDGES_AT_ONCE),
                              gpuk_impl_test_some_edges, job);
}

typedef float gpuk_impl_eight_floats __attribute__((vector_size(32), may_alias));

/* Grades the pairs of gene a with the later ones among the lanes that begin at `first`. */
GPUK_IMPL_INLINE void gpuk_impl_grade_lanes(const gpuk_impl_grading *job, int64_t a,
                                            int64_t first) {
    enum { LANES = GPUK_IMPL_STRATA_LANES, EIGHTS = LANES / 8 };
    const gpuk_impl_confidence *all = &job->confidence;
    const float *own = all->rough_moments + gpuk_impl_rough_moment(all->strata, a, 0);
    const float *others = all->rough_moments + gpuk_impl_rough_moment(all->strata, first, 0);
    gpuk_impl_eight_floats sums[2 * EIGHTS] = {{0}};
    for (int32_t stratum = 0; stratum < all->strata; stratum++) {
        GPUK_IMPL_UNROLL
        for (int i = 0; i < 2 * EIGHTS; i++)
            sums[i] += own[i < EIGHTS ? 0 : LANES] *
                       ((const gpuk_impl_eight_floats *)(const void *)others)[i];
        own += 2 * (int64_t)LANES;
        others += 2 * (int64_t)LANES;
    }
    float moments[2 * LANES], products[LANES] = {0}; /* The variances, then the third moments. */
    int32_t grades[LANES];
    GPUK_IMPL_UNROLL
    for (int i = 0; i < 2 * EIGHTS; i++) memcpy(moments + 8 * (int64_t)i, &sums[i], sizeof *sums);
    const int64_t begin = GPUK_IMPL_MAX(a + 1 - first, 0),
                  end = GPUK_IMPL_MIN(all->genes - first, GPUK_IMPL_STRATA_LANES);
    const int64_t place = gpuk_impl_triangle_row(all->genes, a) + first - a - 1;
    for (int64_t lane = begin; lane < end; lane++)
        products[lane] = (float)all->products[place + lane];
    for (int lane = 0; lane < LANES; lane++)
        grades[lane] = gpuk_impl_grade_of(gpuk_impl_rough_normal_score(
            products[lane] * *own * others[lane], moments[lane], moments[LANES + lane]));
    for (int64_t lane = begin; lane < end; lane++)
        gpuk_impl_write_grade(job, a, first + lane, moments[lane], grades[lane]);
}

GPUK_IMPL_INLINE void gpuk_impl_grade_band(void *argument, int64_t band, int worker) {
    (void)worker;
    const gpuk_impl_grading job = *(const gpuk_impl_grading *)argument;
    const int64_t top = band * GPUK_IMPL_BAND, genes = job.confidence.genes;
    for (int64_t first = top & -GPUK_IMPL_STRATA_LANES; first < genes;
         first += GPUK_IMPL_STRATA_LANES)
        for (int64_t a = top; a < top + GPUK_IMPL_BAND && a < genes; a++)
            gpuk_impl_grade_lanes(&job, a, first);
}
GPUK_IMPL_SIMD_TASK(gpuk_impl_grade_band)

static inline bool gpuk_impl_grade_on_cpu(gpuk_impl_run *run, const gpuk_impl_grading *job) {
    return gpuk_impl_for_rows(run, "correlate", gpuk_impl_ceil_div(run->genes, GPUK_IMPL_BAND),
                              gpuk_impl_grade_band_for(run->call), job);
}

/* Pairs in doubt are rare, so a stretch of the row is looked through twice only if it has one. */
static inline void gpuk_impl_sift_row(void *argument, int64_t a, int worker) {
    (void)worker;
    enum { STRETCH = 128 };
    const gpuk_impl_grading job = *(const gpuk_impl_grading *)argument;
    const int64_t count = job.confidence.genes - a - 1;
    const uint16_t *grades = job.grades + gpuk_impl_triangle_row(job.confidence.genes, a);
    const uint16_t low = (uint16_t)job.low, high = (uint16_t)job.high;
    uint64_t passed = 0;
    for (int64_t first = 0; first < count; first += STRETCH) {
        const int64_t end = GPUK_IMPL_MIN(first + STRETCH, count);
        uint16_t may_pass = 0, pass = 0;
        for (int64_t i = first; i < end; i++) {
            may_pass = (uint16_t)(may_pass + (grades[i] >= low));
            pass = (uint16_t)(pass + (grades[i] > high));
        }
        passed += pass;
        for (int64_t i = first; may_pass > pass && i < end; i++)
            if (gpuk_impl_in_doubt(&job, grades[i]))
                passed += gpuk_impl_settle_doubt(&job, a, a + 1 + i);
    }
    __atomic_fetch_add(job.passed, passed, __ATOMIC_RELAXED);
}

static inline bool gpuk_impl_sift_on_cpu(gpuk_impl_run *run, const gpuk_impl_grading *job) {
    return gpuk_impl_for_rows(run, NULL, run->genes, gpuk_impl_sift_row, job);
}

#endif
/* ======== src/network/select/cpu_edges.h ======== */
/* Choosing edges on the CPU, a row at a time. */
#ifndef GPUK_NETWORK_SELECT_CPU_EDGES_H
#define GPUK_NETWORK_SELECT_CPU_EDGES_H


typedef struct gpuk_impl_partner_search {
    const gpuk_impl_selection *selection;
    int64_t count;
    gpuk_impl_partner *heaps; /* [workers][count] */
    gpuk_impl_partner *last_partners;
} gpuk_impl_partner_search;

/* A row's best partners go through a heap that has the worst of them on top. */
static inline void gpuk_impl_find_last_partner(void *argument, int64_t a, int worker) {
    const gpuk_impl_partner_search *job = (const gpuk_impl_partner_search *)argument;
    const gpuk_impl_selection selection = *job->selection;
    const int64_t count = job->count;
    const gpuk_impl_partner nobody = {0, selection.genes};
    gpuk_impl_partner *heap = job->heaps + worker * count;
    for (int64_t i = 0; i < count; i++) heap[i] = nobody;
    for (int64_t b = 0; b < selection.genes; b++) {
        const gpuk_impl_partner next = {gpuk_impl_pair_key(&selection, a, b), b};
        if (!gpuk_impl_ranks_below(heap[0], next)) continue;
        int64_t at = 0;
        for (int64_t child = 1; child < count; at = child, child = 2 * at + 1) {
            child += child + 1 < count && gpuk_impl_ranks_below(heap[child + 1], heap[child]);
            if (!gpuk_impl_ranks_below(heap[child], next)) break;
            heap[at] = heap[child];
        }
        heap[at] = next;
    }
    job->last_partners[a] = heap[0];
}

static inline bool gpuk_impl_find_partners_on_cpu(gpuk_impl_run *run,
                                                  const gpuk_impl_selection *selection,
                                                  int32_t count, gpuk_impl_partner *last_partners) {
    const int workers = gpuk_impl_workers(run->call, (int64_t)run->genes * run->genes >> 16);
    gpuk_impl_partner_search job = {selection, count, NULL, last_partners};
    job.heaps = GPUK_IMPL_NEW(run->call, gpuk_impl_partner, (int64_t)workers * count);
    gpuk_impl_parallel(run->call, NULL, workers, run->genes, gpuk_impl_find_last_partner, &job);
    gpuk_impl_release(run->call, job.heaps);
    return gpuk_impl_running(run->call);
}

/* The first gene from b on whose pair with a is not too light; most are. */
static inline int64_t gpuk_impl_next_heavy(const gpuk_impl_selection *job, int64_t a, int64_t b) {
    const double *row = job->weights + a * job->genes;
    while (!job->ladders && b < job->genes && row[b] < job->min_weight) b++;
    return b;
}

static inline void gpuk_impl_histogram_band(void *argument, int64_t band, int worker) {
    (void)worker;
    const gpuk_impl_selection job = *(const gpuk_impl_selection *)argument;
    uint32_t histogram[1 << GPUK_IMPL_SELECT_BITS] = {0};
    for (int64_t a = band * GPUK_IMPL_BAND; a < (band + 1) * GPUK_IMPL_BAND && a < job.genes; a++)
        for (int64_t b = a; (b = gpuk_impl_next_heavy(&job, a, b + 1)) < job.genes;) {
            const int digit = gpuk_impl_select_digit(&job, a, b);
            if (digit >= 0) histogram[digit]++;
        }
    for (int digit = 0; digit < 1 << GPUK_IMPL_SELECT_BITS; digit++)
        if (histogram[digit])
            __atomic_fetch_add(&job.histogram[digit], histogram[digit], __ATOMIC_RELAXED);
}

static inline bool gpuk_impl_histogram_on_cpu(gpuk_impl_run *run, const gpuk_impl_selection *job) {
    return gpuk_impl_for_rows(run, NULL, gpuk_impl_ceil_div(job->genes, GPUK_IMPL_BAND),
                              gpuk_impl_histogram_band, job);
}

static inline void gpuk_impl_tally_row(void *argument, int64_t a, int worker) {
    (void)worker;
    const gpuk_impl_selection job = *(const gpuk_impl_selection *)argument;
    gpuk_impl_row_tally tally = {0, 0, 0, 0};
    for (int64_t b = a; (b = gpuk_impl_next_heavy(&job, a, b + 1)) < job.genes;)
        gpuk_impl_tally_pair(&job, &tally, a, b);
    job.tallies[a] = tally;
}

static inline bool gpuk_impl_tally_on_cpu(gpuk_impl_run *run, const gpuk_impl_selection *job) {
    return gpuk_impl_for_rows(run, NULL, job->genes, gpuk_impl_tally_row, job);
}

typedef struct gpuk_impl_collecting {
    const gpuk_impl_selection *selection;
    const gpuk_impl_collection *to;
} gpuk_impl_collecting;

static inline void gpuk_impl_collect_row(void *argument, int64_t row, int worker) {
    (void)worker;
    const gpuk_impl_collecting *job = (const gpuk_impl_collecting *)argument;
    const gpuk_impl_selection selection = *job->selection;
    const gpuk_impl_collection to = *job->to;
    const int64_t a = to.first_row + row;
    int64_t edge = selection.tallies[a].first, ties = selection.tallies[a].equal;
    for (int64_t b = a; (b = gpuk_impl_next_heavy(&selection, a, b + 1)) < selection.genes;) {
        const uint64_t key = gpuk_impl_pair_key(&selection, a, b);
        if (key > selection.threshold || (key == selection.threshold && ties-- > 0))
            gpuk_impl_pack_edge(&to, edge++, key, a, b);
    }
}

static inline bool gpuk_impl_collect_on_cpu(gpuk_impl_run *run,
                                            const gpuk_impl_selection *selection,
                                            const gpuk_impl_collection *to) {
    const gpuk_impl_collecting job = {selection, to};
    return gpuk_impl_for_rows(run, NULL, to->end_row - to->first_row, gpuk_impl_collect_row, &job);
}

#endif

static inline void gpuk_impl_begin_on_cpu(gpuk_impl_run *run, const gpuk_context *context,
                                          bool select_device) {
    (void)select_device;
    run->call = &run->room.plain;
    run->budget = &run->call->host;
    gpuk_impl_begin(run->call, context);
}

static inline gpuk_status gpuk_impl_end_on_cpu(gpuk_impl_run *run) {
    return gpuk_impl_end(run->call);
}

static inline void *gpuk_impl_allocate_on_cpu(gpuk_impl_run *run, uint64_t bytes) {
    return gpuk_impl_allocate(run->call, bytes);
}

static inline void gpuk_impl_release_on_cpu(gpuk_impl_run *run, const void *array) {
    gpuk_impl_release(run->call, (void *)array);
}

static inline bool gpuk_impl_reaches_on_cpu(gpuk_impl_run *run, const void *array) {
    (void)array;
    return gpuk_impl_running(run->call);
}

static inline bool gpuk_impl_copy_on_cpu(gpuk_impl_run *run, void *to, const void *from,
                                         uint64_t bytes) {
    memcpy(to, from, bytes);
    return gpuk_impl_running(run->call);
}

static inline bool gpuk_impl_clear_on_cpu(gpuk_impl_run *run, void *array, uint64_t bytes) {
    memset(array, 0, bytes);
    return gpuk_impl_running(run->call);
}

/* Only those that move memory, for a call that computes by itself. */
static inline void gpuk_impl_cpu_memory_steps(gpuk_impl_steps *steps) {
    memset(steps, 0, sizeof *steps);
    steps->backend = GPUK_CPU;
    steps->begin = gpuk_impl_begin_on_cpu;
    steps->end = gpuk_impl_end_on_cpu;
    steps->allocate = gpuk_impl_allocate_on_cpu;
    steps->release = gpuk_impl_release_on_cpu;
    steps->reaches = gpuk_impl_reaches_on_cpu;
    steps->copy = gpuk_impl_copy_on_cpu;
    steps->clear = gpuk_impl_clear_on_cpu;
}

static inline void gpuk_impl_cpu_steps(gpuk_impl_steps *steps) {
    gpuk_impl_cpu_memory_steps(steps);
    steps->add = gpuk_impl_add_on_cpu;
    steps->sort = gpuk_impl_sort_on_cpu;
    steps->filter = gpuk_impl_filter_on_cpu;
    steps->finish_cut = gpuk_impl_cut_on_cpu;
    steps->list_zeros = gpuk_impl_list_zeros_on_cpu;
    steps->write_ids = gpuk_impl_write_ids_on_cpu;
    steps->measure = gpuk_impl_measure_on_cpu;
    steps->score = gpuk_impl_score_on_cpu;
    steps->fold = gpuk_impl_fold_on_cpu;
    steps->fit = gpuk_impl_fit_on_cpu;
    steps->weigh = gpuk_impl_weigh_on_cpu;
    steps->correlate = gpuk_impl_correlate_on_cpu;
    steps->grade = gpuk_impl_grade_on_cpu;
    steps->sift = gpuk_impl_sift_on_cpu;
    steps->test_edges = gpuk_impl_test_edges_on_cpu;
    steps->find_partners = gpuk_impl_find_partners_on_cpu;
    steps->histogram = gpuk_impl_histogram_on_cpu;
    steps->tally = gpuk_impl_tally_on_cpu;
    steps->collect = gpuk_impl_collect_on_cpu;
}

#ifdef GPUK_NETWORK_CUDA
GPUK_EXTERN void gpuk_impl_cuda_steps(gpuk_impl_steps *steps); /* In cuda/gpuk_network.cu. */
#endif

/* The steps of GPUK_CPU or GPUK_CUDA. */
static inline gpuk_status gpuk_impl_steps_of(gpuk_backend backend, gpuk_impl_steps *steps) {
    gpuk_impl_cpu_steps(steps);
    if (backend == GPUK_CPU) return gpuk_impl_ok();
#ifdef GPUK_NETWORK_CUDA
    gpuk_impl_cuda_steps(steps);
    return gpuk_impl_ok();
#else
    return gpuk_impl_error(GPUK_NO_DEVICE, "built without CUDA (GPUK_NETWORK_CUDA)");
#endif
}

#endif
/* ======== src/network/genes/network.h ======== */
/* The object behind gpuk_genes, and one network of its bins: the defaults, the strata, the results'
 * memory and the modules, around infer.h. */
#ifndef GPUK_NETWORK_GENES_NETWORK_H
#define GPUK_NETWORK_GENES_NETWORK_H

/* ======== src/network/infer.h ======== */
/* The one path from binned genes to a network: plan, check the memory, score, weigh and select. */
#ifndef GPUK_NETWORK_INFER_H
#define GPUK_NETWORK_INFER_H

/* ======== src/network/needs.h ======== */
/* What a network will take of each memory, worked out before any of it is scored. */
#ifndef GPUK_NETWORK_NEEDS_H
#define GPUK_NETWORK_NEEDS_H

/* ======== src/network/select/edges.h ======== */
/* From weights to edges, around the back end's own steps. Only the edges leave work memory. */
#ifndef GPUK_NETWORK_SELECT_EDGES_H
#define GPUK_NETWORK_SELECT_EDGES_H


/* An edge and its copy while they are sorted, on the host; a card adds a little for the sort. */
#define GPUK_IMPL_EDGE_BYTES 32

#define GPUK_IMPL_HISTOGRAM_BYTES (sizeof(uint64_t) << GPUK_IMPL_SELECT_BITS)

typedef struct gpuk_impl_selector {
    gpuk_impl_run *run;
    gpuk_impl_selection job;
    gpuk_impl_row_tally *tallies; /* The job's, on the host. */
    uint64_t *histogram;          /* Likewise. */
    bool frees_weights;           /* Nothing else needs them, so the sort may have their memory. */
    uint64_t host_room;           /* For the edges; 0 for any. */
} gpuk_impl_selector;

static inline bool gpuk_impl_begin_selecting(gpuk_impl_selector *selector, gpuk_impl_run *run,
                                             const double *weights) {
    memset(selector, 0, sizeof *selector);
    selector->run = run;
    selector->job.weights = weights;
    selector->job.genes = run->genes;
    selector->job.min_weight = -gpuk_impl_infinity();
    selector->tallies = GPUK_IMPL_NEW(run->call, gpuk_impl_row_tally, run->genes);
    selector->job.tallies = (gpuk_impl_row_tally *)gpuk_impl_open(
        run, selector->tallies, GPUK_IMPL_BYTES(gpuk_impl_row_tally, run->genes));
    selector->histogram = (uint64_t *)gpuk_impl_allocate(run->call, GPUK_IMPL_HISTOGRAM_BYTES);
    selector->job.histogram =
        (uint64_t *)gpuk_impl_open(run, selector->histogram, GPUK_IMPL_HISTOGRAM_BYTES);
    return gpuk_impl_running(run->call);
}

/* Tallies every row, and returns how many pairs are above the threshold; -1 after a failure. */
static inline int64_t gpuk_impl_tally_rows(gpuk_impl_selector *selector) {
    gpuk_impl_run *run = selector->run;
    if (!run->steps.tally(run, &selector->job) ||
        !gpuk_impl_pass(run, selector->tallies, selector->job.tallies,
                        GPUK_IMPL_BYTES(gpuk_impl_row_tally, run->genes)))
        return -1;
    int64_t above = 0;
    for (int32_t gene = 0; gene < run->genes; gene++) {
        above += selector->tallies[gene].above;
        if (!selector->tallies[gene].not_a_number) continue;
        gpuk_impl_bad_gene(run, gene, "one of its weights is NaN");
        return -1;
    }
    return above;
}

/* Benjamini and Hochberg keep the k least of M p-values, for the largest k whose p is at most
 * k q / M. Counting those under that bound, from k = M on, falls to it with no sort. */
static inline bool gpuk_impl_control_fdr(gpuk_impl_selector *selector,
                                         const gpuk_impl_confidence *confidence, double fdr,
                                         gpuk_result *result) {
    gpuk_impl_run *run = selector->run;
    const int64_t genes = run->genes - run->report.set_aside;
    const int64_t pairs = result->tested = result->passed = genes * (genes - 1) / 2;
    gpuk_impl_grading job = {*confidence, selector->job.flags,    NULL, 0, 0,
                             0,           selector->job.histogram};
    job.grades = GPUK_IMPL_WORK(run, uint16_t, gpuk_impl_triangle_row(run->genes, run->genes));
    if (!job.grades || !run->steps.grade(run, &job)) return false;
    for (int64_t before = pairs + 1; result->passed < before;) {
        before = result->passed;
        result->largest_p = before ? fdr * (double)before / (double)pairs : 0;
        gpuk_impl_set_max_p(&job, result->largest_p);
        if (!run->steps.clear(run, job.passed, sizeof *job.passed) || !run->steps.sift(run, &job) ||
            !run->steps.copy(run, &result->passed, job.passed, sizeof *job.passed))
            return false;
    }
    selector->job.grades = job.grades;
    selector->job.least_grade = job.low;
    return true;
}

/* Applies the filters that need no other pair's weight. */
static inline bool gpuk_impl_apply_filter(gpuk_impl_selector *selector,
                                          const gpuk_edge_filter *filter,
                                          const gpuk_impl_confidence *confidence,
                                          gpuk_result *result) {
    gpuk_impl_run *run = selector->run;
    gpuk_impl_selection *job = &selector->job;
    /* A gene that is set aside has no best partners: they would be the first genes of all. */
    if (filter->fdr > 0 || filter->top_per_gene)
        job->flags = GPUK_IMPL_INPUT(run, uint8_t, result->gene_flags, run->genes);
    job->regulators = GPUK_IMPL_INPUT(run, uint8_t, filter->regulators, run->genes);
    if (filter->min_weight) job->min_weight = *filter->min_weight;
    return filter->fdr > 0 ? gpuk_impl_control_fdr(selector, confidence, filter->fdr, result)
                           : gpuk_impl_running(run->call);
}

/* Keeps the pairs that are among the `count` heaviest of either gene; 0 for all. */
static inline bool gpuk_impl_keep_partners(gpuk_impl_selector *selector, int64_t count) {
    gpuk_impl_run *run = selector->run;
    if (!count || count >= run->genes - 1) return true;
    gpuk_impl_partner *last_partners = GPUK_IMPL_WORK(run, gpuk_impl_partner, run->genes);
    if (!last_partners ||
        !run->steps.find_partners(run, &selector->job, (int32_t)count, last_partners))
        return false;
    selector->job.last_partners = last_partners;
    return true;
}

/* Takes a histogram, and returns the digit of the pair that is `wanted` places from the top, or 0.
 * `wanted` becomes that pair's place among those with its digit. */
static inline int gpuk_impl_find_digit(gpuk_impl_selector *selector, int64_t *wanted) {
    gpuk_impl_run *run = selector->run;
    const gpuk_impl_selection *job = &selector->job;
    if (!run->steps.clear(run, job->histogram, GPUK_IMPL_HISTOGRAM_BYTES) ||
        !run->steps.histogram(run, job) ||
        !gpuk_impl_pass(run, selector->histogram, job->histogram, GPUK_IMPL_HISTOGRAM_BYTES))
        return 0;
    int digit = (1 << GPUK_IMPL_SELECT_BITS) - 1;
    while (digit > 0 && (int64_t)selector->histogram[digit] < *wanted)
        *wanted -= (int64_t)selector->histogram[digit--];
    return digit;
}

/* Finds the key of the lightest top edge, a digit at a time. It stays 0 if all are taken. */
static inline bool gpuk_impl_find_threshold(gpuk_impl_selector *selector, int64_t top) {
    gpuk_impl_selection *job = &selector->job;
    while (job->known_bits < 64) {
        const int digit = gpuk_impl_find_digit(selector, &top);
        if (!gpuk_impl_running(selector->run->call)) return false;
        job->known_bits += gpuk_impl_select_width(job);
        job->threshold |= (uint64_t)digit << (64 - job->known_bits);
        if ((int64_t)selector->histogram[digit] <= top)
            break; /* All from this digit up are taken. */
    }
    return true;
}

/* Gives each row its place among the edges, and returns how many those are, or -1. */
static inline int64_t gpuk_impl_place_rows(gpuk_impl_selector *selector, int64_t top) {
    gpuk_impl_run *run = selector->run;
    const int64_t above = gpuk_impl_tally_rows(selector);
    int64_t ties = top ? top - above : 0, count = 0;
    for (int32_t gene = 0; above >= 0 && gene < run->genes; gene++) {
        gpuk_impl_row_tally *tally = &selector->tallies[gene];
        tally->equal = (int32_t)GPUK_IMPL_MIN(tally->equal, ties); /* The first rows get them. */
        tally->first = count;
        ties -= tally->equal;
        count += tally->above + tally->equal;
    }
    return gpuk_impl_pass(run, selector->job.tallies, selector->tallies,
                          GPUK_IMPL_BYTES(gpuk_impl_row_tally, run->genes))
               ? count
               : -1;
}

static inline gpuk_edge *gpuk_impl_sort_on_device(gpuk_impl_selector *selector, uint64_t *words,
                                                  int64_t count) {
    gpuk_impl_run *run = selector->run;
    const gpuk_impl_collection all = {0, run->genes, 1, 0, words, words + count};
    run->steps.collect(run, &selector->job, &all);
    void *edges = gpuk_impl_host_copy(run, run->steps.sort_edges(run, words, count),
                                      GPUK_IMPL_BYTES(gpuk_edge, count));
    gpuk_impl_discard(run, words);
    return (gpuk_edge *)edges;
}

/* Fills `records` on the host, as many rows at a time as work memory has room for. */
static inline bool gpuk_impl_collect_records(gpuk_impl_selector *selector, uint64_t *records,
                                             int64_t count) {
    gpuk_impl_run *run = selector->run;
    const gpuk_impl_row_tally *tallies = selector->tallies;
    const int64_t room =
        gpuk_impl_on_cpu(run)
            ? count
            : GPUK_IMPL_MAX(GPUK_IMPL_MIN(gpuk_impl_available(run->budget) / 32, count),
                            run->genes);
    uint64_t *buffer = (uint64_t *)gpuk_impl_open(run, records, 16 * (uint64_t)room);
    for (int32_t first = 0, end = 1; buffer && first < run->genes; first = end++) {
        const int64_t done = tallies[first].first;
        while (end < run->genes &&
               tallies[end].first + tallies[end].above + tallies[end].equal - done <= room)
            end++;
        const gpuk_impl_collection rows = {first, end, 2, done, buffer, buffer + 1};
        const int64_t taken = (end < run->genes ? tallies[end].first : count) - done;
        if (run->steps.collect(run, &selector->job, &rows))
            gpuk_impl_pass(run, records + 2 * done, buffer, 16 * (uint64_t)taken);
    }
    gpuk_impl_close(run, buffer, records);
    return gpuk_impl_running(run->call);
}

/* The upper half of a key tells most weights apart, so only runs that share it need the rest. */
static inline uint64_t *gpuk_impl_sort_edge_records(uint64_t *records, uint64_t *spare,
                                                    int64_t count) {
    enum { LOW_BITS = 31, SHORT_RUN = 64 };
    uint64_t *const sorted = gpuk_impl_radix_sort(records, spare, count, 2, LOW_BITS);
    if (sorted == spare) spare = records;
    for (uint64_t *run = sorted, *end = run; run < sorted + 2 * count; run = end) {
        while (end < sorted + 2 * count && *end >> LOW_BITS == *run >> LOW_BITS) end += 2;
        const int64_t length = (end - run) / 2;
        if (length > SHORT_RUN)
            memmove(run, gpuk_impl_radix_sort(run, spare, length, 2, 0), 16 * (size_t)length);
        for (uint64_t *next = run + 2; next < end; next += 2) {
            const uint64_t key = next[0], pair = next[1];
            uint64_t *place = next;
            for (; place > run && place[-2] > key; place -= 2) memcpy(place, place - 2, 16);
            place[0] = key;
            place[1] = pair;
        }
    }
    return sorted;
}

static inline gpuk_edge *gpuk_impl_sort_on_host(gpuk_impl_selector *selector, int64_t count) {
    gpuk_impl_run *run = selector->run;
    uint64_t *records = GPUK_IMPL_NEW(run->call, uint64_t, 2 * count);
    if (!records || !gpuk_impl_collect_records(selector, records, count)) return NULL;
    if (selector->frees_weights) gpuk_impl_discard(run, selector->job.weights);
    uint64_t *spare = GPUK_IMPL_NEW(run->call, uint64_t, 2 * count);
    if (!spare) return NULL;
    uint64_t *sorted = gpuk_impl_sort_edge_records(records, spare, count);
    gpuk_impl_release(run->call, sorted == records ? spare : records);
    for (uint64_t *record = sorted; record < sorted + 2 * count; record += 2) {
        const gpuk_edge edge = gpuk_impl_unpack_edge(record[0], record[1]);
        memcpy(record, &edge, sizeof edge);
    }
    return (gpuk_edge *)(void *)sorted;
}

/* Gives the result the `top` heaviest pairs that pass, or for 0 all of them, in host memory. */
static inline bool gpuk_impl_select(gpuk_impl_selector *selector, int64_t top,
                                    gpuk_result *result) {
    gpuk_impl_run *run = selector->run;
    if (top && !gpuk_impl_find_threshold(selector, top)) return false;
    const int64_t count = gpuk_impl_place_rows(selector, top);
    if (count <= 0) return count == 0;
    const uint64_t bytes = (uint64_t)count * GPUK_IMPL_EDGE_BYTES;
    if (selector->host_room && bytes > selector->host_room)
        return gpuk_impl_record(run->call, gpuk_impl_host_full(selector->host_room, bytes));
    const bool on_device = run->steps.sort_edges && (int64_t)(bytes + bytes / 8) + (1 << 20) <=
                                                        gpuk_impl_available(run->budget);
    uint64_t *words = on_device ? (uint64_t *)run->steps.allocate_spare(run, bytes) : NULL;
    result->edges = words ? gpuk_impl_sort_on_device(selector, words, count)
                          : gpuk_impl_sort_on_host(selector, count);
    result->edge_count = result->edges ? count : 0;
    return result->edges != NULL;
}

/* Gives the result's edges their rho and p, as many at a time as work memory has room for. */
static inline bool gpuk_impl_test_edges(gpuk_impl_run *run, const gpuk_impl_confidence *confidence,
                                        gpuk_result *result) {
    const int64_t count = result->edge_count;
    const int64_t room = gpuk_impl_clamp(gpuk_impl_available(run->budget) / 64, 1, 1 << 20);
    result->rho = GPUK_IMPL_NEW(run->call, double, count);
    result->p = GPUK_IMPL_NEW(run->call, double, count);
    for (int64_t first = 0; first < count && gpuk_impl_running(run->call); first += room) {
        gpuk_impl_edge_tests job;
        job.confidence = *confidence;
        job.count = GPUK_IMPL_MIN(room, count - first);
        const uint64_t bytes = GPUK_IMPL_BYTES(double, job.count);
        job.edges = GPUK_IMPL_INPUT(run, gpuk_edge, result->edges + first, job.count);
        job.rho = (double *)gpuk_impl_open(run, result->rho + first, bytes);
        job.p = (double *)gpuk_impl_open(run, result->p + first, bytes);
        run->steps.test_edges(run, &job);
        gpuk_impl_pass(run, result->rho + first, job.rho, bytes);
        gpuk_impl_pass(run, result->p + first, job.p, bytes);
        gpuk_impl_close(run, job.edges, result->edges + first);
        gpuk_impl_close(run, job.rho, result->rho + first);
        gpuk_impl_close(run, job.p, result->p + first);
    }
    return gpuk_impl_running(run->call);
}

#endif

typedef struct gpuk_impl_needs {
    uint64_t squares;   /* Work memory for what there is of each pair, which last to the end. */
    uint64_t scoring;   /* The least that scoring adds for a while. */
    uint64_t selecting; /* Likewise for weighing and choosing, without the edges. */
    uint64_t edges;     /* Host memory for those, as far as the filters tell their number. */
    bool edges_replace_weights;
} gpuk_impl_needs;

/* The most edges that there can be; 0 if that depends on the weights alone. */
static inline int64_t gpuk_impl_foreseen_edges(const gpuk_infer_args *args, int64_t genes) {
    const gpuk_edge_filter *filter = &args->filter;
    int64_t others = 0;
    for (int64_t gene = 0; filter->regulators && gene < genes; gene++)
        others += !filter->regulators[gene];
    int64_t edges = (genes * (genes - 1) - others * (others - 1)) / 2;
    if (filter->top) edges = GPUK_IMPL_MIN(edges, filter->top);
    if (filter->top_per_gene)
        edges = GPUK_IMPL_MIN(edges, GPUK_IMPL_MIN(filter->top_per_gene, genes) * genes);
    return args->no_edges || filter->min_weight || filter->fdr > 0 ? 0 : edges;
}

/* Fits, ladders, flags, tallies, partners and one row of edges for each gene, and a histogram. */
static inline uint64_t gpuk_impl_selecting_bytes(int64_t genes) {
    return (uint64_t)((160 + (int64_t)sizeof(gpuk_impl_ladder)) * genes + (1 << 15));
}

/* `spare` gets what is left of the limit. */
static inline bool gpuk_impl_check_host(gpuk_impl_run *run, const gpuk_impl_needs *needs,
                                        uint64_t limit, uint64_t *spare) {
    const bool on_cpu = gpuk_impl_on_cpu(run);
    const uint64_t freed = on_cpu && needs->edges_replace_weights
                               ? GPUK_IMPL_MIN(needs->edges / 2, gpuk_impl_square_bytes(run))
                               : 0;
    const uint64_t bytes =
        run->call->host.used + needs->selecting +
        (on_cpu ? needs->squares + GPUK_IMPL_MAX(needs->scoring, needs->edges - freed)
                : needs->edges);
    *spare = gpuk_impl_less(limit, bytes);
    return bytes <= limit || gpuk_impl_record(run->call, gpuk_impl_host_full(limit, bytes));
}

/* `planned` is what the plan has taken of the host's memory. */
static inline bool gpuk_impl_check_limit(gpuk_impl_run *run, const gpuk_impl_needs *needs,
                                         uint64_t planned) {
    const bool on_cpu = gpuk_impl_on_cpu(run);
    const uint64_t limit = on_cpu ? run->scratch_limit : run->budget->limit;
    const uint64_t bytes =
        on_cpu ? GPUK_IMPL_MAX(planned + needs->scoring, run->least_scratch)
               : run->budget->used + needs->squares + needs->scoring + needs->selecting;
    run->budget->expected = GPUK_IMPL_MAX(run->budget->expected, bytes);
    if (bytes - gpuk_impl_pinnable_bytes(run) <= limit) return true;
    /* Under a higher limit a store keeps more of its values on the card, up to a third of it. */
    const int64_t unparked = gpuk_impl_clamp(
        ((int64_t)bytes - 3 * (int64_t)run->stored_on_card) / 2, 0, (int64_t)run->stored_on_host);
    return gpuk_impl_record(run->call, gpuk_impl_backend_full(limit, bytes + (uint64_t)unparked));
}

#endif
/* ======== src/network/select/weigh.h ======== */
/* From scores to weights, around the back end's own steps. */
#ifndef GPUK_NETWORK_SELECT_WEIGH_H
#define GPUK_NETWORK_SELECT_WEIGH_H


static inline bool gpuk_impl_fold(gpuk_impl_run *run, double *square, double factor) {
    const gpuk_impl_folding job = {square, factor, run->genes};
    return !square || run->steps.fold(run, &job);
}

/* Fits each gene's scores, which are in work memory, and marks those without a fit in `flags`. */
static inline bool gpuk_impl_fit_genes(gpuk_impl_run *run, const double *scores, gpuk_method method,
                                       bool compat, gpuk_impl_ladder *ladders, uint8_t *flags,
                                       gpuk_impl_fitting *made) {
    gpuk_impl_fitting job = {scores, run->genes, 0, method, compat, NULL, NULL, NULL, ladders};
    int32_t *kept = GPUK_IMPL_NEW(run->call, int32_t, run->genes);
    if (!kept) return false;
    for (int32_t gene = 0; gene < run->genes; gene++) {
        flags[gene] &= (uint8_t) ~(GPUK_GENE_NO_FIT | (compat ? GPUK_GENE_SET_ASIDE : 0));
        if (!(flags[gene] & GPUK_GENE_SET_ASIDE)) kept[job.kept++] = gene;
    }
    job.kept_genes = GPUK_IMPL_INPUT(run, int32_t, kept, job.kept);
    job.flags = GPUK_IMPL_INPUT(run, uint8_t, flags, run->genes);
    job.fits = GPUK_IMPL_WORK(run, gpuk_impl_fit, run->genes);
    if (!job.fits || !run->steps.clear(run, job.fits, GPUK_IMPL_BYTES(gpuk_impl_fit, run->genes)) ||
        !run->steps.fit(run, &job))
        return false;
    const gpuk_impl_fit *fits = (const gpuk_impl_fit *)gpuk_impl_host_copy(
        run, job.fits, GPUK_IMPL_BYTES(gpuk_impl_fit, run->genes));
    if (!fits) return false;
    int64_t fitted = job.kept;
    for (int32_t i = 0; i < job.kept; i++) {
        if (!isfinite(fits[kept[i]].mean))
            return gpuk_impl_bad_gene(run, kept[i], "one of its scores is not finite");
        if (method == GPUK_CLR || fits[kept[i]].shape > 0) continue;
        flags[kept[i]] |= GPUK_GENE_NO_FIT;
        fitted--;
    }
    if (compat)
        run->report.clr_pairs = ((int64_t)job.kept * (job.kept - 1) - fitted * (fitted - 1)) / 2;
    *made = job;
    return true;
}

/* Turns all scores into weights, both in work memory. */
static inline bool gpuk_impl_weigh(gpuk_impl_run *run, const double *scores, double *weights,
                                   gpuk_method method, bool compat, uint8_t *flags) {
    gpuk_impl_weighing job;
    memset(&job, 0, sizeof job);
    job.weights = weights;
    return gpuk_impl_fit_genes(run, scores, method, compat, NULL, flags, &job.fitted) &&
           (!weights || run->steps.weigh(run, &job));
}

/* Turns the selector's PUC scores into PIDC weights, but only those that may pass the filter. A
 * gamma CDF costs more than all else of a pair. */
static inline bool gpuk_impl_weigh_candidates(gpuk_impl_selector *selector, double *scores,
                                              const gpuk_edge_filter *filter, uint8_t *flags) {
    int64_t top = filter->top_per_gene ? 0 : filter->top;
    gpuk_impl_run *run = selector->run;
    gpuk_impl_selection *wanted = &selector->job;
    const uint64_t bytes = GPUK_IMPL_BYTES(gpuk_impl_ladder, run->genes);
    gpuk_impl_ladder *ladders = NULL;
    /* The ladders pay once they spare more CDFs than they have rungs. */
    if (run->genes > 2 * GPUK_IMPL_RUNGS && (top || wanted->min_weight > 0) &&
        top < gpuk_impl_triangle_row(run->genes, run->genes) / 2) {
        ladders = (gpuk_impl_ladder *)run->steps.allocate(run, bytes);
        if (!ladders || !run->steps.clear(run, ladders, bytes)) return false;
    }
    gpuk_impl_weighing job;
    job.weights = scores;
    job.whole_rows = filter->top_per_gene != 0;
    if (!gpuk_impl_fit_genes(run, scores, GPUK_PIDC, false, ladders, flags, &job.fitted))
        return false;
    wanted->ladders = ladders;
    /* The top edges weigh at least as much as the last of as many lower bounds, less rounding. */
    const int least = ladders && top ? gpuk_impl_find_digit(selector, &top) - 1 : 0;
    wanted->min_weight = GPUK_IMPL_MAX(wanted->min_weight, GPUK_IMPL_MAX(least, 0) / 1000.0);
    job.wanted = *wanted;
    wanted->ladders = NULL;
    return gpuk_impl_running(run->call) && run->steps.weigh(run, &job);
}

#endif
/* ======== src/network/team.h ======== */
/* What the members of a team exchange: the sparse bins of their genes, and their rows of scores. */
#ifndef GPUK_NETWORK_TEAM_H
#define GPUK_NETWORK_TEAM_H

/* ======== src/network/genes/store.h ======== */
/* The life of the resident genes, for either back end: slices become pieces, and the pieces of a
 * range of genes *settle*: they are joined, sorted and, if only bins are kept, cut. */
#ifndef GPUK_NETWORK_GENES_STORE_H
#define GPUK_NETWORK_GENES_STORE_H


typedef struct gpuk_impl_store {
    gpuk_impl_run *run; /* Owns everything here. Its genes and cells are those that are kept. */
    gpuk_impl_block_stream stream;
    gpuk_impl_intake intake;
    const int32_t *gene_place; /* The intake's, on the host. */
    gpuk_team team;
    bool only_bins, finished;

    int32_t first_gene, end_gene; /* This member's. */
    int32_t added, settled;       /* The genes before these are whole, and have settled. */
    int64_t *lengths;             /* [genes]: entries so far. */
    int64_t waiting;              /* Entries in pieces. */
    bool wide;                    /* Whether any piece has been. */
    gpuk_impl_lists *pieces;
    gpuk_impl_lists *sorted;   /* With `only_bins` they are in run->binned instead. */
    gpuk_impl_cutting cutting; /* Its lists are NULL unless a cut is under way. */
} gpuk_impl_store;

static inline int32_t gpuk_impl_first_of_member(const gpuk_team *team, int32_t member,
                                                int32_t genes) {
    return (int32_t)((int64_t)genes * member / team->members);
}

/* Fills the intake. A member of a team drops the others' genes as well. */
static inline bool gpuk_impl_plan_intake(gpuk_impl_store *store, const gpuk_genes_args *args) {
    gpuk_impl_run *run = store->run;
    const gpuk_team *team = &store->team;
    int32_t *genes = gpuk_impl_number_kept(run->call, args->kept_genes, args->genes, &run->genes);
    int32_t *cells = gpuk_impl_number_kept(run->call, args->kept_cells, args->cells, &run->cells);
    store->first_gene = gpuk_impl_first_of_member(team, team->member, run->genes);
    store->end_gene = gpuk_impl_first_of_member(team, team->member + 1, run->genes);
    int32_t *own = team->members > 1 ? GPUK_IMPL_NEW(run->call, int32_t, args->genes) : NULL;
    for (int64_t gene = 0; own && gene < args->genes; gene++) {
        const int32_t place = gpuk_impl_place_of(genes, gene);
        own[gene] = place >= store->first_gene && place < store->end_gene ? place : -1;
    }
    store->gene_place = own ? own : genes;
    store->intake.gene_place = GPUK_IMPL_INPUT(run, int32_t, store->gene_place, args->genes);
    store->intake.cell_place = GPUK_IMPL_INPUT(run, int32_t, cells, args->cells);
    if (args->scale > GPUK_SCALE_COUNTS) {
        double *factors = GPUK_IMPL_WORK(run, double, args->cells);
        gpuk_impl_pass(run, factors, args->factors, GPUK_IMPL_BYTES(double, args->cells));
        store->intake.scale = args->scale;
        store->intake.factors = factors;
    }
    return gpuk_impl_running(run->call);
}

/* The arguments have been checked. */
static inline bool gpuk_impl_begin_store(gpuk_impl_store *store, gpuk_impl_run *run,
                                         const gpuk_genes_args *args) {
    memset(store, 0, sizeof *store);
    store->run = run;
    store->stream.genes = args->genes;
    store->stream.cells = args->cells;
    store->team = args->team;
    store->team.members = GPUK_IMPL_MAX(args->team.members, 1);
    store->only_bins = args->binning != NULL;
    if (args->binning) store->cutting.binning = *args->binning;
    if (!gpuk_impl_plan_intake(store, args)) return false;
    store->added = store->settled = store->first_gene;
    store->lengths = GPUK_IMPL_ZEROS(run->call, int64_t, run->genes);
    if (store->only_bins) gpuk_impl_new_genes(run);
    return gpuk_impl_running(run->call);
}

/* Completes the cut that is under way, if there is one. */
static inline bool gpuk_impl_await_cut(gpuk_impl_store *store) {
    gpuk_impl_run *run = store->run;
    gpuk_impl_lists *lists = store->cutting.lists;
    if (!lists || !run->steps.finish_cut(run, &store->cutting)) return gpuk_impl_running(run->call);
    store->cutting.lists = NULL;
    gpuk_impl_drop_values(run, lists);
    gpuk_impl_push_lists(&run->binned, lists);
    return gpuk_impl_keep_binned(run, lists);
}

/* The entries that the CPU takes at once: several genes for each thread, so that none idles. */
static inline int64_t gpuk_impl_cpu_range(const gpuk_impl_run *run) {
    return gpuk_impl_threads(&run->call->context) * GPUK_IMPL_MAX(8LL * run->cells, 1 << 19);
}

/* How much a range may take, in entries. A card wants them all, since a range waits for its
 * longest gene. It leaves room for the next slice, or for a network to cut it later. */
static inline int64_t gpuk_impl_range_room(const gpuk_impl_store *store) {
    const gpuk_impl_run *run = store->run;
    int64_t bytes = gpuk_impl_available(run->budget);
    if (!store->only_bins || !store->stream.by_cell)
        bytes = GPUK_IMPL_MIN(bytes, (int64_t)run->budget->limit / 2);
    const int64_t entries = (bytes - bytes / 64) / gpuk_impl_settling_bytes(store->wide);
    if (!gpuk_impl_on_cpu(run)) return GPUK_IMPL_MIN(entries, GPUK_IMPL_MOST_ENTRIES);
    return GPUK_IMPL_MIN(GPUK_IMPL_MIN(entries / 2, gpuk_impl_cpu_range(run)), 1 << 30);
}

/* Empty lists for the next genes that fit in `room`, or else for one. */
static inline gpuk_impl_lists *gpuk_impl_next_range(const gpuk_impl_store *store, int64_t room) {
    const int32_t first = store->settled;
    int32_t end = first;
    for (; end < store->added; end++) {
        room -= store->lengths[end];
        if (!gpuk_impl_on_cpu(store->run)) room -= gpuk_impl_settling_overhead(store->lengths[end]);
        if (room < 0 && end > first) break;
    }
    gpuk_impl_lists *range = gpuk_impl_new_lists(store->run->call, first, end - first);
    if (!range) return NULL;
    for (int32_t gene = first; gene < end; gene++)
        range->starts[gene - first + 1] = (int32_t)store->lengths[gene];
    gpuk_impl_sum_starts(range);
    for (const gpuk_impl_lists *piece = store->pieces; piece; piece = piece->next)
        range->wide |= piece->wide && gpuk_impl_overlap(piece, range);
    return range;
}

static inline void gpuk_impl_drop_settled_pieces(gpuk_impl_store *store) {
    for (gpuk_impl_lists **link = &store->pieces; *link;) {
        gpuk_impl_lists *piece = *link;
        if (gpuk_impl_end_gene(piece) > store->settled) {
            link = &piece->next;
            continue;
        }
        *link = piece->next;
        gpuk_impl_drop_lists(store->run, piece);
    }
}

/* Settles every gene that is whole, `most` entries at a time. The last cut is left under way. */
static inline bool gpuk_impl_settle(gpuk_impl_store *store, int64_t most) {
    gpuk_impl_run *run = store->run;
    while (store->settled < store->added && gpuk_impl_await_cut(store)) {
        const int64_t room = gpuk_impl_range_room(store);
        gpuk_impl_lists *range = gpuk_impl_next_range(store, GPUK_IMPL_MIN(room, most));
        if (!range || !run->steps.sort(run, store->pieces, range)) return false;
        store->settled += range->genes;
        store->waiting -= gpuk_impl_entries_of(range);
        gpuk_impl_drop_settled_pieces(store);
        if (store->only_bins) {
            store->cutting.lists = range;
            if (run->steps.start_cut) run->steps.start_cut(run, &store->cutting);
        } else {
            gpuk_impl_push_lists(&store->sorted, range);
            gpuk_impl_keep_free(run, range, 2.0 / 3);
        }
        gpuk_impl_progress(run->call, "discretize",
                           (double)(store->settled - store->first_gene) /
                               (store->end_gene - store->first_gene));
    }
    return gpuk_impl_running(run->call);
}

/* How many stored values a slice may have. On a GPU each one's cut waits for its longest gene, so
 * they are large. */
static inline int64_t gpuk_impl_slice_room(const gpuk_impl_store *store,
                                           const gpuk_impl_slice *whole) {
    const gpuk_impl_run *run = store->run;
    const int64_t bytes = gpuk_impl_type_bytes(whole->type) + gpuk_impl_index_bytes(whole);
    const int64_t wanted = !gpuk_impl_on_cpu(run) ? (4LL << 30) / GPUK_IMPL_MAX(bytes, 4)
                           : whole->by_cell       ? 1 << 28
                                                  : 4 * gpuk_impl_cpu_range(run);
    const int64_t piece_bytes = 12, affordable = gpuk_impl_available(run->budget) / 2;
    return GPUK_IMPL_MIN(GPUK_IMPL_MIN(wanted, 1 << 30), affordable / (bytes + piece_bytes));
}

static inline void gpuk_impl_find_slice_genes(gpuk_impl_store *store, gpuk_impl_slice *slice) {
    slice->first_gene = slice->by_cell ? store->first_gene : store->added;
    slice->genes = slice->by_cell ? store->end_gene - store->first_gene : 0;
    for (int64_t row = 0; !slice->by_cell && row < slice->rows; row++)
        slice->genes += gpuk_impl_place_of(store->gene_place, slice->first_row + row) >= 0;
    if (!slice->by_cell) store->added += slice->genes;
}

/* Parks the pieces of a matrix by cell as soon as they promise to take a third of the card. */
static inline void gpuk_impl_park_pieces(gpuk_impl_store *store, int64_t cells_done) {
    const double promised = (store->wide ? 12.0 : 8.0) * (double)store->waiting *
                            (double)store->stream.cells / (double)cells_done;
    if (gpuk_impl_on_cpu(store->run) || 3 * promised <= (double)store->run->budget->limit) return;
    for (gpuk_impl_lists *piece = store->pieces; piece; piece = piece->next)
        gpuk_impl_park(store->run, piece);
}

static inline bool gpuk_impl_add_slice(gpuk_impl_store *store, gpuk_impl_slice slice) {
    gpuk_impl_run *run = store->run;
    gpuk_impl_find_slice_genes(store, &slice);
    if (slice.genes == 0) return true;
    const gpuk_impl_slice given = slice;
    const gpuk_impl_lists *older = store->pieces;
    if ((run->steps.upload && !run->steps.upload(run, &slice)) || !gpuk_impl_await_cut(store) ||
        !run->steps.add(run, &slice, &store->pieces))
        return false;
    gpuk_impl_close(run, slice.values, given.values);
    for (const gpuk_impl_lists *piece = store->pieces; piece != older; piece = piece->next) {
        store->waiting += gpuk_impl_entries_of(piece);
        store->wide |= piece->wide;
        for (int32_t i = 0; i < piece->genes; i++)
            store->lengths[piece->first_gene + i] += piece->starts[i + 1] - piece->starts[i];
    }
    if (slice.by_cell) gpuk_impl_park_pieces(store, slice.first_row + slice.rows);
    return gpuk_impl_running(run->call);
}

/* Adds the stream's next rows, a slice at a time. */
static inline bool gpuk_impl_add_rows(gpuk_impl_store *store, gpuk_impl_slice whole) {
    whole.intake = store->intake;
    for (int64_t row = 0; row < whole.rows;) {
        const gpuk_impl_slice slice =
            gpuk_impl_next_slice(&whole, row, gpuk_impl_slice_room(store, &whole));
        row += slice.rows;
        if (!gpuk_impl_add_slice(store, slice)) return false;
        /* Whole genes settle while the next slice crosses the bus, or when they are many. */
        if (!whole.by_cell &&
            (row < whole.rows || 2 * store->waiting >= gpuk_impl_range_room(store)) &&
            !gpuk_impl_settle(store, GPUK_IMPL_MOST_ENTRIES))
            return false;
    }
    gpuk_impl_lap(&store->run->clock, &store->run->report.seconds.discretize);
    return true;
}

/* The block has been checked. */
static inline bool gpuk_impl_add_block(gpuk_impl_store *store, const gpuk_block *block) {
    gpuk_impl_slice whole;
    if (!gpuk_impl_open_block(store->run, &store->stream, block, &whole) ||
        !gpuk_impl_add_rows(store, whole))
        return false;
    gpuk_impl_release(store->run->call, (void *)whole.offsets);
    return true;
}

static inline bool gpuk_impl_finish_store(gpuk_impl_store *store) {
    gpuk_impl_run *run = store->run;
    /* The host holds a range twice while it settles, so keep that to a sixteenth of the matrix.
     * But if the values are kept, each network starts threads for each range, so have few. */
    const int64_t band = GPUK_IMPL_MAX(store->waiting / 16, store->only_bins ? 1 << 18 : 1 << 22);
    const bool in_bands = gpuk_impl_on_cpu(run) && store->stream.by_cell;
    store->added = store->end_gene;
    store->finished = gpuk_impl_settle(store, in_bands ? band : GPUK_IMPL_MOST_ENTRIES) &&
                      gpuk_impl_await_cut(store);
    gpuk_impl_lap(&run->clock, &run->report.seconds.discretize);
    return store->finished;
}

#endif

static inline bool gpuk_impl_send(gpuk_impl_run *run, const gpuk_team *team, void *bytes,
                                  uint64_t count, int32_t from, bool to_all) {
    if (gpuk_impl_running(run->call) &&
        !team->send(team->user, bytes, (int64_t)count, from, to_all))
        gpuk_impl_record(run->call, gpuk_impl_error(GPUK_CANCELLED, "cancelled by the team"));
    return gpuk_impl_running(run->call);
}

/* Gives every member the genes from `first` on, all but their cells. */
static inline bool gpuk_impl_share_cuts(gpuk_impl_run *run, const gpuk_team *team, int32_t from,
                                        int32_t first, int32_t count) {
    gpuk_impl_gene *genes = run->gene + first;
    if (!gpuk_impl_send(run, team, genes, GPUK_IMPL_BYTES(gpuk_impl_gene, count), from, true))
        return false;
    const int64_t total = gpuk_impl_cuts_of(genes, count);
    double *cuts = GPUK_IMPL_NEW(run->call, double, total);
    int32_t *starts = GPUK_IMPL_NEW(run->call, int32_t, total);
    if (!cuts || !starts) return false;
    for (int64_t i = 0, place = 0; team->member == from && i < count;
         place += genes[i++].bins + 1) {
        memcpy(cuts + place, genes[i].cuts, GPUK_IMPL_BYTES(double, genes[i].bins + 1));
        memcpy(starts + place, genes[i].starts, GPUK_IMPL_BYTES(int32_t, genes[i].bins + 1));
    }
    gpuk_impl_place_cuts(genes, count, cuts, starts);
    return gpuk_impl_send(run, team, cuts, GPUK_IMPL_BYTES(double, total), from, true) &&
           gpuk_impl_send(run, team, starts, GPUK_IMPL_BYTES(int32_t, total), from, true);
}

/* Gives every member the cells of the range that begins at `first`, and returns its genes. */
static inline int32_t gpuk_impl_share_range(gpuk_impl_run *run, const gpuk_team *team, int32_t from,
                                            int32_t first) {
    const gpuk_impl_lists *own = run->binned;
    while (own && own->first_gene != first) own = own->next;
    int32_t genes = own ? own->genes : 0;
    if (!gpuk_impl_send(run, team, &genes, sizeof genes, from, true)) return 0;
    if (own) {
        const uint64_t bytes = gpuk_impl_cell_bytes(own);
        void *cells =
            gpuk_impl_on_cpu(run) ? own->cells : gpuk_impl_host_copy(run, own->cells, bytes);
        gpuk_impl_send(run, team, cells, bytes, from, true);
        if (cells != own->cells) gpuk_impl_release(run->call, cells);
        return genes;
    }
    gpuk_impl_lists *lists = gpuk_impl_new_lists(run->call, first, genes);
    if (!lists) return 0;
    for (int32_t i = 0; i < genes; i++)
        lists->starts[i + 1] = run->cells - run->gene[first + i].zeros;
    gpuk_impl_sum_starts(lists);
    lists->cells = (int32_t *)gpuk_impl_allocate(run->call, gpuk_impl_cell_bytes(lists));
    gpuk_impl_push_lists(&run->binned, lists);
    gpuk_impl_send(run, team, lists->cells, gpuk_impl_cell_bytes(lists), from, true);
    return genes;
}

/* Each member has binned its own genes, and gets the others'. */
static inline bool gpuk_impl_share_bins(gpuk_impl_run *run, const gpuk_team *team) {
    for (int32_t from = 0; team->members > 1 && from < team->members; from++) {
        int32_t first = gpuk_impl_first_of_member(team, from, run->genes);
        const int32_t end = gpuk_impl_first_of_member(team, from + 1, run->genes);
        gpuk_impl_share_cuts(run, team, from, first, end - first);
        while (first < end && gpuk_impl_running(run->call))
            first += gpuk_impl_share_range(run, team, from, first);
    }
    return gpuk_impl_running(run->call);
}

/* Where a member's rows begin, in a square or a triangle. */
static inline int64_t gpuk_impl_rows_of_member(const gpuk_impl_run *run, const gpuk_team *team,
                                               int32_t member, bool triangle) {
    const int64_t row = gpuk_impl_first_of_member(team, member, run->genes);
    return triangle ? gpuk_impl_triangle_row(run->genes, row) : row * run->genes;
}

/* Member 0 has room for every row in work memory, and each other one has its own. */
static inline bool gpuk_impl_gather_rows(gpuk_impl_run *run, const gpuk_team *team, double *rows,
                                         bool triangle) {
    if (!rows || team->members == 1) return gpuk_impl_running(run->call);
    const int64_t piece = GPUK_IMPL_MIN((int64_t)run->genes * run->genes, 1 << 23);
    double *buffer = GPUK_IMPL_NEW(run->call, double, piece);
    for (int32_t from = 1; from < team->members; from++) {
        const int64_t first = gpuk_impl_rows_of_member(run, team, from, triangle);
        const int64_t end = gpuk_impl_rows_of_member(run, team, from + 1, triangle);
        const bool sends = team->member == from, receives = team->member == 0;
        for (int64_t at = first; at < end; at += piece) {
            const uint64_t bytes = GPUK_IMPL_BYTES(double, GPUK_IMPL_MIN(piece, end - at));
            if (sends) gpuk_impl_pass(run, buffer, rows + (at - first), bytes);
            gpuk_impl_send(run, team, sends || receives ? buffer : NULL, bytes, from, false);
            if (receives) gpuk_impl_pass(run, rows + at, buffer, bytes);
        }
    }
    gpuk_impl_release(run->call, buffer);
    return gpuk_impl_running(run->call);
}

#endif

/* The n x n arrays, in the order of gpuk_infer_args. */
enum {
    GPUK_IMPL_WEIGHTS,
    GPUK_IMPL_MI,
    GPUK_IMPL_PUC,
    GPUK_IMPL_RHO,
    GPUK_IMPL_P,
    GPUK_IMPL_SQUARES
};

typedef struct gpuk_impl_network {
    gpuk_impl_run *run;
    const gpuk_infer_args *args; /* With every default filled in, `host_limit` too. */
    gpuk_team team;
    gpuk_result *result;
    const int32_t *stratum; /* [the run's cells], from 0; NULL without strata. */
    int32_t strata;

    double *given[GPUK_IMPL_SQUARES]; /* The caller's arrays. */
    bool needed[GPUK_IMPL_SQUARES];
    /* In work memory. The method's own scores are made in the weights, and weighed in place. */
    double *square[GPUK_IMPL_SQUARES];
    int scored; /* The square that holds the method's own scores. */
    gpuk_impl_plan plan;
    gpuk_impl_scores out;
    gpuk_impl_confidence confidence;
} gpuk_impl_network;

static inline void gpuk_impl_begin_network(gpuk_impl_network *net, gpuk_impl_run *run,
                                           const gpuk_infer_args *args, const gpuk_team *team,
                                           gpuk_result *result) {
    memset(net, 0, sizeof *net);
    net->run = run;
    net->args = args;
    net->team = *team;
    net->result = result;
    double *const given[] = {args->weights, args->mi, args->puc, args->rho, args->p};
    for (int i = 0; i < GPUK_IMPL_SQUARES; i++) {
        net->given[i] = team->member == 0 ? given[i] : NULL;
        net->needed[i] = given[i] != NULL;
    }
    net->scored = args->method == GPUK_CORRELATION      ? GPUK_IMPL_WEIGHTS
                  : gpuk_impl_is_from_puc(args->method) ? GPUK_IMPL_PUC
                                                        : GPUK_IMPL_MI;
    net->needed[GPUK_IMPL_WEIGHTS] = net->needed[net->scored] = true;
    net->needed[GPUK_IMPL_RHO] &= team->member == 0;
    net->needed[GPUK_IMPL_P] &= team->member == 0;
}

/* Whether the run must allocate square i. */
static inline bool gpuk_impl_allocates(const gpuk_impl_network *net, int i) {
    return net->needed[i] && (i != net->scored || i == GPUK_IMPL_WEIGHTS) &&
           !(net->given[i] && net->run->steps.reaches(net->run, net->given[i]));
}

/* The bytes of a square or a triangle. A member other than the first has only its own rows. */
static inline int64_t gpuk_impl_rows_bytes(const gpuk_impl_network *net, bool triangle) {
    const gpuk_team *team = &net->team;
    const int32_t end = team->member ? team->member + 1 : team->members;
    return 8 * (gpuk_impl_rows_of_member(net->run, team, end, triangle) -
                gpuk_impl_rows_of_member(net->run, team, team->member, triangle));
}

static inline bool gpuk_impl_controls_fdr(const gpuk_impl_network *net) {
    return net->team.member == 0 && !net->args->no_edges && net->args->filter.fdr > 0;
}

/* Lays out from `memory` the genes' moments, which the first member needs for rho, and returns
 * their size. */
static inline uint64_t gpuk_impl_lay_out_moments(const gpuk_impl_network *net, char *memory,
                                                 gpuk_impl_scores *out) {
    if (net->team.member || !gpuk_impl_needs_rho(net->args)) return 0;
    const int64_t genes = net->run->genes, strata = net->plan.table.strata;
    const int64_t all_lanes = gpuk_impl_round_up(genes, GPUK_IMPL_STRATA_LANES);
    gpuk_impl_carver carver = {memory, 0};
    out->spread = GPUK_IMPL_CARVE(&carver, double, genes);
    out->moments = GPUK_IMPL_CARVE(&carver, double, 2 * strata * genes);
    if (gpuk_impl_controls_fdr(net))
        out->rough_moments =
            GPUK_IMPL_CARVE(&carver, float, gpuk_impl_rough_moment(strata, all_lanes, 0));
    return (uint64_t)carver.bytes;
}

static inline bool gpuk_impl_plan_network(gpuk_impl_network *net) {
    gpuk_impl_run *run = net->run;
    const gpuk_infer_args *args = net->args;
    gpuk_impl_scores *out = &net->out;
    out->first_target = gpuk_impl_first_of_member(&net->team, net->team.member, run->genes);
    out->end_target = gpuk_impl_first_of_member(&net->team, net->team.member + 1, run->genes);
    out->estimator = args->estimator;
    out->unit = gpuk_impl_unit(run, args->base);
    /* A plan only asks which outputs there are, so any address will do until they are allocated. */
    out->mi = net->needed[GPUK_IMPL_MI] ? &out->unit : NULL;
    out->unique = net->needed[GPUK_IMPL_PUC] ? &out->unit : NULL;
    if (!gpuk_impl_make_plan(run, out, args->counting, &net->plan)) return false;
    if (net->strata <= 1 && !gpuk_impl_needs_rho(args)) return true;
    const int32_t *stratum =
        net->stratum ? net->stratum : GPUK_IMPL_ZEROS(run->call, int32_t, run->cells);
    return stratum &&
           gpuk_impl_plan_strata(run, &net->plan.table, stratum, GPUK_IMPL_MAX(net->strata, 1));
}

static inline bool gpuk_impl_check_needs(gpuk_impl_network *net, uint64_t planned) {
    gpuk_impl_run *run = net->run;
    gpuk_impl_needs needs;
    const uint64_t triangle = (uint64_t)gpuk_impl_rows_bytes(net, true) + 2048;
    needs.squares = gpuk_impl_lay_out_moments(net, NULL, &net->out);
    if (gpuk_impl_needs_rho(net->args)) needs.squares += triangle + 512;
    if (gpuk_impl_controls_fdr(net)) needs.squares += triangle / 4; /* The grades. */
    for (int i = 0; i < GPUK_IMPL_SQUARES; i++)
        if (gpuk_impl_allocates(net, i))
            needs.squares += (uint64_t)gpuk_impl_rows_bytes(net, false) + 512;
    needs.scoring = gpuk_impl_scoring_bytes(run, &net->plan, &net->out);
    needs.selecting = gpuk_impl_selecting_bytes(run->genes);
    needs.edges = net->team.member ? 0
                                   : GPUK_IMPL_EDGE_BYTES *
                                         (uint64_t)gpuk_impl_foreseen_edges(net->args, run->genes);
    needs.edges_replace_weights = !net->args->weights;
    return gpuk_impl_check_limit(run, &needs, planned) &&
           gpuk_impl_check_host(run, &needs, net->args->host_limit, &net->plan.spare_host_bytes);
}

static inline bool gpuk_impl_allocate_squares(gpuk_impl_network *net) {
    gpuk_impl_run *run = net->run;
    gpuk_impl_scores *out = &net->out;
    for (int i = 0; i < GPUK_IMPL_SQUARES; i++)
        net->square[i] =
            gpuk_impl_allocates(net, i)
                ? (double *)run->steps.allocate(run, (uint64_t)gpuk_impl_rows_bytes(net, false))
                : net->given[i];
    net->square[net->scored] = net->square[GPUK_IMPL_WEIGHTS];
    out->mi = net->square[GPUK_IMPL_MI];
    out->unique = net->square[GPUK_IMPL_PUC];
    if (gpuk_impl_needs_rho(net->args))
        out->products =
            (double *)run->steps.allocate(run, (uint64_t)gpuk_impl_rows_bytes(net, true));
    const uint64_t bytes = gpuk_impl_lay_out_moments(net, NULL, out);
    char *moments = bytes ? (char *)run->steps.allocate(run, bytes) : NULL;
    if (moments && run->steps.clear(run, moments, bytes))
        gpuk_impl_lay_out_moments(net, moments, out);
    return gpuk_impl_running(run->call);
}

/* On the CPU, the memory limit binds from here to the end of the scoring. `planned` is what the
 * plan has taken of it. */
static inline bool gpuk_impl_score_within_limit(gpuk_impl_run *run, gpuk_impl_plan *plan,
                                                const gpuk_impl_scores *out, uint64_t planned) {
    gpuk_impl_budget *budget = run->budget;
    const gpuk_impl_budget before = *budget;
    if (gpuk_impl_on_cpu(run)) budget->limit = budget->used - planned + run->scratch_limit;
    budget->peak = budget->used;
    gpuk_impl_score(run, plan, out);
    gpuk_impl_note_scratch(run, 0, budget->peak - before.used + planned);
    budget->limit = before.limit;
    budget->peak = GPUK_IMPL_MAX(budget->peak, before.peak);
    return gpuk_impl_running(run->call);
}

static inline bool gpuk_impl_pass_square(gpuk_impl_network *net, int i) {
    gpuk_impl_run *run = net->run;
    gpuk_impl_pass(run, net->given[i], net->square[i], gpuk_impl_square_bytes(run));
    gpuk_impl_lap(&run->clock, &run->report.seconds.copy_out);
    return gpuk_impl_running(run->call);
}

/* If only edges are wanted, most pairs need no PIDC weight. Compat's have no bounds to tell which.
 */
static inline bool gpuk_impl_weighs_late(const gpuk_infer_args *args) {
    return args->method == GPUK_PIDC && !args->compat && !args->weights && !args->no_edges;
}

/* Makes the weights, and every other square that is needed, from the scores of both sides. */
static inline bool gpuk_impl_finish_squares(gpuk_impl_network *net) {
    gpuk_impl_run *run = net->run;
    const gpuk_infer_args *args = net->args;
    double *weights = net->square[GPUK_IMPL_WEIGHTS];
    if (!gpuk_impl_fold(run, net->out.mi, 0.5) || !gpuk_impl_fold(run, net->out.unique, 1))
        return false;
    gpuk_impl_lap(&run->clock,
                  net->out.unique ? &run->report.seconds.puc : &run->report.seconds.information);
    if (!gpuk_impl_pass_square(net, GPUK_IMPL_MI) || !gpuk_impl_pass_square(net, GPUK_IMPL_PUC))
        return false;
    if (net->out.products) {
        gpuk_impl_confidence *confidence = &net->confidence;
        confidence->genes = run->genes;
        confidence->strata = net->plan.table.strata;
        confidence->moments = net->out.moments;
        confidence->spread = net->out.spread;
        confidence->rough_moments = net->out.rough_moments;
        confidence->products = net->out.products;
        confidence->rho = net->square[GPUK_IMPL_RHO];
        confidence->p = net->square[GPUK_IMPL_P];
        confidence->weights = args->method == GPUK_CORRELATION ? weights : NULL;
        if (confidence->rho || confidence->p || confidence->weights)
            run->steps.correlate(run, confidence);
    }
    if ((args->method == GPUK_PIDC || args->method == GPUK_CLR) && !gpuk_impl_weighs_late(args))
        gpuk_impl_weigh(run, weights, weights, args->method, args->compat, net->result->gene_flags);
    gpuk_impl_lap(&run->clock, &run->report.seconds.context);
    return gpuk_impl_pass_square(net, GPUK_IMPL_WEIGHTS) &&
           gpuk_impl_pass_square(net, GPUK_IMPL_RHO) && gpuk_impl_pass_square(net, GPUK_IMPL_P);
}

static inline bool gpuk_impl_find_edges(gpuk_impl_network *net) {
    gpuk_impl_run *run = net->run;
    const gpuk_infer_args *args = net->args;
    gpuk_impl_selector selector;
    if (!gpuk_impl_begin_selecting(&selector, run, net->square[GPUK_IMPL_WEIGHTS])) return false;
    selector.frees_weights = gpuk_impl_allocates(net, GPUK_IMPL_WEIGHTS);
    const uint64_t freed =
        gpuk_impl_on_cpu(run) && selector.frees_weights ? gpuk_impl_square_bytes(run) : 0;
    selector.host_room =
        1 + freed + args->host_limit - GPUK_IMPL_MIN(run->call->host.used, args->host_limit);
    const gpuk_edge_filter *filter = &args->filter;
    if (!gpuk_impl_apply_filter(&selector, filter, &net->confidence, net->result)) return false;
    gpuk_impl_lap(&run->clock, &run->report.seconds.top_edges);
    if (gpuk_impl_weighs_late(args) &&
        !gpuk_impl_weigh_candidates(&selector, net->square[GPUK_IMPL_WEIGHTS], filter,
                                    net->result->gene_flags))
        return false;
    gpuk_impl_lap(&run->clock, &run->report.seconds.context);
    if (gpuk_impl_keep_partners(&selector, filter->top_per_gene) &&
        gpuk_impl_select(&selector, filter->top, net->result) && args->stats)
        gpuk_impl_test_edges(run, &net->confidence, net->result);
    gpuk_impl_lap(&run->clock, &run->report.seconds.top_edges);
    return gpuk_impl_running(run->call);
}

/* The run's genes are binned and described in the result, whose arrays stay the run's. */
static inline bool gpuk_impl_make_network(gpuk_impl_network *net) {
    gpuk_impl_run *run = net->run;
    const uint64_t before = run->call->host.used;
    if (!gpuk_impl_plan_network(net)) return false;
    const uint64_t planned = run->call->host.used - before;
    if (!gpuk_impl_check_needs(net, planned) || !gpuk_impl_allocate_squares(net) ||
        !gpuk_impl_score_within_limit(run, &net->plan, &net->out, planned) ||
        !gpuk_impl_gather_rows(run, &net->team, net->out.mi, false) ||
        !gpuk_impl_gather_rows(run, &net->team, net->out.unique, false) ||
        !gpuk_impl_gather_rows(run, &net->team, net->out.products, true))
        return false;
    return net->team.member != 0 ||
           (gpuk_impl_finish_squares(net) && (net->args->no_edges || gpuk_impl_find_edges(net)));
}

#endif
/* ======== src/network/modules/activity.h ======== */
/* Each module's activity in each cell: the sum of its genes' centred ranks, weighted by hub score.
 *
 * Ranks are taken from that of a zero, so only the listed cells are visited. Centring within strata
 * is linear, so it is done once, on the sum. */
#ifndef GPUK_NETWORK_MODULES_ACTIVITY_H
#define GPUK_NETWORK_MODULES_ACTIVITY_H

/* ======== src/network/modules/members.h ======== */
/* From communities to modules. Large communities are *cores*. Cores that are alike are joined, the
 * other genes join a core if they clearly follow it, and each member gets a hub score. */
#ifndef GPUK_NETWORK_MODULES_MEMBERS_H
#define GPUK_NETWORK_MODULES_MEMBERS_H

/* ======== src/network/modules/graph.h ======== */
/* The graph of each gene's best partners, and its communities by Louvain's method (Blondel et al.
 * 2008). All of that is in integers, and visits the genes in order, so nothing is random. */
#ifndef GPUK_NETWORK_MODULES_GRAPH_H
#define GPUK_NETWORK_MODULES_GRAPH_H


#define GPUK_IMPL_PICKS 10
#define GPUK_IMPL_MODULE_FDR 0.05

/* A network's rho and p, on the host. */
typedef struct gpuk_impl_pairs {
    int64_t genes;
    const double *rho, *p;
    double largest_p; /* That passes the false discovery rate. */
    int64_t passing;
    int32_t *picks; /* [genes][GPUK_IMPL_PICKS], ending with -1 if there are fewer. */
} gpuk_impl_pairs;

/* Each node's neighbours. Every link is there both ways, and a heavy one several times. */
typedef struct gpuk_impl_graph {
    int32_t nodes;
    int32_t *starts, *neighbours;
} gpuk_impl_graph;

typedef struct gpuk_impl_link_ends {
    int32_t a, b;
} gpuk_impl_link_ends;

static inline bool gpuk_impl_for_each_gene(gpuk_impl_call *call, int64_t genes,
                                           gpuk_impl_task *task, void *job) {
    return gpuk_impl_parallel(call, NULL, gpuk_impl_workers(call, genes * genes >> 18), genes, task,
                              job);
}

static inline void gpuk_impl_count_passing(void *argument, int64_t gene, int worker) {
    (void)worker;
    gpuk_impl_pairs *job = (gpuk_impl_pairs *)argument;
    const double *p = job->p + gene * job->genes, largest = job->largest_p;
    int64_t count = 0;
    for (int64_t other = 0; other < gene; other++) count += p[other] <= largest;
    __atomic_fetch_add(&job->passing, count, __ATOMIC_RELAXED);
}

static inline void gpuk_impl_pick_partners(void *argument, int64_t gene, int worker) {
    (void)worker;
    const gpuk_impl_pairs *job = (const gpuk_impl_pairs *)argument;
    const double *rho = job->rho + gene * job->genes, *p = job->p + gene * job->genes;
    int32_t *picks = job->picks + gene * GPUK_IMPL_PICKS;
    for (int i = 0; i < GPUK_IMPL_PICKS; i++) picks[i] = -1;
    double to_beat = 0;
    for (int32_t other = 0; other < job->genes; other++) {
        if (!((rho[other] > to_beat) & (p[other] <= job->largest_p))) continue;
        int place = GPUK_IMPL_PICKS;
        for (; place > 0 && (picks[place - 1] < 0 || rho[picks[place - 1]] < rho[other]); place--)
            if (place < GPUK_IMPL_PICKS) picks[place] = picks[place - 1];
        picks[place] = other;
        if (picks[GPUK_IMPL_PICKS - 1] >= 0) to_beat = rho[picks[GPUK_IMPL_PICKS - 1]];
    }
}

static inline bool gpuk_impl_has_picked(const gpuk_impl_pairs *pairs, int32_t gene, int32_t other) {
    bool picked = false;
    for (int i = 0; i < GPUK_IMPL_PICKS; i++)
        picked |= pairs->picks[(int64_t)gene * GPUK_IMPL_PICKS + i] == other;
    return picked;
}

/* Fills a graph, whose arrays are large enough, from links between genes and each gene's node. */
static inline void gpuk_impl_fill_graph(gpuk_impl_graph *graph, const gpuk_impl_link_ends *links,
                                        int64_t count, const int32_t *node_of) {
    int32_t *starts = graph->starts;
    memset(starts, 0, GPUK_IMPL_BYTES(int32_t, graph->nodes + 2));
    for (int64_t i = 0; i < count; i++) {
        starts[node_of[links[i].a] + 2]++;
        starts[node_of[links[i].b] + 2]++;
    }
    for (int32_t node = 0; node < graph->nodes; node++) starts[node + 2] += starts[node + 1];
    for (int64_t i = 0; i < count; i++) {
        const int32_t a = node_of[links[i].a], b = node_of[links[i].b];
        graph->neighbours[starts[a + 1]++] = b;
        graph->neighbours[starts[b + 1]++] = a;
    }
}

static inline bool gpuk_impl_is_in_triangle(const gpuk_impl_pairs *pairs,
                                            const gpuk_impl_graph *graph,
                                            gpuk_impl_link_ends link) {
    for (int32_t i = graph->starts[link.a]; i < graph->starts[link.a + 1]; i++)
        if (gpuk_impl_has_picked(pairs, link.b, graph->neighbours[i]) ||
            gpuk_impl_has_picked(pairs, graph->neighbours[i], link.b))
            return true;
    return false;
}

/* The links that either gene picked and that lie in a triangle. Each gene is its own node. */
static inline int64_t gpuk_impl_link_genes(const gpuk_impl_pairs *pairs, gpuk_impl_graph *graph,
                                           const int32_t *node_of, gpuk_impl_link_ends *links) {
    int64_t count = 0, kept = 0;
    for (int64_t i = 0; i < pairs->genes * GPUK_IMPL_PICKS; i++) {
        const gpuk_impl_link_ends link = {(int32_t)(i / GPUK_IMPL_PICKS), pairs->picks[i]};
        if (link.b > link.a || (link.b >= 0 && !gpuk_impl_has_picked(pairs, link.b, link.a)))
            links[count++] = link;
    }
    gpuk_impl_fill_graph(graph, links, count, node_of);
    for (int64_t i = 0; i < count; i++)
        if (gpuk_impl_is_in_triangle(pairs, graph, links[i])) links[kept++] = links[i];
    return kept;
}

typedef struct gpuk_impl_louvain {
    gpuk_impl_graph graph;
    int32_t *home; /* [nodes]: each one's community. */
    int64_t *mass; /* [communities]: the sum of their nodes' degrees. */
    int64_t *pull; /* [communities]: their links to the node at hand; zeros between nodes. */
} gpuk_impl_louvain;

/* Moves a node to where modularity gains most. A tie keeps it, or else takes the earliest. */
static inline bool gpuk_impl_move_node(const gpuk_impl_louvain *job, int32_t node) {
    const gpuk_impl_graph *graph = &job->graph;
    const int32_t *first = graph->neighbours + graph->starts[node],
                  *end = graph->neighbours + graph->starts[node + 1];
    const int64_t degree = end - first, total = graph->starts[graph->nodes];
    const int32_t old = job->home[node];
    for (const int32_t *other = first; other < end; other++)
        job->pull[job->home[*other]] += *other != node;
    job->mass[old] -= degree;
    int32_t best = old;
    int64_t most = job->pull[old] * total - degree * job->mass[old];
    for (const int32_t *other = first; other < end; other++) {
        const int32_t there = job->home[*other];
        const int64_t gain = job->pull[there] * total - degree * job->mass[there];
        if (gain < most || (gain == most && (best == old || best < there))) continue;
        best = there;
        most = gain;
    }
    for (const int32_t *other = first; other < end; other++) job->pull[job->home[*other]] = 0;
    job->mass[best] += degree;
    job->home[node] = best;
    return best != old;
}

/* One level: moves nodes until none moves, and numbers the communities as they first appear. */
static inline int32_t gpuk_impl_gather_nodes(const gpuk_impl_louvain *job) {
    const int32_t nodes = job->graph.nodes;
    for (int32_t node = 0; node < nodes; node++) {
        job->home[node] = node;
        job->mass[node] = job->graph.starts[node + 1] - job->graph.starts[node];
    }
    for (bool moved = true; moved;) {
        moved = false;
        for (int32_t node = 0; node < nodes; node++) moved |= gpuk_impl_move_node(job, node);
    }
    int32_t count = 0;
    int64_t *number = job->pull;
    for (int32_t node = 0; node < nodes; node++) {
        if (!number[job->home[node]]) number[job->home[node]] = ++count;
        job->home[node] = (int32_t)number[job->home[node]] - 1;
    }
    memset(job->pull, 0, GPUK_IMPL_BYTES(int64_t, nodes));
    return count;
}

/* Gives each gene its community, of `tested` genes that are not set aside. */
static inline bool gpuk_impl_find_communities(gpuk_impl_call *call, gpuk_impl_pairs *pairs,
                                              int64_t tested, int32_t *community) {
    const int32_t genes = (int32_t)pairs->genes;
    gpuk_impl_louvain job = {{genes, GPUK_IMPL_NEW(call, int32_t, genes + 2),
                              GPUK_IMPL_NEW(call, int32_t, 2 * pairs->genes * GPUK_IMPL_PICKS)},
                             GPUK_IMPL_NEW(call, int32_t, genes),
                             GPUK_IMPL_NEW(call, int64_t, genes),
                             GPUK_IMPL_ZEROS(call, int64_t, genes)};
    gpuk_impl_link_ends *links =
        GPUK_IMPL_NEW(call, gpuk_impl_link_ends, pairs->genes * GPUK_IMPL_PICKS);
    pairs->picks = GPUK_IMPL_NEW(call, int32_t, pairs->genes * GPUK_IMPL_PICKS);
    /* Benjamini and Hochberg's rule, as for the edges. */
    const int64_t all = pairs->passing = tested * (tested - 1) / 2;
    for (int64_t before = all + 1; pairs->passing > 0 && pairs->passing < before;) {
        before = pairs->passing;
        pairs->largest_p = GPUK_IMPL_MODULE_FDR * (double)before / (double)all;
        pairs->passing = 0;
        gpuk_impl_for_each_gene(call, genes, gpuk_impl_count_passing, pairs);
    }
    if (!gpuk_impl_for_each_gene(call, genes, gpuk_impl_pick_partners, pairs)) return false;
    for (int32_t gene = 0; gene < genes; gene++) community[gene] = gene;
    const int64_t count = gpuk_impl_link_genes(pairs, &job.graph, community, links);
    for (int32_t before = genes + 1; job.graph.nodes < before;) {
        before = job.graph.nodes;
        gpuk_impl_fill_graph(&job.graph, links, count, community);
        job.graph.nodes = gpuk_impl_gather_nodes(&job);
        for (int32_t gene = 0; gene < genes; gene++) community[gene] = job.home[community[gene]];
    }
    return true;
}

#endif

#define GPUK_IMPL_LEAST_CORE 5 /* Genes. */
#define GPUK_IMPL_ALIKE 0.5

typedef struct gpuk_impl_cores_found {
    gpuk_impl_pairs pairs;
    int32_t count;
    int32_t *core;  /* [genes], or -1. */
    int32_t *sizes; /* [count]; 0 for a core that has joined another. */
    double *sums;   /* [count][count]: of rho between two cores' genes, without the diagonal. */

    double least_pull;
    double *pulls;   /* [workers][count] */
    int32_t *module; /* [genes]: the core that each gene belongs to or joins, or -1. */
    double *hubs;
} gpuk_impl_cores_found;

/* The z whose two tails hold p. Abramowitz and Stegun's 26.2.23 is within 5e-4, and one step of
 * Halley's method cubes that. */
static inline double gpuk_impl_z_of(double p) {
    const double tail = GPUK_IMPL_MAX(p, 1e-300) / 2, t = sqrt(-2 * log(tail));
    const double z = t - (2.515517 + t * (0.802853 + t * 0.010328)) /
                             (1 + t * (1.432788 + t * (0.189269 + t * 0.001308)));
    const double step =
        (erfc(z * 0.70710678118654752) / 2 - tail) * 2.5066282746310005 * exp(z * z / 2);
    return z + step / (1 - z * step / 2);
}

static inline void gpuk_impl_sum_core(void *argument, int64_t core, int worker) {
    (void)worker;
    const gpuk_impl_cores_found *job = (const gpuk_impl_cores_found *)argument;
    const int64_t genes = job->pairs.genes;
    for (int64_t gene = 0; gene < genes; gene++)
        for (int64_t other = 0; job->core[gene] == core && other < genes; other++)
            if (job->core[other] >= 0)
                job->sums[core * job->count + job->core[other]] +=
                    job->pairs.rho[gene * genes + other];
}

/* Turns `core` from communities into cores. */
static inline bool gpuk_impl_make_cores(gpuk_impl_call *call, gpuk_impl_cores_found *job) {
    const int64_t genes = job->pairs.genes;
    int32_t *number = GPUK_IMPL_ZEROS(call, int32_t, genes);
    job->sizes = GPUK_IMPL_NEW(call, int32_t, genes);
    if (!number || !job->sizes) return false;
    for (int64_t gene = 0; gene < genes; gene++) number[job->core[gene]]++;
    for (int64_t community = 0; community < genes; community++) {
        job->sizes[job->count] = number[community];
        number[community] = number[community] >= GPUK_IMPL_LEAST_CORE ? job->count++ : -1;
    }
    for (int64_t gene = 0; gene < genes; gene++) job->core[gene] = number[job->core[gene]];
    job->sums = GPUK_IMPL_ZEROS(call, double, (int64_t)job->count * job->count);
    return gpuk_impl_parallel(call, NULL, gpuk_impl_workers(call, genes * genes >> 18), job->count,
                              gpuk_impl_sum_core, job);
}

static inline double gpuk_impl_mean_rho(const gpuk_impl_cores_found *job, int64_t a, int64_t b) {
    return job->sums[a * job->count + b] / ((double)job->sizes[a] * (job->sizes[b] - (a == b)));
}

/* Modularity cuts even a lone programme in pieces. This joins the likest two, if they are alike. */
static inline bool gpuk_impl_join_likest(gpuk_impl_cores_found *job) {
    const int64_t count = job->count;
    int64_t first = -1, second = -1;
    double most = GPUK_IMPL_ALIKE;
    for (int64_t a = 0; a < count; a++)
        for (int64_t b = a + 1; job->sizes[a] && b < count; b++) {
            if (!job->sizes[b] || job->sums[a * count + b] <= 0) continue;
            const double own = GPUK_IMPL_MAX(gpuk_impl_mean_rho(job, a, a), 0),
                         other = GPUK_IMPL_MAX(gpuk_impl_mean_rho(job, b, b), 0);
            const double likeness =
                gpuk_impl_mean_rho(job, a, b) / GPUK_IMPL_MAX(sqrt(own * other), 1e-300);
            if (likeness <= most) continue;
            most = likeness;
            first = a;
            second = b;
        }
    if (first < 0) return false;
    for (int64_t i = 0; i < count; i++)
        job->sums[first * count + i] += job->sums[second * count + i];
    for (int64_t i = 0; i < count; i++)
        job->sums[i * count + first] += job->sums[i * count + second];
    job->sizes[first] += job->sizes[second];
    job->sizes[second] = 0;
    for (int64_t gene = 0; gene < job->pairs.genes; gene++)
        if (job->core[gene] == second) job->core[gene] = (int32_t)first;
    return true;
}

/* A gene in no core joins the one to which the sum of its z is largest, if that is past chance. */
static inline void gpuk_impl_place_gene(void *argument, int64_t gene, int worker) {
    const gpuk_impl_cores_found *job = (const gpuk_impl_cores_found *)argument;
    const int64_t genes = job->pairs.genes;
    const double *rho = job->pairs.rho + gene * genes, *p = job->pairs.p + gene * genes;
    double *pulls = job->pulls + (int64_t)worker * job->count, most = job->least_pull;
    job->module[gene] = job->core[gene];
    if (job->core[gene] >= 0) return;
    memset(pulls, 0, GPUK_IMPL_BYTES(double, job->count));
    for (int64_t other = 0; other < genes; other++)
        if (job->core[other] >= 0 && rho[other] != 0)
            pulls[job->core[other]] += copysign(gpuk_impl_z_of(p[other]), rho[other]);
    for (int32_t core = 0; core < job->count; core++) {
        if (!job->sizes[core]) continue;
        const double pull =
            pulls[core] / sqrt(job->sums[(int64_t)core * job->count + core] + job->sizes[core]);
        if (!(pull > most)) continue;
        most = pull;
        job->module[gene] = core;
    }
}

/* Numbers the modules from 1 by falling size, then by first gene, and the other genes 0. */
static inline int32_t gpuk_impl_number_modules(const gpuk_impl_cores_found *job) {
    const int64_t genes = job->pairs.genes;
    int32_t *module = job->module, *sizes = job->sizes, *number = job->core, count = 0;
    memset(sizes, 0, GPUK_IMPL_BYTES(int32_t, job->count));
    for (int64_t gene = 0; gene < genes; gene++)
        if (module[gene] >= 0) sizes[module[gene]]++;
    for (;;) {
        int32_t largest = -1;
        for (int64_t gene = 0; gene < genes; gene++)
            if (module[gene] >= 0 && sizes[module[gene]] > (largest < 0 ? 0 : sizes[largest]))
                largest = module[gene];
        if (largest < 0) break;
        sizes[largest] = 0;
        number[largest] = ++count;
    }
    for (int64_t gene = 0; gene < genes; gene++)
        module[gene] = module[gene] < 0 ? 0 : number[module[gene]];
    return count;
}

/* The sum of a gene's rho with the rest of its module. */
static inline void gpuk_impl_sum_partners(void *argument, int64_t gene, int worker) {
    (void)worker;
    const gpuk_impl_cores_found *job = (const gpuk_impl_cores_found *)argument;
    const double *rho = job->pairs.rho + gene * job->pairs.genes;
    double sum = 0;
    for (int64_t other = 0; job->module[gene] && other < job->pairs.genes; other++)
        sum += job->module[other] == job->module[gene] ? rho[other] : 0;
    job->hubs[gene] = sum;
}

static inline bool gpuk_impl_score_hubs(gpuk_impl_call *call, gpuk_impl_cores_found *job) {
    const int64_t genes = job->pairs.genes;
    double *variances = GPUK_IMPL_ZEROS(call, double, job->count + 1); /* Of each module's sum. */
    if (!variances || !gpuk_impl_for_each_gene(call, genes, gpuk_impl_sum_partners, job))
        return false;
    for (int64_t gene = 0; gene < genes; gene++)
        variances[job->module[gene]] += job->hubs[gene] + 1;
    for (int64_t gene = 0; gene < genes; gene++)
        job->hubs[gene] =
            job->module[gene]
                ? job->hubs[gene] / sqrt(variances[job->module[gene]] - 2 * job->hubs[gene] - 1)
                : gpuk_impl_nan();
    return true;
}

/* Gives the result its modules and hub scores. Genes that are set aside have a rho of 0. */
static inline bool gpuk_impl_find_modules(gpuk_impl_run *run, const double *rho, const double *p,
                                          gpuk_result *result) {
    gpuk_impl_call *call = run->call;
    const int64_t genes = run->genes, tested = genes - run->report.set_aside;
    gpuk_impl_cores_found job;
    memset(&job, 0, sizeof job);
    job.pairs.genes = genes;
    job.pairs.rho = rho;
    job.pairs.p = p;
    job.core = GPUK_IMPL_NEW(call, int32_t, genes);
    job.module = result->modules = GPUK_IMPL_NEW(call, int32_t, genes);
    job.hubs = result->hubs = GPUK_IMPL_NEW(call, double, genes);
    if (!gpuk_impl_progress(call, "modules", 0) ||
        !gpuk_impl_find_communities(call, &job.pairs, tested, job.core) ||
        !gpuk_impl_make_cores(call, &job))
        return false;
    int64_t cores = job.count;
    while (gpuk_impl_join_likest(&job)) cores--;
    if (cores) job.least_pull = gpuk_impl_z_of(2 * GPUK_IMPL_MODULE_FDR / (double)(tested * cores));
    job.pulls = GPUK_IMPL_NEW(call, double, (int64_t)gpuk_impl_workers(call, genes) * job.count);
    if (!gpuk_impl_for_each_gene(call, genes, gpuk_impl_place_gene, &job)) return false;
    result->module_count = gpuk_impl_number_modules(&job);
    return gpuk_impl_score_hubs(call, &job);
}

#endif

#define GPUK_IMPL_USUAL_MODULES 32 /* Real cells have had up to half as many. */

typedef struct gpuk_impl_activities {
    const gpuk_impl_run *run;
    const gpuk_result *result;
    const int32_t *stratum; /* [cells] */
    const double *sizes;    /* [strata] */
    const int32_t **cells;  /* [genes]: their lists, on the host. */
    double *scores;         /* [modules][cells + strata]: the result turned round, and scratch. */
} gpuk_impl_activities;

/* What finding the modules should take of the host, besides rho and p. */
static inline uint64_t gpuk_impl_module_bytes(const gpuk_impl_run *run) {
    const int64_t cores = run->genes / GPUK_IMPL_LEAST_CORE,
                  modules = GPUK_IMPL_MIN(cores, GPUK_IMPL_USUAL_MODULES);
    uint64_t bytes =
        GPUK_IMPL_BYTES(double, 2 * modules * run->cells + cores * cores + 40LL * run->genes);
    for (const gpuk_impl_lists *lists = run->binned; lists && !gpuk_impl_on_cpu(run);
         lists = lists->next)
        bytes += gpuk_impl_cell_bytes(lists);
    return bytes;
}

/* Adds `weight` times each listed cell's rank to its sum, or with `stratum` to its stratum's.
 * Returns the sum of the ranks' squares. */
static inline double gpuk_impl_add_ranks(const gpuk_impl_gene *gene, const int32_t *cells,
                                         double weight, const int32_t *stratum, double *sums) {
    double before = 0, squares = 0;
    for (int32_t bin = 0; gene->zeros && bin <= gene->zero_bin; bin++)
        before -= gpuk_impl_bin_size(gene, bin) * (bin < gene->zero_bin ? 1 : 0.5);
    for (int32_t bin = 0; bin < gene->bins; before += gpuk_impl_bin_size(gene, bin++)) {
        const double rank = before + 0.5 * gpuk_impl_bin_size(gene, bin), term = weight * rank;
        for (int32_t i = gene->starts[bin]; rank != 0 && i < gene->starts[bin + 1]; i++)
            sums[gpuk_impl_place_of(stratum, cells[i])] += term;
        squares += rank * rank * (gene->starts[bin + 1] - gene->starts[bin]);
    }
    return squares;
}

static inline void gpuk_impl_score_cells(void *argument, int64_t index, int worker) {
    (void)worker;
    const gpuk_impl_activities *job = (const gpuk_impl_activities *)argument;
    const gpuk_result *result = job->result;
    const int64_t cells = result->cells, strata = result->strata;
    double *scores = job->scores + index * (cells + strata), *by_stratum = scores + cells;
    memset(scores, 0, GPUK_IMPL_BYTES(double, cells));
    for (int64_t gene = 0; gene < result->genes; gene++) {
        if (result->modules[gene] != index + 1 || !(result->hubs[gene] > 0)) continue;
        memset(by_stratum, 0, GPUK_IMPL_BYTES(double, strata));
        double squares = gpuk_impl_add_ranks(&job->run->gene[gene], job->cells[gene], 1,
                                             job->stratum, by_stratum);
        for (int64_t s = 0; s < strata; s++)
            squares -= by_stratum[s] * by_stratum[s] / job->sizes[s];
        gpuk_impl_add_ranks(&job->run->gene[gene], job->cells[gene],
                            result->hubs[gene] / sqrt(squares), NULL, scores);
    }
    memset(by_stratum, 0, GPUK_IMPL_BYTES(double, strata));
    for (int64_t cell = 0; cell < cells; cell++) by_stratum[job->stratum[cell]] += scores[cell];
    double squares = 0;
    for (int64_t cell = 0; cell < cells; cell++) {
        scores[cell] -= by_stratum[job->stratum[cell]] / job->sizes[job->stratum[cell]];
        squares += scores[cell] * scores[cell];
    }
    const double scale = squares > 0 ? sqrt((double)cells / squares) : 0;
    for (int64_t cell = 0; cell < cells; cell++) scores[cell] *= scale;
}

/* Writes the rows of 4,096 cells. Workers that each wrote a module would share every cache line. */
static inline void gpuk_impl_write_activity(void *argument, int64_t item, int worker) {
    (void)worker;
    const gpuk_impl_activities *job = (const gpuk_impl_activities *)argument;
    const int64_t cells = job->result->cells, modules = job->result->module_count;
    for (int64_t cell = item << 12; cell >> 12 == item && cell < cells; cell++)
        for (int64_t module = 0; module < modules; module++)
            job->result->activity[cell * modules + module] =
                job->scores[module * (cells + job->result->strata) + cell];
}

/* Points `cells` at each gene's list. A card's are copied whole, which is faster than the members'
 * one by one. */
static inline bool gpuk_impl_reach_lists(gpuk_impl_run *run, const int32_t **cells) {
    for (const gpuk_impl_lists *lists = run->binned; lists; lists = lists->next) {
        const int32_t *here = lists->cells;
        if (!gpuk_impl_on_cpu(run) && run->steps.reaches(run, here))
            here = (const int32_t *)gpuk_impl_host_copy(run, here, gpuk_impl_cell_bytes(lists));
        for (int32_t i = 0; here && i < lists->genes; i++)
            cells[lists->first_gene + i] = here + lists->starts[i];
    }
    return gpuk_impl_running(run->call);
}

/* `stratum` may be NULL. */
static inline bool gpuk_impl_find_activity(gpuk_impl_run *run, const int32_t *stratum,
                                           uint64_t host_limit, gpuk_result *result) {
    gpuk_impl_call *call = run->call;
    const int64_t cells = run->cells, modules = result->module_count;
    const int workers = gpuk_impl_workers(call, run->genes * cells >> 20);
    const uint64_t bytes = call->host.used + GPUK_IMPL_BYTES(double, 2 * modules * cells);
    if (bytes > host_limit) return gpuk_impl_record(call, gpuk_impl_host_full(host_limit, bytes));
    double *sizes = GPUK_IMPL_ZEROS(call, double, result->strata);
    gpuk_impl_activities job = {run,
                                result,
                                stratum ? stratum : GPUK_IMPL_ZEROS(call, int32_t, cells),
                                sizes,
                                GPUK_IMPL_NEW(call, const int32_t *, run->genes),
                                GPUK_IMPL_NEW(call, double, modules *(cells + result->strata))};
    result->activity = GPUK_IMPL_NEW(call, double, modules *cells);
    if (!result->activity || (modules && !gpuk_impl_reach_lists(run, job.cells))) return false;
    for (int64_t cell = 0; cell < cells; cell++) sizes[job.stratum[cell]]++;
    return gpuk_impl_parallel(call, "modules", workers, modules, gpuk_impl_score_cells, &job) &&
           gpuk_impl_parallel(call, NULL, workers, (cells >> 12) + 1, gpuk_impl_write_activity,
                              &job);
}

#endif
/* ======== src/network/survey/strata.h ======== */
/* Strata: each group of cells, cut into levels of depth.
 *
 * A depth that is summed over n genes holds their own noise, so within a fine level they are
 * opposed by a rho of about -1 / n, which enough cells make significant. A coarse level leaves some
 * depth in, which joins them. The two cancel where a level's variance is that of the noise. The
 * noise shows in a cell's *imbalance*: its even genes' sum of roots, less its odd genes'.
 *
 * A level is stretched to hold ten cells, unless groups are so many and small that this would leave
 * enough depth in to make false edges. */
#ifndef GPUK_NETWORK_SURVEY_STRATA_H
#define GPUK_NETWORK_SURVEY_STRATA_H

/* ======== src/network/genes/subset.h ======== */
/* The bins of one network: the store's own, or those of its sorted lists cut to some cells. */
#ifndef GPUK_NETWORK_GENES_SUBSET_H
#define GPUK_NETWORK_GENES_SUBSET_H


/* Lists of the run's own that stand for the store's: the same arrays, or copies in work memory. */
static inline gpuk_impl_lists *gpuk_impl_open_lists(gpuk_impl_run *run,
                                                    const gpuk_impl_lists *stored) {
    gpuk_impl_lists *lists = GPUK_IMPL_NEW(run->call, gpuk_impl_lists, 1);
    if (!lists) return NULL;
    *lists = *stored;
    lists->cells =
        (int32_t *)gpuk_impl_open_input(run, stored->cells, gpuk_impl_cell_bytes(stored));
    lists->values =
        (void *)gpuk_impl_open_input(run, stored->values, gpuk_impl_value_bytes(stored));
    return gpuk_impl_running(run->call) ? lists : NULL;
}

static inline gpuk_impl_lists *gpuk_impl_choose_cells(gpuk_impl_run *run,
                                                      const gpuk_impl_lists *stored,
                                                      const int32_t *cell_place) {
    gpuk_impl_lists *all = gpuk_impl_open_lists(run, stored);
    if (!all || !cell_place) return all;
    gpuk_impl_lists *kept = gpuk_impl_new_lists(run->call, all->first_gene, all->genes);
    if (!kept) return NULL;
    kept->wide = all->wide;
    run->steps.filter(run, all, cell_place, kept);
    gpuk_impl_close(run, all->cells, stored->cells);
    gpuk_impl_close(run, all->values, stored->values);
    return gpuk_impl_running(run->call) ? kept : NULL;
}

/* Gives a new run the bins of the store's genes. */
static inline bool gpuk_impl_bin_store(gpuk_impl_run *run, const gpuk_impl_store *store,
                                       const gpuk_infer_args *args) {
    const gpuk_impl_run *owner = store->run;
    const int32_t *places =
        gpuk_impl_number_kept(run->call, args->cells, owner->cells, &run->cells);
    const int32_t *cell_place = GPUK_IMPL_INPUT(run, int32_t, places, owner->cells);
    run->genes = owner->genes;
    if (!gpuk_impl_new_genes(run)) return false;
    if (store->only_bins) {
        memcpy(run->gene, owner->gene, GPUK_IMPL_BYTES(gpuk_impl_gene, run->genes));
        run->binned = owner->binned;
        return true;
    }
    double done = 0;
    for (const gpuk_impl_lists *stored = store->sorted; stored; stored = stored->next) {
        *(run->steps.reaches(run, stored->cells) ? &run->stored_on_card : &run->stored_on_host) +=
            gpuk_impl_cell_bytes(stored) + gpuk_impl_value_bytes(stored) + 1024;
        gpuk_impl_lists *lists = gpuk_impl_choose_cells(run, stored, cell_place);
        gpuk_impl_cutting cutting = {lists, args->binning, NULL};
        if (!lists || (run->steps.start_cut && !run->steps.start_cut(run, &cutting)) ||
            !run->steps.finish_cut(run, &cutting))
            return false;
        gpuk_impl_close(run, lists->values, stored->values);
        lists->values = NULL;
        if (lists->cells != stored->cells) gpuk_impl_keep_binned(run, lists);
        gpuk_impl_push_lists(&run->binned, lists);
        done += (double)lists->genes / (store->end_gene - store->first_gene);
        if (!gpuk_impl_progress(run->call, "discretize", GPUK_IMPL_MIN(done, 1))) return false;
    }
    gpuk_impl_close(run, cell_place, places);
    gpuk_impl_lap(&run->clock, &run->report.seconds.discretize);
    return gpuk_impl_running(run->call);
}

/* A copy of the marked items, or of all without marks. NULL gives NULL. */
static inline const void *gpuk_impl_of_marked(gpuk_impl_call *call, const void *all, size_t size,
                                              const uint8_t *marks, int64_t count) {
    if (!all) return NULL;
    char *const kept =
        (char *)gpuk_impl_allocate(call, (uint64_t)gpuk_impl_count_kept(marks, count) * size);
    char *next = kept;
    for (int64_t i = 0; kept && i < count; i++)
        if (!marks || marks[i])
            next = (char *)memcpy(next, (const char *)all + (size_t)i * size, size) + size;
    return kept;
}

#define GPUK_IMPL_OF_MARKED(call, type, all, marks, count)                                         \
    ((const type *)gpuk_impl_of_marked(call, all, sizeof(type), marks, count))

#endif

#define GPUK_IMPL_LEAST_LEVEL 10 /* Cells. */

/* What is known of depths that were summed from counts. All is zero for given ones. */
typedef struct gpuk_impl_depth_origin {
    int64_t genes;
    const double *imbalances; /* [cells], if the noise may show. */
} gpuk_impl_depth_origin;

/* On nulls, small p-values are nearly twice too many at n^2 / 10 cells. */
static inline bool gpuk_impl_noise_shows(int64_t genes, int64_t cells) {
    return cells > GPUK_IMPL_MAX(genes * genes / 10, 10000);
}

static inline gpuk_status gpuk_impl_check_depths(const double *depths, const uint8_t *kept,
                                                 int64_t cells) {
    for (int64_t cell = 0; depths && cell < cells; cell++)
        if ((!kept || kept[cell]) && !(depths[cell] >= 0 && isfinite(depths[cell])))
            return gpuk_impl_bad_value(-1, cell, "its depth is negative, missing or infinite");
    return gpuk_impl_ok();
}

/* Sorts the kept cells by group and then by depth, as records of a group and a cell. `records` has
 * room for four words a cell. */
static inline const uint64_t *gpuk_impl_sort_cells(const gpuk_strata_args *args,
                                                   uint64_t *records) {
    int64_t count = 0;
    for (int64_t cell = 0; cell < args->cells; cell++) {
        if (args->kept_cells && !args->kept_cells[cell]) continue;
        records[2 * count] = args->depths ? gpuk_impl_order_key(args->depths[cell]) : 0;
        records[2 * count++ + 1] = (uint64_t)cell;
    }
    uint64_t *spare = records + 2 * count,
             *sorted = gpuk_impl_radix_sort(records, spare, count, 2, 0);
    for (int64_t i = 0; i < count; i++)
        sorted[2 * i] = args->groups ? (uint32_t)args->groups[sorted[2 * i + 1]] : 0;
    return gpuk_impl_radix_sort(sorted, sorted == records ? spare : records, count, 2, 0);
}

/* How many of a group's `left` shallowest cells make its next level. */
static inline int64_t gpuk_impl_level_size(const double *depths, const uint64_t *records,
                                           int64_t left, double ratio, int64_t least) {
    int64_t size = least;
    if (!depths || left <= size) return left;
    const double deepest = GPUK_IMPL_MAX(ratio * depths[records[1]], depths[records[2 * size - 1]]);
    while (size < left && depths[records[2 * size + 1]] <= deepest) size++;
    return left - size < least ? left : size;
}

/* The ratio of depths over which their logarithm, spread evenly, varies as much as its noise. */
static inline double gpuk_impl_noise_ratio(const double *depths, const double *imbalances,
                                           const uint64_t *records, int64_t cells) {
    double all = 0, shared = 0, squares = 0;
    for (const uint64_t *cell = records + 1; cell < records + 2 * cells; cell += 2) {
        all += depths[*cell];
        shared += imbalances[*cell] * sqrt(depths[*cell]);
        squares += imbalances[*cell] * imbalances[*cell];
    }
    const double variance = all > 0 ? 4 * (squares - shared * shared / all) / all : 0;
    return variance > 0 ? exp(sqrt(12 * variance)) : 1;
}

/* The depth that a level leaves in if it was stretched past `ratio`: the sum of its cells' squared
 * relative distances from its mean. Ranks feel an outlier little, so each counts 1 at most. */
static inline double gpuk_impl_depth_left_in(const double *depths, const uint64_t *records,
                                             int64_t size, double ratio) {
    if (!depths || depths[records[2 * size - 1]] <= ratio * depths[records[1]]) return 0;
    double mean = 0, sum = 0;
    for (int64_t i = 0; i < size; i++) mean += depths[records[2 * i + 1]] / (double)size;
    for (int64_t i = 0; i < size; i++) {
        const double distance = depths[records[2 * i + 1]] / mean - 1;
        sum += fmin(distance * distance, 1);
    }
    return sum;
}

/* The most that may be left in, for small p-values on nulls to stay within twice their share. It
 * is less where counts are high, since such genes follow depth more closely. */
static inline double gpuk_impl_harmless_depth(const double *depths, const uint64_t *records,
                                              int64_t cells, int64_t genes) {
    double count = 0; /* Of a typical gene in a cell. */
    for (int64_t i = 0; depths && genes && i < cells; i++)
        count += depths[records[2 * i + 1]] / ((double)cells * (double)genes * (double)genes);
    return sqrt((double)cells) / fmin(fmax(2 * count, 1), 8);
}

/* Cuts `count` sorted cells into levels of at least `least`, and returns how many there are. */
static inline int64_t gpuk_impl_cut_levels(const gpuk_strata_args *args, const double *imbalances,
                                           const uint64_t *sorted, int64_t count, int64_t least,
                                           double *left_in) {
    int64_t strata = 0;
    for (int64_t first = 0, end = 0; first < count;) {
        while (end < count && sorted[2 * end] == sorted[2 * first]) end++;
        double ratio = 1 + 1 / sqrt(sqrt((double)count));
        if (imbalances)
            ratio = fmax(ratio, gpuk_impl_noise_ratio(args->depths, imbalances, sorted + 2 * first,
                                                      end - first));
        for (; first < end; strata++) {
            const uint64_t *level = sorted + 2 * first;
            const int64_t size =
                gpuk_impl_level_size(args->depths, level, end - first, ratio, least);
            *left_in += gpuk_impl_depth_left_in(args->depths, level, size, ratio);
            for (int64_t i = 0; args->strata && i < size; i++)
                args->strata[level[2 * i + 1]] = (int32_t)strata;
            first += size;
        }
    }
    return strata;
}

/* Returns how many strata there are. The depths have been checked. */
static inline int64_t gpuk_impl_make_strata(gpuk_impl_call *call, const gpuk_strata_args *args,
                                            gpuk_impl_depth_origin origin) {
    const int64_t count = gpuk_impl_count_kept(args->kept_cells, args->cells);
    uint64_t *records = GPUK_IMPL_NEW(call, uint64_t, 4 * count);
    if (!records) return 0;
    const uint64_t *sorted = gpuk_impl_sort_cells(args, records);
    for (int64_t cell = 0; args->strata && cell < args->cells; cell++) args->strata[cell] = -1;
    double left_in = 0;
    int64_t strata = gpuk_impl_cut_levels(args, origin.imbalances, sorted, count,
                                          GPUK_IMPL_LEAST_LEVEL, &left_in);
    if (left_in > gpuk_impl_harmless_depth(args->depths, sorted, count, origin.genes))
        strata = gpuk_impl_cut_levels(args, origin.imbalances, sorted, count, 1, &left_in);
    gpuk_impl_release(call, records);
    if (strata > GPUK_MAX_STRATA)
        gpuk_impl_record(call,
                         gpuk_impl_because(GPUK_MANY_STRATA,
                                           gpuk_impl_error(GPUK_BAD_VALUE,
                                                           "%lld strata are past the limit of %d",
                                                           (long long)strata, GPUK_MAX_STRATA)));
    return strata;
}

/* The stratum of each cell that a network uses, or NULL if it has none. They are numbered as they
 * first appear, so that none is empty, and the bits do not depend on the caller's numbers. */
static inline int32_t *
gpuk_impl_strata_of_network(gpuk_impl_call *call, const gpuk_infer_args *args, const double *depths,
                            gpuk_impl_depth_origin origin, int32_t cells, int32_t *count) {
    if (!args->strata && !args->groups && !depths) return NULL;
    int32_t *stratum = GPUK_IMPL_NEW(call, int32_t, cells);
    const gpuk_strata_args levels = {cells, args->cells, args->groups, depths, stratum, NULL};
    const int64_t most =
        args->strata ? GPUK_MAX_STRATA : gpuk_impl_make_strata(call, &levels, origin);
    int32_t *number = GPUK_IMPL_ZEROS(call, int32_t, most);
    if (!stratum || !number) return NULL;
    for (int32_t cell = 0, used = 0; cell < cells; cell++) {
        if (args->cells && !args->cells[cell]) continue;
        const int32_t given = (args->strata ? args->strata : stratum)[cell];
        if (given < 0 || given >= most) {
            gpuk_impl_record(call,
                             gpuk_impl_bad_value(-1, cell, "its stratum is not from 0 to 65535"));
            return NULL;
        }
        if (!number[given]) number[given] = ++*count;
        stratum[used++] = number[given] - 1;
    }
    gpuk_impl_release(call, number);
    return stratum;
}

#endif

#define GPUK_IMPL_MANY_BINS 100 /* For the average gene. Scoring takes time by their square. */

typedef struct gpuk_impl_source {
    gpuk_reading (*read)(void *source, int64_t index, gpuk_block *block);
    void *source;
} gpuk_impl_source;

struct gpuk_genes {
    gpuk_impl_run run; /* Owns every array here. */
    gpuk_impl_store store;
    gpuk_context context;
    gpuk_loaded loaded;
    gpuk_impl_depth_origin origin;

    /* How to load the genes again on the CPU, if the GPU is lost and the source lasts. */
    gpuk_impl_source from;
    gpuk_genes_args shape;
    gpuk_genes *stand_in;
};

static inline bool gpuk_impl_implies_plain(const gpuk_infer_args *args) {
    return args->compat || args->estimator != GPUK_MAXIMUM_LIKELIHOOD;
}

static inline gpuk_status gpuk_impl_check_treatment(const gpuk_loaded *loaded,
                                                    const gpuk_infer_args *args) {
    const bool is_plain = gpuk_impl_implies_plain(args);
    if (loaded->treatment == GPUK_PANEL && (args->filter.fdr > 0 || args->modules) && !is_plain)
        return gpuk_impl_because(
            GPUK_DEPTH_LEFT_IN,
            gpuk_impl_error(
                GPUK_BAD_ARGUMENT,
                "a panel of 100 genes or fewer cannot tell its cells' depth, with which unrelated pairs pass any false discovery rate and form modules"));
    if (loaded->treatment == GPUK_SINGLE_CELLS && is_plain &&
        loaded->recovery.scale > GPUK_SCALE_COUNTS)
        return gpuk_impl_because(
            GPUK_NEEDS_PLAIN,
            gpuk_impl_error(
                GPUK_BAD_ARGUMENT,
                "compat and this estimator take the values as they are, and these genes keep recovered counts"));
    GPUK_IMPL_REQUIRE(loaded->treatment != GPUK_ADJUSTED ||
                          args->estimator == GPUK_MAXIMUM_LIKELIHOOD,
                      "adjusting needs the maximum-likelihood estimator");
    return gpuk_impl_ok();
}

static inline gpuk_edge_filter gpuk_impl_whole_filter(const gpuk_loaded *loaded,
                                                      const gpuk_infer_args *args) {
    gpuk_edge_filter filter = args->filter;
    if (gpuk_impl_implies_plain(args)) return filter;
    if (!filter.top && !filter.top_per_gene && !filter.min_weight && !filter.regulators &&
        filter.fdr != 1)
        filter.top = loaded->top;
    if (filter.fdr == 0) filter.fdr = loaded->fdr;
    return filter;
}

/* The host's free memory. Members on one machine divide it as they do the rows of scores, all of
 * which member 0 holds. */
static inline uint64_t gpuk_impl_free_bytes(const gpuk_team *team) {
    const int sharers = GPUK_IMPL_MAX(team->on_machine, 1);
    const double share =
        sharers == 1 ? 1 : (team->member ? 1.0 : team->members) / (team->members + sharers - 1.0);
    return gpuk_impl_memory_room(sharers, share).free_bytes;
}

/* Allocates the squares that the result, or the modules, need. Other members only need to know
 * which those are. */
static inline bool gpuk_impl_hold_squares(gpuk_impl_run *run, const gpuk_team *team,
                                          gpuk_infer_args *args, gpuk_result *result) {
    double **const given[GPUK_SQUARES] = {&args->weights, &args->mi, &args->puc, &args->rho,
                                          &args->p};
    for (int i = 0; i < GPUK_SQUARES; i++) {
        const bool for_modules = args->modules && i >= GPUK_SQUARE_RHO;
        if (*given[i] || !(args->squares[i] || for_modules)) continue;
        *given[i] =
            GPUK_IMPL_NEW(run->call, double, team->member ? 1 : (int64_t)run->genes * run->genes);
        if (args->squares[i] && team->member == 0) result->squares[i] = *given[i];
    }
    return gpuk_impl_running(run->call);
}

static inline void gpuk_impl_tell_of_bins(const gpuk_impl_run *run) {
    const int64_t bins = gpuk_impl_bins_of(run, 0, run->genes) / run->genes;
    if (bins > GPUK_IMPL_MANY_BINS)
        gpuk_impl_notify(&run->call->context, GPUK_NOTE_MANY_BINS, bins, "");
}

static inline gpuk_emptiness gpuk_impl_emptiness_of(const gpuk_impl_run *run,
                                                    const gpuk_result *result) {
    if (run->report.set_aside == run->genes) return GPUK_ALL_SET_ASIDE;
    if (result->fdr == 0 || result->edge_count > 0) return GPUK_NOT_EMPTY;
    return result->passed ? GPUK_NONE_KEPT : GPUK_NONE_PASSED;
}

/* `run` has this member's bins, and keeps the result's arrays. */
static inline bool gpuk_impl_network_of(gpuk_impl_run *run, const gpuk_genes *genes,
                                        const gpuk_infer_args *given, gpuk_result *result) {
    const gpuk_team *team = &genes->store.team;
    const bool is_plain =
        genes->loaded.treatment == GPUK_SINGLE_CELLS && gpuk_impl_implies_plain(given);
    gpuk_infer_args args = *given;
    args.filter = gpuk_impl_whole_filter(&genes->loaded, given);
    if (!args.host_limit) args.host_limit = gpuk_impl_free_bytes(team) + run->call->host.used;
    if (!gpuk_impl_hold_squares(run, team, &args, result)) return false;

    gpuk_impl_network net;
    gpuk_impl_begin_network(&net, run, &args, team, result);
    gpuk_impl_depth_origin origin = genes->origin;
    if (is_plain || !gpuk_impl_noise_shows(origin.genes, run->cells)) origin.imbalances = NULL;
    net.stratum =
        gpuk_impl_strata_of_network(run->call, &args, is_plain ? NULL : genes->loaded.depths,
                                    origin, genes->run.cells, &net.strata);
    result->genes = run->genes;
    result->cells = run->cells;
    result->strata = GPUK_IMPL_MAX(net.strata, 1);
    result->fdr = args.no_edges ? 0 : args.filter.fdr;
    if (run->steps.touch_ahead && team->member == 0)
        run->steps.touch_ahead(run, args.weights, gpuk_impl_square_bytes(run));
    if (!gpuk_impl_share_bins(run, team) || !gpuk_impl_complete_bins(run, args.compat) ||
        !gpuk_impl_describe_genes(run, result))
        return false;
    gpuk_impl_lap(&run->clock, &run->report.seconds.discretize);
    gpuk_impl_tell_of_bins(run);

    /* Never touched: it only puts the modules' memory into the check before scoring. */
    const bool finds_modules = args.modules && team->member == 0;
    void *promised =
        finds_modules ? gpuk_impl_allocate(run->call, gpuk_impl_module_bytes(run)) : NULL;
    if (!gpuk_impl_make_network(&net)) return false;
    gpuk_impl_release(run->call, promised);
    if (team->member == 0) result->emptiness = gpuk_impl_emptiness_of(run, result);
    if (!finds_modules) return true;
    const bool found = gpuk_impl_find_modules(run, args.rho, args.p, result) &&
                       gpuk_impl_find_activity(run, net.stratum, args.host_limit, result);
    gpuk_impl_lap(&run->clock, &run->report.seconds.modules);
    return found;
}

#endif

/* Whether the CPU would take longer than CUDA takes to start. docs/performance.md has the rates. */
static inline bool gpuk_impl_network_wants_gpu(const gpuk_context *context, int64_t genes,
                                               int64_t cells) {
    const double n = (double)genes, m = (double)cells;
    const double seconds = n * m * 20e-9 + n * n * (85e-9 + m * 10e-12), start_up = 0.35;
    return gpuk_impl_cores_take_longer(context, seconds, start_up);
}

static inline gpuk_status gpuk_impl_start_cpu(const gpuk_context *context, const void *unused) {
    (void)unused;
    return context ? gpuk_impl_check_context(context) : gpuk_impl_ok();
}

#ifdef GPUK_NETWORK_CUDA
/* Unless `stays` is NULL the thread is left on that GPU, since going back would start GPU 0 too. */
static inline gpuk_status gpuk_impl_start_gpu(const gpuk_context *context, const void *stays) {
    gpuk_impl_steps steps;
    gpuk_impl_run run;
    gpuk_impl_cuda_steps(&steps);
    if (gpuk_impl_begin_run(&run, &steps, context, true) && stays) steps.enter(&run);
    return steps.end(&run);
}
#define GPUK_IMPL_START_GPU gpuk_impl_start_gpu
#else
#define GPUK_IMPL_START_GPU NULL
#endif

static inline gpuk_status gpuk_impl_start_backend(const gpuk_context *context, bool wants_gpu,
                                                  gpuk_choice *choice) {
    return gpuk_impl_choose(context, NULL, gpuk_impl_start_cpu, GPUK_IMPL_START_GPU,
                            "GPUK_NETWORK_CUDA", wants_gpu, choice);
}

GPUK_API gpuk_status gpuk_genes_choose(const gpuk_context *context, int64_t genes, int64_t cells,
                                       gpuk_choice *choice) {
    return gpuk_impl_start_backend(context, gpuk_impl_network_wants_gpu(context, genes, cells),
                                   choice);
}

static inline void *gpuk_impl_default_allocate(void *user, size_t bytes) {
    (void)user;
    return GPUK_MALLOC(bytes);
}

static inline void gpuk_impl_default_release(void *user, void *block) {
    (void)user;
    GPUK_FREE(block);
}

/* With its threads counted, as one of `sharers` processes on this machine, and its allocator spelt
 * out: the kernels' file may have been built with another GPUK_MALLOC. */
static inline gpuk_context gpuk_impl_whole_context(const gpuk_context *given, int sharers) {
    gpuk_context context;
    memset(&context, 0, sizeof context);
    if (given) context = *given;
    if (!context.threads) context.threads = gpuk_impl_cores(GPUK_IMPL_MAX(sharers, 1));
    if (context.allocate || context.release) return context;
    context.allocate = gpuk_impl_default_allocate;
    context.release = gpuk_impl_default_release;
    return context;
}

static inline bool gpuk_impl_enter(gpuk_impl_run *run) {
    run->clock = gpuk_impl_now();
    return run->steps.enter ? run->steps.enter(run) : gpuk_impl_running(run->call);
}

static inline gpuk_status gpuk_impl_leave(gpuk_impl_run *run) {
    if (run->steps.leave) run->steps.leave(run);
    return run->call->status;
}

GPUK_API void gpuk_genes_free(gpuk_genes *genes) {
    for (gpuk_genes *next; genes; genes = next) {
        next = genes->stand_in;
        gpuk_impl_enter(&genes->run);
        genes->run.steps.end(&genes->run);
        genes->context.release(genes->context.user, genes);
    }
}

/* Empty genes on a back end. The context is whole, and the arguments have been checked. */
static inline gpuk_status gpuk_impl_new_object(const gpuk_context *context, gpuk_backend backend,
                                               const gpuk_genes_args *args, gpuk_genes **genes) {
    gpuk_impl_steps steps;
    GPUK_IMPL_TRY(gpuk_impl_steps_of(backend, &steps));
    gpuk_genes *made = (gpuk_genes *)context->allocate(context->user, sizeof *made);
    if (!made) return gpuk_impl_cannot_allocate(sizeof *made, sizeof *made);
    memset(made, 0, sizeof *made);
    made->context = *context;
    const int64_t n = made->loaded.genes = gpuk_impl_count_kept(args->kept_genes, args->genes);
    made->loaded.cells = gpuk_impl_count_kept(args->kept_cells, args->cells);
    if (gpuk_impl_begin_run(&made->run, &steps, context, true)) {
        /* What the shapes tell of a card's need: the weights, and room to settle any one row. */
        made->run.budget->expected =
            (uint64_t)(8 * n * n + 256 * GPUK_IMPL_MAX(args->genes, args->cells));
        gpuk_impl_begin_store(&made->store, &made->run, args);
    }
    const gpuk_status status = gpuk_impl_leave(&made->run);
    if (status.code == GPUK_OK)
        *genes = made;
    else
        gpuk_genes_free(made);
    return status;
}

GPUK_API gpuk_status gpuk_genes_create(const gpuk_context *context, const gpuk_genes_args *args,
                                       gpuk_genes **genes) {
    GPUK_IMPL_REQUIRE(genes, "genes is NULL");
    *genes = NULL;
    GPUK_IMPL_REQUIRE(args, "args is NULL");
    GPUK_IMPL_TRY(gpuk_impl_check_genes(args));
    const gpuk_context whole = gpuk_impl_whole_context(context, args->team.on_machine);
    gpuk_choice choice = {GPUK_CPU, ""};
    double clock = gpuk_impl_now(), start_up = 0;
    const gpuk_status started =
        gpuk_genes_choose(&whole, gpuk_impl_count_kept(args->kept_genes, args->genes),
                          gpuk_impl_count_kept(args->kept_cells, args->cells), &choice);
    if (choice.backend == GPUK_CUDA) gpuk_impl_lap(&clock, &start_up);
    if (args->choice) *args->choice = choice;
    GPUK_IMPL_TRY(started);
    GPUK_IMPL_TRY(gpuk_impl_new_object(&whole, choice.backend, args, genes));
    (*genes)->loaded.choice = choice;
    (*genes)->loaded.seconds.start_up = start_up;
    return started;
}

GPUK_API gpuk_status gpuk_genes_add(gpuk_genes *genes, const gpuk_block *block) {
    GPUK_IMPL_REQUIRE(genes, "genes is NULL");
    gpuk_impl_run *run = &genes->run;
    GPUK_IMPL_TRY(run->call->status);
    GPUK_IMPL_REQUIRE(!genes->store.finished, "the genes are finished, and take no more blocks");
    GPUK_IMPL_TRY(gpuk_impl_check_block(&genes->store.stream, block));
    GPUK_IMPL_REQUIRE(!block->on_device || !gpuk_impl_on_cpu(run),
                      "the block is on a GPU, but the genes are on the CPU");
    if (gpuk_impl_enter(run)) gpuk_impl_add_block(&genes->store, block);
    return gpuk_impl_leave(run);
}

GPUK_API gpuk_status gpuk_genes_finish(gpuk_genes *genes) {
    GPUK_IMPL_REQUIRE(genes, "genes is NULL");
    GPUK_IMPL_TRY(genes->run.call->status);
    GPUK_IMPL_TRY(gpuk_impl_check_complete(&genes->store.stream));
    if (gpuk_impl_enter(&genes->run)) gpuk_impl_finish_store(&genes->store);
    return gpuk_impl_leave(&genes->run);
}

GPUK_API const gpuk_loaded *gpuk_genes_describe(const gpuk_genes *genes) {
    return genes ? &genes->loaded : NULL;
}

#endif

/* Workers that share out columns each read every entry, so more than this gain nothing. */
#define GPUK_IMPL_COLUMN_WORKERS 8

typedef struct gpuk_impl_passes {
    gpuk_impl_source from;
    gpuk_impl_run run;    /* On the CPU. It owns what the visitors find. */
    gpuk_impl_run device; /* Begun by the first block that is on a GPU. */
    gpuk_impl_block_stream stream;
    int workers;
    const char *stage;
    bool glance;            /* A pass ends after one small slice. */
    bool seen_enough;       /* Set by a visitor, to end the pass. */
    gpuk_impl_store *store; /* Gets the blocks of the next pass; may be NULL. */
} gpuk_impl_passes;

typedef struct gpuk_impl_visitor {
    /* No two workers give it the same `part` at once. */
    void (*visit)(void *job, gpuk_impl_reader *, int part);
    void *job;
    gpuk_impl_intake intake;
    bool orders_genes, orders_cells; /* Whether one worker must see all of a gene, or of a cell. */
} gpuk_impl_visitor;

static inline gpuk_impl_visitor gpuk_impl_visitor_of(void (*visit)(void *, gpuk_impl_reader *, int),
                                                     void *job) {
    gpuk_impl_visitor visitor;
    memset(&visitor, 0, sizeof visitor);
    visitor.visit = visit;
    visitor.job = job;
    return visitor;
}

/* Always pair with gpuk_impl_end_passes. */
static inline bool gpuk_impl_begin_passes(gpuk_impl_passes *passes, const gpuk_context *context,
                                          gpuk_impl_source from, int64_t genes, int64_t cells) {
    gpuk_impl_steps steps;
    memset(passes, 0, sizeof *passes);
    passes->from = from;
    passes->stream.genes = genes;
    passes->stream.cells = cells;
    passes->stage = "survey";
    gpuk_impl_cpu_memory_steps(&steps);
    if (!gpuk_impl_begin_run(&passes->run, &steps, context, false)) return false;
    /* Each worker has sums for every gene; a few hundred megabytes of them are enough. */
    passes->workers =
        gpuk_impl_workers(passes->run.call, GPUK_IMPL_MIN(genes * cells >> 15, (4 << 20) / genes));
    return true;
}

static inline gpuk_status gpuk_impl_end_passes(gpuk_impl_passes *passes) {
    if (passes->device.call) passes->device.steps.end(&passes->device);
    return passes->run.steps.end(&passes->run);
}

typedef struct gpuk_impl_visit {
    const gpuk_impl_visitor *visitors;
    const gpuk_impl_slice *slice;
    int parts; /* For each visitor. */
    uint64_t fault;
} gpuk_impl_visit;

static inline void gpuk_impl_keep_columns(gpuk_impl_reader *reader, int64_t first, int64_t end) {
    int32_t kept = 0;
    for (int32_t i = 0, count = reader->count; i < count; i++) {
        const int32_t column = reader->columns[i];
        reader->columns[kept] = column;
        reader->values[kept] = reader->values[i];
        kept += (column >= first) & (column < end);
    }
    reader->count = kept;
}

static inline void gpuk_impl_visit_part(void *argument, int64_t item, int worker) {
    (void)worker;
    gpuk_impl_visit *job = (gpuk_impl_visit *)argument;
    const gpuk_impl_visitor *visitor = &job->visitors[item / job->parts];
    gpuk_impl_slice slice = *job->slice;
    slice.intake = visitor->intake;
    const bool by_columns =
        job->parts > 1 && (slice.by_cell ? visitor->orders_genes : visitor->orders_cells);
    const int part = (int)(item % job->parts),
              parts = by_columns ? GPUK_IMPL_MIN(job->parts, GPUK_IMPL_COLUMN_WORKERS) : job->parts;
    if (part >= parts) return;
    gpuk_impl_reader reader;
    gpuk_impl_begin_reading(&reader, &slice, by_columns ? 0 : part, by_columns ? 1 : parts);
    while (gpuk_impl_next_batch(&reader)) {
        if (by_columns)
            gpuk_impl_keep_columns(&reader, slice.columns * part / parts,
                                   slice.columns * (part + 1) / parts);
        gpuk_impl_take_in(&reader);
        visitor->visit(visitor->job, &reader, part);
    }
    gpuk_impl_pool_fault(&reader, &job->fault);
}

/* The run that can copy a block's arrays. */
static inline gpuk_impl_run *gpuk_impl_run_for(gpuk_impl_passes *passes, const gpuk_block *block) {
    if (!block->on_device) return &passes->run;
    if (!passes->device.call) {
        gpuk_impl_steps steps = passes->run.steps;
        if (!gpuk_impl_record(passes->run.call, gpuk_impl_steps_of(GPUK_CUDA, &steps))) return NULL;
        gpuk_impl_begin_run(&passes->device, &steps, &passes->run.call->context, true);
    }
    return &passes->device;
}

static inline bool gpuk_impl_goes_on(const gpuk_impl_passes *passes) {
    return !passes->seen_enough && gpuk_impl_running(passes->run.call) &&
           (!passes->store || gpuk_impl_running(passes->store->run->call));
}

static inline bool gpuk_impl_slice_to_host(gpuk_impl_run *run, gpuk_impl_slice *slice) {
    const int64_t span = gpuk_impl_row_start(slice, slice->rows - 1) +
                         gpuk_impl_stored(slice, slice->rows - 1, slice->rows);
    slice->values = gpuk_impl_host_copy(run, slice->values,
                                        (uint64_t)(span * gpuk_impl_type_bytes(slice->type)));
    slice->indices =
        gpuk_impl_host_copy(run, slice->indices, (uint64_t)(span * gpuk_impl_index_bytes(slice)));
    return gpuk_impl_running(run->call);
}

/* A block on its way to the visitors, on the host. */
typedef struct gpuk_impl_showing {
    gpuk_impl_passes *passes;
    const gpuk_impl_visitor *visitors;
    int count, workers;
    gpuk_impl_store *on_cpu; /* Gets it too, unless NULL. */
    const char *stage;
    gpuk_impl_run *run; /* That can copy its arrays. */
    gpuk_impl_slice whole;
} gpuk_impl_showing;

/* For a block on the host and no stage, this calls nothing of the user's, so a helper may do it. */
static inline void *gpuk_impl_show_slices(void *argument) {
    const gpuk_impl_showing *job = (const gpuk_impl_showing *)argument;
    gpuk_impl_passes *passes = job->passes;
    const bool on_device = job->run != &passes->run;
    for (int64_t row = 0; row < job->whole.rows && gpuk_impl_goes_on(passes);) {
        gpuk_impl_slice slice =
            gpuk_impl_next_slice(&job->whole, row, passes->glance ? 1 << 20 : 1 << 24);
        row += slice.rows;
        if (on_device && !gpuk_impl_slice_to_host(job->run, &slice)) break;
        const int parts =
            (int)gpuk_impl_clamp(gpuk_impl_stored(&slice, 0, slice.rows) >> 15, 1, job->workers);
        gpuk_impl_visit visit = {job->visitors, &slice, parts, GPUK_IMPL_NO_FAULT};
        gpuk_impl_parallel(passes->run.call, NULL, parts, (int64_t)job->count * parts,
                           gpuk_impl_visit_part, &visit);
        gpuk_impl_check_fault(passes->run.call, &slice, visit.fault);
        if (job->on_cpu) gpuk_impl_add_rows(job->on_cpu, slice);
        if (on_device) {
            gpuk_impl_release(job->run->call, (void *)slice.values);
            gpuk_impl_release(job->run->call, (void *)slice.indices);
        }
        passes->seen_enough |= passes->glance;
        if (job->stage)
            gpuk_impl_progress(passes->run.call, job->stage,
                               (double)(slice.first_row + slice.rows) /
                                   (double)gpuk_impl_all_rows(&passes->stream));
    }
    return NULL;
}

static inline void gpuk_impl_store_block(gpuk_impl_store *store, const gpuk_block *block) {
    if (gpuk_impl_enter(store->run)) gpuk_impl_add_block(store, block);
    gpuk_impl_leave(store->run);
}

/* The visitors work while the block crosses the bus, which takes a quarter of the threads. */
static inline void gpuk_impl_show_beside_upload(gpuk_impl_showing *job, const gpuk_block *block) {
    gpuk_impl_passes *passes = job->passes;
    gpuk_context *of_store = &passes->store->run->call->context;
    const int threads = of_store->threads;
    of_store->threads = GPUK_IMPL_MAX(threads / 4, 1);
    job->workers = GPUK_IMPL_MIN(job->workers, threads - of_store->threads);
    job->stage = NULL;
    const gpuk_impl_helper helper =
        gpuk_impl_start_helper(passes->run.call, gpuk_impl_show_slices, job);
    gpuk_impl_store_block(passes->store, block);
    gpuk_impl_await_helper(helper);
    of_store->threads = threads;
}

static inline void gpuk_impl_pass_block(gpuk_impl_passes *passes, const gpuk_block *block,
                                        const gpuk_impl_visitor *visitors, int count) {
    gpuk_impl_store *store = passes->store;
    const bool leaves_card = store && block->on_device && gpuk_impl_on_cpu(store->run);
    const bool beside =
        count && store && !gpuk_impl_on_cpu(store->run) && !block->on_device && passes->workers > 3;
    if (store) store->run->clock = gpuk_impl_now();
    if (count || leaves_card) {
        gpuk_impl_showing job;
        job.passes = passes;
        job.visitors = visitors;
        job.count = count;
        job.workers = passes->workers;
        job.on_cpu = leaves_card ? store : NULL;
        job.stage = passes->stage;
        job.run = gpuk_impl_run_for(passes, block);
        if (!job.run) return;
        const bool opened = gpuk_impl_open_block(job.run, &passes->stream, block, &job.whole);
        if (leaves_card) store->stream = passes->stream;
        if (opened && beside) gpuk_impl_show_beside_upload(&job, block);
        if (opened && !beside) gpuk_impl_show_slices(&job);
        gpuk_impl_release(job.run->call, (void *)job.whole.offsets);
        gpuk_impl_record(passes->run.call, job.run->call->status);
    }
    if (!store || leaves_card || !gpuk_impl_goes_on(passes)) return;
    if (!beside) gpuk_impl_store_block(store, block);
    passes->stream = store->stream;
    if ((!count || beside) && passes->stream.by_cell) /* Otherwise the store reports as it bins. */
        gpuk_impl_progress(passes->run.call, passes->stage,
                           (double)passes->stream.rows_done / (double)passes->stream.cells);
}

/* A store's failure is left in its own run, so that another store can be tried. */
static inline bool gpuk_impl_make_pass(gpuk_impl_passes *passes, const gpuk_impl_visitor *visitors,
                                       int count) {
    gpuk_impl_call *call = passes->run.call;
    passes->stream.rows_done = 0;
    passes->seen_enough = false;
    for (int64_t index = 0; gpuk_impl_goes_on(passes); index++) {
        gpuk_block block;
        memset(&block, 0, sizeof block);
        const gpuk_reading reading = passes->from.read(passes->from.source, index, &block);
        if (reading == GPUK_READ_END)
            return gpuk_impl_record(call, gpuk_impl_check_complete(&passes->stream));
        if (reading != GPUK_READ_BLOCK)
            return gpuk_impl_record(call,
                                    gpuk_impl_error(GPUK_CANCELLED, "a block could not be read"));
        if (gpuk_impl_record(call, gpuk_impl_check_block(&passes->stream, &block)))
            gpuk_impl_pass_block(passes, &block, visitors, count);
    }
    return passes->seen_enough && gpuk_impl_running(call);
}

#endif

#define GPUK_IMPL_LEAST_COUNTS 3
#define GPUK_IMPL_SCALES 3 /* From GPUK_SCALE_LINEAR on. */
#define GPUK_IMPL_NONE_FITS ((1 << GPUK_IMPL_LEAST_COUNTS) - 1)

typedef struct gpuk_impl_cell_sums {
    double least;                      /* 0 for an empty cell. */
    double roots;                      /* Of its values. */
    double least_on[GPUK_IMPL_SCALES]; /* With that scale's logarithm undone. */
    double roots_on[GPUK_IMPL_SCALES][GPUK_IMPL_LEAST_COUNTS]; /* Of the counts that each gives. */
    uint8_t misfits[GPUK_IMPL_SCALES]; /* A bit for each least count that a value rules out. */
    bool has_one;
} gpuk_impl_cell_sums;

typedef struct gpuk_impl_repeat {
    double value;
    int64_t times;
} gpuk_impl_repeat;

/* A cell has few distinct values, so a worker tallies them and does the costly math once for each.
 * A value that loses its slot to another is merely listed twice. */
typedef struct gpuk_impl_value_tally {
    gpuk_impl_repeat *repeats; /* [genes] */
    int32_t count, slots[256];
} gpuk_impl_value_tally;

typedef struct gpuk_impl_recovering {
    gpuk_impl_passes *passes;
    gpuk_impl_intake chosen; /* A bad value elsewhere is passed over. */
    bool stops_at_negative;
    gpuk_impl_cell_sums *cells;
    gpuk_impl_value_tally *tallies; /* [workers] */
    int64_t nonzero, misfits[GPUK_IMPL_SCALES];
    bool negative, fractional;

    gpuk_recovery recovery;
    double *depths, *factors; /* [cells] */
    double *imbalances; /* Likewise, after a pass of their own; strata.h says what they are. */
} gpuk_impl_recovering;

static inline bool gpuk_impl_is_whole(double size) {
    return size >= 4503599627370496.0 || size == (double)(int64_t)size;
}

/* A root that ends 36 bits after the point, so that a cell's sum is exact in any order, and cells
 * with the same counts have the same depth. */
static inline double gpuk_impl_short_root(double count) {
    const double root = sqrt(count), shift = 65536;
    return root * shift < 1 ? root : root + shift - shift;
}

static inline gpuk_scale gpuk_impl_nth_scale(int n) {
    return (gpuk_scale)((int)GPUK_SCALE_LINEAR + n);
}

static inline void gpuk_impl_raise_flag(bool *flag, bool condition) {
    if (condition && !__atomic_load_n(flag, __ATOMIC_RELAXED))
        __atomic_store_n(flag, true, __ATOMIC_RELAXED);
}

static inline void gpuk_impl_scan_value(gpuk_impl_recovering *job, gpuk_impl_cell_sums *cell,
                                        gpuk_impl_repeat one) {
    gpuk_impl_raise_flag(&job->negative, one.value < 0);
    gpuk_impl_raise_flag(&job->passes->seen_enough, one.value < 0 && job->stops_at_negative);
    if (one.value < 0) return;
    gpuk_impl_raise_flag(&job->fractional, !gpuk_impl_is_whole(one.value));
    if (cell->least == 0 || one.value < cell->least) cell->least = one.value;
    cell->roots += (double)one.times * gpuk_impl_short_root(one.value);
    cell->has_one |= one.value == 1;
}

static inline void gpuk_impl_fit_value(gpuk_impl_recovering *job, gpuk_impl_cell_sums *cell,
                                       gpuk_impl_repeat one) {
    for (int n = 0; n < GPUK_IMPL_SCALES; n++) {
        /* A scale that has lost needs no more work. */
        if (100 * __atomic_load_n(&job->misfits[n], __ATOMIC_RELAXED) > job->passes->stream.cells)
            continue;
        const gpuk_scale scale = gpuk_impl_nth_scale(n);
        if (cell->least_on[n] == 0) cell->least_on[n] = gpuk_impl_undo_log(scale, cell->least);
        const double ratio = gpuk_impl_undo_log(scale, one.value) / cell->least_on[n];
        const uint8_t before = cell->misfits[n];
        for (int k = 0; k < GPUK_IMPL_LEAST_COUNTS; k++) {
            const double exact = (k + 1) * ratio, count = rint(exact);
            if (!(fabs(exact - count) <= 0.05 + 0.005 * exact))
                cell->misfits[n] |= (uint8_t)(1 << k);
            cell->roots_on[n][k] += (double)one.times * gpuk_impl_short_root(count);
        }
        if (before != GPUK_IMPL_NONE_FITS && cell->misfits[n] == GPUK_IMPL_NONE_FITS)
            __atomic_fetch_add(&job->misfits[n], 1, __ATOMIC_RELAXED);
    }
}

/* Drops the batch's NaNs and the like, which are faults only in a gene and cell that are chosen. */
static inline void gpuk_impl_drop_bad_values(const gpuk_impl_intake *chosen,
                                             gpuk_impl_reader *reader) {
    if (reader->plain) return;
    int32_t kept = 0;
    for (int32_t i = 0, count = reader->count; i < count; i++) {
        if (fabs(reader->values[i]) <= GPUK_IMPL_LARGEST_VALUE) {
            reader->columns[kept] = reader->columns[i];
            reader->values[kept++] = reader->values[i];
        } else if (gpuk_impl_place_of(chosen->gene_place, gpuk_impl_gene_at(reader, i)) >= 0 &&
                   gpuk_impl_place_of(chosen->cell_place, gpuk_impl_cell_at(reader, i)) >= 0) {
            gpuk_impl_note_fault(reader, GPUK_IMPL_BAD_NUMBER, reader->columns[i]);
        }
    }
    reader->count = kept;
}

static inline void gpuk_impl_tally_batch(gpuk_impl_value_tally *tally,
                                         const gpuk_impl_reader *reader) {
    gpuk_impl_repeat *repeats = tally->repeats;
    int32_t listed = tally->count;
    for (int32_t i = 0, count = reader->count; i < count; i++) {
        const double value = reader->values[i];
        int32_t *slot = &tally->slots[gpuk_impl_bits(value) * 0x9E3779B97F4A7C15ULL >> 56];
        if (*slot >= listed || repeats[*slot].value != value) {
            if (listed == reader->slice->columns)
                break; /* An index repeats, which the store refuses. */
            repeats[ *slot = listed++].value = value;
            repeats[*slot].times = 0;
        }
        repeats[*slot].times++;
    }
    tally->count = listed;
}

static inline void gpuk_impl_scan_cells(void *argument, gpuk_impl_reader *reader, int part) {
    gpuk_impl_recovering *job = (gpuk_impl_recovering *)argument;
    const gpuk_impl_slice *slice = reader->slice;
    gpuk_impl_drop_bad_values(&job->chosen, reader);
    if (!slice->by_cell) {
        for (int32_t i = 0; i < reader->count; i++) {
            const gpuk_impl_repeat one = {reader->values[i], 1};
            gpuk_impl_scan_value(job, &job->cells[reader->columns[i]], one);
        }
        __atomic_fetch_add(&job->nonzero, reader->count, __ATOMIC_RELAXED);
        return;
    }
    gpuk_impl_value_tally *tally = &job->tallies[part];
    gpuk_impl_tally_batch(tally, reader);
    if (reader->done < gpuk_impl_stored(slice, reader->row, reader->row + 1)) return;
    gpuk_impl_cell_sums *cell = &job->cells[slice->first_row + reader->row];
    int64_t nonzero = 0;
    for (int32_t i = 0; i < tally->count; nonzero += tally->repeats[i++].times)
        gpuk_impl_scan_value(job, cell, tally->repeats[i]);
    for (int32_t i = 0; i < tally->count && !__atomic_load_n(&job->negative, __ATOMIC_RELAXED); i++)
        gpuk_impl_fit_value(job, cell, tally->repeats[i]);
    __atomic_fetch_add(&job->nonzero, nonzero, __ATOMIC_RELAXED);
    tally->count = 0;
}

static inline void gpuk_impl_fit_cells(void *argument, gpuk_impl_reader *reader, int part) {
    (void)part;
    gpuk_impl_recovering *job = (gpuk_impl_recovering *)argument;
    gpuk_impl_drop_bad_values(&job->chosen, reader);
    for (int32_t i = 0; i < reader->count; i++) {
        const gpuk_impl_repeat one = {reader->values[i], 1};
        gpuk_impl_fit_value(job, &job->cells[reader->columns[i]], one);
    }
}

/* Returns the visitor of the first pass. */
static inline gpuk_impl_visitor gpuk_impl_begin_recovering(gpuk_impl_recovering *job,
                                                           gpuk_impl_passes *passes,
                                                           gpuk_impl_intake chosen) {
    gpuk_impl_call *call = passes->run.call;
    job->passes = passes;
    job->chosen = chosen;
    job->cells = GPUK_IMPL_ZEROS(call, gpuk_impl_cell_sums, passes->stream.cells);
    job->tallies = GPUK_IMPL_ZEROS(call, gpuk_impl_value_tally, passes->workers);
    for (int part = 0; job->tallies && part < passes->workers; part++)
        job->tallies[part].repeats = GPUK_IMPL_NEW(call, gpuk_impl_repeat, passes->stream.genes);
    gpuk_impl_visitor visitor = gpuk_impl_visitor_of(gpuk_impl_scan_cells, job);
    visitor.orders_cells = true;
    return visitor;
}

/* Takes the first scale that 99% of the cells that are not empty fit. */
static inline gpuk_recovery gpuk_impl_choose_scale(gpuk_impl_recovering *job) {
    gpuk_recovery as_they_are = {job->negative ? GPUK_SCALE_NEGATIVE : GPUK_SCALE_COUNTS, 0};
    int64_t filled = 0, with_one = 0;
    for (int64_t cell = 0; cell < job->passes->stream.cells; cell++) {
        filled += job->cells[cell].least > 0;
        with_one += job->cells[cell].has_one;
    }
    const bool ones_are_counts = 2 * with_one >= filled;
    if (job->negative || (ones_are_counts && !job->fractional)) return as_they_are;
    gpuk_impl_visitor fit = gpuk_impl_visitor_of(gpuk_impl_fit_cells, job);
    fit.orders_cells = true;
    if (!job->passes->stream.by_cell) gpuk_impl_make_pass(job->passes, &fit, 1);
    /* Whole numbers are no logarithms, though any of them fit 2^x - 1. */
    for (int n = 0; n < (job->fractional ? GPUK_IMPL_SCALES : 1); n++) {
        const gpuk_recovery fitted = {gpuk_impl_nth_scale(n), job->misfits[n]};
        if (100 * job->misfits[n] <= filled)
            return n == 0 && ones_are_counts ? as_they_are : fitted;
    }
    if (job->fractional) as_they_are.scale = GPUK_SCALE_OTHER;
    return as_they_are;
}

/* After the first pass, finds the scale, the factors and the depths. */
static inline bool gpuk_impl_recover(gpuk_impl_recovering *job) {
    gpuk_impl_call *call = job->passes->run.call;
    const int64_t cells = job->passes->stream.cells;
    job->recovery = gpuk_impl_choose_scale(job);
    job->depths = GPUK_IMPL_ZEROS(call, double, cells);
    job->factors = GPUK_IMPL_ZEROS(call, double, cells);
    if (!job->depths || !job->factors) return false;
    const int n = (int)job->recovery.scale - (int)GPUK_SCALE_LINEAR;
    for (int64_t i = 0; !job->negative && i < cells; i++) {
        const gpuk_impl_cell_sums *cell = &job->cells[i];
        double roots = cell->roots;
        if (n >= 0 && cell->least > 0) {
            const unsigned open = ~cell->misfits[n] & GPUK_IMPL_NONE_FITS;
            const int k = open ? __builtin_ctz(open) : 0;
            job->factors[i] = (k + 1) / cell->least_on[n];
            roots = cell->roots_on[n][k];
        }
        job->depths[i] = roots * roots;
    }
    gpuk_impl_release(call, job->cells);
    job->cells = NULL;
    return true;
}

/* Has an intake give counts in place of values. */
static inline gpuk_impl_intake gpuk_impl_as_counts(gpuk_impl_intake intake,
                                                   const gpuk_impl_recovering *job) {
    intake.scale = job->recovery.scale;
    intake.factors = intake.scale > GPUK_SCALE_COUNTS ? job->factors : NULL;
    return intake;
}

static inline void gpuk_impl_add_imbalances(void *argument, gpuk_impl_reader *reader, int part) {
    (void)part;
    const gpuk_impl_recovering *job = (const gpuk_impl_recovering *)argument;
    gpuk_impl_drop_bad_values(&job->chosen, reader);
    for (int32_t i = 0; i < reader->count; i++)
        job->imbalances[gpuk_impl_cell_at(reader, i)] +=
            (gpuk_impl_gene_at(reader, i) % 2 ? -1 : 1) * gpuk_impl_short_root(reader->values[i]);
}

static inline gpuk_impl_visitor gpuk_impl_balancer(gpuk_impl_recovering *job) {
    gpuk_impl_visitor visitor = gpuk_impl_visitor_of(gpuk_impl_add_imbalances, job);
    job->imbalances = GPUK_IMPL_ZEROS(job->passes->run.call, double, job->passes->stream.cells);
    visitor.intake = gpuk_impl_as_counts(visitor.intake, job);
    visitor.orders_cells = true;
    return visitor;
}

static inline gpuk_status gpuk_impl_no_counts(void) {
    return gpuk_impl_because(
        GPUK_NEGATIVE_VALUES,
        gpuk_impl_error(GPUK_BAD_VALUE,
                        "some values are negative, as after scaling, so they hold no counts"));
}

#endif

#define GPUK_IMPL_PAGE (1 << 17) /* Entries. */

/* Batches as they were read. Each begins with an entry that holds its length and its row. */
typedef struct gpuk_impl_page {
    struct gpuk_impl_page *next;
    int32_t used, columns[GPUK_IMPL_PAGE];
    double values[GPUK_IMPL_PAGE];
} gpuk_impl_page;

typedef struct gpuk_impl_cell_copy {
    const gpuk_impl_recovering *counts;
    /* A chain for each part of a slice. A row is in one of them only, in the order of the input. */
    gpuk_impl_page *first[GPUK_IMPL_MAX_WORKERS], *last[GPUK_IMPL_MAX_WORKERS];
    /* The block. Until it is made, offsets[row + 2] counts the row's entries. */
    int64_t *offsets;
    int32_t *indices;
    float *values;
} gpuk_impl_cell_copy;

static inline void gpuk_impl_copy_batch(void *argument, gpuk_impl_reader *reader, int part) {
    gpuk_impl_cell_copy *copy = (gpuk_impl_cell_copy *)argument;
    gpuk_impl_drop_bad_values(&copy->counts->chosen, reader);
    const int64_t row = reader->slice->first_row + reader->row;
    gpuk_impl_page *page = copy->last[part];
    if (!page || page->used + reader->count >= GPUK_IMPL_PAGE) {
        page = GPUK_IMPL_NEW(copy->counts->passes->run.call, gpuk_impl_page, 1);
        if (!page) return;
        page->next = NULL;
        page->used = 0;
        *(copy->last[part] ? &copy->last[part]->next : &copy->first[part]) = page;
        copy->last[part] = page;
    }
    page->columns[page->used] = reader->count;
    page->values[page->used++] = (double)row;
    memcpy(page->columns + page->used, reader->columns, GPUK_IMPL_BYTES(int32_t, reader->count));
    memcpy(page->values + page->used, reader->values, GPUK_IMPL_BYTES(double, reader->count));
    page->used += reader->count;
    copy->offsets[row + 2] += reader->count;
}

/* Returns the visitor that copies the cells which have a place. */
static inline gpuk_impl_visitor gpuk_impl_begin_copy(gpuk_impl_cell_copy *copy,
                                                     gpuk_impl_passes *passes,
                                                     const gpuk_impl_recovering *counts,
                                                     const int32_t *cell_place) {
    memset(copy, 0, sizeof *copy);
    copy->counts = counts;
    copy->offsets = GPUK_IMPL_ZEROS(passes->run.call, int64_t,
                                    GPUK_IMPL_MAX(passes->stream.genes, passes->stream.cells) + 2);
    gpuk_impl_visitor visitor = gpuk_impl_visitor_of(gpuk_impl_copy_batch, copy);
    visitor.intake.cell_place = cell_place;
    return visitor;
}

static inline void gpuk_impl_empty_pages(void *argument, int64_t part, int worker) {
    (void)worker;
    gpuk_impl_cell_copy *copy = (gpuk_impl_cell_copy *)argument;
    gpuk_impl_passes *passes = copy->counts->passes;
    const gpuk_impl_intake intake = gpuk_impl_as_counts(copy->counts->chosen, copy->counts);
    for (gpuk_impl_page *page; (page = copy->first[part]);
         gpuk_impl_release(passes->run.call, page)) {
        for (int32_t i = 0; i < page->used;) {
            const int64_t row = (int64_t)page->values[i], count = page->columns[i++];
            const int64_t end = copy->offsets[row + 1] += count;
            for (int64_t at = end - count; at < end; at++, i++) {
                const int64_t cell = passes->stream.by_cell ? row : page->columns[i];
                const double value = intake.factors
                                         ? gpuk_impl_recover_count(intake.scale, page->values[i],
                                                                   intake.factors[cell])
                                         : page->values[i];
                copy->indices[at] = page->columns[i];
                copy->values[at] = (float)GPUK_IMPL_MIN(value, 1e30);
            }
        }
        copy->first[part] = page->next;
    }
}

/* Makes the block, once the counts are recovered. Its genes and cells are numbered as the input's.
 */
static inline bool gpuk_impl_finish_copy(gpuk_impl_cell_copy *copy) {
    gpuk_impl_passes *passes = copy->counts->passes;
    gpuk_impl_call *call = passes->run.call;
    const int64_t rows = gpuk_impl_all_rows(&passes->stream);
    for (int64_t row = 0; row < rows; row++) copy->offsets[row + 2] += copy->offsets[row + 1];
    copy->indices = GPUK_IMPL_NEW(call, int32_t, copy->offsets[rows + 1]);
    copy->values = GPUK_IMPL_NEW(call, float, copy->offsets[rows + 1]);
    return gpuk_impl_parallel(call, NULL, passes->workers, passes->workers, gpuk_impl_empty_pages,
                              copy);
}

static inline gpuk_reading gpuk_impl_read_copy(void *source, int64_t index, gpuk_block *block) {
    const gpuk_impl_cell_copy *copy = (const gpuk_impl_cell_copy *)source;
    const gpuk_impl_block_stream *stream = &copy->counts->passes->stream;
    block->values = copy->values;
    block->type = GPUK_FLOAT32;
    block->layout = stream->by_cell ? GPUK_CSC : GPUK_CSR;
    block->rows = gpuk_impl_all_rows(stream);
    block->offsets = copy->offsets;
    block->indices = copy->indices;
    block->wide_offsets = true;
    return index ? GPUK_READ_END : GPUK_READ_BLOCK;
}

static inline void gpuk_impl_free_copy(const gpuk_impl_cell_copy *copy) {
    gpuk_impl_call *call = copy->counts->passes->run.call;
    gpuk_impl_release(call, copy->offsets);
    gpuk_impl_release(call, copy->indices);
    gpuk_impl_release(call, copy->values);
}

#endif
/* ======== src/network/survey/survey.h ======== */
/* gpuk_survey: summarising a matrix and choosing its genes, without keeping its values. */
#ifndef GPUK_NETWORK_SURVEY_SURVEY_H
#define GPUK_NETWORK_SURVEY_SURVEY_H

/* ======== src/network/survey/residuals.h ======== */
/* The variance of each gene's Pearson residuals (Lause, Berens and Kobak 2021), on the counts.
 *
 * The sums are those of a gene that is zero everywhere, corrected at each cell where it is not. */
#ifndef GPUK_NETWORK_SURVEY_RESIDUALS_H
#define GPUK_NETWORK_SURVEY_RESIDUALS_H


#define GPUK_IMPL_FIXED_ONE 4294967296.0

/* A sum with 32 bits after the point, whose value does not depend on the order of its terms. */
typedef struct gpuk_impl_fixed_sum {
    double whole;
    int64_t fraction;
} gpuk_impl_fixed_sum;

static inline void gpuk_impl_add_fixed(gpuk_impl_fixed_sum *sum, double term) {
    const bool has_fraction = fabs(term) < 4503599627370496.0;
    const double whole = has_fraction ? (double)(int64_t)term : term;
    sum->whole += whole;
    if (has_fraction) sum->fraction += (int64_t)((term - whole) * GPUK_IMPL_FIXED_ONE);
}

enum { GPUK_IMPL_OF_COUNTS, GPUK_IMPL_OF_RESIDUALS, GPUK_IMPL_OF_SQUARES, GPUK_IMPL_GENE_SUMS };

typedef struct gpuk_impl_residuals {
    int64_t genes, workers;
    double cells;              /* That are kept. */
    gpuk_impl_fixed_sum *sums; /* [workers][genes][GPUK_IMPL_GENE_SUMS] */
    double *totals;            /* [the input's cells] */
    double *shares;            /* [genes]: of all counts. */

    /* Cells of the same total have the same residual for a zero, and there are few totals. */
    double *distinct_totals, *cells_with;
    int64_t kinds;
    double *variances;
} gpuk_impl_residuals;

static inline gpuk_impl_fixed_sum *gpuk_impl_sums_of(const gpuk_impl_residuals *job, int64_t part,
                                                     int64_t gene) {
    return job->sums + (part * job->genes + gene) * GPUK_IMPL_GENE_SUMS;
}

static inline double gpuk_impl_pooled_sum(const gpuk_impl_residuals *job, int64_t gene, int which) {
    gpuk_impl_fixed_sum sum = {0, 0};
    for (int64_t part = 0; part < job->workers; part++) {
        sum.whole += gpuk_impl_sums_of(job, part, gene)[which].whole;
        sum.fraction += gpuk_impl_sums_of(job, part, gene)[which].fraction;
    }
    return sum.whole + (double)sum.fraction / GPUK_IMPL_FIXED_ONE;
}

/* One over the deviation of a negative binomial with that mean, and an overdispersion of 100. */
static inline double gpuk_impl_residual_scale(double mean) {
    return mean > 0 ? 1 / sqrt(mean + mean * mean / 100) : 0;
}

static inline double gpuk_impl_clip(double residual, double bound) {
    return GPUK_IMPL_MIN(GPUK_IMPL_MAX(residual, -bound), bound);
}

static inline void gpuk_impl_add_counts(void *argument, gpuk_impl_reader *reader, int part) {
    const gpuk_impl_residuals *job = (const gpuk_impl_residuals *)argument;
    for (int32_t i = 0, count = reader->count; i < count; i++) {
        job->totals[gpuk_impl_cell_at(reader, i)] += reader->values[i];
        gpuk_impl_add_fixed(gpuk_impl_sums_of(job, part, gpuk_impl_gene_at(reader, i)),
                            reader->values[i]);
    }
}

static inline void gpuk_impl_add_residuals(void *argument, gpuk_impl_reader *reader, int part) {
    const gpuk_impl_residuals *job = (const gpuk_impl_residuals *)argument;
    const double bound = sqrt(job->cells);
    for (int32_t i = 0, count = reader->count; i < count; i++) {
        const int64_t gene = gpuk_impl_gene_at(reader, i);
        const double mean = job->shares[gene] * job->totals[gpuk_impl_cell_at(reader, i)];
        const double scale = gpuk_impl_residual_scale(mean);
        const double residual = gpuk_impl_clip((reader->values[i] - mean) * scale, bound);
        const double of_zero = gpuk_impl_clip(-mean * scale, bound);
        gpuk_impl_fixed_sum *sums = gpuk_impl_sums_of(job, part, gene);
        gpuk_impl_add_fixed(&sums[GPUK_IMPL_OF_RESIDUALS], residual - of_zero);
        gpuk_impl_add_fixed(&sums[GPUK_IMPL_OF_SQUARES], residual * residual - of_zero * of_zero);
    }
}

static inline void gpuk_impl_finish_residuals(void *argument, int64_t gene, int worker) {
    (void)worker;
    const gpuk_impl_residuals *job = (const gpuk_impl_residuals *)argument;
    const double cells = job->cells, bound = sqrt(cells), share = job->shares[gene];
    double sum = gpuk_impl_pooled_sum(job, gene, GPUK_IMPL_OF_RESIDUALS);
    double squares = gpuk_impl_pooled_sum(job, gene, GPUK_IMPL_OF_SQUARES);
    for (int64_t i = 0; share > 0 && i < job->kinds; i++) {
        const double mean = share * job->distinct_totals[i];
        const double of_zero = gpuk_impl_clip(-mean * gpuk_impl_residual_scale(mean), bound);
        sum += job->cells_with[i] * of_zero;
        squares += job->cells_with[i] * of_zero * of_zero;
    }
    job->variances[gene] = GPUK_IMPL_MAX(squares / cells - sum / cells * (sum / cells), 0);
}

static inline bool gpuk_impl_group_totals(gpuk_impl_call *call, gpuk_impl_residuals *job,
                                          int64_t cells) {
    uint64_t *keys = GPUK_IMPL_NEW(call, uint64_t, 2 * cells);
    job->distinct_totals = GPUK_IMPL_NEW(call, double, cells);
    job->cells_with = GPUK_IMPL_ZEROS(call, double, cells);
    if (!keys || !job->distinct_totals || !job->cells_with) return false;
    int64_t filled = 0;
    for (int64_t cell = 0; cell < cells; cell++)
        if (job->totals[cell] > 0) keys[filled++] = gpuk_impl_order_key(job->totals[cell]);
    const uint64_t *sorted = gpuk_impl_radix_sort(keys, keys + cells, filled, 1, 0);
    for (int64_t i = 0; i < filled; i++) {
        if (i == 0 || sorted[i] != sorted[i - 1])
            job->distinct_totals[job->kinds++] = gpuk_impl_from_order_key(sorted[i]);
        job->cells_with[job->kinds - 1]++;
    }
    return true;
}

/* Takes two passes over what the intake keeps, which is `kept_cells` cells. */
static inline bool gpuk_impl_find_residual_variances(gpuk_impl_passes *passes,
                                                     gpuk_impl_intake counts, int64_t kept_cells,
                                                     double *variances) {
    gpuk_impl_call *call = passes->run.call;
    gpuk_impl_residuals job;
    memset(&job, 0, sizeof job);
    job.genes = passes->stream.genes;
    job.workers = passes->workers;
    job.cells = (double)kept_cells;
    job.variances = variances;
    job.sums =
        GPUK_IMPL_ZEROS(call, gpuk_impl_fixed_sum, job.workers * job.genes * GPUK_IMPL_GENE_SUMS);
    job.totals = GPUK_IMPL_ZEROS(call, double, passes->stream.cells);
    job.shares = GPUK_IMPL_NEW(call, double, job.genes);
    gpuk_impl_visitor visitor = gpuk_impl_visitor_of(gpuk_impl_add_counts, &job);
    visitor.intake = counts;
    visitor.orders_cells = true;
    if (!job.shares || !gpuk_impl_make_pass(passes, &visitor, 1)) return false;
    double total = 0;
    for (int64_t gene = 0; gene < job.genes; gene++)
        total += job.shares[gene] = gpuk_impl_pooled_sum(&job, gene, GPUK_IMPL_OF_COUNTS);
    if (!isfinite(total))
        return gpuk_impl_record(
            call, gpuk_impl_error(GPUK_BAD_VALUE, "the counts are too large to add up"));
    for (int64_t gene = 0; total > 0 && gene < job.genes; gene++) job.shares[gene] /= total;

    visitor.visit = gpuk_impl_add_residuals;
    visitor.orders_cells = false;
    if (gpuk_impl_make_pass(passes, &visitor, 1) &&
        gpuk_impl_group_totals(call, &job, passes->stream.cells))
        gpuk_impl_parallel(call, NULL, gpuk_impl_workers(call, job.genes * job.kinds >> 16),
                           job.genes, gpuk_impl_finish_residuals, &job);
    gpuk_impl_release(call, job.sums);
    return gpuk_impl_running(call);
}

#endif

typedef struct gpuk_impl_moments {
    int64_t nonzero;
    double sum, squares; /* The squares are about `mean`, which is 0 until a pass has found it. */
    double mean;
} gpuk_impl_moments;

typedef struct gpuk_impl_survey {
    gpuk_impl_passes passes;
    const gpuk_survey_args *args;
    int32_t genes, cells;    /* That are kept so far. */
    gpuk_impl_intake chosen; /* Those genes and cells. */
    gpuk_impl_recovering counts;

    /* For each of the input's genes. */
    gpuk_impl_moments *moments;
    uint8_t *kept;
    double *scores;
} gpuk_impl_survey;

static inline void gpuk_impl_add_moments(void *argument, gpuk_impl_reader *reader, int part) {
    (void)part;
    for (int32_t i = 0, count = reader->count; i < count; i++) {
        gpuk_impl_moments *gene = (gpuk_impl_moments *)argument + gpuk_impl_gene_at(reader, i);
        const double gap = reader->values[i] - gene->mean;
        gene->nonzero++;
        gene->sum += reader->values[i];
        gene->squares += gap * gap;
    }
}

static inline gpuk_impl_visitor gpuk_impl_gene_visitor(const gpuk_impl_survey *survey) {
    gpuk_impl_visitor visitor = gpuk_impl_visitor_of(gpuk_impl_add_moments, survey->moments);
    visitor.intake = survey->chosen;
    visitor.orders_genes = true;
    return visitor;
}

/* Ranks the kept genes by falling score, as records of a key and a gene. A NaN comes first, so that
 * its gene stays and is reported. */
static inline const uint64_t *gpuk_impl_rank_genes(gpuk_impl_call *call, int64_t genes,
                                                   const uint8_t *kept, const double *scores,
                                                   int64_t *count) {
    uint64_t *records = GPUK_IMPL_NEW(call, uint64_t, 4 * genes);
    *count = 0;
    if (!records) return NULL;
    for (int64_t gene = 0; gene < genes; gene++) {
        if (kept && !kept[gene]) continue;
        records[2 * *count] =
            ~gpuk_impl_order_key(isnan(scores[gene]) ? gpuk_impl_infinity() : scores[gene]);
        records[2 * (*count)++ + 1] = (uint64_t)gene;
    }
    return gpuk_impl_radix_sort(records, records + 2 * genes, *count, 2, 0);
}

static inline bool gpuk_impl_keep_top_genes(gpuk_impl_survey *survey, int64_t top) {
    const uint8_t *spared = survey->args->spared_genes;
    int64_t count = 0;
    const uint64_t *ranked = gpuk_impl_rank_genes(survey->passes.run.call, survey->args->genes,
                                                  survey->kept, survey->scores, &count);
    for (int64_t i = top; top && i < count; i++)
        survey->kept[ranked[2 * i + 1]] = spared && spared[ranked[2 * i + 1]];
    return ranked != NULL;
}

/* Whether sums of squares about 0 tell the top genes apart, whatever they lost to cancelling. */
static inline bool gpuk_impl_top_is_clear(gpuk_impl_survey *survey) {
    const double *squares = survey->scores;
    int64_t count = 0;
    const uint64_t *ranked = gpuk_impl_rank_genes(survey->passes.run.call, survey->args->genes,
                                                  survey->kept, squares, &count);
    double least_kept = gpuk_impl_infinity();
    for (int64_t i = 0; i < count; i++) {
        const uint64_t gene = ranked[2 * i + 1];
        const double error =
            1e-15 * (double)(survey->moments[gene].nonzero + 8) * survey->moments[gene].squares;
        if (!isfinite(squares[gene])) return false;
        if (i < survey->args->top_variable)
            least_kept = GPUK_IMPL_MIN(least_kept, squares[gene] - error);
        else if (squares[gene] + error >= least_kept)
            return false;
    }
    return true;
}

/* Scores each gene by its sum of squares about its mean, from the first pass if that will do. */
static inline bool gpuk_impl_find_squares(gpuk_impl_survey *survey) {
    const gpuk_survey_args *args = survey->args;
    gpuk_impl_moments *moments = survey->moments;
    for (int64_t gene = 0; gene < args->genes; gene++) {
        moments[gene].mean = moments[gene].sum / survey->cells;
        survey->scores[gene] = moments[gene].squares - moments[gene].sum * moments[gene].mean;
    }
    if (!args->variance && gpuk_impl_top_is_clear(survey))
        return gpuk_impl_running(survey->passes.run.call);
    /* The zeros' part comes first, so that a near tie falls the same way in every release. */
    for (int64_t gene = 0; gene < args->genes; gene++)
        moments[gene].squares = (double)(survey->cells - moments[gene].nonzero) *
                                moments[gene].mean * moments[gene].mean;
    const gpuk_impl_visitor visitor = gpuk_impl_gene_visitor(survey);
    if (!gpuk_impl_make_pass(&survey->passes, &visitor, 1)) return false;
    for (int64_t gene = 0; gene < args->genes; gene++) {
        survey->scores[gene] = moments[gene].squares;
        if (args->variance) args->variance[gene] = moments[gene].squares / survey->cells;
    }
    return true;
}

static inline bool gpuk_impl_wants_residuals(const gpuk_survey_args *args) {
    return args->highly_variable || args->residual_variance;
}

static inline bool gpuk_impl_wants_moments(const gpuk_survey_args *args) {
    return args->min_cells || args->nonzero || args->top_variable || args->variance;
}

/* Always pair with gpuk_impl_end_passes. */
static inline bool gpuk_impl_begin_survey(gpuk_impl_survey *survey, const gpuk_context *context,
                                          const gpuk_survey_args *args) {
    const gpuk_impl_source from = {args->read, args->source};
    memset(survey, 0, sizeof *survey);
    survey->args = args;
    if (!gpuk_impl_begin_passes(&survey->passes, context, from, args->genes, args->cells))
        return false;
    gpuk_impl_call *call = survey->passes.run.call;
    survey->chosen.gene_place =
        gpuk_impl_number_kept(call, args->kept_genes, args->genes, &survey->genes);
    survey->chosen.cell_place =
        gpuk_impl_number_kept(call, args->kept_cells, args->cells, &survey->cells);
    survey->moments = GPUK_IMPL_ZEROS(call, gpuk_impl_moments, args->genes);
    survey->kept = GPUK_IMPL_NEW(call, uint8_t, args->genes);
    survey->scores = GPUK_IMPL_NEW(call, double, args->genes);
    return gpuk_impl_running(call);
}

/* The first pass, if anything needs one. `guest` may be NULL. */
static inline bool gpuk_impl_survey_first(gpuk_impl_survey *survey, bool scans_cells,
                                          const gpuk_impl_visitor *guest) {
    gpuk_impl_visitor visitors[3];
    int count = 0;
    if (scans_cells)
        visitors[count++] =
            gpuk_impl_begin_recovering(&survey->counts, &survey->passes, survey->chosen);
    if (gpuk_impl_wants_moments(survey->args)) visitors[count++] = gpuk_impl_gene_visitor(survey);
    if (guest) visitors[count++] = *guest;
    return !count || gpuk_impl_make_pass(&survey->passes, visitors, count);
}

/* Fills `kept`, after the first pass and any recovery of counts. */
static inline bool gpuk_impl_choose_genes(gpuk_impl_survey *survey) {
    const gpuk_survey_args *args = survey->args;
    gpuk_impl_run *run = &survey->passes.run;
    for (int64_t gene = 0; gene < args->genes; gene++) {
        survey->kept[gene] = (!args->kept_genes || args->kept_genes[gene]) &&
                             survey->moments[gene].nonzero >= args->min_cells;
        if (args->nonzero) args->nonzero[gene] = survey->moments[gene].nonzero;
    }
    if ((args->top_variable || args->variance) &&
        !(gpuk_impl_find_squares(survey) && gpuk_impl_keep_top_genes(survey, args->top_variable)))
        return false;
    if (!gpuk_impl_wants_residuals(args)) return true;
    if (survey->counts.negative) return gpuk_impl_record(run->call, gpuk_impl_no_counts());
    survey->chosen.gene_place =
        gpuk_impl_number_kept(run->call, survey->kept, args->genes, &survey->genes);
    return gpuk_impl_find_residual_variances(&survey->passes,
                                             gpuk_impl_as_counts(survey->chosen, &survey->counts),
                                             survey->cells, survey->scores) &&
           gpuk_impl_keep_top_genes(survey, args->highly_variable) &&
           gpuk_impl_pass(run, args->residual_variance, survey->scores,
                          GPUK_IMPL_BYTES(double, args->genes));
}

static inline gpuk_status gpuk_impl_check_survey(const gpuk_survey_args *args) {
    GPUK_IMPL_REQUIRE(args && args->read, "args or its read is NULL");
    GPUK_IMPL_TRY(gpuk_impl_check_shape(args->genes, args->cells));
    GPUK_IMPL_REQUIRE(args->min_cells >= 0 && args->top_variable >= 0 && args->highly_variable >= 0,
                      "min_cells, top_variable and highly_variable cannot be negative");
    return gpuk_impl_check_kept("cell", args->kept_cells, args->cells);
}

static inline void gpuk_impl_run_survey(gpuk_impl_survey *survey) {
    const gpuk_survey_args *args = survey->args;
    gpuk_impl_recovering *counts = &survey->counts;
    gpuk_impl_run *run = &survey->passes.run;
    const bool wants_counts =
        args->depths || args->factors || args->recovery || gpuk_impl_wants_residuals(args);
    survey->passes.glance = args->glance;
    if (!gpuk_impl_survey_first(survey, wants_counts, NULL)) return;
    if (args->glance) {
        counts->recovery.scale = counts->negative ? GPUK_SCALE_NEGATIVE : GPUK_SCALE_OTHER;
    } else if ((!wants_counts || gpuk_impl_recover(counts)) && gpuk_impl_choose_genes(survey)) {
        gpuk_impl_pass(run, args->kept_genes, survey->kept, (uint64_t)args->genes);
        gpuk_impl_pass(run, args->depths, counts->depths, GPUK_IMPL_BYTES(double, args->cells));
        gpuk_impl_pass(run, args->factors, counts->factors, GPUK_IMPL_BYTES(double, args->cells));
    }
    if (args->recovery) *args->recovery = counts->recovery;
}

GPUK_API gpuk_status gpuk_survey(const gpuk_context *context, const gpuk_survey_args *args) {
    GPUK_IMPL_TRY(gpuk_impl_check_survey(args));
    GPUK_IMPL_REQUIRE(args->kept_genes ||
                          !(args->min_cells || args->top_variable || args->highly_variable),
                      "choosing genes needs kept_genes");
    const gpuk_context whole = gpuk_impl_whole_context(context, 1);
    gpuk_impl_survey survey;
    if (gpuk_impl_begin_survey(&survey, &whole, args)) gpuk_impl_run_survey(&survey);
    return gpuk_impl_end_passes(&survey.passes);
}

#endif

#define GPUK_IMPL_SAMPLED_CELLS 10000
#define GPUK_IMPL_SAMPLED_GENES 1000
#define GPUK_IMPL_ROWS_AT_ONCE 32 /* What a thread takes at a time. */

/* A sparse matrix by row. Its zeros stay zeros, so it is scaled but not centred. */
typedef struct gpuk_impl_sparse_rows {
    int32_t rows;
    int32_t *starts, *columns;
    float *values;
} gpuk_impl_sparse_rows;

typedef struct gpuk_impl_sample {
    int32_t genes, cells;
    int32_t *cell_place;  /* [the input's cells]: among the sample's, or -1. */
    int32_t *gene_place;  /* [the input's genes]: likewise. */
    int32_t *input_gene;  /* [genes]: the reverse. */
    const double *depths; /* [cells] */
    double median_depth;
    double *scales, *means; /* [genes]: one over the deviation, and the mean once scaled. */
    gpuk_impl_cell_copy copy;
    float *counts; /* [genes][cells], from which the two below are made. */
    gpuk_impl_sparse_rows by_gene, by_cell;
    float *logs; /* log(1 + count), for each entry of `by_cell`. */
} gpuk_impl_sample;

/* A given depth may be 0, and the sums in floats must stay finite. */
GPUK_IMPL_INLINE float gpuk_impl_normalised(const gpuk_impl_sample *sample, double count,
                                            double depth) {
    const double value = count * sample->median_depth / depth;
    return (float)(value < 1e30 ? value : 1e30);
}

/* ln(1 + x) by the library's own logarithm, so that ranks on different machines agree. */
static inline void gpuk_impl_take_logs(float *values, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)gpuk_impl_rough_log_ratio(1 + values[i], 1);
}

/* Spaces the sample over the chosen cells, or with `depths` over those that are not empty. Returns
 * whether that brings in a cell which it did not have. */
static inline bool gpuk_impl_space_cells(gpuk_impl_sample *sample, const gpuk_impl_survey *survey,
                                         const double *depths) {
    const int32_t *chosen = survey->chosen.cell_place;
    int64_t filled = 0;
    for (int64_t cell = 0; cell < survey->args->cells; cell++)
        filled += gpuk_impl_place_of(chosen, cell) >= 0 && (!depths || depths[cell] > 0);
    const int64_t size = GPUK_IMPL_MIN(filled, GPUK_IMPL_SAMPLED_CELLS);
    bool grows = false;
    sample->cells = 0;
    for (int64_t cell = 0, seen = 0; cell < survey->args->cells; cell++) {
        const bool taken = gpuk_impl_place_of(chosen, cell) >= 0 && (!depths || depths[cell] > 0) &&
                           seen++ == sample->cells * filled / size;
        grows |= taken && sample->cell_place[cell] < 0;
        sample->cell_place[cell] = taken ? sample->cells++ : -1;
    }
    return grows;
}

/* Returns a visitor for the survey's first pass, before which no cell is known to be empty. */
static inline gpuk_impl_visitor gpuk_impl_begin_sample(gpuk_impl_sample *sample,
                                                       gpuk_impl_survey *survey) {
    sample->cell_place = GPUK_IMPL_ZEROS(survey->passes.run.call, int32_t, survey->args->cells);
    if (sample->cell_place) gpuk_impl_space_cells(sample, survey, NULL);
    return gpuk_impl_begin_copy(&sample->copy, &survey->passes, &survey->counts,
                                sample->cell_place);
}

static inline bool gpuk_impl_sample_depths(gpuk_impl_call *call, gpuk_impl_sample *sample,
                                           const double *depths) {
    double *own = GPUK_IMPL_NEW(call, double, sample->cells);
    uint64_t *keys = GPUK_IMPL_NEW(call, uint64_t, 2 * sample->cells);
    if (!own || !keys) return false;
    for (int32_t cell = 0, i = 0; i < sample->cells; cell++) {
        if (sample->cell_place[cell] < 0) continue;
        own[i] = depths[cell];
        keys[i++] = gpuk_impl_order_key(depths[cell]);
    }
    sample->depths = own;
    sample->median_depth = gpuk_impl_from_order_key(
        gpuk_impl_radix_sort(keys, keys + sample->cells, sample->cells, 1, 0)[sample->cells / 2]);
    return true;
}

static inline void gpuk_impl_clear_counts(void *argument, int64_t gene, int worker) {
    (void)worker;
    const gpuk_impl_sample *sample = (const gpuk_impl_sample *)argument;
    memset(sample->counts + gene * sample->cells, 0, GPUK_IMPL_BYTES(float, sample->cells));
}

static inline void gpuk_impl_note_counts(void *argument, gpuk_impl_reader *reader, int part) {
    (void)part;
    const gpuk_impl_sample *sample = (const gpuk_impl_sample *)argument;
    for (int32_t i = 0; i < reader->count; i++)
        sample->counts[sample->gene_place[gpuk_impl_gene_at(reader, i)] * sample->cells +
                       sample->cell_place[gpuk_impl_cell_at(reader, i)]] = (float)reader->values[i];
}

/* Fills `counts` with those of the most variable genes. The passes go over the copy. */
static inline bool gpuk_impl_pick_variable_genes(gpuk_impl_sample *sample, gpuk_impl_passes *passes,
                                                 gpuk_impl_call *owner) {
    const int64_t genes = passes->stream.genes;
    double *variances = GPUK_IMPL_NEW(owner, double, genes);
    uint8_t *picked = GPUK_IMPL_ZEROS(owner, uint8_t, genes);
    gpuk_impl_visitor visitor = gpuk_impl_visitor_of(gpuk_impl_note_counts, sample);
    visitor.intake.cell_place = sample->cell_place;
    if (!picked ||
        !gpuk_impl_find_residual_variances(passes, visitor.intake, sample->cells, variances))
        return false;
    int64_t count = 0;
    const uint64_t *ranked = gpuk_impl_rank_genes(owner, genes, NULL, variances, &count);
    for (int64_t i = 0; i < GPUK_IMPL_MIN(count, GPUK_IMPL_SAMPLED_GENES); i++)
        picked[ranked[2 * i + 1]] = 1;
    visitor.intake.gene_place = sample->gene_place =
        gpuk_impl_number_kept(owner, picked, genes, &sample->genes);
    sample->input_gene = GPUK_IMPL_NEW(owner, int32_t, sample->genes);
    for (int32_t gene = 0; sample->input_gene && gene < genes; gene++)
        if (picked[gene]) sample->input_gene[sample->gene_place[gene]] = gene;
    sample->counts = GPUK_IMPL_NEW(owner, float, sample->genes * sample->cells);
    return gpuk_impl_parallel(owner, NULL, passes->workers, sample->genes, gpuk_impl_clear_counts,
                              sample) &&
           gpuk_impl_make_pass(passes, &visitor, 1);
}

/* Turns a gene's counts into scaled values, and notes its scale and mean. */
static inline void gpuk_impl_standardise_gene(const gpuk_impl_sample *sample, int32_t gene,
                                              const int32_t *cells, float *values, int32_t count) {
    for (int32_t i = 0; i < count; i++)
        values[i] = gpuk_impl_normalised(sample, values[i], sample->depths[cells[i]]);
    gpuk_impl_take_logs(values, count);
    double sum = 0, squares = 0;
    for (int32_t i = 0; i < count; i++) {
        sum += values[i];
        squares += (double)values[i] * values[i];
    }
    const double mean = sum / sample->cells, variance = squares / sample->cells - mean * mean;
    const double scale = sample->scales[gene] = variance > 1e-12 ? 1 / sqrt(variance) : 0;
    sample->means[gene] = mean * scale;
    for (int32_t i = 0; i < count; i++) values[i] = (float)(values[i] * scale);
}

/* Gives a cell the same values, and its `logs`. */
static inline void gpuk_impl_standardise_cell(const gpuk_impl_sample *sample, int32_t cell,
                                              const int32_t *genes, float *values, int32_t count) {
    float *logs = sample->logs + sample->by_cell.starts[cell];
    for (int32_t i = 0; i < count; i++) {
        logs[i] = values[i];
        values[i] = gpuk_impl_normalised(sample, values[i], sample->depths[cell]);
    }
    gpuk_impl_take_logs(logs, count);
    gpuk_impl_take_logs(values, count);
    for (int32_t i = 0; i < count; i++) values[i] = (float)(values[i] * sample->scales[genes[i]]);
}

typedef struct gpuk_impl_listing {
    const gpuk_impl_sample *sample;
    const gpuk_impl_sparse_rows *to; /* One of the sample's. */
} gpuk_impl_listing;

/* Counts some rows' entries or, once there is room for them, lists them. */
static inline void gpuk_impl_list_sample_rows(void *argument, int64_t item, int worker) {
    (void)worker;
    const gpuk_impl_listing *job = (const gpuk_impl_listing *)argument;
    const gpuk_impl_sample *sample = job->sample;
    const gpuk_impl_sparse_rows to = *job->to;
    const bool by_cell = job->to == &sample->by_cell;
    const int64_t step = by_cell ? sample->cells : 1,
                  columns = by_cell ? sample->genes : sample->cells;
    const int32_t first = (int32_t)item * GPUK_IMPL_ROWS_AT_ONCE;
    for (int32_t row = first; row < GPUK_IMPL_MIN(first + GPUK_IMPL_ROWS_AT_ONCE, to.rows); row++) {
        const float *counts = sample->counts + (by_cell ? row : row * columns);
        int32_t count = 0;
        if (!to.values) {
            for (int64_t column = 0; column < columns; column++) count += counts[column * step] > 0;
            to.starts[row + 1] = count;
            continue;
        }
        int32_t *listed = to.columns + to.starts[row];
        float *values = to.values + to.starts[row];
        /* A zero is written too, and then overwritten, since a branch would be mispredicted. */
        for (int32_t column = 0, end = to.starts[row + 1] - to.starts[row]; count < end; column++) {
            listed[count] = column;
            values[count] = counts[column * step];
            count += counts[column * step] > 0;
        }
        (by_cell ? gpuk_impl_standardise_cell : gpuk_impl_standardise_gene)(sample, row, listed,
                                                                            values, count);
    }
}

static inline bool gpuk_impl_list_sample(gpuk_impl_call *call, gpuk_impl_sample *sample,
                                         gpuk_impl_sparse_rows *to, int32_t rows) {
    const int workers = gpuk_impl_workers(call, sample->genes * sample->cells >> 18);
    const int64_t items = gpuk_impl_ceil_div(rows, GPUK_IMPL_ROWS_AT_ONCE);
    gpuk_impl_listing job = {sample, to};
    to->rows = rows;
    to->starts = GPUK_IMPL_ZEROS(call, int32_t, rows + 1);
    if (!gpuk_impl_parallel(call, NULL, workers, items, gpuk_impl_list_sample_rows, &job))
        return false;
    for (int32_t row = 0; row < rows; row++) to->starts[row + 1] += to->starts[row];
    to->columns = GPUK_IMPL_NEW(call, int32_t, to->starts[rows]);
    to->values = GPUK_IMPL_NEW(call, float, to->starts[rows]);
    return gpuk_impl_parallel(call, NULL, workers, items, gpuk_impl_list_sample_rows, &job);
}

static inline bool gpuk_impl_standardise(gpuk_impl_call *call, gpuk_impl_sample *sample) {
    sample->scales = GPUK_IMPL_NEW(call, double, sample->genes);
    sample->means = GPUK_IMPL_NEW(call, double, sample->genes);
    if (!gpuk_impl_list_sample(call, sample, &sample->by_gene, sample->genes)) return false;
    sample->logs = GPUK_IMPL_NEW(call, float, sample->by_gene.starts[sample->genes]);
    gpuk_impl_list_sample(call, sample, &sample->by_cell, sample->cells);
    gpuk_impl_release(call, sample->counts);
    return gpuk_impl_running(call);
}

/* After the survey. Empty cells can move the sample, which then takes a pass of its own. If every
 * cell is empty, so is the sample. */
static inline bool gpuk_impl_take_sample(gpuk_impl_sample *sample, gpuk_impl_survey *survey,
                                         const double *depths) {
    gpuk_impl_call *call = survey->passes.run.call;
    gpuk_impl_cell_copy *copy = &sample->copy;
    if (!gpuk_impl_finish_copy(copy)) return false;
    if (gpuk_impl_space_cells(sample, survey, depths)) {
        gpuk_impl_free_copy(copy);
        const gpuk_impl_visitor again =
            gpuk_impl_begin_copy(copy, &survey->passes, &survey->counts, sample->cell_place);
        if (!gpuk_impl_make_pass(&survey->passes, &again, 1) || !gpuk_impl_finish_copy(copy))
            return false;
    }
    if (sample->cells == 0) return true;
    const gpuk_impl_source from = {gpuk_impl_read_copy, copy};
    gpuk_impl_passes passes;
    gpuk_impl_begin_passes(&passes, &call->context, from, survey->args->genes, survey->args->cells);
    passes.stage = NULL;
    gpuk_impl_pick_variable_genes(sample, &passes, call);
    gpuk_impl_record(call, gpuk_impl_end_passes(&passes));
    gpuk_impl_free_copy(copy);
    return gpuk_impl_sample_depths(call, sample, depths) && gpuk_impl_standardise(call, sample);
}

#endif

#define GPUK_IMPL_AXES 10
#define GPUK_IMPL_LANES 16 /* The spare vectors make the others settle sooner. */
#define GPUK_IMPL_TURNS 12 /* A direction 1.3 times the noise then gains 23-fold on it. */

typedef float gpuk_impl_four_floats __attribute__((vector_size(16)));

typedef union gpuk_impl_lanes {
    float at[GPUK_IMPL_LANES];
    gpuk_impl_four_floats fours[GPUK_IMPL_LANES / 4];
} gpuk_impl_lanes;

GPUK_IMPL_INLINE void gpuk_impl_add_lanes(gpuk_impl_lanes *sum, float factor,
                                          const gpuk_impl_lanes *term) {
    GPUK_IMPL_UNROLL
    for (int i = 0; i < GPUK_IMPL_LANES / 4; i++) sum->fours[i] += factor * term->fours[i];
}

typedef struct gpuk_impl_point {
    double at[GPUK_IMPL_AXES];
} gpuk_impl_point;

/* A symmetric matrix of up to GPUK_IMPL_LANES rows. */
typedef struct gpuk_impl_small {
    double at[GPUK_IMPL_LANES][GPUK_IMPL_LANES];
} gpuk_impl_small;

static inline void gpuk_impl_rotate(double *a, double *b, double cosine, double sine) {
    const double first = *a;
    *a = cosine * first - sine * *b;
    *b = sine * first + cosine * *b;
}

/* The eigenvectors as rows, by falling eigenvalue, from Jacobi's rotations. */
static inline gpuk_impl_small gpuk_impl_eigenvectors(gpuk_impl_small matrix, int size) {
    gpuk_impl_small vectors, sorted;
    memset(&vectors, 0, sizeof vectors);
    sorted = vectors;
    for (int i = 0; i < size; i++) vectors.at[i][i] = 1;
    for (int sweep = 0; sweep < 8; sweep++)
        for (int a = 0; a < size; a++)
            for (int b = a + 1; b < size; b++) {
                if (matrix.at[a][b] == 0) continue;
                const double lean = (matrix.at[b][b] - matrix.at[a][a]) / (2 * matrix.at[a][b]);
                const double tangent = (lean < 0 ? -1 : 1) / (fabs(lean) + sqrt(lean * lean + 1));
                const double cosine = 1 / sqrt(tangent * tangent + 1), sine = tangent * cosine;
                for (int i = 0; i < size; i++)
                    gpuk_impl_rotate(&matrix.at[i][a], &matrix.at[i][b], cosine, sine);
                for (int i = 0; i < size; i++) {
                    gpuk_impl_rotate(&matrix.at[a][i], &matrix.at[b][i], cosine, sine);
                    gpuk_impl_rotate(&vectors.at[a][i], &vectors.at[b][i], cosine, sine);
                }
            }
    for (int rank = 0; rank < size; rank++) {
        int best = 0;
        for (int i = 1; i < size; i++)
            if (matrix.at[i][i] > matrix.at[best][best]) best = i;
        memcpy(sorted.at[rank], vectors.at[best], sizeof sorted.at[rank]);
        matrix.at[best][best] = -gpuk_impl_infinity();
    }
    return sorted;
}

typedef struct gpuk_impl_product {
    const gpuk_impl_sparse_rows *matrix;
    const gpuk_impl_lanes *in;
    gpuk_impl_lanes start, *out;
} gpuk_impl_product;

static inline void gpuk_impl_multiply_rows(void *argument, int64_t item, int worker) {
    (void)worker;
    const gpuk_impl_product *job = (const gpuk_impl_product *)argument;
    const gpuk_impl_sparse_rows matrix = *job->matrix;
    const int64_t first = item * GPUK_IMPL_ROWS_AT_ONCE;
    for (int64_t row = first; row < first + GPUK_IMPL_ROWS_AT_ONCE && row < matrix.rows; row++) {
        gpuk_impl_lanes sum = job->start;
        for (int32_t i = matrix.starts[row]; i < matrix.starts[row + 1]; i++)
            gpuk_impl_add_lanes(&sum, matrix.values[i], &job->in[matrix.columns[i]]);
        job->out[row] = sum;
    }
}

static inline bool gpuk_impl_multiply(gpuk_impl_call *call, gpuk_impl_product job) {
    const int workers = gpuk_impl_workers(call, job.matrix->starts[job.matrix->rows] >> 17);
    return gpuk_impl_parallel(call, NULL, workers,
                              gpuk_impl_ceil_div(job.matrix->rows, GPUK_IMPL_ROWS_AT_ONCE),
                              gpuk_impl_multiply_rows, &job);
}

/* Each cell's place along the vectors, about the mean. */
static inline bool gpuk_impl_project_sample(gpuk_impl_call *call, const gpuk_impl_sample *sample,
                                            const gpuk_impl_lanes *vectors,
                                            gpuk_impl_lanes *scores) {
    gpuk_impl_product job = {&sample->by_cell, vectors, {{0}}, scores};
    for (int lane = 0; lane < GPUK_IMPL_LANES; lane++) {
        double mean = 0;
        for (int32_t gene = 0; gene < sample->genes; gene++)
            mean += sample->means[gene] * vectors[gene].at[lane];
        job.start.at[lane] = (float)-mean;
    }
    return gpuk_impl_multiply(call, job);
}

static inline double gpuk_impl_lane_product(const gpuk_impl_lanes *rows, int32_t count, int a,
                                            int b) {
    double sum = 0;
    for (int32_t i = 0; i < count; i++) sum += (double)rows[i].at[a] * rows[i].at[b];
    return sum;
}

/* By Gram and Schmidt. A vector that the earlier ones all but span becomes zero. */
static inline void gpuk_impl_orthonormalise(gpuk_impl_lanes *vectors, int32_t count) {
    for (int lane = 0; lane < GPUK_IMPL_LANES; lane++) {
        const double before = gpuk_impl_lane_product(vectors, count, lane, lane);
        for (int earlier = 0; earlier < lane; earlier++) {
            const float shared = (float)gpuk_impl_lane_product(vectors, count, lane, earlier);
            for (int32_t i = 0; i < count; i++)
                vectors[i].at[lane] -= shared * vectors[i].at[earlier];
        }
        const double after = gpuk_impl_lane_product(vectors, count, lane, lane);
        const float scale = after > 1e-8 * before ? (float)(1 / sqrt(after)) : 0;
        for (int32_t i = 0; i < count; i++) vectors[i].at[lane] *= scale;
    }
}

static inline gpuk_impl_point *gpuk_impl_turn_lanes(gpuk_impl_call *call,
                                                    const gpuk_impl_lanes *rows, int32_t count,
                                                    const gpuk_impl_small *turn) {
    gpuk_impl_point *points = GPUK_IMPL_ZEROS(call, gpuk_impl_point, count);
    for (int32_t i = 0; points && i < count; i++)
        for (int axis = 0; axis < GPUK_IMPL_AXES; axis++)
            for (int lane = 0; lane < GPUK_IMPL_LANES; lane++)
                points[i].at[axis] += turn->at[axis][lane] * rows[i].at[lane];
    return points;
}

/* Gives each gene of the sample its loadings, and each cell its scores. */
static inline bool gpuk_impl_find_axes(gpuk_impl_call *call, const gpuk_impl_sample *sample,
                                       gpuk_impl_point **loadings, gpuk_impl_point **scores) {
    gpuk_impl_lanes *vectors = GPUK_IMPL_NEW(call, gpuk_impl_lanes, sample->genes);
    gpuk_impl_lanes *along = GPUK_IMPL_NEW(call, gpuk_impl_lanes, sample->cells);
    if (!vectors || !along) return false;
    uint64_t state = 1; /* Any start will do, but always the same one. */
    for (int32_t gene = 0; gene < sample->genes; gene++)
        for (int lane = 0; lane < GPUK_IMPL_LANES; lane++) {
            state = state * 6364136223846793005ULL + 1442695040888963407ULL;
            vectors[gene].at[lane] = (float)(state >> 40) - (1 << 23);
        }
    const gpuk_impl_product back = {&sample->by_gene, along, {{0}}, vectors};
    for (int turn = 0; turn <= GPUK_IMPL_TURNS; turn++) {
        if (turn > 0 && !gpuk_impl_multiply(call, back)) return false;
        gpuk_impl_orthonormalise(vectors, sample->genes);
        if (!gpuk_impl_project_sample(call, sample, vectors, along)) return false;
    }
    gpuk_impl_small spread;
    for (int a = 0; a < GPUK_IMPL_LANES; a++)
        for (int b = 0; b <= a; b++)
            spread.at[a][b] = spread.at[b][a] = gpuk_impl_lane_product(along, sample->cells, a, b);
    const gpuk_impl_small turn = gpuk_impl_eigenvectors(spread, GPUK_IMPL_LANES);
    *loadings = gpuk_impl_turn_lanes(call, vectors, sample->genes, &turn);
    *scores = gpuk_impl_turn_lanes(call, along, sample->cells, &turn);
    return gpuk_impl_running(call);
}

#endif

#define GPUK_IMPL_MOST_GROUPS 12
#define GPUK_IMPL_LEAST_HALVED 40 /* Cells. */
#define GPUK_IMPL_MEANS_PASSES 20

typedef struct gpuk_impl_centres {
    int32_t count;
    gpuk_impl_point at[GPUK_IMPL_MOST_GROUPS];
    int32_t sizes[GPUK_IMPL_MOST_GROUPS];
} gpuk_impl_centres;

typedef struct gpuk_impl_halving {
    gpuk_impl_call *call;
    const gpuk_impl_sample *sample;
    gpuk_impl_point *loadings, *scores;

    /* For each cell of the sample. */
    int32_t *group;
    int32_t *side; /* Of its group's best cut: 0 or 1. */
    /* These two are twice as long, since both halves of a cut are tried at once. */
    uint8_t *inside; /* Marks the group at hand. */
    int32_t *level;  /* Of depth, within that group. */
} gpuk_impl_halving;

static inline double gpuk_impl_dot(const double *a, const double *b) {
    double sum = 0;
    GPUK_IMPL_UNROLL
    for (int axis = 0; axis < GPUK_IMPL_AXES; axis++) sum += a[axis] * b[axis];
    return sum;
}

static inline gpuk_impl_point gpuk_impl_gap(gpuk_impl_point from, const gpuk_impl_point *to) {
    GPUK_IMPL_UNROLL
    for (int axis = 0; axis < GPUK_IMPL_AXES; axis++) from.at[axis] -= to->at[axis];
    return from;
}

static inline int32_t gpuk_impl_nearest(const gpuk_impl_centres *centres,
                                        const gpuk_impl_point *point) {
    int32_t best = 0;
    double least = gpuk_impl_infinity();
    for (int32_t i = 0; i < centres->count; i++) {
        const gpuk_impl_point gap = gpuk_impl_gap(*point, &centres->at[i]);
        const double distance = gpuk_impl_dot(gap.at, gap.at);
        if (centres->sizes[i] == 0 || !(distance < least)) continue;
        least = distance;
        best = i;
    }
    return best;
}

/* Of the cells that are inside. Without labels there is one. */
static inline gpuk_impl_centres gpuk_impl_centres_of(const gpuk_impl_halving *job,
                                                     const int32_t *labels, int32_t count) {
    gpuk_impl_centres centres;
    memset(&centres, 0, sizeof centres);
    centres.count = count;
    for (int32_t cell = 0; cell < job->sample->cells; cell++) {
        if (!job->inside[cell]) continue;
        const int32_t own = labels ? labels[cell] : 0;
        centres.sizes[own]++;
        for (int axis = 0; axis < GPUK_IMPL_AXES; axis++)
            centres.at[own].at[axis] += job->scores[cell].at[axis];
    }
    for (int32_t i = 0; i < count; i++)
        for (int axis = 0; axis < GPUK_IMPL_AXES; axis++)
            centres.at[i].at[axis] /= GPUK_IMPL_MAX(centres.sizes[i], 1);
    return centres;
}

/* Lloyd's k-means among the cells that are inside, from these labels. */
static inline gpuk_impl_centres gpuk_impl_settle_centres(const gpuk_impl_halving *job,
                                                         int32_t *labels, int32_t count) {
    gpuk_impl_centres centres = gpuk_impl_centres_of(job, labels, count);
    for (int pass = 0, moved = 1; pass < GPUK_IMPL_MEANS_PASSES && moved; pass++) {
        moved = 0;
        for (int32_t cell = 0; cell < job->sample->cells; cell++) {
            if (!job->inside[cell]) continue;
            const int32_t nearest = gpuk_impl_nearest(&centres, &job->scores[cell]);
            moved |= nearest != labels[cell];
            labels[cell] = nearest;
        }
        centres = gpuk_impl_centres_of(job, labels, count);
    }
    return centres;
}

static inline gpuk_impl_point gpuk_impl_main_direction(const gpuk_impl_halving *job,
                                                       const gpuk_impl_point *centre) {
    gpuk_impl_small spread;
    memset(&spread, 0, sizeof spread);
    for (int32_t cell = 0; cell < job->sample->cells; cell++) {
        if (!job->inside[cell]) continue;
        const gpuk_impl_point gap = gpuk_impl_gap(job->scores[cell], centre);
        for (int a = 0; a < GPUK_IMPL_AXES; a++)
            for (int b = 0; b < GPUK_IMPL_AXES; b++) spread.at[a][b] += gap.at[a] * gap.at[b];
    }
    const gpuk_impl_small vectors = gpuk_impl_eigenvectors(spread, GPUK_IMPL_AXES);
    gpuk_impl_point direction;
    memcpy(direction.at, vectors.at[0], sizeof direction.at);
    return direction;
}

/* Whether, within levels of depth, the genes vary along a direction much more together than they
 * do each alone. That takes more than halving a normal variable would gain, and more than the
 * largest direction of pure noise has (Marchenko and Pastur's edge). */
static inline bool gpuk_impl_is_beyond_noise(const gpuk_impl_halving *job,
                                             const gpuk_impl_point *direction) {
    const gpuk_impl_sample *sample = job->sample;
    const gpuk_impl_sparse_rows *rows = &sample->by_cell;
    const gpuk_strata_args by_depth = {sample->cells,  job->inside, NULL,
                                       sample->depths, job->level,  NULL};
    const gpuk_impl_depth_origin given = {0, NULL};
    const int64_t levels = gpuk_impl_make_strata(job->call, &by_depth, given);
    const int64_t genes = sample->genes;
    /* The genes' weights; then for each level its genes' sums, their sum, and its cells. */
    double *weights = GPUK_IMPL_ZEROS(job->call, double, genes + levels * (genes + 2));
    if (!weights) return false;
    for (int32_t gene = 0; gene < genes; gene++)
        weights[gene] = gpuk_impl_dot(job->loadings[gene].at, direction->at) * sample->scales[gene];
    double together = 0, alone = 0;
    for (int32_t cell = 0; cell < sample->cells; cell++) {
        if (!job->inside[cell]) continue;
        double *sums = weights + genes + job->level[cell] * (genes + 2), along = 0;
        for (int32_t i = rows->starts[cell]; i < rows->starts[cell + 1]; i++) {
            const double term = weights[rows->columns[i]] * sample->logs[i];
            sums[rows->columns[i]] += term;
            along += term;
            alone += term * term;
        }
        together += along * along;
        sums[genes] += along;
        sums[genes + 1]++;
    }
    for (int64_t level = 0; level < levels; level++) {
        const double *sums = weights + genes + level * (genes + 2);
        for (int32_t gene = 0; gene < genes; gene++)
            alone -= sums[gene] * sums[gene] / sums[genes + 1];
        together -= sums[genes] * sums[genes] / sums[genes + 1];
    }
    gpuk_impl_release(job->call, weights);
    const double edge = 1 + sqrt((double)genes / sample->cells);
    return alone > 1e-9 &&
           together > GPUK_IMPL_MAX(1 / (1 - 2 / GPUK_IMPL_PI), 1.2 * edge * edge) * alone;
}

/* Gives a group's cells their sides. Returns the sum of squares that this removes, or 0. */
static inline double gpuk_impl_try_halving(const gpuk_impl_halving *job, int32_t group) {
    for (int32_t cell = 0; cell < job->sample->cells; cell++)
        job->inside[cell] = job->group[cell] == group;
    const gpuk_impl_centres whole = gpuk_impl_centres_of(job, NULL, 1);
    if (whole.sizes[0] < GPUK_IMPL_LEAST_HALVED) return 0;
    const gpuk_impl_point direction = gpuk_impl_main_direction(job, &whole.at[0]);
    if (!gpuk_impl_is_beyond_noise(job, &direction)) return 0;
    const double middle = gpuk_impl_dot(whole.at[0].at, direction.at);
    for (int32_t cell = 0; cell < job->sample->cells; cell++)
        if (job->inside[cell])
            job->side[cell] = gpuk_impl_dot(job->scores[cell].at, direction.at) > middle;
    const gpuk_impl_centres halves = gpuk_impl_settle_centres(job, job->side, 2);
    const gpuk_impl_point gap = gpuk_impl_gap(halves.at[0], &halves.at[1]);
    return (double)halves.sizes[0] * halves.sizes[1] / whole.sizes[0] *
           gpuk_impl_dot(gap.at, gap.at);
}

typedef struct gpuk_impl_halves {
    const gpuk_impl_halving *job;
    int32_t groups[2];
    double *gains;
} gpuk_impl_halves;

static inline void gpuk_impl_try_half(void *argument, int64_t half, int worker) {
    (void)worker;
    const gpuk_impl_halves *halves = (const gpuk_impl_halves *)argument;
    gpuk_impl_halving own = *halves->job;
    own.inside += half * own.sample->cells;
    own.level += half * own.sample->cells;
    halves->gains[halves->groups[half]] = gpuk_impl_try_halving(&own, halves->groups[half]);
}

/* Gives each cell of the sample its group. */
static inline bool gpuk_impl_group_sample(gpuk_impl_halving *job, gpuk_impl_centres *centres) {
    const int32_t cells = job->sample->cells;
    job->group = GPUK_IMPL_ZEROS(job->call, int32_t, cells);
    job->side = GPUK_IMPL_ZEROS(job->call, int32_t, cells);
    job->level = GPUK_IMPL_NEW(job->call, int32_t, 2 * cells);
    job->inside = GPUK_IMPL_NEW(job->call, uint8_t, 2 * cells);
    if (!gpuk_impl_running(job->call)) return false;
    double gains[GPUK_IMPL_MOST_GROUPS] = {gpuk_impl_try_halving(job, 0)};
    int32_t count = 1;
    for (; count < GPUK_IMPL_MOST_GROUPS; count++) {
        int32_t best = 0;
        for (int32_t group = 1; group < count; group++)
            if (gains[group] > gains[best]) best = group;
        if (gains[best] == 0) break;
        for (int32_t cell = 0; cell < cells; cell++)
            if (job->group[cell] == best && job->side[cell]) job->group[cell] = count;
        gpuk_impl_halves halves = {job, {best, count}, gains};
        if (!gpuk_impl_parallel(job->call, NULL, gpuk_impl_workers(job->call, cells >> 10), 2,
                                gpuk_impl_try_half, &halves))
            return false;
    }
    memset(job->inside, 1, (size_t)cells);
    *centres = gpuk_impl_settle_centres(job, job->group, count);
    return gpuk_impl_running(job->call);
}

#endif

typedef struct gpuk_impl_finder {
    const gpuk_impl_survey *survey;
    const double *depths; /* [the input's cells] */
    gpuk_impl_sample sample;
    gpuk_impl_halving halving;
    gpuk_impl_centres centres;
    gpuk_impl_lanes *steps;  /* [the sample's genes]: their loadings, times their scales. */
    gpuk_impl_lanes *points; /* [the chosen cells] */
} gpuk_impl_finder;

/* After the survey has recovered the counts. */
static inline bool gpuk_impl_fit_groups(gpuk_impl_finder *finder, gpuk_impl_survey *survey,
                                        const double *depths) {
    gpuk_impl_halving *halving = &finder->halving;
    gpuk_impl_call *call = halving->call = survey->passes.run.call;
    finder->survey = survey;
    finder->depths = depths;
    halving->sample = &finder->sample;
    finder->points = GPUK_IMPL_NEW(call, gpuk_impl_lanes, survey->cells);
    finder->steps = GPUK_IMPL_ZEROS(call, gpuk_impl_lanes, GPUK_IMPL_SAMPLED_GENES);
    return gpuk_impl_take_sample(&finder->sample, survey, depths) &&
           (finder->sample.cells == 0 ||
            (gpuk_impl_find_axes(call, &finder->sample, &halving->loadings, &halving->scores) &&
             gpuk_impl_group_sample(halving, &finder->centres)));
}

static inline void gpuk_impl_project_cells(void *argument, gpuk_impl_reader *reader, int part) {
    (void)part;
    const gpuk_impl_finder *finder = (const gpuk_impl_finder *)argument;
    const gpuk_impl_sample *sample = &finder->sample;
    gpuk_impl_drop_bad_values(&finder->survey->counts.chosen, reader);
    const int32_t count = sample->genes ? reader->count : 0;
    float logs[GPUK_IMPL_BATCH];
    for (int32_t i = 0; i < count; i++)
        logs[i] = gpuk_impl_normalised(sample, reader->values[i],
                                       finder->depths[gpuk_impl_cell_at(reader, i)]);
    gpuk_impl_take_logs(logs, count);
    /* A whole cell's sum stays in registers. */
    for (int32_t i = 0, run = reader->slice->by_cell ? count : 1; i < count;) {
        const int64_t cell = gpuk_impl_cell_at(reader, i);
        gpuk_impl_lanes *point =
            &finder->points[gpuk_impl_place_of(finder->survey->chosen.cell_place, cell)];
        gpuk_impl_lanes sum = *point;
        for (const int32_t end = i + run; i < end; i++)
            gpuk_impl_add_lanes(&sum, logs[i],
                                &finder->steps[sample->gene_place[gpuk_impl_gene_at(reader, i)]]);
        *point = sum;
    }
}

/* Puts every cell where one without counts would be, and returns the visitor that moves them. */
static inline gpuk_impl_visitor gpuk_impl_projector(gpuk_impl_finder *finder) {
    const gpuk_impl_sample *sample = &finder->sample;
    gpuk_impl_lanes origin = {{0}};
    for (int32_t gene = 0; gene < sample->genes; gene++)
        for (int axis = 0; axis < GPUK_IMPL_AXES; axis++) {
            const double loading = finder->halving.loadings[gene].at[axis];
            origin.at[axis] -= (float)(sample->means[gene] * loading);
            finder->steps[gene].at[axis] = (float)(sample->scales[gene] * loading);
        }
    for (int32_t cell = 0; cell < finder->survey->cells; cell++) finder->points[cell] = origin;
    gpuk_impl_visitor visitor = gpuk_impl_visitor_of(gpuk_impl_project_cells, finder);
    visitor.intake = gpuk_impl_as_counts(finder->survey->chosen, &finder->survey->counts);
    visitor.intake.gene_place = sample->gene_place;
    visitor.orders_cells = true;
    return visitor;
}

/* The genes that stand highest in a group of the sample, above their mean in all of it. */
static inline void gpuk_impl_find_markers(const gpuk_impl_finder *finder, int32_t group,
                                          int32_t *markers) {
    const gpuk_impl_sample *sample = &finder->sample;
    const gpuk_impl_sparse_rows *rows = &sample->by_cell;
    double excess[GPUK_IMPL_SAMPLED_GENES];
    for (int32_t gene = 0; gene < sample->genes; gene++)
        excess[gene] = -sample->means[gene] * finder->centres.sizes[group];
    for (int32_t cell = 0; cell < sample->cells; cell++)
        for (int32_t i = rows->starts[cell];
             finder->halving.group[cell] == group && i < rows->starts[cell + 1]; i++)
            excess[rows->columns[i]] += rows->values[i];
    for (int rank = 0; rank < GPUK_MARKERS; rank++) {
        int32_t best = -1;
        for (int32_t gene = 0; finder->centres.count > 1 && gene < sample->genes; gene++)
            if (excess[gene] > (best < 0 ? 0 : excess[best])) best = gene;
        markers[rank] = best < 0 ? -1 : sample->input_gene[best];
        if (best >= 0) excess[best] = 0;
    }
}

typedef struct gpuk_impl_assigning {
    const gpuk_impl_finder *finder;
    int32_t *groups; /* [the chosen cells] */
} gpuk_impl_assigning;

/* For 4,096 of the input's cells. An empty one gets -1. */
static inline void gpuk_impl_assign_cells(void *argument, int64_t item, int worker) {
    (void)worker;
    const gpuk_impl_assigning *job = (const gpuk_impl_assigning *)argument;
    const gpuk_impl_finder *finder = job->finder;
    const gpuk_impl_survey *survey = finder->survey;
    for (int64_t cell = item << 12; cell >> 12 == item && cell < survey->args->cells; cell++) {
        const int32_t own = gpuk_impl_place_of(survey->chosen.cell_place, cell);
        if (own < 0) continue;
        gpuk_impl_point point;
        for (int axis = 0; axis < GPUK_IMPL_AXES; axis++)
            point.at[axis] = finder->points[own].at[axis];
        job->groups[own] =
            finder->depths[cell] > 0 ? gpuk_impl_nearest(&finder->centres, &point) : -1;
    }
}

/* Fills the groups of `loaded`, with arrays of `owner`. Empty cells join the largest. */
static inline void gpuk_impl_assign_groups(const gpuk_impl_finder *finder, gpuk_impl_call *owner,
                                           gpuk_loaded *loaded) {
    const gpuk_impl_survey *survey = finder->survey;
    int32_t *groups = GPUK_IMPL_NEW(owner, int32_t, survey->cells);
    int32_t *markers = GPUK_IMPL_NEW(owner, int32_t, GPUK_IMPL_MOST_GROUPS * GPUK_MARKERS);
    const int64_t items = (survey->args->cells >> 12) + 1;
    gpuk_impl_assigning job = {finder, groups};
    if (!gpuk_impl_parallel(owner, NULL, gpuk_impl_workers(owner, items), items,
                            gpuk_impl_assign_cells, &job))
        return;
    int32_t sizes[GPUK_IMPL_MOST_GROUPS] = {0}, number[GPUK_IMPL_MOST_GROUPS] = {0};
    for (int32_t cell = 0; cell < survey->cells; cell++)
        if (groups[cell] >= 0) sizes[groups[cell]]++;
    for (; loaded->group_count < GPUK_IMPL_MOST_GROUPS; loaded->group_count++) {
        int32_t largest = 0;
        for (int32_t group = 1; group < GPUK_IMPL_MOST_GROUPS; group++)
            if (sizes[group] > sizes[largest]) largest = group;
        if (loaded->group_count && sizes[largest] == 0) break;
        sizes[largest] = 0;
        number[largest] = loaded->group_count;
        gpuk_impl_find_markers(finder, largest, markers + loaded->group_count * GPUK_MARKERS);
    }
    for (int32_t cell = 0; cell < survey->cells; cell++)
        groups[cell] = groups[cell] < 0 ? 0 : number[groups[cell]];
    loaded->groups = groups;
    loaded->markers = markers;
}

#endif
/* ======== src/network/load/fill.h ======== */
/* One pass that fills new genes from a source. */
#ifndef GPUK_NETWORK_LOAD_FILL_H
#define GPUK_NETWORK_LOAD_FILL_H


/* `*genes` is NULL after a failure, which leaves the passes fit for
 * another try unless it was the source's. */
static inline gpuk_status gpuk_impl_fill(gpuk_impl_passes *passes,
                                         const gpuk_impl_visitor *visitors, int count,
                                         const gpuk_context *context, gpuk_backend backend,
                                         const gpuk_genes_args *shape, gpuk_genes **genes,
                                         double *seconds) {
    double clock = gpuk_impl_now();
    GPUK_IMPL_TRY(gpuk_impl_new_object(context, backend, shape, genes));
    passes->stage = "read";
    passes->store = &(*genes)->store;
    gpuk_impl_make_pass(passes, visitors, count);
    passes->store = NULL;
    gpuk_impl_lap(&clock, seconds);
    gpuk_status status = passes->run.call->status;
    if (status.code == GPUK_OK) status = gpuk_genes_finish(*genes);
    if (status.code == GPUK_OK) return status;
    gpuk_genes_free(*genes);
    *genes = NULL;
    return status;
}

/* Gives genes whose GPU is lost a copy on the CPU. */
static inline gpuk_status gpuk_impl_load_stand_in(const gpuk_context *context, gpuk_genes *genes) {
    gpuk_impl_passes passes;
    gpuk_impl_begin_passes(&passes, context, genes->from, genes->shape.genes, genes->shape.cells);
    const gpuk_status status = gpuk_impl_fill(&passes, NULL, 0, context, GPUK_CPU, &genes->shape,
                                              &genes->stand_in, &genes->loaded.seconds.read);
    gpuk_impl_end_passes(&passes);
    if (!genes->stand_in) return status;
    genes->stand_in->loaded = genes->loaded;
    genes->stand_in->origin = genes->origin;
    return status;
}

#endif

/* With fewer genes the depth is too noisy: at 30, most unrelated pairs still pass. */
#define GPUK_IMPL_LARGEST_PANEL 100
#define GPUK_IMPL_FEWEST_SINGLE_CELLS 50
#define GPUK_IMPL_DEFAULT_FDR 0.05
#define GPUK_IMPL_DEFAULT_TOP 1000000

typedef struct gpuk_impl_loading {
    const gpuk_load_args *args;
    gpuk_context context;
    gpuk_impl_call *call; /* The survey's, which keeps the load's failure. */
    gpuk_survey_args choosing;
    gpuk_impl_survey survey;
    gpuk_impl_finder finder;
    gpuk_loaded loaded;
    gpuk_genes_args shape;
    gpuk_backend home; /* Where the values are kept. */
} gpuk_impl_loading;

static inline gpuk_status gpuk_impl_check_given_depths(const gpuk_load_args *args) {
    GPUK_IMPL_TRY(gpuk_impl_check_depths(args->depths, args->kept_cells, args->cells));
    double first = -1;
    for (int64_t cell = 0; cell < args->cells; cell++) {
        if (args->kept_cells && !args->kept_cells[cell]) continue;
        if (first < 0) first = args->depths[cell];
        if (args->depths[cell] != first) return gpuk_impl_ok();
    }
    return gpuk_impl_because(
        GPUK_EQUAL_DEPTHS,
        gpuk_impl_error(GPUK_BAD_VALUE,
                        "every cell has the depth %g, as after normalising, which tells nothing",
                        first));
}

/* Fills the survey's arguments, and the shape as far as it is known, and checks them. */
static inline gpuk_status gpuk_impl_plan_load(gpuk_impl_loading *load) {
    const gpuk_load_args *args = load->args;
    gpuk_survey_args *choosing = &load->choosing;
    load->shape.genes = choosing->genes = args->genes;
    load->shape.cells = choosing->cells = args->cells;
    load->shape.kept_genes = choosing->kept_genes = (uint8_t *)args->kept_genes; /* Only read. */
    load->shape.kept_cells = choosing->kept_cells = args->kept_cells;
    load->shape.team = args->team;
    choosing->read = args->read;
    choosing->source = args->source;
    choosing->spared_genes = args->spared_genes;
    choosing->min_cells = args->min_cells;
    choosing->top_variable = args->top_variable;
    choosing->highly_variable = args->highly_variable;
    GPUK_IMPL_REQUIRE(args->network || !args->only_bins, "only_bins needs the network");
    GPUK_IMPL_REQUIRE((unsigned)args->binning_backend <= GPUK_CUDA,
                      "binning_backend is not a gpuk_backend");
    if (args->only_bins) load->shape.binning = &args->network->binning;
    GPUK_IMPL_TRY(gpuk_impl_check_survey(choosing));
    GPUK_IMPL_TRY(gpuk_impl_check_genes(&load->shape));
    if (args->network)
        GPUK_IMPL_TRY(gpuk_impl_check_infer(args->network,
                                            gpuk_impl_count_kept(args->kept_genes, args->genes)));
    return args->depths ? gpuk_impl_check_given_depths(args) : gpuk_impl_ok();
}

static inline gpuk_treatment gpuk_impl_treatment_unasked(const gpuk_impl_survey *survey) {
    const double values = (double)survey->args->genes * (double)survey->args->cells;
    if (survey->counts.negative || 10 * (double)survey->counts.nonzero > 9 * values)
        return GPUK_AS_THEY_ARE;
    return survey->args->genes > GPUK_IMPL_LARGEST_PANEL ? GPUK_SINGLE_CELLS : GPUK_PANEL;
}

/* Settles the treatment, the counts and the genes. */
static inline bool gpuk_impl_survey_load(gpuk_impl_loading *load) {
    const gpuk_load_args *args = load->args;
    gpuk_impl_survey *survey = &load->survey;
    gpuk_loaded *loaded = &load->loaded;
    const bool is_plain = args->plain || (args->network && gpuk_impl_implies_plain(args->network));
    const bool is_asked = args->adjust || args->depths;
    const bool may_be_cells = !is_plain && args->cells >= GPUK_IMPL_FEWEST_SINGLE_CELLS;
    const bool needs_counts =
        args->highly_variable || args->find_groups || (args->adjust && !args->depths);
    const bool refuses_negative = needs_counts || (args->refuse_negative && !is_plain);
    const bool scans = may_be_cells || is_asked || refuses_negative;
    survey->counts.stops_at_negative =
        refuses_negative || !gpuk_impl_wants_moments(&load->choosing);
    gpuk_impl_visitor sampler;
    if (args->find_groups) sampler = gpuk_impl_begin_sample(&load->finder.sample, survey);
    if (!gpuk_impl_survey_first(survey, scans, args->find_groups ? &sampler : NULL)) return false;
    if (survey->counts.negative && refuses_negative)
        return gpuk_impl_record(load->call, gpuk_impl_no_counts());

    if (is_asked || may_be_cells)
        loaded->treatment = is_asked ? GPUK_ADJUSTED : gpuk_impl_treatment_unasked(survey);
    const bool adjusts = loaded->treatment >= GPUK_SINGLE_CELLS;
    loaded->surveyed = adjusts || needs_counts || survey->counts.negative;
    if ((loaded->surveyed && !gpuk_impl_recover(&survey->counts)) ||
        !gpuk_impl_choose_genes(survey))
        return false;
    gpuk_impl_release(load->call, survey->counts.cells);
    loaded->recovery = survey->counts.recovery;
    loaded->genes = gpuk_impl_count_kept(survey->kept, args->genes);
    loaded->cells = survey->cells;
    load->shape.kept_genes = loaded->genes < args->genes ? survey->kept : NULL;
    if (adjusts) {
        load->shape.scale = loaded->recovery.scale;
        load->shape.factors = survey->counts.factors;
        loaded->fdr = is_plain ? 0 : GPUK_IMPL_DEFAULT_FDR;
        loaded->top = is_plain ? 0 : GPUK_IMPL_DEFAULT_TOP;
    }
    return loaded->genes > 0 ||
           gpuk_impl_record(
               load->call,
               gpuk_impl_because(GPUK_NO_GENE_LEFT,
                                 gpuk_impl_error(GPUK_BAD_VALUE,
                                                 "no gene is nonzero in %lld of the %d cells",
                                                 (long long)args->min_cells, survey->cells)));
}

static inline const double *gpuk_impl_depths_of(const gpuk_impl_loading *load) {
    return load->args->depths ? load->args->depths : load->survey.counts.depths;
}

/* The steps that need no back end. */
static inline bool gpuk_impl_prepare_load(gpuk_impl_loading *load) {
    return gpuk_impl_survey_load(load) &&
           (!load->args->find_groups ||
            gpuk_impl_fit_groups(&load->finder, &load->survey, gpuk_impl_depths_of(load)));
}

/* Refuses, before the values are read, a network that the shapes alone rule out. */
static inline gpuk_status gpuk_impl_check_ahead(const gpuk_impl_loading *load) {
    const gpuk_infer_args *network = load->args->network;
    const gpuk_loaded *loaded = &load->loaded;
    if (!network) return gpuk_impl_ok();
    GPUK_IMPL_TRY(gpuk_impl_check_infer(network, loaded->genes));
    GPUK_IMPL_TRY(gpuk_impl_check_treatment(loaded, network));
    const gpuk_edge_filter filter = gpuk_impl_whole_filter(loaded, network);
    const bool lists_all = !network->no_edges && !load->args->spared_genes && filter.fdr == 0 &&
                           !filter.min_weight && !filter.top_per_gene && !filter.top;
    uint64_t squares =
        lists_all ? 2
                  : loaded->choice.backend == GPUK_CPU && !network->squares[GPUK_SQUARE_WEIGHTS];
    for (int i = 0; i < GPUK_SQUARES; i++)
        squares += network->squares[i] || (network->modules && i >= GPUK_SQUARE_RHO);
    const uint64_t bytes = squares * GPUK_IMPL_BYTES(double, loaded->genes * loaded->genes);
    const uint64_t room =
        network->host_limit ? network->host_limit : gpuk_impl_free_bytes(&load->args->team);
    return load->args->team.member || bytes <= room ? gpuk_impl_ok()
                                                    : gpuk_impl_host_full(room, bytes);
}

#ifdef GPUK_NETWORK_CUDA
static inline void *gpuk_impl_warm_gpu(void *context) {
    gpuk_impl_start_gpu((const gpuk_context *)context, context); /* A failure will come again. */
    return NULL;
}

/* CUDA takes a third of a second to start, so it does that beside the preparation. */
static inline bool gpuk_impl_prepare_beside_start(gpuk_impl_loading *load) {
    const int64_t most = GPUK_IMPL_MAX(load->args->top_variable, load->args->highly_variable);
    const int64_t genes = most ? GPUK_IMPL_MIN(most, load->survey.genes) : load->survey.genes;
    const bool wants_gpu =
        load->context.backend == GPUK_AUTO
            ? gpuk_impl_network_wants_gpu(&load->context, genes, load->survey.cells)
            : load->context.backend == GPUK_CUDA;
    const gpuk_impl_helper starter =
        gpuk_impl_start_helper(load->call, wants_gpu ? gpuk_impl_warm_gpu : NULL, &load->context);
    const bool prepared = gpuk_impl_prepare_load(load);
    gpuk_impl_await_helper(starter);
    return prepared;
}
#else
#define gpuk_impl_prepare_beside_start gpuk_impl_prepare_load
#endif

/* A team uses its GPUs only if every member would. */
static inline bool gpuk_impl_agree_on_backend(gpuk_impl_loading *load) {
    const gpuk_team *team = &load->args->team;
    gpuk_choice *choice = &load->loaded.choice;
    bool all_on_gpu = true;
    for (int32_t from = 0; team->members > 1 && from < team->members; from++) {
        bool on_gpu = choice->backend == GPUK_CUDA;
        if (!gpuk_impl_send(&load->survey.passes.run, team, &on_gpu, sizeof on_gpu, from, true))
            return false;
        all_on_gpu &= on_gpu;
    }
    if (!all_on_gpu && choice->backend == GPUK_CUDA)
        *choice = gpuk_impl_fall_back(&load->context, "another rank chose the CPU");
    return true;
}

/* Settles where to score, and where to keep the values. */
static inline bool gpuk_impl_place_load(gpuk_impl_loading *load) {
    gpuk_loaded *loaded = &load->loaded;
    const bool wants_gpu =
        load->args->on_device ||
        gpuk_impl_network_wants_gpu(&load->context, loaded->genes, loaded->cells);
    if (!gpuk_impl_record(load->call,
                          gpuk_impl_start_backend(&load->context, wants_gpu, &loaded->choice)) ||
        !gpuk_impl_agree_on_backend(load))
        return false;
    gpuk_context binning = load->context;
    load->home = binning.backend =
        load->args->binning_backend ? load->args->binning_backend : loaded->choice.backend;
    if (load->home == loaded->choice.backend) return true;
    const gpuk_status status = gpuk_impl_start_backend(&binning, true, NULL);
    if (status.code == GPUK_OK) return true;
    load->home = GPUK_CPU;
    gpuk_impl_notify(&load->context, GPUK_NOTE_BINS_ON_CPU, 0, status.message);
    return true;
}

static inline gpuk_status gpuk_impl_fill_home(gpuk_impl_loading *load, bool is_last,
                                              gpuk_genes **genes) {
    const gpuk_load_args *args = load->args;
    gpuk_impl_visitor visitors[2];
    int count = 0;
    if (args->find_groups) visitors[count++] = gpuk_impl_projector(&load->finder);
    if (load->loaded.treatment >= GPUK_SINGLE_CELLS && !args->depths &&
        gpuk_impl_noise_shows(args->genes, load->loaded.cells))
        visitors[count++] = gpuk_impl_balancer(&load->survey.counts);
    if (is_last && args->last_pass) args->last_pass(args->source);
    return gpuk_impl_fill(&load->survey.passes, visitors, count, &load->context, load->home,
                          &load->shape, genes, &load->loaded.seconds.read);
}

static inline gpuk_status gpuk_impl_fill_anywhere(gpuk_impl_loading *load, gpuk_genes **genes) {
    const bool may_fall_back = load->home == GPUK_CUDA && load->context.backend == GPUK_AUTO &&
                               load->args->team.members <= 1;
    const gpuk_status status = gpuk_impl_fill_home(load, !may_fall_back, genes);
    if (!may_fall_back || !gpuk_impl_is_gpu_failure(status)) return status;
    load->loaded.choice = gpuk_impl_fall_back(&load->context, status.message);
    load->home = GPUK_CPU;
    return gpuk_impl_fill_home(load, true, genes);
}

/* Gives the genes their own copies of what the load found. */
static inline gpuk_status gpuk_impl_remember_load(gpuk_impl_loading *load, const double *depths,
                                                  gpuk_genes *genes) {
    const gpuk_load_args *args = load->args;
    gpuk_impl_call *owner = genes->run.call;
    gpuk_loaded *loaded = &genes->loaded;
    *loaded = load->loaded;
    loaded->kept_genes = GPUK_IMPL_OF_MARKED(owner, uint8_t, load->survey.kept, NULL, args->genes);
    if (loaded->treatment >= GPUK_SINGLE_CELLS)
        loaded->depths = GPUK_IMPL_OF_MARKED(owner, double, depths, args->kept_cells, args->cells);
    genes->origin.genes = args->depths ? 0 : args->genes;
    genes->origin.imbalances = GPUK_IMPL_OF_MARKED(owner, double, load->survey.counts.imbalances,
                                                   args->kept_cells, args->cells);
    if (args->find_groups) gpuk_impl_assign_groups(&load->finder, owner, loaded);
    if (!args->source_lasts || load->home == GPUK_CPU) return owner->status;
    gpuk_genes_args *shape = &genes->shape;
    genes->from = load->survey.passes.from;
    *shape = load->shape;
    shape->kept_genes = loaded->kept_genes;
    shape->kept_cells = GPUK_IMPL_OF_MARKED(owner, uint8_t, shape->kept_cells, NULL, args->cells);
    shape->factors = GPUK_IMPL_OF_MARKED(owner, double, shape->factors, NULL, args->cells);
    if (shape->binning) shape->binning = &genes->store.cutting.binning;
    return owner->status;
}

static inline void gpuk_impl_run_load(gpuk_impl_loading *load, gpuk_genes **genes) {
    gpuk_loaded *loaded = &load->loaded;
    double clock = gpuk_impl_now();
    if (!gpuk_impl_prepare_beside_start(load)) return;
    gpuk_impl_lap(&clock, &loaded->seconds.choose);
    if (!gpuk_impl_place_load(load) || !gpuk_impl_record(load->call, gpuk_impl_check_ahead(load)))
        return;
    if (load->home == GPUK_CUDA || loaded->choice.backend == GPUK_CUDA)
        gpuk_impl_lap(&clock, &loaded->seconds.start_up);
    gpuk_status status = gpuk_impl_fill_anywhere(load, genes);
    if (status.code == GPUK_OK)
        status = gpuk_impl_remember_load(load, gpuk_impl_depths_of(load), *genes);
    gpuk_impl_record(load->call, status);
}

GPUK_API bool gpuk_implies_plain(const gpuk_infer_args *args) {
    return args && gpuk_impl_implies_plain(args);
}

GPUK_API gpuk_status gpuk_genes_load(const gpuk_context *context, const gpuk_load_args *args,
                                     gpuk_genes **genes) {
    GPUK_IMPL_REQUIRE(genes, "genes is NULL");
    *genes = NULL;
    GPUK_IMPL_REQUIRE(args, "args is NULL");
    gpuk_impl_loading load;
    memset(&load, 0, sizeof load);
    load.args = args;
    load.context = gpuk_impl_whole_context(context, args->team.on_machine);
    GPUK_IMPL_TRY(gpuk_impl_plan_load(&load));
    const bool began = gpuk_impl_begin_survey(&load.survey, &load.context, &load.choosing);
    load.call = load.survey.passes.run.call;
    if (began) gpuk_impl_run_load(&load, genes);
    const gpuk_status status = gpuk_impl_end_passes(&load.survey.passes);
    if (status.code == GPUK_OK) return status;
    gpuk_genes_free(*genes);
    *genes = NULL;
    return status;
}

#endif
/* ======== src/network/load/parts.h ======== */
/* gpuk_infer_parts: a network for each part of the cells.
 *
 * Picking one part's cells reads every value. So the CPU first cuts many parts into a few bundles,
 * each with its own copy of its values, and those into smaller ones. A GPU reads fast enough. */
#ifndef GPUK_NETWORK_LOAD_PARTS_H
#define GPUK_NETWORK_LOAD_PARTS_H

/* ======== src/network/load/infer.h ======== */
/* gpuk_infer: a network only reads the resident genes, and works in a run of its own, so several
 * can be made at once. */
#ifndef GPUK_NETWORK_LOAD_INFER_H
#define GPUK_NETWORK_LOAD_INFER_H


/* Begins the run of a network. On the object's card, what the object holds counts as used. */
static inline bool gpuk_impl_begin_beside(gpuk_impl_run *run, const gpuk_genes *genes,
                                          const gpuk_impl_steps *steps, gpuk_context context) {
    const gpuk_impl_run *owner = &genes->run;
    const bool same_card = steps->backend == GPUK_CUDA && !gpuk_impl_on_cpu(owner);
    if (same_card) context.device = genes->context.device;
    if (!gpuk_impl_begin_run(run, steps, &context, true)) return false;
    run->report.seconds.start_up += genes->loaded.seconds.start_up;
    if (genes->store.only_bins) run->report.seconds.discretize = owner->report.seconds.discretize;
    gpuk_impl_note_scratch(run, owner->least_scratch, owner->peak_scratch);
    if (!same_card) return true;
    gpuk_impl_budget *budget = run->budget;
    const uint64_t asked = context.memory_limit ? context.memory_limit : GPUK_IMPL_NO_LIMIT;
    budget->limit = GPUK_IMPL_MIN(asked, budget->limit + owner->budget->used);
    budget->peak = owner->budget->peak;
    budget->expected = owner->budget->expected;
    return gpuk_impl_record(run->call, gpuk_impl_charge(budget, owner->budget->used));
}

/* Gives `to` the bins of `from`, which is on the other back end and must outlast it. */
static inline bool gpuk_impl_move_bins(gpuk_impl_run *from, gpuk_impl_run *to) {
    to->genes = from->genes;
    to->cells = from->cells;
    to->gene = from->gene;
    to->report.seconds.discretize = from->report.seconds.discretize;
    for (const gpuk_impl_lists *lists = from->binned; lists; lists = lists->next) {
        gpuk_impl_lists *moved = GPUK_IMPL_NEW(from->call, gpuk_impl_lists, 1);
        if (!moved) break;
        *moved = *lists;
        if (!gpuk_impl_on_cpu(from))
            moved->cells =
                (int32_t *)gpuk_impl_host_copy(from, lists->cells, gpuk_impl_cell_bytes(lists));
        gpuk_impl_push_lists(&to->binned, moved);
    }
    return gpuk_impl_record(to->call, from->call->status);
}

/* Makes the result's arrays outlast the run. */
static inline void gpuk_impl_keep_result(gpuk_impl_run *run, gpuk_result *result) {
    gpuk_impl_call *keeper = (gpuk_impl_call *)result->memory;
    void *const arrays[] = {result->edges,      result->rho,        result->p,
                            result->gene_flags, result->bin_counts, result->bin_edges,
                            result->modules,    result->hubs,       result->activity};
    for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++)
        gpuk_impl_hand_over(run->call, keeper, arrays[i]);
    for (int i = 0; i < GPUK_SQUARES; i++)
        gpuk_impl_hand_over(run->call, keeper, result->squares[i]);
}

GPUK_API void gpuk_result_free(gpuk_result *result) {
    if (!result || !result->memory) return;
    gpuk_impl_call *keeper = (gpuk_impl_call *)result->memory;
    gpuk_impl_end(keeper);
    keeper->context.release(keeper->context.user, keeper);
    memset(result, 0, sizeof *result);
}

/* Bins where the genes are, and scores where `choice` says. It replaces any earlier result. */
static inline gpuk_status gpuk_impl_infer_on(const gpuk_context *context, gpuk_choice choice,
                                             const gpuk_genes *genes, const gpuk_infer_args *args,
                                             gpuk_result *result) {
    gpuk_impl_steps steps;
    gpuk_result_free(result);
    GPUK_IMPL_TRY(gpuk_impl_steps_of(choice.backend, &steps));
    result->memory = context->allocate(context->user, sizeof(gpuk_impl_call));
    if (!result->memory)
        return gpuk_impl_cannot_allocate(sizeof(gpuk_impl_call), sizeof(gpuk_impl_call));
    gpuk_impl_begin((gpuk_impl_call *)result->memory, context);

    gpuk_impl_run binning, other, *scoring = &binning;
    double clock = gpuk_impl_now();
    if (gpuk_impl_begin_beside(&binning, genes, &genes->run.steps, *context) &&
        gpuk_impl_bin_store(&binning, &genes->store, args) &&
        choice.backend != binning.steps.backend) {
        scoring = &other;
        if (gpuk_impl_begin_beside(&other, genes, &steps, *context))
            gpuk_impl_move_bins(&binning, &other);
    }
    if (gpuk_impl_running(scoring->call)) gpuk_impl_network_of(scoring, genes, args, result);
    gpuk_impl_keep_result(scoring, result);

    gpuk_network_report *report = &result->report;
    *report = scoring->report;
    report->choice = choice;
    report->peak_bytes = gpuk_impl_on_cpu(scoring) ? scoring->peak_scratch : scoring->budget->peak;
    const gpuk_status status = scoring->steps.end(scoring);
    if (scoring != &binning) binning.steps.end(&binning);
    if (genes->store.only_bins) report->seconds.compute = genes->run.report.seconds.discretize;
    gpuk_impl_lap(&clock, &report->seconds.compute);
    return status;
}

static inline gpuk_status gpuk_impl_check_inference(const gpuk_context *context,
                                                    const gpuk_genes *genes,
                                                    const gpuk_infer_args *args) {
    GPUK_IMPL_REQUIRE(genes && args, "genes or args is NULL");
    GPUK_IMPL_TRY(genes->run.call->status);
    GPUK_IMPL_REQUIRE(genes->store.finished, "call gpuk_genes_finish first");
    GPUK_IMPL_REQUIRE(!context || (unsigned)context->backend <= GPUK_CUDA,
                      "backend is not a gpuk_backend");
    GPUK_IMPL_TRY(gpuk_impl_start_cpu(context, NULL));
    GPUK_IMPL_REQUIRE(!args->cells || !genes->store.only_bins,
                      "these genes keep only their bins, which are those of all cells");
    GPUK_IMPL_TRY(gpuk_impl_check_kept("cell", args->cells, genes->run.cells));
    GPUK_IMPL_TRY(gpuk_impl_check_infer(args, genes->run.genes));
    return gpuk_impl_check_treatment(&genes->loaded, args);
}

GPUK_API gpuk_status gpuk_infer(const gpuk_context *context, const gpuk_genes *genes,
                                const gpuk_infer_args *args, gpuk_result *result) {
    GPUK_IMPL_REQUIRE(result, "result is NULL");
    memset(result, 0, sizeof *result);
    GPUK_IMPL_TRY(gpuk_impl_check_inference(context, genes, args));
    const gpuk_team *team = &genes->store.team;
    const gpuk_context whole =
        context ? gpuk_impl_whole_context(context, team->on_machine) : genes->context;
    gpuk_choice choice = genes->loaded.choice;
    if (whole.backend && whole.backend != choice.backend)
        gpuk_impl_explain(&choice, whole.backend, "it was asked for", "");
    gpuk_status status =
        gpuk_impl_infer_on(&whole, choice, genes->stand_in ? genes->stand_in : genes, args, result);
    if (choice.backend != GPUK_CUDA || whole.backend || genes->context.backend ||
        team->members > 1 || !gpuk_impl_is_gpu_failure(status))
        return status;

    choice = gpuk_impl_fall_back(&whole, status.message);
    status = gpuk_impl_infer_on(&whole, choice, genes, args, result);
    if (!genes->from.read || !gpuk_impl_is_gpu_failure(status)) return status;
    /* The GPU cannot even give up its bins. One thread uses genes whose source lasts. */
    gpuk_genes *lost = (gpuk_genes *)genes;
    lost->loaded.choice = choice;
    GPUK_IMPL_TRY(gpuk_impl_load_stand_in(&whole, lost));
    return gpuk_impl_infer_on(&whole, choice, lost->stand_in, args, result);
}

#endif

#define GPUK_IMPL_BUNDLES 8 /* Their copies then add a seventh to the values' memory. */

typedef struct gpuk_impl_parting {
    gpuk_impl_call call;
    const gpuk_context *context;
    const gpuk_parts_args *args;
    int64_t *sizes; /* [parts]; 0 once a part is done. */
} gpuk_impl_parting;

/* Some genes, and the arrays that go with their cells. */
typedef struct gpuk_impl_bundle {
    const gpuk_genes *genes;
    gpuk_infer_args args;
    const int32_t *parts;
} gpuk_impl_bundle;

static inline uint8_t *gpuk_impl_mark_parts(gpuk_impl_call *call, const gpuk_impl_bundle *of,
                                            int64_t first, int64_t end) {
    uint8_t *marks = GPUK_IMPL_NEW(call, uint8_t, of->genes->run.cells);
    for (int32_t cell = 0; marks && cell < of->genes->run.cells; cell++)
        marks[cell] = of->parts[cell] >= first && of->parts[cell] < end;
    return marks;
}

static inline void gpuk_impl_infer_part(gpuk_impl_parting *job, const gpuk_impl_bundle *of,
                                        int64_t part) {
    gpuk_infer_args args = of->args;
    gpuk_result result;
    job->sizes[part] = 0;
    args.cells = gpuk_impl_mark_parts(&job->call, of, part, part + 1);
    if (!args.cells) return;
    const gpuk_status status = gpuk_infer(job->context, of->genes, &args, &result);
    if (!job->args->take(job->args->taker, (int32_t)part, &status, &result))
        gpuk_impl_record(&job->call, gpuk_impl_error(GPUK_CANCELLED, "cancelled by the taker"));
    gpuk_result_free(&result);
    gpuk_impl_release(&job->call, (void *)args.cells);
}

/* Makes `some` the marked cells of `all`, with its genes in `genes`. End their run afterwards. */
static inline bool gpuk_impl_make_bundle(const gpuk_impl_bundle *all, const uint8_t *marks,
                                         gpuk_context context, gpuk_genes *genes,
                                         gpuk_impl_bundle *some) {
    const gpuk_genes *whole = all->genes;
    const int64_t cells = whole->run.cells;
    gpuk_impl_run *run = &genes->run;
    *genes = *whole;
    context.progress = NULL;
    gpuk_impl_begin_beside(run, whole, &whole->run.steps, context);
    run->genes = whole->run.genes;
    genes->store.run = run;
    genes->store.sorted = NULL;
    const int32_t *places = gpuk_impl_number_kept(run->call, marks, cells, &run->cells);
    for (const gpuk_impl_lists *stored = whole->store.sorted; places && stored;
         stored = stored->next) {
        gpuk_impl_lists *kept = gpuk_impl_choose_cells(run, stored, places);
        if (kept) gpuk_impl_push_lists(&genes->store.sorted, kept);
    }
    genes->loaded.depths =
        GPUK_IMPL_OF_MARKED(run->call, double, whole->loaded.depths, marks, cells);
    genes->origin.imbalances =
        GPUK_IMPL_OF_MARKED(run->call, double, whole->origin.imbalances, marks, cells);
    some->genes = genes;
    some->args = all->args;
    some->args.groups = GPUK_IMPL_OF_MARKED(run->call, int32_t, all->args.groups, marks, cells);
    some->args.strata = GPUK_IMPL_OF_MARKED(run->call, int32_t, all->args.strata, marks, cells);
    some->parts = GPUK_IMPL_OF_MARKED(run->call, int32_t, all->parts, marks, cells);
    return gpuk_impl_running(run->call);
}

static inline void gpuk_impl_infer_range(gpuk_impl_parting *job, const gpuk_impl_bundle *all,
                                         int64_t first, int64_t end) {
    const bool bundles = gpuk_impl_on_cpu(&all->genes->run) && end - first > 2 * GPUK_IMPL_BUNDLES;
    const int64_t step = bundles ? gpuk_impl_ceil_div(end - first, GPUK_IMPL_BUNDLES) : 1;
    for (; first < end && gpuk_impl_running(&job->call); first += step) {
        const int64_t last = GPUK_IMPL_MIN(first + step, end);
        bool has_work = false;
        for (int64_t part = first; part < last; part++)
            has_work |= job->sizes[part] >= GPUK_LEAST_PART;
        if (has_work && !bundles) gpuk_impl_infer_part(job, all, first);
        uint8_t *marks =
            has_work && bundles ? gpuk_impl_mark_parts(&job->call, all, first, last) : NULL;
        if (!marks) continue;
        gpuk_genes genes;
        gpuk_impl_bundle some;
        if (gpuk_impl_make_bundle(all, marks, job->call.context, &genes, &some))
            gpuk_impl_infer_range(job, &some, first, last);
        gpuk_impl_record(&job->call, genes.run.steps.end(&genes.run));
        gpuk_impl_release(&job->call, marks);
    }
}

GPUK_API gpuk_status gpuk_infer_parts(const gpuk_context *context, const gpuk_genes *genes,
                                      const gpuk_infer_args *args, const gpuk_parts_args *parts) {
    GPUK_IMPL_TRY(gpuk_impl_check_inference(context, genes, args));
    GPUK_IMPL_REQUIRE(parts && parts->parts && parts->take && parts->count > 0,
                      "parts needs parts, a count and take");
    GPUK_IMPL_REQUIRE(!args->cells && !genes->store.only_bins,
                      "parts need all the cells and their values");
    for (int32_t cell = 0; cell < genes->run.cells; cell++)
        GPUK_IMPL_REQUIRE(parts->parts[cell] < parts->count,
                          "the part of cell %d is past the count", cell);
    const gpuk_context whole =
        context ? gpuk_impl_whole_context(context, genes->store.team.on_machine) : genes->context;
    const gpuk_impl_bundle all = {genes, *args, parts->parts};
    gpuk_impl_parting job;
    gpuk_impl_begin(&job.call, &whole);
    job.call.host.limit = GPUK_IMPL_NO_LIMIT;
    job.context = &whole;
    job.args = parts;
    job.sizes = GPUK_IMPL_ZEROS(&job.call, int64_t, parts->count);
    if (!job.sizes) return gpuk_impl_end(&job.call);
    int32_t largest = 0; /* It goes first, as the likeliest to lack memory. */
    for (int32_t cell = 0; cell < genes->run.cells; cell++) {
        const int32_t part = parts->parts[cell];
        if (part >= 0 && ++job.sizes[part] > job.sizes[largest]) largest = part;
    }
    if (job.sizes[largest] >= GPUK_LEAST_PART) gpuk_impl_infer_part(&job, &all, largest);
    gpuk_impl_infer_range(&job, &all, 0, parts->count);
    return gpuk_impl_end(&job.call);
}

#endif
/* ======== src/network/stages.h ======== */
/* The calls that take a whole matrix, or run one stage, for either back end. Each has
 * genes of its own, which keep only bins, and works in their run. */
#ifndef GPUK_NETWORK_STAGES_H
#define GPUK_NETWORK_STAGES_H


/* What the body of each of these calls looks like. */
typedef bool gpuk_impl_stage(gpuk_genes *own, const void *args);

/* A card may run out before the bins, and so the true need, are known. The status then gives this
 * generous guess, so that the caller's next limit works. */
static inline void gpuk_impl_guess_memory(gpuk_impl_run *run, const gpuk_block *block,
                                          int64_t bins) {
    const bool by_cell = gpuk_impl_is_by_cell(block->layout);
    int64_t ends[2] = {0, block->rows * (by_cell ? run->genes : run->cells)};
    for (int i = 0; block->offsets && i < 2; i++)
        gpuk_impl_pass(run, &ends[i], (const int64_t *)block->offsets + i * block->rows, 8);
    const int64_t stored = GPUK_IMPL_MAX(ends[1], 0) - GPUK_IMPL_MAX(ends[0], 0);
    const int64_t one_target = run->genes * bins * (bins + 32) * 4;
    run->budget->expected +=
        (uint64_t)stored * (block->offsets ? 36
                            : by_cell      ? 24
                                           : 12) +
        (uint64_t)(one_target + run->cells * 1024LL + run->genes * 32768LL + (4 << 20));
}

/* Bins a whole matrix as one block. With `bin_counts`, on the host, its values are bin ids. */
static inline bool gpuk_impl_load(gpuk_genes *own, gpuk_block block, int64_t genes, int64_t cells,
                                  gpuk_binning binning, const int32_t *bin_counts) {
    gpuk_impl_run *run = &own->run;
    gpuk_genes_args args;
    memset(&args, 0, sizeof args);
    run->genes = (int32_t)(args.genes = genes);
    run->cells = (int32_t)(args.cells = cells);
    args.binning = &binning;
    block.rows = gpuk_impl_is_by_cell(block.layout) ? cells : genes;
    int64_t most_bins = binning.bins ? binning.bins : 10;
    for (int64_t gene = 0; bin_counts && gene < genes; gene++)
        most_bins = GPUK_IMPL_MAX(most_bins, bin_counts[gene]);
    if (!gpuk_impl_on_cpu(run)) gpuk_impl_guess_memory(run, &block, most_bins);
    if (!gpuk_impl_begin_store(&own->store, run, &args)) return false;
    for (int64_t gene = 0; bin_counts && gene < genes; gene++)
        run->gene[gene].bins = bin_counts[gene];
    own->store.intake.bin_counts = GPUK_IMPL_INPUT(run, int32_t, bin_counts, genes);
    return gpuk_impl_add_block(&own->store, &block) && gpuk_impl_finish_store(&own->store);
}

static inline bool gpuk_impl_load_matrix(gpuk_genes *own, const gpuk_matrix *matrix,
                                         gpuk_discretizer discretizer, int32_t bins) {
    gpuk_block block;
    memset(&block, 0, sizeof block);
    block.values = matrix->f32 ? (const void *)matrix->f32 : matrix->f64;
    block.type = matrix->f32 ? GPUK_FLOAT32 : GPUK_FLOAT64;
    block.layout = matrix->layout;
    block.stride = matrix->stride;
    block.offsets = matrix->offsets;
    block.indices = matrix->indices;
    block.wide_offsets = true;
    return gpuk_impl_record(own->run.call, gpuk_impl_check_matrix(matrix, discretizer, bins)) &&
           gpuk_impl_load(own, block, matrix->genes, matrix->cells,
                          gpuk_impl_binning(discretizer, bins), NULL);
}

static inline bool gpuk_impl_load_binned(gpuk_genes *own, const gpuk_binned *binned,
                                         int64_t first_target, int64_t targets) {
    gpuk_impl_run *run = &own->run;
    if (!gpuk_impl_record(run->call, gpuk_impl_check_binned(binned, first_target, targets)))
        return false;
    const int32_t *bins = (const int32_t *)gpuk_impl_host_copy(
        run, binned->bin_counts, GPUK_IMPL_BYTES(int32_t, binned->genes));
    if (!bins) return false;
    for (int32_t gene = 0; gene < binned->genes; gene++)
        if (bins[gene] < 1 || bins[gene] > GPUK_MAX_BINS)
            return gpuk_impl_bad_gene(run, gene, "its bin count is not from 1 to 65535");
    gpuk_block block;
    memset(&block, 0, sizeof block);
    block.values = binned->ids;
    block.type = GPUK_UINT16;
    return gpuk_impl_load(own, block, binned->genes, binned->cells,
                          gpuk_impl_binning(GPUK_IMPL_GIVEN_BINS, 0), bins);
}

static inline bool gpuk_impl_bin_edges_fit(gpuk_impl_run *run, const double *bin_edges,
                                           int64_t capacity) {
    const int64_t count = gpuk_impl_cuts_of(run->gene, run->genes);
    return !bin_edges || count <= capacity ||
           gpuk_impl_record(run->call,
                            gpuk_impl_too_small("bin_edges",
                                                GPUK_IMPL_BYTES(double, GPUK_IMPL_MAX(capacity, 0)),
                                                GPUK_IMPL_BYTES(double, count)));
}

static inline bool gpuk_impl_write_genes(gpuk_impl_run *run, const gpuk_result *result,
                                         uint8_t *flags, int32_t *bin_counts, double *bin_edges) {
    return gpuk_impl_pass(run, flags, result->gene_flags, (uint64_t)run->genes) &&
           gpuk_impl_pass(run, bin_counts, result->bin_counts,
                          GPUK_IMPL_BYTES(int32_t, run->genes)) &&
           gpuk_impl_pass(run, bin_edges, result->bin_edges,
                          GPUK_IMPL_BYTES(double, gpuk_impl_cuts_of(run->gene, run->genes)));
}

static inline gpuk_status gpuk_impl_translate_network(const gpuk_network_args *args, int64_t genes,
                                                      gpuk_infer_args *infer) {
    memset(infer, 0, sizeof *infer);
    infer->method = args->method;
    infer->estimator = args->estimator;
    infer->base = args->base;
    infer->compat = args->compat;
    infer->counting = args->counting;
    infer->weights = args->weights;
    infer->mi = args->mi;
    infer->puc = args->puc;
    GPUK_IMPL_TRY(gpuk_impl_check_infer(infer, genes));
    GPUK_IMPL_REQUIRE(!args->binned.ids || !(args->matrix.f32 || args->matrix.f64),
                      "give matrix or binned, not both");
    infer->filter.top = args->top_count;
    infer->no_edges = !args->top || !args->top_count;
    return gpuk_impl_check_top(args->top_count, genes);
}

static inline bool gpuk_impl_network_stage(gpuk_genes *own, const void *arguments) {
    const gpuk_network_args *args = (const gpuk_network_args *)arguments;
    const int64_t genes = args->binned.ids ? args->binned.genes : args->matrix.genes;
    gpuk_impl_run *run = &own->run;
    gpuk_infer_args infer;
    gpuk_result result;
    if (!gpuk_impl_record(run->call, gpuk_impl_translate_network(args, genes, &infer)))
        return false;
    memset(&result, 0, sizeof result);
    const uint64_t square = GPUK_IMPL_BYTES(double, genes *genes);
    if (!gpuk_impl_on_cpu(run)) run->budget->expected = square * (1U + !!args->mi + !!args->puc);
    return (args->binned.ids
                ? gpuk_impl_load_binned(own, &args->binned, 0, 0)
                : gpuk_impl_load_matrix(own, &args->matrix, args->discretizer, args->bins)) &&
           gpuk_impl_bin_edges_fit(run, args->bin_edges, args->bin_edges_capacity) &&
           gpuk_impl_network_of(run, own, &infer, &result) &&
           gpuk_impl_write_genes(run, &result, args->gene_flags, args->bin_counts,
                                 args->bin_edges) &&
           (infer.no_edges || gpuk_impl_pass(run, args->top, result.edges,
                                             GPUK_IMPL_BYTES(gpuk_edge, result.edge_count)));
}

static inline bool gpuk_impl_discretize_stage(gpuk_genes *own, const void *arguments) {
    const gpuk_discretize_args *args = (const gpuk_discretize_args *)arguments;
    gpuk_impl_run *run = &own->run;
    gpuk_result result;
    return gpuk_impl_load_matrix(own, &args->matrix, args->discretizer, args->bins) &&
           gpuk_impl_complete_bins(run, false) && gpuk_impl_describe_genes(run, &result) &&
           gpuk_impl_bin_edges_fit(run, args->bin_edges, args->bin_edges_capacity) &&
           gpuk_impl_write_genes(run, &result, args->gene_flags, args->bin_counts,
                                 args->bin_edges) &&
           (!args->ids || (gpuk_impl_fetch_cells(run, 4 * (uint64_t)run->cells) &&
                           run->steps.write_ids(run, args->ids)));
}

/* What the three stages that score a range of targets have in common. */
typedef struct gpuk_impl_range_args {
    const gpuk_binned *binned;
    int64_t first_target, targets;
    gpuk_counting counting;
    bool compat;
    double base;
    gpuk_impl_scores wanted; /* The estimator, and the caller's own arrays. */
} gpuk_impl_range_args;

static inline gpuk_impl_range_args gpuk_impl_range_of(const gpuk_binned *binned,
                                                      int64_t first_target, int64_t targets,
                                                      gpuk_counting counting) {
    gpuk_impl_range_args range;
    memset(&range, 0, sizeof range);
    range.binned = binned;
    range.first_target = first_target;
    range.targets = targets;
    range.counting = counting;
    return range;
}

static inline bool gpuk_impl_score_range(gpuk_genes *own, const gpuk_impl_range_args *args) {
    gpuk_impl_run *run = &own->run;
    const gpuk_impl_scores wanted = args->wanted;
    if (!gpuk_impl_record(run->call,
                          gpuk_impl_check_scoring(wanted.estimator, args->base, args->counting,
                                                  wanted.specific != NULL)) ||
        !gpuk_impl_load_binned(own, args->binned, args->first_target, args->targets) ||
        !gpuk_impl_complete_bins(run, args->compat))
        return false;
    const int64_t first = args->first_target,
                  end = args->targets ? first + args->targets : run->genes;
    const int64_t bins = gpuk_impl_bins_of(run, first, end);
    const uint64_t count_bytes =
        GPUK_IMPL_BYTES(uint32_t, bins * gpuk_impl_bins_of(run, 0, run->genes));
    const uint64_t specific_bytes = GPUK_IMPL_BYTES(double, bins * run->genes);
    const uint64_t pair_bytes = GPUK_IMPL_BYTES(double, (end - first) * run->genes);
    gpuk_impl_scores out = wanted;
    out.first_target = (int32_t)first;
    out.end_target = (int32_t)end;
    out.unit = gpuk_impl_unit(run, args->base);
    out.counts = (uint32_t *)gpuk_impl_open(run, wanted.counts, count_bytes);
    out.specific = (double *)gpuk_impl_open(run, wanted.specific, specific_bytes);
    out.mi = (double *)gpuk_impl_open(run, wanted.mi, pair_bytes);
    out.unique = (double *)gpuk_impl_open(run, wanted.unique, pair_bytes);
    const uint64_t before = run->call->host.used;
    gpuk_impl_plan plan;
    if (!gpuk_impl_running(run->call) || !gpuk_impl_make_plan(run, &out, args->counting, &plan))
        return false;
    const uint64_t planned = run->call->host.used - before;
    gpuk_impl_needs needs;
    memset(&needs, 0, sizeof needs);
    needs.scoring = gpuk_impl_scoring_bytes(run, &plan, &out);
    return gpuk_impl_check_limit(run, &needs, planned) &&
           gpuk_impl_score_within_limit(run, &plan, &out, planned) &&
           gpuk_impl_pass(run, wanted.counts, out.counts, count_bytes) &&
           gpuk_impl_pass(run, wanted.specific, out.specific, specific_bytes) &&
           gpuk_impl_pass(run, wanted.mi, out.mi, pair_bytes) &&
           gpuk_impl_pass(run, wanted.unique, out.unique, pair_bytes);
}

static inline bool gpuk_impl_joint_counts_stage(gpuk_genes *own, const void *arguments) {
    const gpuk_joint_counts_args *args = (const gpuk_joint_counts_args *)arguments;
    gpuk_impl_range_args range =
        gpuk_impl_range_of(&args->binned, args->first_target, args->targets, args->counting);
    range.compat = true;
    range.wanted.counts = args->counts;
    return gpuk_impl_score_range(own, &range);
}

static inline bool gpuk_impl_information_stage(gpuk_genes *own, const void *arguments) {
    const gpuk_information_args *args = (const gpuk_information_args *)arguments;
    gpuk_impl_range_args range =
        gpuk_impl_range_of(&args->binned, args->first_target, args->targets, args->counting);
    range.compat = args->compat;
    range.base = args->base;
    range.wanted.estimator = args->estimator;
    range.wanted.specific = args->specific;
    range.wanted.mi = args->mi;
    return gpuk_impl_score_range(own, &range);
}

static inline bool gpuk_impl_puc_stage(gpuk_genes *own, const void *arguments) {
    const gpuk_puc_args *args = (const gpuk_puc_args *)arguments;
    gpuk_impl_range_args range =
        gpuk_impl_range_of(&args->binned, args->first_target, args->targets, args->counting);
    range.compat = args->compat;
    range.wanted.unique = args->unique;
    return gpuk_impl_score_range(own, &range);
}

static inline bool gpuk_impl_weigh_stage(gpuk_genes *own, const void *arguments) {
    const gpuk_weigh_args *args = (const gpuk_weigh_args *)arguments;
    gpuk_impl_run *run = &own->run;
    if (args->method != GPUK_PIDC && args->method != GPUK_CLR)
        return gpuk_impl_record(
            run->call, gpuk_impl_error(GPUK_BAD_ARGUMENT, "only PIDC and CLR have a context step"));
    if (!gpuk_impl_record(run->call, gpuk_impl_check_square(args->scores, args->genes)))
        return false;
    run->genes = (int32_t)args->genes;
    const uint64_t bytes = gpuk_impl_square_bytes(run), genes = (uint64_t)args->genes;
    uint8_t *flags = GPUK_IMPL_ZEROS(run->call, uint8_t, genes);
    const double *scores = (const double *)gpuk_impl_open_input(run, args->scores, bytes);
    /* A copy of the scores can become the weights. */
    double *weights = scores != args->scores && args->weights
                          ? (double *)scores
                          : (double *)gpuk_impl_open(run, args->weights, bytes);
    return flags &&
           gpuk_impl_pass(run, flags, args->gene_flags ? args->gene_flags : flags, genes) &&
           gpuk_impl_weigh(run, scores, weights, args->method, args->compat, flags) &&
           gpuk_impl_pass(run, args->gene_flags, flags, genes) &&
           gpuk_impl_pass(run, args->weights, weights, bytes);
}

static inline bool gpuk_impl_top_edges_stage(gpuk_genes *own, const void *arguments) {
    const gpuk_top_edges_args *args = (const gpuk_top_edges_args *)arguments;
    gpuk_impl_run *run = &own->run;
    if (!gpuk_impl_record(run->call, gpuk_impl_check_square(args->weights, args->genes)) ||
        !gpuk_impl_record(run->call, gpuk_impl_check_top(args->top_count, args->genes)))
        return false;
    if (!args->top || !args->top_count) return true;
    run->genes = (int32_t)args->genes;
    const double *weights =
        (const double *)gpuk_impl_open_input(run, args->weights, gpuk_impl_square_bytes(run));
    gpuk_impl_selector selector;
    gpuk_result result;
    memset(&result, 0, sizeof result);
    return weights && gpuk_impl_begin_selecting(&selector, run, weights) &&
           gpuk_impl_select(&selector, args->top_count, &result) &&
           gpuk_impl_pass(run, args->top, result.edges,
                          GPUK_IMPL_BYTES(gpuk_edge, args->top_count));
}

static inline gpuk_status gpuk_impl_run_stage(const gpuk_impl_steps *steps,
                                              const gpuk_context *context, bool select_device,
                                              gpuk_impl_stage *stage, const void *args,
                                              gpuk_network_report *report) {
    gpuk_genes own;
    gpuk_impl_run *run = &own.run;
    memset(&own, 0, sizeof own);
    gpuk_impl_begin_run(run, steps, context, select_device);
    double clock = run->clock;
    if (!args) gpuk_impl_record(run->call, gpuk_impl_error(GPUK_BAD_ARGUMENT, "args is NULL"));
    if (args && gpuk_impl_running(run->call)) stage(&own, args);
    run->report.peak_bytes = gpuk_impl_on_cpu(run) ? run->peak_scratch : run->budget->peak;
    const gpuk_status status = steps->end(run);
    gpuk_impl_lap(&clock, &run->report.seconds.compute);
    gpuk_impl_explain(&run->report.choice, steps->backend, "it was asked for", "");
    if (report) *report = run->report;
    return status;
}

#endif

GPUK_API gpuk_status gpuk_strata(const gpuk_context *context, const gpuk_strata_args *args) {
    GPUK_IMPL_REQUIRE(args, "args is NULL");
    GPUK_IMPL_TRY(gpuk_impl_check_size("cells", args->cells, 1, GPUK_MAX_CELLS));
    GPUK_IMPL_TRY(gpuk_impl_check_depths(args->depths, args->kept_cells, args->cells));
    gpuk_impl_call call;
    gpuk_impl_begin(&call, context);
    call.host.limit = GPUK_IMPL_NO_LIMIT;
    const gpuk_impl_depth_origin given = {0, NULL};
    const int64_t strata = gpuk_impl_make_strata(&call, args, given);
    if (args->count) *args->count = strata;
    return gpuk_impl_end(&call);
}

static inline gpuk_status gpuk_impl_run_on_cpu(const gpuk_context *context, gpuk_impl_stage *stage,
                                               const void *args, gpuk_network_report *report) {
    gpuk_impl_steps steps;
    gpuk_impl_cpu_steps(&steps);
    return gpuk_impl_run_stage(&steps, context, false, stage, args, report);
}

GPUK_API gpuk_status gpuk_network_cpu(const gpuk_context *context, const gpuk_network_args *args) {
    return gpuk_impl_run_on_cpu(context, gpuk_impl_network_stage, args, args ? args->report : NULL);
}

GPUK_API gpuk_status gpuk_discretize_cpu(const gpuk_context *context,
                                         const gpuk_discretize_args *args) {
    return gpuk_impl_run_on_cpu(context, gpuk_impl_discretize_stage, args, NULL);
}

GPUK_API gpuk_status gpuk_joint_counts_cpu(const gpuk_context *context,
                                           const gpuk_joint_counts_args *args) {
    return gpuk_impl_run_on_cpu(context, gpuk_impl_joint_counts_stage, args, NULL);
}

GPUK_API gpuk_status gpuk_information_cpu(const gpuk_context *context,
                                          const gpuk_information_args *args) {
    return gpuk_impl_run_on_cpu(context, gpuk_impl_information_stage, args, NULL);
}

GPUK_API gpuk_status gpuk_puc_cpu(const gpuk_context *context, const gpuk_puc_args *args) {
    return gpuk_impl_run_on_cpu(context, gpuk_impl_puc_stage, args, NULL);
}

GPUK_API gpuk_status gpuk_weigh_cpu(const gpuk_context *context, const gpuk_weigh_args *args) {
    return gpuk_impl_run_on_cpu(context, gpuk_impl_weigh_stage, args, NULL);
}

GPUK_API gpuk_status gpuk_top_edges_cpu(const gpuk_context *context,
                                        const gpuk_top_edges_args *args) {
    return gpuk_impl_run_on_cpu(context, gpuk_impl_top_edges_stage, args, NULL);
}

static inline gpuk_status gpuk_impl_network_on_host(const gpuk_context *context, const void *args) {
    return gpuk_network_cpu(context, (const gpuk_network_args *)args);
}

GPUK_API gpuk_status gpuk_network(const gpuk_context *context, const gpuk_network_args *args) {
#ifdef GPUK_NETWORK_CUDA
    gpuk_impl_path *cuda = gpuk_impl_network_on_device;
#else
    gpuk_impl_path *cuda = NULL;
#endif
    GPUK_IMPL_REQUIRE(args, "args is NULL");
    if (args->report) memset(args->report, 0, sizeof *args->report);
    const int64_t genes = args->binned.ids ? args->binned.genes : args->matrix.genes;
    const int64_t cells = args->binned.ids ? args->binned.cells : args->matrix.cells;
    gpuk_choice choice = {GPUK_CPU, ""};
    const gpuk_status status =
        gpuk_impl_choose(context, args, gpuk_impl_network_on_host, cuda, "GPUK_NETWORK_CUDA",
                         gpuk_impl_network_wants_gpu(context, genes, cells), &choice);
    if (args->report) args->report->choice = choice;
    return status;
}

#endif
#endif
#ifndef GPUK_NO_SURVIVAL
/* ======== src/survival/cpu.h ======== */
/* The public survival calls that take host pointers. */
#ifndef GPUK_SURVIVAL_CPU_H
#define GPUK_SURVIVAL_CPU_H

/* ======== src/survival/cpu_model.h ======== */
/* A model's loss, gradient and Hessian on the CPU. The designs are transposed a strip of rows at a
 * time, so that every inner loop runs along rows, however few the columns. */
#ifndef GPUK_SURVIVAL_CPU_MODEL_H
#define GPUK_SURVIVAL_CPU_MODEL_H

/* ======== src/survival/cpu_jets.h ======== */
/* Jets and their sums on the CPU. Rows go in batches, one array an input or slot, so that the row
 * function vectorises. */
#ifndef GPUK_SURVIVAL_CPU_JETS_H
#define GPUK_SURVIVAL_CPU_JETS_H

/* ======== src/survival/check.h ======== */
/* Checking arguments, and turning them into what the loops and kernels take. */
#ifndef GPUK_SURVIVAL_CHECK_H
#define GPUK_SURVIVAL_CHECK_H

/* ======== src/survival/plan.h ======== */
/* How arguments map to rows, slots and sums, on both back ends. */
#ifndef GPUK_SURVIVAL_PLAN_H
#define GPUK_SURVIVAL_PLAN_H

/* ======== src/survival/row.h ======== */
/* One row's loss and derivatives in closed form, for the CPU and the GPU.
 *
 * The loss is a function of (q0, g), plus one of (q1, g), plus -d log(qd1 c). Each of the first two
 * is a multiple of eta^2 / 2 plus a smooth rest. The square's derivatives are written out, because
 * the chain rule would find its high ones as tiny differences of huge terms. */
#ifndef GPUK_SURVIVAL_ROW_H
#define GPUK_SURVIVAL_ROW_H

/* ======== src/survival/normal.h ======== */
/* The normal distribution's cumulative hazard H(x) = -logPhi(-x), with five derivatives.
 *
 * Nothing here branches or calls libm, so that a loop over rows vectorises. Give fma only
 * doubles: with an integer, nvcc picks a host overload and drops the kernel with a mere warning. */
#ifndef GPUK_SURVIVAL_NORMAL_H
#define GPUK_SURVIVAL_NORMAL_H

/* ======== src/survival/wide.h ======== */
/* Double-double arithmetic: about 32 digits. */
#ifndef GPUK_SURVIVAL_WIDE_H
#define GPUK_SURVIVAL_WIDE_H


/* The unevaluated sum high + low. */
typedef struct gpuk_impl_survival_wide {
    double high, low;
} gpuk_impl_survival_wide;

GPUK_IMPL_INLINE gpuk_impl_survival_wide gpuk_impl_survival_widen(double value) {
    const gpuk_impl_survival_wide wide = {value, 0};
    return wide;
}

GPUK_IMPL_INLINE gpuk_impl_survival_wide gpuk_impl_survival_times(gpuk_impl_survival_wide a,
                                                                  double b) {
    const double high = gpuk_impl_mul(a.high, b);
    const gpuk_impl_survival_wide product = {high, fma(a.low, b, fma(a.high, b, -high))};
    return product;
}

GPUK_IMPL_INLINE gpuk_impl_survival_wide gpuk_impl_survival_square(gpuk_impl_survival_wide a) {
    a.low *= 2;
    return gpuk_impl_survival_times(a, a.high);
}

GPUK_IMPL_INLINE gpuk_impl_survival_wide gpuk_impl_survival_plus(gpuk_impl_survival_wide a,
                                                                 gpuk_impl_survival_wide b) {
    const double rough = a.high + b.high, from_b = rough - a.high;
    const double rest = (a.high - (rough - from_b)) + (b.high - from_b) + (a.low + b.low);
    const double high = rough + rest;
    const gpuk_impl_survival_wide sum = {high, rest - (high - rough)};
    return sum;
}

GPUK_IMPL_INLINE gpuk_impl_survival_wide gpuk_impl_survival_plus_double(gpuk_impl_survival_wide a,
                                                                        double b) {
    return gpuk_impl_survival_plus(a, gpuk_impl_survival_widen(b));
}

GPUK_IMPL_INLINE gpuk_impl_survival_wide
gpuk_impl_survival_wide_product(gpuk_impl_survival_wide a, gpuk_impl_survival_wide b) {
    gpuk_impl_survival_wide product = gpuk_impl_survival_times(a, b.high);
    product.low = fma(a.high, b.low, product.low);
    return product;
}

GPUK_IMPL_INLINE gpuk_impl_survival_wide gpuk_impl_survival_reciprocal(gpuk_impl_survival_wide a) {
    const double high = 1 / a.high;
    const gpuk_impl_survival_wide inverse = {high,
                                             -high * fma(a.low, high, fma(a.high, high, -1.0))};
    return inverse;
}

#endif

#define GPUK_IMPL_SURVIVAL_LOG_ROOT_2PI 0.91893853320467274

/* 1 / x for a normal x. The GPU's division has a branch, across which nothing is reordered. */
GPUK_IMPL_INLINE double gpuk_impl_survival_inverse(double x) {
#ifdef __CUDA_ARCH__
    double inverse; /* 20 bits, then 60, then rounded well. */
    asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(inverse) : "d"(x));
    const double error = fma(-x, inverse, 1.0);
    inverse = fma(inverse, fma(error, error, error), inverse);
    return fma(inverse, fma(-x, inverse, 1.0), inverse);
#else
    return 1 / x;
#endif
}

/* 1 / sqrt(x) for x >= 1. The CPU's sqrt may set errno, which stops vectorisation. */
GPUK_IMPL_INLINE double gpuk_impl_survival_inverse_root(double x) {
#ifdef __CUDA_ARCH__
    return rsqrt(x);
#else
    /* Halving and negating the exponent is within 9%, and each Newton step squares that. */
    double root = gpuk_impl_from_bits(0x5FE8000000000000ULL - (gpuk_impl_bits(x) >> 1));
    GPUK_IMPL_UNROLL
    for (int step = 0; step < 5; step++) root = fma(root, fma(-0.5 * x * root, root, 0.5), root);
    return root;
#endif
}

/* phi(x). Far out, the low part of x^2 is worth three digits. */
GPUK_IMPL_INLINE double gpuk_impl_survival_density(gpuk_impl_survival_wide x) {
    const double rounder = 6755399441055744.0, ln2_low = 2.3190468138462996e-17;
    const gpuk_impl_survival_wide square = gpuk_impl_survival_square(x);
    const bool vanishes = square.high > 1600;
    const double power = vanishes ? -800 : -0.5 * square.high;
    const double rounded = fma(power, 1 / GPUK_IMPL_LN2, rounder), twos = rounded - rounder;
    const double rest =
        fma(-twos, GPUK_IMPL_LN2, power) - fma(twos, ln2_low, vanishes ? 0 : 0.5 * square.low);
    double series = 0, inverse_factorial = 1.0 / 6227020800;
    GPUK_IMPL_UNROLL
    for (int k = 13; k > 1; k--) {
        series = fma(series, rest, inverse_factorial);
        inverse_factorial *= k;
    }
    series = fma(fma(series, rest, 1.0), rest, 1.0);
    /* Scaled by 2^(twos + 256), then by 2^-256 / sqrt(2 pi), to underflow gradually. */
    const double scale = gpuk_impl_from_bits((gpuk_impl_bits(rounded) + 1023 + 256) << 52);
    return series * scale * (0.39894228040143268 * 8.6361685550944446e-78);
}

/* (x + 6) * 5 / (x + 6 / (x + 7 / ...)) as above / below, fitted by tools/fit_survival_tail.py. */
GPUK_IMPL_INLINE void gpuk_impl_survival_tail(double x, double *above, double *below) {
    const double coefficients[][2] = {{1.036986981027633e-08, 2.073973962055266e-09},
                                      {5.104390047352135e-07, 8.964395717471088e-08},
                                      {1.221108955341531e-05, 1.916798011407351e-06},
                                      {0.0001892585733728211, 2.6963453411719986e-05},
                                      {0.0021141590461254997, 0.00027561728932793235},
                                      {0.0178846974829041, 0.0021460583593065088},
                                      {0.11709967995938045, 0.012979310266258943},
                                      {0.5953164355219067, 0.061123599611642786},
                                      {2.3155278422057326, 0.2206376015886803},
                                      {6.62067972526415, 0.5870255959297819},
                                      {12.707641227957478, 1.0510218288421984},
                                      {12.766152972845846, 1.0}};
    x = GPUK_IMPL_MIN(x, 1e18); /* The ratio has settled, and its parts must not overflow. */
    *above = coefficients[0][0];
    *below = coefficients[0][1];
    GPUK_IMPL_UNROLL
    for (size_t i = 1; i < sizeof coefficients / sizeof *coefficients; i++) {
        *above = fma(*above, x, coefficients[i][0]);
        *below = fma(*below, x, coefficients[i][1]);
    }
}

/* For x >= 0, the first five cumulants of Z - x given Z > x, with Z standard normal. Ratios of
 * its moments are the tails of the Mills ratio's continued fraction, so they follow from the fifth
 * tail by sums of positive terms. Moment k is held divided by r^k, to stay in range. */
GPUK_IMPL_INLINE void gpuk_impl_survival_cumulants(double x, double cumulant[5]) {
    const double r = gpuk_impl_survival_inverse(x + 6), rr = r * r, xr = x * r;
    double raw4, raw5;
    gpuk_impl_survival_tail(x, &raw5, &raw4);
    const double raw3 = 0.25 * fma(rr, raw5, xr * raw4);
    const double raw2 = fma(rr, raw4, xr * raw3) * (1.0 / 3), raw1 = 0.5 * fma(xr, raw2, rr * raw3);
    const double norm = gpuk_impl_survival_inverse(fma(xr, raw1, rr * raw2));
    const double mean = raw1 * norm, m2 = raw2 * norm, m3 = raw3 * norm, m4 = raw4 * norm;
    const double k2 = fma(-mean, mean, m2);
    const double k3 = fma(-mean, fma(2.0, k2, m2), m3);
    const double k4 = fma(-3 * k2, m2, fma(-mean, fma(3.0, k3, m3), m4));
    const double k5 = raw5 * norm - mean * (m4 + 4 * k4) - 4 * k2 * m3 - 6 * k3 * m2;
    cumulant[0] = mean * r;
    cumulant[1] = k2 * rr;
    cumulant[2] = k3 * rr * r;
    cumulant[3] = k4 * rr * rr;
    cumulant[4] = k5 * rr * rr * r;
}

/* H(x) is `rest` for x < 0. For x >= 0 it is -logphi(x) + rest, and rest is the log hazard, whose
 * high derivatives are tiny and would be lost in the sum. */
typedef struct gpuk_impl_survival_hazard {
    double x;
    double quadratic; /* 1 for x >= 0, else 0. */
    double rest[6];   /* The value and five derivatives. */
} gpuk_impl_survival_hazard;

GPUK_IMPL_INLINE gpuk_impl_survival_hazard gpuk_impl_survival_hazard_at(gpuk_impl_survival_wide x) {
    const bool upper = x.high >= 0;
    double cumulant[5];
    gpuk_impl_survival_cumulants(fabs(x.high), cumulant);
    const double mirrored = fabs(x.high) + cumulant[0]; /* The hazard at |x|. */

    /* Below 0, Phi(-x) = 1 - phi / mirrored; `lost` is what that difference rounds away. */
    const double phi = gpuk_impl_survival_density(x), kept = mirrored - phi;
    const double lost = (mirrored - kept) - phi, inverse_kept = gpuk_impl_survival_inverse(kept);
    const double h = phi * (mirrored * inverse_kept), excess = h - x.high;
    const double h1 = h * excess, h2 = fma(h1, excess, h * (h1 - 1));
    const double h3 = fma(h2, excess + h, 2 * h1 * (h1 - 1));
    const double h4 = fma(h3, excess + h, 3 * h2 * (2 * h1 - 1));

    const double logarithm = gpuk_impl_log_ratio(mirrored, upper ? 1 : kept);
    const gpuk_impl_survival_hazard hazard = {
        x.high,
        upper ? 1.0 : 0.0,
        {upper ? logarithm : fma(-lost, inverse_kept, logarithm), upper ? cumulant[0] : h,
         upper ? -cumulant[1] : h1, upper ? cumulant[2] : h2, upper ? -cumulant[3] : h3,
         upper ? cumulant[4] : h4}};
    return hazard;
}

/* For |x| < 4, replaces the derivatives, which are off by tens of ulps, with well rounded ones. */
GPUK_IMPL_INLINE void gpuk_impl_survival_polish(gpuk_impl_survival_hazard *hazard,
                                                gpuk_impl_survival_wide x) {
    if (!(fabs(x.high) < 4)) return;
    /* The Mills ratio M has M(0) = sqrt(pi / 2) and M' = x M - 1, which give its power series. */
    const gpuk_impl_survival_wide minus_x = {-x.high, -x.low},
                                  square = gpuk_impl_survival_square(x);
    gpuk_impl_survival_wide term = {1.2533141373155003, -9.164289990229583e-17}, next = minus_x,
                            mills = term;
    for (int k = 2; fabs(term.high) + fabs(next.high) > 1e-24; k++) {
        const gpuk_impl_survival_wide ratio = gpuk_impl_survival_wide_product(
            square, gpuk_impl_survival_reciprocal(gpuk_impl_survival_widen(k)));
        const gpuk_impl_survival_wide after = gpuk_impl_survival_wide_product(term, ratio);
        mills = gpuk_impl_survival_plus(mills, next);
        term = next;
        next = after;
    }

    /* The hazard h = 1 / M has h' = h (h - x), and Leibniz's rule gives the rest. */
    gpuk_impl_survival_wide h[5] = {gpuk_impl_survival_reciprocal(mills)}, excess[5];
    excess[0] = gpuk_impl_survival_plus(h[0], minus_x);
    for (int n = 1; n < 5; n++) {
        h[n] = gpuk_impl_survival_widen(0);
        for (int k = 0, ways = 1; k < n; k++, ways = ways * (n - k) / k)
            h[n] = gpuk_impl_survival_plus(
                h[n], gpuk_impl_survival_times(
                          gpuk_impl_survival_wide_product(h[k], excess[n - 1 - k]), ways));
        excess[n] = gpuk_impl_survival_plus_double(h[n], n == 1 ? -1 : 0);
    }
    for (int n = 0; n < 5; n++) hazard->rest[n + 1] = x.high >= 0 ? excess[n].high : h[n].high;
}

/* H(b) - H(a) for a short width b - a, by two-point Hermite quadrature of the hazard. */
GPUK_IMPL_INLINE double gpuk_impl_survival_integral(const gpuk_impl_survival_hazard *a,
                                                    const gpuk_impl_survival_hazard *b,
                                                    double width) {
    const double h = fma(a->quadratic, a->x, a->rest[1]) + fma(b->quadratic, b->x, b->rest[1]);
    const double h1 = (a->quadratic - b->quadratic) + (a->rest[2] - b->rest[2]);
    const double h2 = a->rest[3] + b->rest[3], h3 = a->rest[4] - b->rest[4];
    const double high_orders = fma(width, h3 * (1.0 / 1680), h2 * (1.0 / 84));
    return width * fma(width, fma(width, high_orders, h1 * (3.0 / 28)), 0.5 * h);
}

#endif

/* A row's inputs. */
enum {
    GPUK_IMPL_SURVIVAL_Q0,
    GPUK_IMPL_SURVIVAL_Q1,
    GPUK_IMPL_SURVIVAL_QD1,
    GPUK_IMPL_SURVIVAL_G,
    GPUK_IMPL_SURVIVAL_W,
    GPUK_IMPL_SURVIVAL_D,
    GPUK_IMPL_SURVIVAL_Z,
    GPUK_IMPL_SURVIVAL_COV,
    GPUK_IMPL_SURVIVAL_SCALARS,
    GPUK_IMPL_SURVIVAL_DIRECTION = GPUK_IMPL_SURVIVAL_SCALARS,
    GPUK_IMPL_SURVIVAL_U = GPUK_IMPL_SURVIVAL_DIRECTION + 4,
    GPUK_IMPL_SURVIVAL_V = GPUK_IMPL_SURVIVAL_U + 4,
    GPUK_IMPL_SURVIVAL_INPUTS = GPUK_IMPL_SURVIVAL_V + 4
};

/* The slots of its jet. Each matrix has six: the diagonal, then (q0, g) and (q1, g). */
enum {
    GPUK_IMPL_SURVIVAL_BLANK, /* Every other entry: 0, or NaN in an invalid row. */
    GPUK_IMPL_SURVIVAL_VALUE,
    GPUK_IMPL_SURVIVAL_GRADIENT,
    GPUK_IMPL_SURVIVAL_HESSIAN = GPUK_IMPL_SURVIVAL_GRADIENT + 4,
    GPUK_IMPL_SURVIVAL_THIRD = GPUK_IMPL_SURVIVAL_HESSIAN + 6,
    GPUK_IMPL_SURVIVAL_FOURTH = GPUK_IMPL_SURVIVAL_THIRD + 6,
    GPUK_IMPL_SURVIVAL_SLOTS = GPUK_IMPL_SURVIVAL_FOURTH + 6
};

/* What the two ends of a row share. */
typedef struct gpuk_impl_survival_slope {
    gpuk_impl_survival_wide c, shift; /* shift = s g z */
    double inverse_c;
    double c1, c2; /* c' / c and c'' / c, by g. */
    double drift;  /* s z / c^2 */
} gpuk_impl_survival_slope;

GPUK_IMPL_INLINE gpuk_impl_survival_slope gpuk_impl_survival_slope_of(double s, double g, double z,
                                                                      double cov) {
    /* q c may cancel s g z, so both are kept to twice the precision. */
    const gpuk_impl_survival_wide sg = gpuk_impl_survival_times(gpuk_impl_survival_widen(s), g);
    const gpuk_impl_survival_wide square = gpuk_impl_survival_plus(
        gpuk_impl_survival_widen(1), gpuk_impl_survival_times(gpuk_impl_survival_square(sg), cov));
    const double inverse = gpuk_impl_survival_inverse_root(square.high);
    const double c = gpuk_impl_mul(square.high, inverse),
                 inverse_square = gpuk_impl_survival_inverse(square.high);
    const double curvature = s * cov * inverse_square;
    const gpuk_impl_survival_slope slope = {
        {c, 0.5 * inverse * (fma(-c, c, square.high) + square.low)},
        gpuk_impl_survival_times(sg, z),
        inverse,
        curvature * sg.high,
        curvature * s * inverse_square,
        s * z * inverse_square};
    return slope;
}

/* The entry or the exit: `rest_weight` times the hazard's rest plus `square_weight` times
 * eta^2 / 2. */
typedef struct gpuk_impl_survival_end {
    gpuk_impl_survival_hazard hazard;
    double rest_weight, square_weight;
    double rest[5][5];   /* [i][j]: the derivative i times by q and j times by g, over c^i. */
    double square[3][5]; /* Likewise; higher derivatives by q are 0. */
} gpuk_impl_survival_end;

/* Fills in the hazard and the derivatives where q c has this value. */
GPUK_IMPL_INLINE void gpuk_impl_survival_differentiate(gpuk_impl_survival_end *end,
                                                       const gpuk_impl_survival_slope *slope,
                                                       gpuk_impl_survival_wide qc, bool polished) {
    const gpuk_impl_survival_wide x = gpuk_impl_survival_plus(qc, slope->shift);
    end->hazard = gpuk_impl_survival_hazard_at(x);
    if (polished) gpuk_impl_survival_polish(&end->hazard, x);

    /* eta's derivatives by g. The plain q c' + s z would cancel wherever eta does. */
    const double c1 = slope->c1, c2 = slope->c2, eta = end->hazard.x;
    const double e1 = fma(c1, eta, slope->drift), e2 = qc.high * c2, e3 = -3 * c1 * e2;
    const double e4 = 3 * e2 * (4 * c1 * c1 - c2), e11 = e1 * e1;

    /* r_ij is the rest's derivative i times by eta and j times by g. */
    const double *r = end->hazard.rest;
    const double r11 = r[2] * e1, r21 = r[3] * e1, r31 = r[4] * e1;
    const double r12 = r21 * e1 + r[2] * e2, r22 = r31 * e1 + r[3] * e2;
    const double r13 = r22 * e1 + 2 * r21 * e2 + r[2] * e3;
    const double r23 = (r[5] * e11 + 3 * r[4] * e2) * e1 + r[3] * e3;
    const double r14 = r23 * e1 + 3 * (r22 * e2 + r21 * e3) + r[2] * e4;
    double(*rest)[5] = end->rest, (*square)[5] = end->square;
    rest[0][1] = r[1] * e1;
    rest[0][2] = r11 * e1 + r[1] * e2;
    rest[0][3] = r12 * e1 + 2 * r11 * e2 + r[1] * e3;
    rest[0][4] = r13 * e1 + 3 * (r12 * e2 + r11 * e3) + r[1] * e4;
    rest[1][0] = r[1];
    rest[1][1] = r11 + c1 * r[1];
    rest[1][2] = r12 + 2 * c1 * r11 + c2 * r[1];
    rest[1][3] = r13 + 3 * (c1 * r12 + c2 * (r11 - c1 * r[1]));
    rest[1][4] = r14 + 4 * c1 * r13 + 3 * c2 * (2 * r12 - 4 * c1 * r11 + (4 * c1 * c1 - c2) * r[1]);
    rest[2][0] = r[2];
    rest[2][1] = r21 + 2 * c1 * r[2];
    rest[2][2] = r22 + 4 * c1 * r21 + 2 * (c1 * c1 + c2) * r[2];
    rest[3][0] = r[3];
    rest[3][1] = r31 + 3 * c1 * r[3];
    rest[4][0] = r[4];

    square[0][1] = eta * e1;
    square[0][2] = e11 + eta * e2;
    square[0][3] = 3 * e2 * slope->drift;
    square[0][4] = -5 * c1 * square[0][3];
    square[1][0] = eta;
    square[1][1] = e1 + c1 * eta;
    square[1][2] = e2 + 2 * c1 * e1 + c2 * eta;
    square[1][3] = 3 * c2 * slope->drift;
    square[1][4] = -5 * c1 * square[1][3];
    square[2][0] = 1;
    square[2][1] = 2 * c1;
    square[2][2] = 2 * (c1 * c1 + c2);
}

/* Makes the end for the term sign * ((1 - d) H(eta) - d logphi(eta)). */
GPUK_IMPL_INLINE void gpuk_impl_survival_expand(gpuk_impl_survival_end *end,
                                                const gpuk_impl_survival_slope *slope, double q,
                                                double d, double sign, bool polished) {
    /* Far below 0, H is 0 with all its derivatives, even where eta^2 would overflow. */
    const double lowest = d == 0 ? -100 : -gpuk_impl_infinity();
    const bool vanishes = fma(q, slope->c.high, slope->shift.high) < lowest;
    gpuk_impl_survival_differentiate(
        end, slope, gpuk_impl_survival_times(slope->c, vanishes ? 0 : q), polished);
    const double weight = vanishes ? 0 : sign;
    end->rest_weight = weight * (1 - d);
    end->square_weight = end->hazard.x >= 0 ? weight : weight * d;
}

/* The end's derivative i >= 1 times by q and j times by g. */
GPUK_IMPL_INLINE double gpuk_impl_survival_mixed(const gpuk_impl_survival_end *end, double c, int i,
                                                 int j) {
    const double rest = end->rest_weight * end->rest[i][j];
    const double sum = i > 2 ? rest : fma(end->square_weight, end->square[i][j], rest);
    return sum * (i % 2 ? c : 1) * (i > 1 ? c * c : 1) * (i > 3 ? c * c : 1);
}

/* Both ends' derivative j >= 1 times by g, where `width` is eta1 - eta0. */
GPUK_IMPL_INLINE double gpuk_impl_survival_by_slope(const gpuk_impl_survival_end ends[2],
                                                    double width, int j) {
    const gpuk_impl_survival_end *in = &ends[0], *out = &ends[1];
    /* A difference of two squares is the width times their mean derivative by q. */
    const double mean = 0.5 * (in->square[1][j] + out->square[1][j]);
    const double squares =
        out->square_weight - in->square_weight == 2
            ? width * mean
            : in->square_weight * in->square[0][j] + out->square_weight * out->square[0][j];
    return squares + (in->rest_weight * in->rest[0][j] + out->rest_weight * out->rest[0][j]);
}

/* Each derivative by g brings a factor s z. Where that is large, the entry by g alone outweighs the
 * rest of its channel, so it needs digits of its own even where the two ends nearly cancel. */
GPUK_IMPL_INLINE bool gpuk_impl_survival_needs_polish(const double *in, double scale) {
    return fabs(scale * in[GPUK_IMPL_SURVIVAL_Z]) > 64;
}

/* On a short interval they always do. */
GPUK_IMPL_INLINE bool gpuk_impl_survival_needs_quadrature(const double *in, double scale) {
    if (!(fabs(scale * in[GPUK_IMPL_SURVIVAL_Z]) > 8)) return false;
    const double sg = scale * in[GPUK_IMPL_SURVIVAL_G], q0 = in[GPUK_IMPL_SURVIVAL_Q0];
    const double square = 1 + sg * sg * fabs(in[GPUK_IMPL_SURVIVAL_COV]);
    const double c = square * gpuk_impl_survival_inverse_root(square);
    const double eta = q0 * c + sg * in[GPUK_IMPL_SURVIVAL_Z];
    const double smooth = eta < -1 ? -1 / eta : GPUK_IMPL_MAX(1, 0.25 * eta);
    return eta > -99 && fabs(in[GPUK_IMPL_SURVIVAL_Q1] - q0) * c < 0.5 * smooth;
}

/* Such rows take a slower path. They are rare, since z is a standardised score. */
GPUK_IMPL_INLINE bool gpuk_impl_survival_is_delicate(const double *in, double scale) {
    return gpuk_impl_survival_needs_polish(in, scale) ||
           gpuk_impl_survival_needs_quadrature(in, scale);
}

/* On a short interval, both ends' derivatives by g: those of H(eta1) - H(eta0) by six-point
 * Gauss-Legendre quadrature of the mixed derivatives, less d times those of the exit's log hazard.
 */
GPUK_IMPL_INLINE void gpuk_impl_survival_integrate(const gpuk_impl_survival_slope *slope,
                                                   const gpuk_impl_survival_end *out, double q0,
                                                   double width, double d, bool polished,
                                                   double by_slope[5]) {
    for (int j = 1; j <= 4; j++)
        by_slope[j] = d * ((1 - out->hazard.quadratic) * out->square[0][j] - out->rest[0][j]);
    const double nodes[] = {0.033765242898423986, 0.16939530676686774, 0.38069040695840155};
    const double weights[] = {0.085662246189585173, 0.18038078652406930, 0.23395696728634552};
    for (int k = 0; k < 6; k++) {
        const double node = nodes[k / 2], weight = weights[k / 2];
        const double step = width * (k % 2 ? 1 - node : node);
        gpuk_impl_survival_end at;
        gpuk_impl_survival_differentiate(
            &at, slope,
            gpuk_impl_survival_plus_double(gpuk_impl_survival_times(slope->c, q0), step), polished);
        for (int j = 1; j <= 4; j++)
            by_slope[j] += width * weight * (at.rest[1][j] + at.hazard.quadratic * at.square[1][j]);
    }
}

/* Both ends' value. */
GPUK_IMPL_INLINE double gpuk_impl_survival_value(const gpuk_impl_survival_end ends[2], double width,
                                                 double d) {
    const gpuk_impl_survival_end *in = &ends[0], *out = &ends[1];
    const gpuk_impl_survival_hazard *a = &in->hazard, *b = &out->hazard;
    const double square_a = fma(0.5 * a->x, a->x, GPUK_IMPL_SURVIVAL_LOG_ROOT_2PI);
    const double square_b = fma(0.5 * b->x, b->x, GPUK_IMPL_SURVIVAL_LOG_ROOT_2PI);
    const double squares = out->square_weight - in->square_weight == 2
                               ? 0.5 * width * (a->x + b->x)
                               : in->square_weight * square_a + out->square_weight * square_b;
    const double plain = squares + (in->rest_weight * a->rest[0] + out->rest_weight * b->rest[0]);

    const double log_hazard = b->x >= 0 ? b->rest[0] : b->rest[0] - square_b;
    const double integrated = gpuk_impl_survival_integral(a, b, width) - d * log_hazard;
    /* An end that vanished has a stand-in for eta, so it is never part of a short interval. */
    const double longest = a->x > -99 ? -0.1 * in->rest_weight : 0;
    return fabs(width) * GPUK_IMPL_MAX(1.5, -a->x) < longest ? integrated : plain;
}

#define GPUK_IMPL_SURVIVAL_AT(i, j) gpuk_impl_survival_mixed(end, c, i, j)

/* Adds one end, whose q is primary `k`, to the jet. The derivatives by g alone come separately. */
GPUK_IMPL_INLINE void gpuk_impl_survival_add_end(const gpuk_impl_survival_end *end, double c, int k,
                                                 const double *in, double *jet) {
    const double *t = in + GPUK_IMPL_SURVIVAL_DIRECTION;
    const double *u = in + GPUK_IMPL_SURVIVAL_U, *v = in + GPUK_IMPL_SURVIVAL_V;
    const double qq = u[k] * v[k], qg = u[k] * v[3] + u[3] * v[k], gg = u[3] * v[3];
    const double d21 = GPUK_IMPL_SURVIVAL_AT(2, 1), d12 = GPUK_IMPL_SURVIVAL_AT(1, 2);
    const double d31 = GPUK_IMPL_SURVIVAL_AT(3, 1), d22 = GPUK_IMPL_SURVIVAL_AT(2, 2);
    const double d13 = GPUK_IMPL_SURVIVAL_AT(1, 3);
    jet[GPUK_IMPL_SURVIVAL_GRADIENT + k] = GPUK_IMPL_SURVIVAL_AT(1, 0);
    jet[GPUK_IMPL_SURVIVAL_HESSIAN + k] = GPUK_IMPL_SURVIVAL_AT(2, 0);
    jet[GPUK_IMPL_SURVIVAL_HESSIAN + 4 + k] = GPUK_IMPL_SURVIVAL_AT(1, 1);
    jet[GPUK_IMPL_SURVIVAL_THIRD + k] = GPUK_IMPL_SURVIVAL_AT(3, 0) * t[k] + d21 * t[3];
    jet[GPUK_IMPL_SURVIVAL_THIRD + 4 + k] = d21 * t[k] + d12 * t[3];
    jet[GPUK_IMPL_SURVIVAL_THIRD + 3] += d12 * t[k];
    jet[GPUK_IMPL_SURVIVAL_FOURTH + k] = GPUK_IMPL_SURVIVAL_AT(4, 0) * qq + d31 * qg + d22 * gg;
    jet[GPUK_IMPL_SURVIVAL_FOURTH + 4 + k] = d31 * qq + d22 * qg + d13 * gg;
    jet[GPUK_IMPL_SURVIVAL_FOURTH + 3] += d22 * qq + d13 * qg;
}

#undef GPUK_IMPL_SURVIVAL_AT

/* A jet of order 2, 3 or 4 uses this many inputs, and this many slots. */
GPUK_IMPL_INLINE int gpuk_impl_survival_inputs(int order) {
    return order == 4 ? GPUK_IMPL_SURVIVAL_INPUTS : GPUK_IMPL_SURVIVAL_SCALARS + 4 * (order - 2);
}

GPUK_IMPL_INLINE int gpuk_impl_survival_slots(int order) {
    return GPUK_IMPL_SURVIVAL_HESSIAN + 6 * (order - 1);
}

/* The row's weight, or NaN if it is invalid. Compilers vectorise selections of doubles more
 * readily than logic on bools. */
GPUK_IMPL_INLINE double gpuk_impl_survival_weight(const double *in, int order) {
    const double w = in[GPUK_IMPL_SURVIVAL_W], d = in[GPUK_IMPL_SURVIVAL_D];
    const double q0 = in[GPUK_IMPL_SURVIVAL_Q0], qd1 = d == 0 ? 1 : in[GPUK_IMPL_SURVIVAL_QD1];
    double weight = fma(0.0, qd1, w); /* NaN after any value that is not finite. */
    GPUK_IMPL_UNROLL
    for (int i = GPUK_IMPL_SURVIVAL_Q1; i < GPUK_IMPL_SURVIVAL_INPUTS; i++)
        if (i != GPUK_IMPL_SURVIVAL_QD1 && i < gpuk_impl_survival_inputs(order))
            weight = fma(0.0, in[i], weight);
    const double least = GPUK_IMPL_MIN(GPUK_IMPL_MIN(w, in[GPUK_IMPL_SURVIVAL_COV]), d * (1 - d));
    weight += least >= 0 ? 0 : gpuk_impl_nan();
    weight += qd1 > 0 ? 0 : gpuk_impl_nan();
    weight += q0 < gpuk_impl_infinity() ? 0 : gpuk_impl_nan();
    return w == 0 ? 0 : weight;
}

/* From GPUK_IMPL_SURVIVAL_INPUTS values to GPUK_IMPL_SURVIVAL_SLOTS. The last two options are
 * constants, and the caller reads only its order's slots, so the compiler drops the work for the
 * others. */
GPUK_IMPL_INLINE void gpuk_impl_survival_row(const double *in, double scale, int order,
                                             bool delicate, double *jet) {
    const double q0 = in[GPUK_IMPL_SURVIVAL_Q0], q1 = in[GPUK_IMPL_SURVIVAL_Q1];
    const double w = gpuk_impl_survival_weight(in, order), d = in[GPUK_IMPL_SURVIVAL_D];
    const double *t = in + GPUK_IMPL_SURVIVAL_DIRECTION;
    const double *u = in + GPUK_IMPL_SURVIVAL_U, *v = in + GPUK_IMPL_SURVIVAL_V;
    const gpuk_impl_survival_slope slope = gpuk_impl_survival_slope_of(
        scale, in[GPUK_IMPL_SURVIVAL_G], in[GPUK_IMPL_SURVIVAL_Z], in[GPUK_IMPL_SURVIVAL_COV]);

    /* -d log(qd1 c). The logarithm takes normal numbers, so tiny rates are lifted. */
    const double qd1 = d == 0 ? 1 : in[GPUK_IMPL_SURVIVAL_QD1], inverse = 1 / qd1;
    const double lift = qd1 < 1e-300 ? 18446744073709551616.0 : 1, by_rate = d * inverse;
    const double log_rate = gpuk_impl_log_ratio(qd1 * lift, slope.inverse_c * lift);
    jet[GPUK_IMPL_SURVIVAL_GRADIENT + 2] = -by_rate;
    jet[GPUK_IMPL_SURVIVAL_HESSIAN + 2] = by_rate * inverse;
    jet[GPUK_IMPL_SURVIVAL_THIRD + 2] = -2 * t[2] * by_rate * inverse * inverse;
    jet[GPUK_IMPL_SURVIVAL_FOURTH + 2] = 6 * u[2] * v[2] * by_rate * inverse * inverse * inverse;

    gpuk_impl_survival_end ends[2];
    const bool polished = delicate && gpuk_impl_survival_needs_polish(in, scale);
    jet[GPUK_IMPL_SURVIVAL_THIRD + 3] = jet[GPUK_IMPL_SURVIVAL_FOURTH + 3] = 0;
    gpuk_impl_survival_expand(&ends[0], &slope, q0, 0, -1, polished);
    gpuk_impl_survival_add_end(&ends[0], slope.c.high, 0, in, jet);
    gpuk_impl_survival_expand(&ends[1], &slope, q1, d, 1, polished);
    gpuk_impl_survival_add_end(&ends[1], slope.c.high, 1, in, jet);

    const double c = slope.c.high, c1 = slope.c1, c2 = slope.c2, c11 = c1 * c1;
    const double width = (q1 - q0) * c;
    double by_slope[5];
    GPUK_IMPL_UNROLL
    for (int j = 1; j <= 4; j++) by_slope[j] = gpuk_impl_survival_by_slope(ends, width, j);
    if (delicate && gpuk_impl_survival_needs_quadrature(in, scale))
        gpuk_impl_survival_integrate(&slope, &ends[1], q0, width, d, polished, by_slope);
    const double log_c3 = 2 * c1 * (c11 - 3 * c2), log_c4 = 6 * (c2 * (6 * c11 - c2) - c11 * c11);
    jet[GPUK_IMPL_SURVIVAL_VALUE] = gpuk_impl_survival_value(ends, width, d) - d * log_rate;
    jet[GPUK_IMPL_SURVIVAL_GRADIENT + 3] = by_slope[1] - d * c1;
    jet[GPUK_IMPL_SURVIVAL_HESSIAN + 3] = by_slope[2] - d * (c2 - c11);
    jet[GPUK_IMPL_SURVIVAL_THIRD + 3] += (by_slope[3] - d * log_c3) * t[3];
    jet[GPUK_IMPL_SURVIVAL_FOURTH + 3] += (by_slope[4] - d * log_c4) * (u[3] * v[3]);

    /* Adding 0 turns -0 into 0. Without a fixed bound here, clang vectorises no loop over rows. */
    jet[GPUK_IMPL_SURVIVAL_BLANK] = fma(w, 0.0, 0.0);
    GPUK_IMPL_UNROLL
    for (int slot = GPUK_IMPL_SURVIVAL_VALUE; slot < GPUK_IMPL_SURVIVAL_SLOTS; slot++)
        if (slot < gpuk_impl_survival_slots(order)) jet[slot] = w == 0 ? 0 : fma(w, jet[slot], 0.0);
}

#endif

#define GPUK_IMPL_SURVIVAL_CHANNELS 5
#define GPUK_IMPL_SURVIVAL_TERMS 11

GPUK_IMPL_INLINE const double *gpuk_impl_survival_column(const gpuk_survival_rows *rows, int i) {
    const double *const columns[] = {rows->q0, rows->q1, rows->qd1, rows->g,
                                     rows->w,  rows->d,  rows->z,   rows->cov};
    return columns[i];
}

/* Input i of row r is array[r * step], or `otherwise` if there is no array. */
typedef struct gpuk_impl_survival_source {
    const double *array;
    int step;
    double otherwise;
} gpuk_impl_survival_source;

GPUK_IMPL_INLINE gpuk_impl_survival_source gpuk_impl_survival_scalar(const gpuk_survival_rows *rows,
                                                                     int i) {
    gpuk_impl_survival_source source = {gpuk_impl_survival_column(rows, i), 1, 0};
    if (i == GPUK_IMPL_SURVIVAL_Q0) source.otherwise = -gpuk_impl_infinity();
    if (i == GPUK_IMPL_SURVIVAL_W) source.otherwise = 1;
    return source;
}

GPUK_IMPL_INLINE gpuk_impl_survival_source
gpuk_impl_survival_input(const gpuk_survival_jets_args *args, int i) {
    if (i < GPUK_IMPL_SURVIVAL_SCALARS) return gpuk_impl_survival_scalar(&args->rows, i);
    const gpuk_survival_direction *from = i < GPUK_IMPL_SURVIVAL_U   ? &args->direction
                                          : i < GPUK_IMPL_SURVIVAL_V ? &args->u
                                                                     : &args->v;
    const gpuk_impl_survival_source source = {from->per_row ? from->per_row + i % 4 : from->per_row,
                                              4, from->shared[i % 4]};
    return source;
}

GPUK_IMPL_INLINE double gpuk_impl_survival_scale(const gpuk_survival_rows *rows) {
    return rows->probit_scale == 0 ? 1 : rows->probit_scale;
}

GPUK_IMPL_INLINE bool gpuk_impl_survival_is_zero(const gpuk_survival_direction *direction) {
    const double *x = direction->shared;
    return !direction->per_row && x[0] == 0 && x[1] == 0 && x[2] == 0 && x[3] == 0;
}

/* The highest order to compute. A channel above it is blank. */
GPUK_IMPL_INLINE int gpuk_impl_survival_order(const gpuk_survival_jets_args *args) {
    if (args->fourth && !gpuk_impl_survival_is_zero(&args->u) &&
        !gpuk_impl_survival_is_zero(&args->v))
        return 4;
    return args->third && !gpuk_impl_survival_is_zero(&args->direction) ? 3 : 2;
}

/* Channels are numbered by their order, from the value to the fourth. */
GPUK_IMPL_INLINE double *gpuk_impl_survival_output(const gpuk_survival_jets_args *args,
                                                   int channel) {
    double *const outputs[] = {args->value, args->gradient, args->hessian, args->third,
                               args->fourth};
    return outputs[channel];
}

GPUK_IMPL_INLINE int gpuk_impl_survival_entries(int channel) {
    return channel == 0 ? 1 : channel == 1 ? 4 : 16;
}

/* The slot that holds an entry of a channel, in a jet of this order. */
GPUK_IMPL_INLINE int gpuk_impl_survival_slot(int channel, int entry, int order) {
    if (channel < 2) return GPUK_IMPL_SURVIVAL_VALUE + channel + entry;
    const int first = gpuk_impl_survival_slots(channel - 1), a = entry / 4, b = entry % 4;
    if (channel > order) return GPUK_IMPL_SURVIVAL_BLANK;
    if (a == b) return first + a;
    if (GPUK_IMPL_MAX(a, b) == 3 && GPUK_IMPL_MIN(a, b) < 2) return first + 4 + GPUK_IMPL_MIN(a, b);
    return GPUK_IMPL_SURVIVAL_BLANK;
}

/* Writes entry `entry` of each channel that has one, from the sums of the slots. */
GPUK_IMPL_INLINE void gpuk_impl_survival_write_sums(const gpuk_survival_sums_args *args,
                                                    const double *sums, int entry) {
    GPUK_IMPL_UNROLL
    for (int channel = 0; channel < GPUK_IMPL_SURVIVAL_CHANNELS; channel++) {
        double *output = gpuk_impl_survival_output(args, channel);
        if (output && entry < gpuk_impl_survival_entries(channel))
            output[entry] =
                sums[gpuk_impl_survival_slot(channel, entry, gpuk_impl_survival_order(args))];
    }
}

/* A model's results are sums of weighted outer products of design rows. Term t has slot
 * VALUE + t as its weight: one term for the loss, four for the gradient and six for the Hessian.
 * Design 4, a column of ones with no matrix, fills the missing sides of the first five. */
typedef struct gpuk_impl_survival_term {
    int left, right; /* Designs. Where they are the same, only the upper triangle is used. */
    int64_t start;   /* Of its [left columns][right columns] among the sums. */
} gpuk_impl_survival_term;

typedef struct gpuk_impl_survival_plan {
    gpuk_survival_model_args args;
    gpuk_survival_design designs[5];
    gpuk_impl_survival_term terms[GPUK_IMPL_SURVIVAL_TERMS];
    int term_count;
    int64_t sums;             /* Of all terms. */
    int64_t slabs, slab_rows; /* Each slab of rows has sums of its own. */
} gpuk_impl_survival_plan;

/* Where a primary starts, before its design is added. */
GPUK_IMPL_INLINE gpuk_impl_survival_source
gpuk_impl_survival_offset(const gpuk_impl_survival_plan *plan, int i) {
    gpuk_impl_survival_source source = gpuk_impl_survival_scalar(&plan->args.rows, i);
    if (i == GPUK_IMPL_SURVIVAL_Q0 && plan->designs[0].columns) source.otherwise = 0;
    return source;
}

GPUK_IMPL_INLINE double gpuk_impl_survival_primary(double offset, double product) {
    return offset == -gpuk_impl_infinity() ? offset : offset + product;
}

/* What a term adds for coefficient i on its left and j on its right. */
GPUK_IMPL_INLINE double gpuk_impl_survival_share(const gpuk_impl_survival_plan *plan,
                                                 const double *sums, int t, int64_t i, int64_t j) {
    const gpuk_impl_survival_term *term = &plan->terms[t];
    const gpuk_survival_design *left = &plan->designs[term->left];
    const gpuk_survival_design *right = &plan->designs[term->right];
    i -= left->first;
    j -= right->first;
    const bool reaches = i >= 0 && i < left->columns && j >= 0 && j < right->columns;
    return reaches ? sums[term->start + i * right->columns + j] : 0;
}

/* Writes the Hessian's entry (i, j), and with j = 0 the gradient's entry i. */
GPUK_IMPL_INLINE void gpuk_impl_survival_write_model(const gpuk_impl_survival_plan *plan,
                                                     const double *sums, int64_t i, int64_t j) {
    const int64_t low = GPUK_IMPL_MIN(i, j), high = GPUK_IMPL_MAX(i, j);
    double gradient = 0, hessian = 0;
    for (int t = 1; t < plan->term_count; t++) {
        const gpuk_impl_survival_term *term = &plan->terms[t];
        if (term->right == 4) {
            gradient += gpuk_impl_survival_share(plan, sums, t, i, 0);
            continue;
        }
        hessian += gpuk_impl_survival_share(plan, sums, t, low, high);
        if (term->left != term->right)
            hessian += gpuk_impl_survival_share(plan, sums, t, high, low);
    }
    if (plan->args.gradient && j == 0) plan->args.gradient[i] = gradient;
    if (plan->args.hessian) plan->args.hessian[i * plan->args.coefficient_count + j] = hessian;
}

#endif

static inline gpuk_status gpuk_impl_survival_check_rows(const gpuk_survival_rows *rows) {
    GPUK_IMPL_REQUIRE(rows->count >= 0 && rows->count <= GPUK_MAX_SURVIVAL_ROWS,
                      "rows.count is %lld, not from 0 to 2^36", (long long)rows->count);
    GPUK_IMPL_REQUIRE(rows->d || rows->count == 0, "rows.d is NULL");
    GPUK_IMPL_REQUIRE(isfinite(rows->probit_scale), "probit_scale is not finite");
    return gpuk_impl_ok();
}

static inline gpuk_status gpuk_impl_survival_check_direction(gpuk_survival_direction *direction,
                                                             const char *name, bool needed) {
    if (!needed) memset(direction, 0, sizeof *direction);
    for (int i = 0; i < 4; i++) {
        GPUK_IMPL_REQUIRE(isfinite(direction->shared[i]), "%s.shared[%d] is not finite", name, i);
        GPUK_IMPL_REQUIRE(!direction->per_row || direction->shared[i] == 0,
                          "%s has both shared and per_row values", name);
    }
    return gpuk_impl_ok();
}

/* Copies the arguments, without the directions that no output needs. */
static inline gpuk_status gpuk_impl_survival_check(const gpuk_survival_jets_args *given,
                                                   gpuk_survival_jets_args *args) {
    GPUK_IMPL_REQUIRE(given, "args is NULL");
    *args = *given;
    GPUK_IMPL_TRY(gpuk_impl_survival_check_rows(&args->rows));
    GPUK_IMPL_TRY(gpuk_impl_survival_check_direction(&args->direction, "direction", args->third));
    const bool fourth = gpuk_impl_survival_order(args) == 4;
    GPUK_IMPL_TRY(gpuk_impl_survival_check_direction(&args->u, "u", fourth));
    return gpuk_impl_survival_check_direction(&args->v, "v", fourth);
}

/* What one row reads and writes. */
static inline int64_t gpuk_impl_survival_row_bytes(const gpuk_survival_jets_args *args) {
    int64_t doubles = 0;
    for (int i = 0; i < GPUK_IMPL_SURVIVAL_INPUTS; i++)
        if (gpuk_impl_survival_input(args, i).array) doubles++;
    for (int channel = 0; channel < GPUK_IMPL_SURVIVAL_CHANNELS; channel++)
        if (gpuk_impl_survival_output(args, channel))
            doubles += gpuk_impl_survival_entries(channel);
    return doubles * (int64_t)sizeof(double);
}

static inline gpuk_status gpuk_impl_survival_check_design(const gpuk_survival_model_args *args,
                                                          gpuk_survival_design *design,
                                                          const char *name) {
    const int64_t p = args->coefficient_count, columns = design->columns;
    GPUK_IMPL_REQUIRE(columns >= 0 && design->first >= 0 && design->first <= p - columns,
                      "%s has %lld columns from coefficient %lld on, but there are %lld", name,
                      (long long)columns, (long long)design->first, (long long)p);
    GPUK_IMPL_REQUIRE(design->matrix || columns == 0 || args->rows.count == 0, "%s.matrix is NULL",
                      name);
    GPUK_IMPL_REQUIRE(!design->matrix || columns > 0, "%s has a matrix but no columns", name);
    if (design->stride == 0) design->stride = columns;
    GPUK_IMPL_REQUIRE(design->stride >= columns, "%s.stride is %lld, less than its %lld columns",
                      name, (long long)design->stride, (long long)columns);
    return gpuk_impl_ok();
}

/* Cuts the rows into at most `most_slabs` slabs of at least 256, and fewer where each has more than
 * `sums_each` sums. The cut depends on the sizes alone, so the sums do not depend on the outputs
 * asked for. */
static inline gpuk_status gpuk_impl_survival_make_plan(const gpuk_survival_model_args *args,
                                                       int64_t most_slabs, int64_t sums_each,
                                                       gpuk_impl_survival_plan *plan) {
    static const int sides[GPUK_IMPL_SURVIVAL_TERMS][2] = {
        {4, 4}, {0, 4}, {1, 4}, {2, 4}, {3, 4}, {0, 0}, {1, 1}, {2, 2}, {3, 3}, {0, 3}, {1, 3}};
    static const char *const names[] = {"q0", "q1", "qd1", "g"};
    memset(plan, 0, sizeof *plan);
    GPUK_IMPL_REQUIRE(args, "args is NULL");
    GPUK_IMPL_TRY(gpuk_impl_survival_check_rows(&args->rows));
    const int64_t p = args->coefficient_count, rows = args->rows.count;
    GPUK_IMPL_REQUIRE(p >= 1 && p <= GPUK_MAX_SURVIVAL_COEFFICIENTS,
                      "coefficient_count is %lld, not from 1 to %d", (long long)p,
                      GPUK_MAX_SURVIVAL_COEFFICIENTS);
    const gpuk_survival_design designs[] = {
        args->q0, args->q1, args->qd1, args->g, {NULL, 1, 0, 0}};
    memcpy(plan->designs, designs, sizeof designs);
    for (int a = 0; a < 4; a++)
        GPUK_IMPL_TRY(gpuk_impl_survival_check_design(args, &plan->designs[a], names[a]));

    plan->args = *args;
    plan->term_count = args->hessian ? GPUK_IMPL_SURVIVAL_TERMS : args->gradient ? 5 : 1;
    int64_t sums = 0;
    for (int t = 0; t < GPUK_IMPL_SURVIVAL_TERMS; t++) {
        const gpuk_impl_survival_term term = {sides[t][0], sides[t][1], sums};
        plan->terms[t] = term;
        sums += designs[term.left].columns * designs[term.right].columns;
        if (t < plan->term_count) plan->sums = sums;
    }
    const int64_t slabs = gpuk_impl_clamp(most_slabs * sums_each / sums, 8, most_slabs);
    plan->slab_rows = gpuk_impl_round_up(GPUK_IMPL_MAX(gpuk_impl_ceil_div(rows, slabs), 1), 256);
    plan->slabs = gpuk_impl_ceil_div(rows, plan->slab_rows);
    return gpuk_impl_ok();
}

#endif

enum {
    GPUK_IMPL_SURVIVAL_BATCH = 64,
    GPUK_IMPL_SURVIVAL_ITEM_ROWS = 4096 /* What a thread takes at a time. */
};

/* Rows of an array that will be needed once a batch is computed. */
typedef struct gpuk_impl_survival_upcoming {
    const double *first;
    int64_t width;
} gpuk_impl_survival_upcoming;

typedef struct gpuk_impl_survival_batch {
    double in[GPUK_IMPL_SURVIVAL_INPUTS][GPUK_IMPL_SURVIVAL_BATCH];
    double jet[GPUK_IMPL_SURVIVAL_SLOTS][GPUK_IMPL_SURVIVAL_BATCH];
    double scale;
    int rows; /* The rest of the batch has w = 0. */
    gpuk_impl_survival_upcoming upcoming[GPUK_IMPL_SURVIVAL_INPUTS + GPUK_IMPL_SURVIVAL_CHANNELS];
    int upcoming_count;
} gpuk_impl_survival_batch;

GPUK_IMPL_INLINE void gpuk_impl_survival_load(gpuk_impl_survival_batch *batch, int input,
                                              gpuk_impl_survival_source source, int64_t first) {
    double *to = batch->in[input];
    const int rows = batch->rows;
    if (!source.array)
        for (int r = 0; r < rows; r++) to[r] = source.otherwise;
    else if (source.step == 1)
        for (int r = 0; r < rows; r++) to[r] = source.array[first + r];
    else
        for (int r = 0; r < rows; r++) to[r] = source.array[(first + r) * source.step];
    for (int r = rows; r < GPUK_IMPL_SURVIVAL_BATCH; r++) to[r] = 0;
}

GPUK_IMPL_INLINE void gpuk_impl_survival_announce(gpuk_impl_survival_batch *batch,
                                                  const double *array, int64_t row, int64_t width) {
    if (!array) return;
    const gpuk_impl_survival_upcoming upcoming = {array + row * width, width};
    batch->upcoming[batch->upcoming_count++] = upcoming;
}

/* Memory takes as long as the arithmetic, and would idle during it. So every eight rows ask for
 * their share of what comes next. */
GPUK_IMPL_INLINE void gpuk_impl_survival_prefetch(const gpuk_impl_survival_batch *batch,
                                                  int first) {
    for (int i = 0; i < batch->upcoming_count; i++) {
        const gpuk_impl_survival_upcoming array = batch->upcoming[i];
        for (int64_t line = 0; line < array.width; line++)
            __builtin_prefetch(array.first + first * array.width + 8 * line, 0, 2);
    }
}

GPUK_IMPL_INLINE void gpuk_impl_survival_run_eight(gpuk_impl_survival_batch *batch, int first,
                                                   int order) {
    const double scale = batch->scale;
    for (int lane = 0; lane < 8; lane++) {
        const int64_t r = (int64_t)first + lane;
        double in[GPUK_IMPL_SURVIVAL_INPUTS], jet[GPUK_IMPL_SURVIVAL_SLOTS];
        GPUK_IMPL_UNROLL
        for (int i = 0; i < GPUK_IMPL_SURVIVAL_INPUTS; i++)
            in[i] = i < gpuk_impl_survival_inputs(order) ? batch->in[i][r] : 0;
        gpuk_impl_survival_row(in, scale, order, false, jet);
        GPUK_IMPL_UNROLL
        for (int slot = 0; slot < GPUK_IMPL_SURVIVAL_SLOTS; slot++)
            if (slot < gpuk_impl_survival_slots(order)) batch->jet[slot][r] = jet[slot];
    }
}

GPUK_IMPL_INLINE void gpuk_impl_survival_redo_delicate(gpuk_impl_survival_batch *batch, int order) {
    for (int r = 0; r < batch->rows; r++) {
        double in[GPUK_IMPL_SURVIVAL_INPUTS], jet[GPUK_IMPL_SURVIVAL_SLOTS];
        for (int i = 0; i < GPUK_IMPL_SURVIVAL_SCALARS; i++) in[i] = batch->in[i][r];
        if (!gpuk_impl_survival_is_delicate(in, batch->scale)) continue;
        for (int i = GPUK_IMPL_SURVIVAL_SCALARS; i < GPUK_IMPL_SURVIVAL_INPUTS; i++)
            in[i] = i < gpuk_impl_survival_inputs(order) ? batch->in[i][r] : 0;
        gpuk_impl_survival_row(in, batch->scale, 4, true, jet);
        for (int slot = 0; slot < GPUK_IMPL_SURVIVAL_SLOTS; slot++) batch->jet[slot][r] = jet[slot];
    }
}

/* A task, so that each SIMD level has one copy for all the calls. Its item is the order. */
GPUK_IMPL_INLINE void gpuk_impl_survival_run(void *job, int64_t order, int worker) {
    (void)worker;
    gpuk_impl_survival_batch *batch = (gpuk_impl_survival_batch *)job;
    for (int first = 0; first < batch->rows; first += 8) {
        gpuk_impl_survival_prefetch(batch, first);
        if (order == 2) gpuk_impl_survival_run_eight(batch, first, 2);
        if (order == 3) gpuk_impl_survival_run_eight(batch, first, 3);
        if (order == 4) gpuk_impl_survival_run_eight(batch, first, 4);
    }
    gpuk_impl_survival_redo_delicate(batch, (int)order);
}
GPUK_IMPL_SIMD_TASK(gpuk_impl_survival_run)

/* What the threads of any survival call share. */
typedef struct gpuk_impl_survival_team {
    gpuk_impl_call call;
    gpuk_impl_task *run;
    gpuk_survival_invalid invalid;
} gpuk_impl_survival_team;

static inline void gpuk_impl_survival_begin(gpuk_impl_survival_team *team,
                                            const gpuk_context *context) {
    gpuk_impl_begin(&team->call, context);
    team->run = gpuk_impl_survival_run_for(&team->call);
    team->invalid.count = 0;
    team->invalid.first_row = -1;
}

static inline gpuk_status gpuk_impl_survival_finish(gpuk_impl_survival_team *team,
                                                    gpuk_survival_invalid *invalid) {
    if (invalid && gpuk_impl_running(&team->call)) *invalid = team->invalid;
    return gpuk_impl_end(&team->call);
}

/* Computes a loaded batch that starts at row `first`, and counts its invalid rows. */
GPUK_IMPL_INLINE void gpuk_impl_survival_evaluate(gpuk_impl_survival_team *team,
                                                  gpuk_impl_survival_batch *batch, int order,
                                                  int64_t first) {
    team->run(batch, order, 0);
    const double *blank = batch->jet[GPUK_IMPL_SURVIVAL_BLANK];
    int64_t count = 0;
    for (int r = 0; r < batch->rows; r++) count += blank[r] != 0;
    if (count == 0) return;
    for (; *blank == 0; blank++) first++;
    gpuk_impl_lock(&team->call);
    if (team->invalid.count == 0 || first < team->invalid.first_row)
        team->invalid.first_row = first;
    team->invalid.count += count;
    gpuk_impl_unlock(&team->call);
}

/* Adds `count` rows of `width` sums into the first, pairwise. */
static inline void gpuk_impl_survival_fold(double *sums, int64_t count, int64_t width) {
    for (int64_t step = 1; step < count; step *= 2)
        for (int64_t row = 0; row + step < count; row += 2 * step)
            for (int64_t i = 0; i < width; i++)
                sums[row * width + i] += sums[(row + step) * width + i];
}

typedef struct gpuk_impl_survival_job {
    gpuk_impl_survival_team team;
    gpuk_survival_jets_args args;
    double *sums; /* [items][slots], or NULL to write each row. */
} gpuk_impl_survival_job;

/* One of the compiler's vectors, which it splits where the processor's are shorter. */
typedef double gpuk_impl_survival_lanes __attribute__((vector_size(32), aligned(8), may_alias));

/* Four entries a store. Left to itself, a compiler transposes all sixteen, blanks included. */
GPUK_IMPL_INLINE void gpuk_impl_survival_store(const gpuk_impl_survival_batch *batch, int channel,
                                               int order, double *output) {
    const int entries = gpuk_impl_survival_entries(channel), rows = batch->rows;
    if (entries == 1)
        memcpy(output, batch->jet[GPUK_IMPL_SURVIVAL_VALUE], GPUK_IMPL_BYTES(double, rows));
    for (int r = 0; entries > 1 && r < rows; r++) {
        GPUK_IMPL_UNROLL
        for (int entry = 0; entry < 16; entry += 4) {
            if (entry >= entries) continue;
#define GPUK_IMPL_SURVIVAL_ENTRY(k)                                                                \
    batch->jet[gpuk_impl_survival_slot(channel, entry + (k), order)][r]
            const gpuk_impl_survival_lanes four = {
                GPUK_IMPL_SURVIVAL_ENTRY(0), GPUK_IMPL_SURVIVAL_ENTRY(1),
                GPUK_IMPL_SURVIVAL_ENTRY(2), GPUK_IMPL_SURVIVAL_ENTRY(3)};
#undef GPUK_IMPL_SURVIVAL_ENTRY
            *(gpuk_impl_survival_lanes *)(output + r * entries + entry) = four;
        }
    }
}

/* Lists the outputs of the batch that starts at row `first`, and the inputs of the next. */
GPUK_IMPL_INLINE void gpuk_impl_survival_look_ahead(const gpuk_impl_survival_job *job,
                                                    int64_t first,
                                                    gpuk_impl_survival_batch *batch) {
    const int64_t next = first + GPUK_IMPL_SURVIVAL_BATCH;
    batch->upcoming_count = 0;
    if (next + GPUK_IMPL_SURVIVAL_BATCH > job->args.rows.count) return;
    GPUK_IMPL_UNROLL
    for (int i = 0; i < GPUK_IMPL_SURVIVAL_INPUTS; i++) {
        const gpuk_impl_survival_source source = gpuk_impl_survival_input(&job->args, i);
        if (i % source.step == 0)
            gpuk_impl_survival_announce(batch, source.array, next, source.step);
    }
    for (int channel = 0; !job->sums && channel < GPUK_IMPL_SURVIVAL_CHANNELS; channel++)
        gpuk_impl_survival_announce(batch, gpuk_impl_survival_output(&job->args, channel), first,
                                    gpuk_impl_survival_entries(channel));
}

GPUK_IMPL_INLINE void gpuk_impl_survival_item(void *shared, int64_t item, int worker) {
    (void)worker;
    gpuk_impl_survival_job *job = (gpuk_impl_survival_job *)shared;
    const gpuk_survival_jets_args *args = &job->args;
    const int order = gpuk_impl_survival_order(args), slots = gpuk_impl_survival_slots(order);
    const int64_t start = item * GPUK_IMPL_SURVIVAL_ITEM_ROWS;
    const int64_t end = GPUK_IMPL_MIN(start + GPUK_IMPL_SURVIVAL_ITEM_ROWS, args->rows.count);
    gpuk_impl_survival_batch batch __attribute__((aligned(64)));
    double sums[GPUK_IMPL_SURVIVAL_SLOTS][8] = {{0}};
    batch.scale = gpuk_impl_survival_scale(&args->rows);
    for (int64_t first = start; first < end; first += GPUK_IMPL_SURVIVAL_BATCH) {
        batch.rows = (int)gpuk_impl_clamp(end - first, 1, GPUK_IMPL_SURVIVAL_BATCH);
        for (int i = 0; i < gpuk_impl_survival_inputs(order); i++)
            gpuk_impl_survival_load(&batch, i, gpuk_impl_survival_input(args, i), first);
        gpuk_impl_survival_look_ahead(job, first, &batch);
        gpuk_impl_survival_evaluate(&job->team, &batch, order, first);
        if (job->sums) {
            for (int slot = 0; slot < slots; slot++)
                for (int r = 0; r < batch.rows; r += 8)
                    GPUK_IMPL_EACH_LANE(8, 4) sums[slot][lane] += batch.jet[slot][r + lane];
            continue;
        }
        GPUK_IMPL_UNROLL
        for (int channel = 0; channel < GPUK_IMPL_SURVIVAL_CHANNELS; channel++) {
            double *output = gpuk_impl_survival_output(args, channel);
            if (output)
                gpuk_impl_survival_store(&batch, channel, order,
                                         output + first * gpuk_impl_survival_entries(channel));
        }
    }
    for (int slot = 0; job->sums && slot < GPUK_IMPL_SURVIVAL_SLOTS; slot++) {
        gpuk_impl_survival_fold(sums[slot], 8, 1);
        job->sums[item * GPUK_IMPL_SURVIVAL_SLOTS + slot] = sums[slot][0];
    }
}
GPUK_IMPL_SIMD_TASK(gpuk_impl_survival_item)

static inline gpuk_status gpuk_impl_survival_rows_on_cpu(const gpuk_context *context,
                                                         const gpuk_survival_jets_args *args,
                                                         bool summed) {
    gpuk_impl_survival_job job;
    GPUK_IMPL_TRY(gpuk_impl_survival_check(args, &job.args));
    gpuk_impl_call *call = &job.team.call;
    gpuk_impl_survival_begin(&job.team, context);
    const int64_t items = gpuk_impl_ceil_div(args->rows.count, GPUK_IMPL_SURVIVAL_ITEM_ROWS);
    job.sums = summed ? GPUK_IMPL_NEW(call, double, (items + 1) * GPUK_IMPL_SURVIVAL_SLOTS) : NULL;
    if (job.sums) memset(job.sums, 0, GPUK_IMPL_BYTES(double, GPUK_IMPL_SURVIVAL_SLOTS));
    if (gpuk_impl_parallel(call, "survival jets", gpuk_impl_workers(call, items / 2), items,
                           gpuk_impl_survival_item_for(call), &job) &&
        job.sums) {
        gpuk_impl_survival_fold(job.sums, items, GPUK_IMPL_SURVIVAL_SLOTS);
        for (int entry = 0; entry < 16; entry++)
            gpuk_impl_survival_write_sums(&job.args, job.sums, entry);
    }
    return gpuk_impl_survival_finish(&job.team, args->invalid);
}

#endif

enum {
    GPUK_IMPL_SURVIVAL_STRIP = 4 * GPUK_IMPL_SURVIVAL_BATCH,
    GPUK_IMPL_SURVIVAL_TILE = 4, /* Columns of each side whose products share their loads. */
    GPUK_IMPL_SURVIVAL_CPU_SLABS = 256
};

/* A strip of one column. The padding keeps columns out of each other's cache sets. */
typedef double gpuk_impl_survival_strip[GPUK_IMPL_SURVIVAL_STRIP + 8];

typedef struct gpuk_impl_survival_model_job {
    gpuk_impl_survival_team team;
    gpuk_impl_survival_plan plan;
    double *sums;                      /* [slabs][plan.sums] */
    gpuk_impl_survival_strip *scratch; /* [workers][strips] */
    /* A worker's strips: the terms' weights, a tile of weighted columns, then the five designs. */
    int64_t strips, first_strip[5];
} gpuk_impl_survival_model_job;

/* Transposes a batch of one design into `columns` at `at`, and adds it to the batch's primary. */
GPUK_IMPL_INLINE void gpuk_impl_survival_apply(const gpuk_survival_design *design,
                                               const double *coefficients, int64_t first, int rows,
                                               gpuk_impl_survival_strip *columns, int at,
                                               double *primary) {
    double product[GPUK_IMPL_SURVIVAL_BATCH] = {0};
    for (int64_t j = 0; j < design->columns; j++) {
        const double *from = design->matrix + first * design->stride + j;
        const double coefficient = coefficients[design->first + j];
        double *to = columns[j] + at;
        for (int r = 0; r < rows; r++) to[r] = from[r * design->stride];
        for (int r = rows; r < GPUK_IMPL_SURVIVAL_BATCH; r++) to[r] = 0;
        for (int r = 0; r < GPUK_IMPL_SURVIVAL_BATCH; r++) {
            product[r] += to[r] * coefficient;
            /* Such an entry is weighted by NaN, or by a 0 that must give 0. */
            to[r] = fabs(to[r]) < gpuk_impl_infinity() ? to[r] : 0;
        }
    }
    for (int r = 0; r < rows; r++) primary[r] = gpuk_impl_survival_primary(primary[r], product[r]);
}

/* sums[i][j] += left[i] . right[j], for `height` <= TILE columns i and `width` <= 2 columns j. */
GPUK_IMPL_INLINE void gpuk_impl_survival_dots(gpuk_impl_survival_strip *left,
                                              gpuk_impl_survival_strip *right, int rows,
                                              int64_t height, int width, double *sums,
                                              int64_t pitch) {
    gpuk_impl_survival_lanes dots[GPUK_IMPL_SURVIVAL_TILE][2] = {{{0}}};
    for (int r = 0; r < rows; r += 4) {
        GPUK_IMPL_UNROLL
        for (int i = 0; i < GPUK_IMPL_SURVIVAL_TILE; i++)
            for (int j = 0; j < width; j++)
                dots[i][j] += *(const gpuk_impl_survival_lanes *)&left[i][r] *
                              *(const gpuk_impl_survival_lanes *)&right[j][r];
    }
    GPUK_IMPL_UNROLL
    for (int i = 0; i < GPUK_IMPL_SURVIVAL_TILE; i++)
        for (int j = 0; j < width && i < height; j++)
            sums[i * pitch + j] +=
                (dots[i][j][0] + dots[i][j][1]) + (dots[i][j][2] + dots[i][j][3]);
}

GPUK_IMPL_INLINE void gpuk_impl_survival_add_term(const gpuk_impl_survival_model_job *job, int t,
                                                  gpuk_impl_survival_strip *strips, int rows,
                                                  double *sums) {
    const gpuk_impl_survival_term *term = &job->plan.terms[t];
    const int64_t height = job->plan.designs[term->left].columns;
    const int64_t width = job->plan.designs[term->right].columns;
    gpuk_impl_survival_strip *left = strips + job->first_strip[term->left];
    gpuk_impl_survival_strip *right = strips + job->first_strip[term->right];
    gpuk_impl_survival_strip *weighted = strips + GPUK_IMPL_SURVIVAL_TERMS;
    for (int64_t i = 0; width > 0 && i < height; i += GPUK_IMPL_SURVIVAL_TILE) {
        for (int k = 0; k < GPUK_IMPL_SURVIVAL_TILE && i + k < height; k++)
            for (int r = 0; r < rows; r++) weighted[k][r] = left[i + k][r] * strips[t][r];
        double *row = sums + term->start + i * width;
        int64_t j = term->left == term->right ? i : 0;
        for (; j + 2 <= width; j += 2)
            gpuk_impl_survival_dots(weighted, right + j, rows, height - i, 2, row + j, width);
        if (j < width)
            gpuk_impl_survival_dots(weighted, right + j, rows, height - i, 1, row + j, width);
    }
}

/* Lists the inputs of the batch that starts at row `next`, but no design that is mostly padding. */
GPUK_IMPL_INLINE void gpuk_impl_survival_model_ahead(const gpuk_impl_survival_plan *plan,
                                                     int64_t next,
                                                     gpuk_impl_survival_batch *batch) {
    batch->upcoming_count = 0;
    if (next + GPUK_IMPL_SURVIVAL_BATCH >= plan->args.rows.count) return;
    for (int i = 0; i < GPUK_IMPL_SURVIVAL_SCALARS; i++)
        gpuk_impl_survival_announce(batch, gpuk_impl_survival_column(&plan->args.rows, i), next, 1);
    for (const gpuk_survival_design *design = plan->designs; design < plan->designs + 4; design++)
        if (design->stride <= design->columns + 8)
            gpuk_impl_survival_announce(batch, design->matrix, next, design->stride);
}

GPUK_IMPL_INLINE void gpuk_impl_survival_slab(void *shared, int64_t slab, int worker) {
    gpuk_impl_survival_model_job *job = (gpuk_impl_survival_model_job *)shared;
    const gpuk_impl_survival_plan *plan = &job->plan;
    gpuk_impl_survival_strip *strips = job->scratch + worker * job->strips;
    double *sums = job->sums + slab * plan->sums;
    const int64_t end = GPUK_IMPL_MIN((slab + 1) * plan->slab_rows, plan->args.rows.count);
    gpuk_impl_survival_batch batch __attribute__((aligned(64)));
    batch.scale = gpuk_impl_survival_scale(&plan->args.rows);
    memset(sums, 0, GPUK_IMPL_BYTES(double, plan->sums));
    memset(strips + GPUK_IMPL_SURVIVAL_TERMS, 0, GPUK_IMPL_SURVIVAL_TILE * sizeof *strips);
    for (int r = 0; r < GPUK_IMPL_SURVIVAL_STRIP; r++) strips[job->first_strip[4]][r] = 1;

    int filled = 0;
    for (int64_t first = slab * plan->slab_rows; first < end; first += GPUK_IMPL_SURVIVAL_BATCH) {
        batch.rows = (int)gpuk_impl_clamp(end - first, 1, GPUK_IMPL_SURVIVAL_BATCH);
        for (int i = 0; i < GPUK_IMPL_SURVIVAL_SCALARS; i++)
            gpuk_impl_survival_load(&batch, i, gpuk_impl_survival_offset(plan, i), first);
        for (int a = 0; a < 4; a++)
            gpuk_impl_survival_apply(&plan->designs[a], plan->args.coefficients, first, batch.rows,
                                     strips + job->first_strip[a], filled, batch.in[a]);
        gpuk_impl_survival_model_ahead(plan, first + GPUK_IMPL_SURVIVAL_BATCH, &batch);
        gpuk_impl_survival_evaluate(&job->team, &batch, 2, first);
        const int rows = (batch.rows + 7) / 8 * 8;
        for (int t = 0; t < plan->term_count; t++)
            for (int r = 0; r < rows; r++)
                strips[t][filled + r] = batch.jet[GPUK_IMPL_SURVIVAL_VALUE + t][r];
        filled += rows;
        if (filled < GPUK_IMPL_SURVIVAL_STRIP && first + batch.rows < end) continue;
        for (int t = 0; t < plan->term_count; t++)
            gpuk_impl_survival_add_term(job, t, strips, filled, sums);
        filled = 0;
    }
}
GPUK_IMPL_SIMD_TASK(gpuk_impl_survival_slab)

static inline bool gpuk_impl_survival_sum_slabs(gpuk_impl_survival_model_job *job) {
    const gpuk_impl_survival_plan *plan = &job->plan;
    gpuk_impl_call *call = &job->team.call;
    job->strips = GPUK_IMPL_SURVIVAL_TERMS + GPUK_IMPL_SURVIVAL_TILE;
    for (int a = 0; a < 5; a++) {
        job->first_strip[a] = job->strips;
        job->strips += plan->designs[a].columns;
    }
    const int64_t nanoseconds = plan->args.rows.count * (40 + plan->sums / 16);
    const int workers = gpuk_impl_workers(call, GPUK_IMPL_MIN(nanoseconds / 300000, plan->slabs));
    job->scratch = GPUK_IMPL_NEW(call, gpuk_impl_survival_strip, workers * job->strips);
    job->sums = GPUK_IMPL_NEW(call, double, GPUK_IMPL_MAX(plan->slabs, 1) * plan->sums);
    if (!job->sums) return false;
    memset(job->sums, 0, GPUK_IMPL_BYTES(double, plan->sums));
    if (!gpuk_impl_parallel(call, "survival model", workers, plan->slabs,
                            gpuk_impl_survival_slab_for(call), job))
        return false;
    gpuk_impl_survival_fold(job->sums, plan->slabs, plan->sums);
    return true;
}

#endif
/* ======== src/survival/study.h ======== */
/* The two models of a study's times, events and covariates, as cases of the general one.
 *
 * Both have q1 = a log t + b0 + x'b and qd1 = a / t. The marginal-slope model adds g = c0 + x'c.
 * The log-normal one has no slope, and reports log t = -(b0 + x'b) / a + noise / a. */
#ifndef GPUK_SURVIVAL_STUDY_H
#define GPUK_SURVIVAL_STUDY_H

/* ======== src/survival/fit.h ======== */
/* The damped Newton fit. It runs on the host, and asks a back end for each point's derivatives. */
#ifndef GPUK_SURVIVAL_FIT_H
#define GPUK_SURVIVAL_FIT_H


/* `values` is the p coefficients, the loss, the gradient and the Hessian, in a row, so that one
 * copy moves them. */
typedef struct gpuk_impl_survival_point {
    double *values;
    gpuk_survival_invalid invalid;
} gpuk_impl_survival_point;

static inline int64_t gpuk_impl_survival_point_size(int64_t p) {
    return p + 1 + p + p * p;
}

static inline gpuk_survival_model_args
gpuk_impl_survival_model_at(const gpuk_survival_model_args *model, double *values) {
    gpuk_survival_model_args args = *model;
    args.coefficients = values;
    args.loss = values + args.coefficient_count;
    args.gradient = args.loss + 1;
    args.hessian = args.gradient + args.coefficient_count;
    return args;
}

/* Fills in a point from its coefficients. Returns false if the call has failed. */
typedef bool gpuk_impl_survival_evaluator(gpuk_impl_call *call, void *data,
                                          gpuk_impl_survival_point *at);

/* Copies the arguments, with their defaults and each design's stride. */
static inline gpuk_status gpuk_impl_survival_check_fit(const gpuk_survival_fit_args *given,
                                                       gpuk_survival_fit_args *args) {
    GPUK_IMPL_REQUIRE(given, "args is NULL");
    *args = *given;
    gpuk_impl_survival_plan plan;
    GPUK_IMPL_TRY(gpuk_impl_survival_make_plan(&args->model, 8, 1, &plan));
    args->model.q0 = plan.designs[0];
    args->model.q1 = plan.designs[1];
    args->model.qd1 = plan.designs[2];
    args->model.g = plan.designs[3];
    GPUK_IMPL_REQUIRE(args->model.coefficients, "model.coefficients, the start, is NULL");
    GPUK_IMPL_REQUIRE(args->max_steps >= 0 && args->max_steps <= 1000000,
                      "max_steps is %lld, not from 0 to a million", (long long)args->max_steps);
    GPUK_IMPL_REQUIRE(args->tolerance >= 0 && args->tolerance < 1,
                      "tolerance is %g, not from 0 to below 1", args->tolerance);
    if (args->max_steps == 0) args->max_steps = 200;
    if (args->tolerance == 0) args->tolerance = 1e-8;
    return gpuk_impl_ok();
}

static inline double gpuk_impl_survival_dot(const double *a, const double *b, int64_t count) {
    double sums[4] = {0, 0, 0, 0};
    int64_t i = 0;
    for (; i + 4 <= count; i += 4)
        for (int k = 0; k < 4; k++) sums[k] += a[i + k] * b[i + k];
    for (; i < count; i++) sums[0] += a[i] * b[i];
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

/* Cholesky's lower factor of the Hessian, with its diagonal raised by `damping` times its size.
 * Returns the first coefficient whose pivot is not clearly positive, or p. */
static inline int64_t gpuk_impl_survival_factorise(const double *hessian, int64_t p, double damping,
                                                   double *factor) {
    for (int64_t i = 0; i < p; i++) {
        double *row = factor + i * p;
        for (int64_t j = 0; j < i; j++)
            row[j] = (hessian[i * p + j] - gpuk_impl_survival_dot(row, factor + j * p, j)) /
                     factor[j * p + j];
        const double own = hessian[i * p + i], size = own == 0 ? 1 : fabs(own);
        const double pivot = own + damping * size - gpuk_impl_survival_dot(row, row, i);
        if (!(pivot > 1e-12 * size)) return i;
        row[i] = sqrt(pivot);
    }
    return p;
}

/* Turns v into hessian^-1 v, and returns their product. */
static inline double gpuk_impl_survival_solve(const double *factor, int64_t p, double *v) {
    for (int64_t i = 0; i < p; i++)
        v[i] = (v[i] - gpuk_impl_survival_dot(factor + i * p, v, i)) / factor[i * p + i];
    const double product = gpuk_impl_survival_dot(v, v, p);
    for (int64_t i = p - 1; i >= 0; i--) {
        v[i] /= factor[i * p + i];
        for (int64_t k = 0; k < i; k++) v[k] -= factor[i * p + k] * v[i];
    }
    return product;
}

/* The tolerances of the search suit weights of about 1. So it runs on weights divided by
 * 2^exponent, which rounds nothing. The exponent is even, for the root in a standard error. */
static inline int gpuk_impl_survival_rescale(const double *weights, int64_t count,
                                             double *rescaled) {
    double largest = 0, sum = 0, used = 0;
    for (int64_t i = 0; i < count; i++)
        if (gpuk_impl_is_weight(weights[i])) largest = GPUK_IMPL_MAX(largest, weights[i]);
    for (int64_t i = 0; i < count; i++)
        if (weights[i] > 0 && weights[i] <= largest) sum += weights[i] / largest, used++;
    const int exponent = largest > 0 ? (ilogb(largest) + ilogb(sum / used)) / 2 * 2 : 0;
    for (int64_t i = 0; i < count; i++)
        rescaled[i] = weights[i] > 0 ? ldexp(weights[i], -exponent) : weights[i];
    return exponent;
}

typedef struct gpuk_impl_survival_search {
    const gpuk_survival_fit_args *args;
    gpuk_impl_survival_evaluator *evaluate;
    void *data;
    gpuk_impl_survival_point best, trial;
    double *factor;
    int64_t flat; /* With GPUK_FIT_SINGULAR, a coefficient that depends on those before it. */
    int32_t steps;
} gpuk_impl_survival_search;

/* Moves `best` downhill. If that converges, `factor` is that of its Hessian. A step to where rows
 * are invalid has a NaN loss, and is refused like any other that does not help. */
static inline gpuk_survival_stop gpuk_impl_survival_descend(gpuk_impl_call *call,
                                                            gpuk_impl_survival_search *search) {
    const gpuk_survival_fit_args *args = search->args;
    const int64_t p = args->model.coefficient_count;
    for (double damping = 0; damping < 1e20;) {
        const double *best = search->best.values, *gradient = best + p + 1, *hessian = gradient + p;
        double *trial = search->trial.values;
        bool helps = gpuk_impl_survival_factorise(hessian, p, damping, search->factor) == p;
        if (helps) {
            memcpy(trial, gradient, GPUK_IMPL_BYTES(double, p));
            const double length = sqrt(gpuk_impl_survival_solve(search->factor, p, trial));
            if (length < args->tolerance && damping <= 1e-4) {
                if (damping == 0) return GPUK_FIT_CONVERGED;
                search->flat = gpuk_impl_survival_factorise(hessian, p, 0, search->factor);
                if (search->flat < p) return GPUK_FIT_SINGULAR;
                damping = 0;
                continue;
            }
            if (search->steps == args->max_steps) return GPUK_FIT_STEP_LIMIT;
            for (int64_t i = 0; i < p; i++) trial[i] = best[i] - trial[i];
            const double share = search->steps / (search->steps + 4.0); /* The end is unknown. */
            search->steps++;
            if (!gpuk_impl_progress(call, "survival fit", share) ||
                !search->evaluate(call, search->data, &search->trial))
                break;
            helps = trial[p] <= best[p] + 1e-13 * (1 + fabs(best[p]));
        }
        if (helps) {
            const gpuk_impl_survival_point left = search->best;
            search->best = search->trial;
            search->trial = left;
        }
        damping = !helps ? GPUK_IMPL_MAX(10 * damping, 1e-4) : damping > 1e-10 ? damping / 10 : 0;
    }
    return GPUK_FIT_STALLED;
}

static inline void gpuk_impl_survival_give_reason(gpuk_survival_fit_result *result) {
    char *text = result->reason;
    const size_t room = sizeof result->reason;
    if (result->stop == GPUK_FIT_INVALID_START && result->invalid.count)
        snprintf(text, room,
                 "at the start %lld rows are invalid, and row %lld (from 0) is the first",
                 (long long)result->invalid.count, (long long)result->invalid.first_row);
    else if (result->stop == GPUK_FIT_INVALID_START)
        snprintf(text, room, "at the start the loss is not finite");
    else if (result->stop == GPUK_FIT_SINGULAR)
        snprintf(
            text, room,
            "no single best fit: is the column of coefficient %lld (from 0) constant, or a combination of others?",
            (long long)result->flat_coefficient);
    else if (result->stop == GPUK_FIT_STALLED)
        snprintf(text, room, "no step lowers the loss: it may have no minimum");
    else if (result->stop == GPUK_FIT_STEP_LIMIT)
        snprintf(text, room, "no minimum was reached in %d steps: there may be none",
                 (int)result->steps);
}

static inline void gpuk_impl_survival_write_errors(const gpuk_impl_survival_search *search,
                                                   bool converged, int exponent) {
    const gpuk_survival_fit_args *args = search->args;
    const int64_t p = args->model.coefficient_count;
    double *column = search->trial.values;
    for (int64_t j = 0; j < p && (args->standard_errors || args->covariance); j++) {
        for (int64_t i = 0; i < p; i++) column[i] = converged ? i == j : gpuk_impl_nan();
        if (converged) gpuk_impl_survival_solve(search->factor, p, column);
        if (args->standard_errors) args->standard_errors[j] = ldexp(sqrt(column[j]), -exponent / 2);
        for (int64_t i = j; i < p && args->covariance; i++)
            args->covariance[i * p + j] = args->covariance[j * p + i] = ldexp(column[i], -exponent);
    }
}

/* Without a `result` to read, only the status can tell that a fit did not converge. */
static inline void gpuk_impl_survival_report(gpuk_impl_call *call,
                                             const gpuk_survival_fit_result *found,
                                             gpuk_survival_fit_result *result) {
    if (result)
        *result = *found;
    else if (found->stop != GPUK_FIT_CONVERGED)
        gpuk_impl_record(call, gpuk_impl_error(GPUK_BAD_VALUE, "%s", found->reason));
}

/* The model's weights have been divided by 2^exponent. */
static inline void gpuk_impl_survival_fit(gpuk_impl_call *call, const gpuk_survival_fit_args *args,
                                          gpuk_impl_survival_evaluator *evaluate, void *data,
                                          int exponent) {
    const int64_t p = args->model.coefficient_count, size = gpuk_impl_survival_point_size(p);
    double *memory = GPUK_IMPL_NEW(call, double, 2 * size + p * p);
    if (!memory) return;
    gpuk_impl_survival_search search = {
        args, evaluate, data, {memory, {0, -1}}, {memory + size, {0, -1}}, memory + 2 * size, 0, 0};
    memcpy(memory, args->model.coefficients, GPUK_IMPL_BYTES(double, p));
    if (!evaluate(call, data, &search.best)) return;
    gpuk_survival_fit_result result = {GPUK_FIT_INVALID_START, 0, 0, search.best.invalid, -1, ""};
    if (fabs(memory[p]) < gpuk_impl_infinity())
        result.stop = gpuk_impl_survival_descend(call, &search);
    if (!gpuk_impl_progress(call, "survival fit", 1)) return;

    result.steps = search.steps;
    result.loss = ldexp(search.best.values[p], exponent);
    if (result.stop == GPUK_FIT_SINGULAR) result.flat_coefficient = search.flat;
    gpuk_impl_survival_give_reason(&result);
    gpuk_impl_survival_write_errors(&search, result.stop == GPUK_FIT_CONVERGED, exponent);
    if (args->coefficients)
        memcpy(args->coefficients, search.best.values, GPUK_IMPL_BYTES(double, p));
    gpuk_impl_survival_report(call, &result, args->result);
}

#endif

/* Without `z`, the log-normal model. */
typedef gpuk_survival_marginal_slope_args gpuk_impl_study;

static inline gpuk_status gpuk_impl_survival_bad_value(int64_t row, int64_t column,
                                                       const char *name, double value,
                                                       const char *wanted) {
    gpuk_status status =
        value == value ? gpuk_impl_error(GPUK_BAD_VALUE, "%s is %g, not %s", name, value, wanted)
                       : gpuk_impl_error(GPUK_BAD_VALUE, "%s is missing", name);
    status.row = row;
    status.column = column;
    return status;
}

static inline double gpuk_impl_survival_or(const double *array, int64_t row, double otherwise) {
    return array ? array[row] : otherwise;
}

/* The slope's covariates are numbered after the others. */
static inline double gpuk_impl_survival_covariate(const gpuk_impl_study *args, int64_t row,
                                                  int64_t j) {
    return j < args->columns
               ? args->covariates[row * args->columns + j]
               : args->slope_covariates[row * args->slope_columns + j - args->columns];
}

static inline gpuk_status gpuk_impl_survival_check_subject(const gpuk_impl_study *args, int64_t i) {
    const double time = args->times[i], event = args->events[i];
    const double entry = gpuk_impl_survival_or(args->entries, i, 0);
    const double weight = gpuk_impl_survival_or(args->weights, i, 1);
    if (!(time > 0 && isfinite(time)))
        return gpuk_impl_survival_bad_value(i, -1, "the time", time, "a finite number above 0");
    if (event != 0 && event != 1)
        return gpuk_impl_survival_bad_value(i, -1, "the status", event,
                                            "0 (censored) or 1 (event)");
    if (!(entry >= 0 && entry < time))
        return gpuk_impl_survival_bad_value(i, -1, "the entry", entry, "from 0 to before the time");
    if (!gpuk_impl_is_weight(weight))
        return gpuk_impl_survival_bad_value(i, -1, "the weight", weight,
                                            "a finite number from 0 up");
    const double z = gpuk_impl_survival_or(args->z, i, 0),
                 cov = gpuk_impl_survival_or(args->cov, i, 1);
    if (!isfinite(z)) return gpuk_impl_survival_bad_value(i, -1, "z", z, "finite");
    if (!gpuk_impl_is_weight(cov))
        return gpuk_impl_survival_bad_value(i, -1, "cov", cov, "a finite number from 0 up");
    for (int64_t j = 0; j < args->columns + args->slope_columns; j++) {
        const double value = gpuk_impl_survival_covariate(args, i, j);
        if (!isfinite(value))
            return gpuk_impl_survival_bad_value(i, j, "a covariate", value, "finite");
    }
    return gpuk_impl_ok();
}

static inline gpuk_status gpuk_impl_survival_check_study(const gpuk_impl_study *args) {
    GPUK_IMPL_REQUIRE(args->count > 0 && args->count <= GPUK_MAX_SURVIVAL_ROWS,
                      "count is %lld, not from 1 to 2^36", (long long)args->count);
    GPUK_IMPL_REQUIRE(args->columns >= 0 && args->columns <= GPUK_MAX_SURVIVAL_COEFFICIENTS - 2,
                      "there are %lld covariates, not from 0 to %d", (long long)args->columns,
                      GPUK_MAX_SURVIVAL_COEFFICIENTS - 2);
    const int64_t room = GPUK_MAX_SURVIVAL_COEFFICIENTS - 3 - args->columns;
    GPUK_IMPL_REQUIRE(!args->z || (args->slope_columns >= 0 && args->slope_columns <= room),
                      "slope_columns is %lld, not from 0 to %lld", (long long)args->slope_columns,
                      (long long)room);
    GPUK_IMPL_REQUIRE(args->slope_covariates || args->slope_columns == 0,
                      "slope_covariates is NULL");
    GPUK_IMPL_REQUIRE(args->times, "times is NULL");
    GPUK_IMPL_REQUIRE(args->events, "events is NULL");
    GPUK_IMPL_REQUIRE(args->covariates || args->columns == 0, "covariates is NULL");
    bool any_weight = false, any_event = false;
    for (int64_t i = 0; i < args->count; i++) {
        GPUK_IMPL_TRY(gpuk_impl_survival_check_subject(args, i));
        const bool counts = gpuk_impl_survival_or(args->weights, i, 1) > 0;
        any_weight |= counts;
        any_event |= counts && args->events[i] == 1;
    }
    if (any_event) return gpuk_impl_ok();
    return gpuk_impl_error(GPUK_BAD_VALUE, "every %s, so there is nothing to fit",
                           any_weight ? "row is censored" : "weight is 0");
}

/* A design with a column for each coefficient: log t, 1 and the covariates, and then for a slope 1
 * and its covariates. All but the ones are less their means, which keeps Newton's steps well posed.
 */
typedef struct gpuk_impl_study_design {
    int64_t p, slope; /* The coefficients, and those of them before c0. */
    double *rows, *means;
} gpuk_impl_study_design;

/* A constant column becomes exact zeros. */
static inline void gpuk_impl_survival_centre(const gpuk_impl_study *args,
                                             const gpuk_impl_study_design *design) {
    const int64_t p = design->p;
    double *rows = design->rows, *means = design->means;
    for (int64_t j = 0; j < p; j++) means[j] = 0;
    for (int64_t i = 0; i < args->count; i++) {
        double *row = rows + i * p;
        row[0] = log(args->times[i]);
        for (int64_t j = 1, covariate = 0; j < p; j++)
            row[j] = j == 1 || j == design->slope
                         ? 1
                         : gpuk_impl_survival_covariate(args, i, covariate++);
        for (int64_t j = 0; j < p; j++) means[j] += row[j] - rows[j];
    }
    for (int64_t j = 0; j < p; j++)
        means[j] = j == 1 || j == design->slope ? 0 : rows[j] + means[j] / (double)args->count;
    for (int64_t i = 0; i < args->count; i++)
        for (int64_t j = 0; j < p; j++) rows[i * p + j] -= means[j];
}

static inline bool gpuk_impl_survival_add_entries(gpuk_impl_call *call, const double *entries,
                                                  const gpuk_impl_study_design *design,
                                                  gpuk_survival_model_args *model) {
    const int64_t count = model->rows.count, columns = design->slope;
    double *rows = GPUK_IMPL_NEW(call, double, count *(columns + 1));
    if (!rows) return false;
    double *offsets = rows + count * columns;
    for (int64_t i = 0; i < count; i++) {
        memcpy(rows + i * columns, design->rows + i * design->p, GPUK_IMPL_BYTES(double, columns));
        rows[i * columns] = entries[i] > 0 ? log(entries[i]) - design->means[0] : 0;
        offsets[i] = entries[i] > 0 ? 0 : -gpuk_impl_infinity();
    }
    model->rows.q0 = offsets;
    model->q0.matrix = rows;
    model->q0.columns = columns;
    return true;
}

static inline bool gpuk_impl_survival_make_model(gpuk_impl_call *call, const gpuk_impl_study *args,
                                                 const gpuk_impl_study_design *design,
                                                 gpuk_survival_model_args *model) {
    const int64_t count = args->count;
    double *rates = GPUK_IMPL_NEW(call, double, count);
    double *ones = args->z && !args->cov ? GPUK_IMPL_NEW(call, double, count) : NULL;
    if (!rates || !gpuk_impl_running(call)) return false;
    for (int64_t i = 0; i < count; i++) rates[i] = 1 / args->times[i];
    for (int64_t i = 0; i < count && ones; i++) ones[i] = 1;
    model->coefficient_count = design->p;
    model->rows.count = count;
    model->rows.d = args->events;
    model->rows.w = args->weights;
    model->rows.z = args->z;
    model->rows.cov = ones ? ones : args->cov;
    model->rows.probit_scale = args->probit_scale;
    model->q1.matrix = design->rows;
    model->q1.columns = model->g.first = design->slope;
    model->q1.stride = model->g.stride = design->p;
    model->qd1.matrix = rates;
    model->qd1.columns = 1;
    model->g.matrix = args->z ? design->rows + design->slope : NULL;
    model->g.columns = design->p - design->slope;
    return !args->entries || gpuk_impl_survival_add_entries(call, args->entries, design, model);
}

/* Turns coefficients of the centred columns into those of the columns as they were given. */
static inline void gpuk_impl_survival_uncentre(const gpuk_impl_study_design *design, double *v) {
    const int64_t slope = design->slope;
    v[1] -= gpuk_impl_survival_dot(v, design->means, slope);
    if (slope < design->p)
        v[slope] -= gpuk_impl_survival_dot(v + slope, design->means + slope, design->p - slope);
}

/* Turns a small change in (a, b0, b) at `beta` into the change in (-b0 / a, -b / a, 1 / a). */
static inline void gpuk_impl_survival_to_log_time(const double *beta, int64_t p, double *v) {
    const double a = beta[0], relative = v[0] / a;
    for (int64_t j = 1; j < p; j++) v[j - 1] = (beta[j] * relative - v[j]) / a;
    v[p - 1] = -relative / a;
}

/* By the delta method, the covariance goes through those maps: first its rows, then its columns. */
static inline void gpuk_impl_survival_write_study(const gpuk_impl_study *args,
                                                  const gpuk_impl_study_design *design,
                                                  double *beta, double *covariance) {
    const int64_t p = design->p;
    gpuk_impl_survival_uncentre(design, beta);
    for (int side = 0; side < 2; side++)
        for (int64_t i = 0; i < p; i++) {
            gpuk_impl_survival_uncentre(design, covariance + i * p);
            if (!args->z) gpuk_impl_survival_to_log_time(beta, p, covariance + i * p);
            for (int64_t j = 0; side == 0 && j < i; j++) { /* Transposes the rows done so far. */
                const double above = covariance[j * p + i];
                covariance[j * p + i] = covariance[i * p + j];
                covariance[i * p + j] = above;
            }
        }
    for (int64_t i = 0; i < p; i++) {
        if (args->estimates)
            args->estimates[i] = args->z ? beta[i] : (i + 1 < p ? -beta[i + 1] : 1) / beta[0];
        if (args->standard_errors) args->standard_errors[i] = sqrt(covariance[i * p + i]);
        for (int64_t j = 0; args->covariance && j <= i; j++)
            args->covariance[i * p + j] = args->covariance[j * p + i] = covariance[i * p + j];
    }
}

/* Names a flat coefficient by its covariate. */
static inline void gpuk_impl_survival_blame(const gpuk_impl_study_design *design,
                                            gpuk_survival_fit_result *result) {
    const int64_t flat = result->flat_coefficient;
    if (flat == design->slope)
        snprintf(result->reason, sizeof result->reason,
                 "no single best fit: is z constant, or a combination of the covariates?");
    else if (flat >= 2)
        snprintf(
            result->reason, sizeof result->reason,
            "no single best fit: is %scovariate %lld (from 1) constant, a combination of others, or a group without events?",
            flat > design->slope ? "slope " : "",
            (long long)(flat - (flat > design->slope ? design->slope : 1)));
}

static inline void gpuk_impl_survival_fit_study(gpuk_impl_call *call, const gpuk_impl_study *args) {
    const int64_t slope = args->columns + 2, p = slope + (args->z ? 1 + args->slope_columns : 0);
    const gpuk_impl_study_design design = {p, slope, GPUK_IMPL_NEW(call, double, args->count *p),
                                           GPUK_IMPL_NEW(call, double, p)};
    double *beta = GPUK_IMPL_NEW(call, double, p *(p + 1));
    if (!design.rows || !design.means || !beta) return;
    gpuk_impl_survival_centre(args, &design);
    for (int64_t j = 0; j < p; j++) beta[j] = j == 0;

    gpuk_survival_fit_result result;
    gpuk_survival_fit_args fit;
    memset(&fit, 0, sizeof fit);
    fit.model.coefficients = fit.coefficients = beta;
    fit.max_steps = args->max_steps;
    fit.tolerance = args->tolerance;
    fit.covariance = beta + p;
    fit.result = &result;
    fit.choice = args->choice;
    if (!gpuk_impl_survival_make_model(call, args, &design, &fit.model) ||
        !gpuk_impl_record(call, gpuk_survival_fit(&call->context, &fit)))
        return;
    gpuk_impl_survival_write_study(args, &design, beta, fit.covariance);
    gpuk_impl_survival_blame(&design, &result);
    gpuk_impl_survival_report(call, &result, args->result);
}

static inline gpuk_status gpuk_impl_survival_study(const gpuk_context *context,
                                                   const gpuk_impl_study *args) {
    GPUK_IMPL_TRY(gpuk_impl_survival_check_study(args));
    gpuk_impl_call call;
    if (gpuk_impl_begin(&call, context)) gpuk_impl_survival_fit_study(&call, args);
    return gpuk_impl_end(&call);
}

#endif

GPUK_API gpuk_status gpuk_survival_jets_cpu(const gpuk_context *context,
                                            const gpuk_survival_jets_args *args) {
    return gpuk_impl_survival_rows_on_cpu(context, args, false);
}

GPUK_API gpuk_status gpuk_survival_sums_cpu(const gpuk_context *context,
                                            const gpuk_survival_sums_args *args) {
    return gpuk_impl_survival_rows_on_cpu(context, args, true);
}

GPUK_API gpuk_status gpuk_survival_model_cpu(const gpuk_context *context,
                                             const gpuk_survival_model_args *args) {
    gpuk_impl_survival_model_job job;
    GPUK_IMPL_TRY(
        gpuk_impl_survival_make_plan(args, GPUK_IMPL_SURVIVAL_CPU_SLABS, 8192, &job.plan));
    GPUK_IMPL_REQUIRE(args->coefficients, "coefficients is NULL");
    gpuk_impl_survival_begin(&job.team, context);
    if (gpuk_impl_survival_sum_slabs(&job)) {
        if (args->loss) *args->loss = job.sums[0];
        for (int64_t i = 0; i < args->coefficient_count; i++)
            for (int64_t j = 0; j < (args->hessian ? args->coefficient_count : 1); j++)
                gpuk_impl_survival_write_model(&job.plan, job.sums, i, j);
    }
    return gpuk_impl_survival_finish(&job.team, args->invalid);
}

static inline gpuk_status gpuk_impl_survival_on_host(const gpuk_context *context,
                                                     const void *args) {
    return gpuk_survival_jets_cpu(context, (const gpuk_survival_jets_args *)args);
}

/* Whether starting CUDA and crossing the bus take less time than the CPU's arithmetic. Either way
 * the CPU passes once over all the arrays. `bench/survival break-even` measures these rates. */
static inline bool gpuk_impl_survival_wants_gpu(const gpuk_context *context,
                                                const gpuk_survival_jets_args *args) {
    const double start_up = 0.29, bus_bytes_a_second = 20e9;
    const double core_seconds_a_row[] = {0, 800e-9, 160e-9, 100e-9}; /* By gpuk_simd. */
    gpuk_impl_call call;
    if (!gpuk_impl_begin(&call, context)) return false;
#ifdef __x86_64__
    const gpuk_simd simd = gpuk_impl_simd(&call);
#else
    const gpuk_simd simd = GPUK_SIMD_AVX2; /* Other baselines have fused multiply-add. */
#endif
    const double rows = (double)args->rows.count,
                 bytes = (double)gpuk_impl_survival_row_bytes(args);
    return gpuk_impl_cores_take_longer(context, rows * core_seconds_a_row[simd],
                                       start_up + rows * bytes / bus_bytes_a_second);
}

GPUK_API gpuk_status gpuk_survival_jets(const gpuk_context *context,
                                        const gpuk_survival_jets_args *args) {
#ifdef GPUK_SURVIVAL_CUDA
    gpuk_impl_path *cuda = gpuk_impl_survival_on_device;
#else
    gpuk_impl_path *cuda = NULL;
#endif
    GPUK_IMPL_REQUIRE(args, "args is NULL");
    gpuk_impl_explain(args->choice, GPUK_CPU, "", "");
    return gpuk_impl_choose(context, args, gpuk_impl_survival_on_host, cuda, "GPUK_SURVIVAL_CUDA",
                            gpuk_impl_survival_wants_gpu(context, args), args->choice);
}

static inline bool gpuk_impl_survival_evaluate_on_cpu(gpuk_impl_call *call, void *model,
                                                      gpuk_impl_survival_point *at) {
    gpuk_survival_model_args args =
        gpuk_impl_survival_model_at((const gpuk_survival_model_args *)model, at->values);
    args.invalid = &at->invalid;
    gpuk_context quiet = call->context; /* The fit reports its own progress. */
    quiet.progress = NULL;
    return gpuk_impl_record(call, gpuk_survival_model_cpu(&quiet, &args));
}

GPUK_API gpuk_status gpuk_survival_fit_cpu(const gpuk_context *context,
                                           const gpuk_survival_fit_args *given) {
    gpuk_survival_fit_args args;
    GPUK_IMPL_TRY(gpuk_impl_survival_check_fit(given, &args));
    gpuk_impl_call call;
    if (!gpuk_impl_begin(&call, context)) return gpuk_impl_end(&call);
    gpuk_survival_rows *rows = &args.model.rows;
    double *weights = rows->w ? GPUK_IMPL_NEW(&call, double, rows->count) : NULL;
    const int exponent = weights ? gpuk_impl_survival_rescale(rows->w, rows->count, weights) : 0;
    rows->w = weights;
    if (gpuk_impl_running(&call))
        gpuk_impl_survival_fit(&call, &args, gpuk_impl_survival_evaluate_on_cpu, &args.model,
                               exponent);
    return gpuk_impl_end(&call);
}

static inline gpuk_status gpuk_impl_survival_fit_on_host(const gpuk_context *context,
                                                         const void *args) {
    return gpuk_survival_fit_cpu(context, (const gpuk_survival_fit_args *)args);
}

GPUK_API gpuk_status gpuk_survival_fit(const gpuk_context *context,
                                       const gpuk_survival_fit_args *given) {
#ifdef GPUK_SURVIVAL_CUDA
    gpuk_impl_path *cuda = gpuk_impl_survival_fit_on_device;
#else
    gpuk_impl_path *cuda = NULL;
#endif
    gpuk_survival_fit_args args;
    GPUK_IMPL_TRY(gpuk_impl_survival_check_fit(given, &args));
    /* A core's seconds for the usual ten steps, from the Newton steps of bench/survival. */
    const double p = (double)args.model.coefficient_count, start_up = 0.29;
    const double seconds = 10 * (double)args.model.rows.count * (100e-9 + 0.1e-9 * p * p);
    return gpuk_impl_choose(context, &args, gpuk_impl_survival_fit_on_host, cuda,
                            "GPUK_SURVIVAL_CUDA",
                            gpuk_impl_cores_take_longer(context, seconds, start_up), args.choice);
}

GPUK_API gpuk_status gpuk_survival_lognormal(const gpuk_context *context,
                                             const gpuk_survival_lognormal_args *args) {
    GPUK_IMPL_REQUIRE(args, "args is NULL");
    gpuk_survival_marginal_slope_args without_slope;
    memset(&without_slope, 0, sizeof without_slope);
    memcpy(&without_slope, args, sizeof *args); /* It starts with the same fields. */
    return gpuk_impl_survival_study(context, &without_slope);
}

GPUK_API gpuk_status gpuk_survival_marginal_slope(const gpuk_context *context,
                                                  const gpuk_survival_marginal_slope_args *args) {
    GPUK_IMPL_REQUIRE(args, "args is NULL");
    GPUK_IMPL_REQUIRE(args->z, "z is NULL");
    return gpuk_impl_survival_study(context, args);
}

#endif
#endif

#ifndef GPUK_NO_METRICS
/* ======== src/metrics/cpu.h ======== */
/* The public metrics calls on the CPU. */
#ifndef GPUK_METRICS_CPU_H
#define GPUK_METRICS_CPU_H

/* ======== src/metrics/counts/cpu.h ======== */
/* The calls that tally, on the CPU. */
#ifndef GPUK_METRICS_COUNTS_CPU_H
#define GPUK_METRICS_COUNTS_CPU_H

/* ======== src/metrics/counts/classes.h ======== */
/* Predicted against true classes: what a sample adds to the tallies, and the metrics of those. */
#ifndef GPUK_METRICS_COUNTS_CLASSES_H
#define GPUK_METRICS_COUNTS_CLASSES_H

/* ======== src/metrics/counts/tally.h ======== */
/* Tables of sums that come out the same in whatever order threads add to them.
 *
 * Sums of doubles depend on their order, so these are integers. A first pass over the samples finds
 * the largest exponent that each cell will get. A second adds the terms as 128-bit multiples of
 * 2^-79 of that power of two, which loses less than a double's rounding would. Plain counts need
 * one pass. A table has several copies, so that threads seldom meet. */
#ifndef GPUK_METRICS_COUNTS_TALLY_H
#define GPUK_METRICS_COUNTS_TALLY_H

/* ======== src/metrics/sample.h ======== */
/* What one sample is, on either back end. */
#ifndef GPUK_METRICS_SAMPLE_H
#define GPUK_METRICS_SAMPLE_H

/* ======== src/metrics/binary.h ======== */
/* What counts and curves both need of a binary task, on every back end. */
#ifndef GPUK_METRICS_BINARY_H
#define GPUK_METRICS_BINARY_H


/* What a sample is. The first two are its label. */
enum { GPUK_IMPL_CLASS_0, GPUK_IMPL_CLASS_1, GPUK_IMPL_CLASS_INVALID, GPUK_IMPL_CLASS_MASKED };

/* A macro, so that the GPU compares floats as floats. It has no branch, so loops vectorise. */
#define GPUK_IMPL_CLASS_OF(score, label)                                                           \
    ((((label) == 1) & ((score) == (score))) + 3 * ((label) != (label)) +                          \
     2 * (((label) == (label)) & (((score) != (score)) | (((label) != 0) & ((label) != 1)))))

/* Samples by class. */
typedef struct gpuk_impl_census {
    int64_t of[3];
} gpuk_impl_census;

GPUK_IMPL_INLINE gpuk_impl_census gpuk_impl_add_censuses(gpuk_impl_census a, gpuk_impl_census b) {
    const gpuk_impl_census sum = {{a.of[0] + b.of[0], a.of[1] + b.of[1], a.of[2] + b.of[2]}};
    return sum;
}

GPUK_IMPL_INLINE double gpuk_impl_ratio_or_zero(double numerator, double denominator) {
    return denominator == 0 ? 0 : numerator / denominator;
}

#endif

/* These stand where a class from 0 up would. */
enum { GPUK_IMPL_MASKED = -1, GPUK_IMPL_INVALID = -2 };

GPUK_IMPL_INLINE bool gpuk_impl_is_multiclass(const gpuk_samples *samples) {
    return samples->classes > 1 && !samples->multilabel;
}

/* How many labels a sample has, and how many values each can take. */
GPUK_IMPL_INLINE int64_t gpuk_impl_labels_each(const gpuk_samples *samples) {
    return samples->multilabel ? samples->classes : 1;
}

GPUK_IMPL_INLINE int gpuk_impl_label_values(const gpuk_samples *samples) {
    return gpuk_impl_is_multiclass(samples) ? (int)samples->classes : 2;
}

GPUK_IMPL_INLINE int gpuk_impl_as_class(double value, int classes) {
    return value >= 0 && value < classes && value == (int)value ? (int)value : GPUK_IMPL_INVALID;
}

GPUK_IMPL_INLINE double gpuk_impl_weight_at(const gpuk_samples *samples, int64_t row) {
    return samples->weights.values ? gpuk_impl_element(samples->weights, row) : 1;
}

/* Label `i` of the array, whose sample has this weight: a class, or masked, or invalid. */
GPUK_IMPL_INLINE int gpuk_impl_label_at(const gpuk_samples *samples, int64_t i, double weight) {
    const double label = gpuk_impl_unless_ignored(gpuk_impl_element(samples->labels, i),
                                                  samples->ignore, samples->ignore_index);
    if (label != label || weight == 0) return GPUK_IMPL_MASKED;
    if (!gpuk_impl_is_weight(weight)) return GPUK_IMPL_INVALID;
    return gpuk_impl_as_class(label, gpuk_impl_label_values(samples));
}

/* Whether the typed code, which is faster, can read these samples. */
GPUK_IMPL_INLINE bool gpuk_impl_is_plain_binary(const gpuk_samples *samples) {
    const gpuk_type label = samples->labels.type;
    return samples->classes == 1 && !samples->weights.values && !samples->ignore &&
           samples->scores.type <= GPUK_FLOAT64 &&
           (label <= GPUK_FLOAT64 || label == GPUK_UINT8 || label == GPUK_INT32 ||
            label == GPUK_INT64);
}

/* All that the metrics need of a multi-class sample's scores. */
typedef struct gpuk_impl_score_row {
    double best;       /* The highest score. */
    double squares;    /* The sum of the squares of all but the label's. */
    int32_t predicted; /* The first class with the best score, or invalid. */
    int32_t ahead;     /* Classes that rank before the label. */
} gpuk_impl_score_row;

GPUK_IMPL_INLINE gpuk_impl_score_row gpuk_impl_scan_scores(gpuk_array scores, int64_t first,
                                                           int classes, int label,
                                                           bool probabilities) {
    const double own = gpuk_impl_element(scores, first + label);
    gpuk_impl_score_row row = {-gpuk_impl_infinity(), 0, 0, 0};
    bool valid = true;
    for (int k = 0; k < classes; k++) {
        const double score = gpuk_impl_element(scores, first + k);
        valid &= probabilities ? score >= 0 && score <= 1 : score == score;
        row.ahead += k < label ? score >= own : score > own;
        if (probabilities && k != label) row.squares += score * score;
        if (score > row.best) {
            row.best = score;
            row.predicted = k;
        }
    }
    if (!valid) row.predicted = GPUK_IMPL_INVALID;
    return row;
}

/* `scanned`, unless it is NULL, has every row already: a GPU reads long rows a warp at a time. */
GPUK_IMPL_INLINE gpuk_impl_score_row gpuk_impl_scores_of(const gpuk_samples *samples,
                                                         const gpuk_impl_score_row *scanned,
                                                         int64_t row, int label,
                                                         bool probabilities) {
    if (scanned) return scanned[row];
    return gpuk_impl_scan_scores(samples->scores, row * samples->classes, (int)samples->classes,
                                 label, probabilities);
}

/* Counts a sample of this class, and returns whether it is used. */
GPUK_IMPL_INLINE bool gpuk_impl_count_sample(gpuk_sample_counts *counts, int label) {
    counts->used += label >= 0;
    counts->invalid += label == GPUK_IMPL_INVALID;
    return label >= 0;
}

/* What to add to a metric: 0, or NaN if these samples give it no value. */
GPUK_IMPL_INLINE double gpuk_impl_spoiler(gpuk_sample_counts counts) {
    return counts.used && !counts.invalid ? 0 : gpuk_impl_nan();
}

#endif

#define GPUK_IMPL_TALLY_GUARD_BITS 27 /* Kept below the last bit of a cell's largest term. */

typedef enum gpuk_impl_tally_pass {
    GPUK_IMPL_PASS_COUNT, /* Every term is 1. */
    GPUK_IMPL_PASS_SCALE,
    GPUK_IMPL_PASS_ADD
} gpuk_impl_tally_pass;

typedef struct gpuk_impl_tally_table {
    int64_t cells, pitch; /* The pitch keeps the copies off each other's cache lines. */
    int copies;
    bool doubles; /* `low` holds the bits of doubles, from a kernel that has its own way to sum. */
    uint64_t *low, *high; /* [copies][pitch]. Plain counts have only `low`. */
    uint32_t *exponents;  /* [cells] */
    double *sums;         /* [cells]: the result. */
} gpuk_impl_tally_table;

/* A thread's turn at a table. On the CPU no other thread has its copy. */
typedef struct gpuk_impl_turn {
    gpuk_impl_tally_pass pass;
    int thread;
} gpuk_impl_turn;

/* All of it must start as zeros. The caller says where the sums go. */
GPUK_IMPL_INLINE gpuk_impl_tally_table gpuk_impl_carve_tally(gpuk_impl_carver *carver,
                                                             int64_t cells, int copies,
                                                             bool plain) {
    gpuk_impl_tally_table tally = {
        cells, gpuk_impl_round_up(cells, 16), copies, false, NULL, NULL, NULL, NULL};
    tally.low = GPUK_IMPL_CARVE(carver, uint64_t, tally.pitch * copies);
    if (plain) return tally;
    tally.high = GPUK_IMPL_CARVE(carver, uint64_t, tally.pitch * copies);
    tally.exponents = GPUK_IMPL_CARVE(carver, uint32_t, cells);
    return tally;
}

/* Returns what the word held. */
GPUK_IMPL_INLINE uint64_t gpuk_impl_add_to_word(uint64_t *word, uint64_t term) {
#ifdef __CUDA_ARCH__
    return atomicAdd((unsigned long long *)word, (unsigned long long)term);
#else
    return (*word += term) - term;
#endif
}

GPUK_IMPL_INLINE void gpuk_impl_raise_word(uint32_t *word, uint32_t value) {
#ifdef __CUDA_ARCH__
    if (__ldcg(word) < value) atomicMax(word, value);
#else
    uint32_t seen = __atomic_load_n(word, __ATOMIC_RELAXED);
    while (seen < value && !__atomic_compare_exchange_n(word, &seen, value, true, __ATOMIC_RELAXED,
                                                        __ATOMIC_RELAXED)) {
    }
#endif
}

GPUK_IMPL_OUT_OF_LINE void gpuk_impl_tally_term(const gpuk_impl_tally_table *tally,
                                                gpuk_impl_tally_pass pass, int64_t cell, int64_t at,
                                                double term) {
    const uint64_t bits = gpuk_impl_bits(fabs(term));
    const uint32_t exponent = GPUK_IMPL_MAX((uint32_t)(bits >> 52), 1);
    if (pass == GPUK_IMPL_PASS_SCALE) {
        gpuk_impl_raise_word(tally->exponents + cell, exponent);
        return;
    }
    const uint64_t digits = bits - ((uint64_t)(exponent - 1) << 52);
    const int shift = GPUK_IMPL_TALLY_GUARD_BITS - (int)(tally->exponents[cell] - exponent);
    const uint64_t low = shift >= 0 ? digits << shift : digits >> GPUK_IMPL_MIN(-shift, 63);
    const bool carry = gpuk_impl_add_to_word(tally->low + at, low) + low < low;
    gpuk_impl_add_to_word(tally->high + at, (shift > 0 ? digits >> (64 - shift) : 0) + carry);
}

/* Adds a term that is not negative. `copies` is a power of two. */
GPUK_IMPL_INLINE void gpuk_impl_tally_add(const gpuk_impl_tally_table *tally, gpuk_impl_turn turn,
                                          int64_t cell, double term) {
    const int64_t at = (turn.thread & (tally->copies - 1)) * tally->pitch + cell;
    if (turn.pass == GPUK_IMPL_PASS_COUNT)
        gpuk_impl_add_to_word(tally->low + at, 1);
    else
        gpuk_impl_tally_term(tally, turn.pass, cell, at, term);
}

/* The sum of the copies of a cell. */
GPUK_IMPL_INLINE double gpuk_impl_tally_sum(const gpuk_impl_tally_table *tally, int64_t cell) {
    if (tally->doubles) {
        double sum = 0;
#ifdef __CUDA_ARCH__
#pragma unroll 16 /* So that many loads are in flight. */
#endif
        for (int copy = 0; copy < tally->copies; copy++)
            sum += gpuk_impl_from_bits(tally->low[copy * tally->pitch + cell]);
        return sum;
    }
    uint64_t low = 0, high = 0;
    for (int64_t at = cell; at < tally->copies * tally->pitch; at += tally->pitch) {
        low += tally->low[at];
        if (tally->high) high += tally->high[at] + (low < tally->low[at]);
    }
    const double whole = (double)high * 18446744073709551616.0 + (double)low;
    if (!tally->high) return whole;
    return ldexp(whole, (int)tally->exponents[cell] - 1075 - GPUK_IMPL_TALLY_GUARD_BITS);
}

/* What a call that tallies keeps. It is cut from one buffer of zeros. */
typedef struct gpuk_impl_tallies {
    gpuk_impl_tally_table table, matrix; /* Only a confusion matrix needs the second. */
    gpuk_sample_counts *counts;
    bool plain;
    const double *earlier[2]; /* States to add, or NULL. */
    double *state;            /* The state to write, or NULL. */
} gpuk_impl_tallies;

GPUK_IMPL_INLINE gpuk_impl_tallies gpuk_impl_carve_tallies(gpuk_impl_carver *carver, bool plain,
                                                           int64_t cells, int copies,
                                                           int64_t matrix_cells,
                                                           int matrix_copies) {
    gpuk_impl_tallies made;
    memset(&made, 0, sizeof made);
    made.table = gpuk_impl_carve_tally(carver, cells, copies, plain);
    made.table.sums = GPUK_IMPL_CARVE(carver, double, cells);
    made.matrix = gpuk_impl_carve_tally(carver, matrix_cells, matrix_copies, plain);
    made.counts = GPUK_IMPL_CARVE(carver, gpuk_sample_counts, 1);
    made.plain = plain;
    return made;
}

/* Gives the tallies the states of arguments that have GPUK_IMPL_STATE_FIELDS. */
#define GPUK_IMPL_USE_STATES(tallies, args)                                                        \
    do {                                                                                           \
        (tallies).earlier[0] = (args).accumulate ? (args).state : NULL;                            \
        (tallies).earlier[1] = (args).other_state;                                                 \
        (tallies).state = (args).state;                                                            \
    } while (0)

/* A state is the cells of the table, those of the matrix, and the samples used and invalid. */
GPUK_IMPL_INLINE int64_t gpuk_impl_state_size(int64_t cells, int64_t matrix_cells) {
    return cells + matrix_cells + 2;
}

/* Finishes entry `i` of the state: joins its copies, adds the earlier states, and stores it. */
GPUK_IMPL_INLINE void gpuk_impl_fold_entry(const gpuk_impl_tallies *tallies, int64_t i) {
    const bool in_table = i < tallies->table.cells;
    const gpuk_impl_tally_table *tally = in_table ? &tallies->table : &tallies->matrix;
    const int64_t cell = in_table ? i : i - tallies->table.cells;
    int64_t *count = cell == tally->cells ? &tallies->counts->used : &tallies->counts->invalid;
    double sum = cell < tally->cells ? gpuk_impl_tally_sum(tally, cell) : (double)*count;
    for (int k = 0; k < 2; k++)
        if (tallies->earlier[k]) sum += tallies->earlier[k][i];
    if (tallies->state) tallies->state[i] = sum;
    if (cell < tally->cells)
        tally->sums[cell] = sum;
    else
        *count = (int64_t)sum;
}

#endif

/* A class's cells. A multi-label task counts its true negatives in the place of the top k, and has
 * a last row for whole samples, with TP for those that are right and FN for the others. */
enum {
    GPUK_IMPL_CELL_TP,
    GPUK_IMPL_CELL_FP,
    GPUK_IMPL_CELL_FN,
    GPUK_IMPL_CELL_TOP_K,
    GPUK_IMPL_CELL_TN = GPUK_IMPL_CELL_TOP_K
};
#define GPUK_IMPL_CLASS_CELLS 4

typedef struct gpuk_impl_classes_job {
    gpuk_impl_tallies tallies;
    gpuk_classes_args args;
    const gpuk_impl_score_row *scanned;
} gpuk_impl_classes_job;

GPUK_IMPL_INLINE int64_t gpuk_impl_class_count(const gpuk_samples *samples) {
    return samples->multilabel ? samples->classes : gpuk_impl_label_values(samples);
}

GPUK_IMPL_INLINE int64_t gpuk_impl_class_cells(const gpuk_classes_args *args) {
    return GPUK_IMPL_CLASS_CELLS * (gpuk_impl_class_count(&args->samples) + 1);
}

GPUK_IMPL_INLINE int64_t gpuk_impl_matrix_cells(const gpuk_classes_args *args) {
    const int64_t classes = gpuk_impl_class_count(&args->samples);
    return args->matrix ? classes * classes : 0;
}

GPUK_IMPL_INLINE int64_t gpuk_impl_classes_state_size(const gpuk_classes_args *args) {
    return gpuk_impl_state_size(gpuk_impl_class_cells(args), gpuk_impl_matrix_cells(args));
}

GPUK_IMPL_INLINE void gpuk_impl_tally_class(const gpuk_impl_classes_job *job, gpuk_impl_turn turn,
                                            int64_t class_index, int cell, double weight) {
    gpuk_impl_tally_add(&job->tallies.table, turn, GPUK_IMPL_CLASS_CELLS * class_index + cell,
                        weight);
}

/* Prediction `i`, where it is given or has a single score. */
GPUK_IMPL_INLINE int gpuk_impl_prediction_at(const gpuk_classes_args *args, int64_t i) {
    if (args->predictions.values)
        return gpuk_impl_as_class(gpuk_impl_element(args->predictions, i),
                                  gpuk_impl_label_values(&args->samples));
    const double score = gpuk_impl_element(args->samples.scores, i);
    return score == score ? (int)(score > args->threshold) : (int)GPUK_IMPL_INVALID;
}

GPUK_IMPL_INLINE void gpuk_impl_tally_labels(const gpuk_impl_classes_job *job, gpuk_impl_turn turn,
                                             int64_t row, gpuk_sample_counts *counts) {
    const gpuk_samples *samples = &job->args.samples;
    const double weight = gpuk_impl_weight_at(samples, row);
    bool any = false, right = true;
    for (int64_t column = 0, i = row * samples->classes; column < samples->classes; column++, i++) {
        const int label = gpuk_impl_label_at(samples, i, weight);
        const int predicted = label < 0 ? label : gpuk_impl_prediction_at(&job->args, i);
        if (!gpuk_impl_count_sample(counts, predicted)) continue;
        gpuk_impl_tally_class(job, turn, column,
                              predicted ? (label ? GPUK_IMPL_CELL_TP : GPUK_IMPL_CELL_FP)
                                        : (label ? GPUK_IMPL_CELL_FN : GPUK_IMPL_CELL_TN),
                              weight);
        any = true;
        right &= predicted == label;
    }
    if (any)
        gpuk_impl_tally_class(job, turn, samples->classes,
                              right ? GPUK_IMPL_CELL_TP : GPUK_IMPL_CELL_FN, weight);
}

GPUK_IMPL_INLINE void gpuk_impl_tally_classes(const gpuk_impl_classes_job *job, gpuk_impl_turn turn,
                                              int64_t row, gpuk_sample_counts *counts) {
    const gpuk_classes_args *args = &job->args;
    const gpuk_samples *samples = &args->samples;
    if (samples->multilabel) {
        gpuk_impl_tally_labels(job, turn, row, counts);
        return;
    }
    const double weight = gpuk_impl_weight_at(samples, row);
    const int label = gpuk_impl_label_at(samples, row, weight);
    gpuk_impl_score_row scores = {0, 0, label, 0};
    if (label >= 0 && samples->classes > 1 && !args->predictions.values)
        scores = gpuk_impl_scores_of(samples, job->scanned, row, label, false);
    else if (label >= 0)
        scores.predicted = gpuk_impl_prediction_at(args, row);
    if (!gpuk_impl_count_sample(counts, scores.predicted)) return;

    const bool right = scores.predicted == label;
    gpuk_impl_tally_class(job, turn, label, right ? GPUK_IMPL_CELL_TP : GPUK_IMPL_CELL_FN, weight);
    if (!right) gpuk_impl_tally_class(job, turn, scores.predicted, GPUK_IMPL_CELL_FP, weight);
    if (!right && args->top_k > 1 && scores.ahead < args->top_k) /* The right ones are in TP. */
        gpuk_impl_tally_class(job, turn, label, GPUK_IMPL_CELL_TOP_K, weight);
    if (args->matrix)
        gpuk_impl_tally_add(&job->tallies.matrix, turn,
                            label * gpuk_impl_class_count(samples) + scores.predicted, weight);
}

/* Whether the code of gpuk_confusion_NAME can count for this call. */
GPUK_IMPL_INLINE bool gpuk_impl_is_plain_confusion(const gpuk_classes_args *args) {
    return !args->predictions.values && !args->samples.multilabel &&
           gpuk_impl_is_plain_binary(&args->samples);
}

/* Adds what that code counted to the first copy of the tallies. */
GPUK_IMPL_INLINE void gpuk_impl_tally_confusion(const gpuk_impl_classes_job *job,
                                                gpuk_confusion_state counted) {
    const int64_t matrix[2][2] = {{counted.tn, counted.fp}, {counted.fn, counted.tp}};
    const gpuk_impl_tallies *tallies = &job->tallies;
    for (int64_t k = 0; k < 2; k++) {
        uint64_t *cells = tallies->table.low + GPUK_IMPL_CLASS_CELLS * k;
        gpuk_impl_add_to_word(cells + GPUK_IMPL_CELL_TP, (uint64_t)matrix[k][k]);
        gpuk_impl_add_to_word(cells + GPUK_IMPL_CELL_FP, (uint64_t)matrix[1 - k][k]);
        gpuk_impl_add_to_word(cells + GPUK_IMPL_CELL_FN, (uint64_t)matrix[k][1 - k]);
    }
    for (int i = 0; i < 4 && job->args.matrix; i++)
        gpuk_impl_add_to_word(tallies->matrix.low + i, (uint64_t)matrix[i / 2][i % 2]);
    gpuk_impl_add_to_word((uint64_t *)&tallies->counts->used,
                          (uint64_t)(counted.tp + counted.fp + counted.fn + counted.tn));
    gpuk_impl_add_to_word((uint64_t *)&tallies->counts->invalid, (uint64_t)counted.invalid_count);
}

/* The metrics take two rounds of sums over the classes. In each, a thread takes the classes
 * `first`, `first + step` and so on, and the threads' results are added word by word. */
typedef struct gpuk_impl_class_totals {
    double labelled, predicted, right, top_k;
} gpuk_impl_class_totals;

GPUK_IMPL_INLINE gpuk_impl_class_totals gpuk_impl_total_classes(const gpuk_impl_classes_job *job,
                                                                int64_t first, int64_t step) {
    gpuk_impl_class_totals totals = {0, 0, 0, 0};
    const int64_t classes = gpuk_impl_class_count(&job->args.samples);
    const bool multilabel = job->args.samples.multilabel;
    for (int64_t k = first + (multilabel ? classes : 0); k < classes + multilabel; k += step) {
        const double *cells = job->tallies.table.sums + GPUK_IMPL_CLASS_CELLS * k;
        const double tp = cells[GPUK_IMPL_CELL_TP];
        totals.labelled += tp + cells[GPUK_IMPL_CELL_FN];
        totals.predicted += tp + cells[GPUK_IMPL_CELL_FP];
        totals.right += tp;
        totals.top_k += tp + cells[GPUK_IMPL_CELL_TOP_K];
    }
    return totals;
}

typedef struct gpuk_impl_mean {
    double sum, weight;
} gpuk_impl_mean;

typedef struct gpuk_impl_class_sums {
    double tp, fp, fn;                    /* Of the averaged classes. */
    gpuk_impl_mean macro[3], weighted[3]; /* Precision, recall and F1. */
    double covariance, label_variance, prediction_variance;
} gpuk_impl_class_sums;

GPUK_IMPL_INLINE double gpuk_impl_ratio_or(double above, double below, double otherwise) {
    return below == 0 ? otherwise : above / below;
}

GPUK_IMPL_INLINE gpuk_class_rates gpuk_impl_rates_of(const gpuk_impl_classes_job *job, double tp,
                                                     double fp, double fn) {
    const double spoiler = gpuk_impl_spoiler(*job->tallies.counts), none = job->args.zero_division;
    const gpuk_class_rates rates = {spoiler + gpuk_impl_ratio_or(tp, tp + fp, none),
                                    spoiler + gpuk_impl_ratio_or(tp, tp + fn, none),
                                    spoiler + gpuk_impl_ratio_or(2 * tp, 2 * tp + fp + fn, none)};
    return rates;
}

GPUK_IMPL_INLINE void gpuk_impl_average_class(gpuk_impl_class_sums *sums,
                                              const gpuk_class_metrics *of) {
    const double rates[3] = {of->rates.precision, of->rates.recall, of->rates.f1};
    sums->tp += of->tp;
    sums->fp += of->fp;
    sums->fn += of->fn;
    for (int i = 0; i < 3; i++) {
        if (rates[i] != rates[i]) continue;
        sums->macro[i].sum += rates[i];
        sums->macro[i].weight += 1;
        sums->weighted[i].sum += (of->tp + of->fn) * rates[i];
        sums->weighted[i].weight += of->tp + of->fn;
    }
}

/* The second round also writes each class's metrics. */
GPUK_IMPL_INLINE gpuk_impl_class_sums gpuk_impl_sum_classes(const gpuk_impl_classes_job *job,
                                                            gpuk_impl_class_totals totals,
                                                            int64_t first, int64_t step) {
    const gpuk_classes_args *args = &job->args;
    const bool multilabel = args->samples.multilabel;
    const double all = totals.labelled;
    gpuk_impl_class_sums sums;
    memset(&sums, 0, sizeof sums);
    for (int64_t k = first; k < gpuk_impl_class_count(&args->samples); k += step) {
        const double *cells = job->tallies.table.sums + GPUK_IMPL_CLASS_CELLS * k;
        const double tp = cells[GPUK_IMPL_CELL_TP], fp = cells[GPUK_IMPL_CELL_FP];
        const double fn = cells[GPUK_IMPL_CELL_FN], others = all - (tp + fn);
        const double tn = multilabel ? cells[GPUK_IMPL_CELL_TN] : GPUK_IMPL_MAX(others - fp, 0.0);
        const gpuk_class_metrics of = {tp, fp, fn, tn, gpuk_impl_rates_of(job, tp, fp, fn)};
        if (args->of_class) args->of_class[k] = of;
        if (args->averaged ? args->averaged[k] != 0 : multilabel || tp + fp + fn > 0)
            gpuk_impl_average_class(&sums, &of);
        /* As shares of the whole, so that no product of weights overflows. */
        sums.covariance += tp / all * (tn / all) - fp / all * (fn / all);
        sums.label_variance += (tp + fn) / all * (others / all);
        sums.prediction_variance += (tp + fp) / all * ((totals.predicted - (tp + fp)) / all);
    }
    return sums;
}

GPUK_IMPL_INLINE void gpuk_impl_write_classes(const gpuk_impl_classes_job *job,
                                              gpuk_impl_class_totals totals,
                                              const gpuk_impl_class_sums *sums) {
    if (!job->args.metrics) return;
    const double spoiler = gpuk_impl_spoiler(*job->tallies.counts);
    double macro[3], weighted[3];
    for (int i = 0; i < 3; i++) {
        macro[i] = sums->macro[i].sum / sums->macro[i].weight;
        weighted[i] = gpuk_impl_ratio_or(sums->weighted[i].sum, sums->weighted[i].weight, macro[i]);
    }
    const double mcc = gpuk_impl_ratio_or_zero(
        sums->covariance, sqrt(sums->label_variance * sums->prediction_variance));
    const gpuk_classes_metrics metrics = {*job->tallies.counts,
                                          totals.labelled,
                                          spoiler + totals.right / totals.labelled,
                                          spoiler + totals.top_k / totals.labelled,
                                          job->args.samples.multilabel ? gpuk_impl_nan()
                                                                       : spoiler + mcc,
                                          gpuk_impl_rates_of(job, sums->tp, sums->fp, sums->fn),
                                          {macro[0], macro[1], macro[2]},
                                          {weighted[0], weighted[1], weighted[2]}};
    *job->args.metrics = metrics;
}

#endif
/* ======== src/metrics/counts/confusion_cpu.h ======== */
/* Confusion counts on the CPU. The sorted thresholds cut the scores into bins, and the samples
 * above a threshold are those of the bins after it. */
#ifndef GPUK_METRICS_COUNTS_CONFUSION_CPU_H
#define GPUK_METRICS_COUNTS_CONFUSION_CPU_H

/* ======== src/metrics/counts/confusion.h ======== */
/* Binary counts at a threshold, and their metrics, on every back end. */
#ifndef GPUK_METRICS_COUNTS_CONFUSION_H
#define GPUK_METRICS_COUNTS_CONFUSION_H


GPUK_IMPL_INLINE double gpuk_impl_threshold_at(const double *thresholds, int64_t i) {
    return thresholds ? thresholds[i] : 0.5;
}

/* Thresholds sort by this, which puts NaN, that no score exceeds, last. */
GPUK_IMPL_INLINE uint64_t gpuk_impl_threshold_key(double threshold) {
    return threshold == threshold ? gpuk_impl_order_key(threshold) : ~0ULL;
}

/* `above` are the samples over the threshold, out of `all`. */
GPUK_IMPL_INLINE gpuk_confusion_state gpuk_impl_confusion_at(double threshold,
                                                             gpuk_impl_census above,
                                                             gpuk_impl_census all) {
    const gpuk_confusion_state state = {above.of[1], above.of[0], all.of[1] - above.of[1],
                                        all.of[0] - above.of[0], all.of[2]};
    const gpuk_confusion_state invalid = {0, 0, 0, 0, all.of[0] + all.of[1] + all.of[2]};
    return threshold == threshold ? state : invalid;
}

GPUK_IMPL_INLINE gpuk_confusion_state gpuk_impl_merge_confusion(gpuk_confusion_state a,
                                                                gpuk_confusion_state b) {
    const gpuk_confusion_state sum = {a.tp + b.tp, a.fp + b.fp, a.fn + b.fn, a.tn + b.tn,
                                      a.invalid_count + b.invalid_count};
    return sum;
}

GPUK_IMPL_INLINE gpuk_confusion_metrics gpuk_impl_finish_confusion(gpuk_confusion_state state) {
    const double tp = (double)state.tp, fp = (double)state.fp, fn = (double)state.fn;
    const double tn = (double)state.tn, all = tp + fp + fn + tn, nan = gpuk_impl_nan();
    gpuk_confusion_metrics metrics = {nan, nan, nan, nan, nan};
    if (all == 0 || state.invalid_count) return metrics;
    metrics.precision = gpuk_impl_ratio_or_zero(tp, tp + fp);
    metrics.recall = gpuk_impl_ratio_or_zero(tp, tp + fn);
    metrics.f1 = gpuk_impl_ratio_or_zero(2 * tp, 2 * tp + fp + fn);
    metrics.accuracy = (tp + tn) / all;
    metrics.mcc = gpuk_impl_ratio_or_zero(gpuk_impl_mul(tp, tn) - gpuk_impl_mul(fp, fn),
                                          sqrt(((tp + fp) * (tn + fn)) * ((tp + fn) * (tn + fp))));
    return metrics;
}

/* Writes one threshold's outputs, given the counts of a call's own samples. */
GPUK_IMPL_INLINE void gpuk_impl_store_confusion(gpuk_confusion_state batch, int64_t index,
                                                bool accumulate, gpuk_confusion_state *states,
                                                gpuk_confusion_metrics *metrics) {
    if (accumulate) batch = gpuk_impl_merge_confusion(states[index], batch);
    if (states) states[index] = batch;
    if (metrics) metrics[index] = gpuk_impl_finish_confusion(batch);
}

#endif
/* ======== src/metrics/tiles.h ======== */
/* How the CPU reads samples: a tile at a time, widened to double, so that one loop serves all
 * types.
 */
#ifndef GPUK_METRICS_TILES_H
#define GPUK_METRICS_TILES_H

/* ======== src/metrics/check.h ======== */
/* Checks of the metrics' arguments, which also fill in the defaults. A workspace may be sized
 * before the arrays exist, which `sizes_only` allows. */
#ifndef GPUK_METRICS_CHECK_H
#define GPUK_METRICS_CHECK_H

/* ======== src/metrics/counts/probabilities.h ======== */
/* Log loss, Brier score and calibration: what a sample adds to its bin, and their metrics. */
#ifndef GPUK_METRICS_COUNTS_PROBABILITIES_H
#define GPUK_METRICS_COUNTS_PROBABILITIES_H


/* A bin's cells, each a weighted sum. */
typedef struct gpuk_impl_bin_sums {
    double weight, confidence, accuracy, log_loss, brier;
} gpuk_impl_bin_sums;
#define GPUK_IMPL_BIN_CELLS 5

typedef struct gpuk_impl_probabilities_job {
    gpuk_impl_tallies tallies;
    gpuk_probabilities_args args;
    const gpuk_impl_score_row *scanned;
} gpuk_impl_probabilities_job;

GPUK_IMPL_INLINE int64_t gpuk_impl_probabilities_state_size(const gpuk_probabilities_args *args) {
    return gpuk_impl_state_size(GPUK_IMPL_BIN_CELLS * args->bin_count, 0);
}

/* -ln p, or -ln(1 - p) for the `opposite` outcome. */
GPUK_IMPL_INLINE double gpuk_impl_surprise(double p, bool opposite) {
    const double least = 2.220446049250313e-16;
    p = p < least ? least : GPUK_IMPL_MIN(p, 1 - least);
    const double rounded = opposite ? 1 - p : p, lost = opposite ? (1 - rounded) - p : 0;
    return gpuk_impl_log_ratio(1, rounded) - lost / rounded;
}

/* Bin k starts at the double nearest k / bins, which the product can miss by one. */
GPUK_IMPL_INLINE int64_t gpuk_impl_confidence_bin(double confidence, int64_t bins) {
    const double count = (double)bins, guess = (double)(int64_t)(confidence * count);
    const int64_t bin =
        (int64_t)guess - (confidence < guess / count) + (confidence >= (guess + 1) / count);
    return GPUK_IMPL_MIN(bin, bins - 1);
}

/* Counts label `i`, of sample `row`. If it is used, this returns its bin and fills in what it adds
 * to that bin's cells. Otherwise it returns -1. */
GPUK_IMPL_INLINE int gpuk_impl_bin_label(const gpuk_impl_probabilities_job *job, int64_t row,
                                         int64_t i, gpuk_sample_counts *counts,
                                         gpuk_impl_bin_sums *terms) {
    const gpuk_samples *samples = &job->args.samples;
    const double weight = gpuk_impl_weight_at(samples, row);
    const bool multiclass = gpuk_impl_is_multiclass(samples);
    const int label = gpuk_impl_label_at(samples, i, weight);
    gpuk_impl_score_row scores = {0, 0, label, 0};
    double p = 0; /* Of the label's class, or in a binary task of class 1. */
    if (label >= 0 && multiclass) {
        scores = gpuk_impl_scores_of(samples, job->scanned, row, label, true);
        p = gpuk_impl_element(samples->scores, row * samples->classes + label);
    } else if (label >= 0) {
        p = scores.best = gpuk_impl_element(samples->scores, i);
        scores.predicted = p >= 0 && p <= 1 ? 1 : (int)GPUK_IMPL_INVALID;
    }
    if (!gpuk_impl_count_sample(counts, scores.predicted)) return -1;

    const bool opposite = !multiclass && label == 0;
    const double miss = opposite ? p : 1 - p, half = multiclass && samples->classes == 2 ? 0.5 : 1;
    const gpuk_impl_bin_sums added = {
        weight, weight * scores.best, scores.predicted == label ? weight : 0,
        weight * gpuk_impl_surprise(p, opposite), weight * ((miss * miss + scores.squares) * half)};
    *terms = added;
    return (int)gpuk_impl_confidence_bin(scores.best, job->args.bin_count);
}

GPUK_IMPL_INLINE void gpuk_impl_tally_probabilities(const gpuk_impl_probabilities_job *job,
                                                    gpuk_impl_turn turn, int64_t row,
                                                    gpuk_sample_counts *counts) {
    const int64_t each = gpuk_impl_labels_each(&job->args.samples);
    for (int64_t i = row * each; i < (row + 1) * each; i++) {
        gpuk_impl_bin_sums added;
        const int64_t bin = gpuk_impl_bin_label(job, row, i, counts, &added);
        if (bin < 0) continue;
        double terms[GPUK_IMPL_BIN_CELLS];
        memcpy(terms, &added, sizeof terms);
        for (int cell = 0; cell < GPUK_IMPL_BIN_CELLS; cell++)
            gpuk_impl_tally_add(&job->tallies.table, turn, GPUK_IMPL_BIN_CELLS * bin + cell,
                                terms[cell]);
    }
}

typedef struct gpuk_impl_probability_sums {
    double weight, log_loss, brier, gap;
} gpuk_impl_probability_sums;

/* Writes the bins `first`, `first + step` and so on, and sums them. */
GPUK_IMPL_INLINE gpuk_impl_probability_sums
gpuk_impl_sum_calibration(const gpuk_impl_probabilities_job *job, int64_t first, int64_t step) {
    gpuk_impl_probability_sums sums = {0, 0, 0, 0};
    const double spoiler = gpuk_impl_spoiler(*job->tallies.counts);
    for (int64_t k = first; k < job->args.bin_count; k += step) {
        gpuk_impl_bin_sums bin;
        memcpy(&bin, job->tallies.table.sums + GPUK_IMPL_BIN_CELLS * k, sizeof bin);
        const gpuk_calibration_bin means = {bin.weight, spoiler + bin.confidence / bin.weight,
                                            spoiler + bin.accuracy / bin.weight};
        if (job->args.bins) job->args.bins[k] = means;
        sums.weight += bin.weight;
        sums.log_loss += bin.log_loss;
        sums.brier += bin.brier;
        sums.gap += fabs(bin.accuracy - bin.confidence);
    }
    return sums;
}

GPUK_IMPL_INLINE void gpuk_impl_write_probabilities(const gpuk_impl_probabilities_job *job,
                                                    gpuk_impl_probability_sums sums) {
    const double whole = sums.weight + gpuk_impl_spoiler(*job->tallies.counts);
    const gpuk_probabilities_metrics metrics = {*job->tallies.counts, sums.weight,
                                                sums.log_loss / whole, sums.brier / whole,
                                                sums.gap / whole};
    if (job->args.metrics) *job->args.metrics = metrics;
}

#endif

#define GPUK_IMPL_MOST_SAMPLES (1LL << 48) /* In a typed call. */
#define GPUK_IMPL_MOST_SCORES (1LL << 40)  /* In a general one. */

/* Every typed `_args` is laid out as one of these. */
typedef struct gpuk_impl_regression_args {
    GPUK_IMPL_REGRESSION_FIELDS(void, void)
} gpuk_impl_regression_args;

typedef struct gpuk_impl_confusion_args {
    GPUK_IMPL_CONFUSION_FIELDS(void, void)
} gpuk_impl_confusion_args;

typedef struct gpuk_impl_ranking_args {
    GPUK_IMPL_RANKING_FIELDS(void, void)
} gpuk_impl_ranking_args;

static inline gpuk_status gpuk_impl_check_samples(const char *name, const void *predictions,
                                                  const void *labels, int64_t count,
                                                  bool sizes_only) {
    GPUK_IMPL_REQUIRE(count >= 0 && count <= GPUK_IMPL_MOST_SAMPLES,
                      "count is %lld, which is not from 0 to 2^48", (long long)count);
    GPUK_IMPL_REQUIRE(predictions || count == 0 || sizes_only, "%s is NULL", name);
    GPUK_IMPL_REQUIRE(labels || count == 0 || sizes_only, "labels is NULL");
    return gpuk_impl_ok();
}

static inline gpuk_status gpuk_impl_read_columns(int64_t count, int64_t *columns) {
    if (*columns == 0) *columns = 1;
    GPUK_IMPL_REQUIRE(*columns > 0 && *columns <= 1 << 30,
                      "columns is %lld, which is not from 1 to 2^30", (long long)*columns);
    GPUK_IMPL_REQUIRE(count <= GPUK_IMPL_MOST_SAMPLES / *columns,
                      "count times columns is over 2^48");
    return gpuk_impl_ok();
}

static inline gpuk_status gpuk_impl_read_thresholds(bool given, int64_t *count) {
    if (*count == 0) *count = 1;
    GPUK_IMPL_REQUIRE(*count > 0 && *count <= GPUK_MAX_THRESHOLDS,
                      "threshold_count is %lld, which is not from 1 to %d", (long long)*count,
                      GPUK_MAX_THRESHOLDS);
    GPUK_IMPL_REQUIRE(given || *count == 1, "thresholds is NULL");
    return gpuk_impl_ok();
}

static inline gpuk_status gpuk_impl_read_regression(const void *typed, bool sizes_only,
                                                    gpuk_impl_regression_args *args) {
    GPUK_IMPL_REQUIRE(typed, "args is NULL");
    memcpy(args, typed, sizeof *args);
    GPUK_IMPL_TRY(gpuk_impl_check_samples("predictions", args->predictions, args->labels,
                                          args->count, sizes_only));
    GPUK_IMPL_TRY(gpuk_impl_read_columns(args->count, &args->columns));
    GPUK_IMPL_REQUIRE(args->state || !args->accumulate || sizes_only, "accumulate needs a state");
    return gpuk_impl_ok();
}

static inline gpuk_status gpuk_impl_read_confusion(const void *typed, bool sizes_only,
                                                   gpuk_impl_confusion_args *args) {
    GPUK_IMPL_REQUIRE(typed, "args is NULL");
    memcpy(args, typed, sizeof *args);
    GPUK_IMPL_TRY(
        gpuk_impl_check_samples("scores", args->scores, args->labels, args->count, sizes_only));
    GPUK_IMPL_TRY(
        gpuk_impl_read_thresholds(args->thresholds || sizes_only, &args->threshold_count));
    GPUK_IMPL_REQUIRE(args->state || !args->accumulate || sizes_only, "accumulate needs a state");
    return gpuk_impl_ok();
}

static inline gpuk_status gpuk_impl_read_ranking(const void *typed, bool sizes_only,
                                                 gpuk_impl_ranking_args *args) {
    GPUK_IMPL_REQUIRE(typed, "args is NULL");
    memcpy(args, typed, sizeof *args);
    return gpuk_impl_check_samples("scores", args->scores, args->labels, args->count, sizes_only);
}

static inline gpuk_status gpuk_impl_check_range(const char *name, int64_t value, int64_t most) {
    GPUK_IMPL_REQUIRE(value >= 0 && value <= most, "%s is %lld, which is not from 0 to %lld", name,
                      (long long)value, (long long)most);
    return gpuk_impl_ok();
}

/* All but the scores, which not every call needs. */
static inline gpuk_status gpuk_impl_check_task(gpuk_samples *samples, int64_t most,
                                               bool sizes_only) {
    GPUK_IMPL_TRY(gpuk_impl_check_range("classes", samples->classes, GPUK_MAX_CLASSES));
    if (samples->classes == 0) samples->classes = 1;
    GPUK_IMPL_TRY(gpuk_impl_check_range("count", samples->count, most));
    GPUK_IMPL_TRY(gpuk_impl_check_array(samples->weights, "weights", false));
    return gpuk_impl_check_array(samples->labels, "labels", samples->count && !sizes_only);
}

static inline gpuk_status gpuk_impl_check_scored_task(gpuk_samples *samples, int64_t most,
                                                      bool sizes_only) {
    GPUK_IMPL_TRY(gpuk_impl_check_task(samples, most, sizes_only));
    GPUK_IMPL_REQUIRE(samples->count <= GPUK_IMPL_MOST_SCORES / samples->classes,
                      "count times classes is over 2^40");
    return gpuk_impl_check_array(samples->scores, "scores", samples->count && !sizes_only);
}

/* For arguments that have GPUK_IMPL_STATE_FIELDS. */
#define GPUK_IMPL_REQUIRE_STATE(args, needed)                                                      \
    do {                                                                                           \
        GPUK_IMPL_REQUIRE((args)->state || !(args)->accumulate, "accumulate needs a state");       \
        GPUK_IMPL_REQUIRE((args)->state_size == (needed) ||                                        \
                              !((args)->state || (args)->other_state),                             \
                          "state_size is %lld, but these arguments have a state of %lld doubles",  \
                          (long long)(args)->state_size, (long long)(needed));                     \
    } while (0)

static inline gpuk_status gpuk_impl_check_classes(gpuk_classes_args *args, bool sizes_only) {
    gpuk_samples *samples = &args->samples;
    GPUK_IMPL_TRY(gpuk_impl_check_array(args->predictions, "predictions", false));
    if (args->predictions.values) {
        GPUK_IMPL_REQUIRE(!samples->scores.values, "give scores or predictions, not both");
        GPUK_IMPL_TRY(gpuk_impl_check_task(samples, GPUK_IMPL_MOST_SCORES, sizes_only));
    } else {
        GPUK_IMPL_TRY(gpuk_impl_check_scored_task(samples, GPUK_IMPL_MOST_SCORES, sizes_only));
    }
    GPUK_IMPL_REQUIRE(args->threshold == args->threshold, "threshold is NaN");
    if (args->threshold == 0 && !args->logits) args->threshold = 0.5;
    GPUK_IMPL_TRY(gpuk_impl_check_range("top_k", args->top_k, GPUK_MAX_CLASSES));
    if (args->top_k == 0) args->top_k = 1;
    GPUK_IMPL_REQUIRE(args->top_k == 1 || (samples->classes > 1 && !samples->multilabel &&
                                           !args->predictions.values),
                      "top_k needs the scores of a multi-class task");
    GPUK_IMPL_REQUIRE(!args->matrix || !samples->multilabel,
                      "a multi-label task has no matrix: of_class has each label's counts");
    GPUK_IMPL_REQUIRE(!args->matrix || samples->classes <= GPUK_MAX_MATRIX_CLASSES,
                      "a matrix can have %d classes, not %lld", GPUK_MAX_MATRIX_CLASSES,
                      (long long)samples->classes);
    if (!sizes_only) GPUK_IMPL_REQUIRE_STATE(args, gpuk_impl_classes_state_size(args));
    return gpuk_impl_ok();
}

static inline gpuk_status gpuk_impl_check_probabilities(gpuk_probabilities_args *args,
                                                        bool sizes_only) {
    GPUK_IMPL_TRY(gpuk_impl_check_range("bin_count", args->bin_count, GPUK_MAX_CALIBRATION_BINS));
    if (args->bin_count == 0) args->bin_count = 15;
    if (!sizes_only) GPUK_IMPL_REQUIRE_STATE(args, gpuk_impl_probabilities_state_size(args));
    return gpuk_impl_check_scored_task(&args->samples, GPUK_IMPL_MOST_SCORES, sizes_only);
}

static inline gpuk_status gpuk_impl_check_curves(gpuk_curves_args *args, bool sizes_only) {
    GPUK_IMPL_REQUIRE(!args->points == !args->point_counts || args->samples.count == 0,
                      "points and point_counts must be set together");
    return gpuk_impl_check_scored_task(&args->samples, GPUK_MAX_SORTED_SAMPLES, sizes_only);
}

static inline gpuk_status gpuk_impl_check_delong(gpuk_delong_args *args, bool sizes_only) {
    GPUK_IMPL_TRY(gpuk_impl_check_scored_task(&args->samples, GPUK_MAX_SORTED_SAMPLES, sizes_only));
    GPUK_IMPL_REQUIRE(args->samples.classes == 1, "DeLong's interval needs a binary task");
    GPUK_IMPL_REQUIRE(!args->samples.weights.values, "DeLong's interval takes no weights");
    if (args->confidence == 0) args->confidence = 0.95;
    GPUK_IMPL_REQUIRE(args->confidence > 0 && args->confidence < 1,
                      "confidence is %g, not between 0 and 1", args->confidence);
    return gpuk_impl_check_array(args->other_scores, "other_scores", false);
}

static inline gpuk_status gpuk_impl_check_concordance(gpuk_concordance_args *args,
                                                      bool sizes_only) {
    const bool needed = args->count && !sizes_only;
    GPUK_IMPL_TRY(gpuk_impl_check_range("count", args->count, GPUK_MAX_SORTED_SAMPLES));
    GPUK_IMPL_TRY(gpuk_impl_check_array(args->times, "times", needed));
    GPUK_IMPL_TRY(gpuk_impl_check_array(args->events, "events", needed));
    return gpuk_impl_check_array(args->risks, "risks", needed);
}

#endif

#define GPUK_IMPL_SAMPLE_TILE 256

typedef struct gpuk_impl_sample_types {
    gpuk_type prediction, label;
} gpuk_impl_sample_types;

/* Rows are cut into pieces by their number alone, so the threads have no say in the rounding. */
typedef struct gpuk_impl_sample_pieces {
    int64_t rows, rows_each, count;
} gpuk_impl_sample_pieces;

static inline gpuk_impl_sample_pieces gpuk_impl_cut_samples(int64_t rows) {
    const int64_t each = gpuk_impl_round_up(gpuk_impl_ceil_div(rows + 1, 1024), 1 << 16);
    const gpuk_impl_sample_pieces pieces = {rows, each, gpuk_impl_ceil_div(rows, each)};
    return pieces;
}

GPUK_IMPL_INLINE int64_t gpuk_impl_piece_end(gpuk_impl_sample_pieces pieces, int64_t piece) {
    return GPUK_IMPL_MIN((piece + 1) * pieces.rows_each, pieces.rows);
}

/* The hardware stops prefetching while a tile is worked on, so ask for a later one. */
GPUK_IMPL_INLINE void gpuk_impl_prefetch_tile(const void *tile, size_t value_bytes) {
    const size_t bytes = GPUK_IMPL_SAMPLE_TILE * value_bytes;
    for (size_t at = 2 * bytes; at < 3 * bytes; at += 64)
        __builtin_prefetch((const char *)tile + at);
}

#define GPUK_IMPL_FOR_TILE_TYPE(type, READ)                                                        \
    switch (type) {                                                                                \
    case GPUK_FLOAT32: READ(float); break;                                                         \
    case GPUK_FLOAT64: READ(double); break;                                                        \
    case GPUK_INT32: READ(int32_t); break;                                                         \
    case GPUK_INT64: READ(int64_t); break;                                                         \
    default: READ(uint8_t); break;                                                                 \
    }

#define GPUK_IMPL_GATHER_TILE(type)                                                                \
    for (int64_t i = 0; i < count; i++) tile[i] = (double)((const type *)array)[first + i * stride]

/* Vectors hardly help here, so one copy serves every SIMD level. */
__attribute__((noinline)) static void gpuk_impl_gather_tile(const void *array, gpuk_type type,
                                                            int64_t first, int64_t stride,
                                                            int64_t count,
                                                            double *__restrict tile) {
    GPUK_IMPL_FOR_TILE_TYPE(type, GPUK_IMPL_GATHER_TILE)
    for (int64_t i = count; i < GPUK_IMPL_SAMPLE_TILE; i++) tile[i] = gpuk_impl_nan();
}

#define GPUK_IMPL_WIDEN_TILE(type)                                                                 \
    gpuk_impl_prefetch_tile((const type *)array + first, sizeof(type));                            \
    for (int64_t i = 0; i < GPUK_IMPL_SAMPLE_TILE; i++)                                            \
    tile[i] = (double)((const type *)array)[first + i]

/* Reads up to a tile of values. NaN fills the rest of it, which as a label masks those places. */
GPUK_IMPL_INLINE void gpuk_impl_read_tile(const void *array, gpuk_type type, int64_t first,
                                          int64_t stride, int64_t left, double *__restrict tile) {
    if (stride != 1 || left < GPUK_IMPL_SAMPLE_TILE)
        gpuk_impl_gather_tile(array, type, first, stride,
                              GPUK_IMPL_MIN(left, GPUK_IMPL_SAMPLE_TILE), tile);
    else
        GPUK_IMPL_FOR_TILE_TYPE(type, GPUK_IMPL_WIDEN_TILE)
}

/* For each value of a tile, how many of the ascending `edges` are below it. The searches go in
 * step, so none waits for another's loads. */
GPUK_IMPL_INLINE void gpuk_impl_bin_tile(const double *__restrict tile,
                                         const double *__restrict edges, int64_t count,
                                         int64_t *__restrict bins) {
    for (int i = 0; i < GPUK_IMPL_SAMPLE_TILE; i++) bins[i] = 0;
    for (; count > 0; count /= 2) {
        const int64_t step = count - count / 2;
        for (int i = 0; i < GPUK_IMPL_SAMPLE_TILE; i++)
            bins[i] += -(int64_t)(edges[bins[i] + step - 1] < tile[i]) & step;
    }
}

#endif

/* Scores and labels, and the edges to bin them by. Ranking uses this too. */
typedef struct gpuk_impl_scored {
    const void *scores, *labels;
    gpuk_impl_sample_types types;
    gpuk_impl_sample_pieces pieces;
    double *edges; /* Ascending. */
    int64_t edge_count;
} gpuk_impl_scored;

typedef struct gpuk_impl_scored_tile {
    double scores[GPUK_IMPL_SAMPLE_TILE], labels[GPUK_IMPL_SAMPLE_TILE];
    int64_t classes[GPUK_IMPL_SAMPLE_TILE], bins[GPUK_IMPL_SAMPLE_TILE];
} __attribute__((aligned(64))) gpuk_impl_scored_tile;

GPUK_IMPL_INLINE void gpuk_impl_read_scored(const gpuk_impl_scored *in, int64_t row,
                                            gpuk_impl_scored_tile *tile) {
    const int64_t left = in->pieces.rows - row;
    gpuk_impl_read_tile(in->scores, in->types.prediction, row, 1, left, tile->scores);
    gpuk_impl_read_tile(in->labels, in->types.label, row, 1, left, tile->labels);
}

/* Fills in the classes and the bins. */
GPUK_IMPL_INLINE void gpuk_impl_classify_tile(const gpuk_impl_scored *in,
                                              gpuk_impl_scored_tile *tile) {
    gpuk_impl_bin_tile(tile->scores, in->edges, in->edge_count, tile->bins);
    for (int i = 0; i < GPUK_IMPL_SAMPLE_TILE; i++)
        tile->classes[i] = GPUK_IMPL_CLASS_OF(tile->scores[i], tile->labels[i]);
}

typedef struct gpuk_impl_confusion_job {
    gpuk_impl_scored in;
    gpuk_impl_census *bins; /* [workers][stride] */
    int64_t stride;
} gpuk_impl_confusion_job;

/* Two bins need no histogram, so one threshold takes only sums of comparisons. */
GPUK_IMPL_INLINE void gpuk_impl_split_tile(const gpuk_impl_scored_tile *tile, double edge,
                                           gpuk_impl_census *bins) {
    int64_t unmasked = 0, zeros = 0, ones = 0, zeros_above = 0, ones_above = 0;
    for (int i = 0; i < GPUK_IMPL_SAMPLE_TILE; i++) {
        const double score = tile->scores[i], label = tile->labels[i];
        /* With `?:` or `&&` here, gcc 13 branches and does not vectorise. */
        const int64_t scored = score == score, above = score > edge;
        const int64_t zero = label == 0, one = label == 1;
        unmasked += label == label;
        zeros += scored & zero;
        ones += scored & one;
        zeros_above += above & zero;
        ones_above += above & one;
    }
    const gpuk_impl_census below = {
        {zeros - zeros_above, ones - ones_above, unmasked - zeros - ones}};
    const gpuk_impl_census over = {{zeros_above, ones_above, 0}};
    bins[0] = gpuk_impl_add_censuses(bins[0], below);
    bins[1] = gpuk_impl_add_censuses(bins[1], over);
}

GPUK_IMPL_INLINE void gpuk_impl_confuse_piece(void *untyped, int64_t piece, int worker) {
    const gpuk_impl_confusion_job *job = (const gpuk_impl_confusion_job *)untyped;
    const gpuk_impl_scored *in = &job->in;
    gpuk_impl_census *bins = job->bins + worker * job->stride;
    gpuk_impl_scored_tile tile;
    for (int64_t row = piece * in->pieces.rows_each; row < gpuk_impl_piece_end(in->pieces, piece);
         row += GPUK_IMPL_SAMPLE_TILE) {
        gpuk_impl_read_scored(in, row, &tile);
        if (in->edge_count == 1) {
            gpuk_impl_split_tile(&tile, in->edges[0], bins);
            continue;
        }
        gpuk_impl_classify_tile(in, &tile);
        for (int i = 0; i < GPUK_IMPL_SAMPLE_TILE; i++)
            if (tile.classes[i] != GPUK_IMPL_CLASS_MASKED) bins[tile.bins[i]].of[tile.classes[i]]++;
    }
}

GPUK_IMPL_SIMD_TASK(gpuk_impl_confuse_piece)

/* Fills in the edges, and returns records of a key and the index that each edge came from. */
static inline const uint64_t *gpuk_impl_sort_thresholds(const double *thresholds, uint64_t *records,
                                                        gpuk_impl_scored *in) {
    const int64_t count = in->edge_count;
    for (int64_t i = 0; i < count; i++) {
        records[2 * i] = gpuk_impl_threshold_key(gpuk_impl_threshold_at(thresholds, i));
        records[2 * i + 1] = (uint64_t)i;
    }
    records = gpuk_impl_radix_sort(records, records + 2 * count, count, 2, 0);
    for (int64_t i = 0; i < count; i++)
        in->edges[i] = gpuk_impl_threshold_at(thresholds, (int64_t)records[2 * i + 1]);
    return records;
}

static inline void gpuk_impl_confusion_on_cpu(gpuk_impl_call *call, const void *typed,
                                              gpuk_impl_sample_types types) {
    gpuk_impl_confusion_args args;
    if (!gpuk_impl_record(call, gpuk_impl_read_confusion(typed, false, &args))) return;
    const int64_t edges = args.threshold_count;
    const int64_t stride = gpuk_impl_round_up(edges + 1, 8); /* Whole cache lines. */
    const int workers = gpuk_impl_workers(call, args.count >> 18);
    gpuk_impl_confusion_job job = {{args.scores, args.labels, types,
                                    gpuk_impl_cut_samples(args.count),
                                    GPUK_IMPL_NEW(call, double, edges), edges},
                                   GPUK_IMPL_NEW(call, gpuk_impl_census, workers * stride),
                                   stride};
    uint64_t *records = GPUK_IMPL_NEW(call, uint64_t, 4 * edges);
    if (!job.in.edges || !job.bins || !records) return;
    memset(job.bins, 0, GPUK_IMPL_BYTES(gpuk_impl_census, workers * stride));
    const uint64_t *sorted = gpuk_impl_sort_thresholds(args.thresholds, records, &job.in);
    if (!gpuk_impl_parallel(call, NULL, workers, job.in.pieces.count,
                            gpuk_impl_confuse_piece_for(call), &job))
        return;

    gpuk_impl_census above = {{0, 0, 0}};
    for (int64_t bin = edges; bin >= 0; bin--) {
        for (int worker = 0; worker < workers; worker++)
            above = gpuk_impl_add_censuses(above, job.bins[worker * stride + bin]);
        job.bins[bin] = above;
    }
    for (int64_t i = 0; i < edges; i++)
        gpuk_impl_store_confusion(
            gpuk_impl_confusion_at(job.in.edges[i], job.bins[i + 1], job.bins[0]),
            (int64_t)sorted[2 * i + 1], args.accumulate, args.state, args.metrics);
}

#endif

/* Adds a sample to the tallies that its job starts with. */
typedef void gpuk_impl_sample_adder(const void *job, gpuk_impl_turn turn, int64_t row,
                                    gpuk_sample_counts *counts);

typedef struct gpuk_impl_tally_loop {
    gpuk_impl_tallies *job;
    gpuk_impl_sample_adder *add;
    gpuk_impl_tally_pass pass;
    int64_t rows, rows_each;
} gpuk_impl_tally_loop;

static inline void gpuk_impl_tally_piece(void *shared, int64_t piece, int worker) {
    const gpuk_impl_tally_loop *loop = (const gpuk_impl_tally_loop *)shared;
    const gpuk_impl_turn turn = {loop->pass, worker};
    const int64_t end = GPUK_IMPL_MIN((piece + 1) * loop->rows_each, loop->rows);
    gpuk_sample_counts counts = {0, 0};
    for (int64_t row = piece * loop->rows_each; row < end; row++)
        loop->add(loop->job, turn, row, &counts);
    if (loop->pass == GPUK_IMPL_PASS_SCALE) return;
    __atomic_fetch_add(&loop->job->counts->used, counts.used, __ATOMIC_RELAXED);
    __atomic_fetch_add(&loop->job->counts->invalid, counts.invalid, __ATOMIC_RELAXED);
}

/* What a call tallies. A row costs about as much as reading `row_cost` values. */
typedef struct gpuk_impl_tally_work {
    gpuk_impl_sample_adder *add;
    int64_t rows, row_cost, cells, matrix_cells;
    double *matrix;
    bool plain;
} gpuk_impl_tally_work;

/* Fills in `job`, the first member of the job that `work.add` takes. */
static inline bool gpuk_impl_tally_samples(gpuk_impl_call *call, gpuk_impl_tallies *job,
                                           gpuk_impl_tally_work work) {
    /* A worker must be worth its start, and the clearing of its copy. */
    const int workers = gpuk_impl_workers(
        call, work.rows * work.row_cost / ((1 << 16) + 4 * (work.cells + work.matrix_cells)));
    int copies = 1;
    while (copies < workers) copies *= 2;
    gpuk_impl_carver carver = {NULL, 0};
    gpuk_impl_carve_tallies(&carver, work.plain, work.cells, copies, work.matrix_cells, copies);
    carver.buffer = GPUK_IMPL_NEW(call, char, carver.bytes);
    if (!carver.buffer) return false;
    memset(carver.buffer, 0, (size_t)carver.bytes);
    carver.bytes = 0;
    *job =
        gpuk_impl_carve_tallies(&carver, work.plain, work.cells, copies, work.matrix_cells, copies);
    job->matrix.sums = work.matrix;

    gpuk_impl_tally_loop loop = {job, work.add, GPUK_IMPL_PASS_COUNT, work.rows,
                                 gpuk_impl_ceil_div(1 << 15, work.row_cost)};
    for (int pass = 0; pass < (work.plain ? 1 : 2); pass++) {
        if (!work.plain) loop.pass = pass ? GPUK_IMPL_PASS_ADD : GPUK_IMPL_PASS_SCALE;
        if (!gpuk_impl_parallel(call, "counting", workers,
                                gpuk_impl_ceil_div(work.rows, loop.rows_each),
                                gpuk_impl_tally_piece, &loop))
            return false;
    }
    return true;
}

static inline void gpuk_impl_fold_tallies(const gpuk_impl_tallies *job) {
    for (int64_t i = 0; i < gpuk_impl_state_size(job->table.cells, job->matrix.cells); i++)
        gpuk_impl_fold_entry(job, i);
}

static inline void gpuk_impl_classes_row(const void *job, gpuk_impl_turn turn, int64_t row,
                                         gpuk_sample_counts *counts) {
    gpuk_impl_tally_classes((const gpuk_impl_classes_job *)job, turn, row, counts);
}

static inline bool gpuk_impl_count_plain_confusion(gpuk_impl_call *call,
                                                   const gpuk_impl_classes_job *job) {
    const gpuk_samples *samples = &job->args.samples;
    const gpuk_impl_sample_types types = {samples->scores.type, samples->labels.type};
    gpuk_confusion_state counted = {0, 0, 0, 0, 0};
    gpuk_impl_confusion_args typed;
    memset(&typed, 0, sizeof typed);
    typed.scores = samples->scores.values;
    typed.labels = samples->labels.values;
    typed.count = samples->count;
    typed.thresholds = &job->args.threshold;
    typed.state = &counted;
    gpuk_impl_confusion_on_cpu(call, &typed, types);
    gpuk_impl_tally_confusion(job, counted);
    return gpuk_impl_running(call);
}

static inline void gpuk_impl_classes_on_cpu(gpuk_impl_call *call, const gpuk_classes_args *args) {
    const gpuk_samples *samples = &args->samples;
    const bool typed = gpuk_impl_is_plain_confusion(args);
    const gpuk_impl_tally_work work = {gpuk_impl_classes_row,
                                       typed ? 0 : samples->count,
                                       args->predictions.values ? gpuk_impl_labels_each(samples)
                                                                : samples->classes,
                                       gpuk_impl_class_cells(args),
                                       gpuk_impl_matrix_cells(args),
                                       args->matrix,
                                       !samples->weights.values};
    gpuk_impl_classes_job job;
    job.args = *args;
    job.scanned = NULL;
    if (!gpuk_impl_tally_samples(call, &job.tallies, work)) return;
    if (typed && !gpuk_impl_count_plain_confusion(call, &job)) return;
    GPUK_IMPL_USE_STATES(job.tallies, *args);
    gpuk_impl_fold_tallies(&job.tallies);
    const gpuk_impl_class_totals totals = gpuk_impl_total_classes(&job, 0, 1);
    const gpuk_impl_class_sums sums = gpuk_impl_sum_classes(&job, totals, 0, 1);
    gpuk_impl_write_classes(&job, totals, &sums);
}

static inline void gpuk_impl_probabilities_row(const void *job, gpuk_impl_turn turn, int64_t row,
                                               gpuk_sample_counts *counts) {
    gpuk_impl_tally_probabilities((const gpuk_impl_probabilities_job *)job, turn, row, counts);
}

static inline void gpuk_impl_probabilities_on_cpu(gpuk_impl_call *call,
                                                  const gpuk_probabilities_args *args) {
    const gpuk_impl_tally_work work = {gpuk_impl_probabilities_row,
                                       args->samples.count,
                                       args->samples.classes + 8,
                                       GPUK_IMPL_BIN_CELLS * args->bin_count,
                                       0,
                                       NULL,
                                       false};
    gpuk_impl_probabilities_job job;
    job.args = *args;
    job.scanned = NULL;
    if (!gpuk_impl_tally_samples(call, &job.tallies, work)) return;
    GPUK_IMPL_USE_STATES(job.tallies, *args);
    gpuk_impl_fold_tallies(&job.tallies);
    gpuk_impl_write_probabilities(&job, gpuk_impl_sum_calibration(&job, 0, 1));
}

#endif
/* ======== src/metrics/curves/cpu.h ======== */
/* The calls that sort, on the CPU: curves, DeLong's interval and concordance. */
#ifndef GPUK_METRICS_CURVES_CPU_H
#define GPUK_METRICS_CURVES_CPU_H

/* ======== src/metrics/curves/concordance.h ======== */
/* What both back ends share of Harrell's index. */
#ifndef GPUK_METRICS_CURVES_CONCORDANCE_H
#define GPUK_METRICS_CURVES_CONCORDANCE_H


/* 1 for an event and 0 if censored; or masked, or invalid. */
GPUK_IMPL_INLINE int gpuk_impl_event_at(const gpuk_concordance_args *args, int64_t row) {
    const double time = gpuk_impl_element(args->times, row);
    const double event = gpuk_impl_element(args->events, row);
    const double risk = gpuk_impl_element(args->risks, row);
    if (time != time || event != event) return GPUK_IMPL_MASKED;
    return risk == risk ? gpuk_impl_as_class(event, 2) : (int)GPUK_IMPL_INVALID;
}

GPUK_IMPL_INLINE gpuk_concordance_metrics
gpuk_impl_finish_concordance(gpuk_concordance_metrics counted) {
    counted.index =
        gpuk_impl_spoiler(counted.counts) +
        (double)(2 * counted.concordant + counted.tied) / (double)(2 * counted.comparable);
    return counted;
}

#endif
/* ======== src/metrics/curves/delong.h ======== */
/* DeLong's variance of an AUC. A sample's placement is the share of the other class that it is in
 * the right order with, and the AUC is the mean placement of either class. So its variance is that
 * of the positives' mean plus that of the negatives'. Placements are read off the ROC curve. */
#ifndef GPUK_METRICS_CURVES_DELONG_H
#define GPUK_METRICS_CURVES_DELONG_H

/* ======== src/metrics/curves/curves.h ======== */
/* ROC and precision-recall curves with weights. A column's samples are sorted from the highest
 * score down, with those that do not count last, and each distinct score is a step of the curves.
 */
#ifndef GPUK_METRICS_CURVES_CURVES_H
#define GPUK_METRICS_CURVES_CURVES_H

/* ======== src/metrics/curves/ranking.h ======== */
/* The areas under the curves of a binary task without weights, on every back end. */
#ifndef GPUK_METRICS_CURVES_RANKING_H
#define GPUK_METRICS_CURVES_RANKING_H


/* The areas under the ROC and precision-recall curves, in counts. The first is doubled. */
typedef struct gpuk_impl_areas {
    double roc, precision;
} gpuk_impl_areas;

GPUK_IMPL_INLINE gpuk_impl_areas gpuk_impl_add_areas(gpuk_impl_areas a, gpuk_impl_areas b) {
    const gpuk_impl_areas sum = {a.roc + b.roc, a.precision + b.precision};
    return sum;
}

/* One distinct score, going down, takes the counts from (tp, fp) to (next_tp, next_fp). */
GPUK_IMPL_INLINE gpuk_impl_areas gpuk_impl_step_areas(double tp, double fp, double next_tp,
                                                      double next_fp) {
    const gpuk_impl_areas areas = {(next_fp - fp) * (tp + next_tp),
                                   (next_tp - tp) * (next_tp / (next_tp + next_fp))};
    return areas;
}

GPUK_IMPL_INLINE gpuk_ranking_metrics gpuk_impl_finish_ranking(gpuk_impl_areas areas,
                                                               gpuk_impl_census all) {
    const double positives = (double)all.of[1], negatives = (double)all.of[0];
    gpuk_ranking_metrics metrics = {gpuk_impl_nan(), gpuk_impl_nan(), all.of[1], all.of[0],
                                    all.of[2]};
    if (positives + negatives == 0 || metrics.invalid_count) return metrics;
    if (positives > 0 && negatives > 0) metrics.roc_auc = areas.roc / (2 * positives * negatives);
    metrics.average_precision = gpuk_impl_ratio_or_zero(areas.precision, positives);
    return metrics;
}

#endif

/* Whether a float holds every value of this type, so that keys of 32 bits can sort it. */
GPUK_IMPL_INLINE bool gpuk_impl_floats_suffice(gpuk_type type) {
    return type != GPUK_FLOAT64 && type < GPUK_INT32;
}

/* A sample in one column. Its tag is 4 times its row, plus one of the GPUK_IMPL_CLASS_ values. */
typedef struct gpuk_impl_ranked {
    uint64_t key;
    uint32_t tag;
} gpuk_impl_ranked;

/* The key has 32 bits if floats suffice, and all its bits are 1 if the sample does not count. */
GPUK_IMPL_INLINE gpuk_impl_ranked gpuk_impl_rank_sample(const gpuk_samples *samples, int64_t row,
                                                        int64_t column) {
    const int64_t i = row * samples->classes + column;
    const double score = gpuk_impl_element(samples->scores, i);
    const int label = gpuk_impl_label_at(samples, samples->multilabel ? i : row,
                                         gpuk_impl_weight_at(samples, row));
    const int kind = label == GPUK_IMPL_MASKED ? (int)GPUK_IMPL_CLASS_MASKED
                     : label < 0 || score != score
                         ? (int)GPUK_IMPL_CLASS_INVALID
                         : label == (gpuk_impl_is_multiclass(samples) ? column : 1);
    const bool counts = kind <= GPUK_IMPL_CLASS_1;
    gpuk_impl_ranked ranked = {~0ULL, (uint32_t)(4 * row + kind)};
    if (gpuk_impl_floats_suffice(samples->scores.type)) {
        const uint32_t sign = 1U << 31, bits = gpuk_impl_bits_of_float((float)score) ^ sign;
        ranked.key = !counts ? ~0U : bits & sign ? 0 - bits : bits | sign;
    } else if (counts) {
        ranked.key = gpuk_impl_order_key(-score);
    }
    return ranked;
}

/* A stretch of sorted samples. */
typedef struct gpuk_impl_stretch {
    double tp, fp;           /* The weight of its positives and its negatives. */
    double open_tp, open_fp; /* The same since its last whole step. */
    int32_t steps, used, invalid, padding;
} gpuk_impl_stretch;

GPUK_IMPL_INLINE gpuk_impl_stretch gpuk_impl_no_stretch(void) {
    const gpuk_impl_stretch none = {0, 0, 0, 0, 0, 0, 0, 0};
    return none;
}

GPUK_IMPL_INLINE gpuk_impl_stretch gpuk_impl_join_stretches(gpuk_impl_stretch a,
                                                            gpuk_impl_stretch b) {
    const gpuk_impl_stretch joined = {a.tp + b.tp,
                                      a.fp + b.fp,
                                      b.open_tp + (b.steps ? 0 : a.open_tp),
                                      b.open_fp + (b.steps ? 0 : a.open_fp),
                                      a.steps + b.steps,
                                      a.used + b.used,
                                      a.invalid + b.invalid,
                                      0};
    return joined;
}

GPUK_IMPL_INLINE void gpuk_impl_extend_stretch(gpuk_impl_stretch *stretch,
                                               const gpuk_samples *samples, uint32_t tag) {
    const uint32_t kind = tag % 4;
    const bool counts = kind <= GPUK_IMPL_CLASS_1;
    const double weight = counts ? gpuk_impl_weight_at(samples, tag / 4) : 0;
    const double tp = kind == GPUK_IMPL_CLASS_1 ? weight : 0, fp = weight - tp;
    stretch->tp += tp;
    stretch->fp += fp;
    stretch->open_tp += tp;
    stretch->open_fp += fp;
    stretch->used += counts;
    stretch->invalid += kind == GPUK_IMPL_CLASS_INVALID;
}

GPUK_IMPL_INLINE void gpuk_impl_close_step(gpuk_impl_stretch *stretch) {
    stretch->open_tp = stretch->open_fp = 0;
    stretch->steps++;
}

/* The open step of a stretch from the column's start, which ends with the sample `tag`: writes its
 * point, and returns its areas in units of the weights. `scale` is about 1 over their total, so
 * that no product of two overflows or vanishes. */
GPUK_IMPL_INLINE gpuk_impl_areas gpuk_impl_take_step(const gpuk_curves_args *args, int64_t column,
                                                     const gpuk_impl_stretch *to, uint32_t tag,
                                                     double scale) {
    const gpuk_samples *samples = &args->samples;
    if (args->points) {
        const double score =
            gpuk_impl_element(samples->scores, tag / 4 * samples->classes + column);
        const gpuk_curve_point point = {score + 0.0, to->tp, to->fp}; /* Never -0. */
        args->points[column * samples->count + to->steps] = point;
    }
    const gpuk_impl_areas areas = {to->open_fp * ((2 * to->tp - to->open_tp) * scale),
                                   to->open_tp > 0 ? to->open_tp * (to->tp / (to->tp + to->fp))
                                                   : 0};
    return areas;
}

/* A power of two, which rounds nothing. */
GPUK_IMPL_INLINE double gpuk_impl_area_scale(double weight) {
    const uint64_t exponent = gpuk_impl_bits(weight) >> 52;
    return gpuk_impl_from_bits((2046 - GPUK_IMPL_MIN(exponent, 2045)) << 52);
}

GPUK_IMPL_INLINE gpuk_curve_metrics gpuk_impl_finish_curve(gpuk_impl_stretch all,
                                                           gpuk_impl_areas areas, double scale) {
    const gpuk_sample_counts counts = {all.used, all.invalid};
    const double spoiler = gpuk_impl_spoiler(counts);
    const gpuk_curve_metrics metrics = {
        counts,
        all.tp,
        all.fp,
        {spoiler + areas.roc / (2 * (all.tp * scale) * all.fp),
         spoiler + gpuk_impl_ratio_or_zero(areas.precision, all.tp)}};
    return metrics;
}

/* Whether the code of gpuk_ranking_NAME, which is faster, can do this call. */
GPUK_IMPL_INLINE bool gpuk_impl_is_plain_ranking(const gpuk_curves_args *args) {
    return !args->point_counts && gpuk_impl_is_plain_binary(&args->samples);
}

GPUK_IMPL_INLINE gpuk_curve_metrics gpuk_impl_curve_of_ranking(gpuk_ranking_metrics ranking) {
    const gpuk_curve_metrics metrics = {
        {ranking.positives + ranking.negatives, ranking.invalid_count},
        (double)ranking.positives,
        (double)ranking.negatives,
        {ranking.roc_auc, ranking.average_precision}};
    return metrics;
}

typedef struct gpuk_impl_curve_sums {
    gpuk_curve_areas macro, weighted;
    double positives;
} gpuk_impl_curve_sums;

/* Writes the columns `first`, `first + step` and so on, and sums them. */
GPUK_IMPL_INLINE gpuk_impl_curve_sums gpuk_impl_sum_curves(const gpuk_curves_args *args,
                                                           const gpuk_curve_metrics *columns,
                                                           int64_t first, int64_t step) {
    gpuk_impl_curve_sums sums = {{0, 0}, {0, 0}, 0};
    for (int64_t k = first; k < args->samples.classes; k += step) {
        const gpuk_curve_metrics of = columns[k];
        if (args->of_class) args->of_class[k] = of;
        sums.macro.roc_auc += of.areas.roc_auc;
        sums.macro.average_precision += of.areas.average_precision;
        if (of.positives == 0 && !of.counts.invalid) continue;
        sums.weighted.roc_auc += of.positives * of.areas.roc_auc;
        sums.weighted.average_precision += of.positives * of.areas.average_precision;
        sums.positives += of.positives;
    }
    return sums;
}

GPUK_IMPL_INLINE void gpuk_impl_write_curves(const gpuk_curves_args *args,
                                             gpuk_impl_curve_sums sums) {
    const double columns = (double)args->samples.classes;
    const gpuk_curve_areas macro = {sums.macro.roc_auc / columns,
                                    sums.macro.average_precision / columns};
    const gpuk_curve_areas weighted = {sums.weighted.roc_auc / sums.positives,
                                       sums.weighted.average_precision / sums.positives};
    if (args->macro) *args->macro = macro;
    if (args->weighted) *args->weighted = sums.positives == 0 ? macro : weighted;
}

#endif

/* For each class, the squared deviations of the scores', the other scores' and their difference's
 * placements. */
#define GPUK_IMPL_DELONG_CELLS 6

typedef struct gpuk_impl_delong_curve {
    gpuk_curve_metrics metrics;
    int64_t point_count;
} gpuk_impl_delong_curve;

typedef struct gpuk_impl_delong_job {
    gpuk_impl_tallies tallies;
    gpuk_delong_args args;
    gpuk_impl_delong_curve *curves; /* [2] */
    gpuk_curve_point *points[2];
    double quantile; /* Standard errors to each side of an interval. */
} gpuk_impl_delong_job;

GPUK_IMPL_INLINE int gpuk_impl_delong_sides(const gpuk_delong_args *args) {
    return args->other_scores.values ? 2 : 1;
}

GPUK_IMPL_INLINE gpuk_array gpuk_impl_delong_scores(const gpuk_delong_args *args, int side) {
    return side ? args->other_scores : args->samples.scores;
}

/* The call that makes one side's curve. */
static inline gpuk_curves_args gpuk_impl_delong_curve_args(const gpuk_impl_delong_job *job,
                                                           int side) {
    gpuk_curves_args args;
    memset(&args, 0, sizeof args);
    args.samples = job->args.samples;
    args.samples.scores = gpuk_impl_delong_scores(&job->args, side);
    args.of_class = &job->curves[side].metrics;
    args.points = job->points[side];
    args.point_counts = &job->curves[side].point_count;
    return args;
}

/* The z with this chance that |Z| < z. Newton's steps rise to it, since erfc is convex. */
static inline double gpuk_impl_normal_quantile(double confidence) {
    double z = 0;
    for (int step = 0; step < 60; step++)
        z += (erfc(z / sqrt(2.0)) - (1 - confidence)) * sqrt(GPUK_IMPL_PI / 2) * exp(z * z / 2);
    return z;
}

/* A placement less the AUC. */
GPUK_IMPL_INLINE double gpuk_impl_deviation(const gpuk_impl_delong_job *job, int side, double score,
                                            int label) {
    const gpuk_curve_metrics *all = &job->curves[side].metrics;
    const gpuk_curve_point *points = job->points[side], none = {0, 0, 0};
    int64_t step = 0;
    for (int64_t left = job->curves[side].point_count; left > 1; left -= left / 2) {
#ifndef __CUDA_ARCH__
        /* A core would wait for each point in turn, so it fetches both next ones. */
        __builtin_prefetch(points + step + left / 4);
        __builtin_prefetch(points + step + left / 2 + left / 4);
#endif
        step += points[step + left / 2].threshold >= score ? left / 2 : 0;
    }
    const gpuk_curve_point through = points[step], before = step ? points[step - 1] : none;
    const double placement = label ? 1 - (before.fp + through.fp) / (2 * all->negatives)
                                   : (before.tp + through.tp) / (2 * all->positives);
    return placement - all->areas.roc_auc;
}

GPUK_IMPL_INLINE void gpuk_impl_tally_delong(const gpuk_impl_delong_job *job, gpuk_impl_turn turn,
                                             int64_t row, gpuk_sample_counts *counts) {
    const int sides = gpuk_impl_delong_sides(&job->args);
    int label = gpuk_impl_label_at(&job->args.samples, row, 1);
    double deviations[3] = {0, 0, 0};
    for (int side = 0; side < sides && label >= 0; side++) {
        const double score = gpuk_impl_element(gpuk_impl_delong_scores(&job->args, side), row);
        if (score == score)
            deviations[side] = gpuk_impl_deviation(job, side, score, label);
        else
            label = GPUK_IMPL_INVALID;
    }
    if (!gpuk_impl_count_sample(counts, label)) return;
    deviations[2] = deviations[0] - deviations[1];
    for (int i = 0; i < 2 * sides - 1; i++)
        gpuk_impl_tally_add(&job->tallies.table, turn, 3 * label + i,
                            deviations[i] * deviations[i]);
}

GPUK_IMPL_INLINE gpuk_interval gpuk_impl_delong_interval(const gpuk_impl_delong_job *job, int which,
                                                         double value, double least) {
    const double *squares = job->tallies.table.sums + which;
    const double p = job->curves[0].metrics.positives, n = job->curves[0].metrics.negatives;
    const double error = value == value && p > 1 && n > 1
                             ? sqrt(squares[0] / (n * (n - 1)) + squares[3] / (p * (p - 1)))
                             : gpuk_impl_nan();
    const double low = value - job->quantile * error, high = value + job->quantile * error;
    const gpuk_interval interval = {value, error, low < least ? least : low, high > 1 ? 1 : high};
    return interval;
}

GPUK_IMPL_INLINE void gpuk_impl_write_delong(const gpuk_impl_delong_job *job) {
    const double spoiler = gpuk_impl_spoiler(*job->tallies.counts);
    const double auc = spoiler + job->curves[0].metrics.areas.roc_auc;
    const double other = job->args.other_scores.values
                             ? spoiler + job->curves[1].metrics.areas.roc_auc
                             : gpuk_impl_nan();
    const gpuk_interval difference = gpuk_impl_delong_interval(job, 2, auc - other, -1);
    const bool same = difference.value == 0 && difference.standard_error == 0;
    const gpuk_delong_metrics metrics = {
        *job->tallies.counts, gpuk_impl_delong_interval(job, 0, auc, 0),
        gpuk_impl_delong_interval(job, 1, other, 0), difference,
        same ? 1 : erfc(fabs(difference.value) / (sqrt(2.0) * difference.standard_error))};
    if (job->args.metrics) *job->args.metrics = metrics;
}

#endif
/* ======== src/metrics/curves/ranking_cpu.h ======== */
/* ROC AUC and average precision on the CPU, by a sample sort. Equal scores share a bucket, and the
 * counts above a bucket are known before it is sorted, so each is sorted and walked by itself. */
#ifndef GPUK_METRICS_CURVES_RANKING_CPU_H
#define GPUK_METRICS_CURVES_RANKING_CPU_H


#define GPUK_IMPL_RANK_BUCKETS 1024   /* At most. */
#define GPUK_IMPL_RANK_OVERSAMPLING 8 /* Scores drawn for each bucket. */

typedef struct gpuk_impl_rank_bucket {
    int64_t start; /* In the keys: its negatives, then its positives. */
    gpuk_impl_census size, above;
    gpuk_impl_areas areas;
} gpuk_impl_rank_bucket;

typedef struct gpuk_impl_ranking_job {
    gpuk_impl_scored in;
    uint16_t *slots; /* [count]: 4 * bucket + class. */
    int64_t *places; /* [pieces][slots]: how many samples, and later where the next one goes. */
    gpuk_impl_rank_bucket *buckets;
    uint64_t *keys, *spare[GPUK_IMPL_MAX_WORKERS];
    int64_t spare_size[GPUK_IMPL_MAX_WORKERS];
    gpuk_impl_call *call;
} gpuk_impl_ranking_job;

/* Takes the edges from evenly spread scores. `drawn` has room for twice as many as it draws. */
static inline void gpuk_impl_choose_buckets(gpuk_impl_scored *in, uint64_t *drawn) {
    const int64_t count = in->edge_count * GPUK_IMPL_RANK_OVERSAMPLING;
    for (int64_t i = 0; i < count; i++) {
        const int64_t row = in->pieces.rows * i / count;
        drawn[i] = gpuk_impl_threshold_key(in->types.prediction == GPUK_FLOAT32
                                               ? (double)((const float *)in->scores)[row]
                                               : ((const double *)in->scores)[row]);
    }
    drawn = gpuk_impl_radix_sort(drawn, drawn + count, count, 1, 0);
    for (int64_t i = 0; i < in->edge_count; i++)
        in->edges[i] = gpuk_impl_from_order_key(
            drawn[i * GPUK_IMPL_RANK_OVERSAMPLING + GPUK_IMPL_RANK_OVERSAMPLING / 2]);
}

GPUK_IMPL_INLINE int64_t *gpuk_impl_places_of(const gpuk_impl_ranking_job *job, int64_t piece) {
    return job->places + piece * 4 * (job->in.edge_count + 1);
}

GPUK_IMPL_INLINE void gpuk_impl_bucket_piece(void *untyped, int64_t piece, int worker) {
    (void)worker;
    const gpuk_impl_ranking_job *job = (const gpuk_impl_ranking_job *)untyped;
    const gpuk_impl_scored *in = &job->in;
    const int64_t end = gpuk_impl_piece_end(in->pieces, piece);
    int64_t *sizes = gpuk_impl_places_of(job, piece);
    memset(sizes, 0, GPUK_IMPL_BYTES(int64_t, 4 * (in->edge_count + 1)));
    gpuk_impl_scored_tile tile;
    for (int64_t row = piece * in->pieces.rows_each; row < end; row += GPUK_IMPL_SAMPLE_TILE) {
        gpuk_impl_read_scored(in, row, &tile);
        gpuk_impl_classify_tile(in, &tile);
        for (int64_t i = 0; i < GPUK_IMPL_MIN(end - row, GPUK_IMPL_SAMPLE_TILE); i++) {
            const int64_t slot = 4 * tile.bins[i] + tile.classes[i];
            job->slots[row + i] = (uint16_t)slot;
            sizes[slot]++;
        }
    }
}

GPUK_IMPL_SIMD_TASK(gpuk_impl_bucket_piece)

/* Turns the sizes into places, from the highest bucket down. Returns the count of each class. */
static inline gpuk_impl_census gpuk_impl_place_buckets(gpuk_impl_ranking_job *job) {
    gpuk_impl_census all = {{0, 0, 0}};
    for (int64_t i = job->in.edge_count; i >= 0; i--) {
        gpuk_impl_rank_bucket bucket = {all.of[0] + all.of[1], {{0, 0, 0}}, all, {0, 0}};
        for (int kind = 0; kind < GPUK_IMPL_CLASS_MASKED; kind++)
            for (int64_t piece = 0; piece < job->in.pieces.count; piece++) {
                int64_t *place = gpuk_impl_places_of(job, piece) + 4 * i + kind;
                const int64_t size = *place;
                *place = all.of[0] + all.of[1];
                all.of[kind] += size;
                bucket.size.of[kind] += size;
            }
        job->buckets[i] = bucket;
    }
    return all;
}

static inline void gpuk_impl_scatter_piece(void *untyped, int64_t piece, int worker) {
    (void)worker;
    const gpuk_impl_ranking_job *job = (const gpuk_impl_ranking_job *)untyped;
    const gpuk_impl_scored *in = &job->in;
    const int64_t end = gpuk_impl_piece_end(in->pieces, piece);
    int64_t *places = gpuk_impl_places_of(job, piece);
    double scores[GPUK_IMPL_SAMPLE_TILE];
    for (int64_t row = piece * in->pieces.rows_each; row < end; row += GPUK_IMPL_SAMPLE_TILE) {
        gpuk_impl_read_tile(in->scores, in->types.prediction, row, 1, end - row, scores);
        for (int64_t i = 0; i < GPUK_IMPL_MIN(end - row, GPUK_IMPL_SAMPLE_TILE); i++) {
            const uint16_t slot = job->slots[row + i];
            if (slot % 4 <= GPUK_IMPL_CLASS_1)
                job->keys[places[slot]++] = gpuk_impl_order_key(-scores[i]);
        }
    }
}

/* Walks both classes from the highest score down. No score has the key that stands for "no more".
 */
static inline gpuk_impl_areas gpuk_impl_walk_bucket(const gpuk_impl_rank_bucket *bucket,
                                                    const uint64_t *negatives,
                                                    const uint64_t *positives) {
    const int64_t *size = bucket->size.of, *above = bucket->above.of;
    gpuk_impl_areas total = {0, 0};
    for (int64_t n = 0, p = 0; n < size[0] || p < size[1];) {
        gpuk_impl_areas part = {0, 0}; /* Short sums round less. */
        for (int step = 0; step < 1024 && (n < size[0] || p < size[1]); step++) {
            const double tp = (double)(above[1] + p), fp = (double)(above[0] + n);
            const uint64_t negative = n < size[0] ? negatives[n] : ~0ULL;
            const uint64_t positive = p < size[1] ? positives[p] : ~0ULL;
            const uint64_t key = GPUK_IMPL_MIN(negative, positive);
            n += negative == key; /* Without a branch, since the class is hard to predict. */
            p += positive == key;
            while (n < size[0] && negatives[n] == key) n++;
            while (p < size[1] && positives[p] == key) p++;
            part = gpuk_impl_add_areas(
                part, gpuk_impl_step_areas(tp, fp, (double)(above[1] + p), (double)(above[0] + n)));
        }
        total = gpuk_impl_add_areas(total, part);
    }
    return total;
}

static inline void gpuk_impl_rank_in_bucket(void *untyped, int64_t item, int worker) {
    gpuk_impl_ranking_job *job = (gpuk_impl_ranking_job *)untyped;
    gpuk_impl_rank_bucket *bucket = &job->buckets[item];
    const int64_t *size = bucket->size.of;
    if (!job->spare[worker] || job->spare_size[worker] < size[0] + size[1]) {
        gpuk_impl_release(job->call, job->spare[worker]);
        job->spare_size[worker] = size[0] + size[1];
        job->spare[worker] = GPUK_IMPL_NEW(job->call, uint64_t, job->spare_size[worker]);
    }
    uint64_t *keys = job->keys + bucket->start, *spare = job->spare[worker];
    if (!spare) return;
    bucket->areas =
        gpuk_impl_walk_bucket(bucket, gpuk_impl_radix_sort(keys, spare, size[0], 1, 0),
                              gpuk_impl_radix_sort(keys + size[0], spare + size[0], size[1], 1, 0));
}

static inline void gpuk_impl_ranking_on_cpu(gpuk_impl_call *call, const void *typed,
                                            gpuk_impl_sample_types types) {
    gpuk_impl_ranking_args args;
    if (!gpuk_impl_record(call, gpuk_impl_read_ranking(typed, false, &args)) || !args.metrics)
        return;
    const int64_t buckets = gpuk_impl_clamp(args.count >> 15, 1, GPUK_IMPL_RANK_BUCKETS);
    const gpuk_impl_sample_pieces pieces = gpuk_impl_cut_samples(args.count);
    gpuk_impl_ranking_job job = {{args.scores, args.labels, types, pieces,
                                  GPUK_IMPL_NEW(call, double, buckets), buckets - 1},
                                 GPUK_IMPL_NEW(call, uint16_t, args.count),
                                 GPUK_IMPL_NEW(call, int64_t, pieces.count * 4 * buckets),
                                 GPUK_IMPL_NEW(call, gpuk_impl_rank_bucket, buckets),
                                 GPUK_IMPL_NEW(call, uint64_t, args.count),
                                 {NULL},
                                 {0},
                                 call};
    if (!job.in.edges || !job.slots || !job.places || !job.buckets || !job.keys) return;
    gpuk_impl_choose_buckets(&job.in, job.keys);

    const int workers = gpuk_impl_workers(call, args.count >> 16);
    if (!gpuk_impl_parallel(call, NULL, workers, pieces.count, gpuk_impl_bucket_piece_for(call),
                            &job))
        return;
    const gpuk_impl_census all = gpuk_impl_place_buckets(&job);
    if (!gpuk_impl_parallel(call, NULL, workers, pieces.count, gpuk_impl_scatter_piece, &job) ||
        !gpuk_impl_parallel(call, "ranking", workers, buckets, gpuk_impl_rank_in_bucket, &job))
        return;
    gpuk_impl_areas areas = {0, 0};
    for (int64_t i = 0; i < buckets; i++) areas = gpuk_impl_add_areas(areas, job.buckets[i].areas);
    *args.metrics = gpuk_impl_finish_ranking(areas, all);
}

#endif

typedef struct gpuk_impl_keyed {
    uint64_t key, tag;
} gpuk_impl_keyed;

/* The result is in `pairs` or in `spare`, whichever is returned. */
static inline gpuk_impl_keyed *gpuk_impl_sort_keyed(gpuk_impl_keyed *pairs, gpuk_impl_keyed *spare,
                                                    int64_t count) {
    return (gpuk_impl_keyed *)gpuk_impl_radix_sort((uint64_t *)pairs, (uint64_t *)spare, count, 2,
                                                   0);
}

typedef struct gpuk_impl_curves_job {
    const gpuk_curves_args *args;
    gpuk_impl_keyed *pairs;      /* [workers][2][count] */
    gpuk_curve_metrics *columns; /* [classes] */
} gpuk_impl_curves_job;

static inline void gpuk_impl_curve_of_column(void *shared, int64_t column, int worker) {
    const gpuk_impl_curves_job *job = (const gpuk_impl_curves_job *)shared;
    const gpuk_samples *samples = &job->args->samples;
    const int64_t count = samples->count;
    gpuk_impl_keyed *pairs = job->pairs + 2 * count * worker;
    double weight = 0;
    for (int64_t row = 0; row < count; row++) {
        const gpuk_impl_ranked ranked = gpuk_impl_rank_sample(samples, row, column);
        pairs[row].key = ranked.key;
        pairs[row].tag = ranked.tag;
        if (ranked.tag % 4 <= GPUK_IMPL_CLASS_1) weight += gpuk_impl_weight_at(samples, row);
    }
    pairs = gpuk_impl_sort_keyed(pairs, pairs + count, count);

    const double scale = gpuk_impl_area_scale(weight);
    gpuk_impl_stretch all = gpuk_impl_no_stretch();
    gpuk_impl_areas areas = {0, 0};
    for (int64_t first = 0; first < count; first += 4096) { /* Short sums round less. */
        gpuk_impl_stretch part = gpuk_impl_no_stretch();
        gpuk_impl_areas part_areas = {0, 0};
        for (int64_t i = first; i < GPUK_IMPL_MIN(first + 4096, count); i++) {
            const uint32_t tag = (uint32_t)pairs[i].tag;
            gpuk_impl_extend_stretch(&part, samples, tag);
            if (tag % 4 > GPUK_IMPL_CLASS_1 || (i + 1 < count && pairs[i + 1].key == pairs[i].key))
                continue;
            const gpuk_impl_stretch to = gpuk_impl_join_stretches(all, part);
            part_areas = gpuk_impl_add_areas(
                part_areas, gpuk_impl_take_step(job->args, column, &to, tag, scale));
            gpuk_impl_close_step(&part);
        }
        all = gpuk_impl_join_stretches(all, part);
        areas = gpuk_impl_add_areas(areas, part_areas);
    }
    job->columns[column] = gpuk_impl_finish_curve(all, areas, scale);
    if (job->args->point_counts) job->args->point_counts[column] = all.steps;
}

static inline void gpuk_impl_curves_on_cpu(gpuk_impl_call *call, const gpuk_curves_args *args) {
    const gpuk_samples *samples = &args->samples;
    gpuk_impl_curves_job job = {args, NULL,
                                GPUK_IMPL_NEW(call, gpuk_curve_metrics, samples->classes)};
    if (!job.columns) return;
    if (gpuk_impl_is_plain_ranking(args)) {
        gpuk_ranking_metrics metrics = {0, 0, 0, 0, 0};
        const gpuk_impl_ranking_args ranking = {samples->scores.values, samples->labels.values,
                                                samples->count, &metrics};
        const gpuk_impl_sample_types types = {samples->scores.type, samples->labels.type};
        gpuk_impl_ranking_on_cpu(call, &ranking, types);
        *job.columns = gpuk_impl_curve_of_ranking(metrics);
    } else {
        const int64_t fit = gpuk_impl_available(&call->host) / (32 * samples->count + 128);
        const int64_t useful =
            GPUK_IMPL_MIN(samples->classes, samples->count * samples->classes >> 14);
        const int workers = gpuk_impl_workers(call, GPUK_IMPL_MIN(useful, fit));
        job.pairs = GPUK_IMPL_NEW(call, gpuk_impl_keyed, 2 * samples->count * workers);
        if (!job.pairs) return;
        gpuk_impl_parallel(call, "ranking", workers, samples->classes, gpuk_impl_curve_of_column,
                           &job);
        gpuk_impl_release(call, job.pairs);
    }
    if (gpuk_impl_running(call))
        gpuk_impl_write_curves(args, gpuk_impl_sum_curves(args, job.columns, 0, 1));
}

static inline void gpuk_impl_delong_row(const void *job, gpuk_impl_turn turn, int64_t row,
                                        gpuk_sample_counts *counts) {
    gpuk_impl_tally_delong((const gpuk_impl_delong_job *)job, turn, row, counts);
}

static inline void gpuk_impl_delong_on_cpu(gpuk_impl_call *call, const gpuk_delong_args *args) {
    gpuk_impl_delong_curve curves[2];
    gpuk_impl_delong_job job;
    memset(curves, 0, sizeof curves);
    job.args = *args;
    job.curves = curves;
    job.quantile = gpuk_impl_normal_quantile(args->confidence);
    for (int side = 0; side < gpuk_impl_delong_sides(args); side++) {
        job.points[side] = GPUK_IMPL_NEW(call, gpuk_curve_point, args->samples.count);
        const gpuk_curves_args curve = gpuk_impl_delong_curve_args(&job, side);
        gpuk_impl_curves_on_cpu(call, &curve);
    }
    const gpuk_impl_tally_work work = {
        gpuk_impl_delong_row, args->samples.count, 32, GPUK_IMPL_DELONG_CELLS, 0, NULL, false};
    if (!gpuk_impl_tally_samples(call, &job.tallies, work)) return;
    gpuk_impl_fold_tallies(&job.tallies);
    gpuk_impl_write_delong(&job);
}

/* A Fenwick tree over the ranks of the risks that were added, and how many there are of each. */
typedef struct gpuk_impl_risk_set {
    uint32_t *tree, *of_rank;
    int64_t ranks, size;
} gpuk_impl_risk_set;

/* Adds the samples of a run whose tag, 2 * rank + event, has this event. */
static inline void gpuk_impl_add_risks(gpuk_impl_risk_set *set, const gpuk_impl_keyed *run,
                                       int64_t count, uint64_t event) {
    for (int64_t i = 0; i < count; i++) {
        if (run[i].tag % 2 != event) continue;
        const int64_t rank = (int64_t)(run[i].tag / 2);
        for (int64_t node = rank; node < set->ranks; node |= node + 1) set->tree[node]++;
        set->of_rank[rank]++;
        set->size++;
    }
}

/* From the latest time back, so that the set holds whoever outlasted each event. */
static inline void gpuk_impl_count_concordant(gpuk_impl_call *call, gpuk_impl_risk_set *set,
                                              const gpuk_impl_keyed *by_time,
                                              gpuk_concordance_metrics *metrics) {
    const int64_t used = metrics->counts.used;
    for (int64_t end = used, first = end; end > 0; end = first) {
        while (first > 0 && by_time[first - 1].key == by_time[end - 1].key) first--;
        if (first >> 18 != end >> 18 &&
            !gpuk_impl_progress(call, "concordance", 1 - 0.5 * (double)end / (double)used))
            return;
        gpuk_impl_add_risks(set, by_time + first, end - first, 0);
        for (int64_t i = first; i < end; i++) {
            if (by_time[i].tag % 2 == 0) continue;
            const int64_t rank = (int64_t)(by_time[i].tag / 2);
            for (int64_t node = rank; node > 0; node &= node - 1)
                metrics->concordant += set->tree[node - 1];
            metrics->tied += set->of_rank[rank];
            metrics->comparable += set->size;
        }
        gpuk_impl_add_risks(set, by_time + first, end - first, 1);
    }
}

static inline void gpuk_impl_concordance_on_cpu(gpuk_impl_call *call,
                                                const gpuk_concordance_args *args) {
    gpuk_impl_keyed *pairs = GPUK_IMPL_NEW(call, gpuk_impl_keyed, args->count);
    gpuk_impl_keyed *spare = GPUK_IMPL_NEW(call, gpuk_impl_keyed, args->count);
    if (!pairs || !spare || !args->metrics) return;
    gpuk_concordance_metrics metrics = {{0, 0}, 0, 0, 0, 0};
    for (int64_t row = 0; row < args->count; row++) {
        const int event = gpuk_impl_event_at(args, row);
        if (!gpuk_impl_count_sample(&metrics.counts, event)) continue;
        pairs[metrics.counts.used - 1].key =
            gpuk_impl_order_key(gpuk_impl_element(args->risks, row));
        pairs[metrics.counts.used - 1].tag = (uint64_t)(2 * row + event);
    }
    const int64_t used = metrics.counts.used;
    const gpuk_impl_keyed *by_risk = gpuk_impl_sort_keyed(pairs, spare, used);
    if (!gpuk_impl_progress(call, "concordance", 0.2)) return;
    gpuk_impl_risk_set set = {NULL, NULL, 0, 0};
    for (uint64_t i = 0, last_key = 0; i < (uint64_t)used; i++) {
        const gpuk_impl_keyed sample = by_risk[i];
        set.ranks += i == 0 || sample.key != last_key;
        last_key = sample.key;
        pairs[i].key = gpuk_impl_order_key(gpuk_impl_element(args->times, (int64_t)sample.tag / 2));
        pairs[i].tag = 2 * (uint64_t)(set.ranks - 1) + sample.tag % 2;
    }
    if (!gpuk_impl_progress(call, "concordance", 0.3)) return;
    const gpuk_impl_keyed *by_time = gpuk_impl_sort_keyed(pairs, spare, used);
    set.tree = GPUK_IMPL_NEW(call, uint32_t, 2 * set.ranks);
    if (!set.tree) return;
    memset(set.tree, 0, GPUK_IMPL_BYTES(uint32_t, 2 * set.ranks));
    set.of_rank = set.tree + set.ranks;
    gpuk_impl_count_concordant(call, &set, by_time, &metrics);
    if (gpuk_impl_running(call)) *args->metrics = gpuk_impl_finish_concordance(metrics);
}

#endif
/* ======== src/metrics/regression/cpu.h ======== */
/* Regression metrics on the CPU. A tile is one run. */
#ifndef GPUK_METRICS_REGRESSION_CPU_H
#define GPUK_METRICS_REGRESSION_CPU_H

/* ======== src/metrics/regression/state.h ======== */
/* The regression math that every back end shares.
 *
 * A short run of samples is summed about an origin, its heaviest sample, so the variance cancels by
 * no more than the run's length, and constant labels give exactly 0. Runs then merge pairwise
 * (Chan, Golub and LeVeque), with each mean held in two doubles. */
#ifndef GPUK_METRICS_REGRESSION_STATE_H
#define GPUK_METRICS_REGRESSION_STATE_H


/* The sums of a run. The last four are about its origin. */
enum {
    GPUK_IMPL_RUN_WEIGHT,
    GPUK_IMPL_RUN_SQUARED,
    GPUK_IMPL_RUN_ABSOLUTE,
    GPUK_IMPL_RUN_LABEL,
    GPUK_IMPL_RUN_LABEL_SQUARED,
    GPUK_IMPL_RUN_ERROR,
    GPUK_IMPL_RUN_ERROR_SQUARED,
    GPUK_IMPL_RUN_LARGEST, /* Not a sum. */
    GPUK_IMPL_RUN_SUMS
};

typedef struct gpuk_impl_run_origin {
    double label, error;
} gpuk_impl_run_origin;

GPUK_IMPL_INLINE gpuk_regression_state gpuk_impl_no_regression(void) {
    const gpuk_regression_state empty = {0, 0, 0, 0, 0, 0, {0, 0, 0}, {0, 0, 0}};
    return empty;
}

/* Adds a valid sample to sums that lie `stride` apart. */
GPUK_IMPL_INLINE void gpuk_impl_add_to_run(double *sums, int64_t stride,
                                           gpuk_impl_run_origin origin, double label, double error,
                                           double weight) {
    const double size = fabs(error), largest = sums[GPUK_IMPL_RUN_LARGEST * stride];
    const double label_step = label - origin.label, error_step = error - origin.error;
    sums[GPUK_IMPL_RUN_WEIGHT * stride] += weight;
    sums[GPUK_IMPL_RUN_SQUARED * stride] += weight * size * size;
    sums[GPUK_IMPL_RUN_ABSOLUTE * stride] += weight * size;
    sums[GPUK_IMPL_RUN_LABEL * stride] += weight * label_step;
    sums[GPUK_IMPL_RUN_LABEL_SQUARED * stride] += weight * label_step * label_step;
    sums[GPUK_IMPL_RUN_ERROR * stride] += weight * error_step;
    sums[GPUK_IMPL_RUN_ERROR_SQUARED * stride] += weight * error_step * error_step;
    sums[GPUK_IMPL_RUN_LARGEST * stride] = GPUK_IMPL_MAX(largest, size);
}

GPUK_IMPL_INLINE gpuk_moments gpuk_impl_moments_of_run(double origin, double sum, double squares,
                                                       double per_weight) {
    const double offset = sum * per_weight;
    const gpuk_moments moments = {
        origin, offset, squares < gpuk_impl_infinity() ? squares - sum * offset : squares};
    return moments;
}

GPUK_IMPL_INLINE gpuk_regression_state gpuk_impl_state_of_run(const double *sums,
                                                              gpuk_impl_run_origin origin,
                                                              int64_t count, int64_t invalid) {
    const double weight = sums[GPUK_IMPL_RUN_WEIGHT];
    const double per_weight = 1 / GPUK_IMPL_MAX(weight, GPUK_IMPL_SMALLEST_NORMAL);
    const gpuk_regression_state state = {
        count,
        invalid,
        weight,
        sums[GPUK_IMPL_RUN_SQUARED],
        sums[GPUK_IMPL_RUN_ABSOLUTE],
        sums[GPUK_IMPL_RUN_LARGEST],
        gpuk_impl_moments_of_run(origin.label, sums[GPUK_IMPL_RUN_LABEL],
                                 sums[GPUK_IMPL_RUN_LABEL_SQUARED], per_weight),
        gpuk_impl_moments_of_run(origin.error, sums[GPUK_IMPL_RUN_ERROR],
                                 sums[GPUK_IMPL_RUN_ERROR_SQUARED], per_weight)};
    return state;
}

/* `share` is the light side's part of the weight, and `cross` that times the heavy side's weight.
 */
GPUK_IMPL_INLINE gpuk_moments gpuk_impl_merge_moments(gpuk_moments heavy, gpuk_moments light,
                                                      double share, double cross) {
    const double gap = (light.mean - heavy.mean) + (light.mean_low - heavy.mean_low);
    const double low = heavy.mean_low + gap * share, mean = heavy.mean + low;
    const gpuk_moments merged = {mean, low - (mean - heavy.mean),
                                 heavy.spread + light.spread + cross * gap * gap};
    return merged;
}

GPUK_IMPL_INLINE gpuk_regression_state gpuk_impl_merge_regression(gpuk_regression_state a,
                                                                  gpuk_regression_state b) {
    const bool swap = b.weight > a.weight;
    const double weight = a.weight + b.weight, light = swap ? a.weight : b.weight;
    const double share = light > 0 ? light / weight : 0;
    const double cross = share * (swap ? b.weight : a.weight);
    const gpuk_regression_state merged = {
        a.count + b.count,
        a.invalid_count + b.invalid_count,
        weight,
        a.squared_error + b.squared_error,
        a.absolute_error + b.absolute_error,
        GPUK_IMPL_MAX(a.max_error, b.max_error),
        gpuk_impl_merge_moments(swap ? b.label : a.label, swap ? a.label : b.label, share, cross),
        gpuk_impl_merge_moments(swap ? b.error : a.error, swap ? a.error : b.error, share, cross)};
    return merged;
}

GPUK_IMPL_INLINE double gpuk_impl_share_explained(double unexplained, double spread) {
    if (unexplained == 0) return 1;
    return spread == 0 ? 0 : 1 - unexplained / spread;
}

GPUK_IMPL_INLINE gpuk_regression_metrics gpuk_impl_finish_regression(gpuk_regression_state state) {
    const double nan = gpuk_impl_nan();
    gpuk_regression_metrics metrics = {nan, nan, nan, nan, nan, nan};
    if (state.count == 0 || state.invalid_count) return metrics;
    metrics.mse = state.squared_error / state.weight;
    metrics.rmse = sqrt(metrics.mse);
    metrics.mae = state.absolute_error / state.weight;
    metrics.max_error = state.max_error;
    if (state.count > 1)
        metrics.r2 = gpuk_impl_share_explained(state.squared_error, state.label.spread);
    metrics.explained_variance = gpuk_impl_share_explained(state.error.spread, state.label.spread);
    return metrics;
}

/* Writes one column's outputs, given the state of a call's own samples. */
GPUK_IMPL_INLINE gpuk_regression_metrics
gpuk_impl_store_regression(gpuk_regression_state batch, int64_t column, bool accumulate,
                           gpuk_regression_state *states, gpuk_regression_metrics *metrics) {
    if (accumulate) batch = gpuk_impl_merge_regression(states[column], batch);
    const gpuk_regression_metrics finished = gpuk_impl_finish_regression(batch);
    if (states) states[column] = batch;
    if (metrics) metrics[column] = finished;
    return finished;
}

GPUK_IMPL_INLINE gpuk_regression_metrics gpuk_impl_add_columns(gpuk_regression_metrics a,
                                                               gpuk_regression_metrics b) {
    const bool keep = a.max_error > b.max_error || a.max_error != a.max_error;
    const gpuk_regression_metrics sum = {
        a.mse + b.mse, a.rmse + b.rmse,
        a.mae + b.mae, keep ? a.max_error : b.max_error,
        a.r2 + b.r2,   a.explained_variance + b.explained_variance};
    return sum;
}

GPUK_IMPL_INLINE gpuk_regression_metrics gpuk_impl_average_columns(gpuk_regression_metrics sum,
                                                                   int64_t columns) {
    const double n = (double)columns;
    const gpuk_regression_metrics average = {sum.mse / n, sum.rmse / n,
                                             sum.mae / n, sum.max_error,
                                             sum.r2 / n,  sum.explained_variance / n};
    return average;
}

#endif

#define GPUK_IMPL_RUN_LANES 8
#define GPUK_IMPL_COLUMN_GROUP 16 /* Columns that share cache lines go to one thread. */

typedef struct gpuk_impl_regression_job {
    gpuk_impl_regression_args args;
    gpuk_impl_sample_types types;
    gpuk_impl_sample_pieces pieces;
    gpuk_regression_state *parts; /* [pieces][columns] */
} gpuk_impl_regression_job;

typedef struct gpuk_impl_regression_tile {
    double predictions[GPUK_IMPL_SAMPLE_TILE], labels[GPUK_IMPL_SAMPLE_TILE];
    double weights[GPUK_IMPL_SAMPLE_TILE];
} __attribute__((aligned(64))) gpuk_impl_regression_tile;

/* The run of a whole tile about sample `origin_at`, taking every value as valid. */
GPUK_IMPL_INLINE gpuk_regression_state gpuk_impl_sum_tile(const gpuk_impl_regression_tile *tile,
                                                          bool weighted, int origin_at,
                                                          int64_t count, int64_t invalid) {
    const double *labels = tile->labels, *predictions = tile->predictions;
    const gpuk_impl_run_origin origin = {labels[origin_at],
                                         labels[origin_at] - predictions[origin_at]};
    double lanes[GPUK_IMPL_RUN_SUMS * GPUK_IMPL_RUN_LANES] = {0}, sums[GPUK_IMPL_RUN_SUMS];
    for (int i = 0; i < GPUK_IMPL_SAMPLE_TILE; i += GPUK_IMPL_RUN_LANES)
#pragma GCC unroll 1 /* Or the compiler unrolls this loop instead of vectorising it. */
        for (int lane = 0; lane < GPUK_IMPL_RUN_LANES; lane++)
            gpuk_impl_add_to_run(lanes + lane, GPUK_IMPL_RUN_LANES, origin, labels[i + lane],
                                 labels[i + lane] - predictions[i + lane],
                                 weighted ? tile->weights[i + lane] : 1);
    GPUK_IMPL_UNROLL
    for (int64_t sum = 0; sum < GPUK_IMPL_RUN_SUMS; sum++) {
        const double *lane = lanes + sum * GPUK_IMPL_RUN_LANES;
        sums[sum] = lane[0];
        GPUK_IMPL_UNROLL
        for (int i = 1; i < GPUK_IMPL_RUN_LANES; i++)
            sums[sum] = sum == GPUK_IMPL_RUN_LARGEST ? GPUK_IMPL_MAX(sums[sum], lane[i])
                                                     : sums[sum] + lane[i];
    }
    return gpuk_impl_state_of_run(sums, origin, count, invalid);
}

/* Turns each masked or invalid sample into zeros of no weight, and sums the tile. */
GPUK_IMPL_INLINE gpuk_regression_state gpuk_impl_sum_masked_tile(gpuk_impl_regression_tile *tile) {
    const double infinity = gpuk_impl_infinity();
    int64_t count = 0, invalid = 0, heaviest = 0;
    for (int i = 0; i < GPUK_IMPL_SAMPLE_TILE; i++) {
        const double label = tile->labels[i], prediction = tile->predictions[i];
        const double weight = tile->weights[i];
        const int64_t valid = (fabs(label) < infinity) & (fabs(prediction) < infinity) &
                              (weight > 0) & (weight < infinity);
        count += valid;
        invalid += (valid ^ 1) & (label == label) & (weight != 0);
        tile->labels[i] = valid ? label : 0;
        tile->predictions[i] = valid ? prediction : 0;
        tile->weights[i] = valid ? weight : 0;
    }
    for (int i = 0; i < GPUK_IMPL_SAMPLE_TILE; i++) { /* Weights order as their bits do. */
        const uint64_t place = (uint64_t)(GPUK_IMPL_SAMPLE_TILE - 1 - i);
        const uint64_t high = gpuk_impl_bits(tile->weights[i]) & (0ULL - GPUK_IMPL_SAMPLE_TILE);
        heaviest = GPUK_IMPL_MAX(heaviest, (int64_t)(high | place));
    }
    const int origin_at = GPUK_IMPL_SAMPLE_TILE - 1 - (int)(heaviest % GPUK_IMPL_SAMPLE_TILE);
    return gpuk_impl_sum_tile(tile, true, origin_at, count, invalid);
}

GPUK_IMPL_INLINE gpuk_regression_state gpuk_impl_regress_tile(const gpuk_impl_regression_job *job,
                                                              int64_t row, int64_t column) {
    const gpuk_impl_regression_args *args = &job->args;
    const int64_t left = args->count - row, first = row * args->columns + column;
    gpuk_impl_regression_tile tile;
    gpuk_impl_read_tile(args->predictions, job->types.prediction, first, args->columns, left,
                        tile.predictions);
    gpuk_impl_read_tile(args->labels, job->types.label, first, args->columns, left, tile.labels);
    if (args->weights) {
        gpuk_impl_read_tile(args->weights, job->types.label, row, 1, left, tile.weights);
    } else {
        /* Most tiles need no mask, and one that does shows in the sum. */
        const gpuk_regression_state state =
            gpuk_impl_sum_tile(&tile, false, 0, GPUK_IMPL_SAMPLE_TILE, 0);
        if (state.absolute_error < gpuk_impl_infinity()) return state;
        for (int i = 0; i < GPUK_IMPL_SAMPLE_TILE; i++) tile.weights[i] = 1;
    }
    return gpuk_impl_sum_masked_tile(&tile);
}

GPUK_IMPL_INLINE void gpuk_impl_regress_piece(void *untyped, int64_t item, int worker) {
    (void)worker;
    const gpuk_impl_regression_job *job = (const gpuk_impl_regression_job *)untyped;
    const int64_t piece = item % job->pieces.count;
    const int64_t first = item / job->pieces.count * GPUK_IMPL_COLUMN_GROUP;
    const int64_t columns = GPUK_IMPL_MIN(job->args.columns - first, GPUK_IMPL_COLUMN_GROUP);
    gpuk_regression_state states[GPUK_IMPL_COLUMN_GROUP];
    memset(states, 0, sizeof states);
    for (int64_t row = piece * job->pieces.rows_each; row < gpuk_impl_piece_end(job->pieces, piece);
         row += GPUK_IMPL_SAMPLE_TILE)
        for (int64_t i = 0; i < columns; i++)
            states[i] =
                gpuk_impl_merge_regression(states[i], gpuk_impl_regress_tile(job, row, first + i));
    memcpy(job->parts + piece * job->args.columns + first, states,
           (size_t)columns * sizeof *states);
}

GPUK_IMPL_SIMD_TASK(gpuk_impl_regress_piece)

static inline void gpuk_impl_regression_on_cpu(gpuk_impl_call *call, const void *typed,
                                               gpuk_impl_sample_types types) {
    gpuk_impl_regression_job job;
    const gpuk_impl_regression_args *args = &job.args;
    if (!gpuk_impl_record(call, gpuk_impl_read_regression(typed, false, &job.args))) return;
    job.types = types;
    job.pieces = gpuk_impl_cut_samples(args->count);
    job.parts = GPUK_IMPL_NEW(call, gpuk_regression_state, job.pieces.count * args->columns);
    const int64_t groups = gpuk_impl_ceil_div(args->columns, GPUK_IMPL_COLUMN_GROUP);
    if (!job.parts ||
        !gpuk_impl_parallel(call, NULL, gpuk_impl_workers(call, args->count * args->columns >> 18),
                            job.pieces.count * groups, gpuk_impl_regress_piece_for(call), &job))
        return;

    gpuk_regression_metrics sum = {0, 0, 0, 0, 0, 0};
    for (int64_t column = 0; column < args->columns; column++) {
        gpuk_regression_state batch = gpuk_impl_no_regression();
        for (int64_t piece = 0; piece < job.pieces.count; piece++)
            batch = gpuk_impl_merge_regression(batch, job.parts[piece * args->columns + column]);
        sum = gpuk_impl_add_columns(sum, gpuk_impl_store_regression(batch, column, args->accumulate,
                                                                    args->state, args->metrics));
    }
    if (args->average) *args->average = gpuk_impl_average_columns(sum, args->columns);
}

#endif

#define GPUK_IMPL_GENERAL_ON_CPU(NAME)                                                             \
    GPUK_API gpuk_status gpuk_##NAME##_cpu(const gpuk_context *context,                            \
                                           const gpuk_##NAME##_args *given) {                      \
        GPUK_IMPL_REQUIRE(given, "args is NULL");                                                  \
        gpuk_##NAME##_args args = *given;                                                          \
        GPUK_IMPL_TRY(gpuk_impl_check_##NAME(&args, false));                                       \
        gpuk_impl_call call;                                                                       \
        if (gpuk_impl_begin(&call, context)) gpuk_impl_##NAME##_on_cpu(&call, &args);              \
        return gpuk_impl_end(&call);                                                               \
    }

GPUK_IMPL_GENERAL_ON_CPU(classes)
GPUK_IMPL_GENERAL_ON_CPU(probabilities)
GPUK_IMPL_GENERAL_ON_CPU(curves)
GPUK_IMPL_GENERAL_ON_CPU(delong)
GPUK_IMPL_GENERAL_ON_CPU(concordance)

#define GPUK_IMPL_STATE_SIZE_CALL(NAME)                                                            \
    GPUK_API int64_t gpuk_##NAME##_state_size(const gpuk_##NAME##_args *given) {                   \
        if (!given) return 0;                                                                      \
        gpuk_##NAME##_args args = *given;                                                          \
        if (gpuk_impl_check_##NAME(&args, true).code != GPUK_OK) return 0;                         \
        return gpuk_impl_##NAME##_state_size(&args);                                               \
    }

GPUK_IMPL_STATE_SIZE_CALL(classes)
GPUK_IMPL_STATE_SIZE_CALL(probabilities)

GPUK_API void gpuk_regression_merge(gpuk_regression_state *into,
                                    const gpuk_regression_state *from) {
    *into = gpuk_impl_merge_regression(*into, *from);
}

GPUK_API void gpuk_confusion_merge(gpuk_confusion_state *into, const gpuk_confusion_state *from) {
    *into = gpuk_impl_merge_confusion(*into, *from);
}

GPUK_API gpuk_regression_metrics gpuk_regression_finish(const gpuk_regression_state *state) {
    return gpuk_impl_finish_regression(*state);
}

GPUK_API gpuk_confusion_metrics gpuk_confusion_finish(const gpuk_confusion_state *state) {
    return gpuk_impl_finish_confusion(*state);
}

#define GPUK_IMPL_TYPED_ON_CPU(METRIC, NAME, PREDICTION, LABEL)                                    \
    GPUK_API gpuk_status gpuk_##METRIC##_##NAME##_cpu(const gpuk_context *context,                 \
                                                      const gpuk_##METRIC##_##NAME##_args *args) { \
        const gpuk_impl_sample_types types = {PREDICTION, LABEL};                                  \
        gpuk_impl_call call;                                                                       \
        if (gpuk_impl_begin(&call, context)) gpuk_impl_##METRIC##_on_cpu(&call, args, types);      \
        return gpuk_impl_end(&call);                                                               \
    }

GPUK_IMPL_TYPED_ON_CPU(regression, f32, GPUK_FLOAT32, GPUK_FLOAT32)
GPUK_IMPL_TYPED_ON_CPU(regression, f64, GPUK_FLOAT64, GPUK_FLOAT64)

GPUK_IMPL_TYPED_ON_CPU(confusion, f32, GPUK_FLOAT32, GPUK_FLOAT32)
GPUK_IMPL_TYPED_ON_CPU(confusion, f32_i32, GPUK_FLOAT32, GPUK_INT32)
GPUK_IMPL_TYPED_ON_CPU(confusion, f32_u8, GPUK_FLOAT32, GPUK_UINT8)
GPUK_IMPL_TYPED_ON_CPU(confusion, f64, GPUK_FLOAT64, GPUK_FLOAT64)
GPUK_IMPL_TYPED_ON_CPU(confusion, f64_i32, GPUK_FLOAT64, GPUK_INT32)
GPUK_IMPL_TYPED_ON_CPU(confusion, f64_u8, GPUK_FLOAT64, GPUK_UINT8)

GPUK_IMPL_TYPED_ON_CPU(ranking, f32, GPUK_FLOAT32, GPUK_FLOAT32)
GPUK_IMPL_TYPED_ON_CPU(ranking, f32_i32, GPUK_FLOAT32, GPUK_INT32)
GPUK_IMPL_TYPED_ON_CPU(ranking, f32_u8, GPUK_FLOAT32, GPUK_UINT8)
GPUK_IMPL_TYPED_ON_CPU(ranking, f64, GPUK_FLOAT64, GPUK_FLOAT64)
GPUK_IMPL_TYPED_ON_CPU(ranking, f64_i32, GPUK_FLOAT64, GPUK_INT32)
GPUK_IMPL_TYPED_ON_CPU(ranking, f64_u8, GPUK_FLOAT64, GPUK_UINT8)

#endif
#if defined(GPUK_WITH_OPENCL) || defined(GPUK_WITH_VULKAN) || defined(GPUK_WITH_METAL)
/* ======== src/metrics/portable/plan.h ======== */
/* The host's side of the portable kernels in shader/: cutting a job up, and merging its parts. */
#ifndef GPUK_METRICS_PORTABLE_PLAN_H
#define GPUK_METRICS_PORTABLE_PLAN_H


#define GPUK_IMPL_SHADER_THREADS 128
#define GPUK_IMPL_SHADER_RUN 16
#define GPUK_IMPL_SHADER_EDGES 8       /* Thresholds in one pass. */
#define GPUK_IMPL_SHADER_GROUPS 4096   /* Enough for several waves, and few parts to merge. */
#define GPUK_IMPL_SHADER_TURNS 256     /* At most: some drivers cut long loops short. */
#define GPUK_IMPL_SHADER_ALIGNMENT 256 /* The most that Vulkan may ask of an offset. */

/* What a work group writes; shader/body.inc explains the rows. */
typedef union gpuk_impl_shader_part {
    struct {
        float tally[4], means[4], means_low[4], sums[4], sums_low[4], units[4];
    } regression;
    struct {
        float all[4], above[GPUK_IMPL_SHADER_EDGES][2];
    } confusion;
} gpuk_impl_shader_part;

GPUK_API const char *gpuk_shader_kernel_name(gpuk_shader_kernel kernel) {
    const char *const names[] = {"gpuk_regression", "gpuk_weighted", "gpuk_confusion"};
    return (unsigned)kernel <= GPUK_SHADER_CONFUSION ? names[kernel] : NULL;
}

/* Passes over the samples: one for each column, or for each few thresholds. */
static inline int64_t gpuk_impl_shader_passes(const gpuk_shader_job *job) {
    return job->columns * gpuk_impl_ceil_div(job->threshold_count, GPUK_IMPL_SHADER_EDGES);
}

/* Eight parts are a multiple of the alignment. */
static inline uint64_t gpuk_impl_parts_offset(const gpuk_shader_plan *plan, int64_t launch) {
    return (uint64_t)(launch * gpuk_impl_round_up(plan->groups, 8)) * sizeof(gpuk_impl_shader_part);
}

static inline gpuk_status gpuk_impl_read_shader_job(gpuk_shader_job *job) {
    GPUK_IMPL_REQUIRE(gpuk_shader_kernel_name(job->kernel), "kernel is not a gpuk_shader_kernel");
    GPUK_IMPL_TRY(gpuk_impl_check_samples("", NULL, NULL, job->count, true));
    GPUK_IMPL_TRY(gpuk_impl_read_columns(job->count, &job->columns));
    GPUK_IMPL_TRY(gpuk_impl_read_thresholds(job->thresholds != NULL, &job->threshold_count));
    GPUK_IMPL_REQUIRE(job->kernel == GPUK_SHADER_CONFUSION ? job->columns == 1 : !job->thresholds,
                      "columns are for regression, and thresholds for confusion");
    const int64_t offsets = job->predictions_offset | job->labels_offset | job->weights_offset;
    GPUK_IMPL_REQUIRE(offsets >= 0 && offsets < GPUK_IMPL_MOST_SAMPLES,
                      "an offset is negative, or 2^48 or more");
    return gpuk_impl_ok();
}

static inline int64_t gpuk_impl_within_limit(int64_t wanted, int64_t limit) {
    return limit > 0 ? GPUK_IMPL_MIN(wanted, limit) : wanted;
}

GPUK_API gpuk_status gpuk_shader_make_plan(const gpuk_shader_job *job, gpuk_shader_limits limits,
                                           gpuk_shader_plan *plan) {
    GPUK_IMPL_REQUIRE(job && plan, "job or plan is NULL");
    gpuk_shader_plan made = {*job, 0, 0, GPUK_IMPL_SHADER_THREADS, 0, 0, 0};
    GPUK_IMPL_TRY(gpuk_impl_read_shader_job(&made.job));
    while (made.threads > gpuk_impl_within_limit(made.threads, limits.threads)) made.threads /= 2;

    /* Indices are 32-bit, and a launch may start up to one alignment into its range. */
    const int64_t range =
        gpuk_impl_within_limit(1LL << 32, limits.range) - GPUK_IMPL_SHADER_ALIGNMENT;
    const int64_t fitting = range / 4 / made.job.columns / 4 * 4;
    GPUK_IMPL_REQUIRE(fitting > 0 && range >= (int64_t)sizeof(gpuk_impl_shader_part),
                      "a buffer range of %lld bytes is too small for %lld columns",
                      (long long)range + GPUK_IMPL_SHADER_ALIGNMENT, (long long)made.job.columns);
    const int64_t groups = gpuk_impl_within_limit(
        GPUK_IMPL_MIN(GPUK_IMPL_SHADER_GROUPS, range / (int64_t)sizeof(gpuk_impl_shader_part)),
        limits.groups);
    const int64_t each_turn = (int64_t)made.threads * GPUK_IMPL_SHADER_RUN;
    made.rows = gpuk_impl_clamp(
        job->count, 1, GPUK_IMPL_MIN(fitting, groups * each_turn * GPUK_IMPL_SHADER_TURNS));
    made.turns = gpuk_impl_ceil_div(made.rows, groups * each_turn);
    made.groups = gpuk_impl_ceil_div(made.rows, made.turns * each_turn);
    made.launches = gpuk_impl_ceil_div(job->count, made.rows) * gpuk_impl_shader_passes(&made.job);
    GPUK_IMPL_REQUIRE(made.launches <= GPUK_MAX_SHADER_LAUNCHES,
                      "the job needs %lld launches, but %d are allowed", (long long)made.launches,
                      GPUK_MAX_SHADER_LAUNCHES);
    made.parts_bytes = (size_t)gpuk_impl_parts_offset(&made, GPUK_IMPL_MAX(made.launches, 1));
    *plan = made;
    return gpuk_impl_ok();
}

/* The kernels' key of the greatest float that is not above a threshold. */
static inline uint32_t gpuk_impl_shader_edge(double threshold) {
    const float nearest = (float)threshold;
    uint32_t bits;
    memcpy(&bits, &nearest, sizeof bits);
    return (bits >> 31 ? 0 - bits : bits | 1U << 31) - ((double)nearest > threshold);
}

GPUK_API gpuk_shader_launch gpuk_shader_launch_at(const gpuk_shader_plan *plan, int64_t index) {
    const gpuk_shader_job *job = &plan->job;
    const int64_t pass = index % gpuk_impl_shader_passes(job);
    const int64_t row = index / gpuk_impl_shader_passes(job) * plan->rows;
    const int64_t rows = GPUK_IMPL_MIN(plan->rows, job->count - row);
    const int64_t element = row * job->columns + pass % job->columns;
    gpuk_shader_launch launch;
    memset(&launch, 0, sizeof launch);
    launch.groups =
        (uint32_t)gpuk_impl_ceil_div(rows, plan->turns * plan->threads * GPUK_IMPL_SHADER_RUN);
    for (int i = 0; i < 3; i++) {
        const bool weights = i == 2 && job->kernel == GPUK_SHADER_WEIGHTED_REGRESSION;
        const int64_t first =
            weights ? job->weights_offset + row
                    : (i == 0 ? job->predictions_offset : job->labels_offset) + element;
        const int64_t skipped = first % (GPUK_IMPL_SHADER_ALIGNMENT / 4);
        launch.constants.first[i] = (uint32_t)skipped;
        launch.offsets[i] = 4 * (uint64_t)(first - skipped);
        launch.bytes[i] = 4 * (uint64_t)(skipped + (rows - 1) * (weights ? 1 : job->columns) + 1);
    }
    launch.offsets[3] = gpuk_impl_parts_offset(plan, index);
    launch.bytes[3] = launch.groups * sizeof(gpuk_impl_shader_part);
    launch.constants.count = (uint32_t)rows;
    launch.constants.stride = (uint32_t)job->columns;
    launch.constants.turns = (uint32_t)plan->turns;
    const int64_t first_edge = pass / job->columns * GPUK_IMPL_SHADER_EDGES;
    launch.constants.edge_count =
        (uint32_t)GPUK_IMPL_MIN(job->threshold_count - first_edge, GPUK_IMPL_SHADER_EDGES);
    for (uint32_t i = 0; i < launch.constants.edge_count; i++)
        launch.constants.edges[i] =
            gpuk_impl_shader_edge(gpuk_impl_threshold_at(job->thresholds, first_edge + i));
    return launch;
}

static inline gpuk_impl_shader_part
gpuk_impl_read_shader_part(const void *parts, const gpuk_shader_launch *launch, uint32_t group) {
    gpuk_impl_shader_part part;
    memcpy(&part, (const char *)parts + launch->offsets[3] + group * sizeof part, sizeof part);
    return part;
}

static inline gpuk_regression_state gpuk_impl_state_of_part(const gpuk_impl_shader_part *part) {
    const float *tally = part->regression.tally, *means = part->regression.means,
                *low = part->regression.means_low;
    double sums[4];
    for (int i = 0; i < 4; i++) {
        const double unit = part->regression.units[i];
        sums[i] = ((double)part->regression.sums[i] + part->regression.sums_low[i]) * unit *
                  (i == 1 ? 1 : unit);
    }
    const gpuk_regression_state state = {
        (int64_t)tally[0],
        (int64_t)tally[1],
        (double)means[2] + low[2],
        sums[0],
        sums[1],
        tally[2],
        {means[0], low[0], sums[2]},
        {(double)means[0] - means[1], (double)low[0] - low[1], sums[3]}};
    return state;
}

GPUK_API gpuk_status gpuk_shader_finish_regression(const gpuk_shader_plan *plan, const void *parts,
                                                   gpuk_regression_state *states) {
    GPUK_IMPL_REQUIRE(plan && parts && states, "plan, parts or states is NULL");
    GPUK_IMPL_REQUIRE(plan->job.kernel != GPUK_SHADER_CONFUSION, "the plan is for confusion");
    for (int64_t index = 0; index < plan->launches; index++) {
        const gpuk_shader_launch launch = gpuk_shader_launch_at(plan, index);
        gpuk_regression_state state = states[index % plan->job.columns];
        for (uint32_t group = 0; group < launch.groups; group++) {
            const gpuk_impl_shader_part part = gpuk_impl_read_shader_part(parts, &launch, group);
            state = gpuk_impl_merge_regression(state, gpuk_impl_state_of_part(&part));
        }
        states[index % plan->job.columns] = state;
    }
    return gpuk_impl_ok();
}

GPUK_API gpuk_status gpuk_shader_finish_confusion(const gpuk_shader_plan *plan, const void *parts,
                                                  gpuk_confusion_state *states) {
    GPUK_IMPL_REQUIRE(plan && parts && states, "plan, parts or states is NULL");
    GPUK_IMPL_REQUIRE(plan->job.kernel == GPUK_SHADER_CONFUSION, "the plan is for regression");
    for (int64_t index = 0; index < plan->launches; index++) {
        const gpuk_shader_launch launch = gpuk_shader_launch_at(plan, index);
        const int64_t first = index % gpuk_impl_shader_passes(&plan->job) * GPUK_IMPL_SHADER_EDGES;
        for (uint32_t group = 0; group < launch.groups; group++) {
            const gpuk_impl_shader_part part = gpuk_impl_read_shader_part(parts, &launch, group);
            const float *of = part.confusion.all;
            const gpuk_impl_census all = {{(int64_t)of[0], (int64_t)of[1], (int64_t)of[2]}};
            for (uint32_t i = 0; i < launch.constants.edge_count; i++) {
                of = part.confusion.above[i];
                const gpuk_impl_census above = {{(int64_t)of[0], (int64_t)of[1], 0}};
                const double threshold = gpuk_impl_threshold_at(plan->job.thresholds, first + i);
                states[first + i] = gpuk_impl_merge_confusion(
                    states[first + i], gpuk_impl_confusion_at(threshold, above, all));
            }
        }
    }
    return gpuk_impl_ok();
}

/* The flags say which buffers the caller gave. */
static inline gpuk_status gpuk_impl_check_shader_buffers(const gpuk_shader_plan *plan, bool samples,
                                                         bool weights, bool parts) {
    GPUK_IMPL_REQUIRE(plan && plan->threads, "the plan was not made by gpuk_shader_make_plan");
    if (plan->launches == 0) return gpuk_impl_ok();
    GPUK_IMPL_REQUIRE(samples && parts, "the predictions, labels or parts buffer is missing");
    GPUK_IMPL_REQUIRE(weights == (plan->job.kernel == GPUK_SHADER_WEIGHTED_REGRESSION),
                      "weights and GPUK_SHADER_WEIGHTED_REGRESSION go together");
    return gpuk_impl_ok();
}

#ifdef GPUK_WITH_METAL
/* ======== src/metrics/portable/generated/metal.h ======== */
/* Made by `make shaders` from src/metrics/portable/shader/, whose checksum was 2466868258 15714. */
/* clang-format off */
__extension__ static const char gpuk_impl_metal_text[] =
"/* The Metal Shading Language. Its default, fast math, would undo the compensated sums. */\n"
"#pragma METAL fp math_mode(safe)\n"
"#include <metal_stdlib>\n"
"using namespace metal;\n"
"\n"
"#define STRUCT(name) struct name\n"
"#define FUNCTION static inline\n"
"#define EXACT const\n"
"#define UNROLL _Pragma(\"unroll\")\n"
"#define FLOAT4(x, y, z, w) float4(x, y, z, w)\n"
"#define BITS(value) as_type<uint>(value)\n"
"#define FROM_BITS(bits) as_type<float>(bits)\n"
"#define QUAD(array, i) reinterpret_cast<const device float4 *>(array)[i]\n"
"#define ALIGNED true\n"
"#define BARRIER threadgroup_barrier(mem_flags::mem_threadgroup)\n"
"\n"
"#define PARAMETERS const device float *predictions, const device float *labels, \\\n"
"                   const device float *weights, device Part *parts, Constants c, \\\n"
"                   threadgroup Part *scratch, uint me, uint threads, uint group\n"
"#define ARGUMENTS predictions, labels, weights, parts, c, scratch, me, threads, group\n"
"\n"
"#define ENTRY(name, kind) \\\n"
"    kernel void name(const device float *predictions [[buffer(0)]], \\\n"
"                     const device float *labels [[buffer(1)]], \\\n"
"                     const device float *weights [[buffer(2)]], \\\n"
"                     device Part *parts [[buffer(3)]], constant Constants &c [[buffer(4)]], \\\n"
"                     uint me [[thread_position_in_threadgroup]], \\\n"
"                     uint threads [[threads_per_threadgroup]], \\\n"
"                     uint group [[threadgroup_position_in_grid]]) { \\\n"
"        threadgroup Part scratch[MOST_THREADS / 2]; \\\n"
"        score_group(ARGUMENTS, kind); \\\n"
"    }\n"
"#define ENTRY_POINTS \\\n"
"    ENTRY(gpuk_regression, REGRESSION) ENTRY(gpuk_weighted, WEIGHTED) ENTRY(gpuk_confusion, CONFUSION)\n"
"\n"
"/* What the kernels and the host exchange. src/metrics/portable/plan.h is the other side. */\n"
"#define REGRESSION 0u\n"
"#define WEIGHTED 1u\n"
"#define CONFUSION 2u\n"
"#define MOST_THREADS 128\n"
"#define ROWS 6u\n"
"\n"
"STRUCT(Constants) {\n"
"    uint count, stride, turns, edge_count;\n"
"    uint first[4]; /* Of the predictions, the labels and the weights. */\n"
"    uint edges[8]; /* Thresholds, as integers that sort as floats do. */\n"
"};\n"
"\n"
"STRUCT(Part) {\n"
"    float4 of[ROWS];\n"
"};\n"
"/* The metrics kernels for OpenCL, Vulkan and Metal, in what their three languages share.\n"
" *\n"
" * A thread takes runs of 16 samples, a work group merges its threads' parts, and the host merges\n"
" * the groups'. Floats suffice because a run is summed about its own mean, the sums are compensated,\n"
" * and each is scaled by a power of two, so that squares neither overflow nor vanish. Values are\n"
" * classified by their bits, since a device need not keep NaNs or subnormal numbers. */\n"
"#define RUN 16u\n"
"#define EDGES 8u\n"
"#define ONE 0x3F800000u\n"
"#define TOO_LARGE 0x7B800000u /* 2^120: beyond it, a run's differences could overflow. */\n"
"#define TOO_HEAVY 0x71800000u /* 2^100: beyond it, a group's weights could. */\n"
"#define SMALLEST 0x00800000u /* Of the normal floats. */\n"
"#define INFINITE 0x7F800000u\n"
"#define SIGN 0x80000000u\n"
"#define ZEROS FLOAT4(0.0f, 0.0f, 0.0f, 0.0f)\n"
"\n"
"STRUCT(Run) {\n"
"    float predictions[RUN], labels[RUN], weights[RUN];\n"
"};\n"
"\n"
"FUNCTION uint magnitude(float value) {\n"
"    return BITS(value) & ~SIGN;\n"
"}\n"
"\n"
"/* The power of two at or below a value, and the inverse of one. */\n"
"FUNCTION float unit_of(float value) {\n"
"    return FROM_BITS(clamp(BITS(value) & INFINITE, SMALLEST, 0x7E800000u));\n"
"}\n"
"\n"
"FUNCTION float per_unit(float unit) {\n"
"    return FROM_BITS(0x7F000000u - BITS(unit));\n"
"}\n"
"\n"
"FUNCTION float4 units_of(float error, float label_step, float error_step) {\n"
"    return FLOAT4(unit_of(error), unit_of(error), unit_of(label_step), unit_of(error_step));\n"
"}\n"
"\n"
"FUNCTION float4 per_units(float4 units) {\n"
"    return FLOAT4(per_unit(units.x), per_unit(units.y), per_unit(units.z), per_unit(units.w));\n"
"}\n"
"\n"
"/* What each of the four sums adds: all are squares but the absolute error. */\n"
"FUNCTION float4 terms_of(float4 scaled) {\n"
"    return scaled * FLOAT4(scaled.x, 1.0f, scaled.z, scaled.w);\n"
"}\n"
"\n"
"/* What `sum`, which is a + b, lost to rounding (Knuth's two-sum). */\n"
"FUNCTION float4 lost_from(float4 sum, float4 a, float4 b) {\n"
"    EXACT float4 from_b = sum - a;\n"
"    EXACT float4 lost = (a - (sum - from_b)) + (b - from_b);\n"
"    return lost;\n"
"}\n"
"\n"
"FUNCTION Part no_part() {\n"
"    Part part;\n"
"    UNROLL for (uint i = 0u; i < ROWS; i++) part.of[i] = ZEROS;\n"
"    return part;\n"
"}\n"
"\n"
"#define SPREAD(quad, array, i)                                                                     \\\n"
"    {                                                                                              \\\n"
"        const float4 loaded = quad;                                                                \\\n"
"        array[i] = loaded.x, array[i + 1u] = loaded.y;                                             \\\n"
"        array[i + 2u] = loaded.z, array[i + 3u] = loaded.w;                                        \\\n"
"    }\n"
"\n"
"/* This thread's run of the group's `turn`. A NaN label masks the places past the end. */\n"
"FUNCTION Run load_run(PARAMETERS, uint turn, bool weighted) {\n"
"    const uint first = (group * c.turns + turn) * threads * RUN;\n"
"    const bool quads = c.stride == 1u && ((c.first[0] | c.first[1] | c.first[2]) & 3u) == 0u;\n"
"    Run run;\n"
"    UNROLL for (uint i = 0u; i < RUN; i++) run.weights[i] = 1.0f;\n"
"    if (quads && ALIGNED && first + threads * RUN <= c.count) {\n"
"        UNROLL for (uint i = 0u; i < RUN; i += 4u) {\n"
"            const uint at = first + i * threads + 4u * me;\n"
"            SPREAD(QUAD(predictions, (c.first[0] + at) / 4u), run.predictions, i)\n"
"            SPREAD(QUAD(labels, (c.first[1] + at) / 4u), run.labels, i)\n"
"            if (weighted) SPREAD(QUAD(weights, (c.first[2] + at) / 4u), run.weights, i)\n"
"        }\n"
"    } else {\n"
"        UNROLL for (uint i = 0u; i < RUN; i++) {\n"
"            const uint wanted = first + (i & ~3u) * threads + 4u * me + (i & 3u);\n"
"            const uint at = min(wanted, c.count - 1u);\n"
"            run.predictions[i] = predictions[c.first[0] + at * c.stride];\n"
"            run.labels[i] =\n"
"                FROM_BITS(BITS(labels[c.first[1] + at * c.stride]) | (wanted == at ? 0u : ~0u));\n"
"            if (weighted) run.weights[i] = weights[c.first[2] + at];\n"
"        }\n"
"    }\n"
"    return run;\n"
"}\n"
"\n"
"/* The rows of a regression part. */\n"
"#define TALLY 0 /* Valid samples, invalid samples, the largest error. */\n"
"#define MEANS 1 /* Of the labels and the predictions; then the sum of the weights. */\n"
"#define MEANS_LOW 2\n"
"#define SUMS 3 /* Squared error, absolute error, the labels' spread, the errors' spread. */\n"
"#define SUMS_LOW 4\n"
"#define UNITS 5 /* Of each sum's values before they are squared. */\n"
"\n"
"FUNCTION Part regress_run(Run run, bool weighted) {\n"
"    float count = 0.0f, unmasked = 0.0f, heaviest = 0.0f, label = 0.0f, prediction = 0.0f;\n"
"    UNROLL for (uint i = 0u; i < RUN; i++) {\n"
"        const float weight = run.weights[i];\n"
"        const bool valid =\n"
"            max(magnitude(run.labels[i]), magnitude(run.predictions[i])) < TOO_LARGE &&\n"
"            BITS(weight) - SMALLEST < TOO_HEAVY - SMALLEST;\n"
"        count += valid ? 1.0f : 0.0f;\n"
"        unmasked +=\n"
"            magnitude(run.labels[i]) <= INFINITE && magnitude(weight) >= SMALLEST ? 1.0f : 0.0f;\n"
"        run.weights[i] = valid ? weight : 0.0f;\n"
"        if (valid && (!weighted || weight > heaviest))\n"
"            heaviest = weight, label = run.labels[i], prediction = run.predictions[i];\n"
"    }\n"
"\n"
"    const float weight_unit = weighted ? unit_of(heaviest) : 1.0f;\n"
"    float errors[RUN], label_steps[RUN], error_steps[RUN];\n"
"    float4 moved = ZEROS, largest = ZEROS;\n"
"    UNROLL for (uint i = 0u; i < RUN; i++) {\n"
"        const bool valid = run.weights[i] > 0.0f;\n"
"        EXACT float label_step = valid ? run.labels[i] - label : 0.0f;\n"
"        EXACT float error_step = valid ? label_step - (run.predictions[i] - prediction) : 0.0f;\n"
"        errors[i] = valid ? fabs(run.labels[i] - run.predictions[i]) : 0.0f;\n"
"        label_steps[i] = label_step, error_steps[i] = error_step;\n"
"        run.weights[i] *= per_unit(weight_unit);\n"
"        moved = moved + FLOAT4(label_step, error_step, 1.0f, 0.0f) * run.weights[i];\n"
"        largest = fmax(largest, FLOAT4(errors[i], fabs(label_step), fabs(error_step), 0.0f));\n"
"    }\n"
"\n"
"    const float4 offsets = moved * (1.0f / fmax(moved.z, 1.0f));\n"
"    const float4 units = units_of(largest.x, largest.y, largest.z), scales = per_units(units);\n"
"    float4 sums = ZEROS;\n"
"    UNROLL for (uint i = 0u; i < RUN; i++) sums =\n"
"        sums + terms_of(scales * FLOAT4(errors[i], errors[i], label_steps[i] - offsets.x,\n"
"                                        error_steps[i] - offsets.y)) *\n"
"                   run.weights[i];\n"
"    Part part;\n"
"    part.of[TALLY] = FLOAT4(count, unmasked - count, largest.x, 0.0f);\n"
"    part.of[MEANS] = FLOAT4(label, prediction, moved.z * weight_unit, 0.0f);\n"
"    part.of[MEANS_LOW] = FLOAT4(offsets.x, offsets.x - offsets.y, 0.0f, 0.0f);\n"
"    part.of[SUMS] = sums * weight_unit;\n"
"    part.of[SUMS_LOW] = ZEROS;\n"
"    part.of[UNITS] = units;\n"
"    return part;\n"
"}\n"
"\n"
"/* Chan, Golub and LeVeque's merge, which moves the heavier side's means. */\n"
"FUNCTION Part merge_regression(Part a, Part b) {\n"
"    Part heavy = a, light = b, merged;\n"
"    if (b.of[MEANS].z > a.of[MEANS].z) heavy = b, light = a;\n"
"    const float weight = light.of[MEANS].z;\n"
"    const float share = weight > 0.0f ? weight / (weight + heavy.of[MEANS].z) : 0.0f;\n"
"    EXACT float4 gaps =\n"
"        ((light.of[MEANS] - heavy.of[MEANS]) + (light.of[MEANS_LOW] - heavy.of[MEANS_LOW])) *\n"
"        (weight > 0.0f ? 1.0f : 0.0f);\n"
"    EXACT float4 moved = heavy.of[MEANS_LOW] + FLOAT4(gaps.x * share, gaps.y * share,\n"
"                                                      weight + light.of[MEANS_LOW].z, 0.0f);\n"
"    EXACT float4 means = heavy.of[MEANS] + moved;\n"
"\n"
"    const float4 units =\n"
"        fmax(fmax(a.of[UNITS], b.of[UNITS]), units_of(0.0f, gaps.x, gaps.x - gaps.y));\n"
"    const float4 scales = per_units(units);\n"
"    const float4 of_heavy = terms_of(heavy.of[UNITS] * scales),\n"
"                 of_light = terms_of(light.of[UNITS] * scales);\n"
"    const float4 between = terms_of(scales * FLOAT4(0.0f, 0.0f, gaps.x, gaps.x - gaps.y));\n"
"    EXACT float4 kept = heavy.of[SUMS] * of_heavy;\n"
"    EXACT float4 added = (heavy.of[SUMS_LOW] * of_heavy + light.of[SUMS_LOW] * of_light +\n"
"                          between * (share * heavy.of[MEANS].z)) +\n"
"                         light.of[SUMS] * of_light;\n"
"    EXACT float4 sums = kept + added;\n"
"\n"
"    merged.of[TALLY] = a.of[TALLY] + b.of[TALLY];\n"
"    merged.of[TALLY].z = fmax(a.of[TALLY].z, b.of[TALLY].z);\n"
"    merged.of[MEANS] = means;\n"
"    merged.of[MEANS_LOW] = lost_from(means, heavy.of[MEANS], moved);\n"
"    merged.of[SUMS] = sums;\n"
"    merged.of[SUMS_LOW] = lost_from(sums, kept, added);\n"
"    merged.of[UNITS] = units;\n"
"    return merged;\n"
"}\n"
"\n"
"/* A confusion part holds the samples with label 0, with label 1 and that are invalid; then from its\n"
" * second row, for each edge, those of either label above it. A group's counts stay below 2^24. */\n"
"FUNCTION Part confuse_run(Run run, Constants c) {\n"
"    Part part = no_part();\n"
"    uint keys[RUN];\n"
"    float zeros[RUN], ones[RUN];\n"
"    UNROLL for (uint i = 0u; i < RUN; i++) {\n"
"        const uint bits = BITS(run.predictions[i]);\n"
"        const bool scored = magnitude(run.predictions[i]) <= INFINITE;\n"
"        keys[i] = bits >= SIGN ? 0u - bits : bits | SIGN;\n"
"        zeros[i] = scored && magnitude(run.labels[i]) == 0u ? 1.0f : 0.0f;\n"
"        ones[i] = scored && BITS(run.labels[i]) == ONE ? 1.0f : 0.0f;\n"
"        part.of[0] = part.of[0] + FLOAT4(zeros[i], ones[i],\n"
"                                         magnitude(run.labels[i]) <= INFINITE ? 1.0f : 0.0f, 0.0f);\n"
"    }\n"
"    part.of[0].z -= part.of[0].x + part.of[0].y;\n"
"    UNROLL for (uint edge = 0u; edge < EDGES; edge++) {\n"
"        if (edge >= c.edge_count) continue;\n"
"        float zero = 0.0f, one = 0.0f;\n"
"        UNROLL for (uint i = 0u; i < RUN; i++) {\n"
"            zero += keys[i] > c.edges[edge] ? zeros[i] : 0.0f;\n"
"            one += keys[i] > c.edges[edge] ? ones[i] : 0.0f;\n"
"        }\n"
"        part.of[1u + edge / 2u] =\n"
"            part.of[1u + edge / 2u] +\n"
"            (edge % 2u == 0u ? FLOAT4(zero, one, 0.0f, 0.0f) : FLOAT4(0.0f, 0.0f, zero, one));\n"
"    }\n"
"    return part;\n"
"}\n"
"\n"
"FUNCTION Part merge_parts(uint kind, Part a, Part b) {\n"
"    if (kind != CONFUSION) return merge_regression(a, b);\n"
"    UNROLL for (uint i = 0u; i < ROWS; i++) a.of[i] = a.of[i] + b.of[i];\n"
"    return a;\n"
"}\n"
"\n"
"/* Writes parts[group]. `threads` is a power of two. */\n"
"FUNCTION void score_group(PARAMETERS, uint kind) {\n"
"    Part part = no_part();\n"
"    for (uint turn = 0u; turn < c.turns; turn++) {\n"
"        const Run run = load_run(ARGUMENTS, turn, kind == WEIGHTED);\n"
"        part = merge_parts(kind, part,\n"
"                           kind == CONFUSION ? confuse_run(run, c)\n"
"                                             : regress_run(run, kind == WEIGHTED));\n"
"    }\n"
"    for (uint apart = threads / 2u; apart > 0u; apart /= 2u) {\n"
"        if (me >= apart && me < 2u * apart) scratch[me - apart] = part;\n"
"        BARRIER;\n"
"        if (me < apart) part = merge_parts(kind, part, scratch[me]);\n"
"        BARRIER;\n"
"    }\n"
"    if (me == 0u) parts[group] = part;\n"
"}\n"
"\n"
"ENTRY_POINTS\n";
/* clang-format on */

GPUK_API const char *gpuk_metal_source(void) {
    return gpuk_impl_metal_text;
}
#endif

#endif
#endif
#ifdef GPUK_WITH_OPENCL
/* ======== src/metrics/portable/opencl.h ======== */
/* Building and enqueueing the portable kernels with OpenCL. */
#ifndef GPUK_METRICS_PORTABLE_OPENCL_H
#define GPUK_METRICS_PORTABLE_OPENCL_H

/* ======== src/metrics/portable/generated/opencl.h ======== */
/* Made by `make shaders` from src/metrics/portable/shader/, whose checksum was 2466868258 15714. */
/* clang-format off */
__extension__ static const char gpuk_impl_opencl_text[] =
"/* OpenCL C 1.2. */\n"
"#define STRUCT(name) typedef struct name name; struct name\n"
"#define FUNCTION static inline __attribute__((always_inline))\n"
"#define EXACT const\n"
"#define UNROLL _Pragma(\"unroll\")\n"
"#define FLOAT4(x, y, z, w) ((float4)(x, y, z, w))\n"
"#define BITS(value) as_uint(value)\n"
"#define FROM_BITS(bits) as_float(bits)\n"
"#define QUAD(array, i) ((global const float4 *)array)[i]\n"
"#define ALIGNED ((((size_t)predictions | (size_t)labels | (size_t)weights) & 15) == 0)\n"
"#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)\n"
"\n"
"#define BUFFERS global const float *predictions, global const float *labels, \\\n"
"                global const float *weights, global Part *parts, Constants c\n"
"#define PARAMETERS BUFFERS, local Part *scratch, uint me, uint threads, uint group\n"
"#define ARGUMENTS predictions, labels, weights, parts, c, scratch, me, threads, group\n"
"\n"
"#define ENTRY(name, kind) \\\n"
"    kernel void name(BUFFERS, ulong4 offsets) { \\\n"
"        local Part scratch[MOST_THREADS / 2]; \\\n"
"        score_group(predictions + offsets.x / 4, labels + offsets.y / 4, weights + offsets.z / 4, \\\n"
"                    parts + offsets.w / sizeof(Part), c, scratch, (uint)get_local_id(0), \\\n"
"                    (uint)get_local_size(0), (uint)get_group_id(0), kind); \\\n"
"    }\n"
"#define ENTRY_POINTS \\\n"
"    ENTRY(gpuk_regression, REGRESSION) ENTRY(gpuk_weighted, WEIGHTED) ENTRY(gpuk_confusion, CONFUSION)\n"
"\n"
"/* What the kernels and the host exchange. src/metrics/portable/plan.h is the other side. */\n"
"#define REGRESSION 0u\n"
"#define WEIGHTED 1u\n"
"#define CONFUSION 2u\n"
"#define MOST_THREADS 128\n"
"#define ROWS 6u\n"
"\n"
"STRUCT(Constants) {\n"
"    uint count, stride, turns, edge_count;\n"
"    uint first[4]; /* Of the predictions, the labels and the weights. */\n"
"    uint edges[8]; /* Thresholds, as integers that sort as floats do. */\n"
"};\n"
"\n"
"STRUCT(Part) {\n"
"    float4 of[ROWS];\n"
"};\n"
"/* The metrics kernels for OpenCL, Vulkan and Metal, in what their three languages share.\n"
" *\n"
" * A thread takes runs of 16 samples, a work group merges its threads' parts, and the host merges\n"
" * the groups'. Floats suffice because a run is summed about its own mean, the sums are compensated,\n"
" * and each is scaled by a power of two, so that squares neither overflow nor vanish. Values are\n"
" * classified by their bits, since a device need not keep NaNs or subnormal numbers. */\n"
"#define RUN 16u\n"
"#define EDGES 8u\n"
"#define ONE 0x3F800000u\n"
"#define TOO_LARGE 0x7B800000u /* 2^120: beyond it, a run's differences could overflow. */\n"
"#define TOO_HEAVY 0x71800000u /* 2^100: beyond it, a group's weights could. */\n"
"#define SMALLEST 0x00800000u /* Of the normal floats. */\n"
"#define INFINITE 0x7F800000u\n"
"#define SIGN 0x80000000u\n"
"#define ZEROS FLOAT4(0.0f, 0.0f, 0.0f, 0.0f)\n"
"\n"
"STRUCT(Run) {\n"
"    float predictions[RUN], labels[RUN], weights[RUN];\n"
"};\n"
"\n"
"FUNCTION uint magnitude(float value) {\n"
"    return BITS(value) & ~SIGN;\n"
"}\n"
"\n"
"/* The power of two at or below a value, and the inverse of one. */\n"
"FUNCTION float unit_of(float value) {\n"
"    return FROM_BITS(clamp(BITS(value) & INFINITE, SMALLEST, 0x7E800000u));\n"
"}\n"
"\n"
"FUNCTION float per_unit(float unit) {\n"
"    return FROM_BITS(0x7F000000u - BITS(unit));\n"
"}\n"
"\n"
"FUNCTION float4 units_of(float error, float label_step, float error_step) {\n"
"    return FLOAT4(unit_of(error), unit_of(error), unit_of(label_step), unit_of(error_step));\n"
"}\n"
"\n"
"FUNCTION float4 per_units(float4 units) {\n"
"    return FLOAT4(per_unit(units.x), per_unit(units.y), per_unit(units.z), per_unit(units.w));\n"
"}\n"
"\n"
"/* What each of the four sums adds: all are squares but the absolute error. */\n"
"FUNCTION float4 terms_of(float4 scaled) {\n"
"    return scaled * FLOAT4(scaled.x, 1.0f, scaled.z, scaled.w);\n"
"}\n"
"\n"
"/* What `sum`, which is a + b, lost to rounding (Knuth's two-sum). */\n"
"FUNCTION float4 lost_from(float4 sum, float4 a, float4 b) {\n"
"    EXACT float4 from_b = sum - a;\n"
"    EXACT float4 lost = (a - (sum - from_b)) + (b - from_b);\n"
"    return lost;\n"
"}\n"
"\n"
"FUNCTION Part no_part() {\n"
"    Part part;\n"
"    UNROLL for (uint i = 0u; i < ROWS; i++) part.of[i] = ZEROS;\n"
"    return part;\n"
"}\n"
"\n"
"#define SPREAD(quad, array, i)                                                                     \\\n"
"    {                                                                                              \\\n"
"        const float4 loaded = quad;                                                                \\\n"
"        array[i] = loaded.x, array[i + 1u] = loaded.y;                                             \\\n"
"        array[i + 2u] = loaded.z, array[i + 3u] = loaded.w;                                        \\\n"
"    }\n"
"\n"
"/* This thread's run of the group's `turn`. A NaN label masks the places past the end. */\n"
"FUNCTION Run load_run(PARAMETERS, uint turn, bool weighted) {\n"
"    const uint first = (group * c.turns + turn) * threads * RUN;\n"
"    const bool quads = c.stride == 1u && ((c.first[0] | c.first[1] | c.first[2]) & 3u) == 0u;\n"
"    Run run;\n"
"    UNROLL for (uint i = 0u; i < RUN; i++) run.weights[i] = 1.0f;\n"
"    if (quads && ALIGNED && first + threads * RUN <= c.count) {\n"
"        UNROLL for (uint i = 0u; i < RUN; i += 4u) {\n"
"            const uint at = first + i * threads + 4u * me;\n"
"            SPREAD(QUAD(predictions, (c.first[0] + at) / 4u), run.predictions, i)\n"
"            SPREAD(QUAD(labels, (c.first[1] + at) / 4u), run.labels, i)\n"
"            if (weighted) SPREAD(QUAD(weights, (c.first[2] + at) / 4u), run.weights, i)\n"
"        }\n"
"    } else {\n"
"        UNROLL for (uint i = 0u; i < RUN; i++) {\n"
"            const uint wanted = first + (i & ~3u) * threads + 4u * me + (i & 3u);\n"
"            const uint at = min(wanted, c.count - 1u);\n"
"            run.predictions[i] = predictions[c.first[0] + at * c.stride];\n"
"            run.labels[i] =\n"
"                FROM_BITS(BITS(labels[c.first[1] + at * c.stride]) | (wanted == at ? 0u : ~0u));\n"
"            if (weighted) run.weights[i] = weights[c.first[2] + at];\n"
"        }\n"
"    }\n"
"    return run;\n"
"}\n"
"\n"
"/* The rows of a regression part. */\n"
"#define TALLY 0 /* Valid samples, invalid samples, the largest error. */\n"
"#define MEANS 1 /* Of the labels and the predictions; then the sum of the weights. */\n"
"#define MEANS_LOW 2\n"
"#define SUMS 3 /* Squared error, absolute error, the labels' spread, the errors' spread. */\n"
"#define SUMS_LOW 4\n"
"#define UNITS 5 /* Of each sum's values before they are squared. */\n"
"\n"
"FUNCTION Part regress_run(Run run, bool weighted) {\n"
"    float count = 0.0f, unmasked = 0.0f, heaviest = 0.0f, label = 0.0f, prediction = 0.0f;\n"
"    UNROLL for (uint i = 0u; i < RUN; i++) {\n"
"        const float weight = run.weights[i];\n"
"        const bool valid =\n"
"            max(magnitude(run.labels[i]), magnitude(run.predictions[i])) < TOO_LARGE &&\n"
"            BITS(weight) - SMALLEST < TOO_HEAVY - SMALLEST;\n"
"        count += valid ? 1.0f : 0.0f;\n"
"        unmasked +=\n"
"            magnitude(run.labels[i]) <= INFINITE && magnitude(weight) >= SMALLEST ? 1.0f : 0.0f;\n"
"        run.weights[i] = valid ? weight : 0.0f;\n"
"        if (valid && (!weighted || weight > heaviest))\n"
"            heaviest = weight, label = run.labels[i], prediction = run.predictions[i];\n"
"    }\n"
"\n"
"    const float weight_unit = weighted ? unit_of(heaviest) : 1.0f;\n"
"    float errors[RUN], label_steps[RUN], error_steps[RUN];\n"
"    float4 moved = ZEROS, largest = ZEROS;\n"
"    UNROLL for (uint i = 0u; i < RUN; i++) {\n"
"        const bool valid = run.weights[i] > 0.0f;\n"
"        EXACT float label_step = valid ? run.labels[i] - label : 0.0f;\n"
"        EXACT float error_step = valid ? label_step - (run.predictions[i] - prediction) : 0.0f;\n"
"        errors[i] = valid ? fabs(run.labels[i] - run.predictions[i]) : 0.0f;\n"
"        label_steps[i] = label_step, error_steps[i] = error_step;\n"
"        run.weights[i] *= per_unit(weight_unit);\n"
"        moved = moved + FLOAT4(label_step, error_step, 1.0f, 0.0f) * run.weights[i];\n"
"        largest = fmax(largest, FLOAT4(errors[i], fabs(label_step), fabs(error_step), 0.0f));\n"
"    }\n"
"\n"
"    const float4 offsets = moved * (1.0f / fmax(moved.z, 1.0f));\n"
"    const float4 units = units_of(largest.x, largest.y, largest.z), scales = per_units(units);\n"
"    float4 sums = ZEROS;\n"
"    UNROLL for (uint i = 0u; i < RUN; i++) sums =\n"
"        sums + terms_of(scales * FLOAT4(errors[i], errors[i], label_steps[i] - offsets.x,\n"
"                                        error_steps[i] - offsets.y)) *\n"
"                   run.weights[i];\n"
"    Part part;\n"
"    part.of[TALLY] = FLOAT4(count, unmasked - count, largest.x, 0.0f);\n"
"    part.of[MEANS] = FLOAT4(label, prediction, moved.z * weight_unit, 0.0f);\n"
"    part.of[MEANS_LOW] = FLOAT4(offsets.x, offsets.x - offsets.y, 0.0f, 0.0f);\n"
"    part.of[SUMS] = sums * weight_unit;\n"
"    part.of[SUMS_LOW] = ZEROS;\n"
"    part.of[UNITS] = units;\n"
"    return part;\n"
"}\n"
"\n"
"/* Chan, Golub and LeVeque's merge, which moves the heavier side's means. */\n"
"FUNCTION Part merge_regression(Part a, Part b) {\n"
"    Part heavy = a, light = b, merged;\n"
"    if (b.of[MEANS].z > a.of[MEANS].z) heavy = b, light = a;\n"
"    const float weight = light.of[MEANS].z;\n"
"    const float share = weight > 0.0f ? weight / (weight + heavy.of[MEANS].z) : 0.0f;\n"
"    EXACT float4 gaps =\n"
"        ((light.of[MEANS] - heavy.of[MEANS]) + (light.of[MEANS_LOW] - heavy.of[MEANS_LOW])) *\n"
"        (weight > 0.0f ? 1.0f : 0.0f);\n"
"    EXACT float4 moved = heavy.of[MEANS_LOW] + FLOAT4(gaps.x * share, gaps.y * share,\n"
"                                                      weight + light.of[MEANS_LOW].z, 0.0f);\n"
"    EXACT float4 means = heavy.of[MEANS] + moved;\n"
"\n"
"    const float4 units =\n"
"        fmax(fmax(a.of[UNITS], b.of[UNITS]), units_of(0.0f, gaps.x, gaps.x - gaps.y));\n"
"    const float4 scales = per_units(units);\n"
"    const float4 of_heavy = terms_of(heavy.of[UNITS] * scales),\n"
"                 of_light = terms_of(light.of[UNITS] * scales);\n"
"    const float4 between = terms_of(scales * FLOAT4(0.0f, 0.0f, gaps.x, gaps.x - gaps.y));\n"
"    EXACT float4 kept = heavy.of[SUMS] * of_heavy;\n"
"    EXACT float4 added = (heavy.of[SUMS_LOW] * of_heavy + light.of[SUMS_LOW] * of_light +\n"
"                          between * (share * heavy.of[MEANS].z)) +\n"
"                         light.of[SUMS] * of_light;\n"
"    EXACT float4 sums = kept + added;\n"
"\n"
"    merged.of[TALLY] = a.of[TALLY] + b.of[TALLY];\n"
"    merged.of[TALLY].z = fmax(a.of[TALLY].z, b.of[TALLY].z);\n"
"    merged.of[MEANS] = means;\n"
"    merged.of[MEANS_LOW] = lost_from(means, heavy.of[MEANS], moved);\n"
"    merged.of[SUMS] = sums;\n"
"    merged.of[SUMS_LOW] = lost_from(sums, kept, added);\n"
"    merged.of[UNITS] = units;\n"
"    return merged;\n"
"}\n"
"\n"
"/* A confusion part holds the samples with label 0, with label 1 and that are invalid; then from its\n"
" * second row, for each edge, those of either label above it. A group's counts stay below 2^24. */\n"
"FUNCTION Part confuse_run(Run run, Constants c) {\n"
"    Part part = no_part();\n"
"    uint keys[RUN];\n"
"    float zeros[RUN], ones[RUN];\n"
"    UNROLL for (uint i = 0u; i < RUN; i++) {\n"
"        const uint bits = BITS(run.predictions[i]);\n"
"        const bool scored = magnitude(run.predictions[i]) <= INFINITE;\n"
"        keys[i] = bits >= SIGN ? 0u - bits : bits | SIGN;\n"
"        zeros[i] = scored && magnitude(run.labels[i]) == 0u ? 1.0f : 0.0f;\n"
"        ones[i] = scored && BITS(run.labels[i]) == ONE ? 1.0f : 0.0f;\n"
"        part.of[0] = part.of[0] + FLOAT4(zeros[i], ones[i],\n"
"                                         magnitude(run.labels[i]) <= INFINITE ? 1.0f : 0.0f, 0.0f);\n"
"    }\n"
"    part.of[0].z -= part.of[0].x + part.of[0].y;\n"
"    UNROLL for (uint edge = 0u; edge < EDGES; edge++) {\n"
"        if (edge >= c.edge_count) continue;\n"
"        float zero = 0.0f, one = 0.0f;\n"
"        UNROLL for (uint i = 0u; i < RUN; i++) {\n"
"            zero += keys[i] > c.edges[edge] ? zeros[i] : 0.0f;\n"
"            one += keys[i] > c.edges[edge] ? ones[i] : 0.0f;\n"
"        }\n"
"        part.of[1u + edge / 2u] =\n"
"            part.of[1u + edge / 2u] +\n"
"            (edge % 2u == 0u ? FLOAT4(zero, one, 0.0f, 0.0f) : FLOAT4(0.0f, 0.0f, zero, one));\n"
"    }\n"
"    return part;\n"
"}\n"
"\n"
"FUNCTION Part merge_parts(uint kind, Part a, Part b) {\n"
"    if (kind != CONFUSION) return merge_regression(a, b);\n"
"    UNROLL for (uint i = 0u; i < ROWS; i++) a.of[i] = a.of[i] + b.of[i];\n"
"    return a;\n"
"}\n"
"\n"
"/* Writes parts[group]. `threads` is a power of two. */\n"
"FUNCTION void score_group(PARAMETERS, uint kind) {\n"
"    Part part = no_part();\n"
"    for (uint turn = 0u; turn < c.turns; turn++) {\n"
"        const Run run = load_run(ARGUMENTS, turn, kind == WEIGHTED);\n"
"        part = merge_parts(kind, part,\n"
"                           kind == CONFUSION ? confuse_run(run, c)\n"
"                                             : regress_run(run, kind == WEIGHTED));\n"
"    }\n"
"    for (uint apart = threads / 2u; apart > 0u; apart /= 2u) {\n"
"        if (me >= apart && me < 2u * apart) scratch[me - apart] = part;\n"
"        BARRIER;\n"
"        if (me < apart) part = merge_parts(kind, part, scratch[me]);\n"
"        BARRIER;\n"
"    }\n"
"    if (me == 0u) parts[group] = part;\n"
"}\n"
"\n"
"ENTRY_POINTS\n";
/* clang-format on */

static inline gpuk_status gpuk_impl_opencl_status(cl_int error, const char *doing) {
    if (error == CL_SUCCESS) return gpuk_impl_ok();
    const bool memory = error == CL_OUT_OF_HOST_MEMORY || error == CL_MEM_OBJECT_ALLOCATION_FAILURE;
    return gpuk_impl_error(memory ? GPUK_NO_MEMORY : GPUK_DEVICE_ERROR, "OpenCL error %d in %s",
                           error, doing);
}

#define GPUK_IMPL_TRY_OPENCL(function, ...)                                                        \
    GPUK_IMPL_TRY(gpuk_impl_opencl_status(function(__VA_ARGS__), #function))

GPUK_API gpuk_status gpuk_opencl_find_device(cl_device_id *device) {
    GPUK_IMPL_REQUIRE(device, "device is NULL");
    enum { MOST = 32 };
    cl_platform_id platforms[MOST];
    cl_uint count = 0;
    const cl_int error = clGetPlatformIDs(MOST, platforms, &count);
    if (error != CL_SUCCESS || count == 0)
        return gpuk_impl_error(GPUK_NO_DEVICE,
                               "no OpenCL platform is installed (clGetPlatformIDs gave %d)", error);
    const cl_device_type types[] = {CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_ALL};
    for (int type = 0; type < 2; type++)
        for (cl_uint i = 0; i < count && i < MOST; i++)
            if (clGetDeviceIDs(platforms[i], types[type], 1, device, NULL) == CL_SUCCESS)
                return gpuk_impl_ok();
    return gpuk_impl_error(GPUK_NO_DEVICE, "no OpenCL platform has a device");
}

static inline gpuk_status gpuk_impl_opencl_build_failure(cl_program program, cl_device_id device,
                                                         cl_int error) {
    size_t bytes = 0;
    clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, 0, NULL, &bytes);
    char *log = (char *)GPUK_MALLOC(bytes + 1); /* OpenCL gives the whole log or none of it. */
    const bool read = log && bytes > 0 &&
                      clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, bytes, log,
                                            NULL) == CL_SUCCESS;
    const gpuk_status status =
        gpuk_impl_error(GPUK_DEVICE_ERROR, "the OpenCL build failed with error %d: %s", error,
                        read ? log : "no log");
    if (log) GPUK_FREE(log);
    return status;
}

/* Builds the program, and finds the largest work group that all its kernels allow. */
static inline gpuk_status gpuk_impl_opencl_build(gpuk_opencl *opencl, cl_device_id device,
                                                 const char *options) {
    cl_int error = clBuildProgram(opencl->program, 1, &device, options, NULL, NULL);
    if (error != CL_SUCCESS) return gpuk_impl_opencl_build_failure(opencl->program, device, error);
    size_t sizes[16] = {0};
    GPUK_IMPL_TRY_OPENCL(clGetDeviceInfo, device, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof sizes,
                         sizes, NULL);
    size_t threads = sizes[0];
    for (int i = 0; i <= GPUK_SHADER_CONFUSION; i++) {
        cl_kernel kernel =
            clCreateKernel(opencl->program, gpuk_shader_kernel_name((gpuk_shader_kernel)i), &error);
        GPUK_IMPL_TRY(gpuk_impl_opencl_status(error, "clCreateKernel"));
        error = clGetKernelWorkGroupInfo(kernel, device, CL_KERNEL_WORK_GROUP_SIZE, sizeof *sizes,
                                         sizes, NULL);
        clReleaseKernel(kernel);
        GPUK_IMPL_TRY(gpuk_impl_opencl_status(error, "clGetKernelWorkGroupInfo"));
        threads = GPUK_IMPL_MIN(threads, sizes[0]);
    }
    opencl->limits.threads = (int64_t)threads;
    return gpuk_impl_ok();
}

GPUK_API gpuk_status gpuk_opencl_create(cl_command_queue queue, const char *options,
                                        gpuk_opencl *opencl) {
    GPUK_IMPL_REQUIRE(queue && opencl, "queue or opencl is NULL");
    memset(opencl, 0, sizeof *opencl);
    cl_context context;
    cl_device_id device;
    GPUK_IMPL_TRY_OPENCL(clGetCommandQueueInfo, queue, CL_QUEUE_CONTEXT, sizeof(cl_context),
                         (void *)&context, NULL);
    GPUK_IMPL_TRY_OPENCL(clGetCommandQueueInfo, queue, CL_QUEUE_DEVICE, sizeof(cl_device_id),
                         (void *)&device, NULL);
    const char *text = gpuk_impl_opencl_text;
    cl_int error;
    opencl->program = clCreateProgramWithSource(context, 1, &text, NULL, &error);
    GPUK_IMPL_TRY(gpuk_impl_opencl_status(error, "clCreateProgramWithSource"));
    const gpuk_status status = gpuk_impl_opencl_build(opencl, device, options);
    if (status.code != GPUK_OK) gpuk_opencl_destroy(opencl);
    return status;
}

GPUK_API void gpuk_opencl_destroy(gpuk_opencl *opencl) {
    if (opencl->program) clReleaseProgram(opencl->program);
    opencl->program = NULL;
}

static inline gpuk_status gpuk_impl_opencl_check_sizes(const gpuk_shader_plan *plan,
                                                       const cl_mem *buffers) {
    const char *const names[] = {"predictions", "labels", "weights", "parts"};
    const gpuk_shader_launch last = gpuk_shader_launch_at(plan, plan->launches - 1);
    for (int i = 0; i < 4; i++) {
        const uint64_t needed = i == 3 ? plan->parts_bytes : last.offsets[i] + last.bytes[i];
        size_t bytes = 0;
        GPUK_IMPL_TRY_OPENCL(clGetMemObjectInfo, buffers[i], CL_MEM_SIZE, sizeof bytes, &bytes,
                             NULL);
        GPUK_IMPL_REQUIRE(bytes >= needed, "the %s buffer has %llu bytes, but the job needs %llu",
                          names[i], (unsigned long long)bytes, (unsigned long long)needed);
    }
    return gpuk_impl_ok();
}

static inline gpuk_status gpuk_impl_opencl_launch(cl_kernel kernel, cl_command_queue queue,
                                                  const gpuk_shader_plan *plan,
                                                  const cl_mem *buffers) {
    for (cl_uint i = 0; i < 4; i++)
        GPUK_IMPL_TRY_OPENCL(clSetKernelArg, kernel, i, sizeof(cl_mem), (const void *)&buffers[i]);
    GPUK_IMPL_TRY_OPENCL(clEnqueueBarrierWithWaitList, queue, 0, NULL, NULL);
    for (int64_t index = 0; index < plan->launches; index++) {
        const gpuk_shader_launch launch = gpuk_shader_launch_at(plan, index);
        const size_t threads = plan->threads, all = threads * launch.groups;
        GPUK_IMPL_TRY_OPENCL(clSetKernelArg, kernel, 4, sizeof launch.constants, &launch.constants);
        GPUK_IMPL_TRY_OPENCL(clSetKernelArg, kernel, 5, sizeof launch.offsets, launch.offsets);
        GPUK_IMPL_TRY_OPENCL(clEnqueueNDRangeKernel, queue, kernel, 1, NULL, &all, &threads, 0,
                             NULL, NULL);
    }
    GPUK_IMPL_TRY_OPENCL(clEnqueueBarrierWithWaitList, queue, 0, NULL, NULL);
    return gpuk_impl_ok();
}

GPUK_API gpuk_status gpuk_opencl_enqueue(const gpuk_opencl *opencl, cl_command_queue queue,
                                         const gpuk_shader_plan *plan,
                                         gpuk_opencl_buffers buffers) {
    GPUK_IMPL_REQUIRE(opencl && opencl->program && queue, "the kernels or the queue are missing");
    GPUK_IMPL_TRY(gpuk_impl_check_shader_buffers(plan, buffers.predictions && buffers.labels,
                                                 buffers.weights != NULL, buffers.parts != NULL));
    if (plan->launches == 0) return gpuk_impl_ok();
    const cl_mem bound[] = {buffers.predictions, buffers.labels,
                            buffers.weights ? buffers.weights : buffers.labels, buffers.parts};
    GPUK_IMPL_TRY(gpuk_impl_opencl_check_sizes(plan, bound));
    cl_int error; /* A kernel object holds its arguments, so threads cannot share one. */
    cl_kernel kernel =
        clCreateKernel(opencl->program, gpuk_shader_kernel_name(plan->job.kernel), &error);
    GPUK_IMPL_TRY(gpuk_impl_opencl_status(error, "clCreateKernel"));
    const gpuk_status status = gpuk_impl_opencl_launch(kernel, queue, plan, bound);
    clReleaseKernel(kernel);
    return status;
}

#endif
#endif
#ifdef GPUK_WITH_VULKAN
/* ======== src/metrics/portable/vulkan.h ======== */
/* Creating and recording the portable kernels with Vulkan. */
#ifndef GPUK_METRICS_PORTABLE_VULKAN_H
#define GPUK_METRICS_PORTABLE_VULKAN_H

/* ======== src/metrics/portable/generated/spirv.h ======== */
/* Made by `make shaders` from src/metrics/portable/shader/, whose checksum was 2466868258 15714. */
/* clang-format off */
static const uint32_t gpuk_impl_spirv[] = {
119734787, 66304, 524299, 1360, 0, 131089, 1, 393227, 1, 1280527431, 1685353262, 808793134, 0,
196622, 0, 1, 458767, 5, 4, 1852399981, 0, 1345, 1347, 393232, 4, 17, 128, 1, 1, 196679, 173, 42,
196679, 178, 42, 196679, 179, 42, 196679, 182, 42, 196679, 183, 42, 262215, 210, 6, 4, 262215, 211,
6, 4, 327752, 212, 0, 35, 0, 327752, 212, 1, 35, 4, 327752, 212, 2, 35, 8, 327752, 212, 3, 35, 12,
327752, 212, 4, 35, 16, 327752, 212, 5, 35, 32, 327752, 213, 0, 35, 0, 196679, 213, 2, 262215, 290,
6, 16, 262216, 291, 0, 24, 327752, 291, 0, 35, 0, 196679, 291, 2, 262215, 293, 34, 0, 262215, 293,
33, 0, 262215, 322, 6, 16, 262216, 323, 0, 24, 327752, 323, 0, 35, 0, 196679, 323, 2, 262215, 325,
34, 0, 262215, 325, 33, 1, 262215, 356, 6, 16, 262216, 357, 0, 24, 327752, 357, 0, 35, 0, 196679,
357, 2, 262215, 359, 34, 0, 262215, 359, 33, 2, 262215, 418, 6, 4, 262216, 419, 0, 24, 327752, 419,
0, 35, 0, 196679, 419, 2, 262215, 421, 34, 0, 262215, 421, 33, 0, 262215, 434, 6, 4, 262216, 435,
0, 24, 327752, 435, 0, 35, 0, 196679, 435, 2, 262215, 437, 34, 0, 262215, 437, 33, 1, 262215, 460,
6, 4, 262216, 461, 0, 24, 327752, 461, 0, 35, 0, 196679, 461, 2, 262215, 463, 34, 0, 262215, 463,
33, 2, 196679, 511, 42, 196679, 595, 42, 196679, 608, 42, 196679, 609, 42, 196679, 644, 42, 196679,
793, 42, 196679, 794, 42, 196679, 802, 42, 196679, 807, 42, 196679, 808, 42, 196679, 812, 42,
196679, 819, 42, 196679, 823, 42, 196679, 827, 42, 196679, 829, 42, 196679, 834, 42, 196679, 845,
42, 196679, 861, 42, 196679, 868, 42, 196679, 879, 42, 196679, 881, 42, 196679, 888, 42, 196679,
893, 42, 196679, 897, 42, 196679, 898, 42, 196679, 903, 42, 196679, 904, 42, 196679, 905, 42,
196679, 909, 42, 196679, 910, 42, 196679, 914, 42, 262215, 1318, 6, 16, 327752, 1319, 0, 35, 0,
262215, 1320, 6, 96, 262216, 1321, 0, 25, 327752, 1321, 0, 35, 0, 196679, 1321, 2, 262215, 1323,
34, 0, 262215, 1323, 33, 3, 262215, 1345, 11, 27, 262215, 1347, 11, 26, 262215, 1348, 1, 0, 262215,
1359, 11, 25, 131091, 2, 196641, 3, 2, 196630, 6, 32, 262176, 7, 7, 6, 262165, 8, 32, 0, 262177, 9,
8, 7, 262177, 13, 6, 7, 262167, 20, 6, 4, 393249, 21, 20, 7, 7, 7, 262176, 27, 7, 20, 262177, 28,
20, 27, 393249, 35, 20, 27, 27, 27, 262187, 8, 41, 6, 262172, 42, 20, 41, 196638, 43, 42, 196641,
44, 43, 262176, 47, 7, 8, 131092, 48, 262176, 49, 7, 48, 262187, 8, 50, 16, 262172, 51, 6, 50,
327710, 52, 51, 51, 51, 524321, 53, 52, 47, 47, 47, 47, 49, 262176, 61, 7, 52, 327713, 62, 43, 61,
49, 262176, 67, 7, 43, 327713, 68, 43, 67, 67, 262187, 8, 73, 4, 262172, 74, 8, 73, 262187, 8, 75,
8, 262172, 76, 8, 75, 524318, 77, 8, 8, 8, 8, 74, 76, 262176, 78, 7, 77, 327713, 79, 43, 61, 78,
393249, 84, 43, 47, 67, 67, 458785, 90, 2, 47, 47, 47, 47, 262187, 8, 99, 2147483647, 262187, 8,
105, 2139095040, 262187, 8, 107, 8388608, 262187, 8, 108, 2122317824, 262187, 8, 113, 2130706432,
262187, 8, 136, 0, 262187, 8, 141, 1, 262187, 8, 146, 2, 262187, 8, 151, 3, 262187, 6, 161,
1065353216, 262165, 196, 32, 1, 262187, 196, 197, 0, 262187, 6, 199, 0, 458796, 20, 200, 199, 199,
199, 199, 262187, 196, 203, 1, 262172, 210, 8, 73, 262172, 211, 8, 75, 524318, 212, 8, 8, 8, 8,
210, 211, 196638, 213, 212, 262176, 214, 9, 213, 262203, 214, 215, 9, 262187, 196, 216, 2, 262176,
217, 9, 8, 262187, 196, 232, 4, 196649, 48, 258, 196637, 290, 20, 196638, 291, 290, 262176, 292,
12, 291, 262203, 292, 293, 12, 262176, 299, 12, 20, 196637, 322, 20, 196638, 323, 322, 262176, 324,
12, 323, 262203, 324, 325, 12, 196637, 356, 20, 196638, 357, 356, 262176, 358, 12, 357, 262203,
358, 359, 12, 262187, 8, 400, 4294967292, 196637, 418, 6, 196638, 419, 418, 262176, 420, 12, 419,
262203, 420, 421, 12, 262176, 429, 12, 6, 196637, 434, 6, 196638, 435, 434, 262176, 436, 12, 435,
262203, 436, 437, 12, 262187, 8, 451, 4294967295, 196637, 460, 6, 196638, 461, 460, 262176, 462,
12, 461, 262203, 462, 463, 12, 262187, 8, 505, 2071986176, 262187, 8, 512, 1895825408, 262176, 612,
7, 51, 262187, 196, 755, 3, 262187, 196, 761, 5, 262172, 976, 8, 50, 262176, 977, 7, 976, 262187,
8, 981, 2147483648, 262187, 8, 1016, 1065353216, 262176, 1205, 9, 212, 262176, 1217, 7, 74, 262176,
1228, 7, 76, 262187, 196, 1243, 6, 262187, 196, 1246, 7, 262187, 8, 1287, 64, 262172, 1288, 43,
1287, 262176, 1289, 4, 1288, 262203, 1289, 1290, 4, 262176, 1295, 4, 43, 262187, 8, 1297, 264,
262172, 1318, 20, 41, 196638, 1319, 1318, 196637, 1320, 1319, 196638, 1321, 1320, 262176, 1322, 12,
1321, 262203, 1322, 1323, 12, 262176, 1326, 12, 1319, 262176, 1329, 12, 1318, 262167, 1343, 8, 3,
262176, 1344, 1, 1343, 262203, 1344, 1345, 1, 262187, 8, 1346, 128, 262203, 1344, 1347, 1, 262194,
8, 1348, 0, 262176, 1350, 1, 8, 393260, 1343, 1359, 1346, 141, 141, 327734, 2, 4, 0, 3, 131320, 5,
262203, 47, 1349, 7, 262203, 47, 1353, 7, 262203, 47, 1354, 7, 262203, 47, 1357, 7, 327745, 1350,
1351, 1345, 136, 262205, 8, 1352, 1351, 196670, 1349, 1352, 196670, 1353, 1346, 327745, 1350, 1355,
1347, 136, 262205, 8, 1356, 1355, 196670, 1354, 1356, 196670, 1357, 1348, 524345, 2, 1358, 95,
1349, 1353, 1354, 1357, 65789, 65592, 327734, 8, 11, 0, 9, 196663, 7, 10, 131320, 12, 262205, 6,
97, 10, 262268, 8, 98, 97, 327879, 8, 100, 98, 99, 131326, 100, 65592, 327734, 6, 15, 0, 13,
196663, 7, 14, 131320, 16, 262205, 6, 103, 14, 262268, 8, 104, 103, 327879, 8, 106, 104, 105,
524300, 8, 109, 1, 44, 106, 107, 108, 262268, 6, 110, 109, 131326, 110, 65592, 327734, 6, 18, 0,
13, 196663, 7, 17, 131320, 19, 262205, 6, 114, 17, 262268, 8, 115, 114, 327810, 8, 116, 113, 115,
262268, 6, 117, 116, 131326, 117, 65592, 327734, 20, 25, 0, 21, 196663, 7, 22, 196663, 7, 23,
196663, 7, 24, 131320, 26, 262203, 7, 120, 7, 262203, 7, 123, 7, 262203, 7, 126, 7, 262203, 7, 129,
7, 262205, 6, 121, 22, 196670, 120, 121, 327737, 6, 122, 15, 120, 262205, 6, 124, 22, 196670, 123,
124, 327737, 6, 125, 15, 123, 262205, 6, 127, 23, 196670, 126, 127, 327737, 6, 128, 15, 126,
262205, 6, 130, 24, 196670, 129, 130, 327737, 6, 131, 15, 129, 458832, 20, 132, 122, 125, 128, 131,
131326, 132, 65592, 327734, 20, 30, 0, 28, 196663, 27, 29, 131320, 31, 262203, 7, 135, 7, 262203,
7, 140, 7, 262203, 7, 145, 7, 262203, 7, 150, 7, 327745, 7, 137, 29, 136, 262205, 6, 138, 137,
196670, 135, 138, 327737, 6, 139, 18, 135, 327745, 7, 142, 29, 141, 262205, 6, 143, 142, 196670,
140, 143, 327737, 6, 144, 18, 140, 327745, 7, 147, 29, 146, 262205, 6, 148, 147, 196670, 145, 148,
327737, 6, 149, 18, 145, 327745, 7, 152, 29, 151, 262205, 6, 153, 152, 196670, 150, 153, 327737, 6,
154, 18, 150, 458832, 20, 155, 139, 144, 149, 154, 131326, 155, 65592, 327734, 20, 33, 0, 28,
196663, 27, 32, 131320, 34, 262205, 20, 158, 32, 327745, 7, 159, 32, 136, 262205, 6, 160, 159,
327745, 7, 162, 32, 146, 262205, 6, 163, 162, 327745, 7, 164, 32, 151, 262205, 6, 165, 164, 458832,
20, 166, 160, 161, 163, 165, 327813, 20, 167, 158, 166, 131326, 167, 65592, 327734, 20, 39, 0, 35,
196663, 27, 36, 196663, 27, 37, 196663, 27, 38, 131320, 40, 262203, 27, 170, 7, 262203, 27, 174, 7,
262205, 20, 171, 36, 262205, 20, 172, 37, 327811, 20, 173, 171, 172, 196670, 170, 173, 262205, 20,
175, 37, 262205, 20, 176, 36, 262205, 20, 177, 170, 327811, 20, 178, 176, 177, 327811, 20, 179,
175, 178, 262205, 20, 180, 38, 262205, 20, 181, 170, 327811, 20, 182, 180, 181, 327809, 20, 183,
179, 182, 196670, 174, 183, 262205, 20, 184, 174, 131326, 184, 65592, 327734, 43, 45, 0, 44,
131320, 46, 262203, 47, 187, 7, 262203, 67, 195, 7, 196670, 187, 136, 131321, 188, 131320, 188,
262390, 190, 191, 1, 131321, 192, 131320, 192, 262205, 8, 193, 187, 327856, 48, 194, 193, 41,
262394, 194, 189, 190, 131320, 189, 262205, 8, 198, 187, 393281, 27, 201, 195, 197, 198, 196670,
201, 200, 131321, 191, 131320, 191, 262205, 8, 202, 187, 327808, 8, 204, 202, 203, 196670, 187,
204, 131321, 188, 131320, 190, 262205, 43, 205, 195, 131326, 205, 65592, 327734, 52, 59, 0, 53,
196663, 47, 54, 196663, 47, 55, 196663, 47, 56, 196663, 47, 57, 196663, 49, 58, 131320, 60, 262203,
47, 208, 7, 262203, 49, 226, 7, 262203, 47, 244, 7, 262203, 61, 252, 7, 262203, 47, 272, 7, 262203,
47, 280, 7, 262203, 27, 289, 7, 262203, 27, 321, 7, 262203, 27, 355, 7, 262203, 47, 389, 7, 262203,
47, 397, 7, 262203, 47, 411, 7, 262205, 8, 209, 56, 393281, 217, 218, 215, 197, 216, 262205, 8,
219, 218, 327812, 8, 220, 209, 219, 262205, 8, 221, 57, 327808, 8, 222, 220, 221, 262205, 8, 223,
55, 327812, 8, 224, 222, 223, 327812, 8, 225, 224, 50, 196670, 208, 225, 393281, 217, 227, 215,
197, 203, 262205, 8, 228, 227, 327850, 48, 229, 228, 141, 196855, 231, 0, 262394, 229, 230, 231,
131320, 230, 458817, 217, 233, 215, 197, 232, 197, 262205, 8, 234, 233, 458817, 217, 235, 215, 197,
232, 203, 262205, 8, 236, 235, 327877, 8, 237, 234, 236, 458817, 217, 238, 215, 197, 232, 216,
262205, 8, 239, 238, 327877, 8, 240, 237, 239, 327879, 8, 241, 240, 151, 327850, 48, 242, 241, 136,
131321, 231, 131320, 231, 458997, 48, 243, 229, 60, 242, 230, 196670, 226, 243, 196670, 244, 136,
131321, 245, 131320, 245, 262390, 247, 248, 1, 131321, 249, 131320, 249, 262205, 8, 250, 244,
327856, 48, 251, 250, 50, 262394, 251, 246, 247, 131320, 246, 262205, 8, 253, 244, 393281, 7, 254,
252, 216, 253, 196670, 254, 161, 131321, 248, 131320, 248, 262205, 8, 255, 244, 327808, 8, 256,
255, 203, 196670, 244, 256, 131321, 245, 131320, 247, 262205, 48, 257, 226, 327847, 48, 259, 257,
258, 196855, 261, 0, 262394, 259, 260, 261, 131320, 260, 262205, 8, 262, 208, 262205, 8, 263, 55,
327812, 8, 264, 263, 50, 327808, 8, 265, 262, 264, 393281, 217, 266, 215, 197, 197, 262205, 8, 267,
266, 327858, 48, 268, 265, 267, 131321, 261, 131320, 261, 458997, 48, 269, 259, 247, 268, 260,
196855, 271, 0, 262394, 269, 270, 388, 131320, 270, 196670, 272, 136, 131321, 273, 131320, 273,
262390, 275, 276, 1, 131321, 277, 131320, 277, 262205, 8, 278, 272, 327856, 48, 279, 278, 50,
262394, 279, 274, 275, 131320, 274, 262205, 8, 281, 208, 262205, 8, 282, 272, 262205, 8, 283, 55,
327812, 8, 284, 282, 283, 327808, 8, 285, 281, 284, 262205, 8, 286, 54, 327812, 8, 287, 73, 286,
327808, 8, 288, 285, 287, 196670, 280, 288, 458817, 217, 294, 215, 197, 232, 197, 262205, 8, 295,
294, 262205, 8, 296, 280, 327808, 8, 297, 295, 296, 327814, 8, 298, 297, 73, 393281, 299, 300, 293,
197, 298, 262205, 20, 301, 300, 196670, 289, 301, 262205, 8, 302, 272, 327745, 7, 303, 289, 136,
262205, 6, 304, 303, 393281, 7, 305, 252, 197, 302, 196670, 305, 304, 262205, 8, 306, 272, 327808,
8, 307, 306, 141, 327745, 7, 308, 289, 141, 262205, 6, 309, 308, 393281, 7, 310, 252, 197, 307,
196670, 310, 309, 262205, 8, 311, 272, 327808, 8, 312, 311, 146, 327745, 7, 313, 289, 146, 262205,
6, 314, 313, 393281, 7, 315, 252, 197, 312, 196670, 315, 314, 262205, 8, 316, 272, 327808, 8, 317,
316, 151, 327745, 7, 318, 289, 151, 262205, 6, 319, 318, 393281, 7, 320, 252, 197, 317, 196670,
320, 319, 458817, 217, 326, 215, 197, 232, 203, 262205, 8, 327, 326, 262205, 8, 328, 280, 327808,
8, 329, 327, 328, 327814, 8, 330, 329, 73, 393281, 299, 331, 325, 197, 330, 262205, 20, 332, 331,
196670, 321, 332, 262205, 8, 333, 272, 327745, 7, 334, 321, 136, 262205, 6, 335, 334, 393281, 7,
336, 252, 203, 333, 196670, 336, 335, 262205, 8, 337, 272, 327808, 8, 338, 337, 141, 327745, 7,
339, 321, 141, 262205, 6, 340, 339, 393281, 7, 341, 252, 203, 338, 196670, 341, 340, 262205, 8,
342, 272, 327808, 8, 343, 342, 146, 327745, 7, 344, 321, 146, 262205, 6, 345, 344, 393281, 7, 346,
252, 203, 343, 196670, 346, 345, 262205, 8, 347, 272, 327808, 8, 348, 347, 151, 327745, 7, 349,
321, 151, 262205, 6, 350, 349, 393281, 7, 351, 252, 203, 348, 196670, 351, 350, 262205, 48, 352,
58, 196855, 354, 0, 262394, 352, 353, 354, 131320, 353, 458817, 217, 360, 215, 197, 232, 216,
262205, 8, 361, 360, 262205, 8, 362, 280, 327808, 8, 363, 361, 362, 327814, 8, 364, 363, 73,
393281, 299, 365, 359, 197, 364, 262205, 20, 366, 365, 196670, 355, 366, 262205, 8, 367, 272,
327745, 7, 368, 355, 136, 262205, 6, 369, 368, 393281, 7, 370, 252, 216, 367, 196670, 370, 369,
262205, 8, 371, 272, 327808, 8, 372, 371, 141, 327745, 7, 373, 355, 141, 262205, 6, 374, 373,
393281, 7, 375, 252, 216, 372, 196670, 375, 374, 262205, 8, 376, 272, 327808, 8, 377, 376, 146,
327745, 7, 378, 355, 146, 262205, 6, 379, 378, 393281, 7, 380, 252, 216, 377, 196670, 380, 379,
262205, 8, 381, 272, 327808, 8, 382, 381, 151, 327745, 7, 383, 355, 151, 262205, 6, 384, 383,
393281, 7, 385, 252, 216, 382, 196670, 385, 384, 131321, 354, 131320, 354, 131321, 276, 131320,
276, 262205, 8, 386, 272, 327808, 8, 387, 386, 73, 196670, 272, 387, 131321, 273, 131320, 275,
131321, 271, 131320, 388, 196670, 389, 136, 131321, 390, 131320, 390, 262390, 392, 393, 1, 131321,
394, 131320, 394, 262205, 8, 395, 389, 327856, 48, 396, 395, 50, 262394, 396, 391, 392, 131320,
391, 262205, 8, 398, 208, 262205, 8, 399, 389, 327879, 8, 401, 399, 400, 262205, 8, 402, 55,
327812, 8, 403, 401, 402, 327808, 8, 404, 398, 403, 262205, 8, 405, 54, 327812, 8, 406, 73, 405,
327808, 8, 407, 404, 406, 262205, 8, 408, 389, 327879, 8, 409, 408, 151, 327808, 8, 410, 407, 409,
196670, 397, 410, 262205, 8, 412, 397, 393281, 217, 413, 215, 197, 197, 262205, 8, 414, 413,
327810, 8, 415, 414, 141, 458764, 8, 416, 1, 38, 412, 415, 196670, 411, 416, 262205, 8, 417, 389,
458817, 217, 422, 215, 197, 232, 197, 262205, 8, 423, 422, 262205, 8, 424, 411, 393281, 217, 425,
215, 197, 203, 262205, 8, 426, 425, 327812, 8, 427, 424, 426, 327808, 8, 428, 423, 427, 393281,
429, 430, 421, 197, 428, 262205, 6, 431, 430, 393281, 7, 432, 252, 197, 417, 196670, 432, 431,
262205, 8, 433, 389, 458817, 217, 438, 215, 197, 232, 203, 262205, 8, 439, 438, 262205, 8, 440,
411, 393281, 217, 441, 215, 197, 203, 262205, 8, 442, 441, 327812, 8, 443, 440, 442, 327808, 8,
444, 439, 443, 393281, 429, 445, 437, 197, 444, 262205, 6, 446, 445, 262268, 8, 447, 446, 262205,
8, 448, 397, 262205, 8, 449, 411, 327850, 48, 450, 448, 449, 393385, 8, 452, 450, 136, 451, 327877,
8, 453, 447, 452, 262268, 6, 454, 453, 393281, 7, 455, 252, 203, 433, 196670, 455, 454, 262205, 48,
456, 58, 196855, 458, 0, 262394, 456, 457, 458, 131320, 457, 262205, 8, 459, 389, 458817, 217, 464,
215, 197, 232, 216, 262205, 8, 465, 464, 262205, 8, 466, 411, 327808, 8, 467, 465, 466, 393281,
429, 468, 463, 197, 467, 262205, 6, 469, 468, 393281, 7, 470, 252, 216, 459, 196670, 470, 469,
131321, 458, 131320, 458, 131321, 393, 131320, 393, 262205, 8, 471, 389, 327808, 8, 472, 471, 203,
196670, 389, 472, 131321, 390, 131320, 392, 131321, 271, 131320, 271, 262205, 52, 473, 252, 131326,
473, 65592, 327734, 43, 65, 0, 62, 196663, 61, 63, 196663, 49, 64, 131320, 66, 262203, 7, 476, 7,
262203, 7, 477, 7, 262203, 7, 478, 7, 262203, 7, 479, 7, 262203, 7, 480, 7, 262203, 47, 481, 7,
262203, 7, 489, 7, 262203, 49, 493, 7, 262203, 7, 495, 7, 262203, 7, 500, 7, 262203, 7, 520, 7,
262203, 7, 527, 7, 262203, 7, 561, 7, 262203, 7, 563, 7, 262203, 7, 566, 7, 262203, 27, 571, 7,
262203, 27, 572, 7, 262203, 47, 573, 7, 262203, 49, 581, 7, 262203, 7, 586, 7, 262203, 7, 588, 7,
262203, 7, 598, 7, 262203, 7, 600, 7, 262203, 612, 613, 7, 262203, 7, 616, 7, 262203, 612, 630, 7,
262203, 612, 634, 7, 262203, 7, 639, 7, 262203, 27, 667, 7, 262203, 27, 674, 7, 262203, 7, 675, 7,
262203, 7, 678, 7, 262203, 7, 681, 7, 262203, 27, 685, 7, 262203, 27, 686, 7, 262203, 27, 689, 7,
262203, 47, 690, 7, 262203, 27, 720, 7, 262203, 67, 729, 7, 196670, 476, 199, 196670, 477, 199,
196670, 478, 199, 196670, 479, 199, 196670, 480, 199, 196670, 481, 136, 131321, 482, 131320, 482,
262390, 484, 485, 1, 131321, 486, 131320, 486, 262205, 8, 487, 481, 327856, 48, 488, 487, 50,
262394, 488, 483, 484, 131320, 483, 262205, 8, 490, 481, 393281, 7, 491, 63, 216, 490, 262205, 6,
492, 491, 196670, 489, 492, 262205, 8, 494, 481, 393281, 7, 496, 63, 203, 494, 262205, 6, 497, 496,
196670, 495, 497, 327737, 8, 498, 11, 495, 262205, 8, 499, 481, 393281, 7, 501, 63, 197, 499,
262205, 6, 502, 501, 196670, 500, 502, 327737, 8, 503, 11, 500, 458764, 8, 504, 1, 41, 498, 503,
327856, 48, 506, 504, 505, 196855, 508, 0, 262394, 506, 507, 508, 131320, 507, 262205, 6, 509, 489,
262268, 8, 510, 509, 327810, 8, 511, 510, 107, 327856, 48, 513, 511, 512, 131321, 508, 131320, 508,
458997, 48, 514, 506, 483, 513, 507, 196670, 493, 514, 262205, 48, 515, 493, 393385, 6, 516, 515,
161, 199, 262205, 6, 517, 476, 327809, 6, 518, 517, 516, 196670, 476, 518, 262205, 8, 519, 481,
393281, 7, 521, 63, 203, 519, 262205, 6, 522, 521, 196670, 520, 522, 327737, 8, 523, 11, 520,
327858, 48, 524, 523, 105, 196855, 526, 0, 262394, 524, 525, 526, 131320, 525, 262205, 6, 528, 489,
196670, 527, 528, 327737, 8, 529, 11, 527, 327854, 48, 530, 529, 107, 131321, 526, 131320, 526,
458997, 48, 531, 524, 508, 530, 525, 393385, 6, 532, 531, 161, 199, 262205, 6, 533, 477, 327809, 6,
534, 533, 532, 196670, 477, 534, 262205, 8, 535, 481, 262205, 48, 536, 493, 262205, 6, 537, 489,
393385, 6, 538, 536, 537, 199, 393281, 7, 539, 63, 216, 535, 196670, 539, 538, 262205, 48, 540,
493, 196855, 542, 0, 262394, 540, 541, 542, 131320, 541, 262205, 48, 543, 64, 262312, 48, 544, 543,
262205, 6, 545, 489, 262205, 6, 546, 478, 327866, 48, 547, 545, 546, 327846, 48, 548, 544, 547,
131321, 542, 131320, 542, 458997, 48, 549, 540, 526, 548, 541, 196855, 551, 0, 262394, 549, 550,
551, 131320, 550, 262205, 6, 552, 489, 196670, 478, 552, 262205, 8, 553, 481, 393281, 7, 554, 63,
203, 553, 262205, 6, 555, 554, 196670, 479, 555, 262205, 8, 556, 481, 393281, 7, 557, 63, 197, 556,
262205, 6, 558, 557, 196670, 480, 558, 131321, 551, 131320, 551, 131321, 485, 131320, 485, 262205,
8, 559, 481, 327808, 8, 560, 559, 203, 196670, 481, 560, 131321, 482, 131320, 484, 262205, 48, 562,
64, 196855, 565, 0, 262394, 562, 564, 569, 131320, 564, 262205, 6, 567, 478, 196670, 566, 567,
327737, 6, 568, 15, 566, 196670, 563, 568, 131321, 565, 131320, 569, 196670, 563, 161, 131321, 565,
131320, 565, 262205, 6, 570, 563, 196670, 561, 570, 196670, 571, 200, 196670, 572, 200, 196670,
573, 136, 131321, 574, 131320, 574, 262390, 576, 577, 1, 131321, 578, 131320, 578, 262205, 8, 579,
573, 327856, 48, 580, 579, 50, 262394, 580, 575, 576, 131320, 575, 262205, 8, 582, 573, 393281, 7,
583, 63, 216, 582, 262205, 6, 584, 583, 327866, 48, 585, 584, 199, 196670, 581, 585, 262205, 48,
587, 581, 196855, 590, 0, 262394, 587, 589, 596, 131320, 589, 262205, 8, 591, 573, 393281, 7, 592,
63, 203, 591, 262205, 6, 593, 592, 262205, 6, 594, 479, 327811, 6, 595, 593, 594, 196670, 588, 595,
131321, 590, 131320, 596, 196670, 588, 199, 131321, 590, 131320, 590, 262205, 6, 597, 588, 196670,
586, 597, 262205, 48, 599, 581, 196855, 602, 0, 262394, 599, 601, 610, 131320, 601, 262205, 6, 603,
586, 262205, 8, 604, 573, 393281, 7, 605, 63, 197, 604, 262205, 6, 606, 605, 262205, 6, 607, 480,
327811, 6, 608, 606, 607, 327811, 6, 609, 603, 608, 196670, 600, 609, 131321, 602, 131320, 610,
196670, 600, 199, 131321, 602, 131320, 602, 262205, 6, 611, 600, 196670, 598, 611, 262205, 8, 614,
573, 262205, 48, 615, 581, 196855, 618, 0, 262394, 615, 617, 627, 131320, 617, 262205, 8, 619, 573,
393281, 7, 620, 63, 203, 619, 262205, 6, 621, 620, 262205, 8, 622, 573, 393281, 7, 623, 63, 197,
622, 262205, 6, 624, 623, 327811, 6, 625, 621, 624, 393228, 6, 626, 1, 4, 625, 196670, 616, 626,
131321, 618, 131320, 627, 196670, 616, 199, 131321, 618, 131320, 618, 262205, 6, 628, 616, 327745,
7, 629, 613, 614, 196670, 629, 628, 262205, 8, 631, 573, 262205, 6, 632, 586, 327745, 7, 633, 630,
631, 196670, 633, 632, 262205, 8, 635, 573, 262205, 6, 636, 598, 327745, 7, 637, 634, 635, 196670,
637, 636, 262205, 8, 638, 573, 262205, 6, 640, 561, 196670, 639, 640, 327737, 6, 641, 18, 639,
393281, 7, 642, 63, 216, 638, 262205, 6, 643, 642, 327813, 6, 644, 643, 641, 393281, 7, 645, 63,
216, 638, 196670, 645, 644, 262205, 20, 646, 571, 262205, 6, 647, 586, 262205, 6, 648, 598, 458832,
20, 649, 647, 648, 161, 199, 262205, 8, 650, 573, 393281, 7, 651, 63, 216, 650, 262205, 6, 652,
651, 327822, 20, 653, 649, 652, 327809, 20, 654, 646, 653, 196670, 571, 654, 262205, 20, 655, 572,
262205, 8, 656, 573, 327745, 7, 657, 613, 656, 262205, 6, 658, 657, 262205, 6, 659, 586, 393228, 6,
660, 1, 4, 659, 262205, 6, 661, 598, 393228, 6, 662, 1, 4, 661, 458832, 20, 663, 658, 660, 662,
199, 458764, 20, 664, 1, 40, 655, 663, 196670, 572, 664, 131321, 577, 131320, 577, 262205, 8, 665,
573, 327808, 8, 666, 665, 203, 196670, 573, 666, 131321, 574, 131320, 576, 262205, 20, 668, 571,
327745, 7, 669, 571, 146, 262205, 6, 670, 669, 458764, 6, 671, 1, 40, 670, 161, 327816, 6, 672,
161, 671, 327822, 20, 673, 668, 672, 196670, 667, 673, 327745, 7, 676, 572, 136, 262205, 6, 677,
676, 196670, 675, 677, 327745, 7, 679, 572, 141, 262205, 6, 680, 679, 196670, 678, 680, 327745, 7,
682, 572, 146, 262205, 6, 683, 682, 196670, 681, 683, 458809, 20, 684, 25, 675, 678, 681, 196670,
674, 684, 262205, 20, 687, 674, 196670, 686, 687, 327737, 20, 688, 30, 686, 196670, 685, 688,
196670, 689, 200, 196670, 690, 136, 131321, 691, 131320, 691, 262390, 693, 694, 1, 131321, 695,
131320, 695, 262205, 8, 696, 690, 327856, 48, 697, 696, 50, 262394, 697, 692, 693, 131320, 692,
262205, 20, 698, 689, 262205, 20, 699, 685, 262205, 8, 700, 690, 327745, 7, 701, 613, 700, 262205,
6, 702, 701, 262205, 8, 703, 690, 327745, 7, 704, 613, 703, 262205, 6, 705, 704, 262205, 8, 706,
690, 327745, 7, 707, 630, 706, 262205, 6, 708, 707, 327745, 7, 709, 667, 136, 262205, 6, 710, 709,
327811, 6, 711, 708, 710, 262205, 8, 712, 690, 327745, 7, 713, 634, 712, 262205, 6, 714, 713,
327745, 7, 715, 667, 141, 262205, 6, 716, 715, 327811, 6, 717, 714, 716, 458832, 20, 718, 702, 705,
711, 717, 327813, 20, 719, 699, 718, 196670, 720, 719, 327737, 20, 721, 33, 720, 262205, 8, 722,
690, 393281, 7, 723, 63, 216, 722, 262205, 6, 724, 723, 327822, 20, 725, 721, 724, 327809, 20, 726,
698, 725, 196670, 689, 726, 131321, 694, 131320, 694, 262205, 8, 727, 690, 327808, 8, 728, 727,
203, 196670, 690, 728, 131321, 691, 131320, 693, 262205, 6, 730, 476, 262205, 6, 731, 477, 262205,
6, 732, 476, 327811, 6, 733, 731, 732, 327745, 7, 734, 572, 136, 262205, 6, 735, 734, 458832, 20,
736, 730, 733, 735, 199, 393281, 27, 737, 729, 197, 197, 196670, 737, 736, 262205, 6, 738, 479,
262205, 6, 739, 480, 327745, 7, 740, 571, 146, 262205, 6, 741, 740, 262205, 6, 742, 561, 327813, 6,
743, 741, 742, 458832, 20, 744, 738, 739, 743, 199, 393281, 27, 745, 729, 197, 203, 196670, 745,
744, 327745, 7, 746, 667, 136, 262205, 6, 747, 746, 327745, 7, 748, 667, 136, 262205, 6, 749, 748,
327745, 7, 750, 667, 141, 262205, 6, 751, 750, 327811, 6, 752, 749, 751, 458832, 20, 753, 747, 752,
199, 199, 393281, 27, 754, 729, 197, 216, 196670, 754, 753, 262205, 20, 756, 689, 262205, 6, 757,
561, 327822, 20, 758, 756, 757, 393281, 27, 759, 729, 197, 755, 196670, 759, 758, 393281, 27, 760,
729, 197, 232, 196670, 760, 200, 262205, 20, 762, 674, 393281, 27, 763, 729, 197, 761, 196670, 763,
762, 262205, 43, 764, 729, 131326, 764, 65592, 327734, 43, 71, 0, 68, 196663, 67, 69, 196663, 67,
70, 131320, 72, 262203, 67, 767, 7, 262203, 67, 769, 7, 262203, 7, 780, 7, 262203, 7, 783, 7,
262203, 7, 786, 7, 262203, 27, 797, 7, 262203, 27, 813, 7, 262203, 27, 830, 7, 262203, 27, 835, 7,
262203, 7, 846, 7, 262203, 7, 847, 7, 262203, 7, 850, 7, 262203, 27, 853, 7, 262203, 27, 854, 7,
262203, 27, 857, 7, 262203, 27, 862, 7, 262203, 27, 864, 7, 262203, 27, 869, 7, 262203, 27, 871, 7,
262203, 27, 882, 7, 262203, 27, 884, 7, 262203, 27, 889, 7, 262203, 27, 911, 7, 262203, 67, 915, 7,
262203, 27, 930, 7, 262203, 27, 932, 7, 262203, 27, 935, 7, 262203, 27, 941, 7, 262203, 27, 943, 7,
262203, 27, 945, 7, 262205, 43, 768, 69, 196670, 767, 768, 262205, 43, 770, 70, 196670, 769, 770,
458817, 7, 771, 70, 197, 203, 146, 262205, 6, 772, 771, 458817, 7, 773, 69, 197, 203, 146, 262205,
6, 774, 773, 327866, 48, 775, 772, 774, 196855, 777, 0, 262394, 775, 776, 777, 131320, 776, 262205,
43, 778, 70, 196670, 767, 778, 262205, 43, 779, 69, 196670, 769, 779, 131321, 777, 131320, 777,
458817, 7, 781, 769, 197, 203, 146, 262205, 6, 782, 781, 196670, 780, 782, 262205, 6, 784, 780,
327866, 48, 785, 784, 199, 196855, 788, 0, 262394, 785, 787, 795, 131320, 787, 262205, 6, 789, 780,
262205, 6, 790, 780, 458817, 7, 791, 767, 197, 203, 146, 262205, 6, 792, 791, 327809, 6, 793, 790,
792, 327816, 6, 794, 789, 793, 196670, 786, 794, 131321, 788, 131320, 795, 196670, 786, 199,
131321, 788, 131320, 788, 262205, 6, 796, 786, 196670, 783, 796, 393281, 27, 798, 769, 197, 203,
262205, 20, 799, 798, 393281, 27, 800, 767, 197, 203, 262205, 20, 801, 800, 327811, 20, 802, 799,
801, 393281, 27, 803, 769, 197, 216, 262205, 20, 804, 803, 393281, 27, 805, 767, 197, 216, 262205,
20, 806, 805, 327811, 20, 807, 804, 806, 327809, 20, 808, 802, 807, 262205, 6, 809, 780, 327866,
48, 810, 809, 199, 393385, 6, 811, 810, 161, 199, 327822, 20, 812, 808, 811, 196670, 797, 812,
393281, 27, 814, 767, 197, 216, 262205, 20, 815, 814, 327745, 7, 816, 797, 136, 262205, 6, 817,
816, 262205, 6, 818, 783, 327813, 6, 819, 817, 818, 327745, 7, 820, 797, 141, 262205, 6, 821, 820,
262205, 6, 822, 783, 327813, 6, 823, 821, 822, 262205, 6, 824, 780, 458817, 7, 825, 769, 197, 216,
146, 262205, 6, 826, 825, 327809, 6, 827, 824, 826, 458832, 20, 828, 819, 823, 827, 199, 327809,
20, 829, 815, 828, 196670, 813, 829, 393281, 27, 831, 767, 197, 203, 262205, 20, 832, 831, 262205,
20, 833, 813, 327809, 20, 834, 832, 833, 196670, 830, 834, 393281, 27, 836, 69, 197, 761, 262205,
20, 837, 836, 393281, 27, 838, 70, 197, 761, 262205, 20, 839, 838, 458764, 20, 840, 1, 40, 837,
839, 327745, 7, 841, 797, 136, 262205, 6, 842, 841, 327745, 7, 843, 797, 141, 262205, 6, 844, 843,
327811, 6, 845, 842, 844, 196670, 846, 199, 327745, 7, 848, 797, 136, 262205, 6, 849, 848, 196670,
847, 849, 196670, 850, 845, 458809, 20, 851, 25, 846, 847, 850, 458764, 20, 852, 1, 40, 840, 851,
196670, 835, 852, 262205, 20, 855, 835, 196670, 854, 855, 327737, 20, 856, 30, 854, 196670, 853,
856, 393281, 27, 858, 767, 197, 761, 262205, 20, 859, 858, 262205, 20, 860, 853, 327813, 20, 861,
859, 860, 196670, 862, 861, 327737, 20, 863, 33, 862, 196670, 857, 863, 393281, 27, 865, 769, 197,
761, 262205, 20, 866, 865, 262205, 20, 867, 853, 327813, 20, 868, 866, 867, 196670, 869, 868,
327737, 20, 870, 33, 869, 196670, 864, 870, 262205, 20, 872, 853, 327745, 7, 873, 797, 136, 262205,
6, 874, 873, 327745, 7, 875, 797, 136, 262205, 6, 876, 875, 327745, 7, 877, 797, 141, 262205, 6,
878, 877, 327811, 6, 879, 876, 878, 458832, 20, 880, 199, 199, 874, 879, 327813, 20, 881, 872, 880,
196670, 882, 881, 327737, 20, 883, 33, 882, 196670, 871, 883, 393281, 27, 885, 767, 197, 755,
262205, 20, 886, 885, 262205, 20, 887, 857, 327813, 20, 888, 886, 887, 196670, 884, 888, 393281,
27, 890, 767, 197, 232, 262205, 20, 891, 890, 262205, 20, 892, 857, 327813, 20, 893, 891, 892,
393281, 27, 894, 769, 197, 232, 262205, 20, 895, 894, 262205, 20, 896, 864, 327813, 20, 897, 895,
896, 327809, 20, 898, 893, 897, 262205, 20, 899, 871, 262205, 6, 900, 783, 458817, 7, 901, 767,
197, 203, 146, 262205, 6, 902, 901, 327813, 6, 903, 900, 902, 327822, 20, 904, 899, 903, 327809,
20, 905, 898, 904, 393281, 27, 906, 769, 197, 755, 262205, 20, 907, 906, 262205, 20, 908, 864,
327813, 20, 909, 907, 908, 327809, 20, 910, 905, 909, 196670, 889, 910, 262205, 20, 912, 884,
262205, 20, 913, 889, 327809, 20, 914, 912, 913, 196670, 911, 914, 393281, 27, 916, 69, 197, 197,
262205, 20, 917, 916, 393281, 27, 918, 70, 197, 197, 262205, 20, 919, 918, 327809, 20, 920, 917,
919, 393281, 27, 921, 915, 197, 197, 196670, 921, 920, 458817, 7, 922, 69, 197, 197, 146, 262205,
6, 923, 922, 458817, 7, 924, 70, 197, 197, 146, 262205, 6, 925, 924, 458764, 6, 926, 1, 40, 923,
925, 458817, 7, 927, 915, 197, 197, 146, 196670, 927, 926, 262205, 20, 928, 830, 393281, 27, 929,
915, 197, 203, 196670, 929, 928, 262205, 20, 931, 830, 196670, 930, 931, 393281, 27, 933, 767, 197,
203, 262205, 20, 934, 933, 196670, 932, 934, 262205, 20, 936, 813, 196670, 935, 936, 458809, 20,
937, 39, 930, 932, 935, 393281, 27, 938, 915, 197, 216, 196670, 938, 937, 262205, 20, 939, 911,
393281, 27, 940, 915, 197, 755, 196670, 940, 939, 262205, 20, 942, 911, 196670, 941, 942, 262205,
20, 944, 884, 196670, 943, 944, 262205, 20, 946, 889, 196670, 945, 946, 458809, 20, 947, 39, 941,
943, 945, 393281, 27, 948, 915, 197, 232, 196670, 948, 947, 262205, 20, 949, 835, 393281, 27, 950,
915, 197, 761, 196670, 950, 949, 262205, 43, 951, 915, 131326, 951, 65592, 327734, 43, 82, 0, 79,
196663, 61, 80, 196663, 78, 81, 131320, 83, 262203, 67, 954, 7, 262203, 47, 956, 7, 262203, 47,
964, 7, 262203, 49, 969, 7, 262203, 7, 971, 7, 262203, 977, 978, 7, 262203, 47, 983, 7, 262203,
612, 993, 7, 262203, 7, 999, 7, 262203, 612, 1007, 7, 262203, 7, 1030, 7, 262203, 47, 1050, 7,
262203, 7, 1065, 7, 262203, 7, 1066, 7, 262203, 47, 1067, 7, 262203, 7, 1082, 7, 262203, 7, 1099,
7, 262203, 27, 1122, 7, 262201, 43, 955, 45, 196670, 954, 955, 196670, 956, 136, 131321, 957,
131320, 957, 262390, 959, 960, 1, 131321, 961, 131320, 961, 262205, 8, 962, 956, 327856, 48, 963,
962, 50, 262394, 963, 958, 959, 131320, 958, 262205, 8, 965, 956, 393281, 7, 966, 80, 197, 965,
262205, 6, 967, 966, 262268, 8, 968, 967, 196670, 964, 968, 262205, 8, 970, 956, 393281, 7, 972,
80, 197, 970, 262205, 6, 973, 972, 196670, 971, 973, 327737, 8, 974, 11, 971, 327858, 48, 975, 974,
105, 196670, 969, 975, 262205, 8, 979, 956, 262205, 8, 980, 964, 327854, 48, 982, 980, 981, 196855,
985, 0, 262394, 982, 984, 988, 131320, 984, 262205, 8, 986, 964, 327810, 8, 987, 136, 986, 196670,
983, 987, 131321, 985, 131320, 988, 262205, 8, 989, 964, 327877, 8, 990, 989, 981, 196670, 983,
990, 131321, 985, 131320, 985, 262205, 8, 991, 983, 327745, 47, 992, 978, 979, 196670, 992, 991,
262205, 8, 994, 956, 262205, 48, 995, 969, 196855, 997, 0, 262394, 995, 996, 997, 131320, 996,
262205, 8, 998, 956, 393281, 7, 1000, 80, 203, 998, 262205, 6, 1001, 1000, 196670, 999, 1001,
327737, 8, 1002, 11, 999, 327850, 48, 1003, 1002, 136, 131321, 997, 131320, 997, 458997, 48, 1004,
995, 985, 1003, 996, 393385, 6, 1005, 1004, 161, 199, 327745, 7, 1006, 993, 994, 196670, 1006,
1005, 262205, 8, 1008, 956, 262205, 48, 1009, 969, 196855, 1011, 0, 262394, 1009, 1010, 1011,
131320, 1010, 262205, 8, 1012, 956, 393281, 7, 1013, 80, 203, 1012, 262205, 6, 1014, 1013, 262268,
8, 1015, 1014, 327850, 48, 1017, 1015, 1016, 131321, 1011, 131320, 1011, 458997, 48, 1018, 1009,
997, 1017, 1010, 393385, 6, 1019, 1018, 161, 199, 327745, 7, 1020, 1007, 1008, 196670, 1020, 1019,
393281, 27, 1021, 954, 197, 197, 262205, 20, 1022, 1021, 262205, 8, 1023, 956, 327745, 7, 1024,
993, 1023, 262205, 6, 1025, 1024, 262205, 8, 1026, 956, 327745, 7, 1027, 1007, 1026, 262205, 6,
1028, 1027, 262205, 8, 1029, 956, 393281, 7, 1031, 80, 203, 1029, 262205, 6, 1032, 1031, 196670,
1030, 1032, 327737, 8, 1033, 11, 1030, 327858, 48, 1034, 1033, 105, 393385, 6, 1035, 1034, 161,
199, 458832, 20, 1036, 1025, 1028, 1035, 199, 327809, 20, 1037, 1022, 1036, 393281, 27, 1038, 954,
197, 197, 196670, 1038, 1037, 131321, 960, 131320, 960, 262205, 8, 1039, 956, 327808, 8, 1040,
1039, 203, 196670, 956, 1040, 131321, 957, 131320, 959, 458817, 7, 1041, 954, 197, 197, 136,
262205, 6, 1042, 1041, 458817, 7, 1043, 954, 197, 197, 141, 262205, 6, 1044, 1043, 327809, 6, 1045,
1042, 1044, 458817, 7, 1046, 954, 197, 197, 146, 262205, 6, 1047, 1046, 327811, 6, 1048, 1047,
1045, 458817, 7, 1049, 954, 197, 197, 146, 196670, 1049, 1048, 196670, 1050, 136, 131321, 1051,
131320, 1051, 262390, 1053, 1054, 1, 131321, 1055, 131320, 1055, 262205, 8, 1056, 1050, 327856, 48,
1057, 1056, 75, 262394, 1057, 1052, 1053, 131320, 1052, 262205, 8, 1058, 1050, 327745, 47, 1059,
81, 755, 262205, 8, 1060, 1059, 327854, 48, 1061, 1058, 1060, 196855, 1063, 0, 262394, 1061, 1062,
1063, 131320, 1062, 131321, 1054, 131320, 1063, 196670, 1065, 199, 196670, 1066, 199, 196670, 1067,
136, 131321, 1068, 131320, 1068, 262390, 1070, 1071, 1, 131321, 1072, 131320, 1072, 262205, 8,
1073, 1067, 327856, 48, 1074, 1073, 50, 262394, 1074, 1069, 1070, 131320, 1069, 262205, 8, 1075,
1067, 327745, 47, 1076, 978, 1075, 262205, 8, 1077, 1076, 262205, 8, 1078, 1050, 393281, 47, 1079,
81, 761, 1078, 262205, 8, 1080, 1079, 327852, 48, 1081, 1077, 1080, 196855, 1084, 0, 262394, 1081,
1083, 1088, 131320, 1083, 262205, 8, 1085, 1067, 327745, 7, 1086, 993, 1085, 262205, 6, 1087, 1086,
196670, 1082, 1087, 131321, 1084, 131320, 1088, 196670, 1082, 199, 131321, 1084, 131320, 1084,
262205, 6, 1089, 1082, 262205, 6, 1090, 1065, 327809, 6, 1091, 1090, 1089, 196670, 1065, 1091,
262205, 8, 1092, 1067, 327745, 47, 1093, 978, 1092, 262205, 8, 1094, 1093, 262205, 8, 1095, 1050,
393281, 47, 1096, 81, 761, 1095, 262205, 8, 1097, 1096, 327852, 48, 1098, 1094, 1097, 196855, 1101,
0, 262394, 1098, 1100, 1105, 131320, 1100, 262205, 8, 1102, 1067, 327745, 7, 1103, 1007, 1102,
262205, 6, 1104, 1103, 196670, 1099, 1104, 131321, 1101, 131320, 1105, 196670, 1099, 199, 131321,
1101, 131320, 1101, 262205, 6, 1106, 1099, 262205, 6, 1107, 1066, 327809, 6, 1108, 1107, 1106,
196670, 1066, 1108, 131321, 1071, 131320, 1071, 262205, 8, 1109, 1067, 327808, 8, 1110, 1109, 203,
196670, 1067, 1110, 131321, 1068, 131320, 1070, 262205, 8, 1111, 1050, 327814, 8, 1112, 1111, 146,
327808, 8, 1113, 141, 1112, 262205, 8, 1114, 1050, 327814, 8, 1115, 1114, 146, 327808, 8, 1116,
141, 1115, 393281, 27, 1117, 954, 197, 1116, 262205, 20, 1118, 1117, 262205, 8, 1119, 1050, 327817,
8, 1120, 1119, 146, 327850, 48, 1121, 1120, 136, 196855, 1124, 0, 262394, 1121, 1123, 1128, 131320,
1123, 262205, 6, 1125, 1065, 262205, 6, 1126, 1066, 458832, 20, 1127, 1125, 1126, 199, 199, 196670,
1122, 1127, 131321, 1124, 131320, 1128, 262205, 6, 1129, 1065, 262205, 6, 1130, 1066, 458832, 20,
1131, 199, 199, 1129, 1130, 196670, 1122, 1131, 131321, 1124, 131320, 1124, 262205, 20, 1132, 1122,
327809, 20, 1133, 1118, 1132, 393281, 27, 1134, 954, 197, 1113, 196670, 1134, 1133, 131321, 1054,
131320, 1054, 262205, 8, 1135, 1050, 327808, 8, 1136, 1135, 203, 196670, 1050, 1136, 131321, 1051,
131320, 1053, 262205, 43, 1137, 954, 131326, 1137, 65592, 327734, 43, 88, 0, 84, 196663, 47, 85,
196663, 67, 86, 196663, 67, 87, 131320, 89, 262203, 67, 1144, 7, 262203, 67, 1146, 7, 262203, 47,
1150, 7, 262205, 8, 1140, 85, 327851, 48, 1141, 1140, 146, 196855, 1143, 0, 262394, 1141, 1142,
1143, 131320, 1142, 262205, 43, 1145, 86, 196670, 1144, 1145, 262205, 43, 1147, 87, 196670, 1146,
1147, 393273, 43, 1148, 71, 1144, 1146, 131326, 1148, 131320, 1143, 196670, 1150, 136, 131321,
1151, 131320, 1151, 262390, 1153, 1154, 1, 131321, 1155, 131320, 1155, 262205, 8, 1156, 1150,
327856, 48, 1157, 1156, 41, 262394, 1157, 1152, 1153, 131320, 1152, 262205, 8, 1158, 1150, 262205,
8, 1159, 1150, 393281, 27, 1160, 86, 197, 1159, 262205, 20, 1161, 1160, 262205, 8, 1162, 1150,
393281, 27, 1163, 87, 197, 1162, 262205, 20, 1164, 1163, 327809, 20, 1165, 1161, 1164, 393281, 27,
1166, 86, 197, 1158, 196670, 1166, 1165, 131321, 1154, 131320, 1154, 262205, 8, 1167, 1150, 327808,
8, 1168, 1167, 203, 196670, 1150, 1168, 131321, 1151, 131320, 1153, 262205, 43, 1169, 86, 131326,
1169, 65592, 327734, 2, 95, 0, 90, 196663, 47, 91, 196663, 47, 92, 196663, 47, 93, 196663, 47, 94,
131320, 96, 262203, 67, 1172, 7, 262203, 47, 1174, 7, 262203, 61, 1184, 7, 262203, 47, 1187, 7,
262203, 47, 1189, 7, 262203, 47, 1191, 7, 262203, 47, 1193, 7, 262203, 49, 1195, 7, 262203, 67,
1199, 7, 262203, 61, 1202, 7, 262203, 78, 1204, 7, 262203, 61, 1252, 7, 262203, 49, 1254, 7,
262203, 47, 1256, 7, 262203, 67, 1258, 7, 262203, 67, 1260, 7, 262203, 47, 1265, 7, 262203, 47,
1304, 7, 262203, 67, 1306, 7, 262203, 67, 1308, 7, 262201, 43, 1173, 45, 196670, 1172, 1173,
196670, 1174, 136, 131321, 1175, 131320, 1175, 262390, 1177, 1178, 0, 131321, 1179, 131320, 1179,
262205, 8, 1180, 1174, 393281, 217, 1181, 215, 197, 216, 262205, 8, 1182, 1181, 327856, 48, 1183,
1180, 1182, 262394, 1183, 1176, 1177, 131320, 1176, 262205, 8, 1185, 94, 327850, 48, 1186, 1185,
141, 262205, 8, 1188, 91, 196670, 1187, 1188, 262205, 8, 1190, 92, 196670, 1189, 1190, 262205, 8,
1192, 93, 196670, 1191, 1192, 262205, 8, 1194, 1174, 196670, 1193, 1194, 196670, 1195, 1186,
589881, 52, 1196, 59, 1187, 1189, 1191, 1193, 1195, 196670, 1184, 1196, 262205, 8, 1197, 94,
327850, 48, 1198, 1197, 146, 196855, 1201, 0, 262394, 1198, 1200, 1249, 131320, 1200, 262205, 52,
1203, 1184, 196670, 1202, 1203, 327745, 1205, 1206, 215, 197, 262205, 212, 1207, 1206, 327761, 8,
1208, 1207, 0, 327745, 47, 1209, 1204, 197, 196670, 1209, 1208, 327761, 8, 1210, 1207, 1, 327745,
47, 1211, 1204, 203, 196670, 1211, 1210, 327761, 8, 1212, 1207, 2, 327745, 47, 1213, 1204, 216,
196670, 1213, 1212, 327761, 8, 1214, 1207, 3, 327745, 47, 1215, 1204, 755, 196670, 1215, 1214,
327761, 210, 1216, 1207, 4, 327745, 1217, 1218, 1204, 232, 327761, 8, 1219, 1216, 0, 327745, 47,
1220, 1218, 197, 196670, 1220, 1219, 327761, 8, 1221, 1216, 1, 327745, 47, 1222, 1218, 203, 196670,
1222, 1221, 327761, 8, 1223, 1216, 2, 327745, 47, 1224, 1218, 216, 196670, 1224, 1223, 327761, 8,
1225, 1216, 3, 327745, 47, 1226, 1218, 755, 196670, 1226, 1225, 327761, 211, 1227, 1207, 5, 327745,
1228, 1229, 1204, 761, 327761, 8, 1230, 1227, 0, 327745, 47, 1231, 1229, 197, 196670, 1231, 1230,
327761, 8, 1232, 1227, 1, 327745, 47, 1233, 1229, 203, 196670, 1233, 1232, 327761, 8, 1234, 1227,
2, 327745, 47, 1235, 1229, 216, 196670, 1235, 1234, 327761, 8, 1236, 1227, 3, 327745, 47, 1237,
1229, 755, 196670, 1237, 1236, 327761, 8, 1238, 1227, 4, 327745, 47, 1239, 1229, 232, 196670, 1239,
1238, 327761, 8, 1240, 1227, 5, 327745, 47, 1241, 1229, 761, 196670, 1241, 1240, 327761, 8, 1242,
1227, 6, 327745, 47, 1244, 1229, 1243, 196670, 1244, 1242, 327761, 8, 1245, 1227, 7, 327745, 47,
1247, 1229, 1246, 196670, 1247, 1245, 393273, 43, 1248, 82, 1202, 1204, 196670, 1199, 1248, 131321,
1201, 131320, 1249, 262205, 8, 1250, 94, 327850, 48, 1251, 1250, 141, 262205, 52, 1253, 1184,
196670, 1252, 1253, 196670, 1254, 1251, 393273, 43, 1255, 65, 1252, 1254, 196670, 1199, 1255,
131321, 1201, 131320, 1201, 262205, 8, 1257, 94, 196670, 1256, 1257, 262205, 43, 1259, 1172,
196670, 1258, 1259, 262205, 43, 1261, 1199, 196670, 1260, 1261, 458809, 43, 1262, 88, 1256, 1258,
1260, 196670, 1172, 1262, 131321, 1178, 131320, 1178, 262205, 8, 1263, 1174, 327808, 8, 1264, 1263,
203, 196670, 1174, 1264, 131321, 1175, 131320, 1177, 262205, 8, 1266, 92, 327814, 8, 1267, 1266,
146, 196670, 1265, 1267, 131321, 1268, 131320, 1268, 262390, 1270, 1271, 0, 131321, 1272, 131320,
1272, 262205, 8, 1273, 1265, 327852, 48, 1274, 1273, 136, 262394, 1274, 1269, 1270, 131320, 1269,
262205, 8, 1275, 91, 262205, 8, 1276, 1265, 327854, 48, 1277, 1275, 1276, 196855, 1279, 0, 262394,
1277, 1278, 1279, 131320, 1278, 262205, 8, 1280, 91, 262205, 8, 1281, 1265, 327812, 8, 1282, 146,
1281, 327856, 48, 1283, 1280, 1282, 131321, 1279, 131320, 1279, 458997, 48, 1284, 1277, 1269, 1283,
1278, 196855, 1286, 0, 262394, 1284, 1285, 1286, 131320, 1285, 262205, 8, 1291, 91, 262205, 8,
1292, 1265, 327810, 8, 1293, 1291, 1292, 262205, 43, 1294, 1172, 327745, 1295, 1296, 1290, 1293,
196670, 1296, 1294, 131321, 1286, 131320, 1286, 262368, 146, 146, 1297, 262205, 8, 1298, 91,
262205, 8, 1299, 1265, 327856, 48, 1300, 1298, 1299, 196855, 1302, 0, 262394, 1300, 1301, 1302,
131320, 1301, 262205, 8, 1303, 91, 262205, 8, 1305, 94, 196670, 1304, 1305, 262205, 43, 1307, 1172,
196670, 1306, 1307, 327745, 1295, 1309, 1290, 1303, 262205, 43, 1310, 1309, 196670, 1308, 1310,
458809, 43, 1311, 88, 1304, 1306, 1308, 196670, 1172, 1311, 131321, 1302, 131320, 1302, 262368,
146, 146, 1297, 131321, 1271, 131320, 1271, 262205, 8, 1312, 1265, 327814, 8, 1313, 1312, 146,
196670, 1265, 1313, 131321, 1268, 131320, 1270, 262205, 8, 1314, 91, 327850, 48, 1315, 1314, 136,
196855, 1317, 0, 262394, 1315, 1316, 1317, 131320, 1316, 262205, 8, 1324, 93, 262205, 43, 1325,
1172, 393281, 1326, 1327, 1323, 197, 1324, 327761, 42, 1328, 1325, 0, 327745, 1329, 1330, 1327,
197, 327761, 20, 1331, 1328, 0, 327745, 299, 1332, 1330, 197, 196670, 1332, 1331, 327761, 20, 1333,
1328, 1, 327745, 299, 1334, 1330, 203, 196670, 1334, 1333, 327761, 20, 1335, 1328, 2, 327745, 299,
1336, 1330, 216, 196670, 1336, 1335, 327761, 20, 1337, 1328, 3, 327745, 299, 1338, 1330, 755,
196670, 1338, 1337, 327761, 20, 1339, 1328, 4, 327745, 299, 1340, 1330, 232, 196670, 1340, 1339,
327761, 20, 1341, 1328, 5, 327745, 299, 1342, 1330, 761, 196670, 1342, 1341, 131321, 1317, 131320,
1317, 65789, 65592,};
/* clang-format on */

static inline gpuk_status gpuk_impl_vulkan_status(VkResult result, const char *doing) {
    if (result >= VK_SUCCESS) return gpuk_impl_ok();
    const bool memory =
        result == VK_ERROR_OUT_OF_HOST_MEMORY || result == VK_ERROR_OUT_OF_DEVICE_MEMORY;
    return gpuk_impl_error(memory ? GPUK_NO_MEMORY : GPUK_DEVICE_ERROR, "Vulkan error %d in %s",
                           (int)result, doing);
}

#define GPUK_IMPL_TRY_VULKAN(function, ...)                                                        \
    GPUK_IMPL_TRY(gpuk_impl_vulkan_status(function(__VA_ARGS__), #function))

/* Declares a zeroed Vulkan struct, in a way that both C99 and C++ accept. */
#define GPUK_IMPL_VULKAN_INFO(type, name, TAG)                                                     \
    type name;                                                                                     \
    memset(&(name), 0, sizeof(name));                                                              \
    (name).sType = VK_STRUCTURE_TYPE_##TAG

/* 0 for a device that will not do, and more for a better one. */
static inline int gpuk_impl_vulkan_merit(VkPhysicalDevice physical, uint32_t *family) {
    VkPhysicalDeviceProperties properties;
    VkQueueFamilyProperties families[32];
    uint32_t count = 32;
    vkGetPhysicalDeviceProperties(physical, &properties);
    vkGetPhysicalDeviceQueueFamilyProperties(physical, &count, families);
    *family = 0;
    while (*family < count && !(families[*family].queueFlags & VK_QUEUE_COMPUTE_BIT)) ++*family;
    if (*family == count || properties.apiVersion < VK_API_VERSION_1_1) return 0;
    if (properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU) return 3;
    return properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU ? 1 : 2;
}

GPUK_API gpuk_status gpuk_vulkan_find_device(VkInstance instance, VkPhysicalDevice *physical,
                                             uint32_t *queue_family) {
    GPUK_IMPL_REQUIRE(instance && physical && queue_family,
                      "instance, physical or queue_family is NULL");
    VkPhysicalDevice devices[32];
    uint32_t count = 32;
    const VkResult result = vkEnumeratePhysicalDevices(instance, &count, devices);
    int best = 0;
    for (uint32_t i = 0; result >= VK_SUCCESS && i < count; i++) {
        uint32_t family;
        const int merit = gpuk_impl_vulkan_merit(devices[i], &family);
        if (merit <= best) continue;
        best = merit;
        *physical = devices[i];
        *queue_family = family;
    }
    if (best > 0) return gpuk_impl_ok();
    return gpuk_impl_error(GPUK_NO_DEVICE,
                           "no Vulkan 1.1 device can compute (vkEnumeratePhysicalDevices gave %d)",
                           (int)result);
}

static inline gpuk_status gpuk_impl_vulkan_layouts(gpuk_vulkan *vulkan) {
    VkDescriptorSetLayoutBinding bindings[4];
    for (uint32_t i = 0; i < 4; i++) {
        const VkDescriptorSetLayoutBinding binding = {i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1,
                                                      VK_SHADER_STAGE_COMPUTE_BIT, NULL};
        bindings[i] = binding;
    }
    GPUK_IMPL_VULKAN_INFO(VkDescriptorSetLayoutCreateInfo, set, DESCRIPTOR_SET_LAYOUT_CREATE_INFO);
    set.bindingCount = 4;
    set.pBindings = bindings;
    GPUK_IMPL_TRY_VULKAN(vkCreateDescriptorSetLayout, vulkan->device, &set, NULL,
                         &vulkan->set_layout);

    const VkPushConstantRange constants = {VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                           sizeof(((gpuk_shader_launch *)NULL)->constants)};
    GPUK_IMPL_VULKAN_INFO(VkPipelineLayoutCreateInfo, layout, PIPELINE_LAYOUT_CREATE_INFO);
    layout.setLayoutCount = layout.pushConstantRangeCount = 1;
    layout.pSetLayouts = &vulkan->set_layout;
    layout.pPushConstantRanges = &constants;
    GPUK_IMPL_TRY_VULKAN(vkCreatePipelineLayout, vulkan->device, &layout, NULL, &vulkan->layout);
    return gpuk_impl_ok();
}

/* One module serves all kernels, and its constant 0 chooses among them. */
static inline gpuk_status gpuk_impl_vulkan_pipelines(gpuk_vulkan *vulkan) {
    GPUK_IMPL_TRY(gpuk_impl_vulkan_layouts(vulkan));
    GPUK_IMPL_VULKAN_INFO(VkShaderModuleCreateInfo, code, SHADER_MODULE_CREATE_INFO);
    code.codeSize = sizeof gpuk_impl_spirv;
    code.pCode = gpuk_impl_spirv;
    GPUK_IMPL_VULKAN_INFO(VkComputePipelineCreateInfo, pipeline, COMPUTE_PIPELINE_CREATE_INFO);
    GPUK_IMPL_TRY_VULKAN(vkCreateShaderModule, vulkan->device, &code, NULL, &pipeline.stage.module);

    uint32_t kernel = 0;
    const VkSpecializationMapEntry entry = {0, 0, sizeof kernel};
    const VkSpecializationInfo choice = {1, &entry, sizeof kernel, &kernel};
    pipeline.layout = vulkan->layout;
    pipeline.stage.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO;
    pipeline.stage.stage = VK_SHADER_STAGE_COMPUTE_BIT;
    pipeline.stage.pName = "main";
    pipeline.stage.pSpecializationInfo = &choice;
    VkResult result = VK_SUCCESS;
    for (; kernel <= GPUK_SHADER_CONFUSION && result == VK_SUCCESS; kernel++)
        result = vkCreateComputePipelines(vulkan->device, VK_NULL_HANDLE, 1, &pipeline, NULL,
                                          &vulkan->pipelines[kernel]);
    vkDestroyShaderModule(vulkan->device, pipeline.stage.module, NULL);
    return gpuk_impl_vulkan_status(result, "vkCreateComputePipelines");
}

GPUK_API gpuk_status gpuk_vulkan_create(VkPhysicalDevice physical, VkDevice device,
                                        gpuk_vulkan *vulkan) {
    GPUK_IMPL_REQUIRE(physical && device && vulkan, "physical, device or vulkan is NULL");
    VkPhysicalDeviceProperties properties;
    vkGetPhysicalDeviceProperties(physical, &properties);
    memset(vulkan, 0, sizeof *vulkan);
    vulkan->device = device;
    vulkan->limits.threads = GPUK_IMPL_SHADER_THREADS;
    vulkan->limits.groups = properties.limits.maxComputeWorkGroupCount[0];
    vulkan->limits.range = properties.limits.maxStorageBufferRange;
    const gpuk_status status = gpuk_impl_vulkan_pipelines(vulkan);
    if (status.code != GPUK_OK) gpuk_vulkan_destroy(vulkan);
    return status;
}

GPUK_API void gpuk_vulkan_destroy(gpuk_vulkan *vulkan) {
    if (!vulkan->device) return;
    for (int i = 0; i <= GPUK_SHADER_CONFUSION; i++)
        vkDestroyPipeline(vulkan->device, vulkan->pipelines[i], NULL);
    vkDestroyPipelineLayout(vulkan->device, vulkan->layout, NULL);
    vkDestroyDescriptorSetLayout(vulkan->device, vulkan->set_layout, NULL);
    memset(vulkan, 0, sizeof *vulkan);
}

static inline void gpuk_impl_vulkan_barrier(VkCommandBuffer commands, VkPipelineStageFlags from,
                                            VkPipelineStageFlags to) {
    GPUK_IMPL_VULKAN_INFO(VkMemoryBarrier, barrier, MEMORY_BARRIER);
    barrier.srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT;
    barrier.dstAccessMask = VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT;
    vkCmdPipelineBarrier(commands, from, to, 0, 1, &barrier, 0, NULL, 0, NULL);
}

/* Each launch has a descriptor set of its own, for its own range of the buffers. */
static inline gpuk_status gpuk_impl_vulkan_launch(const gpuk_vulkan *vulkan,
                                                  VkCommandBuffer commands,
                                                  const gpuk_shader_launch *launch,
                                                  const VkBuffer *buffers, VkDescriptorPool pool) {
    GPUK_IMPL_VULKAN_INFO(VkDescriptorSetAllocateInfo, wanted, DESCRIPTOR_SET_ALLOCATE_INFO);
    wanted.descriptorPool = pool;
    wanted.descriptorSetCount = 1;
    wanted.pSetLayouts = &vulkan->set_layout;
    GPUK_IMPL_VULKAN_INFO(VkWriteDescriptorSet, write, WRITE_DESCRIPTOR_SET);
    GPUK_IMPL_TRY_VULKAN(vkAllocateDescriptorSets, vulkan->device, &wanted, &write.dstSet);
    write.descriptorCount = 1;
    write.descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
    for (uint32_t i = 0; i < 4; i++) {
        const VkDescriptorBufferInfo range = {buffers[i], launch->offsets[i], launch->bytes[i]};
        write.dstBinding = i;
        write.pBufferInfo = &range;
        vkUpdateDescriptorSets(vulkan->device, 1, &write, 0, NULL);
    }
    vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, vulkan->layout, 0, 1,
                            &write.dstSet, 0, NULL);
    vkCmdPushConstants(commands, vulkan->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                       sizeof launch->constants, &launch->constants);
    vkCmdDispatch(commands, launch->groups, 1, 1);
    return gpuk_impl_ok();
}

GPUK_API gpuk_status gpuk_vulkan_record(const gpuk_vulkan *vulkan, VkCommandBuffer commands,
                                        const gpuk_shader_plan *plan, gpuk_vulkan_buffers buffers,
                                        VkDescriptorPool *pool) {
    GPUK_IMPL_REQUIRE(pool, "pool is NULL");
    *pool = VK_NULL_HANDLE;
    GPUK_IMPL_REQUIRE(vulkan && vulkan->device && commands,
                      "the pipelines or the command buffer are missing");
    GPUK_IMPL_TRY(gpuk_impl_check_shader_buffers(plan, buffers.predictions && buffers.labels,
                                                 buffers.weights != VK_NULL_HANDLE,
                                                 buffers.parts != VK_NULL_HANDLE));
    GPUK_IMPL_REQUIRE(plan->threads == GPUK_IMPL_SHADER_THREADS,
                      "the plan was not made with this device's limits");
    GPUK_IMPL_VULKAN_INFO(VkDescriptorPoolCreateInfo, sets, DESCRIPTOR_POOL_CREATE_INFO);
    sets.maxSets = (uint32_t)GPUK_IMPL_MAX(plan->launches, 1);
    const VkDescriptorPoolSize size = {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 4 * sets.maxSets};
    sets.poolSizeCount = 1;
    sets.pPoolSizes = &size;
    VkDescriptorPool made;
    GPUK_IMPL_TRY_VULKAN(vkCreateDescriptorPool, vulkan->device, &sets, NULL, &made);

    const VkBuffer bound[] = {buffers.predictions, buffers.labels,
                              buffers.weights ? buffers.weights : buffers.labels, buffers.parts};
    gpuk_impl_vulkan_barrier(commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
                             VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT);
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE,
                      vulkan->pipelines[plan->job.kernel]);
    gpuk_status status = gpuk_impl_ok();
    for (int64_t index = 0; index < plan->launches && status.code == GPUK_OK; index++) {
        const gpuk_shader_launch launch = gpuk_shader_launch_at(plan, index);
        status = gpuk_impl_vulkan_launch(vulkan, commands, &launch, bound, made);
    }
    gpuk_impl_vulkan_barrier(commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                             VK_PIPELINE_STAGE_ALL_COMMANDS_BIT | VK_PIPELINE_STAGE_HOST_BIT);
    if (status.code == GPUK_OK)
        *pool = made;
    else
        vkDestroyDescriptorPool(vulkan->device, made, NULL);
    return status;
}

#endif
#endif
#endif

#ifndef __clang__
#pragma GCC pop_options
#elif defined(__x86_64__)
#pragma float_control(pop)
#else
#pragma STDC FP_CONTRACT DEFAULT
#endif
#ifdef __NVCC__
#pragma nv_diagnostic pop
#endif

#endif

/* Making and filling the resident genes: a store in a run of its own, which lasts between calls. */
#ifndef GPUK_NETWORK_GENES_OBJECT_H
#define GPUK_NETWORK_GENES_OBJECT_H

#include "core/choose.h"
#include "network/cpu_steps.h"
#include "network/genes/network.h"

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
    /* NOLINTNEXTLINE(*NullDereference): the analyzer loses the code of a copied status. */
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

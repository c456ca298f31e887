/* The object behind gpuk_genes, and one network of its bins: the defaults, the strata, the results'
 * memory and the modules, around infer.h. */
#ifndef GPUK_NETWORK_GENES_NETWORK_H
#define GPUK_NETWORK_GENES_NETWORK_H

#include "network/infer.h"
#include "network/load_api.h"
#include "network/modules/activity.h"
#include "network/survey/strata.h"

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

/* gpuk_genes_load: what an input is taken for, where it goes, and the order of the steps. */
#ifndef GPUK_NETWORK_LOAD_LOAD_H
#define GPUK_NETWORK_LOAD_LOAD_H

#include "network/groups/finder.h"
#include "network/load/fill.h"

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

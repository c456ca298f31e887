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

#include "network/groups/halving.h"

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

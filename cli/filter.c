/* --regulators, --min-weight, --top-per-gene and --top, in that order. A pair that is dropped
 * gets the weight minus infinity, and the library ranks the rest. */
#include "network.h"

bool filters_need_weights(const options *chosen) {
    return chosen->regulators || chosen->top_per_gene ||
           (!isnan(chosen->min_weight) && !chosen->top);
}

typedef struct partner {
    double weight;
    int64_t gene;
} partner;

static bool ranks_below(partner a, partner b) {
    return a.weight < b.weight || (a.weight == b.weight && a.gene > b.gene);
}

/* The last of a row's `count` best partners, from a heap that has the worst of them on top. */
static partner cut_of(const double *row, int64_t genes, partner *heap, int64_t count) {
    for (int64_t i = 0; i < count; i++) heap[i] = (partner){-INFINITY, genes};
    for (int64_t gene = 0; gene < genes; gene++) {
        const partner next = {row[gene], gene};
        if (!ranks_below(heap[0], next)) continue;
        int64_t at = 0;
        for (int64_t child = 1; child < count; at = child, child = 2 * at + 1) {
            child += child + 1 < count && ranks_below(heap[child + 1], heap[child]);
            if (!ranks_below(heap[child], next)) break;
            heap[at] = heap[child];
        }
        heap[at] = next;
    }
    return heap[0];
}

static void keep_best_of_each_gene(double *weights, int64_t genes, int64_t count) {
    partner *heap = NEW(partner, count), *cuts = NEW(partner, genes);
    for (int64_t a = 0; a < genes; a++) cuts[a] = cut_of(weights + a * genes, genes, heap, count);
    for (int64_t a = 0; a < genes; a++)
        for (int64_t b = a + 1; b < genes; b++) {
            double *weight = &weights[a * genes + b];
            if (ranks_below((partner){*weight, b}, cuts[a]) &&
                ranks_below((partner){*weight, a}, cuts[b]))
                *weight = -INFINITY;
        }
}

void filter_edges(network *net, const options *chosen, const bool *regulators) {
    gpuk_network_args *args = &net->args;
    if (!filters_need_weights(chosen)) {
        while (args->top_count && args->top[args->top_count - 1].weight < chosen->min_weight)
            args->top_count--;
        return;
    }
    const int64_t genes = net->data->matrix.genes;
    /* A gene that is set aside has no best partners: they would be the file's first genes. */
    const int barred = chosen->top_per_gene ? GPUK_GENE_SET_ASIDE : 0;
    for (int64_t a = 0; a < genes; a++)
        for (int64_t b = 0; b < genes; b++)
            if (a == b || args->weights[a * genes + b] < chosen->min_weight ||
                (regulators && !regulators[a] && !regulators[b]) ||
                ((args->gene_flags[a] | args->gene_flags[b]) & barred))
                args->weights[a * genes + b] = -INFINITY;
    if (chosen->top_per_gene)
        keep_best_of_each_gene(args->weights, genes, LESSER(chosen->top_per_gene, genes));

    int64_t left = 0;
    for (int64_t a = 0; a < genes; a++)
        for (int64_t b = a + 1; b < genes; b++) left += args->weights[a * genes + b] > -INFINITY;
    args->top_count = chosen->top ? LESSER(chosen->top, left) : left;
    args->top = NEW(gpuk_edge, args->top_count);
    const gpuk_top_edges_args top = {args->weights, genes, args->top, args->top_count};
    const gpuk_context host = {.threads = net->context.threads, .memory_limit = host_memory()};
    check_status(net, chosen, gpuk_top_edges_cpu(&host, &top));
}

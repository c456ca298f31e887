#include "truth.h"

#include "choose.h"
#include "fields.h"

/* The pairs of different genes that the file lists and the network has. An edge weighs 1. DREAM's
 * and GeneNetWeaver's gold standards also list the other pairs, with a 0 after them. */
static gpuk_edge *read_pairs(const char *path, const name_list *genes, int64_t *count) {
    source *in = open_source(path);
    matcher m = start_matching(path, "gene", genes);
    gpuk_edge *pairs = NULL;
    int64_t capacity = 0, lines = 0, zeros = 0;
    for (char *line = next_filled_line(in); line; line = next_filled_line(in)) {
        const char separator = separator_of(line), *from = cut_field(&line, separator);
        const char *to = line ? cut_field(&line, separator) : "";
        const char *label = line ? cut_field(&line, separator) : "";
        if (!*from || !*to) FAIL_AT(in, "%s", "expected two gene names");
        const bool is_header =
            !lines++ && find_name(&m.exact, from) < 0 && find_name(&m.exact, to) < 0;
        if (is_header) continue;
        const int64_t a = match(&m, from), b = match(&m, to);
        if (a < 0 || b < 0 || a == b) continue;
        const bool is_zero = is_number(label) && !strpbrk(label, "123456789");
        zeros += is_zero;
        GROW(pairs, capacity, *count + 1);
        pairs[(*count)++] = (gpuk_edge){(int32_t)a, (int32_t)b, !is_zero};
    }
    if (zeros && zeros == *count)
        fail("%s: every pair has 0 in column 3, which means no edge", path);
    finish_matching(&m, pairs ? NULL : "no edge joins two genes of the network");
    if (zeros)
        warn("%s: %" PRId64 " pair(s) have 0 in column 3, and count as no edge", path, zeros);
    release(in);
    return pairs;
}

known_edges read_truth(const char *path, const name_list *genes) {
    int64_t count = 0;
    const gpuk_edge *pairs = read_pairs(path, genes, &count);
    bool *listed = NEW(bool, genes->count);
    for (int64_t i = 0; i < count; i++) listed[pairs[i].a] = listed[pairs[i].b] = true;
    int64_t *place = NEW(int64_t, genes->count);
    known_edges known = {.gene = NEW(int32_t, genes->count)};
    for (int32_t gene = 0; gene < genes->count; gene++) {
        place[gene] = known.genes;
        if (listed[gene]) known.gene[known.genes++] = gene;
    }
    known.is_edge = NEW(uint8_t, known.genes * known.genes);
    for (int64_t i = 0; i < count; i++) {
        if (pairs[i].weight == 0) continue;
        uint8_t *is_edge = &known.is_edge[place[pairs[i].a] * known.genes + place[pairs[i].b]];
        known.edges += !*is_edge;
        *is_edge = 1;
    }
    return known;
}

static void check(gpuk_status status) {
    if (status.code != GPUK_OK) fail("--truth: %s", status.message);
}

/* The share of true edges among the top k, where pairs that tie at the cut share its places. */
static double precision_at(const gpuk_ranking_f64_u8_args *ranking, int64_t k, double cut) {
    double above = 0, true_above = 0, tied = 0, true_tied = 0;
    for (int64_t i = 0; i < ranking->count; i++) {
        above += ranking->scores[i] > cut;
        true_above += ranking->scores[i] > cut && ranking->labels[i];
        tied += ranking->scores[i] == cut;
        true_tied += ranking->scores[i] == cut && ranking->labels[i];
    }
    return (true_above + ((double)k - above) * true_tied / tied) / (double)k;
}

truth_scores score_against(const known_edges *known, const double *weights, int64_t genes) {
    const int64_t n = known->genes, early = (known->edges + 1) / 2; /* A pair counts both ways. */
    double *scores = NEW(double, n *n);
    for (int64_t a = 0; a < n; a++)
        for (int64_t b = 0; b < n; b++)
            scores[a * n + b] = weights[known->gene[a] * genes + known->gene[b]];
    gpuk_edge *top = NEW(gpuk_edge, early);
    check(gpuk_top_edges_cpu(NULL, &(gpuk_top_edges_args){scores, n, top, early}));

    uint8_t *labels = NEW(uint8_t, n * n);
    gpuk_ranking_metrics metrics;
    gpuk_ranking_f64_u8_args ranking = {.scores = scores, .labels = labels, .metrics = &metrics};
    for (int64_t i = 0; i < n * n; i++) {
        if (i % (n + 1) == 0) continue;
        scores[ranking.count] = scores[i];
        labels[ranking.count++] = known->is_edge[i];
    }
    check(gpuk_ranking_f64_u8_cpu(NULL, &ranking));
    return (truth_scores){n,
                          known->edges,
                          metrics.roc_auc,
                          metrics.average_precision,
                          precision_at(&ranking, known->edges, top[early - 1].weight),
                          (double)known->edges / (double)ranking.count};
}

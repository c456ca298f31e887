#include "choose.h"

#include "annotations.h"

typedef struct gene_summary {
    int64_t gene, nonzero;
    double mean, squares; /* The sum of squared distances from the mean. */
} gene_summary;

static void add_to_mean(gene_summary *gene, double value) {
    gene->nonzero++;
    gene->mean += value;
}

static void add_to_squares(gene_summary *gene, double value) {
    gene->squares += (value - gene->mean) * (value - gene->mean);
}

/* A gene meets its values in cell order, so that every layout gives the same sums. */
static inline void visit_nonzero(const gpuk_matrix *matrix, gene_summary *genes,
                                 void (*visit)(gene_summary *, double)) {
    for (int64_t row = 0; row < rows_of(matrix); row++) {
        const int64_t start = row_start(matrix, row), end = row_start(matrix, row + 1);
        for (int64_t at = start; at < end; at++) {
            const int64_t gene = is_by_gene(matrix) ? row : column_at(matrix, start, at);
            if (value_at(matrix, at) != 0) visit(&genes[gene], value_at(matrix, at));
        }
    }
}

static gene_summary *summarise(const gpuk_matrix *matrix) {
    gene_summary *genes = NEW(gene_summary, matrix->genes);
    visit_nonzero(matrix, genes, add_to_mean);
    for (int64_t gene = 0; gene < matrix->genes; gene++) {
        gene_summary *g = &genes[gene];
        g->gene = gene;
        g->mean /= (double)matrix->cells;
        g->squares = (double)(matrix->cells - g->nonzero) * g->mean * g->mean;
    }
    visit_nonzero(matrix, genes, add_to_squares);
    return genes;
}

/* A gene with a NaN comes first, so that it stays and is reported. */
static int by_falling_variance(const void *first, const void *second) {
    const gene_summary *a = first, *b = second;
    const double x = isnan(a->squares) ? INFINITY : a->squares;
    const double y = isnan(b->squares) ? INFINITY : b->squares;
    return x != y ? (x < y) - (x > y) : (a->gene > b->gene) - (a->gene < b->gene);
}

static void choose_by_expression(dataset *data, const options *chosen) {
    const int64_t count = data->matrix.genes;
    gene_summary *genes = summarise(&data->matrix);
    qsort(genes, (size_t)count, sizeof *genes, by_falling_variance);
    bool *marked = NEW(bool, count);
    int64_t kept = 0;
    for (int64_t i = 0; i < count && (!chosen->top_variable || kept < chosen->top_variable); i++) {
        if (genes[i].nonzero < chosen->min_cells) continue;
        marked[genes[i].gene] = true;
        kept++;
    }
    if (!kept)
        fail("%s: no gene is nonzero in %" PRId64 " of the %" PRId64 " cells; lower --min-cells",
             chosen->input.path, chosen->min_cells, data->matrix.cells);
    keep_marked(data, marked, NULL);
}

void choose_data(reader *in, dataset *data, const options *chosen) {
    const annotations known = annotate(in, chosen);
    keep_marked(data, (const bool *)known.kept_genes, (const bool *)known.kept_cells);
    if (chosen->min_cells || chosen->top_variable) choose_by_expression(data, chosen);
}

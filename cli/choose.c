#include "choose.h"

#include "fields.h"

matcher start_matching(const char *path, const char *noun, const name_list *names) {
    return (matcher){.path = path, .noun = noun, .exact = index_names(names, false)};
}

int64_t match(matcher *m, const char *name) {
    const int64_t found = find_name(&m->exact, name);
    if (found < 0) push_name(&m->missing, name);
    return found;
}

static const char *unmatched(const matcher *m) {
    if (!m->missing.count) return NULL;
    const name_index any_case = index_names(m->exact.names, true);
    const name_index repeats = index_names(&m->missing, false);
    const char *hint = "";
    name_list distinct = {0};
    for (int64_t i = 0; i < m->missing.count; i++) {
        const char *name = name_at(&m->missing, i);
        if (find_name(&repeats, name) != i) continue;
        push_name(&distinct, name);
        const int64_t similar = find_name(&any_case, name);
        if (similar >= 0 && !*hint)
            hint = text("; %s differs from %s only in letter case", name,
                        name_at(m->exact.names, similar));
    }
    return text("%" PRId64 " name(s) match no %s: %s%s", distinct.count, m->noun,
                first_names(&distinct), hint);
}

void finish_matching(const matcher *m, const char *failure) {
    const char *missing = unmatched(m);
    if (failure) fail("%s: %s%s%s", m->path, failure, missing ? "; " : "", missing ? missing : "");
    if (missing) warn("%s: %s", m->path, missing);
}

static bool mark(matcher *m, const char *name, bool *marked) {
    const int64_t found = match(m, name);
    if (found >= 0) marked[found] = true;
    return found >= 0;
}

/* Marks a line's first field, or all of them. Returns whether any was found. */
static bool mark_line(matcher *m, char *line, bool all, bool *marked) {
    if (find_name(&m->exact, line) >= 0) return mark(m, line, marked);
    char separator = separator_of(line);
    if (separator == ' ' && !all) separator = '\t'; /* A name may hold spaces. */
    bool any = false;
    do {
        const char *name = cut_field(&line, separator);
        if (*name) any |= mark(m, name, marked);
    } while (all && line);
    return any;
}

bool *read_name_list(const char *path, const char *noun, const name_list *names) {
    source *in = open_source(path);
    matcher m = start_matching(path, noun, names);
    bool *marked = NEW(bool, names->count);
    char *line = next_filled_line(in), *first = text("%s", line ? line : "");
    line = next_filled_line(in);
    bool any = mark_line(&m, first, !line, marked); /* A list may be a single row. */
    for (; line; line = next_filled_line(in)) any |= mark_line(&m, line, false, marked);
    finish_matching(&m, any ? NULL : text("the file names no %s of the input", noun));
    /* Cells may share a name. */
    for (int64_t i = 0; i < names->count; i++)
        marked[i] = marked[find_name(&m.exact, name_at(names, i))];
    release(in);
    return marked;
}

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

void choose_data(dataset *data, const options *chosen) {
    if (chosen->cells && !data->cells.count) data->cells = numbered_names(data->matrix.cells);
    const bool *cells = chosen->cells ? read_name_list(chosen->cells, "cell", &data->cells) : NULL;
    const bool *genes = chosen->genes ? read_name_list(chosen->genes, "gene", &data->genes) : NULL;
    keep_marked(data, genes, cells);
    if (chosen->min_cells || chosen->top_variable) choose_by_expression(data, chosen);
}

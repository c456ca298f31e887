#include "write.h"

#include "digits.h"

static name_list quoted_names(const name_list *genes, quoting style) {
    name_list names = {0};
    for (int64_t gene = 0; gene < genes->count; gene++) {
        const char *name = quoted(name_at(genes, gene), style);
        push_name(&names, name);
        release(name);
    }
    return names;
}

/* Appends a name and a tab. The names are back to back, so their starts give their lengths. */
static char *append_field(char *to, const name_list *names, int64_t gene) {
    const int64_t end = gene + 1 < names->count ? names->starts[gene + 1] : names->pool_used;
    const size_t length = (size_t)(end - names->starts[gene]);
    memcpy(to, name_at(names, gene), length);
    to[length - 1] = '\t';
    return to + length;
}

static void write_tsv(output *out, const options *chosen, const name_list *genes,
                      const gpuk_edge *edges, int64_t count) {
    const name_list names = quoted_names(genes, QUOTE_TSV);
    char *const lines = NEW(char, 2 * (names.pool_used + DIGITS_BYTES + 1));
    if (chosen->header) put(out, "Gene1\tGene2\tEdgeWeight\n");
    for (const gpuk_edge *edge = edges; edge < edges + count; edge++) {
        char *const digits = append_field(append_field(lines, &names, edge->a), &names, edge->b);
        char *end = digits + write_digits(digits, edge->weight);
        *end++ = '\n';
        if (!chosen->pairs_once) {
            const size_t length = (size_t)(end - digits);
            end = append_field(append_field(end, &names, edge->b), &names, edge->a);
            end = (char *)memcpy(end, digits, length) + length;
        }
        put_bytes(out, lines, (size_t)(end - lines));
    }
}

/* Marks the genes that have an edge. */
static bool *linked_genes(int64_t genes, const gpuk_edge *edges, int64_t count) {
    bool *linked = NEW(bool, genes);
    for (int64_t i = 0; i < count; i++) linked[edges[i].a] = linked[edges[i].b] = true;
    return linked;
}

static void write_graphml(output *out, const name_list *genes, const gpuk_edge *edges,
                          int64_t count) {
    const name_list names = quoted_names(genes, QUOTE_XML);
    const bool *linked = linked_genes(genes->count, edges, count);
    put(out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
             "<graphml xmlns=\"http://graphml.graphdrawing.org/xmlns\">\n"
             "  <key id=\"name\" for=\"node\" attr.name=\"name\" attr.type=\"string\"/>\n"
             "  <key id=\"weight\" for=\"edge\" attr.name=\"weight\" attr.type=\"double\"/>\n"
             "  <graph id=\"network\" edgedefault=\"undirected\">\n");
    for (int64_t gene = 0; gene < genes->count; gene++) {
        const char *name = name_at(&names, gene);
        if (linked[gene])
            put_format(out, "    <node id=%s><data key=\"name\">%.*s</data></node>\n", name,
                       (int)strlen(name) - 2, name + 1);
    }
    for (const gpuk_edge *edge = edges; edge < edges + count; edge++) {
        put_format(out, "    <edge source=%s target=%s><data key=\"weight\">",
                   name_at(&names, edge->a), name_at(&names, edge->b));
        put_number(out, edge->weight);
        put(out, "</data></edge>\n");
    }
    put(out, "  </graph>\n</graphml>\n");
}

static void write_dot(output *out, const name_list *genes, const gpuk_edge *edges, int64_t count) {
    const name_list names = quoted_names(genes, QUOTE_DOT);
    put(out, "graph network {\n  layout=neato; overlap=false;\n");
    /* Graphviz takes a name such as %mito for one of its own, and would draw a number. */
    const bool *linked = linked_genes(genes->count, edges, count);
    for (int64_t gene = 0; gene < genes->count; gene++)
        if (linked[gene] && *name_at(genes, gene) == '%')
            put_format(out, "  %s [label=%s];\n", name_at(&names, gene), name_at(&names, gene));
    for (const gpuk_edge *edge = edges; edge < edges + count; edge++) {
        put_format(out, "  %s -- %s [weight=\"", name_at(&names, edge->a),
                   name_at(&names, edge->b));
        put_number(out, edge->weight);
        put(out, "\"];\n");
    }
    put(out, "}\n");
}

void write_edges(output *out, const options *chosen, const name_list *genes, const gpuk_edge *edges,
                 int64_t count) {
    if (!out) return;
    switch (chosen->format) {
    case FORMAT_GRAPHML: write_graphml(out, genes, edges, count); break;
    case FORMAT_DOT: write_dot(out, genes, edges, count); break;
    default: write_tsv(out, chosen, genes, edges, count);
    }
}

void write_npy(output *out, const double *matrix, int64_t n, size_t size) {
    if (!out) return;
    put_bytes(out, "\x93NUMPY\1\0\x76\0", 10); /* Version 1.0, and 118 more bytes of header. */
    put_format(out, "%-117s\n",
               text("{'descr': '%cf%zu', 'fortran_order': False, 'shape': (%" PRId64 ", %" PRId64
                    "), }",
                    __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? '>' : '<', size, n, n));
    float *narrow = size == sizeof(float) ? NEW(float, n) : NULL;
    for (const double *row = matrix; row < matrix + n * n; row += n) {
        for (int64_t i = 0; narrow && i < n; i++) narrow[i] = (float)row[i];
        put_bytes(out, narrow ? (const void *)narrow : row, (size_t)n * size);
    }
}

void write_names(output *out, const name_list *genes) {
    for (int64_t gene = 0; out && gene < genes->count; gene++)
        put_format(out, "%s\n", name_at(genes, gene));
}

void write_bins(output *out, const name_list *genes, const int32_t *bin_counts,
                const double *edges) {
    const name_list names = quoted_names(genes, QUOTE_TSV);
    for (int64_t gene = 0; gene < genes->count; gene++) {
        put(out, name_at(&names, gene));
        for (int32_t edge = 0; edge <= bin_counts[gene]; edge++) {
            put(out, "\t");
            put_number(out, *edges++);
        }
        put(out, "\n");
    }
}

/* Lists of edges as text. */
#include "write/formats.h"

#include "write/batches.h"
#include "write/digits.h"
#include "write/table.h"

enum { MARKUP_BYTES = 160, PIECE_BYTES = 16 };

/* A name after the last gene's, so that print_name may read a piece past that one's end. */
static const char padding[PIECE_BYTES] = "...............";

/* pySCENIC takes a correlation of this size or less for no sign. */
static const double scenic_least_rho = 0.03;

typedef struct printer {
    output *out;
    const options *chosen;
    const edge_list *list;
    char separator;
    bool has_rho, has_p; /* In a table. */
    name_list names;     /* Quoted, and then the padding. */
} printer;

/* It copies whole pieces, since no branch could guess a name's length. The names are back to back,
 * so their starts give their lengths. */
static char *print_name(const printer *p, char *to, int64_t gene) {
    const int64_t *starts = p->names.starts.bytes, length = starts[gene + 1] - starts[gene] - 1;
    const char *name = (const char *)p->names.pool.bytes + starts[gene];
    for (int64_t done = 0; done < length; done += PIECE_BYTES)
        memcpy(to + done, name + done, PIECE_BYTES);
    return to + length;
}

static char *print_number(char *to, double value) {
    return to + write_digits(to, value);
}

static char *print_pair(const printer *p, char *to, int32_t first, int32_t second) {
    to = print_name(p, to, first);
    *to++ = p->separator;
    to = print_name(p, to, second);
    *to++ = p->separator;
    return to;
}

static char *print_values(const printer *p, char *to, int64_t edge) {
    const edge_list *list = p->list;
    to = print_number(to, list->edges[edge].weight);
    if (p->chosen->format == FORMAT_SCENIC) {
        const double rho = list->rho[edge];
        *to++ = p->separator;
        to = stpcpy(to, rho > scenic_least_rho ? "1" : rho < -scenic_least_rho ? "-1" : "0");
    }
    if (p->has_rho) {
        *to++ = p->separator;
        to = print_number(to, list->rho[edge]);
    }
    if (p->has_p) {
        *to++ = p->separator;
        to = print_number(to, list->p[edge]);
    }
    *to++ = '\n';
    return to;
}

/* A row in one direction, and one in the other if that is wanted. */
static char *print_rows(const void *job, char *to, int64_t edge) {
    const printer *p = job;
    const gpuk_edge pair = p->list->edges[edge];
    const uint8_t *leads = p->chosen->format == FORMAT_SCENIC ? p->list->regulators : NULL;
    const bool is_turned = leads && !leads[pair.a];
    char *const values =
        print_pair(p, to, is_turned ? pair.b : pair.a, is_turned ? pair.a : pair.b);
    to = print_values(p, values, edge);
    const bool is_once = p->chosen->pairs_once || p->chosen->format == FORMAT_CSV;
    if (leads ? is_turned || !leads[pair.b] : is_once) return to;
    const size_t length = (size_t)(to - values);
    return (char *)memcpy(print_pair(p, to, pair.b, pair.a), values, length) + length;
}

static char *print_graphml_edge(const void *job, char *to, int64_t edge) {
    const printer *p = job;
    const edge_list *list = p->list;
    to = print_name(p, stpcpy(to, "    <edge source="), list->edges[edge].a);
    to = print_name(p, stpcpy(to, " target="), list->edges[edge].b);
    to = print_number(stpcpy(to, "><data key=\"weight\">"), list->edges[edge].weight);
    if (p->chosen->stats) {
        to = print_number(stpcpy(to, "</data><data key=\"rho\">"), list->rho[edge]);
        to = print_number(stpcpy(to, "</data><data key=\"p\">"), list->p[edge]);
    }
    return stpcpy(to, "</data></edge>\n");
}

static char *print_dot_edge(const void *job, char *to, int64_t edge) {
    const printer *p = job;
    const edge_list *list = p->list;
    to = print_name(p, stpcpy(to, "  "), list->edges[edge].a);
    to = print_name(p, stpcpy(to, " -- "), list->edges[edge].b);
    to = print_number(stpcpy(to, " [weight=\""), list->edges[edge].weight);
    if (p->chosen->stats) {
        const double rho = list->rho[edge];
        to = print_number(stpcpy(to, "\", rho=\""), rho);
        to = print_number(stpcpy(to, "\", p=\""), list->p[edge]);
        if (rho != 0)
            to = stpcpy(to, rho > 0 ? "\", color=\"red" : "\", style=\"dashed\", color=\"blue");
    }
    return stpcpy(to, "\"];\n");
}

static void put_edges(const printer *p, row_printer *print) {
    const int64_t most = 4 * longest_name(&p->names) + 6 * DIGITS_BYTES + MARKUP_BYTES;
    put_rows(p->out, (row_source){p, p->list->count, most, print}, p->chosen->threads);
}

static void write_table(printer *p) {
    const options *chosen = p->chosen;
    const bool is_csv = chosen->format == FORMAT_CSV, is_scenic = chosen->format == FORMAT_SCENIC;
    p->has_p = chosen->stats || (is_csv && p->list->rho);
    p->has_rho = p->has_p || is_scenic;
    const char *const *titles = is_scenic ? WORDS("TF", "target", "importance", "regulation")
                                : is_csv  ? WORDS("gene1", "gene2", "weight")
                                          : WORDS("Gene1", "Gene2", "EdgeWeight");
    if (is_scenic || is_csv || chosen->header) {
        table_writer header = {.out = p->out, .separator = p->separator};
        while (*titles) put_text(&header, *titles++);
        if (p->has_rho) put_text(&header, "rho");
        if (p->has_p) put_text(&header, "p");
        end_row(&header);
    }
    put_edges(p, print_rows);
}

/* Marks the genes that have an edge. */
static bool *linked_genes(const edge_list *list) {
    bool *linked = NEW(bool, list->genes->count);
    for (int64_t i = 0; i < list->count; i++)
        linked[list->edges[i].a] = linked[list->edges[i].b] = true;
    return linked;
}

static void write_graphml(printer *p) {
    const bool *linked = linked_genes(p->list);
    put(p->out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
                "<graphml xmlns=\"http://graphml.graphdrawing.org/xmlns\">\n"
                "  <key id=\"name\" for=\"node\" attr.name=\"name\" attr.type=\"string\"/>\n");
    const int32_t *modules = p->list->modules;
    if (modules)
        put(p->out, "  <key id=\"module\" for=\"node\" attr.name=\"module\" attr.type=\"int\"/>\n");
    for (const char *const *key = p->chosen->stats ? WORDS("weight", "rho", "p") : WORDS("weight");
         *key; key++)
        put_format(p->out,
                   "  <key id=\"%s\" for=\"edge\" attr.name=\"%s\" attr.type=\"double\"/>\n", *key,
                   *key);
    put(p->out, "  <graph id=\"network\" edgedefault=\"undirected\">\n");
    for (int64_t gene = 0; gene < p->list->genes->count; gene++) {
        const char *name = name_at(&p->names, gene);
        if (linked[gene])
            put_format(p->out, "    <node id=%s><data key=\"name\">%.*s</data>%s</node>\n", name,
                       (int)strlen(name) - 2, name + 1,
                       modules ? text("<data key=\"module\">%d</data>", modules[gene]) : "");
    }
    release(linked);
    put_edges(p, print_graphml_edge);
    put(p->out, "  </graph>\n</graphml>\n");
}

static void write_dot(printer *p) {
    put(p->out, "graph network {\n  layout=neato; overlap=false;\n");
    /* Graphviz takes a name such as %mito for one of its own, and would draw a number. */
    const bool *linked = linked_genes(p->list);
    for (int64_t gene = 0; gene < p->list->genes->count; gene++) {
        const char *name = name_at(&p->names, gene);
        if (linked[gene] && name[1] == '%') put_format(p->out, "  %s [label=%s];\n", name, name);
        const int32_t module = p->list->modules ? p->list->modules[gene] : 0;
        if (linked[gene] && module)
            put_format(p->out, "  %s [module=%d, style=filled, fillcolor=\"/set312/%d\"];\n", name,
                       module, (module - 1) % 12 + 1);
    }
    release(linked);
    put_edges(p, print_dot_edge);
    put(p->out, "}\n");
}

void write_edges(output *out, const options *chosen, const edge_list *list) {
    if (!out) return;
    const int format = chosen->format;
    const bool has_commas =
        format == FORMAT_CSV || (format == FORMAT_SCENIC && has_suffix(chosen->outfile, "csv"));
    const quoting style = format == FORMAT_GRAPHML ? QUOTE_XML
                          : format == FORMAT_DOT   ? QUOTE_DOT
                          : has_commas             ? QUOTE_CSV
                                                   : QUOTE_TSV;
    printer p = {out, chosen, list, has_commas ? ',' : '\t',
                 .names = quoted_names(list->genes, style)};
    push_name(&p.names, padding);
    switch (format) {
    case FORMAT_GRAPHML: write_graphml(&p); break;
    case FORMAT_DOT: write_dot(&p); break;
    default: write_table(&p);
    }
    free_names(&p.names);
}

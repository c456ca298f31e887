/* A Cell Ranger folder: a Matrix Market file of features by barcodes, and their names. */
#include "dataset.h"
#include "fields.h"

#include <strings.h>
#include <unistd.h>

typedef struct entry {
    int32_t gene, cell;
    double value;
} entry;

static source *open_part(const char *folder, const char *name) {
    const char *path = text("%s/%s", folder, name), *zipped = text("%s.gz", path);
    return access(path, F_OK) == 0     ? open_source(path)
           : access(zipped, F_OK) == 0 ? open_source(zipped)
                                       : NULL;
}

/* Reads three numbers, of which the first two are whole. Returns false at the end of the file. */
static bool read_triple(source *in, double triple[3]) {
    const char *at = next_filled_line(in);
    while (at && *at == '%') at = next_filled_line(in);
    if (!at) return false;
    for (int i = 0; i < 3 && at; i++) {
        while (*at == ' ' || *at == '\t') at++;
        at = scan_number(at, '.', &triple[i]);
        if (at && ((*at && *at != ' ' && *at != '\t') || fabs(triple[i]) > (i < 2 ? 1e18 : 1e300) ||
                   (i < 2 && triple[i] != (double)(int64_t)triple[i])))
            at = NULL;
    }
    if (!at || !is_blank(at)) FAIL_AT(in, "%s", "expected two whole numbers and a finite value");
    return true;
}

static gpuk_matrix by_cell(const entry *entries, int64_t count, int64_t genes, int64_t cells) {
    int64_t *offsets = NEW(int64_t, cells + 2);
    int32_t *indices = NEW(int32_t, count);
    double *values = NEW(double, count);
    for (int64_t i = 0; i < count; i++) offsets[entries[i].cell + 2]++;
    for (int64_t cell = 0; cell < cells; cell++) offsets[cell + 2] += offsets[cell + 1];
    for (int64_t i = 0; i < count; i++) {
        const int64_t at = offsets[entries[i].cell + 1]++;
        indices[at] = entries[i].gene;
        values[at] = entries[i].value;
    }
    return (gpuk_matrix){NULL, values, genes, cells, GPUK_CSC, 0, offsets, indices};
}

static void check_banner(source *in) {
    const char *line = next_line(in);
    char format[16], symmetry[16];
    if (!line || sscanf(line, "%%%%MatrixMarket %*s %15s %*s %15s", format, symmetry) != 2 ||
        strcasecmp(format, "coordinate") != 0 || strcasecmp(symmetry, "general") != 0)
        fail("%s, line 1: expected '%%%%MatrixMarket matrix coordinate integer general' or 'real'",
             in->path);
}

static void check_name_count(const source *in, const name_list *names, int64_t wanted) {
    if (names->count != wanted)
        fail("%s: %" PRId64 " names, but the matrix has %" PRId64, in->path, names->count, wanted);
}

/* A line is an id, then a symbol and a type where there are any. Returns the types. */
static name_list read_features(source *in, name_list *names, int64_t count) {
    name_list types = {0};
    for (char *line = next_filled_line(in); line; line = next_filled_line(in)) {
        const char *name = cut_field(&line, '\t'), *symbol = line ? cut_field(&line, '\t') : "";
        const char *type = line ? cut_field(&line, '\t') : "";
        if (*symbol) name = symbol;
        push_name(names, name);
        push_name(&types, type);
    }
    check_name_count(in, names, count);
    return types;
}

void keep_gene_expression(dataset *data, const name_list *types, const char *path) {
    bool *is_gene = NEW(bool, types->count), any = false;
    for (int64_t i = 0; i < types->count; i++) {
        const char *type = name_at(types, i);
        any |= is_gene[i] = !*type || strcmp(type, "Gene Expression") == 0;
    }
    if (!any) fail("%s: no feature has the type Gene Expression", path);
    keep_marked(data, is_gene, NULL);
}

static void read_barcodes(source *in, name_list *names, int64_t count) {
    for (char *line = next_filled_line(in); line; line = next_filled_line(in))
        push_name(names, cut_field(&line, '\t'));
    check_name_count(in, names, count);
}

static gpuk_matrix read_entries(source *in, int64_t genes, int64_t cells, int64_t count) {
    require_memory(in->path, count + cells, sizeof(entry) + sizeof(double) + sizeof(int32_t));
    entry *entries = NEW(entry, count);
    int64_t read = 0;
    for (double triple[3]; read_triple(in, triple); read++) {
        if (read == count) FAIL_AT(in, "more entries than the %" PRId64 " declared", count);
        if (triple[0] < 1 || triple[0] > (double)genes || triple[1] < 1 ||
            triple[1] > (double)cells)
            FAIL_AT(in, "the index %.0f %.0f is out of range for %" PRId64 " x %" PRId64, triple[0],
                    triple[1], genes, cells);
        entries[read] = (entry){(int32_t)triple[0] - 1, (int32_t)triple[1] - 1, triple[2]};
    }
    if (read < count)
        fail("%s: the file is truncated: it has %" PRId64 " of %" PRId64 " entries", in->path, read,
             count);
    const gpuk_matrix matrix = by_cell(entries, count, genes, cells);
    release(entries);
    return matrix;
}

dataset read_cell_ranger(const char *folder) {
    source *matrix = open_part(folder, "matrix.mtx"), *features = open_part(folder, "features.tsv");
    source *barcodes = open_part(folder, "barcodes.tsv");
    if (!features) features = open_part(folder, "genes.tsv");
    if (!matrix || !features)
        fail("%s: a Cell Ranger folder needs %s, gzipped or not", folder,
             matrix ? "features.tsv or genes.tsv" : "matrix.mtx");

    check_banner(matrix);
    double size[3];
    if (!read_triple(matrix, size)) fail("%s: the file is truncated", matrix->path);
    const int64_t genes = (int64_t)size[0], cells = (int64_t)size[1];
    check_shape(matrix->path, genes, cells);
    if (size[2] < 0 || size[2] > size[0] * size[1])
        FAIL_AT(matrix, "%g entries cannot fit %" PRId64 " x %" PRId64, size[2], genes, cells);

    dataset data = {0};
    const name_list types = read_features(features, &data.genes, genes);
    if (barcodes) read_barcodes(barcodes, &data.cells, cells);
    data.matrix = read_entries(matrix, genes, cells, (int64_t)size[2]);
    keep_gene_expression(&data, &types, features->path);
    return data;
}

/* The layouts of HDF5 files: AnnData's .h5ad, MuData's .h5mu, loom, Cell Ranger's and FastPIDC's.
 */
#include "read/hdf5/frame.h"
#include "read/hdf5/matrix.h"
#include "read/titles.h"

typedef struct frames {
    archive *archive;
    frame of[2];
    frame shared_cells;    /* MuData's columns about the cells of all modalities, */
    const char *cell_map;  /* and where each of those cells is in ours, from 1. */
    const int32_t *places; /* Of Cell Ranger's features among the genes. */
} frames;

static name_list read_cell_names(void *thing) {
    const frames *f = thing;
    return read_frame_column(f->archive, &f->of[OF_CELLS], f->of[OF_CELLS].index);
}

static name_list all_titles(void *thing, axis of) {
    const frames *f = thing;
    name_list titles = titles_of_frame(f->archive, &f->of[of]);
    if (of == OF_GENES) return titles;
    const name_list shared = titles_of_frame(f->archive, &f->shared_cells);
    for (int64_t i = 0; i < shared.count; i++) push_name(&titles, name_at(&shared, i));
    return distinct_names(titles.owner, &titles, NULL);
}

static name_list read_shared_column(const frames *f, const char *title) {
    archive *a = f->archive;
    const int64_t cells = f->of[OF_CELLS].rows;
    const name_list all = read_frame_column(a, &f->shared_cells, title);
    const int64_t *map = read_integers(a, f->cell_map, f->shared_cells.rows);
    int64_t *origins = TAKE(a->scope, int64_t, cells);
    name_list texts = {.owner = a->scope};
    if (!is_sound(a->scope)) return texts;
    for (int64_t i = 0; i < all.count; i++)
        if (map[i] > 0 && map[i] <= cells) origins[map[i] - 1] = i + 1;
    for (int64_t cell = 0; cell < cells; cell++)
        push_name(&texts, origins[cell] ? name_at(&all, origins[cell] - 1) : "");
    return texts;
}

static name_list read_any_column(void *thing, axis of, const char *title) {
    const frames *f = thing;
    const name_list own_titles = titles_of_frame(f->archive, &f->of[of]);
    if (position_of(&own_titles, title, false) < 0) return read_shared_column(f, title);
    const name_list texts = read_frame_column(f->archive, &f->of[of], title);
    if (of == OF_CELLS || !f->places) return texts;
    name_list of_genes = {.owner = texts.owner};
    for (int64_t i = 0; i < texts.count; i++)
        if (f->places[i] >= 0) push_name(&of_genes, name_at(&texts, i));
    return of_genes;
}

static bool are_numbered(const name_list *names) {
    for (int64_t i = 0; i < LESSER(names->count, 8); i++)
        if (!is_whole_number(name_at(names, i))) return false;
    return true;
}

static void hint_at_symbols(archive *a, const name_list *titles) {
    for (int64_t i = 0; i < titles->count; i++) {
        if (!is_symbol_title(name_at(titles, i)) &&
            !is_among(name_at(titles, i), WORDS("features", "gene")))
            continue;
        add_warning(a->in, "%s: the genes are numbered; for names, use --gene-names %s", a->path,
                    name_at(titles, i));
        return;
    }
    if (titles->count)
        add_warning(a->in, "%s: the genes are numbered; for names, --gene-names takes one of: %s",
                    a->path, listed_names(titles, 20));
}

/* A gene that has no name in the column of --gene-names keeps its own. */
static bool name_genes(frames *f) {
    archive *a = f->archive;
    const frame *genes = &f->of[OF_GENES];
    const char *wanted = a->in->options.gene_names;
    const name_list titles = titles_of_frame(a, genes),
                    usual = read_frame_column(a, genes, genes->index);
    if (!wanted) {
        a->in->out.gene_names = usual;
        if (are_numbered(&usual)) hint_at_symbols(a, &titles);
        return is_sound(a->scope);
    }
    if (position_of(&titles, wanted, false) < 0)
        return REFUSE(a->scope, "%s: the genes have no column %s; there are: %s", a->path, wanted,
                      titles.count ? listed_names(&titles, 40) : "none");
    const name_list chosen = read_frame_column(a, genes, wanted);
    for (int64_t i = 0; i < chosen.count && is_sound(a->scope); i++)
        push_name(&a->in->out.gene_names,
                  name_at(*name_at(&chosen, i) || !usual.count ? &chosen : &usual, i));
    return is_sound(a->scope);
}

static void warn_of_other_features(frames *f) {
    archive *a = f->archive;
    const name_list titles = titles_of_frame(a, &f->of[OF_GENES]);
    for (int64_t i = 0; i < titles.count && !a->in->options.chooses_by_column; i++) {
        const char *title = name_at(&titles, i), *gene_type = "Gene Expression";
        if (!is_made_of(title, WORDS("type", "types", "modality"), WORDS("feature"))) continue;
        const name_list types = read_frame_column(a, &f->of[OF_GENES], title);
        name_list others = {.owner = a->scope};
        for (int64_t gene = 0; gene < types.count; gene++) {
            if (is_other_feature_type(name_at(&types, gene)))
                push_name(&others, name_at(&types, gene));
            if (is_gene_type(name_at(&types, gene))) gene_type = name_at(&types, gene);
        }
        const name_list kinds = distinct_names(a->scope, &others, NULL);
        if (others.count)
            add_warning(a->in,
                        "%s: %" PRId64 " feature(s) are not genes (%s); to leave them out, use "
                        "--genes-where '%s=%s'",
                        a->path, others.count, first_names(&kinds), title, gene_type);
    }
}

static bool refuse_matrix(archive *a, const char *root, const char *name) {
    const name_list layers = members_of(a, inside(a, root, "layers"));
    const char *others = has(a, inside(a, root, "raw/X")) ? " --raw" : "";
    for (int64_t i = 0; i < LESSER(layers.count, 20); i++)
        others =
            text_in(a->scope, "%s%s --layer %s", others, *others ? "," : "", name_at(&layers, i));
    return REFUSE(a->scope, "%s: the file has no %s%s%s", a->path, name,
                  *others ? "; it offers" : "", others);
}

static bool open_anndata(frames *f, const char *root) {
    archive *a = f->archive;
    const read_options *options = &a->in->options;
    const char *raw = inside(a, root, has(a, inside(a, root, "raw.X")) ? "raw." : "raw/");
    const char *start = options->raw ? raw : inside(a, root, "");
    const char *name = options->layer ? text_in(a->scope, "%slayers/%s", start, options->layer)
                                      : text_in(a->scope, "%sX", start);
    if (!has(a, name)) return refuse_matrix(a, root, name);
    if (!open_cells_by_genes(a, name)) return false;
    a->in->out.has_raw = !options->raw && has(a, text_in(a->scope, "%sX", raw));
    f->of[OF_GENES] = anndata_frame(a, text_in(a->scope, "%svar", start), a->in->out.genes);
    f->of[OF_CELLS] = anndata_frame(a, inside(a, root, "obs"), a->in->out.cells);
    if (!name_genes(f)) return false;
    warn_of_other_features(f);
    return true;
}

static bool open_mudata(frames *f) {
    archive *a = f->archive;
    const name_list modalities = members_of(a, "mod");
    name_list others = {.owner = a->scope};
    const char *rna = modalities.count == 1 ? name_at(&modalities, 0) : NULL;
    for (int64_t i = 0; i < modalities.count && modalities.count > 1; i++) {
        const char *name = name_at(&modalities, i);
        if (!rna && (is_gene_type(name) || is_among(name, WORDS("rna", "scrna", "mrna"))))
            rna = name;
        else
            push_name(&others, name);
    }
    if (!rna)
        return REFUSE(a->scope,
                      "%s: no modality is named rna, among: %s; in Python: "
                      "mudata.read(path)[name].write_h5ad('x.h5ad')",
                      a->path, listed_names(&modalities, 20));
    if (others.count)
        leave_out(a->in, "the modalities other than %s: %s", rna, first_names(&others));
    f->cell_map = inside(a, "obsmap", rna);
    if (has(a, f->cell_map)) {
        int64_t cells = 0;
        open_dataset(a, f->cell_map, 1, &cells);
        f->shared_cells = anndata_frame(a, "obs", cells);
    }
    return open_anndata(f, inside(a, "mod", rna));
}

/* loom has no index, only customary titles. */
static frame loom_frame(archive *a, const char *name, int64_t rows, const char *const *customary) {
    const name_list titles = members_of(a, name);
    for (; *customary; customary++) {
        const int64_t found = position_of(&titles, *customary, true);
        if (found >= 0) return (frame){name, name_at(&titles, found), rows};
    }
    return (frame){name, NULL, rows};
}

static bool open_loom(frames *f) {
    archive *a = f->archive;
    const char *layer = a->in->options.layer, *name = layer ? inside(a, "layers", layer) : "matrix";
    if (a->in->options.raw || !has(a, name)) return refuse_matrix(a, "", layer ? name : "raw/X");
    if (!open_dense(a, name, GPUK_GENE_MAJOR)) return false;
    f->of[OF_GENES] =
        loom_frame(a, "row_attrs", a->in->out.genes,
                   WORDS("Gene", "gene_names", "GeneName", "gene_name", "var_names", "Accession"));
    f->of[OF_CELLS] = loom_frame(a, "col_attrs", a->in->out.cells,
                                 WORDS("CellID", "cell_names", "cell_id", "obs_names"));
    return name_genes(f);
}

static bool open_fastpidc(frames *f) {
    archive *a = f->archive;
    for (const char *const *key = WORDS("matrix_sparse_csc", "matrix_dense", "X", "matrix", "data");
         *key; key++) {
        if (!has(a, *key)) continue;
        if (!open_cells_by_genes(a, *key)) return false;
        f->of[OF_GENES] = (frame){"gene_names", NULL, a->in->out.genes};
        return name_genes(f);
    }
    return REFUSE(a->scope,
                  "%s: the file has gene_names, but no matrix_sparse_csc, matrix_dense, X, "
                  "matrix or data",
                  a->path);
}

/* The group is "matrix" since Cell Ranger 3, and was named for the genome before. */
static bool open_cell_ranger(frames *f, const char *group) {
    archive *a = f->archive;
    const int64_t *shape = read_integers(a, inside(a, group, "shape"), 2);
    if (!shape || !open_sparse(a, group, GPUK_CSC, shape[0], shape[1])) return false;
    const char *features = inside(a, group, "features");
    const bool is_new = has(a, features);
    f->of[OF_GENES] = (frame){is_new ? features : group, is_new ? "name" : "gene_names", shape[0]};
    f->of[OF_CELLS] = (frame){inside(a, group, "barcodes"), NULL, shape[1]};
    if (!name_genes(f) || !is_new) return is_sound(a->scope);
    const name_list types = read_frame_column(a, &f->of[OF_GENES], "feature_type");
    f->places = keep_gene_expression(a->in, &types, a->path);
    renumber_features(a, f->places, shape[0]);
    return is_sound(a->scope);
}

static bool open_layout(frames *f) {
    archive *a = f->archive;
    const bool picks_matrix = a->in->options.raw || a->in->options.layer,
               fastpidc = has(a, "gene_names");
    if (has(a, "mod")) return open_mudata(f);
    if (has(a, "var") && (!fastpidc || picks_matrix)) return open_anndata(f, "");
    if (has(a, "row_attrs")) return open_loom(f);
    if (picks_matrix) return REFUSE(a->scope, "%s: --raw and --layer are for .h5ad files", a->path);
    if (fastpidc) return open_fastpidc(f);
    if (has(a, "matrix/barcodes")) return open_cell_ranger(f, "matrix");
    if (has(a, "assays") && has(a, "cell.names"))
        return REFUSE(
            a->scope,
            "%s: this is an h5Seurat file; in R: SeuratDisk::Convert(path, dest = 'h5ad')",
            a->path);
    const name_list groups = members_of(a, "/");
    if (!groups.count || !has(a, inside(a, name_at(&groups, 0), "barcodes")))
        return REFUSE(a->scope,
                      "%s: the file has no var (AnnData), mod (MuData), row_attrs (loom), "
                      "matrix/barcodes (Cell Ranger) or gene_names (FastPIDC)",
                      a->path);
    if (groups.count > 1)
        return REFUSE(a->scope, "%s: the file has several genomes (%s); give the folder of one",
                      a->path, first_names(&groups));
    return open_cell_ranger(f, name_at(&groups, 0));
}

bool open_hdf5(input *in) {
    frames *f = in->frames = TAKE(in->scope, frames, 1);
    if (!f || !(f->archive = open_archive(in))) return false;
    if (in->options.transpose) warn_of_transposing(in);
    in->read_cell_names = read_cell_names;
    in->column_titles = all_titles;
    in->read_column = read_any_column;
    return open_layout(f);
}

/* Finding a Matrix Market file and its name files, as Cell Ranger, STARsolo, kallisto, Parse and
 * GEO name them. */
#include "read/market.h"

#include <ctype.h>
#include <dirent.h>
#include <libgen.h>
#include <strings.h>

static int is_visible(const struct dirent *entry) {
    return *entry->d_name != '.';
}

/* In order, so x.tsv comes before x.tsv.gz. It is empty for what is not a folder. */
static name_list files_in(input *in, const char *folder) {
    name_list names = {.owner = in->scope};
    struct dirent **entries = NULL;
    const int count = scandir(folder, &entries, is_visible, alphasort);
    for (int i = 0; i < count; i++) {
        add_text(&names, entries[i]->d_name, strlen(entries[i]->d_name));
        free(entries[i]);
    }
    free((void *)entries);
    return names;
}

/* A name without .gz and one of the suffixes, or NULL if it has none of those. */
static char *without_suffix(input *in, const char *name, const char *const *suffixes) {
    char *stem = text_in(in->scope, "%s", name);
    if (ends_with(stem, ".gz")) stem[strlen(stem) - 3] = 0;
    while (*suffixes && !ends_with(stem, *suffixes)) suffixes++;
    if (*suffixes) stem[strlen(stem) - strlen(*suffixes)] = 0;
    return *suffixes ? stem : NULL;
}

/* Adds the paths of a folder's matrices, or else of those up to `depth` folders below it. A plain
 * matrix.mtx stands for its folder, since STARsolo writes others beside it. */
static void add_matrices(input *in, const char *folder, int depth, name_list *paths) {
    const name_list files = files_in(in, folder);
    name_list stems = {.owner = in->scope}, names = stems;
    for (int64_t i = 0; i < files.count; i++) {
        const char *stem = without_suffix(in, name_at(&files, i), WORDS(".mtx"));
        if (!stem || position_of(&stems, stem, false) >= 0) continue;
        push_name(&stems, stem);
        push_name(&names, name_at(&files, i));
    }
    const int64_t plain = position_of(&stems, "matrix", true);
    const char *slash = ends_with(folder, "/") ? "" : "/";
    for (int64_t i = 0; i < names.count; i++) {
        const char *path = text_in(in->scope, "%s%s%s", folder, slash, name_at(&names, i));
        if (plain < 0 || i == plain)
            push_name(paths, path);
        else if (ends_with(name_at(&stems, i), "matrix"))
            add_warning(in, "%s looks like another sample, and is read only if it is named", path);
        else
            leave_out(in, "the matrix %s, which is read if it is named", path);
    }
    for (int64_t i = 0; i < files.count && depth && !names.count; i++)
        add_matrices(in, text_in(in->scope, "%s%s%s", folder, slash, name_at(&files, i)), depth - 1,
                     paths);
}

const char *find_matrix_file(input *in, const char *folder) {
    name_list paths = {.owner = in->scope}, shown = paths;
    add_matrices(in, folder, 2, &paths);
    if (paths.count == 1) return name_at(&paths, 0);
    for (int64_t i = 0; i < paths.count; i++)
        push_name(&shown, name_at(&paths, i) + strlen(folder) + !ends_with(folder, "/"));
    if (paths.count)
        record_failure(in->scope, "%s: the folder has %" PRId64 " matrices; name one of them: %s",
                       folder, paths.count, listed_names(&shown, 20));
    else
        record_failure(in->scope, "%s: the folder needs matrix.mtx or another .mtx, gzipped or not",
                       folder);
    return NULL;
}

static bool is_word_at(const char *name, const char *at, const char *word, size_t length) {
    return strncasecmp(at, word, length) == 0 && (at == name || !isalnum((unsigned char)at[-1])) &&
           !isalnum((unsigned char)at[length]);
}

static bool has_word(const char *name, const char *word) {
    for (const char *at = name; *at; at++)
        if (is_word_at(name, at, word, strlen(word))) return true;
    return false;
}

enum { NO_SUCH_FILE = -2, ANOTHER_SAMPLES = -1 };

/* How much of a file's name, around the word `kind`, is in the matrix's: GSM1_genes goes with
 * GSM1_matrix, and genes_liver with matrix_liver. */
static int64_t closeness(const char *stem, const char *kind, const char *matrix) {
    int64_t best = NO_SUCH_FILE;
    for (const char *at = stem; *at; at++) {
        if (strncasecmp(at, kind, strlen(kind)) != 0 || isalnum((unsigned char)at[strlen(kind)]))
            continue;
        const char *after = at + strlen(kind) + (at[strlen(kind)] != 0);
        const size_t before = (size_t)(at - stem) - (at > stem && !isalnum((unsigned char)at[-1]));
        const bool shares_start = !before || is_word_at(matrix, matrix, stem, before) ||
                                  strncasecmp(matrix, stem, (size_t)(at - stem)) == 0;
        const bool shares = shares_start && (!*after || has_word(matrix, after));
        best = GREATER(best, shares   ? (int64_t)(before + strlen(after))
                             : *after ? NO_SUCH_FILE
                                      : ANOTHER_SAMPLES);
    }
    return best;
}

/* Whether a file of names goes with one of the folder's matrices. */
static bool is_taken(input *in, const name_list *files, const char *stem, const char *kind) {
    for (int64_t i = 0; i < files->count; i++)
        if (without_suffix(in, name_at(files, i), WORDS(".mtx")) &&
            closeness(stem, kind, name_at(files, i)) >= 0)
            return true;
    return false;
}

const char *find_name_file(input *in, const char *matrix, axis of) {
    static const char *const kinds[][7] = {
        [OF_GENES] = {"features", "genes", "all_genes", "gene_names", "feature", "gene", NULL},
        [OF_CELLS] = {"barcodes", "cell_metadata", "cell_names", "cells", "barcode", NULL}};
    const char *folder = dirname(text_in(in->scope, "%s", matrix));
    const char *name = basename(text_in(in->scope, "%s", matrix)), *best = NULL;
    if (strcmp(matrix, "-") == 0) return NULL;
    const name_list files = files_in(in, folder);
    const char *best_stem = "", *best_kind = "";
    int64_t closest = NO_SUCH_FILE, strangers = 0;
    for (const char *const *kind = kinds[of]; *kind; kind++)
        for (int64_t i = 0; i < files.count; i++) {
            const char *stem =
                without_suffix(in, name_at(&files, i), WORDS(".tsv", ".txt", ".csv"));
            const int64_t close = stem ? closeness(stem, *kind, name) : NO_SUCH_FILE;
            strangers += close == ANOTHER_SAMPLES;
            if (close <= closest) continue;
            closest = close;
            best = name_at(&files, i);
            best_stem = stem;
            best_kind = *kind;
        }
    /* GEO may hold one list of features for a whole series, but never one of barcodes. */
    if (!best || (closest == ANOTHER_SAMPLES &&
                  (strangers > 1 || of == OF_CELLS || is_taken(in, &files, best_stem, best_kind))))
        return NULL;
    if (closest == ANOTHER_SAMPLES)
        add_warning(in, "%s: the genes are named from %s, the only such file beside it", matrix,
                    best);
    return text_in(in->scope, "%s/%s", folder, best);
}

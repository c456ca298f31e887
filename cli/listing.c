#include "listing.h"

#include "read/titles.h"
#include "write/output.h"

/* What R and pandas write before the columns: the rows' numbers, which have gaps after a filter. */
static bool is_index(const listing *l, name_list *first_column) {
    const char *title = name_at(&l->titles, 0);
    if (l->width < 2 || (l->may_have_header && (is_gene_title(title) || is_cell_title(title))))
        return false;
    if (first_column->count > 1 && counts_rows(first_column)) return true;
    name_list below = *first_column;
    below.starts.bytes = (int64_t *)below.starts.bytes + 1;
    below.count--;
    if (!is_whole_number(name_at(first_column, 0)) && counts_rows(&below)) return true;
    if (!is_among(title, WORDS("", "Unnamed: 0", "index", "X", "...1"))) return false;
    for (int64_t row = 0; row < below.count; row++)
        if (!is_whole_number(name_at(&below, row)) ||
            (row && strtod(name_at(&below, row), NULL) <= strtod(name_at(&below, row - 1), NULL)))
            return false;
    return true;
}

/* Passes lines above the header: they name nothing, and are less filled than a row with titles. */
static void pass_titles(listing *l) {
    enum { MOST_TITLES = 8 };
    name_list fields = {0};
    for (int64_t row = 0, most = 0; row < LESSER(rows_of_sheet(&l->rows) - 1, MOST_TITLES); row++) {
        cut_row(&l->rows, row, &fields);
        int64_t filled = 0;
        bool has_title = false;
        for (int64_t i = 0; i < fields.count; i++) {
            const char *field = name_at(&fields, i);
            if (find_name(&l->known, field) >= 0) return;
            filled += *field != 0;
            has_title |= is_known_title(field) || (!i && !*field);
        }
        if (has_title && filled > most && l->rows.separator != ' ') {
            l->rows.first += row;
            return;
        }
        most = GREATER(most, filled);
    }
}

static void read_titles(listing *l) {
    name_list first = {0}, second = {0};
    cut_row(&l->rows, 0, &first);
    if (rows_of_sheet(&l->rows) > 1) cut_row(&l->rows, 1, &second);
    l->may_have_header = second.count > 0;
    for (int64_t i = 0; i < first.count; i++)
        l->may_have_header &= find_name(&l->known, name_at(&first, i)) < 0;
    /* R gives its row names no title. */
    if (l->may_have_header && first.count + 1 == second.count) push_name(&l->titles, "");
    for (int64_t i = 0; i < first.count; i++) push_name(&l->titles, name_at(&first, i));
    while (l->titles.count < l->width) push_name(&l->titles, "");
}

listing *read_listing(const char *path, const name_list *known) {
    listing *l = NEW(listing, 1);
    protect_input(path);
    *l = (listing){.path = path, .known = index_names(NULL, known, false)};
    l->rows = read_sheet(open_source(NULL, path), &l->known);
    if (!rows_of_sheet(&l->rows)) fail("%s: the file is empty", path);
    pass_titles(l);

    name_list fields = {0};
    buffer matches = {0};
    for (int64_t row = 0; row < rows_of_sheet(&l->rows); row++) {
        cut_row(&l->rows, row, &fields);
        l->matches = RESERVE(NULL, &matches, int64_t, fields.count);
        while (l->width < fields.count) l->matches[l->width++] = 0;
        for (int64_t i = 0; i < fields.count; i++)
            l->matches[i] += find_name(&l->known, name_at(&fields, i)) >= 0;
    }
    read_titles(l);
    name_list first_column = cut_column(&l->rows, 0);
    l->has_index = rows_of_sheet(&l->rows) > 1 && is_index(l, &first_column);
    free_names(&first_column);
    for (int64_t column = l->has_index; column < l->width; column++)
        l->most_matches = GREATER(l->most_matches, l->matches[column]);
    return l;
}

void pass_header(listing *l) {
    l->rows.first++;
}

/* A column of symbols has ids for the genes without one, so a few matches are not enough. */
int64_t column_of_names(const listing *l, int64_t from, bool (*is_title)(const char *)) {
    for (int64_t column = GREATER(from, l->has_index); column < l->width; column++)
        if (l->matches[column] && 10 * l->matches[column] >= l->most_matches &&
            (!is_title || (l->may_have_header && is_title(name_at(&l->titles, column)))))
            return column;
    return -1;
}

int64_t match(listing *l, const char *name) {
    const int64_t found = find_name(&l->known, name);
    if (found < 0) push_name(&l->missing, name);
    return found;
}

static const char *hint_at_letter_case(const listing *l, const name_list *missing) {
    const name_index any_case = index_names(NULL, l->known.names, true);
    for (int64_t i = 0; i < missing->count; i++) {
        const int64_t similar = find_name(&any_case, name_at(missing, i));
        if (similar >= 0)
            return text("; %s differs from %s only in letter case", name_at(missing, i),
                        name_at(l->known.names, similar));
    }
    return "";
}

static const char *hint_at_transposing(const listing *l, reader *in, axis of) {
    const name_index others =
        index_names(NULL, of == OF_GENES ? cell_names(in) : &in->gene_names, false);
    sheet rows = l->rows;
    rows.scratch = (buffer){0};
    name_list fields = {0};
    for (int64_t row = 0; row < rows_of_sheet(&rows); row++) {
        cut_row(&rows, row, &fields);
        for (int64_t i = 0; i < fields.count; i++)
            if (!is_number(name_at(&fields, i)) && find_name(&others, name_at(&fields, i)) >= 0)
                return text("; %s is read as a %s, so see --transpose", name_at(&fields, i),
                            noun_of(of == OF_GENES ? OF_CELLS : OF_GENES));
    }
    return "";
}

void finish_matching(const listing *l, reader *in, axis of, const char *failure) {
    const name_list missing = distinct_names(NULL, &l->missing, NULL);
    const char *unmatched =
        !missing.count ? ""
                       : text("%" PRId64 " name(s) match no %s: %s%s", missing.count, noun_of(of),
                              first_names(&missing), hint_at_letter_case(l, &missing));
    if (failure)
        fail("%s: %s%s%s%s%s", l->path, failure, *unmatched ? "; " : "", unmatched,
             l->has_index && l->matches[0]
                 ? "; column 1 is taken as row numbers, unless a title such as "
                   "gene or cell heads it"
                 : "",
             hint_at_transposing(l, in, of));
    if (*unmatched) warn("%s: %s", l->path, unmatched);
}

#include "read/sheet.h"

#include "fields.h"

enum { ENOUGH = 2000 }; /* Rows or known names, to judge a separator by. */

bool is_marked(const char *line) {
    line += strspn(line, " \"");
    return *line == '#' || *line == '!';
}

char hinted_separator(const char *line) {
    return (char)(strlen(line) == 5 && starts_with(line, "sep=") ? line[4] : 0);
}

bool counts_rows(const name_list *column) {
    const int64_t first = column->count ? strtoll(name_at(column, 0), NULL, 10) : -1;
    if (first != 0 && first != 1) return false;
    for (int64_t row = 0; row < column->count; row++)
        if (!is_whole_number(name_at(column, row)) ||
            strtoll(name_at(column, row), NULL, 10) != first + row)
            return false;
    return true;
}

/* A copy to cut, or NULL. */
static char *copy_of_row(sheet *s, int64_t row) {
    const char *line = name_at(&s->lines, s->first + row);
    const size_t bytes = strlen(line) + 1;
    char *copy = RESERVE(s->file->owner, &s->scratch, char, (int64_t)bytes);
    return copy ? memcpy(copy, line, bytes) : NULL;
}

void cut_row(sheet *s, int64_t row, name_list *fields) {
    clear_names(fields);
    for (char *cursor = copy_of_row(s, row); cursor;)
        push_name(fields, cut_field(&cursor, s->separator));
    while (fields->count > 1 && !*name_at(fields, fields->count - 1)) fields->count--;
}

static name_list cut_fields(sheet *s, int64_t column, char ending) {
    name_list fields = {.owner = s->file->owner};
    for (int64_t row = 0; row < rows_of_sheet(s); row++) {
        char *cursor = copy_of_row(s, row);
        for (int64_t i = 0; i < column && cursor; i++) cut_field(&cursor, s->separator);
        push_name(&fields, cursor ? cut_field(&cursor, ending) : "");
    }
    return fields;
}

name_list cut_column(sheet *s, int64_t column) {
    return cut_fields(s, column, s->separator);
}

name_list cut_last_column(sheet *s, int64_t column) {
    return cut_fields(s, column, (char)(s->separator == ' ' ? '\t' : s->separator));
}

int64_t line_of_row(const sheet *s, int64_t row) {
    return ((const int64_t *)s->line_numbers.bytes)[s->first + row];
}

typedef struct merit {
    int64_t known; /* Fields. */
    int64_t even;  /* Rows that are cut, and again those of them that are as wide as the last. */
} merit;

/* A long file is judged by its start, once that has shown enough names. */
static merit merit_of_separator(sheet *s, const name_index *known) {
    name_list fields = {.owner = s->file->owner};
    merit found = {0};
    for (int64_t row = 0, width = 0; row < rows_of_sheet(s); row++, width = fields.count) {
        if (row >= ENOUGH && (!known || found.known >= ENOUGH)) break;
        cut_row(s, row, &fields);
        for (int64_t i = 0; known && i < fields.count; i++)
            found.known += find_name(known, name_at(&fields, i)) >= 0;
        if (fields.count > 1 && row < ENOUGH) found.even += 1 + (fields.count == width);
    }
    found.known = LESSER(found.known, ENOUGH);
    free_names(&fields);
    return found;
}

/* Names may hold spaces, so those must be in every row, or cut out more names. */
static char find_separator(sheet *s, const name_index *known) {
    char best = s->separator = '\t';
    merit most = merit_of_separator(s, known);
    for (const char *next = &SEPARATORS[1]; *next && s->lines.count; next++) {
        if (!memchr(s->lines.pool.bytes, *next, (size_t)s->lines.pool_used)) continue;
        s->separator = *next;
        const merit found = merit_of_separator(s, known);
        const bool is_more_even =
            found.even > most.even &&
            (*next != ' ' ||
             (!most.even && !most.known && found.even >= LESSER(rows_of_sheet(s), ENOUGH)));
        if (found.known < most.known || (found.known == most.known && !is_more_even)) continue;
        best = *next;
        most = found;
    }
    return best;
}

static bool is_comment(const sheet *s, const name_index *known) {
    const char *line = name_at(&s->lines, s->first);
    return is_marked(line) && !(known && find_name(known, line) >= 0);
}

/* Whether a line ends inside a quoted field, given whether it starts in one. */
static bool ends_in_quotes(const char *line, bool is_inside) {
    for (const char *at = strchr(line, '"'); at; at = strchr(at + 1, '"')) {
        if (is_inside && at[1] == '"')
            at++;
        else
            is_inside = !is_inside && (at == line || strchr("\t;,|", at[-1]));
    }
    return is_inside;
}

/* A spreadsheet's cell may hold line breaks, which become spaces. */
static void read_lines(sheet *s) {
    source *file = s->file;
    bool goes_on = false;
    for (const char *line; (line = next_filled_line(file));) {
        int64_t *numbers = RESERVE(file->owner, &s->line_numbers, int64_t, s->lines.count + 1);
        char *copy = numbers ? add_text(&s->lines, line, strlen(line)) : NULL;
        if (!copy) return;
        if (goes_on) copy[-1] = ' ';
        if (!goes_on) numbers[s->lines.count - 1] = file->at.line;
        s->lines.count -= goes_on;
        goes_on = (goes_on || !is_marked(line)) && ends_in_quotes(line, goes_on);
    }
    if (goes_on)
        (void)REFUSE_AT(file, line_of_row(s, s->lines.count - 1), "%s", "a quote is never closed");
}

sheet read_sheet(source *file, const name_index *known) {
    sheet s = {.file = file, .lines = {.owner = file->owner}};
    read_lines(&s);
    if (s.lines.count) s.separator = hinted_separator(name_at(&s.lines, 0));
    const int64_t top = s.first = s.separator != 0;
    while (rows_of_sheet(&s) && is_comment(&s, known)) s.first++;
    if (!rows_of_sheet(&s)) s.first = top; /* Then they are values, such as colours. */
    if (!s.separator) s.separator = find_separator(&s, known);
    if (s.first == top) return s;

    /* The last comment is a header, as in "#tf,target", if it is as wide as the row below it. */
    name_list comment = {.owner = file->owner}, row = comment;
    cut_row(&s, -1, &comment);
    cut_row(&s, 0, &row);
    s.first -= row.count > 1 && comment.count == row.count && strlen(name_at(&comment, 0)) > 1;
    return s;
}

void free_sheet(sheet *done) {
    free_names(&done->lines);
    disown(done->file->owner, done->line_numbers.bytes);
}

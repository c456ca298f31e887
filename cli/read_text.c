/* Delimited text. Only nonzero values are stored, since most of a single-cell matrix is zeros. */
#include "dataset.h"
#include "fields.h"

#include <ctype.h>

typedef struct table {
    source *in;
    const read_options *options;
    char separator;
    name_list rows, header;
    int64_t columns, first_line;

    double *values;
    int32_t *indices;
    int64_t *offsets;
    int64_t row_count, used, values_capacity, indices_capacity, offsets_capacity;

    /* What tells decimal marks from thousands separators. */
    int64_t point_line, comma_line;
    bool point_is_decimal, comma_is_decimal;
} table;

/* What a line looks like under one separator. */
typedef struct survey {
    int64_t fields;  /* Up to the last that is not empty. */
    int64_t numbers; /* Among those, after the first. */
    int64_t empty_at_end;
} survey;

static survey survey_line(const char *line, char separator, name_list *names) {
    survey seen = {0};
    char *copy = text("%s", line);
    for (char *cursor = copy; cursor;) {
        const char *field = cut_field(&cursor, separator);
        if (names) push_name(names, field);
        seen.numbers += seen.fields + seen.empty_at_end > 0 && is_number(field);
        seen.fields += *field ? seen.empty_at_end + 1 : 0;
        seen.empty_at_end = *field ? 0 : seen.empty_at_end + 1;
    }
    release(copy);
    return seen;
}

/* The first separator that makes a line of data mostly numbers, or else the first that it has. */
static char find_separator(const char *line) {
    static const char candidates[] = "\t;,| ";
    for (const char *separator = candidates; *separator; separator++) {
        const survey seen = survey_line(line, *separator, NULL);
        if (seen.numbers && 2 * seen.numbers >= seen.fields - 1) return *separator;
    }
    for (const char *separator = candidates; *separator; separator++)
        if (strchr(line, *separator)) return *separator;
    return ' ';
}

static char *next_row(const table *t) {
    const char own[] = {t->options->separator, ' ', 0};
    char *line = next_filled_line(t->in);
    while (line && !line[strspn(line, own)]) line = next_filled_line(t->in);
    return line;
}

/* Settles the number of columns from the header and the first row, and keeps their names. */
static void read_header(table *t, const char *header, int64_t header_line, const char *row) {
    name_list fields = {0};
    const survey first = survey_line(row, t->separator, &fields);
    const int64_t names = !t->options->no_row_names;
    t->columns = first.fields - names;
    if (t->columns < 1)
        FAIL_AT(t->in, "no values follow the name; check --delim%s",
                header ? ", and remove any title above the header" : "");
    if (!header) return;
    if (!first.numbers && t->columns > 1)
        FAIL_AT(t->in,
                "'%.40s' and the values after it are not numbers; write them as numbers or, "
                "if this is the header, remove the title on line %" PRId64,
                name_at(&fields, 1), header_line);

    const survey seen = survey_line(header, t->separator, &t->header);
    if (seen.fields > first.fields && seen.fields <= first.fields + first.empty_at_end)
        t->columns = seen.fields - names; /* The row ends in an empty cell, and will say so. */
    const int64_t corner = seen.fields - t->columns;
    if (corner < 0 || corner > names)
        FAIL_AT(
            t->in,
            "%" PRId64 " fields, but the header on line %" PRId64 " has %" PRId64
            "; the row is ragged, or that line is a title: remove it, and use --no-header if no header is left",
            first.fields, header_line, seen.fields);
    if (corner == names && seen.numbers == seen.fields - 1 && *name_at(&t->header, 0))
        warn("%s: line %" PRId64 " looks like data, but is taken as the header; "
             "if there is none, use --no-header",
             t->in->path, header_line);
    t->header.starts += corner;
    t->header.count = t->columns;
}

NORETURN static void fail_value(const table *t, int64_t column, const char *cause) {
    const bool named = t->rows.count > 0;
    FAIL_AT(t->in, "%s%.60s%svalue %" PRId64 " %s",
            !named                  ? ""
            : t->options->transpose ? "cell "
                                    : "gene ",
            named ? name_at(&t->rows, t->row_count) : "", named ? ": " : "", column + 1, cause);
}

NORETURN static void fail_ragged(const table *t, int64_t values) {
    FAIL_AT(t->in, "a ragged row: %" PRId64 " values, but line %" PRId64 " has %" PRId64, values,
            t->first_line, t->columns);
}

/* Whether each `mark` among some numbers could be like the comma of 1,234 for 1234. */
static bool could_be_thousands(const char *numbers, char mark) {
    for (const char *at = strchr(numbers, mark); at; at = strchr(at + 1, mark)) {
        const char *start = at;
        while (start > numbers && isdigit((unsigned char)start[-1])) start--;
        if (start == at || at - start > 3 || *start == '0' || strspn(at + 1, "0123456789") != 3 ||
            at[4] == 'e' || at[4] == 'E')
            return false;
    }
    return true;
}

/* Any value that is more than a bare number with a point. */
static double read_odd_value(table *t, char **cursor, int64_t column) {
    const char *field = cut_field(cursor, t->separator), *comma = strchr(field, ',');
    if (!*field && t->separator == ' ' && !*cursor) fail_ragged(t, column);
    if (!*field) fail_value(t, column, "is empty; missing values are not allowed");
    double value = 0;
    const char *end = scan_number(field, comma ? ',' : '.', &value);
    if (!end || *end) {
        const bool numbered =
            !column && !t->row_count && t->rows.count && is_number(name_at(&t->rows, 0));
        fail_value(t, column,
                   text("is '%.40s', which is not a number%s", field,
                        numbered ? "; if it is the name, remove the row numbers of column 1" : ""));
    }
    if (comma) {
        if (!t->comma_line) t->comma_line = t->in->line;
        t->comma_is_decimal |= t->separator == ';' || !could_be_thousands(field, ',');
    }
    return value;
}

static void read_row(table *t, char *cursor) {
    const char separator = t->separator;
    if (!t->options->no_row_names) {
        const char *name = cut_field(&cursor, separator);
        if (!*name && !t->options->transpose)
            FAIL_AT(t->in, "%s", "the gene has no name; if this is the header, remove the title");
        push_name(&t->rows, name);
    }
    if (!t->point_line && cursor && strchr(cursor, '.')) t->point_line = t->in->line;
    if (cursor && !t->point_is_decimal)
        t->point_is_decimal = separator != ';' || !could_be_thousands(cursor, '.');
    double *values = GROW(t->values, t->values_capacity, t->used + t->columns);
    int32_t *indices = GROW(t->indices, t->indices_capacity, t->used + t->columns);
    int64_t used = t->used, column = 0;
    for (; column < t->columns; column++) {
        if (!cursor) fail_ragged(t, column);
        double value = 0;
        const char *end = cursor + 1;
        if (*cursor != '0' || *end != separator) end = scan_number(cursor, '.', &value);
        if (end && *end == separator)
            cursor += end + 1 - cursor;
        else
            value = read_odd_value(t, &cursor, column);
        if (fabs(value) > 1e300) fail_value(t, column, "is beyond 1e300");
        values[used] = value;
        indices[used] = (int32_t)column;
        used += value != 0;
    }
    const int64_t extra = cursor ? survey_line(cursor, separator, NULL).fields : 0;
    if (extra) fail_ragged(t, column + extra);
    GROW(t->offsets, t->offsets_capacity, t->row_count + 2);
    t->offsets[++t->row_count] = t->used = used;
}

static void check_decimal_marks(const table *t) {
    if (t->comma_line && t->point_line)
        fail("%s: line %" PRId64 " has a comma in a number and line %" PRId64
             " a point; use one decimal mark and no thousands separators",
             t->in->path, t->comma_line, t->point_line);
    if (t->comma_line && !t->comma_is_decimal)
        fail("%s, line %" PRId64 ": the commas in the numbers may be decimal marks or thousands "
             "separators; write decimal points and no thousands separators",
             t->in->path, t->comma_line);
    if (t->point_line && !t->point_is_decimal)
        warn("%s, line %" PRId64 ": points are taken as decimal marks, but all of them could be "
             "thousands separators; if they are, remove them",
             t->in->path, t->point_line);
}

/* Numbers can be names, as Entrez ids are, but then they are whole and seldom repeat. */
static void check_row_names(const table *t) {
    int64_t suspect = 0;
    for (int64_t row = 0; row < t->rows.count; row++)
        if (!is_number(name_at(&t->rows, row))) return;
    const name_index index = index_names(&t->rows, false);
    for (int64_t row = 0; row < t->rows.count; row++) {
        const char *name = name_at(&t->rows, row);
        suspect += strpbrk(name, ".,") || find_name(&index, name) != row;
    }
    if (4 * suspect > t->rows.count)
        warn("%s: column 1 looks like data, but is taken as names; "
             "if the rows have none, use --no-row-names",
             t->in->path);
}

dataset read_text(source *in, const read_options *options) {
    table t = {.in = in, .options = options, .separator = options->separator};
    char *line = next_row(&t), *header = NULL;
    if (line && strlen(line) == 5 && strncmp(line, "sep=", 4) == 0) { /* A hint for Excel. */
        if (!t.separator) t.separator = line[4];
        line = next_row(&t);
    }
    const int64_t header_line = in->line;
    if (line && !options->no_header) {
        header = text("%s", line);
        line = next_row(&t);
    }
    if (!line) fail("%s: the file %s", in->path, header ? "has a header and no data" : "is empty");
    if (!t.separator) t.separator = find_separator(line);
    t.first_line = in->line;
    read_header(&t, header, header_line, line);
    for (; line; line = next_row(&t)) {
        check_table_shape(options, t.row_count + 1, t.columns);
        read_row(&t, line);
    }
    check_decimal_marks(&t);
    check_row_names(&t);
    const gpuk_matrix matrix = {.f64 = t.values,
                                .genes = t.row_count,
                                .cells = t.columns,
                                .layout = GPUK_CSR,
                                .offsets = t.offsets,
                                .indices = t.indices};
    return (dataset){matrix, t.rows, t.header};
}

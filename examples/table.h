/* Reads a table of numbers as people save it: with or without a header, a byte-order mark, CRLF,
 * quotes, blank lines and # comments, and with tabs, commas, semicolons or spaces between fields.
 * An empty field and NA, N/A, #N/A, NULL or a lone dot are NaN. Anything else that is not a number
 * is an error that names its line. */
#ifndef EXAMPLES_TABLE_H
#define EXAMPLES_TABLE_H

#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

typedef struct table {
    const char *path;
    int64_t rows, columns;
    double *values; /* [rows][columns] */
    int64_t *lines; /* [rows]: where each row is in the file, from 1. */
    char **names;   /* [columns], or NULL without a header. */
    char *text;     /* The file, which the names point into. */
} table;

/* Prints "path:line: message", without the line if it is 0, and exits. */
__attribute__((format(printf, 3, 4), noreturn)) static inline void
table_fail(const table *t, int64_t line, const char *format, ...) {
    fprintf(stderr, line ? "%s:%lld: " : "%s: ", t->path, (long long)line);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    exit(1);
}

static inline void *table_resize(const table *t, void *array, int64_t count, size_t size) {
    void *resized = realloc(array, (size_t)count * size);
    if (!resized) table_fail(t, 0, "out of memory");
    return resized;
}

static inline void table_load_text(table *t) {
    FILE *file = strcmp(t->path, "-") == 0 ? stdin : fopen(t->path, "rb");
    if (!file) table_fail(t, 0, "%s", strerror(errno));
    size_t capacity = 0;
    const ssize_t length = getdelim(&t->text, &capacity, 0, file);
    if (ferror(file)) table_fail(t, 0, "%s", strerror(errno));
    if (length <= 0) table_fail(t, 0, "the file is empty");
    if (t->text[length - 1] == 0) table_fail(t, 0, "not plain text; save it as UTF-8");
    fclose(file);
}

/* Cuts the next line off `*rest`, which is NULL after the last. */
static inline char *table_next_line(char **rest) {
    char *line = *rest, *end = line + strcspn(line, "\r\n");
    *rest = *end ? end + (strncmp(end, "\r\n", 2) == 0 ? 2 : 1) : NULL;
    *end = 0;
    return line;
}

/* Cuts the next field off `*rest`, without the spaces and quotes around it. */
static inline char *table_next_field(char **rest, char separator) {
    char *field = *rest + strspn(*rest, " "), *end = field;
    for (bool quoted = false; *end && (quoted || *end != separator); end++) quoted ^= *end == '"';
    *rest = *end ? end + 1 : NULL;
    while (end > field && (end[-1] == ' ' || end[-1] == '"')) end--;
    *end = 0;
    return field + strspn(field, "\" ");
}

static inline char table_separator(const char *line) {
    for (const char *candidate = "\t;,"; *candidate; candidate++) {
        bool quoted = false;
        for (const char *c = line; *c; c++) {
            quoted ^= *c == '"';
            if (!quoted && *c == *candidate) return *c;
        }
    }
    return ' ';
}

/* Splits a line into `*fields`, and counts them. Empty ones at its end count only up to `width`. */
static inline int64_t table_split(const table *t, char *line, char separator, int64_t width,
                                  char ***fields) {
    *fields = (char **)table_resize(t, (void *)*fields, (int64_t)strlen(line) + 1, sizeof **fields);
    int64_t count = 0;
    for (int64_t i = 0; line; i++) {
        (*fields)[i] = table_next_field(&line, separator);
        if (*(*fields)[i] || (i < width && separator != ' ')) count = i + 1;
    }
    return count;
}

static inline bool table_parse(const char *field, double *value) {
    char *end = NULL;
    static const char *const blanks[] = {"", "NA", "N/A", "#N/A", "NULL", "."};
    bool missing = false;
    for (size_t i = 0; i < sizeof blanks / sizeof *blanks; i++)
        missing |= strcasecmp(field, blanks[i]) == 0;
    *value = strtod(missing ? "nan" : field, &end);
    return missing || (end != field && *end == 0);
}

/* A spreadsheet's #DIV/0!, #N/A or #### is a bad field, not a comment. */
static inline bool table_is_comment(const char *line) {
    line += strspn(line, " \t");
    return line[0] == '#' && line[1] != '#' && !(line[1] >= 'A' && line[1] <= 'Z');
}

/* One number makes a line data, so that a typing slip in the first row does not drop it. */
static inline bool table_is_header(char **fields, int64_t count) {
    double value;
    for (int64_t i = 0; i < count; i++)
        if (*fields[i] && table_parse(fields[i], &value)) return false;
    return true;
}

static inline void table_add_row(table *t, char **fields, int64_t line) {
    if ((t->rows & (t->rows - 1)) == 0) { /* Full at each power of two. */
        const int64_t capacity = 2 * t->rows + 1;
        t->values = (double *)table_resize(t, t->values, capacity * t->columns, sizeof *t->values);
        t->lines = (int64_t *)table_resize(t, t->lines, capacity, sizeof *t->lines);
    }
    for (int64_t i = 0; i < t->columns; i++)
        if (!table_parse(fields[i], &t->values[t->rows * t->columns + i]))
            table_fail(t, line, "field %lld is \"%.40s\", not a number such as -1234.5 or NA",
                       (long long)i + 1, fields[i]);
    t->lines[t->rows++] = line;
}

/* Reads the first `columns` fields of each line, or with 0 all of them. "-" is standard input.
 * The table has at least one row: on any error this prints the cause and exits. */
static inline table table_read(const char *path, int64_t columns) {
    table t = {.path = path, .columns = columns};
    table_load_text(&t);
    char *rest = t.text + (strncmp(t.text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0);
    char **fields = NULL, separator = 0;
    int64_t width = 0, first_line = 0;
    for (int64_t line = 1; rest; line++) {
        char *text = table_next_line(&rest);
        if (text[strspn(text, " \t,;\"")] == 0 || table_is_comment(text)) continue;
        if (!separator) separator = table_separator(text);
        const int64_t count = table_split(&t, text, separator, width, &fields);
        if (!first_line) {
            first_line = line;
            width = count;
            if (!t.columns) t.columns = width;
            if (width < t.columns || width == 0)
                table_fail(&t, line, "%lld fields, but %lld are needed", (long long)width,
                           (long long)t.columns);
            if (table_is_header(fields, count)) {
                if (!*fields[0]) table_fail(&t, line, "column 1 has no name; remove row numbers");
                t.names = fields;
                fields = NULL;
                continue;
            }
        }
        if (count < t.columns || count > width)
            table_fail(&t, line, "%lld fields, but line %lld has %lld", (long long)count,
                       (long long)first_line, (long long)width);
        table_add_row(&t, fields, line);
    }
    free((void *)fields);
    if (t.rows == 0) table_fail(&t, 0, "no rows of numbers");
    return t;
}

static inline void table_free(table *t) {
    free(t->values);
    free(t->lines);
    free((void *)t->names);
    free(t->text);
}

#endif

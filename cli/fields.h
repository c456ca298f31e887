/* Cutting a line into fields, and reading numbers. */
#ifndef CLI_FIELDS_H
#define CLI_FIELDS_H

#include <stdbool.h>

/* Cuts the field at *cursor out of its line, without padding or quotes, and moves the cursor past
 * it, or to NULL after the last one. The separator ' ' stands for any run of spaces and tabs. */
char *cut_field(char **cursor, char separator);

/* The first of tab, comma and semicolon that a line of names has, or else a space. */
char separator_of(const char *line);

/* Whether a line holds only padding, separators and empty quotes. */
bool is_blank(const char *line);

/* Reads a decimal number with a point or a comma as its `mark`, correctly rounded. Returns where
 * it ends, or NULL if there is none. */
const char *scan_number(const char *at, char mark, double *value);

/* Whether the whole field is a number with either mark. */
bool is_number(const char *field);

#endif

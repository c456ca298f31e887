/* Keeping a user's text one value in each format that the tool writes. */
#ifndef CLI_WRITE_QUOTING_H
#define CLI_WRITE_QUOTING_H

#include "name_list.h"

typedef enum quoting { QUOTE_TSV, QUOTE_CSV, QUOTE_JSON, QUOTE_XML, QUOTE_DOT } quoting;

/* Whether a spreadsheet would run it as a formula. In a table it then follows an apostrophe. */
bool needs_apostrophe(const char *string);
/* Writes one field of a table, in at most twice its bytes and three more, and returns its end. */
char *write_field(char *to, const char *string, quoting style);
/* A held copy of `string` that is one value in that format, with its quotes. */
char *quoted(const char *string, quoting style);
/* Names that differ stay different. */
name_list quoted_names(const name_list *names, quoting style);

#endif

#include "write/quoting.h"

#include "support/support.h"

#define REPLACEMENT_CHARACTER "\xEF\xBF\xBD"

/* One that has apostrophes before its formula gets another, so that names stay different. */
bool needs_apostrophe(const char *string) {
    const char *start = string + strspn(string, "' ");
    return *start && strchr("=+-@", *start) && start[1] && !is_number(start);
}

char *write_field(char *to, const char *string, quoting style) {
    /* Some spreadsheets cut a .csv at semicolons, after which a formula could start. */
    const bool has_quotes = strpbrk(string, style == QUOTE_CSV ? "\",;" : "\"");
    if (has_quotes) *to++ = '"';
    if (needs_apostrophe(string)) *to++ = '\'';
    for (; *string; *to++ = *string++)
        if (*string == '"') *to++ = '"';
    if (has_quotes) *to++ = '"';
    return to;
}

char *quoted(const char *string, quoting style) {
    char *const copy = NEW(char, 6 * (int64_t)strlen(string) + 3);
    if (style == QUOTE_TSV || style == QUOTE_CSV) {
        write_field(copy, string, style);
        return copy;
    }
    char *to = copy;
    *to++ = '"';
    for (const unsigned char *at = (const unsigned char *)string; *at; at++) {
        const int length = utf8_length((const char *)at);
        if (length == 0) { /* These formats must be UTF-8. */
            to = stpcpy(to, REPLACEMENT_CHARACTER);
        } else if (style == QUOTE_XML && strchr("<>&\"", *at)) {
            to += sprintf(to, "&#%d;", *at);
        } else if (style == QUOTE_JSON && *at < ' ') {
            to += sprintf(to, "\\u%04x", *at);
        } else {
            if (*at == '"') *to++ = '\\';
            if (*at == '\\' && (style == QUOTE_JSON || style == QUOTE_DOT)) *to++ = '\\';
            to += sprintf(to, "%.*s", length, (const char *)at);
            at += length - 1;
        }
    }
    *to = '"';
    return copy;
}

static name_list each_quoted(const name_list *names, quoting style) {
    name_list made = {0};
    for (int64_t i = 0; i < names->count; i++) {
        char *name = quoted(name_at(names, i), style);
        push_name(&made, name);
        release(name);
    }
    return made;
}

/* Names that differ only in what was replaced get a number. */
name_list quoted_names(const name_list *names, quoting style) {
    name_list made = each_quoted(names, style), bare = {0};
    if (style == QUOTE_TSV || style == QUOTE_CSV) return made;
    for (int64_t i = 0; i < made.count; i++)
        add_text(&bare, name_at(&made, i), strlen(name_at(&made, i)) - 1);
    name_list unique = unique_names(NULL, &bare, false);
    clear_names(&made);
    for (int64_t i = 0; i < unique.count; i++) {
        const size_t length = strlen(name_at(&unique, i));
        add_text(&made, name_at(&unique, i), length + 1)[length] = '"';
    }
    free_names(&bare);
    free_names(&unique);
    return made;
}

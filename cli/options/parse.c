/* Parsing the command line. */
#include "options/flags.h"

#include <ctype.h>
#include <strings.h>

NORETURN static void fail_value(const flag *f, const char *value, const char *wanted) {
    fail_usage("--%s takes %s, not '%s'", f->name, wanted, value);
}

static int parse_choice(const flag *f, const char *value) {
    for (int i = 0; f->choices[i]; i++)
        if (strcasecmp(value, f->choices[i]) == 0) return i;
    fail_value(f, value, text("one of %s", listed(f->choices)));
}

static double parse_real(const flag *f, const char *value) {
    double number = 0;
    if (f->offset == offsetof(options, base) && strcmp(value, "e") == 0) return M_E;
    const char *end = scan_number(value, '.', &number);
    if (!end || *end || !isfinite(number)) fail_value(f, value, "a number");
    return number;
}

static int64_t parse_count(const flag *f, const char *value) {
    const double number = parse_real(f, value);
    if (number != floor(number) || number < (double)f->least || number > (double)f->most)
        fail_value(f, value,
                   f->most == INT64_MAX
                       ? text("a whole number from %" PRId64, f->least)
                       : text("a whole number from %" PRId64 " to %" PRId64, f->least, f->most));
    return (int64_t)fmin(number, 1e18);
}

static int64_t parse_bytes(const flag *f, const char *value) {
    static const char units[] = "KMGT";
    double number = 0;
    const char *end = scan_number(value, '.', &number);
    if (end) end += *end == ' ';
    const char *unit = end && *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
    if (unit) {
        const bool binary = *++end == 'i';
        end += binary;
        number *= pow(binary ? 1024 : 1000, (double)(unit - units + 1));
    }
    if (!end || (*end && strcasecmp(end, "B") != 0) || number < 1 || number > 1e18)
        fail_value(f, value, "a size such as 8G, 500M or 2GiB");
    return (int64_t)number;
}

static char parse_separator(const flag *f, const char *value) {
    static const struct {
        const char *name;
        char separator;
    } known[] = {{"auto", 0},    {"false", 0},       {"tab", '\t'},  {"\\t", '\t'},
                 {"comma", ','}, {"semicolon", ';'}, {"space", ' '}, {"pipe", '|'}};
    for (size_t i = 0; i < LENGTH(known); i++)
        if (strcasecmp(value, known[i].name) == 0) return known[i].separator;
    if (strlen(value) != 1 || strchr("0123456789.+-eE\"", *value))
        fail_value(f, value, text("%s that is no part of a number", f->help));
    return *value;
}

/* 1 or 0 for a word that means true or false, and -1 for any other. */
static int truth_of(const char *word) {
    static const char *const words[] = {"false", "true", "f",   "t",  "no", "yes",
                                        "n",     "y",    "off", "on", "0",  "1"};
    for (int i = 0; i < (int)LENGTH(words); i++)
        if (strcasecmp(word, words[i]) == 0) return i % 2;
    return -1;
}

static void set(options *chosen, const flag *f, const char *value) {
    void *field = (char *)chosen + f->offset;
    switch (f->kind) {
    case STRING: *(const char **)field = value; break;
    case STRINGS: add_text(field, value, strlen(value)); break;
    case CHOICE: *(int *)field = parse_choice(f, value); break;
    case COUNT: *(int64_t *)field = parse_count(f, value); break;
    case REAL: *(double *)field = parse_real(f, value); break;
    case BYTES: *(int64_t *)field = parse_bytes(f, value); break;
    case SEPARATOR: *(char *)field = parse_separator(f, value); break;
    default:
        if (truth_of(value) < 0) fail_value(f, value, "true or false");
        *(bool *)field = truth_of(value);
    }
}

static const char *long_form(const char *argument) {
    static const char *const letters[][2] = {
        {"-o", "--outfile"}, {"-q", "--quiet"}, {"-h", "--help"}};
    for (size_t i = 0; i < LENGTH(letters); i++)
        if (strcmp(argument, letters[i][0]) == 0) return letters[i][1];
    return argument;
}

/* An underscore may stand for a hyphen: FastPIDC has --n-bins, and FastPIDC.jl --n_bins. */
static const flag *find_flag(const char *argument) {
    const char *typed = text("%.*s", (int)strcspn(argument, "="), argument);
    const size_t dashes = strspn(typed, "-");
    const char *name = respelt(typed + dashes, '_', '-');
    for (const flag *f = flags; f->name; f++) {
        if (f->kind == SECTION || strcmp(name, f->name) != 0) continue;
        if (dashes == 2) return f;
        fail_usage("unknown option %s; did you mean --%s?", typed, f->name);
    }
    fail_usage("unknown option %s; see --help", typed);
}

static void complete_input_options(options *o) {
    o->input.threads = o->threads;
    o->input.gene_conditions = o->genes_where;
    o->input.choosing = o->cells || o->genes || o->where.count || o->genes_where.count ||
                        o->exclude.count || o->min_cells || o->top_variable || o->highly_variable;
}

options parse_options(int count, char **arguments) {
    options chosen = {.bins = 10, .base = 2, .format = NOT_GIVEN, .min_weight = NAN, .fdr = NAN};
    for (int i = 1; i < count; i++) {
        const char *argument = long_form(arguments[i]);
        const char *next = i + 1 < count ? long_form(arguments[i + 1]) : "";
        if (*argument != '-' || !argument[1]) argument = text("--infile=%s", argument);
        const flag *f = find_flag(argument);
        const char *value = strchr(argument, '=');
        if (value)
            value++;
        else if (f->kind == SWITCH)
            value = truth_of(next) >= 0 ? arguments[++i] : "true";
        else if (*next && strncmp(next, "--", 2) != 0)
            value = arguments[++i];
        if (!value || !*value) fail_usage("--%s needs a value", f->name);
        if (f->offset == offsetof(options, input.path) && chosen.input.path)
            fail_usage("two inputs, %s and %s; the output follows -o", chosen.input.path, value);
        set(&chosen, f, value);
    }
    if (chosen.help || chosen.version) return chosen;
    chosen.adjust |= chosen.depth != NULL;
    chosen.plain |= gpuk_implies_plain(
        &(gpuk_infer_args){.estimator = (gpuk_estimator)chosen.estimator, .compat = chosen.compat});
    if (chosen.format == NOT_GIVEN) chosen.format = format_by_suffix(chosen.outfile);
    check_options(&chosen);
    settle_output_format(&chosen);
    complete_input_options(&chosen);
    return chosen;
}

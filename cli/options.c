#include "options.h"

#include "fields.h"

#include <ctype.h>
#include <limits.h>
#include <strings.h>

const char *const method_names[] = {"pidc", "puc", "mi", "clr", NULL};
const char *const backend_names[] = {"auto", "cpu", "cuda", NULL};
static const char *const format_names[] = {"tsv", "npy", "graphml", "dot", NULL};
static const char *const estimator_names[] = {"maximum_likelihood", "dirichlet", "shrinkage", NULL};
static const char *const discretizer_names[] = {
    "bayesian_blocks", "uniform_width", "uniform_count", "binarize", "zero_as_own_bin", NULL};

typedef enum kind { SECTION, SWITCH, STRING, CHOICE, COUNT, REAL, BYTES, SEPARATOR } kind;

typedef struct flag {
    const char *name, *value, *help;
    kind kind;
    size_t offset;
    const char *const *choices;
    int64_t least, most;
} flag;

#define HEADING(title)                                                                             \
    { title, NULL, NULL, SECTION, 0, NULL, 0, 0 }
#define FLAG(kind, name, value, field, help)                                                       \
    { name, value, help, kind, offsetof(options, field), NULL, 0, 0 }
#define CHOICE_FLAG(name, field, choices, help)                                                    \
    { name, "NAME", help, CHOICE, offsetof(options, field), choices, 0, 0 }
#define COUNT_FLAG(name, field, least, most, help)                                                 \
    { name, "N", help, COUNT, offsetof(options, field), NULL, least, most }

static const flag flags[] = {
    HEADING("Input: text, .npy, .h5ad, .h5 or a Cell Ranger folder"),
    FLAG(STRING, "infile", "PATH", input.path, "the same as INPUT; - is standard input"),
    FLAG(SEPARATOR, "delim", "NAME", input.separator,
         "auto, tab, comma, semicolon, space, pipe or one character"),
    FLAG(SWITCH, "no-header", "", input.no_header, "line 1 is data"),
    FLAG(SWITCH, "no-row-names", "", input.no_row_names, "column 1 is data"),
    FLAG(SWITCH, "transpose", "", input.transpose, "the rows are cells"),
    FLAG(STRING, "layer", "NAME", input.layer, "read this layer of an .h5ad"),
    FLAG(SWITCH, "raw", "", input.raw, "read raw/X of an .h5ad"),
    HEADING("Choosing data"),
    FLAG(STRING, "cells", "FILE", cells, "keep these cells, one name a line"),
    FLAG(STRING, "genes", "FILE", genes, "keep these genes, one name a line"),
    COUNT_FLAG("min-cells", min_cells, 0, INT64_MAX, "keep genes that are nonzero in N cells"),
    COUNT_FLAG("top-variable", top_variable, 1, INT64_MAX, "keep the N genes of largest variance"),
    HEADING("Method (the first name is the default)"),
    CHOICE_FLAG("method", method, method_names, NULL),
    CHOICE_FLAG("discretizer", discretizer, discretizer_names, NULL),
    COUNT_FLAG("n-bins", bins, 1, GPUK_MAX_BINS, "bins, where the discretizer takes a count (10)"),
    CHOICE_FLAG("estimator", estimator, estimator_names, NULL),
    FLAG(REAL, "base", "X", base, "of MI's logarithm: a number above 1, or e (2)"),
    FLAG(SWITCH, "compat", "", compat, "FastPIDC's rule for constant genes and failed fits"),
    HEADING("Output"),
    FLAG(STRING, "outfile", "PATH", outfile, "or -o; - is standard output"),
    CHOICE_FLAG("output-format", format, format_names, NULL),
    COUNT_FLAG("top", top, 1, INT64_MAX, "only the N heaviest pairs"),
    COUNT_FLAG("top-per-gene", top_per_gene, 1, INT64_MAX, "only each gene's N heaviest pairs"),
    FLAG(REAL, "min-weight", "X", min_weight, "only pairs that weigh X or more"),
    FLAG(STRING, "regulators", "FILE", regulators, "only pairs that touch these genes"),
    FLAG(SWITCH, "pairs-once", "", pairs_once, "one line a pair, not one for each direction"),
    FLAG(SWITCH, "header", "", header, "begin with Gene1, Gene2, EdgeWeight"),
    FLAG(STRING, "truth", "FILE", truth, "score the network against these known edges"),
    FLAG(STRING, "report", "FILE", report, "write options, timings and memory as JSON"),
    FLAG(STRING, "dump-bins", "FILE", dump_bins, "write each gene's bin edges"),
    FLAG(STRING, "dump-mi-path", "PATH", dump_mi, "write MI to <stem>_mi.npy"),
    FLAG(STRING, "dump-puc-path", "PATH", dump_puc, "write PUC to <stem>_puc.npy"),
    HEADING("Running"),
    CHOICE_FLAG("backend", backend, backend_names, NULL),
    CHOICE_FLAG("bb-backend", bb_backend, backend_names, "where to discretize, if elsewhere"),
    COUNT_FLAG("threads", threads, 0, INT_MAX, "CPU threads (one a core)"),
    COUNT_FLAG("device", device, 0, INT_MAX, "which GPU (0)"),
    FLAG(BYTES, "memory-limit", "SIZE", memory_limit, "for the back end, such as 8G or 500M"),
    FLAG(SWITCH, "quiet", "", quiet, "or -q: no progress bar and no summary"),
    FLAG(SWITCH, "verbose", "", verbose, "also print the time of each stage"),
    FLAG(SWITCH, "version", "", version, "print the version"),
    FLAG(SWITCH, "help", "", help, "or -h: print this"),
};

static const char *listed(const char *const *choices) {
    return choices[1] ? text("%s, %s", choices[0], listed(choices + 1)) : choices[0];
}

void print_help(void) {
    puts("usage: gpuk-pidc INPUT -o OUTPUT [options]\n\n"
         "Infers a gene network from an expression matrix, on a GPU or the CPU.");
    for (const flag *f = flags; f < flags + LENGTH(flags); f++)
        if (f->kind == SECTION)
            printf("\n%s\n", f->name);
        else
            printf("  --%-19s %s\n", text("%s %s", f->name, f->value),
                   f->help ? f->help : listed(f->choices));
    puts("\nExamples\n"
         "  gpuk-pidc expression.csv -o edges.tsv\n"
         "  gpuk-pidc pbmc.h5ad --raw --top-variable 2000 --top 10000 -o edges.tsv\n"
         "  gpuk-pidc filtered_feature_bc_matrix --min-cells 20 --top-per-gene 5 -o net.graphml");
}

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

/* A held copy of a name, with each `from` replaced. */
static char *respelt(const char *name, char from, char to) {
    char *copy = text("%s", name);
    for (char *at = strchr(copy, from); at; at = strchr(at, from)) *at = to;
    return copy;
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
    for (const flag *f = flags; f < flags + LENGTH(flags); f++) {
        if (f->kind == SECTION || strcmp(name, f->name) != 0) continue;
        if (dashes == 2) return f;
        fail_usage("unknown option %s; did you mean --%s?", typed, f->name);
    }
    fail_usage("unknown option %s; see --help", typed);
}

static int format_by_suffix(const char *path) {
    for (int format = 0; path && format_names[format]; format++)
        if (ends_with(path, text(".%s", format_names[format]))) return format;
    return path && ends_with(path, ".gv") ? FORMAT_DOT : FORMAT_TSV;
}

static void check(const options *o) {
    if (!o->input.path) fail_usage("no input; run gpuk-pidc INPUT -o OUTPUT, or see --help");
    if (!o->outfile && !o->truth) fail_usage("no output; add -o FILE, or -o - for standard output");
    if (o->outfile && ends_with(o->outfile, ".gz"))
        fail_usage("the output is not compressed; use -o - | gzip > %s", o->outfile);
    if (o->input.raw && o->input.layer) fail_usage("give --raw or --layer, not both");
    if (o->base <= 1) fail_usage("--base must be above 1");
    if (o->discretizer == GPUK_ZERO_AS_OWN_BIN && o->bins < 2)
        fail_usage("zero_as_own_bin needs --n-bins 2 or more");
    if (o->estimator != GPUK_MAXIMUM_LIKELIHOOD &&
        (o->method == GPUK_PIDC || o->method == GPUK_PUC || o->dump_puc))
        fail_usage("--estimator %s is for --method mi or clr: PUC and PIDC need one marginal for "
                   "each gene, which only maximum likelihood gives",
                   estimator_names[o->estimator]);
    if (o->format == FORMAT_NPY &&
        (o->top || o->top_per_gene || o->regulators || !isnan(o->min_weight)))
        fail_usage("npy is the whole matrix; --top, --top-per-gene, --min-weight and --regulators "
                   "need tsv, graphml or dot");
}

options parse_options(int count, char **arguments) {
    options chosen = {.bins = 10, .base = 2, .format = NOT_GIVEN, .min_weight = NAN};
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
    if (chosen.format == NOT_GIVEN) chosen.format = format_by_suffix(chosen.outfile);
    check(&chosen);
    const char *path = chosen.outfile;
    if (path && chosen.format == FORMAT_NPY && !is_stream(path) && !ends_with(path, "/"))
        chosen.outfile = text("%s.npy", stem_of(path)); /* As FastPIDC names it. */
    return chosen;
}

static void put_value(output *out, const flag *f, const void *field) {
    const char *string = NULL;
    double number = NAN;
    switch (f->kind) {
    case SWITCH: put(out, *(const bool *)field ? "true" : "false"); return;
    case STRING: string = *(const char *const *)field; break;
    case CHOICE: string = f->choices[*(const int *)field]; break;
    case SEPARATOR:
        string = *(const char *)field ? text("%c", *(const char *)field) : "auto";
        break;
    case REAL: number = *(const double *)field; break;
    default:
        if (*(const int64_t *)field || (f->kind == COUNT && !f->least))
            number = (double)*(const int64_t *)field;
    }
    if (isnan(number))
        put(out, string ? quoted(string, QUOTE_JSON) : "null");
    else
        put_number(out, number);
}

void put_options_as_json(output *out, const options *chosen) {
    const char *before = "{";
    for (const flag *f = flags; f->offset != offsetof(options, version); f++) {
        if (f->kind == SECTION) continue;
        put_format(out, "%s\n    \"%s\": ", before, respelt(f->name, '-', '_'));
        put_value(out, f, (const char *)chosen + f->offset);
        before = ",";
    }
    put(out, "\n  }");
}

/* The tables of modules, of their activity, and of the cells' groups. */
#include "write/batches.h"
#include "write/digits.h"
#include "write/formats.h"
#include "write/table.h"

typedef struct member {
    int32_t module, gene;
    double hub;
} member;

static int compare_members(const void *first, const void *second) {
    const member *a = first, *b = second;
    if (a->module != b->module) return a->module - b->module;
    return a->hub != b->hub ? (a->hub < b->hub) - (a->hub > b->hub) : a->gene - b->gene;
}

int32_t *members_by_hub(const gpuk_result *result) {
    member *members = NEW(member, result->genes);
    size_t count = 0;
    for (int32_t gene = 0; gene < result->genes; gene++)
        if (result->modules[gene])
            members[count++] = (member){result->modules[gene], gene, result->hubs[gene]};
    qsort(members, count, sizeof *members, compare_members);
    int32_t *genes = NEW(int32_t, result->genes + 1);
    for (size_t i = 0; i <= count; i++) genes[i] = i < count ? members[i].gene : -1;
    release(members);
    return genes;
}

static table_writer with_titles(output *out, const char *const *titles) {
    table_writer t = begin_table(out);
    while (*titles) put_text(&t, *titles++);
    return t;
}

void write_modules(output *out, const name_list *genes, const gpuk_result *result) {
    if (!out) return;
    table_writer t = with_titles(out, WORDS("gene", "module", "hub"));
    end_row(&t);
    const int32_t *members = members_by_hub(result);
    for (const int32_t *gene = members; *gene >= 0; gene++) {
        put_text(&t, name_at(genes, *gene));
        put_value(&t, result->modules[*gene]);
        put_value(&t, result->hubs[*gene]);
        end_row(&t);
    }
    release(members);
}

typedef struct activity_table {
    const gpuk_result *result;
    const name_list *names;
    const int64_t *cells; /* Of each row. */
    char separator;
} activity_table;

static char *print_activity(const void *job, char *to, int64_t row) {
    const activity_table *table = job;
    const int32_t modules = table->result->module_count;
    to = write_field(to, name_at(table->names, table->cells[row]),
                     table->separator == ',' ? QUOTE_CSV : QUOTE_TSV);
    for (int32_t module = 0; module < modules; module++) {
        *to++ = table->separator;
        to += write_digits(to, table->result->activity[row * modules + module]);
    }
    return stpcpy(to, "\n");
}

void write_activity(output *out, const name_list *cells, const int32_t *parts, int32_t part,
                    const gpuk_result *result, int64_t threads) {
    if (!out) return;
    table_writer t = with_titles(out, WORDS("cell"));
    for (int32_t module = 1; module <= result->module_count; module++)
        put_text(&t, text("module_%d", module));
    end_row(&t);
    int64_t *own = NEW(int64_t, cells->count), rows = 0;
    for (int64_t cell = 0; result->module_count && cell < cells->count; cell++)
        if (!parts || parts[cell] == part) own[rows++] = cell;
    const activity_table table = {result, cells, own, t.separator};
    const int64_t most =
        2 * longest_name(cells) + 5 + (int64_t)result->module_count * (DIGITS_BYTES + 1);
    put_rows(out, (row_source){&table, rows, most, print_activity}, threads);
    release(own);
}

void write_groups(output *out, const name_list *cells, const grouping *groups) {
    if (!out) return;
    table_writer t = with_titles(out, WORDS("cell", "group"));
    end_row(&t);
    for (int64_t cell = 0; cell < cells->count; cell++) {
        put_text(&t, name_at(cells, cell));
        put_text(&t, name_at(&groups->names, groups->groups[cell]));
        end_row(&t);
    }
}

#include "read/market_lines.h"

/* Returns whether the entry is to be kept. */
static inline bool put_entry(const market *m, const entry_parser *p, int64_t at, int64_t row,
                             int64_t column, double value) {
    const int64_t feature = m->cells_are_rows ? column : row,
                  cell = m->cells_are_rows ? row : column;
    const int64_t gene = m->places ? m->places[feature] : feature;
    ((uint64_t *)p->keys.bytes)[at] = (uint64_t)cell << m->gene_bits | (uint64_t)gene;
    ((double *)p->values.bytes)[at] = value;
    return gene >= 0 && value != 0;
}

/* Up to 9 digits and then the character `end`. Returns what follows, or NULL. */
static inline char *scan_whole(char *at, char end, int64_t *number) {
    const char *const start = at;
    uint32_t sum = 0;
    for (; (unsigned char)(*at - '0') < 10; at++) sum = sum * 10 + (uint32_t)(*at - '0');
    *number = sum;
    return *at == end && at > start && at - start < 10 ? at + 1 : NULL;
}

/* An index and its space, as a line had them. */
typedef struct index_text {
    uint64_t bytes, mask;
    int64_t length, number;
} index_text;

/* One index or the other is mostly that of the line before. Otherwise its digits, up to 7, are
 * converted together: pairs, then fours, then all. The text's padding allows reading 8 bytes. */
static inline char *scan_index(char *at, index_text *last) {
    const uint64_t each_byte = 0x0101010101010101;
    uint64_t bytes = 0;
    memcpy(&bytes, at, sizeof bytes);
    if ((bytes & last->mask) == last->bytes) return at + last->length;
    uint64_t digits = bytes ^ '0' * each_byte;
    const uint64_t others = ((digits + (128 - 10) * each_byte) | digits) & 128 * each_byte;
    const int count = others ? __builtin_ctzll(others) / 8 : 0;
    if (!count || at[count] != ' ') {
        *last = (index_text){.bytes = 1};
        return scan_whole(at, ' ', &last->number);
    }
    digits <<= 64 - 8 * count;
    digits = (digits * 10 + (digits >> 8)) & 0x00FF00FF00FF00FF;
    digits = (digits * 100 + (digits >> 16)) & 0x0000FFFF0000FFFF;
    const uint64_t mask = others ^ (others - 1);
    *last =
        (index_text){bytes & mask, mask, count + 1, (uint32_t)(digits * 10000 + (digits >> 32))};
    return at + count + 1;
}

/* Takes lines such as "12 3 1" for as long as they come, several times faster than the others.
 * The matrix is a copy, so that the compiler need not read it again after each store. */
static void read_plain_lines(const market m, entry_parser *p) {
    int64_t lines = 0, count = p->count;
    index_text first = {.bytes = 1}, second = first; /* They match nothing. */
    char *line = p->text.next;
    for (;; lines++) {
        char *at = scan_index(line, &first);
        if (at) at = scan_index(at, &second);
        const int64_t row = first.number, column = second.number;
        int64_t whole = 0;
        if (!at || row < 1 || row > m.rows || column < 1 || column > m.columns) break;
        char *next = scan_whole(at, '\n', &whole);
        double value = (double)whole;
        if (!next) {
            const char *end = scan_number(at, '.', &value);
            if (!end || *end != '\n' || fabs(value) > 1e300) break;
            next = at + (end + 1 - at);
        }
        line = next;
        count += put_entry(&m, p, count, row - 1, column - 1, value);
    }
    p->text.next = line;
    p->count = count;
    p->text.lines += lines;
    p->entries += lines;
}

static bool read_any_line(const market *m, entry_parser *p, const char *at) {
    double numbers[3] = {1, 1, 1};
    for (int i = m->is_dense ? 2 : 0; i < 3 - m->is_pattern && at; i++) {
        at = scan_number(at + strspn(at, " \t"), '.', &numbers[i]);
        if (at && ((*at && *at != ' ' && *at != '\t') || fabs(numbers[i]) > 1e300 ||
                   (i < 2 && numbers[i] != floor(numbers[i]))))
            at = NULL;
    }
    if (!at || !is_blank(at))
        return REFUSE_LINE(&p->text, "expected %s",
                           m->is_dense     ? "one finite value"
                           : m->is_pattern ? "two whole numbers"
                                           : "two whole numbers and a finite value");
    if (numbers[0] < 1 || numbers[0] > (double)m->rows || numbers[1] < 1 ||
        numbers[1] > (double)m->columns)
        return REFUSE_LINE(&p->text,
                           "the index %.0f %.0f is out of range for %" PRId64 " x %" PRId64,
                           numbers[0], numbers[1], m->rows, m->columns);
    if (m->is_dense)
        ((double *)p->values.bytes)[p->entries] = numbers[2];
    else
        p->count +=
            put_entry(m, p, p->count, (int64_t)numbers[0] - 1, (int64_t)numbers[1] - 1, numbers[2]);
    p->entries++;
    return true;
}

bool parse_entries(const market *m, entry_parser *p) {
    scope *s = &p->text.scope;
    p->count = p->entries = 0;
    if (!is_sound(s)) return false;
    const int64_t most = (p->text.end - p->text.next) / 2 + 2; /* No line is shorter than 2. */
    RESERVE(s, &p->keys, uint64_t, most);
    RESERVE(s, &p->values, double, most);
    while (is_sound(s)) {
        if (!m->is_dense && !m->is_pattern) read_plain_lines(*m, p);
        const char *line = cut_line(&p->text);
        if (!line) break;
        if (*line != '%' && !is_blank(line)) read_any_line(m, p, line);
    }
    return is_sound(s);
}

/* They run down one column after another. */
void place_dense_values(const market *m, entry_parser *p, int64_t before) {
    int64_t row = before % m->rows, column = before / m->rows;
    for (int64_t i = 0; i < p->entries; i++) {
        p->count += put_entry(m, p, p->count, row, column, ((const double *)p->values.bytes)[i]);
        if (++row < m->rows) continue;
        row = 0;
        column++;
    }
}

/* The readers, called directly, on files of many passages and blocks. */
#include "blocks.h"
#include "read/stash.h"

#include <fcntl.h>
#include <sys/stat.h>

TOOL_SUITE(blocks);

static void save_table(const char *ending) {
    FILE *file = fopen("t.csv", "w");
    for (int cell = 0; cell < COLUMNS; cell++) fprintf(file, ",c%d", cell);
    for (int gene = 0; gene < ROWS; gene++) {
        fprintf(file, "%sG%d", ending, gene);
        for (int cell = 0; cell < COLUMNS; cell++)
            if (matrix[gene][cell] == 0)
                fputs(",0", file);
            else
                fprintf(file, ",%g", matrix[gene][cell]);
    }
    fclose(file);
}

Test(blocks, a_table) {
    draw_matrix();
    matrix[ROWS / 2][3] = 0.1; /* No float, so every block has doubles. */
    save_table("\r\n");
    expect_matrix((read_options){.path = "t.csv"});
#ifdef WITH_ZLIB
    output_of("tr -d '\\n' <t.csv | gzip -1 >t.gz");
    expect_matrix((read_options){.path = "t.gz"});
#endif
    output_of("sed -i '700s/,0,/,x,/; 800s/,0,/,y,/' t.csv");
    expect_words(failure_of("t.csv"), "line 700: gene G698: value");
}

/* The entries are in no order, and those above 90 come in two parts. */
Test(blocks, a_matrix_market_file) {
    draw_matrix();
    int64_t entries = 0;
    for (int i = 0; i < ROWS * COLUMNS; i++)
        entries += (matrix[i / COLUMNS][i % COLUMNS] > 0) + (matrix[i / COLUMNS][i % COLUMNS] > 90);
    FILE *file = fopen("a.mtx", "w");
    fprintf(file, "%%%%MatrixMarket matrix coordinate real general\n%d %d %" PRId64 "\n", ROWS,
            COLUMNS, entries);
    for (int part = 0; part < 2; part++)
        for (int64_t i = 0; i < ROWS * COLUMNS; i++) {
            const int gene = (int)(i * 7919 % (ROWS * COLUMNS) / COLUMNS),
                      cell = (int)(i * 7919 % COLUMNS);
            const int value = (int)matrix[gene][cell];
            if (value > 90 * part)
                fprintf(file, "%d %d %d\n", gene + 1, cell + 1,
                        part ? value - 90 : LESSER(value, 90));
        }
    fclose(file);
    expect_matrix((read_options){.path = "a.mtx"});
    output_of("sed -i '250000s/.*/0 0 0/' a.mtx");
    expect_words(failure_of("a.mtx"), "line 250000: the index 0 0");
}

/* As Cell Ranger writes them: the genes of a cell rise, or in version 2 fall. One cell is empty,
 * and one, in the middle of its band, has a gene twice. The indices take from 1 to 11 digits. */
Test(blocks, a_matrix_market_file_in_the_order_of_cells) {
    enum { EMPTY = 128, REPEATING = 300 };
    draw_matrix();
    for (int i = 0; i < ROWS * COLUMNS; i += 3)
        matrix[i / COLUMNS][i % COLUMNS]++; /* Two blocks. */
    matrix[5][REPEATING] = 7;
    matrix[6][9] = 0.1;
    int64_t entries = 1;
    for (int gene = 0; gene < ROWS; gene++) {
        matrix[gene][EMPTY] = 0;
        for (int cell = 0; cell < COLUMNS; cell++) entries += matrix[gene][cell] > 0;
    }
    FILE *file = fopen("a.mtx", "w");
    fprintf(file, "%%%%MatrixMarket matrix coordinate real general\n%d %d %" PRId64 "\n", ROWS,
            COLUMNS, entries);
    for (int cell = 0; cell < COLUMNS; cell++) {
        if (cell == REPEATING) fprintf(file, "6 %d 0.5\n", cell + 1);
        for (int i = 0; i < ROWS; i++) {
            const int gene = cell % 2 ? i : ROWS - 1 - i;
            const double value = matrix[gene][cell] - (cell == REPEATING && gene == 5 ? 0.5 : 0);
            if (value > 0)
                fprintf(file, "%0*d %0*d %g\n", gene % 12, gene + 1, cell % 12, cell + 1, value);
        }
    }
    fclose(file);
    expect_matrix((read_options){.path = "a.mtx"});
}

static void save_array(void) {
    draw_matrix();
    save_npy("a.npy", "<f8", false, formatted("(%d, %d)", ROWS, COLUMNS), matrix, sizeof matrix);
}

Test(blocks, an_npy_file) {
    save_array();
    expect_matrix((read_options){.path = "a.npy"});
#ifdef WITH_ZLIB
    output_of("gzip -1 a.npy");
    expect_matrix((read_options){.path = "a.npy.gz"});
#endif
}

Test(blocks, a_file_that_changes_is_a_fault) {
    const char *changes[] = {"truncate -s 1000 a.npy",
                             "printf 1 | dd of=a.npy bs=1 seek=999 conv=notrunc status=none"};
    for (int i = 0; i < COUNT(changes); i++) {
        save_array();
        utimensat(AT_FDCWD, "a.npy", (struct timespec[]){{1, 0}, {1, 0}}, 0);
        reader *in = open_reader(&(read_options){.path = "a.npy", .threads = 1});
        cr_assert_eq(read_block(in, 0, &(gpuk_block){0}), GPUK_READ_BLOCK);
        output_of("%s", changes[i]);
        cr_assert_eq(read_block(in, 1, &(gpuk_block){0}), GPUK_READ_FAILED);
        expect_words(in->scope.failure, "a.npy: the file changed while it was read");
        close_reader(in);
    }
}

Test(blocks, a_stash_uses_the_disk_if_it_can) {
    draw_matrix();
    for (int can = 0; can < 2; can++) {
        setenv("TMPDIR", can ? "." : "absent", 1);
        scope s = {0};
        stash *bytes = open_stash(&s, true);
        parcel first, second;
        double last = NAN;
        const span all = {matrix, sizeof matrix};
        cr_assert(stash_spans(bytes, &s, &all, 1, &first) &&
                  stash_spans(bytes, &s, &all, 1, &second));
        cr_assert_eq(!second.memory, can);
        cr_assert(read_parcel(bytes, &s, &second, all.size - 8, 8, &last) &&
                  last == matrix[ROWS - 1][COLUMNS - 1]);
        cr_assert_str_eq(output_of("ls"), "m.tsv\n");
        close_scope(&s);
    }
}

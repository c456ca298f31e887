/* libFuzzer's entry to the readers that gpuk-pidc has of its own. READER in the environment is
 * text, npy or mtx. An input's first byte holds options, and the rest is the file. For mtx the
 * rest is three files with the byte 1 between them. */
#include "choose.h"

#include <setjmp.h>
#include <unistd.h>

static jmp_buf refused;
static char folder[] = "/tmp/gpuk-fuzz-XXXXXX";
static const char *const parts[] = {"matrix.mtx", "features.tsv", "barcodes.tsv"};

void stop(int status, const char *message) {
    if (status != EXIT_FAULT || !strstr(message, folder)) {
        if (!strstr(message, "memory")) abort(); /* A refusal must name its file. */
    }
    longjmp(refused, 1);
}

static void remove_folder(void) {
    for (size_t i = 0; i < LENGTH(parts); i++) unlink(text("%s/%s", folder, parts[i]));
    rmdir(folder);
    release_all();
}

static const char *save(const char *name, const char *magic, const uint8_t *bytes, size_t count) {
    const char *path = text("%s/%s", folder, name);
    unlink(path); /* Some file systems write a file out when it is truncated. */
    FILE *file = fopen(path, "wb");
    if (!file || fputs(magic, file) < 0 || fwrite(bytes, 1, count, file) != count || fclose(file))
        abort();
    return path;
}

static const char *save_input(const char *reader, const uint8_t *bytes, size_t count) {
    if (strcmp(reader, "mtx") != 0)
        return save(parts[0], strcmp(reader, "npy") == 0 ? "\x93NUMPY" : "", bytes, count);
    const uint8_t *const end = bytes + count;
    for (size_t i = 0; i < LENGTH(parts); i++) {
        const uint8_t *next = memchr(bytes, 1, (size_t)(end - bytes));
        save(parts[i], "", bytes, (size_t)((next ? next : end) - bytes));
        bytes = next ? next + 1 : end;
    }
    return folder;
}

/* Choosing by variance reads every value and index, so a wrong matrix meets the sanitizers. */
static void read_and_use(const char *reader, const uint8_t *bytes, size_t count) {
    options chosen = {.input = {.path = save_input(reader, bytes + 1, count - 1),
                                .no_header = bytes[0] & 1,
                                .no_row_names = bytes[0] & 2,
                                .transpose = bytes[0] & 4,
                                .separator = "\0\t, "[bytes[0] >> 3 & 3]},
                      .top_variable = 2};
    dataset data = read_dataset(&chosen.input);
    if (data.genes.count != data.matrix.genes) abort();
    if (data.cells.count && data.cells.count != data.matrix.cells) abort();
    const name_index index = index_names(&data.genes, false);
    for (int64_t gene = 0; gene < data.genes.count; gene++) {
        if (find_name(&index, name_at(&data.genes, gene)) != gene) abort();
        release(quoted(name_at(&data.genes, gene), (quoting)(gene % 4)));
    }
    if (bytes[0] & 32) chosen.genes = text("%s/%s", folder, parts[0]);
    choose_data(&data, &chosen);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count) {
    static const char *reader;
    if (!reader) {
        reader = getenv("READER");
        if (!reader || !mkdtemp(folder)) abort();
        atexit(remove_folder);
        memory_cap = 1 << 22;
        warnings_are_off = true;
    }
    if (count && !setjmp(refused)) read_and_use(reader, bytes, count);
    release_all();
    return 0;
}

#include "source.h"

#include "fields.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CHUNK = 1 << 18 };

#ifdef WITH_ZLIB
#include <zlib.h>

static void begin(source *in) {
    in->gzip = gzdopen(in->descriptor, "rb");
    if (!in->gzip) fail("%s: out of memory", in->path);
    gzbuffer(in->gzip, CHUNK / 4);
}

static int64_t read_chunk(source *in, char *to) {
    const int got = gzread(in->gzip, to, CHUNK);
    int code = Z_OK;
    gzerror(in->gzip, &code);
    if (code == Z_ERRNO) fail("%s: %s", in->path, strerror(errno));
    if (code != Z_OK)
        fail("%s: the gzip data is %s", in->path, code == Z_BUF_ERROR ? "truncated" : "corrupt");
    return got;
}

static bool is_unzipped(const source *in) {
    return !gzdirect(in->gzip);
}

static void close_source(void *thing) {
    gzclose(((source *)thing)->gzip);
    free(thing);
}
#else
static void begin(source *in) {
    (void)in;
}

static int64_t read_chunk(source *in, char *to) {
    const int64_t got = read(in->descriptor, to, CHUNK);
    if (got < 0) fail("%s: %s", in->path, strerror(errno));
    if (!in->line && got > 1 && memcmp(to, "\x1F\x8B", 2) == 0 && !in->end)
        fail("%s: this build cannot read gzip; install zlib1g-dev and run make again", in->path);
    return got;
}

static bool is_unzipped(const source *in) {
    (void)in;
    return false;
}

static void close_source(void *thing) {
    close(((source *)thing)->descriptor);
    free(thing);
}
#endif

static void refill(source *in) {
    in->end -= in->start;
    if (in->start) memmove(in->buffer, in->buffer + in->start, (size_t)in->end);
    in->start = 0;
    GROW(in->buffer, in->capacity, in->end + CHUNK + 1);
    const int64_t got = read_chunk(in, in->buffer + in->end);
    in->ended = got == 0;
    in->buffer[in->end += got] = 0;
}

source *open_source(const char *path) {
    const int descriptor = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY);
    source *in = descriptor < 0 ? NULL : malloc(sizeof *in);
    if (!in) fail("%s: %s", path, strerror(errno));
    *in = (source){.path = path, .descriptor = descriptor};
    begin(hold(in, close_source));
    refill(in);
    return in;
}

bool source_starts_with(const source *in, const char *magic) {
    return strncmp(in->buffer + in->start, magic, strlen(magic)) == 0;
}

bool source_is_plain_file(const source *in) {
    struct stat status;
    return fstat(in->descriptor, &status) == 0 && S_ISREG(status.st_mode) && !is_unzipped(in);
}

void read_bytes(source *in, void *to, int64_t bytes) {
    for (int64_t done = 0; done < bytes;) {
        if (in->start == in->end) refill(in);
        if (in->ended) fail("%s: the file is truncated", in->path);
        const int64_t part = LESSER(bytes - done, in->end - in->start);
        memcpy((char *)to + done, in->buffer + in->start, (size_t)part);
        in->start += part;
        done += part;
    }
}

char *next_line(source *in) {
    if (in->start == in->end && !in->ended) refill(in);
    if (in->after_return && source_starts_with(in, "\n")) in->start++;
    if (!in->line && source_starts_with(in, "\xEF\xBB\xBF")) in->start += 3;
    int64_t length = 0;
    for (;; refill(in)) {
        length += (int64_t)strcspn(in->buffer + in->start + length, "\r\n");
        if (in->start + length < in->end || in->ended) break;
    }
    if (in->start == in->end) return NULL;
    char *line = in->buffer + in->start;
    in->line++;
    in->start += length;
    in->after_return = line[length] == '\r';
    if (in->start < in->end && !in->buffer[in->start++])
        FAIL_AT(
            in, "%s",
            "a NUL byte, so this is binary, UTF-16 or compressed other than by gzip; save it as UTF-8 text");
    line[length] = 0;
    return line;
}

char *next_filled_line(source *in) {
    char *line = next_line(in);
    while (line && is_blank(line)) line = next_line(in);
    return line;
}

#include "output.h"

#include "digits.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

enum { BUFFER_BYTES = 1 << 18 };

struct output {
    output *next;
    const char *path, *target; /* As the user wrote it, and resolved; a stream has no target. */
    char *volatile temporary;
    mode_t mode;
    int descriptor;
    size_t used;
    char buffer[BUFFER_BYTES];
};

static output *volatile outputs;

NORETURN static void fail_to_write(const output *out) {
    fail("cannot write %s: %s", out->path, strerror(errno));
}

void discard_outputs(void) {
    for (output *out = outputs; out; out = out->next)
        if (out->temporary) unlink(out->temporary);
}

static void on_signal(int number) {
    discard_outputs();
    signal(number, SIG_DFL);
    raise(number);
}

static void catch_signals(void) {
    static const int fatal[] = {SIGINT,  SIGTERM, SIGHUP,  SIGPIPE, SIGQUIT,
                                SIGXCPU, SIGALRM, SIGUSR1, SIGUSR2};
    for (size_t i = 0; i < LENGTH(fatal); i++)
        if (signal(fatal[i], on_signal) == SIG_IGN) signal(fatal[i], SIG_IGN); /* As under nohup. */
    signal(SIGXFSZ, SIG_IGN);
}

static void open_temporary(output *out) {
    out->temporary = text("%s/.gpuk-pidc-XXXXXX", dirname(text("%s", out->target)));
    out->descriptor = mkstemp(out->temporary);
    if (out->descriptor < 0) fail_to_write(out);
    fchmod(out->descriptor, out->mode); /* Some file systems have no modes, which is harmless. */
}

/* The absolute path without links, of a file that need not exist; NULL if its folder does not. */
static const char *resolved(const char *path) {
    char *whole = realpath(path, NULL);
    if (whole) return hold(whole, free);
    if (errno != ENOENT || !*path || ends_with(path, "/")) return NULL;
    const char *parent = dirname(text("%s", path));
    char link[PATH_MAX] = "";
    if (readlink(path, link, sizeof link - 1) > 0) /* It leads to a file that is yet to be made. */
        return resolved(*link == '/' ? link : text("%s/%s", parent, link));
    char *folder = realpath(parent, NULL);
    return folder ? text("%s/%s", (char *)hold(folder, free), basename(text("%s", path))) : NULL;
}

/* The descriptor that a path stands for, or -1. Opening it anew would lose its position. */
static int descriptor_named(const char *path) {
    int number = -1;
    if (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0) return STDOUT_FILENO;
    if (strcmp(path, "/dev/stderr") == 0) return STDERR_FILENO;
    if (sscanf(path, "/dev/fd/%9d", &number) != 1) sscanf(path, "/proc/self/fd/%9d", &number);
    return number;
}

static const output *planned_at(const char *target) {
    const output *out = outputs;
    while (out && !(target && out->target && strcmp(out->target, target) == 0)) out = out->next;
    return out;
}

static bool uses_descriptor(int descriptor) {
    const output *out = outputs;
    while (out && descriptor_named(out->path) != descriptor) out = out->next;
    return out != NULL;
}

static void plan_file(output *out) {
    struct stat status;
    const char *target = resolved(out->path);
    if (!target) fail_to_write(out);
    const bool exists = stat(target, &status) == 0;
    errno = EISDIR;
    if (exists && (S_ISDIR(status.st_mode) || access(target, W_OK) != 0)) fail_to_write(out);
    if (planned_at(target)) fail_usage("two outputs would be written to %s", out->path);
    const mode_t mask = umask(0);
    umask(mask);
    out->target = target;
    out->mode = exists ? status.st_mode & 0777 : 0666 & ~mask;
    /* Only a trial, so that a run that is killed while it computes leaves nothing behind. */
    open_temporary(out);
    close(out->descriptor);
    unlink(out->temporary);
    out->temporary = NULL;
    out->descriptor = -1;
}

output *plan_output(const char *path) {
    if (!path) return NULL;
    if (!outputs) catch_signals();
    const int named = descriptor_named(path);
    if (named >= 0 && uses_descriptor(named))
        fail_usage("two outputs would be written to %s", path);
    output *out = NEW(output, 1);
    out->path = path;
    out->next = outputs;
    outputs = out;
    if (is_stream(path)) {
        out->descriptor = named >= 0 ? dup(named) : open(path, O_WRONLY);
        if (out->descriptor < 0) fail_to_write(out);
    } else {
        plan_file(out);
    }
    return out;
}

bool is_stream(const char *path) {
    struct stat status;
    return descriptor_named(path) >= 0 ||
           (stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode));
}

bool uses_standard_output(void) {
    return uses_descriptor(STDOUT_FILENO);
}

void protect_input(const char *path) {
    if (path && planned_at(resolved(path)))
        fail_usage("an output would replace the input %s", path);
}

static void flush(output *out) {
    if (out->descriptor < 0) open_temporary(out);
    for (size_t done = 0; done < out->used;) {
        const ssize_t wrote = write(out->descriptor, out->buffer + done, out->used - done);
        if (wrote < 0) fail_to_write(out);
        done += (size_t)wrote;
    }
    out->used = 0;
}

void put_bytes(output *out, const void *bytes, size_t count) {
    for (const char *next = bytes; count;) {
        if (out->used == BUFFER_BYTES) flush(out);
        const size_t part = LESSER(count, BUFFER_BYTES - out->used);
        memcpy(out->buffer + out->used, next, part);
        out->used += part;
        next += part;
        count -= part;
    }
}

void put(output *out, const char *string) {
    put_bytes(out, string, strlen(string));
}

void put_format(output *out, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *made = text_from(format, arguments);
    va_end(arguments);
    put(out, made);
    release(made);
}

void put_number(output *out, double value) {
    char digits[DIGITS_BYTES];
    put_bytes(out, digits, write_digits(digits, value));
}

void commit_outputs(void) {
    for (output *out = outputs; out; out = out->next) {
        flush(out);
        if (close(out->descriptor) != 0) fail_to_write(out);
    }
    for (; outputs; outputs = outputs->next)
        if (outputs->target && rename(outputs->temporary, outputs->target) != 0)
            fail_to_write(outputs);
}

/* The length of the UTF-8 character at `at`, or 0 if there is none that XML allows. */
static int utf8_length(const unsigned char *at) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    if (*at < 0x80) return 1;
    const int length = *at >= 0xF8 ? 0 : *at >= 0xF0 ? 4 : *at >= 0xE0 ? 3 : *at >= 0xC0 ? 2 : 0;
    uint32_t code = *at & (0x7FU >> length);
    for (int i = 1; i < length; i++) {
        if ((at[i] & 0xC0) != 0x80) return 0;
        code = code << 6 | (at[i] & 0x3FU);
    }
    const bool banned = code >> 11 == 0x1B || code >> 1 == 0x7FFF || code > 0x10FFFF;
    return code < least[length] || banned ? 0 : length;
}

char *quoted(const char *string, quoting style) {
    if (style == QUOTE_TSV && !strchr(string, '"')) return text("%s", string);
    char *const copy = NEW(char, 6 * (int64_t)strlen(string) + 3);
    char *to = copy;
    *to++ = '"';
    for (const unsigned char *at = (const unsigned char *)string; *at; at++) {
        const int length = style == QUOTE_TSV ? 1 : utf8_length(at);
        if (length == 0) { /* These formats must be UTF-8, so a stray byte is read as Latin-1. */
            to += sprintf(to, "%c%c", 0xC0 | *at >> 6, 0x80 | (*at & 0x3F));
        } else if (style == QUOTE_XML && strchr("<>&\"", *at)) {
            to += sprintf(to, "&#%d;", *at);
        } else if (style == QUOTE_JSON && *at < ' ') {
            to += sprintf(to, "\\u%04x", *at);
        } else {
            if (*at == '"') *to++ = style == QUOTE_TSV ? '"' : '\\';
            if (*at == '\\' && (style == QUOTE_JSON || style == QUOTE_DOT)) *to++ = '\\';
            to += sprintf(to, "%.*s", length, (const char *)at);
            at += length - 1;
        }
    }
    *to = '"';
    return copy;
}

#include "support.h"

#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { MESSAGE_BYTES = 2048, HUGE_PAGE = 2 << 20 };

bool warnings_are_off;
uint64_t memory_cap;

/* A message quotes the user's files, and must stay one line that cannot steer a terminal. */
static void compose(char *message, const char *format, va_list arguments) {
    vsnprintf(message, MESSAGE_BYTES, format, arguments);
    for (; *message; message++)
        if ((unsigned char)*message < ' ') *message = '?';
}

#define COMPOSE(message, format)                                                                   \
    char message[MESSAGE_BYTES];                                                                   \
    va_list arguments;                                                                             \
    va_start(arguments, format);                                                                   \
    compose(message, format, arguments);                                                           \
    va_end(arguments)

void fail(const char *format, ...) {
    COMPOSE(message, format);
    stop(EXIT_FAULT, message);
}

void fail_usage(const char *format, ...) {
    COMPOSE(message, format);
    stop(EXIT_USAGE, message);
}

void warn(const char *format, ...) {
    COMPOSE(message, format);
    if (!warnings_are_off) fprintf(stderr, "gpuk-pidc: warning: %s\n", message);
}

static struct holding {
    struct holding *next;
    void *thing;
    void (*dispose)(void *);
} * holdings;

void *hold(void *thing, void (*dispose)(void *)) {
    struct holding *holding = malloc(sizeof *holding);
    if (!holding) fail("out of memory");
    *holding = (struct holding){holdings, thing, dispose};
    holdings = holding;
    return thing;
}

static struct holding **link_to(const void *thing) {
    struct holding **link = &holdings;
    while (*link && (*link)->thing != thing) link = &(*link)->next;
    return link;
}

void release(const void *thing) {
    struct holding **link = link_to(thing), *holding = *link;
    if (!holding) return;
    *link = holding->next;
    holding->dispose(holding->thing);
    free(holding);
}

void release_all(void) {
    while (holdings) release(holdings->thing);
}

uint64_t host_memory(void) {
    if (!memory_cap)
        memory_cap = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    return memory_cap;
}

void require_memory(const char *what, int64_t count, size_t size) {
    if ((uint64_t)count > host_memory() / size)
        fail("%s needs %.1f GB of memory, but this machine has %.1f GB", what,
             (double)count * (double)size / 1e9, (double)host_memory() / 1e9);
}

static void *checked(void *array, size_t bytes) {
    if (!array) fail("out of memory: %.1f MB more were needed", (double)bytes / 1e6);
    return array;
}

void *allocate(int64_t count, size_t size) {
    require_memory("the run", count, size);
    const size_t bytes = (size_t)count * size;
    char *array = checked(calloc(bytes + 1, 1), bytes);
#ifdef MADV_HUGEPAGE /* Page faults would take longer than the copy from the GPU. */
    const size_t skip = -(uintptr_t)array % HUGE_PAGE;
    if (bytes > skip + HUGE_PAGE) madvise(array + skip, bytes - skip, MADV_HUGEPAGE);
#endif
    return hold(array, free);
}

void *grow(void *array, int64_t *capacity, int64_t count, size_t size) {
    if (!array) array = allocate(*capacity = 16, size);
    if (count <= *capacity) return array;
    require_memory("the input", count, size);
    struct holding *holding = *link_to(array);
    if (!holding) abort(); /* Only a held array can grow. */
    *capacity = count + count / 2;
    const size_t bytes = (size_t)*capacity * size;
    return holding->thing = checked(realloc(array, bytes), bytes);
}

char *text_from(const char *format, va_list arguments) {
    char *made = NULL;
    if (vasprintf(&made, format, arguments) < 0) fail("out of memory");
    return hold(made, free);
}

char *text(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *made = text_from(format, arguments);
    va_end(arguments);
    return made;
}

bool ends_with(const char *string, const char *end) {
    const size_t length = strlen(string), tail = strlen(end);
    return length >= tail && strcmp(string + length - tail, end) == 0;
}

char *stem_of(const char *path) {
    char *stem = text("%s", path), *dot = strrchr(stem, '.');
    if (dot && dot > stem && dot[-1] != '/' && !strchr(dot, '/')) *dot = 0;
    return stem;
}

double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

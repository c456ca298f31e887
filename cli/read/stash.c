#include "read/stash.h"

#include "read/source.h"

#include <limits.h>
#include <pthread.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

enum { FIRST_BYTES = 4 << 20 };

/* It stands before the bytes of a parcel in memory. */
typedef struct ring {
    struct ring *before, *after;
} ring;

struct stash {
    pthread_mutex_t lock;
    ring parcels;
    bool on_disk;
    int descriptor;
    int64_t total; /* Of all parcels so far. */
};

static void close_stash(void *thing) {
    stash *in = thing;
    for (ring *next = in->parcels.after; next != &in->parcels;) {
        ring *done = next;
        next = next->after;
        free(done);
    }
    if (in->descriptor >= 0) close(in->descriptor);
    free(in);
}

stash *open_stash(scope *owner, bool on_disk) {
    stash *in = malloc(sizeof *in);
    if (!in) {
        record_failure(owner, "out of memory");
        return NULL;
    }
    *in = (stash){PTHREAD_MUTEX_INITIALIZER, {&in->parcels, &in->parcels}, on_disk, -1, 0};
    return own(owner, in, close_stash);
}

static int open_nameless_file(void) {
    const char *folder = getenv("TMPDIR");
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/gpuk-pidc-XXXXXX", folder && *folder ? folder : "/tmp");
    const int descriptor = mkstemp(path);
    if (descriptor >= 0) unlink(path);
    return descriptor;
}

static bool write_spans(stash *in, const span *spans, size_t count, int64_t size, parcel *made) {
    pthread_mutex_lock(&in->lock);
    int64_t place = in->total - FIRST_BYTES;
    in->total += size;
    if (in->on_disk && place >= 0 && in->descriptor < 0) in->descriptor = open_nameless_file();
    if (place >= 0 && in->descriptor < 0) in->on_disk = false;
    bool written = in->on_disk && place >= 0;
    pthread_mutex_unlock(&in->lock);
    *made = (parcel){NULL, place};
    for (size_t i = 0; i < count && written; place += spans[i++].size)
        written =
            pwrite(in->descriptor, spans[i].bytes, (size_t)spans[i].size, place) == spans[i].size;
    return written;
}

bool stash_spans(stash *in, scope *s, const span *spans, size_t count, parcel *made) {
    int64_t size = 0;
    for (size_t i = 0; i < count; i++) size += spans[i].size;
    if (write_spans(in, spans, count, size, made)) return true;
    ring *added = malloc(sizeof *added + (size_t)size);
    if (!added) return REFUSE(s, "out of memory for the input; choosing genes keeps it on disk");
    char *to = made->memory = (char *)(added + 1);
    for (size_t i = 0; i < count; to += spans[i++].size)
        if (spans[i].size) memcpy(to, spans[i].bytes, (size_t)spans[i].size);
    pthread_mutex_lock(&in->lock);
    *added = (ring){&in->parcels, in->parcels.after};
    added->before->after = added->after->before = added;
    pthread_mutex_unlock(&in->lock);
    return true;
}

bool read_parcel(const stash *in, scope *s, const parcel *from, int64_t start, int64_t size,
                 void *to) {
    if (!from->memory)
        return read_at(in->descriptor, to, size, from->place + start) ||
               REFUSE(s, "cannot read a temporary file back; set TMPDIR to another folder");
    memcpy(to, from->memory + start, (size_t)size);
    return true;
}

void drop_parcel(stash *in, parcel *unwanted) {
    if (!unwanted->memory) return;
    ring *gone = (ring *)(void *)unwanted->memory - 1;
    pthread_mutex_lock(&in->lock);
    gone->before->after = gone->after;
    gone->after->before = gone->before;
    pthread_mutex_unlock(&in->lock);
    free(gone);
    unwanted->memory = NULL;
}

void return_memory(void) {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

typedef double two_doubles __attribute__((vector_size(16)));
typedef float two_floats __attribute__((vector_size(8)));
typedef int64_t two_flags __attribute__((vector_size(16)));

/* A value beyond a float's range becomes infinite, and so differs too. */
int64_t narrow_values(double *values, int64_t count) {
    const double last = count % 2 ? values[count - 1] : 0;
    two_flags differ = {(float)last != last, 0};
    for (int64_t i = 0; i + 1 < count; i += 2) {
        const two_doubles wide = {values[i], values[i + 1]};
        const two_floats narrow = __builtin_convertvector(wide, two_floats);
        differ |= (two_flags)(__builtin_convertvector(narrow, two_doubles) != wide);
    }
    if (differ[0] || differ[1]) return sizeof(double);
    for (int64_t i = 0; i + 1 < count; i += 2) {
        const two_floats narrow = {(float)values[i], (float)values[i + 1]};
        memcpy((char *)values + i * 4, &narrow, sizeof narrow);
    }
    if (count % 2) memcpy((char *)values + (count - 1) * 4, &(float){(float)last}, sizeof(float));
    return sizeof(float);
}

void widen_values(void *values, int64_t count) {
    while (count-- > 0) {
        float value = 0;
        memcpy(&value, (char *)values + count * 4, sizeof value);
        ((double *)values)[count] = value;
    }
}

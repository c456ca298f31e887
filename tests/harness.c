#include "harness.h"

#include <dlfcn.h>
#include <errno.h>
#include <glob.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef WITH_CUDA
#include <cuda_runtime_api.h>

static bool has_gpu_device_file(void) {
    glob_t found;
    const bool any = glob("/dev/nvidia[0-9]*", 0, NULL, &found) == 0;
    globfree(&found);
    return any;
}
#endif

static bool is_on(const char *variable) {
    const char *setting = getenv(variable);
    return setting && strcmp(setting, "1") == 0;
}

void need_gpu(void) {
    const bool required = is_on("REQUIRE_GPU");
#ifdef WITH_CUDA
    const cudaError_t error = cudaFree(NULL);
    if (error == cudaSuccess) return;
    cr_assert(!required && !has_gpu_device_file(), "no usable GPU: %s", cudaGetErrorString(error));
    cr_skip_test("no GPU");
#else
    cr_assert(!required, "REQUIRE_GPU=1, but this build has no CUDA");
    cr_skip_test("this build has no CUDA");
#endif
}

void need_gpu_with(double gigabytes) {
    need_gpu();
    size_t left = 0;
#ifdef WITH_CUDA
    cr_assert(cudaMemGetInfo(&left, &(size_t){0}) == cudaSuccess);
#endif
    const char *largest = getenv("GPUK_LARGEST_ALLOCATION");
    const double room = fmin((double)left, largest ? strtod(largest, NULL) : INFINITY);
    if (room < 1e9 * gigabytes) cr_skip_test("this needs %g GB of device memory", gigabytes);
}

/* Each test is a process, which frees these by ending. The list shows a leak checker that. */
static struct kept {
    struct kept *next;
    void *array;
} *volatile kept;

void *new_on(gpuk_backend backend, size_t bytes) {
    void *array = NULL;
    if (backend == GPUK_CUDA) {
#ifdef WITH_CUDA
        cr_assert(cudaMalloc(&array, bytes + !bytes) == cudaSuccess &&
                  cudaMemset(array, 0xFF, bytes) == cudaSuccess);
#endif
        return array;
    }
    struct kept *entry = malloc(sizeof *entry);
    array = malloc(bytes + !bytes);
    if (!entry || !array) abort();
    *entry = (struct kept){kept, array};
    kept = entry;
    return memset(array, 0xFF, bytes);
}

static void *copy(gpuk_backend backend, void *to, const void *from, size_t bytes) {
    if (backend != GPUK_CUDA) return memcpy(to, from, bytes);
#ifdef WITH_CUDA
    cudaError_t error = cudaDeviceSynchronize();
    if (error == cudaSuccess) error = cudaMemcpy(to, from, bytes, cudaMemcpyDefault);
    cr_assert(error == cudaSuccess, "%s", cudaGetErrorString(error));
#endif
    return to;
}

void *copy_to(gpuk_backend backend, const void *host, size_t bytes) {
    return copy(backend, new_on(backend, bytes), host, bytes);
}

void *fetch(gpuk_backend backend, const void *array, size_t bytes) {
    return copy(backend, new_on(GPUK_CPU, bytes), array, bytes);
}

/* Criterion's assertions are slow even when they pass, so these two assert only on failure. */
gpuk_status expect_status(gpuk_status status, gpuk_code code, const char *words, int line) {
    if (status.code != code || !strstr(status.message, words))
        cr_assert_fail("line %d: code %d \"%s\", not code %d with \"%s\"", line, status.code,
                       status.message, code, words);
    return status;
}

bool are_same(const void *got, const void *want, size_t bytes) {
    return bytes == 0 || (got && want && memcmp(got, want, bytes) == 0);
}

void expect_close(const double *got, const double *want, int64_t count, double bound, int line) {
    for (int64_t i = 0; i < count; i++)
        if (!(fabs(got[i] - want[i]) <= bound))
            cr_assert_fail("line %d: entry %lld is %.17g, not %.17g", line, (long long)i, got[i],
                           want[i]);
}

uint64_t random_bits(uint64_t *state) { /* SplitMix64. */
    uint64_t bits = *state += 0x9E3779B97F4A7C15;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return bits ^ bits >> 31;
}

int64_t random_below(uint64_t *state, int64_t bound) {
    return (int64_t)(random_bits(state) % (uint64_t)bound);
}

double random_uniform(uint64_t *state) {
    return ((double)(random_bits(state) >> 12) + 0.5) * 0x1p-52;
}

double random_normal(uint64_t *state) {
    const double radius = sqrt(-2 * log(random_uniform(state)));
    return radius * cos(2 * M_PI * random_uniform(state));
}

int thinning(void) {
    return is_on("GPUK_QUICK") ? 4 : 1;
}

void skip_if_quick(void) {
    if (is_on("GPUK_QUICK")) cr_skip_test("too large for QUICK=1");
}

const char *data_path(const char *name) {
    const char *folder = getenv("GPUK_DATA");
    char *path = NEW(char, 4096);
    snprintf(path, 4096, "%s/%s", folder ? folder : "../shared/data", name);
    if (access(path, R_OK) != 0) cr_skip_test("%s is absent; set DATA", path);
    return path;
}

char *run_example(const char *example, const char *path, int code) {
    enum { ROOM = 1 << 17 };
    const char *build = getenv("GPUK_BUILD");
    const char *emulator = getenv("GPUK_EMULATOR");
    char command[9000], *output = NEW(char, ROOM);
    snprintf(command, sizeof command,
             path ? "%s '%s'/examples/%s '%s' 2>&1" : "%s '%s'/examples/%s 2>&1",
             emulator ? emulator : "", build ? build : "build", example, path);
    FILE *pipe = popen(command, "r");
    cr_assert(pipe);
    output[fread(output, 1, ROOM - 1, pipe)] = 0;
    const int status = pclose(pipe);
    cr_assert(WIFEXITED(status) && WEXITSTATUS(status) == code, "%s: %s", command, output);
    return output;
}

char *run_on_text(const char *example, const char *text, int code) {
    char path[] = "/tmp/gpuk_table_XXXXXX";
    FILE *file = fdopen(mkstemp(path), "w");
    cr_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
    char *output = run_example(example, path, code);
    unlink(path);
    return output;
}

/* How many more of each succeed; negative for all. */
static int64_t allocations_left = -1, threads_left = -1, device_allocations_left = -1, blocks_held;

static void *failing_allocate(void *user, size_t bytes) {
    (void)user;
    if (allocations_left-- == 0) return NULL;
    blocks_held++;
    return malloc(bytes);
}

static void counted_release(void *user, void *block) {
    (void)user;
    blocks_held--;
    free(block);
}

static bool gpu_is_broken;

void break_gpu(bool is_broken) {
    gpu_is_broken = is_broken;
#ifndef WITH_CUDA
    if (gpu_is_broken) cr_skip_test("this build has no CUDA");
#endif
}

/* The tests are linked with --wrap for each of these. NOLINTBEGIN(*-reserved-identifier) */
#ifdef __APPLE__ /* Its linker has no --wrap, but prefers a program's own definition. */
#define __wrap_pthread_create pthread_create
#define __real_pthread_create ((__typeof__(&pthread_create))dlsym(RTLD_NEXT, "pthread_create"))
#else
int __real_pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
#endif

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*body)(void *), void *argument) {
    if (threads_left >= 0 && threads_left-- == 0) return EAGAIN;
    return __real_pthread_create(thread, attributes, body, argument);
}

#ifdef WITH_CUDA
cudaError_t __real_cudaMalloc(void **array, size_t bytes);
cudaError_t __real_cudaFree(void *array);
cudaError_t __real_cudaHostRegister(void *array, size_t bytes, unsigned flags);
cudaError_t __real_cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr which, int device);

#define WRAP(name, parameters, arguments, if_broken)                                               \
    cudaError_t __real_##name parameters;                                                          \
    cudaError_t __wrap_##name parameters {                                                         \
        return gpu_is_broken ? (if_broken) : __real_##name arguments;                              \
    }
/* clang-format off */
WRAP(cudaGetDevice, (int *device), (device), (*device = 0, cudaSuccess))
WRAP(cudaSetDevice, (int device), (device), cudaSuccess)
WRAP(cudaMemGetInfo, (size_t *left, size_t *all), (left, all), (*left = *all = 1 << 30, cudaSuccess))
WRAP(cudaStreamSynchronize, (cudaStream_t stream), (stream), cudaSuccess)
WRAP(cudaPointerGetAttributes, (struct cudaPointerAttributes *found, const void *array),
     (found, array), cudaErrorUnknown)
/* clang-format on */

cudaError_t __wrap_cudaMalloc(void **array, size_t bytes) {
    if (gpu_is_broken) return cudaErrorUnknown;
    const char *largest = getenv("GPUK_LARGEST_ALLOCATION");
    const bool fails = (device_allocations_left >= 0 && device_allocations_left-- == 0) ||
                       (largest && bytes > strtoull(largest, NULL, 10));
    const cudaError_t error = __real_cudaMalloc(array, fails ? (size_t)1 << 60 : bytes);
    blocks_held += error == cudaSuccess;
    return error;
}

cudaError_t __wrap_cudaHostRegister(void *array, size_t bytes, unsigned flags) {
    return __real_cudaHostRegister(getenv("GPUK_NO_PINNING") ? NULL : array, bytes, flags);
}

cudaError_t __wrap_cudaFree(void *array) {
    blocks_held -= array != NULL;
    return __real_cudaFree(array);
}

cudaError_t __wrap_cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr which, int device) {
    const char *bytes = getenv("GPUK_SHARED_BYTES");
    const cudaError_t error = __real_cudaDeviceGetAttribute(value, which, device);
    if (bytes && which == cudaDevAttrMaxSharedMemoryPerBlockOptin)
        *value = (int)strtol(bytes, NULL, 10);
    return error;
}
#endif
/* NOLINTEND(*-reserved-identifier) */

static void fail_in_turn(int64_t *left, gpuk_code code, const gpuk_context *context,
                         gpuk_status (*call)(const gpuk_context *, const void *),
                         const void *args) {
    for (int64_t turn = 0;; turn++) {
        *left = turn;
        const gpuk_status status = call(context, args);
        const bool failed = *left < 0;
        *left = -1;
        const bool did_without = left == &device_allocations_left && status.code == GPUK_OK;
        expect_status(status, failed && !did_without ? code : GPUK_OK, "", __LINE__);
        if (blocks_held != 0) cr_assert_fail("failure %lld leaked", (long long)turn);
        if (!failed) return;
    }
}

void expect_survives_failures(gpuk_context context,
                              gpuk_status (*call)(const gpuk_context *, const void *),
                              const void *args) {
    context.allocate = failing_allocate;
    context.release = counted_release;
    blocks_held = 0;
    fail_in_turn(&device_allocations_left, GPUK_NO_MEMORY, &context, call, args);
    fail_in_turn(&allocations_left, GPUK_NO_MEMORY, &context, call, args);
    fail_in_turn(&threads_left, GPUK_NO_THREAD, &context, call, args);
}

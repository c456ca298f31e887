/* A parallel loop that leaves nothing running. */
#ifndef GPUK_CORE_THREADS_H
#define GPUK_CORE_THREADS_H

#include "core/call.h"

#define GPUK_IMPL_MAX_WORKERS 256

/* Handles one item. `worker` is below the loop's worker count, and picks that thread's scratch. */
typedef void gpuk_impl_task(void *job, int64_t item, int worker);

typedef struct gpuk_impl_loop {
    gpuk_impl_call *call;
    const char *stage;
    gpuk_impl_task *task;
    void *job;
    int64_t items, next_item;
    int next_worker;
} gpuk_impl_loop;

static inline int gpuk_impl_threads(const gpuk_context *context) {
#ifdef GPUK_NO_THREADS
    (void)context;
    return 1;
#else
    return context && context->threads ? context->threads : gpuk_impl_cores(1);
#endif
}

/* Whether all the cores need more than `seconds` for work that takes one `core_seconds`. Counting
 * them reads files, which a short call is spared. */
static inline int gpuk_impl_cores_take_longer(const gpuk_context *context, double core_seconds,
                                              double seconds) {
    return core_seconds > seconds && core_seconds > seconds * gpuk_impl_threads(context);
}

/* How many workers to start for work that could keep `useful` of them busy. A start costs about
 * 40 us, so give each a few hundred. */
static inline int gpuk_impl_workers(const gpuk_impl_call *call, int64_t useful) {
    if (useful <= 1) return 1;
    const int threads = gpuk_impl_threads(&call->context);
    return (int)gpuk_impl_clamp(GPUK_IMPL_MIN(threads, useful), 1, GPUK_IMPL_MAX_WORKERS);
}

static inline void gpuk_impl_take_items(gpuk_impl_loop *loop, int worker) {
    while (gpuk_impl_running(loop->call)) {
        const int64_t item = __atomic_fetch_add(&loop->next_item, 1, __ATOMIC_RELAXED);
        if (item >= loop->items) break;
        loop->task(loop->job, item, worker);
        if (worker == 0 && loop->stage)
            gpuk_impl_progress(loop->call, loop->stage, (double)item / (double)loop->items);
    }
}

static inline void *gpuk_impl_thread_main(void *argument) {
    gpuk_impl_loop *loop = (gpuk_impl_loop *)argument;
    gpuk_impl_take_items(loop, __atomic_add_fetch(&loop->next_worker, 1, __ATOMIC_RELAXED));
    return NULL;
}

#ifndef GPUK_NO_THREADS
static inline bool gpuk_impl_start_thread(gpuk_impl_call *call, pthread_t *thread,
                                          void *(*body)(void *), void *argument) {
    if (!gpuk_impl_running(call)) return false;
    const int error = pthread_create(thread, NULL, body, argument);
    if (error)
        gpuk_impl_record(
            call, gpuk_impl_error(GPUK_NO_THREAD, "cannot start a thread (error %d)", error));
    return !error;
}
#endif

/* A job beside the calling thread's own. Without threads it is done at once. */
typedef struct gpuk_impl_helper {
    bool started;
#ifndef GPUK_NO_THREADS
    pthread_t thread;
#endif
} gpuk_impl_helper;

/* Always pair with gpuk_impl_await_helper. A NULL `body` does nothing. */
static inline gpuk_impl_helper gpuk_impl_start_helper(gpuk_impl_call *call, void *(*body)(void *),
                                                      void *argument) {
    gpuk_impl_helper helper;
    memset(&helper, 0, sizeof helper);
#ifdef GPUK_NO_THREADS
    if (body && gpuk_impl_running(call)) body(argument);
#else
    helper.started = body && gpuk_impl_start_thread(call, &helper.thread, body, argument);
#endif
    return helper;
}

static inline void gpuk_impl_await_helper(gpuk_impl_helper helper) {
#ifdef GPUK_NO_THREADS
    (void)helper;
#else
    if (helper.started) pthread_join(helper.thread, NULL);
#endif
}

/* Hands out items in order until the call fails. With a `stage`, it reports progress. */
static inline bool gpuk_impl_parallel(gpuk_impl_call *call, const char *stage, int workers,
                                      int64_t items, gpuk_impl_task *task, void *job) {
    gpuk_impl_loop loop = {call, stage, task, job, items, 0, 0};
#ifdef GPUK_NO_THREADS
    (void)workers;
    gpuk_impl_take_items(&loop, 0);
#else
    pthread_t threads[GPUK_IMPL_MAX_WORKERS];
    int started = 0;
    while (started + 1 < GPUK_IMPL_MIN(workers, items) &&
           gpuk_impl_start_thread(call, &threads[started], gpuk_impl_thread_main, &loop))
        started++;
    gpuk_impl_take_items(&loop, 0);
    while (started > 0) pthread_join(threads[--started], NULL);
#endif
    return stage ? gpuk_impl_progress(call, stage, 1) : gpuk_impl_running(call);
}

#endif

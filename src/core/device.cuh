/* A call that owns device memory and may wait for the GPU. */
#ifndef GPUK_CORE_DEVICE_CUH
#define GPUK_CORE_DEVICE_CUH

#include "core/pinned.cuh"

/* As with gpuk_impl_call, every method does nothing once the call has failed. */
struct gpuk_impl_cuda_call : gpuk_impl_call {
    gpuk_impl_budget device = {};

    /* The driver moves pageable memory through one pinned buffer on one thread, at a fifth of the
     * bus's rate. Large copies go in pieces instead, each thread with a buffer of its own. */
    static constexpr uint64_t worth_staging = 24 << 20;

    /* Starts CUDA on the current device, or with `select` on the context's until the call ends. */
    bool begin(const gpuk_context *given, bool select) {
        if (!gpuk_impl_begin(this, given) || !check(cudaGetDevice(&ordinal))) return false;
        if (select) ordinal = context.device;
        size_t free_bytes = 0, total_bytes = 0;
        if (!enter() || !check(cudaMemGetInfo(&free_bytes, &total_bytes))) return false;
        /* The driver rounds allocations up, and needs room of its own. */
        device.limit = GPUK_IMPL_MIN(host.limit, free_bytes - free_bytes / 32);
        host.limit = GPUK_IMPL_NO_LIMIT;
        return wait(); /* The caller's work may still be filling an input. */
    }

    /* A call that lives in an object is left and entered again, from any thread. */
    bool enter() {
        int current = 0;
        if (!check(cudaGetDevice(&current)) || !check(cudaSetDevice(ordinal))) return false;
        ordinal_to_restore = current;
        return running();
    }

    void leave() {
        if (ordinal_to_restore >= 0 && ordinal_to_restore != ordinal)
            cudaSetDevice(ordinal_to_restore);
        ordinal_to_restore = -1;
    }

    gpuk_status end() {
        stop_touching();
        wait();
        release_since(nullptr);
        pinned.drop();
        for (cudaStream_t stream : copy_streams)
            if (stream) cudaStreamDestroy(stream);
        leave();
        return gpuk_impl_end(this);
    }

    bool running() const { return gpuk_impl_running(this); }

    bool check(cudaError_t error) {
        return error == cudaSuccess || gpuk_impl_record(this, gpuk_impl_cuda_status(error));
    }

    bool wait() { return running() && check(cudaStreamSynchronize(context.stream)); }

    int attribute(cudaDeviceAttr which) {
        int value = 0;
        check(cudaDeviceGetAttribute(&value, which, ordinal));
        return value;
    }

    /* How many blocks of a kernel one multiprocessor runs at once. */
    template <class Kernel>
    int resident_blocks(Kernel *kernel, int threads, int64_t shared_bytes) {
        int blocks = 0;
        check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads,
                                                            (size_t)shared_bytes));
        return GPUK_IMPL_MAX(blocks, 1);
    }

    template <class Kernel, class... Arguments>
    bool launch(Kernel *kernel, gpuk_impl_grid grid, Arguments... arguments) {
        return running() &&
               gpuk_impl_record(this, gpuk_impl_launch(&context, kernel, grid, arguments...));
    }

    /* Uninitialised device memory that lasts until it is released or the call ends. */
    template <class T>
    T *allocate(int64_t count) {
        return (T *)allocate_bytes(count * (int64_t)sizeof(T), needed);
    }

    /* For memory that only makes the call faster. If the card has too little, as when another
     * process has taken what was free, it returns NULL and the call goes on. */
    template <class T>
    T *allocate_spare(int64_t count) {
        return (T *)allocate_bytes(count * (int64_t)sizeof(T), optional);
    }

    /* A copy of a host array in host memory that kernels can read, over the bus. */
    const void *pin(const void *array, uint64_t bytes) {
        void *copy = allocate_bytes((int64_t)bytes, on_host);
        return copy ? memcpy(copy, array, bytes) : nullptr;
    }

    void release(const void *array) {
        for (allocation **link = &allocations; *link; link = &(*link)->next)
            if ((*link)->array == array) return unlink(link);
    }

    /* release_since(mark()) frees what was allocated between the two. */
    const void *mark() const { return allocations; }

    void release_since(const void *marked) {
        while (allocations != marked) unlink(&allocations);
    }

    bool fill(void *array, int byte, uint64_t bytes) {
        return running() && check(cudaMemsetAsync(array, byte, bytes, context.stream));
    }

    bool on_device(const void *pointer) {
        const cudaMemoryType type = memory_type(pointer);
        return type == cudaMemoryTypeDevice || type == cudaMemoryTypeManaged;
    }

    /* Copies between any two kinds of memory after the work enqueued so far, and waits. */
    bool copy(void *to, const void *from, uint64_t bytes) {
        if (bytes == 0) return running();
        if (to == untouched.array) stop_touching();
        if (bytes >= worth_staging && on_device(to) != on_device(from)) {
            if (memory_type(from) == cudaMemoryTypeUnregistered)
                return wait() && upload_rows(to, from, 1, bytes, bytes);
            if (memory_type(to) == cudaMemoryTypeUnregistered)
                return wait() && download((char *)to, (const char *)from, bytes);
        }
        return running() &&
               check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, context.stream)) && wait();
    }

    /* Packs `rows` rows of host memory, `pitch` bytes apart, into device memory. It does not wait
     * for enqueued work, so it can overlap kernels that leave `to` alone. */
    bool upload_rows(void *to, const void *from, uint64_t rows, uint64_t width, uint64_t pitch) {
        if (rows * width >= worth_staging)
            return upload_staged((char *)to, (const char *)from, rows * width, width, pitch);
        return running() &&
               check(
                   width == pitch || rows == 1
                       ? cudaMemcpyAsync(to, from, rows * width, cudaMemcpyDefault, context.stream)
                       : cudaMemcpy2DAsync(to, width, from, pitch, width, rows, cudaMemcpyDefault,
                                           context.stream)) &&
               wait();
    }

    /* One thread's share of a large copy. */
    struct copier {
        int number;
        char *buffer; /* Pinned, and one piece long. */
        cudaStream_t stream;
    };

    int copiers() const { return gpuk_impl_workers(this, most_copiers); }

    /* Makes the buffers for a copy of that size, and returns the bytes of one piece. */
    uint64_t prepare_pieces(uint64_t bytes) {
        /* Larger pieces move faster, but take longer to pin. */
        const uint64_t wanted = bytes < 1 << 29 ? 1 << 19 : 1 << 22;
        if (piece_bytes >= wanted) return piece_bytes;
        if (running()) pinned.make(this, copiers() * (int64_t)wanted);
        return piece_bytes = wanted;
    }

    /* Deals `count` things out to the copiers, `step` at a time, as move(first, count, copier). */
    template <class Move>
    bool in_pieces(uint64_t count, uint64_t step, Move move) {
        auto take = [&](int64_t piece, int number) {
            const uint64_t first = (uint64_t)piece * step;
            cudaStream_t &stream = copy_streams[number];
            /* CUDA takes -99 for its highest priority. A piece's kernel must not wait long. */
            if (check(cudaSetDevice(ordinal)) &&
                (stream ||
                 check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, -99))))
                move(first, GPUK_IMPL_MIN(count - first, step),
                     copier{number, pinned.memory + (uint64_t)number * piece_bytes, stream});
        };
        return gpuk_impl_parallel(
            this, nullptr, copiers(), gpuk_impl_ceil_div((int64_t)count, (int64_t)step),
            [](void *job, int64_t piece, int number) { (*(decltype(take) *)job)(piece, number); },
            &take);
    }

    /* Has other threads touch the pages of a host array while the GPU works. Faulting them in would
     * otherwise take longer than the copy that fills them. */
    void touch_ahead(void *array, uint64_t bytes) {
#ifndef GPUK_NO_THREADS
        if (!array || bytes < 2 * huge_page || touchers ||
            memory_type(array) != cudaMemoryTypeUnregistered)
            return;
        untouched = {(char *)array, bytes, 0};
        const int wanted = gpuk_impl_workers(this, most_touchers + 1) - 1;
        while (touchers < wanted &&
               gpuk_impl_start_thread(this, &touch_threads[touchers], touch, &untouched))
            touchers++;
#endif
    }

    /* Must come before anything writes to that array. */
    void stop_touching() {
#ifndef GPUK_NO_THREADS
        __atomic_store_n(&untouched.done, untouched.bytes, __ATOMIC_RELAXED);
        while (touchers > 0) pthread_join(touch_threads[--touchers], nullptr);
#endif
    }

    /* A device copy of a host array. */
    template <class T>
    T *upload(const T *from, int64_t count) {
        T *to = allocate<T>(count);
        copy(to, from, GPUK_IMPL_BYTES(T, count));
        return to;
    }

  private:
    enum memory_kind { needed, optional, on_host };

    struct allocation {
        allocation *next;
        void *array;
        uint64_t bytes; /* On the card; 0 for pinned memory. */
    };

    static constexpr uint64_t huge_page = gpuk_impl_pinned::huge_page;
    enum { most_copiers = 16, most_touchers = 4 };

    allocation *allocations = nullptr;
    int ordinal = 0, ordinal_to_restore = -1;
    gpuk_impl_pinned pinned;
    uint64_t piece_bytes = 0;
    cudaStream_t copy_streams[most_copiers] = {};

    struct pages {
        char *array;
        uint64_t bytes, done;
    } untouched = {};
#ifndef GPUK_NO_THREADS
    pthread_t touch_threads[most_touchers];
    int touchers = 0;
#endif

    /* Adding 0 maps a page for writing, and leaves what it holds. */
    static void *touch(void *job) {
        pages &p = *(pages *)job;
        for (uint64_t first;
             (first = __atomic_fetch_add(&p.done, huge_page, __ATOMIC_RELAXED)) < p.bytes;)
            for (uint64_t at = first; at < GPUK_IMPL_MIN(first + huge_page, p.bytes); at += 4096)
                __atomic_fetch_add((volatile char *)p.array + at, 0, __ATOMIC_RELAXED);
        return nullptr;
    }

    void *allocate_bytes(int64_t wanted, memory_kind kind) {
        const uint64_t bytes = (uint64_t)gpuk_impl_round_up(GPUK_IMPL_MAX(wanted, 1), 512);
        allocation *made = GPUK_IMPL_NEW(this, allocation, 1);
        if (!made) return nullptr;
        *made = {allocations, nullptr, kind == on_host ? 0 : bytes};
        gpuk_impl_budget charged = device;
        gpuk_status result = gpuk_impl_charge(&charged, made->bytes);
        if (result.code == GPUK_OK) {
            result = gpuk_impl_cuda_status(kind == on_host ? cudaMallocHost(&made->array, bytes)
                                                           : cudaMalloc(&made->array, bytes));
            if (result.code == GPUK_NO_MEMORY)
                result.bytes_needed = GPUK_IMPL_MAX(charged.used, device.expected);
        }
        if (result.code != GPUK_OK) {
            gpuk_impl_release(this, made);
            if (kind != optional || result.code != GPUK_NO_MEMORY) gpuk_impl_record(this, result);
            return nullptr;
        }
        device = charged;
        allocations = made;
        return made->array;
    }

    void unlink(allocation **link) {
        allocation *gone = *link;
        *link = gone->next;
        check(gone->bytes ? cudaFree(gone->array) : cudaFreeHost(gone->array));
        device.used -= gone->bytes;
        gpuk_impl_release(this, gone);
    }

    cudaMemoryType memory_type(const void *pointer) {
        cudaPointerAttributes attributes = {};
        if (running() && pointer) check(cudaPointerGetAttributes(&attributes, pointer));
        return attributes.type;
    }

    bool copy_piece(void *to, const void *from, uint64_t bytes, cudaStream_t stream) {
        return check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream)) &&
               check(cudaStreamSynchronize(stream));
    }

    bool download(char *to, const char *from, uint64_t all) {
        return in_pieces(all, prepare_pieces(all), [&](uint64_t first, uint64_t bytes, copier own) {
            if (copy_piece(own.buffer, from + first, bytes, own.stream))
                memcpy(to + first, own.buffer, bytes);
        });
    }

    bool upload_staged(char *to, const char *from, uint64_t all, uint64_t width, uint64_t pitch) {
        return in_pieces(all, prepare_pieces(all), [&](uint64_t first, uint64_t bytes, copier own) {
            for (uint64_t done = 0, run; done < bytes; done += run) {
                const uint64_t row = (first + done) / width, column = (first + done) % width;
                run = GPUK_IMPL_MIN(bytes - done, width - column);
                memcpy(own.buffer + done, from + row * pitch + column, run);
            }
            copy_piece(to + first, own.buffer, bytes, own.stream);
        });
    }
};

#endif

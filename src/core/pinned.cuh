/* Host memory for the bus to read and write. For 64 MB, cudaMallocHost and cudaFreeHost took 39 ms
 * on a Xeon. Pinning huge pages, which several threads have touched, took 7. */
#ifndef GPUK_CORE_PINNED_CUH
#define GPUK_CORE_PINNED_CUH

#include "core/launch.cuh"
#include "core/threads.h"

#include <sys/mman.h>

struct gpuk_impl_pinned {
    static constexpr int64_t huge_page = 2 << 20;

    char *memory = nullptr;
    int64_t bytes = 0;
    bool registered = false;

    /* Where the driver cannot pin it, copies still work, only more slowly. */
    void make(gpuk_impl_call *call, int64_t wanted) {
        drop();
        void *mapped = mmap(nullptr, (size_t)wanted, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (mapped == MAP_FAILED) {
            gpuk_impl_record(call, gpuk_impl_cannot_allocate((uint64_t)wanted, call->host.used));
            return;
        }
        *this = {(char *)mapped, wanted};
        madvise(memory, (size_t)bytes, MADV_HUGEPAGE);
        const int64_t pages = bytes / huge_page;
        gpuk_impl_parallel(
            call, nullptr, gpuk_impl_workers(call, pages), pages,
            [](void *first, int64_t page, int) { ((char *)first)[page * huge_page] = 0; }, memory);
        registered = succeeds(cudaHostRegister(memory, (size_t)bytes, cudaHostRegisterDefault));
        /* After a fork, a write could move a page from under the card. */
        if (registered) madvise(memory, (size_t)bytes, MADV_DONTFORK);
    }

    /* Unpinning fails in a forked child, where the memory is not there to unmap. */
    void drop() {
        if (memory && (!registered || succeeds(cudaHostUnregister(memory))))
            munmap(memory, (size_t)bytes);
        *this = {};
    }

    static bool succeeds(cudaError_t error) { return gpuk_impl_cuda_status(error).code == GPUK_OK; }
};

#endif

#include "support/pages.h"

#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>

#ifndef MAP_POPULATE
#define MAP_POPULATE 0
#endif

enum { HEADER_BYTES = 16, LEAST_MAPPED = 32 << 10, MOST_POPULATED = 1 << 20, LEAST_HUGE = 4 << 20 };

/* malloc would keep the pieces that sorting frees, and the matrix would be held twice. */
void *allocate_pages(void *unused, size_t bytes) {
    (void)unused;
    bytes += HEADER_BYTES;
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | (bytes <= MOST_POPULATED ? MAP_POPULATE : 0);
    const bool is_mapped = bytes >= LEAST_MAPPED;
    size_t *block =
        is_mapped ? mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, -1, 0) : malloc(bytes);
    if (is_mapped ? block == MAP_FAILED : !block) return NULL;
#ifdef MADV_HUGEPAGE /* Faulting in small pages takes longer than filling them. */
    if (bytes >= LEAST_HUGE) madvise(block, bytes, MADV_HUGEPAGE);
#endif
    *block = bytes;
    return (char *)block + HEADER_BYTES;
}

void release_pages(void *unused, void *array) {
    (void)unused;
    size_t *block = (size_t *)(void *)((char *)array - HEADER_BYTES);
    if (*block < LEAST_MAPPED)
        free(block);
    else
        munmap(block, *block);
}

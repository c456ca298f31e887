/* Sending a dense matrix that is mostly zeros: the host leaves those out, since it reads faster
 * than the bus carries, and the GPU puts them back. */
#ifndef GPUK_NETWORK_GENES_SQUEEZE_CUH
#define GPUK_NETWORK_GENES_SQUEEZE_CUH

#include "network/run.cuh"

/* The input goes in pieces of 32-bit words. A piece is a header for each run of 32 words, and then
 * its words that are not zero. */
struct gpuk_impl_squeezed {
    struct header {
        uint32_t present; /* A bit for each word. */
        uint32_t first;   /* Where the first of them is among the piece's. */
    };

    static constexpr uint64_t most_run_bytes = 128 + sizeof(header);

    /* The bits of a run's words that are not zero. */
    static uint32_t present_in(const char *run) {
        typedef uint32_t four __attribute__((vector_size(16)));
        const auto at = [&](int first) {
            four words;
            memcpy(&words, run + 4 * first, sizeof words);
            return four{1u << first, 2u << first, 4u << first, 8u << first} &
                   ~(four)(words == four{});
        };
        const four found = at(0) | at(4) | at(8) | at(12) | at(16) | at(20) | at(24) | at(28);
        return found[0] | found[1] | found[2] | found[3];
    }

    /* Makes a piece of that many runs in `buffer`, and returns its size. */
    static uint64_t pack(const char *next, uint64_t runs, char *buffer) {
        header *headers = (header *)buffer;
        uint32_t *words = (uint32_t *)(headers + runs), count = 0;
        for (uint64_t run = 0; run < runs; run++, next += 128) {
            __builtin_prefetch(next + 2048);
            __builtin_prefetch(next + 2048 + 64);
            uint32_t left = present_in(next);
            headers[run] = {left, count};
            /* Four at a time, since the processor cannot guess how many there are. A spare turn
             * copies the last word, and the next run writes over that. */
            const auto take = [&] {
                memcpy(&words[count], next + 4 * __builtin_ctz(left | 1U << 31), sizeof *words);
                count += left != 0;
                left &= left - 1;
            };
            do take(), take(), take(), take();
            while (left);
        }
        return (uint64_t)((char *)(words + count) - buffer);
    }

    /* Whether most of a sample of the words are zero. */
    static bool is_worth_it(const char *from, int64_t bytes) {
        constexpr int64_t samples = 512;
        int64_t zeros = 0;
        for (int64_t i = 0; i < samples; i++) {
            const int64_t word = (int64_t)((uint64_t)i * 0x9E3779B97F4A7C15ULL >> 16) % (bytes / 4);
            zeros += gpuk_impl_all_zero(from + 4 * word, 4);
        }
        return 3 * zeros > 2 * samples;
    }
};

/* A warp for each eight runs. */
GPUK_IMPL_ON_DEMAND __global__ void
gpuk_impl_unsqueeze_kernel(const gpuk_impl_squeezed::header *headers, uint32_t runs, uint32_t *to) {
    const uint32_t *words = (const uint32_t *)(headers + runs), lane = gpuk_impl_lane();
    const uint32_t first = (uint32_t)gpuk_impl_thread_index() / 32 * 8;
    for (uint32_t run = first; run < GPUK_IMPL_MIN(first + 8, runs); run++) {
        const uint32_t up_to_own = headers[run].present << (31 - lane);
        to[32 * run + lane] =
            up_to_own >> 31 ? words[headers[run].first + __popc(up_to_own) - 1] : 0;
    }
}

/* Copies from pageable host memory as upload_rows does. Returns false, with nothing done, where
 * that would be as fast or there is no room for the pieces. */
GPUK_IMPL_ON_DEMAND static bool gpuk_impl_upload_squeezed(gpuk_impl_cuda_call &call, char *to,
                                                          const char *from, uint64_t bytes) {
    using squeezed = gpuk_impl_squeezed;
    if (bytes < call.worth_staging || call.on_device(from) ||
        !squeezed::is_worth_it(from, (int64_t)bytes))
        return false;
    const uint64_t piece_bytes = call.prepare_pieces(bytes), whole = bytes - bytes % 128;
    char *pieces = call.allocate_spare<char>(call.copiers() * piece_bytes);
    if (!pieces) return false;
    const auto send = [&](uint64_t first, uint64_t runs, gpuk_impl_cuda_call::copier own) {
        char *piece = pieces + own.number * piece_bytes;
        const uint64_t size = squeezed::pack(from + 128 * first, runs, own.buffer);
        gpuk_context context = {};
        context.stream = own.stream;
        if (call.check(cudaMemcpyAsync(piece, own.buffer, size, cudaMemcpyDefault, own.stream)) &&
            gpuk_impl_record(&call, gpuk_impl_launch(&context, gpuk_impl_unsqueeze_kernel<>,
                                                     {gpuk_impl_ceil_div(runs, 32), 128},
                                                     (const squeezed::header *)piece,
                                                     (uint32_t)runs, (uint32_t *)to + 32 * first)))
            call.check(cudaStreamSynchronize(own.stream));
    };
    call.in_pieces(whole / 128, piece_bytes / squeezed::most_run_bytes, send);
    call.copy(to + whole, from + whole, bytes - whole);
    call.release(pieces);
    return true;
}

#endif

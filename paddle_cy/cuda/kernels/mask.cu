// Lists a mask's true elements in C order: count each chunk, sum the counts up, then write each chunk's part.
#include "loop.cuh"

constexpr int RUN = 16;  // the consecutive elements of a chunk that one thread takes

struct Mask {
    char *mask;
    i64 *starts, *list;  // the last of the chunks + 1 starts is the total
    Loop<2> loop;        // the mask, and the number to list for an element
    i64 chunks, length;
    i64 is_packed;  // the mask is contiguous, and aligned for a run
};

// The sum of the values of the threads before this one, and of all.
INLINE i64 sum_before(i64 value, i64 &total) {
    __shared__ i64 sums[THREADS / WARP];
    const unsigned lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
    i64 sum = value;
#pragma unroll
    for (unsigned gap = 1; gap < WARP; gap *= 2) {
        i64 earlier = __shfl_up_sync(~0u, sum, gap);
        sum += lane >= gap ? earlier : 0;
    }
    __syncthreads();
    if (lane == WARP - 1)
        sums[warp] = sum;
    __syncthreads();
    total = 0;
    for (unsigned other = 0; other < THREADS / WARP; other++) {
        sum += other < warp ? sums[other] : 0;
        total += sums[other];
    }
    return sum - value;
}

// This thread's run as bits.
INLINE unsigned read_run(const Mask &arguments, Count first) {
    unsigned bits = 0;
    if (arguments.is_packed && first + RUN <= Count(arguments.loop.size)) {
        const Word<RUN> run = at<Word<RUN>>(arguments.mask + first);
#pragma unroll
        for (int step = 0; step < RUN; step++)
            bits |= unsigned((run.parts[step / 4] >> step % 4 * 8 & 0xff) != 0) << step;
        return bits;
    }
#pragma unroll 1
    for (int step = 0; step < RUN && first + step < Count(arguments.loop.size); step++)
        bits |= unsigned(arguments.mask[arguments.loop.locate(first + step).of[0]] != 0) << step;
    return bits;
}

extern "C" __global__ void __launch_bounds__(THREADS) count_chunks(const Mask arguments) {
    FOR_EACH_BLOCK(chunk, arguments.chunks) {
        i64 total;
        sum_before(__popc(read_run(arguments, (chunk * THREADS + threadIdx.x) * RUN)), total);
        if (threadIdx.x == 0)
            arguments.starts[chunk] = total;
    }
}

// Runs as one block.
extern "C" __global__ void __launch_bounds__(THREADS) sum_chunks(const Mask arguments) {
    i64 carried = 0, total;
    for (i64 first = 0; first <= arguments.chunks; first += THREADS, carried += total) {
        i64 chunk = first + threadIdx.x;
        i64 before = sum_before(chunk < arguments.chunks ? arguments.starts[chunk] : 0, total);
        if (chunk <= arguments.chunks)
            arguments.starts[chunk] = carried + before;
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) list_chunks(const Mask arguments) {
    FOR_EACH_BLOCK(chunk, arguments.chunks) {
        Count item = (chunk * THREADS + threadIdx.x) * RUN;
        unsigned bits = read_run(arguments, item);
        i64 total, position = arguments.starts[chunk] + sum_before(__popc(bits), total);
        // The bound matters only if another thread has written to the mask since it was counted.
        for (; bits && position < arguments.length; bits >>= 1, item++)
            if (bits & 1)
                arguments.list[position++] = arguments.loop.locate(item).of[1];
    }
}

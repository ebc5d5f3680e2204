// Lists a mask's true elements in C order: count each chunk, sum the counts up, then write each chunk's part.
// Setting: RUN, the consecutive elements of a chunk that one thread takes.
#include "loop.cuh"

struct Mask {
    Loop<2> loop;  // the mask, and the number to list for an element
    char *mask;
    i64 *starts, chunks;  // the last of the chunks + 1 starts is the total
    i64 *list, length;
};

// The sum of the values of the threads before this one, and of all.
INLINE i64 sum_before(i64 value, i64 &total) {
    __shared__ i64 sums[THREADS];
    i64 sum = value;
    for (unsigned gap = 1;; gap *= 2) {
        __syncthreads();
        sums[threadIdx.x] = sum;
        __syncthreads();
        if (gap == THREADS)
            break;
        sum += threadIdx.x >= gap ? sums[threadIdx.x - gap] : 0;
    }
    total = sums[THREADS - 1];
    return sum - value;
}

// This thread's run as bits, and how many are set.
INLINE unsigned read_run(const Mask &arguments, Count first, int &count) {
    unsigned bits = count = 0;
    for (int step = 0; step < RUN && first + step < Count(arguments.loop.size); step++)
        if (arguments.mask[arguments.loop.locate(first + step).of[0]])
            bits |= 1u << step, count++;
    return bits;
}

extern "C" __global__ void __launch_bounds__(THREADS) count_chunks(const Mask arguments) {
    FOR_EACH_BLOCK(chunk, arguments.chunks) {
        int count;
        i64 total;
        read_run(arguments, (chunk * THREADS + threadIdx.x) * RUN, count);
        sum_before(count, total);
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
        int count;
        unsigned bits = read_run(arguments, item, count);
        i64 total, position = arguments.starts[chunk] + sum_before(count, total);
        // The bound matters only if another thread has written to the mask since it was counted.
        for (; bits && position < arguments.length; bits >>= 1, item++)
            if (bits & 1)
                arguments.list[position++] = arguments.loop.locate(item).of[1];
    }
}

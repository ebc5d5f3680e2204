// Strided copies and casts.
// Settings: MOVE, a constant or the argument; TARGET_WIDTH and SOURCE_WIDTH, which bound an item's bytes;
// LANES, the items that a thread stores in one access; PACKED_SOURCE, whether it also loads them in one.
#include "element.cuh"

struct Copy {
    char *target, *source;
    Loop<2> loop;
    Move move;
    i64 source_step;  // between lanes
};

extern "C" __global__ void __launch_bounds__(THREADS) copy(const Copy arguments) {
    const Move move = MOVE;
    FOR_EACH_THREAD(item, arguments.loop.size) {
        Offsets<2> offsets = arguments.loop.locate(item);
        char *target = arguments.target + offsets.of[0], *source = arguments.source + offsets.of[1];
        if constexpr (LANES == 1) {
            move(target, source);
        } else {
            Word<LANES * SOURCE_WIDTH> loaded;
            Word<LANES * TARGET_WIDTH> moved;
            if (PACKED_SOURCE)
                loaded = at<decltype(loaded)>(source);
#pragma unroll
            for (int lane = 0; lane < LANES; lane++) {
                char *packed = (char *)&loaded + lane * SOURCE_WIDTH;
                move((char *)&moved + lane * TARGET_WIDTH,
                     PACKED_SOURCE ? packed : source + lane * arguments.source_step);
            }
            at<decltype(moved)>(target) = moved;
        }
    }
}

struct Side {
    i64 length, target_stride, source_stride;
};

struct Transpose {
    char *target, *source;
    Loop<2> batch;
    Move move;
    i64 source_width;
    Side read, written;  // the axes along which the source and the target are dense
};

// A tile is read along one axis and written along the other, so that both sides coalesce.
extern "C" __global__ void __launch_bounds__(THREADS) transpose(const Transpose arguments) {
    constexpr int TILE = 32, ROWS = THREADS / TILE;
    __shared__ Word<SOURCE_WIDTH> tile[TILE][TILE + 1];  // the spare column spreads a column over the banks
    const Move move = MOVE;
    const Side read = arguments.read, written = arguments.written;
    const int width = SOURCE_WIDTH < 16 ? SOURCE_WIDTH : arguments.source_width;
    const int column = threadIdx.x % TILE, first_row = threadIdx.x / TILE;
    const Count across = (read.length + TILE - 1) / TILE, down = (written.length + TILE - 1) / TILE;
    FOR_EACH_BLOCK(number, arguments.batch.size * across * down) {
        Offsets<2> offsets = arguments.batch.locate(number / across / down);
        i64 i = i64(number % across) * TILE, j = i64(number / across % down) * TILE;
        char *source = arguments.source + offsets.of[1] + i * read.source_stride + j * written.source_stride;
        char *target = arguments.target + offsets.of[0] + i * read.target_stride + j * written.target_stride;
#pragma unroll
        for (int step = 0, row = first_row; step < TILE / ROWS; step++, row += ROWS)
            if (i + column < read.length && j + row < written.length)
                move_word(&tile[row][column],
                          source + column * read.source_stride + row * written.source_stride, width);
        __syncthreads();
#pragma unroll
        for (int step = 0, row = first_row; step < TILE / ROWS; step++, row += ROWS)
            if (i + row < read.length && j + column < written.length)
                move(target + row * read.target_stride + column * written.target_stride, &tile[column][row]);
        __syncthreads();
    }
}

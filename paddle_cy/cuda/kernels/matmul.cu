// Batched matrix products through shared-memory tiles, with a square of results in each thread's registers.
// Settings: ACCUMULATOR, a type; TILE, the side of a block's results; LEFT_DTYPE and RIGHT_DTYPE.
#include "element.cuh"

typedef ACCUMULATOR T;

constexpr int DEPTH = 16, SIDE = 16, EACH = TILE / SIDE;

// The left operand, or the right one transposed.
struct Panel {
    i64 dtype, length, stride, depth_stride;
};

struct Matmul {
    char *target, *left_data, *right_data;
    Loop<3> batch;  // the C-ordered target, left, right
    Panel left, right;
    i64 target_dtype, depth;
    i64 span, spans, span_stride;  // each span of the depth has a target of its own
};

// A thread's values at one depth, read in one access. The spare one spreads a column over the banks.
struct alignas(16) Values {
    T of[EACH];
};
typedef Values Tile[DEPTH][SIDE + 1];

// Neighbouring threads follow whichever axis is denser in memory.
INLINE void stage(Tile &tile, const Panel &panel, int dtype, const char *data, i64 first, i64 k, i64 end) {
    bool deep = panel.depth_stride * double(panel.depth_stride) < panel.stride * double(panel.stride);
#pragma unroll
    for (int step = 0, item = threadIdx.x; step < TILE * DEPTH / THREADS; step++, item += THREADS) {
        int across = deep ? item / DEPTH : item % TILE, down = deep ? item % DEPTH : item / TILE;
        const char *source = data + (first + across) * panel.stride + (k + down) * panel.depth_stride;
        tile[down][across / EACH].of[across % EACH] =
            first + across < panel.length && k + down < end ? load<T>(source, dtype) : T(0);
    }
}

template <class Number> INLINE Number multiply_add(Number a, Number b, Number sum) {
    if constexpr (is_float<Number>)
        return fma(a, b, sum);
    else
        return Number(u64(a) * u64(b) + u64(sum));
}

extern "C" __global__ void __launch_bounds__(THREADS) matmul(const Matmul arguments) {
    __shared__ Tile left, right;
    const i64 rows = arguments.left.length, columns = arguments.right.length;
    const Count down = (rows + TILE - 1) / TILE, across = (columns + TILE - 1) / TILE;
    const Count spans = arguments.spans;
    const int y = threadIdx.x / SIDE, x = threadIdx.x % SIDE;
    FOR_EACH_BLOCK(number, arguments.batch.size * spans * down * across) {
        i64 column = i64(number % across) * TILE, row = i64(number / across % down) * TILE;
        i64 span = number / across / down % spans, begin = span * arguments.span;
        i64 end = begin + arguments.span < arguments.depth ? begin + arguments.span : arguments.depth;
        Offsets<3> offsets = arguments.batch.locate(number / across / down / spans);
        bool active = row + y * EACH < rows && column + x * EACH < columns;
        T sums[EACH][EACH] = {};
        for (i64 k = begin; k < end; k += DEPTH) {
            stage(left, arguments.left, LEFT_DTYPE, arguments.left_data + offsets.of[1], row, k, end);
            stage(right, arguments.right, RIGHT_DTYPE, arguments.right_data + offsets.of[2], column, k, end);
            __syncthreads();
            if (active) {
#pragma unroll
                for (int step = 0; step < DEPTH; step++) {
                    const Values a = left[step][y], b = right[step][x];
#pragma unroll
                    for (int i = 0; i < EACH; i++)
#pragma unroll
                        for (int j = 0; j < EACH; j++)
                            sums[i][j] = multiply_add(a.of[i], b.of[j], sums[i][j]);
                }
            }
            __syncthreads();
        }
        char *target = arguments.target + offsets.of[0] + span * arguments.span_stride;
#pragma unroll
        for (int i = 0; i < EACH; i++)
#pragma unroll
            for (int j = 0; j < EACH; j++) {
                i64 r = row + y * EACH + i, c = column + x * EACH + j;
                if (r < rows && c < columns)
                    store(target + (r * columns + c) * itemsize_of(arguments.target_dtype),
                          arguments.target_dtype, sums[i][j]);
            }
    }
}

// Many copies in one launch. Setting: CHUNK, the items that a block moves at a time.
#include "element.cuh"

struct Piece {
    i64 first_chunk;
    char *target, *source;
    Move move;
    Loop<2> loop;
};

struct Concat {
    const Piece *pieces;
    i64 count, chunks;
};

extern "C" __global__ void __launch_bounds__(THREADS) concat(const Concat arguments) {
    FOR_EACH_BLOCK(chunk, arguments.chunks) {
        i64 low = 0, high = arguments.count;
        while (high - low > 1) {
            i64 middle = (low + high) / 2;
            if (arguments.pieces[middle].first_chunk <= i64(chunk))
                low = middle;
            else
                high = middle;
        }
        const Piece &piece = arguments.pieces[low];
        const Move move = piece.move;
        Count begin = (chunk - piece.first_chunk) * CHUNK, size = piece.loop.size;
        for (Count item = begin + threadIdx.x; item < begin + CHUNK && item < size; item += THREADS) {
            Offsets<2> offsets = piece.loop.locate(item);
            move(piece.target + offsets.of[0], piece.source + offsets.of[1]);
        }
    }
}

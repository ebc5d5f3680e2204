// Many copies in one launch. Settings: CHUNK, the items that a block moves at a time; HELD, the pieces that the
// arguments have room for, or 0 if those point to tables; MOVE, each piece's own or a constant.
#include "element.cuh"

struct Ends {
    char *target, *source;
};

struct Piece {
    i64 first_chunk;
    Move move;
    Loop<2> loop;
};

struct Concat {
#if HELD
    Ends ends[HELD];
    Piece pieces[HELD];
#else
    const Ends *ends;
    const Piece *pieces;
#endif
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
        const Ends ends = arguments.ends[low];
        const Move move = MOVE;
        Count begin = (chunk - piece.first_chunk) * CHUNK, size = piece.loop.size;
        for (Count item = begin + threadIdx.x; item < begin + CHUNK && item < size; item += THREADS) {
            Offsets<2> offsets = piece.loop.locate(item);
            move(ends.target + offsets.of[0], ends.source + offsets.of[1]);
        }
    }
}

// Fills a strided target with a pattern of 16 bytes, or with as many of them as a word holds.
#include "loop.cuh"

struct Fill {
    char *target;
    unsigned pattern[4];
    Loop<2> loop;
    i64 width;
};

extern "C" __global__ void __launch_bounds__(THREADS) fill(const Fill arguments) {
    const Word<16> pattern = {arguments.pattern[0], arguments.pattern[1], arguments.pattern[2],
                              arguments.pattern[3]};
    FOR_EACH_THREAD(item, arguments.loop.size)
        move_word(arguments.target + arguments.loop.locate(item).of[0], &pattern, arguments.width);
}

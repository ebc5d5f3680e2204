// A chain with no reduction.
#include "chain.cuh"

struct Map {
    Chain chain;
    Loop<1 + TENSORS> loop;
};

extern "C" __global__ void __launch_bounds__(THREADS) map(const Map arguments) {
    FOR_EACH_THREAD(item, arguments.loop.size)
        evaluate(arguments.chain, arguments.loop.locate(item), nullptr);
}

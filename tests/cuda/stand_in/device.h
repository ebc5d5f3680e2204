// Lets g++ compile CUDA C++ for the stand-in driver.
#include <cuda_fp16.h>
#include <math.h>
#include <string.h>

#include "machine.h"

#undef __global__
#undef __device__
#undef __shared__
#undef __forceinline__
#undef __launch_bounds__
#define __global__
#define __device__
#define __shared__ static  // blocks run one at a time
#define __forceinline__ inline
#define __launch_bounds__(...)

#define threadIdx stand_in_thread.thread
#define blockIdx stand_in_thread.block
#define blockDim stand_in_thread.block_size
#define gridDim stand_in_thread.grid_size
#define __syncthreads() stand_in_barrier(__LINE__)

#define REINTERPRET(name, To, From) \
    inline To name(From value) { return __builtin_bit_cast(To, value); }
REINTERPRET(__float_as_uint, unsigned, float)
REINTERPRET(__uint_as_float, float, unsigned)
REINTERPRET(__double_as_longlong, long long, double)
REINTERPRET(__longlong_as_double, double, long long)

template <class T> inline T shuffle_from(unsigned mask, T value, int source_lane, int line) {
    static_assert(sizeof(T) == 4 || sizeof(T) == 8, "CUDA shuffles only 32 and 64 bits");
    unsigned long long bits = 0;
    __builtin_memcpy(&bits, &value, sizeof value);
    bits = stand_in_shuffle(mask, bits, source_lane, line);
    __builtin_memcpy(&value, &bits, sizeof value);
    return value;
}
#define __shfl_xor_sync(mask, value, bits) shuffle_from(mask, value, threadIdx.x % 32 ^ (bits), __LINE__)
#define __shfl_up_sync(mask, value, gap) shuffle_from(mask, value, int(threadIdx.x % 32 - (gap)), __LINE__)
#define __popc __builtin_popcount

// Threads change only at barriers, so these are atomic.
#define ATOMIC(name, T, updated, ...)        \
    inline T name(T *address, __VA_ARGS__) { \
        T old = *address;                    \
        *address = updated;                  \
        return old;                          \
    }
typedef unsigned long long Wide;
ATOMIC(atomicAdd, float, old + value, float value)
ATOMIC(atomicAdd, double, old + value, double value)
ATOMIC(atomicAdd, unsigned, old + value, unsigned value)
ATOMIC(atomicAdd, Wide, old + value, Wide value)
ATOMIC(atomicMax, Wide, old > value ? old : value, Wide value)
ATOMIC(atomicCAS, unsigned, old == expected ? value : old, unsigned expected, unsigned value)
ATOMIC(atomicCAS, Wide, old == expected ? value : old, Wide expected, Wide value)

extern "C" __attribute__((visibility("hidden"))) const char __ehdr_start[], _end[];

// Our kernels take one struct, so the packed arguments are that struct.
template <class Arguments> Arguments arguments_of(void (*kernel)(Arguments));

#define EXPORT_KERNEL(name)                                                                   \
    typedef decltype(arguments_of(name)) name##_arguments;                                    \
    static void name##_run(const char *packed) { name(*(const name##_arguments *)packed); }   \
    extern "C" __attribute__((visibility("default"))) const KernelEntry name##_entry = {      \
        name##_run, sizeof(name##_arguments), __ehdr_start, _end};

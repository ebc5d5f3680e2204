// Integer types, and the walk over strided operands. Settings: RANK bounds the axes, COUNT numbers the items.
// A kernel's arguments are one struct of 64-bit words, with those that change from call to call first.
typedef long long i64;
typedef unsigned long long u64;
typedef COUNT Count;

#define INLINE __device__ __forceinline__
#define THREADS 256
#define WARP 32

// The grid is bounded, so threads and blocks take turns over what there is to do.
#define FOR_EACH_THREAD(item, size)                                                                          \
    for (Count item = Count(blockIdx.x) * THREADS + threadIdx.x; item < Count(size);                         \
         item += gridDim.x * THREADS)
#define FOR_EACH_BLOCK(item, size) for (Count item = blockIdx.x; item < Count(size); item += gridDim.x)

template <int OPERANDS> struct Offsets {
    i64 of[OPERANDS];
};

// The fastest axis comes first. Strides are in bytes.
template <int OPERANDS> struct Loop {
    i64 size, ndim, shape[RANK], strides[OPERANDS][RANK];

    INLINE Offsets<OPERANDS> locate(Count item) const {
        Offsets<OPERANDS> offsets = {};
#pragma unroll 8
        for (int axis = 0; axis < RANK; axis++) {
            if (axis >= ndim)
                break;
            Count rest = axis + 1 == ndim ? 0 : item / Count(shape[axis]);
            i64 position = item - rest * Count(shape[axis]);
#pragma unroll
            for (int operand = 0; operand < OPERANDS; operand++)
                offsets.of[operand] += position * strides[operand][axis];
            item = rest;
        }
        return offsets;
    }
};

// So many bytes, moved in one access.
template <int WIDTH> struct alignas(WIDTH) Word {
    char bytes[WIDTH];
};
template <> struct alignas(4) Word<4> {
    unsigned parts[1];
};
template <> struct alignas(8) Word<8> {
    unsigned parts[2];
};
template <> struct alignas(16) Word<16> {
    unsigned parts[4];
};

template <class T> INLINE T &at(const void *address) { return *(T *)address; }

INLINE void move_word(void *target, const void *source, int width) {
    switch (width) {
    case 1: at<char>(target) = at<char>(source); break;
    case 2: at<short>(target) = at<short>(source); break;
    case 4: at<Word<4>>(target) = at<Word<4>>(source); break;
    case 8: at<Word<8>>(target) = at<Word<8>>(source); break;
    default: at<Word<16>>(target) = at<Word<16>>(source);
    }
}

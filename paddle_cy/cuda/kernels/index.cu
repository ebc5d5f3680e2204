// Gather and scatter. Indices first become one byte offset for each point, and the data then moves by those.
#include "element.cuh"

constexpr i64 SUPERSEDED = -0x7fffffffffffffff - 1;  // the offset of a point that a later one overwrites

struct Locate {
    char *offsets, *index;
    i64 *failed;
    Loop<2> loop;  // offsets, index
    i64 dtype, length, stride, is_first;
};

extern "C" __global__ void __launch_bounds__(THREADS) locate(const Locate arguments) {
    FOR_EACH_THREAD(item, arguments.loop.size) {
        Offsets<2> place = arguments.loop.locate(item);
        i64 index = load<i64>(arguments.index + place.of[1], arguments.dtype);
        i64 &offset = at<i64>(arguments.offsets + place.of[0]);
        if (index < -arguments.length || index >= arguments.length)
            *arguments.failed = 1, offset = 0;  // the next axis adds to it
        else
            offset = (arguments.is_first ? 0 : offset) +
                     (index < 0 ? index + arguments.length : index) * arguments.stride;
    }
}

// A zeroed hash table from an offset to the last point that has it. No key is 0, as no offset is SUPERSEDED.
struct Claims {
    i64 *offsets;
    u64 *keys, *points, mask, size;

    INLINE u64 &last_point(i64 offset) const {
        u64 key = u64(offset) ^ u64(SUPERSEDED), slot = key * 0x9e3779b97f4a7c15;
        for (slot ^= slot >> 32;; slot++) {
            u64 found = atomicCAS(&keys[slot & mask], 0ULL, key);
            if (found == 0 || found == key)
                return points[slot & mask];
        }
    }
};

extern "C" __global__ void __launch_bounds__(THREADS) claim(const Claims arguments) {
    FOR_EACH_THREAD(point, arguments.size)
        atomicMax(&arguments.last_point(arguments.offsets[point]), u64(point));
}

extern "C" __global__ void __launch_bounds__(THREADS) supersede(const Claims arguments) {
    FOR_EACH_THREAD(point, arguments.size)
        if (arguments.last_point(arguments.offsets[point]) != point)
            arguments.offsets[point] = SUPERSEDED;
}

struct Indexed {
    char *selected, *table, *offsets;
    Loop<3> loop;  // the tensor of the selected shape, the indexed one, offsets
    i64 kind;  // the bytes of a word to move, or the dtype to add
};

#define FOR_EACH_PAIR(statement)                                            \
    FOR_EACH_THREAD(item, arguments.loop.size) {                            \
        Offsets<3> place = arguments.loop.locate(item);                     \
        i64 offset = at<i64>(arguments.offsets + place.of[2]);              \
        if (offset != SUPERSEDED) {                                         \
            char *selected = arguments.selected + place.of[0];              \
            char *element = arguments.table + place.of[1] + offset;         \
            statement;                                                      \
        }                                                                   \
    }

extern "C" __global__ void __launch_bounds__(THREADS) gather(const Indexed arguments) {
    FOR_EACH_PAIR(move_word(selected, element, arguments.kind))
}

extern "C" __global__ void __launch_bounds__(THREADS) scatter(const Indexed arguments) {
    FOR_EACH_PAIR(move_word(element, selected, arguments.kind))
}

// There are no atomics below 32 bits, so a narrow integer changes within the word around it.
INLINE void add_narrow(char *target, unsigned value, int bytes) {
    unsigned *word = (unsigned *)(target - u64(target) % 4), shift = u64(target) % 4 * 8;
    unsigned field = (bytes == 1 ? 0xffu : 0xffffu) << shift;
    for (unsigned expected = 0, found;; expected = found) {
        found = atomicCAS(word, expected, (expected & ~field) | ((expected + (value << shift)) & field));
        if (found == expected)
            return;
    }
}

INLINE void add(char *target, const char *source, int dtype) {
    int bytes = itemsize_of(dtype);
    if (dtype == BOOL) {
        if (at<char>(source))
            at<char>(target) = 1;
    } else if (dtype == FLOAT32 || dtype == COMPLEX64) {
        for (int part = 0; part < bytes; part += 4)
            atomicAdd((float *)(target + part), at<float>(source + part));
    } else if (dtype == FLOAT64 || dtype == COMPLEX128) {
        for (int part = 0; part < bytes; part += 8)
            atomicAdd((double *)(target + part), at<double>(source + part));
    } else if (bytes == 8) {
        atomicAdd((u64 *)target, at<u64>(source));
    } else if (bytes == 4) {
        atomicAdd((unsigned *)target, at<unsigned>(source));
    } else {
        add_narrow(target, load<u64>(source, dtype), bytes);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) scatter_add(const Indexed arguments) {
    FOR_EACH_PAIR(add(element, selected, arguments.kind))
}

// Takes a pack of neighbouring elements through a generated list of steps.
// Settings: BODY, the steps; LANES, the elements of a pack; TENSORS, NUMBERS and DTYPES, how many of each.
#include "arithmetic.cuh"

#define FOR_EACH_LANE _Pragma("unroll") for (int lane = 0; lane < LANES; lane++)

struct Chain {
    char *data[TENSORS];
    u64 numbers[NUMBERS];
    i64 row, steps[TENSORS];  // the length of the axis that is cut into packs, and the strides along it
    i64 dtypes[DTYPES];       // of each step, unless they are constants

    // The first of a pack's offsets is its position in the row. The tensors' follow.
    INLINE int count_at(i64 position) const { return row - position < LANES ? int(row - position) : LANES; }
};

// One tensor's part of a pack. Only here is it known to be one access, so one kernel serves any layout.
template <int WIDTH> struct Lanes {
    Word<LANES * WIDTH> packed = {};
    char *address;
    i64 step;
    int count, width;

    template <int ROWS>
    INLINE Lanes(const Chain &chain, int tensor, const Offsets<ROWS> &offsets, int count, int dtype)
        : address(chain.data[tensor] + offsets.of[1 + tensor]), step(chain.steps[tensor]), count(count),
          width(itemsize_of(dtype)) {}

    INLINE char *operator[](int lane) { return (char *)&packed + lane * WIDTH; }

    INLINE bool is_whole() const {
        return LANES > 1 && step == WIDTH && count == LANES && u64(address) % (LANES * WIDTH) == 0;
    }

    INLINE void load_all() {
        if (is_whole()) {
            move_word(&packed, address, LANES * WIDTH);
        } else {
            FOR_EACH_LANE if (lane == 0 || lane < count)
                move_word((*this)[lane], address + lane * step, width);
        }
    }

    INLINE void store_all() {
        if (is_whole()) {
            move_word(address, &packed, LANES * WIDTH);
        } else {
            FOR_EACH_LANE if (lane == 0 || lane < count)
                move_word(address + lane * step, (*this)[lane], width);
        }
    }
};

// Only comparisons mix signs in 64 bits, where C++ would read a negative number as a huge one.
template <class A, class B> INLINE void align_signs(A &a, B &b) {
    if constexpr (is_same<A, i64> && is_same<B, u64>) {
        if (a < 0)
            a = 0, b = 1;
    } else if constexpr (is_same<A, u64> && is_same<B, i64>) {
        align_signs(b, a);
    }
}

// `fold(lane, address, dtype)` gets each value that the chain reduces.
template <int ROWS, class Fold>
INLINE void evaluate(const Chain &chain, const Offsets<ROWS> &offsets, Fold fold) {
    const int count = chain.count_at(offsets.of[0]);
    BODY
}

// Runs a block's threads as fibres, and checks each access that the compiler's address sanitizer reports.
#undef _FORTIFY_SOURCE  // its longjmp refuses to change stacks
#include <setjmp.h>
#include <ucontext.h>

#include "machine.h"
#include "memory.h"

ThreadState stand_in_thread;

namespace {

constexpr size_t MAX_THREADS = 1024, WARP = 32, STACK_BYTES = 64 << 10;
constexpr int FINISHED = -1;

struct Fibre {
    jmp_buf resume;
    int stopped_at;  // the line of a barrier or a shuffle, or FINISHED
    bool started, is_shuffling;
    uint64_t offered[2];  // by turns, since a lane may reach its next shuffle before the others have read
} fibres[MAX_THREADS], *running;

alignas(64) char stacks[MAX_THREADS][STACK_BYTES];
jmp_buf scheduler;
const KernelEntry *kernel;
const char *arguments, *fault;
const Allocations *memory;
Range packed, recent[4];
int turn;

void pause_at(int line) {
    running->stopped_at = line;
    if (!_setjmp(running->resume))
        _longjmp(scheduler, 1);
}

void serve() {
    for (;;) {
        kernel->run(arguments);
        pause_at(FINISHED);
    }
}

void resume(size_t thread) {
    running = &fibres[thread];
    if (_setjmp(scheduler))
        return;
    if (running->started)
        _longjmp(running->resume, 1);
    running->started = true;
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {stacks[thread], 0, STACK_BYTES};
    makecontext(&context, serve, 0);
    setcontext(&context);
}

Coordinates coordinates_of(size_t number, const Coordinates &size) {
    return {unsigned(number % size.x), unsigned(number / size.x % size.y),
            unsigned(number / size.x / size.y)};
}

// A warp runs on through its shuffles, which are no barrier to the other warps.
void run_warp(size_t first, size_t count, bool backwards) {
    do {
        turn ^= 1;
        for (size_t step = 0; step < count && !fault; step++) {
            size_t thread = first + (backwards ? count - 1 - step : step);
            stand_in_thread.thread = coordinates_of(thread, stand_in_thread.block_size);
            resume(thread);
        }
        for (const Fibre *lane = fibres + first; lane < fibres + first + count && !fault; lane++)
            if (lane->is_shuffling != fibres[first].is_shuffling ||
                (lane->is_shuffling && lane->stopped_at != fibres[first].stopped_at))
                fault = "the threads of a warp did not all reach the same shuffle";
    } while (!fault && fibres[first].is_shuffling);
}

// Alternating the order of the threads exposes a missing barrier whichever way the data flows.
void run_block(bool backwards) {
    const Coordinates &size = stand_in_thread.block_size;
    size_t count = size.x * size.y * size.z, warps = (count + WARP - 1) / WARP;
    do {
        for (size_t step = 0; step < warps && !fault; step++) {
            size_t first = WARP * (backwards ? warps - 1 - step : step);
            run_warp(first, std::min(WARP, count - first), backwards);
        }
        for (size_t thread = 0; thread < count && !fault; thread++)
            if (fibres[thread].stopped_at != fibres[0].stopped_at)
                fault = "the threads of a block did not all reach the same barrier";
        backwards = !backwards;
    } while (!fault && fibres[0].stopped_at != FINISHED);
}

void fail(const char *reason) {
    fault = reason;
    _longjmp(scheduler, 1);
}

inline void check(uintptr_t address, size_t size, size_t alignment) {
    if (address - (uintptr_t)stacks < sizeof stacks ||
        address - (uintptr_t)&stand_in_thread < sizeof(ThreadState))
        return;
    if (Range{(uintptr_t)kernel->image_begin, (uintptr_t)kernel->image_end}.holds(address, size))
        return;
    if (address % alignment)
        fail("a kernel used a misaligned address");
    for (const Range &range : recent)
        if (range.holds(address, size))
            return;
    if (packed.holds(address, size))
        return;
    static unsigned oldest;
    if (!(recent[oldest++ % 4] = memory->around(address)).holds(address, size) &&
        !managed.around(address).holds(address, size))
        fail("a kernel used an address outside its device's allocations");
}

}  // namespace

const char *run_grid(const KernelEntry &entry, const char *buffer, const Coordinates &grid,
                     const Coordinates &block, const Allocations &allocations) {
    kernel = &entry, arguments = buffer, memory = &allocations, fault = nullptr;
    packed = {(uintptr_t)buffer, (uintptr_t)buffer + entry.argument_bytes};
    std::fill_n(recent, 4, Range{});
    stand_in_thread.grid_size = grid, stand_in_thread.block_size = block;
    // Last block first, so that nothing can lean on the natural order.
    for (size_t number = size_t(grid.x) * grid.y * grid.z; number-- && !fault;) {
        stand_in_thread.block = coordinates_of(number, grid);
        run_block(number % 2 == 0);
    }
    if (fault)
        for (Fibre &fibre : fibres)
            fibre.started = fibre.is_shuffling = false;
    return fault;
}

extern "C" {
void stand_in_barrier(int line) { pause_at(line); }

unsigned long long stand_in_shuffle(unsigned mask, unsigned long long bits, int source_lane, int line) {
    if (mask != ~0u)
        fail("the stand-in shuffles only whole warps");
    running->offered[turn] = bits, running->is_shuffling = true;
    pause_at(line);
    running->is_shuffling = false;
    const Fibre *warp = fibres + (running - fibres) / WARP * WARP;
    return unsigned(source_lane) < WARP ? warp[source_lane].offered[turn ^ 1] : bits;
}

#define CHECKS(size)                                                                     \
    void __asan_load##size##_noabort(uintptr_t address) { check(address, size, size); }  \
    void __asan_store##size##_noabort(uintptr_t address) { check(address, size, size); }
CHECKS(1) CHECKS(2) CHECKS(4) CHECKS(8) CHECKS(16)
void __asan_loadN_noabort(uintptr_t address, size_t size) { check(address, size, 1); }
void __asan_storeN_noabort(uintptr_t address, size_t size) { check(address, size, 1); }
// g++ would wrap here, but NVRTC folds `a + b > a` to `b > 0`.
#define OVERFLOWS(op) \
    void __ubsan_handle_##op##_overflow() { fail("a kernel overflowed a signed integer"); }
OVERFLOWS(add) OVERFLOWS(sub) OVERFLOWS(mul) OVERFLOWS(negate) OVERFLOWS(divrem)
void __asan_handle_no_return() {}
void __asan_before_dynamic_init(const char *) {}
void __asan_after_dynamic_init() {}
}

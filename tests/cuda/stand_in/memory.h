// The stand-in's device memory, which the host can touch only while that device is at work.
#pragma once
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#include <algorithm>
#include <map>

struct Range {
    uintptr_t begin, end;
    bool holds(uintptr_t address, size_t size) const { return begin <= address && address + size <= end; }
};

struct Allocations : std::map<uintptr_t, size_t> {
    // The allocation that holds an address, or an empty range.
    Range around(uintptr_t address) const {
        auto next = upper_bound(address);
        if (next == begin())
            return {};
        --next;
        return address < next->first + next->second ? Range{next->first, next->first + next->second}
                                                    : Range{};
    }
};

extern Allocations &managed;  // which the host and every device can use

class Arena {
    static constexpr size_t PAGE = 4096, POISONED = 16 << 20;
    static constexpr int ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    uintptr_t base = 0, top = 0;
    int openings = 0;

    static size_t pages_for(size_t size) { return (size + PAGE - 1) / PAGE * PAGE + PAGE; }

  public:
    static constexpr size_t CAPACITY = size_t(12) << 30;
    Allocations live;

    // Returns 0 when there is no room.
    uintptr_t allocate(size_t size) {
        if (!base)
            top = base = (uintptr_t)mmap(nullptr, CAPACITY, PROT_NONE, ANONYMOUS, -1, 0);
        if (size > CAPACITY)
            return 0;
        uintptr_t address = base;
        for (auto [begin, length] : live) {
            if (address + pages_for(size) <= begin)
                break;
            address = begin + pages_for(length);
        }
        if (address + pages_for(size) > base + CAPACITY)
            return 0;
        live[address] = size;
        top = std::max(top, address + pages_for(size));
        // New memory must not look zeroed, but a huge block has to stay untouched to cost nothing.
        size_t poisoned = std::min(size, POISONED);
        mprotect((void *)address, poisoned, PROT_READ | PROT_WRITE);
        memset((void *)address, 0xa5, poisoned);
        mprotect((void *)address, poisoned, PROT_NONE);
        return address;
    }

    void free(uintptr_t address) {
        mmap((void *)address, pages_for(live[address]), PROT_NONE, ANONYMOUS | MAP_FIXED, -1, 0);
        live.erase(address);
        top = live.empty() ? base : live.rbegin()->first + pages_for(live.rbegin()->second);
    }

    struct Open {
        Arena &arena;
        Open(Arena &arena) : arena(arena) { arena.count(1, PROT_READ | PROT_WRITE); }
        ~Open() { arena.count(-1, PROT_NONE); }
    };

    void count(int step, int protection) {
        openings += step;
        if (openings == (step > 0))
            mprotect((void *)base, top - base, protection);
    }
};

struct KernelEntry;
struct Coordinates;

// Runs a whole grid. Returns what the kernel did wrong, or null.
const char *run_grid(const KernelEntry &kernel, const char *arguments, const Coordinates &grid,
                     const Coordinates &block, const Allocations &memory);

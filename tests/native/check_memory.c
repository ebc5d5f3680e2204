/* The allocator's alignment, zeroing, accounting and cache bound. */
#include <inttypes.h>
#include <string.h>

#include "check.h"
#include "runtime/memory.h"

CHECK(blocks_are_aligned_distinct_and_counted, ONCE)
{
    enum { SLOTS = 32 };
    unsigned char *blocks[SLOTS] = {0};
    int64_t sizes[SLOTS] = {0}, live = 0;
    for (int round = 0; round < rounds + SLOTS; round++) {
        int k = round < rounds ? (int)random_below(SLOTS) : round - rounds, zeroed = (int)random_below(2);
        for (int64_t at = sizes[k] - 1; at >= 0; at -= 61)
            REQUIRE(blocks[k][at] == k + 1, "a live block was overwritten");
        pc_release(blocks[k], sizes[k]);
        live -= sizes[k];
        if (round < rounds) {
            live += sizes[k] = random_below(2 << random_below(22));
            blocks[k] = pc_allocate(sizes[k], zeroed);
            REQUIRE(blocks[k] && (uintptr_t)blocks[k] % PC_ALIGNMENT == 0, "bad block of %" PRId64, sizes[k]);
            for (int64_t at = sizes[k] - 1; zeroed && at >= 0; at -= 61)
                REQUIRE(!blocks[k][at], "a zeroed block is not zero");
            memset(blocks[k], k + 1, (size_t)sizes[k]);
        }
        if (!random_below(100))
            pc_set_cache_limit(RANDOM_OF(0, 1000, 1 << 20, 256 << 20));
        pc_memory_stats stats = pc_get_memory_stats();
        REQUIRE(stats.allocated_bytes == live && stats.peak_allocated_bytes >= live, "miscounted");
        REQUIRE(stats.cached_bytes <= stats.cache_limit, "the cache is over its limit");
    }
    pc_empty_cache();
    REQUIRE(pc_get_memory_stats().cached_bytes == 0, "the cache is not empty");
}

static int is_cached(int64_t nbytes)
{
    int64_t hits = pc_get_memory_stats().cache_hits;
    pc_release(pc_allocate(nbytes, 0), nbytes);
    return pc_get_memory_stats().cache_hits > hits;
}

CHECK(cache_evicts_what_was_used_least_recently, ONCE)
{
    pc_empty_cache();
    pc_set_cache_limit(24 << 20);
    REQUIRE(!is_cached(1 << 20) && !is_cached(6 << 20) && is_cached(1 << 20), "a freed block was not reused");
    REQUIRE(!is_cached(20 << 20) && is_cached(1 << 20) && !is_cached(6 << 20), "the wrong block was evicted");
    pc_set_cache_limit(0);
    REQUIRE(!is_cached(64) && !is_cached(64), "the cache is on at limit 0");
}

CHECK(cache_of_changing_sizes_stays_small_and_useful, ONCE)
{
    pc_set_cache_limit(256 << 20);
    pc_restart_cache();
    int hits = 0;
    for (int round = 0; round < 1000; round++) {
        hits += is_cached((1 << 20) + random_below(31 << 20));
        REQUIRE(pc_get_memory_stats().cached_bytes <= 65 << 20, "over twice the largest block is cached");
    }
    REQUIRE(hits > 900, "only %d of 1000 blocks were reused", hits);
}

CHECK(impossible_sizes_give_null, ONCE)
{
    REQUIRE(!pc_allocate((int64_t)1 << 50, 0) && !pc_allocate(INT64_MAX, 1) && !pc_allocate(-1, 0), "got a block");
}

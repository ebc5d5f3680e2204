/* Aligned host blocks, with a bounded cache of freed ones. Callers hold the GIL, or else pc_lock. */
#ifndef PC_MEMORY_H
#define PC_MEMORY_H

#include <stdint.h>

#define PC_ALIGNMENT 64

typedef struct {
    int64_t allocated_bytes; /* in live blocks */
    int64_t peak_allocated_bytes;
    int64_t cached_bytes; /* in freed blocks kept for reuse */
    int64_t cache_limit;
    int64_t allocations; /* calls that returned a block */
    int64_t cache_hits;
} pc_memory_stats;

/* NULL when the system refuses even after the cache is emptied. Zero bytes still gives a block. */
void *pc_allocate(int64_t nbytes, int zeroed);
void pc_release(void *block, int64_t nbytes); /* `nbytes` as given to pc_allocate */

pc_memory_stats pc_get_memory_stats(void);
void pc_empty_cache(void);
void pc_set_cache_limit(int64_t nbytes);

/* For a forked child: drops the cache, and lets it grow with what the child itself allocates. */
void pc_restart_cache(void);

#endif

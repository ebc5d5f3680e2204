/* The host allocator: free lists by size class, in front of malloc for small blocks and mapped pages for large.
 *
 * A cached block pins malloc's heap below it, so large ones have pages of their own, which do go back. */
#include "memory.h"

#include <stdlib.h>
#include <string.h>

#include "system.h"

/* Under AddressSanitizer all but a live block's own bytes are poisoned, or padding would hide overruns. */
#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, nbytes) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, nbytes) ((void)0)
#endif

enum {
    HUGE_PAGE = 2 << 20,
    /* glibc recycles freed memory up to this size, without page faults. Blocks that bypass our cache
     * come from malloc below it, so that they are recycled wherever NumPy's would be. */
    MALLOC_RECYCLES = 32 << 20,
    MALLOC_KEEPS = 2 * MALLOC_RECYCLES, /* the most free memory that glibc means to keep */
    MAPPED_FROM = 256 << 10,
    LAZY_ZERO = 256 << 10, /* from here calloc's untouched pages beat clearing a cached block */
    ALWAYS_HELD = 1 << 20, /* cached however little has been alive */
    DOUBLING = 8,          /* classes */
    CLASS_COUNT = DOUBLING * 40, /* up to MAX_BYTES */
    CLASS_DEPTH = 256,     /* more blocks of one size would only pin malloc's heap */
    UNCACHED = -1,
};
#define MAX_BYTES ((int64_t)1 << 47)

/* Stands just before each block. */
typedef struct header {
    void *base; /* what malloc or the system gave */
    struct header *next;
    int64_t capacity;
    int32_t size_class, mapped;
} header;

typedef struct {
    header *first;
    int64_t depth;
    int64_t last_use; /* in allocations */
} free_list;

static free_list lists[CLASS_COUNT];
static pc_memory_stats stats = {.cache_limit = 256 << 20};

/* Sums of capacities, each with the most that it has been: of live blocks, and of all that are from malloc. */
static int64_t live, most_live, in_heap, most_in_heap;

/* Classes are 64 bytes apart up to 1 KiB, and at most an eighth apart from there. */
static inline int classify(int64_t nbytes, int64_t *capacity)
{
    int64_t last = nbytes ? nbytes - 1 : 0;
    int shift = 60 - __builtin_clzll((uint64_t)last | 512);
    *capacity = ((last >> shift) + 1) << shift;
    return DOUBLING * (shift - 6) + (int)(last >> shift);
}

static inline header *pop(free_list *list)
{
    header *block = list->first;
    list->first = block->next;
    list->depth--;
    stats.cached_bytes -= block->capacity;
    return block;
}

static inline int64_t alignment_of(int64_t capacity, int mapped)
{
    return mapped && capacity >= HUGE_PAGE ? HUGE_PAGE : PC_ALIGNMENT;
}

static inline int64_t extent_of(int64_t capacity, int mapped)
{
    return capacity + (int64_t)sizeof(header) + alignment_of(capacity, mapped);
}

static header *from_system(int64_t capacity, int size_class, int zeroed)
{
    int mapped = capacity >= (size_class == UNCACHED ? MALLOC_RECYCLES : MAPPED_FROM);
    int64_t total = extent_of(capacity, mapped);
    char *base = mapped ? pc_map_pages(total) : zeroed ? calloc(1, (size_t)total) : malloc((size_t)total);
    if (!base)
        return NULL;
    if (!mapped && (in_heap += capacity) > most_in_heap)
        most_in_heap = in_heap;
    char *data = base + sizeof(header);
    data += -(uintptr_t)data & (uintptr_t)(alignment_of(capacity, mapped) - 1);
    int64_t skipped = (int64_t)(-(uintptr_t)data % HUGE_PAGE);
    if (capacity - skipped >= HUGE_PAGE)
        pc_ask_for_huge_pages(data + skipped, capacity - skipped);
    header *block = (header *)data - 1;
    *block = (header){.base = base, .capacity = capacity, .size_class = size_class, .mapped = mapped};
    ASAN_POISON_MEMORY_REGION(base, (size_t)total);
    ASAN_UNPOISON_MEMORY_REGION(block, sizeof *block);
    return block;
}

static void to_system(header *block)
{
    if (block->mapped) {
        ASAN_UNPOISON_MEMORY_REGION(block->base, (size_t)extent_of(block->capacity, 1));
        pc_unmap_pages(block->base, extent_of(block->capacity, 1));
        return;
    }
    in_heap -= block->capacity;
    free(block->base);
    if (most_in_heap - in_heap > MALLOC_KEEPS) {
        pc_trim_heap();
        most_in_heap = in_heap;
    }
}

/* Frees the classes that have gone unused the longest. */
static void shrink_cache(int64_t target)
{
    while (stats.cached_bytes > target && stats.cached_bytes) {
        free_list *oldest = NULL;
        for (free_list *list = lists; list < lists + CLASS_COUNT; list++)
            if (list->first && (!oldest || list->last_use < oldest->last_use))
                oldest = list;
        while (oldest->first && stats.cached_bytes > target)
            to_system(pop(oldest));
    }
}

/* Fresh pages cost more than a pass over them, so a mapped block serves requests down to half its size. */
static inline free_list *find_cached(int size_class, int64_t capacity)
{
    int last = capacity < MAPPED_FROM ? size_class : size_class + DOUBLING;
    for (; size_class <= last && size_class < CLASS_COUNT; size_class++)
        if (lists[size_class].first)
            return &lists[size_class];
    return NULL;
}

/* Live and cached blocks together stay within twice the most that has been alive. That is room for one
 * block at a time of any sizes, since those that cannot serve one another sum to under twice the largest. */
static header *grow(int64_t capacity, int size_class, int zeroed)
{
    int64_t wanted = live + capacity;
    shrink_cache(2 * (wanted > most_live ? wanted : most_live) + ALWAYS_HELD - wanted);
    return from_system(capacity, size_class, zeroed);
}

void *pc_allocate(int64_t nbytes, int zeroed)
{
    if (nbytes < 0 || nbytes > MAX_BYTES)
        return NULL;
    int64_t capacity;
    int size_class = classify(nbytes, &capacity);
    int cacheable = capacity <= stats.cache_limit && !(zeroed && nbytes >= LAZY_ZERO);
    free_list *list = cacheable ? find_cached(size_class, capacity) : NULL;
    header *block;
    if (list) {
        block = pop(list);
        stats.cache_hits++;
        ASAN_UNPOISON_MEMORY_REGION(block + 1, (size_t)nbytes);
        if (zeroed)
            memset(block + 1, 0, (size_t)nbytes);
    } else {
        block = cacheable ? grow(capacity, size_class, zeroed) : grow(nbytes, UNCACHED, zeroed);
        if (!block) {
            pc_empty_cache();
            if (!(block = from_system(nbytes, UNCACHED, zeroed)))
                return NULL;
        }
    }
    if ((live += block->capacity) > most_live)
        most_live = live;
    ASAN_POISON_MEMORY_REGION(block, sizeof *block);
    ASAN_UNPOISON_MEMORY_REGION(block + 1, (size_t)nbytes);
    stats.allocations++;
    stats.allocated_bytes += nbytes;
    if (stats.allocated_bytes > stats.peak_allocated_bytes)
        stats.peak_allocated_bytes = stats.allocated_bytes;
    return block + 1;
}

void pc_release(void *data, int64_t nbytes)
{
    if (!data)
        return;
    header *block = (header *)data - 1;
    ASAN_UNPOISON_MEMORY_REGION(block, sizeof *block);
    ASAN_POISON_MEMORY_REGION(data, (size_t)nbytes);
    stats.allocated_bytes -= nbytes;
    live -= block->capacity;
    int64_t room = stats.cache_limit - block->capacity;
    if (block->size_class == UNCACHED || room < 0 || lists[block->size_class].depth == CLASS_DEPTH) {
        to_system(block);
        return;
    }
    free_list *list = &lists[block->size_class];
    list->last_use = stats.allocations;
    if (stats.cached_bytes > room)
        shrink_cache(room);
    block->next = list->first;
    list->first = block;
    list->depth++;
    stats.cached_bytes += block->capacity;
}

pc_memory_stats pc_get_memory_stats(void)
{
    return stats;
}

void pc_empty_cache(void)
{
    shrink_cache(0);
}

void pc_set_cache_limit(int64_t nbytes)
{
    stats.cache_limit = nbytes < 0 ? 0 : nbytes;
    shrink_cache(stats.cache_limit);
}

void pc_restart_cache(void)
{
    pc_empty_cache();
    live = most_live = 0;
}

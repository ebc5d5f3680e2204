/* The host allocator: malloc with alignment and huge pages, behind free lists by size class. */
#define _GNU_SOURCE
#include "memory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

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
     * are left unpadded below it, so that they are recycled wherever NumPy's would be. */
    MALLOC_RECYCLES = 32 << 20,
    LAZY_ZERO = 256 << 10, /* from here calloc's untouched pages beat clearing a cached block */
    CLASS_COUNT = 8 * 40,  /* eight per doubling, up to MAX_BYTES */
    CLASS_DEPTH = 256,     /* more blocks of one size would only pin malloc's heap */
    UNCACHED = -1,
};
#define MAX_BYTES ((int64_t)1 << 47)

/* Stands just before each block. */
typedef struct header {
    void *base; /* what malloc gave */
    struct header *next;
    int64_t capacity;
    int64_t size_class;
} header;

typedef struct {
    header *first;
    int64_t depth;
    int64_t last_use; /* in allocations */
} free_list;

static free_list lists[CLASS_COUNT];
static pc_memory_stats stats = {.cache_limit = 256 << 20};

/* Classes are 64 bytes apart up to 1 KiB, and at most an eighth apart from there. */
static inline int classify(int64_t nbytes, int64_t *capacity)
{
    int64_t last = nbytes ? nbytes - 1 : 0;
    int shift = 60 - __builtin_clzll((uint64_t)last | 512);
    *capacity = ((last >> shift) + 1) << shift;
    return 8 * (shift - 6) + (int)(last >> shift);
}

static inline header *pop(free_list *list)
{
    header *block = list->first;
    list->first = block->next;
    list->depth--;
    stats.cached_bytes -= block->capacity;
    return block;
}

/* Frees the classes that have gone unused the longest. */
static void shrink_cache(int64_t target)
{
    while (stats.cached_bytes > target) {
        free_list *oldest = NULL;
        for (free_list *list = lists; list < lists + CLASS_COUNT; list++)
            if (list->first && (!oldest || list->last_use < oldest->last_use))
                oldest = list;
        while (oldest->first && stats.cached_bytes > target)
            free(pop(oldest)->base);
    }
}

static header *from_system(int64_t capacity, int size_class, int zeroed)
{
    int64_t huge_from = size_class == UNCACHED ? MALLOC_RECYCLES : HUGE_PAGE;
    uintptr_t alignment = capacity >= huge_from ? HUGE_PAGE : PC_ALIGNMENT;
    size_t total = (size_t)capacity + sizeof(header) + alignment;
    char *base = zeroed ? calloc(1, total) : malloc(total);
    if (!base)
        return NULL;
    char *data = base + sizeof(header);
    data += -(uintptr_t)data % alignment;
#if defined(MADV_HUGEPAGE)
    int64_t skipped = (int64_t)(-(uintptr_t)data % HUGE_PAGE);
    if (capacity - skipped >= HUGE_PAGE)
        madvise(data + skipped, (size_t)(capacity - skipped), MADV_HUGEPAGE);
#endif
    header *block = (header *)data - 1;
    *block = (header){.base = base, .capacity = capacity, .size_class = size_class};
    ASAN_POISON_MEMORY_REGION(base, total);
    return block;
}

void *pc_allocate(int64_t nbytes, int zeroed)
{
    if (nbytes < 0 || nbytes > MAX_BYTES)
        return NULL;
    int64_t capacity;
    int size_class = classify(nbytes, &capacity);
    int cacheable = capacity <= stats.cache_limit && !(zeroed && nbytes >= LAZY_ZERO);
    header *block;
    if (cacheable && lists[size_class].first) {
        block = pop(&lists[size_class]);
        stats.cache_hits++;
        ASAN_UNPOISON_MEMORY_REGION(block + 1, (size_t)nbytes);
        if (zeroed)
            memset(block + 1, 0, (size_t)nbytes);
    } else {
        block = cacheable ? from_system(capacity, size_class, zeroed) : from_system(nbytes, UNCACHED, zeroed);
        if (!block) {
            pc_empty_cache();
            if (!(block = from_system(nbytes, UNCACHED, zeroed)))
                return NULL;
        }
    }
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
    int64_t room = stats.cache_limit - block->capacity;
    if (block->size_class == UNCACHED || room < 0 || lists[block->size_class].depth == CLASS_DEPTH) {
        free(block->base);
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

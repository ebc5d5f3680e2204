/* A small fork-safe thread pool. The caller works too, and chunks are claimed one at a time. */
#ifndef PC_POOL_H
#define PC_POOL_H

#include <stdint.h>

#define PC_MAX_THREADS 256

typedef void (*pc_chunk_fn)(void *context, int64_t chunk);

/* Runs `body` once for each chunk in [0, count), and returns when all are done. Any thread may call,
 * also from inside `body`: whoever finds the pool taken does the work alone. */
void pc_parallel_for(int64_t count, pc_chunk_fn body, void *context);

/* The same for chunks that are too small to be worth a thread each. */
void pc_parallel_among(int64_t most_threads, int64_t count, pc_chunk_fn body, void *context);

/* The same for `count` items in about `chunks` even ranges. */
typedef void (*pc_range_fn)(const void *context, int64_t first, int64_t end);
void pc_share_out(int64_t count, int64_t chunks, pc_range_fn body, const void *context);

/* Whether work of some microseconds is worth sharing: such calls are coming in a burst, so the workers
 * are awake or will repay their waking. Asking counts as a call. */
int pc_pool_is_warm(void);

/* Threads per call, the caller included. The default is the usable CPUs, up to a limit. */
int pc_get_num_threads(void);
void pc_set_num_threads(int count);
int pc_chosen_threads(void); /* 0 while the default holds */
void pc_limit_default_threads(int count);

#endif

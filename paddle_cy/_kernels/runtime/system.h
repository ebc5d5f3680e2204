/* All that the kernels need of an operating system. system_posix.c and system_windows.c answer it. */
#ifndef PC_SYSTEM_H
#define PC_SYSTEM_H

#include <stdatomic.h>
#include <stdint.h>

_Static_assert(sizeof(void *) == 8, "paddle_cy needs a 64-bit target");

/* Pages */

void *pc_map_pages(int64_t nbytes); /* zeroed; null if the system refuses */
void pc_unmap_pages(void *pages, int64_t nbytes);
void pc_ask_for_huge_pages(void *pages, int64_t nbytes);
int pc_page_is_fresh(const void *address); /* known never to have been touched */
void pc_trim_heap(void);                   /* takes free pages from a malloc that would keep them */

/* Threads */

/* Runs `body(number)` on a detached thread that leaves signals to the program's own. False if it cannot. */
int pc_start_thread(void (*body)(int number), int number);

/* Sleeps if `*word` is `seen`, until pc_wake or for no reason. A word has at most one sleeper. */
void pc_sleep_on(atomic_uint *word, unsigned seen);
void pc_wake(atomic_uint *word);

/* One lock, for sections so brief that they neither wait for anything else nor see a fork. */
void pc_lock(void);
void pc_unlock(void);

/* A pointer of which each thread has its own. `release` gets those that are set, as their threads end. */
typedef uint64_t pc_slot;
int pc_make_slot(pc_slot *slot, void (*release)(void *value));
void *pc_read_slot(pc_slot slot);
int pc_write_slot(pc_slot slot, void *value);

void pc_call_after_fork(void (*in_child)(void));

/* Clocks and CPUs */

int64_t pc_now_ns(void);  /* monotonic */
int pc_current_cpu(void); /* -1 if unknown */
int pc_usable_cpus(void); /* by this process's affinity and quota; at least 1 */

/* Whether the system saves AVX-512's registers for a thread from its first use of them, and not before. */
int pc_enables_avx512_on_demand(void);

#endif

/* The thread pool: one job at a time, cut into one share of chunks per thread.
 *
 * A thread drains its own share and then the others', so repeated calls find their data in the same
 * core's cache, and a worker that never turns up costs nothing. A worker reads the job only after it
 * has claimed a chunk, and the job cannot end before that chunk does; so a late worker is harmless. */
#define _GNU_SOURCE
#include "pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>

#if defined(__linux__)
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

#include "axes.h"
#include "cpus.h"
#include "workspace.h"

enum {
    SPIN_NS = 50000,   /* about what it takes to wake a sleeping core */
    /* On a busy machine a worker may lose its core while it holds a chunk, and the caller waits out a
     * time slice. So the pool keeps an account of the time that workers saved and cost. When it is
     * overdrawn, callers work alone for a multiple of the debt. It doubles while the workers keep losing,
     * which bounds the loss to a few percent, yet lets a single stall be soon forgotten. */
    MAX_CREDIT_NS = 8000000,
    FRESH_CREDIT_NS = 200000, /* enough to wake the workers and see what they do */
    MAX_WASTE_NS = 30000,     /* spent on workers that never came, or took our core; a debt too, whatever the credit */
    MAX_DOUBLINGS = 6,
    MAX_SOLO_NS = 200000000,
};

/* A counter that one thread can wait on. Its lowest bit says that the waiter sleeps; the first
 * announcement clears it, so a worker that is slow to rise costs one system call, not one a job. */
typedef struct {
    atomic_uint value;
#if !defined(__linux__)
    pthread_mutex_t mutex;
    pthread_cond_t changed;
#endif
} event;

/* All that a worker needs to start is in one cache line, since each costs up to 200 ns to pass over. */
typedef struct {
    _Alignas(64) _Atomic int64_t unclaimed;
    int64_t end;
    pc_chunk_fn body;
    void *context;
    atomic_int threads, caller_cpu;
    event posted;
} share;

static struct {
    atomic_int taken; /* whoever sets it owns the plain fields */
    int workers, doublings;
    int64_t credit, wasted, solo_until;
    int64_t gain; /* since callers last worked alone */
    _Alignas(64) _Atomic int64_t unfinished;
    event finished;
    share shares[PC_MAX_THREADS];
} pool;

static atomic_int thread_limit;
static _Atomic int64_t last_call;

static int64_t now_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

#if defined(__linux__)
/* A futex has no lock that a descheduled worker could be holding. */
static void sleep_on(event *e, unsigned seen)
{
    syscall(SYS_futex, &e->value, FUTEX_WAIT_PRIVATE, seen, NULL, NULL, 0);
}

static void wake(event *e)
{
    syscall(SYS_futex, &e->value, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}
#else
static void sleep_on(event *e, unsigned seen)
{
    pthread_mutex_lock(&e->mutex);
    if (atomic_load(&e->value) == seen)
        pthread_cond_wait(&e->changed, &e->mutex);
    pthread_mutex_unlock(&e->mutex);
}

static void wake(event *e)
{
    pthread_mutex_lock(&e->mutex);
    pthread_cond_signal(&e->changed);
    pthread_mutex_unlock(&e->mutex);
}
#endif

static void announce(event *e)
{
    unsigned old = atomic_load(&e->value);
    while (!atomic_compare_exchange_weak(&e->value, &old, (old | 1) + 1)) {}
    if (old & 1)
        wake(e);
}

static void await_change(event *e, unsigned seen, int64_t spin_ns)
{
    for (int64_t deadline = now_ns() + spin_ns; now_ns() < deadline;) {
        if (atomic_load(&e->value) != seen)
            return;
#if defined(__x86_64__)
        __builtin_ia32_pause();
#elif defined(__aarch64__)
        __asm__ volatile("yield");
#endif
    }
    if (atomic_compare_exchange_strong(&e->value, &seen, seen | 1))
        while (atomic_load(&e->value) == (seen | 1))
            sleep_on(e, seen | 1);
}

/* Waking spreads down a binary tree, so the caller pays for two at most, and spare workers sleep on. */
static void wake_children(int self, int threads)
{
    for (int child = 2 * self + 1; child <= 2 * self + 2 && child < threads; child++)
        announce(&pool.shares[child].posted);
}

/* Runs at most `limit` chunks, and returns how many. */
static int64_t drain(int self, int threads, int64_t limit)
{
    int64_t done = 0;
    for (int k = 0; k < threads && done < limit; k++) {
        share *from = &pool.shares[(self + k) % threads];
        int64_t left = atomic_load(&from->unclaimed);
        while (left > 0 && done < limit) {
            if (atomic_compare_exchange_weak(&from->unclaimed, &left, left - 1)) {
                from->body(from->context, from->end - left);
                done++;
                left--;
            }
        }
    }
    return done;
}

static void report(int64_t done)
{
    if (done && atomic_fetch_sub(&pool.unfinished, done) == done)
        announce(&pool.finished);
}

static int current_cpu(void)
{
#if defined(__linux__)
    return sched_getcpu();
#else
    return -1;
#endif
}

static void *work(void *argument)
{
    int self = (int)(intptr_t)argument;
    share *own = &pool.shares[self];
    for (;;) {
        unsigned seen = atomic_load(&own->posted.value);
        int threads = atomic_load(&own->threads), cpu = current_cpu();
        wake_children(self, threads);
        if (pc_get_workspace())
            report(drain(self, threads, INT64_MAX));
        /* On the caller's own core, spinning would only hold the caller up. */
        await_change(&own->posted, seen, cpu >= 0 && cpu == atomic_load(&own->caller_cpu) ? 0 : SPIN_NS);
    }
    return NULL;
}

/* Also the child's side of a fork, where no worker exists and a job may have been under way. */
static void reset(void)
{
    memset(&pool, 0, sizeof pool);
    pool.credit = MAX_CREDIT_NS;
#if !defined(__linux__)
    for (int k = 0; k <= PC_MAX_THREADS; k++) {
        event *e = k < PC_MAX_THREADS ? &pool.shares[k].posted : &pool.finished;
        pthread_mutex_init(&e->mutex, NULL);
        pthread_cond_init(&e->changed, NULL);
    }
#endif
}

__attribute__((constructor)) static void prepare(void)
{
    reset();
    pthread_atfork(NULL, NULL, reset);
}

/* Workers inherit a mask that leaves signals to the program's own threads, faults excepted. */
static void start_workers(int wanted)
{
    sigset_t blocked, previous;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    for (pthread_t thread; pool.workers < wanted; pool.workers++) {
        if (pthread_create(&thread, NULL, work, (void *)(intptr_t)(pool.workers + 1)) != 0)
            break;
        pthread_detach(thread);
    }
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

static void settle(int64_t saved, int64_t cost, int64_t now)
{
    pool.credit = pool.credit + saved - cost < MAX_CREDIT_NS ? pool.credit + saved - cost : MAX_CREDIT_NS;
    pool.wasted = saved ? 0 : pool.wasted + (cost < MAX_WASTE_NS ? cost : MAX_WASTE_NS);
    int64_t debt = pool.credit < 0 ? FRESH_CREDIT_NS - pool.credit : pool.wasted > MAX_WASTE_NS ? pool.wasted : 0;
    pool.gain += saved - cost;
    pool.solo_until = 0;
    if (!debt)
        return;
    pool.doublings = pool.gain > 0 ? 0 : pool.doublings + (pool.doublings < MAX_DOUBLINGS);
    pool.solo_until = now + (debt < MAX_SOLO_NS >> pool.doublings ? debt << pool.doublings : MAX_SOLO_NS);
    pool.wasted = pool.gain = 0;
    if (pool.credit < 0)
        pool.credit = FRESH_CREDIT_NS;
}

/* Returns 0, with nothing done, when the caller is better off alone. */
static int run_shared(int64_t count, pc_chunk_fn body, void *context, int threads)
{
    if (pool.solo_until && now_ns() < pool.solo_until)
        return 0;
    if (pool.workers < threads - 1)
        start_workers(threads - 1);
    if (pool.workers < threads - 1)
        threads = pool.workers + 1;

    unsigned seen = atomic_load(&pool.finished.value);
    int cpu = current_cpu();
    atomic_store_explicit(&pool.unfinished, count, memory_order_relaxed);
    for (int64_t k = 0, end = 0; k < threads; k++) {
        share *part = &pool.shares[k];
        int64_t size = count / threads + (k < count % threads);
        part->end = end += size;
        part->body = body;
        part->context = context;
        atomic_store_explicit(&part->threads, threads, memory_order_relaxed);
        atomic_store_explicit(&part->caller_cpu, cpu, memory_order_relaxed);
        atomic_store_explicit(&part->unclaimed, size, memory_order_release);
    }
    int64_t start = now_ns();
    wake_children(0, threads);
    int64_t woken = now_ns(), own = drain(0, threads, 1), first = now_ns();
    own += drain(0, threads, INT64_MAX);
    report(own);
    int64_t drained = now_ns();
    await_change(&pool.finished, seen, 4 * SPIN_NS);
    int64_t end = now_ns();
    atomic_store_explicit(&last_call, end, memory_order_relaxed);

    /* Of two estimates of a chunk's time, the smaller is less likely to include a preemption. */
    int64_t mean = own ? (drained - woken) / own : 0, each = first - woken < mean ? first - woken : mean;
    settle(each * (count - own), (woken - start) + (end - drained), end);
    return 1;
}

void pc_parallel_for(int64_t count, pc_chunk_fn body, void *context)
{
    int threads = count > 1 ? pc_get_num_threads() : 1;
    if (threads > 1 && !atomic_exchange(&pool.taken, 1)) {
        int done = run_shared(count, body, context, count < threads ? (int)count : threads);
        atomic_store_explicit(&pool.taken, 0, memory_order_release);
        if (done)
            return;
    }
    for (int64_t chunk = 0; chunk < count; chunk++)
        body(context, chunk);
}

typedef struct {
    int64_t count, per_chunk;
    pc_range_fn body;
    const void *context;
} ranges;

static void run_range(void *context, int64_t chunk)
{
    const ranges *all = context;
    all->body(all->context, chunk * all->per_chunk, pc_min((chunk + 1) * all->per_chunk, all->count));
}

void pc_share_out(int64_t count, int64_t chunks, pc_range_fn body, const void *context)
{
    if (chunks == 1) {
        body(context, 0, count);
        return;
    }
    ranges all = {count, pc_divide_up(count, chunks), body, context};
    pc_parallel_for(pc_divide_up(count, all.per_chunk), run_range, &all);
}

int pc_pool_is_warm(void)
{
    int64_t now = now_ns();
    return now - atomic_exchange_explicit(&last_call, now, memory_order_relaxed) < 2 * SPIN_NS;
}

int pc_get_num_threads(void)
{
    if (!atomic_load_explicit(&thread_limit, memory_order_relaxed))
        pc_set_num_threads(pc_usable_cpus());
    return atomic_load_explicit(&thread_limit, memory_order_relaxed);
}

void pc_set_num_threads(int count)
{
    atomic_store(&thread_limit, count < 1 ? 1 : count > PC_MAX_THREADS ? PC_MAX_THREADS : count);
}

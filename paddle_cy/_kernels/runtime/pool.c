/* The thread pool: one job at a time, cut into one share of chunks per thread.
 *
 * A thread drains its own share and then the next ones, so repeated calls find their data in the same
 * core's cache, and a worker that never turns up costs nothing. A worker reads the job only after it
 * has claimed a chunk, and the job cannot end before that chunk does; so a late worker is harmless. */
#include "pool.h"

#include <string.h>

#include "axes.h"
#include "system.h"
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
    /* A worker gives up after this many empty shares in a row, or the looking would grow with the square of the
     * threads. The caller looks at all of them. */
    WORKER_PATIENCE = 8,
};

/* A counter that one thread can wait on. Its lowest bit says that the waiter sleeps; the first
 * announcement clears it, so a worker that is slow to rise costs one system call, not one a job. */
typedef struct {
    atomic_uint value;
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

static atomic_int chosen_threads, default_threads; /* 0 until they are known */
static atomic_int default_limit = PC_MAX_THREADS;
static _Atomic int64_t last_call;

static void announce(event *e)
{
    unsigned old = atomic_load(&e->value);
    while (!atomic_compare_exchange_weak(&e->value, &old, (old | 1) + 1)) {}
    if (old & 1)
        pc_wake(&e->value);
}

static void await_change(event *e, unsigned seen, int64_t spin_ns)
{
    for (int64_t deadline = pc_now_ns() + spin_ns; pc_now_ns() < deadline;) {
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
            pc_sleep_on(&e->value, seen | 1);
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
    for (int k = 0, fruitful = 0; k < threads && done < limit && (!self || k - fruitful <= WORKER_PATIENCE); k++) {
        share *from = &pool.shares[(self + k) % threads];
        int64_t left = atomic_load(&from->unclaimed);
        while (left > 0 && done < limit) {
            if (atomic_compare_exchange_weak(&from->unclaimed, &left, left - 1)) {
                from->body(from->context, from->end - left);
                done++;
                left--;
                fruitful = k;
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

static void work(int self)
{
    share *own = &pool.shares[self];
    for (;;) {
        unsigned seen = atomic_load(&own->posted.value);
        int threads = atomic_load(&own->threads), cpu = pc_current_cpu();
        wake_children(self, threads);
        if (pc_get_workspace())
            report(drain(self, threads, INT64_MAX));
        /* On the caller's own core, spinning would only hold the caller up. */
        await_change(&own->posted, seen, cpu >= 0 && cpu == atomic_load(&own->caller_cpu) ? 0 : SPIN_NS);
    }
}

/* Also the child's side of a fork, where no worker exists and a job may have been under way. */
static void reset(void)
{
    memset(&pool, 0, sizeof pool);
    pool.credit = MAX_CREDIT_NS;
}

__attribute__((constructor)) static void prepare(void)
{
    reset();
    pc_call_after_fork(reset);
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
    if (pool.solo_until && pc_now_ns() < pool.solo_until)
        return 0;
    while (pool.workers < threads - 1 && pc_start_thread(work, pool.workers + 1))
        pool.workers++;
    if (pool.workers < threads - 1)
        threads = pool.workers + 1;

    unsigned seen = atomic_load(&pool.finished.value);
    int cpu = pc_current_cpu();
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
    int64_t start = pc_now_ns();
    wake_children(0, threads);
    int64_t woken = pc_now_ns(), own = drain(0, threads, 1), first = pc_now_ns();
    own += drain(0, threads, INT64_MAX);
    report(own);
    int64_t drained = pc_now_ns();
    await_change(&pool.finished, seen, 4 * SPIN_NS);
    int64_t end = pc_now_ns();
    atomic_store_explicit(&last_call, end, memory_order_relaxed);

    /* Of two estimates of a chunk's time, the smaller is less likely to include a preemption. */
    int64_t mean = own ? (drained - woken) / own : 0, each = first - woken < mean ? first - woken : mean;
    settle(each * (count - own), (woken - start) + (end - drained), end);
    return 1;
}

void pc_parallel_among(int64_t most_threads, int64_t count, pc_chunk_fn body, void *context)
{
    most_threads = pc_min(most_threads, count);
    int threads = most_threads > 1 ? (int)pc_min(most_threads, pc_get_num_threads()) : 1;
    if (threads > 1 && !atomic_exchange(&pool.taken, 1)) {
        int done = run_shared(count, body, context, threads);
        atomic_store_explicit(&pool.taken, 0, memory_order_release);
        if (done)
            return;
    }
    for (int64_t chunk = 0; chunk < count; chunk++)
        body(context, chunk);
}

void pc_parallel_for(int64_t count, pc_chunk_fn body, void *context)
{
    pc_parallel_among(count, count, body, context);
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
    int64_t now = pc_now_ns();
    return now - atomic_exchange_explicit(&last_call, now, memory_order_relaxed) < 2 * SPIN_NS;
}

static int clamp_threads(int count)
{
    return count < 1 ? 1 : count > PC_MAX_THREADS ? PC_MAX_THREADS : count;
}

int pc_get_num_threads(void)
{
    int threads = pc_chosen_threads();
    if (!threads && !(threads = atomic_load_explicit(&default_threads, memory_order_relaxed)))
        atomic_store(&default_threads, threads = (int)pc_min(pc_usable_cpus(), atomic_load(&default_limit)));
    return threads;
}

void pc_set_num_threads(int count)
{
    atomic_store(&chosen_threads, clamp_threads(count));
}

int pc_chosen_threads(void)
{
    return atomic_load_explicit(&chosen_threads, memory_order_relaxed);
}

void pc_limit_default_threads(int count)
{
    atomic_store(&default_limit, clamp_threads(count));
    atomic_store(&default_threads, 0);
}

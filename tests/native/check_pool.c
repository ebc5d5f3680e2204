/* The thread pool under nesting, competing callers and forks, and its reading of cgroups. */
#define _GNU_SOURCE
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "check.h"
#include "runtime/cgroup.h"
#include "runtime/pool.h"

/* A plain increment, so that ThreadSanitizer judges the pool's own ordering. */
static void mark(void *marks, int64_t chunk)
{
    ((int *)marks)[chunk]++;
}

static void run_and_count(int count)
{
    int marks[101] = {0};
    pc_parallel_for(count, mark, marks);
    for (int k = 0; k <= 100; k++)
        REQUIRE(marks[k] == (k < count), "chunk %d of %d ran %d times", k, count, marks[k]);
}

static void nest(void *unused, int64_t chunk)
{
    (void)unused;
    run_and_count((int)chunk);
}

static void *call_often(void *rounds)
{
    for (int round = 0; round < *(int *)rounds; round++) {
        pc_set_num_threads(1 + round % 7);
        run_and_count(round % 101);
        pc_parallel_for(5, nest, NULL);
    }
    return NULL;
}

CHECK(pool_runs_each_chunk_once_for_competing_callers, ONCE)
{
    pthread_t callers[3];
    call_often(&rounds);
    for (int k = 0; k < 3; k++)
        pthread_create(&callers[k], NULL, call_often, &rounds);
    for (int k = 0; k < 3; k++)
        pthread_join(callers[k], NULL);
}

static void mark_unevenly(void *marks, int64_t chunk)
{
    mark(marks, chunk);
    if (chunk % 50 == 7) /* also a turn for the workers on a small machine */
        usleep(100);
}

CHECK(pool_of_64_runs_each_chunk_once, ONCE)
{
    pc_set_num_threads(64);
    for (int round = 0; round <= rounds / 10; round++) {
        int count = (int)random_below(1000), marks[1000] = {0};
        pc_parallel_among(RANDOM_OF(3, 10, 63, 64, 1000), count, mark_unevenly, marks);
        for (int k = 0; k < 1000; k++)
            REQUIRE(marks[k] == (k < count), "chunk %d of %d ran %d times", k, count, marks[k]);
    }
}

typedef struct {
    atomic_int arrived, abandoned;
} meeting;

/* No chunk ends until all have begun, so each needs a thread of its own. */
static void meet(void *context, int64_t chunk)
{
    (void)chunk;
    meeting *m = context;
    m->arrived++;
    for (int naps = 0; m->arrived < 64 && !m->abandoned; naps++) {
        usleep(10000);
        if (naps == 500)
            m->abandoned = 1;
    }
}

CHECK(pool_of_64_wakes_every_worker, ONCE)
{
    int met = 0;
    pc_set_num_threads(64);
    for (int attempt = 0; attempt < 5 && !met; attempt++) {
        meeting m = {0};
        usleep(250000); /* longer than callers ever work alone */
        pc_parallel_for(64, meet, &m);
        met = !m.abandoned;
    }
    REQUIRE(met, "64 threads never worked at once");
}

typedef struct {
    pthread_t caller;
    atomic_int helped, saw_signals;
} visit;

static void note_thread(void *context, int64_t chunk)
{
    (void)chunk;
    visit *v = context;
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    if (!pthread_equal(pthread_self(), v->caller)) {
        v->helped = 1;
        v->saw_signals |= !sigismember(&blocked, SIGINT);
    }
    usleep(200);
}

static void require_help(void)
{
    visit v = {.caller = pthread_self()};
    pc_set_num_threads(3);
    for (int attempt = 0; attempt < 5000 && !v.helped; attempt++)
        pc_parallel_for(8, note_thread, &v);
    REQUIRE(v.helped, "no worker ever took a chunk");
    REQUIRE(!v.saw_signals, "a worker accepts SIGINT");
}

CHECK(pool_workers_help_and_then_sleep, ONCE)
{
    require_help();
    usleep(20000);
    clock_t before = clock();
    usleep(200000);
    double seconds = (double)(clock() - before) / CLOCKS_PER_SEC;
    REQUIRE(seconds < 0.02, "the idle pool used %g s of CPU", seconds);
}

CHECK(pool_survives_threads_that_cannot_start, ONCE)
{
#if defined(__GLIBC__)
    pthread_attr_t usual, impossible;
    pthread_getattr_default_np(&usual);
    pthread_attr_init(&impossible);
    pthread_attr_setstacksize(&impossible, (size_t)1 << 60);
    pthread_setattr_default_np(&impossible);
    pc_set_num_threads(100);
    for (int round = 0; round < 20; round++)
        run_and_count(100);
    pthread_setattr_default_np(&usual);
#endif
}

/* Neither ThreadSanitizer nor qemu-user can start threads in the child of a threaded process. */
#if !defined(NO_THREADS_AFTER_FORK)
static atomic_int stop;

static void *keep_busy(void *unused)
{
    while (!stop)
        pc_parallel_for(8, note_thread, &(visit){.caller = pthread_self()});
    return unused;
}

CHECK(pool_works_after_a_fork_in_the_middle_of_a_job, ONCE)
{
    pthread_t other;
    require_help();
    pthread_create(&other, NULL, keep_busy, NULL);
    for (int round = 0; round < 10; round++) {
        usleep(500);
        pid_t child = fork();
        if (!child) {
            run_and_count(100);
            require_help();
            _exit(0);
        }
        int status = -1;
        waitpid(child, &status, 0);
        REQUIRE(status == 0, "the child ended with status %d", status);
    }
    stop = 1;
    pthread_join(other, NULL);
}
#endif

CHECK(cgroup_quotas_limit_the_cpus, ONCE)
{
    static const struct {
        const char *path, *text; /* a folder has no text */
        int cpus;                /* of a membership file */
    } tree[] = {
        {"a", NULL, 0},
        {"a/cpu.max", "250000 100000\n", 0},
        {"a/b", NULL, 0},
        {"a/b/cpu.max", "max 100000\n", 0},
        {"cpu,cpuacct", NULL, 0},
        {"cpu,cpuacct/cpu.cfs_quota_us", "50000\n", 0},
        {"cpu,cpuacct/cpu.cfs_period_us", "100000\n", 0},
        {"cpu", NULL, 0},
        {"cpu/cpu.cfs_quota_us", "-1\n", 0},
        {"cpu/cpu.cfs_period_us", "100000\n", 0},
        {"v2_ancestor", "0::/a/b\n", 3},
        {"v1_container", "4:memory:/x\n1:cpu,cpuacct:/docker/x\n0::/\n", 1},
        {"unlimited", "1:cpu:/\nnonsense\n0::/\n", INT_MAX},
    };
    enum { ENTRIES = sizeof tree / sizeof *tree };
    char root[] = "/tmp/cgroupsXXXXXX", paths[ENTRIES][64];
    REQUIRE(mkdtemp(root), "no temporary folder");
    for (int k = 0; k < ENTRIES; k++) {
        snprintf(paths[k], sizeof paths[k], "%s/%s", root, tree[k].path);
        if (!tree[k].text) {
            mkdir(paths[k], 0700);
            continue;
        }
        FILE *file = fopen(paths[k], "w");
        fputs(tree[k].text, file);
        fclose(file);
        int cpus = pc_cgroup_cpus(paths[k], root);
        REQUIRE(!tree[k].cpus || cpus == tree[k].cpus, "%s gives %d CPUs", tree[k].path, cpus);
    }
    for (int k = ENTRIES - 1; k >= 0; k--)
        remove(paths[k]);
    remove(root);
}

/* system.h for Linux, and with POSIX alone for macOS and the rest. PC_ONLY_POSIX tries the latter on Linux. */
#if !defined(_WIN32)
#define _GNU_SOURCE
#include "system.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#if defined(__linux__) && !defined(PC_ONLY_POSIX)
#define LINUX
#include <sched.h>
#include <sys/syscall.h>

#include "cgroup.h"
#endif
#if defined(__GLIBC__)
#include <malloc.h>
#endif
#if defined(__APPLE__)
#include <sys/sysctl.h>
#endif

void *pc_map_pages(int64_t nbytes)
{
    void *pages = mmap(NULL, (size_t)nbytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

void pc_unmap_pages(void *pages, int64_t nbytes)
{
    /* Unmapping fails if it would split a mapping when the process has all that it may. */
    if (munmap(pages, (size_t)nbytes) != 0)
        madvise(pages, (size_t)nbytes, MADV_DONTNEED);
}

void pc_trim_heap(void)
{
#if defined(__GLIBC__)
    malloc_trim(0);
#endif
}

typedef struct {
    void (*body)(int);
    int number;
} errand;

static void *run_errand(void *argument)
{
    errand own = *(errand *)argument;
    free(argument);
    own.body(own.number);
    return NULL;
}

int pc_start_thread(void (*body)(int), int number)
{
    errand *argument = malloc(sizeof *argument);
    if (!argument)
        return 0;
    *argument = (errand){body, number};
    /* The thread inherits this mask, which leaves it only its own faults. */
    sigset_t blocked, previous;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    pthread_t thread;
    int started = pthread_create(&thread, NULL, run_errand, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (started)
        pthread_detach(thread);
    else
        free(argument);
    return started;
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void pc_lock(void)
{
    pthread_mutex_lock(&lock);
}

void pc_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

int pc_make_slot(pc_slot *slot, void (*release)(void *))
{
    pthread_key_t key;
    if (pthread_key_create(&key, release) != 0)
        return 0;
    *slot = (pc_slot)key;
    return 1;
}

void *pc_read_slot(pc_slot slot)
{
    return pthread_getspecific((pthread_key_t)slot);
}

int pc_write_slot(pc_slot slot, void *value)
{
    return pthread_setspecific((pthread_key_t)slot, value) == 0;
}

void pc_call_after_fork(void (*in_child)(void))
{
    pthread_atfork(NULL, NULL, in_child);
}

int64_t pc_now_ns(void)
{
    struct timespec time;
#if defined(__APPLE__)
    clock_gettime(CLOCK_UPTIME_RAW, &time); /* its CLOCK_MONOTONIC counts whole microseconds */
#else
    clock_gettime(CLOCK_MONOTONIC, &time);
#endif
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

int pc_enables_avx512_on_demand(void)
{
    int enables = 0;
#if defined(__APPLE__)
    size_t size = sizeof enables;
    sysctlbyname("hw.optional.avx512f", &enables, &size, NULL, 0);
#endif
    return enables;
}

#if defined(LINUX)
void pc_ask_for_huge_pages(void *pages, int64_t nbytes)
{
    madvise(pages, (size_t)nbytes, MADV_HUGEPAGE);
}

int pc_page_is_fresh(const void *address)
{
    unsigned char resident;
    uintptr_t page = (uintptr_t)address - (uintptr_t)address % (uintptr_t)getpagesize();
    return mincore((void *)page, 1, &resident) == 0 && !(resident & 1);
}

/* A futex has no lock that a descheduled thread could be holding. musl comes without <linux/futex.h>. */
enum { WAIT_PRIVATE = 128, WAKE_PRIVATE = 129 };

void pc_sleep_on(atomic_uint *word, unsigned seen)
{
    syscall(SYS_futex, word, WAIT_PRIVATE, seen, NULL, NULL, 0);
}

void pc_wake(atomic_uint *word)
{
    syscall(SYS_futex, word, WAKE_PRIVATE, 1, NULL, NULL, 0);
}

int pc_current_cpu(void)
{
    return sched_getcpu();
}

int pc_usable_cpus(void)
{
    long cpus = sysconf(_SC_NPROCESSORS_ONLN);
    cpu_set_t mask[8]; /* one set holds only 1024 CPUs */
    if (sched_getaffinity(0, sizeof mask, mask) == 0)
        cpus = CPU_COUNT_S(sizeof mask, mask);
    int quota = pc_cgroup_cpus("/proc/self/cgroup", "/sys/fs/cgroup");
    return cpus < 1 ? 1 : quota < cpus ? quota : (int)cpus;
}
#else
void pc_ask_for_huge_pages(void *pages, int64_t nbytes)
{
    (void)pages, (void)nbytes;
}

int pc_page_is_fresh(const void *address)
{
    (void)address;
    return 0;
}

/* A word's sleeper waits in the room that its address picks. The count is prime, to spread any stride. */
enum { ROOMS = 67 };
static struct room {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
} rooms[ROOMS];

static void clear_rooms(void)
{
    for (int k = 0; k < ROOMS; k++)
        rooms[k] = (struct room){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
}

__attribute__((constructor)) static void prepare(void)
{
    clear_rooms();
    pc_call_after_fork(clear_rooms);
}

void pc_sleep_on(atomic_uint *word, unsigned seen)
{
    struct room *room = &rooms[(uintptr_t)word % ROOMS];
    pthread_mutex_lock(&room->mutex);
    if (atomic_load(word) == seen)
        pthread_cond_wait(&room->changed, &room->mutex);
    pthread_mutex_unlock(&room->mutex);
}

void pc_wake(atomic_uint *word)
{
    struct room *room = &rooms[(uintptr_t)word % ROOMS];
    pthread_mutex_lock(&room->mutex);
    pthread_cond_broadcast(&room->changed);
    pthread_mutex_unlock(&room->mutex);
}

int pc_current_cpu(void)
{
    return -1;
}

int pc_usable_cpus(void)
{
    long cpus = sysconf(_SC_NPROCESSORS_ONLN);
    return cpus < 1 ? 1 : (int)cpus;
}
#endif
#endif

/* system.h for Windows 8 and later. It needs the library "synchronization". */
#if defined(_WIN32)
#include "system.h"

#define WIN32_LEAN_AND_MEAN
#include <process.h>
#include <stdlib.h>
#include <windows.h>

void *pc_map_pages(int64_t nbytes)
{
    return VirtualAlloc(NULL, (size_t)nbytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void pc_unmap_pages(void *pages, int64_t nbytes)
{
    (void)nbytes;
    VirtualFree(pages, 0, MEM_RELEASE);
}

/* Large pages take a privilege that ordinary accounts lack. */
void pc_ask_for_huge_pages(void *pages, int64_t nbytes)
{
    (void)pages, (void)nbytes;
}

int pc_page_is_fresh(const void *address)
{
    (void)address;
    return 0;
}

void pc_trim_heap(void) {}

typedef struct {
    void (*body)(int);
    int number;
} errand;

static unsigned __stdcall run_errand(void *argument)
{
    errand own = *(errand *)argument;
    free(argument);
    own.body(own.number);
    return 0;
}

int pc_start_thread(void (*body)(int), int number)
{
    errand *argument = malloc(sizeof *argument);
    if (!argument)
        return 0;
    *argument = (errand){body, number};
    uintptr_t thread = _beginthreadex(NULL, 0, run_errand, argument, 0, NULL);
    if (thread)
        CloseHandle((HANDLE)thread);
    else
        free(argument);
    return thread != 0;
}

void pc_sleep_on(atomic_uint *word, unsigned seen)
{
    WaitOnAddress((void *)word, &seen, sizeof seen, INFINITE);
}

void pc_wake(atomic_uint *word)
{
    WakeByAddressSingle((void *)word);
}

static SRWLOCK lock = SRWLOCK_INIT;

void pc_lock(void)
{
    AcquireSRWLockExclusive(&lock);
}

void pc_unlock(void)
{
    ReleaseSRWLockExclusive(&lock);
}

/* Fibre-local storage, since the thread-local kind calls nothing when a thread ends. */
int pc_make_slot(pc_slot *slot, void (*release)(void *))
{
    *slot = FlsAlloc(release);
    return *slot != FLS_OUT_OF_INDEXES;
}

void *pc_read_slot(pc_slot slot)
{
    return FlsGetValue((DWORD)slot);
}

int pc_write_slot(pc_slot slot, void *value)
{
    return FlsSetValue((DWORD)slot, value) != 0;
}

void pc_call_after_fork(void (*in_child)(void))
{
    (void)in_child;
}

int64_t pc_now_ns(void)
{
    LARGE_INTEGER ticks, rate;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&rate);
    return ticks.QuadPart / rate.QuadPart * 1000000000 + ticks.QuadPart % rate.QuadPart * 1000000000 / rate.QuadPart;
}

int pc_current_cpu(void)
{
    PROCESSOR_NUMBER cpu;
    GetCurrentProcessorNumberEx(&cpu);
    return 64 * cpu.Group + cpu.Number;
}

/* The mask covers one group of up to 64 CPUs, and is empty for a process that spans several. */
int pc_usable_cpus(void)
{
    DWORD_PTR process, system;
    if (GetProcessAffinityMask(GetCurrentProcess(), &process, &system) && process)
        return __builtin_popcountll(process);
    DWORD cpus = GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
    return cpus < 1 ? 1 : (int)cpus;
}

int pc_enables_avx512_on_demand(void)
{
    return 0;
}
#endif

// A stand-in for libcuda.so.1 with two devices. Asynchronous work is put off until something waits for it.
// STAND_IN_DRIVER sets its version, as in 12040, and STAND_IN_CARDS its two architectures, as in 70,120.
#include <cuda.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <chrono>
#include <deque>
#include <filesystem>
#include <functional>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "machine.h"
#include "memory.h"

struct CUstream_st {
    CUctx_st *context;
    std::deque<std::function<void()>> queue;
    uint64_t finished = 0;
};

struct CUctx_st {
    int device;
    CUstream_st legacy{this, {}}, per_thread{this, {}};
    std::vector<CUstream> streams{&legacy, &per_thread};  // none of them waits for another unasked
    CUresult fault = CUDA_SUCCESS;
};

struct CUevent_st {
    CUcontext context;
    CUstream stream = nullptr;
    uint64_t position = 0;
    std::chrono::steady_clock::time_point time = {};
};

struct CUfunc_st {
    CUcontext context;
    const KernelEntry *entry;
};

struct CUmod_st {
    CUcontext context;
    void *library;
};

// tests/cuda/stand_in/__init__.py reads and writes this.
struct Counters {
    int64_t launches, local_moves, products, modules, bytes_to_device, bytes_to_host, bytes_between_devices,
        device_blocks, pinned_blocks, allocations, waits, allocations_to_fail, drops_launches;
} stand_in_counters;

Allocations &managed = *new Allocations;

namespace {

constexpr int DEVICES = 2;
auto &counters = stand_in_counters;
// Never destroyed: threads may still call in while the process exits.
auto &lock = *new std::mutex;
auto *arenas = new Arena[DEVICES];
auto *primary = new CUctx_st[DEVICES]{{0}, {1}};
auto &pinned = *new Allocations;
auto &owners = *new std::map<uintptr_t, CUcontext>;
pid_t started_in;
thread_local CUcontext stack[64];
thread_local int depth;

CUcontext current() { return depth ? stack[depth - 1] : nullptr; }

int driver_version() { return atoi(getenv("STAND_IN_DRIVER") ?: "13000"); }

int architecture_of(int device) {
    const char *cards = getenv("STAND_IN_CARDS") ?: "80", *comma = strchr(cards, ',');
    return atoi(device && comma ? comma + 1 : cards);
}

CUstream resolve(CUstream stream) {
    if (!stream || stream == CU_STREAM_LEGACY)
        return &current()->legacy;
    return stream == CU_STREAM_PER_THREAD ? &current()->per_thread : stream;
}

void advance(CUstream stream, uint64_t position = UINT64_MAX) {
    if (stream->queue.empty())
        return;
    Arena::Open open(arenas[stream->context->device]);
    while (stream->finished < position && !stream->queue.empty()) {
        auto work = std::move(stream->queue.front());
        stream->queue.pop_front();
        if (!stream->context->fault)
            work();
        stream->finished++;
    }
}

uint64_t end_of(CUstream stream) { return stream->finished + stream->queue.size(); }

void finish(CUcontext context) {
    for (CUstream stream : context->streams)
        advance(stream);
}

CUresult waited(CUcontext context) {
    counters.waits++;
    return context->fault;
}

CUresult enqueue(CUstream stream, std::function<void()> work) {
    stream = resolve(stream);
    if (stream->queue.size() > 4096)
        advance(stream, stream->finished + 1024);
    stream->queue.push_back(std::move(work));
    return CUDA_SUCCESS;
}

CUresult blocking(std::function<void()> work) {
    enqueue(nullptr, std::move(work));
    advance(&current()->legacy);
    return waited(current());
}

bool on_device(CUdeviceptr address, size_t size, CUcontext context = current()) {
    return arenas[context->device].live.around(address).holds(address, size) ||
           managed.around(address).holds(address, size);
}

bool is_pinned(const void *address, size_t size) {
    return pinned.around((uintptr_t)address).holds((uintptr_t)address, size);
}

bool may_allocate() {
    counters.allocations++;
    return counters.allocations_to_fail <= 0 || counters.allocations_to_fail-- < 0;
}

auto copying(CUdeviceptr target, CUdeviceptr source, size_t size) {
    return [=] { memcpy((void *)target, (void *)source, size); };
}

}  // namespace

#define REQUIRE(condition, error) if (!(condition)) return CUDA_ERROR_##error
#define STARTED REQUIRE(started_in == getpid(), NOT_INITIALIZED); std::lock_guard<std::mutex> guard(lock)
#define HAS_CONTEXT STARTED; REQUIRE(current(), INVALID_CONTEXT)
// As on a GPU, a fault ends its context: all later work there fails.
#define IN_CONTEXT HAS_CONTEXT; if (current()->fault) return current()->fault
#define ANSWER(...) { __VA_ARGS__; return CUDA_SUCCESS; }

// Devices and contexts

CUresult cuInit(unsigned) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    REQUIRE(!visible || *visible, NO_DEVICE);
    REQUIRE(!started_in || started_in == getpid(), NOT_INITIALIZED);
    ANSWER(started_in = getpid())
}

CUresult cuGetErrorString(CUresult error, const char **text) {
    static const std::map<int, const char *> texts = {
        {CUDA_ERROR_OUT_OF_MEMORY, "out of memory"},
        {CUDA_ERROR_NO_DEVICE, "no CUDA-capable device is detected"},
        {CUDA_ERROR_INVALID_VALUE, "invalid argument"},
        {CUDA_ERROR_INVALID_CONTEXT, "invalid device context"},
        {CUDA_ERROR_INVALID_HANDLE, "invalid handle"},
        {CUDA_ERROR_NOT_INITIALIZED, "initialization error"},
        {CUDA_ERROR_LAUNCH_FAILED, "launch failure"},
        {CUDA_ERROR_NO_BINARY_FOR_GPU, "no kernel image is available for execution on the device"},
        {CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "the PTX was compiled with an unsupported toolchain"},
        {CUDA_ERROR_NOT_SUPPORTED, "not in the stand-in"},
    };
    ANSWER(*text = texts.count(error) ? texts.at(error) : "other error")
}

CUresult cuDriverGetVersion(int *version) ANSWER(*version = driver_version())
CUresult cuDeviceGetCount(int *count) ANSWER(STARTED; *count = DEVICES)
CUresult cuDeviceGet(CUdevice *device, int n)
    ANSWER(REQUIRE(0 <= n && n < DEVICES, INVALID_DEVICE); *device = n)
CUresult cuDeviceGetName(char *name, int size, CUdevice) ANSWER(snprintf(name, size, "stand-in"))
CUresult cuDeviceTotalMem(size_t *size, CUdevice) ANSWER(*size = Arena::CAPACITY)

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice n) {
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: ANSWER(*value = architecture_of(n) / 10)
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: ANSWER(*value = architecture_of(n) % 10)
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: ANSWER(*value = 1)  // makes small grids loop
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK: ANSWER(*value = 1024)
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE: ANSWER(*value = 32)
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK: ANSWER(*value = 65536)
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: ANSWER(*value = 49152)
    default: return CUDA_ERROR_NOT_SUPPORTED;
    }
}

CUresult cuDeviceComputeCapability(int *major, int *minor, CUdevice n)
    ANSWER(*major = architecture_of(n) / 10; *minor = architecture_of(n) % 10)
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice n) ANSWER(STARTED; *context = &primary[n])
CUresult cuDevicePrimaryCtxRelease(CUdevice) ANSWER(STARTED)
CUresult cuCtxCreate(CUcontext *context, CUctxCreateParams *, unsigned, CUdevice n)
    ANSWER(STARTED; stack[depth++] = *context = new CUctx_st{n})
CUresult cuCtxDetach(CUcontext) ANSWER(HAS_CONTEXT; depth--)
CUresult cuCtxPushCurrent(CUcontext context)
    ANSWER(STARTED; REQUIRE(depth < 32, INVALID_VALUE); stack[depth++] = context)
CUresult cuCtxPopCurrent(CUcontext *context) ANSWER(HAS_CONTEXT; *context = stack[--depth])
CUresult cuCtxGetCurrent(CUcontext *context) ANSWER(STARTED; *context = current())
CUresult cuCtxGetDevice(CUdevice *device) ANSWER(HAS_CONTEXT; *device = current()->device)
CUresult cuCtxSynchronize() { IN_CONTEXT; finish(current()); return waited(current()); }

// Memory

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
    IN_CONTEXT;
    REQUIRE(size, INVALID_VALUE);
    REQUIRE(may_allocate() && (*address = arenas[current()->device].allocate(size)), OUT_OF_MEMORY);
    ANSWER(owners[*address] = current(); counters.device_blocks++)
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned)
    ANSWER(IN_CONTEXT; managed[*address = (uintptr_t)aligned_alloc(512, size + 511 & ~511)] = size)

CUresult cuMemFree(CUdeviceptr address) {
    IN_CONTEXT;
    if (managed.count(address))
        ANSWER(finish(current()); managed.erase(address); free((void *)address))
    REQUIRE(arenas[current()->device].live.count(address), INVALID_VALUE);
    finish(current());
    ANSWER(arenas[current()->device].free(address); owners.erase(address); counters.device_blocks--)
}

CUresult cuMemHostAlloc(void **address, size_t size, unsigned) {
    IN_CONTEXT;
    REQUIRE(size, INVALID_VALUE);
    REQUIRE(may_allocate() && size <= Arena::CAPACITY, OUT_OF_MEMORY);
    *address = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(*address != MAP_FAILED, OUT_OF_MEMORY);
    madvise(*address, size, MADV_DONTFORK);
    memset(*address, 0xa5, size);
    ANSWER(pinned[(uintptr_t)*address] = size; counters.pinned_blocks++)
}

CUresult cuMemFreeHost(void *address) {
    IN_CONTEXT;
    REQUIRE(pinned.count((uintptr_t)address), INVALID_VALUE);
    munmap(address, pinned[(uintptr_t)address]);
    ANSWER(pinned.erase((uintptr_t)address); counters.pinned_blocks--)
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr address) {
    STARTED;
    for (int device = 0; device < DEVICES; device++) {
        Range range = arenas[device].live.around(address);
        if (range.begin && attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
            ANSWER(*(int *)value = device)
        if (range.begin && attribute == CU_POINTER_ATTRIBUTE_CONTEXT)
            ANSWER(*(CUcontext *)value = owners[range.begin])
    }
    return CUDA_ERROR_INVALID_VALUE;
}

// Copies. As on a GPU, those with pageable memory block whatever their name says.

#define COUNTED(address, counter) \
    IN_CONTEXT; REQUIRE(on_device(address, size), INVALID_VALUE); counters.counter += size

CUresult cuMemcpyHtoD(CUdeviceptr target, const void *source, size_t size) {
    COUNTED(target, bytes_to_device);
    return blocking(copying(target, (uintptr_t)source, size));
}

CUresult cuMemcpyDtoH(void *target, CUdeviceptr source, size_t size) {
    COUNTED(source, bytes_to_host);
    return blocking(copying((uintptr_t)target, source, size));
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr target, const void *source, size_t size, CUstream stream) {
    COUNTED(target, bytes_to_device);
    auto work = copying(target, (uintptr_t)source, size);
    return is_pinned(source, size) ? enqueue(stream, work) : blocking(work);
}

CUresult cuMemcpyDtoHAsync(void *target, CUdeviceptr source, size_t size, CUstream stream) {
    COUNTED(source, bytes_to_host);
    auto work = copying((uintptr_t)target, source, size);
    return is_pinned(target, size) ? enqueue(stream, work) : blocking(work);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr target, CUdeviceptr source, size_t size, CUstream stream) {
    IN_CONTEXT;
    REQUIRE(on_device(target, size) && on_device(source, size), INVALID_VALUE);
    counters.local_moves++;
    return enqueue(stream, copying(target, source, size));
}

CUresult cuMemcpyPeer(CUdeviceptr target, CUcontext to, CUdeviceptr source, CUcontext from, size_t size) {
    IN_CONTEXT;
    REQUIRE(on_device(target, size, to) && on_device(source, size, from), INVALID_VALUE);
    counters.bytes_between_devices += size;
    // The host goes on. The copy comes after both devices' earlier work, and before their later work.
    enqueue(&to->legacy, [=, position = end_of(&from->legacy)] {
        advance(&from->legacy, position);
        Arena::Open reading(arenas[from->device]);
        copying(target, source, size)();
    });
    return enqueue(&from->legacy, [=, position = end_of(&to->legacy)] { advance(&to->legacy, position); });
}

CUresult cuMemsetD8Async(CUdeviceptr target, unsigned char value, size_t size, CUstream stream) {
    IN_CONTEXT;
    REQUIRE(on_device(target, size), INVALID_VALUE);
    counters.local_moves++;
    return enqueue(stream, [=] { memset((void *)target, value, size); });
}

// Streams and events

CUresult cuStreamCreate(CUstream *stream, unsigned)
    ANSWER(IN_CONTEXT; current()->streams.push_back(*stream = new CUstream_st{current(), {}}))
CUresult cuStreamDestroy(CUstream) ANSWER(IN_CONTEXT)
CUresult cuStreamSynchronize(CUstream stream)
    { IN_CONTEXT; advance(resolve(stream)); return waited(current()); }
CUresult cuEventCreate(CUevent *event, unsigned) ANSWER(IN_CONTEXT; *event = new CUevent_st{current()})
CUresult cuEventDestroy(CUevent) ANSWER(IN_CONTEXT)  // a queue may still refer to it

CUresult cuEventRecord(CUevent event, CUstream stream) {
    IN_CONTEXT;
    REQUIRE(event->context == resolve(stream)->context, INVALID_HANDLE);
    enqueue(stream, [=] { event->time = std::chrono::steady_clock::now(); });
    event->stream = resolve(stream);
    ANSWER(event->position = end_of(event->stream))
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
    IN_CONTEXT;
    REQUIRE(event->stream, INVALID_HANDLE);
    return enqueue(stream, [other = event->stream, position = event->position] { advance(other, position); });
}

CUresult cuEventQuery(CUevent event) {
    STARTED;
    REQUIRE(event->context->fault || !event->stream || event->stream->finished >= event->position, NOT_READY);
    return event->context->fault;
}

CUresult cuEventSynchronize(CUevent event) {
    STARTED;
    if (event->stream)
        advance(event->stream, event->position);
    return waited(event->context);
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    STARTED;
    REQUIRE(end->stream && end->stream->finished >= end->position, NOT_READY);
    ANSWER(*milliseconds = std::chrono::duration<float, std::milli>(end->time - start->time).count())
}

// Kernels

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count, CUjit_option *,
                            void **values) {
    IN_CONTEXT;
    for (unsigned option = 1; option < count; option += 2)
        values[option] = nullptr;  // the lengths of the logs
    const Image &header = *(const Image *)image;
    int card = architecture_of(current()->device);
    REQUIRE(header.architecture <= card && (header.is_ptx || header.architecture / 10 == card / 10),
            NO_BINARY_FOR_GPU);
    REQUIRE(!header.is_ptx || header.version <= driver_version(), UNSUPPORTED_PTX_VERSION);
    REQUIRE(header.version / 1000 <= driver_version() / 1000, INVALID_IMAGE);
    counters.modules++;
    // The loader knows a library by its path, so no path may come twice.
    static int loaded;
    std::string path =
        std::filesystem::temp_directory_path() / ("stand-in-" + std::to_string(loaded++) + "-XXXXXX");
    int file = mkstemp(path.data());
    bool written = write(file, &header + 1, header.length) == ssize_t(header.length);
    close(file);
    void *library = written ? dlopen(path.c_str(), RTLD_NOW) : nullptr;
    unlink(path.c_str());
    if (!library)
        fprintf(stderr, "stand-in: %s\n", dlerror());
    REQUIRE(library, INVALID_IMAGE);
    ANSWER(*module = new CUmod_st{current(), library})
}

CUresult cuModuleUnload(CUmodule) ANSWER(IN_CONTEXT)

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    IN_CONTEXT;
    void *entry = dlsym(module->library, (std::string(name) + "_entry").c_str());
    REQUIRE(entry, NOT_FOUND);
    ANSWER(*function = new CUfunc_st{module->context, (const KernelEntry *)entry})
}

CUresult cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                        unsigned bz, unsigned, CUstream stream, void **, void **extra) {
    IN_CONTEXT;
    REQUIRE(function->context == current(), INVALID_HANDLE);
    REQUIRE(gx && gy && gz && gx < 1u << 31 && gy < 65536 && gz < 65536, INVALID_VALUE);
    REQUIRE(bx && by && bz && size_t(bx) * by * bz <= 1024 && bz <= 64, INVALID_VALUE);
    size_t size = *(size_t *)extra[3];
    REQUIRE(size == function->entry->argument_bytes && size <= 4096, INVALID_VALUE);
    counters.launches++;
    if (counters.drops_launches)
        return CUDA_SUCCESS;
    return enqueue(stream, [=, arguments = std::string((char *)extra[1], size)] {
        const Allocations &memory = arenas[function->context->device].live;
        if (auto fault = run_grid(*function->entry, arguments.data(), {gx, gy, gz}, {bx, by, bz}, memory)) {
            fprintf(stderr, "stand-in: %s\n", fault);
            function->context->fault = CUDA_ERROR_LAUNCH_FAILED;
        }
    });
}

extern "C" {

// PyCUDA links these when it is built on CUDA 12's headers.
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    return cuEventElapsedTime_v2(milliseconds, start, end);
}
CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice n) {
    return cuCtxCreate(context, nullptr, flags, n);
}

// What no real driver can do, so that a test can plant a fault and the next one still run.
void stand_in_forget_faults() {
    std::lock_guard<std::mutex> guard(lock);
    for (int device = 0; device < DEVICES; device++)
        finish(&primary[device]), primary[device].fault = CUDA_SUCCESS;
}

int stand_in_architecture() { return current() ? architecture_of(current()->device) : 0; }

int stand_in_queue_product(const Range *ranges, int count, std::function<void()> work) {
    IN_CONTEXT;
    for (const Range *range = ranges; range < ranges + count; range++)
        REQUIRE(on_device(range->begin, range->end - range->begin), INVALID_VALUE);
    counters.products++;
    return enqueue(nullptr, std::move(work));
}
}

// What the stand-in driver and the kernels that it runs know of each other.
#pragma once
#include <stddef.h>

struct Coordinates {
    unsigned x, y, z;
};

struct ThreadState {
    Coordinates thread, block, block_size, grid_size;
};

// Every compiled kernel `name` comes with one of these, called `name_entry`.
struct KernelEntry {
    void (*run)(const char *arguments);
    size_t argument_bytes;
    const char *image_begin, *image_end;  // its constants and shared memory
};

// What the stand-in for NVRTC puts before a shared library, to make a "cubin" or "PTX" of it.
struct Image {
    size_t length;
    int version, architecture, is_ptx;
};

extern "C" {
extern ThreadState stand_in_thread;
void stand_in_barrier(int line);
unsigned long long stand_in_shuffle(unsigned mask, unsigned long long bits, int source_lane, int line);
}

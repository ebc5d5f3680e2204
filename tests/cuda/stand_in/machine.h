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

extern "C" {
extern ThreadState stand_in_thread;
void stand_in_barrier(int line);
}

"""State that threads share: plain reads and writes with a GIL, and atomic ones without."""

from libc.stdint cimport int64_t


cdef extern from "Python.h" nogil:
    """
    #ifdef Py_GIL_DISABLED
    #define PC_FREE_THREADED 1
    #define pc_load(place) __atomic_load_n(place, __ATOMIC_SEQ_CST)
    #define pc_store(place, value) __atomic_store_n(place, value, __ATOMIC_SEQ_CST)
    #define pc_add(place, amount) __atomic_add_fetch(place, amount, __ATOMIC_SEQ_CST)
    #else
    #define PC_FREE_THREADED 0
    #define pc_load(place) (*(place))
    #define pc_store(place, value) (*(place) = (value))
    #define pc_add(place, amount) (*(place) += (amount))
    #endif
    """
    const bint FREE_THREADED "PC_FREE_THREADED"
    # Of an integer of any width, or a flag.
    int64_t load "pc_load"(const void *place)
    void store "pc_store"(void *place, int64_t value)
    int64_t add "pc_add"(void *place, int64_t amount)

    char *load_address "pc_load"(char **place)
    void store_address "pc_store"(char **place, char *value)


cdef inline int retire(object replaced) except -1:
    """Keeps a field's old value until the next collection, since a thread may be about to take a reference.

    A collection first brings every thread to a stop.
    """
    if FREE_THREADED and replaced is not None:
        cycle = [replaced]
        cycle.append(cycle)
    return 0

"""Classes that own bytes, and the controls of the host block cache."""

cimport cython
from cpython.number cimport PyNumber_AsSsize_t

from paddle_cy._array._sharing cimport FREE_THREADED, add, load, store

import os

from paddle_cy._place import CPU as _CPU


cdef extern from "runtime/memory.h":
    ctypedef struct pc_memory_stats:
        int64_t allocated_bytes
        int64_t peak_allocated_bytes
        int64_t cached_bytes
        int64_t cache_limit
        int64_t allocations
        int64_t cache_hits

    void *pc_allocate(int64_t nbytes, int zeroed)
    void pc_release(void *block, int64_t nbytes)
    pc_memory_stats pc_get_memory_stats()
    void pc_empty_cache()
    void pc_set_cache_limit(int64_t nbytes)
    void pc_restart_cache()


cdef extern from "runtime/system.h":
    """
    static _Thread_local int release_depth;
    """
    int release_depth
    void pc_lock()
    void pc_unlock()


cdef enum:
    MAX_RELEASE_DEPTH = 16
    ENDLESS_EXPORTS = 1 << 20

CPU = _CPU
cdef list postponed_owners = []


cdef inline void lock_cache() noexcept:
    if FREE_THREADED:
        pc_lock()


cdef inline void unlock_cache() noexcept:
    if FREE_THREADED:
        pc_unlock()


@cython.freelist(64)
@cython.no_gc
cdef class Storage:
    """A buffer that never moves, with the state that all its views share."""

    def note_write(self):
        note_write(self)

    def keep_exported(self):
        """Counts as exported from now on, for a consumer that never says when it is done."""
        if load(&self.exports) < ENDLESS_EXPORTS:
            add(&self.exports, <int>ENDLESS_EXPORTS)

    @property
    def seal(self):
        """None, or a callable that raises if the bytes may not be touched now."""
        with cython.critical_section(self):
            return self.own_seal

    @seal.setter
    def seal(self, new):
        while not self.replace_seal(self.seal, new):
            pass

    @cython.critical_section
    def replace_seal(self, old, new):
        """False, with nothing done, if another thread has replaced `old` first."""
        if self.own_seal is not old:
            return False
        self.own_seal = new
        store(&self.sealed, new is not None)
        return True


@cython.no_gc
cdef class CpuStorage(Storage):
    """A block from our own aligned allocator."""

    def __dealloc__(self):
        if self.data != NULL:
            lock_cache()
            pc_release(self.data, self.nbytes)
            unlock_cache()


@cython.no_gc
cdef class BorrowedStorage(Storage):
    """Memory that lives as long as its `owner`, an object of another library."""

    def __dealloc__(self):
        # `t = from_numpy(t.numpy())` in a loop chains owners; freeing them by recursion overflows the stack.
        global release_depth
        if release_depth == MAX_RELEASE_DEPTH:
            postponed_owners.append(self.owner)
            return
        release_depth += 1
        self.owner = None
        while postponed_owners:
            del postponed_owners[:]
        release_depth -= 1


cdef CpuStorage allocate_cpu(int64_t nbytes, bint zeroed):
    cdef CpuStorage storage = CpuStorage.__new__(CpuStorage)
    lock_cache()
    storage.data = <char *>pc_allocate(nbytes, zeroed)
    unlock_cache()
    if storage.data == NULL:
        raise MemoryError(f"cannot allocate {nbytes:,} bytes for a tensor")
    storage.nbytes = nbytes
    storage.place = CPU
    storage.on_host = True
    return storage


cdef BorrowedStorage borrow(object owner, object place, bint readonly):
    cdef BorrowedStorage storage = BorrowedStorage.__new__(BorrowedStorage)
    storage.owner = owner
    storage.place = place
    storage.on_host = place is CPU or not place.is_gpu_place()
    storage.readonly = readonly
    storage.borrowed = True
    return storage


def memory_stats():
    """Counters of the host allocator: live, peak and cached bytes, the limit, allocations, cache hits."""
    lock_cache()
    cdef pc_memory_stats stats = pc_get_memory_stats()
    unlock_cache()
    return stats


def empty_cache():
    """Gives every cached host block back to the system."""
    lock_cache()
    pc_empty_cache()
    unlock_cache()


def set_cache_limit(nbytes):
    """Bounds the bytes of freed host blocks that are kept for reuse. 0 turns the cache off."""
    cdef int64_t limit = PyNumber_AsSsize_t(nbytes, OverflowError)
    if limit < 0:
        raise ValueError(f"the cache limit cannot be negative, got {limit}")
    lock_cache()
    pc_set_cache_limit(limit)
    unlock_cache()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: pc_restart_cache())

"""Device and pinned storage, the caches behind it, and the way into a CUDA context.

This is Cython for more than speed: no signal handler or other thread can run in the middle of these methods.
"""

cimport cython
from cpython.object cimport PyObject
from cpython.pythread cimport PyThread_get_thread_ident
from cpython.ref cimport Py_INCREF
from libc.stdint cimport int64_t, uintptr_t

from paddle_cy._array._storage cimport Storage

import atexit
import os
import time

from paddle_cy._place import PlaceUnavailableError


cdef extern from *:
    """static __thread int contexts_entered;"""
    int contexts_entered  # by this thread


cdef enum:
    SMALLEST_BLOCK = 512
    COARSEST_STEP = 2 << 20

cdef bint forked = False
cdef bint exiting = False
cdef object exiting_thread = None
cdef int all_contexts_entered = 0
cdef set live_pinned = set()  # addresses of PinnedStorage objects


cpdef check_process():
    """Raises in a child that was forked after CUDA started."""
    if forked:
        raise PlaceUnavailableError(
            "CUDA cannot be used in a process that was forked after CUDA started; "
            "start it with multiprocessing's 'spawn' or 'forkserver' method"
        )


def _after_fork():
    global forked
    forked = True
    # The child does not inherit page-locked memory, so reading it would crash.
    for address in live_pinned:
        (<Storage><PyObject *><uintptr_t>address).seal = check_process


def _before_exit():
    """Lets daemon threads leave the driver. PyCUDA aborts if one is stopped with a context pushed."""
    global exiting, exiting_thread
    exiting, exiting_thread = True, PyThread_get_thread_ident()
    while not forked and all_contexts_entered > contexts_entered:
        time.sleep(0.001)


def watch_process():
    """Called once, when CUDA starts."""
    os.register_at_fork(after_in_child=_after_fork)
    atexit.register(_before_exit)


@cython.no_gc
cdef class Context:
    """`with context:` makes a device's primary context current, and turns PyCUDA's errors into built-in ones.

    It lives for ever, with all that it `keeps`: the driver frees a process's resources when that ends, which
    PyCUDA's destructors cannot do safely at exit, on another thread or in a forked child.
    """

    cdef object driver
    cdef readonly object primary
    cdef readonly list keeps

    def __cinit__(self, driver, primary):
        self.driver, self.primary, self.keeps = driver, primary, []
        Py_INCREF(self)

    def __enter__(self):
        global contexts_entered, all_contexts_entered
        check_process()
        if exiting and not contexts_entered and PyThread_get_thread_ident() != exiting_thread:
            raise SystemExit
        self.primary.push()
        contexts_entered += 1
        all_contexts_entered += 1

    def __exit__(self, kind, error, traceback):
        global contexts_entered, all_contexts_entered
        contexts_entered -= 1
        all_contexts_entered -= 1
        self.primary.pop()
        if isinstance(error, self.driver.MemoryError):
            raise MemoryError(f"CUDA: {error}") from None
        if isinstance(error, self.driver.Error):
            raise RuntimeError(f"CUDA: {error}") from error


@cython.no_gc
cdef class DeviceStorage(Storage):
    """A block of one device's memory."""

    cdef BlockCache cache
    cdef object block

    def __dealloc__(self):
        if self.block is not None:
            self.cache.release(self.block, self.nbytes)


@cython.no_gc
cdef class PinnedStorage(Storage):
    """A block of page-locked host memory. While a copy is in flight, the device's collector holds it."""

    cdef BlockCache cache
    cdef object block

    def __dealloc__(self):
        live_pinned.discard(<uintptr_t><PyObject *>self)
        if self.block is not None:
            self.cache.release(self.block, self.nbytes)


cdef int64_t block_size(int64_t nbytes) noexcept:
    """Eight sizes to each power of two, so that a block wastes at most an eighth of itself."""
    cdef int64_t step = SMALLEST_BLOCK
    while step < COARSEST_STEP and step * 16 <= nbytes:
        step *= 2
    return nbytes if nbytes >> 62 else (max(nbytes, 1) + step - 1) // step * step


@cython.no_gc
cdef class BlockCache:
    """Makes a place's storage, and keeps up to `limit` bytes of freed blocks.

    A device block can be reused while kernels still use it, because all our work is on one stream.
    `obtain(size)` gives an address and the PyCUDA allocation; `reclaim()` frees what can be freed.
    """

    cdef object place, obtain, reclaim
    cdef Context context
    cdef bint is_device
    cdef dict spare  # lists of blocks by size, the least recently freed size first
    cdef public int64_t limit
    cdef int64_t allocated, peak, cached, allocations, hits

    def __cinit__(self, place, Context context not None, obtain, reclaim, int64_t limit):
        self.place, self.context, self.obtain, self.reclaim = place, context, obtain, reclaim
        self.spare, self.limit, self.is_device = {}, limit, place.is_gpu_place()
        Py_INCREF(self)

    def allocate(self, int64_t nbytes):
        check_process()
        cdef int64_t size = block_size(nbytes)
        cdef Storage storage
        if self.is_device:
            storage = DeviceStorage.__new__(DeviceStorage)
            block = self.take(size, nbytes)
            (<DeviceStorage>storage).cache, (<DeviceStorage>storage).block = self, block
        else:
            storage = PinnedStorage.__new__(PinnedStorage)
            block = self.take(size, nbytes)
            (<PinnedStorage>storage).cache, (<PinnedStorage>storage).block = self, block
            storage.on_host = True
            live_pinned.add(<uintptr_t><PyObject *>storage)
        storage.data, storage.nbytes, storage.place = <char *><uintptr_t>block[0], nbytes, self.place
        self.allocations += 1
        self.allocated += size
        self.peak = max(self.peak, self.allocated)
        return storage

    cdef object pop(self, int64_t size):
        cdef list blocks = self.spare[size]
        if len(blocks) == 1:
            del self.spare[size]
        self.cached -= size
        return blocks.pop()

    cdef object take(self, int64_t size, int64_t nbytes):
        if size in self.spare:
            self.hits += 1
            return self.pop(size)
        for retry in (False, True):
            if retry:
                self.reclaim()
            try:
                with self.context:
                    return self.obtain(size)
            except MemoryError:
                pass
        raise MemoryError(f"cannot allocate {nbytes:,} bytes on {self.place!r}, "
                          f"where tensors hold {self.allocated:,} bytes")

    cdef release(self, object block, int64_t nbytes):
        cdef int64_t size = block_size(nbytes)
        cdef list fresh = [], blocks = self.spare.pop(size, fresh)
        blocks.append(block)
        self.spare[size] = blocks
        self.allocated -= size
        self.cached += size
        if not forked and not exiting:
            if size > self.limit:
                self.free(size)
            self.trim(self.limit)

    cdef free(self, int64_t size):
        block = self.pop(size)
        with self.context:
            block[1].free()

    cpdef trim(self, int64_t limit):
        """Frees cached blocks until at most `limit` bytes of them are left."""
        check_process()
        while self.cached > limit:
            self.free(next(iter(self.spare)))

    def stats(self):
        return {
            "allocated_bytes": self.allocated,
            "peak_allocated_bytes": self.peak,
            "cached_bytes": self.cached,
            "cache_limit": self.limit,
            "allocations": self.allocations,
            "cache_hits": self.hits,
        }

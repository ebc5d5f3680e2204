cimport cython
from libc.stdint cimport int64_t, uintptr_t

from paddle_cy._array._sharing cimport add, load, load_address


# The counters, `borrowed`, `escaped`, `sealed` and a pending `data` change under threads: see _sharing.pxd.
@cython.no_gc
cdef class Storage:
    cdef char *data
    cdef readonly int64_t nbytes  # of an allocation of ours; 0 for borrowed memory
    cdef readonly object place
    cdef readonly object owner  # keeps memory alive that this object does not free itself
    cdef object own_seal  # behind the property `seal`
    cdef public object fence  # None, or a callable that waits for asynchronous copies
    cdef public int64_t version  # goes up with every write of ours
    cdef public int exports  # live exports through which others can write
    cdef readonly int saves  # times it is saved for a backward pass; new exports are read-only meanwhile
    cdef readonly bint on_host
    cdef readonly bint readonly
    cdef readonly bint borrowed  # others could write to it before it came to us
    cdef bint sealed  # whether it has a seal, which can be asked without a lock
    cdef bint escaped  # its address has been given out as a number
    cdef int lent  # calls of `fuse` that have it as an argument
    cdef dict readers  # None, or the pending expressions that read it; see _fusion/_graph.pxd


@cython.no_gc
cdef class CpuStorage(Storage):
    pass


@cython.no_gc
cdef class BorrowedStorage(Storage):
    pass


# Under `fuse`, a storage can be pending: it has no bytes yet, and its address is this one, which no memory
# has. Tensors that were cut from it keep such an address until they are settled.
cdef inline char *unborn() noexcept:
    return <char *>(<uintptr_t>5 << 60)


cdef inline bint is_unborn(const char *address) noexcept:
    return <uintptr_t>address >> 61 == 2


cdef inline char *address_in(Storage storage, char *address) noexcept:
    if is_unborn(address):
        return load_address(&storage.data) + (<uintptr_t>address - <uintptr_t>unborn())
    return address


cdef inline void note_write(Storage storage) noexcept:
    add(&storage.version, 1)


cdef inline int check_seal(Storage storage) except -1:
    if load(&storage.sealed) and (seal := storage.seal) is not None:  # another thread may be lifting it
        seal()
    return 0


cdef inline bint is_exposed(Storage storage) noexcept:
    """Whether it can be written to unseen."""
    return load(&storage.borrowed) or load(&storage.exports) or load(&storage.escaped)


cdef object CPU

cdef CpuStorage allocate_cpu(int64_t nbytes, bint zeroed)
cdef BorrowedStorage borrow(object owner, object place, bint readonly)

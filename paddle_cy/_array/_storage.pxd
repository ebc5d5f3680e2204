cimport cython
from libc.stdint cimport int64_t


@cython.no_gc
cdef class Storage:
    cdef char *data
    cdef readonly int64_t nbytes  # of an allocation of ours; 0 for borrowed memory
    cdef readonly object place
    cdef readonly object owner  # keeps memory alive that this object does not free itself
    cdef public object seal  # None, or a callable that raises if the bytes may not be touched now
    cdef public object fence  # None, or a callable that waits for asynchronous copies
    cdef public int64_t version  # goes up with every write of ours
    cdef public int exports  # live exports through which others can write
    cdef public int saves  # times it is saved for a backward pass; new exports are read-only meanwhile
    cdef readonly bint on_host
    cdef readonly bint readonly
    cdef readonly bint borrowed  # others could write to it before it came to us


@cython.no_gc
cdef class CpuStorage(Storage):
    pass


@cython.no_gc
cdef class BorrowedStorage(Storage):
    pass


cdef object CPU

cdef CpuStorage allocate_cpu(int64_t nbytes, bint zeroed)
cdef BorrowedStorage borrow(object owner, object place, bint readonly)

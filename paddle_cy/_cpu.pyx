"""The CPU back end: the door to the C kernels, their thread pool and their instruction set."""

from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.number cimport PyNumber_AsSsize_t
from libc.stdint cimport int64_t

from paddle_cy._layout cimport Layout, nbytes_of
from paddle_cy._storage cimport Storage, allocate_cpu, settle
from paddle_cy._strided cimport Strided

from paddle_cy._backend import register_loader
from paddle_cy._place import CPUPlace


cdef extern from "_kernels/move.h" nogil:
    void pc_copy(const Layout *dst, const Layout *src)
    void pc_concat(const Layout *dst, const Layout *pieces, int64_t count, int axis)


cdef extern from "_kernels/pool.h" nogil:
    enum:
        PC_MAX_THREADS

    int pc_get_num_threads()
    void pc_set_num_threads(int count)


cdef extern from "_kernels/isa.h" nogil:
    enum:
        PC_ISA_COUNT

    const char *pc_isa_name(int isa)
    bint pc_isa_supported(int isa)
    int pc_get_isa()
    void pc_set_isa(int isa)


cdef enum:
    # Shorter work keeps the GIL: winning it back from a busy thread takes up to 5 ms.
    NOGIL_BYTES = 128 * 1024


cdef class CpuBackend(Backend):
    """Serves every tensor in host memory."""

    cpdef Storage allocate(self, int64_t nbytes, bint zeroed):
        return allocate_cpu(nbytes, zeroed)

    cpdef copy(self, Strided target, Strided source):
        settle(target.storage)
        settle(source.storage)
        if nbytes_of(&target.layout) < NOGIL_BYTES:
            pc_copy(&target.layout, &source.layout)
        else:
            with nogil:
                pc_copy(&target.layout, &source.layout)

    cpdef concat(self, Strided target, tuple pieces, int axis):
        cdef Py_ssize_t position, count = len(pieces)
        cdef Layout *layouts = <Layout *>PyMem_Malloc(count * sizeof(Layout))
        if layouts == NULL:
            raise MemoryError()
        try:
            settle(target.storage)
            for position in range(count):
                settle((<Strided>pieces[position]).storage)
                layouts[position] = (<Strided>pieces[position]).layout
            if nbytes_of(&target.layout) < NOGIL_BYTES:
                pc_concat(&target.layout, layouts, count, axis)
            else:
                with nogil:
                    pc_concat(&target.layout, layouts, count, axis)
        finally:
            PyMem_Free(layouts)


register_loader(CPUPlace, lambda place: CpuBackend())


def get_num_threads():
    """The most threads that one call uses, the caller included."""
    return pc_get_num_threads()


def set_num_threads(count):
    """Sets the most threads that one call uses, the caller included."""
    cdef Py_ssize_t threads = PyNumber_AsSsize_t(count, ValueError)
    if not 1 <= threads <= PC_MAX_THREADS:
        raise ValueError(f"the number of threads must be from 1 to {<int>PC_MAX_THREADS}, got {threads}")
    pc_set_num_threads(threads)


cdef dict supported():
    return {pc_isa_name(isa).decode(): isa for isa in range(<int>PC_ISA_COUNT) if pc_isa_supported(isa)}


def supported_isas():
    """The instruction sets that this build can use on this CPU."""
    return tuple(supported())


def get_isa():
    """The instruction set in use."""
    return pc_isa_name(pc_get_isa()).decode()


def set_isa(name):
    """Forces an instruction set."""
    if name not in supported():
        raise ValueError(f"this machine has no instruction set {name!r}; it has {', '.join(supported())}")
    pc_set_isa(supported()[name])

"""The CPU back end: the door to the C kernels, their thread pool and their instruction set."""

from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.number cimport PyNumber_AsSsize_t
from cpython.pystate cimport PyThreadState
from libc.stdint cimport int64_t

from paddle_cy._array._backend cimport MaskScan
from paddle_cy._array._dtype cimport itemsize_of
from paddle_cy._array._layout cimport Scratch, copy_layout, is_contiguous, nbytes_of, pack_strides, size_of
from paddle_cy._array._movement cimport copy_as
from paddle_cy._array._storage cimport CPU, Storage, allocate_cpu
from paddle_cy._array._strided cimport is_ready, make, settle, settle_for_write

from paddle_cy._array._backend import register_loader
from paddle_cy._place import CPUPlace


cdef extern from "move/move.h" nogil:
    void pc_copy(const Layout *dst, const Layout *src)
    void pc_concat(const Layout *dst, const Layout *pieces, int64_t count, int axis)


cdef extern from "index/gather.h" nogil:
    bint pc_gather(const Layout *dense, const Layout *table, const Layout *indices, int count, int axis)
    bint pc_scatter(const Layout *table, const Layout *dense, const Layout *indices, int count, int axis,
                    bint add)


cdef extern from "index/mask.h" nogil:
    ctypedef struct pc_scan

    int64_t pc_scan_bytes(int64_t size)
    int64_t pc_scan_mask(pc_scan *scan, const char *flags, int64_t size)
    void pc_nonzero(int64_t *coordinates, const pc_scan *scan, int ndim, const int64_t *shape)
    bint pc_compress(const Layout *dense, const Layout *table, const pc_scan *scan, int ndim)
    bint pc_expand(const Layout *table, const Layout *dense, const pc_scan *scan, int ndim)


cdef extern from "math/product.h" nogil:
    bint pc_multiply(const Layout *out, const Layout *rows, const Layout *weight)


cdef extern from "Python.h":
    PyThreadState *PyEval_SaveThread()
    void PyEval_RestoreThread(PyThreadState *state)


cdef extern from "tiles/pass.h" nogil:
    int pc_run_pass(const Pass *work)
    int pc_map(const Loop *loop, const Layout **operands)
    int pc_reduce(const Reduction *how, const Layout *out, const Layout *source, const Layout *centres)
    Loop pc_find_loop(const char *name, int dtype, int numbers)
    Loop pc_lookup_loop(int dtype, const void *table)


cdef extern from "layers/layers.h" nogil:
    ctypedef int (*LayerKernel "pc_layer_fn")(const Layout *operands, const double *settings) noexcept

    Loop pc_find_function(const char *name, int dtype)
    LayerKernel pc_find_layer_kernel(const char *name)


cdef extern from "runtime/pool.h" nogil:
    enum:
        PC_MAX_THREADS

    int pc_get_num_threads()
    void pc_set_num_threads(int count)
    int pc_chosen_threads()
    void pc_limit_default_threads(int count)


cdef extern from "runtime/isa.h" nogil:
    enum:
        PC_ISA_COUNT

    const char *pc_isa_name(int isa)
    bint pc_isa_supported(int isa)
    int pc_get_isa()
    void pc_set_isa(int isa)


cdef enum:
    # Shorter work keeps the GIL: winning it back from a busy thread takes up to 5 ms.
    NOGIL_BYTES = 128 * 1024


cdef inline PyThreadState *release_gil(int64_t nbytes) noexcept:
    """Lets other threads run if the work is long. Only C may be called until `regain_gil`."""
    return PyEval_SaveThread() if nbytes >= NOGIL_BYTES else NULL


cdef inline void regain_gil(PyThreadState *state) noexcept:
    if state != NULL:
        PyEval_RestoreThread(state)


cdef tuple settle_all(Layout *layouts, tuple tensors):
    """The layouts are good while the result lives."""
    cdef Py_ssize_t position
    for tensor in tensors:
        if not is_ready(<Strided>tensor):
            tensors = tuple([settle(<Strided>each) for each in tensors])
            break
    for position in range(len(tensors)):
        layouts[position] = (<Strided>tensors[position]).layout
    return tensors


cdef inline const pc_scan *bits_of(MaskScan scan) noexcept:
    return <const pc_scan *>(<Storage>scan.state).data


cdef class CpuBackend(Backend):
    """Serves every tensor in host memory."""

    cpdef Storage allocate(self, int64_t nbytes, bint zeroed):
        return allocate_cpu(nbytes, zeroed)

    cpdef copy(self, Strided target, Strided source):
        if not (is_ready(source) and is_ready(target)):
            source, target = settle(source), settle_for_write(target)
        run_copy(&target.layout, &source.layout)

    cpdef concat(self, Strided target, tuple pieces, int axis):
        cdef PyThreadState *state
        cdef Layout *layouts = <Layout *>PyMem_Malloc(len(pieces) * sizeof(Layout))
        if layouts == NULL:
            raise MemoryError()
        try:
            held, target = settle_all(layouts, pieces), settle_for_write(target)
            count = len(held)
            state = release_gil(nbytes_of(&target.layout))
            pc_concat(&target.layout, layouts, count, axis)
            regain_gil(state)
        finally:
            PyMem_Free(layouts)

    cpdef bint gather(self, Strided target, Strided source, tuple indices, int axis) except -1:
        cdef Layout layouts[64]
        cdef tuple held = settle_all(layouts, indices)
        cdef int count = len(held)
        source = settle(source)
        cdef PyThreadState *state = release_gil(nbytes_of(&target.layout))
        cdef bint in_range = pc_gather(&target.layout, &source.layout, layouts, count, axis)
        regain_gil(state)
        return in_range

    cpdef bint scatter(self, Strided target, Strided source, tuple indices, int axis, bint add) except -1:
        cdef Layout layouts[64]
        cdef tuple held = settle_all(layouts, indices)
        cdef int count = len(held)
        source, target = settle(source), settle_for_write(target)
        cdef PyThreadState *state = release_gil(nbytes_of(&source.layout))
        cdef bint in_range = pc_scatter(&target.layout, &source.layout, layouts, count, axis, add)
        regain_gil(state)
        return in_range

    cpdef MaskScan scan_mask(self, Strided mask):
        cdef Scratch scratch
        cdef Strided flags = settle(mask)
        cdef Storage storage
        cdef int64_t size = size_of(&mask.layout)
        if not is_contiguous(&mask.layout, False):
            storage = allocate_cpu(pack_strides(copy_layout(&scratch, &mask.layout)), False)
            scratch.layout.data = storage.data
            flags = make(storage, &scratch.layout)
            self.copy(flags, mask)
        storage = allocate_cpu(pc_scan_bytes(size), False)
        cdef PyThreadState *state = release_gil(size)
        cdef int64_t count = pc_scan_mask(<pc_scan *>storage.data, flags.layout.data, size)
        regain_gil(state)
        return MaskScan.__new__(MaskScan, mask, count, storage)

    cpdef nonzero(self, Strided target, MaskScan scan):
        cdef const pc_scan *bits = bits_of(scan)
        cdef const Layout *mask = &scan.mask.layout
        cdef PyThreadState *state = release_gil(nbytes_of(&target.layout))
        pc_nonzero(<int64_t *>target.layout.data, bits, mask.ndim, mask.shape)
        regain_gil(state)

    cpdef compress(self, Strided target, Strided source, MaskScan scan, int axis):
        cdef const pc_scan *bits = bits_of(scan)
        cdef int ndim = scan.mask.layout.ndim
        source = settle(source)
        cdef PyThreadState *state = release_gil(nbytes_of(&target.layout))
        cdef bint done = axis == 0 and pc_compress(&target.layout, &source.layout, bits, ndim)
        regain_gil(state)
        if not done:
            Backend.compress(self, target, source, scan, axis)

    cpdef expand(self, Strided target, Strided source, MaskScan scan, int axis):
        cdef const pc_scan *bits = bits_of(scan)
        cdef int ndim = scan.mask.layout.ndim
        source, target = settle(source), settle_for_write(target)
        cdef PyThreadState *state = release_gil(nbytes_of(&source.layout))
        cdef bint done = axis == 0 and pc_expand(&target.layout, &source.layout, bits, ndim)
        regain_gil(state)
        if not done:
            Backend.expand(self, target, source, scan, axis)


register_loader(CPUPlace, lambda place: CpuBackend())


cdef void run_copy(const Layout *target, const Layout *source) noexcept:
    cdef PyThreadState *state = release_gil(nbytes_of(target))
    pc_copy(target, source)
    regain_gil(state)


cdef int run_map(const Loop *loop, const Layout **operands) except -1:
    cdef int64_t nbytes = max(nbytes_of(operands[0]), nbytes_of(operands[loop.inputs]))
    cdef PyThreadState *state = release_gil(min(nbytes, NOGIL_BYTES) * loop.cost)
    cdef bint done = pc_map(loop, operands) == DONE
    regain_gil(state)
    if not done:
        raise MemoryError()
    return 0


cdef int run_reduction(const Reduction *how, Strided out, Strided source, Strided centres) except -1:
    cdef const Layout *around = NULL if centres is None else &centres.layout
    cdef PyThreadState *state = release_gil(nbytes_of(&source.layout))
    cdef bint done = pc_reduce(how, &out.layout, &source.layout, around) == DONE
    regain_gil(state)
    if not done:
        raise MemoryError()
    return 0


cdef int run_pass(const Pass *work, int64_t nbytes) except -1:
    cdef PyThreadState *state = release_gil(nbytes)
    cdef int outcome = pc_run_pass(work)
    regain_gil(state)
    if outcome == NO_MEMORY:
        raise MemoryError()
    return outcome


cdef int run_product(const Layout *out, const Layout *rows, const Layout *weight) except -1:
    cdef PyThreadState *state = release_gil(nbytes_of(weight))
    cdef bint done = pc_multiply(out, rows, weight)
    regain_gil(state)
    if not done:
        raise MemoryError()
    return 0


cdef Loop own_loop(str name, int dtype, int numbers):
    cdef Loop loop = pc_find_function(name.encode(), dtype)
    return loop if loop.run != NULL else pc_find_loop(name.encode(), dtype, numbers)


cdef Loop lookup_loop(int dtype, const void *table) noexcept:
    return pc_lookup_loop(dtype, table)


cdef Strided as_dense(Strided x):
    x = settle(x)
    if is_contiguous(&x.layout, False) and not <intptr_t>x.layout.data % itemsize_of(x.layout.dtype):
        return x
    return copy_as(x, x.layout.dtype, CPU)


def run_layer_kernel(str name not None, tuple tensors not None, tuple settings not None):
    """Fills the first tensor, or returns False. The caller has checked what `layers/layers.h` asks."""
    cdef Layout[4] layouts
    cdef double[8] numbers
    cdef LayerKernel kernel = pc_find_layer_kernel(name.encode())
    if kernel == NULL or not 2 <= len(tensors) <= 4 or len(settings) > 8:
        raise ValueError(f"there is no kernel {name} for these operands")
    for position in range(len(settings)):
        numbers[position] = settings[position]
    tensors = settle_all(layouts, (tensors[0], *[as_dense(each) for each in tensors[1:]]))
    cdef PyThreadState *state = release_gil(4 * max(nbytes_of(&layouts[0]), nbytes_of(&layouts[1])))
    cdef int done = kernel(layouts, numbers)
    regain_gil(state)
    if not done:
        raise MemoryError(f"{name} has no room for its work")
    return done > 0


def get_num_threads():
    """The most threads that one call uses, the caller included."""
    return pc_get_num_threads()


def set_num_threads(count):
    """Sets the most threads that one call uses, the caller included."""
    cdef Py_ssize_t threads = PyNumber_AsSsize_t(count, ValueError)
    if not 1 <= threads <= PC_MAX_THREADS:
        raise ValueError(f"the number of threads must be from 1 to {<int>PC_MAX_THREADS}, got {threads}")
    pc_set_num_threads(threads)


def chosen_threads():
    """The count that was last set, or 0 while the default holds."""
    return pc_chosen_threads()


def limit_default_threads(count):
    """Bounds the default count, which is otherwise the usable CPUs. 0 lifts the bound."""
    pc_limit_default_threads(count if 0 < count < <int>PC_MAX_THREADS else <int>PC_MAX_THREADS)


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

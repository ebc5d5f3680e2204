"""DLPack in both directions: the versioned capsule of 1.x, and the legacy one."""

cimport cython
from cpython.object cimport PyObject
from cpython.pycapsule cimport (
    PyCapsule_CheckExact, PyCapsule_Destructor, PyCapsule_GetPointer, PyCapsule_IsValid, PyCapsule_New,
    PyCapsule_SetName,
)
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.stdint cimport (
    INT64_MAX, INT64_MIN, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t,
)
from libc.stdlib cimport free, malloc

from paddle_cy._array._backend cimport backend_for
from paddle_cy._array._dtype cimport DTYPE_COUNT, itemsize_of, rows
from paddle_cy._array._layout cimport (
    MAX_RANK, Layout, Scratch, append_axis, as_tuple, multiply_overflows, pack_strides,
    shape_of, size_of, start_layout,
)
from paddle_cy._array._movement cimport allocate, copy_as
from paddle_cy._array._storage cimport borrow
from paddle_cy._array._strided cimport as_array, hold_bytes, make
from paddle_cy._exchange._export cimport Export, begin_export
from paddle_cy._registry cimport is_traced

from paddle_cy._array._strided import alias
from paddle_cy._place import CPU, CUDAPinnedPlace, CUDAPlace, PlaceUnavailableError, either_place
from paddle_cy._registry import has_tangent


cdef extern from "Python.h":
    bint Py_IsInitialized() nogil


cdef struct Description:  # DLTensor
    void *data
    int32_t device_type
    int32_t device_id
    int32_t ndim
    uint8_t type_code
    uint8_t bits
    uint16_t lanes
    int64_t *shape
    int64_t *strides  # in elements; NULL means C order
    uint64_t byte_offset

ctypedef void (*Deleter)(void *managed) noexcept nogil

cdef struct Legacy:  # DLManagedTensor
    Description description
    void *context
    Deleter deleter

cdef struct Versioned:  # DLManagedTensorVersioned
    uint32_t major
    uint32_t minor
    void *context
    Deleter deleter
    uint64_t flags
    Description description

cdef union Managed:
    Legacy legacy
    Versioned versioned

cdef enum:
    MAJOR = 1
    MINOR = 1

cdef enum:  # flags
    READ_ONLY = 1
    IS_COPIED = 2

cdef enum:  # device types
    HOST = 1
    CUDA = 2
    CUDA_HOST = 3
    CUDA_MANAGED = 13

cdef object PINNED = CUDAPinnedPlace()
cdef tuple HOST_DEVICE = (<int>HOST, 0)
cdef tuple VERSION = (<int>MAJOR, <int>MINOR)


cdef tuple device_of(object place):
    if place is CPU:
        return HOST_DEVICE
    return (<int>CUDA_HOST, 0) if place is PINNED else (<int>CUDA, place.get_device_id())


cdef object place_of(object device_type, object device_id):
    if device_type == HOST:
        return CPU
    if device_type == CUDA_HOST:
        return PINNED
    if device_type in (CUDA, CUDA_MANAGED) and device_id >= 0:
        return CUDAPlace(device_id)
    raise BufferError(f"DLPack device ({device_type}, {device_id}) is not the CPU, pinned memory or CUDA")


cdef tuple read_pair(object pair, str name):
    if not isinstance(pair, tuple) or len(pair) != 2:
        raise TypeError(f"{name} must be a tuple of two integers, got {pair!r}")
    # The first may be an enum, and Paddle numbers its CPU None.
    return <int>getattr(pair[0], "value", pair[0]), <int>(pair[1] or 0)


cdef int refuse_gradient(Strided tensor) except -1:
    if is_traced(tensor) and (not tensor.stop_gradient or has_tangent(tensor)):
        raise BufferError("a tensor that needs a gradient cannot leave through DLPack; call detach() first")
    return 0


# The way out

cdef void release(void *managed, void *export) noexcept nogil:
    """Consumers call this from any thread, and from their static destructors once Python is gone."""
    free(managed)
    if Py_IsInitialized():
        with gil:
            Py_XDECREF(<PyObject *>export)


cdef void delete_legacy(void *managed) noexcept nogil:
    release(managed, (<Legacy *>managed).context)


cdef void delete_versioned(void *managed) noexcept nogil:
    release(managed, (<Versioned *>managed).context)


cdef extern from "Python.h":
    # For a capsule that is being destroyed, whose reference count must not be touched.
    bint dying_capsule_is "PyCapsule_IsValid"(PyObject *capsule, const char *name)
    void *dying_capsule_pointer "PyCapsule_GetPointer"(PyObject *capsule, const char *name)


cdef void drop_unused(PyObject *capsule) noexcept:
    """A consumer renames the capsule that it takes, and then owes the deleter's call itself."""
    if dying_capsule_is(capsule, "dltensor_versioned"):
        delete_versioned(dying_capsule_pointer(capsule, "dltensor_versioned"))
    elif dying_capsule_is(capsule, "dltensor"):
        delete_legacy(dying_capsule_pointer(capsule, "dltensor"))


cdef bint needs_copy(const Layout *layout, bint insists) noexcept:
    """Strides must be whole elements. Unless the consumer insists on sharing, it is also spared negative
    strides, on which PyTorch 2.13 aborts, and unaligned data, which compiled kernels assume away.
    """
    cdef int axis, width = itemsize_of(layout.dtype)
    if size_of(layout) == 0:
        return False
    for axis in range(layout.ndim):
        if layout.shape[axis] > 1 and (
            layout.strides[axis] % width or (layout.strides[axis] < 0 and not insists)
        ):
            return True
    return not insists and <uintptr_t>layout.data % width != 0


cdef void describe(Description *description, const Layout *layout, int64_t *dims) noexcept:
    cdef int axis, width = itemsize_of(layout.dtype)
    cdef bint empty = size_of(layout) == 0
    cdef int64_t stride
    description.data = NULL if empty else layout.data
    description.byte_offset = 0
    description.ndim = layout.ndim
    description.type_code = rows[layout.dtype].dlpack
    description.bits = 8 * width
    description.lanes = 1
    description.shape = dims
    description.strides = dims + layout.ndim
    for axis in range(layout.ndim):
        stride = layout.strides[axis]
        # A stride that is never followed can be anything, so an awkward one is replaced.
        if (empty or layout.shape[axis] == 1) and (stride < 0 or stride % width):
            stride = width
        description.shape[axis] = layout.shape[axis]
        description.strides[axis] = stride // width


cdef object wrap(Strided tensor, tuple device, bint versioned, bint copied):
    tensor = hold_bytes(tensor)
    cdef Export export = begin_export(tensor)
    if not export.writable and not versioned:
        raise BufferError("the legacy DLPack capsule cannot mark a tensor read-only; "
                          "ask for max_version=(1, 0), or export a copy")
    cdef int32_t device_type = device[0], device_id = device[1]
    cdef Managed *managed = <Managed *>malloc(sizeof(Managed) + 2 * tensor.layout.ndim * sizeof(int64_t))
    if managed == NULL:
        raise MemoryError()
    cdef Description *description
    cdef const char *name = "dltensor"
    if versioned:
        name = "dltensor_versioned"
        managed.versioned.major, managed.versioned.minor = MAJOR, MINOR
        managed.versioned.context = <void *>export
        managed.versioned.deleter = delete_versioned
        managed.versioned.flags = (0 if export.writable else READ_ONLY) | (IS_COPIED if copied else 0)
        description = &managed.versioned.description
    else:
        managed.legacy.context = <void *>export
        managed.legacy.deleter = delete_legacy
        description = &managed.legacy.description
    describe(description, &tensor.layout, <int64_t *>(managed + 1))
    description.device_type, description.device_id = device_type, device_id
    try:
        capsule = PyCapsule_New(managed, name, <PyCapsule_Destructor>drop_unused)
    except MemoryError:
        free(managed)
        raise
    Py_INCREF(export)
    return capsule


cdef object to_capsule(Strided tensor, object stream, object max_version, object dl_device, object copy):
    refuse_gradient(tensor)
    cdef bint versioned = max_version is not None and read_pair(max_version, "max_version")[0] >= MAJOR
    place = tensor.storage.place
    if dl_device is not None:
        device_type, device_id = read_pair(dl_device, "dl_device")
        place = place_of(device_type, device_id)
    if stream is not None and place is CPU and stream != -1:
        raise ValueError(f"a tensor on the CPU has no streams, so stream must be None, got {stream!r}")

    cdef bint insists = copy is not None and not copy
    cdef bint moves = place is not tensor.storage.place and not (place is CPU and tensor.storage.on_host)
    cdef bint copied = moves or needs_copy(&tensor.layout, insists) or bool(copy)
    if copied:
        if insists:
            raise BufferError(f"a {tensor.dtype} tensor with strides {tensor.strides} on {tensor.place!r} "
                              f"cannot be exported to {place!r} without a copy")
        try:
            backend_for(place)
        except PlaceUnavailableError as error:
            raise BufferError(str(error)) from error
        tensor = copy_as(tensor, tensor.layout.dtype, place)
    if not tensor.storage.on_host:
        backend_for(place).hand_over(stream)
    # PyTorch refuses a capsule that says "pinned", and labels its own pinned memory as the CPU's.
    label = HOST_DEVICE if place is PINNED and dl_device is None else device_of(place)
    return wrap(tensor, label, versioned, copied)


# The way in

@cython.no_gc
@cython.internal
cdef class Lease:
    """Another library's memory, which goes back to it with the last tensor that uses it."""

    cdef void *managed
    cdef Deleter deleter

    def __dealloc__(self):
        if self.deleter != NULL:
            self.deleter(self.managed)


cdef int read_dtype(const Description *description) except -1:
    cdef int code
    if description.lanes == 1:
        for code in range(<int>DTYPE_COUNT):
            if rows[code].dlpack == description.type_code and 8 * itemsize_of(code) == description.bits:
                return code
    raise BufferError(f"the DLPack type with code {description.type_code}, {description.bits} bits and "
                      f"{description.lanes} lanes is not a supported dtype")


cdef int read_layout(Scratch *scratch, const Description *description) except -1:
    """Checks all that can be checked; only the producer knows whether the memory is really there."""
    cdef int axis, ndim = description.ndim
    if not 0 <= ndim <= MAX_RANK or (ndim and description.shape == NULL):
        raise BufferError(f"a DLPack tensor needs a shape of 0 to {<int>MAX_RANK} axes, got ndim {ndim}")
    cdef uintptr_t address = <uintptr_t>description.data + description.byte_offset
    if description.byte_offset > <uint64_t>INT64_MAX or address < <uintptr_t>description.data:
        raise BufferError(f"the DLPack byte offset {description.byte_offset} overflows")
    cdef Layout *layout = start_layout(scratch, <char *>address, read_dtype(description))
    for axis in range(ndim):
        append_axis(layout, description.shape[axis], 0)
    try:
        if pack_strides(layout) == 0:
            return 0
    except ValueError as error:
        raise BufferError(f"invalid DLPack tensor: {error}") from None
    if description.data == NULL:
        raise BufferError(f"a DLPack tensor of shape {shape_of(layout)} has a null data pointer")
    if description.strides == NULL:
        return 0

    cdef int64_t width = itemsize_of(layout.dtype), span = width, reach = 0
    for axis in range(ndim):
        if layout.shape[axis] == 1:
            continue
        if (
            multiply_overflows(description.strides[axis], width, &layout.strides[axis])
            or multiply_overflows(layout.strides[axis], layout.shape[axis] - 1, &reach)
            or reach == INT64_MIN
            or max(reach, -reach) > INT64_MAX - span
        ):
            raise BufferError(f"the DLPack strides {as_tuple(description.strides, ndim)} overflow "
                              f"with shape {shape_of(layout)}")
        span += max(reach, -reach)
    return 0


cdef object usable_place(object place, object wanted):
    """Pinned memory is host memory too, so it needs neither a copy nor a CUDA back end to be used as such."""
    if place is PINNED and wanted is CPU:
        return CPU
    try:
        backend_for(place)
    except PlaceUnavailableError:
        if place is PINNED:
            return CPU
        raise
    return place


cdef Strided from_capsule(object capsule, object wanted, bint *is_copied):
    """A capsule that is refused stays unused, so its own destructor frees it."""
    cdef Lease lease = Lease.__new__(Lease)
    cdef Versioned *versioned = NULL
    cdef void *export
    cdef Description *description
    cdef Deleter deleter
    cdef const char *name = "dltensor"
    cdef const char *used = "used_dltensor"
    cdef bint readonly = False
    if PyCapsule_IsValid(capsule, "dltensor_versioned"):
        name, used = "dltensor_versioned", "used_dltensor_versioned"
        lease.managed = versioned = <Versioned *>PyCapsule_GetPointer(capsule, name)
        if versioned.major != MAJOR:
            raise BufferError(f"DLPack {versioned.major}.{versioned.minor} is not supported, only 1.x")
        description, deleter = &versioned.description, versioned.deleter
        readonly, is_copied[0] = versioned.flags & READ_ONLY, versioned.flags & IS_COPIED
    elif PyCapsule_IsValid(capsule, name):
        lease.managed = PyCapsule_GetPointer(capsule, name)
        description, deleter = &(<Legacy *>lease.managed).description, (<Legacy *>lease.managed).deleter
    elif PyCapsule_IsValid(capsule, used) or PyCapsule_IsValid(capsule, "used_dltensor_versioned"):
        raise ValueError("this DLPack capsule has been consumed already; each can be used only once")
    else:
        raise TypeError(f"expected a DLPack capsule, got {capsule!r}")

    cdef Scratch scratch
    read_layout(&scratch, description)
    place = place_of(description.device_type, description.device_id)
    if place is CPU and (deleter == delete_versioned or deleter == delete_legacy):
        export = versioned.context if deleter == delete_versioned else (<Legacy *>lease.managed).context
        place = (<Export>export).storage.place  # which may be pinned
    place = usable_place(place, wanted)
    # Python code has run since the first look, so another thread may have taken the capsule.
    PyCapsule_GetPointer(capsule, name)
    PyCapsule_SetName(capsule, used)
    lease.deleter = deleter

    if scratch.layout.data != NULL:
        return as_array(make(borrow(lease, place, readonly), &scratch.layout))
    cdef Strided empty = allocate(&scratch.layout, place, False)
    empty.readonly = readonly
    return empty


cdef object ask(object producer, dict stream, dict options, object copy):
    """We make a copy ourselves where we can: CuPy refuses to, and others do not say whether they have."""
    if copy is not None and not copy:
        options["copy"] = False
    try:
        return producer.__dlpack__(max_version=VERSION, **stream, **options)
    except TypeError:
        return producer.__dlpack__(**stream)
    except BufferError:
        if not copy:
            raise
    return producer.__dlpack__(max_version=VERSION, copy=True, **stream, **options)


cdef object request(object producer, object place, object copy):
    if not hasattr(producer, "__dlpack__"):
        raise TypeError(f"from_dlpack takes an object with __dlpack__, got {type(producer).__name__}")
    # PyTorch negates some views lazily, such as `z.conj().imag`, and exports them without their sign.
    if hasattr(producer, "resolve_neg") and producer.is_neg():
        raise BufferError("a lazily negated PyTorch tensor cannot be exported; call resolve_neg() first")
    options = {}
    if hasattr(producer, "__dlpack_device__"):
        device_type, device_id = read_pair(producer.__dlpack_device__(), "__dlpack_device__()")
        if place is CPU and device_type != HOST and device_type != CUDA_HOST:
            options["dl_device"] = HOST_DEVICE
        elif device_type in (CUDA, CUDA_MANAGED):
            backend = backend_for(place_of(device_type, device_id))
            with backend.made_current():  # PyTorch exports only from the current device
                return ask(producer, {"stream": backend.stream_handle()}, options, copy)
    return ask(producer, {}, options, copy)


cdef Strided consume(object producer, object place, object copy):
    cdef Strided tensor
    cdef bint is_copied = False
    if isinstance(producer, Strided):
        refuse_gradient(producer)
        tensor = alias(producer)
    else:
        if not PyCapsule_CheckExact(producer):
            producer = request(producer, place, copy)
        tensor = from_capsule(producer, place, &is_copied)
    if place is None:
        place = tensor.storage.place
    if place is not tensor.storage.place:
        if copy is not None and not copy:
            raise ValueError(f"cannot move a tensor from {tensor.place!r} to {place!r} without a copy")
    elif not copy or (is_copied and not tensor.readonly):
        return tensor
    return copy_as(tensor, tensor.layout.dtype, place)


def from_dlpack(x, /, *, device=None, copy=None, place=None):
    """A tensor over the memory of any object with `__dlpack__`, or of a DLPack capsule.

    `copy=True` always copies, and `copy=False` shares or raises. Read-only memory stays read-only.

    >>> pc.from_dlpack(np.arange(3)[::-1])
    Tensor([2, 1, 0], dtype=int64)
    """
    return consume(x, None if place is None and device is None else either_place(place, device), copy)

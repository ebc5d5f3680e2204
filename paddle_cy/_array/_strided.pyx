"""Strided: a storage seen through a layout. It is Tensor's base, and all that the lower floors know of it."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.object cimport Py_TPFLAGS_HEAPTYPE, Py_TYPE, PyObject, PyTypeObject, destructor
from cpython.ref cimport Py_XDECREF
from libc.stdint cimport uintptr_t

from paddle_cy._array._dtype cimport FLOAT32, dtype_of, itemsize_of
from paddle_cy._array._layout cimport as_tuple, is_contiguous, nbytes_of, size_of
from paddle_cy._array._sharing cimport retire, store
from paddle_cy._array._storage cimport borrow, unborn


cdef extern from "Python.h":
    """
    #define has_weak_references(o) (*(PyObject **)((char *)(o) + Py_TYPE(o)->tp_weaklistoffset) != NULL)
    #define new_instance(base, cls, args) ((base)->tp_new(cls, args, NULL))
    """
    bint has_weak_references(PyObject *instance)
    object new_instance(PyTypeObject *base, PyTypeObject *cls, tuple args)
    object PyObject_Init(PyObject *instance, PyTypeObject *cls)
    bint PyObject_GC_IsTracked(PyObject *instance)
    void PyObject_GC_Track(void *instance)
    void PyObject_GC_UnTrack(void *instance)
    void Py_SET_REFCNT(object instance, Py_ssize_t count)


cdef enum:
    SPARE_LIMIT = 256

watcher = None
cdef Storage NO_STORAGE = borrow(None, CPU, True)
result_type = <PyTypeObject *>Strided
cdef destructor default_dealloc = NULL
cdef PyObject *spares[SPARE_LIMIT]
cdef int spare_count = 0

if FREE_THREADED:  # such a count makes them immortal; or all threads would count each new tensor on one word
    Py_SET_REFCNT(NO_STORAGE, <Py_ssize_t>1 << 32)
    Py_SET_REFCNT(CPU, <Py_ssize_t>1 << 32)


cdef class Watcher:
    cdef int evaluate(self, Storage pending) except -1:
        raise NotImplementedError

    cdef int before_write(self, Strided target) except -1:
        raise NotImplementedError

    cdef int before_export(self, Strided tensor, object export) except -1:
        """Others can write to the tensor while `export` lives, or from now on if that is None."""
        raise NotImplementedError


cdef class Strided:
    """A storage, a layout and a dtype."""

    def __cinit__(self):
        # Empty but valid, since a subclass's __del__ can see an instance whose construction failed.
        cdef int64_t *zeros = self.inline_dims
        self.storage = NO_STORAGE
        self.layout = Layout(<char *>zeros, zeros, zeros + 1, 1, FLOAT32)

    def __dealloc__(self):
        if self.layout.ndim > INLINE_RANK:
            PyMem_Free(self.layout.shape)

    @property
    def shape(self):
        """The length of each axis."""
        return shape_of(&self.layout)

    @property
    def strides(self):
        """The bytes from one element to the next along each axis."""
        return as_tuple(self.layout.strides, self.layout.ndim)

    @property
    def ndim(self):
        """The number of axes."""
        return self.layout.ndim

    @property
    def size(self):
        """The number of elements."""
        return size_of(&self.layout)

    @property
    def itemsize(self):
        """The bytes of one element."""
        return itemsize_of(self.layout.dtype)

    @property
    def nbytes(self):
        """The bytes of all elements."""
        return nbytes_of(&self.layout)

    @property
    def dtype(self):
        """The element type, as a NumPy dtype."""
        return dtype_of(self.layout.dtype)

    @property
    def place(self):
        """Where the memory is."""
        return self.storage.place

    def is_contiguous(self):
        """Whether the elements lie in C order with no gaps."""
        return is_contiguous(&self.layout, False)

    def data_ptr(self):
        """The address of the first element, in the memory of its place."""
        cdef Strided held = hold_bytes(self)
        store(&held.storage.escaped, True)
        if is_watched():
            watcher.before_export(held, None)
        return <uintptr_t>held.layout.data

    @property
    def _offset(self):
        """The bytes from the start of the storage to the first element. It settles nothing."""
        return self.layout.data - (unborn() if is_unborn(self.layout.data) else self.storage.data)

    @property
    def _storage(self):
        return self.storage

    @property
    def _root(self):
        return self.root

    @property
    def _readonly(self):
        return self.readonly

    @_readonly.setter
    def _readonly(self, bint readonly):
        if not readonly and (self.storage.readonly or (self.root is not None and self.root.readonly)):
            raise ValueError("cannot make this tensor writeable: the memory that it views is read-only")
        self.readonly = readonly

    @property
    def _is_scalar(self):
        """Whether NumPy would have given a scalar in its place."""
        return is_scalar(self)

    def _as_scalar(self, bint scalar):
        """Says which a new result stands for, if it has no axes, and returns it."""
        self.is_array = not scalar
        return self

    @property
    def _grad_state(self):
        with cython.critical_section(self):
            return self.grad_state

    @property
    def _traced(self):
        return has_grad_state(self)

    @cython.critical_section
    def _set_grad_state(self, state not None, bint traced):
        """`traced` counts only on a root."""
        retire(self.grad_state)
        self.grad_state, self.traced = state, traced
        track(self)

    @cython.critical_section
    def _leave_root(self):
        """Makes a view its own root, as a leaf must be."""
        retire(self.root)
        self.root = None

    def _rebind(self, Strided other not None):
        """Takes the memory of a tensor of the same shape. Views and exports keep the old memory alive."""
        if other.shape != self.shape:
            raise ValueError(f"cannot rebind a tensor of shape {self.shape} to one of {other.shape}")
        cdef int axis
        other = hold(other)
        with cython.critical_section(self):
            retire(self.storage)
            for axis in range(self.layout.ndim):
                self.layout.strides[axis] = other.layout.strides[axis]
            self.layout.data, self.layout.dtype = other.layout.data, other.layout.dtype
            self.readonly = self.readonly or other.readonly
            self.storage = other.storage


cdef inline void track(Strided tensor) noexcept:
    """Tensors stay hidden from the cycle collector until gradient state can tie them into a cycle."""
    if not PyObject_GC_IsTracked(<PyObject *>tensor):
        PyObject_GC_Track(<void *>tensor)


cdef void recycle(PyObject *dead) noexcept:
    """Tensor's destructor. Reusing plain instances halves the cost of a view against Cython's own pair."""
    if (
        Py_TYPE(<object>dead) != result_type
        or (<Strided>dead).grad_state is not None
        or (<Strided>dead).layout.ndim > INLINE_RANK
        or has_weak_references(dead)
    ):
        default_dealloc(dead)
        return
    global spare_count
    PyObject_GC_UnTrack(dead)
    (<Strided>dead).traced = False  # the cycle collector clears `grad_state` and leaves this
    # These two can run any code, so the spares are counted only afterwards.
    (<Strided>dead).root = None
    (<Strided>dead).storage = None
    if spare_count == SPARE_LIMIT:
        default_dealloc(dead)
        return
    spares[spare_count] = dead
    spare_count += 1
    if result_type.tp_flags & Py_TPFLAGS_HEAPTYPE:
        Py_XDECREF(<PyObject *>result_type)


cdef int set_result_type(type cls) except -1:
    """From now on the lower floors make instances of `cls`, a subclass with no fields of its own."""
    global result_type, default_dealloc
    if default_dealloc == NULL:
        result_type = <PyTypeObject *>cls
        default_dealloc = result_type.tp_dealloc
        if not FREE_THREADED:  # the spares would need a lock
            result_type.tp_dealloc = recycle
    return 0


cdef int bind(Strided tensor, Storage storage, const Layout *layout) except -1:
    """Fills in a tensor that nobody has seen yet."""
    cdef int axis, ndim = layout.ndim
    cdef int64_t *dims = tensor.inline_dims
    if ndim > INLINE_RANK:
        dims = <int64_t *>PyMem_Malloc(2 * ndim * sizeof(int64_t))
        if dims == NULL:
            raise MemoryError()
    for axis in range(ndim):
        dims[axis] = layout.shape[axis]
        dims[ndim + axis] = layout.strides[axis]
    tensor.layout = Layout(layout.data, dims, dims + ndim, ndim, layout.dtype)
    tensor.storage = storage
    tensor.readonly, tensor.is_array, tensor.hashed = storage.readonly, False, False
    return 0


cdef Strided make(Storage storage, const Layout *layout):
    """A tensor that is its own root."""
    global spare_count
    cdef Strided tensor
    if spare_count:
        spare_count -= 1
        tensor = <Strided>PyObject_Init(spares[spare_count], result_type)
    else:
        tensor = <Strided>new_instance(<PyTypeObject *>Strided, result_type, ())
        PyObject_GC_UnTrack(<void *>tensor)
    bind(tensor, storage, layout)
    return tensor


cdef Strided make_view(Strided parent, const Layout *layout):
    cdef Strided view = make(parent.storage, layout)
    view.root = parent if parent.root is None else parent.root
    view.readonly, view.is_array = parent.readonly, not is_scalar(parent)
    # A subclass's instance can keep its own views as attributes.
    if view.root.grad_state is not None or Py_TYPE(view.root) != result_type:
        track(view)
    return view


def alias(Strided tensor not None):
    """The same memory and flag, with no root and no gradient state."""
    cdef Strided result = make(tensor.storage, &tensor.layout)
    result.readonly, result.is_array = tensor.readonly, not is_scalar(tensor)
    return result


def recast(Strided tensor not None, type cls not None):
    """The same memory as an instance of a subclass, whose constructor does not run. It is its own root."""
    if not issubclass(cls, <type>result_type):
        raise TypeError(f"expected a subclass of Tensor, got {cls.__name__}")
    cdef Strided result = <Strided>new_instance(<PyTypeObject *>Strided, <PyTypeObject *>cls, ())
    bind(result, tensor.storage, &tensor.layout)
    return as_array(result)

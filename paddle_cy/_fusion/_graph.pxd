cimport cython
from cpython.object cimport PyObject
from cpython.ref cimport _Py_REFCNT
from libc.stdint cimport int64_t, uint64_t

from paddle_cy._array._layout cimport Layout
from paddle_cy._array._storage cimport CpuStorage, Storage, address_in
from paddle_cy._array._strided cimport Strided, is_pending
from paddle_cy._cpu._backend cimport Loop, Reduction


cdef enum:
    MAX_AXES = 12  # of a node or a pass; work of a higher rank is not deferred
    JOIN = -1  # the action of a concat, beside the driver's own


# The nodes that one fused call has made, and that are still pending.
@cython.final
@cython.no_gc
cdef class Graph:
    cdef dict nodes  # their addresses, by `key`
    cdef int64_t retained  # bytes of other tensors that they may be keeping alive


# One op of a pending expression. Its inputs have its shape, unless they are a JOIN's pieces. Each is listed
# in its storage's `readers`, which maps the input's address to the node's, and so owns nothing.
@cython.final
@cython.no_gc
cdef class Node:
    # The Pending that it will fill; null once it has, or that has gone. Take no reference through it: without
    # a GIL it may be dying on a thread that is waiting for its turn.
    cdef PyObject *owner
    cdef Graph graph
    cdef object key  # greater than that of any node that it reads
    cdef str name
    cdef object place  # the CPU, or the device of its inputs; there, an input on the CPU is a number
    cdef int action
    cdef list inputs
    cdef Layout layout  # packed. A fold has its input's shape, and stride 0 on the `reduced` axes
    cdef int64_t dims[2 * MAX_AXES]
    cdef int64_t nbytes, retains
    cdef uint64_t reduced
    cdef int axis  # of a JOIN
    cdef Loop loop
    cdef object table  # what the loop's data points into, or the op as a device knows it
    cdef Reduction reduction
    # These four count what it reads too, as that stood when it was made.
    cdef int depth, cost
    cdef bint is_costly, has_fold
    cdef int spent  # the cost of the passes that have computed it and not stored it
    cdef bint is_wanted  # it is going to be stored

    cdef int read(self, Storage storage, const Layout *layout) except -1
    cdef int detach(self) except -1


@cython.final
@cython.no_gc
cdef class Pending(CpuStorage):
    cdef Node node  # None once it has its bytes, or has failed to get them
    cdef Storage memory  # the block that has them, on a device


cdef Node new_node(Graph graph, str name, int action, const Layout *layout, int64_t nbytes)
cdef Strided result_of(Node node, Layout *layout)
cdef int replace(Pending storage, Node node) except -1
cdef int restate(Node old, Node node) except -1
cdef int abandon(Node node) except -1
cdef int fill(Node node, Storage memory) except -1
cdef Storage allocate_for(Node node)
cdef list held_readers(Storage storage, const Layout *written, Node spared)


cdef inline Node node_of(Strided x):
    """The node that is to fill x's storage, or None."""
    return (<Pending>x.storage).node if is_pending(x) else None


cdef inline Node node_at(object address):
    return <Node><void *><size_t>address


cdef inline Py_ssize_t count_readers(Node node) noexcept:
    return 0 if (<Storage>node.owner).readers is None else len((<Storage>node.owner).readers)


cdef inline bint is_held(Node node) noexcept:
    """Whether anything but other nodes refers to its result."""
    return _Py_REFCNT(node.owner) > count_readers(node)


cdef inline Layout true_layout(Strided x) noexcept:
    cdef Layout layout = x.layout
    layout.data = address_in(x.storage, layout.data)
    return layout

"""Pending expressions: storages that have a node in place of their bytes, and who reads whom.

No Python code runs while the graph is half changed, so every thread finds it whole. Without a GIL, every way
in takes a turn of `_lock`.
"""

cimport cython

from paddle_cy._array._backend cimport backend_for
from paddle_cy._array._layout cimport may_overlap
from paddle_cy._array._sharing cimport store_address
from paddle_cy._array._storage cimport CPU, allocate_cpu, is_unborn, unborn
from paddle_cy._array._strided cimport make
from paddle_cy._cpu._backend cimport FOLD
from paddle_cy._fusion._lock cimport take_turn

cdef enum:
    MAX_COST = 1 << 20
    MANY_READERS = 64  # asking each of more whether a write concerns it would take quadratic time

cdef int64_t last_key = 0
cdef list dropped = []  # inputs, which are freed in a loop, since a chain can be longer than the stack
cdef bint is_dropping = False


@cython.final
@cython.no_gc
cdef class Graph:
    def __cinit__(self):
        self.nodes = {}


@cython.final
@cython.no_gc
@cython.freelist(32)
cdef class Node:
    cdef int read(self, Storage storage, const Layout *layout) except -1:
        cdef Strided tensor = make(storage, layout)
        cdef Node source = node_of(tensor)
        self.inputs.append(tensor)
        if not storage.on_host:
            self.place = storage.place
        if storage.readers is None:
            storage.readers = {}
        storage.readers[<size_t><void *>tensor] = <size_t><void *>self
        if source is not None:
            self.depth = max(self.depth, source.depth + 1)
            self.has_fold |= source.has_fold
            if source.action != FOLD:
                self.cost = min(self.cost + source.cost, MAX_COST)
                self.is_costly |= source.is_costly
        return 0

    cdef int detach(self) except -1:
        """Takes it out of the graph. This can free anything, and so run any code."""
        global is_dropping
        cdef Strided tensor
        if self.inputs is None:
            return 0
        self.owner = NULL
        self.graph.retained -= self.retains
        self.graph.nodes.pop(self.key, None)
        for tensor in self.inputs:
            tensor.storage.readers.pop(<size_t><void *>tensor, None)
        tensor = None
        dropped.append(self.inputs)
        self.inputs = None
        if not is_dropping:
            is_dropping = True
            while dropped:
                dropped.pop()
            is_dropping = False
        return 0

    def __dealloc__(self):
        if self.inputs is not None:
            _turn = take_turn()
            self.detach()


@cython.final
@cython.no_gc
cdef class Pending(CpuStorage):
    def __dealloc__(self):
        _turn = take_turn()
        if is_unborn(self.data) or self.memory is not None:
            self.data = NULL
        if self.node is not None:
            self.node.detach()


cdef Node new_node(Graph graph, str name, int action, const Layout *layout, int64_t nbytes):
    global last_key
    cdef Node node = Node.__new__(Node)
    cdef int axis
    last_key += 1
    node.graph, node.key, node.name, node.action, node.nbytes = graph, last_key, name, action, nbytes
    node.layout = Layout(unborn(), &node.dims[0], &node.dims[<int>MAX_AXES], layout.ndim, layout.dtype)
    for axis in range(layout.ndim):
        node.layout.shape[axis], node.layout.strides[axis] = layout.shape[axis], layout.strides[axis]
    node.inputs, node.cost, node.has_fold, node.place = [], 1, action == FOLD, CPU
    return node


cdef inline int attach(Node node, Pending storage) except -1:
    storage.node, node.owner = node, <PyObject *>storage
    node.graph.nodes[node.key] = <size_t><void *>node
    return 0


cdef Pending new_storage(Node node):
    cdef Pending storage = Pending.__new__(Pending)
    storage.data, storage.nbytes, storage.place = unborn(), node.nbytes, node.place
    storage.on_host = node.place is CPU
    attach(node, storage)
    return storage


cdef Strided result_of(Node node, Layout *layout):
    layout.data = unborn()
    return make(new_storage(node), layout)


cdef int replace(Pending storage, Node node) except -1:
    """Gives a storage other values. Its readers, the new node included, go on to read the old ones."""
    cdef Pending old = new_storage(storage.node)
    old.readers, storage.readers = storage.readers, None
    for address in old.readers or ():
        (<Strided><void *><size_t>address).storage = old
    return attach(node, storage)


cdef int restate(Node old, Node node) except -1:
    """Puts a node that gives the same values, and reads no other node, in the place of an old one."""
    cdef Pending storage = <Pending>old.owner
    node.key, old.key, old.owner = old.key, None, NULL
    old.graph.nodes.pop(node.key)
    attach(node, storage)
    return old.detach()


cdef int abandon(Node node) except -1:
    if node.owner != NULL:
        (<Pending>node.owner).node = None
    return node.detach()


cdef Storage allocate_for(Node node):
    """On a device this runs Python code, so other threads can change the graph."""
    if node.place is CPU:
        return allocate_cpu(node.nbytes, False)
    return backend_for(node.place).allocate(node.nbytes, False)


cdef int fill(Node node, Storage memory) except -1:
    """Hands over what has been computed, unless another thread was quicker or nobody wants it any more."""
    if node.owner == NULL:
        return 0
    cdef Pending storage = <Pending>node.owner
    if not memory.on_host:
        storage.memory = memory
    store_address(&storage.data, memory.data)
    if memory.on_host:
        memory.data = NULL
    storage.node = None
    return node.detach()


cdef list held_readers(Storage storage, const Layout *written, Node spared):
    """The nodes to store so that no value depends on some memory any more, or on any of it for null.

    It does not look beyond `spared`, which is in the list if it reads the memory.
    """
    cdef list found = [], waiting = []
    cdef set seen = set()
    cdef Layout read
    cdef Node node
    for tensor, reader in storage.readers.items():
        read = true_layout(<Strided><void *><size_t>tensor)
        if written == NULL or len(storage.readers) > MANY_READERS or may_overlap(&read, written):
            waiting.append(reader)
    while waiting:
        node = node_at(waiting.pop())
        if node.owner != NULL and node.key not in seen:
            seen.add(node.key)
            if node is spared or is_held(node):
                found.append(node)
            else:
                waiting.extend((<Storage>node.owner).readers.values())
    return found

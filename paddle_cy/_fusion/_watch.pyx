"""Keeps each pending value what it was at its line: which memory may be read later, and what a write ends.

Memory of our own may, while nobody else can write to it. So may an argument's, by the decorator's one
assumption. Several storages can stand for the same argument's bytes, so those are matched by address.
"""

cimport cython
from cpython.object cimport PyObject
from cpython.ref cimport _Py_REFCNT

from paddle_cy._array cimport _dtype, _strided
from paddle_cy._array._deferral cimport runs_numpy_code
from paddle_cy._array._layout cimport Layout, may_overlap
from paddle_cy._array._sharing cimport add
from paddle_cy._array._storage cimport is_exposed
from paddle_cy._array._strided cimport Watcher, make
from paddle_cy._fusion._graph cimport Pending, held_readers, true_layout
from paddle_cy._fusion._lock cimport take_turn
from paddle_cy._fusion._pass cimport wait_for_passes
from paddle_cy._fusion._schedule cimport store

cdef set borrowed = set()  # arguments' storages that nodes read, and that may share their bytes
cdef list exports = []  # of arguments, during their calls: pairs of an export, or None, and its tensor
cdef Py_ssize_t open_exports = 0  # when they were last counted


@cython.final
@cython.internal
cdef class Guard(Watcher):
    cdef int evaluate(self, Storage pending) except -1:
        _turn = take_turn()
        node = (<Pending>pending).node
        return 0 if node is None else store([node], "its values were needed")

    cdef int before_write(self, Strided target) except -1:
        _turn = take_turn()
        return release(target, None, "an input was about to be written")

    cdef int before_export(self, Strided tensor, object export) except -1:
        _turn = take_turn()
        if tensor.storage.lent:
            if len(exports) >= 2 * open_exports:  # or a loop over rows would take quadratic time
                drop_exports()
            exports.append((export, make(tensor.storage, &tensor.layout)))
        return release(tensor, None, "an input was exported")


def refuse_swapped(dtype):
    if runs_numpy_code():
        raise TypeError(f"no tensor has the byte-swapped dtype {dtype.str}; cast np.asarray(x) instead")


_strided.watcher = Guard()
_dtype.check_swapped = refuse_swapped


cdef int begin_watch() except -1:
    add(&_strided.fused_calls, 1)
    return 0


cdef int end_watch() except -1:
    add(&_strided.fused_calls, -1)
    return drop_exports()


cdef inline bint is_open(tuple entry) noexcept:
    return (<Strided>entry[1]).storage.lent and (entry[0] is None or _Py_REFCNT(<PyObject *>entry[0]) > 1)


cdef int drop_exports() except -1:
    global open_exports
    if exports:
        exports[:] = [entry for entry in exports if is_open(entry)]
        open_exports = len(exports)
    return 0


cdef bint can_wait(Strided x) except -1:
    """Whether we will hear of any write to x."""
    if not is_exposed(x.storage):
        return True
    cdef Layout read = true_layout(x)
    for entry in exports:
        if is_open(entry) and may_overlap(&read, &(<Strided>entry[1]).layout):
            return False
    return x.storage.lent != 0


cdef int note_reader(Storage storage) except -1:
    if storage.lent and is_exposed(storage):
        borrowed.add(storage)
    return 0


cdef bint release(Strided target, Node spared, str reason) except -1:
    """Stores what depends on the target's values. Returns whether `spared`, which it leaves, does."""
    cdef Storage storage = target.storage
    cdef list nodes = held_readers(storage, &target.layout, spared) if storage.readers else None
    for storage in tuple(borrowed) if borrowed and is_exposed(storage) else ():
        if storage.readers and storage is not target.storage:
            nodes = (nodes or []) + held_readers(storage, &target.layout, spared)
    if nodes:
        store([node for node in nodes if node is not spared], reason)
    wait_for_passes(target.storage, &target.layout)
    return nodes is not None and spared in nodes


cdef int take_back(Storage storage) except -1:
    """Ends a call's claim on an argument."""
    storage.lent -= 1
    if storage.lent or storage.readers is None:
        return 0
    borrowed.discard(storage)
    if is_exposed(storage):
        store(held_readers(storage, NULL, None), "a function that had an input as its argument returned")
        wait_for_passes(storage, NULL)
    return 0

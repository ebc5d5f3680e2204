"""The edge of a fused call: ndarrays come in as tensors, and tensors leave as ndarrays."""

cimport cython
cimport numpy as cnp

from paddle_cy._array._dtype cimport find_code
from paddle_cy._array._storage cimport is_exposed
from paddle_cy._array._strided cimport Strided, has_grad_state, is_scalar
from paddle_cy._exchange._convert cimport from_numpy
from paddle_cy._exchange._export cimport to_numpy
from paddle_cy._registry cimport is_traced

from collections import OrderedDict, defaultdict
from operator import is_

import numpy as np

from paddle_cy._registry import has_tangent

cnp.import_array()

cdef enum:
    MAX_DEPTH = 64  # of containers; what lies deeper is left as it is

cdef object MEMORY_MAP = np.memmap


cdef inline bint is_dict(object value) noexcept:
    return isinstance(value, dict) and (type(value) is dict or type(value) in (OrderedDict, defaultdict))


cdef inline bint is_tuple(object value) except -1:
    return isinstance(value, tuple) and (type(value) is tuple or hasattr(type(value), "_make"))


cdef inline bint is_container(object value) except -1:
    return type(value) is list or is_tuple(value) or is_dict(value)


cdef inline list items_of(object container):
    return list(container.values() if isinstance(container, dict) else container)


cdef inline bint are_same(object first, object second) except -1:
    return len(first) == len(second) and all(map(is_, first, second))


cdef object refill(object container, object keys, list items):
    """A tuple like the container, or a list or dict itself with new contents."""
    if isinstance(container, tuple):
        return tuple(items) if type(container) is tuple else container._make(items)
    if type(container) is list:
        container[:] = items
    else:
        pairs = list(zip(keys, items))
        container.clear()
        container.update(pairs)
    return container


cdef inline object like(object container, list items):
    return refill(container if isinstance(container, tuple) else container.copy(), container, items)


@cython.final
@cython.freelist(8)
cdef class Boundary:
    def __cinit__(self):
        self.lent, self.twins, self.containers = [], {}, []

    cdef object pair(self, object value, object twin):
        """Each is kept alive, so that its id stays its own."""
        self.twins[<size_t><void *>value] = (value, twin)
        return twin

    cdef object bring_in(self, object value, int depth):
        """Other threads may be reading the caller's containers, so those that hold arrays are copied."""
        cdef Strided tensor
        if isinstance(value, Strided):
            self.has_tensors, tensor = True, <Strided>value
            if not self.is_nested or is_exposed(tensor.storage):
                self.lent.append(tensor.storage)
            return value
        cdef bint is_array = cnp.PyArray_CheckExact(value) or type(value) is MEMORY_MAP
        if is_array:
            if find_code((<cnp.ndarray>value).descr) < 0 or not cnp.PyArray_ISNOTSWAPPED(value):
                return value
        elif depth == MAX_DEPTH or not is_container(value):
            return value
        if (known := self.twins.get(<size_t><void *>value)) is not None:
            return known[1]
        if is_array:
            self.has_arrays, tensor = True, from_numpy(value)
            self.lent.append(tensor.storage)
            return self.pair(value, tensor)
        self.pair(value, value)  # it may hold itself
        given = items_of(value)
        items = [self.bring_in(item, depth + 1) for item in given]
        twin = value if are_same(items, given) else like(value, items)
        if not isinstance(value, tuple):
            self.containers.append((value, twin, list(twin) if isinstance(twin, dict) else (), items))
        self.pair(twin, value)
        return self.pair(value, twin)

    cdef object take_out(self, object value, int depth):
        cdef Strided tensor
        if not isinstance(value, Strided) and (depth == MAX_DEPTH or not is_container(value)):
            return value
        if (known := self.twins.get(<size_t><void *>value)) is not None:
            return known[1]
        if isinstance(value, Strided):
            tensor = <Strided>value
            if tensor.root is None and tensor.storage.borrowed:
                known = self.twins.get(<size_t><void *>tensor.storage.owner)
                if known is not None and known[1] is value:
                    return known[0]
            if self.has_tensors or not tensor.storage.on_host:
                return value
            if is_traced(tensor) and (has_grad_state(tensor) or has_tangent(tensor)):
                return value
            array = to_numpy(tensor, None)
            result = array[()] if is_scalar(tensor) else array
            return self.pair(value, result) if depth or self.containers else result
        self.pair(value, value)
        given = items_of(value)
        items = [self.take_out(item, depth + 1) for item in given]
        return self.pair(value, value if are_same(items, given) else like(value, items))

    cdef int pass_on_changes(self) except -1:
        """What the function has done to a list or dict is done to the caller's."""
        for given, twin, keys, before in self.containers:
            after = items_of(twin)
            if not are_same(after, before) or (isinstance(twin, dict) and not are_same(list(twin), keys)):
                refill(given, twin, [self.take_out(item, 0) for item in after])
        return 0

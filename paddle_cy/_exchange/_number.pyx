"""A 0-d tensor as a Python number: its value, its hash, and its class in the tower of `numbers`."""

cimport cython
from cpython.object cimport Py_TYPE

from paddle_cy._array._dtype cimport rows
from paddle_cy._array._movement cimport copy_as
from paddle_cy._array._sharing cimport retire
from paddle_cy._array._storage cimport borrow
from paddle_cy._array._strided cimport has_grad_state, is_scalar, result_type
from paddle_cy._exchange._export cimport read_scalar
from paddle_cy._registry cimport is_traced

from paddle_cy._registry import has_tangent

cdef dict scalar_classes = {}


cdef object number_in(Strided tensor):
    if tensor.layout.ndim:
        raise TypeError(f"only a 0-d tensor converts to a Python number, but this has shape {tensor.shape}")
    return read_scalar(tensor, &tensor.layout)


cdef int freeze(Strided tensor) except -1:
    """Moves the tensor to read-only memory, out of the reach of its views and exports."""
    if tensor.layout.ndim or Py_TYPE(tensor) != result_type:
        raise TypeError(f"unhashable type: a {type(tensor).__name__} of shape {tensor.shape}")
    if is_traced(tensor) and (not tensor.stop_gradient or has_tangent(tensor)):
        raise TypeError("unhashable type: a Tensor that needs a gradient; hash its .item()")
    if tensor.is_array and (tensor.root is not None or tensor.storage.borrowed):
        raise TypeError("unhashable type: a Tensor that is a view of other memory; hash its .item()")
    cdef Strided copy = copy_as(tensor, tensor.layout.dtype, tensor.storage.place)
    number_in(copy)  # a device has finished the copy
    # An op on another thread may still be reading the old memory.
    storage = borrow((copy.storage, tensor.storage), copy.storage.place, True)
    storage.borrowed = False
    with cython.critical_section(tensor):
        if not tensor.hashed:  # by another thread meanwhile
            retire(tensor.root)
            tensor.storage, tensor.root = storage, None
            tensor.layout.data, tensor.readonly, tensor.hashed = copy.layout.data, True, True
    return 0


cdef Py_hash_t hash_of(Strided tensor) except -1:
    if not tensor.hashed:
        freeze(tensor)
    number = number_in(tensor)
    return hash(number) if number == number else object.__hash__(tensor)  # each NaN is a key of its own


def set_scalar_classes(dict classes not None):
    """By the kind of its dtype, the `__class__` of a tensor that stands for a scalar."""
    scalar_classes.update(classes)


cdef object class_of(Strided tensor):
    """`isinstance` asks for this after the type. A library that sees a number would drop its gradient."""
    if not is_scalar(tensor) or has_grad_state(tensor) or not tensor.storage.on_host:
        return type(tensor)
    if is_traced(tensor) and has_tangent(tensor):
        return type(tensor)
    return scalar_classes.get(chr(rows[tensor.layout.dtype].kind), type(tensor))

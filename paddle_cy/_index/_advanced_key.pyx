"""Reads a key that holds arrays or bools, and works out which axes they index, by NumPy's rules."""

cimport cython
cimport numpy as cnp
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.number cimport PyIndex_Check, PyNumber_AsSsize_t
from libc.stdint cimport int64_t, uint64_t

from paddle_cy._array._dtype cimport BOOL, INT64, is_integer
from paddle_cy._array._layout cimport MAX_RANK, Scratch, append_axis, size_of, start_layout
from paddle_cy._array._movement cimport allocate, copy_as
from paddle_cy._array._sharing cimport FREE_THREADED
from paddle_cy._array._strided cimport Strided
from paddle_cy._exchange._convert cimport ANY_DTYPE, to_strided

import reprlib

import numpy as np

from paddle_cy._place import CPU as _CPU

cnp.import_array()

cdef object CPU = _CPU
cdef slice WHOLE = slice(None)


cdef bint is_integer_object(object item) except -1:
    """Arrays have `__index__` too, whatever they hold."""
    if cnp.PyArray_Check(item) or isinstance(item, cnp.generic):
        return isinstance(item, cnp.integer)
    return PyIndex_Check(item) and not hasattr(item, "__array__")


cdef Strided from_integers(list items):
    """A flat list of Python ints as a tensor, without NumPy's search for a dtype. None for other lists."""
    if FREE_THREADED:  # another thread could shorten it
        items = items.copy()
    cdef Scratch scratch
    cdef Py_ssize_t position, count = len(items)
    cdef int overflow
    if count and type(items[0]) is not int:
        return None
    append_axis(start_layout(&scratch, NULL, INT64), count, 0)
    cdef Strided tensor = allocate(&scratch.layout, CPU, False)
    if len(items) != count:  # allocating can run a finalizer
        return None
    for position in range(count):
        if type(items[position]) is not int:
            return None
        (<int64_t *>tensor.layout.data)[position] = PyLong_AsLongLongAndOverflow(items[position], &overflow)
        if overflow:
            return None
    return tensor


cdef Strided as_array(object item):
    cdef Strided tensor = from_integers(<list>item) if type(item) is list else None
    if tensor is not None:
        return tensor
    if not isinstance(item, bytes):
        try:
            if cnp.PyArray_Check(item) and not cnp.PyArray_CheckExact(item):
                item = np.asarray(item)
            tensor = to_strided(item, ANY_DTYPE)
        except (TypeError, OverflowError):
            pass
    if tensor is not None:
        if tensor.layout.dtype == BOOL or is_integer(tensor.layout.dtype):
            return tensor
        if size_of(&tensor.layout) == 0 and isinstance(item, (list, tuple, range)):
            return copy_as(tensor, INT64, CPU)
    given = f"an array of {item.dtype}" if hasattr(item, "dtype") else reprlib.repr(item)
    raise IndexError("only integers, slices, `...`, None and integer or boolean arrays are valid indices, "
                     f"got {given}")


cdef inline bint is_ready(object item) noexcept:
    if type(item) is slice or type(item) is int or item is None or item is Ellipsis or type(item) is bool:
        return True
    return isinstance(item, Strided) and (
        (<Strided>item).layout.dtype == BOOL or is_integer((<Strided>item).layout.dtype)
    )


cpdef object read_item(object item):
    """One item of a key as None, `...`, a slice, an int, a bool, or an integer or boolean tensor."""
    if is_ready(item):
        return item
    if type(item) is not list and is_integer_object(item):
        return PyNumber_AsSsize_t(item, IndexError)
    cdef Strided tensor = as_array(item)
    return tensor if tensor.layout.ndim else tensor.item()


cdef inline int axes_taken(object item) noexcept:
    if isinstance(item, Strided):
        return (<Strided>item).layout.ndim if (<Strided>item).layout.dtype == BOOL else 1
    return type(item) is slice or type(item) is int


cdef tuple read_items(object key):
    """`read_item` of each item of a key."""
    if not isinstance(key, tuple):
        return (read_item(key),)
    if type(key) is tuple:
        for item in <tuple>key:
            if not is_ready(item):
                break
        else:
            return <tuple>key
    return tuple([read_item(item) for item in <tuple>key])


cdef AdvancedKey read_key(tuple items, int ndim):
    """The key of such items for `ndim` axes. What is wrong with its basic part shows when that is applied."""
    cdef Py_ssize_t skipped = ndim, source_axis = 0, view_axis = 0, groups = 0
    for item in items:
        skipped -= axes_taken(item)
    if skipped < 0:
        raise IndexError(f"too many indices: the tensor is {ndim}-dimensional, "
                         f"but {ndim - skipped} were indexed")
    if len(items) > 2 * MAX_RANK:
        raise IndexError(f"too many indices: a key has at most {2 * <int>MAX_RANK} items, got {len(items)}")

    cdef AdvancedKey result = AdvancedKey.__new__(AdvancedKey)
    cdef list basic = []
    cdef bint advanced, in_group = False
    cdef int taken
    result.arrays, result.truth = [], -1
    for item in items:
        # Integers count as index arrays here: x[0, :, [1, 2]] has two groups, so their shape goes first.
        advanced = not (item is None or item is Ellipsis or type(item) is slice)
        if advanced and not in_group:
            groups += 1
            result.position = view_axis if groups == 1 else 0
        in_group = advanced
        taken = axes_taken(item)
        if isinstance(item, Strided) and (<Strided>item).layout.ndim:
            result.arrays.append(item)
            for _ in range(taken):
                result.view_axes[result.count], result.source_axes[result.count] = view_axis, source_axis
                result.count += 1
                view_axis += 1
                source_axis += 1
                basic.append(WHOLE)
        elif advanced and not taken:
            result.truth = bool(item) and result.truth != 0
        else:
            basic.append(item)
            source_axis += skipped if item is Ellipsis else taken
            view_axis += skipped if item is Ellipsis else not advanced
    result.basic = tuple(basic)
    result.is_whole_mask = len(items) == 1 and skipped == 0 and (
        (<Strided>result.arrays[0]).layout.dtype == BOOL if result.arrays else result.truth >= 0
    )
    return result


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class AdvancedKey:
    """A key, split into a basic one and the arrays that index the view which that selects."""

    cdef int arrange(self, Layout *table, const Layout *view) except -1:
        """Appends the view's axes with the indexed ones together at `position`, and checks masks' shapes."""
        cdef uint64_t indexed = 0
        cdef int axis, k, first = 0
        cdef const Layout *mask
        for k in range(self.count):
            indexed |= <uint64_t>1 << self.view_axes[k]
        for axis in range(view.ndim + 1):
            if table.ndim == self.position:
                for k in range(self.count):
                    append_axis(table, view.shape[self.view_axes[k]], view.strides[self.view_axes[k]])
            if axis < view.ndim and not indexed >> axis & 1:
                append_axis(table, view.shape[axis], view.strides[axis])

        for array in self.arrays:
            mask = &(<Strided>array).layout
            for k in range(mask.ndim if mask.dtype == BOOL else 0):
                # NumPy lets an empty side of a mask stand for any length.
                if mask.shape[k] and mask.shape[k] != table.shape[self.position + first + k]:
                    raise IndexError(
                        f"a mask of shape {array.shape} does not match axis {self.source_axes[first + k]}, "
                        f"of size {table.shape[self.position + first + k]}"
                    )
            first += axes_taken(array)
        return 0

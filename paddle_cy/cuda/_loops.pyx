"""Gives the Python side of the back end the CPU planner's axis arithmetic, and unchecked views."""

from cpython.buffer cimport PyBUF_WRITE
from cpython.memoryview cimport PyMemoryView_FromMemory
from libc.stdint cimport int64_t, uintptr_t

from paddle_cy._array._dtype cimport code_of
from paddle_cy._array._layout cimport (
    Layout, Scratch, append_axis, as_tuple, broadcast_strides, check_rank, copy_layout, lies_under,
    may_overlap, nbytes_of, start_layout,
)
from paddle_cy._array._storage cimport Storage, borrow
from paddle_cy._array cimport _strided
from paddle_cy._array._strided cimport hold_bytes, Strided, make


cdef extern from "axes.h":
    ctypedef int64_t pc_strides[64]
    int pc_merge_axes(int ndim, int64_t *shape, int operands, pc_strides *strides)
    void pc_sort_axes(int ndim, int64_t *shape, int operands, pc_strides *strides)


cdef enum:
    MAX_OPERANDS = 40


def simplify(tuple shape, strides, bint reorder):
    """The fewest axes that visit the same elements, as a shape and each operand's strides.

    With `reorder` they follow the first operand's memory; without, the order of the visit stays.
    """
    cdef int64_t lengths[64]
    cdef pc_strides steps[MAX_OPERANDS]
    cdef int axis, operand, ndim = 0, operands = len(strides)
    if operands > MAX_OPERANDS or 0 in shape:
        raise ValueError(f"cannot plan a loop of shape {shape} over {operands} operands")
    for axis in range(len(shape)):
        if shape[axis] != 1:
            check_rank(ndim + 1)
            lengths[ndim] = shape[axis]
            for operand in range(operands):
                steps[operand][ndim] = strides[operand][axis]
            ndim += 1
    if reorder:
        pc_sort_axes(ndim, lengths, operands, steps)
    ndim = pc_merge_axes(ndim, lengths, operands, steps)
    return as_tuple(lengths, ndim), [as_tuple(steps[operand], ndim) for operand in range(operands)]


def view_of(Storage storage not None, uintptr_t address, shape, strides, dtype):
    """A tensor over memory that `storage` keeps alive. The caller answers for its bounds."""
    cdef Scratch scratch
    cdef Layout *layout = start_layout(&scratch, <char *>address, code_of(dtype))
    check_rank(len(shape))
    for length, stride in zip(shape, strides, strict=True):
        append_axis(layout, length, stride)
    return make(storage, layout)


def borrowed_storage(owner, place, bint readonly):
    """Storage for memory that lives as long as `owner`."""
    return borrow(owner, place, readonly)


def clashes(operand, Strided out not None):
    """Whether an elementwise op would overwrite elements of an operand before it has read them."""
    if not isinstance(operand, Strided):
        return False
    cdef Scratch scratch
    cdef Strided x = hold_bytes(operand), target = hold_bytes(out)
    cdef Layout *seen = copy_layout(&scratch, &target.layout)
    if not may_overlap(&x.layout, seen) or not broadcast_strides(seen, &x.layout):
        return False
    seen.data, seen.dtype = x.layout.data, x.layout.dtype
    return not lies_under(seen, &target.layout)


def is_aligned(Strided tensor not None):
    return has_aligned_elements(&tensor.layout)


def before_write(Strided target not None):
    """Lets `fuse` store what depends on the old values."""
    if _strided.is_watched():
        _strided.watcher.before_write(hold_bytes(target))


def bytes_of(Strided tensor not None):
    """A contiguous host tensor's memory for the driver: it waits for nothing and keeps nothing alive."""
    tensor = hold_bytes(tensor)
    if _strided.is_watched():
        _strided.watcher.before_write(tensor)
    return PyMemoryView_FromMemory(tensor.layout.data, nbytes_of(&tensor.layout), PyBUF_WRITE)


def address_of(Strided tensor not None):
    """Unlike `data_ptr`, it does not count as giving the memory away."""
    return <uintptr_t>hold_bytes(tensor).layout.data


def start_of(Storage storage not None):
    """The start of an allocation of ours."""
    return <uintptr_t>storage.data

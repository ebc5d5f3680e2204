"""Offers a device's ops to `fuse`, as the CPU's kernels do theirs. A function gives None if it declines."""

from cpython.bytes cimport PyBytes_AS_STRING
from libc.string cimport memset

from paddle_cy._array._deferral cimport Deferral, current_deferral
from paddle_cy._array._dtype cimport INT64, code_of
from paddle_cy._array._layout cimport (
    Layout, Scratch, append_axis, broadcast_strides, copy_layout, follow_operands, pack_strides, start_layout,
    widen_shape,
)
from paddle_cy._array._strided cimport Strided, hold, make
from paddle_cy._cpu._backend cimport MAX_INPUTS, Loop, Reduction

cdef enum:
    HIGH_COST = 4


def defer_map(formula, tuple operands not None, Strided out):
    """An elementwise op on tensors, and on numbers as eight bytes."""
    cdef Deferral deferral = current_deferral()
    if deferral is None:
        return None
    cdef Scratch scratch
    cdef Scratch inputs[MAX_INPUTS]
    cdef const Layout *layouts[MAX_INPUTS]
    cdef Layout *result = start_layout(&scratch, NULL, code_of(formula.result))
    cdef int k, count = len(operands)
    operands = tuple([hold(<Strided>each) if isinstance(each, Strided) else each for each in operands])
    for each in (*operands, out):
        if isinstance(each, Strided) and not widen_shape(result, &(<Strided>each).layout):
            return None
    if count > MAX_INPUTS or not deferral.takes(result, (*operands, out)):
        return None
    for k in range(count):
        layouts[k] = copy_layout(&inputs[k], result)
        if isinstance(operands[k], Strided):
            broadcast_strides(&inputs[k].layout, &(<Strided>operands[k]).layout)
        else:
            memset(inputs[k].strides, 0, 8 * result.ndim)
            inputs[k].layout.data, inputs[k].layout.dtype = PyBytes_AS_STRING(<bytes?>operands[k]), INT64
    pack_strides(result)
    if formula.selects:
        follow_operands(result, layouts, count)
    cdef Loop loop
    memset(&loop, 0, sizeof(loop))
    loop.inputs, loop.cost = count, 1 if formula.is_cheap else HIGH_COST
    return deferral.apply(formula.name, &loop, formula, result, layouts, operands, out)


def defer_fold(fold, Strided x not None, tuple axes not None, bint keepdims):
    """A reduction over sorted axes."""
    cdef Deferral deferral = current_deferral()
    if deferral is None or not deferral.takes(&x.layout, (x,)):
        return None
    x = hold(x)
    cdef Scratch kept, shown
    cdef Reduction unused = Reduction(0, 1, False)
    cdef int axis
    copy_layout(&kept, &x.layout).dtype = code_of(fold.result)
    for axis in axes:
        kept.shape[axis] = 1
    pack_strides(&kept.layout)
    cdef Strided result = deferral.fold(&unused, fold, &kept.layout, x, None)
    if result is None or keepdims:
        return result
    start_layout(&shown, result.layout.data, result.layout.dtype)
    for axis in range(x.layout.ndim):
        if axis not in axes:
            append_axis(&shown.layout, kept.shape[axis], kept.strides[axis])
    return make(result.storage, &shown.layout)

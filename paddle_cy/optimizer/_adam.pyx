"""Adam's update in one pass over float32 host memory, with the same bits as its twelve ops give."""

from libc.stdint cimport int64_t

from paddle_cy._array._dtype cimport FLOAT32
from paddle_cy._array._layout cimport is_contiguous, size_of
from paddle_cy._array._storage cimport note_write
from paddle_cy._array._strided cimport Strided, settle_for_write
from paddle_cy._registry cimport is_traced

from paddle_cy._cpu._backend import run_layer_kernel


def try_update(
    Strided values not None, Strided grad not None, Strided first not None, Strided second not None,
    double beta1, double beta2, double epsilon, double rate,
):
    """Whether it has done the update. It changes nothing unless all four are packed and of one size."""
    cdef int64_t size = size_of(&values.layout)
    cdef Strided each
    for each in (values, grad, first, second):
        if (
            each.layout.dtype != FLOAT32 or each.readonly or not each.storage.on_host or is_traced(each)
            or size_of(&each.layout) != size or not is_contiguous(&each.layout, False)
            or <size_t>each.layout.data % sizeof(float)
        ):
            return False
        settle_for_write(each)
    if size:
        run_layer_kernel("adam", (values, grad, first, second), (beta1, beta2, epsilon, rate))
    for each in (values, first, second):
        note_write(each.storage)
    return True

"""Adam's update in one pass over float32 host memory, with the same bits as its twelve ops give."""

from libc.stdint cimport int64_t

from paddle_cy._array._dtype cimport FLOAT32
from paddle_cy._array._layout cimport is_contiguous, size_of
from paddle_cy._array._storage cimport address_in
from paddle_cy._array._strided cimport Strided, settle_for_write
from paddle_cy._registry cimport is_traced


cdef extern from "<math.h>" nogil:
    """
    typedef struct { float beta1, rest1, beta2, rest2, epsilon, rate; } factors;

    static inline void adam_run(
        int count, float *restrict values, const float *restrict grad, float *restrict first,
        float *restrict second, factors f)
    {
        for (int k = 0; k < count; k++) {
            first[k] = first[k] * f.beta1 + grad[k] * f.rest1;
            second[k] = second[k] * f.beta2 + grad[k] * f.rest2 * grad[k];
            values[k] -= first[k] / (sqrtf(second[k]) + f.epsilon) * f.rate;
        }
    }
    """
    ctypedef struct factors:
        float beta1, rest1, beta2, rest2, epsilon, rate

    void adam_run(int count, float *values, const float *grad, float *first, float *second, factors f)


cdef enum:
    RUN = 16  # at -O2, compilers vectorise only loops whose length they know


cdef inline float *floats(Strided tensor) noexcept:
    return <float *>address_in(tensor.storage, tensor.layout.data)


def try_update(
    Strided values not None, Strided grad not None, Strided first not None, Strided second not None,
    double beta1, double beta2, double epsilon, double rate,
):
    """Whether it has done the update. It changes nothing unless all four are packed and of one size."""
    cdef int64_t block, start, size = size_of(&values.layout)
    cdef Strided each
    for each in (values, grad, first, second):
        if (
            each.layout.dtype != FLOAT32 or each.readonly or not each.storage.on_host or is_traced(each)
            or size_of(&each.layout) != size or not is_contiguous(&each.layout, False)
            or <size_t>each.layout.data % sizeof(float)
        ):
            return False
        settle_for_write(each)
    cdef factors f = factors(beta1, 1 - beta1, beta2, 1 - beta2, epsilon, rate)
    cdef float *v = floats(values)
    cdef float *g = floats(grad)
    cdef float *m1 = floats(first)
    cdef float *m2 = floats(second)
    with nogil:
        for block in range(size // RUN):
            start = block * RUN
            adam_run(RUN, v + start, g + start, m1 + start, m2 + start, f)
        start = size - size % RUN
        adam_run(size % RUN, v + start, g + start, m1 + start, m2 + start, f)
    for each in (values, first, second):
        each.storage.version += 1
    return True

"""Reductions on the CPU, with no Python code on the way.

A kernel here answers the calls that it can, and leaves the rest, bad arguments included, to the record's own
kernel; so the rules and the error messages have one home.
"""

cimport cython
from libc.stdint cimport int64_t, uint8_t, uint64_t

from paddle_cy._cpu cimport _backend as _cpu
from paddle_cy._array cimport _dtype as dt
from paddle_cy._cpu._backend cimport Reduction
from paddle_cy._array._layout cimport (
    Layout, Scratch, append_axis, copy_layout, is_contiguous, pack_strides, size_of, start_layout,
)
from paddle_cy._array._movement cimport copy_as
from paddle_cy._registry cimport is_traced
from paddle_cy._array._storage cimport settle
from paddle_cy._array._strided cimport make_on_cpu

from paddle_cy._place import CPU as _CPU

cdef object CPU = _CPU
cdef dict kernels = {}

cdef enum:
    LONG_MASK = 1024
    TALLIED = 224  # whole vectors of flags, whose count fits in a byte

# The fold of each reduction, and whether it averages. Those that need a centre name the first pass too.
cdef dict REDUCTIONS = {
    "sum": (_cpu.SUM, False, None),
    "mean": (_cpu.SUM, True, None),
    "max": (_cpu.MAX, False, None),
    "min": (_cpu.MIN, False, None),
    "prod": (_cpu.PRODUCT, False, None),
    "var": (_cpu.SQUARES, True, _cpu.SUM),
    "std": (_cpu.SQUARES, True, _cpu.SUM),
    "vector_norm": (_cpu.SQUARES, False, None),
    "argmax": (_cpu.FIND, False, _cpu.MAX),
    "argmin": (_cpu.FIND, False, _cpu.MIN),
}
REDUCTION_NAMES = tuple(REDUCTIONS)


cdef inline bint read_axes(uint64_t *axes, object given, int ndim) except -1:
    """Sets a bit for each axis of None, an int or a tuple of ints, unless one is out of range or repeated."""
    cdef int axis
    axes[0] = ~<uint64_t>0 if given is None else 0
    for each in () if given is None else <tuple>given if type(given) is tuple else (given,):
        if type(each) is not int or not -ndim <= each < ndim:
            return False
        axis = (<int>each + ndim) % ndim
        if axes[0] >> axis & 1:
            return False
        axes[0] |= <uint64_t>1 << axis
    return True


cdef inline bint is_one_run(const Layout *layout, int64_t count) noexcept:
    """Whether `count` elements are all there are, lie packed, and are enough to pay for releasing the GIL."""
    packed = is_contiguous(layout, False) or is_contiguous(layout, True)
    return packed and count == size_of(layout) and count >= LONG_MASK


cdef int64_t count_true(const uint8_t *flags, int64_t count) noexcept nogil:
    """Tallies in bytes, a block at a time. Widening each flag to 64 bits takes eight times as long."""
    cdef int64_t total = 0, block, at
    cdef uint8_t tally
    for block in range(count // <int64_t>TALLIED):
        tally = 0
        for at in range(<int64_t>TALLIED):
            tally += flags[block * TALLIED + at] != 0
        total += tally
    for at in range(count - count % TALLIED, count):
        total += flags[at] != 0
    return total


@cython.final
cdef class ReductionKernel:
    """The `cpu` kernel of the record `name`, one of `REDUCTION_NAMES`, in front of its `fallback`."""

    cdef object fallback
    cdef int fold, first_fold
    cdef bint averages, takes_root

    def __cinit__(self, name, fallback):
        self.fold, self.averages, first = REDUCTIONS[name]
        self.first_fold, self.takes_root = -1 if first is None else first, name in ("std", "vector_norm")
        self.fallback, kernels[name] = fallback, self

    def __call__(self, x, axis=None, keepdims=False, dtype=None, **attrs):
        result = None
        if isinstance(x, Strided):
            result = self.reduce(x, axis, keepdims, dtype, attrs.get("correction", 0))
        return self.fallback(x, axis, keepdims, dtype, **attrs) if result is None else result

    cdef int result_dtype(self, int source, object dtype) except -2:
        """-1 for what is NumPy's: it is as fast at the positions and products of the wider dtypes."""
        cdef int result = -1
        if self.fold == _cpu.FIND or self.fold == _cpu.PRODUCT:
            if dt.is_half(source):
                result = dt.INT64 if self.fold == _cpu.FIND else source
        elif dt.is_real_float(source):
            result = source
        elif self.fold == _cpu.SUM and not dt.is_complex(source):
            result = dt.FLOAT64 if self.averages else dt.UINT64 if source >= dt.UINT8 else dt.INT64
        if dtype is None or dt.code_of(dtype) == result:
            return result
        return dt.FLOAT32 if dt.is_half(result) and dt.code_of(dtype) == dt.FLOAT32 else -1

    cdef Strided reduce(self, Strided x, object axis, bint keepdims, object dtype, double correction):
        cdef uint64_t axes
        cdef int k, code = self.result_dtype(x.layout.dtype, dtype)
        if code < 0 or x.storage.place is not CPU or not size_of(&x.layout):
            return None
        if not read_axes(&axes, axis, x.layout.ndim):
            return None
        settle(x.storage)
        cdef Scratch kept, squeezed, middle
        cdef Layout *out = copy_layout(&kept, &x.layout)
        cdef Layout *shown = start_layout(&squeezed, NULL, code)
        cdef int64_t count = 1
        cdef int long_axes = 0
        for k in range(out.ndim):
            if axes >> k & 1:
                count *= out.shape[k]
                long_axes += out.shape[k] > 1
                out.shape[k] = 1
            if keepdims or not axes >> k & 1:
                append_axis(shown, out.shape[k], 0)
        if not count > correction:
            return None
        if self.fold == _cpu.FIND and long_axes > 1:
            if size_of(out) > 1:
                return None
            if not is_contiguous(&x.layout, False):  # a flat position counts in C order
                x = copy_as(x, x.layout.dtype, CPU)
        cdef Strided centres, result = make_on_cpu(shown, pack_strides(shown))
        out.data, out.dtype = shown.data, code
        pack_strides(out)

        if x.layout.dtype == dt.BOOL and code == dt.INT64 and is_one_run(&x.layout, count):
            with nogil:
                (<int64_t *>out.data)[0] = count_true(<const uint8_t *>x.layout.data, count)
            return result

        cdef double zero = 0
        cdef Reduction how = Reduction(self.first_fold, NULL, count if self.averages else 1, False)
        if self.first_fold >= 0:
            copy_layout(&middle, out).dtype = max(x.layout.dtype, <int>dt.FLOAT32)
            centres = make_on_cpu(&middle.layout, pack_strides(&middle.layout))
            _cpu.run_reduction(&how, &centres.layout, &x.layout)
            how.centres = &centres.layout
        elif self.fold == _cpu.SQUARES:
            how.centres = copy_layout(&middle, out)
            middle.layout.data, middle.layout.dtype = <char *>&zero, dt.FLOAT64
            for k in range(out.ndim):
                middle.layout.strides[k] = 0
        how.fold, how.takes_root = self.fold, self.takes_root
        how.divisor -= correction
        _cpu.run_reduction(&how, out, &x.layout)
        return result


cdef Strided try_reduction(str name, Strided x, object axis, object keepdims):
    """For Tensor's methods: None unless it has the result and the tracer has no interest."""
    return None if is_traced(x) else (<ReductionKernel>kernels[name]).reduce(x, axis, keepdims, None, 0)

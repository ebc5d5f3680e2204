"""The native kernel of the reductions."""

cimport cython
from libc.stdint cimport int64_t, uint64_t

from paddle_cy._array cimport _dtype as dt
from paddle_cy._array._deferral cimport Deferral, current_deferral
from paddle_cy._array._layout cimport (
    Layout, Scratch, append_axis, copy_layout, follow_operands, pack_strides, size_of, start_layout,
)
from paddle_cy._array._movement cimport allocate, copy_lazily
from paddle_cy._array._storage cimport CPU
from paddle_cy._array._strided cimport hold, is_on_cpu, is_pending, make, make_on_cpu, settle
from paddle_cy._array._views cimport reshape
from paddle_cy._cpu cimport _backend as _cpu
from paddle_cy._cpu._backend cimport Reduction
from paddle_cy._cpu._kernel cimport Kernel, kernel_of
from paddle_cy._registry cimport is_traced

cdef dict FOLDS = {
    None: -1, "sum": _cpu.SUM, "max": _cpu.MAX, "min": _cpu.MIN, "squares": _cpu.SQUARES,
    "product": _cpu.PRODUCT, "find": _cpu.FIND,
}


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


@cython.final
cdef class ReductionKernel(Kernel):
    """A `fold` of _kernels/math/folds.h, around a `centre` that is another fold's result, or else 0."""

    cdef int fold, centre
    cdef bint averages, takes_root, of_truth

    def __cinit__(self, fallback, fold, *, centre=None, averages=False, takes_root=False, of_truth=False):
        self.fallback, self.fold, self.centre = fallback, FOLDS[fold], FOLDS[centre]
        self.averages, self.takes_root, self.of_truth = averages, takes_root, of_truth

    def __call__(self, x, axis=None, keepdims=False, dtype=None, **attrs):
        result = None
        if isinstance(x, Strided):
            result = self.reduce(x, axis, keepdims, dtype, attrs.get("correction", 0))
        return self.fallback(x, axis, keepdims, dtype, **attrs) if result is None else result

    cdef int result_dtype(self, int source, object dtype, bint pending) except -2:
        """-1 for what is NumPy's: all but sums and narrow floats, unless ours saves a store."""
        cdef int result = -1, total = dt.UINT64 if dt.rows[source].kind == b"u" else dt.INT64
        cdef bint is_float = dt.is_real_float(source)
        if self.of_truth:
            result = dt.BOOL if pending else -1
        elif dt.is_complex(source):
            pass
        elif self.fold == _cpu.FIND:
            if dt.is_narrow(source) or (pending and (is_float or dt.itemsize_of(source) < 8)):
                result = dt.INT64
        elif self.fold == _cpu.PRODUCT:  # a wide one would overflow elsewhere than NumPy's
            result = source if dt.is_narrow(source) else total if pending and not is_float else -1
        elif is_float:
            result = source
        elif self.fold == _cpu.SUM:
            result = dt.FLOAT64 if self.averages else total
        elif pending and self.averages:
            result = dt.FLOAT64
        elif pending and self.fold != _cpu.SQUARES and source != dt.UINT64:
            result = source
        if result < 0 or dtype is None:
            return result
        cdef int asked = dt.code_of(dtype)
        if asked == result or (dt.is_narrow(result) and asked == dt.FLOAT32):
            return asked
        if not pending or self.fold != _cpu.SUM:
            return -1
        cdef bint wraps = chr(dt.rows[asked].kind) in "iu" and not (is_float or self.averages)
        return asked if wraps or asked in (dt.FLOAT32, dt.FLOAT64) else -1

    cdef Strided reduce(self, Strided x, object axis, bint keepdims, object dtype, double correction):
        x = hold(x)
        cdef uint64_t axes
        cdef int k, code = self.result_dtype(x.layout.dtype, dtype, is_pending(x))
        if code < 0 or not is_on_cpu(x) or not size_of(&x.layout):
            return None
        cdef Deferral deferral = current_deferral()
        if not read_axes(&axes, axis, x.layout.ndim) or (deferral is not None and deferral.is_strict()):
            return None
        cdef Scratch kept, squeezed
        cdef Layout *out = copy_layout(&kept, &x.layout)
        cdef int64_t count = 1
        cdef int long_axes = 0
        for k in range(out.ndim):
            if axes >> k & 1:
                count *= out.shape[k]
                long_axes += out.shape[k] > 1
                out.shape[k] = 1
        if not count > correction:
            return None
        if self.fold == _cpu.FIND and long_axes > 1:
            if size_of(out) > 1:
                return None
            x = reshape(x, (1,) * (out.ndim - 1) + (count,))  # a flat position counts in C order
        # NumPy, which has these unless they are pending, lays them out like their input.
        cdef bint follows = self.fold != _cpu.FIND and self.result_dtype(x.layout.dtype, dtype, False) < 0
        cdef Strided model = x if follows and not dt.is_narrow(x.layout.dtype) else None
        if self.of_truth and x.layout.dtype != dt.BOOL:
            x = copy_lazily(x, dt.BOOL, CPU)
        elif code == dt.FLOAT64 != x.layout.dtype:
            if self.fold == _cpu.SQUARES or dt.is_real_float(x.layout.dtype):  # a sum widens integers itself
                x = copy_lazily(x, code, CPU)
        cdef Strided result, centres = None
        cdef Reduction how = Reduction(self.centre, count if self.averages else 1, False)
        out.dtype = dt.rows[x.layout.dtype].compute
        if self.centre >= 0:
            centres = fold(&how, out, x, None, None)
        elif self.fold == _cpu.SQUARES:
            centres = allocate(out, CPU, True)
        how = Reduction(self.fold, how.divisor - correction, self.takes_root)
        out.dtype = code
        result = fold(&how, out, x, centres, model)
        if keepdims:
            return result
        cdef Layout *shown = start_layout(&squeezed, result.layout.data, code)
        for k in range(out.ndim):
            if not axes >> k & 1:
                append_axis(shown, out.shape[k], out.strides[k])
        return make(result.storage, shown)


cdef Strided fold(const Reduction *how, Layout *kept, Strided x, Strided centres, Strided model):
    cdef Deferral deferral = current_deferral()
    cdef int64_t nbytes = pack_strides(kept)
    cdef const Layout *order
    if model is not None:
        order = &model.layout
        follow_operands(kept, &order, 1)
    cdef Strided result
    if deferral is not None and deferral.takes(&x.layout, (x,)):
        if (result := deferral.fold(how, None, kept, x, centres)) is not None:
            return result
    result, centres = make_on_cpu(kept, nbytes), None if centres is None else settle(centres)
    _cpu.run_reduction(how, result, settle(x), centres)
    return result


cdef Strided try_reduction(str name, Strided x, object axis, object keepdims):
    """For Tensor's methods: None unless it has the result and the tracer has no interest."""
    return None if is_traced(x) else (<ReductionKernel>kernel_of(name)).reduce(x, axis, keepdims, None, 0)

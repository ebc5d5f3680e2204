"""The native kernel of the elementwise ops. It binds a call to a loop and to layouts, and then runs that.

The loops are NumPy's, or ours where those give the same bits.
"""

cimport cython
from cpython.object cimport Py_TYPE
from libc.stdint cimport int64_t, intptr_t

from paddle_cy._array cimport _dtype as dt
from paddle_cy._array._deferral cimport Deferral, current_deferral
from paddle_cy._array._element cimport move_element, write_element
from paddle_cy._array._layout cimport (
    Layout, Scratch, append_axis, broadcast_strides, copy_layout, follow_operands, has_distinct_elements,
    is_contiguous, lies_under, may_overlap, pack_strides, same_shape, size_of, start_layout, widen_shape,
)
from paddle_cy._array._movement cimport copy_as
from paddle_cy._array._storage cimport CPU, note_write
from paddle_cy._array._sharing cimport FREE_THREADED
from paddle_cy._array._strided cimport (
    Strided, has_bytes, hold, is_on_cpu, is_ready, make_on_cpu, result_type, settle, settle_for_write,
)
from paddle_cy._cpu cimport _backend as _cpu
from paddle_cy._cpu._backend cimport MAX_INPUTS, Loop
from paddle_cy._cpu._kernel cimport Kernel, find_loop, kernel_of

cdef enum:
    TABULATED = 65536  # elements that pay for a table of every result
    HIGH_COST = 8
    PACKED = 1024  # elements that keep the GIL, however costly their loop


@cython.final
@cython.internal
cdef class Binding:
    """How an op runs for one combination of dtypes and kinds of number."""

    cdef Loop loop  # `run` is null if there is none
    cdef int result
    cdef int numbers[MAX_INPUTS]  # the dtype in which a Python number is given to the loop
    cdef bint takes_shortcuts  # it has floats and a real Python number
    cdef bint checks_exponent  # the loop is only for one that is a number, and not negative
    cdef int tabulated  # the position of the only tensor, if it pays to look its bits up; or -1
    cdef Strided table
    cdef str table_numbers  # the other operands that the table was made with


# A call that is bound: its loop, the shape of its result, and each input as that shape sees it.
cdef struct Call:
    Loop loop
    Scratch result
    Scratch inputs[MAX_INPUTS]
    double[2] numbers[MAX_INPUTS]
    const Layout *layouts[MAX_INPUTS + 1]
    int64_t nbytes


cdef inline tuple held(tuple operands):
    for operand in operands:
        if isinstance(operand, Strided) and Py_TYPE(operand) != result_type:
            return tuple([hold(<Strided>each) if isinstance(each, Strided) else each for each in operands])
    return operands


cdef inline bint write_number(char *address, int dtype, object number) except -1:
    try:
        write_element(address, dtype, number)
    except OverflowError:
        return False
    return True


cdef bint lay_out(Call *call, Binding binding, tuple operands, Strided out) except -1:
    """Broadcasts the operands, and lays out a new result. It reads no tensor's memory."""
    cdef Layout *result = start_layout(&call.result, NULL, binding.result)
    cdef Layout *layout
    cdef const Layout *given
    cdef bint in_c_order = True
    cdef int k, axis
    for operand in operands if out is None else (out,):
        if isinstance(operand, Strided) and not widen_shape(result, &(<Strided>operand).layout):
            return False
    for k in range(len(operands)):
        operand = operands[k]
        call.layouts[k] = layout = start_layout(&call.inputs[k], <char *>&call.numbers[k], binding.numbers[k])
        layout.shape, layout.ndim = result.shape, result.ndim
        if isinstance(operand, Strided):
            given = &(<Strided>operand).layout
            layout.dtype = given.dtype
            if given.ndim > result.ndim or not broadcast_strides(layout, given):
                return False
            in_c_order = in_c_order and (out is not None or is_contiguous(given, False))
            continue
        for axis in range(result.ndim):
            layout.strides[axis] = 0
        if not write_number(layout.data, layout.dtype, operand):
            return False
    if out is None:
        call.nbytes = pack_strides(result)
        if call.nbytes and not in_c_order:
            follow_operands(result, call.layouts, len(operands))
    return True


cdef Strided run(Call *call, tuple operands, Strided out):
    cdef Strided tensor, target = out if out is None or is_ready(out) else settle_for_write(out)
    cdef object copies = None
    cdef Layout *layout
    cdef int k
    for k in range(len(operands)):
        if isinstance(operands[k], Strided):
            tensor, layout = <Strided>operands[k], &call.inputs[k].layout
            if not is_ready(tensor):
                tensor = settle(tensor)
            layout.data = tensor.layout.data
            if out is not None and tensor is not target and may_overlap(&tensor.layout, &target.layout):
                if not lies_under(layout, &target.layout):
                    tensor = copy_as(tensor, layout.dtype, CPU)
                    copies, layout.data = (tensor, copies), tensor.layout.data
                    broadcast_strides(layout, &tensor.layout)
    if out is None:
        out = target = make_on_cpu(&call.result.layout, call.nbytes)
    else:
        note_write(target.storage)
    call.layouts[call.loop.inputs] = &target.layout
    _cpu.run_map(&call.loop, call.layouts)
    return out


cdef Strided run_packed(Binding binding, tuple operands, Strided out, Deferral deferral):
    """The commonest small call needs no binding of layouts: its tensors are packed, and of one shape."""
    cdef const Loop *loop = &binding.loop
    cdef const Layout *model = NULL if out is None else &out.layout
    cdef const Layout *layout
    cdef char *data[MAX_INPUTS + 1]
    cdef intptr_t[8] steps = [0, 0, 0, 0, 0, 0, 0, 0]  # and then the pitches of a loop that takes rows
    cdef double[2] numbers[MAX_INPUTS]
    cdef Scratch result
    cdef int k, last = loop.inputs
    if loop.dtypes[last] != (binding.result if out is None else out.layout.dtype):
        return None
    for k in range(last):
        operand = operands[k]
        if not isinstance(operand, Strided):
            data[k], steps[k] = <char *>&numbers[k], 0
            if binding.numbers[k] != loop.dtypes[k] or not write_number(data[k], loop.dtypes[k], operand):
                return None
            continue
        layout = &(<Strided>operand).layout
        model = layout if model == NULL else model
        data[k], steps[k] = layout.data, dt.itemsize_of(layout.dtype)
        if layout.dtype != loop.dtypes[k] or not same_shape(layout, model):
            return None
        if not (has_bytes(<Strided>operand) and is_dense(layout)):
            return None
        if out is not None and operand is not out and may_overlap(layout, model):
            return None
    cdef intptr_t[2] count = [size_of(model), 1]
    if not 0 < count[0] <= PACKED or (deferral is not None and deferral.takes(model, operands)):
        return None
    if out is None:
        copy_layout(&result, model).dtype = binding.result
        out = make_on_cpu(&result.layout, pack_strides(&result.layout))
    else:
        note_write(out.storage)
    data[last], steps[last] = out.layout.data, dt.itemsize_of(out.layout.dtype)
    loop.run(data, count, steps, loop.data)
    return out


cdef inline bint is_dense(const Layout *layout) noexcept:
    return is_contiguous(layout, False) and not <intptr_t>layout.data & (dt.itemsize_of(layout.dtype) - 1)


cdef inline bint fits(Strided out, int result) noexcept:
    cdef bint rounds = dt.is_real_float(result) and not dt.is_narrow(result)
    if out.layout.dtype != result and not (rounds and dt.is_real_float(out.layout.dtype)):
        return False
    return not out.readonly and is_on_cpu(out) and has_distinct_elements(&out.layout)


@cython.final
cdef class ElementwiseKernel(Kernel):
    """`signature(*operands)` gives the promoted dtypes, the compute dtypes and the result's.

    NumPy's loops are taken from `ufunc`, which may be None. The keywords are the fields of `Elementwise`.
    """

    cdef str name, differs
    cdef object signature, ufunc
    cdef bint cheap, dense
    cdef dict shortcuts, bindings
    cdef int last_key
    cdef Binding last_binding

    def __cinit__(self, name, fallback, signature, ufunc, *, cheap=False, dense=False, shortcuts=None,
                  differs=""):
        self.name, self.fallback, self.signature, self.ufunc = name, fallback, signature, ufunc
        self.cheap, self.dense, self.shortcuts, self.bindings, self.last_key = cheap, dense, shortcuts, {}, -1
        self.differs = differs

    cdef Binding make_binding(self, tuple operands):
        try:
            promoted, compute, result = self.signature(*operands)[:3]
        except TypeError:
            return None
        cdef Binding binding = Binding()
        cdef Loop *loop = &binding.loop
        cdef int k, count = len(operands), common = dt.code_of(promoted[count - 1])
        tensors = [k for k in range(count) if isinstance(operands[k], Strided)]
        binding.result = dt.code_of(result)
        is_alone = len(tensors) == 1 and operands[tensors[0]].dtype == result
        binding.takes_shortcuts = self.shortcuts and is_alone and not tensors[0] and dt.is_real_float(common)
        binding.tabulated = tensors[0] if is_alone and not self.cheap and dt.is_narrow(common) else -1

        numbers = sum([1 << k for k in range(count) if k not in tensors])
        loop[0] = _cpu.own_loop(self.name, common, numbers)
        if loop.run != NULL:
            binding.numbers = [loop.dtypes[0], loop.dtypes[1], loop.dtypes[2]]
            return binding
        loop.inputs, loop.needs_dense, loop.cost = count, self.dense, 1 if self.cheap else HIGH_COST
        for k in range(count):
            loop.dtypes[k] = dt.code_of(compute[k])
            binding.numbers[k] = dt.code_of(promoted[k]) if binding.result == dt.BOOL else loop.dtypes[k]
        loop.dtypes[count] = loop.dtypes[count - 1] if dt.is_narrow(binding.result) else binding.result
        # Of NumPy's loops for our dtypes, only the signed integer power can raise.
        binding.checks_exponent = self.name == "pow" and dt.rows[common].kind == b"i"
        if self.ufunc is not None and chr(dt.rows[common].kind) not in self.differs:
            find_loop(loop, self.ufunc)
        return binding

    cdef inline Binding binding_for(self, tuple operands):
        cdef int kind, key = 1
        cdef bint has_tensor = False
        for operand in operands:
            kind = (<Strided>operand).layout.dtype if is_on_cpu(operand) else dt.number_code(operand)
            if kind < 0:
                return None
            has_tensor |= kind < dt.DTYPE_COUNT
            key = 32 * key + kind
        if not has_tensor:
            return None
        if FREE_THREADED or key != self.last_key:
            if key not in self.bindings:
                self.bindings.setdefault(key, self.make_binding(operands))
            if FREE_THREADED:
                return self.bindings[key]
            self.last_binding, self.last_key = self.bindings[key], key
        return self.last_binding

    cdef Strided table_for(self, Binding binding, tuple operands):
        """The result for every pattern of bits. Hold on to it: another thread may replace the binding's."""
        cdef Scratch scratch
        cdef int bits, width = dt.itemsize_of(binding.result), count = 1 << 8 * width
        before, after = operands[:binding.tabulated], operands[binding.tabulated + 1:]
        numbers = repr(before + after)  # which tells the zeros apart
        with cython.critical_section(binding):
            if numbers == binding.table_numbers:
                return binding.table
        append_axis(start_layout(&scratch, NULL, binding.result), count, width)
        cdef Strided patterns = make_on_cpu(&scratch.layout, count * width)
        for bits in range(count):
            move_element(patterns.layout.data + bits * width, &bits, width)  # little-endian
        cdef Strided table = settle(self.fallback(*before, patterns, *after))
        with cython.critical_section(binding):
            replaced = binding.table, binding.table_numbers  # freeing one could end the section early
            binding.table, binding.table_numbers = table, numbers
        del replaced
        return table

    cdef Strided compute(self, tuple operands, Strided out):
        cdef Call call
        cdef int count = len(operands)
        if out is not None and Py_TYPE(out) != result_type:
            return None if self.compute(operands, hold(out)) is None else out
        operands = held(operands)
        cdef Binding binding = self.binding_for(operands) if count <= MAX_INPUTS else None
        if binding is None or (out is not None and not fits(out, binding.result)):
            return None
        cdef Deferral deferral = current_deferral()
        if deferral is not None and deferral.is_strict():
            return None
        if binding.checks_exponent and (isinstance(operands[1], Strided) or operands[1] < 0):
            return None
        if binding.takes_shortcuts and operands[1] in self.shortcuts:
            return kernel_of(self.shortcuts[operands[1]]).compute(operands[:1], out)
        if binding.loop.inputs > count:  # our square and root take their operand twice
            operands = (operands[0], operands[0])
        if binding.loop.run != NULL and (out is None or (is_ready(out) and is_dense(&out.layout))):
            if (result := run_packed(binding, operands, out, deferral)) is not None:
                return result
        if not lay_out(&call, binding, operands, out):
            return None
        cdef Strided table = None
        call.loop = binding.loop
        # A table for one number may be used only once, so it asks for more elements.
        if binding.tabulated >= 0 and size_of(&call.result.layout) >= TABULATED * count * count:
            table = self.table_for(binding, operands[:count])
            call.loop = _cpu.lookup_loop(binding.result, table.layout.data)
            operands = (operands[binding.tabulated],)
            lay_out(&call, binding, operands, out)
        if call.loop.run == NULL:
            return None
        cdef Layout *space = &call.result.layout
        if deferral is not None and deferral.takes(space, operands):
            result = deferral.apply(self.name, &call.loop, table, space, call.layouts, operands, out)
            if result is not None:
                return result
        return run(&call, operands, out)

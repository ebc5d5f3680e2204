"""Elementwise ops and matrix products on the CPU, with no Python code on the way.

Each kernel here answers the calls that it can, and leaves the rest, bad arguments included, to the record's
own kernel; so the rules and the error messages have one home. Elementwise work runs NumPy's inner loops,
which makes it equal to NumPy bit for bit, and our own for the 16-bit floats.
"""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject_Call
from libc.stdint cimport int64_t, intptr_t, uint16_t
from libc.stdlib cimport llabs

from paddle_cy._cpu cimport _backend as _cpu
from paddle_cy._array cimport _dtype as dt
from paddle_cy._cpu._backend cimport MAX_INPUTS, Loop, LoopFunction
from paddle_cy._array._element cimport write_element
from paddle_cy._array._layout cimport (
    Layout, Scratch, append_axis, broadcast_strides, is_contiguous, may_overlap, pack_strides, size_of,
    start_layout, widen_shape,
)
from paddle_cy._array._movement cimport copy_as
from paddle_cy._registry cimport is_traced
from paddle_cy._array._storage cimport settle
from paddle_cy._array._strided cimport make_on_cpu

import numpy as np

from paddle_cy._place import CPU as _CPU

cdef object CPU = _CPU
cdef dict kernels = {}

# In the order of pc_half_op.
cdef tuple HALF_OPS = (
    "sqrt", "add", "subtract", "multiply", "divide", "maximum", "minimum",
    "less", "less_equal", "greater", "greater_equal", "equal", "not_equal",
)
# Ops that take about as long as moving their operands. Threads pay for the others on less data.
cdef tuple CHEAP_OPS = (
    *HALF_OPS, "negative", "positive", "abs", "square", "conj", "ceil", "floor", "trunc", "rint", "signbit",
    "isfinite", "isinf", "isnan", "clip",
)
cdef tuple CHEAP_PREFIXES = ("logical_", "bitwise_")
# NumPy 2.4's SIMD loops for these read or write the wrong elements at some steps of the output.
DENSE_OPS = ("isfinite", "isinf", "isnan", "negative", "signbit")
cdef dict SIMPLE_POWERS = {2: "square", 0.5: "sqrt", -1: "reciprocal"}  # as in NumPy's `**`

cdef enum:
    PATTERNS = 65536
    HIGH_COST = 8
    NOGIL_PRODUCTS = 1 << 20  # multiplications; about as long as the copies that release the GIL


cdef inline bint is_on_cpu(Strided x) except -1:
    if x.storage.place is not CPU:
        return False
    settle(x.storage)
    return True


cdef inline bint is_plain(object operand) noexcept:
    return not (isinstance(operand, Strided) and is_traced(<Strided>operand))


cdef bint find_loop(Loop *loop, cnp.ufunc ufunc) except -1:
    """Fills in NumPy's inner loop for the loop's dtypes, if it has one."""
    wanted = [loop.dtypes[k] for k in range(loop.inputs + 1)]
    for index, letters in enumerate((<object>ufunc).types):
        if [dt.find_code(np.dtype(letter)) for letter in letters.replace("->", "")] == wanted:
            loop.run = <LoopFunction><void *>ufunc.functions[<int>index]
            loop.data = NULL if ufunc.data == NULL else ufunc.data[<int>index]
            return loop.run != NULL
    return False


cdef class Kernel:
    """The `cpu` kernel of the record `name`, in front of its `fallback`."""

    cdef str name
    cdef object fallback

    def __cinit__(self, str name not None, fallback, *rest):
        self.name, self.fallback = name, fallback
        kernels[name] = self

    cdef Strided compute(self, tuple operands, Strided out):
        return None

    def __call__(self, *operands, out=None):
        result = self.compute(operands, out)
        if result is not None:
            return result
        return PyObject_Call(self.fallback, operands, {} if out is None else {"out": out})

    def write(self, tuple operands not None, out):
        """`out` once it holds the result. None, with nothing written, unless it is untraced and fits."""
        for operand in operands:
            if not is_plain(operand):
                return None
        return self.compute(operands, out) if isinstance(out, Strided) and not is_traced(out) else None


# Elementwise ops

@cython.final
@cython.internal
cdef class Recipe:
    """How an op runs for one combination of dtypes and kinds of number."""

    cdef Loop loop  # `run` is null if there is none
    cdef int result
    cdef int numbers[MAX_INPUTS]  # the dtype in which a Python number is given to the loop
    cdef bint has_exponent  # it raises floats to the power of a real Python number
    cdef int tabulated  # the position of the only tensor, if it pays to look its 16 bits up; or -1
    cdef Strided table
    cdef str table_numbers  # the other operands that the table was made with


cdef inline int kind_of_operand(object operand) except -2:
    """A tensor's dtype, one of four codes after those for a Python number, or -1."""
    if isinstance(operand, Strided):
        return (<Strided>operand).layout.dtype if is_on_cpu(<Strided>operand) else -1
    cdef type cls = type(operand)
    cdef int position = 0 if cls is float else 1 if cls is int else 2 if cls is bool else 3
    return dt.DTYPE_COUNT + position if position < 3 or cls is complex else -1


cdef void follow_operands(Layout *result, const Layout **operands, int count) noexcept:
    """Lays a packed result out in the order that the operands agree on, as NumPy does."""
    cdef int order[64]  # the innermost axis first
    cdef int placed, slot, other, axis, k, verdict
    cdef int64_t own, theirs, stride = dt.itemsize_of(result.dtype)
    for placed in range(result.ndim):
        axis, slot = result.ndim - 1 - placed, placed
        for other in reversed(range(placed)):
            verdict = 0
            for k in range(count):
                own, theirs = llabs(operands[k].strides[axis]), llabs(operands[k].strides[order[other]])
                if own and theirs and verdict >= 0:
                    verdict = 1 if own < theirs else -1
            if verdict < 0:
                break
            if verdict > 0:
                slot = other
        for other in reversed(range(slot, placed)):
            order[other + 1] = order[other]
        order[slot] = axis
    for placed in range(result.ndim):
        result.strides[order[placed]] = stride
        stride *= result.shape[order[placed]]


cdef bint has_distinct_elements(const Layout *layout) noexcept:
    """Whether each axis steps over all that the finer ones span."""
    cdef int64_t span
    cdef int axis, other
    for axis in range(layout.ndim):
        span = dt.itemsize_of(layout.dtype)
        for other in range(layout.ndim):
            if other != axis and llabs(layout.strides[other]) <= llabs(layout.strides[axis]):
                span += llabs(layout.strides[other]) * (layout.shape[other] - 1)
        if layout.shape[axis] > 1 and llabs(layout.strides[axis]) < span:
            return False
    return True


cdef inline bint lies_under(const Layout *operand, const Layout *out) noexcept:
    """Whether each element of a broadcast operand is where its own result goes."""
    cdef int axis
    for axis in range(out.ndim):
        if out.shape[axis] > 1 and operand.strides[axis] != out.strides[axis]:
            return False
    return operand.data == out.data and dt.itemsize_of(operand.dtype) == dt.itemsize_of(out.dtype)


@cython.final
cdef class ElementwiseKernel(Kernel):
    """`ElementwiseKernel(name, fallback, signature, ufunc)`.

    `signature(*operands)` gives the promoted dtypes, the compute dtypes and the result's. The inner loops are
    taken from `ufunc`, which may be None.
    """

    cdef object signature
    cdef cnp.ufunc ufunc
    cdef dict recipes
    cdef int last_key
    cdef Recipe last_recipe

    def __cinit__(self, name, fallback, signature, cnp.ufunc ufunc):
        self.signature, self.ufunc, self.recipes, self.last_key = signature, ufunc, {}, -1

    cdef Recipe make_recipe(self, tuple operands):
        try:
            promoted, compute, result = self.signature(*operands)[:3]
        except TypeError:
            return None
        cdef Recipe recipe = Recipe()
        cdef Loop *loop = &recipe.loop
        cdef int k, op, count = len(operands), common = dt.code_of(promoted[count - 1])
        recipe.result = dt.code_of(result)
        loop.inputs = count
        loop.cost = 1 if self.name in CHEAP_OPS or self.name.startswith(CHEAP_PREFIXES) else HIGH_COST
        for k in range(count):
            loop.dtypes[k] = dt.code_of(compute[k])
            recipe.numbers[k] = dt.code_of(promoted[k]) if recipe.result == dt.BOOL else loop.dtypes[k]
        loop.dtypes[count] = loop.dtypes[count - 1] if dt.is_half(recipe.result) else recipe.result
        recipe.has_exponent = (
            self.name == "pow" and dt.is_real_float(recipe.result) and not isinstance(operands[1], Strided)
            and (<Strided>operands[0]).layout.dtype == recipe.result
        )
        tensors = [k for k in range(count) if isinstance(operands[k], Strided)]
        recipe.tabulated = -1
        if len(tensors) == 1 and loop.cost > 1 and dt.is_half(recipe.result):
            recipe.tabulated = tensors[0] if operands[tensors[0]].dtype == result else -1

        if dt.is_half(common) and (self.name in HALF_OPS or self.name == "square"):
            op = HALF_OPS.index("multiply" if self.name == "square" else self.name)
            for k in range(count):
                if isinstance(operands[k], Strided) or op > _cpu.DIVIDE:
                    recipe.numbers[k] = common
            recipe.loop = _cpu.half_loop(op, recipe.numbers[0], recipe.numbers[count - 1])
        elif dt.is_half(common) and self.name in ("negative", "abs"):
            recipe.loop = _cpu.sign_loop(common, self.name == "negative")
        # Of NumPy's loops for our dtypes, only the integer power can raise.
        elif self.ufunc is not None and not (self.name == "pow" and dt.is_integer(recipe.result)):
            find_loop(loop, self.ufunc)
            loop.needs_dense = self.name in DENSE_OPS
        return recipe

    cdef inline Recipe recipe_for(self, tuple operands):
        cdef int kind, key = 1
        cdef bint has_tensor = False
        for operand in operands:
            kind = kind_of_operand(operand)
            if kind < 0:
                return None
            has_tensor |= kind < dt.DTYPE_COUNT
            key = 32 * key + kind
        if not has_tensor:
            return None
        if key != self.last_key:
            if key not in self.recipes:
                self.recipes.setdefault(key, self.make_recipe(operands))
            self.last_recipe, self.last_key = self.recipes[key], key
        return self.last_recipe

    cdef Strided table_for(self, Recipe recipe, tuple operands):
        """The result for every 16-bit pattern. Hold on to it: another thread may replace the recipe's."""
        cdef Scratch scratch
        cdef int bits
        before, after = operands[:recipe.tabulated], operands[recipe.tabulated + 1:]
        numbers = repr(before + after)  # which tells the zeros apart
        if numbers == recipe.table_numbers:
            return recipe.table
        append_axis(start_layout(&scratch, NULL, recipe.result), PATTERNS, 2)
        cdef Strided patterns = make_on_cpu(&scratch.layout, 2 * PATTERNS)
        for bits in range(<int>PATTERNS):
            (<uint16_t *>patterns.layout.data)[bits] = bits
        cdef Strided table = self.fallback(*before, patterns, *after)
        recipe.table, recipe.table_numbers = table, numbers
        return table

    cdef Strided compute(self, tuple operands, Strided out):
        cdef int k, axis, count = len(operands)
        cdef Recipe recipe = self.recipe_for(operands) if count <= MAX_INPUTS else None
        if recipe is None:
            return None
        if recipe.has_exponent and operands[1] in SIMPLE_POWERS:
            return (<Kernel>kernels[SIMPLE_POWERS[operands[1]]]).compute(operands[:1], out)
        cdef Scratch whole
        cdef Scratch spread[MAX_INPUTS]
        cdef double[2] numbers[MAX_INPUTS]
        cdef const Layout *layouts[MAX_INPUTS + 1]
        cdef const Layout *given
        cdef Layout *result = start_layout(&whole, NULL, recipe.result)
        cdef Layout *layout
        cdef bint in_c_order = True

        if out is not None:
            if not self.fits(recipe, out):
                return None
            result = &out.layout
        else:
            for operand in operands:
                if isinstance(operand, Strided) and not widen_shape(result, &(<Strided>operand).layout):
                    return None

        cdef list copies = None
        for k in range(count):
            operand = operands[k]
            layout = start_layout(&spread[k], <char *>&numbers[k], recipe.numbers[k])
            layout.shape, layout.ndim = result.shape, result.ndim
            layouts[k] = layout
            if not isinstance(operand, Strided):
                for axis in range(result.ndim):
                    layout.strides[axis] = 0
                try:
                    write_element(layout.data, layout.dtype, operand)
                except OverflowError:
                    return None
                continue
            given = &(<Strided>operand).layout
            layout.data, layout.dtype = given.data, given.dtype
            if given.ndim > result.ndim or not broadcast_strides(layout, given):
                return None
            if out is None:
                in_c_order &= is_contiguous(given, False)
            elif not lies_under(layout, result) and may_overlap(given, result):
                copies = [copy_as(operand, given.dtype, CPU), copies]
                layout.data = (<Strided>copies[0]).layout.data
                broadcast_strides(layout, &(<Strided>copies[0]).layout)

        cdef int64_t nbytes = pack_strides(result) if out is None else 0
        cdef Loop loop = recipe.loop
        cdef Strided table = None
        # A table for one number may be used only once, so it asks for more elements.
        if recipe.tabulated >= 0 and size_of(result) >= PATTERNS * count * count:
            table = self.table_for(recipe, operands)
            loop = _cpu.lookup_loop(recipe.result, <uint16_t *>table.layout.data)
            layouts[0] = layouts[recipe.tabulated]
        elif loop.run == NULL:
            return None
        if out is None:
            if nbytes and not in_c_order:
                follow_operands(result, layouts, min(count, loop.inputs))
            out = make_on_cpu(result, nbytes)
        else:
            out.storage.version += 1
        if count < loop.inputs:  # our 16-bit loops take two inputs, also for a square or its root
            layouts[1] = layouts[0]
        layouts[loop.inputs] = result
        _cpu.run_map(&loop, layouts)
        return out

    cdef inline bint fits(self, Recipe recipe, Strided out) except -1:
        cdef bint rounds = recipe.result in (dt.FLOAT32, dt.FLOAT64) and dt.is_real_float(out.layout.dtype)
        return (
            (out.layout.dtype == recipe.result or rounds) and not out.readonly and is_on_cpu(out)
            and (is_contiguous(&out.layout, False) or has_distinct_elements(&out.layout))
        )


# Matrix products

cdef inline bint suits_blas(const Layout *matrix) noexcept:
    cdef int64_t size = dt.itemsize_of(matrix.dtype)
    if not 1 <= matrix.ndim <= 2 or not size_of(matrix) or <intptr_t>matrix.data % size:
        return False
    return is_contiguous(matrix, False) or is_contiguous(matrix, True)


@cython.final
cdef class MatmulKernel(Kernel):
    """`MatmulKernel(name, fallback)`: NumPy's BLAS call for packed float32 or float64 matrices or vectors."""

    cdef Loop loops[2]

    def __cinit__(self, name, fallback):
        cdef int k
        for k in range(2):
            self.loops[k].inputs = 2
            self.loops[k].dtypes[0] = self.loops[k].dtypes[1] = self.loops[k].dtypes[2] = dt.FLOAT32 + k
            find_loop(&self.loops[k], np.matmul)

    cdef Strided compute(self, tuple operands, Strided out):
        if out is not None or len(operands) != 2:
            return None
        cdef int dtype = kind_of_operand(operands[0])
        if dtype not in (dt.FLOAT32, dt.FLOAT64) or kind_of_operand(operands[1]) != dtype:
            return None
        cdef const Layout *a = &(<Strided>operands[0]).layout
        cdef const Layout *b = &(<Strided>operands[1]).layout
        cdef const Loop *loop = &self.loops[dtype - dt.FLOAT32]
        if not (suits_blas(a) and suits_blas(b) and a.shape[a.ndim - 1] == b.shape[0] and loop.run != NULL):
            return None
        cdef bint has_rows = a.ndim == 2, has_columns = b.ndim == 2
        cdef Scratch scratch
        cdef Layout *c = start_layout(&scratch, NULL, dtype)
        if has_rows:
            append_axis(c, a.shape[0], 0)
        if has_columns:
            append_axis(c, b.shape[1], 0)
        out = make_on_cpu(c, pack_strides(c))

        # A generalised ufunc's loop takes the batch first, and then the core axes.
        cdef char *data[3]
        data[:] = [a.data, b.data, c.data]
        cdef intptr_t[4] sides = [
            1, a.shape[0] if has_rows else 1, b.shape[0], b.shape[1] if has_columns else 1
        ]
        cdef intptr_t[9] steps = [
            0, 0, 0,
            a.strides[0] if has_rows else 0, a.strides[a.ndim - 1],
            b.strides[0], b.strides[1] if has_columns else 0,
            c.strides[0] if has_rows else 0, c.strides[c.ndim - 1] if has_columns else 0,
        ]
        if <double>size_of(a) * sides[3] < <double>NOGIL_PRODUCTS:
            loop.run(data, sides, steps, loop.data)
        else:
            with nogil:
                loop.run(data, sides, steps, loop.data)
        return out


# For Tensor's operators. Each gives None unless it has the result and the tracer has no interest.

cdef Strided try_operator(str name, object left, object right, Strided out):
    return (<Kernel>kernels[name]).compute((left, right), out) if is_plain(left) and is_plain(right) else None


cdef Strided try_unary(str name, Strided x):
    return None if is_traced(x) else (<Kernel>kernels[name]).compute((x,), None)

"""Tensor: views, elements, copies and protocol slots. Higher floors add its other methods.

Each method here is the short way for a tensor that the tracer has no interest in. Otherwise it calls the
public function of the same name, which goes through the op's record.
"""

from cpython.buffer cimport PyObject_CheckBuffer
from cpython.number cimport PyNumber_AsSsize_t
from cpython.object cimport Py_EQ, Py_NE, PyObject, PyTypeObject
from cpython.type cimport PyType_Modified

from paddle_cy._array cimport _views
from paddle_cy._array._deferral cimport check_assignment, current_deferral
from paddle_cy._array._dtype cimport code_of, find_code, is_integer
from paddle_cy._array._element cimport is_python_number
from paddle_cy._array._layout cimport Layout, is_contiguous, locate, size_of
from paddle_cy._array._movement cimport copy_lazily
from paddle_cy._array._strided cimport Strided, bind, has_grad_state, is_scalar, set_result_type
from paddle_cy._cpu._kernel cimport try_operator, try_unary
from paddle_cy._cpu._reduction cimport try_reduction
from paddle_cy._exchange cimport _dlpack, _export
from paddle_cy._exchange._convert cimport from_numpy_operand, holds_tensors
from paddle_cy._exchange._number cimport class_of, hash_of, number_in
from paddle_cy._index cimport _indexing
from paddle_cy._registry cimport functions, is_traced

import math
from collections.abc import Sequence
from datetime import timedelta
from numbers import Number

import numpy as np

from paddle_cy._array._flags import Flags
from paddle_cy._exchange import _format
from paddle_cy._exchange._convert import convert
from paddle_cy._place import as_place
from paddle_cy._registry import has_tangent


cdef inline object one_or_many(tuple arguments):
    """`reshape(2, 3)` and `reshape((2, 3))` are the same call."""
    return arguments[0] if len(arguments) == 1 else arguments


cdef inline bint carries_trace(object value) except -1:
    if is_python_number(value):
        return False
    if isinstance(value, Strided):
        return has_grad_state(<Strided>value)
    return holds_tensors(value)


cdef bint is_byte_swapped(object dtype) except -1:
    if isinstance(dtype, str):
        return (<str>dtype).startswith(">") and not np.dtype(dtype).isnative
    return not isinstance(dtype, type) and not getattr(dtype, "isnative", True)


cdef inline bint is_array_class(object value) except -1:
    return isinstance(value, type) and issubclass(value, np.ndarray)


# In the order of Py_LT to Py_GE.
cdef tuple COMPARISONS = ("less", "less_equal", "equal", "not_equal", "greater", "greater_equal")
cdef tuple OPERAND_TYPES = (int, float, complex, np.generic, list, tuple, range, timedelta)


cdef bint is_array_like(object value) except -1:
    if isinstance(value, (str, bytes, type)):
        return False
    if PyObject_CheckBuffer(value) or isinstance(value, (Sequence, Number)):
        return True
    return hasattr(value, "__array__") or hasattr(value, "__array_interface__")


cdef bint is_operand(object value) except -1:
    """Whether an operator is ours to answer. Masked arrays and other libraries' types get their own turn."""
    if isinstance(value, Strided) or isinstance(value, OPERAND_TYPES):
        return True
    if not isinstance(value, np.ndarray) and (hasattr(value, "__array_ufunc__") or not is_array_like(value)):
        return False
    return getattr(value, "__array_priority__", 0) <= 0


cdef bint needs_numpy(object value) except -1:
    """Whether no tensor can hold `value`, as with a duration, a long double or a Fraction."""
    if isinstance(value, (Strided, int, float, complex)):
        return False
    if isinstance(value, (np.ndarray, np.generic)):
        return find_code(value.dtype) < 0
    return isinstance(value, (Number, timedelta))


cdef inline bint repeats(Strided count, object other) except -1:
    """Whether their product is a repeated sequence, as it is with NumPy's integer scalars."""
    if not is_scalar(count) or not is_integer(count.layout.dtype) or is_python_number(other):
        return False
    return not isinstance(other, Strided) and isinstance(other, Sequence) and hasattr(other, "__mul__")


cdef object compare_last(Strided x, object other, int comparison):
    """When both sides decline `==`, Python says False. So an array that gets its turn has it here."""
    result = getattr(type(other), "__eq__" if comparison == Py_EQ else "__ne__")(other, x)
    return functions[COMPARISONS[comparison]](x, other) if result is NotImplemented else result


cdef object operate(str name, object left, object right):
    result = try_operator(name, left, right, None)
    if result is None and (other := from_numpy_operand(right)) is not None:
        result = try_operator(name, left, other, None)
    if result is not None:
        return result
    if not (is_operand(left) and is_operand(right)):
        return NotImplemented
    return (getattr(np, name) if needs_numpy(left) or needs_numpy(right) else functions[name])(left, right)


cdef object operate_in_place(str name, Strided target, object other):
    """NotImplemented has Python bind the name to a new result, as it always does for a scalar."""
    if try_operator(name, target, other, target) is not None:
        return target
    if target.hashed:
        return NotImplemented
    try:
        return write_result(name, target, other)
    except TypeError:
        if is_scalar(target):
            return NotImplemented
        raise


cdef object write_result(str name, Strided target, object other):
    # A masked array's reflected operator would rebind the name, and leave the target's memory as it was.
    if needs_numpy(other) or (isinstance(other, np.ndarray) and not is_operand(other)):
        return getattr(np, name)(target, other, out=target)
    return functions[name](target, other, target) if is_operand(other) else NotImplemented


cdef object operate_on(str name, Strided x):
    result = try_unary(name, x)
    return functions[name](x) if result is None else result


cdef object reduce(str name, Strided x, axis, dtype, out, keepdims, initial, where, keepdim):
    if dtype is None and out is None and initial is None and where is True and keepdim is None:
        result = try_reduction(name, x, axis, keepdims)
        if result is not None:
            return result
    # These go by position, as the caller may have meant Paddle's parameters by them.
    leading = [dtype, out] if name in ("sum", "mean") else [out]
    while leading and leading[len(leading) - 1] is None:
        leading.pop()
    given = {} if keepdims is False else {"keepdims": keepdims}
    if keepdim is not None:
        given["keepdim"] = keepdim
    if initial is not None:
        given["initial"] = initial
    if where is not True:
        given["where"] = where
    return functions[name](x, axis, *leading, **given)


cdef class Tensor(Strided):
    """An n-dimensional array that shares memory with NumPy. Calling the class copies `data`, as `array` does.

    >>> t = pc.arange(6).reshape(2, 3)
    >>> t[:, ::-2]
    Tensor([[2, 0],
            [5, 3]], dtype=int64)
    """

    def __cinit__(self, data, dtype=None, place=None):
        cdef Strided values = convert(data, dtype, None if place is None else as_place(place), True)
        bind(self, values.storage, &values.layout)
        # `statistics` builds its result by calling its data's class with a Fraction.
        self.is_array = self.layout.ndim != 0 or not needs_numpy(data)

    @property
    def flags(self):
        """Contiguity, ownership, alignment and the write flag."""
        return Flags(self)

    # Elements and indexing

    def __getitem__(self, key):
        if is_traced(self):
            return functions["getitem"](self, key)
        return _indexing.get_item(self, key)

    def __setitem__(self, key, value):
        if (deferral := current_deferral()) is not None:
            check_assignment(deferral, self, key, value)
        if is_traced(self) or carries_trace(value):
            functions["setitem"](self, key, value)
        else:
            _indexing.set_item(self, value, key)

    def __delitem__(self, key):
        raise ValueError("cannot delete a tensor's elements")

    def __len__(self):
        if self.layout.ndim == 0:
            raise TypeError("a 0-d tensor has no length")
        return self.layout.shape[0]

    def __iter__(self):
        if self.layout.ndim == 0:
            raise TypeError("cannot iterate over a 0-d tensor")
        return map(self.__getitem__, range(self.layout.shape[0]))

    def get_element(self, offset):
        """The Python number at a flat C-order offset, from 0 to size - 1."""
        cdef Layout element
        locate(&element, &self.layout, offset)
        return _export.read_scalar(self, &element)

    def set_element(self, offset, value):
        """Stores a number at a flat C-order offset, from 0 to size - 1."""
        cdef Layout element
        if is_traced(self) or carries_trace(value):
            locate(&element, &self.layout, offset)
            functions["set_element"](self, offset, value)
        else:
            _indexing.set_element(self, value, offset)

    def item(self, *index):
        """A Python number: the only element, the one at a flat index, or the one at an index per axis."""
        cdef Layout element
        key = one_or_many(index)
        if not index:
            if size_of(&self.layout) != 1:
                raise ValueError(f"item() needs a tensor of one element, but this has shape {self.shape}")
            key = 0
        elif isinstance(key, tuple):
            if len(key) != self.layout.ndim:
                raise ValueError(f"index {key} does not match a tensor of shape {self.shape}")
            return number_in(_indexing.get_item(self, key))
        elif -size_of(&self.layout) <= PyNumber_AsSsize_t(key, IndexError) < 0:
            key = PyNumber_AsSsize_t(key, IndexError) + size_of(&self.layout)
        locate(&element, &self.layout, key)
        return _export.read_scalar(self, &element)

    # Views

    def reshape(self, *shape, order="C", copy=None, **paddle):
        """The same elements in another shape: a view where the strides allow one. One length may be -1."""
        if paddle:
            return functions["reshape"](self, *shape, order=order, copy=copy, **paddle)
        if not shape:
            raise TypeError("reshape() needs a shape")
        if is_traced(self) or order != "C":
            return functions["reshape"](self, one_or_many(shape), order, copy=copy)
        return _views.reshape(self, one_or_many(shape), copy)

    def transpose(self, *axes, perm=None):
        """A view with the axes in the given order, or reversed."""
        if perm is not None:
            return functions["transpose"](self, *axes, perm=perm)
        order = one_or_many(axes) if axes else None
        return functions["transpose"](self, order) if is_traced(self) else _views.transpose(self, order)

    @property
    def T(self):
        """A view with the axes reversed."""
        return functions["transpose"](self) if is_traced(self) else _views.transpose(self, None)

    def squeeze(self, axis=None):
        """A view without the given unit axes, or without all of them."""
        return functions["squeeze"](self, axis) if is_traced(self) else _views.squeeze(self, axis)

    def expand_dims(self, axis=0):
        """A view with unit axes at the given positions."""
        return functions["expand_dims"](self, axis) if is_traced(self) else _views.expand_dims(self, axis)

    def flip(self, axis=None):
        """A view reversed along the given axes, or along all of them."""
        return functions["flip"](self, axis) if is_traced(self) else _views.flip(self, axis)

    def broadcast_to(self, shape):
        """A read-only view repeated to `shape`."""
        return functions["broadcast_to"](self, shape) if is_traced(self) else _views.broadcast_to(self, shape)

    def view(self, dtype=None, type=None):
        """A view of the same bytes as another dtype. Given ndarray or a subclass, it is of that type."""
        if type is not None or is_array_class(dtype):
            return self.numpy(False).view(*[each for each in (dtype, type) if each is not None])
        dtype = self.dtype if dtype is None else dtype
        if is_byte_swapped(dtype):
            raise ValueError(f"cannot view a tensor as the byte-swapped dtype {dtype}; view its .numpy()")
        return functions["view"](self, dtype) if is_traced(self) else _views.view(self, dtype)

    # Copies

    def copy(self, order="C"):
        """A C-ordered copy, or a Fortran-ordered one for `order="F"`."""
        if is_traced(self) or order != "C":
            return functions["copy"](self, order)
        return copy_lazily(self, self.layout.dtype, self.storage.place)

    def contiguous(self):
        """The tensor itself when it is C-contiguous, and otherwise a copy that is."""
        return self if is_contiguous(&self.layout, False) else self.copy()

    def astype(self, dtype, order="C", casting="unsafe", *, copy=True, subok=True):
        """A C-ordered copy in another dtype. With `copy=False`, the tensor itself if it has that dtype."""
        if is_traced(self) or copy is not True or order != "C" or casting != "unsafe":
            return functions["astype"](self, dtype, order=order, casting=casting, copy=copy)
        return copy_lazily(self, code_of(dtype), self.storage.place)

    # Operators

    def __add__(self, other):
        return operate("add", self, other)

    def __radd__(self, other):
        return operate("add", other, self)

    def __iadd__(self, other):
        return operate_in_place("add", self, other)

    def __sub__(self, other):
        return operate("subtract", self, other)

    def __rsub__(self, other):
        return operate("subtract", other, self)

    def __isub__(self, other):
        return operate_in_place("subtract", self, other)

    def __mul__(self, other):
        return NotImplemented if repeats(self, other) else operate("multiply", self, other)

    def __rmul__(self, other):
        return NotImplemented if repeats(self, other) else operate("multiply", other, self)

    def __imul__(self, other):
        return other * self if repeats(self, other) else operate_in_place("multiply", self, other)

    def __truediv__(self, other):
        return operate("divide", self, other)

    def __rtruediv__(self, other):
        return operate("divide", other, self)

    def __itruediv__(self, other):
        return operate_in_place("divide", self, other)

    def __floordiv__(self, other):
        return operate("floor_divide", self, other)

    def __rfloordiv__(self, other):
        return operate("floor_divide", other, self)

    def __ifloordiv__(self, other):
        return operate_in_place("floor_divide", self, other)

    def __mod__(self, other):
        return operate("remainder", self, other)

    def __rmod__(self, other):
        return operate("remainder", other, self)

    def __imod__(self, other):
        return operate_in_place("remainder", self, other)

    def __pow__(self, other, modulus):
        return operate("pow", self, other) if modulus is None else NotImplemented

    def __rpow__(self, other, modulus):
        return operate("pow", other, self) if modulus is None else NotImplemented

    def __ipow__(self, other):
        return operate_in_place("pow", self, other)

    def __matmul__(self, other):
        return operate("matmul", self, other)

    def __rmatmul__(self, other):
        return operate("matmul", other, self)

    def __imatmul__(self, other):
        return operate_in_place("matmul", self, other)

    def __and__(self, other):
        return operate("bitwise_and", self, other)

    def __rand__(self, other):
        return operate("bitwise_and", other, self)

    def __iand__(self, other):
        return operate_in_place("bitwise_and", self, other)

    def __or__(self, other):
        return operate("bitwise_or", self, other)

    def __ror__(self, other):
        return operate("bitwise_or", other, self)

    def __ior__(self, other):
        return operate_in_place("bitwise_or", self, other)

    def __xor__(self, other):
        return operate("bitwise_xor", self, other)

    def __rxor__(self, other):
        return operate("bitwise_xor", other, self)

    def __ixor__(self, other):
        return operate_in_place("bitwise_xor", self, other)

    def __lshift__(self, other):
        return operate("bitwise_left_shift", self, other)

    def __rlshift__(self, other):
        return operate("bitwise_left_shift", other, self)

    def __ilshift__(self, other):
        return operate_in_place("bitwise_left_shift", self, other)

    def __rshift__(self, other):
        return operate("bitwise_right_shift", self, other)

    def __rrshift__(self, other):
        return operate("bitwise_right_shift", other, self)

    def __irshift__(self, other):
        return operate_in_place("bitwise_right_shift", self, other)

    def __divmod__(self, other):
        return (self // other, self % other) if is_operand(other) else NotImplemented

    def __rdivmod__(self, other):
        return (self.__rfloordiv__(other), self.__rmod__(other)) if is_operand(other) else NotImplemented

    def __richcmp__(self, other, int comparison):
        result = operate(COMPARISONS[comparison], self, other)
        if result is NotImplemented and comparison in (Py_EQ, Py_NE) and is_array_like(other):
            return compare_last(self, other, comparison)
        return result

    def __neg__(self):
        return operate_on("negative", self)

    def __pos__(self):
        return operate_on("positive", self)

    def __abs__(self):
        return operate_on("abs", self)

    def __invert__(self):
        return operate_on("bitwise_invert", self)

    def __contains__(self, value):
        return is_operand(value) and bool(functions["any"](self == value))

    # The commonest reductions

    def sum(self, axis=None, dtype=None, out=None, keepdims=False, initial=None, where=True, *, keepdim=None):
        """The sum over the given axes, or all of them. The 16-bit floats accumulate in float32."""
        return reduce("sum", self, axis, dtype, out, keepdims, initial, where, keepdim)

    def mean(self, axis=None, dtype=None, out=None, keepdims=False, *, where=True, keepdim=None):
        """The arithmetic mean. Integers give float64, and an empty axis NaN."""
        return reduce("mean", self, axis, dtype, out, keepdims, None, where, keepdim)

    def max(self, axis=None, out=None, keepdims=False, initial=None, where=True, *, keepdim=None):
        """The largest element, or NaN if there is one."""
        return reduce("max", self, axis, None, out, keepdims, initial, where, keepdim)

    def min(self, axis=None, out=None, keepdims=False, initial=None, where=True, *, keepdim=None):
        """The smallest element, or NaN if there is one."""
        return reduce("min", self, axis, None, out, keepdims, initial, where, keepdim)

    # The way out

    def numpy(self, copy=None):
        """A NumPy array of the same values. It shares memory, unless the tensor needs a gradient.

        `copy=True` always copies, and `copy=False` shares or raises.
        """
        if copy is None and is_traced(self) and (not self.stop_gradient or has_tangent(self)):
            copy = True
        return _export.to_numpy(self, copy)

    def __array__(self, dtype=None, copy=None):
        if not self.storage.on_host:
            raise TypeError(f"NumPy cannot read a tensor on {self.place!r}; use .cpu() or .numpy()")
        if dtype is None or self.dtype == dtype:
            return _export.to_numpy(self, copy)
        if copy is not None and not copy:
            raise ValueError(f"cannot give a {self.dtype} tensor as {dtype} without a copy")
        return _export.to_numpy(self, None).astype(dtype)

    @property
    def __array_interface__(self):
        return _export.array_interface(self)

    def __getbuffer__(self, Py_buffer *buffer, int flags):
        _export.fill_buffer(self, buffer, flags)

    def __releasebuffer__(self, Py_buffer *buffer):
        _export.release_buffer(buffer)

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        """A DLPack capsule. Negative strides and unaligned data leave as a copy, unless `copy=False`."""
        return _dlpack.to_capsule(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self):
        """DLPack's device type and number for the tensor's place."""
        return _dlpack.device_of(self.storage.place)

    def tolist(self):
        """Nested lists of Python numbers."""
        return _export.to_list(self)

    def tobytes(self, order="C"):
        """The elements' bytes in C order, or in Fortran order for `order="F"`."""
        return _export.to_bytes(_views.transpose(self, None) if is_fortran(self, order) else self)

    def __bytes__(self):
        if is_scalar(self) and is_integer(self.layout.dtype):
            return bytes(number_in(self))  # so many zeros, as for any integer
        return _export.to_bytes(self)

    # A 0-d tensor as a number

    def __hash__(self):
        return hash_of(self)

    @property
    def __class__(self):
        return class_of(self)

    @__class__.setter
    def __class__(self, cls):
        vars(object)["__class__"].__set__(self, cls)

    def __bool__(self):
        if size_of(&self.layout) != 1:
            raise ValueError(f"the truth value of a tensor of shape {self.shape} is ambiguous")
        return bool(self.item())

    def __int__(self):
        return int(number_in(self))

    def __float__(self):
        return float(number_in(self))

    def __complex__(self):
        return complex(number_in(self))

    def __index__(self):
        if not is_integer(self.layout.dtype):
            raise TypeError(f"only an integer tensor can be an index, but this is {self.dtype}")
        return number_in(self)

    def __round__(self, ndigits=None):
        return round(number_in(self), ndigits)

    def __trunc__(self):
        return math.trunc(number_in(self))

    def __floor__(self):
        return math.floor(number_in(self))

    def __ceil__(self):
        return math.ceil(number_in(self))

    def __format__(self, spec):
        return format(number_in(self), spec) if spec else str(self)

    def __str__(self):
        return _format.to_str(self)

    def __repr__(self):
        return _format.to_repr(self, self.stop_gradient)


cpdef object as_order(object order):
    """NumPy's `order` argument as a capital letter, or None."""
    if order in ("C", "F", "A", "K", None):
        return order
    if order in ("c", "f", "a", "k"):
        return order.upper()
    raise ValueError(f"order must be 'C', 'F', 'A' or 'K', got {order!r}")


cpdef bint is_fortran(object x, object order) except -1:
    """Whether NumPy's `order` argument reads `x` in Fortran order."""
    order = as_order(order)
    return order == "F" or (order == "A" and x.flags.f_contiguous and not x.is_contiguous())


cdef extern from "Python.h":
    """
    #define type_dict(cls) (((PyTypeObject *)(cls))->tp_dict)
    #define sequence_slots(cls) (((PyTypeObject *)(cls))->tp_as_sequence)
    """
    PyObject *type_dict(type cls)

    ctypedef struct PySequenceMethods:
        object (*sq_concat)(object, object)
        object (*sq_item)(object, Py_ssize_t)
        int (*sq_ass_item)(object, Py_ssize_t, PyObject *) except -1
    PySequenceMethods *sequence_slots(type cls)


cdef Py_ssize_t unwrapped(object x, Py_ssize_t position) except? -1:
    """C's sequence protocol has added the length to a negative position, and indexing would add it again."""
    return position - len(x) if position < 0 else position


cdef object get_position(object x, Py_ssize_t position):
    return x[<object>unwrapped(x, position)]


cdef int set_position(object x, Py_ssize_t position, PyObject *value) except -1:
    if value == NULL:
        del x[<object>position]
    else:
        x[<object>unwrapped(x, position)] = <object>value
    return 0


cdef object refuse_concat(object left, object right):
    """Without this slot `operator.concat` would add. A `+` that neither side answers ends here too."""
    raise TypeError(f"unsupported operand types for + or concat: {type(left).__name__!r} and "
                    f"{type(right).__name__!r}; pc.concat joins tensors")


def attach(name, member):
    """Gives Tensor a method or a property from a higher floor. Slots such as `__add__` cannot be attached."""
    (<dict>type_dict(Tensor))[name] = member
    PyType_Modified(Tensor)


def method(function):
    """Decorator: makes a function of a tensor a method of Tensor too."""
    attach(function.__name__, function)
    return function


set_result_type(Tensor)
sequence_slots(Tensor).sq_concat = refuse_concat
sequence_slots(Tensor).sq_item = get_position
sequence_slots(Tensor).sq_ass_item = set_position
(<PyTypeObject *>Tensor).tp_name = b"paddle_cy.Tensor"  # the path by which the class pickles

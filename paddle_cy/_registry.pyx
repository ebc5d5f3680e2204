"""The op record, the tables of ops and functions by name, and the tracer's hook. Higher floors fill them."""

from cpython.contextvars cimport get_value
from cpython.object cimport PyObject_Call

from paddle_cy._array._sharing cimport add, load

from collections import namedtuple
from contextvars import ContextVar

Spec = namedtuple("Spec", ["shape", "dtype"])

# In the `key` attribute of an indexing op, it stands where the next tensor operand goes.
OPERAND = "operand"

OPS = ops = {}
FUNCTIONS = functions = {}

cdef object hook = None
cdef object fallback_check = None

# The modes of a context. While either has another value than its default, all its ops go through the hook.
cdef object NOBODY = ()
cdef object POLICY = ContextVar("autocast_policy", default=None)
cdef object OBSERVERS = ContextVar("observers", default=NOBODY)
autocast_policy, observers = POLICY, OBSERVERS
cdef Py_ssize_t modes_everywhere = 0


cdef bint has_mode() noexcept:
    return load(&modes_everywhere) or get_value(POLICY) is not None or get_value(OBSERVERS) is not NOBODY


cpdef bint any_traced(tuple operands) noexcept:
    """Whether an op on these operands goes through the hook."""
    if hook is None:
        return False
    for operand in operands:
        if isinstance(operand, Strided) and has_grad_state(<Strided>operand):
            return True
    return load(&live_modes) != 0 and has_mode()


def has_tangent(operand):
    """Whether forward mode has a derivative for it here. Every way out of ops treats that as a gradient."""
    for each in get_value(OBSERVERS):
        if each.has_tangent(operand):
            return True
    return False


cdef class Op:
    """Everything about one op. Call it with its operands by position and its attributes by keyword.

    Operands are tensors or Python numbers, and attributes are plain data. `infer`, `cpu` and `cuda` all take
    the same arguments as the call. `infer` reads only shapes and dtypes, and returns a Spec for each result.
    A composite op has `decompose`, the same result in other ops, which stands in for a missing kernel.
    With `views`, the result may share memory with the first operand; with `writes`, the op changes it.
    A write through an `invertible` view can be put back into its operand, as it can through one that only
    `reshapes`. A `transparent` op changes nothing when it keeps its operand's shape and dtype. A `random` op
    gives another result each time. `autocast` is "white", "black", None, or "exempt" from every cast.
    One that `detaches` passes no derivative to its first operand. `order` is that of a new result's axes in
    memory, where it is certain: "C", or "K" for that of the operands.
    """

    def __init__(
        self, str name not None, *, infer, cpu, cuda=None, decompose=None, autocast=None, derivative=None,
        bint views=False, bint writes=False, bint random=False, bint reshapes=False, bint invertible=False,
        bint transparent=False, bint detaches=False, str order=None,
    ):
        if name in OPS:
            raise ValueError(f"an op named {name!r} is already registered")
        self.name, self.infer, self.cpu, self.cuda, self.decompose = name, infer, cpu, cuda, decompose
        self.autocast, self.derivative, self.views, self.writes = autocast, derivative, views, writes
        self.random, self.transparent, self.detaches, self.order = random, transparent, detaches, order
        self.reshapes, self.invertible = reshapes, invertible or reshapes
        OPS[name] = self

    def __repr__(self):
        return f"Op({self.name!r})"

    def __call__(self, *inputs, **attrs):
        return self.apply(inputs, attrs)

    cpdef object apply(self, tuple inputs, dict attrs):
        """Runs the op, through the hook when a mode is on or an operand has gradient state."""
        if any_traced(inputs):
            return hook(self, inputs, attrs)
        return self.run(inputs, attrs)

    cpdef object run(self, tuple inputs, dict attrs):
        """Runs the kernel for the operands' place, unseen by the tracer."""
        for operand in inputs:
            if isinstance(operand, Strided) and not (<Strided>operand).storage.on_host:
                if self.cuda is None and self.decompose is None:
                    raise NotImplementedError(f"{self.name} does not run on a GPU; call .cpu() first")
                return PyObject_Call(self.cuda or self.decompose, inputs, attrs)
        return PyObject_Call(self.cpu, inputs, attrs)


cdef class Mode:
    """While an instance lives, ops look at their context's modes. With `everywhere`, all go through the hook.

    A mode's value holds one. Counting lifetimes, not `with` blocks, stays right when an asyncio task
    outlives the block whose context it copied.
    """

    cdef bint everywhere

    def __cinit__(self, everywhere=True):
        add(&live_modes, 1)
        self.everywhere = everywhere
        add(&modes_everywhere, self.everywhere)

    def __dealloc__(self):
        add(&live_modes, -1)
        add(&modes_everywhere, -<int>self.everywhere)


def set_hook(function):
    """Installs `function(op, inputs, attrs)` for traced ops, and returns the hook that it replaces."""
    global hook
    replaced, hook = hook, function
    return replaced


def register(function):
    """Decorator: lets the lower floors call a public function by its name."""
    functions[function.__name__] = function
    return function


def set_fallback_check(function):
    """Installs `function(name, tensors, written, floating)`, and returns the check that it replaces.

    It can raise to refuse a NumPy function that has no op and was given a traced tensor. It is called before
    NumPy reads or writes anything, with `floating=None`, and then with whether any result is floating.
    """
    global fallback_check
    replaced, fallback_check = fallback_check, function
    return replaced


def check_fallback(str name, tuple tensors, tuple written, floating):
    if fallback_check is not None and any_traced(tensors):
        fallback_check(name, tensors, written, floating)

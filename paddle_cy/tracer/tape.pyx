"""The tape: a tensor's gradient state, the nodes that link states, and the step that runs and notes an op."""

cimport cython
from cpython.contextvars cimport get_value

from paddle_cy._array._dtype cimport code_of, dtype_of, is_complex, is_integer, is_real_float
from paddle_cy._array._layout cimport Layout, Scratch, read_shape, shape_of, start_layout
from paddle_cy._array._movement cimport copy_as
from paddle_cy._array._sharing cimport add, load
from paddle_cy._array._storage cimport Storage, allocate_cpu
from paddle_cy._array._strided cimport Strided, has_grad_state, make
from paddle_cy._registry cimport Op

import itertools
from contextvars import ContextVar

from paddle_cy._array import _movement, _views
from paddle_cy._registry import autocast_policy, observers

grad_enabled = ContextVar("grad_enabled", default=True)
RESULT = -1  # the result's position among an op's operands
state_numbers = itertools.count()
stagers = {}  # for the type of a program's values, what gives the recorder that takes the ops on one


@cython.final
@cython.no_gc
cdef class Outline:
    """What a rule may know of an operand whose values it does not read."""

    cdef readonly object shape, dtype, place

    def __init__(self, shape, dtype, place):
        self.shape, self.dtype, self.place = shape, dtype, place


cpdef Outline outline_of(Strided x):
    cdef Outline outline = Outline.__new__(Outline)
    outline.shape, outline.dtype = shape_of(&x.layout), dtype_of(x.layout.dtype)
    outline.place = x.storage.place
    return outline


def zeros_for(like):
    """Read-only zeros of an operand's shape, dtype and place, in the memory of one element."""
    return _views.broadcast_to(_movement.empty((), like.dtype, like.place, True), like.shape)


def laid_out(like, shape, strides=None, Strided memory=None):
    """A stand-in of like's dtype, on the one element of `memory` or a new one. Never read it with strides."""
    cdef Scratch scratch
    cdef Storage storage = allocate_cpu(16, True) if memory is None else memory.storage
    cdef Layout *layout = start_layout(&scratch, storage.data, code_of(like.dtype))
    read_shape(shape, layout)
    for axis in range(layout.ndim):
        layout.strides[axis] = 0 if strides is None else strides[axis]
    return make(storage, layout)


@cython.trashcan(True)
cdef class Node:
    """One step of a backward pass. `sources` has the state of each operand that needs a gradient.

    `backward(grads, wanted)` gives the wanted operands' gradients, from those of the results that got one.
    """

    cdef public object name, sources
    cdef public bint released

    def __init__(self, name, sources):
        self.name, self.sources = name, sources

    def check_returns(self, wanted):
        """Raises if `backward` cannot return a wanted gradient, but only add it to `grad`."""

    def release(self):
        """Lets go of the saved tensors."""
        self.released = True


@cython.final
@cython.trashcan(True)
cdef class State:
    """A tensor's place in the graph. A recorded write gives it a new state; a state never refers to it."""

    cdef public bint wanted, chosen, retains  # the opposite of stop_gradient; whether the user set that
    cdef public Node node  # None for a leaf
    cdef public Py_ssize_t index  # among the node's results
    cdef public object number  # tells the states that a PyLayer made from those it found
    cdef public State base  # for a view, the state of its root from which this one follows
    cdef public object name, grad, hooks
    cdef object __weakref__

    def __cinit__(self, bint wanted, Node node=None, Py_ssize_t index=0):
        self.wanted, self.node, self.index, self.number = wanted, node, index, next(state_numbers)


cdef inline Strided alias(Strided x):
    cdef Strided twin = make(x.storage, &x.layout)
    twin.readonly = x.readonly
    return twin


def root_of(Strided x not None):
    """The tensor that a view was first cut from, and for any other the tensor itself."""
    return x if x.root is None else x.root


cpdef bint is_inexact(Strided x) noexcept:
    return is_real_float(x.layout.dtype) or is_complex(x.layout.dtype)


cdef inline State state_of(Strided x):
    with cython.critical_section(x):  # any thread that reads a stale view gives it a new state
        return <State>x.grad_state


cpdef bint is_stopped(Strided x) noexcept:
    """Whether `stop` has been called on the tensor, which matters where it is a view."""
    cdef State state = state_of(x)
    return state is not None and state.chosen and not state.wanted


cpdef bint needs_gradient(Strided x) noexcept:
    """The opposite of `stop_gradient`."""
    if x.root is None:
        return x.grad_state is not None and (<State>x.grad_state).wanted
    return not is_stopped(x) and needs_gradient(x.root)


cpdef bint is_stale(Strided x) noexcept:
    """Whether it is a view whose history is not that of its root as that is now."""
    if x.root is None or not needs_gradient(x):
        return False
    cdef State state = state_of(x)
    return state is None or state.base is not x.root.grad_state


cpdef replace_state(Strided x, State state):
    """Hooks and gradients belong to the old value; the name and `retain_grads` belong to the tensor."""
    cdef State old = state_of(x)
    if old is not None:
        state.name, state.retains = old.name, old.retains
    state.base = None if x.root is None else x.root.grad_state
    x._set_grad_state(state, state.wanted)


@cython.final
cdef class Saved:
    """A tensor kept for a backward pass, with the values that it had then."""

    cdef Strided tensor
    cdef Storage storage
    cdef Py_ssize_t version

    def __cinit__(self, Strided x not None, bint copies=False):
        # Writes from outside bump no version, so memory that others can write to is copied. So are indices.
        copies = copies or load(&x.storage.borrowed) or load(&x.storage.exports) or is_integer(x.layout.dtype)
        self.tensor = copy_as(x, x.layout.dtype, x.storage.place) if copies else alias(x)
        self.storage, self.version = self.tensor.storage, load(&self.tensor.storage.version)
        add(&self.storage.saves, 1)

    def __dealloc__(self):
        if self.storage is not None:
            add(&self.storage.saves, -1)

    cpdef Strided restore(self, State state, str user):
        """The values, with their history while a backward pass is itself being recorded."""
        if load(&self.storage.version) != self.version:
            raise RuntimeError(
                f"a tensor of shape {self.tensor.shape} that {user} saved for its gradient was changed in "
                "place afterwards; write to a copy of it instead"
            )
        if state is None or not state.wanted or not get_value(grad_enabled):
            return self.tensor
        twin = alias(self.tensor)
        twin._set_grad_state(state, True)
        for each in get_value(observers):
            each.see_twin(self.tensor, twin)
        return twin


@cython.final
cdef class OpNode(Node):
    """The node of an op that has a `derivative`."""

    cdef readonly Op op
    cdef readonly dict attrs
    cdef list kept  # for each operand and then the result: a Saved, an Outline or a number
    cdef bint lasting  # a view such as `w.T` may be made once and used in every step, as its base can

    cpdef list values(self, State own):
        cdef list values, states = [*self.sources, own]
        with cython.critical_section(self):  # a pass on another thread may be releasing it
            values = self.kept
        if values is None:
            raise RuntimeError(f"the graph through {self.name} was freed by another backward pass")
        values = values.copy()
        for k in range(len(values)):
            if type(values[k]) is Saved:
                values[k] = (<Saved>values[k]).restore(states[k], self.name)
        return values

    def backward(self, dict grads, wanted):
        (state, grad), = grads.items()
        operands = self.values(state)
        result = operands.pop()
        return self.op.derivative.vjp(grad, wanted, operands, result, self.attrs)

    @cython.critical_section
    def release(self):
        if not self.lasting:
            self.released, self.kept = True, None


def saved_for(result):
    """What the op that has just made `result` saved of each operand and then of the result, or None."""
    node = getattr(getattr(result, "_grad_state", None), "node", None)
    kept = (<OpNode>node).kept if type(node) is OpNode else ()
    return [(<Saved>each).tensor if type(each) is Saved else None for each in kept]


cpdef refuse_complex(name, operands):
    for operand in operands:
        if isinstance(operand, Strided) and is_complex((<Strided>operand).layout.dtype):
            raise NotImplementedError(f"{name} has no gradient for complex values; detach() its operands")


cdef list wanted_of(Op op, tuple inputs):
    return [
        k for k in range(<int>op.detaches, len(inputs))
        if isinstance(inputs[k], Strided) and needs_gradient(<Strided>inputs[k])
    ]


cpdef Strided record(Op op, tuple inputs, dict attrs, Strided result, bint lasting):
    """Notes that `result` has the values of `op` on the inputs, none of which is stale."""
    cdef OpNode node = OpNode.__new__(OpNode)
    cdef Py_ssize_t k, count = len(inputs)
    cdef list kept = [*inputs, result], sources = [None] * count, wanted = wanted_of(op, inputs)
    refuse_complex(op.name, kept)
    for k in wanted:
        sources[k] = state_of(<Strided>inputs[k])
    reads = op.derivative.reads(wanted, count)
    for k in range(count + 1):
        if isinstance(x := kept[k], Strided):
            position = k if k < count else -1
            if position in reads:  # a dict of them says which to copy
                kept[k] = Saved.__new__(Saved, x, type(reads) is dict and reads[position])
            else:
                kept[k] = outline_of(x)
    node.op, node.name, node.attrs, node.sources, node.kept = op, op.name, attrs, sources, kept
    node.lasting = lasting
    replace_state(result, State.__new__(State, True, node))
    return result


cpdef run(Op op, tuple inputs, dict attrs):
    """The kernel's result. An error gains the op's name."""
    if not op.views and not op.writes:  # a kernel that is written in ops must not record them
        inputs = tuple([alias(x) if isinstance(x, Strided) and has_grad_state(x) else x for x in inputs])
    try:
        return op.run(inputs, attrs)
    except Exception as error:
        if len(error.args) != 1 or not isinstance(error.args[0], str):
            error.add_note(f"in the op {op.name}")
        elif not error.args[0].startswith(op.name):
            error.args = (f"{op.name}: {error.args[0]}",)
        raise


cpdef differentiate(Op op, tuple inputs, dict attrs):
    """Runs an op that is no write, and notes it if its result needs a gradient."""
    cdef bint wanted = get_value(grad_enabled) and wanted_of(op, inputs)
    cdef Strided each
    result = run(op, inputs, attrs)
    for each in result if isinstance(result, (tuple, list)) else (result,):
        if wanted and is_inexact(each):
            if op.derivative is None:
                raise NotImplementedError(f"{op.name} has no gradient; detach() its operands to use it")
            if not op.views:  # a view of the kernel's temporary would follow that, and not its own history
                each.root = None
            record(op, inputs, attrs, each, each.root is not None)
        elif op.views and each.root is not None and needs_gradient(each):  # it would follow its root
            replace_state(each, State(False))
            each._grad_state.chosen = True
    return result


def dispatch(current, own_trace, longer_way, Op op, tuple inputs, dict attrs):
    """The hook. With the `current` tracer's `own_trace` and no other mode, most ops only need a node."""
    if op.writes or (op.derivative is None and op.decompose is not None):
        return longer_way(op, inputs, attrs)
    for x in inputs:
        if isinstance(x, Strided) and (is_stale(x) or type(x) in stagers):
            return longer_way(op, inputs, attrs)
    overridden = getattr(get_value(current).trace, "__func__", None) is not own_trace
    if overridden or get_value(autocast_policy) is not None or get_value(observers):
        return longer_way(op, inputs, attrs)
    return differentiate(op, inputs, attrs)

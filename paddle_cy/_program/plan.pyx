"""A block made ready to run: only the ops that are needed, as kernels on numbered slots."""

cimport cython
from cpython.contextvars cimport get_value
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM

from paddle_cy._array._strided cimport Strided, has_grad_state, make
from paddle_cy._cpu._kernel cimport Kernel
from paddle_cy._registry cimport Op, any_traced

from paddle_cy._array import _movement
from paddle_cy._fusion._decorator import call_fused
from paddle_cy._program.program import describe
from paddle_cy._registry import autocast_policy, observers
from paddle_cy.tracer.scope import call_with
from paddle_cy.tracer.tape import grad_enabled

# Elements of the largest result from which a replay is fused. With 2**15, an MLP ran a tenth slower fused.
_FUSED_SIZE = 1 << 18


def needed_ops(ops, names):
    """The ops that the named variables come from, in order, and the names that those and they use."""
    needed, kept = set(names), []
    for op in reversed(ops):
        if not needed.isdisjoint(op._results):
            kept.append(op)
            needed.update(op.input_arg_names)
    return kept[::-1], needed


@cython.final
@cython.internal
cdef class Step:
    cdef Op op
    cdef dict attrs
    cdef list operands, made, freed  # slots

    cdef run(self, list values, bint direct):
        cdef Py_ssize_t k, slot
        cdef tuple operands = PyTuple_New(len(self.operands))
        cdef object result = None
        for k in range(len(self.operands)):
            Py_INCREF(operand := values[<Py_ssize_t>self.operands[k]])
            PyTuple_SET_ITEM(operands, k, operand)
        if self.op.views and "dtype" in self.attrs and operands:  # `view` can need a contiguous last axis
            operands = (operands[0].contiguous(),)
        if direct and not self.attrs and isinstance(self.op.cpu, Kernel):
            result = (<Kernel>self.op.cpu).compute(operands, None)
        if result is None:
            result = self.op.run(operands, self.attrs) if direct else self.op.apply(operands, self.attrs)
        for k in range(len(self.made)):
            values[<Py_ssize_t>self.made[k]] = result if isinstance(result, Strided) else result[k]
        for slot in self.freed:
            values[slot] = None


@cython.final
cdef class Plan:
    """Computes `outputs` from `inputs`, and stores the block's updates of the variables `updated`.

    With a `place`, whatever the block holds or makes is moved there.
    """

    cdef object block, place
    cdef dict updates
    cdef list ops, live, names, dtypes, values, steps, results, copies, updated
    cdef bint on_host
    cdef object largest

    def __init__(self, block, inputs, outputs, updated, place=None):
        cdef Step step
        self.block, self.place, self.ops, self.updates = block, place, block.ops.copy(), block._updates.copy()
        results = [*outputs, *[block._updates[name] for name in updated]]
        ops, needed = needed_ops(block.ops, results)
        needed.update(updated)
        self.names = [name for name in block._live if name in needed and name not in inputs]
        self.live = [block._live[name] for name in self.names]
        self.dtypes = [(<Strided?>block.vars[name]).layout.dtype for name in self.names]
        slots = {name: slot for slot, name in enumerate((*inputs, *self.names))}
        values, self.updated, self.steps = [None] * len(slots), [slots[name] for name in updated], []

        def slot_of(operand, is_new=False):
            if type(operand) is str and operand not in slots:
                if (held := block._constants.get(operand)) is None and not is_new:
                    raise ValueError(f"the variable {operand!r} is not in the feed, and no op makes it")
                moves = held is not None and place not in (None, held.place)
                slots[operand] = slot_of(_movement.copy(held, None, place) if moves else held)
            elif type(operand) is not str:
                values.append(operand)
            return slots[operand] if type(operand) is str else len(values) - 1

        for op in ops:
            self.steps.append(step := Step())
            step.op, step.operands = op._record, [slot_of(each) for each in op._operands]
            step.attrs = {**op.attrs, "place": place} if place and "place" in op.attrs else dict(op.attrs)
            step.made = [slot_of(name, True) for name in op._results]
        self.results, self.values = [slot_of(name) for name in results], values[len(inputs) + len(self.live):]
        # A result has to be copied unless a kernel has made it, for no other result.
        own = {slot for step in self.steps if not step.op.views for slot in step.made}
        last = {slot: k for k, slot in enumerate(self.results)}
        self.copies = [k for k, slot in enumerate(self.results) if slot not in own or last[slot] != k]
        used_later = {*self.results, *range(len(inputs) + len(self.live))}
        for step in reversed(self.steps):
            step.freed = list({*step.operands, *step.made} - used_later)
            used_later.update(step.operands)
        places = [place, *[op.attrs.get("place") for op in ops], *[getattr(x, "place", None) for x in values]]
        self.on_host = not any([each is not None and each.is_gpu_place() for each in places])
        self.largest = max([block.vars[name].size for op in ops for name in op._results], default=0)

    def is_current(self):
        """False once the block has been rewritten."""
        return self.ops == self.block.ops and self.updates == self.block._updates

    def runs_kernels(self, list inputs):
        """Whether a run on these inputs can go straight to the CPU's kernels, unseen by the tracer."""
        cdef Strided x
        cdef bint records = get_value(grad_enabled) or get_value(observers)
        for x in inputs + self.live:
            if not x.storage.on_host or (records and has_grad_state(x)):
                return False
        return self.on_host and not any_traced(())

    def run(self, list inputs, bint direct):
        """The outputs, in memory of their own. `direct` is what `runs_kernels` says."""
        if not direct and get_value(autocast_policy) is not None:  # the program has its casts
            return call_with(autocast_policy, None, self.run, inputs, direct)
        for k in range(len(self.live)):
            if (<Strided>self.live[k]).layout.dtype != <int>self.dtypes[k]:
                raise ValueError(f"the program's {self.names[k]!r} has become {describe(self.live[k])}")
        given = inputs + self.live
        if self.largest >= _FUSED_SIZE:
            return call_fused(self._replay, tuple(given), given, direct)
        return self._replay(given, direct)

    cpdef list _replay(self, list given, bint direct):
        cdef Strided x
        cdef Py_ssize_t k, slot
        cdef list values = [make(x.storage, &x.layout) for x in given] if direct else given.copy()
        if self.place is not None:
            values = [each.to(self.place) for each in values]
        for slot in self.updated:  # the tape may save it, and the update would spoil that
            values[slot] = values[slot].copy()
        values += self.values
        for step in self.steps:
            (<Step>step).run(values, direct)
        cdef list results = [values[slot] for slot in self.results]
        for k in self.copies:
            results[k] = results[k].copy()
        for slot in reversed(self.updated):
            records = grad_enabled.get() and slot < len(given) - len(self.live)  # state gets no history
            call_with(grad_enabled, records, given[slot].__setitem__, ..., results.pop())
        return results

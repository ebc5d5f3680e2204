"""Hands a pass to a device's back end, which makes one kernel of the tile driver's steps."""

from libc.stdint cimport int64_t

from paddle_cy._array._backend cimport backend_for
from paddle_cy._array._dtype cimport dtype_of
from paddle_cy._array._layout cimport Layout
from paddle_cy._array._storage cimport Storage
from paddle_cy._array._strided cimport make
from paddle_cy._cpu cimport _backend as _cpu

cdef dict ACTIONS = {
    _cpu.LOAD: "load", _cpu.CAST: "cast", _cpu.RETYPE: "retype", _cpu.LOOP: "apply", _cpu.FOLD: "fold",
    _cpu.STORE: "store",
}


cdef bint run_on_device(object place, const Pass *work, dict details) except -1:
    """`details` has the storage of each load and store, and the op and any storage of each node."""
    cdef list steps = [], operands = []
    cdef const _cpu.Step *step
    cdef Storage storage
    cdef Layout layout
    cdef int position, count
    for position in range(work.count):
        step, detail = &work.steps[position], details.get(position)
        op, storage = detail if type(detail) is tuple else (None, detail)
        action = ACTIONS[step.action]
        if step.action == _cpu.LOAD and storage.on_host:
            action = "number"
            operands.append(step.data[:8])
        elif step.data != NULL:
            layout = Layout(step.data, <int64_t *>work.shape, <int64_t *>step.strides, work.ndim, step.dtype)
            operands.append(make(storage, &layout))
        count = step.loop.inputs if step.action == _cpu.LOOP else step.action != _cpu.LOAD
        steps.append((action, dtype_of(step.dtype), tuple([step.inputs[k] for k in range(count)]), op))
    axes = tuple([position for position in range(work.ndim) if work.reduced >> position & 1])
    return backend_for(place).run_pass(tuple(steps), axes, operands)

"""The backward pass: orders the tape's nodes by their dependencies and runs them, with no recursion."""

cimport cython

from paddle_cy._array._dtype cimport dtype_of, rows
from paddle_cy._array._layout cimport size_of
from paddle_cy._array._strided cimport Strided

import os
from _thread import RLock  # `threading` would add a millisecond to every import

from paddle_cy._array import _movement
from paddle_cy._array._strided import alias
from paddle_cy._registry import OPS, autocast_policy, observers
from paddle_cy.tracer.tape import OpNode, grad_enabled

_FUSED_SIZE = 1 << 16  # elements from which ops wait under `fuse`


def _renew_lock():
    """Backward passes on several threads may end at the same leaf, and `+=` releases the GIL."""
    global _accumulating
    _accumulating = RLock()


_renew_lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


cdef list ordered(seeds):
    """The nodes behind the seeds, each before those that made its operands."""
    cdef dict waiting = {state.node: 0 for state in seeds if state.node is not None}
    cdef list unvisited = list(waiting)
    while unvisited:
        for source in unvisited.pop().sources:
            if source is not None and (node := source.node) is not None:
                if node not in waiting:
                    unvisited.append(node)
                waiting[node] = waiting.get(node, 0) + 1
    cdef list order = [node for node, count in waiting.items() if not count]
    for ready in order:  # which grows meanwhile
        for source in ready.sources:
            if source is not None and (node := source.node) is not None:
                waiting[node] = count = waiting[node] - 1
                if not count:
                    order.append(node)
    return order


def states_behind(seeds):
    """The seeds, and all that they were made from."""
    return {*seeds, *[source for node in ordered(seeds) for source in node.sources if source is not None]}


def run_rule(size, rule, *arguments):
    """Calls a derivative rule for so many elements, fused if they are many."""
    if size < _FUSED_SIZE:
        return rule(*arguments)
    from paddle_cy._fusion._decorator import call_fused

    return call_fused(rule, (), *arguments)


cdef inline weight_of(Strided grad):
    """Its size for `run_rule`. On a device, a launch saved is worth fusing at any size."""
    return size_of(&grad.layout) if grad.storage.on_host else _FUSED_SIZE


cdef check_kept(node):
    if node.released:
        raise RuntimeError(
            f"the graph through {node.name} was freed by an earlier backward pass; "
            "pass retain_graph=True to that one"
        )


cdef dict plan_for(list order, targets):
    """For each node that has to run, the operands whose gradients lead to a target or to any leaf."""
    cdef dict plan = {}
    for node in reversed(order):
        wanted = [
            position for position, source in enumerate(node.sources)
            if source is not None and source.wanted
            and (targets is None or source in targets or source.node in plan)
        ]
        if wanted:
            check_kept(node)
            if targets is not None:
                node.check_returns(wanted)
            plan[node] = wanted
    return plan


cdef after_hooks(state, grad):
    """A hook gets a copy, because one tensor may be the gradient of several."""
    for hook in list(state.hooks.values()):
        given = grad.copy()
        returned = hook(given)
        if returned is not None and not isinstance(returned, Strided):
            raise TypeError(f"a gradient hook must return a tensor or None, got {type(returned).__name__}")
        if returned is not None and (returned.shape, returned.place) != (grad.shape, grad.place):
            raise ValueError(
                f"a gradient hook returned shape {returned.shape} on {returned.place!r} "
                f"for a gradient of shape {grad.shape} on {grad.place!r}"
            )
        grad = given if returned is None else returned.astype(grad.dtype, copy=False)
    return grad


cdef inline wide_dtype(Strided grad):
    return dtype_of(rows[grad.layout.dtype].compute)


@cython.final
@cython.internal
cdef class Pass:
    """The sums of the gradients that have arrived so far. A narrow float's is kept in float32."""

    cdef dict pending  # by node and then by state; the leaves wait under None
    cdef dict owned  # for each sum that nothing else holds, its state's dtype
    cdef bint unseen  # by the tape and the observers

    cdef add(self, state, Strided grad):
        cdef dict grads = self.pending.setdefault(state.node, {})
        if state in grads:
            dtype = self.owned.get(state, grad.dtype)
            total = grads[state] if dtype is wide_dtype(grad) else self.own(state, grads)
            grads[state], self.owned[state] = total + grad, dtype
        else:
            grads[state] = grad

    cdef own(self, state, dict grads):
        """The state's sum, which can then be changed in place."""
        if state not in self.owned:
            grad = grads[state]
            self.owned[state], grads[state] = grad.dtype, grad.astype(wide_dtype(grad))
        return grads[state]

    cdef bint step_in_place(self, node, state, dict grads, list wanted) except -1:
        """Reading or writing a part of a tensor takes the time of that part, and not of the whole."""
        derivative, source = node.op.derivative, node.sources[0]
        has_sum, operands = source in self.pending.get(getattr(source, "node", None), ()), node.values(state)
        operands.pop()
        if wanted[0] == 0 and has_sum and hasattr(derivative, "add_to"):
            total = self.own(source, self.pending[source.node])
            derivative.add_to(total, grads[state], *operands, **node.attrs)
        elif wanted[0] == 0 and hasattr(derivative, "take_from"):
            total = self.own(state, grads)
            part = derivative.take_from(total, *operands, **node.attrs)
            if has_sum:
                self.add(source, total.astype(self.owned[state], copy=False))
            else:
                self.pending.setdefault(source.node, {})[source] = total
                self.owned[source] = self.owned[state]
            if len(wanted) > 1:
                self.add(node.sources[1], part)
        else:
            return False
        return True

    def step(self, node, dict grads, list wanted):
        if self.unseen and type(node) is OpNode and "key" in node.attrs:
            if self.step_in_place(node, next(iter(grads)), grads, wanted):
                return
        for position, result in zip(wanted, node.backward(grads, wanted)):
            if result is not None:
                self.add(node.sources[position], result)

    cdef dict run(self, seeds, targets, bint retain_graph):
        cdef list order = ordered([state for state, _ in seeds])
        cdef dict grads, plan = plan_for(order, targets), found = {}
        self.pending, self.owned, self.unseen = {}, {}, not (grad_enabled.get() or observers.get())
        for state, grad in seeds:
            self.add(state, grad)
        for node in [*order, None]:
            grads = self.pending.pop(node, {})
            for state, grad in grads.items():
                is_found = (node is None or state.retains) if targets is None else state in targets
                if state in self.owned and (is_found or state.hooks or grad.dtype is not self.owned[state]):
                    grads[state] = grad = grad.astype(self.owned.pop(state), copy=False)
                if state.hooks:
                    grads[state] = grad = after_hooks(state, grad)
                if is_found:
                    found[state] = grad
            if node in plan:
                if grads:
                    check_kept(node)  # a hook or a PyLayer may have run another pass meanwhile
                    size = weight_of(<Strided?>grad) if type(node) is OpNode else 0
                    run_rule(size, self.step, node, grads, plan[node])
                if not retain_graph:
                    node.release()
        return found


class Engine:
    """Runs backward passes."""

    def _gradients(self, seeds, targets, retain_graph, create_graph):
        """The gradients of the targets, or for None of the leaves and of the tensors that retain theirs."""
        watching = tuple([each for each in observers.get() if each.check_backward(targets is None)])
        watched = observers.set(watching)
        recording, casting = grad_enabled.set(create_graph), autocast_policy.set(None)
        try:
            found = Pass().run(seeds, targets, retain_graph)
            for each in watching:
                each.see_backward([state for state, _ in seeds], targets)
            return found
        finally:
            autocast_policy.reset(casting)
            grad_enabled.reset(recording)
            observers.reset(watched)

    def _backward(self, seeds, retain_graph):
        """Adds to `grad` only once the whole pass has succeeded."""
        cdef dict found = self._gradients(seeds, None, retain_graph, False)
        with _accumulating:
            # A seed, or what a hook returned, may be one of the sums that are about to grow.
            sums = {state.grad._storage for state in found if state.grad is not None}
            for state, grad in found.items():
                if grad._storage in sums:
                    found[state] = _movement.copy(grad)
            for state, grad in found.items():
                if state.grad is None:
                    state.grad = _movement.copy(grad)
                else:
                    OPS["add"].run((state.grad, alias(grad)), {"out": state.grad})

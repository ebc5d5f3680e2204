"""The steps that one traced op takes: autocast, the kernel, and a gradient node if one is required."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from paddle_cy._array._strided import alias
from paddle_cy._registry import Op
from paddle_cy._tensor import Tensor
from paddle_cy.tracer import history
from paddle_cy.tracer.autocast import autocast_policy
from paddle_cy.tracer.history import has_inexact_dtype, root_of, source_of
from paddle_cy.tracer.lists import listed
from paddle_cy.tracer.observers import observer, observers
from paddle_cy.tracer.scope import call_with
from paddle_cy.tracer.tape import State, grad_enabled

# What an op does instead of running when an operand is of one of these types. Empty until programs are used.
stagers: dict[type, Callable[[Op, tuple[Any, ...], dict[str, Any]], Any]] = {}


def apply(op: Op, inputs: tuple[Any, ...], attrs: dict[str, Any]) -> Any:
    """An op's result, as the modes of this context want it."""
    policy = autocast_policy.get()
    if policy is None:
        if stagers or observer.get() is not None:
            return interpret(op, inputs, attrs)
        return _differentiate(op, inputs, attrs)
    # The class of a composite op decides for all of its parts.
    return call_with(autocast_policy, None, interpret, op, policy.cast(op, inputs), attrs)


def interpret(op: Op, inputs: tuple[Any, ...], attrs: dict[str, Any]) -> Any:
    """Hands an op to the innermost observer. Past the last one, it is staged or run."""
    current = observer.get()
    if current is None:
        for operand in inputs:
            if type(operand) in stagers:
                return stagers[type(operand)](op, inputs, attrs)
        return _differentiate(op, inputs, attrs)
    return call_with(observer, current.outer, current.see, op, inputs, attrs)


def decomposed(op: Op, inputs: tuple[Any, ...], attrs: dict[str, Any]) -> Any:
    """A composite op's result from its parts, in memory of its own."""
    history.refuse_complex(op.name, inputs)
    assert op.decompose is not None
    result = op.decompose(*inputs, **attrs)
    shared = any(isinstance(each, Tensor) and each._storage is result._storage for each in inputs)
    return result.copy() if shared else result


def check_opaque(what: str, tensors: Sequence[Tensor], floating: bool | None) -> None:
    """Raises if an observer would miss what `what`, which is not made of ops, does with the tensors."""
    if any(type(each) in stagers for each in tensors):
        raise NotImplementedError(f"{what} is not made of ops, so it cannot take a Variable")
    for each in observers():
        each.check_opaque(what, tensors, floating)


def apply_for_write(op: Op, inputs: tuple[Any, ...], target: Tensor) -> Tensor:
    """The result of an in-place op, before it is assigned to `target`. Autocast leaves such ops alone."""
    if grad_enabled.get():
        # The assignment would spoil an operand that the rule saves.
        inputs = tuple(
            x.copy() if isinstance(x, Tensor) and _is_saved_from(op, inputs, position, target) else x
            for position, x in enumerate(inputs)
        )
    return call_with(autocast_policy, None, op.apply, inputs, {})


def _is_saved_from(op: Op, inputs: tuple[Any, ...], position: int, target: Tensor) -> bool:
    if inputs[position]._storage is not target._storage or op.derivative is None:
        return False
    wanted = [each for each, operand in enumerate(inputs) if source_of(operand) is not None]
    return position in op.derivative.reads(wanted, len(inputs))


def _run(op: Op, inputs: tuple[Any, ...], attrs: dict[str, Any]) -> Any:
    if not op.views and not op.writes:
        # A kernel that is written in ops must not record them.
        inputs = tuple(
            [alias(each) if isinstance(each, Tensor) and each._traced else each for each in inputs]
        )
    try:
        return op.run(inputs, attrs)
    except Exception as error:
        if len(error.args) != 1 or not isinstance(error.args[0], str):
            error.add_note(f"in the op {op.name}")
        elif not error.args[0].startswith(op.name):
            error.args = (f"{op.name}: {error.args[0]}",)
        raise


def _may_hold_gradient(target: Tensor) -> bool:
    """A view may be floating where its root is not, and the other way round."""
    return has_inexact_dtype(target) or has_inexact_dtype(root_of(target))


def _differentiate(op: Op, inputs: tuple[Any, ...], attrs: dict[str, Any]) -> Any:
    sources: list[State | None] = list(map(source_of, inputs)) if grad_enabled.get() else []
    if op.writes:
        if sources and (any(sources) or source_of(root_of(inputs[0]))) and _may_hold_gradient(inputs[0]):
            return history.write(op, inputs, attrs, sources)
        return _run(op, inputs, attrs)
    if not any(sources):
        return _unrecorded(op, _run(op, inputs, attrs))

    if op.derivative is None and op.decompose is not None:
        return decomposed(op, inputs, attrs)
    result = _run(op, inputs, attrs)
    if op.derivative is None:
        if any(map(has_inexact_dtype, listed(result))):
            raise NotImplementedError(f"{op.name} has no gradient; detach() its operands to use it anyway")
    elif has_inexact_dtype(result):
        history.refuse_complex(op.name, (*inputs, result))
        history.record(op, inputs, attrs, result, sources)
        return result
    return _unrecorded(op, result)


def _unrecorded(op: Op, result: Any) -> Any:
    """A view would otherwise follow its root's history."""
    if op.views and result._root is not None and history.needs_gradient(result):
        history.stop(result)
    return result


def refuse_fallback(
    name: str, tensors: tuple[Tensor, ...], written: tuple[Tensor, ...], floating: bool | None
) -> None:
    """Refuses a NumPy function with no op of ours where it would drop a gradient."""
    check_opaque(f"NumPy's {name}", tensors, floating or any(map(has_inexact_dtype, written)))
    if (
        grad_enabled.get()
        and (floating or any(map(_may_hold_gradient, written)))
        and any(map(history.needs_gradient, tensors))
    ):
        raise NotImplementedError(f"NumPy's {name} has no gradient; detach() its arguments to use it anyway")

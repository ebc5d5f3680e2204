"""The steps of an op that needs more than a node on the tape: autocast, observers, staging and writes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from paddle_cy._registry import Op, autocast_policy, has_tangent, observers
from paddle_cy._tensor import Tensor
from paddle_cy.tracer import account, tape
from paddle_cy.tracer.account import source_of
from paddle_cy.tracer.scope import call_with
from paddle_cy.tracer.tape import grad_enabled, is_inexact, root_of, stagers as stagers


def apply(op: Op, inputs: tuple[Any, ...], attrs: dict[str, Any]) -> Any:
    """An op's result, as the modes of this context want it."""
    policy = autocast_policy.get()
    if policy is not None:  # the class of a composite op decides for all of its parts
        return call_with(autocast_policy, None, apply, op, policy.cast(op, inputs), attrs)
    watching = observers.get()
    stager = next((stagers[type(x)](x) for x in inputs if type(x) in stagers), None)
    if not watching:
        return (stager.stage if stager else _run)(op, inputs, attrs)
    if op.derivative is None and op.decompose is not None and any(map(has_tangent, inputs)):
        return _decomposed(op, inputs, attrs)
    stager = stager or next((each for each in reversed(watching) if each.claims(op, inputs)), None)
    seeing = [(each, watching[:k]) for k, each in enumerate(watching) if not (stager and each.records)]
    prepared = [call_with(observers, outer, each.prepare, op, inputs, attrs) for each, outer in seeing]
    kept = tuple([each for each in watching if each is stager])
    result = call_with(observers, kept, stager.stage if stager else _run, op, inputs, attrs)
    for (each, outer), its in zip(seeing, prepared, strict=True):
        call_with(observers, outer, each.see, op, inputs, attrs, result, its)
    return result


def _run(op: Op, inputs: tuple[Any, ...], attrs: dict[str, Any]) -> Any:
    if op.writes:
        return account.write(op, inputs, attrs)
    if grad_enabled.get() and any(list(map(source_of, inputs))) and op.derivative is None and op.decompose:
        return _decomposed(op, inputs, attrs)
    return tape.differentiate(op, inputs, attrs)


def _decomposed(op: Op, inputs: tuple[Any, ...], attrs: dict[str, Any]) -> Any:
    """A composite op's result from its parts, in memory of its own."""
    tape.refuse_complex(op.name, inputs)
    assert op.decompose is not None
    result = op.decompose(*inputs, **attrs)
    shared = any(isinstance(each, Tensor) and each._storage is result._storage for each in inputs)
    return result.copy() if shared else result


def check_opaque(what: str, tensors: Sequence[Tensor], floating: bool | None) -> None:
    """Raises if an observer would miss what `what`, which is not made of ops, does with the tensors."""
    if any(type(each) in stagers for each in tensors):
        raise NotImplementedError(f"{what} is not made of ops, so it cannot take a Variable")
    for each in observers.get():
        each.check_opaque(what, tensors, floating)


def apply_for_write(op: Op, inputs: tuple[Any, ...], target: Tensor) -> Tensor:
    """The result of an in-place op, before it is assigned to `target`. Autocast leaves such ops alone."""
    if grad_enabled.get() and op.derivative is not None:
        saved = op.derivative.reads([k for k, x in enumerate(inputs) if source_of(x)], len(inputs))
        # The assignment would spoil an operand that the rule saves.
        inputs = tuple(
            x.copy() if k in saved and getattr(x, "_storage", None) is target._storage else x
            for k, x in enumerate(inputs)
        )
    return call_with(autocast_policy, None, op.apply, inputs, {})


def refuse_fallback(
    name: str, tensors: tuple[Tensor, ...], written: tuple[Tensor, ...], floating: bool | None
) -> None:
    """Refuses a NumPy function with no op of ours where it would drop a gradient."""
    floating = floating or any(map(is_inexact, written))
    check_opaque(f"NumPy's {name}", tensors, floating)
    floating = floating or any(is_inexact(root_of(each)) for each in written)
    if grad_enabled.get() and floating and any(map(tape.needs_gradient, tensors)):
        raise NotImplementedError(f"NumPy's {name} has no gradient; detach() its arguments to use it anyway")

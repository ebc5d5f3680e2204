"""Rewriting a block op by op, and the three tables of rules."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, TypeAlias, TypeVar

from paddle_cy._program.program import Block, Operator, describe
from paddle_cy._program.staging import building, lift
from paddle_cy._registry import OPS
from paddle_cy._tensor import Tensor
from paddle_cy.prim._primitives import STANDS_FOR, emit
from paddle_cy.static import default_main_program
from paddle_cy.tracer.autocast import autocast_policy
from paddle_cy.tracer.catalog import op_named
from paddle_cy.tracer.lists import listed, name_set
from paddle_cy.tracer.observers import observers
from paddle_cy.tracer.scope import Scope
from paddle_cy.tracer.tape import grad_enabled

Rule: TypeAlias = Callable[..., Any]
_Rule = TypeVar("_Rule", bound=Rule)

# A rule may return NotImplemented, before it has made any op, to leave its op as it is.
COMPOSITE: dict[str, Rule] = {}
ORIG2PRIM: dict[str, Rule] = {}
PRIM2ORIG: dict[str, Rule] = dict(STANDS_FOR)

_PLAIN = Scope(lambda: {observers: (), autocast_policy: None, grad_enabled: True})
_WHOLE = slice(None)
_DEEPEST = 100  # rules within rules; ours go about 6 deep


def _registering(table: dict[str, Rule], op_type: str) -> Callable[[_Rule], _Rule]:
    if not isinstance(op_type, str):
        raise TypeError(f"expected the name of an op, got {op_type!r}")
    op_named(op_type)

    def register(rule: _Rule) -> _Rule:
        if not callable(rule):
            raise TypeError(f"a rule must be callable, got {rule!r}")
        table[op_type] = rule
        return rule

    return register


def register_composite(op_type: str) -> Callable[[_Rule], _Rule]:
    """Decorator: `rule(*operands, **attrs)` gives the op's results in other ops, for `lower_composite`."""
    return _registering(COMPOSITE, op_type)


def register_orig2prim(op_type: str) -> Callable[[_Rule], _Rule]:
    """Decorator: the op's rule for `orig2prim`, which goes on to lower the ops that the rule makes."""
    return _registering(ORIG2PRIM, op_type)


def register_prim2orig(op_type: str) -> Callable[[_Rule], _Rule]:
    """Decorator: a primitive's rule for `prim2orig`."""
    return _registering(PRIM2ORIG, op_type)


def as_block(block: Block | None) -> Block:
    if block is not None and not isinstance(block, Block):
        raise TypeError(f"expected a Block, such as program.global_block(), got {type(block).__name__}")
    return default_main_program().global_block() if block is None else block


@contextmanager
def editing(block: Block) -> Iterator[None]:
    """Ops go to the block, uncast and seen by nobody else. An error leaves the block as it was."""
    # An edit makes objects that all stay alive. Each full collection would visit every one of them again.
    collects = gc.isenabled()
    gc.disable()
    tables: list[Any] = [
        block.vars,
        block._constants,
        block._live,
        block._updates,
        block._feeds,
        block._rewired,
    ]
    ops, saved = block.ops.copy(), [table.copy() for table in tables]
    try:
        with _PLAIN, building(block):
            yield
    except BaseException:
        block.ops[:] = ops
        for table, entries in zip(tables, saved, strict=True):
            table.clear()
            table.update(entries)
        raise
    finally:
        if collects:
            gc.enable()


def _checked_results(block: Block, op: Operator, returned: Any) -> list[Any]:
    results = listed(returned)
    if len(results) != len(op._results):
        raise ValueError(f"the rule for {op.type} returned {len(results)} results, not {len(op._results)}")
    for result, name in zip(results, op._results, strict=True):
        if not isinstance(result, Tensor):
            kind = ValueError if result is None else TypeError
            raise kind(f"the rule for {op.type} returned {result!r} in the place of a Variable")
        old = block.vars[name]
        if result.shape != old.shape or result.dtype != old.dtype:
            raise ValueError(f"the rule for {op.type} returned {describe(result)}, not {describe(old)}")
        if getattr(result, "block", block) is not block:
            raise ValueError(f"the rule for {op.type} returned a variable of another program")
    return [lift(block, result) for result in results]


def _check_reads(block: Block, op: Operator, made: list[Operator]) -> None:
    """Any other op's result might come later in the block than the place of `op`."""
    known = set(op._operands)
    for each in made:
        for name in each.input_arg_names:
            if not (name in known or name in block._constants or name in block._live or name in block._feeds):
                raise ValueError(f"the rule for {op.type} read {name!r}, which is none of its operands")
        known.update(each._results)


def _expand(block: Block, op: Operator, rule: Rule, copy: Rule) -> list[Operator] | None:
    """The ops that a rule puts in the place of `op`, with its results under the old names."""
    start = len(block.ops)
    # Handles of its own keep a rule's views and writes away from the user's Variables.
    operands = [block._handle(x, block.vars[x]) if type(x) is str else x for x in op._operands]
    try:
        returned = rule(*operands, **op.attrs)
    except Exception as error:
        error.add_note(f"in the rule for {op.type}")
        raise
    if returned is NotImplemented and len(block.ops) == start:
        return None
    results = _checked_results(block, op, returned)
    names = [result.name for result in results]
    fresh = {name for each in block.ops[start:] for name in each._results}
    renamed = {}
    for result, name, old in zip(results, names, op._results, strict=True):
        name = name if name in fresh and name not in renamed else copy(result).name
        renamed[name] = old
    made = block.ops[start:]
    del block.ops[start:]
    _check_reads(block, op, made)
    for each in made:
        each._results = tuple([renamed.get(name, name) for name in each._results])
        each._operands = tuple([renamed.get(x, x) for x in each._operands])
    for name in renamed:
        del block.vars[name]
    return made


def rewrite(
    block: Block, rule_for: Callable[[Operator], Rule | None], part: slice = _WHOLE, copy: Rule = OPS["copy"]
) -> set[str]:
    """Replaces the ops in `block.ops[part]` until none has a rule. To be called while `editing`."""
    kept, replaced = [], set()
    loose: set[str] = set()  # constants that may have lost their last reader
    start, stop, _ = part.indices(len(block.ops))
    for first in block.ops[start:stop]:
        waiting = [(first, 0)]
        while waiting:
            op, depth = waiting.pop()
            rule = rule_for(op)
            if rule is None or (made := _expand(block, op, rule, copy)) is None:
                kept.append(op)
                continue
            if depth == _DEEPEST:
                raise ValueError(
                    f"the rules for {first.type} never stop expanding; the last was for {op.type}"
                )
            replaced.add(op.type)
            loose.update(name for name in op.input_arg_names if name in block._constants)
            waiting += [(each, depth + 1) for each in reversed(made)]
    block.ops[start:stop] = kept
    for op in block.ops if loose else ():
        loose.difference_update(op._operands)
    for name in loose:
        block._forget(name)
    return replaced


def _composite_rule(op: Operator) -> Rule | None:
    rule: Rule | None = COMPOSITE.get(op.type, op._record.decompose)
    return rule


def lower_to_primitives(block: Block, start: int = 0) -> None:
    def rule_for(op: Operator) -> Rule | None:
        return ORIG2PRIM.get(op.type) or _composite_rule(op)

    rewrite(block, rule_for, slice(start, None), lambda x: emit("cast", x, dtype=x.dtype))


def orig2prim(block: Block | None = None) -> None:
    """Rewrites a block in primitives. Ops with no rule stay, and every Variable keeps its name and value."""
    block = as_block(block)
    with editing(block):
        lower_to_primitives(block)


def prim2orig(block: Block | None = None, blacklist: Iterable[str] | None = None) -> None:
    """Rewrites a block's primitives as ordinary ops, except those named in `blacklist`."""
    block, kept = as_block(block), name_set(blacklist)
    with editing(block):
        rewrite(block, lambda op: None if op.type in kept else PRIM2ORIG.get(op.type))


def _part(block: Block, start_idx: int, backward_length: int) -> slice:
    if start_idx != -1 and backward_length != -1:
        raise ValueError(
            f"give start_idx or backward_length, not both; got {start_idx} and {backward_length}"
        )
    for name, count in ("start_idx", start_idx), ("backward_length", backward_length):
        if not -1 <= count <= len(block.ops):
            raise ValueError(f"{name} is {count}, but the block has {len(block.ops)} ops")
    return slice(max(start_idx, 0), len(block.ops) - max(backward_length, 0))


def lower_composite(
    blocks: Block | Sequence[Block],
    filter_: Callable[[Operator], bool] | None = None,
    start_idx: int = -1,
    backward_length: int = -1,
) -> set[str]:
    """Replaces each composite op that `filter_` accepts by its parts, and returns the types that it replaced.

    `start_idx` leaves the ops before it alone, and `backward_length` so many of the last.
    """

    def rule_for(op: Operator) -> Rule | None:
        rule = _composite_rule(op)
        return rule if rule is not None and (filter_ is None or filter_(op)) else None

    lowered: set[str] = set()
    with ExitStack() as stack:
        for block in map(as_block, blocks if isinstance(blocks, Sequence) else [blocks]):
            stack.enter_context(editing(block))
            lowered |= rewrite(block, rule_for, _part(block, start_idx, backward_length))
    return lowered


def to_prim(
    blocks: Block | Sequence[Block],
    blacklist: Iterable[str] = (),
    whitelist: Iterable[str] = (),
    start_idx: int = -1,
    backward_length: int = -1,
) -> set[str]:
    """`lower_composite` for the types in `whitelist`, or all if it is empty, except those in `blacklist`."""
    black, white = name_set(blacklist), name_set(whitelist)
    return lower_composite(
        blocks,
        lambda op: op.type not in black and (not white or op.type in white),
        start_idx,
        backward_length,
    )
